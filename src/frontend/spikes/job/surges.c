#include "frontend/spikes/job/surges.h"
#include "frontend/spikes/background.h"
#include "frontend/spikes/job/sifting.h"

/* A surge is listed if it drowns so many spikes, with no longer gap in seconds. */
enum { FEWEST = 16 };
static const double widest_gap = 0.1;

typedef struct {
    match_job *job;
    gpuspk_background *backgrounds;
    fault surge;
    int64_t drowned; /* in that one */
    gpuspk_status status;
} watch;

static void end_surge(watch *w) {
    if (w->drowned >= FEWEST && w->status == GPUSPK_OK)
        w->status = gpuspk_note_fault(&w->job->faults, w->surge);
    w->drowned = 0;
}

static void judge(void *user, const spooled *spikes, int64_t count, bool *kept) {
    watch *w = user;
    const double rate = w->job->recording.rate;
    for (const spooled *s = spikes; s < spikes + count; s++) {
        if ((*kept++ = !is_drowned(w->backgrounds + s->number, usual_deviation(w->job, s->number),
                                   (double)s->time / rate, s->amplitude, &s->shape)))
            continue;
        if ((double)(s->time - w->surge.end) > widest_gap * rate)
            end_surge(w);
        w->surge = (fault){w->drowned++ ? w->surge.begin : s->time,
                           s->time + w->job->templates.length, SURGE, 0};
    }
}

gpuspk_status gpuspk_drop_drowned(match_job *job, search_totals *totals) {
    const gpuspk_object *mark = job->ctx->temporaries;
    watch w = {.job = job};
    TRY(HOST_SCRATCH(job->ctx, job->templates.count, w.backgrounds));
    TRY(gpuspk_sift_spool(job, totals, judge, &w));
    end_surge(&w);
    gpuspk_drop_temporaries(job->ctx, mark);
    return w.status;
}
