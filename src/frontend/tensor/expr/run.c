/* The expression handle, and running it into a caller's tensor. */
#include "frontend/tensor/assign.h"
#include "frontend/tensor/expr/expr.h"
#include "frontend/tensor/loop.h"
#include "frontend/tensor/tensor.h"

#include <stdlib.h>
#include <string.h>

PUBLIC_STRUCT(gpuspk_expr_report, GPUSPK_EXPR_REPORT_INIT, compilations);

static void dispose(void *object) {
    gpuspk_drop(((gpuspk_expr *)object)->plan.state);
    free(object);
}

static gpuspk_status create(gpuspk_context *ctx, const char *text, gpuspk_expr **expr) {
    REQUIRE(ctx);
    REQUIRE(text);
    REQUIRE(expr);
    gpuspk_expr *fresh;
    TRY(gpuspk_object_new(ctx, sizeof *fresh, dispose, &fresh));
    TRY(gpuspk_parse_expression(text, fresh));
    *expr = gpuspk_keep(fresh);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_expr_create(gpuspk_context *ctx, const char *text, gpuspk_expr **expr) {
    PUBLIC_CALL(ctx, create(ctx, text, expr));
}

void gpuspk_expr_destroy(gpuspk_expr *expr) {
    gpuspk_destroy_handle(expr);
}

static gpuspk_status describe(const gpuspk_expr *expr, gpuspk_expr_report *report) {
    REQUIRE(expr);
    const gpuspk_expr_report ours = {0, expr->names, expr->name_count, expr->plan.compilations};
    return gpuspk_export_struct(&ours, sizeof ours, report);
}

gpuspk_status gpuspk_expr_info(const gpuspk_expr *expr, gpuspk_expr_report *report) {
    PUBLIC_CALL(NULL, describe(expr, report));
}

/* Broadcasts an input to the target's shape, and copies it if writing the target would change
 * it. */
static gpuspk_status fit_input(const gpuspk_expr *expr, int operand, const gpuspk_view *given,
                               const gpuspk_view *target, gpuspk_view *view) {
    TRY(gpuspk_expr_broadcast(expr, operand, given, target, view));
    if (view->data && !gpuspk_views_coincide(view, target) && gpuspk_views_meet(view, target)) {
        TRY(gpuspk_view_copy(expr->object.ctx, given, given->dtype, view));
        gpuspk_view_broadcast(view, target, view);
    }
    return GPUSPK_OK;
}

static gpuspk_status launch(gpuspk_expr *expr, const gpuspk_view *views, int64_t *sticky_flags) {
    gpuspk_context *ctx = expr->object.ctx;
    gpuspk_view fitted[GPUSPK_MOST_OPERANDS];
    fitted[0] = views[0];
    for (int i = 1; i <= expr->inputs; i++)
        TRY(fit_input(expr, i, &views[i], &views[0], &fitted[i]));
    if (gpuspk_view_elements(&views[0]) == 0)
        return GPUSPK_OK;
    gpuspk_expr_job job;
    job.program = &expr->program;
    job.sticky_flags = sticky_flags;
    gpuspk_plan_loop(fitted, 1 + expr->inputs, job.shape, job.operands);
    return ctx->backend->tensor->evaluate(ctx, &expr->plan, &job);
}

gpuspk_status gpuspk_expr_launch(gpuspk_expr *expr, const gpuspk_typing *typing,
                                 const gpuspk_view *views, int64_t *sticky_flags) {
    gpuspk_expr_lower(expr, typing, views[0].dtype);
    return launch(expr, views, sticky_flags);
}

/* Type inference costs as much as a run on a small tensor, so it is redone only after a change. */
static void prepare(gpuspk_expr *expr, const gpuspk_operands *operands) {
    const size_t bytes = (size_t)operands->count * sizeof(gpuspk_wide);
    bool same = expr->reusable && memcmp(expr->numbers, operands->numbers, bytes) == 0;
    for (int i = 0; i < operands->count; i++) {
        same &= expr->dtypes[i] == operands->views[i].dtype;
        expr->dtypes[i] = operands->views[i].dtype;
    }
    if (same)
        return;
    gpuspk_typing typing;
    gpuspk_expr_type(expr, operands, gpuspk_arithmetic_type(operands->views, operands->count),
                     &typing);
    gpuspk_expr_lower(expr, &typing, operands->views[0].dtype);
    memcpy(expr->numbers, operands->numbers, bytes);
    expr->reusable = true;
}

static gpuspk_status run(gpuspk_expr *expr, gpuspk_name_list list) {
    REQUIRE(expr);
    gpuspk_operands operands;
    TRY(gpuspk_expr_bind(expr, list, TARGET_REQUIRED, &operands));
    TRY(gpuspk_check_writable(&operands.views[0], expr->names[0]));
    prepare(expr, &operands);
    return launch(expr, operands.views, NULL);
}

gpuspk_status gpuspk_expr_run(gpuspk_expr *expr, const gpuspk_binding *bindings, int64_t count) {
    PUBLIC_CALL(CONTEXT_OF(expr), run(expr, (gpuspk_name_list){bindings, NULL, count}));
}

gpuspk_status gpuspk_expr_new_target(const gpuspk_expr *expr, gpuspk_dtype dtype, gpuspk_view shape,
                                     gpuspk_tensor **tensor, gpuspk_view *view) {
    const bool transposed = expr->uses[0].transposed && shape.ndim == 2;
    if (transposed)
        shape = gpuspk_view_transposed(shape, 0, 1);
    TRY(gpuspk_tensor_new(expr->object.ctx, dtype, shape.ndim, shape.shape, tensor));
    *view = transposed ? gpuspk_view_transposed((*tensor)->view, 0, 1) : (*tensor)->view;
    return GPUSPK_OK;
}

/* The half type of the tensors, if all have the same one or are u8, as in NumPy's promotion. */
static gpuspk_dtype shared_half(const gpuspk_operands *operands) {
    gpuspk_dtype half = GPUSPK_DTYPE_AUTO;
    for (int i = 0; i < operands->count; i++) {
        const gpuspk_dtype dtype = operands->views[i].dtype;
        if (dtype == GPUSPK_DTYPE_AUTO || dtype == GPUSPK_U8)
            continue;
        if (!is_half(dtype) || (half && dtype != half))
            return GPUSPK_DTYPE_AUTO;
        half = dtype;
    }
    return half;
}

/* The type for a new target. It is floating where possible, as later runs may bind other
 * numbers. */
static gpuspk_dtype reusable_type(const gpuspk_fact *result, gpuspk_dtype real, gpuspk_dtype half) {
    if (half && (!result->integer || gpuspk_type_holds(half, result)))
        return half;
    if (gpuspk_type_holds(real, result))
        return real;
    if (gpuspk_type_holds(GPUSPK_F64, result) || result->fractional)
        return GPUSPK_F64;
    const bool fits = result->low >= -0x1p63 && result->high <= 0x1p63;
    return fits || result->source == GPUSPK_I64 ? GPUSPK_I64 : GPUSPK_F64;
}

static gpuspk_status create_target(const gpuspk_expr *expr, gpuspk_name_list list,
                                   gpuspk_tensor **target) {
    REQUIRE(expr);
    REQUIRE(target);
    gpuspk_operands operands;
    gpuspk_typing typing;
    gpuspk_view shape;
    TRY(gpuspk_expr_bind(expr, list, TARGET_IGNORED, &operands));
    TRY(gpuspk_expr_shape(expr, &operands, &shape));
    gpuspk_expr_type(expr, &operands, gpuspk_arithmetic_type(operands.views, operands.count),
                     &typing);
    gpuspk_tensor *fresh;
    TRY(gpuspk_expr_new_target(
        expr, reusable_type(&typing.facts[expr->count - 1], typing.real, shared_half(&operands)),
        shape, &fresh, &shape));
    TRY(gpuspk_view_fill(expr->object.ctx, &fresh->view, 0));
    *target = gpuspk_keep(fresh);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_expr_create_target(const gpuspk_expr *expr, const gpuspk_binding *bindings,
                                        int64_t count, gpuspk_tensor **target) {
    PUBLIC_CALL(CONTEXT_OF(expr),
                create_target(expr, (gpuspk_name_list){bindings, NULL, count}, target));
}
