/* Projection and backprojection. To project, threads take runs of rays through a copy of the
 * volume, which has a halo of zeros and pitches that avoid conflicts in the cache. To backproject,
 * they take the shares of kernels/tomography/bricks.h. Those do not depend on the number of
 * threads, so neither does the result. */
#include "backend_omp/cpu.h"

typedef struct {
    const gpuspk_real_kernels *kernels;
    gpuspk_ray_job job;
    const char *volume;
} tracing;

static gpuspk_brick_limits limits(const gpuspk_context *ctx) {
    (void)ctx;
    return (gpuspk_brick_limits){41000, 64, 6, 1};
}

static int64_t rows_of(const gpuspk_ray_set *set) {
    return set->cells / set->by_axis[0].sides[0];
}

/* Fills rows of the padded copy, which are numbered with the halo included. */
static void pad_rows(const void *job, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const tracing *t = job;
    const int32_t *sides = t->job.set->by_axis[0].sides, *halo = t->job.set->bricks.halo;
    const int64_t size = gpuspk_dtype_size(t->job.set->dtype), height = sides[1] + 2 * halo[1];
    for (int64_t i = begin; i < end; i++) {
        const int64_t y = i % height - halo[1], z = i / height - halo[2];
        char *row = (char *)t->job.in + (y * t->job.pitches[1] + z * t->job.pitches[2]) * size;
        const bool inside = y >= 0 && y < sides[1] && z >= 0 && z < sides[2];
        memset(row - halo[0] * size, 0, (size_t)((inside ? halo[0] : sides[0] + halo[0]) * size));
        memset(row + sides[0] * size, 0, (size_t)(halo[0] * size));
        if (inside)
            memcpy(row, t->volume + (z * sides[1] + y) * sides[0] * size,
                   (size_t)(sides[0] * size));
    }
}

static void project_rays(const void *job, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const tracing *t = job;
    t->kernels->project(&t->job, begin, end);
}

/* A pitch of an odd number of cache lines reaches all cache sets. Short rows are not padded. */
static int64_t pitch_for(int64_t cells, int64_t size) {
    return cells * size < 256 ? cells : (ceil_div(cells * size, 64) | 1) * 64 / size;
}

static gpuspk_status project(gpuspk_context *ctx, const gpuspk_ray_set *set, const void *volume,
                             void *values) {
    const int32_t *sides = set->by_axis[0].sides, *halo = set->bricks.halo;
    const int64_t size = gpuspk_dtype_size(set->dtype), height = sides[1] + 2 * halo[1],
                  depth = sides[2] + 2 * halo[2], row = pitch_for(sides[0] + 2 * halo[0], size),
                  plane = pitch_for(row * height, size);
    char *copy;
    TRY(gpuspk_scratch(ctx, plane * depth, size, &copy));
    const tracing t = {real_kernels(kernels_of(ctx), set->dtype),
                       {set,
                        copy + (halo[0] + halo[1] * row + halo[2] * plane) * size,
                        values,
                        {1, row, depth > 1 ? plane : 0}},
                       volume};
    gpuspk_parallel_ranges(workers_for(ctx->threads, set->cells, VOLUME_GRAIN), height * depth,
                           pad_rows, &t);
    gpuspk_parallel_queue(workers_for(ctx->threads, set->rays, RAY_GRAIN), set->rays, RAY_GRAIN,
                          project_rays, &t);
    return GPUSPK_OK;
}

/* Multiplies the rays' values by their weights, and puts them in sorted order. */
static void weigh_values(const void *job, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const gpuspk_ray_job *j = job;
    const gpuspk_dtype dtype = j->set->dtype;
    for (int64_t i = begin; i < end; i++)
        store_real(j->out, dtype, i,
                   load_real(j->in, dtype, j->set->spans[i].number) *
                       load_real(j->set->weights, dtype, i));
}

static void backproject_shares(const void *job, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const tracing *t = job;
    const int32_t *first = t->job.set->bricks.share_parts;
    for (int32_t part = first[begin]; part < first[end]; part++)
        t->kernels->backproject(&t->job, part);
}

static void merge_rows(const void *job, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const tracing *t = job;
    t->kernels->merge_parts(&t->job, begin, end);
}

static gpuspk_status backproject(gpuspk_context *ctx, const gpuspk_ray_set *set, const void *values,
                                 void *volume) {
    const gpuspk_bricks *b = &set->bricks;
    const int64_t size = gpuspk_dtype_size(set->dtype);
    void *terms, *parts;
    TRY(gpuspk_scratch(ctx, set->inside, size, &terms));
    TRY(gpuspk_scratch(ctx, (int64_t)b->part_count * b->words, size, &parts));
    gpuspk_parallel_ranges(workers_for(ctx->threads, set->inside, RAY_VALUE_GRAIN), set->inside,
                           weigh_values, &(gpuspk_ray_job){set, values, terms, {0}});
    tracing t = {real_kernels(kernels_of(ctx), set->dtype), {set, terms, parts, {0}}, NULL};
    gpuspk_parallel_queue(workers_for(ctx->threads, set->inside, RAY_GRAIN), b->shares, 1,
                          backproject_shares, &t);
    t.job = (gpuspk_ray_job){set, parts, volume, {0}};
    gpuspk_parallel_ranges(workers_for(ctx->threads, set->cells, VOLUME_GRAIN), rows_of(set),
                           merge_rows, &t);
    return GPUSPK_OK;
}

const gpuspk_tomography_table gpuspk_omp_tomography = {limits, project, backproject,
                                                       &gpuspk_omp_bending};
