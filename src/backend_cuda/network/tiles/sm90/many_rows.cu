/* Compressed tiles on more than 16 rows, for compute capability 9.0.
 *
 * A first kernel copies the rows into the order in which the tensor cores read them. In the second,
 * a patch is a few tiles along the outputs by some rows, and a step is one tile along the inputs.
 * Two warps copy each step's tiles and rows into a ring in shared memory. Each warpgroup takes one
 * tile, and each of its warps expands a strip into registers. Shared memory bounds it, since it
 * serves both the expansion and the tensor cores.
 *
 * If the patches are few, blocks take equal runs of steps instead of whole patches (Osama et al.,
 * "Stream-K", 2023). The last warp to finish a shared patch adds its parts in the blocks' order. */
#include "backend_cuda/network/tiles/sm90/instructions.cuh"

using namespace tuning::tiles;

enum { ROW_BYTES = 2 * GPUSPK_TILE, STAGE_ALIGNMENT = 1024, BARRIER_BYTES = 16 };

typedef struct {
    tile_arguments job;
    uint4 *staged;    /* [rows of a patch][step][row][chunk] */
    int2 *unbounded;  /* per row, the first and the last input that is not finite */
    float4 *parts;    /* two patches of sums for each block; NULL if blocks take whole patches */
    unsigned *counts; /* for each warp of each block, of the parts of the patch that it starts */
    int patch_rows, row_patches, count_words;
    int64_t steps; /* of all patches */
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

/* A block takes a row. It orders the inputs as fragment_input() deals them to the lanes. */
static __global__ void __launch_bounds__(STAGING_THREADS)
    stage_rows(const __grid_constant__ plan p) {
    __shared__ int2 of_warps[STAGING_THREADS / WARP];
    let_next_kernel_start();
    for (int64_t i = thread_number(); i < p.count_words; i += thread_count())
        p.counts[i] = 0;
    const int row = (int)blockIdx.x, across = p.job.tiles.across;
    const bool sparse = p.job.tiles.layout == GPUSPK_TILES_TWO_OF_FOUR;
    int2 unbounded = {INT32_MAX, -1};
    for (int half = (int)threadIdx.x; half < 2 * across; half += STAGING_THREADS) {
        __align__(16) uint32_t x[16];
        load_inputs(p, row, 32 * half, x);
        uint4 *to = p.staged + (((int64_t)(row / p.patch_rows) * across + half / 2) * p.patch_rows +
                                row % p.patch_rows) *
                                   8;
        uint32_t signs = 0;
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const int at = i % 2 * 8 + i / 2 * 2;
            to[(half % 2 * 4 + i) ^ row % 8] = sparse
                                                   ? uint4{x[at], x[at + 1], x[at + 4], x[at + 5]}
                                                   : uint4{x[i], x[i + 4], x[i + 8], x[i + 12]};
#pragma unroll
            for (int k = 0; k < 4; k++)
                signs |= unbounded_signs(x[4 * i + k], p.job.dtype == GPUSPK_BF16);
        }
        if (signs)
            unbounded = {min(unbounded.x, 32 * half), min(32 * half + 31, p.job.tiles.inputs - 1)};
    }
    if (!sparse)
        return;
    of_warps[threadIdx.x / WARP] = {__reduce_min_sync(ALL_LANES, unbounded.x),
                                    __reduce_max_sync(ALL_LANES, unbounded.y)};
    __syncthreads();
    if (threadIdx.x > 0)
        return;
    for (const int2 &other : of_warps)
        unbounded = {min(unbounded.x, other.x), max(unbounded.y, other.y)};
    p.unbounded[row] = unbounded;
}

/* A block's steps, as runs that each lie in one patch. */
struct step_runs {
    int64_t next, end, gap;
    int across, patch = 0, first = 0, count = 0;

