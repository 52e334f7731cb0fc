/* The solver handle, and the lists of methods and preconditioners. */
#include "frontend/solver/solver.h"
#include "frontend/solver/cycles.h"
#include "frontend/solver/preconditioners/ilu.h"
#include "frontend/solver/scales.h"

#include <stdlib.h>

PUBLIC_STRUCT(gpuspk_solver_options, GPUSPK_SOLVER_OPTIONS_INIT, near_null);
PUBLIC_STRUCT(gpuspk_solve_report, GPUSPK_SOLVE_REPORT_INIT, consistent);

extern const gpuspk_method_table gpuspk_cg, gpuspk_lsqr, gpuspk_tv, gpuspk_gmres, gpuspk_bicgstab,
    gpuspk_minres;
extern const gpuspk_preconditioner_table gpuspk_jacobi, gpuspk_column_scaling,
    gpuspk_callback_preconditioner, gpuspk_multigrid, gpuspk_block_jacobi;

static const struct {
    const gpuspk_method_table *table;
    const gpuspk_preconditioner_table *automatic; /* taken by default, if it suits the problem */
} methods[] = {
    [GPUSPK_METHOD_CG] = {&gpuspk_cg, &gpuspk_jacobi},
    [GPUSPK_METHOD_LSQR] = {&gpuspk_lsqr, &gpuspk_column_scaling},
    [GPUSPK_METHOD_TV] = {&gpuspk_tv, NULL},
    [GPUSPK_METHOD_GMRES] = {&gpuspk_gmres, &gpuspk_jacobi},
    [GPUSPK_METHOD_BICGSTAB] = {&gpuspk_bicgstab, &gpuspk_jacobi},
    [GPUSPK_METHOD_MINRES] = {&gpuspk_minres, &gpuspk_jacobi},
};

/* Those that an option can ask for by name. */
static const struct {
    const char *name;
    const gpuspk_preconditioner_table *table;
} preconditioners[] = {
    [GPUSPK_PRECONDITIONER_AUTO] = {"auto", NULL},
    [GPUSPK_PRECONDITIONER_NONE] = {"none", NULL},
    [GPUSPK_PRECONDITIONER_JACOBI] = {"jacobi", &gpuspk_jacobi},
    [GPUSPK_PRECONDITIONER_CALLBACK] = {"callback", &gpuspk_callback_preconditioner},
    [GPUSPK_PRECONDITIONER_MULTIGRID] = {"multigrid", &gpuspk_multigrid},
    [GPUSPK_PRECONDITIONER_ILU] = {"ilu", &gpuspk_ilu},
    [GPUSPK_PRECONDITIONER_BLOCK_JACOBI] = {"block-jacobi", &gpuspk_block_jacobi},
};

const char *gpuspk_preconditioner_name(gpuspk_preconditioner preconditioner) {
    return (unsigned)preconditioner < GPUSPK_COUNT(preconditioners)
               ? preconditioners[preconditioner].name
               : NULL;
}

struct gpuspk_solver {
    gpuspk_object object;
    gpuspk_operator *op;
    gpuspk_solver_options options;
    const gpuspk_method_table *method;
    const gpuspk_preconditioner_table *preconditioner;
    void *setup; /* the preconditioner's object, or NULL */
    int64_t patience;
    double *sensitivity;
    gpuspk_buffer *state;
    bool finished; /* whether the state is that of a whole run */
};

static void dispose(void *object) {
    gpuspk_solver *solver = object;
    gpuspk_drop(solver->op);
    gpuspk_drop((void *)solver->options.weights);
    gpuspk_drop(solver->options.history);
    gpuspk_drop((void *)solver->options.near_null);
    gpuspk_drop(solver->setup);
    gpuspk_drop(solver->state);
    free(solver);
}

static gpuspk_status check_amount(const char *name, double amount) {
    if (!(amount >= 0) || isinf(amount))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "%s is %g, not a finite number from 0 up", name, amount);
    return GPUSPK_OK;
}

