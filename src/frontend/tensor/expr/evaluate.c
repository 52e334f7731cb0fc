/* Evaluating an expression into a new result, of a type that holds it. */
#include "frontend/sparse/sparse.h"
#include "frontend/tensor/assign.h"
#include "frontend/tensor/expr/evaluation.h"
#include "frontend/tensor/tensor.h"

#include <float.h>

/* Makes dense each sparse input that has to broadcast, and says whether any sparse one is left. */
static gpuspk_status densify_broadcasts(gpuspk_evaluation *e, bool *any_sparse) {
    *any_sparse = false;
    for (int i = 1; i < e->operands.count; i++) {
        const gpuspk_sparse *matrix = e->operands.sparse[i];
        gpuspk_view *view = &e->operands.views[i];
        if (!matrix)
            continue;
        if (gpuspk_same_shape(view, &e->shape) && gpuspk_view_elements(view) > 0) {
            *any_sparse = true;
            continue;
        }
        TRY(gpuspk_view_scratch(e->expr->object.ctx, view->dtype, 2,
                                (int64_t[]){matrix->rows, matrix->cols}, view));
        TRY(gpuspk_sparse_to_view(matrix, view));
        if (e->expr->uses[i].transposed)
            *view = gpuspk_view_transposed(*view, 0, 1);
        e->operands.sparse[i] = NULL;
    }
    return GPUSPK_OK;
}

/* Whether a constant would overflow or underflow if the arithmetic were in f32. */
static bool numbers_need_f64(const gpuspk_evaluation *e) {
    const gpuspk_fact *facts = e->typing.facts;
    for (int t = 0; t < e->expr->count; t++) {
        const gpuspk_term *term = &e->expr->terms[t];
        if (facts[t].constant && t < e->expr->count - 1)
            continue;
        for (int i = -1; i < term->arity; i++) {
            const gpuspk_fact *fact = &facts[i < 0 ? t : term->arguments[i]];
            const double size = fabs(wide_to_real(fact->value));
            if (fact->constant && isfinite(size) && size > 0 && (size > FLT_MAX || size < FLT_MIN))
                return true;
        }
    }
    return false;
}

static void choose_arithmetic(gpuspk_evaluation *e, gpuspk_dtype asked) {
    const gpuspk_operands *operands = &e->operands;
    const gpuspk_dtype real = gpuspk_arithmetic_type(operands->views, operands->count);
    gpuspk_expr_type(e->expr, operands, asked == GPUSPK_F64 ? asked : real, &e->typing);
    if (e->typing.real == GPUSPK_F32 && numbers_need_f64(e))
        gpuspk_expr_type(e->expr, operands, GPUSPK_F64, &e->typing);
}

/* The result's type. It depends on the operands' types and never on their elements. */
static gpuspk_dtype type_that_holds(const gpuspk_evaluation *e) {
    const gpuspk_fact *result = &e->typing.facts[e->expr->count - 1];
    const gpuspk_dtype bound = e->operands.views[0].dtype;
    if (e->operands.has_target && gpuspk_type_holds(bound, result))
        return bound;
    if (!result->integer)
        return result->half ? result->half : result->dtype;
    if (!result->source && gpuspk_type_holds(e->typing.real, result))
        return e->typing.real;
    gpuspk_dtype dtype = result->source ? result->source : GPUSPK_U8;
    while (!gpuspk_type_holds(dtype, result))
        dtype++;
    return dtype;
}

/* Computes the result, and copies the run's sticky flags to `met`. */
static gpuspk_status compute(gpuspk_evaluation *e, bool any_sparse, int64_t met[WIDE_STATES]) {
    gpuspk_context *ctx = e->expr->object.ctx;
    gpuspk_view sticky_flags;
    TRY(gpuspk_view_scratch(ctx, GPUSPK_I64, 1, &(int64_t){WIDE_STATES}, &sticky_flags));
    TRY(gpuspk_view_fill(ctx, &sticky_flags, 0));
    e->sticky_flags = sticky_flags.data;
    e->dense = NULL;
    e->sparse = NULL;
    if (any_sparse) {
        TRY(gpuspk_evaluate_sparse(e));
    } else {
        gpuspk_view *views = e->operands.views;
        TRY(gpuspk_expr_new_target(e->expr, e->dtype, e->shape, &e->dense, &views[0]));
        TRY(gpuspk_expr_launch(e->expr, &e->typing, views, e->sticky_flags));
    }
    return gpuspk_copy_out(ctx, GPUSPK_HOST, met, e->sticky_flags,
                           gpuspk_view_bytes(&sticky_flags));
}

