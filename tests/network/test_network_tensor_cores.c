/* Compressed layers on the tensor cores, at the shapes that reach each of their kernels. */
#include "support/half_layers.h"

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
        add_to_network(chain, &layer, false);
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

void add_network_tensor_cores_tests(TCase *tests) {
    tcase_add_loop_test(tests, tensor_cores_add_the_parts_of_long_sums, 0, 15);
    tcase_add_loop_test(tests, two_of_four_takes_whole_patches, 0, 8);
    tcase_add_loop_test(tests, two_of_four_keeps_to_its_columns_of_wider_matrices, 0, 5);
    tcase_add_test(tests, layers_in_two_of_four_give_the_same_together_as_apart);
    tcase_add_loop_test(tests, a_large_layer_runs_on_tensor_cores_and_keeps_no_dense_copy, 0, 3);
}
