/* A system by dense LU or QR. */
#include "gpuspk/dense.h"
#include "base/words.h"
#include "frontend/solver/system/attempt.h"

static gpuspk_status as_dense(const gpuspk_system *s, gpuspk_tensor **a) {
    *a = s->a.dense;
    if (s->a.dense)
        return GPUSPK_OK;
    TRY(gpuspk_tensor_new(s->object.ctx, s->a.sparse->dtype, 2, (int64_t[]){s->rows, s->cols}, a));
    return gpuspk_sparse_to_view(s->a.sparse, &(*a)->view);
}

/* Adds what may help to a failure. `advice` is for a singular matrix. */
static gpuspk_status advise(const gpuspk_system *s, gpuspk_status status, const char *advice) {
    const bool narrow = attempt_of(s).dtype == GPUSPK_F32,
               singular = status == GPUSPK_ERROR_SINGULAR;
    if (!singular && !(status == GPUSPK_ERROR_NO_SOLUTION && narrow))
        return gpuspk_name_cause(s->a_name, status);
    return FAIL(status, "%s: %s; try %s%s%s", s->a_name, cause_of(gpuspk_last_error()),
                narrow ? "options.dtype f64" : "", narrow && singular ? ", or " : "",
                singular ? advice : "");
}

#define LU_ADVICE "options.method qr for the least squares solution"

static gpuspk_status factorise(gpuspk_system *s) {
    gpuspk_tensor *a;
    gpuspk_lu *lu;
    TRY(as_dense(s, &a));
    TRY(advise(s, gpuspk_lu_create(a, &lu), LU_ADVICE));
    s->setup = lu;
    return gpuspk_lu_condition(lu, &s->condition);
}

static gpuspk_status solve_by_lu(gpuspk_system *s, gpuspk_sides *sides) {
    gpuspk_solution_report about = GPUSPK_SOLUTION_REPORT_INIT;
    TRY(advise(s, gpuspk_lu_solve_checked(s->setup, sides->b, sides->x, &about), LU_ADVICE));
    sides->report.rank = about.rank;
    sides->report.relative_residual = about.relative_residual;
    sides->report.condition = s->condition;
    return GPUSPK_OK;
}

static gpuspk_status solve_by_qr(gpuspk_system *s, gpuspk_sides *sides) {
    gpuspk_solution_report about = GPUSPK_SOLUTION_REPORT_INIT;
    gpuspk_tensor *a;
    TRY(as_dense(s, &a));
    TRY(advise(s, gpuspk_least_squares(a, sides->b, sides->x, &about),
               "options.damp to regularise it"));
    sides->report.rank = about.rank;
    sides->report.relative_residual = about.relative_residual;
    if (about.rank < min64(s->rows, s->cols))
        gpuspk_system_warn(
            s, "%s has rank %" PRId64 ", so many solutions fit as well; this is the shortest",
            s->a_name, about.rank);
    return GPUSPK_OK;
}

const gpuspk_approach gpuspk_by_lu = {factorise, solve_by_lu}, gpuspk_by_qr = {NULL, solve_by_qr};
