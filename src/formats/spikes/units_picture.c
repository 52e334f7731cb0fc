/* The picture of a sort: when each unit fired, how large and clean it is, and the drift. */
#include "formats/files.h"
#include "formats/pictures/canvas.h"

#include <math.h>

enum { LEFT = 90, TOP = 40, WIDTH = 900, SIDE = 300, HEIGHT = 560, DRIFT = 180, GAP = 70 };

static colour colour_of(const gpuspk_unit *u) {
    return u->good       ? (colour){20, 90, 190}
           : u->artefact ? (colour){170, 170, 170}
                         : (colour){230, 140, 30};
}

/* Heights in micrometres. */
typedef struct {
    double lowest, highest;
} extent;

static int row_of(extent e, int top, int height, double value) {
    return top + height - 1 -
           (int)(fmin(fmax((value - e.lowest) / (e.highest - e.lowest), 0), 1) * (height - 1));
}

static void draw_axes(canvas *on, int top, int height, extent e, double seconds) {
    fill_box(on, LEFT - 1, top, 1, height, BLACK);
    fill_box(on, LEFT - 1, top + height, WIDTH + 1, 1, BLACK);
    for (int i = 0; i <= 4; i++)
        draw_text(on, LEFT + i * WIDTH / 4, top + height + 9, i / 4.0, "%.4g s", seconds * i / 4);
    const double step = tick_step(e.highest - e.lowest, height / 40.0);
    for (int64_t i = (int64_t)ceil(e.lowest / step); (double)i * step <= e.highest; i++)
        draw_text(on, LEFT - 8, row_of(e, top, height, (double)i * step) - LETTER_HEIGHT / 2, 1,
                  "%g", (double)i * step);
}

static void draw_units(canvas *on, const gpuspk_sort_report *r, double seconds) {
    const int left = LEFT + WIDTH + 40;
    extent e = {INFINITY, -INFINITY};
    for (int64_t c = 0; c < r->templates.channels; c++)
        e = (extent){fmin(e.lowest, r->positions[2 * c + 1] - 10),
                     fmax(e.highest, r->positions[2 * c + 1] + 10)};
    for (int64_t i = 0; i < r->spikes; i++) {
        const gpuspk_unit *u = r->units + r->spike_units[i];
        fill_box(on, LEFT + (int)(r->spike_times[i] * WIDTH / r->samples),
                 row_of(e, TOP, HEIGHT, u->y), 1, 1, colour_of(u));
    }
    for (const gpuspk_unit *u = r->units; u < r->units + r->unit_count; u++)
        fill_box(on, left + (int)(fmin(fmax(log2(u->snr / 4) / 6, 0), 1) * SIDE) - 2,
                 row_of(e, TOP, HEIGHT, u->y) - 2, 5, 5, colour_of(u));
    draw_text(on, LEFT, TOP - 24, 0,
              "%" PRId64 " units by height in um. good ones are blue, artefacts grey",
              r->unit_count);
    draw_axes(on, TOP, HEIGHT, e, seconds);
    draw_text(on, left, TOP - 24, 0, "signal to noise");
    fill_box(on, left, TOP + HEIGHT, SIDE, 1, BLACK);
    for (int i = 0; i <= 3; i++)
        draw_text(on, left + i * SIDE / 3, TOP + HEIGHT + 9, 0.5, "%d", 4 << 2 * i);
}

static void draw_drift(canvas *on, const gpuspk_sort_report *r, double seconds) {
    const gpuspk_motion *m = &r->motion;
    const int top = TOP + HEIGHT + GAP;
    extent e = {-5, 5};
    for (int64_t i = 0; i < m->bins * m->points; i++)
        e = (extent){fmin(e.lowest, m->shifts[i]), fmax(e.highest, m->shifts[i])};
    for (int64_t i = m->points; i < m->bins * m->points; i++) {
        const int64_t edge = i / m->points * m->bin_samples, half = m->bin_samples / 2;
        draw_line(on, LEFT + (int)((edge - half) * WIDTH / r->samples),
                  row_of(e, top, DRIFT, m->shifts[i - m->points]),
                  LEFT + (int)(min64(edge + half, r->samples) * WIDTH / r->samples),
                  row_of(e, top, DRIFT, m->shifts[i]),
                  colour_at((double)(i % m->points) / (double)m->points), 1);
    }
    draw_text(on, LEFT, top - 24, 0, "%s",
              m->bins == 0     ? "no drift was corrected"
              : m->points == 1 ? "drift in um"
                               : "drift in um. the lowest point is the darkest");
    draw_axes(on, top, DRIFT, e, seconds);
}

static void draw(scope *sc, const gpuspk_units *units, const char *path,
                 const gpuspk_save_options *options) {
    gpuspk_sort_report r = GPUSPK_SORT_REPORT_INIT;
    take_save_options(sc, options);
    check_output(sc, path);
    scope_check(sc, gpuspk_units_info(units, &r));
    canvas picture = white_canvas(sc, LEFT + WIDTH + SIDE + 80, TOP + HEIGHT + GAP + DRIFT + 40);
    draw_units(&picture, &r, (double)r.samples / r.rate);
    draw_drift(&picture, &r, (double)r.samples / r.rate);
    save_canvas(sc, picture, path);
}

gpuspk_status gpuspk_units_draw(const gpuspk_units *units, const char *path,
                                const gpuspk_save_options *options) {
    FORMATS_CALL(NULL, draw(sc, units, path, options));
}
