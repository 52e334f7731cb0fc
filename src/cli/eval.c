#include "cli/commands.h"
#include "cli/shell/matrices.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* False if the text is no number. */
static bool read_number(cli *c, const char *text, gpuspk_value *value) {
    char *end;
    errno = 0;
    value->integer = strtoll(text, &end, 10);
    value->is_integer = !*end && errno == 0;
    errno = 0;
    value->real = strtod(text, &end);
    if (!*end && errno == ERANGE && isinf(value->real))
        cli_fail(c, "%s=%s is outside the range of f64", value->name, text);
    return !*end;
}

/* A file keeps its type whatever --dtype says, so that nothing is rounded before the arithmetic.
 * The option only permits rounding where no type holds the file: integers past 2^53 among reals, or
 * in a sparse matrix that is too large to fill out. */
static cli_matrix read_file(cli *c, const char *operand, gpuspk_value *value) {
    gpuspk_matrix_options options = GPUSPK_MATRIX_OPTIONS_INIT;
    gpuspk_matrix_report about = GPUSPK_MATRIX_REPORT_INIT;
    options.may_round = c->dtype != GPUSPK_DTYPE_AUTO;
    cli_matrix loaded;
    cli_check_usage(
        c, gpuspk_matrix_load(c->ctx, operand, &options, &loaded.dense, &loaded.sparse, &about));
    value->is_integer = about.integers;
    value->tensor = loaded.dense;
    value->sparse = loaded.sparse;
    return loaded;
}

/* Reads NAME=NUMBER or NAME=FILE, and ends the name in place. */
static gpuspk_value read_value(cli *c, const gpuspk_expr_report *about, char *argument,
                               cli_matrix *loaded) {
    char *text = strchr(argument, '=');
    if (!text || text == argument || !text[1])
        cli_misuse(c, "\"%s\" is not NAME=FILE or NAME=NUMBER", argument);
    *text++ = 0;
    int64_t place = 0;
    while (place < about->name_count && strcmp(about->names[place], argument) != 0)
        place++;
    if (place == about->name_count)
        cli_misuse(c, "the expression has no name %s", argument);
    gpuspk_value value = {.name = argument};
    if (!read_number(c, text, &value))
        *loaded = read_file(c, text, &value);
    return value;
}

/* The result has at least the axes of each tensor, so an output that cannot hold one of those
 * cannot hold it. */
static void check_output_for(cli *c, const char *output, const gpuspk_tensor *input) {
    gpuspk_tensor_report least = cli_tensor_info(c, input);
    least.dtype = GPUSPK_U8;
    cli_check_holds(c, output, least, false);
}

void command_eval(cli *c) {
    const char *output = NULL;
    const cli_option options[] = {{"output", "FILE", "save the target here", .text = &output}, {0}};
    c->saves_halves = true;
    cli_parse(
        c,
        &(cli_syntax){
            "EXPRESSION [NAME=FILE|NUMBER...]", 1, 2 + GPUSPK_EXPR_MAX_NAMES,
            "Evaluates NAME = EXPRESSION (or += -= *= /= %= **=) element by element, with NumPy's\n"
            "broadcasting. It takes + - * / % **, < <= > >= == !=, pi, a ' after a name for its\n"
            "transpose, and where, abs, min, max, pow, sqrt, exp, log, sin, cos, tanh, floor,\n"
            "ceil, round and isnan. The result is saved in a type that holds it, and sparse\n"
            "matrices stay sparse where zeros give zero.",
            "gpuspk eval \"C = s * (A - 2*B')\" A=a.npy B=b.mtx s=0.5 -o c.npy", options, true});
    cli_check_output(c, output);
    cli_start(c);
    gpuspk_expr *expr;
    gpuspk_expr_report about = GPUSPK_EXPR_REPORT_INIT;
    cli_check_on(c, "the expression", gpuspk_expr_create(c->ctx, c->operands[0], &expr));
    cli_check(c, gpuspk_expr_info(expr, &about));

    const int count = c->operand_count - 1;
    gpuspk_value *values = cli_memory(c, count, sizeof *values);
    cli_matrix *inputs = cli_memory(c, count, sizeof *inputs), result;
    for (int i = 0; i < count; i++) {
        values[i] = read_value(c, &about, c->operands[i + 1], &inputs[i]);
        if (inputs[i].dense)
            check_output_for(c, output, inputs[i].dense);
    }
    cli_check(c,
              gpuspk_expr_evaluate(expr, values, count, c->dtype, &result.dense, &result.sparse));
    for (int i = 0; i < count; i++)
        cli_destroy(inputs[i]);
    cli_tell_saved(c, cli_save(c, result, output), output);
    cli_destroy(result);
    gpuspk_expr_destroy(expr);
}
