/* gpuspk_matmul(): its shapes, and stacks of matrices, which go to the backend as strided batches.
 */
#include "frontend/dense/dense.h"
#include "frontend/tensor/assign.h"
#include "frontend/tensor/tensor.h"

/* Here every view has two axes of batch and then those of a matrix. */
enum { ROWS = 2, COLS = 3, LARGEST_BATCH = 1 << 15 };

static gpuspk_view as_stack(gpuspk_view view) {
    while (view.ndim < GPUSPK_MAX_AXES)
        view = gpuspk_view_with_axis(view, 0);
    return view;
}

/* An axis of length 1 serves every index. */
static int64_t batch_stride(const gpuspk_view *stack, int axis) {
    return stack->shape[axis] == 1 ? 0 : stack->strides[axis];
}

static gpuspk_view matrix_at(const gpuspk_view *stack, int64_t outer, int64_t inner) {
    const int64_t offset = outer * batch_stride(stack, 0) + inner * batch_stride(stack, 1);
    return (gpuspk_view){(char *)stack->data + offset * gpuspk_dtype_size(stack->dtype),
                         stack->dtype,
                         2,
                         {stack->shape[ROWS], stack->shape[COLS]},
                         {stack->strides[ROWS], stack->strides[COLS]}};
}

static bool describe_stack(const gpuspk_view *stack, gpuspk_dtype dtype, bool as_vectors,
                           gpuspk_blas_operand *operand) {
    const gpuspk_view first = matrix_at(stack, 0, 0);
    const bool fits = gpuspk_describe_operand(&first, dtype, as_vectors, operand);
    operand->step = batch_stride(stack, 1);
    return fits && operand->step >= 0;
}

/* Makes the inner batch axis as long as it can be, since each outer index costs a call. */
static void lengthen_batches(gpuspk_view *views) {
    const int64_t outer = views[2].shape[0], inner = views[2].shape[1];
    bool join = true;
    for (int i = 0; i < 3; i++)
        join &= batch_stride(&views[i], 0) == inner * batch_stride(&views[i], 1) &&
                (views[i].shape[0] == outer) == (views[i].shape[1] == inner);
    for (int i = 0; i < 3; i++)
        if (join) {
            views[i].shape[1] *= views[i].shape[0];
            views[i].shape[0] = 1;
        } else if (outer > inner) {
            views[i] = gpuspk_view_transposed(views[i], 0, 1);
        }
}

/* c is apart from a and b, and holds columns or matrices that are stored by columns. */
static gpuspk_status call_blas(gpuspk_context *ctx, double alpha, double beta, gpuspk_view *views) {
    const gpuspk_view *c = &views[2];
    gpuspk_product_job job = {
        c->dtype, (int)c->shape[ROWS], (int)c->shape[COLS], (int)views[0].shape[COLS], 0,
        alpha,    .beta = beta};
    const gpuspk_dtype factors = gpuspk_types_of_product(ctx, views).factors;
    job.half = is_half(factors) ? factors : GPUSPK_DTYPE_AUTO;
    gpuspk_blas_operand *operands[] = {&job.a, &job.b, &job.c};
    for (int i = 0; i < 3; i++) {
        const gpuspk_dtype dtype = i < 2 ? factors : job.dtype;
        if (!describe_stack(&views[i], dtype, i > 0 && job.n == 1, operands[i])) {
            const gpuspk_view unfit = views[i];
            TRY(gpuspk_view_copy(ctx, &unfit, dtype, &views[i]));
            describe_stack(&views[i], dtype, i > 0 && job.n == 1, operands[i]);
        }
    }
    if (job.m == 1 && !job.a.transposed && job.a.stride == 1) /* dot products, as vector code */
        job.a = (gpuspk_blas_operand){job.a.data, job.k, true, job.a.step};
    if (job.n == 1 && beta == 0 && !job.half) /* some versions of gemv multiply by it */
        TRY(gpuspk_view_fill(ctx, c, 0));
    for (int64_t outer = 0; outer < c->shape[0]; outer++)
        for (int64_t inner = 0; inner < c->shape[1]; inner += job.batch) {
            job.batch = (int)min64(c->shape[1] - inner, LARGEST_BATCH);
            for (int i = 0; i < 3; i++)
                operands[i]->data = matrix_at(&views[i], outer, inner).data;
            TRY(ctx->backend->dense->product(ctx, &job));
        }
    ctx->path = job.half ? "half batched" : "batched";
    return GPUSPK_OK;
}

