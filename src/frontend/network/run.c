/* Running rows through a network, in batches that fit memory. */
#include "frontend/network/forms.h"
#include "frontend/sparse/sparse.h"
#include "frontend/tensor/assign.h"
#include "frontend/tensor/tensor.h"

#include <stdlib.h>

/* Room under a limit for the rounding of buffers and for the scan's workspace. */
enum { SMALL_BUFFER_BYTES = 16 << 10 };

gpuspk_status gpuspk_check_network(const gpuspk_network *network) {
    REQUIRE(network);
    if (network->packed.count == 0)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "the network has no layers");
    return network->options.progress
               ? gpuspk_refuse_capture(network->object.ctx,
                                       "a network with a progress callback waits for each batch")
               : GPUSPK_OK;
}

int64_t gpuspk_batch_rows(const gpuspk_network *network, int64_t rows, int64_t row_bytes) {
    const gpuspk_context *ctx = network->object.ctx;
    const gpuspk_network_table *table = ctx->backend->network;
    const int64_t allowance =
        min64(gpuspk_pool_allowance(ctx), (ctx->memory_total - ctx->pool.in_use) / 4) -
        SMALL_BUFFER_BYTES;
    int64_t most = table->best_rows(ctx, &network->packed);
    if (network->options.batch_rows)
        most = min64(network->options.batch_rows, GPUSPK_MOST_BATCH_ROWS);
    int64_t fits = 1;
    for (most = min64(most, rows); fits < most;) {
        const int64_t trial = most - (most - fits) / 2;
        if (table->scratch_bytes(ctx, &network->packed, trial) + trial * row_bytes <= allowance)
            fits = trial;
        else
            most = trial - 1;
    }
    return rows > fits ? ceil_div(rows, ceil_div(rows, fits)) : fits;
}

gpuspk_status gpuspk_finish_batch(const gpuspk_network *network, int64_t done, int64_t rows) {
    gpuspk_context *ctx = network->object.ctx;
    if (!network->options.progress)
        return GPUSPK_OK;
    TRY(ctx->memory->synchronize(ctx));
    return gpuspk_report_progress(network->options.progress, network->options.progress_user, done,
                                  rows);
}

static gpuspk_status forward(gpuspk_network *network, const gpuspk_tensor *x, gpuspk_tensor *y) {
    TRY(gpuspk_check_network(network));
    gpuspk_context *ctx = network->object.ctx;
    REQUIRE_HANDLE(ctx, x);
    REQUIRE_HANDLE(ctx, y);
    gpuspk_view in = x->view.ndim == 1 ? gpuspk_view_with_axis(x->view, 0) : x->view;
    const gpuspk_view out = y->view.ndim == 1 ? gpuspk_view_with_axis(y->view, 0) : y->view;
    if (in.ndim != 2 || x->view.ndim != y->view.ndim || in.shape[0] != out.shape[0] ||
        in.shape[1] != input_width(network) || out.shape[1] != output_width(network))
        return FAIL(GPUSPK_ERROR_SHAPE,
                    "x has shape %s and y has shape %s, but the network turns each row of %" PRId64
                    " inputs into a row of %" PRId64 " outputs",
                    SHAPE_TEXT(&x->view), SHAPE_TEXT(&y->view), input_width(network),
                    output_width(network));
    TRY(gpuspk_check_writable(&out, "y"));
    if (gpuspk_view_elements(&out) == 0)
        return GPUSPK_OK;
    const gpuspk_dtype dtype = activation_type(network, in.dtype);
    TRY(gpuspk_prepare_call(network, dtype, in.shape[0]));
    if (gpuspk_views_meet(&in, &out))
        TRY(gpuspk_view_copy(ctx, &in, dtype, &in));
    const int64_t rows = in.shape[0];
    const int64_t converted =
        (in.dtype == GPUSPK_F32 ? 0 : in.shape[1]) + (out.dtype == GPUSPK_F32 ? 0 : out.shape[1]);
    const int64_t size = gpuspk_batch_rows(network, rows,
                                           converted * (int64_t)sizeof(float) +
                                               gpuspk_forward_row_bytes(network, dtype, rows));
    for (int64_t first = 0; first < rows; first += size) {
        const gpuspk_object *mark = ctx->temporaries;
        const int64_t count = min64(size, rows - first);
        const gpuspk_view some_in = gpuspk_view_sliced(in, 0, first, count);
        const gpuspk_view some_out = gpuspk_view_sliced(out, 0, first, count);
        TRY(gpuspk_forward_batch(network, dtype, rows, &some_in, &some_out));
        gpuspk_drop_temporaries(ctx, mark);
        TRY(gpuspk_finish_batch(network, first + count, rows));
    }
    return GPUSPK_OK;
}

gpuspk_status gpuspk_network_forward(gpuspk_network *network, const gpuspk_tensor *x,
                                     gpuspk_tensor *y) {
    PUBLIC_CALL(CONTEXT_OF(network), forward(network, x, y));
}

/* The final activations of the batches so far. */
typedef struct {
    gpuspk_object object;
    gpuspk_sparse **parts;
    int64_t count, capacity;
} result_parts;

static void dispose_parts(void *object) {
    result_parts *result = object;
    for (int64_t i = 0; i < result->count; i++)
        gpuspk_drop(result->parts[i]);
    free(result->parts);
    free(result);
}

static gpuspk_status append_part(result_parts *result, const gpuspk_view *dense) {
    if (result->count == result->capacity) {
        TRY(gpuspk_host_resize(2 * result->capacity + 1, sizeof(void *), &result->parts));
        result->capacity = 2 * result->capacity + 1;
    }
    gpuspk_sparse *part;
    TRY(gpuspk_sparse_from_view(result->object.ctx, dense, &part));
    result->parts[result->count++] = gpuspk_keep(part);
    return GPUSPK_OK;
}

