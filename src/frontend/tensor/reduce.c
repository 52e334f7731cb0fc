/* Reductions. Each is brought into the one form that backends take: the last of four axes. */
#include "frontend/tensor/reduce.h"
#include "frontend/tensor/assign.h"
#include "frontend/tensor/loop.h"
#include "frontend/tensor/tensor.h"

static gpuspk_view without_axis(gpuspk_view view, int axis) {
    view.ndim--;
    for (; axis < view.ndim; axis++) {
        view.shape[axis] = view.shape[axis + 1];
        view.strides[axis] = view.strides[axis + 1];
    }
    return view;
}

/* Views all elements as one axis. A search needs C order for its indices. Other reductions take the
 * elements in memory order, with no copy, if they are evenly spaced. */
static gpuspk_status flatten(gpuspk_context *ctx, gpuspk_reduce_op op, gpuspk_view *view) {
    const int64_t count = gpuspk_view_elements(view);
    if (count > 0 && !is_search((int)op)) {
        int64_t shape[GPUSPK_MAX_AXES];
        gpuspk_operand merged;
        gpuspk_plan_loop(view, 1, shape, &merged);
        if (shape[GPUSPK_INNER] == count) {
            *view = gpuspk_vector_view(merged.data, view->dtype, count);
            view->strides[0] = merged.strides[GPUSPK_INNER];
            return GPUSPK_OK;
        }
    }
    TRY(gpuspk_view_packed(ctx, view, view->dtype, view));
    *view = gpuspk_vector_view(view->data, view->dtype, count);
    return GPUSPK_OK;
}

/* Whether f64 could round the elements or their sum. For i16 that would take 2^38 elements. */
static bool needs_integers(gpuspk_reduce_op op, gpuspk_dtype dtype) {
    if (op == GPUSPK_REDUCE_SUM || op == GPUSPK_REDUCE_NORM1)
        return dtype == GPUSPK_I64 || dtype == GPUSPK_I32;
    return dtype == GPUSPK_I64 && op != GPUSPK_REDUCE_NORM2;
}

/* Each round leaves one accumulator for every piece of the reduced axis, until one is left. */
static gpuspk_status reduce_exactly(gpuspk_context *ctx, gpuspk_reduce_job job,
                                    const gpuspk_view *results) {
    const int64_t count = gpuspk_view_elements(results);
    for (;;) {
        const int64_t pieces = ceil_div(job.shape[3], GPUSPK_ACCUMULATOR_PIECE);
        gpuspk_accumulator *accumulators = NULL;
        if (pieces > 1)
            TRY(SCRATCH(ctx, count * pieces, accumulators));
        TRY(RUN_STEP(ctx, reduce_integers, count * pieces, job, pieces, accumulators, results->data,
                     results->dtype));
        if (pieces == 1)
            return GPUSPK_OK;
        const bool along = reduces_along(&job);
        job = (gpuspk_reduce_job){job.op,
                                  GPUSPK_DTYPE_AUTO,
                                  accumulators,
                                  {1, 1, count, pieces},
                                  {0, 0, along ? pieces : 1, along ? 1 : count},
                                  NULL};
    }
}