/* For long sums and huge matrices, which the product of single matrices cuts into pieces. */
static gpuspk_status multiply_each(gpuspk_context *ctx, double alpha, double beta,
                                   const gpuspk_view *views) {
    for (int64_t outer = 0; outer < views[2].shape[0]; outer++)
        for (int64_t inner = 0; inner < views[2].shape[1]; inner++) {
            const gpuspk_object *mark = ctx->temporaries;
            const gpuspk_view a = matrix_at(&views[0], outer, inner),
                              b = matrix_at(&views[1], outer, inner),
                              c = matrix_at(&views[2], outer, inner);
            TRY(gpuspk_view_matmul(ctx, alpha, &a, &b, beta, &c));
            gpuspk_drop_temporaries(ctx, mark);
        }
    return GPUSPK_OK;
}

static gpuspk_status multiply_stacks(gpuspk_context *ctx, double alpha, double beta,
                                     gpuspk_view *views);

/* Halves the batch, down to single matrices. */
static gpuspk_status multiply_in_two(gpuspk_context *ctx, double alpha, double beta,
                                     const gpuspk_view *views) {
    const int axis = views[2].shape[0] > 1 ? 0 : 1;
    const int64_t length = views[2].shape[axis];
    if (length == 1)
        return multiply_each(ctx, alpha, beta, views);
    for (int64_t start = 0, half = ceil_div(length, 2); start < length; start += half) {
        const gpuspk_object *mark = ctx->temporaries;
        gpuspk_view parts[3] = {views[0], views[1], views[2]};
        for (int i = 0; i < 3; i++)
            if (views[i].shape[axis] > 1)
                parts[i] = gpuspk_view_sliced(views[i], axis, start, min64(half, length - start));
        TRY(multiply_stacks(ctx, alpha, beta, parts));
        gpuspk_drop_temporaries(ctx, mark);
    }
    return GPUSPK_OK;
}

static gpuspk_status multiply_stacks(gpuspk_context *ctx, double alpha, double beta,
                                     gpuspk_view *views) {
    const gpuspk_view *c = &views[2];
    const gpuspk_dtype dtype = gpuspk_types_of_product(ctx, views).result;
    const int64_t m = c->shape[ROWS], n = c->shape[COLS], k = views[0].shape[COLS];
    const bool apart = !gpuspk_views_meet(&views[0], c) && !gpuspk_views_meet(&views[1], c);
    if (apart && gpuspk_is_cut_into_pieces(dtype, m, n, k))
        return multiply_each(ctx, alpha, beta, views);
    if (apart && gpuspk_is_widened_in_pieces(ctx, views))
        return multiply_in_two(ctx, alpha, beta, views);
    gpuspk_blas_operand target;
    if (!apart || !describe_stack(c, dtype, n == 1, &target)) {
        gpuspk_view with_copy[3] = {views[0], views[1]};
        TRY(gpuspk_view_scratch(ctx, dtype, c->ndim, c->shape, &with_copy[2]));
        const gpuspk_view result = with_copy[2];
        if (beta != 0)
            TRY(gpuspk_view_assign(ctx, GPUSPK_SET, c, &result));
        TRY(multiply_stacks(ctx, alpha, beta, with_copy));
        const char *path = ctx->path;
        TRY(gpuspk_view_assign(ctx, GPUSPK_SET, &result, c));
        ctx->path = path;
        return GPUSPK_OK;
    }
    if (target.transposed || (m == 1 && n > 1)) /* c' = b' a' */
        return multiply_stacks(ctx, alpha, beta,
                               (gpuspk_view[]){gpuspk_view_transposed(views[1], ROWS, COLS),
                                               gpuspk_view_transposed(views[0], ROWS, COLS),
                                               gpuspk_view_transposed(*c, ROWS, COLS)});
    return call_blas(ctx, alpha, beta, views);
}

