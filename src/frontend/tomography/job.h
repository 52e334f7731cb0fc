/* The state of one inversion, and its stages. Arrays are host scratch of the public call, and only
 * the iterations of a solution run on the backend.
 *
 * A pick is a time as it was listed. A path is a row of the operator: with a chosen lambda it
 * merges all picks between two places, and otherwise it is one pick. A station is a place in one
 * role, shot or receiver, and may have a delay.
 *
 * The job solves for the change from a constant slowness. That keeps f32 accurate, and makes the
 * tolerance relative to the part of the times that there is to explain.
 *
 * The files are listed below from the bottom up: each calls only those before it. */
#ifndef GPUSPK_FRONTEND_TOMOGRAPHY_JOB_H
#define GPUSPK_FRONTEND_TOMOGRAPHY_JOB_H

#include "frontend/tomography/host_rays.h"

#include <math.h>

/* A normal distribution's standard deviation over its median absolute deviation. */
#define MAD_TO_SIGMA 1.4826

/* The least noise, as a share of a typical time. Exact times would otherwise weigh the small faults
 * of the cells and of any prior as evidence against the picks. */
#define LEAST_NOISE 3e-4

/* Choosing among solutions needs less accuracy than the last one has. */
enum { ROUGH_ITERATIONS = 400 };
#define ROUGH_TV_TOLERANCE 5e-5

typedef struct {
    int32_t ray, path;
    int32_t stations[2]; /* its shot's and its receiver's */
    int32_t original;    /* the first pick of its path with the same time; perhaps itself */
    int32_t reciprocal;  /* an earlier pick of its path in the other direction, or -1 */
    bool suspect;        /* no likely image fits it, so the edges of layers do not excuse it */
    double time;         /* less the trends of its stations, and less the anisotropy */
    double anisotropy;   /* the part of its time that is due to its direction */
    double weight;       /* 1 over its error; 0 if its ray misses the grid */
    double trust;        /* its robust weight, from 1 down to 0, which multiplies weight squared */
    double share;        /* of its path's mean; 0 for a copy */
} gpuspk_pick;

typedef struct {
    const double *place;
    int role;       /* 0 for a shot, 1 for a receiver */
    int64_t picks;  /* those that have a share */
    double squares; /* the sum of their squared weights */
    double trend;   /* the delay that it shares with others, which its picks' times have lost */
    double damping; /* the weight that pulls its delay to 0; infinite if it has none */
} gpuspk_station;

/* A solution, or the start of one. */
typedef struct {
    double *cells;  /* the change from the constant slowness */
    double *delays; /* per station */
    double *times;  /* per path: the operator times the cells */
} gpuspk_model;

/* Two explanations of the times that do equally well. Both are 0 if there is no such doubt. */
typedef struct {
    double delay;      /* the largest of those that stations would share */
    double anisotropy; /* the range of the slowness over the directions, as a share */
} gpuspk_rivals;

