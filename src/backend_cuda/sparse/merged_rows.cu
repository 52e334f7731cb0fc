/* The smallest rows of sparse times sparse, such as a stencil's. A thread takes a row, and merges
 * the few rows of b that it selects. The latency of those loads bounds it. */
#include "backend_cuda/sparse/terms.cuh"

/* Whether all of the warp's rows are tiny. Their lengths alone often rule that out. */
static __device__ inline bool are_tiny(const gpuspk_sparse_product_job &job, int64_t row) {
    const int64_t begin = job.a.offsets[min64(row, job.a.rows)],
                  end = job.a.offsets[min64(row + 1, job.a.rows)];
    if (__any_sync(ALL_LANES, end - begin > MERGED_ENTRIES))
        return false;
    int64_t terms = 0;
#pragma unroll 8
    for (int64_t i = begin; i < end; i++)
        terms +=
            __ldg(job.b.offsets + job.a.columns[i] + 1) - __ldg(job.b.offsets + job.a.columns[i]);
    return __all_sync(ALL_LANES, terms <= MERGED_TERMS);
}

/* Merges the rows of b that a short row of a selects, each with its next column in a register.
 * Returns the number of entries. */
template <typename real, bool FILL>
static __device__ inline int merge_row(const gpuspk_sparse_product_job &job, int64_t row,
                                       int32_t *columns, real *sums) {
    const int64_t begin = job.a.offsets[row], end = job.a.offsets[row + 1];
    int64_t next[MERGED_ENTRIES];
    int left[MERGED_ENTRIES], heads[MERGED_ENTRIES];
    real factors[MERGED_ENTRIES];
#pragma unroll
    for (int i = 0; i < MERGED_ENTRIES; i++) {
        const bool used = begin + i < end;
        const int64_t *offsets = job.b.offsets + (used ? __ldg(job.a.columns + begin + i) : 0);
        next[i] = __ldg(offsets);
        left[i] = used ? (int)(__ldg(offsets + 1) - next[i]) : 0;
        heads[i] = left[i] > 0 ? __ldg(job.b.columns + next[i]) : INT32_MAX;
        factors[i] = FILL && used ? __ldg((const real *)job.a.values + begin + i) : 0;
    }
    for (int at = 0;; at++) {
        int column = INT32_MAX;
#pragma unroll
        for (const int head : heads)
            column = min(column, head);
        if (column == INT32_MAX)
            return at;
        real values[MERGED_ENTRIES], sum = 0;
        unsigned taken = 0;
#pragma unroll
        for (int i = 0; i < MERGED_ENTRIES; i++) {
            const bool takes = heads[i] == column;
            taken |= takes << i;
            values[i] = FILL && takes ? __ldg((const real *)job.b.values + next[i]) : 0;
            next[i] += takes;
            left[i] -= takes;
            if (takes)
                heads[i] = left[i] > 0 ? __ldg(job.b.columns + next[i]) : INT32_MAX;
        }
        if (FILL) {
#pragma unroll
            for (int i = 0; i < MERGED_ENTRIES; i++)
                sum += taken >> i & 1 ? term_of(factors[i], values[i]) : 0;
            columns[at] = column;
            sums[at] = sum;
        }
    }
}

/* If a warp's rows fit, they go out together through shared memory. */
template <typename real>
static __device__ inline void fill_merged(const gpuspk_sparse_product_job &job, int64_t row) {
    __shared__ int32_t staged_columns[MERGE_THREADS / WARP][STAGED_ENTRIES];
    __shared__ real staged_sums[MERGE_THREADS / WARP][STAGED_ENTRIES];
    const int warp = (int)threadIdx.x / WARP, lane = (int)threadIdx.x % WARP;
    const int64_t own = job.offsets[min64(row, job.a.rows)], first = __shfl_sync(ALL_LANES, own, 0);
    const int64_t count = job.offsets[min64(row - lane + WARP, job.a.rows)] - first;
    const bool staged = count <= STAGED_ENTRIES;
    if (row < job.a.rows)
        merge_row<real, true>(
            job, row,
            staged ? staged_columns[warp] + (own - first) : job.columns + (own - job.base),
            staged ? staged_sums[warp] + (own - first) : (real *)job.values + (own - job.base));
    __syncwarp();
    for (int i = lane; staged && i < count; i += WARP) {
        __stcs(job.columns + (first - job.base) + i, staged_columns[warp][i]);
        __stcs((real *)job.values + (first - job.base) + i, staged_sums[warp][i]);
    }
}

/* A warp takes all of its rows or none. Hashing a few others would cost as much as hashing all. */
template <typename real, bool FILL>
static __global__ void __launch_bounds__(MERGE_THREADS)
    merge_rows(const __grid_constant__ gpuspk_sparse_product_job job, uint8_t *classes,
               int *pending) {
    const int64_t row = thread_number();
    const bool merged = are_tiny(job, row);
    if (row < job.a.rows)
        classes[row] = merged ? DONE : PENDING;
    if (!merged) {
        if (threadIdx.x % WARP == 0 && !*pending)
            *pending = 1;
    } else if constexpr (FILL) {
        fill_merged<real>(job, row);
    } else if (row < job.a.rows) {
        job.offsets[row] = merge_row<real, false>(job, row, NULL, NULL);
    }
}

gpuspk_status gpuspk_cuda_merge_rows(gpuspk_context *ctx, const gpuspk_sparse_product_job *job,
                                     uint8_t *classes, int *pending) {
    return launch(ctx,
                  !job->columns                ? merge_rows<float, false>
                  : job->a.dtype == GPUSPK_F32 ? merge_rows<float, true>
                                               : merge_rows<double, true>,
                  blocks_for(job->a.rows, MERGE_THREADS), MERGE_THREADS, 0, *job, classes, pending);
}
