/* One regularised solution, and the terms of its objective. */
#include "frontend/tomography/joint.h"

#include <string.h>

enum { WHOLE_JOB = 1000 };

/* With fewer picks, a station's delay could not be told from a wrong pick. */
enum { FEWEST_PICKS = 5 };

gpuspk_status gpuspk_model_new(gpuspk_job *job, gpuspk_model *model) {
    TRY(HOST_SCRATCH(job->ctx, job->cell_count, model->cells));
    TRY(HOST_SCRATCH(job->ctx, job->station_count, model->delays));
    return HOST_SCRATCH(job->ctx, job->path_count, model->times);
}

void gpuspk_model_copy(const gpuspk_job *job, const gpuspk_model *from, gpuspk_model *to) {
    memcpy(to->cells, from->cells, (size_t)job->cell_count * sizeof *to->cells);
    memcpy(to->delays, from->delays, (size_t)job->station_count * sizeof *to->delays);
    memcpy(to->times, from->times, (size_t)job->path_count * sizeof *to->times);
}

void gpuspk_free_delays(gpuspk_job *job) {
    job->free_delays = false;
    for (int64_t i = 0; i < job->station_count; i++) {
        gpuspk_station *station = &job->stations[i];
        const bool enough = station->picks >= FEWEST_PICKS && station->squares > 0;
        station->damping = enough ? 0.03 * sqrt(station->squares) : INFINITY;
        job->free_delays |= enough;
    }
}

void gpuspk_drop_delays(gpuspk_job *job) {
    job->free_delays = false;
    for (int64_t i = 0; i < job->station_count; i++) {
        job->stations[i].damping = INFINITY;
        job->model.delays[i] = 0;
    }
}

bool gpuspk_has_corrections(const gpuspk_job *job) {
    for (const gpuspk_pick *pick = job->picks; pick < job->picks + job->pick_count; pick++)
        if (trend_of(job, pick) != 0 || delay_of(&job->model, pick) != 0)
            return true;
    return false;
}

/* What the cells cannot fit is shared by the rays of a station, so it has about as many degrees of
 * freedom as there are stations, however many picks each has. */
double gpuspk_gain_by_chance(const gpuspk_job *job) {
    const double count =
        job->trend_count + gpuspk_effective_count(job->model.delays, job->station_count);
    return exp(fmin(count / (double)job->station_count, 1));
}

void gpuspk_add_delays(const gpuspk_job *job, const gpuspk_model *model, double factor,
                       double *values) {
    for (const gpuspk_pick *pick = job->picks; pick < job->picks + job->pick_count; pick++)
        values[pick->path] += factor * pick->share * delay_of(model, pick);
}

gpuspk_status gpuspk_begin_stage(gpuspk_job *job, int64_t end) {
    job->stage_begin = job->stage_end;
    job->stage_end = end;
    job->stage_iterations = 0;
    return gpuspk_report_progress(job->options.progress, job->options.progress_user,
                                  job->stage_begin, WHOLE_JOB);
}

/* Nobody knows how many iterations a stage will take, so its end is approached ever more slowly. */
static int pass_on_progress(void *user, int64_t iterations, int64_t most) {
    const gpuspk_job *job = user;
    const int64_t done = job->stage_iterations + iterations, half_way = 200;
    (void)most;
    return job->options.progress(job->options.progress_user,
                                 job->stage_begin +
                                     (job->stage_end - job->stage_begin) * done / (done + half_way),
                                 WHOLE_JOB);
}

/* Whether the steps between cells are rows of the operator, and not left to the solver. */
static bool is_joint(const gpuspk_job *job) {
    return job->free_delays || job->edge_weights;
}

static gpuspk_status pose(gpuspk_job *job, const double *data, const gpuspk_model *start,
                          gpuspk_problem *problem) {
    gpuspk_context *ctx = job->ctx;
    const gpuspk_dtype dtype = job->options.dtype;
    double *corrected;
    TRY(HOST_SCRATCH(ctx, job->path_count, corrected));
    memcpy(corrected, data, (size_t)job->path_count * sizeof *data);
    if (!job->free_delays)
        gpuspk_add_delays(job, start, -1, corrected);
    if (is_joint(job))
        return gpuspk_joint_pose(job, corrected, start, problem);
    problem->op = job->op;
    TRY(gpuspk_tensor_of_values(ctx, dtype, 1, &job->path_count, corrected, &problem->b));
    TRY(gpuspk_tensor_of_values(ctx, dtype, 1, &job->path_count, job->weights, &problem->weights));
    return gpuspk_tensor_of_values(ctx, dtype, job->volume.ndim, job->volume.shape, start->cells,
                                   &problem->x);
}

static gpuspk_solver_options solver_options(gpuspk_job *job, const gpuspk_problem *problem) {
    const gpuspk_inversion_options *given = &job->options;
    gpuspk_solver_options options = GPUSPK_SOLVER_OPTIONS_INIT;
    options.method = job->method;
    options.variation = given->variation;
    options.lambda = is_joint(job) ? 0 : job->lambda;
    options.weights = problem->weights;
    options.preconditioner = GPUSPK_PRECONDITIONER_NONE; /* the columns are even already */
    options.progress = given->progress ? pass_on_progress : NULL;
    options.progress_user = job;
    if (job->method == GPUSPK_METHOD_TV) {
        options.lower = given->lower - (given->reference_slowness + job->constant);
        options.upper = given->upper - (given->reference_slowness + job->constant);
    }
    return options;
}

gpuspk_status gpuspk_solve_for(gpuspk_job *job, const double *data, double tolerance,
                               int64_t iterations, gpuspk_model *model) {
    gpuspk_context *ctx = job->ctx;
    const gpuspk_object *mark = ctx->temporaries;
    gpuspk_problem problem;
    TRY(pose(job, data, model, &problem));
    gpuspk_solver_options options = solver_options(job, &problem);
    options.tolerance = tolerance;
    options.iterations = iterations;
    gpuspk_solver *solver;
    TRY(gpuspk_solver_create(problem.op, &options, &solver));
    gpuspk_make_temporary(solver);
    TRY(gpuspk_solver_run(solver, problem.b, problem.x));
    job->last = (gpuspk_solve_report)GPUSPK_SOLVE_REPORT_INIT;
    TRY(gpuspk_solver_report(solver, &job->last));
    job->stage_iterations += job->last.iterations;
    TRY(is_joint(job) ? gpuspk_joint_read(job, &problem, model)
                      : gpuspk_read_values(ctx, &problem.x->view, model->cells));
    gpuspk_drop_temporaries(ctx, mark);
    return gpuspk_apply_to_values(job, GPUSPK_NO_TRANSPOSE, model->cells, model->times);
}

gpuspk_status gpuspk_solve_roughly(gpuspk_job *job, double lambda) {
    const bool smooth = job->method == GPUSPK_METHOD_LSQR;
    job->lambda = lambda;
    return gpuspk_solve_for(job, job->anomalies, smooth ? 1e-3 : ROUGH_TV_TOLERANCE,
                            ROUGH_ITERATIONS, &job->model);
}

double gpuspk_misfit(const gpuspk_job *job) {
    double squares = 0, *sums = job->residuals;
    memset(sums, 0, (size_t)job->path_count * sizeof *sums);
    for (const gpuspk_pick *pick = job->picks; pick < job->picks + job->pick_count; pick++)
        sums[pick->path] += pick->share * residual_of(job, pick);
    for (int64_t path = 0; path < job->path_count; path++)
        squares += job->weights[path] * sums[path] * job->weights[path] * sums[path];
    return squares;
}
