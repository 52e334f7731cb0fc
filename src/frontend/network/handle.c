/* Building a network layer by layer. */
#include "frontend/network/forms.h"
#include "frontend/network/tiles.h"
#include "frontend/tensor/tensor.h"

#include <stdlib.h>

PUBLIC_STRUCT(gpuspk_network_options, GPUSPK_NETWORK_OPTIONS_INIT, precision);
PUBLIC_STRUCT(gpuspk_layer_options, GPUSPK_LAYER_OPTIONS_INIT, output_shift);
PUBLIC_STRUCT(gpuspk_network_report, GPUSPK_NETWORK_REPORT_INIT, packed_bytes);
PUBLIC_STRUCT(gpuspk_layer_report, GPUSPK_LAYER_REPORT_INIT, cap);

static void dispose(void *object) {
    gpuspk_network *network = object;
    for (int64_t i = 0; i < network->packed.count; i++) {
        gpuspk_drop(network->records[i].buffer);
        gpuspk_drop(network->records[i].dense);
        for (int type = 0; type < 2; type++) {
            const gpuspk_tiled_form *form = &network->records[i].tiled[type];
            if (form->expansion)
                network->object.ctx->expansion_bytes -= form->expansion->bytes;
            gpuspk_drop(form->expansion);
            gpuspk_drop(form->buffer);
        }
    }
    gpuspk_drop(network->by_input);
    gpuspk_drop(network->first_biases);
    free(network->layers);
    free(network->records);
    free(network);
}

gpuspk_status gpuspk_network_new(gpuspk_context *ctx, const gpuspk_network_options *options,
                                 gpuspk_network **network) {
    gpuspk_network_options chosen = GPUSPK_NETWORK_OPTIONS_INIT;
    IMPORT(chosen, options);
    if (chosen.batch_rows < 0)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "batch_rows is %" PRId64 ", below 0", chosen.batch_rows);
    if ((unsigned)chosen.kernels > GPUSPK_KERNELS_FIXED)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "kernels %d is not a gpuspk_kernel_choice",
                    chosen.kernels);
    if ((unsigned)chosen.precision > GPUSPK_PRECISION_BF16)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "precision %d is not a gpuspk_precision",
                    chosen.precision);
    TRY(gpuspk_object_new(ctx, sizeof **network, dispose, network));
    (*network)->options = chosen;
    return GPUSPK_OK;
}

static gpuspk_status create(gpuspk_context *ctx, const gpuspk_network_options *options,
                            gpuspk_network **network) {
    REQUIRE(ctx);
    REQUIRE(network);
    gpuspk_network *fresh;
    TRY(gpuspk_network_new(ctx, options, &fresh));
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

static gpuspk_status set_progress(gpuspk_network *network, gpuspk_progress_fn progress,
                                  void *progress_user) {
    REQUIRE(network);
    network->options.progress = progress;
    network->options.progress_user = progress_user;
    return GPUSPK_OK;
}

gpuspk_status gpuspk_network_set_progress(gpuspk_network *network, gpuspk_progress_fn progress,
                                          void *progress_user) {
    PUBLIC_CALL(NULL, set_progress(network, progress, progress_user));
}

static gpuspk_status check_layer(const gpuspk_network *network, int64_t inputs, int64_t outputs,
                                 const gpuspk_layer_options *options) {
    if ((unsigned)options->activation > GPUSPK_ACTIVATION_SIGMOID)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "activation %d is not a gpuspk_activation",
                    options->activation);
    if (options->reserved != 0)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "reserved is %d, not 0", options->reserved);
    if (options->activation == GPUSPK_ACTIVATION_CHALLENGE && !(options->cap > 0))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "cap is %g, but it must be positive", options->cap);
    const int64_t count = network->packed.count;
    if (count > 0 && inputs != network->layers[count - 1].outputs)
        return FAIL(GPUSPK_ERROR_SHAPE,
                    "the weights are %" PRId64 " x %" PRId64 " (inputs x outputs), but the layer "
                    "before has %d outputs",
                    inputs, outputs, network->layers[count - 1].outputs);
    return GPUSPK_OK;
}

/* The challenge's activation becomes a plain clip where the biases make the two equal. */
static gpuspk_rule simplest_rule(const gpuspk_host_layer *layer, gpuspk_activation activation) {
    static const gpuspk_rule rules[] = {[GPUSPK_ACTIVATION_NONE] = GPUSPK_RULE_NONE,
                                        [GPUSPK_ACTIVATION_RELU] = GPUSPK_RULE_RELU,
                                        [GPUSPK_ACTIVATION_CHALLENGE] = GPUSPK_RULE_CHALLENGE,
                                        [GPUSPK_ACTIVATION_GELU] = GPUSPK_RULE_GELU,
                                        [GPUSPK_ACTIVATION_SILU] = GPUSPK_RULE_SILU,
                                        [GPUSPK_ACTIVATION_TANH] = GPUSPK_RULE_TANH,
                                        [GPUSPK_ACTIVATION_SIGMOID] = GPUSPK_RULE_SIGMOID};
    bool clips = activation == GPUSPK_ACTIVATION_CHALLENGE;
    for (int32_t output = 0; output < layer->outputs; output++)
        clips &= layer->biases[output] <= -GPUSPK_CHALLENGE_FLOOR;
    return clips ? GPUSPK_RULE_CLIP : rules[activation];
}

