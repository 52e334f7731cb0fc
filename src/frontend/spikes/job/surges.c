#include "frontend/spikes/job/surges.h"
#include "frontend/spikes/background.h"
#include "frontend/spikes/job/sifting.h"

/* In seconds: a surge goes on while its drowned spikes are no further apart. */
static const double widest_gap = 0.1;

typedef struct {
    const match_job *job;
    gpuspk_background *backgrounds;
    double latest, total; /* the time of the last drowned spike, and that of the surges */
} watch;

static void judge(void *user, const spooled *spikes, int64_t count, bool *kept) {
    watch *w = user;
    for (int64_t i = 0; i < count; i++) {
        const spooled *s = spikes + i;
        const double seconds = (double)s->time / w->job->recording.rate;
        kept[i] = !is_drowned(w->backgrounds + s->number, scale_of(w->job, s->number), seconds,
                              s->amplitude, &s->shape);
        if (kept[i])
            continue;
        w->total += seconds - w->latest < widest_gap ? seconds - w->latest : 0;
        w->latest = seconds;
    }
}

gpuspk_status gpuspk_drop_drowned(match_job *job, search_totals *totals) {
    const gpuspk_object *mark = job->ctx->temporaries;
    watch w = {job, .latest = -INFINITY};
    TRY(HOST_SCRATCH(job->ctx, job->templates.count, w.backgrounds));
    TRY(gpuspk_sift_spool(job, totals, judge, &w));
    gpuspk_drop_temporaries(job->ctx, mark);
    if (100 * w.total * job->recording.rate > (double)job->recording.samples)
        gpuspk_job_warn(job,
                        "the noise is raised for %.3g s, in which the smallest spikes are missed",
                        w.total);
    return GPUSPK_OK;
}
