#include "peers/peers.h"

#include <stdlib.h>
#include <string.h>

void sgemm_(const char *, const char *, const int *, const int *, const int *, const float *,
            const float *, const int *, const float *, const int *, const float *, float *,
            const int *);
void sgetrf_(const int *, const int *, float *, const int *, int *, int *);

static void square(int n, const float *a, float *product) {
    sgemm_("N", "N", &n, &n, &n, &(float){1}, a, &n, a, &n, &(float){0}, product, &n);
}

static void factorise(int n, const float *a, float *factors) {
    int *pivots = zeroed(n, sizeof *pivots);
    memcpy(factors, a, (size_t)n * (size_t)n * sizeof *a);
    sgetrf_(&n, &n, factors, &n, pivots, &(int){0});
    free(pivots);
}

const dense_peer openblas_dense = {"OpenBLAS", square, factorise};
