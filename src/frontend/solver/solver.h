#ifndef GPUSPK_FRONTEND_SOLVER_SOLVER_H
#define GPUSPK_FRONTEND_SOLVER_SOLVER_H

#include "frontend/solver/run.h"

/* As gpuspk_solver_create(), within a public call, but with the given tables in place of those that
 * the options name. `preconditioner` may be NULL. */
gpuspk_status gpuspk_solver_new(const gpuspk_method_table *method,
                                const gpuspk_preconditioner_table *preconditioner,
                                const gpuspk_operator *op, const gpuspk_solver_options *options,
                                gpuspk_solver **solver);

/* Makes a cycle stall once its estimate of the residual has not halved in so many iterations. */
void gpuspk_solver_set_patience(gpuspk_solver *solver, int64_t iterations);

/* Has the next runs that converge put the estimate of gpuspk_find_sensitivity() in *sensitivity,
 * until this is called with NULL. */
void gpuspk_solver_measure_sensitivity(gpuspk_solver *solver, double *sensitivity);

#endif
