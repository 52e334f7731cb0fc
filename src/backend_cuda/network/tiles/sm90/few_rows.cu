/* Compressed tiles on up to 16 rows, in one launch, for compute capability 9.0.
 *
 * A cluster of blocks takes 64 outputs, and its warps share the inputs. Each warp copies its tiles
 * into a ring of its own in shared memory, expands them into registers, and reads the rows where
 * they are. The sums are then added in the order of the warps and of the blocks. Memory bounds it,
 * or else the loads from shared memory that expand the weights. */
#include "backend_cuda/network/tiles/sm90/instructions.cuh"

#include <cooperative_groups.h>

using namespace tuning::tiles;

/* A warp's sums are [row][SUM_PITCH], which avoids bank conflicts. */
enum { SUM_PITCH = GPUSPK_TILE + 4, BARRIER_BYTES = 8, MOST_WARPS = 8 };
enum { ALL_BARRIER_BYTES = MOST_WARPS * MOST_STAGES * BARRIER_BYTES };

typedef struct {
    tile_arguments job;
    int stages, warp_bytes;
    bool aligned;
} few_plan;

/* Up to eight inputs at any address, and then zeros. */
static __device__ inline uint4 gather_inputs(const uint16_t *from, int count) {
    uint4 x = {};
#pragma unroll 1
    for (int i = min(count, 8) - 1; i >= 0; i--)
        x = {x.x << 16 | __ldca(from + i), __funnelshift_l(x.x, x.y, 16),
             __funnelshift_l(x.y, x.z, 16), __funnelshift_l(x.z, x.w, 16)};
    return x;
}

/* Reads a lane's inputs one tile ahead of their use, in chunks of eight. The sparse tensor cores
 * deal the inputs out in another order, for which a lane takes half of twice as many chunks. */
template <bool SPARSE, int EIGHTS>
struct input_reader {
    static constexpr int CHUNKS = SPARSE ? 4 : 2, APART = GPUSPK_TILE / CHUNKS;
    const uint16_t *from[EIGHTS];
    int left[EIGHTS]; /* the inputs from there on, or 0 if the row is missing */
    uint4 chunks[EIGHTS][CHUNKS];

    __device__ input_reader(const tile_arguments &job, int tile, int lane) {
        const int input = tile * GPUSPK_TILE + (SPARSE ? lane / 2 % 2 : lane % 4) * 8;
#pragma unroll
        for (int i = 0; i < EIGHTS; i++) {
            const int row = i * 8 + lane / 4;
            from[i] = (const uint16_t *)job.in + row * job.in_pitch + input;
            left[i] = row < job.rows ? job.tiles.inputs - input : 0;
        }
    }

    __device__ __forceinline__ void read_next(bool aligned) {
        if (aligned) {
#pragma unroll
            for (int i = 0; i < EIGHTS * CHUNKS; i++) {
                const int eight = i / CHUNKS, at = i % CHUNKS * APART;
                chunks[eight][i % CHUNKS] =
                    at < left[eight] ? __ldca((const uint4 *)(from[eight] + at)) : uint4{};
            }
        } else {
#pragma unroll
            for (int i = 0; i < EIGHTS * CHUNKS; i++) {
                const int eight = i / CHUNKS, at = i % CHUNKS * APART;
                chunks[eight][i % CHUNKS] = gather_inputs(from[eight] + at, left[eight] - at);
            }
        }
#pragma unroll
        for (int i = 0; i < EIGHTS; i++)
            from[i] += GPUSPK_TILE, left[i] -= GPUSPK_TILE;
    }

    /* The inputs of two fragments. */
    __device__ __forceinline__ uint4 inputs(int eight, int half, int lane) const {
        const uint4 &a = chunks[eight][half * CHUNKS / 2],
                    &b = chunks[eight][SPARSE ? 2 * half + 1 : half];
        return !SPARSE ? a : lane % 2 ? uint4{a.y, b.y, a.w, b.w} : uint4{a.x, b.x, a.z, b.z};
    }
};

template <gpuspk_tile_layout LAYOUT, bool BF16, int EIGHTS>
static __device__ __forceinline__ void multiply_tile(uint32_t tile, uint32_t room, int lane,
                                                     const uint4 (&x)[EIGHTS][2],
                                                     float (&sums)[4][EIGHTS][4]) {
#pragma unroll
    for (int strip = 0; strip < 4; strip++) {
        if constexpr (LAYOUT == GPUSPK_TILES_TWO_OF_FOUR) {
            const sparse_fragments weights = sparse_strip_at(tile, strip, lane);
#pragma unroll
            for (int i = 0; i < EIGHTS; i++) {
                add_sparse_product<BF16, 0>(sums[strip][i], weights.pairs[0], x[i][0],
                                            weights.places);
                add_sparse_product<BF16, 1>(sums[strip][i], weights.pairs[1], x[i][1],
                                            weights.places);
            }
        } else {
            const strip_fragments weights = strip_at<LAYOUT>(tile, room, strip, lane);
#pragma unroll
            for (int i = 0; i < 4 * EIGHTS; i++) {
                const uint4 &four = x[i % EIGHTS][i / EIGHTS / 2];
                const bool odd = i / EIGHTS % 2;
                add_product<BF16>(sums[strip][i % EIGHTS], weights.pairs[i / EIGHTS],
                                  odd ? four.z : four.x, odd ? four.w : four.y);
            }
        }
    }
}

