/* Loading and saving matrices in every format. The scope holds all that these functions return. */
#ifndef GPUSPK_FORMATS_MATRIX_MATRIX_H
#define GPUSPK_FORMATS_MATRIX_MATRIX_H

#include "formats/matrix/stored.h"
#include "formats/table/table.h"

/* A name that only matrices have: .npy, .npz, FILE.npz:NAME, .mtx or .tsv. */
bool is_matrix_name(const char *path);

/* .csv, .tsv or .txt. */
bool is_table_name(const char *path);

typedef struct {
    gpuspk_dtype dtype;
    bool keeps_integers; /* also those of a sparse matrix, which f64 may hold as well */
    table_context table;
    bool keeps_half; /* a dense array of f16 stays so, whatever dtype says */
} matrix_request;

/* Goes by the file's content. */
stored_matrix read_matrix(scope *sc, const char *operand, matrix_request request);
stored_matrix read_as_asked(scope *sc, const char *path, const gpuspk_matrix_options *options,
                            bool keeps_integers);
void free_stored(scope *sc, stored_matrix *stored);

/* Also frees the stored matrix. */
matrix upload_matrix(scope *sc, stored_matrix *stored, gpuspk_form form);

/* With no dtype, a dense result keeps a file's integers, those of text as i64. */
matrix load_matrix(scope *sc, const char *path, gpuspk_dtype dtype);
gpuspk_tensor *load_dense(scope *sc, const char *path, gpuspk_dtype dtype);

/* For the Graph Challenge's files: three columns in a .tsv file are triplets wherever they can be.
 * If `cols` is not 0, triplets that do not state their size have that many columns. */
gpuspk_sparse *load_sparse(scope *sc, const char *path, gpuspk_dtype dtype, int64_t cols);

gpuspk_matrix_report describe_matrix(scope *sc, matrix m);

/* Refuses, before any work is done, a name that save_matrix() could not write to. */
void check_matrix_output(scope *sc, const char *path);

/* Refuses a result that the output's format, the memory or the disk cannot hold. Call it before the
 * work, as soon as the result's dtype, ndim and shape are known. */
void check_output_holds(scope *sc, const char *path, gpuspk_tensor_report result, bool sparse);

/* Whether an output gets a table: by its name, or as a device or a pipe. */
bool is_table_output(const char *path);

/* False for the formats that store a sparse matrix's zeros too. */
bool keeps_sparse(const char *path);

void save_matrix(scope *sc, matrix m, const char *path);

/* As save_matrix(), but a table starts with a line of `names`, one for each column. */
void save_columns(scope *sc, const gpuspk_tensor *tensor, const char *const *names,
                  const char *path);

/* Saves it, frees it, and says what was saved. */
gpuspk_matrix_report save_stored(scope *sc, stored_matrix *stored, gpuspk_form form,
                                 const char *path);

#endif
