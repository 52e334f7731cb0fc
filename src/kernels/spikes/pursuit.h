/* The rules of matching pursuit on one batch, which both backends share (Mallat and Zhang,
 * "Matching pursuits with time-frequency dictionaries", 1993; for spikes, Pachitariu et al., "Fast
 * and accurate spike sorting of high-channel count probes with KiloSort", 2016).
 *
 * A score is the correlation of a template with the data at one position, and all scores are
 * computed once. Each pass then does non-maximum suppression: a score wins if no rival template has
 * a better one less than a template's length away. Subtracting a winner from the data changes the
 * scores by its cross-correlations with the templates that it overlaps, so a pass subtracts those
 * from the scores directly. A cell is a run of positions no longer than a template. Only a
 * template's peak in a cell can win, so passes compare peaks. */
#ifndef GPUSPK_KERNELS_SPIKES_PURSUIT_H
#define GPUSPK_KERNELS_SPIKES_PURSUIT_H

#include "kernels/step.h"

/* The rank-one factors that share one read of the data; the templates in a group, which has a bit
 * for each in one word; and the positions in a time block, which is marked dirty as a whole. */
enum { GPUSPK_FILTERS = 12, GPUSPK_TEMPLATE_GROUP = 32, GPUSPK_TIME_BLOCK = 128 };

/* Kernels may read this far past a row of data, and write this far past a row of scores. */
enum { GPUSPK_SPIKE_SLACK = 1280 };

typedef struct {
    float threshold, lowest, usual, highest;
} gpuspk_amplitude_range;

/* The templates, as sums of `rank` temporal times spatial factors. They are sorted by their
 * supports, the channels that they cover, and a template's place is its index in that order. A
 * bundle is `members` neighbours that are scored together, with up to GPUSPK_FILTERS factors in
 * all. A template of higher rank is scored in several `pieces`. */
typedef struct {
    int32_t count, length, rank, channels;
    int32_t taps; /* the length, rounded up to a multiple of 8 */
    int32_t groups, members, pieces;
    const int32_t *numbers, *places; /* the caller's number at each place, and the reverse */
    const float *temporal;           /* [place][rank][taps] */
    const float *spatial;            /* [place][rank][channels] */
    const int64_t *support_starts;   /* per place */
    const int32_t *supports;
    const int64_t *bundle_starts; /* into the next two arrays; all are even */
    const int32_t *bundle_channels;
    const float *mixes;        /* spatial weights, [entry][piece][GPUSPK_FILTERS] */
    const uint32_t *overlaps;  /* [place][group]: bits of the templates that share a channel */
    const int64_t *first_pair; /* [place][group]: the bits set in earlier words of `overlaps` */
    const int32_t *reach; /* [group][2]: the first group that it overlaps, and one past the last */
    float *correlations;  /* [overlapping pair][2 length - 1], with lag 0 in the middle */
    int64_t pairs;
    float *ceilings; /* [segment][overlapping pair], if the backend defers subtractions */
    const gpuspk_amplitude_range *ranges; /* per place; NULL for the plain pursuit */
} gpuspk_bank;

typedef struct __attribute__((aligned(8))) {
    float amplitude;
    int32_t position;
} gpuspk_win;

/* The counters of a search, which start as zeros. */
typedef struct {
    int64_t found; /* all winners, even those outside their range of amplitudes */
    int64_t listed, before,
        owned;        /* those in range: all, and those before and inside the range `own` */
    int64_t marks[2]; /* `found` after the last even and the last odd pass */
    int64_t passes, cut_short;
} gpuspk_search_state;

typedef struct {
    gpuspk_bank bank;
    const float *data; /* [channel][data_pitch], finite all over */
    float *scores;     /* [place][pitch] */
    int64_t data_pitch, pitch;
    int32_t positions, first_bundle, end_bundle;

    uint64_t *peaks;  /* [cell][peak_pitch]; NULL to only score, with nothing below set */
    gpuspk_win *wins; /* the same */
    int64_t peak_pitch;
    uint32_t *won;        /* [cell][group]: the winners of the last pass */
    int32_t *dirty_until; /* per time block: the last pass that must examine it; zeros at first */
    void *ledger;         /* for a backend that defers subtractions */
    int cell_bits, number_bits;
    float threshold; /* the lowest of any template */
    bool either_sign, all_rivals;
    int32_t own[2]; /* the range of positions that the batch reports, without its margins */
    int64_t most_passes, most_spikes;
    gpuspk_search_state *state;
    uint64_t *keys; /* per spike: its position above its template's number */
    float *amplitudes;
    int64_t capacity; /* further spikes are only counted */
} gpuspk_search;

