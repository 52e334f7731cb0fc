/* The sorter's sweeps. The first detects and locates spikes. Each further one matches the templates
 * so far and detects spikes in what they leave, and all these are clustered anew. */
#include "frontend/spikes/sort/bank.h"
#include "frontend/spikes/sort/footprints.h"
#include "frontend/spikes/sort/outages.h"
#include "frontend/spikes/sort/sorter.h"
#include "frontend/spikes/sort/surges.h"
#include "frontend/spikes/sort/team.h"
#include "runtime/host_memory.h"

#include <stdlib.h>

/* Templates are learnt from at least so many batches, or from one in so many. */
enum { ROUNDS = 3, FEWEST_BATCHES = 120, LEARNT_FROM = 4 };

/* The equal parts of a batch, in each of which the neurons' rates are taken to be steady. */
enum { MOMENTS = 40 };

/* In micrometres. */
static const double knot_spacing = 7;

static void dispose(void *object) {
    sort_job *job = object;
    for (gpuspk_object *held; (held = job->owned) && held != &job->object;) {
        job->owned = held->next;
        gpuspk_drop(held);
    }
    free(job->templates.models);
    free(job->spikes);
    free(job->features);
    free(job);
}

gpuspk_status gpuspk_new_sort_job(gpuspk_context *ctx, sort_job **job) {
    TRY(gpuspk_object_new(ctx, sizeof **job, dispose, job));
    (*job)->s.ctx = ctx;
    return GPUSPK_OK;
}

typedef struct {
    sort_job *job;
    moving_bank *bank; /* NULL if there are no templates */
    bool detects;
    pool *spikes;             /* a group for each channel, and then for each template */
    raster *raster;           /* may be NULL; it gets a bin for each batch that is visited */
    footprints footprints;    /* of the last sweep */
    double *outages, *surges; /* the same */
    double events, pairs;     /* the second are those within one of a batch's MOMENTS */
} collecting;

static void add_to_raster(const survey *s, raster *r, int64_t bin, const event_list *list,
                          const gpuspk_spike_source *sources) {
    for (int64_t i = 0; i < list->count; i++)
        if (i * MOST_IN_A_BIN % list->count < MOST_IN_A_BIN && sources[i].size > 0 &&
            list->events[i].strength > 5.5 * s->detector_noise)
            r->spikes[bin][r->counts[bin]++] = (raster_spike){
                sources[i].height, sources[i].size, s->probe.shanks[list->events[i].place.home]};
}

static void count_pairs(collecting *c, const batch *b, const event_list *list) {
    int64_t counts[MOMENTS] = {0};
    const int64_t span = max64(c->job->s.batch, b->end - b->begin);
    for (int64_t i = 0; i < list->count; i++) {
        const int64_t moment = (list->events[i].place.position - b->begin) * MOMENTS / span;
        c->pairs += (double)counts[moment]++;
    }
    c->events += (double)list->count;
}

/* The chance that two given spikes of a sweep overlap. It is several times higher if the neurons
 * fire in common bursts or states than if each keeps its rate. */
static gpuspk_status chance_of_overlap(const collecting *c, int64_t batches, double *chance) {
    const survey *s = &c->job->s;
    double sums[2] = {c->events, c->pairs};
    TRY(gpuspk_add_over_team(s, sums, 2));
    *chance = (double)s->basis.length *
              fmax(1 / (double)min64(batches * s->batch, s->recording.samples),
                   2 * sums[1] * MOMENTS / (double)s->batch / fmax(sums[0] * sums[0], 1));
    return GPUSPK_OK;
}

static gpuspk_status collect(void *user, const batch *whole) {
    collecting *c = user;
    const survey *s = &c->job->s;
    batch b = *whole;
    event_list list = {0};
    const float *features = NULL;
    const gpuspk_spike_source *sources = NULL;
    if (c->bank) {
        TRY(gpuspk_move_bank(c->bank, b.number));
        TRY(gpuspk_match_events(s, c->bank->matcher, c->bank->homes, false, &b, &list));
    }
    if (c->detects)
        TRY(gpuspk_detect_events(s, &b, &list));
    gpuspk_keep_own_events(s, &b, false, &list);
    TRY(gpuspk_drop_surge_events(s, whole, &b, c->job->templates, &list, NULL));
    count_pairs(c, &b, &list);
    TRY(gpuspk_describe_events(s, &b, &list, NEIGHBOURS, &features, c->raster ? &sources : NULL));
    if (c->raster)
        add_to_raster(s, c->raster, b.turn, &list, sources);
    for (int64_t i = 0; i < list.count; i++) {
        const event e = list.events[i];
        if (gpuspk_is_near_outage(s, &b, e.place))
            continue;
        group *g = c->spikes->groups + (e.number < 0 ? e.place.home : s->probe.channels + e.number);
        snippet *spike;
        TRY(gpuspk_next_snippet(g, e.place.home, &spike));
        if (!spike)
            continue;
        memcpy(spike->features, features + i * FEATURES, sizeof spike->features);
        if (e.number >= 0 && c->bank)
            add_scaled((float *)spike->features, e.strength, (float *)c->bank->features[e.number],
                       FEATURES);
        spike->place = place_among(
            &c->job->knots, gpuspk_shift_at(&s->motion, b.number, s->probe.heights[e.place.home]));
    }
    return GPUSPK_OK;
}

