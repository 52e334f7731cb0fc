/* What a template leaves of a large spike can pass a small template's threshold. Such an echo comes
 * at the same lag each time, and so far more often than chance puts two units' spikes together. */
#include "frontend/spikes/sort/sorter.h"
#include "runtime/parallel.h"

#include <stdlib.h>

enum { LAGS = 8 };

/* In micrometres. An axon can carry a spike beyond its template, but distant neurons can also fire
 * together, so there more coincidences are asked for. */
static const float near = 200, far = 600;

typedef struct {
    const sort_job *job;
    int64_t *starts, *members; /* the spikes by template */
    int32_t *counts;           /* [worker][template][LAGS] */
    bool *echoes;
} pruning;

/* Counts the spikes of larger templates around one by template and lag, or else tells whether any
 * is of a kind that was counted too often. */
static bool look_around(const pruning *p, int64_t at, int32_t *counts, bool judges) {
    const sort_job *job = p->job;
    const sorted_spike own = job->spikes[at];
    const int64_t reach = job->s.basis.length, *starts = p->starts;
    const model *ours = job->templates.models + own.number;
    const double spikes = (double)(starts[own.number + 1] - starts[own.number]),
                 chance = spikes * 2 * (double)reach / LAGS / (double)job->s.recording.samples;
    for (int64_t way = -1; way <= 1; way += 2)
        for (int64_t i = at + way; i >= 0 && i < job->count; i += way) {
            const sorted_spike other = job->spikes[i];
            const int64_t lag = other.time - own.time;
            if (llabs(lag) >= reach)
                break;
            const model *theirs = job->templates.models + other.number;
            const float apart = distance_between(&job->s.probe, ours->home, theirs->home);
            if (apart > far ||
                (ours == theirs ? other.amplitude <= own.amplitude : theirs->size <= ours->size))
                continue;
            int32_t *count =
                counts + (int64_t)other.number * LAGS + (lag + reach) * LAGS / 2 / reach;
            const double expected =
                chance * (double)(starts[other.number + 1] - starts[other.number]);
            *count += !judges;
            if (judges && ((other.number == own.number && 4 * llabs(lag) < reach) ||
                           *count > 5 * expected + 4 + (apart > near ? 0.1 * spikes : 0)))
                return true;
        }
    return false;
}

static void prune_range(const void *job, int64_t begin, int64_t end, int worker) {
    const pruning *p = job;
    const int64_t size = p->job->templates.count * LAGS;
    int32_t *counts = p->counts + worker * size;
    for (int64_t k = begin; k < end; k++) {
        memset(counts, 0, (size_t)size * sizeof *counts);
        for (int64_t i = p->starts[k]; i < p->starts[k + 1]; i++)
            look_around(p, p->members[i], counts, false);
        int64_t echoes = 0;
        for (int64_t i = p->starts[k]; i < p->starts[k + 1]; i++)
            echoes += p->echoes[p->members[i]] = look_around(p, p->members[i], counts, true);
        /* The rest of a template that is mostly echoes are no neuron either. */
        for (int64_t i = p->starts[k]; i < p->starts[k + 1]; i++)
            p->echoes[p->members[i]] |= 4 * echoes > 3 * (p->starts[k + 1] - p->starts[k]);
    }
}

gpuspk_status gpuspk_remove_echoes(sort_job *job) {
    gpuspk_context *ctx = job->s.ctx;
    const gpuspk_object *mark = ctx->temporaries;
    const int64_t templates = job->templates.count;
    const int workers = workers_for(ctx->threads, templates, 4);
    pruning p = {.job = job};
    TRY(HOST_SCRATCH(ctx, templates + 2, p.starts));
    TRY(HOST_SCRATCH(ctx, job->count, p.members));
    TRY(HOST_SCRATCH(ctx, job->count, p.echoes));
    TRY(HOST_SCRATCH(ctx, workers * templates * LAGS, p.counts));
    for (int64_t i = 0; i < job->count; i++)
        p.starts[job->spikes[i].number + 2]++;
    for (int64_t k = 0; k < templates; k++)
        p.starts[k + 2] += p.starts[k + 1];
    for (int64_t i = 0; i < job->count; i++)
        p.members[p.starts[job->spikes[i].number + 1]++] = i;
    gpuspk_parallel_queue(workers, templates, 1, prune_range, &p);
    for (int64_t i = 0; i < job->count; i++)
        job->spikes[i].number = p.echoes[i] ? -1 : job->spikes[i].number;
    gpuspk_drop_temporaries(ctx, mark);
    return GPUSPK_OK;
}
