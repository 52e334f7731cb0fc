/* Bent rays through a phantom in the ultrasound aperture. Each part is timed once, since it takes
 * long. A CPU gets every eighth sensor, and grids of a quarter of the side. */
#include "tomography/bent.h"
#include "base/random.h"
#include "cli/shell/matrices.h"
#include "tomography/aperture.h"

#include <stdlib.h>
#include <time.h>

#define WATER (1 / 1500.0)

static double now(cli *c) {
    struct timespec time;
    cli_check(c, gpuspk_context_synchronize(c->ctx));
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static gpuspk_tensor *new_tensor(cli *c, int ndim, const int64_t *shape) {
    gpuspk_tensor *tensor;
    cli_check(c, gpuspk_tensor_create(c->ctx, GPUSPK_F32, ndim, shape, &tensor));
    return tensor;
}

static gpuspk_tensor *phantom_in_water(cli *c, int64_t side) {
    gpuspk_tensor *slowness = new_tensor(c, 3, (int64_t[]){side, side, side});
    cli_check(c, gpuspk_phantom(WATER, slowness));
    cli_check(c, gpuspk_assign_scalar(GPUSPK_ADD, WATER, slowness));
    return slowness;
}

static int64_t count_of(cli *c, const gpuspk_tensor *sensors) {
    return cli_tensor_info(c, sensors).elements / 3;
}

static void time_arrivals(cli *c, const gpuspk_rays *rays, int64_t side) {
    const gpuspk_grid grid = aperture_grid(side);
    const int64_t count = count_of(c, rays->emitters);
    gpuspk_tensor *slowness = phantom_in_water(c, side), *sources,
                  *times = new_tensor(c, 4, (int64_t[]){count, side, side, side});
    cli_check(c, gpuspk_tensor_reshape(rays->emitters, 2, (int64_t[]){count, 3}, &sources));
    const double start = now(c);
    cli_check(c, gpuspk_first_arrivals(&grid, slowness, sources, times));
    report_result(c, &(result){"arrivals", .ours = now(c) - start});
    gpuspk_tensor_destroy(slowness);
    gpuspk_tensor_destroy(sources);
    gpuspk_tensor_destroy(times);
}

/* Returns the rays' times. */
static gpuspk_tensor *time_tracing(cli *c, const gpuspk_rays *rays, int64_t side) {
    const gpuspk_grid grid = aperture_grid(side);
    const int64_t shape[] = {1, count_of(c, rays->emitters), count_of(c, rays->receivers)};
    gpuspk_tensor *slowness = phantom_in_water(c, side), *times = new_tensor(c, 3, shape);
    const gpuspk_geometry_options options = {sizeof options, GPUSPK_RAY_BENT, GPUSPK_F32, 0,
                                             slowness};
    gpuspk_geometry_report about = GPUSPK_GEOMETRY_REPORT_INIT;
    gpuspk_geometry *geometry;
    gpuspk_operator *op;
    const double start = now(c);
    cli_check(c, gpuspk_geometry_create(c->ctx, &grid, rays, &options, &geometry));
    cli_check(c, gpuspk_geometry_info(geometry, &about));
    cli_check(c, gpuspk_operator_from_geometry(geometry, &op));
    const double traced = now(c);
    cli_check(c, gpuspk_operator_apply(1, op, GPUSPK_NO_TRANSPOSE, slowness, 0, times));
    const double projected = now(c);
    cli_check(c, gpuspk_operator_apply(1, op, GPUSPK_TRANSPOSE, times, 0, slowness));
    const double end = now(c);
    report_result(
        c, &(result){"bent-rays", .ours = end - traced, .planning = traced - start,
                     .details = json_pack("{sI sI sf sf}", "side", (json_int_t)side, "bytes",
                                          (json_int_t)about.bytes, "project", projected - traced,
                                          "backproject", end - projected)});
    gpuspk_operator_destroy(op);
    gpuspk_geometry_destroy(geometry);
    gpuspk_tensor_destroy(slowness);
    return times;
}

static double velocity_error(cli *c, const gpuspk_image *image, int64_t side) {
    gpuspk_tensor *phantom = phantom_in_water(c, side);
    const float *truth = cli_elements(c, phantom), *found = cli_elements(c, image->slowness),
                *coverage = cli_elements(c, image->coverage);
    double squares = 0, count = 0;
    for (int64_t i = 0; i < side * side * side; i++) {
        squares += coverage[i] > 0 ? pow(1.0 / found[i] - 1.0 / truth[i], 2) : 0;
        count += coverage[i] > 0;
    }
    gpuspk_tensor_destroy(phantom);
    return sqrt(squares / count);
}

static void time_scan(cli *c, const gpuspk_rays *rays, const gpuspk_tensor *times, int64_t side,
                      gpuspk_ray_model model) {
    gpuspk_grid grid = aperture_grid(side);
    gpuspk_inversion_options options = GPUSPK_INVERSION_OPTIONS_INIT;
    gpuspk_inversion_report report = GPUSPK_INVERSION_REPORT_INIT;
    gpuspk_image image = GPUSPK_IMAGE_INIT;
    options.model = model;
    const double start = now(c);
    cli_check(c, gpuspk_invert(rays, times, &options, &grid, &image, &report));
    const double seconds = now(c) - start;
    report_result(c,
                  &(result){model == GPUSPK_RAY_BENT ? "scan-bent" : "scan-exact", .ours = seconds,
                            .details = json_pack("{sf sf sf sI}", "velocity_error",
                                                 velocity_error(c, &image, side), "rms", report.rms,
                                                 "lambda", report.lambda, "iterations",
                                                 (json_int_t)report.iterations)});
    gpuspk_image_release(&image);
}

/* The picks come from a finer grid, and have errors of 50 ns. */
static void run_scans(cli *c, const gpuspk_rays *rays, int64_t side) {
    gpuspk_tensor *times = time_tracing(c, rays, side * 5 / 4);
    const int64_t count = cli_tensor_info(c, times).elements;
    float *values = cli_elements(c, times);
    random_source random = {1};
    for (int64_t i = 0; i < count; i++)
        values[i] += (float)(5e-8 * random_normal(&random));
    cli_check(c, gpuspk_tensor_write(times, GPUSPK_HOST, values, 4 * count));
    if (case_selected(c, "scan-bent", false))
        time_scan(c, rays, times, side, GPUSPK_RAY_BENT);
    if (case_selected(c, "scan-exact", false))
        time_scan(c, rays, times, side, GPUSPK_RAY_EXACT);
    gpuspk_tensor_destroy(times);
}

void run_bent_cases(cli *c, const char *data) {
    const int64_t side = on_gpu(c) ? 128 : 32;
    const aperture_case which = {side, 1, on_gpu(c) ? 1 : 8, GPUSPK_RAY_BENT};
    gpuspk_tensor *emitters = aperture_sensors(c, data, "emitters", which),
                  *receivers = aperture_sensors(c, data, "receivers", which);
    const gpuspk_rays rays = {sizeof rays, NULL, emitters, receivers, NULL};
    if (case_selected(c, "arrivals", false))
        time_arrivals(c, &rays, side);
    if (case_selected(c, "bent-128", false))
        gpuspk_tensor_destroy(time_tracing(c, &rays, side));
    if (case_selected(c, "bent-256", false))
        gpuspk_tensor_destroy(time_tracing(c, &rays, 2 * side));
    if (case_selected(c, "scan-bent", false) || case_selected(c, "scan-exact", false))
        run_scans(c, &rays, side);
    gpuspk_tensor_destroy(emitters);
    gpuspk_tensor_destroy(receivers);
}
