#include "backend/backend.h"
#include "support/generate/matrices.h"
#include "support/support.h"

#include <float.h>

static gpuspk_dtype random_real(void) {
    return random_below(&rng, 2) ? GPUSPK_F32 : GPUSPK_F64;
}

static gpuspk_orientation orientation_of(bool transposed) {
    return transposed ? GPUSPK_TRANSPOSE : GPUSPK_NO_TRANSPOSE;
}

typedef struct {
    int64_t width; /* 0 for vectors */
    gpuspk_dtype x_type, y_type;
    bool transposed, any_layout;
    double alpha, beta;
} product;

/* Returns the path that the product took, if it stored nothing afterwards. */
static const char *check_product(const gpuspk_sparse *sparse, const host_csr *host, product p) {
    const int64_t rows = p.transposed ? host->cols : host->rows,
                  cols = p.transposed ? host->rows : host->cols;
    const int64_t width = max64(p.width, 1), count = rows * width;
    const fenced_tensor x =
        fenced(p.x_type, p.width ? 2 : 1, (int64_t[]){cols, width}, !p.any_layout);
    const fenced_tensor y =
        fenced(p.y_type, p.width ? 2 : 1, (int64_t[]){rows, width}, !p.any_layout);
    const long double *old = p.beta != 0 ? randomize(y.view, false) : NULL;
    long double *expected = test_memory(2 * count, sizeof *expected),
                *magnitudes = expected + count;
    reference_sparse_matmul(host, p.transposed, width, randomize(x.view, false), expected,
                            magnitudes);
    OK(gpuspk_sparse_matmul(p.alpha, sparse, orientation_of(p.transposed), x.view, p.beta, y.view));
    const char *path = last_path();
    const long double *ours = values_of(y.view),
                      epsilon = p.y_type == GPUSPK_F32 ? FLT_EPSILON : DBL_EPSILON;
    for (int64_t i = 0; i < count; i++) {
        const long double kept = old ? p.beta * old[i] : 0, wanted = p.alpha * expected[i] + kept;
        EXPECT(fabsl(ours[i] - wanted) <=
                   16 * epsilon * (fabsl(p.alpha * magnitudes[i]) + fabsl(kept)),
               "%s, element %" PRId64 " of %" PRId64 " x %" PRId64 ": %Lg, not %Lg", path, i, rows,
               width, ours[i], wanted);
    }
    check_fence(y);
    return path;
}

static const char *check_plain(const gpuspk_sparse *sparse, const host_csr *host, bool transposed,
                               int64_t width) {
    const gpuspk_dtype dtype = sparse_info_of(sparse).dtype;
    return check_product(sparse, host, (product){width, dtype, dtype, transposed, false, 1, 0});
}

/* Gives the context a table that the test may change. */
static gpuspk_sparse_table *own_sparse_table(void) {
    static gpuspk_backend_table backend;
    static gpuspk_sparse_table sparse;
    backend = *ctx->backend;
    sparse = *backend.sparse;
    backend.sparse = &sparse;
    ctx->backend = &backend;
    return &sparse;
}

/* Matrices that are not made of diagonals then take the merge path on a GPU too. */
static void leave_out_the_row_kernels(void) {
    gpuspk_sparse_table *table = own_sparse_table();
    table->multiply_rows = NULL;
    table->multiply_jagged = NULL;
}

START_TEST(any_shape_type_layout_and_plan) {
    seed(_i);
    if (_i % 2)
        leave_out_the_row_kernels();
    for (int round = 0; round < 25; round++, release_owned()) {
        const host_csr host =
            random_csr(awkward_length(300), awkward_length(1100), awkward_length(300));
        gpuspk_sparse *sparse = sparse_of(&host, random_real());
        OK(gpuspk_sparse_set_plan(sparse, round % 3 ? GPUSPK_PLAN_FAST : GPUSPK_PLAN_LEAN));
        for (int i = 0; i < 4; i++)
            check_product(sparse, &host,
                          (product){i < 2 ? 0 : max64(awkward_length(round % 3 ? 130 : 9), 1),
                                    random_below(&rng, 9) ? random_real() : GPUSPK_I16,
                                    random_real(), i % 2, random_below(&rng, 2),
                                    (double)random_below(&rng, 4) - 1,
                                    (double)random_below(&rng, 3) / 2});
    }
}
END_TEST

