/* A search whose spikes wait to be judged, with their shapes and the misfits among them. */
#ifndef GPUSPK_FRONTEND_SPIKES_JOB_COLLECT_H
#define GPUSPK_FRONTEND_SPIKES_JOB_COLLECT_H

#include "frontend/spikes/job/search.h"

static inline bool judges_shapes(const match_job *job) {
    return job->options.preprocess != GPUSPK_PREPROCESS_NONE &&
           job->options.amplitudes == GPUSPK_AMPLITUDES_OWN;
}

static inline bool has_few_channels(const match_job *job) {
    return job->templates.channels <= GPUSPK_FEW_CHANNELS;
}

/* Makes the matcher describe its spikes, if the job judges shapes. */
gpuspk_status gpuspk_watch_shapes(const match_job *job, gpuspk_matcher *matcher);

/* Replaces the job's spool and faults by those of this process's share of the recording. */
gpuspk_status gpuspk_collect_spikes(match_job *job, gpuspk_matcher *matcher, bool writes_residual,
                                    search_totals *totals);

#endif