GPUSPK_INLINE int bits_set(uint32_t word) {
#ifdef __CUDA_ARCH__
    return __popc(word);
#else
    return __builtin_popcount(word);
#endif
}

GPUSPK_INLINE int32_t cells_of(const gpuspk_search *s) {
    return (int32_t)ceil_div(s->positions, (int64_t)1 << s->cell_bits);
}

/* A ceiling is the most that subtracting a spike of amplitude 1 adds to the strength of another
 * template's scores in a cell. The lags at which a cell can begin are taken in segments, which are
 * half as long as a cell. */
GPUSPK_INLINE int segment_bits(int cell_bits) {
    return cell_bits > 0 ? cell_bits - 1 : 0;
}

GPUSPK_INLINE int64_t segments_of(const gpuspk_search *s) {
    return ((2 * (int64_t)s->bank.length - 3 + (1 << s->cell_bits)) >> segment_bits(s->cell_bits)) +
           1;
}

GPUSPK_INLINE float strength_of(const gpuspk_search *s, float score) {
    return s->either_sign ? fabsf(score) : score;
}

/* Twice the log posterior of a spike, up to a constant, under a normal prior on its amplitude with
 * a deviation of 15% of the usual one (Pachitariu et al., 2016). The penalty is capped, because
 * overlapping spikes give heavy tails. The result rises with the strength, so a cell's peak stays
 * where its score peaks. */
GPUSPK_INLINE float log_posterior(float strength, float usual) {
    const float cap = 36, miss = strength - usual,
                penalty = usual > 0 ? miss * miss / fmaf(0.0225F * usual, usual, 1) : 0;
    return fmaf(strength, strength, penalty < cap ? cap - penalty : 0);
}

/* A peak as one integer: the larger key wins, and among equal scores the earlier position does. A
 * strength that cannot win gives 0. */
GPUSPK_INLINE uint64_t peak_key(const gpuspk_search *s, int32_t place, float strength,
                                int32_t position) {
    if (!(strength > s->threshold) ||
        (s->bank.ranges && strength <= s->bank.ranges[place].threshold))
        return 0;
    const float merit =
        s->bank.ranges ? log_posterior(strength, s->bank.ranges[place].usual) : strength;
    uint32_t bits;
    memcpy(&bits, &merit, sizeof bits);
    return (uint64_t)bits << 32 | ~(uint32_t)position;
}

GPUSPK_INLINE int32_t position_of(uint64_t key) {
    return (int32_t) ~(uint32_t)key;
}

GPUSPK_INLINE uint32_t members_of(const gpuspk_bank *bank, int32_t group) {
    const int32_t left = bank->count - group * GPUSPK_TEMPLATE_GROUP;
    return left < GPUSPK_TEMPLATE_GROUP ? (1U << left) - 1 : ~0U;
}

/* A bit for each template of a group that competes with the one at `place`. */
GPUSPK_INLINE uint32_t rivals_in(const gpuspk_search *s, int32_t place, int32_t group) {
    return s->all_rivals ? members_of(&s->bank, group)
                         : s->bank.overlaps[(int64_t)place * s->bank.groups + group];
}

/* The range of groups that hold a template's rivals: its start if `end` is 0, and else its end. */
GPUSPK_INLINE int32_t rival_groups(const gpuspk_search *s, int32_t place, int end) {
    return s->all_rivals ? end * s->bank.groups
                         : s->bank.reach[place / GPUSPK_TEMPLATE_GROUP * 2 + end];
}

/* The first position (if `end` is 0) or the last that lies within `reach` of a given one. */
GPUSPK_INLINE int32_t within(const gpuspk_search *s, int32_t position, int64_t reach, int end) {
    return (int32_t)(end ? min64(position + reach, s->positions - 1) : max64(position - reach, 0));
}

/* Whether a rival beats `key` in the cell where the rival's peak is `other`. If that peak is too
 * far away to compete, the part of the cell that is near enough is searched. The lower template
 * number wins a tie. */
