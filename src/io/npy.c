/* NumPy's .npy, versions 1 to 3: a magic string, a header that is a Python dict, and the data. */
#include "io/formats.h"
#include "runtime/host_memory.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char magic[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof magic - 1, WRITE_BYTES = 1 << 24 };

static const char native_order = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>';

/* Each stored type, and the one of ours that holds it. Ours come first. */
static const struct stored_type {
    const char *code;
    int size;
    gpuspk_dtype dtype;
} stored_types[] = {{"f4", 4, GPUSPK_F32},  {"f8", 8, GPUSPK_F64}, {"u1", 1, GPUSPK_U8},
                    {"i2", 2, GPUSPK_I16},  {"i4", 4, GPUSPK_I32}, {"i8", 8, GPUSPK_I64},
                    {"f2", 2, GPUSPK_F16},  {"b1", 1, GPUSPK_U8},  {"i1", 1, GPUSPK_I16},
                    {"u2", 2, GPUSPK_I32},  {"u4", 4, GPUSPK_I64}, {"u8", 8, GPUSPK_I64},
                    {"f16", 16, GPUSPK_F64}};

bool gpuspk_is_npy(const char *bytes, int64_t size) {
    return size >= MAGIC_BYTES && memcmp(bytes, magic, MAGIC_BYTES) == 0;
}

/* The text after a key of the header's dict, or "". */
static const char *value_of(const char *header, const char *key) {
    const char *at = strstr(header, key);
    if (!at)
        return "";
    at += strlen(key);
    at += strspn(at, "'\" ");
    return *at == ':' ? at + 1 + strspn(at + 1, " ") : "";
}

static gpuspk_status parse_type(const char *text, const struct stored_type **type, bool *swapped) {
    if (*text != '\'' && *text != '"')
        return FAIL(GPUSPK_ERROR_FORMAT, *text == '[' ? "it holds records, not plain numbers"
                                                      : "its header gives no type");
    const char *code = text + 1;
    *swapped = (*code == '<' || *code == '>') && *code != native_order;
    code += strspn(code, "<>|=");
    const gpuspk_span name = {code, code + strcspn(code, "'\"")};
    for (int i = 0; i < GPUSPK_COUNT(stored_types); i++) {
        *type = &stored_types[i];
        if (*code >= 'a' && gpuspk_span_is(name, (*type)->code) &&
            (*type)->size <= (int)sizeof(long double))
            return GPUSPK_OK;
    }
    return FAIL(GPUSPK_ERROR_FORMAT, "it holds %s (type '%.*s'), not real numbers",
                *code == 'c'                   ? "complex numbers"
                : *code == 'O'                 ? "Python objects"
                : *code == 'U' || *code == 'S' ? "strings"
                                               : "other data",
                SPAN_TEXT(name));
}

static gpuspk_status parse_shape(const char *text, gpuspk_host_array *array) {
    if (*text++ != '(')
        return FAIL(GPUSPK_ERROR_FORMAT, "its header gives no shape");
    for (text += strspn(text, " "); *text != ')'; text += strspn(text, "L, ")) {
        const size_t digits = strspn(text, "0123456789");
        if (digits == 0 || digits > 18)
            return FAIL(GPUSPK_ERROR_FORMAT, "the shape in its header is damaged");
        if (array->ndim == GPUSPK_MAX_AXES)
            return FAIL(GPUSPK_ERROR_LIMIT, "it has more than %d axes", GPUSPK_MAX_AXES);
        array->shape[array->ndim++] = strtoll(text, NULL, 10);
        text += digits;
    }
    return GPUSPK_OK;
}

