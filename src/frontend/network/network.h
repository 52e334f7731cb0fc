/* The network handle. */
#ifndef GPUSPK_FRONTEND_NETWORK_H
#define GPUSPK_FRONTEND_NETWORK_H

#include "frontend/call.h"

/* What the frontend holds beside each packed layer. */
typedef struct {
    gpuspk_buffer *buffer;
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

#endif
