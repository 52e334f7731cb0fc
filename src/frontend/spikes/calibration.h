/* Judging, from a bounded sample of a recording, how to prepare it for a sorter's templates.
 *
 * sample.c takes and filters the sample, preparation.c whitens it under one set of choices, trial.c
 * tries the templates on that, and calibrate.c looks for the best choices. */
#ifndef GPUSPK_FRONTEND_SPIKES_CALIBRATION_H
#define GPUSPK_FRONTEND_SPIKES_CALIBRATION_H

#include "frontend/spikes/templates.h"
#include "frontend/tensor/assign.h"
#include "gpuspk/spikes.h"

typedef struct {
    const gpuspk_recording *recording;
    /* [map_count][channels]: ways to pick the templates' channels, with the likeliest first. */
    const int32_t *maps;
    int64_t map_count;
    const gpuspk_tensor *whitening; /* the sorter's; may be NULL */
    gpuspk_whitening_choice whitening_choice;
    int32_t reference;    /* a gpuspk_reference; -1: judged */
    double high_pass;     /* in Hz; negative: judged */
    int64_t sign;         /* -1 to invert the recording; 0: judged */
    const double *scales; /* each template's usual amplitude over its norm; NULL: all the same */
    const gpuspk_matcher_options *matching; /* for its threshold, rank, polarity and progress */
    bool unchecked;                         /* other orders of the channels are not tried */
} gpuspk_calibration_options;

enum { GPUSPK_TETRODE = 4 };
enum { GPUSPK_TELLING_SPIKES = 16 }; /* a fit that rests on fewer proves nothing */

/* How the templates fit the recording's channels, beside the same channels in other orders. */
typedef struct {
    enum {
        GPUSPK_ORDER_HOLDS,
        GPUSPK_ORDER_IMMATERIAL, /* they fit no better, so the neurons are only like theirs */
        GPUSPK_ORDER_BEATEN      /* another order fits clearly better */
    } outcome;
    bool reversed;                 /* that order is the reverse */
    int32_t order[GPUSPK_TETRODE]; /* its first channels */
} gpuspk_order_finding;

/* Its tensors are temporaries. */
typedef struct {
    /* The whitening here has the sign, gives noise of about 1, and leaves out the bad channels. */
    gpuspk_preprocessor_options preparing;
    gpuspk_tensor *whitening; /* the same with all channels, in f64 */
    int32_t *states;          /* each channel's gpuspk_channel_state, on the host */
    /* For gpuspk_transform_templates(), in this order: the high-pass that the templates lack, or 0;
     * the matrix that whitens them as the data; and the one that leaves the same channels out. Each
     * matrix is NULL if there is no need. */
    double template_high_pass;
    gpuspk_tensor *template_whitening, *projection;
    gpuspk_order_finding order;
    int64_t map, sign;
    bool estimated, plain; /* the second is set if the templates are not whitened */
    bool imposes_median;   /* for shared noise or on request, although the templates lack it */
    double fit, fitting, score_noise; /* as in gpuspk_match_report, but 0 if they are not known */
    double eager_level; /* an artefact_level that the spikes of two units at once may reach */
    int64_t spikes;     /* on which the fit rests */
    double gain;        /* a usual amplitude over scale times norm; 0 if the sample confirms none */
} gpuspk_calibration;

/* Searches 16 stretches of the recording with up to 128 of the templates. It starts from Kilosort's
 * preprocessing, and changes one choice at a time for as long as the templates then fit better.
 * Whether the best fit is good enough is for the caller to say. */
gpuspk_status gpuspk_calibrate(gpuspk_context *ctx, const gpuspk_waveforms *templates,
                               const gpuspk_calibration_options *options,
                               gpuspk_calibration *calibration);

enum { GPUSPK_SAMPLE_PARTS = 16, GPUSPK_SAMPLE_BLOCK = 256, GPUSPK_MOST_TRIED = 128 };

/* Stretches of the recording, end to end, in blocks. Each begins and ends with a margin in which
 * the filter settles. A short recording is one stretch with none. */
typedef struct {
    gpuspk_tensor *raw;      /* f32 [rows][inputs] */
    int64_t stretch, margin; /* in blocks; the first includes the margins */
} gpuspk_sample;

/* What the raw samples hold below 100 Hz, beside the band of the spikes. */
typedef enum { GPUSPK_BAND_HIGH, GPUSPK_BAND_FLAT, GPUSPK_BAND_WIDE } gpuspk_band;

/* How the templates relate to the whitening. */
typedef enum {
    GPUSPK_FORM_WHITENED,   /* they suit it as they are */
    GPUSPK_FORM_REWHITENED, /* the estimate is to replace the sorter's whitening in them */
    GPUSPK_FORM_PLAIN       /* they are not whitened */
} gpuspk_template_form;

