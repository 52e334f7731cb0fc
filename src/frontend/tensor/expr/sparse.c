/* Expressions with sparse operands, none of which is ever made dense.
 *
 * The expression runs twice. With zeros for the sparse operands it gives the background, which has
 * only the shape of the dense ones: often a single number. On the union of the sparse operands'
 * entries it runs over plain vectors. If the background is zero, those entries are the result, and
 * otherwise they are written over it. */
#include "frontend/sparse/sparse.h"
#include "frontend/tensor/assign.h"
#include "frontend/tensor/expr/evaluation.h"
#include "frontend/tensor/reduce.h"
#include "frontend/tensor/tensor.h"

/* If the background is nonzero in at most one of this many rows or columns, those lines are added
 * to the entries and the result stays sparse. */
enum { LINES_PER_FULL_LINE = 8 };

/* The largest sparse result that is made dense only to keep its integers. */
enum { MOST_FILLED_ELEMENTS = 1 << 27 };

gpuspk_status gpuspk_find_changed(gpuspk_context *ctx, const void *values, gpuspk_dtype dtype,
                                  gpuspk_dtype narrow, int64_t count, int64_t *first) {
    int64_t *findings, found[GPUSPK_FINDINGS];
    TRY(gpuspk_findings_new(ctx, &findings));
    TRY(RUN_STEP(ctx, find_changed, count, values, dtype, narrow, findings));
    TRY(gpuspk_findings_read(ctx, findings, found));
    *first = found[0];
    return GPUSPK_OK;
}

typedef struct {
    gpuspk_evaluation *e;
    gpuspk_context *ctx;
    int64_t rows, cols;
    gpuspk_csr
        matrices[GPUSPK_MOST_OPERANDS]; /* the sparse inputs, with their transposes applied */
    gpuspk_view background;             /* no data if it is known to be zero */
    bool dense;                         /* whether the result is dense */
    const gpuspk_sparse *lines;         /* the lines where the background is nonzero, or NULL */
    bool lines_are_rows;
    gpuspk_csr pattern;
    gpuspk_places places; /* of the pattern's entries */
} sparse_run;

static gpuspk_status orient_matrices(sparse_run *r) {
    for (int i = 1; i < r->e->operands.count; i++) {
        gpuspk_sparse *matrix = (gpuspk_sparse *)r->e->operands.sparse[i];
        if (matrix && r->e->expr->uses[i].transposed)
            TRY(gpuspk_sparse_transposed(matrix, &matrix));
        if (matrix)
            TRY(gpuspk_sparse_csr(matrix, &r->matrices[i]));
    }
    return GPUSPK_OK;
}

/* Sets the background's shape. *outer says that it is a full matrix although every dense input is
 * only a row or a column, so that computing it would cost far more than reading the inputs. */
static gpuspk_status shape_background(sparse_run *r, bool *outer) {
    const gpuspk_operands *operands = &r->e->operands;
    int64_t shape[2] = {1, 1};
    bool whole = false;
    for (int i = 1; i < operands->count; i++) {
        gpuspk_view view;
        if (operands->sparse[i])
            continue;
        TRY(gpuspk_expr_broadcast(r->e->expr, i, &operands->views[i], &r->e->shape, &view));
        shape[0] = view.strides[0] ? r->rows : shape[0];
        shape[1] = view.strides[1] ? r->cols : shape[1];
        whole |= view.strides[0] && view.strides[1];
    }
    r->background = gpuspk_view_of(NULL, r->e->dtype, 2, shape);
    *outer = shape[0] > 1 && shape[1] > 1 && !whole;
    return GPUSPK_OK;
}

static gpuspk_status run_on_zeros(const sparse_run *r, const gpuspk_view *target) {
    const gpuspk_operands *operands = &r->e->operands;
    gpuspk_view zero, views[GPUSPK_MOST_OPERANDS] = {*target};
    TRY(gpuspk_view_scratch(r->ctx, GPUSPK_F64, 0, NULL, &zero));
    TRY(gpuspk_view_fill(r->ctx, &zero, 0));
    for (int i = 1; i < operands->count; i++) {
        views[i] = operands->sparse[i] ? zero : operands->views[i];
        if (operands->sparse[i] || !views[i].data)
            continue;
        /* An input with a stride of 0 may be longer on that axis than the background is. */
        gpuspk_view_broadcast(&operands->views[i], &r->e->shape, &views[i]);
        views[i].shape[0] = target->shape[0];
        views[i].shape[1] = target->shape[1];
    }
    return gpuspk_expr_launch(r->e->expr, &r->e->typing, views, r->e->sticky_flags);
}

static gpuspk_status new_dense_result(const sparse_run *r, const char *why, gpuspk_view *view) {
    gpuspk_evaluation *e = r->e;
    const gpuspk_status status =
        gpuspk_expr_new_target(e->expr, e->dtype, e->shape, &e->dense, view);
    if (status != GPUSPK_OK)
        gpuspk_prefix_error("the result is a dense %" PRId64 " x %" PRId64 " matrix, because %s",
                            r->rows, r->cols, why);
    return status;
}