/* Adds the warps' sums into the first warp's, and then those of the cluster's blocks. The word
 * after the first row's sums says whether any of the inputs was not finite. */
static __device__ __forceinline__ void finish_rows(const few_plan &p, float *sums, bool unbounded) {
    const auto cluster = cooperative_groups::this_cluster();
    const tile_arguments &job = p.job;
    const int blocks = (int)gridDim.y, count = job.rows * GPUSPK_TILE;
    unbounded = __syncthreads_or(unbounded);
    const auto of_block = [&](int at) {
        float sum = 0;
        for (int warp = 0; warp < (int)blockDim.x / WARP; warp++)
            sum += sums[warp * (p.warp_bytes / 4) + at];
        return sum;
    };
    if (blocks > 1) {
        for (int i = (int)threadIdx.x; i < count; i += (int)blockDim.x) {
            const int at = i / GPUSPK_TILE * SUM_PITCH + i % GPUSPK_TILE;
            sums[at] = of_block(at);
        }
        if (threadIdx.x == 0)
            sums[GPUSPK_TILE] = unbounded;
        cluster.sync();
    }
    for (int i = (int)(blockIdx.y * blockDim.x + threadIdx.x); i < count;
         i += blocks * (int)blockDim.x) {
        const int row = i / GPUSPK_TILE, at = row * SUM_PITCH + i % GPUSPK_TILE,
                  output = (int)blockIdx.x * GPUSPK_TILE + i % GPUSPK_TILE;
        if (output >= job.tiles.outputs)
            continue;
        const float bias = __ldg(job.tiles.biases + output);
        float sum = blocks == 1 ? of_block(at) : 0;
        for (int block = 0; blocks > 1 && block < blocks; block++) {
            const float *theirs = cluster.map_shared_rank(sums, block);
            sum += theirs[at];
            unbounded |= job.tiles.layout == GPUSPK_TILES_TWO_OF_FOUR && theirs[GPUSPK_TILE] != 0;
        }
        if (unbounded && skips_unbounded(job, row, output, 0, job.tiles.inputs - 1))
            sum = NAN;
        store_activation(job.out, job.dtype, row * job.out_pitch + output,
                         activate(job.rule, sum, bias, job.cap));
    }
    if (blocks > 1)
        cluster.sync();
}

