/* gpuspk_match(): checking its arguments, and running its steps. */
#include "frontend/spikes/job/drift.h"
#include "frontend/spikes/job/gain.h"
#include "frontend/spikes/job/outages.h"
#include "frontend/spikes/job/ringing.h"
#include "frontend/spikes/job/selection.h"
#include "frontend/spikes/job/surges.h"
#include "frontend/spikes/job/warm_up.h"
#include "frontend/spikes/levels.h"
#include "runtime/host_memory.h"
#include "runtime/pages.h"
#include "runtime/parallel.h"

#include <stdlib.h>
#include <time.h>

PUBLIC_STRUCT(gpuspk_sorting, GPUSPK_SORTING_INIT, rate_source);
PUBLIC_STRUCT(gpuspk_match_options, GPUSPK_MATCH_OPTIONS_INIT, reserved);

/* Spikes take a few passes, and a burst of them some tens. A search that needs more than this is
 * taking noise apart. */
enum { MOST_PASSES = 1000 };

static void dispose(void *object) {
    match_job *job = object;
    for (gpuspk_object *held; (held = job->owned) && held != &job->object;) {
        job->owned = held->next;
        gpuspk_drop(held);
    }
    void *const arrays[] = {job->templates.values, job->clusters, job->scales, job->hints,
                            job->faults.faults};
    for (int i = 0; i < GPUSPK_COUNT(arrays); i++)
        free(arrays[i]);
    free(job);
}

static gpuspk_status check_options(const gpuspk_match_options *o) {
    const struct {
        const char *name;
        bool valid;
    } checks[] = {{"preprocess", (unsigned)o->preprocess <= GPUSPK_PREPROCESS_NONE},
                  {"whitening", (unsigned)o->whitening <= GPUSPK_WHITENING_ESTIMATED},
                  {"reference", o->reference >= -1 && o->reference <= GPUSPK_REFERENCE_NONE},
                  {"highpass", !isnan(o->highpass)},
                  {"lockout", (unsigned)o->lockout <= GPUSPK_LOCKOUT_PROBE},
                  {"polarity", (unsigned)o->polarity <= GPUSPK_POLARITY_SIGNED},
                  {"rank", o->rank > 0},
                  {"batch", o->batch > 0},
                  {"threshold", !isnan(o->threshold)},
                  {"passes", o->passes != 0},
                  {"amplitudes", (unsigned)o->amplitudes <= GPUSPK_AMPLITUDES_ANY},
                  {"splits", (unsigned)o->splits <= GPUSPK_SPLITS_JOIN},
                  {"drift", (unsigned)o->drift <= GPUSPK_DRIFT_NONRIGID},
                  {"reserved", o->reserved == 0},
                  {"refine", o->refine >= 0 && o->refine < INT32_MAX},
                  {"time_offset", o->time_offset <= INT32_MAX},
                  {"read_residual", !o->read_residual == !o->write_residual},
                  {"process", o->process >= 0 && o->process < o->processes},
                  {"sum", o->sum || o->processes == 1}};
    for (int i = 0; i < GPUSPK_COUNT(checks); i++)
        if (!checks[i].valid)
            return FAIL(GPUSPK_ERROR_ARGUMENT, "options.%s is missing or out of range",
                        checks[i].name);
    return GPUSPK_OK;
}

/* Lets the caller cancel between a matcher's batches. */
static int is_cancelled(void *job, int64_t done, int64_t total) {
    (void)done, (void)total;
    return gpuspk_job_progress(job) != GPUSPK_OK;
}

static gpuspk_status take_options(match_job *job, const gpuspk_match_options *options) {
    gpuspk_match_options *o = &job->options;
    gpuspk_matcher_options *m = &job->matching;
    *o = (gpuspk_match_options)GPUSPK_MATCH_OPTIONS_INIT;
    IMPORT(*o, options);
    TRY(check_options(o));
    *m = (gpuspk_matcher_options)GPUSPK_MATCHER_OPTIONS_INIT;
    m->lockout = o->lockout;
    m->polarity = o->polarity;
    m->rank = o->rank;
    m->batch = o->batch;
    m->threshold = job->report.threshold = o->threshold < 0 ? m->threshold : o->threshold;
    m->passes = o->passes < 0 ? MOST_PASSES : o->passes;
    m->progress = is_cancelled;
    m->progress_user = job;
    return GPUSPK_OK;
}

static bool all_below(const int32_t *values, int64_t count, int64_t bound) {
    bool valid = true;
    for (int64_t i = 0; values && i < count; i++)
        valid &= values[i] >= 0 && values[i] < bound;
    return valid;
}

