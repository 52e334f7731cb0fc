#include "formats/tomography/picks.h"
#include "formats/files.h"
#include "formats/tensors.h"
#include "formats/tomography/points.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void set_points(pick_set *s, const point_list *list) {
    s->points[0] = list->array;
    s->length_unit = list->in;
    s->depth_down = list->depth_down;
    memcpy(s->axes, list->axes, sizeof s->axes);
}

static void set_segments(scope *sc, pick_set *s, point_list list) {
    const gpuspk_tensor_report *about = &list.array.about;
    if (about->ndim != 2 || (about->shape[1] != 4 && about->shape[1] != 6))
        scope_fail(sc, GPUSPK_ERROR_SHAPE,
                   "%s has shape %s, but a ray is a row of 4 or 6 coordinates", s->source,
                   shape_in_words(*about).text);
    set_points(s, &list);
    s->ndim = (int)about->shape[1] / 2;
    s->rays = (gpuspk_tensor_report){
        .ndim = 1, .elements = about->shape[0], .shape = {about->shape[0], 1, 1, 1}};
}

static gpuspk_tensor_report shape_of_pairs(scope *sc, const char *emitters,
                                           const gpuspk_tensor_report *from, const char *receivers,
                                           const gpuspk_tensor_report *to) {
    const int64_t last = max64(from->ndim - 1, 0), width = from->shape[last];
    if (last < 1 || last > 2 || width < 2 || width > 3 || to->ndim != from->ndim ||
        to->shape[last] != width || (last == 2 && to->shape[0] != from->shape[0]))
        scope_fail(sc, GPUSPK_ERROR_SHAPE,
                   "%s has shape %s and %s has shape %s, but both need rows of 2 or of 3 "
                   "coordinates, in as many positions",
                   emitters, shape_in_words(*from).text, receivers, shape_in_words(*to).text);
    gpuspk_tensor_report pairs = *from;
    pairs.shape[last] = to->shape[last - 1];
    pairs.elements = from->elements / width * to->shape[last - 1];
    return pairs;
}

static void set_pairs(pick_set *s, const point_list lists[2], gpuspk_tensor_report pairs) {
    set_points(s, &lists[0]);
    s->points[1] = lists[1].array;
    s->ndim = (int)lists[0].array.about.shape[pairs.ndim - 1];
    s->rays = pairs;
}

/* With as many times as emitters and as receivers, each row of the three is one pick. */
static point_list join_rows(scope *sc, const point_list lists[2]) {
    const int64_t ndim = lists[0].array.about.shape[1];
    point_list joined = lists[0];
    joined.array.about.shape[1] *= 2;
    joined.array.about.elements *= 2;
    joined.array.values = scope_memory(sc, joined.array.about.elements, sizeof(double));
    for (int64_t i = 0; i < joined.array.about.elements; i++)
        joined.array.values[i] = lists[i / ndim % 2].array.values[i / (2 * ndim) * ndim + i % ndim];
    return joined;
}

static int64_t count_times(scope *sc, const sheet *times) {
    return times->rows * (column_meaning(sc, times, MEANS_TIME) >= 0 ? 1 : times->cols);
}

/* Three columns with no header are a shot, a receiver and a time, unless they can be a matrix. */
static void name_numbered_picks(scope *sc, sheet *picks, int64_t pairs) {
    if (picks->has_header || (picks->cols != 3 && picks->cols != 4) ||
        picks->rows * picks->cols == pairs)
        return;
    const double *values = sheet_values(sc, picks).values;
    for (int64_t row = 0; row < picks->rows; row++)
        for (int end = 0; end < 2; end++)
            if (values[row * picks->cols + end] != floor(values[row * picks->cols + end]))
                return;
    if (picks->table.unmatched_line > 0)
        scope_refuse(sc,
                     "%s: line %" PRId64 " does not have a name for each column; name them shot, "
                     "receiver and time",
                     picks->path, picks->table.unmatched_line);
    const meaning order[] = {MEANS_SHOT, MEANS_RECEIVER, MEANS_TIME, MEANS_ERROR};
    for (int i = 0; i < picks->cols; i++)
        picks->headings[i] = (heading){.means = order[i]};
    picks->has_header = true;
}

