/* f16 and bf16: their conversions, and the calls that take them. */
#include "support/support.h"

enum { PATTERNS = 1 << 16 };

static gpuspk_dtype half_type(int round) {
    return round % 2 ? GPUSPK_BF16 : GPUSPK_F16;
}

/* The value of a bit pattern, by the definition of the format. */
static long double value_of_bits(gpuspk_dtype dtype, int bits) {
    const int places = dtype == GPUSPK_F16 ? 10 : 7, top = 0x7fff >> places;
    const int exponent = (bits & 0x7fff) >> places, fraction = bits % (1 << places);
    const long double size = exponent == top ? (fraction ? NAN : INFINITY)
                                             : ldexpl(fraction + (exponent ? 1 << places : 0),
                                                      (exponent ? exponent : 1) - top / 2 - places);
    return bits >> 15 ? -size : size;
}

static bool same_value(long double a, long double b) {
    return close_to(a, b, 0) && (isnan(a) || !signbit(a) == !signbit(b));
}

static gpuspk_tensor *vector_of(gpuspk_dtype dtype, int64_t length) {
    return tensor_of(dtype, 1, &length, NULL);
}

/* Every second element, which takes the paths without vectors. */
static gpuspk_tensor *spaced(gpuspk_dtype dtype, int64_t length) {
    return sliced(vector_of(dtype, 2 * length), 0, 0, 2 * length, 2);
}

START_TEST(every_bit_pattern_widens_exactly) {
    const gpuspk_dtype dtype = half_type(_i);
    uint16_t *bits = test_memory(PATTERNS, sizeof *bits);
    for (int i = 0; i < PATTERNS; i++)
        bits[i] = (uint16_t)i;
    gpuspk_tensor *all = vector_of(dtype, PATTERNS);
    OK(gpuspk_tensor_write(all, GPUSPK_HOST, bits, PATTERNS * sizeof *bits));
    gpuspk_tensor *targets[] = {vector_of(GPUSPK_F32, PATTERNS), spaced(GPUSPK_F32, PATTERNS),
                                vector_of(GPUSPK_F64, PATTERNS), spaced(dtype, PATTERNS)};
    for (int t = 0; t < GPUSPK_COUNT(targets); t++) {
        OK(gpuspk_assign(GPUSPK_SET, all, targets[t]));
        const long double *ours = values_of(targets[t]);
        for (int i = 0; i < PATTERNS; i++)
            EXPECT(same_value(ours[i], value_of_bits(dtype, i)), "%#x became %Lg", i, ours[i]);
    }
}
END_TEST

static void check_narrowed(const gpuspk_tensor *src, gpuspk_tensor *dst) {
    const long double *given = values_of(src), *ours = values_of(dst);
    const gpuspk_tensor_report about = info_of(dst);
    for (int64_t i = 0; i < about.elements; i++)
        EXPECT(same_value(ours[i], reference_convert(about.dtype, given[i])), "%La became %La",
               given[i], ours[i]);
}

/* Each tie between neighbours, and the nearest value of the source's type on either side. Rounding
 * through a type in between would move those onto the tie. */
static gpuspk_tensor *around_ties(gpuspk_dtype half, gpuspk_dtype dtype) {
    gpuspk_tensor *tensor = vector_of(dtype, 3 * (int64_t)PATTERNS);
    long double *values = test_memory(3 * (int64_t)PATTERNS, sizeof *values), *next = values;
    for (int i = 0; i < PATTERNS; i++) {
        const long double x = value_of_bits(half, i), above = value_of_bits(half, (i + 1) & 0xffff);
        const long double tie =
            isfinite(x) ? x + (isinf(above) ? x - value_of_bits(half, i - 1) : above - x) / 2 : x;
        for (int side = -1; side <= 1; side++)
            *next++ = !side                 ? tie
                      : is_integer(dtype)   ? tie + side
                      : dtype == GPUSPK_F32 ? nextafterf((float)tie, (float)side * INFINITY)
                                            : nextafter((double)tie, (float)side * INFINITY);
    }
    set_values(tensor, values);
    return tensor;
}

