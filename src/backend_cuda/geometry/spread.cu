/* The transpose of projection. A block holds a brick of the volume in shared memory, and its warps
 * take the bundles whose boxes meet it. Terms are added as integers, in units of 2^-24 of the
 * largest, so their order does not matter; f64 makes a second pass for the next 24 bits. A word
 * that overflows carries into the 64-bit sums in global memory, which the bricks are added to at
 * the end. */
#include "backend_cuda/geometry/walker.cuh"

enum {
    THREADS = 512,
    PLANE_BITS = 10,
    PLANE = (1 << PLANE_BITS) + 1,
    DIGIT_BITS = 24,
    PLAIN_THREADS = 256
};

typedef struct {
    gpuspk_ray_set set;
    void *terms;      /* per sorted ray: its value times its weight */
    int64_t *largest; /* the bits of the largest finite one, as a double */
    int64_t *sums;    /* [digit][cell] */
} spreading;

/* A brick is a segment deep, and 2^u_bits by 2^(PLANE_BITS - u_bits) across. */
typedef struct {
    int u_bits[3], across[3][2];
    int ends[3]; /* of each family's bricks */
} brick_grid;

static __device__ inline int digit_exponent(const spreading &s) {
    int exponent;
    (void)frexp(__longlong_as_double(*s.largest), &exponent);
    return DIGIT_BITS - exponent;
}

template <typename real>
static __global__ void weigh_values(const __grid_constant__ spreading s, const real *values) {
    const int64_t ray = thread_number();
    double size = 0;
    if (ray < s.set.inside) {
        const real term = ((real *)s.terms)[ray] =
            values[s.set.spans[ray].number] * ((const real *)s.set.weights)[ray];
        size = isfinite(term) ? fabs((double)term) : 0;
    }
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        size = fmax(size, __shfl_xor_sync(ALL_LANES, size, distance));
    if (threadIdx.x % WARP == 0 && __double_as_longlong(size) > load_atomically(s.largest))
        atomicMax((long long *)s.largest, __double_as_longlong(size));
}

typedef struct {
    const gpuspk_ray_family *family;
    int slab, low[2], u_bits;
    int *words;
    int64_t *sums;
} brick;

/* Adds to the global sum of a word of the brick, unless that is outside the grid. */
static __device__ inline void pass_on(const brick &b, int depth, int place, int64_t amount) {
    const gpuspk_ray_family &family = *b.family;
    const int u = b.low[0] + (place & ((1 << b.u_bits) - 1)), v = b.low[1] + (place >> b.u_bits);
    if (u < family.sides[1] && v < family.sides[2])
        add_atomically(b.sums + ((b.slab + depth) * family.strides[0] + u * family.strides[1] +
                                 v * family.strides[2]),
                       amount);
}

static __device__ inline bool may_meet(const gpuspk_ray_set &set, const brick &b, int64_t ray) {
    const walker<float, false> w(set, ray);
    const int from = max(b.slab, (int)w.span.first),
              to = min(b.slab + GPUSPK_SEGMENT - 1, (int)w.span.last);
    bool met = from <= to;
#pragma unroll
    for (int axis = 0; axis < 2; axis++) {
        const int enters = cell_at(w.place(axis, from)),
                  leaves = cell_at(w.place(axis, to + set.exact));
        met &= max(enters, leaves) >= b.low[axis] &&
               min(enters, leaves) < b.low[axis] + (1 << (axis ? PLANE_BITS - b.u_bits : b.u_bits));
    }
    return met;
}

/* Lanes start at different slabs, since neighbouring rays would meet in the same cells. */
template <typename real, bool EXACT>
static __device__ inline void spread_ray(const spreading &s, const brick &b, int64_t ray,
                                         int exponent) {
    walker<real, EXACT> w(s.set, ray);
    const real given = ((const real *)s.terms)[ray];
    const real term = isfinite(given) ? ldexp(given, exponent) : 0;
    const int64_t one = (int64_t)1 << GPUSPK_FRACTION_BITS;
    const int64_t u0 = w.place(0, b.slab) - b.low[0] * one,
                  v0 = w.place(1, b.slab) - b.low[1] * one;
    const unsigned width = 1U << b.u_bits, height = 1U << (PLANE_BITS - b.u_bits);
    const unsigned first = (unsigned)max(w.span.first - b.slab, 0),
                   further = (unsigned)min(w.span.last - b.slab, GPUSPK_SEGMENT - 1) - first;
    unsigned depth = first + threadIdx.x % GPUSPK_SEGMENT * (further + 1) / GPUSPK_SEGMENT;
#pragma unroll 2
    for (unsigned turn = 0; turn <= further;
         turn++, depth = depth == first + further ? first : depth + 1)
        w.cross(b.slab + (int)depth, u0 + depth * w.line.slope[0], v0 + depth * w.line.slope[1],
                [&](int u, int v, real length) {
                    const real units = term * length;
                    const int digit =
                        sizeof(real) == 4
                            ? __float2int_rn((float)units)
                            : __double2int_rn(blockIdx.z ? (units - rint(units)) * (1 << DIGIT_BITS)
                                                         : rint(units));
                    if (((unsigned)u >= width) | ((unsigned)v >= height) | (EXACT && digit == 0))
                        return;
                    const int place = v * (int)width + u,
                              old = atomicAdd(&b.words[depth * PLANE + place], digit),
                              now = (int)((unsigned)old + (unsigned)digit);
                    if (__builtin_expect(((old ^ now) & (digit ^ now)) < 0, 0))
                        pass_on(b, (int)depth, place, (int64_t)old + digit - now);
                });
}

