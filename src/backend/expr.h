/* An expression as a backend receives it: a list of typed terms, and the operands of one run. */
#ifndef GPUSPK_BACKEND_EXPR_H
#define GPUSPK_BACKEND_EXPR_H

#include "backend/tensor.h"
#include "gpuspk/tensor/expr.h"

/* The type of a term that holds a gpuspk_wide. It ranks above the element types. */
#define GPUSPK_WIDE ((gpuspk_dtype)GPUSPK_DTYPE_END)

/* An operation is in f32, f64 or wide numbers, and its arguments have its type. Inputs are read as
 * f32, f64 or i64, and TERM_CONVERT leads between those and wide numbers. */
typedef struct {
    gpuspk_operation operation;
    int arity;
    int arguments[3]; /* earlier terms; for TERM_INPUT, the first is the input's number */
    gpuspk_dtype dtype;
    gpuspk_wide number; /* a TERM_SCALAR that is wide is exact */
} gpuspk_term;

/* Conversions turn each term of the text into at most four. */
enum { GPUSPK_MOST_TERMS = 4 * GPUSPK_EXPR_MAX_TERMS };

/* The last term is the target's new value, and is not wide. Only one later term uses the result of
 * an operation. */
typedef struct {
    int count, inputs;
    gpuspk_term terms[GPUSPK_MOST_TERMS];
} gpuspk_program;

enum { GPUSPK_MOST_OPERANDS = 1 + GPUSPK_EXPR_MAX_NAMES };

/* A loop as in backend/tensor.h. Operand 0 is the target and operand 1 + i is input i, which has no
 * data if it is a number. */
typedef struct {
    const gpuspk_program *program;
    int64_t shape[GPUSPK_MAX_AXES];
    gpuspk_operand operands[GPUSPK_MOST_OPERANDS];
    /* NULL, or a flag for each state of a wide number. A flag is set to 1 when a number in that
     * state is converted to i64 without being exact, or to a real while it is unsure. */
    int64_t *sticky_flags;
} gpuspk_expr_job;

/* What a backend keeps for one expression. It starts as zeros. */
typedef struct {
    void *state; /* an object, which the handle drops */
    int64_t compilations;
} gpuspk_expr_plan;

#endif
