/* Inference on the CPU. A thread takes a panel of rows, stored [neuron][row], and runs it through
 * all layers in its own cache. No thread waits for another, and no activation goes to main memory.
 *
 * The layers between two checkpoints are a stage. At a checkpoint, a panel's live rows move into a
 * panel that waits there, which goes on once it is full. So dead rows cost nothing further. */
#include "backend_omp/network/rows.h"

#include <math.h>
#include <string.h>

enum { MOST_STAGES = 40 };

typedef struct {
    float *values;
    uint32_t lanes; /* a bit for each lane that holds a row */
    int32_t rows[GPUSPK_MOST_PANEL_ROWS];
} panel;

typedef struct {
    panel current;
    float *spare;
    panel waiting[MOST_STAGES]; /* before each stage but the first */
} worker_state;

typedef struct {
    const gpuspk_cpu_kernels *kernels;
    const gpuspk_packed_network *network;
    const gpuspk_network_batch *batch;
    int width; /* rows in a panel */
    int workers, stages;
    int64_t first_layer[MOST_STAGES + 1];
    int64_t panel_floats;
    worker_state *states;
} schedule;

static gpuspk_layer_format format(const gpuspk_context *ctx, int64_t inputs, int64_t outputs,
                                  bool grouped) {
    (void)ctx, (void)outputs;
    gpuspk_layer_format chosen = {
        "panel-groups", GPUSPK_CPU_GROUPS, GPUSPK_GROUP, 1, 1, 1, 1, 4, 1, 1, false, 0};
    if (!grouped) {
        const bool narrow = inputs <= UINT16_MAX;
        chosen.kernel_name = narrow ? "panel-scattered" : "panel-scattered-wide";
        chosen.kernel = narrow ? GPUSPK_CPU_SCATTERED : GPUSPK_CPU_SCATTERED_WIDE;
        chosen.unit = 1;
        chosen.lanes = GPUSPK_CPU_LANES;
        chosen.index_bytes = narrow ? 2 : 4;
    }
    return chosen;
}

static schedule plan(const gpuspk_context *ctx, const gpuspk_packed_network *network,
                     int64_t rows) {
    schedule s = {.kernels = kernels_of(ctx), .network = network, .stages = 1};
    s.width = s.kernels->panel_rows;
    s.panel_floats = (network->widest + 1) * s.width;
    const int64_t panels = ceil_div(rows, s.width);
    s.workers = workers_for(ctx->threads, panels, ceil_div(PANEL_GRAIN, network->weights + 1));
    for (int64_t layer = next_checkpoint(0);
         panels > s.workers && layer < network->count && s.stages < MOST_STAGES;
         layer = next_checkpoint(layer))
        if (layer >= network->zero_stays_from)
            s.first_layer[s.stages++] = layer;
    s.first_layer[s.stages] = network->count;
    return s;
}

static int64_t worker_bytes(const schedule *s) {
    return (s->stages + 1) * s->panel_floats * (int64_t)sizeof(float);
}

static int64_t scratch_bytes(const gpuspk_context *ctx, const gpuspk_packed_network *network,
                             int64_t rows) {
    const schedule s = plan(ctx, network, rows);
    return s.workers * (worker_bytes(&s) + (int64_t)sizeof(worker_state));
}

/* Rows take no memory, so a batch only sets how often progress is reported: about once a second.
 * Where rows can die, a batch takes less work, and needs more rows to fill its later panels. */
static int64_t best_rows(const gpuspk_context *ctx, const gpuspk_packed_network *network) {
    const int64_t terms = (int64_t)1 << (network->zero_stays_from < network->count ? 37 : 35);
    const int64_t per_thread = max64(2048, terms / (network->weights + 1));
    return min64(per_thread * ctx->threads, GPUSPK_MOST_BATCH_ROWS);
}

static uint32_t first_lanes(int count) {
    return (uint32_t)(((uint64_t)1 << count) - 1);
}

