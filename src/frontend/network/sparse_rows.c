/* Sparse rows to dense ones, a piece at a time, so that the inputs are never made dense.
 *
 * A layer's own kernel visits every weight for every row. With very sparse rows, such as a bag of
 * words, the first layer instead visits only the weights of the inputs that a row has (Gustavson,
 * "Two fast algorithms for sparse matrices", 1978). The other layers get dense rows. */
#include "frontend/network/forms.h"
#include "frontend/tensor/assign.h"
#include "frontend/tensor/tensor.h"

/* A multiply-add of that first layer costs about as much as this many in a layer's own kernel. */
enum { ENTRY_COST = 32 };

/* A piece has about this many activations in its widest layer, and enough rows for the hardware. */
enum { PIECE_FLOATS = 1 << 24, FEWEST_PIECE_ROWS = 1024 };

/* Few networks get such rows, so the copy of the weights by input is made only when first
 * needed. */
static gpuspk_status plan_entries(gpuspk_network *network) {
    if (network->by_input)
        return GPUSPK_OK;
    TRY(gpuspk_refuse_capture(
        network->object.ctx,
        "a network's first run on very sparse rows plans; run it once before the capture"));
    gpuspk_sparse *weights;
    gpuspk_buffer *biases;
    TRY(gpuspk_unpack_layer(network->object.ctx, network->layers, &network->records->format,
                            network->records->weights, &weights, &biases));
    network->by_input = gpuspk_keep(weights);
    network->first_biases = gpuspk_keep(biases);
    return GPUSPK_OK;
}

typedef struct {
    gpuspk_network head, tail; /* the first layer, and the others */
    gpuspk_csr x;
    bool by_entries;
    gpuspk_dtype dtype; /* of the other layers' activations */
} sparse_run;

static gpuspk_status run_head(const sparse_run *run, int64_t first, const gpuspk_view *out) {
    const gpuspk_network *head = &run->head;
    gpuspk_context *ctx = head->object.ctx;
    const gpuspk_network_batch batch = {.rows = out->shape[0],
                                        .offsets = run->x.offsets + first,
                                        .columns = run->x.columns,
                                        .values = run->x.values,
                                        .out = rows_of(out)};
    if (!run->by_entries)
        return ctx->backend->network->run(ctx, &head->packed, &batch);
    const gpuspk_layer_by_input layer = {*head->layers, head->by_input->offsets->data,
                                         head->by_input->columns->data,
                                         head->by_input->values->data, head->first_biases->data};
    return ctx->backend->network->run_entries(ctx, &head->packed, &layer, &batch);
}

static gpuspk_status run_piece(const sparse_run *run, int64_t first, const gpuspk_view *y) {
    gpuspk_context *ctx = run->head.object.ctx;
    gpuspk_view hidden;
    TRY(gpuspk_view_scratch(ctx, GPUSPK_F32, 2, (int64_t[]){y->shape[0], run->head.layers->outputs},
                            &hidden));
    const gpuspk_object *mark = ctx->temporaries;
    TRY(run_head(run, first, &hidden));
    gpuspk_drop_temporaries(ctx, mark);
    return run->tail.packed.count
               ? gpuspk_forward_batch(&run->tail, run->dtype, run->x.rows, &hidden, y)
               : gpuspk_view_assign(ctx, GPUSPK_SET, &hidden, y);
}

static int64_t piece_rows(const sparse_run *run) {
    const gpuspk_network *tail = &run->tail;
    const int64_t rows = run->x.rows, widest = max64(tail->packed.widest, 1),
                  most = min64(rows, max64(PIECE_FLOATS / widest, FEWEST_PIECE_ROWS));
    /* The first layer's outputs, and the last one's before they are converted. */
    const int64_t row_bytes =
        2 * widest * (int64_t)sizeof(float) + gpuspk_forward_row_bytes(tail, run->dtype, rows);
    const int64_t size = gpuspk_batch_rows(tail, most, row_bytes);
    return run->by_entries ? size : gpuspk_batch_rows(&run->head, size, row_bytes);
}

static gpuspk_status forward_sparse(gpuspk_network *network, const gpuspk_sparse *x,
                                    gpuspk_tensor *y) {
    TRY(gpuspk_check_network(network));
    gpuspk_context *ctx = network->object.ctx;
    REQUIRE_HANDLE(ctx, x);
    REQUIRE_HANDLE(ctx, y);
    const gpuspk_view *out = &y->view;
    if (x->cols != input_width(network) || out->ndim != 2 || out->shape[0] != x->rows ||
        out->shape[1] != output_width(network))
        return FAIL(GPUSPK_ERROR_SHAPE,
                    "x is %" PRId64 " x %" PRId64 " and y has shape %s, but the network turns each "
                    "row of %" PRId64 " inputs into a row of %" PRId64 " outputs",
                    x->rows, x->cols, SHAPE_TEXT(out), input_width(network), output_width(network));
    TRY(gpuspk_check_writable(out, "y"));
    if (gpuspk_view_elements(out) == 0)
        return GPUSPK_OK;
    const bool by_entries = network->options.kernels != GPUSPK_KERNELS_FIXED &&
                            x->entries <= x->rows * x->cols / ENTRY_COST;
    const gpuspk_dtype dtype = activation_type(network, GPUSPK_F32);
    TRY(gpuspk_need_sparse_form(network, 0));
    TRY(gpuspk_prepare_call(network, dtype, x->rows));
    if (by_entries)
        TRY(plan_entries(network));
    sparse_run run = {gpuspk_some_layers(network, 0, 1),
                      gpuspk_some_layers(network, 1, network->packed.count),
                      .by_entries = by_entries, .dtype = dtype};
    TRY(gpuspk_sparse_csr_as(x, GPUSPK_F32, &run.x));
    for (int64_t first = 0, size = piece_rows(&run); first < x->rows; first += size) {
        const gpuspk_object *mark = ctx->temporaries;
        const gpuspk_view piece = gpuspk_view_sliced(*out, 0, first, min64(size, x->rows - first));
        TRY(run_piece(&run, first, &piece));
        gpuspk_drop_temporaries(ctx, mark);
        TRY(gpuspk_finish_batch(network, first + piece.shape[0], x->rows));
    }
    ctx->path = by_entries ? "by entries" : "by weights";
    return GPUSPK_OK;
}

gpuspk_status gpuspk_network_forward_sparse(gpuspk_network *network, const gpuspk_sparse *x,
                                            gpuspk_tensor *y) {
    PUBLIC_CALL(CONTEXT_OF(network), forward_sparse(network, x, y));
}
