/* The sparse direct solver: square systems by LU, and all others through an augmented system. It
 * works on the host in f64, and refines every solution. */
#ifndef GPUSPK_FRONTEND_SOLVER_DIRECT_DIRECT_H
#define GPUSPK_FRONTEND_SOLVER_DIRECT_DIRECT_H

#include "frontend/solver/direct/superlu.h"

typedef struct gpuspk_direct gpuspk_direct;

typedef struct {
    gpuspk_dtype dtype; /* of x, and the precision that A's values are taken to have */
    bool any_rank; /* for a singular matrix; slower, and resolves fewer small singular values */
    gpuspk_factor_limits limits;
} gpuspk_direct_options;

typedef struct {
    double relative_residual;
    bool unique; /* false if other solutions fit as well */
} gpuspk_direct_report;

/* Makes a temporary. It gives GPUSPK_ERROR_SINGULAR for a matrix that needs `any_rank`, and
 * GPUSPK_ERROR_LIMIT for one that is too large. */
gpuspk_status gpuspk_direct_new(const gpuspk_sparse *a, gpuspk_direct_options options,
                                gpuspk_direct **direct);

/* Solves for one vector on the host: exactly if A is square, and else by least squares. It gives
 * GPUSPK_ERROR_SINGULAR if it finds no solution, and GPUSPK_ERROR_NO_SOLUTION if x overflows. */
gpuspk_status gpuspk_direct_solve(const gpuspk_direct *direct, const double *b, double *x,
                                  gpuspk_direct_report *report);

#endif
