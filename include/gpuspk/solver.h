/* Iterative solvers over any operator A, in the operator's type.
 *
 * r is w (A x - b), where w holds the weights, or ones. D stacks the differences between neighbours
 * along each axis of x. Tolerances are relative, so a change of units only rescales the answer.
 * All but TV converge only if the residual, computed anew from x, meets the tolerance both as it
 * is and with the rows and columns scaled alike. A tolerance beyond the type's reach is met at the
 * level of rounding. */
#ifndef GPUSPK_SOLVER_H
#define GPUSPK_SOLVER_H

#include "solver/operator.h"

#include <float.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Leaves the count of iterations to the library: 20 per unknown, from 2,000 to 200,000, or 1,000
 * for TV and for a tolerance of 0. */
#define GPUSPK_ITERATIONS_AUTO INT64_MAX

typedef struct gpuspk_solver gpuspk_solver;

typedef enum gpuspk_method {
    GPUSPK_METHOD_CG = 0,       /* A x = b, for a symmetric positive definite A */
    GPUSPK_METHOD_LSQR = 1,     /* the least norm(r)^2 + lambda^2 norm(D x)^2 + damp^2 norm(x)^2 */
    GPUSPK_METHOD_TV = 2,       /* the least 0.5 norm(r)^2 + lambda TV(x), within bounds */
    GPUSPK_METHOD_GMRES = 3,    /* A x = b, for any square A; flexible and restarted */
    GPUSPK_METHOD_BICGSTAB = 4, /* the same in less memory, but it may break down */
    GPUSPK_METHOD_MINRES = 5    /* A x = b, for a symmetric A */
} gpuspk_method;

/* TV(x) sums a norm of each cell's differences to its next neighbours. */
typedef enum gpuspk_variation {
    GPUSPK_VARIATION_ISOTROPIC = 0,  /* the 2-norm */
    GPUSPK_VARIATION_ANISOTROPIC = 1 /* the 1-norm */
} gpuspk_variation;

typedef enum gpuspk_preconditioner {
    /* options.precondition if it is set, or else Jacobi's if the operator has a diagonal to give.
     * LSQR scales uneven columns. */
    GPUSPK_PRECONDITIONER_AUTO = 0,
    GPUSPK_PRECONDITIONER_NONE = 1,
    GPUSPK_PRECONDITIONER_JACOBI = 2,
    GPUSPK_PRECONDITIONER_CALLBACK = 3, /* options.precondition */
    /* These need a sparse matrix, and are set up when the solver is created. */
    GPUSPK_PRECONDITIONER_MULTIGRID = 4, /* algebraic, by smoothed aggregation */
    GPUSPK_PRECONDITIONER_ILU = 5,       /* incomplete factors on the matrix's own pattern */
    GPUSPK_PRECONDITIONER_BLOCK_JACOBI = 6
} gpuspk_preconditioner;

typedef struct gpuspk_solver_options {
    size_t size;
    gpuspk_method method;
    gpuspk_preconditioner preconditioner;
    double tolerance;    /* 0: run all the iterations, and never wait */
    int64_t iterations;  /* the most, or GPUSPK_ITERATIONS_AUTO */
    double lambda;       /* for LSQR and TV */
    double damp;         /* for LSQR */
    double lower, upper; /* for TV: bounds on x */
    gpuspk_variation variation;
    int32_t reserved;             /* must be 0 */
    const gpuspk_tensor *weights; /* for LSQR and TV; one per row, read at each run; may be NULL */
    gpuspk_progress_fn progress;  /* counts iterations; may be NULL */
    void *progress_user;
    /* Not for TV. A residual of this norm has converged too. It needs a tolerance above 0. */
    double absolute_tolerance;
    /* Not for TV. A contiguous f64 tensor, or NULL. Element k gets the relative residual after k
     * iterations, for as many as it holds: the true one at the start and at convergence, and the
     * method's estimate between. Elements past the last iteration mean nothing. It needs a
     * tolerance above 0. */
    gpuspk_tensor *history;
    /* Sets y to about A^-1 x, in tensors of the solution's shape. For CG and MINRES that map must
     * be symmetric positive definite. Only GMRES lets it change from call to call. May be NULL. */
    gpuspk_apply_fn precondition;
    void *precondition_user;
    int64_t restart; /* for GMRES: the iterations between restarts, at most 500; 0: 30 */
    /* How many consecutive unknowns belong to one node, at most 32. 0: 1 for multigrid, and 4 for
     * block Jacobi. */
    int64_t block_size;
    /* For multigrid: up to 32 columns that A nearly maps to 0, such as the rigid motions in
     * elasticity. NULL: a constant for each unknown of a node. */
    const gpuspk_tensor *near_null;
} gpuspk_solver_options;