/* Runs `count` rows from `first` on. `result` may be NULL. */
static gpuspk_status infer_batch(const gpuspk_network *network, const gpuspk_csr *inputs,
                                 int64_t first, int64_t count, float *live, result_parts *result) {
    gpuspk_context *ctx = network->object.ctx;
    gpuspk_network_batch batch = {.rows = count,
                                  .offsets = inputs->offsets + first,
                                  .columns = inputs->columns,
                                  .values = inputs->values,
                                  .live = live + first};
    gpuspk_view dense;
    if (result) {
        TRY(gpuspk_view_scratch(ctx, GPUSPK_F32, 2, (int64_t[]){count, output_width(network)},
                                &dense));
        batch.out = rows_of(&dense);
    }
    const gpuspk_object *mark = ctx->temporaries;
    if (count > 0)
        TRY(ctx->backend->network->run(ctx, &network->packed, &batch));
    gpuspk_drop_temporaries(ctx, mark);
    return result ? append_part(result, &dense) : GPUSPK_OK;
}

static gpuspk_status infer_batches(const gpuspk_network *network, const gpuspk_csr *inputs,
                                   float *live, result_parts *result) {
    gpuspk_context *ctx = network->object.ctx;
    /* Room for a dense row of the result, and for its sparse form if no element is zero. */
    const int64_t row_bytes = result ? output_width(network) * 13 + 32 : 0;
    int64_t first = 0;
    do {
        const gpuspk_object *mark = ctx->temporaries;
        const int64_t left = inputs->rows - first;
        const int64_t count = min64(left, gpuspk_batch_rows(network, left, row_bytes));
        TRY(infer_batch(network, inputs, first, count, live, result));
        gpuspk_drop_temporaries(ctx, mark);
        first += count;
        TRY(gpuspk_finish_batch(network, first, inputs->rows));
    } while (first < inputs->rows);
    return GPUSPK_OK;
}

/* Lists the live rows, by converting their flags to a sparse row and taking its columns. */
static gpuspk_status list_live_rows(gpuspk_context *ctx, const float *live, int64_t rows,
                                    gpuspk_tensor **list) {
    const gpuspk_view flags = gpuspk_view_of(live, GPUSPK_F32, 2, (int64_t[]){1, rows});
    gpuspk_sparse *nonzeros;
    TRY(gpuspk_sparse_from_view(ctx, &flags, &nonzeros));
    TRY(gpuspk_tensor_new(ctx, GPUSPK_I64, 1, &nonzeros->entries, list));
    return gpuspk_convert(ctx, (*list)->view.data, GPUSPK_I64, nonzeros->columns->data, GPUSPK_I32,
                          nonzeros->entries);
}

static gpuspk_status infer(gpuspk_network *network, const gpuspk_sparse *inputs, int64_t begin,
                           int64_t end, gpuspk_tensor **live_rows, gpuspk_sparse **final) {
    TRY(gpuspk_check_network(network));
    gpuspk_context *ctx = network->object.ctx;
    REQUIRE_HANDLE(ctx, inputs);
    REQUIRE(live_rows);
    if (inputs->cols != input_width(network))
        return FAIL(GPUSPK_ERROR_SHAPE,
                    "the inputs are %" PRId64 " x %" PRId64 ", but the first layer takes rows of "
                    "%" PRId64,
                    inputs->rows, inputs->cols, input_width(network));
    if (begin < 0 || end < begin || end > inputs->rows)
        return FAIL(GPUSPK_ERROR_ARGUMENT,
                    "begin is %" PRId64 " and end is %" PRId64 ", but the inputs have %" PRId64
                    " rows",
                    begin, end, inputs->rows);
    for (int64_t layer = 0; layer < network->packed.count; layer++)
        TRY(gpuspk_need_sparse_form(network, layer));
    gpuspk_csr single;
    gpuspk_sparse *stacked = NULL;
    gpuspk_tensor *list;
    result_parts *result = NULL;
    float *live;
    TRY(gpuspk_sparse_csr_as(inputs, GPUSPK_F32, &single));
    single.offsets += begin;
    single.rows = end - begin;
    TRY(SCRATCH(ctx, single.rows, live));
    if (final)
        TRY(gpuspk_object_new(ctx, sizeof *result, dispose_parts, &result));
    TRY(infer_batches(network, &single, live, result));
    TRY(list_live_rows(ctx, live, single.rows, &list));
    if (begin > 0)
        TRY(gpuspk_view_assign_scalar(ctx, GPUSPK_ADD, (double)begin, &list->view));
    if (final) {
        TRY(gpuspk_sparse_stack(result->parts, result->count, &stacked));
        *final = gpuspk_keep(stacked);
    }
    *live_rows = gpuspk_keep(list);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_network_infer(gpuspk_network *network, const gpuspk_sparse *inputs,
                                   gpuspk_tensor **live_rows, gpuspk_sparse **final) {
    PUBLIC_CALL(CONTEXT_OF(network),
                infer(network, inputs, 0, inputs ? inputs->rows : 0, live_rows, final));
}

gpuspk_status gpuspk_network_infer_rows(gpuspk_network *network, const gpuspk_sparse *inputs,
                                        int64_t begin, int64_t end, gpuspk_tensor **live_rows,
                                        gpuspk_sparse **final) {
    PUBLIC_CALL(CONTEXT_OF(network), infer(network, inputs, begin, end, live_rows, final));
}
