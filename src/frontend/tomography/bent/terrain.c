/* The ground below sensors on a surface: its grid, its outline and a first guess of its velocity.
 * The last axis is upright. A height is a coordinate on it, negated if it counts depth. */
#include "frontend/tomography/bent/bending.h"

#include <stdlib.h>

/* The most cells of a fitted grid, in all and for each path. */
enum { MOST_CELLS = 128 * 128 * 128, CELLS_PER_PATH = 24 };

enum { MOST_SAMPLED = 1000 };

/* The traced times are uncertain by this share of the difference between the times through two
 * cells at the top. */
#define TOP_ERROR 0.4

/* The longest rays are few, and would dive after a gradient that went on too far. So its floor is
 * that of 0.7 times the longest offset, unless another lowers the misfit by this share. Below the
 * floor, the start keeps a share of the gradient, so that longer rays still go deeper. */
#define FLOOR_GAIN 0.02
#define FLOOR_SLOPE 0.15

typedef struct {
    double x, y, height; /* x and y count from the sensors' low bounds; y is 0 in 2-D */
    bool is_shot;
} landmark;

typedef struct {
    landmark *marks; /* the sensors, by rising x */
    int64_t count;
    double gap; /* the median distance between neighbours, in the role that has the least */
    double up;  /* 1, or -1 for depths */
} terrain;

static int by_place(const void *left, const void *right) {
    const landmark *a = left, *b = right;
    return a->x != b->x             ? (a->x > b->x) - (a->x < b->x)
           : a->y != b->y           ? (a->y > b->y) - (a->y < b->y)
           : a->height != b->height ? (a->height < b->height) - (a->height > b->height)
                                    : a->is_shot - b->is_shot;
}

static double apart(const landmark *a, const landmark *b) {
    return sqrt((a->x - b->x) * (a->x - b->x) + (a->y - b->y) * (a->y - b->y));
}

static double nearest_neighbour(const terrain *t, int64_t mark, double same) {
    const landmark *own = &t->marks[mark];
    double least = INFINITY;
    for (int way = -1; way <= 1; way += 2)
        for (int64_t i = mark + way; i >= 0 && i < t->count && fabs(t->marks[i].x - own->x) < least;
             i += way)
            least = apart(own, &t->marks[i]) > same ? fmin(least, apart(own, &t->marks[i])) : least;
    return least;
}

/* Lists the paths' ends from `first` on, in steps of 1 or 2. Of sensors above each other, such as a
 * buried shot and a geophone, the upper one counts. */
static void list_marks(const gpuspk_job *job, int first, int step, terrain *t) {
    const int last = job->survey.ndim - 1;
    int64_t count = 0;
    for (int64_t i = first; i < 2 * job->path_count; i += step) {
        const double *point = ray_end(&job->survey, job->rays[i / 2], (int)(i % 2));
        t->marks[count++] =
            (landmark){point[0] - job->bounds.low[0], last == 2 ? point[1] - job->bounds.low[1] : 0,
                       t->up * point[last], i % 2 == 0};
    }
    qsort(t->marks, (size_t)count, sizeof *t->marks, by_place);
    t->count = 0;
    for (int64_t i = 0; i < count; i++)
        if (t->count == 0 || apart(&t->marks[i], &t->marks[t->count - 1]) > 0)
            t->marks[t->count++] = t->marks[i];
}

/* A shot below the line between two receivers that are within `reach` of each other is in a hole.
 */
static void drop_buried_shots(terrain *t, double reach) {
    int64_t kept = 0;
    landmark before = {.x = -INFINITY};
    for (int64_t i = 0, next = 0; i < t->count; i++) {
        const landmark own = t->marks[i];
        while (next + 1 < t->count && (next <= i || t->marks[next].is_shot))
            next++;
        const landmark after = t->marks[next];
        const double span = after.x - before.x;
        if (!own.is_shot || after.is_shot || span > reach ||
            own.height >=
                before.height + (after.height - before.height) * (own.x - before.x) / span)
            t->marks[kept++] = own;
        before = own.is_shot ? before : own;
    }
    t->count = kept;
}

static gpuspk_status survey_terrain(gpuspk_job *job, double size, terrain *t) {
    double *gaps, usual = 0;
    *t = (terrain){.gap = size, .up = job->options.depth_down ? -1 : 1};
    TRY(HOST_SCRATCH(job->ctx, 2 * job->path_count, t->marks));
    TRY(HOST_SCRATCH(job->ctx, job->path_count, gaps));
    for (int role = 0; role < 2; role++) {
        list_marks(job, role, 2, t);
        for (int64_t i = 0; i < t->count; i++)
            gaps[i] = nearest_neighbour(t, i, 1e-4 * size);
        usual = gpuspk_quantile(gaps, t->count, 0.5);
        t->gap = fmin(t->gap, usual);
    }
    list_marks(job, 0, 1, t);
    if (job->survey.ndim == 2)
        drop_buried_shots(t, 2.5 * usual);
    return GPUSPK_OK;
}

