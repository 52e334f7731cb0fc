/* The forms in which a network holds a layer: in the backend's sparse format with weights in f32,
 * or as tiles of a half type. A layer gets one form when it is added, and another only when a call
 * first needs that. */
#ifndef GPUSPK_FRONTEND_NETWORK_FORMS_H
#define GPUSPK_FRONTEND_NETWORK_FORMS_H

#include "frontend/network/network.h"
#include "frontend/network/packing.h"

/* Gives layer number `layer` the sparse form. Its record must have the activation. */
gpuspk_status gpuspk_hold_sparse(gpuspk_network *network, int64_t layer,
                                 const gpuspk_host_layer *weights);

/* Give it tiles, from weights on the host or from a view of inputs x outputs. The second does
 * nothing if the layer turns out not to suit tiles. */
gpuspk_status gpuspk_hold_tiles(gpuspk_network *network, int64_t layer,
                                const gpuspk_host_layer *weights, gpuspk_dtype dtype);
gpuspk_status gpuspk_hold_tiles_of_view(gpuspk_network *network, int64_t layer,
                                        const gpuspk_view *weights, const float *biases,
                                        gpuspk_dtype dtype);

/* Temporary copies in f32 of the weights, inputs x outputs, and of the biases. Waits. */
gpuspk_status gpuspk_copy_layer(const gpuspk_network *network, int64_t layer,
                                gpuspk_sparse **weights, gpuspk_tensor **bias);

/* These add the forms that are missing: one layer's sparse form, or those in
 * which the layers run on activations of a type. They wait if there are any. */
gpuspk_status gpuspk_need_sparse_form(gpuspk_network *network, int64_t layer);
gpuspk_status gpuspk_need_forms_for(gpuspk_network *network, gpuspk_dtype dtype);

#endif
