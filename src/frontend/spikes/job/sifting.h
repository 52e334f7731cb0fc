/* Taking spikes out of a job's spool. */
#ifndef GPUSPK_FRONTEND_SPIKES_JOB_SIFTING_H
#define GPUSPK_FRONTEND_SPIKES_JOB_SIFTING_H

#include "frontend/spikes/job/search.h"

/* Is shown the spool's spikes in their order, a block at a time, and says which are kept. */
typedef void (*spike_judge)(void *user, const spooled *spikes, int64_t count, bool *kept);

/* The others count as set aside, and go back into the residual and its energy. */
gpuspk_status gpuspk_sift_spool(match_job *job, search_totals *totals, spike_judge judge,
                                void *user);

#endif
