/* A solver's run, and the methods that fill it. */
#ifndef GPUSPK_FRONTEND_SOLVER_SOLVER_H
#define GPUSPK_FRONTEND_SOLVER_SOLVER_H

#include "frontend/solver/operator.h"

typedef struct {
    gpuspk_context *ctx;
    const gpuspk_operator *op;
    const gpuspk_solver_options *options;
    gpuspk_sweep_job job;
    gpuspk_tensor *b, *x;                       /* as the operator takes them */
    gpuspk_tensor *product;                     /* shaped as b */
    gpuspk_tensor *in, *back_in, *back_product; /* a method's other operands of the operator */
} gpuspk_run;

typedef struct {
    bool needs_transpose;
    /* Makes its vectors, and runs iteration 0. */
    gpuspk_status (*start)(gpuspk_run *run);
    gpuspk_status (*iterate)(gpuspk_run *run);
} gpuspk_method_table;

extern const gpuspk_method_table gpuspk_cg, gpuspk_lsqr, gpuspk_tv;

/* Runs a method on checked arguments, with its scalars in `state`, on the backend. */
gpuspk_status gpuspk_run_method(const gpuspk_method_table *method, const gpuspk_operator *op,
                                const gpuspk_solver_options *options, gpuspk_solver_state *state,
                                const gpuspk_tensor *b, gpuspk_tensor *x);

#define SWEEP(run, name, count)                                                                    \
    (run)->ctx->backend->solver->sweep((run)->ctx, SWEEP_##name, count, &(run)->job)

static inline gpuspk_status apply_operator(const gpuspk_run *run, bool transposed,
                                           const gpuspk_tensor *x, gpuspk_tensor *y) {
    return run->op->kind.apply(1, run->op, transposed, x, 0, y);
}

/* An uninitialised vector shaped as `like`, and its address. `tensor` may be NULL. */
gpuspk_status gpuspk_work_vector(const gpuspk_tensor *like, gpuspk_tensor **tensor, void **data);

/* Writes w b to a vector shaped as b. */
gpuspk_status gpuspk_weigh_b(const gpuspk_run *run, const gpuspk_view *out);

/* `count` zeros. */
gpuspk_status gpuspk_work_zeros(const gpuspk_run *run, int64_t count, void **data);

#endif
