/* Steps that find dead or noisy channels and artefacts in a batch, and remove them before matching.
 * Detection reads only a subsample of the data, and repair touches only what was detected. */
#ifndef GPUSPK_KERNELS_SPIKES_GUARD_H
#define GPUSPK_KERNELS_SPIKES_GUARD_H

#include "kernels/step.h"

enum { GPUSPK_NOISE_BLOCK = 1024, GPUSPK_NOISE_STRIDE = 16 };

/* The bits of a channel's mark. One that is only loud, as in a burst of spikes, is not bad. */
enum { GPUSPK_MARK_NOISY = 1, GPUSPK_MARK_DEAD = 2, GPUSPK_MARK_LOUD = 4 };

enum { GPUSPK_JUMP_SAMPLES = 6 };

/* A batch of raw samples, [row][input]. After a reference, a dead channel would be flat no more. */
typedef struct {
    const float *data;
    int64_t rows, inputs, channels;
    int64_t before, after; /* the rows of its margins, which lie around it */
    const int32_t *picks;
    const float *noise; /* per channel */
    uint8_t *marks;     /* [block][channel] */
    /* For follow_dead() alone: the number of the first row in the stream, each channel's share of
     * small steps, and its latest samples as [GPUSPK_JUMP_SAMPLES][channel]. Both are zeros before
     * the first batch. */
    int64_t first;
    float *shares, *latest;
} step_find_dead, step_follow_dead;

/* Between samples that are a stride apart, a fifth of a sound channel's steps are this small, and
 * five sixths of those of a channel with a fifth of the noise. */
GPUSPK_INLINE bool is_small_step(float from, float to, float noise) {
    return fabsf(to - from) < 0.4F * noise;
}

/* Whether six samples, which are a stride apart and so many floats in memory, hold a jump in their
 * middle, as from a loose contact. A spike may be as large, but it comes back sooner. */
GPUSPK_INLINE bool is_jump(const float *x, int64_t apart, float noise) {
    const float from = x[2 * apart], jump = x[3 * apart] - from, slack = 0.3F * fabsf(jump);
    return noise > 0 && fabsf(jump) > 60 * noise && fabsf(x[0] - from) < slack &&
           fabsf(x[apart] - from) < slack && (x[4 * apart] - from) / jump > 0.3F &&
           (x[5 * apart] - from) / jump > 0.3F;
}

/* Whether a channel jumps between two rows. */
GPUSPK_INLINE bool jumps(const step_find_dead *s, int64_t channel, int64_t from, int64_t to) {
    const int64_t stride = GPUSPK_NOISE_STRIDE,
                  end = min64(to - 2 * stride, s->rows + s->after - 5 * stride);
    bool found = false;
    for (int64_t row = max64(from - 3 * stride, -s->before); row < end; row += stride)
        found |= is_jump(s->data + row * s->inputs + s->picks[channel], stride * s->inputs,
                         s->noise[channel]);
    return found;
}

/* Whether over three quarters of the steps between two rows are small. */
GPUSPK_INLINE bool stands_still(const step_find_dead *s, int64_t channel, int64_t from,
                                int64_t to) {
    const float *x = s->data + s->picks[channel];
    const int64_t apart = max64((to - from) * GPUSPK_NOISE_STRIDE / GPUSPK_NOISE_BLOCK, 1);
    int seen = 0, small = 0;
    for (int64_t row = from; row + GPUSPK_NOISE_STRIDE < to; row += apart, seen++)
        small += is_small_step(x[row * s->inputs], x[(row + GPUSPK_NOISE_STRIDE) * s->inputs],
                               s->noise[channel]);
    return seen >= 48 && 4 * small > 3 * seen;
}

/* Per block and channel. A short last block is extended back. The filter rings on both sides of
 * a jump, so the margins count for the first block and the last. */
GPUSPK_INLINE void find_dead(const step_find_dead *s, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i++) {
        const int64_t block = i / s->channels, c = i % s->channels,
                      last = min64((block + 1) * GPUSPK_NOISE_BLOCK, s->rows);
        const bool dead = stands_still(s, c, max64(last - GPUSPK_NOISE_BLOCK, 0), last) ||
                          (block == 0 && stands_still(s, c, -s->before, 0)) ||
                          (last == s->rows && stands_still(s, c, last, last + s->after));
        const bool loose = jumps(s, c, block == 0 ? -s->before : block * GPUSPK_NOISE_BLOCK,
                                 last == s->rows ? last + s->after : last);
        s->marks[i] = dead ? GPUSPK_MARK_DEAD : loose ? GPUSPK_MARK_NOISY : 0;
    }
}

