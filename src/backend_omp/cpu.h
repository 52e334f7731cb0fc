/* The OpenMP backend. Files in this folder cut work into blocks and share it among threads; those
 * in a family's simd/ do one block, and are compiled once for each instruction set. */
#ifndef GPUSPK_BACKEND_OMP_CPU_H
#define GPUSPK_BACKEND_OMP_CPU_H

#include "backend/backend.h"
#include "backend_omp/dense/blas.h"
#include "backend_omp/simd/kernels.h"
#include "runtime/parallel.h"

typedef struct {
    const gpuspk_cpu_kernels *kernels;
    gpuspk_blas blas;
} gpuspk_cpu;

static inline gpuspk_blas *blas_of(const gpuspk_context *ctx) {
    return &((gpuspk_cpu *)ctx->state)->blas;
}

static inline const gpuspk_cpu_kernels *kernels_of(const gpuspk_context *ctx) {
    return ((const gpuspk_cpu *)ctx->state)->kernels;
}

extern const gpuspk_primitive_table gpuspk_omp_primitives;
extern const gpuspk_tensor_table gpuspk_omp_tensor;
extern const gpuspk_dense_table gpuspk_omp_dense;
extern const gpuspk_network_table gpuspk_omp_network;
extern const gpuspk_sparse_table gpuspk_omp_sparse;
extern const gpuspk_solver_table gpuspk_omp_solver;
extern const gpuspk_tomography_table gpuspk_omp_tomography;
extern const gpuspk_bending_table gpuspk_omp_bending;
extern const gpuspk_spikes_table gpuspk_omp_spikes;
extern const gpuspk_live_table gpuspk_omp_live;

gpuspk_status gpuspk_omp_evaluate(gpuspk_context *ctx, gpuspk_expr_plan *plan,
                                  const gpuspk_expr_job *job);
gpuspk_status gpuspk_omp_reduce(gpuspk_context *ctx, const gpuspk_reduce_job *job);
gpuspk_status gpuspk_omp_sparse_product(gpuspk_context *ctx, const gpuspk_sparse_product_job *job);
gpuspk_status gpuspk_omp_solve_triangle(gpuspk_context *ctx, const gpuspk_triangle_job *job);
void gpuspk_omp_transpose(gpuspk_context *ctx, const gpuspk_csr *m, int64_t *offsets,
                          int32_t *columns, void *values);
gpuspk_status gpuspk_omp_galerkin(gpuspk_context *ctx, gpuspk_galerkin_job *job);
const char *gpuspk_omp_splitter(const gpuspk_context *ctx, const gpuspk_packed_network *network,
                                const gpuspk_packed_layer *layer, int64_t rows);
gpuspk_status gpuspk_omp_run_split(gpuspk_context *ctx, const gpuspk_packed_network *network,
                                   const gpuspk_network_batch *batch);
gpuspk_status gpuspk_omp_sort(gpuspk_context *ctx, uint64_t *keys, gpuspk_indices payload,
                              int64_t count, int first_bit, int end_bit);

#endif
