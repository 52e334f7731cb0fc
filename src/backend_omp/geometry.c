/* Products with rays. Threads project runs of rays. To spread, each takes a brick of the volume and
 * adds the rays through it in their order, so the result does not depend on the bricks. */
#include "backend_omp/cpu.h"

enum { RAY_GRAIN = 1 << 9, BRICKS_PER_WORKER = 4 };

typedef struct {
    const gpuspk_real_kernels *kernels;
    gpuspk_ray_job job;
    int cut;        /* the side along which a segment is cut into bricks: 1 or 2 */
    int32_t pieces; /* of a segment */
} tracing;

static void project_rays(const void *job, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const tracing *t = job;
    t->kernels->project(&t->job, begin, end);
}

static gpuspk_status project(gpuspk_context *ctx, const gpuspk_ray_set *set, const void *volume,
                             void *values) {
    const tracing t = {real_kernels(kernels_of(ctx), set->dtype),
                       .job = {set, NULL, volume, values}};
    gpuspk_parallel_queue(workers_for(ctx->threads, set->rays, RAY_GRAIN), set->rays, RAY_GRAIN,
                          project_rays, &t);
    return GPUSPK_OK;
}

/* The rays' values times their weights, in sorted order. */
static void weigh_values(const void *job, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const gpuspk_ray_job *j = job;
    const gpuspk_dtype dtype = j->set->dtype;
    for (int64_t i = begin; i < end; i++)
        store_real(j->out, dtype, i,
                   load_real(j->in, dtype, j->set->spans[i].number) *
                       load_real(j->set->weights, dtype, i));
}

static void clear_volume(const void *job, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const gpuspk_ray_job *j = job;
    const int64_t size = gpuspk_dtype_size(j->set->dtype);
    memset((char *)j->out + begin * size, 0, (size_t)((end - begin) * size));
}

static void spread_bricks(const void *job, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const tracing *t = job;
    const int32_t *sides = t->job.family->sides;
    for (int64_t brick = begin; brick < end; brick++) {
        gpuspk_box box = {{0, 0}, {(uint16_t)(sides[1] - 1), (uint16_t)(sides[2] - 1)}};
        box.low[t->cut - 1] = (uint16_t)(brick % t->pieces * sides[t->cut] / t->pieces);
        box.high[t->cut - 1] = (uint16_t)((brick % t->pieces + 1) * sides[t->cut] / t->pieces - 1);
        t->kernels->spread(&t->job, (int32_t)(brick / t->pieces), box);
    }
}

static gpuspk_status spread(gpuspk_context *ctx, const gpuspk_ray_set *set, const void *values,
                            void *volume) {
    void *terms;
    TRY(gpuspk_scratch(ctx, set->inside, gpuspk_dtype_size(set->dtype), &terms));
    gpuspk_parallel_ranges(workers_for(ctx->threads, set->inside, 1 << 13), set->inside,
                           weigh_values, &(gpuspk_ray_job){set, NULL, values, terms});
    tracing t = {real_kernels(kernels_of(ctx), set->dtype), .job = {set, NULL, terms, volume}};
    gpuspk_parallel_ranges(workers_for(ctx->threads, set->cells, 1 << 17), set->cells, clear_volume,
                           &t.job);
    for (int i = 0; i < 3; i++) {
        const gpuspk_ray_family *family = t.job.family = &set->families[i];
        const int workers = workers_for(ctx->threads, family->count, RAY_GRAIN);
        const int64_t segments = ceil_div(family->sides[0], GPUSPK_SEGMENT);
        t.cut = family->sides[1] > family->sides[2] ? 1 : 2;
        t.pieces = (int32_t)min64(
            workers > 1 ? ceil_div((int64_t)BRICKS_PER_WORKER * workers, segments) : 1,
            family->sides[t.cut]);
        gpuspk_parallel_queue(workers, segments * t.pieces, 1, spread_bricks, &t);
    }
    return GPUSPK_OK;
}

const gpuspk_geometry_table gpuspk_omp_geometry = {project, spread};