static void load_sensors(scope *sc, pick_set *s, const gpuspk_survey_options *given, sheet *times) {
    sheet *const sensors[] = {open_sheet(sc, given->emitters), open_sheet(sc, given->receivers)};
    point_list lists[] = {read_points(sc, sensors[0], 1), read_points(sc, sensors[1], 1)};
    const gpuspk_tensor_report *from = &lists[0].array.about, *to = &lists[1].array.about;
    const gpuspk_tensor_report all =
        shape_of_pairs(sc, given->emitters, from, given->receivers, to);
    const int64_t pairs = all.elements;
    sheet *picks = given->rays ? open_sheet(sc, given->rays) : times;
    if (picks)
        name_numbered_picks(sc, picks, pairs);
    if (given->rays || (picks && has_sensor_numbers(sc, picks))) {
        set_segments(sc, s, join_numbered(sc, picks, sensors));
        return;
    }
    match_points(sc, given->receivers, &lists[0], &lists[1]);
    if (times && all.ndim == 2 && from->shape[0] == to->shape[0] && pairs > 1 &&
        count_times(sc, times) == from->shape[0]) {
        set_segments(sc, s, join_rows(sc, lists));
        return;
    }
    set_pairs(s, lists, all);
}

static void load_segments(scope *sc, pick_set *s, sheet *from, bool needs_times) {
    if (from->sensors) {
        set_segments(sc, s, join_numbered(sc, from, (sheet *[]){from->sensors, from->sensors}));
        return;
    }
    if (has_sensor_numbers(sc, from) && !has_ray_columns(sc, from))
        scope_refuse(
            sc,
            "%s has sensor numbers; give the sensors with options.emitters and options.receivers",
            from->path);
    name_by_order(sc, from, needs_times);
    set_segments(sc, s, read_points(sc, from, 2));
    if (needs_times && column_meaning(sc, from, MEANS_TIME) < 0)
        scope_refuse(sc, "%s has no column named time, t, tt or traveltime%s", from->path,
                     column_meaning(sc, from, MEANS_SUM) < 0
                         ? ""
                         : "; plain line integrals need options.quantity attenuation");
}

/* A value per ray: a sheet's column with that meaning, or else all of it. */
static host_array ray_values(scope *sc, const pick_set *s, const sheet *from, meaning means,
                             unit *in) {
    const int column = from->has_header && from->cols == 1 ? 0 : column_meaning(sc, from, means);
    const gpuspk_tensor_report *rays = &s->rays;
    host_array array = {
        .about = {.dtype = from->array.values ? from->array.about.dtype : GPUSPK_F64,
                  .ndim = 1,
                  .elements = from->rows,
                  .shape = {from->rows}}};
    *in = column >= 0 ? from->headings[column].in : (unit){UNIT_NONE, 1, ""};
    if (column >= 0)
        array.values = column_values(sc, from, column, true);
    else
        array = sheet_values(sc, from);
    if (array.about.ndim == 2 && rays->ndim == 2 && rays->shape[0] != rays->shape[1] &&
        array.about.shape[0] == rays->shape[1] && array.about.shape[1] == rays->shape[0])
        array = transposed_array(sc, array);
    const int64_t last = array.about.shape[max64(array.about.ndim - 1, 0)];
    if (array.about.elements != rays->elements ||
        (last != rays->shape[rays->ndim - 1] && last != 1 && last != rays->elements))
        scope_fail(sc, GPUSPK_ERROR_SHAPE, "%s has shape %s, but the rays have shape %s",
                   from->path, shape_in_words(array.about).text, shape_in_words(*rays).text);
    return array;
}

