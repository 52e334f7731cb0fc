/* The restriction and the coarse matrix. A backend may have kernels of its own for them, and else
 * they come from the general transposition and product. */
#include "frontend/solver/preconditioners/multigrid/galerkin.h"

gpuspk_status gpuspk_product_of(const gpuspk_sparse *a, const gpuspk_sparse *b,
                                gpuspk_sparse **product) {
    TRY(gpuspk_sparse_product(a, b, NULL, product));
    gpuspk_make_temporary(*product);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_restriction_of(const gpuspk_sparse *prolongator, gpuspk_sparse **restriction) {
    gpuspk_context *ctx = prolongator->object.ctx;
    gpuspk_csr p;
    if (!ctx->backend->solver->transpose) {
        TRY(gpuspk_sparse_transpose(prolongator, restriction));
        gpuspk_make_temporary(*restriction);
        return GPUSPK_OK;
    }
    TRY(gpuspk_sparse_csr(prolongator, &p));
    TRY(gpuspk_sparse_new(ctx, p.dtype, p.cols, p.rows, p.entries, restriction));
    const gpuspk_sparse *r = *restriction;
    ctx->backend->solver->transpose(ctx, &p, r->offsets->data, r->columns->data, r->values->data);
    return GPUSPK_OK;
}

/* One entry for each run of the prolongator's. Its values mean nothing. */
static gpuspk_status runs_of(const gpuspk_sparse *p, int32_t width, gpuspk_sparse **runs) {
    gpuspk_context *ctx = p->object.ctx;
    step_list_runs step = {.width = width};
    TRY(gpuspk_sparse_csr(p, &step.p));
    TRY(gpuspk_sparse_shell(ctx, p->dtype, p->rows, p->cols / width, p->entries / width, runs));
    TRY(gpuspk_buffer_keep(ctx, p->rows + 1, sizeof *step.offsets, &(*runs)->offsets));
    TRY(gpuspk_buffer_keep(ctx, (*runs)->entries, sizeof *step.columns, &(*runs)->columns));
    (*runs)->values = gpuspk_keep(p->values);
    step.offsets = (*runs)->offsets->data;
    step.columns = (*runs)->columns->data;
    return ctx->backend->primitives->list_runs(ctx, max64(p->rows + 1, (*runs)->entries), &step);
}

/* The general product finds only the patterns of the blocks. */
static gpuspk_status multiply_by_blocks(const gpuspk_level *level, int32_t width,
                                        gpuspk_sparse **coarse) {
    gpuspk_context *ctx = level->a->object.ctx;
    const gpuspk_primitive_table *steps = ctx->backend->primitives;
    gpuspk_block_product first = {.width = width}, second = first;
    gpuspk_sparse *p, *r, *half, *blocks;
    int64_t *offsets;
    TRY(runs_of(level->prolongator, width, &p));
    TRY(gpuspk_restriction_of(p, &r));
    TRY(gpuspk_product_of(level->a, p, &half));
    TRY(gpuspk_product_of(r, half, &blocks));
    TRY(gpuspk_sparse_csr(level->a, &first.left));
    TRY(gpuspk_sparse_csr(p, &first.right));
    TRY(gpuspk_sparse_csr(half, &first.blocks));
    TRY(gpuspk_scratch(ctx, half->entries * width, gpuspk_dtype_size(p->dtype), &first.values));
    TRY(steps->multiply_row_runs(ctx, half->entries, &first));
    second.right = first.blocks;
    second.right.values = first.values;
    TRY(gpuspk_sparse_csr(level->restriction, &second.left));
    TRY(gpuspk_sparse_csr(blocks, &second.blocks));
    TRY(gpuspk_begin_matrix(p, second.left.rows, second.left.rows, coarse, &offsets));
    TRY(RUN_STEP(ctx, count_block_rows, second.left.rows, second.blocks.offsets, width, offsets));
    TRY(gpuspk_allocate_rows(*coarse, &second.columns, &second.values));
    return steps->multiply_blocks(ctx, blocks->entries, &second);
}

gpuspk_status gpuspk_galerkin_product(const gpuspk_level *level, int32_t width,
                                      gpuspk_sparse **coarse) {
    gpuspk_context *ctx = level->a->object.ctx;
    gpuspk_galerkin_job job = {.width = width};
    gpuspk_sparse *half;
    if (!ctx->backend->solver->galerkin && width > 1)
        return multiply_by_blocks(level, width, coarse);
    if (!ctx->backend->solver->galerkin) {
        TRY(gpuspk_product_of(level->a, level->prolongator, &half));
        return gpuspk_product_of(level->restriction, half, coarse);
    }
    TRY(gpuspk_sparse_csr(level->restriction, &job.r));
    TRY(gpuspk_sparse_csr(level->a, &job.a));
    TRY(gpuspk_sparse_csr(level->prolongator, &job.p));
    TRY(gpuspk_begin_matrix(level->a, job.r.rows, job.r.rows, coarse, &job.offsets));
    TRY(ctx->backend->solver->galerkin(ctx, &job));
    TRY(gpuspk_allocate_rows(*coarse, &job.columns, &job.values));
    return ctx->backend->solver->galerkin(ctx, &job);
}
