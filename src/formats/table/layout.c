/* The last rows show what a row looks like, because titles are at the top. The first row is the
 * first line that looks so, and the header is sought among the lines above it. */
#include "formats/table/layout.h"
#include "formats/files.h"

#include <ctype.h>
#include <iconv.h>
#include <string.h>

enum { SAMPLED_ROWS = 9, HEADER_LINES = 16 };

/* Empty fields at the end of a line are not counted. */
typedef struct {
    char separator;
    int fields, numbers, words;
} line_kind;

gpuspk_text open_table_text(scope *sc, const char *path, char **bytes, int64_t size) {
    if (size >= 2 && (memcmp(*bytes, "\xFF\xFE", 2) == 0 || memcmp(*bytes, "\xFE\xFF", 2) == 0)) {
        size_t left = (size_t)size, room = 2 * left;
        char *in = *bytes, *narrow = scope_memory(sc, 2 * size + 1, 1), *out = narrow;
        iconv_t converter = iconv_open("UTF-8", "UTF-16");
        const bool opened = (intptr_t)converter != -1;
        const bool converted = opened && iconv(converter, &in, &left, &out, &room) != (size_t)-1;
        if (opened)
            iconv_close(converter);
        if (!converted)
            scope_refuse(sc, "%s: cannot read it as UTF-16; save text as UTF-8", path);
        scope_free(sc, *bytes);
        *bytes = narrow;
        size = out - narrow;
    }
    gpuspk_text text;
    scope_check_on(sc, path, gpuspk_text_open(*bytes, size, &text));
    return text;
}

bool next_table_line(gpuspk_text *text, char separator, gpuspk_span *line) {
    while (gpuspk_next_line(text, line))
        if (gpuspk_holds_fields(*line, separator))
            return true;
    return false;
}

/* A mistyped number such as 1.2.3 counts, so that its row is refused and not taken for a title. */
static bool is_like_a_number(gpuspk_span field, locale_t c_locale) {
    bool digits = false, others = false;
    for (const char *at = field.begin; at < field.end; at++) {
        digits |= *at >= '0' && *at <= '9';
        others |= !strchr("0123456789+-.,eE", *at);
    }
    return (digits && !others && !isalpha((unsigned char)*field.begin)) ||
           gpuspk_parse_number(field, c_locale, true, &(double){0}) ||
           gpuspk_span_is(field, "true") || gpuspk_span_is(field, "false");
}

static line_kind kind_of(gpuspk_span line, char separator, locale_t c_locale) {
    line_kind kind = {separator, 0, 0, 0};
    gpuspk_span field;
    for (int i = 1; i < INT32_MAX && gpuspk_next_field(&line, separator, &field); i++) {
        if (field.begin == field.end)
            continue;
        kind.fields = i;
        const bool error = *field.begin == '#' && !gpuspk_is_remark(field);
        const bool number = error || gpuspk_is_missing(field) || is_like_a_number(field, c_locale);
        ++*(number ? &kind.numbers : &kind.words);
    }
    return kind;
}

static bool has_outside_quotes(gpuspk_span line, char letter) {
    bool quoted = false;
    for (const char *at = line.begin; at < line.end; at++) {
        quoted ^= *at == '"';
        if (*at == letter && !quoted)
            return true;
    }
    return false;
}

/* Whether the commas are decimal ones, in numbers that blanks separate. */
static bool has_decimal_commas(gpuspk_span line, locale_t c_locale) {
    int count = 0;
    for (gpuspk_span field; gpuspk_next_field(&line, 0, &field); count++)
        if (field.begin == field.end || *field.begin == ',' || field.end[-1] == ',' ||
            !gpuspk_parse_number(field, c_locale, true, &(double){0}))
            return false;
    return count > 1;
}

