#include "support/ground.h"
#include "support/inversion.h"

#include <pthread.h>

enum { PHONES = 24, MOST_PICKS = 7 * PHONES };

#define NOISE 2e-4

static const gpuspk_inversion_options defaults = GPUSPK_INVERSION_OPTIONS_INIT;

static double hills(double x) {
    return 2 * sin(x / 9);
}

static double below_hills(const double *point, int ndim) {
    const double depth = hills(point[0]) - point[ndim - 1];
    return depth < -0.15 ? NAN : 500 + 30 * depth + 150 * sin(point[0] / 8) * fmin(depth / 5, 1);
}

static double hilly_truth(double x, double y) {
    return below_hills((double[]){x, fmin(y, hills(x))}, 2);
}

static double level_truth(double x, double y) {
    return linear_gradient((double[]){x, y}, 2);
}

static void add_noise(crosshole *s, double noise) {
    seed(7);
    for (int64_t i = 0; i < s->count; i++)
        s->times[i] += noise * random_normal(&rng);
}

static void trace_on(const gpuspk_grid *fine, medium_fn velocity, crosshole *s) {
    const long double *times = bent_times(fine, slowness_of(fine, velocity), s->count, s->rays);
    for (int64_t i = 0; i < s->count; i++)
        s->times[i] = (double)times[i];
}

/* Geophones 2 apart, with a shot beside every fourth. */
static crosshole refraction_line(bool hilly) {
    crosshole s = {0, test_memory(MOST_PICKS, 4 * sizeof(double)),
                   test_memory(MOST_PICKS, sizeof(double))};
    for (int shot = -1; shot <= 2 * PHONES; shot += 8)
        for (int phone = 0; phone < 2 * PHONES; phone += 2, s.count++) {
            double *ray = s.rays + 4 * s.count;
            memcpy(ray, (double[]){shot, hilly * hills(shot), phone, hilly * hills(phone)},
                   4 * sizeof *ray);
            s.times[s.count] = time_in_gradient(ray, ray + 2, 2);
        }
    if (hilly)
        trace_on(&(gpuspk_grid){sizeof(gpuspk_grid), 2, {-2, -21}, {0.3, 0.3}, {168, 78}},
                 below_hills, &s);
    add_noise(&s, NOISE);
    return s;
}

static double two_discs(double x, double y) {
    return 2000 + 200 * (tanh(4 - hypot(x - 8, y - 9)) - tanh(4 - hypot(x - 12, y - 21)));
}

static double with_two_discs(const double *point, int ndim) {
    return two_discs(point[0], point[ndim - 1]);
}

static crosshole bent_crosshole(void) {
    crosshole s = crosshole_of(16, 0, two_discs);
    trace_on(&(gpuspk_grid){sizeof(gpuspk_grid), 2, {0, 0}, {0.4, 0.4}, {50, 75}}, with_two_discs,
             &s);
    add_noise(&s, 1e-5);
    return s;
}

static outcome invert_with(const crosshole *s, gpuspk_ray_model model, gpuspk_method method) {
    gpuspk_inversion_options options = GPUSPK_INVERSION_OPTIONS_INIT;
    options.model = model;
    options.method = method;
    return invert(s, &options);
}

START_TEST(a_refraction_line_fits_to_its_noise) {
    const bool hilly = _i % 2;
    const crosshole s = refraction_line(hilly);
    gpuspk_inversion_options options = GPUSPK_INVERSION_OPTIONS_INIT;
    options.errors = _i / 2 ? tensor_of(GPUSPK_F64, 1, (int64_t[]){1}, (double[]){NOISE}) : NULL;
    const outcome o = invert(&s, &options);
    ck_assert(o.report.model == GPUSPK_RAY_BENT && o.report.on_surface);
    ck_assert(o.report.wrong == 0 && o.report.delayed_shots + o.report.delayed_receivers == 0);
    /* The image takes up at most half of the noise's variance. The top half cell has the velocity
     * of its centre, which makes the nearest third of the picks early by up to 0.3 ms. */
    ck_assert(o.report.rms > 0.7 * NOISE && o.report.rms < hypot(NOISE, 1.3e-4));
    ck_assert_double_lt(velocity_error(&o, hilly ? hilly_truth : level_truth), hilly ? 45 : 4);
    for (int64_t i = 0; i < o.cells; i++) {
        double centre[3];
        centre_of(&o.grid, i, centre);
        const double height = (centre[1] - hilly * hills(centre[0])) / o.grid.spacing[1];
        EXPECT(height < 0     ? o.slowness[i] > 0
               : height > 0.7 ? isnan(o.slowness[i]) && o.coverage[i] == 0
                              : true,
               "cell %" PRId64 " is %Lg", i, o.slowness[i]);
    }
}
END_TEST

