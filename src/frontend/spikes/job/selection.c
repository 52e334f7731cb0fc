#include "frontend/spikes/job/selection.h"
#include "frontend/spikes/amplitudes.h"
#include "frontend/spikes/strangers.h"
#include "runtime/parallel.h"

/* How a template's spikes alternate between its range and the next mode on one side. */
typedef struct {
    bool found;
    double start, end;          /* of that mode */
    int64_t inside, excursions; /* the spikes in the range, and the runs in that mode */
    int64_t last, samples_away; /* the last spike's time, and the length of those runs */
    bool outside;               /* the last spike */
} alternation;

typedef struct {
    match_job *job;
    fault_list *faults;
    int64_t next, peak;   /* the first fault that may hold the next spike, and a template's peak */
    const double *ranges; /* may be NULL */
    double *tally, (*counts)[2];
    bool *spoilt;                   /* for each template; NULL if there are no misfits */
    struct shape_sampler *samplers; /* for each template */
    gpuspk_shape_rule *rules;       /* the same; NULL until they are learnt */
    alternation (*alternations)[2]; /* for each template, below and above its range */
    search_totals *totals;
    float *rows; /* room for a spike's, if there is a residual */
    spooled *block;
} selection;

enum { BLOCK = 1 << 16 };

/* Batch by batch, so that the sizes of the pushes and of the team change nothing. */
gpuspk_status gpuspk_note_misfits(const match_job *job, const gpuspk_searched *all,
                                  fault_list *list) {
    const int64_t batch = min64(job->options.batch, all->samples);
    int64_t(*stretches)[2];
    TRY(HOST_SCRATCH(job->ctx, 2 * batch / all->length + 1, stretches));
    for (int64_t at = 0, begin = 0, end = 0; at < all->samples; at += batch, begin = end) {
        while (end < all->count && all->times[end] < all->first + at + batch)
            end++;
        const gpuspk_searched one = {all->first + at,
                                     min64(batch, all->samples - at),
                                     all->channels,
                                     all->length,
                                     all->residual + at * all->channels,
                                     end - begin,
                                     all->times + begin,
                                     all->amplitudes + begin};
        for (int64_t i = 0, count = gpuspk_find_misfits(&one, stretches); i < count; i++)
            TRY(gpuspk_note_fault(list, (fault){stretches[i][0], stretches[i][1], MISFIT}));
    }
    return GPUSPK_OK;
}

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

gpuspk_status gpuspk_count_in_misfits(match_job *job, const found_spikes *found, int64_t peak,
                                      double (*counts)[2], double *samples) {
    selection s = {job, &job->misfits, .peak = peak};
    job->misfits.count = 0;
    TRY(gpuspk_note_misfits(job, &found->stretch, &job->misfits));
    for (int64_t i = 0; i < found->stretch.count; i++)
        counts[found->numbers[i]][misfit_at(&s, found->stretch.times[i]) != NULL]++;
    *samples += misfit_samples(&job->misfits);
    return GPUSPK_OK;
}

static bool in_range(const selection *s, spooled spike) {
    const int64_t k = spike.number;
    return fabsf(spike.amplitude) >= s->ranges[3 * k] &&
           fabsf(spike.amplitude) <= s->ranges[3 * k + 2];
}

/* Adds a spike to the residual again. */
static gpuspk_status put_back(const selection *s, spooled spike) {
    const gpuspk_match_options *o = &s->job->options;
    const gpuspk_factors *f = &s->job->drawn;
    const int64_t length = f->length, channels = f->channels, rank = f->rank;
    TRY(o->read_residual(o->residual_user, spike.time, length, s->rows));
    for (int64_t factor = spike.number * rank; factor < (spike.number + 1) * rank; factor++)
        for (int64_t t = 0; t < length; t++) {
            const float weight = spike.amplitude * f->temporal[factor * length + t];
            for (int64_t i = 0; i < channels; i++)
                s->rows[t * channels + i] += weight * f->spatial[factor * channels + i];
        }
    return o->write_residual(o->residual_user, spike.time, length, s->rows);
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
    if (has_own_shape(s, spike))
        gpuspk_tally_amplitude(s->tally, spike.number, spike.amplitude);
}

