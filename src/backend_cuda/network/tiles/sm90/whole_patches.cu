/* Layers in 2:4 on many aligned rows, for compute capability 9.0.
 *
 * A block takes whole patches of two or four tiles along the outputs by 64 to 256 rows, and a step
 * is one tile along the inputs. Two threads copy each step's tiles and rows into a ring in shared
 * memory. The blocks of a cluster have the same rows, and each copies its share of them to all. Two
 * warpgroups have the tensor cores read both operands from the ring, and start a step before the
 * last has ended. The results leave as boxes, through shared memory.
 *
 * Memory bounds it on up to 128 rows. On more, the rate of shared memory does, since a sparse
 * product reads twice as many inputs as a dense one in the same time. */
#include "backend_cuda/network/tiles/quads.cuh"
#include "backend_cuda/network/tiles/sm90/boxes.cuh"
#include "backend_cuda/network/tiles/sm90/sums.cuh"
#include "backend_cuda/network/tiles/sm90/unbounded.cuh"

using namespace tuning::tiles;

enum { GROUPS = 2, WARPS = 4 * GROUPS, THREADS = (GROUPS + 1) * WARPGROUP };
enum { STRIP_BYTES = 2 * GPUSPK_SIDE, TILE_BYTES = GPUSPK_TILE_STRIPS * STRIP_BYTES };

/* Shared memory has room for two boxes of each warpgroup's results, the ring, and at its end the
 * barriers. */
enum { BOX_ROWS = 32, ROOM_ROWS = 2 * BOX_ROWS, ROOM_BYTES = ROOM_ROWS * ROW_BYTES };
enum { TO_RING = GROUPS * ROOM_BYTES, SHARED_BYTES = 227 << 10, TO_BARRIERS = SHARED_BYTES - 256 };

/* A column has the outputs of a cluster, and a band has some patches of rows. */
typedef struct {
    CUtensorMap in, out;
    tile_arguments job;
    int cluster_blocks;
    int columns, row_patches, band;
    bool passing_out; /* whether the outputs are too many to stay in L2 */
} whole_plan;

/* A place in the ring. A stage has the rows and then the tiles. */
template <int TILES, int ROWS>
struct patch_ring {
    static constexpr int STAGE_BYTES = ROWS * ROW_BYTES + TILES * TILE_BYTES,
                         STAGES = (TO_BARRIERS - TO_RING) / STAGE_BYTES;
    static_assert(STAGE_BYTES % STAGE_ALIGNMENT == 0 && 16 * STAGES <= SHARED_BYTES - TO_BARRIERS);
    uint32_t shared, stage = 0, parity = 0;

    __device__ uint32_t rows() const {
        return shared + TO_RING + stage * STAGE_BYTES;
    }
    __device__ uint32_t tile(int number) const {
        return rows() + ROWS * ROW_BYTES + number * TILE_BYTES;
    }
    __device__ uint32_t full() const {
        return shared + TO_BARRIERS + 16 * stage;
    }
    __device__ uint32_t empty() const {
        return full() + 8;
    }

    __device__ void advance() {
        if (++stage == STAGES)
            stage = 0, parity ^= 1;
    }
};

/* A block's patches. Clusters take them in turn, by band, column and rows. Every other band runs
 * backwards, and so starts with the weights that L2 still has. */
template <int TILES, int ROWS>
struct own_patches {
    int next, first_tile = 0, first_row = 0; /* the tile may be past the last */

    __device__ explicit own_patches(const whole_plan &p)
        : next((int)blockIdx.x / p.cluster_blocks) {}

    __device__ bool advance(const whole_plan &p) {
        if (next >= p.columns * p.row_patches)
            return false;
        const int band = next / (p.band * p.columns), within = next % (p.band * p.columns),
                  height = min(p.band, p.row_patches - band * p.band),
                  column = band % 2 ? p.columns - 1 - within / height : within / height;
        first_tile = (column * p.cluster_blocks + (int)blockIdx.x % p.cluster_blocks) * TILES;
        first_row = (band * p.band + within % height) * ROWS;
        next += (int)gridDim.x / p.cluster_blocks;
        return true;
    }
};

