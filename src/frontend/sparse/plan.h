/* Products with dense operands, and the plans behind them. A plan is a cache, so it also grows in a
 * matrix that is const. */
#ifndef GPUSPK_FRONTEND_SPARSE_PLAN_H
#define GPUSPK_FRONTEND_SPARSE_PLAN_H

#include "frontend/sparse/sparse.h"

/* Plans a product with `width` columns in `dtype`, unless that has been done. *ready is the
 * matrix to multiply by, in DIA or jagged form if the operand is a vector and that suits it, and
 * otherwise with a merge path. It is already transposed only if gpuspk_sparse_stores_transpose() is
 * true. */
gpuspk_status gpuspk_sparse_prepare(const gpuspk_sparse *matrix, bool transposed,
                                    gpuspk_dtype dtype, int64_t width, const gpuspk_sparse **ready);

/* Copies new values into every part of the plan that holds values. It is not left to the next
 * product, because that may be a graph's replay, which the host does not see. */
gpuspk_status gpuspk_sparse_refresh_plan(const gpuspk_sparse *matrix);

/* A temporary matrix on the same arrays with a lean plan, for a few products. */
gpuspk_status gpuspk_sparse_lean_alias(const gpuspk_sparse *matrix, gpuspk_sparse **alias);

/* False under a lean plan, and if making the transpose could never fit in memory. */
bool gpuspk_sparse_stores_transpose(const gpuspk_sparse *matrix);

/* As gpuspk_sparse_matmul(), on two matrices whose shapes fit. */
gpuspk_status gpuspk_sparse_view_matmul(double alpha, const gpuspk_sparse *matrix, bool transposed,
                                        const gpuspk_view *x, double beta, const gpuspk_view *y);

/* y = b - A x or, with `scales`, y = x + weight scales (b - A x), in one kernel. y is not x. The
 * first function says whether a matrix's present plan and its backend can do that. */
bool gpuspk_sparse_can_relax(const gpuspk_sparse *ready);
gpuspk_status gpuspk_sparse_relax(const gpuspk_sparse *ready, const void *b, const void *x,
                                  double weight, const void *scales, void *y);

/* Refuses a number that is no gpuspk_orientation. */
gpuspk_status gpuspk_check_orientation(gpuspk_orientation orientation);

#endif
