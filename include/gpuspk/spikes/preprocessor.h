/* Preparing a raw recording, [samples][channels], for a matcher.
 *
 * In this order it picks channels, subtracts each channel's mean, subtracts each sample's median
 * over the channels, runs a third-order Butterworth high-pass forward and backward, and whitens.
 * On request it also guards the matcher against bad channels and artefacts, within each batch. */
#ifndef GPUSPK_PREPROCESSOR_H
#define GPUSPK_PREPROCESSOR_H

#include "../tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gpuspk_preprocessor gpuspk_preprocessor;

typedef enum gpuspk_reference {
    GPUSPK_REFERENCE_MEDIAN = 0, /* of an even number, the mean of the middle two */
    GPUSPK_REFERENCE_NONE = 1    /* with no high-pass either, the means stay too */
} gpuspk_reference;

typedef struct gpuspk_preprocessor_options {
    size_t size;
    gpuspk_reference reference;
    int32_t reserved;   /* must be 0 */
    double sample_rate; /* in Hz */
    double high_pass;   /* in Hz; 0: none */
    /* Samples go through in batches anchored at sample 0, with as many more on each side as the
     * filter needs to settle. The means are those of each such stretch. */
    int64_t batch;
    const gpuspk_tensor *channels;  /* the ones to pick, in order; NULL: all */
    const gpuspk_tensor *whitening; /* square; a sample x becomes whitening x. May be NULL */
    /* Each picked channel's usual deviation after the filter, or 0 for one that is not watched.
     * While a channel is noisy, at over about three times that, or dead, at under a quarter of it,
     * or jumps by 60 times it, it is replaced by what the others and the whitening predict of its
     * noise. It is judged every 1024 samples. Unless `causal` is set, a gap of 8 samples or more,
     * in which 3 or more channels all have one value, is bridged too. NULL: neither is done. */
    const gpuspk_tensor *noise;
    /* A sample is an artefact if most of its whitened channels exceed this in magnitude, or 0.65 of
     * it for about half a millisecond. It becomes zeros, with up to a millisecond on each side.
     * 0: none is. */
    double artefact_level;
    /* Nonzero: no sample depends on a later one, and the latency is the batch. The means are those
     * of about the last second, and the filter runs only forward, so waveforms get other shapes. A
     * channel is judged before each batch, and an artefact is blanked for 2 ms after it. */
    int64_t causal;
    /* Nonzero: the median comes after the filter. Where field potentials differ between the
     * channels, the median of the raw samples is that of a few of them, and copies their spikes to
     * the rest. */
    int64_t filter_first;
} gpuspk_preprocessor_options;

#define GPUSPK_PREPROCESSOR_OPTIONS_INIT                                                           \
    {                                                                                              \
        sizeof(gpuspk_preprocessor_options), GPUSPK_REFERENCE_MEDIAN, 0, 30000.0, 300.0, 60000,    \
            NULL, NULL, NULL, 0.0, 0, 0                                                            \
    }
void gpuspk_preprocessor_options_init(gpuspk_preprocessor_options *options, size_t size);

typedef struct gpuspk_preprocessor_report {
    size_t size;
    int64_t inputs, outputs; /* channels */
    int64_t latency;         /* a sample is ready once at most this many from it on are pushed */
} gpuspk_preprocessor_report;

#define GPUSPK_PREPROCESSOR_REPORT_INIT                                                            \
    { sizeof(gpuspk_preprocessor_report), 0, 0, 0 }
void gpuspk_preprocessor_report_init(gpuspk_preprocessor_report *report, size_t size);

/* For a recording with `inputs` channels. It keeps no reference to the options' tensors. Waits. */
gpuspk_status gpuspk_preprocessor_create(gpuspk_context *ctx, int64_t inputs,
                                         const gpuspk_preprocessor_options *options,
                                         gpuspk_preprocessor **preprocessor);

/* Gives up the caller's reference. Enqueued work on the preprocessor still completes. */
void gpuspk_preprocessor_destroy(gpuspk_preprocessor *preprocessor);

/* Gives the sizes and the latency. */
gpuspk_status gpuspk_preprocessor_info(const gpuspk_preprocessor *preprocessor,
                                       gpuspk_preprocessor_report *report);

/* Takes the next samples, of any type and layout, and makes *ready a new f32 tensor of those that
 * are done, which may be none. How a recording is cut into pushes changes nothing. A refused chunk
 * is as if it had not come; any other failure ends the recording. Floating-point samples must be
 * finite, and it waits to check them. */
gpuspk_status gpuspk_preprocessor_push(gpuspk_preprocessor *preprocessor,
                                       const gpuspk_tensor *chunk, gpuspk_tensor **ready);

/* Ends the recording, and gives the rest. The next push starts another at sample 0. */
gpuspk_status gpuspk_preprocessor_flush(gpuspk_preprocessor *preprocessor, gpuspk_tensor **ready);

/* Makes *faults a new i64 tensor [stretches][4] of what the guards replaced in the samples that the
 * last push or flush gave: the first sample, the one past the last, the bad channel's place
 * among the picked ones or -1 for an artefact, and 1 if that channel was dead or else 0. A stretch
 * may continue an earlier one. Waits. */
gpuspk_status gpuspk_preprocessor_faults(const gpuspk_preprocessor *preprocessor,
                                         gpuspk_tensor **faults);

/* Makes *whitening a new f64 matrix that gives filtered samples, [samples][channels], a covariance
 * of about the identity: the inverse square root of theirs, with 1e-6 of the mean variance added to
 * its diagonal. Samples that are all zero give the identity. Waits. */
gpuspk_status gpuspk_estimate_whitening(const gpuspk_tensor *filtered, gpuspk_tensor **whitening);

#ifdef __cplusplus
}
#endif
#endif
