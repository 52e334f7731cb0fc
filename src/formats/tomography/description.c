#include "formats/tomography/description.h"
#include "formats/tensors.h"
#include "formats/tomography/points.h"
#include "io/file.h"

#include <jansson.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

/* How many picks are listed for each reason to set them aside. */
enum { MOST_LISTED = 1000 };

static const char *const model_names[] = {"exact", "bresenham", "bent"};

const char *description_of(scope *sc, const char *volume) {
    if (!gpuspk_has_extension(volume, ".npy"))
        return NULL;
    const bool plain = gpuspk_has_extension(strrchr(volume, '.'), ".npy");
    return scope_text(sc, "%.*s.json", (int)(strlen(volume) - strlen(plain ? ".npy" : ".npy.gz")),
                      volume);
}

static bool has_members(const char *path, const char *const *keys, int count) {
    json_t *file = json_load_file(path, 0, NULL);
    bool all = true;
    for (int i = 0; i < count; i++)
        all &= json_object_get(file, keys[i]) != NULL;
    json_decref(file);
    return all;
}

bool describes_grid(const char *path) {
    return has_members(path, (const char *[]){"grid"}, 1);
}

bool describes_reconstruction(const char *path) {
    return has_members(path, (const char *[]){"grid", "lambda_from", "rms_before", "objective"}, 4);
}

static void release_json(void *value) {
    json_decref(value);
}

static json_t *hold_json(scope *sc, json_t *value) {
    if (!value)
        scope_fail(sc, GPUSPK_ERROR_MEMORY, "out of host memory");
    return scope_hold(sc, value, release_json);
}

static void read_list(scope *sc, const char *path, const json_t *file, const char *name, int ndim,
                      double *values) {
    const json_t *list = json_object_get(json_object_get(file, "grid"), name);
    for (size_t axis = 0; axis < (size_t)ndim; axis++) {
        if (json_array_size(list) != (size_t)ndim || !json_is_number(json_array_get(list, axis)))
            scope_refuse(sc, "%s has no grid.%s of %d numbers", path, name, ndim);
        values[axis] = json_number_value(json_array_get(list, axis));
    }
}

static void read_grid(scope *sc, const char *path, const json_t *file, pick_set *s) {
    double cells[3];
    read_list(sc, path, file, "origin", s->ndim, s->grid.origin);
    read_list(sc, path, file, "spacing", s->ndim, s->grid.spacing);
    read_list(sc, path, file, "shape", s->ndim, cells);
    for (int axis = 0; axis < s->ndim; axis++) {
        if (s->grid.spacing[axis] <= 0)
            scope_refuse(sc, "the spacing in %c is %g, not a positive number", 'x' + axis,
                         s->grid.spacing[axis]);
        if (cells[axis] < 1 || cells[axis] > floor(cells[axis]))
            scope_refuse(sc, "the shape in %c is %g, not a whole number from 1 up", 'x' + axis,
                         cells[axis]);
        s->grid.shape[axis] = (int64_t)fmin(cells[axis], 1e18);
    }
}

static unit unit_in(const json_t *file, const char *key) {
    const char *name = json_string_value(json_object_get(file, key));
    return unit_named(name ? name : "");
}

/* A result is in the units of its own picks. Rays in another unit of length are converted to that,
 * and the times that the volume gives have its unit of time. */
static void adopt_units(scope *sc, const json_t *file, pick_set *s) {
    const unit length = unit_in(file, "length_unit");
    if (length.kind != UNIT_NONE) {
        const double ratio = unit_ratio(sc, s->source, s->length_unit, length);
        for (int kind = 0; kind < 2 && ratio != 1; kind++)
            for (int64_t i = 0; i < s->points[kind].about.elements; i++)
                s->points[kind].values[i] *= ratio;
        s->length_unit = length;
    }
    if (!s->times.values)
        s->time_unit = unit_in(file, "time_unit");
}