/* Per channel: the same rules without looking ahead. The batch is judged by the share of small
 * steps before it, in which a step's weight fades over about a block. A jump counts as a block of
 * them. */
GPUSPK_INLINE void follow_dead(const step_follow_dead *s, int64_t begin, int64_t end) {
    const int64_t n = s->channels, newest = (GPUSPK_JUMP_SAMPLES - 1) * n;
    for (int64_t block = 0; block * GPUSPK_NOISE_BLOCK < s->rows; block++)
        for (int64_t c = begin; c < end; c++)
            s->marks[block * n + c] = s->shares[c] > 0.75F ? GPUSPK_MARK_DEAD : 0;
    for (int64_t row = round_up(s->first, GPUSPK_NOISE_STRIDE) - s->first; row < s->rows;
         row += GPUSPK_NOISE_STRIDE)
        for (int64_t c = begin; c < end; c++) {
            float *latest = s->latest + c;
            for (int64_t at = 0; at < newest; at += n)
                latest[at] = latest[at + n];
            latest[newest] = s->data[row * s->inputs + s->picks[c]];
            /* A share that fell to 0 would pass through the subnormal numbers, which are slow. */
            const float small =
                is_small_step(latest[newest - n], latest[newest], s->noise[c]) ? 1 : 1e-6F;
            s->shares[c] += (small - s->shares[c]) * GPUSPK_NOISE_STRIDE / GPUSPK_NOISE_BLOCK;
            if (s->first + row >= (int64_t)GPUSPK_JUMP_SAMPLES * GPUSPK_NOISE_STRIDE &&
                is_jump(latest, n, s->noise[c]))
                s->shares[c] = 1;
        }
}

enum { GPUSPK_TAIL_ROWS = 128, GPUSPK_NOISE_STATES = 6 };

/* A batch of filtered samples, [row][channel], in blocks of GPUSPK_NOISE_BLOCK rows. */
typedef struct {
    float *data;
    int64_t rows, channels;
    const float *noise;     /* per channel */
    const float *precision; /* [channel][channel]: the inverse of the noise's covariance */
    /* [block][channel]: the marks, which start with the dead channels', and those that stand. The
     * latter start as zeros. */
    uint8_t *marks, *bad;
    int32_t *counts; /* per block: how many of its channels are bad */
    /* For follow_noisy() alone: the high-pass's corner in radians per sample, and each channel's
     * state as [GPUSPK_NOISE_STATES][channel], which is zeros before the first batch. */
    float corner, *states;
} step_find_noisy, step_follow_noisy, step_widen_marks, step_replace_bad;

/* In a dense burst the tails of large spikes fill a channel as noise would. But spikes reach
 * further to one side than to the other, unlike most noise, and show on other channels, unlike the
 * crackle of a loose contact. This is the second test, for a peak of some size. */
GPUSPK_INLINE bool shows_elsewhere(const step_find_noisy *s, int64_t row, int64_t channel,
                                   float size) {
    bool shows = false;
    for (int64_t c = 0; c < s->channels; c++)
        shows |= c != channel && fabsf(s->data[row * s->channels + c]) >
                                     (size / 4 > 4 * s->noise[c] ? size / 4 : 4 * s->noise[c]);
    return shows;
}

/* How large the tails of the spikes between two rows may be. */
GPUSPK_INLINE float tails_between(const step_find_noisy *s, int64_t channel, int64_t from,
                                  int64_t to) {
    float lowest = 0, highest = 0, size = 0;
    int64_t peak = from;
    for (int64_t row = from; row < to; row++) {
        const float x = s->data[row * s->channels + channel];
        lowest = x < lowest ? x : lowest;
        highest = x > highest ? x : highest;
        peak = fabsf(x) > size ? row : peak;
        size = fabsf(x) > size ? fabsf(x) : size;
    }
    return shows_elsewhere(s, peak, channel, size) ? 0.7F * fabsf(lowest + highest) : 0;
}

GPUSPK_INLINE bool is_loud_sample(float x, float noise, float tails) {
    return fabsf(x) > (tails > 2.5F * noise ? tails : 2.5F * noise);
}

/* Whether over 40% of the subsample between two rows is loud. Only if `heeds_tails` is set does it
 * read the other rows too. */
