/* A sparse matrix times a vector or a dense matrix (SpMV and SpMM). Threads take runs of merge-path
 * partitions or of DIA slices, from a queue if there is enough work to balance. */
#include "backend_omp/cpu.h"

typedef struct {
    const gpuspk_real_kernels *kernels;
    const gpuspk_merge_path *path;
    const gpuspk_diagonals *diagonals;
    const gpuspk_sparse_job *job;
} multiplication;

static void run_part(const void *job, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const multiplication *m = job;
    if (m->diagonals)
        m->kernels->multiply_slices(m->diagonals, m->job, begin, end);
    else if (is_on_vectors(m->job))
        m->kernels->multiply_vector(m->path, m->job, begin, end);
    else
        m->kernels->multiply_columns(m->path, m->job, begin, end);
}

static gpuspk_status multiply(gpuspk_context *ctx, multiplication m, int64_t parts) {
    const gpuspk_csr *matrix = &m.job->matrix;
    const int64_t work = (matrix->entries + matrix->rows) * ceil_div(m.job->width, 8);
    const int workers = workers_for(ctx->threads, work, SPARSE_GRAIN);
    m.kernels = real_kernels(kernels_of(ctx), matrix->dtype);
    /* Partitions of the merge path are equal in entries but not in cache misses, hence the queue.
     */
    if (m.diagonals || work < 8 * (int64_t)SPARSE_QUEUE_WORK * workers)
        gpuspk_parallel_ranges(workers, parts, run_part, &m);
    else
        gpuspk_parallel_queue(
            workers, parts, ceil_div(parts, min64(work / SPARSE_QUEUE_WORK, 32 * (int64_t)workers)),
            run_part, &m);
    return GPUSPK_OK;
}

static gpuspk_status multiply_partitions(gpuspk_context *ctx, const gpuspk_merge_path *path,
                                         const gpuspk_sparse_job *job) {
    return multiply(ctx, (multiplication){.path = path, .job = job}, path->count);
}

static gpuspk_status multiply_diagonals(gpuspk_context *ctx, const gpuspk_diagonals *diagonals,
                                        const gpuspk_sparse_job *job) {
    return multiply(ctx, (multiplication){.diagonals = diagonals, .job = job}, diagonals->slices);
}

/* A CPU needs no plan for hot columns, because its caches keep them anyway. */
static int64_t hot_columns(const gpuspk_context *ctx, gpuspk_dtype dtype) {
    (void)ctx, (void)dtype;
    return 0;
}

const gpuspk_sparse_table gpuspk_omp_sparse = {GPUSPK_CPU_PARTITION_BITS,
                                               hot_columns,
                                               multiply_partitions,
                                               multiply_diagonals,
                                               NULL,
                                               0,
                                               NULL,
                                               0,
                                               gpuspk_omp_sparse_product,
                                               NULL,
                                               gpuspk_omp_solve_triangle};
