#include "frontend/solver/system/rule.h"
#include "frontend/solver/preconditioners/entries.h"
#include "frontend/tensor/assign.h"
#include "frontend/tensor/reduce.h"

#include <math.h>

/* Sizes up to which a sparse matrix is factorised first: any square one, a square one that
 * multigrid is not sure to suit, and one that is not square. */
enum { FEW_UNKNOWNS = 5000, SOME_UNKNOWNS = 200000, FEW_ENTRIES = 1000000 };

/* Budgets, in iterations. */
enum { MULTIGRID_BUDGET = 200, SMALL_BUDGET = 500, LARGE_BUDGET = 10000 };

/* Whether every element is a whole number that f32 holds with all its digits. */
static gpuspk_status is_whole(gpuspk_context *ctx, const gpuspk_view *a, bool *whole) {
    const gpuspk_object *mark = ctx->temporaries;
    gpuspk_view integers, errors;
    double norm;
    TRY(gpuspk_view_copy(ctx, a, GPUSPK_I32, &integers));
    TRY(gpuspk_view_copy(ctx, &integers, GPUSPK_F32, &errors));
    TRY(gpuspk_view_assign_scalar(ctx, GPUSPK_MINIMUM, 0x1p24, &errors));
    TRY(gpuspk_view_assign_scalar(ctx, GPUSPK_MAXIMUM, -0x1p24, &errors));
    TRY(gpuspk_view_assign(ctx, GPUSPK_SUBTRACT, a, &errors));
    TRY(gpuspk_view_reduce_to_host(ctx, GPUSPK_REDUCE_NORM2, &errors, &norm));
    gpuspk_drop_temporaries(ctx, mark);
    *whole = norm == 0;
    return GPUSPK_OK;
}

/* Five products do not pay for a fast plan, so a sparse matrix lends its arrays to a lean one. */
static gpuspk_status is_symmetric(gpuspk_system *s, bool *symmetric) {
    *symmetric = s->symmetric;
    if (s->symmetry_known || s->rows != s->cols)
        return GPUSPK_OK;
    gpuspk_context *ctx = s->object.ctx;
    const gpuspk_object *mark = ctx->temporaries;
    const gpuspk_sparse *given = s->given.sparse;
    gpuspk_stored_matrix lean = s->given;
    gpuspk_operator *op;
    if (given)
        TRY(gpuspk_sparse_lean_alias(given, &lean.sparse));
    TRY(gpuspk_operator_of(lean, &op));
    TRY(gpuspk_operator_is_symmetric(op, &s->symmetric));
    s->symmetry_known = true;
    *symmetric = s->symmetric;
    gpuspk_drop_temporaries(ctx, mark);
    return GPUSPK_OK;
}

/* LU holds A, a copy and the factors. QR holds A, a copy in f64 and ten vectors. */
static bool dense_factors_fit(const gpuspk_system *s, gpuspk_dtype dtype) {
    const gpuspk_context *ctx = s->object.ctx;
    const double rows = (double)s->rows, cols = (double)s->cols,
                 size = (double)gpuspk_dtype_size(dtype),
                 room = (double)(ctx->pool.limit ? ctx->pool.limit : ctx->memory_total);
    return s->rows == s->cols ? 3 * rows * cols * size <= room
                              : rows * cols * (size + 8) + 80 * fmax(rows, cols) <= room;
}

/* What the rule knows of the system. A dense matrix counts as one with zeros on its diagonal. */
typedef struct {
    gpuspk_system *s;
    gpuspk_dtype dtype;
    gpuspk_row_census rows;
} facts;

static void add(const facts *f, gpuspk_attempt attempt) {
    attempt.dtype = f->dtype;
    f->s->attempts[f->s->count++] = attempt;
}