void read_description(scope *sc, const char *path, bool has_model, pick_set *s) {
    json_error_t error;
    const json_t *file = scope_hold(sc, json_load_file(path, 0, &error), release_json);
    if (!file)
        scope_fail(sc,
                   json_error_code(&error) == json_error_cannot_open_file ? GPUSPK_ERROR_IO
                                                                          : GPUSPK_ERROR_FORMAT,
                   "%s: %s", path, error.text);
    read_grid(sc, path, file, s);
    const char *model = json_string_value(json_object_get(file, "model"));
    int known = GPUSPK_COUNT(model_names) - 1;
    while (known >= 0 && !(model && strcmp(model, model_names[known]) == 0))
        known--;
    if (known >= 0) {
        s->weights.model = (gpuspk_ray_model)known;
        s->weights.scale = json_number_value(json_object_get(file, "scale"));
    } else if (model && !has_model) {
        scope_refuse(sc,
                     "%s was made with the model \"%.20s\", which is unknown; give options.model",
                     path, model);
    }
    adopt_units(sc, file, s);
}

/* Appends a value to an array, or adds its members to an object. The format is json_pack()'s, which
 * takes over the values given as "o", also when it fails. */
static void add(scope *sc, json_t *to, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    json_t *value = json_vpack_ex(NULL, 0, format, arguments);
    va_end(arguments);
    if ((json_is_array(to) ? json_array_append_new : json_object_update_new)(to, value) != 0)
        scope_fail(sc, GPUSPK_ERROR_MEMORY, "out of host memory");
}

