#include "formats/tomography/points.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

double unit_ratio(scope *sc, const char *what, unit from, unit to) {
    if (from.kind == UNIT_NONE || strcmp(from.name, to.name) == 0)
        return 1;
    if (to.kind == UNIT_NONE)
        scope_refuse(sc,
                     "%s is in %s, but the times have no unit; name it in their header, as in "
                     "\"time [%s]\"",
                     what, from.name, from.name);
    if (from.kind != to.kind || from.kind == UNIT_UNKNOWN)
        scope_refuse(sc, "%s is in \"%s\", which cannot be converted to \"%s\"", what, from.name,
                     to.name);
    return from.size / to.size;
}

static host_array rows_of(int64_t rows, int64_t cols, double *values) {
    return (host_array){
        {.dtype = GPUSPK_F64, .ndim = 2, .elements = rows * cols, .shape = {rows, cols}}, values};
}

/* The unit of the first column that has one. Where they differ, every column must say its own. */
static unit common_unit(scope *sc, const sheet *from, const int *columns, int count) {
    unit first = {UNIT_NONE, 1, ""};
    bool differ = false, lacking = false;
    for (int i = 0; i < count; i++) {
        const unit in = from->headings[columns[i]].in;
        if (strncmp(in.name, "deg", 3) == 0)
            scope_refuse(sc, "%s has coordinates in degrees; project them to lengths", from->path);
        first = first.kind == UNIT_NONE ? in : first;
        lacking |= in.kind == UNIT_NONE;
        differ |= in.kind != UNIT_NONE && strcmp(in.name, first.name) != 0;
    }
    if (differ && lacking)
        scope_refuse(sc, "%s has coordinates in several units, and some with none", from->path);
    return first;
}

/* Finds the axes that the header names, and lists their columns point by point. */
static void find_axes(scope *sc, const sheet *from, int points, int columns[6], char axes[4]) {
    int found[2][3], ndim = 0;
    for (int axis = 0; axis < 3; axis++) {
        bool any = false;
        for (int end = 0; end < points; end++) {
            const int first = points == 1 ? MEANS_X : end ? MEANS_RECEIVER_X : MEANS_SHOT_X;
            int column = column_meaning(sc, from, (meaning)(first + axis));
            for (int role = 1; points == 1 && column < 0 && role <= 2; role++)
                column = column_meaning(sc, from, (meaning)(3 * role + axis));
            any |= (found[end][ndim] = column) >= 0;
        }
        for (int end = 0; any && end < points; end++)
            if (found[end][ndim] < 0)
                scope_refuse(sc, "%s has no column named %c%c", from->path, "sr"[end], 'x' + axis);
        if (any)
            axes[ndim++] = (char)('x' + axis);
    }
    if (ndim < 2)
        scope_refuse(sc, "%s has no column named %s%c; it needs %s", from->path,
                     points == 1 ? "" : "s", axes[0] == 'x' ? 'y' : 'x',
                     points == 1 ? "x y [z]" : "sx sy [sz] rx ry [rz]");
    for (int i = 0; i < ndim * points; i++)
        columns[i] = found[i / ndim][i % ndim];
}

/* An array may have its points in columns, as MATLAB's often do. */
static point_list points_in_order(scope *sc, const sheet *from, int points) {
    refuse_broken_header(sc, from);
    point_list list = {.array = from->array, .axes = "xyz"};
    const gpuspk_tensor_report *about = &list.array.about;
    if (!from->array.values) {
        if (from->cols != 2 * points && from->cols != 3 * points)
            scope_refuse(sc, "%s has no header, and %" PRId64 " columns rather than %d or %d",
                         from->path, from->cols, 2 * points, 3 * points);
        const int columns[] = {0, 1, 2, 3, 4, 5};
        list.array = rows_of(from->rows, from->cols,
                             read_columns(sc, &from->table, columns, (int)from->cols, false));
    } else if (about->ndim == 2 && about->shape[1] > 3 * points &&
               (about->shape[0] == 2 * points || about->shape[0] == 3 * points)) {
        list.array = transposed_array(sc, list.array);
    }
    if (about->shape[max64(about->ndim - 1, 0)] == 2 * points)
        list.axes[2] = 0;
    return list;
}

point_list read_points(scope *sc, sheet *from, int points) {
    if (!from->has_header)
        return points_in_order(sc, from, points);
    point_list list = {0};
    int columns[6];
    find_axes(sc, from, points, columns, list.axes);
    const int width = (int)strlen(list.axes) * points;
    list.in = common_unit(sc, from, columns, width);
    list.depth_down = from->headings[columns[width - 1]].is_depth;
    list.array =
        rows_of(from->rows, width,
                from->array.values ? scope_memory(sc, from->rows * width, sizeof(double))
                                   : read_columns(sc, &from->table, columns, width, false));
    for (int i = 0; i < width; i++) {
        const double ratio =
            unit_ratio(sc, scope_text(sc, "%s: column %d", from->path, columns[i] + 1),
                       from->headings[columns[i]].in, list.in);
        for (int64_t row = 0; row < from->rows; row++) {
            double *value = &list.array.values[row * width + i];
            *value = ratio * (from->array.values ? from->array.values[row * from->cols + columns[i]]
                                                 : *value);
        }
    }
    return list;
}