START_TEST(exact_times_are_not_blamed_for_the_cells) {
    const crosshole s = refraction_line(false);
    for (int64_t i = 0; i < s.count; i++)
        s.times[i] = asinh(0.2 * fabs(s.rays[4 * i + 2] - s.rays[4 * i])) / 100;
    const outcome o = invert(&s, &defaults);
    ck_assert(o.report.wrong == 0 && o.report.delayed_shots + o.report.delayed_receivers == 0);
    ck_assert_double_lt(o.report.rms, 0.15 / 500); /* of the time through a cell */
}
END_TEST

START_TEST(a_buried_shot_does_not_dent_the_surface) {
    const crosshole s = refraction_line(false);
    for (int64_t i = 0; i < s.count; i++) {
        double *ray = s.rays + 4 * i;
        const double level = time_in_gradient(ray, ray + 2, 2);
        ray[1] = ray[0] > 0 && ray[0] < 2 * PHONES - 2 ? -3 : 0;
        s.times[i] += time_in_gradient(ray, ray + 2, 2) - level;
    }
    const outcome o = invert(&s, &defaults);
    for (int64_t i = 0; i < o.cells; i++)
        EXPECT(o.slowness[i] > 0, "cell %" PRId64 " is air", i);
    ck_assert_double_lt(velocity_error(&o, level_truth), 15);
}
END_TEST

START_TEST(a_line_may_count_depth_but_not_stand_upright) {
    crosshole s = refraction_line(true);
    gpuspk_inversion_options options = GPUSPK_INVERSION_OPTIONS_INIT;
    const outcome up = invert(&s, &defaults);
    for (int64_t i = 0; i < 2 * s.count; i++)
        s.rays[2 * i + 1] *= -1;
    options.depth_down = 1;
    const outcome down = invert(&s, &options);
    ck_assert_int_eq(up.cells, down.cells);
    for (int64_t i = 0, row = up.grid.shape[0]; i < up.cells; i++) {
        const long double mirrored = down.slowness[up.cells - row - i / row * row + i % row];
        EXPECT(isnan(mirrored) ? isnan(up.slowness[i])
                               : fabsl(up.slowness[i] / mirrored - 1) < 0.02,
               "cell %" PRId64 " is %Lg and %Lg", i, up.slowness[i], mirrored);
    }
    for (int64_t i = 0; i < 2 * s.count; i++)
        memcpy(s.rays + 2 * i, (double[]){0, s.rays[2 * i]}, 2 * sizeof(double));
    REFUSED(try_survey(&s, &defaults).status, GPUSPK_ERROR_NO_SOLUTION, "steeper than 45 degrees");
}
END_TEST

START_TEST(wrong_picks_and_a_late_shot_stay_out_of_the_image) {
    crosshole s = refraction_line(true);
    s.times[11] *= 10;
    s.times[125] *= 0.8;
    for (int i = 0; i < PHONES; i++)
        s.times[3 * PHONES + i] += _i * 4e-3;
    const outcome o = invert(&s, &defaults);
    ck_assert(o.uses[11] == GPUSPK_PICK_WRONG && o.uses[125] == GPUSPK_PICK_WRONG);
    ck_assert_int_eq(o.report.wrong, 2);
    ck_assert_double_eq_tol((double)o.delays[0][(int64_t)3 * PHONES], _i * 4e-3,
                            4 * NOISE / sqrt(PHONES));
    ck_assert_double_lt(velocity_error(&o, hilly_truth), 45);
}
END_TEST