typedef struct {
    int64_t map, sign;
    gpuspk_reference reference;
    double high_pass;
    bool estimate, filter_templates;
    gpuspk_template_form form;
} gpuspk_choices;

typedef struct {
    gpuspk_context *ctx;
    gpuspk_calibration_options options;
    gpuspk_matcher_options matching;
    int64_t channels;
    gpuspk_waveforms tried;  /* the templates of the trials, the largest first */
    double *scales;          /* of those */
    gpuspk_view unwhitening; /* the given whitening's inverse; no data if there is none */
    double *sorted_noise;    /* the deviations that it implies, or NULL */
    gpuspk_sample sample;
    bool filter_first; /* for any choices with both a median and a filter */
    /* Host memory for the whitened sample, unless that is the backend's. All trials share it. */
    float *whitened;
} gpuspk_calibrating;

/* A sample after the reference and the filter. Blocks that are margins, silent or struck by an
 * artefact are zeros, and not `usable`. */
typedef struct {
    gpuspk_view rows;
    bool *usable;
    int64_t blocks, usable_count;
    float level; /* the usual norm of a block of a channel */
    float *levels,
        *floors; /* each block's norm on its median channel and on a quiet one; 0 in a margin */
    float *some; /* on the host: [some_count][channels], spread over the usable blocks */
    int64_t some_count;
} gpuspk_filtered;

/* The sample and the matrices under one set of choices, in temporaries. Matrices are f64, and NULL
 * where none is needed. */
typedef struct {
    gpuspk_choices choices; /* a given whitening that does not whiten is replaced */
    gpuspk_filtered filtered;
    int32_t *states;
    float *noise;
    gpuspk_tensor *whitening, *applied, *template_whitening, *projection;
} gpuspk_preparation;

typedef struct {
    gpuspk_choices choices;
    double fit, error, fitting, energy, gain, artefact_level, score_noise;
    double pair_level;     /* an artefact_level that the spikes of two units at once stay under */
    int64_t spikes, heard; /* the second counts the templates that have some */
    /* The squared distance of each template from the mean of its spikes, in shape and size, over
     * its own squared norm. A standard error is added, and they are sorted. */
    double distances[GPUSPK_MOST_TRIED];
    double doubt; /* their geometric mean over the heard ones, less the standard errors */
} gpuspk_verdict;

/* About `rows` rows. Samples that differ in `phase`, from 0 to below 1, lie apart. */
gpuspk_status gpuspk_take_sample(const gpuspk_calibrating *job, int64_t rows, double phase,
                                 gpuspk_sample *sample);
gpuspk_status gpuspk_judge_band(const gpuspk_calibrating *job, gpuspk_band *band);
gpuspk_status gpuspk_filter_sample(const gpuspk_calibrating *job, const gpuspk_sample *sample,
                                   const gpuspk_choices *choices, gpuspk_filtered *filtered);

/* Sets the states and the noise from the filtered sample. */
gpuspk_status gpuspk_judge_states(const gpuspk_calibrating *job, gpuspk_preparation *p);

/* Sets the matrices of a preparation that has its choices, its filtered sample and its states. An
 * estimated whitening takes further samples until it has seen about `rows` rows. */
gpuspk_status gpuspk_prepare(const gpuspk_calibrating *job, int64_t rows, gpuspk_preparation *p);

/* Gives a verdict for each of the matrices, which take the place of the preparation's `applied`. */
gpuspk_status gpuspk_try_templates(const gpuspk_calibrating *job, const gpuspk_preparation *p,
                                   const gpuspk_view *whitenings, int64_t count,
                                   gpuspk_verdict *verdicts);

/* The second tries the templates on the channels in other orders, which is worth its time only if
 * the first is true of the preparation's own verdict. */
bool gpuspk_order_is_in_doubt(const gpuspk_calibrating *job, const gpuspk_verdict *own);
gpuspk_status gpuspk_try_other_orders(const gpuspk_calibrating *job, const gpuspk_preparation *p,
                                      const gpuspk_verdict *own, gpuspk_order_finding *finding);

/* The first adds X' X to f64 sums. The second overwrites those, and adds `floor_share` of the mean
 * variance to each variance before it takes the inverse square root. */
gpuspk_status gpuspk_add_products(gpuspk_context *ctx, const gpuspk_view *samples,
                                  const gpuspk_view *sums);
gpuspk_status gpuspk_whitening_from_products(gpuspk_context *ctx, const gpuspk_view *sums,
                                             int64_t samples, double floor_share,
                                             const gpuspk_view *whitening);

#endif
