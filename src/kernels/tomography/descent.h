/* Tracing a ray from its far end down the time's gradient to its source. The path is kept as a
 * polyline, with a vertex only where it has turned. */
#ifndef GPUSPK_KERNELS_TOMOGRAPHY_DESCENT_H
#define GPUSPK_KERNELS_TOMOGRAPHY_DESCENT_H

#include "kernels/tomography/eikonal.h"

/* In cells: a step, and how far the last vertex may lie beside the path's tangent. */
#define GPUSPK_DESCENT_STEP 0.6F
#define GPUSPK_MOST_DEVIATION 0.04F

/* Nodes whose ways back part by more than this angle lie on two sides of a ridge. */
#define GPUSPK_RIDGE_ANGLE 0.05F

/* Most paths fit in a draft, and need not be traced again once their place is known. */
enum { GPUSPK_DRAFT_VERTICES = 64 };

/* The rays of a batch of sources. */
typedef struct gpuspk_descents {
    gpuspk_fronts fronts; /* without factors in a uniform medium, whose rays are straight */
    int64_t count;
    const gpuspk_place *ends;
    const int32_t *sources; /* per ray, numbered from `first_source` */
    int64_t first_source;
    gpuspk_place *drafts;
    int64_t *starts;        /* the first pass counts each ray's vertices here; 0 if no wave comes */
    gpuspk_place *vertices; /* NULL in the first pass */
} gpuspk_descents;

typedef struct {
    float way[3]; /* towards the source, and not of unit length */
    float time;   /* infinite where no wave comes */
} gpuspk_heading;

/* How far the unit direction of the wave at a node is from that of the straight line. */
GPUSPK_SPECIALISED void turn_at(int ndim, const gpuspk_lattice *l, const gpuspk_front *front,
                                const int32_t cell[3], float turn[3], float along[3]) {
    const int64_t node = node_at(l, cell);
    const float *factor = front->factors + node * front->stride;
    const gpuspk_bearing b =
        bearing_of(ndim, l, front->source, (float)cell[0], (float)cell[1], (float)cell[2]);
    float squares = 1e-30F;
    for (int axis = 0; axis < ndim; axis++) {
        const gpuspk_upwind u = upwind_of(l, &b, factor, front->stride, axis);
        const float rise = u.reach * (*factor - u.behind) + u.cosine * *factor,
                    least = u.least * l->slowness[node];
        along[axis] = b.seed         ? b.unit[axis]
                      : rise > least ? u.side * rise
                                     : copysignf(least, b.unit[axis]);
        squares += along[axis] * along[axis];
    }
    const float scale = INVERSE_ROOT(squares);
    for (int axis = 0; axis < ndim; axis++) {
        along[axis] *= scale;
        turn[axis] = b.seed ? 0 : along[axis] - b.unit[axis];
    }
}

/* Interpolates the turns of the corners that lie on the nearest one's side of any ridge. A mean
 * across a ridge would lead along it, straight through the slow body that casts it. */
GPUSPK_SPECIALISED gpuspk_heading heading_at(int ndim, const gpuspk_lattice *l,
                                             const gpuspk_front *front, gpuspk_place place) {
    const gpuspk_corners c = corners_around(ndim, place);
    gpuspk_heading heading = {{0, 0, 0}, INFINITY};
    int32_t cell[3];
    int nearest = 0, reached = 0;
    float most = 0, factors = 0, weights = 0, first[3] = {0, 0, 0};
    for (int corner = 0; corner < 1 << ndim; corner++) {
        const float weight = corner_of(ndim, &c, corner, cell) + 1e-9F,
                    factor = front->factors[node_at(l, cell) * front->stride];
        if (factor == INFINITY)
            continue;
        reached |= 1 << corner;
        factors += weight * factor;
        weights += weight;
        nearest = weight > most ? corner : nearest;
        most = greater(weight, most);
    }
    if (!reached)
        return heading;
    const gpuspk_bearing b =
        bearing_of(ndim, l, front->source, place.at[0], place.at[1], place.at[2]);
    heading.time = factors / weights * b.distance;
    for (int flips = 0; flips < 1 << ndim; flips++) {
        if (!(reached >> (nearest ^ flips) & 1))
            continue;
        float weight = corner_of(ndim, &c, nearest ^ flips, cell) + 1e-9F;
        weight *= l->slowness[node_at(l, cell)]; /* which is the size of the gradient */
        float turn[3], along[3], parting = 0;
        turn_at(ndim, l, front, cell, turn, along);
        for (int axis = 0; axis < ndim; axis++) {
            first[axis] = flips ? first[axis] : along[axis];
            if (flips >> axis & 1)
                parting += (nearest >> axis & 1 ? 1.0F : -1.0F) * (along[axis] - first[axis]);
        }
        for (int axis = 0; axis < ndim && parting < GPUSPK_RIDGE_ANGLE; axis++)
            heading.way[axis] -= weight * (b.unit[axis] + turn[axis]);
    }
    return heading;
}

GPUSPK_SPECIALISED gpuspk_place moved(int ndim, const gpuspk_lattice *l, gpuspk_place place,
                                      const float way[3], float cells) {
    float squares = 1e-37F;
    for (int axis = 0; axis < ndim; axis++)
        squares += way[axis] * l->inverse[axis] * way[axis] * l->inverse[axis];
    const float scale = cells * INVERSE_ROOT(squares);
    for (int axis = 0; axis < ndim; axis++)
        place.at[axis] =
            lesser(greater(place.at[axis] + scale * way[axis] * l->inverse[axis], -0.5F),
                   (float)l->sides[axis] - 0.5F);
    return place;
}

