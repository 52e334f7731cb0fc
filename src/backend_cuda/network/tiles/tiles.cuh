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

/* The items of a lane's quads from `first` to `first` + 3, as a byte for each. */
static __device__ inline uint32_t quad_counts(gpuspk_tile_layout layout, uint32_t mask, int first) {
    uint32_t counts = mask - (mask >> 1 & 0x55555555U);
    counts = (counts & 0x33333333U) + (counts >> 2 & 0x33333333U);
    return (layout == GPUSPK_TILES_PAIRS ? counts | counts << 12 : counts >> first) & 0x0f0f0f0fU;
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
/* Expands `count` rows of tiles, from row `first` on. */
gpuspk_status gpuspk_cuda_expand_tiles(gpuspk_context *ctx, const gpuspk_tiles *tiles, int first,
                                       int count, gpuspk_dtype dtype, void *to);
gpuspk_status gpuspk_cuda_plain_tiles(gpuspk_context *ctx, const gpuspk_tile_job *job);
/* These two are only for compute capability 9.0, and rows of the tiles' type. */
gpuspk_status gpuspk_cuda_tiles_on_few_rows(gpuspk_context *ctx, const gpuspk_tile_job *job);
gpuspk_status gpuspk_cuda_tiles_on_many_rows(gpuspk_context *ctx, const gpuspk_tile_job *job);
}

#endif
