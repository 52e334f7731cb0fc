#include "frontend/spikes/window.h"
#include "frontend/tensor/assign.h"
#include "frontend/tensor/reduce.h"

#include <float.h>

enum { MOST_SAMPLES = 1 << 30 };

gpuspk_status gpuspk_window_check(const gpuspk_window *w) {
    if (w->batch < 1)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "batch is %" PRId64 ", below 1", w->batch);
    if ((double)w->batch + (double)w->before + (double)w->after > MOST_SAMPLES)
        return FAIL(GPUSPK_ERROR_LIMIT,
                    "a batch of %" PRId64 " with margins of %" PRId64 " passes 2^30 samples",
                    w->batch, w->before);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_window_check_chunk(gpuspk_context *ctx, const gpuspk_window *w,
                                        const gpuspk_view *chunk, const char *name) {
    if (chunk->ndim != 2 || chunk->shape[1] != w->channels)
        return FAIL(GPUSPK_ERROR_SHAPE, "%s has shape %s, not [samples, %" PRId64 "]", name,
                    SHAPE_TEXT(chunk), w->channels);
    if (is_integer(chunk->dtype) || gpuspk_view_elements(chunk) == 0)
        return GPUSPK_OK;
    /* Sums are in f64, so that of f32 is finite if its terms are. */
    double sum, place, value;
    TRY(gpuspk_view_reduce_to_host(
        ctx, chunk->dtype == GPUSPK_F32 ? GPUSPK_REDUCE_SUM : GPUSPK_REDUCE_NORM2, chunk, &sum));
    if (fabs(sum) <= FLT_MAX)
        return GPUSPK_OK;
    TRY(gpuspk_view_reduce_to_host(ctx, GPUSPK_REDUCE_ARGMAX_ABS, chunk, &place));
    const int64_t sample = (int64_t)place / w->channels, channel = (int64_t)place % w->channels;
    const gpuspk_view one =
        gpuspk_view_sliced(gpuspk_view_sliced(*chunk, 0, sample, 1), 1, channel, 1);
    TRY(gpuspk_view_reduce_to_host(ctx, GPUSPK_REDUCE_SUM, &one, &value));
    if (fabs(value) <= FLT_MAX)
        return GPUSPK_OK;
    return FAIL(GPUSPK_ERROR_ARGUMENT, "sample %" PRId64 " of channel %" PRId64 " (from 0) is %s",
                w->first + w->held + sample, channel, isnan(value) ? "NaN" : "infinite in f32");
}

int64_t gpuspk_window_yield(const gpuspk_window *w, int64_t samples, bool ends) {
    const int64_t open = w->first + w->held + samples - w->next;
    return ends ? open : max64(open - w->after, 0) / w->batch * w->batch;
}

void gpuspk_window_restart(gpuspk_window *w) {
    w->first = w->held = w->next = 0;
}

gpuspk_status gpuspk_window_outcome(gpuspk_window *w, gpuspk_status status) {
    if (ends_stream(status))
        gpuspk_window_restart(w);
    return status;
}

/* The caller is about to write the first `coming` samples. */
static gpuspk_status make_room(gpuspk_context *ctx, gpuspk_window *w, int64_t samples,
                               int64_t coming) {
    const int64_t pitch = w->slack ? pitch_for_samples(samples + w->slack) : samples;
    gpuspk_buffer *buffer;
    TRY(gpuspk_buffer_new(ctx, pitch, w->channels * (int64_t)sizeof(float), &buffer));
    const gpuspk_view whole = gpuspk_view_of(buffer->data, GPUSPK_F32, 2,
                                             w->slack ? (int64_t[]){w->channels, pitch}
                                                      : (int64_t[]){pitch, w->channels});
    if (w->slack) {
        const gpuspk_view rest = gpuspk_view_sliced(whole, 1, coming, pitch - coming);
        TRY(gpuspk_view_fill(ctx, &rest, 0));
    }
    w->rows = w->slack ? gpuspk_view_transposed(whole, 0, 1) : whole;
    w->buffer = gpuspk_keep(buffer);
    return GPUSPK_OK;
}

static gpuspk_status copy_rows(gpuspk_context *ctx, const gpuspk_view *from, int64_t first,
                               int64_t count, const gpuspk_window *w, int64_t at) {
    const gpuspk_view source = gpuspk_view_sliced(*from, 0, first, count),
                      target = gpuspk_view_sliced(w->rows, 0, at, count);
    return gpuspk_view_assign(ctx, GPUSPK_SET, &source, &target);
}

static gpuspk_status feed(gpuspk_context *ctx, gpuspk_window *w, const gpuspk_view *chunk,
                          bool ends, gpuspk_batch_fn handle, void *user) {
    const int64_t samples = chunk ? chunk->shape[0] : 0, full = w->before + w->batch + w->after;
    if (!w->buffer && samples > 0)
        TRY(make_room(ctx, w, ends ? min64(samples, full) : full,
                      min64(samples, w->batch + w->after)));
    const gpuspk_object *mark = ctx->temporaries;
    for (int64_t taken = 0;; gpuspk_drop_temporaries(ctx, mark)) {
        const int64_t missing = w->next + w->batch + w->after - (w->first + w->held),
                      count = min64(missing, samples - taken);
        if (chunk && count > 0)
            TRY(copy_rows(ctx, chunk, taken, count, w, w->held));
        taken += count;
        w->held += count;
        if (count < missing && !(ends && w->next < w->first + w->held))
            return GPUSPK_OK;
        TRY(handle(user, w, w->next, min64(w->next + w->batch, w->first + w->held)));
        w->next += w->batch;
        const int64_t spent = min64(max64(w->next - w->before - w->first, 0), w->held);
        if (spent > 0 && spent < w->held)
            TRY(copy_rows(ctx, &w->rows, spent, w->held - spent, w, 0));
        w->first += spent;
        w->held -= spent;
    }
}

gpuspk_status gpuspk_window_feed(gpuspk_context *ctx, gpuspk_window *w, const gpuspk_view *chunk,
                                 bool ends, gpuspk_batch_fn handle, void *user) {
    const gpuspk_status status = feed(ctx, w, chunk, ends, handle, user);
    if (ends || status != GPUSPK_OK)
        gpuspk_window_restart(w);
    return status;
}
