/* Statics: the delays of single shots and receivers.
 *
 * Statics can mimic an image. Between boreholes, a velocity that grows with depth has almost the
 * times of delays that shrink with depth. So they are admitted only if they clearly lower the
 * cross-validation score, and their size is first judged by how each differs from its neighbours.
 * Each is then damped towards zero under a Student's t prior of that size. Its heavy tails let one
 * late shot keep its delay while the punctual ones lose theirs. */
#include "frontend/tomography/contacts.h"

enum { ROUNDS = 5 };

/* By how many times the noise's variance each delay must lower the objective on average. */
#define SIGNIFICANT 3.0

/* And by how much the delays must lower the logarithm of the cross-validation score. */
#define LEAST_GCV_GAIN 0.25

/* The faults of the cells and of the smoothing reach this share of a typical time. If the delays
 * explain no more of the misfit, each must exceed so many cells of the contrasts around it. */
#define FAINT 8e-4
#define BLURRED_CELLS 4

static bool has_delay(const gpuspk_station *station) {
    return isfinite(station->damping);
}

static int64_t count_delays(const gpuspk_job *job) {
    int64_t count = 0;
    for (int64_t i = 0; i < job->station_count; i++)
        count += has_delay(&job->stations[i]);
    return count;
}

static double noise_variance(const gpuspk_job *job) {
    const double spare = (double)job->live_paths * fmax(1 - job->freedom, 0.1);
    return fmax(gpuspk_misfit(job) / spare, pow(gpuspk_least_noise(job), 2));
}

static double objective(const gpuspk_job *job) {
    return gpuspk_misfit(job) + gpuspk_roughness(job);
}

/* The scales of the noise, the image and the delays, which are estimated along with them. */
typedef struct {
    double noise, lambda; /* of the cross-validated fit with free delays */
    double step;          /* the scatter of the image's steps between cells */
    double typical[2];    /* each role's scatter of delays; it never grows */
    bool faint;
    double *own; /* the size of each station's */
} priors;

/* The prior scatter of the differences between neighbouring cells: their squares over the number of
 * parameters that the data determine (MacKay, "Bayesian interpolation", 1992). */
static double step_scatter(const gpuspk_job *job) {
    const double freedom = fmax(job->freedom * (double)job->live_paths, 10);
    return sqrt(gpuspk_roughness(job) / freedom) / job->lambda;
}

static gpuspk_status update_typical(gpuspk_job *job, priors *b) {
    const gpuspk_object *mark = job->ctx->temporaries;
    double *sizes;
    TRY(HOST_SCRATCH(job->ctx, job->station_count, sizes));
    for (int role = 0; role < 2; role++) {
        int64_t count = 0;
        for (int64_t i = 0; i < job->station_count; i++)
            if (job->stations[i].role == role && has_delay(&job->stations[i]))
                sizes[count++] = fabs(b->own[i]);
        b->typical[role] =
            fmin(b->typical[role], MAD_TO_SIGMA * gpuspk_quantile(sizes, count, 0.5));
    }
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}

static double expected_size(const gpuspk_job *job, const priors *b, int64_t station) {
    const double typical = b->typical[job->stations[station].role], own = b->own[station];
    return sqrt((3 * typical * typical + own * own) / 4);
}

/* Cross-validation scores only the predicted times, not how they are split between the image and
 * the delays. Its lambda can be so large that real structure moves into the delays. The estimate
 * therefore uses the Bayesian lambda, which is the noise over the scatter of the image's steps. A
 * gentle image gets up to three times that, or its border cells would absorb the mean delay. */
static double suited_lambda(const priors *b) {
    const double evident = b->noise / b->step;
    return fmin(b->lambda, evident * fmin(fmax(16 * evident / b->lambda, 1), 3));
}

/* A lambda that is too small for LSQR to converge is raised, and the dampings in proportion. */
static gpuspk_status solve_with_priors(gpuspk_job *job, priors *b) {
    const double suited = suited_lambda(b),
                 lambda = fmax(suited, fmin(b->lambda, 0.2 * job->cell_gain)),
                 noise = b->noise * lambda / suited;
    TRY(update_typical(job, b));
    for (int64_t i = 0; i < job->station_count; i++)
        if (has_delay(&job->stations[i]))
            job->stations[i].damping =
                fmin(noise / expected_size(job, b, i), 100 * sqrt(job->stations[i].squares));
    TRY(gpuspk_solve_roughly(job, lambda));
    b->step = step_scatter(job);
    return GPUSPK_OK;
}

/* A delay cannot be told from zero if its picks' noise, or a step of the image along one cell,
 * would give as much. */