/* Straight between the sensors of a line, and level beyond its ends. */
static double height_on_line(const terrain *t, double x) {
    int64_t low = 0, high = t->count - 1;
    while (high - low > 1)
        *(t->marks[(low + high) / 2].x <= x ? &low : &high) = (low + high) / 2;
    const landmark *a = &t->marks[low], *b = &t->marks[high];
    return a->height + (b->height - a->height) * fmin(fmax((x - a->x) / (b->x - a->x), 0), 1);
}

/* Shepard's weighting by inverse distances, of a power that lets the nearest sensors decide. */
static double height_on_sheet(const terrain *t, double x, double y) {
    double sum = 0, weights = 0;
    for (const landmark *m = t->marks; m < t->marks + t->count; m++) {
        const double squares =
                         ((m->x - x) * (m->x - x) + (m->y - y) * (m->y - y)) / t->gap / t->gap,
                     weight = 1 / (squares * squares + 1e-12);
        sum += weight * m->height;
        weights += weight;
    }
    return sum / weights;
}

/* The velocity is top (1 + depth / scale), in which a ray is an arc. It stops rising at the depth
 * of the ray that spans `reach`, as it does in bedrock. */
typedef struct {
    double top, scale, reach;
} gradient;

static double floor_depth(gradient g) {
    return hypot(g.reach / 2, g.scale) - g.scale;
}

static double velocity_at(gradient g, double depth) {
    const double rising = fmin(fmax(depth, 0), floor_depth(g));
    return g.top * (1 + (rising + FLOOR_SLOPE * fmax(depth - rising, 0)) / g.scale);
}

typedef struct {
    int64_t count;
    double offsets[MOST_SAMPLED], times[MOST_SAMPLED], logs[MOST_SAMPLED];
} sample;

/* Sets the best top, and returns the absolute deviations of the times' logarithms. */
static double fit_top(sample *s, gradient *g) {
    const double at_floor = 1 + floor_depth(*g) / g->scale;
    for (int64_t i = 0; i < s->count; i++) {
        const double arc = fmin(s->offsets[i], g->reach);
        s->logs[i] =
            log((2 * g->scale * asinh(arc / (2 * g->scale)) + (s->offsets[i] - arc) / at_floor) /
                s->times[i]);
    }
    const double median = gpuspk_quantile(s->logs, s->count, 0.5);
    double deviations = 0;
    for (int64_t i = 0; i < s->count; i++)
        deviations += fabs(s->logs[i] - median);
    g->top = exp(median);
    return deviations;
}

/* Tries doublings of the scale for each reach, and then bisects around the best. */
static gpuspk_status fit_gradient(gpuspk_job *job, double longest, gradient *best) {
    enum { REACHES = 7, DOUBLINGS = 9, BISECTIONS = 5 };
    sample *s;
    TRY(HOST_SCRATCH(job->ctx, 1, s));
    for (int64_t i = 0; i < job->pick_count; i += ceil_div(job->pick_count, MOST_SAMPLED))
        if (job->picks[i].weight > 0 && travel_time(job, &job->picks[i]) > 0) {
            s->offsets[s->count] = job->lengths[job->picks[i].path];
            s->times[s->count++] = travel_time(job, &job->picks[i]);
        }
    *best = (gradient){1 / unit_slowness(job), longest, longest};
    double least = INFINITY;
    for (int reach = 0; reach < REACHES && s->count > 0; reach++) {
        gradient kept = {0, longest, longest * exp2(-reach / 2.0)};
        double fewest = INFINITY;
        for (int k = 0; k < DOUBLINGS + 2 * BISECTIONS; k++) {
            const int fine = k - DOUBLINGS;
            gradient g = kept;
            g.scale = fine < 0 ? ldexp(longest, 1 - k)
                               : kept.scale * exp2(ldexp(fine % 2 ? 0.5 : -0.5, -fine / 2));
            const double deviations = fit_top(s, &g);
            kept = deviations < fewest ? g : kept;
            fewest = fmin(fewest, deviations);
        }
        fewest *= reach == 1 ? 1 - FLOOR_GAIN : 1;
        if (fewest < least) {
            least = fewest;
            *best = kept;
        }
    }
    return GPUSPK_OK;
}

/* Cells of half the sensors' gap, unless they would be too many for the picks. */
static double cell_size(const gpuspk_job *job, const terrain *t, const gpuspk_bounds *box) {
    const double most = (double)min64(max64(CELLS_PER_PATH * job->path_count, 4000), MOST_CELLS);
    for (int i = 0;; i++) {
        const double size = t->gap / 2 * pow(1.05, i), unit = pow(10, floor(log10(size)) - 1),
                     round = unit * rint(size / unit);
        double cells = 1;
        for (int axis = 0; axis < job->survey.ndim; axis++)
            cells *= floor((box->high[axis] - box->low[axis]) / round) + 1;
        if (!(cells > most))
            return round;
    }
}

