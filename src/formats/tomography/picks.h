/* A survey on the host, as it is put together from files. The scope holds its arrays. */
#ifndef GPUSPK_FORMATS_TOMOGRAPHY_PICKS_H
#define GPUSPK_FORMATS_TOMOGRAPHY_PICKS_H

#include "formats/tomography/sheet.h"

typedef struct {
    const char *source;   /* the file that the rays are from */
    host_array points[2]; /* the segments alone, or the emitters and the receivers */
    int ndim;
    char axes[4]; /* their names, such as "xz" */
    unit length_unit, time_unit;
    gpuspk_tensor_report rays;    /* their shape */
    double *mask;                 /* per ray, or NULL */
    host_array times;             /* none unless they were asked for */
    double *errors;               /* per ray, in the unit of the times; or NULL */
    bool relative_errors;         /* they were given as shares of the times */
    bool depth_down;              /* the last axis is named as a depth, or was inverted as one */
    bool attenuation, on_surface; /* of the last image */
    gpuspk_grid grid;
    gpuspk_geometry_options weights; /* the model and its scale */
} pick_set;

/* Reads the rays, the mask and the errors, and a value per ray from `times` unless that is NULL. */
pick_set read_picks(scope *sc, const gpuspk_survey_options *given, const char *times);

/* The same from tensors, of which `times` may be NULL. */
pick_set copy_picks(scope *sc, const gpuspk_survey_options *given, const gpuspk_rays *rays,
                    const gpuspk_tensor *times);

/* Where a ray starts (end 0) or stops (end 1). */
const double *ray_point(const pick_set *s, int64_t ray, int end);

gpuspk_tensor_report volume_shape(const gpuspk_grid *grid);

/* Such as "m/ms" or "length/ms", or for attenuation "dB/m". Empty if the times have no unit. */
phrase velocity_unit(const pick_set *s);

/* What tables and pictures show of an image: its name, and its value in a cell. */
static inline const char *quantity_name(const pick_set *s) {
    return s->attenuation ? "attenuation" : "velocity";
}

static inline double shown_value(const pick_set *s, double cell) {
    return s->attenuation ? cell : 1 / cell;
}

#endif
