/* The loop that every method runs in. */
#include "frontend/assign.h"
#include "frontend/reduce.h"
#include "frontend/solver/solver.h"

gpuspk_status gpuspk_work_vector(const gpuspk_tensor *like, gpuspk_tensor **tensor, void **data) {
    gpuspk_tensor *fresh;
    TRY(gpuspk_tensor_new(like->object.ctx, like->view.dtype, like->view.ndim, like->view.shape,
                          &fresh));
    *data = fresh->view.data;
    if (tensor)
        *tensor = fresh;
    return GPUSPK_OK;
}

gpuspk_status gpuspk_work_zeros(const gpuspk_run *run, int64_t count, void **data) {
    gpuspk_view zeros;
    TRY(gpuspk_view_scratch(run->ctx, run->op->dtype, 1, &count, &zeros));
    *data = zeros.data;
    return gpuspk_view_fill(run->ctx, &zeros, 0);
}

gpuspk_status gpuspk_weigh_b(const gpuspk_run *run, const gpuspk_view *out) {
    gpuspk_view weights = run->b->view;
    weights.data = (void *)run->job.weights;
    TRY(gpuspk_view_assign(run->ctx, GPUSPK_SET, &run->b->view, out));
    return weights.data ? gpuspk_view_assign(run->ctx, GPUSPK_MULTIPLY, &weights, out) : GPUSPK_OK;
}

static gpuspk_axes axes_of(const gpuspk_view *x) {
    gpuspk_axes axes = {0};
    int64_t stride = 1;
    for (int axis = x->ndim - 1; axis >= 0; stride *= x->shape[axis--])
        if (x->shape[axis] > 1) {
            axes.lengths[axes.count] = x->shape[axis];
            axes.strides[axes.count++] = stride;
        }
    return axes;
}

static gpuspk_status fit_operands(gpuspk_run *run, const gpuspk_tensor *b, const gpuspk_tensor *x) {
    gpuspk_tensor *weights = NULL;
    TRY(gpuspk_fit_operand(run->op, x, NULL, true, &run->x));
    TRY(gpuspk_fit_operand(run->op, b, run->x, true, &run->b));
    if (run->options->weights)
        TRY(gpuspk_fit_operand(run->op, run->options->weights, run->x, true, &weights));
    run->job.x = run->x->view.data;
    run->job.b = run->b->view.data;
    run->job.weights = weights ? weights->view.data : NULL;
    run->job.axes = axes_of(&x->view);
    return gpuspk_work_vector(run->b, &run->product, &run->job.product);
}

static gpuspk_status reset_state(const gpuspk_run *run) {
    gpuspk_solver_state *state = run->job.state;
    const gpuspk_view bytes = gpuspk_vector_view(state, GPUSPK_U8, sizeof *state);
    const gpuspk_view *weighted = run->job.weights ? &run->product->view : &run->b->view;
    gpuspk_view norm;
    TRY(gpuspk_view_fill(run->ctx, &bytes, 0));
    if (run->job.weights)
        TRY(gpuspk_weigh_b(run, weighted));
    TRY(gpuspk_view_reduce(run->ctx, GPUSPK_REDUCE_NORM2, weighted, GPUSPK_ALL_AXES, &norm));
    return gpuspk_copy(run->ctx, &state->b_norm, norm.data, sizeof state->b_norm);
}

static gpuspk_status iterate(const gpuspk_method_table *method, gpuspk_run *run) {
    gpuspk_context *ctx = run->ctx;
    const gpuspk_solver_options *options = run->options;
    const gpuspk_object *mark = ctx->temporaries;
    for (int64_t done = 0; done < options->iterations; done++) {
        if (done % ctx->backend->solver->iterations_per_look == 0) {
            gpuspk_stop stop = GPUSPK_STOP_NONE;
            if (options->tolerance > 0)
                TRY(gpuspk_copy_out(ctx, GPUSPK_HOST, &stop, &run->job.state->stop, sizeof stop));
            if (stop != GPUSPK_STOP_NONE)
                break;
            TRY(gpuspk_report_progress(options->progress, options->progress_user, done,
                                       options->iterations));
        }
        run->job.iteration = done + 1;
        TRY(method->iterate(run));
        gpuspk_drop_temporaries(ctx, mark);
    }
    run->job.iteration = -1;
    TRY(apply_operator(run, false, run->x, run->product));
    return SWEEP(run, measure_residual, run->op->rows);
}

gpuspk_status gpuspk_run_method(const gpuspk_method_table *method, const gpuspk_operator *op,
                                const gpuspk_solver_options *options, gpuspk_solver_state *state,
                                const gpuspk_tensor *b, gpuspk_tensor *x) {
    gpuspk_run run = {op->object.ctx, op, options,
                      .job = {.dtype = op->dtype,
                              .state = state,
                              .cols = op->cols,
                              .tolerance = options->tolerance,
                              .lambda = options->lambda,
                              .damp = options->damp}};
    TRY(fit_operands(&run, b, x));
    TRY(reset_state(&run));
    TRY(method->start(&run));
    const gpuspk_status status = iterate(method, &run);
    if (run.x != x)
        TRY(gpuspk_view_assign(run.ctx, GPUSPK_SET, &run.x->view, &x->view));
    return status;
}
