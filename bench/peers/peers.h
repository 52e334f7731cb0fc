/* The other libraries' ways of doing what we do. They end the program if they fail. */
#ifndef GPUSPK_BENCH_PEERS_H
#define GPUSPK_BENCH_PEERS_H

#include "common/portable.h"

GPUSPK_BEGIN_C
#include "reference/reference.h"

/* A challenge network, with its weights and inputs already in the peer's own form. */
typedef struct {
    void *(*open)(const reference_layer *layers, int64_t count, const host_csr *inputs,
                  int threads);
    /* Ways to run it, of which the benchmark keeps the fastest. NULL past the last. */
    const char *(*method_name)(void *peer, int method);
    /* Lists the live rows and returns their number. If `row_layers` is not NULL, it drops dead rows
     * after every layer, and adds up how many rows entered each. */
    int64_t (*run)(void *peer, int method, int64_t *live_rows, int64_t *row_layers);
    void (*close)(void *peer);
} network_peer;

extern const network_peer cusparse_network, graphblas_network;

/* On n x n matrices in backend memory. */
typedef struct {
    const char *name;
    void (*square)(int n, const float *a, float *product);
    void (*factorise)(int n, const float *a, float *factors);
} dense_peer;

extern const dense_peer cublas_dense, openblas_dense;

/* Enqueues a kernel of nothing but multiply-adds, and returns how many. */
double gpu_multiply_adds(void);
void gpu_copy(void *to, const void *from, int64_t bytes);

GPUSPK_END_C
#endif
