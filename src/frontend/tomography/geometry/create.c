/* Checking a grid and its rays, and storing the rays as kernels/tomography/rays.h describes. */
#include "frontend/sparse/sparse.h"
#include "frontend/tensor/assign.h"
#include "frontend/tomography/bent/tracing.h"
#include "frontend/tomography/geometry/bricks.h"

PUBLIC_STRUCT(gpuspk_grid, GPUSPK_GRID_INIT, shape);
PUBLIC_STRUCT(gpuspk_rays, GPUSPK_RAYS_INIT, mask);
PUBLIC_STRUCT(gpuspk_geometry_options, GPUSPK_GEOMETRY_OPTIONS_INIT, slowness);

static gpuspk_status check_options(const gpuspk_geometry_options *options) {
    if ((unsigned)options->model > GPUSPK_RAY_BENT)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "model %d is not exact, Bresenham's or bent",
                    options->model);
    if (!is_real(options->dtype))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "dtype is %s, not f32 or f64",
                    gpuspk_dtype_name(options->dtype));
    if (!(options->scale >= 0) || isinf(options->scale))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "scale is %g, not a finite number from 0 up",
                    options->scale);
    if (options->scale > 0 && options->model != GPUSPK_RAY_BRESENHAM)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "scale is %g, but only Bresenham's model takes one",
                    options->scale);
    if (!options->slowness == (options->model == GPUSPK_RAY_BENT))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "bent rays need a slowness, and no others take one");
    return GPUSPK_OK;
}

static void take_grid(const gpuspk_grid *grid, step_key_rays *step) {
    int64_t sides[3] = {1, 1, 1};
    step->ndim = (int)grid->ndim;
    for (int axis = 0; axis < step->ndim; axis++) {
        step->origin[axis] = grid->origin[axis];
        step->spacing[axis] = grid->spacing[axis];
        sides[axis] = grid->shape[axis];
    }
    const int64_t strides[3] = {1, sides[0], sides[0] * sides[1]};
    step->set.cells = strides[2] * sides[2];
    for (int i = 0; i < 9; i++) {
        step->set.by_axis[i / 3].sides[i % 3] = (int32_t)sides[axis_of(i / 3, i % 3)];
        step->set.by_axis[i / 3].strides[i % 3] = (int32_t)strides[axis_of(i / 3, i % 3)];
    }
}

/* Checks the tensors of end points, and sets *values to the shape that has one value per ray. */
static gpuspk_status check_points(gpuspk_context *ctx, const gpuspk_rays *rays, int ndim,
                                  gpuspk_view *values) {
    if (!rays->segments == (!rays->emitters && !rays->receivers))
        return FAIL(GPUSPK_ERROR_ARGUMENT,
                    "the rays need either segments, or emitters and receivers");
    if (rays->segments) {
        TRY(gpuspk_check_handle(ctx, rays->segments, "segments"));
        const gpuspk_view *list = &rays->segments->view;
        *values = (gpuspk_view){.ndim = 1, .shape = {list->shape[0]}};
        if (list->ndim != 2 || list->shape[1] != 2 * (int64_t)ndim)
            return FAIL(GPUSPK_ERROR_SHAPE,
                        "segments has shape %s, but a grid of %d axes needs [rays, %d]",
                        SHAPE_TEXT(list), ndim, 2 * ndim);
        return GPUSPK_OK;
    }
    REQUIRE(rays->emitters);
    REQUIRE(rays->receivers);
    TRY(gpuspk_check_handle(ctx, rays->emitters, "emitters"));
    TRY(gpuspk_check_handle(ctx, rays->receivers, "receivers"));
    const gpuspk_view *from = &rays->emitters->view, *to = &rays->receivers->view;
    const int last = from->ndim - 1;
    if (last < 1 || last > 2 || to->ndim != from->ndim || from->shape[last] != ndim ||
        to->shape[last] != ndim || (last == 2 && from->shape[0] != to->shape[0]))
        return FAIL(
            GPUSPK_ERROR_SHAPE,
            "emitters has shape %s and receivers %s, but both need [n, %d] or [positions, n, %d]",
            SHAPE_TEXT(from), SHAPE_TEXT(to), ndim, ndim);
    *values = *from;
    values->shape[last] = to->shape[last - 1];
    return GPUSPK_OK;
}