    __device__ explicit step_runs(const plan &p) : across(p.job.tiles.across) {
        next = p.parts ? p.steps * blockIdx.x / gridDim.x : (int64_t)blockIdx.x * across;
        end = p.parts ? p.steps * (blockIdx.x + 1) / gridDim.x : p.steps;
        gap = p.parts ? 0 : (int64_t)(gridDim.x - 1) * across;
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

/* A stage has the rows and then the tiles. Its two barriers, which follow all the stages, say that
 * it is full and that it is empty. */
struct ring {
    uint32_t base, stage, barrier, parity;

    __device__ ring(const plan &p, uint32_t shared)
        : base(shared), stage(shared), barrier(shared + p.stages * p.stage_bytes), parity(0) {}

    __device__ uint32_t full() const {
        return barrier;
    }
    __device__ uint32_t empty() const {
        return barrier + BARRIER_BYTES / 2;
    }

    __device__ void advance(const plan &p) {
        stage += p.stage_bytes;
        barrier += BARRIER_BYTES;
        if (stage == base + p.stages * p.stage_bytes) {
            barrier = stage;
            stage = base;
            parity ^= 1;
        }
    }
};

/* One thread copies the tiles of one warpgroup. They do not depend on earlier kernels. A warpgroup
 * past the last outputs gets the last tiles again. */
template <int ROWS, int GROUPS>
static __device__ __forceinline__ void copy_tiles(const plan &p, ring at, int group) {
    const gpuspk_tiles &tiles = p.job.tiles;
    for (step_runs run(p); run.advance();) {
        const int down = min(run.patch / p.row_patches * GROUPS + group, tiles.down - 1);
        const int64_t *starts = tiles.starts + (int64_t)down * tiles.across + run.first;
        const char *from = tiles.data + __ldg(starts) * GPUSPK_TILE_UNIT;
        uint32_t begin = __ldg((const uint32_t *)starts),
                 end = __ldg((const uint32_t *)(starts + 1));
        for (int step = 0; step < run.count; step++, at.advance(p)) {
            const uint32_t bytes = (end - begin) * GPUSPK_TILE_UNIT;
            begin = end;
            end = __ldg((const uint32_t *)(starts + min(step + 2, run.count)));
            wait_for_phase(at.empty(), at.parity ^ 1);
            copy_and_arrive(at.stage + ROWS * ROW_BYTES + group * (int)tiles.largest_bytes, from,
                            bytes, at.full());
            from += bytes;
        }
    }
}

template <int ROWS>
static __device__ __forceinline__ void copy_rows(const plan &p, ring at) {
    wait_for_earlier_kernels();
    for (step_runs run(p); run.advance();) {
        const uint4 *from =
            p.staged + ((int64_t)(run.patch % p.row_patches) * run.across + run.first) * ROWS * 8;
        for (int step = 0; step < run.count; step++, at.advance(p), from += ROWS * 8) {
            wait_for_phase(at.empty(), at.parity ^ 1);
            copy_and_arrive(at.stage, from, ROWS * ROW_BYTES, at.full());
        }
    }
}

template <gpuspk_tile_layout LAYOUT, bool BF16, int COUNT>
static __device__ __forceinline__ void multiply_strip(float (&sums)[COUNT], uint32_t stage,
                                                      uint32_t tile, uint32_t room, int strip,
                                                      int lane) {
    const uint64_t rows = describe_rows(stage);
    if constexpr (LAYOUT == GPUSPK_TILES_TWO_OF_FOUR) {
        sparse_fragments weights = sparse_strip_at(tile, strip, lane);
        uint32_t places[] = {weights.places};
        pin(weights.pairs[0]), pin(weights.pairs[1]), pin(places);
        begin_products();
        add_products<BF16, true, 0>(sums, weights.pairs[0], rows, places[0]);
        add_products<BF16, true, 1>(sums, weights.pairs[1], rows + 4, places[0]);
    } else {
        strip_fragments weights = strip_at<LAYOUT>(tile, room, strip, lane);
#pragma unroll
        for (int i = 0; i < 4; i++)
            pin(weights.pairs[i]);
        begin_products();
#pragma unroll
        for (int i = 0; i < 4; i++)
            add_products<BF16, false, 0>(sums, weights.pairs[i], rows + 2 * i, 0);
    }
    finish_products();
    pin(sums);
}

/* Leaves a warp's part of a shared patch in memory. If it is the last, it returns true with the
 * sums of all parts. A block's first slot is for the patch that it continues, and its second for
 * the one that it starts. */
template <int WARPS, int COUNT>
static __device__ __forceinline__ bool join_parts(const plan &p, const step_runs &run, int warp,
                                                  int lane, float (&sums)[COUNT]) {
    const int64_t start = (int64_t)run.patch * run.across;
    const int first = (int)(((start + 1) * gridDim.x - 1) / p.steps),
              last = (int)(((start + run.across) * gridDim.x - 1) / p.steps);
    const auto part_of = [&](int block) {
        return p.parts + ((block * 2 + (block == first)) * WARPS + warp) * (COUNT / 4 * WARP) +
               lane;
    };
    float4 *own = part_of((int)blockIdx.x);
#pragma unroll
    for (int i = 0; i < COUNT; i += 4)
        own[i / 4 * WARP] = {sums[i], sums[i + 1], sums[i + 2], sums[i + 3]};
    __syncwarp();
    int earlier = 0;
    if (lane == 0)
        asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], 1;"
                     : "=r"(earlier)
                     : "l"(p.counts + first * WARPS + warp)
                     : "memory");
    __syncwarp();
    if (__shfl_sync(ALL_LANES, earlier, 0) != last - first)
        return false;
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        sums[i] = 0;
#pragma unroll 1
    for (int block = first; block <= last; block++) {
        const float4 *part = part_of(block);
#pragma unroll
        for (int i = 0; i < COUNT; i += 4) {
            const float4 four = __ldcg(part + i / 4 * WARP);
            sums[i] += four.x, sums[i + 1] += four.y, sums[i + 2] += four.z, sums[i + 3] += four.w;
        }
    }
    return true;
}

