/* Noise that rises for a while gives false spikes above any fixed threshold. It is followed for
 * each template, since it may lie on a few channels or in one direction only. */
#ifndef GPUSPK_FRONTEND_SPIKES_BACKGROUND_H
#define GPUSPK_FRONTEND_SPIKES_BACKGROUND_H

#include "kernels/spikes/shapes.h"

/* Of a template, as its baseline has them. */
typedef struct {
    double deviation;       /* of its score on the usual noise, or 0 */
    double size, threshold; /* its usual amplitude or 0, and the least that is searched for */
} gpuspk_scale;

/* Means over a template's spikes, in which older ones fade. It starts as zeros. */
typedef struct {
    double seconds, weight;
    double octaves, misfit; /* the first is the logarithm of the background */
    double weak;            /* a count of those well under the unit's size */
    bool is_raised;
} gpuspk_background;

/* Whether a mean of so many backgrounds is clearly above the usual deviation. */
static inline bool is_raised(double octaves, double weight, double usual) {
    const double least_rise = 1.5, error = 0.45; /* of one, in octaves */
    return usual > 0 && exp2(octaves - 1.5 * error / sqrt(weight)) > least_rise * usual;
}

/* A background that is far from the mean shows that a surge begins or ends. One must be clear to
 * begin, but not to go on. */
static inline void follow_background(gpuspk_background *b, double usual, double seconds,
                                     double octaves, double misfit) {
    const double memory = 0.2, shared = 0.004; /* in seconds; nearer spikes tell much the same */
    const double elapsed = seconds - b->seconds, news = fmin(elapsed / shared + 0.01, 1);
    b->weight =
        b->weight * exp(-elapsed / memory) / (fabs(octaves - b->octaves) > 1.2 ? 3 : 1) + news;
    b->weak *= exp(-elapsed / memory);
    b->seconds = seconds;
    b->octaves += (octaves - b->octaves) * news / b->weight;
    b->misfit += (misfit - b->misfit) * news / b->weight;
    b->is_raised =
        is_raised(b->octaves, b->is_raised && elapsed < memory ? INFINITY : b->weight, usual);
}

/* Noise that reaches a unit's size gives many more spikes that fall short of it. Without those, one
 * of the full size is the unit's, provided that the search would have found them. */
static inline bool stands_alone(gpuspk_background *b, gpuspk_scale usual, float amplitude) {
    const double full = 0.8, searched = 0.6, most_weak = 2;
    const bool is_full = fabsf(amplitude) >= full * usual.size;
    b->weak += !is_full && fabsf(amplitude) >= searched * usual.size;
    return is_full && usual.threshold <= searched * usual.size && b->weak < most_weak;
}

/* Takes a template's spikes in their order, and says whether each may be noise. The means lag where
 * a surge begins, so a spike's own figures count too. Fast neighbours also raise the background,
 * but they are subtracted and leave no misfit. */
static inline bool is_drowned(gpuspk_background *b, gpuspk_scale usual, double seconds,
                              float amplitude, const gpuspk_shape *shape) {
    const double least_deviations = 4.4, least_misfit = 0.4 * GPUSPK_MISFIT_STEPS;
    const double own = (double)shape->background / GPUSPK_BACKGROUND_STEPS - 1;
    follow_background(b, usual.deviation, seconds, own, shape->misfit);
    const double octaves = is_raised(own, 0.4, usual.deviation) ? fmax(own, b->octaves)
                           : b->is_raised                       ? b->octaves
                                                                : -INFINITY;
    return !stands_alone(b, usual, amplitude) && fmax(b->misfit, shape->misfit) >= least_misfit &&
           fabsf(amplitude) < least_deviations * exp2(octaves);
}

#endif
