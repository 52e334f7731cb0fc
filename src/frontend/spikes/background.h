/* Noise that rises for a while gives false spikes above any fixed threshold. It is followed for
 * each template, since it may lie on a few channels or in one direction only. */
#ifndef GPUSPK_FRONTEND_SPIKES_BACKGROUND_H
#define GPUSPK_FRONTEND_SPIKES_BACKGROUND_H

#include "kernels/spikes/shapes.h"

/* A mean of the backgrounds of a template's spikes, in which older ones fade. It starts as zeros.
 */
typedef struct {
    double seconds, weight, octaves;
    bool is_raised;
} gpuspk_background;

/* Whether a mean of so many backgrounds is clearly above the usual deviation. */
static inline bool is_raised(double octaves, double weight, double usual) {
    const double least_rise = 1.5, error = 0.45; /* of one, in octaves */
    return usual > 0 && exp2(octaves - 1.5 * error / sqrt(weight)) > least_rise * usual;
}

/* Takes a template's spikes in their order, and says whether each may be noise. A surge must be
 * clear to begin, but not to go on. The mean lags there, so a spike's own background counts too. */
static inline bool is_drowned(gpuspk_background *b, double usual, double seconds, float amplitude,
                              const gpuspk_shape *shape) {
    const double least_deviations = 5;
    const double memory = 0.2, shared = 0.004; /* in seconds; nearer spikes tell much the same */
    const double own = (double)shape->background / GPUSPK_BACKGROUND_STEPS - 1,
                 elapsed = seconds - b->seconds, news = fmin(elapsed / shared + 0.01, 1);
    /* One that is far from the mean shows that a surge begins or ends. */
    b->weight = b->weight * exp(-elapsed / memory) / (fabs(own - b->octaves) > 1.2 ? 3 : 1) + news;
    b->seconds = seconds;
    b->octaves += (own - b->octaves) * news / b->weight;
    b->is_raised =
        is_raised(b->octaves, b->is_raised && elapsed < memory ? INFINITY : b->weight, usual);
    const double octaves = is_raised(own, 0.4, usual) ? fmax(own, b->octaves)
                           : b->is_raised             ? b->octaves
                                                      : -INFINITY;
    return fabsf(amplitude) < least_deviations * exp2(octaves);
}

#endif