/* Activations other than ReLU loop over a copy in local memory, which keeps the code small. */
template <int COUNT>
static __device__ __forceinline__ void activate_sums(const tile_arguments &job, float2 biases,
                                                     float (&sums)[COUNT]) {
    if (job.rule == GPUSPK_RULE_NONE || job.rule == GPUSPK_RULE_RELU) {
        const float least = job.rule == GPUSPK_RULE_RELU ? 0 : -INFINITY;
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            asm("max.NaN.f32 %0, %1, %2;"
                : "=f"(sums[i])
                : "f"(sums[i] + (i & 2 ? biases.y : biases.x)), "f"(least));
        return;
    }
    float copy[COUNT];
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        copy[i] = sums[i];
#pragma unroll 1
    for (int i = 0; i < COUNT; i++)
        copy[i] = activate(job.rule, copy[i], i & 2 ? biases.y : biases.x, job.cap);
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        sums[i] = copy[i];
}

/* Rounds an output's sums for two rows, and trades them for two outputs of one row. */
template <bool BF16>
static __device__ inline uint32_t transposed_pair(float first, float second) {
    uint32_t pair;
    if constexpr (BF16)
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    else
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
    return pair;
}

template <bool BF16, int COUNT>
static __device__ __forceinline__ void store_strip(const plan &p, int first_row, int first_output,
                                                   int lane, const float (&sums)[COUNT]) {
    const int output = first_output + lane % 4 * 4, left = p.job.tiles.outputs - output;
    uint16_t *to = (uint16_t *)p.job.out + (first_row + lane / 4) * p.job.out_pitch + output;
#pragma unroll
    for (int i = 0; i < COUNT; i += 4, to += 8 * p.job.out_pitch) {
        const uint2 four = {transposed_pair<BF16>(sums[i], sums[i + 1]),
                            transposed_pair<BF16>(sums[i + 2], sums[i + 3])};
        const int count = first_row + 2 * i + lane / 4 < p.job.rows ? left : 0;
        if (p.aligned_out && count >= 4) {
            *(uint2 *)to = four;
            continue;
        }
#pragma unroll 1
        for (int k = 0; k < min(count, 4); k++)
            to[k] = (uint16_t)__byte_perm(four.x, four.y, 0x10 + 0x22 * k);
    }
}

