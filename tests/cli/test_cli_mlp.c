#include "support/support.h"

#define ARRAY "%%MatrixMarket matrix array real general\n"
#define ENTRIES "%%MatrixMarket matrix coordinate real general\n"
#define MLP "gpuspk mlp --activation relu "
#define FOLDER MLP "m x.mtx --layout out-in "

static void link_fixtures(void) {
    EXPECT_RUN(0, "", "ln -s '%s/fixtures/digits' d", program_folder());
}

START_TEST(pruned_digits_get_pytorchs_labels) {
    const char *const names[] = {"masked", "f32", "f16", "bf16"};
    link_fixtures();
    for (int i = 0; i < 4; i++)
        EXPECT_RUN(0, "300 x 10, f32",
                   MLP "d/%s.safetensors d/images.npy --labels l.txt -o %s.npy && cmp l.txt "
                       "d/%s.labels",
                   names[i], names[i], names[i]);
    EXPECT_RUN(0, "\"kernel\": \"",
               MLP "d/f32.npz d/images.npy --json -o y.npy && cmp y.npy f32.npy && cmp "
                   "y.npy masked.npy");
    EXPECT_RUN(0, "1: batch norm before the activation, eps 1e-05",
               "gpuspk mlp d/batch_norm.safetensors d/images.npy -o y.npy");
}
END_TEST

static long double only_output(void) {
    gpuspk_tensor *y;
    OK(gpuspk_tensor_load(ctx, "y.npy", NULL, &y));
    return values_of(own_tensor(y))[0];
}

START_TEST(half_weights_stay_half_and_the_precision_follows_the_inputs) {
    link_fixtures();
    EXPECT_RUN(0, "\"dtype\": \"bf16\"", MLP "d/bf16.safetensors d/images.npy --json -o y.npy");
    EXPECT_RUN(0, "\"dtype\": \"f16\"", MLP "d/f16.safetensors d/images.npy --json -o y.npy");
    EXPECT_RUN(0, "", "mkdir m");
    OK(gpuspk_tensor_save(matrix_of(GPUSPK_F16, 1, 2, (double[]){1, 0x1p-12}), "m/w1.npy", NULL));
    OK(gpuspk_tensor_save(matrix_of(GPUSPK_F16, 1, 2, (double[]){1, 1}), "x.npy", NULL));
    EXPECT_RUN(0, "precision: f16", MLP "m x.npy --layout out-in -o y.npy");
    ck_assert(only_output() == 1);
    EXPECT_RUN(0, "\"dtype\": \"f16\"",
               MLP "m x.npy --layout out-in --precision f32 --json -o y.npy");
    ck_assert(only_output() == 1 + 0x1p-12);
    OK(gpuspk_tensor_save(matrix_of(GPUSPK_F16, 1, 2, (double[]){65504, 65504}), "m/w1.npy", NULL));
    EXPECT_RUN(0, "runs in f32", MLP "m x.npy --layout out-in -o y.npy");
    ck_assert(only_output() == 2 * 65504);
    EXPECT_RUN(0, "precision: f16", MLP "m x.npy --layout out-in --precision f16 -o y.npy");
    ck_assert(isinf(only_output()));
    OK(gpuspk_tensor_save(matrix_of(GPUSPK_F32, 1, 2, (double[]){1e6, 1}), "m/w1.npy", NULL));
    EXPECT_RUN(0, "runs in f32", MLP "m x.npy --layout out-in -o y.npy");
    ck_assert(only_output() == 1e6 + 1);
    EXPECT_RUN(2, "--precision", MLP "m x.npy --layout out-in --precision f64 -o y.npy");
}
END_TEST

