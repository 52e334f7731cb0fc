#include "frontend/spikes/guard.h"
#include "frontend/dense/dense.h"
#include "frontend/spikes/host.h"
#include "frontend/tensor/assign.h"

enum { COURSE_VALUES = GPUSPK_NOISE_STATES + 1 + GPUSPK_JUMP_SAMPLES };

static gpuspk_status watch_channels(gpuspk_context *ctx, const gpuspk_tensor *noise,
                                    const gpuspk_tensor *whitening, gpuspk_guard *g) {
    REQUIRE_HANDLE(ctx, noise);
    if (noise->view.ndim != 1 || noise->view.shape[0] != g->channels)
        return FAIL(GPUSPK_ERROR_SHAPE, "noise has shape %s, but there are %" PRId64 " channels",
                    SHAPE_TEXT(&noise->view), g->channels);
    TRY(gpuspk_buffer_keep(ctx, g->channels, sizeof(float), &g->noise));
    TRY(gpuspk_buffer_keep(ctx, g->channels * g->channels, sizeof(float), &g->precision));
    const gpuspk_view levels = gpuspk_vector_view(g->noise->data, GPUSPK_F32, g->channels),
                      precision = gpuspk_view_of(g->precision->data, GPUSPK_F32, 2,
                                                 (int64_t[]){g->channels, g->channels});
    TRY(gpuspk_view_assign(ctx, GPUSPK_SET, &noise->view, &levels));
    if (!whitening)
        return gpuspk_view_identity(ctx, &precision);
    gpuspk_view w;
    TRY(gpuspk_view_as(ctx, &whitening->view, GPUSPK_F32, &w));
    const gpuspk_view transposed = gpuspk_view_transposed(w, 0, 1);
    return gpuspk_view_matmul(ctx, 1, &transposed, &w, 0, &precision);
}

gpuspk_status gpuspk_guard_init(gpuspk_context *ctx, const gpuspk_preprocessor_options *options,
                                int64_t channels, gpuspk_guard *g) {
    if (!(options->artefact_level >= 0))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "artefact_level is %g, not a number from 0 up",
                    options->artefact_level);
    *g = (gpuspk_guard){.channels = channels,
                        .batch = options->batch,
                        .margin = (int64_t)fmin(fmax(options->sample_rate / 1000, 1), 1000),
                        .level = (float)fmin(options->artefact_level, 1e38),
                        .corner = (float)(2 * M_PI * options->high_pass / options->sample_rate)};
    if (options->causal) {
        TRY(gpuspk_buffer_keep(ctx, COURSE_VALUES * channels, sizeof(float), &g->courses));
        TRY(gpuspk_buffer_keep(ctx, 2 * g->margin + g->batch, 1, &g->over_level));
    }
    return options->noise ? watch_channels(ctx, options->noise, options->whitening, g) : GPUSPK_OK;
}

void gpuspk_guard_release(gpuspk_guard *g) {
    gpuspk_drop(g->noise);
    gpuspk_drop(g->precision);
    gpuspk_drop(g->marks);
    gpuspk_drop(g->courses);
    gpuspk_drop(g->over_level);
}

/* Where the channels' marks start for the batch from sample `begin` on. */
static int64_t channel_marks(const gpuspk_guard *g, int64_t begin) {
    return g->samples + ceil_div(begin - g->first, g->batch) *
                            ceil_div(min64(g->batch, g->samples), GPUSPK_NOISE_BLOCK) * g->channels;
}

gpuspk_status gpuspk_guard_begin(gpuspk_context *ctx, gpuspk_guard *g, int64_t first,
                                 int64_t samples) {
    gpuspk_drop(g->marks);
    g->marks = NULL;
    g->first = first;
    g->samples = samples;
    if (samples == 0 || !(g->noise || g->level > 0))
        return GPUSPK_OK;
    const int64_t bytes = channel_marks(g, first + samples);
    TRY(gpuspk_buffer_keep(ctx, bytes, 1, &g->marks));
    const gpuspk_view all = gpuspk_vector_view(g->marks->data, GPUSPK_U8, bytes);
    return gpuspk_view_fill(ctx, &all, 0);
}

