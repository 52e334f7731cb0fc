#include "support/support.h"

static gpuspk_geometry_options options_of(int kind) {
    return (gpuspk_geometry_options){sizeof(gpuspk_geometry_options),
                                     kind % 2 ? GPUSPK_RAY_BRESENHAM : GPUSPK_RAY_EXACT,
                                     kind / 2 % 2 ? GPUSPK_F64 : GPUSPK_F32, 0, NULL};
}

/* An operator and, unless `matrix` is NULL, its matrix, which the test owns. */
static gpuspk_operator *operator_of(const gpuspk_grid *grid, gpuspk_rays rays,
                                    const gpuspk_geometry_options *options,
                                    gpuspk_sparse **matrix) {
    gpuspk_geometry *geometry;
    gpuspk_operator *op;
    rays.size = sizeof rays;
    OK(gpuspk_geometry_create(ctx, grid, &rays, options, &geometry));
    OK(gpuspk_operator_from_geometry(geometry, &op));
    if (matrix) {
        OK(gpuspk_geometry_to_sparse(geometry, matrix));
        own_sparse(*matrix);
    }
    gpuspk_geometry_destroy(geometry);
    return op;
}

static gpuspk_rays listed(const gpuspk_grid *grid, int64_t count, const double *ends) {
    return (gpuspk_rays){.segments = matrix_of(GPUSPK_F64, count, 2 * grid->ndim, ends)};
}

static long double *applied(const gpuspk_operator *op, bool transposed, const gpuspk_tensor *x) {
    gpuspk_operator_report about = GPUSPK_OPERATOR_REPORT_INIT;
    OK(gpuspk_operator_info(op, &about));
    const fenced_tensor y = fenced(about.dtype, 1, transposed ? &about.cols : &about.rows, true);
    OK(gpuspk_operator_apply(1, op, transposed ? GPUSPK_TRANSPOSE : GPUSPK_NO_TRANSPOSE, x, 0,
                             y.view));
    long double *values = values_of(y.view);
    check_fence(y);
    return values;
}

/* Ends in and around the grid. Every other ray has them on faces, edges and corners, and some have
 * coordinates in common. */
static double *random_rays(const gpuspk_grid *grid, int64_t count) {
    const int64_t ndim = grid->ndim;
    double *ends = test_memory(2 * ndim * count, sizeof *ends);
    for (int64_t i = 0; i < 2 * ndim * count; i++) {
        const double side = (double)grid->shape[i % ndim],
                     cells = random_between(&rng, -0.3 * side - 1, 1.3 * side + 1);
        ends[i] = grid->origin[i % ndim] +
                  grid->spacing[i % ndim] * (i / (2 * ndim) % 2 ? rint(cells) : cells);
        if (i / ndim % 2 && random_below(&rng, 4) == 0)
            ends[i] = ends[i - ndim];
    }
    return ends;
}

static void expect_near(const long double *ours, const long double *expected, int64_t count,
                        double tolerance, const char *what) {
    for (int64_t i = 0; i < count; i++)
        EXPECT(fabsl(ours[i] - expected[i]) <= tolerance,
               "%s, element %" PRId64 ": %.15Lg, not %.15Lg", what, i, ours[i], expected[i]);
}

