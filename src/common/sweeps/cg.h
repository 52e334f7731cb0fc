/* Conjugate gradients. r is b - A x in units of norm(b), which keeps it in range whatever b's. */
#ifndef GPUSPK_COMMON_SWEEPS_CG_H
#define GPUSPK_COMMON_SWEEPS_CG_H

#include "common/sweeps/tools.h"

/* Even with no tolerance the run ends before r underflows, which would look like indefiniteness. */
GPUSPK_INLINE void judge_cg(const gpuspk_sweep_job *job, gpuspk_solver_state *s, gpuspk_sums sums) {
    const double smallest = job->dtype == GPUSPK_F32 ? 1e-20 : 1e-120;
    if (sqrt(sums.first) <= fmax(job->tolerance, smallest))
        converge(job, s);
    else if (sums.third > 0)
        stop_now(job, s, GPUSPK_STOP_INDEFINITE);
    else if (!isfinite(sums.first + sums.second))
        stop_now(job, s, GPUSPK_STOP_NOT_FINITE);
    s->cg.rho = sums.second;
}

/* With A x as the product. It inverts the diagonal, and counts its elements that are not positive.
 */
FOR_EACH_REAL gpuspk_sums cg_start(const gpuspk_sweep_job *job, const gpuspk_solver_state *s,
                                   int64_t i) {
    const real r = (real)((AT(b, i) - AT(product, i)) * inverse_or_zero(s->b_norm));
    const real diagonal = job->inverse_diagonal ? AT(inverse_diagonal, i) : 1, z = r / diagonal;
    if (job->inverse_diagonal)
        AT(inverse_diagonal, i) = 1 / diagonal;
    if (s->b_norm == 0)
        AT(x, i) = 0;
    AT(r, i) = r;
    AT(direction, i) = z;
    return sums_of(square(r), (double)r * z, diagonal <= 0);
}

GPUSPK_INLINE void cg_start_finish(const gpuspk_sweep_job *job, gpuspk_solver_state *s,
                                   gpuspk_sums sums) {
    judge_cg(job, s, sums);
}

/* From here on the product is A times the direction. */
FOR_EACH_REAL gpuspk_sums cg_curvature(const gpuspk_sweep_job *job, const gpuspk_solver_state *s,
                                       int64_t i) {
    (void)s;
    return sums_of((double)AT(direction, i) * AT(product, i), 0, 0);
}

GPUSPK_INLINE void cg_curvature_finish(const gpuspk_sweep_job *job, gpuspk_solver_state *s,
                                       gpuspk_sums sums) {
    s->step = s->cg.rho / sums.first;
    if (sums.first <= 0)
        stop_now(job, s, GPUSPK_STOP_INDEFINITE);
    else if (!isfinite(sums.first + s->step))
        stop_now(job, s, GPUSPK_STOP_NOT_FINITE);
}

FOR_EACH_REAL gpuspk_sums cg_residual(const gpuspk_sweep_job *job, const gpuspk_solver_state *s,
                                      int64_t i) {
    const real r = AT(r, i) - (real)s->step * AT(product, i);
    const real z = job->inverse_diagonal ? AT(inverse_diagonal, i) * r : r;
    AT(r, i) = r;
    return sums_of(square(r), (double)r * z, 0);
}

GPUSPK_INLINE void cg_residual_finish(const gpuspk_sweep_job *job, gpuspk_solver_state *s,
                                      gpuspk_sums sums) {
    s->turn = sums.second / s->cg.rho;
    judge_cg(job, s, sums);
}

FOR_EACH_REAL gpuspk_sums cg_advance(const gpuspk_sweep_job *job, const gpuspk_solver_state *s,
                                     int64_t i) {
    const real direction = AT(direction, i), x = AT(x, i);
    const real z = job->inverse_diagonal ? AT(inverse_diagonal, i) * AT(r, i) : AT(r, i);
    AT(x, i) = x + (real)(s->step * s->b_norm) * direction;
    AT(direction, i) = z + (real)s->turn * direction;
    return sums_of(0, 0, 0);
}

GPUSPK_INLINE void cg_advance_finish(const gpuspk_sweep_job *job, gpuspk_solver_state *s,
                                     gpuspk_sums sums) {
    (void)sums;
    s->iterations = job->iteration;
}

#endif
