/* Evaluation into a new result. evaluate.c chooses its type, sparse.c handles sparse operands, and
 * zeros.c tells when those give a sparse result. */
#ifndef GPUSPK_FRONTEND_TENSOR_EXPR_EVALUATION_H
#define GPUSPK_FRONTEND_TENSOR_EXPR_EVALUATION_H

#include "frontend/tensor/expr/expr.h"

typedef struct {
    gpuspk_expr *expr;
    gpuspk_operands operands; /* any that is still sparse has the whole shape */
    gpuspk_typing typing;
    gpuspk_view shape; /* of the right-hand side */
    gpuspk_dtype dtype;
    int64_t *sticky_flags; /* as in gpuspk_expr_job */
    /* The result is one of these temporaries. */
    gpuspk_tensor *dense;
    gpuspk_sparse *sparse;
} gpuspk_evaluation;

/* Computes the result of an evaluation that has at least one sparse input. */
gpuspk_status gpuspk_evaluate_sparse(gpuspk_evaluation *e);

/* Sets `proved` if bounds on the dense inputs show that the result is 0 wherever all the sparse
 * ones are. It reads the dense inputs on the host. */
gpuspk_status gpuspk_prove_zero(const gpuspk_evaluation *e, bool *proved);

/* Finds the index of the first i64 that f64 would round, or of the first real that would overflow
 * `narrow`. With none, *first is at least `count`. Waits. */
gpuspk_status gpuspk_find_changed(gpuspk_context *ctx, const void *values, gpuspk_dtype dtype,
                                  gpuspk_dtype narrow, int64_t count, int64_t *first);

#endif
