/* Running packets of samples through a causal preprocessor and the batches of a live search. */
#include "frontend/spikes/live/verdicts.h"
#include "frontend/spikes/preprocessor.h"
#include "frontend/tensor/assign.h"

/* A long packet goes through in pieces of so many batches, so that memory stays small. */
enum { BATCHES_AT_ONCE = 64 };

/* Moves the history on by a batch. Silence follows rows that are fewer than that. */
static gpuspk_status take_rows(gpuspk_live *live, const gpuspk_view *rows) {
    gpuspk_context *ctx = live->object.ctx;
    const gpuspk_live_search *s = &live->search;
    const int64_t width = rows->shape[1], kept = s->span - s->batch;
    const gpuspk_view all =
                          gpuspk_view_of(live->history, GPUSPK_F32, 2, (int64_t[]){s->span, width}),
                      later = gpuspk_view_sliced(all, 0, s->batch, kept),
                      earlier = gpuspk_view_sliced(all, 0, 0, kept),
                      batch = gpuspk_view_sliced(all, 0, kept, s->batch),
                      given = gpuspk_view_sliced(all, 0, kept, rows->shape[0]),
                      turned = {(void *)s->samples,
                                GPUSPK_F32,
                                2,
                                {s->batch, width},
                                {1, s->padded_batch}},
                      past = {live->past + live->searched % past_samples(s),
                              GPUSPK_F32,
                              2,
                              {s->batch, width},
                              {1, past_pitch(s)}};
    TRY(gpuspk_view_assign(ctx, GPUSPK_SET, &later, &earlier));
    if (rows->shape[0] < s->batch)
        TRY(gpuspk_view_fill(ctx, &batch, 0));
    TRY(gpuspk_view_assign(ctx, GPUSPK_SET, rows, &given));
    TRY(gpuspk_view_assign(ctx, GPUSPK_SET, &batch, &past));
    return gpuspk_view_assign(ctx, GPUSPK_SET, &batch, &turned);
}

static gpuspk_status search_batch(gpuspk_live *live, const gpuspk_view *rows, int64_t samples) {
    gpuspk_context *ctx = live->object.ctx;
    if (live->searched == 0) {
        const gpuspk_view block =
            gpuspk_vector_view(live->block->data, GPUSPK_F32, live->block->bytes / 4);
        TRY(gpuspk_view_fill(ctx, &block, 0));
        live->near_count = live->outage.bad_count = live->flooded = 0;
        for (int64_t k = 0; k < live->matcher->bank.count && live->rules; k++) {
            live->levels[k] = (gpuspk_level){0};
            live->backgrounds[k] = (gpuspk_background){0};
        }
    }
    TRY(take_rows(live, rows));
    TRY(ctx->backend->live->extend(ctx, &live->search));
    TRY(ctx->backend->live->pursue(ctx, &live->search));
    live->searched += live->search.batch;
    return gpuspk_take_final_spikes(live, samples);
}

/* With no chunk it searches to the stream's end. */
static gpuspk_status advance(gpuspk_live *live, const gpuspk_view *chunk) {
    gpuspk_context *ctx = live->object.ctx;
    const gpuspk_live_search *s = &live->search;
    gpuspk_tensor *ready;
    TRY(gpuspk_preprocessor_advance(live->preprocessor, chunk, &ready));
    const int64_t count = ready->view.shape[0], samples = live->searched + count,
                  end = chunk ? count : count + s->span - s->batch - s->trial.bank.length + 1;
    const gpuspk_object *mark = ctx->temporaries;
    for (int64_t at = 0; at < end; at += s->batch, gpuspk_drop_temporaries(ctx, mark)) {
        const int64_t first = min64(at, count);
        const gpuspk_view rows =
            gpuspk_view_sliced(ready->view, 0, first, min64(s->batch, count - first));
        TRY(search_batch(live, &rows, samples));
    }
    return gpuspk_preprocessor_count_blanked(live->preprocessor, &live->report.blanked);
}

static gpuspk_status take_packet(gpuspk_live *live, gpuspk_dtype dtype, const void *packet,
                                 int64_t samples) {
    gpuspk_context *ctx = live->object.ctx;
    const int64_t shape[] = {samples, live->report.channels},
                  piece = BATCHES_AT_ONCE * live->report.batch;
    TRY(gpuspk_check_shape(dtype, 2, shape));
    if (samples == 0)
        return GPUSPK_OK;
    TRY(gpuspk_check_pointer(ctx, GPUSPK_HOST, packet, gpuspk_dtype_size(dtype), "packet"));
    gpuspk_view view = gpuspk_view_of(NULL, dtype, 2, shape);
    TRY(gpuspk_on_backend(ctx, GPUSPK_HOST, packet, gpuspk_view_bytes(&view), &view.data));
    TRY(gpuspk_preprocessor_check(live->preprocessor, &view, "packet"));
    const gpuspk_object *mark = ctx->temporaries;
    for (int64_t at = 0; at < samples; at += piece, gpuspk_drop_temporaries(ctx, mark)) {
        const gpuspk_view some = gpuspk_view_sliced(view, 0, at, min64(piece, samples - at));
        TRY(advance(live, &some));
    }
    live->report.samples += samples;
    return GPUSPK_OK;
}

static gpuspk_status push(gpuspk_live *live, gpuspk_dtype dtype, const void *packet,
                          int64_t samples, bool ends, const gpuspk_live_spike **spikes,
                          int64_t *count) {
    REQUIRE(live);
    REQUIRE(spikes);
    REQUIRE(count);
    gpuspk_context *ctx = live->object.ctx;
    const int threads = ctx->threads;
    ctx->threads = (int)min64(threads, live->threads);
    live->count = 0;
    const gpuspk_status status =
        ends ? advance(live, NULL) : take_packet(live, dtype, packet, samples);
    ctx->threads = threads;
    if (ends || ends_stream(status)) {
        gpuspk_preprocessor_restart(live->preprocessor);
        live->searched = 0;
    }
    TRY(status);
    *spikes = live->spikes;
    *count = live->count;
    return GPUSPK_OK;
}

gpuspk_status gpuspk_live_push(gpuspk_live *live, gpuspk_dtype dtype, const void *packet,
                               int64_t samples, const gpuspk_live_spike **spikes, int64_t *count) {
    PUBLIC_CALL(CONTEXT_OF(live), push(live, dtype, packet, samples, false, spikes, count));
}

gpuspk_status gpuspk_live_flush(gpuspk_live *live, const gpuspk_live_spike **spikes,
                                int64_t *count) {
    PUBLIC_CALL(CONTEXT_OF(live), push(live, GPUSPK_F32, NULL, 0, true, spikes, count));
}
