/* A slowness as the eikonal solver takes it (see kernels/tomography/eikonal.h). */
#ifndef GPUSPK_FRONTEND_TOMOGRAPHY_BENT_LATTICE_H
#define GPUSPK_FRONTEND_TOMOGRAPHY_BENT_LATTICE_H

#include "frontend/tomography/host_rays.h"
#include "kernels/tomography/eikonal.h"

typedef struct {
    gpuspk_grid grid;
    gpuspk_lattice lattice, on_host; /* which differ in where their slowness is */
    int64_t cells;
    double length_unit, slowness_unit;
    bool has_air, uniform;
} gpuspk_ground;

/* Checks a slowness for each cell of a checked grid, and copies it to scratch. */
gpuspk_status gpuspk_ground_new(gpuspk_context *ctx, const gpuspk_grid *grid,
                                const gpuspk_tensor *slowness, gpuspk_ground *ground);

/* Refuses a point that is outside the grid, or has nothing but air around it. */
gpuspk_status gpuspk_locate(const gpuspk_ground *ground, const double *point, gpuspk_place *place);

/* Host scratch that gives each cell itself, or for air the nearest ground, or -1 if none is near.
 */
gpuspk_status gpuspk_find_stand_ins(gpuspk_context *ctx, const gpuspk_ground *ground,
                                    int32_t **stand_ins);

/* How many of `sources` to solve for at once, if each needs `bytes` beside its factors. */
int64_t gpuspk_batch_size(const gpuspk_context *ctx, const gpuspk_ground *ground, int64_t sources,
                          int64_t bytes);

/* A batch of sources on the host, for the backend to solve. */
gpuspk_status gpuspk_list_fronts(gpuspk_context *ctx, const gpuspk_ground *ground,
                                 const gpuspk_place *sources, int64_t count, float tolerance,
                                 gpuspk_fronts *fronts);

#endif
