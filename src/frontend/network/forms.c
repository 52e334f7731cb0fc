#include "frontend/network/forms.h"
#include "frontend/network/tiles.h"
#include "frontend/tensor/assign.h"
#include "frontend/tensor/tensor.h"

/* Up to this weight, a subnormal number that is flushed changes a sum by less than 2^-94. */
#define LARGEST_FLUSHING_WEIGHT 0x1p32F

static gpuspk_status make_dense_copy(gpuspk_context *ctx, const gpuspk_host_layer *layer,
                                     gpuspk_buffer **buffer) {
    const int64_t weights = (int64_t)layer->outputs * layer->inputs;
    float *values;
    TRY(gpuspk_buffer_new(ctx, weights + layer->outputs, sizeof *values, buffer));
    TRY(HOST_SCRATCH(ctx, weights + layer->outputs, values));
    for (int64_t output = 0; output < layer->outputs; output++) {
        for (int64_t i = layer->offsets[output]; i < layer->offsets[output + 1]; i++)
            values[output * layer->inputs + layer->sources[i]] = layer->weights[i];
        values[weights + output] = layer->biases[output];
    }
    return gpuspk_copy_in(ctx, (*buffer)->data, GPUSPK_HOST, values,
                          4 * (weights + layer->outputs));
}

gpuspk_status gpuspk_hold_sparse(gpuspk_network *network, int64_t layer,
                                 const gpuspk_host_layer *weights) {
    gpuspk_context *ctx = network->object.ctx;
    gpuspk_layer_record *record = &network->records[layer];
    gpuspk_packed_layer packed = network->layers[layer];
    const gpuspk_packed_layer *before = layer > 0 ? &network->layers[layer - 1] : NULL,
                              *next = layer + 1 < network->packed.count
                                          ? &network->layers[layer + 1]
                                          : NULL;
    gpuspk_buffer *buffer, *dense = NULL;
    TRY(gpuspk_pack_layer(ctx, weights, before, &packed, &buffer, &record->format));
    if (packed.slots)
        TRY(ctx->backend->network->write_records(ctx, &packed, next && next->slots ? next : NULL));
    if (packed.slots && before && before->slots)
        TRY(ctx->backend->network->write_records(ctx, before, &packed));
    if (network->options.kernels == GPUSPK_KERNELS_FASTEST && !running_form(record, GPUSPK_F32) &&
        ctx->backend->network->runs_dense(ctx, &packed, GPUSPK_MOST_BATCH_ROWS, uses_tf32(network)))
        TRY(make_dense_copy(ctx, weights, &dense));
    record->dense = gpuspk_keep(dense);
    record->buffer = gpuspk_keep(buffer);
    network->layers[layer] = packed;
    network->packed.keeps_subnormals |= weights->largest > LARGEST_FLUSHING_WEIGHT;
    return GPUSPK_OK;
}

