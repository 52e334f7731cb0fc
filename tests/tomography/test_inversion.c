#include "support/inversion.h"

enum { SENSORS = 16, PICKS = SENSORS * SENSORS };

static void expect_same_image(const outcome *ours, const outcome *expected, double share) {
    ck_assert_int_eq(ours->cells, expected->cells);
    for (int64_t i = 0; i < ours->cells; i++)
        EXPECT(fabsl(ours->slowness[i] / expected->slowness[i] - 1) <= share,
               "cell %" PRId64 " is %Lg, not %Lg", i, ours->slowness[i], expected->slowness[i]);
}

static void add_reciprocal(crosshole *s, int64_t pick, double time) {
    const double *ray = s->rays + 4 * pick;
    memcpy(s->rays + 4 * s->count, (double[]){ray[2], ray[3], ray[0], ray[1]}, 4 * sizeof *ray);
    s->times[s->count++] = time;
}

static double small_slow_body(double x, double y) {
    return hypot(x - 8, y - 12) < 2 ? 1200 : 2000;
}

/* Each of these can pass for delays, or for wrong picks. */
START_TEST(good_picks_give_the_plain_least_squares_image) {
    const velocity_fn truths[] = {gentle_bodies, steep_gradient, small_slow_body, thin_layers};
    const crosshole s = crosshole_of(SENSORS, _i % 2 ? 1e-5 : 0, truths[_i / 2]);
    const outcome chosen = invert(&s, NULL);
    ck_assert_int_eq(chosen.report.picks, PICKS);
    ck_assert_int_eq(chosen.report.delayed_shots + chosen.report.delayed_receivers, 0);
    ck_assert_double_lt(velocity_error(&chosen, truths[_i / 2]),
                        ((double[]){16, 25, 110, 90})[_i / 2]);
    gpuspk_inversion_options options = GPUSPK_INVERSION_OPTIONS_INIT;
    options.lambda = chosen.report.lambda;
    const outcome given = invert(&s, &options);
    ck_assert_int_eq(given.report.lambda_from, GPUSPK_LAMBDA_GIVEN);
    expect_same_image(&given, &chosen, 1e-4);
}
END_TEST

START_TEST(repeats_and_reciprocals_change_nothing) {
    crosshole s = crosshole_of(SENSORS, 1e-5, gentle_bodies);
    const outcome once = invert(&s, NULL);
    for (int64_t i = 0; i < PICKS; i += _i + 1)
        add_reciprocal(&s, i, s.times[i]);
    const outcome twice = invert(&s, NULL);
    ck_assert_int_eq(twice.report.repeats, s.count - PICKS);
    expect_same_image(&twice, &once, 0);
    s.times[PICKS + 3] *= 10;
    const outcome spoiled = invert(&s, NULL);
    ck_assert(spoiled.report.wrong == 1 && spoiled.uses[PICKS + 3] == GPUSPK_PICK_WRONG);
    expect_same_image(&spoiled, &once, 1e-4);
}
END_TEST

/* Their sensors are rounded to centimetres, and then their times to microseconds too. */
START_TEST(reciprocals_with_fewer_digits_change_nothing) {
    crosshole s = crosshole_of(21, 1e-5, gentle_bodies);
    const int64_t picks = s.count;
    const outcome once = invert(&s, NULL);
    for (int64_t i = 0; i < picks; i++)
        add_reciprocal(&s, i, _i ? round(1e6 * s.times[i]) / 1e6 : s.times[i]);
    for (int64_t i = 4 * picks; i < 4 * s.count; i++)
        s.rays[i] = round(100 * s.rays[i]) / 100;
    const outcome twice = invert(&s, NULL);
    ck_assert_int_eq(twice.report.repeats, picks);
    ck_assert_int_eq(twice.report.delayed_shots + twice.report.delayed_receivers, 0);
    ck_assert_double_eq_tol(twice.report.lambda / once.report.lambda, 1, 0.05);
    ck_assert_double_eq_tol(velocity_error(&twice, gentle_bodies),
                            velocity_error(&once, gentle_bodies), 0.5);
}
END_TEST

