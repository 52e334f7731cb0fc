/* A matrix's plan for products: its DIA, jagged or merge-path form, its hot columns, its transpose
 * and its values in f64. Each part is made at its first use, and refreshed when the values have
 * changed. */
#include "frontend/sparse/plan.h"
#include "frontend/tensor/assign.h"

/* Whether the longest row can be left to one warp, without the others waiting for it. */
static bool is_even(const gpuspk_sparse *matrix, int64_t longest) {
    return longest <= max64(GPUSPK_SHORT_ROW, matrix->entries / 16384);
}

/* The buffers of a part that is being made. The plan takes them once nothing can fail any more. */
typedef struct {
    gpuspk_buffer *buffers[6];
    int count;
} draft;

#define DRAFT_ARRAY(ctx, part, count, pointer)                                                     \
    draft_array(ctx, part, count, (int64_t)sizeof *(pointer), &(pointer))

static gpuspk_status draft_array(gpuspk_context *ctx, draft *part, int64_t count, int64_t size,
                                 void *pointer_out) {
    gpuspk_buffer **buffer = &part->buffers[part->count++];
    TRY(gpuspk_buffer_new(ctx, count, size, buffer));
    memcpy(pointer_out, &(*buffer)->data, sizeof(void *));
    return GPUSPK_OK;
}

static void adopt(gpuspk_sparse_plan *plan, const draft *part) {
    for (int i = 0; i < part->count; i++)
        plan->buffers[plan->buffer_count++] = gpuspk_keep(part->buffers[i]);
}

/* Planning waits. And a graph that sets the values brings only those parts up to date that the plan
 * had when it was captured. */
static gpuspk_status check_can_plan(const gpuspk_sparse *matrix) {
    TRY(gpuspk_refuse_capture(
        matrix->object.ctx,
        "a sparse matrix's first product of each kind plans; run it once before the capture"));
    if (matrix->object.capture)
        return FAIL(GPUSPK_ERROR_CAPTURE,
                    "a captured graph uses the matrix, so its plan cannot change; plan before the "
                    "capture, or call gpuspk_context_release_graphs");
    return GPUSPK_OK;
}

/* Writes the rows' ends. `found` gets the two findings of examine_partitions(), and that of
 * mark_row_ends(). */
static gpuspk_status examine(gpuspk_context *ctx, const gpuspk_csr *csr,
                             const gpuspk_merge_path *path, bool compress, int64_t found[3]) {
    gpuspk_view view;
    TRY(gpuspk_view_scratch(ctx, GPUSPK_I64, 1, (int64_t[]){3}, &view));
    TRY(gpuspk_view_fill(ctx, &view, 0));
    TRY(RUN_STEP(ctx, mark_row_ends, csr->rows, *csr, *path, (int64_t *)view.data + 2));
    TRY(RUN_STEP(ctx, examine_partitions, path->count, *csr, *path, compress, view.data));
    return gpuspk_copy_out(ctx, GPUSPK_HOST, found, view.data, gpuspk_view_bytes(&view));
}

/* Columns get 16-bit copies only if over a quarter of the partitions can use them. */
static gpuspk_status plan_partitions(gpuspk_sparse *matrix) {
    TRY(check_can_plan(matrix));
    gpuspk_context *ctx = matrix->object.ctx;
    gpuspk_csr csr;
    TRY(gpuspk_sparse_csr(matrix, &csr));
    gpuspk_merge_path path = {.bits = ctx->backend->sparse->partition_bits,
                              .items = csr.rows + csr.entries};
    path.count = ceil_div(path.items, (int64_t)1 << path.bits);
    draft part = {0};
    TRY(DRAFT_ARRAY(ctx, &part, path.count + 1, path.partitions));
    TRY(DRAFT_ARRAY(ctx, &part, csr.rows, path.ends));
    TRY(RUN_STEP(ctx, find_partitions, path.count + 1, csr, path));
    int64_t found[3];
    TRY(examine(ctx, &csr, &path, matrix->plan.kind == GPUSPK_PLAN_FAST, found));
    if (found[1] > path.count / 4) {
        TRY(DRAFT_ARRAY(ctx, &part, path.items, path.short_columns));
        TRY(RUN_STEP(ctx, compress_columns, path.items, csr, path));
    } else if (found[1] > 0) { /* too few partitions would gain, so their bases are cleared */
        TRY(RUN_STEP(ctx, find_partitions, path.count + 1, csr, path));
    }
    adopt(&matrix->plan, &part);
    matrix->plan.merge_path = path;
    matrix->plan.longest_fixup_group = -found[0];
    matrix->plan.longest_row = -found[2];
    matrix->plan.even_rows = is_even(matrix, -found[2]);
    return GPUSPK_OK;
}

