/* A sparse matrix times a vector or a dense matrix (SpMV and SpMM). This file brings the operands
 * into the layout that the plan's kernel takes, runs it, and does the merge path's fix-up. */
#include "frontend/sparse/plan.h"
#include "frontend/tensor/assign.h"
#include "frontend/tensor/tensor.h"

/* Up to this many columns in column-major order are multiplied one by one, rather than copied. */
enum { FEW_COLUMNS = 4 };

/* Wide operands go in panels of columns, so that the carry-outs take about this much memory. A
 * panel is never narrower than GPUSPK_PANEL_BYTES. */
enum { CARRY_OUT_BYTES = 64 << 20 };

static gpuspk_sparse_job job_for(double alpha, const gpuspk_sparse *matrix, const gpuspk_view *x,
                                 double beta, const gpuspk_view *y) {
    return (gpuspk_sparse_job){.matrix = {matrix->dtype, matrix->rows, matrix->cols,
                                          matrix->entries, NULL, matrix->columns->data,
                                          matrix->values->data},
                               .width = y->shape[1],
                               .alpha = alpha,
                               .beta = beta,
                               .x = x->data,
                               .y = y->data,
                               .x_stride = y->shape[1] > 1 ? x->strides[0] : 1,
                               .y_stride = y->shape[1] > 1 ? y->strides[0] : 1};
}

static gpuspk_status gather_hot(const gpuspk_sparse *matrix, gpuspk_sparse_job *job) {
    gpuspk_context *ctx = matrix->object.ctx;
    const gpuspk_hot_columns *hot = &matrix->plan.hot;
    TRY(gpuspk_scratch(ctx, hot->count, gpuspk_dtype_size(matrix->dtype), &job->hot_x));
    job->matrix.columns = hot->columns;
    ctx->path = "merge path with hot columns";
    return RUN_STEP(ctx, gather_values, hot->count, job->x, job->hot_x, matrix->dtype,
                    .order = {hot->by_rank, GPUSPK_I32});
}

static gpuspk_status multiply_partitions(const gpuspk_sparse *matrix, gpuspk_sparse_job job) {
    gpuspk_context *ctx = matrix->object.ctx;
    const gpuspk_merge_path *path = &matrix->plan.merge_path;
    const int64_t size = gpuspk_dtype_size(matrix->dtype), width = job.width;
    const int64_t lines =
        min64(CARRY_OUT_BYTES, gpuspk_pool_allowance(ctx)) / GPUSPK_PANEL_BYTES / path->count;
    const int64_t panel =
        min64(max64(lines, 1) * GPUSPK_PANEL_BYTES / size, GPUSPK_MOST_PANEL_COLUMNS);
    TRY(gpuspk_scratch(ctx, path->count, min64(panel, width) * size, &job.carry_outs));
    ctx->path = path->short_columns ? "merge path with short columns" : "merge path";
    if (width == 1 && matrix->plan.hot.count > 0)
        TRY(gather_hot(matrix, &job));
    for (int64_t done = 0; done < width; done += job.width) {
        job.width = min64(panel, width - done);
        TRY(ctx->backend->sparse->multiply_partitions(ctx, path, &job));
        for (int64_t span = GPUSPK_FIXUP_GROUP; span <= matrix->plan.longest_fixup_group;
             span *= GPUSPK_FIXUP_GROUP)
            TRY(RUN_STEP(ctx, sum_carry_outs, path->count / span * job.width, *path, job, span));
        TRY(RUN_STEP(ctx, fix_up_rows, (path->count - 1) * job.width, *path, job));
        job.x = (const char *)job.x + job.width * size;
        job.y = (char *)job.y + job.width * size;
    }
    return GPUSPK_OK;
}

