/* Ranges of amplitudes from histograms of their logarithms. All distances here are in bins. */
#include "frontend/spikes/amplitudes.h"

#include <math.h>
#include <stdlib.h>

enum { BINS = GPUSPK_AMPLITUDE_BINS, OCTAVE = 32, LOWEST_OCTAVE = -4 };
enum {
    CORE = 5, /* 11%: holds most spikes of a steady unit */
    NEAR = 9, /* 22%: how far a unit's size may be expected to change between days */
    FAR = 24, /* a factor of 0.6: further from its expected size, a mode is another neuron */
    UNKNOWN_REACH = 38, /* a factor of 0.44, around a mode that nothing else vouches for */
    LEAST_REACH = 20    /* a factor of 0.65: overlapping spikes scatter amplitudes so far */
};

static double bin_of(double amplitude) {
    return (log2(amplitude) - LOWEST_OCTAVE) * OCTAVE;
}

static double amplitude_at(double bin) {
    return exp2(bin / OCTAVE + LOWEST_OCTAVE);
}

static int whole_bin(double bin) {
    return bin > 0 ? bin < BINS ? (int)bin : BINS - 1 : 0;
}

void gpuspk_tally_amplitude(double *tally, int32_t number, float amplitude) {
    tally[(int64_t)number * BINS + whole_bin((log2f(fabsf(amplitude)) - LOWEST_OCTAVE) * OCTAVE)]++;
}

double gpuspk_tallied_between(const double *tally, int64_t number, double lowest, double highest) {
    double sum = 0;
    for (int bin = whole_bin(bin_of(lowest)); bin <= whole_bin(bin_of(highest)); bin++)
        sum += tally[number * BINS + bin];
    return sum;
}

static double count_near(const double *counts, int bin, int reach) {
    double sum = 0;
    for (int i = (int)max64(bin - reach, 0); i <= bin + reach && i < BINS; i++)
        sum += counts[i];
    return sum;
}

typedef struct {
    double votes[2 * BINS]; /* for each shift of the expected sizes, from -BINS on */
    double voters, as_expected, lowest, highest;
} poll;

/* A unit votes for the shifts that put its expected size on much of its spikes' energy. */
static void add_vote(poll *p, const double *counts, double size) {
    const double total = count_near(counts, 0, BINS), weight = fmin(total / 5, 1);
    const int own = whole_bin(bin_of(size));
    double energies[BINS], energy = 0;
    for (int bin = 0; bin < BINS; bin++)
        energy += energies[bin] = counts[bin] > 0 ? counts[bin] * pow(amplitude_at(bin), 2) : 0;
    if (energy == 0)
        return;
    for (int bin = 0; bin < BINS; bin++)
        p->votes[BINS + bin - own] += weight * energies[bin] / energy;
    p->voters += weight;
    p->as_expected += weight * count_near(counts, own, NEAR) / total;
    p->lowest = fmin(p->lowest, size);
    p->highest = fmax(p->highest, size);
}

/* A factor that brings the expected sizes among the bins. It is 1 unless they are far from any
 * amplitude, as when templates in microvolts meet a recording in volts. */
static double rough_gain(int64_t templates, const double *expected) {
    double sum = 0, count = 0;
    for (int64_t k = 0; k < templates; k++)
        if (expected[3 * k + 1] > 0) {
            sum += log2(expected[3 * k + 1]);
            count++;
        }
    return sum < 0 || sum > 14 * count ? exp2(5 - sum / count) : 1;
}

/* Sizes are often in the data's own units. So a gain near 1 needs fewer votes, since units that
 * have fallen silent vote for their neighbours, and it stands if many spikes have it and no other
 * wins. */
