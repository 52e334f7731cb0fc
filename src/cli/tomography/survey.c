#include "cli/tomography/survey.h"
#include "cli/formats/columns.h"
#include "cli/formats/matrix.h"
#include "cli/team/rays.h"
#include "io/file.h"

#include <math.h>
#include <stdlib.h>

const char *const model_names[] = {"exact", "bresenham", NULL};

static gpuspk_ray_model model_of(cli *c, const geometry_arguments *given) {
    return (gpuspk_ray_model)(given->model ? cli_choice(c, "--model", given->model, model_names)
                                           : 0);
}

gpuspk_tensor *tensor_from_host(cli *c, gpuspk_dtype dtype, const gpuspk_tensor_report *shape,
                                const double *values) {
    gpuspk_tensor *tensor;
    cli_check(c, gpuspk_tensor_create(c->ctx, values ? GPUSPK_F64 : dtype, (int)shape->ndim,
                                      shape->shape, &tensor));
    if (values)
        cli_check(c, gpuspk_tensor_write(tensor, GPUSPK_HOST, values,
                                         shape->elements * (int64_t)sizeof *values));
    convert_tensor(c, dtype, &tensor);
    return tensor;
}

host_array tensor_to_host(cli *c, const gpuspk_tensor *tensor) {
    host_array array = {tensor_info(c, tensor), NULL};
    gpuspk_tensor *wide = tensor_from_host(c, GPUSPK_F64, &array.about, NULL);
    array.values = cli_allocate(c, array.about.elements, sizeof *array.values);
    cli_check(c, gpuspk_assign(GPUSPK_SET, tensor, wide));
    cli_check(c, gpuspk_tensor_read(wide, GPUSPK_HOST, array.values,
                                    array.about.elements * (int64_t)sizeof *array.values));
    gpuspk_tensor_destroy(wide);
    return array;
}

static bool is_array_name(const char *path) {
    return is_matrix_name(path) && !gpuspk_has_extension(path, ".tsv");
}

static host_array load_array(cli *c, const char *path) {
    gpuspk_tensor *tensor = load_dense(c, path, GPUSPK_DTYPE_AUTO);
    const host_array array = tensor_to_host(c, tensor);
    gpuspk_tensor_destroy(tensor);
    return array;
}

static host_array array_of_columns(cli *c, const column_table *table, const int *columns, int count,
                                   bool may_lack) {
    return (host_array){{.dtype = GPUSPK_F64,
                         .ndim = 2,
                         .elements = table->rows * count,
                         .shape = {table->rows, count}},
                        read_columns(c, table, columns, count, may_lack)};
}

/* The coordinates of one point per row, or of two. With no header they are the first columns, and
 * `others` more may follow. */
static host_array read_points(cli *c, const column_table *table, int points, int others) {
    static const char *const names[][6] = {{"x", "y", "z"}, {"sx", "sy", "sz", "rx", "ry", "rz"}};
    const char *const *wanted = names[points - 1];
    const bool has_depth = find_named_column(c, table, wanted[2]) >= 0 ||
                           find_named_column(c, table, wanted[3 * points - 1]) >= 0;
    const int ndim = table->has_header ? 2 + has_depth : (table->cols - others) / points;
    if (!table->has_header && (ndim < 2 || ndim > 3 || ndim * points + others != table->cols))
        cli_fail(c, "%s has no header, and %d columns rather than %d or %d; name them %s",
                 table->path, table->cols, 2 * points + others, 3 * points + others,
                 points == 1 ? "x y [z]" : "sx sy [sz] rx ry [rz], time and error");
    int columns[6];
    for (int i = 0; i < ndim * points; i++) {
        const char *name = wanted[i / ndim * 3 + i % ndim];
        columns[i] = table->has_header ? find_named_column(c, table, name) : i;
        if (columns[i] < 0)
            cli_fail(c, "%s has no column named %s", table->path, name);
    }
    return array_of_columns(c, table, columns, ndim * points, false);
}

