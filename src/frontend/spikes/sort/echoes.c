/* What a template leaves of a large spike can pass a small template's threshold. Such an echo comes
 * at the same lag each time, and so far more often than chance puts two units' spikes together. */
#include "frontend/spikes/sort/artefacts.h"
#include "runtime/parallel.h"

#include <stdlib.h>

enum { LAGS = 8 };

typedef enum { CLEAR, SUSPECT, ECHO } verdict;

/* In micrometres. An axon can carry a spike beyond its template, but distant neurons can also fire
 * together, so there more coincidences are asked for. */
static const float near = 200, far = 600;

typedef struct {
    const sort_job *job;
    int64_t *starts, *members;   /* the spikes by template */
    int32_t (*counts)[LAGS + 1]; /* [worker][template]; the last is for the flanks */
    bool *artefacts;             /* per template */
    verdict *verdicts;           /* per spike */
} pruning;

/* Counts the spikes of larger templates around one by template and lag, or else tells whether any
 * is of a kind that was counted too often. Neurons that follow one stimulus or rhythm fire together
 * too, but for longer than a spike lasts, so the count in the flanks stands for chance. */
static verdict look_around(const pruning *p, int64_t at, int32_t (*counts)[LAGS + 1], bool judges) {
    const sort_job *job = p->job;
    const sorted_spike own = job->spikes[at];
    const int64_t reach = job->s.basis.length, *starts = p->starts;
    const model *ours = job->templates.models + own.number;
    const double spikes = (double)(starts[own.number + 1] - starts[own.number]),
                 chance = spikes * 2 * (double)reach / LAGS / (double)job->s.recording.samples;
    verdict found = CLEAR;
    for (int64_t way = -1; way <= 1; way += 2)
        for (int64_t i = at + way; i >= 0 && i < job->count; i += way) {
            const sorted_spike other = job->spikes[i];
            const int64_t lag = other.time - own.time;
            if (llabs(lag) >= (judges ? reach : 2 * reach))
                break;
            const model *theirs = job->templates.models + other.number;
            const float apart = distance_between(&job->s.probe, ours->home, theirs->home);
            if (apart > far ||
                (ours == theirs ? other.amplitude <= own.amplitude : theirs->size <= ours->size))
                continue;
            const bool rings = p->artefacts[other.number];
            int32_t *row = counts[other.number],
                    *count = row + (llabs(lag) < reach ? (lag + reach) * LAGS / 2 / reach : LAGS);
            const double expected =
                fmax(chance * (double)(starts[other.number + 1] - starts[other.number]),
                     rings ? 0 : (double)row[LAGS] / LAGS);
            const bool often = *count > 5 * expected + 4 + (apart > near ? 0.1 * spikes : 0);
            if (judges && ((ours == theirs && 4 * llabs(lag) < reach) || (often && rings)))
                return ECHO;
            found = often ? SUSPECT : found;
            *count += !judges;
        }
    return found;
}

/* A neuron that another one drives has spikes at a fixed lag too, but those are of its usual size.
 * What is left of a spike seldom looks so much like another unit's. */
static bool is_whole(const sort_job *job, sorted_spike spike) {
    return spike.relative > 0.7F && spike.amplitude > 7 * job->templates.models[spike.number].noise;
}

static void prune_range(const void *job, int64_t begin, int64_t end, int worker) {
    const pruning *p = job;
    const int64_t templates = p->job->templates.count;
    int32_t(*counts)[LAGS + 1] = p->counts + worker * templates;
    for (int64_t k = begin; k < end; k++) {
        const int64_t *first = p->members + p->starts[k], *last = p->members + p->starts[k + 1];
        int64_t suspects = 0;
        memset(counts, 0, (size_t)templates * sizeof *counts);
        for (const int64_t *at = first; at < last; at++)
            look_around(p, *at, counts, false);
        for (const int64_t *at = first; at < last; at++)
            suspects += (p->verdicts[*at] = look_around(p, *at, counts, true)) != CLEAR;
        /* The rest of a template that is mostly echoes are no neuron either. */
        for (const int64_t *at = first; at < last; at++)
            if (4 * suspects > 3 * (last - first) ||
                (p->verdicts[*at] == SUSPECT &&
                 (2 * suspects > last - first || !is_whole(p->job, p->job->spikes[*at]))))
                p->verdicts[*at] = ECHO;
    }
}

static gpuspk_status find_artefacts_among(const sort_job *job, bool *artefacts) {
    const int64_t count = job->templates.count;
    int32_t *labels;
    trains t;
    TRY(HOST_SCRATCH(job->s.ctx, count, labels));
    for (int32_t k = 0; k < count; k++)
        labels[k] = k;
    TRY(gpuspk_gather_trains(job, labels, count, &t));
    for (int64_t k = 0; k < count; k++)
        TRY(gpuspk_find_artefact(&job->s, &t, k, job->templates.models + k, artefacts + k));
    return GPUSPK_OK;
}

gpuspk_status gpuspk_remove_echoes(sort_job *job) {
    gpuspk_context *ctx = job->s.ctx;
    const gpuspk_object *mark = ctx->temporaries;
    const int64_t templates = job->templates.count;
    const int workers = workers_for(ctx->threads, templates, 4);
    pruning p = {.job = job};
    TRY(HOST_SCRATCH(ctx, templates, p.artefacts));
    const gpuspk_object *kept = ctx->temporaries;
    TRY(find_artefacts_among(job, p.artefacts));
    gpuspk_drop_temporaries(ctx, kept);
    TRY(HOST_SCRATCH(ctx, templates + 2, p.starts));
    TRY(HOST_SCRATCH(ctx, job->count, p.members));
    TRY(HOST_SCRATCH(ctx, job->count, p.verdicts));
    TRY(HOST_SCRATCH(ctx, workers * templates, p.counts));
    for (int64_t i = 0; i < job->count; i++)
        p.starts[job->spikes[i].number + 2]++;
    for (int64_t k = 0; k < templates; k++)
        p.starts[k + 2] += p.starts[k + 1];
    for (int64_t i = 0; i < job->count; i++)
        p.members[p.starts[job->spikes[i].number + 1]++] = i;
    gpuspk_parallel_queue(workers, templates, 1, prune_range, &p);
    for (int64_t i = 0; i < job->count; i++)
        job->spikes[i].number = p.verdicts[i] == ECHO ? -1 : job->spikes[i].number;
    gpuspk_drop_temporaries(ctx, mark);
    return GPUSPK_OK;
}