static void tally_outside(selection *s, spooled spike) {
    if (!misfit_at(s, spike.time))
        tally_any(s, spike);
}

static void count_by_place(selection *s, spooled spike) {
    s->counts[spike.number][misfit_at(s, spike.time) != NULL] += in_range(s, spike);
}

static bool is_selected(selection *s, spooled spike) {
    if (!in_range(s, spike))
        return false;
    fault *misfit = s->spoilt && s->spoilt[spike.number] ? misfit_at(s, spike.time) : NULL;
    if (misfit)
        misfit->channel = HARMFUL_MISFIT;
    return !misfit && has_own_shape(s, spike);
}

/* Leaves only the selected spikes in the spool. */
static gpuspk_status sift(selection *s) {
    gpuspk_spool *spool = s->job->spool;
    spooled *some = s->block;
    int64_t total = 0;
    s->next = 0;
    for (int64_t first = 0; first < spool->count; first += BLOCK) {
        const int64_t count = min64(spool->count - first, BLOCK);
        int64_t kept = 0;
        TRY(gpuspk_job_progress(s->job));
        TRY(gpuspk_spool_read(spool, first, count, some));
        for (int64_t i = 0; i < count; i++) {
            if (is_selected(s, some[i])) {
                some[kept++] = some[i];
                continue;
            }
            s->job->report.set_aside++;
            s->totals->spikes--;
            s->totals->energy +=
                s->job->energies[some[i].number] * some[i].amplitude * some[i].amplitude;
            TRY(s->rows ? put_back(s, some[i]) : GPUSPK_OK);
        }
        if (total + kept < first + count)
            TRY(gpuspk_spool_write(spool, total, kept, some));
        total += kept;
    }
    spool->count = total;
    return GPUSPK_OK;
}

static gpuspk_status learn_ranges(selection *s, spike_visitor tally, double **ranges) {
    gpuspk_context *ctx = s->job->ctx;
    const int64_t count = s->job->templates.count;
    TRY(HOST_SCRATCH(ctx, 3 * count, *ranges));
    TRY(HOST_SCRATCH(ctx, count * GPUSPK_AMPLITUDE_BINS, s->tally));
    TRY(visit(s, tally));
    gpuspk_amplitude_ranges(count, s->tally, s->job->expected, *ranges);
    s->ranges = *ranges;
    return GPUSPK_OK;
}

/* Takes those of a template's spikes that lie in its range, or near the amplitude that is expected,
 * in case the range is another neuron's. */
struct shape_sampler {
    double lowest, highest, share, phase;
    double burst_end; /* until which a spike continues the burst of the one before */
    gpuspk_shape_sample sample;
};

