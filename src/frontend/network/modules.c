/* From a model's modules to layers: applying masks, and folding batch norms into the weights. */
#include "gpuspk/network/modules.h"
#include "frontend/network/network.h"
#include "frontend/tensor/assign.h"
#include "frontend/tensor/tensor.h"

#include <math.h>
#include <stdio.h>

PUBLIC_STRUCT(gpuspk_module, GPUSPK_MODULE_INIT, reserved);

/* The modules that are still to be added, and the width of the rows that reach the next one. */
typedef struct {
    gpuspk_context *ctx;
    const gpuspk_module *next, *end;
    int64_t width;
} module_queue;

static bool next_is(const module_queue *queue, gpuspk_module_kind kind) {
    return queue->next < queue->end && queue->next->kind == kind;
}

static gpuspk_status check_module(gpuspk_context *ctx, const gpuspk_module *module) {
    if ((unsigned)module->kind > GPUSPK_MODULE_ACTIVATION || module->reserved != 0)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "its kind is unknown, or reserved is not 0");
    if (module->kind == GPUSPK_MODULE_ACTIVATION)
        return GPUSPK_OK;
    const void *const optional[] = {module->weight,    module->sparse_weight,
                                    module->bias,      module->weight_mask,
                                    module->bias_mask, module->sparse_weight_mask};
    for (int i = 0; i < GPUSPK_COUNT(optional); i++)
        if (optional[i])
            TRY(gpuspk_check_handle(ctx, optional[i], "a weight, a bias or a mask"));
    if (module->weight_mask && module->sparse_weight_mask)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "it has both a weight_mask and a sparse_weight_mask");
    if (module->kind == GPUSPK_MODULE_BATCH_NORM) {
        REQUIRE_HANDLE(ctx, module->mean);
        REQUIRE_HANDLE(ctx, module->variance);
        return module->eps >= 0 && isfinite(module->eps)
                   ? GPUSPK_OK
                   : FAIL(GPUSPK_ERROR_ARGUMENT, "eps is %g, not a number from 0 up", module->eps);
    }
    if (!module->weight == !module->sparse_weight)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "it needs either a weight or a sparse_weight");
    if (module->weight && module->weight->view.ndim != 2)
        return FAIL(GPUSPK_ERROR_SHAPE, "its weight has shape %s, but a matrix has two axes",
                    SHAPE_TEXT(&module->weight->view));
    return GPUSPK_OK;
}

static gpuspk_status blame(const gpuspk_module *module, gpuspk_status status) {
    if (status != GPUSPK_OK)
        gpuspk_prefix_error("%s", module->name);
    return status;
}

static int64_t inputs_of(const gpuspk_module *module) {
    if (module->kind == GPUSPK_MODULE_BATCH_NORM)
        return gpuspk_view_elements(&module->mean->view);
    if (module->weight)
        return module->weight->view.shape[!module->in_out];
    return module->in_out ? module->sparse_weight->rows : module->sparse_weight->cols;
}

/* The tensor, or else the sparse matrix filled out with zeros. Both may be NULL. */
static gpuspk_status as_tensor(const gpuspk_sparse *sparse, const gpuspk_tensor **tensor) {
    if (*tensor || !sparse)
        return GPUSPK_OK;
    gpuspk_tensor *filled;
    TRY(gpuspk_tensor_new(sparse->object.ctx, sparse->dtype, 2,
                          (int64_t[]){sparse->rows, sparse->cols}, &filled));
    *tensor = filled;
    return gpuspk_sparse_to_view(sparse, &filled->view);
}

/* Replaces a tensor by its product with the mask, if there is one. A half type is kept. */
static gpuspk_status apply_mask(const gpuspk_tensor *mask, const gpuspk_tensor **tensor) {
    if (!mask)
        return GPUSPK_OK;
    if (!*tensor || !gpuspk_same_shape(&mask->view, &(*tensor)->view))
        return FAIL(GPUSPK_ERROR_SHAPE, "a mask of shape %s has no tensor of that shape to mask",
                    SHAPE_TEXT(&mask->view));
    gpuspk_context *ctx = mask->object.ctx;
    gpuspk_tensor *product;
    TRY(gpuspk_tensor_new(ctx, is_half((*tensor)->view.dtype) ? (*tensor)->view.dtype : GPUSPK_F32,
                          mask->view.ndim, mask->view.shape, &product));
    TRY(gpuspk_view_assign(ctx, GPUSPK_SET, &(*tensor)->view, &product->view));
    *tensor = product;
    return gpuspk_view_assign(ctx, GPUSPK_MULTIPLY, &mask->view, &product->view);
}

/* With no tensor, *values stays NULL. */
static gpuspk_status fetch_vector(const gpuspk_tensor *tensor, const gpuspk_tensor *mask,
                                  int64_t length, double **values) {
    TRY(apply_mask(mask, &tensor));
    if (!tensor)
        return GPUSPK_OK;
    if (gpuspk_view_elements(&tensor->view) != length)
        return FAIL(GPUSPK_ERROR_SHAPE, "it has a tensor of shape %s, but gets rows of %" PRId64,
                    SHAPE_TEXT(&tensor->view), length);
    gpuspk_context *ctx = tensor->object.ctx;
    gpuspk_view packed;
    TRY(gpuspk_view_packed(ctx, &tensor->view, GPUSPK_F64, &packed));
    return gpuspk_on_host(ctx, packed.data, gpuspk_view_bytes(&packed), values);
}

