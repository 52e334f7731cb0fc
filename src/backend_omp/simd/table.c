/* The tables of one instruction set. */
#include "backend_omp/simd/simd.h"

const gpuspk_real_kernels KERNEL_NAME(kernels) = {
    .combine = KERNEL_NAME(combine),
    .stream = KERNEL_NAME(stream),
    .assign_transposed = KERNEL_NAME(assign_transposed),
#if VECTOR_BYTES == 64
    .stream_transposed = KERNEL_NAME(stream_transposed),
#endif
    .gather = KERNEL_NAME(gather),
    .apply = KERNEL_NAME(apply),
    .accumulate = KERNEL_NAME(accumulate),
    .multiply_slices = KERNEL_NAME(multiply_slices),
    .multiply_vector = KERNEL_NAME(multiply_vector),
    .multiply_columns = KERNEL_NAME(multiply_columns),
    .multiply_rows = KERNEL_NAME(multiply_rows),
    .galerkin_rows = KERNEL_NAME(galerkin_rows),
    .pass = KERNEL_NAME(pass),
    .finish_pass = KERNEL_NAME(finish_pass),
    .project = KERNEL_NAME(project),
    .backproject = KERNEL_NAME(backproject),
    .merge_parts = KERNEL_NAME(merge_parts),
};

#if GPUSPK_REAL_BITS == 32
const gpuspk_cpu_kernels ISA_NAME(kernels) = {
    .name = NUMBER_TEXT(GPUSPK_ISA),
    .f32 = &JOIN(ISA_NAME(kernels), f32),
    .f64 = &JOIN(ISA_NAME(kernels), f64),
    .convert = ISA_NAME(convert),
    .subtract_product = ISA_NAME(subtract_product),
    .panel_rows = PANEL_ROWS,
    .layer = ISA_NAME(layer),
    .slices = ISA_NAME(slices),
    .activate = ISA_NAME(activate),
    .add_entries = ISA_NAME(add_entries),
    .move_lanes = ISA_NAME(move_lanes),
    .tile_rows = ISA_NAME(tile_rows),
    .tile_panel = ISA_NAME(tile_panel),
    .expand_tiles = ISA_NAME(expand_tiles),
    .lanes = LANES,
    .score = ISA_NAME(score),
    .select = ISA_NAME(select),
    .update = ISA_NAME(update),
    .reference = ISA_NAME(reference),
    .filter = ISA_NAME(filter),
    .extend = ISA_NAME(extend),
    .pursue = ISA_NAME(pursue),
};
#endif
