#include "support/generate/matrices.h"
#include "support/support.h"

#include <float.h>

static gpuspk_sparse *product_of(const gpuspk_sparse *a, const gpuspk_sparse *b, double drop) {
    gpuspk_product_options options = GPUSPK_PRODUCT_OPTIONS_INIT;
    gpuspk_sparse *product;
    options.drop = drop;
    OK(gpuspk_sparse_product(a, b, &options, &product));
    return own_sparse(product);
}

/* The pattern must be exact, so with `drop` the sums have to be. */
static void check_rows(const gpuspk_sparse *product, const host_csr *a, const host_csr *b,
                       double drop) {
    const host_csr ours = csr_of(product);
    ck_assert(ours.rows == a->rows && ours.cols == b->cols && ours.offsets[0] == 0);
    double *sums = test_memory(b->cols, 8), *magnitudes = test_memory(b->cols, 8);
    bool *present = test_memory(b->cols, sizeof *present);
    for (int64_t row = 0; row < a->rows; row++) {
        reference_product_row(a, b, row, sums, magnitudes, present);
        for (int64_t i = ours.offsets[row]; i < ours.offsets[row + 1]; i++) {
            const int32_t column = ours.indices[i];
            EXPECT(column >= 0 && column < b->cols && present[column] &&
                       fabs(sums[column]) > drop &&
                       (i == ours.offsets[row] || column > ours.indices[i - 1]),
                   "row %" PRId64 " should not have column %d there", row, column);
            EXPECT(fabs(ours.values[i] - sums[column]) <=
                       16 * FLT_EPSILON * magnitudes[column] + FLT_MIN,
                   "row %" PRId64 ", column %d: %g, not %g", row, column, ours.values[i],
                   sums[column]);
            present[column] = false;
        }
        for (int64_t i = a->offsets[row]; i < a->offsets[row + 1]; i++)
            for (int64_t j = b->offsets[a->indices[i]]; j < b->offsets[a->indices[i] + 1]; j++) {
                const int32_t column = b->indices[j];
                EXPECT(!present[column] || fabs(sums[column]) <= drop,
                       "row %" PRId64 " lacks column %d", row, column);
                sums[column] = magnitudes[column] = present[column] = false;
            }
    }
}

START_TEST(any_shapes_types_and_thresholds) {
    seed(_i);
    for (int round = 0; round < 30; round++, release_owned()) {
        const host_csr a =
            random_csr(awkward_length(130), awkward_length(1100), awkward_length(300));
        const host_csr b =
            random_csr(a.cols, awkward_length(1100) * (round % 3 ? 1 : 97), awkward_length(70));
        const double drop = (double)random_below(&rng, 3) - 1;
        const gpuspk_sparse *product =
            product_of(sparse_of(&a, round % 2 ? GPUSPK_F32 : GPUSPK_F64),
                       sparse_of(&b, round % 5 ? GPUSPK_F32 : GPUSPK_F64), drop);
        ck_assert_int_eq(sparse_info_of(product).dtype,
                         round % 2 && round % 5 ? GPUSPK_F32 : GPUSPK_F64);
        check_rows(product, &a, &b, drop);
    }
}
END_TEST

static const struct {
    int64_t rows, longest, inner, inner_longest, cols;
    const char *on_gpu;
} classes[] = {{700, 8, 300, 16, 1000, "merging"},     {700, 20, 300, 6, 24, "hashing"},
               {700, 14, 300, 18, 48, "hashing"},      {300, 200, 300, 36, 190, "hashing"},
               {300, 500, 900, 100, 380, "hashing"},   {200, 30, 300, 30, 1000, "sorting"},
               {30, 60, 9000, 100, 900000, "sorting"}, {12, 900, 1000, 200, 30000, "bitmaps"},
               {6, 1500, 3000, 90, 300000, "bitmaps"}, {6, 600, 30000, 150, 2500000, "bitmaps"}};

START_TEST(rows_of_every_size) {
    const int i = _i / 2;
    const gpuspk_dtype dtype = _i % 2 ? GPUSPK_F64 : GPUSPK_F32;
    const host_csr a = random_csr(classes[i].rows, classes[i].inner, classes[i].longest);
    const host_csr b = random_csr(a.cols, classes[i].cols, classes[i].inner_longest);
    const gpuspk_sparse *product = product_of(sparse_of(&a, dtype), sparse_of(&b, dtype), -1);
    if (on_gpu())
        ck_assert_str_eq(last_path(), classes[i].on_gpu);
    check_rows(product, &a, &b, -1);
}
END_TEST