/* The last round has survey coordinates near 5,000,000. */
START_TEST(products_and_the_matrix_agree_with_the_reference) {
    static const int64_t shapes[][3] = {{1, 1, 1},   {7, 5, 3},    {37, 41, 0},
                                        {35, 3, 40}, {2, 1100, 0}, {4, 36, 18}};
    seed(_i);
    for (int round = 0; round < GPUSPK_COUNT(shapes); round++, release_owned()) {
        const int64_t *shape = shapes[round], count = 150,
                      cells = shape[0] * shape[1] * max64(shape[2], 1);
        const gpuspk_grid grid = {sizeof grid,
                                  shape[2] ? 3 : 2,
                                  {round == 5 ? 5e6 : -1.5, 2, 0.25},
                                  {0.5, 0.25, 1},
                                  {shape[0], shape[1], shape[2]}};
        gpuspk_geometry_options options = options_of(_i);
        options.scale = _i % 2 && round == 1 ? 0.75 : 0;
        const double *ends = random_rays(&grid, count), side = (double)max64(shape[0], shape[1]);
        /* A slope's last bit adds up over the slabs, and moves a shallow ray's crossings further.
         */
        const double unit = options.dtype == GPUSPK_F32 ? 2e-6 : 1e-10 + 0x1p-46 * side * side;
        long double *weights = test_memory(count * cells, sizeof *weights),
                    *expected = test_memory(count + cells, sizeof *expected);
        for (int64_t i = 0; i < count; i++)
            reference_ray(&grid, &options, ends + 2 * grid.ndim * i, weights + i * cells);
        gpuspk_sparse *matrix;
        gpuspk_operator *op = operator_of(&grid, listed(&grid, count, ends), &options, &matrix);
        expect_near(dense_values_of(matrix), weights, count * cells, unit, "matrix");
        gpuspk_tensor *volume = tensor_of(options.dtype, 1, &cells, NULL),
                      *values = tensor_of(options.dtype, 1, &count, NULL);
        reference_matmul(count, 1, cells, weights, randomize(volume, false), expected);
        expect_near(applied(op, false, volume), expected, count, 10 * unit, "projection");
        reference_matmul(1, cells, count, randomize(values, false), weights, expected);
        expect_near(applied(op, true, values), expected, cells, 10 * unit, "transpose");
        gpuspk_operator_destroy(op);
    }
}
END_TEST

/* Enough bricks and shares that parts meet on every axis. */
START_TEST(the_transpose_is_the_adjoint_whatever_the_threads) {
    const gpuspk_grid grid = {sizeof grid, 3, {0, 0, 0}, {1, 2, 0.5}, {70, 45, 37}};
    const gpuspk_geometry_options options = options_of(_i);
    const int64_t count = 20000, cells = (int64_t)70 * 45 * 37;
    long double *first = calloc((size_t)cells, sizeof *first);
    for (int threads = 1; threads <= 3; threads += 2, release_owned()) {
        restart_with(threads, 0);
        seed(_i);
        gpuspk_operator *op =
            operator_of(&grid, listed(&grid, count, random_rays(&grid, count)), &options, NULL);
        gpuspk_tensor *volume = tensor_of(options.dtype, 1, &cells, NULL),
                      *values = tensor_of(options.dtype, 1, &count, NULL);
        const long double *x = randomize(volume, false), *y = randomize(values, false),
                          *forward = applied(op, false, volume), *back = applied(op, true, values);
        long double difference = 0, squares = 0;
        for (int64_t i = 0; i < count; i++) {
            difference += forward[i] * y[i];
            squares += powl(forward[i] * y[i], 2);
        }
        for (int64_t i = 0; i < cells; i++) {
            difference -= back[i] * x[i];
            EXPECT(threads == 1 || back[i] == first[i], "cell %" PRId64 " changed", i);
            first[i] = back[i];
        }
        ck_assert(fabsl(difference) <
                  (options.dtype == GPUSPK_F32 ? 2e-6 : 1e-12) * sqrtl(squares));
        gpuspk_operator_destroy(op);
    }
    free(first);
}
END_TEST

/* 0.3 / 0.1 is just below 3 in f64, but in millimetres the same ray is exactly in the face. */
START_TEST(a_face_is_a_face_in_any_unit) {
    const double unit = _i ? 1000 : 1;
    const gpuspk_grid grid = {sizeof grid, 2, {0, 0}, {0.1 * unit, 0.1 * unit}, {5, 2}};
    gpuspk_sparse *matrix;
    gpuspk_operator_destroy(operator_of(
        &grid, listed(&grid, 1, (double[]){0.3 * unit, -unit, 0.3 * unit, unit}), NULL, &matrix));
    const host_csr host = csr_of(matrix);
    ck_assert(csr_entries(&host) == 2 && host.indices[0] == 3 && host.indices[1] == 8 &&
              close_to(host.values[0], 0.1 * unit, 1e-6));
}
END_TEST

