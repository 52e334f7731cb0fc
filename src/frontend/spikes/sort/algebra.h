/* The small linear algebra of clustering, on the host. Every sum has a fixed order. */
#ifndef GPUSPK_FRONTEND_SPIKES_SORT_ALGEBRA_H
#define GPUSPK_FRONTEND_SPIKES_SORT_ALGEBRA_H

#include "base/portable.h"

/* `count` is a multiple of 8. */
static inline float dot_of(const float *a, const float *b, int64_t count) {
    float sums[8] = {0};
    for (int64_t i = 0; i < count; i += 8)
        for (int lane = 0; lane < 8; lane++)
            sums[lane] += a[i + lane] * b[i + lane];
    return ((sums[0] + sums[4]) + (sums[1] + sums[5])) +
           ((sums[2] + sums[6]) + (sums[3] + sums[7]));
}

static inline void add_scaled(float *restrict to, float scale, const float *restrict from,
                              int64_t count) {
    for (int64_t i = 0; i < count; i++)
        to[i] += scale * from[i];
}

/* Sets the rows of `vectors` to the eigenvectors of a symmetric matrix, with the largest eigenvalue
 * first. The matrix is overwritten. */
void gpuspk_eigenvectors(double *m, int64_t n, double *vectors, double *values);

enum { MOST_KNOTS = 16 };

/* The normal equations of a function that is linear between knots at 0, 1, 2 and so on. With one
 * knot it is a constant. They start as zeros. */
typedef struct {
    int knots;
    double diagonal[MOST_KNOTS], beside[MOST_KNOTS];
} trend;

/* The knots on both sides of a place, and the weight of the second. */
typedef struct {
    int64_t low, high;
    float share;
} knot_pair;

static inline knot_pair knots_around(int knots, float place) {
    const int64_t low = max64(min64((int64_t)place, knots - 2), 0);
    return (knot_pair){low, min64(low + 1, knots - 1), knots > 1 ? place - (float)low : 0};
}

/* Adds an observation of `width` values to the equations and to their sums, [knots][width]. */
void gpuspk_add_to_trend(trend *t, float place, const float *values, int64_t width, float *sums);

/* Turns one column of the sums into the values at the knots. `stiffness`, which is positive, weighs
 * the squared steps between them. */
void gpuspk_solve_trend(const trend *t, double stiffness, float *column, int64_t width);

/* Subtracts from rows the trend that fits them. `room` holds MOST_KNOTS rows. */
void gpuspk_remove_trend(int knots, const float *places, float *rows, int64_t count, int64_t width,
                         float *room);

/* The clearest dip in the density of some values, whose noise has a deviation of about 1. */
typedef struct {
    float at;
    float clarity; /* its depth in standard errors; 0 if there is none */
} valley;

valley gpuspk_find_valley(const float *values, int64_t count, float *room);

#endif