typedef struct {
    gpuspk_context *ctx;
    gpuspk_inversion_options options;
    gpuspk_host_rays survey;
    gpuspk_bounds bounds; /* of the picks' sensors */
    gpuspk_grid grid;
    int upright;        /* the axis across any layers, once trends have been sought */
    bool on_surface;    /* the sensors lie along one */
    bool rays_leave;    /* the grid, as only differences from a reference may */
    gpuspk_view volume; /* its shape alone */
    double *uses;       /* per ray, a gpuspk_pick_use */

    int64_t pick_count, path_count, station_count, cell_count;
    gpuspk_pick *picks;
    gpuspk_station *stations;
    int32_t *rays;      /* per path, that of its first pick */
    double *rademacher; /* per path, a random 1 or -1 that does not depend on the picks' order */
    double *lengths;    /* per path, within the grid */
    double *offsets;    /* per path, what bent rays add to the times of the linear model */
    double *weights;    /* per path, with the trust */
    double *anomalies;  /* per path, the mean time less that through the constant and the offset */
    double *residuals;  /* per path, as gpuspk_misfit() last found them */
    int64_t live_paths; /* those with a weight */

    gpuspk_operator *op; /* from cells to paths */
    double constant;     /* without the reference slowness */
    double level;       /* for attenuation, whose constant may be 0: its typical size along a ray */
    double least_error; /* of a time below a surface, whose top cells are coarse for its gradient */
    double gain;        /* a cell's typical effect on the weighted times, if all cells change */
    double cell_gain;   /* the same if it changes alone */
    double cell_length; /* what a ray typically weighs in a cell */

    double *edge_weights; /* per cell and axis, of the step to the next cell; NULL if all are 1 */
    double *slowness;     /* of the finished image, if that is not the constant plus the cells */
    gpuspk_method method;
    double lambda;
    bool free_delays; /* they are solved for; otherwise they are subtracted as they stand */
    gpuspk_model model, probe; /* the latter is the response to the Rademacher vector */
    double freedom; /* the fit's effective degrees of freedom, over the number of paths */
    double gcv;     /* the logarithm of the best score in the last generalised cross-validation */
    gpuspk_solve_report last;
    gpuspk_rivals rivals;
    double trend_count; /* the effective number of parameters in the trends and the anisotropy */

    int64_t stage_begin, stage_end, stage_iterations; /* for progress */
} gpuspk_job;