/* The results are f64, or i64 if the reduction is exact and `keep_integers` is set. */
static gpuspk_status reduce_view(gpuspk_context *ctx, gpuspk_reduce_op op, const gpuspk_view *src,
                                 int axis, bool keep_integers, gpuspk_view *results) {
    const bool exact = needs_integers(op, src->dtype);
    gpuspk_view source;
    TRY(gpuspk_view_as(ctx, src, exact ? src->dtype : gpuspk_arithmetic_type(src, 1), &source));
    if (axis == GPUSPK_ALL_AXES) {
        TRY(flatten(ctx, op, &source));
        axis = 0;
    }
    const gpuspk_view kept = without_axis(source, axis);
    TRY(gpuspk_view_scratch(ctx, exact && keep_integers ? GPUSPK_I64 : GPUSPK_F64, kept.ndim,
                            kept.shape, results));
    if (gpuspk_view_elements(results) == 0)
        return GPUSPK_OK;
    if (source.shape[axis] == 0) {
        if (op != GPUSPK_REDUCE_SUM && op != GPUSPK_REDUCE_NORM1 && op != GPUSPK_REDUCE_NORM2)
            return FAIL(GPUSPK_ERROR_SHAPE,
                        "src has shape %s, and nothing has no smallest or largest element",
                        SHAPE_TEXT(src));
        return gpuspk_view_fill(ctx, results, 0);
    }
    const bool plain_norm = op == GPUSPK_REDUCE_NORM2 && source.dtype == GPUSPK_F32;
    gpuspk_reduce_job job = {plain_norm ? GPUSPK_REDUCE_PLAIN_NORM2 : (int)op,
                             source.dtype,
                             source.data,
                             {1, 1, 1, source.shape[axis]},
                             {0, 0, 0, source.strides[axis]},
                             results->data};
    for (int from = kept.ndim - 1, to = GPUSPK_ACROSS; from >= 0; from--)
        if (kept.shape[from] > 1) {
            job.shape[to] = kept.shape[from];
            job.strides[to--] = kept.strides[from];
        }
    return exact ? reduce_exactly(ctx, job, results) : ctx->backend->tensor->reduce(ctx, &job);
}

gpuspk_status gpuspk_view_reduce(gpuspk_context *ctx, gpuspk_reduce_op op, const gpuspk_view *src,
                                 int axis, gpuspk_view *results) {
    return reduce_view(ctx, op, src, axis, false, results);
}

gpuspk_status gpuspk_view_reduce_to_host(gpuspk_context *ctx, gpuspk_reduce_op op,
                                         const gpuspk_view *src, double *value) {
    gpuspk_view result;
    TRY(gpuspk_view_reduce(ctx, op, src, GPUSPK_ALL_AXES, &result));
    return gpuspk_copy_out(ctx, GPUSPK_HOST, value, result.data, sizeof *value);
}

/* Removes from *dst any reduced axes that it keeps with length 1, and checks its shape. */
static gpuspk_status fit_destination(const gpuspk_view *src, int axis, gpuspk_view *dst) {
    const gpuspk_view given = *dst;
    const gpuspk_view wanted =
        axis == GPUSPK_ALL_AXES ? (gpuspk_view){0} : without_axis(*src, axis);
    if (axis == GPUSPK_ALL_AXES && gpuspk_view_elements(dst) == 1)
        dst->ndim = 0;
    else if (axis != GPUSPK_ALL_AXES && dst->ndim == src->ndim && dst->shape[axis] == 1)
        *dst = without_axis(*dst, axis);
    if (!gpuspk_same_shape(dst, &wanted))
        return FAIL(GPUSPK_ERROR_SHAPE, "reducing shape %s gives %s, but dst has shape %s",
                    SHAPE_TEXT(src), SHAPE_TEXT(&wanted), SHAPE_TEXT(&given));
    return gpuspk_check_writable(dst, "dst");
}

static gpuspk_status reduce(gpuspk_reduce_op op, const gpuspk_tensor *src, int axis,
                            gpuspk_tensor *dst) {
    REQUIRE(dst);
    gpuspk_context *ctx = dst->object.ctx;
    REQUIRE_HANDLE(ctx, src);
    if ((unsigned)op > GPUSPK_REDUCE_ARGMAX_ABS)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "op %d is not a gpuspk_reduce_op", op);
    if (axis < GPUSPK_ALL_AXES || axis >= src->view.ndim)
        return FAIL(GPUSPK_ERROR_SHAPE, "src has shape %s, and no axis %d", SHAPE_TEXT(&src->view),
                    axis);
    gpuspk_view target = dst->view, results;
    TRY(fit_destination(&src->view, axis, &target));
    TRY(reduce_view(ctx, op, &src->view, axis, !is_floating(target.dtype), &results));
    return gpuspk_view_assign(ctx, GPUSPK_SET, &results, &target);
}

gpuspk_status gpuspk_reduce(gpuspk_reduce_op op, const gpuspk_tensor *src, int axis,
                            gpuspk_tensor *dst) {
    PUBLIC_CALL(CONTEXT_OF(dst), reduce(op, src, axis, dst));
}