START_TEST(a_sheet_of_sensors_gets_a_volume_below_it) {
    enum { SIDE = 6, SENSORS = SIDE * SIDE, PICKS = 6 * SENSORS };
    double rays[PICKS][6] = {{0}}, times[PICKS];
    for (int i = 0; i < PICKS; i++) {
        const int ends[] = {(int[]){0, 5, 14, 21, 30, 35}[i / SENSORS], i % SENSORS};
        for (int k = 0; k < 4; k++)
            rays[i][k + k / 2] = 8 * (k % 2 ? ends[k / 2] / SIDE : ends[k / 2] % SIDE);
        times[i] = time_in_gradient(rays[i], rays[i] + 3, 3) + NOISE * random_normal(&rng);
    }
    const outcome o = try_rays(matrix_of(GPUSPK_F64, PICKS, 6, *rays), times, &defaults);
    OK(o.status);
    ck_assert(o.report.on_surface && o.grid.origin[2] < -15);
    for (int64_t i = 0; i < o.cells; i++) {
        double centre[3];
        centre_of(&o.grid, i, centre);
        EXPECT(o.coverage[i] == 0 || fabsl(o.slowness[i] * linear_gradient(centre, 3) - 1) < 0.06,
               "cell %" PRId64 " has a velocity of %Lg", i, 1 / o.slowness[i]);
    }
}
END_TEST

START_TEST(rays_bend_where_that_matters) {
    const crosshole s = bent_crosshole(), gentle = crosshole_of(16, 3e-5, gentle_bodies);
    const outcome straight = invert_with(&s, GPUSPK_RAY_EXACT, GPUSPK_METHOD_LSQR),
                  chosen = invert(&s, &defaults), kept = invert(&gentle, &defaults);

    ck_assert(straight.report.model == GPUSPK_RAY_EXACT && straight.report.bending == 0);
    ck_assert(chosen.report.model == GPUSPK_RAY_BENT && chosen.report.bending > 1);
    ck_assert(kept.report.model == GPUSPK_RAY_EXACT && kept.report.bending < 1);
    ck_assert_double_lt(velocity_error(&chosen, two_discs),
                        0.85 * velocity_error(&straight, two_discs));
    const outcome sharp = invert_with(&s, GPUSPK_RAY_BENT, GPUSPK_METHOD_TV);
    ck_assert_double_lt(velocity_error(&sharp, two_discs), velocity_error(&chosen, two_discs));
}
END_TEST

static double fast_hump(double x, double y) {
    return 2000 / (1 - 0.2 * exp(-(pow(x - 10, 2) + pow(y - 12, 2)) / 16));
}

/* Bent rays interpolate, so they fit a smooth medium more closely than cells do, even here. */
START_TEST(times_along_straight_rays_keep_them) {
    const crosshole s = crosshole_of(20, 1e-6, fast_hump);
    const outcome o = invert(&s, &defaults);
    ck_assert(o.report.bending > 1 && o.report.model == GPUSPK_RAY_EXACT);
}
END_TEST

START_TEST(a_late_shot_does_not_bend_the_rays) {
    crosshole s = bent_crosshole();
    const outcome clean = invert(&s, &defaults);
    for (int i = 0; i < 16; i++)
        s.times[80 + i] += 8e-4;
    const outcome late = invert(&s, &defaults);
    ck_assert_int_eq(late.report.model, GPUSPK_RAY_BENT);
    ck_assert_double_eq_tol((double)late.delays[0][80], 8e-4, 1e-5);
    ck_assert_double_lt(velocity_error(&late, two_discs), 1.1 * velocity_error(&clean, two_discs));
}
END_TEST

static double bed_slope;

static double with_a_fast_bed(const double *point, int ndim) {
    return fabs(point[ndim - 1] - 8 - bed_slope * point[0]) < 1.5 ? 2450 : 2000;
}

