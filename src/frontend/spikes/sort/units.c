/* From the templates and their spikes to the report. */
#include "frontend/spikes/sort/artefacts.h"
#include "frontend/spikes/sort/handover.h"
#include "frontend/spikes/sort/successors.h"

#include <stdlib.h>

/* The cosines from which two templates may be the ends of one neuron's drift, from which their
 * trains may show them to be one neuron, and from which they are much alike. */
static const float akin = 0.5F, related = 0.7F, alike = 0.9F;

typedef struct {
    sort_job *job;
    cluster *shapes; /* each template's usual features */
    int32_t *labels; /* each template's unit, or -1 */
    int32_t *leads;  /* each unit's template with the most spikes */
    double *across, *heights;
    int64_t units;
} summary;

static void describe_template(const summary *y, int64_t k) {
    const survey *s = &y->job->s;
    const model *m = y->job->templates.models + k;
    const gpuspk_neighbourhood *around = s->probe.around + m->home;
    cluster *shape = y->shapes + k;
    shape->home = m->home;
    for (int j = 0; j < NEIGHBOURS; j++)
        for (int r = 0; r < DRAWN_RANK; r++)
            add_scaled(shape->mean[j], m->usual[r][j], m->temporal[r], COMPONENTS);
    const float *features = (const float *)shape->mean;
    y->across[k] =
        source_of(features, around, s->unwhitening, s->probe.channels, s->probe.across).height;
    y->heights[k] =
        source_of(features, around, s->unwhitening, s->probe.channels, s->probe.heights).height;
}

static int strongest_neighbour(const cluster *shape) {
    int best = 0;
    for (int j = 1; j < NEIGHBOURS; j++)
        best = dot_of(shape->mean[j], shape->mean[j], COMPONENTS) >
                       dot_of(shape->mean[best], shape->mean[best], COMPONENTS)
                   ? j
                   : best;
    return best;
}

static bool leads(const trains *t, int32_t a, int32_t b) {
    return spikes_in(t, a) != spikes_in(t, b) ? spikes_in(t, a) > spikes_in(t, b) : a < b;
}

static int32_t root_of(const int32_t *labels, int32_t k) {
    while (labels[k] != k)
        k = labels[k];
    return k;
}

static void join(const summary *y, const trains *t, int32_t a, int32_t b) {
    a = root_of(y->labels, a);
    b = root_of(y->labels, b);
    y->labels[a] = y->labels[b] = leads(t, a, b) ? a : b;
}

/* The matcher fits any amplitude. If two templates differ by under 3 deviations once they are
 * scaled alike, it divides their spikes by chance, unless their thresholds keep the sizes apart. */
static bool are_confused(const summary *y, const trains *t, int32_t a, int32_t b, float cosine) {
    const model *one = y->job->templates.models + a, *other = y->job->templates.models + b;
    const float size = fminf(one->size / one->noise, other->size / other->noise);
    return cosine > 0.99F && 2 * (1 - cosine) * size * size < 9 &&
           gpuspk_turns_of(t, a, b).keep_size;
}

/* Joins a template with the most similar of those with more spikes that are the same neuron. As it
 * may lie between two others on that neuron's way, it also joins all that are much alike, and all
 * to which it hands over. */
static void join_template(const summary *y, const trains *t, int32_t k) {
    const survey *s = &y->job->s;
    float best = related;
    int32_t nearest = k;
    for (int32_t other = 0; other < y->job->templates.count; other++) {
        int32_t lag;
        if (!leads(t, other, k) ||
            distance_between(&s->probe, y->shapes[k].home, y->shapes[other].home) > 100)
            continue;
        const float cosine = gpuspk_align_clusters(s, y->shapes + other, y->shapes + k, &lag);
        if (cosine > akin && (are_confused(y, t, k, other, cosine) ||
                              gpuspk_is_handed_over(y->job, t, y->shapes, k, other)))
            join(y, t, k, other);
        if (cosine <= fminf(best, alike) ||
            !gpuspk_are_one_train(s, t, k, other, y->heights[k], cosine))
            continue;
        if (cosine > alike)
            join(y, t, k, other);
        nearest = cosine > best ? other : nearest;
        best = fmaxf(best, cosine);
    }
    join(y, t, k, nearest);
}

