/* A solve with one of ILU's triangles in a single launch, without barriers between its levels (Liu
 * et al., "A synchronization-free algorithm for parallel sparse triangular solves", 2016). x starts
 * as all ones in its bits. A thread takes a row, and reads the elements that it needs again and
 * again until they have changed. Warps draw their rows in the order of the levels, so what one
 * waits for is always under way. The latency of the L2 cache, once for each level, bounds it. */
#include "backend_cuda/gpu.cuh"

using namespace tuning::substitution;

static __device__ inline bool is_pending(float x) {
    return __float_as_int(x) == -1;
}

static __device__ inline bool is_pending(double x) {
    return __double_as_longlong(x) == -1;
}

/* The loop's condition is the whole warp's, so a lane that has finished stores its result while the
 * others still wait, perhaps for that. */
template <typename real>
static __device__ inline void substitute_row(const step_substitute_rows &s, bool busy, int row) {
    const real *values = (const real *)s.factors.values;
    volatile real *x = (volatile real *)s.x;
    const int step = s.upper ? -1 : 1;
    const int64_t diagonal = s.diagonals[row];
    int64_t at = s.upper ? s.factors.offsets[row + 1] - 1 : s.factors.offsets[row];
    const double scale = s.upper ? values[diagonal] : 1;
    double sum = ((const real *)s.b)[row];
    int columns[AT_ONCE], loaded = 0;
    real factors[AT_ONCE];
    while (__any_sync(ALL_LANES, busy)) {
        if (!busy)
            continue;
        if (loaded == 0) {
            loaded = (int)min64((diagonal - at) * step, AT_ONCE);
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++) {
                columns[i] = i < loaded ? __ldg(s.factors.columns + at + i * step) : 0;
                factors[i] = i < loaded ? __ldg(values + at + i * step) : 0;
            }
        }
        real known[AT_ONCE];
        bool waiting = false;
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            known[i] = i < loaded ? x[columns[i]] : 0;
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            waiting |= is_pending(known[i]);
        if (waiting)
            continue;
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            sum -= (double)factors[i] * known[i];
        at += loaded * step;
        loaded = 0;
        busy = at != diagonal;
        const real result = (real)(sum * scale);
        if (!busy)
            x[row] = is_pending(result) ? (real)NAN : result;
    }
}

/* `drawn` starts at -1, as x does. */
template <typename real>
static __global__ void __launch_bounds__(THREADS)
    substitute(const __grid_constant__ step_substitute_rows s, int *drawn) {
    const int lane = (int)threadIdx.x % WARP;
    for (;;) {
        const int ticket = lane == 0 ? atomicAdd(drawn, 1) + 1 : 0;
        const int64_t first = (int64_t)__shfl_sync(ALL_LANES, ticket, 0) * WARP;
        if (first >= s.factors.rows)
            return;
        const bool exists = first + lane < s.factors.rows;
        substitute_row<real>(s, exists, s.batch.order[exists ? first + lane : first]);
    }
}

/* Threads that are many levels ahead would only take the cache's time from those that can go on. */
gpuspk_status gpuspk_cuda_substitute(gpuspk_context *ctx, const step_substitute_rows *step,
                                     int64_t levels) {
    const gpuspk_csr &f = step->factors;
    const int64_t blocks = min64(blocks_for(f.rows * LEVELS_AHEAD / levels, THREADS),
                                 (int64_t)gpu_of(ctx)->multiprocessors * BLOCKS);
    int *drawn;
    TRY(SCRATCH(ctx, 1, drawn));
    CUDA_TRY(cudaMemsetAsync(drawn, -1, sizeof *drawn, stream_of(ctx)));
    CUDA_TRY(cudaMemsetAsync(step->x, -1, (size_t)(f.rows * gpuspk_dtype_size(f.dtype)),
                             stream_of(ctx)));
    return launch(ctx, f.dtype == GPUSPK_F32 ? substitute<float> : substitute<double>,
                  (unsigned)blocks, THREADS, 0, *step, drawn);
}