void match_points(scope *sc, const char *path, point_list *first, point_list *second) {
    if (first->in.kind == UNIT_NONE)
        first->in = second->in;
    const double ratio = unit_ratio(sc, path, second->in, first->in);
    for (int64_t i = 0; ratio != 1 && i < second->array.about.elements; i++)
        second->array.values[i] *= ratio;
}

bool has_ray_columns(scope *sc, const sheet *from) {
    return column_meaning(sc, from, MEANS_SHOT_X + 1) >= 0 ||
           column_meaning(sc, from, MEANS_SHOT_X + 2) >= 0;
}

/* Beside no other coordinates, tx and rx are the transmitter and the receiver. */
static int number_column(scope *sc, const sheet *from, int end) {
    const int column = column_meaning(sc, from, (meaning)(MEANS_SHOT + end));
    if (column >= 0 || has_ray_columns(sc, from))
        return column;
    const int other = column_meaning(sc, from, end ? MEANS_RECEIVER_X : MEANS_SHOT_X);
    return other >= 0 && from->headings[other].vague ? other : -1;
}

bool has_sensor_numbers(scope *sc, const sheet *from) {
    return number_column(sc, from, 0) >= 0 && number_column(sc, from, 1) >= 0;
}

/* Whether the rows hold two points, a time and its error: nearly all times are within a factor of
 * two of their distance at one velocity, and well above their errors. */
static bool holds_times_and_errors(scope *sc, const sheet *from) {
    const int64_t cols = from->cols, ndim = cols / 2 - 1;
    const double *values = sheet_values(sc, from).values;
    double *logs = scope_memory(sc, from->rows, sizeof *logs), sum = 0;
    int64_t timed = 0, typical = 0;
    for (const double *row = values; row < values + from->rows * cols; row += cols) {
        double squares = 0;
        for (int axis = 0; axis < ndim; axis++)
            squares += pow(row[ndim + axis] - row[axis], 2);
        if (squares > 0 && row[cols - 1] > 0 && row[cols - 2] > 4 * row[cols - 1])
            sum += logs[timed++] = log(row[cols - 2] / sqrt(squares));
    }
    for (int64_t i = 0; i < timed; i++)
        typical += fabs(logs[i] - sum / (double)timed) < M_LN2;
    return 10 * typical >= 9 * from->rows;
}

void name_by_order(scope *sc, sheet *from, bool needs_times) {
    /* Published .eas files of 2-D picks name their six columns as those of 3-D rays. */
    const bool misnamed = from->has_header && from->cols == 6 && from->says_2d &&
                          column_meaning(sc, from, MEANS_RECEIVER_X + 2) == 5 &&
                          holds_times_and_errors(sc, from);
    const bool only_rays = !needs_times && (from->cols == 4 || from->cols == 6 || from->cols > 8);
    if (!misnamed && (from->has_header || only_rays))
        return;
    refuse_broken_header(sc, from);
    const bool is_matrix = !from->array.values || from->array.about.ndim == 2;
    if (!misnamed && (!is_matrix || from->cols < 5 || from->cols > 8 ||
                      (from->cols % 2 == 0 && !holds_times_and_errors(sc, from)))) {
        if (!needs_times)
            return;
        scope_refuse(sc,
                     "%s has no header, and %" PRId64
                     " columns rather than 5 or 7; name them sx sy "
                     "[sz] rx ry [rz], time and error, or give options.rays",
                     from->path, from->cols);
    }
    if (misnamed)
        scope_warn(
            sc,
            "%s: its names are those of 3-D rays, but its title and its numbers are those of "
            "sx sy rx ry time error",
            from->path);
    const int ndim = (int)(from->cols - 1) / 2;
    for (int i = 0; i < from->cols; i++)
        from->headings[i] =
            (heading){.means = (meaning)(i < 2 * ndim ? MEANS_SHOT_X + 3 * (i / ndim) + i % ndim
                                                      : MEANS_TIME + i - 2 * ndim)};
    from->has_header = true;
}

typedef struct {
    double number;
    int64_t row;
} sensor_name;

static int by_number(const void *left, const void *right) {
    const double a = ((const sensor_name *)left)->number, b = ((const sensor_name *)right)->number;
    return (a > b) - (a < b);
}

static int own_number_column(scope *sc, const sheet *sensors, int end) {
    const int column = column_meaning(sc, sensors, (meaning)(MEANS_SHOT + end));
    return column >= 0 ? column : column_meaning(sc, sensors, MEANS_NUMBER);
}

/* Sensors with no numbers of their own count from 0 if the picks have a 0, and from 1 if they reach
 * the number of sensors. */