/* The bed guides the waves, and its blurred image has the look of anisotropy or of a time zero. */
START_TEST(a_fast_dipping_bed_is_no_delay) {
    crosshole s = crosshole_of(20, 0, two_discs);
    bed_slope = _i ? 0.6 : 0.3;
    trace_on(&(gpuspk_grid){sizeof(gpuspk_grid), 2, {0, 0}, {0.25, 0.25}, {80, 120}},
             with_a_fast_bed, &s);
    add_noise(&s, 5e-6);
    const outcome o = invert_with(&s, GPUSPK_RAY_BENT, GPUSPK_METHOD_LSQR);
    ck_assert_int_eq(o.report.delayed_shots + o.report.delayed_receivers, 0);
    ck_assert(o.report.anisotropy == 0);
}
END_TEST

static double steps_along(const outcome *o, int64_t stride) {
    double sum = 0;
    for (int64_t i = 0; i + stride < o->cells; i++)
        if (stride > 1 || (i + 1) % o->grid.shape[0] != 0)
            sum += pow(log((double)(o->slowness[i + stride] / o->slowness[i])), 2);
    return sum;
}

START_TEST(a_given_lambda_weighs_the_steps_of_the_logarithm) {
    const crosshole s = bent_crosshole();
    gpuspk_inversion_options options = GPUSPK_INVERSION_OPTIONS_INIT;
    options.model = GPUSPK_RAY_BENT;
    options.lambda = 2e-3;
    double ratios[2];
    for (int i = 0; i < 2; i++) {
        options.vertical_weight = i ? 4 : 1;
        const outcome o = invert(&s, &options);
        const double across = steps_along(&o, 1), up = steps_along(&o, o.grid.shape[0]),
                     objective = (double)s.count * pow(o.report.rms, 2) +
                                 4e-6 * (across + pow(options.vertical_weight, 2) * up);
        ck_assert_double_eq_tol(o.report.objective, objective, 1e-6 * objective);
        ratios[i] = up / across;
    }
    ck_assert_double_lt(ratios[1], 0.7 * ratios[0]);
    options.lower = 1 / 2150.0;
    options.upper = 1 / 1700.0;
    const outcome bounded = invert(&s, &options);
    int64_t held = 0;
    for (int64_t i = 0; i < bounded.cells; i++) {
        ck_assert(bounded.slowness[i] >= options.lower && bounded.slowness[i] <= options.upper);
        held += bounded.slowness[i] == options.lower;
    }
    ck_assert(held > 0 && bounded.report.rms < 0.4 * bounded.report.rms_before);
}
END_TEST

START_TEST(differences_from_a_reference_bend_alike) {
    crosshole s = bent_crosshole();
    gpuspk_inversion_options options = GPUSPK_INVERSION_OPTIONS_INIT;
    options.model = GPUSPK_RAY_BENT;
    const outcome whole = invert(&s, &options);
    options.reference_slowness = 1 / 2100.0;
    for (int64_t i = 0; i < s.count; i++)
        s.times[i] -= distance_between(s.rays + 4 * i, s.rays + 4 * i + 2, 2) / 2100;
    const outcome parts = invert(&s, &options);
    for (int64_t i = 0; i < whole.cells; i++)
        ck_assert_ldouble_eq_tol(parts.slowness[i] / whole.slowness[i], 1, 0.005);
}
END_TEST

typedef struct {
    pthread_barrier_t *barrier;
    const crosshole *survey;
    const double **shared;
    int rank;
    gpuspk_status status;
    gpuspk_inversion_report report;
} member;

static gpuspk_status sum_over_two(void *user, gpuspk_dtype dtype, void *values, int64_t count) {
    const member *m = user;
    double *sums = malloc((size_t)count * sizeof *sums);
    m->shared[m->rank] = values;
    pthread_barrier_wait(m->barrier);
    for (int64_t i = 0; i < count && dtype == GPUSPK_F64; i++)
        sums[i] = m->shared[0][i] + m->shared[1][i];
    pthread_barrier_wait(m->barrier);
    memcpy(values, sums, (size_t)count * sizeof *sums);
    free(sums);
    return GPUSPK_OK;
}