START_TEST(each_kind_of_matrix_takes_its_path) {
    leave_out_the_row_kernels();
    const gpuspk_dtype dtype = _i % 2 ? GPUSPK_F64 : GPUSPK_F32;
    const host_csr host = _i < 2   ? own_csr(stencil_matrix(19, 7, &rng))
                          : _i < 4 ? own_csr(stencil_matrix(13, 27, &rng))
                          : _i < 6 ? own_csr(mesh_matrix(5, &rng))
                                   : random_csr(900, 90001, 40);
    gpuspk_sparse *sparse = sparse_of(&host, dtype);
    const char *path = _i < 4   ? "diagonals"
                       : _i < 6 ? "merge path with short columns"
                                : "merge path";
    ck_assert_str_eq(check_plain(sparse, &host, false, 0), path);
    ck_assert_str_eq(check_plain(sparse, &host, true, 0),
                     _i < 6 ? path : "merge path with short columns");
    check_product(sparse, &host, (product){0, dtype, dtype, false, false, -2, 0.5});
    for (int64_t width = 2; width < (_i < 6 ? 150 : 20); width = width == 8 ? 12 : 2 * width)
        check_plain(sparse, &host, width == 4, width);
    const int64_t planned = sparse_info_of(sparse).plan_bytes,
                  in_use = context_info().memory_in_use;
    OK(gpuspk_sparse_set_plan(sparse, GPUSPK_PLAN_LEAN));
    ck_assert_int_eq(in_use - context_info().memory_in_use, planned);
    ck_assert_str_eq(check_plain(sparse, &host, false, 0), "merge path");
    ck_assert_str_eq(check_plain(sparse, &host, true, 0), "fixed point");
    ck_assert_int_le(sparse_info_of(sparse).plan_bytes,
                     3 * host.rows + csr_entries(&host) / 24 + 1024);
}
END_TEST

/* Every size of team, and among short rows a few that the whole warp takes. */
START_TEST(a_small_matrix_is_multiplied_by_rows) {
    const int64_t rows = 1501, usual = (int64_t)1 << _i;
    const host_csr host = own_csr(allocate_csr(rows, 70001, false, rows * 2 * usual + 3000));
    for (int64_t row = 0, at = 0; row < rows; host.offsets[++row] = at)
        for (int64_t i = 0, length = row % 700 < 2 ? 500 : random_below(&rng, 2 * usual);
             i < length; i++, at++) {
            host.indices[at] = (int32_t)(row + i * 137);
            host.values[at] = (float)random_between(&rng, -1, 1);
        }
    for (gpuspk_dtype dtype = GPUSPK_F32; dtype <= GPUSPK_F64; dtype++) {
        const char *path = check_product(sparse_of(&host, dtype), &host,
                                         (product){0, dtype, dtype, false, false, -2, _i % 2});
        ck_assert((strcmp(path, "rows") == 0) == on_gpu());
    }
}
END_TEST

/* Follows the format entry by entry, so that a machine without a GPU checks how it is packed. */
static gpuspk_status multiply_jagged_on_host(gpuspk_context *context, const gpuspk_jagged *plan,
                                             gpuspk_indices offsets, const gpuspk_sparse_job *job) {
    (void)context;
    const gpuspk_dtype dtype = job->matrix.dtype;
    for (int64_t place = 0; place < plan->slices * GPUSPK_SLICE; place++) {
        const int64_t slice = place / GPUSPK_SLICE, base = plan->bases[slice],
                      row = place / GPUSPK_WINDOW * GPUSPK_WINDOW + plan->rows[place].row;
        const uint16_t *words = plan->columns + plan->first_column[slice];
        double sum = 0;
        for (int64_t i = 0, at = place % GPUSPK_SLICE; i < jagged_length(plan->rows[place]); i++) {
            sum += load_real(plan->values, dtype, plan->first_value[slice] + at) *
                   load_real(job->x, dtype,
                             base < 0 ? ((const int32_t *)words)[at] : base + words[at]);
            for (int lane = 0; lane < GPUSPK_SLICE; lane++)
                at += jagged_length(plan->rows[slice * GPUSPK_SLICE + lane]) > i;
        }
        if (plan->rows[place].length == GPUSPK_LONG_ROW)
            for (int64_t at = load_index(offsets, row); at < load_index(offsets, row + 1); at++)
                sum += load_real(job->matrix.values, dtype, at) *
                       load_real(job->x, dtype, job->matrix.columns[at]);
        if (row < job->matrix.rows)
            store_real(job->y, dtype, row,
                       job->alpha * sum +
                           (job->beta != 0 ? job->beta * load_real(job->y, dtype, row) : 0));
    }
    return GPUSPK_OK;
}