/* Moves to the earliest of the nearest node and its neighbours, and returns its time. */
GPUSPK_INLINE float hop(const gpuspk_lattice *l, const gpuspk_front *front, gpuspk_place *place) {
    const gpuspk_place from = *place;
    float earliest = INFINITY;
    for (int i = 0; i < (l->ndim == 2 ? 9 : 27); i++) {
        const int32_t cell[3] = {round_down(from.at[0] + 0.5F) + i % 3 - 1,
                                 round_down(from.at[1] + 0.5F) + i / 3 % 3 - 1,
                                 l->ndim == 2 ? 0 : round_down(from.at[2] + 0.5F) + i / 9 - 1};
        const gpuspk_place to = {{(float)cell[0], (float)cell[1], (float)cell[2]}};
        const float time = front->factors[node_at(l, cell) * front->stride] *
                           bearing_of(3, l, front->source, to.at[0], to.at[1], to.at[2]).distance;
        if (time < earliest) {
            earliest = time;
            *place = to;
        }
    }
    return earliest;
}

typedef struct {
    gpuspk_place *vertices;
    int64_t room, count;
    gpuspk_place anchor, tip; /* the last vertex, and the last point */
} gpuspk_polyline;

GPUSPK_INLINE void pin_tip(gpuspk_polyline *line) {
    if (line->count < line->room)
        line->vertices[line->count] = line->tip;
    line->count++;
    line->anchor = line->tip;
}

GPUSPK_INLINE void extend(gpuspk_polyline *line, gpuspk_place to) {
    float back[3], ahead[3], squares = 0, beside = 0;
    for (int axis = 0; axis < 3; axis++) {
        back[axis] = line->tip.at[axis] - line->anchor.at[axis];
        ahead[axis] = to.at[axis] - line->tip.at[axis];
        squares += ahead[axis] * ahead[axis];
    }
    for (int i = 0; i < 3; i++) {
        const float cross = back[i] * ahead[(i + 1) % 3] - back[(i + 1) % 3] * ahead[i];
        beside += cross * cross;
    }
    if (beside > GPUSPK_MOST_DEVIATION * GPUSPK_MOST_DEVIATION * squares)
        pin_tip(line);
    line->tip = to;
}

GPUSPK_INLINE bool is_beside(gpuspk_place a, gpuspk_place b) {
    return fabsf(a.at[0] - b.at[0]) <= 1 && fabsf(a.at[1] - b.at[1]) <= 1 &&
           fabsf(a.at[2] - b.at[2]) <= 1;
}

/* The midpoint rule, in which the last heading predicts the midpoint. Where a rough medium keeps
 * that from gaining time, the path hops from node to node until it has. Returns the vertices. */
GPUSPK_SPECIALISED int64_t descend(int ndim, const gpuspk_lattice *l, const gpuspk_front *front,
                                   gpuspk_place end, gpuspk_place *vertices, int64_t room) {
    enum { MOST_STALLS = 3 };
    gpuspk_polyline line = {vertices, room, 0, end, end};
    gpuspk_heading heading = {{0, 0, 0}, INFINITY};
    float earliest = INFINITY;
    int stalls = 0;
    pin_tip(&line);
    for (int64_t step = 0; step < 4 * l->nodes && !is_beside(line.tip, front->source); step++) {
        heading = heading_at(ndim, l, front,
                             moved(ndim, l, line.tip, heading.way, GPUSPK_DESCENT_STEP / 2));
        if (step == 0 && heading.time == INFINITY)
            return 0;
        stalls = heading.time < earliest ? 0 : stalls + 1;
        earliest = lesser(earliest, heading.time);
        if (step > 0 && heading.time < INFINITY && stalls <= MOST_STALLS)
            extend(&line, moved(ndim, l, line.tip, heading.way, GPUSPK_DESCENT_STEP));
        for (float time = INFINITY; stalls > MOST_STALLS && !(time < earliest);) {
            gpuspk_place to = line.tip;
            const float before = time;
            time = hop(l, front, &to);
            extend(&line, time < before ? to : front->source);
            if (time < earliest || !(time < before)) {
                earliest = lesser(earliest, time);
                stalls = 0;
            }
        }
    }
    extend(&line, front->source);
    pin_tip(&line);
    return line.count;
}

GPUSPK_SPECIALISED void trace_ray(int ndim, const gpuspk_descents *job, int64_t ray) {
    const int64_t source = job->sources[ray] - job->first_source;
    gpuspk_place *const draft = job->drafts + ray * GPUSPK_DRAFT_VERTICES;
    gpuspk_place *const to = job->vertices ? job->vertices + job->starts[ray] : draft;
    const int64_t room =
        job->vertices ? job->starts[ray + 1] - job->starts[ray] : (int64_t)GPUSPK_DRAFT_VERTICES;
    if (job->vertices && room <= GPUSPK_DRAFT_VERTICES) {
        for (int64_t i = 0; i < room; i++)
            to[i] = draft[i];
        return;
    }
    if (!job->fronts.factors) {
        draft[0] = job->ends[ray];
        draft[1] = job->fronts.sources[source];
        job->starts[ray] = 2;
        return;
    }
    const gpuspk_front front = front_of(&job->fronts, source);
    const int64_t count = descend(ndim, &job->fronts.lattice, &front, job->ends[ray], to, room);
    if (!job->vertices)
        job->starts[ray] = count;
}

#endif