/* Its rows are short and scattered, and many of their terms share a column. */
START_TEST(a_mesh_in_random_order_is_squared) {
    const host_csr host = own_csr(triangulation_matrix(260, &rng));
    const gpuspk_sparse *a = sparse_of(&host, _i ? GPUSPK_F64 : GPUSPK_F32);
    check_rows(product_of(a, a, -1), &host, &host, -1);
}
END_TEST

/* The other tests compare in f32, and their values are exact in it. */
START_TEST(a_product_in_f64_keeps_its_digits) {
    gpuspk_sparse *a;
    OK(gpuspk_sparse_from_dense(matrix_of(GPUSPK_F64, 2, 2, (double[]){1 + 0x1p-26, 1, 0x1p-40, 0}),
                                &a));
    const long double *square = dense_values_of(product_of(own_sparse(a), a, -1));
    ck_assert(square[0] == 1 + 0x1p-25 + 0x1p-40 + 0x1p-52 && square[1] == 1 + 0x1p-26);
}
END_TEST

/* Memory must not grow with columns that no entry uses. */
START_TEST(two_billion_columns_cost_nothing) {
    restart_with(0, 8 << 20);
    const host_csr a = random_csr(50, 40, 30), narrow = random_csr(40, 2047, 90);
    const gpuspk_sparse *left = sparse_of(&a, GPUSPK_F32);
    const host_csr expected = csr_of(product_of(left, sparse_of(&narrow, GPUSPK_F32), -1));
    host_csr wide = narrow;
    wide.cols = INT32_MAX;
    for (int64_t i = 0; i < csr_entries(&wide); i++)
        wide.indices[i] = wide.indices[i] << 20 | 5;
    const host_csr ours = csr_of(product_of(left, sparse_of(&wide, GPUSPK_F32), -1));
    ck_assert(ours.cols == INT32_MAX && csr_entries(&ours) == csr_entries(&expected));
    for (int64_t i = 0; i < csr_entries(&ours); i++)
        EXPECT(ours.indices[i] == (expected.indices[i] << 20 | 5) &&
                   ours.values[i] == expected.values[i],
               "entry %" PRId64 " differs", i);
}
END_TEST

START_TEST(real_matrices_agree_with_the_reference) {
    NEED_DATA();
    for (const char *const *name = real_matrices; *name; name++, release_owned()) {
        gpuspk_sparse *a, *b;
        OK(gpuspk_sparse_load(ctx, data_path(*name),
                              &(gpuspk_load_options){sizeof(gpuspk_load_options), GPUSPK_F32, 0},
                              &a));
        OK(gpuspk_sparse_transpose(own_sparse(a), &b));
        const host_csr left = csr_of(a), right = csr_of(own_sparse(b));
        check_rows(product_of(a, b, -1), &left, &right, -1);
        if (left.rows == left.cols)
            check_rows(product_of(a, a, -1), &left, &left, -1);
    }
}
END_TEST

START_TEST(squares_have_the_published_entries) {
    NEED_DATA();
    char *whole = strdup(file_text(data_path("matrices/expected-products.tsv"))), *table = whole;
    int files = 0;
    strsep(&table, "\n");
    for (char *line; (line = strsep(&table, "\n")) && *line; release_owned()) {
        char name[256];
        snprintf(name, sizeof name, "matrices/%s", strsep(&line, "\t"));
        strsep(&line, "\t");
        gpuspk_tensor *dense;
        gpuspk_sparse *a;
        OK(gpuspk_load(ctx, data_path(name),
                       &(gpuspk_load_options){sizeof(gpuspk_load_options), GPUSPK_F64, 0}, &dense,
                       &a));
        own_tensor(dense);
        files += own_sparse(a) != NULL;
        EXPECT(!a || sparse_info_of(product_of(a, a, -1)).entries == strtoll(line, NULL, 10),
               "%s differs", name);
    }
    free(whole);
    ck_assert_int_gt(files, 20);
}
END_TEST

START_TEST(twenty_runs_on_any_threads_give_the_same_bits) {
    host_csr host = rmat_matrix(9, &rng);
    float *first = NULL;
    for (int run = 0; run < 20; run++, release_owned()) {
        if (run % 5 == 0)
            restart_with(1 + run / 5, 0);
        const gpuspk_sparse *a = sparse_of(&host, GPUSPK_F32);
        const host_csr square = csr_of(product_of(a, a, -1));
        const size_t bytes = (size_t)csr_entries(&square) * sizeof(float);
        first = first ? first : memcpy(zeroed(1, bytes), square.values, bytes);
        ck_assert(memcmp(first, square.values, bytes) == 0);
    }
    free(first);
    free_csr(&host);
}
END_TEST

static int note_progress(void *user, int64_t done, int64_t total) {
    int64_t *calls = user;
    ck_assert(done > 0 && done <= total);
    return ++calls[0] == calls[1];
}

