/* Refusing a recording whose parts were made with different gains. */
#ifndef GPUSPK_FRONTEND_SPIKES_JOB_GAIN_H
#define GPUSPK_FRONTEND_SPIKES_JOB_GAIN_H

#include "frontend/spikes/recording.h"

/* Compares the loudest and the quietest of 16 times, on up to 64 channels. Fails if their noise
 * and their spikes both differ by one factor, which is over `largest`. */
gpuspk_status gpuspk_check_gain(gpuspk_context *ctx, const gpuspk_recording *r, float largest);

#endif
