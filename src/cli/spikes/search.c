/* Streaming a recording through the preprocessor and the matcher. */
#include "cli/formats/matrix.h"
#include "cli/spikes/job.h"

#include <stdlib.h>

enum { NOISE_VALUES = 1 << 16 };

gpuspk_matcher *make_matcher(cli *c, const match_job *job, bool gradients) {
    const waveforms *w = &job->sorter.templates;
    gpuspk_tensor *templates =
        new_tensor(c, GPUSPK_F32, 3, (int64_t[]){w->count, w->length, w->channels}, w->values);
    gpuspk_matcher_options options = job->request.matching;
    gpuspk_matcher *matcher;
    options.gradients = gradients;
    cli_check_on(c, job->sorter.path, gpuspk_matcher_create(templates, &options, &matcher));
    gpuspk_tensor_destroy(templates);
    return matcher;
}

static int by_magnitude(const void *left, const void *right) {
    const float a = fabsf(*(const float *)left), b = fabsf(*(const float *)right);
    return (a > b) - (a < b);
}

/* From the median magnitude, which spikes hardly move. Silence, and its fading edges, is left out.
 */
static double noise_of(cli *c, const gpuspk_tensor *samples) {
    const gpuspk_tensor_report about = tensor_info(c, samples);
    gpuspk_tensor *some;
    cli_check(c, gpuspk_tensor_slice(samples, 0, 0, about.shape[0],
                                     about.elements / NOISE_VALUES + 1, &some));
    const int64_t count = tensor_info(c, some).elements;
    float *values = elements_of(c, some);
    qsort(values, (size_t)count, sizeof *values, by_magnitude);
    int64_t silent = 0;
    while (silent < count &&
           fabsf(values[silent]) <= 1e-5F * fabsf(values[count - 1 - count / 100]))
        silent++;
    const double noise = silent < count ? fabsf(values[(silent + count) / 2]) / 0.6745 : 0;
    free(values);
    gpuspk_tensor_destroy(some);
    return noise;
}

typedef struct {
    const match_job *job;
    gpuspk_matcher *matcher;
    spike_sink sink;
    search_totals *totals;
} searching;

static void examine(cli *c, const searching *s, const gpuspk_tensor *ready) {
    search_totals *totals = s->totals;
    totals->energy += pow(norm_of(c, ready), 2);
    if (totals->noise == 0 && (totals->noise = noise_of(c, ready)) > 0 &&
        (totals->noise < 0.7 || totals->noise > 1.4))
        cli_warn(c,
                 "the whitened noise is %.3g, outside 0.7 to 1.4, so the threshold is not in noise "
                 "deviations; see --whitening",
                 totals->noise);
}

/* With no samples it flushes. */
static void match_samples(cli *c, const searching *s, gpuspk_tensor *ready) {
    gpuspk_spikes spikes = GPUSPK_SPIKES_INIT;
    gpuspk_tensor *left = NULL, **residual = s->sink.wants_residual ? &left : NULL;
    if (ready && tensor_info(c, ready).elements > 0)
        examine(c, s, ready);
    cli_check_on(c, s->job->recording.path,
                 ready ? gpuspk_matcher_push(s->matcher, ready, residual, &spikes)
                       : gpuspk_matcher_flush(s->matcher, residual, &spikes));
    const found_spikes found = {
        {spikes.count, elements_of(c, spikes.times), elements_of(c, spikes.templates)},
        elements_of(c, spikes.amplitudes),
        left ? elements_of(c, left) : NULL,
        spikes.end - spikes.begin};
    s->totals->spikes += spikes.count;
    s->totals->passes = max64(s->totals->passes, spikes.passes);
    s->totals->cut_short += spikes.cut_short;
    for (int64_t i = 0; i < spikes.count; i++)
        s->totals->energy -= (double)found.amplitudes[i] * found.amplitudes[i];
    s->sink.take(c, s->sink.user, &found);
    cli_progress(c, s->job->request.rounds ? "searching" : "match", spikes.end,
                 s->job->recording.samples);
    free_spike_train(found.train);
    free(found.amplitudes);
    free(found.residual);
    gpuspk_spikes_release(&spikes);
    gpuspk_tensor_destroy(left);
    gpuspk_tensor_destroy(ready);
}

void search_recording(cli *c, const match_job *job, gpuspk_matcher *matcher, spike_sink sink,
                      search_totals *totals) {
    const recording *r = &job->recording;
    const searching s = {job, matcher, sink, totals};
    gpuspk_preprocessor *preprocessor;
    gpuspk_tensor *ready;
    *totals = (search_totals){.noise = totals->noise};
    cli_check(c, gpuspk_preprocessor_create(c->ctx, r->channels, &job->preparing, &preprocessor));
    read_ahead *reader = start_reading(c, r, 0, r->samples);
    for (const gpuspk_tensor *chunk; (chunk = next_chunk(c, reader));) {
        cli_check_on(c, r->path, gpuspk_preprocessor_push(preprocessor, chunk, &ready));
        match_samples(c, &s, ready);
    }
    cli_check(c, gpuspk_preprocessor_flush(preprocessor, &ready));
    match_samples(c, &s, ready);
    match_samples(c, &s, NULL);
    gpuspk_preprocessor_destroy(preprocessor);
}
