/* Networks in f16, bf16 and TF32, and weights that are held as compressed tiles. */
#include "support/half_layers.h"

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

START_TEST(tf32_is_used_only_when_it_is_asked_for) {
    seed(0);
    const dense_layer layer = pruned(GPUSPK_F16, 256, 192, 0.5);
    dense_layer single = layer;
    single.dtype = GPUSPK_F32;
    gpuspk_network *network = empty_network(GPUSPK_PRECISION_TF32, GPUSPK_KERNELS_FASTEST),
                   *exact = network_with(&single, GPUSPK_KERNELS_FASTEST);
    add_to_network(network, &single, false);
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
        add_to_network(follows, layer, false);
        add_to_network(fixed, layer, _i < 3);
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
    tcase_add_test(tests, a_sparse_layer_may_have_a_full_tile);
    tcase_add_test(tests, tf32_is_used_only_when_it_is_asked_for);
    tcase_add_loop_test(tests, infinities_and_overflow_are_as_in_a_dense_product, 0, 6);
    tcase_add_loop_test(tests, half_weights_stay_small_and_can_be_read_back, 0, 3);
    tcase_add_loop_test(tests, the_precision_follows_the_inputs_unless_it_is_given, 0, 6);
    tcase_add_test(tests, modules_keep_masked_weights_in_half_precision);
    tcase_add_loop_test(tests, tiles_run_within_a_memory_limit, 0, 2);
    tcase_add_test(tests, what_does_not_fit_the_precision_is_refused);
}
