/* Laying out the templates as kernels/spikes/pursuit.h describes. */
#include "frontend/spikes/host.h"
#include "frontend/spikes/matcher.h"
#include "frontend/tensor/assign.h"

#include <stdlib.h>

enum { GROUP = GPUSPK_TEMPLATE_GROUP };

typedef struct {
    gpuspk_matcher *matcher;
    gpuspk_context *ctx;
    const gpuspk_factors *f;
    gpuspk_bank *bank;
    int32_t *numbers, *reach; /* on the host */
} layout;

gpuspk_status gpuspk_matcher_hold(gpuspk_matcher *matcher, int64_t count, int64_t size,
                                  const void *host, void *pointer_out) {
    gpuspk_context *ctx = matcher->object.ctx;
    gpuspk_buffer **buffer = &matcher->buffers[matcher->buffer_count++];
    TRY(gpuspk_buffer_keep(ctx, count, size, buffer));
    memcpy(pointer_out, &(*buffer)->data, sizeof(void *));
    return host ? gpuspk_copy_in(ctx, (*buffer)->data, GPUSPK_HOST, host, count * size) : GPUSPK_OK;
}

#define HOLD(l, count, host, field)                                                                \
    gpuspk_matcher_hold((l)->matcher, count, sizeof *(host), host, &(l)->bank->field)

static const bool *support_at(const layout *l, int64_t place) {
    return l->f->supports + l->numbers[place] * l->f->channels;
}

typedef struct {
    int32_t first, last, number;
} extent;

static int by_extent(const void *left, const void *right) {
    const extent *a = left, *b = right;
    return a->first != b->first ? a->first - b->first
           : a->last != b->last ? a->last - b->last
                                : a->number - b->number;
}

static gpuspk_status order_templates(layout *l) {
    const gpuspk_factors *f = l->f;
    extent *extents;
    int32_t *places;
    TRY(HOST_SCRATCH(l->ctx, f->count, extents));
    TRY(HOST_SCRATCH(l->ctx, f->count, l->numbers));
    TRY(HOST_SCRATCH(l->ctx, f->count, places));
    for (int32_t k = 0; k < f->count; k++) {
        extents[k] = (extent){INT32_MAX, 0, k};
        for (int32_t c = 0; c < f->channels; c++)
            if (f->supports[k * f->channels + c])
                extents[k] = (extent){(int32_t)min64(extents[k].first, c), c, k};
    }
    qsort(extents, (size_t)f->count, sizeof *extents, by_extent);
    for (int32_t place = 0; place < f->count; place++)
        places[l->numbers[place] = extents[place].number] = place;
    TRY(HOLD(l, f->count, l->numbers, numbers));
    return HOLD(l, f->count, places, places);
}

static gpuspk_status store_factors(const layout *l, const gpuspk_factors *f, gpuspk_bank *bank) {
    const int64_t rows = f->count * f->rank, taps = l->bank->taps;
    float *temporal, *spatial;
    TRY(HOST_SCRATCH(l->ctx, rows * taps, temporal));
    TRY(HOST_SCRATCH(l->ctx, rows * f->channels, spatial));
    for (int64_t row = 0; row < rows; row++) {
        const int64_t given = l->numbers[row / f->rank] * f->rank + row % f->rank;
        memcpy(temporal + row * taps, f->temporal + given * f->length, 4 * (size_t)f->length);
        memcpy(spatial + row * f->channels, f->spatial + given * f->channels,
               4 * (size_t)f->channels);
    }
    bank->rank = (int32_t)f->rank;
    TRY(gpuspk_matcher_hold(l->matcher, rows * taps, sizeof(float), temporal, &bank->temporal));
    return gpuspk_matcher_hold(l->matcher, rows * f->channels, sizeof(float), spatial,
                               &bank->spatial);
}

/* Leaves *values NULL if there is no tensor. A `width` of 0 is a vector's. */
static gpuspk_status fetch_rows(const layout *l, const gpuspk_tensor *tensor, const char *name,
                                int64_t width, const float **values) {
    if (!tensor)
        return GPUSPK_OK;
    TRY(gpuspk_check_handle(l->ctx, tensor, name));
    const gpuspk_view *view = &tensor->view,
                      wanted = gpuspk_view_of(NULL, GPUSPK_F32, width ? 2 : 1,
                                              (int64_t[]){l->f->count, width});
    if (!gpuspk_same_shape(view, &wanted))
        return FAIL(GPUSPK_ERROR_SHAPE, "%s has shape %s, not %s", name, SHAPE_TEXT(view),
                    SHAPE_TEXT(&wanted));
    return gpuspk_view_on_host(l->ctx, view, GPUSPK_F32, values);
}

