/* Telling the clusters of artefacts from those of neurons. */
#ifndef GPUSPK_FRONTEND_SPIKES_SORT_ARTEFACTS_H
#define GPUSPK_FRONTEND_SPIKES_SORT_ARTEFACTS_H

#include "frontend/spikes/sort/trains.h"

/* `m` is the leading template of the train with that label. It may read the recording. */
gpuspk_status gpuspk_find_artefact(const survey *s, const trains *t, int64_t label, const model *m,
                                   bool *found);

#endif
