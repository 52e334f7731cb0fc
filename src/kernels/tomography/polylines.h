/* Sums along bent rays, and their transpose.
 *
 * A ray's polyline is sampled by the midpoint rule, and the slowness is interpolated linearly
 * between the centres of the cells. The weights of the corners around the sample are collected, and
 * each is handed on when the ray leaves it behind. One function does that for every purpose, so the
 * transpose has the very same weights. It adds integers, whose sum does not depend on their order.
 */
#ifndef GPUSPK_KERNELS_TOMOGRAPHY_POLYLINES_H
#define GPUSPK_KERNELS_TOMOGRAPHY_POLYLINES_H

#include "kernels/step.h"
#include "kernels/tomography/eikonal.h"

typedef struct {
    gpuspk_lattice lattice; /* without its slowness */
    gpuspk_dtype dtype;
    int64_t rays, cells;
    int64_t count;          /* of the rays that have a path */
    const int32_t *numbers; /* per path, its ray */
    const int64_t *starts;
    const gpuspk_place *vertices;
    const int32_t *stand_ins; /* per cell: itself, or for air some ground nearby or -1; or NULL */
    double unit;              /* of length */
    double total;             /* no less than the sum of all weights, in that unit */
} gpuspk_polylines;

typedef enum {
    GPUSPK_WALK_PROJECT,
    GPUSPK_WALK_BACKPROJECT,
    GPUSPK_WALK_COUNT, /* the weights of each path, in `places` */
    GPUSPK_WALK_LIST   /* them as a matrix's entries, from `places` on */
} gpuspk_walk_purpose;

typedef struct gpuspk_walk {
    gpuspk_polylines lines;
    gpuspk_walk_purpose purpose;
    const void *in;
    void *out;
    int64_t *places;
    int32_t *rows, *columns;
    /* The backend supplies these zeroed, for a backprojection. */
    int64_t *largest; /* minus the bit pattern of the largest magnitude, in which NaN exceeds inf */
    int64_t *sums;    /* per cell */
} gpuspk_walk;

GPUSPK_INLINE void measure_value(const gpuspk_walk *job, int64_t path) {
    const double value = load_float(job->in, job->lines.dtype, job->lines.numbers[path]);
    int64_t bits;
    memcpy(&bits, &value, sizeof bits);
    min_atomically(job->largest, -(bits & INT64_MAX));
}

GPUSPK_INLINE double largest_value(const gpuspk_walk *job) {
    const int64_t bits = -*job->largest;
    double magnitude;
    memcpy(&magnitude, &bits, sizeof magnitude);
    return magnitude;
}

/* What the largest value counts in the integers, so that no sum overflows. */
GPUSPK_INLINE double full_scale(const gpuspk_walk *job) {
    return 0x1p62 / job->lines.total;
}

GPUSPK_INLINE void write_sum(const gpuspk_walk *job, int64_t cell, int64_t sum) {
    store_float(job->out, job->lines.dtype, cell,
                (double)sum / full_scale(job) * job->lines.unit * largest_value(job));
}

typedef struct {
    int32_t low[3], ray;
    float weights[8];
    double value; /* the sum so far, or the value to spread */
    int64_t entry;
} gpuspk_window;

GPUSPK_SPECIALISED void hand_on(const gpuspk_walk *job, gpuspk_window *w, int corner,
                                float weight) {
    const gpuspk_polylines *lines = &job->lines;
    const int32_t *sides = lines->lattice.sides;
    if (!(weight > 0))
        return;
    int32_t cell = w->low[0] + (corner & 1) +
                   sides[0] * (w->low[1] + (corner >> 1 & 1) + sides[1] * (w->low[2] + corner / 4));
    cell = lines->stand_ins ? lines->stand_ins[cell] : cell;
    if (cell < 0)
        return;
    if (job->purpose == GPUSPK_WALK_PROJECT) {
        w->value += weight * load_float(job->in, lines->dtype, cell);
    } else if (job->purpose == GPUSPK_WALK_BACKPROJECT) {
#ifdef __CUDA_ARCH__
        add_atomically(job->sums + cell, (int64_t)(weight * w->value));
#else /* Each of the CPU's threads has sums of its own. */
        job->sums[cell] += (int64_t)(weight * w->value);
#endif
    } else {
        if (job->purpose == GPUSPK_WALK_LIST) {
            job->rows[w->entry] = w->ray;
            job->columns[w->entry] = cell;
            store_float(job->out, lines->dtype, w->entry, weight * lines->unit);
        }
        w->entry++;
    }
}

