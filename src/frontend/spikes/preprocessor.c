/* The preprocessor handle, and its work on a batch. */
#include "frontend/spikes/preprocessor.h"
#include "frontend/dense/dense.h"
#include "frontend/spikes/guard.h"
#include "frontend/spikes/host.h"
#include "frontend/spikes/window.h"
#include "frontend/tensor/assign.h"
#include "frontend/tensor/reduce.h"

#include <stdlib.h>

PUBLIC_STRUCT(gpuspk_preprocessor_options, GPUSPK_PREPROCESSOR_OPTIONS_INIT, filter_first);
PUBLIC_STRUCT(gpuspk_preprocessor_report, GPUSPK_PREPROCESSOR_REPORT_INIT, latency);

struct gpuspk_preprocessor {
    gpuspk_object object;
    gpuspk_window window;
    int64_t outputs;
    bool median, late_median;         /* before the filter, and after it */
    gpuspk_high_pass filter;          /* its tangent is 0 if there is none */
    gpuspk_buffer *picks, *whitening; /* i32: the picks, and 0 to outputs - 1; f32 or NULL */
    gpuspk_guard guard;
    /* What a causal one carries from batch to batch, or else NULL: the inputs' means in f64 over
     * about `memory` samples, and the filter's state. */
    gpuspk_buffer *means, *state;
    int64_t memory;
};

static void dispose(void *object) {
    gpuspk_preprocessor *p = object;
    gpuspk_drop(p->window.buffer);
    gpuspk_drop(p->picks);
    gpuspk_drop(p->whitening);
    gpuspk_drop(p->means);
    gpuspk_drop(p->state);
    gpuspk_guard_release(&p->guard);
    free(p);
}

void gpuspk_preprocessor_destroy(gpuspk_preprocessor *preprocessor) {
    gpuspk_destroy_handle(preprocessor);
}

gpuspk_status gpuspk_design_high_pass(double rate, double corner, gpuspk_high_pass *filter) {
    if (corner == 0)
        return GPUSPK_OK;
    if (!(rate > 0) || !(corner >= 1e-6 * rate && corner <= 0.49 * rate) || isinf(rate))
        return FAIL(GPUSPK_ERROR_ARGUMENT,
                    "high_pass is %g Hz, not 0 or within 1e-6 to 0.49 of the sample_rate of %g Hz",
                    corner, rate);
    const double g = tan(M_PI * corner / rate),
                 decay = log((1 + g + g * g) / (1 - g + g * g)) / 2; /* of the slowest pole */
    *filter = (gpuspk_high_pass){(float)g, (float)(1 / (1 + g)), (float)(1 / (1 + g + g * g)),
                                 (int64_t)ceil(18 / decay)};
    return GPUSPK_OK;
}

static gpuspk_status take_picks(gpuspk_preprocessor *p, const gpuspk_tensor *channels) {
    gpuspk_context *ctx = p->object.ctx;
    const double *given = NULL;
    p->outputs = p->window.channels;
    if (channels) {
        gpuspk_view packed;
        REQUIRE_HANDLE(ctx, channels);
        if (channels->view.ndim != 1 || channels->view.shape[0] == 0 ||
            channels->view.shape[0] > INT32_MAX)
            return FAIL(GPUSPK_ERROR_SHAPE, "channels has shape %s, not that of a list",
                        SHAPE_TEXT(&channels->view));
        p->outputs = channels->view.shape[0];
        TRY(gpuspk_view_packed(ctx, &channels->view, GPUSPK_F64, &packed));
        TRY(gpuspk_on_host(ctx, packed.data, gpuspk_view_bytes(&packed), &given));
    }
    int32_t *picks;
    TRY(HOST_SCRATCH(ctx, 2 * p->outputs, picks));
    for (int64_t i = 0; i < p->outputs; i++) {
        const double pick = given ? given[i] : (double)i;
        if (!(pick >= 0 && pick < (double)p->window.channels) || pick != floor(pick))
            return FAIL(GPUSPK_ERROR_ARGUMENT,
                        "channels[%" PRId64 "] is %g, not one of the inputs 0 to %" PRId64, i, pick,
                        p->window.channels - 1);
        picks[i] = (int32_t)pick;
        picks[p->outputs + i] = (int32_t)i;
    }
    TRY(gpuspk_buffer_keep(ctx, 2 * p->outputs, sizeof *picks, &p->picks));
    return gpuspk_copy_in(ctx, p->picks->data, GPUSPK_HOST, picks, 8 * p->outputs);
}

static gpuspk_view whitening_of(const gpuspk_preprocessor *p) {
    return gpuspk_view_of(p->whitening->data, GPUSPK_F32, 2, (int64_t[]){p->outputs, p->outputs});
}