/* Both rays approach a side of the grid, and end a hair's breadth from it. */
START_TEST(a_ray_that_grazes_a_face_stays_in_its_cells) {
    const gpuspk_grid grid = {sizeof grid, 2, {0, 0}, {1, 1}, {8, 2}};
    const gpuspk_geometry_options options = options_of(2 * _i);
    const double ends[] = {0, 2e-10, 8, 1e-10, 0, 2 - 2e-10, 8, 2 - 1e-10};
    gpuspk_operator *op = operator_of(&grid, listed(&grid, 2, ends), &options, NULL);
    double cells[16];
    long double expected[16];
    for (int i = 0; i < 16; i++)
        expected[i] = cells[i] = i < 8 ? 1 : 3;
    expect_near(applied(op, false, matrix_of(options.dtype, 2, 8, cells)), (long double[]){8, 24},
                2, 1e-5, "projection");
    expect_near(applied(op, true, matrix_of(options.dtype, 2, 1, (double[]){1, 3})), expected, 16,
                1e-6, "transpose");
    gpuspk_operator_destroy(op);
}
END_TEST

START_TEST(sensors_pair_within_a_position_under_a_mask) {
    const gpuspk_grid grid = {sizeof grid, 3, {-2, -2, -2}, {1, 0.5, 2}, {4, 8, 2}};
    gpuspk_tensor *emitters = tensor_of(GPUSPK_F32, 3, (int64_t[]){2, 3, 3}, NULL),
                  *receivers = tensor_of(GPUSPK_F64, 3, (int64_t[]){2, 4, 3}, NULL);
    gpuspk_tensor *ones = tensor_of(GPUSPK_F32, 3, (int64_t[]){2, 8, 4}, NULL);
    const long double *from = randomize(emitters, false), *to = randomize(receivers, false);
    OK(gpuspk_assign_scalar(GPUSPK_SET, NAN, sliced(receivers, 1, 2, 3, 1)));
    OK(gpuspk_assign_scalar(GPUSPK_SET, 1, ones));
    gpuspk_rays rays = {sizeof rays, NULL, emitters, receivers,
                        matrix_of(GPUSPK_U8, 1, 4, (double[]){1, 1, 0, 1})};
    gpuspk_operator *op = operator_of(&grid, rays, NULL, NULL);
    const long double *lengths = applied(op, false, ones);
    for (int64_t i = 0; i < 24; i++) {
        const long double *a = from + i / 4 * 3, *b = to + (i / 12 * 4 + i % 4) * 3;
        EXPECT(close_to(lengths[i],
                        i % 4 == 2 ? 0 : hypotl(hypotl(a[0] - b[0], a[1] - b[1]), a[2] - b[2]),
                        1e-6),
               "ray %" PRId64 " is %Lg", i, lengths[i]);
    }
    REFUSED(gpuspk_operator_apply(1, op, GPUSPK_NO_TRANSPOSE,
                                  tensor_of(GPUSPK_F32, 3, (int64_t[]){4, 8, 2}, NULL), 0,
                                  matrix_of(GPUSPK_F32, 6, 4, NULL)),
            GPUSPK_ERROR_SHAPE, "x has shape [4, 8, 2], but the grid's volumes have [2, 8, 4]");
    gpuspk_operator_destroy(op);
    gpuspk_geometry *geometry;
    rays.mask = NULL;
    REFUSED(gpuspk_geometry_create(ctx, &grid, &rays, NULL, &geometry), GPUSPK_ERROR_ARGUMENT,
            "emitter 0 and receiver 2 of position 0: a coordinate is NaN");
}
END_TEST

