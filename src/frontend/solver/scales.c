/* What products with random vectors tell of an operator: the norms of its rows and columns, and
 * whether it is symmetric. */
#include "frontend/solver/scales.h"
#include "frontend/tensor/assign.h"
#include "frontend/tensor/reduce.h"

/* Columns are uneven if their mean norm is more than this many times their harmonic mean. */
#define UNEVEN 8.0

/* The share of a residual at f32's usual tolerance that is rounding. */
#define ROUNDING_SHARE 0.1

/* A small gradient says less than a small residual. This covers the errors of weighted fits. */
#define LEAST_SQUARES_SENSITIVITY 10.0

gpuspk_status gpuspk_draw_probe(gpuspk_run *run, const gpuspk_tensor *out,
                                const gpuspk_tensor *sizes, const gpuspk_tensor *weights) {
    run->probes++;
    return PASS(run, random_signs, gpuspk_view_elements(&out->view), NO_PROGRAM, .y = data_of(out),
                .diagonal = data_of(sizes), .weights = data_of(weights), .seed = run->probes,
                .nonnegative = run->op->nonnegative);
}

/* Estimates the norms of the rows of A, or of the columns of w A. The columns' norms may serve as a
 * preconditioner, so they get twice the probes. */
static gpuspk_status probe_norms(gpuspk_run *run, bool columns, gpuspk_tensor *spare,
                                 gpuspk_tensor **norms) {
    gpuspk_tensor *from = columns ? run->product : spare, *to = columns ? spare : run->product;
    const int64_t count = columns ? run->op->cols : run->op->rows;
    const int probes = probes_for(run) * (columns && !run->op->nonnegative ? 2 : 1);
    TRY(gpuspk_work_zeros(run, count, norms));
    for (int i = 0; i < probes; i++) {
        const gpuspk_object *mark = run->ctx->temporaries;
        TRY(gpuspk_draw_probe(run, from, NULL, columns ? run->weights : NULL));
        TRY(apply_operator(run, columns, from, to));
        TRY(PASS(run, add_magnitudes, count, NO_PROGRAM, .x = data_of(to), .y = data_of(*norms),
                 .a = SCALAR(1.0 / probes)));
        gpuspk_drop_temporaries(run->ctx, mark);
    }
    return GPUSPK_OK;
}

static gpuspk_status invert_sizes(gpuspk_run *run, gpuspk_scalar_program then) {
    gpuspk_scalar_instruction room[GPUSPK_MOST_INSTRUCTIONS];
    return PASS(run, invert_row_sizes, run->op->rows,
                joined(PROGRAM(LET(TYPICAL_SCALE, COPY, FIRST_SUM)), then, room),
                .y = data_of(run->row_scales), .u = data_of(run->b),
                .weights = data_of(run->weights), .a = SCALAR(B_NORM),
                .in_order = adds_in_order(run));
}

gpuspk_status gpuspk_invert_diagonal(gpuspk_run *run, gpuspk_scalar_program then) {
    const gpuspk_operator *op = run->op;
    const gpuspk_view sizes = gpuspk_vector_view(data_of(run->row_scales), op->dtype, op->rows);
    TRY(op->kind.diagonal(op, &sizes));
    return invert_sizes(run, then);
}

gpuspk_status gpuspk_find_row_scales(gpuspk_run *run, gpuspk_tensor *spare) {
    if (run->row_scales)
        return GPUSPK_OK;
    if (run->op->kind.diagonal && run->method->needs_definite) {
        TRY(gpuspk_work_vector(run->b, &run->row_scales));
        return gpuspk_invert_diagonal(run, NO_PROGRAM);
    }
    TRY(probe_norms(run, false, spare, &run->row_scales));
    return invert_sizes(run, NO_PROGRAM);
}

gpuspk_status gpuspk_centre_unit(const gpuspk_run *run) {
    return gpuspk_run_scalars(
        run, PROGRAM(WHEN(BELOW, 0.0, TYPICAL_SCALE, LET(UNIT, SQRT, TYPICAL_SCALE),
                          LET(UNIT, PRODUCT, B_NORM, UNIT))));
}

