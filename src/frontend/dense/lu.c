/* LU factorisation, and what is read off its factors. */
#include "frontend/assign.h"
#include "frontend/dense/dense.h"
#include "frontend/reduce.h"
#include "frontend/tensor.h"
#include "gpuspk/dense.h"

#include <stdlib.h>

static gpuspk_view by_columns(void *data, gpuspk_dtype dtype, int64_t rows, int64_t cols) {
    return gpuspk_view_transposed(gpuspk_view_of(data, dtype, 2, (int64_t[]){cols, rows}), 0, 1);
}

static gpuspk_view factors_of(const gpuspk_lu *lu) {
    return by_columns(lu->job.factors, lu->job.dtype, lu->job.n, lu->job.n);
}

static void dispose(void *object) {
    gpuspk_drop(((gpuspk_lu *)object)->factors);
    gpuspk_drop(((gpuspk_lu *)object)->pivots);
    free(object);
}

/* Copies the source to where its factors will be, and takes its norm. */
static gpuspk_status prepare(gpuspk_lu *lu, const gpuspk_view *source) {
    gpuspk_context *ctx = lu->object.ctx;
    const gpuspk_view matrix = factors_of(lu);
    gpuspk_view sums, largest;
    TRY(gpuspk_view_assign(ctx, GPUSPK_SET, source, &matrix));
    TRY(gpuspk_view_reduce(ctx, GPUSPK_REDUCE_NORM1, &matrix, 0, &sums));
    TRY(gpuspk_view_reduce(ctx, GPUSPK_REDUCE_MAX, &sums, 0, &largest));
    TRY(gpuspk_copy_out(ctx, GPUSPK_HOST, &lu->norm, largest.data, sizeof lu->norm));
    if (!isfinite(lu->norm))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "the matrix holds %s",
                    isnan(lu->norm) ? "NaN" : "an infinity, or numbers too large to add");
    return GPUSPK_OK;
}

static gpuspk_status factorise(gpuspk_lu *lu, const gpuspk_view *source) {
    gpuspk_context *ctx = lu->object.ctx;
    const gpuspk_dense_table *dense = ctx->backend->dense;
    const int threads = ctx->threads;
    if (dense->preparing_threads)
        TRY(dense->preparing_threads(ctx, &lu->job, &ctx->threads));
    const gpuspk_status prepared = prepare(lu, source);
    ctx->threads = threads;
    TRY(prepared);
    int zero_pivot;
    TRY(dense->factorise(ctx, &lu->job, &zero_pivot));
    if (zero_pivot)
        return FAIL(GPUSPK_ERROR_SINGULAR,
                    "the matrix is singular: pivot %d of %d (from 1) is exactly zero", zero_pivot,
                    lu->job.n);
    return GPUSPK_OK;
}

