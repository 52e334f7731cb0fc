/* Solving A X = B for a stored matrix. These calls choose the method and the type, go on to the
 * next method if one fails, and check the answer. */
#ifndef GPUSPK_SYSTEM_H
#define GPUSPK_SYSTEM_H

#include "../solver.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gpuspk_system gpuspk_system;

typedef enum gpuspk_system_method {
    GPUSPK_SYSTEM_AUTO = 0,     /* by the rule in docs/solver.md */
    GPUSPK_SYSTEM_LU = 1,       /* for a square A, as a dense matrix */
    GPUSPK_SYSTEM_QR = 2,       /* least squares, for any A, as a dense matrix */
    GPUSPK_SYSTEM_CG = 3,       /* for a symmetric positive definite A */
    GPUSPK_SYSTEM_LSQR = 4,     /* least squares, for any A */
    GPUSPK_SYSTEM_DIRECT = 5,   /* sparse factors for a sparse A; LU or QR for a dense one */
    GPUSPK_SYSTEM_GMRES = 6,    /* for a square A */
    GPUSPK_SYSTEM_BICGSTAB = 7, /* for a square A */
    GPUSPK_SYSTEM_MINRES = 8    /* for a symmetric A */
} gpuspk_system_method;

typedef struct gpuspk_system_options {
    size_t size;
    gpuspk_system_method method;
    /* The type of the work and of x: f32, f64 or auto. Auto is f32 if A or B is f32 and neither is
     * f64, i32 or i64. It is f64 otherwise, and where LU fails on an f32 matrix of whole numbers.
     * Iterations in f32 on an ill-conditioned sparse matrix end in f64, and x is then rounded. */
    gpuspk_dtype dtype;
    double damp; /* LSQR adds damp^2 norm(x)^2 to the squared residual; negative: not set */
    /* Relative, for the iterative methods. Negative: 1e-6 in f32, and in f64 1e-10, or 1e-12 where
     * the library has chosen to iterate. 0 runs all of `iterations` or, if that is not set, asks
     * for all that the type can reach. */
    double tolerance;
    int64_t iterations;          /* the most for each column of B, or GPUSPK_ITERATIONS_AUTO */
    const char *a_name, *b_name; /* what messages call the operands; NULL: "A" and "B" */
    gpuspk_progress_fn progress; /* counts iterations, or the factors' columns; may be NULL */
    void *progress_user;
    gpuspk_warning_fn warning; /* may be NULL */
    void *warning_user;
    /* The rest is for the iterative methods, as in gpuspk_solver_options, and setting any of it
     * asks for one. An automatic preconditioner follows the rule too. */
    gpuspk_preconditioner preconditioner;
    int32_t restart;
    double absolute_tolerance;
    int64_t block_size;
    const gpuspk_tensor *near_null;
    gpuspk_tensor *history; /* of the column of B that takes the most iterations */
    gpuspk_apply_fn precondition;
    void *precondition_user;
} gpuspk_system_options;

#define GPUSPK_SYSTEM_OPTIONS_INIT                                                                 \
    {                                                                                              \
        sizeof(gpuspk_system_options), GPUSPK_SYSTEM_AUTO, GPUSPK_DTYPE_AUTO, -1.0, -1.0,          \
            GPUSPK_ITERATIONS_AUTO, NULL, NULL, NULL, NULL, NULL, NULL,                            \
            GPUSPK_PRECONDITIONER_AUTO, 0, 0.0, 0, NULL, NULL, NULL, NULL                          \
    }
void gpuspk_system_options_init(gpuspk_system_options *options, size_t size);

/* Each figure is the worst among the columns of B. */
typedef struct gpuspk_system_report {
    size_t size;
    gpuspk_system_method method; /* the one that gave x */
    gpuspk_stop stop;            /* converged, as direct methods always are, or at the limit */
    int64_t iterations;          /* 0 for a direct method */
    int64_t rank;                /* from LU or QR, and else 0 */
    double relative_residual;    /* norm(A x - b) over norm(b); 0 if b is 0 */
    double condition;            /* from LU, as gpuspk_lu_condition() estimates it, and else 0 */
    /* The attempts that gave no answer, and why, as in "direct: too large". */
    char earlier[256];
    int64_t preconditioner; /* a gpuspk_preconditioner: the one that served the method */
} gpuspk_system_report;

#define GPUSPK_SYSTEM_REPORT_INIT                                                                  \
    {                                                                                              \
        sizeof(gpuspk_system_report), GPUSPK_SYSTEM_AUTO, GPUSPK_STOP_NONE, 0, 0, 0.0, 0.0, "",    \
            GPUSPK_PRECONDITIONER_NONE                                                             \
    }
void gpuspk_system_report_init(gpuspk_system_report *report, size_t size);

/* Refuses options that are out of range or do not go together. The calls below do so too. */
gpuspk_status gpuspk_system_check_options(const gpuspk_system_options *options);

/* Chooses a method for A and does the work that all right-hand sides share, such as factorising. A
 * is the tensor `dense`, or `sparse` if that is NULL. The system refers to it, so a change of its
 * values needs gpuspk_system_refresh(). The options, which may be NULL, are copied with their
 * names. Waits. */
gpuspk_status gpuspk_system_create(const gpuspk_tensor *dense, const gpuspk_sparse *sparse,
                                   const gpuspk_system_options *options, gpuspk_system **system);

/* Redoes the set-up for new values of A. Multigrid keeps its aggregates, if it still suits. Waits.
 */
gpuspk_status gpuspk_system_refresh(gpuspk_system *system);

/* Gives up the caller's reference. */
void gpuspk_system_destroy(gpuspk_system *system);

/* Creates x with A x = b, or the least squares solution if A is not square or the method asked for
 * is QR or LSQR. b is a vector or has a column per right-hand side, and x has as many axes. An
 * iterative method begins at `start`, which has the shape of x, or at 0 if that is NULL.
 *
 * Without an answer it creates nothing and gives GPUSPK_ERROR_SINGULAR or GPUSPK_ERROR_NO_SOLUTION,
 * with a message that says what may help. The one exception is a limit of iterations that the
 * caller has set: x is then the last iterate, with a warning. The set-up is redone if b changes the
 * type of the work, or a method fails and another takes over. `report` may be NULL. Waits. */
gpuspk_status gpuspk_system_solve(gpuspk_system *system, const gpuspk_tensor *b,
                                  const gpuspk_tensor *start, gpuspk_tensor **x,
                                  gpuspk_system_report *report);

/* Creates a system, solves it once from 0, and destroys it. */
gpuspk_status gpuspk_solve(const gpuspk_tensor *dense, const gpuspk_sparse *sparse,
                           const gpuspk_tensor *b, const gpuspk_system_options *options,
                           gpuspk_tensor **x, gpuspk_system_report *report);

/* A method's name as the command line takes it, such as "lsqr". NULL for a number that is none. */
const char *gpuspk_system_method_name(gpuspk_system_method method);

#ifdef __cplusplus
}
#endif
#endif
