#include "cli/commands.h"
#include "cli/shell/matrices.h"

void command_convert(cli *c) {
    bool dense = false, sparse = false;
    const cli_option options[] = {
        {"dense", NULL, "save every element, also those of a sparse matrix", .flag = &dense},
        {"sparse", NULL, "save only the nonzeros of a dense matrix", .flag = &sparse},
        {0}};
    c->saves_halves = true;
    cli_parse(c,
              &(cli_syntax){
                  "IN OUT", 2, 2,
                  "Converts between " GPUSPK_MATRIX_FORMATS ", gzipped or not.\n"
                  "The name of OUT sets its format. IN may be FILE.npz:NAME, or a table of three\n"
                  "columns as FILE:dense or FILE:triplets.",
                  "gpuspk convert weights.mtx.gz weights.npy --dtype f32", options, false});
    const char *output = c->operands[1];
    cli_check_output(c, output);
    if (sparse && dense)
        cli_misuse(c, "--sparse and --dense exclude each other");
    cli_start(c);
    gpuspk_matrix_options how = GPUSPK_MATRIX_OPTIONS_INIT;
    how.dtype = c->dtype;
    how.form = dense ? GPUSPK_AS_DENSE : sparse ? GPUSPK_AS_SPARSE : GPUSPK_AS_STORED;
    gpuspk_matrix_report saved = GPUSPK_MATRIX_REPORT_INIT;
    cli_check_saved(
        c, gpuspk_matrix_convert(c->ctx, c->operands[0], output, &how, cli_saving(c), &saved));
    cli_tell_saved(c, saved, output);
}
