#include "support/support.h"

static gpuspk_dtype random_dtype(void) {
    return (gpuspk_dtype)(GPUSPK_F32 +
                          random_below(&rng, random_below(&rng, 2) ? 2 : GPUSPK_DTYPE_END - 1));
}

/* `src` may be NULL for the scalar. Both are read before the call, so they may overlap. */
static void check_assignment(gpuspk_assign_op op, const gpuspk_tensor *src, double scalar,
                             gpuspk_tensor *dst) {
    const gpuspk_tensor_report to = info_of(dst), from = src ? info_of(src) : to;
    const long double *old = values_of(dst), *source = src ? values_of(src) : NULL;
    OK(src ? gpuspk_assign(op, src, dst) : gpuspk_assign_scalar(op, scalar, dst));
    const long double *ours = values_of(dst);
    const bool singles = computed_as(to.dtype) == GPUSPK_F32 && fits_in_f32(from.dtype);
    const gpuspk_dtype arithmetic =
        singles || to.dtype == GPUSPK_I64 ? computed_as(to.dtype) : GPUSPK_F64;
    for (int64_t i = 0; i < to.elements; i++) {
        const long double x = src ? source[broadcast_index(&from, &to, i)] : scalar;
        const long double expected =
            reference_convert(to.dtype, reference_assign(op, arithmetic, old[i], x));
        EXPECT(close_to(ours[i], expected, 0),
               "op %d, %s from %s: element %" PRId64 " is %Lg, not %Lg", op,
               gpuspk_dtype_name(to.dtype), gpuspk_dtype_name(from.dtype), i, ours[i], expected);
    }
}

START_TEST(any_layouts_types_and_operator) {
    seed(_i);
    for (int round = 0; round < 60; round++, release_owned()) {
        int64_t shape[GPUSPK_MAX_AXES];
        const int ndim = random_shape(round % 20 ? 5000 : 100000, shape);
        const gpuspk_assign_op op =
            random_below(&rng, 3) ? (gpuspk_assign_op)random_below(&rng, 7) : GPUSPK_SET;
        const fenced_tensor dst = fenced(random_dtype(), ndim, shape, random_below(&rng, 3) == 0);
        gpuspk_tensor *src =
            random_below(&rng, 6) ? broadcastable(random_dtype(), ndim, shape) : NULL;
        if (op != GPUSPK_SET)
            randomize(dst.view, true);
        if (src)
            randomize(src, true);
        check_assignment(op, src, random_between(&rng, -300, 300), dst.view);
        check_fence(dst);
    }
}
END_TEST

START_TEST(i64_is_exact_under_every_operator) {
    static const long double edges[] = {
        INT64_MIN,   INT64_MIN + 1,       -3037000500,   -1,       0, 1, 3, 3037000499,
        0x1p53L + 1, 1700000000000000001, INT64_MAX - 1, INT64_MAX};
    enum { N = GPUSPK_COUNT(edges) };
    gpuspk_tensor *row = matrix_of(GPUSPK_I64, 1, N, NULL),
                  *dst = matrix_of(GPUSPK_I64, N, N, NULL);
    gpuspk_tensor *mask = matrix_of(GPUSPK_F32, N, 1, (double[N]){1, 0, -1, 2, 0.5, NAN, 0x1p63});
    set_values(row, edges);
    for (gpuspk_assign_op op = GPUSPK_ADD; op <= GPUSPK_MAXIMUM; op++) {
        const gpuspk_tensor *sources[] = {transposed(row), mask, NULL};
        for (int i = 0; i < GPUSPK_COUNT(sources); i++) {
            OK(gpuspk_assign(GPUSPK_SET, row, dst));
            check_assignment(op, sources[i], 3, dst);
        }
    }
}
END_TEST

