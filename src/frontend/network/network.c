/* Building a network layer by layer. */
#include "frontend/network/network.h"
#include "frontend/assign.h"
#include "frontend/network/pack.h"
#include "frontend/sparse/sparse.h"
#include "frontend/tensor.h"

#include <stdlib.h>

ASSERT_NO_TAIL_PADDING(gpuspk_network_options, reserved);
ASSERT_NO_TAIL_PADDING(gpuspk_layer_options, cap);
ASSERT_NO_TAIL_PADDING(gpuspk_network_report, packed_bytes);
ASSERT_NO_TAIL_PADDING(gpuspk_layer_report, kernel);

static void dispose(void *object) {
    gpuspk_network *network = object;
    for (int64_t i = 0; i < network->packed.count; i++) {
        gpuspk_drop(network->records[i].buffer);
        gpuspk_drop(network->records[i].dense);
    }
    free(network->layers);
    free(network->records);
    free(network);
}

static gpuspk_status create(gpuspk_context *ctx, const gpuspk_network_options *options,
                            gpuspk_network **network) {
    REQUIRE(ctx);
    REQUIRE(network);
    gpuspk_network_options chosen = GPUSPK_NETWORK_OPTIONS_INIT;
    IMPORT(chosen, options);
    if (chosen.batch_rows < 0)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "batch_rows is %" PRId64 ", below 0", chosen.batch_rows);
    if ((unsigned)chosen.kernels > GPUSPK_KERNELS_FIXED)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "kernels %d is not a gpuspk_kernel_choice",
                    chosen.kernels);
    if (chosen.reserved != 0)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "reserved is %d, not 0", chosen.reserved);
    gpuspk_network *fresh;
    TRY(gpuspk_object_new(ctx, sizeof *fresh, dispose, &fresh));
    fresh->options = chosen;
    *network = gpuspk_keep(fresh);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_network_create(gpuspk_context *ctx, const gpuspk_network_options *options,
                                    gpuspk_network **network) {
    PUBLIC_CALL(ctx, create(ctx, options, network));
}

void gpuspk_network_destroy(gpuspk_network *network) {
    gpuspk_destroy_handle(network);
}

static gpuspk_status check_layer(const gpuspk_network *network, const gpuspk_sparse *weights,
                                 const gpuspk_layer_options *options) {
    if ((unsigned)options->activation > GPUSPK_ACTIVATION_CHALLENGE)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "activation %d is not a gpuspk_activation",
                    options->activation);
    if (options->reserved != 0)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "reserved is %d, not 0", options->reserved);
    if (options->activation == GPUSPK_ACTIVATION_CHALLENGE && !(options->cap > 0))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "cap is %g, but it must be positive", options->cap);
    const int64_t count = network->packed.count;
    if (count > 0 && weights->rows != network->layers[count - 1].outputs)
        return FAIL(GPUSPK_ERROR_SHAPE,
                    "the weights are %" PRId64 " x %" PRId64 " (inputs x outputs), but the layer "
                    "before has %d outputs",
                    weights->rows, weights->cols, network->layers[count - 1].outputs);
    return GPUSPK_OK;
}

static gpuspk_status fetch_biases(gpuspk_context *ctx, const gpuspk_tensor *bias, double common,
                                  gpuspk_host_layer *layer) {
    float *biases;
    TRY(HOST_SCRATCH(ctx, layer->outputs, biases));
    const double *given = &(const double){0};
    int64_t count = 1;
    if (bias) {
        REQUIRE_HANDLE(ctx, bias);
        count = gpuspk_view_elements(&bias->view);
        bool is_vector = bias->view.ndim == 0;
        for (int axis = 0; axis < bias->view.ndim; axis++)
            is_vector |= bias->view.shape[axis] == count;
        if (!is_vector || (count != 1 && count != layer->outputs))
            return FAIL(GPUSPK_ERROR_SHAPE, "the bias has shape %s, but the layer has %d outputs",
                        SHAPE_TEXT(&bias->view), layer->outputs);
        gpuspk_view packed;
        TRY(gpuspk_view_packed(ctx, &bias->view, GPUSPK_F64, &packed));
        TRY(gpuspk_on_host(ctx, packed.data, gpuspk_view_bytes(&packed), &given));
    }
    for (int32_t output = 0; output < layer->outputs; output++) {
        biases[output] = (float)(common + given[count == 1 ? 0 : output]);
        if (!isfinite(biases[output]))
            return FAIL(GPUSPK_ERROR_ARGUMENT, "the bias of output %d (from 0) is %g in f32",
                        output, (double)biases[output]);
    }
    layer->biases = biases;
    return GPUSPK_OK;
}

/* Weights must be finite, because kernels multiply them by the zeros of sparse inputs. */
static gpuspk_status fetch_weights(const gpuspk_sparse *weights, gpuspk_host_layer *layer) {
    gpuspk_sparse *single, *by_output;
    gpuspk_host_csr csr;
    TRY(gpuspk_sparse_as(weights, GPUSPK_F32, &single));
    TRY(gpuspk_sparse_transposed(single, &by_output));
    TRY(gpuspk_sparse_on_host(by_output, &csr));
    layer->offsets = csr.offsets;
    layer->sources = csr.columns;
    layer->weights = csr.values;
    for (int64_t i = 0; i < weights->entries; i++)
        if (!isfinite(layer->weights[i]))
            return FAIL(GPUSPK_ERROR_ARGUMENT,
                        "the weight from input %d to output %" PRId64 " (from 0) is %g in f32",
                        csr.columns[i], row_of_entry(csr.offsets, weights->cols, i),
                        (double)layer->weights[i]);
    return GPUSPK_OK;
}

