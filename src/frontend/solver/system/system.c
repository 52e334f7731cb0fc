/* The system handle: its operands, and the loop over its attempts. */
#include "base/words.h"
#include "frontend/solver/system/parts.h"
#include "frontend/solver/system/rule.h"
#include "frontend/tensor/assign.h"
#include "frontend/tensor/reduce.h"

#include <math.h>
#include <stdlib.h>

PUBLIC_STRUCT(gpuspk_system_options, GPUSPK_SYSTEM_OPTIONS_INIT, precondition_user);
PUBLIC_STRUCT(gpuspk_system_report, GPUSPK_SYSTEM_REPORT_INIT, preconditioner);

static const struct {
    const char *name;
    const gpuspk_approach *approach;
} methods[] = {
    [GPUSPK_SYSTEM_AUTO] = {"auto", NULL},
    [GPUSPK_SYSTEM_LU] = {"lu", &gpuspk_by_lu},
    [GPUSPK_SYSTEM_QR] = {"qr", &gpuspk_by_qr},
    [GPUSPK_SYSTEM_CG] = {"cg", &gpuspk_by_iteration},
    [GPUSPK_SYSTEM_LSQR] = {"lsqr", &gpuspk_by_iteration},
    [GPUSPK_SYSTEM_DIRECT] = {"direct", &gpuspk_by_sparse_factors},
    [GPUSPK_SYSTEM_GMRES] = {"gmres", &gpuspk_by_iteration},
    [GPUSPK_SYSTEM_BICGSTAB] = {"bicgstab", &gpuspk_by_iteration},
    [GPUSPK_SYSTEM_MINRES] = {"minres", &gpuspk_by_iteration},
};

const char *gpuspk_system_method_name(gpuspk_system_method method) {
    return (unsigned)method < GPUSPK_COUNT(methods) ? methods[method].name : NULL;
}

static gpuspk_status import_options(const gpuspk_system_options *options,
                                    gpuspk_system_options *ours) {
    *ours = (gpuspk_system_options)GPUSPK_SYSTEM_OPTIONS_INIT;
    IMPORT(*ours, options);
    const gpuspk_system_method method = ours->method;
    const bool automatic = method == GPUSPK_SYSTEM_AUTO;
    if (!gpuspk_system_method_name(method))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "method %d is not a gpuspk_system_method", method);
    if (ours->dtype != GPUSPK_DTYPE_AUTO && !is_real(ours->dtype))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "options.dtype is %s, not f32 or f64",
                    gpuspk_dtype_name(ours->dtype));
    if (!isfinite(ours->damp) || !isfinite(ours->tolerance))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "options.damp and the tolerance must be finite");
    if (ours->iterations < 0)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "options.iterations must not be negative");
    if (ours->damp >= 0 && !automatic && method != GPUSPK_SYSTEM_LSQR)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "options.damp needs options.method lsqr");
    if (!automatic && methods[method].approach != &gpuspk_by_iteration && ours->history)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "options.history needs an iterative options.method");
    if (!automatic && methods[method].approach != &gpuspk_by_iteration && asks_to_iterate(ours))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "a tolerance, options.iterations and a preconditioner "
                                           "need an iterative options.method");
    if (!gpuspk_preconditioner_name(ours->preconditioner))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "preconditioner %d is not a gpuspk_preconditioner",
                    ours->preconditioner);
    if (!(ours->absolute_tolerance >= 0) || isinf(ours->absolute_tolerance))
        return FAIL(GPUSPK_ERROR_ARGUMENT,
                    "the absolute tolerance must be a finite number from 0 up");
    if (ours->restart != 0 && !automatic && method != GPUSPK_SYSTEM_GMRES)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "options.restart needs options.method gmres");
    return GPUSPK_OK;
}

gpuspk_status gpuspk_system_check_options(const gpuspk_system_options *options) {
    gpuspk_system_options ours;
    PUBLIC_CALL(NULL, import_options(options, &ours));
}

static void forget_set_up(gpuspk_system *s) {
    gpuspk_forget_polisher(s);
    gpuspk_drop(s->setup);
    gpuspk_drop(s->a.dense);
    gpuspk_drop(s->a.sparse);
    s->setup = NULL;
    s->a = (gpuspk_stored_matrix){0};
    s->ready = false;
}

static void start_over(gpuspk_system *s) {
    forget_set_up(s);
    s->current = 0;
    s->indefinite = s->factors_failed = false;
    s->earlier[0] = 0;
}

static void dispose(void *object) {
    gpuspk_system *s = object;
    forget_set_up(s);
    gpuspk_drop((void *)s->options.near_null);
    gpuspk_drop(s->options.history);
    gpuspk_drop(s->parts);
    gpuspk_drop(s->given.dense);
    gpuspk_drop(s->given.sparse);
    free(s);
}

