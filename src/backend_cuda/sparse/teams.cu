/* A sparse matrix times a vector straight from CSR, with a team of lanes to each row (Bell and
 * Garland, "Implementing sparse matrix-vector multiplication on throughput-oriented processors",
 * 2009). A warp takes its rows that are far longer than the mean afterwards, with all its lanes.
 * No fix-up follows, so a product is one launch. Memory bandwidth bounds a large one. */
#include "backend_cuda/sparse/rows.cuh"

using namespace tuning::rows;

template <typename real>
static __global__ void __launch_bounds__(THREADS, resident_blocks(THREADS, BLOCKS))
    multiply_rows(const __grid_constant__ gpuspk_sparse_job job, gpuspk_indices offsets,
                  int team_bits) {
    const int size = 1 << team_bits;
    const int64_t row = thread_number() >> team_bits;
    const bool exists = row < job.matrix.rows, leads = exists && (threadIdx.x & (size - 1)) == 0;
    const int64_t begin = exists ? load_index(offsets, row) : 0;
    const int length = exists ? (int)(load_index(offsets, row + 1) - begin) : 0;
    if (leads)
        prefetch_operands<real>(job, row);
    const bool is_long = size < WARP && length > LONG_ROW_PER_LANE * size;
    real sum = sum_terms<real>(job, begin, is_long ? 0 : length, size);
    sum = sum_long_rows(job, offsets, (int)row, is_long && leads, sum);
    if (leads)
        store_either(job, row, sum);
}

/* A small matrix gets larger teams, since its time is the latency of one row. */
gpuspk_status gpuspk_cuda_multiply_rows(gpuspk_context *ctx, gpuspk_indices offsets,
                                        const gpuspk_sparse_job *job) {
    const gpuspk_csr &m = job->matrix;
    const bool few = m.entries < (int64_t)gpu_of(ctx)->multiprocessors * FEW_ENTRIES;
    const int64_t lanes = ceil_div(m.entries, m.rows * (few ? 2 : PER_LANE));
    const int team_bits = bits_for(min64(lanes, WARP));
    return launch(ctx, m.dtype == GPUSPK_F32 ? multiply_rows<float> : multiply_rows<double>,
                  blocks_for(m.rows << team_bits, THREADS), THREADS, 0, *job, offsets, team_bits);
}
