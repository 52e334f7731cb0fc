#include "support/generate/challenge.h"
#include "support/network.h"

static void check_and_free(model *m, double tolerance) {
    gpuspk_network *network = network_of(m, NULL);
    check_network(network, m, tolerance);
    gpuspk_network_destroy(network);
    free_model(m);
}

START_TEST(random_networks_match_the_reference) {
    seed(_i);
    for (int round = 0; round < 12; round++, release_owned()) {
        model m = {.inputs = random_inputs(awkward_length(300), awkward_length(1025))};
        for (int64_t layers = 1 + random_below(&rng, 6), width = m.inputs.cols; layers > 0;
             layers--) {
            const int64_t outputs = awkward_length(1025);
            append_random(&m, width, outputs, random_below(&rng, 2) ? 1 : 40, awkward_length(70));
            width = outputs;
        }
        if (round % 3 == 2)
            smoothen(&m);
        check_and_free(&m, 2e-5);
    }
}
END_TEST

/* The GPU's kernels are those of a device with 227, 99 and 64 KB of shared memory. */
static const struct {
    int64_t width, sharing;
    const char *on_cpu, *on_gpu[3];
} kernel_cases[] = {
    {1001, 40, "panel-groups", {"chain-groups", "chain-groups", "chain-groups"}},
    {1024, 32, "panel-groups", {"chain-groups", "chain-groups", "chain-groups"}},
    {1001, 1, "panel-scattered", {"chain-scattered", "chain-scattered", "chain-scattered"}},
    {1501, 1, "panel-scattered", {"chain-scattered", "tile-16", "tile-8"}},
    {2503, 40, "panel-groups", {"panel-groups", "panel-groups", "panel-groups"}},
    {2503, 1, "panel-scattered", {"tile-16", "tile-8", "tile-4"}},
    {5003, 1, "panel-scattered", {"tile-8", "tile-4", "tile-3"}},
    {10007, 1, "panel-scattered", {"tile-4", "tile-2", "panel-scattered"}},
    {16384, 1, "panel-scattered", {"tile-3", "panel-scattered", "panel-scattered"}},
    {20011, 1, "panel-scattered", {"tile-2", "panel-scattered", "panel-scattered"}},
    {66001, 1, "panel-scattered-wide", {"panel-scattered", "panel-scattered", "panel-scattered"}}};

/* Each kernel is first, in the middle and last, and next to the other families. */
START_TEST(every_kernel_is_taken_and_right) {
    seed(_i);
    const bool smooth = _i >= GPUSPK_COUNT(kernel_cases);
    _i %= GPUSPK_COUNT(kernel_cases);
    const int64_t width = kernel_cases[_i].width, sharing = kernel_cases[_i].sharing;
    model m = {.inputs = random_inputs(width > 9000 ? 11 : 139, width)};
    append_random(&m, width, width, sharing, width > 9000 ? 10 : 45);
    append_random(&m, width, 1901, 40, 20);
    append_random(&m, 1901, 100, 1, 20);
    append_random(&m, 100, 90, 40, 20);
    append_random(&m, 90, width, 40, 9);
    append_random(&m, width, width, sharing, 10);
    append_random(&m, width, width, sharing, 10);
    if (smooth)
        smoothen(&m);
    gpuspk_network *network = network_of(&m, NULL);
    gpuspk_layer_report first = GPUSPK_LAYER_REPORT_INIT;
    OK(gpuspk_network_layer_info(network, 0, &first));
    const int64_t kilobytes[] = {227, 99, 64};
    for (int i = 0; i < GPUSPK_COUNT(kilobytes); i++)
        if (context_info().shared_memory == kilobytes[i] << 10)
            ck_assert_str_eq(first.kernel, kernel_cases[_i].on_gpu[i]);
    if (!on_gpu())
        ck_assert_str_eq(first.kernel, kernel_cases[_i].on_cpu);
    check_network(network, &m, 2e-5);
    gpuspk_network_destroy(network);
    free_model(&m);
}
END_TEST

/* On a GPU the rows are shared among its multiprocessors, and each share among tiles of 4 to 32. */
START_TEST(shares_of_every_size_fill_their_tiles) {
    seed(_i);
    const int64_t rows[] = {1, 700, 1500, 3000, 5001};
    const int64_t hidden = _i % 2 ? 1100 : _i % 4 ? 90 : 1000;
    model m = {.inputs = random_inputs(rows[_i / 2], 60)};
    append_random(&m, 60, hidden, 1, 3);
    append_random(&m, hidden, 70, 1, 9);
    append_random(&m, 70, 33, 1, 9);
    gpuspk_network *network = network_of(&m, NULL);
    check_network(network, &m, 2e-5);
    gpuspk_network_destroy(network);
    free_model(&m);
}
END_TEST

