/* Tracing the job's paths through its image, and making its linear model agree with them. */
#include "frontend/solver/operator.h"
#include "frontend/tensor/assign.h"
#include "frontend/tomography/bent/bending.h"
#include "frontend/tomography/bent/tracing.h"

#include <stdlib.h>

/* A cell stays within e to this power of its start, which keeps it well inside the solver's range.
 */
#define WIDEST_CHANGE 7.0

static void dispose(void *object) {
    gpuspk_bending *b = object;
    gpuspk_drop(b->along);
    free(b);
}

static gpuspk_status list_paths(const gpuspk_job *job, gpuspk_host_rays *paths) {
    const int ndim = job->survey.ndim;
    *paths = (gpuspk_host_rays){ndim, .count = job->path_count};
    TRY(HOST_SCRATCH(job->ctx, job->path_count * 2 * ndim, paths->points[0]));
    TRY(HOST_SCRATCH(job->ctx, job->path_count, paths->mask));
    for (int64_t i = 0; i < 2 * job->path_count; i++) {
        memcpy(paths->points[0] + i * ndim, ray_end(&job->survey, job->rays[i / 2], (int)(i % 2)),
               (size_t)ndim * sizeof(double));
        paths->mask[i / 2] = job->lengths[i / 2] > 0;
    }
    return GPUSPK_OK;
}

static double unbounded(const gpuspk_bending *b, const double *cells, int64_t i) {
    return b->start[i] *
           exp(fmin(fmax(cells[i] / unit_slowness(b->job), -WIDEST_CHANGE), WIDEST_CHANGE));
}

void gpuspk_slowness_of(const gpuspk_bending *b, const double *cells, double *slowness) {
    const gpuspk_inversion_options *given = &b->job->options;
    for (int64_t i = 0; i < b->job->cell_count; i++) {
        const double value = unbounded(b, cells, i);
        slowness[i] = value < given->lower   ? given->lower
                      : value > given->upper ? given->upper
                                             : value;
    }
}

static gpuspk_status volume_of(const gpuspk_job *job, const double *values,
                               gpuspk_tensor **tensor) {
    return gpuspk_tensor_of_values(job->ctx, job->options.dtype, job->volume.ndim,
                                   job->volume.shape, values, tensor);
}

/* Over the whole team. */
static gpuspk_status sum_along(const gpuspk_job *job, const gpuspk_geometry *geometry,
                               const gpuspk_tensor *volume, double *sums) {
    const gpuspk_object *mark = job->ctx->temporaries;
    const gpuspk_inversion_options *given = &job->options;
    gpuspk_operator *op;
    gpuspk_tensor *out;
    TRY(gpuspk_operator_from_geometry(geometry, &op));
    gpuspk_make_temporary(op);
    TRY(gpuspk_tensor_new(job->ctx, job->options.dtype, 1, &job->path_count, &out));
    TRY(gpuspk_operator_apply(1, op, GPUSPK_NO_TRANSPOSE, volume, 0, out));
    TRY(gpuspk_read_values(job->ctx, &out->view, sums));
    gpuspk_drop_temporaries(job->ctx, mark);
    return given->ranks > 1 ? given->sum(given->sum_user, GPUSPK_F64, sums, job->path_count)
                            : GPUSPK_OK;
}

gpuspk_status gpuspk_trace_through(gpuspk_bending *b, const double *cells, gpuspk_traced *traced) {
    const gpuspk_job *job = b->job;
    const gpuspk_inversion_options *given = &job->options;
    gpuspk_tensor *volume;
    double *slowness;
    TRY(HOST_SCRATCH(job->ctx, job->cell_count, slowness));
    TRY(HOST_SCRATCH(job->ctx, job->path_count, traced->times));
    gpuspk_slowness_of(b, cells, slowness);
    TRY(volume_of(job, slowness, &volume));
    const gpuspk_tracing how = {&job->grid,   &b->paths,   volume,
                                given->dtype, given->rank, given->ranks};
    TRY(gpuspk_trace_bent(job->ctx, &how, &traced->geometry));
    return sum_along(job, traced->geometry, volume, traced->times);
}

