/* Running dense rows in a network's precision. Activations pass between layers in one type, f32 or
 * a half type. Layers that are held as tiles take them as they are, and the others take f32. */
#include "frontend/network/forms.h"
#include "frontend/tensor/assign.h"

PUBLIC_STRUCT(gpuspk_method_report, GPUSPK_METHOD_REPORT_INIT, faster_than_dense);

/* All the networks of a context keep expanded weights in at most this share of its memory. */
enum { EXPANSIONS_IN_MEMORY = 256 };

static gpuspk_tile_method tile_method(const gpuspk_network *network, const gpuspk_tiles *tiles,
                                      gpuspk_dtype dtype, int64_t call_rows) {
    const gpuspk_context *ctx = network->object.ctx;
    return ctx->backend->network->tiles->method(ctx, tiles, dtype, uses_tf32(network),
                                                rows_at_once(network, call_rows),
                                                network->options.kernels == GPUSPK_KERNELS_FASTEST);
}

static bool wants_sparse_copy(const gpuspk_network *network, const gpuspk_tiled_form *form,
                              gpuspk_dtype dtype, int64_t call_rows) {
    return form && tile_method(network, &form->tiles, dtype, call_rows).wish == GPUSPK_SPARSE_COPY;
}

gpuspk_status gpuspk_prepare_call(gpuspk_network *network, gpuspk_dtype dtype, int64_t call_rows) {
    TRY(gpuspk_need_forms_for(network, dtype));
    for (int64_t layer = 0; layer < network->packed.count; layer++)
        if (wants_sparse_copy(network, running_form(&network->records[layer], dtype), dtype,
                              call_rows))
            TRY(gpuspk_need_sparse_form(network, layer));
    return GPUSPK_OK;
}

/* The tiles with which a layer runs in a call, or NULL for its sparse form. */
static gpuspk_tiled_form *form_in_call(const gpuspk_network *network, int64_t layer,
                                       gpuspk_dtype dtype, int64_t call_rows) {
    gpuspk_tiled_form *form = running_form(&network->records[layer], dtype);
    return wants_sparse_copy(network, form, dtype, call_rows) ? NULL : form;
}

static gpuspk_method_report method_for(const gpuspk_network *network, int64_t layer,
                                       gpuspk_dtype dtype, int64_t rows) {
    const gpuspk_context *ctx = network->object.ctx;
    const gpuspk_tiled_form *form = running_form(&network->records[layer], dtype);
    gpuspk_method_report report = {.precision = dtype == GPUSPK_F16    ? GPUSPK_PRECISION_F16
                                                : dtype == GPUSPK_BF16 ? GPUSPK_PRECISION_BF16
                                                : uses_tf32(network)   ? GPUSPK_PRECISION_TF32
                                                                       : GPUSPK_PRECISION_F32};
    if (form) {
        const gpuspk_tile_method method = tile_method(network, &form->tiles, dtype, rows);
        report.kernel = method.name;
        report.faster_than_dense = method.beats_dense;
    } else {
        report.kernel = gpuspk_sparse_form_kernel(network, layer, rows);
        report.faster_than_dense = !ctx->backend->network->runs_dense(
            ctx, &network->layers[layer], rows_at_once(network, rows),
            report.precision != GPUSPK_PRECISION_F32);
    }
    return report;
}

static gpuspk_status check_question(const gpuspk_network *network, int64_t layer, int64_t rows) {
    TRY(gpuspk_check_layer_number(network, layer));
    return rows < 0 ? FAIL(GPUSPK_ERROR_ARGUMENT, "rows is %" PRId64 ", below 0", rows) : GPUSPK_OK;
}

static gpuspk_status name_kernel(const gpuspk_network *network, int64_t layer, int64_t rows,
                                 const char **name) {
    TRY(check_question(network, layer, rows));
    REQUIRE(name);
    *name =
        method_for(network, layer, activation_type(network, network->records[layer].dtype), rows)
            .kernel;
    return GPUSPK_OK;
}

gpuspk_status gpuspk_network_layer_kernel(const gpuspk_network *network, int64_t layer,
                                          int64_t rows, const char **name) {
    PUBLIC_CALL(NULL, name_kernel(network, layer, rows, name));
}

static gpuspk_status describe_method(gpuspk_network *network, int64_t layer, gpuspk_dtype dtype,
                                     int64_t rows, gpuspk_method_report *report) {
    TRY(check_question(network, layer, rows));
    TRY(gpuspk_check_shape(dtype, 1, &(int64_t){1}));
    TRY(gpuspk_need_forms_for(network, activation_type(network, dtype)));
    const gpuspk_method_report ours =
        method_for(network, layer, activation_type(network, dtype), rows);
    return gpuspk_export_struct(&ours, sizeof ours, report);
}

gpuspk_status gpuspk_network_layer_method(gpuspk_network *network, int64_t layer,
                                          gpuspk_dtype dtype, int64_t rows,
                                          gpuspk_method_report *report) {
    PUBLIC_CALL(CONTEXT_OF(network), describe_method(network, layer, dtype, rows, report));
}

/* Whether the whole network runs in f32 and in its sparse form. */
static bool is_plain(const gpuspk_network *network, gpuspk_dtype dtype, int64_t call_rows) {
    bool plain = dtype == GPUSPK_F32;
    for (int64_t layer = 0; plain && layer < network->packed.count; layer++)
        plain = !form_in_call(network, layer, dtype, call_rows);
    return plain;
}

/* Beside the activations in both types, it leaves room for the scratch of the tiles' kernels. */
int64_t gpuspk_forward_row_bytes(const gpuspk_network *network, gpuspk_dtype dtype,
                                 int64_t call_rows) {
    return is_plain(network, dtype, call_rows)
               ? gpuspk_sparse_form_row_bytes(network, call_rows)
               : 16 * (network->packed.widest + GPUSPK_TILE) * (int64_t)sizeof(float);
}

