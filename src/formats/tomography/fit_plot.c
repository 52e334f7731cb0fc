#include "formats/tomography/fit_plot.h"
#include "formats/pictures/canvas.h"

#include <math.h>
#include <stdlib.h>

enum { WIDTH = 900, TIMES = 460, RESIDUALS = 180, LEFT = 150, TOP = 50, GAP = 60, BOTTOM = 70 };

#define PICKED ((colour){40, 90, 190})
#define SET_ASIDE ((colour){230, 40, 40})

typedef struct {
    double shot, place, time, residual;
    bool used;
} dot;

/* A box of the canvas, with the ranges across and up. */
typedef struct {
    int top, height;
    double ranges[2][2];
} frame;

static int by_shot_and_place(const void *left, const void *right) {
    const dot *a = left, *b = right;
    return a->shot != b->shot ? (a->shot > b->shot) - (a->shot < b->shot)
                              : (a->place > b->place) - (a->place < b->place);
}

static dot *list_dots(scope *sc, const pick_set *s, const gpuspk_image *found, bool along_line,
                      int64_t *count) {
    const double *residuals = array_of_tensor(sc, found->residuals).values,
                 *uses = array_of_tensor(sc, found->uses).values;
    dot *dots = scope_memory(sc, s->rays.elements, sizeof *dots);
    *count = 0;
    for (int64_t ray = 0; ray < s->rays.elements; ray++) {
        const double *from = ray_point(s, ray, 0), *to = ray_point(s, ray, 1);
        const double distance =
            hypot(hypot(to[0] - from[0], to[1] - from[1]), s->ndim == 3 ? to[2] - from[2] : 0);
        if (!isnan(residuals[ray]))
            dots[(*count)++] = (dot){from[0], along_line ? to[0] : distance, s->times.values[ray],
                                     residuals[ray], uses[ray] == GPUSPK_PICK_USED};
    }
    qsort(dots, (size_t)*count, sizeof *dots, by_shot_and_place);
    return dots;
}

static void include(double range[2], double value) {
    range[0] = fmin(range[0], value);
    range[1] = fmax(range[1], value);
}

/* What lies beyond the frame is drawn on its edge. */
static int pixel_of(const frame *f, int which, double value) {
    const double *range = f->ranges[which],
                 share = fmin(fmax((value - range[0]) / (range[1] - range[0]), 0), 1);
    return (int)lround(which ? f->top + (1 - share) * f->height : LEFT + share * WIDTH);
}

static void draw_frame(canvas *on, frame *f) {
    const int bottom = f->top + f->height;
    fill_box(on, LEFT - 1, f->top - 1, WIDTH + 3, f->height + 3, BLACK);
    fill_box(on, LEFT, f->top, WIDTH + 1, f->height + 1, WHITE);
    for (int which = 0; which < 2; which++) {
        double *range = f->ranges[which];
        const double margin =
            range[1] > range[0] ? 0.03 * (range[1] - range[0]) : fmax(0.01 * fabs(range[0]), 1e-12);
        range[0] -= margin;
        range[1] += margin;
        const double step =
            tick_step(range[1] - range[0], which ? f->height / 30.0 : WIDTH / 110.0);
        for (int i = 0; (ceil(range[0] / step) + i) * step <= range[1] && i < 20; i++) {
            const double tick = (ceil(range[0] / step) + i) * step + 0.0;
            const int at = pixel_of(f, which, tick);
            fill_box(on, which ? LEFT - 6 : at, which ? at : bottom, which ? 6 : 1, which ? 1 : 6,
                     BLACK);
            draw_text(on, which ? LEFT - 10 : at, which ? at - LETTER_HEIGHT / 2 : bottom + 12,
                      which ? 1 : 0.5, "%.9g", tick);
        }
    }
}

static void draw_dot(canvas *on, const frame *f, double x, double y, int side, colour with) {
    fill_box(on, pixel_of(f, 0, x) - side / 2, pixel_of(f, 1, y) - side / 2, side, side, with);
}

static void draw_labels(canvas *on, const pick_set *s, bool along_line, const frame *lower) {
    const char *const names[] = {"picked", "fitted", "set aside"};
    const colour colours[] = {PICKED, BLACK, SET_ASIDE};
    for (int i = 0; i < GPUSPK_COUNT(names); i++) {
        fill_box(on, LEFT + WIDTH - 430 + 150 * i, TOP - 27, 8, 8, colours[i]);
        draw_text(on, LEFT + WIDTH - 415 + 150 * i, TOP - 30, 0, "%s", names[i]);
    }
    draw_text(on, LEFT, TOP - 30, 0, "%s%s", s->attenuation ? "sum" : "time",
              in_brackets(s->time_unit.name).text);
    draw_text(on, LEFT, lower->top - 22, 0, "residual%s", in_brackets(s->time_unit.name).text);
    draw_text(on, LEFT + WIDTH / 2, lower->top + lower->height + 40, 0.5, "%s%s",
              along_line ? "x of the receiver" : "distance", in_brackets(s->length_unit.name).text);
}

void draw_fit(scope *sc, const pick_set *s, const gpuspk_image *found, const char *path) {
    const bool along_line = s->on_surface && s->ndim == 2;
    int64_t count;
    const dot *const dots = list_dots(sc, s, found, along_line, &count);
    frame upper = {TOP, TIMES, {{NAN, NAN}, {NAN, NAN}}},
          lower = {TOP + TIMES + GAP, RESIDUALS, {{NAN, NAN}, {0, 0}}};
    for (const dot *d = dots; d < dots + count; d++) {
        include(upper.ranges[0], d->place);
        include(lower.ranges[0], d->place);
        include(upper.ranges[1], d->used ? d->time : d->time - d->residual);
        include(lower.ranges[1], d->used ? d->residual : 0);
    }
    canvas picture = white_canvas(sc, LEFT + WIDTH + 60, lower.top + RESIDUALS + BOTTOM);
    draw_frame(&picture, &upper);
    draw_frame(&picture, &lower);
    fill_box(&picture, LEFT, pixel_of(&lower, 1, 0), WIDTH, 1, BLACK);
    for (const dot *d = dots; d < dots + count; d++) {
        draw_dot(&picture, &upper, d->place, d->time, 5, d->used ? PICKED : SET_ASIDE);
        draw_dot(&picture, &lower, d->place, d->residual, d->used ? 3 : 5,
                 d->used ? PICKED : SET_ASIDE);
    }
    for (const dot *d = dots; d < dots + count; d++) {
        const bool joined = along_line && d > dots && d[-1].shot == d->shot &&
                            (d[-1].place < d->shot) == (d->place < d->shot);
        const dot *from = d - joined;
        draw_line(&picture, pixel_of(&upper, 0, from->place),
                  pixel_of(&upper, 1, from->time - from->residual), pixel_of(&upper, 0, d->place),
                  pixel_of(&upper, 1, d->time - d->residual), BLACK, 1);
        draw_dot(&picture, &upper, d->place, d->time - d->residual, 2, BLACK);
    }
    draw_labels(&picture, s, along_line, &lower);
    save_canvas(sc, picture, path);
}
