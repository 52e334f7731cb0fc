#include "frontend/spikes/job/selection.h"
#include "frontend/spikes/bursts.h"
#include "frontend/spikes/job/sifting.h"
#include "frontend/spikes/job/twins.h"
#include "frontend/spikes/levels.h"
#include "frontend/spikes/unit_rule.h"
#include "runtime/parallel.h"

typedef struct {
    match_job *job;
    fault_list *faults;
    int64_t next, peak; /* the first fault that may hold the next spike, and a template's peak */
    double *ranges;
    double *tally, (*counts)[2];
    bool *spoilt;                /* for each template; NULL if there are no misfits */
    const bool *false_twins;     /* for each template */
    struct survivors *survivors; /* for each template */
    bool trusts_fits; /* those have few twins, so the templates do not explain the artefacts */
    struct shape_sampler *samplers; /* for each template */
    gpuspk_shape_rule *rules;       /* the same; NULL until they are learnt */
    double *floors;                 /* the same: the least amplitude that is told from noise */
    gpuspk_usual_noise noise;
    struct follower *followers; /* for each template; NULL if none has many spikes out of range */
    gpuspk_burst_tally *bursts; /* for each template */
    spooled *block;
} selection;

enum { BLOCK = 1 << 16 };

/* The one that holds the spike's peak, or NULL. Times must not fall until `next` is reset. */
static fault *misfit_at(selection *s, int64_t time) {
    time += s->peak;
    for (; s->next < s->faults->count; s->next++) {
        fault *f = &s->faults->faults[s->next];
        if (f->channel <= MISFIT && time < f->end)
            return time >= f->begin ? f : NULL;
    }
    return NULL;
}

static double misfit_samples(const fault_list *list) {
    int64_t samples = 0;
    for (int64_t i = 0; i < list->count; i++)
        if (list->faults[i].channel == MISFIT)
            samples += list->faults[i].end - list->faults[i].begin;
    return (double)samples;
}

/* Takes a share of some spikes. Steps of the golden ratio spread it evenly, and follow no rhythm of
 * the spikes. */
typedef struct {
    double lowest, highest, share, phase;
} sampler;

static bool takes(sampler *own, spooled spike) {
    const double golden = 0.6180339887498949, size = fabsf(spike.amplitude);
    if (size < own->lowest || size > own->highest)
        return false;
    own->phase += own->phase < 1 - golden ? golden : golden - 1;
    return own->phase < own->share;
}

static bool stands_out(const selection *s, spooled spike, double least) {
    return exceeds_noise(&s->noise, spike.amplitude, &spike.shape, least);
}

static bool in_range(const selection *s, spooled spike) {
    const int64_t k = spike.number;
    const double size = fabsf(spike.amplitude);
    return size >= s->ranges[3 * k] && size <= s->ranges[3 * k + 2] &&
           stands_out(s, spike, s->floors[k]);
}

typedef void (*spike_visitor)(selection *s, spooled spike);

typedef struct {
    const selection *s;
    spike_visitor visitor;
    int64_t count;
} visiting;

static void visit_templates(const void *user, int64_t begin, int64_t end, int worker) {
    const visiting *v = user;
    selection own = *v->s;
    (void)worker;
    for (int64_t i = 0; i < v->count; i++)
        if ((uint64_t)(own.block[i].number - begin) < (uint64_t)(end - begin))
            v->visitor(&own, own.block[i]);
}

/* Shows the visitor each template's spikes in their order. Threads divide the templates. */
static gpuspk_status visit(selection *s, spike_visitor visitor) {
    const match_job *job = s->job;
    s->next = 0;
    for (int64_t first = 0; first < job->spool->count; first += BLOCK) {
        const int64_t count = min64(job->spool->count - first, BLOCK);
        TRY(gpuspk_job_progress(s->job));
        TRY(gpuspk_spool_read(job->spool, first, count, s->block));
        (void)misfit_at(s, s->block[0].time);
        gpuspk_parallel_ranges(workers_for(job->ctx->threads, count, 1 << 12), job->templates.count,
                               visit_templates, &(visiting){s, visitor, count});
    }
    return GPUSPK_OK;
}

static bool has_own_shape(const selection *s, spooled spike) {
    return !s->rules || gpuspk_has_own_shape(s->rules + spike.number, &spike.shape);
}

