/* A sparse matrix times several dense columns. A team of lanes spans up to a cache line of a row of
 * x, and takes an equal run of the tile's entries. Lines further along the rows come in later
 * blocks, so that the cache holds more rows of x. Reading those rows bounds it. */
#include "backend_cuda/sparse/tiles.cuh"

enum { LINE_BYTES = 128 };

template <typename real>
struct staged_tile {
    __align__(16) int columns[PADDED_TILE];
    __align__(16) real values[PADDED_TILE];
    __align__(16) uint8_t marks[TILE];
};

/* One lane's columns of x and y. */
template <typename real, int WIDTH>
struct lane_columns {
    typedef packet<real, WIDTH> part;
    const gpuspk_sparse_job &job;
    const real *x; /* NULL past the last column */
    real *y;       /* in the tile's first row */

    __device__ part load(int row) const {
        return x && row >= 0 ? *(const part *)(x + row * job.x_stride) : part{};
    }

    __device__ void store(int row, part sums) const {
        if (!x)
            return;
        part *out = (part *)(y + row * job.y_stride);
        const part old = job.beta == 0 ? part{} : *out;
#pragma unroll
        for (int j = 0; j < WIDTH; j++)
            sums.at[j] = (real)job.alpha * sums.at[j] + (real)job.beta * old.at[j];
        *out = sums;
    }
};

/* The first row that ends in a run may have begun before it, so it waits for the runs before. */
template <typename real, int WIDTH>
struct run_sums {
    packet<real, WIDTH> open, first;
    int first_mark;
};

template <typename real, int WIDTH>
static __device__ inline void add_entries(const staged_tile<real> &tile, int entry,
                                          const lane_columns<real, WIDTH> &own,
                                          run_sums<real, WIDTH> &sums) {
    const auto columns = *(const packet<int, PER_LANE> *)(tile.columns + padded(entry));
    packet<real, WIDTH> x[PER_LANE];
#pragma unroll
    for (int i = 0; i < PER_LANE; i++)
        x[i] = own.load(columns.at[i]);
    __syncwarp(); /* keeps the compiler from moving the loads down to their first use */
    const auto values = *(const packet<real, PER_LANE> *)(tile.values + padded(entry));
    const auto marks = *(const packet<uint8_t, PER_LANE> *)(tile.marks + entry);
#pragma unroll
    for (int i = 0; i < PER_LANE; i++) {
#pragma unroll
        for (int j = 0; j < WIDTH; j++)
            sums.open.at[j] += values.at[i] * x[i].at[j];
        if (!marks.at[i])
            continue;
        if (sums.first_mark) {
            own.store(marks.at[i] - 1, sums.open);
        } else {
            sums.first = sums.open;
            sums.first_mark = marks.at[i];
        }
        sums.open = {};
    }
}

template <typename real, int WIDTH>
static __global__ void __launch_bounds__(TILE_WARPS *WARP)
    multiply_tiles(const __grid_constant__ gpuspk_tiling tiling,
                   const __grid_constant__ gpuspk_sparse_job job, int team_bits) {
    __shared__ staged_tile<real> tiles[TILE_WARPS];
    if (own_tile() >= tiling.count)
        return;
    staged_tile<real> &tile = tiles[threadIdx.x / WARP];
    const tile_extent extent = extent_of(&tiling, own_tile());
    int columns[PER_LANE];
    real values[PER_LANE];
    load_entries(tiling, job.matrix, extent, columns, values);
    const bool has_empty_rows = mark_last_entries(tiling, extent, tile.marks);
#pragma unroll
    for (int i = 0; i < PER_LANE; i++) {
        tile.columns[padded(i * WARP) + own_lane()] = columns[i];
        tile.values[padded(i * WARP) + own_lane()] = values[i];
    }
    __syncwarp();

    const int size = 1 << team_bits, team = own_lane() >> team_bits;
    const int column = (((int)blockIdx.y << team_bits) + (own_lane() & (size - 1))) * WIDTH;
    const lane_columns<real, WIDTH> own = {
        job, column < job.width ? (const real *)job.x + column : NULL,
        (real *)job.y + extent.first_row * job.y_stride + column};
    run_sums<real, WIDTH> sums = {};
    const int rounds =
        (extent.entries + PER_LANE * (WARP >> team_bits) - 1) >> (TILE_BITS - team_bits);
    for (int round = 0; round < rounds; round++)
        add_entries(tile, (team * rounds + round) * PER_LANE, own, sums);
#pragma unroll
    for (int j = 0; j < WIDTH; j++) {
        sums.open.at[j] = scan_open_sums(sums.open.at[j], sums.first_mark != 0, size);
        const real before = __shfl_up_sync(ALL_LANES, sums.open.at[j], size % WARP);
        sums.first.at[j] += team > 0 ? before : 0;
    }
    if (sums.first_mark)
        own.store(sums.first_mark - 1, sums.first);
    if (own.x && own_lane() >= WARP - size)
        *(packet<real, WIDTH> *)((real *)job.carries + own_tile() * job.width + column) = sums.open;
    for (int row = team; has_empty_rows && row < extent.rows; row += WARP >> team_bits)
        if (end_unless_empty(tiling, extent, row) == 0)
            own.store(row, {});
}

template <typename real>
static gpuspk_status multiply(gpuspk_context *ctx, const gpuspk_tiling *tiling,
                              const gpuspk_sparse_job *job) {
    constexpr int WIDEST = 16 / sizeof(real);
    const bool aligned = ((uintptr_t)job->x | (uintptr_t)job->y) % 16 == 0 &&
                         (job->width | job->x_stride | job->y_stride) % WIDEST == 0;
    const int width = aligned ? WIDEST : 1;
    const int team_bits = bits_for(min64(job->width, LINE_BYTES / sizeof(real)) / width);
    const dim3 blocks(blocks_for(tiling->count, TILE_WARPS),
                      blocks_for(job->width, width << team_bits));
    return launch(ctx, aligned ? multiply_tiles<real, WIDEST> : multiply_tiles<real, 1>, blocks,
                  TILE_WARPS * WARP, 0, *tiling, *job, team_bits);
}

gpuspk_status gpuspk_cuda_multiply_columns(gpuspk_context *ctx, const gpuspk_tiling *tiling,
                                           const gpuspk_sparse_job *job) {
    return job->matrix.dtype == GPUSPK_F32 ? multiply<float>(ctx, tiling, job)
                                           : multiply<double>(ctx, tiling, job);
}
