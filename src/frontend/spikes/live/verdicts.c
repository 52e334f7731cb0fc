#include "frontend/spikes/live/verdicts.h"
#include "frontend/spikes/preprocessor.h"
#include "frontend/tensor/assign.h"

#include <stdlib.h>

static int by_position(const void *left, const void *right) {
    const gpuspk_found_spike *a = left, *b = right;
    return a->position != b->position ? a->position - b->position
           : a->number != b->number   ? a->number - b->number
                                    : (a->amplitude < b->amplitude) - (a->amplitude > b->amplitude);
}

/* Keeps the final spikes that still reach into the window, and adds the new search's after them.
 * Sets *first to the number of the former. */
static gpuspk_status renew_near(gpuspk_live *live, int64_t *first) {
    const gpuspk_live_search *s = &live->search;
    TRY(gpuspk_copy_out(live->object.ctx, GPUSPK_HOST, live->outcome, s->outcome,
                        outcome_bytes(s)));
    *first = 0;
    for (int64_t i = 0; i < live->near_count; i++) {
        gpuspk_found_spike spike = live->near[i];
        spike.position -= s->batch;
        if (spike.position < 0 && spike.position + s->trial.bank.length > 0)
            live->near[(*first)++] = spike;
    }
    const size_t count = (size_t)live->outcome->count;
    qsort(memcpy(live->near + *first, live->outcome + 1, count * sizeof *live->near), count,
          sizeof *live->near, by_position);
    live->near_count = *first + live->outcome->count;
    live->report.cut_short += live->outcome->cut_short;
    live->flooded = live->outcome->cut_short ? live->searched : live->flooded;
    return GPUSPK_OK;
}

/* Shapes were learnt on samples that are filtered both ways. The backward pass here starts from
 * silence at the present, and has mostly settled when it reaches the final spikes. */
static gpuspk_status filter_backward(const gpuspk_live *live) {
    gpuspk_context *ctx = live->object.ctx;
    const gpuspk_live_search *s = &live->search;
    const int64_t width = s->trial.bank.channels, span = s->span;
    const bool filters = live->filter.tangent > 0;
    if (filters)
        TRY(ctx->backend->spikes->filter(
            ctx, &(gpuspk_filter_job){live->filter, live->history + span * width,
                                      live->backward + (span - 1) * width, span + 1, 1, width,
                                      -width, NULL}));
    const gpuspk_view from = gpuspk_view_of(filters ? live->backward : live->history, GPUSPK_F32, 2,
                                            (int64_t[]){span, width}),
                      to = {live->turned + s->trial.bank.length - 1,
                            GPUSPK_F32,
                            2,
                            {span, width},
                            {1, turned_pitch(s)}};
    return gpuspk_view_assign(ctx, GPUSPK_SET, &from, &to);
}

/* A window has no other times to compare a loud spike with, and the rules need none. */
gpuspk_status gpuspk_measure_live_shapes(const gpuspk_live *live, int64_t first, int64_t count,
                                         gpuspk_shape *shapes) {
    gpuspk_context *ctx = live->object.ctx;
    const gpuspk_bank *bank = &live->matcher->drawn;
    const gpuspk_spike_list list = {live->keys, live->amplitudes, live->near_count,
                                    bits_for(bank->count)};
    uint64_t *keys;
    float *amplitudes;
    TRY(filter_backward(live));
    TRY(HOST_SCRATCH(ctx, list.count, keys));
    TRY(HOST_SCRATCH(ctx, list.count, amplitudes));
    for (int64_t i = 0; i < list.count; i++) {
        const int64_t position = (int64_t)live->near[i].position + bank->length - 1;
        keys[i] = (uint64_t)position << list.number_bits | (uint64_t)live->near[i].number;
        amplitudes[i] = live->near[i].amplitude;
    }
    TRY(gpuspk_copy_in(ctx, live->keys, GPUSPK_HOST, keys, 8 * list.count));
    TRY(gpuspk_copy_in(ctx, live->amplitudes, GPUSPK_HOST, amplitudes, 4 * list.count));
    TRY(RUN_STEP(ctx, describe_shapes, count * GPUSPK_CORE_SAMPLES, *bank, live->matcher->cores,
                 list, live->turned, turned_pitch(&live->search), 1, first, live->shapes,
                 live->past, past_pitch(&live->search), GPUSPK_SURROUNDINGS));
    return gpuspk_copy_out(ctx, GPUSPK_HOST, shapes, live->shapes, count * (int64_t)sizeof *shapes);
}

