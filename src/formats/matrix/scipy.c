#include "formats/matrix/scipy.h"

#include <float.h>
#include <math.h>
#include <string.h>

typedef struct {
    scope *sc;
    npz_archive archive;
    gpuspk_host_array data;
    gpuspk_sparse_arrays arrays;
    int64_t *made[2]; /* the row and column indices, unless the archive's own serve */
    void *values;
} reader;

/* Where element i in C order is stored. */
static int64_t place_of(const gpuspk_host_array *array, int64_t i) {
    int64_t at = array->fortran_order ? 0 : i;
    for (int axis = array->ndim - 1; array->fortran_order && axis >= 0; i /= array->shape[axis--])
        at = at * array->shape[axis] + i % array->shape[axis];
    return at;
}

static double number_at(const gpuspk_host_array *array, int64_t i) {
    return load_number(array->data, array->dtype, place_of(array, i));
}

static int64_t index_at(const gpuspk_host_array *array, int64_t i) {
    return i64_from_real(number_at(array, i));
}

static void copy_value(const reader *r, int64_t from, int64_t to) {
    if (r->data.dtype == GPUSPK_I64 && r->arrays.value_type == GPUSPK_I64)
        gpuspk_set_integer(r->values, to,
                           gpuspk_integer_at(r->data.data, place_of(&r->data, from)));
    else
        store_real(r->values, r->arrays.value_type, to, number_at(&r->data, from));
}

static void copy_values(const reader *r) {
    if (r->data.dtype == r->arrays.value_type && !r->data.fortran_order)
        memcpy(r->values, r->data.data,
               (size_t)(r->arrays.entries * gpuspk_dtype_size(r->data.dtype)));
    else
        for (int64_t i = 0; i < r->arrays.entries; i++)
            copy_value(r, i, i);
}

/* An array of integers, with `length` of them unless that is negative. */
static gpuspk_host_array integers(const reader *r, const char *name, int64_t length) {
    const gpuspk_host_array array = parse_member(r->sc, r->archive, name);
    if (!is_integer(array.dtype) && gpuspk_host_elements(&array) > 0)
        scope_refuse(r->sc, "%s: %s holds no integers", r->archive.path, name);
    if (length >= 0 && gpuspk_host_elements(&array) != length)
        scope_refuse(r->sc, "%s: %s has %" PRId64 " elements, not %" PRId64, r->archive.path, name,
                     gpuspk_host_elements(&array), length);
    return array;
}

static void allocate_indices(reader *r, int axis, int64_t count) {
    r->made[axis] = scope_memory(r->sc, count, sizeof(int64_t));
    *(axis ? &r->arrays.col_index : &r->arrays.row_index) = r->made[axis];
    *(axis ? &r->arrays.col_type : &r->arrays.row_type) = GPUSPK_I64;
}

static void take_indices(reader *r, int axis, gpuspk_host_array array, int64_t first,
                         int64_t count) {
    *(axis ? &r->arrays.col_index : &r->arrays.row_index) = array.data;
    if (array.dtype == GPUSPK_I32 && array.ndim == 1)
        return;
    allocate_indices(r, axis, count);
    for (int64_t i = 0; i < count; i++)
        r->made[axis][i] = index_at(&array, first + i);
}

static void read_compressed(reader *r, int major) {
    const int64_t lines = (major ? r->arrays.cols : r->arrays.rows) + 1;
    r->arrays.format = major ? GPUSPK_CSC : GPUSPK_CSR;
    take_indices(r, major, integers(r, "indptr", lines), 0, lines);
    take_indices(r, 1 - major, integers(r, "indices", r->arrays.entries), 0, r->arrays.entries);
}

static void read_coordinates(reader *r) {
    const int64_t count = r->arrays.entries;
    const bool together = find_member(r->archive, "coords") != NULL;
    const gpuspk_host_array first =
        integers(r, together ? "coords" : "row", together ? 2 * count : count);
    take_indices(r, 0, first, 0, count);
    take_indices(r, 1, together ? first : integers(r, "col", count), together ? count : 0, count);
}

static void read_blocks(reader *r) {
    const int64_t blocks = r->data.shape[0], height = r->data.shape[1], width = r->data.shape[2];
    if (r->data.ndim != 3 || height == 0 || width == 0)
        scope_refuse(r->sc, "%s: data does not hold blocks", r->archive.path);
    const int64_t lines = r->arrays.rows / height;
    const gpuspk_host_array offsets = integers(r, "indptr", lines + 1),
                            columns = integers(r, "indices", blocks);
    for (int64_t i = 0; i <= lines; i++)
        if ((i > 0 ? index_at(&offsets, i) < index_at(&offsets, i - 1)
                   : index_at(&offsets, 0) != 0) ||
            (i == lines && index_at(&offsets, i) != blocks))
            scope_refuse(r->sc,
                         "%s: indptr[%" PRId64 "] does not rise from 0 to the %" PRId64 " blocks",
                         r->archive.path, i, blocks);
    for (int axis = 0; axis < 2; axis++)
        allocate_indices(r, axis, r->arrays.entries);
    for (int64_t i = 0, line = 0; i < r->arrays.entries; i++) {
        const int64_t block = i / (height * width);
        while (index_at(&offsets, line + 1) <= block)
            line++;
        r->made[0][i] = line * height + i / width % height;
        r->made[1][i] =
            i64_from_real(number_at(&columns, block) * (double)width + (double)(i % width));
    }
}