/* Steps of the golden ratio spread a sample evenly, and follow no rhythm of the spikes. */
static void sample_shape(selection *s, spooled spike) {
    const double golden = 0.6180339887498949, burst_seconds = 0.012;
    struct shape_sampler *own = s->samplers + spike.number;
    const double size = fabsf(spike.amplitude);
    const bool in_burst = (double)spike.time < own->burst_end;
    own->burst_end = (double)spike.time + burst_seconds * s->job->recording.rate;
    if (size < own->lowest || size > own->highest)
        return;
    own->phase += own->phase < 1 - golden ? golden : golden - 1;
    if (own->phase < own->share && own->sample.count < GPUSPK_MOST_SHAPES) {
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
        struct shape_sampler *own = s->samplers + k;
        const double size = job->calibration.gain * job->expected[3 * k + 1];
        own->lowest = fmin(before[3 * k], size > 0 ? 0.8 * size : INFINITY);
        own->highest = fmax(before[3 * k + 2], 1.25 * size);
        own->share = fmin(GPUSPK_MOST_SHAPES /
                              (gpuspk_tallied_between(s->tally, k, own->lowest, own->highest) + 1),
                          1);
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

/* An artefact's amplitudes could outnumber the unit's own, so the ranges are learnt again outside
 * the misfits. But where the misfits are another neuron's, its mode shows where a unit's range
 * ends. */
static gpuspk_status allow_for_misfits(selection *s, double share) {
    const int64_t count = s->job->templates.count;
    const double *usual = s->ranges;
    double *outside;
    TRY(gpuspk_peak_sample(s->job, &s->peak));
    TRY(learn_ranges(s, tally_outside, &outside));
    TRY(HOST_SCRATCH(s->job->ctx, count, s->counts));
    TRY(HOST_SCRATCH(s->job->ctx, count, s->spoilt));
    TRY(visit(s, count_by_place));
    for (int64_t k = 0; k < count; k++)
        if (!(s->spoilt[k] = is_spoilt(s->counts[k], share)) &&
            usual[3 * k] <= outside[3 * k + 1] && outside[3 * k + 1] <= usual[3 * k + 2])
            memcpy(outside + 3 * k, usual + 3 * k, 3 * sizeof *outside);
    return GPUSPK_OK;
}

static void count_alternations(selection *s, spooled spike) {
    const double size = fabsf(spike.amplitude);
    for (int above = 0; above < 2; above++) {
        alternation *a = s->alternations[spike.number] + above;
        const bool outside = (size - a->start) * (size - a->end) <= 0;
        if (!a->found || !(outside || in_range(s, spike)))
            continue;
        a->inside += !outside;
        a->excursions += outside && !a->outside;
        a->samples_away += outside ? spike.time - a->last : 0;
        a->last = spike.time;
        a->outside = outside;
    }
}

/* A mode whose spikes come only while the unit's own are absent is the unit itself, after the probe
 * has shifted or the gain has changed. Another neuron's runs would end about as often as the unit
 * fires during them. */
static gpuspk_status follow_step(selection *s, bool *widened) {
    const int64_t count = s->job->templates.count;
    double *wider;
    bool any = *widened = false;
    TRY(HOST_SCRATCH(s->job->ctx, count, s->alternations));
    for (int64_t k = 0; k < count; k++)
        for (int64_t above = 0; above < 2; above++) {
            alternation *a = s->alternations[k] + above;
            any |= a->found = gpuspk_find_next_mode(s->tally, k, s->ranges + 3 * k, above ? 1 : -1,
                                                    &a->start, &a->end);
        }
    if (!any)
        return GPUSPK_OK;
    TRY(visit(s, count_alternations));
    TRY(HOST_SCRATCH(s->job->ctx, 3 * count, wider));
    memcpy(wider, s->ranges, 3 * (size_t)count * sizeof *wider);
    for (int64_t k = 0; k < count; k++)
        for (int64_t above = 0; above < 2; above++) {
            const alternation *a = s->alternations[k] + above;
            const double share = (double)a->samples_away / (double)s->job->recording.samples;
            if (a->excursions > 0 && (double)a->excursions < 0.2 * share * (double)a->inside) {
                wider[3 * k + 2 * above] = a->end;
                *widened = true;
            }
        }
    s->ranges = wider;
    return GPUSPK_OK;
}

gpuspk_status gpuspk_select_spikes(match_job *job, search_totals *totals) {
    gpuspk_context *ctx = job->ctx;
    const gpuspk_object *mark = ctx->temporaries;
    const double samples = misfit_samples(&job->faults);
    selection s = {job, &job->faults, .totals = totals};
    double *learnt;
    TRY(HOST_SCRATCH(ctx, min64(job->spool->count, BLOCK), s.block));
    TRY(learn_ranges(&s, tally_any, &learnt));
    s.ranges = job->ranges ? job->ranges : learnt;
    if (judges_shapes(job))
        TRY(learn_shapes(&s));
    if (samples > 0)
        TRY(allow_for_misfits(&s, samples / (double)job->recording.samples));
    for (bool widened = true; widened;) /* each range can reach only so far */
        TRY(follow_step(&s, &widened));
    if (job->options.write_residual)
        TRY(HOST_SCRATCH(ctx, job->templates.length * job->templates.channels, s.rows));
    TRY(sift(&s));
    gpuspk_drop_temporaries(ctx, mark);
    return GPUSPK_OK;
}