GPUSPK_SPECIALISED void slide(int ndim, const gpuspk_walk *job, gpuspk_window *w, int axis,
                              bool up) {
    GPUSPK_UNROLL
    for (int corner = 0; corner < 1 << ndim; corner++) {
        if (corner >> axis & 1)
            continue;
        const int other = corner | 1 << axis;
        const float low = w->weights[corner], high = w->weights[other];
        hand_on(job, w, up ? corner : other, up ? low : high);
        w->weights[corner] = up ? high : 0;
        w->weights[other] = up ? 0 : low;
    }
    w->low[axis] += up ? 1 : -1;
}

/* Beyond the outermost centres the slowness is constant. */
GPUSPK_SPECIALISED gpuspk_corners corners_within(int ndim, const gpuspk_lattice *l,
                                                 gpuspk_place place) {
    for (int axis = 0; axis < ndim; axis++)
        place.at[axis] = lesser(greater(place.at[axis], 0), (float)(l->sides[axis] - 1));
    return corners_around(ndim, place);
}

GPUSPK_SPECIALISED void walk_segment(int ndim, const gpuspk_walk *job, gpuspk_window *w,
                                     gpuspk_place from, gpuspk_place to) {
    const gpuspk_lattice *l = &job->lines.lattice;
    float squares = 0, cells = 0;
    for (int axis = 0; axis < ndim; axis++) {
        to.at[axis] -= from.at[axis];
        squares += to.at[axis] * l->spacing[axis] * to.at[axis] * l->spacing[axis];
        cells += to.at[axis] * to.at[axis];
    }
    const int32_t samples = 1 + (int32_t)(sqrtf(cells) * (ndim == 2 ? 3.0F : 1.5F));
    const float share = 1 / (float)samples, length = sqrtf(squares) * share;
    for (int32_t i = 0; i < samples; i++) {
        gpuspk_place place = from;
        int32_t cell[3];
        for (int axis = 0; axis < ndim; axis++)
            place.at[axis] += ((float)i + 0.5F) * share * to.at[axis];
        const gpuspk_corners c = corners_within(ndim, l, place);
        GPUSPK_UNROLL
        for (int axis = 0; axis < ndim; axis++)
            while (w->low[axis] != c.low[axis])
                slide(ndim, job, w, axis, c.low[axis] > w->low[axis]);
        GPUSPK_UNROLL
        for (int corner = 0; corner < 1 << ndim; corner++)
            w->weights[corner] += length * corner_of(ndim, &c, corner, cell);
    }
}

GPUSPK_SPECIALISED void walk_path(int ndim, const gpuspk_walk *job, int64_t path) {
    const gpuspk_polylines *lines = &job->lines;
    const gpuspk_place *vertex = lines->vertices + lines->starts[path],
                       *last = lines->vertices + lines->starts[path + 1] - 1;
    const gpuspk_corners c = corners_within(ndim, &lines->lattice, *vertex);
    gpuspk_window w = {{c.low[0], c.low[1], c.low[2]}, lines->numbers[path], {0}, 0, 0};
    if (job->purpose == GPUSPK_WALK_LIST)
        w.entry = job->places[path];
    if (job->purpose == GPUSPK_WALK_BACKPROJECT) {
        w.value = load_float(job->in, lines->dtype, w.ray) / largest_value(job) * full_scale(job);
        if (!(fabs(w.value) > 0))
            return;
    }
    for (; vertex < last; vertex++)
        walk_segment(ndim, job, &w, vertex[0], vertex[1]);
    GPUSPK_UNROLL
    for (int corner = 0; corner < 1 << ndim; corner++)
        hand_on(job, &w, corner, w.weights[corner]);
    if (job->purpose == GPUSPK_WALK_PROJECT)
        store_float(job->out, lines->dtype, w.ray, w.value * lines->unit);
    if (job->purpose == GPUSPK_WALK_COUNT)
        job->places[path] = w.entry;
}

#endif
