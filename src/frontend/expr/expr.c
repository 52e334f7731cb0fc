/* Binding an expression's names, and running it. */
#include "frontend/expr/expr.h"
#include "frontend/assign.h"
#include "frontend/loop.h"
#include "frontend/tensor.h"

#include <stdlib.h>
#include <string.h>

ASSERT_NO_TAIL_PADDING(gpuspk_expr_report, compilations);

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

typedef struct {
    const gpuspk_binding *bindings;
    int64_t count;
} binding_list;

static const char *name_of(const gpuspk_expr *expr, int operand) {
    return expr->names[expr->uses[operand].name];
}

static const char *mark_of(const gpuspk_expr *expr, int operand) {
    return expr->uses[operand].transposed ? "'" : "";
}

static gpuspk_status find_binding(binding_list list, const char *name,
                                  const gpuspk_binding **found) {
    if (list.count < 0 || (list.count > 0 && !list.bindings))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "bindings is NULL or count is negative");
    *found = NULL;
    for (const gpuspk_binding *binding = list.bindings; binding < list.bindings + list.count;
         binding++) {
        REQUIRE(binding->name);
        if (*binding->name != *name || strcmp(binding->name, name) != 0)
            continue;
        if (*found)
            return FAIL(GPUSPK_ERROR_ARGUMENT, "%s is bound twice", name);
        *found = binding;
    }
    return *found ? GPUSPK_OK
                  : FAIL(GPUSPK_ERROR_ARGUMENT, "%s is not bound to a tensor or a number", name);
}

/* A scalar gives a view with no axes and no type. */
static gpuspk_status bind(const gpuspk_expr *expr, binding_list list, int operand,
                          gpuspk_view *view, double *scalar) {
    const gpuspk_binding *binding;
    TRY(find_binding(list, name_of(expr, operand), &binding));
    *scalar = binding->scalar;
    if (!binding->tensor) {
        *view = (gpuspk_view){0};
        return GPUSPK_OK;
    }
    TRY(gpuspk_check_handle(expr->object.ctx, binding->tensor, binding->name));
    *view = binding->tensor->view;
    if (expr->uses[operand].transposed && view->ndim > 2)
        return FAIL(GPUSPK_ERROR_SHAPE, "%s has shape %s, but ' takes at most two axes",
                    binding->name, SHAPE_TEXT(view));
    if (expr->uses[operand].transposed && view->ndim == 2)
        *view = gpuspk_view_transposed(*view, 0, 1);
    return GPUSPK_OK;
}

/* Stretches an input to the target's shape, through a copy if writing the target would change it.
 */
static gpuspk_status fit_input(const gpuspk_expr *expr, int operand, const gpuspk_view *target,
                               gpuspk_view *view) {
    const gpuspk_view given = *view;
    if (!gpuspk_view_broadcast(&given, target, view))
        return FAIL(GPUSPK_ERROR_SHAPE,
                    "%s%s has shape %s, which does not broadcast to the %s of %s%s",
                    name_of(expr, operand), mark_of(expr, operand), SHAPE_TEXT(&given),
                    SHAPE_TEXT(target), name_of(expr, 0), mark_of(expr, 0));
    if (view->data && !gpuspk_views_coincide(view, target) && gpuspk_views_meet(view, target)) {
        TRY(gpuspk_view_copy(expr->object.ctx, &given, given.dtype, view));
        gpuspk_view_broadcast(view, target, view);
    }
    return GPUSPK_OK;
}

static gpuspk_status run(gpuspk_expr *expr, binding_list list) {
    REQUIRE(expr);
    gpuspk_context *ctx = expr->object.ctx;
    const int count = 1 + expr->program.inputs;
    gpuspk_view views[GPUSPK_MOST_OPERANDS];
    gpuspk_expr_job job;
    TRY(bind(expr, list, 0, &views[0], &job.scalars[0]));
    if (views[0].dtype == GPUSPK_DTYPE_AUTO)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "the target %s is bound to a number", name_of(expr, 0));
    TRY(gpuspk_check_writable(&views[0], name_of(expr, 0)));
    for (int i = 1; i < count; i++) {
        TRY(bind(expr, list, i, &views[i], &job.scalars[i]));
        TRY(fit_input(expr, i, &views[0], &views[i]));
    }
    if (gpuspk_view_elements(&views[0]) == 0)
        return GPUSPK_OK;
    job.program = &expr->program;
    job.dtype = gpuspk_arithmetic_type(views, count);
    gpuspk_plan_loop(views, count, job.shape, job.operands);
    return ctx->backend->assign->evaluate(ctx, &expr->plan, &job);
}

gpuspk_status gpuspk_expr_run(gpuspk_expr *expr, const gpuspk_binding *bindings, int64_t count) {
    PUBLIC_CALL(CONTEXT_OF(expr), run(expr, (binding_list){bindings, count}));
}

/* Widens `common` to take in `view`, if they agree. */
static bool join_shapes(const gpuspk_view *view, gpuspk_view *common) {
    while (common->ndim < view->ndim)
        *common = gpuspk_view_with_axis(*common, 0);
    int64_t *lengths = common->shape + (common->ndim - view->ndim);
    for (int axis = 0; axis < view->ndim; axis++) {
        if (lengths[axis] == 1)
            lengths[axis] = view->shape[axis];
        else if (view->shape[axis] != 1 && view->shape[axis] != lengths[axis])
            return false;
    }
    return true;
}

static gpuspk_status create_target(const gpuspk_expr *expr, binding_list list,
                                   gpuspk_tensor **target) {
    REQUIRE(expr);
    REQUIRE(target);
    if (expr->needs_old_target)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "the expression reads %s, so it must be bound",
                    name_of(expr, 0));
    gpuspk_view views[GPUSPK_MOST_OPERANDS], common = {0};
    int count = 0;
    for (int i = 1; i <= expr->program.inputs; i++) {
        if (expr->uses[i].name == 0)
            continue;
        const gpuspk_view before = common;
        TRY(bind(expr, list, i, &views[count], &(double){0}));
        if (!join_shapes(&views[count], &common))
            return FAIL(
                GPUSPK_ERROR_SHAPE,
                "%s%s has shape %s, which does not broadcast with the %s of what comes before it",
                name_of(expr, i), mark_of(expr, i), SHAPE_TEXT(&views[count]), SHAPE_TEXT(&before));
        count++;
    }
    if (expr->uses[0].transposed && common.ndim == 2)
        common = gpuspk_view_transposed(common, 0, 1);
    gpuspk_tensor *fresh;
    TRY(gpuspk_tensor_new(expr->object.ctx, gpuspk_arithmetic_type(views, count), common.ndim,
                          common.shape, &fresh));
    TRY(gpuspk_view_fill(expr->object.ctx, &fresh->view, 0));
    *target = gpuspk_keep(fresh);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_expr_create_target(const gpuspk_expr *expr, const gpuspk_binding *bindings,
                                        int64_t count, gpuspk_tensor **target) {
    PUBLIC_CALL(CONTEXT_OF(expr), create_target(expr, (binding_list){bindings, count}, target));
}