START_TEST(narrowing_rounds_once_to_the_nearest_even) {
    const gpuspk_dtype half = half_type(_i),
                       from =
                           (gpuspk_dtype[]){GPUSPK_F32, GPUSPK_F64, GPUSPK_I32, GPUSPK_I64}[_i / 2];
    const gpuspk_tensor *src = around_ties(half, from);
    const int64_t length = info_of(src).elements;
    gpuspk_tensor *targets[] = {vector_of(half, length), spaced(half, length)};
    for (int t = 0; t < GPUSPK_COUNT(targets); t++) {
        OK(gpuspk_assign(GPUSPK_SET, src, targets[t]));
        check_narrowed(src, targets[t]);
    }
}
END_TEST

static gpuspk_tensor *filled(gpuspk_dtype dtype, int64_t rows, int64_t cols) {
    gpuspk_tensor *tensor = matrix_of(dtype, rows, cols, NULL);
    randomize(tensor, false);
    return tensor;
}

START_TEST(expressions_compute_in_f32_and_round_once) {
    const gpuspk_dtype half = half_type(_i);
    const int64_t rows = 70, cols = _i < 2 ? 136 : 131;
    gpuspk_tensor *a = filled(half, rows, cols), *b = filled(half, cols, rows), *target;
    gpuspk_tensor *row = filled(GPUSPK_U8, 1, cols);
    const gpuspk_binding names[] = {{"A", a, 0}, {"B", b, 0}, {"R", row, 0}, {"s", NULL, 1e5}};
    gpuspk_expr *expr;
    /* A times s overflows f16 before the division brings it back. */
    OK(gpuspk_expr_create(ctx, _i < 2 ? "C = (A * s + A) / s - R" : "C = (A * s + B') / s - R",
                          &expr));
    OK(gpuspk_expr_create_target(expr, names, 4, &target));
    ck_assert_int_eq(info_of(own_tensor(target)).dtype, half);
    const gpuspk_binding all[] = {names[0], names[1], names[2], names[3], {"C", target, 0}};
    OK(gpuspk_expr_run(expr, all, 5));
    gpuspk_expr_destroy(expr);
    const long double *x = values_of(a), *y = values_of(_i < 2 ? a : transposed(b)),
                      *r = values_of(row), *ours = values_of(target);
    for (int64_t i = 0; i < rows * cols; i++) {
        const float scaled = (float)x[i] * 1e5F, sum = scaled + (float)y[i];
        const long double expected = reference_convert(half, sum / 1e5F - (float)r[i % cols]);
        EXPECT(ours[i] == expected, "element %" PRId64 " is %Lg, not %Lg", i, ours[i], expected);
    }
}
END_TEST

static gpuspk_status evaluate(const char *text, gpuspk_dtype asked, gpuspk_tensor **result) {
    static const double h[] = {-2.5, 300}, b[] = {1e30, 1};
    const gpuspk_value values[] = {{"H", .tensor = matrix_of(GPUSPK_F16, 1, 2, h)},
                                   {"B", .tensor = matrix_of(GPUSPK_BF16, 1, 2, b)},
                                   {"U", .tensor = matrix_of(GPUSPK_U8, 1, 2, h)},
                                   {"I", .tensor = matrix_of(GPUSPK_I64, 1, 2, h)},
                                   {"D", .tensor = matrix_of(GPUSPK_F64, 1, 2, h)}};
    gpuspk_expr *expr;
    gpuspk_sparse *sparse;
    OK(gpuspk_expr_create(ctx, text, &expr));
    const gpuspk_status status =
        gpuspk_expr_evaluate(expr, values, GPUSPK_COUNT(values), asked, result, &sparse);
    gpuspk_expr_destroy(expr);
    return status;
}

