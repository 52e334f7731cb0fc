#include "base/dtype.h"
#include "cli/commands.h"
#include "cli/shell/matrices.h"

#include <math.h>

enum { LONGEST_HISTORY = 1000000 };

typedef struct {
    const char *near_null, *history, *output;
} files;

static void choose_by_name(cli *c, const char *method, const char *preconditioner,
                           gpuspk_system_options *how) {
    const char *methods[16] = {NULL}, *preconditioners[16] = {NULL};
    for (int i = 0; i + 1 < GPUSPK_COUNT(methods); i++) {
        methods[i] = gpuspk_system_method_name((gpuspk_system_method)i);
        preconditioners[i] = gpuspk_preconditioner_name((gpuspk_preconditioner)i);
    }
    how->method = (gpuspk_system_method)cli_choice(c, "--method", method, methods);
    how->preconditioner =
        (gpuspk_preconditioner)cli_choice(c, "--preconditioner", preconditioner, preconditioners);
}

static gpuspk_system_options parse_arguments(cli *c, files *named) {
    gpuspk_system_options how = GPUSPK_SYSTEM_OPTIONS_INIT;
    const char *method = "auto", *preconditioner = "auto";
    double damp = NAN, tolerance = NAN;
    int64_t restart = 0;
    const cli_option options[] = {
        {"method", "NAME", "direct, lu, qr, cg, minres, gmres, bicgstab or lsqr", .text = &method},
        {"preconditioner", "NAME", "none, jacobi, block-jacobi, ilu or multigrid",
         .text = &preconditioner},
        {"tol", "T", "the relative tolerance (default: 1e-10, or 1e-6 in f32)",
         .number = &tolerance},
        {"atol", "T", "a residual of this norm is enough too", .number = &how.absolute_tolerance},
        {"iterations", "N", "the most iterations (default: 20 per unknown)",
         .count = &how.iterations},
        {"restart", "N", "gmres: the iterations between restarts (default: 30)", .count = &restart},
        {"block-size", "N", "multigrid, block-jacobi: the unknowns of a node",
         .count = &how.block_size},
        {"near-null", "FILE", "multigrid: columns that A nearly maps to 0",
         .text = &named->near_null},
        {"damp", "D", "lsqr: add D^2 norm(X)^2 to the squared residual", .number = &damp},
        {"history", "FILE", "iterate, and save the residual of each iteration",
         .text = &named->history},
        {"output", "FILE", "save the solution here", .text = &named->output},
        {0}};
    cli_parse(c,
              &(cli_syntax){"A B", 2, 2,
                            "Solves A X = B. B is a vector, or has a column per right-hand side.",
                            "gpuspk solve a.mtx b.npy --method cg -o x.npy", options, true});
    if (damp < 0 || tolerance < 0)
        cli_misuse(c, "--damp and --tol take finite numbers from 0 up");
    choose_by_name(c, method, preconditioner, &how);
    how.restart = (int32_t)min64(restart, INT32_MAX);
    how.dtype = c->dtype;
    how.damp = isnan(damp) ? how.damp : damp;
    how.tolerance = isnan(tolerance) ? how.tolerance : tolerance;
    how.a_name = c->operands[0];
    how.b_name = c->operands[1];
    how.progress = cli_shows_progress(c) ? cli_progress_callback : NULL;
    how.warning = cli_warning_callback;
    how.progress_user = how.warning_user = c;
    cli_check_usage(c, gpuspk_system_check_options(&how));
    return how;
}

/* X has a row for each column of A, and is otherwise like B. */
static void check_solution_fits(cli *c, cli_matrix a, const gpuspk_tensor *b, const char *output) {
    gpuspk_tensor_report x = cli_tensor_info(c, b);
    x.dtype = common_type(x.dtype, x.dtype);
    x.shape[0] = a.dense ? cli_tensor_info(c, a.dense).shape[1] : cli_sparse_info(c, a.sparse).cols;
    if (x.ndim == 1 || x.ndim == 2)
        cli_check_holds(c, output, x, false);
}

static void tell(cli *c, const gpuspk_system_report *done) {
    const char *method = gpuspk_system_method_name(done->method),
               *stop = gpuspk_stop_name(done->stop),
               *preconditioner =
                   gpuspk_preconditioner_name((gpuspk_preconditioner)done->preconditioner);
    const double residual = done->relative_residual;
    cli_report(c, "{ss so}", "method", method, "residual", finite_or_null(residual));
    if (done->earlier[0]) {
        cli_say(c, "tried first: %s", done->earlier);
        cli_report(c, "{ss}", "earlier", done->earlier);
    }
    if (done->method == GPUSPK_SYSTEM_LU) {
        cli_say(c, "relative residual %.2g, condition estimate %.2g", residual, done->condition);
        cli_report(c, "{so}", "condition", finite_or_null(done->condition));
    } else if (done->method == GPUSPK_SYSTEM_QR) {
        cli_say(c, "qr: rank %" PRId64 ", relative residual %.2g", done->rank, residual);
        cli_report(c, "{sI}", "rank", (json_int_t)done->rank);
    } else if (done->method == GPUSPK_SYSTEM_DIRECT) {
        cli_say(c, "direct: relative residual %.2g", residual);
    } else {
        cli_say(c, "%s: %s after %" PRId64 " iterations, relative residual %.2g, preconditioner %s",
                method, stop, done->iterations, residual, preconditioner);
        cli_report(c, "{sI ss}", "iterations", (json_int_t)done->iterations, "stop", stop);
        cli_report(c, "{ss}", "preconditioner", preconditioner);
    }
}

static void save_history(cli *c, const gpuspk_tensor *history, int64_t iterations,
                         const char *path) {
    gpuspk_tensor *used;
    cli_check(c,
              gpuspk_tensor_slice(history, 0, 0, min64(iterations + 1, LONGEST_HISTORY), 1, &used));
    cli_save(c, (cli_matrix){.dense = cli_own_tensor(c, used)}, path);
}

void command_solve(cli *c) {
    files named = {0};
    gpuspk_system_options how = parse_arguments(c, &named);
    const char *output = named.output;
    cli_check_output(c, output);
    if (named.history) {
        cli_check_output(c, named.history);
        cli_check_files(c, (const char *[]){output, named.history}, 2, 2);
    }
    cli_start(c);
    gpuspk_tensor *b = cli_own_tensor(c, cli_load_dense(c, c->operands[1], c->dtype)), *x;
    const cli_matrix a =
        cli_load(c, c->operands[0], (gpuspk_matrix_options){.dtype = c->dtype, .may_round = 1});
    if (named.near_null)
        how.near_null = cli_own_tensor(c, cli_load_dense(c, named.near_null, GPUSPK_F64));
    if (named.history)
        how.history = cli_tensor(c, GPUSPK_F64, 1, &(int64_t){LONGEST_HISTORY}, NULL);
    cli_check_usage(c, gpuspk_system_check_options(&how));
    check_solution_fits(c, a, b, output);
    gpuspk_system_report done = GPUSPK_SYSTEM_REPORT_INIT;
    cli_check(c, gpuspk_solve(a.dense, a.sparse, b, &how, &x, &done));
    cli_destroy(a);
    cli_tell_saved(c, cli_save(c, (cli_matrix){.dense = cli_own_tensor(c, x)}, output), output);
    if (named.history)
        save_history(c, how.history, done.iterations, named.history);
    tell(c, &done);
}
