/* From a raw recording to its units, as one job.
 *
 *     gpuspk_recording recording = GPUSPK_RECORDING_INIT;
 *     gpuspk_sort_report report = GPUSPK_SORT_REPORT_INIT;
 *     recording.tensor = samples;
 *     recording.rate = 30000;
 *     recording.sites = positions;
 *     gpuspk_sort(ctx, &recording, NULL, &units);
 *     gpuspk_units_info(units, &report);
 *     ... report.spike_times, report.spike_units ...
 *     gpuspk_units_destroy(units);
 *
 * The job detects spikes, estimates the probe's drift, and then clusters and matches in turn.
 * docs/sorting.md describes the method. */
#ifndef GPUSPK_SPIKES_SORTER_PUBLIC_H
#define GPUSPK_SPIKES_SORTER_PUBLIC_H

#include "../spikes.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The result of a sort. */
typedef struct gpuspk_units gpuspk_units;

/* As gpuspk_progress_fn, within a stage that has a name such as "detecting". */
typedef int (*gpuspk_stage_fn)(void *user, const char *stage, int64_t done, int64_t total);

typedef struct gpuspk_sort_options {
    size_t size;
    gpuspk_drift_choice drift;
    int32_t reference; /* a gpuspk_reference; -1: the median if distant channels share noise */
    double highpass;   /* in Hz; 0: none */
    int64_t unchecked; /* nonzero: sort even if the channels' number, order or gain seems wrong */
    gpuspk_stage_fn progress; /* may be NULL */
    void *progress_user;
    gpuspk_warning_fn warning; /* may be NULL */
    void *warning_user;

    /* The processes of a team divide the time among them. Only process 0 gets the units. */
    int64_t process, processes;
    gpuspk_sum_fn sum; /* needed if there is more than one */
    void *sum_user;
} gpuspk_sort_options;

#define GPUSPK_SORT_OPTIONS_INIT                                                                   \
    {                                                                                              \
        sizeof(gpuspk_sort_options), GPUSPK_DRIFT_AUTO, -1, 300.0, 0, NULL, NULL, NULL, NULL, 0,   \
            1, NULL, NULL                                                                          \
    }
void gpuspk_sort_options_init(gpuspk_sort_options *options, size_t size);

/* What is known of a unit. This struct never grows. */
typedef struct gpuspk_unit {
    int64_t spikes;
    int32_t good;    /* nonzero for a single neuron, and 0 for a multi-unit cluster */
    int32_t channel; /* the recording's channel on which it is largest */
    double x, y;     /* its centre of mass in micrometres, with the drift taken out */
    double snr;      /* its median amplitude over the deviation of its template's score on noise */
    /* The rate of its spikes 0.5 to 2 ms after one of its own, over that 5 to 50 ms after. */
    double contamination;
    double missed;    /* the share of its spikes that the threshold or raised noise hid */
    double presence;  /* the share of 20 equal stretches of the recording in which it fires */
    int32_t artefact; /* nonzero if it comes from no neuron at all; it is then not good */
    int32_t reserved;
} gpuspk_unit;

/* Its pointers belong to the handle, last as long, and are to host memory. */
typedef struct gpuspk_sort_report {
    size_t size;
    int64_t unit_count;
    const gpuspk_unit *units; /* in the order of their y */
    const char *reason;       /* a sentence on why there are no units; else NULL */

    /* The spikes in the order of time. A time is the sample of the peak, and an amplitude is in
     * deviations of the whitened noise. */
    int64_t spikes;
    const int64_t *spike_times;
    const int32_t *spike_units, *spike_templates;
    const float *spike_amplitudes;
    /* [spikes][components][columns], with overlapping spikes subtracted. Column j of a spike of
     * template k belongs to the templates' channel feature_channels[k][j]. */
    const float *features;
    int64_t components, columns;
    const int32_t *feature_channels;

    /* Whitened mean waveforms. A unit has several if clusters were merged by their timing. */
    gpuspk_waveforms templates;
    const int32_t *template_units;
    const int32_t *channel_map; /* the recording's channel for each of the templates' */
    const double *positions;    /* their x and y */
    const double *whitening;    /* [channels][channels]; a sample x became whitening x */
    int64_t bad_channel_count;  /* those that are left out of all these */
    const gpuspk_bad_channel *bad_channels;

    int64_t samples; /* of the recording */
    double rate, highpass;
    int64_t reference; /* a gpuspk_reference */
    gpuspk_motion motion;
    const int32_t *shanks; /* for each of the templates' channels: the gaps of 100 um to its left */
    int64_t surge_samples; /* in which the noise of all channels was raised, and hid small spikes */
} gpuspk_sort_report;

#define GPUSPK_SORT_REPORT_INIT                                                                    \
    {                                                                                              \
        sizeof(gpuspk_sort_report), 0, NULL, NULL, 0, NULL, NULL, NULL, NULL, NULL, 0, 0, NULL,    \
            {0, 0, 0, NULL}, NULL, NULL, NULL, NULL, 0, NULL, 0, 0.0, 0.0, 0,                      \
            {0, 0, 0, NULL, NULL}, NULL, 0                                                         \
    }
void gpuspk_sort_report_init(gpuspk_sort_report *report, size_t size);

/* Sorts the electrodes of a recording, whose rate is from 10 to 200 kHz. More than 16 electrodes
 * need their sites. A recording that is short, silent or all noise gives no units, which is no
 * failure. The result does not refer to the recording. Waits.
 *
 * GPUSPK_ERROR_FORMAT means that the samples cannot be used, such as one that is NaN, and
 * GPUSPK_ERROR_NO_SOLUTION that they contradict the number of channels, or change their gain. */
gpuspk_status gpuspk_sort(gpuspk_context *ctx, const gpuspk_recording *recording,
                          const gpuspk_sort_options *options, gpuspk_units **units);

/* Gives the units, their spikes and templates, and the choices that the job made. */
gpuspk_status gpuspk_units_info(const gpuspk_units *units, gpuspk_sort_report *report);

/* Gives up the caller's reference. */
void gpuspk_units_destroy(gpuspk_units *units);

#ifdef __cplusplus
}
#endif
#endif
