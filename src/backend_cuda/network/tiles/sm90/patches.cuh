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

/* 32 consecutive inputs of a row, with zeros past the edges. */
static __device__ inline void load_inputs(const plan &p, int row, int first,
                                          uint32_t (&pairs)[16]) {
    const uint16_t *from = (const uint16_t *)p.job.in + row * p.job.in_pitch + first;
    const int count = row < p.job.rows ? p.job.tiles.inputs - first : 0;
    if (p.aligned_in && count >= 32) {
#pragma unroll
        for (int i = 0; i < 4; i++)
            *(uint4 *)&pairs[4 * i] = ((const uint4 *)from)[i];
        return;
    }
#pragma unroll
    for (int i = 0; i < 16; i++)
        pairs[i] = (2 * i < count ? from[2 * i] : 0U) | (2 * i + 1 < count ? from[2 * i + 1] : 0U)
                                                            << 16;
}

/* A block takes a row. Except for 2:4, it orders the inputs as fragment_input() deals them out. */
static __global__ void __launch_bounds__(tuning::tiles::ROW_THREADS)
    stage_rows(const __grid_constant__ plan p) {
    let_next_kernel_start();
    wait_for_earlier_kernels();
    for (int64_t i = thread_number(); i < p.count_words; i += thread_count())
        p.counts[i] = 0;
    const int row = (int)blockIdx.x, across = p.job.tiles.across;
    const bool sparse = p.job.tiles.layout == GPUSPK_TILES_TWO_OF_FOUR;
    int2 unbounded = {INT32_MAX, -1};
    for (int half = (int)threadIdx.x; half < 2 * across; half += tuning::tiles::ROW_THREADS) {
        __align__(16) uint32_t x[16];
        load_inputs(p, row, 32 * half, x);
        uint4 *to = p.staged + (((int64_t)(row / p.patch_rows) * across + half / 2) * p.patch_rows +
                                row % p.patch_rows) *
                                   8;
        uint32_t signs = 0;
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const uint4 eight = ((const uint4 *)x)[i];
            to[(half % 2 * 4 + i) ^ row % 8] =
                sparse ? eight : uint4{x[i], x[i + 4], x[i + 8], x[i + 12]};
            signs |= unbounded_signs(eight, p.job.dtype == GPUSPK_BF16);
        }
        if (signs)
            unbounded = {min(unbounded.x, 32 * half), min(32 * half + 31, p.job.tiles.inputs - 1)};
    }
    if (!sparse)
        return;
    unbounded = range_of_block(unbounded);
    if (threadIdx.x == 0)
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
