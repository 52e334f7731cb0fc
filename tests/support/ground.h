/* Media for bent rays, and closed forms of their first arrivals. */
#ifndef GPUSPK_TESTS_SUPPORT_GROUND_H
#define GPUSPK_TESTS_SUPPORT_GROUND_H

#include "support/support.h"

/* The velocity at a point of a grid with `ndim` axes, or NaN for air. */
typedef double (*medium_fn)(const double *point, int ndim);

/* 500 where the last coordinate is 0, and 30 more for each unit below. */
double linear_gradient(const double *point, int ndim);
double time_in_gradient(const double *from, const double *to, int ndim);

/* 500 down to a depth of 5, and 2000 below. The times are between two points at the top. */
double two_layers(const double *point, int ndim);
double time_over_layers(double offset);

double distance_between(const double *a, const double *b, int ndim);
int64_t cells_of(const gpuspk_grid *grid);
void centre_of(const gpuspk_grid *grid, int64_t cell, double centre[3]);

/* An f64 volume, which the test owns. */
gpuspk_tensor *slowness_of(const gpuspk_grid *grid, medium_fn velocity);

/* An f64 geometry of rays that the slowness bends, for the caller to destroy. */
gpuspk_geometry *bent_geometry(const gpuspk_grid *grid, const gpuspk_tensor *slowness,
                               gpuspk_rays rays);

/* The product of its operator, or of the transpose. */
long double *sums_along(const gpuspk_geometry *geometry, gpuspk_orientation orientation,
                        const gpuspk_tensor *in);

/* The first arrivals of segments through a slowness. */
long double *bent_times(const gpuspk_grid *grid, const gpuspk_tensor *slowness, int64_t count,
                        const double *segments);

#endif
