/* Products with the rays of common/rays.h, on contiguous vectors of the set's type. */
#ifndef GPUSPK_COMMON_BACKEND_GEOMETRY_H
#define GPUSPK_COMMON_BACKEND_GEOMETRY_H

#include "common/rays.h"
#include "gpuspk/context.h"

/* Both overwrite their output. Some ray meets a cell. */
typedef struct {
    gpuspk_status (*project)(gpuspk_context *ctx, const gpuspk_ray_set *set, const void *volume,
                             void *values);
    gpuspk_status (*spread)(gpuspk_context *ctx, const gpuspk_ray_set *set, const void *values,
                            void *volume);
} gpuspk_geometry_table;

#endif