/* The DIA format is used if it takes no more bytes than the values with 16-bit columns would. */
static gpuspk_status plan_diagonals(gpuspk_sparse *matrix) {
    TRY(check_can_plan(matrix));
    gpuspk_context *ctx = matrix->object.ctx;
    gpuspk_csr csr;
    TRY(gpuspk_sparse_csr(matrix, &csr));
    gpuspk_diagonals out = {.slices = ceil_div(csr.rows, GPUSPK_SLICE)};
    const int64_t size = gpuspk_dtype_size(csr.dtype);
    int64_t *findings, unfit[GPUSPK_FINDINGS], count = 0;
    draft part = {0};
    TRY(DRAFT_ARRAY(ctx, &part, out.slices + 1, out.first));
    TRY(gpuspk_findings_new(ctx, &findings));
    TRY(RUN_STEP(ctx, find_diagonals, out.slices, csr, out, findings));
    TRY(gpuspk_findings_read(ctx, findings, unfit));
    if (unfit[0] == INT64_MAX) {
        TRY(ctx->backend->primitives->scan(ctx, out.first, out.slices));
        TRY(gpuspk_copy_out(ctx, GPUSPK_HOST, &count, out.first + out.slices, sizeof count));
    }
    if (count > 0 && count * GPUSPK_SLICE * size <= csr.entries * (size + 2)) {
        TRY(DRAFT_ARRAY(ctx, &part, count, out.diagonals));
        TRY(draft_array(ctx, &part, count * GPUSPK_SLICE, size, &out.values));
        TRY(RUN_STEP(ctx, find_diagonals, out.slices, csr, out, findings));
        TRY(RUN_STEP(ctx, pack_diagonals, out.slices * GPUSPK_SLICE, csr, out));
        adopt(&matrix->plan, &part);
        matrix->plan.diagonals = out;
    }
    matrix->plan.diagonals_tried = true;
    return GPUSPK_OK;
}

/* The copy must leave most of the memory free, whatever else is allocated. */
static bool may_be_jagged(const gpuspk_sparse *matrix) {
    const gpuspk_context *ctx = matrix->object.ctx;
    const gpuspk_sparse_table *table = ctx->backend->sparse;
    return table->multiply_jagged && matrix->rows >= table->many_rows &&
           matrix->rows <= INT32_MAX - GPUSPK_WINDOW &&
           matrix->entries * (4 + gpuspk_dtype_size(matrix->dtype)) <=
               (ctx->pool.limit ? ctx->pool.limit : ctx->memory_total) / 8;
}

/* Jagged diagonals are used unless long rows hold an eighth of the entries or one is very long, or
 * unless the lanes would idle in a quarter of their steps. The merge path is faster then. */
static gpuspk_status plan_jagged(gpuspk_sparse *matrix) {
    TRY(check_can_plan(matrix));
    gpuspk_context *ctx = matrix->object.ctx;
    const gpuspk_primitive_table *steps = ctx->backend->primitives;
    const int64_t places = round_up(matrix->rows, GPUSPK_WINDOW), slices = places / GPUSPK_SLICE;
    step_pack_jagged step = {.out.slices = slices};
    gpuspk_jagged *out = &step.out;
    gpuspk_jagged_census found;
    gpuspk_view census;
    draft part = {0};
    TRY(gpuspk_sparse_csr(matrix, &step.matrix));
    TRY(gpuspk_view_scratch(ctx, GPUSPK_U8, 1, &(int64_t){sizeof found}, &census));
    TRY(gpuspk_view_fill(ctx, &census, 0));
    step.census = census.data;
    TRY(DRAFT_ARRAY(ctx, &part, places, out->rows));
    TRY(DRAFT_ARRAY(ctx, &part, slices + 1, out->first_value));
    TRY(DRAFT_ARRAY(ctx, &part, slices + 1, out->first_column));
    TRY(DRAFT_ARRAY(ctx, &part, slices, out->bases));
    TRY(steps->order_jagged(ctx, places, &step));
    TRY(steps->measure_jagged(ctx, slices, &step));
    TRY(gpuspk_copy_out(ctx, GPUSPK_HOST, &found, census.data, sizeof found));
    const int64_t entries = matrix->entries - found.long_entries;
    if (8 * found.long_entries <= matrix->entries && is_even(matrix, -found.longest) &&
        3 * found.steps * GPUSPK_SLICE <= 4 * entries) {
        int64_t words;
        TRY(steps->scan(ctx, out->first_value, slices));
        TRY(steps->scan(ctx, out->first_column, slices));
        TRY(gpuspk_copy_out(ctx, GPUSPK_HOST, &words, out->first_column + slices, sizeof words));
        TRY(DRAFT_ARRAY(ctx, &part, words + 2 * (int64_t)GPUSPK_SLICE, out->columns));
        TRY(draft_array(ctx, &part, entries + GPUSPK_SLICE, gpuspk_dtype_size(matrix->dtype),
                        &out->values));
        TRY(steps->pack_jagged(ctx, places, &step));
        adopt(&matrix->plan, &part);
        matrix->plan.jagged = *out;
    }
    matrix->plan.jagged_tried = true;
    return GPUSPK_OK;
}

