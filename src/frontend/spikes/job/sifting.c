#include "frontend/spikes/job/sifting.h"

enum { BLOCK = 1 << 16 };

/* Adds a spike to the residual again. */
static gpuspk_status put_back(const match_job *job, spooled spike, float *rows) {
    const gpuspk_match_options *o = &job->options;
    const gpuspk_factors *f = &job->drawn;
    const int64_t length = f->length, channels = f->channels, rank = f->rank;
    TRY(o->read_residual(o->residual_user, spike.time, length, rows));
    for (int64_t factor = spike.number * rank; factor < (spike.number + 1) * rank; factor++)
        for (int64_t t = 0; t < length; t++) {
            const float weight = spike.amplitude * f->temporal[factor * length + t];
            for (int64_t i = 0; i < channels; i++)
                rows[t * channels + i] += weight * f->spatial[factor * channels + i];
        }
    return o->write_residual(o->residual_user, spike.time, length, rows);
}

gpuspk_status gpuspk_sift_spool(match_job *job, search_totals *totals, spike_judge judge,
                                void *user) {
    gpuspk_spool *spool = job->spool;
    spooled *some;
    bool *is_kept;
    float *rows = NULL;
    int64_t total = 0;
    TRY(HOST_SCRATCH(job->ctx, min64(spool->count, BLOCK), some));
    TRY(HOST_SCRATCH(job->ctx, min64(spool->count, BLOCK), is_kept));
    if (job->options.write_residual)
        TRY(HOST_SCRATCH(job->ctx, job->templates.length * job->templates.channels, rows));
    for (int64_t first = 0; first < spool->count; first += BLOCK) {
        const int64_t count = min64(spool->count - first, BLOCK);
        int64_t kept = 0;
        TRY(gpuspk_job_progress(job));
        TRY(gpuspk_spool_read(spool, first, count, some));
        judge(user, some, count, is_kept);
        for (int64_t i = 0; i < count; i++) {
            if (is_kept[i]) {
                some[kept++] = some[i];
                continue;
            }
            job->report.set_aside++;
            totals->spikes--;
            totals->energy += job->energies[some[i].number] * some[i].amplitude * some[i].amplitude;
            TRY(rows ? put_back(job, some[i], rows) : GPUSPK_OK);
        }
        if (total + kept < first + count)
            TRY(gpuspk_spool_write(spool, total, kept, some));
        total += kept;
    }
    spool->count = total;
    return GPUSPK_OK;
}
