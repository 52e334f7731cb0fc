/* Making a live search from what a job on a baseline recording has chosen. */
#include "frontend/spikes/job/drift.h"
#include "frontend/spikes/job/outages.h"
#include "frontend/spikes/live/verdicts.h"

#include <stdlib.h>

PUBLIC_STRUCT(gpuspk_live_options, GPUSPK_LIVE_OPTIONS_INIT, threads);
PUBLIC_STRUCT(gpuspk_live_report, GPUSPK_LIVE_REPORT_INIT, blanked);

enum { LONGEST_BATCH = 1024, LONGEST_WAIT = 1 << 16 };
static const double usual_batch = 1e-3, usual_wait = 2.5e-3; /* in seconds */

static void dispose(void *object) {
    gpuspk_live *live = object;
    gpuspk_drop(live->preprocessor);
    gpuspk_drop(live->matcher);
    gpuspk_drop(live->weights);
    gpuspk_drop(live->filters);
    gpuspk_drop(live->block);
    void *const arrays[] = {
        live->units,        live->rules,      live->levels, live->backgrounds,
        live->outcome,      live->near,       live->spikes, live->outage.profiles,
        live->outage.sizes, live->outage.bad, live};
    for (int i = 0; i < GPUSPK_COUNT(arrays); i++)
        free(arrays[i]);
}

void gpuspk_live_destroy(gpuspk_live *live) {
    gpuspk_destroy_handle(live);
}

static gpuspk_status take_options(const match_job *job, const gpuspk_live_options *options,
                                  int64_t peak, gpuspk_live *live) {
    gpuspk_live_options o = GPUSPK_LIVE_OPTIONS_INIT;
    IMPORT(o, options);
    const double rate = job->report.rate;
    const int64_t rest = job->templates.length - 1 - peak;
    if (o.batch < 0 || o.batch > LONGEST_BATCH)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "options.batch is %" PRId64 ", outside 1 to %d", o.batch,
                    LONGEST_BATCH);
    if (o.wait != 0 && (o.wait < rest || o.wait > LONGEST_WAIT))
        return FAIL(GPUSPK_ERROR_ARGUMENT,
                    "options.wait is %" PRId64 ", outside the %" PRId64
                    " samples that the templates have after their peak to %d",
                    o.wait, rest, LONGEST_WAIT);
    if (o.threads < 1)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "options.threads is %" PRId64 ", below 1", o.threads);
    live->threads = o.threads;
    o.batch = o.batch ? o.batch : (int64_t)fmin(fmax(round(usual_batch * rate), 1), LONGEST_BATCH);
    o.wait = o.wait ? o.wait : max64((int64_t)fmin(usual_wait * rate, LONGEST_WAIT), rest);
    live->report = (gpuspk_live_report){0,      job->recording.channels,    rate, o.batch,
                                        o.wait, .latency = o.batch + o.wait};
    return GPUSPK_OK;
}

/* A correction of drift is a matrix after the whitening. That of the baseline's end is applied to
 * the whitening's columns, so it costs nothing later. */
static gpuspk_status make_preprocessor(match_job *job, gpuspk_live *live) {
    const gpuspk_motion *motion = &job->report.motion;
    gpuspk_preprocessor_options options = job->calibration.preparing;
    options.batch = live->report.batch;
    options.causal = 1;
    options.artefact_level =
        job->calibration.eager_level; /* a false spike may set off a stimulus */
    if (job->correction) {
        const gpuspk_view columns = gpuspk_view_transposed(options.whitening->view, 0, 1);
        gpuspk_tensor *matrix;
        TRY(gpuspk_tensor_new(job->ctx, GPUSPK_F32, 2, columns.shape, &matrix));
        TRY(gpuspk_view_assign(job->ctx, GPUSPK_SET, &columns, &matrix->view));
        TRY(gpuspk_undo_drift(job, motion->bins * motion->bin_samples, &matrix));
        matrix->view = gpuspk_view_transposed(matrix->view, 0, 1);
        options.whitening = matrix;
    }
    return gpuspk_preprocessor_create(job->ctx, live->report.channels, &options,
                                      &live->preprocessor);
}

/* The trial reaches as far as a spike can overlap a final one, in whole runs. The limit on spikes
 * bounds a batch's time, and is many times what neurons give. */
