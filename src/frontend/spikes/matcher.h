/* The matcher handle. */
#ifndef GPUSPK_FRONTEND_SPIKES_MATCHER_H
#define GPUSPK_FRONTEND_SPIKES_MATCHER_H

#include "frontend/spikes/window.h"
#include "gpuspk/spikes/matcher.h"
#include "gpuspk/spikes/sorting.h"
#include "kernels/spikes/shapes.h"

/* Templates on the host, in the caller's order. */
typedef struct {
    int64_t count, rank, length, channels;
    float *temporal, *spatial; /* [count][rank][length], and [count][rank][channels] */
    bool *supports;            /* [count][channels] */
    double *norms;             /* that the waveforms had before they were scaled */
} gpuspk_factors;

struct gpuspk_matcher {
    gpuspk_object object;
    gpuspk_matcher_options options;
    gpuspk_bank bank;
    gpuspk_bank drawn; /* the same, with the factors that are subtracted for a spike */
    gpuspk_buffer *buffers[24];
    int buffer_count;
    gpuspk_view factors[2], gradients[2]; /* temporal and spatial, in the caller's order */
    gpuspk_window window;
    /* If it has cores, each search leaves a gpuspk_shape for each of its spikes in `shapes`. */
    const gpuspk_core *cores;
    gpuspk_buffer *shapes;
    int64_t capacity; /* for the spikes of a batch */
    int64_t passes;   /* that the last batch needed */
};

/* As gpuspk_matcher_create(), from finite waveforms on the host. The matcher is a temporary. */
gpuspk_status gpuspk_matcher_of_host(gpuspk_context *ctx, const gpuspk_waveforms *w,
                                     const gpuspk_matcher_options *options,
                                     gpuspk_matcher **matcher);

/* The same from factors. A spike's score comes from `scored`, and `drawn` is what is subtracted for
 * it. That is `scored` itself, or what gpuspk_cut_factors() made that from. */
gpuspk_status gpuspk_matcher_of_factors(gpuspk_context *ctx, const gpuspk_factors *scored,
                                        const gpuspk_factors *drawn,
                                        const gpuspk_matcher_options *options,
                                        gpuspk_matcher **matcher);

/* A view of three axes on the host, as f32 in C order. It refuses NaN and infinities. */
gpuspk_status gpuspk_fetch_finite(gpuspk_context *ctx, const gpuspk_view *view, const char *name,
                                  const float **values);

/* Each fills temporaries with factors whose waveforms have unit norm, or are zeros. */
gpuspk_status gpuspk_factorise_waveforms(gpuspk_context *ctx, const gpuspk_waveforms *w,
                                         int64_t rank, gpuspk_factors *factors);
gpuspk_status gpuspk_scale_factors(gpuspk_context *ctx, const gpuspk_view *temporal,
                                   const gpuspk_view *spatial, gpuspk_factors *factors);

/* Fills temporaries with the first `rank` factors that gpuspk_factorise_waveforms() gave, at unit
 * norm, and scales the whole ones alike. */
gpuspk_status gpuspk_cut_factors(gpuspk_context *ctx, const gpuspk_factors *whole, int64_t rank,
                                 gpuspk_factors *cut);

/* Backend memory that lasts as long as the matcher, with a copy of `host` unless that is NULL. */
gpuspk_status gpuspk_matcher_hold(gpuspk_matcher *matcher, int64_t count, int64_t size,
                                  const void *host, void *pointer_out);

gpuspk_status gpuspk_make_bank(gpuspk_matcher *matcher, const gpuspk_factors *factors,
                               const gpuspk_factors *drawn);

/* Completes the bank, on a backend that defers subtractions. */
gpuspk_status gpuspk_find_ceilings(gpuspk_matcher *matcher);

/* Makes a matcher describe its spikes' shapes. The factors are those that it draws. `common` is
 * NULL, or on the host the direction in which a median reference moves the whitened channels. */
gpuspk_status gpuspk_give_cores(gpuspk_matcher *matcher, const gpuspk_factors *drawn,
                                const float *common);

/* Searches the samples that a window holds, and leaves their spikes sorted in temporaries. The
 * batch's own are those from sample `begin` to before `end`. */
gpuspk_status gpuspk_search_batch(gpuspk_matcher *matcher, const gpuspk_window *window,
                                  int64_t begin, int64_t end, gpuspk_spike_list *list,
                                  gpuspk_search_state *state);

#endif
