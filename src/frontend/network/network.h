/* The network handle. */
#ifndef GPUSPK_FRONTEND_NETWORK_H
#define GPUSPK_FRONTEND_NETWORK_H

#include "frontend/sparse/sparse.h"

/* A layer as tiles of one half type. */
typedef struct {
    bool tried;            /* to pack it so */
    gpuspk_buffer *buffer; /* NULL if it is not held in this form */
    gpuspk_tiles tiles;
    gpuspk_buffer *expansion; /* NULL, or the weights expanded in their own type */
} gpuspk_tiled_form;

/* What the frontend holds beside each packed layer. */
typedef struct {
    gpuspk_buffer *buffer; /* if NULL, the packed layer has only its sizes and its activation */
    gpuspk_buffer *dense;  /* NULL, or [outputs][inputs] and then the biases */
    gpuspk_tiled_form tiled[2]; /* in f16 and bf16 */
    gpuspk_dtype dtype;         /* of the weights as they were added */
    int64_t weights;
    gpuspk_activation activation;
    gpuspk_layer_format format;
} gpuspk_layer_record;

struct gpuspk_network {
    gpuspk_object object;
    gpuspk_network_options options;
    gpuspk_packed_network packed;
    gpuspk_packed_layer *layers; /* packed.layers, writable */
    gpuspk_layer_record *records;
    int64_t capacity;
    /* A copy of the first layer as CSR by input, which the first call with very sparse rows
     * makes. */
    gpuspk_sparse *by_input;
    gpuspk_buffer *first_biases;
};

static inline gpuspk_dense_rows rows_of(const gpuspk_view *view) {
    return (gpuspk_dense_rows){view->data, view->strides[0], view->strides[1]};
}

static inline int64_t input_width(const gpuspk_network *network) {
    return network->layers[0].inputs;
}

static inline int64_t output_width(const gpuspk_network *network) {
    return network->layers[network->packed.count - 1].outputs;
}

static inline gpuspk_tiled_form *tiled_form(gpuspk_layer_record *record, gpuspk_dtype dtype) {
    return &record->tiled[dtype == GPUSPK_BF16];
}

/* The tiles with which a layer runs on activations of a type, or NULL for its sparse form. */
static inline gpuspk_tiled_form *running_form(gpuspk_layer_record *record, gpuspk_dtype dtype) {
    const gpuspk_dtype held = is_half(dtype) ? dtype : record->dtype;
    return is_half(held) && tiled_form(record, held)->buffer ? tiled_form(record, held) : NULL;
}

/* The type of the activations for inputs of a type: f32, f16 or bf16. */
static inline gpuspk_dtype activation_type(const gpuspk_network *network, gpuspk_dtype inputs) {
    const gpuspk_precision precision = network->options.precision;
    return precision == GPUSPK_PRECISION_F16                       ? GPUSPK_F16
           : precision == GPUSPK_PRECISION_BF16                    ? GPUSPK_BF16
           : precision == GPUSPK_PRECISION_AUTO && is_half(inputs) ? inputs
                                                                   : GPUSPK_F32;
}

/* The type in which the network holds weights that are given in a type. */
static inline gpuspk_dtype weight_type(const gpuspk_network *network, gpuspk_dtype given) {
    const gpuspk_dtype dtype = activation_type(network, given);
    return !is_half(dtype) && is_half(given) ? given : dtype;
}

static inline bool uses_tf32(const gpuspk_network *network) {
    return network->options.precision == GPUSPK_PRECISION_TF32;
}

/* The rows by which the kernels of a call are chosen. */
static inline int64_t rows_at_once(const gpuspk_network *network, int64_t call_rows) {
    const int64_t most = network->options.batch_rows;
    return min64(max64(call_rows, 1), most ? most : GPUSPK_MOST_BATCH_ROWS);
}

/* The work of gpuspk_network_create(), whose result is a temporary here, and that of
 * the two calls that add a layer. */
gpuspk_status gpuspk_network_new(gpuspk_context *ctx, const gpuspk_network_options *options,
                                 gpuspk_network **network);
gpuspk_status gpuspk_append_layer(gpuspk_network *network, const gpuspk_sparse *weights,
                                  const gpuspk_tensor *bias, const gpuspk_layer_options *options);
gpuspk_status gpuspk_append_dense_layer(gpuspk_network *network, const gpuspk_view *weights,
                                        const gpuspk_tensor *bias,
                                        const gpuspk_layer_options *options);

/* The layers [first, end) as a network, which borrows them. */
gpuspk_network gpuspk_some_layers(const gpuspk_network *network, int64_t first, int64_t end);

/* Refuses a network with no layers. */
gpuspk_status gpuspk_check_network(const gpuspk_network *network);

/* The rows in each of equal batches, as many as suit the backend and fit in memory when each row
 * takes `row_bytes` beside the backend's scratch. It is at least 1, even if that will not fit. */
int64_t gpuspk_batch_rows(const gpuspk_network *network, int64_t rows, int64_t row_bytes);

/* Reports progress, if the network's options ask for that. */
gpuspk_status gpuspk_finish_batch(const gpuspk_network *network, int64_t done, int64_t rows);

/* Gives the layers the forms in which they run a call, and waits if any are missing. */
gpuspk_status gpuspk_prepare_call(gpuspk_network *network, gpuspk_dtype dtype, int64_t call_rows);

/* Runs a batch from and to any type, with activations of type `dtype` and the kernels for a call of
 * `call_rows` rows. That call must have been prepared. */
gpuspk_status gpuspk_forward_batch(const gpuspk_network *network, gpuspk_dtype dtype,
                                   int64_t call_rows, const gpuspk_view *x, const gpuspk_view *y);

/* The bytes that this takes for each row, beside the backend's scratch and f32 copies of x and y.
 */
int64_t gpuspk_forward_row_bytes(const gpuspk_network *network, gpuspk_dtype dtype,
                                 int64_t call_rows);

/* Refuses a number that is not a layer's. */
gpuspk_status gpuspk_check_layer_number(const gpuspk_network *network, int64_t layer);

/* The same two for layers in their sparse form, from f32 to f32, and the name of a layer's kernel.
 */
gpuspk_status gpuspk_forward_layers(const gpuspk_network *network, int64_t call_rows,
                                    gpuspk_view in, const gpuspk_view *out);
int64_t gpuspk_sparse_form_row_bytes(const gpuspk_network *network, int64_t call_rows);
const char *gpuspk_sparse_form_kernel(const gpuspk_network *network, int64_t layer, int64_t rows);

#endif
