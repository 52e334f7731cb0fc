#include "frontend/solver/system/polish.h"
#include "frontend/solver/solver.h"
#include "frontend/solver/system/neumann.h"
#include "frontend/solver/system/parts.h"
#include "frontend/tensor/assign.h"
#include "frontend/tensor/reduce.h"

#include <math.h>

/* The share of x that an error may have. */
#define MOST_ERROR 1e-3

/* Each round shrinks the residual by this factor, and the last is one that moves x by less than
 * this share. A system that is singular but for rounding allows only about one round. */
#define SHRINK 1e-3
#define SETTLED 1e-2
enum { MOST_ROUNDS = 3 };

/* A method takes about ten times the root of the condition number that its preconditioner leaves.
 */
bool gpuspk_needs_polish(const gpuspk_system *s, double tolerance, int64_t iterations) {
    const double slowness = fmax((double)iterations / 10, 1);
    return !(tolerance * s->sensitivity * slowness * slowness <= MOST_ERROR);
}

static gpuspk_status create_polisher(gpuspk_system *s, gpuspk_solver_options options,
                                     int64_t patience) {
    gpuspk_stored_matrix wide = {0};
    gpuspk_operator *op;
    /* LSQR's test of the gradient does not tighten with a better start. */
    options.tolerance = options.method == GPUSPK_METHOD_LSQR ? SHRINK * SHRINK * SHRINK : SHRINK;
    TRY(gpuspk_sparse_as(s->a.sparse, GPUSPK_F64, &wide.sparse));
    TRY(gpuspk_operator_of(wide, &op));
    TRY(gpuspk_name_cause(s->a_name, gpuspk_solver_create(op, &options, &s->polisher)));
    gpuspk_solver_set_patience(s->polisher, patience);
    s->wide = gpuspk_keep(op);
    return GPUSPK_OK;
}

/* norm(one - other) / norm(other). It overwrites the first. */
static gpuspk_status find_distance(const gpuspk_tensor *one, const gpuspk_tensor *other,
                                   double *share) {
    gpuspk_context *ctx = one->object.ctx;
    double distance, size;
    TRY(gpuspk_view_assign(ctx, GPUSPK_SUBTRACT, &other->view, &one->view));
    TRY(gpuspk_view_reduce_to_host(ctx, GPUSPK_REDUCE_NORM2, &one->view, &distance));
    TRY(gpuspk_view_reduce_to_host(ctx, GPUSPK_REDUCE_NORM2, &other->view, &size));
    *share = distance == 0 ? 0 : distance / size;
    return GPUSPK_OK;
}

static gpuspk_status run_rounds(const gpuspk_system *s, const gpuspk_tensor *b, gpuspk_tensor *x,
                                const gpuspk_tensor *spare, gpuspk_solve_report *ending) {
    const int rounds = attempt_of(s).method == GPUSPK_SYSTEM_LSQR ? 1 : MOST_ROUNDS;
    double moved = INFINITY;
    for (int round = 0; round < rounds && !(moved <= SETTLED); round++) {
        gpuspk_solve_report more = GPUSPK_SOLVE_REPORT_INIT;
        TRY(gpuspk_view_assign(s->object.ctx, GPUSPK_SET, &x->view, &spare->view));
        const gpuspk_status status = gpuspk_solver_run(s->polisher, b, x);
        if (status != GPUSPK_ERROR_NO_SOLUTION)
            TRY(status);
        TRY(gpuspk_solver_report(s->polisher, &more));
        TRY(find_distance(spare, x, &moved));
        ending->iterations += more.iterations;
        ending->stop = more.stop;
        if (more.stop != GPUSPK_STOP_CONVERGED)
            return FAIL(
                GPUSPK_ERROR_NO_SOLUTION,
                "%s is singular, or too ill-conditioned for a small residual in f32 to prove x "
                "right, and the iterations do not converge further in f64; try options.method "
                "direct, or set a tolerance to accept x on its residual alone",
                s->a_name);
    }
    return GPUSPK_OK;
}

gpuspk_status gpuspk_polish(gpuspk_system *s, gpuspk_solver_options options, int64_t patience,
                            const gpuspk_tensor *b, gpuspk_tensor *x, gpuspk_solve_report *ending) {
    gpuspk_context *ctx = s->object.ctx;
    gpuspk_tensor *wide_b, *wide_x, *spare, *product;
    double share;
    if (!s->polisher)
        TRY(create_polisher(s, options, patience));
    TRY(gpuspk_tensor_as(b, GPUSPK_F64, &wide_b));
    TRY(gpuspk_tensor_as(x, GPUSPK_F64, &wide_x));
    TRY(gpuspk_work_vector(wide_x, &spare));
    TRY(gpuspk_work_vector(wide_b, &product));
    if (balances_sources(s))
        TRY(s->parts ? gpuspk_balance_parts(s, INFINITY, &wide_b, &share)
                     : gpuspk_balance_sources(s, INFINITY, &wide_b, &share));
    TRY(run_rounds(s, wide_b, wide_x, spare, ending));
    TRY(gpuspk_view_assign(ctx, GPUSPK_SET, &wide_x->view, &x->view));
    TRY(gpuspk_view_assign(ctx, GPUSPK_SET, &x->view, &wide_x->view));
    TRY(s->wide->kind.apply(1, s->wide, false, wide_x, 0, product));
    return find_distance(product, wide_b, &ending->relative_residual);
}
