/* Layers of compressed tiles on the GPU: what their kernels share. */
#ifndef GPUSPK_BACKEND_CUDA_NETWORK_TILES_TILES_CUH
#define GPUSPK_BACKEND_CUDA_NETWORK_TILES_TILES_CUH

#include "backend_cuda/gpu.cuh"

/* A lane's weights of a strip: four fragments, each of four registers with two weights. */
typedef struct {
    uint32_t pairs[4][4];
} strip_fragments;

/* Adds the values of the lanes up to this one. */
static __device__ inline uint32_t running_sum(uint32_t value) {
#pragma unroll
    for (int distance = 1; distance < WARP; distance *= 2)
        asm volatile("{.reg .pred p; .reg .b32 t; shfl.sync.up.b32 t|p, %0, %1, 0, -1;"
                     "@p add.u32 %0, %0, t;}"
                     : "+r"(value)
                     : "r"(distance));
    return value;
}

/* The values of the lanes before this one, in a byte for each of the mask's four fragments. */
static __device__ inline uint32_t values_before(uint32_t mask) {
    uint32_t counts = mask - (mask >> 1 & 0x55555555U);
    counts = (counts & 0x33333333U) + (counts >> 2 & 0x33333333U);
    counts = (counts + (counts >> 4)) & 0x0f0f0f0fU;
    return running_sum(counts) - counts;
}

template <typename T>
static __device__ inline T &shared_at(uint32_t address) {
    return *(T *)__cvta_shared_to_generic(address);
}

/* A warp's room is shared memory for one expanded strip, which is all zeros between uses. */
enum { ROOM_BYTES = GPUSPK_STRIP_BYTES + 16 };

static __device__ inline void clear_room(uint32_t room, int lane) {
#pragma unroll
    for (int fragment = 0; fragment < 4; fragment++)
        shared_at<uint4>(room + (fragment * WARP + lane) * 16) = {};
    __syncwarp();
}

static __device__ inline void scatter_unit(uint32_t room, const uint4 &words, uint32_t keep) {
    shared_at<uint16_t>(room + (words.x >> 16)) = (uint16_t)(words.x & keep);
    shared_at<uint16_t>(room + (words.y >> 16)) = (uint16_t)(words.y & keep);
    shared_at<uint16_t>(room + (words.z >> 16)) = (uint16_t)(words.z & keep);
    shared_at<uint16_t>(room + (words.w >> 16)) = (uint16_t)(words.w & keep);
}

/* A warp expands a strip of offsets, by scattering its weights into the room and then zeros over
 * them. `range` is the strip's word of the tile's first unit, and load(unit) gives a unit. */
template <typename Load>
static __device__ __forceinline__ strip_fragments scatter_strip(uint32_t range, uint32_t room,
                                                                int lane, Load load) {
    const uint32_t first = (range & 0xffff) + lane, end = range >> 16;
    uint4 words;
    if (first < end)
        scatter_unit(room, words = load(first), ~0U);
#pragma unroll 1
    for (uint32_t unit = first + WARP; unit < end; unit += WARP)
        scatter_unit(room, load(unit), ~0U);
    __syncwarp();
    strip_fragments strip;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const uint4 four = shared_at<uint4>(room + (i * WARP + lane) * 16);
        strip.pairs[i][0] = four.x, strip.pairs[i][1] = four.y;
        strip.pairs[i][2] = four.z, strip.pairs[i][3] = four.w;
    }
    __syncwarp();
    if (first < end)
        scatter_unit(room, words, 0);
#pragma unroll 1
    for (uint32_t unit = first + WARP; unit < end; unit += WARP)
        scatter_unit(room, load(unit), 0);
    __syncwarp();
    return strip;
}

static __device__ inline float widened(uint32_t bits, bool bf16) {
    return bf16 ? bf16_to_f32({(uint16_t)bits}) : f16_to_f32({(uint16_t)bits});
}

static __device__ inline float load_activation(const void *data, gpuspk_dtype dtype, int64_t at) {
    return dtype == GPUSPK_F32 ? ((const float *)data)[at]
                               : widened(((const uint16_t *)data)[at], dtype == GPUSPK_BF16);
}

static __device__ inline void store_activation(void *data, gpuspk_dtype dtype, int64_t at,
                                               float value) {
    if (dtype == GPUSPK_F32)
        ((float *)data)[at] = value;
    else
        ((uint16_t *)data)[at] =
            dtype == GPUSPK_BF16 ? bf16_from_f32(value).bits : f16_from_f32(value).bits;
}

enum { MOST_FEW_ROWS = 16 };

/* A tile job as a kernel takes it. */
typedef struct {
    gpuspk_tiles tiles;
    gpuspk_rule rule;
    float cap;
    gpuspk_dtype dtype;
    int rows;
    const void *in;
    void *out;
    int64_t in_pitch, out_pitch;
} tile_arguments;

static inline tile_arguments arguments_of(const gpuspk_tile_job *job) {
    return {*job->tiles, job->layer->rule, job->layer->cap, job->dtype,    (int)job->rows,
            job->in,     job->out,         job->in_pitch,   job->out_pitch};
}

/* The weights, [output][input], and the rows have one type and unit stride. */
typedef struct {
    gpuspk_dtype dtype;
    bool tf32;
    gpuspk_rule rule;
    float cap;
    int64_t rows, inputs, outputs;
    const void *weights, *in, *typed_biases;
    const float *biases;
    void *out;
    int64_t weight_pitch, in_pitch, out_pitch;
} dense_layer_job;

extern "C" {
extern const gpuspk_tile_table gpuspk_cuda_tiles;

gpuspk_status gpuspk_cuda_dense_layer(gpuspk_context *ctx, const dense_layer_job *job);
gpuspk_status gpuspk_cuda_expand_tiles(gpuspk_context *ctx, const gpuspk_tiles *tiles,
                                       gpuspk_dtype dtype, void *to);
gpuspk_status gpuspk_cuda_plain_tiles(gpuspk_context *ctx, const gpuspk_tile_job *job);
/* These two are only for compute capability 9.0, and rows of the tiles' type. */
gpuspk_status gpuspk_cuda_tiles_on_few_rows(gpuspk_context *ctx, const gpuspk_tile_job *job);
gpuspk_status gpuspk_cuda_tiles_on_many_rows(gpuspk_context *ctx, const gpuspk_tile_job *job);
}

#endif