/* Thousands of rays with the same sign share each cell, which overflows a GPU's 32-bit sums. */
START_TEST(the_transpose_gives_the_same_bits_at_any_scale) {
    const gpuspk_grid grid = {sizeof grid, 3, {0, 0, 0}, {1, 1, 1}, {18, 3, 2}};
    const gpuspk_geometry_options options = options_of(_i);
    const int64_t count = 30000, cells = 108;
    long double first[108], expected[2 * 108];
    for (int threads = 1; threads <= 4; threads++, release_owned()) {
        restart_with(threads, 0);
        seed(0);
        gpuspk_sparse *matrix;
        gpuspk_operator *op =
            operator_of(&grid, listed(&grid, count, random_rays(&grid, count)), &options, &matrix);
        gpuspk_tensor *values = tensor_of(options.dtype, 1, &count, NULL);
        randomize(values, false);
        OK(gpuspk_assign_scalar(GPUSPK_ADD, 9, values));
        const host_csr host = csr_of(matrix);
        reference_sparse_matmul(&host, true, 1, values_of(values), expected, expected + cells);
        OK(gpuspk_assign_scalar(GPUSPK_MULTIPLY, 0x1p-60, values));
        for (int run = 0; run < 5; run++) {
            const long double *ours = applied(op, true, values);
            for (int64_t i = 0; i < cells; i++) {
                first[i] = threads + run == 1 ? ldexpl(ours[i], 60) : first[i];
                EXPECT(ldexpl(ours[i], 60 - 30 * run) == first[i] &&
                           close_to(first[i] / expected[i], 1, 3e-6),
                       "cell %" PRId64 ": %Lg, not %Lg", i, first[i], expected[i]);
            }
            OK(gpuspk_assign_scalar(GPUSPK_MULTIPLY, 0x1p30, values));
        }
        gpuspk_operator_destroy(op);
    }
}
END_TEST

static const long double *stored_values_of(const gpuspk_sparse *matrix) {
    const gpuspk_sparse_report about = sparse_info_of(matrix);
    const int64_t size = gpuspk_dtype_size(about.dtype);
    void *values = test_memory(about.entries, (size_t)size);
    OK(gpuspk_sparse_read(matrix, GPUSPK_CSR, GPUSPK_I32, GPUSPK_HOST, NULL, NULL, values));
    gpuspk_tensor *tensor = tensor_of(about.dtype, 1, &about.entries, NULL);
    OK(gpuspk_tensor_write(tensor, GPUSPK_HOST, values, about.entries * size));
    return values_of(tensor);
}

/* Few rays meet each cell, so many cells have only small terms. In the last round they are crowded
 * instead, which overflows the integer sums of a GPU. */
START_TEST(the_transpose_is_accurate_in_each_cell_over_any_range) {
    static const struct {
        int64_t shape[3], rays;
        double orders;
    } rounds[] = {{{20, 16, 8}, 300, 6}, {{70, 45, 37}, 3000, 30}, {{2, 2, 1}, 100000, 6}};
    const gpuspk_geometry_options options = options_of(_i);
    seed(_i);
    for (int round = 0; round < GPUSPK_COUNT(rounds); round++, release_owned()) {
        const int64_t *shape = rounds[round].shape, count = rounds[round].rays,
                      cells = shape[0] * shape[1] * shape[2];
        const gpuspk_grid grid = {sizeof grid, 3, {0}, {1, 1, 1}, {shape[0], shape[1], shape[2]}};
        double *ends = test_memory(6 * count, sizeof *ends);
        for (int64_t i = 0; i < 6 * count; i++)
            ends[i] = random_between(&rng, -0.3, 1.3) * (double)shape[i % 3];
        gpuspk_sparse *matrix;
        gpuspk_operator *op = operator_of(&grid, listed(&grid, count, ends), &options, &matrix);
        double *data = test_memory(count, sizeof *data);
        for (int64_t i = 0; i < count; i++)
            data[i] =
                pow(10, random_between(&rng, -0.5, 0.5) * rounds[round].orders) * (i % 7 ? 1 : -1);
        const gpuspk_tensor *values = tensor_of(options.dtype, 1, &count, data);
        const long double *y = values_of(values), *ours = applied(op, true, values),
                          *weights = stored_values_of(matrix);
        long double *expected = test_memory(cells, sizeof *expected),
                    *sizes = test_memory(cells, sizeof *sizes);
        const host_csr host = csr_of(matrix);
        for (int64_t ray = 0; ray < count; ray++)
            for (int64_t i = host.offsets[ray]; i < host.offsets[ray + 1]; i++) {
                expected[host.indices[i]] += weights[i] * y[ray];
                sizes[host.indices[i]] += fabsl(y[ray]);
            }
        int64_t off = 0;
        for (int64_t i = 0; i < cells; i++)
            off += !(fabsl(ours[i] - expected[i]) <=
                     (options.dtype == GPUSPK_F32 ? 2e-6 : 1e-13) * sizes[i]);
        ck_assert_msg(off == 0, "%" PRId64 " cells are off in round %d", off, round);
        gpuspk_operator_destroy(op);
    }
}
END_TEST

