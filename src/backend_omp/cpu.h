/* The OpenMP backend. Files in this folder cut work into blocks and share it among threads; those
 * in kernels/ do one block, and are compiled once for each instruction set. */
#ifndef GPUSPK_BACKEND_OMP_CPU_H
#define GPUSPK_BACKEND_OMP_CPU_H

#include "backend_omp/kernels/kernels.h"
#include "common/backend.h"
#include "common/parallel.h"

typedef struct {
    const gpuspk_cpu_kernels *kernels;
} gpuspk_cpu;

static inline const gpuspk_cpu_kernels *kernels_of(const gpuspk_context *ctx) {
    return ((const gpuspk_cpu *)ctx->state)->kernels;
}

extern const gpuspk_primitive_table gpuspk_omp_primitives;
extern const gpuspk_assign_table gpuspk_omp_assign;
extern const gpuspk_network_table gpuspk_omp_network;

gpuspk_status gpuspk_omp_sort(gpuspk_context *ctx, uint64_t *keys, gpuspk_indices payload,
                              int64_t count, int first_bit, int end_bit);

#endif
