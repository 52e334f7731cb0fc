/* The geometry handle. */
#ifndef GPUSPK_FRONTEND_TOMOGRAPHY_GEOMETRY_GEOMETRY_H
#define GPUSPK_FRONTEND_TOMOGRAPHY_GEOMETRY_GEOMETRY_H

#include "frontend/tensor/tensor.h"
#include "gpuspk/tomography/geometry.h"
#include "kernels/tomography/polylines.h"

struct gpuspk_geometry {
    gpuspk_object object;
    gpuspk_view volume; /* only its shape */
    gpuspk_grid grid;
    gpuspk_ray_set set; /* of bent rays, only the type and the counts */
    bool bent;
    bool from_receivers; /* the polylines run from the rays' starts, and otherwise to them */
    gpuspk_polylines lines;
    gpuspk_buffer *vertices;
    gpuspk_buffer *buffers[8];
    int buffer_count;
};

/* A temporary with no rays yet. */
gpuspk_status gpuspk_geometry_new(gpuspk_context *ctx, const gpuspk_grid *grid,
                                  gpuspk_geometry **geometry);

/* Allocates backend memory that lasts as long as the geometry. */
gpuspk_status gpuspk_geometry_hold(gpuspk_geometry *geometry, int64_t count, int64_t size,
                                   void *pointer_out);

#endif