/* The grid's top is at the highest sensor, so that a level line has no ground above it. */
static gpuspk_status fit_grid(gpuspk_job *job, const terrain *t, double depth) {
    gpuspk_grid *grid = &job->grid;
    const int last = job->survey.ndim - 1;
    const bool placed = grid->origin[last] != GPUSPK_FITTED;
    gpuspk_bounds box = job->bounds;
    *(t->up > 0 ? &box.low[last] : &box.high[last]) -= t->up * depth;
    const double size = cell_size(job, t, &box);
    for (int axis = 0; axis <= last; axis++)
        if (grid->spacing[axis] == GPUSPK_FITTED && grid->shape[axis] == 0)
            grid->spacing[axis] = size;
    TRY(gpuspk_grid_complete(&box, last + 1, job->path_count, grid));
    if (!placed)
        grid->origin[last] = t->up > 0
                                 ? box.high[last] - (double)grid->shape[last] * grid->spacing[last]
                                 : box.low[last];
    return gpuspk_check_grid(grid);
}

/* The cell of a grid that holds a point, or the nearest one. */
static int64_t cell_of(const gpuspk_grid *grid, const double *point) {
    int64_t cell = 0;
    for (int64_t axis = grid->ndim - 1; axis >= 0; axis--)
        cell = cell * grid->shape[axis] +
               (int64_t)fmin(fmax((point[axis] - grid->origin[axis]) / grid->spacing[axis], 0),
                             (double)grid->shape[axis] - 1);
    return cell;
}

/* A cell is ground if any of its height is below the surface, or a sensor is well inside it. */
static gpuspk_status fill_start(gpuspk_job *job, const terrain *t, gradient g, double *start) {
    const gpuspk_grid *grid = &job->grid;
    const int64_t last = grid->ndim - 1, layers = grid->shape[last],
                  columns = grid->shape[0] * (last == 2 ? grid->shape[1] : 1);
    double *heights;
    TRY(HOST_SCRATCH(job->ctx, columns, heights));
    for (int64_t i = 0; i < columns; i++) {
        const int64_t at[2] = {i % grid->shape[0], i / grid->shape[0]};
        double place[2];
        for (int axis = 0; axis < 2; axis++)
            place[axis] = grid->origin[axis] - job->bounds.low[axis] +
                          ((double)at[axis] + 0.5) * grid->spacing[axis];
        heights[i] =
            last == 2 ? height_on_sheet(t, place[0], place[1]) : height_on_line(t, place[0]);
    }
    for (int64_t i = 0; i < 2 * job->path_count; i++) {
        const double *point = ray_end(&job->survey, job->rays[i / 2], (int)(i % 2));
        double *height = &heights[cell_of(grid, point) % columns];
        *height = fmax(*height, t->up * point[last] - 0.4 * grid->spacing[last]);
    }
    for (int64_t layer = 0; layer < layers; layer++) {
        const double centre = grid->origin[last] + ((double)layer + 0.5) * grid->spacing[last];
        for (int64_t i = 0; i < columns; i++) {
            const double depth = heights[i] - t->up * centre;
            start[layer * columns + i] =
                depth > -0.499 * grid->spacing[last] ? 1 / velocity_at(g, depth) : NAN;
        }
    }
    return GPUSPK_OK;
}

gpuspk_status gpuspk_lay_out_ground(gpuspk_job *job, double **start) {
    const gpuspk_bounds *b = &job->bounds;
    const int last = job->survey.ndim - 1;
    const double width = hypot(b->high[0] - b->low[0], last == 2 ? b->high[1] - b->low[1] : 0);
    if (b->high[last] - b->low[last] > width)
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "the sensors lie along a line or a surface that is steeper than 45 degrees. A "
                    "refraction survey needs its elevation or depth as the last coordinate");
    double longest = 0;
    for (int64_t path = 0; path < job->path_count; path++)
        longest = job->weights[path] > 0 ? fmax(longest, job->lengths[path]) : longest;
    terrain t;
    gradient g;
    TRY(survey_terrain(job, width, &t));
    TRY(fit_gradient(job, longest, &g));
    TRY(fit_grid(job, &t, fmax(1.1 * floor_depth(g), longest / 3)));
    const double cell = job->grid.spacing[last];
    job->least_error = TOP_ERROR * fmin(fmax(cell / g.scale, 0.1), 0.5) * cell / g.top;
    TRY(HOST_SCRATCH(job->ctx, job->grid.shape[0] * job->grid.shape[1] * job->grid.shape[2],
                     *start));
    return fill_start(job, &t, g, *start);
}