static gpuspk_status find_full_lines(sparse_run *r) {
    const gpuspk_view *background = &r->background;
    const int64_t length = gpuspk_view_elements(background);
    const gpuspk_view row =
        gpuspk_view_of(background->data, background->dtype, 2, (int64_t[]){1, length});
    gpuspk_sparse *lines;
    TRY(gpuspk_sparse_from_view(r->ctx, &row, &lines));
    r->dense = lines->entries * LINES_PER_FULL_LINE > length;
    r->lines = r->dense || lines->entries == 0 ? NULL : lines;
    r->lines_are_rows = background->shape[0] > 1;
    return GPUSPK_OK;
}

/* Decides whether the result is dense, computing no more of the background than it must. */
static gpuspk_status examine_background(sparse_run *r) {
    bool outer, proved = false;
    TRY(shape_background(r, &outer));
    if (outer)
        TRY(gpuspk_prove_zero(r->e, &proved));
    if (proved)
        return GPUSPK_OK;
    gpuspk_view *background = &r->background;
    if (background->shape[0] == 1 || background->shape[1] == 1) {
        const gpuspk_view shape = *background;
        TRY(gpuspk_view_scratch(r->ctx, shape.dtype, 2, shape.shape, background));
        TRY(run_on_zeros(r, background));
        TRY(find_full_lines(r));
        if (!r->dense)
            return GPUSPK_OK;
        TRY(new_dense_result(r, "the expression is not 0 where the sparse operands are",
                             background));
        return run_on_zeros(r, background);
    }
    double norm;
    TRY(new_dense_result(r, "the expression need not be 0 where the sparse operands are",
                         background));
    TRY(run_on_zeros(r, background));
    TRY(gpuspk_view_reduce_to_host(r->ctx, GPUSPK_REDUCE_NORM1, background, &norm));
    r->dense = norm != 0;
    return GPUSPK_OK;
}

static gpuspk_status merge_patterns(sparse_run *r, int64_t count) {
    int32_t *rows, *columns;
    TRY(SCRATCH(r->ctx, count, rows));
    TRY(SCRATCH(r->ctx, count, columns));
    int64_t at = 0;
    for (int i = 1; i < r->e->operands.count; i++) {
        const gpuspk_csr *m = &r->matrices[i];
        if (m->entries == 0)
            continue;
        TRY(RUN_STEP(r->ctx, expand_offsets, m->entries, m->offsets, m->rows,
                     {rows + at, GPUSPK_I32}));
        TRY(gpuspk_copy(r->ctx, columns + at, m->columns, m->entries * (int64_t)sizeof *columns));
        at += m->entries;
    }
    if (r->lines)
        TRY(RUN_STEP(r->ctx, list_lines, count - at, r->lines->columns->data,
                     r->lines_are_rows ? r->cols : r->rows,
                     (r->lines_are_rows ? rows : columns) + at,
                     (r->lines_are_rows ? columns : rows) + at));
    const gpuspk_coordinates entries = {
        GPUSPK_F32, r->rows, r->cols, count, {rows, GPUSPK_I32}, {columns, GPUSPK_I32}, false};
    gpuspk_sparse *merged;
    TRY(gpuspk_sparse_assemble(r->ctx, &entries, &merged));
    gpuspk_sparse_forget_map(merged);
    return gpuspk_sparse_csr(merged, &r->pattern);
}

/* The union of the sparse inputs' patterns and the full lines. A lone pattern is not copied. */
static gpuspk_status find_pattern(sparse_run *r) {
    int64_t count = r->lines ? r->lines->entries * (r->lines_are_rows ? r->cols : r->rows) : 0;
    for (int i = 1; i < r->e->operands.count; i++) {
        count += r->matrices[i].entries;
        if (r->e->operands.sparse[i] && r->matrices[i].entries >= r->pattern.entries)
            r->pattern = r->matrices[i];
    }
    if (count > r->pattern.entries)
        TRY(merge_patterns(r, count));
    gpuspk_indices rows;
    TRY(gpuspk_expand_rows(r->ctx, r->pattern.offsets, r->rows, r->pattern.entries, &rows));
    r->places = (gpuspk_places){rows.data, r->pattern.columns};
    return GPUSPK_OK;
}

