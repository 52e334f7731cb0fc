/* The table for the matching pursuit of kernels/spikes/pursuit.h and for preprocessing, in f32. */
#ifndef GPUSPK_BACKEND_SPIKES_H
#define GPUSPK_BACKEND_SPIKES_H

#include "gpuspk/context.h"
#include "kernels/spikes/high_pass.h"
#include "kernels/spikes/pursuit.h"

/* Common median referencing: out[row][i] = in[row][picks[i]] - means[picks[i]], and then, if
 * `median` is set, less the median of that row. */
typedef struct {
    const float *in, *means;
    const int32_t *picks;
    float *out;
    int64_t rows, inputs, outputs;
    bool median;
} gpuspk_reference_job;

/* Filters each channel of `rows` rows, and stores those from `begin` on. Rows are `stride` apart
 * in both arrays, which is negative to go backward; `out` points to row `begin`. */
typedef struct {
    gpuspk_high_pass filter;
    const float *in;
    float *out;
    int64_t rows, begin, channels, stride;
    /* [3][channels]: the filter goes on from this state, and leaves its last one there. NULL: it
     * starts as if the first row had always been there. */
    float *state;
} gpuspk_filter_job;

typedef struct {
    int passes_per_sync; /* passes to enqueue before the host reads the search's state */
    /* A backend that defers subtractions has a ledger of this size for each cell and template, and
     * fills the bank's ceilings from its correlations. Another has 0 and NULL. */
    int ledger_bytes;
    gpuspk_status (*find_ceilings)(gpuspk_context *ctx, const gpuspk_search *search);
    /* Computes the scores of the search's bundles, and their peaks unless `peaks` is NULL. */
    gpuspk_status (*score)(gpuspk_context *ctx, const gpuspk_search *search);
    /* Accepts the winners, closes the pass, and updates the scores and peaks. It does nothing once
     * an earlier pass has found no winner. */
    gpuspk_status (*pass)(gpuspk_context *ctx, const gpuspk_search *search, int32_t pass);
    gpuspk_status (*reference)(gpuspk_context *ctx, const gpuspk_reference_job *job);
    gpuspk_status (*filter)(gpuspk_context *ctx, const gpuspk_filter_job *job);
} gpuspk_spikes_table;

typedef struct gpuspk_live_search gpuspk_live_search; /* in kernels/spikes/live.h */

/* The two halves of a batch of live matching. A backend that has the spikes family needs both. */
typedef struct {
    /* Moves the window on, adds the batch to the scores, and sets the trial scores and peaks. */
    gpuspk_status (*extend)(gpuspk_context *ctx, const gpuspk_live_search *live);
    /* Runs the pursuit on the trial scores, and lists the spikes that are now final. */
    gpuspk_status (*pursue)(gpuspk_context *ctx, const gpuspk_live_search *live);
} gpuspk_live_table;

#endif