static host_array load_points(cli *c, const char *path, int points) {
    if (is_array_name(path))
        return load_array(c, path);
    const column_table table = open_columns(c, path);
    const host_array array = read_points(c, &table, points, points == 2 ? table.cols % 2 : 0);
    close_columns(table);
    return array;
}

static void load_picks(cli *c, survey *s, const char *path) {
    const column_table table = open_columns(c, path);
    const int time = table.has_header ? find_named_column(c, &table, "time") : table.cols - 1,
              error = find_named_column(c, &table, "error");
    s->points[0] = read_points(c, &table, 2, 1);
    if (time < 0)
        cli_fail(c, "%s has no column named time", path);
    s->times = array_of_columns(c, &table, &time, 1, true);
    s->errors = error < 0 ? NULL : read_columns(c, &table, &error, 1, true);
    close_columns(table);
}

host_array load_ray_values(cli *c, const survey *s, const char *path, const char *name) {
    host_array array;
    if (is_array_name(path)) {
        array = load_array(c, path);
    } else {
        const column_table table = open_columns(c, path);
        const int named = find_named_column(c, &table, name);
        int columns[MOST_COLUMNS];
        for (int i = 0; i < table.cols; i++)
            columns[i] = named < 0 ? i : named;
        array = array_of_columns(c, &table, columns, named < 0 ? table.cols : 1, true);
        close_columns(table);
    }
    const int64_t last = array.about.shape[max64(array.about.ndim - 1, 0)];
    if (array.about.elements != s->rays.elements ||
        (last != s->rays.shape[s->rays.ndim - 1] && last != 1 && last != s->rays.elements))
        cli_fail(c, "%s has shape %s, but the rays have shape %s", path,
                 shape_in_words(array.about).text, shape_in_words(s->rays).text);
    return array;
}

static void find_ray_shape(cli *c, survey *s) {
    const gpuspk_tensor_report *from = &s->points[0].about, *to = &s->points[1].about;
    const int64_t last = max64(from->ndim - 1, 0), width = from->shape[last];
    const bool paired = s->given->emitters != NULL;
    if (!paired && (from->ndim != 2 || (width != 4 && width != 6)))
        cli_fail(c, "%s has shape %s, but a ray is a row of 4 or 6 coordinates", s->source,
                 shape_in_words(*from).text);
    if (paired && (last < 1 || last > 2 || width < 2 || width > 3 || to->ndim != from->ndim ||
                   to->shape[last] != width || (last == 2 && to->shape[0] != from->shape[0])))
        cli_fail(c,
                 "%s has shape %s and %s has shape %s, but both need rows of 2 or of 3 "
                 "coordinates, in as many positions",
                 s->source, shape_in_words(*from).text, s->given->receivers,
                 shape_in_words(*to).text);
    s->ndim = (int)(paired ? width : width / 2);
    s->rays = *from;
    s->rays.ndim = paired ? from->ndim : 1;
    s->rays.shape[last] = paired ? to->shape[last - 1] : 1;
    s->rays.elements = from->elements / width * s->rays.shape[last];
}

static void load_mask(cli *c, survey *s) {
    gpuspk_tensor *mask = tensor_from_host(c, GPUSPK_F64, &s->rays, NULL), *given;
    cli_check(c, gpuspk_assign_scalar(GPUSPK_SET, 1, mask));
    if (s->given->mask) {
        const bool array = is_array_name(s->given->mask);
        const host_array read =
            array ? load_array(c, s->given->mask) : load_ray_values(c, s, s->given->mask, "mask");
        given = tensor_from_host(c, GPUSPK_F64, array ? &read.about : &s->rays, read.values);
        cli_check_on(c, s->given->mask, gpuspk_assign(GPUSPK_SET, given, mask));
        gpuspk_tensor_destroy(given);
        free(read.values);
    }
    s->mask = tensor_to_host(c, mask).values;
    gpuspk_tensor_destroy(mask);
}

