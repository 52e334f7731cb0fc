/* Template matching and preprocessing, slowly and in double precision. */
#ifndef GPUSPK_TESTS_REFERENCE_SPIKES_H
#define GPUSPK_TESTS_REFERENCE_SPIKES_H

#include <gpuspk/gpuspk.h>
#include <stdbool.h>

typedef struct {
    int64_t count, rank, length, channels;
    const long double *temporal, *spatial;
} reference_factors;

typedef struct {
    int64_t time, number, pass;
    double amplitude;
} reference_spike;

typedef struct {
    int64_t count, passes;
    bool cut_short;
    reference_spike *spikes; /* the caller frees them */
} reference_result;

/* Searches [samples][channels] in one piece, and leaves the residual there. */
reference_result reference_match(const reference_factors *f, const gpuspk_matcher_options *options,
                                 int64_t samples, double *data);

/* Adds to gradients that have the factors' shapes. */
void reference_gradients(const reference_factors *f, const reference_result *found,
                         const double *residual, double *temporal, double *spatial);

/* Subtracts the means, and the medians if asked, and filters both ways from steady states. */
void reference_preprocess(int64_t samples, int64_t channels, bool median, double corner_share,
                          double *data);

/* Subtracts running means over `memory` samples and then the medians, and filters forward. */
void reference_preprocess_causally(int64_t samples, int64_t channels, int64_t memory,
                                   double corner_share, double *data);

#endif
