/* Finding the peak of a run of one template's scores, which the lanes take. */
#ifndef GPUSPK_BACKEND_OMP_SPIKES_SIMD_PEAKS_H
#define GPUSPK_BACKEND_OMP_SPIKES_SIMD_PEAKS_H

#include "backend_omp/simd/simd.h"

ALWAYS_INLINE float largest_lane(vec v) {
    typedef float small __attribute__((vector_size(16)));
    typedef int32_t small_mask __attribute__((vector_size(16)));
    const union {
        vec whole;
        small_mask parts[VECTOR_BYTES / 16];
    } split = {v};
    small_mask best = split.parts[0];
    UNROLL for (int i = 1; i < VECTOR_BYTES / 16 + 2; i++) {
        const small_mask other = i < VECTOR_BYTES / 16 ? split.parts[i]
                                 : i == VECTOR_BYTES / 16
                                     ? __builtin_shufflevector(best, best, 2, 3, 0, 1)
                                     : __builtin_shufflevector(best, best, 1, 0, 3, 2),
                         wins = (small)other > (small)best;
        best = (wins & other) | (~wins & best);
    }
    return ((small)best)[0];
}

/* The key of the best of `count` scores from `begin` on. The count is a multiple of LANES. */
ALWAYS_INLINE uint64_t peak_of_vectors(const gpuspk_search *s, int32_t place, int32_t begin,
                                       int count) {
    const float *scores = s->scores + place * s->pitch;
    static const float backward[16] = {0,  -1, -2,  -3,  -4,  -5,  -6,  -7,
                                       -8, -9, -10, -11, -12, -13, -14, -15};
    const vec_mask kept = (vec_mask){0} + (s->either_sign ? INT32_MAX : -1);
    vec best = splat(0), where = splat(0);
    for (int i = 0; i < count; i += LANES) {
        const vec strength = (vec)((vec_mask)load(scores + begin + i) & kept);
        where = choose(strength > best, load(backward) - (float)i, where);
        best = larger(strength, best);
    }
    const float top = largest_lane(best);
    if (top <= s->threshold)
        return 0;
    return peak_key(s, place, top,
                    begin - (int32_t)largest_lane(choose(best == top, where, splat(-INFINITY))));
}

#endif
