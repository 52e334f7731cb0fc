#include "frontend/spikes/levels.h"

#include <math.h>

enum { MOST_RUNS = 4, USUAL_COST = 3 };

/* Factors: from one level that is tried to the next, within which a spike is at a level, and by
 * which the range passes a level that the unit has had. */
static const double level_step = 1.045, level_reach = 1.12, level_margin = 1.25;

/* Spikes from `first` to `last` that are mostly at another level. */
typedef struct {
    int first, last;
} run;

typedef struct {
    const gpuspk_course *course;
    int64_t samples;
    int8_t votes[GPUSPK_COURSE_SPIKES]; /* 1 at the level, -USUAL_COST if usual, and else 0 */
    int count;
    run runs[MOST_RUNS + 1];
} level;

static void cast_votes(level *l, const double *range, double amplitude) {
    const double middle = sqrt(amplitude * range[1]);
    for (int i = 0; i < l->course->count; i++) {
        const double size = l->course->amplitudes[i];
        if ((size < middle) == (range[1] < middle))
            l->votes[i] = size >= range[0] && size <= range[2] ? -USUAL_COST : 0;
        else
            l->votes[i] =
                (int8_t)(size > amplitude / level_reach && size < amplitude * level_reach);
    }
}

/* Page's cumulative sum: a run lasts from where the sum of the votes leaves 0 to its peak. */
static void find_runs(level *l) {
    run open = {0, 0};
    l->count = 0;
    for (int i = 0, sum = 0, peak = 0; i < l->course->count && l->count <= MOST_RUNS; i++) {
        open.first = sum == 0 ? i : open.first;
        sum += l->votes[i];
        open.last = sum > peak ? i : open.last;
        peak = sum > peak ? sum : peak;
        if (sum > 0 && sum > peak - 2 * GPUSPK_SHORTEST_RUN && i + 1 < l->course->count)
            continue;
        if (peak >= GPUSPK_SHORTEST_RUN)
            l->runs[l->count++] = open;
        sum = peak = 0;
    }
}

/* Whether the level and the usual one share the time between them. The runs must be few, hold most
 * of the level's spikes at four times their rate elsewhere, and last so long that the unit would
 * have fired in them. A run that spans nearly all the time ends at a few usual spikes by chance. */
static bool takes_units_place(const level *l) {
    double at_level[2] = {0}, usual[2] = {0}, share = 0; /* outside the runs, and inside */
    if (l->count == 0 || l->count > MOST_RUNS)
        return false;
    for (int i = 0, next = 0; i < l->course->count; i++) {
        next += next < l->count && i > l->runs[next].last;
        const bool inside = next < l->count && i >= l->runs[next].first;
        at_level[inside] += l->votes[i] > 0;
        usual[inside] += l->votes[i] < 0;
    }
    for (const run *r = l->runs; r < l->runs + l->count; r++)
        share +=
            (double)(l->course->times[r->last] - l->course->times[r->first]) / (double)l->samples;
    return at_level[1] > 3 * at_level[0] && usual[0] >= fmin(GPUSPK_SHORTEST_RUN, usual[1]) &&
           at_level[1] * (1 - share) > 4 * (at_level[0] + 1) * share &&
           usual[0] * share > 4 * (usual[1] + l->count) * (1 - share);
}

/* Of the spikes at the level, which may lie off its middle. */
static double mean_amplitude(const level *l) {
    double sum = 0, count = 0;
    for (const run *r = l->runs; r < l->runs + l->count; r++)
        for (int i = r->first; i <= r->last; i++) {
            sum += l->votes[i] > 0 ? l->course->amplitudes[i] : 0;
            count += l->votes[i] > 0;
        }
    return sum / count;
}

void gpuspk_follow_levels(const gpuspk_course *course, int64_t samples, double *range) {
    const int steps = (int)(log(furthest_level) / log(level_step));
    const double first[] = {range[0], range[1], range[2]};
    level l = {course, samples, .count = 0};
    for (int step = -steps; step <= steps; step++) {
        const double amplitude = first[1] * pow(level_step, step);
        if (step == 0 || (amplitude > first[0] * level_reach && amplitude < first[2] / level_reach))
            continue;
        cast_votes(&l, first, amplitude);
        find_runs(&l);
        if (!takes_units_place(&l))
            continue;
        const double mean = mean_amplitude(&l);
        range[0] = fmin(range[0], mean / level_margin);
        range[2] = fmax(range[2], mean * level_margin);
    }
}
