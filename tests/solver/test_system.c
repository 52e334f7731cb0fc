/* gpuspk_solve() and the system handle: the choice of a method and a type, and the verdict. */
#include "support/generate/matrices.h"
#include "support/support.h"

enum { SIDE = 5, CELLS = SIDE * SIDE * SIDE };

static gpuspk_system_report report;
static char warning[1024];

static void note_warning(void *user, const char *text) {
    (void)user;
    snprintf(warning, sizeof warning, "%s", text);
}

static gpuspk_system_options defaults(void) {
    gpuspk_system_options options = GPUSPK_SYSTEM_OPTIONS_INIT;
    options.warning = note_warning;
    report = (gpuspk_system_report)GPUSPK_SYSTEM_REPORT_INIT;
    warning[0] = 0;
    return options;
}

static gpuspk_sparse *laplacian(double shift, gpuspk_dtype dtype) {
    host_csr host = own_csr(stencil_matrix(SIDE, 7, &rng));
    make_laplacian(&host, shift);
    return sparse_of(&host, dtype);
}

static gpuspk_tensor *dense_of(const gpuspk_sparse *a) {
    const gpuspk_sparse_report about = sparse_info_of(a);
    gpuspk_tensor *dense = matrix_of(about.dtype, about.rows, about.cols, NULL);
    OK(gpuspk_sparse_to_dense(a, dense));
    return dense;
}

/* A x for two random columns, which *x receives. */
static gpuspk_tensor *sides_for(const gpuspk_sparse *a, gpuspk_dtype dtype, gpuspk_tensor **x) {
    const gpuspk_sparse_report about = sparse_info_of(a);
    gpuspk_tensor *b = matrix_of(dtype, about.rows, 2, NULL);
    randomize(*x = matrix_of(dtype, about.cols, 2, NULL), false);
    OK(gpuspk_sparse_matmul(1, a, GPUSPK_NO_TRANSPOSE, *x, 0, b));
    return b;
}

/* Takes over x. */
static void expect_solution(gpuspk_tensor *x, const gpuspk_tensor *truth, double tolerance) {
    const long double *ours = values_of(own_tensor(x)), *expected = values_of(truth);
    long double error = 0, size = 0;
    ck_assert_int_eq(info_of(x).elements, info_of(truth).elements);
    for (int64_t i = 0; i < info_of(x).elements; i++) {
        error = hypotl(error, ours[i] - expected[i]);
        size = hypotl(size, expected[i]);
    }
    ck_assert_msg(error <= tolerance * size, "the error is %Lg", error / size);
}

START_TEST(each_method_solves_dense_and_sparse_matrices) {
    gpuspk_system_options options = defaults();
    const gpuspk_dtype dtype = _i % 2 ? GPUSPK_F32 : GPUSPK_F64;
    const gpuspk_sparse *a = laplacian(0.5, dtype);
    gpuspk_tensor *truth, *x, *b = sides_for(a, dtype, &truth);
    for (options.method = 0; gpuspk_system_method_name(options.method); options.method++) {
        const bool named =
            options.method != GPUSPK_SYSTEM_AUTO && options.method != GPUSPK_SYSTEM_DIRECT;
        OK(gpuspk_solve(_i / 2 ? dense_of(a) : NULL, a, b, &options, &x, &report));
        ck_assert(report.method == (named    ? options.method
                                    : _i / 2 ? GPUSPK_SYSTEM_LU
                                             : GPUSPK_SYSTEM_DIRECT));
        ck_assert(report.stop == GPUSPK_STOP_CONVERGED && info_of(x).dtype == dtype);
        ck_assert(report.relative_residual <= (_i % 2 ? 1e-6 : 1e-10));
        expect_solution(x, truth, _i % 2 ? 1e-4 : 1e-8);
    }
    ck_assert_str_eq(warning, "");
}
END_TEST

