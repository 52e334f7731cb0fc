/* Element-wise expressions, each run as one pass over memory.
 *
 * The text is NAME op EXPRESSION, where op is one of  =  +=  -=  *=  /=.  An expression has names,
 * numbers, parentheses, + - * /, the comparisons < <= > >= == != (which give 1 or 0), and
 *     where(c, a, b)  min(a, b)  max(a, b)  pow(a, b)  abs  sqrt  exp  log  sin  cos  tanh.
 * A ' after a name transposes it. Precedence is C's, and NaN behaves as in NumPy.
 *
 * Operands broadcast to the target's shape and may overlap it, as in gpuspk_assign(). Arithmetic is
 * in the widest floating type among the tensors, or in f64 if they have none. */
#ifndef GPUSPK_EXPR_H
#define GPUSPK_EXPR_H

#include "tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Text past any of these is refused with GPUSPK_ERROR_LIMIT. Later versions may raise them. */
#define GPUSPK_EXPR_MAX_LENGTH 4096 /* characters */
#define GPUSPK_EXPR_MAX_DEPTH 64    /* nested parentheses, calls and signs */
#define GPUSPK_EXPR_MAX_TERMS 256   /* names, numbers and operations together */
#define GPUSPK_EXPR_MAX_NAMES 32    /* distinct names that are read; B and B' count as two */

typedef struct gpuspk_expr gpuspk_expr;

/* A name's value for one run: the tensor, or the scalar if that is NULL. This struct never grows.
 */
typedef struct gpuspk_binding {
    const char *name;
    gpuspk_tensor *tensor;
    double scalar;
} gpuspk_binding;

/* The strings live as long as the expression. */
typedef struct gpuspk_expr_report {
    size_t size;
    const char *const *names; /* the distinct names; the first is the target's */
    int64_t name_count;
    int64_t compilations; /* kernels compiled for this handle so far */
} gpuspk_expr_report;

#define GPUSPK_EXPR_REPORT_INIT                                                                    \
    { sizeof(gpuspk_expr_report), NULL, 0, 0 }

/* Parses the text. A mistake gives GPUSPK_ERROR_SYNTAX, with its column counted from 1. */
gpuspk_status gpuspk_expr_create(gpuspk_context *ctx, const char *text, gpuspk_expr **expr);

/* Gives up the caller's reference. Waits if the handle has compiled kernels. */
void gpuspk_expr_destroy(gpuspk_expr *expr);

/* Gives the names that need a binding. */
gpuspk_status gpuspk_expr_info(const gpuspk_expr *expr, gpuspk_expr_report *report);

/* Runs the expression. Each of its names must be bound once; other bindings are ignored.
 * On CUDA the first run with each combination of types and layouts compiles a kernel, which needs
 * NVRTC and may wait. New scalars compile nothing; nor do new sizes and addresses, unless they
 * change how rows are aligned. */
gpuspk_status gpuspk_expr_run(gpuspk_expr *expr, const gpuspk_binding *bindings, int64_t count);

/* A new tensor of zeros to bind to the target: it has the broadcast shape of the right-hand side
 * and the type of its arithmetic. Refused if the target's old value matters, except for += and -=.
 */
gpuspk_status gpuspk_expr_create_target(const gpuspk_expr *expr, const gpuspk_binding *bindings,
                                        int64_t count, gpuspk_tensor **target);

#ifdef __cplusplus
}
#endif
#endif
