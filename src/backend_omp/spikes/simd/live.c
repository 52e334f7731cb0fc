/* The two halves of a live batch, in which the lanes take samples or positions. The rate of
 * multiply-adds bounds the first, and reading the cross-correlations the second. */
#include "kernels/spikes/live.h"
#include "backend_omp/spikes/simd/peaks.h"

/* A run of samples fills this many vectors. So many factors share each read of them. */
enum { RUN = GPUSPK_LIVE_RUN, RUN_VECTORS = RUN / LANES, FACTORS = LANES == 4 ? 1 : 3 };
enum { MOST_VECTORS = 8, GROUP = GPUSPK_TEMPLATE_GROUP };

/* Applies `count` spatial factors, from number `factor` on, to the run of samples from `first` on.
 */
ALWAYS_INLINE void mix(const gpuspk_live_search *l, int32_t place, int64_t factor, int64_t count,
                       int64_t first, float mixed[FACTORS][RUN]) {
    const gpuspk_bank *bank = &l->trial.bank;
    vec sums[FACTORS][RUN_VECTORS] = {0};
    for (int64_t i = bank->support_starts[place]; i < bank->support_starts[place + 1]; i++) {
        const int64_t channel = bank->supports[i];
        UNROLL for (int64_t f = 0; f < FACTORS; f++) {
            const float weight = l->weights[i * bank->rank + factor + min64(f, count - 1)];
            UNROLL for (int64_t v = 0; v < RUN_VECTORS; v++) sums[f][v] +=
                weight * load(l->samples + channel * l->padded_batch + first + v * LANES);
        }
    }
    UNROLL for (int64_t f = 0; f < FACTORS; f++) UNROLL for (int64_t v = 0; v < RUN_VECTORS; v++)
        store(mixed[f] + v * LANES, sums[f][v]);
}

/* Adds the terms of one factor's run of samples to some vectors of scores. Two samples that are
 * LANES apart need the same vectors of the filter, so they share each load. */
ALWAYS_INLINE void add_run(const float *filter, const float *mixed, int vectors, vec *sums) {
    for (int64_t pair = 0; pair < RUN; pair += 2 * (int64_t)LANES)
        for (int64_t at = pair; at < pair + LANES; at++) {
            const vec later = splat(mixed[RUN - 1 - at]),
                      earlier = splat(mixed[RUN - 1 - at - LANES]);
            UNROLL for (int64_t v = 0; v <= vectors; v++) {
                vec taps = load(filter + at + v * LANES);
#if VECTOR_BYTES > 16
                __asm__("" : "+v"(taps)); /* or gcc loads it again for each use */
#endif
                if (v < vectors)
                    sums[v] += later * taps;
                if (v > 0)
                    sums[v - 1] += earlier * taps;
            }
        }
}

/* The scores are read `shift` positions further on than they are written. */
ALWAYS_INLINE void add_factors(const float *filters, int64_t pitch, float mixed[FACTORS][RUN],
                               int64_t count, int vectors, int64_t shift, float *scores) {
    vec sums[MOST_VECTORS];
    UNROLL for (int64_t v = 0; v < vectors; v++) sums[v] = load(scores + shift + v * LANES);
    for (int64_t f = 0; f < count; f++)
        add_run(filters + f * pitch, mixed[f], vectors, sums);
    UNROLL for (int64_t v = 0; v < vectors; v++) store(scores + v * LANES, sums[v]);
}

void ISA_NAME(extend)(const gpuspk_live_search *live, int32_t place) {
    const gpuspk_live_search l = *live;
    const gpuspk_search *s = &l.trial;
    const int64_t rank = s->bank.rank, most = (int64_t)MOST_VECTORS * LANES;
    float *scores = l.scores + (int64_t)place * l.pitch;
    for (int64_t first = 0, shift = l.batch; first < l.batch; first += RUN)
        for (int64_t factor = 0; factor < rank; factor += FACTORS, shift = 0) {
            const int64_t count = min64(rank - factor, FACTORS);
            const float *filters =
                l.filters + (place * rank + factor) * l.pitch + l.padded_batch - RUN - first;
            _Alignas(64) float mixed[FACTORS][RUN];
            int64_t at = 0;
            mix(&l, place, factor, count, first, mixed);
            for (int64_t i = 0; i < count * l.pitch; i += LINE)
                prefetch(filters, rank * l.pitch + i);
            for (; at + most <= l.padded_span; at += most)
                add_factors(filters + at, l.pitch, mixed, count, MOST_VECTORS, shift, scores + at);
            for (; at < l.padded_span; at += RUN)
                add_factors(filters + at, l.pitch, mixed, count, RUN_VECTORS, shift, scores + at);
        }
    for (int64_t at = 0; at < s->positions; at += LANES)
        store(s->scores + place * s->pitch + at, load(scores + at));
    s->peaks[place] = peak_of_vectors(s, place, 0, s->positions);
}

ALWAYS_INLINE void subtract_row(float *scores, const float *correlations, float amplitude,
                                int64_t count) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        scores[i] -= amplitude * correlations[i];
}

ALWAYS_INLINE void subtract(const gpuspk_live_search *l, gpuspk_live_win win) {
    const gpuspk_search *s = &l->trial;
    const int32_t *reach = s->bank.reach + (int64_t)(win.place / GROUP) * 2;
    const int64_t lags = 2 * (int64_t)s->bank.length - 1;
    for (int32_t group = reach[0]; group < reach[1]; group++) {
        const float *correlations =
            correlations_from(&s->bank, win.place, group) + lags - (win.end - win.begin);
        for (uint32_t met = s->bank.overlaps[(int64_t)win.place * s->bank.groups + group]; met;
             met &= met - 1, correlations += lags) {
            const int32_t other = group * GROUP + __builtin_ctz(met);
            subtract_row(s->scores + other * s->pitch + win.begin, correlations, win.amplitude,
                         min64(win.end, s->positions) - win.begin);
            if (win.position < l->batch)
                subtract_row(l->scores + (int64_t)other * l->pitch + win.begin, correlations,
                             win.amplitude, win.end - win.begin);
        }
    }
    /* In a loop of their own, the loads do not wait for the unaligned stores above. */
    for (int32_t group = reach[0]; group < reach[1]; group++)
        for (uint32_t met = s->bank.overlaps[(int64_t)win.place * s->bank.groups + group]; met;
             met &= met - 1) {
            const int32_t other = group * GROUP + __builtin_ctz(met);
            s->peaks[other] = peak_of_vectors(s, other, 0, s->positions);
        }
}

void ISA_NAME(pursue)(const gpuspk_live_search *live) {
    const gpuspk_live_search l = *live;
    const gpuspk_search *s = &l.trial;
    *l.outcome = (gpuspk_live_outcome){0, 0};
    for (;;) {
        int64_t best = 0;
        int32_t place = 0;
#pragma omp simd reduction(max : best)
        for (int32_t i = 0; i < s->bank.count; i++)
            best = max64(best, (int64_t)s->peaks[i]);
        if (best == 0 || (l.outcome->cut_short = l.outcome->count == l.most_spikes))
            return;
        while (s->peaks[place] != (uint64_t)best)
            place++;
        const gpuspk_live_win win = win_of(s, place, (uint64_t)best);
        l.spikes[l.outcome->count++] = found_spike_of(s, win);
        subtract(&l, win);
    }
}
