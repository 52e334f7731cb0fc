/* Finding spikes in a recording by template matching, in f32.
 *
 * Data is [samples][channels], whitened to noise of about 1. Template k is [T][channels], held as
 * the sum over r of W[k][r][t] U[k][r][c] and scaled to unit norm. Its support is its channels with
 * a value that is not 0. Its score at t is its inner product with the T samples from t on.
 *
 * A pass accepts each (t, k) whose strength exceeds the threshold and beats every rival within
 * T - 1 samples; on a tie the smaller t wins, then the smaller k. It subtracts each from the data,
 * with its score as the amplitude. Passes repeat until one accepts nothing.
 *
 * That is the plain pursuit. Given each template's amplitudes, a contest between rivals also weighs
 * how usual each amplitude is for its template, and a spike outside its template's range is set
 * aside: the search subtracts it, but it is in neither the results nor the gradients, and it stays
 * in the residual. */
#ifndef GPUSPK_MATCHER_H
#define GPUSPK_MATCHER_H

#include "../tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gpuspk_matcher gpuspk_matcher;

/* A template's rivals. */
typedef enum gpuspk_lockout {
    GPUSPK_LOCKOUT_LOCAL = 0, /* those whose support meets its own, itself among them */
    GPUSPK_LOCKOUT_PROBE = 1  /* all */
} gpuspk_lockout;

/* A score's strength. */
typedef enum gpuspk_polarity {
    GPUSPK_POLARITY_POSITIVE = 0, /* the score */
    GPUSPK_POLARITY_SIGNED = 1    /* its magnitude, so that amplitudes have either sign */
} gpuspk_polarity;

typedef struct gpuspk_matcher_options {
    size_t size;
    gpuspk_lockout lockout;
    gpuspk_polarity polarity;
    double threshold;
    int64_t rank;   /* to which full waveforms are cut, if T and the channels allow as much */
    int64_t passes; /* the most in a batch */
    int64_t spikes; /* no pass starts in a batch that has found this many; 0: no limit */
    /* Batch i gives the spikes with t from i batch to (i + 1) batch - 1, and searches `margin`
     * further on each side. The margin is at least T - 1; 0 means 8 (T - 1). */
    int64_t batch, margin;
    int64_t gradients;           /* if not 0, searches add to the gradients */
    gpuspk_progress_fn progress; /* counts the samples of a call; may be NULL */
    void *progress_user;
    /* [templates][3]: the lowest, the usual and the highest strength of each one's spikes. A
     * usual one of 0 is unknown. NULL: the plain pursuit. */
    const gpuspk_tensor *amplitudes;
    const gpuspk_tensor *thresholds; /* [templates], in place of the one above; may be NULL */
} gpuspk_matcher_options;

#define GPUSPK_MATCHER_OPTIONS_INIT                                                                \
    {                                                                                              \
        sizeof(gpuspk_matcher_options), GPUSPK_LOCKOUT_LOCAL, GPUSPK_POLARITY_POSITIVE, 8.0, 3,    \
            100, 0, 60000, 0, 0, NULL, NULL, NULL, NULL                                            \
    }
void gpuspk_matcher_options_init(gpuspk_matcher_options *options, size_t size);

typedef struct gpuspk_matcher_report {
    size_t size;
    int64_t templates, length, channels, rank;
    int64_t latency; /* a spike is final once at most this many samples from its t on are pushed */
    int64_t bytes;   /* of backend memory that the templates and their overlaps hold */
} gpuspk_matcher_report;

#define GPUSPK_MATCHER_REPORT_INIT                                                                 \
    { sizeof(gpuspk_matcher_report), 0, 0, 0, 0, 0, 0 }
void gpuspk_matcher_report_init(gpuspk_matcher_report *report, size_t size);

/* What a search found, sorted by t, then k, then pass. A call overwrites the tensors with new ones,
 * which gpuspk_spikes_release() gives up. */
