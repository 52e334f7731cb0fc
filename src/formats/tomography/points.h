/* The coordinates in a sheet: by name, by the order of its columns, or by sensor numbers. */
#ifndef GPUSPK_FORMATS_TOMOGRAPHY_POINTS_H
#define GPUSPK_FORMATS_TOMOGRAPHY_POINTS_H

#include "formats/tomography/sheet.h"

/* Rows of one point or of two. */
typedef struct {
    host_array array;
    unit in;
    char axes[4];    /* their names, such as "xz" */
    bool depth_down; /* the last is named as a depth */
} point_list;

/* One point from each row of a sheet, or two. A sheet with no header has them first. */
point_list read_points(scope *sc, sheet *from, int points);

/* Whether a sheet's header names coordinates of rays, or sensor numbers. */
bool has_ray_columns(scope *sc, const sheet *from);
bool has_sensor_numbers(scope *sc, const sheet *from);

/* Gives a sheet of picks or rays the headings that the order of its columns implies, if it has no
 * header, or one that its numbers contradict. */
void name_by_order(scope *sc, sheet *from, bool needs_times);

/* The segments between the sensors that the picks give by number. */
point_list join_numbered(scope *sc, const sheet *picks, sheet *const sensors[2]);

/* Puts the second list in the first one's unit. */
void match_points(scope *sc, const char *path, point_list *first, point_list *second);

/* The factor from one unit to another. `what` says what has the first. */
double unit_ratio(scope *sc, const char *what, unit from, unit to);

#endif