/* The tiles do not depend on earlier kernels. A block past the last outputs gets the last tile. */
template <int TILES, int ROWS>
static __device__ __forceinline__ void copy_tiles(const whole_plan &p, patch_ring<TILES, ROWS> at) {
    const gpuspk_tiles &tiles = p.job.tiles;
    for (own_patches<TILES, ROWS> patch(p); patch.advance(p);) {
        const int first = min(patch.first_tile, tiles.down - 1),
                  count = min(TILES, tiles.down - first);
        const char *from = tiles.data + (int64_t)first * TILE_BYTES;
        for (int step = 0; step < tiles.across; step++, at.advance()) {
            wait_for_phase(at.empty(), at.parity ^ 1);
            stream_and_arrive(at.tile(0), from, count * TILE_BYTES, at.full());
            from += (int64_t)tiles.down * TILE_BYTES;
        }
    }
}

template <int TILES, int ROWS>
static __device__ __forceinline__ void copy_rows(const whole_plan &p, patch_ring<TILES, ROWS> at) {
    const int skipped = (int)blockIdx.x % p.cluster_blocks * (ROWS / p.cluster_blocks);
    prefetch_map(p.in);
    prefetch_map(p.out);
    wait_for_earlier_kernels();
    let_next_kernel_start(); /* only now, because mend_rows() reads the inputs at once */
    for (own_patches<TILES, ROWS> patch(p); patch.advance(p);)
        for (int step = 0; step < p.job.tiles.across; step++, at.advance()) {
            wait_for_phase(at.empty(), at.parity ^ 1);
            copy_box_to_all(at.rows() + skipped * ROW_BYTES, p.in, patch.first_row + skipped,
                            step * GPUSPK_TILE, p.cluster_blocks, ROWS * ROW_BYTES, at.full());
        }
}

/* Each lane here has read places. The other blocks wait only for the warps' products. */
static __device__ inline void release_stage(const whole_plan &p, uint32_t empty, int lane) {
    arrive(empty);
    if (lane > 0 && lane < p.cluster_blocks)
        arrive_in_block(empty, ((int)blockIdx.x ^ lane) & (p.cluster_blocks - 1));
}

/* Adds up a patch for a warpgroup's OWN tiles, of which those past the `last` repeat that one.
 * Steps take turns at two sets of registers for the places, because products keep reading them. */
template <bool BF16, int OWN, int COUNT>
static __device__ __forceinline__ void
multiply_patch(const whole_plan &p, patch_ring<GROUPS * OWN, 2 * COUNT> &at, int last, int warp,
               int lane, float (&sums)[OWN][COUNT]) {
    const auto own_tile = [&](int i) { return at.tile(min(warp / 4 * OWN + i, last)); };
    const int to_places = warp % 4 * STRIP_BYTES + word_of_places(lane);
    uint32_t even[OWN], odd[OWN], used = 0;
    const auto step = [&](uint32_t(&places)[OWN]) {
        wait_for_phase(at.full(), at.parity);
#pragma unroll
        for (int i = 0; i < OWN; i++)
            places[i] = shared_at<uint32_t>(own_tile(i) + to_places);
        pin(places);
        begin_products();
#pragma unroll
        for (int i = 0; i < OWN; i++) {
            const uint64_t tile = describe_tile(own_tile(i)), rows = describe_rows(at.rows());
            add_tile_products<BF16, 0>(sums[i], tile, rows, places[i]);
            add_tile_products<BF16, 1>(sums[i], tile, rows, places[i]);
        }
        commit_products();
        wait_for_products<1>();
        if (used)
            release_stage(p, used, lane);
        used = at.empty();
        at.advance();
    };
    pin(sums[0]), pin(sums[OWN - 1]);
#pragma unroll 1
    for (int left = p.job.tiles.across; left > 0; left -= 2) {
        step(even);
        if (left == 1)
            break;
        step(odd);
    }
    wait_for_products();
    pin(sums[0]), pin(sums[OWN - 1]);
    release_stage(p, used, lane);
}

