#include "frontend/tomography/kriging.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_ROWS = 4096, MOST_WAVES = 280, HIGHEST_WAVE = 48, CHUNK = 64 };

/* The cosines fill a box this much wider than the survey, so that the field need not be level at
 * the sensors. */
#define PADDING 1.3

/* The scatter of the mean slowness and of the free regressors, while the spectrum is fitted. */
#define WIDE_PRIOR 0.2

/* A product of a cosine along each axis. */
typedef struct {
    int orders[3];
    double level, steep; /* its squared wavenumber along the layers, and across them */
} wave;

/* The field is the sum of a Matérn field and of level layers. Sizes are logarithms of a ratio to
 * the noise, and the last is that of the random regressors. */
enum { SIZE, LENGTH, FLATNESS, SMOOTHNESS, LAYERS, SCATTER, PARAMETERS };
static const double lowest[PARAMETERS] = {-6, -3, 0, 1, -2, -2},
                    highest[PARAMETERS] = {8, 1, 3, 8, 9, 8};

typedef struct {
    const gpuspk_regressors *regressors;
    wave *waves;
    int wave_count;
    double extents[3];
    int64_t rows;
    double *design, *weights; /* the weighted rows, with the times last, and their weights */
    double noise;             /* a first guess */
    gpuspk_products products, room;
    double *precisions;
} field;

/* Adds the products of column j with the columns from j on, over some rows. */
static void add_products(double *restrict out, double sign, const double *restrict rows, int count,
                         int j, int size) {
    int p = 0;
    for (; p + 4 <= count; p += 4) {
        const double *a = rows + (int64_t)p * size, *b = a + size, *c = b + size, *d = c + size;
        const double f[] = {sign * a[j], sign * b[j], sign * c[j], sign * d[j]};
        for (int k = j; k < size; k++)
            out[k] += (f[0] * a[k] + f[1] * b[k]) + (f[2] * c[k] + f[3] * d[k]);
    }
    for (const double *a = rows + (int64_t)p * size; p < count; p++, a += size)
        for (int k = j; k < size; k++)
            out[k] += sign * a[j] * a[k];
}

double gpuspk_marginalise(gpuspk_products p, int count, const double *precisions) {
    double cost = 0;
    for (int j = 0; j < p.size; j++) {
        double *row = p.at + (int64_t)j * p.size;
        add_products(row, -1, p.at, j < count ? j : count, j, p.size);
        if (j >= count)
            continue;
        const double pivot = fmax(row[j], 0) + precisions[j], scale = 1 / sqrt(pivot);
        cost += log(pivot / precisions[j]);
        row[j] = pivot;
        for (int k = j; k < p.size; k++)
            row[k] *= scale;
    }
    return cost;
}

void gpuspk_back_substitute(gpuspk_products p, int count, double *coefficients) {
    for (int j = count - 1; j >= 0; j--) {
        const double *row = p.at + (int64_t)j * p.size;
        coefficients[j] = -dot(row + j + 1, coefficients + j + 1, p.size - 1 - j) / row[j];
    }
}

/* Layers come first, and then the longest waves. */
static int by_wavenumber(const void *left, const void *right) {
    const wave *a = left, *b = right;
    const double first = a->level > 0 ? 2 * a->level + a->steep : 0,
                 second = b->level > 0 ? 2 * b->level + b->steep : 0;
    int order = (first > second) - (first < second);
    for (int axis = 0; axis < 3 && order == 0; axis++)
        order = a->orders[axis] - b->orders[axis];
    return order;
}

static gpuspk_status list_waves(gpuspk_job *job, field *f) {
    const int last = job->survey.ndim - 1, upright = job->upright,
              across = last == 1 ? HIGHEST_WAVE : HIGHEST_WAVE / 3;
    const int count = HIGHEST_WAVE * across * (last == 1 ? 1 : across);
    double widest = 0;
    for (int axis = 0; axis <= last; axis++)
        widest = fmax(widest, job->bounds.high[axis] - job->bounds.low[axis]);
    for (int axis = 0; axis <= last; axis++)
        f->extents[axis] = fmax(job->bounds.high[axis] - job->bounds.low[axis], widest / 100);
    TRY(HOST_SCRATCH(job->ctx, count, f->waves));
    for (int i = 0; i < count; i++) {
        wave *w = &f->waves[i];
        w->orders[upright == 0] = i / HIGHEST_WAVE % across;
        w->orders[1] += i / HIGHEST_WAVE / across;
        w->orders[upright] = i % HIGHEST_WAVE;
        for (int axis = 0; axis <= last; axis++)
            *(axis == upright ? &w->steep : &w->level) +=
                pow(w->orders[axis] * widest / f->extents[axis], 2);
    }
    qsort(f->waves, (size_t)count, sizeof *f->waves, by_wavenumber);
    f->wave_count = (int)min64(MOST_WAVES, HIGHEST_WAVE + f->rows / 2);
    return GPUSPK_OK;
}

