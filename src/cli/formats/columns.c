#include "cli/formats/columns.h"
#include "io/file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool contains(gpuspk_span span, char letter) {
    return span.begin < span.end && memchr(span.begin, letter, (size_t)(span.end - span.begin));
}

/* How many of a line's fields are numbers. Sets *count to that of all its fields. */
static int count_numbers(gpuspk_span line, char separator, locale_t c_locale, int *count) {
    gpuspk_span fields[MOST_COLUMNS];
    int numbers = 0;
    *count = gpuspk_split_fields(line, separator, fields, MOST_COLUMNS);
    for (int i = 0; i < min64(*count, MOST_COLUMNS); i++)
        numbers += gpuspk_parse_number(fields[i], c_locale, separator != ',', &(double){0});
    return numbers;
}

/* Commas separate, unless something else does and they are decimal. */
static char separator_of(gpuspk_span line, locale_t c_locale) {
    for (const char *candidate = "\t;|"; *candidate; candidate++)
        if (contains(line, *candidate))
            return *candidate;
    int count;
    const int numbers = count_numbers(line, 0, c_locale, &count);
    const bool by_blanks = numbers == count && count > 1 &&
                           !memmem(line.begin, (size_t)(line.end - line.begin), ", ", 2);
    return contains(line, ',') && !by_blanks ? ',' : 0;
}

static bool is_remark(gpuspk_span line) {
    return line.begin < line.end && (*line.begin == '#' || *line.begin == '%');
}

/* Takes the next line that has fields and is no remark, and returns their number. */
static int next_row(gpuspk_text *text, char separator, gpuspk_span fields[MOST_COLUMNS]) {
    for (gpuspk_span line; gpuspk_next_line(text, &line);) {
        const int count =
            is_remark(line) ? 0 : gpuspk_split_fields(line, separator, fields, MOST_COLUMNS);
        if (count > 0)
            return count;
    }
    return 0;
}

static int count_distinct(const gpuspk_span *words, int count) {
    int distinct = 0;
    for (int i = 0; i < count; i++) {
        const int64_t length = words[i].end - words[i].begin;
        bool repeated = length == 0;
        for (int j = 0; j < i && !repeated; j++)
            repeated = words[j].end - words[j].begin == length &&
                       memcmp(words[i].begin, words[j].begin, (size_t)length) == 0;
        distinct += !repeated;
    }
    return distinct;
}

/* The first row is the first line that is mostly numbers. The header is a line before it with a
 * word for each column: the one with most different words, since a row of units repeats itself. */
static void find_first_row(column_table *table, locale_t c_locale) {
    const gpuspk_text whole = table->body;
    gpuspk_text ahead = whole;
    for (gpuspk_span line; gpuspk_next_line(&ahead, &line); table->body = ahead) {
        table->separator = separator_of(line, c_locale);
        if (!is_remark(line) &&
            2 * count_numbers(line, table->separator, c_locale, &table->cols) > table->cols)
            break;
    }
    const int in_first_row = table->cols;
    int most_distinct = 0;
    ahead = whole;
    for (gpuspk_span line; ahead.line < table->body.line && gpuspk_next_line(&ahead, &line);) {
        int count;
        line.begin += is_remark(line);
        const bool words = count_numbers(line, table->separator, c_locale, &count) == 0;
        gpuspk_span names[MOST_COLUMNS];
        gpuspk_split_fields(line, table->separator, names, MOST_COLUMNS);
        const int distinct = count_distinct(names, (int)min64(count, MOST_COLUMNS));
        if (words && (table->separator ? count >= in_first_row : count == in_first_row) &&
            distinct >= most_distinct) {
            memcpy(table->names, names, sizeof names);
            table->cols = count;
            table->has_header = true;
            most_distinct = distinct;
        }
    }
}

column_table open_columns(cli *c, const char *path) {
    column_table table = {.path = path};
    int64_t size;
    locale_t c_locale;
    cli_check_on(c, path, gpuspk_read_file(path, &table.bytes, &size));
    cli_check_on(c, path, gpuspk_text_open(table.bytes, size, &table.body));
    cli_check(c, gpuspk_c_locale(&c_locale));
    find_first_row(&table, c_locale);
    freelocale(c_locale);
    if (table.cols > MOST_COLUMNS)
        cli_fail(c, "%s has %d columns, and at most %d are read", path, table.cols, MOST_COLUMNS);
    gpuspk_text text = table.body;
    gpuspk_span fields[MOST_COLUMNS];
    for (int count; (count = next_row(&text, table.separator, fields)) > 0; table.rows++)
        if (count > table.cols)
            cli_fail(c, "%s: line %" PRId64 " has %d fields, but the table has %d columns", path,
                     text.line, count, table.cols);
    if (table.rows == 0)
        cli_fail(c, "%s has no rows of numbers", path);
    return table;
}

void close_columns(column_table table) {
    free(table.bytes);
}

int find_named_column(cli *c, const column_table *table, const char *name) {
    int found = -1;
    for (int i = 0; table->has_header && i < table->cols; i++) {
        gpuspk_span word = {table->names[i].begin, table->names[i].begin};
        while (word.end < table->names[i].end && *word.end != '(' && *word.end != '[')
            word.end++;
        while (word.end > word.begin && word.end[-1] == ' ')
            word.end--;
        if (gpuspk_span_is(word, name) && found >= 0)
            cli_fail(c, "%s has two columns named %s", table->path, name);
        found = gpuspk_span_is(word, name) ? i : found;
    }
    return found;
}

double *read_columns(cli *c, const column_table *table, const int *columns, int count,
                     bool may_lack) {
    double *values = cli_allocate(c, table->rows * count, sizeof *values), *value = values;
    locale_t c_locale;
    cli_check(c, gpuspk_c_locale(&c_locale));
    gpuspk_text text = table->body;
    gpuspk_span fields[MOST_COLUMNS];
    bool commas = false, points = false;
    for (int present; (present = next_row(&text, table->separator, fields)) > 0;)
        for (int i = 0; i < count; i++, value++) {
            const gpuspk_span field = columns[i] < present
                                          ? fields[columns[i]]
                                          : (gpuspk_span){table->bytes, table->bytes};
            const bool lacking = field.begin == field.end || gpuspk_span_is(field, "na") ||
                                 gpuspk_span_is(field, "n/a") || gpuspk_span_is(field, "#n/a");
            *value = NAN;
            if ((!lacking &&
                 !gpuspk_parse_number(field, c_locale, table->separator != ',', value)) ||
                isinf(*value) || (isnan(*value) && !may_lack))
                cli_fail(c, "%s: line %" PRId64 ", column %d is \"%.*s\", not a finite number",
                         table->path, text.line, columns[i] + 1, SPAN_TEXT(field));
            commas |= contains(field, ',');
            points |= contains(field, '.');
            if (commas && points)
                cli_fail(c,
                         "%s: line %" PRId64 ": \"%.*s\" mixes commas and points in numbers; save "
                         "them with no thousands separator",
                         table->path, text.line, SPAN_TEXT(field));
        }
    freelocale(c_locale);
    return values;
}
