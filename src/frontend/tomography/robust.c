/* Finding wrong picks. Iteratively reweighted least squares with Huber's misfit (Huber, "Robust
 * estimation of a location parameter", 1964) gives a fit that outliers cannot pull far. The picks
 * that lie far from it are set aside. All others keep their whole weight, so good picks give the
 * plain least-squares image. */
#include "frontend/tomography/job.h"

/* In units of the residuals' scatter: where the misfit turns from quadratic to linear, where it
 * nearly stops growing, and the two limits beyond which a pick is set aside. */
#define HUBER_CORNER 1.5
#define PLATEAU 4.0
#define WRONG 6.0
#define WRONG_AMONG_MANY 3.5

/* A pick whose robust weight is below this counts as set aside. */
#define DOUBTED 0.02

/* The scatter is at first taken to be at least this share of the time, and a third as much in each
 * later round. An anomaly can thus appear in the image before the rays through it are judged. */
#define FIRST_LENIENCY 0.03

enum { MOST_ROUNDS = 16 };

/* The slack of each path: how far its time may be off merely because the cells are coarse. It is a
 * share of the change that shifting the image by one cell would bring, so the rays that graze a
 * sharp edge get most. Shifts along the axis `skipped` do not count; it may be -1. */
static gpuspk_status discretisation_error(gpuspk_job *job, int skipped, double *slack) {
    const gpuspk_object *mark = job->ctx->temporaries;
    const gpuspk_grid *grid = &job->grid;
    const double *cells = job->model.cells;
    double *steps;
    TRY(HOST_SCRATCH(job->ctx, job->cell_count, steps));
    for (int64_t axis = 0, stride = 1; axis < grid->ndim; stride *= grid->shape[axis++]) {
        const int64_t block = stride * grid->shape[axis];
        for (int64_t first = 0; first < job->cell_count && axis != skipped; first += block)
            for (int64_t i = first; i < first + block - stride; i++) {
                const double step = 0.75 * fabs(cells[i + stride] - cells[i]);
                steps[i] = step > steps[i] ? step : steps[i];
                steps[i + stride] = step > steps[i + stride] ? step : steps[i + stride];
            }
    }
    TRY(gpuspk_apply_to_values(job, GPUSPK_NO_TRANSPOSE, steps, slack));
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_rate_corrections(gpuspk_job *job, double *ratio) {
    const gpuspk_object *mark = job->ctx->temporaries;
    double *slack, least = INFINITY, most = -INFINITY, largest_slack = 0;
    TRY(HOST_SCRATCH(job->ctx, job->path_count, slack));
    TRY(discretisation_error(job, -1, slack));
    for (const gpuspk_pick *pick = job->picks; pick < job->picks + job->pick_count; pick++)
        if (pick->share > 0) {
            const double correction = trend_of(job, pick) + delay_of(&job->model, pick);
            least = fmin(least, fmin(correction, 0));
            most = fmax(most, fmax(correction, 0));
            largest_slack = fmax(largest_slack, slack[pick->path]);
        }
    *ratio = (most - least) / largest_slack;
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}

bool gpuspk_many_are_wrong(const gpuspk_job *job) {
    int64_t measured = 0, doubted = 0;
    for (const gpuspk_pick *pick = job->picks; pick < job->picks + job->pick_count; pick++) {
        measured += is_measured(job, pick);
        doubted += is_measured(job, pick) && pick->trust < DOUBTED;
    }
    return 20 * doubted > measured;
}

/* A shot whose picks are junk still has a few that fit by chance, or because the cells around it
 * have followed them. So a station loses all its picks once a third of them are wrong, if that is
 * also four times the share among the other picks. Those that are only a little off do not count,
 * as a small body beside a sensor gives them too. */
static gpuspk_status reject_junk_stations(gpuspk_job *job, bool *wrong) {
    enum { FEWEST_WRONG = 4 };
    struct {
        int64_t picks, wrong;
    } * counts, all = {0};
    TRY(HOST_SCRATCH(job->ctx, job->station_count, counts));
    for (int64_t i = 0; i < job->pick_count; i++) {
        const gpuspk_pick *pick = &job->picks[i];
        const bool measured = is_measured(job, pick),
                   gross = wrong[i] && fabs(residual_of(job, pick)) > 0.04 * travel_time(job, pick);
        for (int role = 0; role < 2; role++) {
            counts[pick->stations[role]].picks += measured;
            counts[pick->stations[role]].wrong += gross;
        }
        all.picks += measured;
        all.wrong += gross;
    }
    for (int64_t i = 0; i < 2 * job->pick_count; i++) {
        const int32_t station = job->picks[i / 2].stations[i % 2];
        const int64_t picks = counts[station].picks, bad = counts[station].wrong;
        wrong[i / 2] |= bad >= FEWEST_WRONG && 3 * bad >= picks &&
                        bad * (all.picks - picks) > 4 * picks * (all.wrong - bad);
    }
    return GPUSPK_OK;
}

/* Where the slack is due to layers, which kriging fits well, a suspect pick loses that part. */
static double allowance(const gpuspk_pick *pick, double slack, double lateral) {
    return pick->suspect && lateral < 0.4 * slack ? lateral : slack;
}

gpuspk_status gpuspk_judge_picks(gpuspk_job *job, int64_t *changed) {
    const gpuspk_object *mark = job->ctx->temporaries;
    double scatter, *slack, *lateral;
    TRY(gpuspk_measure_scatter(job, DOUBTED, fmax(1 - job->freedom, 0.25), &scatter));
    TRY(HOST_SCRATCH(job->ctx, job->path_count, slack));
    TRY(HOST_SCRATCH(job->ctx, job->path_count, lateral));
    TRY(discretisation_error(job, -1, slack));
    TRY(discretisation_error(job, job->upright, lateral));
    /* Where wrong picks are common, one that is a little off is more likely wrong than unlucky. */
    const double limit = gpuspk_many_are_wrong(job) ? WRONG_AMONG_MANY : WRONG;
    bool *wrong;
    TRY(HOST_SCRATCH(job->ctx, job->pick_count, wrong));
    for (int64_t i = 0; i < job->pick_count; i++) {
        const gpuspk_pick *pick = &job->picks[i];
        const double allowed = fmax(limit * scatter / pick->weight,
                                    allowance(pick, slack[pick->path], lateral[pick->path]));
        wrong[i] = is_measured(job, pick) && !(fabs(residual_of(job, pick)) <= allowed);
    }
    TRY(reject_junk_stations(job, wrong));
    *changed = 0;
    for (int64_t i = 0; i < job->pick_count; i++)
        if (is_measured(job, &job->picks[i])) {
            *changed += job->picks[i].trust != !wrong[i];
            job->picks[i].trust = !wrong[i];
        }
    gpuspk_merge_picks(job);
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}

typedef struct {
    double leniency; /* the least scatter for now, as a share of each path's time */
    double scatter;
    int64_t far;       /* picks beyond PLATEAU, whatever the leniency */
    int64_t unsettled; /* those of them whose weight has changed much, or is still to fall */
    bool strict;       /* no pick gets any slack */
} weighing;

static double trust_at(double size) {
    return fmin(HUBER_CORNER / size, 1) * fmin(PLATEAU / size, 1);
}

/* Gives the picks their robust weights for the present fit. */
static gpuspk_status reweigh(gpuspk_job *job, weighing *w) {
    const gpuspk_object *mark = job->ctx->temporaries;
    const double slowness = typical_slowness(job);
    double *slack;
    TRY(gpuspk_measure_scatter(job, 0, 1, &w->scatter));
    TRY(HOST_SCRATCH(job->ctx, job->path_count, slack));
    if (!w->strict)
        TRY(discretisation_error(job, -1, slack));
    w->far = w->unsettled = 0;
    for (gpuspk_pick *pick = job->picks; pick < job->picks + job->pick_count; pick++) {
        if (!is_measured(job, pick))
            continue;
        const double left = fabs(residual_of(job, pick)),
                     scale = fmax(w->scatter / pick->weight, slack[pick->path] / 3),
                     lenient = w->leniency * slowness * job->lengths[pick->path];
        const double trust = trust_at(left / fmax(scale, lenient));
        w->far += left > PLATEAU * scale;
        w->unsettled += left > PLATEAU * scale &&
                        (trust > 1.5 * pick->trust || trust_at(left / scale) < 0.3 * pick->trust) &&
                        fmax(trust, pick->trust) > 0.01;
        pick->trust = trust;
    }
    gpuspk_merge_picks(job);
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_clip_residuals(gpuspk_job *job, double leniency) {
    const gpuspk_object *mark = job->ctx->temporaries;
    double scatter, *slack;
    TRY(gpuspk_measure_scatter(job, 0, 1, &scatter));
    TRY(HOST_SCRATCH(job->ctx, job->path_count, slack));
    TRY(discretisation_error(job, -1, slack));
    for (gpuspk_pick *pick = job->picks; pick < job->picks + job->pick_count; pick++)
        if (is_measured(job, pick)) {
            const double lenient = leniency * typical_slowness(job) * job->lengths[pick->path],
                         allowed = fmax(fmax(PLATEAU * scatter / pick->weight, slack[pick->path]),
                                        lenient);
            pick->trust = fmin(pow(allowed / residual_of(job, pick), 2), 1);
        }
    gpuspk_merge_picks(job);
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_start_robustly(gpuspk_job *job) {
    const gpuspk_object *mark = job->ctx->temporaries;
    double *slownesses;
    int64_t count = 0;
    TRY(HOST_SCRATCH(job->ctx, job->pick_count, slownesses));
    for (const gpuspk_pick *pick = job->picks; pick < job->picks + job->pick_count; pick++)
        if (is_measured(job, pick))
            slownesses[count++] = pick->time / job->lengths[pick->path];
    job->constant = gpuspk_quantile(slownesses, count, 0.5);
    int64_t nonzero = 0;
    for (int64_t i = 0; i < count && !images_slowness(job); i++)
        if (slownesses[i] != 0)
            slownesses[nonzero++] = fabs(slownesses[i]);
    job->level = nonzero > 0 ? gpuspk_quantile(slownesses, nonzero, 0.9) : 1;
    gpuspk_drop_temporaries(job->ctx, mark);
    return reweigh(job, &(weighing){.leniency = FIRST_LENIENCY});
}

/* A wrong pick draws a streak along its ray, and the streak's edges then give that pick slack. So
 * the fit is repeated with no slack. If streaks were the cause, they fade, the scatter of all picks
 * falls, and few picks lose their weight. Otherwise the edges are real, and the earlier fit stays.
 */
static gpuspk_status try_without_slack(gpuspk_job *job, double lambda, weighing w) {
    const gpuspk_object *mark = job->ctx->temporaries;
    const double first = w.scatter;
    gpuspk_model earlier;
    double *trusts;
    TRY(gpuspk_model_new(job, &earlier));
    TRY(HOST_SCRATCH(job->ctx, job->pick_count, trusts));
    gpuspk_model_copy(job, &job->model, &earlier);
    for (int64_t i = 0; i < job->pick_count; i++)
        trusts[i] = job->picks[i].trust;
    w.strict = true;
    w.leniency = 0;
    TRY(reweigh(job, &w));
    for (int round = 0; round < MOST_ROUNDS && w.far > 0; round++) {
        const double before = w.scatter;
        gpuspk_free_delays(job);
        TRY(gpuspk_solve_roughly(job, lambda));
        TRY(reweigh(job, &w));
        if (w.scatter > 0.9 * before)
            break;
    }
    if (w.scatter > 0.6 * first || 5 * w.far > job->pick_count) {
        gpuspk_model_copy(job, &earlier, &job->model);
        for (int64_t i = 0; i < job->pick_count; i++)
            job->picks[i].trust = trusts[i];
        gpuspk_merge_picks(job);
    }
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}

/* Under a large lambda, the rays through a small, strong anomaly would look like outliers, and once
 * they were set aside the anomaly could never return. Picks are therefore screened at a lambda so
 * small that a few rays that agree can form an anomaly, though a single ray cannot. */
gpuspk_status gpuspk_screen_picks(gpuspk_job *job) {
    const double lambda = 0.4 * job->cell_gain;
    weighing w = {FIRST_LENIENCY, INFINITY, 0, 0, false};
    job->freedom = fmin(0.4 * (double)job->cell_count / (double)job->path_count, 0.5);
    for (int round = 0; round < MOST_ROUNDS; round++) {
        const double before = w.scatter;
        w.leniency /= 3;
        gpuspk_free_delays(job);
        TRY(gpuspk_solve_roughly(job, lambda));
        TRY(reweigh(job, &w));
        if (round > 0 && w.unsettled <= job->pick_count / 2000 && w.scatter > 0.93 * before)
            break;
    }
    TRY(try_without_slack(job, lambda, w));
    TRY(gpuspk_judge_picks(job, &w.unsettled));
    gpuspk_drop_delays(job);
    return GPUSPK_OK;
}
