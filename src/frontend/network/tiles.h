/* Packing weights in half precision into the tiles of kernels/network/tiles.h, and back. */
#ifndef GPUSPK_FRONTEND_NETWORK_TILES_H
#define GPUSPK_FRONTEND_NETWORK_TILES_H

#include "frontend/sparse/sparse.h"

/* Whether the backend would hold such a layer as tiles, rather than in its sparse format. */
bool gpuspk_suits_tiles(const gpuspk_context *ctx, gpuspk_kernel_choice kernels, int64_t inputs,
                        int64_t outputs, int64_t weights);

/* Packs inputs x outputs weights of a half type, and biases on the host, into one temporary buffer.
 * *buffer becomes NULL if the layer does not suit tiles. It refuses a weight that is not finite.
 * Waits. */
gpuspk_status gpuspk_pack_tiles(gpuspk_context *ctx, gpuspk_kernel_choice kernels,
                                const gpuspk_view *weights, const float *biases,
                                gpuspk_tiles *tiles, gpuspk_buffer **buffer);

/* Unpacks tiles into temporaries in f32: the weights as inputs x outputs, and the biases. Waits. */
gpuspk_status gpuspk_unpack_tiles(gpuspk_context *ctx, const gpuspk_tiles *tiles,
                                  gpuspk_sparse **weights, gpuspk_buffer **biases);

#endif
