#include "frontend/network/tiles.h"
#include "frontend/tensor/assign.h"

enum { ARRAY_ALIGNMENT = 256 };

bool gpuspk_suits_tiles(const gpuspk_context *ctx, gpuspk_kernel_choice kernels, int64_t inputs,
                        int64_t outputs, int64_t weights) {
    const gpuspk_tile_table *table = ctx->backend->network->tiles;
    return table && kernels != GPUSPK_KERNELS_FIXED && weights > 0 &&
           (double)weights >= table->least_density * (double)inputs * (double)outputs &&
           max64(inputs, outputs) <= INT32_MAX - GPUSPK_TILE;
}

static gpuspk_status survey(gpuspk_context *ctx, const gpuspk_half_weights *weights,
                            gpuspk_dtype dtype, int64_t count, int64_t *counts,
                            gpuspk_tile_survey *found) {
    gpuspk_tile_survey *placed;
    *found = (gpuspk_tile_survey){0, INT64_MAX, INT64_MAX};
    TRY(SCRATCH(ctx, 1, placed));
    TRY(gpuspk_copy_in(ctx, placed, GPUSPK_HOST, found, sizeof *found));
    TRY(RUN_STEP(ctx, survey_tiles, count, *weights,
                 dtype == GPUSPK_F16 ? f16_from_f32(INFINITY).bits : bf16_from_f32(INFINITY).bits,
                 counts, placed));
    TRY(gpuspk_copy_out(ctx, GPUSPK_HOST, found, placed, sizeof *found));
    if (found->first_fault == INT64_MAX)
        return GPUSPK_OK;
    return FAIL(GPUSPK_ERROR_ARGUMENT,
                "the weight from input %" PRId64 " to output %" PRId64
                " (from 0) is not finite in %s",
                found->first_fault % weights->inputs, found->first_fault / weights->inputs,
                gpuspk_dtype_name(dtype));
}

/* Turns the counts of the tiles' weights into the sizes of the tiles, or of their strips. */
static gpuspk_status find_sizes(gpuspk_context *ctx, const gpuspk_half_weights *weights,
                                int64_t count, int64_t *sizes, gpuspk_tiles *tiles) {
    if (!has_strips(tiles->layout))
        return RUN_STEP(ctx, size_tiles, count, tiles->layout, sizes);
    int64_t negated = 0, *placed;
    TRY(SCRATCH(ctx, 1, placed));
    TRY(gpuspk_copy_in(ctx, placed, GPUSPK_HOST, &negated, sizeof negated));
    TRY(RUN_STEP(ctx, size_strips, count, *weights, tiles->layout, sizes, placed));
    TRY(gpuspk_copy_out(ctx, GPUSPK_HOST, &negated, placed, sizeof negated));
    tiles->largest_strip = -negated * GPUSPK_TILE_UNIT;
    return GPUSPK_OK;
}

/* Makes the buffer, with all but the tiles themselves in place. */
static gpuspk_status make_buffer(gpuspk_context *ctx, int64_t count, const int64_t *starts,
                                 const float *biases, gpuspk_tiles *tiles, gpuspk_buffer **buffer) {
    const int64_t padded = (int64_t)tiles->down * GPUSPK_TILE,
                  to_biases = round_up((count + 1) * (int64_t)sizeof *starts, ARRAY_ALIGNMENT),
                  to_data = round_up(to_biases + 6 * padded, ARRAY_ALIGNMENT);
    int64_t units;
    TRY(gpuspk_copy_out(ctx, GPUSPK_HOST, &units, starts + count, sizeof units));
    const int64_t bytes = to_data + units * GPUSPK_TILE_UNIT + GPUSPK_TILE_OVERREAD;
    TRY(gpuspk_buffer_new(ctx, bytes, 1, buffer));
    char *block = (*buffer)->data;
    const gpuspk_view all = gpuspk_vector_view(block, GPUSPK_F32, bytes / 4);
    TRY(gpuspk_view_fill(ctx, &all, 0));
    TRY(gpuspk_copy(ctx, block, starts, (count + 1) * (int64_t)sizeof *starts));
    TRY(gpuspk_copy_in(ctx, block + to_biases, GPUSPK_HOST, biases,
                       tiles->outputs * (int64_t)sizeof *biases));
    tiles->starts = (const int64_t *)block;
    tiles->biases = (const float *)(block + to_biases);
    tiles->half_biases = tiles->biases + padded;
    tiles->data = block + to_data;
    return gpuspk_convert(ctx, (void *)tiles->half_biases, tiles->dtype, tiles->biases, GPUSPK_F32,
                          tiles->outputs);
}

