/* Following a neuron whose drift is not corrected from one template to the next. */
#ifndef GPUSPK_FRONTEND_SPIKES_SORT_HANDOVER_H
#define GPUSPK_FRONTEND_SPIKES_SORT_HANDOVER_H

#include "frontend/spikes/sort/trains.h"

/* Whether the trains of two templates take turns, and the waveform passes gradually from one to the
 * other as they do. `shapes` has the features of all templates. */
bool gpuspk_is_handed_over(const sort_job *job, const trains *t, const cluster *shapes, int64_t a,
                           int64_t b);

#endif
