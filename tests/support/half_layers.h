/* Pruned layers in half precision, and their check against a dense product in f64. */
#ifndef GPUSPK_TESTS_SUPPORT_HALF_LAYERS_H
#define GPUSPK_TESTS_SUPPORT_HALF_LAYERS_H

#include "support/network.h"

/* Weights as outputs x inputs, whose values are exact in `dtype`. */
typedef struct {
    gpuspk_dtype dtype;
    int64_t inputs, outputs;
    double *weights, *biases;
    gpuspk_activation activation;
} dense_layer;

double rounded_to(gpuspk_dtype dtype, double x);

static const double TWO_OF_FOUR = -1;

/* The rows of a batch repeat this many, which keeps the reference quick. */
enum { KINDS = 7 };

double *random_values(gpuspk_dtype dtype, int64_t count, double size);
dense_layer pruned(gpuspk_dtype dtype, int64_t inputs, int64_t outputs, double density);
gpuspk_network *empty_network(gpuspk_precision precision, gpuspk_kernel_choice kernels);
gpuspk_tensor *weights_of(const dense_layer *layer);
void add_to_network(gpuspk_network *network, const dense_layer *layer, bool as_csr);
gpuspk_network *network_with(const dense_layer *layer, gpuspk_kernel_choice kernels);
gpuspk_layer_report layer_report(const gpuspk_network *network);
gpuspk_method_report method_at(gpuspk_network *network, gpuspk_dtype dtype, int64_t rows);

/* A dense product in f64, and the sum of its terms' magnitudes. */
double exact_output(const dense_layer *layer, const double *row, int64_t output, double *size);

gpuspk_tensor *repeated_rows(gpuspk_dtype dtype, int64_t rows, int64_t inputs, const double *kinds,
                             bool plain);

/* Each result must be the rounding to `dtype` of a sum with the errors of f32. Returns the kernel
 * that ran. */
const char *check_call(gpuspk_network *network, const dense_layer *layer, gpuspk_dtype dtype,
                       int64_t rows, const double *kinds, const gpuspk_tensor *x, fenced_tensor y);

const char *check_rows(gpuspk_network *network, const dense_layer *layer, gpuspk_dtype dtype,
                       int64_t rows, const double *kinds);

/* A call on so many rows must be said to take this kernel, and take it. */
void expect_kernel(gpuspk_network *network, gpuspk_dtype dtype, int64_t rows, const char *name,
                   bool faster);

#endif
