#include "formats/tomography/picture.h"
#include "formats/pictures/canvas.h"

#include <math.h>

enum { PLOT = 520, WIDE_PLOT = 1000, LEFT = 130, TOP = 50, BOTTOM = 70, BAR = 24, RIGHT = 170 };

typedef struct {
    const image *shown;
    int axes[3];   /* across, up, and the one that is cut */
    int64_t slice; /* on that one */
    int left, size[2];
    const double *range; /* of the velocities */
} panel;

static int64_t side_of(const gpuspk_grid *grid, int axis) {
    return axis < grid->ndim ? grid->shape[axis] : 1;
}

static int64_t stride_of(const gpuspk_grid *grid, int axis) {
    return axis == 0 ? 1 : grid->shape[0] * (axis == 2 ? grid->shape[1] : 1);
}

static double extent_of(const gpuspk_grid *grid, int axis) {
    return (double)grid->shape[axis] * grid->spacing[axis];
}

static bool is_flipped(const panel *p, int which) {
    return which == 1 && !(p->shown->depth_down && p->axes[1] == p->shown->s->ndim - 1);
}

static int pixel_of(const panel *p, int which, double coordinate) {
    const gpuspk_grid *grid = &p->shown->s->grid;
    const double share = fmin(
        fmax((coordinate - grid->origin[p->axes[which]]) / extent_of(grid, p->axes[which]), -1), 2);
    return (which ? TOP : p->left) +
           (int)lround((is_flipped(p, which) ? 1 - share : share) * p->size[which]);
}

/* Of the slices with nearly the most cells that a ray reaches, the one nearest the middle. */
static int64_t fullest_slice(scope *sc, const image *shown, int axis) {
    const gpuspk_grid *grid = &shown->s->grid;
    const int64_t side = side_of(grid, axis), cells = volume_shape(grid).elements;
    int64_t *counts = scope_memory(sc, side, sizeof *counts), most = 0, best = -1;
    for (int64_t i = 0; i < cells; i++)
        most = max64(most, counts[i / stride_of(grid, axis) % side] += shown->coverage[i] > 0);
    for (int64_t i = 0; i < side; i++)
        if (4 * counts[i] >= 3 * most && (best < 0 || abs64(2 * i - side) < abs64(2 * best - side)))
            best = i;

    return best;
}

static int64_t cell_under(const panel *p, int x, int y) {
    const gpuspk_grid *grid = &p->shown->s->grid;
    const int64_t up = is_flipped(p, 1) ? p->size[1] - 1 - y : y;
    return p->slice * stride_of(grid, p->axes[2]) +
           x * grid->shape[p->axes[0]] / p->size[0] * stride_of(grid, p->axes[0]) +
           up * grid->shape[p->axes[1]] / p->size[1] * stride_of(grid, p->axes[1]);
}

static bool is_air(const panel *p, int x, int y) {
    return x >= 0 && y >= 0 && x < p->size[0] && y < p->size[1] &&
           isnan(p->shown->slowness[cell_under(p, x, y)]);
}

static colour colour_of(const panel *p, int x, int y) {
    const int64_t cell = cell_under(p, x, y);
    if (is_air(p, x, y))
        return WHITE;
    if (is_air(p, x - 2, y) || is_air(p, x + 2, y) || is_air(p, x, y - 2) || is_air(p, x, y + 2))
        return BLACK;
    if (!(p->shown->coverage[cell] > 0))
        return (colour){205, 205, 205};
    return colour_at((shown_value(p->shown->s, p->shown->slowness[cell]) - p->range[0]) /
                     (p->range[1] - p->range[0]));
}

static void draw_cells(canvas *on, const panel *p) {
    fill_box(on, p->left - 1, TOP - 1, p->size[0] + 2, p->size[1] + 2, BLACK);
    for (int y = 0; y < p->size[1]; y++)
        for (int x = 0; x < p->size[0]; x++)
            fill_box(on, p->left + x, TOP + y, 1, 1, colour_of(p, x, y));
}