static void load_panel(const schedule *s, int64_t first, panel *into) {
    const gpuspk_network_batch *batch = s->batch;
    const int count = (int)min64(s->width, batch->rows - first);
    const int64_t inputs = s->network->layers[0].inputs;
    const int64_t untouched = batch->in.data && count == s->width ? inputs : 0;
    memset(into->values + untouched * s->width, 0,
           (size_t)((inputs + 1 - untouched) * s->width) * sizeof(float));
    into->lanes = first_lanes(count);
    for (int lane = 0; lane < count; lane++)
        into->rows[lane] = (int32_t)(first + lane);
    if (batch->in.data) {
        const gpuspk_patch rows = {batch->in.data + first * batch->in.row_stride,
                                   batch->in.col_stride, batch->in.row_stride};
        s->kernels->f32->gather(inputs, count, into->values, s->width, rows);
        return;
    }
    for (int lane = 0; lane < count; lane++)
        for (int64_t i = batch->offsets[first + lane]; i < batch->offsets[first + lane + 1]; i++)
            into->values[(int64_t)batch->columns[i] * s->width + lane] = batch->values[i];
}

/* Takes rows out of the current panel and writes their results, which are zeros unless
 * `finished`. */
static void retire(const schedule *s, worker_state *state, uint32_t lanes, uint32_t live,
                   bool finished) {
    const gpuspk_network_batch *batch = s->batch;
    panel *from = &state->current;
    const int64_t outputs = s->network->layers[s->network->count - 1].outputs;
    float zero = 0;
    if (finished && batch->out.data)
        s->kernels->f32->gather(s->width, outputs, state->spare, outputs,
                                (gpuspk_patch){from->values, 1, s->width});
    from->lanes &= ~lanes;
    for (; lanes; lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes);
        const int64_t row = from->rows[lane];
        if (batch->live)
            batch->live[row] = (float)(live >> lane & 1);
        if (batch->out.data)
            s->kernels->convert(
                1, outputs, GPUSPK_F32,
                (gpuspk_patch){batch->out.data + row * batch->out.row_stride, 0,
                               batch->out.col_stride},
                GPUSPK_F32,
                (gpuspk_patch){finished ? state->spare + lane * outputs : &zero, 0, finished});
    }
}

/* Moves rows into the free lanes of a waiting panel, as many as fit. */
static void transfer(const schedule *s, int64_t neurons, panel *from, panel *to) {
    int32_t sources[GPUSPK_MOST_PANEL_ROWS] = {0};
    const int kept = __builtin_popcount(to->lanes);
    int lane = kept;
    for (; lane < s->width && from->lanes; lane++, from->lanes &= from->lanes - 1) {
        sources[lane] = __builtin_ctz(from->lanes);
        to->rows[lane] = from->rows[sources[lane]];
    }
    to->lanes = first_lanes(lane);
    if (lane > kept)
        s->kernels->move_lanes(neurons + 1, from->values, sources, kept, to->values);
}

/* Passes the current rows to the panel that waits before `stage`. If that fills, it becomes the
 * current panel and the rows left over wait in its place. */
static void regroup(const schedule *s, worker_state *state, int stage) {
    const int64_t neurons = s->network->layers[s->first_layer[stage]].inputs;
    panel *waiting = &state->waiting[stage];
    transfer(s, neurons, &state->current, waiting);
    if (waiting->lanes != first_lanes(s->width))
        return;
    const panel full = *waiting;
    *waiting = (panel){.values = state->spare};
    transfer(s, neurons, &state->current, waiting);
    state->spare = state->current.values;
    state->current = full;
}

/* Runs the current panel from a stage on, until it is finished or all its rows are dead or
 * waiting. */
