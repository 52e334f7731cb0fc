/* A spike's lean is its place on the line from its own template, at 0, to the other one, at 1. A
 * drifting neuron changes templates when it is halfway, so its spikes lean by about a half at those
 * times. The spikes of two neurons lean no more then than at any other time. */
#include "frontend/spikes/sort/handover.h"

enum { WIDTH = SHOWN_COMPONENTS * SHOWN_CHANNELS, NEAR = 4 /* spikes */ };

/* A mean over several spikes stays well under a half, since the neuron moves on meanwhile. */
static const double least_lean = 0.1, least_sum = 0.3;

/* Adds a template's features in the form that the job keeps for each spike. */
static void add_shown(const sort_job *job, const cluster *shape, int32_t home, int64_t lag,
                      float scale, float *shown) {
    snippet one = {0};
    cluster moved = {.home = shape->home, .first = &one};
    memcpy(one.features, shape->mean, sizeof one.features);
    gpuspk_move_cluster(&job->s, &moved, home, lag, NULL);
    for (int64_t p = 0; p < SHOWN_COMPONENTS; p++)
        for (int64_t j = 0; j < job->report.columns; j++)
            shown[p * job->report.columns + j] += scale * one.features[j][p];
}

static float inner(const float *a, const float *b, int64_t count) {
    float sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

/* Its inner product with a spike's features gives the lean, up to a constant. Spikes fall anywhere
 * between two samples, so the line leaves out the waveform's slope. */
static void draw_line(const sort_job *job, const cluster *own, const cluster *other, float *line) {
    float slope[WIDTH] = {0};
    int32_t lag;
    gpuspk_align_clusters(&job->s, own, other, &lag);
    add_shown(job, other, own->home, lag, 1 / norm_of(other), line);
    add_shown(job, own, own->home, 0, -1 / norm_of(own), line);
    add_shown(job, own, own->home, 1, 1, slope);
    add_shown(job, own, own->home, -1, -1, slope);
    const float along = inner(line, slope, WIDTH) / (inner(slope, slope, WIDTH) + 1e-12F);
    add_scaled(line, -along, slope, WIDTH);
    const float squares = inner(line, line, WIDTH) + 1e-12F;
    for (int i = 0; i < WIDTH; i++)
        line[i] /= squares;
}

/* Counts the other train's spikes that come before spike `place` of this one, which may lie beyond
 * its ends. `count` has the answer for an earlier place. */
static int64_t count_before(const trains *t, int64_t own, int64_t other, int64_t place,
                            int64_t *count) {
    if (place >= t->starts[own + 1])
        return spikes_in(t, other);
    while (place >= t->starts[own] && *count < spikes_in(t, other) &&
           t->times[t->starts[other] + *count] < t->times[place])
        ++*count;
    return *count;
}

typedef struct {
    double mean, variance;
} estimate;

/* How much more than usual a train's spikes lean when the other train is a few spikes away. A spike
 * that merely went to the wrong template has the other's right beside it, which does not count. */
static estimate lean_near(const sort_job *job, const trains *t, const cluster *shapes, int64_t own,
                          int64_t other) {
    const int64_t width = SHOWN_COMPONENTS * job->report.columns, first = t->starts[own],
                  last = t->starts[own + 1] - 1;
    float line[WIDTH] = {0};
    draw_line(job, shapes + own, shapes + other, line);
    double all = 0, near = 0, count = 0, steps = 0, previous = 0;
    int64_t passed[4] = {0};
    for (int64_t i = first; i <= last; i++) {
        const double lean =
            inner(line, job->features + t->spikes[i] * width, width) / t->amplitudes[i];
        const bool close = count_before(t, own, other, i - NEAR, passed) <
                           count_before(t, own, other, i + NEAR, passed + 1),
                   beside = count_before(t, own, other, i - 1, passed + 2) <
                            count_before(t, own, other, i + 1, passed + 3);
        if (close && !beside) {
            near += lean;
            count++;
        }
        all += lean;
        steps += i > first ? (lean - previous) * (lean - previous) : 0;
        previous = lean;
    }
    const double spikes = (double)spikes_in(t, own);
    return count > 0 ? (estimate){near / count - all / spikes, steps / (2 * spikes * count)}
                     : (estimate){0};
}

bool gpuspk_is_handed_over(const sort_job *job, const trains *t, const cluster *shapes, int64_t a,
                           int64_t b) {
    const turns taken = gpuspk_turns_of(t, a, b);
    /* Two trains that run side by side change this often, as in the Wald-Wolfowitz test. */
    const double by_chance = 2 / (1 / (double)spikes_in(t, a) + 1 / (double)spikes_in(t, b));
    if (!taken.keep_size || taken.changes > 0.5 * by_chance)
        return false;
    const estimate one = lean_near(job, t, shapes, a, b), two = lean_near(job, t, shapes, b, a);
    return fmin(one.mean, two.mean) > least_lean &&
           one.mean + two.mean > fmax(least_sum, 4 * sqrt(one.variance + two.variance));
}
