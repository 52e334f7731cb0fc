/* Compressed tiles on more than 16 rows, for compute capability 9.0. Layers in 2:4 come here only
 * if whole_patches.cu does not suit them.
 *
 * A first kernel copies the rows into the order in which the tensor cores read them. In the second,
 * a patch is a few tiles along the outputs by some rows, and a step is one tile along the inputs.
 * Two warps copy each step's tiles and rows into a ring in shared memory. Each warpgroup takes one
 * tile, and each of its warps expands a strip into registers. The products and the warps' other
 * instructions bound it together, since their times nearly add up.
 *
 * With many rows, two blocks form a cluster and share a patch. Each copies half of the rows to
 * both, which spares L2.
 *
 * If the patches are few, clusters take equal runs of steps instead of whole patches (Osama et al.,
 * "Stream-K", 2023). The last warp to finish a shared patch adds its parts in their order.
 * Where it keeps the multiprocessors busy, a block's warps rather form two teams, which take turns
 * at the steps of a patch that is half as wide. Their parts need not leave the block. */
#include "backend_cuda/network/tiles/sm90/expansion.cuh"
#include "backend_cuda/network/tiles/sm90/results.cuh"

using namespace tuning::tiles;

/* A place in the ring of stages. Each stage's barriers say that it is full and that it is empty. */
template <int ROWS>
struct ring {
    uint32_t stage, stride, span, end, parity = 0;

    /* It visits the stages of one of several teams. */
    __device__ ring(const plan &p, uint32_t shared, int team, int teams)
        : stage(shared + team * p.stage_bytes), stride(teams * p.stage_bytes),
          span(p.stages * p.stage_bytes), end(held((int)(shared + span), 0)) {}

    __device__ uint32_t head() const {
        return stage + ROWS * ROW_BYTES;
    }
    __device__ uint32_t full() const {
        return head() + TO_FULL;
    }
    __device__ uint32_t empty() const {
        return head() + TO_EMPTY;
    }

    __device__ void advance() {
        stage += stride;
        if (stage >= end)
            stage -= span, parity ^= 1;
    }
};

/* One warp copies the strips, which do not depend on earlier kernels. Its lanes take the steps in
 * turn, so that the starts of 32 steps are loaded at once. A block past the last
 * outputs gets the last tiles again. */
template <int ROWS>
static __device__ __forceinline__ void copy_tiles(const plan &p, ring<ROWS> at, int lane) {
    const gpuspk_tiles &tiles = p.job.tiles;
    const int strips = tiles.down * GPUSPK_TILE_STRIPS;
    for (step_runs run(p); run.advance();) {
        const int first = min(run.first_strip(p), strips - GPUSPK_TILE_STRIPS),
                  count = min(p.block_strips, strips - first);
        for (int done = 0; done < run.count; done += WARP) {
            const int64_t *starts =
                tiles.starts +
                strip_number(&tiles, run.first + min(done + lane, run.count - 1), first);
            const int64_t start = __ldg(starts);
            const uint32_t bytes = (uint32_t)(__ldg(starts + count) - start) * GPUSPK_TILE_UNIT;
            for (int turn = 0; turn < min(WARP, run.count - done); turn++, at.advance()) {
                const uint32_t to = at.head();
                wait_for_phase(at.empty(), at.parity ^ 1);
                if (lane == turn) {
                    if (tiles.layout != GPUSPK_TILES_TWO_OF_FOUR)
                        copy_and_arrive(to, starts, (count + 2) * sizeof *starts, at.full());
                    copy_and_arrive(to + HEAD_BYTES +
                                        (uint32_t)start % LINE_UNITS * GPUSPK_TILE_UNIT,
                                    tiles.data + start * GPUSPK_TILE_UNIT, bytes, at.full());
                }
                __syncwarp();
            }
        }
    }
}

template <int ROWS>
static __device__ __forceinline__ void copy_rows(const plan &p, ring<ROWS> at) {
    wait_for_earlier_kernels();
    for (step_runs run(p); run.advance();) {
        const uint4 *from =
            p.staged + ((int64_t)(run.patch % p.row_patches) * run.across + run.first) * ROWS * 8;
        for (int step = 0; step < run.count; step++, at.advance(), from += ROWS * 8) {
            wait_for_phase(at.empty(), at.parity ^ 1);
            if (p.cluster_blocks == 1)
                copy_and_arrive(at.stage, from, ROWS * ROW_BYTES, at.full());
            else
                copy_half_to_both(at.stage, from, ROWS * ROW_BYTES, own_rank(p), at.full());
        }
    }
}