static gpuspk_live_search describe_search(const gpuspk_live *live, int64_t peak) {
    const gpuspk_matcher *matcher = live->matcher;
    const int64_t batch = live->report.batch, span = peak + live->report.latency,
                  padded_batch = round_up(batch, GPUSPK_LIVE_RUN),
                  padded_span = round_up(span, GPUSPK_LIVE_RUN),
                  positions = round_up(batch + matcher->bank.length - 1, GPUSPK_LIVE_RUN);
    return (gpuspk_live_search){
        .trial = {.bank = matcher->bank,
                  .pitch = positions,
                  .positions = (int32_t)positions,
                  .threshold = (float)fmin(matcher->options.threshold, 1e38),
                  .either_sign = matcher->options.polarity == GPUSPK_POLARITY_SIGNED},
        .batch = (int32_t)batch,
        .span = (int32_t)span,
        .padded_batch = (int32_t)padded_batch,
        .padded_span = (int32_t)padded_span,
        .pitch = (int32_t)(padded_batch + padded_span),
        .most_spikes = (int32_t)min64(
            (32 + matcher->bank.count / 8) * ceil_div(positions, matcher->bank.length), 1 << 24)};
}

static gpuspk_status make_room(gpuspk_live *live) {
    gpuspk_live_search *s = &live->search;
    const int64_t count = s->trial.bank.count, width = s->trial.bank.channels,
                  most_near = s->most_spikes * (ceil_div(s->trial.bank.length, s->batch) + 1);
    const struct {
        void *pointer;
        int64_t bytes;
    } arrays[] = {{&s->samples, 4 * width * s->padded_batch},
                  {&s->scores, 4 * count * s->pitch},
                  {&s->trial.scores, 4 * count * s->trial.pitch},
                  {&s->trial.peaks, 8 * count},
                  {&s->outcome, outcome_bytes(s)},
                  {&live->history, 4 * width * (s->span + 1)},
                  {&live->backward, 4 * width * s->span},
                  {&live->turned, 4 * width * turned_pitch(s)},
                  {&live->past, 4 * width * past_pitch(s)},
                  {&live->keys, 8 * most_near},
                  {&live->amplitudes, 4 * most_near},
                  {&live->shapes, s->most_spikes * (int64_t)sizeof *live->shapes}};
    int64_t total = 0;
    for (int i = 0; i < GPUSPK_COUNT(arrays); i++)
        total += round_up(arrays[i].bytes, 256);
    TRY(gpuspk_buffer_keep(live->object.ctx, total, 1, &live->block));
    char *block = live->block->data;
    for (int i = 0; i < GPUSPK_COUNT(arrays); block += round_up(arrays[i++].bytes, 256))
        memcpy(arrays[i].pointer, &block, sizeof block);
    s->spikes = (gpuspk_found_spike *)(s->outcome + 1);
    TRY(gpuspk_host_resize(most_near, sizeof *live->near, &live->near));
    TRY(gpuspk_host_resize(outcome_bytes(s), 1, &live->outcome));
    return gpuspk_host_resize(live->capacity = s->most_spikes, sizeof *live->spikes, &live->spikes);
}

static gpuspk_status upload(gpuspk_context *ctx, const float *values, int64_t count,
                            gpuspk_buffer **buffer, const float **data) {
    TRY(gpuspk_buffer_keep(ctx, count, sizeof *values, buffer));
    *data = (*buffer)->data;
    return gpuspk_copy_in(ctx, (*buffer)->data, GPUSPK_HOST, values, 4 * count);
}

/* A batch uses each factor once, so they are laid out in the order in which it reads them. */
static gpuspk_status make_weights(const match_job *job, const int32_t *numbers, gpuspk_live *live) {
    const gpuspk_factors *f = &job->scored;
    int64_t most = 0, at = 0;
    float *values;
    for (int64_t i = 0; i < f->count * f->channels; i++)
        most += f->supports[i] * f->rank;
    TRY(HOST_SCRATCH(job->ctx, most, values));
    for (int64_t place = 0; place < f->count; place++)
        for (int64_t c = 0, k = numbers[place]; c < f->channels; c++)
            for (int64_t r = 0; r < f->rank && f->supports[k * f->channels + c]; r++)
                values[at++] = f->spatial[(k * f->rank + r) * f->channels + c];
    return upload(job->ctx, values, most, &live->weights, &live->search.weights);
}