/* In a volume they are seen across the slice. Many rays are faint, so that the image shows through.
 */
static void draw_rays(canvas *on, const panel *p) {
    const polylines *rays = &p->shown->rays;
    const int ndim = p->shown->s->ndim;
    const double opacity = fmin(5 / sqrt((double)rays->count + 1), 1);
    for (int64_t ray = 0; ray < rays->count; ray++)
        for (int64_t i = rays->offsets[ray]; i + 1 < rays->offsets[ray + 1]; i++) {
            const double *from = rays->points + i * ndim, *to = from + ndim;
            draw_line(on, pixel_of(p, 0, from[p->axes[0]]), pixel_of(p, 1, from[p->axes[1]]),
                      pixel_of(p, 0, to[p->axes[0]]), pixel_of(p, 1, to[p->axes[1]]), WHITE,
                      opacity);
        }
}

/* Emitters are red, and receivers white. In a volume, only those near the slice are shown. */
static void draw_sensors(canvas *on, const panel *p) {
    const pick_set *s = p->shown->s;
    const int cut = p->axes[2];
    for (int kind = 1; kind >= 0; kind--)
        for (int64_t i = 0; i < s->points[kind].about.elements / s->ndim; i++) {
            const double *point = s->points[kind].values + i * s->ndim;
            const double off =
                s->ndim == 3 ? fabs((point[cut] - s->grid.origin[cut]) / s->grid.spacing[cut] -
                                    (double)p->slice - 0.5)
                             : 0;
            const int x = pixel_of(p, 0, point[p->axes[0]]), y = pixel_of(p, 1, point[p->axes[1]]);
            if (!(off <= 1 + (double)side_of(&s->grid, cut) / 32) || x < p->left ||
                x > p->left + p->size[0] || y < TOP || y > TOP + p->size[1])
                continue;
            fill_box(on, x - 3, y - 3, 7, 7, BLACK);
            fill_box(on, x - 2, y - 2, 5, 5,
                     (s->points[1].values ? kind : i % 2) ? WHITE : (colour){230, 40, 40});
        }
}

static void draw_axes(canvas *on, const panel *p) {
    const gpuspk_grid *grid = &p->shown->s->grid;
    const int bottom = TOP + p->size[1];
    const char *names = p->shown->s->axes;
    const unit_label in = in_brackets(p->shown->s->length_unit.name);
    for (int which = 0; which < 2; which++) {
        const double origin = grid->origin[p->axes[which]],
                     extent = extent_of(grid, p->axes[which]);
        const double step =
            tick_step(extent, p->size[which] / (which                         ? 50.0
                                                : fabs(origin) > 100 * extent ? 130.0
                                                                              : 70.0));
        for (int i = 0; (ceil(origin / step) + i) * step <= origin + extent && i < 20; i++) {
            const double tick = (ceil(origin / step) + i) * step + 0.0;
            const int at = pixel_of(p, which, tick);
            fill_box(on, which ? p->left - 6 : at, which ? at : bottom, which ? 6 : 1,
                     which ? 1 : 6, BLACK);
            draw_text(on, which ? p->left - 10 : at, which ? at - LETTER_HEIGHT / 2 : bottom + 12,
                      which ? 1 : 0.5, "%.9g", tick);
        }
    }
    draw_text(on, p->left + p->size[0] / 2, bottom + 40, 0.5, "%c%s", names[p->axes[0]], in.text);
    draw_text(on, p->left - 10, TOP - 30, 1, "%c%s", names[p->axes[1]], in.text);
    const int cut = p->axes[2];
    const double middle = grid->origin[cut] + ((double)p->slice + 0.5) * grid->spacing[cut],
                 digit = pow(10, floor(log10(grid->spacing[cut])) - 1);
    const char *title = p->shown->title ? p->shown->title : "";
    if (grid->ndim == 3)
        draw_text(on, p->left + p->size[0] / 2, TOP - 30, 0.5, "%s %c = %.8g", title, names[cut],
                  digit * rint(middle / digit) + 0.0);
    else
        draw_text(on, p->left + p->size[0] / 2, TOP - 30, 0.5, "%s", title);
}

