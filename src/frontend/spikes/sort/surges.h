/* Stretches in which the noise of all channels is higher than the thresholds allow for. */
#ifndef GPUSPK_FRONTEND_SPIKES_SORT_SURGES_H
#define GPUSPK_FRONTEND_SPIKES_SORT_SURGES_H

#include "frontend/spikes/sort/clusters.h"
#include "frontend/spikes/sort/sweep.h"

/* Drops the batch's own events that the noise at their time can have made. `residual` is the batch
 * less its matched spikes. Unless `totals` is NULL, it adds the samples in which surges hide each
 * template, and after those the samples of clear surges. */
gpuspk_status gpuspk_drop_surge_events(const survey *s, const batch *whole, const batch *residual,
                                       model_list templates, event_list *list, double *totals);

#endif