static void convert_errors(scope *sc, pick_set *s, const char *path, unit in) {
    const char *what = scope_text(sc, "%s: the error", path);
    const double ratio = in.kind == UNIT_SHARE ? in.size : unit_ratio(sc, what, in, s->time_unit);
    s->relative_errors = in.kind == UNIT_SHARE;
    for (int64_t i = 0; i < s->rays.elements; i++)
        s->errors[i] *= ratio * (s->relative_errors ? fabs(s->times.values[i]) : 1);
}

/* Replaces the errors by a number, which may have a unit, or by those in a file. */
static void take_errors(scope *sc, pick_set *s, const char *given) {
    char *end;
    const double number = strtod(given, &end);
    unit in = unit_named(end);
    if (end != given && (!*end || (in.kind != UNIT_UNKNOWN && access(given, F_OK) != 0))) {
        s->errors = scope_memory(sc, s->rays.elements, sizeof *s->errors);
        for (int64_t i = 0; i < s->rays.elements; i++)
            s->errors[i] = number;
    } else {
        s->errors = ray_values(sc, s, open_sheet(sc, given), MEANS_ERROR, &in).values;
    }
    convert_errors(sc, s, given, in);
}

static void apply_mask(scope *sc, pick_set *s, const double *flags) {
    const double *before = s->mask;
    s->mask = scope_memory(sc, s->rays.elements, sizeof *s->mask);
    for (int64_t i = 0; i < s->rays.elements; i++)
        s->mask[i] = flags[i] != 0 && (!before || before[i] != 0);
}

static void broadcast_mask(scope *sc, pick_set *s, const char *name, const gpuspk_tensor *mask) {
    gpuspk_tensor *whole = tensor_of_values(sc, GPUSPK_F64, &s->rays, NULL);
    scope_check_on(sc, name, gpuspk_assign(GPUSPK_SET, mask, whole));
    apply_mask(sc, s, elements_of(sc, whole));
}

static void load_mask(scope *sc, pick_set *s, const char *path) {
    const sheet *from = open_sheet(sc, path);
    int column = from->has_header ? find_named_column(sc, &from->table, "mask") : -1;
    column = column < 0 ? column_meaning(sc, from, MEANS_VALID) : column;
    if (column >= 0 && from->rows == s->rays.elements) {
        apply_mask(sc, s, read_flags(sc, &from->table, column));
    } else if (!from->array.values || from->array.about.elements == s->rays.elements) {
        apply_mask(sc, s, ray_values(sc, s, from, MEANS_VALID, &(unit){0}).values);
    } else {
        broadcast_mask(sc, s, path,
                       tensor_of_values(sc, GPUSPK_F64, &from->array.about, from->array.values));
    }
}

/* A column of errors that is empty or zero throughout states none, as pyGIMLi saves it. */
static void load_times(scope *sc, pick_set *s, const sheet *from) {
    s->times = ray_values(sc, s, from, MEANS_TIME, &s->time_unit);
    if (column_meaning(sc, from, MEANS_TIME) < 0)
        return;
    const int valid = column_meaning(sc, from, MEANS_VALID);
    if (valid >= 0)
        apply_mask(sc, s, read_flags(sc, &from->table, valid));
    if (column_meaning(sc, from, MEANS_ERROR) < 0)
        return;
    unit in;
    double *errors = ray_values(sc, s, from, MEANS_ERROR, &in).values;
    for (int64_t i = 0; i < s->rays.elements && !s->errors; i++)
        s->errors = errors[i] != 0 && !isnan(errors[i]) ? errors : NULL;
    if (s->errors)
        convert_errors(sc, s, from->path, in);
}

/* What follows once the rays are known. `timed` may be NULL. */
static void load_values(scope *sc, pick_set *s, const gpuspk_survey_options *given,
                        const sheet *timed) {
    if (s->rays.elements > INT32_MAX)
        scope_fail(sc, GPUSPK_ERROR_LIMIT, "%s: there are %" PRId64 " rays, not fewer than 2^31",
                   s->source, s->rays.elements);
    if (given->mask)
        load_mask(sc, s, given->mask);
    if (timed)
        load_times(sc, s, timed);
    if (timed && given->errors)
        take_errors(sc, s, given->errors);
}

