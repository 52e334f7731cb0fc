/* Conjugate gradients: one product and the three sweeps of common/sweeps/cg.h per iteration. */
#include "frontend/solver/solver.h"

static gpuspk_status start(gpuspk_run *run) {
    const gpuspk_operator *op = run->op;
    TRY(gpuspk_work_vector(run->x, NULL, &run->job.r));
    TRY(gpuspk_work_vector(run->x, &run->in, &run->job.direction));
    if (op->kind.diagonal && run->options->preconditioner == GPUSPK_PRECONDITIONER_AUTO) {
        TRY(gpuspk_work_vector(run->x, NULL, &run->job.inverse_diagonal));
        const gpuspk_view diagonal =
            gpuspk_vector_view(run->job.inverse_diagonal, op->dtype, op->rows);
        TRY(op->kind.diagonal(op, &diagonal));
    }
    TRY(apply_operator(run, false, run->x, run->product));
    return SWEEP(run, cg_start, op->rows);
}

static gpuspk_status iterate(gpuspk_run *run) {
    TRY(apply_operator(run, false, run->in, run->product));
    TRY(SWEEP(run, cg_curvature, run->op->rows));
    TRY(SWEEP(run, cg_residual, run->op->rows));
    return SWEEP(run, cg_advance, run->op->rows);
}

const gpuspk_method_table gpuspk_cg = {false, start, iterate};