/* A product of cosines is a mean of plane waves, and a plane wave's mean along a ray is its value
 * in the middle times a sinc. */
static void fill_waves(const gpuspk_job *job, const field *f, int64_t ray, double *row) {
    const int ndim = job->survey.ndim, planes = ndim == 2 ? 2 : 4;
    const double *from = ray_end(&job->survey, ray, 0), *to = ray_end(&job->survey, ray, 1);
    double middle[3] = {0}, half[3] = {0};
    for (int axis = 0; axis < ndim; axis++) {
        const double rate = M_PI / 2 / (PADDING * f->extents[axis]);
        middle[axis] = M_PI / 2 + rate * (from[axis] - job->bounds.low[axis] + to[axis] -
                                          job->bounds.high[axis]);
        half[axis] = rate * (to[axis] - from[axis]);
    }
    for (int i = 0; i < f->wave_count; i++)
        for (int signs = 0; signs < planes; signs++) {
            const int *n = f->waves[i].orders;
            const double k[] = {signs & 1 ? -n[0] : n[0], signs & 2 ? -n[1] : n[1], n[2]};
            const double turn = dot(k, half, 3);
            row[i] += cos(dot(k, middle, 3)) * (turn == 0 ? 1 : sin(turn) / turn) / planes;
        }
}

/* The golden ratio spreads a sample evenly, and has no period that the sensors could share. */
static gpuspk_status draw_sample(gpuspk_job *job, gpuspk_kriging *k) {
    int64_t live = 0;
    for (int64_t i = 0; i < job->pick_count; i++)
        live += job->picks[i].share > 0;
    TRY(HOST_SCRATCH(job->ctx, min64(live, MOST_ROWS), k->picks));
    for (int64_t i = 0, seen = 0; i < job->pick_count && k->count < MOST_ROWS; i++)
        if (job->picks[i].share > 0 &&
            fmod((double)seen++ * 0.6180339887498949, 1) * (double)live < MOST_ROWS)
            k->picks[k->count++] = &job->picks[i];
    return GPUSPK_OK;
}

/* The picks that the present fit leaves far behind, such as those along a sharp edge, weigh less.
 */
static gpuspk_status fill_design(gpuspk_job *job, gpuspk_kriging *k, double time, field *f) {
    const int size = f->products.size;
    const double slowness = job->options.reference_slowness + job->constant;
    double scatter, error = 0;
    TRY(gpuspk_measure_scatter(job, 0, 1, &scatter));
    TRY(HOST_SCRATCH(job->ctx, k->count * size, f->design));
    TRY(HOST_SCRATCH(job->ctx, k->count, f->weights));
    TRY(HOST_SCRATCH(job->ctx, k->count, k->scales));
    for (int64_t i = 0; i < k->count; i++)
        error += 1 / k->picks[i]->weight / (double)k->count;
    f->noise = hypot(scatter * error / time, LEAST_NOISE);
    for (int64_t i = 0; i < k->count; i++) {
        const gpuspk_pick *pick = k->picks[i];
        const double length = job->lengths[pick->path];
        double *row = f->design + i * size;
        f->weights[i] =
            sqrt(pick->share) / hypot(1, pick->weight * residual_of(job, pick) / (4 * scatter));
        fill_waves(job, f, pick->ray, row);
        f->regressors->fill(f->regressors->user, pick, row + f->wave_count);
        row[size - 1] = (pick->time - job->constant * length) / time;
        k->scales[i] = f->weights[i] * pick->weight * error;
        for (int j = 0; j < size; j++)
            row[j] *= k->scales[i] * (j < f->wave_count ? slowness * length / time : 1);
    }
    for (int64_t first = 0; first < k->count; first += CHUNK)
        for (int j = 0; j < size; j++)
            add_products(f->products.at + (int64_t)j * size, 1, f->design + first * size,
                         (int)min64(CHUNK, k->count - first), j, size);
    return GPUSPK_OK;
}

/* SIZE is that of a middling wave, so that the other parameters hardly change it. */
static double variance_of(const wave *w, const double *p) {
    const double longest = exp(-2 * p[LENGTH]), flatness = exp(2 * p[FLATNESS]);
    const double number =
        (longest + w->steep + flatness * w->level) / (longest + 50 + flatness * 25);
    return exp(2 * p[SIZE]) * pow(number, -p[SMOOTHNESS]) +
           (w->level > 0 ? 0 : exp(2 * p[LAYERS]) / (1 + w->steep));
}