gpuspk_status gpuspk_pack_tiles(gpuspk_context *ctx, gpuspk_kernel_choice kernels,
                                const gpuspk_view *weights, const float *biases,
                                gpuspk_tiles *tiles, gpuspk_buffer **buffer) {
    const gpuspk_half_weights dense = {weights->data, weights->shape[0], weights->shape[1],
                                       weights->strides[0], weights->strides[1]};
    *tiles = (gpuspk_tiles){.dtype = weights->dtype,
                            .inputs = (int32_t)dense.inputs,
                            .outputs = (int32_t)dense.outputs,
                            .across = (int32_t)ceil_div(dense.inputs, GPUSPK_TILE),
                            .down = (int32_t)ceil_div(dense.outputs, GPUSPK_TILE)};
    int64_t count = (int64_t)tiles->across * tiles->down;
    gpuspk_tile_survey found;
    int64_t *starts;
    *buffer = NULL;
    TRY(SCRATCH(ctx, count * GPUSPK_TILE_STRIPS + 1, starts));
    TRY(survey(ctx, &dense, weights->dtype, count, starts, &found));
    if (!gpuspk_suits_tiles(ctx, kernels, dense.inputs, dense.outputs, found.weights))
        return GPUSPK_OK;
    tiles->weights = found.weights;
    tiles->layout =
        ctx->backend->network->tiles->layout(ctx, tiles, &found, kernels == GPUSPK_KERNELS_FASTEST);
    count *= has_strips(tiles->layout) ? GPUSPK_TILE_STRIPS : 1;
    TRY(find_sizes(ctx, &dense, count, starts, tiles));
    TRY(ctx->backend->primitives->scan(ctx, starts, count));
    TRY(make_buffer(ctx, count, starts, biases, tiles, buffer));
    char *data = (char *)tiles->data;
    TRY(has_strips(tiles->layout)
            ? RUN_STEP(ctx, write_strips, count, dense, tiles->layout, starts, data)
            : RUN_STEP(ctx, write_tiles, count, dense, tiles->layout, starts, data));
    return ctx->memory->synchronize(ctx);
}

gpuspk_status gpuspk_unpack_tiles(gpuspk_context *ctx, const gpuspk_tiles *tiles,
                                  gpuspk_sparse **weights, gpuspk_buffer **biases) {
    const int64_t padded[] = {(int64_t)tiles->down * GPUSPK_TILE,
                              (int64_t)tiles->across * GPUSPK_TILE};
    const gpuspk_object *mark = ctx->temporaries;
    gpuspk_view dense;
    TRY(gpuspk_view_scratch(ctx, GPUSPK_F32, 2, padded, &dense));
    TRY(ctx->backend->network->tiles->expand(ctx, tiles, GPUSPK_F32, dense.data));
    dense.shape[0] = tiles->outputs;
    dense.shape[1] = tiles->inputs;
    dense = gpuspk_view_transposed(dense, 0, 1);
    TRY(gpuspk_sparse_from_view(ctx, &dense, weights));
    gpuspk_keep(*weights);
    gpuspk_drop_temporaries(ctx, mark);
    gpuspk_make_temporary(*weights);
    TRY(gpuspk_buffer_new(ctx, tiles->outputs, sizeof(float), biases));
    return gpuspk_copy(ctx, (*biases)->data, tiles->biases,
                       tiles->outputs * (int64_t)sizeof(float));
}
