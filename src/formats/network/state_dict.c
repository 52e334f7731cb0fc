#include "formats/network/state_dict.h"
#include "formats/matrix/npz.h"
#include "formats/network/loading.h"

#include <endian.h>
#include <jansson.h>
#include <math.h>
#include <string.h>

typedef enum { F32, F16, BF16, F64, I64, I32, U8, BOOL, STORED_TYPES } stored_type;
static const char *const type_names[STORED_TYPES] = {"F32", "F16", "BF16", "F64",
                                                     "I64", "I32", "U8",   "BOOL"};
static const int type_sizes[STORED_TYPES] = {4, 2, 2, 8, 8, 4, 1, 1};

static float narrowed(scope *sc, const char *path, const char *name, double value) {
    if (isfinite(value) && isinf((float)value))
        scope_fail(sc, GPUSPK_ERROR_LIMIT,
                   "%s: %s holds %g, which overflows f32, the widest type in which networks run",
                   path, name, value);
    return (float)value;
}

static double decoded(stored_type type, const char *bytes) {
    uint64_t bits = 0;
    memcpy(&bits, bytes, (size_t)type_sizes[type]);
    const union {
        uint64_t bits;
        double number;
    } wide = {le64toh(bits)};
    const union {
        uint32_t bits;
        float number;
    } narrow = {(uint32_t)wide.bits};
    switch (type) {
    case F32: return narrow.number;
    case F64: return wide.number;
    case I32: return (int32_t)narrow.bits;
    default: return (double)(int64_t)wide.bits;
    }
}

static gpuspk_tensor *read_halves(scope *sc, gpuspk_dtype dtype, int ndim, const int64_t *shape,
                                  const char *bytes, int64_t count) {
    uint16_t *bits = scope_memory(sc, count, sizeof *bits);
    memcpy(bits, bytes, (size_t)count * sizeof *bits);
    for (int64_t i = 0; i < count; i++)
        bits[i] = le16toh(bits[i]);
    gpuspk_tensor *tensor = new_tensor(sc, dtype, ndim, shape, bits);
    scope_free(sc, bits);
    return tensor;
}

static gpuspk_tensor *read_stored(scope *sc, const char *path, const char *name, json_t *entry,
                                  const char *data, int64_t size) {
    const char *type_name;
    json_t *axes;
    json_int_t begin, end;
    json_error_t error;
    if (json_unpack_ex(entry, &error, 0, "{ss so s[II]}", "dtype", &type_name, "shape", &axes,
                       "data_offsets", &begin, &end) != 0)
        scope_refuse(sc, "%s: %s: %s", path, name, error.text);
    stored_type type = F32;
    while (type < STORED_TYPES && strcmp(type_name, type_names[type]) != 0)
        type++;
    if (type == STORED_TYPES)
        scope_refuse(sc, "%s: %s has the type %s, not F32, F16 or BF16", path, name, type_name);
    if (json_array_size(axes) > GPUSPK_MAX_AXES)
        scope_refuse(sc, "%s: %s has %zu axes, and is no part of a linear layer", path, name,
                     json_array_size(axes));
    int64_t shape[GPUSPK_MAX_AXES];
    double promised = type_sizes[type];
    for (size_t axis = 0; axis < json_array_size(axes); axis++)
        promised *= (double)(shape[axis] = json_integer_value(json_array_get(axes, axis)));
    if (begin < 0 || end < begin || end > size || promised != (double)(end - begin))
        scope_refuse(
            sc,
            "%s is truncated or damaged: %s needs %.0f bytes, and is said to lie from %lld to "
            "%lld of %" PRId64,
            path, name, promised, begin, end, size);
    const int64_t count = (end - begin) / type_sizes[type];
    if (type == F16 || type == BF16)
        return read_halves(sc, type == F16 ? GPUSPK_F16 : GPUSPK_BF16, (int)json_array_size(axes),
                           shape, data + begin, count);
    float *values = scope_memory(sc, count, sizeof *values);
    for (int64_t i = 0; i < count; i++)
        values[i] = narrowed(sc, path, name, decoded(type, data + begin + i * type_sizes[type]));
    gpuspk_tensor *tensor = new_tensor(sc, GPUSPK_F32, (int)json_array_size(axes), shape, values);
    scope_free(sc, values);
    return tensor;
}