/* One receiver after the other is as near as a rounded copy would be. */
START_TEST(a_dense_array_is_not_one_sensor) {
    const crosshole s = crosshole_of(10, 0, gentle_bodies);
    for (int64_t i = 0; i < s.count; i++) {
        s.rays[4 * i + 3] = 15 + 0.015 * (double)(i % 10);
        s.times[i] = time_along(s.rays + 4 * i, gentle_bodies) + 1e-5 * random_normal(&rng);
    }
    ck_assert_int_eq(invert(&s, NULL).report.repeats, 0);
}
END_TEST

START_TEST(wrong_picks_are_set_aside) {
    const double factors[] = {10, 0.1, 1.03, 1e6, 1.1};
    const int every = _i == 4 ? 7 : 51;
    crosshole s = crosshole_of(SENSORS, 1e-5, gentle_bodies);
    for (int i = 5; i < PICKS; i += every)
        s.times[i] *= factors[_i];
    const outcome o = invert(&s, NULL);
    for (int i = 0; i < PICKS; i++)
        ck_assert_int_eq((int)o.uses[i], i % every == 5 ? GPUSPK_PICK_WRONG : GPUSPK_PICK_USED);
    ck_assert_double_lt(velocity_error(&o, gentle_bodies), 16);
    ck_assert_double_lt(o.report.rms, 1.5e-5);
}
END_TEST

START_TEST(a_mistyped_coordinate_does_not_stretch_the_grid) {
    crosshole s = crosshole_of(SENSORS, 1e-5, gentle_bodies);
    const outcome clean = invert(&s, NULL);
    s.rays[4 * 100 + 2 + _i] *= 10;
    const outcome o = invert(&s, NULL);
    ck_assert(o.report.wrong == 1 && o.uses[100] == GPUSPK_PICK_WRONG);
    expect_same_image(&o, &clean, 2e-3);
}
END_TEST

START_TEST(markers_are_missing_picks_even_if_most_picks_are) {
    const double markers[] = {0, -1, 9999, -999.25, 1e30, INFINITY};
    gpuspk_inversion_options options = GPUSPK_INVERSION_OPTIONS_INIT;
    options.lambda = _i % 2 ? 5 : -1;
    crosshole s = crosshole_of(SENSORS, 1e-5, gentle_bodies);
    for (int i = 0; i < PICKS; i++)
        s.times[i] = i % 5 < 3 ? NAN : s.times[i];
    const outcome blank = invert(&s, &options);
    ck_assert_int_lt(blank.cells, PICKS / 2);
    for (int i = 0; i < PICKS; i++)
        s.times[i] = isnan(s.times[i]) ? markers[_i] : s.times[i];
    const outcome marked = invert(&s, &options);
    ck_assert(marked.report.missing == blank.report.missing && isnan(marked.residuals[0]));
    expect_same_image(&marked, &blank, 0);
}
END_TEST

START_TEST(a_time_of_9999_microseconds_is_kept) {
    crosshole s = crosshole_of(SENSORS, 1e-5, gentle_bodies);
    for (int i = 0; i < PICKS; i++)
        s.times[i] = rint(1e6 * s.times[i]);
    s.times[0] = s.times[SENSORS - 1] = 9999; /* a level ray of 20 m, and one of 34 m */
    ck_assert_int_eq((int)invert(&s, NULL).uses[SENSORS - 1], GPUSPK_PICK_MISSING);
    s.times[SENSORS - 1] = NAN;
    ck_assert_int_eq((int)invert(&s, NULL).uses[0], GPUSPK_PICK_USED);
}
END_TEST

