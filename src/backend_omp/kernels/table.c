/* The tables of one instruction set. */
#include "backend_omp/kernels/simd.h"

const gpuspk_real_kernels KERNEL_NAME(kernels) = {
    .combine = KERNEL_NAME(combine),
    .gather = KERNEL_NAME(gather),
};

#if GPUSPK_REAL_BITS == 32
#define TEXT_NOW(name) #name
#define TEXT(name) TEXT_NOW(name)

const gpuspk_cpu_kernels ISA_NAME(kernels) = {
    .name = TEXT(GPUSPK_ISA),
    .f32 = &JOIN(ISA_NAME(kernels), f32),
    .f64 = &JOIN(ISA_NAME(kernels), f64),
    .convert = ISA_NAME(convert),
    .panel_rows = PANEL_ROWS,
    .layer = ISA_NAME(layer),
    .move_lanes = ISA_NAME(move_lanes),
};
#endif
