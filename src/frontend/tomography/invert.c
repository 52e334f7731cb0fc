/* The inversion from start to end: its checks, its stages and its verdicts. */
#include "base/words.h"
#include "frontend/tomography/bent/bending.h"

PUBLIC_STRUCT(gpuspk_inversion_options, GPUSPK_INVERSION_OPTIONS_INIT, quantity);
PUBLIC_STRUCT(gpuspk_image, GPUSPK_IMAGE_INIT, anisotropy);
PUBLIC_STRUCT(gpuspk_inversion_report, GPUSPK_INVERSION_REPORT_INIT, bending);

/* Bent rays also fit better because they interpolate between the cells. Straight rays that do so
 * too disprove the bending if they lower the objective to this share. */
#define STRAIGHT_LEAD 0.9

enum { MOST_ITERATIONS = 100000, MOST_REVIEWS = 3 };

static gpuspk_status check_physics(const gpuspk_inversion_options *o) {
    if ((unsigned)o->model > GPUSPK_RAY_AUTO)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "model %d is not a gpuspk_ray_model", o->model);
    if (!(o->vertical_weight >= 0) || isinf(o->vertical_weight))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "vertical_weight is %g, not a finite number from 0 up",
                    o->vertical_weight);
    if (o->quantity != GPUSPK_QUANTITY_SLOWNESS && o->quantity != GPUSPK_QUANTITY_ATTENUATION)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "quantity is %" PRId64 ", which is no gpuspk_quantity",
                    o->quantity);
    if (o->quantity == GPUSPK_QUANTITY_ATTENUATION &&
        (o->model == GPUSPK_RAY_BENT || o->reference_slowness != 0 ||
         o->medium == GPUSPK_MEDIUM_ANISOTROPIC))
        return FAIL(GPUSPK_ERROR_ARGUMENT,
                    "attenuation has no velocity to bend rays, to refer to or to be anisotropic");
    return GPUSPK_OK;
}

static gpuspk_status check_options(const gpuspk_inversion_options *o) {
    TRY(check_physics(o));
    if (o->method != GPUSPK_METHOD_LSQR && o->method != GPUSPK_METHOD_TV)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "method %d is neither LSQR nor TV", o->method);
    if (!(o->lower <= o->upper))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "lower is %g and upper %g; they must be in order",
                    o->lower, o->upper);
    if (!isfinite(o->lambda))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "lambda is %g", o->lambda);
    if (o->medium < GPUSPK_MEDIUM_AUTO || o->medium > GPUSPK_MEDIUM_ANISOTROPIC)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "medium is %" PRId64 ", which is no gpuspk_medium",
                    o->medium);
    if (o->medium == GPUSPK_MEDIUM_ANISOTROPIC && o->lambda >= 0)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "anisotropy is estimated only without options.lambda");
    if (!(o->tolerance >= 0) || isinf(o->tolerance) || (o->tolerance == 0 && o->iterations < 0))
        return FAIL(GPUSPK_ERROR_ARGUMENT,
                    "tolerance is %g; it must be positive, or 0 beside a limit on the iterations",
                    o->tolerance);
    if (!(o->reference_slowness >= 0) || isinf(o->reference_slowness))
        return FAIL(GPUSPK_ERROR_ARGUMENT,
                    "reference_slowness is %g, not a finite number from 0 up",
                    o->reference_slowness);
    if (o->rank < 0 || o->rank >= o->ranks || (o->ranks > 1 && !o->sum))
        return FAIL(GPUSPK_ERROR_ARGUMENT,
                    "rank is %" PRId64 " of %" PRId64 "; ranks count from 0, and several need sum",
                    o->rank, o->ranks);
    return GPUSPK_OK;
}

