#include "frontend/spikes/live/level.h"
#include "frontend/spikes/levels.h"

/* A unit counts as absent after so many of its mean intervals. */
enum { SILENT_INTERVALS = 5 };

/* A spike that is back near the usual size weighs more, so that a faster neuron of nearly the same
 * size cannot draw the level away from a unit that still fires. */
static double weight_of(double shift, double present) {
    return fabs(shift - present) > fmax(fabs(shift), 0.2) ? 0.5 : 1.0 / GPUSPK_SHORTEST_RUN;
}

bool gpuspk_follow_level(const gpuspk_unit_rule *rule, gpuspk_level *level, int64_t time,
                         double size) {
    const gpuspk_leeway *leeway = &rule->leeway;
    if (leeway->interval == 0 || size < leeway->lowest || size > leeway->highest)
        return is_in_range(rule, size);
    const double shift = log(size / leeway->usual);
    if (is_in_range(rule, size) || is_in_range(rule, size / exp(level->shift))) {
        level->shift += weight_of(shift, level->shift) * (shift - level->shift);
    } else {
        level->stray_shift += (shift - level->stray_shift) / (double)++level->strays;
        if (level->strays < GPUSPK_SHORTEST_RUN ||
            (double)(time - level->last) < SILENT_INTERVALS * leeway->interval)
            return false;
        level->shift = level->stray_shift;
    }
    *level = (gpuspk_level){level->shift, time, 0, 0};
    return true;
}
