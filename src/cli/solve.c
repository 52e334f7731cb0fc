#include "cli/commands.h"
#include "cli/formats/matrix.h"
#include "cli/generate/random.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

typedef enum { LU, CG, LSQR, UNCHOSEN } method;
static const char *const method_names[] = {"lu", "cg", "lsqr", NULL};

typedef struct {
    cli *c;
    const char *output;
    double damp, tolerance; /* NaN if not given */
    int64_t iterations;     /* negative if not given */
    matrix a;
    gpuspk_tensor_report about; /* a */
    gpuspk_tensor *b, *x;
} system_to_solve;

static double epsilon_of(gpuspk_dtype dtype) {
    return dtype == GPUSPK_F32 ? FLT_EPSILON : DBL_EPSILON;
}

static void save_solution(const system_to_solve *s) {
    save_matrix(s->c, (matrix){.dense = s->x}, s->output);
    report_matrix(s->c, (matrix){.dense = s->x}, s->output);
}

static void solve_by_lu(const system_to_solve *s) {
    cli *c = s->c;
    const gpuspk_dtype dtype = s->about.dtype;
    gpuspk_tensor *a = as_dense(c, s->a);
    gpuspk_lu *lu;
    double condition;
    const double size = norm_of(c, s->b);
    cli_check_on(c, c->operands[0], gpuspk_lu_create(a, &lu));
    cli_check_on(c, c->operands[1], gpuspk_lu_solve(lu, s->b, s->x));
    cli_check(c, gpuspk_lu_condition(lu, &condition));
    cli_check(c, gpuspk_matmul(-1, a, s->x, 1, s->b));
    const double residual = size > 0 ? norm_of(c, s->b) / size : 0;
    save_solution(s);
    cli_say(c, "relative residual %.2g, condition estimate %.2g", residual, condition);
    cli_report(c, "{ss so so}", "method", "lu", "residual", finite_or_null(residual), "condition",
               finite_or_null(condition));
    if (condition * epsilon_of(dtype) > 0.1)
        cli_warn(c,
                 "%s is ill-conditioned: with a condition estimate of %.2g, the solution may have "
                 "no correct digit in %s%s",
                 c->operands[0], condition, gpuspk_dtype_name(dtype),
                 dtype == GPUSPK_F32 ? "; try --dtype f64" : "");
    else if (!isfinite(residual))
        cli_warn(c, "the solution overflows %s", gpuspk_dtype_name(dtype));
    gpuspk_lu_destroy(lu);
    gpuspk_tensor_destroy(a);
}

static gpuspk_operator *operator_of(const system_to_solve *s) {
    gpuspk_operator *op;
    cli_check_on(s->c, s->c->operands[0],
                 s->a.dense ? gpuspk_operator_from_dense(s->a.dense, &op)
                            : gpuspk_operator_from_sparse(s->a.sparse, &op));
    return op;
}

/* Compares the matrix and its transpose on a random vector, with no plan to pay for. */
static bool is_symmetric(const system_to_solve *s) {
    cli *c = s->c;
    const int64_t n = s->about.shape[0];
    if (n != s->about.shape[1])
        return false;
    gpuspk_operator *op = operator_of(s);
    gpuspk_tensor *probe, *image;
    double *values = cli_allocate(c, n, sizeof *values);
    random_source source = {1};
    for (int64_t i = 0; i < n; i++)
        values[i] = random_between(&source, -1, 1);
    cli_check(c, gpuspk_tensor_create(c->ctx, GPUSPK_F64, 1, &n, &probe));
    cli_check(c, gpuspk_tensor_create(c->ctx, GPUSPK_F64, 1, &n, &image));
    cli_check(c, gpuspk_tensor_write(probe, GPUSPK_HOST, values, n * (int64_t)sizeof *values));
    if (s->a.sparse)
        cli_check(c, gpuspk_sparse_set_plan(s->a.sparse, GPUSPK_PLAN_LEAN));
    cli_check(c, gpuspk_operator_apply(1, op, GPUSPK_NO_TRANSPOSE, probe, 0, image));
    const double size = norm_of(c, image);
    cli_check(c, gpuspk_operator_apply(-1, op, GPUSPK_TRANSPOSE, probe, 1, image));
    const bool symmetric = !(norm_of(c, image) > 1e-4 * size);
    if (s->a.sparse)
        cli_check(c, gpuspk_sparse_set_plan(s->a.sparse, GPUSPK_PLAN_FAST));
    free(values);
    gpuspk_tensor_destroy(probe);
    gpuspk_tensor_destroy(image);
    gpuspk_operator_destroy(op);
    return symmetric;
}

