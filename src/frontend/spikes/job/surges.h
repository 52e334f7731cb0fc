/* Setting aside the false spikes that frontend/spikes/background.h describes. */
#ifndef GPUSPK_FRONTEND_SPIKES_JOB_SURGES_H
#define GPUSPK_FRONTEND_SPIKES_JOB_SURGES_H

#include "frontend/spikes/job/search.h"

/* Sifts the spool, and warns if surges take a hundredth of the time. */
gpuspk_status gpuspk_drop_drowned(match_job *job, search_totals *totals);

#endif
