/* A sparse matrix times a vector, by tiles or by diagonals. Memory bounds both, or for scattered
 * columns the rate at which the caches serve single elements of x. */
#include "backend_cuda/sparse/tiles.cuh"

template <typename real>
static __device__ inline void store_result(const gpuspk_sparse_job &job, int64_t row, real sum) {
    real *y = (real *)job.y + row;
    *y = job.beta == 0 ? (real)job.alpha * sum : (real)job.alpha * sum + (real)job.beta * *y;
}

/* Replaces each term by the sum of its row up to it. Returns the tile's carry, in the last lane. */
template <typename real>
static __device__ inline real sum_rows(real *terms, const uint8_t *marks) {
    auto *own = (packet<real, PER_LANE> *)(terms + padded(own_lane() * PER_LANE));
    packet<real, PER_LANE> sums = *own;
    const packet<uint8_t, PER_LANE> ends = ((const packet<uint8_t, PER_LANE> *)marks)[own_lane()];
    real open = 0;
    bool marked = false;
#pragma unroll
    for (int i = 0; i < PER_LANE; i++) {
        open = ends.at[i] ? 0 : open + sums.at[i];
        marked |= ends.at[i] != 0;
    }
    open = scan_open_sums(open, marked, 1);
    real sum = __shfl_up_sync(ALL_LANES, open, 1);
#pragma unroll
    for (int i = 0; i < PER_LANE; i++)
        sums.at[i] = sum =
            (i == 0 ? own_lane() == 0 : ends.at[i - 1]) ? sums.at[i] : sum + sums.at[i];
    *own = sums;
    return open;
}

template <typename real>
static __global__ void __launch_bounds__(TILE_WARPS *WARP)
    multiply_tiles(const __grid_constant__ gpuspk_tiling tiling,
                   const __grid_constant__ gpuspk_sparse_job job) {
    __shared__ __align__(16) real all_terms[TILE_WARPS][PADDED_TILE];
    __shared__ __align__(16) uint8_t all_marks[TILE_WARPS][TILE];
    if (own_tile() >= tiling.count)
        return;
    real *terms = all_terms[threadIdx.x / WARP];
    uint8_t *marks = all_marks[threadIdx.x / WARP];
    const tile_extent extent = extent_of(&tiling, own_tile());
    int columns[PER_LANE];
    real values[PER_LANE];
    load_entries(tiling, job.matrix, extent, columns, values);
    mark_last_entries(tiling, extent, marks);
#pragma unroll
    for (int i = 0; i < PER_LANE; i++)
        values[i] *= columns[i] >= 0 ? __ldg((const real *)job.x + columns[i]) : 0;
#pragma unroll
    for (int i = 0; i < PER_LANE; i++)
        terms[padded(i * WARP) + own_lane()] = values[i];
    __syncwarp();
    const real carry = sum_rows(terms, marks);
    if (own_lane() == WARP - 1)
        ((real *)job.carries)[own_tile()] = carry;
    __syncwarp();
    for (int row = own_lane(); row < extent.rows; row += WARP) {
        const int end = end_unless_empty(tiling, extent, row);
        store_result(job, extent.first_row + row, end > 0 ? terms[padded(end - 1)] : 0);
    }
}

static gpuspk_status multiply_by_tiles(gpuspk_context *ctx, const gpuspk_tiling *tiling,
                                       const gpuspk_sparse_job *job) {
    if (!is_on_vectors(job))
        return gpuspk_cuda_multiply_columns(ctx, tiling, job);
    return launch(ctx,
                  job->matrix.dtype == GPUSPK_F32 ? multiply_tiles<float> : multiply_tiles<double>,
                  blocks_for(tiling->count, TILE_WARPS), TILE_WARPS * WARP, 0, *tiling, *job);
}

enum { SLICE_THREADS = 256 };

/* A warp to a slice, and a lane to a row. */
template <typename real>
static __global__ void __launch_bounds__(SLICE_THREADS, sizeof(real) == 4 ? 8 : 5)
    multiply_slices(const __grid_constant__ gpuspk_diagonals plan,
                    const __grid_constant__ gpuspk_sparse_job job) {
    enum { AT_ONCE = 8 };
    static_assert((int)GPUSPK_SLICE == WARP, "a lane to a row");
    const int64_t row = thread_number(), slice = row / WARP;
    if (slice >= plan.slices)
        return;
    const int64_t first = __ldg(plan.first + slice);
    const real *values = (const real *)plan.values + first * WARP + own_lane();
    const int2 *diagonals = (const int2 *)plan.diagonals + first + own_lane() % AT_ONCE;
    real sum = 0;
    for (int left = (int)(__ldg(plan.first + slice + 1) - first); left > 0; left -= AT_ONCE) {
        const int2 own = own_lane() % AT_ONCE < left ? __ldg(diagonals) : int2{};
        real factors[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            factors[i] = i < left ? __ldcs(values + i * WARP) : 0;
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            const unsigned column = (unsigned)row + (unsigned)__shfl_sync(ALL_LANES, own.x, i);
            const bool present = __shfl_sync(ALL_LANES, own.y, i) >> own_lane() & 1;
            sum += factors[i] * (present ? __ldg((const real *)job.x + column) : 0);
        }
        values += AT_ONCE * WARP;
        diagonals += AT_ONCE;
    }
    if (row < job.matrix.rows)
        store_result(job, row, sum);
}

static gpuspk_status multiply_diagonals(gpuspk_context *ctx, const gpuspk_diagonals *plan,
                                        const gpuspk_sparse_job *job) {
    return launch(
        ctx, job->matrix.dtype == GPUSPK_F32 ? multiply_slices<float> : multiply_slices<double>,
        blocks_for(job->matrix.rows, SLICE_THREADS), SLICE_THREADS, 0, *plan, *job);
}

const gpuspk_sparse_table gpuspk_cuda_sparse = {TILE_BITS, multiply_by_tiles, multiply_diagonals,
                                                gpuspk_cuda_sparse_product};
