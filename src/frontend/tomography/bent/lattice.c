#include "frontend/tomography/bent/lattice.h"

/* The squares of the smallest slowness must stay well within f32. */
#define WIDEST_RANGE 1e9

static gpuspk_lattice lay_out(const gpuspk_grid *grid, double unit) {
    gpuspk_lattice l = {(int32_t)grid->ndim, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {0}, 0, 1, NULL};
    for (int axis = 0; axis < l.ndim; axis++) {
        l.sides[axis] = (int32_t)grid->shape[axis];
        l.spacing[axis] = (float)(grid->spacing[axis] / unit);
        l.inverse[axis] = (float)(unit / grid->spacing[axis]);
        l.pitches[axis] = l.nodes;
        l.first += GPUSPK_HALO * l.nodes;
        l.nodes *= l.sides[axis] + 2 * GPUSPK_HALO;
    }
    return l;
}

static gpuspk_status measure(const double *values, gpuspk_ground *ground) {
    double least = INFINITY, most = 0;
    for (int64_t i = 0; i < ground->cells; i++) {
        if (values[i] <= 0)
            return FAIL(GPUSPK_ERROR_ARGUMENT,
                        "the slowness of cell %" PRId64 " is %g; bent rays need a positive one, "
                        "or NaN for air",
                        i, values[i]);
        ground->has_air |= !(values[i] < INFINITY);
        least = values[i] < least ? values[i] : least;
        most = values[i] > most && values[i] < INFINITY ? values[i] : most;
    }
    if (most == 0)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "the slowness has no cell that is not air");
    if (most > WIDEST_RANGE * least)
        return FAIL(GPUSPK_ERROR_ARGUMENT,
                    "the slowness runs from %g to %g, over a factor of %g; mark air with NaN",
                    least, most, WIDEST_RANGE);
    ground->slowness_unit = most;
    ground->uniform = least == most && !ground->has_air;
    return GPUSPK_OK;
}

static void fill_nodes(const gpuspk_ground *ground, const double *values, float *nodes) {
    const gpuspk_lattice *l = &ground->lattice;
    const double scale = 1 / ground->slowness_unit;
    for (int64_t node = 0; node < l->nodes; node++)
        nodes[node] = INFINITY;
    for (int32_t cell[3] = {0, 0, 0}; cell[2] < l->sides[2]; cell[2]++)
        for (cell[1] = 0; cell[1] < l->sides[1]; cell[1]++, values += l->sides[0]) {
            float *const row = nodes + node_at(l, cell);
            for (int32_t x = 0; x < l->sides[0]; x++)
                row[x] = values[x] < INFINITY ? (float)(values[x] * scale) : INFINITY;
        }
}

gpuspk_status gpuspk_ground_new(gpuspk_context *ctx, const gpuspk_grid *grid,
                                const gpuspk_tensor *slowness, gpuspk_ground *ground) {
    REQUIRE_HANDLE(ctx, slowness);
    gpuspk_view volume = {.ndim = (int)grid->ndim};
    *ground = (gpuspk_ground){*grid, .length_unit = INFINITY};
    for (int axis = 0; axis < volume.ndim; axis++) {
        volume.shape[volume.ndim - 1 - axis] = grid->shape[axis];
        ground->length_unit = fmin(ground->length_unit, grid->spacing[axis]);
    }
    if (!gpuspk_same_shape(&slowness->view, &volume))
        return FAIL(GPUSPK_ERROR_SHAPE, "the slowness has shape %s, but the grid's cells %s",
                    SHAPE_TEXT(&slowness->view), SHAPE_TEXT(&volume));
    ground->cells = gpuspk_view_elements(&volume);
    ground->on_host = ground->lattice = lay_out(grid, ground->length_unit);
    float *nodes;
    double *values;
    TRY(HOST_SCRATCH(ctx, ground->lattice.nodes, nodes));
    const gpuspk_object *mark = ctx->temporaries;
    TRY(gpuspk_host_values(ctx, &slowness->view, &values));
    TRY(measure(values, ground));
    fill_nodes(ground, values, nodes);
    gpuspk_drop_temporaries(ctx, mark);
    ground->on_host.slowness = nodes;
    return gpuspk_on_backend(ctx, GPUSPK_HOST, nodes,
                             ground->lattice.nodes * (int64_t)sizeof *nodes,
                             &ground->lattice.slowness);
}

