/* Choosing lambda by generalised cross-validation, or GCV (Golub, Heath and Wahba, "Generalized
 * cross-validation as a method for choosing a good ridge parameter", 1979). Where the picks have
 * stated errors, Morozov's discrepancy principle may then raise it. */
#include "frontend/tomography/job.h"

/* Halving lambda must lower the score by this share, so that a flat minimum gives its largest
 * lambda. */
#define MARGIN 0.01

enum { MOST_STEPS = 40, BISECTIONS = 8 };

static double chi_square(const gpuspk_job *job) {
    return gpuspk_misfit(job) / (double)job->live_paths;
}

/* The size of the weighted times that the constant leaves. */
static double typical_anomaly(const gpuspk_job *job) {
    double squares = 0;
    for (int64_t path = 0; path < job->path_count; path++)
        squares += pow(job->weights[path] * job->anomalies[path], 2);
    return fmax(sqrt(squares / (double)job->live_paths), 1e-3 * gpuspk_least_noise(job));
}

double gpuspk_largest_lambda(const gpuspk_job *job) {
    return job->gain * (job->method == GPUSPK_METHOD_TV ? 4 * typical_anomaly(job) : 32);
}

/* From there down, single cells follow single picks. */
static double smallest_lambda(const gpuspk_job *job) {
    return job->method == GPUSPK_METHOD_TV ? ldexp(gpuspk_largest_lambda(job), -18)
                                           : job->cell_gain / 32;
}

/* Sets job->freedom to the trace of the influence matrix over the number of paths. This is
 * Hutchinson's estimate ("A stochastic estimator of the trace of the influence matrix for Laplacian
 * smoothing splines", 1989) with one Rademacher vector. LSQR is linear, so it is given that vector
 * alone, and starts from its last response. Total variation is given the perturbed times. */
static gpuspk_status estimate_trace(gpuspk_job *job) {
    const gpuspk_object *mark = job->ctx->temporaries;
    const bool linear = job->method == GPUSPK_METHOD_LSQR;
    const double size = linear ? 1 : 0.3 * sqrt(chi_square(job));
    double *data, followed = 0;
    TRY(HOST_SCRATCH(job->ctx, job->path_count, data));
    for (int64_t i = 0; i < job->path_count; i++)
        if (job->weights[i] > 0)
            data[i] =
                (linear ? 0 : job->anomalies[i]) + size * job->rademacher[i] / job->weights[i];
    if (!linear)
        gpuspk_model_copy(job, &job->model, &job->probe);
    for (int64_t i = 0; linear && !job->free_delays && i < job->station_count; i++)
        job->probe.delays[i] = 0;
    TRY(gpuspk_solve_for(job, data, linear ? 3e-3 : ROUGH_TV_TOLERANCE, ROUGH_ITERATIONS,
                         &job->probe));
    for (int64_t i = 0; i < job->path_count; i++)
        data[i] = job->probe.times[i] - (linear ? 0 : job->model.times[i]);
    if (linear)
        gpuspk_add_delays(job, &job->probe, 1, data);
    for (int64_t i = 0; i < job->path_count; i++)
        followed += job->weights[i] * data[i] * job->rademacher[i];
    job->freedom = size > 0 ? fmin(fmax(followed / size / (double)job->live_paths, 0), 1) : 0;
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}

/* GCV's denominator, 1 less the mean trace. A trace of over 0.45 is inflated, since plain GCV tends
 * to choose too rough an image where the fit has almost as many parameters as there are picks. */
static double spare_share(double freedom) {
    return fmax(1 - freedom * fmax(1, 4 * freedom - 0.8), 0);
}

gpuspk_status gpuspk_score_fit(gpuspk_job *job, double *score) {
    TRY(estimate_trace(job));
    *score = log(fmax(chi_square(job), pow(1e-3 * gpuspk_least_noise(job), 2))) -
             2 * log(spare_share(job->freedom));
    return GPUSPK_OK;
}

/* Lambda on a ladder of doublings, and the logarithm of the score at each rung that was tried. */
typedef struct {
    double start, scores[2 * MOST_STEPS + 1], freedoms[2 * MOST_STEPS + 1];
    int best, lowest, highest;
    gpuspk_model kept; /* the fit at the best rung */
} ladder;

static double lambda_at(const ladder *l, double rung) {
    return l->start * exp2(rung - MOST_STEPS);
}

static gpuspk_status try_rung(gpuspk_job *job, ladder *l, int rung) {
    TRY(gpuspk_solve_roughly(job, lambda_at(l, rung)));
    TRY(gpuspk_score_fit(job, &l->scores[rung]));
    l->scores[rung] -= MARGIN * rung;
    l->freedoms[rung] = job->freedom;
    l->lowest = rung < l->lowest ? rung : l->lowest;
    l->highest = rung > l->highest ? rung : l->highest;
    if (l->scores[rung] <= l->scores[l->best] && (rung >= l->best || isfinite(l->scores[rung]))) {
        l->best = rung;
        gpuspk_model_copy(job, &job->model, &l->kept);
    }
    return GPUSPK_OK;
}

