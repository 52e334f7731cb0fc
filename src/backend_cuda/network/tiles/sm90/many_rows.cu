/* Compressed tiles on more than 16 rows, for compute capability 9.0.
 *
 * A first kernel copies the rows into the order in which the tensor cores read them. In the second,
 * a patch is a few tiles along the outputs by some rows, and a step is one tile along the inputs.
 * Two warps copy each step's tiles and rows into a ring in shared memory. Each warpgroup takes one
 * tile, and each of its warps expands a strip into registers. The expansion and the products bound
 * it together, since they hardly overlap.
 *
 * With many rows, two blocks form a cluster and share a patch. Each copies half of the rows to
 * both, which spares L2.
 *
 * If the patches are few, clusters take equal runs of steps instead of whole patches (Osama et al.,
 * "Stream-K", 2023). The last warp to finish a shared patch adds its parts in their order. */
#include "backend_cuda/network/tiles/sm90/expansion.cuh"
#include "backend_cuda/network/tiles/sm90/results.cuh"

using namespace tuning::tiles;

/* A stage has the rows, the strips' starts and the strips. Its two barriers, which follow all the
 * stages, say that it is full and that it is empty. */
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

/* One warp copies the strips, which do not depend on earlier kernels. Its lanes take the steps in
 * turn, so that the starts of 32 steps are loaded at once. A block past the last
 * outputs gets the last tiles again. */
template <int ROWS, int WARPS>
static __device__ __forceinline__ void copy_tiles(const plan &p, ring at, int lane) {
    const gpuspk_tiles &tiles = p.job.tiles;
    const int strips = tiles.down * GPUSPK_TILE_STRIPS;
    for (step_runs run(p); run.advance();) {
        const int first = min(run.first_strip(p, WARPS), strips - GPUSPK_TILE_STRIPS),
                  count = min(WARPS, strips - first);
        for (int done = 0; done < run.count; done += WARP) {
            const int64_t *starts =
                tiles.starts +
                strip_number(&tiles, run.first + min(done + lane, run.count - 1), first);
            const int64_t start = __ldg(starts);
            const uint32_t bytes = (uint32_t)(__ldg(starts + count) - start) * GPUSPK_TILE_UNIT;
            for (int turn = 0; turn < min(WARP, run.count - done); turn++, at.advance(p)) {
                const uint32_t to = at.stage + ROWS * ROW_BYTES;
                wait_for_phase(at.empty(), at.parity ^ 1);
                if (lane == turn) {
                    if (tiles.layout != GPUSPK_TILES_TWO_OF_FOUR)
                        copy_and_arrive(to, starts, (count + 2) * sizeof *starts, at.full());
                    copy_and_arrive(to + STARTS_BYTES +
                                        (uint32_t)start % LINE_UNITS * GPUSPK_TILE_UNIT,
                                    tiles.data + start * GPUSPK_TILE_UNIT, bytes, at.full());
                }
                __syncwarp();
            }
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
            if (p.cluster_blocks == 1)
                copy_and_arrive(at.stage, from, ROWS * ROW_BYTES, at.full());
            else
                copy_half_to_both(at.stage, from, ROWS * ROW_BYTES, own_rank(p), at.full());
        }
    }
}

/* Waits for a stage of ROWS rows, and gives the fragments of one of its strips.
 * For 2:4 those are two, and the first register of a third has their places. */
template <int ROWS, gpuspk_tile_layout LAYOUT>
static __device__ __forceinline__ strip_fragments
take_strip(const expander<LAYOUT, ROWS> &expansion, const ring &at, int strip, int lane) {
    wait_for_phase(at.full(), at.parity);
    const uint32_t starts = at.stage + ROWS * ROW_BYTES;
    const auto place_of = [&](int number) {
        return starts + STARTS_BYTES +
               (LAYOUT == GPUSPK_TILES_TWO_OF_FOUR
                    ? number * (mask_bytes(LAYOUT) + GPUSPK_STRIP_WEIGHTS)
                    : (shared_at<uint32_t>(starts + 8 * number) -
                       shared_at<uint32_t>(starts) / LINE_UNITS * LINE_UNITS) *
                          GPUSPK_TILE_UNIT);
    };
    const uint32_t start = place_of(strip), mask = expansion.mask_at(start, lane);
    if constexpr (LAYOUT == GPUSPK_TILES_TWO_OF_FOUR) {
        strip_fragments weights = sparse_strip_at(start, lane);
        weights.pairs[2][0] = mask;
        return weights;
    } else {
        return expansion.expand(mask, start, place_of(strip + 1));
    }
}

