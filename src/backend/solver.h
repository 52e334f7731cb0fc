/* The solvers' fused vector passes. kernels/solver/pass.h describes them, and all that they compute
 * is written there once. A backend supplies the loop and the reduction. */
#ifndef GPUSPK_BACKEND_SOLVER_H
#define GPUSPK_BACKEND_SOLVER_H

#include "kernels/solver/incomplete.h"
#include "kernels/solver/pass.h"

/* Multigrid's R A P. Each `width` rows of r share their pattern, and p's entries come in runs of
 * `width` columns. The job is run twice: with `columns` NULL to put the rows' lengths in `offsets`,
 * and with those scanned, to write the rows. */
typedef struct {
    gpuspk_csr r, a, p;
    int32_t width;
    int64_t *offsets;
    int32_t *columns;
    void *values;
    void *own; /* temporaries that the backend keeps from the first run to the second */
} gpuspk_galerkin_job;

typedef struct {
    int iterations_per_check; /* how often the host should read whether a run has stopped */
    /* Whether a single thread is fast, so that ILU and aggregation do best to take rows in order.
     */
    bool sequential;
    /* Up to so many entries, a few hundred iterations cost less than multigrid's set-up. */
    int64_t few_entries;
    /* Up to so many entries, launching a product takes longer than running it within a pass. */
    int64_t launch_bound_entries;
    /* Unless pass_runs() is false, applies the pass to `count` elements, which may be 0, and runs
     * the program on their sums. With an empty program, no sums are formed. It never waits. */
    gpuspk_status (*run_pass)(gpuspk_context *ctx, gpuspk_pass pass, int64_t count,
                              const gpuspk_pass_job *job, gpuspk_scalar_program program);
    /* These two may be NULL. The first writes the arrays of a prolongator's transpose. */
    void (*transpose)(gpuspk_context *ctx, const gpuspk_csr *p, int64_t *offsets, int32_t *columns,
                      void *values);
    gpuspk_status (*galerkin)(gpuspk_context *ctx, gpuspk_galerkin_job *job);
    /* Runs the step on all rows, which its batch's `order` lists level by level. Its x is not b.
     * NULL leaves the rows to a single thread. */
    gpuspk_status (*substitute)(gpuspk_context *ctx, const step_substitute_rows *step,
                                int64_t levels);
} gpuspk_solver_table;

#endif
