/* The spikes of a burst shrink one after another, so a unit that bursts has several modes of
 * amplitude. Their order in time tells them from those of another neuron. */
#ifndef GPUSPK_FRONTEND_SPIKES_BURSTS_H
#define GPUSPK_FRONTEND_SPIKES_BURSTS_H

#include "kernels/spikes/shapes.h"

enum { GPUSPK_BURST_BANDS = 10 };

/* The spikes in a narrow band of amplitudes outside a unit's range. */
typedef struct {
    double all, lone;       /* the second came after no other spike */
    double falling, rising; /* those beside one of the unit's, by the order of the two sizes */
    float departures[GPUSPK_FEATURES]; /* from the template's shape, summed over all */
} gpuspk_burst_band;

/* It starts as zeros. */
typedef struct {
    gpuspk_burst_band bands[2][GPUSPK_BURST_BANDS]; /* below the range and above it, outwards */
    double seconds, size;                           /* of the latest spike */
    bool is_own; /* it reached the range, or went on from there */
} gpuspk_burst_tally;

/* Takes a template's spikes in their order. `range` is its lowest, usual and highest amplitude. */
void gpuspk_tally_bursts(gpuspk_burst_tally *tally, const double *range, double seconds,
                         double size, const gpuspk_shape *shape);

/* Widens the range over the amplitudes at which the unit's bursts begin and end. */
void gpuspk_widen_for_bursts(const gpuspk_burst_tally *tally, double *range);

#endif