/* Extends the map x * scale + shift by the batch norm that is next in the queue. */
static gpuspk_status fold_norm(const module_queue *queue, double *scale, double *shift) {
    const gpuspk_module *norm = queue->next;
    const int64_t width = queue->width;
    double *gain = NULL, *offset = NULL, *mean = NULL, *variance = NULL;
    TRY(blame(norm, fetch_vector(norm->weight, norm->weight_mask, width, &gain)));
    TRY(blame(norm, fetch_vector(norm->bias, norm->bias_mask, width, &offset)));
    TRY(blame(norm, fetch_vector(norm->mean, NULL, width, &mean)));
    TRY(blame(norm, fetch_vector(norm->variance, NULL, width, &variance)));
    for (int64_t i = 0; i < width; i++) {
        const double factor = (gain ? gain[i] : 1) / sqrt(variance[i] + norm->eps);
        scale[i] *= factor;
        shift[i] = (shift[i] - mean[i]) * factor + (offset ? offset[i] : 0);
        if (!isfinite(scale[i]) || !isfinite(shift[i]))
            return FAIL(GPUSPK_ERROR_ARGUMENT,
                        "the batch norm %s is not finite at neuron %" PRId64
                        " (from 0), whose variance is %g",
                        norm->name, i, variance[i]);
    }
    return GPUSPK_OK;
}

static gpuspk_status upload(const module_queue *queue, const double *values,
                            const gpuspk_tensor **tensor) {
    gpuspk_tensor *fresh;
    TRY(gpuspk_tensor_new(queue->ctx, GPUSPK_F64, 1, &queue->width, &fresh));
    *tensor = fresh;
    return gpuspk_copy_in(queue->ctx, fresh->view.data, GPUSPK_HOST, values, 8 * queue->width);
}

/* Takes the batch norms at the head of the queue, if any, and joins them into one map. */
static gpuspk_status take_norms(module_queue *queue, const gpuspk_tensor **scale_tensor,
                                const gpuspk_tensor **shift_tensor) {
    if (!next_is(queue, GPUSPK_MODULE_BATCH_NORM))
        return GPUSPK_OK;
    double *scale, *shift;
    TRY(HOST_SCRATCH(queue->ctx, queue->width, scale));
    TRY(HOST_SCRATCH(queue->ctx, queue->width, shift));
    for (int64_t i = 0; i < queue->width; i++)
        scale[i] = 1;
    for (; next_is(queue, GPUSPK_MODULE_BATCH_NORM); queue->next++)
        TRY(fold_norm(queue, scale, shift));
    TRY(upload(queue, scale, scale_tensor));
    return upload(queue, shift, shift_tensor);
}

static gpuspk_status make_identity(const module_queue *queue, gpuspk_sparse **weights) {
    int64_t *numbers;
    float *ones;
    TRY(gpuspk_check_sparse_size(queue->width, queue->width));
    TRY(HOST_SCRATCH(queue->ctx, queue->width, numbers));
    TRY(HOST_SCRATCH(queue->ctx, queue->width, ones));
    for (int64_t i = 0; i < queue->width; i++) {
        numbers[i] = i;
        ones[i] = 1;
    }
    gpuspk_sparse_arrays arrays = GPUSPK_SPARSE_ARRAYS_INIT;
    arrays.rows = arrays.cols = arrays.entries = queue->width;
    arrays.row_index = arrays.col_index = numbers;
    arrays.row_type = arrays.col_type = GPUSPK_I64;
    arrays.values = ones;
    gpuspk_sparse *identity;
    TRY(gpuspk_sparse_build(queue->ctx, &arrays, &identity));
    *weights = gpuspk_keep(identity);
    return GPUSPK_OK;
}

/* References to a layer's masked weights, in one of two forms. */
typedef struct {
    gpuspk_sparse *sparse; /* inputs x outputs */
    gpuspk_tensor *dense;  /* with the module's axes */
} layer_weights;

/* Weights stay dense only if the network will hold them in half precision. Any other dense copy is
 * gone by the time the layer is packed. */