static gpuspk_status store_ranges(layout *l) {
    gpuspk_matcher_options *options = &l->matcher->options;
    const float *amplitudes = NULL, *thresholds = NULL;
    gpuspk_amplitude_range *ranges;
    TRY(fetch_rows(l, options->amplitudes, "amplitudes", 3, &amplitudes));
    TRY(fetch_rows(l, options->thresholds, "thresholds", 0, &thresholds));
    TRY(HOST_SCRATCH(l->ctx, l->f->count, ranges));
    for (int64_t place = 0; place < l->f->count; place++) {
        const int64_t k = l->numbers[place];
        const float *given = amplitudes ? amplitudes + 3 * k : (const float[]){0, 0, INFINITY};
        const gpuspk_amplitude_range r = ranges[place] =
            (gpuspk_amplitude_range){thresholds ? thresholds[k] : 0, given[0], given[1], given[2]};
        if (!(r.lowest <= r.highest && r.usual >= 0 && r.usual < 1e18F))
            return FAIL(GPUSPK_ERROR_ARGUMENT,
                        "amplitudes[%" PRId64 "] is %g, %g, %g, which is no range", k, r.lowest,
                        r.usual, r.highest);
        if (!(r.threshold >= 0))
            return FAIL(GPUSPK_ERROR_ARGUMENT,
                        "thresholds[%" PRId64 "] is %g, not a number from 0 up", k, r.threshold);
        if (thresholds)
            options->threshold = place ? fmin(options->threshold, r.threshold) : r.threshold;
    }
    return HOLD(l, l->f->count, ranges, ranges);
}

/* Lists the channels of each run of `members` places, padded to a multiple of `quantum`. */
static gpuspk_status list_channels(const layout *l, int64_t members, int64_t quantum,
                                   int64_t **starts, int32_t **channels) {
    const gpuspk_factors *f = l->f;
    const int64_t runs = ceil_div(f->count, members);
    TRY(HOST_SCRATCH(l->ctx, runs + 1, *starts));
    TRY(HOST_SCRATCH(l->ctx, runs * (f->channels + quantum), *channels));
    for (int64_t run = 0, at = 0; run < runs; run++) {
        for (int32_t c = 0; c < f->channels; c++) {
            bool used = false;
            for (int64_t place = run * members; place < min64((run + 1) * members, f->count);
                 place++)
                used |= support_at(l, place)[c];
            if (used)
                (*channels)[at++] = c;
        }
        for (; at % quantum; at++)
            (*channels)[at] = (*channels)[at - 1];
        (*starts)[run + 1] = at;
    }
    return GPUSPK_OK;
}

static gpuspk_status store_supports(layout *l) {
    int64_t *starts;
    int32_t *channels;
    TRY(list_channels(l, 1, 1, &starts, &channels));
    TRY(HOLD(l, l->f->count + 1, starts, support_starts));
    return HOLD(l, starts[l->f->count], channels, supports);
}

static gpuspk_status store_bundles(layout *l) {
    const gpuspk_factors *f = l->f;
    const int64_t members = l->bank->members, bundles = ceil_div(f->count, members),
                  width = (int64_t)l->bank->pieces * GPUSPK_FILTERS;
    int64_t *starts;
    int32_t *channels;
    float *mixes;
    TRY(list_channels(l, members, 2, &starts, &channels));
    TRY(HOST_SCRATCH(l->ctx, starts[bundles] * width, mixes));
    for (int64_t place = 0; place < f->count; place++) {
        const int64_t *own = starts + place / members;
        for (int64_t i = own[0]; i < own[1] && (i == own[0] || channels[i] != channels[i - 1]); i++)
            for (int64_t r = 0; r < f->rank; r++)
                mixes[i * width + place % members * f->rank + r] =
                    f->spatial[(l->numbers[place] * f->rank + r) * f->channels + channels[i]];
    }
    TRY(HOLD(l, bundles + 1, starts, bundle_starts));
    TRY(HOLD(l, starts[bundles], channels, bundle_channels));
    return HOLD(l, starts[bundles] * width, mixes, mixes);
}

static gpuspk_status find_overlaps(const layout *l, uint32_t *overlaps) {
    const int64_t groups = l->bank->groups, channels = l->f->channels;
    uint32_t *holders; /* [channel][group] */
    TRY(HOST_SCRATCH(l->ctx, channels * groups, holders));
    for (int64_t place = 0; place < l->f->count; place++)
        for (int64_t c = 0; c < channels; c++)
            holders[c * groups + place / GROUP] |= (uint32_t)support_at(l, place)[c]
                                                   << place % GROUP;
    for (int64_t place = 0; place < l->f->count; place++)
        for (int64_t c = 0; c < channels; c++)
            for (int64_t group = 0; group < groups && support_at(l, place)[c]; group++)
                overlaps[place * groups + group] |= holders[c * groups + group];
    return GPUSPK_OK;
}

