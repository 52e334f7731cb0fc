/* Finding what an expression's names stand for, and the shape that they make together. */
#include "frontend/sparse/sparse.h"
#include "frontend/tensor/expr/expr.h"
#include "frontend/tensor/tensor.h"

#include <string.h>

static const char *name_of(const gpuspk_expr *expr, int operand) {
    return expr->names[expr->uses[operand].name];
}

static const char *mark_of(const gpuspk_expr *expr, int operand) {
    return expr->uses[operand].transposed ? "'" : "";
}

static gpuspk_value value_at(gpuspk_name_list list, int64_t i) {
    if (list.values)
        return list.values[i];
    const gpuspk_binding *binding = &list.bindings[i];
    return (gpuspk_value){binding->name, binding->tensor, .real = binding->scalar};
}

/* Leaves found->name NULL if the name is not in the list. */
static gpuspk_status find_value(gpuspk_name_list list, const char *name, gpuspk_value *found) {
    *found = (gpuspk_value){0};
    for (int64_t i = 0; i < list.count; i++) {
        const char *other = list.values ? list.values[i].name : list.bindings[i].name;
        if (!other)
            return FAIL(GPUSPK_ERROR_ARGUMENT, "the name of binding %" PRId64 " is NULL", i);
        if (*other != *name || strcmp(other, name) != 0)
            continue;
        if (found->name)
            return FAIL(GPUSPK_ERROR_ARGUMENT, "%s is bound twice", name);
        *found = value_at(list, i);
    }
    return GPUSPK_OK;
}

static gpuspk_status take_value(const gpuspk_expr *expr, const gpuspk_value *value, int operand,
                                gpuspk_operands *operands) {
    gpuspk_view *view = &operands->views[operand];
    *view = (gpuspk_view){0};
    operands->sparse[operand] = value->sparse;
    operands->numbers[operand] =
        value->is_integer ? wide_of_integer(value->integer) : wide_inexact(value->real, WIDE_REAL);
    if (value->tensor && value->sparse)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "%s is bound to both a tensor and a sparse matrix",
                    value->name);
    if (value->tensor) {
        TRY(gpuspk_check_handle(expr->object.ctx, value->tensor, value->name));
        *view = value->tensor->view;
    } else if (value->sparse) {
        TRY(gpuspk_check_handle(expr->object.ctx, value->sparse, value->name));
        *view = gpuspk_view_of(NULL, value->is_integer ? GPUSPK_I64 : value->sparse->dtype, 2,
                               (int64_t[]){value->sparse->rows, value->sparse->cols});
    }
    if (expr->uses[operand].transposed && view->ndim > 2)
        return FAIL(GPUSPK_ERROR_SHAPE, "%s has shape %s, but ' takes at most two axes",
                    value->name, SHAPE_TEXT(view));
    if (expr->uses[operand].transposed && view->ndim == 2)
        *view = gpuspk_view_transposed(*view, 0, 1);
    return GPUSPK_OK;
}

static gpuspk_status unbound(const char *name) {
    return FAIL(GPUSPK_ERROR_ARGUMENT, "%s is not bound to a tensor or a number", name);
}

static gpuspk_status find_target(const gpuspk_expr *expr, gpuspk_name_list list,
                                 gpuspk_target_rule rule, gpuspk_value *target) {
    const char *name = name_of(expr, 0);
    *target = (gpuspk_value){0};
    if (rule != TARGET_IGNORED)
        TRY(find_value(list, name, target));
    if (target->name && !target->tensor && !target->sparse)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "the target %s is bound to a number", name);
    if (target->name)
        return GPUSPK_OK;
    if (rule == TARGET_REQUIRED)
        return unbound(name);
    if (expr->needs_old_target)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "the expression reads %s, so it must be bound", name);
    target->is_integer = true;
    return GPUSPK_OK;
}

/* A gpuspk_binding cannot say that its number is an integer, so a whole number counts as one if any
 * tensor holds integers. Otherwise it stays real, so that a new value never needs a new kernel. */
static void recognise_integers(gpuspk_operands *operands) {
    bool integers = false;
    for (int i = 0; i < operands->count; i++)
        integers |= is_integer(operands->views[i].dtype);
    for (int i = 1; integers && i < operands->count; i++)
        operands->numbers[i] = wide_of_real(wide_to_real(operands->numbers[i]));
}

gpuspk_status gpuspk_expr_bind(const gpuspk_expr *expr, gpuspk_name_list list,
                               gpuspk_target_rule rule, gpuspk_operands *operands) {
    if (list.count < 0 || list.count > INT32_MAX)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "count is %" PRId64 ", outside 0 to 2^31", list.count);
    if (list.count > 0 && !list.bindings && !list.values)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "the bindings are NULL");
    gpuspk_value target;
    TRY(find_target(expr, list, rule, &target));
    operands->count = 1 + expr->inputs;
    operands->has_target = target.name != NULL;
    TRY(take_value(expr, &target, 0, operands));
    for (int i = 1; i < operands->count; i++) {
        gpuspk_value value = target;
        if (expr->uses[i].name != 0) {
            TRY(find_value(list, name_of(expr, i), &value));
            if (!value.name && strcmp(name_of(expr, i), "pi") != 0)
                return unbound(name_of(expr, i));
            if (!value.name)
                value.real = M_PI;
        }
        TRY(take_value(expr, &value, i, operands));
    }
    if (list.bindings)
        recognise_integers(operands);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_expr_broadcast(const gpuspk_expr *expr, int operand, const gpuspk_view *given,
                                    const gpuspk_view *target, gpuspk_view *view) {
    if (gpuspk_view_broadcast(given, target, view))
        return GPUSPK_OK;
    return FAIL(GPUSPK_ERROR_SHAPE, "%s%s has shape %s, which does not broadcast to the %s of %s%s",
                name_of(expr, operand), mark_of(expr, operand), SHAPE_TEXT(given),
                SHAPE_TEXT(target), name_of(expr, 0), mark_of(expr, 0));
}

/* Broadcasts `common` together with `view`. Returns false if their shapes conflict. */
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

gpuspk_status gpuspk_expr_shape(const gpuspk_expr *expr, const gpuspk_operands *operands,
                                gpuspk_view *common) {
    *common = operands->views[0];
    for (int i = 1; i < operands->count; i++) {
        const gpuspk_view *view = &operands->views[i];
        gpuspk_view before = *common;
        if (operands->has_target)
            TRY(gpuspk_expr_broadcast(expr, i, view, common, &before));
        else if (!join_shapes(view, common))
            return FAIL(
                GPUSPK_ERROR_SHAPE,
                "%s%s has shape %s, which does not broadcast with the %s of what comes before it",
                name_of(expr, i), mark_of(expr, i), SHAPE_TEXT(view), SHAPE_TEXT(&before));
    }
    return GPUSPK_OK;
}
