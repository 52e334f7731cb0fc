/* The waveforms in which spikes are described, and the generic templates that detect them. Neither
 * depends on the recording's own spikes, so a rare shape is described as well as a common one. */
#include "base/random.h"
#include "frontend/spikes/sort/algebra.h"
#include "frontend/spikes/sort/survey.h"

#include <stdlib.h>

enum { SHAPES = 600, DETECTORS = 2 };

/* In deviations of a generic template's score. */
static const double detection_threshold = 4.6;

static int64_t samples_in(const survey *s, double milliseconds) {
    return (int64_t)llround(1e-3 * milliseconds * s->recording.rate);
}

void gpuspk_size_basis(survey *s) {
    s->basis.length = samples_in(s, 2.1);
    s->basis.peak = samples_in(s, 0.7);
    s->basis.most_lag = samples_in(s, 0.25);
}

/* A trough between two humps, with times in milliseconds. */
typedef struct {
    double fall, rise, prelude, rebound, delay;
} spike_shape;

static double bell(double x) {
    return exp(-0.5 * x * x);
}

/* The wide bell stands for what the high-pass takes away. */
static void draw_shape(const survey *s, spike_shape shape, int64_t peak, int64_t length,
                       double *values) {
    double sum = 0, wide = 0, squares = 0;
    const double step = 1e3 / s->recording.rate;
    for (int64_t i = 0; i < length; i++) {
        const double t = (double)(i - peak) * step - shape.delay;
        values[i] = shape.prelude * bell(t / (1.5 * shape.fall) + 2) -
                    bell(t / (t < 0 ? shape.fall : shape.rise)) +
                    shape.rebound * bell(t / (1.5 * shape.rise) - 2);
        sum += values[i];
        wide += bell((double)(i - peak) * step / 0.6);
    }
    for (int64_t i = 0; i < length; i++) {
        values[i] -= sum / wide * bell((double)(i - peak) * step / 0.6);
        squares += values[i] * values[i];
    }
    for (int64_t i = 0; i < length; i++)
        values[i] /= sqrt(squares);
}

/* The second moments of random shapes, and a little of any smooth curve. */
static void sum_shapes(const survey *s, double *values, double *moments) {
    const int64_t n = s->basis.length;
    random_source random = {1};
    for (int i = 0; i < SHAPES; i++) {
        spike_shape shape;
        shape.fall = 0.04 * exp(random_between(&random, 0, 1.4));
        shape.rise = 0.08 * exp(random_between(&random, 0, 1.3));
        shape.prelude = 0.4 * pow(random_between(&random, 0, 1), 3);
        shape.rebound = random_between(&random, 0, 0.5);
        shape.delay = 0.02 + 0.06 * random_normal(&random);
        draw_shape(s, shape, s->basis.peak, n, values);
        for (int64_t a = 0; a < n; a++)
            for (int64_t b = 0; b < n; b++)
                moments[a * n + b] += values[a] * values[b] / SHAPES;
    }
    for (int64_t a = 0; a < n; a++)
        for (int64_t b = 0; b < n; b++)
            moments[a * n + b] += 0.01 / (double)n * bell((double)(a - b) / (0.14 * (double)n));
}

/* The covariance of the noise's inner products with two waveforms. */
static double noise_between(const basis *b, const double *first, const double *second,
                            int64_t length) {
    double sum = 0;
    for (int64_t i = 0; i < length; i++)
        for (int64_t j = 0; j < length; j++)
            sum += first[i] * b->correlations[llabs(i - j)] * second[j];
    return sum;
}

static void find_delays(const basis *b) {
    for (int64_t lag = -b->most_lag; lag <= b->most_lag; lag++)
        for (int p = 0; p < COMPONENTS; p++)
            for (int q = 0; q < COMPONENTS; q++)
                for (int64_t t = 0; t < b->length; t++)
                    b->delays[lag + b->most_lag][q][p] +=
                        b->waveforms[p * b->length + t] *
                        b->waveforms[q * b->length + max64(min64(t - lag, b->length - 1), 0)];
}

static gpuspk_status upload(gpuspk_context *ctx, const void *values, int64_t bytes, void *pointer) {
    void *data;
    TRY(gpuspk_scratch(ctx, bytes, 1, &data));
    memcpy(pointer, &data, sizeof data);
    return gpuspk_copy_in(ctx, data, GPUSPK_HOST, values, bytes);
}

