#include "reference.h"

#include <math.h>
#include <stdlib.h>

void reference_sparse_matmul(const host_csr *matrix, bool transposed, int64_t width,
                             const long double *x, long double *y, long double *magnitudes) {
    for (int64_t i = 0; i < (transposed ? matrix->cols : matrix->rows) * width; i++)
        y[i] = magnitudes[i] = 0;
    for (int64_t row = 0; row < matrix->rows; row++)
        for (int64_t i = matrix->offsets[row]; i < matrix->offsets[row + 1]; i++) {
            const int64_t from = transposed ? row : matrix->indices[i],
                          to = transposed ? matrix->indices[i] : row;
            for (int64_t j = 0; j < width; j++) {
                const long double term = matrix->values[i] * x[from * width + j];
                y[to * width + j] += term;
                magnitudes[to * width + j] += fabsl(term);
            }
        }
}

void reference_product_row(const host_csr *a, const host_csr *b, int64_t row, double *sums,
                           double *magnitudes, bool *present) {
    for (int64_t i = a->offsets[row]; i < a->offsets[row + 1]; i++)
        for (int64_t j = b->offsets[a->indices[i]]; j < b->offsets[a->indices[i] + 1]; j++) {
            const double term = (double)a->values[i] * b->values[j];
            sums[b->indices[j]] += term;
            magnitudes[b->indices[j]] += fabs(term);
            present[b->indices[j]] = true;
        }
}

/* Gaussian elimination on the normal equations, each with its right-hand side after it. */
void reference_least_squares(int64_t m, int64_t n, const long double *a, const long double *b,
                             long double *x) {
    long double *normal = zeroed(n * (n + 1), sizeof *normal);
    for (int64_t k = 0; k < m; k++)
        for (int64_t i = 0; i < n; i++)
            for (int64_t j = 0; j <= n && a[k * n + i] != 0; j++)
                normal[i * (n + 1) + j] += a[k * n + i] * (j < n ? a[k * n + j] : b[k]);
    for (int64_t pivot = 0; pivot < n; pivot++)
        for (int64_t i = 0; i < n; i++) {
            const long double factor = normal[i * (n + 1) + pivot] / normal[pivot * (n + 2)];
            for (int64_t j = pivot; j <= n && i != pivot; j++)
                normal[i * (n + 1) + j] -= factor * normal[pivot * (n + 1) + j];
        }
    for (int64_t i = 0; i < n; i++)
        x[i] = normal[i * (n + 1) + n] / normal[i * (n + 2)];
    free(normal);
}
