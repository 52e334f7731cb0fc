/* Tracing bent rays through a slowness, into a geometry. */
#ifndef GPUSPK_FRONTEND_TOMOGRAPHY_BENT_TRACING_H
#define GPUSPK_FRONTEND_TOMOGRAPHY_BENT_TRACING_H

#include "frontend/tomography/geometry/geometry.h"
#include "frontend/tomography/host_rays.h"

typedef struct {
    const gpuspk_grid *grid; /* checked */
    const gpuspk_host_rays *rays;
    const gpuspk_tensor *slowness;
    gpuspk_dtype dtype;
    int64_t rank, ranks; /* the rays of the other ranks' sources count as masked */
} gpuspk_tracing;

/* Makes a temporary geometry. Waits. */
gpuspk_status gpuspk_trace_bent(gpuspk_context *ctx, const gpuspk_tracing *how,
                                gpuspk_geometry **geometry);

#endif