gpuspk_status gpuspk_make_basis(survey *s) {
    gpuspk_context *ctx = s->ctx;
    basis *b = &s->basis;
    const int64_t n = b->length, channels = s->probe.channels;
    double *moments, *vectors, *values;
    float *turned;
    TRY(HOST_SCRATCH(ctx, n * n, moments));
    TRY(HOST_SCRATCH(ctx, n * n, vectors));
    TRY(HOST_SCRATCH(ctx, n, values));
    TRY(HOST_SCRATCH(ctx, n * COMPONENTS, turned));
    TRY(HOST_SCRATCH(ctx, n * COMPONENTS, b->waveforms));
    TRY(HOST_SCRATCH(ctx, 2 * b->most_lag + 1, b->delays));
    sum_shapes(s, values, moments);
    gpuspk_eigenvectors(moments, n, vectors, values);
    for (int p = 0; p < COMPONENTS; p++) {
        for (int64_t t = 0; t < n; t++)
            turned[t * COMPONENTS + p] = b->waveforms[p * n + t] = (float)vectors[p * n + t];
        for (int q = 0; q < COMPONENTS; q++)
            b->noise[p][q] = noise_between(b, vectors + p * n, vectors + q * n, n);
    }
    find_delays(b);
    TRY(upload(ctx, turned, 4 * n * COMPONENTS, &s->backend.basis));
    TRY(upload(ctx, s->unwhitening, 4 * channels * channels, &s->backend.unwhitening));
    TRY(upload(ctx, s->probe.heights, 4 * channels, &s->backend.heights));
    return upload(ctx, s->probe.around, channels * (int64_t)sizeof *s->probe.around,
                  &s->backend.around);
}

/* A source over a site, near or far, as the reference and the whitening leave it on the nearest
 * channels. */
static void draw_footprint(const survey *s, int64_t home, bool wide, float *weights,
                           bool *support) {
    const probe *p = &s->probe;
    const gpuspk_neighbourhood *around = p->around + home;
    const double spacing = around->near > 1 ? distance_between(p, home, around->channels[1]) : 1,
                 decay = wide ? 40 : fmax(fmin(0.6 * spacing, 15), 1e-3);
    const int64_t kept = min64(around->near, wide ? 14 : 7);
    double squares = 0, average = 0;
    for (int j = 0; j < around->near && s->is_averaged && around->near == p->channels; j++)
        average += exp(-distance_between(p, home, around->channels[j]) / decay) / around->near;
    for (int64_t i = 0; i < kept; i++) {
        const int64_t c = around->channels[i];
        for (int j = 0; j < around->near; j++)
            weights[c] +=
                (float)(s->whitening[c * p->channels + around->channels[j]] /
                        s->whitening[home * p->channels + home] *
                        (exp(-distance_between(p, home, around->channels[j]) / decay) - average));
        squares += weights[c] * weights[c];
        support[c] = true;
    }
    for (int64_t i = 0; i < kept; i++)
        weights[around->channels[i]] /= (float)sqrt(squares);
}

gpuspk_status gpuspk_make_detector(survey *s) {
    gpuspk_context *ctx = s->ctx;
    const int64_t n = s->probe.channels;
    gpuspk_factors f = {DETECTORS * n, 1, samples_in(s, 1.05), n, .temporal = NULL};
    gpuspk_matcher_options options = GPUSPK_MATCHER_OPTIONS_INIT;
    double *shape;
    TRY(HOST_SCRATCH(ctx, f.length, shape));
    TRY(HOST_SCRATCH(ctx, f.count * f.length, f.temporal));
    TRY(HOST_SCRATCH(ctx, f.count * n, f.spatial));
    TRY(HOST_SCRATCH(ctx, f.count * n, f.supports));
    TRY(HOST_SCRATCH(ctx, f.count, f.norms));
    s->detector_peak = samples_in(s, 0.35);
    draw_shape(s, (spike_shape){0.07, 0.15, 0, 0.15, 0}, s->detector_peak, f.length, shape);
    s->detector_noise = sqrt(fmax(noise_between(&s->basis, shape, shape, f.length), 0.25));
    for (int64_t k = 0; k < f.count; k++) {
        for (int64_t t = 0; t < f.length; t++)
            f.temporal[k * f.length + t] = (float)shape[t];
        draw_footprint(s, k % n, k >= n, f.spatial + k * n, f.supports + k * n);
    }
    options.polarity = GPUSPK_POLARITY_SIGNED;
    options.threshold = detection_threshold * s->detector_noise;
    options.passes = 1;
    return gpuspk_matcher_of_factors(ctx, &f, &f, &options, &s->detector);
}
