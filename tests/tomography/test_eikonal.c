#include "support/ground.h"

/* 50 wide and deep, below a top at 0. */
static gpuspk_grid block_of(int ndim, int64_t nx, int64_t ny, int64_t nz) {
    gpuspk_grid grid = {sizeof grid, ndim, {0, 0, 0}, {1, 1, 1}, {nx, ny, nz}};
    for (int axis = 0; axis < ndim; axis++)
        grid.spacing[axis] = 50 / (double)grid.shape[axis];
    grid.origin[ndim - 1] = -50;
    return grid;
}

static double *points_in(const gpuspk_grid *grid, int64_t count, double margin) {
    double *points = test_memory(count * grid->ndim, sizeof *points);
    for (int64_t i = 0; i < count * grid->ndim; i++)
        points[i] = grid->origin[i % grid->ndim] + random_between(&rng, margin, 50 - margin);
    return points;
}

static long double *arrivals(const gpuspk_grid *grid, const gpuspk_tensor *slowness, int64_t count,
                             const double *sources) {
    int64_t shape[4] = {count};
    memcpy(shape + 1, info_of(slowness).shape, (size_t)grid->ndim * sizeof *shape);
    const fenced_tensor times = fenced(GPUSPK_F32, (int)grid->ndim + 1, shape, count == 1);
    OK(gpuspk_first_arrivals(grid, slowness, matrix_of(GPUSPK_F64, count, grid->ndim, sources),
                             times.view));
    check_fence(times);
    return values_of(times.view);
}

static double uniform(const double *point, int ndim) {
    return 1500 + 0 * point[ndim - 1];
}

static double rough(const double *point, int ndim) {
    return exp(random_between(&rng, 0, 1)) + 0 * point[ndim - 1];
}

START_TEST(a_uniform_medium_is_exact_wherever_the_source_is) {
    const gpuspk_grid grids[] = {block_of(2, 40, 23, 1), block_of(3, 9, 14, 20),
                                 block_of(3, 17, 1, 12), block_of(2, 1, 9, 1),
                                 block_of(3, 8, 8, 130)},
                      *grid = &grids[_i];
    const int ndim = (int)grid->ndim, count = _i == 4 ? 35 : 6; /* over a warp on the GPU */
    /* Each node on the way may keep a change that is below the solver's tolerance. */
    const double share = 1e-6 * (double)(grid->shape[0] + grid->shape[1] + grid->shape[2]);
    double *sources = points_in(grid, count, 0), centre[3];
    memcpy(sources, grid->origin, (size_t)ndim * sizeof *sources);
    centre_of(grid, 7, centre);
    memcpy(sources + ndim, centre, (size_t)ndim * sizeof *sources);
    const long double *times = arrivals(grid, slowness_of(grid, uniform), count, sources);
    for (int64_t i = 0; i < count * cells_of(grid); i++) {
        centre_of(grid, i % cells_of(grid), centre);
        const double exact =
            distance_between(centre, sources + i / cells_of(grid) * ndim, ndim) / 1500;
        EXPECT(fabsl(times[i] - exact) <= share * exact + 1e-8, "%" PRId64 " is %Lg, not %g", i,
               times[i], exact);
    }
    const double length = distance_between(sources, sources + ndim, ndim);
    ck_assert_double_eq_tol((double)*bent_times(grid, slowness_of(grid, uniform), 1, sources),
                            length / 1500, 1e-5 * length / 1500);
}
END_TEST

/* The deepest cells are left out, since their rays would dive below the grid. */
START_TEST(a_gradient_has_its_closed_form) {
    const gpuspk_grid grid = _i ? block_of(3, 48, 48, 48) : block_of(2, 250, 250, 1);
    const int ndim = 2 + _i;
    const double sources[2][3] = {{20.13, -7.71}, {20.13, 27.4, -7.71}};
    const long double *times = arrivals(&grid, slowness_of(&grid, linear_gradient), 1, sources[_i]);
    if (on_gpu())
        ck_assert_str_eq(last_path(), _i ? "sweep-planes" : "sweep-sources");
    double centre[3], worst = 0;
    for (int64_t i = cells_of(&grid) / 5; i < cells_of(&grid); i++) {
        centre_of(&grid, i, centre);
        worst =
            fmax(worst, fabs((double)times[i] / time_in_gradient(sources[_i], centre, ndim) - 1));
    }
    ck_assert_double_lt(worst, _i ? 1.5e-3 : 1e-4);
}
END_TEST

