/* Setting aside the false spikes that frontend/spikes/impostors.h describes. */
#ifndef GPUSPK_FRONTEND_SPIKES_JOB_OUTAGES_H
#define GPUSPK_FRONTEND_SPIKES_JOB_OUTAGES_H

#include "frontend/spikes/impostors.h"
#include "frontend/spikes/job/search.h"

/* Fills an outage's profiles and sizes for the job's templates. */
void gpuspk_describe_outage(const match_job *job, gpuspk_outage *outage);

/* Sifts the spool, if the job's faults have a channel that was replaced for a while. */
gpuspk_status gpuspk_drop_impostors(match_job *job, search_totals *totals);

#endif