START_TEST(every_pair_of_types_on_every_path) {
    for (gpuspk_dtype to = GPUSPK_F32; (int)to < GPUSPK_DTYPE_END; to++)
        for (gpuspk_dtype from = GPUSPK_F32; (int)from < GPUSPK_DTYPE_END;
             from++, release_owned()) {
            gpuspk_tensor *src = matrix_of(from, 67, 67, NULL), *dst = matrix_of(to, 67, 67, NULL);
            randomize(src, true);
            check_assignment(GPUSPK_SET, src, 0, dst);
            check_assignment(GPUSPK_SET, transposed(src), 0, dst);
            check_assignment(GPUSPK_SET, sliced(src, 1, 66, -1, -1), 0, dst);
        }
}
END_TEST

START_TEST(large_transposed_layouts_go_through_tiles) {
    const gpuspk_dtype dtype = _i % 2 ? GPUSPK_F64 : GPUSPK_F32;
    const int64_t rows = _i < 2 ? 515 : 1024, cols = _i < 2 ? 1031 : 576;
    const fenced_tensor dst = fenced(dtype, 2, (int64_t[]){rows, cols}, true);
    gpuspk_tensor *src = transposed(matrix_of(dtype, cols, rows, NULL));
    randomize(src, false);
    check_assignment(GPUSPK_SET, src, 0, dst.view);
    check_assignment(GPUSPK_ADD, src, 0, dst.view);
    check_fence(dst);
    OK(gpuspk_assign(GPUSPK_ADD, src, dst.view));
    ck_assert_str_eq(last_path(), "tiles");
    OK(gpuspk_assign(GPUSPK_ADD, src, transposed(matrix_of(dtype, cols, rows, NULL))));
    ck_assert_str_eq(last_path(), "rows");
}
END_TEST

START_TEST(large_copies_are_streamed) {
    const gpuspk_dtype dtype = _i % 2 ? GPUSPK_F64 : GPUSPK_F32;
    const int64_t past_a_page = _i < 3 ? 7 : 0;
    const int64_t rows = (_i % 2 ? 1024 : 2048) + past_a_page, cols = _i % 2 ? 2075 : 2051;
    const bool straight = _i == 2;
    const fenced_tensor dst = fenced(dtype, 2, (int64_t[]){rows, cols}, true);
    gpuspk_tensor *src = straight ? matrix_of(dtype, rows, cols, NULL)
                                  : transposed(matrix_of(dtype, cols, rows, NULL));
    const long double *values = randomize(src, false);
    OK(gpuspk_assign(GPUSPK_SET, src, dst.view));
    ck_assert_str_eq(last_path(), straight ? (on_gpu() ? "rows" : "streamed")
                                           : (on_gpu() ? "tiles" : "streamed-tiles"));
    const long double *ours = values_of(dst.view);
    for (int64_t i = 0; i < rows * cols; i++)
        EXPECT(ours[i] == values[i], "element %" PRId64 " differs", i);
    check_fence(dst);
}
END_TEST

/* The destination's rows are whole cache lines apart, and start and end anywhere in one. */
START_TEST(a_large_transposition_stays_within_its_columns) {
    const gpuspk_dtype dtype = _i % 2 ? GPUSPK_F64 : GPUSPK_F32;
    const int64_t rows = (_i % 2 ? 1024 : 2048) + (int64_t[]){0, 5, 21}[_i / 2], pitch = 2112;
    const int64_t begin = (int64_t[]){0, 3, 7}[_i / 2],
                  end = (int64_t[]){pitch, 2052, 2111}[_i / 2];
    const fenced_tensor dst = fenced(dtype, 2, (int64_t[]){rows, pitch}, true);
    gpuspk_tensor *src = transposed(matrix_of(dtype, end - begin, rows, NULL));
    const long double *before = randomize(dst.view, false), *values = randomize(src, false);
    OK(gpuspk_assign(GPUSPK_SET, src, sliced(dst.view, 1, begin, end, 1)));
    const bool line_is_a_vector = strcmp(context_info().instruction_set, "avx512") == 0;
    ck_assert_str_eq(last_path(), on_gpu()           ? "tiles"
                                  : line_is_a_vector ? "streamed-registers"
                                                     : "streamed-tiles");
    const long double *ours = values_of(dst.view);
    for (int64_t i = 0; i < rows * pitch; i++) {
        const int64_t row = i / pitch, col = i % pitch;
        const bool inside = col >= begin && col < end;
        EXPECT(ours[i] == (inside ? values[row * (end - begin) + col - begin] : before[i]),
               "element %" PRId64 " differs", i);
    }
    check_fence(dst);
}
END_TEST

