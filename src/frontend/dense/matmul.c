/* Products: presenting views of any layout to a BLAS that takes columns and 32-bit sizes. */
#include "frontend/dense/dense.h"
#include "frontend/tensor/assign.h"
#include "frontend/tensor/reduce.h"

/* Some BLAS routines add to a size in 32 bits. */
enum { LONGEST = 1 << 30 };

/* BLAS may add an inner dimension's terms one by one, and f32 then loses a digit for each factor of
 * ten in their number. Longer sums than this are cut into pieces, whose results are added in f64.
 */
enum { LONGEST_SUM = 1 << 15, MOST_PARTIAL_SUMS = 1 << 22 };

bool gpuspk_is_cut_into_pieces(gpuspk_dtype dtype, int64_t m, int64_t n, int64_t k) {
    return max64(max64(m, n), k) > LONGEST || (dtype == GPUSPK_F32 && k > LONGEST_SUM);
}

gpuspk_product_types gpuspk_types_of_product(gpuspk_context *ctx, const gpuspk_view *views) {
    const gpuspk_dense_table *dense = ctx->backend->dense;
    const gpuspk_dtype real = gpuspk_arithmetic_type(views, 3), half = views[0].dtype;
    if (is_half(half) && views[1].dtype == half && real == GPUSPK_F32 &&
        views[0].shape[views[0].ndim - 1] <= LONGEST_SUM && dense->multiplies_half &&
        dense->multiplies_half(ctx, half))
        return (gpuspk_product_types){half, views[2].dtype == half ? half : real};
    return (gpuspk_product_types){real, real};
}

/* A thin product reads each piece once, so the piece should stay in the cache. Others need large
 * pieces to run at full speed. */
enum { THIN_PRODUCT = 16, LARGE_PIECE = 1 << 22 };

bool gpuspk_is_widened_in_pieces(gpuspk_context *ctx, const gpuspk_view *views) {
    const int64_t *sides = views[2].shape + views[2].ndim - 2;
    const int64_t piece = max64(ctx->backend->dense->panel_elements,
                                min64(sides[0], sides[1]) > THIN_PRODUCT ? LARGE_PIECE : 0);
    bool large = false;
    for (int i = 0; i < 2; i++)
        large |= is_half(views[i].dtype) && gpuspk_view_elements(&views[i]) > piece;
    return large && !is_half(gpuspk_types_of_product(ctx, views).factors);
}

static bool is_by_columns(const gpuspk_view *matrix, int *stride) {
    const int64_t rows = matrix->shape[0],
                  pitch = matrix->shape[1] == 1 ? rows : matrix->strides[1];
    *stride = (int)pitch;
    return (rows == 1 || matrix->strides[0] == 1) && pitch >= rows && pitch <= LONGEST;
}

bool gpuspk_describe_operand(const gpuspk_view *view, gpuspk_dtype dtype, bool as_vector,
                             gpuspk_blas_operand *operand) {
    *operand = (gpuspk_blas_operand){view->data, 1, false, 0};
    if (view->dtype != dtype)
        return false;
    if (as_vector && view->shape[0] > 1) {
        operand->stride = (int)view->strides[0];
        return view->strides[0] > 0 && view->strides[0] * (view->shape[0] - 1) < LONGEST;
    }
    if (as_vector || is_by_columns(view, &operand->stride))
        return true;
    const gpuspk_view flipped = gpuspk_view_transposed(*view, 0, 1);
    operand->transposed = true;
    return is_by_columns(&flipped, &operand->stride);
}

static gpuspk_status present(gpuspk_context *ctx, const gpuspk_view *view, gpuspk_dtype dtype,
                             bool as_vector, gpuspk_blas_operand *operand, bool *copied) {
    if (gpuspk_describe_operand(view, dtype, as_vector, operand))
        return GPUSPK_OK;
    /* Widening keeps a half type's order in memory, as a transposition would cost more. */
    const int turn = is_half(view->dtype) && view->strides[0] == 1;
    gpuspk_view copy = gpuspk_view_transposed(*view, 0, turn);
    TRY(gpuspk_view_copy(ctx, &copy, dtype, &copy));
    copy = gpuspk_view_transposed(copy, 0, turn);
    gpuspk_describe_operand(&copy, dtype, as_vector, operand);
    *copied = true;
    return GPUSPK_OK;
}

