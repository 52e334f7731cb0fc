#include "frontend/spikes/job/search.h"
#include "frontend/spikes/job/drift.h"
#include "frontend/spikes/job/read_ahead.h"
#include "frontend/spikes/matcher.h"
#include "frontend/tensor/reduce.h"

enum { NOISE_VALUES = 1 << 16 };

gpuspk_status gpuspk_open_ranges(const match_job *job, bool plain, double **ranges) {
    const double gain = job->calibration.gain;
    double *all;
    TRY(HOST_SCRATCH(job->ctx, 3 * job->templates.count, all));
    *ranges = NULL;
    for (int64_t k = 0; k < job->templates.count; k++) {
        if (job->hints[k].by_amplitude || (!plain && gain > 0))
            all[3 * k + 1] = fmin((gain > 0 ? gain : 1) * job->expected[3 * k + 1], 1e17);
        all[3 * k + 2] = INFINITY;
        *ranges = all[3 * k + 1] > 0 ? all : *ranges;
    }
    return GPUSPK_OK;
}

gpuspk_status gpuspk_job_matcher(const match_job *job, const double *ranges, bool gradients,
                                 gpuspk_matcher **matcher) {
    const gpuspk_object *mark = job->ctx->temporaries;
    gpuspk_matcher_options options = job->matching;
    gpuspk_tensor *amplitudes = NULL;
    TRY(gpuspk_job_progress(job));
    if (ranges)
        TRY(gpuspk_tensor_of_host(job->ctx, GPUSPK_F64, 2, (int64_t[]){job->templates.count, 3},
                                  ranges, &amplitudes));
    options.gradients = gradients;
    options.amplitudes = amplitudes;
    TRY(gpuspk_blame(
        job->sorting.templates_name,
        gpuspk_matcher_of_factors(job->ctx, &job->scored, &job->drawn, &options, matcher)));
    gpuspk_keep(*matcher);
    gpuspk_drop_temporaries(job->ctx, mark);
    gpuspk_make_temporary(*matcher);
    return GPUSPK_OK;
}

/* From the median magnitude, which spikes hardly move. Silence and its fading edges are left out.
 * Data that are taken as they are must have the noise that the default threshold presumes, unless
 * they are mostly silent, and so have none. */
static gpuspk_status measure_noise(const match_job *job, gpuspk_view rows, double *noise) {
    const gpuspk_match_options *o = &job->options;
    gpuspk_context *ctx = job->ctx;
    const int64_t step = gpuspk_view_elements(&rows) / NOISE_VALUES + 1;
    rows.shape[0] = ceil_div(rows.shape[0], step);
    rows.strides[0] *= step;
    const int64_t count = gpuspk_view_elements(&rows);
    float *values;
    TRY(HOST_SCRATCH(ctx, count, values));
    TRY(gpuspk_view_read(ctx, &rows, GPUSPK_HOST, values));
    for (int64_t i = 0; i < count; i++)
        values[i] = fabsf(values[i]);
    const float silence = 1e-5F * gpuspk_select_at(values, count, count - 1 - count / 100);
    int64_t silent = 0;
    for (int64_t i = 0; i < count; i++)
        silent += values[i] <= silence;
    *noise = silent < count ? gpuspk_select_at(values, count, (silent + count) / 2) / 0.6745 : 0;
    if (o->preprocess == GPUSPK_PREPROCESS_NONE && o->threshold < 0 && !o->unchecked &&
        2 * silent < count && !is_whitened(*noise))
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "%s has a noise of %.3g, outside 0.7 to 1.4, so it is not whitened as "
                    "options.preprocess none presumes; leave that out, or give options.threshold "
                    "in the data's own units",
                    job->recording.name, *noise);
    return GPUSPK_OK;
}

typedef struct {
    match_job *job;
    gpuspk_matcher *matcher;
    gpuspk_preprocessor *preprocessor;
    spike_sink sink;
    search_totals *totals;
    /* This process's spikes are from `begin` to `end`. The matcher gets the samples from `first` to
     * `last`, and those before `warm` complete only batches of another process. */
    int64_t begin, end, first, warm, last;
    int64_t origin, prepared; /* the preprocessor's first sample, and its next */
} searching;

/* With no samples it flushes. All that it gives is temporary. */
static gpuspk_status push(const searching *s, const gpuspk_tensor *ready, gpuspk_tensor **residual,
                          gpuspk_spikes *spikes) {
    *spikes = (gpuspk_spikes)GPUSPK_SPIKES_INIT;
    TRY(gpuspk_blame(s->job->recording.name,
                     ready ? gpuspk_matcher_push(s->matcher, ready, residual, spikes)
                           : gpuspk_matcher_flush(s->matcher, residual, spikes)));
    gpuspk_make_temporary(spikes->times);
    gpuspk_make_temporary(spikes->templates);
    gpuspk_make_temporary(spikes->amplitudes);
    if (residual)
        gpuspk_make_temporary(*residual);
    return GPUSPK_OK;
}