/* Commas separate, unless something else does and they are decimal. Tabs may only pad. */
static line_kind kind_by_itself(gpuspk_span line, locale_t c_locale) {
    const bool padded = memmem(line.begin, (size_t)(line.end - line.begin), ",\t", 2);
    for (const char *candidate = padded ? ";|," : ";|\t,"; *candidate; candidate++) {
        if (!has_outside_quotes(line, *candidate) ||
            (*candidate == ',' && has_decimal_commas(line, c_locale)))
            continue;
        const line_kind kind = kind_of(line, *candidate, c_locale);
        if (*candidate == '\t' && kind.words > 0 && kind_of(line, 0, c_locale).words == 0)
            break;
        if (kind.numbers > 0 || *candidate == ',')
            return kind;
    }
    return kind_of(line, 0, c_locale);
}

static bool previous_line(gpuspk_span *rest, gpuspk_span *line) {
    while (rest->begin < rest->end && (rest->end[-1] == '\n' || rest->end[-1] == '\r'))
        rest->end--;
    line->end = rest->end;
    while (rest->begin < rest->end && rest->end[-1] != '\n' && rest->end[-1] != '\r')
        rest->end--;
    for (line->begin = rest->end; line->begin < line->end && *line->begin == ' ';)
        line->begin++;
    return rest->end < line->end;
}

/* The last lines with numbers vote for their separator, those with few words more loudly. */
static line_kind typical_row(gpuspk_span text, locale_t c_locale) {
    line_kind kinds[SAMPLED_ROWS], best = {0};
    int count = 0, most_votes = -1;
    for (gpuspk_span line; count < SAMPLED_ROWS && previous_line(&text, &line);)
        if (!gpuspk_is_remark(line)) {
            kinds[count] = kind_by_itself(line, c_locale);
            count += kinds[count].numbers > 0;
        }
    for (int i = 0; i < count; i++) {
        int votes = 0;
        for (int j = 0; j < count; j++)
            if (kinds[j].separator == kinds[i].separator && kinds[j].fields == kinds[i].fields)
                votes += kinds[j].numbers > kinds[j].words ? SAMPLED_ROWS : 1;
        if (votes > most_votes) {
            best = kinds[i];
            most_votes = votes;
        }
    }
    return best;
}

/* Under a line of names, a line that is a third numbers is a row with faults, and no header. */
static bool is_row(line_kind kind, line_kind above, line_kind typical) {
    if (kind.numbers == 0 || kind.words == 0)
        return kind.numbers > 0;
    if (!typical.separator && kind.fields != typical.fields)
        return kind.words <= typical.words;
    const bool named =
        typical.separator && above.words == typical.fields && kind.fields == typical.fields;
    return kind.numbers > kind.words || kind.words <= typical.words ||
           (named && 3 * kind.numbers >= kind.fields);
}

static bool opens_unit(gpuspk_span word) {
    return word.begin < word.end && strchr("([{", *word.begin);
}

static int bracket_balance(gpuspk_span word) {
    int balance = 0;
    for (const char *at = word.begin; at < word.end; at++)
        balance +=
            (*at == '(' || *at == '[' || *at == '{') - (*at == ')' || *at == ']' || *at == '}');
    return balance;
}

static bool links_unit(gpuspk_span word) {
    return gpuspk_span_is(word, "/") || gpuspk_span_is(word, "in");
}

/* Splits at blanks, but keeps "time [ms]", "v (m / s)" and "t / ms" whole. In a row of units, one
 * that starts with a bracket, each pair of brackets is a field. */
static int split_with_units(gpuspk_span line, gpuspk_span *names, int most) {
    int count = 0, depth = 0;
    bool linked = false, only_units = false;
    for (gpuspk_span word; gpuspk_next_field(&line, 0, &word);) {
        only_units |= count == 0 && opens_unit(word);
        const bool joins = count > 0 && (depth > 0 || linked || links_unit(word) ||
                                         (opens_unit(word) && !only_units));
        count += !joins;
        if (count <= most)
            names[count - 1] = (gpuspk_span){joins ? names[count - 1].begin : word.begin, word.end};
        linked = joins && links_unit(word);
        depth = (int)max64(depth + bracket_balance(word), 0);
    }
    return count;
}

