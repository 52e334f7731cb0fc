/* The cases of bent rays, which run only when they are named. */
#ifndef GPUSPK_BENCH_TOMOGRAPHY_BENT_H
#define GPUSPK_BENCH_TOMOGRAPHY_BENT_H

#include "bench.h"

void run_bent_cases(cli *c, const char *data);

#endif
