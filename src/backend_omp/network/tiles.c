/* A layer of compressed tiles on the CPU. The inputs are first widened to f32. A task is then some
 * rows by some outputs, whose sums a worker keeps in its own scratch until they are activated. */
#include "backend_omp/network/rows.h"

#include <string.h>

typedef enum { BY_ROWS, BY_PANELS, BY_BLAS } method;

typedef struct {
    gpuspk_context *ctx;
    const gpuspk_tile_job *job;
    const gpuspk_cpu_kernels *kernels;
    gpuspk_packed_layer layer;
    int64_t width;                /* the inputs, filled out to whole tiles */
    int64_t task_rows, task_down; /* a task's rows, and its tiles along the outputs */
    int64_t row_tasks, output_tasks;
    int64_t worker_floats;
    float *rows, *panels, *scratch; /* [row][width], [panel][width][task_rows] and per worker */
    bool *unbounded;                /* per row of a panel, whether it has an infinity or NaN */
    gpuspk_status *status;          /* only a lone worker can fail, so the caller has the message */
} plan;

static gpuspk_tile_layout layout(const gpuspk_context *ctx, const gpuspk_tiles *tiles,
                                 const gpuspk_tile_survey *survey, bool may_run_dense) {
    (void)ctx, (void)tiles, (void)survey, (void)may_run_dense;
    return GPUSPK_TILES_BY_OUTPUT;
}

static gpuspk_tile_method choose_method(const gpuspk_context *ctx, const gpuspk_tiles *tiles,
                                        gpuspk_dtype dtype, bool tf32, int64_t rows,
                                        bool may_run_dense) {
    (void)dtype, (void)tf32;
    const double density = tile_density(tiles);
    const bool large = (int64_t)tiles->inputs * tiles->outputs >= LEAST_DENSE_WEIGHTS;
    const int64_t lanes = kernels_of(ctx)->lanes, panel = GPUSPK_TILE_PANEL_VECTORS * lanes;
    /* The costs of a row's multiply-adds, beside those of the kernel for rows. */
    const double by_panels = (TILE_PANEL_COST + TILE_PANEL_COST_PER_WEIGHT * density) *
                             (double)round_up(rows, panel) / (double)rows,
                 by_blas = large ? TILE_BLAS_COST + TILE_EXPANSION_COST / (double)rows : INFINITY;
    if (may_run_dense && by_blas < fmin(by_panels, 1))
        return (gpuspk_tile_method){"expanded-dense", BY_BLAS, false, GPUSPK_NO_COPY};
    if (by_panels < 1)
        return (gpuspk_tile_method){"bitmap-panel", BY_PANELS, by_panels < TILE_BLAS_COST,
                                    GPUSPK_NO_COPY};
    return (gpuspk_tile_method){
        "bitmap-rows", BY_ROWS,
        lanes > 4 && rows <= GPUSPK_TILE_ROWS && density <= TILE_ROWS_WIN_UP_TO, GPUSPK_NO_COPY};
}

static bool is_unbounded(const float *row, int64_t count) {
    uint32_t largest = 0;
    for (int64_t i = 0; i < count; i++) {
        const uint32_t size = f32_to_bits(row[i]) & 0x7fffffff;
        largest = size > largest ? size : largest;
    }
    return largest >= f32_to_bits(INFINITY);
}

static void load_rows(const void *argument, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const plan *p = argument;
    const gpuspk_tile_job *job = p->job;
    const int64_t inputs = job->tiles->inputs, size = gpuspk_dtype_size(job->dtype);
    for (int64_t first = begin * p->task_rows; first < end * p->task_rows; first += p->task_rows) {
        const int64_t count = min64(p->task_rows, job->rows - first);
        float *rows = p->rows + first * p->width;
        p->kernels->convert(
            count, inputs, GPUSPK_F32, (gpuspk_patch){rows, p->width, 1}, job->dtype,
            (gpuspk_patch){(char *)job->in + first * job->in_pitch * size, job->in_pitch, 1});
        for (int64_t row = 0; row < count; row++)
            memset(rows + row * p->width + inputs, 0, (size_t)(p->width - inputs) * sizeof *rows);
        if (!p->panels)
            continue;
        for (int64_t row = 0; row < count; row++)
            p->unbounded[first + row] = is_unbounded(rows + row * p->width, inputs);
        float *panel = p->panels + first * p->width;
        if (count < p->task_rows)
            memset(panel, 0, (size_t)(p->width * p->task_rows) * sizeof *panel);
        p->kernels->f32->gather(inputs, count, panel, p->task_rows,
                                (gpuspk_patch){rows, 1, p->width});
    }
}

