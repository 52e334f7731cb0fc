/* Networks at the edges of f32, and the maps that fold into a layer. */
#include "support/network.h"

#include <float.h>

enum { WIDTH = 128 };

/* With these, a diagonal and a full layer of WIDTH between them take every kind of kernel. */
static const int64_t batches[] = {1, 5, 70, 1100};

static gpuspk_network *fastest_network_of(const model *m) {
    return network_of(m, &(gpuspk_network_options)GPUSPK_NETWORK_OPTIONS_INIT);
}

/* The outputs for rows that hold x throughout, all of which must be the same. */
static double output_for(gpuspk_network *network, int64_t rows, double x) {
    gpuspk_tensor *in = matrix_of(GPUSPK_F32, rows, WIDTH, NULL),
                  *out = matrix_of(GPUSPK_F64, rows, WIDTH, NULL);
    OK(gpuspk_assign_scalar(GPUSPK_SET, x, in));
    OK(gpuspk_network_forward(network, in, out));
    const long double *values = values_of(out);
    const double first = (double)values[0];
    for (int64_t i = 0; i < rows * WIDTH; i++)
        EXPECT(close_to(values[i], first, isfinite(first) ? 1e-5 * fabs(first) : 0),
               "%Lg differs from %g", values[i], first);
    release_owned();
    return first;
}

START_TEST(smooth_activations_are_right_over_the_whole_range) {
    const double sizes[] = {0, 1e-30, 1e-4, 0.3, 1, 4, 20, 86, 89, 200, 1e30, NAN};
    model m = {.inputs = allocate_csr(1, WIDTH, false, WIDTH)};
    append_layer(&m, random_layer(WIDTH, WIDTH, 1, 1, 1, &rng), (gpuspk_activation)_i, 0);
    gpuspk_network *network = fastest_network_of(&m);
    m.inputs.offsets[1] = WIDTH;
    for (int k = 0; k < 2 * GPUSPK_COUNT(sizes); k++) {
        const float x = (float)(k % 2 ? -sizes[k / 2] : sizes[k / 2]);
        for (int i = 0; i < WIDTH; i++) {
            m.inputs.indices[i] = i;
            m.inputs.values[i] = x;
        }
        double *expected = reference_network(m.layers, 1, &m.inputs, 0);
        /* 1 + erf cancels in GELU's tail, as it does in PyTorch. */
        const double size = _i == GPUSPK_ACTIVATION_GELU ? fabsf(x) : fabs(*expected);
        for (int b = 0; b < 3; b++) {
            const double ours = output_for(network, batches[b], x);
            EXPECT(close_to(ours, *expected, 4 * FLT_EPSILON * size + 1e-35), "%g gives %g, not %g",
                   x, ours, *expected);
        }
        free(expected);
    }
    gpuspk_network_destroy(network);
    free_model(&m);
}
END_TEST

START_TEST(nan_passes_through_every_kernel) {
    model m = {.inputs = allocate_csr(0, WIDTH, false, 0)};
    for (int i = 0; i < 2; i++)
        append_layer(&m, random_layer(WIDTH, WIDTH, i ? WIDTH : 3, -1, 1, &rng),
                     GPUSPK_ACTIVATION_RELU, -1);
    gpuspk_network *network = fastest_network_of(&m);
    for (int b = 0; b < GPUSPK_COUNT(batches); b++)
        ck_assert(isnan(output_for(network, batches[b], NAN)));
    gpuspk_network_destroy(network);
    free_model(&m);
}
END_TEST

static bool keeps_subnormals(void) {
    volatile float least = FLT_MIN;
    const volatile float half = least / 2;
    return half * 2 == least;
}

/* The CPU flushes subnormal numbers, but not where the other factor makes them count. */
START_TEST(subnormals_count_where_they_matter_and_the_mode_is_restored) {
    restart_with(2, 0);
    const double cases[][2] = {{0x1p-140, 0x1p120}, {0x1p120, 0x1p-140}, {0x1p-70, 0x1p-70}};
    const int64_t fan_in = _i % 2 ? WIDTH : 2;
    const double weight = cases[_i / 2][0], x = cases[_i / 2][1], sum = weight * x * (double)fan_in;
    model m = {.inputs = allocate_csr(0, WIDTH, false, 0)};
    append_layer(&m, random_layer(WIDTH, WIDTH, fan_in, weight, weight, &rng),
                 GPUSPK_ACTIVATION_RELU, 0);
    gpuspk_network *network = fastest_network_of(&m);
    for (int b = 0; b < GPUSPK_COUNT(batches); b++) {
        const double ours = output_for(network, batches[b], x);
        EXPECT(ours == sum || (sum < FLT_MIN && ours == 0), "%g, not %g", ours, sum);
        int flushing = 0;
#pragma omp parallel num_threads(2) reduction(+ : flushing)
        flushing += !keeps_subnormals();
        ck_assert_int_eq(flushing, 0);
    }
    gpuspk_network_destroy(network);
    free_model(&m);
}
END_TEST

