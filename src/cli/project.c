#include "cli/commands.h"
#include "cli/tomography/survey.h"

void command_project(cli *c) {
    const char *output = NULL;
    bool transposed = false;
    survey_arguments given = {.options = GPUSPK_SURVEY_OPTIONS_INIT};
    const cli_option options[] = {
        SURVEY_OPTIONS(given),
        {"transpose", NULL, "spread a value per ray over a volume", .flag = &transposed},
        {"volume", "FILE", "--transpose: the slowness that bends the rays",
         .text = &given.options.volume},
        {"output", "FILE", "save the result here", .text = &output},
        {0}};
    cli_parse(
        c, &(cli_syntax){
               "VOLUME", 1, 1, "Sums a volume, [z][y][x] or [y][x], along straight or bent rays.",
               "gpuspk project slowness.npy --rays rays.csv --grid slowness.json -o times.npy",
               options, true});
    cli_check_output(c, output);
    if (!transposed && given.options.volume)
        cli_misuse(c, "--volume needs --transpose");
    given.options.volume = transposed ? given.options.volume : c->operands[0];
    gpuspk_survey *survey = load_survey(c, &given, transposed ? c->operands[0] : NULL);
    gpuspk_matrix_report saved = GPUSPK_MATRIX_REPORT_INIT;
    cli_check_saved(c, gpuspk_survey_project(survey,
                                             transposed ? GPUSPK_TRANSPOSE : GPUSPK_NO_TRANSPOSE,
                                             output, cli_saving(c), &saved));
    report_survey(c, survey);
    cli_tell_saved(c, saved, output);
    gpuspk_survey_destroy(survey);
}