/* A warpgroup turns its sums of a tile into rows, and stores them two boxes at a time. */
template <bool BF16, int COUNT>
static __device__ __forceinline__ void store_tile(const whole_plan &p, uint32_t shared,
                                                  int first_row, int tile, int warp, int lane,
                                                  const float (&sums)[COUNT]) {
    const auto wait_for_group = [=] {
        asm volatile("bar.sync %0, %1;" ::"r"(1 + warp / 4), "n"(4 * WARP) : "memory");
    };
    const bool storing = warp % 4 == 0 && lane == 0;
    const int row = lane / 16 * 8 + lane % 8, chunk = warp % 4 * 2 + lane / 8 % 2;
    const uint32_t room = shared + warp / 4 * ROOM_BYTES,
                   to = room + row * ROW_BYTES + (chunk ^ row % 8) * 16;
#pragma unroll
    for (int done = 0; done < 2 * COUNT; done += ROOM_ROWS) {
        const int rows = done + ROOM_ROWS <= 2 * COUNT ? ROOM_ROWS : BOX_ROWS;
        if (storing)
            wait_for_boxes();
        wait_for_group();
#pragma unroll
        for (int i = 0; i < rows; i += 16) {
            const float *eight = &sums[(done + i) / 2];
            asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1,%2,%3,%4};"
                         :
                         : "r"(to + i * ROW_BYTES), "r"(rounded_pair<BF16>(eight[0], eight[1])),
                           "r"(rounded_pair<BF16>(eight[2], eight[3])),
                           "r"(rounded_pair<BF16>(eight[4], eight[5])),
                           "r"(rounded_pair<BF16>(eight[6], eight[7]))
                         : "memory");
        }
        show_writes_to_copies();
        wait_for_group();
        for (int i = 0; storing && i < rows; i += BOX_ROWS)
            store_box(p.out, first_row + done + i, tile * GPUSPK_TILE, room + i * ROW_BYTES,
                      p.passing_out);
    }
}

template <bool BF16, int TILES, int ROWS>
static __device__ __forceinline__ void take_patches(const whole_plan &p, patch_ring<TILES, ROWS> at,
                                                    int warp, int lane) {
    constexpr int OWN = TILES / GROUPS;
    for (own_patches<TILES, ROWS> patch(p); patch.advance(p);) {
        const int first = patch.first_tile + warp / 4 * OWN;
        float2 biases[OWN];
#pragma unroll
        for (int i = 0; i < OWN; i++)
            biases[i] = load_biases<true>(
                p.job, min(first + i, p.job.tiles.down - 1) * GPUSPK_TILE + warp % 4 * GPUSPK_STRIP,
                lane);
        float sums[OWN][ROWS / 2] = {};
        multiply_patch<BF16>(p, at, max(p.job.tiles.down - 1 - patch.first_tile, 0), warp, lane,
                             sums);
#pragma unroll
        for (int i = 0; i < OWN; i++) {
            activate_sums(p.job, biases[i], sums[i]);
            store_tile<BF16>(p, at.shared, patch.first_row, first + i, warp, lane, sums[i]);
        }
    }
    wait_for_boxes();
}

template <int TILES, int ROWS, bool BF16>
static __global__ void __launch_bounds__(THREADS, 1)
    multiply_patches(const __grid_constant__ whole_plan p) {
    extern __shared__ __align__(STAGE_ALIGNMENT) char patch_memory[];
    const int lane = (int)(threadIdx.x % WARP),
              warp = __shfl_sync(ALL_LANES, (int)(threadIdx.x / WARP), 0);
    const patch_ring<TILES, ROWS> ring = {(uint32_t)__cvta_generic_to_shared(patch_memory)};
    if (threadIdx.x < ring.STAGES) {
        const patch_ring<TILES, ROWS> own = {ring.shared, threadIdx.x};
        start_barrier(own.full(), 2);
        start_barrier(own.empty(), WARPS * (WARP + p.cluster_blocks - 1));
    }
    wait_for_cluster();
    if (warp >= WARPS) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
        if (warp == WARPS && lane == 0)
            copy_tiles(p, ring);
        else if (warp == WARPS + 1 && lane == 0)
            copy_rows(p, ring);
        return;
    }
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    take_patches<BF16>(p, ring, warp, lane);
    wait_for_cluster(); /* whose other blocks may still arrive at this one's barriers */
}

/* A block takes a row. It looks for inputs that are not finite as soon as the products leave a
 * multiprocessor idle, and waits for their end only if it finds any. The last block always waits,
 * so that later kernels need to wait only for this one. */