START_TEST(delays_are_estimated_and_not_imaged) {
    const int role = _i == 1;
    double delays[SENSORS];
    crosshole s = crosshole_of(SENSORS, 1e-5, gentle_bodies);
    for (int i = 0; i < SENSORS; i++)
        delays[i] = _i == 2 ? 3e-4 * (i == 6) : 2e-4 * random_normal(&rng);
    for (int i = 0; i < PICKS; i++) {
        if (_i == 3)
            add_reciprocal(&s, i, s.times[i]);
        s.times[i] += delays[role ? i % SENSORS : i / SENSORS];
    }
    const outcome o = invert(&s, NULL);
    ck_assert_int_eq(o.report.wrong, 0);
    ck_assert_double_lt(velocity_error(&o, gentle_bodies), 20);
    ck_assert_double_lt(o.report.rms, 1.5e-5);
    for (int i = 0; i < PICKS; i++)
        ck_assert_double_eq_tol((double)(o.delays[0][i] + o.delays[1][i]),
                                delays[role ? i % SENSORS : i / SENSORS], 1e-4);
    ck_assert_int_eq(role ? o.report.delayed_shots : o.report.delayed_receivers, 0);
    ck_assert(_i != 2 || o.report.delayed_shots == 1);
}
END_TEST

/* All are late, by too little to stand out from a fit that they have pulled along. */
START_TEST(many_moderately_wrong_picks_are_set_aside_or_refused) {
    crosshole s = crosshole_of(20, 1e-5, gentle_bodies);
    int64_t spoiled = 0;
    for (int i = 0; i < s.count; i++)
        if (random_normal(&rng) > (_i ? 0.45 : 0.85)) { /* a third, or a fifth */
            s.times[i] *= 1.03 + 0.01 * (i % 7);
            spoiled++;
        }
    const outcome o = try_survey(&s, NULL);
    if (_i) {
        REFUSED(o.status, GPUSPK_ERROR_NO_SOLUTION, "contradict the others");
    } else {
        OK(o.status);
        ck_assert(o.report.wrong >= spoiled && o.report.wrong <= spoiled + 2);
        ck_assert_double_lt(velocity_error(&o, gentle_bodies), 16);
    }
}
END_TEST

START_TEST(a_shot_with_stretched_times_is_set_aside) {
    crosshole s = crosshole_of(SENSORS, 1e-5, gentle_bodies);
    for (int i = 0; i < SENSORS; i++)
        s.times[4 * SENSORS + i] *= _i ? 0.8 : 1.2;
    const outcome o = invert(&s, NULL);
    for (int i = 0; i < PICKS; i++)
        ck_assert_int_eq((int)o.uses[i], i / SENSORS == 4 ? GPUSPK_PICK_WRONG : GPUSPK_PICK_USED);
    ck_assert_double_lt(velocity_error(&o, gentle_bodies), 16);
}
END_TEST

static double void_in_rock(double x, double y) {
    return hypot(x - 10, y - 15) < 3 ? 500 : 5000;
}

START_TEST(no_velocity_is_zero_or_negative) {
    crosshole s = crosshole_of(SENSORS, 0, void_in_rock);
    const outcome o = invert(&s, NULL);
    ck_assert_int_eq(o.report.lambda_from, GPUSPK_LAMBDA_POSITIVITY);
    for (int64_t i = 0; i < o.cells; i++)
        ck_assert(o.slowness[i] > 0);
    gpuspk_inversion_options options = GPUSPK_INVERSION_OPTIONS_INIT;
    options.lambda = 0.5;
    REFUSED(try_survey(&s, &options).status, GPUSPK_ERROR_NO_SOLUTION, "no positive velocity");
}
END_TEST

START_TEST(stated_errors_set_lambda_or_fail_the_fit) {
    crosshole s = crosshole_of(SENSORS, 2e-5, gentle_bodies);
    gpuspk_inversion_options options = GPUSPK_INVERSION_OPTIONS_INIT;
    options.errors = tensor_of(GPUSPK_F64, 0, NULL, (double[]){3e-5});
    outcome o = invert(&s, &options);
    ck_assert_int_eq(o.report.lambda_from, GPUSPK_LAMBDA_CHI_SQUARE);
    ck_assert_double_eq_tol(o.report.chi_square, 1, 0.02);
    options.errors = tensor_of(GPUSPK_F64, 0, NULL, (double[]){1e-5});
    o = invert(&s, &options);
    ck_assert_double_lt(velocity_error(&o, gentle_bodies), 17);
    options.errors = tensor_of(GPUSPK_F64, 0, NULL, (double[]){1e-6});
    REFUSED(try_survey(&s, &options).status, GPUSPK_ERROR_NO_SOLUTION, "stated errors");
    for (int i = 0; i < PICKS; i++)
        s.times[i] *= i % 5 < 2 ? 1000 : 1;
    REFUSED(try_survey(&s, NULL).status, GPUSPK_ERROR_NO_SOLUTION, "contradict the others");
    for (int i = 0; i < PICKS; i++)
        s.times[i] = 1e-4 * random_normal(&rng);
    REFUSED(try_survey(&s, NULL).status, GPUSPK_ERROR_NO_SOLUTION, "reference velocity");
}
END_TEST

