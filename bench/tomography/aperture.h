/* The real ultrasound aperture that the benchmarks of rays and of total variation share. */
#ifndef GPUSPK_BENCH_TOMOGRAPHY_APERTURE_H
#define GPUSPK_BENCH_TOMOGRAPHY_APERTURE_H

#include "bench.h"

typedef struct {
    int64_t side;      /* cells on each side of a grid over the bounding box */
    int64_t positions; /* of the aperture, each turned further about the vertical axis */
    int64_t every;     /* n takes every n-th sensor */
    gpuspk_ray_model model;
} aperture_case;

gpuspk_grid aperture_grid(int64_t side);

/* `data` is the folder that holds rays/, and `kind` is "emitters" or "receivers". */
gpuspk_tensor *aperture_sensors(cli *c, const char *data, const char *kind, aperture_case which);
gpuspk_geometry *aperture_geometry(cli *c, const char *data, aperture_case which);

#endif