/* As in SciPy's own conversion, zeros are not entries. */
static void read_diagonals(reader *r) {
    if (r->data.ndim != 2)
        scope_refuse(r->sc, "%s: data does not hold diagonals", r->archive.path);
    const gpuspk_host_array shifts = integers(r, "offsets", r->data.shape[0]);
    const int64_t stored = r->arrays.entries, length = r->data.shape[1];
    for (int axis = 0; axis < 2; axis++)
        allocate_indices(r, axis, stored);
    r->arrays.entries = 0;
    for (int64_t i = 0; i < stored; i++) {
        const int64_t col = i % length,
                      row = i64_from_real((double)col - number_at(&shifts, i / length));
        if (row < 0 || row >= r->arrays.rows || col >= r->arrays.cols ||
            number_at(&r->data, i) == 0)
            continue;
        r->made[0][r->arrays.entries] = row;
        r->made[1][r->arrays.entries] = col;
        copy_value(r, i, r->arrays.entries++);
    }
}

bool is_scipy(npz_archive archive) {
    return find_member(archive, "format") && find_member(archive, "shape") &&
           find_member(archive, "data");
}

/* The member ends in three letters, of one byte each or of four. */
static void read_format(const reader *r, char format[4]) {
    const npz_member *member = find_member(r->archive, "format");
    int letters = 3;
    for (int64_t at = member->size - 1; at >= 0 && letters > 0; at--)
        if (member->bytes[at])
            format[--letters] = member->bytes[at];
}

static void read_indices(reader *r) {
    char format[4] = "";
    read_format(r, format);
    if (strcmp(format, "csr") == 0 || strcmp(format, "csc") == 0)
        read_compressed(r, format[2] == 'c');
    else if (strcmp(format, "coo") == 0)
        read_coordinates(r);
    else if (strcmp(format, "bsr") == 0)
        read_blocks(r);
    else if (strcmp(format, "dia") == 0)
        read_diagonals(r);
    else
        scope_refuse(r->sc, "%s: its format is none of csr, csc, coo, bsr and dia",
                     r->archive.path);
}

/* Whether the values, or sums of duplicates, might be rounded integers or overflow the type. */
static bool needs_care(const reader *r, gpuspk_dtype dtype) {
    double total = 0;
    for (int64_t i = 0; i < r->arrays.entries; i++) {
        const double size = fabs(number_at(&r->data, i));
        total += size <= DBL_MAX ? size : 0;
    }
    return r->data.entries.rounded ||
           total >= (is_integer(r->data.dtype) ? 0x1p53 : overflow_threshold(dtype) / 2);
}

/* One index for each entry, whether the axis has those or offsets. */
static int32_t *list_indices(const reader *r, int axis) {
    const gpuspk_sparse_arrays *a = &r->arrays;
    const gpuspk_indices given = {(void *)(axis ? a->col_index : a->row_index),
                                  axis ? a->col_type : a->row_type};
    const int64_t bound = axis ? a->cols : a->rows;
    const bool offsets = a->format == (axis ? GPUSPK_CSC : GPUSPK_CSR);
    for (int64_t i = 0; offsets && i <= bound; i++)
        if ((i > 0 ? load_index(given, i) < load_index(given, i - 1) : load_index(given, 0) != 0) ||
            (i == bound && load_index(given, i) != a->entries))
            scope_refuse(r->sc,
                         "%s: indptr[%" PRId64 "] does not rise from 0 to the %" PRId64 " entries",
                         r->archive.path, i, a->entries);
    int32_t *indices = scope_memory(r->sc, a->entries, sizeof *indices);
    for (int64_t i = 0, line = 0; i < a->entries; i++) {
        while (offsets && load_index(given, line + 1) <= i)
            line++;
        const int64_t index = offsets ? line : load_index(given, i);
        if (index < 0 || index >= bound)
            scope_refuse(r->sc,
                         "%s: entry %" PRId64 " has the index %" PRId64 ", but there are %" PRId64
                         " %s",
                         r->archive.path, i, index, bound, axis ? "columns" : "rows");
        indices[i] = (int32_t)index;
    }
    return indices;
}

