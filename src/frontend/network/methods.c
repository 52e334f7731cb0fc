/* Chooses each layer's method for dense rows, and runs consecutive layers with one method together.
 * The methods are the layer's own sparse kernel, one that splits the outputs among threads, a dense
 * product, and a dense kernel for very few rows. */
#include "frontend/dense/dense.h"
#include "frontend/network/network.h"
#include "frontend/tensor/assign.h"

typedef enum { OWN, SPLIT, DENSE, THIN } method;

static method method_of(const gpuspk_network *network, int64_t layer, int64_t rows,
                        const char **name) {
    const gpuspk_context *ctx = network->object.ctx;
    const gpuspk_network_table *table = ctx->backend->network;
    const gpuspk_packed_layer *packed = &network->layers[layer];
    rows = rows_at_once(network, rows);
    *name = "dense";
    if (network->records[layer].dense && table->runs_dense(ctx, packed, rows, uses_tf32(network)))
        return table->run_thin && rows <= GPUSPK_THIN_ROWS ? THIN : DENSE;
    if (network->options.kernels != GPUSPK_KERNELS_FIXED &&
        (*name = table->splitter(ctx, &network->packed, packed, rows)))
        return SPLIT;
    *name = network->records[layer].format.kernel_name;
    return OWN;
}

const char *gpuspk_sparse_form_kernel(const gpuspk_network *network, int64_t layer, int64_t rows) {
    const char *name;
    method_of(network, layer, rows, &name);
    return name;
}

gpuspk_network gpuspk_some_layers(const gpuspk_network *network, int64_t first, int64_t end) {
    gpuspk_network part = *network;
    gpuspk_packed_network *packed = &part.packed;
    packed->layers = part.layers += first;
    part.records += first;
    packed->count = end - first;
    packed->zero_stays_from = min64(max64(packed->zero_stays_from, first), end) - first;
    packed->widest = network->layers[max64(first - 1, 0)].outputs;
    packed->weights = 0;
    for (int64_t i = 0; i < packed->count; i++) {
        packed->widest =
            max64(packed->widest, max64(part.layers[i].inputs, part.layers[i].outputs));
        packed->weights += part.records[i].weights;
    }
    return part;
}

/* Two buffers alternate between runs of layers, and a split run needs two more. */
int64_t gpuspk_sparse_form_row_bytes(const gpuspk_network *network, int64_t call_rows) {
    const char *name;
    for (int64_t layer = 0; layer < network->packed.count; layer++)
        if (method_of(network, layer, call_rows, &name) != OWN)
            return 4 * (network->packed.widest + 1) * (int64_t)sizeof(float);
    return 0;
}

static gpuspk_status multiply_and_activate(gpuspk_context *ctx, const gpuspk_packed_layer *layer,
                                           const float *dense, const gpuspk_view *in,
                                           const gpuspk_view *sums) {
    const gpuspk_view weights = gpuspk_view_transposed(
        gpuspk_view_of(dense, GPUSPK_F32, 2, (int64_t[]){layer->outputs, layer->inputs}), 0, 1);
    TRY(gpuspk_view_matmul(ctx, 1, in, &weights, 0, sums));
    return RUN_STEP(ctx, activate_rows, gpuspk_view_elements(sums), sums->data,
                    dense + gpuspk_view_elements(&weights), layer->outputs, layer->rule,
                    layer->cap);
}

/* Whether BLAS can use a matrix in place, with this axis as the one of unit stride. */
static bool runs_along(const gpuspk_view *matrix, int axis) {
    const int64_t pitch = matrix->strides[1 - axis];
    return matrix->strides[axis] == 1 && pitch >= matrix->shape[axis] && pitch <= INT32_MAX;
}

static gpuspk_status run_dense(gpuspk_context *ctx, const gpuspk_packed_network *one,
                               const float *dense, bool tf32, gpuspk_view in,
                               const gpuspk_view *out) {
    const gpuspk_network_table *table = ctx->backend->network;
    gpuspk_view sums = *out;
    if (!gpuspk_view_is_contiguous(out) || !runs_along(out, 1))
        TRY(gpuspk_view_scratch(ctx, GPUSPK_F32, 2, out->shape, &sums));
    if (tf32 && table->run_tf32) {
        if (!runs_along(&in, 1))
            TRY(gpuspk_view_copy(ctx, &in, GPUSPK_F32, &in));
        const gpuspk_network_batch batch = {
            .rows = in.shape[0], .in = rows_of(&in), .out = rows_of(&sums)};
        TRY(table->run_tf32(ctx, one->layers, dense, &batch));
    } else if (table->run_dense) {
        if (!runs_along(&in, 1) && (!runs_along(&in, 0) || in.strides[1] == 1))
            TRY(gpuspk_view_copy(ctx, &in, GPUSPK_F32, &in));
        const gpuspk_network_batch batch = {
            .rows = in.shape[0], .in = rows_of(&in), .out = rows_of(&sums)};
        TRY(table->run_dense(ctx, one, dense, &batch));
    } else {
        TRY(multiply_and_activate(ctx, one->layers, dense, &in, &sums));
    }
    return sums.data == out->data ? GPUSPK_OK : gpuspk_view_assign(ctx, GPUSPK_SET, &sums, out);
}

gpuspk_status gpuspk_forward_layers(const gpuspk_network *network, int64_t call_rows,
                                    gpuspk_view in, const gpuspk_view *out) {
    gpuspk_context *ctx = network->object.ctx;
    const gpuspk_network_table *table = ctx->backend->network;
    const gpuspk_packed_network *all = &network->packed;
    const char *name;
    float *between[2] = {NULL, NULL};
    for (int64_t first = 0, end, turn = 0; first < all->count; first = end, turn ^= 1) {
        const method chosen = method_of(network, first, call_rows, &name);
        for (end = first + 1; chosen < DENSE && end < all->count &&
                              method_of(network, end, call_rows, &name) == chosen;)
            end++;
        if (end < all->count && !between[turn])
            TRY(SCRATCH(ctx, in.shape[0] * all->widest, between[turn]));
        const gpuspk_view result =
            end == all->count ? *out
                              : gpuspk_view_of(between[turn], GPUSPK_F32, 2,
                                               (int64_t[]){in.shape[0], all->layers[end].inputs});
        const gpuspk_packed_network run = {all->layers + first,
                                           end - first,
                                           all->widest,
                                           all->weights,
                                           min64(max64(all->zero_stays_from, first), end) - first,
                                           all->keeps_subnormals};
        const gpuspk_network_batch batch = {
            .rows = in.shape[0], .in = rows_of(&in), .out = rows_of(&result)};
        const gpuspk_object *mark = ctx->temporaries;
        TRY(chosen == DENSE ? run_dense(ctx, &run, network->records[first].dense->data,
                                        uses_tf32(network), in, &result)
            : chosen == THIN
                ? table->run_thin(ctx, run.layers, network->records[first].dense->data, &batch)
                : (chosen == SPLIT ? table->run_split : table->run)(ctx, &run, &batch));
        gpuspk_drop_temporaries(ctx, mark);
        in = result;
    }
    return GPUSPK_OK;
}
