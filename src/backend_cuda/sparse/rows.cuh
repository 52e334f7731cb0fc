/* Summing rows of CSR with several lanes to each. */
#ifndef GPUSPK_BACKEND_CUDA_SPARSE_ROWS_CUH
#define GPUSPK_BACKEND_CUDA_SPARSE_ROWS_CUH

#include "backend_cuda/sparse/result.cuh"

/* The sum of the terms of `length` entries from `begin` on, in every lane of a team of `size`. */
template <typename real>
static __device__ inline real sum_terms(const gpuspk_sparse_job &job, int64_t begin, int length,
                                        int size) {
    using tuning::rows::AT_ONCE;
    const int lane = (int)threadIdx.x & (size - 1);
    const int32_t *columns = job.matrix.columns + begin;
    const real *values = (const real *)job.matrix.values + begin;
    real sum = 0;
    for (int first = lane; first < length; first += AT_ONCE * size) {
        int own[AT_ONCE];
        real factors[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            const int at = first + i * size;
            own[i] = at < length ? __ldg(columns + at) : -1;
            factors[i] = at < length ? __ldg(values + at) : 0;
        }
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            sum += factors[i] * (own[i] >= 0 ? __ldg((const real *)job.x + own[i]) : 0);
    }
    for (int distance = size / 2; distance > 0; distance /= 2)
        sum += __shfl_xor_sync(ALL_LANES, sum, distance);
    return sum;
}

/* The whole warp takes each lane's row that `is_long`, in turn. The other lanes keep their sums. */
template <typename real>
static __device__ inline real sum_long_rows(const gpuspk_sparse_job &job, gpuspk_indices offsets,
                                            int own_row, bool is_long, real sum) {
    for (unsigned left = __ballot_sync(ALL_LANES, is_long); left; left &= left - 1) {
        const int owner = __ffs((int)left) - 1;
        const int64_t row = __shfl_sync(ALL_LANES, own_row, owner),
                      begin = load_index(offsets, row);
        const real total =
            sum_terms<real>(job, begin, (int)(load_index(offsets, row + 1) - begin), WARP);
        sum = (int)threadIdx.x % WARP == owner ? total : sum;
    }
    return sum;
}

#endif
