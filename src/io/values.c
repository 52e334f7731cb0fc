#include "io/values.h"
#include "runtime/host_memory.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

enum { DIGIT_BITS = 11, DIGIT_VALUES = 1 << DIGIT_BITS };

static int64_t stored_values(const gpuspk_host_array *array) {
    return array->sparse ? array->entries.count : gpuspk_host_elements(array);
}

static bool is_sorted(const gpuspk_entries *entries) {
    const int32_t *rows = entries->indices[0], *cols = entries->indices[1];
    for (int64_t i = 1; i < entries->count; i++)
        if (rows[i] < rows[i - 1] || (rows[i] == rows[i - 1] && cols[i] < cols[i - 1]))
            return false;
    return true;
}

/* One stable pass of a radix sort, after which the two have changed places. */
static void sort_by_digit(gpuspk_entries *entries, gpuspk_entries *spare, int axis, int shift) {
    const int32_t *keys = entries->indices[axis];
    int64_t starts[DIGIT_VALUES + 1] = {0};
    for (int64_t i = 0; i < entries->count; i++)
        starts[(keys[i] >> shift) % DIGIT_VALUES + 1]++;
    for (int digit = 0; digit < DIGIT_VALUES; digit++)
        starts[digit + 1] += starts[digit];
    for (int64_t i = 0; i < entries->count; i++) {
        const int64_t to = starts[(keys[i] >> shift) % DIGIT_VALUES]++;
        spare->indices[0][to] = entries->indices[0][i];
        spare->indices[1][to] = entries->indices[1][i];
        memcpy(&spare->values[to], &entries->values[i], sizeof(double));
    }
    const gpuspk_entries sorted = *spare;
    *spare = *entries;
    *entries = sorted;
}

static gpuspk_status sort_entries(gpuspk_host_array *array, gpuspk_entries *spare) {
    for (int axis = 0; axis < 2; axis++)
        TRY(gpuspk_host_resize(spare->count, sizeof(int32_t), &spare->indices[axis]));
    TRY(gpuspk_host_resize(spare->count, sizeof(double), &spare->values));
    for (int axis = 1; axis >= 0; axis--)
        for (int shift = 0; array->shape[axis] >> shift > 0; shift += DIGIT_BITS)
            sort_by_digit(&array->entries, spare, axis, shift);
    array->data = array->entries.values;
    return GPUSPK_OK;
}

/* Stores the sum of the values [begin, end) at `to`, and says whether it is in range. */
static bool sum_run(gpuspk_entries *entries, int64_t begin, int64_t end, int64_t to) {
    if (entries->integers) {
        int64_t sum = 0, wraps = 0; /* a partial sum may leave the range and come back */
        for (int64_t i = begin; i < end; i++) {
            const int64_t term = gpuspk_integer_at(entries->values, i);
            wraps += __builtin_add_overflow(sum, term, &sum) ? (term > 0 ? 1 : -1) : 0;
        }
        gpuspk_set_integer(entries->values, to, sum);
        return wraps == 0;
    }
    double sum = entries->values[begin];
    bool finite = isfinite(sum);
    for (int64_t i = begin + 1; i < end; i++) {
        sum += entries->values[i];
        finite &= isfinite(entries->values[i]) != 0;
    }
    entries->values[to] = sum;
    return !finite || isfinite(sum);
}

gpuspk_status gpuspk_sum_duplicates(gpuspk_host_array *array) {
    gpuspk_entries *entries = &array->entries;
    if (!is_sorted(entries)) {
        gpuspk_entries spare = {entries->count, .integers = entries->integers,
                                .rounded = entries->rounded};
        const gpuspk_status status = sort_entries(array, &spare);
        gpuspk_free_entries(&spare);
        TRY(status);
    }
    int32_t *rows = entries->indices[0], *cols = entries->indices[1];
    int64_t kept = 0;
    for (int64_t begin = 0, end = 0; begin < entries->count; begin = end, kept++) {
        while (end < entries->count && rows[end] == rows[begin] && cols[end] == cols[begin])
            end++;
        if (!sum_run(entries, begin, end, kept))
            return FAIL(GPUSPK_ERROR_LIMIT,
                        "the entries in row %d and column %d add up to more than %s holds",
                        rows[begin] + 1, cols[begin] + 1, gpuspk_dtype_name(array->dtype));
        rows[kept] = rows[begin];
        cols[kept] = cols[begin];
    }
    entries->count = kept;
    return GPUSPK_OK;
}

/* Whether some sum of a sparse array's values might be a rounded integer, or overflow `dtype`. */
static bool sums_are_at_risk(const gpuspk_host_array *array, gpuspk_dtype dtype) {
    const gpuspk_entries *entries = &array->entries;
    double total = 0;
    for (int64_t i = 0; i < entries->count; i++) {
        const double size = fabs(entries->integers ? (double)gpuspk_integer_at(entries->values, i)
                                                   : entries->values[i]);
        total += size <= DBL_MAX ? size : 0;
    }
    return total >= fmin(entries->integers ? 0x1p53 : DBL_MAX, overflow_threshold(dtype) / 2);
}

