#include "frontend/spikes/job/job.h"
#include "base/words.h"
#include "frontend/tensor/reduce.h"

#include <stdarg.h>

gpuspk_status gpuspk_job_progress(const match_job *job) {
    const gpuspk_match_options *o = &job->options;
    const double searches = o->refine > 0 ? (double)o->refine + 3 : 1;
    return gpuspk_report_progress(o->progress, o->progress_user,
                                  (int64_t)(1000 * job->searches / searches), 1000);
}

void gpuspk_job_warn(const match_job *job, const char *format, ...) {
    char text[GPUSPK_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (job->options.warning)
        job->options.warning(job->options.warning_user, text);
}

gpuspk_status gpuspk_blame(const char *input, gpuspk_status status) {
    if (status == GPUSPK_OK)
        return status;
    return FAIL(status == GPUSPK_ERROR_ARGUMENT ? GPUSPK_ERROR_FORMAT : status, "%s: %s", input,
                cause_of(gpuspk_last_error()));
}

gpuspk_status gpuspk_blame_from(const gpuspk_recording *r, int64_t first, gpuspk_status status) {
    char name[GPUSPK_MESSAGE_BYTES];
    if (status == GPUSPK_OK || first == 0)
        return gpuspk_blame(r->name, status);
    snprintf(name, sizeof name, "%s, from sample %" PRId64 " on", r->name, first);
    return gpuspk_blame(name, status);
}

gpuspk_status gpuspk_job_sum(const match_job *job, double *values, int64_t count) {
    const gpuspk_match_options *o = &job->options;
    const gpuspk_status status =
        o->processes > 1 ? o->sum(o->sum_user, GPUSPK_F64, values, count) : GPUSPK_OK;
    return status == GPUSPK_OK ? status : FAIL(status, "a sum over the team has failed");
}

/* What the rank cuts off a large unit is as large as a small unit's spike. A higher rank costs
 * nothing in the subtraction, which works from a table of correlations. */
gpuspk_status gpuspk_factorise_templates(match_job *job) {
    enum { DRAWN_RANK = 6 };
    const gpuspk_match_options *o = &job->options;
    const gpuspk_factors *f = &job->drawn;
    TRY(gpuspk_factorise_waveforms(
        job->ctx, &job->templates,
        o->amplitudes == GPUSPK_AMPLITUDES_ANY ? o->rank : max64(o->rank, DRAWN_RANK),
        &job->drawn));
    TRY(gpuspk_cut_factors(job->ctx, f, o->rank, &job->scored));
    TRY(HOST_SCRATCH(job->ctx, f->count, job->energies));
    for (int64_t k = 0, size = f->rank * f->length; k < f->count; k++) {
        job->energies[k] = 1;
        for (int64_t i = k * size + job->scored.rank * f->length; i < (k + 1) * size; i++)
            job->energies[k] += (double)f->temporal[i] * f->temporal[i];
    }
    return GPUSPK_OK;
}

gpuspk_status gpuspk_peak_sample(const match_job *job, int64_t *sample) {
    const gpuspk_waveforms *w = &job->templates;
    int64_t *counts, *peaks, total = 0;
    TRY(gpuspk_measure_templates(job->ctx, w, NULL, &peaks));
    TRY(HOST_SCRATCH(job->ctx, w->length, counts));
    for (int64_t k = 0; k < w->count; k++) {
        const int64_t peak = peaks[k];
        const bool used = w->values[k * w->length * w->channels + peak] != 0;
        counts[peak / w->channels] += used;
        total += used;
    }
    *sample = 0;
    for (int64_t seen = counts[0]; 2 * seen < total;)
        seen += counts[++*sample];
    return GPUSPK_OK;
}

gpuspk_status gpuspk_direction_of_median(const match_job *job, const float **direction) {
    const gpuspk_preprocessor_options *preparing = &job->calibration.preparing;
    gpuspk_view sums;
    *direction = NULL;
    if (preparing->reference != GPUSPK_REFERENCE_MEDIAN)
        return GPUSPK_OK;
    TRY(gpuspk_view_reduce(job->ctx, GPUSPK_REDUCE_SUM, &preparing->whitening->view, 1, &sums));
    return gpuspk_view_on_host(job->ctx, &sums, GPUSPK_F32, direction);
}
