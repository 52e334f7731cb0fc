/* From a raw recording and a sorter's templates to the spikes of its units, as one job.
 *
 *     gpuspk_recording recording = GPUSPK_RECORDING_INIT;
 *     gpuspk_sorting sorting = GPUSPK_SORTING_INIT;
 *     gpuspk_match_report report = GPUSPK_MATCH_REPORT_INIT;
 *     recording.tensor = samples;
 *     recording.rate = 30000;
 *     sorting.templates = templates;
 *     gpuspk_match(ctx, &recording, &sorting, NULL, &matches);
 *     gpuspk_matches_info(matches, &report);
 *     gpuspk_matches_read(matches, 0, report.spikes, times, NULL, units, amplitudes);
 *     gpuspk_matches_destroy(matches);
 *
 * The job judges from the samples how to prepare them for the templates. It then streams them
 * through a preprocessor and a matcher, and keeps the spikes that have their unit's amplitudes and
 * shape and that no artefact made. docs/spikes.md describes the rules. */
#ifndef GPUSPK_SPIKES_PUBLIC_H
#define GPUSPK_SPIKES_PUBLIC_H

#include "spikes/matcher.h"
#include "spikes/preprocessor.h"
#include "spikes/sorting.h"
#include "team.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The result of a job. */
typedef struct gpuspk_matches gpuspk_matches;

typedef enum gpuspk_preprocess {
    GPUSPK_PREPROCESS_STANDARD = 0,
    GPUSPK_PREPROCESS_NONE = 1 /* the samples are whitened already, and nothing is judged */
} gpuspk_preprocess;

typedef enum gpuspk_whitening_choice {
    GPUSPK_WHITENING_JUDGED = 0, /* the sorting's if it whitens this recording, else an estimate */
    GPUSPK_WHITENING_GIVEN = 1,  /* the sorting's */
    GPUSPK_WHITENING_ESTIMATED = 2
} gpuspk_whitening_choice;

typedef enum gpuspk_amplitude_choice {
    GPUSPK_AMPLITUDES_OWN = 0, /* a unit's spikes have its own range and shape */
    GPUSPK_AMPLITUDES_ANY = 1  /* the plain pursuit */
} gpuspk_amplitude_choice;

/* What becomes of a template whose spikes were split into several clusters. */
typedef enum gpuspk_split_choice {
    GPUSPK_SPLITS_KEEP = 0, /* each part gets a template of its own */
    GPUSPK_SPLITS_JOIN = 1  /* all its spikes go to the largest part */
} gpuspk_split_choice;

/* Stores or fetches the rows from `first` on of the residual, f32 [samples][templates' channels].
 */
typedef gpuspk_status (*gpuspk_residual_fn)(void *user, int64_t first, int64_t count, float *rows);

