#include "frontend/solver/system/nodes.h"
#include "frontend/sparse/plan.h"
#include "frontend/tensor/assign.h"
#include "frontend/tensor/reduce.h"

#include <stdlib.h>

/* A force counts as 0 below this share of its row's diagonal element. That allows for a matrix that
 * was written with six digits. */
#define NO_FORCE 1e-4

/* The share of the rows that may feel a force. */
#define MOST_SUPPORTED 0.2

enum { SAMPLES = 11, LARGEST_NODE = 3 };

static int compare_columns(const void *one, const void *other) {
    return *(const int32_t *)one - *(const int32_t *)other;
}

static int64_t count_nodes(const int32_t *sorted, int64_t count, int64_t block_size) {
    int64_t nodes = 0;
    for (int64_t i = 0; i < count; i++)
        nodes += i == 0 || sorted[i] / block_size != sorted[i - 1] / block_size;
    return nodes;
}

/* Whether, in a sample, a row reaches most of the nodes that its own node does. Strong anisotropy
 * on a grid leaves whole lines free to move too, but does not pass this. */
static gpuspk_status rows_share_neighbours(const gpuspk_sparse *a, int64_t block_size,
                                           bool *share) {
    gpuspk_context *ctx = a->object.ctx;
    int64_t by_rows = 0, by_nodes = 0, offsets[LARGEST_NODE + 1];
    gpuspk_csr csr;
    TRY(gpuspk_sparse_csr(a, &csr));
    for (int64_t sample = 0; sample < SAMPLES; sample++) {
        const int64_t node = a->rows / block_size * (2 * sample + 1) / (2 * SAMPLES + 1);
        int32_t *columns;
        TRY(gpuspk_copy_out(ctx, GPUSPK_HOST, offsets, csr.offsets + node * block_size,
                            (block_size + 1) * (int64_t)sizeof *offsets));
        const int64_t count = offsets[block_size] - offsets[0];
        TRY(HOST_SCRATCH(ctx, count + 1, columns));
        TRY(gpuspk_copy_out(ctx, GPUSPK_HOST, columns, csr.columns + offsets[0],
                            count * (int64_t)sizeof *columns));
        for (int64_t i = 0; i < block_size; i++)
            by_rows += count_nodes(columns + offsets[i] - offsets[0], offsets[i + 1] - offsets[i],
                                   block_size);
        qsort(columns, (size_t)count, sizeof *columns, compare_columns);
        by_nodes += block_size * count_nodes(columns, count, block_size);
    }
    *share = 4 * by_rows >= 3 * by_nodes;
    return GPUSPK_OK;
}

/* Moves the first unknown of each node, and finds the share of the rows that feel it. */
static gpuspk_status find_supported(const gpuspk_operator *op, const gpuspk_view *diagonal,
                                    int64_t block_size, double *share) {
    gpuspk_context *ctx = op->object.ctx;
    const int64_t shape[] = {op->rows / block_size, block_size};
    gpuspk_tensor *motion, *force;
    TRY(gpuspk_tensor_new(ctx, op->dtype, 2, shape, &motion));
    TRY(gpuspk_tensor_new(ctx, op->dtype, 1, &op->rows, &force));
    const gpuspk_view firsts = gpuspk_view_sliced(motion->view, 1, 0, 1);
    TRY(gpuspk_view_fill(ctx, &motion->view, 0));
    TRY(gpuspk_view_fill(ctx, &firsts, 1));
    TRY(op->kind.apply(1, op, false, motion, 0, force));
    TRY(gpuspk_view_assign(ctx, GPUSPK_DIVIDE, diagonal, &force->view));
    TRY(gpuspk_view_assign_scalar(ctx, GPUSPK_MINIMUM, NO_FORCE, &force->view));
    TRY(gpuspk_view_assign_scalar(ctx, GPUSPK_MAXIMUM, -NO_FORCE, &force->view));
    TRY(gpuspk_view_reduce_to_host(ctx, GPUSPK_REDUCE_NORM1, &force->view, share));
    *share /= NO_FORCE * (double)op->rows;
    return GPUSPK_OK;
}

gpuspk_status gpuspk_find_block_size(const gpuspk_operator *op, int64_t *block_size) {
    gpuspk_context *ctx = op->object.ctx;
    const gpuspk_object *mark = ctx->temporaries;
    gpuspk_view diagonal;
    TRY(gpuspk_view_scratch(ctx, op->dtype, 1, &op->rows, &diagonal));
    TRY(op->kind.diagonal(op, &diagonal));
    *block_size = 0;
    for (int64_t size = LARGEST_NODE; size >= 2 && *block_size == 0; size--) {
        double supported = 1;
        bool alike = false;
        if (op->rows % size == 0)
            TRY(rows_share_neighbours(op->sparse, size, &alike));
        if (alike)
            TRY(find_supported(op, &diagonal, size, &supported));
        *block_size = supported <= MOST_SUPPORTED ? size : 0;
    }
    gpuspk_drop_temporaries(ctx, mark);
    return GPUSPK_OK;
}