static double common_gain(int64_t templates, const double *tally, const double *expected) {
    const double rough = rough_gain(templates, expected);
    poll p = {.lowest = INFINITY};
    for (int64_t k = 0; k < templates; k++)
        if (expected[3 * k + 1] > 0)
            add_vote(&p, tally + k * BINS, rough * expected[3 * k + 1]);
    double most = 0, support = 0, shift = 0;
    for (int at = CORE; at < 2 * BINS - CORE; at++) {
        double sum = 0, moment = 0;
        for (int i = at - CORE; i <= at + CORE; i++) {
            sum += p.votes[i];
            moment += p.votes[i] * (i - BINS);
        }
        const double favoured = sum * (rough == 1 && abs64(at - BINS) <= CORE ? 1.6 : 1);
        if (favoured > most) {
            most = favoured;
            support = sum;
            shift = moment / sum;
        }
    }
    if (p.highest < 1.05 * p.lowest && (rough != 1 || fabs(shift) > NEAR) && p.voters > 1)
        return 0; /* templates of one norm say nothing of their units' sizes */
    return support > 0.3 * p.voters ? rough * exp2(shift / OCTAVE)
                                    : rough == 1 && p.as_expected > 0.3 * p.voters;
}

/* With an expected bin, a small mode there beats a large one further off. Returns -1 for none. */
static int own_mode(const double *counts, double expected) {
    int best = -1;
    double most = 0;
    for (int bin = 0; bin < BINS; bin++) {
        if (counts[bin] == 0 || fabs(bin - expected) > FAR)
            continue;
        const double near = count_near(counts, bin, 2) + count_near(counts, bin, CORE),
                     merit = isnan(expected)
                                 ? near * pow(amplitude_at(bin), 2)
                                 : sqrt(near) * exp(-0.5 * pow((bin - expected) / NEAR, 2));
        if (merit > most) {
            most = merit;
            best = bin;
        }
    }
    return best;
}

/* The bin, between two, with half of their spikes on each side. */
static double median_between(const double *counts, int first, int last) {
    double total = 0, seen = 0;
    for (int bin = first; bin <= last; bin++)
        total += counts[bin];
    for (int bin = first; bin <= last; seen += counts[bin++])
        if (2 * (seen + counts[bin]) >= total && counts[bin] > 0)
            return bin + (total / 2 - seen) / counts[bin];
    return 0.5 * (first + last);
}

/* The deviation of a mode on one side, from the median distance of the spikes there. */
static double spread_of(const double *counts, int mode, int side, int reach) {
    const int end = whole_bin(mode + side * reach);
    return fabs(median_between(counts, side < 0 ? end : mode, side < 0 ? mode : end) - mode - 0.5) /
           0.6745;
}

/* The count that stands for one independent spike: more than 1 in a recording that replays a
 * stretch. */
static double grain_of(const double *counts) {
    double least = INFINITY;
    for (int bin = 0; bin < BINS; bin++)
        least = counts[bin] > 0 && counts[bin] < least ? counts[bin] : least;
    return least;
}

/* Walks away from a mode, and returns the distance of the middle of the lowest stretch before the
 * counts rise again by more than chance allows. Returns `reach` if they do not. Smaller spikes that
 * outnumber the mode's own or lie far below it, as distant neurons' do, need only a shallow valley.
 */
static double valley_after(const double *counts, int mode, int side, int reach) {
    enum { WINDOW = 2, LOOK_FURTHER = 8 };
    const double peak = count_near(counts, mode, WINDOW), grain = grain_of(counts);
    const bool may_be_shallow = side < 0 && peak >= 10 * grain;
    double lowest = peak;
    int first = 0, last = 0;
    for (int away = 1; away <= reach + LOOK_FURTHER; away++) {
        const double here = count_near(counts, mode + side * away, WINDOW);
        if (here <= lowest) {
            first = here < lowest ? away : first;
            last = away;
            lowest = here;
        } else if (lowest <
                       (may_be_shallow && (away > FAR || here > 1.25 * peak) ? 0.6 : 0.3) * peak &&
                   here > 2 * lowest && here > 0.03 * peak &&
                   here - lowest > 2.5 * sqrt(grain * (here + lowest))) {
            return fmin(0.5 * (first + last), reach);
        }
    }
    return reach;
}

/* The distance at which a mode has faded, as one of a unit that bursts or drifts does only late. */
static int fading_of(const double *counts, int mode, int side) {
    const double peak = count_near(counts, mode, CORE);
    int away = 0;
    while (count_near(counts, mode + side * away, CORE) > 0.1 * peak)
        away++;
    return away;
}

