/* The handle for live matching. handle.c makes it, stream.c searches its batches, and verdicts.c
 * chooses the spikes that are reported. */
#ifndef GPUSPK_FRONTEND_SPIKES_LIVE_STATE_H
#define GPUSPK_FRONTEND_SPIKES_LIVE_STATE_H

#include "frontend/spikes/background.h"
#include "frontend/spikes/impostors.h"
#include "frontend/spikes/live/level.h"
#include "frontend/spikes/matcher.h"
#include "gpuspk/spikes/live.h"
#include "kernels/spikes/live.h"

struct gpuspk_live {
    gpuspk_object object;
    gpuspk_preprocessor *preprocessor;
    gpuspk_matcher *matcher; /* the job's, which holds the bank and the cores */
    gpuspk_high_pass filter; /* its tangent is 0 if there is none */
    gpuspk_buffer *weights, *filters, *block;
    gpuspk_live_search search; /* its other arrays lie in the block */
    gpuspk_live_report report;
    int64_t time_offset, threads;
    int64_t searched; /* the samples of this stream that are in the scores */
    int64_t flooded;  /* the sample before which a search that was cut short has spoilt them */

    /* These lie in the block too, which is zeros when a stream starts. */
    float *history;  /* [span + 1][channel]: the window's samples, and a row of zeros */
    float *backward; /* [span][channel]: the same after the filter's backward pass */
    float *turned;   /* [channel][turned_pitch]: those, after length - 1 zeros */
    float *past;     /* [channel][past_pitch]: the latest samples, in a ring of whole batches */
    uint64_t *keys;  /* with the amplitudes, the near spikes as a gpuspk_spike_list */
    float *amplitudes;
    gpuspk_shape *shapes;

    /* The rest is on the host. Each template has a unit, and a rule, a level and a background
     * unless `rules` is NULL. */
    int32_t *units;
    gpuspk_unit_rule *rules;
    gpuspk_level *levels;
    gpuspk_background *backgrounds;
    gpuspk_outage outage;         /* the handle frees its arrays, which it has if it has rules */
    gpuspk_live_outcome *outcome; /* followed by the search's spikes */
    /* The spikes that reach into the window, in order. Those before it have positions below 0. */
    gpuspk_found_spike *near;
    int64_t near_count;
    gpuspk_live_spike *spikes; /* of the last call */
    int64_t count, capacity;
};

static inline int64_t outcome_bytes(const gpuspk_live_search *search) {
    return (int64_t)(sizeof *search->outcome +
                     (size_t)search->most_spikes * sizeof *search->spikes);
}

/* A core may be read to its full length even where a template is shorter. */
static inline int64_t turned_pitch(const gpuspk_live_search *search) {
    return pitch_for_samples(search->trial.bank.length - 1 + search->span + GPUSPK_CORE_SAMPLES);
}

static inline int64_t past_samples(const gpuspk_live_search *search) {
    return round_up(GPUSPK_SURROUNDINGS, search->batch);
}

static inline int64_t past_pitch(const gpuspk_live_search *search) {
    return pitch_for_samples(past_samples(search) + search->trial.bank.length +
                             GPUSPK_CORE_SAMPLES);
}

#endif