static gpuspk_status take_sorting(gpuspk_sorting *s, const gpuspk_sorting *sorting) {
    REQUIRE(sorting);
    IMPORT(*s, sorting);
    TRY(gpuspk_check_waveforms(&s->templates));
    if (s->spikes < 0 || s->file_channels < 0 || (s->spikes > 0 && !s->spike_templates))
        return FAIL(GPUSPK_ERROR_ARGUMENT,
                    "the sorting has a negative count, or no spike_templates");
    if (!all_below(s->spike_templates, s->spikes, s->templates.count) ||
        !all_below(s->spike_clusters, s->spikes, 1 << 24) ||
        !all_below(s->template_clusters, s->templates.count, 1 << 24) ||
        !all_below(s->channel_map, s->templates.channels, 1 << 24))
        return FAIL(GPUSPK_ERROR_ARGUMENT,
                    "the sorting has a template, a cluster or a channel that is out of range");
    s->spike_clusters = s->spike_clusters ? s->spike_clusters : s->spike_templates;
    s->name = s->name ? s->name : "the sorting";
    s->templates_name = s->templates_name ? s->templates_name : s->name;
    s->rate_source = s->rate_source ? s->rate_source : s->name;
    return GPUSPK_OK;
}

static void copy_range(const void *user, int64_t begin, int64_t end, int worker) {
    const match_job *job = user;
    (void)worker;
    memcpy(job->templates.values + begin, job->sorting.templates.values + begin,
           (size_t)(end - begin) * sizeof(float));
}

/* Kilosort leaves a template that lost all its spikes as NaN. */
static bool is_lost(const float *values, int64_t size) {
    bool any = false, only = true;
    for (int64_t i = 0; i < size && only; i++) {
        any |= isnan(values[i]);
        only &= isnan(values[i]) || values[i] == 0;
    }
    return any && only;
}

static gpuspk_status copy_templates(match_job *job) {
    const gpuspk_waveforms *given = &job->sorting.templates;
    const int64_t size = given->length * given->channels, values = given->count * size;
    gpuspk_waveforms *w = &job->templates;
    int64_t lost = 0, first = 0;
    *w = (gpuspk_waveforms){given->count, given->length, given->channels, NULL};
    TRY(gpuspk_host_resize(values, sizeof(float), &w->values));
    advise_huge_pages(w->values, 4 * values);
    gpuspk_parallel_ranges(workers_for(job->ctx->threads, values, 1 << 20), values, copy_range,
                           job);
    for (int64_t k = w->count - 1; k >= 0; k--)
        if (is_lost(w->values + k * size, size)) {
            memset(w->values + k * size, 0, (size_t)size * sizeof(float));
            first = k;
            lost++;
        }
    if (lost)
        gpuspk_job_warn(
            job, "%s: %" PRId64 " templates, from %" PRId64 " on, hold only NaN and will not match",
            job->sorting.templates_name, lost, first);
    return GPUSPK_OK;
}

static gpuspk_status plan(match_job *job) {
    TRY(gpuspk_job_progress(job));
    TRY(gpuspk_spool_new(job->ctx, job->options.scratch, &job->spool));
    TRY(copy_templates(job));
    if ((job->report.time_offset = job->options.time_offset) < 0)
        TRY(gpuspk_peak_sample(job, &job->report.time_offset));
    TRY(gpuspk_apply_curation(job));
    if (!job->options.unchecked && job->options.preprocess != GPUSPK_PREPROCESS_NONE)
        TRY(gpuspk_check_gain(job->ctx, &job->recording, (float)furthest_level));
    TRY(gpuspk_choose_preparation(job));
    TRY(gpuspk_place_channels(job));
    TRY(gpuspk_find_drift(job));
    return gpuspk_adapt_templates(job);
}

/* A small probe's sample is read too soon for a warm-up to gain anything, and on a huge one the
 * warm-up's matrices would take much memory. */
