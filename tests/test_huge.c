/* Counts past 2^31, which only a large GPU has the memory and the speed for. */
#include "support.h"

START_TEST(more_than_two_billion_elements) {
    if (!on_gpu() || context_info().memory_total < (int64_t)30 << 30)
        SKIP("it needs a GPU with 30 GiB");
    const int64_t side = 46349, last = side - 1; /* side * side > 2^31 */
    gpuspk_tensor *a = matrix_of(GPUSPK_F32, side, side, NULL),
                  *b = matrix_of(GPUSPK_U8, side, side, NULL);
    gpuspk_tensor *result = tensor_of(GPUSPK_F64, 0, NULL, NULL), *flat;
    gpuspk_expr *expr;
    OK(gpuspk_assign_scalar(GPUSPK_SET, 9,
                            sliced(sliced(b, 0, last - 1, last, 1), 1, last, side, 1)));
    OK(gpuspk_assign(GPUSPK_SET, transposed(b), a));
    OK(gpuspk_expr_create(ctx, "A += 1 + B' / 9", &expr));
    OK(gpuspk_expr_run(expr, (gpuspk_binding[]){{"A", a, 0}, {"B", b, 0}}, 2));
    gpuspk_expr_destroy(expr);
    OK(gpuspk_assign_scalar(GPUSPK_MULTIPLY, 2, a));
    OK(gpuspk_assign_scalar(GPUSPK_DIVIDE, 2, sliced(a, 1, last, -1, -1)));
    OK(gpuspk_reduce(GPUSPK_REDUCE_ARGMAX, a, GPUSPK_ALL_AXES, result));
    ck_assert(values_of(result)[0] == side * side - 2);
    OK(gpuspk_reduce(GPUSPK_REDUCE_SUM, a, GPUSPK_ALL_AXES, result));
    ck_assert(values_of(result)[0] == side * side + 10);
    gpuspk_tensor *dot = tensor_of(GPUSPK_F32, 0, NULL, NULL);
    OK(gpuspk_assign_scalar(GPUSPK_SUBTRACT, 1, a));
    OK(gpuspk_tensor_reshape(a, 1, &(int64_t){side * side}, &flat));
    OK(gpuspk_matmul(1, own_tensor(flat), flat, 0, dot));
    ck_assert(values_of(dot)[0] == 100);
}
END_TEST

void add_huge_tests(TCase *tests) {
    tcase_add_test(tests, more_than_two_billion_elements);
}
