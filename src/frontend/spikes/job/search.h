/* Streaming a recording through the preprocessor and a matcher. */
#ifndef GPUSPK_FRONTEND_SPIKES_JOB_SEARCH_H
#define GPUSPK_FRONTEND_SPIKES_JOB_SEARCH_H

#include "frontend/spikes/job/job.h"
#include "frontend/spikes/misfits.h"

/* The spikes of a stretch, on the host. The residual is NULL unless the sink wants it. */
typedef struct {
    gpuspk_searched stretch;
    const gpuspk_shape *shapes; /* NULL unless the matcher has cores */
} found_spikes;

typedef struct {
    gpuspk_status (*take)(void *user, const found_spikes *found);
    void *user;
    bool wants_residual;
    bool wants_faults; /* the preprocessor's, in the job's list */
} spike_sink;

/* What a search adds up. All are f64, so that a team can sum them. */
typedef struct {
    double spikes, passes, cut_short;
    double energy; /* of the residual */
    double noise;  /* of the first batch that has any; a search does not change it once it is set */
} search_totals;

static inline bool is_whitened(double noise) {
    return noise >= 0.7 && noise <= 1.4;
}

/* Each process searches its own batches, as one alone would. All get the totals. */
gpuspk_status gpuspk_search_recording(match_job *job, gpuspk_matcher *matcher, spike_sink sink,
                                      search_totals *totals);
gpuspk_match_round gpuspk_round_of(const match_job *job, const search_totals *totals);

/* A temporary from the job's factors. `ranges` is NULL for the plain pursuit. */
gpuspk_status gpuspk_job_matcher(const match_job *job, const double *ranges, bool gradients,
                                 gpuspk_matcher **matcher);

/* Ranges that leave no spike out, with the usual amplitudes that are known before a search. A
 * `plain` pursuit gets only those that it cannot do without. They are NULL if none is known. */
gpuspk_status gpuspk_open_ranges(const match_job *job, bool plain, double **ranges);

#endif
