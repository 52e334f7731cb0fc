#include "spikes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const reference_factors *f;
    const gpuspk_matcher_options *options;
    int64_t positions;
    double *waveforms, *scores; /* [count][length][channels], and [position][count] */
    bool *supports, *rivals;    /* [count][channels], and [count][count] */
} search;

static void expand(const search *s) {
    const reference_factors *f = s->f;
    for (int64_t k = 0; k < f->count; k++)
        for (int64_t i = 0; i < f->length * f->channels; i++) {
            long double value = 0;
            for (int64_t r = k * f->rank; r < (k + 1) * f->rank; r++)
                value += f->temporal[r * f->length + i / f->channels] *
                         f->spatial[r * f->channels + i % f->channels];
            s->waveforms[k * f->length * f->channels + i] = (double)value;
            s->supports[k * f->channels + i % f->channels] |= value != 0;
        }
    for (int64_t pair = 0; pair < f->count * f->count; pair++)
        for (int64_t c = 0; c < f->channels; c++)
            s->rivals[pair] |= s->options->lockout == GPUSPK_LOCKOUT_PROBE ||
                               (s->supports[pair / f->count * f->channels + c] &&
                                s->supports[pair % f->count * f->channels + c]);
}

static void score(const search *s, const double *data, int64_t t) {
    const reference_factors *f = s->f;
    for (int64_t k = 0; k < f->count; k++) {
        const double *waveform = s->waveforms + k * f->length * f->channels;
        double sum = 0;
        for (int64_t c = 0; c < f->channels; c++)
            if (s->supports[k * f->channels + c])
                for (int64_t i = c, end = f->length * f->channels; i < end; i += f->channels)
                    sum += waveform[i] * data[t * f->channels + i];
        s->scores[t * f->count + k] = sum;
    }
}

static double strength(const search *s, int64_t i) {
    return s->options->polarity == GPUSPK_POLARITY_SIGNED ? fabs(s->scores[i]) : s->scores[i];
}

static bool wins(const search *s, int64_t i) {
    const int64_t count = s->f->count, t = i / count, reach = s->f->length - 1;
    if (!(strength(s, i) > s->options->threshold))
        return false;
    for (int64_t j = (t > reach ? t - reach : 0) * count;
         j / count <= t + reach && j / count < s->positions; j++)
        if (s->rivals[i % count * count + j % count] &&
            (strength(s, j) > strength(s, i) || (strength(s, j) == strength(s, i) && j < i)))
            return false;
    return true;
}

static int in_order(const void *left, const void *right) {
    const reference_spike *a = left, *b = right;
    return (int)(a->time != b->time       ? a->time - b->time
                 : a->number != b->number ? a->number - b->number
                                          : a->pass - b->pass);
}

/* `stale` marks the positions whose samples have changed. */
static bool run_pass(const search *s, double *data, bool *stale, reference_result *found) {
    const reference_factors *f = s->f;
    const int64_t before = found->count, size = f->length * f->channels;
    for (int64_t t = 0; t < s->positions; stale[t++] = false)
        if (stale[t])
            score(s, data, t);
    for (int64_t i = 0; i < s->positions * f->count; i++)
        if (wins(s, i)) {
            found->cut_short = found->passes == s->options->passes ||
                               (s->options->spikes && before >= s->options->spikes);
            if (found->cut_short)
                return false;
            found->spikes[found->count++] =
                (reference_spike){i / f->count, i % f->count, found->passes, s->scores[i]};
        }
    for (int64_t n = before; n < found->count; n++) {
        const reference_spike spike = found->spikes[n];
        for (int64_t i = 0; i < size; i++)
            data[spike.time * f->channels + i] -=
                spike.amplitude * s->waveforms[spike.number * size + i];
        for (int64_t t = spike.time - f->length + 1; t < spike.time + f->length; t++)
            stale[t < 0 ? 0 : t] = true;
    }
    found->passes += found->count > before;
    return found->count > before;
}

