#include "frontend/spikes/bursts.h"
#include "frontend/spikes/levels.h"

#include <math.h>
#include <stddef.h>

enum { BELOW, ABOVE };

/* Factors from one band to the next, and from one spike of a burst to the next. */
static const double band_step = 1.1, least_ratio = 0.6, most_ratio = 1.15;

/* In seconds: those within a burst, and one after which a spike has its full size again. */
static const double shortest_interval = 0.002, longest_interval = 0.02, recovery = 0.06;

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
    const bool rises = follows && size > most_ratio * tally->size,
               falls = follows && !rises && size > least_ratio * tally->size,
               goes_on = falls && size < range[0] && tally->is_own;
    if (own) {
        own->all++;
        own->lone += interval > recovery;
        for (int f = 0; f < GPUSPK_FEATURES; f++)
            own->departures[f] += (float)shape->features[f] / GPUSPK_FEATURE_STEPS;
        own->falling += goes_on;
        own->rising += rises && size > range[2];
    }
    if (earlier) {
        earlier->falling += falls && !own && tally->size > range[2];
        earlier->rising += rises && tally->size < range[0];
    }
    tally->seconds = seconds;
    tally->size = size;
    tally->is_own = size >= range[0] || goes_on;
}

/* A burst's spikes broaden a little, but stay in their place. Noise gives each departure of one
 * spike about a tenth. */
static bool has_other_shape(const gpuspk_burst_band *band) {
    const double furthest = 0.2, weight_of_waves = 0.5;
    double squares = 0;
    for (int f = 0; f < GPUSPK_FEATURES; f++)
        squares +=
            (f < GPUSPK_CORE_CHANNELS ? 1 : weight_of_waves) *
            (pow(band->departures[f], 2) - (band->departures[f] != 0 ? 0.02 * band->all : 0));
    return squares > pow(furthest * band->all, 2);
}

/* Another neuron comes before the unit too, and on its own, even if both follow one stimulus. But a
 * burst's first spike may well stay alone. */
void gpuspk_widen_for_bursts(const gpuspk_burst_tally *tally, double *range) {
    const double least_shares[] = {[BELOW] = 0.4, [ABOVE] = 0.2};
    for (int side = BELOW; side <= ABOVE; side++) {
        double lead = 0, most = 0, falling = 0, rising = 0;
        int taken = 0;
        for (int i = 0; i < GPUSPK_BURST_BANDS && !has_other_shape(tally->bands[side] + i); i++) {
            const gpuspk_burst_band band = tally->bands[side][i];
            falling += band.falling;
            rising += band.rising;
            lead += band.falling - 2 * band.rising - least_shares[side] * band.all -
                    (side == BELOW ? 5 * band.lone : 0);
            if (lead > most && falling > 3 * rising + GPUSPK_SHORTEST_RUN) {
                most = lead;
                taken = i + 1;
            }
        }
        range[side == BELOW ? 0 : 2] *= pow(band_step, side == BELOW ? -taken : taken);
    }
}
