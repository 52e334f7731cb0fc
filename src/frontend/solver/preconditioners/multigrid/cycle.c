/* One cycle of multigrid as a preconditioner. It relaxes by a Chebyshev polynomial in D^-1 A, as
 * Jacobi steps with the inverses of its roots for weights (Adams, Brezina, Hu and Tuminaro,
 * Parallel multigrid smoothing: polynomial versus Gauss-Seidel, 2003). That needs only products,
 * and the same polynomial before and after the coarse correction keeps the cycle symmetric. */
#include "frontend/solver/preconditioners/multigrid/hierarchy.h"

static gpuspk_status new_vector(const gpuspk_run *run, int64_t count, void **vector) {
    return gpuspk_scratch(run->ctx, count, gpuspk_dtype_size(run->op->dtype), vector);
}

enum { DEGREE = 2 };

/* The polynomial is least from this share of the spectral radius up. */
#define SMOOTHED_FROM 0.2

/* A fused step cannot work in place, so the iterate alternates between `spare` and x. */
static gpuspk_status relax(gpuspk_run *run, const gpuspk_level *level, bool from_zero, void *b,
                           void *x, void *spare) {
    _Static_assert(DEGREE % 2 == 0, "the last step writes x");
    const bool fused = gpuspk_sparse_can_relax(level->a);
    void *inverses = level->inverse_diagonal->data;
    for (int i = 0; i < DEGREE; i++) {
        const double node = cos(M_PI * (i + 0.5) / DEGREE);
        const double weight =
            2 / (level->radius * (1 + SMOOTHED_FROM + (1 - SMOOTHED_FROM) * node));
        void *to = fused && i % 2 == 0 ? spare : x;
        if (from_zero && i == 0) {
            TRY(PASS(run, scale_rows, level->a->rows, NO_PROGRAM, .x = b, .y = to, .z = to,
                     .diagonal = inverses, .a = SCALAR(weight)));
        } else if (fused) {
            TRY(gpuspk_sparse_relax(level->a, b, to == x ? spare : x, weight, inverses, to));
        } else {
            TRY(gpuspk_multiply_vector(level->a, x, 0, spare));
            TRY(PASS(run, add_scaled_residual, level->a->rows, NO_PROGRAM, .x = spare, .u = b,
                     .y = x, .diagonal = inverses, .a = SCALAR(weight)));
        }
    }
    return GPUSPK_OK;
}

static gpuspk_status find_residual(gpuspk_run *run, const gpuspk_sparse *a, void *b, void *x,
                                   void *residual) {
    if (gpuspk_sparse_can_relax(a))
        return gpuspk_sparse_relax(a, b, x, 1, NULL, residual);
    TRY(gpuspk_multiply_vector(a, x, 0, residual));
    return PASS(run, axpby, a->rows, NO_PROGRAM, .x = b, .y = residual, .z = residual,
                .a = SCALAR(1.0), .b = SCALAR(-1.0));
}

/* A W-cycle saves a third of the iterations under jumps or anisotropy. It is used where the next
 * level is cheap, and only near the top, since the visits double with each level. */
static bool visits_twice(const gpuspk_level *level, int depth) {
    return depth < 3 && level[1].prolongator && 5 * level[1].a->entries <= 2 * level->a->entries;
}

static gpuspk_status cycle(gpuspk_run *run, int depth, bool from_zero, void *b, void *x) {
    const gpuspk_level *level = &((const gpuspk_hierarchy *)run->setup)->levels[depth];
    void *work, *coarse_b, *coarse_x;
    if (level->inverse)
        return gpuspk_multiply_vector(level->inverse, b, 0, x);
    TRY(new_vector(run, level->a->rows, &work));
    TRY(relax(run, level, from_zero, b, x, work));
    if (!level->prolongator)
        return GPUSPK_OK;
    TRY(new_vector(run, level->prolongator->cols, &coarse_b));
    TRY(new_vector(run, level->prolongator->cols, &coarse_x));
    TRY(find_residual(run, level->a, b, x, work));
    TRY(gpuspk_multiply_vector(level->restriction, work, 0, coarse_b));
    TRY(cycle(run, depth + 1, true, coarse_b, coarse_x));
    if (visits_twice(level, depth))
        TRY(cycle(run, depth + 1, false, coarse_b, coarse_x));
    TRY(gpuspk_multiply_vector(level->prolongator, coarse_x, 1, x));
    return relax(run, level, false, b, x, work);
}

static gpuspk_status apply(gpuspk_run *run, const gpuspk_tensor *r, gpuspk_tensor *z) {
    const gpuspk_object *mark = run->ctx->temporaries;
    if (run->op->rows > 0)
        TRY(cycle(run, 0, true, data_of(r), data_of(z)));
    gpuspk_drop_temporaries(run->ctx, mark);
    return GPUSPK_OK;
}

const gpuspk_preconditioner_table gpuspk_multigrid = {.name = "multigrid",
                                                      .needs = "a sparse matrix",
                                                      .suits = gpuspk_has_entries,
                                                      .create = gpuspk_build_hierarchy,
                                                      .apply = apply};