enum {
    FLAT_LINE,
    HILL,
    SHEET,
    RING_IN_3D,
    CLOSE_BOREHOLES,
    LINE_AND_BOREHOLE,
    FAR_BOREHOLES,
    LAYOUTS
};

static void place_sensor(int layout, int i, double point[3]) {
    const int row = i / 5;
    const double places[LAYOUTS][3] = {{2 * i, 0, 0},
                                       {2 * i, 0, 14 * sin(M_PI * i / 24)},
                                       {10 * (i % 5), 10 * row, 0},
                                       {20 * cos(i * M_PI / 12.5), 20 * sin(i * M_PI / 12.5), 0},
                                       {3 * (i % 2), 0, 2 * i},
                                       {i % 2 ? 2 * i : 0, 0, i % 2 ? 0 : -2 * i - 1},
                                       {60 * (i % 3), 0, i}};
    memcpy(point, places[layout], sizeof places[0]);
}

/* Times on a surface are those of a velocity that grows with depth. */
START_TEST(straight_rays_refuse_only_sensors_along_a_surface) {
    double rays[300][6], times[300];
    int count = 0;
    for (int from = 0; from < 25; from++)
        for (int to = 0; to < from; to++, count++) {
            double *ray = rays[count];
            place_sensor(_i, from, ray);
            place_sensor(_i, to, ray + 3);
            const double length = hypot(hypot(ray[3] - ray[0], ray[4] - ray[1]), ray[5] - ray[2]);
            times[count] = _i <= SHEET ? asinh(60 * length / 1000) / 30 : length / 500;
            if (_i == RING_IN_3D) /* through a core of radius 12 that is 40% faster */
                times[count] -=
                    2 * sqrt(fmax(length * length / 4 - 256, 0)) * (1 / 500.0 - 1 / 700.0);
            count -= _i == FAR_BOREHOLES && ray[0] == ray[3];
        }
    const outcome o = try_rays(matrix_of(GPUSPK_F64, count, 6, rays[0]), times, NULL);
    if (_i <= SHEET)
        REFUSED(o.status, GPUSPK_ERROR_NO_SOLUTION, "along a surface");
    else
        OK(o.status);
}
END_TEST

static int follow_progress(void *last, int64_t done, int64_t total) {
    int64_t *seen = last; /* the last count, and the one at which to cancel */
    ck_assert(done >= seen[0] && done <= total && total == 1000);
    seen[0] = done;
    return done >= seen[1];
}

START_TEST(progress_rises_to_its_end_and_can_cancel) {
    const crosshole s = crosshole_of(8, 1e-5, gentle_bodies);
    int64_t seen[] = {0, _i ? 300 : 2000};
    gpuspk_inversion_options options = GPUSPK_INVERSION_OPTIONS_INIT;
    options.progress = follow_progress;
    options.progress_user = seen;
    ck_assert_int_eq(try_survey(&s, &options).status, _i ? GPUSPK_ERROR_CANCELLED : GPUSPK_OK);
    ck_assert(_i ? seen[0] < 1000 : seen[0] == 1000);
}
END_TEST

