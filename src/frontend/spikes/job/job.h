/* The state of gpuspk_match(), which becomes its result, and the steps of the job in their order.
 */
#ifndef GPUSPK_FRONTEND_SPIKES_JOB_JOB_H
#define GPUSPK_FRONTEND_SPIKES_JOB_JOB_H

#include "frontend/spikes/amplitudes.h"
#include "frontend/spikes/background.h"
#include "frontend/spikes/calibration.h"
#include "frontend/spikes/job/spool.h"
#include "frontend/spikes/matcher.h"
#include "frontend/spikes/recording.h"

/* The share of the templates that must fit: on any day, and if their channels are a guess. */
static const double least_fitting = 0.3, least_fitting_a_guess = 0.85;

/* Ways to pick the templates' channels among a recording's, with the likeliest first. */
typedef struct {
    int64_t count;
    int32_t *maps;
    int64_t certain; /* the ones after these are guesses, which the templates must fit well */
} map_list;

/* What curation tells of a template, beside its cluster and its scale. */
typedef struct {
    double spread[2];  /* the ends of the sorter's amplitudes over their median, or zeros */
    bool by_amplitude; /* only its amplitude tells it from another template */
} template_hints;

/* In place of a channel, a fault has one of these. */
enum {
    BLANKED = -1,       /* by the preprocessor */
    TWINS = -2,         /* as twins.h describes them, until they become a misfit */
    MISFIT = -3,        /* as misfits.h defines it */
    HARMFUL_MISFIT = -4 /* one that has added spikes */
};

/* Samples of a bad channel, which the preprocessor replaced, or of all channels. */
typedef struct {
    int64_t begin, end, channel, dead;
} fault;

typedef struct {
    int64_t count, capacity;
    fault *faults;
} fault_list;

typedef struct gpuspk_matches {
    gpuspk_object object;
    gpuspk_context *ctx;
    gpuspk_object *owned; /* the temporaries of a job that has ended, into which the rest points */

    /* These hold the caller's pointers, so they are cleared when the job ends. */
    gpuspk_recording recording;
    gpuspk_sorting sorting;
    gpuspk_match_options options;
    double searches; /* for progress: how many are done, with the part of the present one */

    /* The handle frees these arrays, which change their size while temporaries come and go. */
    gpuspk_waveforms templates;
    int32_t *clusters;
    double *scales; /* a usual amplitude over the template's norm, up to a common factor; or 0 */
    template_hints *hints;
    fault_list faults; /* those of the last search */

    map_list maps;
    gpuspk_calibration calibration;
    bool knows_positions;          /* or else the report has them in a line */
    struct correction *correction; /* of the drift; NULL if there is none */
    gpuspk_matcher_options matching;
    double *energies;             /* of each drawn template */
    gpuspk_factors scored, drawn; /* of the templates, as gpuspk_matcher_of_factors() takes them */
    double *expected;             /* as gpuspk_amplitude_ranges() takes it */
    gpuspk_score_noise *noises;   /* NULL or zeros for templates that are far above their noise */
    const double *ranges;         /* those within which refinement was checked, or NULL */
    struct gpuspk_unit_rule *rules; /* by which spikes were selected; NULL if all are reported */
    gpuspk_matcher *matcher;
    gpuspk_spool *spool;
    gpuspk_match_report report;
} match_job;

/* A template's usual amplitude as the sample of the recording confirms it, or 0. */
static inline double expected_size(const match_job *job, int64_t number) {
    return job->calibration.gain * job->expected[3 * number + 1];
}

/* Only the small units have their own deviation and threshold. */
static inline gpuspk_scale scale_of(const match_job *job, int64_t number) {
    const gpuspk_score_noise own = job->noises ? job->noises[number] : (gpuspk_score_noise){0};
    return (gpuspk_scale){own.deviation > 0 ? own.deviation : job->calibration.score_noise,
                          expected_size(job, number),
                          own.threshold > 0 ? own.threshold : job->matching.threshold};
}

static inline bool chooses_thresholds(const match_job *job) {
    return job->options.threshold < 0 && job->options.amplitudes == GPUSPK_AMPLITUDES_OWN &&
           job->calibration.score_noise > 0;
}

/* job.c: what all the steps use. */

/* Tells the caller how far the job is, and lets it cancel. */
gpuspk_status gpuspk_job_progress(const match_job *job);
void gpuspk_job_warn(const match_job *job, const char *format, ...) GPUSPK_PRINTF(2);

/* Puts the name of an input before the message of a failure. A nested call that refuses its
 * argument has refused that input's content, so the status becomes GPUSPK_ERROR_FORMAT. */
gpuspk_status gpuspk_blame(const char *input, gpuspk_status status);

/* The same for a recording, when the message counts samples from `first`. */
gpuspk_status gpuspk_blame_from(const gpuspk_recording *r, int64_t first, gpuspk_status status);

/* Replaces values by their sums over the team, which may be of one. */
gpuspk_status gpuspk_job_sum(const match_job *job, double *values, int64_t count);

/* Makes the job's factors, as temporaries, from its templates as they are now. */
gpuspk_status gpuspk_factorise_templates(match_job *job);

/* Sets the median over the templates of the sample at which each peaks. */
gpuspk_status gpuspk_peak_sample(const match_job *job, int64_t *sample);

/* Gives the direction in which the median moves a whitened sample, or NULL if none is taken. */
gpuspk_status gpuspk_direction_of_median(const match_job *job, const float **direction);

/* channels.c: the first refuses a recording that cannot have the templates' channels. */
gpuspk_status gpuspk_list_maps(match_job *job);
gpuspk_status gpuspk_place_channels(match_job *job);

/* plan.c: the first finds how to prepare the recording for the templates. The second refuses a bad
 * fit, and then changes the templates as the recording will be changed. */
gpuspk_status gpuspk_choose_preparation(match_job *job);
gpuspk_status gpuspk_adapt_templates(match_job *job);

/* thresholds.c: measures the noise of the small units' scores, and searches them further down. */
gpuspk_status gpuspk_choose_thresholds(match_job *job);

/* curation.c: gives each template its cluster, its scale and its hints, and adds a template for
 * each further part of a cluster that was split. */
gpuspk_status gpuspk_apply_curation(match_job *job);

/* faults.c: the last puts the artefacts and the bad channels in the report. */

/* Gives gpuspk_preprocessor_faults() on the host, as a temporary. */
gpuspk_status gpuspk_last_faults(gpuspk_context *ctx, const gpuspk_preprocessor *preprocessor,
                                 const fault **faults, int64_t *count);
gpuspk_status gpuspk_note_fault(fault_list *list, fault found);
/* An artefact that lasts, such as the noise of chewing, swells and fades. This makes each a misfit
 * that reaches further than what was found of it. Twins become misfits as they are. */
gpuspk_status gpuspk_widen_artefacts(match_job *job);
gpuspk_status gpuspk_report_faults(match_job *job);

/* refinement.c: runs the rounds, and notes what a search gave before each. */
gpuspk_status gpuspk_refine_templates(match_job *job, gpuspk_match_round *rounds);

/* gather.c: gives the first process of a team the spikes and the faults of the others. */
gpuspk_status gpuspk_gather_results(match_job *job);

#endif