static gpuspk_status cluster_pool(sort_job *job, double chance, pool *spikes) {
    const basis *b = &job->s.basis;
    clustering c = {&job->s, job->knots, .count = 0};
    model_list fitted = {0};
    for (int p = 0; p < LEADING; p++)
        c.scales[p] = (float)(1 / sqrt(fmax(b->noise[p][p], fmax(0.1 * b->noise[0][0], 0.1))));
    TRY(gpuspk_gather_pool(c.s, spikes));
    if (c.s->options.process == 0) {
        TRY(gpuspk_split_groups(&c, spikes));
        TRY(gpuspk_merge_clusters(&c));
        TRY(gpuspk_fit_models(&c, &fitted));
        TRY(gpuspk_drop_collisions(c.s, chance, &fitted));
    }
    TRY(gpuspk_broadcast(c.s, 0, &fitted.count, sizeof fitted.count));
    TRY(gpuspk_host_resize(fitted.count + 1, sizeof(model), &job->templates.models));
    if (fitted.models)
        memcpy(job->templates.models, fitted.models, (size_t)fitted.count * sizeof(model));
    job->templates.count = fitted.count;
    return gpuspk_broadcast(c.s, 0, job->templates.models, fitted.count * (int64_t)sizeof(model));
}

static knots knots_for(const gpuspk_motion *m) {
    double lowest = 0, highest = 0;
    for (int64_t i = 0; i < m->bins * m->points; i++) {
        lowest = fmin(lowest, m->shifts[i]);
        highest = fmax(highest, m->shifts[i]);
    }
    const int count = (int)fmin(ceil((highest - lowest) / knot_spacing) + 1, MOST_KNOTS);
    return (knots){count, lowest, count > 1 ? (highest - lowest) / (count - 1) : 1};
}

typedef enum { MATCH, MATCH_AND_DETECT, LOCATE } purpose;

/* Sweeps so many batches, and replaces the templates, unless it finds a motion. */
static gpuspk_status learn_round(sort_job *job, const char *stage, int64_t wanted, purpose aim) {
    survey *s = &job->s;
    const gpuspk_object *mark = s->ctx->temporaries;
    raster located = {.bins = gpuspk_batches_visited(s, wanted)};
    collecting c = {job, .detects = aim != MATCH, .raster = aim == LOCATE ? &located : NULL};
    s->stage = stage;
    job->knots = knots_for(&s->motion);
    if (aim == LOCATE) {
        TRY(HOST_SCRATCH(s->ctx, located.bins, located.counts));
        TRY(HOST_SCRATCH(s->ctx, located.bins, located.spikes));
    }
    TRY(gpuspk_new_pool(s->ctx, s->probe.channels + job->templates.count, &c.spikes));
    if (job->templates.count > 0)
        TRY(gpuspk_new_bank(s, job->knots, job->templates, &c.bank));
    TRY(gpuspk_sweep(s, wanted, collect, &c));
    if (aim == LOCATE) {
        s->stage = "estimating drift";
        TRY(gpuspk_gather_raster(s, &located));
        if (s->options.process == 0)
            TRY(gpuspk_estimate_motion(s, &located, &s->motion));
        TRY(gpuspk_share_motion(s));
    }
    if (aim != LOCATE || s->motion.bins == 0) {
        double chance;
        TRY(chance_of_overlap(&c, located.bins, &chance));
        TRY(cluster_pool(job, chance, c.spikes));
    }
    gpuspk_drop_temporaries(s->ctx, mark);
    return GPUSPK_OK;
}

/* On a large probe a part of a second holds enough spikes to tell whether it moves. */
gpuspk_status gpuspk_glance(sort_job *job) {
    survey *s = &job->s;
    const bool is_long = (double)s->recording.samples > 1.5 * RUNS * s->recording.rate;
    set_batch(s, is_long ? fmax(fmin(64.0 / (double)s->probe.channels, 1), 0.25) : 1);
    TRY(gpuspk_reserve_motion(s));
    TRY(learn_round(job, "", is_long ? RUNS : max64(s->batches, RUNS), LOCATE));
    if (is_long && s->motion.bins > 0) {
        s->motion.bins = 0;
        set_batch(s, 1);
        TRY(learn_round(job, "", s->batches, LOCATE));
    }
    return s->motion.bins > 0 ? learn_round(job, "", RUNS, MATCH_AND_DETECT) : GPUSPK_OK;
}

static gpuspk_status make_room(sort_job *job, int64_t more) {
    if (job->count + more <= job->capacity)
        return GPUSPK_OK;
    const int64_t capacity = job->count + more + job->count / 2;
    TRY(gpuspk_host_resize(capacity, sizeof *job->spikes, &job->spikes));
    TRY(gpuspk_host_resize(capacity, 4 * job->report.columns * SHOWN_COMPONENTS, &job->features));
    job->capacity = capacity;
    return GPUSPK_OK;
}