/* Hot columns are used if they hold over a quarter of a sample of the entries. */
static gpuspk_status plan_hot_columns(gpuspk_sparse *matrix, int64_t count) {
    TRY(check_can_plan(matrix));
    gpuspk_context *ctx = matrix->object.ctx;
    const gpuspk_primitive_table *steps = ctx->backend->primitives;
    const int64_t cols = matrix->cols;
    step_count_uses step = {matrix->columns->data, matrix->entries / cols / 4 | 1, .cols = cols};
    const int64_t sampled = matrix->entries / step.stride;
    gpuspk_view uses;
    TRY(gpuspk_view_scratch(ctx, GPUSPK_I64, 1, &(int64_t){cols + 1}, &uses));
    TRY(gpuspk_view_fill(ctx, &uses, 0));
    step.uses = uses.data;
    TRY(SCRATCH(ctx, cols, step.keys));
    TRY(SCRATCH(ctx, cols, step.by_rank));
    TRY(SCRATCH(ctx, cols, step.codes));
    TRY(steps->count_uses(ctx, sampled, &step));
    TRY(steps->key_by_uses(ctx, cols, &step));
    TRY(steps->sort(ctx, step.keys, (gpuspk_indices){step.by_rank, GPUSPK_I32}, cols, 0,
                    GPUSPK_USE_BITS));
    TRY(steps->encode_hot_columns(ctx, count, &step));
    int64_t hot_uses;
    TRY(gpuspk_copy_out(ctx, GPUSPK_HOST, &hot_uses, step.uses + cols, sizeof hot_uses));
    if (hot_uses > sampled / 4) {
        gpuspk_hot_columns hot = {count, NULL, NULL};
        draft part = {0};
        TRY(DRAFT_ARRAY(ctx, &part, count, hot.by_rank));
        TRY(DRAFT_ARRAY(ctx, &part, matrix->entries, hot.columns));
        TRY(gpuspk_copy(ctx, hot.by_rank, step.by_rank, count * (int64_t)sizeof(int32_t)));
        TRY(RUN_STEP(ctx, translate_indices, matrix->entries, step.codes, step.columns,
                     hot.columns));
        adopt(&matrix->plan, &part);
        matrix->plan.hot = hot;
    }
    matrix->plan.hot_tried = true;
    return GPUSPK_OK;
}

/* Hot columns are sought only if x is much longer than their number, and the entries far more. */
static gpuspk_status plan_merge_path(gpuspk_sparse *matrix, bool fast_vector) {
    gpuspk_context *ctx = matrix->object.ctx;
    if (matrix->plan.merge_path.count == 0)
        TRY(plan_partitions(matrix));
    if (!fast_vector || matrix->plan.hot_tried || matrix->plan.merge_path.short_columns)
        return GPUSPK_OK;
    const int64_t count = ctx->backend->sparse->hot_columns(ctx, matrix->dtype);
    const bool may_pay =
        count > 0 && matrix->cols > 4 * count && matrix->entries > max64(128 * count, matrix->cols);
    return may_pay ? plan_hot_columns(matrix, count) : GPUSPK_OK;
}

static gpuspk_status plan_kernel(gpuspk_sparse *matrix, int64_t width) {
    gpuspk_sparse_plan *plan = &matrix->plan;
    const bool fast_vector = width == 1 && plan->kind == GPUSPK_PLAN_FAST;
    if (fast_vector && !plan->diagonals_tried)
        TRY(plan_diagonals(matrix));
    if (fast_vector && plan->diagonals.slices == 0 && !plan->jagged_tried && may_be_jagged(matrix))
        TRY(plan_jagged(matrix));
    if (width > 1 || plan->diagonals.slices + plan->jagged.slices == 0)
        return plan_merge_path(matrix, fast_vector);
    return GPUSPK_OK;
}

/* Replaces *matrix by its cached transpose, or else by its cached copy in f64, with current
 * values. */
static gpuspk_status derive(gpuspk_sparse **matrix, bool transposed) {
    gpuspk_sparse *parent = *matrix, *fresh;
    gpuspk_context *ctx = parent->object.ctx;
    gpuspk_sparse **kept = transposed ? &parent->plan.transposed : &parent->plan.widened;
    if (!*kept) {
        TRY(check_can_plan(parent));
        const gpuspk_object *mark = ctx->temporaries;
        TRY(transposed ? gpuspk_sparse_transposed(parent, &fresh)
                       : gpuspk_sparse_as(parent, GPUSPK_F64, &fresh));
        fresh->plan.kind = parent->plan.kind;
        *kept = gpuspk_keep(fresh);
        gpuspk_drop_temporaries(ctx, mark);
    }
    *matrix = *kept;
    return GPUSPK_OK;
}

