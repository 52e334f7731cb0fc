/* Assignment. Threads take blocks of the two inner axes, and memory bandwidth bounds it.
 *
 * A transposed source goes through a tile that stays in the cache, so that both operands move in
 * whole cache lines. If the types are equal, a small tile sweeps over a large block. A large copy
 * is streamed, with non-temporal stores, and needs no tile if the destination's rows are whole
 * cache lines apart. */
#include "backend_omp/tensor/blocks.h"
#include "backend_omp/tensor/integers.h"

#include <unistd.h>

typedef struct {
    const gpuspk_assign_job *job;
    const gpuspk_cpu_kernels *kernels;
    block_grid grid;
    gpuspk_operand src;
    bool streamed, swept, direct;
    gpuspk_staging tile; /* the first worker's, if the source goes through tiles */
    int64_t tile_pitch, tile_bytes;
} assignment;

static void apply(const assignment *a, const block *where, gpuspk_patch from) {
    const gpuspk_assign_job *job = a->job;
    const gpuspk_patch to = patch_of(&job->dst, where);
    if (a->direct)
        real_kernels(a->kernels, job->dst.dtype)
            ->stream_transposed(where->rows, where->cols, to, from);
    else if (a->streamed)
        real_kernels(a->kernels, job->dst.dtype)->stream(where->rows, where->cols, to, from);
    else if (job->op == GPUSPK_SET)
        a->kernels->convert(where->rows, where->cols, job->dst.dtype, to, a->src.dtype, from);
    else if (job->dst.dtype == GPUSPK_I64)
        gpuspk_omp_combine_integers(job->op, where->rows, where->cols, to, a->src.dtype, from);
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
    const assignment *a = job;
    gpuspk_staging tile = a->tile;
    tile.data = (char *)tile.data + worker * a->tile_bytes;
    const int64_t pitch = a->tile_pitch;
    const gpuspk_real_kernels *kernels = real_kernels(a->kernels, a->src.dtype);
    for (int64_t number = begin; number < end; number++) {
        const block where = block_at(&a->grid, number);
        const gpuspk_patch from = patch_of(&a->src, &where);
        if (a->swept) {
            kernels->assign_transposed(a->job->op, where.rows, where.cols,
                                       patch_of(&a->job->dst, &where), from, tile);
        } else {
            kernels->gather(where.rows, where.cols, tile.data, pitch, from);
            apply(a, &where, (gpuspk_patch){tile.data, pitch, 1});
        }
    }
}

static block_grid cut(const gpuspk_context *ctx, const assignment *a, bool tiled) {
    const int64_t *shape = a->job->shape, size = gpuspk_dtype_size(a->src.dtype);
    if (!a->src.transposed)
        return cut_into_blocks(shape, blocks_along(ASSIGN_BLOCK_ELEMENTS, shape[GPUSPK_INNER]),
                               ASSIGN_BLOCK_ELEMENTS);
    if (!a->swept)
        return cut_into_tiles(ctx, shape, tiled ? STAGING_BYTES / size : STAGING_BYTES / 128);
    const block_grid tall = cut_into_tiles(ctx, shape, SWEPT_BYTES / size);
    return cut_into_blocks(shape, tall.rows / 2, tall.cols * 2);
}

/* Chooses the tile of a sweep. If the L2 cache holds a tall tile with room to spare, a copy uses
 * one and reads its source in long runs. Otherwise it uses a small tile and prefetches the next
 * one's source, unless the columns are whole pages apart and would evict each other. */
static gpuspk_staging swept_tile(const gpuspk_assign_job *job, int64_t size) {
    if (job->op != GPUSPK_SET)
        return (gpuspk_staging){.rows = COMBINE_TILE_ROWS, .cols = COMBINE_TILE_ROW_BYTES / size};
    if (sysconf(_SC_LEVEL2_CACHE_SIZE) >= LARGE_L2_BYTES ||
        job->src.strides[GPUSPK_INNER] * size % 4096 == 0)
        return (gpuspk_staging){.rows = TALL_TILE_ROWS, .cols = COPY_TILE_ROW_BYTES / size};
    return (gpuspk_staging){
        .rows = SHORT_TILE_ROWS, .cols = COPY_TILE_ROW_BYTES / size, .fetch_next = true};
}

static gpuspk_status make_tiles(gpuspk_context *ctx, int workers, assignment *a) {
    const int64_t *shape = a->job->shape, size = gpuspk_dtype_size(a->src.dtype);
    gpuspk_staging *tile = &a->tile;
    *tile = a->swept ? swept_tile(a->job, size)
                     : (gpuspk_staging){.rows = a->grid.rows, .cols = a->grid.cols};
    tile->rows = min64(tile->rows, min64(a->grid.rows, shape[GPUSPK_ACROSS]));
    tile->cols = round_up(min64(tile->cols, min64(a->grid.cols, shape[GPUSPK_INNER])), 32);
    a->tile_pitch = tile->cols + 64 / size;
    a->tile_bytes = tile->rows * a->tile_pitch * size;
    return gpuspk_scratch(ctx, workers, a->tile_bytes, &tile->data);
}

static const char *path_of(const assignment *a) {
    if (a->direct)
        return "streamed-registers";
    if (a->streamed)
        return a->src.transposed ? "streamed-tiles" : "streamed";
    return a->src.transposed ? "tiles" : "rows";
}

static gpuspk_status assign(gpuspk_context *ctx, const gpuspk_assign_job *job) {
    assignment a = {.job = job, .kernels = kernels_of(ctx), .src = job->src};
    double scalar;
    if (!job->src.data) {
        store_real(&scalar, job->src.dtype, 0, job->scalar);
        a.src = (gpuspk_operand){.data = &scalar, .dtype = job->src.dtype};
    }
    const int64_t *shape = job->shape, size = gpuspk_dtype_size(a.src.dtype);
    const bool tiled = a.src.transposed && is_real(a.src.dtype); /* others are read in place */
    const bool alike = job->dst.dtype == a.src.dtype && is_real(a.src.dtype) &&
                       job->dst.strides[GPUSPK_INNER] == 1 &&
                       a.src.strides[tiled ? GPUSPK_ACROSS : GPUSPK_INNER] == 1;
    a.streamed = alike && job->op == GPUSPK_SET && shape[GPUSPK_INNER] >= STREAMED_ROW_ELEMENTS &&
                 shape[0] * shape[1] * shape[2] * shape[3] * size >= STREAMED_COPY_BYTES;
    a.swept = alike && tiled && (job->op != GPUSPK_SET || a.streamed);
    a.direct = a.streamed && tiled && job->dst.strides[GPUSPK_ACROSS] * size % 64 == 0 &&
               real_kernels(a.kernels, a.src.dtype)->stream_transposed;
    const bool staged = tiled && !a.direct;
    a.grid = cut(ctx, &a, tiled);
    const int workers = block_workers(ctx, &a.grid);
    if (staged)
        TRY(make_tiles(ctx, workers, &a));
    ctx->path = path_of(&a);
    run_blocks(workers, &a.grid, a.src.transposed, staged ? assign_tiles : assign_blocks, &a);
    return GPUSPK_OK;
}

const gpuspk_tensor_table gpuspk_omp_tensor = {assign, gpuspk_omp_evaluate, gpuspk_omp_reduce};
