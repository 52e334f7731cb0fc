#include "formats/tomography/sheet.h"
#include "formats/files.h"
#include "formats/matrix/matrix.h"
#include "formats/table/layout.h"
#include "formats/tomography/eas_sgt.h"
#include "formats/tomography/matlab.h"

#include <string.h>

host_array array_of_tensor(scope *sc, const gpuspk_tensor *tensor) {
    host_array array = {tensor_info(sc, tensor), NULL};
    gpuspk_tensor *wide = as_dense(sc, (matrix){.dense = (gpuspk_tensor *)tensor});
    convert_tensor(sc, GPUSPK_F64, &wide);
    array.values = elements_of(sc, wide);
    scope_free(sc, wide);
    return array;
}

gpuspk_tensor *tensor_of_values(scope *sc, gpuspk_dtype dtype, const gpuspk_tensor_report *shape,
                                const double *values) {
    gpuspk_tensor *tensor =
        new_tensor(sc, values ? GPUSPK_F64 : dtype, (int)shape->ndim, shape->shape, values);
    convert_tensor(sc, dtype, &tensor);
    return tensor;
}

gpuspk_tensor *load_array(scope *sc, const char *path, gpuspk_dtype dtype) {
    return matlab_file_of(sc, path) ? load_matlab(sc, path) : load_dense(sc, path, dtype);
}

host_array transposed_array(scope *sc, host_array from) {
    const int64_t rows = from.about.shape[0], cols = from.about.shape[1];
    host_array to = {from.about, scope_memory(sc, from.about.elements, sizeof(double))};
    to.about.shape[0] = cols;
    to.about.shape[1] = rows;
    for (int64_t i = 0; i < from.about.elements; i++)
        to.values[i % cols * rows + i / cols] = from.values[i];
    return to;
}

static sheet *sheet_of_array(scope *sc, const char *path) {
    sheet *s = scope_memory(sc, 1, sizeof *s);
    s->path = path;
    const gpuspk_tensor *tensor = load_array(sc, path, GPUSPK_DTYPE_AUTO);
    s->array = array_of_tensor(sc, tensor);
    s->array.about.dtype = computed_as(s->array.about.dtype); /* results may be saved in it */
    scope_free(sc, tensor);
    s->rows = s->array.about.ndim > 0 ? s->array.about.shape[0] : 1;
    s->cols = s->array.about.elements / max64(s->rows, 1);
    return s;
}

static sheet *sheet_of_table(scope *sc, const column_table *table) {
    sheet *s = scope_memory(sc, 1, sizeof *s);
    *s = (sheet){table->path, table->rows, table->cols, table->has_header, .table = *table};
    for (int i = 0; i < table->cols; i++)
        s->headings[i] =
            table->has_header ? parse_heading(table->names[i]) : (heading){.means = MEANS_NOTHING};
    return s;
}

/* pyGIMLi works in seconds and metres, so a unit that it names is a departure from those. */
static void assume_base_unit(sheet *s, unit_kind kind, const char *base) {
    bool named = false;
    for (int i = 0; i < s->cols; i++)
        named |= s->headings[i].in.kind == kind;
    for (int i = 0; named && i < s->cols; i++)
        if (s->headings[i].in.kind == UNIT_NONE)
            s->headings[i].in = unit_named(base);
}

sheet *open_sheet(scope *sc, const char *path) {
    if (matlab_file_of(sc, path) || (is_matrix_name(path) && !is_table_name(path)))
        return sheet_of_array(sc, path);
    const gpuspk_text text = read_text(sc, path); /* once, since it may be a pipe */
    column_table table, sensors;
    gpuspk_span title;
    if (open_unified(sc, path, text, &sensors, &table)) {
        sheet *s = sheet_of_table(sc, &table);
        s->sensors = sheet_of_table(sc, &sensors);
        assume_base_unit(s, UNIT_TIME, "s");
        assume_base_unit(s->sensors, UNIT_LENGTH, "m");
        return s;
    }
    if (open_gslib(sc, path, text, &title, &table)) {
        sheet *s = sheet_of_table(sc, &table);
        const char *words =
            scope_text(sc, "%.*s", (int)min64(title.end - title.begin, 200), title.begin);
        s->says_2d = strcasestr(words, "2D") || strcasestr(words, "2-D");
        return s;
    }
    const table_layout layout = find_layout(sc, text);
    if (layout.cols > MOST_COLUMNS)
        return sheet_of_array(sc, path);
    table = columns_in_layout(sc, path, &layout);
    return sheet_of_table(sc, &table);
}

int column_meaning(scope *sc, const sheet *s, meaning means) {
    for (int vague = 0; s->has_header && vague < 2; vague++) {
        int found = -1;
        for (int i = 0; i < s->cols; i++) {
            if (s->headings[i].means != means || s->headings[i].vague != vague)
                continue;
            if (found >= 0)
                scope_refuse(sc,
                             "%s has two columns that mean the same, \"%.*s\" and \"%.*s\"; rename "
                             "the one that is not to be used",
                             s->path, SPAN_TEXT(s->table.names[found]),
                             SPAN_TEXT(s->table.names[i]));
            found = i;
        }
        if (found >= 0)
            return found;
    }
    return -1;
}

double *column_values(scope *sc, const sheet *s, int column, bool may_lack) {
    if (!s->array.values)
        return read_columns(sc, &s->table, &column, 1, may_lack);
    double *values = scope_memory(sc, s->rows, sizeof *values);
    for (int64_t row = 0; row < s->rows; row++)
        values[row] = s->array.values[row * s->cols + column];
    return values;
}

host_array sheet_values(scope *sc, const sheet *s) {
    if (s->array.values)
        return s->array;
    int columns[MOST_COLUMNS];
    for (int i = 0; i < s->cols; i++)
        columns[i] = i;
    return (host_array){{.dtype = GPUSPK_F64,
                         .ndim = 2,
                         .elements = s->rows * s->cols,
                         .shape = {s->rows, s->cols}},
                        read_columns(sc, &s->table, columns, (int)s->cols, true)};
}

void refuse_broken_header(scope *sc, const sheet *s) {
    int names = 0;
    const gpuspk_span line = s->table.unmatched;
    for (const char *at = line.begin; s->table.unmatched_line > 0 && at < line.end;) {
        gpuspk_span word = {at, at};
        while (word.end < line.end && !strchr(" \t,;|:", *word.end) &&
               (unsigned char)*word.end < 128)
            word.end++;
        names += parse_heading(word).means < MEANS_SHOT;
        at = word.end + (word.end < line.end);
    }
    if (names >= 2)
        scope_refuse(sc,
                     "%s: line %" PRId64
                     " is a header, but does not have a name for each of the %" PRId64
                     " columns; separate its names by commas or tabs",
                     s->path, s->table.unmatched_line, s->cols);
}
