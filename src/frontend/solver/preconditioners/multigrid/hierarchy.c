/* Multigrid's set-up: level after level, until one is small enough to invert. All of it but that
 * inverse runs on the backend. */
#include "frontend/solver/preconditioners/multigrid/hierarchy.h"
#include "frontend/dense/dense.h"
#include "frontend/solver/preconditioners/multigrid/aggregates.h"
#include "frontend/solver/preconditioners/multigrid/galerkin.h"
#include "frontend/solver/preconditioners/multigrid/prolongator.h"
#include "frontend/solver/preconditioners/multigrid/radius.h"
#include "frontend/solver/preconditioners/multigrid/saddle.h"
#include "frontend/tensor/assign.h"
#include "frontend/tensor/reduce.h"

#include <stdlib.h>

enum { MOST_INVERTED_ROWS = 100 };

static void dispose(void *object) {
    gpuspk_hierarchy *h = object;
    for (int i = 0; i < GPUSPK_MOST_LEVELS; i++) {
        const gpuspk_level *level = &h->levels[i];
        void *held[] = {level->a,       level->prolongator,      level->restriction,
                        level->inverse, level->inverse_diagonal, level->aggregates};
        for (int j = 0; j < GPUSPK_COUNT(held); j++)
            gpuspk_drop(held[j]);
    }
    free(h);
}

/* The share of its magnitude within which a coarse diagonal element or pivot is rounding. It is so
 * where a level holds a null vector, as in a Neumann problem. */
static double noise_of(const gpuspk_sparse *a) {
    return a->dtype == GPUSPK_F32 ? 2 * FLT_EPSILON : 64 * DBL_EPSILON;
}

/* Gershgorin's bound of 2 for a diagonally dominant matrix is close on the finest level. */
static gpuspk_status measure(gpuspk_level *level, gpuspk_coarsening *how) {
    const gpuspk_sparse *a = level->a;
    gpuspk_context *ctx = a->object.ctx;
    step_measure_diagonal step = {.magnitudes = how->magnitudes, noise_of(a)};
    int64_t missing[GPUSPK_FINDINGS];
    TRY(gpuspk_buffer_keep(ctx, a->rows, gpuspk_dtype_size(a->dtype), &level->inverse_diagonal));
    step.inverses = level->inverse_diagonal->data;
    TRY(SCRATCH(ctx, a->rows, step.sizes));
    TRY(SCRATCH(ctx, a->rows, step.roots));
    const gpuspk_object *mark = ctx->temporaries;
    TRY(SCRATCH(ctx, a->rows, step.bounds));
    TRY(gpuspk_sparse_csr(a, &step.a));
    TRY(gpuspk_findings_new(ctx, &step.first));
    TRY(ctx->backend->primitives->measure_diagonal(ctx, a->rows, &step));
    TRY(gpuspk_findings_read(ctx, step.first, missing));
    if (how->depth == 0 && missing[0] != INT64_MAX)
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "multigrid needs a diagonal without zeros or NaN, but row %" PRId64
                    " has one; try another options.preconditioner",
                    missing[0]);
    const gpuspk_view bounds = gpuspk_vector_view(step.bounds, GPUSPK_F64, a->rows);
    TRY(gpuspk_view_reduce_to_host(ctx, GPUSPK_REDUCE_MAX, &bounds, &level->radius));
    if (how->depth > 0 || !(level->radius >= 1 && level->radius <= 2.1))
        TRY(gpuspk_lower_radius(level, step.roots));
    gpuspk_drop_temporaries(ctx, mark);
    how->roots = step.roots;
    how->magnitudes = how->magnitudes ? how->magnitudes : step.sizes;
    return GPUSPK_OK;
}

/* Gauss-Jordan elimination in place, on the diagonal. An unknown whose pivot is rounding is held at
 * 0, which keeps the inverse of a semidefinite matrix so. */