/* The slowness is convex, so interpolating it adds (h g / v)^2 / 6 of the time, and the constant
 * top half cell a little more. At the top that is 1e-4 in 2-D and 7e-4 in 3-D. A point that is off
 * the arc lengthens the way only in second order. */
START_TEST(rays_in_a_gradient_are_arcs) {
    enum { RAYS = 12 };
    const int ndim = 2 + _i;
    const gpuspk_grid grid = _i ? block_of(3, 30, 36, 48) : block_of(2, 100, 125, 1);
    double *ends = points_in(&grid, 2 * (int64_t)RAYS, 1);
    for (int64_t i = 0; i < 2 * (int64_t)RAYS; i++) {
        ends[(i + 1) * ndim - 1] = random_between(&rng, -20, -1);
        if (i % 2 != _i && i > 3) /* few shots in 3-D, and few receivers in 2-D */
            memcpy(ends + i * ndim, ends + i % 4 * ndim, (size_t)ndim * sizeof *ends);
    }
    const gpuspk_tensor *slowness = slowness_of(&grid, linear_gradient);
    gpuspk_geometry *geometry =
        bent_geometry(&grid, slowness,
                      (gpuspk_rays){.segments = matrix_of(GPUSPK_F64, RAYS, 2 * grid.ndim, ends)});
    gpuspk_tensor *offsets, *all;
    OK(gpuspk_geometry_paths(geometry, &offsets, &all));
    const long double *times = sums_along(geometry, GPUSPK_NO_TRANSPOSE, slowness),
                      *firsts = values_of(own_tensor(offsets)),
                      *points = values_of(own_tensor(all));
    for (int64_t ray = 0; ray < RAYS; ray++) {
        const double *from = ends + 2 * ray * ndim, *to = from + ndim,
                     exact = time_in_gradient(from, to, ndim);
        ck_assert_double_eq_tol((double)times[ray], exact, (_i ? 1e-3 : 3e-4) * exact);
        for (int64_t i = (int64_t)firsts[ray]; i < firsts[ray + 1]; i++) {
            const double at[3] = {(double)points[i * ndim], (double)points[i * ndim + 1],
                                  (double)points[i * ndim + ndim - 1]};
            ck_assert_double_eq_tol(time_in_gradient(from, at, ndim) +
                                        time_in_gradient(at, to, ndim),
                                    exact, 2e-5 * exact);
            ck_assert(i > firsts[ray] || distance_between(at, from, ndim) < 1e-4);
            ck_assert(i + 1 < firsts[ray + 1] || distance_between(at, to, ndim) < 1e-4);
        }
    }
    gpuspk_geometry_destroy(geometry);
}
END_TEST

/* The error is of the order of the time through one slow cell. */
START_TEST(head_waves_overtake_the_direct_wave) {
    const gpuspk_grid grid = {sizeof grid, 2, {0, -10}, {0.125, 0.125}, {400, 80}};
    double rays[48][4];
    for (int i = 0; i < 48; i++)
        memcpy(rays[i], (double[]){0.3, 0, 1.3 + i, 0}, sizeof *rays);
    const gpuspk_tensor *slowness = slowness_of(&grid, two_layers);
    const long double *times = bent_times(&grid, slowness, 48, *rays),
                      *top = arrivals(&grid, slowness, 1, *rays) + (int64_t)79 * 400;
    for (int i = 0; i < 48; i++) {
        const double exact = time_over_layers(1 + i);
        ck_assert_double_eq_tol((double)times[i], exact, 0.5 * 0.125 / 500);
        ck_assert_double_eq_tol((double)top[10 + 8 * i], exact, 0.125 / 500);
    }
}
END_TEST