void check_geometry_arguments(cli *c, const geometry_arguments *given, const char *times) {
    if (!given->emitters != !given->receivers || (given->rays && given->emitters))
        cli_misuse(c, "give either --rays, or both --emitters and --receivers");
    if (!given->rays && !given->emitters && (!times || is_array_name(times)))
        cli_misuse(c, "it needs --rays, or --emitters and --receivers");
    if (given->grid && (given->origin || given->spacing || given->shape))
        cli_misuse(c, "--grid takes the place of --origin, --spacing and --shape");
    const gpuspk_ray_model model = model_of(c, given);
    if (given->scale != 0 && (model != GPUSPK_RAY_BRESENHAM || given->scale < 0))
        cli_misuse(c, "--scale takes a positive number, and needs --model bresenham");
}

survey load_survey(cli *c, const geometry_arguments *given, const char *times) {
    survey s = {given,
                given->rays       ? given->rays
                : given->emitters ? given->emitters
                                  : times,
                .grid = GPUSPK_GRID_INIT};
    if (given->rays || given->emitters)
        s.points[0] = load_points(c, s.source, given->rays ? 2 : 1);
    else
        load_picks(c, &s, times);
    if (given->receivers)
        s.points[1] = load_points(c, given->receivers, 1);
    find_ray_shape(c, &s);
    if (s.rays.elements > INT32_MAX)
        cli_fail(c, "%s: there are %" PRId64 " rays, not fewer than 2^31", s.source,
                 s.rays.elements);
    load_mask(c, &s);
    if (times && !s.times.values)
        s.times = load_ray_values(c, &s, times, "time");
    return s;
}

void free_survey(survey *s) {
    free(s->points[0].values);
    free(s->points[1].values);
    free(s->mask);
    free(s->times.values);
    free(s->errors);
}

gpuspk_operator *survey_operator(cli *c, const survey *s, gpuspk_dtype dtype) {
    gpuspk_tensor *from = tensor_from_host(c, GPUSPK_F64, &s->points[0].about, s->points[0].values);
    gpuspk_tensor *to = s->given->receivers ? tensor_from_host(c, GPUSPK_F64, &s->points[1].about,
                                                               s->points[1].values)
                                            : NULL;
    double *own = own_rays(c, s->mask, s->rays.elements);
    gpuspk_tensor *mask = tensor_from_host(c, GPUSPK_F64, &s->rays, own);
    free(own);
    const gpuspk_rays rays = {sizeof rays, to ? NULL : from, to ? from : NULL, to, mask};
    const gpuspk_geometry_options options = {sizeof options, model_of(c, s->given), dtype,
                                             s->given->scale};
    gpuspk_geometry *geometry;
    gpuspk_geometry_report about = GPUSPK_GEOMETRY_REPORT_INIT;
    gpuspk_operator *op;
    cli_check_on(c, s->source,
                 gpuspk_geometry_create(c->ctx, &s->grid, &rays, &options, &geometry));
    cli_check(c, gpuspk_geometry_info(geometry, &about));
    double inside = (double)about.rays_inside;
    cli_sum(c, GPUSPK_F64, &inside, 1);
    if (inside == 0)
        cli_fail(c,
                 "no ray of %s meets the grid; check its origin, spacing and shape, and the mask",
                 s->source);
    cli_check(c, gpuspk_operator_from_geometry(geometry, &op));
    cli_report(c, "{so ss sI sI}", "grid", grid_as_json(&s->grid), "model",
               model_names[options.model], "rays", (json_int_t)about.rays, "rays_inside",
               (json_int_t)inside);
    gpuspk_geometry_destroy(geometry);
    gpuspk_tensor_destroy(from);
    gpuspk_tensor_destroy(to);
    gpuspk_tensor_destroy(mask);
    return sum_over_team(c, op);
}
