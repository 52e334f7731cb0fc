/* Cutting a stream of samples into batches that are anchored at sample 0 and have margins. */
#ifndef GPUSPK_FRONTEND_SPIKES_WINDOW_H
#define GPUSPK_FRONTEND_SPIKES_WINDOW_H

#include "frontend/tensor/tensor.h"

typedef struct {
    int64_t batch, before, after, channels;
    int64_t slack; /* if not 0, samples are stored [channel][sample], with this many more after */
    gpuspk_buffer *buffer; /* the owner drops it */
    gpuspk_view rows;      /* [sample][channel] in f32: the room; with slack, all is finite */
    int64_t first, held;   /* samples in it */
    int64_t next;          /* the first of the next batch */
} gpuspk_window;

/* Handles the batch from sample `begin` to before `end`. Its temporaries are dropped after it. */
typedef gpuspk_status (*gpuspk_batch_fn)(void *user, const gpuspk_window *window, int64_t begin,
                                         int64_t end);

/* Refuses a batch that is not positive, or that with its margins passes 2^30 samples. */
gpuspk_status gpuspk_window_check(const gpuspk_window *window);

/* Refuses a chunk of the wrong shape, or one that is not finite in f32. */
gpuspk_status gpuspk_window_check_chunk(gpuspk_context *ctx, const gpuspk_window *window,
                                        const gpuspk_view *chunk, const char *name);

/* The samples in the batches that feeding so many more would complete. */
int64_t gpuspk_window_yield(const gpuspk_window *window, int64_t samples, bool ends);

/* Takes a chunk, which may be NULL, and handles each batch that is complete. If the stream `ends`
 * with it, or on a failure, the window starts again at sample 0. */
gpuspk_status gpuspk_window_feed(gpuspk_context *ctx, gpuspk_window *window,
                                 const gpuspk_view *chunk, bool ends, gpuspk_batch_fn handle,
                                 void *user);

/* Ends the stream without handling anything. */
void gpuspk_window_restart(gpuspk_window *window);

/* Whether the status of a push is a failure that is not a refusal. */
static inline bool ends_stream(gpuspk_status status) {
    return status != GPUSPK_OK && status != GPUSPK_ERROR_ARGUMENT && status != GPUSPK_ERROR_SHAPE;
}

/* Passes on the status of a push, and ends the stream on such a failure. */
gpuspk_status gpuspk_window_outcome(gpuspk_window *window, gpuspk_status status);

/* Rows that start on a cache line, and do not fall into the same cache sets. */
static inline int64_t pitch_for_samples(int64_t samples) {
    return (ceil_div(samples, 32) | 1) * 32;
}

#endif
