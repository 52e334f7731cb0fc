/* Bent rays. The nodes of a diagonal plane do not depend on each other, so a sweep takes the planes
 * in turn, with a thread for each node and source. The update's arithmetic bounds it. Tracing and
 * summing take a thread for each ray, and their scattered reads and additions bound them. */
#include "backend_cuda/gpu.cuh"
#include "kernels/tomography/descent.h"
#include "kernels/tomography/polylines.h"

using namespace tuning::bending;

/* Updates the node of a plane that is the y-th and z-th in the sweep's order, if there is one. */
template <int NDIM>
static __device__ inline bool relax_in_plane(const gpuspk_fronts &all, const gpuspk_front &front,
                                             int sweep, int plane, int y, int z) {
    const int32_t *sides = all.lattice.sides;
    int32_t cell[3] = {plane - y - z, y, z};
    if (cell[0] < 0 || cell[0] >= sides[0] || y >= sides[1])
        return false;
#pragma unroll
    for (int axis = 0; axis < NDIM; axis++)
        cell[axis] = sweeps_down(NDIM, sweep, axis) ? sides[axis] - 1 - cell[axis] : cell[axis];
    return relax_node(NDIM, &all, &front, cell, sweep);
}

static __host__ __device__ inline int plane_count(const gpuspk_lattice &l) {
    return l.sides[0] + l.sides[1] + l.sides[2] - 2;
}

/* Small planes: a block does all sweeps of one source. */
template <int NDIM>
static __global__ void __launch_bounds__(SOURCE_THREADS)
    solve_sources(const __grid_constant__ gpuspk_fronts all) {
    const int32_t *sides = all.lattice.sides;
    const gpuspk_front front = front_of(&all, blockIdx.x);
    const int width = min(sides[0], sides[1]);
    for (int sweep = 0; sweep < GPUSPK_MOST_SWEEPS; sweep++) {
        bool changed = false;
        for (int plane = 0; plane < plane_count(all.lattice); plane++) {
            for (int i = threadIdx.x; i < width * sides[2]; i += blockDim.x) {
                const int z = NDIM == 3 ? i / width : 0, first = max(plane - z - sides[0] + 1, 0);
                changed |= relax_in_plane<NDIM>(all, front, sweep, plane, first + i - z * width, z);
            }
            __syncthreads();
        }
        if (!__syncthreads_or(changed))
            return;
    }
}

/* Large planes: a launch does one plane. The sources of a node are neighbours in memory and in the
 * warp. `due` has each source's last sweep, which is the one after its last change. */
static __global__ void __launch_bounds__(THREADS)
    sweep_plane(const __grid_constant__ gpuspk_fronts all, int32_t *due, int sweep, int plane,
                int first_z) {
    const unsigned item = blockIdx.x * THREADS + threadIdx.x, count = (unsigned)all.count;
    const int z = first_z + blockIdx.y, source = item % count,
              y = max(plane - z - all.lattice.sides[0] + 1, 0) + item / count;
    const int last = due[source];
    if (last >= sweep && relax_in_plane<3>(all, front_of(&all, source), sweep, plane, y, z) &&
        last == sweep)
        due[source] = sweep + 1;
}

static gpuspk_status sweep_planes(gpuspk_context *ctx, const gpuspk_fronts *all, int32_t *due,
                                  int sweep) {
    const int32_t *sides = all->lattice.sides;
    for (int plane = 0; plane < plane_count(all->lattice); plane++) {
        const int first_z = max(plane - sides[0] - sides[1] + 2, 0),
                  last_z = min(plane, sides[2] - 1),
                  width = min(min(sides[0], sides[1]),
                              min(plane - first_z + 1, sides[0] + sides[1] - 1 - plane + last_z));
        TRY(launch(ctx, sweep_plane,
                   dim3(blocks_for(width * all->count, THREADS), last_z - first_z + 1), THREADS, 0,
                   *all, due, sweep, plane, first_z));
    }
    return GPUSPK_OK;
}

static gpuspk_status solve_by_planes(gpuspk_context *ctx, const gpuspk_fronts *all) {
    const int64_t bytes = all->count * (int64_t)sizeof(int32_t);
    int32_t *due, *seen;
    TRY(SCRATCH(ctx, all->count, due));
    TRY(HOST_SCRATCH(ctx, all->count, seen));
    CUDA_TRY(cudaMemsetAsync(due, 0, (size_t)bytes, stream_of(ctx)));
    for (int sweep = 0, last = 0; sweep <= last && sweep < GPUSPK_MOST_SWEEPS; sweep++) {
        TRY(sweep_planes(ctx, all, due, sweep));
        TRY(ctx->memory->copy(ctx, GPUSPK_HOST, seen, GPUSPK_DEVICE, due, bytes));
        for (int64_t source = 0; source < all->count; source++)
            last = max(last, seen[source]);
    }
    return GPUSPK_OK;
}

