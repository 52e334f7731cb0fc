/* An artefact that is no larger than a spike, as is usual on a few channels, passes the
 * preprocessor. But the templates explain it badly. A stretch in which that shows is called a
 * misfit. */
#ifndef GPUSPK_FRONTEND_SPIKES_MISFITS_H
#define GPUSPK_FRONTEND_SPIKES_MISFITS_H

#include "kernels/spikes/shapes.h"

enum { GPUSPK_FEW_CHANNELS = 15 };
enum { GPUSPK_LASTING = 8 }; /* in templates' lengths: an artefact so long is no single pulse */

/* A batch of whitened data after its search, on the host. */
typedef struct {
    int64_t first, samples;   /* of the batch */
    int64_t channels, length; /* of the templates */
    const float *residual;    /* [samples][channels] */
    int64_t count;            /* of its spikes, as a matcher gives them */
    const int64_t *times;
    const float *amplitudes;
    const int32_t *numbers;
} gpuspk_searched;

/* Lists the stretches in which the residual is loud on three quarters of the channels, and by more
 * than a slightly wrong template leaves. Each is its first sample and the one past its last. There
 * must be room for 2 samples / length + 1 of them. Returns their number. It takes at most
 * GPUSPK_FEW_CHANNELS channels. */
int64_t gpuspk_find_misfits(const gpuspk_searched *searched, int64_t (*stretches)[2]);

/* The same for a larger probe, whose residual is not on the host: the stretches in which loud
 * spikes above the threshold crowd, as they do in the noise of muscles. */
int64_t gpuspk_find_crowds(const gpuspk_searched *searched, const gpuspk_shape *shapes,
                           double threshold, int64_t (*stretches)[2]);

/* A misfit is an artefact, which adds spikes, or a neuron without a template, which true spikes
 * overlap by chance. `counts` are a unit's spikes outside the misfits and inside them, and `share`
 * is the misfits' part of the recording. The unit is spoilt if it has over four times as many
 * inside as chance gives. Twice would be an even bet, but a true spike also makes a misfit
 * likelier. */
static inline bool is_spoilt(const double counts[2], double share) {
    return (counts[1] - 1) * (1 - share) > 4 * share * counts[0];
}

#endif