static void release_json(void *json) {
    json_decref(json);
}

/* The file holds the length of a header in 8 bytes, then that header in JSON, and then the data. */
static state_dict read_safetensors(scope *sc, const char *path) {
    int64_t size;
    const char *bytes = read_bytes(sc, path, &size);
    uint64_t length = 0;
    memcpy(&length, bytes, (size_t)min64(size, 8));
    length = le64toh(length);
    if (size < 9 || bytes[8] != '{')
        scope_refuse(sc,
                     "%s is not a .safetensors or .npz file; save a state dict with "
                     "safetensors.torch.save_file",
                     path);
    if (length > (uint64_t)size - 8)
        scope_refuse(sc, "%s is truncated inside its header", path);
    json_error_t error;
    json_t *header = json_loadb(bytes + 8, length, JSON_REJECT_DUPLICATES, &error), *entry;
    if (!scope_hold(sc, header, release_json))
        scope_fail(sc,
                   json_error_code(&error) == json_error_out_of_memory ? GPUSPK_ERROR_MEMORY
                                                                       : GPUSPK_ERROR_FORMAT,
                   "%s: its header is damaged: %s", path, error.text);
    json_object_del(header, "__metadata__");
    state_dict dict = {
        .entries = scope_memory(sc, (int64_t)json_object_size(header), sizeof *dict.entries)};
    const char *name;
    json_object_foreach(header, name, entry) {
        dict.entries[dict.count++] = (named_matrix){
            scope_text(sc, "%s", name),
            {read_stored(sc, path, name, entry, bytes + 8 + length, size - 8 - (int64_t)length),
             NULL}};
        report_reading(sc, path, dict.count, (int64_t)json_object_size(header));
    }
    scope_free(sc, header);
    scope_free(sc, bytes);
    return dict;
}

static state_dict read_archive(scope *sc, const char *path) {
    const npz_archive archive = open_npz(sc, path);
    const state_dict dict = {archive.count,
                             .entries = scope_memory(sc, archive.count, sizeof *dict.entries)};
    for (int64_t i = 0; i < archive.count; i++) {
        const char *name = scope_text(sc, "%s", archive.members[i].name);
        const gpuspk_host_array array = parse_member(sc, archive, name);
        for (int64_t k = array.dtype == GPUSPK_F64 ? gpuspk_host_elements(&array) : 0; k-- > 0;)
            narrowed(sc, path, name, decoded(F64, (const char *)array.data + 8 * k));
        const bool turned = array.fortran_order && array.ndim == 2;
        gpuspk_tensor *stored = new_tensor(
            sc, array.dtype, array.ndim,
            turned ? (int64_t[]){array.shape[1], array.shape[0]} : array.shape, array.data);
        convert_tensor(sc, is_half(array.dtype) ? array.dtype : GPUSPK_F32, &stored);
        dict.entries[i] = (named_matrix){name, {stored, NULL}};
        if (turned) {
            gpuspk_tensor *view;
            scope_check(sc, gpuspk_tensor_transpose(stored, 0, 1, &view));
            dict.entries[i].value.dense = scope_tensor(sc, view);
            scope_free(sc, stored);
        }
        report_reading(sc, path, i + 1, archive.count);
    }
    close_npz(sc, archive);
    return dict;
}

state_dict read_state_dict(scope *sc, const char *path) {
    return gpuspk_has_extension(path, ".npz") ? read_archive(sc, path) : read_safetensors(sc, path);
}
