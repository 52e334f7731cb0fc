/* The local update of the factored eikonal equation (Fomel, Luo and Zhao, "Fast sweeping method for
 * the factored eikonal equation", 2009).
 *
 * A node's time is its distance from the source times a factor, which is smooth where the time
 * itself has the tip of a cone. The factor's upwind differences are of second order. Backends
 * repeat the update in Gauss-Seidel sweeps until one of them changes nothing. A node depends only
 * on nodes along its own axes, so a sweep by rows and one by diagonal planes give the same values.
 */
#ifndef GPUSPK_KERNELS_TOMOGRAPHY_EIKONAL_H
#define GPUSPK_KERNELS_TOMOGRAPHY_EIKONAL_H

#include "base/portable.h"

#include <math.h>

/* Callers pass a constant number of axes, for which these functions must be specialised. */
#define GPUSPK_SPECIALISED GPUSPK_INLINE __attribute__((always_inline))

#ifdef __CUDA_ARCH__
#define GPUSPK_UNROLL _Pragma("unroll")
#else
#define GPUSPK_UNROLL
#endif

/* Differences of second order are not monotone, and could alternate for ever at a kink. So after
 * GPUSPK_FREE_SWEEPS a factor may only fall. */
enum { GPUSPK_HALO = 2, GPUSPK_FREE_SWEEPS = 48, GPUSPK_MOST_SWEEPS = 1 << 16 };

/* The centres of a grid's cells, with a halo of air. Places count nodes from the first centre,
 * lengths count the smallest spacing, and the largest slowness is 1. */
typedef struct {
    int32_t ndim, sides[3];
    float spacing[3], inverse[3];
    int64_t pitches[3], first, nodes;
    const float *slowness; /* per node; infinite in air */
} gpuspk_lattice;

typedef struct {
    float at[3];
} gpuspk_place;

/* The first arrivals from a batch of sources. */
typedef struct gpuspk_fronts {
    gpuspk_lattice lattice;
    float tolerance; /* a factor keeps its value unless it would change by this share */
    int64_t count;
    const gpuspk_place *sources;
    /* The backend sets these. The factors are [count / width][node][width], rounded up, and are
     * infinite where no wave comes. */
    float *factors;
    int32_t width;
} gpuspk_fronts;

/* One of those sources. */
typedef struct {
    gpuspk_place source;
    float *factors;
    int64_t stride;
} gpuspk_front;

GPUSPK_INLINE gpuspk_front front_of(const gpuspk_fronts *all, int64_t source) {
    const int32_t lane = (int32_t)source % all->width;
    const gpuspk_front front = {all->sources[source],
                                all->factors + (source - lane) * all->lattice.nodes + lane,
                                all->width};
    return front;
}

GPUSPK_INLINE int64_t node_at(const gpuspk_lattice *l, const int32_t cell[3]) {
    return l->first + cell[0] + cell[1] * l->pitches[1] + cell[2] * l->pitches[2];
}

/* Whether a sweep runs down an axis. Successive sweeps differ in one axis, as in a Gray code. */
GPUSPK_INLINE bool sweeps_down(int ndim, int32_t sweep, int axis) {
    const int32_t turn = sweep & ((1 << ndim) - 1);
    return (turn ^ turn >> 1) >> axis & 1;
}

/* These compile to one instruction, unlike fminf() and fmaxf() on the host. */
GPUSPK_INLINE float lesser(float a, float b) {
    return a < b ? a : b;
}

GPUSPK_INLINE float greater(float a, float b) {
    return a > b ? a : b;
}

/* The GPU's approximations are good to two units in the last place, and far shorter. */
#ifdef __CUDA_ARCH__
#define INVERSE_ROOT(x) rsqrtf(x)
#define ROOT(x) ((x)*rsqrtf(x))
#define QUOTIENT_OF(x, y) __fdividef(x, y)
#else
#define INVERSE_ROOT(x) (1 / sqrtf(x))
#define ROOT(x) sqrtf(x)
#define QUOTIENT_OF(x, y) ((x) / (y))
#endif

GPUSPK_INLINE int32_t round_down(float x) {
    const int32_t whole = (int32_t)x;
    return whole - (x < (float)whole);
}

/* The cell of the lattice around a place, and the weights of its corners. */
typedef struct {
    int32_t low[3];
    float beyond[3];
} gpuspk_corners;

GPUSPK_SPECIALISED gpuspk_corners corners_around(int ndim, gpuspk_place place) {
    gpuspk_corners c = {{0, 0, 0}, {0, 0, 0}};
    for (int axis = 0; axis < ndim; axis++) {
        c.low[axis] = round_down(place.at[axis]);
        c.beyond[axis] = place.at[axis] - (float)c.low[axis];
    }
    return c;
}

GPUSPK_SPECIALISED float corner_of(int ndim, const gpuspk_corners *c, int corner, int32_t cell[3]) {
    float weight = 1;
    cell[2] = 0;
    for (int axis = 0; axis < ndim; axis++) {
        cell[axis] = c->low[axis] + (corner >> axis & 1);
        weight *= corner >> axis & 1 ? c->beyond[axis] : 1 - c->beyond[axis];
    }
    return weight;
}