static gpuspk_status match_samples(const searching *s, const gpuspk_tensor *ready) {
    const match_job *job = s->job;
    gpuspk_spikes spikes;
    gpuspk_tensor *left = NULL;
    int64_t *times;
    TRY(push(s, ready, s->sink.wants_residual ? &left : NULL, &spikes));
    if (spikes.cut_short && job->options.passes < 0)
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "%s: after %" PRId64 " passes, spikes are still being found between samples "
                    "%" PRId64 " and %" PRId64 ". The threshold is too low for the data there, or "
                    "they are not whitened; see options.threshold, or give options.passes to take "
                    "what that many find",
                    job->recording.name, job->matching.passes, s->first + spikes.begin,
                    s->first + spikes.end);
    TRY(HOST_SCRATCH(job->ctx, spikes.count, times));
    found_spikes found = {.stretch = {s->first + spikes.begin, spikes.end - spikes.begin,
                                      job->templates.channels, job->templates.length,
                                      .count = spikes.count, .times = times}};
    gpuspk_searched *stretch = &found.stretch;
    TRY(gpuspk_view_read(job->ctx, &spikes.times->view, GPUSPK_HOST, times));
    TRY(gpuspk_view_on_host(job->ctx, &spikes.templates->view, GPUSPK_I32, &stretch->numbers));
    TRY(gpuspk_view_on_host(job->ctx, &spikes.amplitudes->view, GPUSPK_F32, &stretch->amplitudes));
    if (s->matcher->cores && spikes.count > 0)
        TRY(gpuspk_on_host(job->ctx, s->matcher->shapes->data,
                           spikes.count * (int64_t)sizeof *found.shapes, &found.shapes));
    if (left)
        TRY(gpuspk_view_on_host(job->ctx, &left->view, GPUSPK_F32, &stretch->residual));
    s->totals->spikes += (double)spikes.count;
    s->totals->passes = fmax(s->totals->passes, (double)spikes.passes);
    s->totals->cut_short += (double)spikes.cut_short;
    for (int64_t i = 0; i < spikes.count; i++) {
        s->totals->energy -=
            job->energies[stretch->numbers[i]] * stretch->amplitudes[i] * stretch->amplitudes[i];
        times[i] += s->first;
    }
    return s->sink.take(s->sink.user, &found);
}

/* A temporary view of the prepared samples within a range of the recording, or NULL if it has none.
 */
static gpuspk_status part_of(const searching *s, const gpuspk_tensor *ready, int64_t begin,
                             int64_t end, gpuspk_tensor **part) {
    begin = max64(begin - s->prepared, 0);
    end = min64(end - s->prepared, ready->view.shape[0]);
    *part = NULL;
    if (begin >= end)
        return GPUSPK_OK;
    const gpuspk_view view = gpuspk_view_sliced(ready->view, 0, begin, end - begin);
    return gpuspk_tensor_around(ready->buffer, &view, part);
}

static gpuspk_status take_faults(const searching *s) {
    const fault *faults;
    int64_t count;
    TRY(gpuspk_last_faults(s->job->ctx, s->preprocessor, &faults, &count));
    for (int64_t i = 0; i < count; i++) {
        const fault own = {max64(s->origin + faults[i].begin, s->begin),
                           min64(s->origin + faults[i].end, s->end), faults[i].channel,
                           faults[i].dead};
        if (own.begin < own.end)
            TRY(gpuspk_note_fault(&s->job->faults, own));
    }
    return GPUSPK_OK;
}

/* With no chunk it flushes the preprocessor. */
static gpuspk_status search_chunk(searching *s, const gpuspk_tensor *chunk) {
    gpuspk_context *ctx = s->job->ctx;
    gpuspk_tensor *ready, *own, *early, *rest;
    gpuspk_spikes others;
    double norm = 0;
    TRY(gpuspk_blame_from(&s->job->recording, s->origin,
                          chunk ? gpuspk_preprocessor_push(s->preprocessor, chunk, &ready)
                                : gpuspk_preprocessor_flush(s->preprocessor, &ready)));
    gpuspk_make_temporary(ready);
    TRY(gpuspk_undo_drift(s->job, s->prepared, &ready));
    TRY(part_of(s, ready, s->begin, s->end, &own));
    TRY(part_of(s, ready, s->first, s->warm, &early));
    TRY(part_of(s, ready, s->warm, s->last, &rest));
    s->prepared += ready->view.shape[0];
    if (own)
        TRY(gpuspk_view_reduce_to_host(ctx, GPUSPK_REDUCE_NORM2, &own->view, &norm));
    s->totals->energy += pow(norm, 2);
    if (own && s->sink.wants_faults)
        TRY(take_faults(s));
    if (own && s->totals->noise == 0)
        TRY(measure_noise(s->job, own->view, &s->totals->noise));
    if (early) {
        TRY(push(s, early, NULL, &others));
        TRY(gpuspk_matcher_reset_gradients(s->matcher));
    }
    return rest ? match_samples(s, rest) : GPUSPK_OK;
}

