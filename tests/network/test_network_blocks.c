/* Layers that are made of dense blocks, which some GPUs multiply on their tensor cores. */
#include "support/network.h"

#include <float.h>

enum { FAN_IN = 32, GROUP = 16 };

static int32_t *shuffled(int64_t count) {
    int32_t *numbers = zeroed(count, sizeof *numbers);
    for (int32_t i = 0; i < count; i++)
        numbers[i] = i;
    random_shuffle(&rng, numbers, count, count);
    return numbers;
}

static int ascending(const void *left, const void *right) {
    return *(const int32_t *)left - *(const int32_t *)right;
}

/* Each group of outputs takes random blocks of `block` inputs, so some inputs serve many groups and
 * some serve none. Both the inputs and the outputs are shuffled. */
static host_csr block_layer(int64_t inputs, int64_t outputs, int block) {
    host_csr weights = allocate_csr(inputs, outputs, true, outputs * FAN_IN);
    host_csr choices = random_layer(inputs / block, outputs / GROUP, FAN_IN / block, 0, 0, &rng);
    int32_t *input_at = shuffled(inputs), *place_of = shuffled(outputs);
    for (int64_t output = 0; output < outputs; output++) {
        const int32_t *chosen = choices.indices + choices.offsets[place_of[output] / GROUP];
        for (int i = 0; i < FAN_IN; i++) {
            weights.indices[output * FAN_IN + i] = input_at[chosen[i / block] * block + i % block];
            weights.values[output * FAN_IN + i] = (float)random_between(&rng, -0.35, 0.35);
        }
        qsort(weights.indices + output * FAN_IN, FAN_IN, sizeof(int32_t), ascending);
        weights.offsets[output + 1] = (output + 1) * FAN_IN;
    }
    free_csr(&choices);
    free(input_at);
    free(place_of);
    return weights;
}

/* Of every three layers the first two are capped. The biases of the two that follow a cap are large
 * enough for them to take their inputs as halves. */
static void append_blocks(model *m, int64_t outputs) {
    const int64_t inputs = m->count ? m->layers[m->count - 1].weights.cols : m->inputs.cols;
    const bool capped = m->count % 3 != 2;
    reference_layer *layer =
        append_layer(m, block_layer(inputs, outputs, 8),
                     capped ? GPUSPK_ACTIVATION_CHALLENGE : GPUSPK_ACTIVATION_RELU, -0.01);
    layer->options.cap = 0.7;
    layer->biases = zeroed(outputs, sizeof *layer->biases);
    for (int64_t i = 0; i < outputs; i++)
        layer->biases[i] = (float)random_between(&rng, -0.02, 0);
}

/* `kernel` is NULL for a layer that must not run as blocks. */
static void expect_blocks(const gpuspk_network *network, int64_t layer, const char *kernel) {
    gpuspk_layer_report about = GPUSPK_LAYER_REPORT_INIT;
    OK(gpuspk_network_layer_info(network, layer, &about));
    EXPECT(kernel && has_sm90_kernels() ? strcmp(about.kernel, kernel) == 0
                                        : !strstr(about.kernel, "blocks"),
           "layer %" PRId64 " has the kernel %s", layer, about.kernel);
}

/* These take one block of threads, or clusters of 2, 3, 9 and 16. Only the first two have more
 * tiles than run at once. */
static const struct {
    int64_t rows, widths[6];
} chains[] = {{4301, {40, 32, 48, 64, 32, 16}},          {2203, {32, 1040, 32, 48, 32, 32}},
              {37, {1024, 1024, 528, 1024, 1008, 1024}}, {37, {2056, 48, 3072, 2064, 3072, 1104}},
              {17, {9000, 8208, 64, 4096, 9008, 48}},    {3, {16384, 16384, 1024, 32, 48, 16384}}};

START_TEST(chains_of_blocks_match_the_reference) {
    seed(_i);
    model m = {.inputs = random_inputs(chains[_i].rows, chains[_i].widths[0])};
    for (int i = 1; i < GPUSPK_COUNT(chains[_i].widths); i++)
        append_blocks(&m, chains[_i].widths[i]);
    gpuspk_network *network = network_of(&m, NULL);
    for (int i = 0; i < m.count; i++)
        expect_blocks(network, i, i % 3 ? "blocks-f16" : "blocks-tf32");
    check_network(network, &m, 2e-6);
    gpuspk_network_destroy(network);
    free_model(&m);
}
END_TEST

