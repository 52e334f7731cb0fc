/* Products and LU through OpenBLAS's Fortran interface, since Debian's build has no LAPACKE. Its
 * OpenMP build takes its thread count from OpenMP, which is ours for the length of a call. */
#include "backend_omp/cpu.h"
#include "common/library.h"

#include <omp.h>

static gpuspk_status open_blas(gpuspk_context *ctx, gpuspk_dtype dtype, const gpuspk_blas **blas) {
    gpuspk_cpu *cpu = ctx->state;
    gpuspk_blas *both = cpu->blas;
    *blas = &both[dtype == GPUSPK_F64];
    if (both[1].getrs)
        return GPUSPK_OK;
    const gpuspk_symbol symbols[] = {{"openblas_get_parallel", &cpu->blas_threading},
                                     {"sgemm_", &both[0].gemm},
                                     {"dgemm_", &both[1].gemm},
                                     {"sgemv_", &both[0].gemv},
                                     {"dgemv_", &both[1].gemv},
                                     {"sgetrf_", &both[0].getrf},
                                     {"dgetrf_", &both[1].getrf},
                                     {"sgetrs_", &both[0].getrs},
                                     {"dgetrs_", &both[1].getrs}};
    return gpuspk_library_open(NULL, "libopenblas.so.0", "OpenBLAS (Debian's libopenblas0-openmp)",
                               symbols, GPUSPK_COUNT(symbols));
}

/* Returns the earlier count. */
static int set_threads(int threads) {
    const int earlier = omp_get_max_threads();
    omp_set_num_threads(threads);
    return earlier;
}

static const char *letter(bool transposed) {
    return transposed ? "T" : "N";
}

static gpuspk_status product(gpuspk_context *ctx, const gpuspk_product_job *job) {
    const gpuspk_blas *blas;
    TRY(open_blas(ctx, job->dtype, &blas));
    const float singles[2] = {(float)job->alpha, (float)job->beta};
    const void *alpha = job->dtype == GPUSPK_F32 ? (const void *)&singles[0] : &job->alpha;
    const void *beta = job->dtype == GPUSPK_F32 ? (const void *)&singles[1] : &job->beta;
    const gpuspk_blas_operand *a = &job->a, *b = &job->b, *c = &job->c;
    const int callers = set_threads(ctx->threads);
    if (job->n == 1)
        blas->gemv(letter(a->transposed), a->transposed ? &job->k : &job->m,
                   a->transposed ? &job->m : &job->k, alpha, a->data, &a->stride, b->data,
                   &b->stride, beta, c->data, &c->stride);
    else
        blas->gemm(letter(a->transposed), letter(b->transposed), &job->m, &job->n, &job->k, alpha,
                   a->data, &a->stride, b->data, &b->stride, beta, c->data, &c->stride);
    set_threads(callers);
    return GPUSPK_OK;
}

static gpuspk_status factorise(gpuspk_context *ctx, const gpuspk_lu_job *job, int *zero_pivot) {
    const gpuspk_blas *blas;
    TRY(open_blas(ctx, job->dtype, &blas));
    const int callers = set_threads(ctx->threads);
    blas->getrf(&job->n, &job->n, job->factors, &job->n, job->pivots, zero_pivot);
    set_threads(callers);
    return GPUSPK_OK;
}

static gpuspk_status solve(gpuspk_context *ctx, const gpuspk_lu_job *job, bool transposed,
                           int columns, void *sides) {
    const gpuspk_blas *blas;
    TRY(open_blas(ctx, job->dtype, &blas));
    const int callers = set_threads(ctx->threads);
    blas->getrs(letter(transposed), &job->n, &columns, job->factors, &job->n, job->pivots, sides,
                &job->n, &(int){0}, 1);
    set_threads(callers);
    return GPUSPK_OK;
}

/* Idle threads spin for some milliseconds, so ours and those of the pthread build slow each other
 * down. That costs more than a second thread saves, unless the matrix is large. */
static gpuspk_status preparing_threads(gpuspk_context *ctx, const gpuspk_lu_job *job,
                                       int *threads) {
    enum { PTHREAD_BUILD = 1, LARGEST_FOR_ONE = 3072 };
    const gpuspk_cpu *cpu = ctx->state;
    const gpuspk_blas *blas;
    TRY(open_blas(ctx, job->dtype, &blas));
    *threads =
        cpu->blas_threading() == PTHREAD_BUILD && job->n <= LARGEST_FOR_ONE ? 1 : ctx->threads;
    return GPUSPK_OK;
}

const gpuspk_dense_table gpuspk_omp_dense = {GPUSPK_I32, product, factorise, solve,
                                             preparing_threads};