/* These options need the host to look at the true residual. */
static gpuspk_status check_watching(const gpuspk_method_table *method, const gpuspk_operator *op,
                                    const gpuspk_solver_options *options) {
    const gpuspk_tensor *history = options->history;
    TRY(check_amount("absolute_tolerance", options->absolute_tolerance));
    if ((history || options->absolute_tolerance > 0) && (!method->judge || options->tolerance == 0))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "a history and an absolute tolerance need a relative "
                                           "tolerance above 0, and a method other than TV");
    if (!history)
        return GPUSPK_OK;
    REQUIRE_HANDLE(op->object.ctx, history);
    if (history->view.dtype != GPUSPK_F64 || !gpuspk_view_is_contiguous(&history->view))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "history must be a contiguous tensor of f64");
    return GPUSPK_OK;
}

static gpuspk_status check_options(const gpuspk_method_table *method, const gpuspk_operator *op,
                                   const gpuspk_solver_options *options) {
    if ((unsigned)options->variation > GPUSPK_VARIATION_ANISOTROPIC)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "variation %d is not a gpuspk_variation",
                    options->variation);
    if (options->reserved != 0)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "reserved is %d, not 0", options->reserved);
    if (!(options->lower <= options->upper))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "lower is %g, and upper %g", options->lower,
                    options->upper);
    if (!method->takes_bounds && (options->lower > -DBL_MAX || options->upper < DBL_MAX))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "only TV takes bounds");
    TRY(check_amount("tolerance", options->tolerance));
    TRY(check_amount("iterations", (double)options->iterations));
    TRY(check_amount("lambda", options->lambda));
    TRY(check_amount("damp", options->damp));
    TRY(check_watching(method, op, options));
    if (!method->least_squares && (is_regularised(options) || options->weights))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "%s takes no lambda, damp or weights; LSQR does",
                    method->name);
    if (!method->takes_restart && options->restart != 0)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "only GMRES takes options.restart");
    if (options->block_size < 0 || options->block_size > GPUSPK_LARGEST_BLOCK)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "options.block_size is %" PRId64 ", not from 1 to %d",
                    options->block_size, GPUSPK_LARGEST_BLOCK);
    if (options->near_null)
        TRY(gpuspk_check_handle(op->object.ctx, options->near_null, "near_null"));
    if (method->check)
        TRY(method->check(options));
    if (!method->least_squares && op->rows != op->cols)
        return FAIL(GPUSPK_ERROR_SHAPE,
                    "%s needs a square operator, not %" PRId64 " x %" PRId64 "; LSQR takes any",
                    method->name, op->rows, op->cols);
    return options->weights ? gpuspk_check_operand(op, options->weights, true, "weights")
                            : GPUSPK_OK;
}

static bool serves(const gpuspk_preconditioner_table *preconditioner,
                   const gpuspk_method_table *method) {
    return method->takes_preconditioner && preconditioner->least_squares == method->least_squares;
}

static bool suits(const gpuspk_preconditioner_table *preconditioner, const gpuspk_operator *op,
                  const gpuspk_solver_options *options) {
    return !preconditioner->suits || preconditioner->suits(op, options);
}

gpuspk_status gpuspk_solver_new(const gpuspk_method_table *method,
                                const gpuspk_preconditioner_table *preconditioner,
                                const gpuspk_operator *op, const gpuspk_solver_options *options,
                                gpuspk_solver **solver) {
    gpuspk_context *ctx = op->object.ctx;
    void *setup = NULL;
    TRY(check_options(method, op, options));
    if (preconditioner && !serves(preconditioner, method))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "%s cannot take the preconditioner %s", method->name,
                    preconditioner->name);
    if (preconditioner && !suits(preconditioner, op, options))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "the preconditioner %s needs %s", preconditioner->name,
                    preconditioner->needs);
    if (preconditioner && preconditioner->create)
        TRY(preconditioner->create(op, options, &setup));
    for (int transposed = method->least_squares; op->kind.prepare && transposed >= 0; transposed--)
        TRY(op->kind.prepare(op, transposed));
    gpuspk_solver *fresh;
    TRY(gpuspk_object_new(ctx, sizeof *fresh, dispose, &fresh));
    fresh->op = gpuspk_keep(op);
    fresh->options = *options;
    fresh->method = method;
    fresh->preconditioner = preconditioner;
    fresh->setup = gpuspk_keep(setup);
    gpuspk_keep(options->weights);
    gpuspk_keep(options->near_null);
    gpuspk_keep(options->history);
    TRY(gpuspk_buffer_keep(ctx, 1, state_bytes(method->registers), &fresh->state));
    *solver = gpuspk_keep(fresh);
    return GPUSPK_OK;
}