static gpuspk_status multiply_in_fixed_point(const gpuspk_sparse *matrix, gpuspk_sparse_job job) {
    gpuspk_context *ctx = matrix->object.ctx;
    step_add_terms step = {.word_bits = 62 - bits_for(matrix->rows),
                           .alpha = job.alpha,
                           .beta = job.beta,
                           .x_stride = job.x_stride,
                           .y_stride = job.y_stride};
    TRY(gpuspk_sparse_csr(matrix, &step.matrix));
    TRY(SCRATCH(ctx, matrix->cols, step.sums));
    const gpuspk_view words = gpuspk_vector_view(
        step.sums, GPUSPK_I64, matrix->cols * (int64_t)(sizeof *step.sums / sizeof(int64_t)));
    const gpuspk_primitive_table *steps = ctx->backend->primitives;
    const int64_t pieces = ceil_div(matrix->entries, GPUSPK_PIECE),
                  size = gpuspk_dtype_size(matrix->dtype);
    for (int64_t column = 0; column < job.width; column++) {
        step.x = (const char *)job.x + column * size;
        step.y = (char *)job.y + column * size;
        TRY(gpuspk_view_fill(ctx, &words, 0));
        ctx->path = "fixed point";
        TRY(steps->measure_terms(ctx, pieces, &step));
        TRY(steps->add_terms(ctx, pieces, &step));
        TRY(steps->finish_terms(ctx, matrix->cols, &step));
    }
    return GPUSPK_OK;
}

static bool suits_rows(const gpuspk_sparse *ready) {
    return ready->object.ctx->backend->sparse->multiply_rows && ready->plan.even_rows;
}

static bool is_sliced(const gpuspk_sparse *ready) {
    return ready->plan.diagonals.slices + ready->plan.jagged.slices > 0;
}

/* A product with a vector by one of the kernels that need no fix-up. */
static gpuspk_status multiply_at_once(const gpuspk_sparse *ready, gpuspk_sparse_job job) {
    gpuspk_context *ctx = ready->object.ctx;
    const gpuspk_sparse_table *table = ctx->backend->sparse;
    const gpuspk_indices offsets = {ready->offsets->data, ready->offset_type};
    if (ready->plan.diagonals.slices > 0) {
        ctx->path = "diagonals";
        return table->multiply_diagonals(ctx, &ready->plan.diagonals, &job);
    }
    if (ready->plan.jagged.slices > 0) {
        ctx->path = "jagged diagonals";
        return table->multiply_jagged(ctx, &ready->plan.jagged, offsets, &job);
    }
    ctx->path = "rows";
    return table->multiply_rows(ctx, offsets, &job);
}

static gpuspk_status run(const gpuspk_sparse *ready, bool transposed, gpuspk_sparse_job job) {
    const bool small = ready->entries <= ready->object.ctx->backend->sparse->small_matrix;
    if (transposed && !gpuspk_sparse_stores_transpose(ready))
        return multiply_in_fixed_point(ready, job);
    if (job.width == 1 && (is_sliced(ready) || (small && suits_rows(ready))))
        return multiply_at_once(ready, job);
    return multiply_partitions(ready, job);
}

bool gpuspk_sparse_can_relax(const gpuspk_sparse *ready) {
    return ready->object.ctx->backend->sparse->multiply_rows &&
           (is_sliced(ready) || ready->plan.even_rows);
}

gpuspk_status gpuspk_sparse_relax(const gpuspk_sparse *ready, const void *b, const void *x,
                                  double weight, const void *scales, void *y) {
    const gpuspk_view in = gpuspk_view_of(x, ready->dtype, 2, (int64_t[]){ready->cols, 1}),
                      out = gpuspk_view_of(y, ready->dtype, 2, (int64_t[]){ready->rows, 1});
    gpuspk_sparse_job job = job_for(weight, ready, &in, 0, &out);
    job.b = b;
    job.scales = scales;
    return multiply_at_once(ready, job);
}

/* Whether the kernels can use a view in place. */
static bool suits(const gpuspk_view *view, gpuspk_dtype dtype) {
    return view->dtype == dtype &&
           (view->shape[1] == 1
                ? view->shape[0] == 1 || view->strides[0] == 1
                : view->strides[1] == 1 && (uint64_t)view->strides[0] <= UINT32_MAX);
}

