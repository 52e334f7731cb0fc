/* The sizes of an operator's rows and columns. Any operator can give them, since its product with
 * random signs has elements about as large as the 2-norms of its rows. An operator with no negative
 * entries needs no signs, and one product gives its 1-norms. The signs are the same in every run.
 *
 * These functions overwrite run->product and `spare`, which is shaped as x. */
#ifndef GPUSPK_FRONTEND_SOLVER_SCALES_H
#define GPUSPK_FRONTEND_SOLVER_SCALES_H

#include "frontend/solver/run.h"

/* How many random vectors an estimate of a norm takes. */
static inline int probes_for(const gpuspk_run *run) {
    return run->op->nonnegative ? 1 : 4;
}

/* Sets `out` to new random signs times `sizes` and `weights`, either of which may be NULL. */
gpuspk_status gpuspk_draw_probe(gpuspk_run *run, const gpuspk_tensor *out,
                                const gpuspk_tensor *sizes, const gpuspk_tensor *weights);

/* Fills run->row_scales with the inverse magnitudes of the diagonal of w A. `then` runs with
 * TYPICAL_SCALE set, and with the number of diagonal elements that are not positive in SECOND_SUM.
 */
gpuspk_status gpuspk_invert_diagonal(gpuspk_run *run, gpuspk_scalar_program then);

/* Sets run->row_scales, unless a preconditioner has: from the diagonal if the method is for
 * definite systems and the operator has one, and else from the norms of the rows of w A. */
gpuspk_status gpuspk_find_row_scales(gpuspk_run *run, gpuspk_tensor *spare);

/* Sets run->column_norms to those of w A with its regulariser, and run->uneven_columns. Waits. */
gpuspk_status gpuspk_find_column_norms(gpuspk_run *run, gpuspk_tensor *spare);

/* Estimates by how much an error in x can exceed the relative residual, apart from what makes the
 * method slow. It is fixed for least squares, and otherwise needs a diagonal. It comes after a run,
 * and waits. */
gpuspk_status gpuspk_find_sensitivity(gpuspk_run *run, double *sensitivity);

/* Puts UNIT midway between the sizes of b and of b times the rows' scales, so that both stay in
 * range. */
gpuspk_status gpuspk_centre_unit(const gpuspk_run *run);

#endif