static gpuspk_rule simplest_rule(const gpuspk_host_layer *layer, gpuspk_activation activation) {
    bool clips = activation == GPUSPK_ACTIVATION_CHALLENGE;
    for (int32_t output = 0; output < layer->outputs; output++)
        clips &= layer->biases[output] <= -GPUSPK_CHALLENGE_FLOOR;
    return clips ? GPUSPK_RULE_CLIP : (gpuspk_rule)activation;
}

static bool keeps_zero(const gpuspk_host_layer *layer, const gpuspk_packed_layer *packed) {
    for (int32_t output = 0; output < layer->outputs; output++)
        if (activate(packed->rule, 0, layer->biases[output], packed->cap) != 0)
            return false;
    return true;
}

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

static gpuspk_status make_room(gpuspk_network *network) {
    if (network->packed.count < network->capacity)
        return GPUSPK_OK;
    const int64_t capacity = 2 * network->capacity + 8;
    TRY(gpuspk_host_resize(capacity, sizeof *network->records, &network->records));
    TRY(gpuspk_host_resize(capacity, sizeof *network->layers, &network->layers));
    network->packed.layers = network->layers;
    network->capacity = capacity;
    return GPUSPK_OK;
}

static gpuspk_status add_layer(gpuspk_network *network, const gpuspk_sparse *weights,
                               const gpuspk_tensor *bias, const gpuspk_layer_options *options) {
    REQUIRE(network);
    gpuspk_context *ctx = network->object.ctx;
    REQUIRE_HANDLE(ctx, weights);
    gpuspk_layer_options chosen = GPUSPK_LAYER_OPTIONS_INIT;
    IMPORT(chosen, options);
    TRY(check_layer(network, weights, &chosen));
    gpuspk_host_layer layer = {.inputs = (int32_t)weights->rows, .outputs = (int32_t)weights->cols};
    TRY(fetch_biases(ctx, bias, chosen.bias, &layer));
    TRY(fetch_weights(weights, &layer));
    TRY(make_room(network));

    gpuspk_packed_network *all = &network->packed;
    gpuspk_packed_layer *packed = &network->layers[all->count];
    gpuspk_layer_record *record = &network->records[all->count];
    TRY(gpuspk_pack_layer(ctx, &layer, packed, &record->buffer, &record->kernel_name));
    record->dense = NULL;
    if (network->options.kernels == GPUSPK_KERNELS_FASTEST &&
        ctx->backend->network->runs_dense(ctx, packed, GPUSPK_MOST_BATCH_ROWS))
        TRY(make_dense_copy(ctx, &layer, &record->dense));
    gpuspk_keep(record->dense);
    gpuspk_keep(record->buffer);
    record->weights = weights->entries;
    packed->rule = simplest_rule(&layer, chosen.activation);
    packed->cap = (float)chosen.cap;
    all->count++;
    all->widest = max64(all->widest, max64(layer.inputs, layer.outputs));
    all->weights += weights->entries;
    if (!keeps_zero(&layer, packed))
        all->zero_stays_from = all->count;
    return GPUSPK_OK;
}

gpuspk_status gpuspk_network_add_layer(gpuspk_network *network, const gpuspk_sparse *weights,
                                       const gpuspk_tensor *bias,
                                       const gpuspk_layer_options *options) {
    PUBLIC_CALL(CONTEXT_OF(network), add_layer(network, weights, bias, options));
}

static int64_t layer_bytes(const gpuspk_network *network, int64_t layer) {
    const gpuspk_buffer *dense = network->records[layer].dense;
    return network->layers[layer].bytes + (dense ? dense->bytes : 0);
}

static gpuspk_status describe(const gpuspk_network *network, gpuspk_network_report *report) {
    REQUIRE(network);
    gpuspk_network_report ours = {.layers = network->packed.count,
                                  .weights = network->packed.weights};
    for (int64_t i = 0; i < ours.layers; i++) {
        ours.inputs = network->layers[0].inputs;
        ours.outputs = network->layers[i].outputs;
        ours.packed_bytes += layer_bytes(network, i);
    }
    return gpuspk_export_struct(&ours, sizeof ours, report);
}

gpuspk_status gpuspk_network_info(const gpuspk_network *network, gpuspk_network_report *report) {
    PUBLIC_CALL(NULL, describe(network, report));
}

gpuspk_status gpuspk_check_layer_number(const gpuspk_network *network, int64_t layer) {
    REQUIRE(network);
    if (layer < 0 || layer >= network->packed.count)
        return FAIL(GPUSPK_ERROR_ARGUMENT,
                    "layer is %" PRId64 ", but the network has %" PRId64 " layers", layer,
                    network->packed.count);
    return GPUSPK_OK;
}

static gpuspk_status describe_layer(const gpuspk_network *network, int64_t layer,
                                    gpuspk_layer_report *report) {
    TRY(gpuspk_check_layer_number(network, layer));
    const gpuspk_layer_report ours = {.inputs = network->layers[layer].inputs,
                                      .outputs = network->layers[layer].outputs,
                                      .weights = network->records[layer].weights,
                                      .packed_bytes = layer_bytes(network, layer),
                                      .kernel = network->records[layer].kernel_name};
    return gpuspk_export_struct(&ours, sizeof ours, report);
}

gpuspk_status gpuspk_network_layer_info(const gpuspk_network *network, int64_t layer,
                                        gpuspk_layer_report *report) {
    PUBLIC_CALL(NULL, describe_layer(network, layer, report));
}