/* Factorising again would take a buffer of the matrix's size. */
START_TEST(a_system_keeps_its_factors) {
    const gpuspk_sparse *a = laplacian(0.5, GPUSPK_F64);
    gpuspk_system *system;
    gpuspk_tensor *truth, *x;
    OK(gpuspk_system_create(dense_of(a), NULL, NULL, &system));
    for (int round = 0; round < 2; round++) {
        const gpuspk_tensor *b = sides_for(a, GPUSPK_F64, &truth);
        OK(gpuspk_context_trim(ctx));
        OK(gpuspk_system_solve(system, b, NULL, &x, NULL));
        ck_assert(on_gpu() || context_info().memory_cached < CELLS * CELLS * 8);
        expect_solution(x, truth, 1e-13);
    }
    gpuspk_system_destroy(system);
}
END_TEST

START_TEST(the_type_follows_each_right_hand_side) {
    const gpuspk_sparse *a = laplacian(0.5, GPUSPK_F32);
    gpuspk_system *system;
    gpuspk_tensor *truth, *x;
    OK(gpuspk_system_create(NULL, a, NULL, &system));
    for (int round = 0; round < 3; round++) {
        const gpuspk_dtype dtype = round == 1 ? GPUSPK_F64 : GPUSPK_F32;
        OK(gpuspk_system_solve(system, sides_for(a, dtype, &truth), NULL, &x, NULL));
        ck_assert_int_eq(info_of(x).dtype, dtype);
        expect_solution(x, truth, round == 1 ? 1e-12 : 1e-5);
    }
    gpuspk_system_destroy(system);
}
END_TEST

START_TEST(iterations_begin_at_the_start_value) {
    gpuspk_system_options options = defaults();
    const gpuspk_sparse *a = laplacian(0.5, GPUSPK_F64);
    gpuspk_tensor *truth, *x, *b = sides_for(a, GPUSPK_F64, &truth);
    gpuspk_system *system;
    options.iterations = 1;
    OK(gpuspk_system_create(NULL, a, &options, &system));
    OK(gpuspk_system_solve(system, b, NULL, &x, &report));
    own_tensor(x);
    ck_assert(report.stop == GPUSPK_STOP_ITERATION_LIMIT && report.relative_residual > 1e-3);
    ck_assert_ptr_nonnull(strstr(warning, "the limit of 1 iterations"));
    OK(gpuspk_system_solve(system, b, truth, &x, &report));
    expect_solution(x, truth, 1e-13);
    REFUSED(gpuspk_system_solve(system, b, transposed(truth), &x, NULL), GPUSPK_ERROR_SHAPE,
            "start has shape 2 x 125");
    gpuspk_system_destroy(system);
}
END_TEST

START_TEST(an_indefinite_matrix_goes_on_from_cg) {
    gpuspk_system_options options = defaults();
    const gpuspk_sparse *a = laplacian(-0.2, GPUSPK_F64);
    gpuspk_tensor *truth, *x = NULL, *b = sides_for(a, GPUSPK_F64, &truth);
    options.tolerance = 1e-11;
    options.method = GPUSPK_SYSTEM_CG;
    options.a_name = "the stiffness";
    REFUSED(gpuspk_solve(NULL, a, b, &options, &x, NULL), GPUSPK_ERROR_NO_SOLUTION,
            "the stiffness is not positive definite");
    ck_assert_ptr_null(x);
    options.method = GPUSPK_SYSTEM_AUTO;
    OK(gpuspk_solve(NULL, a, b, &options, &x, &report));
    ck_assert_int_ne(report.method, GPUSPK_SYSTEM_CG);
    expect_solution(x, truth, 1e-8);
}
END_TEST