/* Mends a strip's outputs in 2:4, for the rows whose inputs are not all finite. */
static __device__ inline void mend_unbounded(const plan &p, int first_row, int first_output,
                                             int lane) {
    const tile_arguments &job = p.job;
    const int end = min(first_row + p.patch_rows, job.rows);
    __syncwarp();
    for (int row = first_row + lane; row < end; row += WARP) {
        const int2 range = __ldcg(p.unbounded + row);
        for (int output = first_output;
             range.y >= 0 && output < min(first_output + 16, job.tiles.outputs); output++)
            if (skips_unbounded(job, row, output, range.x, range.y))
                store_activation(job.out, job.dtype, row * job.out_pitch + output,
                                 activate_linear(job.rule, NAN, 0, job.cap));
    }
}

/* With many rows, the copying warps are a whole warpgroup, which gives up most of its registers. */
static constexpr __host__ __device__ int block_threads(int rows, int groups) {
    return groups * WARPGROUP + (rows > 64 ? WARPGROUP : 2 * WARP);
}

template <int ROWS, int GROUPS, gpuspk_tile_layout LAYOUT, bool BF16>
static __global__ void __launch_bounds__(block_threads(ROWS, GROUPS), 1)
    multiply_tiles(const __grid_constant__ plan p) {
    extern __shared__ __align__(STAGE_ALIGNMENT) char memory[];
    constexpr int WARPS = 4 * GROUPS;
    const int lane = (int)(threadIdx.x % WARP),
              warp = __shfl_sync(ALL_LANES, (int)(threadIdx.x / WARP), 0);
    ring at(p, (uint32_t)__cvta_generic_to_shared(memory));
    if ((int)threadIdx.x < p.stages) {
        start_barrier(at.full() + lane * BARRIER_BYTES, GROUPS + 1);
        start_barrier(at.empty() + lane * BARRIER_BYTES, WARPS);
    }
    __syncthreads();
    if (warp >= WARPS) {
        if constexpr (ROWS > 64)
            asm volatile("setmaxnreg.dec.sync.aligned.u32 32;");
        if (warp == WARPS && lane < GROUPS)
            copy_tiles<ROWS, GROUPS>(p, at, lane);
        else if (warp == WARPS + 1 && lane == 0)
            copy_rows<ROWS>(p, at);
        return;
    }
    if constexpr (ROWS > 64)
        asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(GROUPS == 2   ? 232
                                                                 : GROUPS == 3 ? 160
                                                                               : 112));
    const uint32_t to_tile = ROWS * ROW_BYTES + warp / 4 * (int)p.job.tiles.largest_bytes;
    const uint32_t room = at.full() + p.stages * BARRIER_BYTES + warp * ROOM_BYTES;
    if (LAYOUT == GPUSPK_TILES_OFFSETS)
        clear_room(room, lane);
    for (step_runs run(p); run.advance();) {
        float sums[ROWS / 2] = {};
        for (int step = 0; step < run.count; step++, at.advance(p)) {
            wait_for_phase(at.full(), at.parity);
            multiply_strip<LAYOUT, BF16>(sums, at.stage, at.stage + to_tile, room, warp % 4, lane);
            if (lane == 0)
                arrive(at.empty());
        }
        const int output = (run.patch / p.row_patches * WARPS + warp) * 16,
                  row = run.patch % p.row_patches * ROWS;
        if (output >= p.job.tiles.outputs)
            continue;
        const float *biases = p.job.tiles.biases + output;
        const float2 own_biases = {__ldg(biases + fragment_output(0, lane, 0)),
                                   __ldg(biases + fragment_output(0, lane, 1))};
        if (run.count < run.across && !join_parts<WARPS>(p, run, warp, lane, sums))
            continue;
        activate_sums(p.job, own_biases, sums);
        store_strip<BF16>(p, row, output, lane, sums);
        if constexpr (LAYOUT == GPUSPK_TILES_TWO_OF_FOUR)
            mend_unbounded(p, row, output, lane);
    }
}

typedef struct {
    int rows, groups;
    const void *kernel;
} variant;

template <int ROWS, int GROUPS, gpuspk_tile_layout LAYOUT>
static variant variant_of(const gpuspk_tile_job *job) {
    return {ROWS, GROUPS,
            (const void *)(job->dtype == GPUSPK_BF16
                               ? multiply_tiles<ROWS, GROUPS, LAYOUT, true>
                               : multiply_tiles<ROWS, GROUPS, LAYOUT, false>)};
}

