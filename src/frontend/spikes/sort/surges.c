#include "frontend/spikes/sort/surges.h"
#include "frontend/spikes/sort/algebra.h"

enum { PARTS = 8, VALUES = 512, MOST_CHANNELS = 128 }; /* of a batch, and of a part's sample */
enum { CONTROLS = 48, WAVES = 2, POOLED = 8 }; /* places in a part, components and neighbours */

/* A part's level is known to about 5%. An event must have so many deviations of a surge's noise. */
static const float doubted_from = 1.2F, surges_from = 1.3F, clear_from = 1.6F;
static const float least_deviations = 5.5F;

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

typedef float control_scores[CONTROLS * WAVES];

/* Each channel's leading features at places all over a part, in their usual deviations. */
static gpuspk_status score_controls(const survey *s, const batch *b, int64_t part,
                                    control_scores *scores) {
    const int64_t span = b->end - b->begin, last = b->window.held - s->basis.length;
    event_list controls = {s->probe.channels * CONTROLS, NULL};
    const float *features;
    TRY(HOST_SCRATCH(s->ctx, controls.count, controls.events));
    for (int64_t i = 0; i < controls.count; i++) {
        const int64_t at = b->begin + (part * CONTROLS + i % CONTROLS) * span / PARTS / CONTROLS;
        controls.events[i].place =
            (gpuspk_spike_place){(int32_t)min64(at, last), (int32_t)(i / CONTROLS)};
    }
    TRY(gpuspk_describe_events(s, b, &controls, 1, &features, NULL));
    for (int p = 0; p < WAVES; p++) {
        const float scale = (float)(1 / sqrt(fmax(s->basis.noise[p][p], 0.1)));
        for (int64_t i = 0; i < controls.count; i++)
            scores[i / CONTROLS][i % CONTROLS * WAVES + p] = scale * features[i * COMPONENTS + p];
    }
    return GPUSPK_OK;
}

/* Noise in the band of the spikes raises their scores by more than it raises the samples, and still
 * more if neighbours share it. This gives the largest of the three factors around each channel. A
 * burst of many neurons raises the samples too, but it leaves a quiet residual and counts as 0.
 * Until its spikes are subtracted, they show as heavy tails. */
static gpuspk_status measure_scores(const survey *s, const batch *b, int64_t part, float overall,
                                    float *levels) {
    const gpuspk_object *mark = s->ctx->temporaries;
    control_scores *scores, room;
    float *alone, *tails; /* deviations from the median magnitude, and from the largest tenth */
    TRY(HOST_SCRATCH(s->ctx, s->probe.channels, scores));
    TRY(HOST_SCRATCH(s->ctx, s->probe.channels, alone));
    TRY(HOST_SCRATCH(s->ctx, s->probe.channels, tails));
    TRY(score_controls(s, b, part, scores));
    for (int64_t c = 0; c < s->probe.channels; c++) {
        alone[c] = gpuspk_deviation(scores[c], GPUSPK_COUNT(room), 1, room);
        tails[c] = gpuspk_select(room, GPUSPK_COUNT(room), 0.9) / 1.645F;
    }
    for (int64_t c = 0; c < s->probe.channels; c++) {
        const gpuspk_neighbourhood *around = s->probe.around + c;
        const float count = fminf((float)around->near, POOLED);
        control_scores sum = {0};
        float mean = 0, tail = 0;
        for (int j = 0; j < (int)count; j++) {
            add_scaled(sum, 1 / sqrtf(count), scores[around->channels[j]], GPUSPK_COUNT(sum));
            mean += alone[around->channels[j]] / count;
            tail += tails[around->channels[j]] / count;
        }
        const float shared = gpuspk_deviation(sum, GPUSPK_COUNT(sum), 1, room);
        const bool is_quiet = mean < doubted_from && shared < clear_from;
        levels[c] = is_quiet             ? 0
                    : tail > 1.3F * mean ? overall
                                         : fmaxf(fmaxf(mean, shared), overall);
    }
    gpuspk_drop_temporaries(s->ctx, mark);
    return GPUSPK_OK;
}

/* A surge may begin or end within a neighbouring part, and raise its level only a little. */
static float level_around(const float *near, int64_t channels) {
    return fmaxf(fmaxf(near[0], near[channels]), near[2 * channels]);
}

/* A template's amplitudes scatter by the part's own noise, and those under the limit are dropped.
 */
static void total_part(model_list templates, const float *levels, int64_t channels, double samples,
                       double *totals) {
    for (int64_t k = 0; k < templates.count; k++) {
        const model *m = templates.models + k;
        const double level = level_around(levels + m->home, channels),
                     spread = M_SQRT2 * fmaxf(levels[channels + m->home], 1);
        if (level >= surges_from)
            totals[k] +=
                samples / 2 * erfc((m->size / m->noise - least_deviations * level) / spread);
    }
}

gpuspk_status gpuspk_drop_surge_events(const survey *s, const batch *whole, const batch *residual,
                                       model_list templates, event_list *list, double *totals) {
    const int64_t channels = s->probe.channels, span = whole->end - whole->begin;
    float overall[PARTS] = {0}, *levels = NULL; /* [PARTS + 2][channels] */
    int64_t kept = 0;
    TRY(measure_parts(s, whole, overall));
    for (int64_t part = 0; part < PARTS; part++) {
        if (overall[part] < doubted_from)
            continue;
        if (!levels)
            TRY(HOST_SCRATCH(s->ctx, (PARTS + 2) * channels, levels));
        TRY(measure_scores(s, residual, part, overall[part], levels + (part + 1) * channels));
    }
    if (!levels)
        return GPUSPK_OK;
    for (int64_t part = 0; part < PARTS && totals; part++) {
        total_part(templates, levels + part * channels, channels, (double)span / PARTS, totals);
        int64_t raised = 0;
        for (int64_t c = 0; c < channels; c++)
            raised += levels[(part + 1) * channels + c] > 0;
        if (overall[part] >= clear_from && 2 * raised > channels)
            totals[templates.count] += (double)span / PARTS;
    }
    for (int64_t i = 0; i < list->count; i++) {
        const event e = list->events[i];
        const int64_t part = (e.place.position - whole->begin) * PARTS / span;
        const float level = level_around(levels + part * channels + e.place.home, channels);
        const double noise = e.number < 0 ? s->detector_noise : templates.models[e.number].noise;
        if (level < surges_from || e.strength > least_deviations * level * noise)
            list->events[kept++] = e;
    }
    list->count = kept;
    return GPUSPK_OK;
}