static void tally_any(selection *s, spooled spike) {
    const gpuspk_score_noise *noises = s->job->noises;
    if (has_own_shape(s, spike) &&
        (!noises || stands_out(s, spike, noises[spike.number].threshold)))
        gpuspk_tally_amplitude(s->tally, spike.number, spike.amplitude);
}

static void tally_outside(selection *s, spooled spike) {
    if (!misfit_at(s, spike.time))
        tally_any(s, spike);
}

/* Neurons also fire faster during an artefact. On a dense probe, the spikes that lasting noise adds
 * fit badly. */
static bool fits_well(const selection *s, spooled spike, const fault *misfit) {
    return !has_few_channels(s->job) && fabsf(spike.amplitude) >= s->job->matching.threshold &&
           misfit->end - misfit->begin >= GPUSPK_LASTING * s->job->templates.length &&
           spike.shape.misfit < GPUSPK_MISFIT_STEPS;
}

/* A template's spikes that fit well within artefacts. */
struct survivors {
    spooled latest;
    double count, twins;
};

static void count_by_place(selection *s, spooled spike) {
    const fault *misfit = misfit_at(s, spike.time);
    struct survivors *own = s->survivors + spike.number;
    s->counts[spike.number][misfit != NULL] += in_range(s, spike);
    if (!misfit || !fits_well(s, spike, misfit))
        return;
    own->twins +=
        own->count++ > 0 && are_twins(spike.time - own->latest.time, s->job->templates.length,
                                      spike.amplitude, own->latest.amplitude);
    own->latest = spike;
}

/* In a crowd of loud spikes, another such is the artefact's, and so is a small one. */
static bool is_doubtful(const selection *s, spooled spike) {
    return !has_few_channels(s->job) && (spike.shape.misfit > GPUSPK_LOUD ||
                                         fabsf(spike.amplitude) < s->job->matching.threshold);
}

static bool is_selected(selection *s, spooled spike) {
    const bool suspect = s->spoilt && (s->spoilt[spike.number] || is_doubtful(s, spike));
    fault *misfit = suspect && in_range(s, spike) ? misfit_at(s, spike.time) : NULL;
    if (misfit && s->trusts_fits && fits_well(s, spike, misfit))
        misfit = NULL;
    if (misfit)
        misfit->channel = HARMFUL_MISFIT;
    const gpuspk_unit_rule *rule = s->job->rules + spike.number;
    return !misfit && is_in_range(rule, fabsf(spike.amplitude)) &&
           resembles_unit(rule, spike.amplitude, &spike.shape);
}

static void judge(void *user, const spooled *spikes, int64_t count, bool *kept) {
    for (int64_t i = 0; i < count; i++)
        kept[i] = is_selected(user, spikes[i]);
}

/* Sets a template's floor, and takes the noise under it out of the tally. Returns the amplitude up
 * to which noise or distant neurons gave it spikes. */
static double clean_tally(const selection *s, int64_t k) {
    const gpuspk_score_noise *noise = s->job->noises + k;
    const double threshold = s->job->matching.threshold, size = expected_size(s->job, k);
    s->floors[k] = gpuspk_noise_floor(s->tally, k, size, noise, threshold);
    const double foot = s->floors[k] < threshold
                            ? gpuspk_foot_of_mode(s->tally, k, size, s->floors[k], noise, threshold)
                            : 0;
    gpuspk_forget_below(s->tally, k, s->floors[k]);
    return fmax(foot, s->floors[k]);
}

static gpuspk_status learn_ranges(selection *s, spike_visitor tally, double **ranges) {
    const match_job *job = s->job;
    const int64_t count = job->templates.count, bins = count * GPUSPK_AMPLITUDE_BINS;
    double *feet;
    TRY(HOST_SCRATCH(job->ctx, 3 * count, *ranges));
    TRY(HOST_SCRATCH(job->ctx, count, feet));
    TRY(HOST_SCRATCH(job->ctx, bins, s->tally));
    TRY(visit(s, tally));
    double *clean = s->tally; /* the whole tally still shows spikes at other levels */
    if (job->noises)
        TRY(HOST_SCRATCH(job->ctx, bins, clean));
    for (int64_t k = 0; k < count && job->noises; k++) {
        feet[k] = job->noises[k].deviation > 0 ? clean_tally(s, k) : 0;
        memcpy(clean + k * GPUSPK_AMPLITUDE_BINS, s->tally + k * GPUSPK_AMPLITUDE_BINS,
               GPUSPK_AMPLITUDE_BINS * sizeof *clean);
        gpuspk_forget_below(clean, k, feet[k]);
    }
    gpuspk_amplitude_ranges(count, clean, job->expected, *ranges);
    for (int64_t k = 0; k < count; k++)
        for (int64_t i = 0; i < 3; i++)
            (*ranges)[3 * k + i] = fmax((*ranges)[3 * k + i], feet[k]);
    s->ranges = *ranges;
    return GPUSPK_OK;
}

