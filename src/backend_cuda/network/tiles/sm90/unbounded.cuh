/* Inputs that are not finite, for layers in 2:4. The tensor cores skip the weights that 2:4 leaves
 * out, but zero times infinity must be NaN as in a dense product. */
#ifndef GPUSPK_BACKEND_CUDA_NETWORK_TILES_SM90_UNBOUNDED_CUH
#define GPUSPK_BACKEND_CUDA_NETWORK_TILES_SM90_UNBOUNDED_CUH

#include "backend_cuda/network/tiles/sm90/instructions.cuh"

/* Not 0 if one of eight numbers is not finite, since an exponent of all ones carries into the sign.
 */
static __device__ inline uint32_t unbounded_signs(uint4 eight, bool bf16) {
    const auto carried = [=](uint32_t pair) {
        return (pair & 0x7fff7fff) + (bf16 ? 0x00800080 : 0x04000400);
    };
    return (carried(eight.x) | carried(eight.y) | carried(eight.z) | carried(eight.w)) & 0x80008000;
}

/* The range of inputs, from x to y, that spans those of all the block's threads. */
static __device__ inline int2 range_of_block(int2 range) {
    __shared__ int2 of_warps[tuning::tiles::ROW_THREADS / WARP];
    range = {__reduce_min_sync(ALL_LANES, range.x), __reduce_max_sync(ALL_LANES, range.y)};
    if (threadIdx.x % WARP == 0)
        of_warps[threadIdx.x / WARP] = range;
    __syncthreads();
    for (const int2 &other : of_warps)
        range = {min(range.x, other.x), max(range.y, other.y)};
    return range;
}

/* Whether an output has skipped such an input, among those from `first` to `last`. */
static __device__ inline bool skips_unbounded(const tile_arguments &job, int row, int output,
                                              int first, int last) {
#pragma unroll 1
    for (int input = first; input <= last; input++)
        if (!isfinite(load_activation(job.in, job.dtype, row * job.in_pitch + input)) &&
            !two_of_four_keeps(&job.tiles, output, input))
            return true;
    return false;
}

/* Overwrites a stored output if it has. */
static __device__ inline void mend_output(const tile_arguments &job, int row, int output,
                                          int2 range) {
    if (skips_unbounded(job, row, output, range.x, range.y))
        store_activation(job.out, job.dtype, row * job.out_pitch + output,
                         activate_linear(job.rule, NAN, 0, job.cap));
}

#endif
