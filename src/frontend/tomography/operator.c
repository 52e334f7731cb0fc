/* The operator from cells to paths. In a team each process traces its share of the paths and runs
 * the whole solver, so both products are sums over the team. */
#include "frontend/solver/operator.h"
#include "frontend/tomography/job.h"

#include <string.h>

/* The entries of a matrix on a device, and the iterations that repay assembling one on the host. */
enum { MOST_ON_DEVICE = 4 << 20, MANY_ITERATIONS = 50 };

/* For each entry: its place and value, the sort's keys and buffers, and the matrix. */
enum { ASSEMBLY_BYTES = 56 };

typedef struct {
    const gpuspk_inversion_options *options;
    gpuspk_operator *own;
    double *values; /* room for either product */
} team_share;

static gpuspk_status summed_product(const team_share *share, gpuspk_orientation orientation,
                                    const gpuspk_tensor *x, gpuspk_tensor *y) {
    const int64_t bytes = gpuspk_view_bytes(&y->view);
    TRY(gpuspk_operator_apply(1, share->own, orientation, x, 0, y));
    TRY(gpuspk_tensor_read(y, GPUSPK_HOST, share->values, bytes));
    TRY(share->options->sum(share->options->sum_user, y->view.dtype, share->values,
                            gpuspk_view_elements(&y->view)));
    return gpuspk_tensor_write(y, GPUSPK_HOST, share->values, bytes);
}

static gpuspk_status project(void *share, const gpuspk_tensor *x, gpuspk_tensor *y) {
    return summed_product(share, GPUSPK_NO_TRANSPOSE, x, y);
}

static gpuspk_status backproject(void *share, const gpuspk_tensor *x, gpuspk_tensor *y) {
    return summed_product(share, GPUSPK_TRANSPOSE, x, y);
}

gpuspk_status gpuspk_sum_over_team(gpuspk_job *job) {
    team_share *share;
    if (job->options.ranks == 1)
        return GPUSPK_OK;
    TRY(HOST_SCRATCH(job->ctx, 1, share));
    *share = (team_share){&job->options, job->op, NULL};
    TRY(HOST_SCRATCH(job->ctx, max64(job->path_count, job->cell_count), share->values));
    const gpuspk_operator_callbacks callbacks = {.size = sizeof callbacks,
                                                 .dtype = job->options.dtype,
                                                 .nonnegative = 1,
                                                 .rows = job->path_count,
                                                 .cols = job->cell_count,
                                                 .apply = project,
                                                 .apply_transposed = backproject,
                                                 .user = share};
    TRY(gpuspk_operator_from_callback(job->ctx, &callbacks, &job->op));
    gpuspk_make_temporary(job->op);
    return GPUSPK_OK;
}

/* It ignores how much memory is free, so that results do not depend on other allocations. */
bool gpuspk_can_store(const gpuspk_context *ctx, double entries) {
    const int64_t room =
        min64(ctx->pool.limit ? ctx->pool.limit / 2 : INT64_MAX, ctx->memory_total / 3);
    return entries * ASSEMBLY_BYTES <= (double)room;
}

gpuspk_status gpuspk_fastest_operator(const gpuspk_geometry *geometry, bool stored,
                                      gpuspk_operator **op) {
    if (!stored)
        return gpuspk_operator_from_geometry(geometry, op);
    gpuspk_sparse *matrix;
    TRY(gpuspk_geometry_to_sparse(geometry, &matrix));
    gpuspk_make_temporary(matrix);
    TRY(gpuspk_operator_from_sparse(matrix, op));
    (*op)->nonnegative = true;
    return GPUSPK_OK;
}

/* About the cells that all paths meet, also those of the rest of a team. */
static double count_entries(const gpuspk_job *job) {
    double entries = (double)job->path_count;
    for (int64_t path = 0; path < job->path_count; path++) {
        const double *from = ray_end(&job->survey, job->rays[path], 0),
                     *to = ray_end(&job->survey, job->rays[path], 1);
        for (int axis = 0; axis < job->grid.ndim; axis++)
            entries += fmin(fabs(to[axis] - from[axis]) / job->grid.spacing[axis],
                            (double)job->grid.shape[axis]);
    }
    return entries;
}

/* Choosing lambda takes thousands of products. In host memory a matrix gives them faster than
 * tracing, and on a device a small one does. */
static bool is_worth_storing(const gpuspk_job *job) {
    const bool on_host = job->ctx->backend->space == GPUSPK_HOST;
    const int64_t iterations = job->options.iterations;
    if (!chooses_lambda(job) && !(on_host && (iterations < 0 || iterations > MANY_ITERATIONS)))
        return false;
    const double entries = count_entries(job);
    return (on_host || entries <= MOST_ON_DEVICE) && gpuspk_can_store(job->ctx, entries);
}

/* Leaves job->op with the caller's reference. */
static gpuspk_status trace_own_share(gpuspk_job *job) {
    const gpuspk_inversion_options *given = &job->options;
    const int64_t ndim = job->survey.ndim, count = job->path_count;
    double *ends, *own;
    TRY(HOST_SCRATCH(job->ctx, count * 2 * ndim, ends));
    TRY(HOST_SCRATCH(job->ctx, count, own));
    for (int64_t path = 0; path < count; path++) {
        own[path] = (int64_t)((double)path * (double)given->ranks / (double)count) == given->rank;
        for (int end = 0; end < 2; end++)
            memcpy(ends + (2 * path + end) * ndim, ray_end(&job->survey, job->rays[path], end),
                   (size_t)ndim * sizeof *ends);
    }
    gpuspk_tensor *segments, *mask;
    TRY(gpuspk_tensor_of_values(job->ctx, GPUSPK_F64, 2, (int64_t[]){count, 2 * ndim}, ends,
                                &segments));
    TRY(gpuspk_tensor_of_values(job->ctx, GPUSPK_U8, 1, &count, own, &mask));
    const gpuspk_rays rays = {sizeof rays, .segments = segments, .mask = mask};
    const gpuspk_geometry_options options = {
        sizeof options, given->model == GPUSPK_RAY_BRESENHAM ? given->model : GPUSPK_RAY_EXACT,
        given->dtype, given->scale, NULL};
    gpuspk_geometry *geometry;
    TRY(gpuspk_geometry_create(job->ctx, &job->grid, &rays, &options, &geometry));
    gpuspk_make_temporary(geometry);
    return gpuspk_fastest_operator(geometry, is_worth_storing(job), &job->op);
}

