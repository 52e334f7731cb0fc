/* The spikes of one batch: matched, detected, told from the echoes of larger ones, and described.
 */
#include "frontend/spikes/sort/outages.h"

#include <stdlib.h>

/* Searches a batch, and appends its spikes as they are listed. */
static gpuspk_status search(gpuspk_matcher *matcher, const batch *b, gpuspk_spike_list *found,
                            event_list *list) {
    gpuspk_context *ctx = matcher->object.ctx;
    gpuspk_search_state state;
    event *all;
    TRY(gpuspk_search_batch(matcher, &b->window, b->window.first + b->begin,
                            b->window.first + b->end, found, &state));
    gpuspk_spike_list host = *found;
    if (host.count == 0)
        return GPUSPK_OK;
    TRY(gpuspk_on_host(ctx, found->keys, 8 * host.count, &host.keys));
    TRY(gpuspk_on_host(ctx, found->amplitudes, 4 * host.count, &host.amplitudes));
    TRY(HOST_SCRATCH(ctx, list->count + host.count, all));
    for (int64_t i = 0; i < list->count; i++)
        all[i] = list->events[i];
    for (int64_t i = 0; i < host.count; i++)
        all[list->count++] = (event){{(int32_t)position_at_spike(&host, i), 0},
                                     number_at_spike(&host, i),
                                     fabsf(host.amplitudes[i]),
                                     false};
    list->events = all;
    return GPUSPK_OK;
}

typedef enum { CLEAR, ECHO, PART } cover;

/* What a template leaves of a spike can be a third of its size anywhere under it, and can be nearly
 * all of it at its peak if that is the wrong template. */
static cover cover_of(const survey *s, const event_list *list, int64_t at) {
    const event *own = list->events + at;
    cover found = CLEAR;
    for (int64_t way = -1; way <= 1; way += 2)
        for (int64_t i = at + way; i >= 0 && i < list->count; i += way) {
            const event *other = list->events + i;
            const int64_t lag = llabs((int64_t)other->place.position - own->place.position);
            if (lag >= s->basis.length)
                break;
            if (other->strength <= own->strength)
                continue;
            const float apart = distance_between(&s->probe, own->place.home, other->place.home),
                        ratio = other->strength / own->strength;
            if (5 * lag <= s->basis.length && apart < 70)
                return PART;
            found = ratio > 3 && apart < fminf(30 * ratio, 200) ? ECHO : found;
        }
    return found;
}

gpuspk_status gpuspk_match_events(const survey *s, gpuspk_matcher *matcher, const int32_t *homes,
                                  bool subtracts_all, batch *b, event_list *list) {
    gpuspk_context *ctx = s->ctx;
    gpuspk_view *rows = &b->window.rows;
    gpuspk_spike_list found;
    float *amplitudes, *residual;
    *list = (event_list){0};
    TRY(search(matcher, b, &found, list));
    if (list->count == 0)
        return GPUSPK_OK;
    TRY(HOST_SCRATCH(ctx, list->count, amplitudes));
    for (int64_t i = 0; i < list->count; i++)
        list->events[i].place.home = homes[list->events[i].number];
    for (int64_t i = 0; i < list->count && !subtracts_all; i++)
        amplitudes[i] = cover_of(s, list, i) == PART ? 0 : list->events[i].strength;
    if (!subtracts_all)
        TRY(gpuspk_copy_in(ctx, (float *)found.amplitudes, GPUSPK_HOST, amplitudes,
                           4 * list->count));
    TRY(SCRATCH(ctx, s->probe.channels * rows->strides[1], residual));
    TRY(gpuspk_copy(ctx, residual, rows->data, 4 * s->probe.channels * rows->strides[1]));
    rows->data = residual;
    return RUN_STEP(ctx, subtract_spikes, b->window.held, matcher->drawn, found, residual,
                    rows->strides[1], .starts = NULL);
}

static int by_position(const void *left, const void *right) {
    const event *a = left, *b = right;
    return a->place.position != b->place.position ? a->place.position - b->place.position
           : a->place.home != b->place.home       ? a->place.home - b->place.home
           : a->number != b->number               ? a->number - b->number
                                    : (a->strength > b->strength) - (a->strength < b->strength);
}

gpuspk_status gpuspk_detect_events(const survey *s, const batch *b, event_list *list) {
    const int64_t earlier = list->count;
    gpuspk_spike_list found;
    TRY(search(s->detector, b, &found, list));
    for (int64_t i = earlier; i < list->count; i++) {
        event *e = list->events + i;
        e->place.position += (int32_t)(s->detector_peak - s->basis.peak);
        e->place.home = e->number % (int32_t)s->probe.channels;
        e->number = -1;
    }
    if (list->count > 0)
        qsort(list->events, (size_t)list->count, sizeof *list->events, by_position);
    return GPUSPK_OK;
}

void gpuspk_keep_own_events(const survey *s, const batch *b, bool keeps_hidden, event_list *list) {
    const int64_t end = min64(b->end, b->window.held - s->basis.length + 1);
    int64_t kept = 0;
    for (int64_t i = 0; i < list->count; i++)
        if (!keeps_hidden || gpuspk_is_near_outage(s, b, list->events[i].place))
            list->events[i].hidden = cover_of(s, list, i) != CLEAR;
    for (int64_t i = 0; i < list->count; i++) {
        const event e = list->events[i];
        if (!e.hidden && e.place.position >= b->begin && e.place.position < end)
            list->events[kept++] = e;
    }
    list->count = kept;
}

gpuspk_status gpuspk_describe_events(const survey *s, const batch *b, const event_list *list,
                                     int64_t width, const float **features,
                                     const gpuspk_spike_source **sources) {
    gpuspk_context *ctx = s->ctx;
    const int64_t count = list->count, room = (int64_t)1 << bits_for(count + 1);
    gpuspk_spike_place *places, *uploaded;
    gpuspk_spike_source *located;
    float *values;
    if (count == 0)
        return GPUSPK_OK;
    TRY(HOST_SCRATCH(ctx, count, places));
    TRY(SCRATCH(ctx, room, uploaded)); /* a power of two, so that the pool has it the next time */
    TRY(SCRATCH(ctx, room * width * COMPONENTS, values));
    for (int64_t i = 0; i < count; i++)
        places[i] = list->events[i].place;
    TRY(gpuspk_copy_in(ctx, uploaded, GPUSPK_HOST, places, count * (int64_t)sizeof *places));
    TRY(RUN_STEP(ctx, project_spikes, count * width, b->window.rows.data, s->backend.basis,
                 b->window.rows.strides[1], s->basis.length, width, s->backend.around, uploaded,
                 values));
    if (sources) {
        TRY(SCRATCH(ctx, room, located));
        TRY(RUN_STEP(ctx, locate_spikes, count, values, s->backend.around, uploaded,
                     s->backend.unwhitening, s->backend.heights, s->probe.channels, located));
        TRY(gpuspk_on_host(ctx, located, count * (int64_t)sizeof *located, sources));
    }
    return gpuspk_on_host(ctx, values, 4 * count * width * COMPONENTS, features);
}