static gpuspk_status project(const gpuspk_bending *b, const gpuspk_tensor *x, gpuspk_tensor *y) {
    gpuspk_context *ctx = b->object.ctx;
    const gpuspk_object *mark = ctx->temporaries;
    const gpuspk_view *slopes = &b->slopes->view,
                      cells = gpuspk_vector_view(x->view.data, x->view.dtype, slopes->shape[0]);
    gpuspk_tensor *change;
    TRY(gpuspk_tensor_new(ctx, slopes->dtype, 1, slopes->shape, &change));
    TRY(gpuspk_view_assign(ctx, GPUSPK_SET, &cells, &change->view));
    TRY(gpuspk_view_assign(ctx, GPUSPK_MULTIPLY, slopes, &change->view));
    TRY(gpuspk_operator_apply(1, b->along, GPUSPK_NO_TRANSPOSE, change, 0, y));
    gpuspk_drop_temporaries(ctx, mark);
    return GPUSPK_OK;
}

static gpuspk_status backproject(const gpuspk_bending *b, const gpuspk_tensor *y,
                                 gpuspk_tensor *x) {
    const gpuspk_view *slopes = &b->slopes->view,
                      cells = gpuspk_vector_view(x->view.data, x->view.dtype, slopes->shape[0]);
    TRY(gpuspk_operator_apply(1, b->along, GPUSPK_TRANSPOSE, y, 0, x));
    return gpuspk_view_assign(b->object.ctx, GPUSPK_MULTIPLY, slopes, &cells);
}

static gpuspk_status multiply(const gpuspk_operator *op, bool transposed, const gpuspk_tensor *x,
                              gpuspk_tensor *y) {
    return (transposed ? backproject : project)(op->source, x, y);
}

static gpuspk_status apply(double alpha, const gpuspk_operator *op, bool transposed,
                           const gpuspk_tensor *x, double beta, gpuspk_tensor *y) {
    return gpuspk_scale_product(multiply, alpha, op, transposed, x, beta, y);
}

/* A cell that a bound holds has no slope, so only its neighbours can draw it back. */
static gpuspk_status set_slopes(gpuspk_bending *b) {
    const gpuspk_job *job = b->job;
    gpuspk_tensor *fresh;
    double *slopes;
    TRY(HOST_SCRATCH(job->ctx, job->cell_count, slopes));
    for (int64_t i = 0; i < job->cell_count; i++) {
        const double value = unbounded(b, b->cells, i);
        if (value >= job->options.lower && value <= job->options.upper)
            slopes[i] = value / unit_slowness(job);
    }
    TRY(gpuspk_tensor_of_values(job->ctx, job->options.dtype, 1, &job->cell_count, slopes, &fresh));
    return gpuspk_view_assign(job->ctx, GPUSPK_SET, &fresh->view, &b->slopes->view);
}

gpuspk_status gpuspk_return_to_rays(gpuspk_bending *b) {
    gpuspk_job *job = b->job;
    memcpy(job->model.cells, b->cells, (size_t)job->cell_count * sizeof *b->cells);
    return gpuspk_apply_to_values(job, GPUSPK_NO_TRANSPOSE, b->cells, job->model.times);
}

gpuspk_status gpuspk_linearise(gpuspk_bending *b, const gpuspk_traced *traced) {
    gpuspk_job *job = b->job;
    const gpuspk_object *mark = job->ctx->temporaries;
    const double per_cell =
        job->grid.ndim == 2 ? 3 : 7; /* the weights for a cell's length of ray */
    gpuspk_drop(b->along);
    b->along = NULL;
    memcpy(b->cells, job->model.cells, (size_t)job->cell_count * sizeof *b->cells);
    TRY(gpuspk_fastest_operator(
        traced->geometry,
        gpuspk_can_store(job->ctx,
                         per_cell * traced->geometry->lines.total * (double)job->options.ranks),
        &b->along));
    TRY(set_slopes(b));
    TRY(gpuspk_return_to_rays(b));
    for (int64_t path = 0; path < job->path_count; path++)
        job->offsets[path] =
            traced->times[path] - unit_slowness(job) * job->lengths[path] - job->model.times[path];
    gpuspk_merge_picks(job);
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}

