/* Delays and anisotropy along bent rays.
 *
 * Rays that were found beside some delays ask for those delays again, and rays that were found
 * without any bend round the pockets that take them up. Either fit thus bears itself out, and only
 * their objectives can decide between them. */
#include "frontend/tomography/bent/bending.h"

#include <string.h>

/* Delays that are not needed lower the misfit by less than this factor. */
#define CLEARLY_WORSE 2

/* The blur of an image can feign corrections of this many times what bending saves. Such a trend
 * must lower the objective to this share. */
#define SLIGHT 4
#define CLEARLY_BETTER 0.87

/* Two fits of the same picks whose rays have settled differently differ by up to this much, in the
 * logarithm of the objective. Rounding alone can move their ratio by over 0.1. */
#define BETWEEN_MINIMA 0.3

/* A fit that is this many times worse than it may be gets no second start. */
#define HOPELESS 3

static void add_to_times(gpuspk_job *job, const double *amounts, double factor) {
    for (gpuspk_pick *pick = job->picks; pick < job->picks + job->pick_count; pick++)
        pick->time += factor * amounts[pick->path];
    for (int64_t path = 0; path < job->path_count; path++)
        job->offsets[path] += factor * amounts[path];
    gpuspk_merge_picks(job);
}

/* Gives new scratch with the time that each path saves by bending. */
static gpuspk_status measure_savings(gpuspk_bending *b, double **savings) {
    gpuspk_job *job = b->job;
    double *slowness, *linear;
    TRY(HOST_SCRATCH(job->ctx, job->path_count, linear));
    TRY(HOST_SCRATCH(job->ctx, job->cell_count, slowness));
    TRY(HOST_SCRATCH(job->ctx, job->path_count, *savings));
    gpuspk_slowness_of(b, b->cells, slowness);
    TRY(gpuspk_time_paths(job, slowness, false, 1, *savings));
    TRY(gpuspk_apply_to_values(job, GPUSPK_NO_TRANSPOSE, b->cells, linear));
    for (int64_t path = 0; path < job->path_count; path++)
        (*savings)[path] -=
            unit_slowness(job) * job->lengths[path] + job->offsets[path] + linear[path];
    return GPUSPK_OK;
}

/* Whether there are corrections, which are not much larger than the times that bending saves. */
static bool are_slight(const gpuspk_job *job, const double *savings) {
    double corrections = 0, saved = 0;
    for (const gpuspk_pick *pick = job->picks; pick < job->picks + job->pick_count; pick++) {
        corrections += pick->share * pow(trend_of(job, pick) + delay_of(&job->model, pick), 2);
        saved += pick->share * pow(savings[pick->path], 2);
    }
    return corrections > 0 && corrections < SLIGHT * SLIGHT * saved;
}

/* Kriging follows straight rays, so the picks get the times that those would have. */
static gpuspk_status correct_as_if_straight(gpuspk_bending *b, bool with_trends, bool *doubtful) {
    gpuspk_job *job = b->job;
    const gpuspk_object *mark = job->ctx->temporaries;
    double *savings;
    TRY(measure_savings(b, &savings));
    add_to_times(job, savings, 1);
    if (with_trends)
        TRY(gpuspk_remove_trends(job));
    *doubtful = are_slight(job, savings);
    TRY(gpuspk_estimate_statics(job));
    add_to_times(job, savings, -1);
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}

static gpuspk_status find_corrections(gpuspk_bending *b, bool with_trends, bool *doubtful) {
    gpuspk_job *job = b->job;
    const double lambda = job->lambda;
    gpuspk_drop_delays(job);
    TRY(gpuspk_solve_roughly(job, lambda));
    TRY(gpuspk_score_fit(job, &job->gcv));
    TRY(job->on_surface ? gpuspk_estimate_statics(job)
                        : correct_as_if_straight(b, with_trends, doubtful));
    job->lambda = lambda;
    b->stride = 1;
    return gpuspk_return_to_rays(b);
}

/* Free delays take up some of the image, and the rays that were found beside them then ask for such
 * delays again. So the rays are *settled without any, unless the picks fit much worse that way.
 * A trend that the bending itself may have feigned is tried along bent rays. */
static gpuspk_status seek_corrections(gpuspk_bending *b, bool *settled) {
    gpuspk_job *job = b->job;
    const double with_delays = gpuspk_misfit(job);
    gpuspk_model earlier;
    bool converged, doubtful = false;
    TRY(gpuspk_model_new(job, &earlier));
    gpuspk_model_copy(job, &job->model, &earlier);
    gpuspk_drop_delays(job);
    b->stride = 1;
    TRY(gpuspk_iterate(b, 0.05, 1, &converged));
    if (!converged && gpuspk_misfit(job) < 4 * CLEARLY_WORSE * with_delays)
        TRY(gpuspk_iterate(b, 0.05, MOST_NEWTON_STEPS, &converged));
    const double plain = objective_of(job);
    *settled = gpuspk_misfit(job) < CLEARLY_WORSE * with_delays;
    if (*settled)
        gpuspk_model_copy(job, &job->model, &earlier);
    TRY(gpuspk_move_to(b, &earlier));
    TRY(find_corrections(b, true, &doubtful));
    if (!doubtful)
        return GPUSPK_OK;
    TRY(gpuspk_iterate(b, 0.05, MOST_NEWTON_STEPS, &converged));
    if (objective_of(job) < CLEARLY_BETTER * plain)
        return GPUSPK_OK;
    gpuspk_restore_trends(job);
    TRY(gpuspk_move_to(b, &earlier));
    return find_corrections(b, false, &doubtful);
}

