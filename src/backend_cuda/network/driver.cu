/* Enqueueing a batch's passes. The host never waits. */
#include "backend_cuda/network/network.cuh"
#include "backend_cuda/network/tiles/tiles.cuh"

static bool is_panel(const gpuspk_packed_layer *layer) {
    return layer->kernel == PANEL_GROUPS || layer->kernel == PANEL_SCATTERED;
}

/* Whether layer i writes its outputs as panels. Two layers in tiles of 8 rows or more also pass
 * them so, because a thread then stores whole 32-byte sectors. */
static bool leaves_panels(const gpuspk_packed_network *network, int64_t i) {
    const gpuspk_packed_layer *layer = &network->layers[i];
    return is_panel(layer) || (i + 1 < network->count &&
                               (is_panel(layer + 1) || (layer[0].kernel >= TILE_SCATTERED + 8 &&
                                                        layer[1].kernel >= TILE_SCATTERED + 8)));
}

static int64_t buffer_floats(const gpuspk_packed_network *network, int64_t rows) {
    bool panels = false;
    for (int64_t i = 0; i < network->count && !panels; i++)
        panels = leaves_panels(network, i);
    return panels ? round_up(rows, PANEL_ROWS) * (network->widest + 1)
                  : rows * round_up(network->widest, WARP);
}

static int64_t scratch_bytes(const gpuspk_context *ctx, const gpuspk_packed_network *network,
                             int64_t rows) {
    (void)ctx;
    return 2 * buffer_floats(network, rows) * (int64_t)sizeof(float) +
           rows * (3 * (int64_t)sizeof(int) + 1);
}

static int64_t best_rows(const gpuspk_context *ctx, const gpuspk_packed_network *network) {
    const int64_t row_bytes = 2 * (network->widest + 1) * (int64_t)sizeof(float);
    return min64(max64(ctx->memory_total / BATCHES_IN_MEMORY / row_bytes, PANEL_ROWS),
                 MOST_BATCH_ROWS);
}

typedef struct {
    gpuspk_context *ctx;
    const gpuspk_packed_network *network;
    const gpuspk_network_batch *batch;
    float *buffers[2]; /* the first is the next to be written */
    int *counts, *sources, *numbers[2];
    const int *row_numbers; /* of the live positions; NULL until rows have been dropped */
    int lists;              /* made so far */
    pass next;
} run_state;

static activations take_buffer(run_state *run, int64_t neurons, bool panels) {
    float *data = run->buffers[0];
    run->buffers[0] = run->buffers[1];
    run->buffers[1] = data;
    if (panels)
        return {data, 1, PANEL_ROWS, (neurons + 1) * PANEL_ROWS};
    return {data, round_up(neurons, WARP), 1, 0};
}

static activations as_activations(gpuspk_dense_rows rows) {
    return {rows.data, rows.row_stride, rows.col_stride, 0};
}

static gpuspk_status begin(run_state *run) {
    gpuspk_context *ctx = run->ctx;
    const gpuspk_network_batch *batch = run->batch;
    pass *p = &run->next;
    for (int i = 0; i < 2; i++) {
        TRY(SCRATCH(ctx, buffer_floats(run->network, batch->rows), run->buffers[i]));
        TRY(SCRATCH(ctx, batch->rows, run->numbers[i]));
    }
    TRY(SCRATCH(ctx, 2, run->counts));
    TRY(SCRATCH(ctx, batch->rows, run->sources));
    TRY(SCRATCH(ctx, batch->rows, p->flags));
    CUDA_TRY(cudaMemsetAsync(p->flags, 0, (size_t)batch->rows, stream_of(ctx)));
    p->rows = (int)batch->rows;
    p->in = as_activations(batch->in);
    p->offsets = batch->offsets;
    p->columns = batch->columns;
    p->values = batch->values;
    const gpuspk_packed_layer *first = &run->network->layers[0];
    if (is_panel(first)) {
        p->out = take_buffer(run, first->inputs, true);
        TRY(gpuspk_cuda_fill_panels(ctx, p, first->inputs));
        p->in = p->out;
    }
    return GPUSPK_OK;
}