gpuspk_status gpuspk_apply_to_values(gpuspk_job *job, gpuspk_orientation orientation,
                                     const double *in, double *out) {
    gpuspk_context *ctx = job->ctx;
    const gpuspk_object *mark = ctx->temporaries;
    const bool back = orientation == GPUSPK_TRANSPOSE;
    gpuspk_tensor *x, *y;
    TRY(gpuspk_tensor_of_values(ctx, job->options.dtype, 1,
                                back ? &job->path_count : &job->cell_count, in, &x));
    TRY(gpuspk_tensor_new(ctx, job->options.dtype, 1, back ? &job->cell_count : &job->path_count,
                          &y));
    TRY(gpuspk_operator_apply(1, job->op, orientation, x, 0, y));
    TRY(gpuspk_read_values(ctx, &y->view, out));
    gpuspk_drop_temporaries(ctx, mark);
    return GPUSPK_OK;
}

static bool is_outside(const gpuspk_grid *grid, const double *point) {
    const double slack = 1e-3; /* of a cell */
    bool outside = false;
    for (int axis = 0; axis < grid->ndim; axis++) {
        const double cell = (point[axis] - grid->origin[axis]) / grid->spacing[axis];
        outside |= cell < -slack || cell > (double)grid->shape[axis] + slack;
    }
    return outside;
}

/* The time that a ray spends outside the grid would be imaged inside it. A difference from a
 * reference has no such part. */
static gpuspk_status drop_picks_outside(gpuspk_job *job) {
    int64_t inside = 0, cut = 0;
    for (gpuspk_pick *pick = job->picks; pick < job->picks + job->pick_count; pick++) {
        if (!(job->lengths[pick->path] > 0)) {
            pick->weight = 0;
            job->uses[pick->ray] = GPUSPK_PICK_OUTSIDE;
            continue;
        }
        inside++;
        cut += is_outside(&job->grid, ray_end(&job->survey, pick->ray, 0)) ||
               is_outside(&job->grid, ray_end(&job->survey, pick->ray, 1));
    }
    if (inside == 0)
        return FAIL(GPUSPK_ERROR_ARGUMENT,
                    "no ray meets the grid; check its origin, spacing and shape");
    job->rays_leave = cut > 0;
    if (cut > 0 && job->options.reference_slowness == 0)
        return FAIL(GPUSPK_ERROR_ARGUMENT,
                    "%" PRId64 " rays leave the grid, and their time outside it would make it seem "
                    "slower; enlarge the grid or mask them, or give differences from a reference "
                    "velocity",
                    cut);
    return GPUSPK_OK;
}

void gpuspk_adopt_grid(gpuspk_job *job) {
    job->volume = (gpuspk_view){.ndim = (int)job->grid.ndim};
    for (int axis = 0; axis < job->volume.ndim; axis++)
        job->volume.shape[job->volume.ndim - 1 - axis] = job->grid.shape[axis];
    job->cell_count = gpuspk_view_elements(&job->volume);
}

/* The two scales of lambda: the operator's gain for a uniform change, and its typical column norm.
 * A ray that crosses n cells has about 1/n of its length in each. */
void gpuspk_measure_gains(gpuspk_job *job) {
    double squares = 0, per_cell = 0, in_cells = 0, size = 1;
    for (int axis = 0; axis < job->grid.ndim; axis++)
        size *= pow(job->grid.spacing[axis], 1 / (double)job->grid.ndim);
    for (int64_t path = 0; path < job->path_count; path++) {
        const double length = job->weights[path] * job->lengths[path];
        squares += length * length;
        const double share = fmin(size / gpuspk_ray_length(&job->survey, job->rays[path]), 1);
        per_cell += length * length * share;
        in_cells += job->lengths[path] * share;
    }
    job->cell_length = in_cells / (double)job->path_count;
    job->gain = sqrt(squares / (double)job->cell_count);
    job->cell_gain = sqrt(per_cell / (double)job->cell_count);
}

gpuspk_status gpuspk_trace_paths(gpuspk_job *job) {
    gpuspk_context *ctx = job->ctx;
    const gpuspk_object *mark = ctx->temporaries;
    TRY(trace_own_share(job));
    gpuspk_drop_temporaries(ctx, mark);
    gpuspk_make_temporary(job->op);
    gpuspk_adopt_grid(job);
    TRY(gpuspk_sum_over_team(job));
    mark = ctx->temporaries;
    double *ones;
    TRY(HOST_SCRATCH(ctx, job->cell_count, ones));
    for (int64_t i = 0; i < job->cell_count; i++)
        ones[i] = 1;
    TRY(gpuspk_apply_to_values(job, GPUSPK_NO_TRANSPOSE, ones, job->lengths));
    gpuspk_drop_temporaries(ctx, mark);
    return drop_picks_outside(job);
}
