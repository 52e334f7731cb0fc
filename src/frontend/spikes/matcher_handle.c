/* Making a matcher, and reading what it holds. */
#include "frontend/spikes/matcher.h"
#include "frontend/tensor/assign.h"

#include <stdlib.h>

PUBLIC_STRUCT(gpuspk_matcher_options, GPUSPK_MATCHER_OPTIONS_INIT, thresholds);
PUBLIC_STRUCT(gpuspk_matcher_report, GPUSPK_MATCHER_REPORT_INIT, bytes);

/* Indices within a batch have 32 bits. */
enum { LONGEST_AXIS = 1 << 24 };

static void dispose(void *object) {
    gpuspk_matcher *matcher = object;
    for (int i = 0; i < matcher->buffer_count; i++)
        gpuspk_drop(matcher->buffers[i]);
    gpuspk_drop(matcher->window.buffer);
    gpuspk_drop(matcher->shapes);
    free(matcher);
}

void gpuspk_matcher_destroy(gpuspk_matcher *matcher) {
    gpuspk_destroy_handle(matcher);
}

static gpuspk_status check_options(const gpuspk_matcher_options *o, int64_t length) {
    if ((unsigned)o->lockout > GPUSPK_LOCKOUT_PROBE)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "lockout %d is not a gpuspk_lockout", o->lockout);
    if ((unsigned)o->polarity > GPUSPK_POLARITY_SIGNED)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "polarity %d is not a gpuspk_polarity", o->polarity);
    if (!(o->threshold >= 0))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "threshold is %g, not a number from 0 up", o->threshold);
    if (o->rank < 1 || o->passes < 1)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "%s is %" PRId64 ", below 1",
                    o->rank < 1 ? "rank" : "passes", o->rank < 1 ? o->rank : o->passes);
    if (o->spikes < 0)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "spikes is %" PRId64 ", below 0", o->spikes);
    if (o->margin != 0 && (o->margin < length - 1 || o->margin > INT32_MAX))
        return FAIL(GPUSPK_ERROR_ARGUMENT,
                    "margin is %" PRId64 ", but templates of %" PRId64 " samples need %" PRId64
                    " to 2^29",
                    o->margin, length, length - 1);
    return GPUSPK_OK;
}

static gpuspk_status check_axes(const gpuspk_view *view, const char *name, const char *axes) {
    if (view->ndim != 3 || view->shape[1] == 0 || view->shape[2] == 0)
        return FAIL(GPUSPK_ERROR_SHAPE, "%s has shape %s, not [templates, %s]", name,
                    SHAPE_TEXT(view), axes);
    if (max64(view->shape[0], max64(view->shape[1], view->shape[2])) > LONGEST_AXIS)
        return FAIL(GPUSPK_ERROR_LIMIT, "%s has shape %s, with an axis longer than 2^24", name,
                    SHAPE_TEXT(view));
    return GPUSPK_OK;
}

static gpuspk_status start(gpuspk_context *ctx, const gpuspk_matcher_options *options,
                           int64_t length, int64_t channels, gpuspk_matcher **fresh) {
    gpuspk_matcher_options chosen = GPUSPK_MATCHER_OPTIONS_INIT;
    IMPORT(chosen, options);
    TRY(check_options(&chosen, length));
    const int64_t margin = chosen.margin ? chosen.margin : 8 * (length - 1);
    const gpuspk_window window = {.batch = chosen.batch,
                                  .before = margin,
                                  .after = margin + length - 1,
                                  .channels = channels,
                                  .slack = GPUSPK_SPIKE_SLACK};
    TRY(gpuspk_window_check(&window));
    TRY(gpuspk_object_new(ctx, sizeof **fresh, dispose, fresh));
    (*fresh)->options = chosen;
    (*fresh)->window = window;
    return GPUSPK_OK;
}

static gpuspk_status reset_gradients(gpuspk_matcher *matcher) {
    REQUIRE(matcher);
    for (int i = 0; i < 2 && matcher->options.gradients; i++)
        TRY(gpuspk_view_fill(matcher->object.ctx, &matcher->gradients[i], 0));
    return GPUSPK_OK;
}

static gpuspk_status finish(gpuspk_matcher *fresh, const gpuspk_factors *f,
                            const gpuspk_factors *drawn) {
    gpuspk_context *ctx = fresh->object.ctx;
    for (int i = 0; i < 2; i++) {
        const int64_t shape[] = {f->count, f->rank, i ? f->channels : f->length},
                      count = shape[0] * shape[1] * shape[2];
        fresh->factors[i] = gpuspk_view_of(NULL, GPUSPK_F32, 3, shape);
        fresh->gradients[i] = gpuspk_view_of(NULL, GPUSPK_F64, 3, shape);
        TRY(gpuspk_matcher_hold(fresh, count, sizeof(float), i ? f->spatial : f->temporal,
                                &fresh->factors[i].data));
        if (fresh->options.gradients)
            TRY(gpuspk_matcher_hold(fresh, count, sizeof(double), NULL, &fresh->gradients[i].data));
    }
    TRY(reset_gradients(fresh));
    TRY(gpuspk_make_bank(fresh, f, drawn));
    TRY(gpuspk_find_ceilings(fresh));
    fresh->options.amplitudes = fresh->options.thresholds = NULL;
    return ctx->memory->synchronize(ctx);
}

gpuspk_status gpuspk_matcher_of_host(gpuspk_context *ctx, const gpuspk_waveforms *w,
                                     const gpuspk_matcher_options *options,
                                     gpuspk_matcher **matcher) {
    gpuspk_factors factors;
    TRY(start(ctx, options, w->length, w->channels, matcher));
    TRY(gpuspk_factorise_waveforms(ctx, w, (*matcher)->options.rank, &factors));
    return finish(*matcher, &factors, &factors);
}

