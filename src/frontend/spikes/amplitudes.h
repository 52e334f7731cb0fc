/* Learning each unit's range of amplitudes from the spikes that a matcher has found.
 *
 * A neuron without a template is found by its neighbours' templates, at amplitudes that are not
 * theirs. So a template's amplitudes have a mode for its own unit, and may have others. */
#ifndef GPUSPK_FRONTEND_SPIKES_AMPLITUDES_H
#define GPUSPK_FRONTEND_SPIKES_AMPLITUDES_H

#include "base/portable.h"

/* A template's tally is a histogram with 32 bins to the octave, from 2^-4 to 2^20. */
enum { GPUSPK_AMPLITUDE_BINS = 768 };

/* Counts a spike in `tally`, which is [templates][GPUSPK_AMPLITUDE_BINS] and starts as zeros. */
void gpuspk_tally_amplitude(double *tally, int32_t number, float amplitude);

/* About how many of a template's spikes have amplitudes between these. */
double gpuspk_tallied_between(const double *tally, int64_t number, double lowest, double highest);

/* Sets `ranges`, [templates][3], to each unit's lowest, usual and highest amplitude. The range lies
 * around one mode of the tally, and ends at a clear valley before another mode, or else well past
 * the mode's own spread. A broad mode that runs into the threshold is multi-unit, and has no ends.
 *
 * `expected` is NULL, or [templates][3]: what is known of the same three, up to one common factor,
 * with 0 for what is not. If the tally confirms the usual ones, that factor is returned, each unit
 * gets the mode near its usual amplitude, and no valley cuts into what was expected. Otherwise 0 is
 * returned and each unit gets its strongest mode. */
double gpuspk_amplitude_ranges(int64_t templates, const double *tally, const double *expected,
                               double *ranges);

/* What noise alone gives a template: by Rice's formula, about `crossings` exp(-a^2 / 2 deviation^2)
 * peaks above a. */
typedef struct {
    double deviation, crossings; /* of its score, and how often that rises through 0 */
    double threshold;            /* of the search */
} gpuspk_score_noise;

/* The amplitude from which a template's spikes are told from noise: that which leaves the most true
 * ones less false ones, with few false ones among them. It lies below the unit's size, unless that
 * is 0 for unknown. If there is none, noise hardly ever reaches the result, which is at least the
 * usual `threshold`. A search at that threshold keeps it unless noise gives a third of the spikes.
 */
double gpuspk_noise_floor(const double *tally, int64_t number, double size,
                          const gpuspk_score_noise *noise, double threshold);

/* Distant neurons give more small spikes than noise does. So below the usual `threshold`, a unit of
 * about this size has spikes only as far as its mode falls. Returns the amplitude at which the
 * counts rise again, or the search's threshold. A cluster of many neurons, whose counts do not fall
 * and spread further than noise explains, keeps the usual threshold. So does a unit whose mode is
 * far outnumbered above its noise's `floor`, with no valley between. */
double gpuspk_foot_of_mode(const double *tally, int64_t number, double size, double floor,
                           const gpuspk_score_noise *noise, double threshold);

void gpuspk_forget_below(double *tally, int64_t number, double amplitude);

#endif
