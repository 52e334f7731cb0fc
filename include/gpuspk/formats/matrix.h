/* Matrices and tensors as .npy, .npz, .mtx, .csv, .tsv and .txt files, gzipped or not.
 *
 * Loading goes by a file's content, and saving by its name. An input may be FILE.npz:NAME for one
 * array of an archive. Words after a table's name, as in FILE:dense or FILE:triplets:header, settle
 * what its content leaves open. As in io.h, no load turns a finite value into an infinite one, or
 * rounds an integer unless the caller asks for a floating type. */
#ifndef GPUSPK_FORMATS_MATRIX_PUBLIC_H
#define GPUSPK_FORMATS_MATRIX_PUBLIC_H

#include "../io.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The extensions that set a matrix's format, for messages. */
#define GPUSPK_MATRIX_FORMATS ".npy, .npz, .mtx, .csv, .tsv and .txt"

typedef struct gpuspk_matrix_options {
    size_t size;
    /* The result's type. Auto: the file's own, which is i64 for a table of integers. */
    gpuspk_dtype dtype;
    gpuspk_form form;
    /* The matrix's columns if the caller knows them, else 0. Triplets that do not state their size
     * get so many, and the number tells triplets from three dense columns. */
    int64_t cols;
    /* Nonzero: three columns in a .tsv file are triplets wherever they can be, as in the Graph
     * Challenge's files. */
    int32_t expects_triplets;
    /* Nonzero, with no dtype: a file that no type holds exactly is loaded as f64, not refused. */
    int32_t may_round;
} gpuspk_matrix_options;

#define GPUSPK_MATRIX_OPTIONS_INIT                                                                 \
    { sizeof(gpuspk_matrix_options), GPUSPK_DTYPE_AUTO, GPUSPK_AS_STORED, 0, 0, 0 }
void gpuspk_matrix_options_init(gpuspk_matrix_options *options, size_t size);

/* A matrix that was loaded or saved, or is to be. */
typedef struct gpuspk_matrix_report {
    size_t size;
    gpuspk_dtype dtype;
    int32_t sparse;
    int64_t ndim;
    int64_t shape[GPUSPK_MAX_AXES];
    int64_t entries;  /* those of a sparse matrix, or all elements */
    int64_t integers; /* nonzero if the file holds integers, which a sparse matrix keeps as reals */
} gpuspk_matrix_report;

#define GPUSPK_MATRIX_REPORT_INIT                                                                  \
    { sizeof(gpuspk_matrix_report), GPUSPK_DTYPE_AUTO, 0, 0, {0}, 0, 0 }
void gpuspk_matrix_report_init(gpuspk_matrix_report *report, size_t size);

typedef struct gpuspk_file_product_options {
    size_t size;
    gpuspk_dtype dtype; /* that of both factors and the product; auto: one that holds them */
    int32_t reserved;   /* must be 0 */
    int32_t transpose_a, transpose_b;
    double drop; /* as in gpuspk_product_options; needs two sparse factors unless it is negative */
    gpuspk_progress_fn progress; /* of a product of two sparse matrices; may be NULL */
    void *progress_user;
} gpuspk_file_product_options;

#define GPUSPK_FILE_PRODUCT_OPTIONS_INIT                                                           \
    { sizeof(gpuspk_file_product_options), GPUSPK_DTYPE_AUTO, 0, 0, 0, -1.0, NULL, NULL }
void gpuspk_file_product_options_init(gpuspk_file_product_options *options, size_t size);

/* Loads a file: sets one of *dense and *sparse, and the other to NULL. The pointer that the
 * options' form rules out may be NULL, and so may the report. */
gpuspk_status gpuspk_matrix_load(gpuspk_context *ctx, const char *path,
                                 const gpuspk_matrix_options *options, gpuspk_tensor **dense,
                                 gpuspk_sparse **sparse, gpuspk_matrix_report *report);

/* Saves the tensor, or the sparse matrix if that is NULL. A sparse matrix stays sparse in .mtx,
 * .npz and .tsv, and is filled out in the other formats. A device or a pipe gets a table unless its
 * name gives a format. The progress callback is first called before any file or folder is created.
 * The report may be NULL. */
gpuspk_status gpuspk_matrix_save(gpuspk_context *ctx, const gpuspk_tensor *dense,
                                 const gpuspk_sparse *sparse, const char *path,
                                 const gpuspk_save_options *options, gpuspk_matrix_report *report);

/* Refuses, before the work, an output that gpuspk_matrix_save() could not write. A name that gives
 * no format is GPUSPK_ERROR_ARGUMENT. `result` may be NULL, or give the type, the shape and the
 * sparseness of what is to be saved; what the format, the memory or the disk cannot hold is then
 * refused with GPUSPK_ERROR_LIMIT. The context is needed only with a result. */
gpuspk_status gpuspk_matrix_check_output(gpuspk_context *ctx, const char *path,
                                         const gpuspk_matrix_report *result);

/* Loads `from` and saves it as `to`. The integers of a sparse matrix stay exact over all of i64.
 * GPUSPK_AS_SPARSE needs a format that keeps a matrix sparse. The report may be NULL. */
gpuspk_status gpuspk_matrix_convert(gpuspk_context *ctx, const char *from, const char *to,
                                    const gpuspk_matrix_options *options,
                                    const gpuspk_save_options *saving,
                                    gpuspk_matrix_report *report);

/* Saves the product of the matrices in two files, as gpuspk_multiply() forms it. Integers whose
 * product f64 might round are multiplied exactly, on the host, and saved as i64. The report may be
 * NULL. */
gpuspk_status gpuspk_matrix_multiply(gpuspk_context *ctx, const char *a, const char *b,
                                     const char *to, const gpuspk_file_product_options *options,
                                     const gpuspk_save_options *saving,
                                     gpuspk_matrix_report *report);

#ifdef __cplusplus
}
#endif
#endif