#define GPUSPK_SOLVER_OPTIONS_INIT                                                                 \
    {                                                                                              \
        sizeof(gpuspk_solver_options), GPUSPK_METHOD_CG, GPUSPK_PRECONDITIONER_AUTO, 1e-6,         \
            GPUSPK_ITERATIONS_AUTO, 0.0, 0.0, -DBL_MAX, DBL_MAX, GPUSPK_VARIATION_ISOTROPIC, 0,    \
            NULL, NULL, NULL, 0.0, NULL, NULL, NULL, 0, 0, NULL                                    \
    }
void gpuspk_solver_options_init(gpuspk_solver_options *options, size_t size);

/* Why a run stopped. */
typedef enum gpuspk_stop {
    GPUSPK_STOP_NONE = 0, /* no run has come to its end */
    GPUSPK_STOP_CONVERGED = 1,
    GPUSPK_STOP_ITERATION_LIMIT = 2,
    GPUSPK_STOP_INDEFINITE = 3, /* A or the preconditioner must be positive definite, and is not */
    GPUSPK_STOP_NOT_FINITE = 4, /* a NaN or an infinity came in, or arose */
    GPUSPK_STOP_STALLED = 5     /* the residual stopped falling, short of the tolerance */
} gpuspk_stop;

typedef struct gpuspk_solve_report {
    size_t size;
    gpuspk_method method;
    gpuspk_stop stop;
    int64_t iterations;
    double residual;          /* norm(r), computed anew from the final x */
    double relative_residual; /* that over norm(w b); 0 if b is 0 */
    int64_t consistent; /* 1 if it converged because r is small, not because r can be no smaller */
} gpuspk_solve_report;

#define GPUSPK_SOLVE_REPORT_INIT                                                                   \
    { sizeof(gpuspk_solve_report), GPUSPK_METHOD_CG, GPUSPK_STOP_NONE, 0, 0.0, 0.0, 0 }
void gpuspk_solve_report_init(gpuspk_solve_report *report, size_t size);

/* A solver that refers to the operator. It plans the operator's products, and waits for that. */
gpuspk_status gpuspk_solver_create(const gpuspk_operator *op, const gpuspk_solver_options *options,
                                   gpuspk_solver **solver);

/* Brings the preconditioner up to date with new values of the matrix. Multigrid keeps its
 * aggregates. Without this call, runs solve the new system with the old preconditioner. Waits. */
gpuspk_status gpuspk_solver_refresh(gpuspk_solver *solver);

/* Gives up the caller's reference. An enqueued run still completes. */
void gpuspk_solver_destroy(gpuspk_solver *solver);

/* Improves x, which holds the start value. However the run stops, also if it is cancelled, x is the
 * last iterate. It gives GPUSPK_ERROR_NO_SOLUTION, with a valid report, if the run ends indefinite
 * or not finite, or if any method but TV does not converge under GPUSPK_ITERATIONS_AUTO. Waits
 * every few iterations. With a tolerance of 0 it never waits, so only the report says how the run
 * ended. x cannot be of f16 or bf16. */
gpuspk_status gpuspk_solver_run(gpuspk_solver *solver, const gpuspk_tensor *b, gpuspk_tensor *x);

/* Describes the last run. Waits. */
gpuspk_status gpuspk_solver_report(const gpuspk_solver *solver, gpuspk_solve_report *report);

/* A preconditioner's name as the command line takes it. NULL for a number that is none. */
const char *gpuspk_preconditioner_name(gpuspk_preconditioner preconditioner);

/* A reason in words, such as "converged". */
const char *gpuspk_stop_name(gpuspk_stop stop);

#ifdef __cplusplus
}
#endif
#endif
