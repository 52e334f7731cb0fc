#include "support/inversion.h"

outcome try_rays(const gpuspk_tensor *segments, const double *times,
                 const gpuspk_inversion_options *options) {
    const gpuspk_rays rays = {sizeof rays, .segments = segments};
    gpuspk_inversion_options straight = GPUSPK_INVERSION_OPTIONS_INIT;
    straight.model = GPUSPK_RAY_EXACT;
    options = options ? options : &straight;
    gpuspk_image image = GPUSPK_IMAGE_INIT;
    outcome o = {.grid = GPUSPK_GRID_UNKNOWN, .report = GPUSPK_INVERSION_REPORT_INIT};
    o.status = gpuspk_invert(&rays, tensor_of(GPUSPK_F64, 1, info_of(segments).shape, times),
                             options, &o.grid, &image, &o.report);
    if (o.status != GPUSPK_OK) {
        ck_assert(!image.slowness && o.grid.ndim == 0);
        return o;
    }
    o.cells = info_of(image.slowness).elements;
    o.slowness = values_of(image.slowness);
    o.coverage = values_of(image.coverage);
    o.uses = values_of(image.uses);
    o.residuals = values_of(image.residuals);
    o.delays[0] = values_of(image.shot_delays);
    o.delays[1] = values_of(image.receiver_delays);
    o.anisotropy = values_of(image.anisotropy);
    gpuspk_image_release(&image);
    return o;
}

outcome try_survey(const crosshole *s, const gpuspk_inversion_options *options) {
    return try_rays(matrix_of(GPUSPK_F64, s->count, 4, s->rays), s->times, options);
}

outcome invert(const crosshole *s, const gpuspk_inversion_options *options) {
    const outcome o = try_survey(s, options);
    OK(o.status);
    return o;
}

double velocity_error(const outcome *o, velocity_fn truth) {
    double squares = 0, count = 0;
    for (int64_t i = 0; i < o->cells; i++) {
        const int64_t column = i % o->grid.shape[0], row = i / o->grid.shape[0];
        const double x = o->grid.origin[0] + ((double)column + 0.5) * o->grid.spacing[0],
                     y = o->grid.origin[1] + ((double)row + 0.5) * o->grid.spacing[1];
        squares += o->coverage[i] > 0 ? pow((double)(1 / o->slowness[i]) - truth(x, y), 2) : 0;
        count += o->coverage[i] > 0;
    }
    return sqrt(squares / count);
}

double steep_gradient(double x, double y) {
    return 800 + 60 * y + 0 * x;
}

double thin_layers(double x, double y) {
    return 2000 + 400 * (y > 8 && y < 11) - 300 * (y > 17 && y < 19) + 0 * x;
}