START_TEST(blocks_pass_rows_to_and_from_other_kernels) {
    model m = {.inputs = random_inputs(139, 2504)};
    append_blocks(&m, 2512);
    append_layer(&m, uneven_layer(2512, 2520, 40, 20), GPUSPK_ACTIVATION_CHALLENGE, -0.01)
        ->options.cap = 1.5;
    append_blocks(&m, 96);
    append_layer(&m, block_layer(96, 96, 4), GPUSPK_ACTIVATION_RELU, 0);
    append_blocks(&m, 64);
    append_layer(&m, block_layer(64, 64, 8), GPUSPK_ACTIVATION_TANH, 0);
    append_blocks(&m, 32);
    gpuspk_network *network = network_of(&m, NULL);
    for (int i = 0; i < m.count; i++)
        expect_blocks(network, i, i % 2 ? NULL : i == 2 ? "blocks-f16" : "blocks-tf32");
    check_network(network, &m, 2e-5);
    gpuspk_network_destroy(network);
    free_model(&m);
}
END_TEST

/* A plain sum of 32 products in f32 may be off by 16 epsilons of the sum of their sizes. The last
 * two scales of the weights are too extreme to split. */
START_TEST(blocks_are_as_accurate_as_f32) {
    const float scales[][2] = {{1, 1},
                               {0x1p-60F, 0x1p-30F},
                               {0x1p30F, 0x1p90F},
                               {0x1p-120F, 0x1p100F},
                               {0x1p100F, 0x1p-125F}};
    enum { ROWS = 40, WIDTH = 256 };
    model m = {.inputs = random_inputs(ROWS, WIDTH)};
    host_csr *weights =
        &append_layer(&m, block_layer(WIDTH, WIDTH, 8), GPUSPK_ACTIVATION_RELU, 0)->weights;
    for (int64_t i = 0; i < csr_entries(weights); i++)
        weights->values[i] = (float)random_between(&rng, 1, 2) * scales[_i][0];
    for (int64_t i = 0; i < csr_entries(&m.inputs); i++)
        m.inputs.values[i] = (float)random_between(&rng, 1, 2) * scales[_i][1];
    gpuspk_network *network = network_of(&m, NULL);
    expect_blocks(network, 0, _i < 3 ? "blocks-tf32" : NULL);
    gpuspk_tensor *y = matrix_of(GPUSPK_F32, ROWS, WIDTH, NULL);
    OK(gpuspk_network_forward_sparse(network, uploaded_inputs(&m), y));
    const long double *ours = values_of(y);
    for (int64_t row = 0; row < ROWS; row++) {
        double *expected = reference_network(m.layers, 1, &m.inputs, row);
        for (int64_t i = 0; i < WIDTH; i++)
            EXPECT(close_to(ours[row * WIDTH + i], expected[i], 4 * FLT_EPSILON * expected[i]),
                   "%.9Lg, not %.9g", ours[row * WIDTH + i], expected[i]);
        free(expected);
    }
    gpuspk_network_destroy(network);
    free_model(&m);
}
END_TEST

/* The first layer gives exact numbers far below its cap, whose tails would underflow in f16. The
 * second has no bias that is large enough to hide that. */
START_TEST(small_activations_under_a_large_cap_keep_their_digits) {
    enum { WIDTH = 64 };
    model m = {.inputs = random_inputs(3, WIDTH)};
    for (int64_t i = 0; i < csr_entries(&m.inputs); i++)
        m.inputs.values[i] = 0x1p-18F * (float)(1 + random_below(&rng, 1000));
    for (int i = 0; i < 2; i++) {
        reference_layer *layer = append_layer(
            &m, block_layer(WIDTH, WIDTH, 8),
            i ? GPUSPK_ACTIVATION_RELU : GPUSPK_ACTIVATION_CHALLENGE, i ? 0x1p-12 * _i : -0x1p-19);
        layer->options.cap = 30000;
        for (int64_t k = 0; k < csr_entries(&layer->weights); k++)
            layer->weights.values[k] =
                i ? (float)random_between(&rng, 1, 2) : ldexpf(1, -9 - (int)(k % 4));
    }
    gpuspk_network *network = network_of(&m, NULL);
    expect_blocks(network, 1, "blocks-tf32");
    gpuspk_tensor *live;
    const long double *ours = final_values(network, &m, &live);
    double *expected = reference_network(m.layers, 2, &m.inputs, 0);
    for (int64_t i = 0; i < WIDTH; i++)
        EXPECT(expected[i] > 0 && close_to(ours[i], expected[i], 4 * FLT_EPSILON * expected[i]),
               "%.9Lg, not %.9g", ours[i], expected[i]);
    free(expected);
    gpuspk_network_destroy(network);
    free_model(&m);
}
END_TEST

