#include "cli/commands.h"
#include "cli/tomography/survey.h"

#include <math.h>
#include <string.h>

typedef struct {
    survey_arguments survey;
    gpuspk_survey_outputs to;
    gpuspk_inversion_options fit;
} arguments;

enum { ITERATIONS_WITHOUT_TOLERANCE = 5000 };

static void parse_arguments(cli *c, arguments *a) {
    gpuspk_inversion_options *fit = &a->fit;
    const char *method = "lsqr", *medium = "auto", *quantity = "slowness";
    double lambda = NAN, reference_velocity = INFINITY;
    bool anisotropic = false, depth_down = false, draw_rays = false;
    const cli_option options[] = {
        SURVEY_OPTIONS(a->survey),
        {"method", "NAME", "lsqr (smooth; the default) or tv (sharp edges)", .text = &method},
        {"lambda", "L", "the weight of smoothness or variation (default: chosen)",
         .number = &lambda},
        {"anisotropic", NULL, "tv: sum each axis's differences apart", .flag = &anisotropic},
        {"min", "S", "tv or bent: the least slowness", .number = &fit->lower},
        {"max", "S", "tv or bent: the greatest slowness", .number = &fit->upper},
        {"vertical-weight", "W", "the weight of smoothing along the last axis, beside 1",
         .number = &fit->vertical_weight},
        {"quantity", "NAME", "slowness (default), or attenuation for plain line integrals",
         .text = &quantity},
        {"errors", "FILE|NUMBER", "the picks' standard errors, such as 0.8, 0.1ms or 2%",
         .text = &a->survey.options.errors},
        {"reference-velocity", "V", "TIMES are differences from a medium of this velocity",
         .number = &reference_velocity},
        {"medium", "KIND", "isotropic or anisotropic, if known (default: auto)", .text = &medium},
        {"tol", "T", "the relative tolerance (default: 1e-6)", .number = &fit->tolerance},
        {"iterations", "N", "stop after this many iterations (default: converge)",
         .count = &fit->iterations},
        {"residuals", "FILE", "save the picks less the fitted times", .text = &a->to.residuals},
        {"png", "FILE", "draw the velocity", .text = &a->to.png},
        {"draw-rays", NULL, "show the rays in that picture", .flag = &draw_rays},
        {"fit-png", "FILE", "plot the picks against the fit", .text = &a->to.fit_png},
        {"depth-down", NULL, "the last axis is depth, and not elevation", .flag = &depth_down},
        {"output", "FILE", "save the slowness, or as .csv or .vtk each cell's velocity",
         .text = &a->to.output},
        {0}};
    cli_parse(c, &(cli_syntax){
                     "TIMES", 1, 1,
                     "Fits slowness to travel times along straight or bent rays. A table with the "
                     "columns\nsx sy [sz] rx ry [rz] time [error] needs no other option.",
                     "gpuspk reconstruct picks.csv --png velocity.png -o slowness.npy", options,
                     true});
    if (cli_choice(c, "--method", method, (const char *[]){"lsqr", "tv", NULL}))
        fit->method = GPUSPK_METHOD_TV;
    else if (anisotropic)
        cli_misuse(c, "--anisotropic needs --method tv; see also --medium");
    else if ((fit->lower > -DBL_MAX || fit->upper < DBL_MAX) &&
             !(a->survey.model && strcmp(a->survey.model, "bent") == 0))
        cli_misuse(c, "--min and --max need --method tv or --model bent");
    if (lambda < 0 || fit->tolerance < 0 || reference_velocity <= 0 || fit->lower > fit->upper)
        cli_misuse(c, "--lambda and --tol are from 0 up, --reference-velocity is positive, and "
                      "--min is at most --max");
    if (fit->tolerance == 0 && fit->iterations < 0)
        fit->iterations = ITERATIONS_WITHOUT_TOLERANCE;
    fit->medium = cli_choice(c, "--medium", medium,
                             (const char *[]){"auto", "isotropic", "anisotropic", NULL});
    fit->variation = anisotropic ? GPUSPK_VARIATION_ANISOTROPIC : GPUSPK_VARIATION_ISOTROPIC;
    fit->lambda = isnan(lambda) ? fit->lambda : lambda;
    fit->reference_slowness = 1 / reference_velocity;
    fit->quantity =
        cli_choice(c, "--quantity", quantity, (const char *[]){"slowness", "attenuation", NULL});
    fit->depth_down = a->to.depth_down = depth_down;
    a->to.draw_rays = draw_rays;
    if (draw_rays && !a->to.png)
        cli_misuse(c, "--draw-rays needs --png");
    const char *ending = a->to.output ? strrchr(a->to.output, '.') : NULL;
    if (ending && strcmp(ending, ".vtk") == 0)
        cli_check_files(c, &a->to.output, 1, 1);
    else
        cli_check_output(c, a->to.output);
    if (a->to.residuals)
        cli_check_output(c, a->to.residuals);
    cli_check_files(c, &a->to.png, 1, 1);
    cli_check_files(c, &a->to.fit_png, 1, 1);
}

static gpuspk_status sum_over_team(void *c, gpuspk_dtype dtype, void *values, int64_t count) {
    cli_sum(c, dtype, values, count);
    return GPUSPK_OK;
}

void command_reconstruct(cli *c) {
    arguments a = {{.options = GPUSPK_SURVEY_OPTIONS_INIT},
                   GPUSPK_SURVEY_OUTPUTS_INIT,
                   GPUSPK_INVERSION_OPTIONS_INIT};
    parse_arguments(c, &a);
    a.fit.progress = cli_shows_progress(c) ? cli_progress_callback : NULL;
    a.fit.progress_user = a.fit.sum_user = c;
    a.fit.rank = c->team.rank;
    a.fit.ranks = c->team.size;
    a.fit.sum = sum_over_team;
    a.survey.options.quantity = a.fit.quantity;
    gpuspk_survey *survey = load_survey(c, &a.survey, c->operands[0]);
    gpuspk_inversion_report report = GPUSPK_INVERSION_REPORT_INIT;
    cli_check_usage(c, gpuspk_survey_check_outputs(survey, &a.to));
    cli_check(c, gpuspk_survey_invert(survey, &a.fit, &report));
    const gpuspk_survey_report found = survey_info(c, survey);
    report_survey(c, survey);
    tell_findings(c, &found, &report);
    if (report.stop != GPUSPK_STOP_CONVERGED && a.fit.tolerance > 0)
        cli_warn(c, "the image has not met the tolerance of %g in the %" PRId64 " iterations given",
                 a.fit.tolerance, a.fit.iterations);
    a.to.remarks = cli_own(c, json_dumps(c->report, 0));
    if (cli_leads(c)) {
        cli_check_saved(c, gpuspk_survey_save(survey, &a.to, cli_saving(c)));
        cli_say(c, "%s: %s cells", a.to.output,
                shape_in_words(cli_tensor_info(c, found.image->slowness)).text);
    }
    gpuspk_survey_destroy(survey);
}
