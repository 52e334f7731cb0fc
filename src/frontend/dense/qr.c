/* Householder QR with scaled columns. cuSOLVER has no column pivoting, so the rank comes from the
 * singular values of R, which are found only if an estimate says that R is nearly singular. */
#include "frontend/dense/qr.h"
#include "frontend/tensor/assign.h"
#include "frontend/tensor/reduce.h"

static gpuspk_status factorise_in_place(gpuspk_context *ctx, const gpuspk_view *matrix,
                                        gpuspk_qr_job *job) {
    *job = (gpuspk_qr_job){(int)matrix->shape[0], (int)matrix->shape[1], matrix->data, NULL};
    TRY(SCRATCH(ctx, job->n, job->reflectors));
    return ctx->backend->dense->factorise_qr(ctx, job);
}

/* Inverse iteration on R' R. A zero on the diagonal gives infinity. */
static gpuspk_status estimate_inverse_norm(gpuspk_qr *qr) {
    enum { SOLVES = 5 };
    gpuspk_context *ctx = qr->ctx;
    gpuspk_view probe;
    double norm = 1;
    TRY(gpuspk_columns_random(ctx, qr->job.n, 1, 0, &probe));
    for (int i = 0; i < SOLVES && isfinite(norm); i++) {
        TRY(gpuspk_view_assign_scalar(ctx, GPUSPK_DIVIDE, norm, &probe));
        TRY(ctx->backend->dense->solve_triangle(ctx, &qr->job, i % 2, 1, probe.data));
        TRY(gpuspk_view_reduce_to_host(ctx, GPUSPK_REDUCE_NORM2, &probe, &norm));
    }
    qr->inverse_norm = isfinite(norm) ? norm : INFINITY;
    return GPUSPK_OK;
}

static gpuspk_status decompose_triangle(const gpuspk_qr *qr, gpuspk_svd_job *svd) {
    gpuspk_context *ctx = qr->ctx;
    const int64_t n = qr->job.n;
    const gpuspk_view top =
        gpuspk_view_sliced(by_columns(qr->job.factors, GPUSPK_F64, qr->job.m, n), 0, 0, n);
    gpuspk_view triangle;
    int unconverged;
    TRY(gpuspk_columns_copy(ctx, &top, GPUSPK_F64, &triangle));
    TRY(RUN_STEP(ctx, take_triangle, n * n, triangle.data, triangle.data, GPUSPK_F64, GPUSPK_F64, n,
                 1, n, .lower = false));
    *svd = (gpuspk_svd_job){.n = qr->job.n, .matrix = triangle.data};
    TRY(SCRATCH(ctx, n, svd->values));
    TRY(SCRATCH(ctx, n * n, svd->left));
    TRY(SCRATCH(ctx, n * n, svd->right));
    TRY(ctx->backend->dense->decompose(ctx, svd, &unconverged));
    if (unconverged)
        return FAIL(GPUSPK_ERROR_NO_SOLUTION, "the singular values did not converge");
    return GPUSPK_OK;
}

/* Zeroes the unknowns that a null space holds only as noise, which unscaling could magnify. */
static gpuspk_status clear_noise(gpuspk_context *ctx, const gpuspk_view *basis, double noise) {
    gpuspk_view shares;
    double *kept;
    TRY(gpuspk_view_reduce(ctx, GPUSPK_REDUCE_NORM2, basis, 1, &shares));
    TRY(HOST_SCRATCH(ctx, shares.shape[0], kept));
    TRY(gpuspk_copy_out(ctx, GPUSPK_HOST, kept, shares.data, gpuspk_view_bytes(&shares)));
    for (int64_t i = 0; i < shares.shape[0]; i++)
        kept[i] = kept[i] > noise;
    TRY(gpuspk_copy_in(ctx, shares.data, GPUSPK_HOST, kept, gpuspk_view_bytes(&shares)));
    return gpuspk_scale_rows(ctx, GPUSPK_MULTIPLY, &shares, basis);
}

/* The norms of the rows of a product. */
static gpuspk_status measure_image(gpuspk_context *ctx, const gpuspk_view *tall,
                                   const gpuspk_view *vectors, gpuspk_view *norms) {
    gpuspk_view image;
    TRY(gpuspk_columns_new(ctx, GPUSPK_F64, tall->shape[0], vectors->shape[1], &image));
    TRY(gpuspk_view_fill(ctx, &image, 0));
    TRY(gpuspk_subtract_product(ctx, tall, vectors, &image));
    return gpuspk_view_reduce(ctx, GPUSPK_REDUCE_NORM2, &image, 1, norms);
}

/* Rows far lighter than the others vanish from R, and what only they determine looks like a null
 * space. In a true one the terms of every row cancel, as they do not with random signs. */