/* The panel's kernel skips the zeros, but zero times infinity must be NaN as in a dense product. So
 * such rows are done again. */
static void multiply_panel(const plan *p, int64_t first, int64_t rows, int64_t down, float *sums,
                           float *spare) {
    const gpuspk_tiles *tiles = p->job->tiles;
    const int64_t pitch = p->task_down * GPUSPK_TILE;
    p->kernels->tile_panel(tiles, down, p->panels + first * p->width, spare);
    p->kernels->f32->gather(rows, GPUSPK_TILE, sums, pitch, (gpuspk_patch){spare, 1, p->task_rows});
    for (int64_t row = 0; row < rows; row++)
        if (p->unbounded[first + row])
            p->kernels->tile_rows(tiles, down, 1, p->rows + (first + row) * p->width,
                                  sums + row * pitch, pitch);
}

/* BLAS stores by columns, so this is sums' = weights rows'. */
static gpuspk_status multiply_expanded(const plan *p, int64_t first, int64_t rows, int64_t outputs,
                                       float *sums, float *weights) {
    const int width = (int)p->width, pitch = (int)(p->task_down * GPUSPK_TILE);
    const gpuspk_product_job product = {
        .dtype = GPUSPK_F32,
        .m = (int)outputs,
        .n = (int)rows,
        .k = p->job->tiles->inputs,
        .batch = 1,
        .alpha = 1,
        .a = {weights, width, true, 0},
        .b = {p->rows + first * width, rows == 1 ? 1 : width, false, 0},
        .c = {sums, rows == 1 ? 1 : pitch, false, 0}};
    if (rows == 1) /* some versions of gemv multiply the old output by 0, and keep its NaN */
        memset(sums, 0, (size_t)outputs * sizeof *sums);
    return gpuspk_omp_dense.product(p->ctx, &product);
}

static void run_task(const plan *p, int64_t task, float *sums) {
    const gpuspk_tile_job *job = p->job;
    const gpuspk_tiles *tiles = job->tiles;
    const int64_t pitch = p->task_down * GPUSPK_TILE, first = task / p->output_tasks * p->task_rows,
                  rows = min64(p->task_rows, job->rows - first),
                  output = task % p->output_tasks * pitch,
                  outputs = min64(pitch, tiles->outputs - output);
    float *spare = sums + p->task_rows * pitch;
    for (int64_t i = 0; i < outputs; i += GPUSPK_TILE) {
        const int64_t down = (output + i) / GPUSPK_TILE;
        if (job->method == BY_ROWS)
            p->kernels->tile_rows(tiles, down, rows, p->rows + first * p->width, sums + i, pitch);
        else if (job->method == BY_PANELS)
            multiply_panel(p, first, rows, down, sums + i, spare);
        else
            p->kernels->expand_tiles(tiles, down, spare + i * p->width);
    }
    if (job->method == BY_BLAS) {
        const gpuspk_status status = multiply_expanded(p, first, rows, outputs, sums, spare);
        if (status != GPUSPK_OK) {
            *p->status = status;
            return;
        }
    }
    for (int64_t row = 0; row < rows; row++)
        p->kernels->activate(&p->layer, outputs, tiles->biases + output, sums + row * pitch);
    char *out =
        (char *)job->out + (first * job->out_pitch + output) * gpuspk_dtype_size(job->dtype);
    p->kernels->convert(rows, outputs, job->dtype, (gpuspk_patch){out, job->out_pitch, 1},
                        GPUSPK_F32, (gpuspk_patch){sums, pitch, 1});
}