typedef struct gpuspk_spikes {
    size_t size;
    int64_t count;
    gpuspk_tensor *times;      /* t, as i64, from the recording's first sample */
    gpuspk_tensor *templates;  /* k, as i32 */
    gpuspk_tensor *amplitudes; /* f32 */
    int64_t begin, end;        /* they are all the spikes with t from begin to end - 1 */
    int64_t passes;            /* the most that accepted something in one batch */
    int64_t cut_short;         /* batches in which a limit left spikes unfound */
} gpuspk_spikes;

#define GPUSPK_SPIKES_INIT                                                                         \
    { sizeof(gpuspk_spikes), 0, NULL, NULL, NULL, 0, 0, 0, 0 }
void gpuspk_spikes_init(gpuspk_spikes *spikes, size_t size);

/* From full waveforms [templates][T][channels], each cut to the rank on its support by SVD. They
 * must be finite; one of zeros never matches. It keeps no reference to the tensor. Waits. */
gpuspk_status gpuspk_matcher_create(const gpuspk_tensor *templates,
                                    const gpuspk_matcher_options *options,
                                    gpuspk_matcher **matcher);

/* The same from W, which is [templates][rank][T], and U, which is [templates][rank][channels]. It
 * scales W, and ignores the options' rank. */
gpuspk_status gpuspk_matcher_from_factors(const gpuspk_tensor *temporal,
                                          const gpuspk_tensor *spatial,
                                          const gpuspk_matcher_options *options,
                                          gpuspk_matcher **matcher);

/* Gives up the caller's reference. Enqueued work on the matcher still completes. */
void gpuspk_matcher_destroy(gpuspk_matcher *matcher);

/* Gives the sizes and the latency. */
gpuspk_status gpuspk_matcher_info(const gpuspk_matcher *matcher, gpuspk_matcher_report *report);

/* Searches a whole recording of any type and layout, which must be finite. `residual` is NULL, or
 * has the data's shape and may be the data itself. Pushes under way are not disturbed. Waits. */
gpuspk_status gpuspk_matcher_run(gpuspk_matcher *matcher, const gpuspk_tensor *data,
                                 gpuspk_tensor *residual, gpuspk_spikes *spikes);

/* Takes the next samples of a recording, and gives the spikes that have become final. Unless
 * `residual` is NULL, *residual becomes a new tensor of their samples from `begin` to `end`. How a
 * recording is cut into pushes changes nothing. A refused chunk is as if it had not come; any other
 * failure ends the recording. Waits. */
gpuspk_status gpuspk_matcher_push(gpuspk_matcher *matcher, const gpuspk_tensor *chunk,
                                  gpuspk_tensor **residual, gpuspk_spikes *spikes);

/* Ends the recording, and gives the rest. The next push starts another at sample 0. Waits. */
gpuspk_status gpuspk_matcher_flush(gpuspk_matcher *matcher, gpuspk_tensor **residual,
                                   gpuspk_spikes *spikes);

/* Destroys the tensors and sets them to NULL. It takes NULL, and spikes that have none. */
void gpuspk_spikes_release(gpuspk_spikes *spikes);

/* New f32 tensors of the scaled factors W and U. From full waveforms, the rows of a template's U
 * are orthonormal, or zero past its own rank, and those of its W are orthogonal. */
gpuspk_status gpuspk_matcher_factors(const gpuspk_matcher *matcher, gpuspk_tensor **temporal,
                                     gpuspk_tensor **spatial);

/* New f64 tensors with the factors' shapes. With E the residual, they sum over k's spikes so far
 *   dW[k][r][s] = a sum_c E[t + s][c] U[k][r][c]
 *   dU[k][r][c] = a sum_s E[t + s][c] W[k][r][s]
 * The options must have asked for them. */
gpuspk_status gpuspk_matcher_gradients(const gpuspk_matcher *matcher, gpuspk_tensor **temporal,
                                       gpuspk_tensor **spatial);

/* Sets the gradients to zero. */
gpuspk_status gpuspk_matcher_reset_gradients(gpuspk_matcher *matcher);

#ifdef __cplusplus
}
#endif
#endif
