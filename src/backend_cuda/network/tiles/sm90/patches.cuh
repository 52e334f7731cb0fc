/* The plan of a layer on many rows, and the first of its two kernels. */
#ifndef GPUSPK_BACKEND_CUDA_NETWORK_TILES_SM90_PATCHES_CUH
#define GPUSPK_BACKEND_CUDA_NETWORK_TILES_SM90_PATCHES_CUH

#include "backend_cuda/network/tiles/sm90/unbounded.cuh"

/* A stage has the rows, a head and the strips. The head has the strips' starts and two barriers. */
enum { TO_FULL = 240, TO_EMPTY = 248, HEAD_BYTES = 256 };

/* A copy is fastest if both its ends lie alike within a line. */
enum { LINE_UNITS = 8 };

typedef struct {
    tile_arguments job;
    uint4 *staged;    /* [rows of a patch][step][row][chunk] */
    int2 *unbounded;  /* per row, the first and the last input that is not finite */
    float4 *parts;    /* two patches of sums for each block; NULL if clusters take whole patches */
    unsigned *counts; /* for each warp of each block, of the parts of the patch that it starts */
    int patch_rows, row_patches, count_words;
    int cluster_blocks, clusters;
    int teams, block_strips; /* each team of a block has a warp for each of its strips */
    int64_t steps;           /* of all patches */
    int stages, stage_bytes;
    bool aligned_in, aligned_out;
} plan;

/* A chunk of eight inputs of a row, with zeros past the edges. */
static __device__ inline uint4 load_chunk(const plan &p, int row, int chunk) {
    const uint16_t *from = (const uint16_t *)p.job.in + row * p.job.in_pitch + 8L * chunk;
    const int64_t count = row < p.job.rows ? p.job.tiles.inputs - 8L * chunk : 0;
    if (p.aligned_in && count >= 8)
        return *(const uint4 *)from;
    const auto pair = [&](int i) {
        return (i < count ? from[i] : 0U) | (i + 1 < count ? from[i + 1] : 0U) << 16;
    };
    return {pair(0), pair(2), pair(4), pair(6)};
}

/* A block takes a row. Except for 2:4, it orders the inputs as fragment_input() deals them out. */
static __global__ void __launch_bounds__(tuning::tiles::ROW_THREADS)
    stage_rows(const __grid_constant__ plan p) {
    constexpr int THREADS = tuning::tiles::ROW_THREADS, AT_ONCE = tuning::tiles::STAGED_AT_ONCE;
    let_next_kernel_start();
    wait_for_earlier_kernels();
    for (int64_t i = thread_number(); i < p.count_words; i += thread_count())
        p.counts[i] = 0;
    const int row = (int)blockIdx.x, thread = (int)threadIdx.x, across = p.job.tiles.across;
    const bool sparse = p.job.tiles.layout == GPUSPK_TILES_TWO_OF_FOUR;
    int2 unbounded = {INT32_MAX, -1};
    uint4 *to =
        p.staged + ((int64_t)(row / p.patch_rows) * across * p.patch_rows + row % p.patch_rows) * 8;
    for (int done = 0; done < 8 * across; done += AT_ONCE * THREADS) {
        uint4 x[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            x[i] = load_chunk(p, row, done + i * THREADS + thread);
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            const int chunk = done + i * THREADS + thread;
            const uint4 ordered = sparse ? x[i] : transposed_words(x[i], thread);
            if (chunk < 8 * across)
                to[(int64_t)(chunk / 8) * p.patch_rows * 8 + (chunk ^ row) % 8] = ordered;
            if (unbounded_signs(x[i], p.job.dtype == GPUSPK_BF16))
                unbounded = {min(unbounded.x, 8 * chunk),
                             min(8 * chunk + 7, p.job.tiles.inputs - 1)};
        }
    }
    if (!sparse)
        return;
    unbounded = range_of_block(unbounded);
    if (thread == 0)
        p.unbounded[row] = unbounded;
}

static __device__ inline int own_cluster(const plan &p) {
    return (int)blockIdx.x / p.cluster_blocks;
}

static __device__ inline int own_rank(const plan &p) {
    return (int)blockIdx.x % p.cluster_blocks;
}

/* A cluster's steps, as runs that each lie in one patch. */
struct step_runs {
    int64_t next, end, gap;
    int across, patch = 0, first = 0, count = 0;

    __device__ explicit step_runs(const plan &p) : across(p.job.tiles.across) {
        const int64_t cluster = own_cluster(p);
        next = p.parts ? p.steps * cluster / p.clusters : cluster * across;
        end = p.parts ? p.steps * (cluster + 1) / p.clusters : p.steps;
        gap = p.parts ? 0 : (int64_t)(p.clusters - 1) * across;
    }

    /* Where this block's strips of the patch start, which may be past the last. */
    __device__ int first_strip(const plan &p) const {
        return (patch / p.row_patches * p.cluster_blocks + own_rank(p)) * p.block_strips;
    }

    __device__ bool advance() {
        if (next >= end)
            return false;
        patch = (int)(next / across);
        first = (int)(next - (int64_t)patch * across);
        count = (int)min64(across - first, end - next);
        next += count + gap;
        return true;
    }
};

#endif
