#include "cli/commands.h"
#include "cli/formats/folder.h"
#include "cli/formats/matrix.h"
#include "cli/tomography/image.h"
#include "cli/tomography/inversion.h"
#include "io/file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Lambda and the bounds are NaN unless they are given. */
typedef struct {
    geometry_arguments geometry;
    const char *method, *errors, *residuals, *png, *output, *description;
    double lambda, lower, upper, reference_velocity, tolerance;
    int64_t iterations;
    bool anisotropic, depth_down, total_variation;
} arguments;

static void check_outputs(cli *c, const arguments *a) {
    (gpuspk_has_extension(a->output, ".csv") ? check_output_folder
                                             : check_matrix_output)(c, a->output);
    if (a->residuals)
        check_matrix_output(c, a->residuals);
    if (a->png)
        check_output_folder(c, a->png);
    const char *const files[] = {a->output,
                                 a->description,
                                 a->residuals,
                                 a->png,
                                 c->operands[0],
                                 a->errors,
                                 GEOMETRY_FILES(a->geometry)};
    check_outputs_apart(c, files, 4, GPUSPK_COUNT(files));
    if (!a->description || access(a->description, F_OK) != 0)
        return;
    json_t *earlier = json_load_file(a->description, 0, NULL);
    const bool ours = json_object_get(earlier, "grid") != NULL;
    json_decref(earlier);
    if (!ours)
        cli_fail(c,
                 "%s describes no grid, and would be replaced along with %s; choose another name",
                 a->description, a->output);
}

static void parse_arguments(cli *c, arguments *a) {
    const cli_option options[] = {
        GEOMETRY_OPTIONS(a->geometry),
        {"method", "NAME", "lsqr (smooth; the default) or tv (sharp edges)", .text = &a->method},
        {"lambda", "L", "the weight of smoothness or variation (default: chosen)",
         .number = &a->lambda},
        {"anisotropic", NULL, "tv: sum each axis's differences apart", .flag = &a->anisotropic},
        {"min", "S", "tv: the least slowness", .number = &a->lower},
        {"max", "S", "tv: the greatest slowness", .number = &a->upper},
        {"errors", "FILE|NUMBER", "the picks' standard errors", .text = &a->errors},
        {"reference-velocity", "V", "TIMES are differences from a medium of this velocity",
         .number = &a->reference_velocity},
        {"tol", "T", "the relative tolerance (default: 1e-6)", .number = &a->tolerance},
        {"iterations", "N", "the most iterations of each solution (default: 5000)",
         .count = &a->iterations},
        {"residuals", "FILE", "save the picks less the fitted times", .text = &a->residuals},
        {"png", "FILE", "draw the velocity", .text = &a->png},
        {"depth-down", NULL, "draw the last axis downwards", .flag = &a->depth_down},
        {"output", "FILE", "save the slowness, or as .csv a line for each cell",
         .text = &a->output},
        {0}};
    cli_parse(c,
              &(cli_syntax){"TIMES", 1, 1,
                            "Fits slowness to travel times along straight rays. A table with the "
                            "columns\nsx sy [sz] rx ry [rz] time [error] needs no other option.",
                            "gpuspk reconstruct picks.csv --png velocity.png -o slowness.npy",
                            options, true});
    check_geometry_arguments(c, &a->geometry, c->operands[0]);
    a->total_variation = cli_choice(c, "--method", a->method, (const char *[]){"lsqr", "tv", NULL});
    if (!a->total_variation && (a->anisotropic || !isnan(a->lower) || !isnan(a->upper)))
        cli_misuse(c, "--anisotropic, --min and --max need --method tv");
    if (a->lambda < 0 || a->tolerance < 0 || a->reference_velocity <= 0 || a->lower > a->upper)
        cli_misuse(c, "--lambda and --tol are from 0 up, --reference-velocity is positive, and "
                      "--min is at most --max");
    a->description = description_of(c, a->output);
    check_outputs(c, a);
}

static void take_errors(cli *c, survey *s, const char *given) {
    char *end;
    const double number = strtod(given, &end);
    const bool is_number = end != given && !*end;
    free(s->errors);
    s->errors = is_number ? cli_allocate(c, s->rays.elements, sizeof *s->errors)
                          : load_ray_values(c, s, given, "error").values;
    for (int64_t i = 0; is_number && i < s->rays.elements; i++)
        s->errors[i] = number;
}