static gpuspk_status invert_as(member *m, gpuspk_context *own, gpuspk_tensor *tensors[2]) {
    const int64_t shape[] = {m->survey->count, 4};
    gpuspk_inversion_options options = GPUSPK_INVERSION_OPTIONS_INIT;
    gpuspk_grid grid = GPUSPK_GRID_UNKNOWN;
    gpuspk_image image = GPUSPK_IMAGE_INIT;
    options.rank = m->rank;
    options.ranks = 2;
    options.sum = sum_over_two;
    options.sum_user = m;
    for (int i = 0; i < 2; i++)
        if (gpuspk_tensor_create(own, GPUSPK_F64, 2 - i, shape, &tensors[i]) ||
            gpuspk_tensor_write(tensors[i], GPUSPK_HOST, i ? m->survey->times : m->survey->rays,
                                shape[0] * (i ? 8 : 32)))
            return GPUSPK_ERROR_MEMORY;
    const gpuspk_rays rays = {sizeof rays, .segments = tensors[0]};
    const gpuspk_status status =
        gpuspk_invert(&rays, tensors[1], &options, &grid, &image, &m->report);
    gpuspk_image_release(&image);
    return status;
}

static void *run_member(void *argument) {
    member *m = argument;
    gpuspk_context *own = NULL;
    gpuspk_tensor *tensors[2] = {NULL, NULL};
    m->status = gpuspk_context_create(NULL, &own);
    m->status = m->status ? m->status : invert_as(m, own, tensors);
    gpuspk_tensor_destroy(tensors[0]);
    gpuspk_tensor_destroy(tensors[1]);
    gpuspk_context_destroy(own);
    return NULL;
}

START_TEST(a_team_divides_the_sources) {
    const crosshole s = _i ? bent_crosshole() : refraction_line(true);
    const outcome alone = invert(&s, &defaults);
    pthread_barrier_t barrier;
    pthread_t other;
    const double *shared[2];
    member team[] = {{&barrier, &s, shared, 0, GPUSPK_OK, GPUSPK_INVERSION_REPORT_INIT},
                     {&barrier, &s, shared, 1, GPUSPK_OK, GPUSPK_INVERSION_REPORT_INIT}};
    pthread_barrier_init(&barrier, NULL, 2);
    ck_assert_int_eq(pthread_create(&other, NULL, run_member, &team[1]), 0);
    run_member(&team[0]);
    pthread_join(other, NULL);
    pthread_barrier_destroy(&barrier);
    ck_assert(team[0].status == GPUSPK_OK && team[1].status == GPUSPK_OK);
    ck_assert_double_eq_tol(team[1].report.bending, alone.report.bending, 1e-3);
    ck_assert(team[0].report.objective == team[1].report.objective);
    ck_assert_double_eq_tol(team[0].report.objective / alone.report.objective, 1, 0.05);
}
END_TEST

/* Its inverse is the attenuation: 0 but for a body of each sign. */
static double two_signs(double x, double y) {
    return 1 /
           (exp(-pow(hypot(x - 8, y - 9) / 3, 4)) - exp(-pow(hypot(x - 12, y - 21) / 3, 4)) / 2);
}

START_TEST(attenuation_may_be_zero_or_negative) {
    const crosshole s = crosshole_of(16, _i % 2 ? 0.02 : 0, two_signs);
    gpuspk_inversion_options options = GPUSPK_INVERSION_OPTIONS_INIT;
    options.quantity = GPUSPK_QUANTITY_ATTENUATION;
    options.method = _i / 2 ? GPUSPK_METHOD_TV : GPUSPK_METHOD_LSQR;
    const outcome o = invert(&s, &options);
    ck_assert_int_eq(o.report.picks, s.count);
    double errors = 0, squares = 0, centre[3];
    for (int64_t i = 0; i < o.cells; i++) {
        centre_of(&o.grid, i, centre);
        errors += pow((double)o.slowness[i] - 1 / two_signs(centre[0], centre[1]), 2);
        squares += pow(two_signs(centre[0], centre[1]), -2);
    }
    ck_assert_double_lt(sqrt(errors / squares), _i / 2 ? 0.25 : 0.6);
}
END_TEST

