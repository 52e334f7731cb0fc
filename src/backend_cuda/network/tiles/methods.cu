/* The rule that gives a layer of tiles its layout and its kernel. */
#include "backend_cuda/network/tiles/tiles.cuh"

using namespace tuning::tiles;

enum { PLAIN, TENSOR_CORES, DENSE };

static bool has_sm90_kernels(const gpuspk_context *ctx) {
#ifdef GPUSPK_SM90_KERNELS
    return gpu_of(ctx)->capability == 90 && ctx->shared_memory >= 227 << 10;
#else
    return (void)ctx, false;
#endif
}

static gpuspk_tile_layout layout(const gpuspk_context *ctx, const gpuspk_tiles *tiles,
                                 const gpuspk_tile_survey *survey, bool may_run_dense) {
    const double density = tile_density(tiles);
    if (may_run_dense && density > DENSE_LAYOUT_ABOVE)
        return GPUSPK_TILES_DENSE;
    if (survey->first_crowd == INT64_MAX && density >= TWO_OF_FOUR_FROM && has_sm90_kernels(ctx))
        return GPUSPK_TILES_TWO_OF_FOUR;
    /* A fuller tile of offsets would take more shared memory than the kernels have. */
    const bool even = survey->fewest_zeros >= GPUSPK_TILE_WEIGHTS / 2;
    return even && density <= OFFSETS_UP_TO ? GPUSPK_TILES_OFFSETS : GPUSPK_TILES_FRAGMENTS;
}

/* The time of a dense product over that of the kernels for tensor cores. Each takes a time to start
 * and end, and then the longer of the times to read the weights and to work on them. */
static double expected_gain(const gpuspk_context *ctx, const gpuspk_tiles *tiles, int64_t rows) {
    const gpuspk_gpu *gpu = gpu_of(ctx);
    const double size = (double)tiles->across * tiles->down * GPUSPK_TILE_WEIGHTS,
                 density = tile_density(tiles), each = size / gpu->multiprocessors,
                 rate = STREAMING_SHARE * gpu->memory_rate;
    const bool few = rows <= MOST_FEW_ROWS, sparse = tiles->layout == GPUSPK_TILES_TWO_OF_FOUR,
               offsets = tiles->layout == GPUSPK_TILES_OFFSETS;
    const int64_t patch = few ? round_up(rows, 8) : rows <= 128 ? round_up(rows, 64) : 256;
    const double bytes = sparse ? 1.125 : offsets ? 4 * density : 0.125 + 2 * density;
    const double expansion = sparse    ? 0
                             : offsets ? OFFSET_SECONDS
                                       : BITMAP_SECONDS * fmax(1, 0.8 + 0.68 * density);
    const double work =
        (double)ceil_div(rows, patch) *
        (expansion + (sparse ? SPARSE_ROW_SECONDS : FUSED_ROW_SECONDS) * (double)patch);
    const double start = few ? FEW_START_SECONDS + FEW_ROW_SECONDS * (double)rows
                             : MANY_START_SECONDS + 4.0 * (double)rows * tiles->inputs / rate;
    const double dense = DENSE_START_SECONDS +
                         fmax(2 * size / rate, each * DENSE_ROW_SECONDS * (double)rows),
                 ours = start + fmax(bytes * size / rate, each * work);
    return dense / ours;
}

static gpuspk_tile_method choose_method(const gpuspk_context *ctx, const gpuspk_tiles *tiles,
                                        gpuspk_dtype dtype, int64_t rows, bool may_run_dense) {
    const int64_t size = (int64_t)tiles->inputs * tiles->outputs;
    const bool half = dtype == tiles->dtype, stored = tiles->layout == GPUSPK_TILES_DENSE,
               sparse = tiles->layout == GPUSPK_TILES_TWO_OF_FOUR,
               keepable = size <= MOST_KEPT_WEIGHTS;
    /* cuBLASLt has no product in bf16 before compute capability 8.0. */
    const bool native = half && (dtype == GPUSPK_F16 || gpu_of(ctx)->capability >= 80);
    const gpuspk_tile_method dense = {native && stored ? "dense" : "expanded-dense", DENSE, false,
                                      native && keepable && !stored};
    if (native && stored)
        return dense;
    if (half && has_sm90_kernels(ctx)) {
        const double gain = expected_gain(ctx, tiles, rows);
        if (may_run_dense &&
            (keepable ? gain < LEAST_GAIN : !sparse && rows > MOST_UNEXPANDED_ROWS))
            return dense;
        return {sparse                                  ? "2:4-tensor"
                : tiles->layout == GPUSPK_TILES_OFFSETS ? "offsets-tensor"
                                                        : "bitmap-tensor",
                TENSOR_CORES, gain > 1, false};
    }
    if (may_run_dense && (rows > MOST_PLAIN_ROWS || (native && keepable)))
        return dense;
    return {"tiles-plain", PLAIN, false, false};
}