/* The type and shape of the matrix. */
static gpuspk_view outline_of(gpuspk_stored_matrix a) {
    return a.dense ? a.dense->view
                   : gpuspk_view_of(NULL, a.sparse->dtype, 2,
                                    (int64_t[]){a.sparse->rows, a.sparse->cols});
}

static phrase words_for(const gpuspk_view *view) {
    gpuspk_tensor_report about = {.ndim = view->ndim};
    memcpy(about.shape, view->shape, sizeof about.shape);
    return shape_in_words(about);
}

/* A temporary system that has chosen nothing yet. */
static gpuspk_status new_system(gpuspk_context *ctx, const gpuspk_tensor *dense,
                                const gpuspk_sparse *sparse, const gpuspk_system_options *options,
                                gpuspk_system **system) {
    if (!dense && !sparse)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "dense and sparse are both NULL");
    TRY(gpuspk_check_handle(ctx, dense ? (const void *)dense : sparse, "the matrix"));
    gpuspk_system_options ours;
    TRY(import_options(options, &ours));
    TRY(ours.near_null ? gpuspk_check_handle(ctx, ours.near_null, "near_null") : GPUSPK_OK);
    TRY(ours.history ? gpuspk_check_handle(ctx, ours.history, "history") : GPUSPK_OK);
    TRY(gpuspk_object_new(ctx, sizeof **system, dispose, system));
    gpuspk_system *s = *system;
    s->options = ours;
    gpuspk_keep(ours.near_null);
    gpuspk_keep(ours.history);
    snprintf(s->a_name, sizeof s->a_name, "%s", s->options.a_name ? s->options.a_name : "A");
    snprintf(s->b_name, sizeof s->b_name, "%s", s->options.b_name ? s->options.b_name : "B");
    s->given =
        (gpuspk_stored_matrix){(gpuspk_tensor *)dense, dense ? NULL : (gpuspk_sparse *)sparse};
    gpuspk_keep(dense ? (const void *)dense : sparse);
    const gpuspk_view a = outline_of(s->given);
    if (a.ndim != 2)
        return FAIL(GPUSPK_ERROR_SHAPE, "%s has shape %s, but a matrix has two axes", s->a_name,
                    words_for(&a).text);
    s->rows = a.shape[0];
    s->cols = a.shape[1];
    return GPUSPK_OK;
}

/* f32 would round large integers. */
static gpuspk_dtype widened(gpuspk_dtype dtype) {
    return dtype == GPUSPK_I32 || dtype == GPUSPK_I64 ? GPUSPK_F64 : dtype;
}

/* Chooses anew unless the attempts are already those for a b of this type. */
static gpuspk_status choose_for(gpuspk_system *s, gpuspk_dtype of_b) {
    const gpuspk_dtype dtype =
        s->options.dtype != GPUSPK_DTYPE_AUTO
            ? s->options.dtype
            : common_type(widened(outline_of(s->given).dtype), widened(of_b));
    if (s->count > 0 && s->attempts[0].dtype == dtype)
        return GPUSPK_OK;
    start_over(s);
    return gpuspk_choose_attempts(s, dtype);
}

static gpuspk_status set_up(gpuspk_system *s) {
    const gpuspk_attempt attempt = attempt_of(s);
    const gpuspk_approach *approach = methods[attempt.method].approach;
    gpuspk_stored_matrix a = s->given;
    forget_set_up(s);
    TRY(gpuspk_report_progress(s->options.progress, s->options.progress_user, 0, 1));
    if (a.dense)
        TRY(gpuspk_tensor_as(a.dense, attempt.dtype, &a.dense));
    else if (a.sparse->dtype != attempt.dtype)
        TRY(gpuspk_sparse_as(a.sparse, attempt.dtype, &a.sparse));
    s->a = (gpuspk_stored_matrix){gpuspk_keep(a.dense), gpuspk_keep(a.sparse)};
    if (approach->set_up)
        TRY(approach->set_up(s));
    s->ready = true;
    return GPUSPK_OK;
}

/* Sets up the current attempt if need be, and solves with it unless b is NULL. */
static gpuspk_status attempt(gpuspk_system *s, const gpuspk_tensor *b, const gpuspk_tensor *start,
                             gpuspk_sides *sides) {
    gpuspk_context *ctx = s->object.ctx;
    const gpuspk_object *mark = ctx->temporaries;
    const gpuspk_attempt now = attempt_of(s);
    sides->report = (gpuspk_system_report){
        .method = now.method, .stop = GPUSPK_STOP_CONVERGED, .preconditioner = now.preconditioner};
    sides->doubtful = false;
    if (!s->ready)
        TRY(set_up(s));
    gpuspk_drop_temporaries(ctx, mark);
    if (!b)
        return GPUSPK_OK;
    TRY(gpuspk_tensor_as(b, now.dtype, &sides->b));
    TRY(gpuspk_tensor_new(ctx, now.dtype, b->view.ndim, (int64_t[]){s->cols, columns_in(b)},
                          &sides->x));
    TRY(start ? gpuspk_view_assign(ctx, GPUSPK_SET, &start->view, &sides->x->view)
              : gpuspk_view_fill(ctx, &sides->x->view, 0));
    return methods[now.method].approach->solve(s, sides);
}

