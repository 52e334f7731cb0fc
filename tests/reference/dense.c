#include "reference.h"

#include <math.h>

long double reference_reduce(gpuspk_reduce_op op, const long double *values, int64_t count,
                             int64_t stride) {
    long double sum = 0, best = 0;
    int64_t best_at = 0;
    for (int64_t i = 0; i < count; i++) {
        const long double x = values[i * stride];
        const long double key = op == GPUSPK_REDUCE_MIN          ? -x
                                : op == GPUSPK_REDUCE_ARGMAX_ABS ? fabsl(x)
                                                                 : x;
        sum += op == GPUSPK_REDUCE_NORM2 ? x * x : op == GPUSPK_REDUCE_NORM1 ? fabsl(x) : x;
        if (i == 0 || key > best || (isnan(key) && !isnan(best))) {
            best = key;
            best_at = i;
        }
    }
    if (op == GPUSPK_REDUCE_MIN || op == GPUSPK_REDUCE_MAX)
        return values[best_at * stride];
    return op >= GPUSPK_REDUCE_ARGMAX  ? (long double)best_at
           : op == GPUSPK_REDUCE_NORM2 ? sqrtl(sum)
                                       : sum;
}

void reference_matmul(int64_t m, int64_t n, int64_t k, const long double *a, const long double *b,
                      long double *c) {
    for (int64_t i = 0; i < m; i++)
        for (int64_t j = 0; j < n; j++) {
            c[i * n + j] = 0;
            for (int64_t l = 0; l < k; l++)
                c[i * n + j] += a[i * k + l] * b[l * n + j];
        }
}
