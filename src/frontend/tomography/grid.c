/* Fitting a grid around the sensors. */
#include "frontend/tomography/host_rays.h"

#include <math.h>

/* A fitted grid has about as many cells as there are rays, within these bounds. */
enum { FEWEST_CELLS = 100, MOST_CELLS = 128 * 128 * 128, LONGEST_FITTED_SIDE = 4096 };

/* The side of square cells, of which the box holds about as many as are wanted, to two digits. An
 * axis that is thinner than a cell does not count. */
static double square_spacing(const double extents[3], int ndim, int64_t rays) {
    const double wanted = (double)min64(max64(rays, FEWEST_CELLS), MOST_CELLS);
    double spacing = 0;
    for (int round = 0; round < ndim; round++) {
        double size = 1 / wanted, axes = 0;
        for (int axis = 0; axis < ndim; axis++)
            if (extents[axis] > spacing) {
                size *= extents[axis];
                axes++;
            }
        spacing = axes > 0 ? pow(size, 1 / axes) : 1;
    }
    const double longest = fmax(fmax(extents[0], extents[1]), extents[2]);
    spacing = fmax(spacing, longest / LONGEST_FITTED_SIDE);
    const double unit = pow(10, floor(log10(spacing)) - 1);
    return unit * ceil(spacing / unit - 1e-9);
}

bool gpuspk_grid_needs_count(const gpuspk_grid *grid, int ndim) {
    for (int axis = 0; axis < ndim; axis++)
        if (grid->spacing[axis] == GPUSPK_FITTED && grid->shape[axis] == 0)
            return true;
    return false;
}

static gpuspk_status check_known_parts(const gpuspk_grid *grid, int ndim) {
    if (grid->ndim != 0 && grid->ndim != ndim)
        return FAIL(GPUSPK_ERROR_SHAPE, "the grid has %" PRId64 " axes, and the rays %d",
                    grid->ndim, ndim);
    for (int axis = 0; axis < ndim; axis++) {
        if (!isfinite(grid->origin[axis]))
            return FAIL(GPUSPK_ERROR_ARGUMENT, "the origin in %c is %g", 'x' + axis,
                        grid->origin[axis]);
        if (!(grid->spacing[axis] > 0) || isinf(grid->spacing[axis]))
            return FAIL(GPUSPK_ERROR_ARGUMENT, "the spacing in %c is %g, not a positive number",
                        'x' + axis, grid->spacing[axis]);
        if (grid->shape[axis] < 0)
            return FAIL(GPUSPK_ERROR_SHAPE, "the grid has %" PRId64 " cells in %c",
                        grid->shape[axis], 'x' + axis);
    }
    return GPUSPK_OK;
}

