/* Loading the sensors of KIT's 3D USCT II aperture, and making a geometry of their rays. */
#include "tomography/aperture.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

gpuspk_tensor *aperture_sensors(cli *c, const char *data, const char *kind, aperture_case which) {
    char path[4096];
    gpuspk_tensor *stored, *sensors;
    gpuspk_tensor_report about = GPUSPK_TENSOR_REPORT_INIT;
    gpuspk_load_options options = GPUSPK_LOAD_OPTIONS_INIT;
    options.dtype = GPUSPK_F64;
    snprintf(path, sizeof path, "%s/rays/usct2_%s.npy", data, kind);
    cli_check(c, gpuspk_tensor_load(c->ctx, path, &options, &stored));
    cli_check(c, gpuspk_tensor_info(stored, &about));
    const int64_t count = about.elements / 3 / which.every, shape[] = {which.positions, count, 3};
    double *points = cli_allocate(c, about.elements, sizeof *points),
           *turned = cli_allocate(c, 3 * count * which.positions, sizeof *turned);
    cli_check(c, gpuspk_tensor_read(stored, GPUSPK_HOST, points, 8 * about.elements));
    for (int64_t i = 0; i < count * which.positions; i++) {
        const int64_t position = i / count;
        const double *point = points + i % count * which.every * 3, angle = 0.02 * (double)position;
        turned[3 * i] = point[0] * cos(angle) - point[1] * sin(angle);
        turned[3 * i + 1] = point[0] * sin(angle) + point[1] * cos(angle);
        turned[3 * i + 2] = point[2];
    }
    cli_check(c, gpuspk_tensor_create(c->ctx, GPUSPK_F64, 3, shape, &sensors));
    cli_check(c, gpuspk_tensor_write(sensors, GPUSPK_HOST, turned, 24 * count * which.positions));
    gpuspk_tensor_destroy(stored);
    free(points);
    free(turned);
    return sensors;
}

gpuspk_grid aperture_grid(int64_t side) {
    const double reach = 0.12938521, cells = (double)side; /* the bounding box */
    return (gpuspk_grid){sizeof(gpuspk_grid),
                         3,
                         {-reach, -reach, 0.015 - 1e-8},
                         {2 * reach / cells, 2 * reach / cells, (0.16 + 2e-8) / cells},
                         {side, side, side}};
}

gpuspk_geometry *aperture_geometry(cli *c, const char *data, aperture_case which) {
    const gpuspk_grid grid = aperture_grid(which.side);
    const gpuspk_geometry_options options = {sizeof options, which.model, GPUSPK_F32, 0, NULL};
    gpuspk_tensor *emitters = aperture_sensors(c, data, "emitters", which),
                  *receivers = aperture_sensors(c, data, "receivers", which);
    const gpuspk_rays rays = {sizeof rays, NULL, emitters, receivers, NULL};
    gpuspk_geometry *geometry;
    cli_check(c, gpuspk_geometry_create(c->ctx, &grid, &rays, &options, &geometry));
    gpuspk_tensor_destroy(emitters);
    gpuspk_tensor_destroy(receivers);
    return geometry;
}
