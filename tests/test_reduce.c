#include "support.h"

static long double *check_reduction(gpuspk_reduce_op op, const gpuspk_tensor *src, int axis) {
    const gpuspk_tensor_report about = info_of(src);
    const bool keeps_axis = random_below(&rng, 2);
    int64_t shape[GPUSPK_MAX_AXES] = {0}, inner = 1;
    const int64_t length = axis < 0 ? about.elements : about.shape[axis];
    int ndim = 0;
    for (int i = 0; i < min64(about.ndim, GPUSPK_MAX_AXES) && axis >= 0; i++) {
        if (i != axis || keeps_axis)
            shape[ndim++] = i == axis ? 1 : about.shape[i];
        inner *= i > axis ? about.shape[i] : 1;
    }
    const fenced_tensor dst =
        fenced(op >= GPUSPK_REDUCE_ARGMAX ? GPUSPK_I64 : GPUSPK_F64, ndim, shape, false);
    const int64_t results = info_of(dst.view).elements;
    const bool sums =
        op == GPUSPK_REDUCE_SUM || op == GPUSPK_REDUCE_NORM1 || op == GPUSPK_REDUCE_NORM2;
    if (length == 0 && results > 0 && !sums) {
        REFUSED(gpuspk_reduce(op, src, axis, dst.view), GPUSPK_ERROR_SHAPE,
                "no smallest or largest");
        return NULL;
    }
    OK(gpuspk_reduce(op, src, axis, dst.view));
    long double *values = values_of(src), *ours = values_of(dst.view);
    for (int64_t i = 0; i < about.elements; i++)
        values[i] = (double)values[i];
    for (int64_t i = 0; i < results; i++) {
        const long double *line = values + (length ? i / inner * length * inner + i % inner : 0);
        const long double expected = reference_reduce(op, line, length, inner);
        const long double tolerance =
            sums ? 1e-13 * reference_reduce(GPUSPK_REDUCE_NORM1, line, length, inner) : 0;
        EXPECT(close_to(ours[i], expected, tolerance),
               "op %d on axis %d: result %" PRId64 " is %Lg, not %Lg", op, axis, i, ours[i],
               expected);
    }
    check_fence(dst);
    return ours;
}

START_TEST(any_layout_type_and_axis) {
    seed(_i);
    for (int round = 0; round < 60; round++, release_owned()) {
        int64_t shape[GPUSPK_MAX_AXES];
        const int ndim = random_shape(10000, shape);
        gpuspk_tensor *src = fenced((gpuspk_dtype)(1 + random_below(&rng, round % 2 ? 2 : 6)), ndim,
                                    shape, round % 3 == 0)
                                 .view;
        randomize(src, round % 4 < 2);
        check_reduction((gpuspk_reduce_op)_i, src, (int)random_below(&rng, ndim + 1) - 1);
    }
}
END_TEST

START_TEST(long_axes_give_the_same_bits_on_any_thread_count) {
    for (int axis = -1; axis < 2; axis++, release_owned()) {
        const long double *first = NULL;
        for (int threads = 1; threads < 8; threads += 6) {
            restart_with(threads, 0);
            seed(axis + 1);
            gpuspk_tensor *src = matrix_of(_i % 2 ? GPUSPK_F64 : GPUSPK_F32, axis ? 3 : 20011,
                                           axis ? 70001 : 11, NULL);
            randomize(src, false);
            const long double *ours = check_reduction((gpuspk_reduce_op)_i, src, axis);
            for (int i = 0; first && i < (axis < 0 ? 1 : 3); i++)
                ck_assert(ours[i] == first[i]);
            first = ours;
        }
    }
}
END_TEST

START_TEST(norms_of_extreme_sizes_and_ties) {
    for (int exponent = -1070; exponent < 1020; exponent += 31) {
        gpuspk_tensor *norm = tensor_of(GPUSPK_F64, 0, NULL, NULL);
        OK(gpuspk_reduce(
            GPUSPK_REDUCE_NORM2,
            matrix_of(GPUSPK_F64, 1, 2, (double[]){ldexp(3, exponent), ldexp(-4, exponent)}),
            GPUSPK_ALL_AXES, norm));
        ck_assert(close_to(values_of(norm)[0], ldexp(5, exponent), ldexp(2e-15, exponent)));
    }
    gpuspk_tensor *flat = matrix_of(GPUSPK_F32, 300, 400, NULL),
                  *index = tensor_of(GPUSPK_I32, 0, NULL, NULL);
    OK(gpuspk_assign_scalar(GPUSPK_SET, -INFINITY, flat));
    check_reduction(GPUSPK_REDUCE_ARGMAX, flat, GPUSPK_ALL_AXES);
    OK(gpuspk_assign_scalar(GPUSPK_SET, 1, sliced(flat, 0, 123, 300, 1)));
    OK(gpuspk_reduce(GPUSPK_REDUCE_ARGMAX, transposed(flat), GPUSPK_ALL_AXES, index));
    ck_assert(values_of(index)[0] == 123);
    REFUSED(gpuspk_reduce(GPUSPK_REDUCE_SUM, flat, 0, index), GPUSPK_ERROR_SHAPE,
            "[300, 400] gives [400], but dst has shape []");
}
END_TEST

void add_reduce_tests(TCase *tests) {
    tcase_add_loop_test(tests, any_layout_type_and_axis, 0, 7);
    tcase_add_loop_test(tests, long_axes_give_the_same_bits_on_any_thread_count, 0, 7);
    tcase_add_test(tests, norms_of_extreme_sizes_and_ties);
}