/* Two channels may well be equal for a while, and a causal guard cannot see a gap's end. */
static gpuspk_status close_gaps(gpuspk_context *ctx, const gpuspk_guard *g,
                                const gpuspk_window *raw, const int32_t *picks) {
    step_find_gaps step = {raw->rows.data, raw->held, raw->channels, g->channels, picks, NULL};
    if (g->channels < 3 || g->courses)
        return GPUSPK_OK;
    TRY(SCRATCH(ctx, raw->rows.shape[0], step.in_gap));
    TRY(ctx->backend->primitives->find_gaps(ctx, step.rows, &step));
    return ctx->backend->primitives->bridge_gaps(ctx, step.rows, &step);
}

gpuspk_status gpuspk_guard_inputs(gpuspk_context *ctx, const gpuspk_guard *g,
                                  const gpuspk_window *raw, const int32_t *picks, int64_t begin,
                                  int64_t end, uint8_t **marks) {
    *marks = NULL;
    if (!g->noise)
        return GPUSPK_OK;
    const int64_t count = ceil_div(end - begin, GPUSPK_NOISE_BLOCK) * g->channels;
    TRY(SCRATCH(ctx, count, *marks));
    TRY(close_gaps(ctx, g, raw, picks));
    const int64_t before = begin - raw->first;
    step_find_dead step = {(float *)raw->rows.data + before * raw->channels,
                           end - begin,
                           raw->channels,
                           g->channels,
                           before,
                           raw->first + raw->held - end,
                           picks,
                           g->noise->data,
                           *marks,
                           .first = begin};
    if (!g->courses)
        return ctx->backend->primitives->find_dead(ctx, count, &step);
    const gpuspk_view courses =
        gpuspk_vector_view(g->courses->data, GPUSPK_F32, COURSE_VALUES * g->channels);
    TRY(begin == 0 ? gpuspk_view_fill(ctx, &courses, 0) : GPUSPK_OK);
    step.shares = (float *)g->courses->data + GPUSPK_NOISE_STATES * g->channels;
    step.latest = step.shares + g->channels;
    return ctx->backend->primitives->follow_dead(ctx, g->channels, &step);
}

gpuspk_status gpuspk_guard_channels(gpuspk_context *ctx, const gpuspk_guard *g,
                                    const gpuspk_view *filtered, int64_t begin, uint8_t *marks) {
    if (!g->noise)
        return GPUSPK_OK;
    const gpuspk_primitive_table *steps = ctx->backend->primitives;
    const int64_t blocks = ceil_div(filtered->shape[0], GPUSPK_NOISE_BLOCK);
    step_find_noisy step = {filtered->data,
                            filtered->shape[0],
                            g->channels,
                            g->noise->data,
                            g->precision->data,
                            marks,
                            (uint8_t *)g->marks->data + channel_marks(g, begin),
                            .corner = g->corner,
                            .states = g->courses ? g->courses->data : NULL};
    TRY(SCRATCH(ctx, blocks, step.counts));
    TRY(step.states ? steps->follow_noisy(ctx, g->channels, &step)
                    : steps->find_noisy(ctx, blocks * g->channels, &step));
    TRY(steps->widen_marks(ctx, blocks, &step));
    return steps->replace_bad(ctx, step.rows, &step);
}

const uint8_t *gpuspk_guard_marks(const gpuspk_guard *g, int64_t begin) {
    return g->noise && g->marks && begin < g->first + g->samples
               ? (uint8_t *)g->marks->data + channel_marks(g, begin)
               : NULL;
}

