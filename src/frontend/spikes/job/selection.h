/* Which of a search's spikes are reported: those with their unit's amplitudes and shape that no
 * artefact made. */
#ifndef GPUSPK_FRONTEND_SPIKES_JOB_SELECTION_H
#define GPUSPK_FRONTEND_SPIKES_JOB_SELECTION_H

#include "frontend/spikes/job/collect.h"

/* Judges the spool's spikes and changes nothing. Sets `ranges`, [templates][3], and puts 1 in
 * `mixed` for each template whose range also holds spikes of noise, an artefact or another neuron.
 */
gpuspk_status gpuspk_judge_templates(match_job *job, const search_totals *totals, double *ranges,
                                     double *mixed);

/* Leaves only the selected spikes in the spool. The others go back into the residual and its
 * energy, and a misfit that costs a spike becomes an artefact. */
gpuspk_status gpuspk_select_spikes(match_job *job, search_totals *totals);

#endif
