/* A system by an iterative method, one column at a time, and the verdict on how the runs end. */
#include "base/words.h"
#include "frontend/solver/solver.h"
#include "frontend/solver/system/neumann.h"
#include "frontend/solver/system/nodes.h"
#include "frontend/solver/system/parts.h"
#include "frontend/solver/system/polish.h"
#include "frontend/tensor/assign.h"
#include "frontend/tensor/reduce.h"

#include <math.h>

static const gpuspk_method iterative_methods[] = {[GPUSPK_SYSTEM_CG] = GPUSPK_METHOD_CG,
                                                  [GPUSPK_SYSTEM_LSQR] = GPUSPK_METHOD_LSQR,
                                                  [GPUSPK_SYSTEM_GMRES] = GPUSPK_METHOD_GMRES,
                                                  [GPUSPK_SYSTEM_BICGSTAB] = GPUSPK_METHOD_BICGSTAB,
                                                  [GPUSPK_SYSTEM_MINRES] = GPUSPK_METHOD_MINRES};

static gpuspk_solver_options solver_options(const gpuspk_system *s) {
    const gpuspk_system_options *given = &s->options;
    const gpuspk_attempt attempt = attempt_of(s);
    gpuspk_solver_options options = GPUSPK_SOLVER_OPTIONS_INIT;
    options.method = iterative_methods[attempt.method];
    options.preconditioner = attempt.preconditioner;
    options.damp = fmax(given->damp, 0);
    options.tolerance = given->tolerance >= 0         ? given->tolerance
                        : attempt.dtype == GPUSPK_F32 ? 1e-6
                        : given->method == GPUSPK_SYSTEM_AUTO && !asks_to_iterate(given) ? 1e-12
                                                                                         : 1e-10;
    if (!limits_iterations(given))
        options.tolerance = fmax(options.tolerance, DBL_MIN);
    options.iterations = attempt.budget ? attempt.budget : given->iterations;
    options.progress = given->progress;
    options.progress_user = given->progress_user;
    options.restart = attempt.method == GPUSPK_SYSTEM_GMRES ? given->restart : 0;
    options.absolute_tolerance = given->absolute_tolerance;
    options.block_size = given->block_size ? given->block_size : s->block_size;
    options.near_null = given->near_null;
    options.history = given->history;
    options.precondition = given->precondition;
    options.precondition_user = given->precondition_user;
    return options;
}

/* The rule has other attempts, so one must not go on for hours. Without multigrid, or in CG, a
 * residual may rest for as many iterations as a few times the width of a flat grid. */
static int64_t patience_of(const gpuspk_system *s) {
    if (s->options.method != GPUSPK_SYSTEM_AUTO || !s->given.sparse ||
        limits_iterations(&s->options))
        return 0;
    if (attempt_of(s).preconditioner == GPUSPK_PRECONDITIONER_MULTIGRID &&
        attempt_of(s).method != GPUSPK_SYSTEM_CG)
        return 200;
    return 1000 + 3 * (int64_t)sqrt((double)s->rows);
}

static bool may_have_nodes(const gpuspk_system *s) {
    return s->coupled && attempt_of(s).preconditioner == GPUSPK_PRECONDITIONER_MULTIGRID &&
           attempt_of(s).method != GPUSPK_SYSTEM_MINRES && !s->options.block_size &&
           !s->options.near_null;
}

static gpuspk_status set_up(gpuspk_system *s) {
    gpuspk_operator *op;
    gpuspk_solver *solver;
    gpuspk_forget_polisher(s);
    if (s->setup)
        return gpuspk_name_cause(s->a_name, gpuspk_solver_refresh(s->setup));
    TRY(gpuspk_operator_of(s->a, &op));
    s->block_size = 0;
    if (may_have_nodes(s))
        TRY(gpuspk_find_block_size(op, &s->block_size));
    const gpuspk_solver_options options = solver_options(s);
    TRY(gpuspk_name_cause(s->a_name, gpuspk_solver_create(op, &options, &solver)));
    gpuspk_solver_set_patience(solver, patience_of(s));
    s->setup = solver;
    return GPUSPK_OK;
}

/* A run that stalls has shown that rounding does not explain its residual, so it has no answer even
 * if the caller would accept the last iterate at a limit. */
