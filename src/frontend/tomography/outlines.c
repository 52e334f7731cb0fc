#include "frontend/tomography/outlines.h"

static double normalise(double vector[3]) {
    const double length = sqrt(dot(vector, vector, 3));
    for (int axis = 0; axis < 3 && length > 0; axis++)
        vector[axis] /= length;
    return length;
}

gpuspk_site gpuspk_site_between(const gpuspk_job *job, const int64_t pair[2]) {
    const gpuspk_station *from = &job->stations[pair[0]], *to = &job->stations[pair[1]];
    gpuspk_site s = {0};
    for (int axis = 0; axis < job->survey.ndim; axis++) {
        s.middle[axis] = (from->place[axis] + to->place[axis]) / 2;
        s.along[axis] = to->place[axis] - from->place[axis];
        s.inwards[axis] = (job->bounds.low[axis] + job->bounds.high[axis]) / 2 - s.middle[axis];
    }
    s.gap = normalise(s.along);
    const double overlap = dot(s.inwards, s.along, 3);
    for (int axis = 0; axis < 3; axis++)
        s.inwards[axis] -= overlap * s.along[axis];
    normalise(s.inwards);
    return s;
}

typedef struct {
    double point[3], normal[3];
} plane;

static plane plane_at(const gpuspk_site *site, double shift, double dip) {
    const double angle = dip * M_PI / 180;
    plane p;
    for (int axis = 0; axis < 3; axis++) {
        p.point[axis] = site->middle[axis] + shift * site->gap * site->along[axis];
        p.normal[axis] = cos(angle) * site->along[axis] + sin(angle) * site->inwards[axis];
    }
    return p;
}

/* A ray, from its start, beside a plane. */
typedef struct {
    double length, way[3], ahead[3]; /* the last is the plane's point */
    double rate, crossing; /* at which the ray gains on the plane, and where it passes through */
} approach;

static approach approach_of(const gpuspk_job *job, int64_t ray, const plane *edge) {
    const double *from = ray_end(&job->survey, ray, 0), *to = ray_end(&job->survey, ray, 1);
    approach a = {0};
    for (int axis = 0; axis < job->survey.ndim; axis++) {
        a.way[axis] = to[axis] - from[axis];
        a.ahead[axis] = edge->point[axis] - from[axis];
    }
    a.length = normalise(a.way);
    a.rate = dot(a.way, edge->normal, 3);
    a.rate = fabs(a.rate) > 1e-12 ? a.rate : 1e-12;
    a.crossing = fmin(fmax(dot(a.ahead, edge->normal, 3) / a.rate, 0), a.length);
    return a;
}

static double through_contact(const gpuspk_job *job, int64_t ray, const plane *edge, double reach) {
    const approach a = approach_of(job, ray, edge);
    const double nearest = dot(a.ahead, a.way, 3),
                 miss = (dot(a.ahead, a.ahead, 3) - nearest * nearest) / (reach * reach);
    if (miss > 9)
        return 0;
    return copysign(reach * sqrt(M_PI) / 4 * exp(-miss), a.rate) *
           (erf((a.length - nearest) / reach) - erf(nearest / reach) -
            2 * erf((a.crossing - nearest) / reach));
}

/* It lies ahead of all three planes. */
static double through_lens(const gpuspk_job *job, int64_t ray, const plane planes[3]) {
    double entry = 0, exit = INFINITY;
    for (int i = 0; i < 3; i++) {
        const approach a = approach_of(job, ray, &planes[i]);
        entry = fmax(entry, a.rate > 0 ? a.crossing : 0);
        exit = fmin(exit, a.rate > 0 ? a.length : a.crossing);
    }
    return fmax(exit - entry, 0);
}

void gpuspk_integrate_outline(const gpuspk_job *job, const gpuspk_outline *outline,
                              gpuspk_pick *const *picks, int64_t count, double *integrals) {
    const gpuspk_site *site = outline->site;
    const bool closed = outline->shape != SHAPE_CONTACT;
    const double *p = outline->parameters, size = site->gap * exp2(p[SIZE_OF_BODY]),
                 turn = p[SECOND_SHIFT] < p[FIRST_SHIFT] ? 180 : 0;
    plane planes[3] = {
        plane_at(site, p[FIRST_SHIFT], p[FIRST_DIP] + turn * closed),
        plane_at(site, p[SECOND_SHIFT],
                 p[outline->shape == SHAPE_BED ? FIRST_DIP : SECOND_DIP] + 180 - turn),
        plane_at(site, 0, p[BACK_DIP] - 90)};
    for (int axis = 0; axis < 3; axis++)
        planes[2].point[axis] += size * site->inwards[axis];
    for (int64_t i = 0; i < count; i++)
        integrals[i] = closed ? through_lens(job, picks[i]->ray, planes)
                              : through_contact(job, picks[i]->ray, planes, size);
}
