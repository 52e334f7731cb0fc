/* Products and factorisations through the Fortran interface of BLAS and LAPACK, which every library
 * has; Debian's OpenBLAS, for one, has no LAPACKE. */
#include "backend_omp/cpu.h"

static const gpuspk_real_routines *routines_of(const gpuspk_context *ctx, gpuspk_dtype dtype) {
    return &blas_of(ctx)->real[dtype == GPUSPK_F64];
}

static const gpuspk_lapack *lapack_of(const gpuspk_context *ctx) {
    return &blas_of(ctx)->lapack;
}

static const char *letter(bool transposed) {
    return transposed ? "T" : "N";
}

typedef struct {
    const gpuspk_real_routines *blas;
    const gpuspk_product_job *job;
} batch;

static void *piece_of(const gpuspk_product_job *job, const gpuspk_blas_operand *operand,
                      int64_t piece) {
    return (char *)operand->data + piece * operand->step * (job->dtype == GPUSPK_F32 ? 4 : 8);
}

static void multiply_pieces(const void *shared, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const gpuspk_real_routines *blas = ((const batch *)shared)->blas;
    const gpuspk_product_job *job = ((const batch *)shared)->job;
    const float singles[2] = {(float)job->alpha, (float)job->beta};
    const void *alpha = job->dtype == GPUSPK_F32 ? (const void *)&singles[0] : &job->alpha;
    const void *beta = job->dtype == GPUSPK_F32 ? (const void *)&singles[1] : &job->beta;
    const gpuspk_blas_operand *a = &job->a, *b = &job->b, *c = &job->c;
    for (int64_t i = begin; i < end; i++)
        if (job->n == 1)
            blas->gemv(letter(a->transposed), a->transposed ? &job->k : &job->m,
                       a->transposed ? &job->m : &job->k, alpha, piece_of(job, a, i), &a->stride,
                       piece_of(job, b, i), &b->stride, beta, piece_of(job, c, i), &c->stride, 1);
        else
            blas->gemm(letter(a->transposed), letter(b->transposed), &job->m, &job->n, &job->k,
                       alpha, piece_of(job, a, i), &a->stride, piece_of(job, b, i), &b->stride,
                       beta, piece_of(job, c, i), &c->stride, 1, 1);
}

/* A BLAS gives a small product one thread, so our threads share out a batch of those. Under a limit
 * on the address space, there may be no room for each caller's buffer. */
static int batch_workers(const gpuspk_context *ctx, const gpuspk_product_job *job) {
    const double work = (double)job->m * job->n * job->k;
    if (work > (job->n == 1 ? SMALL_GEMV : SMALL_GEMM) || blas_of(ctx)->address_space_limited)
        return 1;
    return workers_for(ctx->threads, job->batch,
                       ceil_div(DENSE_BATCH_GRAIN, (int64_t)work + BLAS_CALL_COST));
}

static gpuspk_status product(gpuspk_context *ctx, const gpuspk_product_job *job) {
    int callers;
    TRY(gpuspk_enter_blas(ctx, blas_of(ctx), &callers));
    gpuspk_parallel_ranges(batch_workers(ctx, job), job->batch, multiply_pieces,
                           &(batch){routines_of(ctx, job->dtype), job});
    return gpuspk_leave_blas(blas_of(ctx), callers);
}

static gpuspk_status factorise(gpuspk_context *ctx, const gpuspk_lu_job *job, int *zero_pivot) {
    int callers;
    TRY(gpuspk_enter_blas(ctx, blas_of(ctx), &callers));
    routines_of(ctx, job->dtype)
        ->getrf(&job->n, &job->n, job->factors, &job->n, job->pivots, zero_pivot);
    return gpuspk_leave_blas(blas_of(ctx), callers);
}

static gpuspk_status solve(gpuspk_context *ctx, const gpuspk_lu_job *job, bool transposed,
                           int columns, void *sides) {
    int callers;
    TRY(gpuspk_enter_blas(ctx, blas_of(ctx), &callers));
    routines_of(ctx, job->dtype)
        ->getrs(letter(transposed), &job->n, &columns, job->factors, &job->n, job->pivots, sides,
                &job->n, &(int){0}, 1);
    return gpuspk_leave_blas(blas_of(ctx), callers);
}

/* Idle threads spin for some milliseconds, so ours and those of the BLAS slow each other
 * down. That costs more than a second thread saves, unless the matrix is large. */
static gpuspk_status preparing_threads(gpuspk_context *ctx, const gpuspk_lu_job *job,
                                       int *threads) {
    TRY(gpuspk_open_blas(ctx, blas_of(ctx)));
    *threads = blas_of(ctx)->has_own_threads && job->n <= LARGEST_SERIAL_LU ? 1 : ctx->threads;
    return GPUSPK_OK;
}

/* Given a workspace of this length, a routine only reports the length that it wants. */
static const int query = -1;

