/* Finding the spikes of a sorter's units in samples as they arrive, a few milliseconds after each.
 *
 *     gpuspk_match(ctx, &baseline, &sorting, NULL, &matches);
 *     gpuspk_live_create(matches, NULL, &live);
 *     while (acquire(packet, &samples)) {
 *         gpuspk_live_push(live, GPUSPK_I16, packet, samples, &spikes, &count);
 *         act_on(spikes, count);
 *     }
 *     gpuspk_live_destroy(live);
 *
 * A job on a baseline recording chooses the channels, the filter, the whitening, the thresholds and
 * each unit's amplitudes and shapes. The live samples must be like the baseline's: the same
 * channels, rate and scale, with the probe where it was at the baseline's end. */
#ifndef GPUSPK_SPIKES_LIVE_PUBLIC_H
#define GPUSPK_SPIKES_LIVE_PUBLIC_H

#include "../spikes.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gpuspk_live gpuspk_live;

typedef struct gpuspk_live_options {
    size_t size;
    /* Samples are searched in batches of this many, anchored at sample 0. At most 1024; 0: those of
     * a millisecond. */
    int64_t batch;
    /* A spike is reported at the end of the first batch that holds this many samples after its
     * peak. It must cover the rest of a template. 0: 2.5 ms, or that rest if it is longer. */
    int64_t wait;
    /* How many of the context's threads a push may use on the CPU. More than one help only with
     * very many templates, since a push must wait for any thread that the system sets aside. */
    int64_t threads;
} gpuspk_live_options;

#define GPUSPK_LIVE_OPTIONS_INIT                                                                   \
    { sizeof(gpuspk_live_options), 0, 0, 1 }
void gpuspk_live_options_init(gpuspk_live_options *options, size_t size);

typedef struct gpuspk_live_report {
    size_t size;
    int64_t channels; /* of a sample that is pushed */
    double rate;
    int64_t batch, wait;
    int64_t
        latency; /* a spike is final once at most this many samples from its peak on are pushed */
    /* These count from the first push on. */
    int64_t samples;
    int64_t
        set_aside; /* spikes without their unit's range or shape, or that a fault may have made */
    int64_t cut_short; /* the batches that held too many spikes for all to be found */
    int64_t blanked;   /* the samples that counted as artefacts, in which no spike is found */
} gpuspk_live_report;

#define GPUSPK_LIVE_REPORT_INIT                                                                    \
    { sizeof(gpuspk_live_report), 0, 0.0, 0, 0, 0, 0, 0, 0, 0 }
void gpuspk_live_report_init(gpuspk_live_report *report, size_t size);

/* As gpuspk_matches_read() gives one. This struct never grows. */
typedef struct gpuspk_live_spike {
    int64_t time; /* in samples from the stream's first, with the job's time offset */
    int32_t unit, template_index;
    double amplitude;
} gpuspk_live_spike;

/* Takes over what a job has chosen. The matches may be destroyed afterwards. It rehearses a batch,
 * so that the first push is as quick as the others. Waits. */
gpuspk_status gpuspk_live_create(gpuspk_matches *matches, const gpuspk_live_options *options,
                                 gpuspk_live **live);

/* Gives up the caller's reference. */
void gpuspk_live_destroy(gpuspk_live *live);

/* Gives the sizes, the latency and the counts so far. */
gpuspk_status gpuspk_live_info(const gpuspk_live *live, gpuspk_live_report *report);

/* Takes the next samples from a host array, [samples][channels], of finite values. It gives the
 * spikes that have become final, in the order of time, as a host array that lasts until the next
 * push or flush. How a stream is cut into pushes changes no bit of the spikes. A refused packet is
 * as if it had not come; any other failure ends the stream. Waits. */
gpuspk_status gpuspk_live_push(gpuspk_live *live, gpuspk_dtype dtype, const void *packet,
                               int64_t samples, const gpuspk_live_spike **spikes, int64_t *count);

/* Ends the stream, and gives the rest. The next push starts another at sample 0. Waits. */
gpuspk_status gpuspk_live_flush(gpuspk_live *live, const gpuspk_live_spike **spikes,
                                int64_t *count);

#ifdef __cplusplus
}
#endif
#endif
