/* The activations of a network layer, on host and device. */
#ifndef GPUSPK_COMMON_ACTIVATION_H
#define GPUSPK_COMMON_ACTIVATION_H

#include "common/portable.h"
#include "gpuspk/network.h"

#include <math.h>

/* The challenge's activation leaves sums up to this size at zero. */
#define GPUSPK_CHALLENGE_FLOOR 1e-6F

GPUSPK_INLINE float activate(gpuspk_activation activation, float sum, float bias, float cap) {
    const float biased = sum + bias;
    switch (activation) {
    case GPUSPK_ACTIVATION_CHALLENGE:
        return fabsf(sum) > GPUSPK_CHALLENGE_FLOOR ? fminf(fmaxf(biased, 0.0F), cap) : 0.0F;
    case GPUSPK_ACTIVATION_RELU: return biased < 0.0F ? 0.0F : biased;
    default: return biased;
    }
}

/* Dead rows are dropped after layers 2, 3, 4, 6, 9, 13, ...: each stretch is half of the depth so
 * far, so a row is carried for at most half as long again as it lived. */
GPUSPK_INLINE int64_t next_checkpoint(int64_t layers_done) {
    return max64(2, layers_done + max64(1, layers_done / 2));
}

#endif
