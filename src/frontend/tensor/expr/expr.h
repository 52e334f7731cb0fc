/* The expression handle, and the stages of a run: parse.c reads the text once; then bind.c finds
 * the operands, types.c gives each term a type, and lower.c writes the backend's program. */
#ifndef GPUSPK_FRONTEND_TENSOR_EXPR_EXPR_H
#define GPUSPK_FRONTEND_TENSOR_EXPR_EXPR_H

#include "frontend/tensor/view.h"

typedef struct {
    int name; /* among the handle's names */
    bool transposed;
} gpuspk_name_use;

struct gpuspk_expr {
    gpuspk_object object;
    /* As parsed, without types. The last term is the target's new value: "A += x" is held as
     * "A = A + x". Each input is one term. */
    int count, inputs;
    gpuspk_term terms[GPUSPK_EXPR_MAX_TERMS];
    gpuspk_name_use uses[GPUSPK_MOST_OPERANDS]; /* the target, then the inputs */
    bool needs_old_target;                      /* it is read, other than by += or -= */
    int name_count;
    const char *names[GPUSPK_MOST_OPERANDS];
    char spellings[GPUSPK_EXPR_MAX_LENGTH + GPUSPK_MOST_OPERANDS + 1];
    /* The latest run's program. If `reusable`, it is valid while `dtypes` and `numbers` still
     * match. */
    gpuspk_program program;
    bool reusable;
    gpuspk_dtype dtypes[GPUSPK_MOST_OPERANDS];
    gpuspk_wide numbers[GPUSPK_MOST_OPERANDS];
    gpuspk_expr_plan plan;
};

/* Fills a zeroed handle from the text. */
gpuspk_status gpuspk_parse_expression(const char *text, gpuspk_expr *expr);

/* The target, then the inputs, with their transposes applied to the views. A number has a view with
 * no axes and no type, and a sparse matrix a view with no data. */
typedef struct {
    int count;
    bool has_target; /* if not, the target is the number 0 */
    gpuspk_view views[GPUSPK_MOST_OPERANDS];
    gpuspk_wide numbers[GPUSPK_MOST_OPERANDS];
    const gpuspk_sparse *sparse[GPUSPK_MOST_OPERANDS];
} gpuspk_operands;

/* A caller's array of gpuspk_binding or of gpuspk_value. */
typedef struct {
    const gpuspk_binding *bindings;
    const gpuspk_value *values;
    int64_t count;
} gpuspk_name_list;

typedef enum { TARGET_REQUIRED, TARGET_OPTIONAL, TARGET_IGNORED } gpuspk_target_rule;

gpuspk_status gpuspk_expr_bind(const gpuspk_expr *expr, gpuspk_name_list list,
                               gpuspk_target_rule rule, gpuspk_operands *operands);

/* Broadcasts an input's view to the shape of `target`, or fails with a message that names both. */
gpuspk_status gpuspk_expr_broadcast(const gpuspk_expr *expr, int operand, const gpuspk_view *given,
                                    const gpuspk_view *target, gpuspk_view *view);

/* The shape to which all inputs broadcast. */
gpuspk_status gpuspk_expr_shape(const gpuspk_expr *expr, const gpuspk_operands *operands,
                                gpuspk_view *common);

/* What is known of a term before any element is read. */
typedef struct {
    gpuspk_dtype dtype; /* in which it is computed: f32, f64 or GPUSPK_WIDE */
    bool integer;
    bool constant, literal; /* a constant depends on no tensor, and a literal on no name */
    gpuspk_wide value;      /* of a constant */
    gpuspk_dtype half;      /* a half type that holds all values of a real, if any does */
    /* The rest is for integers. */
    double low, high;    /* bounds, cut off at 2^64 */
    gpuspk_dtype source; /* the widest integer tensor that it comes from, if any */
    bool signed_zero;    /* floating point may give -0 for it */
    bool fractional;     /* it is an integer only if no exponent in it is negative */
} gpuspk_fact;

typedef struct {
    gpuspk_dtype real; /* the least type of any arithmetic */
    gpuspk_fact facts[GPUSPK_EXPR_MAX_TERMS];
} gpuspk_typing;

void gpuspk_expr_type(const gpuspk_expr *expr, const gpuspk_operands *operands, gpuspk_dtype real,
                      gpuspk_typing *typing);

/* Whether an element type holds every value that the term may have. For i64 this is assumed of any
 * integer, because only a run can tell. */
bool gpuspk_type_holds(gpuspk_dtype dtype, const gpuspk_fact *fact);

/* Whether a term is a power that is better computed as a product. */
bool gpuspk_is_square(const gpuspk_term *term, const gpuspk_fact *facts);

/* An operation in f64, on the host. */
double gpuspk_real_operation(gpuspk_operation operation, double a, double b, double c);

/* Writes expr->program, for a target of the given type. */
void gpuspk_expr_lower(gpuspk_expr *expr, const gpuspk_typing *typing, gpuspk_dtype target);

/* Runs on views with the types that `typing` was made for; the first is the target's, of any type.
 * `sticky_flags` is as in gpuspk_expr_job. */
gpuspk_status gpuspk_expr_launch(gpuspk_expr *expr, const gpuspk_typing *typing,
                                 const gpuspk_view *views, int64_t *sticky_flags);

/* A new tensor in C order for the target, and its view in the shape of the right-hand side. */
gpuspk_status gpuspk_expr_new_target(const gpuspk_expr *expr, gpuspk_dtype dtype, gpuspk_view shape,
                                     gpuspk_tensor **tensor, gpuspk_view *view);

#endif
