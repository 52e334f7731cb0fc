/* What LU and QR share: their operands, residuals and norms. */
#include "frontend/dense/dense.h"
#include "frontend/tensor/assign.h"
#include "frontend/tensor/reduce.h"
#include "frontend/tensor/tensor.h"

PUBLIC_STRUCT(gpuspk_solution_report, GPUSPK_SOLUTION_REPORT_INIT, error);

gpuspk_status gpuspk_take_sides(gpuspk_context *ctx, int64_t rows, int64_t cols,
                                const gpuspk_tensor *b, const gpuspk_tensor *x, gpuspk_view *sides,
                                gpuspk_view *solutions) {
    REQUIRE_HANDLE(ctx, b);
    REQUIRE_HANDLE(ctx, x);
    gpuspk_view wanted = b->view;
    wanted.shape[0] = cols;
    if (wanted.ndim < 1 || wanted.ndim > 2 || b->view.shape[0] != rows ||
        !gpuspk_same_shape(&wanted, &x->view))
        return FAIL(GPUSPK_ERROR_SHAPE,
                    "the matrix has shape [%" PRId64 ", %" PRId64
                    "], but b has shape %s and x has %s",
                    rows, cols, SHAPE_TEXT(&b->view), SHAPE_TEXT(&x->view));
    *sides = wanted.ndim == 1 ? gpuspk_view_with_axis(b->view, 1) : b->view;
    *solutions = wanted.ndim == 1 ? gpuspk_view_with_axis(x->view, 1) : x->view;
    if (max64(max64(rows, cols), sides->shape[1]) > INT32_MAX)
        return FAIL(GPUSPK_ERROR_LIMIT,
                    "b has shape %s and x has %s, but LAPACK takes no length of 2^31 or more",
                    SHAPE_TEXT(&b->view), SHAPE_TEXT(&x->view));
    return gpuspk_check_writable(&x->view, "x");
}

gpuspk_status gpuspk_columns_copy(gpuspk_context *ctx, const gpuspk_view *source,
                                  gpuspk_dtype dtype, gpuspk_view *out) {
    TRY(gpuspk_columns_new(ctx, dtype, source->shape[0], source->shape[1], out));
    return gpuspk_view_assign(ctx, GPUSPK_SET, source, out);
}

gpuspk_status gpuspk_columns_random(gpuspk_context *ctx, int64_t rows, int64_t cols, uint64_t seed,
                                    gpuspk_view *out) {
    TRY(gpuspk_columns_new(ctx, GPUSPK_F64, rows, cols, out));
    return RUN_STEP(ctx, draw_signs, rows * cols, out->data, seed);
}

gpuspk_status gpuspk_scale_rows(gpuspk_context *ctx, gpuspk_assign_op op, const gpuspk_view *vector,
                                const gpuspk_view *matrix) {
    const gpuspk_view column = gpuspk_view_with_axis(*vector, 1);
    return gpuspk_view_assign(ctx, op, &column, matrix);
}

/* Whether the backend can take f64 vectors from an f32 matrix as it lies. With more of them, a
 * converted panel is used often enough to pay for itself. */
static bool widens_in_passing(const gpuspk_context *ctx, const gpuspk_view *a,
                              const gpuspk_view *residual) {
    enum { FEW_COLUMNS = 4 };
    return ctx->backend->dense->subtract_product && a->dtype == GPUSPK_F32 &&
           residual->dtype == GPUSPK_F64 && residual->shape[1] <= FEW_COLUMNS &&
           residual->strides[0] == 1 && (a->strides[0] == 1 || a->strides[1] == 1) &&
           gpuspk_view_elements(a) > 0;
}

static gpuspk_status subtract_by_columns(gpuspk_context *ctx, const gpuspk_view *a,
                                         const gpuspk_view *x, const gpuspk_view *residual) {
    gpuspk_view wide;
    TRY(gpuspk_columns_copy(ctx, x, GPUSPK_F64, &wide));
    for (int64_t i = 0; i < x->shape[1]; i++) {
        const gpuspk_residual_job job = {a->shape[0],
                                         a->shape[1],
                                         a->strides[0],
                                         a->strides[1],
                                         a->data,
                                         gpuspk_view_sliced(wide, 1, i, 1).data,
                                         gpuspk_view_sliced(*residual, 1, i, 1).data};
        ctx->backend->dense->subtract_product(ctx, &job);
    }
    return GPUSPK_OK;
}