/* A warp queues the rays of its bundles that may meet the brick, and spreads 32 of them at a time.
 */
template <typename real, bool EXACT>
static __device__ inline void spread_bundles(const spreading &s, const brick &b,
                                             const gpuspk_box *boxes, gpuspk_box box) {
    __shared__ int queues[THREADS / WARP][2 * WARP];
    int *queue = queues[threadIdx.x / WARP], queued = 0;
    const int bundles = (int)ceil_div(b.family->count, GPUSPK_BUNDLE), exponent = digit_exponent(s);
    const int warps = (int)gridDim.y * (THREADS / WARP), lane = (int)threadIdx.x % WARP;
    int next = (int)(blockIdx.y * (THREADS / WARP) + threadIdx.x / WARP), first = 0;
    for (unsigned bundles_met = 0;;) {
        while (queued < WARP && (bundles_met || next < bundles)) {
            if (!bundles_met) {
                first = next;
                next += warps * WARP;
                bundles_met =
                    __ballot_sync(ALL_LANES, first + lane * warps < bundles &&
                                                 boxes_meet(boxes[first + lane * warps], box));
                continue;
            }
            const int64_t ray =
                (int64_t)(first + (__ffs((int)bundles_met) - 1) * warps) * GPUSPK_BUNDLE + lane;
            bundles_met &= bundles_met - 1;
            const unsigned met = __ballot_sync(
                ALL_LANES, ray < b.family->count && may_meet(s.set, b, b.family->begin + ray));
            if (met >> lane & 1)
                queue[queued + __popc((int)(met & ((1U << lane) - 1)))] =
                    (int)(b.family->begin + ray);
            queued += __popc((int)met);
        }
        if (queued == 0)
            return;
        __syncwarp();
        const int taken = min(queued, WARP);
        queued -= taken;
        if (lane < taken)
            spread_ray<real, EXACT>(s, b, queue[queued + lane], exponent);
        __syncwarp();
    }
}

/* blockIdx.y divides the bundles, and blockIdx.z is the digit. */
template <typename real, bool EXACT>
static __global__ void __launch_bounds__(THREADS, sizeof(real) == 4 && !EXACT ? 3 : 2)
    spread_rays(const __grid_constant__ spreading s, const __grid_constant__ brick_grid grid) {
    extern __shared__ int words[];
    const int axis = ((int)blockIdx.x >= grid.ends[0]) + ((int)blockIdx.x >= grid.ends[1]);
    const int number = (int)blockIdx.x - (axis ? grid.ends[axis - 1] : 0),
              *across = grid.across[axis];
    const int segment = number / (across[0] * across[1]), u_bits = grid.u_bits[axis],
              v_bits = PLANE_BITS - u_bits;
    const brick b = {&s.set.families[axis],
                     segment * GPUSPK_SEGMENT,
                     {number % across[0] << u_bits, number / across[0] % across[1] << v_bits},
                     u_bits,
                     words,
                     s.sums + blockIdx.z * s.set.cells};
    const gpuspk_box box = {
        {(uint16_t)b.low[0], (uint16_t)b.low[1]},
        {(uint16_t)(b.low[0] + (1 << u_bits) - 1), (uint16_t)(b.low[1] + (1 << v_bits) - 1)}};
    for (int i = (int)threadIdx.x; i < GPUSPK_SEGMENT * PLANE; i += THREADS)
        words[i] = 0;
    __syncthreads();
    spread_bundles<real, EXACT>(
        s, b, b.family->boxes + segment * ceil_div(b.family->count, GPUSPK_BUNDLE), box);
    __syncthreads();
    for (int i = (int)threadIdx.x; i < GPUSPK_SEGMENT << PLANE_BITS;
         i += THREADS) { /* with x fastest */
        const int depth = axis ? i >> PLANE_BITS : i % GPUSPK_SEGMENT,
                  place = axis ? i % (1 << PLANE_BITS) : i / GPUSPK_SEGMENT;
        if (words[depth * PLANE + place])
            pass_on(b, depth, place, words[depth * PLANE + place]);
    }
}

