/* Text with one entry to a line: up to two indices from 1, then any number of values. Both
 * directions run in parallel. This is the body of a Matrix Market file, and of a table. */
#ifndef GPUSPK_IO_ENTRIES_H
#define GPUSPK_IO_ENTRIES_H

#include "base/dtype.h"
#include "io/file.h"
#include "io/text.h"

#include <string.h>

typedef struct {
    int skipped; /* fields before the indices, such as a row's label */
    int indices;
    int64_t bounds[2]; /* the largest index allowed */
    int values;        /* with none, a line may still end in a pattern's 1 */
    /* If not NULL, what each of `fields` fields is: 0 or 1 for an index, 2 for the value, or -1. */
    const int *roles;
    int fields;
    char separator; /* as for gpuspk_next_field() */
    bool decimal_comma;
    bool keeps_integers;
    bool cells;      /* a missing value is NaN, TRUE is 1 and FALSE is 0 */
    bool empty_rows; /* a line without fields is a row of missing values */
    int threads;
} gpuspk_entry_syntax;

/* Indices count from 0 here. */
typedef struct {
    int64_t count;
    int32_t *indices[2];
    double *values;
    bool integers; /* every value is one, and has the bytes of an i64 */
    bool rounded;  /* an integer had to become an f64, and changed */
} gpuspk_entries;

static inline int64_t gpuspk_integer_at(const void *values, int64_t at) {
    int64_t integer;
    memcpy(&integer, (const int64_t *)values + at, sizeof integer);
    return integer;
}

static inline void gpuspk_set_integer(void *values, int64_t at, int64_t integer) {
    memcpy((int64_t *)values + at, &integer, sizeof integer);
}

static inline bool gpuspk_fits_f64(int64_t integer) {
    return (double)integer < 0x1p63 && (int64_t)(double)integer == integer;
}

/* Converts in place, and says whether all stayed exact. */
bool gpuspk_integers_to_reals(double *values, int64_t count);

/* Parses the rest of the text, skipping blank lines and those that start with % or #. The caller
 * frees the entries, also after a failure. */
gpuspk_status gpuspk_parse_entries(const gpuspk_text *text, const gpuspk_entry_syntax *syntax,
                                   gpuspk_entries *entries);
void gpuspk_free_entries(gpuspk_entries *entries);

typedef struct {
    int64_t count;
    gpuspk_indices indices[2]; /* data may be NULL */
    const void *values;        /* may be NULL */
    gpuspk_dtype value_type;   /* f32, f64 or i64 */
    char separator;
    int threads;
    int64_t per_line; /* entries on each line, if more than one */
    bool marks_reals; /* writes 2.0 for a real 2, so that the type reads back too */
} gpuspk_entry_list;

gpuspk_status gpuspk_write_entries(gpuspk_output *output, const gpuspk_entry_list *list);

#endif