gpuspk_status gpuspk_locate(const gpuspk_ground *ground, const double *point, gpuspk_place *place) {
    const gpuspk_grid *grid = &ground->grid;
    const double slack = 1e-3; /* of a cell */
    *place = (gpuspk_place){{0, 0, 0}};
    for (int axis = 0; axis < grid->ndim; axis++) {
        const double cell = (point[axis] - grid->origin[axis]) / grid->spacing[axis],
                     side = (double)grid->shape[axis];
        if (!(cell >= -slack && cell <= side + slack))
            return FAIL(GPUSPK_ERROR_ARGUMENT,
                        "%c is %.9g, outside the grid, which bent rays cannot leave", 'x' + axis,
                        point[axis]);
        place->at[axis] = (float)((cell < 0 ? 0 : cell > side ? side : cell) - 0.5);
    }
    if (ground->has_air && slowness_at(&ground->on_host, *place) == INFINITY)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "it lies in the air, with no ground within half a cell");
    return GPUSPK_OK;
}

/* Gives the cells without a stand-in that of a neighbour, by preference one on the last axis. */
static void spread(const gpuspk_ground *ground, const int32_t *from, int32_t *to) {
    const int32_t *sides = ground->lattice.sides;
    for (int32_t i = 0; i < ground->cells; i++) {
        to[i] = from[i];
        for (int32_t axis = 2, stride = sides[0] * sides[1]; axis >= 0 && to[i] < 0; axis--) {
            const int32_t at = i / stride % sides[axis];
            to[i] = at > 0 && from[i - stride] >= 0 ? from[i - stride]
                    : at + 1 < sides[axis]          ? from[i + stride]
                                                    : -1;
            stride = axis == 2 ? sides[0] : 1;
        }
    }
}

gpuspk_status gpuspk_find_stand_ins(gpuspk_context *ctx, const gpuspk_ground *ground,
                                    int32_t **stand_ins) {
    const gpuspk_lattice *l = &ground->on_host;
    int32_t *own, *other, i = 0;
    TRY(HOST_SCRATCH(ctx, ground->cells, own));
    TRY(HOST_SCRATCH(ctx, ground->cells, other));
    for (int32_t cell[3] = {0, 0, 0}; cell[2] < l->sides[2]; cell[2]++)
        for (cell[1] = 0; cell[1] < l->sides[1]; cell[1]++)
            for (cell[0] = 0; cell[0] < l->sides[0]; cell[0]++, i++)
                own[i] = l->slowness[node_at(l, cell)] < INFINITY ? i : -1;
    for (int round = 0; round < l->ndim; round++) {
        spread(ground, own, other);
        spread(ground, other, own);
    }
    *stand_ins = own;
    return GPUSPK_OK;
}

int64_t gpuspk_batch_size(const gpuspk_context *ctx, const gpuspk_ground *ground, int64_t sources,
                          int64_t bytes) {
    const int64_t nodes = ground->lattice.nodes + bytes / (int64_t)sizeof(float);
    const int64_t allowed = gpuspk_pool_allowance(ctx) / 2 / (nodes * (int64_t)sizeof(float));
    const int64_t liked = ctx->backend->tomography->bending->sources_at_once(ctx, nodes);
    return max64(min64(min64(liked, allowed), sources), 1);
}

gpuspk_status gpuspk_list_fronts(gpuspk_context *ctx, const gpuspk_ground *ground,
                                 const gpuspk_place *sources, int64_t count, float tolerance,
                                 gpuspk_fronts *fronts) {
    *fronts = (gpuspk_fronts){ground->lattice, tolerance, .count = count};
    return gpuspk_on_backend(ctx, GPUSPK_HOST, sources, count * (int64_t)sizeof *sources,
                             &fronts->sources);
}
