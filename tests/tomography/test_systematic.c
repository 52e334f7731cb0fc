/* Errors that many picks share, and that an image could mimic. */
#include "support/inversion.h"

enum { SENSORS = 24, PICKS = SENSORS * SENSORS };

/* A level ray along each edge of the strong layers may be set aside, since no cells can fit it. */
enum { ON_EDGES = 3 };

static double broad_body(double x, double y) {
    return 2000 - 400 * exp(-(pow(x - 10, 2) + pow(y - 15, 2)) / 120);
}

static double weathered_top(double x, double y) {
    return 2200 - 900 * exp(-y / 4) + 0 * x;
}

static double strong_layers(double x, double y) {
    return (y < 6.2 ? 1500 : y < 13.9 ? 2600 : y < 21.1 ? 1800 : 2900) + 0 * x;
}

static double turned_layers(double x, double y) {
    return strong_layers(y, x);
}

static const velocity_fn media[] = {gentle_bodies, steep_gradient, strong_layers, weathered_top,
                                    broad_body};

static double squared_sine(const crosshole *s, int pick, double tilt) {
    return pow(sin(atan2(s->rays[4 * pick + 3] - s->rays[4 * pick + 1], 20) - tilt), 2);
}

static void expect_as_good(const outcome *o, const outcome *clean, velocity_fn truth) {
    ck_assert_double_lt(velocity_error(o, truth), 1.25 * velocity_error(clean, truth) + 10);
}

/* A trend of delays would leave a flatter image of each. The last has its depth in x. */
START_TEST(structure_is_neither_delay_nor_anisotropy) {
    const bool turned = _i == GPUSPK_COUNT(media);
    const crosshole s = crosshole_of(SENSORS, 1e-5, turned ? strong_layers : media[_i]);
    for (int i = 0; i < 2 * PICKS && turned; i++)
        memcpy(s.rays + 2 * i, (double[]){s.rays[2 * i + 1], s.rays[2 * i]}, 2 * sizeof *s.rays);
    const outcome o = invert(&s, NULL);
    ck_assert_int_eq(o.report.delayed_shots + o.report.delayed_receivers, 0);
    ck_assert(o.report.anisotropy == 0 && o.report.wrong <= ON_EDGES);
    ck_assert(!turned || velocity_error(&o, turned_layers) < 200);
}
END_TEST

enum { SHOT_STEP, RECEIVER_STEP, EARLY_STEP, MIDDLE, TIME_ZERO, MOST_SHOTS, DRIFT, SWING, DELAYS };

static double planted_delay(int kind, int pick) {
    const int shot = pick / SENSORS;
    const double delays[DELAYS] = {3e-4 * (shot >= 15),
                                   3e-4 * (pick % SENSORS >= 7),
                                   -3e-4 * (shot >= 9),
                                   2e-3 * (shot >= 8 && shot < 14),
                                   4e-4,
                                   3e-4 * (shot * 7 % 11 < 7),
                                   8e-4 * shot / SENSORS,
                                   3e-4 * sin(2 * M_PI * shot / SENSORS)};
    return delays[kind];
}

START_TEST(shared_delays_are_not_imaged) {
    const crosshole s = crosshole_of(SENSORS, 1e-5, media[_i]);
    const outcome clean = invert(&s, NULL);
    /* The linear part of a swing is lost in a steep gradient. */
    for (int kind = 0; kind < (media[_i] == steep_gradient ? SWING : DELAYS); kind++) {
        for (int i = 0; i < PICKS; i++)
            s.times[i] += planted_delay(kind, i) - (kind ? planted_delay(kind - 1, i) : 0);
        const outcome o = invert(&s, NULL);
        for (int i = 0; i < PICKS; i++)
            EXPECT(fabsl(o.delays[0][i] + o.delays[1][i] - planted_delay(kind, i)) < 1e-4,
                   "kind %d: pick %d has the delay %Lg", kind, i, o.delays[0][i] + o.delays[1][i]);
        ck_assert(o.report.anisotropy == 0 && o.report.wrong <= ON_EDGES);
        ck_assert(kind != SHOT_STEP || o.report.delayed_shots == SENSORS - 15);
        if (kind < DRIFT)
            expect_as_good(&o, &clean, media[_i]);
    }
}
END_TEST

/* Slower across the layers, faster across them, and about a tilted axis. */
START_TEST(anisotropy_is_not_imaged) {
    const double size = (double[]){0.1, -0.15, 0.08}[_i], tilt = _i == 2 ? 0.5 : 0;
    const crosshole s = crosshole_of(SENSORS, 1e-5, media[_i]);
    const outcome clean = invert(&s, NULL);
    double added[PICKS];
    for (int i = 0; i < PICKS; i++) {
        added[i] = s.times[i] * size * (squared_sine(&s, i, tilt) - squared_sine(&s, 0, tilt));
        s.times[i] += added[i];
    }
    const outcome o = invert(&s, NULL);
    ck_assert_int_eq(o.report.delayed_shots + o.report.delayed_receivers, 0);
    for (int i = 0; i < PICKS; i++)
        ck_assert_double_eq_tol((double)o.anisotropy[i], added[i], 0.01 * s.times[i]);
    expect_as_good(&o, &clean, media[_i]);
}
END_TEST