/* A kept expansion gives the same bits as one in scratch, so results do not depend on whether there
 * was room. A capture only records work, and therefore cannot make one. */
static gpuspk_status keep_expansion(gpuspk_context *ctx, gpuspk_tiled_form *form) {
    const gpuspk_tiles *tiles = &form->tiles;
    const int64_t bytes = 2 * (int64_t)tiles->across * tiles->down * GPUSPK_TILE_WEIGHTS;
    if (form->expansion || ctx->capture || ctx->pool.limit ||
        ctx->expansion_bytes + bytes > ctx->memory_total / EXPANSIONS_IN_MEMORY)
        return GPUSPK_OK;
    gpuspk_buffer *buffer;
    TRY(gpuspk_buffer_new(ctx, bytes, 1, &buffer));
    TRY(ctx->backend->network->tiles->expand(ctx, tiles, tiles->dtype, buffer->data));
    form->expansion = gpuspk_keep(buffer);
    ctx->expansion_bytes += buffer->bytes;
    return GPUSPK_OK;
}

static gpuspk_status run_tiles(const gpuspk_network *network, int64_t layer,
                               gpuspk_tiled_form *form, int64_t call_rows, const gpuspk_view *in,
                               const gpuspk_view *out) {
    gpuspk_context *ctx = network->object.ctx;
    const gpuspk_tile_method method = tile_method(network, &form->tiles, in->dtype, call_rows);
    const bool one_row = in->shape[0] == 1;
    if (method.wish == GPUSPK_EXPANDED_COPY)
        TRY(keep_expansion(ctx, form));
    const gpuspk_tile_job job = {.layer = &network->layers[layer],
                                 .tiles = &form->tiles,
                                 .method = method.number,
                                 .expansion = form->expansion ? form->expansion->data : NULL,
                                 .dtype = in->dtype,
                                 .tf32 = uses_tf32(network),
                                 .rows = in->shape[0],
                                 .in = in->data,
                                 .out = out->data,
                                 .in_pitch = one_row ? in->shape[1] : in->strides[0],
                                 .out_pitch = one_row ? out->shape[1] : out->strides[0]};
    ctx->path = method.name;
    return ctx->backend->network->tiles->run(ctx, &job);
}

/* Runs layers in their sparse form, from and to any type. */
static gpuspk_status run_sparse_forms(const gpuspk_network *network, int64_t call_rows,
                                      const gpuspk_view *x, const gpuspk_view *y) {
    gpuspk_context *ctx = network->object.ctx;
    gpuspk_view in, out = *y;
    if (x->shape[1] == 0) /* its address may be NULL, which would mean sparse rows */
        TRY(gpuspk_view_copy(ctx, x, GPUSPK_F32, &in));
    else
        TRY(gpuspk_view_as(ctx, x, GPUSPK_F32, &in));
    if (y->dtype != GPUSPK_F32)
        TRY(gpuspk_view_scratch(ctx, GPUSPK_F32, 2, y->shape, &out));
    TRY(gpuspk_forward_layers(network, call_rows, in, &out));
    return y->dtype == GPUSPK_F32 ? GPUSPK_OK : gpuspk_view_assign(ctx, GPUSPK_SET, &out, y);
}

static bool is_by_rows(const gpuspk_view *matrix, gpuspk_dtype dtype) {
    return matrix->dtype == dtype && (matrix->strides[1] == 1 || matrix->shape[1] == 1) &&
           (matrix->shape[0] == 1 ||
            (matrix->strides[0] >= matrix->shape[1] && matrix->strides[0] <= INT32_MAX));
}

gpuspk_status gpuspk_forward_batch(const gpuspk_network *network, gpuspk_dtype dtype,
                                   int64_t call_rows, const gpuspk_view *x, const gpuspk_view *y) {
    if (is_plain(network, dtype, call_rows))
        return run_sparse_forms(network, call_rows, x, y);
    gpuspk_context *ctx = network->object.ctx;
    const int64_t rows = x->shape[0], count = network->packed.count;
    void *between[2] = {NULL, NULL};
    gpuspk_view in = *x;
    if (!is_by_rows(x, dtype))
        TRY(gpuspk_view_copy(ctx, x, dtype, &in));
    for (int64_t first = 0, end, turn = 0; first < count; first = end, turn ^= 1) {
        gpuspk_tiled_form *form = form_in_call(network, first, dtype, call_rows);
        for (end = first + 1; !form && dtype == GPUSPK_F32 && end < count &&
                              !form_in_call(network, end, dtype, call_rows);)
            end++;
        gpuspk_view out = *y;
        if (end < count || !is_by_rows(y, dtype)) {
            if (!between[turn])
                TRY(gpuspk_scratch(ctx, rows * network->packed.widest, gpuspk_dtype_size(dtype),
                                   &between[turn]));
            out = gpuspk_view_of(between[turn], dtype, 2,
                                 (int64_t[]){rows, network->layers[end - 1].outputs});
        }
        const gpuspk_object *mark = ctx->temporaries;
        if (form) {
            TRY(run_tiles(network, first, form, call_rows, &in, &out));
        } else {
            const gpuspk_network part = gpuspk_some_layers(network, first, end);
            TRY(run_sparse_forms(&part, call_rows, &in, &out));
        }
        gpuspk_drop_temporaries(ctx, mark);
        in = out;
    }
    return is_by_rows(y, dtype) ? GPUSPK_OK : gpuspk_view_assign(ctx, GPUSPK_SET, &in, y);
}
