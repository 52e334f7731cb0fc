/* A sparse matrix times a vector in the format of kernels/sparse/jagged.h. A warp takes a slice and
 * a lane a row, so the loads are coalesced and no sum is shared. Memory bandwidth bounds it, or for
 * scattered columns the rate at which the L2 cache serves single elements of x. */
#include "backend_cuda/sparse/rows.cuh"

using namespace tuning::jagged;

/* The lanes that have another entry are always the first ones. The others load what follows and
 * ignore it, so that no load has a condition, and the barrier keeps a round's loads together ahead
 * of the first that waits. The empty statement keeps the three pointers in registers. Scattered
 * columns need all of the caches for x, so their entries are streamed past. */
template <typename real, int AT_ONCE, typename Column>
static __device__ inline real sum_slice(const real *values, const Column *columns, const real *x,
                                        int length) {
    asm("" : "+l"(values), "+l"(columns), "+l"(x));
    __builtin_assume(__isGlobal(values));
    __builtin_assume(__isGlobal(columns));
    __builtin_assume(__isGlobal(x));
    real sum = 0;
    for (unsigned at = threadIdx.x % WARP; __any_sync(ALL_LANES, length > 0); length -= AT_ONCE) {
        unsigned own[AT_ONCE];
        real factors[AT_ONCE], elements[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            own[i] = sizeof(Column) == 4 ? __ldcs(columns + at) : columns[at];
            factors[i] = sizeof(Column) == 4 ? __ldcs(values + at) : values[at];
            at += __popc((int)__ballot_sync(ALL_LANES, i < length));
        }
        __syncwarp();
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            elements[i] = x[i < length ? own[i] : 0];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            sum = i < length ? sum + factors[i] * elements[i] : sum;
    }
    return sum;
}

template <typename real, int AT_ONCE, int BLOCKS>
static __global__ void __launch_bounds__(THREADS, resident_blocks(THREADS, BLOCKS))
    multiply_jagged(const __grid_constant__ gpuspk_jagged plan, gpuspk_indices offsets,
                    const __grid_constant__ gpuspk_sparse_job job) {
    const int64_t place = thread_number(), slice = place / WARP;
    const gpuspk_jagged_row own = plan.rows[place];
    const real *values = (const real *)plan.values + __ldg(plan.first_value + slice);
    const uint16_t *columns = plan.columns + __ldg(plan.first_column + slice);
    const int base = __ldg(plan.bases + slice), length = jagged_length(own);
    const int row = (int)(place / GPUSPK_WINDOW * GPUSPK_WINDOW) + own.row;
    if (place < job.matrix.rows)
        prefetch_operands<real>(job, place);
    real sum = base >= 0
                   ? sum_slice<real, AT_ONCE>(values, columns, (const real *)job.x + base, length)
                   : sum_slice<real, AT_ONCE>(values, (const unsigned *)columns,
                                              (const real *)job.x, length);
    sum = sum_long_rows(job, offsets, row, own.length == GPUSPK_LONG_ROW, sum);
    if (row < job.matrix.rows)
        store_either(job, row, sum);
}

gpuspk_status gpuspk_cuda_multiply_jagged(gpuspk_context *ctx, const gpuspk_jagged *plan,
                                          gpuspk_indices offsets, const gpuspk_sparse_job *job) {
    static_assert(GPUSPK_WINDOW % THREADS == 0, "blocks end with the windows");
    return launch(ctx,
                  job->matrix.dtype == GPUSPK_F32
                      ? multiply_jagged<float, AT_ONCE_F32, BLOCKS_F32>
                      : multiply_jagged<double, AT_ONCE_F64, BLOCKS_F64>,
                  (unsigned)(plan->slices * WARP / THREADS), THREADS, 0, *plan, offsets, *job);
}
