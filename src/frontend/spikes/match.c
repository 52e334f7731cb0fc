/* Running a recording, or a piece of one, through a matcher's batches. */
#include "frontend/spikes/matcher.h"
#include "frontend/tensor/assign.h"

#include <stdlib.h>

PUBLIC_STRUCT(gpuspk_spikes, GPUSPK_SPIKES_INIT, cut_short);

enum { TIMES, NUMBERS, AMPLITUDES, SHAPES, COLUMNS };
static const gpuspk_dtype column_types[SHAPES] = {GPUSPK_I64, GPUSPK_I32, GPUSPK_F32};

/* What the batches of one call have given. */
typedef struct {
    gpuspk_object object;
    gpuspk_matcher *matcher;
    gpuspk_buffer *columns[COLUMNS];
    int64_t capacity;
    gpuspk_spikes spikes;
    const gpuspk_view *residual; /* may be NULL */
} harvest;

static void dispose_harvest(void *object) {
    harvest *h = object;
    for (int i = 0; i < COLUMNS; i++)
        gpuspk_drop(h->columns[i]);
    free(h);
}

/* Powers of two, so that the pool has them the next time. */
static gpuspk_status make_room(harvest *h, int64_t count) {
    gpuspk_context *ctx = h->object.ctx;
    if (count <= h->capacity && h->columns[0])
        return GPUSPK_OK;
    h->capacity = (int64_t)1 << bits_for(count);
    for (int i = 0; i < (h->matcher->cores ? COLUMNS : SHAPES); i++) {
        const int64_t size =
            i == SHAPES ? (int64_t)sizeof(gpuspk_shape) : gpuspk_dtype_size(column_types[i]);
        gpuspk_buffer *larger;
        TRY(gpuspk_buffer_new(ctx, h->capacity, size, &larger));
        if (h->columns[i])
            TRY(gpuspk_copy(ctx, larger->data, h->columns[i]->data, h->spikes.count * size));
        gpuspk_drop(h->columns[i]);
        h->columns[i] = gpuspk_keep(larger);
    }
    return GPUSPK_OK;
}

static gpuspk_status collect(harvest *h, const gpuspk_spike_list *own, int64_t first_sample) {
    gpuspk_context *ctx = h->object.ctx;
    const int64_t at = h->spikes.count;
    TRY(make_room(h, at + own->count));
    h->spikes.count += own->count;
    return RUN_STEP(
        ctx, unpack_spikes, own->count, *own, first_sample, (int64_t *)h->columns[TIMES]->data + at,
        (int32_t *)h->columns[NUMBERS]->data + at, (float *)h->columns[AMPLITUDES]->data + at);
}

/* Sorts the spikes by template. */
static gpuspk_status add_to_gradients(const gpuspk_matcher *matcher, step_add_gradients step) {
    gpuspk_context *ctx = matcher->object.ctx;
    const gpuspk_primitive_table *steps = ctx->backend->primitives;
    const gpuspk_bank *bank = &matcher->bank;
    int64_t *starts;
    TRY(SCRATCH(ctx, bank->count + 1, starts));
    if (step.list.number_bits > 0)
        TRY(steps->sort(ctx, (uint64_t *)step.list.keys,
                        (gpuspk_indices){(void *)step.list.amplitudes, GPUSPK_I32}, step.list.count,
                        0, step.list.number_bits));
    TRY(RUN_STEP(ctx, find_numbers, bank->count + 1, step.list, starts));
    step.starts = starts;
    step.temporal = matcher->gradients[0].data;
    step.spatial = matcher->gradients[1].data;
    return steps->add_gradients(ctx, (int64_t)bank->count * (bank->length + bank->channels), &step);
}