/* The silence after a stream's end has no marks, and keeps the outage that was last found. */
static gpuspk_status find_outage(gpuspk_live *live) {
    gpuspk_outage *o = &live->outage;
    const uint8_t *marks =
        gpuspk_preprocessor_marks(live->preprocessor, live->searched - live->search.batch);
    if (!marks)
        return GPUSPK_OK;
    TRY(gpuspk_on_host(live->object.ctx, marks, o->channels, &marks));
    o->bad_count = 0;
    for (int32_t c = 0; c < o->channels; c++)
        if (marks[c])
            o->bad[o->bad_count++] = c;
    return GPUSPK_OK;
}

static bool is_impostor(const gpuspk_live *live, gpuspk_found_spike spike) {
    if (live->outage.bad_count == 0)
        return false;
    for (int64_t i = 0; i < live->near_count; i++)
        if (abs(live->near[i].position - spike.position) < live->search.trial.bank.length &&
            gpuspk_is_left_over(&live->outage, spike.number, spike.amplitude, live->near[i].number,
                                live->near[i].amplitude))
            return true;
    return gpuspk_is_displaced(&live->outage, spike.number, spike.amplitude);
}

static bool has_twin(const gpuspk_live *live, const gpuspk_found_spike *spike) {
    for (const gpuspk_found_spike *other = live->near; other < live->near + live->near_count;
         other++)
        if (other != spike && other->number == spike->number &&
            are_twins(abs(other->position - spike->position), live->search.trial.bank.length,
                      other->amplitude, spike->amplitude))
            return true;
    return false;
}

/* The search takes an artefact apart into many spikes, and a few of those fall in their units'
 * ranges by chance. The more strays lie around a spike, the less residual it may have under it.
 * Much smaller ones are only noise, and a large probe has more at any time. */
static bool is_among_strays(const gpuspk_live *live, const gpuspk_found_spike *spike,
                            const gpuspk_shape *shape) {
    const double least_share = 0.35, least_misfit = 0.25, most = 2.25, templates_nearby = 24;
    double strays = 0;
    for (const gpuspk_found_spike *other = live->near; other < live->near + live->near_count;
         other++)
        strays += other != spike &&
                  fabsf(other->amplitude) > least_share * fabsf(spike->amplitude) &&
                  abs(other->position - spike->position) < live->search.trial.bank.length &&
                  !is_in_range(live->rules + other->number, fabsf(other->amplitude));
    return strays * (least_misfit + (double)shape->misfit / GPUSPK_MISFIT_STEPS) >
           most * fmax((double)live->matcher->bank.count / templates_nearby, 1);
}

static bool is_reported(const gpuspk_live *live, const gpuspk_found_spike *spike, int64_t time,
                        const gpuspk_shape *shape) {
    if (!live->rules)
        return true;
    const gpuspk_unit_rule *rule = live->rules + spike->number;
    return !is_drowned(live->backgrounds + spike->number, rule->scale,
                       (double)time / live->report.rate, spike->amplitude, shape) &&
           time >= live->flooded && resembles_unit(rule, spike->amplitude, shape) &&
           !(rule->has_false_twins && has_twin(live, spike)) && !is_impostor(live, *spike) &&
           !is_among_strays(live, spike, shape) &&
           gpuspk_follow_level(rule, live->levels + spike->number, time, fabsf(spike->amplitude));
}

gpuspk_status gpuspk_take_final_spikes(gpuspk_live *live, int64_t samples) {
    const gpuspk_live_search *s = &live->search;
    int64_t first, count = 0;
    gpuspk_shape *shapes;
    TRY(renew_near(live, &first));
    while (first + count < live->near_count && live->near[first + count].position < s->batch)
        count++;
    TRY(HOST_SCRATCH(live->object.ctx, count, shapes));
    if (count > 0 && live->matcher->cores)
        TRY(gpuspk_measure_live_shapes(live, first, count, shapes));
    if (count > 0 && live->rules)
        TRY(find_outage(live));
    if (live->count + count > live->capacity) {
        TRY(gpuspk_host_resize(2 * (live->count + count), sizeof *live->spikes, &live->spikes));
        live->capacity = 2 * (live->count + count);
    }
    for (int64_t i = 0; i < count; i++) {
        const gpuspk_found_spike spike = live->near[first + i];
        const int64_t start = live->searched - s->span + spike.position;
        if (start < 0 || start + s->trial.bank.length > samples)
            continue;
        if (is_reported(live, live->near + first + i, start, shapes + i))
            live->spikes[live->count++] =
                (gpuspk_live_spike){start + live->time_offset, live->units[spike.number],
                                    spike.number, spike.amplitude};
        else
            live->report.set_aside++;
    }
    return GPUSPK_OK;
}