/* Empty, short and long rows, in stretches whose columns lie close together or far apart. */
START_TEST(many_uneven_rows_become_jagged_diagonals) {
    const gpuspk_dtype dtype = _i ? GPUSPK_F64 : GPUSPK_F32;
    const int64_t rows = on_gpu() ? 70001 : 5001;
    if (!on_gpu())
        own_sparse_table()->multiply_jagged = multiply_jagged_on_host;
    const host_csr host = own_csr(allocate_csr(rows, 600000, false, 30 * rows));
    for (int64_t row = 0, at = 0; row < rows; host.offsets[++row] = at)
        for (int64_t i = 0, length = row % 4000 < 3 ? (int64_t[]){128, 129, 400}[row % 4000]
                                                    : random_below(&rng, 24);
             i < length; i++, at++) {
            const int64_t gap = row / 700 % 2 ? 3000 / (1 + length / 16) + 50 : 50;
            host.indices[at] =
                (int32_t)(row + i * gap + random_below(&rng, 50) + row / 700 % 2 * 70000 * (i > 2));
            host.values[at] = (float)random_between(&rng, -1, 1);
        }
    gpuspk_sparse *sparse = sparse_of(&host, dtype);
    ck_assert_str_eq(check_plain(sparse, &host, false, 0), "jagged diagonals");
    const int64_t entries = csr_entries(&host), size = gpuspk_dtype_size(dtype);
    void *values = test_memory(entries, (size_t)size);
    for (int64_t i = 0; i < entries; i++)
        store_real(values, dtype, i, host.values[i] = (float)random_between(&rng, -1, 1));
    OK(gpuspk_sparse_set_values(sparse, GPUSPK_HOST, values, entries * size));
    check_product(sparse, &host, (product){0, dtype, dtype, false, false, -2, 0.5});
    check_plain(sparse, &host, false, 3);
}
END_TEST

START_TEST(a_graph_keeps_its_hubs_at_hand) {
    const host_csr host = own_csr(rmat_matrix(on_gpu() ? 19 : 14, &rng));
    const char *path = check_plain(sparse_of(&host, _i ? GPUSPK_F64 : GPUSPK_F32), &host, false, 0);
    if (context_info().shared_memory == 64 << 10) /* which has no room for them */
        ck_assert_ptr_null(strstr(path, " with "));
    if (context_info().shared_memory == 227 << 10)
        ck_assert_str_eq(path, "merge path with hot columns");
}
END_TEST

/* A matrix with that many entries in row 7, and as many again among 30,000 others. */
START_TEST(one_row_holds_half_the_entries) {
    const int64_t length = _i ? 2300000 : 70001, rows = 30001, others = length / (rows - 1);
    const host_csr host = own_csr(allocate_csr(rows, length, false, 2 * length));
    for (int64_t row = 0, at = 0; row < rows; host.offsets[++row] = at)
        for (int64_t i = 0; i < (row == 7 ? length : others); i++, at++) {
            host.indices[at] = (int32_t)(row == 7 ? i : row + i * 101);
            host.values[at] = (float)random_between(&rng, -1, 1);
        }
    const gpuspk_sparse *sparse = sparse_of(&host, _i ? GPUSPK_F32 : GPUSPK_F64);
    check_plain(sparse, &host, false, 0);
    if (_i == 0) {
        check_plain(sparse, &host, false, 5);
        check_plain(sparse, &host, true, 0);
    }
}
END_TEST

START_TEST(more_than_a_million_dense_columns) {
    const host_csr host = own_csr(allocate_csr(2, 2, false, 3));
    memcpy(host.offsets, (int64_t[]){0, 2, 3}, sizeof(int64_t[3]));
    memcpy(host.indices, (int32_t[]){0, 1, 1}, sizeof(int32_t[3]));
    memcpy(host.values, (float[]){2, -3, 5}, sizeof(float[3]));
    check_plain(sparse_of(&host, GPUSPK_F32), &host, false, (1 << 20) + 1);
}
END_TEST

