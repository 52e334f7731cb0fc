/* What the times and amplitudes of spikes tell of a unit, and of two. */
#ifndef GPUSPK_FRONTEND_SPIKES_SORT_TRAINS_H
#define GPUSPK_FRONTEND_SPIKES_SORT_TRAINS_H

#include "frontend/spikes/sort/sorter.h"

/* The spikes with each label, in the order of time. */
typedef struct {
    int64_t *starts, *times, *spikes; /* the last are their places in the job */
    float *amplitudes, *relatives;
} trains;

/* `labels` has one for each template, from 0 to below `count`, or -1 to leave its spikes out. */
gpuspk_status gpuspk_gather_trains(const sort_job *job, const int32_t *labels, int64_t count,
                                   trains *out);

static inline int64_t spikes_in(const trains *t, int64_t label) {
    return t->starts[label + 1] - t->starts[label];
}

/* How often a spike of one train follows one of the other, and whether the two are then about
 * equally large. */
typedef struct {
    double changes;
    bool keep_size;
} turns;

turns gpuspk_turns_of(const trains *t, int64_t a, int64_t b);

/* Whether two trains cannot well be two neurons: one is silent for a refractory period around the
 * other's spikes; they come at different shifts of the probe at a height; or, if the cosine of
 * their templates is high, they take turns for long stretches, or one has the later spikes of the
 * other's bursts. */
bool gpuspk_are_one_train(const survey *s, const trains *t, int64_t a, int64_t b, double height,
                          float cosine);

/* Sets the figures of a unit that follow from its train, which it reorders, and its label. */
void gpuspk_judge_train(const survey *s, const trains *t, int64_t label, const model *m,
                        gpuspk_unit *unit);

#endif
