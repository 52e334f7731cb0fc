/* Recognising sensors along a surface. Their first arrivals dive below it, where no straight ray
 * goes, so a straight-ray image would be a thin strip of apparent velocities.
 *
 * The sensors of a line are known by their layout alone. Those on a steep hill look like a
 * half ring, and those on a sheet may record surface waves. They count only if their times
 * dive: long rays are faster than short ones, in a way that no smooth image explains. */
#include "frontend/tomography/job.h"

#include <string.h>

/* The sensors' principal axes, widest first, and their extent along each. */
typedef struct {
    double axes[3][3], starts[3], extents[3];
} layout;

static void scatter_matrix(const gpuspk_job *job, double matrix[3][3]) {
    const int ndim = job->survey.ndim;
    const double count = 2 * (double)job->path_count;
    double mean[3] = {0};
    for (int64_t i = 0; i < 2 * job->path_count; i++) {
        const double *point = ray_end(&job->survey, job->rays[i / 2], (int)(i % 2));
        double from_low[3] = {0};
        for (int a = 0; a < ndim; a++)
            from_low[a] = point[a] - job->bounds.low[a];
        for (int a = 0; a < 3; a++) {
            mean[a] += from_low[a] / count;
            for (int b = 0; b < 3; b++)
                matrix[a][b] += from_low[a] * from_low[b];
        }
    }
    for (int i = 0; i < 9; i++)
        matrix[i / 3][i % 3] -= count * mean[i / 3] * mean[i % 3];
}

static void rotate(double *a, double *b, double angle) {
    const double old = *a;
    *a = cos(angle) * old + sin(angle) * *b;
    *b = cos(angle) * *b - sin(angle) * old;
}

/* Jacobi's eigenvalue method. Each rotation leaves the larger variance on the earlier axis, which
 * sorts them. */
static void principal_axes(double matrix[3][3], double axes[3][3]) {
    for (int step = 0; step < 30; step++) {
        const int p = step % 3 / 2, q = 1 + (step % 3 > 0);
        const double angle = 0.5 * atan2(2 * matrix[p][q], matrix[p][p] - matrix[q][q]);
        for (int i = 0; i < 3; i++) {
            rotate(&matrix[p][i], &matrix[q][i], angle);
            rotate(&axes[p][i], &axes[q][i], angle);
        }
        for (int i = 0; i < 3; i++)
            rotate(&matrix[i][p], &matrix[i][q], angle);
    }
}

static layout layout_of(const gpuspk_job *job) {
    layout l = {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}, {0}, {0}};
    double matrix[3][3] = {{0}};
    gpuspk_bounds along = GPUSPK_NO_BOUNDS;
    scatter_matrix(job, matrix);
    principal_axes(matrix, l.axes);
    for (int64_t i = 0; i < 2 * job->path_count; i++) {
        const double *point = ray_end(&job->survey, job->rays[i / 2], (int)(i % 2));
        for (int axis = 0; axis < 3; axis++) {
            const double place = dot(l.axes[axis], point, job->survey.ndim);
            along.low[axis] = place < along.low[axis] ? place : along.low[axis];
            along.high[axis] = place > along.high[axis] ? place : along.high[axis];
        }
    }
    for (int axis = 0; axis < 3; axis++) {
        l.starts[axis] = along.low[axis];
        l.extents[axis] = along.high[axis] - along.low[axis];
    }
    return l;
}

/* Whether the sensors are no thicker than `relief` times their width beside the first `spanned`
 * axes, and nearly all rays run within `degrees` of those. Boreholes that are close together are
 * thin too, but rays cross from one to the other. */
static bool is_thin(const gpuspk_job *job, const layout *l, int spanned, double relief,
                    double degrees, double steep_share) {
    if (hypot(l->extents[2], spanned == 1 ? l->extents[1] : 0) > relief * l->extents[spanned - 1])
        return false;
    const int ndim = job->survey.ndim;
    int64_t steep = 0;
    for (int64_t path = 0; path < job->path_count; path++) {
        const double *from = ray_end(&job->survey, job->rays[path], 0),
                     *to = ray_end(&job->survey, job->rays[path], 1);
        double within = 0;
        for (int axis = 0; axis < spanned; axis++)
            within += pow(dot(l->axes[axis], to, ndim) - dot(l->axes[axis], from, ndim), 2);
        steep += sqrt(within) <
                 cos(degrees * M_PI / 180) * gpuspk_ray_length(&job->survey, job->rays[path]);
    }
    return (double)steep <= steep_share * (double)job->path_count;
}

