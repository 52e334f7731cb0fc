/* The two halves of a pass of matching pursuit. Non-maximum suppression picks the winners of one
 * cell, and reads little but peaks. The update subtracts their cross-correlations from a tile of
 * one group's scores, and memory bandwidth bounds it. */
#include "backend_omp/spikes/simd/peaks.h"

enum { GROUP = GPUSPK_TEMPLATE_GROUP };

/* Recomputes a template's peak in cell first_cell + i, for each bit i of `cells`. */
void ISA_NAME(find_peaks)(const gpuspk_search *search, int32_t place, int32_t first_cell,
                          uint64_t cells) {
    const gpuspk_search s = *search;
    const float *scores = s.scores + place * s.pitch;
    for (; cells; cells &= cells - 1) {
        const int32_t cell = first_cell + __builtin_ctzll(cells), begin = cell << s.cell_bits,
                      count = (int32_t)min64(1 << s.cell_bits, s.positions - begin);
        uint64_t peak = 0;
        if (count == 32)
            peak = peak_of_vectors(&s, place, begin, 32);
        else if (count == 16)
            peak = peak_of_vectors(&s, place, begin, 16);
        else
            for (int32_t at = begin; at < begin + count; at++)
                peak = (uint64_t)max64(
                    (int64_t)peak, (int64_t)peak_key(&s, place, strength_of(&s, scores[at]), at));
        s.peaks[cell * s.peak_pitch + place] = peak;
    }
}

/* The templates of a group whose peak in a cell is at least `key`. */
ALWAYS_INLINE uint32_t at_least(const uint64_t *peaks, uint64_t key) {
    uint64_t bits = 0;
#pragma omp simd reduction(| : bits)
    for (uint64_t i = 0; i < GROUP; i++)
        bits |= (uint64_t)((int64_t)peaks[i] >= (int64_t)key) << i;
    return (uint32_t)bits;
}

ALWAYS_INLINE bool loses_in(const gpuspk_search *s, uint64_t key, int32_t place, int32_t cell,
                            int32_t group) {
    const uint64_t *peaks = s->peaks + cell * s->peak_pitch + (int64_t)group * GROUP;
    uint32_t rivals = rivals_in(s, place, group);
    for (rivals &= rivals ? at_least(peaks, key) : 0; rivals; rivals &= rivals - 1)
        if (is_beaten(s, key, place, group * GROUP + __builtin_ctz(rivals),
                      peaks[__builtin_ctz(rivals)]))
            return true;
    return false;
}

/* Whether a peak beats all its rivals. Most peaks lose to a neighbour, so groups are tried
 * outwards. */
ALWAYS_INLINE bool wins(const gpuspk_search *s, uint64_t key, int32_t place) {
    const int32_t position = position_of(key), own = place / GROUP,
                  first = within(s, position, s->bank.length - 1, 0) >> s->cell_bits,
                  last = within(s, position, s->bank.length - 1, 1) >> s->cell_bits;
    if (loses_in(s, key, place, position >> s->cell_bits, own))
        return false;
    for (int32_t away = 0;
         own - away >= rival_groups(s, place, 0) || own + away < rival_groups(s, place, 1); away++)
        for (int32_t cell = first; cell <= last; cell++)
            if ((own - away >= 0 && loses_in(s, key, place, cell, own - away)) ||
                (away > 0 && own + away < s->bank.groups &&
                 loses_in(s, key, place, cell, own + away)))
                return false;
    return true;
}

void ISA_NAME(select)(const gpuspk_search *search, int32_t pass, int32_t cell) {
    const gpuspk_search s = *search;
    const uint64_t *peaks = s.peaks + cell * s.peak_pitch;
    for (int32_t group = 0; group < s.bank.groups; group++) {
        uint32_t won = 0;
        for (uint32_t left =
                 at_least(peaks + (int64_t)group * GROUP, 1) & members_of(&s.bank, group);
             left; left &= left - 1) {
            const int32_t place = group * GROUP + __builtin_ctz(left);
            if (wins(&s, peaks[place], place) && accept_spike(&s, pass, place, peaks[place]))
                won |= left & -left;
        }
        s.won[(int64_t)cell * s.bank.groups + group] = won;
    }
}

/* Subtracts a spike from a group's scores in one tile, and marks the cells that changed. */
ALWAYS_INLINE void subtract(const gpuspk_search *s, int32_t place, gpuspk_win win, int32_t group,
                            int32_t first_cell, uint64_t changed[GROUP]) {
    const int64_t span = 2 * (int64_t)s->bank.length - 1, start = win.position - span / 2,
                  tile = (int64_t)first_cell << s->cell_bits, begin = max64(start, tile),
                  end = min64(min64(start + span, s->positions),
                              tile + (GPUSPK_UPDATE_CELLS << s->cell_bits));
    if (begin >= end)
        return;
    const uint64_t cells = (~0ULL << ((begin - tile) >> s->cell_bits)) &
                           (~0ULL >> (63 - ((end - 1 - tile) >> s->cell_bits)));
    const float *correlations = correlations_from(&s->bank, place, group) + (begin - start);
    for (uint32_t met = s->bank.overlaps[(int64_t)place * s->bank.groups + group]; met;
         met &= met - 1, correlations += span) {
        float *scores = s->scores + (group * GROUP + __builtin_ctz(met)) * s->pitch + begin;
        for (int64_t i = 0; i < end - begin + LINE; i += LINE)
            prefetch(scores, 3 * s->pitch + i);
#pragma omp simd
        for (int64_t i = 0; i < end - begin; i++)
            scores[i] -= win.amplitude * correlations[i];
        changed[__builtin_ctz(met)] |= cells;
    }
}

void ISA_NAME(update)(const gpuspk_search *search, int32_t group, int32_t first_cell) {
    const gpuspk_search s = *search;
    const int32_t *reach = s.bank.reach + 2 * (int64_t)group, begin = first_cell << s.cell_bits,
                  last = within(&s, begin, (GPUSPK_UPDATE_CELLS << s.cell_bits) + s.bank.length - 2,
                                1);
    uint64_t changed[GROUP] = {0};
    for (int64_t cell = within(&s, begin, s.bank.length - 1, 0) >> s.cell_bits;
         cell <= last >> s.cell_bits; cell++)
        for (int32_t other = reach[0]; other < reach[1]; other++)
            for (uint32_t won = s.won[cell * s.bank.groups + other]; won; won &= won - 1) {
                const int32_t place = other * GROUP + __builtin_ctz(won);
                subtract(&s, place, s.wins[cell * s.peak_pitch + place], group, first_cell,
                         changed);
            }
    for (int i = 0; i < GROUP; i++)
        if (changed[i])
            ISA_NAME(find_peaks)(&s, group * GROUP + i, first_cell, changed[i]);
}