static gpuspk_status take_rays(gpuspk_context *ctx, const gpuspk_rays *rays, step_key_rays *step) {
    gpuspk_view values, starts, ends, mask;
    TRY(check_points(ctx, rays, step->ndim, &values));
    double count = 1;
    for (int axis = 0; axis < values.ndim; axis++)
        count *= (double)values.shape[axis];
    if (count > INT32_MAX)
        return FAIL(GPUSPK_ERROR_LIMIT, "there are %.0f rays, not fewer than 2^31", count);
    step->set.rays = (int64_t)count;
    if (rays->mask) {
        TRY(gpuspk_check_handle(ctx, rays->mask, "mask"));
        if (!gpuspk_view_broadcast(&rays->mask->view, &values, &mask))
            return FAIL(GPUSPK_ERROR_SHAPE,
                        "a mask of shape %s does not broadcast over rays of shape %s",
                        SHAPE_TEXT(&rays->mask->view), SHAPE_TEXT(&values));
        TRY(gpuspk_view_packed(ctx, &mask, GPUSPK_F64, &mask));
        step->mask = mask.data;
    }
    TRY(gpuspk_view_packed(ctx, rays->segments ? &rays->segments->view : &rays->emitters->view,
                           GPUSPK_F64, &starts));
    TRY(gpuspk_view_packed(ctx, rays->segments ? &starts : &rays->receivers->view, GPUSPK_F64,
                           &ends));
    step->starts = starts.data;
    step->ends = (const double *)ends.data + (rays->segments && count > 0 ? step->ndim : 0);
    step->stride = starts.shape[starts.ndim - 1];
    step->emitters = rays->segments ? 1 : values.shape[values.ndim - 2];
    step->receivers = rays->segments ? 1 : values.shape[values.ndim - 1];
    return GPUSPK_OK;
}

static gpuspk_status refuse_ray(const step_key_rays *step, bool listed,
                                const int64_t first[GPUSPK_FINDINGS]) {
    const bool finite = first[0] == INT64_MAX;
    const int64_t number = first[finite], emitter = number / step->receivers;
    gpuspk_set_error(
        finite ? "an end is over 2^26 cells from the origin, too far for Bresenham's model"
               : "a coordinate is NaN or infinite");
    if (listed)
        gpuspk_prefix_error("segments[%" PRId64 "]", number);
    else
        gpuspk_prefix_error("emitter %" PRId64 " and receiver %" PRId64 " of position %" PRId64,
                            emitter % step->emitters, number % step->receivers,
                            emitter / step->emitters);
    return finite ? GPUSPK_ERROR_LIMIT : GPUSPK_ERROR_ARGUMENT;
}

static gpuspk_status sort_rays(gpuspk_context *ctx, bool listed, step_key_rays *step) {
    const gpuspk_primitive_table *steps = ctx->backend->primitives;
    gpuspk_ray_set *set = &step->set;
    int64_t first[GPUSPK_FINDINGS], *offsets, begins[4];
    TRY(SCRATCH(ctx, set->rays, step->keys));
    TRY(SCRATCH(ctx, set->rays, step->numbers));
    TRY(SCRATCH(ctx, 4, offsets));
    TRY(gpuspk_findings_new(ctx, &step->findings));
    TRY(steps->key_rays(ctx, set->rays, step));
    TRY(gpuspk_findings_read(ctx, step->findings, first));
    if (min64(first[0], first[1]) < set->rays)
        return refuse_ray(step, listed, first);
    if (set->rays > 0)
        TRY(steps->sort(ctx, step->keys, (gpuspk_indices){step->numbers, GPUSPK_I32}, set->rays, 0,
                        GPUSPK_RAY_KEY_BITS));
    TRY(RUN_STEP(ctx, find_offsets, 4, step->keys, NULL, set->rays, GPUSPK_RAY_KEY_BITS - 2,
                 offsets));
    TRY(gpuspk_copy_out(ctx, GPUSPK_HOST, begins, offsets, sizeof begins));
    for (int i = 0; i < 3; i++)
        set->by_axis[i].begin = begins[i];
    set->inside = begins[3];
    return GPUSPK_OK;
}