START_TEST(real_matrices_agree_with_the_reference) {
    NEED_DATA();
    for (const char *const *name = real_matrices; *name; name++, release_owned()) {
        gpuspk_sparse *loaded;
        OK(gpuspk_sparse_load(ctx, data_path(*name),
                              &(gpuspk_load_options){sizeof(gpuspk_load_options), GPUSPK_F32, 0},
                              &loaded));
        const host_csr host = csr_of(own_sparse(loaded));
        for (int i = 0; i < 4; i++)
            check_plain(i < 2 ? loaded : sparse_of(&host, GPUSPK_F64), &host, i % 2, i % 3 ? 8 : 0);
        OK(gpuspk_sparse_set_plan(loaded, GPUSPK_PLAN_LEAN));
        check_plain(loaded, &host, true, 0);
    }
}
END_TEST

static float *product_bits(const gpuspk_sparse *sparse, int kind, float *into) {
    const int64_t n = sparse_info_of(sparse).rows, width = kind == 2 ? 8 : 1;
    gpuspk_tensor *x, *y;
    OK(gpuspk_tensor_create(ctx, GPUSPK_F32, 2, (int64_t[]){n, width}, &x));
    OK(gpuspk_tensor_create(ctx, GPUSPK_F32, 2, (int64_t[]){n, width}, &y));
    OK(gpuspk_assign_scalar(GPUSPK_SET, 0.3, x));
    OK(gpuspk_sparse_matmul(1, sparse, orientation_of(kind % 2), x, 0, y));
    OK(gpuspk_tensor_read(y, GPUSPK_HOST, into, 4 * n * width));
    gpuspk_tensor_destroy(x);
    gpuspk_tensor_destroy(y);
    return into;
}

/* The kinds are plain, transposed, with columns, and transposed under a lean plan. */
START_TEST(twenty_runs_on_any_threads_give_the_same_bits) {
    host_csr host = _i ? rmat_matrix(12, &rng) : stencil_matrix(20, 7, &rng);
    const size_t bytes = (size_t)host.rows * 8 * sizeof(float);
    float *first = zeroed(5, bytes), *later = first + 32 * host.rows;
    for (int threads = 1; threads <= 4; threads++, release_owned()) {
        restart_with(threads, 0);
        gpuspk_sparse *sparse = sparse_of(&host, GPUSPK_F32);
        for (int kind = 0; kind < 4; kind++) {
            float *expected = first + 8 * host.rows * kind;
            OK(gpuspk_sparse_set_plan(sparse, kind == 3 ? GPUSPK_PLAN_LEAN : GPUSPK_PLAN_FAST));
            if (threads == 1)
                product_bits(sparse, kind, expected);
            for (int run = 0; run < 5; run++)
                ck_assert_mem_eq(product_bits(sparse, kind, later), expected,
                                 kind == 2 ? bytes : bytes / 8);
        }
    }
    free(first);
    free_csr(&host);
}
END_TEST

/* A NaN or an infinity of x reaches just the rows that have an entry for it, even a stored zero. */
START_TEST(what_is_not_finite_stays_in_its_rows) {
    const host_csr host = own_csr(stencil_matrix(_i == 1 ? 3 : 12, 7, &rng));
    const int64_t n = host.rows;
    host.values[0] = 0;
    gpuspk_sparse *sparse = sparse_of(&host, GPUSPK_F64);
    OK(gpuspk_sparse_set_plan(sparse, _i == 2 ? GPUSPK_PLAN_LEAN : GPUSPK_PLAN_FAST));
    gpuspk_tensor *x = tensor_of(GPUSPK_F64, 1, &n, NULL), *y = tensor_of(GPUSPK_F64, 1, &n, NULL);
    long double *values = randomize(x, false), *expected = test_memory(2 * n, sizeof *expected);
    for (int64_t i = 0; i < n; i += 11)
        values[i] = i % 5 == 4 ? NAN : i % 2 ? -INFINITY : INFINITY;
    set_values(x, values);
    for (int transposed = 0; transposed < 2; transposed++) {
        reference_sparse_matmul(&host, transposed, 1, values, expected, expected + n);
        OK(gpuspk_sparse_matmul(1, sparse, orientation_of(transposed), x, 0, y));
        const long double *ours = values_of(y);
        for (int64_t i = 0; i < n; i++)
            EXPECT(close_to(ours[i], expected[i], 1e-13), "row %" PRId64 " is %Lg, not %Lg", i,
                   ours[i], expected[i]);
    }
}
END_TEST

static void count_release(void *releases) {
    ++*(int *)releases;
}

static void check_every_plan(const gpuspk_sparse *sparse, const host_csr *host) {
    for (int i = 0; i < 4; i++)
        check_plain(sparse, host, i % 2, i < 2 ? 0 : 4);
    check_product(sparse, host, (product){0, GPUSPK_F64, GPUSPK_F64, true, false, 1, 0});
}

