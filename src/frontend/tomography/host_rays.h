/* The caller's rays on the host, and the grid that is fitted around them. */
#ifndef GPUSPK_FRONTEND_TOMOGRAPHY_HOST_RAYS_H
#define GPUSPK_FRONTEND_TOMOGRAPHY_HOST_RAYS_H

#include "frontend/tensor/tensor.h"
#include "gpuspk/tomography.h"

typedef struct {
    int ndim;
    gpuspk_view shape; /* of the rays; it has no data */
    int64_t count;
    int64_t emitters, receivers; /* in each position; 0 for segments */
    double *points[2];           /* the segments alone, or the emitters and the receivers */
    double *mask;                /* per ray, or NULL */
} gpuspk_host_rays;

typedef struct {
    double low[3], high[3];
} gpuspk_bounds;

#define GPUSPK_NO_BOUNDS                                                                           \
    ((gpuspk_bounds){{INFINITY, INFINITY, INFINITY}, {-INFINITY, -INFINITY, -INFINITY}})

/* Checks the rays, and copies them to host scratch. */
gpuspk_status gpuspk_host_rays_read(gpuspk_context *ctx, const gpuspk_rays *rays,
                                    gpuspk_host_rays *s);

/* Where a ray starts (end 0) or stops (end 1). */
static inline const double *ray_end(const gpuspk_host_rays *s, int64_t ray, int end) {
    if (s->receivers == 0)
        return s->points[0] + (2 * ray + end) * s->ndim;
    const int64_t emitter = ray / s->receivers;
    return s->points[end] +
           (end ? emitter / s->emitters * s->receivers + ray % s->receivers : emitter) * s->ndim;
}

double gpuspk_ray_length(const gpuspk_host_rays *s, int64_t ray);

/* Widens the bounds by a ray's ends, which must be finite. */
gpuspk_status gpuspk_bounds_include(const gpuspk_host_rays *s, int64_t ray, gpuspk_bounds *bounds);

/* Refuses a grid that is not complete, or too large. */
gpuspk_status gpuspk_check_grid(const gpuspk_grid *grid);

/* Whether the size of the cells is left to the number of rays. */
bool gpuspk_grid_needs_count(const gpuspk_grid *grid, int ndim);

/* Fills in the grid's unknown parts, for that many rays within the bounds. */
gpuspk_status gpuspk_grid_complete(const gpuspk_bounds *bounds, int ndim, int64_t rays,
                                   gpuspk_grid *grid);

/* A view's elements in C order, as new host scratch. */
gpuspk_status gpuspk_host_values(gpuspk_context *ctx, const gpuspk_view *view, double **values);

/* The same, into the caller's array. */
gpuspk_status gpuspk_read_values(gpuspk_context *ctx, const gpuspk_view *view, double *values);

/* A temporary tensor with the host's values, or with zeros if they are NULL. */
gpuspk_status gpuspk_tensor_of_values(gpuspk_context *ctx, gpuspk_dtype dtype, int ndim,
                                      const int64_t *shape, const double *values,
                                      gpuspk_tensor **tensor);

#endif
