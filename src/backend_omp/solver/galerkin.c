/* Multigrid's restriction and coarse matrix. For the first, each thread takes a range of the
 * prolongator's columns. For the second, threads take aggregates from a queue. */
#include "backend_omp/workspaces.h"

typedef struct {
    gpuspk_csr m;
    int64_t *ends; /* of each column so far */
    int32_t *columns;
    void *values;
} transposition;

/* Counts the entries of the columns in the range or, given room, places them. */
static void transpose_range(const void *job, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const transposition t = *(const transposition *)job;
    const gpuspk_csr m = t.m;
    for (int64_t row = 0; row < m.rows; row++) {
        const int64_t first = m.offsets[row], stop = m.offsets[row + 1];
        if (first == stop || m.columns[first] >= end || m.columns[stop - 1] < begin)
            continue;
        for (int64_t at = first; at < stop; at++) {
            if (m.columns[at] < begin || m.columns[at] >= end)
                continue;
            const int64_t to = t.ends[m.columns[at]]++;
            if (t.columns) {
                t.columns[to] = (int32_t)row;
                store_float(t.values, m.dtype, to, load_float(m.values, m.dtype, at));
            }
        }
    }
}

void gpuspk_omp_transpose(gpuspk_context *ctx, const gpuspk_csr *m, int64_t *offsets,
                          int32_t *columns, void *values) {
    const int workers = workers_for(ctx->threads, m->entries, SORT_GRAIN);
    memset(offsets, 0, (size_t)(m->cols + 1) * sizeof *offsets);
    gpuspk_parallel_ranges(workers, m->cols, transpose_range,
                           &(transposition){*m, offsets + 1, NULL, NULL});
    for (int64_t column = 0, sum = 0; column < m->cols; column++) {
        const int64_t count = offsets[column + 1];
        offsets[column + 1] = sum;
        sum += count;
    }
    gpuspk_parallel_ranges(workers, m->cols, transpose_range,
                           &(transposition){*m, offsets + 1, columns, values});
}

typedef struct {
    const gpuspk_real_kernels *kernels;
    const gpuspk_galerkin_job *job;
    workspaces room;
} multiplication;

static void multiply_rows(const void *job, int64_t begin, int64_t end, int worker) {
    const multiplication *m = job;
    m->kernels->galerkin_rows(m->job, m->room.memory + worker * m->room.bytes, begin, end);
}

/* Counting a row costs nearly as much as computing it, so the rows are kept. A coarse matrix seldom
 * has more entries than the prolongator, and the rows past that are computed again. */
static gpuspk_status make_room(gpuspk_context *ctx, gpuspk_galerkin_job *job) {
    gpuspk_kept_rows *kept;
    TRY(HOST_SCRATCH(ctx, 1, kept));
    kept->capacity = job->p.entries + job->p.entries / 4;
    job->own = kept;
    TRY(SCRATCH(ctx, job->r.rows / job->width, kept->starts));
    TRY(SCRATCH(ctx, kept->capacity, kept->columns));
    return gpuspk_scratch(ctx, kept->capacity, gpuspk_dtype_size(job->a.dtype), &kept->values);
}

gpuspk_status gpuspk_omp_galerkin(gpuspk_context *ctx, gpuspk_galerkin_job *job) {
    multiplication m = {real_kernels(kernels_of(ctx), job->a.dtype), job, {0}};
    if (!job->columns)
        TRY(make_room(ctx, job));
    const gpuspk_object *mark = ctx->temporaries;
    const int64_t aggregates = job->r.rows / job->width;
    TRY(make_workspaces(ctx, job->a.entries, lay_out_galerkin(job).bytes, &m.room));
    const int workers = m.room.workers;
    gpuspk_parallel_queue(workers, aggregates,
                          ceil_div(aggregates, (int64_t)workers * GALERKIN_PARTS_PER_WORKER),
                          multiply_rows, &m);
    gpuspk_drop_temporaries(ctx, mark);
    return GPUSPK_OK;
}
