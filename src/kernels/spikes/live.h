/* The rules of live matching on one batch, which both backends share.
 *
 * The templates describe data that a filter H has run over forward and backward. The backward pass
 * is H's transpose, so a template's score with such data is the inner product of H template with
 * H data. Live data are therefore filtered only forward, and so are the templates' temporal
 * factors. A score then needs no backward pass, and tends to the offline one as the samples under
 * the filtered template's tail arrive. The templates' cross-correlations stay as they are.
 *
 * A window holds the scores of the last `span` positions, to which each batch adds its samples'
 * terms. A greedy pursuit then runs on a trial copy. Its spikes among the first `batch` positions
 * are final, and are subtracted from the window too. The later ones only keep their neighbours from
 * being mistaken, and are found again when more is known of them. */
#ifndef GPUSPK_KERNELS_SPIKES_LIVE_H
#define GPUSPK_KERNELS_SPIKES_LIVE_H

#include "kernels/spikes/pursuit.h"

/* Rows are padded to a multiple of this many values. */
enum { GPUSPK_LIVE_RUN = 32 };

typedef struct {
    int32_t position, number;
    float amplitude;
} gpuspk_found_spike;

typedef struct {
    int32_t count, cut_short;
} gpuspk_live_outcome;

typedef struct gpuspk_live_search {
    /* Its bank and its threshold, the trial scores, and in `peaks` one key for each place. */
    gpuspk_search trial;
    int32_t batch, span;
    int32_t padded_batch, padded_span, pitch; /* the last is their sum */
    const float *samples;                     /* [channel][padded_batch], with zeros at the end */
    const float *weights; /* [entry of the bank's supports][rank]: the spatial factors */
    /* [place][rank][pitch]: the filtered temporal factors, backward and among zeros. Sample s of a
     * batch adds its mix times element j + padded_batch - 1 - s to the score at position j. */
    const float *filters;
    float *scores; /* [place][pitch], with zeros from `span` on */
    int32_t most_spikes;
    gpuspk_live_outcome *outcome;
    gpuspk_found_spike *spikes; /* final or not, in the order in which they were found */
} gpuspk_live_search;

/* The positions that a spike changes are from `begin` to before `end`. */
typedef struct {
    int32_t place, position, begin, end;
    float amplitude;
} gpuspk_live_win;

GPUSPK_INLINE gpuspk_live_win win_of(const gpuspk_search *s, int32_t place, uint64_t key) {
    const int32_t position = position_of(key);
    const gpuspk_live_win win = {place, position, (int32_t)max64(position - s->bank.length + 1, 0),
                                 position + s->bank.length, s->scores[place * s->pitch + position]};
    return win;
}

GPUSPK_INLINE gpuspk_found_spike found_spike_of(const gpuspk_search *s, gpuspk_live_win win) {
    const gpuspk_found_spike spike = {win.position, s->bank.numbers[win.place], win.amplitude};
    return spike;
}

#endif
