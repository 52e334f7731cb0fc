/* Preconditioned conjugate gradients (Hestenes and Stiefel, Methods of conjugate gradients for
 * solving linear systems, 1952). An iteration is one product and three passes. A preconditioner
 * that is not diagonal adds itself and two more passes.
 *
 * The residual r is stored over UNIT times the relative size that it has when the cycle begins, so
 * it stays in range whatever the sizes of b and of the rows. z is M^-1 r. With the rows' scales S,
 * a cycle ends when r' r, r' S r and r' S S r have all met their goals. Rows with a huge diagonal
 * dominate only the first. */
#include "frontend/solver/convergence.h"
#include "frontend/solver/scales.h"
#include "frontend/sparse/sparse.h"

enum {
    RHO = GPUSPK_SHARED_REGISTERS, /* r' z */
    ALPHA,                         /* r -= ALPHA A p */
    STEP,                          /* x += STEP p */
    BETA,                          /* p = z + BETA p */
    FIRST_GOAL,
    SECOND_GOAL,
    THIRD_GOAL,
    ESTIMATE,
    TEMPORARY,
    REGISTERS
};

typedef struct {
    gpuspk_tensor *r, *p;
    double size; /* of the residual when the cycle began, over that of b */
} cg_work;

/* On those three sums. */
#define CHECK_SUMS                                                                                 \
    LET(TEMPORARY, SUM, FIRST_SUM, SECOND_SUM),                                                    \
        WHEN(NOT_FINITE, TEMPORARY, THIRD_SUM, STOP(NOT_FINITE)), LET(ESTIMATE, SQRT, FIRST_SUM),  \
        WHEN(AT_MOST, FIRST_SUM, FIRST_GOAL,                                                       \
             WHEN(AT_MOST, SECOND_SUM, SECOND_GOAL,                                                \
                  WHEN(AT_MOST, THIRD_SUM, THIRD_GOAL, STOP(CONVERGED))))

/* Whether the passes form z as they go, so that it need not be stored. S is then M^-1. */
static bool is_fused(const gpuspk_run *run) {
    return !run->preconditioner || run->diagonal;
}

static void *scales_of(const gpuspk_run *run) {
    return is_fused(run) ? run->diagonal : data_of(run->row_scales);
}

static gpuspk_status start(gpuspk_run *run) {
    cg_work *cg = run->work;
    TRY(gpuspk_work_vector(run->x, &cg->r));
    TRY(gpuspk_work_vector(run->x, &cg->p));
    TRY(gpuspk_prepare_preconditioner(run));
    if (run->options->tolerance == 0)
        return GPUSPK_OK;
    TRY(gpuspk_find_row_scales(run, cg->p));
    return is_fused(run) ? GPUSPK_OK : gpuspk_centre_unit(run);
}

static gpuspk_status begin(gpuspk_run *run) {
    cg_work *cg = run->work;
    double shares[GPUSPK_NORMS];
    for (int i = 0; i < GPUSPK_NORMS; i++)
        shares[i] = gpuspk_next_shrink(run, i) * gpuspk_next_shrink(run, i);
    const gpuspk_scalar_program set_goals = PROGRAM(
        LET(FIRST_GOAL, PRODUCT, shares[0], FIRST_SUM),
        LET(SECOND_GOAL, PRODUCT, shares[1], SECOND_SUM),
        LET(THIRD_GOAL, PRODUCT, shares[2], THIRD_SUM), LET(RHO, COPY, SECOND_SUM), CHECK_SUMS);
    cg->size = run->convergence ? run->convergence->residual[scales_of(run) ? 1 : 0] : 1;
    run->iteration = 0;
    TRY(gpuspk_run_scalars(
        run, PROGRAM(LET(TEMPORARY, PRODUCT, UNIT, cg->size), LET(TEMPORARY, INVERSE, TEMPORARY))));
    return PASS(run, form_residual, run->op->rows, set_goals, .y = data_of(cg->r),
                .z = data_of(cg->p), .u = data_of(run->b), .x = data_of(run->product),
                .v = data_of(run->x), .diagonal = scales_of(run), .a = SCALAR(TEMPORARY),
                .b = SCALAR(B_NORM), .in_order = true);
}

/* Whether the product is so small, and its rows so short, that a pass should form it as it goes. */
static bool multiplies_in_pass(const gpuspk_run *run) {
    enum { SHORT_ROW = 32 };
    const gpuspk_sparse *a = run->op->sparse;
    return a && a->entries < run->ctx->backend->solver->launch_bound_entries &&
           a->offset_type == GPUSPK_I64 &&
           (a->plan.diagonals.slices > 0
                ? a->entries <= SHORT_ROW * a->rows
                : a->plan.longest_row > 0 && a->plan.longest_row <= SHORT_ROW);
}