/* Odd rounds give each entry twice, in reverse order, as COO. Rounds from 2 on wrap their arrays.
 */
START_TEST(new_values_keep_the_plan) {
    const host_csr host = own_csr(stencil_matrix(11, 7, &rng));
    const bool sorted = _i % 2 == 0, wrapped = _i >= 2;
    const int64_t entries = csr_entries(&host), given = sorted ? entries : 2 * entries;
    double *rows = test_memory(given, 8), *columns = test_memory(given, 8);
    float *values = test_memory(given, 4);
    for (int64_t i = 0, row = 0; i < entries; i++) {
        row += host.offsets[row + 1] == i;
        for (int64_t at = sorted ? i : entries - 1 - i; at < given; at += entries) {
            rows[at] = (double)row;
            columns[at] = host.indices[i];
        }
    }
    for (int64_t row = 0; sorted && row <= host.rows; row++)
        rows[row] = (double)host.offsets[row];
    gpuspk_tensor *buffer = tensor_of(GPUSPK_F32, 1, &given, NULL);
    const gpuspk_sparse_arrays arrays = {
        sizeof arrays,
        sorted ? GPUSPK_CSR : GPUSPK_COO,
        context_info().space,
        host.rows,
        host.cols,
        given,
        info_of(tensor_of(GPUSPK_I32, 1, &given, rows)).data,
        info_of(tensor_of(_i == 4 ? GPUSPK_I64 : GPUSPK_I32, 1, &given, columns)).data,
        info_of(buffer).data,
        GPUSPK_I32,
        _i == 4 ? GPUSPK_I64 : GPUSPK_I32,
        GPUSPK_F32,
        0};
    gpuspk_sparse *sparse;
    int releases = 0;
    const int64_t before = context_info().memory_in_use;
    OK(wrapped ? gpuspk_sparse_wrap(ctx, &arrays, count_release, &releases, &sparse)
               : gpuspk_sparse_create(ctx, &arrays, &sparse));
    ck_assert((context_info().memory_in_use == before) == (_i == 2));
    ck_assert_int_eq(sparse_info_of(sparse).given_entries, given);
    for (int64_t frame = 0, planned = 0; frame < 3;
         frame++, planned = sparse_info_of(sparse).plan_bytes) {
        for (int64_t i = 0; i < entries; i++) {
            host.values[i] = (float)random_between(&rng, -1, 1);
            for (int64_t at = sorted ? i : entries - 1 - i; at < given; at += entries)
                values[at] = sorted ? host.values[i] : host.values[i] / 2;
        }
        if (wrapped && frame != 1) {
            OK(gpuspk_tensor_write(buffer, GPUSPK_HOST, values, 4 * given));
            OK(gpuspk_sparse_values_changed(sparse));
        } else {
            OK(gpuspk_sparse_set_values(sparse, GPUSPK_HOST, values, 4 * given));
        }
        ck_assert_int_eq(sparse_info_of(sparse).plan_bytes, planned);
        check_every_plan(sparse, &host);
        ck_assert_mem_eq(csr_of(sparse).values, host.values, (size_t)entries * 4);
    }
    ck_assert(values_of(buffer)[0] == (wrapped ? values[0] : 0));
    REFUSED(gpuspk_sparse_set_values(sparse, GPUSPK_HOST, values, 4), GPUSPK_ERROR_SHAPE,
            "values of f32");
    ck_assert_int_eq(releases, 0);
    gpuspk_sparse_destroy(sparse);
    ck_assert_int_eq(releases, wrapped);
}
END_TEST

START_TEST(a_repeat_allocates_nothing_and_may_overlap) {
    const host_csr host = random_csr(500, 500, 30);
    const gpuspk_sparse *sparse = sparse_of(&host, GPUSPK_F64);
    gpuspk_tensor *x = tensor_of(GPUSPK_F64, 1, &host.rows, NULL);
    long double *expected = test_memory(1000, sizeof *expected);
    for (int64_t run = 0, allocations = 0; run < 2; run++) {
        const long double *old = randomize(x, false);
        reference_sparse_matmul(&host, true, 1, old, expected, expected + 500);
        allocations = context_info().allocations;
        OK(gpuspk_sparse_matmul(1, sparse, GPUSPK_TRANSPOSE, x, 1, x));
        ck_assert(run == 0 || context_info().allocations == allocations);
        const long double *ours = values_of(x);
        for (int i = 0; i < 500; i++)
            EXPECT(close_to(ours[i], expected[i] + old[i], 1e-13), "row %d differs", i);
    }
}
END_TEST

