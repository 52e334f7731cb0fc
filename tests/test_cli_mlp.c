#include "support.h"

#define ARRAY "%%MatrixMarket matrix array real general\n"

static void link_fixtures(void) {
    EXPECT_RUN(0, "", "ln -s '%s/fixtures/digits' d", program_folder());
}

START_TEST(pruned_digits_get_pytorchs_labels) {
    const char *const names[] = {"masked", "f32", "f16", "bf16"};
    link_fixtures();
    for (int i = 0; i < 4; i++)
        EXPECT_RUN(0, "300 x 10, f32",
                   "gpuspk mlp d/%s.safetensors d/images.npy --labels l.txt -o %s.npy && cmp l.txt "
                   "d/%s.labels",
                   names[i], names[i], names[i]);
    EXPECT_RUN(0, "\"kernel\": \"",
               "gpuspk mlp d/f32.npz d/images.npy --json -o y.npy && cmp y.npy f32.npy && cmp "
               "y.npy masked.npy");
}
END_TEST

START_TEST(a_folder_has_either_layout_and_numbers_that_skip) {
    EXPECT_RUN(0, "", "mkdir m");
    write_text("m/fc2.weight.mtx",
               "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 2 3\n2 1 -1\n");
    write_text("m/fc2.bias.mtx", ARRAY "2 1\n1\n1\n");
    write_text("m/layer10.mtx", ARRAY "2 2\n1\n0\n10\n-1\n");
    write_text("m/x.mtx", ARRAY "1 2\n2\n4\n");
    EXPECT_RUN(0, "", "gpuspk mlp m m/x.mtx --layout out-in -o m/y.mtx");
    ck_assert_str_eq(file_text("m/y.mtx"), ARRAY "1 2\n13\n0\n");
    EXPECT_RUN(0, "", "gpuspk mlp m m/x.mtx --layout in-out -o m/y.mtx");
    ck_assert_str_eq(file_text("m/y.mtx"), ARRAY "1 2\n0\n-7\n");
    EXPECT_RUN(2, "needs --layout", "gpuspk mlp m m/x.mtx -o m/y.mtx");
    write_text("m/fc11.weight.mtx", ARRAY "1 3\n1\n2\n3\n");
    EXPECT_RUN(1, "fc11.weight takes 3 inputs, but layer10 before it gives 2",
               "gpuspk mlp m m/x.mtx --layout out-in -o m/y.mtx");
    EXPECT_RUN(1, "do not order",
               "mv m/fc11.weight.mtx m/out2.weight.mtx && gpuspk mlp m m/x.mtx --layout out-in -o "
               "m/y.mtx");
}
END_TEST

START_TEST(doubtful_files_are_named) {
    EXPECT_RUN(0, "", "mkdir m && echo 1 >m/b2.txt");
    write_text("m/w1.mtx", ARRAY "2 2\n1\n0\n0\n1\n");
    write_text("m/b1.mtx", ARRAY "2 1\n5\n1\n");
    write_text("x.mtx", ARRAY "1 2\n2\n4\n");
#define FOLDER "gpuspk mlp m x.mtx --layout out-in "
    EXPECT_RUN(0, "m/b2.txt is left out", FOLDER "--labels l.npy -o y.mtx");
    ck_assert_str_eq(file_text("y.mtx"), ARRAY "1 2\n7\n5\n");
    EXPECT_RUN(0, "1, i32", "gpuspk convert l.npy l.mtx");
    EXPECT_RUN(0, "head.2.weight runs after w1",
               "cp m/w1.mtx m/head.2.weight.mtx && " FOLDER "-o y.mtx");
    EXPECT_RUN(2, "would replace the input x.mtx", FOLDER "-o x.mtx");
}
END_TEST

START_TEST(what_is_no_perceptron_is_refused_by_name) {
    link_fixtures();
    write_text("x.mtx", ARRAY "1 2\n2\n4\n");
    EXPECT_RUN(1, "0.weight has shape 2 x 1 x 7 x 7, as in a convolution",
               "gpuspk mlp d/convolution.safetensors d/images.npy -o y.npy");
    EXPECT_RUN(1, "1.num_batches_tracked is no weight or bias",
               "gpuspk mlp d/batch_norm.safetensors d/images.npy -o y.npy");
    EXPECT_RUN(1, "x.mtx is 1 x 2, but 0.weight takes rows of 64",
               "gpuspk mlp d/f32.npz x.mtx -o y.npy");
    EXPECT_RUN(
        1, "is truncated",
        "head -c 9000 d/f32.safetensors >m.safetensors && gpuspk mlp m.safetensors x.mtx -o y.npy");
    EXPECT_RUN(1, "save_file", "cp d/f32.npz m.pt && gpuspk mlp m.pt x.mtx -o y.npy");
    ck_assert_ptr_null(file_text("y.npy"));
}
END_TEST

void add_cli_mlp_tests(TCase *tests) {
    tcase_add_test(tests, pruned_digits_get_pytorchs_labels);
    tcase_add_test(tests, a_folder_has_either_layout_and_numbers_that_skip);
    tcase_add_test(tests, doubtful_files_are_named);
    tcase_add_test(tests, what_is_no_perceptron_is_refused_by_name);
}
