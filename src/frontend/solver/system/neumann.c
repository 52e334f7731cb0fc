#include "frontend/solver/system/neumann.h"
#include "frontend/sparse/plan.h"
#include "frontend/tensor/assign.h"
#include "frontend/tensor/reduce.h"

#include <math.h>

/* Each element moves in proportion to its size, so that small ones keep their digits. */
gpuspk_status gpuspk_balance_sources(const gpuspk_system *s, double tolerance, gpuspk_tensor **b,
                                     double *share) {
    gpuspk_context *ctx = s->object.ctx;
    const gpuspk_view *given = &(*b)->view;
    const double rounding = source_rounding(given->dtype);
    gpuspk_tensor *balanced;
    double sum, magnitude;
    TRY(gpuspk_tensor_new(ctx, given->dtype, given->ndim, given->shape, &balanced));
    const gpuspk_view *work = &balanced->view;
    TRY(gpuspk_view_assign(ctx, GPUSPK_SET, given, work));
    TRY(gpuspk_view_assign_scalar(ctx, GPUSPK_MULTIPLY, -1, work));
    TRY(gpuspk_view_assign(ctx, GPUSPK_MAXIMUM, given, work));
    TRY(gpuspk_view_reduce_to_host(ctx, GPUSPK_REDUCE_SUM, work, &magnitude));
    TRY(gpuspk_view_reduce_to_host(ctx, GPUSPK_REDUCE_SUM, given, &sum));
    *share = magnitude > 0 ? fabs(sum) / magnitude : 0;
    if (*share > fmax(rounding, tolerance / 2))
        return FAIL(
            GPUSPK_ERROR_SINGULAR,
            "%s is singular, since its rows sum to 0, so %s must sum to 0 too, but its mean "
            "is %.3g; subtract that mean, or fix the value of one unknown",
            s->a_name, s->b_name, sum / (double)s->rows);
    TRY(gpuspk_view_assign_scalar(ctx, GPUSPK_MULTIPLY, -copysign(*share, sum), work));
    TRY(gpuspk_view_assign(ctx, GPUSPK_ADD, given, work));
    *b = balanced;
    return GPUSPK_OK;
}

gpuspk_status gpuspk_shift_to_sum(const gpuspk_tensor *x, double sum) {
    gpuspk_context *ctx = x->object.ctx;
    double now;
    TRY(gpuspk_view_reduce_to_host(ctx, GPUSPK_REDUCE_SUM, &x->view, &now));
    return gpuspk_view_assign_scalar(
        ctx, GPUSPK_ADD, (sum - now) / (double)max64(gpuspk_view_elements(&x->view), 1), &x->view);
}

/* With the rows' sums w, the error e has w' e = sum(b) - w' x. That gives a lower bound on its
 * largest element, however small the residual is. */
gpuspk_status gpuspk_check_constant(const gpuspk_system *s, const gpuspk_tensor *b,
                                    const gpuspk_tensor *x) {
    const double most_error = 0.01;
    gpuspk_context *ctx = s->object.ctx;
    const int64_t shape[] = {s->rows, 1};
    gpuspk_view ones, ties, wide;
    double strength, low, high, missing;
    TRY(gpuspk_view_scratch(ctx, x->view.dtype, 2, shape, &ones));
    TRY(gpuspk_view_scratch(ctx, x->view.dtype, 2, shape, &ties));
    TRY(gpuspk_view_fill(ctx, &ones, 1));
    TRY(gpuspk_sparse_view_matmul(1, s->a.sparse, false, &ones, 0, &ties));
    ties = gpuspk_view_of(ties.data, ties.dtype, x->view.ndim, x->view.shape);
    TRY(gpuspk_view_reduce_to_host(ctx, GPUSPK_REDUCE_NORM1, &ties, &strength));
    TRY(gpuspk_view_reduce_to_host(ctx, GPUSPK_REDUCE_MIN, &x->view, &low));
    TRY(gpuspk_view_reduce_to_host(ctx, GPUSPK_REDUCE_MAX, &x->view, &high));
    TRY(gpuspk_view_copy(ctx, &ties, GPUSPK_F64, &wide));
    TRY(gpuspk_view_assign(ctx, GPUSPK_MULTIPLY, &x->view, &wide));
    TRY(gpuspk_view_assign(ctx, GPUSPK_SUBTRACT, &b->view, &wide));
    TRY(gpuspk_view_reduce_to_host(ctx, GPUSPK_REDUCE_SUM, &wide, &missing));
    if (strength == 0 || !(fabs(missing) > most_error * strength * fmax(high, -low)))
        return GPUSPK_OK;
    return FAIL(GPUSPK_ERROR_SINGULAR,
                "%s is nearly singular in %s: its rows sum to almost 0, and x is off by a constant "
                "of %.2g or more; fix the value of one unknown",
                s->a_name, gpuspk_dtype_name(x->view.dtype), fabs(missing) / strength);
}