gpuspk_status gpuspk_matcher_of_factors(gpuspk_context *ctx, const gpuspk_factors *scored,
                                        const gpuspk_factors *drawn,
                                        const gpuspk_matcher_options *options,
                                        gpuspk_matcher **matcher) {
    TRY(start(ctx, options, scored->length, scored->channels, matcher));
    return finish(*matcher, scored, drawn);
}

static gpuspk_status create(const gpuspk_tensor *templates, const gpuspk_matcher_options *options,
                            gpuspk_matcher **matcher) {
    REQUIRE(templates);
    REQUIRE(matcher);
    gpuspk_context *ctx = templates->object.ctx;
    const gpuspk_view *view = &templates->view;
    gpuspk_matcher *fresh;
    const float *values;
    TRY(check_axes(view, "templates", "samples, channels"));
    TRY(gpuspk_fetch_finite(ctx, view, "templates", &values));
    const gpuspk_waveforms w = {view->shape[0], view->shape[1], view->shape[2], (float *)values};
    TRY(gpuspk_matcher_of_host(ctx, &w, options, &fresh));
    *matcher = gpuspk_keep(fresh);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_matcher_create(const gpuspk_tensor *templates,
                                    const gpuspk_matcher_options *options,
                                    gpuspk_matcher **matcher) {
    PUBLIC_CALL(CONTEXT_OF(templates), create(templates, options, matcher));
}

static gpuspk_status from_factors(const gpuspk_tensor *temporal, const gpuspk_tensor *spatial,
                                  const gpuspk_matcher_options *options, gpuspk_matcher **matcher) {
    REQUIRE(temporal);
    REQUIRE(matcher);
    gpuspk_context *ctx = temporal->object.ctx;
    REQUIRE_HANDLE(ctx, spatial);
    const gpuspk_view *w = &temporal->view, *u = &spatial->view;
    gpuspk_matcher *fresh;
    gpuspk_factors factors;
    TRY(check_axes(w, "temporal", "rank, samples"));
    TRY(check_axes(u, "spatial", "rank, channels"));
    if (w->shape[0] != u->shape[0] || w->shape[1] != u->shape[1])
        return FAIL(GPUSPK_ERROR_SHAPE,
                    "temporal has shape %s and spatial %s, which differ in templates or rank",
                    SHAPE_TEXT(w), SHAPE_TEXT(u));
    TRY(start(ctx, options, w->shape[2], u->shape[2], &fresh));
    TRY(gpuspk_scale_factors(ctx, w, u, &factors));
    TRY(finish(fresh, &factors, &factors));
    *matcher = gpuspk_keep(fresh);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_matcher_from_factors(const gpuspk_tensor *temporal,
                                          const gpuspk_tensor *spatial,
                                          const gpuspk_matcher_options *options,
                                          gpuspk_matcher **matcher) {
    PUBLIC_CALL(CONTEXT_OF(temporal), from_factors(temporal, spatial, options, matcher));
}

static gpuspk_status describe(const gpuspk_matcher *matcher, gpuspk_matcher_report *report) {
    REQUIRE(matcher);
    const gpuspk_bank *bank = &matcher->bank;
    gpuspk_matcher_report ours = {.templates = bank->count,
                                  .length = bank->length,
                                  .channels = bank->channels,
                                  .rank = bank->rank,
                                  .latency = matcher->window.batch + matcher->window.after};
    for (int i = 0; i < matcher->buffer_count; i++)
        ours.bytes += matcher->buffers[i]->bytes;
    return gpuspk_export_struct(&ours, sizeof ours, report);
}

gpuspk_status gpuspk_matcher_info(const gpuspk_matcher *matcher, gpuspk_matcher_report *report) {
    PUBLIC_CALL(NULL, describe(matcher, report));
}

static gpuspk_status copy_pair(const gpuspk_matcher *matcher, bool gradients,
                               gpuspk_tensor **temporal, gpuspk_tensor **spatial) {
    REQUIRE(matcher);
    REQUIRE(temporal);
    REQUIRE(spatial);
    if (gradients && !matcher->options.gradients)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "the matcher's options did not ask for gradients");
    gpuspk_context *ctx = matcher->object.ctx;
    const gpuspk_view *views = gradients ? matcher->gradients : matcher->factors;
    gpuspk_tensor *copies[2];
    for (int i = 0; i < 2; i++) {
        TRY(gpuspk_tensor_new(ctx, views[i].dtype, 3, views[i].shape, &copies[i]));
        TRY(gpuspk_view_assign(ctx, GPUSPK_SET, &views[i], &copies[i]->view));
    }
    *temporal = gpuspk_keep(copies[0]);
    *spatial = gpuspk_keep(copies[1]);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_matcher_factors(const gpuspk_matcher *matcher, gpuspk_tensor **temporal,
                                     gpuspk_tensor **spatial) {
    PUBLIC_CALL(CONTEXT_OF(matcher), copy_pair(matcher, false, temporal, spatial));
}

gpuspk_status gpuspk_matcher_gradients(const gpuspk_matcher *matcher, gpuspk_tensor **temporal,
                                       gpuspk_tensor **spatial) {
    PUBLIC_CALL(CONTEXT_OF(matcher), copy_pair(matcher, true, temporal, spatial));
}

gpuspk_status gpuspk_matcher_reset_gradients(gpuspk_matcher *matcher) {
    PUBLIC_CALL(CONTEXT_OF(matcher), reset_gradients(matcher));
}