static json_t *number(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

static json_t *point(const double *values, int ndim) {
    return ndim == 2 ? json_pack("[oo]", number(values[0]), number(values[1]))
                     : json_pack("[ooo]", number(values[0]), number(values[1]), number(values[2]));
}

static char *text_of(scope *sc, const json_t *object) {
    const size_t size = json_dumpb(object, NULL, 0, JSON_INDENT(2));
    char *text = scope_memory(sc, (int64_t)size + 1, 1);
    if (size == 0 || json_dumpb(object, text, size, JSON_INDENT(2)) != size)
        scope_fail(sc, GPUSPK_ERROR_MEMORY, "out of host memory");
    return text;
}

static json_t *begin_description(scope *sc, const pick_set *s, int64_t rays_inside) {
    const gpuspk_context_report backend = backend_info(sc);
    json_t *all = hold_json(sc, json_object()), *shape = hold_json(sc, json_array());
    for (int axis = 0; axis < s->ndim; axis++)
        add(sc, shape, "I", (json_int_t)s->grid.shape[axis]);
    add(sc, all, "{ss ss s{so so sO} ss sI sI}", "backend", backend.backend_name, "device",
        backend.device_name, "grid", "origin", point(s->grid.origin, s->ndim), "spacing",
        point(s->grid.spacing, s->ndim), "shape", shape, "model", model_names[s->weights.model],
        "rays", (json_int_t)s->rays.elements, "rays_inside", (json_int_t)rays_inside);
    if (s->weights.scale != 0)
        add(sc, all, "{so}", "scale", number(s->weights.scale));
    if (s->length_unit.kind != UNIT_NONE)
        add(sc, all, "{ss}", "length_unit", s->length_unit.name);
    if (s->time_unit.kind != UNIT_NONE)
        add(sc, all, "{ss}", "time_unit", s->time_unit.name);
    return all;
}

char *describe_projection(scope *sc, const pick_set *s, int64_t rays_inside) {
    return text_of(sc, begin_description(sc, s, rays_inside));
}

/* A pick that was left empty needs no listing. */
static json_t *list_set_aside(scope *sc, const pick_set *s, const gpuspk_image *found) {
    static const char *const reasons[] = {[GPUSPK_PICK_MISSING] = "missing", "outside", "wrong"};
    const uint8_t *uses = elements_of(sc, found->uses);
    const double *residuals = array_of_tensor(sc, found->residuals).values;
    json_t *list = hold_json(sc, json_array());
    for (int use = GPUSPK_PICK_MISSING; use <= GPUSPK_PICK_WRONG; use++)
        for (int64_t ray = 0, count = 0; ray < s->rays.elements && count < MOST_LISTED; ray++) {
            if (uses[ray] != use || isnan(s->times.values[ray]))
                continue;
            add(sc, list, "{sI ss so so so so}", "pick", (json_int_t)ray + 1, "reason",
                reasons[use], "shot", point(ray_point(s, ray, 0), s->ndim), "receiver",
                point(ray_point(s, ray, 1), s->ndim), "time", number(s->times.values[ray]),
                "residual", number(residuals[ray]));
            count++;
        }
    return list;
}

typedef struct {
    double delay;
    double place[3];
} delayed_ray;

static int by_falling_size(const void *left, const void *right) {
    const delayed_ray *a = left, *b = right;
    if (a->delay != b->delay)
        return fabs(a->delay) != fabs(b->delay) ? (fabs(a->delay) < fabs(b->delay) ? 1 : -1)
                                                : (a->delay < b->delay ? 1 : -1);
    for (int axis = 0; axis < 3; axis++)
        if (a->place[axis] != b->place[axis])
            return a->place[axis] > b->place[axis] ? 1 : -1;
    return 0;
}

/* The rays of a station have the very same delay, so sorting brings them together. */
static json_t *list_delays(scope *sc, const pick_set *s, const gpuspk_tensor *per_ray, int end) {
    const double *delays = array_of_tensor(sc, per_ray).values;
    delayed_ray *sorted = scope_memory(sc, s->rays.elements, sizeof *sorted);
    json_t *list = hold_json(sc, json_array());
    int64_t count = 0;
    for (int64_t ray = 0; ray < s->rays.elements; ray++)
        if (delays[ray] != 0) {
            sorted[count].delay = delays[ray];
            memcpy(sorted[count++].place, ray_point(s, ray, end), (size_t)s->ndim * sizeof(double));
        }
    qsort(sorted, (size_t)count, sizeof *sorted, by_falling_size);
    for (int64_t i = 0; i < count; i++)
        if (i == 0 || by_falling_size(&sorted[i], &sorted[i - 1]) != 0)
            add(sc, list, "{so so}", "position", point(sorted[i].place, s->ndim), "delay",
                number(sorted[i].delay));
    return list;
}

char *describe_inversion(scope *sc, const pick_set *s, const gpuspk_inversion_options *options,
                         const gpuspk_image *found, const gpuspk_inversion_report *report) {
    static const char *const rules[] = {"given", "cross-validation", "chi-square", "positivity"};
    json_t *all = begin_description(sc, s, report->picks + report->wrong);
    add(sc, all, "{sI sI sI sI sO}", "missing_picks", (json_int_t)report->missing, "outside_picks",
        (json_int_t)report->outside, "wrong_picks", (json_int_t)report->wrong, "repeated_picks",
        (json_int_t)report->repeats, "set_aside", list_set_aside(sc, s, found));
    add(sc, all, "{sO sO}", "shot_delays", list_delays(sc, s, found->shot_delays, 0),
        "receiver_delays", list_delays(sc, s, found->receiver_delays, 1));
    add(sc, all, "{ss so ss sI ss sI so so so so}", "method",
        options->method == GPUSPK_METHOD_TV ? "tv" : "lsqr", "lambda", number(report->lambda),
        "lambda_from", rules[report->lambda_from], "iterations", (json_int_t)report->iterations,
        "stop", gpuspk_stop_name(report->stop), "picks", (json_int_t)report->picks,
        "constant_slowness", number(report->constant_slowness), "rms_before",
        number(report->rms_before), "rms", number(report->rms), "objective",
        number(report->objective));
    if (s->attenuation)
        add(sc, all, "{ss}", "quantity", quantity_name(s));
    else if (s->time_unit.kind != UNIT_NONE)
        add(sc, all, "{ss}", "velocity_unit", velocity_unit(s).text);
    if (report->bending > 0)
        add(sc, all, "{so}", "bending", number(report->bending));
    if (report->on_surface)
        add(sc, all, "{ss}", "last_axis", options->depth_down ? "depth" : "elevation");
    if (report->anisotropy > 0)
        add(sc, all, "{so}", "anisotropy", number(report->anisotropy));
    if (options->errors)
        add(sc, all, "{so}", "chi_square", number(report->chi_square));
    return text_of(sc, all);
}

char *with_remarks(scope *sc, const char *description, const char *remarks) {
    json_t *all = hold_json(sc, json_loads(description, 0, NULL)),
           *more = scope_hold(sc, json_loads(remarks ? remarks : "{}", 0, NULL), release_json);
    if (!json_is_object(more))
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT, "the remarks are not a JSON object");
    add(sc, all, "O", more);
    return text_of(sc, all);
}
