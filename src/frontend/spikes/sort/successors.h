/* Units that all change their size at once, as they may between two files. */
#ifndef GPUSPK_FRONTEND_SPIKES_SORT_SUCCESSORS_H
#define GPUSPK_FRONTEND_SPIKES_SORT_SUCCESSORS_H

#include "frontend/spikes/sort/trains.h"

/* Joins each unit with the one that takes its place after such a step. `labels` has the leading
 * template of each template's unit, or -1, and `shapes` the features of all templates. */
gpuspk_status gpuspk_join_successors(const sort_job *job, const cluster *shapes, int32_t *labels);

#endif