GPUSPK_INLINE bool is_beaten(const gpuspk_search *s, uint64_t key, int32_t place, int32_t rival,
                             uint64_t other) {
    if (other < key)
        return false;
    const uint64_t to_beat = key - (s->bank.numbers[rival] < s->bank.numbers[place]);
    const int32_t first = within(s, position_of(key), s->bank.length - 1, 0),
                  last = within(s, position_of(key), s->bank.length - 1, 1),
                  peak = position_of(other), in_cell = (1 << s->cell_bits) - 1;
    if (peak >= first && peak <= last)
        return other > to_beat;
    const float *scores = s->scores + rival * s->pitch;
    gpuspk_win best = {0, 0};
    for (int32_t at = peak < first ? first : peak & ~in_cell;
         at <= (peak < first ? (int32_t)min64(peak | in_cell, last) : last); at++) {
        const gpuspk_win here = {strength_of(s, scores[at]), at};
        best = here.amplitude > best.amplitude ? here : best;
    }
    return peak_key(s, rival, best.amplitude, best.position) > to_beat;
}

GPUSPK_INLINE int64_t count_atomically(int64_t *counter) {
#ifdef __CUDA_ARCH__
    return (int64_t)atomicAdd((unsigned long long *)counter, 1ULL);
#else
    return __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
#endif
}

/* Threads may race here, but all store the same number, and a reader may see either value. */
GPUSPK_INLINE void mark_dirty(const gpuspk_search *s, int32_t block, int32_t pass) {
#ifdef __CUDA_ARCH__
    s->dirty_until[block] = pass;
#else
    __atomic_store_n(&s->dirty_until[block], pass, __ATOMIC_RELAXED);
#endif
}

GPUSPK_INLINE bool is_dirty(const gpuspk_search *s, int32_t position, int32_t pass) {
#ifdef __CUDA_ARCH__
    return s->dirty_until[position / GPUSPK_TIME_BLOCK] >= pass;
#else
    return __atomic_load_n(&s->dirty_until[position / GPUSPK_TIME_BLOCK], __ATOMIC_RELAXED) >= pass;
#endif
}

/* Whether the last pass accepted nothing. */
GPUSPK_INLINE bool is_settled(const gpuspk_search_state *state, int64_t passes_done) {
    return passes_done > state->passes;
}

GPUSPK_INLINE void list_spike(const gpuspk_search *s, int32_t place, gpuspk_win win) {
    const int64_t slot = count_atomically(&s->state->listed);
    if (win.position < s->own[1])
        count_atomically(win.position < s->own[0] ? &s->state->before : &s->state->owned);
    if (slot < s->capacity) {
        s->keys[slot] = (uint64_t)win.position << s->number_bits | (uint64_t)s->bank.numbers[place];
        s->amplitudes[slot] = win.amplitude;
    }
}

/* Records a winner of a pass, counted from 0. False if a limit forbids it. */
GPUSPK_INLINE bool accept_spike(const gpuspk_search *s, int32_t pass, int32_t place, uint64_t key) {
    gpuspk_search_state *state = s->state;
    const int32_t position = position_of(key);
    if (pass >= s->most_passes || state->marks[~pass & 1] >= s->most_spikes) {
        count_atomically(&state->cut_short);
        return false;
    }
    const gpuspk_win win = {s->scores[place * s->pitch + position], position};
    s->wins[(position >> s->cell_bits) * s->peak_pitch + place] = win;
    const int64_t reach = 2 * ((int64_t)s->bank.length - 1);
    const float strength = strength_of(s, win.amplitude);
    count_atomically(&state->found);
    if (!s->bank.ranges ||
        (strength >= s->bank.ranges[place].lowest && strength <= s->bank.ranges[place].highest))
        list_spike(s, place, win);
    for (int32_t block = within(s, position, reach, 0) / GPUSPK_TIME_BLOCK;
         block <= within(s, position, reach, 1) / GPUSPK_TIME_BLOCK; block++)
        mark_dirty(s, block, pass + 1);
    return true;
}

/* One thread calls this once a pass has all its winners. */
GPUSPK_INLINE void close_pass(gpuspk_search_state *state, int32_t pass) {
    if (state->found > state->marks[~pass & 1])
        state->passes = pass + 1;
    state->marks[pass & 1] = state->found;
}

/* A template's cross-correlations with those of a group that it overlaps, one after another. */
GPUSPK_INLINE float *correlations_from(const gpuspk_bank *bank, int32_t place, int32_t group) {
    return bank->correlations + bank->first_pair[(int64_t)place * bank->groups + group] *
                                    (2 * (int64_t)bank->length - 1);
}

#endif