static int first_number(scope *sc, const sheet *picks, sheet *const sensors[2],
                        double *const numbers[2], const point_list lists[2]) {
    bool from_zero = false, from_one = picks->sensors != NULL, needed = false;
    for (int end = 0; end < 2 && !picks->sensors; end++) {
        if (own_number_column(sc, sensors[end], end) >= 0)
            continue;
        needed = true;
        for (int64_t row = 0; row < picks->rows; row++) {
            from_zero |= numbers[end][row] == 0;
            from_one |= numbers[end][row] == (double)lists[end].array.about.shape[0];
        }
    }
    if (needed && from_zero == from_one)
        scope_refuse(sc, "%s: %s; give %s and %s a column named id with the sensors' numbers",
                     picks->path,
                     from_zero ? "some sensor numbers count from 0, and some from 1"
                               : "the sensor numbers may count from 0 or from 1",
                     sensors[0]->path, sensors[1]->path);
    return from_one;
}

/* The sensors sorted by their numbers. */
static sensor_name *name_sensors(scope *sc, const sheet *sensors, int end, int64_t count,
                                 int first) {
    const int column = own_number_column(sc, sensors, end);
    const double *own = column >= 0 ? column_values(sc, sensors, column, false) : NULL;
    sensor_name *names = scope_memory(sc, count, sizeof *names);
    for (int64_t row = 0; row < count; row++)
        names[row] = (sensor_name){own ? own[row] : (double)(first + row), row};
    qsort(names, (size_t)count, sizeof *names, by_number);
    for (int64_t i = 1; i < count; i++)
        if (names[i].number == names[i - 1].number)
            scope_refuse(sc, "%s has two sensors with the number %.15g", sensors->path,
                         names[i].number);
    return names;
}

/* pyGIMLi saves three coordinates for a profile too, of which y or z is 0 throughout. */
static void drop_empty_axis(point_list *list) {
    gpuspk_tensor_report *about = &list->array.about;
    double *values = list->array.values;
    for (int axis = 2; axis > 0 && about->shape[1] == 3; axis--) {
        bool empty = true;
        for (int64_t i = axis; i < about->elements; i += 3)
            empty &= values[i] == 0;
        if (!empty)
            continue;
        for (int64_t row = 0; row < about->shape[0]; row++) {
            values[2 * row] = values[3 * row];
            values[2 * row + 1] = values[3 * row + 3 - axis];
        }
        about->shape[1] = 2;
        about->elements = 2 * about->shape[0];
        memcpy(list->axes, axis == 2 ? "xy" : "xz", 3);
    }
}

point_list join_numbered(scope *sc, const sheet *picks, sheet *const sensors[2]) {
    if (!has_sensor_numbers(sc, picks))
        scope_refuse(sc,
                     "%s has no columns of sensor numbers, such as s and g, or shot and receiver",
                     picks->path);
    point_list lists[2];
    double *numbers[2];
    for (int end = 0; end < 2; end++) {
        lists[end] = read_points(sc, sensors[end], 1);
        numbers[end] = column_values(sc, picks, number_column(sc, picks, end), false);
        if (picks->sensors)
            drop_empty_axis(&lists[end]);
        const gpuspk_tensor_report *about = &lists[end].array.about;
        if (about->ndim != 2 || about->shape[1] < 2 || about->shape[1] > 3 ||
            about->shape[1] != lists[0].array.about.shape[1])
            scope_fail(sc, GPUSPK_ERROR_SHAPE,
                       "%s has shape %s, but all sensors need rows of 2 or of 3 coordinates",
                       sensors[end]->path, shape_in_words(*about).text);
    }
    match_points(sc, sensors[1]->path, &lists[0], &lists[1]);
    const int first = first_number(sc, picks, sensors, numbers, lists);
    const int64_t ndim = lists[0].array.about.shape[1];
    point_list segments = lists[0];
    segments.array =
        rows_of(picks->rows, 2 * ndim, scope_memory(sc, picks->rows * 2 * ndim, sizeof(double)));
    for (int end = 0; end < 2; end++) {
        const int64_t count = lists[end].array.about.shape[0];
        const sensor_name *names = name_sensors(sc, sensors[end], end, count, first);
        for (int64_t row = 0; row < picks->rows; row++) {
            const sensor_name wanted = {numbers[end][row], 0};
            const sensor_name *found =
                bsearch(&wanted, names, (size_t)count, sizeof wanted, by_number);
            if (!found || isnan(wanted.number))
                scope_refuse(sc,
                             "%s: pick %" PRId64 " has %s %.15g, which is not among the %" PRId64
                             " sensors of %s",
                             picks->path, row + 1, end ? "receiver" : "shot", wanted.number, count,
                             sensors[end]->path);
            memcpy(segments.array.values + (2 * row + end) * ndim,
                   lists[end].array.values + found->row * ndim, (size_t)ndim * sizeof(double));
        }
    }
    return segments;
}