START_TEST(a_transpose_that_cannot_fit_is_not_stored) {
    restart_with(0, 600000);
    const host_csr host = random_csr(1000, 1000, 60);
    ck_assert_str_eq(check_plain(sparse_of(&host, GPUSPK_F32), &host, true, 0), "fixed point");
}
END_TEST

START_TEST(bad_arguments_are_refused) {
    const host_csr host = random_csr(3, 4, 2);
    gpuspk_sparse *sparse = sparse_of(&host, GPUSPK_F32), *wrapped;
    gpuspk_tensor *x = matrix_of(GPUSPK_F32, 4, 2, NULL), *y = matrix_of(GPUSPK_F32, 3, 1, NULL);
    REFUSED(gpuspk_sparse_matmul(1, sparse, GPUSPK_TRANSPOSE, x, 0, y), GPUSPK_ERROR_SHAPE,
            "transposed matrix of shape [4, 3] cannot multiply x of shape [4, 2]");
    REFUSED(gpuspk_sparse_matmul(1, sparse, GPUSPK_NO_TRANSPOSE, x, 0, y), GPUSPK_ERROR_SHAPE,
            "shape [3, 2], but y has [3, 1]");
    REFUSED(gpuspk_sparse_matmul(1, sparse, (gpuspk_orientation)2, x, 0, y), GPUSPK_ERROR_ARGUMENT,
            "orientation 2");
    REFUSED(gpuspk_sparse_set_plan(sparse, (gpuspk_plan)2), GPUSPK_ERROR_ARGUMENT, "plan 2");
    REFUSED(gpuspk_sparse_values_changed(sparse), GPUSPK_ERROR_ARGUMENT,
            "use gpuspk_sparse_set_values");
    gpuspk_sparse_arrays arrays = {
        sizeof arrays,
        GPUSPK_CSR,
        context_info().space,
        3,
        2,
        2,
        info_of(matrix_of(GPUSPK_I32, 4, 1, (double[]){0, 2, 1, 2})).data,
        info_of(matrix_of(GPUSPK_I32, 2, 1, (double[]){0, 2})).data,
        info_of(x).data,
        GPUSPK_I32,
        GPUSPK_I32,
        GPUSPK_F32,
        0};
    int releases = 0;
    REFUSED(gpuspk_sparse_wrap(ctx, &arrays, count_release, &releases, &wrapped),
            GPUSPK_ERROR_ARGUMENT, "row_index[2] is 1");
    arrays.row_index = info_of(matrix_of(GPUSPK_I32, 4, 1, (double[]){0, 1, 1, 2})).data;
    REFUSED(gpuspk_sparse_wrap(ctx, &arrays, count_release, &releases, &wrapped),
            GPUSPK_ERROR_ARGUMENT, "col_index[1] is 2");
    ck_assert_int_eq(releases, 0);
}
END_TEST

void add_sparse_matmul_tests(TCase *tests) {
    tcase_add_loop_test(tests, any_shape_type_layout_and_plan, 0, 4);
    tcase_add_loop_test(tests, each_kind_of_matrix_takes_its_path, 0, 8);
    tcase_add_loop_test(tests, a_small_matrix_is_multiplied_by_rows, 0, 7);
    tcase_add_loop_test(tests, many_uneven_rows_become_jagged_diagonals, 0, 2);
    tcase_add_loop_test(tests, a_graph_keeps_its_hubs_at_hand, 0, 2);
    tcase_add_loop_test(tests, one_row_holds_half_the_entries, 0, 2);
    tcase_add_test(tests, more_than_a_million_dense_columns);
    tcase_add_test(tests, real_matrices_agree_with_the_reference);
    tcase_add_loop_test(tests, twenty_runs_on_any_threads_give_the_same_bits, 0, 2);
    tcase_add_loop_test(tests, what_is_not_finite_stays_in_its_rows, 0, 3);
    tcase_add_loop_test(tests, new_values_keep_the_plan, 0, 5);
    tcase_add_test(tests, a_repeat_allocates_nothing_and_may_overlap);
    tcase_add_test(tests, a_transpose_that_cannot_fit_is_not_stored);
    tcase_add_test(tests, bad_arguments_are_refused);
}
