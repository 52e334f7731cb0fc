/* Gauss-Newton steps with a line search, and the choice of lambda along with them. Lambda is halved
 * from step to step, so that the rays find the large features before the small ones can trap them.
 * Total variation is reached by reweighting the steps between cells (Vogel and Oman, "Iterative
 * methods for total variation denoising", 1996). */
#include "frontend/tomography/bent/bending.h"

#include <string.h>

enum { MOST_TRIALS = 4 };

/* No cell's slowness changes by more than e to this power in a step. */
#define LONGEST_STEP 1.0

/* Halving lambda must lower the logarithm of the score by this much. */
#define MARGIN 0.01

/* The score is flat around its least, and so is the image's error. Between sensors that face each
 * other, lambda is taken this many halvings lower, where the image fits as closely as that of
 * straight rays, whose cells have sharp edges. */
#define SHARPER 0.75

/* A fit within the errors has a chi-square at most this far below 1. */
#define CLOSE 0.03

/* The objective with the times that were traced through job->model.cells. */
static double true_objective(gpuspk_job *job, const gpuspk_traced *traced) {
    for (int64_t path = 0; path < job->path_count; path++)
        job->model.times[path] =
            traced->times[path] - unit_slowness(job) * job->lengths[path] - job->offsets[path];
    return objective_of(job);
}

static void blend(const double *from, const double *to, double share, int64_t count, double *out) {
    for (int64_t i = 0; i < count; i++)
        out[i] = from[i] + share * (to[i] - from[i]);
}

/* Moves from ends[0] towards ends[1], where the linear model promises that gain. A trial that fails
 * gives the curvature that the next one allows for. */
static gpuspk_status search_line(gpuspk_bending *b, const gpuspk_model ends[2], double before,
                                 double promised, double *after) {
    gpuspk_job *job = b->job;
    double farthest = 0;
    for (int64_t i = 0; i < job->cell_count; i++)
        farthest = fmax(farthest, fabs(ends[1].cells[i] - b->cells[i]) / unit_slowness(job));
    double share = fmin(fmin(2 * b->stride, 1), LONGEST_STEP / farthest);
    for (int trial = 0; trial < MOST_TRIALS; trial++) {
        const gpuspk_object *mark = job->ctx->temporaries;
        gpuspk_traced traced;
        blend(ends[0].cells, ends[1].cells, share, job->cell_count, job->model.cells);
        blend(ends[0].delays, ends[1].delays, share, job->station_count, job->model.delays);
        TRY(gpuspk_trace_through(b, job->model.cells, &traced));
        *after = true_objective(job, &traced);
        const double best = promised * share * share / (*after - before + 2 * share * promised);
        if (*after < before) {
            b->stride = best > 0 && best < share ? fmax(best, share / 2) / 2 : share;
            return gpuspk_linearise(b, &traced);
        }
        share = fmin(fmax(best, share / 5), share / 2);
        gpuspk_drop_temporaries(job->ctx, mark);
        if (2 * share * promised < LEAST_GAIN * before)
            break;
    }
    *after = before;
    return GPUSPK_OK;
}

/* Gives the shares of the objective that the step gained, and that the linear model still promises.
 */