gpuspk_status gpuspk_check_grid(const gpuspk_grid *grid) {
    if (grid->ndim != 2 && grid->ndim != 3)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "the grid's ndim is %" PRId64 ", not 2 or 3",
                    grid->ndim);
    int64_t sides[3] = {1, 1, 1};
    for (int axis = 0; axis < grid->ndim; axis++) {
        sides[axis] = grid->shape[axis];
        if (!isfinite(grid->origin[axis]))
            return FAIL(GPUSPK_ERROR_ARGUMENT, "the origin in %c is %g", 'x' + axis,
                        grid->origin[axis]);
        if (!(grid->spacing[axis] > 0) || isinf(grid->spacing[axis]))
            return FAIL(GPUSPK_ERROR_ARGUMENT, "the spacing in %c is %g, not a positive number",
                        'x' + axis, grid->spacing[axis]);
        if (sides[axis] < 0 || sides[axis] > GPUSPK_LONGEST_SIDE)
            return FAIL(sides[axis] < 0 ? GPUSPK_ERROR_SHAPE : GPUSPK_ERROR_LIMIT,
                        "the grid has %" PRId64 " cells in %c, outside 0 to %d", sides[axis],
                        'x' + axis, GPUSPK_LONGEST_SIDE);
    }
    const int64_t strides[4] = {1, sides[0], sides[0] * sides[1], sides[0] * sides[1] * sides[2]};
    if (max64(strides[2], strides[3]) > INT32_MAX)
        return FAIL(GPUSPK_ERROR_LIMIT, "the grid has %" PRId64 " cells, not fewer than 2^31",
                    strides[3]);
    if (grid->ndim == 3 && strides[2] > GPUSPK_LARGEST_PLANE)
        return FAIL(GPUSPK_ERROR_LIMIT, "a plane of x and y has %" PRId64 " cells, more than 2^25",
                    strides[2]);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_grid_complete(const gpuspk_bounds *bounds, int ndim, int64_t rays,
                                   gpuspk_grid *grid) {
    TRY(check_known_parts(grid, ndim));
    double extents[3] = {0};
    for (int axis = 0; axis < ndim; axis++) {
        const double origin = grid->origin[axis];
        extents[axis] =
            fmax(bounds->high[axis] - (origin == GPUSPK_FITTED ? bounds->low[axis] : origin), 0);
    }
    const double square = square_spacing(extents, ndim, rays);
    for (int axis = 0; axis < ndim; axis++) {
        double *spacing = &grid->spacing[axis], cells = (double)grid->shape[axis];
        if (*spacing == GPUSPK_FITTED)
            *spacing =
                cells == 0 || extents[axis] == 0 ? square : extents[axis] * (1 + 1e-6) / cells;
        if (cells == 0)
            cells = floor(extents[axis] / *spacing + 1e-6) + 1;
        if (grid->origin[axis] == GPUSPK_FITTED)
            grid->origin[axis] = (bounds->low[axis] + bounds->high[axis] - cells * *spacing) / 2;
        grid->shape[axis] = (int64_t)fmin(cells, 1e18);
    }
    for (int axis = ndim; axis < 3; axis++) {
        grid->origin[axis] = 0;
        grid->spacing[axis] = 1;
        grid->shape[axis] = 1;
    }
    grid->ndim = ndim;
    return GPUSPK_OK;
}

static const gpuspk_tensor *first_points(const gpuspk_rays *rays) {
    return rays->segments ? rays->segments : rays->emitters ? rays->emitters : rays->receivers;
}

static gpuspk_status fit(gpuspk_context *ctx, const gpuspk_rays *rays, gpuspk_grid *grid) {
    REQUIRE(grid);
    gpuspk_grid fitted = GPUSPK_GRID_UNKNOWN;
    IMPORT(fitted, grid);
    gpuspk_host_rays s;
    TRY(gpuspk_host_rays_read(ctx, rays, &s));
    gpuspk_bounds bounds = GPUSPK_NO_BOUNDS;
    int64_t count = 0;
    for (int64_t ray = 0; ray < s.count; ray++)
        if (!s.mask || s.mask[ray] != 0) {
            TRY(gpuspk_bounds_include(&s, ray, &bounds));
            count++;
        }
    if (count == 0)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "there is no ray that is not masked");
    TRY(gpuspk_grid_complete(&bounds, s.ndim, count, &fitted));
    return gpuspk_export_struct(&fitted, sizeof fitted, grid);
}

static gpuspk_status import_rays(const gpuspk_rays *rays, gpuspk_rays *ours) {
    REQUIRE(rays);
    return gpuspk_import_struct(ours, sizeof *ours, rays, "rays");
}

gpuspk_status gpuspk_grid_fit(const gpuspk_rays *rays, gpuspk_grid *grid) {
    gpuspk_rays ours = GPUSPK_RAYS_INIT;
    const gpuspk_status imported = import_rays(rays, &ours);
    gpuspk_context *ctx = CONTEXT_OF(first_points(&ours));
    PUBLIC_CALL(ctx, imported != GPUSPK_OK ? imported : fit(ctx, &ours, grid));
}
