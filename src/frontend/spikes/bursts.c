#include "frontend/spikes/bursts.h"
#include "frontend/spikes/levels.h"

#include <math.h>
#include <stddef.h>

enum { BELOW, ABOVE };

static const double band_step = 1.1, least_rise = 1.15, shortest_interval = 0.002,
                    longest_interval = 0.02;

/* NULL within the range. */
static gpuspk_burst_band *band_of(gpuspk_burst_tally *tally, const double *range, double size) {
    if (size >= range[0] && size <= range[2])
        return NULL;
    const double beyond = size < range[0] ? range[0] / size : size / range[2];
    return tally->bands[size < range[0] ? BELOW : ABOVE] +
           (int)fmin(log(beyond) / log(band_step), GPUSPK_BURST_BANDS - 1);
}

void gpuspk_tally_bursts(gpuspk_burst_tally *tally, const double *range, double seconds,
                         double size, const gpuspk_shape *shape) {
    if (!(size > range[1] / furthest_level && size < range[1] * furthest_level))
        return;
    const double interval = seconds - tally->seconds;
    const bool follows =
        tally->size > 0 && interval >= shortest_interval && interval <= longest_interval;
    gpuspk_burst_band *own = band_of(tally, range, size),
                      *earlier = follows ? band_of(tally, range, tally->size) : NULL;
    const bool rises = follows && size > least_rise * tally->size,
               goes_on =
                   follows && !rises && size < range[0] && 2 * size > tally->size && tally->is_own;
    if (own) {
        own->all++;
        for (int c = 0; c < GPUSPK_CORE_CHANNELS; c++)
            own->departures[c] += (float)shape->features[c] / GPUSPK_FEATURE_STEPS;
        own->falling += goes_on;
        own->rising += rises && size > range[2];
    }
    if (earlier) {
        earlier->falling += !own && tally->size > range[2];
        earlier->rising += rises && tally->size < range[0];
    }
    tally->seconds = seconds;
    tally->size = size;
    tally->is_own = size >= range[0] || goes_on;
}

/* A burst's spikes broaden, but stay in their place. A neuron that the unit drives lies elsewhere.
 * Noise gives each departure of one spike about a tenth. */
static bool is_elsewhere(const gpuspk_burst_band *band) {
    const double furthest = 0.2;
    double squares = 0;
    for (int c = 0; c < GPUSPK_CORE_CHANNELS; c++)
        squares += pow(band->departures[c], 2) - 0.02 * band->all;
    return squares > pow(furthest * band->all, 2);
}

/* Another neuron comes before the unit as often as after it, even if both follow one stimulus. A
 * small spike needs one before it, but a burst's first spike may well stay alone. */
void gpuspk_widen_for_bursts(const gpuspk_burst_tally *tally, double *range) {
    const double least_shares[] = {[BELOW] = 0.4, [ABOVE] = 0.2};
    for (int side = BELOW; side <= ABOVE; side++) {
        double lead = 0, most = 0, falling = 0, rising = 0;
        int taken = 0;
        for (int i = 0; i < GPUSPK_BURST_BANDS && !is_elsewhere(tally->bands[side] + i); i++) {
            const gpuspk_burst_band band = tally->bands[side][i];
            falling += band.falling;
            rising += band.rising;
            lead += band.falling - 2 * band.rising - least_shares[side] * band.all;
            if (lead > most && falling > 3 * rising + GPUSPK_SHORTEST_RUN) {
                most = lead;
                taken = i + 1;
            }
        }
        range[side == BELOW ? 0 : 2] *= pow(band_step, side == BELOW ? -taken : taken);
    }
}