static double dipping_layer(double x, double y) {
    return fabs(y - 15 + 0.5 * (x - 10)) < 4 ? 2500 : 1750;
}

/* It is faint beside the noise and the layer, but no image within a ring has its times. */
START_TEST(anisotropy_in_a_noisy_ring_is_not_taken_for_delays) {
    crosshole ring = crosshole_of(SENSORS, 0, dipping_layer);
    for (int i = 0; i < PICKS; i++) {
        const int shot = i / SENSORS, receiver = i % SENSORS;
        const double from = 2 * M_PI * shot / SENSORS, to = 2 * M_PI * (receiver + 0.5) / SENSORS;
        const double ray[] = {10 + 15 * cos(from), 15 + 15 * sin(from), 10 + 15 * cos(to),
                              15 + 15 * sin(to)};
        memcpy(ring.rays + 4 * i, ray, sizeof ray);
        ring.times[i] = time_along(ray, dipping_layer) + 1e-4 * random_normal(&rng);
    }
    const outcome clean = invert(&ring, NULL);
    for (int i = 0; i < PICKS; i++) {
        const double *ray = ring.rays + 4 * i;
        ring.times[i] *= 1 + 0.08 * pow(sin(atan2(ray[3] - ray[1], ray[2] - ray[0])), 2);
    }
    const outcome o = invert(&ring, NULL);
    ck_assert_int_eq(o.report.delayed_shots + o.report.delayed_receivers, 0);
    ck_assert_double_eq_tol(o.report.anisotropy, 0.08, 0.01);
    expect_as_good(&o, &clean, dipping_layer);
}
END_TEST

static double fast_lens(double x, double y) {
    return hypot(x - 19.2, y - 14.25) < 1.64 ? 2460 : 2000;
}

static double slow_lens(double x, double y) {
    return hypot(x - 0.8, y - 11.08) < 1.48 ? 1610 : 2000;
}

/* The rays that miss the lens fit exactly, which must not make outliers of the others. */
START_TEST(exact_times_through_a_lens_beside_the_sensors_are_kept) {
    const crosshole s = crosshole_of(20, 0, _i ? slow_lens : fast_lens);
    const outcome o = invert(&s, NULL);
    ck_assert_int_eq(o.report.wrong, 0);
    ck_assert_int_eq(o.report.delayed_shots + o.report.delayed_receivers, 0);
}
END_TEST

static double rounded_body(double x, double y) {
    return 2000 / (1 + 0.2 * exp(-2 * (pow(x / 2, 2) + pow((y - 12.5) / 3, 2))));
}

static double square_body(double x, double y) {
    return x < 2.2 && fabs(y - 15) < 3.75 ? 1850 : 2000;
}

static double slow_skin(double x, double y) {
    return x < 1.1 && y > 12.2 && y < 19.4 ? 1700 : 2000;
}

static double fast_skin(double x, double y) {
    return x < 0.7 && y > 9 && y < 16.5 ? 2400 : 2000;
}

static double poking_corner(double x, double y) {
    return 2.5 * x + fabs(y - 12) < 5 ? 1700 : 2000;
}

static const velocity_fn touching[] = {rounded_body, square_body, slow_skin, fast_skin,
                                       poking_corner};

/* Each has almost the times of a delay of the shots that it touches, or of that and anisotropy. */
START_TEST(a_body_that_touches_the_shots_is_no_delay) {
    const crosshole s = crosshole_of(_i < 2 ? 24 : 20, 1e-6, touching[_i]);
    const outcome o = invert(&s, NULL);
    ck_assert_int_eq(o.report.delayed_shots + o.report.delayed_receivers, 0);
    ck_assert(o.report.anisotropy == 0);
}
END_TEST

/* The very shots that the slow skin touches are late, by about what it would add. */
START_TEST(a_delay_of_neighbouring_shots_is_no_body) {
    const crosshole s = crosshole_of(20, 1e-6, _i ? poking_corner : gentle_bodies);
    for (int i = 8 * 20; i < 13 * 20; i++)
        s.times[i] += 1.5e-4;
    const outcome o = invert(&s, NULL);
    double contrast = 0;
    for (int shot = 0; shot < 20; shot++)
        contrast += (double)o.delays[0][(int64_t)20 * shot] / (shot >= 8 && shot < 13 ? 5 : -15);
    ck_assert_double_eq_tol(contrast, 1.5e-4, 1.5e-5);
}
END_TEST