static gpuspk_status prepare(gpuspk_job *job, const gpuspk_rays *rays, const gpuspk_tensor *times,
                             bool *on_surface) {
    int64_t distinct;
    TRY(gpuspk_host_rays_read(job->ctx, rays, &job->survey));
    TRY(gpuspk_gather_picks(job, times));
    TRY(gpuspk_find_paths(job, &distinct));
    TRY(gpuspk_grid_complete(&job->bounds, job->survey.ndim, distinct, &job->grid));
    TRY(gpuspk_trace_paths(job));
    TRY(gpuspk_model_new(job, &job->model));
    job->method = GPUSPK_METHOD_LSQR;
    job->constant = gpuspk_best_constant(job);
    gpuspk_merge_picks(job);
    gpuspk_measure_gains(job);
    if (chooses_lambda(job))
        TRY(gpuspk_start_robustly(job));
    if (images_slowness(job) && !(unit_slowness(job) > 0))
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "the differences take away more than the whole time through the reference "
                    "medium; check the units of its velocity");
    return gpuspk_find_surface(job, on_surface);
}

/* Fits the screened picks and their delays by cross-validation, and judges the picks again. */
static gpuspk_status fit_and_review(gpuspk_job *job) {
    job->lambda = 4 * job->cell_gain;
    TRY(gpuspk_cross_validate(job, true, false));
    if (images_slowness(job)) {
        TRY(gpuspk_remove_trends(job));
        TRY(gpuspk_estimate_statics(job));
    }
    for (int review = 0; review < MOST_REVIEWS; review++) {
        int64_t changed;
        const double before = gpuspk_misfit(job);
        TRY(gpuspk_judge_picks(job, &changed));
        if (changed == 0)
            break;
        TRY(gpuspk_solve_roughly(job, job->lambda));
        if (fabs(gpuspk_misfit(job) - before) > 0.1 * before)
            TRY(gpuspk_cross_validate(job, false, false));
    }
    return GPUSPK_OK;
}

static gpuspk_status choose_lambda(gpuspk_job *job, gpuspk_lambda_rule *rule) {
    bool has_majority;
    TRY(gpuspk_model_new(job, &job->probe));
    TRY(gpuspk_begin_stage(job, 200));
    TRY(gpuspk_screen_picks(job));
    TRY(gpuspk_begin_stage(job, 700));
    TRY(fit_and_review(job));
    TRY(gpuspk_begin_stage(job, 900));
    TRY(gpuspk_seek_majority(job, &has_majority));
    if (has_majority) {
        gpuspk_drop_delays(job);
        gpuspk_restore_trends(job);
        TRY(fit_and_review(job));
    }
    return gpuspk_settle_lambda(job, rule);
}

static int64_t count_nonpositive(const gpuspk_job *job) {
    int64_t count = 0;
    for (int64_t i = 0; i < job->cell_count && images_slowness(job) && !job->slowness; i++)
        count += !(job->options.reference_slowness + job->constant + job->model.cells[i] > 0);
    return job->options.lower > -DBL_MAX ? 0 : count; /* the caller's own bound decides */
}

static gpuspk_status solve_in_full(gpuspk_job *job) {
    const gpuspk_inversion_options *given = &job->options;
    job->method = given->method;
    TRY(gpuspk_solve_for(job, job->anomalies, given->tolerance,
                         given->iterations < 0 ? MOST_ITERATIONS : given->iterations, &job->model));
    if (given->iterations < 0 && job->last.stop != GPUSPK_STOP_CONVERGED)
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "the image has not converged after %d iterations; raise lambda or the "
                    "tolerance, or limit the iterations to take it as it is",
                    MOST_ITERATIONS);
    return GPUSPK_OK;
}

static bool sets_too_many_aside(const gpuspk_inversion_report *report) {
    return 3 * report->wrong > report->picks;
}

