/* A dense layer in f16 on the GPU's tensor cores, which sum in f32. */
#ifndef GPUSPK_BENCH_PEERS_HALF_LAYER_H
#define GPUSPK_BENCH_PEERS_HALF_LAYER_H

#include "peers/peers.h"

GPUSPK_BEGIN_C

/* The arrays of its dense_layer hold f16. */
extern const layer_peer cublas_half_layer;
extern const layer_peer cublas_tf32_layer;

/* Moves all layer peers from the default stream to one that can be captured, and returns that. */
void *gpu_layer_stream(void);

/* Fills device memory on that stream with f16 or f32 numbers of up to `size`, of which a share of
 * `density` is kept. A negative density keeps two in every four. */
void gpu_draw(void *to, bool half, int64_t count, double density, double size);

/* Captures `repeats` runs of each call in a graph, and replays the graphs in turn. Each call's
 * `seconds` becomes the median for one run. */
typedef struct {
    void (*call)(void *);
    void *argument;
    double seconds;
} graph_call;
void gpu_seconds_in_graphs(graph_call calls[2], int repeats);

/* Between arrays in device memory. */
void gpu_to_half(const float *from, void *to, int64_t count);
void gpu_from_half(const void *from, float *to, int64_t count);

GPUSPK_END_C
#endif