/* Gives each template with enough spikes the number of its neuron's template with the most. */
static gpuspk_status join_templates(summary *y) {
    const int64_t count = y->job->templates.count;
    const gpuspk_object *mark = y->job->s.ctx->temporaries;
    trains t;
    for (int32_t k = 0; k < count; k++)
        y->labels[k] = k;
    TRY(gpuspk_gather_trains(y->job, y->labels, count, &t));
    for (int32_t k = 0; k < count; k++)
        if (spikes_in(&t, k) >= FEWEST_IN_A_CLUSTER)
            join_template(y, &t, k);
    for (int32_t k = 0; k < count; k++)
        y->labels[k] = spikes_in(&t, k) < FEWEST_IN_A_CLUSTER ? -1 : root_of(y->labels, k);
    gpuspk_drop_temporaries(y->job->s.ctx, mark);
    return gpuspk_join_successors(y->job, y->shapes, y->labels);
}

/* Numbers the units by their height. Their leading templates get the same numbers, and the others
 * follow. Returns how many templates are kept. */
static int64_t number_units(summary *y, int32_t *numbers) {
    const int64_t count = y->job->templates.count;
    for (int32_t k = 0; k < count; k++) {
        if (y->labels[k] != k)
            continue;
        int64_t at = y->units++;
        for (; at > 0 && y->heights[y->leads[at - 1]] > y->heights[k]; at--)
            y->leads[at] = y->leads[at - 1];
        y->leads[at] = k;
    }
    int32_t kept = (int32_t)y->units;
    for (int32_t k = 0; k < count; k++)
        numbers[k] = y->labels[k] >= 0 && y->labels[k] != k ? kept++ : -1;
    for (int32_t unit = 0; unit < y->units; unit++)
        numbers[y->leads[unit]] = unit;
    for (int32_t k = 0; k < count; k++)
        y->labels[k] = y->labels[k] < 0 ? -1 : numbers[y->labels[k]];
    return kept;
}

static gpuspk_status report_templates(const summary *y, const int32_t *numbers, int64_t kept) {
    const survey *s = &y->job->s;
    gpuspk_sort_report *r = &y->job->report;
    gpuspk_waveforms *w = &r->templates;
    int32_t *units, *columns;
    w->count = kept;
    TRY(HOST_SCRATCH(s->ctx, kept * w->length * w->channels, w->values));
    TRY(HOST_SCRATCH(s->ctx, kept, units));
    TRY(HOST_SCRATCH(s->ctx, kept * r->columns, columns));
    for (int64_t k = 0; k < y->job->templates.count; k++) {
        const gpuspk_neighbourhood *around = s->probe.around + y->shapes[k].home;
        if (numbers[k] < 0)
            continue;
        units[numbers[k]] = y->labels[k];
        memcpy(columns + numbers[k] * r->columns, around->channels, 4 * (size_t)r->columns);
        float *values = w->values + numbers[k] * w->length * w->channels;
        for (int j = 0; j < around->near; j++)
            for (int64_t t = 0; t < w->length; t++)
                for (int p = 0; p < COMPONENTS; p++)
                    values[t * w->channels + around->channels[j]] +=
                        y->shapes[k].mean[j][p] * s->basis.waveforms[p * w->length + t];
    }
    r->template_units = units;
    r->feature_channels = columns;
    return GPUSPK_OK;
}

/* Templates differ by a few samples in where they peak, so few spikes change their place. */
static void restore_order(sort_job *job) {
    const int64_t width = SHOWN_COMPONENTS * job->report.columns;
    float held[SHOWN_COMPONENTS * SHOWN_CHANNELS];
    for (int64_t i = 1; i < job->count; i++)
        for (int64_t at = i; at > 0 && job->spikes[at - 1].time > job->spikes[at].time; at--) {
            const sorted_spike later = job->spikes[at - 1];
            job->spikes[at - 1] = job->spikes[at];
            job->spikes[at] = later;
            float *row = job->features + at * width;
            memcpy(held, row, 4 * (size_t)width);
            memcpy(row, row - width, 4 * (size_t)width);
            memcpy(row - width, held, 4 * (size_t)width);
        }
}

