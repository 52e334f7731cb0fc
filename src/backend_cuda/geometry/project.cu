/* Projection, a thread to a ray. Neighbouring rays go through the slabs in step, so that they share
 * cache lines. Under the exact model the integer arithmetic of the walk bounds it. */
#include "backend_cuda/geometry/walker.cuh"

enum { THREADS = 128, AT_ONCE = 4, IN_STEP = 16 };

template <typename real, bool EXACT>
static __global__ void __launch_bounds__(THREADS)
    project_rays(const __grid_constant__ gpuspk_ray_set set, const void *volume, void *values) {
    const int64_t ray = thread_number(), walked = min64(ray, set.inside - 1);
    const walker<real, EXACT> w(set, walked);
    const gpuspk_ray_family &family = *family_of(&set, walked);
    const unsigned sides[2] = {(unsigned)family.sides[1], (unsigned)family.sides[2]};
    const int strides[3] = {family.strides[0], family.strides[1], family.strides[2]};
    const int last = ray < set.inside ? w.span.last : -1;
    int slab = w.span.first & -IN_STEP;
    int64_t u = w.place(0, slab), v = w.place(1, slab);
    real sums[AT_ONCE] = {};
    while (slab <= last) {
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++, slab++, u += w.line.slope[0], v += w.line.slope[1])
            w.cross(slab, u, v, [&](int cu, int cv, real length) {
                const bool met = (slab >= w.span.first) & (slab <= last) &
                                 ((unsigned)cu < sides[0]) & ((unsigned)cv < sides[1]) &
                                 (length > 0);
                const unsigned cell = (unsigned)slab * strides[0] + (unsigned)cu * strides[1] +
                                      (unsigned)cv * strides[2];
                sums[i] += length * (met ? __ldg((const real *)volume + cell) : 0);
            });
    }
    if (ray < set.rays)
        ((real *)values)[set.spans[ray].number] =
            ((sums[0] + sums[1]) + (sums[2] + sums[3])) * ((const real *)set.weights)[walked];
}

static gpuspk_status project(gpuspk_context *ctx, const gpuspk_ray_set *set, const void *volume,
                             void *values) {
    const auto single = set->exact ? project_rays<float, true> : project_rays<float, false>;
    const auto twice = set->exact ? project_rays<double, true> : project_rays<double, false>;
    return launch(ctx, set->dtype == GPUSPK_F32 ? single : twice, blocks_for(set->rays, THREADS),
                  THREADS, 0, *set, volume, values);
}

/* Enough for 32 cells a side, which leaves the rest to the first-level cache. */
static gpuspk_brick_limits limits(const gpuspk_context *ctx) {
    return {min64(gpu_of(ctx)->shared_bytes / 4, 41000), gpu_of(ctx)->multiprocessors};
}

const gpuspk_geometry_table gpuspk_cuda_geometry = {limits, project, gpuspk_cuda_spread};
