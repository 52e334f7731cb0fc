/* A neuron that stops as a larger one of its shape starts may be another neuron. It is the same one
 * if other units do so at the same times. */
#include "frontend/spikes/sort/successors.h"

#include <stdlib.h>

enum { STRETCHES = 64 };

/* The last two are shares of a unit's spikes. */
static const float least_cosine = 0.95F, most_overlap = 0.15F, least_agreement = 0.8F;

typedef struct {
    float shares[STRETCHES]; /* of its spikes, in equal stretches of the recording */
    double spikes, size;
} activity;

typedef struct {
    int32_t smaller, larger;
    float cosine;
    bool is_one;
} succession;

static activity activity_of(const survey *s, const trains *t, int32_t label) {
    activity a = {.spikes = (double)spikes_in(t, label)};
    for (int64_t i = t->starts[label]; i < t->starts[label + 1]; i++) {
        a.shares[t->times[i] * STRETCHES / s->recording.samples] += (float)(1 / a.spikes);
        a.size += t->amplitudes[i] / a.spikes;
    }
    return a;
}

static bool take_turns(const activity *a, const activity *b) {
    float overlap = 0;
    for (int i = 0; i < STRETCHES; i++)
        overlap += fminf(a->shares[i], b->shares[i]);
    return a->spikes > 0 && b->spikes > 0 && overlap < most_overlap;
}

/* Whether the second pair changes over when the first does. */
static bool coincide(const activity *units, succession p, succession q) {
    float agreement = 0;
    if (p.smaller == q.smaller || p.smaller == q.larger || p.larger == q.smaller ||
        p.larger == q.larger)
        return false;
    for (int i = 0; i < STRETCHES; i++) {
        const float first = units[p.larger].shares[i] - units[p.smaller].shares[i],
                    second = units[q.larger].shares[i] - units[q.smaller].shares[i];
        agreement += first > 0 ? second : first < 0 ? -second : 0;
    }
    return fabsf(agreement) > 2 * least_agreement;
}

/* Each unit gives the pair with its most similar larger one, if there is any. */
static int64_t list_successions(const sort_job *job, const cluster *shapes, const activity *units,
                                succession *list) {
    int64_t count = 0;
    for (int32_t k = 0; k < job->templates.count; k++) {
        succession best = {k, -1, least_cosine, false};
        for (int32_t other = 0; other < job->templates.count; other++) {
            int32_t lag;
            if (units[other].size <= units[k].size ||
                distance_between(&job->s.probe, shapes[k].home, shapes[other].home) > 100 ||
                !take_turns(units + k, units + other))
                continue;
            const float cosine = gpuspk_align_clusters(&job->s, shapes + other, shapes + k, &lag);
            best = cosine > best.cosine ? (succession){k, other, cosine, false} : best;
        }
        if (best.larger >= 0)
            list[count++] = best;
    }
    return count;
}

static int by_cosine(const void *one, const void *other) {
    const succession *a = one, *b = other;
    return a->cosine != b->cosine ? (a->cosine < b->cosine ? 1 : -1) : a->smaller - b->smaller;
}

/* The one with more spikes leads. A unit that has a successor gets no second one for that time. */
static void join_units(int32_t a, int32_t b, activity *units, int32_t *labels, int64_t count) {
    if (!take_turns(units + a, units + b))
        return;
    const int32_t lead = units[a].spikes >= units[b].spikes ? a : b, other = a + b - lead;
    units[lead].spikes += units[other].spikes;
    const float part = (float)(units[other].spikes / units[lead].spikes);
    for (int i = 0; i < STRETCHES; i++)
        units[lead].shares[i] += part * (units[other].shares[i] - units[lead].shares[i]);
    for (int64_t k = 0; k < count; k++)
        labels[k] = labels[k] == other ? lead : labels[k];
}

gpuspk_status gpuspk_join_successors(const sort_job *job, const cluster *shapes, int32_t *labels) {
    const survey *s = &job->s;
    const int64_t templates = job->templates.count;
    trains t;
    activity *units;
    succession *list;
    TRY(gpuspk_gather_trains(job, labels, templates, &t));
    TRY(HOST_SCRATCH(s->ctx, templates, units));
    TRY(HOST_SCRATCH(s->ctx, templates, list));
    for (int32_t k = 0; k < templates; k++)
        units[k] = activity_of(s, &t, k);
    const int64_t count = list_successions(job, shapes, units, list);
    qsort(list, (size_t)count, sizeof *list, by_cosine);
    for (succession *p = list; p < list + count; p++) {
        int64_t others = 0;
        for (const succession *q = list; q < list + count; q++)
            others += coincide(units, *q, *p);
        /* Among many units, a few pairs could follow the animal's state. */
        p->is_one = others > templates / 40;
    }
    for (const succession *p = list; p < list + count; p++)
        if (p->is_one)
            join_units(labels[p->smaller], labels[p->larger], units, labels, templates);
    return GPUSPK_OK;
}