static void drop_small_delays(gpuspk_job *job, const priors *b) {
    const double of_a_step = b->step * job->cell_length;
    for (int64_t i = 0; i < job->station_count; i++) {
        gpuspk_station *station = &job->stations[i];
        if (!has_delay(station))
            continue;
        const double of_image =
            fmax(of_a_step, b->faint ? BLURRED_CELLS * gpuspk_time_in_contrasts(job, i) : 0);
        if (!(expected_size(job, b, i) > fmax(2 * b->noise / sqrt(station->squares), of_image))) {
            station->damping = INFINITY;
            job->model.delays[i] = 0;
        }
    }
    job->free_delays = count_delays(job) > 0;
}

/* Makes a claim of each run of neighbours that have delays, and none if there are too many. */
static gpuspk_status claim_late_neighbours(gpuspk_job *job, double *places, gpuspk_claims *runs) {
    for (int role = 0; role < 2; role++) {
        int64_t *line, count, along_x = 0;
        TRY(gpuspk_line_up(job, role, places, &count, &along_x));
        TRY(gpuspk_list_in_line(job, places, role, &line, &count));
        for (int64_t i = 0; i < count; i++) {
            if (!has_delay(&job->stations[line[i]]))
                continue;
            if (runs->count == MOST_CLAIMS) {
                runs->count = 0;
                return GPUSPK_OK;
            }
            double *run;
            TRY(HOST_SCRATCH(job->ctx, job->station_count, run));
            runs->delays[runs->count++] = run;
            for (; i < count && has_delay(&job->stations[line[i]]); i++)
                run[line[i]] = job->model.delays[line[i]];
        }
    }
    return GPUSPK_OK;
}

static gpuspk_status drop_feigned_delays(gpuspk_job *job) {
    gpuspk_claims runs = {0};
    double *places;
    TRY(HOST_SCRATCH(job->ctx, job->station_count, places));
    TRY(claim_late_neighbours(job, places, &runs));
    runs.rough = runs.count;
    TRY(gpuspk_test_claims(job, places, &runs));
    for (int k = 0; k < runs.count; k++)
        for (int64_t i = 0; i < job->station_count && runs.feigned[k]; i++)
            if (runs.delays[k][i] != 0) {
                job->stations[i].damping = INFINITY;
                job->model.delays[i] = 0;
            }
    job->free_delays = count_delays(job) > 0;
    return GPUSPK_OK;
}

/* From a cross-validated fit with free delays. `step` and `gcv` are those of the fit without any.
 */
static gpuspk_status restrain_delays(gpuspk_job *job, double step, double gcv) {
    const double noise = sqrt(noise_variance(job)), explained = noise * sqrt(expm1(gcv - job->gcv));
    priors b = {noise,
                job->lambda,
                step,
                {INFINITY, INFINITY},
                explained < FAINT * gpuspk_typical_time(job),
                NULL};
    TRY(HOST_SCRATCH(job->ctx, job->station_count, b.own));
    TRY(gpuspk_own_delays(job, b.own));
    for (int round = 0; round < ROUNDS; round++) {
        TRY(solve_with_priors(job, &b));
        for (int64_t i = 0; i < job->station_count && round >= ROUNDS / 2; i++)
            b.own[i] = job->model.delays[i];
    }
    drop_small_delays(job, &b);
    if (job->free_delays && !job->on_surface)
        TRY(drop_feigned_delays(job));
    if (job->free_delays)
        TRY(solve_with_priors(job, &b));
    job->lambda = b.lambda;
    return GPUSPK_OK;
}

/* Leaves a cross-validated fit with free delays if they are *needed. */
static gpuspk_status test_delays(gpuspk_job *job, bool *needed) {
    const double without = objective(job), score = job->gcv;
    gpuspk_free_delays(job);
    *needed = job->free_delays;
    if (*needed) {
        TRY(gpuspk_solve_roughly(job, job->lambda));
        const double fall = (without - objective(job)) / noise_variance(job);
        *needed = fall > SIGNIFICANT * (double)count_delays(job);
    }
    if (*needed) {
        job->lambda = fmax(job->lambda, job->cell_gain);
        TRY(gpuspk_cross_validate(job, false, false));
        *needed = job->gcv < score - LEAST_GCV_GAIN;
    }
    return GPUSPK_OK;
}

gpuspk_status gpuspk_estimate_statics(gpuspk_job *job) {
    const gpuspk_object *mark = job->ctx->temporaries;
    const double lambda = job->lambda, freedom = job->freedom, step = step_scatter(job),
                 gcv = job->gcv;
    gpuspk_model plain;
    bool needed;
    TRY(gpuspk_model_new(job, &plain));
    gpuspk_model_copy(job, &job->model, &plain);
    TRY(test_delays(job, &needed));
    if (needed)
        TRY(restrain_delays(job, step, gcv));
    if (needed && job->free_delays) {
        job->free_delays = false;
        TRY(gpuspk_cross_validate(job, false, false));
    } else {
        gpuspk_drop_delays(job);
        gpuspk_model_copy(job, &plain, &job->model);
        job->lambda = lambda;
        job->freedom = freedom;
    }
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}