gpuspk_status gpuspk_subtract_product(gpuspk_context *ctx, const gpuspk_view *a,
                                      const gpuspk_view *x, const gpuspk_view *residual) {
    if (widens_in_passing(ctx, a, residual))
        return subtract_by_columns(ctx, a, x, residual);
    const int64_t rows = a->shape[0], cols = max64(a->shape[1], 1);
    /* Each panel's product reads all of x again, so a panel is at least as large. */
    const int64_t elements = max64(ctx->backend->dense->panel_elements, cols * x->shape[1]);
    const int64_t panel = a->dtype == residual->dtype
                              ? rows
                              : max64(min64(elements, gpuspk_pool_allowance(ctx) / 32) / cols, 1);
    gpuspk_view wide;
    TRY(gpuspk_view_as(ctx, x, residual->dtype, &wide));
    for (int64_t start = 0; start < rows; start += panel) {
        const gpuspk_object *mark = ctx->temporaries;
        const int64_t count = min64(panel, rows - start);
        const gpuspk_view some = gpuspk_view_sliced(*a, 0, start, count),
                          theirs = gpuspk_view_sliced(*residual, 0, start, count);
        TRY(gpuspk_view_matmul(ctx, -1, &some, &wide, 1, &theirs));
        gpuspk_drop_temporaries(ctx, mark);
    }
    return GPUSPK_OK;
}

gpuspk_status gpuspk_column_norms(gpuspk_context *ctx, const gpuspk_view *matrix,
                                  const gpuspk_view *scales, const double **norms) {
    double *kept;
    TRY(HOST_SCRATCH(ctx, matrix->shape[1], kept));
    const gpuspk_object *mark = ctx->temporaries;
    gpuspk_view scaled = *matrix, found;
    if (scales) {
        TRY(gpuspk_columns_copy(ctx, matrix, GPUSPK_F64, &scaled));
        TRY(gpuspk_scale_rows(ctx, GPUSPK_MULTIPLY, scales, &scaled));
    }
    TRY(gpuspk_view_reduce(ctx, GPUSPK_REDUCE_NORM2, &scaled, 0, &found));
    TRY(gpuspk_copy_out(ctx, GPUSPK_HOST, kept, found.data, gpuspk_view_bytes(&found)));
    gpuspk_drop_temporaries(ctx, mark);
    *norms = kept;
    return GPUSPK_OK;
}

double gpuspk_largest_ratio(int64_t count, const double *part, const double *whole,
                            const double *more) {
    double largest = 0;
    for (int64_t i = 0; i < count; i++) {
        const double ratio = part[i] == 0 ? 0 : part[i] / (whole[i] + (more ? more[i] : 0));
        largest = isnan(ratio) ? INFINITY : fmax(largest, ratio);
    }
    return largest;
}

gpuspk_status gpuspk_check_finite(gpuspk_context *ctx, const gpuspk_view *view, const char *name) {
    double norm;
    TRY(gpuspk_view_reduce_to_host(ctx, GPUSPK_REDUCE_NORM2, view, &norm));
    if (!isfinite(norm))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "%s holds %s", name,
                    isnan(norm) ? "NaN" : "an infinity, or numbers too large to add");
    return GPUSPK_OK;
}

gpuspk_status gpuspk_check_range(gpuspk_context *ctx, const gpuspk_view *solution,
                                 gpuspk_dtype dtype) {
    gpuspk_view narrow;
    double norm;
    TRY(gpuspk_view_as(ctx, solution, computed_as(dtype) == GPUSPK_F32 ? dtype : solution->dtype,
                       &narrow));
    TRY(gpuspk_view_reduce_to_host(ctx, GPUSPK_REDUCE_NORM2, &narrow, &norm));
    if (!isfinite(norm))
        return FAIL(GPUSPK_ERROR_NO_SOLUTION, "the solution overflows %s",
                    gpuspk_dtype_name(narrow.dtype));
    return GPUSPK_OK;
}

gpuspk_status gpuspk_deliver(gpuspk_context *ctx, const gpuspk_view *solution, const gpuspk_view *x,
                             gpuspk_solution_report ours, gpuspk_solution_report *report) {
    if (report)
        TRY(gpuspk_export_struct(&ours, sizeof ours, report));
    return gpuspk_view_assign(ctx, GPUSPK_SET, solution, x);
}
