/* One layer on too few rows to fill the device, in one launch. A block holds 1 or 8 rows in shared
 * memory. A team of its threads shares the steps of a slice, and adds its parts in order. L2 and
 * the latency of the launch bound it. */
#include "backend_cuda/network/scattered.cuh"

using namespace tuning::split;

enum { TILE_ROWS = 8, RUN = 4 };

typedef struct {
    gpuspk_packed_layer layer;
    gpuspk_dense_rows in, out;
    int rows, teams;
    int index_run, weight_run, index_bytes;
} split_job;

typedef struct {
    int4 inputs;
    float4 weights;
} run_of_steps;

static __device__ inline int64_t position_in(int step, int lane, int lanes, int run) {
    return (int64_t)(step & -run) * lanes + lane * run + (step & (run - 1));
}

template <bool GROUPED>
static __device__ inline run_of_steps load_run(const split_job &j, int step, int place) {
    const int lanes = GROUPED ? SLICE_GROUPS : WARP, lane = GROUPED ? place / GPUSPK_GROUP : place;
    const int64_t index = position_in(step, lane, lanes, j.index_run),
                  weight = position_in(step, lane, lanes, j.weight_run);
    run_of_steps run;
    if (GROUPED && j.index_bytes == 4) {
        run.inputs = __ldg((const int4 *)((const int *)j.layer.indices + index));
    } else {
        const uint2 four = __ldg((const uint2 *)((const uint16_t *)j.layer.indices + index));
        run.inputs = make_int4((int)(four.x & 0xffff), (int)(four.x >> 16), (int)(four.y & 0xffff),
                               (int)(four.y >> 16));
    }
    if (GROUPED) {
        const float *from = j.layer.weights + weight * GPUSPK_GROUP + place % GPUSPK_GROUP;
        const int64_t apart = (int64_t)GPUSPK_GROUP * (j.weight_run == 1 ? lanes : 1);
        run.weights = make_float4(__ldg(from), __ldg(from + apart), __ldg(from + 2 * apart),
                                  __ldg(from + 3 * apart));
    } else {
        run.weights = __ldg((const float4 *)(j.layer.weights + weight));
    }
    return run;
}

template <int ROWS>
static __device__ inline void add_step(row_sums<ROWS> &sums, const float *tile, int input,
                                       float weight) {
    if constexpr (ROWS == 1)
        sums.chunk[0].x = fmaf(weight, tile[input], sums.chunk[0].x);
    else
        add_input(sums, tile, 0, (unsigned)input, weight);
}

/* Missing rows repeat the last one. */
template <int ROWS>
static __device__ inline void load_tile(const split_job &j, float *tile) {
    const float *source =
        j.in.data +
        min((int)(blockIdx.y * ROWS + threadIdx.x % ROWS), j.rows - 1) * j.in.row_stride;
#pragma unroll 8
    for (int i = (int)threadIdx.x; i < j.layer.inputs * ROWS; i += THREADS)
        tile[i] = __ldg(source + i / ROWS * j.in.col_stride);
    if (threadIdx.x < ROWS)
        tile[j.layer.inputs * ROWS + (int)threadIdx.x] = 0;
}

template <int ROWS, int WIDTH>
static __device__ inline void add_parts(const split_job &j, const float *parts) {
    const int team = THREADS / j.teams;
    for (int i = (int)threadIdx.x; i < j.teams * WIDTH * ROWS; i += THREADS) {
        const int place = i % WIDTH, row = i / WIDTH % ROWS, number = i / (WIDTH * ROWS),
                  slice = number * (int)gridDim.x + (int)blockIdx.x,
                  own_row = (int)blockIdx.y * ROWS + row;
        if (slice >= j.layer.slices || own_row >= j.rows)
            continue;
        const int target = __ldg(j.layer.targets + (int64_t)slice * WIDTH + place);
        const float bias = __ldg(j.layer.biases + (int64_t)slice * WIDTH + place);
        float sum = 0;
        for (int thread = number * team + place; thread < (number + 1) * team; thread += WIDTH)
            sum += parts[row * THREADS + thread];
        if (target >= 0)
            j.out.data[own_row * j.out.row_stride + target * j.out.col_stride] =
                activate(j.layer.rule, sum, bias, j.layer.cap);
    }
}

