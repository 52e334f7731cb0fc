/* What the name of a column of picks or sensors means, and its unit. */
#ifndef GPUSPK_FORMATS_TOMOGRAPHY_HEADINGS_H
#define GPUSPK_FORMATS_TOMOGRAPHY_HEADINGS_H

#include "io/text.h"

typedef enum { UNIT_NONE, UNIT_TIME, UNIT_LENGTH, UNIT_SHARE, UNIT_UNKNOWN } unit_kind;

typedef struct {
    unit_kind kind;
    double size; /* in seconds or metres, or as a share of the time */
    char name[16];
} unit;

/* Each of the first three is followed by those of y and z. */
typedef enum {
    MEANS_X = 0,
    MEANS_SHOT_X = 3,
    MEANS_RECEIVER_X = 6,
    MEANS_SHOT = 9, /* its number */
    MEANS_RECEIVER,
    MEANS_NUMBER, /* of a sensor, in a table of sensors */
    MEANS_TIME,
    MEANS_ERROR,
    MEANS_VALID,
    MEANS_SUM, /* along the ray, of attenuation */
    MEANS_NOTHING
} meaning;

typedef struct {
    meaning means;
    bool vague; /* the name counts only where no other column means the same */
    bool is_depth;
    unit in;
} heading;

heading parse_heading(gpuspk_span name);

/* UNIT_NONE for empty text. */
unit unit_named(const char *name);

#endif