START_TEST(infinity_and_nan_reach_only_their_own_outputs) {
    enum { ROWS = 20 };
    const int64_t width = _i / 2 ? 2048 : 512;
    model m = {.inputs = random_inputs(ROWS, width)};
    append_layer(&m, block_layer(width, width, 8),
                 _i % 2 ? GPUSPK_ACTIVATION_RELU : GPUSPK_ACTIVATION_CHALLENGE, -0.1);
    append_blocks(&m, width);
    gpuspk_network *network = network_of(&m, NULL);
    expect_blocks(network, 0, "blocks-tf32");
    gpuspk_tensor *y = matrix_of(GPUSPK_F32, ROWS, width, NULL);
    OK(gpuspk_network_forward_sparse(network, uploaded_inputs(&m), y));
    const long double *before = values_of(y);
    const float odd[] = {INFINITY, -INFINITY, NAN};
    for (int64_t row = 0; row < 3; row++)
        for (int i = 0; i < 3; i++)
            m.inputs.values[m.inputs.offsets[row] + i] = odd[row];
    check_network(network, &m, 1e-5);
    OK(gpuspk_network_forward_sparse(network, uploaded_inputs(&m), y));
    const long double *after = values_of(y);
    for (int64_t i = 3 * width; i < ROWS * width; i++)
        EXPECT(after[i] == before[i], "row %" PRId64 " has changed", i / width);
    gpuspk_network_destroy(network);
    free_model(&m);
}
END_TEST

START_TEST(blocks_are_read_back_and_run_on_few_rows) {
    enum { INPUTS = 200, OUTPUTS = 176 };
    const int64_t rows = _i ? 70 : 1;
    model m = {.inputs = random_inputs(rows, INPUTS)};
    append_blocks(&m, OUTPUTS);
    gpuspk_network_options options = GPUSPK_NETWORK_OPTIONS_INIT;
    options.kernels = GPUSPK_KERNELS_SPARSE;
    gpuspk_network *network = network_of(&m, &options);
    gpuspk_sparse *read, *given;
    gpuspk_tensor *bias, *x = matrix_of(GPUSPK_F32, rows, INPUTS, NULL),
                         *y = matrix_of(GPUSPK_F32, rows, OUTPUTS, NULL);
    OK(gpuspk_network_read_layer(network, 0, &read, &bias));
    own_tensor(bias);
    OK(upload_csr(ctx, &m.layers[0].weights, &given));
    const long double *ours = dense_values_of(own_sparse(read)),
                      *weights = dense_values_of(own_sparse(given));
    for (int i = 0; i < INPUTS * OUTPUTS; i++)
        EXPECT(ours[i] == weights[i], "weight %d differs", i);

    const char *kernel;
    OK(gpuspk_network_layer_kernel(network, 0, rows, &kernel));
    ck_assert(!on_gpu() || strncmp(kernel, "split", 5) == 0);
    OK(gpuspk_sparse_to_dense(uploaded_inputs(&m), x));
    OK(gpuspk_network_forward(network, x, y));
    ours = values_of(y) + (rows - 1) * OUTPUTS;
    double *expected = reference_network(m.layers, 1, &m.inputs, rows - 1);
    for (int i = 0; i < OUTPUTS; i++)
        EXPECT(close_to(ours[i], expected[i], 2e-6), "%Lg, not %g", ours[i], expected[i]);
    free(expected);
    gpuspk_network_destroy(network);
    free_model(&m);
}
END_TEST

void add_network_blocks_tests(TCase *tests) {
    tcase_add_loop_test(tests, chains_of_blocks_match_the_reference, 0, GPUSPK_COUNT(chains));
    tcase_add_test(tests, blocks_pass_rows_to_and_from_other_kernels);
    tcase_add_loop_test(tests, blocks_are_as_accurate_as_f32, 0, 5);
    tcase_add_loop_test(tests, small_activations_under_a_large_cap_keep_their_digits, 0, 2);
    tcase_add_loop_test(tests, infinity_and_nan_reach_only_their_own_outputs, 0, 4);
    tcase_add_loop_test(tests, blocks_are_read_back_and_run_on_few_rows, 0, 2);
}