static double slow_disc(const double *point, int ndim) {
    return distance_between(point, (double[]){25, -25, 0}, ndim) < 10 ? 100 : 1000;
}

static double hollow_disc(const double *point, int ndim) {
    return slow_disc(point, ndim) == 100 ? NAN : 1000;
}

/* The ends are on the axis of symmetry, where the two ways round are equally good. The cells make
 * the disc larger by up to two of them, which adds 1.2%. */
START_TEST(a_wave_goes_round_a_slow_body_or_air) {
    const gpuspk_grid grid = block_of(2, 200, 200 + _i / 2, 1);
    const gpuspk_tensor *slowness = slowness_of(&grid, _i % 2 ? hollow_disc : slow_disc);
    const double ray[] = {5, -25, 45, -25}, exact = (2 * sqrt(300) + 10 * M_PI / 3) / 1000;
    const long double *field = arrivals(&grid, slowness, 1, ray) + (int64_t)100 * 200;
    ck_assert_double_eq_tol((double)*bent_times(&grid, slowness, 1, ray), exact, 0.015 * exact);
    ck_assert_double_eq_tol((double)field[180], exact, 0.015 * exact);
    ck_assert((field[100] == INFINITY) == (_i % 2 == 1));
}
END_TEST

static double with_hills(const double *point, int ndim) {
    return point[ndim - 1] > -4 + 3 * sin(point[0] / 4) ? NAN : linear_gradient(point, ndim);
}

START_TEST(the_transpose_and_the_matrix_have_the_same_weights) {
    const int ndim = 2 + _i % 2;
    const gpuspk_grid grid = ndim == 3 ? block_of(3, 12, 9, 14) : block_of(2, 31, 40, 1);
    const int64_t cells = cells_of(&grid), shots = 5, receivers = 40, rays = shots * receivers;
    const double mask[] = {1, 1, 0, 1, 1};
    gpuspk_geometry *geometry = bent_geometry(
        &grid, slowness_of(&grid, _i / 2 ? with_hills : rough),
        (gpuspk_rays){.emitters = matrix_of(GPUSPK_F64, shots, ndim, points_in(&grid, shots, 8)),
                      .receivers = matrix_of(GPUSPK_F64, receivers, ndim,
                                             points_in(&grid, receivers, _i / 2 ? 7 : 0)),
                      .mask = matrix_of(GPUSPK_U8, shots, 1, mask)});
    gpuspk_tensor *x = tensor_of(GPUSPK_F64, 1, &cells, NULL),
                  *y = tensor_of(GPUSPK_F64, 1, &rays, NULL);
    gpuspk_sparse *matrix;
    OK(gpuspk_geometry_to_sparse(geometry, &matrix));
    const long double *xs = randomize(x, false), *ys = randomize(y, false),
                      *ax = sums_along(geometry, GPUSPK_NO_TRANSPOSE, x),
                      *ay = sums_along(geometry, GPUSPK_TRANSPOSE, y),
                      *weights = dense_values_of(own_sparse(matrix));
    long double forth = 0, back = 0, size = 0;
    for (int64_t ray = 0; ray < rays; ray++) {
        long double sum = 0, sizes = 0;
        for (int64_t i = 0; i < cells; i++) {
            sum += weights[ray * cells + i] * xs[i];
            sizes += weights[ray * cells + i] * fabsl(xs[i]);
        }
        ck_assert(fabsl(sum - ax[ray]) <= 1e-13 * sizes && (sizes > 0) == (ray / receivers != 2));
        forth += ax[ray] * ys[ray];
        size += sizes * fabsl(ys[ray]);
    }
    for (int64_t i = 0; i < cells; i++)
        back += ay[i] * xs[i];
    ck_assert_ldouble_le(fabsl(forth - back), 1e-12 * size);
    OK(gpuspk_assign_scalar(GPUSPK_SET, NAN, sliced(y, 0, 3, 4, 1)));
    ck_assert(isnan(sums_along(geometry, GPUSPK_TRANSPOSE, y)[0]));
    gpuspk_geometry_destroy(geometry);
}
END_TEST

static double bump_size;

