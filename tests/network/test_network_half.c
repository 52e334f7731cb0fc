/* Networks in f16, bf16 and TF32, and weights that are held as compressed tiles. */
#include "support/network.h"

/* Weights as outputs x inputs, whose values are exact in `dtype`. */
typedef struct {
    gpuspk_dtype dtype;
    int64_t inputs, outputs;
    double *weights, *biases;
    gpuspk_activation activation;
} dense_layer;

static double rounded_to(gpuspk_dtype dtype, double x) {
    return dtype == GPUSPK_F16    ? f16_to_real(f16_from_real(x))
           : dtype == GPUSPK_BF16 ? bf16_to_real(bf16_from_real(x))
                                  : (float)x;
}

static const double TWO_OF_FOUR = -1;

/* The rows of a batch repeat this many, which keeps the reference quick. */
enum { KINDS = 7 };

static double *random_values(gpuspk_dtype dtype, int64_t count, double size) {
    double *values = test_memory(count, sizeof *values);
    for (int64_t i = 0; i < count; i++)
        values[i] = rounded_to(dtype, random_between(&rng, -size, size));
    return values;
}

static dense_layer pruned(gpuspk_dtype dtype, int64_t inputs, int64_t outputs, double density) {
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

static gpuspk_network *empty_network(gpuspk_precision precision, gpuspk_kernel_choice kernels) {
    const gpuspk_network_options options = {sizeof options, .kernels = kernels,
                                            .precision = precision};
    gpuspk_network *network;
    OK(gpuspk_network_create(ctx, &options, &network));
    return network;
}

static gpuspk_tensor *weights_of(const dense_layer *layer) {
    return transposed(matrix_of(layer->dtype, layer->outputs, layer->inputs, layer->weights));
}

static void add(gpuspk_network *network, const dense_layer *layer, bool as_csr) {
    gpuspk_layer_options options = GPUSPK_LAYER_OPTIONS_INIT;
    const gpuspk_tensor *bias = matrix_of(layer->dtype, 1, layer->outputs, layer->biases);
    gpuspk_sparse *sparse = NULL;
    options.activation = layer->activation;
    if (as_csr)
        OK(gpuspk_sparse_from_dense(weights_of(layer), &sparse));
    OK(as_csr ? gpuspk_network_add_layer(network, own_sparse(sparse), bias, &options)
              : gpuspk_network_add_dense_layer(network, weights_of(layer), bias, &options));
}

static gpuspk_network *network_with(const dense_layer *layer, gpuspk_kernel_choice kernels) {
    gpuspk_network *network = empty_network(GPUSPK_PRECISION_AUTO, kernels);
    add(network, layer, false);
    return network;
}

static gpuspk_layer_report layer_report(const gpuspk_network *network) {
    gpuspk_layer_report report = GPUSPK_LAYER_REPORT_INIT;
    OK(gpuspk_network_layer_info(network, 0, &report));
    return report;
}

static gpuspk_method_report method_at(gpuspk_network *network, gpuspk_dtype dtype, int64_t rows) {
    gpuspk_method_report report = GPUSPK_METHOD_REPORT_INIT;
    OK(gpuspk_network_layer_method(network, 0, dtype, rows, &report));
    return report;
}

static double activated(gpuspk_activation activation, double z) {
    return activation == GPUSPK_ACTIVATION_RELU   ? (z < 0 ? 0 : z)
           : activation == GPUSPK_ACTIVATION_GELU ? z * (1 + erf(z / sqrt(2))) / 2
                                                  : z;
}

/* A dense product in f64, and the sum of its terms' magnitudes. */
static double exact_output(const dense_layer *layer, const double *row, int64_t output,
                           double *size) {
    double sum = layer->biases[output];
    *size = fabs(sum);
    for (int64_t i = 0; i < layer->inputs; i++) {
        sum += row[i] * layer->weights[output * layer->inputs + i];
        *size += fabs(row[i] * layer->weights[output * layer->inputs + i]);
    }
    return activated(layer->activation, sum);
}

static gpuspk_tensor *repeated_rows(gpuspk_dtype dtype, int64_t rows, int64_t inputs,
                                    const double *kinds, bool plain) {
    gpuspk_tensor *x = fenced(dtype, 2, (int64_t[]){rows, inputs}, plain).view,
                  *all = matrix_of(dtype, KINDS, inputs, kinds);
    for (int64_t kind = 0; kind < min64(KINDS, rows); kind++)
        OK(gpuspk_assign(GPUSPK_SET, sliced(all, 0, kind, kind + 1, 1),
                         sliced(x, 0, kind, rows, KINDS)));
    return x;
}

/* Each result must be the rounding to `dtype` of a sum with the errors of f32. Returns the kernel
 * that ran. */
static const char *check_call(gpuspk_network *network, const dense_layer *layer, gpuspk_dtype dtype,
                              int64_t rows, const double *kinds, const gpuspk_tensor *x,
                              fenced_tensor y) {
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

static const char *check_rows(gpuspk_network *network, const dense_layer *layer, gpuspk_dtype dtype,
                              int64_t rows, const double *kinds) {
    const gpuspk_tensor *x = repeated_rows(dtype, rows, layer->inputs, kinds, rows % 5 != 0);
    return check_call(network, layer, dtype, rows, kinds, x,
                      fenced(dtype, 2, (int64_t[]){rows, layer->outputs}, rows % 7 != 0));
}

static const int64_t batches[] = {1, 2, 7, 9, 16, 17, 65, 130, 530};

START_TEST(every_batch_size_rounds_a_sum_in_f32_once) {
    static const double densities[] = {0.5, 0.1, -1, 1};
    static const int64_t shapes[][2] = {{331, 203}, {1, 70}, {704, 3}, {512, 320}};
    restart_with(3, 0);
    seed(_i);
    const int64_t *shape = shapes[_i / 4 % 4];
    dense_layer layer =
        pruned((_i + _i / 4) % 2 ? GPUSPK_BF16 : GPUSPK_F16, shape[0], shape[1], densities[_i % 4]);
    layer.activation = (gpuspk_activation[]){GPUSPK_ACTIVATION_NONE, GPUSPK_ACTIVATION_RELU,
                                             GPUSPK_ACTIVATION_GELU}[_i % 3];
    for (gpuspk_kernel_choice kernels = 0; kernels <= GPUSPK_KERNELS_SPARSE; kernels++) {
        gpuspk_network *network = network_with(&layer, kernels);
        for (int i = 0; i < GPUSPK_COUNT(batches); i++) {
            const gpuspk_dtype dtype = (i + _i) % 4 ? layer.dtype : GPUSPK_F32;
            const char *kernel = check_rows(network, &layer, dtype, batches[i],
                                            random_values(dtype, KINDS * layer.inputs, 2));
            ck_assert(kernels == GPUSPK_KERNELS_FASTEST || !strstr(kernel, "dense"));
        }
        gpuspk_network_destroy(network);
    }
}
END_TEST

/* A call on so many rows must be said to take this kernel, and take it. */
static void expect_kernel(gpuspk_network *network, gpuspk_dtype dtype, int64_t rows,
                          const char *name, bool faster) {
    const gpuspk_layer_report layer = layer_report(network);
    ck_assert_str_eq(method_at(network, dtype, rows).kernel, name);
    ck_assert_int_eq(method_at(network, dtype, rows).faster_than_dense, faster);
    OK(gpuspk_network_forward(network, matrix_of(dtype, rows, layer.inputs, NULL),
                              matrix_of(dtype, rows, layer.outputs, NULL)));
    ck_assert_str_eq(last_path(), name);
}

START_TEST(each_method_is_taken) {
    const dense_layer thin = pruned(GPUSPK_F16, 256, 192, 0.1),
                      full = pruned(GPUSPK_F16, 256, 192, 0.9);
    gpuspk_network *sparse = network_with(&thin, GPUSPK_KERNELS_FASTEST),
                   *dense = network_with(&full, GPUSPK_KERNELS_FASTEST);
    if (on_gpu()) {
        const int64_t bytes = layer_report(sparse).packed_bytes;
        expect_kernel(sparse, GPUSPK_F32, 1, has_sm90_kernels() ? "tf32x3-tensor" : "tiles-plain",
                      has_sm90_kernels());
        ck_assert_int_eq(layer_report(sparse).packed_bytes, bytes);
        expect_kernel(sparse, GPUSPK_F16, 64, "expanded-dense", false);
        ck_assert_int_ge(layer_report(sparse).packed_bytes, bytes + 2 * 256 * 192);
        expect_kernel(dense, GPUSPK_F16, 1, "dense", false);
        expect_kernel(dense, GPUSPK_F32, 64, "expanded-dense", false);
        const int64_t before = layer_report(sparse).packed_bytes;
        ck_assert_str_eq(
            check_rows(sparse, &thin, GPUSPK_F32, 64, random_values(GPUSPK_F32, KINDS * 256, 1)),
            "sparse-copy");
        const int64_t copy = layer_report(sparse).packed_bytes - before;
        ck_assert(copy > 0 && copy < 2 * 256 * 192);
    } else {
        expect_kernel(dense, GPUSPK_F16, 1, "bitmap-rows", false);
        expect_kernel(sparse, GPUSPK_F32, 64, "bitmap-panel", true);
        expect_kernel(dense, GPUSPK_F16, 1000, "expanded-dense", false);
    }
    gpuspk_network_destroy(sparse);
    gpuspk_network_destroy(dense);
}
END_TEST

static const char *const tensor_kernels[] = {"bitmap-tensor", "pairs-tensor", "2:4-tensor"};
static const double tensor_densities[] = {0.4, 0.1, -1};

/* The first layer has so many inputs that blocks, and teams within them, share its sums. The second
 * has so many rows that a block takes several patches. The others give a block 5, 15 and twice 9
 * strips. In the first two, some outputs keep all their weights. */
static const struct {
    int64_t inputs, outputs, rows[7];
} large_layers[] = {{4104, 844, {1, 13, 30, 50, 101, 381}},
                    {200, 2201, {1901}},
                    {130, 9000, {1, 13, 101}},
                    {70, 30001, {2, 16, 40}},
                    {64, 36000, {1}}};

START_TEST(tensor_cores_add_the_parts_of_long_sums) {
    if (!has_sm90_kernels())
        SKIP("the kernels for tensor cores need compute capability 9.0");
    seed(_i);
    const dense_layer layer = pruned(_i % 2 ? GPUSPK_BF16 : GPUSPK_F16, large_layers[_i / 3].inputs,
                                     large_layers[_i / 3].outputs, tensor_densities[_i % 3]);
    for (int64_t i = 0; _i < 6 && _i % 3 < 2 && i < 16 * 64; i++)
        layer.weights[i / 64 * layer.inputs + i % 64] = (double)(i % 7 + 1) / 32;
    gpuspk_network *network = network_with(&layer, GPUSPK_KERNELS_SPARSE);
    double *kinds = random_values(layer.dtype, KINDS * layer.inputs, 1);
    kinds[3 * layer.inputs - 70] = INFINITY;
    for (const int64_t *rows = large_layers[_i / 3].rows; *rows; rows++)
        ck_assert_str_eq(check_rows(network, &layer, layer.dtype, *rows, kinds),
                         tensor_kernels[_i % 3]);
    kinds = random_values(GPUSPK_F32, KINDS * layer.inputs, 1);
    kinds[2 * layer.inputs - 60] = INFINITY;
    for (int64_t rows = 2; rows < 12; rows += 9)
        ck_assert_str_eq(check_rows(network, &layer, GPUSPK_F32, rows, kinds), "tf32x3-tensor");
    gpuspk_network_destroy(network);
}
END_TEST

/* On 132 multiprocessors, the first two take every shape of whole patches, in one wave and in
 * several, and in clusters of both sizes. The third has several bands of rows, and the last a
 * single step. All end within a tile, along the inputs and along the outputs. */
static const struct {
    int64_t inputs, outputs, rows[8];
} aligned_layers[] = {{136, 8328, {37, 171, 341, 421, 551, 731, 1002}},
                      {456, 17032, {37, 101, 151, 241}},
                      {4104, 136, {5003}},
                      {8, 4008, {129}}};

START_TEST(two_of_four_takes_whole_patches) {
    if (!has_sm90_kernels())
        SKIP("the kernels for tensor cores need compute capability 9.0");
    seed(_i);
    dense_layer layer = pruned(_i % 2 ? GPUSPK_BF16 : GPUSPK_F16, aligned_layers[_i / 2].inputs,
                               aligned_layers[_i / 2].outputs, TWO_OF_FOUR);
    layer.activation = (gpuspk_activation[]){GPUSPK_ACTIVATION_NONE, GPUSPK_ACTIVATION_RELU,
                                             GPUSPK_ACTIVATION_GELU}[_i % 3];
    gpuspk_network *network = network_with(&layer, GPUSPK_KERNELS_SPARSE);
    double *kinds = random_values(layer.dtype, KINDS * layer.inputs, 1);
    kinds[layer.inputs + 2] = kinds[2 * layer.inputs - 3] = INFINITY;
    kinds[5 * layer.inputs - 1] = NAN;
    for (const int64_t *rows = aligned_layers[_i / 2].rows; *rows; rows++)
        ck_assert_str_eq(check_rows(network, &layer, layer.dtype, *rows, kinds), "2:4-tensor");
    gpuspk_network_destroy(network);
}
END_TEST

/* Margins of eight keep the rows aligned. One of four shifts their starts, or else their pitch. */
START_TEST(two_of_four_keeps_to_its_columns_of_wider_matrices) {
    static const int64_t margins[][4] = {
        {8, 8, 8, 16}, {4, 4, 8, 8}, {8, 4, 8, 8}, {8, 8, 4, 4}, {8, 8, 8, 4}};
    const int64_t *margin = margins[_i], rows = 150, inputs = 200, outputs = 1000;
    seed(_i);
    const dense_layer layer = pruned(GPUSPK_F16, inputs, outputs, TWO_OF_FOUR);
    gpuspk_network *network = network_with(&layer, GPUSPK_KERNELS_SPARSE);
    double *kinds = random_values(GPUSPK_F16, KINDS * inputs, 1);
    kinds[3 * inputs - 1] = -INFINITY;
    gpuspk_tensor *wide = matrix_of(GPUSPK_F16, rows, margin[0] + inputs + margin[1], NULL),
                  *x = sliced(wide, 1, margin[0], margin[0] + inputs, 1);
    OK(gpuspk_assign_scalar(GPUSPK_SET, NAN, wide));
    OK(gpuspk_assign(GPUSPK_SET, repeated_rows(GPUSPK_F16, rows, inputs, kinds, true), x));
    fenced_tensor y =
        fenced(GPUSPK_F16, 2, (int64_t[]){rows, margin[2] + outputs + margin[3]}, true);
    OK(gpuspk_assign(GPUSPK_SET, sliced(y.whole, 0, 0, 1, 1), y.view)); /* the fence's value */
    y.view = sliced(y.view, 1, margin[2], margin[2] + outputs, 1);
    check_call(network, &layer, GPUSPK_F16, rows, kinds, x, y);
    gpuspk_network_destroy(network);
}
END_TEST

/* On the GPU a layer starts before the last has ended, and must not read what that has yet to
 * write. */
START_TEST(layers_in_two_of_four_give_the_same_together_as_apart) {
    enum { LAYERS = 4, ROWS = 300, WIDTH = 520 };
    seed(0);
    gpuspk_network *chain = empty_network(GPUSPK_PRECISION_AUTO, GPUSPK_KERNELS_SPARSE);
    double *kinds = random_values(GPUSPK_F16, KINDS * WIDTH, 1);
    kinds[WIDTH + 77] = INFINITY;
    for (int i = 0; i < WIDTH; i++)
        kinds[3 * WIDTH + i] *= 0x1p14; /* which overflows in a later layer */
    gpuspk_tensor *x = repeated_rows(GPUSPK_F16, ROWS, WIDTH, kinds, true), *apart = x,
                  *together = matrix_of(GPUSPK_F16, ROWS, WIDTH, NULL);
    for (int i = 0; i < LAYERS; i++) {
        const dense_layer layer = pruned(GPUSPK_F16, WIDTH, WIDTH, TWO_OF_FOUR);
        gpuspk_network *alone = network_with(&layer, GPUSPK_KERNELS_SPARSE);
        gpuspk_tensor *next = matrix_of(GPUSPK_F16, ROWS, WIDTH, NULL);
        add(chain, &layer, false);
        OK(gpuspk_network_forward(alone, apart, next));
        OK(gpuspk_context_synchronize(ctx));
        gpuspk_network_destroy(alone);
        apart = next;
    }
    OK(gpuspk_network_forward(chain, x, together));
    const long double *ours = values_of(together), *expected = values_of(apart);
    ck_assert(isfinite(ours[0]) && isnan(ours[WIDTH]) && isnan(ours[3 * WIDTH]));
    for (int i = 0; i < ROWS * WIDTH; i++)
        EXPECT(close_to(ours[i], expected[i], 0), "element %d is %Lg, not %Lg", i, ours[i],
               expected[i]);
    gpuspk_network_destroy(chain);
}
END_TEST

START_TEST(a_sparse_layer_may_have_a_full_tile) {
    seed(0);
    const dense_layer layer = pruned(GPUSPK_F16, 400, 200, 0.02);
    for (int64_t i = 0; i < 64 * 64; i++)
        layer.weights[i / 64 * layer.inputs + i % 64] = (double)(i % 7 + 1) / 32;
    gpuspk_network *network = network_with(&layer, GPUSPK_KERNELS_SPARSE);
    for (int64_t rows = 1; rows < 200; rows *= 12)
        check_rows(network, &layer, GPUSPK_F16, rows, random_values(GPUSPK_F16, KINDS * 400, 1));
    gpuspk_network_destroy(network);
}
END_TEST

START_TEST(a_large_layer_runs_on_tensor_cores_and_keeps_no_dense_copy) {
    if (!has_sm90_kernels())
        SKIP("the kernels for tensor cores need compute capability 9.0");
    seed(_i);
    const dense_layer row = pruned(GPUSPK_F16, 4096, 1, tensor_densities[_i]);
    gpuspk_network *network = empty_network(GPUSPK_PRECISION_AUTO, GPUSPK_KERNELS_FASTEST);
    gpuspk_tensor *weights;
    OK(gpuspk_tensor_create(ctx, GPUSPK_F16, 2, (int64_t[]){8192, 4096}, &weights));
    OK(gpuspk_assign(GPUSPK_SET, transposed(weights_of(&row)), own_tensor(weights)));
    OK(gpuspk_network_add_dense_layer(network, transposed(weights), NULL, NULL));
    const int64_t bytes = layer_report(network).packed_bytes;
    expect_kernel(network, GPUSPK_F16, 1, tensor_kernels[_i], true);
    ck_assert_str_eq(method_at(network, GPUSPK_F16, 4096).kernel,
                     _i == 2 ? "2:4-tensor" : "expanded-dense");
    gpuspk_tensor *y;
    OK(gpuspk_tensor_create(ctx, GPUSPK_F16, 2, (int64_t[]){4096, 8192}, &y));
    OK(gpuspk_network_forward(network, sliced(weights, 0, 0, 4096, 1), own_tensor(y)));
    double size;
    const double exact = exact_output(&row, row.weights, 0, &size) - row.biases[0];
    const long double *last = values_of(sliced(y, 0, 4095, 4096, 1));
    ck_assert(close_to(last[0], exact, exact * 0x1p-10) && last[8191] == last[0]);
    ck_assert_int_eq(layer_report(network).packed_bytes, bytes);
    gpuspk_network_destroy(network);
}
END_TEST

START_TEST(tf32_is_used_only_when_it_is_asked_for) {
    seed(0);
    const dense_layer layer = pruned(GPUSPK_F16, 256, 192, 0.5);
    dense_layer single = layer;
    single.dtype = GPUSPK_F32;
    gpuspk_network *network = empty_network(GPUSPK_PRECISION_TF32, GPUSPK_KERNELS_FASTEST),
                   *exact = network_with(&single, GPUSPK_KERNELS_FASTEST);
    add(network, &single, false);
    const double *kinds = random_values(GPUSPK_F32, KINDS * 256, 1);
    gpuspk_tensor *y = matrix_of(GPUSPK_F32, 2048, 192, NULL);
    check_rows(exact, &layer, GPUSPK_F32, 2048, kinds);
    OK(gpuspk_network_forward(network, repeated_rows(GPUSPK_F32, 2048, 256, kinds, true), y));
    ck_assert(!on_gpu() || strcmp(last_path(), "tf32") == 0);
    ck_assert_int_eq(method_at(network, GPUSPK_F32, 2048).precision, GPUSPK_PRECISION_TF32);
    const long double *ours = values_of(y);
    for (int64_t i = 0; i < KINDS * 192; i++) {
        double size;
        const double expected = exact_output(&layer, kinds + i / 192 * 256, i % 192, &size);
        ck_assert(close_to(ours[i], expected, size * (on_gpu() ? 0x1p-11 : 0x1p-21)));
    }
    gpuspk_network_destroy(network);
    gpuspk_network_destroy(exact);
}
END_TEST

START_TEST(infinities_and_overflow_are_as_in_a_dense_product) {
    seed(_i);
    dense_layer layer = pruned(_i % 2 ? GPUSPK_BF16 : GPUSPK_F16, 200, _i == 4 ? 136 : 131,
                               (double[]){0.12, 0.7, -1}[_i % 3]);
    layer.activation = _i < 3 ? GPUSPK_ACTIVATION_NONE : GPUSPK_ACTIVATION_RELU;
    double *kinds = random_values(layer.dtype, KINDS * layer.inputs, 2);
    kinds[3] = INFINITY;
    kinds[2 * layer.inputs + 199] = NAN;
    kinds[3 * layer.inputs + 70] = kinds[3 * layer.inputs + 130] = -INFINITY;
    for (int64_t i = 0; i < layer.inputs; i++)
        kinds[4 * layer.inputs + i] = 0x1.ep15;
    for (gpuspk_kernel_choice kernels = 0; kernels <= GPUSPK_KERNELS_SPARSE; kernels++) {
        gpuspk_network *network = network_with(&layer, kernels);
        /* More rows in f32 would take the sparse format, which skips zeros. */
        const int64_t single_rows = _i % 3 == 0 && kernels == GPUSPK_KERNELS_FASTEST ? 1 : 9;
        for (int i = 0; i < GPUSPK_COUNT(batches); i++)
            check_rows(network, &layer, batches[i] == single_rows ? GPUSPK_F32 : layer.dtype,
                       batches[i], kinds);
        gpuspk_network_destroy(network);
    }
}
END_TEST

START_TEST(half_weights_stay_small_and_can_be_read_back) {
    seed(_i);
    const dense_layer layer =
        pruned(_i % 2 ? GPUSPK_BF16 : GPUSPK_F16, 1021, 510, (double[]){0.5, 0.3, -1}[_i]);
    gpuspk_network *network = network_with(&layer, GPUSPK_KERNELS_FASTEST);
    check_rows(network, &layer, GPUSPK_F32, 3, random_values(GPUSPK_F32, KINDS * layer.inputs, 1));
    const gpuspk_layer_report report = layer_report(network);
    ck_assert_int_eq(report.dtype, layer.dtype);
    ck_assert_double_le((double)report.packed_bytes, (_i == 1 ? 0.4 : 0.6) * 2 * 1021 * 510);
    gpuspk_sparse *weights;
    gpuspk_tensor *bias;
    OK(gpuspk_network_read_layer(network, 0, &weights, &bias));
    ck_assert_int_eq(sparse_info_of(own_sparse(weights)).entries, report.weights);
    const long double *values = dense_values_of(weights), *biases = values_of(own_tensor(bias));
    for (int64_t i = 0; i < layer.inputs * layer.outputs; i++)
        EXPECT(values[i % 1021 * 510 + i / 1021] == layer.weights[i] &&
                   biases[i / 1021] == layer.biases[i / 1021],
               "weight %" PRId64 " differs", i);
    gpuspk_network_destroy(network);
}
END_TEST

/* A network's outputs in f32, for inputs of a type. */
static long double *outputs_for(gpuspk_network *network, gpuspk_dtype dtype, const double *rows) {
    gpuspk_tensor *y = matrix_of(GPUSPK_F32, KINDS, 9, NULL);
    OK(gpuspk_network_forward(network, matrix_of(dtype, KINDS, 150, rows), y));
    return values_of(y);
}

/* The middle layer is too sparse for tiles. Small whole numbers make every sum exact in f32, so
 * that the roundings between the layers are all that shows. */
START_TEST(the_precision_follows_the_inputs_unless_it_is_given) {
    seed(_i);
    const gpuspk_dtype half = _i % 2 ? GPUSPK_BF16 : GPUSPK_F16;
    const gpuspk_precision given = _i % 2 ? GPUSPK_PRECISION_BF16 : GPUSPK_PRECISION_F16;
    const gpuspk_dtype stored = (gpuspk_dtype[]){GPUSPK_F32, GPUSPK_F16, GPUSPK_BF16}[_i % 3];
    dense_layer layers[] = {pruned(stored, 150, 500, 0.3), pruned(stored, 500, 100, 0.003),
                            pruned(stored, 100, 9, 0.4)};
    gpuspk_network *follows = empty_network(GPUSPK_PRECISION_AUTO, GPUSPK_KERNELS_FASTEST),
                   *fixed = empty_network(given, _i < 4 ? 0 : GPUSPK_KERNELS_FIXED);
    double *x = random_values(GPUSPK_F32, KINDS * 150, 250), *exact = x, *rounded = x, size;
    for (int i = 0; i < KINDS * 150; i++)
        x[i] = round(x[i]);
    for (dense_layer *layer = layers; layer < layers + 3; layer++) {
        for (int64_t i = 0; i < layer->inputs * layer->outputs; i++)
            layer->weights[i] = round(layer->weights[i] * 10);
        memset(layer->biases, 0, sizeof(double) * (size_t)layer->outputs);
        add(follows, layer, false);
        add(fixed, layer, _i < 3);
        const double *from[] = {exact, rounded};
        exact = test_memory(KINDS * layer->outputs, sizeof *exact);
        rounded = test_memory(KINDS * layer->outputs, sizeof *exact);
        for (int64_t i = 0; i < KINDS * layer->outputs; i++) {
            const int64_t row = i / layer->outputs * layer->inputs, output = i % layer->outputs;
            exact[i] = exact_output(layer, from[0] + row, output, &size);
            rounded[i] = rounded_to(half, exact_output(layer, from[1] + row, output, &size));
        }
    }
    const long double *single = outputs_for(follows, GPUSPK_F32, x),
                      *by_input = outputs_for(follows, half, x),
                      *by_option = outputs_for(fixed, GPUSPK_F32, x);
    gpuspk_sparse *rows, *final;
    gpuspk_tensor *live, *y = matrix_of(GPUSPK_F32, KINDS, 9, NULL);
    OK(gpuspk_sparse_from_dense(matrix_of(GPUSPK_F32, KINDS, 150, x), &rows));
    OK(gpuspk_network_forward_sparse(fixed, own_sparse(rows), y));
    OK(gpuspk_network_infer(fixed, rows, &live, &final));
    own_tensor(live);
    const long double *inferred = dense_values_of(own_sparse(final)), *by_sparse = values_of(y);
    int differences = 0;
    for (int i = 0; i < KINDS * 9; i++) {
        ck_assert(single[i] == exact[i] && inferred[i] == exact[i]);
        ck_assert(by_input[i] == rounded[i] && by_option[i] == rounded[i]);
        ck_assert(by_sparse[i] == rounded[i]);
        differences += exact[i] != rounded[i];
    }
    ck_assert_int_gt(differences, KINDS);
    ck_assert_int_eq(method_at(follows, half, 1).precision, given);
    ck_assert_int_eq(method_at(follows, GPUSPK_F64, 1).precision, GPUSPK_PRECISION_F32);
    ck_assert_int_eq(layer_report(follows).dtype, stored);
    ck_assert_int_eq(layer_report(fixed).dtype, half);
    gpuspk_network_destroy(follows);
    gpuspk_network_destroy(fixed);
}
END_TEST

START_TEST(modules_keep_masked_weights_in_half_precision) {
    seed(0);
    dense_layer layer = pruned(GPUSPK_BF16, 90, 70, 1);
    double *mask = test_memory(90 * 70, sizeof *mask);
    gpuspk_module module = GPUSPK_MODULE_INIT;
    module.weight = matrix_of(GPUSPK_BF16, 70, 90, layer.weights);
    module.bias = matrix_of(GPUSPK_BF16, 1, 70, layer.biases);
    for (int i = 0; i < 90 * 70; i++)
        layer.weights[i] *= mask[i] = i % 3 == 0;
    module.weight_mask = matrix_of(GPUSPK_U8, 70, 90, mask);
    gpuspk_network *network;
    OK(gpuspk_network_from_modules(ctx, &module, 1, NULL, &network));
    ck_assert_int_eq(layer_report(network).dtype, GPUSPK_BF16);
    check_rows(network, &layer, GPUSPK_BF16, 3, random_values(GPUSPK_BF16, KINDS * 90, 1));
    gpuspk_network_destroy(network);
}
END_TEST

START_TEST(tiles_run_within_a_memory_limit) {
    restart_with(3, 4 << 20);
    seed(_i);
    const dense_layer layer = pruned(GPUSPK_F16, 400, 300, _i ? 0.7 : 0.1);
    gpuspk_network *network = network_with(&layer, GPUSPK_KERNELS_FASTEST);
    check_rows(network, &layer, GPUSPK_F16, 1201, random_values(GPUSPK_F16, KINDS * 400, 1));
    gpuspk_network_destroy(network);
}
END_TEST

START_TEST(what_does_not_fit_the_precision_is_refused) {
    gpuspk_network *network;
    REFUSED(gpuspk_network_create(
                ctx, &(gpuspk_network_options){sizeof(gpuspk_network_options), .precision = 5},
                &network),
            GPUSPK_ERROR_ARGUMENT, "precision 5");
    network = empty_network(GPUSPK_PRECISION_F16, GPUSPK_KERNELS_FASTEST);
    gpuspk_tensor *large = matrix_of(GPUSPK_F32, 2, 3, (double[]){1, 0, 2, 0, 3, 1e5}),
                  *small = matrix_of(GPUSPK_F16, 2, 3, NULL);
    gpuspk_sparse *sparse;
    OK(gpuspk_sparse_from_dense(large, &sparse));
    REFUSED(gpuspk_network_add_dense_layer(network, large, NULL, NULL), GPUSPK_ERROR_ARGUMENT,
            "input 1 to output 2 (from 0) is not finite in f16");
    REFUSED(gpuspk_network_add_layer(network, own_sparse(sparse), NULL, NULL),
            GPUSPK_ERROR_ARGUMENT, "input 1 to output 2 (from 0) is inf in f16");
    REFUSED(gpuspk_network_add_dense_layer(network, small, sliced(large, 0, 1, 2, 1), NULL),
            GPUSPK_ERROR_ARGUMENT, "bias of output 2 (from 0) is 100000, beyond f16");
    REFUSED(gpuspk_network_add_dense_layer(network, tensor_of(GPUSPK_F16, 1, &(int64_t){3}, NULL),
                                           NULL, NULL),
            GPUSPK_ERROR_SHAPE, "two axes");
    OK(gpuspk_network_add_dense_layer(network, small, NULL, NULL));
    ck_assert_int_eq(layer_report(network).weights, 0);
    gpuspk_network_destroy(network);
}
END_TEST

void add_network_half_tests(TCase *tests) {
    tcase_add_loop_test(tests, every_batch_size_rounds_a_sum_in_f32_once, 0, 16);
    tcase_add_test(tests, each_method_is_taken);
    tcase_add_loop_test(tests, tensor_cores_add_the_parts_of_long_sums, 0, 15);
    tcase_add_loop_test(tests, two_of_four_takes_whole_patches, 0, 8);
    tcase_add_loop_test(tests, two_of_four_keeps_to_its_columns_of_wider_matrices, 0, 5);
    tcase_add_test(tests, layers_in_two_of_four_give_the_same_together_as_apart);
    tcase_add_test(tests, a_sparse_layer_may_have_a_full_tile);
    tcase_add_loop_test(tests, a_large_layer_runs_on_tensor_cores_and_keeps_no_dense_copy, 0, 3);
    tcase_add_test(tests, tf32_is_used_only_when_it_is_asked_for);
    tcase_add_loop_test(tests, infinities_and_overflow_are_as_in_a_dense_product, 0, 6);
    tcase_add_loop_test(tests, half_weights_stay_small_and_can_be_read_back, 0, 3);
    tcase_add_loop_test(tests, the_precision_follows_the_inputs_unless_it_is_given, 0, 6);
    tcase_add_test(tests, modules_keep_masked_weights_in_half_precision);
    tcase_add_loop_test(tests, tiles_run_within_a_memory_limit, 0, 2);
    tcase_add_test(tests, what_does_not_fit_the_precision_is_refused);
}
