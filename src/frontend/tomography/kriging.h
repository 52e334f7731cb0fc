/* Regression on travel times in the presence of an unknown image.
 *
 * The image is a Gaussian random field, with the spectrum that makes the picks likeliest. It is
 * integrated out, as in kriging with an external drift. What remains of a regressor is the part
 * that no plausible image can mimic. The rays are integrated in closed form, so the grid plays no
 * part. */
#ifndef GPUSPK_FRONTEND_TOMOGRAPHY_KRIGING_H
#define GPUSPK_FRONTEND_TOMOGRAPHY_KRIGING_H

#include "frontend/tomography/job.h"

/* The products of some columns, with the times last. Only the upper triangle is kept. */
typedef struct {
    int size;
    double *at;
} gpuspk_products;

/* The first `random` regressors have coefficients of one unknown scatter, and the others are free.
 * All times are shares of the mean time. */
typedef struct {
    int random, count;
    void (*fill)(const void *user, const gpuspk_pick *pick, double *row); /* which starts as 0 */
    const void *user;
} gpuspk_regressors;

typedef struct {
    gpuspk_pick **picks; /* the sample that was used */
    double *residuals;   /* of those, times their weights */
    int64_t count;
    double noise, scatter;      /* of a pick, and of the random coefficients */
    const double *coefficients; /* of the regressors */
    gpuspk_products products;   /* of the regressors and the times, over the noise's variance */
    /* Each row of the design has the field's waves, the regressors and the time, times its scale.
     * The first rows of `factor` are the Cholesky factor of the waves' products. */
    int waves;
    double *design, *scales;
    gpuspk_products factor;
} gpuspk_kriging;

/* The result's arrays are temporaries. `time` is the mean travel time. */
gpuspk_status gpuspk_krige(gpuspk_job *job, const gpuspk_regressors *regressors, double time,
                           gpuspk_kriging *result);

/* Gives a value per wave for a column of scaled rows. Integrating out the field lowers the product
 * of two columns by that of these values. */
void gpuspk_part_in_field(const gpuspk_kriging *k, const double *column, double *part);

/* Integrates out the first `count` coefficients, whose priors have those precisions. Their rows
 * become those of the Cholesky factor, and the rest is the Schur complement. Returns what their
 * freedom costs, in twice the logarithm of the likelihood. */
double gpuspk_marginalise(gpuspk_products p, int count, const double *precisions);

/* Follows that, and gives those coefficients. The others must be set, with -1 for the times. */
void gpuspk_back_substitute(gpuspk_products p, int count, double *coefficients);

#endif