/* Where memory is short, it expands and multiplies some of the outputs at a time. */
static gpuspk_status run_dense(gpuspk_context *ctx, const gpuspk_tile_job *job) {
    const gpuspk_tiles *tiles = job->tiles;
    const int64_t size = gpuspk_dtype_size(job->dtype),
                  pitch = (int64_t)tiles->across * GPUSPK_TILE;
    const bool half = job->dtype == tiles->dtype;
    const void *ready = !half                                 ? NULL
                        : tiles->layout == GPUSPK_TILES_DENSE ? tiles->data
                                                              : job->expansion;
    const int64_t room = min64(gpuspk_pool_allowance(ctx) / 2, MOST_EXPANDED_BYTES),
                  most = max64(room / (pitch * GPUSPK_TILE * size), 1),
                  share = ready ? tiles->down : ceil_div(tiles->down, ceil_div(tiles->down, most));
    void *scratch = NULL;
    if (!ready)
        TRY(gpuspk_scratch(ctx, share * GPUSPK_TILE * pitch, size, &scratch));
    for (int64_t down = 0; down < tiles->down; down += share) {
        const int64_t first = down * GPUSPK_TILE;
        const gpuspk_object *mark = ctx->temporaries;
        gpuspk_tiles part = *tiles;
        part.starts += down * tiles->across;
        part.down = (int32_t)min64(share, tiles->down - down);
        if (!ready)
            TRY(gpuspk_cuda_expand_tiles(ctx, &part, job->dtype, scratch));
        const dense_layer_job product = {job->dtype,
                                         job->tf32,
                                         job->layer->rule,
                                         job->layer->cap,
                                         job->rows,
                                         tiles->inputs,
                                         min64(share * GPUSPK_TILE, tiles->outputs - first),
                                         ready ? ready : scratch,
                                         job->in,
                                         (const char *)(half ? tiles->half_biases : tiles->biases) +
                                             first * size,
                                         tiles->biases + first,
                                         (char *)job->out + first * size,
                                         pitch,
                                         job->in_pitch,
                                         job->out_pitch};
        TRY(gpuspk_cuda_dense_layer(ctx, &product));
        gpuspk_drop_temporaries(ctx, mark);
    }
    return GPUSPK_OK;
}

/* Runs the product in f32 on copies of the rows. */
static gpuspk_status run_widened(gpuspk_context *ctx, const gpuspk_tile_job *job) {
    const int64_t inputs = job->tiles->inputs, outputs = job->tiles->outputs;
    float *in, *out;
    TRY(SCRATCH(ctx, job->rows * inputs, in));
    TRY(SCRATCH(ctx, job->rows * outputs, out));
    gpuspk_assign_job copy = {{1, 1, job->rows, inputs}, GPUSPK_SET, {}, {}, 0};
    copy.dst = {in, {0, 0, inputs, 1}, GPUSPK_F32, false};
    copy.src = {(void *)job->in, {0, 0, job->in_pitch, 1}, job->dtype, false};
    TRY(gpuspk_cuda_tensor.assign(ctx, &copy));
    gpuspk_tile_job wide = *job;
    wide.dtype = GPUSPK_F32;
    wide.in = in, wide.in_pitch = inputs;
    wide.out = out, wide.out_pitch = outputs;
    TRY(run_dense(ctx, &wide));
    copy = {{1, 1, job->rows, outputs}, GPUSPK_SET, {}, {}, 0};
    copy.dst = {job->out, {0, 0, job->out_pitch, 1}, job->dtype, false};
    copy.src = {out, {0, 0, outputs, 1}, GPUSPK_F32, false};
    return gpuspk_cuda_tensor.assign(ctx, &copy);
}

static gpuspk_status run(gpuspk_context *ctx, const gpuspk_tile_job *job) {
#ifdef GPUSPK_SM90_KERNELS
    if (job->method == TENSOR_CORES)
        return job->rows <= MOST_FEW_ROWS ? gpuspk_cuda_tiles_on_few_rows(ctx, job)
                                          : gpuspk_cuda_tiles_on_many_rows(ctx, job);
#endif
    return job->method == PLAIN ? gpuspk_cuda_plain_tiles(ctx, job)
           : job->dtype == GPUSPK_BF16 && gpu_of(ctx)->capability < 80 ? run_widened(ctx, job)
                                                                       : run_dense(ctx, job);
}

const gpuspk_tile_table gpuspk_cuda_tiles = {LEAST_DENSITY, layout, choose_method, run,
                                             gpuspk_cuda_expand_tiles};
