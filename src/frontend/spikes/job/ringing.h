/* The filter spreads an artefact beyond the stretch that is blanked, and small templates fit that
 * ringing. Their spikes would pass for a response to the stimulus. */
#ifndef GPUSPK_FRONTEND_SPIKES_JOB_RINGING_H
#define GPUSPK_FRONTEND_SPIKES_JOB_RINGING_H

#include "frontend/spikes/job/search.h"

/* Sifts the small spikes that lie beside a blanked stretch out of the spool. */
gpuspk_status gpuspk_drop_ringing(match_job *job, search_totals *totals);

#endif