/* Refuses a finite value that f32 or a half type would make infinite. */
static gpuspk_status check_range(const gpuspk_host_array *array, gpuspk_dtype dtype) {
    const bool safe = array->dtype == dtype || (dtype == GPUSPK_F32 && array->dtype != GPUSPK_F64);
    for (int64_t i = 0, count = safe ? 0 : stored_values(array); i < count; i++) {
        const double value = array->dtype == GPUSPK_I64 ? (double)gpuspk_integer_at(array->data, i)
                                                        : load_number(array->data, array->dtype, i);
        if (overflows(dtype, value))
            return FAIL(GPUSPK_ERROR_LIMIT, "it holds %.9g, which is beyond the range of %s", value,
                        gpuspk_dtype_name(dtype));
    }
    return GPUSPK_OK;
}

/* Whether an array has an integer that f64 would round, and which is the first. */
static bool find_wide_integer(const gpuspk_host_array *array, int64_t *integer) {
    const int64_t count = array->dtype == GPUSPK_I64 ? stored_values(array) : 0;
    for (int64_t i = 0; i < count; i++) {
        *integer = gpuspk_integer_at(array->data, i);
        if (!gpuspk_fits_f64(*integer))
            return true;
    }
    return false;
}

/* The most elements with which a sparse file becomes a tensor to keep its integers exact. */
enum { MOST_FILLED_OUT = 1 << 27 };

bool gpuspk_must_round(const gpuspk_host_array *array) {
    return array->entries.rounded ||
           (array->sparse && gpuspk_host_elements(array) > MOST_FILLED_OUT &&
            find_wide_integer(array, &(int64_t){0}));
}

/* For integers that cannot pass through a sparse matrix. They have no duplicates. */
static gpuspk_status fill_out(gpuspk_host_array *array) {
    gpuspk_entries *entries = &array->entries;
    double *elements;
    TRY(gpuspk_host_zeros(gpuspk_host_elements(array), sizeof *elements, &elements));
    for (int64_t i = 0; i < entries->count; i++)
        gpuspk_set_integer(elements,
                           entries->indices[0][i] * array->shape[1] + entries->indices[1][i],
                           gpuspk_integer_at(entries->values, i));
    gpuspk_free_entries(entries);
    array->data = entries->values = elements;
    array->sparse = array->fortran_order = false;
    return GPUSPK_OK;
}

/* Only a caller who names a floating type has asked for rounding, and nobody for an overflow. */
static gpuspk_status check_values(gpuspk_host_array *array, gpuspk_dtype dtype) {
    if (array->entries.rounded && !is_floating(dtype))
        return FAIL(GPUSPK_ERROR_LIMIT,
                    "it has integers that f64 would round, and values that i64 cannot hold; ask "
                    "for dtype f64 to round them");
    if (array->sparse && sums_are_at_risk(array, dtype))
        TRY(gpuspk_sum_duplicates(array));
    return computed_as(dtype) == GPUSPK_F32 ? check_range(array, dtype) : GPUSPK_OK;
}

gpuspk_status gpuspk_prepare_upload(gpuspk_host_array *array, gpuspk_form form, bool prefers_f64,
                                    gpuspk_dtype *dtype, gpuspk_array *ready) {
    const bool sparse = form == GPUSPK_AS_SPARSE || (form == GPUSPK_AS_STORED && array->sparse);
    if (sparse && *dtype != GPUSPK_DTYPE_AUTO && !is_real(*dtype))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "a sparse matrix holds f32 or f64, but dtype is %s",
                    gpuspk_dtype_name(*dtype));
    TRY(check_values(array, *dtype));
    int64_t integer;
    const bool wide = !is_floating(*dtype) && (sparse || array->sparse || prefers_f64) &&
                      find_wide_integer(array, &integer);
    if (wide && sparse &&
        (form == GPUSPK_AS_SPARSE || gpuspk_host_elements(array) > MOST_FILLED_OUT))
        return FAIL(GPUSPK_ERROR_LIMIT,
                    "a sparse matrix holds reals, and f64 would round its integer %" PRId64
                    "; ask for dtype f64 to allow that",
                    integer);
    if (*dtype == GPUSPK_DTYPE_AUTO)
        *dtype = prefers_f64 && !wide ? GPUSPK_F64
                 : sparse             ? computed_as(array->dtype)
                                      : array->dtype;
    if (wide && array->sparse)
        TRY(fill_out(array));
    gpuspk_entries *entries = &array->entries;
    if (array->sparse && entries->integers)
        gpuspk_integers_to_reals(entries->values, entries->count);
    *ready = array->sparse
                 ? (gpuspk_array){GPUSPK_F64, .entries = entries->count, entries->indices[0],
                                  entries->indices[1], entries->values}
                 : (gpuspk_array){array->dtype, array->fortran_order, .entries = -1,
                                  .values = array->data};
    ready->ndim = array->ndim;
    memcpy(ready->shape, array->shape, sizeof ready->shape);
    return GPUSPK_OK;
}
