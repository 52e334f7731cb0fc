#include "cli/tomography/survey.h"

#include <math.h>
#include <stdlib.h>

/* Returns how many numbers there are between the commas, or 0 if they are not one to three. */
static int parse_list(const char *text, double values[3]) {
    char *end = NULL;
    for (int count = 0; text && count < 3; text = end + 1) {
        values[count] = strtod(text, &end);
        if (end == text || !isfinite(values[count++]))
            return 0;
        if (*end != ',')
            return *end ? 0 : count;
    }
    return 0;
}

static void check_count(cli *c, const char *option, const char *text, int count, int64_t ndim) {
    if (text && count != ndim)
        cli_misuse(c, "%s is \"%s\", not %d numbers with commas between them", option, text,
                   (int)ndim);
}

static void say_note(void *c, const char *text) {
    cli_say(c, "%s", text);
}

gpuspk_survey *load_survey(cli *c, const survey_arguments *given, const char *picks) {
    gpuspk_survey_options options = given->options;
    if (options.grid && (given->origin || given->spacing || given->shape))
        cli_misuse(c, "--grid takes the place of --origin, --spacing and --shape");
    if (given->model)
        options.model = cli_choice(c, "--model", given->model,
                                   (const char *[]){"exact", "bresenham", "bent", NULL});
    gpuspk_grid grid = GPUSPK_GRID_UNKNOWN;
    double cells[3];
    const int origins = parse_list(given->origin, grid.origin),
              spacings = parse_list(given->spacing, grid.spacing),
              sides = parse_list(given->shape, cells);
    if (spacings == 1)
        grid.spacing[1] = grid.spacing[2] = grid.spacing[0];
    for (int axis = 0; axis < sides; axis++) {
        if (cells[axis] < 1 || cells[axis] > floor(cells[axis]))
            cli_fail(c, "the shape in %c is %g, not a whole number from 1 up", 'x' + axis,
                     cells[axis]);
        grid.shape[axis] = (int64_t)fmin(cells[axis], 1e18);
    }
    cli_start(c);
    options.known_grid = &grid;
    options.dtype = c->dtype;
    options.note = say_note;
    options.note_user = c;
    gpuspk_survey *survey;
    cli_check_usage(c, gpuspk_survey_load(c->ctx, picks, &options, &survey));
    const int64_t ndim = survey_info(c, survey).ndim;
    check_count(c, "--origin", given->origin, origins, ndim);
    check_count(c, "--spacing", spacings == 1 ? NULL : given->spacing, spacings, ndim);
    check_count(c, "--shape", given->shape, sides, ndim);
    return survey;
}

gpuspk_survey_report survey_info(cli *c, const gpuspk_survey *survey) {
    gpuspk_survey_report about = GPUSPK_SURVEY_REPORT_INIT;
    cli_check(c, gpuspk_survey_info(survey, &about));
    return about;
}

void report_survey(cli *c, const gpuspk_survey *survey) {
    cli_report(c, "o", json_loads(survey_info(c, survey).description, 0, NULL));
}
