/* The inversion along bent rays: Gauss-Newton in the logarithm of the slowness.
 *
 * The job's cells are log(slowness / start) times its constant slowness, so that they have the
 * scale that they have for straight rays. Linearising sets the job's operator and offsets such that
 * its linear model has the right times and derivatives at the present cells. Every stage of job.h
 * then works on that model as it is.
 *
 * The files are listed from the bottom up. */
#ifndef GPUSPK_FRONTEND_TOMOGRAPHY_BENT_BENDING_H
#define GPUSPK_FRONTEND_TOMOGRAPHY_BENT_BENDING_H

#include "frontend/tomography/job.h"

/* A step that gains less than this share of the objective only moves rays between equal paths. */
#define LEAST_GAIN 0.005

enum { MOST_NEWTON_STEPS = 50 };

/* Rays through one slowness. */
typedef struct {
    gpuspk_geometry *geometry; /* a temporary */
    double *times;             /* per path, from the whole team */
} gpuspk_traced;

typedef struct {
    gpuspk_object object;
    gpuspk_job *job;
    gpuspk_host_rays paths;
    double *start;          /* per cell; NaN in air */
    double *cells;          /* at which the job is linearised */
    gpuspk_operator *along; /* from slowness to this process's paths */
    gpuspk_tensor *slopes;  /* the derivative of each cell's slowness */
    double vertical_weight;
    double corner;   /* the step between cells below which total variation is quadratic; 0: none */
    double stride;   /* the share of the Gauss-Newton step that was last taken */
    double leniency; /* for gpuspk_clip_residuals() at the next lambda; 0: the trust stays */
    bool is_linear;  /* the last step gained what the linear model had promised */
    int64_t steps;
} gpuspk_bending;

static inline double unit_slowness(const gpuspk_job *job) {
    return job->options.reference_slowness + job->constant;
}

/* The lambda from which the halving starts. */
static inline double first_lambda(const gpuspk_job *job) {
    return (job->on_surface ? 16 : 2) * job->cell_gain;
}

/* With total variation it has the present weights, which makes it a bound that touches. */
static inline double objective_of(const gpuspk_job *job) {
    return gpuspk_misfit(job) + gpuspk_roughness(job);
}

/* terrain.c: completes the grid below sensors on a surface. Gives new scratch with the start, which
 * is a gradient in depth that is fitted to the picks, and NaN above the surface. */
gpuspk_status gpuspk_lay_out_ground(gpuspk_job *job, double **start);

/* linearise.c: a temporary for a job whose grid is complete. It replaces the job's operator and
 * models, and linearises at the start. */
gpuspk_status gpuspk_bending_new(gpuspk_job *job, double *start, gpuspk_bending **bending);

/* The slowness of cells, within the bounds. */
void gpuspk_slowness_of(const gpuspk_bending *b, const double *cells, double *slowness);

/* Traces through the slowness of the cells, into temporaries. */
gpuspk_status gpuspk_trace_through(gpuspk_bending *b, const double *cells, gpuspk_traced *traced);

/* Linearises at job->model.cells, through which the rays were traced. */
gpuspk_status gpuspk_linearise(gpuspk_bending *b, const gpuspk_traced *traced);

/* Returns job->model to the cells at which it was linearised, and keeps its delays. */
gpuspk_status gpuspk_return_to_rays(gpuspk_bending *b);

/* The paths' times through a slowness on the job's grid. Straight ones are traced too, through a
 * uniform medium, so that they interpolate alike. It takes one source in `every`, and gives the
 * other paths 0. */
gpuspk_status gpuspk_time_paths(gpuspk_job *job, const double *slowness, bool bent, int64_t every,
                                double *times);

/* The least objective of the same problem along straight rays that interpolate as bent ones do. It
 * leaves the job as it was. */
gpuspk_status gpuspk_straight_objective(const gpuspk_bending *bent, double *objective);

/* newton.c: steps at job->lambda until one gains less than that share of the objective, which sets
 * *converged, or for `most` steps. */
gpuspk_status gpuspk_iterate(gpuspk_bending *b, double tolerance, int64_t most, bool *converged);

/* Linearises at an earlier model, unless the job has its cells already. */
gpuspk_status gpuspk_move_to(gpuspk_bending *b, const gpuspk_model *model);

/* Takes steps while lambda moves to the least cross-validation score, or to a chi-square of 1. */
gpuspk_status gpuspk_cool(gpuspk_bending *b, gpuspk_lambda_rule *rule);

/* corrections.c: finds the delays and the anisotropy, from a fit with free delays, and chooses
 * lambda again if need be. */
gpuspk_status gpuspk_correct_times(gpuspk_bending *b, gpuspk_lambda_rule *rule);

/* bend.c: by how many times the noise bending changes the times through a straight-ray image. */
gpuspk_status gpuspk_rate_bending(gpuspk_job *job, double *ratio);

/* The whole inversion of a prepared job, up to its report. A surface needs the caller's `grid`. Any
 * `unbent` is given the least objective without the bending, as a share of that with it. */
gpuspk_status gpuspk_invert_bent(gpuspk_job *job, const gpuspk_grid *grid, bool on_surface,
                                 gpuspk_inversion_report *report, double *unbent);

#endif
