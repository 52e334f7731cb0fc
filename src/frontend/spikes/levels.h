/* Following a unit whose amplitude changes within a recording, as after a shift of the probe.
 *
 * Spikes of another size are the unit's own if they take the place of its usual ones: they come for
 * a long stretch in which the usual ones are absent, and hardly at other times. Another neuron's
 * spikes come between the unit's, or go on whether the unit is silent or not. */
#ifndef GPUSPK_FRONTEND_SPIKES_LEVELS_H
#define GPUSPK_FRONTEND_SPIKES_LEVELS_H

#include "base/portable.h"

enum { GPUSPK_COURSE_SPIKES = 512, GPUSPK_SHORTEST_RUN = 8 };

/* A unit is followed up to this factor from its usual amplitude. */
static const double furthest_level = 2.5;

/* Spikes of one template, spread evenly over all that it has, in the order of time. */
typedef struct {
    int count;
    int64_t times[GPUSPK_COURSE_SPIKES];
    float amplitudes[GPUSPK_COURSE_SPIKES];
} gpuspk_course;

/* Widens `range`, the unit's lowest, usual and highest amplitude, to each level that it has had in
 * a recording of so many samples. */
void gpuspk_follow_levels(const gpuspk_course *course, int64_t samples, double *range);

#endif
