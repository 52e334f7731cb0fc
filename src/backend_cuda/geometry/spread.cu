/* The transpose of projection, by the plan of common/bricks.h. A block takes a share, holds each of
 * its parts in shared memory, and gives every thread a passage at a time. Terms are added as
 * integers, in units of 2^-24 of the largest, so their order does not matter; f64 makes a second
 * pass for the next 24 bits. A word that overflows carries into global memory. The rate at which
 * instructions issue bounds it. */
#include "backend_cuda/geometry/walker.cuh"

enum { THREADS = 1024, DIGIT_BITS = 24, PLAIN_THREADS = 256 };

typedef struct {
    gpuspk_ray_set set;
    void *terms;      /* per sorted ray: its value times its weight */
    int64_t *largest; /* the bits of the largest finite one, as a double */
    int *carries;     /* [share][word], in units of 2^32 */
    void *parts;      /* [part][word] */
} spreading;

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
    int *words, *carries;
    int exponent, digit;
    bool carried;
} tally;

/* Negative if the sum overflows. */
static __device__ inline int overflow(int old, int added) {
    const int now = (int)((unsigned)old + (unsigned)added);
    return (old ^ now) & (added ^ now);
}

template <typename real>
static __device__ inline int digit_of(real units, int digit) {
    if constexpr (sizeof(real) == 4)
        return __float2int_rn(units);
    else
        return __double2int_rn(digit ? (units - rint(units)) * (1 << DIGIT_BITS) : rint(units));
}

template <int PIECES>
static __device__ inline void add_digits(tally &t, const int *at, const int *digits) {
    int old[PIECES], overflows = 0;
#pragma unroll
    for (int k = 0; k < PIECES; k++) {
        old[k] = PIECES == 1 || digits[k] ? atomicAdd(&t.words[at[k]], digits[k]) : 0;
        overflows |= overflow(old[k], digits[k]);
    }
    if (__builtin_expect(overflows >= 0, 1))
        return;
    t.carried = true;
#pragma unroll
    for (int k = 0; k < PIECES; k++)
        if (overflow(old[k], digits[k]) < 0)
            atomicAdd(&t.carries[at[k]], digits[k] < 0 ? -1 : 1);
}

/* Lanes start at different slabs, since neighbouring rays would meet in the same cells. */
template <typename real, bool EXACT>
static __device__ inline void spread_passage(const spreading &s, const gpuspk_part &part,
                                             gpuspk_passage passage, tally &t) {
    const walker<real, EXACT> w(s.set, passage.ray);
    const real given = ((const real *)s.terms)[passage.ray];
    const real term = isfinite(given) ? ldexp(given, t.exponent) : 0;
    const int *pitches = s.set.bricks.pitches, family = family_number(&s.set, passage.ray);
    const unsigned per_slab = family == 0   ? pitches[0]
                              : family == 1 ? pitches[1]
                                            : pitches[2],
                   per_u = family == 0 ? pitches[1] : pitches[0],
                   per_v = family == 2 ? pitches[1] : pitches[2];
    const unsigned first = passage.first * per_slab - (unsigned)part.corner[0] * pitches[0] -
                           (unsigned)part.corner[1] * pitches[1] -
                           (unsigned)part.corner[2] * pitches[2];
    const int64_t u0 = w.place(0, passage.first), v0 = w.place(1, passage.first);
    const unsigned count = passage.count;
    unsigned depth = threadIdx.x % WARP * count / WARP;
#pragma unroll 2
    for (unsigned turn = 0; turn < count; turn++, depth = depth + 1 == count ? 0 : depth + 1) {
        int at[3], digits[3], pieces = 0;
        w.cross(passage.first + (int)depth, u0 + depth * w.line.slope[0],
                v0 + depth * w.line.slope[1], [&](int u, int v, real length) {
                    at[pieces] = (int)(first + depth * per_slab + u * per_u + v * per_v);
                    digits[pieces++] = digit_of(term * length, t.digit);
                });
        add_digits<EXACT ? 3 : 1>(t, at, digits);
    }
}

/* Moves the sums to the part, and leaves zeros. */
template <typename real>
static __device__ inline void empty_tally(const tally &t, int words, real *part) {
    for (int i = (int)threadIdx.x; i < words; i += THREADS) {
        real sum = (real)t.words[i];
        if (t.carried) {
            sum = (real)(t.words[i] + __ldcg(&t.carries[i]) * ((int64_t)1 << 32));
            t.carries[i] = 0;
        }
        t.words[i] = 0;
        part[i] = t.digit ? part[i] + sum / (1 << DIGIT_BITS) : sum;
    }
}