static gpuspk_status check_ending(const gpuspk_system *s, gpuspk_status status,
                                  const gpuspk_solve_report *ending) {
    const gpuspk_dtype dtype = attempt_of(s).dtype;
    const bool cg = attempt_of(s).method == GPUSPK_SYSTEM_CG,
               plain = attempt_of(s).preconditioner <= GPUSPK_PRECONDITIONER_JACOBI;
    if (ending->stop == GPUSPK_STOP_INDEFINITE)
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "%s%s is not positive definite, as %s needs it to be; try options.method gmres "
                    "or direct",
                    s->a_name,
                    !cg     ? "'s preconditioner"
                    : plain ? ""
                            : " or its preconditioner",
                    cg ? "CG" : "MINRES");
    if (ending->stop == GPUSPK_STOP_NOT_FINITE)
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "%s holds NaN or an infinity, or the solution overflows %s", s->a_name,
                    gpuspk_dtype_name(dtype));
    if (ending->stop == GPUSPK_STOP_STALLED && status == GPUSPK_OK)
        status = FAIL(GPUSPK_ERROR_NO_SOLUTION,
                      "the iterations do not converge: they stalled at a relative residual of %.2g",
                      ending->relative_residual);
    if (ending->stop == GPUSPK_STOP_ITERATION_LIMIT && attempt_of(s).budget)
        status = FAIL(GPUSPK_ERROR_NO_SOLUTION, "the iterations converge slowly");
    if (status == GPUSPK_OK)
        return GPUSPK_OK;
    return FAIL(status, "%s: %s; try %s%s", s->a_name, cause_of(gpuspk_last_error()),
                dtype == GPUSPK_F32 ? "options.dtype f64 or " : "",
                s->options.damp >= 0 ? "a larger options.damp" : "options.method direct");
}

/* Whoever names no method for a square system wants it solved, and not only fitted. */
static gpuspk_status check_fit(const gpuspk_system *s, const gpuspk_solve_report *ending) {
    const gpuspk_solver_options options = solver_options(s);
    if (ending->stop != GPUSPK_STOP_CONVERGED || ending->consistent || s->rows != s->cols ||
        s->options.method != GPUSPK_SYSTEM_AUTO || options.damp > 0 || options.tolerance == 0)
        return GPUSPK_OK;
    return FAIL(GPUSPK_ERROR_SINGULAR,
                "%s is singular or too ill-conditioned in %s: the iterations converge to a "
                "relative residual of %.2g, not to a solution; options.method lsqr takes that as "
                "least squares",
                s->a_name, gpuspk_dtype_name(attempt_of(s).dtype), ending->relative_residual);
}

/* A caller who sets a tolerance or a limit has said what is accurate enough. */
static bool answers_for_accuracy(const gpuspk_system *s) {
    return s->a.sparse && s->rows > 0 && s->options.tolerance < 0 &&
           s->options.absolute_tolerance == 0 && !limits_iterations(&s->options);
}

static bool may_hide_constant(const gpuspk_system *s) {
    return answers_for_accuracy(s) && s->symmetry_known && s->symmetric && !s->floating &&
           s->options.damp <= 0 && s->options.method != GPUSPK_SYSTEM_LSQR;
}

/* A history and the caller's own preconditioner belong to the run in f32. Whoever asks for LSQR may
 * have a problem with no unique solution, in which f64 would only fit the rounding. */
static bool may_polish(const gpuspk_system *s) {
    const bool fits =
        s->rows > s->cols && s->options.method == GPUSPK_SYSTEM_AUTO && s->options.damp < 0;
    return answers_for_accuracy(s) && attempt_of(s).dtype == GPUSPK_F32 &&
           (attempt_of(s).method != GPUSPK_SYSTEM_LSQR || fits) && !s->options.history &&
           !s->options.precondition;
}

/* Runs the solver, and gives the verdict on that run. */
static gpuspk_status iterate(gpuspk_system *s, const gpuspk_tensor *b, gpuspk_tensor *x,
                             gpuspk_solve_report *ending, bool *doubtful) {
    const gpuspk_solver_options options = solver_options(s);
    gpuspk_solver_measure_sensitivity(
        s->setup, may_polish(s) && s->sensitivity == 0 ? &s->sensitivity : NULL);
    const gpuspk_status status = gpuspk_solver_run(s->setup, b, x);
    if (status != GPUSPK_ERROR_NO_SOLUTION)
        TRY(gpuspk_name_cause(s->b_name, status));
    TRY(gpuspk_solver_report(s->setup, ending));
    *doubtful |=
        options.method != GPUSPK_METHOD_CG && ending->relative_residual > options.tolerance;
    TRY(check_ending(s, status, ending));
    bool rough = may_polish(s) && gpuspk_needs_polish(s, options.tolerance, ending->iterations);
    const bool checked = may_hide_constant(s) && !balances_sources(s);
    if (checked && !rough) {
        const gpuspk_status constant = gpuspk_check_constant(s, b, x);
        rough = constant == GPUSPK_ERROR_SINGULAR && may_polish(s);
        TRY(rough ? GPUSPK_OK : constant);
    }
    if (!rough)
        return GPUSPK_OK;
    TRY(gpuspk_polish(s, options, patience_of(s), b, x, ending));
    return checked ? gpuspk_check_constant(s, b, x) : GPUSPK_OK;
}

