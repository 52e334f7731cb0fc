/* The times at which the preprocessor replaces a channel, because it is dead or noisy. */
#ifndef GPUSPK_FRONTEND_SPIKES_SORT_OUTAGES_H
#define GPUSPK_FRONTEND_SPIKES_SORT_OUTAGES_H

#include "frontend/spikes/sort/sweep.h"

/* Such a spike has another shape than usual, from which no template must be learnt. */
bool gpuspk_is_near_outage(const survey *s, const batch *b, gpuspk_spike_place place);

/* Adds the batch's own samples of outages to `totals`, which is [channel][2]: noisy, and dead. */
void gpuspk_total_outages(const survey *s, const batch *b, double *totals);

/* Adds the channels that have any, in the whole team, to the survey's bad ones. */
gpuspk_status gpuspk_list_outages(survey *s, double *totals);

#endif