static sampler sampler_of(const selection *s, int64_t k, double lowest, double highest, int most) {
    return (sampler){lowest, highest,
                     fmin(most / (gpuspk_tallied_between(s->tally, k, lowest, highest) + 1), 1), 0};
}

/* Takes those of a template's spikes that lie in its range, or near the amplitude that is expected,
 * in case the range is another neuron's. */
struct shape_sampler {
    sampler picks;
    double burst_end; /* until which a spike continues the burst of the one before */
    gpuspk_shape_sample sample;
};

static void sample_shape(selection *s, spooled spike) {
    const double burst_seconds = 0.012;
    struct shape_sampler *own = s->samplers + spike.number;
    if (!stands_out(s, spike, s->floors[spike.number]))
        return;
    const bool in_burst = (double)spike.time < own->burst_end;
    own->burst_end = (double)spike.time + burst_seconds * s->job->recording.rate;
    if (takes(&own->picks, spike) && own->sample.count < GPUSPK_MOST_SHAPES) {
        own->sample.in_burst[own->sample.count] = in_burst;
        own->sample.shapes[own->sample.count++] = spike.shape;
    }
}

static void learn_some_shapes(const void *user, int64_t begin, int64_t end, int worker) {
    const selection *s = user;
    (void)worker;
    for (int64_t k = begin; k < end; k++)
        gpuspk_learn_shapes(&s->samplers[k].sample, s->rules + k);
}

/* A unit that turns out to share its template gets its range anew, from its own spikes. */
static gpuspk_status learn_shapes(selection *s) {
    const match_job *job = s->job;
    const int64_t count = job->templates.count;
    const double *before = s->ranges;
    double *after;
    bool any = false;
    TRY(HOST_SCRATCH(job->ctx, count, s->samplers));
    TRY(HOST_SCRATCH(job->ctx, count, s->rules));
    for (int64_t k = 0; k < count; k++) {
        const double size = expected_size(job, k);
        s->samplers[k].picks =
            sampler_of(s, k, fmin(before[3 * k], size > 0 ? 0.8 * size : INFINITY),
                       fmax(before[3 * k + 2], 1.25 * size), GPUSPK_MOST_SHAPES);
    }
    TRY(visit(s, sample_shape));
    gpuspk_parallel_queue(workers_for(job->ctx->threads, count, 8), count, 4, learn_some_shapes, s);
    for (int64_t k = 0; k < count; k++)
        any |= s->rules[k].clusters > 0;
    if (!any)
        return GPUSPK_OK;
    TRY(learn_ranges(s, tally_any, &after));
    for (int64_t k = 0; k < count; k++)
        if (s->rules[k].clusters == 0)
            memcpy(after + 3 * k, before + 3 * k, 3 * sizeof *after);
    return GPUSPK_OK;
}

/* By the present ranges. A template that was spoilt stays so. */
static gpuspk_status find_spoilt(selection *s, double share) {
    const int64_t count = s->job->templates.count;
    double lead = 0;
    TRY(HOST_SCRATCH(s->job->ctx, count, s->counts));
    TRY(HOST_SCRATCH(s->job->ctx, count, s->survivors));
    TRY(visit(s, count_by_place));
    for (int64_t k = 0; k < count; k++) {
        s->spoilt[k] |= is_spoilt(s->counts[k], share);
        lead += s->survivors[k].count - 200 * s->survivors[k].twins;
    }
    s->trusts_fits = lead > 0;
    return GPUSPK_OK;
}

/* An artefact's amplitudes could outnumber the unit's own, so the ranges are learnt again outside
 * the misfits. But where the misfits are another neuron's, its mode shows where a unit's range
 * ends. */