START_TEST(nan_reaches_only_what_its_rays_meet) {
    const gpuspk_grid grid = {sizeof grid, 2, {0, 0}, {1, 1}, {3, 3}};
    const gpuspk_geometry_options options = options_of(_i);
    gpuspk_operator *op = operator_of(
        &grid, listed(&grid, 3, (double[]){0.1, 0.5, 2.9, 0.5, 0.1, 1.5, 2.9, 1.5, 7, 7, 8, 9}),
        &options, NULL);
    const long double *cells =
        applied(op, true, matrix_of(options.dtype, 3, 1, (double[]){NAN, 2, NAN}));
    const long double *rays = applied(
        op, false, matrix_of(options.dtype, 3, 3, (double[]){1, NAN, 1, 1, 1, 1, NAN, NAN, NAN}));
    ck_assert(isnan(cells[0]) && isnan(cells[2]) &&
              close_to(cells[3] + cells[4] + cells[5], 5.6, 1e-6) && cells[7] == 0);
    ck_assert(isnan(rays[0]) && close_to(rays[1], 2.8, 1e-6) && rays[2] == 0);
    gpuspk_operator_destroy(op);
}
END_TEST

START_TEST(lsqr_reproduces_the_crosshole_slowness) {
    NEED_DATA();
    const gpuspk_grid grids[] = {
        {sizeof(gpuspk_grid), 2, {-0.125, 0.859375}, {0.25, 0.25}, {21, 45}},
        {sizeof(gpuspk_grid), 3, {-0.125, -0.09375, 0.859375}, {0.25, 0.25, 0.25}, {15, 15, 45}}};
    const gpuspk_grid *grid = &grids[_i % 2];
    const int64_t count = _i % 2 ? 1404 : 702, width = 2 * grid->ndim + 1;
    double *table = test_memory(count * width, sizeof *table);
    char *at = strchr(file_text(data_path(_i % 2 ? "rays/am1234.csv" : "rays/am13.csv")), '\n');
    for (int64_t i = 0; i < count * width; i++)
        table[i] = strtod(at + 1, &at);
    const gpuspk_tensor *picks = matrix_of(GPUSPK_F64, count, width, table);
    const gpuspk_geometry_options options = options_of(_i & 2);
    gpuspk_sparse *matrix;
    gpuspk_operator *op = operator_of(
        grid, (gpuspk_rays){.segments = sliced(picks, 1, 0, width - 1, 1)}, &options, &matrix);
    ck_assert_int_eq(sparse_info_of(matrix).entries, _i % 2 ? 53716 : 21242);
    gpuspk_tensor *published;
    OK(gpuspk_tensor_load(ctx,
                          data_path(_i % 2 ? "rays/am1234_slowness.npy" : "rays/am13_slowness.npy"),
                          NULL, &published));
    const gpuspk_tensor_report about = info_of(own_tensor(published));
    gpuspk_tensor *slowness = tensor_of(options.dtype, (int)about.ndim, about.shape, NULL);
    gpuspk_solver_options solving = GPUSPK_SOLVER_OPTIONS_INIT;
    solving.method = GPUSPK_METHOD_LSQR;
    solving.lambda = 2;
    solving.tolerance = 1e-9;
    gpuspk_solver *solver;
    OK(gpuspk_solver_create(op, &solving, &solver));
    OK(gpuspk_solver_run(solver, sliced(picks, 1, width - 1, width, 1), slowness));
    expect_near(values_of(slowness), values_of(published), about.elements, _i < 2 ? 8e-3 : 1e-4,
                "slowness");
    gpuspk_solver_destroy(solver);
    gpuspk_operator_destroy(op);
}
END_TEST

