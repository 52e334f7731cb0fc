/* Compressed tiles on a few rows, in one launch, for compute capability 9.0.
 *
 * Each multiprocessor has a block, which takes an equal share of the outputs. A crew of warps takes
 * up to eight of its strips, and shares the inputs. Each warp copies its strips into a ring of its
 * own in shared memory, expands them into registers, and reads the rows where they are. The sums
 * are then added in the order of the warps. Memory bounds it, or else the instructions that expand
 * the weights. */
#include "backend_cuda/network/tiles/sm90/expansion.cuh"
#include "backend_cuda/network/tiles/sm90/row_fragments.cuh"

using namespace tuning::tiles;

enum { MOST_CREWS = 4, SMALL_CREW_STRIPS = 4, BARRIER_BYTES = 8 };

/* Registers are too few for eight strips in 2:4 or in f32, or on more than eight rows. */
static constexpr __host__ __device__ int crew_strips(gpuspk_tile_layout layout, int rows,
                                                     bool wide) {
    return layout == GPUSPK_TILES_TWO_OF_FOUR || wide || rows > 8 ? SMALL_CREW_STRIPS : 8;
}

/* A warp's sums have rows of this length, which avoids bank conflicts. */
static constexpr __host__ __device__ int sum_pitch(int strips) {
    return strips * GPUSPK_STRIP + 4;
}

/* Shared memory has the barriers, the crews' biases and the rings. A stage starts with the
 * addresses at which its strips end. */
enum {
    CREW_OUTPUTS = 8 * GPUSPK_STRIP,
    TO_BIASES = FEW_WARPS * WARP_STAGES * BARRIER_BYTES,
    TO_RINGS = TO_BIASES + sizeof(float) * MOST_CREWS * CREW_OUTPUTS,
    TO_STRIPS = 32
};

typedef struct {
    tile_arguments job;
    int each, longer; /* a block's strips, and the blocks that have one more */
    int crews, crew_warps;
    int stages, stage_bytes, warp_bytes;
    bool aligned;
} few_plan;

/* What a warp takes: some strips along the outputs, and some tiles along the inputs. */
struct warp_share {
    int warp, crew, member, first_strip, strips, first_tile, tiles;

    __device__ explicit warp_share(const few_plan &p)
        : warp(__shfl_sync(ALL_LANES, (int)(threadIdx.x / WARP), 0)), crew(warp / p.crew_warps),
          member(warp - crew * p.crew_warps) {
        const int block = (int)blockIdx.x, of_block = p.each + (block < p.longer),
                  before = of_block * crew / p.crews;
        first_strip = block * p.each + min(block, p.longer) + before;
        strips = of_block * (crew + 1) / p.crews - before;
        first_tile = p.job.tiles.across * member / p.crew_warps;
        tiles = p.job.tiles.across * (member + 1) / p.crew_warps - first_tile;
    }
};

/* Jobs with more rows than a block takes have blocks along y. */
template <typename Rows>
static __device__ inline int first_row(void) {
    return (int)blockIdx.y * Rows::COUNT;
}