static gpuspk_status test_null_space(const gpuspk_qr *qr, const gpuspk_view *tall,
                                     const gpuspk_view *basis, bool *genuine) {
    enum { PROBES = 6 };
    gpuspk_context *ctx = qr->ctx;
    gpuspk_view sizes, probes, left, terms;
    double worst;
    TRY(gpuspk_view_reduce(ctx, GPUSPK_REDUCE_NORM2, basis, 1, &sizes));
    TRY(gpuspk_columns_random(ctx, basis->shape[0], PROBES, 0, &probes));
    TRY(gpuspk_scale_rows(ctx, GPUSPK_MULTIPLY, &sizes, &probes));
    TRY(measure_image(ctx, tall, basis, &left));
    TRY(measure_image(ctx, tall, &probes, &terms));
    TRY(gpuspk_view_assign_scalar(ctx, GPUSPK_MAXIMUM, DBL_MIN, &terms));
    TRY(gpuspk_view_assign(ctx, GPUSPK_DIVIDE, &terms, &left));
    TRY(gpuspk_view_reduce_to_host(ctx, GPUSPK_REDUCE_MAX, &left, &worst));
    *genuine = worst <= 1e-2;
    return GPUSPK_OK;
}

/* Keeps the singular values up to the rank, and spans the null space with the others' vectors. */
static gpuspk_status truncate_to_rank(gpuspk_qr *qr, const gpuspk_svd_job *svd,
                                      const gpuspk_view *tall, double noise, bool *genuine) {
    gpuspk_context *ctx = qr->ctx;
    const int64_t n = svd->n, rank = qr->rank;
    const gpuspk_view v = gpuspk_view_of(svd->right, GPUSPK_F64, 2, (int64_t[]){n, n}),
                      kept = gpuspk_view_sliced(v, 1, 0, rank),
                      dropped = gpuspk_view_sliced(v, 1, rank, n - rank),
                      u_transposed = gpuspk_view_of(svd->left, GPUSPK_F64, 2, (int64_t[]){rank, n}),
                      values = gpuspk_vector_view(svd->values, GPUSPK_F64, rank);
    gpuspk_view basis;
    qr->inverse = by_columns(svd->matrix, GPUSPK_F64, n, n);
    TRY(gpuspk_scale_rows(ctx, GPUSPK_DIVIDE, &values, &u_transposed));
    TRY(gpuspk_view_matmul(ctx, 1, &kept, &u_transposed, 0, &qr->inverse));
    TRY(gpuspk_columns_copy(ctx, &dropped, GPUSPK_F64, &basis));
    TRY(clear_noise(ctx, &basis, noise));
    TRY(gpuspk_scale_rows(ctx, GPUSPK_MULTIPLY, &qr->scales, &basis));
    TRY(test_null_space(qr, tall, &basis, genuine));
    return factorise_in_place(ctx, &basis, &qr->null_space);
}

/* The share of the largest singular value that the factorisation, or rounding the elements to
 * `precision`, can leave of a zero. */
static double cutoff_for(const gpuspk_qr *qr, gpuspk_dtype precision) {
    return fmax(DBL_EPSILON * (double)max64(qr->job.m, 16),
                precision == GPUSPK_F32 ? FLT_EPSILON : 0);
}

/* Singular values up to the cutoff are zeros, provided that the others are far above it. Values
 * that fade out evenly are those of an ill-conditioned matrix instead. */
static gpuspk_status find_rank(gpuspk_qr *qr, const gpuspk_view *tall, gpuspk_dtype precision) {
    const double epsilon = precision == GPUSPK_F32 ? FLT_EPSILON : DBL_EPSILON,
                 cutoff = cutoff_for(qr, precision);
    gpuspk_svd_job svd;
    const double *values;
    bool genuine;
    TRY(decompose_triangle(qr, &svd));
    TRY(gpuspk_on_host(qr->ctx, svd.values, svd.n * (int64_t)sizeof *values, &values));
    qr->rank = svd.n;
    while (qr->rank > 0 && values[qr->rank - 1] <= cutoff * values[0])
        qr->rank--;
    const double spread = qr->rank > 0 ? values[0] / values[qr->rank - 1] : 1;
    qr->inverse_norm = qr->rank > 0 ? 1 / values[qr->rank - 1] : 0;
    if (qr->rank == svd.n)
        return GPUSPK_OK;
    if (spread * sqrt(epsilon) > 1)
        return FAIL(GPUSPK_ERROR_SINGULAR,
                    "the matrix is rank-deficient to the precision of %s, and so ill-conditioned "
                    "that its rank is unclear",
                    gpuspk_dtype_name(precision));
    TRY(truncate_to_rank(qr, &svd, tall, fmin(cutoff * spread, 1e-4), &genuine));
    if (!genuine && precision == GPUSPK_F32) /* light rows keep their digits, and R is in f64 */
        return find_rank(qr, tall, GPUSPK_F64);
    if (!genuine)
        return FAIL(GPUSPK_ERROR_SINGULAR,
                    "the matrix is rank-deficient to working precision, because some of its %s are "
                    "so much heavier than others that those are lost in rounding",
                    qr->transposed ? "columns" : "rows");
    return GPUSPK_OK;
}

