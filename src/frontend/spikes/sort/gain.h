/* Refusing a recording whose parts were made with different gains. */
#ifndef GPUSPK_FRONTEND_SPIKES_SORT_GAIN_H
#define GPUSPK_FRONTEND_SPIKES_SORT_GAIN_H

#include "frontend/spikes/sort/survey.h"

/* Compares the loudest and the quietest of some times, if their noise differs. The survey must
 * prepare samples by no more than the filter. */
gpuspk_status gpuspk_check_gain(const survey *s, const float *loudness, const int64_t *times,
                                int64_t count);

#endif
