/* Refining templates. With G the sum of the residual under a template's spikes, each times its
 * amplitude a, least squares would add G / sum(a^2). The gradients give the part of G that keeps
 * the rank. A prior damps the step of a template with few spikes. */
#include "cli/formats/matrix.h"
#include "cli/spikes/job.h"

#include <stdlib.h>
#include <string.h>

static const double expected_error = 0.2; /* of a template, as a share of its norm */

static void sum_squares(cli *c, void *user, const found_spikes *found) {
    (void)c;
    for (int64_t i = 0; i < found->train.count; i++)
        ((double *)user)[found->train.templates[i]] += pow(found->amplitudes[i], 2);
}

static double dot(const double *a, const double *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

typedef struct {
    int64_t rank, length, channels;
    double *w, *u, *dw, *du;
} factors;

/* Leaves in du the step of U: on the support, and across the rows of U, since dw covers the rest.
 * Returns the size of the support. */
static int64_t project_gradient(const factors *f, const float *waveform) {
    int64_t support = 0;
    for (int64_t ch = 0; ch < f->channels; ch++) {
        bool used = false;
        for (int64_t t = 0; t < f->length; t++)
            used |= waveform[t * f->channels + ch] != 0;
        support += used;
        for (int64_t r = 0; r < f->rank && !used; r++)
            f->du[r * f->channels + ch] = 0;
    }
    for (int64_t r = 0; r < f->rank; r++) {
        double *step = f->du + r * f->channels;
        const double weight = dot(f->w + r * f->length, f->w + r * f->length, f->length);
        for (const double *u = f->u; u < f->u + f->rank * f->channels; u += f->channels) {
            const double along = dot(step, u, f->channels);
            for (int64_t ch = 0; ch < f->channels; ch++)
                step[ch] -= along * u[ch];
        }
        for (int64_t ch = 0; ch < f->channels; ch++)
            step[ch] = weight > 0 ? step[ch] / weight : 0;
    }
    return support;
}

/* The waveform keeps its norm. */
static void move_template(const factors *f, double squares, float *waveform) {
    const int64_t size = f->length * f->channels, support = project_gradient(f, waveform);
    const double step =
        1 / (squares + (double)(f->rank * (f->length + support)) / pow(expected_error, 2));
    double before = 0, after = 0;
    for (int64_t i = 0; i < size; i++) {
        double value = 0;
        for (int64_t r = 0; r < f->rank; r++) {
            const int64_t t = r * f->length + i / f->channels,
                          ch = r * f->channels + i % f->channels;
            value += f->w[t] * f->u[ch] + step * (f->dw[t] * f->u[ch] + f->w[t] * f->du[ch]);
        }
        before += pow(waveform[i], 2);
        after += value * value;
        waveform[i] = (float)value;
    }
    for (int64_t i = 0; i < size; i++)
        waveform[i] *= (float)sqrt(before / after);
}

void refine_templates(cli *c, match_job *job, search_totals *totals) {
    const waveforms *all = &job->sorter.templates;
    double *squares = cli_allocate(c, all->count, sizeof *squares), *arrays[4];
    gpuspk_matcher *matcher = make_matcher(c, job, true);
    gpuspk_tensor *tensors[4];
    search_recording(c, job, matcher, (spike_sink){sum_squares, squares, false}, totals);
    cli_check(c, gpuspk_matcher_factors(matcher, &tensors[0], &tensors[1]));
    cli_check(c, gpuspk_matcher_gradients(matcher, &tensors[2], &tensors[3]));
    const int64_t rank = tensor_info(c, tensors[0]).shape[1];
    for (int i = 0; i < 4; i++) {
        convert_tensor(c, GPUSPK_F64, &tensors[i]);
        arrays[i] = elements_of(c, tensors[i]);
        if (i >= 2)
            cli_sum(c, GPUSPK_F64, arrays[i], tensor_info(c, tensors[i]).elements);
        gpuspk_tensor_destroy(tensors[i]);
    }
    cli_sum(c, GPUSPK_F64, squares, all->count);
    for (int64_t k = 0; k < all->count; k++) {
        const int64_t w = k * rank * all->length, u = k * rank * all->channels;
        if (squares[k] > 0)
            move_template(&(factors){rank, all->length, all->channels, arrays[0] + w, arrays[1] + u,
                                     arrays[2] + w, arrays[3] + u},
                          squares[k], all->values + k * all->length * all->channels);
    }
    for (int i = 0; i < 4; i++)
        free(arrays[i]);
    free(squares);
    gpuspk_matcher_destroy(matcher);
}
