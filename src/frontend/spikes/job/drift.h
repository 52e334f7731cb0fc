/* The drift of a recording that is matched. */
#ifndef GPUSPK_FRONTEND_SPIKES_JOB_DRIFT_H
#define GPUSPK_FRONTEND_SPIKES_JOB_DRIFT_H

#include "frontend/spikes/job/job.h"

/* For a job that is calibrated and has its positions. It may calibrate again. */
gpuspk_status gpuspk_find_drift(match_job *job);

/* Replaces prepared samples, from `first` on, by a temporary with the drift undone, if there is
 * any.
 */
gpuspk_status gpuspk_undo_drift(const match_job *job, int64_t first, gpuspk_tensor **ready);

#endif
