#include "support/support.h"

#define COORDINATE "%%MatrixMarket matrix coordinate real general\n"

static void save_pair(const char *path, gpuspk_dtype dtype, long double a, long double b) {
    gpuspk_tensor *tensor = tensor_of(dtype, 1, &(int64_t){2}, NULL);
    set_values(tensor, (long double[]){a, b});
    OK(gpuspk_tensor_save(tensor, path, NULL));
}

static void expect_pair(long double a, long double b) {
    gpuspk_tensor *tensor;
    OK(gpuspk_tensor_load(ctx, "c.npy", NULL, &tensor));
    const long double *ours = values_of(own_tensor(tensor));
    EXPECT(ours[0] == a && ours[1] == b, "got %.21Lg and %.21Lg", ours[0], ours[1]);
}

START_TEST(the_saved_type_holds_the_result) {
    save_pair("u.npy", GPUSPK_U8, 51, 255);
    EXPECT_RUN(0, "f64", "gpuspk eval 'A = A / 255' A=u.npy -o c.npy");
    expect_pair(0.2, 1);
    EXPECT_RUN(0, "i16", "gpuspk eval 'A *= s' A=u.npy s=-2 -o c.npy");
    expect_pair(-102, -510);
    EXPECT_RUN(0, "f32", "gpuspk eval 'A *= s' A=u.npy s=0.5 --dtype f32 -o c.npy");
    expect_pair(25.5, 127.5);
}
END_TEST

START_TEST(half_files_keep_their_type_where_it_holds_the_result) {
    save_pair("h.npy", GPUSPK_F16, -0.5, 300);
    EXPECT_RUN(0, "f16", "gpuspk eval 'A = max(A, 0)' A=h.npy -o c.npy");
    expect_pair(0, 300);
    EXPECT_RUN(0, "f32", "gpuspk eval 'A *= A' A=h.npy -o c.npy");
    expect_pair(0.25, 90000);
    EXPECT_RUN(1, "beyond the range of f16", "gpuspk convert c.npy d.npy --dtype f16");
    EXPECT_RUN(0, "f32", "gpuspk convert c.npy d.npz --dtype bf16 && gpuspk convert d.npz c.npy");
    expect_pair(0.25, 90112);
    EXPECT_RUN(0, "f32",
               "gpuspk convert h.npy h.npz --quiet && gpuspk matmul h.npz h.npy -o c.npy");
    EXPECT_RUN(2, "--dtype", "gpuspk matmul h.npy h.npy --dtype f16 -o c.npy");
    EXPECT_RUN(0, "f32", "gpuspk convert h.npy s.npz --sparse");
    EXPECT_RUN(2, "holds f32 or f64", "gpuspk convert s.npz t.npz --dtype f16");
    EXPECT_RUN(0, "f16", "gpuspk convert s.npz c.npy --dtype f16");
    expect_pair(-0.5, 300);
    write_text("twice.mtx", COORDINATE "1 1 2\n1 1 4e4\n1 1 4e4\n");
    EXPECT_RUN(1, "80000", "gpuspk convert twice.mtx c.npy --dtype f16");
    OK(gpuspk_tensor_save(matrix_of(GPUSPK_F16, 2, 2, (double[]){0.25, 0, 0, 0x1p-10}), "a.npy",
                          NULL));
    EXPECT_RUN(0, "f32", "gpuspk solve a.npy h.npy -o c.npy");
    expect_pair(-2, 307200);
}
END_TEST

START_TEST(large_integers_are_exact_or_refused) {
    save_pair("t.npy", GPUSPK_I64, 1700000000000000003, 1700000000000000000);
    EXPECT_RUN(1, "range of i64", "gpuspk eval 'T *= 6' T=t.npy -o c.npy");
    EXPECT_RUN(1, "f32 cannot hold", "gpuspk eval 'T **= 3' T=t.npy --dtype f32 -o c.npy");
    EXPECT_RUN(1, "range of f64", "gpuspk eval 'T *= s' T=t.npy s=1e999 -o c.npy");
    ck_assert_ptr_null(file_text("c.npy"));
    EXPECT_RUN(0, "i64", "gpuspk eval 'T -= s' T=t.npy s=1700000000000000001 -o c.npy");
    expect_pair(2, -1);
    EXPECT_RUN(0, "f32", "gpuspk eval 'T -= 1700000000000000001' T=t.npy --dtype f32 -o c.npy");
    expect_pair(2, -1);
}
END_TEST

START_TEST(sparse_files_stay_sparse) {
    write_text("a.mtx", COORDINATE "2000000 2000000 2\n1 2000000 3\n7 7 0.5\n");
    EXPECT_RUN(0, "3 entries", "gpuspk eval \"C = A + 2*A'\" A=a.mtx -o c.mtx");
    ck_assert_str_eq(file_text("c.mtx"),
                     COORDINATE "2000000 2000000 3\n1 2000000 3\n7 7 1.5\n2000000 1 6\n");
    EXPECT_RUN(1, "dense 2000000 x 2000000", "gpuspk eval 'C = exp(A)' A=a.mtx -o d.mtx");
    EXPECT_RUN(1, "dense 2000000 x 2000000", "gpuspk eval 'C = 2 * A' A=a.mtx -o d.npy");
    ck_assert(!file_text("d.mtx") && !file_text("d.npy"));
}
END_TEST

#define INTEGERS "%%MatrixMarket matrix coordinate integer general\n"

START_TEST(sparse_integers_are_not_rounded) {
    write_text("small.mtx", INTEGERS "2 1 1\n2 1 2000000001\n");
    EXPECT_RUN(0, "i64", "gpuspk eval 'A *= A' A=small.mtx -o c.npy");
    expect_pair(0, 4000000004000000001);
    write_text("large.mtx", INTEGERS "200000 200000 1\n2 1 2000000001\n");
    EXPECT_RUN(0, "1 entries", "gpuspk eval 'C = A * A %% 10' A=large.mtx -o c.mtx");
    ck_assert_str_eq(file_text("c.mtx"), COORDINATE "200000 200000 1\n2 1 1\n");
    EXPECT_RUN(1, "round the result 4000000004000000001",
               "gpuspk eval 'A *= A' A=large.mtx -o d.mtx");
    EXPECT_RUN(0, "1 entries", "gpuspk eval 'A *= A' A=large.mtx --dtype f64 -o d.mtx");
}
END_TEST

void add_cli_eval_tests(TCase *tests) {
    tcase_add_test(tests, sparse_integers_are_not_rounded);
    tcase_add_test(tests, the_saved_type_holds_the_result);
    tcase_add_test(tests, half_files_keep_their_type_where_it_holds_the_result);
    tcase_add_test(tests, large_integers_are_exact_or_refused);
    tcase_add_test(tests, sparse_files_stay_sparse);
}