template <gpuspk_tile_layout LAYOUT, typename Rows, int STRIPS, int EIGHTS>
static __device__ __forceinline__ void
multiply_stage(const expander<LAYOUT, 8 * EIGHTS> &expansion, uint32_t stage, int strips, int lane,
               const Rows &rows, float (&sums)[STRIPS][EIGHTS][4]) {
    constexpr bool SPARSE = LAYOUT == GPUSPK_TILES_TWO_OF_FOUR;
    const uint4 low = shared_at<uint4>(stage), high = shared_at<uint4>(stage + 16);
    const uint32_t bounds[] = {
        stage + TO_STRIPS, low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
    uint32_t masks[STRIPS] = {SPARSE ? 0 : expansion.mask_at(bounds[0])};
#pragma unroll
    for (int strip = 0; strip < STRIPS; strip++) {
        if (strip > 0 && strip >= strips)
            break;
        if (!SPARSE && strip + 1 < STRIPS)
            masks[strip + 1] = expansion.mask_at(bounds[strip + 1]);
        if constexpr (!SPARSE)
            rows.multiply(expansion.expand(masks[strip], bounds[strip], bounds[strip + 1]),
                          sums[strip]);
        else if constexpr (Rows::WIDE)
            rows.multiply(filled_strip_at(bounds[strip], lane), sums[strip]);
        else
            rows.multiply(sparse_strip_at(bounds[strip], lane), expansion.mask_at(bounds[strip]),
                          sums[strip]);
    }
}

/* Each warp leaves its sums in its ring, and then the crew adds them up. */
template <typename Rows, int STRIPS, int EIGHTS>
static __device__ __forceinline__ void
finish_rows(const few_plan &p, const warp_share &own, char *memory,
            const float (&sums)[STRIPS][EIGHTS][4], bool unbounded) {
    const tile_arguments &job = p.job;
    const int lane = (int)(threadIdx.x % WARP), pitch = p.warp_bytes / 4,
              width = own.strips * GPUSPK_STRIP;
    const int rows = min(job.rows - first_row<Rows>(), Rows::COUNT);
    const float *biases = (const float *)(memory + TO_BIASES) + own.crew * CREW_OUTPUTS;
    float *parts = (float *)(memory + TO_RINGS) + own.crew * p.crew_warps * pitch;
#pragma unroll
    for (int i = 0; i < 4 * STRIPS * EIGHTS; i++) {
        const int strip = i / 4 / EIGHTS, eight = i / 4 % EIGHTS,
                  row = eight * 8 + lane % 4 * 2 + i % 2;
        if (strip >= own.strips)
            break;
        const float sum = Rows::joined(sums[strip][eight][i % 4]);
        if (row < rows)
            parts[own.member * pitch + row * sum_pitch(STRIPS) + strip * GPUSPK_STRIP +
                  output_of_side<Rows::SPARSE>(lane, i / 2 % 2)] = sum;
    }
    unbounded = __syncthreads_or(unbounded);
    for (int i = own.member * WARP + lane; i < rows * width; i += p.crew_warps * WARP) {
        const int row = i / width, place = i - row * width,
                  output = own.first_strip * GPUSPK_STRIP + place;
        if (output >= job.tiles.outputs)
            continue;
        float sum = 0;
#pragma unroll 8
        for (int member = 0; member < p.crew_warps; member++)
            sum += parts[member * pitch + row * sum_pitch(STRIPS) + place];
        if (unbounded &&
            skips_unbounded(job, first_row<Rows>() + row, output, 0, job.tiles.inputs - 1))
            sum = NAN;
        store_activation(job.out, job.dtype, (first_row<Rows>() + row) * job.out_pitch + output,
                         activate(job.rule, sum, biases[place], job.cap));
    }
}

/* A warp's ring of stages, each with its barrier. The first lanes follow the starts of the warp's
 * strips from tile to tile, and the others the end of the last. */
struct warp_ring {
    uint32_t base, barriers;
    const int64_t *starts;

    __device__ warp_ring(const few_plan &p, const warp_share &own, uint32_t memory, int lane)
        : base(memory + TO_RINGS + own.warp * p.warp_bytes),
          barriers(memory + own.warp * WARP_STAGES * BARRIER_BYTES),
          starts(p.job.tiles.starts + strip_number(&p.job.tiles, own.first_tile,
                                                   own.first_strip + min(lane, own.strips))) {}

    /* `left` counts the tiles from this one on. */
    __device__ int64_t next_start(const few_plan &p, int left) {
        const int64_t start = left > 0 ? __ldg(starts) : 0;
        starts += strip_number(&p.job.tiles, 1, 0);
        if (left > 1)
            asm volatile("prefetch.global.L2 [%0];" ::"l"(starts));
        return start;
    }

    __device__ void fetch(const few_plan &p, int stage, int64_t start, int lane) const {
        const uint32_t to = base + stage * p.stage_bytes,
                       offset = ((uint32_t)start - __shfl_sync(ALL_LANES, (uint32_t)start, 0)) *
                                GPUSPK_TILE_UNIT,
                       bytes = __shfl_sync(ALL_LANES, offset, WARP - 1);
        if (lane > 0 && 4 * lane <= TO_STRIPS)
            shared_at<uint32_t>(to + 4 * lane - 4) = to + TO_STRIPS + offset;
        __syncwarp();
        if (lane == 0)
            copy_and_arrive(to + TO_STRIPS, p.job.tiles.data + start * GPUSPK_TILE_UNIT, bytes,
                            barriers + stage * BARRIER_BYTES);
    }
};

/* Fills the ring and loads the biases. Neither depends on earlier kernels. */
static __device__ __forceinline__ void start_up(const few_plan &p, const warp_share &own,
                                                warp_ring &ring, char *memory, int lane) {
    const int place = own.member * WARP + lane;
    int64_t starts[WARP_STAGES];
#pragma unroll
    for (int stage = 0; stage < WARP_STAGES; stage++)
        starts[stage] = stage < p.stages ? ring.next_start(p, own.tiles - stage) : 0;
    const float bias = place < own.strips * GPUSPK_STRIP
                           ? __ldg(p.job.tiles.biases + own.first_strip * GPUSPK_STRIP + place)
                           : 0;
    if (lane < p.stages)
        start_barrier(ring.barriers + lane * BARRIER_BYTES, 1);
#pragma unroll
    for (int stage = 0; stage < WARP_STAGES; stage++)
        if (stage < min(p.stages, own.tiles))
            ring.fetch(p, stage, starts[stage], lane);
    if (place < CREW_OUTPUTS)
        ((float *)(memory + TO_BIASES))[own.crew * CREW_OUTPUTS + place] = bias;
}

/* It reads the inputs a tile ahead of their use. */
template <gpuspk_tile_layout LAYOUT, typename Rows>
static __global__ void __launch_bounds__(FEW_WARPS *WARP, 1)
    multiply_few_rows(const __grid_constant__ few_plan p) {
    extern __shared__ __align__(128) char few_memory[];
    constexpr int EIGHTS = (Rows::COUNT + 7) / 8;
    let_next_kernel_start();
    const int lane = (int)(threadIdx.x % WARP);
    const warp_share own(p);
    warp_ring ring(p, own, (uint32_t)__cvta_generic_to_shared(few_memory), lane);
    start_up(p, own, ring, few_memory, lane);
    const expander<LAYOUT, 8 * EIGHTS> expansion(lane);
    Rows rows(p.job, first_row<Rows>(), own.first_tile, lane);
    float sums[crew_strips(LAYOUT, Rows::COUNT, Rows::WIDE)][EIGHTS][4] = {};
    uint32_t parity = 0;
    wait_for_earlier_kernels();
    rows.read_next(p.aligned);
    for (int left = own.tiles, stage = 0; left > 0; left--) {
        const int64_t start = ring.next_start(p, left - p.stages);
        rows.take(lane);
        if (left > 1)
            rows.read_next(p.aligned);
        wait_for_phase(ring.barriers + stage * BARRIER_BYTES, parity);
        multiply_stage<LAYOUT>(expansion, ring.base + stage * p.stage_bytes, own.strips, lane, rows,
                               sums);
        __syncwarp();
        if (left > p.stages)
            ring.fetch(p, stage, start, lane);
        if (++stage == p.stages)
            stage = 0, parity ^= 1;
    }
    finish_rows<Rows>(p, own, few_memory, sums, rows.skips_unbounded());
}

typedef struct {
    int rows, crew_strips;
    const void *kernel;
} few_variant;

template <gpuspk_tile_layout LAYOUT, typename Rows>
static few_variant variant_of(void) {
    return {Rows::COUNT, crew_strips(LAYOUT, Rows::COUNT, Rows::WIDE),
            (const void *)multiply_few_rows<LAYOUT, Rows>};
}

template <gpuspk_tile_layout LAYOUT>
static few_variant variant_for(const gpuspk_tile_job *job) {
    constexpr bool SPARSE = LAYOUT == GPUSPK_TILES_TWO_OF_FOUR;
    if (job->dtype == GPUSPK_F32)
        return job->rows <= 2 ? variant_of<LAYOUT, wide_rows<SPARSE, 2>>()
                              : variant_of<LAYOUT, wide_rows<SPARSE, MOST_WIDE_ROWS>>();
    if (job->dtype == GPUSPK_BF16)
        return job->rows <= 8 ? variant_of<LAYOUT, half_rows<SPARSE, true, 1>>()
                              : variant_of<LAYOUT, half_rows<SPARSE, true, 2>>();
    return job->rows <= 8 ? variant_of<LAYOUT, half_rows<SPARSE, false, 1>>()
                          : variant_of<LAYOUT, half_rows<SPARSE, false, 2>>();
}

/* Fewer strips in a crew let it start sooner, and more spread the cost of a step. Crews take fewer
 * where the stages would not fit otherwise. A stage ends with room for the masks that are read
 * ahead. */
static void form_crews(const gpuspk_context *ctx, const few_variant &v, int64_t block_strips,
                       few_plan *p) {
    const gpuspk_tiles &tiles = p->job.tiles;
    const int64_t room = (ctx->shared_memory - TO_RINGS) / FEW_WARPS;
    for (p->crews = block_strips > SMALL_CREW_STRIPS ? 2 : 1;; p->crews *= 2) {
        const int64_t strips = ceil_div(block_strips, p->crews);
        p->stage_bytes = (int)(TO_STRIPS + strips * tiles.largest_strip + mask_bytes(tiles.layout));
        p->stages = (int)min64(room / p->stage_bytes, WARP_STAGES);
        if (strips <= SMALL_CREW_STRIPS || (strips <= v.crew_strips && p->stages == WARP_STAGES))
            break;
    }
    p->crew_warps = FEW_WARPS / p->crews;
    const int64_t sums = min64(p->job.rows, v.rows) * sum_pitch(v.crew_strips);
    p->warp_bytes = (int)max64((int64_t)p->stages * p->stage_bytes, sums * (int64_t)sizeof(float));
}

gpuspk_status gpuspk_cuda_tiles_on_few_rows(gpuspk_context *ctx, const gpuspk_tile_job *job) {
    const gpuspk_tiles *tiles = job->tiles;
    const few_variant v = tiles->layout == GPUSPK_TILES_PAIRS ? variant_for<GPUSPK_TILES_PAIRS>(job)
                          : tiles->layout == GPUSPK_TILES_SINGLES
                              ? variant_for<GPUSPK_TILES_SINGLES>(job)
                              : variant_for<GPUSPK_TILES_TWO_OF_FOUR>(job);
    const int64_t strips = ceil_div(tiles->outputs, GPUSPK_STRIP),
                  passes = ceil_div(job->rows, v.rows),
                  fewest = ceil_div(strips, (int64_t)MOST_CREWS * SMALL_CREW_STRIPS),
                  blocks = min64(strips,
                                 round_up(fewest * passes, gpu_of(ctx)->multiprocessors) / passes);
    few_plan p = {};
    p.job = arguments_of(job);
    p.each = (int)(strips / blocks);
    p.longer = (int)(strips % blocks);
    form_crews(ctx, v, ceil_div(strips, blocks), &p);
    p.aligned = (uintptr_t)job->in % 16 == 0 && tiles->inputs % 8 == 0 && job->in_pitch % 8 == 0;
    return launch_early(ctx, v.kernel, dim3((unsigned)blocks, (unsigned)passes), 0,
                        FEW_WARPS * WARP, TO_RINGS + FEW_WARPS * p.warp_bytes, &p);
}
