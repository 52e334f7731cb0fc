#include "frontend/spikes/sort/surges.h"

enum { PARTS = 8, VALUES = 512, MOST_CHANNELS = 128 }; /* of a batch, and of a part's sample */

/* A part's level is known to about 5%. An event must have so many deviations of a surge's noise. */
static const float surges_from = 1.3F, least_deviations = 5.5F, clear_from = 1.6F;

/* The deviation of the whitened samples in each part. */
static gpuspk_status measure_parts(const survey *s, const batch *b, float *levels) {
    const int64_t apart = ceil_div(s->probe.channels, MOST_CHANNELS),
                  channels = s->probe.channels / apart,
                  rows = min64(VALUES / channels, (b->end - b->begin) / PARTS);
    gpuspk_view some = gpuspk_view_sliced(b->window.rows, 0, b->begin, PARTS * rows);
    const float *values;
    float room[VALUES];
    if (rows == 0)
        return GPUSPK_OK;
    some.strides[0] *= (b->end - b->begin) / (PARTS * rows);
    some.shape[1] = channels;
    some.strides[1] *= apart;
    TRY(gpuspk_view_on_host(s->ctx, &some, GPUSPK_F32, &values));
    for (int64_t part = 0; part < PARTS; part++)
        levels[part] = gpuspk_deviation(values + part * rows * channels, rows * channels, 1, room);
    return GPUSPK_OK;
}

/* A surge may begin or end within a neighbouring part, and raise its level only a little. */
static float level_around(const float *near) {
    return fmaxf(fmaxf(near[0], near[1]), near[2]);
}

/* A template's amplitudes scatter by the part's own noise, and those under the limit are dropped.
 */
static void total_part(model_list templates, float level, float own, double samples,
                       double *totals) {
    for (int64_t k = 0; k < templates.count && level >= surges_from; k++) {
        const double size = templates.models[k].size / templates.models[k].noise;
        totals[k] +=
            samples * 0.5 * erfc((size - least_deviations * level) / (M_SQRT2 * fmaxf(own, 1)));
    }
    totals[templates.count] += own >= clear_from ? samples : 0;
}

gpuspk_status gpuspk_drop_surge_events(const survey *s, const batch *b, model_list templates,
                                       event_list *list, double *totals) {
    float levels[PARTS + 2] = {0};
    int64_t kept = 0;
    TRY(measure_parts(s, b, levels + 1));
    for (int part = 0; part < PARTS && totals; part++)
        total_part(templates, level_around(levels + part), levels[part + 1],
                   (double)(b->end - b->begin) / PARTS, totals);
    for (int64_t i = 0; i < list->count; i++) {
        const event e = list->events[i];
        const float level =
            level_around(levels + (e.place.position - b->begin) * PARTS / (b->end - b->begin));
        const double noise = e.number < 0 ? s->detector_noise : templates.models[e.number].noise;
        if (level < surges_from || e.strength > least_deviations * level * noise)
            list->events[kept++] = e;
    }
    list->count = kept;
    return GPUSPK_OK;
}
