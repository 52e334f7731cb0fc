/* The sparse direct solver, against dense least squares and against known solutions. */
#include "frontend/solver/direct/pattern.h"
#include "support/generate/matrices.h"
#include "support/support.h"

#include <float.h>

static gpuspk_system_report report;
static char warning[1024];

static void note_warning(void *user, const char *text) {
    (void)user;
    snprintf(warning, sizeof warning, "%s", text);
}

static gpuspk_status solve(const gpuspk_sparse *a, const gpuspk_tensor *b,
                           gpuspk_system_method method, const long double **values) {
    gpuspk_system_options options = GPUSPK_SYSTEM_OPTIONS_INIT;
    gpuspk_tensor *x;
    options.method = method;
    options.warning = note_warning;
    report = (gpuspk_system_report)GPUSPK_SYSTEM_REPORT_INIT;
    warning[0] = 0;
    const gpuspk_status status = gpuspk_solve(NULL, a, b, &options, &x, &report);
    *values = status == GPUSPK_OK ? values_of(own_tensor(x))
                                  : test_memory(sparse_info_of(a).cols, sizeof **values);
    return status;
}

static gpuspk_sparse *sparse_from(gpuspk_dtype dtype, int64_t rows, int64_t cols,
                                  const double *values) {
    gpuspk_sparse *a;
    OK(gpuspk_sparse_from_dense(matrix_of(dtype, rows, cols, values), &a));
    return own_sparse(a);
}

/* Small whole numbers, so that many of these matrices are exactly singular. */
static double *scattered(int64_t rows, int64_t cols, int64_t per_row) {
    double *values = test_memory(rows * cols, sizeof *values);
    for (int64_t i = 0; i < rows * cols; i++)
        values[i] = random_below(&rng, cols) < per_row ? (double)random_below(&rng, 5) - 2 : 0;
    return values;
}

static gpuspk_tensor *times_random(const gpuspk_sparse *a) {
    const gpuspk_sparse_report about = sparse_info_of(a);
    gpuspk_tensor *x = tensor_of(about.dtype, 1, &about.cols, NULL),
                  *b = tensor_of(about.dtype, 1, &about.rows, NULL);
    randomize(x, false);
    OK(gpuspk_sparse_matmul(1, a, GPUSPK_NO_TRANSPOSE, x, 0, b));
    return b;
}

static long double distance(int64_t count, const long double *ours, const long double *expected) {
    long double error = 0, size = LDBL_MIN;
    for (int64_t i = 0; i < count; i++) {
        error = hypotl(error, ours[i] - expected[i]);
        size = hypotl(size, expected[i]);
    }
    return error / size;
}

START_TEST(any_shape_and_rank_agrees_with_dense_qr) {
    int deficient = 0;
    for (int round = 0; round < 100; round++) {
        const int64_t rows = 1 + random_below(&rng, 24),
                      cols = _i == 0 ? rows : rows + 1 + random_below(&rng, 6);
        const int64_t m = _i == 2 ? cols : rows, n = _i == 2 ? rows : cols;
        const gpuspk_sparse *a = sparse_from(GPUSPK_F64, m, n, scattered(m, n, 2 + round % 6));
        gpuspk_tensor *b = times_random(a);
        const long double *ours, *expected;
        if (m != n)
            randomize(b, false);
        OK(solve(a, b, GPUSPK_SYSTEM_QR, &expected));
        const gpuspk_system_report dense = report;
        OK(solve(a, b, GPUSPK_SYSTEM_AUTO, &ours));
        EXPECT(report.method == GPUSPK_SYSTEM_DIRECT, "round %d: %s", round, report.earlier);
        EXPECT((dense.rank < rows) == (warning[0] != 0), "round %d warns of: %s", round, warning);
        EXPECT(fabs(report.relative_residual - dense.relative_residual) < 1e-12, "round %d", round);
        if (!warning[0] || strstr(warning, "shortest"))
            EXPECT(distance(n, ours, expected) < (warning[0] ? 1e-6 : 1e-10), "round %d", round);
        deficient += dense.rank < rows;
    }
    ck_assert(deficient > 10 && deficient < 90);
}
END_TEST

