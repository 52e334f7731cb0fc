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
    return density <= PAIRS_UP_TO ? GPUSPK_TILES_PAIRS : GPUSPK_TILES_SINGLES;
}

/* Whether the kernel for few rows runs, which it also does if that leaves no block waiting. */
static bool are_few(const gpuspk_context *ctx, const gpuspk_tiles *tiles, int64_t rows) {
    return rows <= MOST_FEW_ROWS ||
           ceil_div(rows, MOST_FEW_ROWS) * ceil_div(tiles->outputs, GPUSPK_STRIP) <=
               gpu_of(ctx)->multiprocessors;
}

/* These give the seconds of the ways to run a layer. Each takes a time to start and end, and then
 * the longer of the times to read the weights and to work on them. */
static double reading_seconds(const gpuspk_context *ctx, double bytes) {
    return bytes / (STREAMING_SHARE * gpu_of(ctx)->memory_rate);
}

static double padded_weights(const gpuspk_tiles *tiles) {
    return (double)tiles->across * tiles->down * GPUSPK_TILE_WEIGHTS;
}

static double packed_bytes(const gpuspk_tiles *tiles) {
    const double density = tile_density(tiles),
                 kept = tiles->layout == GPUSPK_TILES_TWO_OF_FOUR ? 0.5
                        : tiles->layout == GPUSPK_TILES_PAIRS     ? density * (2 - density)
                                                                  : density;
    return padded_weights(tiles) *
           (2 * kept + (double)mask_bytes(tiles->layout) / GPUSPK_STRIP_WEIGHTS);
}

static double dense_seconds(const gpuspk_context *ctx, const gpuspk_tiles *tiles, int64_t rows) {
    const double strips =
        padded_weights(tiles) / GPUSPK_STRIP_WEIGHTS / gpu_of(ctx)->multiprocessors;
    /* A further launch adds the parts of long sums, or the bias where the sizes are odd. */
    const bool split = tiles->across >= SPLIT_DENSE_TILES &&
                       8 * tiles->down < gpu_of(ctx)->multiprocessors,
               odd = tiles->inputs % 8 != 0 || tiles->outputs % 8 != 0;
    return DENSE_START_SECONDS + (split + odd) * DENSE_LAUNCH_SECONDS +
           fmax(reading_seconds(ctx, 2 * padded_weights(tiles)),
                strips * DENSE_ROW_SECONDS * (double)rows);
}

/* For the kernels that take any layout. */
static double strips_seconds(const gpuspk_context *ctx, const gpuspk_tiles *tiles, int64_t rows) {
    const int multiprocessors = gpu_of(ctx)->multiprocessors,
              kind = tiles->layout - GPUSPK_TILES_SINGLES;
    const int64_t strips = ceil_div(tiles->outputs, GPUSPK_STRIP);
    const double reading = reading_seconds(ctx, packed_bytes(tiles));
    if (are_few(ctx, tiles, rows))
        return FEW_START_SECONDS + FEW_ROW_SECONDS * (double)min64(rows, MOST_FEW_ROWS) +
               fmax(reading, (double)(max64(ceil_div(strips, multiprocessors), 2) * tiles->across) *
                                 STRIP_SECONDS[kind][rows > 8]);
    const int column = rows <= 64 ? 2 : rows <= 128 ? 3 : 4;
    const bool joining = tiles->layout == GPUSPK_TILES_TWO_OF_FOUR &&
                         tiles->down * ceil_div(rows, 256) <= multiprocessors;
    return MANY_START_SECONDS + (joining ? JOINING_SECONDS[rows > 64] : 0) +
           reading_seconds(ctx, 4.0 * (double)rows * tiles->inputs) +
           fmax(reading, (double)(strips * tiles->across * ceil_div(rows, 256)) / multiprocessors *
                             STRIP_SECONDS[kind][column]);
}

/* Clusters of two blocks take whole patches in waves. */
static double waves_seconds(const gpuspk_context *ctx, const gpuspk_tiles *tiles, int64_t rows,
                            int shape) {
    const auto &patch = PATCH_SHAPES[shape];
    const int64_t pairs = ceil_div(tiles->down, 2L * patch.tiles) * ceil_div(rows, patch.rows),
                  waves = ceil_div(pairs, gpu_of(ctx)->multiprocessors / 2);
    return (double)(waves * (tiles->across + STORING_STEPS)) * patch.step_seconds;
}

static double patches_seconds(const gpuspk_context *ctx, const gpuspk_tiles *tiles, int64_t rows,
                              int shape) {
    return WHOLE_START_SECONDS +
           fmax(reading_seconds(ctx, packed_bytes(tiles)), waves_seconds(ctx, tiles, rows, shape));
}

/* The fastest shape of whole patches, or -1 if the kernels for any layout are to run. */
static int patch_shape(const gpuspk_context *ctx, const gpuspk_tiles *tiles, int64_t rows) {
    if (tiles->layout != GPUSPK_TILES_TWO_OF_FOUR || tiles->inputs % 8 != 0 ||
        tiles->outputs % 8 != 0 || are_few(ctx, tiles, rows))
        return -1;
    int best = 0;
    for (int shape = 1; shape < GPUSPK_COUNT(PATCH_SHAPES); shape++)
        if (waves_seconds(ctx, tiles, rows, shape) < waves_seconds(ctx, tiles, rows, best))
            best = shape;
    return patches_seconds(ctx, tiles, rows, best) < strips_seconds(ctx, tiles, rows) ? best : -1;
}