/* Masks the missing picks, and checks the others. */
static void screen_picks(cli *c, survey *s) {
    int64_t missing = 0;
    for (int64_t i = 0; i < s->rays.elements; i++) {
        missing += s->mask[i] != 0 && isnan(s->times.values[i]);
        s->mask[i] = s->mask[i] != 0 && !isnan(s->times.values[i]);
        if (s->mask[i] != 0 && isinf(s->times.values[i]))
            cli_fail(c, "%s: pick %" PRId64 " is infinite", c->operands[0], i + 1);
        if (s->mask[i] != 0 && s->errors && (!(s->errors[i] > 0) || isinf(s->errors[i])))
            cli_fail(c, "the error of pick %" PRId64 " is %g, not a positive number", i + 1,
                     s->errors[i]);
    }
    if (missing == s->rays.elements)
        cli_fail(c, "%s has no picks that are not missing", c->operands[0]);
    if (missing > 0)
        cli_say(c, "%" PRId64 " of %" PRId64 " picks are missing, and are left out", missing,
                s->rays.elements);
    cli_report(c, "{sI}", "missing_picks", (json_int_t)missing);
}

/* Neither is a fault in differences from a reference. */
static void check_whole_times(cli *c, const survey *s) {
    const int64_t cut = count_cut_rays(s);
    int64_t negative = 0;
    for (int64_t i = 0; i < s->rays.elements; i++)
        negative += s->mask[i] != 0 && s->times.values[i] < 0;
    if (cut > 0)
        cli_warn(c,
                 "%" PRId64 " rays leave the grid, so their time outside it makes it seem slower; "
                 "enlarge the grid, or see --reference-velocity",
                 cut);
    if (negative > 0)
        cli_warn(c,
                 "%" PRId64 " picks are negative; leave a missing pick empty or NaN, and give "
                 "differences a --reference-velocity",
                 negative);
}

static gpuspk_solver_options solver_options(cli *c, const arguments *a) {
    gpuspk_solver_options options = GPUSPK_SOLVER_OPTIONS_INIT;
    options.method = a->total_variation ? GPUSPK_METHOD_TV : GPUSPK_METHOD_LSQR;
    options.variation = a->anisotropic ? GPUSPK_VARIATION_ANISOTROPIC : GPUSPK_VARIATION_ISOTROPIC;
    options.tolerance = a->tolerance;
    options.iterations = a->iterations;
    options.lower = fmax(a->lower, options.lower);
    options.upper = fmin(a->upper, options.upper);
    options.progress = cli_shows_progress(c) ? cli_progress_callback : NULL;
    options.progress_user = c;
    return options;
}

/* The method's term for an image's roughness. */
static double penalty_of(const inversion *v, const double *cells) {
    const gpuspk_grid *grid = &v->s->grid;
    double sum = 0;
    for (int64_t i = volume_shape(grid).elements - 1; i >= 0; i--) {
        double squares = 0, sizes = 0;
        for (int64_t axis = 0, stride = 1; axis < grid->ndim; stride *= grid->shape[axis++]) {
            const double step = i / stride % grid->shape[axis] + 1 < grid->shape[axis]
                                    ? cells[i + stride] - cells[i]
                                    : 0;
            squares += step * step;
            sizes += fabs(step);
        }
        sum += v->options.method == GPUSPK_METHOD_LSQR                ? v->options.lambda * squares
               : v->options.variation == GPUSPK_VARIATION_ANISOTROPIC ? sizes
                                                                      : sqrt(squares);
    }
    return v->options.lambda * sum;
}

