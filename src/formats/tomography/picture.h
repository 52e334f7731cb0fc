/* A picture of the velocity in an image. */
#ifndef GPUSPK_FORMATS_TOMOGRAPHY_PICTURE_H
#define GPUSPK_FORMATS_TOMOGRAPHY_PICTURE_H

#include "formats/tomography/picks.h"

/* As gpuspk_geometry_paths() gives them. */
typedef struct {
    int64_t count;
    const int64_t *offsets;
    const double *points;
} polylines;

typedef struct {
    const pick_set *s;
    const double *slowness;
    const double *coverage; /* the length of the rays in each cell */
    bool depth_down;        /* the last axis grows downwards */
    const char *title;      /* may be NULL */
    polylines rays;
} image;

/* Velocity, with the sensors and in grey the cells that no ray reaches. Air is white, above a black
 * line. A volume gets the slice across each axis that has most cells with a ray. Several images of
 * one survey share a colour scale. */
void draw_images(scope *sc, const image *shown, int count, const char *path);

#endif