/* One thread gets the largest blocks, which at this size are several tiles high and wide. */
START_TEST(a_tile_sweeps_a_large_block) {
    restart_with(1, 0);
    const gpuspk_dtype dtype = _i % 2 ? GPUSPK_F64 : GPUSPK_F32;
    const fenced_tensor dst = fenced(dtype, 2, (int64_t[]){2053, 4099}, true);
    gpuspk_tensor *src = transposed(matrix_of(dtype, 4099, 2053, NULL));
    randomize(dst.view, false);
    randomize(src, false);
    check_assignment(_i % 2 ? GPUSPK_MAXIMUM : GPUSPK_SUBTRACT, src, 0, dst.view);
    check_fence(dst);
}
END_TEST

START_TEST(overlapping_operands_are_read_first) {
    gpuspk_tensor *a = matrix_of(GPUSPK_F32, 131, 131, NULL);
    randomize(a, false);
    check_assignment(GPUSPK_ADD, transposed(a), 0, a);
    check_assignment(GPUSPK_MULTIPLY, a, 0, a);
    check_assignment(GPUSPK_SET, sliced(a, 0, 0, 130, 1), 0, sliced(a, 0, 1, 131, 1));
    check_assignment(GPUSPK_SUBTRACT, sliced(a, 0, 5, 6, 1), 0, a);
    check_assignment(GPUSPK_SET, sliced(a, 1, 130, -1, -1), 0, a);
}
END_TEST

static gpuspk_tensor *with_strides(const gpuspk_tensor *owner, const int64_t *shape,
                                   const int64_t *strides) {
    gpuspk_tensor *view;
    OK(gpuspk_tensor_wrap(ctx, GPUSPK_F32, 2, shape, strides, info_of(owner).space,
                          info_of(owner).data, NULL, NULL, &view));
    return own_tensor(view);
}

START_TEST(bad_destinations_and_shapes_are_refused) {
    gpuspk_tensor *a = matrix_of(GPUSPK_F32, 5, 6, NULL);
    REFUSED(gpuspk_assign(GPUSPK_SET, transposed(a), a), GPUSPK_ERROR_SHAPE,
            "[6, 5] does not broadcast to shape [5, 6]");
    REFUSED(
        gpuspk_assign_scalar(GPUSPK_SET, 1, with_strides(a, (int64_t[]){2, 3}, (int64_t[]){0, 1})),
        GPUSPK_ERROR_ARGUMENT, "overlaps itself");
    REFUSED(
        gpuspk_assign_scalar(GPUSPK_SET, 1, with_strides(a, (int64_t[]){4, 3}, (int64_t[]){2, 3})),
        GPUSPK_ERROR_ARGUMENT, "overlaps itself");
    REFUSED(gpuspk_assign_scalar((gpuspk_assign_op)9, 1, a), GPUSPK_ERROR_ARGUMENT, "op 9");
    ck_assert(values_of(a)[0] == 0);
    check_assignment(GPUSPK_ADD, NULL, 2, with_strides(a, (int64_t[]){3, 3}, (int64_t[]){2, 3}));
}
END_TEST

void add_assign_tests(TCase *tests) {
    tcase_add_loop_test(tests, any_layouts_types_and_operator, 0, 8);
    tcase_add_test(tests, i64_is_exact_under_every_operator);
    tcase_add_test(tests, every_pair_of_types_on_every_path);
    tcase_add_loop_test(tests, large_transposed_layouts_go_through_tiles, 0, 4);
    tcase_add_loop_test(tests, large_copies_are_streamed, 0, 5);
    tcase_add_loop_test(tests, a_large_transposition_stays_within_its_columns, 0, 6);
    tcase_add_loop_test(tests, a_tile_sweeps_a_large_block, 0, 2);
    tcase_add_test(tests, overlapping_operands_are_read_first);
    tcase_add_test(tests, bad_destinations_and_shapes_are_refused);
}