typedef struct gpuspk_match_options {
    size_t size;
    /* How to prepare the recording. With GPUSPK_PREPROCESS_NONE only `invert` applies. */
    gpuspk_preprocess preprocess;
    gpuspk_whitening_choice whitening;
    int32_t reference; /* a gpuspk_reference; -1: judged */
    int32_t invert;    /* nonzero: change the recording's sign; 0: judged */
    double highpass;   /* in Hz; 0: none; negative: judged */
    /* The recording's channel for each of the templates'. NULL: judged. */
    const gpuspk_tensor *channel_map;
    const char *channel_map_name; /* for messages; may be NULL */
    int64_t unchecked;            /* nonzero: search even if the templates or gain seem wrong */

    /* How to search. These are as in gpuspk_matcher_options. */
    gpuspk_lockout lockout;
    gpuspk_polarity polarity;
    int64_t rank, batch;
    double threshold; /* negative: 8, or less for units that are known to be small */
    int64_t passes;   /* negative: the search is complete, or refused after 1000 passes */

    gpuspk_amplitude_choice amplitudes;
    gpuspk_split_choice splits;
    int64_t refine;      /* the rounds in which the templates are improved first */
    int64_t time_offset; /* added to each time; negative: the sample at which the templates peak */

    /* The spikes wait in a nameless file in this folder, so that memory does not grow with the
     * recording. NULL: they are held in host memory, at 32 bytes each. */
    const char *scratch;
    /* For the whitened data less the reported spikes, give both of these. The job writes each row
     * in order. It then reads back and rewrites the rows under the spikes that it sets aside. */
    gpuspk_residual_fn write_residual, read_residual;
    void *residual_user;

    gpuspk_progress_fn progress; /* counts thousandths of the search; may be NULL */
    void *progress_user;
    gpuspk_warning_fn warning; /* may be NULL */
    void *warning_user;

    /* The processes of a team divide the time among them. Each writes its own rows of the residual,
     * and process 0 must be able to read them all. Only it gets the spikes and the findings. */
    int64_t process, processes;
    gpuspk_sum_fn sum; /* needed if there is more than one */
    void *sum_user;

    /* Drift is corrected within the recording and against the templates, if the sorting's positions
     * or the recording's sites allow it. */
    gpuspk_drift_choice drift;
    int32_t reserved; /* must be 0 */
} gpuspk_match_options;

#define GPUSPK_MATCH_OPTIONS_INIT                                                                  \
    {                                                                                              \
        sizeof(gpuspk_match_options), GPUSPK_PREPROCESS_STANDARD, GPUSPK_WHITENING_JUDGED, -1, 0,  \
            -1.0, NULL, NULL, 0, GPUSPK_LOCKOUT_LOCAL, GPUSPK_POLARITY_POSITIVE, 3, 60000, -1.0,   \
            -1, GPUSPK_AMPLITUDES_OWN, GPUSPK_SPLITS_KEEP, 0, -1, NULL, NULL, NULL, NULL, NULL,    \
            NULL, NULL, NULL, 0, 1, NULL, NULL, GPUSPK_DRIFT_AUTO, 0                               \
    }
void gpuspk_match_options_init(gpuspk_match_options *options, size_t size);

typedef enum gpuspk_channel_state {
    GPUSPK_CHANNEL_GOOD = 0,
    GPUSPK_CHANNEL_NOISY = 1,
    GPUSPK_CHANNEL_DEAD = 2,
    GPUSPK_CHANNEL_NOISY_AT_TIMES = 3,
    GPUSPK_CHANNEL_DEAD_AT_TIMES = 4
} gpuspk_channel_state;

/* A channel that was left out. This struct never grows. */
typedef struct gpuspk_bad_channel {
    int32_t channel; /* of the recording */
    gpuspk_channel_state state;
    int64_t samples; /* for which it was left out */
} gpuspk_bad_channel;

/* What a search gave after some rounds of refinement. This struct never grows. */
typedef struct gpuspk_match_round {
    int64_t spikes;
    double residual_rms;
} gpuspk_match_round;

