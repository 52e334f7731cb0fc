/* Recordings with known spikes, and the folder that a sorter would leave. All belongs to the test.
 */
#ifndef GPUSPK_TESTS_SUPPORT_TISSUE_H
#define GPUSPK_TESTS_SUPPORT_TISSUE_H

#include "support/simulated.h"

enum { TISSUE_LENGTH = 41, TISSUE_PEAK = 14, TISSUE_SAMPLES = 45000 };

/* Units along two staggered columns, 10 um from channel to channel, in correlated noise of 12
 * counts on a slow wave and offsets. Each fires at about 35 Hz, with amplitudes within 10%. */
typedef struct {
    int64_t channels, units, samples;
    double *counts; /* [samples][channels] */
    spike_train spikes;
    double shift; /* in um, of the spikes that are added now */
} tissue;

/* The same neurons on every day. */
tissue record_tissue(int64_t channels, int64_t units, int day);

/* The same for any length, while the units move by a shift that depends on the share of the time
 * that has passed and on their share of the probe's height. NULL: they stay. */
typedef double (*drift_fn)(double time, double height);
tissue record_drifting(int64_t channels, int64_t units, int day, int64_t samples, drift_fn drift);

/* Each channel's x and y. */
double *sites_of(const tissue *t);

/* Adds a waveform to the counts alone. A unit's usual size is about 220, and its breadth 1. */
void add_spike(const tissue *t, int32_t unit, int64_t time, double size, double breadth);

/* Channel i goes to `places[i]` of `width`, or stays if that is NULL. The others hold noise. */
void write_flat(const char *path, const tissue *t, gpuspk_sample_type type, int64_t width,
                const int32_t *places);

typedef struct {
    bool no_median, no_whitening;
    const int32_t *numbers; /* each unit's template, or -1 for none; NULL: its own */
    int64_t dropped;        /* if not 0, a channel that the sorter leaves out of its own copy */
} sorter_habits;

/* Makes the folder k, with mean waveforms after Kilosort's preprocessing. A cluster is a unit. */
void write_sorter(const tissue *t, sorter_habits habits);

/* A unit's hits / (hits + misses + false spikes) in the cluster of its number in the folder out. */
double accuracy_of(const tissue *t, int32_t unit);
void expect_units(const tissue *t, double least);
int64_t found_among(const tissue *t, spike_train spikes);
int64_t false_spikes(const tissue *t);

gpuspk_tensor *loaded_tensor(const char *path);
void save_values(const char *path, gpuspk_dtype dtype, int ndim, const int64_t *shape,
                 const double *values);

#endif
