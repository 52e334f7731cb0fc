/* Estimating a probe's drift from where its spikes lie, and undoing it. */
#ifndef GPUSPK_FRONTEND_SPIKES_SORT_MOTION_H
#define GPUSPK_FRONTEND_SPIKES_SORT_MOTION_H

#include "frontend/spikes/sort/survey.h"

enum { MOST_IN_A_BIN = 512 };

typedef struct {
    float height, size;
    int32_t shank;
} raster_spike;

/* Spikes by the batch in which they came. */
typedef struct {
    int64_t bins;
    int32_t *counts;
    raster_spike (*spikes)[MOST_IN_A_BIN];
} raster;

/* Whether the sites are close enough, over enough of a length, to follow a neuron along them. */
static inline bool can_follow_drift(const probe *p) {
    return p->pitch > 0 && p->pitch <= 55 && p->highest - p->lowest >= 100;
}

/* registration.c: the first gives the survey's motion room, in temporaries. The second fills that
 * with shifts whose median is 0, or leaves it with no bins. */
gpuspk_status gpuspk_reserve_motion(survey *s);
gpuspk_status gpuspk_estimate_motion(const survey *s, const raster *spikes, gpuspk_motion *motion);

/* correction.c */
double gpuspk_shift_at(const gpuspk_motion *motion, int64_t bin, double height);

/* The matrix that moves whitened samples back to where the tissue usually is, by kriging. */
typedef struct correction {
    const survey *s;
    gpuspk_view precision, whitening, unmixing, weights, half, matrix;
    float *sites, *backend_shifts, *shifts;
    bool is_set;
} correction;

gpuspk_status gpuspk_start_correction(const survey *s, correction *c);

/* A temporary that gives each site the voltage at `shift` above it. */
gpuspk_status gpuspk_kriging_matrix(correction *c, double shift, gpuspk_tensor **matrix);

/* Says how the samples are whitened. `whole` is `applied` with no channel left out. */
gpuspk_status gpuspk_whiten_correction(correction *c, const gpuspk_tensor *applied,
                                       const gpuspk_tensor *whole);

/* Sets `to` from `from`, which both hold samples of one bin. */
gpuspk_status gpuspk_correct_samples(correction *c, int64_t bin, const gpuspk_view *from,
                                     const gpuspk_view *to);

#endif
