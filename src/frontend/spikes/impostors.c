/* Scores are bounded channel by channel, with the Cauchy-Schwarz inequality. */
#include "frontend/spikes/impostors.h"

void gpuspk_find_profiles(const gpuspk_waveforms *templates, float *profiles) {
    for (int64_t k = 0; k < templates->count; k++, profiles += templates->channels) {
        const double energy = gpuspk_channel_energies(templates, k, profiles);
        for (int64_t c = 0; c < templates->channels && energy > 0; c++)
            profiles[c] = (float)sqrt(profiles[c] / energy);
    }
}

static float overlap_on_bad(const gpuspk_outage *o, int64_t a, int64_t b) {
    float sum = 0;
    for (const int32_t *c = o->bad; c < o->bad + o->bad_count; c++)
        sum += o->profiles[a * o->channels + *c] * o->profiles[b * o->channels + *c];
    return sum;
}

static float overlap_on_good(const gpuspk_outage *o, int64_t a, int64_t b) {
    float sum = 0;
    for (int64_t c = 0; c < o->channels; c++)
        sum += o->profiles[a * o->channels + c] * o->profiles[b * o->channels + c];
    return sum - overlap_on_bad(o, a, b);
}

/* With a share s of its energy on the bad channels, the other spike got 1 - s of its amplitude. So
 * that much of it is left on those, and s / (1 - s) times as much on the rest. */
bool gpuspk_is_left_over(const gpuspk_outage *outage, int32_t number, float amplitude,
                         int32_t other_number, float other_amplitude) {
    const float share = overlap_on_bad(outage, other_number, other_number);
    if (share == 0 || fabsf(other_amplitude) <= fabsf(amplitude))
        return false;
    const float bound =
        overlap_on_bad(outage, number, other_number) +
        overlap_on_good(outage, number, other_number) * share / fmaxf(1 - share, 0.1F);
    return bound * fabsf(other_amplitude) > fabsf(amplitude);
}

/* Whether no template fits the rest of a unit's spikes better than with this score. */
static bool is_best_score(const gpuspk_outage *o, int64_t unit, float score) {
    for (int64_t k = 0; k < o->count; k++)
        if (overlap_on_good(o, k, unit) > score)
            return false;
    return true;
}

/* A neighbour's waves differ, so it gets less than its bound, which must be a fifth higher. */
bool gpuspk_is_displaced(const gpuspk_outage *outage, int32_t number, float amplitude) {
    const float least_share = 0.3F, size = fabsf(amplitude),
                own_share = overlap_on_bad(outage, number, number),
                miss = fabsf(size - outage->sizes[number] * (1 - own_share));
    for (int64_t k = 0; k < outage->count && outage->sizes[number] > 0; k++) {
        const float share = overlap_on_bad(outage, k, k);
        if (share <= fmaxf(least_share, own_share))
            continue;
        const float score = overlap_on_good(outage, number, k);
        if (score > 1.2F * (1 - share) && fabsf(size - outage->sizes[k] * score) < miss &&
            is_best_score(outage, k, score))
            return true;
    }
    return false;
}