template <typename real>
static __global__ void finish_cells(const __grid_constant__ spreading s, real *volume) {
    const int exponent = digit_exponent(s);
    for (int64_t i = thread_number(); i < s.set.cells; i += thread_count()) {
        const double rest =
            sizeof(real) == 8 ? (double)s.sums[s.set.cells + i] / (1 << DIGIT_BITS) : 0;
        volume[i] = ldexp((real)((double)s.sums[i] + rest), -exponent);
    }
}

template <typename real>
static __global__ void spoil_cells(const __grid_constant__ spreading s, real *volume) {
    const int64_t i = thread_number();
    if (i >= s.set.inside || isfinite(((const real *)s.terms)[i]))
        return;
    const gpuspk_ray ray = ray_at(&s.set, i);
    for (int32_t slab = ray.first, cells[3]; slab <= ray.last; slab++) {
        double lengths[3];
        for (int k = cells_in_slab(&ray, family_of(&s.set, i), slab, cells, lengths) - 1; k >= 0;
             k--)
            volume[cells[k]] = NAN;
    }
}

static brick_grid cut_into_bricks(const gpuspk_ray_set *set) {
    brick_grid grid = {};
    for (int i = 0; i < 3; i++) {
        const int32_t *sides = set->families[i].sides;
        const int u_bits = grid.u_bits[i] =
            (int)min64(bits_for(sides[1]), max64(PLANE_BITS / 2, PLANE_BITS - bits_for(sides[2])));
        grid.across[i][0] = (int)ceil_div(sides[1], 1 << u_bits);
        grid.across[i][1] = (int)ceil_div(sides[2], 1 << (PLANE_BITS - u_bits));
        const int segments = set->families[i].count ? (int)ceil_div(sides[0], GPUSPK_SEGMENT) : 0;
        grid.ends[i] =
            (i ? grid.ends[i - 1] : 0) + segments * grid.across[i][0] * grid.across[i][1];
    }
    return grid;
}

template <typename real>
static gpuspk_status spread(gpuspk_context *ctx, const gpuspk_ray_set *set, const real *values,
                            real *volume) {
    constexpr unsigned DIGITS = sizeof(real) / 4;
    const int64_t words = DIGITS * set->cells + 1;
    spreading s = {*set, NULL, NULL, NULL};
    TRY(gpuspk_scratch(ctx, set->inside, sizeof(real), &s.terms));
    TRY(SCRATCH(ctx, words, s.sums));
    s.largest = s.sums + words - 1;
    CUDA_TRY(cudaMemsetAsync(s.sums, 0, (size_t)words * sizeof *s.sums, stream_of(ctx)));
    const unsigned ray_blocks = blocks_for(set->inside, PLAIN_THREADS);
    TRY(launch(ctx, weigh_values<real>, ray_blocks, PLAIN_THREADS, 0, s, values));
    const brick_grid grid = cut_into_bricks(set);
    const int64_t wanted = 12 * (int64_t)gpu_of(ctx)->multiprocessors;
    const int64_t parts =
        min64(ceil_div(wanted, grid.ends[2]), ceil_div(set->inside, 8 * (int64_t)THREADS));
    TRY(launch(ctx, set->exact ? spread_rays<real, true> : spread_rays<real, false>,
               dim3((unsigned)grid.ends[2], (unsigned)parts, DIGITS), THREADS,
               sizeof(int[GPUSPK_SEGMENT][PLANE]), s, grid));
    TRY(launch(ctx, finish_cells<real>, blocks_for(set->cells, 4 * (int64_t)PLAIN_THREADS),
               PLAIN_THREADS, 0, s, volume));
    return launch(ctx, spoil_cells<real>, ray_blocks, PLAIN_THREADS, 0, s, volume);
}

gpuspk_status gpuspk_cuda_spread(gpuspk_context *ctx, const gpuspk_ray_set *set, const void *values,
                                 void *volume) {
    return set->dtype == GPUSPK_F32 ? spread(ctx, set, (const float *)values, (float *)volume)
                                    : spread(ctx, set, (const double *)values, (double *)volume);
}
