/* Conversion between sparse matrices and tensors. */
#include "frontend/sparse/sparse.h"
#include "frontend/tensor/assign.h"
#include "frontend/tensor/tensor.h"

gpuspk_status gpuspk_sparse_from_view(gpuspk_context *ctx, const gpuspk_view *dense,
                                      gpuspk_sparse **matrix) {
    const int64_t rows = dense->shape[0], cols = dense->shape[1];
    TRY(gpuspk_check_sparse_size(rows, cols));
    gpuspk_view real;
    TRY(gpuspk_view_as(ctx, dense, gpuspk_arithmetic_type(dense, 1), &real));
    const dense_pieces cut = {
        real.data,       real.dtype,      cols,
        real.strides[0], real.strides[1], max64(ceil_div(cols, GPUSPK_PIECE), 1)};
    const int64_t pieces = rows * cut.pieces;
    int64_t *starts, entries;
    TRY(SCRATCH(ctx, pieces + 1, starts));
    TRY(RUN_STEP(ctx, count_nonzeros, pieces, cut, starts));
    TRY(ctx->backend->primitives->scan(ctx, starts, pieces));
    TRY(gpuspk_copy_out(ctx, GPUSPK_HOST, &entries, starts + pieces, sizeof entries));
    TRY(gpuspk_sparse_new(ctx, real.dtype, rows, cols, entries, matrix));
    return RUN_STEP(ctx, copy_nonzeros, pieces + 1, cut, rows, starts, (*matrix)->offsets->data,
                    (*matrix)->columns->data, (*matrix)->values->data);
}

static gpuspk_status from_dense(const gpuspk_tensor *dense, gpuspk_sparse **matrix) {
    REQUIRE(dense);
    REQUIRE(matrix);
    if (dense->view.ndim != 2)
        return FAIL(GPUSPK_ERROR_SHAPE, "dense has shape %s, but a matrix has two axes",
                    SHAPE_TEXT(&dense->view));
    gpuspk_sparse *fresh;
    TRY(gpuspk_sparse_from_view(dense->object.ctx, &dense->view, &fresh));
    *matrix = gpuspk_keep(fresh);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_sparse_from_dense(const gpuspk_tensor *dense, gpuspk_sparse **matrix) {
    PUBLIC_CALL(CONTEXT_OF(dense), from_dense(dense, matrix));
}

gpuspk_status gpuspk_sparse_to_view(const gpuspk_sparse *matrix, const gpuspk_view *dense) {
    gpuspk_context *ctx = matrix->object.ctx;
    gpuspk_csr csr;
    TRY(gpuspk_sparse_csr(matrix, &csr));
    TRY(gpuspk_view_fill(ctx, dense, 0));
    return RUN_STEP(ctx, scatter_entries, csr.entries, csr.offsets, csr.columns, csr.values,
                    dense->data, csr.dtype, dense->dtype, csr.rows, dense->strides[0],
                    dense->strides[1]);
}

static gpuspk_status to_dense(const gpuspk_sparse *matrix, gpuspk_tensor *dense) {
    REQUIRE(matrix);
    REQUIRE_HANDLE(matrix->object.ctx, dense);
    const gpuspk_view *view = &dense->view;
    if (view->ndim != 2 || view->shape[0] != matrix->rows || view->shape[1] != matrix->cols)
        return FAIL(GPUSPK_ERROR_SHAPE,
                    "the matrix is %" PRId64 " x %" PRId64 ", but dense has shape %s", matrix->rows,
                    matrix->cols, SHAPE_TEXT(view));
    TRY(gpuspk_check_writable(view, "dense"));
    return gpuspk_sparse_to_view(matrix, view);
}

gpuspk_status gpuspk_sparse_to_dense(const gpuspk_sparse *matrix, gpuspk_tensor *dense) {
    PUBLIC_CALL(CONTEXT_OF(matrix), to_dense(matrix, dense));
}