/* Its pointers and tensors belong to the handle, and last as long. Arrays are in host memory. */
typedef struct gpuspk_match_report {
    size_t size;
    int64_t spikes;
    int64_t set_aside; /* further ones, without their unit's range or shape, or of an artefact */
    int64_t samples;   /* of the recording */
    double rate;
    int64_t time_offset;

    /* The templates as they were searched with, and each one's cluster and strongest channel. The
     * further parts of split clusters follow the sorting's own templates. */
    gpuspk_waveforms templates;
    const int32_t *clusters, *peak_channels;
    const int32_t *channel_map; /* the recording's channel for each of the templates' */
    const double *positions;    /* their x and y; in a line 20 um apart if nothing tells */

    /* What the job chose. With these options and the templates above, a preprocessor and a matcher
     * of the caller's own can search further samples live. */
    const gpuspk_preprocessor_options *preparing;
    const gpuspk_tensor *whitening; /* in f64, with the bad channels still in it; NULL: none */
    double threshold;               /* of a unit that is not known to be small */
    int32_t inverted, whitening_estimated;
    int64_t templates_whitened; /* nonzero if the job had to whiten them as it does the data */

    /* The pooled cosine between a template and the mean waveform of its spikes in a sample of the
     * recording, and the share of the templates for which it is 0.9 or more. NaN: not known. */
    double fit, fitting;
    double score_noise; /* the deviation of a score between spikes; 0: not known */
    double noise;       /* that of the whitened samples; 0 if they are silent */
    int64_t passes;     /* the most that found something in one batch */
    int64_t cut_short;  /* the batches in which the options' passes left spikes unfound */

    int64_t artefact_count, artefact_samples;
    const int64_t *artefacts; /* [count][2]: the first sample of each, and the one past its last */
    int64_t bad_channel_count;
    const gpuspk_bad_channel *bad_channels;
    const gpuspk_match_round *rounds; /* after 0 to options.refine rounds; the last is the result */
    double preparing_seconds, searching_seconds; /* before the last search, and in it */
    gpuspk_motion motion;

    /* The templates whose spikes are too small to be told from noise, so that they get few or none.
     */
    int64_t faint_count;
    const int32_t *faint_templates;
} gpuspk_match_report;

#define GPUSPK_MATCH_REPORT_INIT                                                                   \
    {                                                                                              \
        sizeof(gpuspk_match_report), 0, 0, 0, 0.0, 0, {0, 0, 0, NULL}, NULL, NULL, NULL, NULL,     \
            NULL, NULL, 0.0, 0, 0, 0, 0.0, 0.0, 0.0, 0.0, 0, 0, 0, 0, NULL, 0, NULL, NULL, 0.0,    \
            0.0, {0, 0, 0, NULL, NULL}, 0, NULL                                                    \
    }
void gpuspk_match_report_init(gpuspk_match_report *report, size_t size);

/* Finds the spikes of a sorting's units in a recording. The result refers to neither. Waits.
 *
 * GPUSPK_ERROR_SHAPE means that the recording cannot have the templates' channels or rate, and
 * GPUSPK_ERROR_FORMAT that its samples or the templates cannot be used, such as one that is NaN.
 * GPUSPK_ERROR_NO_SOLUTION means that the templates do not fit the samples, that nothing tells the
 * parts of a split cluster apart, or that the search does not end. A callback's failure ends the
 * job with its status, except that a reader's GPUSPK_ERROR_ARGUMENT becomes GPUSPK_ERROR_FORMAT. */
gpuspk_status gpuspk_match(gpuspk_context *ctx, const gpuspk_recording *recording,
                           const gpuspk_sorting *sorting, const gpuspk_match_options *options,
                           gpuspk_matches **matches);

/* Gives up the caller's reference. */
void gpuspk_matches_destroy(gpuspk_matches *matches);

/* Gives the number of spikes, the choices that the job made, and its findings. */
gpuspk_status gpuspk_matches_info(const gpuspk_matches *matches, gpuspk_match_report *report);

/* Copies `count` spikes, from number `first` on in the order of time, to those of the host arrays
 * that are not NULL. A time is in samples and includes the time offset, a unit is the template's
 * cluster, and an amplitude is in noise deviations. */
gpuspk_status gpuspk_matches_read(const gpuspk_matches *matches, int64_t first, int64_t count,
                                  int64_t *times, int32_t *templates, int32_t *units,
                                  float *amplitudes);

/* Prepares and searches a short stretch of the job's recording again, by itself, in order to show
 * it. `data` gets the whitened samples, and `fit` the sum of all spikes that the search subtracts
 * from them. Both are host arrays, [count][templates' channels]. Waits. */
gpuspk_status gpuspk_matches_excerpt(gpuspk_matches *matches, const gpuspk_recording *recording,
                                     int64_t first, int64_t count, float *data, float *fit);

#ifdef __cplusplus
}
#endif
#endif