/* The shape of the product of two stacks, with as many axes as c must have, or false. */
static bool product_shape(const gpuspk_view *a, const gpuspk_view *b, const gpuspk_view *stacks,
                          gpuspk_view *shape) {
    *shape = (gpuspk_view){0};
    for (int axis = GPUSPK_MAX_AXES - (int)max64(a->ndim, b->ndim); axis < ROWS; axis++) {
        const int64_t left = stacks[0].shape[axis], right = stacks[1].shape[axis];
        if (left != right && left != 1 && right != 1)
            return false;
        shape->shape[shape->ndim++] = left == 1 ? right : left;
    }
    if (a->ndim > 1)
        shape->shape[shape->ndim++] = stacks[0].shape[ROWS];
    if (b->ndim > 1)
        shape->shape[shape->ndim++] = stacks[1].shape[COLS];
    return a->ndim > 0 && b->ndim > 0 && stacks[0].shape[COLS] == stacks[1].shape[ROWS];
}

static gpuspk_status matmul(double alpha, const gpuspk_tensor *a, const gpuspk_tensor *b,
                            double beta, gpuspk_tensor *c) {
    REQUIRE(c);
    gpuspk_context *ctx = c->object.ctx;
    REQUIRE_HANDLE(ctx, a);
    REQUIRE_HANDLE(ctx, b);
    const bool row = a->view.ndim == 1, column = b->view.ndim == 1;
    gpuspk_view wanted, result = c->view;
    gpuspk_view views[3] = {as_stack(a->view),
                            as_stack(column ? gpuspk_view_with_axis(b->view, 1) : b->view)};
    if (!product_shape(&a->view, &b->view, views, &wanted))
        return FAIL(GPUSPK_ERROR_SHAPE, "a of shape %s cannot multiply b of shape %s",
                    SHAPE_TEXT(&a->view), SHAPE_TEXT(&b->view));
    if (!gpuspk_same_shape(&c->view, &wanted))
        return FAIL(
            GPUSPK_ERROR_SHAPE, "the product of shapes %s and %s has shape %s, but c has %s",
            SHAPE_TEXT(&a->view), SHAPE_TEXT(&b->view), SHAPE_TEXT(&wanted), SHAPE_TEXT(&c->view));
    TRY(gpuspk_check_writable(&c->view, "c"));
    if (column)
        result = gpuspk_view_with_axis(result, result.ndim);
    if (row)
        result = gpuspk_view_with_axis(result, result.ndim - 1);
    views[2] = as_stack(result);
    if (views[2].shape[0] * views[2].shape[1] == 1)
        return multiply_each(ctx, alpha, beta, views);
    if (gpuspk_view_elements(&result) == 0 || views[0].shape[COLS] == 0 || alpha == 0)
        return gpuspk_view_assign_scalar(ctx, beta == 0 ? GPUSPK_SET : GPUSPK_MULTIPLY, beta,
                                         &result);
    lengthen_batches(views);
    return multiply_stacks(ctx, alpha, beta, views);
}

gpuspk_status gpuspk_matmul(double alpha, const gpuspk_tensor *a, const gpuspk_tensor *b,
                            double beta, gpuspk_tensor *c) {
    PUBLIC_CALL(CONTEXT_OF(c), matmul(alpha, a, b, beta, c));
}