/* Ends the header with a zero in place of its newline, and finds the data. */
static gpuspk_status split_header(char *bytes, int64_t size, char **header, int64_t *data_at) {
    const uint8_t *raw = (const uint8_t *)bytes + MAGIC_BYTES;
    if (size < MAGIC_BYTES + 6)
        return FAIL(GPUSPK_ERROR_FORMAT, "it is truncated inside its header");
    if (raw[0] < 1 || raw[0] > 3)
        return FAIL(GPUSPK_ERROR_FORMAT, "it has .npy version %d.%d, not 1 to 3", raw[0], raw[1]);
    const int length_bytes = raw[0] == 1 ? 2 : 4;
    int64_t length = 0;
    for (int i = length_bytes - 1; i >= 0; i--)
        length = length << 8 | raw[2 + i];
    *header = bytes + MAGIC_BYTES + 2 + length_bytes;
    *data_at = *header - bytes + length;
    if (length == 0 || *data_at > size)
        return FAIL(GPUSPK_ERROR_FORMAT, "it is truncated inside its header");
    bytes[*data_at - 1] = 0;
    return GPUSPK_OK;
}

static void swap_bytes(char *data, int64_t count, int size) {
    for (char *element = data; element < data + count * size; element += size)
        for (int i = 0; i < size / 2; i++) {
            const char held = element[i];
            element[i] = element[size - 1 - i];
            element[size - 1 - i] = held;
        }
}

static double foreign_element(const struct stored_type *type, const void *data, int64_t i) {
    switch (type->size) {
    case 1: return ((const int8_t *)data)[i];
    case 2: return ((const uint16_t *)data)[i];
    case 4: return ((const uint32_t *)data)[i];
    case 8: return (double)((const uint64_t *)data)[i];
    default: return (double)((const long double *)data)[i];
    }
}

static bool u64_fits_f64(uint64_t integer) {
    return (double)integer < 0x1p64 && (uint64_t)(double)integer == integer;
}

/* Converts the types that tensors do not have. u64 becomes f64 if it does not fit i64. */
static gpuspk_status widen(const struct stored_type *type, int64_t count,
                           gpuspk_host_array *array) {
    if (strcmp(type->code, "u8") == 0) {
        const uint64_t *integers = array->data;
        bool exact = true;
        for (int64_t i = 0; i < count; i++) {
            array->dtype = integers[i] > INT64_MAX ? GPUSPK_F64 : array->dtype;
            exact &= u64_fits_f64(integers[i]);
        }
        array->entries.rounded = array->dtype == GPUSPK_F64 && !exact;
    }
    for (int64_t i = 0; type->size == 16 && i < count; i++) {
        const long double value = ((const long double *)array->data)[i];
        if (isfinite(value) && isinf((double)value))
            return FAIL(GPUSPK_ERROR_LIMIT, "it holds %Lg, which is beyond the range of f64",
                        value);
    }
    if (array->dtype == type->dtype && type->size == gpuspk_dtype_size(type->dtype))
        return GPUSPK_OK;
    TRY(gpuspk_host_resize(count, gpuspk_dtype_size(array->dtype), &array->entries.values));
    for (int64_t i = 0; i < count; i++)
        store_real(array->entries.values, array->dtype, i, foreign_element(type, array->data, i));
    array->data = array->entries.values;
    return GPUSPK_OK;
}

static gpuspk_status parse_header(char *bytes, int64_t size, gpuspk_host_array *array,
                                  const struct stored_type **type, bool *swapped,
                                  int64_t *data_at) {
    char *header;
    TRY(split_header(bytes, size, &header, data_at));
    TRY(parse_type(value_of(header, "descr"), type, swapped));
    TRY(parse_shape(value_of(header, "shape"), array));
    const char *order = value_of(header, "fortran_order");
    array->fortran_order = strncmp(order, "True", 4) == 0;
    if (!array->fortran_order && strncmp(order, "False", 5) != 0)
        return FAIL(GPUSPK_ERROR_FORMAT, "its header gives no fortran_order");
    return GPUSPK_OK;
}

gpuspk_status gpuspk_locate_npy(char *bytes, int64_t size, gpuspk_host_array *array,
                                int64_t *data_at) {
    const struct stored_type *type;
    bool swapped;
    TRY(parse_header(bytes, size, array, &type, &swapped, data_at));
    const bool ours = strcmp(gpuspk_npy_descr(type->dtype).text + 1, type->code) == 0;
    array->dtype = ours && !swapped ? type->dtype : GPUSPK_DTYPE_AUTO;
    return GPUSPK_OK;
}

