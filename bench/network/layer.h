/* Pruned layers and the perceptron on tensor cores, whose cases are "layer-*" and "perceptron-*".
 */
#ifndef GPUSPK_BENCH_NETWORK_LAYER_H
#define GPUSPK_BENCH_NETWORK_LAYER_H

#include "bench.h"

/* How many of the operands are such cases. */
int count_layer_cases(const cli *c);

/* Runs those cases on so many rows, or if that is 0 on their usual numbers. The context stays on
 * the stream of the peer. */
void run_layer_cases(cli *c, int64_t rows);

#endif