/* How far the range goes on one side. No valley cuts it within `kept`, or within the noise. */
static double reach_of(const double *counts, int mode, int side, bool expected, double kept) {
    const double noise = OCTAVE * log2(1 + 2.5 / amplitude_at(mode)),
                 valley = valley_after(counts, mode, side, OCTAVE),
                 spread = spread_of(counts, mode, side, expected ? (int)valley : LEAST_REACH),
                 widest = fmax(!expected  ? UNKNOWN_REACH
                               : side < 0 ? LEAST_REACH
                                          : FAR,
                               (side < 0 ? 3.5 : 8) * spread),
                 least = expected ? fmax(fmax(CORE, kept), fmin(noise, LEAST_REACH))
                                  : fmax(NEAR + CORE, 3 * spread);
    if (valley < OCTAVE)
        return fmax(least, fmin(valley, widest));
    const double whole = fmax(widest, fading_of(counts, mode, side));
    return fmax(least, fmin(whole, valley_after(counts, mode, side, (int)whole + 1)));
}

/* A cluster of many small neurons has no range of its own: its amplitudes start at the threshold
 * with no rise, and fall off slowly. */
static bool is_multiunit(const double *counts, int mode) {
    const double peak = count_near(counts, mode, 2);
    int edge = 0;
    while (counts[edge] == 0)
        edge++;
    return mode - edge <= NEAR + CORE && count_near(counts, edge + 2, 2) > 0.5 * peak &&
           count_near(counts, mode + NEAR + 2, 4) > 0.3 * peak;
}

/* NaN if none is expected. */
static double expected_bin(const double *expected, int64_t number, double gain) {
    return expected && expected[3 * number + 1] > 0 && gain > 0
               ? bin_of(gain * expected[3 * number + 1])
               : NAN;
}

/* If over a third of a sort's clusters are multi-unit, the others mix neurons too. */
static bool is_mostly_multiunit(int64_t templates, const double *tally, const double *expected,
                                double gain) {
    int64_t lead = 0;
    for (int64_t k = 0; k < templates; k++) {
        const double *counts = tally + k * BINS;
        const int mode = own_mode(counts, expected_bin(expected, k, gain));
        if (mode >= 0 && count_near(counts, 0, BINS) >= 20)
            lead += is_multiunit(counts, mode) ? 2 : -1;
    }
    return lead > 0;
}

/* The template of a mixture has the mean size of all its spikes, and few of them have that. */
static bool is_mixture(const double *counts, double usual) {
    const double total = count_near(counts, 0, BINS);
    double sum = 0;
    for (int bin = 0; bin < BINS; bin++)
        sum += counts[bin] > 0 ? counts[bin] * amplitude_at(bin + 0.5) : 0;
    return isnan(usual) || (fabs(bin_of(sum / total) - usual) < NEAR &&
                            count_near(counts, whole_bin(usual), CORE) < 0.3 * total);
}

static void find_range(const double *counts, const double *expected, double usual, bool may_mix,
                       double *range) {
    const int mode = own_mode(counts, usual);
    if (mode < 0) {
        range[0] = isnan(usual) ? 0 : amplitude_at(usual - FAR);
        range[1] = isnan(usual) ? 0 : amplitude_at(usual);
        range[2] = isnan(usual) ? INFINITY : amplitude_at(usual + FAR);
        return;
    }
    double ends[2] = {0, BINS};
    const bool whole = is_multiunit(counts, mode) || (may_mix && is_mixture(counts, usual));
    for (int64_t i = 0; i < 2 && !whole; i++) {
        const int side = i ? 1 : -1;
        const double kept = expected && expected[1] > 0 && expected[2 * i] > 0
                                ? side * OCTAVE * log2(expected[2 * i] / expected[1])
                                : 0;
        ends[i] = mode + 0.5 + side * reach_of(counts, mode, side, !isnan(usual), kept);
    }
    range[0] = ends[0] > 1 ? amplitude_at(ends[0]) : 0;
    range[1] = amplitude_at(median_between(counts, whole_bin(ends[0]), whole_bin(ends[1])));
    range[2] = ends[1] < BINS - 1 ? amplitude_at(ends[1]) : INFINITY;
}

