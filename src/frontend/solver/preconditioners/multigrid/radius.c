/* The spectral radius of D^-1 A, by Lanczos's method. An estimate that is a sixth too low makes the
 * cycle indefinite, and power iteration would miss an eigenvector that lives on a few rows. */
#include "frontend/solver/preconditioners/multigrid/radius.h"
#include "frontend/dense/dense.h"
#include "frontend/tensor/assign.h"

enum { STEPS = 8 };

/* The estimate comes from below, so it is raised by this factor. */
#define MARGIN 1.05

/* The vectors q are not normalised. The last two runs of registers take the tridiagonal matrix: its
 * diagonal, and the squares of the elements before it. */
enum {
    SQUARED_NORM = GPUSPK_PASS_REGISTERS,
    OF_Q,
    OF_OLD_Q,
    DIAGONAL,
    SQUARES = DIAGONAL + STEPS,
    REGISTERS = SQUARES + STEPS
};

static gpuspk_status run_lanczos(gpuspk_run *run, const gpuspk_level *level, double *roots) {
    gpuspk_sparse *a = level->a;
    if (a->plan.kind == GPUSPK_PLAN_FAST &&
        a->plan.diagonals.slices + a->plan.jagged.slices == 0) /* which would add to the peak */
        TRY(gpuspk_sparse_lean_alias(level->a, &a));
    const gpuspk_view scales = gpuspk_vector_view(roots, GPUSPK_F64, a->rows);
    gpuspk_tensor *q[2], *product;
    gpuspk_view y;
    TRY(gpuspk_columns_random(run->ctx, a->rows, 1, 0, &y));
    y = gpuspk_vector_view(y.data, GPUSPK_F64, a->rows);
    TRY(gpuspk_view_assign(run->ctx, GPUSPK_MULTIPLY, &scales, &y));
    TRY(gpuspk_view_as(run->ctx, &y, a->dtype, &y));
    for (int i = 0; i < 2; i++)
        TRY(gpuspk_work_zeros(run, a->rows, &q[i]));
    TRY(gpuspk_work_vector(q[0], &product));
    TRY(gpuspk_multiply_vector(a, y.data, 0, data_of(q[0])));
    for (int i = 0; i < STEPS; i++) {
        void *now = data_of(q[i % 2]), *old = data_of(q[1 - i % 2]);
        TRY(PASS(run, scale_rows, a->rows,
                 PROGRAM(WHEN(UNEQUAL, SQUARED_NORM, 0.0,
                              LET(SQUARES + i, QUOTIENT, SECOND_SUM, SQUARED_NORM)),
                         LET(OF_OLD_Q, PRODUCT, -1.0, SQUARES + i),
                         LET(SQUARED_NORM, COPY, SECOND_SUM)),
                 .x = now, .y = y.data, .z = now, .diagonal = level->inverse_diagonal->data,
                 .a = SCALAR(1.0)));
        TRY(gpuspk_multiply_vector(a, y.data, 0, data_of(product)));
        TRY(PASS(run, dot, a->rows,
                 PROGRAM(LET(DIAGONAL + i, QUOTIENT, FIRST_SUM, SQUARED_NORM),
                         LET(OF_Q, PRODUCT, -1.0, DIAGONAL + i)),
                 .x = y.data, .y = data_of(product)));
        TRY(PASS(run, axpbypcz, a->rows, NO_PROGRAM, .x = data_of(product), .y = now, .z = old,
                 .a = SCALAR(1.0), .b = SCALAR(OF_Q), .c = SCALAR(OF_OLD_Q)));
    }
    return gpuspk_read_state(run);
}

/* Whether the shifted tridiagonal matrix is negative definite. It ends where the recurrence broke
 * down, as it does on few distinct eigenvalues or an unsymmetric A. */
static bool is_above_spectrum(const double *registers, double shift) {
    double pivot = 1;
    for (int i = 0; i < STEPS && (i == 0 || registers[SQUARES + i] > 1e-8); i++) {
        pivot = shift - registers[DIAGONAL + i] - registers[SQUARES + i] / pivot;
        if (!(pivot > 0))
            return false;
    }
    return true;
}

gpuspk_status gpuspk_lower_radius(gpuspk_level *level, double *roots) {
    const gpuspk_operator op = {.dtype = level->a->dtype};
    gpuspk_pass_state seen;
    gpuspk_run run = {level->a->object.ctx, &op, .registers = REGISTERS, .seen = &seen};
    gpuspk_tensor *state;
    TRY(gpuspk_work_zeros(&run, state_bytes(REGISTERS), &state));
    run.state = data_of(state);
    TRY(run_lanczos(&run, level, roots));
    double low = 1, high = fmax(level->radius, 1);
    for (int i = 0; i < 64; i++) {
        const double middle = sqrt(low * high);
        *(is_above_spectrum(seen.registers, middle / MARGIN) ? &high : &low) = middle;
    }
    level->radius = high;
    return GPUSPK_OK;
}