template <bool SPARSE, bool BF16, int COUNT>
static __device__ __forceinline__ void start_products(float (&sums)[COUNT], strip_fragments weights,
                                                      uint32_t stage) {
    const uint64_t rows = describe_rows(stage);
    pin(weights.pairs[0]), pin(weights.pairs[1]);
    if constexpr (SPARSE) {
        uint32_t places[] = {weights.pairs[2][0]};
        pin(places);
        begin_products();
        add_products<BF16, true, 0>(sums, weights.pairs[0], rows, places[0]);
        add_products<BF16, true, 1>(sums, weights.pairs[1], rows + 4, places[0]);
    } else {
        pin(weights.pairs[2]), pin(weights.pairs[3]);
        begin_products();
#pragma unroll
        for (int i = 0; i < 4; i++)
            add_products<BF16, false, 0>(sums, weights.pairs[i], rows + 2 * i, 0);
    }
    commit_products();
}

/* Adds a run of steps to the sums. Where the warps are few, each expands the next strip
 * while the tensor cores multiply this one. */
template <gpuspk_tile_layout LAYOUT, bool BF16, int COUNT>
static __device__ __forceinline__ void
multiply_run(const plan &p, const expander<LAYOUT, 2 * COUNT> &expansion, ring &at, int steps,
             int strip, float (&sums)[COUNT]) {
    constexpr bool SPARSE = LAYOUT == GPUSPK_TILES_TWO_OF_FOUR, AHEAD = COUNT > 64;
    const int lane = (int)(threadIdx.x % WARP);
    const auto step = [&](strip_fragments &weights, strip_fragments &next, bool more) {
        if (!AHEAD)
            weights = take_strip<2 * COUNT>(expansion, at, strip, lane);
        start_products<SPARSE, BF16>(sums, weights, at.stage);
        const uint32_t used = at.empty();
        at.advance(p);
        if (AHEAD && more)
            next = take_strip<2 * COUNT>(expansion, at, strip, lane);
        wait_for_products();
        pin(sums);
        if (lane < p.cluster_blocks)
            arrive_in_block(used, lane);
    };
    strip_fragments even = {}, odd = {};
    if (AHEAD)
        even = take_strip<2 * COUNT>(expansion, at, strip, lane);
    for (int left = steps; left > 0; left -= 1 + AHEAD) {
        step(even, odd, left > 1);
        if (AHEAD && left > 1)
            step(odd, even, left > 2);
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
    let_next_kernel_start();
    const int lane = (int)(threadIdx.x % WARP),
              warp = __shfl_sync(ALL_LANES, (int)(threadIdx.x / WARP), 0);
    ring at(p, (uint32_t)__cvta_generic_to_shared(memory));
    if ((int)threadIdx.x < p.stages) {
        start_barrier(at.full() + lane * BARRIER_BYTES, LAYOUT == GPUSPK_TILES_TWO_OF_FOUR ? 2 : 3);
        start_barrier(at.empty() + lane * BARRIER_BYTES, WARPS * p.cluster_blocks);
    }
    wait_for_cluster();
    if (warp >= WARPS) {
        if constexpr (ROWS > 64)
            asm volatile("setmaxnreg.dec.sync.aligned.u32 32;");
        if (warp == WARPS)
            copy_tiles<ROWS, WARPS>(p, at, lane);
        else if (warp == WARPS + 1 && lane == 0)
            copy_rows<ROWS>(p, at);
        return;
    }
    if constexpr (ROWS > 64)
        asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(GROUPS == 2   ? 232
                                                                 : GROUPS == 3 ? 160
                                                                               : 112));
    const expander<LAYOUT, ROWS> expansion(lane);
    for (step_runs run(p); run.advance();) {
        /* A warp past the last outputs takes the last strip again. */
        const int first = run.first_strip(p, WARPS),
                  strip = max(min(warp, p.job.tiles.down * GPUSPK_TILE_STRIPS - 1 - first), 0);
        float sums[ROWS / 2] = {};
        multiply_run<LAYOUT, BF16>(p, expansion, at, run.count, strip, sums);
        const int output = (first + warp) * GPUSPK_STRIP, row = run.patch % p.row_patches * ROWS;
        if (output >= p.job.tiles.outputs)
            continue;
        const float *biases = p.job.tiles.biases + output;
        const float2 own_biases = {__ldg(biases + fragment_output(lane, 0)),
                                   __ldg(biases + fragment_output(lane, 1))};
        if (run.count < run.across && !join_parts<WARPS>(p, run, warp, lane, sums))
            continue;
        activate_sums(p.job, own_biases, sums);
        store_strip<BF16>(p, row, output, lane, sums);
        if constexpr (LAYOUT == GPUSPK_TILES_TWO_OF_FOUR)
            mend_unbounded(p, row, output, lane);
    }
    if (p.cluster_blocks > 1)
        wait_for_cluster(); /* whose other block may still arrive at this one's barriers */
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

/* Sets the number of clusters, and gives the plan room for parts if they share patches. Parts cost
 * least if every patch is cut alike, so a short job would rather leave a few multiprocessors idle.
 */
static gpuspk_status share_steps(gpuspk_context *ctx, const variant &v, plan *p) {
    const int64_t resident = gpu_of(ctx)->multiprocessors / p->cluster_blocks,
                  groups = (int64_t)v.groups * p->cluster_blocks,
                  patches = p->steps / p->job.tiles.across,
                  alike = patches * max64(resident / patches, 1),
                  fours = 2 * resident * groups * GPUSPK_TILE * v.rows / 4;
    const double busy = (double)alike / (double)round_up(alike, resident);
    const bool brief =
        p->job.tiles.layout == GPUSPK_TILES_TWO_OF_FOUR || p->steps < resident * BRIEF_STEPS;
    const int64_t sharing =
        min64(busy >= (brief ? BUSY_ENOUGH_IF_BRIEF : BUSY_ENOUGH) ? (alike > patches ? alike : 0)
                                                                   : resident,
              p->steps / FEWEST_STEPS);
    p->clusters = (int)min64(patches, resident);
    if (sharing < p->clusters || gpuspk_pool_allowance(ctx) < 2 * fours * (int64_t)sizeof *p->parts)
        return GPUSPK_OK;
    p->clusters = (int)sharing;
    p->count_words = (int)(resident * groups) * GPUSPK_TILE_STRIPS;
    TRY(SCRATCH(ctx, fours, p->parts));
    return SCRATCH(ctx, p->count_words, p->counts);
}

gpuspk_status gpuspk_cuda_tiles_on_many_rows(gpuspk_context *ctx, const gpuspk_tile_job *job) {
    const gpuspk_tiles *tiles = job->tiles;
    const variant v = tiles->layout == GPUSPK_TILES_PAIRS ? variant_for<GPUSPK_TILES_PAIRS>(job)
                      : tiles->layout == GPUSPK_TILES_SINGLES
                          ? variant_for<GPUSPK_TILES_SINGLES>(job)
                          : variant_for<GPUSPK_TILES_TWO_OF_FOUR>(job);
    plan p = {};
    p.job = arguments_of(job);
    p.patch_rows = v.rows;
    p.row_patches = (int)ceil_div(job->rows, v.rows);
    p.cluster_blocks = v.rows > 64 && tiles->down > v.groups ? 2 : 1;
    p.steps =
        ceil_div(tiles->down, (int64_t)v.groups * p.cluster_blocks) * p.row_patches * tiles->across;
    p.stage_bytes = (int)round_up(v.rows * ROW_BYTES + STARTS_BYTES +
                                      tiles->largest_strip * GPUSPK_TILE_STRIPS * v.groups +
                                      (LINE_UNITS + 1L) * GPUSPK_TILE_UNIT,
                                  STAGE_ALIGNMENT);
    p.stages = (int)min64(ctx->shared_memory / (p.stage_bytes + BARRIER_BYTES), MOST_STAGES);
    p.aligned_in = (uintptr_t)job->in % 16 == 0 && job->in_pitch % 8 == 0;
    p.aligned_out = (uintptr_t)job->out % 8 == 0 && job->out_pitch % 4 == 0;
    const int64_t rows = (int64_t)p.row_patches * v.rows;
    TRY(SCRATCH(ctx, rows * tiles->across * 8, p.staged));
    TRY(SCRATCH(ctx, rows, p.unbounded));
    TRY(share_steps(ctx, v, &p));
    TRY(launch_early(ctx, (const void *)stage_rows, (unsigned)rows, 0, STAGING_THREADS, 0, &p));
    return launch_early(ctx, v.kernel, (unsigned)(p.clusters * p.cluster_blocks), p.cluster_blocks,
                        block_threads(v.rows, v.groups), p.stages * (p.stage_bytes + BARRIER_BYTES),
                        &p);
}
