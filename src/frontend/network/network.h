/* The network handle. */
#ifndef GPUSPK_FRONTEND_NETWORK_H
#define GPUSPK_FRONTEND_NETWORK_H

#include "frontend/view.h"

/* What the frontend holds beside each packed layer. */
typedef struct {
    gpuspk_buffer *buffer;
    gpuspk_buffer *dense; /* NULL, or [outputs][inputs] and then the biases */
    int64_t weights;
    const char *kernel_name;
} gpuspk_layer_record;

struct gpuspk_network {
    gpuspk_object object;
    gpuspk_network_options options;
    gpuspk_packed_network packed;
    gpuspk_packed_layer *layers; /* packed.layers, writable */
    gpuspk_layer_record *records;
    int64_t capacity;
};

static inline gpuspk_dense_rows rows_of(const gpuspk_view *view) {
    return (gpuspk_dense_rows){view->data, view->strides[0], view->strides[1]};
}

/* Refuses a number that is not a layer's. */
gpuspk_status gpuspk_check_layer_number(const gpuspk_network *network, int64_t layer);

/* Runs a batch from f32 to f32, with the kernels for a call of `call_rows` rows. */
gpuspk_status gpuspk_forward_layers(const gpuspk_network *network, int64_t call_rows,
                                    gpuspk_view in, const gpuspk_view *out);

/* What that takes for each row, beside the backend's scratch. */
int64_t gpuspk_forward_row_bytes(const gpuspk_network *network, int64_t call_rows);

#endif
