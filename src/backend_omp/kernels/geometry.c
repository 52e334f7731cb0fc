/* Walking rays a segment of slabs at a time. Vector code finds the cells and lengths, and scalar
 * code then reads or adds to the cells. */
#include "backend_omp/kernels/simd.h"

enum { SLABS = GPUSPK_SEGMENT };

typedef JOIN(REAL_NAME, course) course;

/* A piece that is none has a length of 0, and a cell within the box. */
typedef struct {
    int32_t cells[3][SLABS];
    real lengths[3][SLABS];
} stretch;

typedef struct {
    gpuspk_line line;
    gpuspk_ray_span span;
    course on_u, on_v;
    real cuts[2];
} walker;

ALWAYS_INLINE walker start_walk(const bool EXACT, const gpuspk_ray_set *set, int64_t i) {
    walker w = {.line = set->lines[i], .span = set->spans[i]};
    if (EXACT) {
        w.on_u = JOIN(REAL_NAME, steer)(w.line.slope[0]);
        w.on_v = JOIN(REAL_NAME, steer)(w.line.slope[1]);
        memcpy(w.cuts, (const real *)set->cuts + 2 * i, sizeof w.cuts);
    }
    return w;
}

ALWAYS_INLINE int32_t clamp(int32_t x, int32_t low, int32_t high) {
    const int32_t raised = x > low ? x : low;
    return raised < high ? raised : high;
}

/* The slabs from `from` on. Those past the ray's last must not be used. */
ALWAYS_INLINE void trace(const bool EXACT, const walker *w, const int32_t *strides, gpuspk_box box,
                         int32_t from, stretch *restrict out) {
    const int32_t first = w->span.first, last = w->span.last, per_slab = strides[0],
                  per_u = strides[1], per_v = strides[2];
    int64_t u = w->line.start[0] + (from - first) * w->line.slope[0],
            v = w->line.start[1] + (from - first) * w->line.slope[1];
    const int64_t du = w->line.slope[0], dv = w->line.slope[1];
    const course on_u = w->on_u, on_v = w->on_v;
    const real begin = w->cuts[0], end = w->cuts[1];
    const int32_t low_u = box.low[0], low_v = box.low[1], high_u = box.high[0],
                  high_v = box.high[1];
    _Pragma("GCC unroll 1") for (int32_t i = 0; i < SLABS; i++, u += du, v += dv) {
        const int32_t slab = from + i < last ? from + i : last;
        const JOIN(REAL_NAME, pieces) pieces = JOIN(REAL_NAME, cross)(
            u, v, on_u, on_v, slab == first ? begin : 0, slab == last ? end : 1);
        UNROLL for (int k = 0; k < 1 + 2 * EXACT; k++) {
            const int32_t near_u = clamp(pieces.u[k], low_u, high_u),
                          near_v = clamp(pieces.v[k], low_v, high_v);
            const bool inside =
                (near_u == pieces.u[k]) & (near_v == pieces.v[k]) & (from + i <= last);
            out->cells[k][i] = slab * per_slab + near_u * per_u + near_v * per_v;
            out->lengths[k][i] = inside ? EXACT ? pieces.length[k] : 1 : 0;
        }
    }
}

ALWAYS_INLINE real project_ray(const bool EXACT, const gpuspk_ray_job *job, int64_t ray) {
    const gpuspk_ray_family *family = family_of(job->set, ray);
    const gpuspk_box all = {{0, 0},
                            {(uint16_t)(family->sides[1] - 1), (uint16_t)(family->sides[2] - 1)}};
    const walker w = start_walk(EXACT, job->set, ray);
    const real *volume = job->in;
    vec sums = {0};
    for (int32_t from = w.span.first; from <= w.span.last; from += SLABS) {
        stretch s;
        trace(EXACT, &w, family->strides, all, from, &s);
        UNROLL for (int k = 0; k < 1 + 2 * EXACT; k++)
            UNROLL for (int i = 0; i < SLABS; i += LANES) {
            vec cells;
            UNROLL for (int lane = 0; lane < LANES; lane++) cells[lane] =
                volume[s.cells[k][i + lane]];
            const vec lengths = load(&s.lengths[k][i]);
            sums += lengths * (vec)((vec_mask)cells & (lengths > 0));
        }
    }
    return sum_of_lanes(sums) * ((const real *)job->set->weights)[ray];
}

void KERNEL_NAME(project)(const gpuspk_ray_job *job, int64_t begin, int64_t end) {
    const gpuspk_ray_set *set = job->set;
    for (int64_t i = begin; i < end; i++)
        ((real *)job->out)[set->spans[i].number] = i >= set->inside ? 0
                                                   : set->exact     ? project_ray(true, job, i)
                                                                    : project_ray(false, job, i);
}

ALWAYS_INLINE void spread_ray(const bool EXACT, const gpuspk_ray_job *job, int64_t ray,
                              int32_t slab, gpuspk_box box) {
    const gpuspk_ray_span span = job->set->spans[ray];
    const int32_t from = slab > span.first ? slab : span.first,
                  count = (int32_t)min64(slab + SLABS - 1, span.last) + 1 - from;
    if (count <= 0)
        return;
    const walker w = start_walk(EXACT, job->set, ray);
    const vec term = splat(((const real *)job->in)[ray]);
    real *volume = job->out;
    stretch s;
    trace(EXACT, &w, job->family->strides, box, from, &s);
    UNROLL for (int k = 0; k < 1 + 2 * EXACT; k++) {
        UNROLL for (int i = 0; i < SLABS; i += LANES) {
            const vec lengths = load(&s.lengths[k][i]);
            store(&s.lengths[k][i], (vec)((vec_mask)(term * lengths) & (lengths > 0)));
        }
        if (count == SLABS)
            UNROLL for (int i = 0; i < SLABS; i++) volume[s.cells[k][i]] += s.lengths[k][i];
        else
            for (int i = 0; i < count; i++)
                volume[s.cells[k][i]] += s.lengths[k][i];
    }
}

void KERNEL_NAME(spread)(const gpuspk_ray_job *job, int32_t segment, gpuspk_box box) {
    const gpuspk_ray_family *family = job->family;
    const int64_t bundles = ceil_div(family->count, GPUSPK_BUNDLE);
    for (int64_t bundle = 0; bundle < bundles; bundle++) {
        if (!boxes_meet(family->boxes[segment * bundles + bundle], box))
            continue;
        for (int64_t i = bundle * GPUSPK_BUNDLE;
             i < min64((bundle + 1) * GPUSPK_BUNDLE, family->count); i++)
            if (job->set->exact)
                spread_ray(true, job, family->begin + i, segment * SLABS, box);
            else
                spread_ray(false, job, family->begin + i, segment * SLABS, box);
    }
}
