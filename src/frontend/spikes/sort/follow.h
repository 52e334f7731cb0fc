/* Finding how a probe has moved, within a recording and since the day of some templates. */
#ifndef GPUSPK_FRONTEND_SPIKES_SORT_FOLLOW_H
#define GPUSPK_FRONTEND_SPIKES_SORT_FOLLOW_H

#include "frontend/spikes/sort/survey.h"

/* How a recording is prepared for the templates, as a calibration has found. */
typedef struct {
    const gpuspk_recording *recording;
    const gpuspk_preprocessor_options *preparing;
    const gpuspk_tensor *whitening; /* with all channels, and so with an inverse */
    const int32_t *map;
    const double *sites;
    double score_noise;
    const gpuspk_waveforms *templates;
    bool plain; /* they are not whitened */
    double sign;
    gpuspk_sort_options options; /* for the drift and the progress */
} following;

/* Gives a temporary survey with the motion within the recording, or NULL if the probe or the rate
 * allows none. *offset is how far above their templates the neurons seem to lie once that motion
 * is undone. Only a sample is read, unless that shows a motion. */
gpuspk_status gpuspk_follow_drift(gpuspk_context *ctx, const following *f, survey **out,
                                  double *offset);

#endif
