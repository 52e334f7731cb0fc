/* Steps that find dead channels and artefacts in a batch, and remove the latter before matching.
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