static void add_direct(const facts *f, gpuspk_system_method method, int64_t budget) {
    gpuspk_system *s = f->s;
    if (method == GPUSPK_SYSTEM_DIRECT && s->given.dense)
        method = s->rows == s->cols ? GPUSPK_SYSTEM_LU : GPUSPK_SYSTEM_QR;
    gpuspk_attempt attempt = {method, .preconditioner = GPUSPK_PRECONDITIONER_NONE,
                              .budget = budget};
    add(f, attempt);
    attempt.any_rank = method == GPUSPK_SYSTEM_DIRECT;
    attempt.dtype = GPUSPK_F64;
    if (attempt.any_rank)
        add(f, attempt);
    if (method == GPUSPK_SYSTEM_LU && f->dtype == GPUSPK_F32 &&
        s->options.dtype == GPUSPK_DTYPE_AUTO)
        s->attempts[s->count++] = attempt;
}

static bool is_rare(const facts *f, int64_t rows) {
    return 10 * rows <= f->s->rows;
}

/* Multigrid is made for diffusion, and ILU follows a flow. MINRES is for indefinite matrices, of
 * which multigrid serves those whose diagonal shows a saddle point. */
static gpuspk_preconditioner preconditioner_for(const facts *f, gpuspk_system_method method) {
    const gpuspk_system_options *options = &f->s->options;
    const bool positive = f->rows.zero + f->rows.negative == 0;
    if (options->preconditioner != GPUSPK_PRECONDITIONER_AUTO || method == GPUSPK_SYSTEM_LSQR)
        return options->preconditioner;
    if (options->precondition)
        return GPUSPK_PRECONDITIONER_CALLBACK;
    if (method == GPUSPK_SYSTEM_MINRES ? positive || f->rows.zero == f->s->rows
        : method == GPUSPK_SYSTEM_CG   ? !positive
                                       : f->rows.zero > 0)
        return GPUSPK_PRECONDITIONER_JACOBI;
    if (!is_rare(f, f->rows.skew))
        return GPUSPK_PRECONDITIONER_ILU;
    return f->s->rows > FEW_UNKNOWNS || options->near_null || options->block_size
               ? GPUSPK_PRECONDITIONER_MULTIGRID
               : GPUSPK_PRECONDITIONER_JACOBI;
}

static bool has_set_up(gpuspk_preconditioner preconditioner) {
    return preconditioner == GPUSPK_PRECONDITIONER_MULTIGRID ||
           preconditioner == GPUSPK_PRECONDITIONER_ILU;
}

/* Jacobi's stands in for a preconditioner of the rule's choice that fails or does not fit. */
static void add_iteration(const facts *f, gpuspk_system_method method, int64_t budget) {
    const gpuspk_preconditioner preconditioner = preconditioner_for(f, method);
    if (budget && preconditioner == GPUSPK_PRECONDITIONER_MULTIGRID &&
        method != GPUSPK_SYSTEM_MINRES)
        budget = MULTIGRID_BUDGET;
    add(f, (gpuspk_attempt){method, .preconditioner = preconditioner, .budget = budget});
    if (!budget && preconditioner != f->s->options.preconditioner && has_set_up(preconditioner))
        add(f, (gpuspk_attempt){method, .preconditioner = GPUSPK_PRECONDITIONER_JACOBI});
}

static gpuspk_status add_named(const facts *f, gpuspk_system_method method) {
    bool symmetric = true;
    if (needs_symmetry(method))
        TRY(is_symmetric(f->s, &symmetric));
    if (!symmetric)
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "%s is not symmetric, as %s needs it to be; try options.method gmres or direct",
                    f->s->a_name, method == GPUSPK_SYSTEM_CG ? "CG" : "MINRES");
    add_iteration(f, method, 0);
    return GPUSPK_OK;
}

/* Whether the factors may serve. They have no last iterate and no history to give. */
static bool may_factorise(const gpuspk_system *s) {
    return s->given.sparse && !limits_iterations(&s->options) && !s->options.history;
}