static gpuspk_status drop_dead_rows(run_state *run, float *live) {
    const int turn = run->lists++ % 2;
    const live_list list = {run->counts + turn, run->sources, run->numbers[turn]};
    TRY(gpuspk_cuda_list_live(run->ctx, &run->next, run->row_numbers, list, live));
    run->next.count = list.count;
    run->next.sources = list.sources;
    run->row_numbers = list.row_numbers;
    return GPUSPK_OK;
}

/* Blocks are so fast that dropping rows pays less often: after layers 3, 5, 8, 16, 32 and so on. */
static int64_t checkpoint_after(int64_t layers_done, bool blocks) {
    using namespace tuning::block_chain;
    if (!blocks)
        return next_checkpoint(layers_done);
    return layers_done < DOUBLING_FROM ? max64(FIRST_BLOCK_CHECKPOINT, layers_done * 3 / 2 + 1)
                                       : 2 * layers_done;
}

/* The layer after the last of the pass that starts at `first`. */
static int64_t pass_end(const gpuspk_packed_network *network, int64_t first) {
    const bool blocks = network->layers[first].kernel == CHAIN_BLOCKS;
    const int64_t most = blocks ? (int)tuning::block_chain::BLOCK_CHAIN_LAYERS : (int)CHAIN_LAYERS;
    int64_t checkpoint = 0, end = first + 1;
    while (checkpoint <= first || checkpoint < network->zero_stays_from)
        checkpoint = checkpoint_after(checkpoint, blocks);
    const int64_t limit = min64(min64(checkpoint, first + most), network->count);
    while (end < limit && is_chain(&network->layers[first]) &&
           network->layers[end].kernel == network->layers[first].kernel)
        end++;
    return end;
}

static gpuspk_status run_pass(run_state *run, int64_t first, int64_t end) {
    const gpuspk_packed_network *network = run->network;
    const gpuspk_packed_layer *layer = &network->layers[first];
    const bool last = end == network->count;
    const bool due = is_chain(layer) || (end >= next_checkpoint(0) && end <= EAGER_LAYERS) ||
                     end % LAYERS_PER_DROP == 0;
    const bool drops = last || (due && end >= network->zero_stays_from);
    pass p = run->next;
    p.out = take_buffer(run, network->layers[end - 1].outputs, leaves_panels(network, end - 1));
    if (last && !run->batch->out.data)
        p.out.data = NULL;
    p.backwards = first % 2 == 0;
    if (!drops)
        p.flags = NULL;
    if (layer->kernel == CHAIN_GROUPS)
        TRY(gpuspk_cuda_group_chain_pass(run->ctx, &p, layer, (int)(end - first)));
    else if (layer->kernel == CHAIN_SCATTERED)
        TRY(gpuspk_cuda_scattered_chain_pass(run->ctx, &p, layer, (int)(end - first)));
#ifdef GPUSPK_SM90_KERNELS
    else if (layer->kernel == CHAIN_BLOCKS)
        TRY(gpuspk_cuda_block_chain_pass(run->ctx, &p, network, first, end));
#endif
    else if (is_panel(layer))
        TRY(gpuspk_cuda_panel_pass(run->ctx, &p, layer));
    else
        TRY(gpuspk_cuda_tile_pass(run->ctx, &p, layer));
    run->next.in = p.out;
    run->next.sources = NULL;
    return drops ? drop_dead_rows(run, last ? run->batch->live : NULL) : GPUSPK_OK;
}

static gpuspk_status clear_results(const run_state *run, int64_t outputs) {
    const gpuspk_network_batch *batch = run->batch;
    if (batch->live)
        CUDA_TRY(cudaMemsetAsync(batch->live, 0, (size_t)batch->rows * sizeof(float),
                                 stream_of(run->ctx)));
    if (!batch->out.data || outputs == 0)
        return GPUSPK_OK;
    gpuspk_assign_job zeros = {{1, 1, batch->rows, outputs}, GPUSPK_SET, {}, {}, 0};
    zeros.dst = {
        batch->out.data, {0, 0, batch->out.row_stride, batch->out.col_stride}, GPUSPK_F32, false};
    zeros.src.dtype = GPUSPK_F32;
    return gpuspk_cuda_tensor.assign(run->ctx, &zeros);
}

