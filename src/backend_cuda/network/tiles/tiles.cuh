/* Layers of compressed tiles on the GPU: what their kernels share. */
#ifndef GPUSPK_BACKEND_CUDA_NETWORK_TILES_TILES_CUH
#define GPUSPK_BACKEND_CUDA_NETWORK_TILES_TILES_CUH

#include "backend_cuda/gpu.cuh"

/* A lane's weights of a strip: four fragments, each of four registers with two weights. */
typedef struct {
    uint32_t pairs[4][4];
} strip_fragments;

/* Turns the two fragments of a strip in 2:4 into four, given the places of the lane's team. */
static __device__ __forceinline__ strip_fragments with_zeros(const strip_fragments &kept,
                                                             uint4 four, int lane) {
    const uint32_t places[] = {four.x, four.y, four.z, four.w};
    strip_fragments all;
#pragma unroll
    for (int i = 0; i < 8; i++) {
        const uint32_t pair = kept.pairs[i / 4][i % 4],
                       place = places[i / 2] >> (i % 2 * 16 + lane % 4 * 4);
        const uint64_t group = (uint64_t)(pair & 0xffff) << (place & 3) * 16 |
                               (uint64_t)(pair >> 16) << (place >> 2 & 3) * 16;
        all.pairs[i / 2][i % 2] = (uint32_t)group;
        all.pairs[i / 2][i % 2 + 2] = (uint32_t)(group >> 32);
    }
    return all;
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

/* The most rows that a block of the kernel for few rows takes, in a half type and in f32. */
enum { MOST_FEW_ROWS = 16, MOST_WIDE_ROWS = 8 };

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
/* Expands `count` rows of tiles, from row `first` on. */
gpuspk_status gpuspk_cuda_expand_tiles(gpuspk_context *ctx, const gpuspk_tiles *tiles, int first,
                                       int count, gpuspk_dtype dtype, void *to);
gpuspk_status gpuspk_cuda_plain_tiles(gpuspk_context *ctx, const gpuspk_tile_job *job);
/* These two are only for compute capability 9.0, and the second for rows of the tiles' type. */
gpuspk_status gpuspk_cuda_tiles_on_few_rows(gpuspk_context *ctx, const gpuspk_tile_job *job);
gpuspk_status gpuspk_cuda_tiles_on_many_rows(gpuspk_context *ctx, const gpuspk_tile_job *job);
}

#endif
