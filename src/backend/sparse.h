/* The table of sparse products and triangular solves. The frontend makes the products' plans, in
 * the formats that the headers in kernels/sparse describe. */
#ifndef GPUSPK_BACKEND_SPARSE_H
#define GPUSPK_BACKEND_SPARSE_H

#include "backend/steps.h"

/* The frontend cuts wide operands into panels of columns. In every panel but the last, a row is a
 * multiple of GPUSPK_PANEL_BYTES long. */
enum { GPUSPK_PANEL_BYTES = 256, GPUSPK_MOST_PANEL_COLUMNS = 1 << 16 };

/* Rows of the product a b. In the symbolic phase `columns` is NULL, and each row's number of
 * entries goes to `offsets`. In the numeric phase row r is written from offsets[r] - base on, and
 * each entry sums its terms in the order of a's columns. */
typedef struct {
    gpuspk_csr a, b;
    int64_t *offsets;
    int64_t base;
    int32_t *columns;
    void *values;
} gpuspk_sparse_product_job;

/* matrix solution = side, for two vectors that stay at their addresses. The matrix holds only its
 * triangle, which has entries. Every row has a diagonal entry, or none has if the triangle is a
 * unit one. */
typedef struct {
    gpuspk_csr matrix;
    bool upper, unit;
    void *side, *solution;
    void *analysis; /* the backend's own object, or NULL */
} gpuspk_triangle_job;

typedef struct {
    int partition_bits;
    /* How many hot columns it has room for in a product with a vector; may be 0. */
    int64_t (*hot_columns)(const gpuspk_context *ctx, gpuspk_dtype dtype);
    /* Stores the rows that end in each partition, and the partitions' carry-outs. */
    gpuspk_status (*multiply_partitions)(gpuspk_context *ctx, const gpuspk_merge_path *path,
                                         const gpuspk_sparse_job *job);
    /* The product with a matrix in DIA format. The job's x and y are vectors. */
    gpuspk_status (*multiply_diagonals)(gpuspk_context *ctx, const gpuspk_diagonals *diagonals,
                                        const gpuspk_sparse_job *job);
    /* The product with a vector straight from CSR, for rows that are not very long. May be NULL.
     * If it is not, this and multiply_diagonals also take a job's `b`. */
    gpuspk_status (*multiply_rows)(gpuspk_context *ctx, gpuspk_indices offsets,
                                   const gpuspk_sparse_job *job);
    int64_t small_matrix; /* up to so many entries, multiply_rows beats the merge path */
    /* The product with a vector in jagged diagonals, for at least `many_rows`. It takes a job's
     * `b`, and needs the offsets for the long rows. May be NULL. */
    gpuspk_status (*multiply_jagged)(gpuspk_context *ctx, const gpuspk_jagged *jagged,
                                     gpuspk_indices offsets, const gpuspk_sparse_job *job);
    int64_t many_rows;
    gpuspk_status (*product)(gpuspk_context *ctx, const gpuspk_sparse_product_job *job);
    /* Makes the temporary object that later solves find in the job. May be NULL. */
    gpuspk_status (*analyse_triangle)(gpuspk_context *ctx, const gpuspk_triangle_job *job,
                                      void **analysis);
    gpuspk_status (*solve_triangle)(gpuspk_context *ctx, const gpuspk_triangle_job *job);
} gpuspk_sparse_table;

#endif