static double fused_seconds(const gpuspk_context *ctx, const gpuspk_tiles *tiles, int64_t rows) {
    const int shape = patch_shape(ctx, tiles, rows);
    return shape < 0 ? strips_seconds(ctx, tiles, rows) : patches_seconds(ctx, tiles, rows, shape);
}

/* Whether expanding the weights for the vendor's product beats expanding them in registers. */
static bool prefers_dense(const gpuspk_context *ctx, const gpuspk_tiles *tiles, int64_t rows,
                          bool keepable) {
    const double fused = fused_seconds(ctx, tiles, rows), dense = dense_seconds(ctx, tiles, rows),
                 moved = packed_bytes(tiles) + 2 * padded_weights(tiles);
    return keepable ? dense < LEAST_GAIN * fused
                    : dense + reading_seconds(ctx, moved) / EXPANDING_SHARE < fused;
}

static gpuspk_tile_method choose_method(const gpuspk_context *ctx, const gpuspk_tiles *tiles,
                                        gpuspk_dtype dtype, bool tf32, int64_t rows,
                                        bool may_run_dense) {
    const int64_t size = (int64_t)tiles->inputs * tiles->outputs;
    const bool half = dtype == tiles->dtype, stored = tiles->layout == GPUSPK_TILES_DENSE,
               sparse = tiles->layout == GPUSPK_TILES_TWO_OF_FOUR,
               keepable = size <= MOST_KEPT_WEIGHTS;
    /* cuBLASLt has no product in bf16 before compute capability 8.0. */
    const bool native = half && (dtype == GPUSPK_F16 || gpu_of(ctx)->capability >= 80);
    const gpuspk_tile_method dense = {native && stored ? "dense" : "expanded-dense", DENSE, false,
                                      native && keepable && !stored ? GPUSPK_EXPANDED_COPY
                                                                    : GPUSPK_NO_COPY};
    if (native && stored)
        return dense;
    if (half && has_sm90_kernels(ctx)) {
        if (may_run_dense && prefers_dense(ctx, tiles, rows, keepable))
            return dense;
        return {sparse                                ? "2:4-tensor"
                : tiles->layout == GPUSPK_TILES_PAIRS ? "pairs-tensor"
                                                      : "bitmap-tensor",
                TENSOR_CORES, fused_seconds(ctx, tiles, rows) < dense_seconds(ctx, tiles, rows),
                GPUSPK_NO_COPY};
    }
    const bool sparse_enough = !ctx->pool.limit && tile_density(tiles) <= SPARSE_COPY_UP_TO;
    const int wide_passes = !may_run_dense  ? UINT16_MAX
                            : tf32          ? WIDE_PASSES_BEFORE_TF32
                            : sparse_enough ? WIDE_PASSES_BEFORE_COPY
                                            : WIDE_PASSES;
    if (!half && !stored && has_sm90_kernels(ctx) && rows <= wide_passes * MOST_WIDE_ROWS)
        return {"tf32x3-tensor", TENSOR_CORES, rows <= MOST_FEW_ROWS, GPUSPK_NO_COPY};
    /* The copy is smaller than an expansion in f32. One row would gain too little for its memory.
     */
    if (may_run_dense && !half && !(tf32 && rows > MOST_PLAIN_ROWS) && rows > 1 && sparse_enough)
        return {"sparse-copy", DENSE, true, GPUSPK_SPARSE_COPY};
    if (may_run_dense && (rows > MOST_PLAIN_ROWS || (native && keepable)))
        return dense;
    return {"tiles-plain", PLAIN, false, GPUSPK_NO_COPY};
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
        if (!ready)
            TRY(gpuspk_cuda_expand_tiles(
                ctx, tiles, (int)down, (int)min64(share, tiles->down - down), job->dtype, scratch));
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

#ifdef GPUSPK_SM90_KERNELS
static gpuspk_status run_on_tensor_cores(gpuspk_context *ctx, const gpuspk_tile_job *job) {
    if (job->dtype == GPUSPK_F32 || are_few(ctx, job->tiles, job->rows))
        return gpuspk_cuda_tiles_on_few_rows(ctx, job);
    const bool aligned = ((uintptr_t)job->in | (uintptr_t)job->out) % 16 == 0 &&
                         (job->in_pitch | job->out_pitch) % 8 == 0;
    const int shape = aligned ? patch_shape(ctx, job->tiles, job->rows) : -1;
    return shape < 0 ? gpuspk_cuda_tiles_on_many_rows(ctx, job)
                     : gpuspk_cuda_whole_patches(ctx, job, shape);
}
#endif

static gpuspk_status run(gpuspk_context *ctx, const gpuspk_tile_job *job) {
#ifdef GPUSPK_SM90_KERNELS
    if (job->method == TENSOR_CORES)
        return run_on_tensor_cores(ctx, job);
#endif
    return job->method == PLAIN ? gpuspk_cuda_plain_tiles(ctx, job)
           : job->dtype == GPUSPK_BF16 && gpu_of(ctx)->capability < 80 ? run_widened(ctx, job)
                                                                       : run_dense(ctx, job);
}

static gpuspk_status expand(gpuspk_context *ctx, const gpuspk_tiles *tiles, gpuspk_dtype dtype,
                            void *to) {
    return gpuspk_cuda_expand_tiles(ctx, tiles, 0, tiles->down, dtype, to);
}

const gpuspk_tile_table gpuspk_cuda_tiles = {LEAST_DENSITY, layout, choose_method, run, expand};