/* Reports the misfit, and returns the residuals, with NaN for the rays that do not count. */
static double *judge_fit(const inversion *v, const arguments *a, const double *change,
                         const char *rule) {
    cli *c = v->c;
    double *residuals = apply_to(v, false, change), before = 0, after = 0, weighted = 0;
    for (int64_t i = 0; i < v->s->rays.elements; i++) {
        const double left = v->anomaly[i] - residuals[i];
        residuals[i] = v->weights[i] > 0 ? left : NAN;
        before += v->anomaly[i] * v->anomaly[i] / (double)v->picks;
        after += left * left / (double)v->picks;
        weighted += pow(v->weights[i] * left, 2);
    }
    cli_say(c, "%s with lambda %.4g (%s): %s after %" PRId64 " iterations", a->method,
            v->options.lambda, rule, gpuspk_stop_name(v->last.stop), v->last.iterations);
    cli_say(c, "rms misfit of %" PRId64 " picks: %.4g at a constant velocity of %.5g, and now %.4g",
            v->picks, sqrt(before), 1 / v->constant, sqrt(after));
    cli_report(c, "{ss sf ss sI ss sI sf sf sf sf}", "method", a->method, "lambda",
               v->options.lambda, "lambda_from", rule, "iterations", (json_int_t)v->last.iterations,
               "stop", gpuspk_stop_name(v->last.stop), "picks", (json_int_t)v->picks,
               "constant_slowness", v->constant, "rms_before", sqrt(before), "rms", sqrt(after),
               "objective", (a->total_variation ? 0.5 : 1) * weighted + penalty_of(v, change));
    if (v->s->errors) {
        cli_say(c, "chi-square %.3g", weighted / (double)v->picks);
        cli_report(c, "{sf}", "chi_square", weighted / (double)v->picks);
    }
    if (v->last.stop == GPUSPK_STOP_ITERATION_LIMIT && a->tolerance > 0)
        cli_warn(c,
                 "the limit of %" PRId64
                 " iterations was reached before the tolerance of %g; raise --iterations",
                 a->iterations, a->tolerance);
    return residuals;
}

static void save_array(const inversion *v, const gpuspk_tensor_report *shape, const double *values,
                       const char *path) {
    gpuspk_tensor *tensor = tensor_from_host(v->c, v->dtype, shape, values);
    save_matrix(v->c, (matrix){.dense = tensor}, path);
    gpuspk_tensor_destroy(tensor);
}

static void save_report(cli *c, const char *path) {
    const char *text = cli_own(c, json_dumps(c->report, JSON_INDENT(2)));
    save_bytes(c, text, (int64_t)strlen(text), path);
}

static void save_results(const inversion *v, const arguments *a, const char *rule) {
    cli *c = v->c;
    const gpuspk_tensor_report volume = volume_shape(&v->s->grid);
    double *cells = cli_own(c, tensor_to_host(c, v->change).values),
           *residuals = cli_own(c, judge_fit(v, a, cells, rule)),
           *coverage = cli_own(c, apply_to(v, true, NULL));
    int64_t unphysical = 0;
    for (int64_t i = 0; i < volume.elements; i++) {
        cells[i] = fmin(fmax(cells[i] + v->constant, v->options.lower), v->options.upper);
        unphysical += cells[i] <= 0 && coverage[i] > 0;
    }
    if (unphysical > 0)
        cli_warn(c,
                 "%" PRId64 " cells have no positive slowness; raise --lambda, or use --min or "
                 "--reference-velocity",
                 unphysical);
    const image result = {v->s, cells, coverage, a->depth_down, NULL};
    if (!cli_leads(c))
        return;
    if (gpuspk_has_extension(a->output, ".csv"))
        tabulate_image(c, &result, a->output);
    else
        save_array(v, &volume, cells, a->output);
    cli_say(c, "%s: %s cells", a->output, shape_in_words(volume).text);
    if (a->description)
        save_report(c, a->description);
    if (a->residuals)
        save_array(v, &v->s->rays, residuals, a->residuals);
    if (a->png)
        draw_images(c, &result, 1, a->png);
}

void command_reconstruct(cli *c) {
    arguments a = {.method = "lsqr",
                   .lambda = NAN,
                   .lower = NAN,
                   .upper = NAN,
                   .reference_velocity = INFINITY,
                   .tolerance = 1e-6,
                   .iterations = 5000};
    parse_arguments(c, &a);
    cli_start(c);
    survey s = load_survey(c, &a.geometry, c->operands[0]);
    if (a.errors)
        take_errors(c, &s, a.errors);
    screen_picks(c, &s);
    choose_grid(c, &s, NULL);
    inversion v = {c, &s,
                   .dtype = c->dtype != GPUSPK_DTYPE_AUTO
                                ? c->dtype
                                : common_type(s.times.about.dtype, s.times.about.dtype),
                   solver_options(c, &a)};
    v.op = survey_operator(c, &s, v.dtype);
    if (isinf(a.reference_velocity))
        check_whole_times(c, &s);
    start_inversion(&v, 1 / a.reference_velocity);
    if (!isnan(a.lambda))
        invert(&v, a.lambda);
    save_results(&v, &a, isnan(a.lambda) ? invert_with_chosen_lambda(&v) : "given");
    end_inversion(&v);
    free_survey(&s);
}
