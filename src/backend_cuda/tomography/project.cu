/* Projection, a thread to a ray. Neighbouring rays go through the slabs in step, so that they share
 * cache lines. The arithmetic of the walk and the first-level cache bound it. */
#include "backend_cuda/tomography/bricks.cuh"

using namespace tuning::projection;

template <typename real, int COUNT>
static __device__ inline void add_piece(const real *volume, const pieces<real, COUNT> &met, int k,
                                        bool counts, real &sum) {
    sum += met.lengths[k] * ((counts & (met.lengths[k] > 0)) ? __ldg(volume + met.offsets[k]) : 0);
}

/* The first or last slab of an exact ray, in which it may be outside the grid. */
template <typename real>
static __device__ inline void add_end(const real *volume, const walker<real, true> &w,
                                      unsigned depth, const gpuspk_axis_group &group, real &sum) {
    position p = w.at(depth);
    const auto inside = [&](int axis) {
        return (unsigned)w.cell(p, axis) < (unsigned)group.sides[1 + axis];
    };
    const bool u_before = inside(0), v_before = inside(1);
    const auto met = w.cross_with_cuts(p, depth);
    const bool u_after = inside(0), v_after = inside(1);
    add_piece(volume, met, 0, u_before & v_before, sum);
    add_piece(volume, met, 1, met.u_first ? u_after & v_before : u_before & v_after, sum);
    add_piece(volume, met, 2, u_after & v_after, sum);
}

/* For how many slabs a lane idles, so that those of its warp that begin earlier catch up. */
static __device__ inline int wait_before(int first) {
    int earliest = first;
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        earliest = min(earliest, __shfl_xor_sync(ALL_LANES, earliest, distance));
    return min(first - earliest, LONGEST_WAIT);
}

template <typename real, bool EXACT, int AT_ONCE = 4>
static __global__ void __launch_bounds__(THREADS)
    project_rays(const __grid_constant__ gpuspk_ray_set set, const void *cells, void *values) {
    const real *volume = (const real *)cells;
    const int64_t ray = thread_number(), walked = min64(ray, set.inside - 1);
    const gpuspk_axis_group &group = *axis_group_of(&set, walked);
    const walker<real, EXACT> w(
        set.spans[walked], set.lines[walked], (const real *)set.cuts + 2 * walked * EXACT, 0,
        {(unsigned)group.strides[0], (unsigned)group.strides[1], (unsigned)group.strides[2]});
    const int deepest = w.span.last - w.span.first,
              whole = ray < set.inside ? max(deepest + 1 - 2 * EXACT, 0) : 0;
    int done = -wait_before(w.span.first);
    real sums[AT_ONCE] = {};
    if constexpr (EXACT) {
        add_end(volume, w, 0, group, sums[0]);
        if (deepest > 0)
            add_end(volume, w, deepest, group, sums[1]);
    }
    for (position p = w.at(EXACT + done); done < whole;) {
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++, done++) {
            const auto met = w.cross(p);
            /* Keeps the compiler from holding multiples of the slopes in registers. */
            asm("" : "+l"(p.places[0]), "+l"(p.places[1]));
#pragma unroll
            for (int k = 0; k < w.PIECES; k++)
                add_piece(volume, met, k, (unsigned)done < (unsigned)whole, sums[i]);
        }
    }
    real sum = 0;
    for (const real part : sums)
        sum += part;
    if (ray < set.rays)
        ((real *)values)[set.spans[ray].number] =
            ray < set.inside ? sum * ((const real *)set.weights)[ray] : 0;
}

static gpuspk_status project(gpuspk_context *ctx, const gpuspk_ray_set *set, const void *volume,
                             void *values) {
    /* In a large volume the cache loses a sector unless a ray along x reads all of it at once. */
    const auto single = set->exact                  ? project_rays<float, true>
                        : set->cells > LARGE_VOLUME ? project_rays<float, false, 8>
                                                    : project_rays<float, false>;
    const auto twice = set->exact ? project_rays<double, true> : project_rays<double, false>;
    return launch(ctx, set->dtype == GPUSPK_F32 ? single : twice, blocks_for(set->rays, THREADS),
                  THREADS, 0, *set, volume, values);
}

const gpuspk_tomography_table gpuspk_cuda_tomography = {
    gpuspk_cuda_brick_limits, project, gpuspk_cuda_backproject, &gpuspk_cuda_bending};
