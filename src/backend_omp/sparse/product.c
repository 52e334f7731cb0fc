/* Sparse times sparse (SpGEMM). Threads take rows from a queue, and each sums in a dense row. */
#include "backend_omp/workspaces.h"

typedef struct {
    const gpuspk_real_kernels *kernels;
    const gpuspk_sparse_product_job *job;
    workspaces room;
} multiplication;

static void multiply_rows(const void *job, int64_t begin, int64_t end, int worker) {
    const multiplication *m = job;
    m->kernels->multiply_rows(m->job, m->room.memory + worker * m->room.bytes, begin, end);
}

gpuspk_status gpuspk_omp_sparse_product(gpuspk_context *ctx, const gpuspk_sparse_product_job *job) {
    const gpuspk_csr *a = &job->a, *b = &job->b;
    multiplication m = {real_kernels(kernels_of(ctx), a->dtype), job, {0}};
    const double terms =
        (double)(a->offsets[a->rows] - a->offsets[0]) * (double)b->entries / (double)b->rows;
    const int64_t work = (int64_t)fmin(terms, 0x1p60) + a->rows;
    TRY(make_workspaces(ctx, work, lay_out_workspace(job).bytes, &m.room));
    const int workers = m.room.workers;
    gpuspk_parallel_queue(workers, a->rows,
                          ceil_div(a->rows, (int64_t)workers * PRODUCT_PARTS_PER_WORKER),
                          multiply_rows, &m);
    return GPUSPK_OK;
}
