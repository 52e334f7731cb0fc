/* Two neurons that fire fast overlap often enough to make clusters of their own. The
 * template of such a cluster would win the matching, and turn each such pair into one spike. It is
 * known by being the sum of two commoner templates, and no commoner than chance makes their
 * overlaps. */
#include "frontend/spikes/sort/clusters.h"
#include "runtime/parallel.h"

#include <stdlib.h>

typedef float delay_matrix[COMPONENTS][COMPONENTS];

typedef struct {
    const survey *s;
    model_list list;
    int64_t reach;
    float chance; /* that two given spikes of the sweep overlap */
    delay_matrix
        *delays; /* as the basis's, for each lag from -reach on, but with zeros coming in */
    bool *dropped;
} sifting;

/* A delayed template that explains some of a waveform. */
typedef struct {
    const model *m;
    int64_t lag;
    float amplitude, gain; /* the second is what it takes off the sum of squares */
} part;

static void delay_waveforms(const sifting *f, const model *m, int64_t lag,
                            float out[SCORED_RANK][COMPONENTS]) {
    memset(out, 0, SCORED_RANK * sizeof *out);
    for (int r = 0; r < SCORED_RANK; r++)
        for (int q = 0; q < COMPONENTS; q++)
            add_scaled(out[r], m->temporal[r][q], f->delays[lag + f->reach][q], COMPONENTS);
}

/* The amplitude is near the usual one, or lower where the cluster blurs several lags. */
static void try_part(const sifting *f, const feature_rows left, int32_t home, const model *m,
                     int64_t reach, part *best) {
    float mixed[SCORED_RANK][COMPONENTS] = {0}, squares[SCORED_RANK] = {0};
    int places[NEIGHBOURS];
    gpuspk_match_neighbours(&f->s->probe, m->home, home, places);
    for (int j = 0; j < NEIGHBOURS; j++)
        for (int r = 0; r < SCORED_RANK && places[j] >= 0; r++) {
            add_scaled(mixed[r], m->usual[r][places[j]], left[j], COMPONENTS);
            squares[r] += m->usual[r][places[j]] * m->usual[r][places[j]];
        }
    for (int64_t lag = -reach; lag <= reach; lag++) {
        float delayed[SCORED_RANK][COMPONENTS], inner = 0, energy = 1e-12F;
        delay_waveforms(f, m, lag, delayed);
        for (int r = 0; r < SCORED_RANK; r++) {
            inner += dot_of(mixed[r], delayed[r], COMPONENTS);
            energy += squares[r] * dot_of(delayed[r], delayed[r], COMPONENTS);
        }
        const float amplitude = fminf(fmaxf(inner / energy, 0.6F), 1.1F),
                    gain = amplitude * (2 * inner - amplitude * energy);
        if (gain > best->gain)
            *best = (part){m, lag, amplitude, gain};
    }
}

static void add_part(const sifting *f, part p, float sign, int32_t home, feature_rows to) {
    float delayed[SCORED_RANK][COMPONENTS];
    int places[NEIGHBOURS];
    gpuspk_match_neighbours(&f->s->probe, p.m->home, home, places);
    delay_waveforms(f, p.m, p.lag, delayed);
    for (int j = 0; j < NEIGHBOURS; j++)
        for (int r = 0; r < SCORED_RANK && places[j] >= 0; r++)
            add_scaled(to[j], sign * p.amplitude * p.m->usual[r][places[j]], delayed[r],
                       COMPONENTS);
}

/* A small template stands for many neurons, and two such can add up to anything. */
static bool may_be_part(const sifting *f, const model *m, const model *own) {
    return m->spikes > 3 * own->spikes && 5 * m->size > own->size && m->size > 8 * m->noise &&
           distance_between(&f->s->probe, m->home, own->home) < 100;
}

/* Subtracts the template that explains most of what is left of one, among those with enough spikes
 * to overlap so often with a partner that has so many. */