#ifdef __x86_64__
/* Arithmetic on the subnormal inputs would give a normal result. */
START_TEST(every_cpu_kernel_flushes_subnormals) {
    if (on_gpu())
        SKIP("the GPU takes them at full speed");
    restart_with(3, 0);
    model m = {.inputs = allocate_csr(0, WIDTH, false, 0)};
    append_layer(&m, random_layer(WIDTH, WIDTH, _i ? WIDTH : 3, 1e6, 1e6, &rng),
                 GPUSPK_ACTIVATION_NONE, 0);
    gpuspk_network *network = fastest_network_of(&m);
    for (int b = 0; b < GPUSPK_COUNT(batches); b++)
        ck_assert(output_for(network, batches[b], 1e-40) == 0);
    gpuspk_network_destroy(network);
    free_model(&m);
}
END_TEST
#endif

static gpuspk_tensor *pair(double first, double second) {
    return tensor_of(GPUSPK_F64, 1, (int64_t[]){2}, (double[]){first, second});
}

START_TEST(maps_fold_into_a_layer_and_leave_its_weights_alone) {
    gpuspk_sparse *weights;
    gpuspk_network *network;
    OK(gpuspk_sparse_from_dense(matrix_of(GPUSPK_F32, 2, 2, (double[]){1, 2, 0, 3}), &weights));
    own_sparse(weights);
    gpuspk_layer_options options = GPUSPK_LAYER_OPTIONS_INIT;
    options.input_scale = pair(2, -1);
    options.input_shift = pair(1, 4);
    options.output_scale = pair(-1, 0.5);
    options.output_shift = tensor_of(GPUSPK_F32, 0, NULL, (double[]){5});
    OK(gpuspk_network_create(ctx, NULL, &network));
    OK(gpuspk_network_add_layer(network, weights, pair(10, 20), &options));
    gpuspk_tensor *y = pair(0, 0);
    OK(gpuspk_network_forward(network, pair(1, 2), y));
    ck_assert(values_of(y)[0] == 0 && values_of(y)[1] == (3 * 2 + 2 * 3 + 20) * 0.5 + 5);
    ck_assert(dense_values_of(weights)[3] == 3);
    options.input_scale = pair(1e300, 1);
    REFUSED(gpuspk_network_add_layer(network, weights, NULL, &options), GPUSPK_ERROR_ARGUMENT,
            "is -inf in f32");
    options.input_scale = matrix_of(GPUSPK_F32, 1, 3, NULL);
    REFUSED(gpuspk_network_add_layer(network, weights, NULL, &options), GPUSPK_ERROR_SHAPE,
            "input_scale has shape [1, 3], but the layer has 2 inputs");
    gpuspk_network_destroy(network);
}
END_TEST

/* Through the identity, a row in f32 must come out the same to its last bit. */
START_TEST(rows_in_f32_lose_no_bits_on_half_weights) {
    enum { SIDE = 32, MOST_ROWS = 9 };
    double identity[SIDE * SIDE] = {0}, x[MOST_ROWS * SIDE];
    seed(_i);
    for (int i = 0; i < SIDE; i++)
        identity[i * SIDE + i] = 1;
    for (int i = 0; i < MOST_ROWS * SIDE; i++)
        x[i] = (float)ldexp(random_between(&rng, -1, 1), i % SIDE * 6 - 70);
    const gpuspk_network_options options = {sizeof options, .kernels = GPUSPK_KERNELS_SPARSE};
    gpuspk_layer_options linear = GPUSPK_LAYER_OPTIONS_INIT;
    linear.activation = GPUSPK_ACTIVATION_NONE;
    gpuspk_network *network;
    OK(gpuspk_network_create(ctx, &options, &network));
    OK(gpuspk_network_add_dense_layer(
        network, matrix_of(_i ? GPUSPK_BF16 : GPUSPK_F16, SIDE, SIDE, identity), NULL, &linear));
    for (int64_t rows = 1; rows <= MOST_ROWS; rows *= 3) {
        gpuspk_tensor *y = matrix_of(GPUSPK_F32, rows, SIDE, NULL);
        OK(gpuspk_network_forward(network, matrix_of(GPUSPK_F32, rows, SIDE, x), y));
        const long double *ours = values_of(y);
        for (int64_t i = 0; i < rows * SIDE; i++)
            ck_assert(ours[i] == x[i]);
    }
    gpuspk_network_destroy(network);
}
END_TEST

void add_network_values_tests(TCase *tests) {
    tcase_add_loop_test(tests, rows_in_f32_lose_no_bits_on_half_weights, 0, 2);
    tcase_add_loop_test(tests, smooth_activations_are_right_over_the_whole_range,
                        GPUSPK_ACTIVATION_GELU, GPUSPK_ACTIVATION_SIGMOID + 1);
    tcase_add_test(tests, nan_passes_through_every_kernel);
    tcase_add_loop_test(tests, subnormals_count_where_they_matter_and_the_mode_is_restored, 0, 6);
#ifdef __x86_64__
    tcase_add_loop_test(tests, every_cpu_kernel_flushes_subnormals, 0, 2);
#endif
    tcase_add_test(tests, maps_fold_into_a_layer_and_leave_its_weights_alone);
}
