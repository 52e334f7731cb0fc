/* Sparse LU factors from SuperLU (Demmel, Eisenstat, Gilbert, Li and Liu, A supernodal approach to
 * sparse partial pivoting, 1999), which is opened at first use. */
#ifndef GPUSPK_FRONTEND_SOLVER_DIRECT_SUPERLU_H
#define GPUSPK_FRONTEND_SOLVER_DIRECT_SUPERLU_H

#include "frontend/solver/direct/host_matrix.h"

typedef struct gpuspk_factors gpuspk_factors;

/* What may end a factorisation early. */
typedef struct {
    double most_operations;
    gpuspk_progress_fn progress; /* counts the columns that are done; may be NULL */
    void *progress_user;
} gpuspk_factor_limits;

/* Factorises a square, equilibrated matrix into a temporary object. It gives GPUSPK_ERROR_SINGULAR
 * if a pivot is exactly zero. It gives GPUSPK_ERROR_LIMIT, before most of the work, if the factors
 * may not fit in memory or would take more than `most_operations`. */
gpuspk_status gpuspk_factorise(const gpuspk_host_matrix *a, const gpuspk_factor_limits *limits,
                               gpuspk_factors **factors);

/* Overwrites b with the solution of A x = b. */
void gpuspk_substitute(const gpuspk_factors *factors, double *b);

#endif