static gpuspk_status store_rays(gpuspk_geometry *geometry, step_pack_rays *step) {
    gpuspk_context *ctx = geometry->object.ctx;
    gpuspk_ray_set *set = &step->set;
    const int64_t size = gpuspk_dtype_size(set->dtype);
    TRY(gpuspk_geometry_hold(geometry, set->rays, sizeof *set->spans, &set->spans));
    TRY(gpuspk_geometry_hold(geometry, set->inside, sizeof *set->lines, &set->lines));
    TRY(gpuspk_geometry_hold(geometry, set->inside, size, &set->weights));
    TRY(gpuspk_geometry_hold(geometry, set->exact ? set->inside : 0, 2 * size, &set->cuts));
    TRY(ctx->backend->primitives->pack_rays(ctx, set->rays, step));
    geometry->set = *set;
    if (set->inside > 0)
        TRY(gpuspk_plan_bricks(geometry));
    return ctx->memory->synchronize(ctx);
}

static gpuspk_status create_bent(gpuspk_context *ctx, const gpuspk_grid *grid,
                                 const gpuspk_rays *rays, const gpuspk_geometry_options *options,
                                 gpuspk_geometry **geometry) {
    gpuspk_host_rays on_host;
    gpuspk_geometry *fresh;
    TRY(gpuspk_host_rays_read(ctx, rays, &on_host));
    const gpuspk_tracing how = {grid, &on_host, options->slowness, options->dtype, 0, 1};
    TRY(gpuspk_trace_bent(ctx, &how, &fresh));
    *geometry = gpuspk_keep(fresh);
    return GPUSPK_OK;
}

static gpuspk_status create(gpuspk_context *ctx, const gpuspk_grid *grid, const gpuspk_rays *rays,
                            const gpuspk_geometry_options *options, gpuspk_geometry **geometry) {
    REQUIRE(ctx);
    REQUIRE(grid);
    REQUIRE(rays);
    REQUIRE(geometry);
    gpuspk_grid cells = GPUSPK_GRID_INIT;
    gpuspk_rays given = GPUSPK_RAYS_INIT;
    gpuspk_geometry_options chosen = GPUSPK_GEOMETRY_OPTIONS_INIT;
    IMPORT(cells, grid);
    IMPORT(given, rays);
    IMPORT(chosen, options);
    TRY(check_options(&chosen));
    TRY(gpuspk_check_grid(&cells));
    if (chosen.model == GPUSPK_RAY_BENT)
        return create_bent(ctx, &cells, &given, &chosen, geometry);
    step_key_rays step = {
        .scale = chosen.scale,
        .set = {.dtype = chosen.dtype, .exact = chosen.model == GPUSPK_RAY_EXACT}};
    take_grid(&cells, &step);
    TRY(take_rays(ctx, &given, &step));
    TRY(sort_rays(ctx, given.segments != NULL, &step));
    gpuspk_geometry *fresh;
    TRY(gpuspk_geometry_new(ctx, &cells, &fresh));
    TRY(store_rays(fresh, &step));
    *geometry = gpuspk_keep(fresh);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_geometry_create(gpuspk_context *ctx, const gpuspk_grid *grid,
                                     const gpuspk_rays *rays,
                                     const gpuspk_geometry_options *options,
                                     gpuspk_geometry **geometry) {
    PUBLIC_CALL(ctx, create(ctx, grid, rays, options, geometry));
}