static double with_a_bump(const double *point, int ndim) {
    const double apart = hypot(point[0] - 25, point[ndim - 1] + 18) / 7;
    return linear_gradient(point, ndim) * (1 + bump_size * exp(-apart * apart));
}

/* The central difference is off by 0.02 squared. The rest is the paths' own error on few cells. */
START_TEST(the_operator_is_the_derivative_of_the_times) {
    enum { RAYS = 30 };
    const int ndim = 2 + _i;
    const gpuspk_grid grid = _i ? block_of(3, 32, 12, 32) : block_of(2, 60, 60, 1);
    double *ends = points_in(&grid, 2 * (int64_t)RAYS, 8);
    for (int64_t ray = 2; ray < RAYS; ray++)
        memcpy(ends + 2 * ray * ndim, ends + ray % 2 * 2 * ndim, (size_t)ndim * sizeof *ends);
    gpuspk_tensor *media[3];
    for (int i = 0; i < 3; i++) {
        bump_size = 0.1 + 0.02 * (i - 1);
        media[i] = slowness_of(&grid, with_a_bump);
    }
    const long double *before = bent_times(&grid, media[0], RAYS, ends),
                      *after = bent_times(&grid, media[2], RAYS, ends);
    gpuspk_geometry *geometry =
        bent_geometry(&grid, media[1],
                      (gpuspk_rays){.segments = matrix_of(GPUSPK_F64, RAYS, 2 * grid.ndim, ends)});
    OK(gpuspk_assign(GPUSPK_SUBTRACT, media[0], media[2]));
    const long double *linear = sums_along(geometry, GPUSPK_NO_TRANSPOSE, media[2]);
    long double errors = 0, changes = 0;
    for (int ray = 0; ray < RAYS; ray++) {
        errors += powl(after[ray] - before[ray] - linear[ray], 2);
        changes += powl(linear[ray], 2);
    }
    ck_assert_ldouble_lt(sqrtl(errors / changes), _i ? 0.01 : 0.002);
    gpuspk_geometry_destroy(geometry);
}
END_TEST

/* A ray that lost its way would take much longer than the first arrival. The two differ
 * a little, since a ray interpolates between cells that the solver takes one by one. */
START_TEST(rough_media_give_the_same_bits_in_any_batch) {
    enum { SOURCES = 5 };
    const int ndim = 2 + _i;
    const gpuspk_grid grid = _i ? block_of(3, 16, 17, 66) : block_of(2, 70, 70, 1);
    const int64_t cells = cells_of(&grid);
    const long double *fields[2], *times[2];
    for (int run = 0; run < 2; run++) {
        restart_with(run ? 1 : 3, 0);
        seed(3);
        const gpuspk_tensor *slowness = slowness_of(&grid, rough);
        const double *sources = points_in(&grid, SOURCES, 0);
        double *rays = test_memory(cells / 16 * 2 * ndim, sizeof *rays), centre[3];
        for (int64_t i = 0; i < cells / 16; i++) {
            centre_of(&grid, 16 * i, centre);
            memcpy(rays + 2 * i * ndim, sources, (size_t)ndim * sizeof *rays);
            memcpy(rays + (2 * i + 1) * ndim, centre, (size_t)ndim * sizeof *rays);
        }
        fields[run] = arrivals(&grid, slowness, run ? 1 : SOURCES, sources);
        times[run] = bent_times(&grid, slowness, cells / 16, rays);
        fields[run] = memcpy(malloc((size_t)cells * sizeof **fields), fields[run],
                             (size_t)cells * sizeof **fields);
        times[run] = memcpy(malloc((size_t)cells * sizeof **times), times[run],
                            (size_t)(cells / 16) * sizeof **times);
    }
    long double along = 0, solved = 0;
    for (int64_t i = 0; i < cells; i++)
        EXPECT(fields[0][i] == fields[1][i] && isfinite(fields[0][i]), "cell %" PRId64, i);
    for (int64_t i = 0; i < cells / 16; i++) {
        EXPECT(times[0][i] == times[1][i] && times[0][i] < 1.5 * fields[0][16 * i], "ray %" PRId64,
               i);
        along += times[0][i];
        solved += fields[0][16 * i];
    }
    ck_assert_ldouble_eq_tol(along / solved, 1, _i ? 0.12 : 0.04);
    for (int run = 0; run < 2; run++) {
        free((void *)fields[run]);
        free((void *)times[run]);
    }
}
END_TEST