/* Puts the marks of the rows before a batch in their place. Every earlier batch was a whole one. */
static gpuspk_status carry_marks(gpuspk_context *ctx, const gpuspk_guard *g, int64_t begin) {
    uint8_t *marks = g->over_level->data;
    const gpuspk_view latest = gpuspk_vector_view(marks + g->batch, GPUSPK_U8, 2 * g->margin),
                      earlier = gpuspk_vector_view(marks, GPUSPK_U8, 2 * g->margin);
    return begin == 0 ? gpuspk_view_fill(ctx, &earlier, 0)
                      : gpuspk_view_assign(ctx, GPUSPK_SET, &latest, &earlier);
}

gpuspk_status gpuspk_guard_samples(gpuspk_context *ctx, const gpuspk_guard *g,
                                   const gpuspk_view *whitened, int64_t begin) {
    if (g->level == 0)
        return GPUSPK_OK;
    step_find_artefacts step = {
        whitened->data, whitened->shape[0],
        g->channels,    g->margin,
        g->level,       .blanked = (uint8_t *)g->marks->data + (begin - g->first)};
    if (g->over_level) {
        TRY(carry_marks(ctx, g, begin));
        step.delay = g->margin;
        step.over_level = (uint8_t *)g->over_level->data + 2 * g->margin;
    } else {
        TRY(SCRATCH(ctx, step.rows, step.over_level));
    }
    TRY(ctx->backend->primitives->find_artefacts(ctx, step.rows, &step));
    return ctx->backend->primitives->blank_artefacts(ctx, step.rows, &step);
}

gpuspk_status gpuspk_guard_count_blanked(gpuspk_context *ctx, const gpuspk_guard *g,
                                         int64_t *count) {
    const uint8_t *marks;
    if (g->level == 0 || g->samples == 0)
        return GPUSPK_OK;
    TRY(gpuspk_on_host(ctx, g->marks->data, g->samples, &marks));
    for (int64_t i = 0; i < g->samples; i++)
        *count += marks[i];
    return GPUSPK_OK;
}

/* Returns their number. With no `rows` it only counts. */
static int64_t list_stretches(const gpuspk_guard *g, const uint8_t *marks, int64_t (*rows)[4]) {
    const int64_t end = g->first + g->samples;
    int64_t count = 0;
    for (const uint8_t *at = marks, *past; (at = memchr(at, 1, (size_t)(marks + g->samples - at)));
         at = past, count++) {
        past = memchr(at, 0, (size_t)(marks + g->samples - at));
        past = past ? past : marks + g->samples;
        if (rows)
            memcpy(rows[count],
                   (int64_t[]){g->first + (at - marks), g->first + (past - marks), -1, 0},
                   sizeof *rows);
    }
    for (int64_t batch = g->first; batch < end; batch += g->batch) {
        const int64_t last = min64(batch + g->batch, end);
        const uint8_t *bad = marks + channel_marks(g, batch);
        for (int64_t at = batch; at < last; at += GPUSPK_NOISE_BLOCK, bad += g->channels)
            for (int64_t c = 0; c < g->channels; count += bad[c++] != 0)
                if (bad[c] && rows)
                    memcpy(rows[count],
                           (int64_t[]){at, min64(at + GPUSPK_NOISE_BLOCK, last), c,
                                       (bad[c] & GPUSPK_MARK_DEAD) != 0},
                           sizeof *rows);
    }
    return count;
}

gpuspk_status gpuspk_guard_faults(gpuspk_context *ctx, const gpuspk_guard *g,
                                  gpuspk_tensor **faults) {
    const uint8_t *marks = NULL;
    if (g->marks)
        TRY(gpuspk_on_host(ctx, g->marks->data, channel_marks(g, g->first + g->samples), &marks));
    const int64_t count = marks ? list_stretches(g, marks, NULL) : 0;
    int64_t(*rows)[4];
    gpuspk_tensor *fresh;
    TRY(HOST_SCRATCH(ctx, count, rows));
    if (marks && count > 0)
        list_stretches(g, marks, rows);
    TRY(gpuspk_tensor_of_host(ctx, GPUSPK_I64, 2, (int64_t[]){count, 4}, rows, &fresh));
    *faults = gpuspk_keep(fresh);
    return GPUSPK_OK;
}
