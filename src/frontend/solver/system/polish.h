/* In f32, a small residual says little of x if A is ill-conditioned: the rounding of A x hides
 * errors that the data do not have. Such an x is carried on by the same method in f64. */
#ifndef GPUSPK_FRONTEND_SOLVER_SYSTEM_POLISH_H
#define GPUSPK_FRONTEND_SOLVER_SYSTEM_POLISH_H

#include "frontend/solver/system/attempt.h"

/* Whether an x that met the tolerance in f32 after so many iterations may be off by over 0.1%. */
bool gpuspk_needs_polish(const gpuspk_system *s, double tolerance, int64_t iterations);

/* Improves a column x, with a solver like that of `options`, which it keeps in s->polisher. It adds
 * its iterations to `ending`, and puts the residual of the rounded x there. */
gpuspk_status gpuspk_polish(gpuspk_system *s, gpuspk_solver_options options, int64_t patience,
                            const gpuspk_tensor *b, gpuspk_tensor *x, gpuspk_solve_report *ending);

#endif
