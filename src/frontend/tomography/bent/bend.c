/* The stages of an inversion along bent rays. */
#include "frontend/tensor/assign.h"
#include "frontend/tomography/bent/bending.h"

#include <string.h>

/* The ground below a surface is mostly layered, so its steps in depth weigh less. */
#define LAYERED 0.3

/* The start may miss a time by this share, and the pick still be right. */
#define FIRST_LENIENCY 0.2

/* Delays that are not needed lower the misfit by less than this factor. */
#define CLEARLY_WORSE 2

/* The blur of an image can feign a trend of this many times what bending saves. Such a trend must
 * lower the objective to this share. */
#define SLIGHT 4
#define CLEARLY_BETTER 0.87

/* Bent rays also fit better because they interpolate between the cells. Straight rays that do so
 * too disprove the bending if they lower the objective to this share. */
#define STRAIGHT_LEAD 0.9

enum { MOST_STEPS = 50, MOST_REVIEWS = 3, SAMPLED_SOURCES = 12 };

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

static void add_to_times(gpuspk_job *job, const double *amounts, double factor) {
    for (gpuspk_pick *pick = job->picks; pick < job->picks + job->pick_count; pick++)
        pick->time += factor * amounts[pick->path];
    for (int64_t path = 0; path < job->path_count; path++)
        job->offsets[path] += factor * amounts[path];
    gpuspk_merge_picks(job);
}

/* Whether some trend was found, which is not much larger than the times that bending saves. */
static bool has_slight_trend(const gpuspk_job *job, const double *savings) {
    double trends = 0, saved = 0;
    for (const gpuspk_pick *pick = job->picks; pick < job->picks + job->pick_count; pick++) {
        trends += pick->share * pow(trend_of(job, pick), 2);
        saved += pick->share * pow(savings[pick->path], 2);
    }
    return trends > 0 && trends < SLIGHT * SLIGHT * saved;
}

/* Kriging follows straight rays, so the picks get the times that those would have. */
static gpuspk_status correct_as_if_straight(gpuspk_bending *b, bool with_trends, bool *doubtful) {
    gpuspk_job *job = b->job;
    const gpuspk_object *mark = job->ctx->temporaries;
    double *slowness, *savings, *linear;
    TRY(HOST_SCRATCH(job->ctx, job->path_count, linear));
    TRY(HOST_SCRATCH(job->ctx, job->cell_count, slowness));
    TRY(HOST_SCRATCH(job->ctx, job->path_count, savings));
    gpuspk_slowness_of(b, b->cells, slowness);
    TRY(gpuspk_time_paths(job, slowness, false, 1, savings));
    TRY(gpuspk_apply_to_values(job, GPUSPK_NO_TRANSPOSE, b->cells, linear));
    for (int64_t path = 0; path < job->path_count; path++)
        savings[path] -=
            unit_slowness(job) * job->lengths[path] + job->offsets[path] + linear[path];
    add_to_times(job, savings, 1);
    if (with_trends)
        TRY(gpuspk_remove_trends(job));
    *doubtful = has_slight_trend(job, savings);
    TRY(gpuspk_estimate_statics(job));
    add_to_times(job, savings, -1);
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}

static int64_t count_doubted(const gpuspk_job *job) {
    int64_t count = 0;
    for (const gpuspk_pick *pick = job->picks; pick < job->picks + job->pick_count; pick++)
        count += is_measured(job, pick) && pick->trust < 1;
    return count;
}

