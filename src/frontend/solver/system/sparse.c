/* A system by the sparse direct solver, whose vectors go through the host one column at a time. */
#include "base/words.h"
#include "frontend/solver/direct/direct.h"
#include "frontend/solver/system/attempt.h"
#include "frontend/tensor/assign.h"

/* What an iteration's time would buy in a factorisation, for each entry of A, and what any budget
 * allows on top. */
#define OPERATIONS_PER_ITERATION 10.0
#define FEW_OPERATIONS 2e9

static gpuspk_status set_up(gpuspk_system *s) {
    const gpuspk_attempt attempt = attempt_of(s);
    const double most_operations =
        attempt.budget ? FEW_OPERATIONS + OPERATIONS_PER_ITERATION * (double)attempt.budget *
                                              (double)s->a.sparse->entries
                       : INFINITY;
    const gpuspk_direct_options options = {
        attempt.dtype,
        attempt.any_rank,
        {most_operations, s->options.progress, s->options.progress_user}};
    gpuspk_direct *direct;
    TRY(gpuspk_name_cause(s->a_name, gpuspk_direct_new(s->a.sparse, options, &direct)));
    s->setup = gpuspk_keep(direct);
    return GPUSPK_OK;
}

static gpuspk_status solve_column(const gpuspk_system *s, gpuspk_sides *sides, int64_t column,
                                  gpuspk_direct_report *about) {
    gpuspk_context *ctx = s->object.ctx;
    gpuspk_tensor *b, *x, *wide;
    double *values;
    TRY(HOST_SCRATCH(ctx, s->rows + s->cols, values));
    TRY(gpuspk_column_of(sides->b, column, &b));
    TRY(gpuspk_column_of(sides->x, column, &x));
    TRY(gpuspk_tensor_as(b, GPUSPK_F64, &b));
    TRY(gpuspk_view_read(ctx, &b->view, GPUSPK_HOST, values));
    if (isinf(largest_of(s->rows, values)))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "%s overflows f32", s->b_name);
    const gpuspk_status status = gpuspk_direct_solve(s->setup, values, values + s->rows, about);
    if (status == GPUSPK_ERROR_SINGULAR)
        return FAIL(status, "%s: %s; try %soptions.method lsqr for the least squares solution",
                    s->a_name, cause_of(gpuspk_last_error()),
                    attempt_of(s).dtype == GPUSPK_F32 ? "options.dtype f64, or " : "");
    TRY(gpuspk_name_cause(s->a_name, status));
    TRY(gpuspk_tensor_new(ctx, GPUSPK_F64, x->view.ndim, x->view.shape, &wide));
    TRY(gpuspk_view_write(ctx, &wide->view, GPUSPK_HOST, values + s->rows));
    return gpuspk_view_assign(ctx, GPUSPK_SET, &wide->view, &x->view);
}

static gpuspk_status solve(gpuspk_system *s, gpuspk_sides *sides) {
    gpuspk_context *ctx = s->object.ctx;
    const gpuspk_object *mark = ctx->temporaries;
    gpuspk_system_report *worst = &sides->report;
    bool unique = true;
    for (int64_t column = 0; column < columns_in(sides->b); column++) {
        gpuspk_direct_report about = {0};
        TRY(gpuspk_report_progress(s->options.progress, s->options.progress_user, column,
                                   columns_in(sides->b)));
        TRY(solve_column(s, sides, column, &about));
        worst->relative_residual = fmax(worst->relative_residual, about.relative_residual);
        unique = unique && about.unique;
        gpuspk_drop_temporaries(ctx, mark);
    }
    if (!unique)
        gpuspk_system_warn(s,
                           "%s is singular to the precision of %s, so many solutions fit as well%s",
                           s->a_name, gpuspk_dtype_name(attempt_of(s).dtype),
                           attempt_of(s).any_rank ? "; this is the shortest" : "");
    return GPUSPK_OK;
}

const gpuspk_approach gpuspk_by_sparse_factors = {set_up, solve};