static gpuspk_status make_operator(gpuspk_bending *b) {
    gpuspk_job *job = b->job;
    TRY(gpuspk_operator_new((gpuspk_operator_kind){apply, NULL, NULL}, b, job->options.dtype,
                            job->path_count, job->cell_count, &job->op));
    job->op->nonnegative = true;
    gpuspk_drop(job->op); /* which leaves it a temporary */
    return gpuspk_sum_over_team(job);
}

static gpuspk_status make_bending(gpuspk_job *job, double *start, gpuspk_bending **bending) {
    gpuspk_context *ctx = job->ctx;
    gpuspk_bending *b;
    TRY(gpuspk_object_new(ctx, sizeof *b, dispose, &b));
    b->job = job;
    b->start = start;
    b->stride = 1;
    for (int64_t i = 0; i < job->cell_count; i++)
        start[i] =
            isnan(start[i]) ? NAN : fmin(fmax(start[i], job->options.lower), job->options.upper);
    TRY(HOST_SCRATCH(ctx, job->cell_count, b->cells));
    TRY(gpuspk_tensor_new(ctx, job->options.dtype, 1, &job->cell_count, &b->slopes));
    TRY(gpuspk_model_new(job, &job->model));
    TRY(gpuspk_model_new(job, &job->probe));
    *bending = b;
    return make_operator(b);
}

gpuspk_status gpuspk_bending_new(gpuspk_job *job, double *start, gpuspk_bending **bending) {
    gpuspk_traced traced;
    TRY(make_bending(job, start, bending));
    TRY(list_paths(job, &(*bending)->paths));
    const gpuspk_object *mark = job->ctx->temporaries;
    TRY(gpuspk_trace_through(*bending, (*bending)->cells, &traced));
    TRY(gpuspk_linearise(*bending, &traced));
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}

static gpuspk_status trace_paths(gpuspk_job *job, const double *slowness, bool bent, int64_t every,
                                 gpuspk_traced *traced) {
    const gpuspk_inversion_options *given = &job->options;
    gpuspk_host_rays paths;
    gpuspk_tensor *volume, *uniform;
    TRY(list_paths(job, &paths));
    TRY(volume_of(job, slowness, &volume));
    TRY(volume_of(job, NULL, &uniform));
    TRY(gpuspk_view_fill(job->ctx, &uniform->view, 1));
    const gpuspk_tracing how = {
        &job->grid,          &paths, bent ? volume : uniform, given->dtype, given->rank * every,
        given->ranks * every};
    TRY(gpuspk_trace_bent(job->ctx, &how, &traced->geometry));
    return sum_along(job, traced->geometry, volume, traced->times);
}

gpuspk_status gpuspk_time_paths(gpuspk_job *job, const double *slowness, bool bent, int64_t every,
                                double *times) {
    const gpuspk_object *mark = job->ctx->temporaries;
    TRY(trace_paths(job, slowness, bent, every, &(gpuspk_traced){.times = times}));
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_straight_objective(const gpuspk_bending *bent, double *objective) {
    gpuspk_job job = *bent->job;
    gpuspk_context *ctx = job.ctx;
    const gpuspk_object *mark = ctx->temporaries;
    gpuspk_bending *b;
    gpuspk_traced traced;
    double *slowness;
    TRY(HOST_SCRATCH(ctx, job.path_count, job.offsets));
    TRY(HOST_SCRATCH(ctx, job.path_count, job.anomalies));
    TRY(HOST_SCRATCH(ctx, job.path_count, traced.times));
    TRY(HOST_SCRATCH(ctx, job.cell_count, slowness));
    TRY(make_bending(&job, bent->start, &b));
    gpuspk_model_copy(&job, &bent->job->model, &job.model);
    gpuspk_slowness_of(b, job.model.cells, slowness);
    TRY(trace_paths(&job, slowness, false, 1, &traced));
    TRY(gpuspk_linearise(b, &traced));
    TRY(gpuspk_solve_roughly(&job, job.lambda));
    *objective = objective_of(&job);
    gpuspk_drop_temporaries(ctx, mark);
    return GPUSPK_OK;
}