void read_scipy(scope *sc, stored_matrix *stored, bool keeps_integers) {
    reader r = {sc, stored->archive, .arrays = GPUSPK_SPARSE_ARRAYS_INIT};
    const gpuspk_host_array shape = integers(&r, "shape", 2);
    r.data = parse_member(sc, r.archive, "data");
    r.arrays.rows = index_at(&shape, 0);
    r.arrays.cols = index_at(&shape, 1);
    if (r.arrays.rows >> 31 || r.arrays.cols >> 31)
        scope_refuse(sc, "%s: its size, %" PRId64 " x %" PRId64 ", is outside 0 to 2^31",
                     stored->path, r.arrays.rows, r.arrays.cols);
    r.arrays.entries = gpuspk_host_elements(&r.data);
    if (stored->dtype == GPUSPK_DTYPE_AUTO && computed_as(r.data.dtype) == GPUSPK_F32)
        stored->dtype = GPUSPK_F32;
    const bool whole = is_integer(r.data.dtype);
    const bool listed =
        (whole && keeps_integers) || is_half(stored->dtype) || needs_care(&r, stored->dtype);
    r.arrays.value_type = listed && whole                          ? GPUSPK_I64
                          : !listed && stored->dtype == GPUSPK_F32 ? GPUSPK_F32
                                                                   : GPUSPK_F64;
    r.arrays.values = r.values =
        scope_memory(sc, r.arrays.entries, (size_t)gpuspk_dtype_size(r.arrays.value_type));
    copy_values(&r);
    read_indices(&r);
    gpuspk_host_array *array = stored->array;
    *array =
        (gpuspk_host_array){true, r.arrays.value_type, 2, .shape = {r.arrays.rows, r.arrays.cols}};
    if (listed) {
        array->entries =
            (gpuspk_entries){r.arrays.entries, .integers = whole, r.data.entries.rounded};
        for (int axis = 0; axis < 2; axis++)
            array->entries.indices[axis] = scope_give(sc, list_indices(&r, axis));
        array->data = array->entries.values = scope_give(sc, r.values);
    } else {
        scope_check_on(sc, stored->path, gpuspk_sparse_create(sc->ctx, &r.arrays, &stored->built));
        scope_sparse(sc, stored->built);
        stored->built_of_integers = whole;
        scope_free(sc, r.values);
    }
    scope_free(sc, r.made[0]);
    scope_free(sc, r.made[1]);
}

static npz_output vector_output(const char *name, gpuspk_dtype dtype, int64_t length,
                                const void *data) {
    return (npz_output){name, gpuspk_npy_descr(dtype),          1, {length},
                        data, length * gpuspk_dtype_size(dtype)};
}

static void save_csr(scope *sc, const gpuspk_sparse_arrays *csr, const char *path) {
    const int64_t shape[] = {csr->rows, csr->cols};
    const npz_output arrays[] = {
        vector_output("indices", csr->col_type, csr->entries, csr->col_index),
        vector_output("indptr", csr->row_type, csr->rows + 1, csr->row_index),
        {"format", {"|S3"}, 0, {0}, "csr", 3},
        vector_output("shape", GPUSPK_I64, 2, shape),
        vector_output("data", csr->value_type, csr->entries, csr->values)};
    save_npz(sc, arrays, GPUSPK_COUNT(arrays), path);
}

void save_scipy(scope *sc, const gpuspk_sparse *sparse, const char *path) {
    const gpuspk_sparse_report about = sparse_info(sc, sparse);
    const gpuspk_dtype index_type = about.entries > INT32_MAX ? GPUSPK_I64 : GPUSPK_I32;
    void *offsets = scope_memory(sc, about.rows + 1, (size_t)gpuspk_dtype_size(index_type));
    void *columns = scope_memory(sc, about.entries, (size_t)gpuspk_dtype_size(index_type));
    void *values = scope_memory(sc, about.entries, (size_t)gpuspk_dtype_size(about.dtype));
    scope_check(sc, gpuspk_sparse_read(sparse, GPUSPK_CSR, index_type, GPUSPK_HOST, offsets,
                                       columns, values));
    save_csr(sc,
             &(gpuspk_sparse_arrays){.rows = about.rows,
                                     about.cols,
                                     about.entries,
                                     offsets,
                                     columns,
                                     values,
                                     index_type,
                                     index_type,
                                     about.dtype},
             path);
    scope_free(sc, offsets);
    scope_free(sc, columns);
    scope_free(sc, values);
}

void save_scipy_entries(scope *sc, const gpuspk_mtx_content *entries, const char *path) {
    const gpuspk_entry_list *list = &entries->list;
    int64_t *offsets = scope_memory(sc, entries->rows + 1, sizeof *offsets);
    for (int64_t i = 0; i < list->count; i++)
        offsets[load_index(list->indices[0], i) + 1]++;
    for (int64_t row = 0; row < entries->rows; row++)
        offsets[row + 1] += offsets[row];
    save_csr(sc,
             &(gpuspk_sparse_arrays){.rows = entries->rows,
                                     entries->cols,
                                     list->count,
                                     offsets,
                                     list->indices[1].data,
                                     list->values,
                                     GPUSPK_I64,
                                     list->indices[1].dtype,
                                     list->value_type},
             path);
    scope_free(sc, offsets);
}