START_TEST(a_new_result_has_a_type_that_holds_it) {
    static const struct {
        const char *text;
        gpuspk_dtype asked, dtype;
        double second;
    } cases[] = {{"C = where(B > 2, -H, max(H, 0.5))", GPUSPK_DTYPE_AUTO, GPUSPK_F16, 300},
                 {"H *= H", GPUSPK_DTYPE_AUTO, GPUSPK_F32, 90000},
                 {"C = min(H, 0.1)", GPUSPK_DTYPE_AUTO, GPUSPK_F32, 0.1F},
                 {"C = min(H, B)", GPUSPK_DTYPE_AUTO, GPUSPK_F32, 1},
                 {"B = U", GPUSPK_DTYPE_AUTO, GPUSPK_BF16, 255},
                 {"B = U + 2", GPUSPK_DTYPE_AUTO, GPUSPK_I16, 257},
                 {"C = H * I", GPUSPK_DTYPE_AUTO, GPUSPK_F64, 90000},
                 {"C = I * I", GPUSPK_BF16, GPUSPK_BF16, 90112},
                 {"C = D / 7", GPUSPK_F16, GPUSPK_F16, 42.84375}};
    gpuspk_tensor *result;
    for (int i = 0; i < GPUSPK_COUNT(cases); i++) {
        OK(evaluate(cases[i].text, cases[i].asked, &result));
        const gpuspk_dtype dtype = info_of(own_tensor(result)).dtype;
        EXPECT(dtype == cases[i].dtype && values_of(result)[1] == cases[i].second,
               "%s gives %Lg in %s", cases[i].text, values_of(result)[1], gpuspk_dtype_name(dtype));
    }
    REFUSED(evaluate("C = H * H", GPUSPK_F16, &result), GPUSPK_ERROR_LIMIT,
            "90000, which f16 cannot");
}
END_TEST

START_TEST(reductions_do_not_sum_in_half_precision) {
    const gpuspk_dtype half = half_type(_i);
    gpuspk_tensor *ones = vector_of(half, 8192), *sum = tensor_of(half, 0, NULL, NULL);
    OK(gpuspk_assign_scalar(GPUSPK_SET, 0.25, ones));
    OK(gpuspk_reduce(GPUSPK_REDUCE_SUM, ones, 0, sum));
    ck_assert(values_of(sum)[0] == 2048);
    OK(gpuspk_reduce(GPUSPK_REDUCE_MAX, ones, 0, sum));
    ck_assert(values_of(sum)[0] == 0.25);
}
END_TEST

/* Checks c = 1.5 a b + beta c for stacks, to a sum in f32 and one rounding. */
static void check_product(gpuspk_tensor *a, gpuspk_tensor *b, double beta, gpuspk_tensor *c) {
    const gpuspk_tensor_report about = info_of(c);
    const int64_t m = about.shape[1], n = about.shape[2], k = info_of(a).shape[2];
    const int64_t b_step = info_of(b).shape[0] > 1 ? k * n : 0;
    const long double *x = randomize(a, false), *y = randomize(b, false);
    const long double *old = beta == 0 ? NULL : randomize(c, false);
    OK(gpuspk_matmul(1.5, a, b, beta, c));
    const long double *ours = values_of(c);
    for (int64_t i = 0; i < about.elements; i++) {
        const long double *row = x + i / n * k, *column = y + i / (m * n) * b_step + i % n;
        long double sum = old ? beta * old[i] : 0, size = fabsl(sum);
        for (int64_t j = 0; j < k; j++) {
            sum += 1.5 * row[j] * column[j * n];
            size += fabsl(1.5 * row[j] * column[j * n]);
        }
        EXPECT(ours[i] >= reference_convert(about.dtype, sum - 1e-6 * size) &&
                   ours[i] <= reference_convert(about.dtype, sum + 1e-6 * size),
               "%" PRId64 " x %" PRId64 " x %" PRId64 " in %s: element %" PRId64 " is %Lg, not %Lg",
               m, k, n, gpuspk_dtype_name(about.dtype), i, ours[i], sum);
    }
}

START_TEST(products_take_any_layout) {
    seed(_i);
    const gpuspk_dtype half = half_type(_i),
                       others[] = {half, half, half, GPUSPK_F32, half_type(_i + 1)};
    for (int round = 0; round < 60; round++, release_owned()) {
        const int64_t batch = round % 2 ? 3 : 1, k = awkward_length(129);
        const int64_t m = round % 5 ? awkward_length(33) : 1,
                      n = round % 7 ? awkward_length(33) : 1;
        const bool plain = round % 3 == 0;
        const fenced_tensor c =
            fenced(others[random_below(&rng, 5)], 3, (int64_t[]){batch, m, n}, plain);
        check_product(fenced(half, 3, (int64_t[]){batch, m, k}, plain).view,
                      fenced(others[random_below(&rng, 5)], 3,
                             (int64_t[]){round % 4 == 1 ? 1 : batch, k, n}, plain)
                          .view,
                      round % 8 < 4 ? 0 : -0.5, c.view);
        check_fence(c);
    }
}
END_TEST

