/* Noise that rises for a while gives false spikes above any fixed threshold. It is followed for
 * each template, since it may lie on a few channels or in one direction only. */
#ifndef GPUSPK_FRONTEND_SPIKES_BACKGROUND_H
#define GPUSPK_FRONTEND_SPIKES_BACKGROUND_H

#include "kernels/spikes/shapes.h"

/* A mean of the backgrounds of a template's spikes, in which older ones fade. It starts as zeros.
 */
typedef struct {
    double seconds, weight, octaves;
} gpuspk_background;

/* Takes a template's spikes in their order. Says whether the noise is now clearly above the score's
 * usual deviation, and can have made this one. */
static inline bool is_drowned(gpuspk_background *b, double usual, double seconds, float amplitude,
                              const gpuspk_shape *shape) {
    const double memory = 0.2, error = 0.45; /* in seconds; and of one spike's, in octaves */
    const double least_rise = 1.5, least_deviations = 5;
    b->weight = b->weight * exp((b->seconds - seconds) / memory) + 1;
    b->seconds = seconds;
    b->octaves +=
        ((double)shape->background / GPUSPK_BACKGROUND_STEPS - 1 - b->octaves) / b->weight;
    const double deviation = exp2(b->octaves);
    return fabsf(amplitude) < least_deviations * deviation && usual > 0 &&
           deviation > least_rise * usual * exp2(1.5 * error / sqrt(b->weight));
}

#endif
