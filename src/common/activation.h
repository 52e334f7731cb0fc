/* The activations of a network layer, on host and device. */
#ifndef GPUSPK_COMMON_ACTIVATION_H
#define GPUSPK_COMMON_ACTIVATION_H

#include "common/portable.h"
#include "gpuspk/network.h"

#include <math.h>

/* The challenge's activation leaves sums up to this size at zero. */
#define GPUSPK_CHALLENGE_FLOOR 1e-6F

/* The public activations, and the challenge's without its test of the sum. Where no bias is above
 * -GPUSPK_CHALLENGE_FLOOR the two give the same bits, because small sums clip to 0 anyway. */
typedef enum {
    GPUSPK_RULE_NONE = GPUSPK_ACTIVATION_NONE,
    GPUSPK_RULE_RELU = GPUSPK_ACTIVATION_RELU,
    GPUSPK_RULE_CHALLENGE = GPUSPK_ACTIVATION_CHALLENGE,
    GPUSPK_RULE_CLIP
} gpuspk_rule;

#define GPUSPK_EACH_RULE(X)                                                                        \
    X(GPUSPK_RULE_NONE) X(GPUSPK_RULE_RELU) X(GPUSPK_RULE_CHALLENGE) X(GPUSPK_RULE_CLIP)

GPUSPK_INLINE float activate(gpuspk_rule rule, float sum, float bias, float cap) {
    const float biased = sum + bias, clipped = fminf(fmaxf(biased, 0.0F), cap);
    switch (rule) {
    case GPUSPK_RULE_CHALLENGE: return fabsf(sum) > GPUSPK_CHALLENGE_FLOOR ? clipped : 0.0F;
    case GPUSPK_RULE_CLIP: return clipped;
    case GPUSPK_RULE_RELU: return biased < 0.0F ? 0.0F : biased;
    default: return biased;
    }
}

/* Dead rows are dropped after layers 2, 3, 4, 6, 9, 13, ...: each stretch is half of the depth so
 * far, so a row is carried for at most half as long again as it lived. */
GPUSPK_INLINE int64_t next_checkpoint(int64_t layers_done) {
    return max64(2, layers_done + max64(1, layers_done / 2));
}

#endif
