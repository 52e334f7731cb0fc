/* A preprocessor's guards against dead or noisy channels and artefacts. */
#ifndef GPUSPK_FRONTEND_SPIKES_GUARD_H
#define GPUSPK_FRONTEND_SPIKES_GUARD_H

#include "frontend/spikes/window.h"
#include "gpuspk/spikes/preprocessor.h"

typedef struct {
    int64_t channels, batch, margin;
    float level, corner;              /* the second is the high-pass's, in radians per sample */
    gpuspk_buffer *noise, *precision; /* f32, or NULL if no channel is watched */
    /* What was found in the samples of the last delivery: a byte for each of them, and then one for
     * each channel in each block of each batch. */
    gpuspk_buffer *marks;
    int64_t first, samples;
    /* What causal guards carry from batch to batch, or else NULL: the channels' states for
     * follow_noisy(), their shares of small steps and their latest samples; and the marks of the
     * last 2 margin rows with room for a batch's after them. */
    gpuspk_buffer *courses, *over_level;
} gpuspk_guard;

/* The options' whitening must have been checked. */
gpuspk_status gpuspk_guard_init(gpuspk_context *ctx, const gpuspk_preprocessor_options *options,
                                int64_t channels, gpuspk_guard *guard);
void gpuspk_guard_release(gpuspk_guard *guard);

/* Starts a delivery of whole batches. */
gpuspk_status gpuspk_guard_begin(gpuspk_context *ctx, gpuspk_guard *guard, int64_t first,
                                 int64_t samples);

/* These take a batch, which starts at sample `begin`, in turn. The first marks the dead channels in
 * a temporary. The others change the batch, before the whitening and after it. */
gpuspk_status gpuspk_guard_inputs(gpuspk_context *ctx, const gpuspk_guard *guard,
                                  const gpuspk_window *raw, const int32_t *picks, int64_t begin,
                                  int64_t end, uint8_t **marks);
gpuspk_status gpuspk_guard_channels(gpuspk_context *ctx, const gpuspk_guard *guard,
                                    const gpuspk_view *filtered, int64_t begin, uint8_t *marks);
gpuspk_status gpuspk_guard_samples(gpuspk_context *ctx, const gpuspk_guard *guard,
                                   const gpuspk_view *whitened, int64_t begin);

/* A byte for each channel, on the backend, which is not 0 if it was replaced at the start of a
 * batch of the last delivery. NULL if none is watched, or the delivery ends before that. */
const uint8_t *gpuspk_guard_marks(const gpuspk_guard *guard, int64_t begin);

/* Adds the samples of the last delivery that were blanked. */
gpuspk_status gpuspk_guard_count_blanked(gpuspk_context *ctx, const gpuspk_guard *guard,
                                         int64_t *count);

gpuspk_status gpuspk_guard_faults(gpuspk_context *ctx, const gpuspk_guard *guard,
                                  gpuspk_tensor **faults);

#endif