START_TEST(the_commands_save_and_project_a_bent_image) {
    const crosshole s = refraction_line(true);
    write_crosshole("line.csv", &s, "sx [m],sz [m],rx [m],rz [m],time [s]");
    EXPECT_RUN(0, "so the rays are bent; the last coordinate is taken as elevation",
               "gpuspk reconstruct line.csv -o s.npy --png plain.png --residuals r.npy");
    ck_assert(strstr(file_text("s.json"), "\"model\": \"bent\""));
    EXPECT_RUN(0, "t.npy", "gpuspk project s.npy --rays line.csv -o t.npy");
    gpuspk_tensor *loaded[2];
    OK(gpuspk_tensor_load(ctx, "t.npy", NULL, &loaded[0]));
    OK(gpuspk_tensor_load(ctx, "r.npy", NULL, &loaded[1]));
    const long double *times = values_of(own_tensor(loaded[0])),
                      *residuals = values_of(own_tensor(loaded[1]));
    for (int64_t i = 0; i < s.count; i++)
        ck_assert_double_eq_tol((double)(times[i] + residuals[i]), s.times[i], 1e-9);
    EXPECT_RUN(0, "b.npy", "gpuspk project line.csv --transpose --volume s.npy -o b.npy");
    EXPECT_RUN(2, "--volume", "gpuspk project line.csv --transpose --grid s.json -o b.npy");
    EXPECT_RUN(1, "--model bent", "gpuspk reconstruct line.csv --model exact -o e.npy");
    EXPECT_RUN(
        0, "v.vtk",
        "gpuspk reconstruct line.csv -o v.vtk --png rays.png --draw-rays --fit-png fit.png && "
        "! cmp -s plain.png rays.png && test -s fit.png");
    ck_assert(strstr(file_text("v.vtk"), "velocity m/s\nBINARY\nDATASET STRUCTURED_POINTS\n"));
    write_crosshole("deep.csv", &s, "sx,shot depth,rx,receiver depth,time");
    EXPECT_RUN(0, "taken as depth", "gpuspk reconstruct deep.csv --iterations 1 -o d.npy");
    const crosshole sums = crosshole_of(8, 0, two_signs);
    write_crosshole("sums.csv", &sums, "sx,sy,rx,ry,time");
    EXPECT_RUN(0, "constant attenuation",
               "gpuspk reconstruct sums.csv --quantity attenuation -o a.csv");
    ck_assert(strstr(file_text("a.csv"), "x,y,attenuation,coverage\n"));
    write_crosshole("loss.csv", &sums, "sx,sy,rx,ry,attenuation");
    EXPECT_RUN(1, "--quantity", "gpuspk reconstruct loss.csv -o l.csv");
    EXPECT_RUN(0, "l.csv",
               "sed '1s/$/,time,err/; 2,$s/$/,7,1e-9/' loss.csv > both.csv && "
               "gpuspk reconstruct both.csv --quantity attenuation -o l.csv && cmp a.csv l.csv");
}
END_TEST

void add_bending_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_refraction_line_fits_to_its_noise, 0, 4);
    tcase_add_test(tests, exact_times_are_not_blamed_for_the_cells);
    tcase_add_test(tests, a_buried_shot_does_not_dent_the_surface);
    tcase_add_test(tests, a_line_may_count_depth_but_not_stand_upright);
    tcase_add_loop_test(tests, wrong_picks_and_a_late_shot_stay_out_of_the_image, 0, 2);
    tcase_add_test(tests, a_sheet_of_sensors_gets_a_volume_below_it);
    tcase_add_test(tests, rays_bend_where_that_matters);
    tcase_add_test(tests, times_along_straight_rays_keep_them);
    tcase_add_test(tests, a_late_shot_does_not_bend_the_rays);
    tcase_add_loop_test(tests, a_fast_dipping_bed_is_no_delay, 0, 2);
    tcase_add_test(tests, a_given_lambda_weighs_the_steps_of_the_logarithm);
    tcase_add_test(tests, differences_from_a_reference_bend_alike);
    tcase_add_loop_test(tests, a_team_divides_the_sources, 0, 2);
    tcase_add_loop_test(tests, attenuation_may_be_zero_or_negative, 0, 4);
    tcase_add_test(tests, the_commands_save_and_project_a_bent_image);
}