/* The first batch of a process. The last process has all those that only a flush completes. */
static int64_t first_batch(const searching *s, int64_t process, int64_t margin) {
    const int64_t samples = s->job->recording.samples, batch = s->job->matching.batch,
                  batches = ceil_div(samples, batch), team = s->job->options.processes;
    return min64(batches / team * process + min64(batches % team, process),
                 max64(samples - margin, 0) / batch);
}

static void take_share(searching *s) {
    const gpuspk_match_options *o = &s->job->options;
    const int64_t samples = s->job->recording.samples, margin = s->matcher->window.after;
    s->begin = o->batch * first_batch(s, o->process, margin);
    s->end =
        o->process + 1 < o->processes ? o->batch * first_batch(s, o->process + 1, margin) : samples;
    s->first = max64(s->begin - round_up(margin, o->batch), 0);
    s->warm = s->begin ? s->begin + margin : 0;
    s->last = min64(s->end + margin, samples);
}

static gpuspk_status search_share(searching *s) {
    match_job *job = s->job;
    const gpuspk_recording *r = &job->recording;
    const gpuspk_preprocessor_options *preparing = &job->calibration.preparing;
    gpuspk_preprocessor_report about = GPUSPK_PREPROCESSOR_REPORT_INIT;
    gpuspk_read_ahead *reader;
    gpuspk_tensor *chunk;
    TRY(gpuspk_preprocessor_create(job->ctx, r->channels, preparing, &s->preprocessor));
    gpuspk_make_temporary(s->preprocessor);
    TRY(gpuspk_preprocessor_info(s->preprocessor, &about));
    const int64_t batch = preparing->batch, margin = about.latency - batch,
                  end = min64(round_up(s->last, batch) + margin, r->samples);
    s->origin = s->prepared = max64(s->first / batch * batch - round_up(margin, batch), 0);
    TRY(gpuspk_start_reading(job->ctx, r, &(sample_range){s->origin, end}, 1, &reader));
    const gpuspk_object *mark = job->ctx->temporaries;
    const double earlier = job->searches;
    do {
        job->searches =
            earlier + 0.999 * (double)(s->prepared - s->origin) / (double)(end - s->origin);
        TRY(gpuspk_job_progress(job));
        TRY(gpuspk_blame(r->name, gpuspk_next_chunk(reader, &chunk)));
        TRY(search_chunk(s, chunk));
        gpuspk_drop_temporaries(job->ctx, mark);
    } while (chunk);
    return job->options.process + 1 == job->options.processes ? match_samples(s, NULL) : GPUSPK_OK;
}

static gpuspk_status add_up_team(const match_job *job, search_totals *totals) {
    search_totals *all;
    TRY(HOST_SCRATCH(job->ctx, job->options.processes, all));
    all[job->options.process] = *totals;
    TRY(gpuspk_job_sum(job, (double *)all,
                       job->options.processes * (int64_t)(sizeof *all / sizeof(double))));
    *totals = all[0];
    for (int64_t i = 1; i < job->options.processes; i++) {
        totals->spikes += all[i].spikes;
        totals->passes = fmax(totals->passes, all[i].passes);
        totals->cut_short += all[i].cut_short;
        totals->energy += all[i].energy;
        totals->noise = totals->noise == 0 ? all[i].noise : totals->noise;
    }
    return GPUSPK_OK;
}

gpuspk_status gpuspk_search_recording(match_job *job, gpuspk_matcher *matcher, spike_sink sink,
                                      search_totals *totals) {
    const gpuspk_object *mark = job->ctx->temporaries;
    searching s = {job, matcher, .sink = sink, .totals = totals};
    *totals = (search_totals){.noise = totals->noise};
    take_share(&s);
    if (s.begin < s.end)
        TRY(search_share(&s));
    gpuspk_drop_temporaries(job->ctx, mark);
    job->searches = floor(job->searches) + 1;
    return add_up_team(job, totals);
}

gpuspk_match_round gpuspk_round_of(const match_job *job, const search_totals *totals) {
    const double values = (double)job->recording.samples * (double)job->templates.channels;
    return (gpuspk_match_round){(int64_t)totals->spikes,
                                sqrt(fmax(totals->energy, 0) / fmax(values, 1))};
}