/* The job for `batch` pieces of its inner dimension, from `start` on. */
static gpuspk_product_job pieces_of(gpuspk_product_job job, int64_t start, int length, int batch) {
    const int64_t along_a = job.a.transposed ? 1 : job.a.stride,
                  along_b = job.n == 1 || job.b.transposed ? job.b.stride : 1;
    job.k = length;
    job.batch = batch;
    job.a.data = (float *)job.a.data + start * along_a;
    job.b.data = (float *)job.b.data + start * along_b;
    job.a.step = length * along_a;
    job.b.step = length * along_b;
    return job;
}

/* Adds the pieces to c one after another, for a result too large to hold more than once. */
static gpuspk_status add_pieces_in_place(gpuspk_context *ctx, gpuspk_product_job job) {
    for (int64_t start = 0; start < job.k; start += LONGEST_SUM, job.beta = 1) {
        const gpuspk_product_job piece =
            pieces_of(job, start, (int)min64(LONGEST_SUM, job.k - start), 1);
        TRY(ctx->backend->dense->product(ctx, &piece));
    }
    return GPUSPK_OK;
}

/* Adds the job's batch of products to `total`, which has their elements in f64. */
static gpuspk_status add_batch(gpuspk_context *ctx, gpuspk_product_job job,
                               const gpuspk_view *total) {
    const gpuspk_object *mark = ctx->temporaries;
    gpuspk_view partial, sums;
    TRY(gpuspk_view_scratch(ctx, GPUSPK_F32, 2, (int64_t[]){job.batch, total->shape[0]}, &partial));
    if (job.n == 1) /* some versions of gemv multiply by beta */
        TRY(gpuspk_view_fill(ctx, &partial, 0));
    job.beta = 0;
    job.c = (gpuspk_blas_operand){partial.data, job.n == 1 ? 1 : job.m, false, total->shape[0]};
    TRY(ctx->backend->dense->product(ctx, &job));
    TRY(gpuspk_view_reduce(ctx, GPUSPK_REDUCE_SUM, &partial, 0, &sums));
    TRY(gpuspk_view_assign(ctx, GPUSPK_ADD, &sums, total));
    gpuspk_drop_temporaries(ctx, mark);
    return GPUSPK_OK;
}

static gpuspk_status sum_in_pieces(gpuspk_context *ctx, const gpuspk_product_job *job,
                                   const gpuspk_view *c) {
    const int64_t results = (int64_t)job->m * job->n;
    const int64_t room = min64(MOST_PARTIAL_SUMS, gpuspk_pool_allowance(ctx) / 64);
    ctx->path = "long sums";
    if (results > room / 16)
        return add_pieces_in_place(ctx, *job);
    /* Small products need many pieces to fill a GPU. */
    const int length =
        results <= (job->n == 1 ? 1 << 8 : 1 << 16) ? LONGEST_SUM / 8 : LONGEST_SUM / 2;
    gpuspk_view total;
    TRY(gpuspk_columns_new(ctx, GPUSPK_F64, job->m, job->n, &total));
    const gpuspk_view flat = gpuspk_vector_view(total.data, GPUSPK_F64, results);
    TRY(job->beta == 0 ? gpuspk_view_fill(ctx, &total, 0)
                       : gpuspk_view_assign(ctx, GPUSPK_SET, c, &total));
    if (job->beta != 0)
        TRY(gpuspk_view_assign_scalar(ctx, GPUSPK_MULTIPLY, job->beta, &total));
    for (int64_t start = 0; start < job->k;) {
        const int64_t left = job->k - start,
                      batch = max64(min64(left / length, min64(room / results, 1 << 15)), 1);
        TRY(add_batch(ctx, pieces_of(*job, start, (int)min64(length, left), (int)batch), &flat));
        start += batch * length;
    }
    TRY(gpuspk_view_assign(ctx, GPUSPK_SET, &total, c));
    ctx->path = "long sums";
    return GPUSPK_OK;
}

/* views holds a, b and c, where c has the result's type, and is a column or stored by columns.
 */
static gpuspk_status call_blas(gpuspk_context *ctx, double alpha, double beta,
                               const gpuspk_view *views) {
    const gpuspk_view *c = &views[2];
    gpuspk_product_job job = {
        c->dtype, (int)c->shape[0], (int)c->shape[1], (int)views[0].shape[1], 1,
        alpha,    .beta = beta};
    const gpuspk_dtype factors = gpuspk_types_of_product(ctx, views).factors;
    job.half = is_half(factors) ? factors : GPUSPK_DTYPE_AUTO;
    bool copied = false;
    TRY(present(ctx, &views[0], factors, false, &job.a, &copied));
    TRY(present(ctx, &views[1], factors, job.n == 1, &job.b, &copied));
    gpuspk_describe_operand(c, job.dtype, job.n == 1, &job.c);
    if (job.m == 1 && !job.a.transposed && job.a.stride == 1) /* a dot product, as vector code */
        job.a = (gpuspk_blas_operand){job.a.data, job.k, true, 0};
    if (job.dtype == GPUSPK_F32 && job.k > LONGEST_SUM)
        return sum_in_pieces(ctx, &job, c);
    if (job.n == 1 && beta == 0 && !job.half) /* some versions of gemv multiply by it */
        TRY(gpuspk_view_fill(ctx, c, 0));
    ctx->path = copied ? "copied" : job.half ? "half gemm" : job.n == 1 ? "gemv" : "gemm";
    return ctx->backend->dense->product(ctx, &job);
}

