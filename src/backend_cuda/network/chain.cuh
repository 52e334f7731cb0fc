/* What the two kernels share that take a tile of rows through many narrow layers. */
#ifndef GPUSPK_BACKEND_CUDA_NETWORK_CHAIN_CUH
#define GPUSPK_BACKEND_CUDA_NETWORK_CHAIN_CUH

#include "backend_cuda/network/network.cuh"

typedef struct {
    gpuspk_packed_layer layers[CHAIN_LAYERS];
    int count;
    int widest; /* of the inputs and outputs */
} chain;

static inline chain chain_of(const gpuspk_packed_layer *layers, int count) {
    chain c = {};
    for (c.widest = layers[0].inputs; c.count < count; c.count++) {
        c.layers[c.count] = layers[c.count];
        c.widest = (int)max64(c.widest, layers[c.count].outputs);
    }
    return c;
}

static inline bool has_smooth_layer(const chain &c) {
    bool smooth = false;
    for (int i = 0; i < c.count; i++)
        smooth |= is_smooth(c.layers[i].rule);
    return smooth;
}

/* Prefetches a layer's weights into L2. The blocks go through the layers at about the same pace, so
 * each fetches only its part. */
static __device__ inline void prefetch_layer(const gpuspk_packed_layer &layer, int busy_blocks) {
    enum { LINE = 128 };
    for (int64_t line = blockIdx.x + (int64_t)threadIdx.x * busy_blocks; line * LINE < layer.bytes;
         line += (int64_t)blockDim.x * busy_blocks)
        prefetch_line((const char *)layer.first_step + line * LINE);
}

static __device__ inline void swap_if(bool condition, float4 &a, float4 &b) {
    const float4 held = a;
    a = condition ? b : a;
    b = condition ? held : b;
}

/* Moves chunks[j] to chunks[j ^ turn], in registers. A chunk is four rows of one neuron, and lanes
 * take them in this XOR-swizzled order to avoid bank conflicts. */
template <int COUNT>
static __device__ inline void turn_chunks(float4 (&chunks)[COUNT], unsigned turn) {
#pragma unroll
    for (int bit = 1; bit < COUNT; bit *= 2)
#pragma unroll
        for (int j = 0; j < COUNT; j++)
            if (!(j & bit))
                swap_if(turn & bit, chunks[j], chunks[j | bit]);
}

static __device__ inline unsigned nonzero_bits(const float4 &x) {
    return (x.x != 0 ? 1U : 0) | (x.y != 0 ? 2U : 0) | (x.z != 0 ? 4U : 0) | (x.w != 0 ? 8U : 0);
}

/* The bits that any thread of the block has set. */
template <int THREADS>
static __device__ inline unsigned bits_of_block(unsigned bits) {
    __shared__ unsigned found[THREADS / WARP];
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        bits |= __shfl_xor_sync(ALL_LANES, bits, distance);
    if (threadIdx.x % WARP == 0)
        found[threadIdx.x / WARP] = bits;
    __syncthreads();
    for (const unsigned others : found)
        bits |= others;
    return bits;
}

#endif