reference_result reference_match(const reference_factors *f, const gpuspk_matcher_options *options,
                                 int64_t samples, double *data) {
    const size_t count = (size_t)f->count;
    const search s = {f,
                      options,
                      samples - f->length + 1,
                      calloc(count, (size_t)(f->length * f->channels) * sizeof(double)),
                      calloc(count, (size_t)samples * sizeof(double)),
                      calloc(count, (size_t)f->channels),
                      calloc(count, count)};
    /* In a pass a template wins at most once in its own length. */
    reference_result found = {
        .spikes = calloc(count * (size_t)(options->passes * (samples / f->length + 1)),
                         sizeof *found.spikes)};
    bool *stale = memset(malloc((size_t)samples), true, (size_t)samples);
    expand(&s);
    while (run_pass(&s, data, stale, &found)) {
    }
    qsort(found.spikes, (size_t)found.count, sizeof *found.spikes, in_order);
    free(stale);
    free(s.waveforms);
    free(s.scores);
    free(s.supports);
    free(s.rivals);
    return found;
}

void reference_gradients(const reference_factors *f, const reference_result *found,
                         const double *residual, double *temporal, double *spatial) {
    for (const reference_spike *spike = found->spikes; spike < found->spikes + found->count;
         spike++)
        for (int64_t r = spike->number * f->rank; r < (spike->number + 1) * f->rank; r++)
            for (int64_t t = 0; t < f->length; t++)
                for (int64_t c = 0; c < f->channels; c++) {
                    const double term =
                        spike->amplitude * residual[(spike->time + t) * f->channels + c];
                    temporal[r * f->length + t] += term * (double)f->spatial[r * f->channels + c];
                    spatial[r * f->channels + c] += term * (double)f->temporal[r * f->length + t];
                }
}

static int ascending(const void *left, const void *right) {
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

/* The bilinear transform of s^3 / (s^3 + 2 s^2 + 2 s + 1), in direct form. */
static void high_pass(double *x, int64_t count, int64_t stride, double corner_share) {
    const double g = tan(M_PI * corner_share), g2 = g * g, g3 = g2 * g,
                 a[] = {1 + 2 * g + 2 * g2 + g3, -3 - 2 * g + 2 * g2 + 3 * g3,
                        3 - 2 * g - 2 * g2 + 3 * g3, -1 + 2 * g - 2 * g2 + g3};
    double in[] = {x[0], x[0], x[0], x[0]}, out[4] = {0};
    for (int64_t i = 0; i < count; i++) {
        memmove(in + 1, in, 3 * sizeof *in);
        memmove(out + 1, out, 3 * sizeof *out);
        in[0] = x[i * stride];
        x[i * stride] = out[0] = (in[0] - 3 * in[1] + 3 * in[2] - in[3] - a[1] * out[1] -
                                  a[2] * out[2] - a[3] * out[3]) /
                                 a[0];
    }
}

static void subtract_medians(int64_t samples, int64_t channels, double *data) {
    double *row = calloc((size_t)channels, sizeof *row);
    for (int64_t t = 0; t < samples; t++) {
        qsort(memcpy(row, data + t * channels, (size_t)channels * sizeof *row), (size_t)channels,
              sizeof *row, ascending);
        for (int64_t c = 0; c < channels; c++)
            data[t * channels + c] -= (row[(channels - 1) / 2] + row[channels / 2]) / 2;
    }
    free(row);
}

void reference_preprocess_causally(int64_t samples, int64_t channels, int64_t memory,
                                   double corner_share, double *data) {
    for (int64_t c = 0; c < channels; c++) {
        double sum = 0;
        for (int64_t t = 0; t < samples; t++) {
            sum += data[t * channels + c] - (t < memory ? 0 : sum / (double)memory);
            data[t * channels + c] -= sum / (double)(t < memory ? t + 1 : memory);
        }
    }
    subtract_medians(samples, channels, data);
    for (int64_t c = 0; c < channels; c++)
        high_pass(data + c, samples, channels, corner_share);
}

void reference_preprocess(int64_t samples, int64_t channels, bool median, double corner_share,
                          double *data) {
    double *row = calloc((size_t)channels, sizeof *row);
    for (int64_t i = 0; i < samples * channels; i++)
        row[i % channels] += data[i] / (double)samples;
    for (int64_t i = 0; i < samples * channels; i++)
        data[i] -= row[i % channels];
    if (median)
        subtract_medians(samples, channels, data);
    for (int64_t c = 0; c < channels && corner_share > 0; c++) {
        high_pass(data + c, samples, channels, corner_share);
        high_pass(data + (samples - 1) * channels + c, samples, -channels, corner_share);
    }
    free(row);
}
