/* Steps that bridge the gaps which lost packets leave, filled with zeros. Beside a channel's
 * offset, the edges of such a gap are steps that ring in the filter. Outside gaps they read two
 * values of a row. */
#ifndef GPUSPK_KERNELS_SPIKES_GAPS_H
#define GPUSPK_KERNELS_SPIKES_GAPS_H

#include "kernels/step.h"

/* In rows. Shorter runs occur by chance in coarse samples, and an edge fades over at most the
 * second. */
enum { GPUSPK_SHORTEST_GAP = 8, GPUSPK_LONGEST_FADE = 512 };

/* Raw samples, [row][input], of which `picks` names the channels. */
typedef struct {
    float *data;
    int64_t rows, inputs, channels;
    const int32_t *picks;
    uint8_t *in_gap; /* per row */
} step_find_gaps, step_bridge_gaps;

/* Per row: it is in a gap if all channels have one value. */
GPUSPK_INLINE void find_gaps(const step_find_gaps *s, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row++) {
        const float *x = s->data + row * s->inputs;
        int64_t c = 1;
        while (c < s->channels && x[s->picks[c]] == x[s->picks[0]])
            c++;
        s->in_gap[row] = c == s->channels;
    }
}

/* Falls from 1 to 0 with no jump in its slope or its curvature. */
GPUSPK_INLINE float fade_at(int64_t distance, int64_t length) {
    const float x = fminf((float)distance / (float)length, 1);
    return 1 - x * x * x * (10 + x * (6 * x - 15));
}

/* Per row: in a gap, the rows at its two edges fade in. Those are in no gap, so nothing writes
 * them. */
GPUSPK_INLINE void bridge_gaps(const step_bridge_gaps *s, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row++) {
        int64_t edges[2] = {row, row};
        while (edges[0] >= max64(row - GPUSPK_LONGEST_FADE, 0) && s->in_gap[edges[0]])
            edges[0]--;
        while (edges[1] < min64(row + GPUSPK_LONGEST_FADE, s->rows) && s->in_gap[edges[1]])
            edges[1]++;
        if (edges[1] - edges[0] <= GPUSPK_SHORTEST_GAP)
            continue;
        float *x = s->data + row * s->inputs;
        const float level = x[s->picks[0]];
        for (int side = 0; side < 2; side++) {
            const int64_t edge = edges[side];
            if (edge < 0 || edge == s->rows || s->in_gap[edge])
                continue;
            const float weight = fade_at(side ? edge - row : row - edge,
                                         min64(edges[1] - edges[0], GPUSPK_LONGEST_FADE));
            for (int64_t c = 0; c < s->inputs; c++)
                x[c] += weight * (s->data[edge * s->inputs + c] - level);
        }
    }
}

#endif
