/* A matcher for the sorter's templates, which follows them as the probe drifts. */
#ifndef GPUSPK_FRONTEND_SPIKES_SORT_BANK_H
#define GPUSPK_FRONTEND_SPIKES_SORT_BANK_H

#include "frontend/spikes/sort/clusters.h"

/* A temporary. */
typedef struct {
    gpuspk_object object;
    const survey *s;
    knots knots;
    model_list templates;
    gpuspk_matcher *matcher;
    int32_t *homes;
    /* Of each template as the matcher has it: its place among the knots, its norm, and the features
     * of a spike of amplitude 1. */
    float *places, *norms;
    feature_rows *features;
} moving_bank;

gpuspk_status gpuspk_new_bank(const survey *s, knots k, model_list templates, moving_bank **out);

/* Makes the matcher suit a bin of the motion. */
gpuspk_status gpuspk_move_bank(moving_bank *bank, int64_t bin);

#endif