GPUSPK_INLINE bool is_mostly_loud(const step_find_noisy *s, int64_t channel, int64_t from,
                                  int64_t to, bool heeds_tails) {
    int seen = 0, over = 0;
    for (int64_t first = from; first < to; first += GPUSPK_TAIL_ROWS) {
        const int64_t last = min64(first + GPUSPK_TAIL_ROWS, to);
        const float tails = heeds_tails ? tails_between(s, channel, first, last) : 0;
        for (int64_t row = first; row < last; row += GPUSPK_NOISE_STRIDE, seen++)
            over += is_loud_sample(s->data[row * s->channels + channel], s->noise[channel], tails);
    }
    return over >= 8 && 5 * over > 2 * seen;
}

GPUSPK_INLINE uint8_t loud_mark(bool is_noisy) {
    return is_noisy ? GPUSPK_MARK_NOISY : GPUSPK_MARK_LOUD;
}

/* Per block and channel. Counting ignores single spikes, which are large but brief. A short last
 * block is extended back. */
GPUSPK_INLINE void find_noisy(const step_find_noisy *s, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i++) {
        const int64_t c = i % s->channels,
                      last = min64((i / s->channels + 1) * GPUSPK_NOISE_BLOCK, s->rows),
                      first = max64(last - GPUSPK_NOISE_BLOCK, 0);
        if (s->noise[c] > 0 && is_mostly_loud(s, c, first, last, false))
            s->marks[i] |= loud_mark(is_mostly_loud(s, c, first, last, true));
    }
}

GPUSPK_INLINE float next_share(float share, bool counts) {
    return share + ((counts ? 1 : 1e-6F) - share) / GPUSPK_NOISE_BLOCK;
}

/* Takes a channel's share of loud samples that are no tails through the batch. A filter that runs
 * only forward gives a spike a rebound as large as its trough. Adding a fading sum of the earlier
 * samples roughly undoes that. */
GPUSPK_INLINE void follow_tails(const step_follow_noisy *s, int64_t channel) {
    const int64_t n = s->channels;
    const float fading = 1 - 0.5F / GPUSPK_TAIL_ROWS, corner = s->corner < 1 ? s->corner : 1;
    float *state = s->states + n + channel;
    float share = state[0], sum = state[n], lowest = state[2 * n], highest = state[3 * n];
    bool is_spike = state[4 * n] > 0; /* the larger of those two */
    for (int64_t row = 0; row < s->rows; row++) {
        const float x = s->data[row * n + channel];
        sum += corner * (4 * x - sum / 2);
        const float value = x + sum, size = fabsf(value);
        if (size > -lowest && size > highest)
            is_spike = shows_elsewhere(s, row, channel, fabsf(x));
        lowest = value < fading * lowest ? value : fading * lowest;
        highest = value > fading * highest ? value : fading * highest;
        const float tails = is_spike ? 0.8F * fabsf(lowest + highest) : 0;
        share = next_share(share, is_loud_sample(x, s->noise[channel], tails));
    }
    state[0] = share, state[n] = sum, state[2 * n] = lowest, state[3 * n] = highest;
    state[4 * n] = is_spike;
}

/* Per channel: the same rule without looking ahead, in the manner of follow_dead(). Tails are
 * followed only on a channel that is on its way to being loud. */
GPUSPK_INLINE void follow_noisy(const step_follow_noisy *s, int64_t begin, int64_t end) {
    const int64_t n = s->channels;
    float *__restrict loud = s->states;
    for (int64_t block = 0; block * GPUSPK_NOISE_BLOCK < s->rows; block++)
        for (int64_t c = begin; c < end; c++)
            if (s->noise[c] > 0 && loud[c] > 0.4F)
                s->marks[block * n + c] |= loud_mark(loud[n + c] > 0.4F);
    for (int64_t row = 0; row < s->rows; row++)
        for (int64_t c = begin; c < end; c++)
            loud[c] = next_share(loud[c], is_loud_sample(s->data[row * n + c], s->noise[c], 0));
    for (int64_t c = begin; c < end; c++)
        if (s->noise[c] > 0 && loud[c] > 0.15F)
            follow_tails(s, c);
        else
            for (int64_t i = 1; i < GPUSPK_NOISE_STATES; i++)
                loud[i * n + c] = i == 1 ? loud[c] : 0;
}

/* Per block: a mark also stands in the neighbouring blocks, where the fault may have begun or
 * ended. If most channels are loud, too few are left to predict them from, so the block is left to
 * the test for artefacts. If nearly all are dead, the recording has a gap. */
