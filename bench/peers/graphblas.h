/* What the GraphBLAS peers share. */
#ifndef GPUSPK_BENCH_PEERS_GRAPHBLAS_H
#define GPUSPK_BENCH_PEERS_GRAPHBLAS_H

#include "peers/peers.h"

#include <GraphBLAS.h>
#include <stdio.h>
#include <stdlib.h>

#define MUST(call) must(call, #call)

static inline void must(GrB_Info status, const char *call) {
    if (status != GrB_SUCCESS) {
        fprintf(stderr, "the peer failed with status %d in %s\n", status, call);
        exit(1);
    }
}

#endif