/* Forms A p, and runs a program on p' A p. */
static gpuspk_status multiply(gpuspk_run *run, gpuspk_scalar_program then) {
    const cg_work *cg = run->work;
    const gpuspk_sparse *a = run->op->sparse;
    void *p = data_of(cg->p), *product = data_of(run->product);
    if (multiplies_in_pass(run))
        return PASS(run, product_and_dot, a->rows, then, .x = p, .y = product, .u = a->values->data,
                    .offsets = a->offsets->data, .columns = a->columns->data);
    TRY(apply_operator(run, false, cg->p, run->product));
    return PASS(run, dot, run->op->rows, then, .x = p, .y = product);
}

/* Finds the step along p, and takes it in r. */
static gpuspk_status descend(gpuspk_run *run, gpuspk_scalar_program then) {
    const cg_work *cg = run->work;
    const int64_t n = run->op->rows;
    const gpuspk_scalar_program find_step = PROGRAM(
        WHEN(AT_MOST, FIRST_SUM, 0.0, STOP(INDEFINITE)), LET(ALPHA, QUOTIENT, RHO, FIRST_SUM),
        WHEN(NOT_FINITE, FIRST_SUM, ALPHA, STOP(NOT_FINITE)), LET(STEP, PRODUCT, ALPHA, UNIT),
        LET(STEP, PRODUCT, STEP, cg->size));
    TRY(multiply(run, find_step));
    return PASS(run, update_residual, n, then, .y = data_of(cg->r), .x = data_of(run->product),
                .diagonal = scales_of(run), .a = SCALAR(ALPHA));
}

/* The preconditioner comes first, so that the iteration which converges is the last to need it. */
static gpuspk_status iterate_apart(gpuspk_run *run) {
    const cg_work *cg = run->work;
    const int64_t n = run->op->rows;
    void *p = data_of(cg->p), *z = data_of(run->product), *x = data_of(run->iterate);
    TRY(run->preconditioner->apply(run, cg->r, run->product));
    TRY(PASS(run, dot, n,
             PROGRAM(WHEN(BELOW, FIRST_SUM, 0.0, STOP(INDEFINITE)), LET(BETA, COPY, 0.0),
                     WHEN(BELOW, 0.0, RHO, LET(BETA, QUOTIENT, FIRST_SUM, RHO)),
                     LET(BETA, PRODUCT, BETA, (double)(run->iteration > 1)),
                     LET(RHO, COPY, FIRST_SUM)),
             .x = data_of(cg->r), .y = z));
    TRY(PASS(run, axpby, n, NO_PROGRAM, .x = z, .y = p, .z = p, .a = SCALAR(1.0),
             .b = SCALAR(BETA)));
    TRY(descend(run, PROGRAM(CHECK_SUMS, COUNT_ITERATION(run))));
    return PASS(run, axpby, n, NO_PROGRAM, .x = p, .y = x, .z = x, .a = SCALAR(STEP),
                .b = SCALAR(1.0));
}

static gpuspk_status iterate(gpuspk_run *run) {
    const cg_work *cg = run->work;
    if (!is_fused(run))
        return iterate_apart(run);
    TRY(descend(run, PROGRAM(LET(BETA, QUOTIENT, SECOND_SUM, RHO), LET(RHO, COPY, SECOND_SUM),
                             CHECK_SUMS, COUNT_ITERATION(run))));
    return PASS(run, update_direction, run->op->rows, NO_PROGRAM, .x = data_of(run->iterate),
                .y = data_of(cg->p), .z = data_of(cg->r), .diagonal = run->diagonal,
                .a = SCALAR(STEP), .b = SCALAR(BETA));
}

static gpuspk_status judge(gpuspk_run *run) {
    const cg_work *cg = run->work;
    TRY(gpuspk_judge_residual(run, cg->p));
    return run->convergence->stop == GPUSPK_STOP_NONE ? begin(run) : GPUSPK_OK;
}

const gpuspk_method_table gpuspk_cg = {.name = "CG",
                                       .needs_symmetric = true,
                                       .needs_definite = true,
                                       .takes_preconditioner = true,
                                       .registers = REGISTERS,
                                       .estimate = ESTIMATE,
                                       .work_bytes = sizeof(cg_work),
                                       .start = start,
                                       .begin = begin,
                                       .iterate = iterate,
                                       .judge = judge};
