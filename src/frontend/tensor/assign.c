/* Assignment. This file resolves broadcasting, overlap and mixed types, and then runs one
 * kernel. */
#include "frontend/tensor/assign.h"
#include "frontend/tensor/loop.h"

/* Runs the kernel on a source of the destination's shape. */
static gpuspk_status launch(gpuspk_context *ctx, gpuspk_assign_op op, const gpuspk_view *src,
                            double scalar, const gpuspk_view *dst) {
    if (gpuspk_view_elements(dst) == 0)
        return GPUSPK_OK;
    const gpuspk_view views[2] = {*dst, src ? *src : *dst};
    /* a scalar may be a fraction */
    const bool whole = op != GPUSPK_SET && dst->dtype == GPUSPK_I64;
    gpuspk_operand operands[2] = {[1].dtype = whole ? GPUSPK_F64 : dst->dtype};
    gpuspk_assign_job job = {.op = op, .scalar = scalar};
    gpuspk_plan_loop(views, src ? 2 : 1, job.shape, operands);
    job.dst = operands[0];
    job.src = operands[1];
    return ctx->backend->tensor->assign(ctx, &job);
}

gpuspk_status gpuspk_view_copy(gpuspk_context *ctx, const gpuspk_view *view, gpuspk_dtype dtype,
                               gpuspk_view *copy) {
    gpuspk_view fresh;
    TRY(gpuspk_view_scratch(ctx, dtype, view->ndim, view->shape, &fresh));
    TRY(launch(ctx, GPUSPK_SET, view, 0, &fresh));
    *copy = fresh;
    return GPUSPK_OK;
}

gpuspk_status gpuspk_view_as(gpuspk_context *ctx, const gpuspk_view *view, gpuspk_dtype dtype,
                             gpuspk_view *out) {
    if (view->dtype != dtype)
        return gpuspk_view_copy(ctx, view, dtype, out);
    *out = *view;
    return GPUSPK_OK;
}

gpuspk_status gpuspk_view_packed(gpuspk_context *ctx, const gpuspk_view *view, gpuspk_dtype dtype,
                                 gpuspk_view *out) {
    return gpuspk_view_is_contiguous(view) ? gpuspk_view_as(ctx, view, dtype, out)
                                           : gpuspk_view_copy(ctx, view, dtype, out);
}

gpuspk_status gpuspk_convert(gpuspk_context *ctx, void *to, gpuspk_dtype to_type, const void *from,
                             gpuspk_dtype from_type, int64_t count) {
    const gpuspk_view src = gpuspk_vector_view(from, from_type, count);
    const gpuspk_view dst = gpuspk_vector_view(to, to_type, count);
    return launch(ctx, GPUSPK_SET, &src, 0, &dst);
}

/* dst op= src with the arithmetic in `dtype`, through a copy if dst has another type. */
static gpuspk_status launch_in(gpuspk_context *ctx, gpuspk_dtype dtype, gpuspk_assign_op op,
                               const gpuspk_view *src, double scalar, const gpuspk_view *dst) {
    if (op == GPUSPK_SET || dst->dtype == dtype)
        return launch(ctx, op, src, scalar, dst);
    gpuspk_view wide;
    TRY(gpuspk_view_copy(ctx, dst, dtype, &wide));
    TRY(launch(ctx, op, src, scalar, &wide));
    return launch(ctx, GPUSPK_SET, &wide, 0, dst);
}

/* The type to compute in. f64 is exact for every result that an integer narrower than i64 holds. */
static gpuspk_dtype arithmetic_type(gpuspk_dtype dst, gpuspk_dtype src) {
    if (dst == GPUSPK_I64)
        return dst;
    return computed_as(dst) == GPUSPK_F32 && fits_in_f32(src) ? GPUSPK_F32 : GPUSPK_F64;
}

gpuspk_status gpuspk_view_assign(gpuspk_context *ctx, gpuspk_assign_op op, const gpuspk_view *src,
                                 const gpuspk_view *dst) {
    gpuspk_view source;
    if (!gpuspk_view_broadcast(src, dst, &source))
        return FAIL(GPUSPK_ERROR_SHAPE, "a source of shape %s does not broadcast to shape %s",
                    SHAPE_TEXT(src), SHAPE_TEXT(dst));
    const gpuspk_dtype arithmetic = arithmetic_type(dst->dtype, src->dtype);
    const gpuspk_dtype source_type = op == GPUSPK_SET ? src->dtype
                                     : arithmetic == GPUSPK_I64 && is_floating(src->dtype)
                                         ? GPUSPK_F64
                                         : arithmetic;
    if (src->dtype != source_type ||
        (gpuspk_views_meet(&source, dst) && !gpuspk_views_coincide(&source, dst))) {
        TRY(gpuspk_view_copy(ctx, src, source_type, &source));
        gpuspk_view_broadcast(&source, dst, &source);
    }
    return launch_in(ctx, arithmetic, op, &source, 0, dst);
}

gpuspk_status gpuspk_view_assign_scalar(gpuspk_context *ctx, gpuspk_assign_op op, double value,
                                        const gpuspk_view *dst) {
    return launch_in(ctx, arithmetic_type(dst->dtype, GPUSPK_F32), op, NULL, value, dst);
}

gpuspk_status gpuspk_view_fill(gpuspk_context *ctx, const gpuspk_view *dst, double value) {
    return launch(ctx, GPUSPK_SET, NULL, value, dst);
}
