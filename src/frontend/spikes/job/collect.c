#include "frontend/spikes/job/collect.h"

gpuspk_status gpuspk_watch_shapes(const match_job *job, gpuspk_matcher *matcher) {
    const float *common;
    if (!judges_shapes(job))
        return GPUSPK_OK;
    TRY(gpuspk_direction_of_median(job, &common));
    return gpuspk_give_cores(matcher, &job->drawn, common);
}

/* Batch by batch, so that the sizes of the pushes and of the team change nothing. */
static gpuspk_status note_misfits(match_job *job, const found_spikes *found) {
    const gpuspk_searched *all = &found->stretch;
    const int64_t batch = job->matching.batch;
    int64_t(*stretches)[2];
    TRY(HOST_SCRATCH(job->ctx, 2 * min64(batch, all->samples) / all->length + 1, stretches));
    for (int64_t at = 0, begin = 0, end = 0; at < all->samples; at += batch, begin = end) {
        while (end < all->count && all->times[end] < all->first + at + batch)
            end++;
        const gpuspk_searched one = {all->first + at,
                                     min64(batch, all->samples - at),
                                     all->channels,
                                     all->length,
                                     all->residual ? all->residual + at * all->channels : NULL,
                                     end - begin,
                                     all->times + begin,
                                     all->amplitudes + begin,
                                     all->numbers + begin};
        const int64_t count = has_few_channels(job) ? gpuspk_find_misfits(&one, stretches)
                              : one.count == 0
                                  ? 0
                                  : gpuspk_find_crowds(&one, found->shapes + begin,
                                                       job->matching.threshold, stretches);
        for (int64_t i = 0; i < count; i++)
            TRY(gpuspk_note_fault(&job->faults,
                                  (fault){stretches[i][0], stretches[i][1], MISFIT, 0}));
    }
    return GPUSPK_OK;
}

static gpuspk_status spool_spikes(void *user, const found_spikes *found) {
    match_job *job = user;
    const gpuspk_searched *s = &found->stretch;
    spooled *spikes;
    TRY(HOST_SCRATCH(job->ctx, s->count, spikes));
    for (int64_t i = 0; i < s->count; i++)
        spikes[i] = (spooled){s->times[i], s->numbers[i], s->amplitudes[i],
                              found->shapes ? found->shapes[i] : (gpuspk_shape){.misfit = 0}};
    TRY(gpuspk_spool_write(job->spool, job->spool->count, s->count, spikes));
    return judges_shapes(job) ? note_misfits(job, found) : GPUSPK_OK;
}

static gpuspk_status spool_with_residual(void *user, const found_spikes *found) {
    const gpuspk_match_options *o = &((match_job *)user)->options;
    const gpuspk_searched *s = &found->stretch;
    TRY(spool_spikes(user, found));
    return s->samples > 0
               ? o->write_residual(o->residual_user, s->first, s->samples, (float *)s->residual)
               : GPUSPK_OK;
}

gpuspk_status gpuspk_collect_spikes(match_job *job, gpuspk_matcher *matcher, bool writes_residual,
                                    search_totals *totals) {
    const spike_sink sink = {writes_residual ? spool_with_residual : spool_spikes, job,
                             writes_residual || (judges_shapes(job) && has_few_channels(job)),
                             true};
    job->spool->count = job->faults.count = 0;
    return gpuspk_search_recording(job, matcher, sink, totals);
}