START_TEST(an_early_time_zero_needs_the_kind_of_medium) {
    const crosshole s = crosshole_of(SENSORS, 1e-5, gentle_bodies);
    for (int i = 0; i < PICKS; i++)
        s.times[i] -= 5e-4;
    REFUSED(try_survey(&s, NULL).status, GPUSPK_ERROR_NO_SOLUTION, "options.medium");
    gpuspk_inversion_options options = GPUSPK_INVERSION_OPTIONS_INIT;
    options.medium = GPUSPK_MEDIUM_ISOTROPIC;
    outcome o = invert(&s, &options);
    ck_assert_double_eq_tol((double)o.delays[0][0], -5e-4, 1e-4);
    ck_assert_double_lt(velocity_error(&o, gentle_bodies), 20);
    options.medium = GPUSPK_MEDIUM_ANISOTROPIC;
    o = invert(&s, &options);
    ck_assert(o.report.delayed_shots == 0 && o.report.anisotropy > 0.01);
    options.lambda = 4;
    REFUSED(try_survey(&s, &options).status, GPUSPK_ERROR_ARGUMENT, "without options.lambda");
}
END_TEST

/* The two explanations of so slight an error give the same image, so it is no cause to refuse. */
START_TEST(a_slightly_early_time_zero_is_accepted) {
    const crosshole s = crosshole_of(SENSORS, 0, gentle_bodies);
    const outcome clean = invert(&s, NULL);
    for (int i = 0; i < PICKS; i++)
        s.times[i] -= 9e-5;
    const outcome o = invert(&s, NULL);
    expect_as_good(&o, &clean, gentle_bodies);
}
END_TEST

START_TEST(wrong_picks_do_not_hide_among_layers) {
    const crosshole s = crosshole_of(SENSORS, 1e-5, strong_layers);
    const outcome clean = invert(&s, NULL);
    for (int i = 10; i < PICKS; i += 79)
        s.times[i] *= i % 2 ? 1.05 : 0.95;
    const outcome o = invert(&s, NULL);
    int found = 0;
    for (int i = 10; i < PICKS; i += 79)
        found += o.uses[i] == GPUSPK_PICK_WRONG;
    /* One of the eight starts in a cell that an edge crosses, which may excuse it. */
    ck_assert(found >= 7 && o.report.wrong <= found + ON_EDGES);
    expect_as_good(&o, &clean, strong_layers);
}
END_TEST

/* Random times, one time for all, the receivers in reverse, and the times of another shot. */
START_TEST(a_shot_of_junk_is_set_aside) {
    enum { SHOT = 5 };
    const velocity_fn truth = _i % 2 ? strong_layers : gentle_bodies;
    const crosshole s = crosshole_of(SENSORS, 1e-5, truth);
    const outcome clean = invert(&s, NULL);
    double junk[SENSORS], *own = s.times + SHOT * SENSORS;
    for (int i = 0; i < SENSORS; i++)
        junk[i] = (double[]){random_between(&rng, 0.009, 0.016), 0.012, own[SENSORS - 1 - i],
                             own[6 * SENSORS + i]}[_i / 2];
    memcpy(own, junk, sizeof junk);
    const outcome o = invert(&s, NULL);
    for (int i = 0; i < SENSORS; i++)
        ck_assert_int_eq((int)o.uses[SHOT * SENSORS + i], GPUSPK_PICK_WRONG);
    ck_assert_int_le(o.report.wrong, SENSORS + ON_EDGES);
    expect_as_good(&o, &clean, truth);
}
END_TEST

void add_systematic_tests(TCase *tests) {
    tcase_add_loop_test(tests, structure_is_neither_delay_nor_anisotropy, 0,
                        GPUSPK_COUNT(media) + 1);
    tcase_add_loop_test(tests, shared_delays_are_not_imaged, 0, 3);
    tcase_add_loop_test(tests, anisotropy_is_not_imaged, 0, 3);
    tcase_add_test(tests, anisotropy_in_a_noisy_ring_is_not_taken_for_delays);
    tcase_add_loop_test(tests, exact_times_through_a_lens_beside_the_sensors_are_kept, 0, 2);
    tcase_add_loop_test(tests, a_body_that_touches_the_shots_is_no_delay, 0,
                        GPUSPK_COUNT(touching));
    tcase_add_loop_test(tests, a_delay_of_neighbouring_shots_is_no_body, 0, 2);
    tcase_add_test(tests, an_early_time_zero_needs_the_kind_of_medium);
    tcase_add_test(tests, a_slightly_early_time_zero_is_accepted);
    tcase_add_test(tests, wrong_picks_do_not_hide_among_layers);
    tcase_add_loop_test(tests, a_shot_of_junk_is_set_aside, 0, 8);
}