START_TEST(a_grid_is_completed_around_the_rays_in_use) {
    const double ends[] = {0, 0, 10, 4, 2, 1, 3, 1, NAN, 0, 99, 0};
    gpuspk_rays rays = {sizeof rays, .segments = matrix_of(GPUSPK_F64, 3, 4, ends)};
    gpuspk_grid grid = GPUSPK_GRID_UNKNOWN;
    REFUSED(gpuspk_grid_fit(&rays, &grid), GPUSPK_ERROR_ARGUMENT, "ray 3");
    rays.mask = tensor_of(GPUSPK_U8, 1, (int64_t[]){3}, (double[]){1, 1, 0});
    grid.spacing[0] = grid.spacing[1] = 3;
    grid.origin[1] = -3;
    OK(gpuspk_grid_fit(&rays, &grid));
    ck_assert(grid.ndim == 2 && grid.shape[0] == 4 && grid.shape[1] == 3 && grid.origin[0] == -1);
}
END_TEST

static double sharp_disc(double x, double y) {
    return hypot(x - 8, y - 12) < 3 ? 1900 : 2000;
}

/* With about as many cells as picks, a wrong pick can draw a streak that fits it. */
START_TEST(a_wrong_pick_is_not_excused_by_its_own_streak) {
    enum { AROUND = 48, MOST = AROUND * AROUND };
    seed(_i);
    crosshole ring = {0, test_memory(4 * MOST, sizeof(double)), test_memory(MOST, sizeof(double))};
    for (int pair = 0; pair < MOST; pair++) {
        const int shot = pair / AROUND, receiver = pair % AROUND;
        if (shot == receiver || random_below(&rng, 2))
            continue;
        const double from = 2 * M_PI * shot / AROUND, to = 2 * M_PI * (receiver + 0.5) / AROUND;
        const double ray[] = {10 + 15 * cos(from), 15 + 15 * sin(from), 10 + 15 * cos(to),
                              15 + 15 * sin(to)};
        memcpy(ring.rays + 4 * ring.count, ray, sizeof ray);
        ring.times[ring.count++] = random_between(&rng, -3e-6, 3e-6) + time_along(ray, sharp_disc);
    }
    const outcome clean = invert(&ring, NULL);
    for (int64_t i = 5; i < ring.count; i += 33)
        ring.times[i] *= 0.9;
    const outcome spoilt = invert(&ring, NULL);
    ck_assert_int_eq(clean.report.wrong, 0);
    ck_assert_double_lt(velocity_error(&spoilt, sharp_disc),
                        1.2 * velocity_error(&clean, sharp_disc));
}
END_TEST

void add_inversion_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_wrong_pick_is_not_excused_by_its_own_streak, 0, 2);
    tcase_add_loop_test(tests, good_picks_give_the_plain_least_squares_image, 0, 8);
    tcase_add_loop_test(tests, repeats_and_reciprocals_change_nothing, 0, 2);
    tcase_add_loop_test(tests, reciprocals_with_fewer_digits_change_nothing, 0, 2);
    tcase_add_test(tests, a_dense_array_is_not_one_sensor);
    tcase_add_loop_test(tests, wrong_picks_are_set_aside, 0, 5);
    tcase_add_loop_test(tests, a_mistyped_coordinate_does_not_stretch_the_grid, 0, 2);
    tcase_add_loop_test(tests, markers_are_missing_picks_even_if_most_picks_are, 0, 6);
    tcase_add_test(tests, a_time_of_9999_microseconds_is_kept);
    tcase_add_loop_test(tests, delays_are_estimated_and_not_imaged, 0, 4);
    tcase_add_loop_test(tests, many_moderately_wrong_picks_are_set_aside_or_refused, 0, 2);
    tcase_add_loop_test(tests, a_shot_with_stretched_times_is_set_aside, 0, 2);
    tcase_add_test(tests, no_velocity_is_zero_or_negative);
    tcase_add_test(tests, stated_errors_set_lambda_or_fail_the_fit);
    tcase_add_loop_test(tests, straight_rays_refuse_only_sensors_along_a_surface, 0, LAYOUTS);
    tcase_add_loop_test(tests, progress_rises_to_its_end_and_can_cancel, 0, 2);
    tcase_add_test(tests, a_grid_is_completed_around_the_rays_in_use);
}