/* A generous limit of iterations must not turn a fit into a solution. */
START_TEST(a_square_system_without_a_solution_is_refused) {
    gpuspk_system_options options = defaults();
    const gpuspk_tensor *a = matrix_of(GPUSPK_F64, 2, 2, (double[]){1, 2, 3, 6}),
                        *b = tensor_of(GPUSPK_F64, 1, &(int64_t){2}, (double[]){10, 0});
    gpuspk_tensor *x;
    options.iterations = _i ? 1000 : GPUSPK_ITERATIONS_AUTO;
    REFUSED(gpuspk_solve(a, NULL, b, &options, &x, NULL), GPUSPK_ERROR_SINGULAR, "singular");
    options = defaults();
    options.method = GPUSPK_SYSTEM_QR;
    OK(gpuspk_solve(a, NULL, b, &options, &x, &report));
    ck_assert(report.rank == 1 && strstr(warning, "A has rank 1"));
    expect_solution(x, tensor_of(GPUSPK_F64, 1, &(int64_t){2}, (double[]){0.2, 0.4}), 1e-14);
}
END_TEST

/* Diffusion on a line. With `islands`, every other stretch of 40 cells conducts 1e6 times better,
 * and each cell has a mass. */
static gpuspk_sparse *rod(int64_t cells, bool islands, gpuspk_dtype dtype) {
    int64_t *offsets = test_memory(cells + 1, sizeof *offsets), count = 0;
    int32_t *columns = test_memory(3 * cells, sizeof *columns);
    float *values = test_memory(3 * cells, sizeof *values);
    for (int64_t i = 0; i < cells; offsets[++i] = count) {
        const double left = islands && i / 40 % 2 ? 1e6 : 1,
                     right = islands && (i + 1) / 40 % 2 ? 1e6 : 1;
        const double row[] = {-left, left + right + islands, -right};
        for (int64_t j = max64(i - 1, 0); j < min64(i + 2, cells); j++) {
            columns[count] = (int32_t)j;
            values[count++] = (float)row[j - i + 1];
        }
    }
    return sparse_of(
        &(host_csr){
            .rows = cells, .cols = cells, .offsets = offsets, .indices = columns, .values = values},
        dtype);
}

/* Both matrices are exact in f32, so the factors in f64 give the solution of the very same data. */
START_TEST(rounding_in_f32_hides_no_error) {
    const bool islands = _i > 0;
    const int64_t cells = islands ? 6000 : 20000;
    const gpuspk_sparse *a = rod(cells, islands, GPUSPK_F32);
    gpuspk_tensor *x, *exact;
    const gpuspk_tensor *b = sides_for(a, GPUSPK_F32, &x);
    gpuspk_system_options options = defaults();
    options.method = GPUSPK_SYSTEM_DIRECT;
    OK(gpuspk_solve(NULL, rod(cells, islands, GPUSPK_F64), b, &options, &exact, NULL));
    options.method = _i == 2 ? GPUSPK_SYSTEM_CG : GPUSPK_SYSTEM_AUTO;
    options.preconditioner = _i == 2 ? GPUSPK_PRECONDITIONER_JACOBI : GPUSPK_PRECONDITIONER_AUTO;
    OK(gpuspk_solve(NULL, a, b, &options, &x, &report));
    ck_assert(info_of(x).dtype == GPUSPK_F32 && report.method != GPUSPK_SYSTEM_DIRECT);
    ck_assert(report.relative_residual > 1e-9 && report.relative_residual < 1e-6);
    expect_solution(x, own_tensor(exact), 1e-4);
}
END_TEST