/* Each layer can double a rounding error until the row saturates or dies. */
START_TEST(dead_rows_are_dropped_without_changing_the_others) {
    restart_with(3, 0);
    model m = {0};
    dying_network(&m, _i ? 64 : 32, 290, _i ? 7 : 80);
    gpuspk_network *network = network_of(&m, NULL);
    gpuspk_tensor *live;
    OK(gpuspk_network_infer(network, uploaded_inputs(&m), &live, NULL));
    const int64_t survivors = info_of(own_tensor(live)).elements;
    ck_assert(survivors > 10 && survivors < m.inputs.rows - 10);
    OK(gpuspk_network_forward(network, matrix_of(GPUSPK_F32, m.inputs.rows, m.inputs.cols, NULL),
                              matrix_of(GPUSPK_F32, m.inputs.rows, m.inputs.cols, NULL)));
    ck_assert_str_eq(last_path(), "dropping dead rows");
    check_network(network, &m, 1e-4);
    gpuspk_network_destroy(network);
    free_model(&m);
}
END_TEST

START_TEST(a_later_bias_revives_dead_rows) {
    model m = {0};
    dying_network(&m, 32, 200, 5);
    append_layer(&m, uneven_layer(1024, 256, 1, 9), GPUSPK_ACTIVATION_RELU, 0.25);
    append_layer(&m, uneven_layer(256, 31, 1, 9), GPUSPK_ACTIVATION_RELU, -0.25);
    check_and_free(&m, 1e-4);
}
END_TEST

START_TEST(a_sigmoid_revives_dead_rows_without_a_bias) {
    model m = {0};
    dying_network(&m, 32, 200, 5);
    append_layer(&m, uneven_layer(1024, 256, 1, 9), GPUSPK_ACTIVATION_SIGMOID, 0);
    append_layer(&m, uneven_layer(256, 31, 1, 9), GPUSPK_ACTIVATION_TANH, 0);
    check_and_free(&m, 1e-4);
}
END_TEST

START_TEST(activations_on_exact_sums) {
    const float expected[3][4] = {{0.5F, -2.5F, 40.5F, NAN}, {0.5F, 0, 40.5F, NAN}, {0, 0, 32, 0}};
    for (int activation = 0; activation < 3; activation++) {
        model m = {.inputs = allocate_csr(0, 2, false, 0)};
        append_layer(&m, random_layer(2, 16 - 15 * _i, 2, 1, 1, &rng),
                     (gpuspk_activation)activation, 0.5);
        gpuspk_network *network = network_of(&m, NULL);
        gpuspk_tensor *y = matrix_of(GPUSPK_F32, 4, 16 - 15 * _i, NULL);
        OK(gpuspk_network_forward(
            network, matrix_of(GPUSPK_F32, 4, 2, (double[]){3, -3, -1, -2, 30, 10, NAN, 1}), y));
        const long double *values = values_of(sliced(y, 1, 0, 1, 1));
        for (int i = 0; i < 4; i++)
            ck_assert(close_to(values[i], expected[activation][i], 0));
        gpuspk_network_destroy(network);
        free_model(&m);
    }
    model m = {.inputs = pen_drawings(100, 16, 1)};
    for (int i = 0; i < 3; i++)
        append_layer(&m, radix_layer(256, i, 1), GPUSPK_ACTIVATION_CHALLENGE, 0.125);
    check_and_free(&m, 0);
}
END_TEST

static int count_batches(void *batches, int64_t done, int64_t total) {
    ck_assert_int_le(done, total);
    return ++*(int *)batches == 1000;
}

START_TEST(batches_threads_and_limits_change_no_bit) {
    model m = {0};
    dying_network(&m, 32, 500, 8);
    append_layer(&m, uneven_layer(1024, 12, 1, 50), GPUSPK_ACTIVATION_NONE, 0);
    const long double *first = NULL;
    for (int round = 0, batches = 0; round < 4; round++, batches = 0) {
        restart_with((int64_t[]){1, 4, 2, 32}[round], round == 3 ? 4 << 20 : 0);
        gpuspk_network_options options = {sizeof options, round == 2 ? 77 : 0,  count_batches,
                                          &batches,       GPUSPK_KERNELS_FIXED, 0};
        gpuspk_network *network = network_of(&m, &options);
        gpuspk_tensor *live;
        const long double *values = final_values(network, &m, &live);
        first = first ? first : values;
        for (int i = 0; i < 500 * 12; i++)
            EXPECT(values[i] == first[i], "round %d differs at %d", round, i);
        ck_assert(round == 2 ? batches == 7 : (batches > 1) == (round == 3));
        batches = 999;
        REFUSED(gpuspk_network_infer(network, uploaded_inputs(&m), &live, NULL),
                GPUSPK_ERROR_CANCELLED, "of 500");
        gpuspk_network_destroy(network);
    }
    free_model(&m);
}
END_TEST

