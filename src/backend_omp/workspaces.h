/* Zeroed scratch for each thread that sums rows of a sparse product. */
#ifndef GPUSPK_BACKEND_OMP_WORKSPACES_H
#define GPUSPK_BACKEND_OMP_WORKSPACES_H

#include "backend_omp/cpu.h"

typedef struct {
    int64_t bytes; /* of each */
    int workers;
    char *memory;
} workspaces;

static inline void clear_workspaces(const void *job, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const workspaces *w = job;
    memset(w->memory + begin * w->bytes, 0, (size_t)((end - begin) * w->bytes));
}

/* A thread needs enough of the work to pay for waking it and for clearing its workspace. */
static inline gpuspk_status make_workspaces(gpuspk_context *ctx, int64_t work, int64_t bytes,
                                            workspaces *w) {
    w->bytes = bytes;
    w->workers = (int)min64(workers_for(ctx->threads, work, SPARSE_GRAIN + bytes / 8),
                            max64(gpuspk_pool_allowance(ctx) / bytes, 1));
    TRY(gpuspk_scratch(ctx, w->workers, bytes, &w->memory));
    gpuspk_parallel_ranges(w->workers, w->workers, clear_workspaces, w);
    return GPUSPK_OK;
}

#endif
