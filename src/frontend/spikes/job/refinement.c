/* Rounds of search and refinement, in which the next search checks each step. */
#include "frontend/spikes/job/selection.h"
#include "frontend/spikes/matcher.h"
#include "frontend/spikes/refine.h"

/* A template whose cosine with the sorter's falls below this has become another neuron's. */
static const double least_likeness = 0.85;

/* What a search has found for each template. */
typedef struct {
    double *squares, *counts;
} findings;

typedef struct {
    match_job *job;
    gpuspk_waveforms first, before; /* as refinement found them, and before the latest step */
    findings found, earlier;
    bool *settled; /* one that moves no more */
    double *mixed; /* as gpuspk_judge_templates() gives it; such a one never moves */
    search_totals totals;
} refining;

static gpuspk_status add_findings(void *user, const found_spikes *found) {
    refining *r = user;
    for (int64_t i = 0; i < found->stretch.count; i++) {
        r->found.squares[found->stretch.numbers[i]] += pow(found->stretch.amplitudes[i], 2);
        r->found.counts[found->stretch.numbers[i]]++;
    }
    return GPUSPK_OK;
}

static gpuspk_status survey(refining *r, gpuspk_matcher *matcher) {
    const int64_t count = r->job->templates.count;
    const findings room = r->earlier;
    r->earlier = r->found;
    r->found = room;
    memset(room.squares, 0, (size_t)count * sizeof(double));
    memset(room.counts, 0, (size_t)count * sizeof(double));
    TRY(gpuspk_search_recording(
        r->job, matcher, (spike_sink){add_findings, r, .wants_residual = false}, &r->totals));
    TRY(gpuspk_job_sum(r->job, room.squares, count));
    return gpuspk_job_sum(r->job, room.counts, count);
}

/* The first search takes any amplitude, and gives the ranges within which the others search. */
static gpuspk_status learn_ranges(refining *r, double *ranges) {
    match_job *job = r->job;
    const int64_t count = job->templates.count;
    gpuspk_matcher *matcher;
    double *open;
    TRY(gpuspk_open_ranges(job, false, &open));
    TRY(gpuspk_job_matcher(job, open, false, &matcher));
    TRY(gpuspk_watch_shapes(job, matcher));
    TRY(gpuspk_collect_spikes(job, matcher, false, &r->totals));
    if (job->options.processes > 1)
        TRY(gpuspk_gather_results(job));
    if (job->options.process == 0)
        TRY(gpuspk_judge_templates(job, &r->totals, ranges, r->mixed));
    TRY(gpuspk_job_sum(job, ranges, 3 * count));
    return gpuspk_job_sum(job, r->mixed, count);
}

static gpuspk_status take_step(const refining *r, const gpuspk_matcher *matcher) {
    const match_job *job = r->job;
    double *gradients[2], *squares;
    for (int i = 0; i < 2; i++) {
        const int64_t count = gpuspk_view_elements(&matcher->gradients[i]);
        TRY(HOST_SCRATCH(job->ctx, count, gradients[i]));
        TRY(gpuspk_view_read(job->ctx, &matcher->gradients[i], GPUSPK_HOST, gradients[i]));
        TRY(gpuspk_job_sum(job, gradients[i], count));
    }
    TRY(HOST_SCRATCH(job->ctx, job->templates.count, squares));
    for (int64_t k = 0; k < job->templates.count; k++)
        squares[k] = r->settled[k] || r->mixed[k] > 0 ? 0 : r->found.squares[k];
    return gpuspk_move_templates(matcher, gradients, squares, &job->templates);
}

static double likeness(const gpuspk_waveforms *a, const gpuspk_waveforms *b, int64_t number) {
    const int64_t size = a->length * a->channels;
    double sum = 0;
    for (int64_t i = number * size; i < (number + 1) * size; i++)
        sum += (double)a->values[i] * b->values[i];
    return sum / (gpuspk_template_norm(a, number) * gpuspk_template_norm(b, number));
}

/* A template that has come nearer to its unit keeps its spikes, and they score higher. It gains
 * more spikes only if the threshold hid some. One that fails these tests has been pulled aside by
 * another neuron, so it goes back and moves no more. */
static void undo_harm(const refining *r) {
    const match_job *job = r->job;
    const findings *was = &r->earlier, *is = &r->found;
    const int64_t size = job->templates.length * job->templates.channels;
    for (int64_t k = 0; k < job->templates.count; k++) {
        float *now = job->templates.values + k * size, *before = r->before.values + k * size;
        // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison)
        if (memcmp(now, before, 4 * (size_t)size) == 0)
            continue;
        r->settled[k] = is->squares[k] * was->counts[k] < 0.99 * was->squares[k] * is->counts[k] ||
                        is->counts[k] < 0.98 * was->counts[k] ||
                        (is->counts[k] > 1.02 * was->counts[k] &&
                         job->ranges[3 * k] >
                             (job->noises ? job->noises[k].threshold : job->matching.threshold)) ||
                        likeness(&job->templates, &r->first, k) < least_likeness;
        memcpy(r->settled[k] ? now : before, r->settled[k] ? before : now, 4 * (size_t)size);
    }
}

static gpuspk_status start_refining(match_job *job, refining *r) {
    const gpuspk_waveforms *w = &job->templates;
    const int64_t values = w->count * w->length * w->channels;
    *r = (refining){job, *w, *w, .settled = NULL};
    TRY(HOST_SCRATCH(job->ctx, 2 * values, r->first.values));
    memcpy(r->first.values, w->values, 4 * (size_t)values);
    r->before.values = memcpy(r->first.values + values, w->values, 4 * (size_t)values);
    double *sums;
    TRY(HOST_SCRATCH(job->ctx, 4 * w->count, sums));
    r->found = (findings){sums, sums + w->count};
    r->earlier = (findings){sums + 2 * w->count, sums + 3 * w->count};
    TRY(HOST_SCRATCH(job->ctx, w->count, r->settled));
    return HOST_SCRATCH(job->ctx, w->count, r->mixed);
}

/* Only the spikes in a unit's own range move its template. */
gpuspk_status gpuspk_refine_templates(match_job *job, gpuspk_match_round *rounds) {
    gpuspk_context *ctx = job->ctx;
    refining r;
    double *ranges;
    TRY(HOST_SCRATCH(ctx, 3 * job->templates.count, ranges));
    const gpuspk_object *start = ctx->temporaries;
    TRY(start_refining(job, &r));
    const gpuspk_object *mark = ctx->temporaries;
    TRY(learn_ranges(&r, ranges));
    job->ranges = ranges;
    for (int64_t round = 0; round <= job->options.refine; round++) {
        const bool moves = round < job->options.refine;
        gpuspk_matcher *matcher;
        gpuspk_drop_temporaries(ctx, mark);
        TRY(gpuspk_factorise_templates(job));
        TRY(gpuspk_job_matcher(job, ranges, moves, &matcher));
        TRY(survey(&r, matcher));
        undo_harm(&r);
        rounds[round] = gpuspk_round_of(job, &r.totals);
        TRY(moves ? take_step(&r, matcher) : GPUSPK_OK);
    }
    gpuspk_drop_temporaries(ctx, start);
    return gpuspk_factorise_templates(job);
}
