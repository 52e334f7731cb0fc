/* A GPU's first dense products load their library and its kernels, which takes a fifth of a second.
 * A thread does that while the job reads its sample of the recording. */
#ifndef GPUSPK_FRONTEND_SPIKES_JOB_WARM_UP_H
#define GPUSPK_FRONTEND_SPIKES_JOB_WARM_UP_H

#include "runtime/context.h"

typedef struct gpuspk_warm_up gpuspk_warm_up;

/* Starts products like those that whiten so many channels. The caller drops the result, which waits
 * for them. Their failures are left for the job's own products to report. */
gpuspk_status gpuspk_warm_up_products(gpuspk_context *ctx, int64_t channels, gpuspk_warm_up **out);

#endif