static void add_least_squares(const facts *f) {
    const gpuspk_system *s = f->s;
    const bool asked = asks_to_iterate(&s->options) || !may_factorise(s);
    if (!asked && s->given.sparse->entries > FEW_ENTRIES)
        add_iteration(f, GPUSPK_SYSTEM_LSQR, SMALL_BUDGET);
    if (!asked)
        add_direct(f, GPUSPK_SYSTEM_DIRECT, LARGE_BUDGET);
    add_iteration(f, GPUSPK_SYSTEM_LSQR, 0);
    if (may_factorise(s))
        add_direct(f, GPUSPK_SYSTEM_DIRECT, 0);
}

/* Whether CG should try Jacobi's preconditioner before the rule's choice of multigrid. */
static bool is_quick_without_set_up(const facts *f) {
    const gpuspk_system *s = f->s;
    return may_factorise(s) && s->options.preconditioner == GPUSPK_PRECONDITIONER_AUTO &&
           !s->options.near_null && !s->options.block_size &&
           preconditioner_for(f, GPUSPK_SYSTEM_CG) == GPUSPK_PRECONDITIONER_MULTIGRID &&
           s->given.sparse->entries <= s->object.ctx->backend->solver->few_entries;
}

/* Attempts that need a symmetric matrix are passed over later if it is not, so that one which the
 * factors solve is never tested. */
static void add_square(const facts *f) {
    const gpuspk_system *s = f->s;
    const bool asked = asks_to_iterate(&s->options) || !may_factorise(s),
               diffusive = is_rare(f, f->rows.skew), full = f->rows.zero == 0,
               positive = full && f->rows.negative == 0,
               dominant = diffusive && is_rare(f, f->rows.weak);
    const int64_t budget = asked ? 0 : SMALL_BUDGET;
    if (!asked && s->rows <= (dominant ? FEW_UNKNOWNS : SOME_UNKNOWNS))
        add_direct(f, GPUSPK_SYSTEM_DIRECT, SMALL_BUDGET);
    if (is_quick_without_set_up(f))
        add(f, (gpuspk_attempt){GPUSPK_SYSTEM_CG, .preconditioner = GPUSPK_PRECONDITIONER_JACOBI,
                                .budget = SMALL_BUDGET});
    if (s->given.dense || (positive && diffusive))
        add_iteration(f, GPUSPK_SYSTEM_CG, budget);
    if (!positive && diffusive && !asked)
        add_iteration(f, GPUSPK_SYSTEM_MINRES, budget);
    if (full && !asked)
        add_iteration(f, GPUSPK_SYSTEM_BICGSTAB, budget);
    if (!asked)
        add_direct(f, GPUSPK_SYSTEM_DIRECT, LARGE_BUDGET);
    if (!asked && positive && diffusive)
        add_iteration(f, GPUSPK_SYSTEM_CG, 0);
    if (!asked && full && !diffusive)
        add(f, (gpuspk_attempt){GPUSPK_SYSTEM_BICGSTAB,
                                .preconditioner = preconditioner_for(f, GPUSPK_SYSTEM_BICGSTAB)});
    add_iteration(f, GPUSPK_SYSTEM_MINRES, 0);
    add_iteration(f, GPUSPK_SYSTEM_GMRES, 0);
    if (may_factorise(s))
        add_direct(f, GPUSPK_SYSTEM_DIRECT, 0);
    if (s->options.preconditioner <= GPUSPK_PRECONDITIONER_NONE && !s->options.precondition)
        add_iteration(f, GPUSPK_SYSTEM_LSQR, 0);
}