START_TEST(large_products_need_no_whole_copy) {
    static const int64_t shapes[][4] = {{1, 1000, 701, 1}, {1, 2, 30000, 3}, {12, 250, 240, 2}};
    const gpuspk_dtype half = half_type(_i);
    const int64_t *s = shapes[_i / 2], elements = s[0] * s[1] * s[2];
    if (!on_gpu()) /* room for the factor, but not for it and a copy in f32 */
        restart_with(0, 4 * elements + (1 << 20));
    gpuspk_tensor *a = tensor_of(half, 3, s, NULL),
                  *b = tensor_of(half, 3, (int64_t[]){s[0], s[2], s[3]}, NULL);
    gpuspk_tensor *c = tensor_of(half, 3, (int64_t[]){s[0], s[1], s[3]}, NULL);
    check_product(a, b, 0, c);
    OK(gpuspk_matmul(1, a, b, 0, c));
    if (on_gpu() && half == GPUSPK_F16)
        ck_assert_str_eq(last_path(), s[0] > 1 ? "half batched" : "half gemm");
}
END_TEST

START_TEST(sparse_calls_read_halves_as_numbers) {
    const gpuspk_dtype half = half_type(_i);
    gpuspk_tensor *dense = matrix_of(half, 2, 2, (double[]){0.5, 0, -1.25, 3});
    gpuspk_tensor *y = matrix_of(half, 2, 2, NULL);
    gpuspk_sparse *sparse;
    OK(gpuspk_sparse_from_dense(dense, &sparse));
    ck_assert_int_eq(sparse_info_of(own_sparse(sparse)).dtype, GPUSPK_F32);
    OK(gpuspk_sparse_matmul(1, sparse, GPUSPK_NO_TRANSPOSE, dense, 0, y));
    ck_assert(values_of(y)[0] == 0.25 && values_of(y)[2] == -4.375);
    OK(gpuspk_sparse_to_dense(sparse, y));
    ck_assert(values_of(y)[1] == 0 && values_of(y)[2] == -1.25);
}
END_TEST

START_TEST(a_solution_that_overflows_f16_is_refused) {
    gpuspk_tensor *a = matrix_of(GPUSPK_F16, 2, 2, (double[]){0.5, 0, 0, 0x1p-8});
    gpuspk_tensor *x = matrix_of(GPUSPK_F16, 2, 1, NULL);
    OK(gpuspk_least_squares(a, matrix_of(GPUSPK_F16, 2, 1, (double[]){0.75, 1}), x, NULL));
    ck_assert(values_of(x)[0] == 1.5 && values_of(x)[1] == 256);
    REFUSED(gpuspk_least_squares(a, matrix_of(GPUSPK_F16, 2, 1, (double[]){1, 512}), x, NULL),
            GPUSPK_ERROR_NO_SOLUTION, "overflows f16");
    gpuspk_operator *op;
    gpuspk_solver *solver;
    gpuspk_tensor *column = vector_of(GPUSPK_F16, 2);
    OK(gpuspk_operator_from_dense(a, &op));
    OK(gpuspk_solver_create(op, NULL, &solver));
    REFUSED(gpuspk_solver_run(solver, vector_of(GPUSPK_F16, 2), column), GPUSPK_ERROR_ARGUMENT,
            "x is f16");
    gpuspk_solver_destroy(solver);
    gpuspk_operator_destroy(op);
}
END_TEST

void add_half_tests(TCase *tests) {
    tcase_add_loop_test(tests, every_bit_pattern_widens_exactly, 0, 2);
    tcase_add_loop_test(tests, narrowing_rounds_once_to_the_nearest_even, 0, 8);
    tcase_add_loop_test(tests, expressions_compute_in_f32_and_round_once, 0, 4);
    tcase_add_test(tests, a_new_result_has_a_type_that_holds_it);
    tcase_add_loop_test(tests, reductions_do_not_sum_in_half_precision, 0, 2);
    tcase_add_loop_test(tests, products_take_any_layout, 0, 2);
    tcase_add_loop_test(tests, large_products_need_no_whole_copy, 0, 6);
    tcase_add_loop_test(tests, sparse_calls_read_halves_as_numbers, 0, 2);
    tcase_add_test(tests, a_solution_that_overflows_f16_is_refused);
}
