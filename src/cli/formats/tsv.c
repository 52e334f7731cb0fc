#include "cli/formats/tsv.h"
#include "cli/formats/matrix.h"
#include "io/entries.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static char separator_of(gpuspk_span line) {
    const size_t length = (size_t)(line.end - line.begin);
    for (const char *candidate = "\t;|"; *candidate; candidate++)
        if (memchr(line.begin, *candidate, length))
            return *candidate;
    const char *comma = memchr(line.begin, ',', length);
    return comma && memchr(comma + 1, ',', (size_t)(line.end - comma - 1)) ? ',' : 0;
}

/* A header may name the columns, but cannot move them. */
static gpuspk_status check_header(const gpuspk_span *fields, int count, int64_t line) {
    static const char *const names[][3] = {
        {"row", "rows", "i"}, {"column", "col", "j"}, {"value", "val", "weight"}};
    for (int field = 0; field < 3 && count == 3; field++)
        for (int place = 0; place < 3; place++)
            for (int k = 0; k < 3; k++)
                if (place != field && gpuspk_span_is(fields[field], names[place][k]))
                    return FAIL(GPUSPK_ERROR_FORMAT,
                                "line %" PRId64
                                ": the columns must be in the order row, column, value",
                                line);
    return GPUSPK_OK;
}

/* Passes over titles and a header: lines that start with a word and are not mostly numbers. */
static gpuspk_status find_first_entry(gpuspk_text *text, locale_t c_locale, char *separator) {
    gpuspk_text ahead = *text;
    for (gpuspk_span line, fields[3]; gpuspk_next_line(&ahead, &line); *text = ahead) {
        *separator = separator_of(line);
        const int count = gpuspk_split_fields(line, *separator, fields, 3);
        if (line.end - line.begin >= 14 && strncasecmp(line.begin, "%%MatrixMarket", 14) == 0)
            return FAIL(GPUSPK_ERROR_FORMAT, "it is a Matrix Market file; name it .mtx");
        if (count == 0 || *line.begin == '#' || *line.begin == '%')
            continue;
        int numbers = 0;
        for (int i = 0; i < min64(count, 3); i++)
            numbers += gpuspk_parse_number(fields[i], c_locale, true, &(double){0}) * (i ? 1 : 2);
        if (numbers >= 2)
            break;
        TRY(check_header(fields, count, ahead.line));
    }
    return GPUSPK_OK;
}

static bool ends_line(char c) {
    return c == '\n' || c == '\r';
}

/* A table states no length, but a cut in its last number shows: no line end follows, and the number
 * is the beginning of the one above it. */
static gpuspk_status check_ending(gpuspk_text text, char separator) {
    if (text.rest.begin == text.rest.end || ends_line(text.rest.end[-1]))
        return GPUSPK_OK;
    gpuspk_span lines[2] = {{0}}, above[3], last[3];
    for (gpuspk_span line; gpuspk_next_line(&text, &line); lines[1] = line)
        lines[0] = lines[1];
    if (gpuspk_split_fields(lines[0], separator, above, 3) != 3 ||
        gpuspk_split_fields(lines[1], separator, last, 3) != 3)
        return GPUSPK_OK;
    const int64_t length = last[2].end - last[2].begin;
    if (length < above[2].end - above[2].begin &&
        memcmp(last[2].begin, above[2].begin, (size_t)length) == 0)
        return FAIL(GPUSPK_ERROR_FORMAT,
                    "line %" PRId64 ": the file seems truncated in the number \"%.*s\"; if it is "
                    "whole, end it with a line break",
                    text.line, SPAN_TEXT(last[2]));
    return GPUSPK_OK;
}

static gpuspk_entries read_entries(cli *c, const char *path, gpuspk_entry_syntax syntax) {
    char *bytes;
    int64_t size;
    gpuspk_text text;
    locale_t c_locale;
    gpuspk_entries entries;
    cli_check_on(c, path, gpuspk_read_file(path, &bytes, &size));
    cli_check_on(c, path, gpuspk_text_open(bytes, size, &text));
    cli_check(c, gpuspk_c_locale(&c_locale));
    cli_check_on(c, path, find_first_entry(&text, c_locale, &syntax.separator));
    syntax.decimal_comma = syntax.separator != ',';
    syntax.threads = (int)cli_backend(c).threads;
    cli_check_on(c, path, gpuspk_parse_entries(&text, &syntax, &entries));
    cli_check_on(c, path, check_ending(text, syntax.separator));
    freelocale(c_locale);
    free(bytes);
    return entries;
}

