#include "support.h"

#include <float.h>
#include <jansson.h>

#define ARRAY "%%MatrixMarket matrix array real general\n"

static void write_operands(void) {
    OK(gpuspk_tensor_save(matrix_of(GPUSPK_F32, 2, 3, (double[]){1, 2, 3, 4, 5, 6}), "a.npy",
                          NULL));
    OK(gpuspk_tensor_save(tensor_of(GPUSPK_I16, 1, &(int64_t){3}, (double[]){1, 0, -1}), "v.npy",
                          NULL));
    write_text("b.mtx", "%%MatrixMarket matrix coordinate real general\n3 2 1\n3 1 10\n");
}

START_TEST(eval_binds_files_and_numbers) {
    write_operands();
    EXPECT_RUN(0, "2 x 3, f64",
               "gpuspk eval \"C = s * (A - 2*B')\" A=a.npy B=b.mtx s=-0.5 -o c.mtx");
    ck_assert_str_eq(file_text("c.mtx"), ARRAY "2 3\n-0.5\n-2\n-1\n-2.5\n8.5\n-3\n");
    EXPECT_RUN(0, "2 x 3, f32", "gpuspk eval 'A *= v' A=a.npy v=v.npy -o c.mtx");
    ck_assert_str_eq(file_text("c.mtx"), ARRAY "2 3\n1\n4\n0\n0\n-3\n-6\n");
    EXPECT_RUN(1, "column 9: expected a name", "gpuspk eval 'C = A + * 2' A=a.npy -o c.npy");
    EXPECT_RUN(1, "B has shape [3, 2], which does not broadcast with the [2, 3]",
               "gpuspk eval 'C = A + B' A=a.npy B=b.mtx -o c.npy");
    EXPECT_RUN(1, "reads C", "gpuspk eval 'C *= 2' -o c.npy");
    EXPECT_RUN(2, "no name X", "gpuspk eval 'C = A' X=a.npy -o c.npy");
    EXPECT_RUN(2, "needs -o", "gpuspk eval 'C = 1'");
}
END_TEST

START_TEST(matmul_takes_transposes_and_vectors) {
    write_operands();
    EXPECT_RUN(0, "2, f32", "gpuspk matmul a.npy v.npy -o c.mtx");
    ck_assert_str_eq(file_text("c.mtx"), ARRAY "2 1\n-2\n-2\n");
    EXPECT_RUN(0, "2 x 2, f64", "gpuspk matmul b.mtx a.npy --transpose-a --transpose-b -o c.mtx");
    ck_assert_str_eq(file_text("c.mtx"), ARRAY "2 2\n30\n0\n60\n0\n");
    EXPECT_RUN(1, "[2, 3] cannot multiply b of shape [2, 3]", "gpuspk matmul a.npy a.npy -o c.npy");
}
END_TEST

/* The fields are file, n, a count, LAPACK's residual, its error and its condition estimate. */
static void check_published_system(char **fields) {
    char name[256];
    snprintf(name, sizeof name, "matrices/%s", fields[0]);
    const char *path = data_path(name);
    gpuspk_tensor *a, *x;
    OK(gpuspk_tensor_load(ctx, path, NULL, &a));
    const int64_t n = info_of(own_tensor(a)).shape[0];
    gpuspk_tensor *b = tensor_of(GPUSPK_F64, 1, &n, NULL);
    OK(gpuspk_reduce(GPUSPK_REDUCE_SUM, a, 1, b));
    OK(gpuspk_tensor_save(b, "b.npy", NULL));
    const program_run run =
        run_program("gpuspk solve '%s' b.npy --method lu --json -o x.npy", path);
    if (strcmp(fields[3], "singular") == 0) {
        EXPECT(run.status == 1 && strstr(run.output, fields[0]) &&
                   strstr(run.output, "singular: pivot"),
               "%s: %s", name, run.output);
        return;
    }
    json_t *report = json_loads(run.output, 0, NULL);
    const double condition = json_real_value(json_object_get(report, "condition")),
                 published = strtod(fields[5], NULL);
    json_decref(report);
    EXPECT(run.status == 0 && condition > published / 2 && condition < published * 2, "%s: %s",
           name, run.output);
    OK(gpuspk_tensor_load(ctx, "x.npy", NULL, &x));
    long double *residual = test_memory(n, sizeof *residual), *wanted = values_of(b);
    reference_matmul(n, 1, n, values_of(a), values_of(own_tensor(x)), residual);
    for (int64_t i = 0; i < n; i++)
        residual[i] -= wanted[i];
    const long double relative = reference_reduce(GPUSPK_REDUCE_NORM2, residual, n, 1) /
                                 reference_reduce(GPUSPK_REDUCE_NORM2, wanted, n, 1);
    EXPECT(relative <= 10 * fmax(strtod(fields[3], NULL), DBL_EPSILON), "%s: the residual is %Lg",
           name, relative);
}

START_TEST(solve_matches_lapack_on_published_matrices) {
    NEED_DATA();
    char *whole = strdup(file_text(data_path("matrices/expected-products.tsv"))), *table = whole;
    int files = 0;
    strsep(&table, "\n");
    for (char *line; (line = strsep(&table, "\n")) && *line; files++, release_owned()) {
        char *fields[6];
        for (int i = 0; i < 6; i++)
            fields[i] = strsep(&line, "\t");
        check_published_system(fields);
    }
    free(whole);
    ck_assert_int_gt(files, 20);
}
END_TEST

START_TEST(solve_warns_when_no_digit_is_left) {
    double hilbert[64];
    for (int i = 0; i < 64; i++) {
        const int row = i / 8, col = i % 8;
        hilbert[i] = 1.0 / (row + col + 1);
    }
    OK(gpuspk_tensor_save(matrix_of(GPUSPK_F64, 8, 8, hilbert), "a.npy", NULL));
    EXPECT_RUN(0, "warning: a.npy is ill-conditioned",
               "gpuspk solve a.npy a.npy --dtype f32 -o x.npy");
    ck_assert_str_eq(run_program("gpuspk solve a.npy a.npy --quiet -o x.npy").output, "");
}
END_TEST

void add_cli_algebra_tests(TCase *tests) {
    tcase_add_test(tests, eval_binds_files_and_numbers);
    tcase_add_test(tests, matmul_takes_transposes_and_vectors);
    tcase_add_test(tests, solve_matches_lapack_on_published_matrices);
    tcase_add_test(tests, solve_warns_when_no_digit_is_left);
}
