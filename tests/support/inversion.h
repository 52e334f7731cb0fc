/* Inverting a survey with a known answer, and reading the result on the host. */
#ifndef GPUSPK_TESTS_SUPPORT_INVERSION_H
#define GPUSPK_TESTS_SUPPORT_INVERSION_H

#include "support/picks.h"

typedef struct {
    gpuspk_status status;
    gpuspk_grid grid;
    gpuspk_inversion_report report;
    int64_t cells;
    long double *slowness, *coverage, *uses, *residuals, *delays[2], *anisotropy;
} outcome;

/* Without options the rays are straight, as those of crosshole_of() are. */
outcome try_rays(const gpuspk_tensor *segments, const double *times,
                 const gpuspk_inversion_options *options);
outcome try_survey(const crosshole *s, const gpuspk_inversion_options *options);

/* The same, which must succeed. */
outcome invert(const crosshole *s, const gpuspk_inversion_options *options);

/* The root mean square over the cells that a ray reaches. */
double velocity_error(const outcome *o, velocity_fn truth);

double steep_gradient(double x, double y);
double thin_layers(double x, double y);

#endif