static gpuspk_status take_step(gpuspk_bending *b, double *gained, double *left) {
    gpuspk_job *job = b->job;
    const gpuspk_object *mark = job->ctx->temporaries;
    gpuspk_model ends[2];
    gpuspk_weigh_edges(job, b->start, b->vertical_weight, b->corner);
    const double before = objective_of(job);
    double after = before;
    TRY(gpuspk_model_new(job, &ends[0]));
    TRY(gpuspk_model_new(job, &ends[1]));
    gpuspk_model_copy(job, &job->model, &ends[0]);
    TRY(gpuspk_solve_roughly(job, job->lambda));
    const double promised = before - objective_of(job);
    gpuspk_model_copy(job, &job->model, &ends[1]);
    if (promised > LEAST_GAIN / 5 * before)
        TRY(search_line(b, ends, before, promised, &after));
    if (!(after < before))
        gpuspk_model_copy(job, &ends[0], &job->model);
    b->steps++;
    *gained = before > 0 ? 1 - after / before : 0;
    *left = before > 0 ? 1 - (before - promised) / after : 0;
    b->is_linear = fabs(*left) < LEAST_GAIN / 2;
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_iterate(gpuspk_bending *b, double tolerance, int64_t most, bool *converged) {
    *converged = false;
    for (int64_t step = 0; step < most && !*converged; step++) {
        double gained, left;
        TRY(take_step(b, &gained, &left));
        *converged = gained <= tolerance || (b->corner == 0 && left <= tolerance);
    }
    return GPUSPK_OK;
}

static double chi_square(const gpuspk_job *job) {
    return gpuspk_misfit(job) / (double)job->live_paths;
}

static bool fits_errors(const gpuspk_job *job) {
    return job->options.errors && chi_square(job) <= 1;
}

gpuspk_status gpuspk_move_to(gpuspk_bending *b, const gpuspk_model *model) {
    gpuspk_job *job = b->job;
    const gpuspk_object *mark = job->ctx->temporaries;
    gpuspk_traced traced;
    if (memcmp(model->cells, b->cells, (size_t)job->cell_count * sizeof *b->cells) == 0)
        return GPUSPK_OK;
    gpuspk_model_copy(job, model, &job->model);
    TRY(gpuspk_trace_through(b, model->cells, &traced));
    TRY(gpuspk_linearise(b, &traced));
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}

/* Where the times are nearly linear in the cells, a step ends at the same fit from any start. */
static gpuspk_status restart_from(gpuspk_bending *b, const gpuspk_model *model) {
    return b->is_linear ? GPUSPK_OK : gpuspk_move_to(b, model);
}

static gpuspk_status settle_at(gpuspk_bending *b, double lambda) {
    bool converged;
    b->job->lambda = lambda;
    return (b->corner > 0 ? gpuspk_iterate(b, 0.02, 5, &converged)
                          : gpuspk_iterate(b, 0.08, 4, &converged));
}

/* From a fit within the errors to the smoothest one that is, by the secant method on logarithms. */
static gpuspk_status raise_to_errors(gpuspk_bending *b, double above) {
    gpuspk_job *job = b->job;
    const double aim = 1 - CLOSE / 2;
    double low[2] = {log(job->lambda), log(chi_square(job) / aim)},
           high[2] = {log(2 * job->lambda), log(above / aim)};
    for (int round = 0; round < 8 && fabs(chi_square(job) - aim) > CLOSE / 2; round++) {
        const double next = high[1] > 0 ? low[0] + (high[0] - low[0]) * low[1] / (low[1] - high[1])
                                        : low[0] + M_LN2;
        if (!(exp(next) < gpuspk_largest_lambda(job)) || (round > 3 && high[1] > 0))
            break;
        TRY(settle_at(b, exp(next)));
        memcpy(chi_square(job) > aim ? high : low, (double[]){next, log(chi_square(job) / aim)},
               sizeof low);
    }
    return GPUSPK_OK;
}

/* The best fit so far, and the scores at half and at twice its lambda; NaN if they are unknown. */
typedef struct {
    double lambda, score, freedom;
    gpuspk_model model;
    double beside[2];
} rung;

static gpuspk_status try_rung(gpuspk_bending *b, double lambda, rung *best, bool *better) {
    gpuspk_job *job = b->job;
    const bool up = lambda > best->lambda;
    double score;
    TRY(settle_at(b, lambda));
    TRY(gpuspk_score_fit(job, &score));
    *better = isnan(best->score) || score < best->score + (up ? MARGIN : -MARGIN);
    best->beside[up] = *better ? NAN : score;
    if (!*better)
        return GPUSPK_OK;
    best->beside[!up] = best->score;
    if (b->leniency > 0) {
        /* The next rung is compared with this one under the new trust. */
        const double before = chi_square(job);
        b->leniency /= 3;
        TRY(gpuspk_clip_residuals(job, b->leniency));
        const double change = before > 0 ? log(chi_square(job) / before) : 0;
        score += change;
        best->beside[!up] += change;
    }
    best->lambda = lambda;
    best->score = score;
    best->freedom = job->freedom;
    gpuspk_model_copy(job, &job->model, &best->model);
    return GPUSPK_OK;
}

/* The least of a parabola through the three scores, in doublings from the best rung, less a bias.
 */
static double least_beside(const rung *best, double bias) {
    const double curvature = best->beside[0] - 2 * best->score + best->beside[1];
    if (!(curvature > 0) || isinf(curvature))
        return 0;
    return (best->beside[0] - best->beside[1]) / (2 * curvature) - bias;
}

gpuspk_status gpuspk_cool(gpuspk_bending *b, gpuspk_lambda_rule *rule) {
    gpuspk_job *job = b->job;
    const gpuspk_object *mark = job->ctx->temporaries;
    const double first = job->lambda;
    double above = 0; /* the chi-square at twice the lambda, if it is known */
    rung best = {.score = NAN};
    bool better;
    TRY(gpuspk_model_new(job, &best.model));
    TRY(try_rung(b, first, &best, &better));
    while (better && !fits_errors(job) && job->lambda > job->cell_gain / 64) {
        above = chi_square(job);
        TRY(try_rung(b, job->lambda / 2, &best, &better));
    }
    const bool within = fits_errors(job) && better;
    for (better = !within && best.lambda == first;
         better && best.freedom > 1e-3 && best.lambda < gpuspk_largest_lambda(job);) {
        TRY(restart_from(b, &best.model));
        TRY(try_rung(b, 2 * best.lambda, &best, &better));
    }
    job->freedom = best.freedom;
    *rule = within ? GPUSPK_LAMBDA_CHI_SQUARE : GPUSPK_LAMBDA_CROSS_VALIDATION;
    if (within) {
        TRY(raise_to_errors(b, above));
    } else {
        const double lambda =
            best.lambda * exp2(least_beside(&best, job->on_surface ? 0 : SHARPER));
        if (fabs(log2(lambda / job->lambda)) > 0.6)
            TRY(restart_from(b, &best.model));
        job->freedom *= sqrt(best.lambda / lambda);
        TRY(settle_at(b, lambda));
    }
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}
