/* A symmetric matrix whose rows sum to 0, as in a pure Neumann problem, has solutions only for a b
 * that sums to 0 too. Iterations would not end on any other, however near it is. */
#ifndef GPUSPK_FRONTEND_SOLVER_SYSTEM_NEUMANN_H
#define GPUSPK_FRONTEND_SOLVER_SYSTEM_NEUMANN_H

#include "frontend/solver/system/attempt.h"

/* The share of b's magnitudes up to which its sum counts as rounding. */
static inline double source_rounding(gpuspk_dtype dtype) {
    return dtype == GPUSPK_F32 ? 3e-4 : 1e-8;
}

/* Refuses a column b whose sum is more than rounding or the tolerance explains. Otherwise it
 * replaces b by a temporary that sums to 0, and gives the share by which the elements moved. */
gpuspk_status gpuspk_balance_sources(const gpuspk_system *s, double tolerance, gpuspk_tensor **b,
                                     double *share);

/* Of all solutions, chooses the one with a given sum. */
gpuspk_status gpuspk_shift_to_sum(const gpuspk_tensor *x, double sum);

/* A symmetric matrix whose rows sum to almost 0 leaves the constant in x out of the residual. This
 * refuses a column x that is certainly off by over 1% of its largest element. */
gpuspk_status gpuspk_check_constant(const gpuspk_system *s, const gpuspk_tensor *b,
                                    const gpuspk_tensor *x);

#endif
