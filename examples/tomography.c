/* Sends rays across a square with a slow block in it, and finds the block again from their times.
 *
 *     cc tomography.c $(pkg-config --cflags --libs gpuspk) */
#include <gpuspk/gpuspk.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 16, SENSORS = 2 * SIDE };

static void check(gpuspk_status status) {
    if (status != GPUSPK_OK) {
        fprintf(stderr, "%s\n", gpuspk_last_error());
        exit(1);
    }
}

int main(void) {
    double sensors[2][SENSORS][2]; /* emitters left and below, receivers right and above */
    float slowness[SIDE][SIDE];
    for (int i = 0; i < SIDE; i++) {
        for (int kind = 0; kind < 2; kind++) {
            sensors[kind][i][0] = sensors[kind][SIDE + i][1] = kind * SIDE;
            sensors[kind][i][1] = sensors[kind][SIDE + i][0] = i + 0.5;
        }
        for (int x = 0; x < SIDE; x++)
            slowness[i][x] = i >= 4 && i < 9 && x >= 6 && x < 12 ? 1.5F : 1;
    }
    gpuspk_context *ctx;
    gpuspk_tensor *points[2], *volume, *times;
    check(gpuspk_context_create(NULL, &ctx));
    for (int kind = 0; kind < 2; kind++) {
        check(gpuspk_tensor_create(ctx, GPUSPK_F64, 2, (int64_t[]){SENSORS, 2}, &points[kind]));
        check(gpuspk_tensor_write(points[kind], GPUSPK_HOST, sensors[kind], sizeof sensors[kind]));
    }
    check(gpuspk_tensor_create(ctx, GPUSPK_F32, 2, (int64_t[]){SIDE, SIDE}, &volume));
    check(gpuspk_tensor_create(ctx, GPUSPK_F32, 2, (int64_t[]){SENSORS, SENSORS}, &times));
    check(gpuspk_tensor_write(volume, GPUSPK_HOST, slowness, sizeof slowness));

    gpuspk_grid grid = GPUSPK_GRID_INIT;
    gpuspk_rays rays = GPUSPK_RAYS_INIT;
    gpuspk_geometry *geometry;
    gpuspk_operator *op;
    grid.ndim = 2;
    grid.shape[0] = grid.shape[1] = SIDE;
    rays.emitters = points[0];
    rays.receivers = points[1];
    check(gpuspk_geometry_create(ctx, &grid, &rays, NULL, &geometry));
    check(gpuspk_operator_from_geometry(geometry, &op));
    check(gpuspk_operator_apply(1, op, GPUSPK_NO_TRANSPOSE, volume, 0, times));

    gpuspk_solver_options options = GPUSPK_SOLVER_OPTIONS_INIT;
    gpuspk_solver *solver;
    options.method = GPUSPK_METHOD_TV;
    options.lambda = 0.1;
    check(gpuspk_solver_create(op, &options, &solver));
    check(gpuspk_assign_scalar(GPUSPK_SET, 1, volume));
    check(gpuspk_solver_run(solver, times, volume));
    check(gpuspk_tensor_read(volume, GPUSPK_HOST, slowness, sizeof slowness));
    printf("slowness %.2f in the block, and %.2f beside it\n", slowness[6][8], slowness[6][3]);

    gpuspk_solver_destroy(solver);
    gpuspk_operator_destroy(op);
    gpuspk_geometry_destroy(geometry);
    gpuspk_tensor_destroy(times);
    gpuspk_tensor_destroy(volume);
    gpuspk_tensor_destroy(points[0]);
    gpuspk_tensor_destroy(points[1]);
    gpuspk_context_destroy(ctx);
    return slowness[6][8] > 1.48 && slowness[6][3] < 1.02 ? 0 : 1;
}