START_TEST(a_folder_has_either_layout_and_numbers_that_skip) {
    EXPECT_RUN(0, "", "mkdir m");
    write_text("m/fc2.weight.mtx", ENTRIES "2 2 2\n1 2 3\n2 1 -1\n");
    write_text("m/fc2.bias.mtx", ARRAY "2 1\n1\n1\n");
    write_text("m/fc10.mtx", ARRAY "2 2\n1\n0\n10\n-1\n");
    write_text("m/x.mtx", ARRAY "1 2\n2\n4\n");
    EXPECT_RUN(0, "", MLP "m m/x.mtx --layout out-in -o m/y.mtx");
    ck_assert_str_eq(file_text("m/y.mtx"), ARRAY "1 2\n13\n0\n");
    EXPECT_RUN(0, "", MLP "m m/x.mtx --layout in-out -o m/y.mtx");
    ck_assert_str_eq(file_text("m/y.mtx"), ARRAY "1 2\n0\n-7\n");
    EXPECT_RUN(2, "needs --layout", MLP "m m/x.mtx -o m/y.mtx");
    EXPECT_RUN(1, "may be no layer", MLP "m m/x.mtx --layout out-in -o other.mtx");
    write_text("m/fc11.weight.mtx", ARRAY "1 3\n1\n2\n3\n");
    EXPECT_RUN(1, "fc11.weight takes 3 inputs, but fc10 before it gives 2",
               MLP "m m/x.mtx --layout out-in -o m/y.mtx");
}
END_TEST

static void write_one_layer(void) {
    EXPECT_RUN(0, "", "mkdir m");
    write_text("m/w1.mtx", ARRAY "2 2\n1\n0\n0\n1\n");
    write_text("m/b1.mtx", ARRAY "2 1\n5\n1\n");
    write_text("x.mtx", ARRAY "1 2\n2\n4\n");
}

START_TEST(files_that_may_be_layers_are_read_or_refused) {
    write_one_layer();
    write_text("m/notes.txt", "Trained for 20 epochs.\n");
    write_text("m/train2.py", "");
    EXPECT_RUN(0, "", FOLDER "--labels l.npy -o y.mtx");
    ck_assert_str_eq(file_text("y.mtx"), ARRAY "1 2\n7\n5\n");
    EXPECT_RUN(0, "1, i32", "gpuspk convert l.npy l.mtx");
    EXPECT_RUN(1, "m/w2.bin is named like a part", "touch m/w2.bin && " FOLDER "-o y.mtx");
    EXPECT_RUN(1, "must lie in one folder",
               "mkdir m/dense && mv m/w2.bin m/dense/kernel.npy && " FOLDER "-o y.mtx");
}
END_TEST

START_TEST(no_output_replaces_a_layer_or_the_input) {
    write_one_layer();
    EXPECT_RUN(0, "", "cp m/w1.mtx m/w2.mtx && ln -s m/w2.mtx link.mtx");
    EXPECT_RUN(1, "would replace m/w2.mtx", FOLDER "-o m/w2.mtx");
    EXPECT_RUN(1, "would replace m/w2.mtx", FOLDER "-o link.mtx");
    EXPECT_RUN(1, "would replace m/b1.mtx", FOLDER "-o y.mtx --labels m/b1.mtx");
    EXPECT_RUN(2, "would replace the input x.mtx", FOLDER "-o x.mtx");
    EXPECT_RUN(0, "w2: 2 to 2",
               "cmp m/w1.mtx m/w2.mtx && " MLP "m m/w2.mtx --layout in-out -o y.mtx");
}
END_TEST

START_TEST(an_output_replaces_an_earlier_one_but_no_unnumbered_layer) {
    write_one_layer();
    for (int i = 0; i < 2; i++)
        EXPECT_RUN(0, "", FOLDER "-o m/out.mtx --labels m/best.mtx");
    EXPECT_RUN(0, "", "rm m/best.mtx && cp m/w1.mtx m/out.mtx");
    EXPECT_RUN(1, "m/out.mtx, which is 2 x 2 and may be a layer", FOLDER "-o m/out.mtx");
    EXPECT_RUN(1, "may be a layer", FOLDER "-o y.mtx --labels m/out.mtx");
    EXPECT_RUN(0, "", "cmp m/w1.mtx m/out.mtx");
}
END_TEST

START_TEST(layers_and_inputs_may_be_bare_triplets) {
    EXPECT_RUN(0, "", "mkdir m");
    write_text("m/w1.tsv", "1\t1\t0.5\n2\t4\t-1.5\n");
    write_text("m/b1.tsv", "1\t1\t0.25\n2\t1\t2\n");
    write_text("x.tsv", "1\t1\t4\n2\t2\t1\n");
    EXPECT_RUN(0, "x.tsv: triplets", MLP "m x.tsv -o y.csv");
    ck_assert_str_eq(file_text("y.csv"), "2.25,2.0\n0.25,2.0\n");
    write_text("m/w1.tsv", "1\t1\t5\n2\t3\t1\n");
    EXPECT_RUN(1, "w1.tsv may be three dense columns", MLP "m x.tsv -o y.csv");
    write_text("m/w1.tsv", "0.5\t1\t5\n2\t3\t1\n");
    EXPECT_RUN(1, "x.tsv may be three dense columns", MLP "m x.tsv -o y.csv");
}
END_TEST