static gpuspk_status plan_beside_warm_up(match_job *job) {
    const int64_t channels = job->sorting.templates.channels;
    gpuspk_warm_up *warm_up = NULL;
    if (job->ctx->backend->space != GPUSPK_HOST && channels >= 128 && channels <= 2048 &&
        job->options.preprocess != GPUSPK_PREPROCESS_NONE)
        TRY(gpuspk_warm_up_products(job->ctx, channels, &warm_up));
    const gpuspk_status status = plan(job);
    gpuspk_drop(warm_up);
    return status;
}

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static gpuspk_status complete_report(match_job *job, const search_totals *totals) {
    gpuspk_match_report *report = &job->report;
    int64_t *places;
    int32_t *peaks;
    TRY(gpuspk_measure_templates(job->ctx, &job->templates, NULL, &places));
    TRY(HOST_SCRATCH(job->ctx, job->templates.count, peaks));
    for (int64_t k = 0; k < job->templates.count; k++)
        peaks[k] = (int32_t)(places[k] % job->templates.channels);
    report->spikes = job->spool->count;
    report->samples = job->recording.samples;
    report->rate = job->recording.rate;
    report->templates = job->templates;
    report->clusters = job->clusters;
    report->peak_channels = peaks;
    report->noise = totals->noise;
    report->passes = (int64_t)totals->passes;
    report->cut_short = (int64_t)totals->cut_short;
    return gpuspk_report_faults(job);
}

static void warn_of_limits(const match_job *job) {
    const gpuspk_match_report *r = &job->report;
    if (r->cut_short)
        gpuspk_job_warn(job,
                        "the limit of %" PRId64 " passes left spikes unfound in %" PRId64
                        " batches; see options.passes",
                        job->matching.passes, r->cut_short);
    if (job->options.preprocess == GPUSPK_PREPROCESS_NONE && r->noise > 0 && !is_whitened(r->noise))
        gpuspk_job_warn(
            job,
            "the noise is %.3g, outside 0.7 to 1.4, so with options.preprocess none the "
            "threshold is not in noise deviations",
            r->noise);
    if (r->samples < r->templates.length)
        gpuspk_job_warn(job, "%s has %" PRId64 " samples, fewer than a template's %" PRId64,
                        job->recording.name, r->samples, r->templates.length);
}

static gpuspk_status search(match_job *job, double began) {
    const gpuspk_match_options *o = &job->options;
    const bool plain = o->amplitudes == GPUSPK_AMPLITUDES_ANY;
    search_totals totals = {0};
    gpuspk_match_round *rounds;
    double *ranges;
    TRY(HOST_SCRATCH(job->ctx, o->refine + 1, rounds));
    if (o->refine > 0)
        TRY(gpuspk_refine_templates(job, rounds));
    TRY(gpuspk_open_ranges(job, plain, &ranges));
    TRY(gpuspk_job_matcher(job, ranges, false, &job->matcher));
    TRY(gpuspk_watch_shapes(job, job->matcher));
    TRY(gpuspk_context_trim(job->ctx)); /* each phase needs buffers of other sizes */
    const double start = seconds_now();
    TRY(gpuspk_collect_spikes(job, job->matcher, o->write_residual != NULL, &totals));
    job->report.preparing_seconds = start - began;
    job->report.searching_seconds = seconds_now() - start;
    TRY(gpuspk_context_trim(job->ctx));
    if (o->processes > 1)
        TRY(gpuspk_gather_results(job));
    if (!plain && o->process == 0) {
        TRY(gpuspk_drop_drowned(job, &totals));
        TRY(gpuspk_drop_impostors(job, &totals));
        TRY(gpuspk_select_spikes(job, &totals));
        TRY(gpuspk_drop_ringing(job, &totals));
    }
    TRY(complete_report(job, &totals));
    rounds[o->refine] = gpuspk_round_of(job, &totals);
    job->report.rounds = rounds;
    warn_of_limits(job);
    return gpuspk_job_progress(job);
}

static gpuspk_status match(gpuspk_context *ctx, const gpuspk_recording *recording,
                           const gpuspk_sorting *sorting, const gpuspk_match_options *options,
                           gpuspk_matches **matches) {
    REQUIRE(ctx);
    REQUIRE(matches);
    const double began = seconds_now();
    match_job *job;
    TRY(gpuspk_object_new(ctx, sizeof *job, dispose, &job));
    job->ctx = ctx;
    TRY(take_options(job, options));
    TRY(take_sorting(&job->sorting, sorting));
    TRY(gpuspk_take_recording(ctx, recording, &job->recording));
    TRY(plan_beside_warm_up(job));
    TRY(search(job, began));
    job->recording = (gpuspk_recording){.channels = job->recording.channels};
    job->sorting = (gpuspk_sorting){0};
    job->options = (gpuspk_match_options){0};
    /* The handle takes over the temporaries that came after it, since the report points into them.
     */
    job->owned = ctx->temporaries;
    ctx->temporaries = &job->object;
    *matches = gpuspk_keep(job);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_match(gpuspk_context *ctx, const gpuspk_recording *recording,
                           const gpuspk_sorting *sorting, const gpuspk_match_options *options,
                           gpuspk_matches **matches) {
    PUBLIC_CALL(ctx, match(ctx, recording, sorting, options, matches));
}
