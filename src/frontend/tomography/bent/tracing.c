/* The rays are sorted by their source. For a batch of sources at a time, the eikonal equation is
 * solved and their rays are traced, and only the polylines are kept. */
#include "frontend/tomography/bent/tracing.h"
#include "frontend/tensor/assign.h"
#include "frontend/tomography/bent/lattice.h"
#include "frontend/tomography/numbering.h"
#include "kernels/tomography/descent.h"

/* By Fermat's principle, an error in a path's direction changes its time only in second order. */
#define TOLERANCE 2e-5F

/* The host's list of the rays to trace. */
typedef struct {
    int64_t sources, count;
    gpuspk_place *places; /* per source */
    int64_t *firsts;      /* per source, and one more: its first path */
    gpuspk_place *ends;   /* these three are per path */
    int32_t *owners, *numbers;
    bool from_receivers; /* there are fewer of those, and times are reciprocal */
} listing;

static gpuspk_key key_of(gpuspk_place place) {
    uint32_t bits[3];
    memcpy(bits, place.at, sizeof bits);
    return (gpuspk_key){(uint64_t)bits[0] << 32 | bits[1], bits[2]};
}

static gpuspk_status blame_ray(int64_t ray, const char *part) {
    gpuspk_prefix_error("the %s of ray %" PRId64 " (from 1)", part, ray + 1);
    return GPUSPK_ERROR_ARGUMENT;
}

/* Locates one end of each ray, and numbers the distinct places. A masked ray's number is -1. */
static gpuspk_status number_ends(gpuspk_context *ctx, const gpuspk_ground *ground,
                                 const gpuspk_host_rays *rays, int end, gpuspk_place **places,
                                 int32_t **numbers, int64_t *distinct) {
    gpuspk_numbering all;
    TRY(HOST_SCRATCH(ctx, rays->count, *places));
    TRY(HOST_SCRATCH(ctx, rays->count, *numbers));
    const gpuspk_object *mark = ctx->temporaries;
    TRY(gpuspk_start_numbering(ctx, rays->count, &all));
    for (int64_t ray = 0; ray < rays->count; ray++) {
        (*numbers)[ray] = -1;
        if (rays->mask && rays->mask[ray] == 0)
            continue;
        if (gpuspk_locate(ground, ray_end(rays, ray, end), *places + ray) != GPUSPK_OK)
            return blame_ray(ray, end ? "receiver" : "shot");
        (*numbers)[ray] = gpuspk_number_of(&all, key_of((*places)[ray]));
    }
    *distinct = all.count;
    gpuspk_drop_temporaries(ctx, mark);
    return GPUSPK_OK;
}

static gpuspk_status list_rays(gpuspk_context *ctx, const gpuspk_tracing *how,
                               const gpuspk_ground *ground, listing *list) {
    const int64_t rays = how->rays->count;
    gpuspk_place *places[2];
    int32_t *numbers[2];
    int64_t distinct[2];
    for (int end = 0; end < 2; end++)
        TRY(number_ends(ctx, ground, how->rays, end, &places[end], &numbers[end], &distinct[end]));
    const int from = distinct[1] < distinct[0];
    int32_t *const owners = numbers[from];
    *list = (listing){(distinct[from] + how->ranks - 1 - how->rank) / how->ranks,
                      .from_receivers = from};
    TRY(HOST_SCRATCH(ctx, list->sources, list->places));
    TRY(HOST_SCRATCH(ctx, list->sources + 2, list->firsts));
    for (int64_t ray = 0; ray < rays; ray++) {
        const bool own = owners[ray] >= 0 && owners[ray] % how->ranks == how->rank;
        owners[ray] = own ? (int32_t)(owners[ray] / how->ranks) : -1;
        list->firsts[owners[ray] + 2] += own;
        list->count += own;
    }
    for (int64_t source = 0; source < list->sources; source++)
        list->firsts[source + 2] += list->firsts[source + 1];
    TRY(HOST_SCRATCH(ctx, list->count, list->ends));
    TRY(HOST_SCRATCH(ctx, list->count, list->owners));
    TRY(HOST_SCRATCH(ctx, list->count, list->numbers));
    for (int32_t ray = 0; ray < rays; ray++)
        if (owners[ray] >= 0) {
            const int64_t path = list->firsts[owners[ray] + 1]++;
            list->places[owners[ray]] = places[from][ray];
            list->ends[path] = places[!from][ray];
            list->owners[path] = owners[ray];
            list->numbers[path] = ray;
        }
    return GPUSPK_OK;
}

