/* Fetching a layer's weights and biases to the host, with scales and shifts folded into them. */
#include "frontend/network/network.h"
#include "frontend/network/packing.h"
#include "frontend/sparse/sparse.h"
#include "frontend/tensor/assign.h"
#include "frontend/tensor/tensor.h"

#include <float.h>

/* One number for each neuron, or one for all. */
typedef struct {
    const double *values;
    int64_t stride;
} per_neuron;

static double value_at(per_neuron vector, int64_t neuron) {
    return vector.values[neuron * vector.stride];
}

/* With no tensor, *vector stays as it is. */
static gpuspk_status fetch_vector(gpuspk_context *ctx, const gpuspk_tensor *tensor,
                                  const char *name, int64_t length, const char *neurons,
                                  per_neuron *vector) {
    if (!tensor)
        return GPUSPK_OK;
    TRY(gpuspk_check_handle(ctx, tensor, name));
    const int64_t count = gpuspk_view_elements(&tensor->view);
    bool is_vector = tensor->view.ndim == 0;
    for (int axis = 0; axis < tensor->view.ndim; axis++)
        is_vector |= tensor->view.shape[axis] == count;
    if (!is_vector || (count != 1 && count != length))
        return FAIL(GPUSPK_ERROR_SHAPE, "the %s has shape %s, but the layer has %" PRId64 " %s",
                    name, SHAPE_TEXT(&tensor->view), length, neurons);
    gpuspk_view packed;
    TRY(gpuspk_view_packed(ctx, &tensor->view, GPUSPK_F64, &packed));
    vector->stride = count != 1;
    return gpuspk_on_host(ctx, packed.data, gpuspk_view_bytes(&packed), &vector->values);
}

typedef struct {
    per_neuron bias, input_scale, input_shift, output_scale, output_shift;
} layer_vectors;

static gpuspk_status fetch_vectors(const gpuspk_sparse *weights, const gpuspk_tensor *bias,
                                   const gpuspk_layer_options *options, layer_vectors *v) {
    static const double zero = 0, one = 1;
    gpuspk_context *ctx = weights->object.ctx;
    const int64_t inputs = weights->rows, outputs = weights->cols;
    *v = (layer_vectors){{&zero, 0}, {&one, 0}, {&zero, 0}, {&one, 0}, {&zero, 0}};
    TRY(fetch_vector(ctx, bias, "bias", outputs, "outputs", &v->bias));
    TRY(fetch_vector(ctx, options->input_scale, "input_scale", inputs, "inputs", &v->input_scale));
    TRY(fetch_vector(ctx, options->input_shift, "input_shift", inputs, "inputs", &v->input_shift));
    TRY(fetch_vector(ctx, options->output_scale, "output_scale", outputs, "outputs",
                     &v->output_scale));
    return fetch_vector(ctx, options->output_shift, "output_shift", outputs, "outputs",
                        &v->output_shift);
}

static gpuspk_status store_bias(double bias, int32_t output, float *biases) {
    biases[output] = (float)bias;
    if (!isfinite(biases[output]))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "the bias of output %d (from 0) is %g in f32", output,
                    (double)biases[output]);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_fetch_biases(gpuspk_context *ctx, const gpuspk_tensor *bias, double common,
                                  gpuspk_host_layer *layer) {
    static const double zero = 0;
    per_neuron given = {&zero, 0};
    float *biases;
    TRY(fetch_vector(ctx, bias, "bias", layer->outputs, "outputs", &given));
    TRY(HOST_SCRATCH(ctx, layer->outputs, biases));
    for (int32_t output = 0; output < layer->outputs; output++)
        TRY(store_bias(common + value_at(given, output), output, biases));
    layer->biases = biases;
    return GPUSPK_OK;
}

/* Weights must be finite, because kernels multiply them by the zeros of sparse inputs. */
static gpuspk_status fold_output(const gpuspk_host_csr *given, const layer_vectors *v,
                                 int32_t output, double common, gpuspk_dtype dtype, float *weights,
                                 float *biases) {
    const double scale = value_at(v->output_scale, output);
    double bias = common + value_at(v->bias, output);
    for (int64_t i = given->offsets[output]; i < given->offsets[output + 1]; i++) {
        const double weight = ((const float *)given->values)[i];
        weights[i] =
            (float)rounded_to(dtype, weight * value_at(v->input_scale, given->columns[i]) * scale);
        bias += weight * value_at(v->input_shift, given->columns[i]);
        if (!isfinite(weights[i]))
            return FAIL(GPUSPK_ERROR_ARGUMENT,
                        "the weight from input %d to output %d (from 0) is %g in %s",
                        given->columns[i], output, (double)weights[i], gpuspk_dtype_name(dtype));
    }
    return store_bias(bias * scale + value_at(v->output_shift, output), output, biases);
}

/* Subnormal weights become zeros here, because some threads, such as BLAS's, cannot be made to
 * flush them. That must not lose anything that matters beside the layer's largest weight, so a
 * layer whose weights are all tiny is instead scaled up by a power of two, which is exact. */
static void flush_weights(float *weights, int64_t count, gpuspk_host_layer *layer) {
    for (int64_t i = 0; i < count; i++)
        layer->largest = fabsf(weights[i]) > layer->largest ? fabsf(weights[i]) : layer->largest;
    layer->prescaled = layer->largest > 0 && layer->largest < 1 / GPUSPK_WEIGHT_PRESCALE;
    for (int64_t i = 0; i < count; i++)
        weights[i] = layer->prescaled              ? weights[i] * GPUSPK_WEIGHT_PRESCALE
                     : fabsf(weights[i]) < FLT_MIN ? 0
                                                   : weights[i];
}

gpuspk_status gpuspk_fetch_layer(const gpuspk_sparse *weights, const gpuspk_tensor *bias,
                                 const gpuspk_layer_options *options, gpuspk_dtype dtype,
                                 gpuspk_host_layer *layer) {
    gpuspk_context *ctx = weights->object.ctx;
    layer_vectors vectors;
    gpuspk_sparse *single, *by_output;
    gpuspk_host_csr csr;
    float *biases;
    TRY(fetch_vectors(weights, bias, options, &vectors));
    TRY(gpuspk_sparse_as(weights, GPUSPK_F32, &single));
    TRY(gpuspk_sparse_transposed(single, &by_output));
    TRY(gpuspk_sparse_on_host(by_output, &csr));
    TRY(HOST_SCRATCH(ctx, weights->cols, biases));
    float *folded = (float *)csr.values; /* the transpose is a temporary, so it may change */
    for (int32_t output = 0; output < weights->cols; output++)
        TRY(fold_output(&csr, &vectors, output, options->bias, dtype, folded, biases));
    *layer = (gpuspk_host_layer){.inputs = (int32_t)weights->rows,
                                 .outputs = (int32_t)weights->cols,
                                 .offsets = csr.offsets,
                                 .sources = csr.columns,
                                 .weights = folded,
                                 .biases = biases};
    if (ctx->backend->network->flushes_subnormals)
        flush_weights(folded, weights->entries, layer);
    return GPUSPK_OK;
}
