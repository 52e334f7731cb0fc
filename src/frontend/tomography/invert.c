/* The inversion from start to end: its checks, its stages and its verdicts. */
#include "base/words.h"
#include "frontend/tomography/job.h"

PUBLIC_STRUCT(gpuspk_inversion_options, GPUSPK_INVERSION_OPTIONS_INIT, medium);
PUBLIC_STRUCT(gpuspk_image, GPUSPK_IMAGE_INIT, anisotropy);
PUBLIC_STRUCT(gpuspk_inversion_report, GPUSPK_INVERSION_REPORT_INIT, anisotropy);

enum { MOST_ITERATIONS = 100000, MOST_REVIEWS = 3 };

static gpuspk_status check_options(const gpuspk_inversion_options *o) {
    const bool bounded = o->lower > -DBL_MAX || o->upper < DBL_MAX;
    if (o->method != GPUSPK_METHOD_LSQR && o->method != GPUSPK_METHOD_TV)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "method %d is neither LSQR nor TV", o->method);
    if (!(o->lower <= o->upper) || (bounded && o->method != GPUSPK_METHOD_TV))
        return FAIL(GPUSPK_ERROR_ARGUMENT,
                    "lower is %g and upper %g; they must be in order, and only TV takes bounds",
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

/* The two scales of lambda: the operator's gain for a uniform change, and its typical column norm.
 * A ray that crosses n cells has about 1/n of its length in each. */
static void measure_gains(gpuspk_job *job) {
    double squares = 0, per_cell = 0, in_cells = 0, size = 1;
    for (int axis = 0; axis < job->grid.ndim; axis++)
        size *= pow(job->grid.spacing[axis], 1 / (double)job->grid.ndim);
    for (int64_t path = 0; path < job->path_count; path++) {
        const double length = job->weights[path] * job->lengths[path];
        squares += length * length;
        const double share = fmin(size / gpuspk_ray_length(&job->survey, job->rays[path]), 1);
        per_cell += length * length * share;
        in_cells += job->lengths[path] * share;
    }
    job->cell_length = in_cells / (double)job->path_count;
    job->gain = sqrt(squares / (double)job->cell_count);
    job->cell_gain = sqrt(per_cell / (double)job->cell_count);
}

static gpuspk_status prepare(gpuspk_job *job, const gpuspk_rays *rays, const gpuspk_tensor *times) {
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
    measure_gains(job);
    if (chooses_lambda(job))
        TRY(gpuspk_start_robustly(job));
    if (!(job->options.reference_slowness + job->constant > 0))
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "the differences take away more than the whole time through the reference "
                    "medium; check the units of its velocity");
    return gpuspk_refuse_surface(job);
}

/* Fits the screened picks and their delays by cross-validation, and judges the picks again. */
static gpuspk_status fit_and_review(gpuspk_job *job) {
    job->lambda = 4 * job->cell_gain;
    TRY(gpuspk_cross_validate(job, true, false));
    TRY(gpuspk_remove_trends(job));
    TRY(gpuspk_estimate_statics(job));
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
    for (int64_t i = 0; i < job->cell_count; i++)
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

static gpuspk_status give_verdict(const gpuspk_job *job, const gpuspk_inversion_report *report) {
    if (count_nonpositive(job) > 0)
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "a lambda of %g leaves %" PRId64 " cells with no positive velocity; raise it, "
                    "or let it be chosen, which also sets wrong picks aside",
                    job->lambda, count_nonpositive(job));
    if (3 * report->wrong > report->picks)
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
                    "either those are too small, or straight rays do not explain the times",
                    sqrt(report->chi_square), report->chi_square);
    return GPUSPK_OK;
}

static gpuspk_status run(gpuspk_job *job, const gpuspk_rays *rays, const gpuspk_tensor *times,
                         gpuspk_inversion_report *report) {
    TRY(prepare(job, rays, times));
    job->lambda = job->options.lambda;
    if (chooses_lambda(job))
        TRY(choose_lambda(job, &report->lambda_from));
    TRY(gpuspk_begin_stage(job, 1000));
    TRY(solve_in_full(job));
    for (int i = 0; i < 20 && chooses_lambda(job) && count_nonpositive(job) > 0; i++) {
        report->lambda_from = GPUSPK_LAMBDA_POSITIVITY;
        job->lambda *= 2;
        TRY(solve_in_full(job));
    }
    gpuspk_describe_fit(job, report);
    TRY(give_verdict(job, report));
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
    TRY(without_inner_names(run(&job, &our_rays, times, &about)));
    TRY(without_inner_names(gpuspk_make_image(&job, &made)));
    if (report)
        TRY(gpuspk_export_struct(&about, sizeof about, report));
    gpuspk_tensor *const tensors[] = {made.slowness,  made.coverage,    made.uses,
                                      made.residuals, made.shot_delays, made.receiver_delays,
                                      made.anisotropy};
    for (int i = 0; i < GPUSPK_COUNT(tensors); i++)
        gpuspk_keep(tensors[i]);
    *image = made;
    return gpuspk_export_struct(&job.grid, sizeof job.grid, grid);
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
