/* The paths of bent rays, in the caller's coordinates and order. */
#include "frontend/tomography/geometry/geometry.h"
#include "frontend/tomography/host_rays.h"

static gpuspk_status list_points(const gpuspk_geometry *geometry, int64_t *offsets,
                                 double **points) {
    gpuspk_context *ctx = geometry->object.ctx;
    const gpuspk_polylines *lines = &geometry->lines;
    const gpuspk_grid *grid = &geometry->grid;
    const int64_t *starts;
    const int32_t *numbers;
    const gpuspk_place *vertices;
    TRY(gpuspk_on_host(ctx, lines->starts, (lines->count + 1) * (int64_t)sizeof *starts, &starts));
    TRY(gpuspk_on_host(ctx, lines->numbers, lines->count * (int64_t)sizeof *numbers, &numbers));
    TRY(gpuspk_on_host(ctx, lines->vertices, starts[lines->count] * (int64_t)sizeof *vertices,
                       &vertices));
    TRY(HOST_SCRATCH(ctx, starts[lines->count] * grid->ndim, *points));
    for (int64_t path = 0; path < lines->count; path++)
        offsets[numbers[path] + 1] = starts[path + 1] - starts[path];
    for (int64_t ray = 0; ray < lines->rays; ray++)
        offsets[ray + 1] += offsets[ray];
    for (int64_t path = 0; path < lines->count; path++) {
        double *to = *points + offsets[numbers[path]] * grid->ndim;
        for (int64_t i = 0; i < starts[path + 1] - starts[path]; i++) {
            const gpuspk_place *vertex =
                vertices + (geometry->from_receivers ? starts[path] + i : starts[path + 1] - 1 - i);
            for (int axis = 0; axis < grid->ndim; axis++)
                *to++ = grid->origin[axis] + (vertex->at[axis] + 0.5) * grid->spacing[axis];
        }
    }
    return GPUSPK_OK;
}

static gpuspk_status give_paths(const gpuspk_geometry *geometry, gpuspk_tensor **offsets,
                                gpuspk_tensor **points) {
    REQUIRE(geometry);
    REQUIRE(offsets);
    REQUIRE(points);
    if (!geometry->bent)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "the rays are straight, so their ends are their paths");
    gpuspk_context *ctx = geometry->object.ctx;
    const int64_t rays = geometry->lines.rays;
    gpuspk_tensor *firsts, *all;
    int64_t *places;
    double *values;
    TRY(HOST_SCRATCH(ctx, rays + 1, places));
    TRY(list_points(geometry, places, &values));
    TRY(gpuspk_tensor_new(ctx, GPUSPK_I64, 1, (int64_t[]){rays + 1}, &firsts));
    TRY(gpuspk_view_write(ctx, &firsts->view, GPUSPK_HOST, places));
    TRY(gpuspk_tensor_of_values(ctx, GPUSPK_F64, 2, (int64_t[]){places[rays], geometry->grid.ndim},
                                values, &all));
    *offsets = gpuspk_keep(firsts);
    *points = gpuspk_keep(all);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_geometry_paths(const gpuspk_geometry *geometry, gpuspk_tensor **offsets,
                                    gpuspk_tensor **points) {
    PUBLIC_CALL(CONTEXT_OF(geometry), give_paths(geometry, offsets, points));
}
