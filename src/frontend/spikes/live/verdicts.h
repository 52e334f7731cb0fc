/* Choosing the spikes of a live batch that are reported, by the rules of the baseline's job. */
#ifndef GPUSPK_FRONTEND_SPIKES_LIVE_VERDICTS_H
#define GPUSPK_FRONTEND_SPIKES_LIVE_VERDICTS_H

#include "frontend/spikes/live/state.h"

/* Adds those of the search that was just enqueued to the handle's list. As offline, a spike must
 * lie wholly within the stream, which has at least `samples`. Waits. */
gpuspk_status gpuspk_take_final_spikes(gpuspk_live *live, int64_t samples);

/* Fills a host array for `count` of the near spikes, from number `first` on. Waits. */
gpuspk_status gpuspk_measure_live_shapes(const gpuspk_live *live, int64_t first, int64_t count,
                                         gpuspk_shape *shapes);

#endif