static part take_part(const sifting *f, const model *own, float partner, int64_t reach,
                      feature_rows left) {
    part best = {0};
    for (const model *m = f->list.models; m < f->list.models + f->list.count; m++)
        if (m->spikes * partner * f->chance > own->spikes && may_be_part(f, m, own))
            try_part(f, left, own->home, m, reach, &best);
    if (best.m)
        add_part(f, best, -1, own->home, left);
    return best;
}

/* The overlaps of one neuron with several others can make one cluster. Its spikes then differ from
 * each other about as much as from that neuron's. */
static bool is_mixture(const model *own, part main, float whole) {
    return main.m->spikes > 5 * own->spikes && main.amplitude > 0.8F && main.gain > 0.5F * whole &&
           own->spread - fmaxf(main.m->spread, 0) > 0.4F * (whole - main.gain);
}

static bool is_collision(const sifting *f, const model *own) {
    const basis *b = &f->s->basis;
    feature_rows left = {0};
    for (int j = 0; j < NEIGHBOURS; j++)
        for (int r = 0; r < DRAWN_RANK; r++)
            add_scaled(left[j], own->usual[r][j], own->temporal[r], COMPONENTS);
    const float whole = dot_of((float *)left, (float *)left, FEATURES);
    float most = 0;
    for (const model *m = f->list.models; m < f->list.models + f->list.count; m++)
        most = m->spikes > most && may_be_part(f, m, own) ? m->spikes : most;
    part parts[2] = {take_part(f, own, most, b->most_lag, left)};
    if (!parts[0].m || parts[0].gain < 0.25F * whole)
        return false;
    if (is_mixture(own, parts[0], whole))
        return true;
    parts[1] = take_part(f, own, parts[0].m->spikes, f->reach, left);
    if (!parts[1].m || parts[1].m == parts[0].m)
        return false;
    for (int i = 0; i < 2; i++) { /* each was fitted with the other still in its way */
        const model *m = parts[i].m;
        add_part(f, parts[i], 1, own->home, left);
        parts[i].gain = -INFINITY;
        try_part(f, left, own->home, m, i ? f->reach : b->most_lag, parts + i);
        add_part(f, parts[i], -1, own->home, left);
    }
    const float rest = dot_of((float *)left, (float *)left, FEATURES);
    if (fminf(parts[0].gain, parts[1].gain) < 1.5F * rest)
        return false;
    if (2 * llabs(parts[0].lag - parts[1].lag) >= b->most_lag)
        return rest < 0.12F * whole;
    /* A third neuron between two others looks much like both at the same time. */
    return rest < 0.05F * whole && fminf(parts[0].amplitude, parts[1].amplitude) > 0.85F &&
           3 * own->spikes < parts[0].m->spikes * parts[1].m->spikes * f->chance;
}

static void sift_range(const void *job, int64_t begin, int64_t end, int worker) {
    const sifting *f = job;
    (void)worker;
    for (int64_t k = begin; k < end; k++)
        f->dropped[k] = is_collision(f, f->list.models + k);
}

gpuspk_status gpuspk_drop_collisions(const survey *s, double overlap_chance, model_list *list) {
    const basis *b = &s->basis;
    sifting f = {s, *list, b->length - b->peak, (float)overlap_chance, NULL, NULL};
    TRY(HOST_SCRATCH(s->ctx, 2 * f.reach + 1, f.delays));
    TRY(HOST_SCRATCH(s->ctx, list->count, f.dropped));
    for (int64_t lag = -f.reach; lag <= f.reach; lag++)
        for (int q = 0; q < COMPONENTS; q++)
            for (int p = 0; p < COMPONENTS; p++)
                for (int64_t t = max64(lag, 0); t < b->length + min64(lag, 0); t++)
                    f.delays[lag + f.reach][q][p] +=
                        b->waveforms[p * b->length + t] * b->waveforms[q * b->length + t - lag];
    gpuspk_parallel_queue(workers_for(s->ctx->threads, list->count, 4), list->count, 1, sift_range,
                          &f);
    list->count = 0;
    for (int64_t k = 0; k < f.list.count; k++)
        if (!f.dropped[k])
            list->models[list->count++] = list->models[k];
    return GPUSPK_OK;
}
