/* One thread's ray, in registers. */
#ifndef GPUSPK_BACKEND_CUDA_GEOMETRY_WALKER_CUH
#define GPUSPK_BACKEND_CUDA_GEOMETRY_WALKER_CUH

#include "backend_cuda/gpu.cuh"

#include <type_traits>

template <typename real, bool EXACT>
struct walker {
    static constexpr bool SINGLE = std::is_same_v<real, float>;
    gpuspk_line line;
    gpuspk_ray_span span;
    std::conditional_t<SINGLE, f32_course, f64_course> courses[2];
    real cuts[2];

    __device__ walker(const gpuspk_ray_set &set, int64_t ray)
        : line(set.lines[ray]), span(set.spans[ray]) {
#pragma unroll
        for (int i = 0; i < 2 && EXACT; i++) {
            cuts[i] = ((const real *)set.cuts)[2 * ray + i];
            if constexpr (SINGLE)
                courses[i] = f32_steer(line.slope[i]);
            else
                courses[i] = f64_steer(line.slope[i]);
        }
    }

    __device__ int64_t place(int axis, int slab) const {
        return line.start[axis] + (slab - span.first) * line.slope[axis];
    }

    /* Calls visit(u, v, length) for each piece in the slab, which it enters at the places u and v.
     * A length may be 0. */
    template <typename Visit>
    __device__ void cross(int slab, int64_t u, int64_t v, Visit visit) const {
        if constexpr (EXACT) {
            const real begin = slab == span.first ? cuts[0] : 0,
                       end = slab == span.last ? cuts[1] : 1;
            std::conditional_t<SINGLE, f32_pieces, f64_pieces> pieces;
            if constexpr (SINGLE)
                pieces = f32_cross(u, v, courses[0], courses[1], begin, end);
            else
                pieces = f64_cross(u, v, courses[0], courses[1], begin, end);
#pragma unroll
            for (int k = 0; k < 3; k++)
                visit(pieces.u[k], pieces.v[k], pieces.length[k]);
        } else {
            visit(cell_at(u), cell_at(v), (real)1);
        }
    }
};

extern "C" gpuspk_status gpuspk_cuda_spread(gpuspk_context *ctx, const gpuspk_ray_set *set,
                                            const void *values, void *volume);

#endif
