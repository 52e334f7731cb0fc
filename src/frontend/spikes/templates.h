/* Measuring and changing full waveforms on the host. */
#ifndef GPUSPK_FRONTEND_SPIKES_TEMPLATES_H
#define GPUSPK_FRONTEND_SPIKES_TEMPLATES_H

#include "frontend/spikes/host.h"
#include "gpuspk/spikes/sorting.h"

gpuspk_status gpuspk_check_waveforms(const gpuspk_waveforms *templates);

/* Sets a template's sum of squares on each channel, and returns their sum. */
double gpuspk_channel_energies(const gpuspk_waveforms *w, int64_t number, float *energies);

double gpuspk_template_norm(const gpuspk_waveforms *w, int64_t number);

/* Where a template first has its largest magnitude, as sample * channels + channel. */
int64_t gpuspk_template_peak(const gpuspk_waveforms *w, int64_t number);

/* The norms and the peaks of all templates, in temporaries. Either pointer may be NULL. */
gpuspk_status gpuspk_measure_templates(gpuspk_context *ctx, const gpuspk_waveforms *w,
                                       double **norms, int64_t **peaks);

/* A mean of few spikes holds noise, which lowers a small unit's scores. This scales each sample by
 * the root of the share of its energy that is signal, and leaves a template without noise as it is.
 */
gpuspk_status gpuspk_fade_noise(gpuspk_context *ctx, const gpuspk_waveforms *w, int64_t number);

/* Runs a preprocessor's filter over each template, unless `high_pass` is 0, and then takes each
 * sample x to matrix x, unless that is NULL. So that a sparse template stays sparse, its support
 * gains only the channels that get 0.5% of its energy. Waits. */
gpuspk_status gpuspk_transform_templates(gpuspk_context *ctx, const gpuspk_waveforms *w,
                                         double high_pass, double sample_rate,
                                         const gpuspk_tensor *matrix);

#endif