START_TEST(uneven_rows_and_columns_cost_no_digits) {
    enum { N = 40 };
    double *values = scattered(N, N, 4), sides[N] = {0}, scales[N];
    for (int i = 0; i < N; i++) {
        values[i * N + (i + _i) % N] = 12;
        scales[i] = pow(10, random_between(&rng, -6, 6));
    }
    for (int row = 0; row < N; row++) {
        const double scale = pow(10, random_between(&rng, -30, 30));
        for (int col = 0; col < N; col++)
            sides[row] += (values[row * N + col] *= scale * scales[col]) / scales[col];
    }
    const long double *x;
    OK(solve(sparse_from(GPUSPK_F64, N, N, values), tensor_of(GPUSPK_F64, 1, &(int64_t){N}, sides),
             GPUSPK_SYSTEM_DIRECT, &x));
    for (int i = 0; i < N; i++)
        EXPECT(fabsl(x[i] * scales[i] - 1) < 1e-13, "x[%d] is %Lg off", i, x[i] * scales[i] - 1);
    ck_assert_str_eq(warning, "");
}
END_TEST

START_TEST(a_neumann_problem_is_solved_only_if_it_has_a_solution) {
    host_csr host = own_csr(stencil_matrix(8, 7, &rng));
    make_laplacian(&host, 0);
    const gpuspk_sparse *a = sparse_of(&host, _i ? GPUSPK_F32 : GPUSPK_F64);
    gpuspk_tensor *b = times_random(a);
    const long double *x;
    OK(solve(a, b, GPUSPK_SYSTEM_AUTO, &x));
    ck_assert(report.relative_residual < (_i ? 1e-5 : 1e-13) && strstr(warning, "singular"));
    OK(gpuspk_assign_scalar(GPUSPK_ADD, 0.01, b));
    REFUSED(solve(a, b, GPUSPK_SYSTEM_AUTO, &x), GPUSPK_ERROR_SINGULAR, "no solution was found");
}
END_TEST

START_TEST(an_ill_conditioned_fit_keeps_its_digits) {
    enum { POINTS = 200, TERMS = 9 };
    double values[POINTS][TERMS], sides[POINTS];
    for (int i = 0; i < POINTS; i++) {
        sides[i] = sin(0.03 * i) + 1e-3 * random_normal(&rng);
        for (int power = 0; power < TERMS; power++)
            values[i][power] = pow(5.0 * i, power);
    }
    const gpuspk_sparse *a = sparse_from(GPUSPK_F64, POINTS, TERMS, *values);
    const gpuspk_tensor *b = tensor_of(GPUSPK_F64, 1, &(int64_t){POINTS}, sides);
    const long double *ours, *expected;
    OK(solve(a, b, GPUSPK_SYSTEM_QR, &expected));
    OK(solve(a, b, GPUSPK_SYSTEM_DIRECT, &ours));
    for (int i = 0; i < TERMS; i++)
        EXPECT(fabsl(ours[i] / expected[i] - 1) < 1e-7, "term %d is %Lg", i, ours[i]);
}
END_TEST

/* A Neumann problem whose mean is fixed by a multiplier. */
START_TEST(a_dense_border_is_eliminated_last) {
    enum { N = 400 };
    double *values = test_memory((int64_t)N * N, sizeof *values), sides[N] = {N - 1};
    for (int i = 1; i < N; i++) {
        values[i] = values[(int64_t)i * N] = 1;
        values[i * N + i] = 2;
        values[i * N + 1 + i % (N - 1)] = values[(1 + i % (N - 1)) * N + i] = -1;
        sides[i] = 3;
    }
    const long double *x;
    OK(solve(sparse_from(GPUSPK_F64, N, N, values), tensor_of(GPUSPK_F64, 1, &(int64_t){N}, sides),
             GPUSPK_SYSTEM_DIRECT, &x));
    for (int i = 0; i < N; i++)
        EXPECT(fabsl(x[i] - (i ? 1 : 3)) < 1e-10, "x[%d] is %Lg", i, x[i]);
    ck_assert_str_eq(warning, "");
}
END_TEST

