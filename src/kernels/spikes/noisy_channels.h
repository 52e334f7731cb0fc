/* Steps that find the noisy channels of a batch, and replace those and the dead ones. */
#ifndef GPUSPK_KERNELS_SPIKES_NOISY_CHANNELS_H
#define GPUSPK_KERNELS_SPIKES_NOISY_CHANNELS_H

#include "kernels/spikes/guard.h"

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
     * state as [GPUSPK_NOISE_STATES][channel]: its share of loud samples, and then what
     * follow_tails() keeps. It is zeros before the first batch. */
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
            bad[c] =
                (uint8_t)((before[c] | own[c] | after[c]) & (gap ? GPUSPK_MARK_NOISY : faults));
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

#endif