static gpuspk_status record(void *user, const batch *whole) {
    const collecting *c = user;
    sort_job *job = c->job;
    const int64_t columns = job->report.columns;
    batch b = *whole;
    event_list list;
    const float *features = NULL;
    TRY(gpuspk_move_bank(c->bank, b.number));
    TRY(gpuspk_match_events(&job->s, c->bank->matcher, c->bank->homes, true, &b, &list));
    gpuspk_keep_own_events(&job->s, &b, true, &list);
    TRY(gpuspk_drop_surge_events(&job->s, whole, &b, job->templates, &list, c->surges));
    gpuspk_total_outages(&job->s, &b, c->outages);
    TRY(gpuspk_describe_events(&job->s, &b, &list, columns, &features, NULL));
    TRY(gpuspk_add_footprints(&job->s, whole, &list, &c->footprints));
    TRY(make_room(job, list.count));
    for (int64_t i = 0; i < list.count; i++, job->count++) {
        const event e = list.events[i];
        job->spikes[job->count] = (sorted_spike){b.origin + e.place.position, e.number, e.strength,
                                                 e.strength / c->bank->norms[e.number]};
        float *shown = job->features + job->count * SHOWN_COMPONENTS * columns;
        for (int64_t p = 0; p < SHOWN_COMPONENTS; p++)
            for (int64_t j = 0; j < columns; j++)
                shown[p * columns + j] = features[(i * columns + j) * COMPONENTS + p] +
                                         e.strength * c->bank->features[e.number][j][p];
    }
    return GPUSPK_OK;
}

/* The other processes keep only the spikes of one at a time, after their own. */
static gpuspk_status gather_spikes(sort_job *job) {
    const survey *s = &job->s;
    const int64_t width = SHOWN_COMPONENTS * job->report.columns;
    for (int64_t from = 1; from < s->options.processes; from++) {
        int64_t count = job->count;
        TRY(gpuspk_broadcast(s, from, &count, sizeof count));
        if (count == 0)
            continue;
        const int64_t at = s->options.process == from ? 0 : job->count;
        TRY(make_room(job, s->options.process == from ? 0 : count));
        TRY(gpuspk_broadcast(s, from, job->spikes + at, count * (int64_t)sizeof *job->spikes));
        TRY(gpuspk_broadcast(s, from, job->features + at * width, 4 * count * width));
        job->count += s->options.process == 0 ? count : 0;
    }
    return GPUSPK_OK;
}

static gpuspk_status find_all_spikes(sort_job *job) {
    survey *s = &job->s;
    const gpuspk_object *mark = s->ctx->temporaries;
    collecting c = {.job = job};
    s->stage = "matching";
    TRY(gpuspk_new_bank(s, job->knots, job->templates, &c.bank));
    TRY(gpuspk_start_footprints(s, job->templates, &c.footprints));
    TRY(HOST_SCRATCH(s->ctx, 2 * s->probe.channels, c.outages));
    TRY(HOST_SCRATCH(s->ctx, job->templates.count + 1, c.surges));
    TRY(gpuspk_sweep(s, s->batches, record, &c));
    TRY(gpuspk_list_outages(s, c.outages));
    TRY(gpuspk_add_over_team(s, c.surges, job->templates.count + 1));
    for (int64_t k = 0; k < job->templates.count; k++)
        job->templates.models[k].drowned = (float)(c.surges[k] / (double)s->recording.samples);
    job->report.surge_samples = llround(c.surges[job->templates.count]);
    TRY(gpuspk_judge_footprints(s, &c.footprints));
    gpuspk_drop_temporaries(s->ctx, mark);
    return gather_spikes(job);
}

gpuspk_status gpuspk_find_spikes(sort_job *job) {
    static const char *const stages[ROUNDS] = {"clustering 1/3", "clustering 2/3",
                                               "clustering 3/3"};
    survey *s = &job->s;
    const int64_t wanted = max64(FEWEST_BATCHES, s->batches / LEARNT_FROM);
    const bool follows = s->options.drift != GPUSPK_DRIFT_NONE && can_follow_drift(&s->probe);
    if (follows)
        TRY(gpuspk_reserve_motion(s));
    const gpuspk_object *mark = s->ctx->temporaries;
    TRY(gpuspk_hold_samples(s, wanted));
    if (follows)
        TRY(learn_round(job, "detecting", s->batches, LOCATE));
    if (!follows || s->motion.bins > 0)
        TRY(learn_round(job, follows ? "detecting again" : "detecting", wanted, MATCH_AND_DETECT));
    for (int round = 0; round < ROUNDS && job->templates.count > 0; round++)
        TRY(learn_round(job, stages[round], wanted, round + 1 < ROUNDS ? MATCH_AND_DETECT : MATCH));
    if (job->templates.count > 0)
        TRY(find_all_spikes(job));
    gpuspk_drop_temporaries(s->ctx, mark);
    s->held = NULL;
    return GPUSPK_OK;
}