template <typename real, bool EXACT>
static __global__ void __launch_bounds__(THREADS) spread_rays(const __grid_constant__ spreading s) {
    extern __shared__ int words[];
    const gpuspk_bricks &b = s.set.bricks;
    tally t = {words, s.carries + (int64_t)blockIdx.x * b.words, digit_exponent(s), 0, false};
    for (int i = (int)threadIdx.x; i < b.words; i += THREADS)
        words[i] = t.carries[i] = 0;
    for (int number = b.share_parts[blockIdx.x]; number < b.share_parts[blockIdx.x + 1]; number++)
        for (t.digit = 0; t.digit < (int)sizeof(real) / 4; t.digit++) {
            const gpuspk_part part = b.parts[number];
            /* The longest come first, so that the warps end together. */
            int64_t i = part.end - 1 - threadIdx.x;
            gpuspk_passage next = b.passages[max64(i, part.begin)];
            t.carried = false;
            __syncthreads();
            for (; i >= part.begin; i -= THREADS) {
                const gpuspk_passage passage = next;
                next = b.passages[max64(i - THREADS, part.begin)];
                spread_passage<real, EXACT>(s, part, passage, t);
            }
            t.carried = __syncthreads_or(t.carried);
            empty_tally(t, b.words, (real *)s.parts + (int64_t)number * b.words);
        }
}

template <typename real>
static __global__ void merge_parts(const __grid_constant__ spreading s, real *volume) {
    const gpuspk_bricks &b = s.set.bricks;
    const int64_t cell = thread_number();
    if (cell >= s.set.cells)
        return;
    const unsigned width = s.set.families[0].sides[0], height = s.set.families[0].sides[1],
                   row = (unsigned)cell / width;
    const int at[3] = {(int)((unsigned)cell % width), (int)(row % height), (int)(row / height)};
    int low[3], high[3];
#pragma unroll
    for (int axis = 0; axis < 3; axis++)
        bricks_around(&b, axis, at[axis], &low[axis], &high[axis]);
    real sum = 0;
    for (int z = low[2]; z <= high[2]; z++)
        for (int y = low[1]; y <= high[1]; y++)
            for (int x = low[0]; x <= high[0]; x++) {
                const int *first = b.brick_parts + (z * b.across[1] + y) * b.across[0] + x;
                const real *word = (const real *)s.parts + offset_in_brick(&b, 0, x, at[0]) +
                                   offset_in_brick(&b, 1, y, at[1]) +
                                   offset_in_brick(&b, 2, z, at[2]);
                for (int part = first[0]; part < first[1]; part++)
                    sum += word[(int64_t)part * b.words];
            }
    volume[cell] = ldexp(sum, -digit_exponent(s));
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

template <typename real>
static gpuspk_status spread(gpuspk_context *ctx, const gpuspk_ray_set *set, const real *values,
                            real *volume) {
    const gpuspk_bricks &b = set->bricks;
    spreading s = {*set, NULL, NULL, NULL, NULL};
    TRY(gpuspk_scratch(ctx, set->inside, sizeof(real), &s.terms));
    TRY(gpuspk_scratch(ctx, (int64_t)b.part_count * b.words, sizeof(real), &s.parts));
    TRY(SCRATCH(ctx, (int64_t)b.shares * b.words, s.carries));
    TRY(SCRATCH(ctx, 1, s.largest));
    CUDA_TRY(cudaMemsetAsync(s.largest, 0, sizeof *s.largest, stream_of(ctx)));
    const unsigned ray_blocks = blocks_for(set->inside, PLAIN_THREADS);
    TRY(launch(ctx, weigh_values<real>, ray_blocks, PLAIN_THREADS, 0, s, values));
    TRY(launch(ctx, set->exact ? spread_rays<real, true> : spread_rays<real, false>,
               (unsigned)b.shares, THREADS, b.words * (int64_t)sizeof(int), s));
    TRY(launch(ctx, merge_parts<real>, blocks_for(set->cells, PLAIN_THREADS), PLAIN_THREADS, 0, s,
               volume));
    return launch(ctx, spoil_cells<real>, ray_blocks, PLAIN_THREADS, 0, s, volume);
}

gpuspk_status gpuspk_cuda_spread(gpuspk_context *ctx, const gpuspk_ray_set *set, const void *values,
                                 void *volume) {
    return set->dtype == GPUSPK_F32 ? spread(ctx, set, (const float *)values, (float *)volume)
                                    : spread(ctx, set, (const double *)values, (double *)volume);
}
