/* What a geometry gives: its sizes, its operator and its matrix. */
#include "frontend/tomography/geometry/geometry.h"
#include "frontend/solver/operator.h"
#include "frontend/sparse/sparse.h"
#include "frontend/tensor/assign.h"

#include <stdlib.h>

PUBLIC_STRUCT(gpuspk_geometry_report, GPUSPK_GEOMETRY_REPORT_INIT, bytes);

static void dispose(void *object) {
    gpuspk_geometry *geometry = object;
    for (int i = 0; i < geometry->buffer_count; i++)
        gpuspk_drop(geometry->buffers[i]);
    gpuspk_drop(geometry->vertices);
    free(geometry);
}

gpuspk_status gpuspk_geometry_new(gpuspk_context *ctx, const gpuspk_grid *grid,
                                  gpuspk_geometry **geometry) {
    gpuspk_geometry *fresh;
    TRY(gpuspk_object_new(ctx, sizeof *fresh, dispose, &fresh));
    fresh->grid = *grid;
    for (int64_t axis = grid->ndim - 1; axis >= 0; axis--)
        fresh->volume.shape[fresh->volume.ndim++] = grid->shape[axis];
    *geometry = fresh;
    return GPUSPK_OK;
}

void gpuspk_geometry_destroy(gpuspk_geometry *geometry) {
    gpuspk_destroy_handle(geometry);
}

gpuspk_status gpuspk_geometry_hold(gpuspk_geometry *geometry, int64_t count, int64_t size,
                                   void *pointer_out) {
    gpuspk_buffer **buffer = &geometry->buffers[geometry->buffer_count++];
    TRY(gpuspk_buffer_keep(geometry->object.ctx, count, size, buffer));
    memcpy(pointer_out, &(*buffer)->data, sizeof(void *));
    return GPUSPK_OK;
}

static gpuspk_status describe(const gpuspk_geometry *geometry, gpuspk_geometry_report *report) {
    REQUIRE(geometry);
    const gpuspk_ray_set *set = &geometry->set;
    gpuspk_geometry_report ours = {0,
                                   geometry->bent ? GPUSPK_RAY_BENT
                                   : set->exact   ? GPUSPK_RAY_EXACT
                                                  : GPUSPK_RAY_BRESENHAM,
                                   set->dtype,
                                   set->rays,
                                   set->cells,
                                   set->inside,
                                   geometry->vertices ? geometry->vertices->bytes : 0};
    for (int i = 0; i < geometry->buffer_count; i++)
        ours.bytes += geometry->buffers[i]->bytes;
    return gpuspk_export_struct(&ours, sizeof ours, report);
}

gpuspk_status gpuspk_geometry_info(const gpuspk_geometry *geometry,
                                   gpuspk_geometry_report *report) {
    PUBLIC_CALL(NULL, describe(geometry, report));
}

static gpuspk_status multiply(const gpuspk_operator *op, bool transposed, const gpuspk_tensor *x,
                              gpuspk_tensor *y) {
    gpuspk_context *ctx = op->object.ctx;
    const gpuspk_geometry *geometry = op->source;
    const gpuspk_ray_set *set = &geometry->set;
    const gpuspk_tomography_table *table = ctx->backend->tomography;
    if (set->inside == 0)
        return gpuspk_view_fill(ctx, &y->view, 0);
    if (geometry->bent) {
        if (!transposed && set->inside < set->rays)
            TRY(gpuspk_view_fill(ctx, &y->view, 0));
        return table->bending->walk(
            ctx, &(gpuspk_walk){geometry->lines,
                                transposed ? GPUSPK_WALK_BACKPROJECT : GPUSPK_WALK_PROJECT,
                                x->view.data, .out = y->view.data});
    }
    return (transposed ? table->backproject : table->project)(ctx, set, x->view.data, y->view.data);
}

static gpuspk_status apply(double alpha, const gpuspk_operator *op, bool transposed,
                           const gpuspk_tensor *x, double beta, gpuspk_tensor *y) {
    return gpuspk_scale_product(multiply, alpha, op, transposed, x, beta, y);
}

static gpuspk_status make_operator(const gpuspk_geometry *geometry, gpuspk_operator **op) {
    REQUIRE(geometry);
    const gpuspk_ray_set *set = &geometry->set;
    TRY(gpuspk_operator_new((gpuspk_operator_kind){apply, NULL, NULL}, geometry, set->dtype,
                            set->rays, set->cells, op));
    (*op)->volume = &geometry->volume;
    (*op)->nonnegative = true;
    return GPUSPK_OK;
}

gpuspk_status gpuspk_operator_from_geometry(const gpuspk_geometry *geometry, gpuspk_operator **op) {
    PUBLIC_CALL(CONTEXT_OF(geometry), make_operator(geometry, op));
}

/* Counts each ray's weights or, once the step has room for them, lists them. */
static gpuspk_status weigh(const gpuspk_geometry *geometry, const step_list_weights *step) {
    gpuspk_context *ctx = geometry->object.ctx;
    if (!geometry->bent || step->set.inside == 0)
        return ctx->backend->primitives->list_weights(ctx, step->set.inside, step);
    return ctx->backend->tomography->bending->walk(
        ctx, &(gpuspk_walk){geometry->lines, step->rows ? GPUSPK_WALK_LIST : GPUSPK_WALK_COUNT,
                            .out = step->values, .places = step->starts, .rows = step->rows,
                            .columns = step->columns});
}

static gpuspk_status to_sparse(const gpuspk_geometry *geometry, gpuspk_sparse **matrix) {
    REQUIRE(geometry);
    REQUIRE(matrix);
    gpuspk_context *ctx = geometry->object.ctx;
    const gpuspk_primitive_table *steps = ctx->backend->primitives;
    const gpuspk_ray_set *set = &geometry->set;
    step_list_weights step = {.set = *set};
    int64_t count;
    TRY(SCRATCH(ctx, set->inside + 1, step.starts));
    TRY(weigh(geometry, &step));
    TRY(steps->scan(ctx, step.starts, set->inside));
    TRY(gpuspk_copy_out(ctx, GPUSPK_HOST, &count, step.starts + set->inside, sizeof count));
    TRY(SCRATCH(ctx, count, step.rows));
    TRY(SCRATCH(ctx, count, step.columns));
    TRY(gpuspk_scratch(ctx, count, gpuspk_dtype_size(set->dtype), &step.values));
    TRY(weigh(geometry, &step));
    const gpuspk_coordinates entries = {set->dtype,
                                        set->rays,
                                        set->cells,
                                        count,
                                        {step.rows, GPUSPK_I32},
                                        {step.columns, GPUSPK_I32},
                                        false};
    gpuspk_sparse *fresh;
    TRY(gpuspk_sparse_assemble(ctx, &entries, &fresh));
    TRY(gpuspk_sparse_map_values(fresh, step.values));
    gpuspk_sparse_forget_map(fresh);
    *matrix = gpuspk_keep(fresh);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_geometry_to_sparse(const gpuspk_geometry *geometry, gpuspk_sparse **matrix) {
    PUBLIC_CALL(CONTEXT_OF(geometry), to_sparse(geometry, matrix));
}