/* Whether sensors that are close along the widest axis are close across it too. Those in shallow
 * boreholes that stand far apart are not. */
static bool is_one_curve(const gpuspk_job *job, const layout *l) {
    enum { STRETCHES = 32 };
    const double width = l->extents[0] / STRETCHES;
    gpuspk_bounds stretches[STRETCHES];
    for (int i = 0; i < STRETCHES; i++)
        stretches[i] = GPUSPK_NO_BOUNDS;
    for (int64_t i = 0; i < 2 * job->path_count; i++) {
        const double *point = ray_end(&job->survey, job->rays[i / 2], (int)(i % 2));
        const double along = (dot(l->axes[0], point, job->survey.ndim) - l->starts[0]) / width;
        gpuspk_bounds *b = &stretches[(int)fmin(fmax(along, 0), STRETCHES - 1)];
        for (int axis = 1; axis < 3; axis++) {
            const double across = dot(l->axes[axis], point, job->survey.ndim);
            b->low[axis] = fmin(b->low[axis], across);
            b->high[axis] = fmax(b->high[axis], across);
            if (b->high[axis] - b->low[axis] > 1.5 * width)
                return false;
        }
    }
    return true;
}

/* A ring, or two boreholes, have no sensors in the middle of their plane. */
static bool fills_middle(const gpuspk_job *job, const layout *l) {
    int64_t inner = 0;
    for (int64_t i = 0; i < 2 * job->path_count; i++) {
        const double *point = ray_end(&job->survey, job->rays[i / 2], (int)(i % 2));
        bool inside = true;
        for (int axis = 0; axis < 2; axis++) {
            const double place = dot(l->axes[axis], point, job->survey.ndim) - l->starts[axis];
            inside &= fabs(place - l->extents[axis] / 2) < 0.3 * l->extents[axis];
        }
        inner += inside;
    }
    return 10 * inner > job->path_count;
}

/* The median of the times over the fitted ones, for the paths within a range of lengths. */
static double median_ratio(const gpuspk_job *job, double shortest, double longest, double *room) {
    int64_t count = 0;
    for (int64_t path = 0; path < job->path_count; path++) {
        const double length = job->lengths[path];
        const double uniform = (job->options.reference_slowness + job->constant) * length;
        if (job->weights[path] > 0 && length >= shortest && length <= longest &&
            uniform + job->model.times[path] > 0)
            room[count++] = (uniform + job->anomalies[path]) / (uniform + job->model.times[path]);
    }
    return gpuspk_quantile(room, count, 0.5);
}

static gpuspk_status test_for_diving(gpuspk_job *job, bool *diving) {
    const gpuspk_object *mark = job->ctx->temporaries;
    double *room;
    TRY(HOST_SCRATCH(job->ctx, job->path_count, room));
    memcpy(room, job->lengths, (size_t)job->path_count * sizeof *room);
    const double near = gpuspk_quantile(room, job->path_count, 0.15),
                 far = gpuspk_quantile(room, job->path_count, 0.85);
    *diving = far > 2 * near &&
              median_ratio(job, 0, near, room) > 1.03 * median_ratio(job, far, INFINITY, room);
    if (*diving) {
        TRY(gpuspk_solve_roughly(job, job->cell_gain));
        *diving = median_ratio(job, 0, near, room) > 1.03 * median_ratio(job, far, INFINITY, room);
    }
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_find_surface(gpuspk_job *job, bool *found) {
    enum { FEWEST_PATHS = 10 }; /* fewer can line up by chance */
    *found = false;
    if (job->path_count < FEWEST_PATHS || !images_slowness(job))
        return GPUSPK_OK;
    const layout l = layout_of(job);
    const bool bent = job->options.model == GPUSPK_RAY_BENT;
    *found = (chooses_lambda(job) || bent) && is_thin(job, &l, 1, 0.35, 45, 0.05) &&
             is_one_curve(job, &l);
    if (!*found &&
        (is_thin(job, &l, 1, 0.5, 55, 0.1) ||
         (job->survey.ndim == 3 && is_thin(job, &l, 2, 0.4, 45, 0.1) && fills_middle(job, &l))))
        TRY(test_for_diving(job, found));
    return GPUSPK_OK;
}