static gpuspk_status store_overlaps(layout *l) {
    const int64_t groups = l->bank->groups, words = l->f->count * groups;
    uint32_t *overlaps;
    int64_t *first_pair;
    TRY(HOST_SCRATCH(l->ctx, words, overlaps));
    TRY(HOST_SCRATCH(l->ctx, words, first_pair));
    TRY(HOST_SCRATCH(l->ctx, 2 * groups, l->reach));
    TRY(find_overlaps(l, overlaps));
    for (int64_t i = 0; i < 2 * groups; i++)
        l->reach[i] = (int32_t)(i / 2 + i % 2);
    for (int64_t i = 0; i < words; i++) {
        int32_t *reach = l->reach + i / groups / GROUP * 2;
        first_pair[i] = l->bank->pairs;
        l->bank->pairs += bits_set(overlaps[i]);
        if (overlaps[i]) {
            reach[0] = (int32_t)min64(reach[0], i % groups);
            reach[1] = (int32_t)max64(reach[1], i % groups + 1);
        }
    }
    TRY(HOLD(l, words, overlaps, overlaps));
    TRY(HOLD(l, words, first_pair, first_pair));
    return HOLD(l, 2 * groups, l->reach, reach);
}

/* The correlations are the scores of a recording that holds nothing but the templates. */
static gpuspk_status find_correlations(const layout *l) {
    gpuspk_context *ctx = l->ctx;
    gpuspk_bank *bank = l->bank;
    const int64_t span = 2 * (int64_t)bank->length - 1,
                  pitch = pitch_for_samples(min64(bank->count, GROUP) * span + bank->taps +
                                            GPUSPK_SPIKE_SLACK);
    TRY(gpuspk_matcher_hold(l->matcher, bank->pairs, span * (int64_t)sizeof(float), NULL,
                            &bank->correlations));
    l->matcher->drawn.correlations = bank->correlations;
    gpuspk_view strip;
    gpuspk_search search = {.bank = *bank, .data_pitch = pitch, .pitch = pitch};
    TRY(gpuspk_view_scratch(ctx, GPUSPK_F32, 2, (int64_t[]){bank->channels, pitch}, &strip));
    TRY(gpuspk_scratch(ctx, bank->count, pitch * (int64_t)sizeof(float), &search.scores));
    search.data = strip.data;
    for (int32_t group = 0; group < bank->groups; group++) {
        const gpuspk_object *mark = ctx->temporaries;
        const int32_t *reach = l->reach + 2 * (int64_t)group;
        const int64_t count = min64(bank->count - (int64_t)group * GROUP, GROUP);
        const step_render_templates step = {l->matcher->drawn, group, strip.data, search.scores,
                                            pitch};
        search.positions = (int32_t)(count * span);
        search.first_bundle = reach[0] * GROUP / bank->members;
        search.end_bundle =
            (int32_t)ceil_div(min64((int64_t)reach[1] * GROUP, bank->count), bank->members);
        TRY(gpuspk_view_fill(ctx, &strip, 0));
        TRY(ctx->backend->primitives->render_templates(ctx, count * bank->length, &step));
        TRY(ctx->backend->spikes->score(ctx, &search));
        TRY(ctx->backend->primitives->store_correlations(ctx, count * (reach[1] - reach[0]) * GROUP,
                                                         &step));
        gpuspk_drop_temporaries(ctx, mark);
    }
    return GPUSPK_OK;
}

gpuspk_status gpuspk_make_bank(gpuspk_matcher *matcher, const gpuspk_factors *f,
                               const gpuspk_factors *drawn) {
    matcher->drawn = matcher->bank =
        (gpuspk_bank){.count = (int32_t)f->count,
                      .length = (int32_t)f->length,
                      .rank = (int32_t)f->rank,
                      .channels = (int32_t)f->channels,
                      .taps = (int32_t)round_up(f->length, 8),
                      .groups = (int32_t)ceil_div(f->count, GROUP),
                      .members = (int32_t)max64(GPUSPK_FILTERS / f->rank, 1),
                      .pieces = (int32_t)ceil_div(f->rank, GPUSPK_FILTERS)};
    layout l = {.matcher = matcher, .ctx = matcher->object.ctx, .f = f, .bank = &matcher->bank};
    if (f->count == 0)
        return GPUSPK_OK;
    TRY(order_templates(&l));
    TRY(store_factors(&l, f, &matcher->bank));
    if (matcher->options.amplitudes || matcher->options.thresholds)
        TRY(store_ranges(&l));
    TRY(store_supports(&l));
    TRY(store_bundles(&l));
    TRY(store_overlaps(&l));
    matcher->drawn = matcher->bank;
    if (drawn->rank > f->rank)
        TRY(store_factors(&l, drawn, &matcher->drawn));
    return find_correlations(&l);
}