START_TEST(nan_gets_no_label_and_one_output_gives_two_classes) {
    write_one_layer();
    write_text("m/w2.mtx", ARRAY "2 2\n1\n1\n1\n2\n");
    write_text("x.mtx", ARRAY "3 2\n0\nnan\n-3\n-9\n0\n4\n");
    EXPECT_RUN(0, "1 of 3 rows hold NaN", FOLDER "--labels l.csv -o y.npy");
    ck_assert_str_eq(file_text("l.csv"), "0\n-1\n1\n");
    write_text("m/w2.mtx", ARRAY "1 2\n1\n-1\n");
    for (int i = 0; i < 2; i++) {
        EXPECT_RUN(0, "there is one output", FOLDER "--labels l.txt -o y.npy --last-activation %s",
                   i ? "sigmoid" : "none");
        ck_assert_str_eq(file_text("l.txt"), "1\n-1\n0\n");
    }
}
END_TEST

START_TEST(a_sparse_input_is_never_made_dense) {
    EXPECT_RUN(0, "", "mkdir m");
    write_text("m/w1.mtx", ENTRIES "2 50000 2\n1 7 2\n2 50000 3\n");
    write_text("m/w2.mtx", ARRAY "1 2\n1\n1\n");
    write_text("x.mtx", ENTRIES "1000000 50000 3\n1 7 1\n1000000 7 -1\n1000000 50000 5\n");
    EXPECT_RUN(0, "1000000 x 1, f32", FOLDER "--memory-limit 200M -o y.npy");
    gpuspk_tensor *y;
    OK(gpuspk_tensor_load(ctx, "y.npy", NULL, &y));
    const long double *ends = values_of(sliced(own_tensor(y), 0, 0, 1000000, 333333));
    ck_assert(ends[0] == 2 && ends[1] == 0 && ends[2] == 0 && ends[3] == 15);
}
END_TEST

START_TEST(what_is_no_perceptron_is_refused_by_name) {
    link_fixtures();
    write_text("x.mtx", ARRAY "1 2\n2\n4\n");
    EXPECT_RUN(1, "0.weight has shape 2 x 1 x 7 x 7, as in a convolution",
               MLP "d/convolution.safetensors d/images.npy -o y.npy");
    EXPECT_RUN(1, "x.mtx is 1 x 2, but 0.weight takes rows of 64", MLP "d/f32.npz x.mtx -o y.npy");
    EXPECT_RUN(1, "is truncated",
               "head -c 9000 d/f32.safetensors >m.safetensors && " MLP
               "m.safetensors x.mtx -o y.npy");
    EXPECT_RUN(1, "save_file", "cp d/f32.npz m.pt && " MLP "m.pt x.mtx -o y.npy");
    ck_assert_ptr_null(file_text("y.npy"));
}
END_TEST

void add_cli_mlp_tests(TCase *tests) {
    tcase_add_test(tests, pruned_digits_get_pytorchs_labels);
    tcase_add_test(tests, half_weights_stay_half_and_the_precision_follows_the_inputs);
    tcase_add_test(tests, a_folder_has_either_layout_and_numbers_that_skip);
    tcase_add_test(tests, files_that_may_be_layers_are_read_or_refused);
    tcase_add_test(tests, no_output_replaces_a_layer_or_the_input);
    tcase_add_test(tests, an_output_replaces_an_earlier_one_but_no_unnumbered_layer);
    tcase_add_test(tests, layers_and_inputs_may_be_bare_triplets);
    tcase_add_test(tests, nan_gets_no_label_and_one_output_gives_two_classes);
    tcase_add_test(tests, a_sparse_input_is_never_made_dense);
    tcase_add_test(tests, what_is_no_perceptron_is_refused_by_name);
}