START_TEST(bad_values_are_named) {
    const gpuspk_tensor *huge = matrix_of(GPUSPK_F64, 1, 1, (double[]){1e200});
    const long double *x;
    REFUSED(solve(sparse_from(GPUSPK_F64, 1, 1, (double[]){1e-200}), huge, GPUSPK_SYSTEM_AUTO, &x),
            GPUSPK_ERROR_NO_SOLUTION, "overflows f64");
    REFUSED(solve(sparse_from(GPUSPK_F64, 1, 1, (double[]){NAN}), huge, GPUSPK_SYSTEM_AUTO, &x),
            GPUSPK_ERROR_ARGUMENT, "NaN");
    for (int64_t rows = 0; rows < 2; rows++)
        for (int64_t cols = 0; cols < 2; cols++)
            OK(solve(sparse_from(GPUSPK_F64, rows, cols, NULL),
                     tensor_of(GPUSPK_F64, 1, &rows, NULL), GPUSPK_SYSTEM_DIRECT, &x));
}
END_TEST

START_TEST(factors_that_do_not_fit_give_way_to_iterations) {
    if (on_gpu())
        SKIP("the limit is the device's, and the factors are on the host");
    restart_with(0, 1500000);
    host_csr host = own_csr(stencil_matrix(14, 7, &rng));
    make_laplacian(&host, 0.5);
    const gpuspk_sparse *a = sparse_of(&host, GPUSPK_F64);
    const gpuspk_tensor *b = times_random(a);
    const long double *x;
    REFUSED(solve(a, b, GPUSPK_SYSTEM_DIRECT, &x), GPUSPK_ERROR_MEMORY, "for the factors");
    OK(solve(a, b, GPUSPK_SYSTEM_AUTO, &x));
    ck_assert_str_eq(report.earlier, "direct: too large");
    ck_assert(report.method == GPUSPK_SYSTEM_CG && report.relative_residual <= 1e-12);
}
END_TEST

static int cancel_halfway(void *calls, int64_t done, int64_t total) {
    ++*(int *)calls;
    return total > 1 && 2 * done > total;
}

/* The sanitizer sees to it that nothing leaks. */
START_TEST(a_factorisation_can_be_cancelled) {
    host_csr host = own_csr(stencil_matrix(10, 7, &rng));
    make_laplacian(&host, 0.5);
    const gpuspk_sparse *a = sparse_of(&host, GPUSPK_F64);
    gpuspk_system_options options = GPUSPK_SYSTEM_OPTIONS_INIT;
    gpuspk_system *system = NULL;
    const long double *x;
    int calls = 0;
    options.progress = cancel_halfway;
    options.progress_user = &calls;
    REFUSED(gpuspk_system_create(NULL, a, &options, &system), GPUSPK_ERROR_CANCELLED, "of 1000");
    ck_assert(!system && calls > 50 && calls < 80);
    OK(solve(a, times_random(a), GPUSPK_SYSTEM_AUTO, &x));
    ck_assert(report.method == GPUSPK_SYSTEM_DIRECT && report.relative_residual < 1e-14);
}
END_TEST

/* SuperLU would print or exit if it were let run out of address space. */
START_TEST(a_short_address_space_is_no_crash) {
    if (on_gpu() || run_program("ulimit -v 2000000; gpuspk --version").status != 0)
        SKIP("the program does not start under a limit");
    host_csr host = own_csr(stencil_matrix(14, 7, &rng));
    const gpuspk_sparse *a = sparse_of(&host, GPUSPK_F64);
    OK(gpuspk_sparse_save(a, "a.mtx", NULL));
    OK(gpuspk_tensor_save(times_random(a), "b.npy", NULL));
    for (int megabytes = 100; megabytes < 1000; megabytes += 110) {
        const program_run run = run_program("ulimit -v %d000; OMP_NUM_THREADS=2 timeout 20 gpuspk "
                                            "solve a.mtx b.npy --method direct "
                                            "-o x.npy",
                                            megabytes);
        EXPECT(run.status == 0 || (run.status == 1 && strstr(run.output, "address space")),
               "%d MB: %d, %s", megabytes, run.status, run.output);
    }
}
END_TEST