static gpuspk_status make_weights(const module_queue *queue, const gpuspk_network *network,
                                  layer_weights *weights) {
    gpuspk_context *ctx = queue->ctx;
    const gpuspk_module *linear = queue->next;
    if (inputs_of(linear) != queue->width)
        return FAIL(GPUSPK_ERROR_SHAPE, "it takes %" PRId64 " inputs, but gets rows of %" PRId64,
                    inputs_of(linear), queue->width);
    const gpuspk_object *mark = ctx->temporaries;
    const gpuspk_tensor *dense = linear->weight, *mask = linear->weight_mask;
    gpuspk_sparse *made = NULL;
    if (dense || mask || linear->sparse_weight_mask) {
        TRY(as_tensor(linear->sparse_weight, &dense));
        TRY(as_tensor(linear->sparse_weight_mask, &mask));
        TRY(apply_mask(mask, &dense));
        if (is_half(weight_type(network, dense->view.dtype))) {
            weights->dense = gpuspk_keep(dense);
            gpuspk_drop_temporaries(ctx, mark);
            return GPUSPK_OK;
        }
        const gpuspk_view by_input = gpuspk_view_transposed(dense->view, 0, !linear->in_out);
        TRY(gpuspk_sparse_from_view(ctx, &by_input, &made));
    } else if (!linear->in_out) {
        TRY(gpuspk_sparse_transposed(linear->sparse_weight, &made));
        gpuspk_sparse_forget_map(made);
    }
    weights->sparse = gpuspk_keep(made ? made : linear->sparse_weight);
    gpuspk_drop_temporaries(ctx, mark);
    return GPUSPK_OK;
}

/* Takes from the queue batch norms, a linear module, more batch norms and an activation. Any of
 * the four may be missing. The caller drops the weights, also after a failure. */
static gpuspk_status add_next_layer(module_queue *queue, gpuspk_network *network,
                                    layer_weights *weights) {
    gpuspk_layer_options options = GPUSPK_LAYER_OPTIONS_INIT;
    const gpuspk_module *subject = queue->next;
    const gpuspk_tensor *bias = NULL;
    TRY(take_norms(queue, &options.input_scale, &options.input_shift));
    if (next_is(queue, GPUSPK_MODULE_LINEAR)) {
        subject = queue->next;
        bias = subject->bias;
        TRY(blame(subject, make_weights(queue, network, weights)));
        TRY(blame(subject, apply_mask(subject->bias_mask, &bias)));
        queue->width = weights->dense ? weights->dense->view.shape[subject->in_out != 0]
                                      : weights->sparse->cols;
        queue->next++;
    } else {
        TRY(make_identity(queue, &weights->sparse));
    }
    TRY(take_norms(queue, &options.output_scale, &options.output_shift));
    options.activation = next_is(queue, GPUSPK_MODULE_ACTIVATION) ? queue->next++->activation
                                                                  : GPUSPK_ACTIVATION_NONE;
    if (!weights->dense)
        return blame(subject, gpuspk_append_layer(network, weights->sparse, bias, &options));
    const gpuspk_view by_input = gpuspk_view_transposed(weights->dense->view, 0, !subject->in_out);
    return blame(subject, gpuspk_append_dense_layer(network, &by_input, bias, &options));
}

/* The caller's array may be of an older, shorter struct. Every copy gets a name. */
static gpuspk_status import_modules(gpuspk_context *ctx, const gpuspk_module *modules,
                                    int64_t count, module_queue *queue) {
    gpuspk_module *copies;
    char(*numbers)[32];
    TRY(HOST_SCRATCH(ctx, count, copies));
    TRY(HOST_SCRATCH(ctx, count, numbers));
    *queue = (module_queue){ctx, copies, copies + count, -1};
    for (int64_t i = 0; i < count; i++) {
        const void *module = (const char *)modules + (size_t)i * modules->size;
        copies[i] = (gpuspk_module)GPUSPK_MODULE_INIT;
        IMPORT(copies[i], module);
        snprintf(numbers[i], sizeof *numbers, "module %" PRId64, i);
        copies[i].name = copies[i].name ? copies[i].name : numbers[i];
        TRY(blame(&copies[i], check_module(ctx, &copies[i])));
        if (queue->width < 0 && copies[i].kind != GPUSPK_MODULE_ACTIVATION)
            queue->width = inputs_of(&copies[i]);
    }
    return queue->width < 0
               ? FAIL(GPUSPK_ERROR_ARGUMENT, "activations alone do not give the network's width")
               : GPUSPK_OK;
}

static gpuspk_status from_modules(gpuspk_context *ctx, const gpuspk_module *modules, int64_t count,
                                  const gpuspk_network_options *options, gpuspk_network **network) {
    REQUIRE(ctx);
    REQUIRE(modules);
    REQUIRE(network);
    if (count < 1 || count > INT32_MAX)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "count is %" PRId64 ", outside 1 to 2^31 - 1", count);
    module_queue queue;
    gpuspk_network *fresh;
    TRY(import_modules(ctx, modules, count, &queue));
    TRY(gpuspk_network_new(ctx, options, &fresh));
    while (queue.next < queue.end) {
        const gpuspk_object *mark = ctx->temporaries;
        layer_weights weights = {NULL, NULL};
        const gpuspk_status status = add_next_layer(&queue, fresh, &weights);
        gpuspk_drop(weights.sparse);
        gpuspk_drop(weights.dense);
        TRY(status);
        gpuspk_drop_temporaries(ctx, mark);
    }
    *network = gpuspk_keep(fresh);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_network_from_modules(gpuspk_context *ctx, const gpuspk_module *modules,
                                          int64_t count, const gpuspk_network_options *options,
                                          gpuspk_network **network) {
    PUBLIC_CALL(ctx, from_modules(ctx, modules, count, options, network));
}
