#include "io/text.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

gpuspk_status gpuspk_text_open(const char *bytes, int64_t size, gpuspk_text *text) {
    if (memchr(bytes, 0, (size_t)min64(size, 4096)))
        return FAIL(GPUSPK_ERROR_FORMAT, "it is binary or UTF-16; save text as UTF-8");
    const bool marked = size >= 3 && memcmp(bytes, "\xEF\xBB\xBF", 3) == 0;
    *text = (gpuspk_text){{bytes + (marked ? 3 : 0), bytes + size}, 0};
    return GPUSPK_OK;
}

static bool is_blank(char c) {
    return c == ' ' || c == '\t';
}

bool gpuspk_next_line(gpuspk_text *text, gpuspk_span *line) {
    const char *at = text->rest.begin, *end = text->rest.end;
    if (at == end)
        return false;
    while (at < end && *at == ' ')
        at++;
    line->begin = at;
    while (at < end && *at != '\n' && *at != '\r')
        at++;
    line->end = at;
    if (at < end)
        at += *at == '\r' && at + 1 < end && at[1] == '\n' ? 2 : 1;
    text->rest.begin = at;
    text->line++;
    return true;
}

static gpuspk_span trimmed(gpuspk_span field) {
    while (field.begin < field.end && (is_blank(*field.begin) || *field.begin == '"'))
        field.begin++;
    while (field.begin < field.end && (is_blank(field.end[-1]) || field.end[-1] == '"'))
        field.end--;
    return field;
}

int gpuspk_split_fields(gpuspk_span line, char separator, gpuspk_span *fields, int most) {
    int64_t filled = 0;
    const char *at = line.begin;
    for (int64_t count = 0; at < line.end; count++) {
        while (!separator && at < line.end && is_blank(*at))
            at++;
        gpuspk_span field = {at, at};
        while (at < line.end && (separator ? *at != separator : !is_blank(*at)))
            at++;
        field.end = at;
        at += at < line.end;
        field = trimmed(field);
        if (count < most)
            fields[count] = field;
        if (field.begin < field.end)
            filled = count + 1;
    }
    return (int)min64(filled, INT32_MAX);
}

static int in_lower_case(char letter) {
    return letter >= 'A' && letter <= 'Z' ? letter + ('a' - 'A') : letter;
}

bool gpuspk_span_is(gpuspk_span span, const char *word) {
    for (; span.begin < span.end && *word; span.begin++, word++)
        if (in_lower_case(*span.begin) != in_lower_case(*word))
            return false;
    return span.begin == span.end && !*word;
}

gpuspk_status gpuspk_c_locale(locale_t *locale) {
    *locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return *locale ? GPUSPK_OK : FAIL(GPUSPK_ERROR_MEMORY, "out of host memory");
}

bool gpuspk_parse_number(gpuspk_span field, locale_t c_locale, bool decimal_comma, double *value) {
    char copy[400], *end;
    const size_t length = (size_t)(field.end - field.begin);
    if (length == 0 || length >= sizeof copy)
        return false;
    for (size_t i = 0; i < length; i++) {
        copy[i] = field.begin[i];
        if (copy[i] == 'D' || copy[i] == 'd')
            copy[i] = 'e';
        else if (copy[i] == ',' && decimal_comma)
            copy[i] = '.';
        else if (copy[i] == 'x' || copy[i] == 'X')
            return false;
    }
    copy[length] = 0;
    errno = 0;
    *value = strtod_l(copy, &end, c_locale);
    return end == copy + length && !(errno == ERANGE && isinf(*value));
}

bool gpuspk_parse_integer(gpuspk_span field, locale_t c_locale, int64_t *value) {
    const char *at = field.begin;
    int64_t sum = 0;
    for (; at < field.end && at - field.begin < 18 && *at >= '0' && *at <= '9'; at++)
        sum = 10 * sum + (*at - '0');
    *value = sum;
    if (at == field.end)
        return at > field.begin;
    double number;
    if (!gpuspk_parse_number(field, c_locale, false, &number) || !(fabs(number) < 0x1p62))
        return false;
    *value = (int64_t)number;
    return (double)*value == number;
}

char *gpuspk_format_integer(char *out, int64_t value) {
    char digits[20];
    int count = 0;
    uint64_t rest = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    if (value < 0)
        *out++ = '-';
    do
        digits[count++] = (char)('0' + rest % 10);
    while ((rest /= 10) > 0);
    while (count > 0)
        *out++ = digits[--count];
    return out;
}

char *gpuspk_format_number(char *out, double value) {
    if (fabs(value) < 1e15 && value != 0 && value == trunc(value))
        return gpuspk_format_integer(out, (int64_t)value);
    char text[32];
    int length = snprintf(text, sizeof text, "%.15g", value);
    if (strtod(text, NULL) != value)
        length = snprintf(text, sizeof text, "%.17g", value);
    return mempcpy(out, text, (size_t)length);
}
