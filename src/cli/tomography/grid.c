/* The grid: from options, from a file, or fitted around the sensors. */
#include "cli/formats/matrix.h"
#include "cli/tomography/survey.h"
#include "io/file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A fitted grid has about as many cells as there are rays, within these bounds. */
enum { FEWEST_CELLS = 100, MOST_CELLS = 128 * 128 * 128 };

/* What is known of the grid; NaN where nothing is. */
enum { ORIGIN, SPACING, SHAPE, PARTS };
static const char *const part_names[PARTS] = {"origin", "spacing", "shape"};
typedef double grid_parts[PARTS][3];

static void parse_part(cli *c, int part, const char *text, int ndim, double *values) {
    int count = 0;
    char *end = NULL;
    for (const char *at = text; count < 3; at = end + 1) {
        values[count++] = strtod(at, &end);
        if (end == at || !isfinite(values[count - 1]))
            count = 4;
        if (*end != ',')
            break;
    }
    if (*end || (count != ndim && (count != 1 || part != SPACING)))
        cli_misuse(c, "--%s is \"%s\", not %d numbers with commas between them", part_names[part],
                   text, ndim);
    for (; count < ndim; count++)
        values[count] = values[0];
}

static void read_parts(cli *c, const geometry_arguments *given, int ndim, grid_parts parts) {
    const char *path = given->grid;
    json_error_t error;
    json_t *file = json_load_file(path, 0, &error);
    if (!file)
        cli_fail(c, "%s: %s", path, error.text);
    for (int part = 0; part < PARTS; part++) {
        const json_t *list = json_object_get(json_object_get(file, "grid"), part_names[part]);
        for (int axis = 0; axis < ndim; axis++) {
            if (json_array_size(list) != (size_t)ndim ||
                !json_is_number(json_array_get(list, (size_t)axis)))
                cli_fail(c, "%s has no grid.%s of %d numbers", path, part_names[part], ndim);
            parts[part][axis] = json_number_value(json_array_get(list, (size_t)axis));
        }
    }
    const char *model = json_string_value(json_object_get(file, "model"));
    if (model && !given->model && strcmp(model, model_names[0]) != 0)
        cli_warn(c, "%s was made with --model %.20s, but this uses %s", path, model,
                 model_names[0]);
    json_decref(file);
}

static void find_bounds(const survey *s, double low[3], double high[3]) {
    for (int axis = 0; axis < s->ndim; axis++) {
        low[axis] = high[axis] = NAN;
        for (int kind = 0; kind < 2; kind++)
            for (int64_t i = axis; i < s->points[kind].about.elements; i += s->ndim)
                if (isfinite(s->points[kind].values[i])) {
                    low[axis] = fmin(low[axis], s->points[kind].values[i]);
                    high[axis] = fmax(high[axis], s->points[kind].values[i]);
                }
        if (isnan(low[axis]))
            low[axis] = high[axis] = 0;
    }
}

/* The side of square cells, of which the box holds about as many as are wanted. An axis that is
 * thinner than a cell does not count. */
static double fitted_spacing(const survey *s, const double *extents) {
    const double wanted = (double)min64(max64(s->rays.elements, FEWEST_CELLS), MOST_CELLS);
    double spacing = 0;
    for (int round = 0; round < s->ndim; round++) {
        double size = 1 / wanted, axes = 0;
        for (int axis = 0; axis < s->ndim; axis++)
            if (extents[axis] > spacing) {
                size *= extents[axis];
                axes++;
            }
        spacing = axes > 0 ? pow(size, 1 / axes) : 1;
    }
    const double longest = fmax(fmax(extents[0], extents[1]), extents[s->ndim - 1]);
    spacing = fmax(spacing, longest / 4096);
    const double unit = pow(10, floor(log10(spacing)) - 1);
    return unit * ceil(spacing / unit - 1e-9);
}

static void fit_parts(const survey *s, grid_parts parts) {
    double low[3] = {0}, high[3] = {0}, extents[3] = {0};
    find_bounds(s, low, high);
    for (int axis = 0; axis < 3; axis++)
        extents[axis] =
            fmax(high[axis] - (isnan(parts[ORIGIN][axis]) ? low[axis] : parts[ORIGIN][axis]), 0);
    const double square = fitted_spacing(s, extents);
    for (int axis = 0; axis < 3; axis++) {
        double *spacing = &parts[SPACING][axis], *cells = &parts[SHAPE][axis];
        if (isnan(*spacing))
            *spacing =
                isnan(*cells) || extents[axis] == 0 ? square : extents[axis] * (1 + 1e-6) / *cells;
        if (isnan(*cells))
            *cells = floor(extents[axis] / *spacing + 1e-6) + 1;
        if (isnan(parts[ORIGIN][axis]))
            parts[ORIGIN][axis] = (low[axis] + high[axis] - *cells * *spacing) / 2;
    }
}