template <gpuspk_tile_layout LAYOUT, bool BF16, int EIGHTS>
static __global__ void __launch_bounds__(MOST_WARPS *WARP, EIGHTS == 1 ? 3 : 2)
    multiply_few_rows(const __grid_constant__ few_plan p) {
    extern __shared__ __align__(128) char few_memory[];
    const gpuspk_tiles &tiles = p.job.tiles;
    const int lane = (int)(threadIdx.x % WARP),
              warp = __shfl_sync(ALL_LANES, (int)(threadIdx.x / WARP), 0);
    const unsigned warps = blockDim.x / WARP, part = blockIdx.y * warps + warp,
                   parts = gridDim.y * warps;
    const int first = (int)(tiles.across * part / parts),
              count = (int)(tiles.across * (part + 1) / parts) - first;
    const int64_t *starts = tiles.starts + (int64_t)blockIdx.x * tiles.across + first;
    const uint32_t base = (uint32_t)__cvta_generic_to_shared(few_memory),
                   barriers = base + warp * MOST_STAGES * BARRIER_BYTES,
                   ring = base + ALL_BARRIER_BYTES + warp * p.warp_bytes,
                   stage_bytes = (uint32_t)tiles.largest_bytes,
                   room = ring + p.stages * stage_bytes;
    const auto fetch = [&](int stage, int64_t begin, uint32_t end) {
        copy_and_arrive(ring + stage * stage_bytes, tiles.data + begin * GPUSPK_TILE_UNIT,
                        (end - (uint32_t)begin) * GPUSPK_TILE_UNIT,
                        barriers + stage * BARRIER_BYTES);
    };
    const bool fetches = lane < min(p.stages, count);
    const int64_t first_begin = fetches ? __ldg(starts + lane) : 0,
                  first_end = fetches ? __ldg(starts + lane + 1) : 0;
    if (fetches)
        start_barrier(barriers + lane * BARRIER_BYTES, 1);
    __syncwarp();
    if (fetches)
        fetch(lane, first_begin, (uint32_t)first_end);
    if (LAYOUT == GPUSPK_TILES_OFFSETS)
        clear_room(room, lane);
    __syncwarp();

    float sums[4][EIGHTS][4] = {};
    uint4 x[EIGHTS][2];
    input_reader<LAYOUT == GPUSPK_TILES_TWO_OF_FOUR, EIGHTS> reader(p.job, first, lane);
    uint32_t signs = 0, parity = 0;
    wait_for_earlier_kernels();
    reader.read_next(p.aligned);
    for (int step = 0, stage = 0; step < count; step++) {
        const bool refills = lane == 0 && step + p.stages < count;
        const int64_t begin = refills ? __ldg(starts + step + p.stages) : 0;
        const uint32_t end = refills ? __ldg((const uint32_t *)(starts + step + p.stages + 1)) : 0;
#pragma unroll
        for (int i = 0; i < 2 * EIGHTS; i++) {
            const uint4 four = x[i / 2][i % 2] = reader.inputs(i / 2, i % 2, lane);
            if (LAYOUT == GPUSPK_TILES_TWO_OF_FOUR)
                signs |= unbounded_signs(four.x, BF16) | unbounded_signs(four.y, BF16) |
                         unbounded_signs(four.z, BF16) | unbounded_signs(four.w, BF16);
        }
        if (step + 1 < count)
            reader.read_next(p.aligned);
        wait_for_phase(barriers + stage * BARRIER_BYTES, parity);
        multiply_tile<LAYOUT, BF16>(ring + stage * stage_bytes, room, lane, x, sums);
        __syncwarp();
        if (refills)
            fetch(stage, begin, end);
        if (++stage == p.stages)
            stage = 0, parity ^= 1;
    }

    float *all = (float *)(few_memory + ALL_BARRIER_BYTES);
#pragma unroll
    for (int i = 0; i < 16 * EIGHTS; i++) {
        const int strip = i / 4 % 4, eight = i / 16, row = eight * 8 + lane % 4 * 2 + i % 2;
        if (row < p.job.rows)
            all[warp * (p.warp_bytes / 4) + row * SUM_PITCH +
                fragment_output(strip, lane, i / 2 % 2)] = sums[strip][eight][i % 4];
    }
    finish_rows(p, all, signs != 0);
}

template <gpuspk_tile_layout LAYOUT>
static const void *kernel_for(const gpuspk_tile_job *job) {
    const bool bf16 = job->dtype == GPUSPK_BF16;
    return (const void *)(job->rows <= 8 ? (bf16 ? multiply_few_rows<LAYOUT, true, 1>
                                                 : multiply_few_rows<LAYOUT, false, 1>)
                                         : (bf16 ? multiply_few_rows<LAYOUT, true, 2>
                                                 : multiply_few_rows<LAYOUT, false, 2>));
}

gpuspk_status gpuspk_cuda_tiles_on_few_rows(gpuspk_context *ctx, const gpuspk_tile_job *job) {
    const gpuspk_tiles *tiles = job->tiles;
    const bool offsets = tiles->layout == GPUSPK_TILES_OFFSETS;
    const int warps = MOST_WARPS;
    int blocks = 1;
    while (blocks < MOST_CLUSTER_BLOCKS &&
           2 * (int64_t)tiles->down * blocks <= gpu_of(ctx)->multiprocessors &&
           tiles->across >= 2 * blocks * warps * FEWEST_WARP_TILES)
        blocks *= 2;
    few_plan p = {arguments_of(job), WARP_STAGES, 0,
                  (uintptr_t)job->in % 16 == 0 && tiles->inputs % 8 == 0 && job->in_pitch % 8 == 0};
    p.warp_bytes = (int)round_up(max64(p.stages * tiles->largest_bytes + (offsets ? ROOM_BYTES : 0),
                                       job->rows * SUM_PITCH * (int64_t)sizeof(float)),
                                 16);
    cudaLaunchAttribute attributes[2] = {early_start()};
    attributes[1].id = cudaLaunchAttributeClusterDimension;
    attributes[1].val.clusterDim = {1, (unsigned)blocks, 1};
    return launch_with(
        ctx,
        offsets                                   ? kernel_for<GPUSPK_TILES_OFFSETS>(job)
        : tiles->layout == GPUSPK_TILES_FRAGMENTS ? kernel_for<GPUSPK_TILES_FRAGMENTS>(job)
                                                  : kernel_for<GPUSPK_TILES_TWO_OF_FOUR>(job),
        dim3((unsigned)tiles->down, (unsigned)blocks), warps * WARP,
        ALL_BARRIER_BYTES + warps * p.warp_bytes, attributes, blocks > 1 ? 2 : 1, &p);
}