static gpuspk_status give_verdict(const gpuspk_job *job, const gpuspk_inversion_report *report) {
    if (count_nonpositive(job) > 0)
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "a lambda of %g leaves %" PRId64 " cells with no positive velocity; raise it, "
                    "or let it be chosen, which also sets wrong picks aside",
                    job->lambda, count_nonpositive(job));
    if (sets_too_many_aside(report))
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "%" PRId64 " of %" PRId64 " picks contradict the others, which is too many to "
                    "set aside; check their units and their sensors",
                    report->wrong, report->wrong + report->picks);
    if (job->rivals.anisotropy > 0)
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "the times hold either a delay of up to %.3g that many sensors share, or an "
                    "anisotropy of %.2g%% over the rays. They cannot tell which, and the two "
                    "images differ; give options.medium isotropic or anisotropic",
                    job->rivals.delay, 100 * job->rivals.anisotropy);
    if (chooses_lambda(job) && report->chi_square >= 100)
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "the misfit stays %.3g times above the picks' stated errors (chi-square %.3g); "
                    "either those are too small, or %s rays do not explain the times",
                    sqrt(report->chi_square), report->chi_square,
                    job->slowness ? "bent" : "straight");
    return GPUSPK_OK;
}

static gpuspk_status start_straight(gpuspk_job *job, gpuspk_inversion_report *report) {
    const gpuspk_inversion_options *o = &job->options;
    const bool smooth = o->method == GPUSPK_METHOD_LSQR;
    if (smooth ? o->lower > -DBL_MAX || o->upper < DBL_MAX : o->vertical_weight > 0)
        return FAIL(GPUSPK_ERROR_ARGUMENT,
                    "along straight rays, only TV takes bounds, and only LSQR a vertical weight; "
                    "change options.method, or give options.model bent");
    if (o->vertical_weight > 0)
        TRY(HOST_SCRATCH(job->ctx, job->grid.ndim * job->cell_count, job->edge_weights));
    gpuspk_weigh_edges(job, NULL, o->vertical_weight, 0);
    report->model = o->model == GPUSPK_RAY_AUTO ? GPUSPK_RAY_EXACT : o->model;
    job->lambda = o->lambda;
    return chooses_lambda(job) ? choose_lambda(job, &report->lambda_from) : GPUSPK_OK;
}

static gpuspk_status finish_straight(gpuspk_job *job, gpuspk_inversion_report *report) {
    TRY(gpuspk_begin_stage(job, 1000));
    TRY(solve_in_full(job));
    for (int i = 0; i < 20 && chooses_lambda(job) && count_nonpositive(job) > 0; i++) {
        report->lambda_from = GPUSPK_LAMBDA_POSITIVITY;
        job->lambda *= 2;
        TRY(solve_in_full(job));
    }
    gpuspk_describe_fit(job, report);
    return GPUSPK_OK;
}

/* Whether one fit predicts the picks better than another. The misfit is Cauchy's, so that a pick
 * that only one of them has set aside counts, but does not decide. Each pays for its corrections.
 */
static gpuspk_status predicts_better(gpuspk_job *job, gpuspk_job *other, bool *better) {
    gpuspk_job *const both[] = {job, other};
    double scatters[2], sums[2] = {0, 0};
    for (int i = 0; i < 2; i++)
        TRY(gpuspk_measure_scatter(both[i], 0, fmax(1 - both[i]->freedom, 0.1), &scatters[i]));
    for (int i = 0; i < 2; i++) {
        const gpuspk_job *j = both[i];
        const double scale = 3 * fmin(scatters[0], scatters[1]) * fmax(1 - j->freedom, 0.1);
        for (const gpuspk_pick *pick = j->picks; pick < j->picks + j->pick_count; pick++)
            if (is_measured(j, pick))
                sums[i] += log1p(pow(pick->weight * residual_of(j, pick) / scale, 2));
    }
    *better = sums[0] * gpuspk_gain_by_chance(job) < sums[1] * gpuspk_gain_by_chance(other);
    return GPUSPK_OK;
}

/* The blurred image of a thin bed hides most of the bending round it, which may then pass for small
 * corrections. The cells of a large survey are fine enough to show such a bed. */
