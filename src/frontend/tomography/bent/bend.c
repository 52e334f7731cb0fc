/* The stages of an inversion along bent rays. */
#include "frontend/tensor/assign.h"
#include "frontend/tomography/bent/bending.h"

#include <string.h>

/* The ground below a surface is mostly layered, so its steps in depth weigh less. */
#define LAYERED 0.3

/* The start may miss a time by this share, and the pick still be right. */
#define FIRST_LENIENCY 0.2

enum { MOST_REVIEWS = 3, SAMPLED_SOURCES = 12 };

static int64_t one_source_in(const gpuspk_job *job) {
    int64_t stations[2] = {0, 0};
    for (int64_t i = 0; i < job->station_count; i++)
        stations[job->stations[i].role]++;
    return max64(min64(stations[0], stations[1]) / SAMPLED_SOURCES, 1) | 1;
}

gpuspk_status gpuspk_rate_bending(gpuspk_job *job, double *ratio) {
    const gpuspk_object *mark = job->ctx->temporaries;
    double *slowness, *times[2], noise = 1, squares = 0, count = 0;
    TRY(HOST_SCRATCH(job->ctx, job->cell_count, slowness));
    for (int64_t i = 0; i < job->cell_count; i++)
        slowness[i] = fmax(unit_slowness(job) + job->model.cells[i], unit_slowness(job) / 100);
    for (int bent = 0; bent < 2; bent++) {
        TRY(HOST_SCRATCH(job->ctx, job->path_count, times[bent]));
        TRY(gpuspk_time_paths(job, slowness, bent, one_source_in(job), times[bent]));
    }
    if (!job->options.errors)
        TRY(gpuspk_measure_scatter(job, 0.5, sqrt(fmax(1 - job->freedom, 0.25)), &noise));
    for (int64_t path = 0; path < job->path_count; path++)
        if (job->weights[path] > 0 && times[0][path] > 0) {
            squares += pow(job->weights[path] * (times[0][path] - times[1][path]), 2);
            count++;
        }
    *ratio = sqrt(squares / fmax(count, 1)) / noise;
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}

static int64_t count_doubted(const gpuspk_job *job) {
    int64_t count = 0;
    for (const gpuspk_pick *pick = job->picks; pick < job->picks + job->pick_count; pick++)
        count += is_measured(job, pick) && pick->trust < 1;
    return count;
}

/* An image would take up a large delay in a slow pocket, round which the rays would then bend. So
 * all delays are free until the rays are known. On a surface that would leave too little to know
 * them by, and only the shots' are. */
static void free_delays(gpuspk_job *job) {
    gpuspk_free_delays(job);
    for (int64_t i = 0; i < job->station_count && job->on_surface; i++)
        if (job->stations[i].role == 1)
            job->stations[i].damping = INFINITY;
}

static gpuspk_status set_wrong_picks_aside(gpuspk_bending *b) {
    gpuspk_job *job = b->job;
    const double lambda = job->lambda, freedom = job->freedom;
    bool has_majority;
    int64_t changed;
    gpuspk_model kept;
    TRY(gpuspk_model_new(job, &kept));
    gpuspk_model_copy(job, &job->model, &kept);
    TRY(gpuspk_clip_residuals(job, 0));
    /* The screening's small lambda needs about as many rays as cells, which a surface does not
     * have. */
    const bool many = !job->on_surface && 500 * count_doubted(job) > job->pick_count;
    TRY(many ? gpuspk_screen_picks(job) : gpuspk_judge_picks(job, &changed));
    job->freedom = freedom;
    job->lambda = lambda;
    if (many) {
        gpuspk_free_delays(job);
        TRY(gpuspk_solve_roughly(job, lambda));
    }
    TRY(gpuspk_seek_majority(job, &has_majority));
    free_delays(job);
    gpuspk_model_copy(job, &kept, &job->model);
    job->lambda = lambda;
    return GPUSPK_OK;
}

/* The stages of straight rays judge the picks and find the delays, on the linear model. Lambda is
 * chosen again after each that has changed much. */
static gpuspk_status choose_lambda(gpuspk_bending *b, gpuspk_lambda_rule *rule) {
    gpuspk_job *job = b->job;
    const int64_t begin = job->stage_end, rest = 990 - begin;
    int64_t changed = 1;
    bool converged;
    job->lambda = first_lambda(job);
    b->leniency = FIRST_LENIENCY;
    TRY(gpuspk_begin_stage(job, begin + rest / 2));
    TRY(gpuspk_clip_residuals(job, b->leniency));
    free_delays(job);
    TRY(gpuspk_cool(b, rule));
    while (b->leniency > 10 * LEAST_NOISE && count_doubted(job) > 0) {
        TRY(gpuspk_clip_residuals(job, b->leniency /= 3));
        TRY(gpuspk_iterate(b, 0.05, 1, &converged));
    }
    b->leniency = 0;
    TRY(gpuspk_begin_stage(job, begin + rest * 3 / 4));
    const double before = gpuspk_misfit(job);
    TRY(set_wrong_picks_aside(b));
    if (500 * count_doubted(job) > job->pick_count ||
        fabs(gpuspk_misfit(job) - before) > 0.2 * before)
        TRY(gpuspk_cool(b, rule));
    TRY(gpuspk_correct_times(b, rule));
    for (int review = 0; review < MOST_REVIEWS && changed > 0; review++) {
        TRY(gpuspk_judge_picks(job, &changed));
        if (changed > 0)
            TRY(gpuspk_iterate(b, 0.02, MOST_NEWTON_STEPS, &converged));
    }
    return GPUSPK_OK;
}

