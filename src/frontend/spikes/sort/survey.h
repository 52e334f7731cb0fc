/* What is learnt about a recording before any unit is known: its probe, its noise, and how its
 * spikes are detected and described. All pointers are to temporaries. */
#ifndef GPUSPK_FRONTEND_SPIKES_SORT_SURVEY_H
#define GPUSPK_FRONTEND_SPIKES_SORT_SURVEY_H

#include "frontend/spikes/host.h"
#include "frontend/spikes/matcher.h"
#include "frontend/spikes/recording.h"
#include "gpuspk/spikes/sorter.h"
#include "kernels/spikes/features.h"

enum { COMPONENTS = GPUSPK_COMPONENTS, NEIGHBOURS = GPUSPK_NEIGHBOURS };
enum { FEATURES = COMPONENTS * NEIGHBOURS };

/* The electrodes in use, which are numbered from 0 in all that follows. */
typedef struct {
    int64_t channels;
    int32_t *map; /* each one's channel in the recording */
    double *sites;
    float *across, *heights; /* the same x and y */
    int32_t *shanks;
    gpuspk_neighbourhood *around;
    double lowest, highest; /* of the heights */
    double pitch;           /* the usual distance to the nearest site at another height, or 0 */
} probe;

/* Orthonormal waveforms that span those of spikes, with the most usual first. */
typedef struct {
    int64_t length, peak;                 /* a spike's samples, and the one at which it peaks */
    float *waveforms;                     /* [COMPONENTS][length] */
    double *correlations;                 /* of the whitened noise, at each lag below the length */
    double noise[COMPONENTS][COMPONENTS]; /* the covariance of its features */
    int64_t most_lag;
    /* For each lag from -most_lag on, the features of each waveform once it is delayed by it. */
    float (*delays)[COMPONENTS][COMPONENTS];
} basis;

/* The raw samples of the batches that several sweeps visit, end to end in backend memory. */
typedef struct {
    gpuspk_tensor *samples;
    int64_t batches;
    bool filled;
} held_samples;

typedef struct {
    gpuspk_context *ctx;
    gpuspk_recording recording;
    gpuspk_sort_options options;
    const char *stage;
    int64_t batch, batches; /* a batch is about a second, and is also a bin of the motion */

    probe probe;
    int64_t bad_count;
    gpuspk_bad_channel *bad;
    gpuspk_preprocessor_options preparing; /* it has no whitening if the recording is silent */
    const gpuspk_tensor *whole_whitening;  /* that one with no channel projected out */
    const double *whitening;
    const float *unwhitening;
    bool is_averaged; /* a common average has been subtracted, so the channels add up to little */
    basis basis;

    gpuspk_matcher *detector; /* its template k lies around channel k modulo their number */
    int64_t detector_peak;
    double detector_noise;
    struct {
        gpuspk_neighbourhood *around;
        float *basis, *unwhitening, *heights;
    } backend;

    gpuspk_motion motion;
    held_samples *held; /* may be NULL */
} survey;

enum { MOST_ELECTRODES = 1 << 13 };

static inline bool is_sortable(double rate) {
    return rate >= 1e4 && rate <= 2e5;
}

static inline void set_batch(survey *s, double seconds) {
    s->batch = llround(seconds * s->recording.rate);
    s->batches = ceil_div(s->recording.samples, s->batch);
}

/* Where a process's share of some items starts. */
static inline int64_t share_of(const survey *s, int64_t items, int64_t process) {
    return items / s->options.processes * process + min64(items % s->options.processes, process);
}

static inline gpuspk_status tell_progress(const survey *s, int64_t done, int64_t total) {
    return s->options.progress &&
                   s->options.progress(s->options.progress_user, s->stage, done, total)
               ? FAIL(GPUSPK_ERROR_CANCELLED, "cancelled by the progress callback")
               : GPUSPK_OK;
}

static inline float distance_between(const probe *p, int64_t a, int64_t b) {
    const float x = p->across[a] - p->across[b], y = p->heights[a] - p->heights[b];
    return sqrtf(x * x + y * y);
}

/* probe.c: describes some of a recording's channels. Without sites they lie on a small circle. */
gpuspk_status gpuspk_describe_probe(gpuspk_context *ctx, int64_t channels, const int32_t *map,
                                    const double *sites, probe *out);

/* noise.c: takes the bad channels off the probe, and sets how the others are prepared, and the
 * correlations of a basis that has its length. */
gpuspk_status gpuspk_study_noise(survey *s);

/* basis.c: the first sets only the length and the peak. */
void gpuspk_size_basis(survey *s);
gpuspk_status gpuspk_make_basis(survey *s);
gpuspk_status gpuspk_make_detector(survey *s);

#endif