static double promised_bytes(const struct stored_type *type, const gpuspk_host_array *array) {
    double bytes = type->size;
    for (int axis = 0; axis < array->ndim; axis++)
        bytes *= (double)array->shape[axis];
    return bytes;
}

gpuspk_status gpuspk_check_npy_length(char *bytes, int64_t size, int64_t length) {
    gpuspk_host_array array = {0};
    int64_t data_at;
    const struct stored_type *type;
    bool swapped;
    TRY(parse_header(bytes, size, &array, &type, &swapped, &data_at));
    if ((double)(length - data_at) > promised_bytes(type, &array))
        return FAIL(GPUSPK_ERROR_FORMAT,
                    "it unpacks to more than the %.0f bytes of data that its header states",
                    promised_bytes(type, &array));
    return GPUSPK_OK;
}

gpuspk_status gpuspk_parse_npy(char *bytes, int64_t size, gpuspk_host_array *array) {
    int64_t data_at;
    const struct stored_type *type;
    bool swapped;
    TRY(parse_header(bytes, size, array, &type, &swapped, &data_at));
    const double promised = promised_bytes(type, array);
    if (promised > (double)(size - data_at))
        return FAIL(GPUSPK_ERROR_FORMAT,
                    "it is truncated: its header promises %.0f bytes of data, but %" PRId64
                    " follow",
                    promised, size - data_at);
    const int64_t count = (int64_t)promised / type->size;
    char *data =
        data_at % type->size ? memmove(bytes, bytes + data_at, (size_t)promised) : bytes + data_at;
    if (swapped)
        swap_bytes(data, count, type->size);
    array->dtype = type->dtype;
    array->data = data;
    return widen(type, count, array);
}

gpuspk_npy_type gpuspk_npy_descr(gpuspk_dtype dtype) {
    const struct stored_type *type = stored_types;
    while (type->dtype != dtype)
        type++;
    gpuspk_npy_type descr;
    snprintf(descr.text, sizeof descr.text, "%c%s", type->size == 1 ? '|' : native_order,
             type->code);
    return descr;
}

int gpuspk_npy_header(gpuspk_npy_type descr, int ndim, const int64_t *shape,
                      char header[GPUSPK_NPY_HEADER_BYTES]) {
    enum { PREFIX = MAGIC_BYTES + 4, ROOM = GPUSPK_NPY_HEADER_BYTES };
    memcpy(header, "\x93NUMPY\x01\0\0", PREFIX);
    int length =
        PREFIX + snprintf(header + PREFIX, ROOM - PREFIX,
                          "{'descr': '%s', 'fortran_order': False, 'shape': (", descr.text);
    for (int axis = 0; axis < ndim; axis++)
        length += snprintf(header + length, (size_t)(ROOM - length), "%s%" PRId64, axis ? ", " : "",
                           shape[axis]);
    const int total = (int)round_up(length + 6, 64);
    snprintf(header + length, (size_t)(ROOM - length), "%-*s\n", total - length - 1,
             ndim == 1 ? ",), }" : "), }");
    header[PREFIX - 2] = (char)(total - PREFIX);
    return total;
}

gpuspk_status gpuspk_write_npy(gpuspk_output *output, const void *content) {
    const gpuspk_host_array *array = content;
    char header[GPUSPK_NPY_HEADER_BYTES];
    const int total =
        gpuspk_npy_header(gpuspk_npy_descr(array->dtype), array->ndim, array->shape, header);
    const int64_t count = gpuspk_host_elements(array), size = gpuspk_dtype_size(array->dtype);
    TRY(gpuspk_output_bytes(output, header, total));
    const int64_t run = WRITE_BYTES / size;
    for (int64_t done = 0; done < count; done += run) {
        TRY(gpuspk_output_progress(output, done, count));
        TRY(gpuspk_output_bytes(output, (const char *)array->data + done * size,
                                min64(run, count - done) * size));
    }
    return gpuspk_output_progress(output, count, count);
}