/* The size of the residuals at the start, as a step between cells. It stands for the contrasts. */
static double typical_contrast(const gpuspk_job *job) {
    double squares = 0;
    for (int64_t path = 0; path < job->path_count; path++)
        squares += pow(job->weights[path] * job->lengths[path], 2);
    return fmax(sqrt(gpuspk_misfit(job) / squares), 1e-4 * unit_slowness(job));
}

/* The caller's lambda is that of the logarithm, and for total variation weighs another term. */
static double callers_lambda(const gpuspk_bending *b) {
    const double lambda = b->job->lambda;
    return unit_slowness(b->job) * (b->corner > 0 ? lambda * lambda * b->corner : lambda);
}

static gpuspk_status fit(gpuspk_bending *b, gpuspk_inversion_report *report) {
    gpuspk_job *job = b->job;
    const gpuspk_inversion_options *given = &job->options;
    const double corner = given->method == GPUSPK_METHOD_TV ? 0.05 * typical_contrast(job) : 0;
    bool converged;
    if (chooses_lambda(job))
        TRY(choose_lambda(b, &report->lambda_from));
    TRY(gpuspk_begin_stage(job, 990));
    b->corner = corner;
    if (!chooses_lambda(job)) {
        const double scaled = given->lambda / unit_slowness(job);
        job->lambda = corner > 0 ? sqrt(scaled / corner) : scaled;
    } else if (corner > 0) {
        job->lambda *= 4;
        TRY(gpuspk_cool(b, &report->lambda_from));
    }
    TRY(gpuspk_iterate(b, fmax(given->tolerance, LEAST_GAIN),
                       given->iterations < 0 ? MOST_NEWTON_STEPS : given->iterations, &converged));
    if (!converged && given->iterations < 0)
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "the rays have not settled after %d steps; raise lambda, or limit the "
                    "iterations to take the image as it is",
                    MOST_NEWTON_STEPS);
    job->last.stop = converged ? GPUSPK_STOP_CONVERGED : GPUSPK_STOP_ITERATION_LIMIT;
    job->last.iterations = b->steps;
    return GPUSPK_OK;
}

/* The coverage is the length of ray in a cell, so it needs the operator without its slopes. */
static gpuspk_status finish(gpuspk_bending *b, gpuspk_inversion_report *report) {
    gpuspk_job *job = b->job;
    gpuspk_describe_fit(job, report);
    report->lambda = chooses_lambda(job) ? callers_lambda(b) : job->options.lambda;
    if (b->corner > 0) {
        gpuspk_weigh_edges(job, b->start, b->vertical_weight, 1e-9 * b->corner);
        report->objective = gpuspk_misfit(job) / 2 + 1e9 * gpuspk_roughness(job);
    }
    TRY(HOST_SCRATCH(job->ctx, job->cell_count, job->slowness));
    gpuspk_slowness_of(b, b->cells, job->slowness);
    return gpuspk_view_fill(job->ctx, &b->slopes->view, 1);
}

gpuspk_status gpuspk_invert_bent(gpuspk_job *job, const gpuspk_grid *grid, bool on_surface,
                                 gpuspk_inversion_report *report, double *unbent) {
    gpuspk_bending *b;
    double *start;
    if (on_surface) {
        job->grid = *grid;
        TRY(gpuspk_lay_out_ground(job, &start));
        gpuspk_adopt_grid(job);
        gpuspk_measure_gains(job);
    } else {
        TRY(HOST_SCRATCH(job->ctx, job->cell_count, start));
        for (int64_t i = 0; i < job->cell_count; i++)
            start[i] = unit_slowness(job);
    }
    if (on_surface || job->options.vertical_weight > 0 || job->options.method == GPUSPK_METHOD_TV)
        TRY(HOST_SCRATCH(job->ctx, job->grid.ndim * job->cell_count, job->edge_weights));
    TRY(gpuspk_bending_new(job, start, &b));
    job->on_surface = on_surface;
    b->vertical_weight = job->options.vertical_weight > 0 ? job->options.vertical_weight
                         : on_surface                     ? LAYERED
                                                          : 1;
    gpuspk_weigh_edges(job, start, b->vertical_weight, 0);
    report->model = GPUSPK_RAY_BENT;
    report->on_surface = on_surface;
    TRY(fit(b, report));
    if (unbent) {
        TRY(gpuspk_straight_objective(b, unbent));
        *unbent /= objective_of(job);
    }
    return finish(b, report);
}
