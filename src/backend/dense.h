/* BLAS and LAPACK, as both backends have them. Matrices are stored by columns, and every size and
 * stride is positive and below 2^31. */
#ifndef GPUSPK_BACKEND_DENSE_H
#define GPUSPK_BACKEND_DENSE_H

#include "base/dtype.h"
#include "gpuspk/context.h"

typedef struct {
    void *data;
    int stride; /* between a matrix's columns, or a vector's elements */
    bool transposed;
    int64_t step; /* in elements, from one product of a batch to the next */
} gpuspk_blas_operand;

/* c (m x n) = alpha a (m x k) b (k x n) + beta c. If n is 1, b and c are vectors. */
typedef struct {
    gpuspk_dtype dtype;
    int m, n, k, batch;
    double alpha, beta;
    gpuspk_blas_operand a, b, c;
    /* If set, the type of a and b. The sums are then in f32, and dtype is that or the same half
     * type. */
    gpuspk_dtype half;
} gpuspk_product_job;

/* residual -= matrix x, for an f32 matrix with unit stride on one axis. */
typedef struct {
    int64_t rows, cols, row_stride, col_stride;
    float *matrix;
    const double *x;
    double *residual;
} gpuspk_residual_job;

/* LU factors as getrf leaves them, with pivots counted from 1. */
typedef struct {
    gpuspk_dtype dtype;
    int n;
    void *factors, *pivots;
} gpuspk_lu_job;

/* QR factors as geqrf leaves them, with m >= n. */
typedef struct {
    int m, n;
    double *factors, *reflectors;
} gpuspk_qr_job;

/* The SVD matrix = left diag(values) right, all n x n, with falling values. It overwrites
 * matrix. */
typedef struct {
    int n;
    double *matrix, *values, *left, *right;
} gpuspk_svd_job;

typedef struct {
    gpuspk_dtype pivot_type;
    int panel_elements; /* how many elements to convert to f64 and multiply at a time */
    gpuspk_status (*product)(gpuspk_context *ctx, const gpuspk_product_job *job);
    /* getrf. Sets *zero_pivot, on the host, to the first zero pivot's number from 1, or to 0. */
    gpuspk_status (*factorise)(gpuspk_context *ctx, const gpuspk_lu_job *job, int *zero_pivot);
    /* getrs. Overwrites `columns` consecutive right-hand sides with their solutions. */
    gpuspk_status (*solve)(gpuspk_context *ctx, const gpuspk_lu_job *job, bool transposed,
                           int columns, void *sides);
    /* Sets how many threads should copy and scale the matrix before it is factorised. If this slot
     * is NULL, all of the context's threads do. */
    gpuspk_status (*preparing_threads)(gpuspk_context *ctx, const gpuspk_lu_job *job, int *threads);
    gpuspk_status (*factorise_qr)(gpuspk_context *ctx, const gpuspk_qr_job *job);
    /* These two take `columns` consecutive vectors of m elements. The first multiplies them by Q,
     * and the second solves with R in their first n elements. */
    gpuspk_status (*reflect)(gpuspk_context *ctx, const gpuspk_qr_job *job, bool transposed,
                             int columns, double *sides);
    gpuspk_status (*solve_triangle)(gpuspk_context *ctx, const gpuspk_qr_job *job, bool transposed,
                                    int columns, double *sides);
    /* The SVD. Sets *unconverged, on the host, to 0 if it has converged. */
    gpuspk_status (*decompose)(gpuspk_context *ctx, const gpuspk_svd_job *job, int *unconverged);
    /* Updates a residual in f64. If this slot is NULL, the matrix is converted for `product`. */
    void (*subtract_product)(gpuspk_context *ctx, const gpuspk_residual_job *job);
    /* Whether `product` takes factors of a half type. If this slot is NULL, they are widened. */
    bool (*multiplies_half)(gpuspk_context *ctx, gpuspk_dtype half);
} gpuspk_dense_table;

#endif