static gpuspk_status has_faint_corrections(gpuspk_job *job, bool *faint) {
    enum { LARGE_SURVEY = 4096 };
    double ratio = INFINITY;
    if (gpuspk_has_corrections(job) && job->live_paths < LARGE_SURVEY)
        TRY(gpuspk_rate_corrections(job, &ratio));
    *faint = ratio < 1;
    return GPUSPK_OK;
}

static gpuspk_status drop_corrections(gpuspk_job *job, gpuspk_lambda_rule *rule) {
    TRY(gpuspk_begin_stage(job, job->stage_end));
    gpuspk_drop_delays(job);
    gpuspk_restore_trends(job);
    job->method = GPUSPK_METHOD_LSQR;
    job->lambda = 4 * job->cell_gain;
    TRY(gpuspk_cross_validate(job, true, false));
    return gpuspk_settle_lambda(job, rule);
}

static gpuspk_status rival_fits_better(gpuspk_job *job, gpuspk_job *rival,
                                       const gpuspk_inversion_report *other, double unbent,
                                       bool *better) {
    /* Fits that both end at the stated errors cannot be told apart by their misfit. */
    *better = other->lambda_from == GPUSPK_LAMBDA_CHI_SQUARE;
    if (!*better)
        TRY(predicts_better(rival, job, better));
    *better &= !sets_too_many_aside(other) &&
               unbent * gpuspk_gain_by_chance(job) >= STRAIGHT_LEAD * gpuspk_gain_by_chance(rival);
    return GPUSPK_OK;
}

/* Inverts `rival`, which starts as the caller's job, along bent rays if they matter. Corrections
 * may have taken up some of the bending, so beside them less of it is enough. If the rival is
 * better without any, the job loses its own, and the two are compared again. */
static gpuspk_status try_bending(gpuspk_job *job, gpuspk_job *rival, const gpuspk_rays *rays,
                                 const gpuspk_tensor *times, gpuspk_inversion_report *report) {
    gpuspk_inversion_report other = GPUSPK_INVERSION_REPORT_INIT;
    bool on_surface, faint, better;
    double unbent;
    TRY(gpuspk_rate_bending(job, &report->bending));
    TRY(has_faint_corrections(job, &faint));
    if (!faint && !(report->bending > (gpuspk_has_corrections(job) ? 0.5 : 1)))
        return GPUSPK_OK;
    rival->stage_end = job->stage_end;
    TRY(prepare(rival, rays, times, &on_surface));
    TRY(gpuspk_invert_bent(rival, NULL, false, &other, &unbent));
    job->stage_end = rival->stage_end;
    TRY(rival_fits_better(job, rival, &other, unbent, &better));
    if (better && gpuspk_has_corrections(job) && !gpuspk_has_corrections(rival)) {
        TRY(drop_corrections(job, &report->lambda_from));
        TRY(gpuspk_rate_bending(job, &report->bending));
        TRY(rival_fits_better(job, rival, &other, unbent, &better));
    }
    other.bending = report->bending;
    if (better && report->bending > 1)
        *report = other;
    return GPUSPK_OK;
}

/* Both jobs start as the caller's. Sets *chosen to the one that has the image. */
static gpuspk_status run(gpuspk_job jobs[2], const gpuspk_rays *rays, const gpuspk_tensor *times,
                         gpuspk_inversion_report *report, gpuspk_job **chosen) {
    gpuspk_job *job = jobs;
    const gpuspk_ray_model model = job->options.model;
    const bool may_bend = model == GPUSPK_RAY_AUTO && chooses_lambda(job) && images_slowness(job);
    bool on_surface;
    TRY(prepare(job, rays, times, &on_surface));
    if (model == GPUSPK_RAY_BENT || (on_surface && may_bend)) {
        TRY(gpuspk_invert_bent(job, &jobs[1].grid, on_surface, report, NULL));
    } else if (on_surface) {
        return FAIL(
            GPUSPK_ERROR_NO_SOLUTION,
            "the sensors lie along a surface, as in a refraction survey. Its first arrivals "
            "bend through the ground, which straight rays cannot image; give options.model "
            "bent");
    } else {
        TRY(start_straight(job, report));
        if (may_bend && !job->rays_leave)
            TRY(try_bending(job, &jobs[1], rays, times, report));
        job = &jobs[report->model == GPUSPK_RAY_BENT];
        if (job == jobs)
            TRY(finish_straight(job, report));
    }
    *chosen = job;
    TRY(give_verdict(job, report));
    TRY(gpuspk_begin_stage(job, 1000));
    return gpuspk_begin_stage(job, 1000);
}

