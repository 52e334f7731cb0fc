/* What a backend supplies. Arguments arrive checked and, unless a function says otherwise, are not
 * empty; pointers are in the backend's memory. Scratch comes from runtime/context.h. */
#ifndef GPUSPK_BACKEND_BACKEND_H
#define GPUSPK_BACKEND_BACKEND_H

#include "backend/dense.h"
#include "backend/expr.h"
#include "backend/network.h"
#include "backend/primitives.h"
#include "backend/solver.h"
#include "backend/sparse.h"
#include "backend/spikes.h"
#include "backend/tensor.h"
#include "backend/tomography.h"
#include "kernels/tensor/reduction.h"
#include "runtime/context.h"

GPUSPK_BEGIN_C

typedef struct {
    /* GPUSPK_SET takes any two types; the other operators take one real type for both, or an i64
     * destination with a source of i64 or f64. */
    gpuspk_status (*assign)(gpuspk_context *ctx, const gpuspk_assign_job *job);
    gpuspk_status (*evaluate)(gpuspk_context *ctx, gpuspk_expr_plan *plan,
                              const gpuspk_expr_job *job);
    gpuspk_status (*reduce)(gpuspk_context *ctx, const gpuspk_reduce_job *job);
} gpuspk_tensor_table;

struct gpuspk_backend_table {
    gpuspk_backend id;
    gpuspk_space space;
    const char *name;
    void (*close)(gpuspk_context *ctx);
    /* Every public call runs between these two, which nest. */
    void (*enter)(gpuspk_context *ctx);
    void (*leave)(gpuspk_context *ctx);
    /* Makes `stream` wait for what is enqueued on ctx->stream. */
    gpuspk_status (*order_after)(gpuspk_context *ctx, void *stream);
    const gpuspk_primitive_table *primitives;
    const gpuspk_tensor_table *tensor;
    /* Any of the rest may be NULL. The family's public calls are then refused. */
    const gpuspk_dense_table *dense;
    const gpuspk_network_table *network;
    const gpuspk_sparse_table *sparse;
    const gpuspk_solver_table *solver;
    const gpuspk_tomography_table *tomography;
    const gpuspk_spikes_table *spikes;
    const gpuspk_live_table *live; /* belongs to the spikes family */
};

/* Each fills in the context's backend, state and description, or says why it cannot. Only
 * registry.c calls them. */
gpuspk_status gpuspk_omp_open(gpuspk_context *ctx);
gpuspk_status gpuspk_cuda_open(gpuspk_context *ctx);

/* Whether the machine has a GPU, usable or not. `root` is "", or a test's stand-in for /. */
bool gpuspk_cuda_is_present(const char *root);

GPUSPK_END_C
#endif
