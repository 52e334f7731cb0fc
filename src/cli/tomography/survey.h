/* The options that `project` and `reconstruct` share, and the survey that they name. */
#ifndef GPUSPK_CLI_TOMOGRAPHY_SURVEY_H
#define GPUSPK_CLI_TOMOGRAPHY_SURVEY_H

#include "cli/shell/matrices.h"

typedef struct {
    gpuspk_survey_options options;
    const char *origin, *spacing, *shape, *model;
} survey_arguments;

#define SURVEY_OPTIONS(given)                                                                      \
    {"rays", "FILE", "a row of sx sy [sz] rx ry [rz] for each ray",                                \
     .text = &(given).options.rays},                                                               \
        {"emitters", "FILE", "a row of x y [z] for each emitter",                                  \
         .text = &(given).options.emitters},                                                       \
        {"receivers", "FILE", "the same for receivers; rays join all pairs, or those numbered",    \
         .text = &(given).options.receivers},                                                      \
        {"mask", "FILE", "0 for each ray to leave out", .text = &(given).options.mask},            \
        {"origin", "X,Y,Z", "the grid's low corner (default: fitted)", .text = &(given).origin},   \
        {"spacing", "H[,H,H]", "the size of a cell (default: fitted)", .text = &(given).spacing},  \
        {"shape", "NX,NY,NZ", "the number of cells (default: fitted)", .text = &(given).shape},    \
        {"grid", "FILE", "the grid of an earlier reconstruction's .json",                          \
         .text = &(given).options.grid},                                                           \
        {"model", "NAME", "exact, bresenham or bent", .text = &(given).model}, {                   \
        "scale", "S", "bresenham: the weight of every cell of a ray",                              \
            .number = &(given).options.scale                                                       \
    }

/* Starts the context, and loads the survey for the caller to destroy. `picks` may be NULL. */
gpuspk_survey *load_survey(cli *c, const survey_arguments *given, const char *picks);

gpuspk_survey_report survey_info(cli *c, const gpuspk_survey *survey);

/* Adds the description of the survey's last result to the report. */
void report_survey(cli *c, const gpuspk_survey *survey);

/* The picks that were set aside, the delays and the fit. It follows report_survey(). */
void tell_findings(cli *c, const gpuspk_survey_report *s, const gpuspk_inversion_report *report);

#endif