/* Lengthens the geometry's vertices, which had `before`. The room at least doubles. */
static gpuspk_status make_room(gpuspk_geometry *geometry, int64_t before, int64_t after,
                               bool is_last) {
    gpuspk_context *ctx = geometry->object.ctx;
    gpuspk_buffer *old = geometry->vertices, *fresh;
    const int64_t size = sizeof(gpuspk_place);
    if (old && old->bytes >= after * size)
        return GPUSPK_OK;
    TRY(gpuspk_buffer_new(ctx, is_last ? after : max64(after, 2 * before), size, &fresh));
    if (old)
        TRY(gpuspk_copy(ctx, fresh->data, old->data, before * size));
    geometry->vertices = gpuspk_keep(fresh);
    geometry->lines.vertices = fresh->data;
    gpuspk_drop(old);
    return GPUSPK_OK;
}

/* Traces the rays of the sources [first, end), and sets their `starts` on the host. */
static gpuspk_status trace_batch(gpuspk_geometry *geometry, const gpuspk_ground *ground,
                                 const listing *list, int64_t first, int64_t end, int64_t *starts) {
    gpuspk_context *ctx = geometry->object.ctx;
    const gpuspk_bending_table *table = ctx->backend->tomography->bending;
    const int64_t path = list->firsts[first], count = list->firsts[end] - path,
                  bytes = (count + 1) * (int64_t)sizeof *starts;
    gpuspk_descents job = {.count = count, .first_source = first};
    TRY(gpuspk_list_fronts(ctx, ground, list->places + first, end - first, TOLERANCE, &job.fronts));
    if (!ground->uniform)
        TRY(table->solve(ctx, &job.fronts));
    TRY(gpuspk_on_backend(ctx, GPUSPK_HOST, list->ends + path, count * (int64_t)sizeof *job.ends,
                          &job.ends));
    TRY(gpuspk_on_backend(ctx, GPUSPK_HOST, list->owners + path,
                          count * (int64_t)sizeof *job.sources, &job.sources));
    TRY(SCRATCH(ctx, count * GPUSPK_DRAFT_VERTICES, job.drafts));
    TRY(SCRATCH(ctx, count + 1, job.starts));
    TRY(table->trace(ctx, &job));
    starts += path;
    TRY(gpuspk_copy_out(ctx, GPUSPK_HOST, starts + 1, job.starts, bytes - (int64_t)sizeof *starts));
    for (int64_t i = 0; i < count; i++) {
        if (starts[i + 1] == 0) {
            gpuspk_set_error("air parts them, so no wave comes");
            return blame_ray(list->numbers[path + i], "shot and receiver");
        }
        starts[i + 1] += starts[i];
    }
    TRY(make_room(geometry, starts[0], starts[count], end == list->sources));
    TRY(gpuspk_copy_in(ctx, job.starts, GPUSPK_HOST, starts, bytes));
    job.vertices = geometry->vertices->data;
    return table->trace(ctx, &job);
}

static gpuspk_status hold_copy(gpuspk_geometry *geometry, const void *values, int64_t count,
                               int64_t size, void *pointer_out) {
    void *data;
    TRY(gpuspk_geometry_hold(geometry, count, size, &data));
    memcpy(pointer_out, &data, sizeof data);
    return gpuspk_copy_in(geometry->object.ctx, data, GPUSPK_HOST, values, count * size);
}

