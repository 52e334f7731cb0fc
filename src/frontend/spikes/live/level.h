/* Following a unit's amplitude as its spikes arrive. As in frontend/spikes/levels.h, spikes of
 * another size are the unit's own only while they take the place of its usual ones. */
#ifndef GPUSPK_FRONTEND_SPIKES_LIVE_LEVEL_H
#define GPUSPK_FRONTEND_SPIKES_LIVE_LEVEL_H

#include "frontend/spikes/unit_rule.h"

/* Zeros when a stream starts. */
typedef struct {
    double shift;       /* the logarithm of the present amplitude over the usual one */
    int64_t last;       /* the time of the last spike that was the unit's */
    int64_t strays;     /* the spikes since then that were out of range */
    double stray_shift; /* their mean */
} gpuspk_level;

/* Whether a spike of the unit's shape has its amplitude too. Times must not fall. */
bool gpuspk_follow_level(const gpuspk_unit_rule *rule, gpuspk_level *level, int64_t time,
                         double size);

#endif