/* Whether the layer turns a row of zeros into zeros. A smooth activation with a bias never counts,
 * because where it underflows to 0 on the host it need not in a kernel. */
static bool keeps_zero(const gpuspk_host_layer *layer, const gpuspk_packed_layer *packed) {
    for (int32_t output = 0; output < layer->outputs; output++)
        if ((is_smooth(packed->rule) && layer->biases[output] != 0) ||
            activate(packed->rule, 0, layer->biases[output], packed->cap) != 0)
            return false;
    return true;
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

/* Starts the record of the next layer, which counts only once it has a form and is committed. */
static gpuspk_status begin_layer(gpuspk_network *network, const gpuspk_host_layer *layer,
                                 gpuspk_dtype dtype, const gpuspk_layer_options *options) {
    const gpuspk_dtype activations = activation_type(network, GPUSPK_F32);
    for (int32_t output = 0; output < layer->outputs; output++)
        if (!isfinite(rounded_to(activations, layer->biases[output])))
            return FAIL(GPUSPK_ERROR_ARGUMENT, "the bias of output %d (from 0) is %g, beyond %s",
                        output, (double)layer->biases[output], gpuspk_dtype_name(activations));
    TRY(make_room(network));
    network->layers[network->packed.count] =
        (gpuspk_packed_layer){.inputs = layer->inputs,
                              .outputs = layer->outputs,
                              .rule = simplest_rule(layer, options->activation),
                              .cap = (float)options->cap};
    network->records[network->packed.count] =
        (gpuspk_layer_record){.dtype = dtype, .activation = options->activation};
    return GPUSPK_OK;
}

static void commit_layer(gpuspk_network *network, const gpuspk_host_layer *layer) {
    gpuspk_packed_network *all = &network->packed;
    gpuspk_layer_record *record = &network->records[all->count];
    const gpuspk_tiled_form *tiled = running_form(record, GPUSPK_F32);
    record->weights = tiled ? tiled->tiles.weights : layer->offsets[layer->outputs];
    all->widest = max64(all->widest, max64(layer->inputs, layer->outputs));
    all->weights += record->weights;
    if (!keeps_zero(layer, &network->layers[all->count++]))
        all->zero_stays_from = all->count;
}

static gpuspk_status append_sparse(gpuspk_network *network, const gpuspk_sparse *weights,
                                   const gpuspk_tensor *bias, const gpuspk_layer_options *options,
                                   gpuspk_dtype dtype) {
    const int64_t number = network->packed.count;
    gpuspk_host_layer layer;
    TRY(gpuspk_fetch_layer(weights, bias, options, dtype, &layer));
    TRY(begin_layer(network, &layer, dtype, options));
    if (is_half(dtype) && gpuspk_suits_tiles(network->object.ctx, network->options.kernels,
                                             layer.inputs, layer.outputs, weights->entries))
        TRY(gpuspk_hold_tiles(network, number, &layer, dtype));
    if (!running_form(&network->records[number], GPUSPK_F32))
        TRY(gpuspk_hold_sparse(network, number, &layer));
    commit_layer(network, &layer);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_append_layer(gpuspk_network *network, const gpuspk_sparse *weights,
                                  const gpuspk_tensor *bias, const gpuspk_layer_options *options) {
    REQUIRE(network);
    REQUIRE_HANDLE(network->object.ctx, weights);
    gpuspk_layer_options chosen = GPUSPK_LAYER_OPTIONS_INIT;
    IMPORT(chosen, options);
    TRY(check_layer(network, weights->rows, weights->cols, &chosen));
    return append_sparse(network, weights, bias, &chosen, weight_type(network, GPUSPK_F32));
}

/* Weights that are scaled no longer fit the half type in which they were given. */
gpuspk_status gpuspk_append_dense_layer(gpuspk_network *network, const gpuspk_view *weights,
                                        const gpuspk_tensor *bias,
                                        const gpuspk_layer_options *options) {
    gpuspk_context *ctx = network->object.ctx;
    gpuspk_layer_options chosen = GPUSPK_LAYER_OPTIONS_INIT;
    IMPORT(chosen, options);
    if (weights->ndim != 2)
        return FAIL(GPUSPK_ERROR_SHAPE, "the weights have shape %s, but a matrix has two axes",
                    SHAPE_TEXT(weights));
    TRY(gpuspk_check_sparse_size(weights->shape[0], weights->shape[1]));
    TRY(check_layer(network, weights->shape[0], weights->shape[1], &chosen));
    const bool folds =
        chosen.input_scale || chosen.input_shift || chosen.output_scale || chosen.output_shift;
    const gpuspk_dtype dtype = weight_type(network, folds ? GPUSPK_F32 : weights->dtype);
    if (is_half(dtype) && !folds) {
        const int64_t number = network->packed.count;
        gpuspk_host_layer layer = {.inputs = (int32_t)weights->shape[0],
                                   .outputs = (int32_t)weights->shape[1]};
        TRY(gpuspk_fetch_biases(ctx, bias, chosen.bias, &layer));
        TRY(begin_layer(network, &layer, dtype, &chosen));
        TRY(gpuspk_hold_tiles_of_view(network, number, weights, layer.biases, dtype));
        if (running_form(&network->records[number], GPUSPK_F32)) {
            commit_layer(network, &layer);
            return GPUSPK_OK;
        }
    }
    gpuspk_sparse *matrix;
    TRY(gpuspk_sparse_from_view(ctx, weights, &matrix));
    return append_sparse(network, matrix, bias, &chosen, dtype);
}

static gpuspk_status add_dense_layer(gpuspk_network *network, const gpuspk_tensor *weights,
                                     const gpuspk_tensor *bias,
                                     const gpuspk_layer_options *options) {
    REQUIRE(network);
    REQUIRE_HANDLE(network->object.ctx, weights);
    return gpuspk_append_dense_layer(network, &weights->view, bias, options);
}

gpuspk_status gpuspk_network_add_dense_layer(gpuspk_network *network, const gpuspk_tensor *weights,
                                             const gpuspk_tensor *bias,
                                             const gpuspk_layer_options *options) {
    PUBLIC_CALL(CONTEXT_OF(network), add_dense_layer(network, weights, bias, options));
}

gpuspk_status gpuspk_network_add_layer(gpuspk_network *network, const gpuspk_sparse *weights,
                                       const gpuspk_tensor *bias,
                                       const gpuspk_layer_options *options) {
    PUBLIC_CALL(CONTEXT_OF(network), gpuspk_append_layer(network, weights, bias, options));
}

static int64_t bytes_of(const gpuspk_buffer *buffer) {
    return buffer ? buffer->bytes : 0;
}

static int64_t layer_bytes(const gpuspk_network *network, int64_t layer) {
    const gpuspk_layer_record *record = &network->records[layer];
    const gpuspk_sparse *by_input = layer == 0 ? network->by_input : NULL;
    int64_t bytes = network->layers[layer].bytes + bytes_of(record->dense);
    for (int type = 0; type < 2; type++)
        bytes += bytes_of(record->tiled[type].buffer) + bytes_of(record->tiled[type].expansion);
    return bytes + (by_input ? by_input->offsets->bytes + by_input->columns->bytes +
                                   by_input->values->bytes + network->first_biases->bytes
                             : 0);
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
    gpuspk_layer_record *record = &network->records[layer];
    const gpuspk_layer_report ours = {
        .inputs = network->layers[layer].inputs,
        .outputs = network->layers[layer].outputs,
        .weights = record->weights,
        .packed_bytes = layer_bytes(network, layer),
        .kernel = running_form(record, GPUSPK_F32) ? "tiles" : record->format.kernel_name,
        .activation = record->activation,
        .dtype = record->dtype,
        .cap = network->layers[layer].cap};
    return gpuspk_export_struct(&ours, sizeof ours, report);
}

gpuspk_status gpuspk_network_layer_info(const gpuspk_network *network, int64_t layer,
                                        gpuspk_layer_report *report) {
    PUBLIC_CALL(NULL, describe_layer(network, layer, report));
}

static gpuspk_status read_layer(const gpuspk_network *network, int64_t layer,
                                gpuspk_sparse **weights, gpuspk_tensor **bias) {
    TRY(gpuspk_check_layer_number(network, layer));
    REQUIRE(weights);
    REQUIRE(bias);
    gpuspk_sparse *matrix;
    gpuspk_tensor *vector;
    TRY(gpuspk_copy_layer(network, layer, &matrix, &vector));
    *weights = gpuspk_keep(matrix);
    *bias = gpuspk_keep(vector);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_network_read_layer(const gpuspk_network *network, int64_t layer,
                                        gpuspk_sparse **weights, gpuspk_tensor **bias) {
    PUBLIC_CALL(CONTEXT_OF(network), read_layer(network, layer, weights, bias));
}