/* Fixed-width tables keep two blanks between names that have one inside. */
static int split_at_gaps(gpuspk_span line, gpuspk_span *names, int most) {
    int count = 0;
    const char *end = NULL;
    for (gpuspk_span word; gpuspk_next_field(&line, 0, &word); end = word.end) {
        const bool joins = end && word.begin == end + 1 && *end == ' ';
        count += !joins;
        if (count <= most)
            names[count - 1] = (gpuspk_span){joins ? names[count - 1].begin : word.begin, word.end};
    }
    return count;
}

static gpuspk_span without_remark_sign(gpuspk_span line) {
    const bool remark = gpuspk_is_remark(line);
    while (remark && line.begin < line.end && strchr("#% \t", *line.begin))
        line.begin++;
    return line;
}

static bool has_words(gpuspk_span line) {
    for (const char *at = line.begin; at < line.end; at++)
        if (isalpha((unsigned char)*at) || (unsigned char)*at > 127)
            return true;
    return false;
}

/* Text that is pasted from a page or a document has no-break spaces. */
static gpuspk_span with_plain_blanks(scope *sc, gpuspk_span line) {
    if (!memmem(line.begin, (size_t)(line.end - line.begin), "\xC2\xA0", 2))
        return line;
    char *plain = scope_memory(sc, line.end - line.begin, 1), *out = plain;
    for (const char *at = line.begin; at < line.end; at++) {
        const bool no_break = at + 1 < line.end && memcmp(at, "\xC2\xA0", 2) == 0;
        *out++ = *(no_break ? " " : at);
        at += no_break;
    }
    return (gpuspk_span){plain, out};
}

/* A line's fields if it has one for each column, else NULL. NumPy's savetxt takes any header, so
 * its separator need not be the rows'. */
static gpuspk_span *split_header(scope *sc, const table_layout *layout, gpuspk_span line,
                                 int *cols) {
    const int own = gpuspk_split_fields(line, layout->separator, NULL, 0);
    *cols = layout->separator && own > layout->cols ? own : layout->cols;
    gpuspk_span *names = scope_memory(sc, *cols, sizeof *names);
    if (layout->separator && gpuspk_split_fields(line, layout->separator, names, *cols) == *cols)
        return names;
    for (const char *other = "\t;,|"; *other; other++)
        if (*cols > 1 && gpuspk_split_fields(line, *other, names, *cols) == *cols)
            return names;
    if (layout->separator && layout->separator != '\t' && own > 1)
        return NULL;
    line = with_plain_blanks(sc, line);
    if (split_with_units(line, names, *cols) == *cols ||
        (*cols > 1 && split_at_gaps(line, names, *cols) == *cols))
        return names;
    return NULL;
}

static gpuspk_span without_brackets(gpuspk_span unit) {
    if (opens_unit(unit) && unit.end - unit.begin >= 2 && bracket_balance(unit) == 0)
        unit = (gpuspk_span){unit.begin + 1, unit.end - 1};
    return unit;
}

static bool is_unit(gpuspk_span field) {
    static const char *const units[] = {
        "",       "-",       "1",       "%",    "m",       "km",      "cm",      "mm",
        "um",     "\u00b5m", "\u03bcm", "ft",   "in",      "s",       "ms",      "us",
        "ns",     "sec",     "msec",    "usec", "\u00b5s", "\u03bcs", "hz",      "khz",
        "m/s",    "km/s",    "kg",      "deg",  "mv",      "uv",      "seconds", "milliseconds",
        "metres", "meters",  "feet"};
    for (int i = 0; i < GPUSPK_COUNT(units); i++)
        if (gpuspk_span_is(field, units[i]))
            return true;
    return opens_unit(field);
}