template <int ROWS, bool GROUPED>
static __global__ void __launch_bounds__(THREADS, 1)
    run_split(const __grid_constant__ split_job j) {
    constexpr int WIDTH = GROUPED ? SLICE_GROUPS * GPUSPK_GROUP : WARP;
    extern __shared__ __align__(128) float parts[];
    float *tile = parts + (int64_t)ROWS * THREADS;
    const int team = THREADS / j.teams, place = (int)threadIdx.x % WIDTH,
              stride = team / WIDTH * RUN;
    int step, end;
    find_steps(j.layer, (int)(threadIdx.x / team * gridDim.x + blockIdx.x), step, end);
    step += (int)threadIdx.x % team / WIDTH * RUN;
    run_of_steps next = {};
    if (step < end)
        next = load_run<GROUPED>(j, step, place);
    load_tile<ROWS>(j, tile);
    __syncthreads();
    row_sums<ROWS> sums = {};
    for (; step < end; step += stride) {
        const run_of_steps now = next;
        if (step + stride < end)
            next = load_run<GROUPED>(j, step + stride, place);
        add_step(sums, tile, now.inputs.x, now.weights.x);
        add_step(sums, tile, now.inputs.y, now.weights.y);
        add_step(sums, tile, now.inputs.z, now.weights.z);
        add_step(sums, tile, now.inputs.w, now.weights.w);
    }
#pragma unroll
    for (int i = 0; i < ROWS; i++)
        parts[(i ^ 4 * first_chunk<ROWS>()) * THREADS + threadIdx.x] =
            element_in(sums.chunk[i / 4], i % 4);
    __syncthreads();
    add_parts<ROWS, WIDTH>(j, parts);
}

static int64_t shared_bytes(const gpuspk_packed_layer *layer, int rows) {
    return tile_shared_bytes(layer->inputs + (int64_t)THREADS, rows);
}

static int most_teams(const gpuspk_packed_layer *layer) {
    return THREADS / (is_grouped(layer) ? SLICE_GROUPS * GPUSPK_GROUP : WARP);
}

static int tile_rows(const gpuspk_context *ctx, const gpuspk_packed_layer *layer, int64_t rows) {
    const bool singly =
        rows <= MOST_SINGLE_ROWS || rows * layer->slices <= gpu_of(ctx)->multiprocessors;
    return singly || shared_bytes(layer, TILE_ROWS) > ctx->shared_memory ? 1 : TILE_ROWS;
}

const char *gpuspk_cuda_splitter(const gpuspk_context *ctx, const gpuspk_packed_network *network,
                                 const gpuspk_packed_layer *layer, int64_t rows) {
    const int tile = tile_rows(ctx, layer, rows);
    if (layer->kernel == PANEL_SCATTERED || layer->slices == 0 ||
        (is_chain(layer) && network->count > SHALLOW) ||
        shared_bytes(layer, 1) > ctx->shared_memory ||
        (rows > MOST_SINGLE_ROWS &&
         ceil_div(rows, tile) * ceil_div(layer->slices, most_teams(layer)) >
             gpu_of(ctx)->multiprocessors))
        return NULL;
    return tile == 1 ? "split-row" : "split-tile";
}

static gpuspk_status launch_split(gpuspk_context *ctx, split_job job) {
    const gpuspk_packed_layer *layer = &job.layer;
    const int tile = tile_rows(ctx, layer, job.rows);
    const unsigned tiles = blocks_for(job.rows, tile);
    while (job.teams < most_teams(layer) &&
           ceil_div(layer->slices, job.teams) * tiles > gpu_of(ctx)->multiprocessors)
        job.teams *= 2;
    void (*const kernels[][2])(split_job) = {
        {run_split<1, false>, run_split<1, true>},
        {run_split<TILE_ROWS, false>, run_split<TILE_ROWS, true>}};
    return launch(ctx, kernels[tile > 1][is_grouped(layer)],
                  dim3(blocks_for(layer->slices, job.teams), tiles), THREADS,
                  shared_bytes(layer, tile), job);
}

gpuspk_status gpuspk_cuda_run_split(gpuspk_context *ctx, const gpuspk_packed_network *network,
                                    const gpuspk_network_batch *batch) {
    const int64_t floats = batch->rows * network->widest;
    gpuspk_dense_rows in = batch->in;
    float *between;
    TRY(SCRATCH(ctx, min64(network->count - 1, 2) * floats, between));
    for (int64_t i = 0; i < network->count; i++) {
        const gpuspk_packed_layer *layer = &network->layers[i];
        const gpuspk_layer_format format =
            layer->slots
                ? block_format(NULL)
                : gpuspk_cuda_layer_format(ctx, layer->inputs, layer->outputs, is_grouped(layer));
        const gpuspk_dense_rows out =
            i + 1 == network->count
                ? batch->out
                : gpuspk_dense_rows{between + i % 2 * floats, layer->outputs, 1};
        TRY(launch_split(ctx, {*layer, in, out, (int)batch->rows, 1, format.index_run,
                               format.weight_run, format.index_bytes}));
        in = out;
    }
    return GPUSPK_OK;
}