static __global__ void clear_factors(float *factors, int64_t count) {
    for (int64_t i = thread_number(); i < count; i += thread_count())
        factors[i] = INFINITY;
}

static int64_t sources_at_once(const gpuspk_context *ctx, int64_t nodes) {
    const int64_t count =
        min64(ctx->memory_total / MEMORY_PARTS / (nodes * (int64_t)sizeof(float)), MOST_SOURCES);
    return count > WARP ? count / WARP * WARP : max64(count, 1);
}

static gpuspk_status solve(gpuspk_context *ctx, gpuspk_fronts *all) {
    const gpuspk_lattice &l = all->lattice;
    const int64_t plane = min64(l.sides[0], l.sides[1]) * l.sides[2];
    const bool by_planes = l.ndim == 3 && plane > LARGEST_BLOCK_PLANE;
    all->node_stride = by_planes ? all->count : 1;
    all->source_stride = by_planes ? 1 : l.nodes;
    ctx->path = by_planes ? "sweep-planes" : "sweep-sources";
    TRY(launch(ctx, clear_factors, blocks_for(all->count * l.nodes, 8 * THREADS), THREADS, 0,
               all->factors, all->count * l.nodes));
    if (by_planes)
        return solve_by_planes(ctx, all);
    return launch(ctx, l.ndim == 2 ? solve_sources<2> : solve_sources<3>, (unsigned)all->count,
                  (unsigned)min64(round_up(plane, WARP), SOURCE_THREADS), 0, *all);
}

/* A warp takes a row. Its neighbours take that row of other sources, which may share its sectors.
 */
static __global__ void write_rows(const __grid_constant__ gpuspk_time_fields job, int64_t rows) {
    const int64_t count = job.fronts.count;
    for (int64_t i = thread_number() / WARP; i < rows * count; i += thread_count() / WARP)
        write_times(&job, i % count * rows + i / count, threadIdx.x % WARP, WARP);
}

static gpuspk_status give_times(gpuspk_context *ctx, const gpuspk_time_fields *job) {
    const int64_t rows = (int64_t)job->fronts.lattice.sides[1] * job->fronts.lattice.sides[2];
    return launch(ctx, write_rows, blocks_for(rows * job->fronts.count, THREADS / WARP), THREADS, 0,
                  *job, rows);
}

template <int NDIM>
static __global__ void __launch_bounds__(RAY_THREADS)
    trace_rays(const __grid_constant__ gpuspk_descents job) {
    if (thread_number() < job.count)
        trace_ray(NDIM, &job, thread_number());
}

static gpuspk_status trace(gpuspk_context *ctx, const gpuspk_descents *job) {
    return launch(ctx, job->fronts.lattice.ndim == 2 ? trace_rays<2> : trace_rays<3>,
                  blocks_for(job->count, RAY_THREADS), RAY_THREADS, 0, *job);
}

static __global__ void measure_values(const __grid_constant__ gpuspk_walk job) {
    if (thread_number() < job.lines.count)
        measure_value(&job, thread_number());
}

template <int NDIM>
static __global__ void __launch_bounds__(RAY_THREADS)
    walk_paths(const __grid_constant__ gpuspk_walk job) {
    if (thread_number() < job.lines.count)
        walk_path(NDIM, &job, thread_number());
}

static __global__ void write_sums(const __grid_constant__ gpuspk_walk job) {
    if (thread_number() < job.lines.cells)
        write_sum(&job, thread_number(), job.sums[thread_number()]);
}

static gpuspk_status walk(gpuspk_context *ctx, const gpuspk_walk *given) {
    gpuspk_walk job = *given;
    const int64_t count = job.lines.count, cells = job.lines.cells;
    const bool back = job.purpose == GPUSPK_WALK_BACKPROJECT;
    if (back) {
        TRY(SCRATCH(ctx, cells + 1, job.sums));
        job.largest = job.sums + cells;
        CUDA_TRY(cudaMemsetAsync(job.sums, 0, (cells + 1) * sizeof *job.sums, stream_of(ctx)));
        TRY(launch(ctx, measure_values, blocks_for(count, THREADS), THREADS, 0, job));
    }
    TRY(launch(ctx, job.lines.lattice.ndim == 2 ? walk_paths<2> : walk_paths<3>,
               blocks_for(count, RAY_THREADS), RAY_THREADS, 0, job));
    return back ? launch(ctx, write_sums, blocks_for(cells, THREADS), THREADS, 0, job) : GPUSPK_OK;
}

const gpuspk_bending_table gpuspk_cuda_bending = {sources_at_once, solve, give_times, trace, walk};
