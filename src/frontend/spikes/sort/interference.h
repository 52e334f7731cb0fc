/* Noise from one source, such as a loose reference or the mains, that the whitening must cancel. */
#ifndef GPUSPK_FRONTEND_SPIKES_SORT_INTERFERENCE_H
#define GPUSPK_FRONTEND_SPIKES_SORT_INTERFERENCE_H

#include "frontend/spikes/sort/survey.h"

/* `sums` has the products of so many rows of the usual noise. If the `loud` raw stretches exceed
 * that along one direction only, it is added, so that the whitening cancels it at all times. */
gpuspk_status gpuspk_add_interference(const survey *s, gpuspk_tensor *const *loud, int64_t count,
                                      int64_t margin, int64_t rows, const gpuspk_view *sums);

/* Adds more of the hum that the `filtered` rows of that noise hold, if there is much. */
gpuspk_status gpuspk_add_hum(const survey *s, const gpuspk_view *filtered, const gpuspk_view *sums);

#endif