static gpuspk_status multiply(double alpha, const gpuspk_sparse *matrix, bool transposed,
                              gpuspk_view x, double beta, const gpuspk_view *y,
                              gpuspk_dtype dtype) {
    gpuspk_context *ctx = matrix->object.ctx;
    const gpuspk_sparse *ready;
    TRY(gpuspk_sparse_prepare(matrix, transposed, dtype, y->shape[1], &ready));
    if (!suits(&x, dtype) || gpuspk_views_meet(&x, y))
        TRY(gpuspk_view_copy(ctx, &x, dtype, &x));
    gpuspk_view result = *y;
    if (!suits(y, dtype))
        TRY(beta == 0 ? gpuspk_view_scratch(ctx, dtype, 2, y->shape, &result)
                      : gpuspk_view_copy(ctx, y, dtype, &result));
    TRY(run(ready, transposed, job_for(alpha, ready, &x, beta, &result)));
    return result.data == y->data ? GPUSPK_OK : gpuspk_view_assign(ctx, GPUSPK_SET, &result, y);
}

gpuspk_status gpuspk_sparse_view_matmul(double alpha, const gpuspk_sparse *matrix, bool transposed,
                                        const gpuspk_view *x, double beta, const gpuspk_view *y) {
    gpuspk_context *ctx = matrix->object.ctx;
    if (gpuspk_view_elements(y) == 0 || matrix->entries == 0 || alpha == 0)
        return gpuspk_view_assign_scalar(ctx, beta == 0 ? GPUSPK_SET : GPUSPK_MULTIPLY, beta, y);
    const gpuspk_dtype dtype =
        gpuspk_arithmetic_type((gpuspk_view[]){*x, *y, {.dtype = matrix->dtype}}, 3);
    if (y->shape[1] > FEW_COLUMNS || x->strides[0] != 1 || y->strides[0] != 1 ||
        gpuspk_views_meet(x, y))
        return multiply(alpha, matrix, transposed, *x, beta, y, dtype);
    for (int64_t column = 0; column < y->shape[1]; column++) {
        const gpuspk_object *mark = ctx->temporaries;
        const gpuspk_view result = gpuspk_view_sliced(*y, 1, column, 1);
        TRY(multiply(alpha, matrix, transposed, gpuspk_view_sliced(*x, 1, column, 1), beta, &result,
                     dtype));
        gpuspk_drop_temporaries(ctx, mark);
    }
    return GPUSPK_OK;
}

gpuspk_status gpuspk_check_orientation(gpuspk_orientation orientation) {
    if ((unsigned)orientation > GPUSPK_TRANSPOSE)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "orientation %d is not a gpuspk_orientation",
                    orientation);
    return GPUSPK_OK;
}

static gpuspk_status matmul(double alpha, const gpuspk_sparse *matrix,
                            gpuspk_orientation orientation, const gpuspk_tensor *x, double beta,
                            gpuspk_tensor *y) {
    REQUIRE(matrix);
    REQUIRE_HANDLE(matrix->object.ctx, x);
    REQUIRE_HANDLE(matrix->object.ctx, y);
    TRY(gpuspk_check_orientation(orientation));
    const bool transposed = orientation == GPUSPK_TRANSPOSE;
    const int64_t rows = transposed ? matrix->cols : matrix->rows,
                  cols = transposed ? matrix->rows : matrix->cols;
    gpuspk_view right = x->view, result = y->view, wanted = x->view;
    if (right.ndim < 1 || right.ndim > 2 || right.shape[0] != cols)
        return FAIL(GPUSPK_ERROR_SHAPE,
                    "the %smatrix of shape [%" PRId64 ", %" PRId64
                    "] cannot multiply x of shape %s",
                    transposed ? "transposed " : "", rows, cols, SHAPE_TEXT(&right));
    wanted.shape[0] = rows;
    if (!gpuspk_same_shape(&result, &wanted))
        return FAIL(GPUSPK_ERROR_SHAPE, "the product has shape %s, but y has %s",
                    SHAPE_TEXT(&wanted), SHAPE_TEXT(&result));
    TRY(gpuspk_check_writable(&result, "y"));
    if (right.ndim == 1) {
        right = gpuspk_view_with_axis(right, 1);
        result = gpuspk_view_with_axis(result, 1);
    }
    return gpuspk_sparse_view_matmul(alpha, matrix, transposed, &right, beta, &result);
}

gpuspk_status gpuspk_sparse_matmul(double alpha, const gpuspk_sparse *matrix,
                                   gpuspk_orientation orientation, const gpuspk_tensor *x,
                                   double beta, gpuspk_tensor *y) {
    PUBLIC_CALL(CONTEXT_OF(matrix), matmul(alpha, matrix, orientation, x, beta, y));
}