static void advance(const schedule *s, worker_state *state, int stage) {
    const gpuspk_packed_network *network = s->network;
    panel *current = &state->current;
    for (int64_t layer = s->first_layer[stage]; current->lanes;) {
        float *out = state->spare;
        const uint32_t live = s->kernels->layer(&network->layers[layer++], current->values, out);
        state->spare = current->values;
        current->values = out;
        if (layer == network->count) {
            retire(s, state, current->lanes, live, true);
            return;
        }
        if (layer >= network->zero_stays_from)
            retire(s, state, current->lanes & ~live, 0, false);
        if (layer == s->first_layer[stage + 1] &&
            (stage++, current->lanes != first_lanes(s->width)))
            regroup(s, state, stage);
    }
}

typedef struct {
    const schedule *schedule;
    int64_t *next_row;
} row_queue;

/* A worker takes panels until the rows run out, and then finishes those that wait partly filled. */
static void work(const void *job, int64_t begin, int64_t end, int worker) {
    (void)begin, (void)end;
    const row_queue *queue = job;
    const schedule *s = queue->schedule;
    worker_state *state = &s->states[worker];
    const unsigned mode = flush_subnormals(!s->network->keeps_subnormals);
    for (;;) {
        const int64_t first = __atomic_fetch_add(queue->next_row, s->width, __ATOMIC_RELAXED);
        if (first >= s->batch->rows)
            break;
        load_panel(s, first, &state->current);
        advance(s, state, 0);
    }
    for (int stage = 1; stage < s->stages; stage++) {
        const panel empty = state->current;
        state->current = state->waiting[stage];
        state->waiting[stage] = empty;
        advance(s, state, stage);
    }
    restore_mode(mode);
}

static gpuspk_status run(gpuspk_context *ctx, const gpuspk_packed_network *network,
                         const gpuspk_network_batch *batch) {
    schedule s = plan(ctx, network, batch->rows);
    float *values;
    s.batch = batch;
    TRY(gpuspk_scratch(ctx, s.workers, worker_bytes(&s), &values));
    TRY(SCRATCH(ctx, s.workers, s.states));
    for (int worker = 0; worker < s.workers; worker++) {
        worker_state *state = &s.states[worker];
        state->current = (panel){.values = values};
        state->spare = values + s.panel_floats;
        for (int stage = 1; stage < s.stages; stage++)
            state->waiting[stage] = (panel){.values = state->spare + stage * s.panel_floats};
        values += (s.stages + 1) * s.panel_floats;
    }
    ctx->path = s.stages > 1 ? "dropping dead rows" : "keeping all rows";
    gpuspk_parallel_ranges(s.workers, s.workers, work, &(row_queue){&s, &(int64_t){0}});
    return GPUSPK_OK;
}

/* With few rows the dense product is bound by memory, so a layer must be denser for it to win. */
static bool runs_dense(const gpuspk_context *ctx, const gpuspk_packed_layer *layer, int64_t rows,
                       bool tf32) {
    (void)ctx, (void)tf32;
    const bool grouped = layer->kernel == GPUSPK_CPU_GROUPS;
    const double terms = (double)layer->inputs * layer->outputs,
                 many = grouped ? DENSE_FROM_GROUPED : DENSE_FROM_SCATTERED,
                 even = rows == 1 ? fmax(many, DENSE_FROM_ONE_ROW)
                                  : many * (1 + 32 / (double)max64(rows, 16));
    return terms >= LEAST_DENSE_WEIGHTS && terms * (double)rows >= LEAST_DENSE_TERMS &&
           packed_density(layer, grouped ? 4 : 6, GPUSPK_GROUP) >= even;
}

const gpuspk_network_table gpuspk_omp_network = {.format = format,
                                                 .best_rows = best_rows,
                                                 .scratch_bytes = scratch_bytes,
                                                 .run = run,
                                                 .runs_dense = runs_dense,
                                                 .splitter = gpuspk_omp_splitter,
                                                 .run_split = gpuspk_omp_run_split,
                                                 .run_dense = gpuspk_omp_run_dense,
                                                 .run_entries = gpuspk_omp_run_entries,
                                                 .flushes_subnormals = true,
                                                 .tiles = &gpuspk_omp_tiles};