gpuspk_sparse *load_table(cli *c, const char *path, gpuspk_dtype dtype, int64_t cols) {
    gpuspk_entries entries = read_entries(
        c, path, (gpuspk_entry_syntax){2, {INT32_MAX, cols ? cols : INT32_MAX}, .has_value = true});
    if (entries.count == 0)
        cli_warn(c, "%s has no lines of row, column and value", path);
    gpuspk_sparse_arrays arrays = GPUSPK_SPARSE_ARRAYS_INIT;
    float *singles = dtype == GPUSPK_F32 ? cli_allocate(c, entries.count, sizeof(float)) : NULL;
    arrays.cols = cols;
    for (int64_t i = 0; i < entries.count; i++) {
        arrays.rows = max64(arrays.rows, entries.indices[0][i] + 1);
        arrays.cols = max64(arrays.cols, entries.indices[1][i] + 1);
        if (singles)
            singles[i] = (float)entries.values[i];
    }
    arrays.entries = entries.count;
    arrays.row_index = entries.indices[0];
    arrays.col_index = entries.indices[1];
    arrays.values = singles ? (void *)singles : entries.values;
    arrays.value_type = singles ? GPUSPK_F32 : GPUSPK_F64;
    gpuspk_sparse *sparse;
    cli_check_on(c, path, gpuspk_sparse_create(c->ctx, &arrays, &sparse));
    gpuspk_free_entries(&entries);
    free(singles);
    return sparse;
}

static gpuspk_status write_list(gpuspk_output *output, const void *list) {
    return gpuspk_write_entries(output, list);
}

static void save_entries(cli *c, gpuspk_entry_list list, const char *path) {
    list.separator = '\t';
    list.threads = (int)cli_backend(c).threads;
    const gpuspk_save_options options = cli_begin_saving(c);
    cli_end_saving(c, path, gpuspk_write_file(path, write_list, &list, options.progress, c));
}

void save_table(cli *c, const gpuspk_sparse *sparse, const char *path) {
    const gpuspk_sparse_report about = sparse_info(c, sparse);
    int32_t *rows = cli_allocate(c, about.entries + 1, sizeof *rows);
    int32_t *cols = cli_allocate(c, about.entries + 1, sizeof *cols);
    void *values = cli_allocate(c, about.entries + 1, (size_t)gpuspk_dtype_size(about.dtype));
    cli_check(c,
              gpuspk_sparse_read(sparse, GPUSPK_COO, GPUSPK_I32, GPUSPK_HOST, rows, cols, values));
    int64_t count = about.entries, width = 0;
    for (int64_t i = 0; i < count; i++)
        width = max64(width, cols[i] + 1);
    if (about.rows > 0 && about.cols > 0 &&
        (width < about.cols || rows[count - 1] + 1 < about.rows)) {
        rows[count] = (int32_t)(about.rows - 1); /* a zero in the corner keeps the size */
        cols[count++] = (int32_t)(about.cols - 1);
    }
    save_entries(
        c,
        (gpuspk_entry_list){
            count, {{rows, GPUSPK_I32}, {cols, GPUSPK_I32}}, values, .value_type = about.dtype},
        path);
    free(rows);
    free(cols);
    free(values);
}

row_list row_list_of(cli *c, const gpuspk_tensor *rows) {
    row_list list = {tensor_info(c, rows).elements, NULL};
    list.rows = cli_allocate(c, list.count, sizeof *list.rows);
    cli_check(c, gpuspk_tensor_read(rows, GPUSPK_HOST, list.rows,
                                    list.count * (int64_t)sizeof *list.rows));
    return list;
}

static int ascending(const void *left, const void *right) {
    const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

row_list load_row_list(cli *c, const char *path) {
    row_list list;
    if (gpuspk_has_extension(path, ".mtx")) {
        gpuspk_sparse *sparse = load_sparse(c, path, GPUSPK_F32, 0);
        list.count = sparse_info(c, sparse).entries;
        list.rows = cli_allocate(c, list.count, sizeof *list.rows);
        cli_check(c, gpuspk_sparse_read(sparse, GPUSPK_COO, GPUSPK_I64, GPUSPK_HOST, list.rows,
                                        NULL, NULL));
        gpuspk_sparse_destroy(sparse);
    } else {
        gpuspk_entries entries =
            read_entries(c, path, (gpuspk_entry_syntax){1, .bounds = {INT32_MAX}});
        list = (row_list){entries.count, cli_allocate(c, entries.count, sizeof *list.rows)};
        for (int64_t i = 0; i < entries.count; i++)
            list.rows[i] = entries.indices[0][i];
        gpuspk_free_entries(&entries);
    }
    qsort(list.rows, (size_t)list.count, sizeof *list.rows, ascending);
    int64_t distinct = 0;
    for (int64_t i = 0; i < list.count; i++)
        if (distinct == 0 || list.rows[i] != list.rows[distinct - 1])
            list.rows[distinct++] = list.rows[i];
    list.count = distinct;
    return list;
}

void save_row_list(cli *c, row_list list, const char *path) {
    save_entries(c, (gpuspk_entry_list){list.count, .indices = {{list.rows, GPUSPK_I64}}}, path);
}