static gpuspk_status use_residual(const harvest *h, const gpuspk_window *window,
                                  const gpuspk_spike_list *all, const gpuspk_spike_list *own,
                                  int64_t begin, int64_t end) {
    gpuspk_context *ctx = h->object.ctx;
    gpuspk_view left = window->rows;
    TRY(gpuspk_scratch(ctx, window->channels, 4 * left.strides[1], &left.data));
    TRY(gpuspk_copy(ctx, left.data, window->rows.data, 4 * window->channels * left.strides[1]));
    step_subtract_spikes step = {h->matcher->drawn, *all, left.data, left.strides[1],
                                 .starts = NULL};
    TRY(ctx->backend->primitives->subtract_spikes(ctx, window->held, &step));
    if (h->residual) {
        const gpuspk_view from = gpuspk_view_sliced(left, 0, begin - window->first, end - begin),
                          to = gpuspk_view_sliced(*h->residual, 0, begin - h->spikes.begin,
                                                  end - begin);
        TRY(gpuspk_view_assign(ctx, GPUSPK_SET, &from, &to));
    }
    step.bank = h->matcher->bank;
    step.list = *own;
    return h->matcher->options.gradients && own->count > 0 ? add_to_gradients(h->matcher, step)
                                                           : GPUSPK_OK;
}

static gpuspk_status match_batch(void *user, const gpuspk_window *window, int64_t begin,
                                 int64_t end) {
    harvest *h = user;
    const gpuspk_matcher_options *options = &h->matcher->options;
    gpuspk_spike_list all, own = {0};
    gpuspk_search_state state;
    TRY(gpuspk_search_batch(h->matcher, window, begin, end, &all, &state));
    h->spikes.passes = max64(h->spikes.passes, state.passes);
    h->spikes.cut_short += state.cut_short > 0;
    if (state.owned > 0) {
        own = (gpuspk_spike_list){all.keys + state.before, all.amplitudes + state.before,
                                  state.owned, all.number_bits};
        TRY(collect(h, &own, window->first));
    }
    const int64_t pitch = window->rows.strides[1],
                  positions = window->held - h->matcher->bank.length + 1;
    if (state.owned > 0 && h->matcher->cores)
        TRY(RUN_STEP(h->object.ctx, describe_shapes, state.owned * GPUSPK_CORE_SAMPLES,
                     h->matcher->drawn, h->matcher->cores, all, window->rows.data, pitch, positions,
                     state.before,
                     (gpuspk_shape *)h->columns[SHAPES]->data + h->spikes.count - state.owned,
                     window->rows.data, pitch, positions));
    if (h->residual || options->gradients)
        TRY(use_residual(h, window, &all, &own, begin, end));
    return gpuspk_report_progress(options->progress, options->progress_user, end - h->spikes.begin,
                                  h->spikes.end - h->spikes.begin);
}

static gpuspk_status check_spikes(const gpuspk_spikes *spikes) {
    REQUIRE(spikes);
    if (spikes->size < sizeof *spikes)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "spikes->size is %zu; start from GPUSPK_SPIKES_INIT",
                    spikes->size);
    return GPUSPK_OK;
}

static gpuspk_status match(gpuspk_matcher *matcher, gpuspk_window *window, const gpuspk_view *chunk,
                           bool ends, const gpuspk_view *residual, gpuspk_spikes *spikes) {
    gpuspk_context *ctx = matcher->object.ctx;
    gpuspk_tensor *columns[SHAPES];
    harvest *h;
    TRY(gpuspk_object_new(ctx, sizeof *h, dispose_harvest, &h));
    h->matcher = matcher;
    h->residual = residual;
    h->spikes.begin = window->next;
    h->spikes.end = window->next + gpuspk_window_yield(window, chunk ? chunk->shape[0] : 0, ends);
    TRY(gpuspk_window_feed(ctx, window, chunk, ends, match_batch, h));
    TRY(make_room(h, h->spikes.count));
    gpuspk_drop(matcher->shapes);
    matcher->shapes = h->columns[SHAPES];
    h->columns[SHAPES] = NULL;
    for (int i = 0; i < SHAPES; i++) {
        const gpuspk_view view =
            gpuspk_vector_view(h->columns[i]->data, column_types[i], h->spikes.count);
        TRY(gpuspk_tensor_around(h->columns[i], &view, &columns[i]));
    }
    h->spikes.times = gpuspk_keep(columns[TIMES]);
    h->spikes.templates = gpuspk_keep(columns[NUMBERS]);
    h->spikes.amplitudes = gpuspk_keep(columns[AMPLITUDES]);
    return gpuspk_export_struct(&h->spikes, sizeof h->spikes, spikes);
}

