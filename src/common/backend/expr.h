/* A parsed expression, and one run of it. */
#ifndef GPUSPK_COMMON_BACKEND_EXPR_H
#define GPUSPK_COMMON_BACKEND_EXPR_H

#include "common/backend/assign.h"
#include "gpuspk/expr.h"

/* X(operation, arguments, its spelling) */
#define GPUSPK_EACH_FUNCTION(X)                                                                    \
    X(TERM_ABS, 1, "abs")                                                                          \
    X(TERM_SQRT, 1, "sqrt")                                                                        \
    X(TERM_EXP, 1, "exp")                                                                          \
    X(TERM_LOG, 1, "log")                                                                          \
    X(TERM_SIN, 1, "sin")                                                                          \
    X(TERM_COS, 1, "cos")                                                                          \
    X(TERM_TANH, 1, "tanh")                                                                        \
    X(TERM_MIN, 2, "min")                                                                          \
    X(TERM_MAX, 2, "max")                                                                          \
    X(TERM_POW, 2, "pow")                                                                          \
    X(TERM_WHERE, 3, "where")

/* X(operation, precedence, its spelling); longer spellings come first. */
#define GPUSPK_EACH_OPERATOR(X)                                                                    \
    X(TERM_EQUAL, 0, "==")                                                                         \
    X(TERM_UNEQUAL, 0, "!=")                                                                       \
    X(TERM_AT_MOST, 1, "<=")                                                                       \
    X(TERM_AT_LEAST, 1, ">=")                                                                      \
    X(TERM_LESS, 1, "<")                                                                           \
    X(TERM_GREATER, 1, ">")                                                                        \
    X(TERM_ADD, 2, "+")                                                                            \
    X(TERM_SUBTRACT, 2, "-")                                                                       \
    X(TERM_MULTIPLY, 3, "*")                                                                       \
    X(TERM_DIVIDE, 3, "/")

#define GPUSPK_TERM_NAME(operation, number, spelling) operation,
typedef enum {
    TERM_INPUT,
    TERM_NUMBER,
    TERM_NEGATE,
    GPUSPK_EACH_FUNCTION(GPUSPK_TERM_NAME) GPUSPK_EACH_OPERATOR(GPUSPK_TERM_NAME)
} gpuspk_operation;
#undef GPUSPK_TERM_NAME

typedef struct {
    gpuspk_operation operation;
    int arity;
    int arguments[3]; /* earlier terms; for TERM_INPUT, the first is the input's number */
    double number;
} gpuspk_term;

/* The last term is the target's new value: "A += x" is held as "A = A + x". Each input is one term.
 */
typedef struct {
    int count, inputs;
    gpuspk_term terms[GPUSPK_EXPR_MAX_TERMS];
} gpuspk_program;

enum { GPUSPK_MOST_OPERANDS = 1 + GPUSPK_EXPR_MAX_NAMES };

/* A loop as in assign.h. Operand 0 is the target and operand 1 + i is input i, which is the scalar
 * at the same place if it has no data. */
typedef struct {
    const gpuspk_program *program;
    gpuspk_dtype dtype; /* of the arithmetic */
    int64_t shape[GPUSPK_MAX_AXES];
    gpuspk_operand operands[GPUSPK_MOST_OPERANDS];
    double scalars[GPUSPK_MOST_OPERANDS];
} gpuspk_expr_job;

/* What a backend keeps for one expression. It starts as zeros. */
typedef struct {
    void *state; /* an object, which the handle drops */
    int64_t compilations;
} gpuspk_expr_plan;

#endif