static gpuspk_sparse *small_weights(int64_t rows, int64_t cols, const double *values) {
    gpuspk_sparse *weights;
    OK(gpuspk_sparse_from_dense(matrix_of(GPUSPK_F64, rows, cols, values), &weights));
    return own_sparse(weights);
}

START_TEST(bad_layers_and_inputs_are_named) {
    gpuspk_network *network;
    gpuspk_network_report about = GPUSPK_NETWORK_REPORT_INIT;
    gpuspk_tensor *x = matrix_of(GPUSPK_F32, 5, 2, NULL), *live;
    OK(gpuspk_network_create(ctx, NULL, &network));
    REFUSED(gpuspk_network_forward(network, x, x), GPUSPK_ERROR_ARGUMENT, "no layers");
    REFUSED(
        gpuspk_network_add_layer(network, small_weights(2, 1, (double[]){1, 1e300}), NULL, NULL),
        GPUSPK_ERROR_ARGUMENT, "from input 1 to output 0");
    REFUSED(gpuspk_network_add_layer(network, small_weights(2, 3, NULL), x, NULL),
            GPUSPK_ERROR_SHAPE, "[5, 2], but the layer has 3");
    OK(gpuspk_network_add_layer(network, small_weights(2, 3, NULL), NULL, NULL));
    REFUSED(gpuspk_network_add_layer(network, small_weights(4, 1, NULL), NULL, NULL),
            GPUSPK_ERROR_SHAPE, "4 x 1 (inputs x outputs), but the layer before has 3");
    REFUSED(gpuspk_network_forward(network, x, x), GPUSPK_ERROR_SHAPE, "row of 3 outputs");
    REFUSED(gpuspk_network_infer(network, small_weights(7, 3, NULL), &live, NULL),
            GPUSPK_ERROR_SHAPE, "7 x 3");
    OK(gpuspk_network_info(network, &about));
    ck_assert(about.layers == 1 && about.inputs == 2 && about.outputs == 3);
    gpuspk_network_destroy(network);
}
END_TEST

START_TEST(the_challenge_gives_its_published_categories) {
    NEED_DATA();
    model m = {0};
    host_csr layers[CHALLENGE_LAYERS];
    OK(challenge_layers(ctx, data_path("dnn"), layers));
    OK(challenge_inputs(ctx, data_path("dnn"), CHALLENGE_INPUTS, 1, &m.inputs));
    for (int i = 0; i < CHALLENGE_LAYERS; i++)
        append_layer(&m, layers[i], GPUSPK_ACTIVATION_CHALLENGE, -0.3);
    gpuspk_network *network = network_of(&m, NULL);
    gpuspk_tensor *live;
    gpuspk_sparse *final;
    OK(gpuspk_network_infer(network, uploaded_inputs(&m), &live, &final));
    ck_assert_int_eq(info_of(own_tensor(live)).elements, 1812);
    ck_assert_int_eq(sparse_info_of(own_sparse(final)).entries, (int64_t)1812 * 1024);
    char *published = file_text(data_path("dnn/neuron1024-l120-categories.tsv"));
    const long double *rows = values_of(live);
    for (int i = 0; i < 1812; i++)
        EXPECT(rows[i] + 1 == strtol(published, &published, 10), "category %d differs", i);
    gpuspk_network_destroy(network);
    free_model(&m);
}
END_TEST

void add_network_tests(TCase *tests) {
    tcase_add_loop_test(tests, random_networks_match_the_reference, 0, 6);
    tcase_add_loop_test(tests, every_kernel_is_taken_and_right, 0, 2 * GPUSPK_COUNT(kernel_cases));
    tcase_add_loop_test(tests, shares_of_every_size_fill_their_tiles, 0, 10);
    tcase_add_loop_test(tests, dead_rows_are_dropped_without_changing_the_others, 0, 2);
    tcase_add_test(tests, a_later_bias_revives_dead_rows);
    tcase_add_test(tests, a_sigmoid_revives_dead_rows_without_a_bias);
    tcase_add_loop_test(tests, activations_on_exact_sums, 0, 2);
    tcase_add_test(tests, batches_threads_and_limits_change_no_bit);
    tcase_add_test(tests, bad_layers_and_inputs_are_named);
    tcase_add_test(tests, the_challenge_gives_its_published_categories);
}
