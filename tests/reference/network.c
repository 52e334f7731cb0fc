#include "reference.h"

#include <math.h>
#include <stdlib.h>

static double activation(const gpuspk_layer_options *options, double sum, double bias) {
    if (options->activation == GPUSPK_ACTIVATION_CHALLENGE)
        return fabs(sum) > 1e-6 ? fmin(fmax(sum + bias, 0), options->cap) : 0;
    if (options->activation == GPUSPK_ACTIVATION_RELU && sum + bias < 0)
        return 0;
    return sum + bias;
}

double *reference_network(const reference_layer *layers, int64_t count, const host_csr *inputs,
                          int64_t row) {
    double *y = calloc((size_t)inputs->cols + 1, sizeof *y);
    for (int64_t i = inputs->offsets[row]; i < inputs->offsets[row + 1]; i++)
        y[inputs->indices[i]] += inputs->values[i];
    for (const reference_layer *layer = layers; layer < layers + count; layer++) {
        const host_csr *w = &layer->weights;
        double *next = calloc((size_t)w->cols + 1, sizeof *next);
        for (int64_t output = 0; output < w->cols; output++) {
            double sum = 0;
            for (int64_t i = w->offsets[output]; i < w->offsets[output + 1]; i++)
                sum += y[w->indices[i]] * w->values[i];
            const double bias = layer->options.bias + (layer->biases ? layer->biases[output] : 0);
            next[output] = activation(&layer->options, sum, bias);
        }
        free(y);
        y = next;
    }
    return y;
}
