/* Sharp bodies that touch an array of sensors, and their integrals along straight rays. */
#ifndef GPUSPK_FRONTEND_TOMOGRAPHY_OUTLINES_H
#define GPUSPK_FRONTEND_TOMOGRAPHY_OUTLINES_H

#include "frontend/tomography/job.h"

/* The place between two neighbouring stations. */
typedef struct {
    double middle[3];
    double along[3], inwards[3]; /* unit vectors */
    double gap;
} gpuspk_site;

gpuspk_site gpuspk_site_between(const gpuspk_job *job, const int64_t pair[2]);

/* An edge crosses the array some gaps from its site, and some degrees from the square. The size is
 * in doublings of the gap. */
enum {
    SIZE_OF_BODY,
    FIRST_SHIFT,
    FIRST_DIP,
    SECOND_SHIFT,
    SECOND_DIP,
    BACK_DIP,
    OUTLINE_PARAMETERS
};

/* A contact is a Gaussian of that size, with opposite signs on the two sides of the first edge. A
 * lens is uniform between both edges and a back, which is that far from the site. A bed is a lens
 * whose edges both have the first dip. */
typedef enum { SHAPE_CONTACT, SHAPE_LENS, SHAPE_BED, SHAPES } gpuspk_body_shape;

typedef struct {
    const gpuspk_site *site;
    gpuspk_body_shape shape;
    double parameters[OUTLINE_PARAMETERS];
} gpuspk_outline;

void gpuspk_integrate_outline(const gpuspk_job *job, const gpuspk_outline *outline,
                              gpuspk_pick *const *picks, int64_t count, double *integrals);

#endif