static gpuspk_status allow_for_misfits(selection *s, double share) {
    const int64_t count = s->job->templates.count;
    const double *usual = s->ranges;
    double *outside;
    TRY(gpuspk_peak_sample(s->job, &s->peak));
    TRY(learn_ranges(s, tally_outside, &outside));
    TRY(HOST_SCRATCH(s->job->ctx, count, s->spoilt));
    TRY(find_spoilt(s, share));
    for (int64_t k = 0; k < count; k++)
        if (!s->spoilt[k] && usual[3 * k] <= outside[3 * k + 1] &&
            outside[3 * k + 1] <= usual[3 * k + 2])
            memcpy(outside + 3 * k, usual + 3 * k, 3 * sizeof *outside);
    return GPUSPK_OK;
}

struct follower {
    sampler picks;
    gpuspk_course course;
};

static void sample_course(selection *s, spooled spike) {
    struct follower *own = s->followers + spike.number;
    gpuspk_course *c = &own->course;
    if (own->picks.share > 0 && c->count < GPUSPK_COURSE_SPIKES && has_own_shape(s, spike) &&
        stands_out(s, spike, s->floors[spike.number]) && takes(&own->picks, spike)) {
        c->times[c->count] = spike.time;
        c->amplitudes[c->count++] = fabsf(spike.amplitude);
    }
}

static void follow_some(const void *user, int64_t begin, int64_t end, int worker) {
    const selection *s = user;
    (void)worker;
    for (int64_t k = begin; k < end; k++)
        if (s->followers[k].course.count > 0)
            gpuspk_follow_levels(&s->followers[k].course, s->job->recording.samples,
                                 s->ranges + 3 * k);
}

/* Only a unit with enough spikes outside its range can have been at another level. */
static gpuspk_status follow_levels(selection *s) {
    const match_job *job = s->job;
    const int64_t count = job->templates.count;
    for (int64_t k = 0; k < count; k++) {
        const double *range = s->ranges + 3 * k, lowest = range[1] / furthest_level,
                     highest = range[1] * furthest_level;
        const sampler picks = sampler_of(s, k, lowest, highest, GPUSPK_COURSE_SPIKES - 8);
        const double outside = gpuspk_tallied_between(s->tally, k, lowest, range[0]) +
                               gpuspk_tallied_between(s->tally, k, range[2], highest);
        if (outside * picks.share < 0.5 * GPUSPK_SHORTEST_RUN)
            continue;
        if (!s->followers)
            TRY(HOST_SCRATCH(job->ctx, count, s->followers));
        s->followers[k].picks = picks;
    }
    if (!s->followers)
        return GPUSPK_OK;
    TRY(visit(s, sample_course));
    gpuspk_parallel_queue(workers_for(job->ctx->threads, count, 32), count, 8, follow_some, s);
    return GPUSPK_OK;
}

static void tally_burst(selection *s, spooled spike) {
    if (has_own_shape(s, spike) && fabsf(spike.amplitude) >= s->job->matching.threshold &&
        !misfit_at(s, spike.time))
        gpuspk_tally_bursts(s->bursts + spike.number, s->ranges + 3 * (int64_t)spike.number,
                            (double)spike.time / s->job->recording.rate, fabsf(spike.amplitude),
                            &spike.shape);
}

static gpuspk_status allow_for_bursts(selection *s) {
    TRY(HOST_SCRATCH(s->job->ctx, s->job->templates.count, s->bursts));
    TRY(visit(s, tally_burst));
    for (int64_t k = 0; k < s->job->templates.count; k++)
        gpuspk_widen_for_bursts(s->bursts + k, s->ranges + 3 * k);
    return GPUSPK_OK;
}

