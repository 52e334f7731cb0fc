/* Element-wise expressions, each run as one pass over memory.
 *
 * The text is NAME op EXPRESSION, where op is one of  =  +=  -=  *=  /=  %=  **=.  An expression
 * has names, numbers, parentheses, + - * / % **, the comparisons < <= > >= == != (which give 1 or
 * 0), and where(c, a, b)  min(a, b)  max(a, b)  pow(a, b)  abs  sqrt  exp  log  sin  cos  tanh
 *     floor  ceil  round  isnan.
 * A ' after a name transposes it, and the name pi is 3.14159... unless it is bound. Precedence is
 * C's, with ** as in Python. %, round and NaN behave as in NumPy.
 *
 * Operands broadcast to the target's shape and may overlap it, as in gpuspk_assign(). Operations on
 * integers, other than /, are exact over all of i64, and continue in f64 rather than wrap around.
 * Other arithmetic is in the widest floating type among the tensors, or in f64 if they have none or
 * if it takes an integer that f32 may not hold. f16 and bf16 count as f32. */
#ifndef GPUSPK_EXPR_H
#define GPUSPK_EXPR_H

#include "../sparse.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Text past any of these is refused with GPUSPK_ERROR_LIMIT. Later versions may raise them. */
#define GPUSPK_EXPR_MAX_LENGTH 4096 /* characters */
#define GPUSPK_EXPR_MAX_DEPTH 64    /* nested parentheses, calls and signs */
#define GPUSPK_EXPR_MAX_TERMS 256   /* names, numbers and operations together */
#define GPUSPK_EXPR_MAX_NAMES 32    /* distinct names that are read; B and B' count as two */

typedef struct gpuspk_expr gpuspk_expr;

/* A name's value for one run: the tensor, or the scalar if `tensor` is NULL. If any tensor holds
 * integers, a scalar that is a whole number counts as an integer. This struct never grows. */
typedef struct gpuspk_binding {
    const char *name;
    gpuspk_tensor *tensor;
    double scalar;
} gpuspk_binding;

/* A name's value for gpuspk_expr_evaluate: the tensor or the sparse matrix, or a number if both are
 * NULL. This struct never grows. */
typedef struct gpuspk_value {
    const char *name;
    const gpuspk_tensor *tensor;
    const gpuspk_sparse *sparse;
    double real;
    int64_t integer;
    /* Nonzero: the number is `integer` and not `real`, or the sparse entries are taken as i64. */
    int64_t is_integer;
} gpuspk_value;

/* The strings live as long as the expression. */
typedef struct gpuspk_expr_report {
    size_t size;
    const char *const *names; /* the distinct names; the first is the target's */
    int64_t name_count;
    int64_t compilations; /* kernels compiled for this handle so far */
} gpuspk_expr_report;

#define GPUSPK_EXPR_REPORT_INIT                                                                    \
    { sizeof(gpuspk_expr_report), NULL, 0, 0 }
void gpuspk_expr_report_init(gpuspk_expr_report *report, size_t size);

/* Creates an expression from its text. A mistake gives GPUSPK_ERROR_SYNTAX, and the message has its
 * column, counted from 1. */
gpuspk_status gpuspk_expr_create(gpuspk_context *ctx, const char *text, gpuspk_expr **expr);

/* Gives up the caller's reference. Waits if the handle has compiled kernels. */
void gpuspk_expr_destroy(gpuspk_expr *expr);

/* Fills the report with the expression's names. All of them must be bound for a run, except pi. */
gpuspk_status gpuspk_expr_info(const gpuspk_expr *expr, gpuspk_expr_report *report);

/* Runs the expression. Each of its names must be bound once, and other bindings are ignored. The
 * result is converted to the target's type as in gpuspk_assign().
 *
 * On CUDA the first run with each combination of types and layouts compiles a kernel, which needs
 * NVRTC and may wait. A new scalar needs no new kernel, unless it changes the type of a term that
 * involves integer tensors. New sizes and addresses need none, unless they change how rows are
 * aligned. */
gpuspk_status gpuspk_expr_run(gpuspk_expr *expr, const gpuspk_binding *bindings, int64_t count);

/* Creates a tensor of zeros to bind to the target. It has the broadcast shape of the right-hand
 * side and the floating type of its arithmetic, or i64 for integers that f64 may not hold. If all
 * tensors but those of u8 have one half type, a real result has that type. The call is refused if
 * the expression reads the target's old value, other than by += or -=. */
gpuspk_status gpuspk_expr_create_target(const gpuspk_expr *expr, const gpuspk_binding *bindings,
                                        int64_t count, gpuspk_tensor **target);

/* Computes the target's new value into a new tensor or a new sparse matrix, and sets the other
 * handle to NULL. No operand changes. The target need not be bound, unless its old value matters.
 *
 * With GPUSPK_DTYPE_AUTO the result has a type that holds it: the bound target's if that does, and
 * else a wider one. So arithmetic on f16 or bf16 gives f32. An integer outside i64 is refused with
 * GPUSPK_ERROR_LIMIT. `dtype` may instead be a floating type; a finite result that it would make
 * infinite is refused likewise.
 *
 * If there are sparse operands, and the expression is zero where they have no entries, the result
 * is sparse, without stored zeros, and memory and time follow the entries. Waits. */
gpuspk_status gpuspk_expr_evaluate(gpuspk_expr *expr, const gpuspk_value *values, int64_t count,
                                   gpuspk_dtype dtype, gpuspk_tensor **dense,
                                   gpuspk_sparse **sparse);

#ifdef __cplusplus
}
#endif
#endif