static gpuspk_status create(const gpuspk_operator *op, const gpuspk_solver_options *options,
                            gpuspk_solver **solver) {
    REQUIRE(op);
    REQUIRE(solver);
    gpuspk_solver_options chosen = GPUSPK_SOLVER_OPTIONS_INIT;
    IMPORT(chosen, options);
    if ((unsigned)chosen.method >= GPUSPK_COUNT(methods))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "method %d is not a gpuspk_method", chosen.method);
    if ((unsigned)chosen.preconditioner >= GPUSPK_COUNT(preconditioners))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "preconditioner %d is not a gpuspk_preconditioner",
                    chosen.preconditioner);
    if (chosen.precondition && chosen.preconditioner == GPUSPK_PRECONDITIONER_AUTO)
        chosen.preconditioner = GPUSPK_PRECONDITIONER_CALLBACK;
    if (chosen.precondition && chosen.preconditioner != GPUSPK_PRECONDITIONER_CALLBACK)
        return FAIL(GPUSPK_ERROR_ARGUMENT,
                    "options.precondition is set, but options.preconditioner names another");
    const gpuspk_method_table *method = methods[chosen.method].table;
    const gpuspk_preconditioner_table *automatic = methods[chosen.method].automatic,
                                      *preconditioner =
                                          preconditioners[chosen.preconditioner].table;
    if (chosen.preconditioner == GPUSPK_PRECONDITIONER_AUTO && automatic &&
        suits(automatic, op, &chosen))
        preconditioner = automatic;
    return gpuspk_solver_new(method, preconditioner, op, &chosen, solver);
}

gpuspk_status gpuspk_solver_create(const gpuspk_operator *op, const gpuspk_solver_options *options,
                                   gpuspk_solver **solver) {
    PUBLIC_CALL(CONTEXT_OF(op), create(op, options, solver));
}

static gpuspk_status refresh(gpuspk_solver *solver) {
    REQUIRE(solver);
    void *setup = solver->setup;
    if (!setup)
        return GPUSPK_OK;
    if (solver->object.capture)
        return FAIL(GPUSPK_ERROR_CAPTURE, "a captured graph uses the preconditioner; call "
                                          "gpuspk_context_release_graphs first");
    TRY(solver->preconditioner->create(solver->op, &solver->options, &setup));
    gpuspk_drop(solver->setup);
    solver->setup = gpuspk_keep(setup);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_solver_refresh(gpuspk_solver *solver) {
    PUBLIC_CALL(CONTEXT_OF(solver), refresh(solver));
}

void gpuspk_solver_destroy(gpuspk_solver *solver) {
    gpuspk_destroy_handle(solver);
}

/* The report of a run that has come to its end. */
static gpuspk_solve_report report_of(const gpuspk_solver *solver, const gpuspk_pass_state *state) {
    const double *registers = state->registers, residual = registers[RESIDUAL];
    return (gpuspk_solve_report){
        .method = solver->options.method,
        .stop = state->stop == GPUSPK_STOP_NONE ? GPUSPK_STOP_ITERATION_LIMIT : state->stop,
        .iterations = (int64_t)registers[ITERATIONS],
        .residual = residual,
        .relative_residual = registers[B_NORM] == 0 ? 0 : residual / registers[B_NORM],
        .consistent = registers[CONSISTENT] != 0};
}

/* Whether a run that ended so has failed. A method with no `judge`, such as TV, has no count of
 * iterations at which it is sure to converge, so it does not fail at the limit. */
static gpuspk_status check_ending(const gpuspk_solver *solver, const gpuspk_solve_report *end) {
    const gpuspk_solver_options *options = &solver->options;
    const char *method = solver->method->name, *type = gpuspk_dtype_name(solver->op->dtype);
    if (end->stop == GPUSPK_STOP_INDEFINITE)
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "the %s is not positive definite, as %s needs it to be",
                    !solver->method->needs_definite ? "preconditioner"
                    : solver->preconditioner && solver->preconditioner != &gpuspk_jacobi
                        ? "operator or the preconditioner"
                        : "operator",
                    method);
    if (end->stop == GPUSPK_STOP_NOT_FINITE)
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "the system holds NaN or an infinity, or the solution overflows %s", type);
    if (end->stop <= GPUSPK_STOP_CONVERGED || !solver->method->judge ||
        options->iterations != GPUSPK_ITERATIONS_AUTO)
        return GPUSPK_OK;
    if (end->stop == GPUSPK_STOP_STALLED)
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "%s does not converge: it stalled after %" PRId64
                    " iterations, so the system is too ill-conditioned for it in %s",
                    method, end->iterations, type);
    return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                "%s did not converge to the tolerance of %g in %" PRId64 " iterations", method,
                options->tolerance, end->iterations);
}