/* The factors of all sources would take 5 MB. */
START_TEST(a_memory_limit_only_shrinks_the_batches) {
    enum { RAYS = 300 };
    const gpuspk_grid grid = block_of(2, 60, 60, 1);
    long double sums[2] = {0, 0};
    for (int run = 0; run < 2; run++) {
        restart_with(2, run ? 1 << 20 : 0);
        seed(4);
        const long double *times = bent_times(&grid, slowness_of(&grid, linear_gradient), RAYS,
                                              points_in(&grid, 2 * (int64_t)RAYS, 0));
        for (int ray = 0; ray < RAYS; ray++)
            sums[run] += (ray + 1) * times[ray];
    }
    ck_assert(sums[0] == sums[1] && sums[0] > 0);
}
END_TEST

static double split(const double *point, int ndim) {
    return fabs(point[0] - 25) < 6 ? NAN : uniform(point, ndim);
}

START_TEST(what_has_no_first_arrival_is_refused) {
    const gpuspk_grid grid = block_of(2, 20, 20, 1);
    const double ends[][4] = {{1, -1, 49, -1}, {1, -1, 25, -1}, {1, 1, 2, -1}, {1, -1, NAN, -1}};
    const char *const causes[] = {"no wave comes", "receiver of ray 1 (from 1): it lies in the air",
                                  "y is 1, outside the grid", "x is nan"};
    gpuspk_tensor *slowness = slowness_of(&grid, split);
    gpuspk_geometry_options options = {sizeof options, GPUSPK_RAY_BENT, GPUSPK_F32, 0, slowness};
    gpuspk_rays rays = GPUSPK_RAYS_INIT;
    gpuspk_geometry *geometry;
    for (int i = 0; i < 4; i++) {
        rays.segments = matrix_of(GPUSPK_F64, 1, 4, ends[i]);
        REFUSED(gpuspk_geometry_create(ctx, &grid, &rays, &options, &geometry),
                GPUSPK_ERROR_ARGUMENT, causes[i]);
    }
    ck_assert(arrivals(&grid, slowness, 1, *ends)[19] == INFINITY);
    REFUSED(gpuspk_first_arrivals(&grid, slowness, matrix_of(GPUSPK_F64, 1, 2, *ends), slowness),
            GPUSPK_ERROR_SHAPE, "not [1, 20, 20]");
    OK(gpuspk_assign_scalar(GPUSPK_SET, 0, sliced(slowness, 0, 1, 2, 1)));
    REFUSED(gpuspk_geometry_create(ctx, &grid, &rays, &options, &geometry), GPUSPK_ERROR_ARGUMENT,
            "cell 20 is 0");
    options.slowness = NULL;
    REFUSED(gpuspk_geometry_create(ctx, &grid, &rays, &options, &geometry), GPUSPK_ERROR_ARGUMENT,
            "need a slowness");
}
END_TEST

void add_eikonal_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_uniform_medium_is_exact_wherever_the_source_is, 0, 5);
    tcase_add_loop_test(tests, a_gradient_has_its_closed_form, 0, 2);
    tcase_add_loop_test(tests, rays_in_a_gradient_are_arcs, 0, 2);
    tcase_add_test(tests, head_waves_overtake_the_direct_wave);
    tcase_add_loop_test(tests, a_wave_goes_round_a_slow_body_or_air, 0, 4);
    tcase_add_loop_test(tests, the_transpose_and_the_matrix_have_the_same_weights, 0, 4);
    tcase_add_loop_test(tests, the_operator_is_the_derivative_of_the_times, 0, 2);
    tcase_add_loop_test(tests, rough_media_give_the_same_bits_in_any_batch, 0, 2);
    tcase_add_test(tests, a_memory_limit_only_shrinks_the_batches);
    tcase_add_test(tests, what_has_no_first_arrival_is_refused);
}