static double peaks_above(const gpuspk_score_noise *noise, double amplitude) {
    return noise->crossings * exp(-0.5 * pow(amplitude / noise->deviation, 2));
}

double gpuspk_noise_floor(const double *tally, int64_t number, double size,
                          const gpuspk_score_noise *noise, double threshold) {
    const double most_false = 0.2, hardly_ever = 0.1, *counts = tally + number * BINS;
    if (noise->threshold >= threshold &&
        peaks_above(noise, threshold) <
            gpuspk_tallied_between(tally, number, threshold, INFINITY) / 3)
        return threshold;
    double floor =
               fmax(threshold, noise->deviation * sqrt(2 * log1p(noise->crossings / hardly_ever))),
           most = -INFINITY;
    const int top = whole_bin(bin_of(floor));
    double found = count_near(counts, BINS + top, BINS - 1);
    for (int bin = top; bin >= whole_bin(bin_of(noise->threshold)); bin--) {
        const double amplitude = fmax(amplitude_at(bin), noise->threshold),
                     wrong = peaks_above(noise, amplitude);
        found += counts[bin];
        if ((size == 0 || amplitude < size) && found - 2 * wrong > most - 0.5 &&
            wrong + sqrt(wrong) < most_false * (found - 4)) {
            most = fmax(most, found - 2 * wrong);
            floor = amplitude;
        }
    }
    return floor;
}

static double tallied_near(const double *tally, int64_t number, double amplitude,
                           double deviation) {
    return gpuspk_tallied_between(tally, number, amplitude - deviation / 2,
                                  amplitude + deviation / 2);
}

double gpuspk_foot_of_mode(const double *tally, int64_t number, double size, double floor,
                           const gpuspk_score_noise *noise, double threshold) {
    const double *counts = tally + number * BINS, grain = grain_of(counts),
                 deviation = noise->deviation, lowest = noise->threshold;
    const int mode = own_mode(counts, bin_of(size));
    const double top = mode < 0 ? size : amplitude_at(mode + 0.5),
                 own = tallied_near(tally, number, (top + size) / 2, deviation);
    double peak = 0, least = 0, foot = lowest;
    /* A dip among a few spikes proves no valley, but is the best guess if the mode is outnumbered.
     */
    double deepest = tallied_near(tally, number, top, deviation) / 2, dip = threshold;
    bool outnumbered = false;
    for (int step = 0; top - (0.25 * step + 0.5) * deviation > lowest; step++) {
        const double amplitude = top - 0.25 * step * deviation,
                     here = tallied_near(tally, number, amplitude, deviation);
        if (amplitude < threshold && least < 0.7 * peak && here > 1.5 * least &&
            here - least > 2.5 * sqrt(grain * (here + least)))
            return fmin(foot, threshold);
        outnumbered |= amplitude >= floor && amplitude < 0.7 * size &&
                       here > 2 * own + 2.5 * sqrt(grain * here);
        if (here <= deepest) {
            deepest = here;
            dip = fmin(amplitude, threshold);
        }
        if (here <= least || here >= peak) {
            least = here;
            foot = amplitude;
        }
        peak = fmax(peak, here);
    }
    const bool broad =
        size > threshold &&
        4 * gpuspk_tallied_between(tally, number, threshold + 1.5 * deviation, INFINITY) >
            gpuspk_tallied_between(tally, number, threshold, INFINITY);
    return least < 0.5 * peak ? lowest : broad ? threshold : outnumbered ? dip : lowest;
}

void gpuspk_forget_below(double *tally, int64_t number, double amplitude) {
    for (int bin = 0; bin < whole_bin(bin_of(amplitude)); bin++)
        tally[number * BINS + bin] = 0;
}

double gpuspk_amplitude_ranges(int64_t templates, const double *tally, const double *expected,
                               double *ranges) {
    const double factor = expected ? common_gain(templates, tally, expected) : 0;
    const bool may_mix = is_mostly_multiunit(templates, tally, expected, factor);
    for (int64_t k = 0; k < templates; k++)
        find_range(tally + k * BINS, expected ? expected + 3 * k : NULL,
                   expected_bin(expected, k, factor), may_mix, ranges + 3 * k);
    return factor;
}
