#include "cli/commands.h"
#include "cli/formats/folder.h"
#include "cli/formats/matrix.h"
#include "cli/tomography/survey.h"

#include <unistd.h>

void command_project(cli *c) {
    const char *output = NULL;
    bool transposed = false;
    geometry_arguments given = {0};
    const cli_option options[] = {GEOMETRY_OPTIONS(given),
                                  {"transpose", NULL,
                                   "read a value per ray, and spread it over a volume",
                                   .flag = &transposed},
                                  {"output", "FILE", "save the result here", .text = &output},
                                  {0}};
    cli_parse(c,
              &(cli_syntax){
                  "VOLUME", 1, 1, "Sums a volume, [z][y][x] or [y][x], along straight rays.",
                  "gpuspk project slowness.npy --rays rays.csv --grid slowness.json -o times.npy",
                  options, true});
    const char *times = transposed ? c->operands[0] : NULL;
    check_geometry_arguments(c, &given, times);
    check_matrix_output(c, output);
    const char *const files[] = {output, c->operands[0], GEOMETRY_FILES(given)},
                      *description = transposed ? NULL : description_of(c, c->operands[0]);
    check_outputs_apart(c, files, 1, GPUSPK_COUNT(files));
    if (description && !given.grid && !given.origin && !given.spacing &&
        access(description, F_OK) == 0)
        cli_warn(c, "the grid is fitted around these rays; for the volume's own, add --grid %s",
                 description);
    cli_start(c);
    survey s = load_survey(c, &given, times);
    gpuspk_tensor *in = transposed ? NULL : load_dense(c, c->operands[0], c->dtype);
    const gpuspk_tensor_report about = in ? tensor_info(c, in) : s.times.about;
    const gpuspk_dtype dtype =
        c->dtype != GPUSPK_DTYPE_AUTO ? c->dtype : common_type(about.dtype, about.dtype);
    choose_grid(c, &s, in ? &about : NULL);
    gpuspk_operator *op = survey_operator(c, &s, dtype);
    const gpuspk_tensor_report volume = volume_shape(&s.grid);
    in = in ? in : tensor_from_host(c, dtype, &s.rays, s.times.values);
    gpuspk_tensor *out = tensor_from_host(c, dtype, transposed ? &volume : &s.rays, NULL);
    cli_check(c, gpuspk_operator_apply(1, op, transposed ? GPUSPK_TRANSPOSE : GPUSPK_NO_TRANSPOSE,
                                       in, 0, out));
    save_matrix(c, (matrix){.dense = out}, output);
    report_matrix(c, (matrix){.dense = out}, output);
    gpuspk_operator_destroy(op);
    gpuspk_tensor_destroy(in);
    gpuspk_tensor_destroy(out);
    free_survey(&s);
}
