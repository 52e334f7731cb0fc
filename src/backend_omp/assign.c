/* Assignment. Threads take equal runs of blocks. A crossed source goes through a tile that stays in
 * the cache, so that both operands move in whole cache lines. Memory bandwidth bounds it. */
#include "backend_omp/blocks.h"

enum { BLOCK_ELEMENTS = 1 << 14, TILE_ROWS = 64, TILE_BYTES = 1 << 16 };

typedef struct {
    const gpuspk_assign_job *job;
    const gpuspk_cpu_kernels *kernels;
    block_grid grid;
    gpuspk_operand src;
    bool tiled;
} assignment;

static void apply(const assignment *a, const block *where, gpuspk_patch from) {
    const gpuspk_assign_job *job = a->job;
    const gpuspk_patch to = patch_of(&job->dst, where);
    if (job->op == GPUSPK_SET)
        a->kernels->convert(where->rows, where->cols, job->dst.dtype, to, a->src.dtype, from);
    else
        real_kernels(a->kernels, job->dst.dtype)
            ->combine(job->op, where->rows, where->cols, to, from);
}

static void assign_blocks(const void *job, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const assignment *a = job;
    for (int64_t number = begin; number < end; number++) {
        const block where = block_at(&a->grid, number);
        apply(a, &where, patch_of(&a->src, &where));
    }
}

static void assign_tiles(const void *job, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const assignment *a = job;
    _Alignas(64) double tile[(TILE_BYTES + TILE_ROWS * 64) / sizeof(double)];
    const int64_t pitch = a->grid.cols + 64 / gpuspk_dtype_size(a->src.dtype);
    for (int64_t number = begin; number < end; number++) {
        const block where = block_at(&a->grid, number);
        real_kernels(a->kernels, a->src.dtype)
            ->gather(where.rows, where.cols, tile, pitch, patch_of(&a->src, &where));
        apply(a, &where, (gpuspk_patch){tile, pitch, 1});
    }
}

static gpuspk_status assign(gpuspk_context *ctx, const gpuspk_assign_job *job) {
    assignment a = {.job = job, .kernels = kernels_of(ctx), .src = job->src};
    double scalar;
    if (!job->src.data) {
        store_real(&scalar, job->dst.dtype, 0, job->scalar);
        a.src = (gpuspk_operand){.data = &scalar, .dtype = job->dst.dtype};
    }
    const int64_t inner = job->shape[GPUSPK_INNER];
    if (a.src.crossed) {
        /* Integers are read in place, a block at a time. */
        a.tiled = is_real(a.src.dtype);
        a.grid = cut_into_blocks(job->shape, TILE_ROWS,
                                 TILE_BYTES / TILE_ROWS / (a.src.dtype == GPUSPK_F32 ? 4 : 8));
    } else {
        a.grid = cut_into_blocks(job->shape, blocks_along(BLOCK_ELEMENTS, inner), BLOCK_ELEMENTS);
    }
    ctx->path = a.src.crossed ? "tiles" : "rows";
    gpuspk_parallel_ranges(block_workers(ctx, &a.grid), a.grid.count,
                           a.tiled ? assign_tiles : assign_blocks, &a);
    return GPUSPK_OK;
}

const gpuspk_assign_table gpuspk_omp_assign = {assign, gpuspk_omp_evaluate, gpuspk_omp_reduce};