static bool should_descend(const gpuspk_job *job, const ladder *l, bool wide) {
    const double lambda = lambda_at(l, l->lowest);
    if (l->lowest == 0 || lambda / 2 < smallest_lambda(job) || isinf(l->scores[l->lowest]))
        return false;
    /* Fine structure lowers the score only once lambda lets the image show it. */
    const double fine =
        job->method == GPUSPK_METHOD_TV ? gpuspk_largest_lambda(job) / 128 : job->cell_gain;
    return l->best == l->lowest ||
           (wide && lambda > fine && l->scores[l->lowest] < l->scores[l->best] + 0.1);
}

/* Large lambdas take the most iterations, and little is left to gain once the mean trace is under a
 * thousandth. */
static bool should_ascend(const gpuspk_job *job, const ladder *l) {
    return l->best == l->highest && l->highest < 2 * MOST_STEPS &&
           lambda_at(l, l->highest) < gpuspk_largest_lambda(job) && l->freedoms[l->highest] > 1e-3;
}

/* The least of a parabola through the best rung and its neighbours, so that lambda follows the
 * picks without jumps. */
static double best_between_rungs(const ladder *l) {
    if (l->best == l->lowest || l->best == l->highest)
        return l->best;
    const double *s = &l->scores[l->best], curvature = s[-1] - 2 * s[0] + s[1];
    return l->best + (isfinite(curvature) && curvature > 0 ? (s[-1] - s[1]) / (2 * curvature) : 0);
}

gpuspk_status gpuspk_cross_validate(gpuspk_job *job, bool wide, bool to_errors) {
    const gpuspk_object *mark = job->ctx->temporaries;
    ladder l = {job->lambda, .best = MOST_STEPS, .lowest = MOST_STEPS, .highest = MOST_STEPS};
    TRY(gpuspk_model_new(job, &l.kept));
    TRY(try_rung(job, &l, MOST_STEPS));
    while (!(to_errors && chi_square(job) <= 1) && should_descend(job, &l, wide))
        TRY(try_rung(job, &l, l.lowest - 1));
    if (!to_errors || chi_square(job) > 1) {
        gpuspk_model_copy(job, &l.kept, &job->model);
        while (should_ascend(job, &l))
            TRY(try_rung(job, &l, l.highest + 1));
        const double rung = best_between_rungs(&l);
        const int other = l.best + (rung > l.best) - (rung < l.best);
        gpuspk_model_copy(job, &l.kept, &job->model);
        TRY(gpuspk_solve_roughly(job, lambda_at(&l, rung)));
        job->gcv = l.scores[l.best] + MARGIN * l.best;
        job->freedom =
            l.freedoms[l.best] + fabs(rung - l.best) * (l.freedoms[other] - l.freedoms[l.best]);
    }
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}

/* From a fit that is within the errors, to the smoothest one that is. */
static gpuspk_status raise_to_errors(gpuspk_job *job) {
    double low = job->lambda, high = low;
    while (chi_square(job) <= 1) {
        if (high >= gpuspk_largest_lambda(job))
            return GPUSPK_OK;
        low = high;
        TRY(gpuspk_solve_roughly(job, high *= 2));
    }
    for (int i = 0; i < BISECTIONS && fabs(chi_square(job) - 1) > 0.005; i++) {
        TRY(gpuspk_solve_roughly(job, sqrt(low * high)));
        *(chi_square(job) > 1 ? &high : &low) = job->lambda;
    }
    return GPUSPK_OK;
}

/* Whether some cell is over four times as fast as any ray is on average. Such a cell is noise or
 * ringing that is about to pass through a slowness of zero, unless the caller's bound allows it. */
static bool is_too_fast(const gpuspk_job *job) {
    const double constant = job->options.reference_slowness + job->constant;
    double least_apparent = constant, least = INFINITY;
    for (int64_t path = 0; path < job->path_count; path++)
        if (job->weights[path] > 0)
            least_apparent =
                fmin(least_apparent, constant + job->model.times[path] / job->lengths[path]);
    for (int64_t i = 0; i < job->cell_count; i++)
        least = fmin(least, constant + job->model.cells[i]);
    return images_slowness(job) && job->options.lower == -DBL_MAX &&
           !(least > fmax(least_apparent / 4, constant / 100));
}

gpuspk_status gpuspk_settle_lambda(gpuspk_job *job, gpuspk_lambda_rule *rule) {
    const bool has_errors = job->options.errors != NULL;
    *rule = GPUSPK_LAMBDA_CROSS_VALIDATION;
    if (job->options.method == GPUSPK_METHOD_TV) {
        job->method = GPUSPK_METHOD_TV;
        job->lambda = gpuspk_largest_lambda(job) / 16;
        TRY(gpuspk_cross_validate(job, true, has_errors));
    }
    if (has_errors && chi_square(job) <= 1) {
        *rule = GPUSPK_LAMBDA_CHI_SQUARE;
        TRY(raise_to_errors(job));
    }
    for (int i = 0; i < 2 * MOST_STEPS && is_too_fast(job); i++) {
        *rule = GPUSPK_LAMBDA_POSITIVITY;
        TRY(gpuspk_solve_roughly(job, job->lambda * M_SQRT2));
    }
    return GPUSPK_OK;
}