GPUSPK_INLINE void widen_marks(const step_widen_marks *s, int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; block++) {
        const int64_t last = (s->rows - 1) / GPUSPK_NOISE_BLOCK;
        const uint8_t *before = s->marks + max64(block - 1, 0) * s->channels,
                      *own = s->marks + block * s->channels,
                      *after = s->marks + min64(block + 1, last) * s->channels;
        uint8_t *bad = s->bad + block * s->channels;
        const int faults = GPUSPK_MARK_NOISY | GPUSPK_MARK_DEAD;
        int32_t loud = 0, noisy = 0, either = 0;
        for (int64_t c = 0; c < s->channels; c++) {
            const int mark = before[c] | own[c] | after[c];
            noisy += mark & GPUSPK_MARK_NOISY;
            loud += (mark & (GPUSPK_MARK_NOISY | GPUSPK_MARK_LOUD)) != 0;
            either += (mark & faults) != 0;
        }
        const bool gap = 8 * (int64_t)either > 7 * s->channels;
        s->counts[block] = 2 * (int64_t)loud > s->channels ? 0 : gap ? noisy : either;
        for (int64_t c = 0; c < s->channels && s->counts[block] > 0; c++)
            bad[c] = (before[c] | own[c] | after[c]) & (gap ? GPUSPK_MARK_NOISY : faults);
    }
}

/* Per row: replaces the bad channels by their conditional expectation given the others, which up
 * to three Gauss-Seidel sweeps approximate. Those values minimise the whitened row's norm. */
GPUSPK_INLINE void replace_bad(const step_replace_bad *s, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row++) {
        const int32_t count = s->counts[row / GPUSPK_NOISE_BLOCK];
        const uint8_t *bad = s->bad + row / GPUSPK_NOISE_BLOCK * s->channels;
        float *x = s->data + row * s->channels;
        for (int64_t c = 0; c < s->channels && count > 0; c++)
            x[c] = bad[c] ? 0 : x[c];
        for (int64_t sweep = 0; sweep < min64(count, 3); sweep++)
            for (int64_t c = 0; c < s->channels; c++) {
                const float *weights = s->precision + c * s->channels;
                if (!bad[c] || !(weights[c] > 0))
                    continue;
                float sum = 0;
                for (int64_t other = 0; other < s->channels; other++)
                    sum += weights[other] * x[other];
                x[c] -= sum / weights[c];
            }
    }
}

/* A batch of whitened samples. */
typedef struct {
    float *data;
    int64_t rows, channels, margin;
    float level;
    uint8_t *over_level, *blanked; /* per row */
    /* 0, or the margin if blanking must not look ahead. The marks of twice as many earlier rows
     * then lie before `over_level`. */
    int64_t delay;
} step_find_artefacts, step_blank_artefacts;

enum { GPUSPK_OVER_LEVEL = 255 }; /* a row that is only near the level is marked 1 */

/* Per row: marks it if most channels are over the level, or near it. On a large probe it reads only
 * six runs of channels, at equal distances. */
GPUSPK_INLINE void find_artefacts(const step_find_artefacts *s, int64_t begin, int64_t end) {
    const int64_t runs = s->channels > 96 ? 6 : 1, length = runs > 1 ? 16 : s->channels,
                  apart = s->channels / runs;
    for (int64_t row = begin; row < end; row++) {
        int over = 0, near = 0;
        for (int64_t run = 0; run < runs; run++) {
            const float *x = s->data + row * s->channels + run * apart;
            for (int64_t c = 0; c < length; c++) {
                over += fabsf(x[c]) > s->level;
                near += fabsf(x[c]) > 0.65F * s->level;
            }
        }
        s->over_level[row] = 2 * (int64_t)over > runs * length ? (int)GPUSPK_OVER_LEVEL
                                                               : 2 * (int64_t)near > runs * length;
    }
}

/* Per row: zeroes it if a row within the margin is over the level, or enough are near it. A large
 * spike may come near the level too, but for fewer rows than a filter rings after an artefact. */
GPUSPK_INLINE void blank_artefacts(const step_blank_artefacts *s, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row++) {
        const int64_t last = min64(row - s->delay + s->margin + 1, s->rows);
        int32_t weight = 0;
        for (int64_t other = max64(row - s->delay - s->margin, -2 * s->delay); other < last;
             other++)
            weight += s->over_level[other];
        const bool near = weight >= min64(4 + s->margin / 3, GPUSPK_OVER_LEVEL);
        s->blanked[row] = near;
        for (int64_t c = 0; c < s->channels && near; c++)
            s->data[row * s->channels + c] = 0;
    }
}

#endif
