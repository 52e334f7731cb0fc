/* Drawing on a bitmap, and saving it as PNG. */
#ifndef GPUSPK_FORMATS_PICTURES_CANVAS_H
#define GPUSPK_FORMATS_PICTURES_CANVAS_H

#include "formats/scope.h"

typedef struct {
    uint8_t red, green, blue;
} colour;

#define BLACK ((colour){0, 0, 0})
#define WHITE ((colour){255, 255, 255})

typedef struct {
    int width, height;
    colour *pixels; /* from the top left */
} canvas;

enum { LETTER_WIDTH = 12, LETTER_HEIGHT = 14 };

canvas white_canvas(scope *sc, int width, int height);

/* What lies outside the canvas is left out. */
void fill_box(canvas *on, int left, int top, int width, int height, colour with);

/* It leaves out its last pixel, so that a polyline covers none twice. */
void draw_line(canvas *on, int x0, int y0, int x1, int y1, colour with, double opacity);

/* A unit as it follows a name, or nothing if it is empty. */
typedef struct {
    char text[32];
} unit_label;
unit_label in_brackets(const char *unit);

/* A round step that cuts an extent into at most `most` parts. */
double tick_step(double extent, double most);

/* Capitals, digits and ".-+=/()". A unit in brackets keeps its small letters. `anchor` is the share
 * of the text that lies left of x. */
void draw_text(canvas *on, int x, int top, double anchor, const char *format, ...) GPUSPK_PRINTF(5);

/* From dark blue at 0, through green, to yellow at 1. */
colour colour_at(double share);

/* Frees the pixels too. */
void save_canvas(scope *sc, canvas picture, const char *path);

#endif
