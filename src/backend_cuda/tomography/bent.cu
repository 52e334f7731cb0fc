/* Bent rays. The nodes of a diagonal plane do not depend on each other, so a sweep takes the planes
 * in turn, with a thread for each node and source. The update's arithmetic bounds it. Tracing and
 * summing take a thread for each ray, and their scattered reads and additions bound them. */
#include "backend_cuda/gpu.cuh"
#include "kernels/tomography/descent.h"
#include "kernels/tomography/polylines.h"

using namespace tuning::bending;

/* Finds the node of a plane that is the y-th and z-th in the sweep's order, if there is one. */
template <int NDIM>
static __device__ inline bool find_in_plane(const gpuspk_lattice &l, int sweep, int plane, int y,
                                            int z, int32_t cell[3]) {
    const int32_t ahead[3] = {plane - y - z, y, z};
#pragma unroll
    for (int axis = 0; axis < 3; axis++)
        cell[axis] = sweeps_down(NDIM, sweep, axis) ? l.sides[axis] - 1 - ahead[axis] : ahead[axis];
    return ahead[0] >= 0 && ahead[0] < l.sides[0] && y < l.sides[1];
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
            for (int i = (int)threadIdx.x; i < width * sides[2]; i += (int)blockDim.x) {
                const int z = NDIM == 3 ? i / width : 0, first = max(plane - z - sides[0] + 1, 0);
                int32_t cell[3];
                if (find_in_plane<NDIM>(all.lattice, sweep, plane, first + i - z * width, z, cell))
                    changed |= relax_node(NDIM, &all, &front, cell, sweep);
            }
            __syncthreads();
        }
        if (!__syncthreads_or(changed))
            return;
    }
}

/* Large planes: a launch does one plane. A group of up to a warp of sources has its factors side by
 * side, and shares its marks. */
typedef struct {
    uint8_t *stale;   /* per group and node */
    int32_t *changed; /* the count of sweeps up to the last that changed a factor */
    int span;         /* the nodes of a warp */
} plane_sweeps;

static __global__ void mark_sources(const __grid_constant__ gpuspk_fronts all, uint8_t *stale) {
    const int64_t source = thread_number();
    if (source < all.count)
        mark_seeds(3, &all.lattice, all.sources[source],
                   stale + source / all.width * all.lattice.nodes);
}

/* A warp reads the marks of a stretch of nodes at once, and then updates those that are stale. */
static __global__ void __launch_bounds__(SWEEP_THREADS)
    sweep_plane(const __grid_constant__ gpuspk_fronts all, const plane_sweeps s, int sweep,
                int plane, int first_z) {
    const gpuspk_lattice &l = all.lattice;
    const int lane = (int)threadIdx.x % WARP, z = first_z + (int)blockIdx.y,
              y = max(plane - z - l.sides[0] + 1, 0) +
                  (int)((blockIdx.x * SWEEP_THREADS + threadIdx.x) / WARP) * s.span;
    uint8_t *const stale = s.stale + blockIdx.z * l.nodes;
    int32_t cell[3];
    const bool due = lane < s.span && find_in_plane<3>(l, sweep, plane, y + lane, z, cell) &&
                     stale[node_at(&l, cell)];
    if (due)
        stale[node_at(&l, cell)] = 0;
    const unsigned marks = __ballot_sync(ALL_LANES, due);
    const int shift = __ffs(all.width) - 1, own = lane & (all.width - 1),
              source = (int)(blockIdx.z << shift) + own;
    if (marks == 0 || source >= all.count)
        return;
    const gpuspk_front front = {all.sources[source], all.factors + (source - own) * l.nodes + own,
                                all.width};
    bool changed = false;
    for (int i = lane >> shift; i < s.span; i += WARP >> shift)
        if (marks >> i & 1) {
            find_in_plane<3>(l, sweep, plane, y + i, z, cell);
            if (relax_node(3, &all, &front, cell, sweep)) {
                mark_neighbours(3, &l, stale + node_at(&l, cell));
                changed = true;
            }
        }
    if (changed && *s.changed <= sweep)
        *s.changed = sweep + 1;
}

static gpuspk_status sweep_planes(gpuspk_context *ctx, const gpuspk_fronts *all, plane_sweeps s,
                                  int sweep) {
    const int32_t *sides = all->lattice.sides;
    for (int plane = 0; plane < plane_count(all->lattice); plane++) {
        const int first_z = (int)max64(plane - sides[0] - sides[1] + 2, 0),
                  last_z = (int)min64(plane, sides[2] - 1),
                  longest = (int)min64(
                      min64(sides[0], sides[1]),
                      min64(plane - first_z + 1, sides[0] + sides[1] - 1 - plane + last_z));
        const dim3 blocks(blocks_for(longest, SWEEP_THREADS / WARP * s.span), last_z - first_z + 1,
                          blocks_for(all->count, all->width));
        TRY(launch(ctx, sweep_plane, blocks, SWEEP_THREADS, 0, *all, s, sweep, plane, first_z));
    }
    return GPUSPK_OK;
}

static gpuspk_status solve_by_planes(gpuspk_context *ctx, const gpuspk_fronts *all) {
    const int64_t marks = ceil_div(all->count, all->width) * all->lattice.nodes;
    plane_sweeps s = {NULL, NULL, (int)max64(WARP / all->width, SWEEP_SPAN)};
    TRY(SCRATCH(ctx, marks, s.stale));
    TRY(SCRATCH(ctx, 1, s.changed));
    CUDA_TRY(cudaMemsetAsync(s.stale, 0, (size_t)marks, stream_of(ctx)));
    CUDA_TRY(cudaMemsetAsync(s.changed, 0, sizeof *s.changed, stream_of(ctx)));
    TRY(launch(ctx, mark_sources, blocks_for(all->count, THREADS), THREADS, 0, *all, s.stale));
    for (int32_t sweep = 0, changed = 0; sweep == changed && sweep < GPUSPK_MOST_SWEEPS; sweep++) {
        TRY(sweep_planes(ctx, all, s, sweep));
        TRY(ctx->memory->copy(ctx, GPUSPK_HOST, &changed, GPUSPK_DEVICE, s.changed,
                              sizeof changed));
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
    all->width = 1;
    while (by_planes && 2 * all->width <= min64(all->count, WARP))
        all->width *= 2;
    const int64_t factors = round_up(all->count, all->width) * l.nodes;
    TRY(SCRATCH(ctx, factors, all->factors));
    ctx->path = by_planes ? "sweep-planes" : "sweep-sources";
    TRY(launch(ctx, clear_factors, blocks_for(factors, 8 * THREADS), THREADS, 0, all->factors,
               factors));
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
        write_times(&job, i % count * rows + i / count, (int)threadIdx.x % WARP, WARP);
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
