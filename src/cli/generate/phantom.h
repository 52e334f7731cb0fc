#ifndef GPUSPK_CLI_GENERATE_PHANTOM_H
#define GPUSPK_CLI_GENERATE_PHANTOM_H

#include "cli/generate/networks.h"

/* A body with three round inclusions, as differences of up to 5% from a background slowness.
 * `shape` is in x, y, z order. The caller frees it. */
double *phantom_volume(const int64_t shape[3], double background);

#endif
