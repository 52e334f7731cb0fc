/* Bent rays. A thread solves for one source at a time, in sweeps by rows that skip the nodes whose
 * neighbours have not changed. The latency of the update's roots and quotients bounds it. */
#include "backend_omp/cpu.h"
#include "kernels/tomography/descent.h"
#include "kernels/tomography/polylines.h"

typedef struct {
    gpuspk_fronts fronts;
    uint8_t *stale; /* per worker and node: whether an update could change it */
} sweeping;

GPUSPK_SPECIALISED bool sweep_row(int ndim, const gpuspk_fronts *all, const gpuspk_front *front,
                                  uint8_t *stale, int32_t cell[3], int32_t sweep) {
    const gpuspk_lattice *l = &all->lattice;
    const int32_t count = l->sides[0], step = sweeps_down(ndim, sweep, 0) ? -1 : 1;
    cell[0] = 0;
    uint8_t *const row = stale + node_at(l, cell);
    if (!memchr(row, 1, (size_t)count))
        return false;
    bool changed = false;
    for (cell[0] = step > 0 ? 0 : count - 1; cell[0] >= 0 && cell[0] < count; cell[0] += step) {
        uint8_t *const own = row + cell[0];
        if (!*own)
            continue;
        *own = 0;
        if (!relax_node(ndim, all, front, cell, sweep))
            continue;
        changed = true;
        mark_neighbours(ndim, l, own);
    }
    return changed;
}

GPUSPK_SPECIALISED void solve_source(int ndim, const gpuspk_fronts *all, int64_t source,
                                     uint8_t *stale) {
    const gpuspk_lattice *l = &all->lattice;
    gpuspk_front front = front_of(all, source);
    int32_t cell[3];
    front.stride = 1; /* as a constant */
    for (int64_t node = 0; node < l->nodes; node++)
        front.factors[node] = INFINITY;
    memset(stale, 0, (size_t)l->nodes);
    mark_seeds(ndim, l, front.source, stale);
    bool changed = true;
    for (int32_t sweep = 0; changed && sweep < GPUSPK_MOST_SWEEPS; sweep++) {
        changed = false;
        for (int32_t z = 0; z < l->sides[2]; z++)
            for (int32_t y = 0; y < l->sides[1]; y++) {
                cell[1] = sweeps_down(ndim, sweep, 1) ? l->sides[1] - 1 - y : y;
                cell[2] = sweeps_down(ndim, sweep, 2) ? l->sides[2] - 1 - z : z;
                changed |= sweep_row(ndim, all, &front, stale, cell, sweep);
            }
    }
}

static void solve_sources(const void *job, int64_t begin, int64_t end, int worker) {
    const sweeping s = *(const sweeping *)job;
    uint8_t *const stale = s.stale + worker * s.fronts.lattice.nodes;
    for (int64_t source = begin; source < end; source++)
        if (s.fronts.lattice.ndim == 2)
            solve_source(2, &s.fronts, source, stale);
        else
            solve_source(3, &s.fronts, source, stale);
}

static int64_t sources_at_once(const gpuspk_context *ctx, int64_t nodes) {
    return ctx->threads * max64(FRONT_NODES / nodes, 2);
}

static gpuspk_status solve(gpuspk_context *ctx, gpuspk_fronts *fronts) {
    const int workers = (int)min64(ctx->threads, fronts->count);
    fronts->width = 1;
    TRY(SCRATCH(ctx, fronts->count * fronts->lattice.nodes, fronts->factors));
    sweeping s = {*fronts, NULL};
    TRY(SCRATCH(ctx, workers * fronts->lattice.nodes, s.stale));
    gpuspk_parallel_queue(workers, fronts->count, 1, solve_sources, &s);
    return GPUSPK_OK;
}

static void write_rows(const void *job, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const gpuspk_time_fields fields = *(const gpuspk_time_fields *)job;
    for (int64_t row = begin; row < end; row++)
        write_times(&fields, row, 0, 1);
}

static gpuspk_status give_times(gpuspk_context *ctx, const gpuspk_time_fields *job) {
    const int32_t *sides = job->fronts.lattice.sides;
    const int64_t rows = job->fronts.count * sides[1] * sides[2];
    gpuspk_parallel_ranges(workers_for(ctx->threads, rows * sides[0], VOLUME_GRAIN), rows,
                           write_rows, job);
    return GPUSPK_OK;
}

static void trace_rays(const void *job, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const gpuspk_descents d = *(const gpuspk_descents *)job;
    for (int64_t ray = begin; ray < end; ray++)
        if (d.fronts.lattice.ndim == 2)
            trace_ray(2, &d, ray);
        else
            trace_ray(3, &d, ray);
}

static gpuspk_status trace(gpuspk_context *ctx, const gpuspk_descents *job) {
    gpuspk_parallel_queue(workers_for(ctx->threads, job->count, BENT_RAY_GRAIN), job->count,
                          BENT_RAY_GRAIN, trace_rays, job);
    return GPUSPK_OK;
}

static void walk_paths(const void *job, int64_t begin, int64_t end, int worker) {
    gpuspk_walk w = *(const gpuspk_walk *)job;
    if (w.purpose == GPUSPK_WALK_BACKPROJECT)
        w.sums += worker * w.lines.cells;
    for (int64_t path = begin; path < end; path++)
        if (w.lines.lattice.ndim == 2)
            walk_path(2, &w, path);
        else
            walk_path(3, &w, path);
}

typedef struct {
    gpuspk_walk walk;
    int copies;
} merging;

static void merge_sums(const void *job, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const merging m = *(const merging *)job;
    for (int64_t cell = begin; cell < end; cell++) {
        int64_t sum = 0;
        for (int copy = 0; copy < m.copies; copy++)
            sum += m.walk.sums[copy * m.walk.lines.cells + cell];
        write_sum(&m.walk, cell, sum);
    }
}

static gpuspk_status walk(gpuspk_context *ctx, const gpuspk_walk *job) {
    const int64_t count = job->lines.count, cells = job->lines.cells;
    merging m = {*job, workers_for(ctx->threads, count, BENT_RAY_GRAIN)};
    int64_t largest = 0;
    if (job->purpose == GPUSPK_WALK_BACKPROJECT) {
        const int64_t room = min64(MOST_SUMS, gpuspk_pool_allowance(ctx) / 16);
        m.copies = (int)min64(m.copies, max64(room / cells, 1));
        m.walk.largest = &largest;
        TRY(SCRATCH(ctx, m.copies * cells, m.walk.sums));
        memset(m.walk.sums, 0, (size_t)(m.copies * cells) * sizeof *m.walk.sums);
        for (int64_t path = 0; path < count; path++)
            measure_value(&m.walk, path);
    }
    gpuspk_parallel_queue(m.copies, count, BENT_RAY_GRAIN, walk_paths, &m.walk);
    if (job->purpose == GPUSPK_WALK_BACKPROJECT)
        gpuspk_parallel_ranges(workers_for(ctx->threads, cells, VOLUME_GRAIN), cells, merge_sums,
                               &m);
    return GPUSPK_OK;
}

const gpuspk_bending_table gpuspk_omp_bending = {sources_at_once, solve, give_times, trace, walk};