static gpuspk_status solve_column(gpuspk_system *s, gpuspk_sides *sides, int64_t column) {
    gpuspk_system_report *worst = &sides->report;
    gpuspk_solve_report one = GPUSPK_SOLVE_REPORT_INIT;
    gpuspk_tensor *b, *x;
    TRY(gpuspk_column_of(sides->b, column, &b));
    TRY(gpuspk_column_of(sides->x, column, &x));
    double imbalance = 0, start_sum = 0, *start_sums = NULL;
    if (balances_sources(s) && s->parts) {
        TRY(gpuspk_balance_parts(s, solver_options(s).tolerance, &b, &imbalance));
        TRY(gpuspk_sum_parts(s, x, &start_sums));
    } else if (balances_sources(s)) {
        TRY(gpuspk_balance_sources(s, solver_options(s).tolerance, &b, &imbalance));
        TRY(gpuspk_view_reduce_to_host(s->object.ctx, GPUSPK_REDUCE_SUM, &x->view, &start_sum));
    }
    const gpuspk_status status = iterate(s, b, x, &one, &sides->doubtful);
    if (one.stop != GPUSPK_STOP_CONVERGED)
        worst->stop = one.stop;
    worst->iterations = max64(worst->iterations, one.iterations);
    worst->relative_residual = fmax(worst->relative_residual, one.relative_residual + imbalance);
    TRY(status);
    if (balances_sources(s))
        TRY(start_sums ? gpuspk_shift_parts(s, x, start_sums) : gpuspk_shift_to_sum(x, start_sum));
    return check_fit(s, &one);
}

/* The history that stays is the slowest column's, whose iterations the report counts. */
static gpuspk_status solve_columns(gpuspk_system *s, gpuspk_sides *sides) {
    gpuspk_context *ctx = s->object.ctx;
    const gpuspk_tensor *history = columns_in(sides->b) > 1 ? s->options.history : NULL;
    gpuspk_view slowest = {0};
    if (history)
        TRY(gpuspk_view_copy(ctx, &history->view, GPUSPK_F64, &slowest));
    const gpuspk_object *mark = ctx->temporaries;
    for (int64_t column = 0; column < columns_in(sides->b); column++) {
        const int64_t most = column > 0 ? sides->report.iterations : -1;
        TRY(solve_column(s, sides, column));
        if (history && sides->report.iterations > most)
            TRY(gpuspk_view_assign(ctx, GPUSPK_SET, &history->view, &slowest));
        gpuspk_drop_temporaries(ctx, mark);
    }
    return history ? gpuspk_view_assign(ctx, GPUSPK_SET, &slowest, &history->view) : GPUSPK_OK;
}

static gpuspk_status solve(gpuspk_system *s, gpuspk_sides *sides) {
    const gpuspk_solver_options options = solver_options(s);
    TRY(solve_columns(s, sides));
    if (balances_sources(s) && s->parts)
        gpuspk_system_warn(s,
                           "%s is singular, since the rows of a separate part of it sum to 0, so "
                           "any constant may be added to x there",
                           s->a_name);
    else if (balances_sources(s))
        gpuspk_system_warn(
            s, "%s is singular, since its rows sum to 0, so x plus any constant fits as well",
            s->a_name);
    if (sides->report.stop == GPUSPK_STOP_ITERATION_LIMIT && options.tolerance > 0)
        gpuspk_system_warn(s,
                           "the limit of %" PRId64 " iterations was reached before the tolerance "
                           "of %g; raise options.iterations",
                           options.iterations, options.tolerance);
    return GPUSPK_OK;
}

const gpuspk_approach gpuspk_by_iteration = {set_up, solve};