/* Under a header, a row is of units if half of its fields are known as such. */
static bool are_units(const gpuspk_span *fields, int cols) {
    int units = 0;
    for (int i = 0; i < cols; i++)
        units += is_unit(fields[i]);
    return units > (cols - 1) / 2;
}

static void add_units(scope *sc, table_layout *layout, const gpuspk_span *units, int count) {
    for (int i = 0; i < min64(count, layout->cols); i++) {
        const gpuspk_span name = layout->names[i], unit = without_brackets(units[i]);
        if (unit.begin == unit.end || gpuspk_span_is(unit, "-") || gpuspk_span_is(unit, "1"))
            continue;
        const char *both = scope_text(sc, "%.*s [%.*s]", (int)min64(name.end - name.begin, 200),
                                      name.begin, SPAN_TEXT(unit));
        layout->names[i] = (gpuspk_span){both, both + strlen(both)};
    }
}

typedef struct {
    gpuspk_span text;
    int64_t number;
    bool remark;
} preamble_line;

static bool take_header(scope *sc, table_layout *layout, gpuspk_span line) {
    int cols;
    layout->names = split_header(sc, layout, line, &cols);
    layout->cols = layout->names ? cols : layout->cols;
    return layout->names != NULL;
}

/* Whether `line` holds the units of a header in `above`, which is then taken. With a separator, the
 * last columns may have no unit. */
static bool take_header_with_units(scope *sc, table_layout *layout, gpuspk_span above,
                                   gpuspk_span line) {
    table_layout named = *layout;
    if (!take_header(sc, &named, above))
        return false;
    int cols = named.cols;
    gpuspk_span *units = split_header(sc, &named, line, &cols);
    if (!units && layout->separator) {
        units = scope_memory(sc, named.cols, sizeof *units);
        cols = gpuspk_split_fields(line, layout->separator, units, named.cols);
    }
    if (!units || !are_units(units, (int)min64(cols, named.cols)))
        return false;
    add_units(sc, &named, units, cols);
    *layout = named;
    return true;
}

/* The lines run upward from the numbers. Remarks may stand between those and their header. */
static void find_header(scope *sc, table_layout *layout, const preamble_line *lines, int count) {
    int plain = 0;
    while (plain < count && lines[plain].remark)
        plain++;
    for (int attempt = 0; attempt <= plain; attempt++) {
        const int i = attempt == 0 ? plain : attempt - 1;
        if (i == count)
            continue;
        if ((i + 1 < count &&
             take_header_with_units(sc, layout, lines[i + 1].text, lines[i].text)) ||
            take_header(sc, layout, lines[i].text)) {
            layout->header_is_remark = lines[i].remark;
            return;
        }
    }
    if (count > 0) {
        layout->unmatched_is_plain = plain < count;
        layout->unmatched = lines[plain < count ? plain : 0].text;
        layout->unmatched_line = lines[plain < count ? plain : 0].number;
    }
}

table_layout find_layout(scope *sc, gpuspk_text text) {
    const locale_t c_locale = c_locale_of(sc);
    const line_kind typical = typical_row(text.rest, c_locale);
    table_layout layout = {text, typical.separator, .cols = typical.fields};
    preamble_line above[HEADER_LINES];
    int count = 0;
    line_kind previous = {0};
    for (gpuspk_span line; gpuspk_next_line(&text, &line); layout.body = text) {
        const line_kind kind = kind_of(line, layout.separator, c_locale);
        if (!gpuspk_is_remark(line) &&
            (is_row(kind, previous, typical) || (kind.numbers > 0 && !has_words(line)))) {
            layout.cols = (int)max64(layout.cols, kind.fields);
            break;
        }
        previous = kind;
        if (!has_words(line))
            continue;
        count = (int)min64(count + 1, HEADER_LINES);
        memmove(above + 1, above, (size_t)(count - 1) * sizeof *above);
        above[0] = (preamble_line){without_remark_sign(line), text.line, gpuspk_is_remark(line)};
    }
    if (layout.cols > 0)
        find_header(sc, &layout, above, count);
    return layout;
}
