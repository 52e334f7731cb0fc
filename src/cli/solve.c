#include "cli/commands.h"
#include "cli/formats/matrix.h"

#include <float.h>
#include <math.h>

static double norm_of(cli *c, const gpuspk_tensor *tensor) {
    gpuspk_tensor *result;
    double norm;
    cli_check(c, gpuspk_tensor_create(c->ctx, GPUSPK_F64, 0, NULL, &result));
    cli_check(c, gpuspk_reduce(GPUSPK_REDUCE_NORM2, tensor, GPUSPK_ALL_AXES, result));
    cli_check(c, gpuspk_tensor_read(result, GPUSPK_HOST, &norm, sizeof norm));
    gpuspk_tensor_destroy(result);
    return norm;
}

static json_t *finite_or_null(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

static void judge(cli *c, gpuspk_dtype dtype, double residual, double condition) {
    const double epsilon = dtype == GPUSPK_F32 ? FLT_EPSILON : DBL_EPSILON;
    cli_say(c, "relative residual %.2g, condition estimate %.2g", residual, condition);
    cli_report(c, "{ss so so}", "method", "lu", "residual", finite_or_null(residual), "condition",
               finite_or_null(condition));
    if (condition * epsilon > 0.1)
        cli_warn(c,
                 "%s is ill-conditioned: with a condition estimate of %.2g, the solution may have "
                 "no correct digit in %s%s",
                 c->operands[0], condition, gpuspk_dtype_name(dtype),
                 dtype == GPUSPK_F32 ? "; try --dtype f64" : "");
    else if (!isfinite(residual))
        cli_warn(c, "the solution overflows %s", gpuspk_dtype_name(dtype));
}

void command_solve(cli *c) {
    const char *output = NULL, *method = "lu";
    const cli_option options[] = {
        {"method", "NAME", "lu: dense LU with partial pivoting", .text = &method},
        {"output", "FILE", "save the solution here", .text = &output},
        {0}};
    cli_parse(c,
              &(cli_syntax){"A B", 2, 2,
                            "Solves A X = B. B is a vector, or has a column per right-hand side.",
                            "gpuspk solve a.mtx b.npy -o x.npy", options, true});
    cli_choice(c, "--method", method, (const char *[]){"lu", NULL});
    check_matrix_output(c, output);
    cli_start(c);
    gpuspk_tensor *a = load_dense(c, c->operands[0], c->dtype),
                  *b = load_dense(c, c->operands[1], c->dtype), *x;
    const gpuspk_tensor_report sides = tensor_info(c, b);
    const gpuspk_dtype dtype = common_type(tensor_info(c, a).dtype, sides.dtype);
    convert_tensor(c, dtype, &a);
    convert_tensor(c, dtype, &b);
    const double size = norm_of(c, b);
    if (!isfinite(size))
        cli_fail(c, "%s holds NaN or an infinity", c->operands[1]);

    gpuspk_lu *lu;
    double condition;
    cli_check_on(c, c->operands[0], gpuspk_lu_create(a, &lu));
    cli_check(c, gpuspk_tensor_create(c->ctx, dtype, (int)sides.ndim, sides.shape, &x));
    cli_check_on(c, c->operands[1], gpuspk_lu_solve(lu, b, x));
    cli_check(c, gpuspk_lu_condition(lu, &condition));
    cli_check(c, gpuspk_matmul(-1, a, x, 1, b));
    save_matrix(c, (matrix){.dense = x}, output);
    report_matrix(c, (matrix){.dense = x}, output);
    judge(c, dtype, size > 0 ? norm_of(c, b) / size : 0, condition);
    gpuspk_lu_destroy(lu);
    gpuspk_tensor_destroy(a);
    gpuspk_tensor_destroy(b);
    gpuspk_tensor_destroy(x);
}
