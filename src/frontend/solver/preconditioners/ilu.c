/* Incomplete LU factors on A's own pattern, ILU(0) (Meijerink and van der Vorst, 1977). For a
 * symmetric A they are symmetric, and equal incomplete Cholesky factors. If a pivot fails, the
 * diagonal is raised until none does (Manteuffel, 1980).
 *
 * A device takes the rows by levels, each of which needs only earlier ones (Anderson and Saad,
 * 1989). The CPU takes them in their own order, which its caches favour. */
#include "frontend/solver/preconditioners/ilu.h"
#include "frontend/solver/preconditioners/entries.h"

#include <stdlib.h>

/* Runs of levels with at most this many rows each are one chain, which saves their launches. */
enum { THIN_LEVEL = 2 };

typedef struct {
    gpuspk_row_batch rows;
    int64_t items;
} launch;

typedef struct {
    gpuspk_buffer *order;
    launch *launches;
    int64_t count, levels;
} schedule;

typedef struct {
    gpuspk_object object;
    gpuspk_sparse *a;
    gpuspk_buffer *factors, *diagonals;
    schedule triangles[2]; /* L and U */
} incomplete_lu;

static void dispose(void *object) {
    incomplete_lu *lu = object;
    for (int i = 0; i < 2; i++) {
        gpuspk_drop(lu->triangles[i].order);
        free(lu->triangles[i].launches);
    }
    gpuspk_drop(lu->a);
    gpuspk_drop(lu->factors);
    gpuspk_drop(lu->diagonals);
    free(lu);
}

/* Gives each row its level, counts the rows of level i in sizes[i], and returns their number. */
static int32_t find_levels(const gpuspk_host_csr *a, int64_t n, bool upper, int32_t *levels,
                           int32_t *sizes) {
    int32_t count = 0;
    for (int64_t i = 0; i < n; i++) {
        const int64_t row = upper ? n - 1 - i : i;
        for (int64_t at = a->offsets[row]; at < a->offsets[row + 1]; at++)
            if (upper ? a->columns[at] > row : a->columns[at] < row)
                levels[row] = (int32_t)max64(levels[row], levels[a->columns[at]] + 1);
        count += sizes[levels[row]]++ == 0;
    }
    return count;
}

static gpuspk_status schedule_levels(const gpuspk_sparse *a, bool upper, schedule *s) {
    gpuspk_context *ctx = a->object.ctx;
    int32_t *levels, *sizes, *order, first = 0;
    gpuspk_host_csr host;
    TRY(gpuspk_sparse_on_host(a, &host));
    TRY(HOST_SCRATCH(ctx, a->rows, levels));
    TRY(HOST_SCRATCH(ctx, a->rows, sizes));
    TRY(HOST_SCRATCH(ctx, a->rows, order));
    const int32_t count = find_levels(&host, a->rows, upper, levels, sizes);
    s->levels = count;
    TRY(gpuspk_host_zeros(count, sizeof *s->launches, &s->launches));
    TRY(gpuspk_buffer_keep(ctx, a->rows, sizeof *order, &s->order));
    for (int32_t level = 0; level < count; level++) {
        const int32_t size = sizes[level];
        const bool thin = size <= THIN_LEVEL;
        if (thin && s->count > 0 && s->launches[s->count - 1].items == 1)
            s->launches[s->count - 1].rows.per_item += size;
        else
            s->launches[s->count++] =
                (launch){{s->order->data, first, thin ? size : 1}, thin ? 1 : size};
        sizes[level] = first;
        first += size;
    }
    for (int32_t row = 0; row < a->rows; row++)
        order[sizes[levels[row]]++] = row;
    return gpuspk_copy_in(ctx, s->order->data, GPUSPK_HOST, order,
                          a->rows * (int64_t)sizeof *order);
}

static gpuspk_status schedule_in_order(const gpuspk_sparse *a, schedule *s) {
    TRY(gpuspk_host_zeros(1, sizeof *s->launches, &s->launches));
    s->launches[s->count++] = (launch){{NULL, 0, a->rows}, 1};
    return GPUSPK_OK;
}

