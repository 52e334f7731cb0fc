/* A sparse matrix times a vector, with a warp to each partition of the merge path or to each slice
 * of diagonals. Memory bandwidth bounds both, or for scattered columns the rate at which the caches
 * serve single elements of x. */
#include "backend_cuda/sparse/merge_path.cuh"
#include "backend_cuda/sparse/result.cuh"

/* Replaces each term by the sum of its row up to it. Returns the partition's carry-out, in the last
 * lane. */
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
struct partition_room {
    __align__(16) real terms[PADDED_PARTITION];
    __align__(16) uint8_t marks[PARTITION];
};

/* `hot` is NULL, or the job's hot_x in shared memory. */
template <typename real>
static __device__ __forceinline__ void
multiply_partition(const gpuspk_merge_path &path, const gpuspk_sparse_job &job, int64_t partition,
                   partition_room<real> &room, const real *hot) {
    const partition_extent extent = extent_of(&path, partition);
    int columns[PER_LANE];
    real values[PER_LANE], x[PER_LANE];
    load_entries(path, job.matrix, partition, extent, columns, values);
    mark_last_entries(path, extent, room.marks);
#pragma unroll
    for (int i = 0; i < PER_LANE; i++)
        x[i] = columns[i] >= 0 ? __ldg((const real *)job.x + columns[i]) : 0;
#pragma unroll
    for (int i = 0; i < PER_LANE; i++) {
        const real ranked =
            hot && columns[i] <= GPUSPK_FIRST_RANK ? hot[GPUSPK_FIRST_RANK - columns[i]] : 0;
        room.terms[padded(i * WARP) + own_lane()] =
            values[i] * (hot && columns[i] < 0 ? ranked : x[i]);
    }
    __syncwarp();
    const real carry_out = sum_rows(room.terms, room.marks);
    if (own_lane() == WARP - 1)
        ((real *)job.carry_outs)[partition] = carry_out;
    __syncwarp();
    for (int row = own_lane(); row < extent.rows; row += WARP) {
        const int end = end_unless_empty(path, extent, row);
        store_result(job, extent.first_row + row, end > 0 ? room.terms[padded(end - 1)] : 0);
    }
}

template <typename real>
static __global__ void __launch_bounds__(PARTITION_WARPS *WARP,
                                         resident_blocks(PARTITION_WARPS *WARP,
                                                         sizeof(real) == 4 ? VECTOR_BLOCKS_F32
                                                                           : VECTOR_BLOCKS_F64))
    multiply_partitions(const __grid_constant__ gpuspk_merge_path path,
                        const __grid_constant__ gpuspk_sparse_job job) {
    __shared__ partition_room<real> rooms[PARTITION_WARPS];
    if (own_partition() < path.count)
        multiply_partition<real>(path, job, own_partition(), rooms[threadIdx.x / WARP], NULL);
}

/* Pending misses evict even the most used (hot) elements of x from the L1 cache, so one block on
 * each multiprocessor keeps them in shared memory. A GPU with 64 KB has no room for any. */
static int64_t rooms_bytes(gpuspk_dtype dtype) {
    return HOT_WARPS * (int64_t)(dtype == GPUSPK_F32 ? sizeof(partition_room<float>)
                                                     : sizeof(partition_room<double>));
}

static int64_t hot_columns(const gpuspk_context *ctx, gpuspk_dtype dtype) {
    const int64_t room = ctx->shared_memory - rooms_bytes(dtype) - CACHE_BYTES;
    return max64(min64(room, MOST_HOT_BYTES), 0) / gpuspk_dtype_size(dtype);
}

template <typename real>
static __global__ void __launch_bounds__(HOT_WARPS *WARP, 1)
    multiply_with_hot(const __grid_constant__ gpuspk_merge_path path,
                      const __grid_constant__ gpuspk_sparse_job job, int count) {
    extern __shared__ __align__(16) char memory[];
    partition_room<real> *rooms = (partition_room<real> *)memory;
    real *hot = (real *)(rooms + HOT_WARPS);
#pragma unroll 8
    for (int i = (int)threadIdx.x; i < count; i += HOT_WARPS * WARP)
        hot[i] = __ldg((const real *)job.hot_x + i);
    __syncthreads();
    for (int64_t partition = thread_number() / WARP; partition < path.count;
         partition += thread_count() / WARP) {
        multiply_partition(path, job, partition, rooms[threadIdx.x / WARP], hot);
        __syncwarp();
    }
}

static gpuspk_status multiply_by_merge_path(gpuspk_context *ctx, const gpuspk_merge_path *path,
                                            const gpuspk_sparse_job *job) {
    const gpuspk_dtype dtype = job->matrix.dtype;
    if (!is_on_vectors(job))
        return gpuspk_cuda_multiply_columns(ctx, path, job);
    if (!job->hot_x)
        return launch(
            ctx, dtype == GPUSPK_F32 ? multiply_partitions<float> : multiply_partitions<double>,
            blocks_for(path->count, PARTITION_WARPS), PARTITION_WARPS * WARP, 0, *path, *job);
    const int64_t count = hot_columns(ctx, dtype);
    return launch(ctx, dtype == GPUSPK_F32 ? multiply_with_hot<float> : multiply_with_hot<double>,
                  (unsigned)gpu_of(ctx)->multiprocessors, HOT_WARPS * WARP,
                  rooms_bytes(dtype) + count * gpuspk_dtype_size(dtype), *path, *job, (int)count);
}

/* The diagonal format, in slices of 32 rows. A warp takes a slice, and a lane a row. */
template <typename real, bool RELAX>
static __global__ void __launch_bounds__(SLICE_THREADS,
                                         resident_blocks(SLICE_THREADS, sizeof(real) == 4
                                                                            ? SLICE_BLOCKS_F32
                                                                            : SLICE_BLOCKS_F64))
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
    if (RELAX && row < job.matrix.rows)
        prefetch_operands<real>(job, row);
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
        (RELAX ? store_relaxed<real> : store_result<real>)(job, row, sum);
}

static gpuspk_status multiply_diagonals(gpuspk_context *ctx, const gpuspk_diagonals *plan,
                                        const gpuspk_sparse_job *job) {
    const bool single = job->matrix.dtype == GPUSPK_F32;
    return launch(ctx,
                  job->b
                      ? (single ? multiply_slices<float, true> : multiply_slices<double, true>)
                      : (single ? multiply_slices<float, false> : multiply_slices<double, false>),
                  blocks_for(job->matrix.rows, SLICE_THREADS), SLICE_THREADS, 0, *plan, *job);
}

const gpuspk_sparse_table gpuspk_cuda_sparse = {PARTITION_BITS,
                                                hot_columns,
                                                multiply_by_merge_path,
                                                multiply_diagonals,
                                                gpuspk_cuda_multiply_rows,
                                                tuning::rows::SMALL_MATRIX,
                                                gpuspk_cuda_multiply_jagged,
                                                tuning::jagged::FEWEST_ROWS,
                                                gpuspk_cuda_sparse_product,
                                                gpuspk_cuda_analyse_triangle,
                                                gpuspk_cuda_solve_triangle};