static void run_tasks(const void *argument, int64_t begin, int64_t end, int worker) {
    const plan *p = argument;
    for (int64_t task = begin; task < end; task++)
        run_task(p, task, p->scratch + worker * p->worker_floats);
}

static void shape_tasks(plan *p) {
    const gpuspk_tile_job *job = p->job;
    const int64_t most = job->method == BY_BLAS ? TILE_BLAS_ROWS : TILE_TASK_ROWS;
    p->task_rows = job->method == BY_PANELS ? (int64_t)GPUSPK_TILE_PANEL_VECTORS * p->kernels->lanes
                   : job->method == BY_BLAS ? ceil_div(job->rows, ceil_div(job->rows, most))
                                            : min64(job->rows, most);
    p->task_down = min64(job->method == BY_BLAS ? TILE_BLAS_DOWN : 1, job->tiles->down);
    p->row_tasks = ceil_div(job->rows, p->task_rows);
    p->output_tasks = ceil_div(job->tiles->down, p->task_down);
    p->worker_floats = p->task_down * GPUSPK_TILE *
                       (p->task_rows + (job->method == BY_BLAS ? p->width : p->task_rows));
}

/* One worker calls BLAS in the cases that gpuspk_omp_run_dense() names. */
static gpuspk_status run(gpuspk_context *ctx, const gpuspk_tile_job *job) {
    gpuspk_status status = GPUSPK_OK;
    plan p = {ctx,
              job,
              kernels_of(ctx),
              *job->layer,
              (int64_t)job->tiles->across * GPUSPK_TILE,
              .status = &status};
    p.layer.prescaled = false;
    shape_tasks(&p);
    int threads = ctx->threads;
    if (job->method == BY_BLAS) {
        gpuspk_blas *blas = blas_of(ctx);
        TRY(gpuspk_open_blas(ctx, blas));
        threads = blas->has_own_threads || blas->address_space_limited ? 1 : threads;
    }
    TRY(SCRATCH(ctx, job->rows * p.width, p.rows));
    if (job->method == BY_PANELS) {
        TRY(SCRATCH(ctx, p.row_tasks * p.task_rows * p.width, p.panels));
        TRY(SCRATCH(ctx, job->rows, p.unbounded));
    }
    const int64_t tasks = p.row_tasks * p.output_tasks,
                  terms = p.task_rows * p.task_down * GPUSPK_TILE * p.width,
                  room = gpuspk_pool_allowance(ctx) / (p.worker_floats * 4 + 256);
    const int workers =
        workers_for((int)min64(threads, max64(room, 1)), tasks, ceil_div(DENSE_LAYER_GRAIN, terms));
    TRY(SCRATCH(ctx, workers * p.worker_floats, p.scratch));
    gpuspk_parallel_ranges(
        workers_for(ctx->threads, p.row_tasks, ceil_div(DENSE_LAYER_GRAIN, p.task_rows * p.width)),
        p.row_tasks, load_rows, &p);
    gpuspk_parallel_ranges(workers, tasks, run_tasks, &p);
    return status;
}

typedef struct {
    const gpuspk_cpu_kernels *kernels;
    const gpuspk_tiles *tiles;
    float *to;
} expansion;

static void expand_range(const void *argument, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const expansion *e = argument;
    for (int64_t down = begin; down < end; down++)
        e->kernels->expand_tiles(e->tiles, down,
                                 e->to + down * e->tiles->across * GPUSPK_TILE_WEIGHTS);
}

/* No method here wants an expansion kept, so the type is always f32. */
static gpuspk_status expand(gpuspk_context *ctx, const gpuspk_tiles *tiles, gpuspk_dtype dtype,
                            void *to) {
    (void)dtype;
    gpuspk_parallel_ranges(workers_for(ctx->threads, tiles->down, 4), tiles->down, expand_range,
                           &(expansion){kernels_of(ctx), tiles, to});
    return GPUSPK_OK;
}

const gpuspk_tile_table gpuspk_omp_tiles = {LEAST_TILE_DENSITY, layout, choose_method, run, expand};