static void draw_colour_bar(canvas *on, int left, int height, const double range[2],
                            const pick_set *s) {
    const double step = tick_step(range[1] - range[0], height / 50.0);
    draw_text(on, left, TOP - 30, 0, "%s", quantity_name(s));
    draw_text(on, left - LETTER_WIDTH, TOP + height + 12, 0, "%s",
              in_brackets(velocity_unit(s).text).text);
    for (int y = 0; y < height; y++)
        fill_box(on, left, TOP + y, BAR, 1, colour_at(1 - (y + 0.5) / height));
    for (int i = 0; (ceil(range[0] / step) + i) * step <= range[1] && i < 20; i++) {
        const double tick = (ceil(range[0] / step) + i) * step;
        const int y = TOP + (int)((range[1] - tick) / (range[1] - range[0]) * (height - 1));
        fill_box(on, left + BAR, y, 6, 1, BLACK);
        draw_text(on, left + BAR + 10, y - LETTER_HEIGHT / 2, 0, "%.6g", tick);
    }
}

/* Widens the range by the slice's cells that have a ray and a value to show. */
static void widen_range(const panel *p, double range[2]) {
    const image *shown = p->shown;
    const gpuspk_grid *grid = &shown->s->grid;
    for (int64_t i = volume_shape(grid).elements - 1; i >= 0; i--)
        if (i / stride_of(grid, p->axes[2]) % side_of(grid, p->axes[2]) == p->slice &&
            shown->coverage[i] > 0 && (shown->s->attenuation || shown->slowness[i] > 0)) {
            range[0] = fmin(range[0], shown_value(shown->s, shown->slowness[i]));
            range[1] = fmax(range[1], shown_value(shown->s, shown->slowness[i]));
        }
}

void draw_images(scope *sc, const image *shown, int count, const char *path) {
    static const int views[3][3] = {{0, 1, 2}, {0, 2, 1}, {1, 2, 0}};
    const gpuspk_grid *grid = &shown->s->grid;
    const double longest =
        fmax(fmax(extent_of(grid, 0), extent_of(grid, 1)), extent_of(grid, (int)grid->ndim - 1));
    const bool wide = grid->ndim == 2 && longest > 1.8 * extent_of(grid, 1);
    const int total = count * (grid->ndim == 3 ? 3 : 1);
    panel *panels = scope_memory(sc, total, sizeof *panels);
    double range[2] = {NAN, NAN};
    int right = 0, height = 200;
    for (int i = 0; i < total; i++) {
        const int *axes = views[i / count];
        panel *p = &panels[i];
        *p = (panel){&shown[i % count],
                     {axes[0], axes[1], axes[2]},
                     fullest_slice(sc, shown, axes[2]),
                     right + LEFT,
                     .range = range};
        for (int which = 0; which < 2; which++)
            p->size[which] = (int)fmax((count > 1 ? 0.7 : 1) * (wide ? WIDE_PLOT : PLOT) *
                                           extent_of(grid, axes[which]) / longest,
                                       40);
        widen_range(p, range);
        right = p->left + p->size[0];
        height = (int)max64(height, p->size[1]);
    }
    range[0] = isnan(range[0]) ? 1 : range[0];
    range[1] = fmax(range[1], range[0] + fmax(1e-4 * fabs(range[0]), 1e-30));
    canvas picture = white_canvas(sc, right + 40 + RIGHT, TOP + height + BOTTOM);
    for (const panel *p = panels; p < panels + total; p++) {
        draw_cells(&picture, p);
        draw_rays(&picture, p);
        draw_sensors(&picture, p);
        draw_axes(&picture, p);
    }
    draw_colour_bar(&picture, right + 40, height, range, shown->s);
    save_canvas(sc, picture, path);
}
