/* Beds that are thinner than a cell. What the cells cannot fit of them looks like delays. */
#include "support/ground.h"
#include "support/inversion.h"

enum { SENSORS = 20 };

typedef struct {
    double depth, slope, thickness; /* the depth is that at the shots */
    double contrast;                /* of the slowness */
    double noise;
} bed;

static bed present;

static double velocity_at(double x, double y) {
    const bool inside = fabs(y - present.depth - present.slope * x) < present.thickness / 2;
    return 2000 / (1 + inside * present.contrast);
}

static double with_the_bed(const double *point, int ndim) {
    return velocity_at(point[0], point[ndim - 1]);
}

static crosshole first_arrivals_through(bed given) {
    const gpuspk_grid fine = {sizeof fine, 2, {0, 0}, {0.2, 0.2}, {100, 150}};
    present = given;
    const crosshole s = crosshole_of(SENSORS, 0, velocity_at);
    const long double *times = bent_times(&fine, slowness_of(&fine, with_the_bed), s.count, s.rays);
    for (int64_t i = 0; i < s.count; i++)
        s.times[i] = (double)times[i] + given.noise * random_normal(&rng);
    return s;
}

static outcome invert_by_default(const crosshole *s) {
    return invert(s, &(gpuspk_inversion_options)GPUSPK_INVERSION_OPTIONS_INIT);
}

static void expect_no_corrections(const outcome *o) {
    ck_assert_int_eq(o->report.delayed_shots + o->report.delayed_receivers, 0);
    ck_assert(o->report.anisotropy == 0);
}

static const bed guides[] = {
    {12, 0.85, 0.7, -0.25, 5e-6}, {25, -1, 1.6, -0.35, 5e-6}, {19, -0.1, 0.9, -0.24, 5e-6}};

/* They feign delays, anisotropy or both, and the second one a doubt between the two. */
START_TEST(a_bed_that_guides_the_waves_is_no_delay) {
    const crosshole s = first_arrivals_through(guides[_i]);
    const outcome o = invert_by_default(&s);
    ck_assert_int_eq(o.report.model, GPUSPK_RAY_BENT);
    expect_no_corrections(&o);
}
END_TEST

static const bed barriers[] = {{18.6, -0.15, 1, 0.28, 2.4e-5}, {10, -0.22, 1.8, 0.17, 2.4e-5}};

/* The noise hides the bending, so the rays stay straight. */
START_TEST(a_bed_that_the_waves_avoid_is_no_delay) {
    const crosshole s = first_arrivals_through(barriers[_i]);
    const outcome o = invert_by_default(&s);
    ck_assert_int_eq(o.report.model, GPUSPK_RAY_EXACT);
    expect_no_corrections(&o);
}
END_TEST

START_TEST(a_steep_bed_across_straight_rays_is_no_delay) {
    present = (bed){29.5, -0.98, 2, 0.32, 1e-6};
    const crosshole s = crosshole_of(SENSORS, present.noise, velocity_at);
    const outcome o = invert(&s, NULL);
    expect_no_corrections(&o);
}
END_TEST

/* Its delay is no more than the bending saves, so it has to stand against a fit without it. */
START_TEST(a_late_shot_beside_a_bed_keeps_its_delay) {
    enum { SHOT = 4 };
    const crosshole s = first_arrivals_through((bed){14.2, -0.07, 2.2, 0.25, 5e-6});
    for (int i = 0; i < SENSORS; i++)
        s.times[SHOT * SENSORS + i] += 4e-4;
    const outcome o = invert_by_default(&s);
    ck_assert_int_eq(o.report.model, GPUSPK_RAY_BENT);
    for (int64_t shot = 0; shot < SENSORS; shot++)
        ck_assert_double_eq_tol((double)o.delays[0][shot * SENSORS], 4e-4 * (shot == SHOT), 4e-5);
}
END_TEST

void add_beds_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_bed_that_guides_the_waves_is_no_delay, 0, GPUSPK_COUNT(guides));
    tcase_add_loop_test(tests, a_bed_that_the_waves_avoid_is_no_delay, 0, GPUSPK_COUNT(barriers));
    tcase_add_test(tests, a_steep_bed_across_straight_rays_is_no_delay);
    tcase_add_test(tests, a_late_shot_beside_a_bed_keeps_its_delay);
}