template <gpuspk_tile_layout LAYOUT>
static variant variant_for(const gpuspk_tile_job *job) {
    if constexpr (LAYOUT == GPUSPK_TILES_TWO_OF_FOUR)
        if (job->rows > 256 && round_up(job->rows, 192) * 8 <= round_up(job->rows, 256) * 9)
            return variant_of<192, 3, LAYOUT>(job);
    return job->rows <= 64    ? variant_of<64, 4, LAYOUT>(job)
           : job->rows <= 128 ? variant_of<128, 4, LAYOUT>(job)
                              : variant_of<256, 2, LAYOUT>(job);
}

/* Sets the number of blocks, and gives the plan room for parts if they share patches. Parts cost
 * least if every patch is cut alike, so a short job would rather leave a few multiprocessors idle.
 */
static gpuspk_status share_steps(gpuspk_context *ctx, const variant &v, plan *p, int64_t *blocks) {
    const int64_t resident = gpu_of(ctx)->multiprocessors, patches = p->steps / p->job.tiles.across,
                  alike = patches * max64(resident / patches, 1),
                  fours = 2 * resident * v.groups * GPUSPK_TILE * v.rows / 4;
    const double busy = (double)alike / (double)round_up(alike, resident);
    const bool brief =
        p->job.tiles.layout == GPUSPK_TILES_TWO_OF_FOUR || p->steps < resident * BRIEF_STEPS;
    const int64_t sharing =
        min64(busy >= (brief ? BUSY_ENOUGH_IF_BRIEF : BUSY_ENOUGH) ? (alike > patches ? alike : 0)
                                                                   : resident,
              p->steps / FEWEST_STEPS);
    *blocks = min64(patches, resident);
    if (sharing < *blocks || gpuspk_pool_allowance(ctx) < 2 * fours * (int64_t)sizeof *p->parts)
        return GPUSPK_OK;
    *blocks = sharing;
    p->count_words = (int)resident * 4 * v.groups;
    TRY(SCRATCH(ctx, fours, p->parts));
    return SCRATCH(ctx, p->count_words, p->counts);
}

gpuspk_status gpuspk_cuda_tiles_on_many_rows(gpuspk_context *ctx, const gpuspk_tile_job *job) {
    const gpuspk_tiles *tiles = job->tiles;
    const bool offsets = tiles->layout == GPUSPK_TILES_OFFSETS;
    const variant v = offsets ? variant_for<GPUSPK_TILES_OFFSETS>(job)
                      : tiles->layout == GPUSPK_TILES_FRAGMENTS
                          ? variant_for<GPUSPK_TILES_FRAGMENTS>(job)
                          : variant_for<GPUSPK_TILES_TWO_OF_FOUR>(job);
    const int rooms = offsets ? 4 * v.groups * ROOM_BYTES : 0;
    plan p = {};
    p.job = arguments_of(job);
    p.patch_rows = v.rows;
    p.row_patches = (int)ceil_div(job->rows, v.rows);
    p.steps = ceil_div(tiles->down, v.groups) * p.row_patches * tiles->across;
    p.stage_bytes =
        (int)round_up(v.rows * ROW_BYTES + v.groups * tiles->largest_bytes, STAGE_ALIGNMENT);
    p.stages =
        (int)min64((ctx->shared_memory - rooms) / (p.stage_bytes + BARRIER_BYTES), MOST_STAGES);
    p.aligned_in = (uintptr_t)job->in % 16 == 0 && job->in_pitch % 8 == 0;
    p.aligned_out = (uintptr_t)job->out % 8 == 0 && job->out_pitch % 4 == 0;
    const int64_t rows = (int64_t)p.row_patches * v.rows;
    int64_t blocks;
    TRY(SCRATCH(ctx, rows * tiles->across * 8, p.staged));
    TRY(SCRATCH(ctx, rows, p.unbounded));
    TRY(share_steps(ctx, v, &p, &blocks));
    TRY(launch(ctx, stage_rows, (unsigned)rows, STAGING_THREADS, 0, p));
    cudaLaunchAttribute early = early_start();
    return launch_with(ctx, v.kernel, (unsigned)blocks, block_threads(v.rows, v.groups),
                       p.stages * (p.stage_bytes + BARRIER_BYTES) + rooms, &early, 1, &p);
}