/* Solves for each column of b. Returns the worst of each figure. */
static gpuspk_solve_report solve_columns(const system_to_solve *s,
                                         const gpuspk_solver_options *options) {
    cli *c = s->c;
    gpuspk_operator *op = operator_of(s);
    gpuspk_solver *solver;
    cli_check_on(c, c->operands[0], gpuspk_solver_create(op, options, &solver));
    const gpuspk_tensor_report sides = tensor_info(c, s->b);
    gpuspk_solve_report worst = {.stop = GPUSPK_STOP_CONVERGED}, one = GPUSPK_SOLVE_REPORT_INIT;
    for (int64_t column = 0; column < sides.shape[1] && worst.stop <= GPUSPK_STOP_ITERATION_LIMIT;
         column++) {
        gpuspk_tensor *b = NULL, *x = NULL;
        if (sides.ndim == 2) {
            cli_check(c, gpuspk_tensor_slice(s->b, 1, column, column + 1, 1, &b));
            cli_check(c, gpuspk_tensor_slice(s->x, 1, column, column + 1, 1, &x));
        }
        cli_check_on(c, c->operands[1], gpuspk_solver_run(solver, b ? b : s->b, x ? x : s->x));
        cli_check(c, gpuspk_solver_report(solver, &one));
        worst.stop = one.stop > worst.stop ? one.stop : worst.stop;
        worst.iterations = max64(worst.iterations, one.iterations);
        worst.relative_residual = fmax(worst.relative_residual, one.relative_residual);
        gpuspk_tensor_destroy(b);
        gpuspk_tensor_destroy(x);
    }
    gpuspk_solver_destroy(solver);
    gpuspk_operator_destroy(op);
    return worst;
}

/* Returns false if CG, which the user did not ask for, cannot solve it. */
static bool iterate(const system_to_solve *s, method chosen, bool asked_for) {
    cli *c = s->c;
    gpuspk_solver_options options = GPUSPK_SOLVER_OPTIONS_INIT;
    options.method = chosen == CG ? GPUSPK_METHOD_CG : GPUSPK_METHOD_LSQR;
    options.damp = fmax(s->damp, 0);
    options.tolerance = s->tolerance >= 0              ? s->tolerance
                        : s->about.dtype == GPUSPK_F32 ? 1e-6
                                                       : 1e-10;
    options.iterations =
        s->iterations >= 0 ? s->iterations : min64(max64(10 * s->about.shape[1], 1000), 100000);
    options.progress = cli_shows_progress(c) ? cli_progress_callback : NULL;
    options.progress_user = c;
    const gpuspk_solve_report worst = solve_columns(s, &options);
    if (worst.stop == GPUSPK_STOP_INDEFINITE && !asked_for)
        return false;
    if (worst.stop == GPUSPK_STOP_INDEFINITE)
        cli_fail(c, "%s is not positive definite, as CG needs it to be; try --method lsqr or lu",
                 c->operands[0]);
    if (worst.stop == GPUSPK_STOP_NOT_FINITE)
        cli_fail(c, "%s holds NaN or an infinity, or the solution overflows %s", c->operands[0],
                 gpuspk_dtype_name(s->about.dtype));
    save_solution(s);
    cli_say(c, "%s: %s after %" PRId64 " iterations, relative residual %.2g", method_names[chosen],
            gpuspk_stop_name(worst.stop), worst.iterations, worst.relative_residual);
    cli_report(c, "{ss sf sI ss}", "method", method_names[chosen], "residual",
               worst.relative_residual, "iterations", (json_int_t)worst.iterations, "stop",
               gpuspk_stop_name(worst.stop));
    if (worst.stop == GPUSPK_STOP_ITERATION_LIMIT && options.tolerance > 0)
        cli_warn(c,
                 "the limit of %" PRId64
                 " iterations was reached before the tolerance of %g; raise --iterations",
                 options.iterations, options.tolerance);
    else if (chosen == CG && options.tolerance > 0 &&
             worst.relative_residual > 100 * options.tolerance)
        cli_warn(c, "rounding in %s keeps the residual at %.2g, above the tolerance of %g",
                 gpuspk_dtype_name(s->about.dtype), worst.relative_residual, options.tolerance);
    return true;
}