/* Repeats an attempt that floating parts may have spoilt, now that they are known. */
static gpuspk_status attempt_in_balance(gpuspk_system *s, const gpuspk_tensor *b,
                                        const gpuspk_tensor *start, gpuspk_sides *sides) {
    const gpuspk_object *mark = s->object.ctx->temporaries;
    const gpuspk_status status = attempt(s, b, start, sides);
    bool found = false;
    if (status == GPUSPK_OK ? sides->doubtful : status == GPUSPK_ERROR_NO_SOLUTION && s->ready)
        TRY(gpuspk_find_floating_parts(s, &found));
    if (!found)
        return status;
    gpuspk_drop_temporaries(s->object.ctx, mark);
    return attempt(s, b, start, sides);
}

static void note_failure(gpuspk_system *s, gpuspk_status status, gpuspk_stop stop) {
    const gpuspk_attempt failed = attempt_of(s);
    const bool plain = failed.preconditioner <= GPUSPK_PRECONDITIONER_NONE;
    const size_t length = strlen(s->earlier);
    snprintf(s->earlier + length, sizeof s->earlier - length, "%s%s%s%s: %s", length ? "; " : "",
             methods[failed.method].name, plain ? "" : " with ",
             plain ? "" : gpuspk_preconditioner_name(failed.preconditioner),
             status == GPUSPK_ERROR_SINGULAR                                 ? "singular"
             : status == GPUSPK_ERROR_LIMIT || status == GPUSPK_ERROR_MEMORY ? "too large"
             : status == GPUSPK_ERROR_UNAVAILABLE                            ? "SuperLU is missing"
             : !s->ready                                                     ? "breakdown"
                         : gpuspk_stop_name(stop));
}

/* The next right-hand side may be one that the first attempt can serve. */
static gpuspk_status give_up(gpuspk_system *s, gpuspk_status status) {
    if (status == GPUSPK_ERROR_CANCELLED || s->current == 0)
        return status;
    gpuspk_set_error("%s (after %s)", cause_of(gpuspk_last_error()), s->earlier);
    start_over(s);
    return status;
}

static gpuspk_status attempt_in_turn(gpuspk_system *s, const gpuspk_tensor *b,
                                     const gpuspk_tensor *start, gpuspk_sides *sides) {
    const gpuspk_object *mark = s->object.ctx->temporaries;
    char earlier_error[GPUSPK_MESSAGE_BYTES]; /* which a call that succeeds must leave alone */
    snprintf(earlier_error, sizeof earlier_error, "%s", gpuspk_last_error());
    for (gpuspk_status status; (status = attempt_in_balance(s, b, start, sides)) != GPUSPK_OK;) {
        int next;
        TRY(gpuspk_next_attempt(s, status, sides->report.stop, &next));
        if (next < 0)
            return give_up(s, status == GPUSPK_ERROR_LIMIT ? GPUSPK_ERROR_MEMORY : status);
        note_failure(s, status, sides->report.stop);
        gpuspk_drop_temporaries(s->object.ctx, mark);
        forget_set_up(s);
        s->current = next;
    }
    gpuspk_set_error("%s", earlier_error);
    return GPUSPK_OK;
}

static gpuspk_status check_sides(const gpuspk_system *s, const gpuspk_tensor *b,
                                 const gpuspk_tensor *start) {
    gpuspk_context *ctx = s->object.ctx;
    const gpuspk_view a = outline_of(s->given);
    double norm;
    REQUIRE_HANDLE(ctx, b);
    if (b->view.ndim < 1 || b->view.ndim > 2 || b->view.shape[0] != s->rows)
        return FAIL(GPUSPK_ERROR_SHAPE,
                    "%s has shape %s and %s has shape %s, but a matrix needs a vector or matrix "
                    "with as many rows",
                    s->a_name, words_for(&a).text, s->b_name, words_for(&b->view).text);
    TRY(gpuspk_view_reduce_to_host(ctx, GPUSPK_REDUCE_NORM2, &b->view, &norm));
    if (!isfinite(norm))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "%s holds NaN or an infinity", s->b_name);
    if (!start)
        return GPUSPK_OK;
    REQUIRE_HANDLE(ctx, start);
    const gpuspk_view x =
        gpuspk_view_of(NULL, a.dtype, b->view.ndim, (int64_t[]){s->cols, columns_in(b)});
    if (!gpuspk_same_shape(&x, &start->view))
        return FAIL(GPUSPK_ERROR_SHAPE, "start has shape %s, but the solution has %s",
                    words_for(&start->view).text, words_for(&x).text);
    TRY(gpuspk_view_reduce_to_host(ctx, GPUSPK_REDUCE_NORM2, &start->view, &norm));
    return isfinite(norm) ? GPUSPK_OK
                          : FAIL(GPUSPK_ERROR_ARGUMENT, "start holds NaN or an infinity");
}

