/* Sorting as a team. For a team of one these functions do nothing. */
#ifndef GPUSPK_FRONTEND_SPIKES_SORT_TEAM_H
#define GPUSPK_FRONTEND_SPIKES_SORT_TEAM_H

#include "frontend/spikes/sort/clusters.h"

/* Gives all processes the sums of their values. */
gpuspk_status gpuspk_add_over_team(const survey *s, double *values, int64_t count);

/* Gives all processes the bytes of one. The size is a multiple of 4. */
gpuspk_status gpuspk_broadcast(const survey *s, int64_t from, void *bytes, int64_t size);

/* These give the first process what the others have found in a sweep. */
gpuspk_status gpuspk_gather_pool(const survey *s, pool *spikes);
gpuspk_status gpuspk_gather_raster(const survey *s, raster *located);

gpuspk_status gpuspk_share_motion(survey *s);

#endif
