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

/* The caller's description of a matrix, from which gpuspk_sparse_create() makes one. */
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
void gpuspk_sparse_arrays_init(gpuspk_sparse_arrays *arrays, size_t size);

typedef struct gpuspk_sparse_report {
    size_t size;
    gpuspk_dtype dtype;
    gpuspk_space space;
    int64_t rows, cols;
    int64_t entries;       /* after summing duplicates */
    int64_t given_entries; /* the values that gpuspk_sparse_set_values takes */
    int64_t plan_bytes;    /* backend memory that the plan of its products holds so far */
} gpuspk_sparse_report;

#define GPUSPK_SPARSE_REPORT_INIT                                                                  \
    { sizeof(gpuspk_sparse_report), GPUSPK_DTYPE_AUTO, GPUSPK_HOST, 0, 0, 0, 0, 0 }
void gpuspk_sparse_report_init(gpuspk_sparse_report *report, size_t size);

typedef enum gpuspk_orientation {
    GPUSPK_NO_TRANSPOSE = 0,
    GPUSPK_TRANSPOSE = 1
} gpuspk_orientation;

/* What a matrix may keep to speed up gpuspk_sparse_matmul. */
typedef enum gpuspk_plan {
    GPUSPK_PLAN_FAST = 0, /* compressed indices, repacked values and a stored transpose */
    GPUSPK_PLAN_LEAN = 1  /* about two bytes a row; transposed products are much slower */
} gpuspk_plan;

typedef struct gpuspk_product_options {
    size_t size;
    double drop; /* entries of at most this magnitude are left out; negative: none are */
    gpuspk_progress_fn progress; /* counts rows, twice over with `drop`; may be NULL */
    void *progress_user;
} gpuspk_product_options;

#define GPUSPK_PRODUCT_OPTIONS_INIT                                                                \
    { sizeof(gpuspk_product_options), -1.0, NULL, NULL }
void gpuspk_product_options_init(gpuspk_product_options *options, size_t size);

/* A factor of gpuspk_multiply(): the tensor, or the sparse matrix if that is NULL. This struct
 * never grows. */
typedef struct gpuspk_factor {
    const gpuspk_tensor *dense;
    const gpuspk_sparse *sparse;
    int64_t transposed; /* nonzero to use the transpose; a vector is its own */
} gpuspk_factor;

/* Creates a matrix from a copy of the arrays. Entries may be unsorted, and duplicates are summed in
 * the order given. An index out of range or an offset that decreases is refused, and the message
 * has its position. Waits. */
gpuspk_status gpuspk_sparse_create(gpuspk_context *ctx, const gpuspk_sparse_arrays *arrays,
                                   gpuspk_sparse **matrix);

/* As gpuspk_sparse_create, but borrows the arrays, which must be in the backend's own space. The
 * library never reorders them, and the caller must not change the indices. CSR with sorted,
 * distinct i32 columns is used in place. For any other input the matrix keeps a converted copy.
 * `release` is as for gpuspk_tensor_wrap. Waits. */
gpuspk_status gpuspk_sparse_wrap(gpuspk_context *ctx, const gpuspk_sparse_arrays *arrays,
                                 gpuspk_release_fn release, void *release_user,
                                 gpuspk_sparse **matrix);

/* Replaces the values, and keeps the pattern and the plan. The values have the matrix's type, and
 * `bytes` must be their exact size. If the matrix was made from arrays, they are in the order of
 * those, duplicates included. Otherwise they are in the order that gpuspk_sparse_read gives for
 * CSR. If the matrix wraps the caller's values, those are overwritten. A host buffer may be reused
 * on return, as for gpuspk_tensor_write. */
gpuspk_status gpuspk_sparse_set_values(gpuspk_sparse *matrix, gpuspk_space space,
                                       const void *values, int64_t bytes);

/* Tells a matrix that the caller has edited the values that it wraps. It must be called after each
 * edit, which must be finished or already enqueued on the context's stream. */
gpuspk_status gpuspk_sparse_values_changed(gpuspk_sparse *matrix);

/* Creates a matrix of the nonzero elements of a tensor with two axes. Integers become f64, and
 * the half types f32. Waits. */
gpuspk_status gpuspk_sparse_from_dense(const gpuspk_tensor *dense, gpuspk_sparse **matrix);

/* Gives up the caller's reference. Enqueued work on the matrix still completes. */
void gpuspk_sparse_destroy(gpuspk_sparse *matrix);

/* Fills the report with the matrix's type, size and number of entries, and the size of its plan. */
gpuspk_status gpuspk_sparse_info(const gpuspk_sparse *matrix, gpuspk_sparse_report *report);

/* Copies the entries out, sorted by row and then column (by column and then row for CSC).
 * Both index arrays have `index_type`, and values have the matrix's type. An array that is NULL is
 * skipped. Waits if `space` is GPUSPK_HOST. */
gpuspk_status gpuspk_sparse_read(const gpuspk_sparse *matrix, gpuspk_sparse_format format,
                                 gpuspk_dtype index_type, gpuspk_space space, void *row_index,
                                 void *col_index, void *values);

/* Overwrites a rows x cols tensor of any type and layout with the matrix. */
gpuspk_status gpuspk_sparse_to_dense(const gpuspk_sparse *matrix, gpuspk_tensor *dense);

/* Creates a new matrix that holds the transpose. */
gpuspk_status gpuspk_sparse_transpose(const gpuspk_sparse *matrix, gpuspk_sparse **transposed);

/* Computes y = alpha op(matrix) x + beta y, where op transposes if `orientation` says so. x and y
 * are two vectors or two matrices of any types and layouts, and may overlap. Arithmetic is in the
 * widest floating type of the three operands. If beta is 0 the old y is not read, and if alpha is 0
 * the matrix and x are not read. The first product of each kind (plain or transposed, vector or
 * matrix, f32 or f64) extends the matrix's plan, and waits. */
gpuspk_status gpuspk_sparse_matmul(double alpha, const gpuspk_sparse *matrix,
                                   gpuspk_orientation orientation, const gpuspk_tensor *x,
                                   double beta, gpuspk_tensor *y);

/* Frees the matrix's plan, and sets the kind that its next product makes. */
gpuspk_status gpuspk_sparse_set_plan(gpuspk_sparse *matrix, gpuspk_plan plan);

/* Creates the product a b as a new matrix, in the wider of their types. Unless options.drop is set,
 * it has an entry wherever a stored entry of a multiplies one of b, even if the terms cancel. If it
 * does not fit, the call fails with GPUSPK_ERROR_MEMORY and the message has its size. Waits. */
gpuspk_status gpuspk_sparse_product(const gpuspk_sparse *a, const gpuspk_sparse *b,
                                    const gpuspk_product_options *options, gpuspk_sparse **product);

/* Computes a b for any two matrices or vectors. A vector is a row on the left and a column on the
 * right. Two sparse factors give a new sparse matrix, to which the options apply, and all others a
 * new tensor. The other handle is set to NULL.
 *
 * With GPUSPK_DTYPE_AUTO the product has the factors' widest floating type, or f64 beside i32 or
 * i64, or f64 if it would overflow f32. `dtype` may instead be f32 or f64, and then no factor may
 * be of a wider floating type. A product that overflows its type is refused with
 * GPUSPK_ERROR_LIMIT. f16 and bf16 count as f32. Waits. */
gpuspk_status gpuspk_multiply(const gpuspk_factor *a, const gpuspk_factor *b, gpuspk_dtype dtype,
                              const gpuspk_product_options *options, gpuspk_tensor **dense,
                              gpuspk_sparse **sparse);

#ifdef __cplusplus
}
#endif
#endif