static gpuspk_status create(gpuspk_context *ctx, const gpuspk_tensor *dense,
                            const gpuspk_sparse *sparse, const gpuspk_system_options *options,
                            gpuspk_system **system) {
    REQUIRE(system);
    gpuspk_system *s;
    gpuspk_sides none;
    TRY(new_system(ctx, dense, sparse, options, &s));
    TRY(choose_for(s, outline_of(s->given).dtype));
    TRY(attempt_in_turn(s, NULL, NULL, &none));
    *system = gpuspk_keep(s);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_system_create(const gpuspk_tensor *dense, const gpuspk_sparse *sparse,
                                   const gpuspk_system_options *options, gpuspk_system **system) {
    gpuspk_context *ctx = dense ? CONTEXT_OF(dense) : CONTEXT_OF(sparse);
    PUBLIC_CALL(ctx, create(ctx, dense, sparse, options, system));
}

/* The rule is applied anew. The old solver is kept if it is still the first choice, and works on
 * the matrix itself rather than on a converted copy. */
static gpuspk_status refresh(gpuspk_system *system) {
    REQUIRE(system);
    gpuspk_system *s = system;
    const gpuspk_attempt before = attempt_of(s);
    const bool reusable = s->ready && s->current == 0 && s->a.sparse &&
                          s->a.sparse == s->given.sparse &&
                          methods[before.method].approach == &gpuspk_by_iteration;
    gpuspk_sides none;
    s->symmetry_known = s->ready = false;
    if (!reusable)
        start_over(s);
    TRY(gpuspk_choose_attempts(s, s->attempts[0].dtype));
    const gpuspk_attempt now = attempt_of(s);
    if (reusable && now.method == before.method && now.preconditioner == before.preconditioner) {
        const gpuspk_status status = gpuspk_by_iteration.set_up(s);
        s->ready = status == GPUSPK_OK;
        if (status != GPUSPK_ERROR_NO_SOLUTION)
            return status;
    }
    return attempt_in_turn(s, NULL, NULL, &none);
}

gpuspk_status gpuspk_system_refresh(gpuspk_system *system) {
    PUBLIC_CALL(CONTEXT_OF(system), refresh(system));
}

void gpuspk_system_destroy(gpuspk_system *system) {
    gpuspk_destroy_handle(system);
}

static gpuspk_status solve(gpuspk_system *system, const gpuspk_tensor *b,
                           const gpuspk_tensor *start, gpuspk_tensor **x,
                           gpuspk_system_report *report) {
    REQUIRE(system);
    REQUIRE(x);
    gpuspk_sides sides;
    TRY(check_sides(system, b, start));
    TRY(choose_for(system, b->view.dtype));
    TRY(attempt_in_turn(system, b, start, &sides));
    memcpy(sides.report.earlier, system->earlier, sizeof system->earlier);
    if (report)
        TRY(gpuspk_export_struct(&sides.report, sizeof sides.report, report));
    *x = gpuspk_keep(sides.x);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_system_solve(gpuspk_system *system, const gpuspk_tensor *b,
                                  const gpuspk_tensor *start, gpuspk_tensor **x,
                                  gpuspk_system_report *report) {
    PUBLIC_CALL(CONTEXT_OF(system), solve(system, b, start, x, report));
}

static gpuspk_status solve_once(const gpuspk_tensor *dense, const gpuspk_sparse *sparse,
                                const gpuspk_tensor *b, const gpuspk_system_options *options,
                                gpuspk_tensor **x, gpuspk_system_report *report) {
    REQUIRE(b);
    gpuspk_system *system;
    TRY(new_system(b->object.ctx, dense, sparse, options, &system));
    return solve(system, b, NULL, x, report);
}

gpuspk_status gpuspk_solve(const gpuspk_tensor *dense, const gpuspk_sparse *sparse,
                           const gpuspk_tensor *b, const gpuspk_system_options *options,
                           gpuspk_tensor **x, gpuspk_system_report *report) {
    PUBLIC_CALL(CONTEXT_OF(b), solve_once(dense, sparse, b, options, x, report));
}
