/* From a lane's sums of a warpgroup's products to its results. */
#ifndef GPUSPK_BACKEND_CUDA_NETWORK_TILES_SM90_SUMS_CUH
#define GPUSPK_BACKEND_CUDA_NETWORK_TILES_SM90_SUMS_CUH

#include "backend_cuda/network/tiles/sm90/instructions.cuh"

/* The biases of a lane's two sides, in the strip that starts at an output. */
template <bool SPARSE>
static __device__ inline float2 load_biases(const tile_arguments &job, int output, int lane) {
    const float *biases = job.tiles.biases + output;
    return {__ldg(biases + output_of_side<SPARSE>(lane, 0)),
            __ldg(biases + output_of_side<SPARSE>(lane, 1))};
}

/* Activations other than ReLU loop over a copy in local memory, which keeps the code small. */
template <int COUNT>
static __device__ __forceinline__ void activate_sums(const tile_arguments &job, float2 biases,
                                                     float (&sums)[COUNT]) {
    if (job.rule == GPUSPK_RULE_NONE || job.rule == GPUSPK_RULE_RELU) {
        const float least = job.rule == GPUSPK_RULE_RELU ? 0 : -INFINITY;
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            asm("max.NaN.f32 %0, %1, %2;"
                : "=f"(sums[i])
                : "f"(sums[i] + (i & 2 ? biases.y : biases.x)), "f"(least));
        return;
    }
    float copy[COUNT];
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        copy[i] = sums[i];
#pragma unroll 8
    for (int i = 0; i < COUNT; i++)
        copy[i] = activate(job.rule, copy[i], i & 2 ? biases.y : biases.x, job.cap);
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        sums[i] = copy[i];
}

template <bool BF16>
static __device__ inline uint32_t rounded_pair(float first, float second) {
    uint32_t pair;
    if constexpr (BF16)
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    else
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    return pair;
}

#endif