gpuspk_status gpuspk_hold_tiles_of_view(gpuspk_network *network, int64_t layer,
                                        const gpuspk_view *weights, const float *biases,
                                        gpuspk_dtype dtype) {
    gpuspk_context *ctx = network->object.ctx;
    gpuspk_tiled_form *form = tiled_form(&network->records[layer], dtype);
    const gpuspk_object *mark = ctx->temporaries;
    gpuspk_view rounded = gpuspk_view_transposed(*weights, 0, 1);
    gpuspk_buffer *buffer;
    TRY(gpuspk_view_as(ctx, &rounded, dtype, &rounded));
    rounded = gpuspk_view_transposed(rounded, 0, 1);
    TRY(gpuspk_pack_tiles(ctx, network->options.kernels, &rounded, biases, &form->tiles, &buffer));
    form->buffer = gpuspk_keep(buffer);
    form->tried = true;
    gpuspk_drop_temporaries(ctx, mark);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_hold_tiles(gpuspk_network *network, int64_t layer,
                                const gpuspk_host_layer *weights, gpuspk_dtype dtype) {
    gpuspk_context *ctx = network->object.ctx;
    const int64_t inputs = weights->inputs, outputs = weights->outputs;
    const double scale = weights->prescaled ? 1 / GPUSPK_WEIGHT_PRESCALE : 1;
    uint16_t *bits;
    TRY(HOST_SCRATCH(ctx, inputs * outputs, bits));
    for (int64_t output = 0; output < outputs; output++)
        for (int64_t i = weights->offsets[output]; i < weights->offsets[output + 1]; i++)
            store_real(bits, dtype, output * inputs + weights->sources[i],
                       weights->weights[i] * scale);
    TRY(gpuspk_on_backend(ctx, GPUSPK_HOST, bits, 2 * inputs * outputs, &bits));
    const gpuspk_view view =
        gpuspk_view_transposed(gpuspk_view_of(bits, dtype, 2, (int64_t[]){outputs, inputs}), 0, 1);
    return gpuspk_hold_tiles_of_view(network, layer, &view, weights->biases, dtype);
}

gpuspk_status gpuspk_copy_layer(const gpuspk_network *network, int64_t layer,
                                gpuspk_sparse **weights, gpuspk_tensor **bias) {
    gpuspk_context *ctx = network->object.ctx;
    const gpuspk_packed_layer *packed = &network->layers[layer];
    gpuspk_layer_record *record = &network->records[layer];
    const gpuspk_tiled_form *tiled = running_form(record, GPUSPK_F32);
    gpuspk_buffer *biases;
    TRY(tiled
            ? gpuspk_unpack_tiles(ctx, &tiled->tiles, weights, &biases)
            : gpuspk_unpack_layer(ctx, packed, &record->format, record->weights, weights, &biases));
    if (!tiled && packed->prescaled) {
        const gpuspk_view values =
            gpuspk_vector_view((*weights)->values->data, GPUSPK_F32, (*weights)->entries);
        TRY(gpuspk_view_assign_scalar(ctx, GPUSPK_DIVIDE, GPUSPK_WEIGHT_PRESCALE, &values));
    }
    const gpuspk_view view = gpuspk_vector_view(biases->data, GPUSPK_F32, packed->outputs);
    return gpuspk_tensor_around(biases, &view, bias);
}

/* Makes the tiles of a half type, or else the sparse form, from the layer's first form. */
static gpuspk_status add_form(gpuspk_network *network, int64_t layer, gpuspk_dtype dtype) {
    gpuspk_context *ctx = network->object.ctx;
    TRY(gpuspk_refuse_capture(ctx, "a network packs its layers anew on its first run with another "
                                   "kind of input; run it once before the capture"));
    const gpuspk_object *mark = ctx->temporaries;
    const gpuspk_layer_options plain = GPUSPK_LAYER_OPTIONS_INIT;
    gpuspk_sparse *matrix;
    gpuspk_tensor *bias;
    gpuspk_host_layer weights;
    TRY(gpuspk_copy_layer(network, layer, &matrix, &bias));
    TRY(gpuspk_fetch_layer(matrix, bias, &plain, GPUSPK_F32, &weights));
    const gpuspk_status status = is_half(dtype) ? gpuspk_hold_tiles(network, layer, &weights, dtype)
                                                : gpuspk_hold_sparse(network, layer, &weights);
    if (status != GPUSPK_OK)
        gpuspk_prefix_error("layer %" PRId64 " (from 0)", layer);
    gpuspk_drop_temporaries(ctx, mark);
    return status;
}

gpuspk_status gpuspk_need_sparse_form(gpuspk_network *network, int64_t layer) {
    return network->records[layer].buffer ? GPUSPK_OK : add_form(network, layer, GPUSPK_F32);
}

gpuspk_status gpuspk_need_forms_for(gpuspk_network *network, gpuspk_dtype dtype) {
    for (int64_t layer = 0; is_half(dtype) && layer < network->packed.count; layer++) {
        gpuspk_layer_record *record = &network->records[layer];
        if (!tiled_form(record, dtype)->tried &&
            gpuspk_suits_tiles(network->object.ctx, network->options.kernels,
                               network->layers[layer].inputs, network->layers[layer].outputs,
                               record->weights))
            TRY(add_form(network, layer, dtype));
        if (!record->buffer && !running_form(record, dtype))
            TRY(add_form(network, layer, GPUSPK_F32));
    }
    return GPUSPK_OK;
}