static __global__ void __launch_bounds__(ROW_THREADS)
    mend_rows(const __grid_constant__ tile_arguments job) {
    let_next_kernel_start();
    const int row = (int)blockIdx.x;
    const uint4 *eights = (const uint4 *)((const uint16_t *)job.in + row * job.in_pitch);
    int2 range = {INT32_MAX, -1};
#pragma unroll 4
    for (int i = (int)threadIdx.x; i < job.tiles.inputs / 8; i += ROW_THREADS)
        if (unbounded_signs(__ldcg(eights + i), job.dtype == GPUSPK_BF16))
            range = {min(range.x, 8 * i), 8 * i + 7};
    range = range_of_block(range);
    if (range.y >= 0 || row == job.rows - 1)
        wait_for_earlier_kernels();
    for (int output = (int)threadIdx.x; range.y >= 0 && output < job.tiles.outputs;
         output += ROW_THREADS)
        mend_output(job, row, output, range);
}

template <int SHAPE = 0>
static const void *kernel_for(int shape, bool bf16) {
    if constexpr (SHAPE + 1 < GPUSPK_COUNT(PATCH_SHAPES))
        if (shape != SHAPE)
            return kernel_for<SHAPE + 1>(shape, bf16);
    constexpr int TILES = PATCH_SHAPES[SHAPE].tiles, ROWS = PATCH_SHAPES[SHAPE].rows;
    return (const void *)(bf16 ? multiply_patches<TILES, ROWS, true>
                               : multiply_patches<TILES, ROWS, false>);
}

/* A cluster lies within one group of multiprocessors, so those of four blocks leave some idle. */
static gpuspk_status count_clusters_of_four(const gpuspk_context *ctx, const void *kernel) {
    if (gpu_of(ctx)->clusters_of_four > 0)
        return GPUSPK_OK;
    cudaLaunchAttribute four = {};
    four.id = cudaLaunchAttributeClusterDimension;
    four.val.clusterDim = {4, 1, 1};
    const cudaLaunchConfig_t config = {4, THREADS, SHARED_BYTES, stream_of(ctx), &four, 1};
    CUDA_TRY(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                  (int)ctx->shared_memory));
    CUDA_TRY(cudaOccupancyMaxActiveClusters(&gpu_of(ctx)->clusters_of_four, kernel, &config));
    return GPUSPK_OK;
}

/* Gives the number of clusters, which is the least that needs no further wave. Clusters of four
 * read less from L2 than pairs do, and are taken on the same terms. */
static int64_t form_clusters(const gpuspk_gpu *gpu, int64_t blocks_along_outputs, whole_plan *p) {
    const auto patches = [=](int blocks) {
        return ceil_div(blocks_along_outputs, blocks) * p->row_patches;
    };
    const int64_t waves = ceil_div(patches(2), gpu->multiprocessors / 2);
    p->cluster_blocks =
        blocks_along_outputs > 2 && patches(4) <= waves * gpu->clusters_of_four ? 4 : 2;
    p->columns = (int)ceil_div(blocks_along_outputs, p->cluster_blocks);
    return ceil_div(patches(p->cluster_blocks), waves);
}

gpuspk_status gpuspk_cuda_whole_patches(gpuspk_context *ctx, const gpuspk_tile_job *job,
                                        int shape) {
    const gpuspk_tiles *tiles = job->tiles;
    const int rows = PATCH_SHAPES[shape].rows;
    const void *kernel = kernel_for(shape, job->dtype == GPUSPK_BF16);
    TRY(count_clusters_of_four(ctx, kernel));
    whole_plan p = {};
    p.job = arguments_of(job);
    p.passing_out = 2 * job->rows * tiles->outputs > MOST_CACHED_OUTPUT_BYTES;
    p.row_patches = (int)ceil_div(job->rows, rows);
    const int64_t tallest = max64(BAND_BYTES / (2L * rows * tiles->inputs), FEWEST_BAND_PATCHES);
    p.band = (int)ceil_div(p.row_patches, ceil_div(p.row_patches, tallest));
    const int64_t clusters =
        form_clusters(gpu_of(ctx), ceil_div(tiles->down, PATCH_SHAPES[shape].tiles), &p);
    TRY(map_boxes(ctx, job->in, job->rows, tiles->inputs, job->in_pitch, rows / p.cluster_blocks,
                  &p.in));
    TRY(map_boxes(ctx, job->out, job->rows, tiles->outputs, job->out_pitch, BOX_ROWS, &p.out));
    TRY(launch_early(ctx, kernel, (unsigned)(clusters * p.cluster_blocks), p.cluster_blocks,
                     THREADS, SHARED_BYTES, &p));
    return launch_early(ctx, (const void *)mend_rows, (unsigned)job->rows, 0, ROW_THREADS, 0,
                        &p.job);
}
