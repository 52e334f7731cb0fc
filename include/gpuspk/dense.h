/* Dense products, LU factorisation and least squares, through OpenBLAS or through cuBLAS and
 * cuSOLVER, which are opened at first use. Operands may have any types and layouts, and may
 * overlap. Arithmetic is in the widest floating type among them, or in f64 if they have none. */
#ifndef GPUSPK_DENSE_H
#define GPUSPK_DENSE_H

#include "tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gpuspk_lu gpuspk_lu;

/* The worst figures among the right-hand sides of a solution. */
typedef struct gpuspk_solution_report {
    size_t size;
    int64_t rank;
    double relative_residual; /* norm(A x - b) over norm(b); 0 if b is 0 */
    double error;             /* a rough estimate of the relative error that rounding leaves in x */
} gpuspk_solution_report;

#define GPUSPK_SOLUTION_REPORT_INIT                                                                \
    { sizeof(gpuspk_solution_report), 0, 0.0, 0.0 }
void gpuspk_solution_report_init(gpuspk_solution_report *report, size_t size);

/* c = alpha a b + beta c. a and b are matrices or vectors: a vector is a row on the left and a
 * column on the right, and c lacks that axis. With three or four axes an operand is a stack of
 * matrices in its last two, and the other axes broadcast, as in NumPy's matmul. With beta 0 the old
 * c is not read, and with alpha 0 neither are a and b. A matrix with unit stride on one axis goes
 * to BLAS without a copy. Factors of f16 or bf16 are summed in f32, or in f64 beside an operand of
 * that type, and the result is rounded to c's type once. */
gpuspk_status gpuspk_matmul(double alpha, const gpuspk_tensor *a, const gpuspk_tensor *b,
                            double beta, gpuspk_tensor *c);

/* Sets the diagonal of a matrix, square or not, to 1 and the rest to 0. */
gpuspk_status gpuspk_identity(gpuspk_tensor *matrix);

/* Factorises a square matrix of finite numbers as P A = L U, with partial pivoting on equilibrated
 * rows, and keeps a copy of it. A pivot of exactly zero gives GPUSPK_ERROR_SINGULAR, with its
 * number. Waits. */
gpuspk_status gpuspk_lu_create(const gpuspk_tensor *a, gpuspk_lu **lu);

/* Gives up the caller's reference. Enqueued work on the factors still completes. */
void gpuspk_lu_destroy(gpuspk_lu *lu);

/* Solves A x = b, in the factors' type, with one step of refinement. b is a vector or has a column
 * per right-hand side, and x has its shape. */
gpuspk_status gpuspk_lu_solve(const gpuspk_lu *lu, const gpuspk_tensor *b, gpuspk_tensor *x);

/* As gpuspk_lu_solve(), but refines for as long as that helps, and writes x only if it is an
 * answer. A matrix that is singular to its type's precision gives GPUSPK_ERROR_SINGULAR, whatever
 * the scales of its rows and columns, and an x that overflows GPUSPK_ERROR_NO_SOLUTION. `report`
 * may be NULL. Waits. */
gpuspk_status gpuspk_lu_solve_checked(const gpuspk_lu *lu, const gpuspk_tensor *b, gpuspk_tensor *x,
                                      gpuspk_solution_report *report);

/* Writes the inverse of A. */
gpuspk_status gpuspk_lu_inverse(const gpuspk_lu *lu, gpuspk_tensor *inverse);

/* The determinant is sign * exp(log_magnitude), with a sign of 1 or -1. Waits. */
gpuspk_status gpuspk_lu_log_determinant(const gpuspk_lu *lu, double *log_magnitude, double *sign);

/* Estimates A's condition number in the 1-norm, from below, with a few solves. A solution loses at
 * most about log10 of it in digits. It is infinite if the solves overflow. Waits. */
gpuspk_status gpuspk_lu_condition(const gpuspk_lu *lu, double *condition);

/* Writes those of the factors that are not NULL. Row i of `lower` times `upper` is row rows[i] of
 * A. Waits if `rows` is asked for, or if A's rows were equilibrated. */
gpuspk_status gpuspk_lu_factors(const gpuspk_lu *lu, gpuspk_tensor *lower, gpuspk_tensor *upper,
                                gpuspk_tensor *rows);

/* Sets x to the least squares solution of A x = b, or to the shortest of them if there are many. A
 * is m x n, b has m rows and x has n, and both are vectors or have a column per right-hand side. It
 * uses QR in f64, with scaled columns and refinement. Columns that depend on others are fine, but a
 * matrix whose rank rounding leaves unclear gives GPUSPK_ERROR_SINGULAR, and an x that overflows
 * GPUSPK_ERROR_NO_SOLUTION. `report` may be NULL. Waits. */
gpuspk_status gpuspk_least_squares(const gpuspk_tensor *a, const gpuspk_tensor *b, gpuspk_tensor *x,
                                   gpuspk_solution_report *report);

#ifdef __cplusplus
}
#endif
#endif
