/* A preprocessor's guards against noisy channels and artefacts. */
#ifndef GPUSPK_FRONTEND_SPIKES_GUARD_H
#define GPUSPK_FRONTEND_SPIKES_GUARD_H

#include "frontend/tensor/tensor.h"
#include "gpuspk/spikes/preprocessor.h"

typedef struct {
    int64_t channels, batch, margin;
    float level;
    gpuspk_buffer *noise, *precision; /* f32, or NULL if no channel is watched */
    /* What was found in the samples of the last delivery: a byte for each of them, and then one for
     * each channel in each block of each batch. */
    gpuspk_buffer *marks;
    int64_t first, samples;
    /* What causal guards carry from batch to batch, or else NULL: each channel's share of large
     * samples, and the marks of the last 2 margin rows with room for a batch's after them. */
    gpuspk_buffer *shares, *over_level;
} gpuspk_guard;

/* The options' whitening must have been checked. */
gpuspk_status gpuspk_guard_init(gpuspk_context *ctx, const gpuspk_preprocessor_options *options,
                                int64_t channels, gpuspk_guard *guard);
void gpuspk_guard_release(gpuspk_guard *guard);

/* Starts a delivery of whole batches. */
gpuspk_status gpuspk_guard_begin(gpuspk_context *ctx, gpuspk_guard *guard, int64_t first,
                                 int64_t samples);

/* Each changes a batch, which starts at sample `begin`: before the whitening, and after it. */
gpuspk_status gpuspk_guard_channels(gpuspk_context *ctx, const gpuspk_guard *guard,
                                    const gpuspk_view *filtered, int64_t begin);
gpuspk_status gpuspk_guard_samples(gpuspk_context *ctx, const gpuspk_guard *guard,
                                   const gpuspk_view *whitened, int64_t begin);

gpuspk_status gpuspk_guard_faults(gpuspk_context *ctx, const gpuspk_guard *guard,
                                  gpuspk_tensor **faults);

#endif