/* All that a fit without corrections changes. */
typedef struct {
    double trend_count;
    gpuspk_rivals rivals;
    bool free_delays;
    gpuspk_pick *picks;
    gpuspk_station *stations;
    gpuspk_model model;
} snapshot;

static gpuspk_status take_snapshot(gpuspk_job *job, snapshot *s) {
    *s = (snapshot){job->trend_count, job->rivals, job->free_delays, .picks = NULL};
    TRY(HOST_SCRATCH(job->ctx, job->pick_count, s->picks));
    TRY(HOST_SCRATCH(job->ctx, job->station_count, s->stations));
    TRY(gpuspk_model_new(job, &s->model));
    memcpy(s->picks, job->picks, (size_t)job->pick_count * sizeof *s->picks);
    memcpy(s->stations, job->stations, (size_t)job->station_count * sizeof *s->stations);
    gpuspk_model_copy(job, &job->model, &s->model);
    return GPUSPK_OK;
}

static gpuspk_status return_to(gpuspk_bending *b, const snapshot *s) {
    gpuspk_job *job = b->job;
    job->trend_count = s->trend_count;
    job->rivals = s->rivals;
    job->free_delays = s->free_delays;
    memcpy(job->picks, s->picks, (size_t)job->pick_count * sizeof *s->picks);
    memcpy(job->stations, s->stations, (size_t)job->station_count * sizeof *s->stations);
    memcpy(job->model.delays, s->model.delays, (size_t)job->station_count * sizeof(double));
    gpuspk_merge_picks(job);
    b->stride = 1;
    return gpuspk_move_to(b, &s->model);
}

/* Fits from some cells, while lambda is halved from `first` down to the job's. */
static gpuspk_status fit_from(gpuspk_bending *b, const gpuspk_model *start, double first) {
    gpuspk_job *job = b->job;
    const double lambda = job->lambda;
    bool converged;
    TRY(gpuspk_move_to(b, start));
    gpuspk_drop_delays(job);
    b->stride = 1;
    for (job->lambda = first; job->lambda > M_SQRT2 * lambda; job->lambda /= 2)
        TRY(gpuspk_iterate(b, 0.08, 4, &converged));
    job->lambda = lambda;
    return gpuspk_iterate(b, 0.02, MOST_NEWTON_STEPS, &converged);
}

/* A bed that guides the waves and is too thin for the cells leaves a misfit, of which corrections
 * always take up a part. Slight ones are *feigned if a fit that never had any does nearly as well.
 * The job is then left at that fit. */
static gpuspk_status challenge_corrections(gpuspk_bending *b, bool *feigned) {
    gpuspk_job *job = b->job;
    double *savings;
    TRY(measure_savings(b, &savings));
    if (!are_slight(job, savings))
        return GPUSPK_OK;
    snapshot corrected;
    gpuspk_model uniform;
    bool converged;
    TRY(gpuspk_iterate(b, 0.02, MOST_NEWTON_STEPS, &converged));
    TRY(take_snapshot(job, &corrected));
    TRY(gpuspk_model_new(job, &uniform));
    const double limit = objective_of(job) * exp(BETWEEN_MINIMA) * gpuspk_gain_by_chance(job);
    gpuspk_restore_trends(job);
    TRY(fit_from(b, &uniform, first_lambda(job)));
    if (objective_of(job) > limit && objective_of(job) < HOPELESS * limit)
        TRY(fit_from(b, &corrected.model, job->lambda));
    *feigned = objective_of(job) <= limit;
    return *feigned ? GPUSPK_OK : return_to(b, &corrected);
}

gpuspk_status gpuspk_correct_times(gpuspk_bending *b, gpuspk_lambda_rule *rule) {
    gpuspk_job *job = b->job;
    const gpuspk_object *mark = job->ctx->temporaries;
    bool converged, settled = false, feigned = false;
    TRY(job->on_surface ? find_corrections(b, false, &(bool){false})
                        : seek_corrections(b, &settled));
    if (gpuspk_has_corrections(job) || job->options.errors)
        TRY(gpuspk_cool(b, rule));
    else if (!settled)
        TRY(gpuspk_iterate(b, 0.05, MOST_NEWTON_STEPS, &converged));
    if (gpuspk_has_corrections(job) && !job->on_surface)
        TRY(challenge_corrections(b, &feigned));
    gpuspk_drop_temporaries(job->ctx, mark);
    return feigned && job->options.errors ? gpuspk_cool(b, rule) : GPUSPK_OK;
}