bool gpuspk_has_corrections(const gpuspk_job *job) {
    for (const gpuspk_pick *pick = job->picks; pick < job->picks + job->pick_count; pick++)
        if (trend_of(job, pick) != 0 || delay_of(&job->model, pick) != 0)
            return true;
    return false;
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

static gpuspk_status find_corrections(gpuspk_bending *b, bool with_trends, bool *doubtful) {
    gpuspk_job *job = b->job;
    const double lambda = job->lambda;
    gpuspk_drop_delays(job);
    TRY(gpuspk_solve_roughly(job, lambda));
    TRY(gpuspk_score_fit(job, &job->gcv));
    TRY(job->on_surface ? gpuspk_estimate_statics(job)
                        : correct_as_if_straight(b, with_trends, doubtful));
    job->lambda = lambda;
    b->stride = 1;
    return gpuspk_return_to_rays(b);
}

/* Free delays take up some of the image, and the rays that were found beside them then ask for such
 * delays again. So the rays are *settled without any, unless the picks fit much worse that way.
 * A trend that the bending itself may have feigned is tried along bent rays. */
static gpuspk_status correct_times(gpuspk_bending *b, bool *settled) {
    gpuspk_job *job = b->job;
    const double with_delays = gpuspk_misfit(job);
    gpuspk_model earlier;
    bool converged, doubtful = false;
    TRY(gpuspk_model_new(job, &earlier));
    gpuspk_model_copy(job, &job->model, &earlier);
    gpuspk_drop_delays(job);
    b->stride = 1;
    TRY(gpuspk_iterate(b, 0.05, 1, &converged));
    if (!converged && gpuspk_misfit(job) < 4 * CLEARLY_WORSE * with_delays)
        TRY(gpuspk_iterate(b, 0.05, MOST_STEPS, &converged));
    const double plain = gpuspk_misfit(job) + gpuspk_roughness(job);
    *settled = gpuspk_misfit(job) < CLEARLY_WORSE * with_delays;
    if (*settled)
        gpuspk_model_copy(job, &job->model, &earlier);
    TRY(gpuspk_move_to(b, &earlier));
    TRY(find_corrections(b, true, &doubtful));
    if (!doubtful)
        return GPUSPK_OK;
    TRY(gpuspk_iterate(b, 0.05, MOST_STEPS, &converged));
    if (gpuspk_misfit(job) + gpuspk_roughness(job) < CLEARLY_BETTER * plain)
        return GPUSPK_OK;
    gpuspk_restore_trends(job);
    TRY(gpuspk_move_to(b, &earlier));
    return find_corrections(b, false, &doubtful);
}

/* The stages of straight rays judge the picks and find the delays, on the linear model. Lambda is
 * chosen again after each that has changed much. */
static gpuspk_status choose_lambda(gpuspk_bending *b, gpuspk_lambda_rule *rule) {
    gpuspk_job *job = b->job;
    const int64_t begin = job->stage_end, rest = 990 - begin;
    int64_t changed = 1;
    bool converged, settled = false;
    job->lambda = (job->on_surface ? 16 : 2) * job->cell_gain;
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
    TRY(job->on_surface ? find_corrections(b, false, &(bool){false}) : correct_times(b, &settled));
    if (gpuspk_has_corrections(job) || job->options.errors)
        TRY(gpuspk_cool(b, rule));
    else if (!settled)
        TRY(gpuspk_iterate(b, 0.05, MOST_STEPS, &converged));
    for (int review = 0; review < MOST_REVIEWS && changed > 0; review++) {
        TRY(gpuspk_judge_picks(job, &changed));
        if (changed > 0)
            TRY(gpuspk_iterate(b, 0.02, MOST_STEPS, &converged));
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
                       given->iterations < 0 ? MOST_STEPS : given->iterations, &converged));
    if (!converged && given->iterations < 0)
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "the rays have not settled after %d steps; raise lambda, or limit the "
                    "iterations to take the image as it is",
                    MOST_STEPS);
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
                                 gpuspk_inversion_report *report, bool *misleads) {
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
    if (misleads) {
        double straight;
        TRY(gpuspk_straight_objective(b, &straight));
        *misleads = straight < STRAIGHT_LEAD * (gpuspk_misfit(job) + gpuspk_roughness(job));
    }
    return finish(b, report);
}