static gpuspk_status run(gpuspk_matcher *matcher, const gpuspk_tensor *data,
                         gpuspk_tensor *residual, gpuspk_spikes *spikes) {
    REQUIRE(matcher);
    gpuspk_context *ctx = matcher->object.ctx;
    REQUIRE_HANDLE(ctx, data);
    TRY(check_spikes(spikes));
    gpuspk_window window = matcher->window;
    gpuspk_view samples = data->view;
    window.buffer = NULL;
    gpuspk_window_restart(&window);
    if (residual) {
        REQUIRE_HANDLE(ctx, residual);
        if (!gpuspk_same_shape(&residual->view, &samples))
            return FAIL(GPUSPK_ERROR_SHAPE, "residual has shape %s, but data has %s",
                        SHAPE_TEXT(&residual->view), SHAPE_TEXT(&samples));
        TRY(gpuspk_check_writable(&residual->view, "residual"));
    }
    TRY(gpuspk_window_check_chunk(ctx, &window, &samples, "data"));
    /* A sample is read before its residual is written, so the two may be the same. */
    if (residual && gpuspk_views_meet(&samples, &residual->view) &&
        !gpuspk_views_coincide(&samples, &residual->view))
        TRY(gpuspk_view_copy(ctx, &samples, GPUSPK_F32, &samples));
    const gpuspk_status status =
        match(matcher, &window, &samples, true, residual ? &residual->view : NULL, spikes);
    gpuspk_drop(window.buffer);
    return status;
}

gpuspk_status gpuspk_matcher_run(gpuspk_matcher *matcher, const gpuspk_tensor *data,
                                 gpuspk_tensor *residual, gpuspk_spikes *spikes) {
    PUBLIC_CALL(CONTEXT_OF(matcher), run(matcher, data, residual, spikes));
}

static gpuspk_status advance(gpuspk_matcher *matcher, const gpuspk_view *chunk,
                             gpuspk_tensor **residual, gpuspk_spikes *spikes) {
    gpuspk_window *window = &matcher->window;
    const int64_t shape[] = {gpuspk_window_yield(window, chunk ? chunk->shape[0] : 0, !chunk),
                             window->channels};
    gpuspk_tensor *left = NULL;
    if (residual)
        TRY(gpuspk_tensor_new(matcher->object.ctx, GPUSPK_F32, 2, shape, &left));
    TRY(match(matcher, window, chunk, !chunk, left ? &left->view : NULL, spikes));
    if (residual)
        *residual = gpuspk_keep(left);
    return GPUSPK_OK;
}

static gpuspk_status push(gpuspk_matcher *matcher, const gpuspk_tensor *chunk, bool ends,
                          gpuspk_tensor **residual, gpuspk_spikes *spikes) {
    REQUIRE(matcher);
    gpuspk_context *ctx = matcher->object.ctx;
    TRY(check_spikes(spikes));
    gpuspk_status status = GPUSPK_OK;
    if (!ends) {
        REQUIRE_HANDLE(ctx, chunk);
        status = gpuspk_window_check_chunk(ctx, &matcher->window, &chunk->view, "chunk");
    }
    if (status == GPUSPK_OK)
        status = advance(matcher, ends ? NULL : &chunk->view, residual, spikes);
    return gpuspk_window_outcome(&matcher->window, status);
}

gpuspk_status gpuspk_matcher_push(gpuspk_matcher *matcher, const gpuspk_tensor *chunk,
                                  gpuspk_tensor **residual, gpuspk_spikes *spikes) {
    PUBLIC_CALL(CONTEXT_OF(matcher), push(matcher, chunk, false, residual, spikes));
}

gpuspk_status gpuspk_matcher_flush(gpuspk_matcher *matcher, gpuspk_tensor **residual,
                                   gpuspk_spikes *spikes) {
    PUBLIC_CALL(CONTEXT_OF(matcher), push(matcher, NULL, true, residual, spikes));
}

void gpuspk_spikes_release(gpuspk_spikes *spikes) {
    if (!spikes)
        return;
    gpuspk_tensor_destroy(spikes->times);
    gpuspk_tensor_destroy(spikes->templates);
    gpuspk_tensor_destroy(spikes->amplitudes);
    spikes->times = spikes->templates = spikes->amplitudes = NULL;
}