static gpuspk_status take_whitening(gpuspk_preprocessor *p, const gpuspk_tensor *whitening) {
    gpuspk_context *ctx = p->object.ctx;
    REQUIRE_HANDLE(ctx, whitening);
    const gpuspk_view *given = &whitening->view;
    if (given->ndim != 2 || given->shape[0] != p->outputs || given->shape[1] != p->outputs)
        return FAIL(GPUSPK_ERROR_SHAPE,
                    "whitening has shape %s, but there are %" PRId64 " channels", SHAPE_TEXT(given),
                    p->outputs);
    TRY(gpuspk_buffer_keep(ctx, p->outputs * p->outputs, sizeof(float), &p->whitening));
    const gpuspk_view kept = whitening_of(p);
    double sum;
    TRY(gpuspk_view_assign(ctx, GPUSPK_SET, given, &kept));
    TRY(gpuspk_view_reduce_to_host(ctx, GPUSPK_REDUCE_SUM, &kept, &sum));
    return isfinite(sum) ? GPUSPK_OK
                         : FAIL(GPUSPK_ERROR_ARGUMENT, "whitening is not finite in f32");
}

static gpuspk_status create(gpuspk_context *ctx, int64_t inputs,
                            const gpuspk_preprocessor_options *options,
                            gpuspk_preprocessor **preprocessor) {
    REQUIRE(ctx);
    REQUIRE(preprocessor);
    gpuspk_preprocessor_options chosen = GPUSPK_PREPROCESSOR_OPTIONS_INIT;
    IMPORT(chosen, options);
    if (inputs < 1 || inputs > 1 << 24)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "inputs is %" PRId64 ", outside 1 to 2^24", inputs);
    if ((unsigned)chosen.reference > GPUSPK_REFERENCE_NONE)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "reference %d is not a gpuspk_reference",
                    chosen.reference);
    if (chosen.reserved != 0)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "reserved is %d, not 0", chosen.reserved);
    gpuspk_preprocessor *p;
    TRY(gpuspk_object_new(ctx, sizeof *p, dispose, &p));
    TRY(gpuspk_design_high_pass(chosen.sample_rate, chosen.high_pass, &p->filter));
    const bool late = chosen.filter_first && p->filter.tangent > 0;
    p->median = chosen.reference == GPUSPK_REFERENCE_MEDIAN && !late;
    p->late_median = chosen.reference == GPUSPK_REFERENCE_MEDIAN && late;
    const int64_t margin = chosen.causal ? 0 : p->filter.settling;
    p->window = (gpuspk_window){chosen.batch, margin, margin, .channels = inputs};
    TRY(gpuspk_window_check(&p->window));
    TRY(take_picks(p, chosen.channels));
    if (chosen.whitening)
        TRY(take_whitening(p, chosen.whitening));
    if (chosen.causal) {
        p->memory = (int64_t)fmin(fmax(chosen.sample_rate, 1000), 1e9);
        TRY(gpuspk_buffer_keep(ctx, inputs, sizeof(double), &p->means));
        TRY(gpuspk_buffer_keep(ctx, 3 * p->outputs, sizeof(float), &p->state));
    }
    TRY(gpuspk_guard_init(ctx, &chosen, p->outputs, &p->guard));
    *preprocessor = gpuspk_keep(p);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_preprocessor_create(gpuspk_context *ctx, int64_t inputs,
                                         const gpuspk_preprocessor_options *options,
                                         gpuspk_preprocessor **preprocessor) {
    PUBLIC_CALL(ctx, create(ctx, inputs, options, preprocessor));
}

static gpuspk_status describe(const gpuspk_preprocessor *preprocessor,
                              gpuspk_preprocessor_report *report) {
    REQUIRE(preprocessor);
    const gpuspk_window *window = &preprocessor->window;
    const gpuspk_preprocessor_report ours = {0, window->channels, preprocessor->outputs,
                                             window->batch + window->after};
    return gpuspk_export_struct(&ours, sizeof ours, report);
}

gpuspk_status gpuspk_preprocessor_info(const gpuspk_preprocessor *preprocessor,
                                       gpuspk_preprocessor_report *report) {
    PUBLIC_CALL(NULL, describe(preprocessor, report));
}

/* The window has no margins, so its rows are not needed again. The first becomes zeros, for which
 * the filter's steady state is zeros too. */
static gpuspk_status follow_means(const gpuspk_preprocessor *p) {
    gpuspk_context *ctx = p->object.ctx;
    const gpuspk_window *w = &p->window;
    if (w->first == 0) {
        const gpuspk_view means = gpuspk_vector_view(p->means->data, GPUSPK_F64, w->channels),
                          state = gpuspk_vector_view(p->state->data, GPUSPK_F32, 3 * p->outputs);
        TRY(gpuspk_view_fill(ctx, &means, 0));
        TRY(gpuspk_view_fill(ctx, &state, 0));
    }
    return RUN_STEP(ctx, subtract_running_means, w->channels, w->rows.data, w->held, w->channels,
                    w->first, p->memory, p->means->data);
}

