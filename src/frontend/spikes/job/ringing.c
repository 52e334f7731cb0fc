#include "frontend/spikes/job/ringing.h"
#include "frontend/spikes/job/sifting.h"

static const double reach_seconds = 0.002, thresholds_to_pass = 2;

typedef struct {
    const fault *next, *end; /* the first that may be near the next spike */
    int64_t peak, reach;
    double least;
} watch;

static void judge(void *user, const spooled *spikes, int64_t count, bool *kept) {
    watch *w = user;
    for (int64_t i = 0; i < count; i++) {
        const int64_t time = spikes[i].time + w->peak;
        while (w->next < w->end && (w->next->channel != BLANKED || w->next->end + w->reach <= time))
            w->next++;
        kept[i] = w->next == w->end || time < w->next->begin - w->reach ||
                  fabsf(spikes[i].amplitude) >= w->least;
    }
}

gpuspk_status gpuspk_drop_ringing(match_job *job, search_totals *totals) {
    if (job->faults.count == 0)
        return GPUSPK_OK;
    watch w = {job->faults.faults, job->faults.faults + job->faults.count,
               .reach = llround(reach_seconds * job->recording.rate),
               .least = thresholds_to_pass * job->matching.threshold};
    TRY(gpuspk_peak_sample(job, &w.peak));
    return gpuspk_sift_spool(job, totals, judge, &w);
}