/* The sum of the paths' lengths, which is that of all weights, with a margin for rounding. */
static gpuspk_status add_up_lengths(gpuspk_geometry *geometry) {
    gpuspk_context *ctx = geometry->object.ctx;
    gpuspk_polylines *lines = &geometry->lines;
    gpuspk_walk job = {*lines, .purpose = GPUSPK_WALK_PROJECT};
    gpuspk_view ones, lengths;
    double *values;
    TRY(gpuspk_view_scratch(ctx, lines->dtype, 1, &lines->cells, &ones));
    TRY(gpuspk_view_scratch(ctx, lines->dtype, 1, &lines->rays, &lengths));
    TRY(gpuspk_view_fill(ctx, &ones, 1));
    TRY(gpuspk_view_fill(ctx, &lengths, 0));
    job.lines.unit = 1;
    job.in = ones.data;
    job.out = lengths.data;
    TRY(ctx->backend->tomography->bending->walk(ctx, &job));
    TRY(gpuspk_host_values(ctx, &lengths, &values));
    lines->total = 1;
    for (int64_t ray = 0; ray < lines->rays; ray++)
        lines->total += values[ray];
    return GPUSPK_OK;
}

static gpuspk_status trace_all(gpuspk_geometry *geometry, const gpuspk_tracing *how) {
    gpuspk_context *ctx = geometry->object.ctx;
    gpuspk_polylines *lines = &geometry->lines;
    gpuspk_ground ground;
    listing list;
    int64_t *starts;
    int32_t *stand_ins;
    TRY(gpuspk_ground_new(ctx, how->grid, how->slowness, &ground));
    TRY(list_rays(ctx, how, &ground, &list));
    TRY(HOST_SCRATCH(ctx, list.count + 1, starts));
    *lines = (gpuspk_polylines){ground.lattice, how->dtype,          how->rays->count,
                                ground.cells,   .count = list.count, .unit = ground.length_unit};
    lines->lattice.slowness = NULL;
    geometry->from_receivers = list.from_receivers;
    const int64_t drafts = list.count / max64(list.sources, 1) * GPUSPK_DRAFT_VERTICES,
                  batch = gpuspk_batch_size(ctx, &ground, list.sources,
                                            drafts * (int64_t)sizeof(gpuspk_place));
    const gpuspk_object *mark = ctx->temporaries;
    for (int64_t first = 0; first < list.sources; first += batch) {
        TRY(trace_batch(geometry, &ground, &list, first, min64(first + batch, list.sources),
                        starts));
        gpuspk_drop_temporaries(ctx, mark);
    }
    TRY(hold_copy(geometry, starts, list.count + 1, sizeof *starts, &lines->starts));
    TRY(hold_copy(geometry, list.numbers, list.count, sizeof *list.numbers, &lines->numbers));
    if (ground.has_air) {
        TRY(gpuspk_find_stand_ins(ctx, &ground, &stand_ins));
        TRY(hold_copy(geometry, stand_ins, ground.cells, sizeof *stand_ins, &lines->stand_ins));
    }
    return list.count > 0 ? add_up_lengths(geometry) : GPUSPK_OK;
}

gpuspk_status gpuspk_trace_bent(gpuspk_context *ctx, const gpuspk_tracing *how,
                                gpuspk_geometry **geometry) {
    if (how->rays->ndim != how->grid->ndim)
        return FAIL(GPUSPK_ERROR_SHAPE, "the grid has %" PRId64 " axes, and the rays %d",
                    how->grid->ndim, how->rays->ndim);
    TRY(gpuspk_geometry_new(ctx, how->grid, geometry));
    const gpuspk_object *mark = ctx->temporaries;
    TRY(trace_all(*geometry, how));
    gpuspk_drop_temporaries(ctx, mark);
    const gpuspk_polylines *lines = &(*geometry)->lines;
    (*geometry)->bent = true;
    (*geometry)->set = (gpuspk_ray_set){
        .dtype = lines->dtype, .rays = lines->rays, .cells = lines->cells, .inside = lines->count};
    return GPUSPK_OK;
}
