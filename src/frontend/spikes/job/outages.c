#include "frontend/spikes/job/outages.h"
#include "frontend/spikes/job/sifting.h"
#include "frontend/spikes/unit_rule.h"

#include <stdlib.h>

typedef struct {
    gpuspk_outage now;
    int64_t length;     /* of a template */
    fault *next, *last; /* those of single channels that have not begun, in order */
    int64_t *until;     /* for each channel, the end of its latest fault */
    int64_t change;     /* the next time at which a fault begins or ends */
} timeline;

void gpuspk_describe_outage(const match_job *job, gpuspk_outage *outage) {
    outage->count = job->templates.count;
    outage->channels = job->templates.channels;
    gpuspk_find_profiles(&job->templates, outage->profiles);
    for (int64_t k = 0; k < outage->count; k++)
        outage->sizes[k] =
            (float)(job->rules && job->rules[k].leeway.usual > 0 ? job->rules[k].leeway.usual
                                                                 : expected_size(job, k));
}

static int by_beginning(const void *left, const void *right) {
    const fault *a = left, *b = right;
    return (a->begin > b->begin) - (a->begin < b->begin);
}

static void advance_to(timeline *l, int64_t time) {
    if (time < l->change)
        return;
    for (; l->next < l->last && l->next->begin <= time; l->next++)
        l->until[l->next->channel] = l->next->end;
    l->change = l->next < l->last ? l->next->begin : INT64_MAX;
    l->now.bad_count = 0;
    for (int32_t c = 0; c < l->now.channels; c++)
        if (l->until[c] > time) {
            l->now.bad[l->now.bad_count++] = c;
            l->change = min64(l->change, l->until[c]);
        }
}

static void judge(void *user, const spooled *spikes, int64_t count, bool *kept) {
    timeline *l = user;
    for (int64_t i = 0, first = 0; i < count; i++) {
        const spooled *own = spikes + i;
        advance_to(l, own->time + l->length / 2);
        while (spikes[first].time <= own->time - l->length)
            first++;
        kept[i] =
            l->now.bad_count == 0 || !gpuspk_is_displaced(&l->now, own->number, own->amplitude);
        for (int64_t j = first;
             l->now.bad_count > 0 && kept[i] && j < count && spikes[j].time < own->time + l->length;
             j++)
            kept[i] = !gpuspk_is_left_over(&l->now, own->number, own->amplitude, spikes[j].number,
                                           spikes[j].amplitude);
    }
}

gpuspk_status gpuspk_drop_impostors(match_job *job, search_totals *totals) {
    gpuspk_context *ctx = job->ctx;
    const gpuspk_waveforms *w = &job->templates;
    const gpuspk_object *mark = ctx->temporaries;
    timeline l = {.length = w->length};
    TRY(HOST_SCRATCH(ctx, job->faults.count, l.next));
    l.last = l.next;
    for (int64_t i = 0; i < job->faults.count; i++)
        if (job->faults.faults[i].channel >= 0)
            *l.last++ = job->faults.faults[i];
    if (l.last > l.next) {
        qsort(l.next, (size_t)(l.last - l.next), sizeof *l.next, by_beginning);
        TRY(HOST_SCRATCH(ctx, w->channels, l.until));
        TRY(HOST_SCRATCH(ctx, w->channels, l.now.bad));
        TRY(HOST_SCRATCH(ctx, w->count * w->channels, l.now.profiles));
        TRY(HOST_SCRATCH(ctx, w->count, l.now.sizes));
        gpuspk_describe_outage(job, &l.now);
        TRY(gpuspk_sift_spool(job, totals, judge, &l));
    }
    gpuspk_drop_temporaries(ctx, mark);
    return GPUSPK_OK;
}