enum { SMALL = 30 };

static int entries_after_elimination(bool joined[SMALL][SMALL]) {
    int count = 0;
    for (int k = 0; k < SMALL; k++)
        for (int i = k; i < SMALL; i++) {
            count += i == k || joined[i][k];
            for (int j = k + 1; j < i && joined[i][k]; j++)
                joined[i][j] |= joined[j][k];
        }
    return count;
}

static gpuspk_status count_fill(const gpuspk_sparse *a, gpuspk_pattern pattern, int *places,
                                gpuspk_fill *fill) {
    gpuspk_host_matrix *host;
    TRY(gpuspk_host_matrix_from(a, &host));
    TRY(gpuspk_count_fill(host, pattern, true, places, fill));
    return gpuspk_count_fill(host, pattern, false, places, fill + 1);
}

START_TEST(fill_is_counted_exactly) {
    seed(_i);
    const gpuspk_pattern pattern = _i % 2 ? PATTERN_PRODUCT : PATTERN_SUM;
    const double *values = scattered(SMALL, SMALL, 2);
    bool joined[SMALL][SMALL] = {{false}};
    int places[SMALL];
    gpuspk_fill fill[2] = {{0}};
    for (int i = 0; i < SMALL; i++)
        places[i] = i;
    random_shuffle(&rng, places, SMALL, SMALL);
    for (int i = 0; i < SMALL; i++)
        for (int j = 0; j < SMALL; j++)
            for (int k = 0; k < SMALL; k++)
                joined[places[i]][places[j]] |=
                    _i % 2 ? values[i * SMALL + k] != 0 && values[j * SMALL + k] != 0
                           : values[i * SMALL + j] != 0 || values[j * SMALL + i] != 0;
    const gpuspk_sparse *a = sparse_from(GPUSPK_F64, SMALL, SMALL, values);
    const gpuspk_object *mark = ctx->temporaries;
    OK(count_fill(a, pattern, places, fill));
    gpuspk_drop_temporaries(ctx, mark);
    ck_assert(fill[0].entries == entries_after_elimination(joined));
    ck_assert(fill[1].entries == fill[0].entries);
}
END_TEST

START_TEST(published_matrices_need_no_options) {
    NEED_DATA();
    for (const char *const *name = real_matrices; *name; name++) {
        gpuspk_sparse *a;
        const long double *x;
        if (strstr(*name, "rajat01")) /* singular, with dense rows, which takes seconds */
            continue;
        OK(gpuspk_sparse_load(ctx, data_path(*name), NULL, &a));
        OK(solve(own_sparse(a), times_random(a), GPUSPK_SYSTEM_AUTO, &x));
        EXPECT(report.relative_residual < 1e-12, "%s: %g", *name, report.relative_residual);
    }
}
END_TEST

void add_sparse_direct_tests(TCase *tests) {
    tcase_add_loop_test(tests, any_shape_and_rank_agrees_with_dense_qr, 0, 3);
    tcase_add_loop_test(tests, uneven_rows_and_columns_cost_no_digits, 0, 2);
    tcase_add_loop_test(tests, a_neumann_problem_is_solved_only_if_it_has_a_solution, 0, 2);
    tcase_add_test(tests, an_ill_conditioned_fit_keeps_its_digits);
    tcase_add_test(tests, a_dense_border_is_eliminated_last);
    tcase_add_test(tests, bad_values_are_named);
    tcase_add_test(tests, factors_that_do_not_fit_give_way_to_iterations);
    tcase_add_test(tests, a_factorisation_can_be_cancelled);
    tcase_add_test(tests, a_short_address_space_is_no_crash);
    tcase_add_loop_test(tests, fill_is_counted_exactly, 0, 6);
    tcase_add_test(tests, published_matrices_need_no_options);
}