static gpuspk_status subtract_references(const gpuspk_preprocessor *p, float *out) {
    gpuspk_context *ctx = p->object.ctx;
    const gpuspk_window *w = &p->window;
    const gpuspk_view held = gpuspk_view_sliced(w->rows, 0, 0, w->held);
    const bool centres = p->median || p->filter.tangent > 0;
    gpuspk_view means, sums;
    TRY(gpuspk_view_scratch(ctx, GPUSPK_F32, 1, &w->channels, &means));
    if (centres && !p->means) {
        TRY(gpuspk_view_reduce(ctx, GPUSPK_REDUCE_SUM, &held, 0, &sums));
        TRY(gpuspk_view_assign_scalar(ctx, GPUSPK_DIVIDE, (double)w->held, &sums));
        TRY(gpuspk_convert(ctx, means.data, GPUSPK_F32, sums.data, GPUSPK_F64, w->channels));
    } else {
        TRY(centres ? follow_means(p) : GPUSPK_OK);
        TRY(gpuspk_view_fill(ctx, &means, 0));
    }
    return ctx->backend->spikes->reference(
        ctx, &(gpuspk_reference_job){held.data, means.data, p->picks->data, out, w->held,
                                     w->channels, p->outputs, p->median});
}

/* Leaves the rows from `begin` to before `end` filtered, in their place. */
static gpuspk_status filter_rows(const gpuspk_preprocessor *p, float *rows, int64_t begin,
                                 int64_t end) {
    gpuspk_context *ctx = p->object.ctx;
    const gpuspk_spikes_table *table = ctx->backend->spikes;
    const int64_t width = p->outputs, held = p->window.held;
    if (p->state)
        return table->filter(ctx, &(gpuspk_filter_job){p->filter, rows, rows, held, 0, width, width,
                                                       p->state->data});
    float *forward;
    TRY(SCRATCH(ctx, p->window.rows.shape[0] * width, forward));
    TRY(table->filter(
        ctx, &(gpuspk_filter_job){p->filter, rows, forward, held, begin, width, width, NULL}));
    return table->filter(ctx, &(gpuspk_filter_job){p->filter, forward + (held - begin - 1) * width,
                                                   rows + (end - 1) * width, held - begin,
                                                   held - end, width, -width, NULL});
}

/* Replaces the view by a temporary. */
static gpuspk_status subtract_late_median(const gpuspk_preprocessor *p, gpuspk_view *rows) {
    gpuspk_context *ctx = p->object.ctx;
    const float *filtered = rows->data;
    gpuspk_view means;
    TRY(gpuspk_view_scratch(ctx, GPUSPK_F32, 1, &p->outputs, &means));
    TRY(gpuspk_view_fill(ctx, &means, 0));
    TRY(gpuspk_scratch(ctx, p->window.rows.shape[0], 4 * p->outputs, &rows->data));
    return ctx->backend->spikes->reference(
        ctx, &(gpuspk_reference_job){filtered, means.data, (int32_t *)p->picks->data + p->outputs,
                                     rows->data, rows->shape[0], p->outputs, p->outputs, true});
}

/* A BLAS may have threads of its own, whatever the context's are, and waiting for those would spoil
 * the latency. It uses none for a small product, so a short causal batch goes in strips. */
static gpuspk_status whiten(const gpuspk_preprocessor *p, const gpuspk_view *from,
                            const gpuspk_view *to) {
    enum { SERIAL_TERMS = 1 << 18, NARROWEST = 16 };
    gpuspk_context *ctx = p->object.ctx;
    const gpuspk_view transposed = gpuspk_view_transposed(whitening_of(p), 0, 1);
    const int64_t most = SERIAL_TERMS / gpuspk_view_elements(from) / NARROWEST * NARROWEST,
                  strip = p->state && ctx->backend->space == GPUSPK_HOST && most > 0 ? most
                                                                                     : p->outputs;
    for (int64_t first = 0; first < p->outputs; first += strip) {
        const int64_t count = min64(strip, p->outputs - first);
        const gpuspk_view weights = gpuspk_view_sliced(transposed, 1, first, count),
                          channels = gpuspk_view_sliced(*to, 1, first, count);
        TRY(gpuspk_view_matmul(ctx, 1, from, &weights, 0, &channels));
    }
    return GPUSPK_OK;
}

typedef struct {
    const gpuspk_preprocessor *preprocessor;
    gpuspk_view ready;
    int64_t first; /* its sample */
} delivery;