/* An input's values at the pattern's entries. */
static gpuspk_status gather(const sparse_run *r, int operand, gpuspk_view *values) {
    const gpuspk_view *given = &r->e->operands.views[operand];
    const gpuspk_csr *matrix = &r->matrices[operand];
    const int64_t count = r->pattern.entries;
    if (r->e->operands.sparse[operand]) {
        *values = gpuspk_vector_view(matrix->values, matrix->dtype, count);
        if (matrix->entries < count) {
            TRY(gpuspk_view_scratch(r->ctx, matrix->dtype, 1, &count, values));
            TRY(RUN_STEP(r->ctx, look_up_entries, count, r->places, *matrix, values->data));
        }
        return gpuspk_view_as(r->ctx, values, given->dtype, values);
    }
    *values = *given;
    if (gpuspk_view_elements(given) == 1)
        return GPUSPK_OK;
    TRY(gpuspk_view_scratch(r->ctx, given->dtype, 1, &count, values));
    gpuspk_view dense;
    gpuspk_view_broadcast(given, &r->e->shape, &dense);
    return RUN_STEP(r->ctx, move_elements, count, r->places, dense.data, values->data, dense.dtype,
                    dense.strides[0], dense.strides[1], false);
}

static gpuspk_status run_on_entries(const sparse_run *r, gpuspk_view *values) {
    TRY(gpuspk_view_scratch(r->ctx, r->e->dtype, 1, &r->pattern.entries, values));
    const gpuspk_object *mark = r->ctx->temporaries;
    gpuspk_view views[GPUSPK_MOST_OPERANDS] = {*values};
    for (int i = 1; i < r->e->operands.count; i++)
        TRY(gather(r, i, &views[i]));
    TRY(gpuspk_expr_launch(r->e->expr, &r->e->typing, views, r->e->sticky_flags));
    gpuspk_drop_temporaries(r->ctx, mark);
    return GPUSPK_OK;
}

static gpuspk_status keep_nonzeros(const sparse_run *r, gpuspk_view values) {
    gpuspk_context *ctx = r->ctx;
    TRY(gpuspk_view_as(ctx, &values, gpuspk_arithmetic_type(&values, 1), &values));
    step_count_kept step = {.part = r->pattern, .drop = 0};
    step.part.dtype = values.dtype;
    step.part.values = values.data;
    const int64_t pieces = ceil_div(r->pattern.entries, GPUSPK_PIECE);
    const gpuspk_primitive_table *primitives = ctx->backend->primitives;
    int64_t entries;
    TRY(SCRATCH(ctx, pieces + 1, step.starts));
    TRY(primitives->count_kept(ctx, pieces, &step));
    TRY(primitives->scan(ctx, step.starts, pieces));
    TRY(gpuspk_copy_out(ctx, GPUSPK_HOST, &entries, step.starts + pieces, sizeof entries));
    gpuspk_sparse *result;
    TRY(gpuspk_sparse_new(ctx, values.dtype, r->rows, r->cols, entries, &result));
    step.offsets = result->offsets->data;
    step.columns = result->columns->data;
    step.values = result->values->data;
    TRY(primitives->copy_kept(ctx, pieces, &step));
    TRY(primitives->offset_kept(ctx, r->rows + 1, &step));
    if (r->e->expr->uses[0].transposed) {
        TRY(gpuspk_sparse_transposed(result, &result));
        gpuspk_sparse_forget_map(result);
    }
    r->e->sparse = result;
    r->e->dense = NULL;
    return GPUSPK_OK;
}

/* A sparse matrix holds no i64, so integers that f64 would round need a tensor. */
static gpuspk_status keep_large_integers(sparse_run *r, const gpuspk_view *values) {
    int64_t first;
    TRY(gpuspk_find_changed(r->ctx, values->data, GPUSPK_I64, GPUSPK_F64, r->pattern.entries,
                            &first));
    r->dense = first < r->pattern.entries;
    if (!r->dense || r->e->dense)
        return GPUSPK_OK;
    if (r->rows * r->cols > MOST_FILLED_ELEMENTS) {
        int64_t integer;
        TRY(gpuspk_copy_out(r->ctx, GPUSPK_HOST, &integer, (const int64_t *)values->data + first,
                            sizeof integer));
        return FAIL(GPUSPK_ERROR_LIMIT,
                    "a sparse matrix holds reals, and f64 would round the result %" PRId64
                    "; ask for dtype f64 to allow that",
                    integer);
    }
    TRY(new_dense_result(r, "a sparse one would round its integers to f64", &r->background));
    return gpuspk_view_fill(r->ctx, &r->background, 0);
}

gpuspk_status gpuspk_evaluate_sparse(gpuspk_evaluation *e) {
    sparse_run r = {e, e->expr->object.ctx, .rows = e->shape.shape[0], .cols = e->shape.shape[1]};
    gpuspk_view values;
    TRY(examine_background(&r));
    TRY(orient_matrices(&r));
    TRY(find_pattern(&r));
    TRY(run_on_entries(&r, &values));
    if (!r.dense && e->dtype == GPUSPK_I64)
        TRY(keep_large_integers(&r, &values));
    if (!r.dense)
        return keep_nonzeros(&r, values);
    return RUN_STEP(r.ctx, move_elements, r.pattern.entries, r.places, r.background.data,
                    values.data, e->dtype, r.background.strides[0], r.background.strides[1], true);
}