void gpuspk_solver_set_patience(gpuspk_solver *solver, int64_t iterations) {
    solver->patience = iterations;
}

void gpuspk_solver_measure_sensitivity(gpuspk_solver *solver, double *sensitivity) {
    solver->sensitivity = sensitivity;
}

static gpuspk_status run_solver(gpuspk_solver *solver, const gpuspk_tensor *b, gpuspk_tensor *x) {
    REQUIRE(solver);
    TRY(gpuspk_check_operand(solver->op, b, true, "b"));
    TRY(gpuspk_check_operand(solver->op, x, false, "x"));
    TRY(gpuspk_check_writable(&x->view, "x"));
    if (is_half(x->view.dtype))
        return FAIL(GPUSPK_ERROR_ARGUMENT,
                    "x is %s, which is too coarse for an iteration's result; make it f32 or f64",
                    gpuspk_dtype_name(x->view.dtype));
    if (solver->options.tolerance > 0)
        TRY(gpuspk_refuse_capture(solver->object.ctx,
                                  "it waits to test for convergence; set options.tolerance to 0"));
    gpuspk_pass_state seen;
    gpuspk_run run = {.ctx = solver->object.ctx,
                      .op = solver->op,
                      .options = &solver->options,
                      .method = solver->method,
                      .preconditioner = solver->preconditioner,
                      .setup = solver->setup,
                      .patience = solver->patience,
                      .state = solver->state->data,
                      .seen = &seen};
    gpuspk_hold_for_graph(solver);
    solver->finished = false;
    TRY(gpuspk_run_method(&run, b, x));
    solver->finished = true;
    if (solver->options.tolerance == 0)
        return GPUSPK_OK;
    const gpuspk_solve_report end = report_of(solver, &seen);
    if (solver->sensitivity && end.stop == GPUSPK_STOP_CONVERGED)
        TRY(gpuspk_find_sensitivity(&run, solver->sensitivity));
    return check_ending(solver, &end);
}

gpuspk_status gpuspk_solver_run(gpuspk_solver *solver, const gpuspk_tensor *b, gpuspk_tensor *x) {
    PUBLIC_CALL(CONTEXT_OF(solver), run_solver(solver, b, x));
}

static gpuspk_status describe(const gpuspk_solver *solver, gpuspk_solve_report *report) {
    REQUIRE(solver);
    gpuspk_solve_report ours = {.method = solver->options.method};
    if (solver->finished) {
        gpuspk_pass_state state;
        TRY(gpuspk_copy_out(solver->object.ctx, GPUSPK_HOST, &state, solver->state->data,
                            state_bytes(GPUSPK_SHARED_REGISTERS)));
        ours = report_of(solver, &state);
    }
    return gpuspk_export_struct(&ours, sizeof ours, report);
}

gpuspk_status gpuspk_solver_report(const gpuspk_solver *solver, gpuspk_solve_report *report) {
    PUBLIC_CALL(CONTEXT_OF(solver), describe(solver, report));
}

const char *gpuspk_stop_name(gpuspk_stop stop) {
    static const char *const names[] = {"not run",         "converged",
                                        "iteration limit", "not positive definite",
                                        "not finite",      "stalled"};
    return (unsigned)stop < GPUSPK_COUNT(names) ? names[stop] : "unknown";
}
