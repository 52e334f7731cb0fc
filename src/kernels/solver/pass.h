/* A pass is one fused loop over vectors, which forms up to three sums, and a short scalar program
 * that runs on those sums. Programs work on a file of registers in the backend's memory, and later
 * passes take their coefficients from it. So a method's recurrences run on the backend, which knows
 * nothing of them, and an iteration never waits for the host. */
#ifndef GPUSPK_KERNELS_SOLVER_PASS_H
#define GPUSPK_KERNELS_SOLVER_PASS_H

#include "base/dtype.h"
#include "gpuspk/solver.h"

/* X(name, sum_count, backwards). The function of that name, in a header of this folder, updates one
 * element and returns its terms of the sums. On the GPU, passes that tend to follow each other run
 * in opposite directions, so that each starts with what the last one left in the L2 cache. */
#define GPUSPK_EACH_PASS(X)                                                                        \
    X(dot, 1, true)                                                                                \
    X(product_and_dot, 1, false)                                                                   \
    X(squared_norm, 1, false)                                                                      \
    X(gram, 3, true)                                                                               \
    X(axpby, 3, false)                                                                             \
    X(axpbypcz, 1, true)                                                                           \
    X(weighted_axpby, 1, true)                                                                     \
    X(weigh_twice, 0, true)                                                                        \
    X(form_residual, 3, false)                                                                     \
    X(update_residual, 3, false)                                                                   \
    X(blend_residual, 3, true)                                                                     \
    X(scale_rows, 3, true)                                                                         \
    X(unscale_rows, 0, false)                                                                      \
    X(add_scaled_residual, 0, false)                                                               \
    X(update_direction, 0, true)                                                                   \
    X(normalise_and_update, 0, true)                                                               \
    X(regulariser_axpby, 1, false)                                                                 \
    X(transposed_regulariser_axpby, 1, false)                                                      \
    X(power_step, 1, false)                                                                        \
    X(prox_box, 2, false)                                                                          \
    X(prox_squares, 2, false)                                                                      \
    X(prox_variation, 1, true)                                                                     \
    X(random_signs, 0, false)                                                                      \
    X(add_magnitudes, 0, true)                                                                     \
    X(count_mismatches, 1, false)                                                                  \
    X(invert_row_sizes, 2, true)                                                                   \
    X(invert_pivots, 0, false)                                                                     \
    X(complete_column_norms, 3, true)                                                              \
    X(residual_norm, 1, true)                                                                      \
    X(row_norms, 3, false)                                                                         \
    X(column_norms, 2, false)

typedef enum {
#define GPUSPK_PASS_NUMBER(name, sum_count, backwards) PASS_##name,
    GPUSPK_EACH_PASS(GPUSPK_PASS_NUMBER)
#undef GPUSPK_PASS_NUMBER
} gpuspk_pass;

/* Sums are formed in f64, in an order that depends only on the length and the hardware. */
typedef struct {
    double first, second, third;
} gpuspk_sums;

/* The registers that a backend knows. Number 0 stands for a constant. A program finds its pass's
 * sums in the next three. */
enum { NO_REGISTER, FIRST_SUM, SECOND_SUM, THIRD_SUM, GPUSPK_PASS_REGISTERS };
enum { GPUSPK_MOST_REGISTERS = 1024, GPUSPK_MOST_INSTRUCTIONS = 32 };

/* It starts as zeros. In the backend's memory it ends after the registers that are in use. */
typedef struct {
    gpuspk_stop stop;
    unsigned arrivals;      /* for the backend's own use within a pass */
    int64_t stopped_before; /* the first iteration whose passes do nothing */
    double registers[GPUSPK_MOST_REGISTERS];
} gpuspk_pass_state;

typedef enum {
    /* These set the register `to`, from the operands a and b. */
    SCALAR_COPY,
    SCALAR_ABS,
    SCALAR_SQRT,
    SCALAR_INVERSE, /* 1 / a, or 0 unless a is positive */
    SCALAR_SUM,
    SCALAR_DIFFERENCE,
    SCALAR_PRODUCT,
    SCALAR_MINUS_PRODUCT,
    SCALAR_ADD_PRODUCT, /* adds a b to the register, fused where the hardware can */
    SCALAR_QUOTIENT,
    SCALAR_MAX,
    SCALAR_HYPOT,
    SCALAR_POW,
    /* These skip the next `to` instructions unless their condition holds. */
    SCALAR_IF_BELOW,
    SCALAR_IF_AT_MOST,
    SCALAR_IF_UNEQUAL,
    SCALAR_IF_NOT_FINITE, /* a + b */
    /* Stops the run for the reason `to`. After convergence, the rest of the iteration still runs.
     * Any other reason ends the program and the iteration at once. */
    SCALAR_STOP
} gpuspk_scalar_op;

typedef struct {
    uint16_t op, to, a, b;
    double constant; /* the value of an operand that is NO_REGISTER */
} gpuspk_scalar_instruction;

/* Instructions in host memory, which are read before the pass's call returns. */
typedef struct {
    const gpuspk_scalar_instruction *instructions;
    int length;
} gpuspk_scalar_program;

/* A coefficient: the value of a register at the start of the pass, or a constant. */
typedef struct {
    int number;
    double constant;
} gpuspk_scalar;

/* The axes of x that are longer than 1, and the number of its elements. */
typedef struct {
    int count;
    int64_t cells, lengths[GPUSPK_MAX_AXES], strides[GPUSPK_MAX_AXES];
} gpuspk_axes;

/* What row_norms and column_norms measure. Their comments in scales.h define each. */
typedef enum {
    MEASURE_VECTOR,
    MEASURE_RESIDUAL,
    MEASURE_SIGNIFICANT_RESIDUAL,
    MEASURE_TERMS,
    MEASURE_ROUNDING
} gpuspk_measure;

/* The comment on each pass says which operands it takes, and the others are zeros. Vectors are
 * contiguous, and all have the job's type. */
typedef struct {
    void *x, *y, *z, *u, *v;
    gpuspk_scalar a, b, c, d;
    /* These may be NULL. W stands for the weights and S for the diagonal, or for the identity. */
    void *weights, *diagonal, *differences, *damped, *snapshot;
    const int64_t *offsets; /* with the columns, those of a matrix in CSR */
    const int32_t *columns;
    double lambda, damp, lower, upper;
    gpuspk_axes axes;
    gpuspk_measure measure;
    uint32_t seed;
    bool nonnegative, anisotropic;
    bool in_order; /* the CPU adds the terms of the sums one by one, and not in vector lanes */

    gpuspk_dtype dtype;
    gpuspk_pass_state *state;
    int registers;     /* how many the state has */
    int64_t iteration; /* decides whether the pass still runs after a stop */
} gpuspk_pass_job;

/* Once a program has stopped the run, the passes of later iterations do nothing. The result
 * therefore does not depend on how soon the host notices. */
GPUSPK_INLINE bool iteration_runs(const gpuspk_pass_state *state, int64_t iteration) {
    return state->stop == GPUSPK_STOP_NONE || iteration < state->stopped_before;
}

GPUSPK_INLINE bool pass_runs(const gpuspk_pass_job *job) {
    return iteration_runs(job->state, job->iteration);
}

#endif