/* Differences along a line, of which some weigh 60 times more, and a weak prior. */
START_TEST(a_weighted_fit_in_f32_keeps_its_digits) {
    enum { CELLS_IN_LINE = 100, ROWS = 2 * CELLS_IN_LINE - 1 };
    double *values = test_memory((int64_t)ROWS * CELLS_IN_LINE, sizeof *values);
    for (int64_t i = 0; i < CELLS_IN_LINE; i++) {
        double *prior = values + i * CELLS_IN_LINE,
               *step = prior + (int64_t)CELLS_IN_LINE * CELLS_IN_LINE;
        prior[i] = 0.25;
        if (i + 1 < CELLS_IN_LINE)
            step[i + 1] = -(step[i] = i / 10 % 3 ? 1 : 60);
    }
    const gpuspk_tensor *dense = matrix_of(GPUSPK_F64, ROWS, CELLS_IN_LINE, values);
    gpuspk_sparse *a;
    gpuspk_tensor *x, *exact, *noise = matrix_of(GPUSPK_F32, ROWS, 2, NULL);
    OK(gpuspk_sparse_from_dense(matrix_of(GPUSPK_F32, ROWS, CELLS_IN_LINE, values), &a));
    gpuspk_tensor *b = sides_for(own_sparse(a), GPUSPK_F32, &x);
    randomize(noise, false);
    OK(gpuspk_assign(GPUSPK_ADD, noise, b));
    OK(gpuspk_solve(dense, NULL, b, NULL, &exact, NULL));
    gpuspk_system_options options = defaults();
    options.block_size = 1; /* leaves out the factors, as a large matrix does */
    OK(gpuspk_solve(NULL, a, b, &options, &x, &report));
    ck_assert(report.method == GPUSPK_SYSTEM_LSQR && info_of(x).dtype == GPUSPK_F32);
    expect_solution(x, own_tensor(exact), 1e-5);
}
END_TEST

START_TEST(a_well_conditioned_system_stays_in_f32) {
    host_csr host = own_csr(stencil_matrix(20, 7, &rng));
    make_laplacian(&host, 0.1);
    const gpuspk_sparse *a = sparse_of(&host, GPUSPK_F32);
    gpuspk_tensor *x, *truth;
    const gpuspk_tensor *b = sides_for(a, GPUSPK_F32, &truth);
    gpuspk_system_options options = defaults();
    options.preconditioner = _i ? GPUSPK_PRECONDITIONER_JACOBI : GPUSPK_PRECONDITIONER_MULTIGRID;
    OK(gpuspk_solve(NULL, a, b, &options, &x, &report));
    expect_solution(x, truth, 1e-4);
    const int64_t iterations = report.iterations;
    options.tolerance = 1e-6;
    OK(gpuspk_solve(NULL, a, b, &options, &x, &report));
    own_tensor(x);
    ck_assert_int_eq(report.iterations, iterations);
}
END_TEST

START_TEST(options_that_do_not_go_together_are_refused) {
    gpuspk_system_options options = defaults();
    OK(gpuspk_system_check_options(NULL));
    options.method = GPUSPK_SYSTEM_LU;
    options.tolerance = 1e-3;
    REFUSED(gpuspk_system_check_options(&options), GPUSPK_ERROR_ARGUMENT, "a tolerance");
    options.method = GPUSPK_SYSTEM_CG;
    options.damp = 1;
    REFUSED(gpuspk_system_check_options(&options), GPUSPK_ERROR_ARGUMENT, "options.damp needs");
    options.method = (gpuspk_system_method)99;
    REFUSED(gpuspk_system_check_options(&options), GPUSPK_ERROR_ARGUMENT, "method 99");
}
END_TEST

void add_system_tests(TCase *tests) {
    tcase_add_loop_test(tests, each_method_solves_dense_and_sparse_matrices, 0, 4);
    tcase_add_test(tests, a_system_keeps_its_factors);
    tcase_add_test(tests, the_type_follows_each_right_hand_side);
    tcase_add_test(tests, iterations_begin_at_the_start_value);
    tcase_add_test(tests, an_indefinite_matrix_goes_on_from_cg);
    tcase_add_loop_test(tests, a_square_system_without_a_solution_is_refused, 0, 2);
    tcase_add_loop_test(tests, rounding_in_f32_hides_no_error, 0, 3);
    tcase_add_test(tests, a_weighted_fit_in_f32_keeps_its_digits);
    tcase_add_loop_test(tests, a_well_conditioned_system_stays_in_f32, 0, 2);
    tcase_add_test(tests, options_that_do_not_go_together_are_refused);
}