static inline double dot(const double *a, const double *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static inline bool images_slowness(const gpuspk_job *job) {
    return job->options.quantity == GPUSPK_QUANTITY_SLOWNESS;
}

static inline double typical_slowness(const gpuspk_job *job) {
    return images_slowness(job) ? fabs(job->options.reference_slowness + job->constant)
                                : job->level;
}

static inline bool chooses_lambda(const gpuspk_job *job) {
    return job->options.lambda < 0;
}

/* The limit for solutions that only test for a fault, which a large survey shows early. */
static inline int64_t screening_iterations(const gpuspk_job *job) {
    return min64(max64(150000 / job->path_count, 8), ROUGH_ITERATIONS);
}

static inline double delay_of(const gpuspk_model *model, const gpuspk_pick *pick) {
    return model->delays[pick->stations[0]] + model->delays[pick->stations[1]];
}

/* All that has been taken from a pick's time. */
static inline double trend_of(const gpuspk_job *job, const gpuspk_pick *pick) {
    return job->stations[pick->stations[0]].trend + job->stations[pick->stations[1]].trend +
           pick->anisotropy;
}

/* The pick's whole time in the medium, also where it is a difference from a reference. */
static inline double travel_time(const gpuspk_job *job, const gpuspk_pick *pick) {
    return job->options.reference_slowness * job->lengths[pick->path] + pick->time -
           delay_of(&job->model, pick);
}

static inline double residual_of(const gpuspk_job *job, const gpuspk_pick *pick) {
    return pick->time - job->constant * job->lengths[pick->path] - job->offsets[pick->path] -
           job->model.times[pick->path] - delay_of(&job->model, pick);
}

/* Whether a pick is a measurement of its own, whatever its trust. */
static inline bool is_measured(const gpuspk_job *job, const gpuspk_pick *pick) {
    return pick->weight > 0 && pick->original == pick - job->picks;
}

/* statistics.c: the scatter of the weighted residuals of the picks with some trust, from their
 * median size. A fit that leaves only a `spare` share of the data free has residuals that much too
 * small. */
gpuspk_status gpuspk_measure_scatter(gpuspk_job *job, double least_trust, double spare,
                                     double *scatter);

/* The least scatter of weighted times that is ever assumed. */
double gpuspk_least_noise(const gpuspk_job *job);

/* The root mean square of the weighted times through the constant. */
double gpuspk_typical_time(const gpuspk_job *job);

/* The value with that share of the others below it. Reorders them. 0 if there are none. */
double gpuspk_quantile(double *values, int64_t count, double share);

/* How many of the values matter: all if they are normally distributed, and few if a few stand out.
 */
double gpuspk_effective_count(const double *values, int64_t count);

/* picks.c: lists the picks that are neither masked nor missing, and sets the bounds. */
gpuspk_status gpuspk_gather_picks(gpuspk_job *job, const gpuspk_tensor *times);

/* places.c: gives both ends of each pick a key that is the same for all ends at one sensor, and
 * does not depend on the order of the picks. The keys must start as 0. */
gpuspk_status gpuspk_find_places(gpuspk_job *job, uint64_t *places);

/* paths.c: finds the paths and stations, and counts the distinct paths if the grid needs that. */
gpuspk_status gpuspk_find_paths(gpuspk_job *job, int64_t *distinct);

/* Sets the paths' weights and anomalies, and the stations' sums, from the picks and their trust. */
void gpuspk_merge_picks(gpuspk_job *job);

/* operator.c: makes job->op, and measures the paths. */
gpuspk_status gpuspk_trace_paths(gpuspk_job *job);

/* Sets the volume and the count of cells from the grid. */
void gpuspk_adopt_grid(gpuspk_job *job);

/* Sets the gains and the cell length, from the paths' weights and the grid. */
void gpuspk_measure_gains(gpuspk_job *job);

/* Whether there is room to assemble a matrix with that many entries. */
bool gpuspk_can_store(const gpuspk_context *ctx, double entries);

/* A kept operator of a geometry's rays, through their matrix if that is `stored`. */
gpuspk_status gpuspk_fastest_operator(const gpuspk_geometry *geometry, bool stored,
                                      gpuspk_operator **op);

/* Makes job->op the sum of that of each process in a team. */
gpuspk_status gpuspk_sum_over_team(gpuspk_job *job);

/* The operator, or its transpose, times host values. */
gpuspk_status gpuspk_apply_to_values(gpuspk_job *job, gpuspk_orientation orientation,
                                     const double *in, double *out);

/* edges.c: sets any job->edge_weights. Those beside a cell whose `ground` is NaN are 0, and it may
 * be NULL. With a `corner` they fall as the steps of job->model exceed it, as total variation has.
 */
void gpuspk_weigh_edges(gpuspk_job *job, const double *ground, double vertical, double corner);

/* Multiplies a value for each step, in the order of joint.h, by its weight. */
void gpuspk_scale_edges(const gpuspk_job *job, double *edges);

/* The method's term for roughness. */
double gpuspk_roughness(const gpuspk_job *job);

/* joint.c: the weight of the difference between a pick and its reciprocal; 0 if it has none. */
double gpuspk_pair_weight(const gpuspk_job *job, const gpuspk_pick *pick);

/* solve.c: improves a model, for a value per path. With free delays it must be by LSQR. */
gpuspk_status gpuspk_solve_for(gpuspk_job *job, const double *data, double tolerance,
                               int64_t iterations, gpuspk_model *model);

/* Improves job->model as far as choosing among solutions needs. */
gpuspk_status gpuspk_solve_roughly(gpuspk_job *job, double lambda);

/* The first gives each station with enough picks an almost undamped delay. The second removes all.
 */
void gpuspk_free_delays(gpuspk_job *job);
void gpuspk_drop_delays(gpuspk_job *job);

/* Whether any delay or anisotropy is taken from the times. */
bool gpuspk_has_corrections(const gpuspk_job *job);

/* The factor by which as many corrections as the job has can lower a misfit without being real. */
double gpuspk_gain_by_chance(const gpuspk_job *job);

/* Adds the model's delays, times a factor, to a value per path. */
void gpuspk_add_delays(const gpuspk_job *job, const gpuspk_model *model, double factor,
                       double *values);

/* The sum of the paths' squared weighted residuals. */
double gpuspk_misfit(const gpuspk_job *job);

gpuspk_status gpuspk_model_new(gpuspk_job *job, gpuspk_model *model);
void gpuspk_model_copy(const gpuspk_job *job, const gpuspk_model *from, gpuspk_model *to);

/* The work that follows brings the progress up to `end` thousandths. */
gpuspk_status gpuspk_begin_stage(gpuspk_job *job, int64_t end);

/* lambda.c: moves lambda to the least cross-validation score, and solves roughly there. A search
 * that is `wide` looks past a plateau. With `to_errors` it stops once chi-square is 1 or less. */
gpuspk_status gpuspk_cross_validate(gpuspk_job *job, bool wide, bool to_errors);

/* Sets job->freedom, and gives the logarithm of the present fit's cross-validation score. */
gpuspk_status gpuspk_score_fit(gpuspk_job *job, double *score);

/* From there up the image is nearly flat. */
double gpuspk_largest_lambda(const gpuspk_job *job);

/* Chooses the lambda of the caller's method, with the wrong picks and the delays as they stand. */
gpuspk_status gpuspk_settle_lambda(gpuspk_job *job, gpuspk_lambda_rule *rule);

/* robust.c: sets the constant and the first trust from the picks alone. */
gpuspk_status gpuspk_start_robustly(gpuspk_job *job);

/* Lowers the trust of the picks that are far from the present fit, and restores that of the others.
 * None is far that is within the share `leniency` of its time.
 */
gpuspk_status gpuspk_clip_residuals(gpuspk_job *job, double leniency);

/* Sets aside the picks that a robust fit with free delays leaves far behind. */
gpuspk_status gpuspk_screen_picks(gpuspk_job *job);

/* Judges all picks by the present fit, and counts the verdicts that changed. */
gpuspk_status gpuspk_judge_picks(gpuspk_job *job, int64_t *changed);

/* The range of the corrections, over the most that a shift of the image by one cell would change a
 * time. */
gpuspk_status gpuspk_rate_corrections(gpuspk_job *job, double *ratio);

/* Whether over a twentieth of the picks are as good as set aside. */
bool gpuspk_many_are_wrong(const gpuspk_job *job);

/* majority.c: looks for a majority of picks that agree far better than a cross-validated fit shows.
 * If it is *found the other picks are set aside, and otherwise the job is as it was. */
gpuspk_status gpuspk_seek_majority(gpuspk_job *job, bool *found);

/* neighbours.c: each station's delay less what its two nearest neighbours in that role suggest,
 * and 0 for one without a delay. */
gpuspk_status gpuspk_own_delays(gpuspk_job *job, double *own);

/* The time that the image's contrasts around a station are worth along one cell. The cells and the
 * smoothing blur a body that touches the station, which leaves it a delay of a few times that. */
double gpuspk_time_in_contrasts(const gpuspk_job *job, int64_t station);

/* Counts the stations of a role, and gives each a place from 0 to 1 along the array. It adds to
 * `along_x` those that follow the one before mainly in x. */
gpuspk_status gpuspk_line_up(gpuspk_job *job, int role, double *places, int64_t *count,
                             int64_t *along_x);

/* statics.c: adds delays to a cross-validated fit that has none, if the picks demand them. */
gpuspk_status gpuspk_estimate_statics(gpuspk_job *job);

/* trends.c: takes any shared delays and anisotropy from the times, marks the suspect picks, and
 * sets job->rivals. The fit is cross-validated before and after, and has no delays of its own. */
gpuspk_status gpuspk_remove_trends(gpuspk_job *job);

/* Gives them back to the times. */
void gpuspk_restore_trends(gpuspk_job *job);

/* surface.c: whether the sensors lie along a surface. It may leave a solution in job->model. */
gpuspk_status gpuspk_find_surface(gpuspk_job *job, bool *found);

/* results.c: the constant that fits the used picks best, without the reference slowness. */
double gpuspk_best_constant(const gpuspk_job *job);

/* Marks the wrong picks among the uses, and fills in a report whose counts are 0. */
void gpuspk_describe_fit(gpuspk_job *job, gpuspk_inversion_report *report);

/* Follows that. The tensors are temporaries. */
gpuspk_status gpuspk_make_image(gpuspk_job *job, gpuspk_image *image);

#endif