static gpuspk_status factorise(const incomplete_lu *lu, bool definite) {
    static const double boosts[] = {1, 1.001, 1.01, 1.03, 1.1, 1.3, 2, 4, 16, 256};
    gpuspk_context *ctx = lu->object.ctx;
    const schedule *lower = &lu->triangles[0];
    step_factorise_rows step = {.definite = definite, lu->factors->data, lu->diagonals->data};
    int64_t failed[GPUSPK_FINDINGS] = {0};
    TRY(gpuspk_sparse_csr(lu->a, &step.a));
    for (int i = 0; i < GPUSPK_COUNT(boosts); i++) {
        step.boost = boosts[i];
        TRY(gpuspk_findings_new(ctx, &step.first));
        for (int64_t j = 0; j < lower->count; j++) {
            step.batch = lower->launches[j].rows;
            TRY(ctx->backend->primitives->factorise_rows(ctx, lower->launches[j].items, &step));
        }
        TRY(gpuspk_findings_read(ctx, step.first, failed));
        if (failed[0] == INT64_MAX)
            return GPUSPK_OK;
    }
    return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                "ILU breaks down at row %" PRId64 "; try another options.preconditioner",
                failed[0]);
}

static gpuspk_status create_with(const gpuspk_operator *op, const gpuspk_solver_options *options,
                                 bool by_levels, void **setup) {
    gpuspk_context *ctx = op->object.ctx;
    gpuspk_row_census census;
    incomplete_lu *lu;
    TRY(gpuspk_take_census(op->sparse, &census));
    if (census.zero > 0)
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "ILU needs a diagonal without zeros, but it has %" PRId64
                    "; try another options.preconditioner",
                    census.zero);
    TRY(gpuspk_object_new(ctx, sizeof *lu, dispose, &lu));
    lu->a = gpuspk_keep(op->sparse);
    TRY(gpuspk_buffer_keep(ctx, lu->a->entries, gpuspk_dtype_size(op->dtype), &lu->factors));
    TRY(gpuspk_buffer_keep(ctx, op->rows, sizeof(int64_t), &lu->diagonals));
    for (int upper = 0; upper < 2; upper++)
        TRY(by_levels ? schedule_levels(lu->a, upper, &lu->triangles[upper])
                      : schedule_in_order(lu->a, &lu->triangles[upper]));
    *setup = lu;
    return factorise(lu, options->method == GPUSPK_METHOD_CG ||
                             options->method == GPUSPK_METHOD_MINRES);
}

static gpuspk_status create(const gpuspk_operator *op, const gpuspk_solver_options *options,
                            void **setup) {
    return create_with(op, options, !op->object.ctx->backend->solver->sequential, setup);
}

static gpuspk_status create_by_levels(const gpuspk_operator *op,
                                      const gpuspk_solver_options *options, void **setup) {
    return create_with(op, options, true, setup);
}

static gpuspk_status apply(gpuspk_run *run, const gpuspk_tensor *r, gpuspk_tensor *z) {
    const incomplete_lu *lu = run->setup;
    const gpuspk_solver_table *table = run->ctx->backend->solver;
    const gpuspk_object *mark = run->ctx->temporaries;
    gpuspk_csr factors;
    TRY(gpuspk_sparse_csr(lu->a, &factors));
    factors.values = lu->factors->data;
    void *between = data_of(z);
    if (table->substitute)
        TRY(gpuspk_scratch(run->ctx, factors.rows, gpuspk_dtype_size(factors.dtype), &between));
    for (int upper = 0; upper < 2; upper++) {
        const schedule *s = &lu->triangles[upper];
        const step_substitute_rows step = {factors,
                                           {s->order ? s->order->data : NULL, 0, factors.rows},
                                           lu->diagonals->data,
                                           upper,
                                           upper ? between : data_of(r),
                                           upper ? data_of(z) : between};
        TRY(table->substitute && s->levels > 0
                ? table->substitute(run->ctx, &step, s->levels)
                : run->ctx->backend->primitives->substitute_rows(run->ctx, 1, &step));
    }
    gpuspk_drop_temporaries(run->ctx, mark);
    return GPUSPK_OK;
}

#define ILU_TABLE(creator)                                                                         \
    {                                                                                              \
        .name = "ILU", .needs = "a sparse matrix", .suits = gpuspk_has_entries,                    \
        .create = (creator), .apply = apply                                                        \
    }
const gpuspk_preconditioner_table gpuspk_ilu = ILU_TABLE(create),
                                  gpuspk_ilu_by_levels = ILU_TABLE(create_by_levels);
