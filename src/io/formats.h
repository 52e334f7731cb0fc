/* The .npy and Matrix Market formats, between bytes and arrays on the host. */
#ifndef GPUSPK_IO_FORMATS_H
#define GPUSPK_IO_FORMATS_H

#include "gpuspk/tensor.h"
#include "io/entries.h"

typedef struct {
    bool sparse;
    gpuspk_dtype dtype;
    int ndim;
    int64_t shape[GPUSPK_MAX_AXES];
    bool fortran_order;
    const void *data;       /* the values: in the file's bytes, or in entries.values */
    gpuspk_entries entries; /* the caller frees these, also after a failure */
} gpuspk_host_array;

static inline int64_t gpuspk_host_elements(const gpuspk_host_array *array) {
    int64_t count = 1;
    for (int axis = 0; axis < array->ndim; axis++)
        count *= array->shape[axis];
    return count;
}

bool gpuspk_is_npy(const char *bytes, int64_t size);
bool gpuspk_is_mtx(const char *bytes, int64_t size);

/* These refuse a compressed file that holds more than its header states. They are given its first
 * `size` bytes, and for .npy the length that it is known to reach. */
gpuspk_status gpuspk_check_npy_length(char *bytes, int64_t size, int64_t length);
gpuspk_status gpuspk_check_mtx_length(const char *bytes, int64_t size);

/* May rearrange the bytes, which must be aligned as by malloc() and followed by a zero. */
gpuspk_status gpuspk_parse_npy(char *bytes, int64_t size, gpuspk_host_array *array);
gpuspk_status gpuspk_parse_mtx(const char *bytes, int64_t size, int threads,
                               gpuspk_host_array *array);

/* Reads the header alone, from a file's first bytes. The type is auto if the elements cannot be
 * used as they are stored. */
gpuspk_status gpuspk_locate_npy(char *bytes, int64_t size, gpuspk_host_array *array,
                                int64_t *data_at);

/* A type as NumPy names it, such as "<f4". */
typedef struct {
    char text[8];
} gpuspk_npy_type;
gpuspk_npy_type gpuspk_npy_descr(gpuspk_dtype dtype);

/* The type in which a tensor is saved. No format has bf16, and f32 holds its values exactly. */
static inline gpuspk_dtype gpuspk_saved_type(gpuspk_dtype dtype) {
    return dtype == GPUSPK_BF16 ? GPUSPK_F32 : dtype;
}

/* Writes what comes before an array in C order, and returns its length. */
enum { GPUSPK_NPY_HEADER_BYTES = 256 };
int gpuspk_npy_header(gpuspk_npy_type descr, int ndim, const int64_t *shape,
                      char header[GPUSPK_NPY_HEADER_BYTES]);

/* A gpuspk_writer_fn for a dense gpuspk_host_array in C order. */
gpuspk_status gpuspk_write_npy(gpuspk_output *output, const void *content);

/* Entries with no indices are a dense matrix, column by column. */
typedef struct {
    int64_t rows, cols;
    gpuspk_entry_list list;
} gpuspk_mtx_content;

/* A gpuspk_writer_fn for a gpuspk_mtx_content. */
gpuspk_status gpuspk_write_mtx(gpuspk_output *output, const void *content);

#endif
