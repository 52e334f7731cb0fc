/* LSQR: two products and the sweeps of common/sweeps/lsqr.h per iteration. */
#include "frontend/assign.h"
#include "frontend/solver/solver.h"

/* The rest of an iteration, once the product is there. */
static gpuspk_status bidiagonalise(gpuspk_run *run) {
    if (run->job.differences || run->job.damped)
        TRY(SWEEP(run, lsqr_penalties, run->op->cols));
    TRY(SWEEP(run, lsqr_rows, run->op->rows));
    TRY(apply_operator(run, true, run->back_in, run->back_product));
    TRY(SWEEP(run, lsqr_columns, run->op->cols));
    return SWEEP(run, lsqr_advance, run->op->cols);
}

static gpuspk_status start(gpuspk_run *run) {
    gpuspk_sweep_job *job = &run->job;
    gpuspk_tensor *u;
    TRY(gpuspk_work_vector(run->b, &u, &job->u));
    TRY(gpuspk_work_vector(run->x, &run->in, &job->v));
    TRY(gpuspk_work_vector(run->x, &run->back_product, &job->back_product));
    TRY(gpuspk_work_zeros(run, job->cols, &job->direction));
    if (job->lambda > 0)
        TRY(gpuspk_work_zeros(run, job->axes.count * job->cols, &job->differences));
    if (job->damp > 0)
        TRY(gpuspk_work_zeros(run, job->cols, &job->damped));
    TRY(gpuspk_view_fill(run->ctx, &run->in->view, 0));
    TRY(gpuspk_weigh_b(run, &u->view));
    run->back_in = job->weights ? run->product : u;
    TRY(apply_operator(run, false, run->x, run->product));
    return bidiagonalise(run);
}

static gpuspk_status iterate(gpuspk_run *run) {
    TRY(apply_operator(run, false, run->in, run->product));
    return bidiagonalise(run);
}

const gpuspk_method_table gpuspk_lsqr = {true, start, iterate};