/* Waits for a stage, and gives the addresses at which one of its strips starts and ends. */
template <int ROWS, gpuspk_tile_layout LAYOUT>
static __device__ __forceinline__ uint2 wait_for_strip(const ring<ROWS> &at, int strip) {
    wait_for_phase(at.full(), at.parity);
    if constexpr (LAYOUT == GPUSPK_TILES_TWO_OF_FOUR)
        return {at.head() + HEAD_BYTES + strip * 2 * GPUSPK_SIDE, 0};
    const auto start_of = [&](int number) { return shared_at<uint32_t>(at.head() + 8 * number); };
    const uint32_t base =
        at.head() + HEAD_BYTES - start_of(0) / LINE_UNITS * LINE_UNITS * GPUSPK_TILE_UNIT;
    return {base + start_of(strip) * GPUSPK_TILE_UNIT,
            base + start_of(strip + 1) * GPUSPK_TILE_UNIT};
}

/* Gives the fragments of a strip.
 * For 2:4 those are two, and the first register of a third has their places. */
template <int ROWS, gpuspk_tile_layout LAYOUT>
static __device__ __forceinline__ strip_fragments
take_strip(const expander<LAYOUT, ROWS> &expansion, const ring<ROWS> &at, int strip, int lane) {
    const uint2 bounds = wait_for_strip<ROWS, LAYOUT>(at, strip);
    const uint32_t mask = expansion.mask_at(bounds.x);
    if constexpr (LAYOUT == GPUSPK_TILES_TWO_OF_FOUR) {
        strip_fragments weights = sparse_strip_at(bounds.x, lane);
        weights.pairs[2][0] = mask;
        return weights;
    } else {
        return expansion.expand(mask, bounds.x, bounds.y);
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
multiply_run(const plan &p, const expander<LAYOUT, 2 * COUNT> &expansion, ring<2 * COUNT> &at,
             int steps, int strip, float (&sums)[COUNT]) {
    constexpr bool SPARSE = LAYOUT == GPUSPK_TILES_TWO_OF_FOUR, AHEAD = COUNT > 64;
    const int lane = (int)(threadIdx.x % WARP), peer = 1 - (int)blockIdx.x % 2;
    const auto step = [&](strip_fragments &weights, strip_fragments &next, bool more) {
        if (!AHEAD)
            weights = take_strip<2 * COUNT>(expansion, at, strip, lane);
        start_products<SPARSE, BF16>(sums, weights, at.stage);
        const uint32_t used = at.empty();
        at.advance();
        if (AHEAD && more)
            next = take_strip<2 * COUNT>(expansion, at, strip, lane);
        wait_for_products();
        pin(sums);
        arrive(used);
        if (lane == 0 && p.cluster_blocks > 1)
            arrive_in_block(used, peer);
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
    constexpr bool SPARSE = LAYOUT == GPUSPK_TILES_TWO_OF_FOUR;
    let_next_kernel_start();
    const int lane = (int)(threadIdx.x % WARP),
              warp = __shfl_sync(ALL_LANES, (int)(threadIdx.x / WARP), 0);
    const uint32_t shared = (uint32_t)__cvta_generic_to_shared(memory);
    const ring<ROWS> all(p, shared, 0, 1);
    if ((int)threadIdx.x < p.stages) {
        start_barrier(all.full() + lane * p.stage_bytes, SPARSE ? 2 : 3);
        /* Each of this block's lanes has read a strip. The other block's warps share only the rows,
         * which their products have read. */
        start_barrier(all.empty() + lane * p.stage_bytes,
                      p.block_strips * (WARP + p.cluster_blocks - 1));
    }
    wait_for_cluster();
    if (warp >= WARPS) {
        if constexpr (ROWS > 64)
            asm volatile("setmaxnreg.dec.sync.aligned.u32 32;");
        if (warp == WARPS)
            copy_tiles(p, all, lane);
        else if (warp == WARPS + 1 && lane == 0)
            copy_rows(p, all);
        return;
    }
    if constexpr (ROWS > 64)
        asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(GROUPS == 2   ? 232
                                                                 : GROUPS == 3 ? 160
                                                                               : 112));
    const expander<LAYOUT, ROWS> expansion(lane);
    const int teams = GROUPS == 4 ? p.teams : 1, team = teams > 1 && warp >= p.block_strips,
              member = warp - team * p.block_strips;
    ring<ROWS> at(p, shared, team, teams);
    for (step_runs run(p); run.advance();) {
        /* A warp past the last outputs takes the last strip again. */
        const int first = run.first_strip(p),
                  strip = held(
                      max(min(member, p.job.tiles.down * GPUSPK_TILE_STRIPS - 1 - first), 0), 0),
                  steps = teams > 1 ? (run.count + 1 - team) / 2 : run.count;
        float sums[ROWS / 2] = {};
        multiply_run<LAYOUT, BF16>(p, expansion, at, steps, strip, sums);
        if (teams > 1 && !join_teams<WARPS>(p, memory, team, member, lane, sums))
            continue;
        const int output = (first + member) * GPUSPK_STRIP, row = run.patch % p.row_patches * ROWS;
        if (output >= p.job.tiles.outputs)
            continue;
        const float2 biases = load_biases<SPARSE>(p.job, output, lane);
        if (run.count < run.across && !join_parts(p, run, member, lane, sums))
            continue;
        activate_sums(p.job, biases, sums);
        store_strip<SPARSE, BF16>(p, row, output, lane, sums);
        if constexpr (SPARSE)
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

/* Whether patches of two tiles, each cut alike, would give nearly every multiprocessor one run. */
static bool suits_teams(const gpuspk_context *ctx, const variant &v, const gpuspk_tiles *tiles) {
    const int64_t resident = gpu_of(ctx)->multiprocessors, patches = ceil_div(tiles->down, 2);
    return v.groups == 4 &&
           (double)(resident - resident % patches) >= BUSY_ENOUGH_IF_BRIEF * (double)resident;
}

/* Sets the number of clusters, and gives the plan room for parts if they share patches. Parts cost
 * least if every patch is cut alike, so a short job would rather leave a few multiprocessors idle.
 */
static gpuspk_status share_steps(gpuspk_context *ctx, const variant &v, plan *p) {
    const int64_t resident = gpu_of(ctx)->multiprocessors / p->cluster_blocks,
                  groups = (int64_t)p->block_strips / GPUSPK_TILE_STRIPS * p->cluster_blocks,
                  patches = p->steps / p->job.tiles.across,
                  alike = patches * max64(resident / patches, 1),
                  fours = 2 * resident * groups * GPUSPK_TILE * v.rows / 4;
    const double busy = (double)alike / (double)round_up(alike, resident);
    const bool brief =
        p->job.tiles.layout == GPUSPK_TILES_TWO_OF_FOUR || p->steps < resident * BRIEF_STEPS;
    const int64_t wanted = p->teams > 1 || busy >= (brief ? BUSY_ENOUGH_IF_BRIEF : BUSY_ENOUGH)
                               ? (alike > patches ? alike : 0)
                               : resident,
                  most = p->steps / FEWEST_STEPS / p->teams,
                  sharing = min64(wanted, p->teams > 1 ? most / patches * patches : most);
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
    p.teams = suits_teams(ctx, v, tiles) ? 2 : 1;
    const int groups = v.groups / p.teams;
    p.block_strips = groups * GPUSPK_TILE_STRIPS;
    p.cluster_blocks = v.rows > 64 && p.teams == 1 && tiles->down > groups ? 2 : 1;
    p.steps =
        ceil_div(tiles->down, (int64_t)groups * p.cluster_blocks) * p.row_patches * tiles->across;
    p.stage_bytes =
        (int)round_up(v.rows * ROW_BYTES + HEAD_BYTES + tiles->largest_strip * p.block_strips +
                          (LINE_UNITS + 1L) * GPUSPK_TILE_UNIT,
                      STAGE_ALIGNMENT);
    p.stages = (int)min64(ctx->shared_memory / p.stage_bytes / p.teams, MOST_STAGES) * p.teams;
    p.aligned_in = (uintptr_t)job->in % 16 == 0 && job->in_pitch % 8 == 0;
    p.aligned_out = (uintptr_t)job->out % 8 == 0 && job->out_pitch % 4 == 0;
    const int64_t rows = (int64_t)p.row_patches * v.rows;
    TRY(SCRATCH(ctx, rows * tiles->across * 8, p.staged));
    TRY(SCRATCH(ctx, rows, p.unbounded));
    TRY(share_steps(ctx, v, &p));
    TRY(launch_early(ctx, (const void *)stage_rows, (unsigned)rows, 0, ROW_THREADS, 0, &p));
    return launch_early(ctx, v.kernel, (unsigned)(p.clusters * p.cluster_blocks), p.cluster_blocks,
                        block_threads(v.rows, v.groups), (int64_t)p.stages * p.stage_bytes, &p);
}