START_TEST(a_product_that_does_not_fit_gives_its_size) {
    const host_csr a = random_csr(900, 30, 20), b = random_csr(30, 2000, 400);
    const int64_t entries =
        sparse_info_of(product_of(sparse_of(&a, GPUSPK_F32), sparse_of(&b, GPUSPK_F32), -1))
            .entries;
    restart_with(0, 2 * entries);
    const gpuspk_sparse *left = sparse_of(&a, GPUSPK_F32), *right = sparse_of(&b, GPUSPK_F32);
    gpuspk_sparse *product = NULL;
    char text[100];
    snprintf(text, sizeof text, "would have %" PRId64 " entries and take %" PRId64 " bytes",
             entries, 8 * entries + 8 * (a.rows + 1));
    REFUSED(gpuspk_sparse_product(left, right, NULL, &product), GPUSPK_ERROR_MEMORY, text);

    int64_t calls[2] = {0, 3};
    const gpuspk_product_options options = {sizeof options, 4, note_progress, calls};
    REFUSED(gpuspk_sparse_product(left, right, &options, &product), GPUSPK_ERROR_CANCELLED,
            "cancelled");
    ck_assert_ptr_null(product);
    OK(gpuspk_sparse_product(left, right, &options, &product));
    ck_assert_int_gt(calls[0], 30);
    check_rows(own_sparse(product), &a, &b, 4);
    REFUSED(gpuspk_sparse_product(left, left, NULL, &product), GPUSPK_ERROR_SHAPE,
            "[900, 30] cannot multiply b of shape [900, 30]");
    REFUSED(gpuspk_sparse_product(
                left, right, &(gpuspk_product_options){sizeof options, NAN, NULL, NULL}, &product),
            GPUSPK_ERROR_ARGUMENT, "drop is NaN");
}
END_TEST

/* Row i of `rows` has the columns from (i % groups) * step on. */
static const gpuspk_sparse *bands(int64_t rows, int64_t length, int64_t groups, int64_t step) {
    host_csr m = {rows,
                  (groups - 1) * step + length,
                  false,
                  test_memory(rows + 1, sizeof *m.offsets),
                  test_memory(rows * length, sizeof *m.indices),
                  test_memory(rows * length, sizeof *m.values)};
    for (int64_t i = 0; i < rows * length; i++) {
        m.offsets[i / length + 1] = i + 1;
        m.indices[i] = (int32_t)(i / length % groups * step + i % length);
        m.values[i] = 1;
    }
    return sparse_of(&m, GPUSPK_F32);
}

START_TEST(a_product_that_cannot_fit_is_refused_before_it_is_counted) {
    restart_with(0, 200 << 20);
    gpuspk_sparse *product = NULL;
    REFUSED(gpuspk_sparse_product(bands(500000, 1, 1, 0), bands(1, 500000, 1, 0), NULL, &product),
            GPUSPK_ERROR_MEMORY, "at least 250000000000 entries");
    /* Each row joins 100 disjoint ones, so the first bound is a hundredth of the truth. */
    const gpuspk_sparse *a = bands(15000, 100, 1, 0);
    REFUSED(gpuspk_sparse_product(a, bands(100, 100, 100, 100), NULL, &product),
            GPUSPK_ERROR_MEMORY, "would have at least");
    /* As many terms, but they fall on the same columns. */
    OK(gpuspk_sparse_product(a, bands(100, 100, 1, 0), NULL, &product));
    const host_csr result = csr_of(own_sparse(product));
    ck_assert_int_eq(result.offsets[result.rows], 15000 * 100);
    for (int64_t i = 0; i < 15000 * 100; i++)
        EXPECT(result.indices[i] == i % 100 && result.values[i] == 100, "entry %" PRId64, i);
}
END_TEST

void add_sparse_product_tests(TCase *tests) {
    tcase_add_test(tests, a_product_that_cannot_fit_is_refused_before_it_is_counted);
    tcase_add_loop_test(tests, rows_of_every_size, 0, 2 * GPUSPK_COUNT(classes));
    tcase_add_loop_test(tests, any_shapes_types_and_thresholds, 0, 3);
    tcase_add_loop_test(tests, a_mesh_in_random_order_is_squared, 0, 2);
    tcase_add_test(tests, a_product_in_f64_keeps_its_digits);
    tcase_add_test(tests, two_billion_columns_cost_nothing);
    tcase_add_test(tests, real_matrices_agree_with_the_reference);
    tcase_add_test(tests, squares_have_the_published_entries);
    tcase_add_test(tests, twenty_runs_on_any_threads_give_the_same_bits);
    tcase_add_test(tests, a_product_that_does_not_fit_gives_its_size);
}