gpuspk_status gpuspk_sparse_refresh_plan(const gpuspk_sparse *matrix) {
    gpuspk_context *ctx = matrix->object.ctx;
    const gpuspk_sparse_plan *plan = &matrix->plan;
    gpuspk_hold_for_graph(matrix);
    if (plan->diagonals.slices > 0) {
        gpuspk_csr csr;
        TRY(gpuspk_sparse_csr(matrix, &csr));
        TRY(RUN_STEP(ctx, pack_diagonals, plan->diagonals.slices * GPUSPK_SLICE, csr,
                     plan->diagonals));
    }
    if (plan->jagged.slices > 0) {
        step_pack_jagged step = {.out = plan->jagged};
        step.out.columns = NULL;
        TRY(gpuspk_sparse_csr(matrix, &step.matrix));
        TRY(ctx->backend->primitives->pack_jagged(ctx, plan->jagged.slices * GPUSPK_SLICE, &step));
    }
    if (plan->transposed) {
        TRY(gpuspk_sparse_map_values(plan->transposed, matrix->values->data));
        TRY(gpuspk_sparse_refresh_plan(plan->transposed));
    }
    if (!plan->widened)
        return GPUSPK_OK;
    TRY(gpuspk_convert(ctx, plan->widened->values->data, GPUSPK_F64, matrix->values->data,
                       matrix->dtype, matrix->entries));
    return gpuspk_sparse_refresh_plan(plan->widened);
}

/* The rule ignores how much memory is free, so that results do not depend on other allocations. */
bool gpuspk_sparse_stores_transpose(const gpuspk_sparse *matrix) {
    const gpuspk_context *ctx = matrix->object.ctx;
    const int64_t sorting = matrix->entries > INT32_MAX ? 36 : 28;
    const double bytes =
        (double)matrix->entries * (double)(4 + gpuspk_dtype_size(matrix->dtype) + sorting);
    return matrix->plan.kind == GPUSPK_PLAN_FAST &&
           bytes <= (double)(ctx->pool.limit ? ctx->pool.limit : ctx->memory_total);
}

static gpuspk_status prepare(gpuspk_sparse **matrix, bool transposed, gpuspk_dtype dtype,
                             int64_t width) {
    if ((*matrix)->dtype != dtype)
        TRY(derive(matrix, false));
    if ((*matrix)->entries == 0 || (transposed && !gpuspk_sparse_stores_transpose(*matrix)))
        return GPUSPK_OK;
    if (transposed)
        TRY(derive(matrix, true));
    return plan_kernel(*matrix, width);
}

gpuspk_status gpuspk_sparse_prepare(const gpuspk_sparse *matrix, bool transposed,
                                    gpuspk_dtype dtype, int64_t width,
                                    const gpuspk_sparse **ready) {
    gpuspk_sparse *found = (gpuspk_sparse *)matrix;
    const gpuspk_status status = prepare(&found, transposed, dtype, width);
    if (status == GPUSPK_ERROR_MEMORY && matrix->plan.kind == GPUSPK_PLAN_FAST)
        gpuspk_prefix_error("the plan does not fit (GPUSPK_PLAN_LEAN needs less)");
    *ready = found;
    return status;
}

gpuspk_status gpuspk_sparse_lean_alias(const gpuspk_sparse *matrix, gpuspk_sparse **alias) {
    TRY(gpuspk_sparse_shell(matrix->object.ctx, matrix->dtype, matrix->rows, matrix->cols,
                            matrix->entries, alias));
    (*alias)->offset_type = matrix->offset_type;
    (*alias)->offsets = gpuspk_keep(matrix->offsets);
    (*alias)->columns = gpuspk_keep(matrix->columns);
    (*alias)->values = gpuspk_keep(matrix->values);
    (*alias)->plan.kind = GPUSPK_PLAN_LEAN;
    return GPUSPK_OK;
}

static gpuspk_status set_plan(gpuspk_sparse *matrix, gpuspk_plan plan) {
    REQUIRE(matrix);
    if ((unsigned)plan > GPUSPK_PLAN_LEAN)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "plan %d is not a gpuspk_plan", plan);
    TRY(check_can_plan(matrix));
    gpuspk_sparse_forget_plan(matrix);
    matrix->plan.kind = plan;
    return GPUSPK_OK;
}

gpuspk_status gpuspk_sparse_set_plan(gpuspk_sparse *matrix, gpuspk_plan plan) {
    PUBLIC_CALL(CONTEXT_OF(matrix), set_plan(matrix, plan));
}