static gpuspk_status workspace(gpuspk_context *ctx, double wanted, double **work, int *length) {
    if (!(wanted >= 1 && wanted <= INT32_MAX))
        return FAIL(GPUSPK_ERROR_LIMIT, "LAPACK would need 2^31 elements of workspace or more");
    *length = (int)wanted;
    return SCRATCH(ctx, *length, *work);
}

static gpuspk_status factorise_qr(gpuspk_context *ctx, const gpuspk_qr_job *job) {
    const gpuspk_lapack *lapack = lapack_of(ctx);
    double wanted, *work;
    int length, info, callers;
    TRY(gpuspk_open_blas(ctx, blas_of(ctx)));
    lapack->geqrf(&job->m, &job->n, job->factors, &job->m, job->reflectors, &wanted, &query, &info);
    TRY(workspace(ctx, wanted, &work, &length));
    TRY(gpuspk_enter_blas(ctx, blas_of(ctx), &callers));
    lapack->geqrf(&job->m, &job->n, job->factors, &job->m, job->reflectors, work, &length, &info);
    return gpuspk_leave_blas(blas_of(ctx), callers);
}

/* Blocks of reflectors cost more to form than they save on a few columns. The least workspace makes
 * LAPACK do without them. */
static gpuspk_status reflect(gpuspk_context *ctx, const gpuspk_qr_job *job, bool transposed,
                             int columns, double *sides) {
    const gpuspk_lapack *lapack = lapack_of(ctx);
    double wanted = columns, *work;
    int length, info, callers;
    TRY(gpuspk_open_blas(ctx, blas_of(ctx)));
    if (columns > MOST_UNBLOCKED_COLUMNS)
        lapack->ormqr("L", letter(transposed), &job->m, &columns, &job->n, job->factors, &job->m,
                      job->reflectors, sides, &job->m, &wanted, &query, &info, 1, 1);
    TRY(workspace(ctx, wanted, &work, &length));
    TRY(gpuspk_enter_blas(ctx, blas_of(ctx), &callers));
    lapack->ormqr("L", letter(transposed), &job->m, &columns, &job->n, job->factors, &job->m,
                  job->reflectors, sides, &job->m, work, &length, &info, 1, 1);
    return gpuspk_leave_blas(blas_of(ctx), callers);
}

static gpuspk_status solve_triangle(gpuspk_context *ctx, const gpuspk_qr_job *job, bool transposed,
                                    int columns, double *sides) {
    int callers;
    TRY(gpuspk_enter_blas(ctx, blas_of(ctx), &callers));
    lapack_of(ctx)->trsm("L", "U", letter(transposed), "N", &job->n, &columns, &(double){1},
                         job->factors, &job->m, sides, &job->m, 1, 1, 1, 1);
    return gpuspk_leave_blas(blas_of(ctx), callers);
}

static gpuspk_status decompose(gpuspk_context *ctx, const gpuspk_svd_job *job, int *unconverged) {
    const gpuspk_lapack *lapack = lapack_of(ctx);
    const int *n = &job->n;
    const double square = (double)job->n * job->n;
    double *work;
    int length, *indices, callers;
    TRY(SCRATCH(ctx, 8 * (int64_t)job->n, indices));
    /* The least that gesdd documents, and room for its blocks. Its own query can overflow. */
    TRY(workspace(ctx, 4 * square + 135.0 * job->n, &work, &length));
    TRY(gpuspk_enter_blas(ctx, blas_of(ctx), &callers));
    lapack->gesdd("A", n, n, job->matrix, n, job->values, job->left, n, job->right, n, work,
                  &length, indices, unconverged, 1);
    return gpuspk_leave_blas(blas_of(ctx), callers);
}

typedef struct {
    const gpuspk_cpu_kernels *kernels;
    const gpuspk_residual_job *job;
} subtraction;

static void subtract_rows(const void *shared, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const subtraction *s = shared;
    const gpuspk_residual_job *job = s->job;
    const gpuspk_patch rows = {job->matrix + begin * job->row_stride, job->row_stride,
                               job->col_stride};
    s->kernels->subtract_product(end - begin, job->cols, rows, job->x, job->residual + begin);
}

/* BLAS has no product of mixed types. Threads of its own would compete with ours. */
static void subtract_product(gpuspk_context *ctx, const gpuspk_residual_job *job) {
    const gpuspk_cpu *cpu = ctx->state;
    const int threads = cpu->blas.has_own_threads ? 1 : ctx->threads;
    gpuspk_parallel_ranges(workers_for(threads, job->rows * job->cols, RESIDUAL_GRAIN), job->rows,
                           subtract_rows, &(subtraction){cpu->kernels, job});
}

const gpuspk_dense_table gpuspk_omp_dense = {GPUSPK_I32,
                                             CONVERTED_PANEL_ELEMENTS,
                                             product,
                                             factorise,
                                             solve,
                                             preparing_threads,
                                             factorise_qr,
                                             reflect,
                                             solve_triangle,
                                             decompose,
                                             subtract_product,
                                             NULL};
