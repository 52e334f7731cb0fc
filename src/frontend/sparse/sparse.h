/* The sparse matrix handle: CSR with sorted, distinct columns. */
#ifndef GPUSPK_FRONTEND_SPARSE_H
#define GPUSPK_FRONTEND_SPARSE_H

#include "frontend/tensor/view.h"
#include "gpuspk/sparse.h"

/* Maps values in the order that the caller gave, perhaps with duplicates, to a matrix's entries. */
typedef struct {
    gpuspk_dtype index_type;
    gpuspk_buffer *order;  /* NULL: they are in order already */
    gpuspk_buffer *starts; /* NULL: there are no duplicates */
} gpuspk_value_map;

typedef struct {
    int64_t count;
    int32_t *by_rank;
    int32_t *columns; /* the matrix's, written as in kernels/sparse/hot_columns.h */
} gpuspk_hot_columns;

/* What products have needed so far. Each part is made at its first use. */
typedef struct {
    gpuspk_plan kind;
    gpuspk_merge_path merge_path;
    int64_t longest_fixup_group, longest_row; /* known once there is a merge path */
    bool even_rows;                           /* none is so long that it needs the merge path */
    bool diagonals_tried;
    gpuspk_diagonals diagonals; /* no slices unless they suit the matrix */
    bool jagged_tried;
    gpuspk_jagged jagged; /* likewise */
    bool hot_tried;
    gpuspk_hot_columns hot;    /* none unless a few columns have many of the entries */
    gpuspk_buffer *buffers[9]; /* of all these arrays */
    int buffer_count;
    gpuspk_sparse *transposed, *widened;
} gpuspk_sparse_plan;

struct gpuspk_sparse {
    gpuspk_object object;
    gpuspk_dtype dtype;
    gpuspk_dtype offset_type; /* i64, unless they are wrapped */
    int64_t rows, cols, entries;
    gpuspk_buffer *offsets;
    gpuspk_buffer *columns; /* i32 */
    gpuspk_buffer *values;
    int64_t given_entries;
    gpuspk_value_map map;   /* from the given values */
    gpuspk_buffer *wrapped; /* the caller's values, which `values` may borrow too; else NULL */
    gpuspk_sparse_plan plan;
};

/* The arrays, with i32 offsets widened into scratch. */
gpuspk_status gpuspk_sparse_csr(const gpuspk_sparse *matrix, gpuspk_csr *csr);

/* The same, with the values converted to a real type. */
gpuspk_status gpuspk_sparse_csr_as(const gpuspk_sparse *matrix, gpuspk_dtype dtype,
                                   gpuspk_csr *csr);

/* Refuses a negative size, or 2^31 or more rows or columns. */
gpuspk_status gpuspk_check_sparse_size(int64_t rows, int64_t cols);

/* All the matrices that these functions make are temporaries. */

/* A matrix with no arrays yet, and one with uninitialised arrays. */
gpuspk_status gpuspk_sparse_shell(gpuspk_context *ctx, gpuspk_dtype dtype, int64_t rows,
                                  int64_t cols, int64_t entries, gpuspk_sparse **matrix);
gpuspk_status gpuspk_sparse_new(gpuspk_context *ctx, gpuspk_dtype dtype, int64_t rows, int64_t cols,
                                int64_t entries, gpuspk_sparse **matrix);

/* What gpuspk_sparse_create() makes, from arrays whose sizes and pointers are checked. */
gpuspk_status gpuspk_sparse_build(gpuspk_context *ctx, const gpuspk_sparse_arrays *arrays,
                                  gpuspk_sparse **matrix);

/* Entries in backend memory, in range. */
typedef struct {
    gpuspk_dtype dtype;
    int64_t rows, cols, count;
    gpuspk_indices row_index, col_index;
    bool column_major; /* they are distinct and sorted by column, so nothing has to wait */
} gpuspk_coordinates;

/* Sorts and merges the entries into a matrix with a map, whose values are not yet set. */
gpuspk_status gpuspk_sparse_assemble(gpuspk_context *ctx, const gpuspk_coordinates *entries,
                                     gpuspk_sparse **matrix);
gpuspk_status gpuspk_sparse_map_values(const gpuspk_sparse *matrix, const void *values);

/* Drops the map, so that new values are taken in the matrix's own order. */
void gpuspk_sparse_forget_map(gpuspk_sparse *matrix);
void gpuspk_sparse_forget_plan(gpuspk_sparse *matrix);

/* Each entry's row, in scratch. */
gpuspk_status gpuspk_expand_rows(gpuspk_context *ctx, const int64_t *offsets, int64_t rows,
                                 int64_t entries, gpuspk_indices *row_index);

/* A finding is the first position at which a checking step found a fault, or INT64_MAX for none.
 * These two make scratch for findings, and read it back. */
enum { GPUSPK_FINDINGS = 2 };
gpuspk_status gpuspk_findings_new(gpuspk_context *ctx, int64_t **findings);
gpuspk_status gpuspk_findings_read(gpuspk_context *ctx, const int64_t *findings,
                                   int64_t first[GPUSPK_FINDINGS]);

/* The transpose, with a map that takes new values in the order of those of `matrix`. */
gpuspk_status gpuspk_sparse_transposed(const gpuspk_sparse *matrix, gpuspk_sparse **transposed);

/* The matrix with values of a real type. It shares the arrays that do not change. */
gpuspk_status gpuspk_sparse_as(const gpuspk_sparse *matrix, gpuspk_dtype dtype,
                               gpuspk_sparse **out);

/* The rows of `count` matrices, one below the other. */
gpuspk_status gpuspk_sparse_stack(gpuspk_sparse *const *parts, int64_t count, gpuspk_sparse **out);

/* To and from a view with two axes. */
gpuspk_status gpuspk_sparse_from_view(gpuspk_context *ctx, const gpuspk_view *dense,
                                      gpuspk_sparse **matrix);
gpuspk_status gpuspk_sparse_to_view(const gpuspk_sparse *matrix, const gpuspk_view *dense);

/* The arrays where the host can read them. Waits. */
typedef struct {
    const int64_t *offsets;
    const int32_t *columns;
    const void *values;
} gpuspk_host_csr;
gpuspk_status gpuspk_sparse_on_host(const gpuspk_sparse *matrix, gpuspk_host_csr *csr);

#endif