/* Takes out the attempts at the front that the matrix rules out. */
static gpuspk_status drop_unsuited(gpuspk_system *s) {
    bool symmetric = true;
    if (needs_symmetry(s->attempts[0].method))
        TRY(is_symmetric(s, &symmetric));
    while (!symmetric && needs_symmetry(s->attempts[0].method))
        memmove(s->attempts, s->attempts + 1, (size_t)--s->count * sizeof *s->attempts);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_choose_attempts(gpuspk_system *s, gpuspk_dtype dtype) {
    const gpuspk_system_options *options = &s->options;
    const gpuspk_system_method named = options->damp >= 0 ? GPUSPK_SYSTEM_LSQR : options->method;
    facts f = {s, dtype, {.zero = s->rows}};
    s->count = 0;
    if (named == GPUSPK_SYSTEM_LU || named == GPUSPK_SYSTEM_QR || named == GPUSPK_SYSTEM_DIRECT ||
        (named == GPUSPK_SYSTEM_AUTO && s->given.dense && !asks_to_iterate(options) &&
         dense_factors_fit(s, dtype))) {
        add_direct(&f, named == GPUSPK_SYSTEM_AUTO ? GPUSPK_SYSTEM_DIRECT : named, 0);
        return GPUSPK_OK;
    }
    if (s->given.sparse && s->rows == s->cols) {
        TRY(gpuspk_take_census(s->given.sparse, &f.rows));
        if (f.rows.asymmetry == 0)
            s->symmetric = s->symmetry_known = true;
        s->coupled = !is_rare(&f, f.rows.weak);
        gpuspk_drop(s->parts);
        s->parts = NULL;
        s->floating = s->parts_known = false;
        if (f.rows.grounded == 0)
            TRY(is_symmetric(s, &s->floating));
    }
    if (named != GPUSPK_SYSTEM_AUTO)
        return add_named(&f, named);
    if (s->rows == s->cols)
        add_square(&f);
    else
        add_least_squares(&f);
    return drop_unsuited(s);
}

/* Whole numbers carry no rounding, so f64 finds the answer that f32's arithmetic has lost. */
static gpuspk_status is_worth_widening(const gpuspk_system *s, bool *worth) {
    const gpuspk_sparse *sparse = s->given.sparse;
    const gpuspk_view values =
        sparse ? gpuspk_vector_view(sparse->values->data, sparse->dtype, sparse->entries)
               : s->given.dense->view;
    return is_whole(s->object.ctx, &values, worth);
}

/* Whether another method could do better. The factors have the last word on a square system. */
static bool leaves_hope(const gpuspk_system *s, gpuspk_status status) {
    const gpuspk_attempt failed = attempt_of(s);
    if (status == GPUSPK_ERROR_MEMORY)
        return has_set_up(failed.preconditioner) &&
               s->options.preconditioner == GPUSPK_PRECONDITIONER_AUTO;
    if (failed.method != GPUSPK_SYSTEM_DIRECT)
        return (status == GPUSPK_ERROR_SINGULAR && !balances_sources(s)) ||
               status == GPUSPK_ERROR_NO_SOLUTION;
    return status == GPUSPK_ERROR_LIMIT || status == GPUSPK_ERROR_UNAVAILABLE ||
           (status == GPUSPK_ERROR_SINGULAR && !(failed.any_rank && s->rows == s->cols));
}

gpuspk_status gpuspk_next_attempt(gpuspk_system *s, gpuspk_status status, gpuspk_stop stop,
                                  int *next) {
    const gpuspk_attempt failed = attempt_of(s);
    const bool singular = status == GPUSPK_ERROR_SINGULAR;
    bool worth = false;
    if (failed.method == GPUSPK_SYSTEM_DIRECT)
        s->factors_failed = status != GPUSPK_ERROR_LIMIT;
    s->indefinite |= failed.method == GPUSPK_SYSTEM_CG && stop == GPUSPK_STOP_INDEFINITE;
    *next = -1;
    for (int i = s->current + 1; i < s->count && !worth && leaves_hope(s, status); i++) {
        const gpuspk_attempt other = s->attempts[i];
        if (other.any_rank)
            worth = singular && i == s->current + 1;
        else if (other.method == GPUSPK_SYSTEM_DIRECT)
            worth = !s->factors_failed;
        else if (needs_symmetry(other.method))
            TRY(is_symmetric(s, &worth));
        else if (other.method != GPUSPK_SYSTEM_LU)
            worth = true;
        else if (singular)
            TRY(is_worth_widening(s, &worth));
        worth = worth && !(other.method == GPUSPK_SYSTEM_CG && s->indefinite &&
                           s->options.method == GPUSPK_SYSTEM_AUTO);
        *next = worth ? i : -1;
    }
    return GPUSPK_OK;
}