static gpuspk_status run_batch(gpuspk_context *ctx, const gpuspk_packed_network *network,
                               const gpuspk_network_batch *batch) {
    run_state run = {};
    run.ctx = ctx;
    run.network = network;
    run.batch = batch;
    const int outputs = network->layers[network->count - 1].outputs;
    TRY(begin(&run));
    TRY(clear_results(&run, outputs));
    for (int64_t first = 0, end; first < network->count; first = end) {
        end = pass_end(network, first);
        TRY(run_pass(&run, first, end));
    }
    ctx->path = run.lists > 1 ? "dropping dead rows" : "keeping all rows";
    if (!batch->out.data)
        return GPUSPK_OK;
    run.next.out = as_activations(batch->out);
    return gpuspk_cuda_emit_rows(ctx, &run.next, run.row_numbers, outputs);
}

/* The dense product wins once the layer's density passes the ratio of the two kernels' rates. With
 * few rows both are bound by the bytes of their weights, which raises that ratio. A small layer is
 * bound by launches, of which cuBLAS and the bias need two. The thin kernel needs one, and pays
 * once the inputs keep its threads busy. */
static bool runs_dense(const gpuspk_context *ctx, const gpuspk_packed_layer *layer, int64_t rows,
                       bool tf32) {
    using namespace tuning::dense_layers;
    const bool grouped = is_grouped(layer);
    const double terms = (double)layer->inputs * layer->outputs;
    const double rate =
        grouped                            ? GROUPED_RATE
        : layer->kernel == CHAIN_SCATTERED ? SCATTERED_CHAIN_RATE
        : layer->kernel == PANEL_SCATTERED
            ? SCATTERED_PANEL_RATE
            : fmin(BEST_TILE_RATE, TILE_RATE_PER_ROW * (layer->kernel - TILE_SCATTERED));
    const double density = packed_density(layer, grouped ? 4 : 6, WARP);
    if (tf32 && gpu_of(ctx)->capability >= 80 && rows > GPUSPK_THIN_ROWS &&
        terms >= FEWEST_WEIGHTS &&
        density >= fmax(rate / TF32_GAIN, fmin(FEW_ROWS_RATE, rate * 16 / (double)rows)))
        return true;
    const double break_even =
        fmax(rate, fmin(FEW_ROWS_RATE, rate * 32 / (double)round_up(rows, 8)));
    const bool large = terms * (double)max64(rows, 16) >= FEWEST_MULTIPLY_ADDS ||
                       (rows <= GPUSPK_THIN_ROWS && layer->inputs >= FEWEST_THIN_INPUTS);
    return terms >= FEWEST_WEIGHTS && large && density >= break_even;
}

static gpuspk_status run_tf32(gpuspk_context *ctx, const gpuspk_packed_layer *layer,
                              const float *dense, const gpuspk_network_batch *batch) {
    const float *biases = dense + (int64_t)layer->outputs * layer->inputs;
    const dense_layer_job job = {GPUSPK_F32,
                                 true,
                                 layer->rule,
                                 layer->cap,
                                 batch->rows,
                                 layer->inputs,
                                 layer->outputs,
                                 dense,
                                 batch->in.data,
                                 biases,
                                 biases,
                                 batch->out.data,
                                 layer->inputs,
                                 batch->in.row_stride,
                                 batch->out.row_stride};
    ctx->path = "tf32";
    return gpuspk_cuda_dense_layer(ctx, &job);
}

const gpuspk_network_table gpuspk_cuda_network = {gpuspk_cuda_layer_format,
                                                  best_rows,
                                                  scratch_bytes,
                                                  run_batch,
                                                  runs_dense,
                                                  gpuspk_cuda_splitter,
                                                  gpuspk_cuda_run_split,
                                                  gpuspk_cuda_run_thin,
                                                  NULL,
                                                  run_tf32,
                                                  gpuspk_cuda_run_entries,
                                                  false,
                                                  &gpuspk_cuda_tiles,
#ifdef GPUSPK_SM90_KERNELS
                                                  gpuspk_cuda_block_formats,
                                                  gpuspk_cuda_write_records
#else
                                                  NULL,
                                                  NULL
#endif
};
