/* Dense algebra on views, for the rest of the frontend. */
#ifndef GPUSPK_FRONTEND_DENSE_H
#define GPUSPK_FRONTEND_DENSE_H

#include "frontend/tensor/view.h"
#include "gpuspk/dense.h"

/* As gpuspk_matmul(), on three matrices whose shapes fit. */
gpuspk_status gpuspk_view_matmul(gpuspk_context *ctx, double alpha, const gpuspk_view *a,
                                 const gpuspk_view *b, double beta, const gpuspk_view *c);

/* Whether that product is too long for one call of BLAS, or for one sum in f32. */
bool gpuspk_is_cut_into_pieces(gpuspk_dtype dtype, int64_t m, int64_t n, int64_t k);

/* The types in which the backend is given the factors and the result of a product. */
typedef struct {
    gpuspk_dtype factors, result;
} gpuspk_product_types;

/* `views` holds a, b and c, which are matrices or stacks of them. */
gpuspk_product_types gpuspk_types_of_product(gpuspk_context *ctx, const gpuspk_view *views);

/* Whether a factor of a half type must be widened, and is too large for that to be done at once. */
bool gpuspk_is_widened_in_pieces(gpuspk_context *ctx, const gpuspk_view *views);

/* Describes a matrix, or a column as a vector, if BLAS can take it where it lies. */
bool gpuspk_describe_operand(const gpuspk_view *view, gpuspk_dtype dtype, bool as_vector,
                             gpuspk_blas_operand *operand);

gpuspk_view gpuspk_view_diagonal(const gpuspk_view *matrix);
gpuspk_status gpuspk_view_identity(gpuspk_context *ctx, const gpuspk_view *matrix);

static inline gpuspk_view by_columns(void *data, gpuspk_dtype dtype, int64_t rows, int64_t cols) {
    return gpuspk_view_transposed(gpuspk_view_of(data, dtype, 2, (int64_t[]){cols, rows}), 0, 1);
}

/* Uninitialised scratch that is stored by columns. */
static inline gpuspk_status gpuspk_columns_new(gpuspk_context *ctx, gpuspk_dtype dtype,
                                               int64_t rows, int64_t cols, gpuspk_view *out) {
    *out = by_columns(NULL, dtype, rows, cols);
    return gpuspk_scratch(ctx, rows * cols, gpuspk_dtype_size(dtype), &out->data);
}

/* The job has the factors of S A, where the diagonal S holds the rows' scales. */
struct gpuspk_lu {
    gpuspk_object object;
    gpuspk_buffer *factors, *pivots, *copy, *scales; /* no scales if the rows are alike */
    gpuspk_lu_job job;
    gpuspk_view matrix; /* A, in the copy */
};

/* Overwrites right-hand sides, stored by columns in the factors' type, with their solutions. */
gpuspk_status gpuspk_lu_substitute(const gpuspk_lu *lu, bool transposed, const gpuspk_view *sides);

/* What the direct solvers share (solutions.c). Vectors come as the columns of matrices. */

/* Refuses b and x unless they fit a matrix of that size, and gives them two axes. */
gpuspk_status gpuspk_take_sides(gpuspk_context *ctx, int64_t rows, int64_t cols,
                                const gpuspk_tensor *b, const gpuspk_tensor *x, gpuspk_view *sides,
                                gpuspk_view *solutions);

/* Scratch that is stored by columns: a copy, or random signs in f64. */
gpuspk_status gpuspk_columns_copy(gpuspk_context *ctx, const gpuspk_view *source,
                                  gpuspk_dtype dtype, gpuspk_view *out);
gpuspk_status gpuspk_columns_random(gpuspk_context *ctx, int64_t rows, int64_t cols, uint64_t seed,
                                    gpuspk_view *out);

/* Multiplies or divides each row by its element of a vector. */
gpuspk_status gpuspk_scale_rows(gpuspk_context *ctx, gpuspk_assign_op op, const gpuspk_view *vector,
                                const gpuspk_view *matrix);

/* residual -= a x, in the residual's type. It never converts all of a at once. */
gpuspk_status gpuspk_subtract_product(gpuspk_context *ctx, const gpuspk_view *a,
                                      const gpuspk_view *x, const gpuspk_view *residual);

/* The columns' 2-norms, on the host. Rows are first multiplied by `scales`, unless that is NULL. */
gpuspk_status gpuspk_column_norms(gpuspk_context *ctx, const gpuspk_view *matrix,
                                  const gpuspk_view *scales, const double **norms);

/* The largest part[i] / (whole[i] + more[i]), where 0 / 0 is 0 and NaN is infinite. `more` may be
 * NULL. */
double gpuspk_largest_ratio(int64_t count, const double *part, const double *whole,
                            const double *more);

/* Refuses NaN and infinities in an operand. Waits. */
gpuspk_status gpuspk_check_finite(gpuspk_context *ctx, const gpuspk_view *view, const char *name);

/* Refuses a solution that is not finite, or would not be so in the type. Waits. */
gpuspk_status gpuspk_check_range(gpuspk_context *ctx, const gpuspk_view *solution,
                                 gpuspk_dtype dtype);

/* Writes the report, unless that is NULL, and then x. */
gpuspk_status gpuspk_deliver(gpuspk_context *ctx, const gpuspk_view *solution, const gpuspk_view *x,
                             gpuspk_solution_report ours, gpuspk_solution_report *report);

#endif
