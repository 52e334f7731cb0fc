/* Fitting slowness to travel times. It solves for the change from the best constant slowness, which
 * keeps f32 accurate, and the tolerance relative to what there is to explain. */
#ifndef GPUSPK_CLI_TOMOGRAPHY_INVERSION_H
#define GPUSPK_CLI_TOMOGRAPHY_INVERSION_H

#include "cli/tomography/survey.h"

typedef struct {
    cli *c;
    const survey *s;
    gpuspk_operator *op;
    gpuspk_dtype dtype;
    gpuspk_solver_options options; /* with bounds on the slowness itself */

    /* Set by start_inversion(). */
    int64_t picks;             /* the rays that count */
    double *weights, *anomaly; /* per ray; 0 for the others */
    double constant, gain;     /* the latter is a cell's typical effect on the weighted times */
    gpuspk_tensor *change;
    gpuspk_solve_report last;
} inversion;

/* The survey's times are differences from `reference` slowness, which may be 0. */
void start_inversion(inversion *v, double reference);
void end_inversion(inversion *v);

/* Solves, from the last solution. */
void invert(inversion *v, double lambda);

/* Finds a lambda and solves with it. Returns the name of the rule. */
const char *invert_with_chosen_lambda(inversion *v);

/* A new array of the operator, or its transpose, times values in C order, or ones if they are NULL.
 * The caller frees it. */
double *apply_to(const inversion *v, bool transposed, const double *values);

#endif
