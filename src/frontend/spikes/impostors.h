/* While a channel is replaced, spikes lack their part on it, but the templates do not. That gives
 * false spikes in two ways. What a large spike leaves in the residual passes for a small unit's,
 * and a unit that lay mostly on the channel now fits a neighbour's template better than its own. */
#ifndef GPUSPK_FRONTEND_SPIKES_IMPOSTORS_H
#define GPUSPK_FRONTEND_SPIKES_IMPOSTORS_H

#include "frontend/spikes/templates.h"

/* The owner provides the arrays. */
typedef struct {
    int64_t count, channels;
    float *profiles; /* [template][channel]: its norm on the channel, over its whole norm */
    float *sizes;    /* each template's usual amplitude, or 0 */
    int32_t *bad;    /* the channels that are replaced just now */
    int64_t bad_count;
} gpuspk_outage;

void gpuspk_find_profiles(const gpuspk_waveforms *templates, float *profiles);

/* Whether a spike is so small that another, which overlaps it in time, can have left it. */
bool gpuspk_is_left_over(const gpuspk_outage *outage, int32_t number, float amplitude,
                         int32_t other_number, float other_amplitude);

/* Whether a spike's amplitude suits a unit that has lost its template better than its own unit. */
bool gpuspk_is_displaced(const gpuspk_outage *outage, int32_t number, float amplitude);

#endif
