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

/* Activates the first eight sums, and moves them to the end. */
template <int COUNT>
static __device__ __forceinline__ void activate_eight(const tile_arguments &job, float2 biases,
                                                      float (&sums)[COUNT]) {
    float eight[8];
    /* With the rule known, their instructions can overlap. */
    const auto take = [&](gpuspk_rule rule) {
#pragma unroll
        for (int i = 0; i < 8; i++)
            eight[i] = activate(rule, sums[i], i & 2 ? biases.y : biases.x, job.cap);
    };
    if (job.rule == GPUSPK_RULE_GELU)
        take(GPUSPK_RULE_GELU);
    else if (job.rule == GPUSPK_RULE_SILU)
        take(GPUSPK_RULE_SILU);
    else
        take(job.rule);
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        sums[i] = i + 8 < COUNT ? sums[(i + 8) % COUNT] : eight[i % 8];
}

/* Activations other than ReLU take a loop, which keeps the code small and the sums in registers. */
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
#pragma unroll 1
    for (int done = 0; done < COUNT; done += 8)
        activate_eight(job, biases, sums);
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