static void invert_in_place(double *m, int64_t n, const double *magnitudes, double noise) {
    for (int64_t k = 0; k < n; k++) {
        double *own = m + k * n;
        double magnitude = magnitudes[k];
        for (int64_t i = 0; i < k; i++) /* which follow unknown k by these factors */
            magnitude += m[i * n + k] * m[i * n + k] * magnitudes[i];
        const double inverse = fabs(own[k]) > noise * magnitude ? 1 / own[k] : 0;
        own[k] = 1;
        for (int64_t j = 0; j < n; j++)
            own[j] *= inverse;
        for (double *row = m; row < m + n * n; row += n) {
            if (row == own)
                continue;
            const double factor = row[k];
            row[k] = 0;
            for (int64_t j = 0; j < n; j++)
                row[j] -= factor * own[j];
        }
    }
}

static gpuspk_status invert(gpuspk_level *level, const gpuspk_coarsening *how) {
    const gpuspk_sparse *a = level->a;
    gpuspk_context *ctx = a->object.ctx;
    const int64_t n = a->rows;
    const double *magnitudes;
    double *values;
    gpuspk_view dense;
    gpuspk_sparse *inverse;
    TRY(HOST_SCRATCH(ctx, n * n, values));
    TRY(gpuspk_view_scratch(ctx, GPUSPK_F64, 2, (int64_t[]){n, n}, &dense));
    TRY(gpuspk_sparse_to_view(a, &dense));
    TRY(gpuspk_view_read(ctx, &dense, GPUSPK_HOST, values));
    TRY(gpuspk_on_host(ctx, how->magnitudes, n * (int64_t)sizeof(double), &magnitudes));
    invert_in_place(values, n, magnitudes, noise_of(a));
    TRY(gpuspk_view_write(ctx, &dense, GPUSPK_HOST, values));
    TRY(gpuspk_view_as(ctx, &dense, a->dtype, &dense));
    TRY(gpuspk_sparse_from_view(ctx, &dense, &inverse));
    inverse->plan.kind = GPUSPK_PLAN_LEAN;
    level->inverse = gpuspk_keep(inverse);
    return GPUSPK_OK;
}

/* Makes the next level's matrix, P' A P, and brings `how` down to that level. */
static gpuspk_status descend(gpuspk_level *level, gpuspk_coarsening *how) {
    gpuspk_context *ctx = level->a->object.ctx;
    step_restrict_magnitudes step = {.fine = how->magnitudes};
    gpuspk_sparse *coarse;
    TRY(SCRATCH(ctx, level->prolongator->cols, step.coarse));
    const gpuspk_object *mark = ctx->temporaries;
    TRY(gpuspk_galerkin_product(level, how->width, &coarse));
    level[1].a = gpuspk_keep(coarse);
    gpuspk_drop_temporaries(ctx, mark);
    TRY(gpuspk_sparse_csr(level->restriction, &step.r));
    TRY(ctx->backend->primitives->restrict_magnitudes(ctx, step.r.rows, &step));
    /* Faster plans would take a fifth more memory, and more time than a solve wins back. */
    level->prolongator->plan.kind = level->restriction->plan.kind = coarse->plan.kind =
        GPUSPK_PLAN_LEAN;
    *how = (gpuspk_coarsening){how->depth + 1, how->width, how->width,
                               how->vectors,   NULL,       step.coarse};
    return GPUSPK_OK;
}