/* Leaves in f->room what the first `count` columns do not explain. */
static double marginalise_with(field *f, const double *p, int count) {
    const int size = f->products.size, random_end = f->wave_count + f->regressors->random;
    for (int j = 0; j < count; j++)
        f->precisions[j] = j == 0 || j >= random_end ? pow(f->noise / WIDE_PRIOR, 2)
                           : j < f->wave_count       ? 1e-8 + 1 / variance_of(&f->waves[j], p)
                                                     : exp(-2 * p[SCATTER]);
    memcpy(f->room.at, f->products.at, (size_t)(size * size) * sizeof *f->room.at);
    return gpuspk_marginalise(f->room, count, f->precisions);
}

/* Minus twice the logarithm of the marginal likelihood, with the likeliest noise. */
static double deviance(field *f, const double *p, double *noise) {
    const int size = f->products.size;
    const double cost = marginalise_with(f, p, size - 1), rows = (double)f->rows;
    *noise = hypot(sqrt(fmax(f->room.at[size * size - 1], 0) / rows), LEAST_NOISE);
    return cost + 2 * rows * log(*noise);
}

/* Coordinate descent with a shrinking step. Returns the noise. */
static double fit_spectrum(field *f, double p[PARAMETERS]) {
    static const double steps[] = {2, 1, 1, 0.5};
    double noise, least = deviance(f, p, &noise);
    for (int move = 0; move < PARAMETERS * GPUSPK_COUNT(steps); move++) {
        const int i = move % PARAMETERS;
        const double start = p[i];
        for (int sign = 1; sign >= -1 && p[i] == start; sign -= 2)
            for (bool better = true; better;) {
                const double before = p[i];
                double trial_noise;
                p[i] = fmin(fmax(p[i] + sign * steps[move / PARAMETERS], lowest[i]), highest[i]);
                const double trial = p[i] == before ? least : deviance(f, p, &trial_noise);
                better = p[i] != before && trial < least - 0.5;
                least = better ? trial : least;
                noise = better ? trial_noise : noise;
                p[i] = better ? p[i] : before;
            }
    }
    return noise;
}

static gpuspk_status find_residuals(gpuspk_job *job, field *f, const double *p, gpuspk_kriging *k) {
    const int size = f->products.size;
    double *coefficients;
    TRY(HOST_SCRATCH(job->ctx, size, coefficients));
    TRY(HOST_SCRATCH(job->ctx, k->count, k->residuals));
    marginalise_with(f, p, size - 1);
    coefficients[size - 1] = -1;
    gpuspk_back_substitute(f->room, size - 1, coefficients);
    k->coefficients = coefficients + f->wave_count;
    for (int64_t i = 0; i < k->count; i++)
        k->residuals[i] = -dot(f->design + i * size, coefficients, size) / f->weights[i];
    return GPUSPK_OK;
}

gpuspk_status gpuspk_krige(gpuspk_job *job, const gpuspk_regressors *regressors, double time,
                           gpuspk_kriging *result) {
    const int kept = regressors->count + 1;
    *result = (gpuspk_kriging){.products.size = kept};
    TRY(draw_sample(job, result));
    TRY(HOST_SCRATCH(job->ctx, kept * kept, result->products.at));
    field f = {regressors, .rows = result->count};
    TRY(list_waves(job, &f));
    const int size = f.products.size = f.room.size = f.wave_count + kept;
    TRY(HOST_SCRATCH(job->ctx, size * size, f.products.at));
    TRY(HOST_SCRATCH(job->ctx, size * size, f.room.at));
    TRY(HOST_SCRATCH(job->ctx, size, f.precisions));
    TRY(fill_design(job, result, time, &f));
    double p[PARAMETERS] = {[LENGTH] = -1, [SMOOTHNESS] = 3, [LAYERS] = 2, [SCATTER] = -2};
    result->noise = fit_spectrum(&f, p);
    result->scatter = result->noise * exp(p[SCATTER]);
    marginalise_with(&f, p, f.wave_count);
    for (int j = 0; j < kept; j++)
        for (int k = j; k < kept; k++)
            result->products.at[j * kept + k] =
                f.room.at[(f.wave_count + j) * size + f.wave_count + k] / pow(result->noise, 2);
    result->waves = f.wave_count;
    result->design = f.design;
    result->factor = f.room;
    return find_residuals(job, &f, p, result);
}

static void add_multiple(double *restrict out, double factor, const double *restrict in,
                         int count) {
    if (factor == 0)
        return;
    for (int j = 0; j < count; j++)
        out[j] += factor * in[j];
}

void gpuspk_part_in_field(const gpuspk_kriging *k, const double *column, double *part) {
    const int64_t size = k->factor.size;
    memset(part, 0, (size_t)k->waves * sizeof *part);
    for (int64_t i = 0; i < k->count; i++)
        add_multiple(part, column[i], k->design + i * size, k->waves);
    for (int j = 0; j < k->waves; j++) {
        const double *diagonal = k->factor.at + j * size + j;
        part[j] /= *diagonal;
        add_multiple(part + j + 1, -part[j], diagonal + 1, k->waves - 1 - j);
    }
}