static gpuspk_status create(const gpuspk_tensor *a, gpuspk_lu **lu) {
    REQUIRE(a);
    REQUIRE(lu);
    gpuspk_context *ctx = a->object.ctx;
    const int64_t n = a->view.shape[0];
    if (a->view.ndim != 2 || a->view.shape[1] != n)
        return FAIL(GPUSPK_ERROR_SHAPE, "LU takes a square matrix, not shape %s",
                    SHAPE_TEXT(&a->view));
    const gpuspk_dtype dtype = gpuspk_arithmetic_type(&a->view, 1);
    gpuspk_lu *fresh;
    TRY(gpuspk_object_new(ctx, sizeof *fresh, dispose, &fresh));
    TRY(gpuspk_buffer_keep(ctx, n * n, gpuspk_dtype_size(dtype), &fresh->factors));
    TRY(gpuspk_buffer_keep(ctx, n, gpuspk_dtype_size(ctx->backend->dense->pivot_type),
                           &fresh->pivots));
    fresh->job = (gpuspk_lu_job){dtype, (int)n, fresh->factors->data, fresh->pivots->data};
    if (n > 0)
        TRY(factorise(fresh, &a->view));
    *lu = gpuspk_keep(fresh);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_lu_create(const gpuspk_tensor *a, gpuspk_lu **lu) {
    PUBLIC_CALL(CONTEXT_OF(a), create(a, lu));
}

void gpuspk_lu_destroy(gpuspk_lu *lu) {
    gpuspk_destroy_handle(lu);
}

/* Solves for the columns of b, or for those of the identity if it is NULL. */
static gpuspk_status solve_columns(const gpuspk_lu *lu, const gpuspk_view *b,
                                   const gpuspk_view *x) {
    gpuspk_context *ctx = lu->object.ctx;
    if (gpuspk_view_elements(x) == 0)
        return GPUSPK_OK;
    if (x->shape[1] > INT32_MAX)
        return FAIL(GPUSPK_ERROR_LIMIT, "shape %s has 2^31 right-hand sides or more",
                    SHAPE_TEXT(x));
    gpuspk_view work = by_columns(NULL, lu->job.dtype, x->shape[0], x->shape[1]);
    TRY(gpuspk_scratch(ctx, gpuspk_view_bytes(&work), 1, &work.data));
    TRY(b ? gpuspk_view_assign(ctx, GPUSPK_SET, b, &work) : gpuspk_view_identity(ctx, &work));
    TRY(ctx->backend->dense->solve(ctx, &lu->job, false, (int)x->shape[1], work.data));
    return gpuspk_view_assign(ctx, GPUSPK_SET, &work, x);
}

static gpuspk_status solve(const gpuspk_lu *lu, const gpuspk_tensor *b, gpuspk_tensor *x) {
    REQUIRE(lu);
    REQUIRE_HANDLE(lu->object.ctx, b);
    REQUIRE_HANDLE(lu->object.ctx, x);
    gpuspk_view sides = b->view, solutions = x->view;
    if (sides.ndim < 1 || sides.ndim > 2 || sides.shape[0] != lu->job.n ||
        !gpuspk_same_shape(&sides, &solutions))
        return FAIL(GPUSPK_ERROR_SHAPE,
                    "the matrix has shape [%d, %d], but b has shape %s and x has %s", lu->job.n,
                    lu->job.n, SHAPE_TEXT(&sides), SHAPE_TEXT(&solutions));
    TRY(gpuspk_check_writable(&solutions, "x"));
    if (sides.ndim == 1) {
        sides = gpuspk_view_with_axis(sides, 1);
        solutions = gpuspk_view_with_axis(solutions, 1);
    }
    return solve_columns(lu, &sides, &solutions);
}

gpuspk_status gpuspk_lu_solve(const gpuspk_lu *lu, const gpuspk_tensor *b, gpuspk_tensor *x) {
    PUBLIC_CALL(CONTEXT_OF(lu), solve(lu, b, x));
}

static gpuspk_status check_output(const gpuspk_lu *lu, const gpuspk_tensor *output, int ndim,
                                  const char *name) {
    TRY(gpuspk_check_handle(lu->object.ctx, output, name));
    const gpuspk_view wanted = {.ndim = ndim, .shape = {lu->job.n, lu->job.n}};
    if (!gpuspk_same_shape(&output->view, &wanted))
        return FAIL(GPUSPK_ERROR_SHAPE, "%s has shape %s, not %s", name, SHAPE_TEXT(&output->view),
                    SHAPE_TEXT(&wanted));
    return gpuspk_check_writable(&output->view, name);
}

static gpuspk_status invert(const gpuspk_lu *lu, gpuspk_tensor *inverse) {
    REQUIRE(lu);
    TRY(check_output(lu, inverse, 2, "inverse"));
    return solve_columns(lu, NULL, &inverse->view);
}

gpuspk_status gpuspk_lu_inverse(const gpuspk_lu *lu, gpuspk_tensor *inverse) {
    PUBLIC_CALL(CONTEXT_OF(lu), invert(lu, inverse));
}

static gpuspk_status pivots_on_host(const gpuspk_lu *lu, gpuspk_indices *pivots) {
    gpuspk_context *ctx = lu->object.ctx;
    pivots->dtype = ctx->backend->dense->pivot_type;
    return gpuspk_on_host(ctx, lu->job.pivots, lu->job.n * gpuspk_dtype_size(pivots->dtype),
                          &pivots->data);
}

static gpuspk_status log_determinant(const gpuspk_lu *lu, double *log_magnitude, double *sign) {
    REQUIRE(lu);
    REQUIRE(log_magnitude);
    REQUIRE(sign);
    const gpuspk_view factors = factors_of(lu);
    gpuspk_view diagonal = gpuspk_view_diagonal(&factors);
    gpuspk_indices pivots;
    const double *values;
    TRY(gpuspk_view_copy(lu->object.ctx, &diagonal, GPUSPK_F64, &diagonal));
    TRY(gpuspk_on_host(lu->object.ctx, diagonal.data, gpuspk_view_bytes(&diagonal), &values));
    TRY(pivots_on_host(lu, &pivots));
    *log_magnitude = 0;
    *sign = 1;
    for (int i = 0; i < lu->job.n; i++) {
        *log_magnitude += log(fabs(values[i]));
        if ((values[i] < 0) != (load_index(pivots, i) != i + 1))
            *sign = -*sign;
    }
    return GPUSPK_OK;
}

gpuspk_status gpuspk_lu_log_determinant(const gpuspk_lu *lu, double *log_magnitude, double *sign) {
    PUBLIC_CALL(CONTEXT_OF(lu), log_determinant(lu, log_magnitude, sign));
}

static gpuspk_status write_row_order(const gpuspk_lu *lu, const gpuspk_view *rows) {
    gpuspk_context *ctx = lu->object.ctx;
    gpuspk_indices pivots;
    int32_t *order;
    TRY(pivots_on_host(lu, &pivots));
    TRY(HOST_SCRATCH(ctx, lu->job.n, order));
    for (int i = 0; i < lu->job.n; i++)
        order[i] = i;
    for (int i = 0; i < lu->job.n; i++) {
        const int32_t held = order[i];
        order[i] = order[load_index(pivots, i) - 1];
        order[load_index(pivots, i) - 1] = held;
    }
    gpuspk_view source = gpuspk_vector_view(NULL, GPUSPK_I32, lu->job.n);
    TRY(gpuspk_on_backend(ctx, GPUSPK_HOST, order, gpuspk_view_bytes(&source), &source.data));
    return gpuspk_view_assign(ctx, GPUSPK_SET, &source, rows);
}

static gpuspk_status write_factors(const gpuspk_lu *lu, gpuspk_tensor *lower, gpuspk_tensor *upper,
                                   gpuspk_tensor *rows) {
    REQUIRE(lu);
    const gpuspk_tensor *triangles[2] = {lower, upper};
    for (int i = 0; i < 2; i++)
        if (triangles[i])
            TRY(check_output(lu, triangles[i], 2, i ? "upper" : "lower"));
    if (rows) {
        TRY(check_output(lu, rows, 1, "rows"));
        TRY(write_row_order(lu, &rows->view));
    }
    for (int i = 0; i < 2; i++) {
        const gpuspk_view *to = triangles[i] ? &triangles[i]->view : NULL;
        if (to)
            TRY(RUN_STEP(lu->object.ctx, take_triangle, gpuspk_view_elements(to), lu->job.factors,
                         to->data, lu->job.dtype, to->dtype, lu->job.n, to->strides[0],
                         to->strides[1], i == 0));
    }
    return GPUSPK_OK;
}

gpuspk_status gpuspk_lu_factors(const gpuspk_lu *lu, gpuspk_tensor *lower, gpuspk_tensor *upper,
                                gpuspk_tensor *rows) {
    PUBLIC_CALL(CONTEXT_OF(lu), write_factors(lu, lower, upper, rows));
}
