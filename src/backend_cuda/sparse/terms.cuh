/* What the kernels of sparse times sparse share. They form the product row by row (Gustavson, "Two
 * fast algorithms for sparse matrices", 1978). A term is one intermediate product, of an entry of a
 * and one of b. Rows are binned into classes by their number of terms, and each class has its
 * kernel. */
#ifndef GPUSPK_BACKEND_CUDA_SPARSE_TERMS_CUH
#define GPUSPK_BACKEND_CUDA_SPARSE_TERMS_CUH

#include "backend_cuda/gpu.cuh"

#include <cub/block/block_scan.cuh>

namespace cub = CUB_NS_QUALIFIER;
using namespace tuning::product;

/* The heaviest rows come first, so that they do not end up running alone. */
enum { HEAVIEST, HEAVY, MANY, SOME, FEW, LISTED_CLASSES, DONE = LISTED_CLASSES, PENDING };

/* Rows of one class. */
typedef struct {
    const int32_t *rows;
    int count;
} row_list;

/* Rounded before it is added, so that every kernel gives a row the same bits. */
static __device__ inline float term_of(float factor, float value) {
    return __fmul_rn(factor, value);
}

static __device__ inline double term_of(double factor, double value) {
    return __dmul_rn(factor, value);
}

/* Up to THREADS entries of a row of a, whose terms are numbered in order. */
template <typename real, int THREADS>
struct term_batch {
    typedef cub::BlockScan<int, THREADS, cub::BLOCK_SCAN_WARP_SCANS> scan;
    int64_t origins[THREADS]; /* origins[owner] + term is the term's entry of b */
    real factors[THREADS];
    int firsts[THREADS + 1];
    typename scan::TempStorage scan_storage;

    /* Takes the entries from `first` on, with b's columns from `low` and below `high`. It lowers
     * `beyond` to this thread's first column after those. Returns the number of terms. */
    __device__ int open(const gpuspk_sparse_product_job &job, int64_t first, int64_t end,
                        int64_t low, int64_t high, int &beyond) {
        const int64_t entry = first + threadIdx.x;
        int64_t from = 0, to = 0;
        real factor = 0;
        if (entry < end) {
            const int64_t *offsets = job.b.offsets + job.a.columns[entry], stop = offsets[1];
            from = low > 0 ? find_column(job.b.columns, offsets[0], stop, low) : offsets[0];
            to = high < job.b.cols ? find_column(job.b.columns, from, stop, high) : stop;
            if (to < stop)
                beyond = min(beyond, job.b.columns[to]);
            factor = job.columns ? ((const real *)job.a.values)[entry] : 0;
        }
        int before, total;
        __syncthreads();
        scan(scan_storage).ExclusiveSum((int)(to - from), before, total);
        origins[threadIdx.x] = from - before;
        factors[threadIdx.x] = factor;
        firsts[threadIdx.x] = before;
        if (threadIdx.x == 0)
            firsts[THREADS] = total;
        __syncthreads();
        return total;
    }

    /* The entry that a term belongs to, which is not before `known`. */
    __device__ int owner(int term, int known) const {
        if (term < firsts[known + 1])
            return known;
        int found = 0;
#pragma unroll
        for (int step = THREADS / 2; step > 0; step /= 2)
            found += firsts[found + step] <= term ? step : 0;
        return found;
    }
};

extern "C" {
/* Sets each row's class to DONE or PENDING, and *pending to 1 if it leaves any. */
gpuspk_status gpuspk_cuda_merge_rows(gpuspk_context *ctx, const gpuspk_sparse_product_job *job,
                                     uint8_t *classes, int *pending);
/* Takes those of the PENDING rows that it can, and makes them DONE. */
gpuspk_status gpuspk_cuda_hash_rows(gpuspk_context *ctx, const gpuspk_sparse_product_job *job,
                                    uint8_t *classes);
gpuspk_status gpuspk_cuda_sort_rows(gpuspk_context *ctx, const gpuspk_sparse_product_job *job,
                                    row_list list, int most_terms);
gpuspk_status gpuspk_cuda_mark_rows(gpuspk_context *ctx, const gpuspk_sparse_product_job *job,
                                    row_list list);
}

#endif