/* Interpolates between the corners that are not air. Infinite if all are. */
GPUSPK_INLINE float slowness_at(const gpuspk_lattice *l, gpuspk_place place) {
    const int ndim = l->ndim == 2 ? 2 : 3;
    const gpuspk_corners c = corners_around(ndim, place);
    float sum = 0, weights = 0;
    for (int corner = 0; corner < 1 << ndim; corner++) {
        int32_t cell[3];
        const float weight = corner_of(ndim, &c, corner, cell) + 1e-9F,
                    slowness = l->slowness[node_at(l, cell)];
        sum += slowness < INFINITY ? weight * slowness : 0;
        weights += slowness < INFINITY ? weight : 0;
    }
    return weights > 0 ? sum / weights : INFINITY;
}

/* A node as the source sees it. */
typedef struct {
    float cells[3], unit[3], distance, nearness;
    bool seed; /* it is within a cell of the source, and takes its time from the straight line */
} gpuspk_bearing;

GPUSPK_SPECIALISED gpuspk_bearing bearing_of(int ndim, const gpuspk_lattice *l, gpuspk_place source,
                                             float x, float y, float z) {
    gpuspk_bearing b = {
        {x - source.at[0], y - source.at[1], z - source.at[2]}, {0, 0, 0}, 0, 0, true};
    float squares = 1e-20F;
    for (int axis = 0; axis < ndim; axis++) {
        b.unit[axis] = b.cells[axis] * l->spacing[axis];
        squares += b.unit[axis] * b.unit[axis];
        b.seed &= fabsf(b.cells[axis]) <= 1;
    }
    b.distance = ROOT(squares);
    b.nearness = INVERSE_ROOT(squares);
    for (int axis = 0; axis < ndim; axis++)
        b.unit[axis] *= b.nearness;
    return b;
}

GPUSPK_INLINE float seed_factor(const gpuspk_lattice *l, gpuspk_place source,
                                const float cells[3]) {
    enum { SAMPLES = 4 };
    float sum = 0;
    for (int i = 0; i < SAMPLES; i++) {
        gpuspk_place place = source;
        for (int axis = 0; axis < 3; axis++)
            place.at[axis] += ((float)i + 0.5F) / SAMPLES * cells[axis];
        sum += slowness_at(l, place);
    }
    return sum / SAMPLES;
}

/* For a factor f, the time rises away from the upwind side by reach (f - behind) + cosine f. */
typedef struct {
    float reach, behind, cosine;
    float side;  /* 1 if the wave comes from below, and -1 from above */
    float least; /* the rise is at least this share of the slowness */
} gpuspk_upwind;

GPUSPK_SPECIALISED gpuspk_upwind upwind_of(const gpuspk_lattice *l, const gpuspk_bearing *b,
                                           const float *factor, int64_t stride, int axis) {
    const int64_t pitch = l->pitches[axis] * stride;
    const float reach = b->distance * l->inverse[axis], cosine = b->unit[axis];
    const float below = factor[-pitch], above = factor[pitch];
    const bool from_below =
        below * greater(reach - cosine, 1e-9F) <= above * greater(reach + cosine, 1e-9F);
    gpuspk_upwind u = {reach, from_below ? below : above, from_below ? cosine : -cosine,
                       from_below ? 1.0F : -1.0F, 0};
    /* A source beyond the outermost nodes has no node on its side. Its wave is taken as straight.
     */
    if (fabsf(b->cells[axis]) < 1 && (cosine > 0 ? below : above) == INFINITY)
        u.least = fabsf(cosine);
    /* The farther node counts as no later than the nearer one, so that the wave does not pass
     * through a thin, fast layer too early. A switch to first order would be a jump. */
    const float farther = factor[from_below ? -2 * pitch : 2 * pitch],
                step = b->nearness * l->spacing[axis],
                latest = u.behind * (1 + step * (u.cosine + 2 * step));
    if (!(reach + u.cosine > 0)) {
        u.behind = INFINITY;
    } else if (farther < INFINITY && u.behind < INFINITY) {
        u.behind += (u.behind - lesser(farther, latest)) * (1.0F / 3);
        u.reach *= 1.5F;
    }
    return u;
}

/* The factor at which the rises, slopes[i] x + starts[i] for an excess x over the base, have the
 * norm `slowness`. An axis on which the time would then fall is left out, and the rest solved. */
