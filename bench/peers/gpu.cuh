/* What the GPU peers share. All of them use the default stream, as the context does. */
#ifndef GPUSPK_BENCH_PEERS_GPU_CUH
#define GPUSPK_BENCH_PEERS_GPU_CUH

#include "peers/peers.h"

#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>

/* All of NVIDIA's libraries return 0 for success. */
#define MUST(call) must((int)(call), #call)

static inline void must(int status, const char *call) {
    if (status != 0) {
        fprintf(stderr, "the peer failed with status %d in %s\n", status, call);
        exit(1);
    }
}

/* Device memory, filled from the host if `from` is not NULL. */
template <typename T>
static T *device_array(int64_t count, const T *from = NULL) {
    T *array;
    MUST(cudaMalloc(&array, (size_t)max64(count, 1) * sizeof(T)));
    if (from)
        MUST(cudaMemcpy(array, from, (size_t)count * sizeof(T), cudaMemcpyHostToDevice));
    return array;
}

#endif