START_TEST(bad_grids_and_rays_are_refused) {
    gpuspk_grid grid = {sizeof grid, 2, {0, 0}, {1, 0}, {70000, 3}};
    gpuspk_rays rays = {sizeof rays,
                        matrix_of(GPUSPK_F64, 2, 4, (double[]){-5, -5, -9, -9, 0, 0, -1e9, -1}),
                        NULL, NULL, NULL};
    const gpuspk_geometry_options bresenham = options_of(1);
    gpuspk_geometry *geometry;
    REFUSED(gpuspk_geometry_create(ctx, &grid, &rays, NULL, &geometry), GPUSPK_ERROR_LIMIT,
            "70000 cells in x");
    grid.shape[0] = 3;
    REFUSED(gpuspk_geometry_create(ctx, &grid, &rays, NULL, &geometry), GPUSPK_ERROR_ARGUMENT,
            "the spacing in y is 0");
    grid.spacing[1] = grid.spacing[2] = 1;
    REFUSED(gpuspk_geometry_create(ctx, &grid, &rays, &bresenham, &geometry), GPUSPK_ERROR_LIMIT,
            "segments[1]: an end is over 2^26 cells");
    gpuspk_geometry_report about = GPUSPK_GEOMETRY_REPORT_INIT;
    OK(gpuspk_geometry_create(ctx, &grid, &rays, NULL, &geometry));
    OK(gpuspk_geometry_info(geometry, &about));
    ck_assert(about.rays == 2 && about.cells == 9 && about.rays_inside == 0);
    gpuspk_geometry_destroy(geometry);
    gpuspk_operator *op = operator_of(&grid, listed(&grid, 0, NULL), NULL, NULL);
    ck_assert(applied(op, true, matrix_of(GPUSPK_F32, 0, 1, NULL))[8] == 0);
    gpuspk_operator_destroy(op);
    rays.mask = matrix_of(GPUSPK_U8, 1, 3, NULL);
    REFUSED(gpuspk_geometry_create(ctx, &grid, &rays, NULL, &geometry), GPUSPK_ERROR_SHAPE,
            "mask of shape [1, 3]");
    grid.ndim = 3;
    REFUSED(gpuspk_geometry_create(ctx,
                                   &(gpuspk_grid){sizeof grid, 3, {0}, {1, 1, 1}, {6000, 6000, 1}},
                                   &rays, NULL, &geometry),
            GPUSPK_ERROR_LIMIT, "36000000 cells, more than 2^25");
    REFUSED(gpuspk_geometry_create(ctx, &grid, &rays, NULL, &geometry), GPUSPK_ERROR_SHAPE,
            "needs [rays, 6]");
    rays.emitters = rays.segments;
    REFUSED(gpuspk_geometry_create(ctx, &grid, &rays, NULL, &geometry), GPUSPK_ERROR_ARGUMENT,
            "either segments, or emitters");
}
END_TEST

void add_geometry_tests(TCase *tests) {
    tcase_add_loop_test(tests, products_and_the_matrix_agree_with_the_reference, 0, 4);
    tcase_add_loop_test(tests, the_transpose_is_the_adjoint_whatever_the_threads, 0, 4);
    tcase_add_loop_test(tests, a_face_is_a_face_in_any_unit, 0, 2);
    tcase_add_loop_test(tests, a_ray_that_grazes_a_face_stays_in_its_cells, 0, 2);
    tcase_add_test(tests, sensors_pair_within_a_position_under_a_mask);
    tcase_add_loop_test(tests, the_transpose_gives_the_same_bits_at_any_scale, 0, 4);
    tcase_add_loop_test(tests, the_transpose_is_accurate_in_each_cell_over_any_range, 0, 4);
    tcase_add_loop_test(tests, nan_reaches_only_what_its_rays_meet, 0, 4);
    tcase_add_loop_test(tests, lsqr_reproduces_the_crosshole_slowness, 0, 4);
    tcase_add_test(tests, bad_grids_and_rays_are_refused);
}
