/* Layers of compressed tiles on the GPU: what their kernels share. */
#ifndef GPUSPK_BACKEND_CUDA_NETWORK_TILES_TILES_CUH
#define GPUSPK_BACKEND_CUDA_NETWORK_TILES_TILES_CUH

#include "backend_cuda/gpu.cuh"

/* A lane's weights of a strip: four fragments, each of four registers with two weights. */
typedef struct {
    uint32_t pairs[4][4];
} strip_fragments;

/* Gives a side of a fragment a group in 2:4, whose places are the lowest four bits of `places`. */
static __device__ __forceinline__ void set_group(uint32_t (&fragment)[4], int side, uint32_t pair,
                                                 uint32_t places) {
    const uint64_t group = (uint64_t)(pair & 0xffff) << (places & 3) * 16 |
                           (uint64_t)(pair >> 16) << (places >> 2 & 3) * 16;
    fragment[side] = (uint32_t)group;
    fragment[side + 2] = (uint32_t)(group >> 32);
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
/* These are only for compute capability 9.0, and all but the first for rows of the tiles' type. */
gpuspk_status gpuspk_cuda_tiles_on_few_rows(gpuspk_context *ctx, const gpuspk_tile_job *job);
gpuspk_status gpuspk_cuda_tiles_on_many_rows(gpuspk_context *ctx, const gpuspk_tile_job *job);
/* For 2:4, if all rows start and end on multiples of 16 bytes. `shape` is one of PATCH_SHAPES. */
gpuspk_status gpuspk_cuda_whole_patches(gpuspk_context *ctx, const gpuspk_tile_job *job, int shape);
}

#endif
