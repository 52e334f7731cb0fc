#include "cli/commands.h"
#include "cli/formats/matrix.h"

void command_convert(cli *c) {
    cli_parse(c,
              &(cli_syntax){.operands = "IN OUT",
                            .fewest = 2,
                            .most = 2,
                            .description = "Converts between " MATRIX_FORMATS ", gzipped or not.\n"
                                           "The name of OUT sets its format.",
                            .example = "gpuspk convert weights.mtx.gz weights.npy --dtype f32"});
    check_matrix_output(c, c->operands[1]);
    cli_start(c);
    matrix m = load_matrix(c, c->operands[0], c->dtype);
    save_matrix(c, m, c->operands[1]);
    report_matrix(c, m, c->operands[1]);
    destroy_matrix(m);
}
