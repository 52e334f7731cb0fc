/* A system, and the attempts that it makes in turn until one gives an answer. */
#ifndef GPUSPK_FRONTEND_SOLVER_SYSTEM_ATTEMPT_H
#define GPUSPK_FRONTEND_SOLVER_SYSTEM_ATTEMPT_H

#include "frontend/sparse/sparse.h"
#include "frontend/tensor/tensor.h"
#include "gpuspk/solver/system.h"

/* One of the two is set. */
typedef struct {
    gpuspk_tensor *dense;
    gpuspk_sparse *sparse;
} gpuspk_stored_matrix;

typedef struct {
    gpuspk_system_method method;
    gpuspk_dtype dtype;
    gpuspk_preconditioner preconditioner;
    bool any_rank; /* for the sparse direct solver */
    /* If not 0, it gives up at the cost of about so many iterations, for a later attempt. */
    int64_t budget;
} gpuspk_attempt;

enum { GPUSPK_MOST_ATTEMPTS = 20 };

typedef struct gpuspk_parts gpuspk_parts;

struct gpuspk_system {
    gpuspk_object object;
    gpuspk_system_options options;
    char a_name[GPUSPK_MESSAGE_BYTES / 2], b_name[GPUSPK_MESSAGE_BYTES / 2];
    gpuspk_stored_matrix given;
    int64_t rows, cols;
    bool symmetry_known;
    int symmetric;
    bool floating; /* it is sparse and symmetric, and its rows sum to 0 */
    bool coupled;  /* it is sparse, and many rows are not diagonally dominant, as in elasticity */
    bool parts_known;
    gpuspk_parts *parts; /* NULL unless floating ones have been found */

    gpuspk_attempt attempts[GPUSPK_MOST_ATTEMPTS];
    int count, current;
    bool indefinite;     /* as CG has found */
    bool factors_failed; /* for another reason than their cost */
    char earlier[sizeof((gpuspk_system_report *)0)->earlier];

    /* Of the current attempt. */
    bool ready;
    gpuspk_stored_matrix a; /* in its type */
    void *setup;            /* an object, or NULL */
    double condition;
    int64_t block_size; /* for multigrid, if the matrix has shown one */
    /* For iterations in f32; see polish.h. */
    double sensitivity;      /* as gpuspk_solver_measure_sensitivity() gives it, or 0 */
    gpuspk_operator *wide;   /* A in f64, or NULL */
    gpuspk_solver *polisher; /* on that */
};

/* One call's right-hand sides and solutions, in the attempt's type. x holds the start value. */
typedef struct {
    gpuspk_tensor *b, *x;
    gpuspk_system_report report;
    /* A method other than CG has missed the tolerance by what the rounding of x explains. On a
     * singular system, x may have grown until it does. */
    bool doubtful;
} gpuspk_sides;

/* How a family of methods serves a system. */
typedef struct {
    /* May keep an object in s->setup. That of an iterative method may be there already, made for
     * earlier values. */
    gpuspk_status (*set_up)(gpuspk_system *s);
    gpuspk_status (*solve)(gpuspk_system *s, gpuspk_sides *sides);
} gpuspk_approach;

extern const gpuspk_approach gpuspk_by_lu, gpuspk_by_qr, gpuspk_by_sparse_factors,
    gpuspk_by_iteration;

static inline gpuspk_attempt attempt_of(const gpuspk_system *s) {
    return s->attempts[s->current];
}

static inline bool needs_symmetry(gpuspk_system_method method) {
    return method == GPUSPK_SYSTEM_CG || method == GPUSPK_SYSTEM_MINRES;
}

/* Whether the attempt would not end on a b that has no solution. A limit of iterations ends any
 * run. */
static inline bool may_balance(const gpuspk_system *s) {
    const gpuspk_system_method method = attempt_of(s).method;
    return s->options.iterations == GPUSPK_ITERATIONS_AUTO &&
           (needs_symmetry(method) || method == GPUSPK_SYSTEM_GMRES ||
            method == GPUSPK_SYSTEM_BICGSTAB);
}

/* Whether the attempt is one that neumann.h or parts.h describes. */
static inline bool balances_sources(const gpuspk_system *s) {
    return (s->floating || s->parts) && may_balance(s);
}

static inline bool limits_iterations(const gpuspk_system_options *options) {
    return options->iterations != GPUSPK_ITERATIONS_AUTO;
}

static inline bool asks_to_iterate(const gpuspk_system_options *options) {
    return options->tolerance >= 0 || limits_iterations(options) || options->damp >= 0 ||
           options->preconditioner != GPUSPK_PRECONDITIONER_AUTO || options->restart != 0 ||
           options->absolute_tolerance != 0 || options->block_size != 0 || options->near_null ||
           options->history || options->precondition;
}

/* Drops what was kept for polishing, which new values or another attempt make useless. */
void gpuspk_forget_polisher(gpuspk_system *s);

void gpuspk_system_warn(const gpuspk_system *s, const char *format, ...) GPUSPK_PRINTF(2);

/* Puts an operand's name before the cause of a nested call's failure. */
gpuspk_status gpuspk_name_cause(const char *name, gpuspk_status status);

/* The tensor itself if it has the type, and else a temporary copy. */
gpuspk_status gpuspk_tensor_as(const gpuspk_tensor *tensor, gpuspk_dtype dtype,
                               gpuspk_tensor **out);

/* A temporary operator of the matrix. */
gpuspk_status gpuspk_operator_of(gpuspk_stored_matrix a, gpuspk_operator **op);

/* A column of a matrix as a temporary, or a vector itself. */
gpuspk_status gpuspk_column_of(gpuspk_tensor *tensor, int64_t column, gpuspk_tensor **out);

static inline int64_t columns_in(const gpuspk_tensor *tensor) {
    return tensor->view.ndim == 1 ? 1 : tensor->view.shape[1];
}

#endif