/* LU, unless an option asks for iterations, or the matrix is not square or too large for it. */
static method choose_method(const system_to_solve *s) {
    const gpuspk_context_report backend = cli_backend(s->c);
    const int64_t n = s->about.shape[0],
                  room = backend.memory_limit ? backend.memory_limit : backend.memory_total;
    if (s->damp >= 0 || n != s->about.shape[1])
        return LSQR;
    if (!(s->tolerance >= 0) && s->iterations < 0 &&
        2 * (double)n * (double)n * (double)gpuspk_dtype_size(s->about.dtype) <= (double)room)
        return LU;
    return is_symmetric(s) ? CG : LSQR;
}

static void load_system(system_to_solve *s) {
    cli *c = s->c;
    s->b = load_dense(c, c->operands[1], c->dtype);
    const gpuspk_tensor_report sides = tensor_info(c, s->b);
    s->a = load_matrix(c, c->operands[0], sides.dtype == GPUSPK_F64 ? GPUSPK_F64 : c->dtype);
    const gpuspk_dtype dtype = common_type(matrix_info(c, s->a).dtype, sides.dtype);
    if (s->a.dense)
        convert_tensor(c, dtype, &s->a.dense);
    convert_tensor(c, dtype, &s->b);
    s->about = matrix_info(c, s->a);
    if (s->about.ndim != 2 || sides.ndim < 1 || sides.ndim > 2 ||
        sides.shape[0] != s->about.shape[0])
        cli_fail(c,
                 "%s has shape %s and %s has shape %s, but a matrix needs a vector or matrix with "
                 "as many rows",
                 c->operands[0], shape_in_words(s->about).text, c->operands[1],
                 shape_in_words(sides).text);
    if (!isfinite(norm_of(c, s->b)))
        cli_fail(c, "%s holds NaN or an infinity", c->operands[1]);
    cli_check(c, gpuspk_tensor_create(c->ctx, dtype, (int)sides.ndim,
                                      (int64_t[]){s->about.shape[1], sides.shape[1]}, &s->x));
}

static method parse_arguments(system_to_solve *s) {
    cli *c = s->c;
    const char *name = NULL;
    const cli_option options[] = {
        {"method", "NAME", "lu, cg (symmetric positive definite) or lsqr (least squares)",
         .text = &name},
        {"damp", "D", "lsqr: add D^2 norm(X)^2 to the squared residual", .number = &s->damp},
        {"tol", "T", "cg, lsqr: the relative tolerance (default: 1e-10, or 1e-6 in f32)",
         .number = &s->tolerance},
        {"iterations", "N", "cg, lsqr: the most iterations (default: 10 per unknown)",
         .count = &s->iterations},
        {"output", "FILE", "save the solution here", .text = &s->output},
        {0}};
    cli_parse(c,
              &(cli_syntax){"A B", 2, 2,
                            "Solves A X = B. B is a vector, or has a column per right-hand side.",
                            "gpuspk solve a.mtx b.npy --method cg -o x.npy", options, true});
    const method given = name ? (method)cli_choice(c, "--method", name, method_names) : UNCHOSEN;
    if (s->damp < 0 || s->tolerance < 0 || isinf(s->damp) || isinf(s->tolerance))
        cli_misuse(c, "--damp and --tol take finite numbers from 0 up");
    if (given < LSQR && s->damp >= 0)
        cli_misuse(c, "--damp needs --method lsqr");
    if (given == LU && (s->tolerance >= 0 || s->iterations >= 0))
        cli_misuse(c, "--tol and --iterations need --method cg or lsqr");
    check_matrix_output(c, s->output);
    return given;
}

void command_solve(cli *c) {
    system_to_solve s = {c, .damp = NAN, .tolerance = NAN, .iterations = -1};
    const method given = parse_arguments(&s);
    cli_start(c);
    load_system(&s);
    if (given == CG && !is_symmetric(&s))
        cli_fail(c, "%s is not symmetric, as CG needs it to be; try --method lsqr or lu",
                 c->operands[0]);
    const method chosen = given == UNCHOSEN ? choose_method(&s) : given;
    if (chosen == LU) {
        solve_by_lu(&s);
    } else if (!iterate(&s, chosen, given != UNCHOSEN)) {
        cli_check(c, gpuspk_assign_scalar(GPUSPK_SET, 0, s.x));
        iterate(&s, LSQR, true);
    }
    destroy_matrix(s.a);
    gpuspk_tensor_destroy(s.b);
    gpuspk_tensor_destroy(s.x);
}