gpuspk_status gpuspk_find_column_norms(gpuspk_run *run, gpuspk_tensor *spare) {
    TRY(probe_norms(run, true, spare, &run->column_norms));
    TRY(PASS(run, complete_column_norms, run->op->cols,
             PROGRAM(LET(FIRST_SUM, PRODUCT, FIRST_SUM, SECOND_SUM)),
             .y = data_of(run->column_norms), .lambda = run->options->lambda,
             .damp = run->options->damp, .axes = run->axes));
    TRY(gpuspk_read_state(run));
    const double *sums = run->seen->registers, count = sums[THIRD_SUM];
    run->uneven_columns = sums[FIRST_SUM] > UNEVEN * count * count;
    return GPUSPK_OK;
}

static gpuspk_status find_range(const gpuspk_tensor *vector, double *low, double *high) {
    TRY(gpuspk_view_reduce_to_host(vector->object.ctx, GPUSPK_REDUCE_MIN, &vector->view, low));
    return gpuspk_view_reduce_to_host(vector->object.ctx, GPUSPK_REDUCE_MAX, &vector->view, high);
}

/* Rounding leaves a residual with random signs and the sizes of the diagonal, and the
 * preconditioner shows what that does to x. A local one, such as Jacobi's, cannot see a stiff
 * region that floats in a soft one, so the contrast in the diagonal counts too. */
gpuspk_status gpuspk_find_sensitivity(gpuspk_run *run, double *sensitivity) {
    gpuspk_tensor *sizes, *noise = run->product;
    double low, high;
    *sensitivity = LEAST_SQUARES_SENSITIVITY;
    if (run->method->least_squares)
        return GPUSPK_OK;
    TRY(gpuspk_tensor_new(run->ctx, run->op->dtype, 1, &run->op->rows, &sizes));
    TRY(run->op->kind.diagonal(run->op, &sizes->view));
    TRY(find_range(sizes, &low, &high));
    const double contrast = low > 0 ? high / low : high < 0 ? low / high : INFINITY;
    *sensitivity = fmax(1, ROUNDING_SHARE * contrast);
    if (!run->setup || isinf(*sensitivity))
        return GPUSPK_OK;
    run->iteration = GPUSPK_ALWAYS;
    TRY(gpuspk_draw_probe(run, noise, sizes, NULL));
    TRY(run->preconditioner->apply(run, noise, sizes));
    TRY(find_range(sizes, &low, &high));
    *sensitivity = isnan(high) ? INFINITY : fmax(*sensitivity, ROUNDING_SHARE * fmax(high, -low));
    return GPUSPK_OK;
}

/* Holds the operator's product with the last probe against that of its transpose. */
static gpuspk_status count_unsymmetric_rows(const gpuspk_operator *op, double *count) {
    gpuspk_pass_state seen;
    gpuspk_run run = {op->object.ctx, op, .registers = GPUSPK_PASS_REGISTERS, .seen = &seen};
    gpuspk_tensor *state, *probe, *transposed, *norms;
    TRY(gpuspk_work_zeros(&run, state_bytes(run.registers), &state));
    run.state = data_of(state);
    TRY(gpuspk_tensor_new(run.ctx, op->dtype, 1, &op->rows, &probe));
    TRY(gpuspk_work_vector(probe, &run.product));
    TRY(gpuspk_work_vector(probe, &transposed));
    TRY(probe_norms(&run, false, probe, &norms));
    TRY(apply_operator(&run, true, probe, transposed));
    TRY(PASS(&run, count_mismatches, op->rows, PROGRAM(LET(FIRST_SUM, COPY, FIRST_SUM)),
             .x = data_of(run.product), .y = data_of(transposed), .z = data_of(norms),
             .a = SCALAR(op->dtype == GPUSPK_F32 ? 1e-3 : 1e-4)));
    TRY(gpuspk_read_state(&run));
    *count = seen.registers[FIRST_SUM];
    return GPUSPK_OK;
}

static gpuspk_status is_symmetric(const gpuspk_operator *op, int *symmetric) {
    REQUIRE(op);
    REQUIRE(symmetric);
    double differing = 1;
    if (op->rows == op->cols) {
        /* A probe of ones would pass any matrix whose rows and columns have equal sums. */
        gpuspk_operator with_signs = *op;
        with_signs.nonnegative = false;
        for (int transposed = 1; op->kind.prepare && transposed >= 0; transposed--)
            TRY(op->kind.prepare(op, transposed));
        TRY(count_unsymmetric_rows(&with_signs, &differing));
    }
    *symmetric = differing == 0;
    return GPUSPK_OK;
}

gpuspk_status gpuspk_operator_is_symmetric(const gpuspk_operator *op, int *symmetric) {
    PUBLIC_CALL(CONTEXT_OF(op), is_symmetric(op, symmetric));
}