/* Drops the removed spikes and those without a unit, and times the others by their peaks. */
static gpuspk_status settle_spikes(const summary *y) {
    sort_job *job = y->job;
    const int64_t width = SHOWN_COMPONENTS * job->report.columns;
    int64_t *peaks, kept = 0;
    TRY(HOST_SCRATCH(job->s.ctx, job->templates.count, peaks));
    for (int64_t k = 0; k < job->templates.count; k++)
        peaks[k] =
            gpuspk_peak_of(&job->s.basis, y->shapes[k].mean[strongest_neighbour(y->shapes + k)]);
    for (int64_t i = 0; i < job->count; i++) {
        sorted_spike spike = job->spikes[i];
        if (spike.number < 0 || y->labels[spike.number] < 0)
            continue;
        spike.time += peaks[spike.number];
        memmove(job->features + kept * width, job->features + i * width, 4 * (size_t)width);
        job->spikes[kept++] = spike;
    }
    job->count = kept;
    restore_order(job);
    return GPUSPK_OK;
}

static gpuspk_status report_spikes(const summary *y, const int32_t *numbers) {
    const sort_job *job = y->job;
    gpuspk_sort_report *r = &y->job->report;
    int64_t *times;
    int32_t *units, *templates;
    float *amplitudes;
    TRY(HOST_SCRATCH(job->s.ctx, job->count, times));
    TRY(HOST_SCRATCH(job->s.ctx, job->count, units));
    TRY(HOST_SCRATCH(job->s.ctx, job->count, templates));
    TRY(HOST_SCRATCH(job->s.ctx, job->count, amplitudes));
    for (int64_t i = 0; i < job->count; i++) {
        times[i] = job->spikes[i].time;
        units[i] = y->labels[job->spikes[i].number];
        templates[i] = numbers[job->spikes[i].number];
        amplitudes[i] = job->spikes[i].amplitude;
    }
    r->spikes = job->count;
    r->spike_times = times;
    r->spike_units = units;
    r->spike_templates = templates;
    r->spike_amplitudes = amplitudes;
    r->features = job->features;
    return GPUSPK_OK;
}

static gpuspk_status measure_units(const summary *y) {
    const survey *s = &y->job->s;
    gpuspk_unit *units;
    trains t;
    TRY(HOST_SCRATCH(s->ctx, y->units, units));
    const gpuspk_object *mark = s->ctx->temporaries;
    TRY(gpuspk_gather_trains(y->job, y->labels, y->units, &t));
    for (int64_t unit = 0; unit < y->units; unit++) {
        const int64_t k = y->leads[unit];
        const cluster *shape = y->shapes + k;
        units[unit].channel =
            s->probe.map[s->probe.around[shape->home].channels[strongest_neighbour(shape)]];
        units[unit].x = y->across[k];
        units[unit].y = y->heights[k];
        bool is_artefact;
        TRY(gpuspk_find_artefact(s, &t, unit, y->job->templates.models + k, &is_artefact));
        gpuspk_judge_train(s, &t, unit, y->job->templates.models + k, units + unit);
        units[unit].artefact = is_artefact;
        units[unit].good &= !is_artefact;
    }
    gpuspk_drop_temporaries(s->ctx, mark);
    y->job->report.unit_count = y->units;
    y->job->report.units = units;
    return GPUSPK_OK;
}

gpuspk_status gpuspk_report_units(sort_job *job) {
    gpuspk_context *ctx = job->s.ctx;
    const int64_t count = job->templates.count;
    summary y = {.job = job};
    int32_t *numbers;
    TRY(HOST_SCRATCH(ctx, count, y.shapes));
    TRY(HOST_SCRATCH(ctx, count, y.labels));
    TRY(HOST_SCRATCH(ctx, count, y.leads));
    TRY(HOST_SCRATCH(ctx, count, y.across));
    TRY(HOST_SCRATCH(ctx, count, y.heights));
    TRY(HOST_SCRATCH(ctx, count, numbers));
    for (int64_t k = 0; k < count; k++)
        describe_template(&y, k);
    const gpuspk_object *mark = ctx->temporaries;
    TRY(join_templates(&y));
    gpuspk_drop_temporaries(ctx, mark);
    TRY(report_templates(&y, numbers, number_units(&y, numbers)));
    TRY(settle_spikes(&y));
    TRY(report_spikes(&y, numbers));
    return measure_units(&y);
}
