/* The voltage of each template's spikes over the whole probe, far beyond the template itself. */
#ifndef GPUSPK_FRONTEND_SPIKES_SORT_FOOTPRINTS_H
#define GPUSPK_FRONTEND_SPIKES_SORT_FOOTPRINTS_H

#include "frontend/spikes/sort/clusters.h"
#include "frontend/spikes/sort/sweep.h"

/* All pointers are to temporaries. A template's spikes go to two sums in turn, whose product has
 * none of the noise that a square would have. */
typedef struct {
    model_list templates;
    int64_t block_count;
    const gpuspk_neighbourhood *blocks; /* in backend memory: all the channels, in their order */
    double *counts;
    double *sums; /* [template][2][channel] */
} footprints;

gpuspk_status gpuspk_start_footprints(const survey *s, model_list templates, footprints *f);

/* Adds the spikes of the templates that do not have enough yet. */
gpuspk_status gpuspk_add_footprints(const survey *s, const batch *b, const event_list *list,
                                    const footprints *f);

/* Sets each template's kind of footprint, from the sums of the whole team. */
gpuspk_status gpuspk_judge_footprints(const survey *s, const footprints *f);

#endif
