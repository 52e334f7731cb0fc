/* A plot of the picks against the fit. */
#ifndef GPUSPK_FORMATS_TOMOGRAPHY_FIT_PLOT_H
#define GPUSPK_FORMATS_TOMOGRAPHY_FIT_PLOT_H

#include "formats/tomography/picks.h"

/* The picks and the fitted times, and below them the residuals. A line on a surface has a curve for
 * each shot over the receiver's x, and any other survey has the distance of the sensors as its
 * axis. */
void draw_fit(scope *sc, const pick_set *s, const gpuspk_image *found, const char *path);

#endif