/* Runs the data's filter over the temporal factors. */
static gpuspk_status make_filters(const match_job *job, const int32_t *numbers, gpuspk_live *live) {
    const gpuspk_preprocessor_options *preparing = &job->calibration.preparing;
    const gpuspk_factors *f = &job->scored;
    gpuspk_live_search *s = &live->search;
    const int64_t rows = f->count * f->rank;
    gpuspk_high_pass *filter = &live->filter;
    float *values;
    TRY(gpuspk_design_high_pass(preparing->sample_rate, preparing->high_pass, filter));
    TRY(HOST_SCRATCH(job->ctx, rows * s->pitch, values));
    for (int64_t row = 0; row < rows; row++) {
        const float *factor =
            f->temporal + (numbers[row / f->rank] * f->rank + row % f->rank) * f->length;
        float *first = values + row * s->pitch + s->span - s->batch + s->padded_batch - 1;
        float level = 0, band = 0, low = 0;
        for (int64_t t = 0; t < s->span; t++) {
            const float x = t < f->length ? factor[t] : 0;
            first[-t] = filter->tangent > 0 ? high_pass_step(filter, x, &level, &band, &low) : x;
        }
    }
    return upload(job->ctx, values, rows * s->pitch, &live->filters, &s->filters);
}

static gpuspk_status copy_rules(const match_job *job, gpuspk_live *live) {
    const int64_t count = job->templates.count;
    TRY(gpuspk_host_resize(count, sizeof *live->units, &live->units));
    memcpy(live->units, job->clusters, (size_t)count * sizeof *live->units);
    if (!job->rules)
        return GPUSPK_OK;
    TRY(gpuspk_host_resize(count, sizeof *live->rules, &live->rules));
    TRY(gpuspk_host_resize(count, sizeof *live->levels, &live->levels));
    TRY(gpuspk_host_resize(count, sizeof *live->backgrounds, &live->backgrounds));
    memcpy(live->rules, job->rules, (size_t)count * sizeof *live->rules);
    gpuspk_outage *o = &live->outage;
    TRY(gpuspk_host_resize(job->templates.channels, sizeof *o->bad, &o->bad));
    TRY(gpuspk_host_resize(count * job->templates.channels, sizeof *o->profiles, &o->profiles));
    TRY(gpuspk_host_resize(count, sizeof *o->sizes, &o->sizes));
    gpuspk_describe_outage(job, o);
    return GPUSPK_OK;
}

/* A first batch loads kernels and fills the pool, which on a GPU takes many milliseconds. Each type
 * of sample has kernels of its own, and the second batch is the first that carries a state. */
static gpuspk_status rehearse(gpuspk_live *live) {
    const gpuspk_dtype types[] = {GPUSPK_I16, GPUSPK_I32, GPUSPK_F32};
    const gpuspk_live_spike *spikes;
    int64_t count;
    float *silence;
    gpuspk_shape shape;
    TRY(HOST_SCRATCH(live->object.ctx, live->report.batch * live->report.channels, silence));
    for (int i = 0; i < GPUSPK_COUNT(types); i++)
        TRY(gpuspk_live_push(live, types[i], silence, live->report.batch, &spikes, &count));
    live->near[0] = (gpuspk_found_spike){0, 0, 1};
    live->near_count = 1;
    if (live->matcher->cores)
        TRY(gpuspk_measure_live_shapes(live, 0, 1, &shape));
    live->report.samples = 0;
    return gpuspk_live_flush(live, &spikes, &count);
}

static gpuspk_status create(match_job *job, const gpuspk_live_options *options, gpuspk_live **out) {
    REQUIRE(job);
    REQUIRE(out);
    gpuspk_live *live;
    const int32_t *numbers;
    int64_t peak;
    TRY(gpuspk_peak_sample(job, &peak));
    TRY(gpuspk_object_new(job->ctx, sizeof *live, dispose, &live));
    TRY(take_options(job, options, peak, live));
    live->matcher = gpuspk_keep(job->matcher);
    live->time_offset = job->report.time_offset;
    live->search = describe_search(live, peak);
    TRY(make_preprocessor(job, live));
    TRY(make_room(live));
    TRY(gpuspk_on_host(job->ctx, job->matcher->bank.numbers, 4 * job->templates.count, &numbers));
    TRY(make_weights(job, numbers, live));
    TRY(make_filters(job, numbers, live));
    TRY(copy_rules(job, live));
    TRY(rehearse(live));
    *out = gpuspk_keep(live);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_live_create(gpuspk_matches *matches, const gpuspk_live_options *options,
                                 gpuspk_live **live) {
    PUBLIC_CALL(CONTEXT_OF(matches), create(matches, options, live));
}

static gpuspk_status describe(const gpuspk_live *live, gpuspk_live_report *report) {
    REQUIRE(live);
    return gpuspk_export_struct(&live->report, sizeof live->report, report);
}

gpuspk_status gpuspk_live_info(const gpuspk_live *live, gpuspk_live_report *report) {
    PUBLIC_CALL(NULL, describe(live, report));
}
