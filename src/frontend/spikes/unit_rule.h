/* What a job has learnt of a template's spikes, by which any one of them can be judged alone. */
#ifndef GPUSPK_FRONTEND_SPIKES_UNIT_RULE_H
#define GPUSPK_FRONTEND_SPIKES_UNIT_RULE_H

#include "frontend/spikes/background.h"
#include "frontend/spikes/strangers.h"

typedef struct {
    double threshold; /* the usual one */
    double variance;  /* of the samples, as far as it is no more than usual */
    int64_t values;   /* in a template's core */
} gpuspk_usual_noise;

/* Noise that rises for a while passes any fixed threshold. So below the usual threshold, a spike
 * must pass its unit's own by as much more as the residual under it is louder than usual. */
static inline bool exceeds_noise(const gpuspk_usual_noise *usual, float amplitude,
                                 const gpuspk_shape *shape, double least) {
    const double square = (double)amplitude * amplitude;
    if (fabsf(amplitude) >= usual->threshold)
        return square >= least * least;
    const double variance =
        1.1 + square * shape->misfit / (double)(GPUSPK_MISFIT_STEPS * usual->values);
    return square >= least * least * fmax(variance / usual->variance, 1);
}

/* Whether two spikes of one template lie within half its length, and neither is merely what the
 * other has left. */
static inline bool are_twins(int64_t apart, int64_t length, float one, float other) {
    return 2 * apart <= length &&
           fminf(fabsf(one), fabsf(other)) > 0.35F * fmaxf(fabsf(one), fabsf(other));
}

/* How far a unit's amplitude may be followed in later samples. Zeros if it had too few spikes. */
typedef struct {
    double lowest, usual, highest;
    double interval; /* the mean one between its spikes, in samples */
} gpuspk_leeway;

typedef struct gpuspk_unit_rule {
    double lowest, highest; /* of the amplitude's magnitude */
    double floor;           /* the least that is told from the usual noise */
    gpuspk_scale scale;
    gpuspk_usual_noise noise;
    gpuspk_shape_rule shape;
    gpuspk_leeway leeway;
    bool has_false_twins;
} gpuspk_unit_rule;

static inline bool is_in_range(const gpuspk_unit_rule *rule, double size) {
    return size >= rule->lowest && size <= rule->highest;
}

/* All but the range. */
static inline bool resembles_unit(const gpuspk_unit_rule *rule, float amplitude,
                                  const gpuspk_shape *shape) {
    return exceeds_noise(&rule->noise, amplitude, shape, rule->floor) &&
           gpuspk_has_own_shape(&rule->shape, shape);
}

#endif
