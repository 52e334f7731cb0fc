#include "cli/formats/settings.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *setting(cli *c, const settings *file, const char *name) {
    gpuspk_text text = file->text;
    gpuspk_span line, fields[2], value = {0};
    while (gpuspk_next_line(&text, &line)) {
        line.begin += line.begin < line.end && *line.begin == '~';
        if (gpuspk_split_fields(line, '=', fields, 2) >= 2 && gpuspk_span_is(fields[0], name))
            value = (gpuspk_span){fields[1].begin, line.end};
    }
    return value.begin ? cli_own(c, strndup(value.begin, (size_t)(value.end - value.begin))) : NULL;
}

double number_setting(cli *c, const settings *file, const char *name, bool whole,
                      double otherwise) {
    const char *text = setting(c, file, name);
    if (!text)
        return otherwise;
    char *end;
    const double value = strtod(text, &end);
    if (end == text || !strchr("#;", end[strspn(end, " \t")]) || !(value >= 0 && value < 0x1p53) ||
        (whole && value != floor(value)))
        cli_fail(c, "%s: %s is \"%.40s\", not a %snumber from 0 up", file->path, name, text,
                 whole ? "whole " : "");
    return value;
}

/* Python spells a byte that is not UTF-8 in a file's name as a lone surrogate. */
const char *python_string(cli *c, const char *text) {
    json_t *valid = json_string(text);
    char *literal = cli_memory(c, 6 * (int64_t)strlen(text) + 3, 1), *out = literal;
    *out++ = '\'';
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (*at < ' ' || *at == '\\' || *at == '\'')
            out += snprintf(out, 5, "\\x%02x", *at);
        else if (*at > 127 && !valid)
            out += snprintf(out, 7, "\\udc%02x", *at);
        else
            *out++ = (char)*at;
    *out = '\'';
    json_decref(valid);
    return literal;
}
