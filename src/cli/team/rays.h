/* Dividing rays among the ranks. Each masks the others' rays and runs the whole solver, so both
 * products are sums over the team. */
#ifndef GPUSPK_CLI_TEAM_RAYS_H
#define GPUSPK_CLI_TEAM_RAYS_H

#include "cli/shell/shell.h"

/* A new mask that keeps this rank's share of the rays that `mask` keeps. The caller frees it. */
double *own_rays(cli *c, const double *mask, int64_t count);

/* Takes over an operator with no negative entries, and returns the sum of all ranks' ones. */
gpuspk_operator *sum_over_team(cli *c, gpuspk_operator *own);

#endif
