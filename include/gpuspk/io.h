/* NumPy (.npy) and Matrix Market (.mtx) files, gzipped or not. All these calls wait.
 * Loading goes by a file's content, saving by its name. Numbers do not depend on the locale. */
#ifndef GPUSPK_IO_H
#define GPUSPK_IO_H

#include "sparse.h"

#ifdef __cplusplus
extern "C" {
#endif

/* No load turns a finite value into an infinite one, and none rounds an integer unless `dtype` is
 * a floating type. What would is refused with GPUSPK_ERROR_LIMIT. */
typedef struct gpuspk_load_options {
    size_t size;
    /* The result's type. Auto: that of an .npy file; for text f64, or i64 if f64 would round. */
    gpuspk_dtype dtype;
    int32_t reserved; /* must be 0 */
} gpuspk_load_options;

#define GPUSPK_LOAD_OPTIONS_INIT                                                                   \
    { sizeof(gpuspk_load_options), GPUSPK_DTYPE_AUTO, 0 }
void gpuspk_load_options_init(gpuspk_load_options *options, size_t size);

typedef struct gpuspk_save_options {
    size_t size;
    gpuspk_progress_fn progress; /* counts elements or entries; may be NULL */
    void *progress_user;
} gpuspk_save_options;

#define GPUSPK_SAVE_OPTIONS_INIT                                                                   \
    { sizeof(gpuspk_save_options), NULL, NULL }
void gpuspk_save_options_init(gpuspk_save_options *options, size_t size);

/* Whether a matrix becomes a tensor or a sparse matrix. */
typedef enum gpuspk_form {
    GPUSPK_AS_STORED = 0, /* whichever it is already */
    GPUSPK_AS_DENSE = 1,  /* a sparse one is filled out with zeros */
    GPUSPK_AS_SPARSE = 2  /* a dense one loses its zeros, and a vector is one column */
} gpuspk_form;

/* An array in host memory, as a reader of files finds it. This struct never grows. */
typedef struct gpuspk_array {
    gpuspk_dtype dtype;    /* of the values; f32 or f64 if the array is sparse */
    int32_t fortran_order; /* nonzero if the first axis of a dense array varies fastest */
    int64_t ndim;          /* 2 if the array is sparse */
    int64_t shape[GPUSPK_MAX_AXES];
    int64_t entries; /* of a sparse array, in any order and with duplicates; -1 for a dense one */
    const int32_t *row_index, *col_index;
    const void *values;
} gpuspk_array;

/* Copies an array to the backend: sets one of *dense and *sparse, and the other to NULL. Duplicates
 * are summed first, and the values are then converted to `dtype` as in gpuspk_assign(). Auto keeps
 * the array's type. A sparse matrix that is asked for in an integer type is f64. */
gpuspk_status gpuspk_upload(gpuspk_context *ctx, const gpuspk_array *array, gpuspk_form form,
                            gpuspk_dtype dtype, gpuspk_tensor **dense, gpuspk_sparse **sparse);

/* Loads a file as what it holds: sets one of *dense and *sparse, and the other to NULL. A
 * sparse file with integers that f64 would round gives an i64 tensor, of up to 2^27 elements. */
gpuspk_status gpuspk_load(gpuspk_context *ctx, const char *path, const gpuspk_load_options *options,
                          gpuspk_tensor **dense, gpuspk_sparse **sparse);

/* Loads a file as a tensor in C order. A sparse file is filled out with zeros. */
gpuspk_status gpuspk_tensor_load(gpuspk_context *ctx, const char *path,
                                 const gpuspk_load_options *options, gpuspk_tensor **tensor);

/* Loads a file as a sparse matrix. A dense file loses its zeros, and a vector is one column. */
gpuspk_status gpuspk_sparse_load(gpuspk_context *ctx, const char *path,
                                 const gpuspk_load_options *options, gpuspk_sparse **matrix);

/* Saves to a name that ends in .npy or .mtx, optionally followed by .gz. The file appears whole or
 * not at all; an earlier one survives a failure. Text reads back exactly. bf16 becomes f32. */
gpuspk_status gpuspk_tensor_save(const gpuspk_tensor *tensor, const char *path,
                                 const gpuspk_save_options *options);

/* As gpuspk_tensor_save. An .mtx file lists the entries; an .npy file is dense. */
gpuspk_status gpuspk_sparse_save(const gpuspk_sparse *matrix, const char *path,
                                 const gpuspk_save_options *options);

#ifdef __cplusplus
}
#endif
#endif
