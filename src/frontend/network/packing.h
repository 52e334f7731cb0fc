/* Analysing a layer's pattern on the host and packing it as the backend asks. */
#ifndef GPUSPK_FRONTEND_NETWORK_PACKING_H
#define GPUSPK_FRONTEND_NETWORK_PACKING_H

#include "frontend/call.h"

/* A layer on the host, by output: output j has the ascending inputs from offsets[j] on. */
typedef struct {
    int32_t inputs, outputs;
    const int64_t *offsets;
    const int32_t *sources;
    const float *weights;
    const float *biases;
    float largest;  /* of the weights' magnitudes, if the backend flushes subnormal numbers */
    bool prescaled; /* as in gpuspk_packed_layer */
} gpuspk_host_layer;

/* What x becomes in f32 or in a half type. */
static inline double rounded_to(gpuspk_dtype dtype, double x) {
    return dtype == GPUSPK_F16    ? f16_to_real(f16_from_real(x))
           : dtype == GPUSPK_BF16 ? bf16_to_real(bf16_from_real(x))
                                  : (float)x;
}

/* Checks the weights and the bias, folds the options' scales and shifts into them, and rounds the
 * weights to `dtype`. */
gpuspk_status gpuspk_fetch_layer(const gpuspk_sparse *weights, const gpuspk_tensor *bias,
                                 const gpuspk_layer_options *options, gpuspk_dtype dtype,
                                 gpuspk_host_layer *layer);

/* The same for the biases alone, of a layer that has its sizes and no scales or shifts. */
gpuspk_status gpuspk_fetch_biases(gpuspk_context *ctx, const gpuspk_tensor *bias, double common,
                                  gpuspk_host_layer *layer);

/* Outputs in units of `size`, in the order in which they are packed. The outputs of a unit have the
 * same inputs. A unit's first place is always filled; the others may hold -1. */
typedef struct {
    int size;
    int64_t count;
    int32_t *members;
} gpuspk_units;

static inline int64_t fan_in(const gpuspk_host_layer *layer, int32_t output) {
    return layer->offsets[output + 1] - layer->offsets[output];
}

/* Gathers outputs with the same inputs into groups, if that saves more than its padding costs. */
gpuspk_status gpuspk_find_groups(gpuspk_context *ctx, const gpuspk_host_layer *layer,
                                 gpuspk_units *groups, bool *worthwhile);

/* One unit per output. */
gpuspk_status gpuspk_single_units(gpuspk_context *ctx, const gpuspk_host_layer *layer,
                                  gpuspk_units *units);

/* Reorders units so that neighbours have about the same length and, for groups, share inputs. */
gpuspk_status gpuspk_order_units(gpuspk_context *ctx, const gpuspk_host_layer *layer,
                                 const gpuspk_layer_format *format, gpuspk_units *units);

typedef struct {
    int32_t *slots; /* NULL if the layer is not made of blocks */
    float input_scale, weight_scale;
} gpuspk_blocks;

/* Finds the slots and scales of gpuspk_packed_layer. `groups` becomes `unsorted`, which has the
 * same groups in another order, if more activations then stay in their span. `before` is the layer
 * before, or NULL. Waits. */
gpuspk_status gpuspk_find_blocks(gpuspk_context *ctx, const gpuspk_host_layer *layer,
                                 const gpuspk_packed_layer *before, const gpuspk_units *unsorted,
                                 gpuspk_units *groups, gpuspk_blocks *blocks);

/* The lanes of one slice. order[lane * steps + step] is the place, among the lane's own inputs, of
 * the one to use at that step, or -1 for padding. */
typedef struct {
    int64_t steps;
    const int32_t *sources[32];
    int64_t lengths[32];
    const int32_t *partner_sources[32];
    int64_t partner_lengths[32]; /* 0 with no partner */
    const int32_t *slots;        /* of a layer that is made of blocks */
    int32_t *order;
    int32_t *links; /* scratch of the same size */
} gpuspk_slice_schedule;

void gpuspk_schedule_slice(const gpuspk_layer_format *format, gpuspk_slice_schedule *slice);

/* Packs a layer into one temporary buffer. On entry, `packed` has its rule and cap. `before` is the
 * layer before, or NULL. */
gpuspk_status gpuspk_pack_layer(gpuspk_context *ctx, const gpuspk_host_layer *layer,
                                const gpuspk_packed_layer *before, gpuspk_packed_layer *packed,
                                gpuspk_buffer **buffer, gpuspk_layer_format *format);

/* Unpacks a layer into temporaries: its `count` weights as inputs x outputs, and its biases.
 * Waits. */
gpuspk_status gpuspk_unpack_layer(gpuspk_context *ctx, const gpuspk_packed_layer *packed,
                                  const gpuspk_layer_format *format, int64_t count,
                                  gpuspk_sparse **weights, gpuspk_buffer **biases);

#endif