static gpuspk_status describe_finest(const gpuspk_operator *op,
                                     const gpuspk_solver_options *options, gpuspk_coarsening *how) {
    const int32_t block = (int32_t)max64(options->block_size, 1);
    *how = (gpuspk_coarsening){.block = block, .width = block};
    if (op->rows % block != 0)
        return FAIL(GPUSPK_ERROR_SHAPE,
                    "options.block_size is %d, which does not divide the %" PRId64 " rows", block,
                    op->rows);
    if (!options->near_null && block == 1)
        return GPUSPK_OK;
    if (!options->near_null) {
        void *constants;
        TRY(gpuspk_scratch(op->object.ctx, op->rows * block, gpuspk_dtype_size(op->dtype),
                           &constants));
        how->vectors = constants;
        return RUN_STEP(op->object.ctx, list_constants, op->rows, block, op->dtype, constants);
    }
    const gpuspk_view *given = &options->near_null->view;
    const int64_t width = given->ndim == 2 ? given->shape[1] : given->ndim == 1;
    gpuspk_view packed;
    if (width < 1 || width > GPUSPK_LARGEST_BLOCK || given->shape[0] != op->rows)
        return FAIL(GPUSPK_ERROR_SHAPE,
                    "options.near_null has shape %s, but needs %" PRId64
                    " rows and 1 to %d columns",
                    SHAPE_TEXT(given), op->rows, GPUSPK_LARGEST_BLOCK);
    TRY(gpuspk_check_finite(op->object.ctx, given, "options.near_null"));
    TRY(gpuspk_view_packed(op->object.ctx, given, op->dtype, &packed));
    how->width = (int32_t)width;
    how->vectors = packed.data;
    return GPUSPK_OK;
}

/* Adds a level, and says whether it is the last. */
static gpuspk_status add_level(gpuspk_hierarchy *h, gpuspk_coarsening *how, bool *last) {
    gpuspk_level *level = &h->levels[h->count++];
    gpuspk_buffer *vectors = NULL;
    *last = true;
    if (level->a->rows == 0)
        return GPUSPK_OK;
    TRY(measure(level, how));
    if (level->a->rows <= MOST_INVERTED_ROWS)
        return invert(level, how);
    if (h->count == GPUSPK_MOST_LEVELS)
        return GPUSPK_OK;
    if (!level->aggregates)
        TRY(gpuspk_find_aggregates(level, how));
    if (level->aggregate_count == 0 ||
        10 * level->aggregate_count * how->width > 9 * level->a->rows)
        return GPUSPK_OK;
    const gpuspk_status status = gpuspk_find_prolongator(level, how, &vectors);
    if (vectors) {
        gpuspk_make_temporary(vectors);
        how->vectors = vectors->data;
    }
    TRY(status);
    *last = false;
    return descend(level, how);
}

gpuspk_status gpuspk_build_hierarchy(const gpuspk_operator *op,
                                     const gpuspk_solver_options *options, void **setup) {
    const gpuspk_hierarchy *earlier = *setup;
    gpuspk_hierarchy *h;
    gpuspk_coarsening how;
    TRY(gpuspk_object_new(op->object.ctx, sizeof *h, dispose, &h));
    const gpuspk_object *mark = op->object.ctx->temporaries;
    gpuspk_sparse *finest = (gpuspk_sparse *)op->sparse;
    if (options->method == GPUSPK_METHOD_MINRES)
        TRY(gpuspk_make_definite(&finest));
    h->levels[0].a = gpuspk_keep(finest);
    gpuspk_drop_temporaries(op->object.ctx, mark);
    TRY(describe_finest(op, options, &how));
    for (int i = 0; earlier && i < earlier->count && earlier->levels[i].prolongator; i++) {
        h->levels[i].aggregates = gpuspk_keep(earlier->levels[i].aggregates);
        h->levels[i].aggregate_count = earlier->levels[i].aggregate_count;
    }
    for (bool last = false; !last;)
        TRY(add_level(h, &how, &last));
    gpuspk_drop_temporaries(op->object.ctx, mark);
    for (const gpuspk_level *level = h->levels; level < h->levels + h->count; level++) {
        const gpuspk_sparse *used[] = {level->a, level->prolongator, level->restriction,
                                       level->inverse};
        for (int i = 0; i < GPUSPK_COUNT(used); i++)
            TRY(used[i] ? gpuspk_plan_vector_product(used[i]) : GPUSPK_OK);
    }
    *setup = h;
    return GPUSPK_OK;
}
