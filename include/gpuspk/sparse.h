/* Sparse matrices of f32 or f64 with fewer than 2^31 rows and columns and any number of entries.
 * Indices start at 0. Stored zeros are kept. */
#ifndef GPUSPK_SPARSE_H
#define GPUSPK_SPARSE_H

#include "tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gpuspk_sparse gpuspk_sparse;

typedef enum gpuspk_sparse_format {
    GPUSPK_COO = 0, /* row_index and col_index have one index per entry */
    GPUSPK_CSR = 1, /* row_index has rows + 1 offsets; col_index has one index per entry */
    GPUSPK_CSC = 2  /* col_index has cols + 1 offsets; row_index has one index per entry */
} gpuspk_sparse_format;

typedef struct gpuspk_sparse_arrays {
    size_t size;
    gpuspk_sparse_format format;
    gpuspk_space space; /* of all three arrays */
    int64_t rows, cols, entries;
    const void *row_index;
    const void *col_index;
    const void *values;
    gpuspk_dtype row_type;   /* GPUSPK_I32 or GPUSPK_I64 */
    gpuspk_dtype col_type;   /* GPUSPK_I32 or GPUSPK_I64 */
    gpuspk_dtype value_type; /* GPUSPK_F32 or GPUSPK_F64 */
    int32_t reserved;        /* must be 0 */
} gpuspk_sparse_arrays;

#define GPUSPK_SPARSE_ARRAYS_INIT                                                                  \
    {                                                                                              \
        sizeof(gpuspk_sparse_arrays), GPUSPK_COO, GPUSPK_HOST, 0, 0, 0, NULL, NULL, NULL,          \
            GPUSPK_I32, GPUSPK_I32, GPUSPK_F32, 0                                                  \
    }

typedef struct gpuspk_sparse_report {
    size_t size;
    gpuspk_dtype dtype;
    gpuspk_space space;
    int64_t rows, cols;
    int64_t entries; /* after summing duplicates */
} gpuspk_sparse_report;

#define GPUSPK_SPARSE_REPORT_INIT                                                                  \
    { sizeof(gpuspk_sparse_report), GPUSPK_DTYPE_AUTO, GPUSPK_HOST, 0, 0, 0 }

/* Copies the arrays. Entries may be unsorted; duplicates are summed in the order given. An index
 * out of range or an offset that decreases is refused with its position. Waits. */
gpuspk_status gpuspk_sparse_create(gpuspk_context *ctx, const gpuspk_sparse_arrays *arrays,
                                   gpuspk_sparse **matrix);

/* The elements of a two-axis tensor that are not zero. Integers become f64. Waits. */
gpuspk_status gpuspk_sparse_from_dense(const gpuspk_tensor *dense, gpuspk_sparse **matrix);

/* Gives up the caller's reference. Enqueued work on the matrix still completes. */
void gpuspk_sparse_destroy(gpuspk_sparse *matrix);

/* Gives the type, size and number of entries. */
gpuspk_status gpuspk_sparse_info(const gpuspk_sparse *matrix, gpuspk_sparse_report *report);

/* Copies the entries out, sorted by row and then column (by column and then row for CSC).
 * Both index arrays have `index_type`, and values have the matrix's type. An array that is NULL is
 * skipped. Waits if `space` is GPUSPK_HOST. */
gpuspk_status gpuspk_sparse_read(const gpuspk_sparse *matrix, gpuspk_sparse_format format,
                                 gpuspk_dtype index_type, gpuspk_space space, void *row_index,
                                 void *col_index, void *values);

/* Overwrites a rows x cols tensor of any type and layout with the matrix. */
gpuspk_status gpuspk_sparse_to_dense(const gpuspk_sparse *matrix, gpuspk_tensor *dense);

/* A new matrix that holds the transpose. */
gpuspk_status gpuspk_sparse_transpose(const gpuspk_sparse *matrix, gpuspk_sparse **transposed);

#ifdef __cplusplus
}
#endif
#endif