/* The caller knows of one call, so the message loses the names of those that the job made. */
static gpuspk_status without_inner_names(gpuspk_status status) {
    char message[GPUSPK_MESSAGE_BYTES];
    snprintf(message, sizeof message, "%s", cause_of(gpuspk_last_error()));
    return status == GPUSPK_OK ? status : FAIL(status, "%s", message);
}

static gpuspk_status invert(const gpuspk_rays *rays, const gpuspk_tensor *times,
                            const gpuspk_inversion_options *options, gpuspk_grid *grid,
                            gpuspk_image *image, gpuspk_inversion_report *report) {
    REQUIRE(rays);
    REQUIRE(times);
    REQUIRE(grid);
    REQUIRE(image);
    gpuspk_job job = {.ctx = times->object.ctx,
                      .options = GPUSPK_INVERSION_OPTIONS_INIT,
                      .grid = GPUSPK_GRID_UNKNOWN};
    gpuspk_rays our_rays = GPUSPK_RAYS_INIT;
    gpuspk_image made = GPUSPK_IMAGE_INIT;
    gpuspk_inversion_report about = GPUSPK_INVERSION_REPORT_INIT;
    IMPORT(our_rays, rays);
    IMPORT(job.options, options);
    IMPORT(job.grid, grid);
    if (image->size != sizeof made)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "image->size is %zu; start from GPUSPK_IMAGE_INIT",
                    image->size);
    TRY(check_options(&job.options));
    if (job.options.dtype == GPUSPK_DTYPE_AUTO)
        job.options.dtype = gpuspk_arithmetic_type(&times->view, 1);
    gpuspk_job jobs[2] = {job, job}, *chosen = jobs;
    TRY(without_inner_names(run(jobs, &our_rays, times, &about, &chosen)));
    TRY(without_inner_names(gpuspk_make_image(chosen, &made)));
    if (report)
        TRY(gpuspk_export_struct(&about, sizeof about, report));
    gpuspk_tensor *const tensors[] = {made.slowness,  made.coverage,    made.uses,
                                      made.residuals, made.shot_delays, made.receiver_delays,
                                      made.anisotropy};
    for (int i = 0; i < GPUSPK_COUNT(tensors); i++)
        gpuspk_keep(tensors[i]);
    *image = made;
    return gpuspk_export_struct(&chosen->grid, sizeof job.grid, grid);
}

gpuspk_status gpuspk_invert(const gpuspk_rays *rays, const gpuspk_tensor *times,
                            const gpuspk_inversion_options *options, gpuspk_grid *grid,
                            gpuspk_image *image, gpuspk_inversion_report *report) {
    PUBLIC_CALL(CONTEXT_OF(times), invert(rays, times, options, grid, image, report));
}

void gpuspk_image_release(gpuspk_image *image) {
    if (!image)
        return;
    gpuspk_tensor **const tensors[] = {
        &image->slowness,    &image->coverage,        &image->uses,      &image->residuals,
        &image->shot_delays, &image->receiver_delays, &image->anisotropy};
    for (int i = 0; i < GPUSPK_COUNT(tensors); i++) {
        gpuspk_tensor_destroy(*tensors[i]);
        *tensors[i] = NULL;
    }
}