/* A column of line integrals takes the place of any times, and of the errors beside those. */
static void choose_sums(scope *sc, sheet *from) {
    const int sums = column_meaning(sc, from, MEANS_SUM);
    if (sums < 0)
        return;
    const bool timed = column_meaning(sc, from, MEANS_TIME) >= 0;
    for (heading *h = from->headings; timed && h < from->headings + from->cols; h++)
        if (h->means == MEANS_TIME || h->means == MEANS_ERROR)
            h->means = MEANS_NOTHING;
    from->headings[sums].means = MEANS_TIME;
}

pick_set read_picks(scope *sc, const gpuspk_survey_options *given, const char *times) {
    pick_set s = {.source = given->rays ? given->rays : given->emitters ? given->emitters : times};
    sheet *timed = times ? open_sheet(sc, times) : NULL;
    if (timed && given->quantity == GPUSPK_QUANTITY_ATTENUATION)
        choose_sums(sc, timed);
    if (given->emitters)
        load_sensors(sc, &s, given, timed);
    else if (given->rays)
        load_segments(sc, &s, open_sheet(sc, given->rays), false);
    else if (!timed || (timed->array.values && (timed->cols < 5 || timed->cols > 8)))
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT,
                   "it needs options.rays, or options.emitters and options.receivers");
    else
        load_segments(sc, &s, timed, true);
    load_values(sc, &s, given, timed);
    return s;
}

pick_set copy_picks(scope *sc, const gpuspk_survey_options *given, const gpuspk_rays *rays,
                    const gpuspk_tensor *times) {
    pick_set s = {.source = "rays"};
    if (rays->segments) {
        set_segments(sc, &s, (point_list){array_of_tensor(sc, rays->segments), .axes = "xyz"});
    } else {
        const point_list lists[] = {{array_of_tensor(sc, rays->emitters), .axes = "xyz"},
                                    {array_of_tensor(sc, rays->receivers), .axes = "xyz"}};
        set_pairs(&s, lists,
                  shape_of_pairs(sc, "emitters", &lists[0].array.about, "receivers",
                                 &lists[1].array.about));
    }
    s.axes[s.ndim] = 0;
    const sheet timed = {"times", .array = times ? array_of_tensor(sc, times)
                                                 : (host_array){.values = NULL}};
    load_values(sc, &s, given, times ? &timed : NULL);
    if (rays->mask)
        broadcast_mask(sc, &s, "mask", rays->mask);
    return s;
}

const double *ray_point(const pick_set *s, int64_t ray, int end) {
    if (!s->points[1].values)
        return s->points[0].values + (2 * ray + end) * s->ndim;
    const int64_t receivers = s->rays.shape[s->rays.ndim - 1],
                  emitters = s->rays.shape[s->rays.ndim - 2], from = ray / receivers;
    return s->points[end].values +
           (end ? from / emitters * receivers + ray % receivers : from) * s->ndim;
}

gpuspk_tensor_report volume_shape(const gpuspk_grid *grid) {
    gpuspk_tensor_report shape = {.ndim = grid->ndim, .elements = 1};
    for (int axis = 0; axis < grid->ndim; axis++) {
        shape.shape[grid->ndim - 1 - axis] = grid->shape[axis];
        shape.elements *= grid->shape[axis];
    }
    return shape;
}

phrase velocity_unit(const pick_set *s) {
    const char *length = s->length_unit.kind == UNIT_NONE ? "length" : s->length_unit.name;
    phrase name = {""};
    if (s->time_unit.kind != UNIT_NONE)
        snprintf(name.text, sizeof name.text, "%s/%s", s->attenuation ? s->time_unit.name : length,
                 s->attenuation ? length : s->time_unit.name);
    return name;
}
