/* The tomography demo: ultrasound through a phantom in a bowl of water. */
#include "cli/commands.h"
#include "cli/formats/folder.h"
#include "cli/generate/phantom.h"
#include "cli/tomography/image.h"
#include "cli/tomography/inversion.h"

#include <math.h>
#include <stdlib.h>

enum { SIDE = 32, EMITTERS = 90, RECEIVERS = 180, ITERATIONS = 300 };

static const double radius = 0.13, water = 1 / 1500.0;

/* Points that wind evenly over a half sphere, which is open at the top. */
static host_array bowl_of_sensors(cli *c, int64_t count) {
    const host_array sensors = {{.ndim = 2, .elements = 3 * count, .shape = {count, 3}},
                                cli_allocate(c, 3 * count, sizeof(double))};
    for (int64_t i = 0; i < count; i++) {
        const double depth = ((double)i + 0.5) / (double)count,
                     angle = (double)i * M_PI * (3 - sqrt(5)) + (double)count;
        sensors.values[3 * i] = radius * sqrt(1 - depth * depth) * cos(angle);
        sensors.values[3 * i + 1] = radius * sqrt(1 - depth * depth) * sin(angle);
        sensors.values[3 * i + 2] = radius * depth;
    }
    return sensors;
}

static survey bowl_survey(cli *c) {
    static const geometry_arguments paired = {.emitters = "the demo", .receivers = "the demo"};
    const double spacing = 2 * radius / SIDE;
    survey s = {&paired,
                "the demo",
                {bowl_of_sensors(c, EMITTERS), bowl_of_sensors(c, RECEIVERS)},
                3,
                .rays = {.ndim = 2,
                         .elements = (int64_t)EMITTERS * RECEIVERS,
                         .shape = {EMITTERS, RECEIVERS}},
                .grid = {sizeof(gpuspk_grid),
                         3,
                         {-radius, -radius, 0},
                         {spacing, spacing, spacing},
                         {SIDE, SIDE, SIDE / 2}}};
    s.mask = cli_allocate(c, s.rays.elements, sizeof *s.mask);
    for (int64_t i = 0; i < s.rays.elements; i++)
        s.mask[i] = 1;
    return s;
}

/* Sets the survey's times to the phantom's delays against water, with noise of 1% of them. */
static void simulate(const inversion *v, survey *s, const double *anomaly) {
    double squares = 0;
    random_source source = {1};
    s->times.values = apply_to(v, false, anomaly);
    s->errors = cli_allocate(v->c, s->rays.elements, sizeof *s->errors);
    for (int64_t i = 0; i < s->rays.elements; i++)
        squares += s->times.values[i] * s->times.values[i];
    for (int64_t i = 0; i < s->rays.elements; i++) {
        s->errors[i] = 0.01 * sqrt(squares / (double)s->rays.elements);
        s->times.values[i] += s->errors[i] * random_between(&source, -sqrt(3), sqrt(3));
    }
}

void demo_tomography(cli *c, const char *folder) {
    cli_say(c, "tomography: %d x %d ultrasound rays through a phantom, by total variation",
            EMITTERS, RECEIVERS);
    if (folder)
        make_folder(c, folder);
    survey s = bowl_survey(c);
    inversion v = {c, &s, .dtype = c->dtype == GPUSPK_F64 ? GPUSPK_F64 : GPUSPK_F32,
                   GPUSPK_SOLVER_OPTIONS_INIT};
    v.op = survey_operator(c, &s, v.dtype);
    v.options.method = GPUSPK_METHOD_TV;
    v.options.iterations = ITERATIONS;
    double *truth = phantom_volume(s.grid.shape, water), *coverage = apply_to(&v, true, NULL),
           errors = 0, sizes = 0;
    simulate(&v, &s, truth);
    start_inversion(&v, water);
    const double start = cli_seconds();
    invert(&v, v.gain / 10);
    cli_say(c, "%" PRId64 " iterations in %.2f s", v.last.iterations, cli_seconds() - start);
    double *found = tensor_to_host(c, v.change).values;
    for (int64_t i = volume_shape(&s.grid).elements - 1; i >= 0; i--) {
        sizes += coverage[i] > 0 ? truth[i] * truth[i] : 0;
        truth[i] += water;
        found[i] += v.constant;
        errors += coverage[i] > 0 ? pow(found[i] - truth[i], 2) : 0;
    }
    char *path = join_path(c, folder ? folder : "", "tomography.png");
    draw_images(
        c, (image[]){{&s, truth, coverage, true, "truth"}, {&s, found, coverage, true, "found"}}, 2,
        path);
    cli_say(c, "the error is %.1f%% of the anomaly; %s shows truth beside reconstruction",
            100 * sqrt(errors / sizes), path);
    cli_report(c, "{sf ss}", "relative_error", sqrt(errors / sizes), "picture", path);
    free(path);
    free(truth);
    free(found);
    free(coverage);
    end_inversion(&v);
    free_survey(&s);
}
