/* How the products with a vector store a row's sum. */
#ifndef GPUSPK_BACKEND_CUDA_SPARSE_RESULT_CUH
#define GPUSPK_BACKEND_CUDA_SPARSE_RESULT_CUH

#include "backend_cuda/gpu.cuh"

template <typename real>
static __device__ inline void store_result(const gpuspk_sparse_job &job, int64_t row, real sum) {
    real *y = (real *)job.y + row;
    *y = job.beta == 0 ? (real)job.alpha * sum : (real)job.alpha * sum + (real)job.beta * *y;
}

/* For a job with a `b`. */
template <typename real>
static __device__ inline void store_relaxed(const gpuspk_sparse_job &job, int64_t row, real sum) {
    real result = __ldg((const real *)job.b + row) - sum;
    if (job.scales)
        result = __ldg((const real *)job.x + row) +
                 (real)job.alpha * (__ldg((const real *)job.scales + row) * result);
    ((real *)job.y)[row] = result;
}

template <typename real>
static __device__ inline void store_either(const gpuspk_sparse_job &job, int64_t row, real sum) {
    if (job.b)
        store_relaxed(job, row, sum);
    else
        store_result(job, row, sum);
}

/* Fetches what those will read into the L2 cache, which takes no registers. */
template <typename real>
static __device__ inline void prefetch_operands(const gpuspk_sparse_job &job, int64_t row) {
    const void *operands[] = {job.b, job.scales, job.beta != 0 ? job.y : NULL};
#pragma unroll
    for (const void *operand : operands)
        if (operand)
            prefetch_line((const real *)operand + row);
}

extern "C" {
gpuspk_status gpuspk_cuda_multiply_jagged(gpuspk_context *ctx, const gpuspk_jagged *plan,
                                          gpuspk_indices offsets, const gpuspk_sparse_job *job);
gpuspk_status gpuspk_cuda_multiply_rows(gpuspk_context *ctx, gpuspk_indices offsets,
                                        const gpuspk_sparse_job *job);
}

#endif
