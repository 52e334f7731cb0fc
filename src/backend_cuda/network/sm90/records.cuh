/* The form in which the tensor cores read a layer that is made of blocks. */
#ifndef GPUSPK_BACKEND_CUDA_NETWORK_SM90_RECORDS_CUH
#define GPUSPK_BACKEND_CUDA_NETWORK_SM90_RECORDS_CUH

#include "backend_cuda/network/sm90/cluster_tile.cuh"

enum { GROUP_BLOCKS = GPUSPK_BLOCK_FAN_IN / GPUSPK_BLOCK, PAIRS = GPUSPK_GROUP / 2 };

typedef struct __align__(16) {
    float biases[2];
    unsigned places[2];
}
output_pair;

/* A group's record. Lane 4 g + t has the weights of pair g on the inputs t and t + 4 of each block.
 * In a layer with scales, two blocks share two vectors, which hold the heads and then the tails. */
typedef struct __align__(128) {
    float4 weights[GROUP_BLOCKS][WARP];
    output_pair onward[PAIRS]; /* with the slots and the scale of the next layer */
    output_pair
        last[PAIRS]; /* with the outputs' own numbers as slots, for the last layer of blocks */
    uint4 blocks;    /* their places */
}
group_record;
static_assert(sizeof(group_record) == RECORD_BYTES, "the format has this size");

static __host__ __device__ inline group_record *records_of(const gpuspk_packed_layer &layer) {
    return (group_record *)((char *)layer.first_step + layer.bytes) -
           (int64_t)layer.slices * SLICE_GROUPS;
}

/* Rounds to 11 bits, which both TF32 and f16 have. The rest of a number is its tail. */
static __device__ inline float head_of(float x) {
    unsigned bits;
    asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
    return __uint_as_float(bits);
}

/* The head and the tail in f16, in the place of one f32. */
static __device__ inline float halves_of(float x) {
    const float head = head_of(x);
    unsigned bits;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(x - head), "f"(head));
    return __uint_as_float(bits);
}

static __device__ inline float4 halves_of(const float4 &x, float scale = 1) {
    return {halves_of(x.x * scale), halves_of(x.y * scale), halves_of(x.z * scale),
            halves_of(x.w * scale)};
}

/* The heads, or else the tails, of two numbers that are held as halves. */
static __device__ inline float parts_of(float low, float high, bool heads) {
    return __uint_as_float(
        __byte_perm(__float_as_uint(low), __float_as_uint(high), heads ? 0x5410 : 0x7632));
}

#endif
