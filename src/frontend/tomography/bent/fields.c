/* The times of first arrivals at every cell. */
#include "frontend/tensor/assign.h"
#include "frontend/tomography/bent/lattice.h"

/* A few roundings of f32. */
#define TOLERANCE 2e-6F

static gpuspk_status locate_sources(gpuspk_context *ctx, const gpuspk_ground *ground,
                                    const gpuspk_view *sources, gpuspk_place **places) {
    double *points;
    TRY(gpuspk_host_values(ctx, sources, &points));
    TRY(HOST_SCRATCH(ctx, sources->shape[0], *places));
    for (int64_t i = 0; i < sources->shape[0]; i++)
        if (gpuspk_locate(ground, points + i * sources->shape[1], *places + i) != GPUSPK_OK) {
            gpuspk_prefix_error("sources[%" PRId64 "]", i);
            return GPUSPK_ERROR_ARGUMENT;
        }
    return GPUSPK_OK;
}

static gpuspk_status solve_batch(gpuspk_context *ctx, const gpuspk_ground *ground,
                                 const gpuspk_place *sources, const gpuspk_view *times) {
    const gpuspk_object *mark = ctx->temporaries;
    const bool direct = times->dtype == GPUSPK_F32 && gpuspk_view_is_contiguous(times);
    gpuspk_view narrow = *times;
    if (!direct)
        TRY(gpuspk_view_scratch(ctx, GPUSPK_F32, times->ndim, times->shape, &narrow));
    gpuspk_time_fields job = {.unit = (float)(ground->length_unit * ground->slowness_unit),
                              .times = narrow.data};
    TRY(gpuspk_list_fronts(ctx, ground, sources, times->shape[0], TOLERANCE, &job.fronts));
    TRY(ctx->backend->tomography->bending->solve(ctx, &job.fronts));
    TRY(ctx->backend->tomography->bending->give_times(ctx, &job));
    if (!direct)
        TRY(gpuspk_view_assign(ctx, GPUSPK_SET, &narrow, times));
    gpuspk_drop_temporaries(ctx, mark);
    return GPUSPK_OK;
}

static gpuspk_status check_shapes(const gpuspk_view *slowness, const gpuspk_view *sources,
                                  const gpuspk_view *times) {
    if (sources->ndim != 2 || sources->shape[1] != slowness->ndim)
        return FAIL(GPUSPK_ERROR_SHAPE, "sources has shape %s, not [n, %d]", SHAPE_TEXT(sources),
                    slowness->ndim);
    gpuspk_view wanted = gpuspk_view_with_axis(*slowness, 0);
    wanted.shape[0] = sources->shape[0];
    if (!gpuspk_same_shape(times, &wanted))
        return FAIL(GPUSPK_ERROR_SHAPE, "times has shape %s, not %s", SHAPE_TEXT(times),
                    SHAPE_TEXT(&wanted));
    if (!is_real(times->dtype))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "times is %s, not f32 or f64",
                    gpuspk_dtype_name(times->dtype));
    return gpuspk_check_writable(times, "times");
}

static gpuspk_status first_arrivals(const gpuspk_grid *grid, const gpuspk_tensor *slowness,
                                    const gpuspk_tensor *sources, gpuspk_tensor *times) {
    REQUIRE(grid);
    REQUIRE(slowness);
    gpuspk_context *ctx = slowness->object.ctx;
    REQUIRE_HANDLE(ctx, sources);
    REQUIRE_HANDLE(ctx, times);
    gpuspk_grid cells = GPUSPK_GRID_INIT;
    gpuspk_ground ground;
    gpuspk_place *places;
    IMPORT(cells, grid);
    TRY(gpuspk_check_grid(&cells));
    TRY(gpuspk_ground_new(ctx, &cells, slowness, &ground));
    TRY(check_shapes(&slowness->view, &sources->view, &times->view));
    TRY(locate_sources(ctx, &ground, &sources->view, &places));
    const int64_t count = sources->view.shape[0],
                  batch = gpuspk_batch_size(ctx, &ground, count, ground.cells * 4);
    for (int64_t first = 0; first < count; first += batch) {
        const gpuspk_view part =
            gpuspk_view_sliced(times->view, 0, first, min64(batch, count - first));
        TRY(solve_batch(ctx, &ground, places + first, &part));
    }
    return ctx->memory->synchronize(ctx);
}

gpuspk_status gpuspk_first_arrivals(const gpuspk_grid *grid, const gpuspk_tensor *slowness,
                                    const gpuspk_tensor *sources, gpuspk_tensor *times) {
    PUBLIC_CALL(CONTEXT_OF(slowness), first_arrivals(grid, slowness, sources, times));
}
