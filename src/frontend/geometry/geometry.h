/* The geometry handle. */
#ifndef GPUSPK_FRONTEND_GEOMETRY_H
#define GPUSPK_FRONTEND_GEOMETRY_H

#include "frontend/tensor.h"
#include "gpuspk/geometry.h"

struct gpuspk_geometry {
    gpuspk_object object;
    gpuspk_view volume; /* only its shape */
    gpuspk_ray_set set;
    gpuspk_buffer *buffers[7];
    int buffer_count;
};

#endif