void choose_grid(cli *c, survey *s, const gpuspk_tensor_report *volume) {
    const int ndim = s->ndim == 2 ? 2 : 3;
    const char *const texts[PARTS] = {s->given->origin, s->given->spacing, s->given->shape};
    grid_parts parts = {{NAN, NAN, NAN}, {NAN, NAN, NAN}, {NAN, NAN, NAN}};
    for (int part = 0; part < PARTS; part++)
        if (texts[part])
            parse_part(c, part, texts[part], ndim, parts[part]);
    if (s->given->grid)
        read_parts(c, s->given, ndim, parts);
    for (int axis = 0; axis < ndim; axis++) {
        double *cells = &parts[SHAPE][axis];
        if (volume && (volume->ndim != ndim ||
                       (!isnan(*cells) && *cells != (double)volume->shape[ndim - 1 - axis])))
            cli_fail(c, "%s has shape %s, which is not the grid's %s", c->operands[0],
                     shape_in_words(*volume).text, ndim == 2 ? "[y][x]" : "[z][y][x]");
        *cells = volume ? (double)volume->shape[ndim - 1 - axis] : *cells;
        if (parts[SPACING][axis] <= 0)
            cli_fail(c, "the spacing in %c is %g, not a positive number", 'x' + axis,
                     parts[SPACING][axis]);
        if (*cells < 1 || *cells > floor(*cells))
            cli_fail(c, "the shape in %c is %g, not a whole number from 1 up", 'x' + axis, *cells);
    }
    fit_parts(s, parts);
    s->grid.ndim = ndim;
    for (int axis = 0; axis < ndim; axis++) {
        s->grid.origin[axis] = parts[ORIGIN][axis];
        s->grid.spacing[axis] = parts[SPACING][axis];
        s->grid.shape[axis] = (int64_t)fmin(parts[SHAPE][axis], 1e18);
    }
}

gpuspk_tensor_report volume_shape(const gpuspk_grid *grid) {
    gpuspk_tensor_report shape = {.ndim = grid->ndim, .elements = 1};
    for (int axis = 0; axis < grid->ndim; axis++) {
        shape.shape[grid->ndim - 1 - axis] = grid->shape[axis];
        shape.elements *= grid->shape[axis];
    }
    return shape;
}

json_t *grid_as_json(const gpuspk_grid *grid) {
    json_t *lists[PARTS] = {json_array(), json_array(), json_array()};
    for (int axis = 0; axis < grid->ndim; axis++) {
        json_array_append_new(lists[ORIGIN], json_real(grid->origin[axis]));
        json_array_append_new(lists[SPACING], json_real(grid->spacing[axis]));
        json_array_append_new(lists[SHAPE], json_integer(grid->shape[axis]));
    }
    return json_pack("{so so so}", part_names[ORIGIN], lists[ORIGIN], part_names[SPACING],
                     lists[SPACING], part_names[SHAPE], lists[SHAPE]);
}

const char *description_of(cli *c, const char *volume) {
    if (!gpuspk_has_extension(volume, ".npy"))
        return NULL;
    const bool plain = gpuspk_has_extension(strrchr(volume, '.'), ".npy");
    return cli_text(c, "%.*s.json", (int)(strlen(volume) - strlen(plain ? ".npy" : ".npy.gz")),
                    volume);
}

static bool is_outside(const gpuspk_grid *grid, const double *point) {
    const double slack = 1e-3; /* of a cell */
    bool outside = false;
    for (int axis = 0; axis < grid->ndim; axis++) {
        const double cell = (point[axis] - grid->origin[axis]) / grid->spacing[axis];
        outside |= cell < -slack || cell > (double)grid->shape[axis] + slack;
    }
    return outside;
}

int64_t count_cut_rays(const survey *s) {
    const bool paired = s->points[1].values != NULL;
    const int64_t receivers = s->rays.shape[s->rays.ndim - 1],
                  emitters = paired ? s->rays.shape[s->rays.ndim - 2] : 1;
    int64_t count = 0;
    for (int64_t i = 0; i < s->rays.elements; i++) {
        const int64_t from = paired ? i / receivers : 2 * i,
                      to = paired ? from / emitters * receivers + i % receivers : 2 * i + 1;
        count += s->mask[i] != 0 && (is_outside(&s->grid, s->points[0].values + from * s->ndim) ||
                                     is_outside(&s->grid, s->points[paired].values + to * s->ndim));
    }
    return count;
}
