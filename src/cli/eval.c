#include "cli/commands.h"
#include "cli/formats/matrix.h"

#include <stdlib.h>
#include <string.h>

/* Reads NAME=NUMBER or NAME=FILE, and ends the name in place. */
static gpuspk_binding read_binding(cli *c, const gpuspk_expr_report *about, char *argument) {
    char *value = strchr(argument, '='), *end;
    if (!value || value == argument || !value[1])
        cli_misuse(c, "\"%s\" is not NAME=FILE or NAME=NUMBER", argument);
    *value++ = 0;
    int64_t place = 0;
    while (place < about->name_count && strcmp(about->names[place], argument) != 0)
        place++;
    if (place == about->name_count)
        cli_misuse(c, "the expression has no name %s", argument);
    gpuspk_binding binding = {argument, NULL, strtod(value, &end)};
    if (*end)
        binding.tensor = load_dense(c, value, c->dtype);
    return binding;
}

void command_eval(cli *c) {
    const char *output = NULL;
    const cli_option options[] = {{"output", "FILE", "save the target here", .text = &output}, {0}};
    cli_parse(
        c,
        &(cli_syntax){
            "EXPRESSION [NAME=FILE|NUMBER...]", 1, 2 + GPUSPK_EXPR_MAX_NAMES,
            "Evaluates NAME = EXPRESSION (or += -= *= /=) element by element, with NumPy's\n"
            "broadcasting. It takes + - * /, < <= > >= == !=, a ' after a name for its transpose,\n"
            "and where, abs, min, max, pow, sqrt, exp, log, sin, cos and tanh.",
            "gpuspk eval \"C = s * (A - 2*B')\" A=a.npy B=b.mtx s=0.5 -o c.npy", options, true});
    check_matrix_output(c, output);
    cli_start(c);
    gpuspk_expr *expr;
    gpuspk_expr_report about = GPUSPK_EXPR_REPORT_INIT;
    cli_check_on(c, "the expression", gpuspk_expr_create(c->ctx, c->operands[0], &expr));
    cli_check(c, gpuspk_expr_info(expr, &about));

    gpuspk_binding *bindings = cli_allocate(c, c->operand_count, sizeof *bindings), *target = NULL;
    int count = 0;
    for (; count + 1 < c->operand_count; count++) {
        bindings[count] = read_binding(c, &about, c->operands[count + 1]);
        if (strcmp(bindings[count].name, about.names[0]) == 0)
            target = &bindings[count];
    }
    if (!target) {
        target = &bindings[count];
        target->name = about.names[0];
        cli_check(c, gpuspk_expr_create_target(expr, bindings, count++, &target->tensor));
        if (c->dtype != GPUSPK_DTYPE_AUTO)
            convert_tensor(c, c->dtype, &target->tensor);
    }
    cli_check(c, gpuspk_expr_run(expr, bindings, count));
    save_matrix(c, (matrix){.dense = target->tensor}, output);
    report_matrix(c, (matrix){.dense = target->tensor}, output);
    for (int i = 0; i < count; i++)
        gpuspk_tensor_destroy(bindings[i].tensor);
    free(bindings);
    gpuspk_expr_destroy(expr);
}
