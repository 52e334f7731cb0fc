#include "support/half_layers.h"

double rounded_to(gpuspk_dtype dtype, double x) {
    return dtype == GPUSPK_F16    ? f16_to_real(f16_from_real(x))
           : dtype == GPUSPK_BF16 ? bf16_to_real(bf16_from_real(x))
                                  : (float)x;
}

double *random_values(gpuspk_dtype dtype, int64_t count, double size) {
    double *values = test_memory(count, sizeof *values);
    for (int64_t i = 0; i < count; i++)
        values[i] = rounded_to(dtype, random_between(&rng, -size, size));
    return values;
}

dense_layer pruned(gpuspk_dtype dtype, int64_t inputs, int64_t outputs, double density) {
    const dense_layer layer = {dtype,
                               inputs,
                               outputs,
                               random_values(dtype, inputs * outputs, 0.25),
                               random_values(dtype, outputs, 1),
                               GPUSPK_ACTIVATION_NONE};
    for (int64_t i = 0, kept = 0; i < inputs * outputs; i++) {
        kept = i % inputs % 4 ? kept : 0;
        if (random_between(&rng, 0, 1) >= (density == TWO_OF_FOUR ? 0.6 : density) ||
            (density == TWO_OF_FOUR && ++kept > 2))
            layer.weights[i] = i % 3 ? 0.0 : -0.0;
    }
    return layer;
}

gpuspk_network *empty_network(gpuspk_precision precision, gpuspk_kernel_choice kernels) {
    const gpuspk_network_options options = {sizeof options, .kernels = kernels,
                                            .precision = precision};
    gpuspk_network *network;
    OK(gpuspk_network_create(ctx, &options, &network));
    return network;
}

gpuspk_tensor *weights_of(const dense_layer *layer) {
    return transposed(matrix_of(layer->dtype, layer->outputs, layer->inputs, layer->weights));
}

void add_to_network(gpuspk_network *network, const dense_layer *layer, bool as_csr) {
    gpuspk_layer_options options = GPUSPK_LAYER_OPTIONS_INIT;
    const gpuspk_tensor *bias = matrix_of(layer->dtype, 1, layer->outputs, layer->biases);
    gpuspk_sparse *sparse = NULL;
    options.activation = layer->activation;
    if (as_csr)
        OK(gpuspk_sparse_from_dense(weights_of(layer), &sparse));
    OK(as_csr ? gpuspk_network_add_layer(network, own_sparse(sparse), bias, &options)
              : gpuspk_network_add_dense_layer(network, weights_of(layer), bias, &options));
}

gpuspk_network *network_with(const dense_layer *layer, gpuspk_kernel_choice kernels) {
    gpuspk_network *network = empty_network(GPUSPK_PRECISION_AUTO, kernels);
    add_to_network(network, layer, false);
    return network;
}

gpuspk_layer_report layer_report(const gpuspk_network *network) {
    gpuspk_layer_report report = GPUSPK_LAYER_REPORT_INIT;
    OK(gpuspk_network_layer_info(network, 0, &report));
    return report;
}

gpuspk_method_report method_at(gpuspk_network *network, gpuspk_dtype dtype, int64_t rows) {
    gpuspk_method_report report = GPUSPK_METHOD_REPORT_INIT;
    OK(gpuspk_network_layer_method(network, 0, dtype, rows, &report));
    return report;
}

static double activated(gpuspk_activation activation, double z) {
    return activation == GPUSPK_ACTIVATION_RELU   ? (z < 0 ? 0 : z)
           : activation == GPUSPK_ACTIVATION_GELU ? z * (1 + erf(z / sqrt(2))) / 2
                                                  : z;
}

double exact_output(const dense_layer *layer, const double *row, int64_t output, double *size) {
    double sum = layer->biases[output];
    *size = fabs(sum);
    for (int64_t i = 0; i < layer->inputs; i++) {
        sum += row[i] * layer->weights[output * layer->inputs + i];
        *size += fabs(row[i] * layer->weights[output * layer->inputs + i]);
    }
    return activated(layer->activation, sum);
}

gpuspk_tensor *repeated_rows(gpuspk_dtype dtype, int64_t rows, int64_t inputs, const double *kinds,
                             bool plain) {
    gpuspk_tensor *x = fenced(dtype, 2, (int64_t[]){rows, inputs}, plain).view,
                  *all = matrix_of(dtype, KINDS, inputs, kinds);
    for (int64_t kind = 0; kind < min64(KINDS, rows); kind++)
        OK(gpuspk_assign(GPUSPK_SET, sliced(all, 0, kind, kind + 1, 1),
                         sliced(x, 0, kind, rows, KINDS)));
    return x;
}

const char *check_call(gpuspk_network *network, const dense_layer *layer, gpuspk_dtype dtype,
                       int64_t rows, const double *kinds, const gpuspk_tensor *x, fenced_tensor y) {
    OK(gpuspk_network_forward(network, x, y.view));
    const long double *first = values_of(y.view);
    OK(gpuspk_assign_scalar(GPUSPK_SET, 77, y.view));
    OK(gpuspk_network_forward(network, x, y.view));
    const char *kernel = method_at(network, dtype, rows).kernel;
    const long double *ours = values_of(y.view);
    for (int64_t at = 0; at < min64(KINDS, rows) * layer->outputs; at++) {
        const int64_t kind = at / layer->outputs, output = at % layer->outputs;
        double size;
        const double exact = exact_output(layer, kinds + kind * layer->inputs, output, &size),
                     slack = isfinite(size) ? size * 0x1p-21 : 0,
                     low = rounded_to(dtype, exact - slack),
                     high = rounded_to(dtype, exact + slack);
        for (int64_t i = at; i < rows * layer->outputs; i += KINDS * layer->outputs)
            EXPECT(close_to(ours[i], first[i], 0) &&
                       (isnan(exact) ? isnan(ours[i]) : ours[i] >= low && ours[i] <= high),
                   "%s on %" PRId64 " rows of %s: element %" PRId64 " is %Lg, then %Lg, not %g",
                   kernel, rows, gpuspk_dtype_name(dtype), i, first[i], ours[i], exact);
    }
    check_fence(y);
    return kernel;
}

const char *check_rows(gpuspk_network *network, const dense_layer *layer, gpuspk_dtype dtype,
                       int64_t rows, const double *kinds) {
    const gpuspk_tensor *x = repeated_rows(dtype, rows, layer->inputs, kinds, rows % 5 != 0);
    return check_call(network, layer, dtype, rows, kinds, x,
                      fenced(dtype, 2, (int64_t[]){rows, layer->outputs}, rows % 7 != 0));
}

void expect_kernel(gpuspk_network *network, gpuspk_dtype dtype, int64_t rows, const char *name,
                   bool faster) {
    const gpuspk_layer_report layer = layer_report(network);
    ck_assert_str_eq(method_at(network, dtype, rows).kernel, name);
    ck_assert_int_eq(method_at(network, dtype, rows).faster_than_dense, faster);
    OK(gpuspk_network_forward(network, matrix_of(dtype, rows, layer.inputs, NULL),
                              matrix_of(dtype, rows, layer.outputs, NULL)));
    ck_assert_str_eq(last_path(), name);
}
