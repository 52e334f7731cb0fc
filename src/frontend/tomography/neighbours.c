/* The neighbours of each station: the part of its delay that is its own, and its place in line. */
#include "frontend/tomography/job.h"

#include <stdlib.h>

typedef struct {
    double along; /* the survey's widest axis */
    int64_t station;
} sorted_station;

typedef struct {
    int64_t stations[2]; /* the nearer first, or -1 */
    double squares[2];   /* of their distances */
} nearest_two;

static int by_place(const void *left, const void *right) {
    const sorted_station *a = left, *b = right;
    return a->along != b->along ? (a->along > b->along) - (a->along < b->along)
                                : (a->station > b->station) - (a->station < b->station);
}

/* (b - a) . (c - a) */
static double product_from(const gpuspk_job *job, int64_t a, int64_t b, int64_t c) {
    const gpuspk_station *s = job->stations;
    double sum = 0;
    for (int axis = 0; axis < job->survey.ndim; axis++)
        sum += (s[b].place[axis] - s[a].place[axis]) * (s[c].place[axis] - s[a].place[axis]);
    return sum;
}

/* Looks to both sides in the sorted list, until one axis alone is too far. */
static nearest_two find_nearest(const gpuspk_job *job, const sorted_station *list, int64_t count,
                                int64_t at) {
    nearest_two found = {{-1, -1}, {INFINITY, INFINITY}};
    for (int step = -1; step <= 1; step += 2)
        for (int64_t i = at + step; i >= 0 && i < count; i += step) {
            if (pow(list[i].along - list[at].along, 2) > found.squares[1])
                break;
            const int64_t other = list[i].station;
            const double squares = product_from(job, list[at].station, other, other);
            if (squares < found.squares[0])
                found = (nearest_two){{other, found.stations[0]}, {squares, found.squares[0]}};
            else if (squares < found.squares[1])
                found = (nearest_two){{found.stations[0], other}, {found.squares[0], squares}};
        }
    return found;
}

/* The delay less the straight line through its neighbours', scaled so that independent delays keep
 * their variance. */
static double own_delay(const gpuspk_job *job, int64_t station, nearest_two near) {
    const double *delays = job->model.delays;
    const int64_t a = near.stations[0], b = near.stations[1];
    if (b < 0)
        return a < 0 ? 0 : (delays[station] - delays[a]) / M_SQRT2;
    const double share =
        fmin(fmax(product_from(job, a, station, b) / product_from(job, a, b, b), -2), 3);
    return (delays[station] - (1 - share) * delays[a] - share * delays[b]) /
           sqrt(1 + (1 - share) * (1 - share) + share * share);
}

static int widest_axis(const gpuspk_job *job, const sorted_station *list, int64_t count) {
    double widest = -1;
    int best = 0;
    for (int axis = 0; axis < job->survey.ndim; axis++) {
        double low = INFINITY, high = -INFINITY;
        for (int64_t i = 0; i < count; i++) {
            low = fmin(low, job->stations[list[i].station].place[axis]);
            high = fmax(high, job->stations[list[i].station].place[axis]);
        }
        best = high - low > widest ? axis : best;
        widest = fmax(widest, high - low);
    }
    return best;
}

gpuspk_status gpuspk_own_delays(gpuspk_job *job, double *own) {
    const gpuspk_object *mark = job->ctx->temporaries;
    sorted_station *list;
    TRY(HOST_SCRATCH(job->ctx, job->station_count, list));
    for (int role = 0; role < 2; role++) {
        int64_t count = 0;
        for (int64_t i = 0; i < job->station_count; i++)
            if (job->stations[i].role == role && isfinite(job->stations[i].damping))
                list[count++].station = i;
        const int axis = widest_axis(job, list, count);
        for (int64_t i = 0; i < count; i++)
            list[i].along = job->stations[list[i].station].place[axis];
        qsort(list, (size_t)count, sizeof *list, by_place);
        for (int64_t i = 0; i < count; i++)
            own[list[i].station] =
                own_delay(job, list[i].station, find_nearest(job, list, count, i));
    }
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}

double gpuspk_time_in_contrasts(const gpuspk_job *job, int64_t station) {
    enum { REACH = 2 };
    const gpuspk_grid *grid = &job->grid;
    int64_t low[3] = {0}, high[3] = {0};
    double least = INFINITY, most = -INFINITY;
    for (int axis = 0; axis < grid->ndim; axis++) {
        const double last = (double)grid->shape[axis] - 1,
                     own = floor((job->stations[station].place[axis] - grid->origin[axis]) /
                                 grid->spacing[axis]);
        low[axis] = (int64_t)fmin(fmax(own - REACH, 0), last);
        high[axis] = (int64_t)fmin(fmax(own + REACH, 0), last);
    }
    for (int64_t z = low[2]; z <= high[2]; z++)
        for (int64_t y = low[1]; y <= high[1]; y++)
            for (int64_t x = low[0]; x <= high[0]; x++) {
                const double cell = job->model.cells[(z * grid->shape[1] + y) * grid->shape[0] + x];
                least = fmin(least, cell);
                most = fmax(most, cell);
            }
    return (most - least) * job->cell_length;
}

/* Puts the stations in a chain, from one end of their widest axis to the nearest one each time.
 * That follows a borehole or a ring. Too many for the quadratic search stay in the order of the
 * picks. */
static void form_chain(const gpuspk_job *job, sorted_station *list, int64_t count) {
    enum { MOST_CHAINED = 4096 };
    const int axis = widest_axis(job, list, count);
    for (int64_t next = 0; next < count && count <= MOST_CHAINED; next++) {
        int64_t nearest = next;
        for (int64_t i = next; i < count; i++) {
            const int64_t station = list[i].station;
            list[i].along = next == 0 ? job->stations[station].place[axis]
                                      : product_from(job, list[next - 1].station, station, station);
            nearest = list[i].along < list[nearest].along ? i : nearest;
        }
        const sorted_station moved = list[next];
        list[next] = list[nearest];
        list[nearest] = moved;
    }
}

gpuspk_status gpuspk_line_up(gpuspk_job *job, int role, double *places, int64_t *count,
                             int64_t *along_x) {
    sorted_station *chain;
    TRY(HOST_SCRATCH(job->ctx, job->station_count, chain));
    *count = 0;
    for (int64_t i = 0; i < job->station_count; i++)
        if (job->stations[i].role == role && job->stations[i].place)
            chain[(*count)++].station = i;
    form_chain(job, chain, *count);
    for (int64_t i = 0; i < *count; i++)
        places[chain[i].station] = ((double)i + 0.5) / (double)*count;
    for (int64_t i = 1; i < *count; i++) {
        const int64_t a = chain[i - 1].station, b = chain[i].station;
        *along_x += 2 * pow(job->stations[b].place[0] - job->stations[a].place[0], 2) >
                    product_from(job, a, b, b);
    }
    return GPUSPK_OK;
}