GPUSPK_SPECIALISED float solve_factor(int ndim, const gpuspk_upwind u[3], float slowness) {
    float base = INFINITY, slopes[3] = {0, 0, 0}, starts[3] = {0, 0, 0};
    float wanted = slowness * slowness;
    for (int axis = 0; axis < ndim; axis++)
        base = lesser(base, u[axis].behind);
    if (base == INFINITY)
        return base;
    for (int axis = 0; axis < ndim; axis++) {
        const bool known = u[axis].behind < INFINITY;
        slopes[axis] = known ? u[axis].reach + u[axis].cosine : 0;
        starts[axis] = known ? u[axis].reach * (base - u[axis].behind) + u[axis].cosine * base : 0;
        wanted -= known ? 0 : slowness * u[axis].least * slowness * u[axis].least;
    }
    for (int round = 0;; round++) {
        float square = 0, linear = 0, spread = 0;
        int used = 0, worst = 0;
        for (int i = 0; i < ndim; i++) {
            square += slopes[i] * slopes[i];
            linear += slopes[i] * starts[i];
            used += slopes[i] > 0;
            for (int j = 0; j < i; j++) { /* Lagrange's identity avoids a cancellation. */
                const float cross = slopes[i] * starts[j] - slopes[j] * starts[i];
                spread += cross * cross;
            }
        }
        const float discriminant = greater(square * wanted - spread, 1e-36F),
                    excess = QUOTIENT_OF(ROOT(discriminant) - linear, square);
        float short_by = 0, over = 1;
        for (int axis = 0; axis < ndim; axis++) {
            const float spare = slopes[axis] * excess + starts[axis] - slowness * u[axis].least;
            if (slopes[axis] > 0 && spare * over < short_by * slopes[axis]) {
                short_by = spare;
                over = slopes[axis];
                worst = axis;
            }
        }
        if (short_by == 0 || used <= 1 || round == ndim)
            return base + excess;
        for (int axis = 0; axis < ndim; axis++)
            if (axis == worst) {
                slopes[axis] = starts[axis] = 0;
                wanted -= slowness * u[axis].least * slowness * u[axis].least;
            }
    }
}

/* Updates a node from its neighbours, and returns whether it changed. */
GPUSPK_SPECIALISED bool relax_node(int ndim, const gpuspk_fronts *all, const gpuspk_front *front,
                                   const int32_t cell[3], int32_t sweep) {
    const gpuspk_lattice *l = &all->lattice;
    const int64_t node = node_at(l, cell);
    const float slowness = l->slowness[node];
    if (slowness == INFINITY)
        return false;
    float *factor = front->factors + node * front->stride, fresh;
    const gpuspk_bearing b =
        bearing_of(ndim, l, front->source, (float)cell[0], (float)cell[1], (float)cell[2]);
    if (b.seed) {
        fresh = seed_factor(l, front->source, b.cells);
    } else {
        gpuspk_upwind u[3];
        for (int axis = 0; axis < ndim; axis++)
            u[axis] = upwind_of(l, &b, factor, front->stride, axis);
        fresh = solve_factor(ndim, u, slowness);
    }
    const float fall = *factor - fresh;
    if (!(fresh > 0 && (sweep < GPUSPK_FREE_SWEEPS ? fabsf(fall) : fall) > all->tolerance * fresh))
        return false;
    *factor = fresh;
    return true;
}

/* A node is stale while an update could change it, so skipping the others changes no result. At
 * first only those around the source are. */
GPUSPK_SPECIALISED void mark_seeds(int ndim, const gpuspk_lattice *l, gpuspk_place source,
                                   uint8_t *stale) {
    const gpuspk_corners seeds = corners_around(ndim, source);
    for (int corner = 0; corner < 1 << ndim; corner++) {
        int32_t cell[3];
        corner_of(ndim, &seeds, corner, cell);
        stale[node_at(l, cell)] = 1;
    }
}

GPUSPK_SPECIALISED void mark_neighbours(int ndim, const gpuspk_lattice *l, uint8_t *own) {
    for (int axis = 0; axis < ndim; axis++) {
        const int64_t pitch = l->pitches[axis];
        own[-2 * pitch] = own[-pitch] = own[pitch] = own[2 * pitch] = 1;
    }
}

/* Turning the factors of a batch into times. */
typedef struct gpuspk_time_fields {
    gpuspk_fronts fronts;
    float unit;   /* of time */
    float *times; /* [source][cell] */
} gpuspk_time_fields;

/* Does every `step`-th cell from x on, in a row along x. The rows of all sources are numbered. */
GPUSPK_INLINE void write_times(const gpuspk_time_fields *job, int64_t row, int32_t x, int step) {
    const gpuspk_lattice *l = &job->fronts.lattice;
    const gpuspk_front front = front_of(&job->fronts, row / l->sides[1] / l->sides[2]);
    int32_t cell[3] = {x, (int32_t)(row % l->sides[1]), (int32_t)(row / l->sides[1] % l->sides[2])};
    for (; cell[0] < l->sides[0]; cell[0] += step) {
        const gpuspk_bearing b =
            bearing_of(3, l, front.source, (float)cell[0], (float)cell[1], (float)cell[2]);
        job->times[row * l->sides[0] + cell[0]] = front.factors[node_at(l, cell) * front.stride] *
                                                  (b.distance > 1e-9F ? b.distance : 0) * job->unit;
    }
}

#endif
