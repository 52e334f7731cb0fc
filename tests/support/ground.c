#include "support/ground.h"

double linear_gradient(const double *point, int ndim) {
    return 500 - 30 * point[ndim - 1];
}

double time_in_gradient(const double *from, const double *to, int ndim) {
    const double speeds = linear_gradient(from, ndim) * linear_gradient(to, ndim);
    return acosh(1 + pow(30 * distance_between(from, to, ndim), 2) / (2 * speeds)) / 30;
}

double two_layers(const double *point, int ndim) {
    return point[ndim - 1] > -5 ? 500 : 2000;
}

double time_over_layers(double offset) {
    return fmin(offset / 500, offset / 2000 + 10 * sqrt(pow(500, -2) - pow(2000, -2)));
}

double distance_between(const double *a, const double *b, int ndim) {
    return hypot(hypot(a[0] - b[0], a[1] - b[1]), ndim == 3 ? a[2] - b[2] : 0);
}

int64_t cells_of(const gpuspk_grid *grid) {
    return grid->shape[0] * grid->shape[1] * (grid->ndim == 3 ? grid->shape[2] : 1);
}

void centre_of(const gpuspk_grid *grid, int64_t cell, double centre[3]) {
    centre[0] = centre[1] = centre[2] = 0;
    for (int axis = 0; axis < grid->ndim; cell /= grid->shape[axis++])
        centre[axis] =
            grid->origin[axis] + ((double)(cell % grid->shape[axis]) + 0.5) * grid->spacing[axis];
}

gpuspk_tensor *slowness_of(const gpuspk_grid *grid, medium_fn velocity) {
    const int64_t shape[] = {grid->shape[2], grid->shape[1], grid->shape[0]};
    double *values = test_memory(cells_of(grid), sizeof *values), centre[3];
    for (int64_t i = 0; i < cells_of(grid); i++) {
        centre_of(grid, i, centre);
        values[i] = 1 / velocity(centre, (int)grid->ndim);
    }
    return tensor_of(GPUSPK_F64, (int)grid->ndim, shape + 3 - grid->ndim, values);
}

gpuspk_geometry *bent_geometry(const gpuspk_grid *grid, const gpuspk_tensor *slowness,
                               gpuspk_rays rays) {
    const gpuspk_geometry_options options = {sizeof options, GPUSPK_RAY_BENT, GPUSPK_F64, 0,
                                             slowness};
    gpuspk_geometry *geometry;
    rays.size = sizeof rays;
    OK(gpuspk_geometry_create(ctx, grid, &rays, &options, &geometry));
    return geometry;
}

long double *sums_along(const gpuspk_geometry *geometry, gpuspk_orientation orientation,
                        const gpuspk_tensor *in) {
    gpuspk_geometry_report about = GPUSPK_GEOMETRY_REPORT_INIT;
    gpuspk_operator *op;
    OK(gpuspk_geometry_info(geometry, &about));
    gpuspk_tensor *out =
        fenced(GPUSPK_F64, 1, orientation == GPUSPK_TRANSPOSE ? &about.cells : &about.rays, true)
            .view;
    OK(gpuspk_operator_from_geometry(geometry, &op));
    OK(gpuspk_operator_apply(1, op, orientation, in, 0, out));
    gpuspk_operator_destroy(op);
    return values_of(out);
}

long double *bent_times(const gpuspk_grid *grid, const gpuspk_tensor *slowness, int64_t count,
                        const double *segments) {
    gpuspk_geometry *geometry = bent_geometry(
        grid, slowness,
        (gpuspk_rays){.segments = matrix_of(GPUSPK_F64, count, 2 * grid->ndim, segments)});
    long double *times = sums_along(geometry, GPUSPK_NO_TRANSPOSE, slowness);
    gpuspk_geometry_destroy(geometry);
    return times;
}
