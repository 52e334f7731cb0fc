/* Projection and backprojection along the rays of kernels/tomography/rays.h. Both work on
 * contiguous vectors of the ray set's type. */
#ifndef GPUSPK_BACKEND_TOMOGRAPHY_H
#define GPUSPK_BACKEND_TOMOGRAPHY_H

#include "gpuspk/context.h"
#include "kernels/tomography/rays.h"

typedef struct {
    int64_t words, shares; /* the most elements in a brick, and the most shares in a plan */
    /* The costs of starting a chord, and of each element of a part, in units of tracing one
     * slab. */
    int64_t chord_cost, word_cost;
} gpuspk_brick_limits;

/* The jobs of eikonal.h, descent.h and polylines.h in kernels/tomography. */
struct gpuspk_fronts;
struct gpuspk_time_fields;
struct gpuspk_descents;
struct gpuspk_walk;

typedef struct {
    /* The best size of a batch, if each source needs memory for that many factors. */
    int64_t (*sources_at_once)(const gpuspk_context *ctx, int64_t nodes);
    /* Sets the width and the factors, which are scratch. It may wait. */
    gpuspk_status (*solve)(gpuspk_context *ctx, struct gpuspk_fronts *fronts);
    gpuspk_status (*give_times)(gpuspk_context *ctx, const struct gpuspk_time_fields *job);
    gpuspk_status (*trace)(gpuspk_context *ctx, const struct gpuspk_descents *job);
    /* A projection writes only the rays that have a path. */
    gpuspk_status (*walk)(gpuspk_context *ctx, const struct gpuspk_walk *job);
} gpuspk_bending_table;

typedef struct {
    gpuspk_brick_limits (*limits)(const gpuspk_context *ctx);
    /* Both overwrite their output, and are called only if some ray meets a cell. */
    gpuspk_status (*project)(gpuspk_context *ctx, const gpuspk_ray_set *set, const void *volume,
                             void *values);
    gpuspk_status (*backproject)(gpuspk_context *ctx, const gpuspk_ray_set *set, const void *values,
                                 void *volume);
    const gpuspk_bending_table *bending;
} gpuspk_tomography_table;

#endif