gpuspk_status gpuspk_qr_factorise(gpuspk_context *ctx, const gpuspk_view *a, bool transposed,
                                  gpuspk_qr *qr) {
    const gpuspk_view tall = gpuspk_view_transposed(*a, 0, transposed);
    const int64_t n = tall.shape[1];
    gpuspk_view scaled;
    *qr = (gpuspk_qr){.ctx = ctx, .transposed = transposed, .rank = n};
    TRY(gpuspk_columns_copy(ctx, &tall, GPUSPK_F64, &scaled));
    TRY(gpuspk_view_reduce(ctx, GPUSPK_REDUCE_NORM2, &scaled, 0, &qr->scales));
    TRY(gpuspk_check_finite(ctx, &qr->scales, "the matrix"));
    TRY(RUN_STEP(ctx, invert_norms, n, qr->scales.data, 1022));
    TRY(gpuspk_view_assign(ctx, GPUSPK_MULTIPLY, &qr->scales, &scaled));
    TRY(factorise_in_place(ctx, &scaled, &qr->job));
    TRY(estimate_inverse_norm(qr));
    const gpuspk_dtype precision = gpuspk_arithmetic_type(&tall, 1);
    if (2 * qr->inverse_norm * cutoff_for(qr, precision) * sqrt((double)n) < 1)
        return GPUSPK_OK;
    return find_rank(qr, &tall, precision);
}

/* Takes the null space out of vectors with an element per column. */
static gpuspk_status project(const gpuspk_qr *qr, const gpuspk_view *vectors) {
    gpuspk_context *ctx = qr->ctx;
    const int columns = (int)vectors->shape[1];
    gpuspk_view along;
    if (qr->rank == qr->job.n)
        return GPUSPK_OK;
    TRY(gpuspk_columns_copy(ctx, vectors, GPUSPK_F64, &along));
    const gpuspk_view rest = gpuspk_view_sliced(along, 0, qr->null_space.n, qr->rank);
    TRY(ctx->backend->dense->reflect(ctx, &qr->null_space, true, columns, along.data));
    TRY(gpuspk_view_fill(ctx, &rest, 0));
    TRY(ctx->backend->dense->reflect(ctx, &qr->null_space, false, columns, along.data));
    return gpuspk_view_assign(ctx, GPUSPK_SUBTRACT, &along, vectors);
}

/* Applies R's pseudo-inverse, or its transpose, to the first rows of `work`. */
static gpuspk_status invert_triangle(const gpuspk_qr *qr, const gpuspk_view *work) {
    gpuspk_context *ctx = qr->ctx;
    if (qr->rank == qr->job.n)
        return ctx->backend->dense->solve_triangle(ctx, &qr->job, qr->transposed,
                                                   (int)work->shape[1], work->data);
    const gpuspk_view top = gpuspk_view_sliced(*work, 0, 0, qr->job.n),
                      inverse = gpuspk_view_transposed(qr->inverse, 0, qr->transposed);
    return gpuspk_view_matmul(ctx, 1, &inverse, &top, 0, &top);
}

gpuspk_status gpuspk_qr_solve(const gpuspk_qr *qr, const gpuspk_view *sides, gpuspk_view *out) {
    gpuspk_context *ctx = qr->ctx;
    const int columns = (int)sides->shape[1];
    gpuspk_view work;
    TRY(gpuspk_columns_new(ctx, GPUSPK_F64, qr->job.m, columns, &work));
    const gpuspk_view top = gpuspk_view_sliced(work, 0, 0, qr->job.n);
    *out = qr->transposed ? work : top;
    if (qr->transposed) {
        TRY(gpuspk_view_fill(ctx, &work, 0));
        TRY(gpuspk_view_assign(ctx, GPUSPK_SET, sides, &top));
        TRY(project(qr, &top));
        TRY(gpuspk_scale_rows(ctx, GPUSPK_MULTIPLY, &qr->scales, &top));
        TRY(invert_triangle(qr, &work));
        return ctx->backend->dense->reflect(ctx, &qr->job, false, columns, work.data);
    }
    TRY(gpuspk_view_assign(ctx, GPUSPK_SET, sides, &work));
    TRY(ctx->backend->dense->reflect(ctx, &qr->job, true, columns, work.data));
    TRY(invert_triangle(qr, &work));
    TRY(gpuspk_scale_rows(ctx, GPUSPK_MULTIPLY, &qr->scales, &top));
    return project(qr, &top);
}
