/* The passes over one batch. */
#include "frontend/spikes/matcher.h"
#include "frontend/tensor/assign.h"

#include <float.h>

enum { LONGEST_CELL_BITS = 5, FEWEST_SLOTS = 1 << 12 };

/* The largest f32 that is not above it, so that comparisons come out as they would in f64. */
static float threshold_in_f32(double threshold) {
    const float near = (float)fmin(threshold, FLT_MAX);
    return near > threshold ? nextafterf(near, 0) : near;
}

/* The fields that all batches share. */
static gpuspk_search describe_rules(const gpuspk_matcher *matcher) {
    const gpuspk_matcher_options *options = &matcher->options;
    const gpuspk_bank *bank = &matcher->bank;
    return (gpuspk_search){.bank = *bank,
                           .end_bundle = (int32_t)ceil_div(bank->count, bank->members),
                           .peak_pitch = (int64_t)bank->groups * GPUSPK_TEMPLATE_GROUP + 8,
                           .cell_bits =
                               (int)min64(bits_for(bank->length + 1) - 1, LONGEST_CELL_BITS),
                           .number_bits = bits_for(bank->count),
                           .threshold = threshold_in_f32(options->threshold),
                           .either_sign = options->polarity == GPUSPK_POLARITY_SIGNED,
                           .all_rivals = options->lockout == GPUSPK_LOCKOUT_PROBE,
                           .most_passes = min64(options->passes, INT32_MAX - 64),
                           .most_spikes = options->spikes ? options->spikes : INT64_MAX};
}

static gpuspk_search describe_search(const gpuspk_matcher *matcher, const gpuspk_window *window,
                                     int64_t begin, int64_t end) {
    gpuspk_search s = describe_rules(matcher);
    s.data = window->rows.data;
    s.data_pitch = s.pitch = window->rows.strides[1];
    s.positions = (int32_t)(window->held - s.bank.length + 1);
    s.own[0] = (int32_t)(begin - window->first);
    s.own[1] = (int32_t)(end - window->first);
    return s;
}

gpuspk_status gpuspk_find_ceilings(gpuspk_matcher *matcher) {
    gpuspk_context *ctx = matcher->object.ctx;
    gpuspk_search s = describe_rules(matcher);
    if (!ctx->backend->spikes->find_ceilings || s.bank.pairs == 0)
        return GPUSPK_OK;
    TRY(gpuspk_matcher_hold(matcher, s.bank.pairs, 4 * segments_of(&s), NULL, &s.bank.ceilings));
    matcher->bank.ceilings = s.bank.ceilings;
    return ctx->backend->spikes->find_ceilings(ctx, &s);
}

/* One block, sized by the window's room, so that every batch takes the same one from the pool and
 * a refusal names the whole need. Sets *cleared to the part that a search starts as zeros. */
static gpuspk_status make_room(gpuspk_context *ctx, gpuspk_search *s, gpuspk_view *cleared) {
    const int64_t cells = s->pitch >> s->cell_bits;
    const struct {
        void *pointer;
        int64_t bytes;
    } arrays[] = {{&s->state, sizeof *s->state},
                  {&s->dirty_until, 4 * ceil_div(s->pitch, GPUSPK_TIME_BLOCK)},
                  {&s->scores, 4 * s->pitch * s->bank.count},
                  {&s->peaks, 8 * cells * s->peak_pitch},
                  {&s->wins, 8 * cells * s->peak_pitch},
                  {&s->won, 4 * cells * s->bank.groups},
                  {&s->ledger, ctx->backend->spikes->ledger_bytes * cells * s->peak_pitch}};
    int64_t total = 0;
    for (int i = 0; i < GPUSPK_COUNT(arrays); i++)
        total += round_up(arrays[i].bytes, 256);
    char *block;
    TRY(SCRATCH(ctx, total, block));
    for (int i = 0; i < GPUSPK_COUNT(arrays); block += round_up(arrays[i++].bytes, 256))
        memcpy(arrays[i].pointer, &block, sizeof block);
    *cleared = gpuspk_vector_view(s->state, GPUSPK_I32, ((char *)s->scores - (char *)s->state) / 4);
    return GPUSPK_OK;
}

/* The pass after the last one that is allowed only looks for what is left. A batch needs about as
 * many passes as the one before it, so the host first looks after that many. */
static gpuspk_status run_passes(gpuspk_matcher *matcher, const gpuspk_search *s,
                                gpuspk_search_state *state) {
    gpuspk_context *ctx = matcher->object.ctx;
    const gpuspk_spikes_table *table = ctx->backend->spikes;
    TRY(table->score(ctx, s));
    int32_t pass = 0;
    do {
        const int64_t end = max64(pass, matcher->passes) + table->passes_per_sync;
        while (pass < end && pass <= s->most_passes)
            TRY(table->pass(ctx, s, pass++));
        TRY(gpuspk_copy_out(ctx, GPUSPK_HOST, state, s->state, sizeof *state));
    } while (!is_settled(state, pass));
    matcher->passes = state->passes;
    return GPUSPK_OK;
}

gpuspk_status gpuspk_search_batch(gpuspk_matcher *matcher, const gpuspk_window *window,
                                  int64_t begin, int64_t end, gpuspk_spike_list *list,
                                  gpuspk_search_state *state) {
    gpuspk_context *ctx = matcher->object.ctx;
    gpuspk_search s = describe_search(matcher, window, begin, end);
    gpuspk_view cleared;
    *state = (gpuspk_search_state){0};
    *list = (gpuspk_spike_list){0};
    if (s.positions < 1 || s.bank.count == 0)
        return GPUSPK_OK;
    TRY(make_room(ctx, &s, &cleared));
    do { /* again, should the spikes outgrow their list */
        s.capacity = matcher->capacity = max64(max64(matcher->capacity, 2 * state->listed),
                                               s.pitch * s.bank.count / 256 + FEWEST_SLOTS);
        TRY(SCRATCH(ctx, s.capacity, s.keys));
        TRY(SCRATCH(ctx, s.capacity, s.amplitudes));
        TRY(gpuspk_view_fill(ctx, &cleared, 0));
        TRY(run_passes(matcher, &s, state));
    } while (state->listed > s.capacity);
    *list = (gpuspk_spike_list){s.keys, s.amplitudes, state->listed, s.number_bits};
    if (state->listed < 2)
        return GPUSPK_OK;
    /* The list is in the order of the passes, and the sort is stable. */
    return ctx->backend->primitives->sort(ctx, s.keys, (gpuspk_indices){s.amplitudes, GPUSPK_I32},
                                          state->listed, 0,
                                          s.number_bits + bits_for(s.positions + 1));
}
