/* Tools for the small computations that the spike functions do on the host. */
#ifndef GPUSPK_FRONTEND_SPIKES_HOST_H
#define GPUSPK_FRONTEND_SPIKES_HOST_H

#include "frontend/tensor/tensor.h"

/* A view's elements in C order and the given type, in place or as a temporary. Waits. */
gpuspk_status gpuspk_view_on_host(gpuspk_context *ctx, const gpuspk_view *view, gpuspk_dtype dtype,
                                  void *pointer_out);

/* A temporary tensor with a copy of the host's values. */
gpuspk_status gpuspk_tensor_of_host(gpuspk_context *ctx, gpuspk_dtype dtype, int ndim,
                                    const int64_t *shape, const void *values,
                                    gpuspk_tensor **tensor);

/* The inverse of a square matrix as a temporary in f64, or NULL if it is singular. */
gpuspk_status gpuspk_invert_square(const gpuspk_tensor *matrix, gpuspk_tensor **inverse);

/* The value that sorting would put at a place, or at this share of the way; the second gives 0 if
 * there are no values. Both reorder them. */
float gpuspk_select_at(float *values, int64_t count, int64_t place);
float gpuspk_select(float *values, int64_t count, double share);

/* From the median magnitude of every `stride`-th value. `room` holds `count` values. */
float gpuspk_deviation(const float *values, int64_t count, int64_t stride, float *room);

/* The same for samples, over half of which are about 0 if the converter's step exceeds the noise.
 * It is then at least three quarters of what the largest fifth gives. */
float gpuspk_channel_deviation(const float *values, int64_t count, int64_t stride, float *room);

/* Leaves the filter alone for a corner of 0. */
gpuspk_status gpuspk_design_high_pass(double rate, double corner, gpuspk_high_pass *filter);

#endif
