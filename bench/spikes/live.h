/* The cases of the spikes benchmark that push packets to a live search. */
#ifndef GPUSPK_BENCH_SPIKES_LIVE_H
#define GPUSPK_BENCH_SPIKES_LIVE_H

#include "bench.h"

void time_live_matching(cli *c, const char *name, int64_t templates);

#endif
