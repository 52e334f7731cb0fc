/* The slots of the CPU's network table that take whole rows. */
#ifndef GPUSPK_BACKEND_OMP_NETWORK_ROWS_H
#define GPUSPK_BACKEND_OMP_NETWORK_ROWS_H

#include "backend_omp/cpu.h"
#include "backend_omp/network/subnormals.h"

gpuspk_status gpuspk_omp_run_dense(gpuspk_context *ctx, const gpuspk_packed_network *network,
                                   const float *dense, const gpuspk_network_batch *batch);
gpuspk_status gpuspk_omp_run_entries(gpuspk_context *ctx, const gpuspk_packed_network *network,
                                     const gpuspk_layer_by_input *layer,
                                     const gpuspk_network_batch *batch);

extern const gpuspk_tile_table gpuspk_omp_tiles;

#endif