static gpuspk_status multiply(gpuspk_context *ctx, double alpha, double beta,
                              const gpuspk_view *views);

/* Halves the longest of the three dimensions. */
static gpuspk_status multiply_in_two(gpuspk_context *ctx, double alpha, double beta,
                                     const gpuspk_view *views) {
    const int64_t m = views[2].shape[0], n = views[2].shape[1], k = views[0].shape[1];
    const int64_t length = max64(max64(m, n), k);
    const int cut_axes[3][3] = {{0, -1, 0}, {-1, 1, 1}, {1, 0, -1}};
    const int cut = length == m ? 0 : length == n ? 1 : 2;
    for (int64_t start = 0, half = ceil_div(length, 2); start < length; start += half) {
        const gpuspk_object *mark = ctx->temporaries;
        gpuspk_view parts[3] = {views[0], views[1], views[2]};
        for (int i = 0; i < 3; i++)
            if (cut_axes[cut][i] >= 0)
                parts[i] = gpuspk_view_sliced(views[i], cut_axes[cut][i], start,
                                              min64(half, length - start));
        TRY(multiply(ctx, alpha, cut == 2 && start > 0 ? 1 : beta, parts));
        gpuspk_drop_temporaries(ctx, mark);
    }
    return GPUSPK_OK;
}

static gpuspk_status multiply_into_copy(gpuspk_context *ctx, double alpha, double beta,
                                        const gpuspk_view *views) {
    const gpuspk_view *c = &views[2];
    gpuspk_view apart[3] = {views[0], views[1]};
    TRY(gpuspk_view_scratch(ctx, gpuspk_types_of_product(ctx, views).result, 2, c->shape,
                            &apart[2]));
    if (beta != 0)
        TRY(gpuspk_view_assign(ctx, GPUSPK_SET, c, &apart[2]));
    TRY(multiply(ctx, alpha, beta, apart));
    return gpuspk_view_assign(ctx, GPUSPK_SET, &apart[2], c);
}

static gpuspk_status multiply(gpuspk_context *ctx, double alpha, double beta,
                              const gpuspk_view *views) {
    const gpuspk_view *c = &views[2];
    if (gpuspk_views_meet(&views[0], c) || gpuspk_views_meet(&views[1], c) ||
        c->dtype != gpuspk_types_of_product(ctx, views).result)
        return multiply_into_copy(ctx, alpha, beta, views);
    if (max64(max64(c->shape[0], c->shape[1]), views[0].shape[1]) > LONGEST ||
        gpuspk_is_widened_in_pieces(ctx, views))
        return multiply_in_two(ctx, alpha, beta, views);
    gpuspk_blas_operand target;
    const bool fits = gpuspk_describe_operand(c, c->dtype, c->shape[1] == 1, &target);
    if ((fits && target.transposed) || (c->shape[0] == 1 && c->shape[1] > 1)) /* c' = b' a' */
        return multiply(ctx, alpha, beta,
                        (gpuspk_view[]){gpuspk_view_transposed(views[1], 0, 1),
                                        gpuspk_view_transposed(views[0], 0, 1),
                                        gpuspk_view_transposed(*c, 0, 1)});
    return fits ? call_blas(ctx, alpha, beta, views) : multiply_into_copy(ctx, alpha, beta, views);
}

gpuspk_status gpuspk_view_matmul(gpuspk_context *ctx, double alpha, const gpuspk_view *a,
                                 const gpuspk_view *b, double beta, const gpuspk_view *c) {
    if (gpuspk_view_elements(c) == 0 || a->shape[1] == 0 || alpha == 0)
        return gpuspk_view_assign_scalar(ctx, beta == 0 ? GPUSPK_SET : GPUSPK_MULTIPLY, beta, c);
    return multiply(ctx, alpha, beta, (gpuspk_view[]){*a, *b, *c});
}