/* Learns all the rules from the spool, in temporaries. */
static gpuspk_status learn(match_job *job, const search_totals *totals, selection *s) {
    bool *false_twins;
    TRY(HOST_SCRATCH(job->ctx, job->templates.count, false_twins));
    if (judges_shapes(job) && !has_few_channels(job)) {
        TRY(gpuspk_find_twins(job, false_twins));
        TRY(gpuspk_widen_artefacts(job));
    }
    const double share = misfit_samples(&job->faults) / fmax((double)job->recording.samples, 1);
    double *learnt;
    const gpuspk_usual_noise noise = {job->matching.threshold,
                                      1.1 * fmax(totals->noise * totals->noise, 1),
                                      min64(job->templates.length, GPUSPK_CORE_SAMPLES) *
                                          min64(job->templates.channels, GPUSPK_CORE_CHANNELS)};
    *s = (selection){job, &job->faults, .false_twins = false_twins, .noise = noise};
    TRY(HOST_SCRATCH(job->ctx, min64(job->spool->count, BLOCK), s->block));
    TRY(HOST_SCRATCH(job->ctx, job->templates.count, s->floors));
    TRY(learn_ranges(s, tally_any, &learnt));
    if (job->ranges)
        memcpy(learnt, job->ranges, 3 * (size_t)job->templates.count * sizeof *learnt);
    if (judges_shapes(job))
        TRY(learn_shapes(s));
    if (share > 0)
        TRY(allow_for_misfits(s, share));
    TRY(follow_levels(s));
    TRY(allow_for_bursts(s));
    if (share > 0) /* the ranges may since have grown over an artefact's amplitudes */
        TRY(find_spoilt(s, share));
    for (int64_t k = 0; k < job->templates.count; k++)
        s->ranges[3 * k] = fmin(fmax(s->ranges[3 * k], s->floors[k]), s->ranges[3 * k + 1]);
    return GPUSPK_OK;
}

/* The least amplitude that is reported lies above the unit's size. */
static bool is_faint(const selection *s, int64_t k) {
    const double size = expected_size(s->job, k);
    return s->job->noises && s->job->noises[k].deviation > 0 && size > 0 &&
           fmax(s->floors[k], s->ranges[3 * k]) > size;
}

static void count_by_shape(selection *s, spooled spike) {
    s->counts[spike.number][!has_own_shape(s, spike)] += in_range(s, spike);
}

gpuspk_status gpuspk_judge_templates(match_job *job, const search_totals *totals, double *ranges,
                                     double *mixed) {
    const double most_foreign = 0.05;
    const int64_t count = job->templates.count;
    selection s;
    TRY(learn(job, totals, &s));
    TRY(HOST_SCRATCH(job->ctx, count, s.counts));
    TRY(visit(&s, count_by_shape));
    memcpy(ranges, s.ranges, 3 * (size_t)count * sizeof *ranges);
    for (int64_t k = 0; k < count; k++)
        mixed[k] = is_faint(&s, k) || (s.spoilt && s.spoilt[k]) ||
                   s.counts[k][1] > most_foreign * s.counts[k][0];
    return GPUSPK_OK;
}

/* A range does not move towards amplitudes at which another neuron has fired. */
static gpuspk_leeway leeway_of(const selection *s, int64_t k) {
    const double *range = s->ranges + 3 * k, lowest = fmin(range[1] / furthest_level, range[0]),
                 highest = fmax(range[1] * furthest_level, range[2]),
                 own = gpuspk_tallied_between(s->tally, k, range[0], range[2]), many = own / 10;
    if (own < GPUSPK_SHORTEST_RUN || !(range[1] > 0))
        return (gpuspk_leeway){0};
    return (gpuspk_leeway){
        gpuspk_tallied_between(s->tally, k, lowest, range[0]) > many ? range[0] : lowest, range[1],
        gpuspk_tallied_between(s->tally, k, range[2], highest) > many ? range[2] : highest,
        (double)s->job->recording.samples / own};
}

gpuspk_status gpuspk_select_spikes(match_job *job, search_totals *totals) {
    gpuspk_context *ctx = job->ctx;
    int32_t *faint;
    TRY(HOST_SCRATCH(ctx, job->templates.count, faint));
    TRY(HOST_SCRATCH(ctx, job->templates.count, job->rules));
    const gpuspk_object *mark = ctx->temporaries;
    selection s;
    TRY(learn(job, totals, &s));
    for (int64_t k = 0; k < job->templates.count; k++)
        job->rules[k] =
            (gpuspk_unit_rule){s.ranges[3 * k],  s.ranges[3 * k + 2],
                               s.floors[k],      scale_of(job, k),
                               s.noise,          s.rules ? s.rules[k] : (gpuspk_shape_rule){0},
                               leeway_of(&s, k), s.false_twins[k]};
    s.next = 0;
    TRY(gpuspk_sift_spool(job, totals, judge, &s));
    job->report.faint_templates = faint;
    for (int32_t k = 0; k < job->templates.count; k++)
        if (is_faint(&s, k))
            faint[job->report.faint_count++] = k;
    gpuspk_drop_temporaries(ctx, mark);
    return GPUSPK_OK;
}
