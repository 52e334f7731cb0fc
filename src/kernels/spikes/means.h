/* The channels' means, for a preprocessor that cannot look ahead. */
#ifndef GPUSPK_KERNELS_SPIKES_MEANS_H
#define GPUSPK_KERNELS_SPIKES_MEANS_H

#include "kernels/step.h"

typedef struct {
    float *data; /* [row][channel] */
    int64_t rows, channels;
    int64_t seen, memory; /* the rows before these, and about how many a mean should cover */
    double *means;        /* in f32 the small changes would be lost beside a large offset */
} step_subtract_running_means;

/* Per channel: subtracts from each sample the mean of all up to it. After `memory` samples the
 * weights begin to fade exponentially. */
GPUSPK_INLINE void subtract_running_means(const step_subtract_running_means *s, int64_t begin,
                                          int64_t end) {
    double *__restrict means = s->means;
    for (int64_t row = 0; row < s->rows; row++) {
        const double weight = 1 / (double)min64(s->seen + row + 1, s->memory);
        float *__restrict x = s->data + row * s->channels;
        for (int64_t c = begin; c < end; c++) {
            means[c] += weight * (x[c] - means[c]);
            x[c] = (float)(x[c] - means[c]);
        }
    }
}

#endif