static gpuspk_status prepare_batch(void *user, const gpuspk_window *window, int64_t begin,
                                   int64_t end) {
    const delivery *d = user;
    const gpuspk_preprocessor *p = d->preprocessor;
    gpuspk_context *ctx = p->object.ctx;
    gpuspk_view rows;
    uint8_t *marks;
    TRY(gpuspk_guard_inputs(ctx, &p->guard, window, p->picks->data, begin, end, &marks));
    TRY(gpuspk_view_scratch(ctx, GPUSPK_F32, 2, (int64_t[]){window->rows.shape[0], p->outputs},
                            &rows));
    TRY(subtract_references(p, rows.data));
    if (p->filter.tangent > 0)
        TRY(filter_rows(p, rows.data, begin - window->first, end - window->first));
    gpuspk_view from = gpuspk_view_sliced(rows, 0, begin - window->first, end - begin);
    const gpuspk_view to = gpuspk_view_sliced(d->ready, 0, begin - d->first, end - begin);
    if (p->late_median)
        TRY(subtract_late_median(p, &from));
    TRY(gpuspk_guard_channels(ctx, &p->guard, &from, begin, marks));
    TRY(p->whitening ? whiten(p, &from, &to) : gpuspk_view_assign(ctx, GPUSPK_SET, &from, &to));
    return gpuspk_guard_samples(ctx, &p->guard, &to, begin);
}

gpuspk_status gpuspk_preprocessor_check(const gpuspk_preprocessor *p, const gpuspk_view *chunk,
                                        const char *name) {
    return gpuspk_window_check_chunk(p->object.ctx, &p->window, chunk, name);
}

gpuspk_status gpuspk_preprocessor_advance(gpuspk_preprocessor *p, const gpuspk_view *chunk,
                                          gpuspk_tensor **ready) {
    gpuspk_context *ctx = p->object.ctx;
    const int64_t samples = gpuspk_window_yield(&p->window, chunk ? chunk->shape[0] : 0, !chunk);
    TRY(gpuspk_tensor_new(ctx, GPUSPK_F32, 2, (int64_t[]){samples, p->outputs}, ready));
    TRY(gpuspk_guard_begin(ctx, &p->guard, p->window.next, samples));
    return gpuspk_window_feed(ctx, &p->window, chunk, !chunk, prepare_batch,
                              &(delivery){p, (*ready)->view, p->window.next});
}

const uint8_t *gpuspk_preprocessor_marks(const gpuspk_preprocessor *p, int64_t begin) {
    return gpuspk_guard_marks(&p->guard, begin);
}

gpuspk_status gpuspk_preprocessor_count_blanked(const gpuspk_preprocessor *p, int64_t *count) {
    return gpuspk_guard_count_blanked(p->object.ctx, &p->guard, count);
}

void gpuspk_preprocessor_restart(gpuspk_preprocessor *p) {
    gpuspk_window_restart(&p->window);
}

static gpuspk_status advance(gpuspk_preprocessor *p, const gpuspk_view *chunk,
                             gpuspk_tensor **ready) {
    gpuspk_tensor *fresh;
    if (chunk)
        TRY(gpuspk_preprocessor_check(p, chunk, "chunk"));
    TRY(gpuspk_preprocessor_advance(p, chunk, &fresh));
    *ready = gpuspk_keep(fresh);
    return GPUSPK_OK;
}

static gpuspk_status push(gpuspk_preprocessor *preprocessor, const gpuspk_tensor *chunk, bool ends,
                          gpuspk_tensor **ready) {
    REQUIRE(preprocessor);
    REQUIRE(ready);
    if (!ends)
        REQUIRE_HANDLE(preprocessor->object.ctx, chunk);
    return gpuspk_window_outcome(&preprocessor->window,
                                 advance(preprocessor, ends ? NULL : &chunk->view, ready));
}

gpuspk_status gpuspk_preprocessor_push(gpuspk_preprocessor *preprocessor,
                                       const gpuspk_tensor *chunk, gpuspk_tensor **ready) {
    PUBLIC_CALL(CONTEXT_OF(preprocessor), push(preprocessor, chunk, false, ready));
}

gpuspk_status gpuspk_preprocessor_flush(gpuspk_preprocessor *preprocessor, gpuspk_tensor **ready) {
    PUBLIC_CALL(CONTEXT_OF(preprocessor), push(preprocessor, NULL, true, ready));
}

static gpuspk_status list_faults(const gpuspk_preprocessor *preprocessor, gpuspk_tensor **faults) {
    REQUIRE(preprocessor);
    REQUIRE(faults);
    return gpuspk_guard_faults(preprocessor->object.ctx, &preprocessor->guard, faults);
}

gpuspk_status gpuspk_preprocessor_faults(const gpuspk_preprocessor *preprocessor,
                                         gpuspk_tensor **faults) {
    PUBLIC_CALL(CONTEXT_OF(preprocessor), list_faults(preprocessor, faults));
}