static gpuspk_status compute_checked(gpuspk_evaluation *e, bool any_sparse) {
    gpuspk_context *ctx = e->expr->object.ctx;
    const gpuspk_object *mark = ctx->temporaries;
    int64_t met[WIDE_STATES];
    TRY(compute(e, any_sparse, met));
    if (met[WIDE_REAL]) { /* a negative power of an integer */
        gpuspk_drop_temporaries(ctx, mark);
        e->dtype = GPUSPK_F64;
        TRY(compute(e, any_sparse, met));
    }
    if (met[WIDE_UNSURE])
        return FAIL(GPUSPK_ERROR_LIMIT,
                    "the result depends on the last digits of an integer outside the range of i64");
    if (met[WIDE_ROUNDED])
        return FAIL(GPUSPK_ERROR_LIMIT, "the result has an integer outside the range of i64; "
                                        "multiply an operand by 1.0 to compute in f64");
    return GPUSPK_OK;
}

/* Rounds a result of f32 or f64 to a narrower floating type. */
static gpuspk_status round_result(gpuspk_evaluation *e, gpuspk_dtype dtype) {
    gpuspk_context *ctx = e->expr->object.ctx;
    if (!e->dense && is_half(dtype))
        return FAIL(GPUSPK_ERROR_ARGUMENT,
                    "the result is a sparse matrix, which holds f32 or f64, but dtype is %s",
                    gpuspk_dtype_name(dtype));
    const char *values = e->dense ? e->dense->view.data : e->sparse->values->data;
    const int64_t count = e->dense ? gpuspk_view_elements(&e->dense->view) : e->sparse->entries;
    int64_t first;
    TRY(gpuspk_find_changed(ctx, values, e->dtype, dtype, count, &first));
    if (first < count) {
        const int64_t size = gpuspk_dtype_size(e->dtype);
        const void *value;
        TRY(gpuspk_on_host(ctx, values + first * size, size, &value));
        return FAIL(GPUSPK_ERROR_LIMIT, "the result has the value %g, which %s cannot hold",
                    load_real(value, e->dtype, 0), gpuspk_dtype_name(dtype));
    }
    if (!e->dense)
        return gpuspk_sparse_as(e->sparse, dtype, &e->sparse);
    const gpuspk_view wide = e->dense->view;
    TRY(gpuspk_tensor_new(ctx, dtype, wide.ndim, wide.shape, &e->dense));
    return gpuspk_view_assign(ctx, GPUSPK_SET, &wide, &e->dense->view);
}

static gpuspk_status evaluate(gpuspk_expr *expr, gpuspk_name_list list, gpuspk_dtype dtype,
                              gpuspk_tensor **dense, gpuspk_sparse **sparse) {
    REQUIRE(expr);
    REQUIRE(dense);
    REQUIRE(sparse);
    if (dtype != GPUSPK_DTYPE_AUTO && !is_floating(dtype))
        return FAIL(GPUSPK_ERROR_ARGUMENT,
                    "dtype %d is not GPUSPK_DTYPE_AUTO, f32, f64, f16 or bf16", dtype);
    gpuspk_evaluation e = {.expr = expr};
    bool any_sparse;
    TRY(gpuspk_expr_bind(expr, list, TARGET_OPTIONAL, &e.operands));
    TRY(gpuspk_expr_shape(expr, &e.operands, &e.shape));
    TRY(densify_broadcasts(&e, &any_sparse));
    choose_arithmetic(&e, dtype);
    if (dtype != GPUSPK_DTYPE_AUTO)
        e.dtype = e.typing.facts[expr->count - 1].dtype == GPUSPK_F32 ? GPUSPK_F32 : GPUSPK_F64;
    else
        e.dtype = any_sparse ? computed_as(type_that_holds(&e)) : type_that_holds(&e);
    TRY(compute_checked(&e, any_sparse));
    if (dtype != GPUSPK_DTYPE_AUTO && e.dtype != dtype)
        TRY(round_result(&e, dtype));
    TRY(expr->object.ctx->memory->synchronize(expr->object.ctx));
    *dense = gpuspk_keep(e.dense);
    *sparse = gpuspk_keep(e.sparse);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_expr_evaluate(gpuspk_expr *expr, const gpuspk_value *values, int64_t count,
                                   gpuspk_dtype dtype, gpuspk_tensor **dense,
                                   gpuspk_sparse **sparse) {
    PUBLIC_CALL(CONTEXT_OF(expr),
                evaluate(expr, (gpuspk_name_list){NULL, values, count}, dtype, dense, sparse));
}
