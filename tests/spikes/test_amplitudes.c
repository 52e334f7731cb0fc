/* Which amplitudes are a unit's own: beside noise, and when they change within a recording. */
#include "frontend/spikes/amplitudes.h"
#include "frontend/spikes/levels.h"
#include "support/simulated.h"

enum { SPIKES = 240, APART = 1000 };

typedef enum {
    STEPS,
    DIP,
    RISE,
    RAMP,
    STRANGER,
    SILENT_BESIDE_ONE,
    TAKING_TURNS,
    BURST,
    KINDS
} kind;

static double size_of(kind which, int i) {
    switch (which) {
    case STEPS: return i < 80 ? 1.18 : i < 160 ? 1 : 0.8;
    case DIP: return i > 60 && i < 130 ? 0.8 : i % 3 == 0 ? 0.55 : 1;
    case RISE: return i > 200 && i != 220 ? 1.25 : 1;
    case RAMP: return i < 100 ? 1 : 1 - 0.45 * (i - 100) / (SPIKES - 100);
    case STRANGER: return random_below(&rng, 5) ? 0.75 : 1;
    case SILENT_BESIDE_ONE: return i % 2 ? 0.75 : i < 120 ? 1 : 0;
    case TAKING_TURNS: return i / 15 % 2 ? 0.75 : 1;
    default: return i >= 100 && i < 115 ? 0.75 : 1;
    }
}

/* The range starts at valleys on both sides. The dip has a stranger too, which must stay outside.
 */
START_TEST(a_range_follows_its_unit_and_no_other_neuron) {
    const double least[KINDS] = {0.8, 0.8, 1, 0.55}, most[KINDS] = {1.18, 1, 1.25, 1};
    seed(_i);
    for (kind which = STEPS; which < KINDS; which++) {
        gpuspk_course course = {0};
        double range[] = {27, 30, 33};
        for (int i = 0; i < SPIKES; i++) {
            const double size = size_of(which, i);
            const bool bursts = which == BURST && size < 1;
            course.times[course.count] = bursts ? 99 * APART + i : i * APART;
            course.amplitudes[course.count] = (float)(30 * size + random_normal(&rng));
            course.count += size > 0;
        }
        gpuspk_follow_levels(&course, (int64_t)SPIKES * APART, range);
        EXPECT(which < STRANGER
                   ? range[0] < 30 * least[which] - 2.5 && range[2] > 30 * most[which] + 2.5 &&
                         (which != DIP || range[0] > 17.5)
                   : range[0] == 27 && range[2] == 33,
               "kind %d gets %g to %g", which, range[0], range[2]);
    }
}
END_TEST

/* Ten minutes of noise with a deviation of 1.5, and 6000 spikes of a unit of a size, or of none. */
static double *noisy_tally(const gpuspk_score_noise *noise, double size) {
    double *tally = test_memory(GPUSPK_AMPLITUDE_BINS, sizeof *tally);
    const double least = noise->threshold / 1.5;
    for (int i = 0; i < noise->crossings * exp(-least * least / 2); i++)
        gpuspk_tally_amplitude(
            tally, 0, (float)(1.5 * sqrt(least * least - 2 * log(random_between(&rng, 1e-9, 1)))));
    for (int i = 0; i < 6000; i++) {
        const double amplitude = size + 1.5 * random_normal(&rng);
        if (amplitude > noise->threshold)
            gpuspk_tally_amplitude(tally, 0, (float)amplitude);
    }
    return tally;
}

/* At 6 deviations the two densities cross at 4.1, and noise passes 5.7 once in ten recordings. */
START_TEST(a_floor_weighs_false_spikes_against_true_ones) {
    const gpuspk_score_noise noise = {1.5, 9e5, 5};
    seed(0);
    ck_assert_double_eq_tol(gpuspk_noise_floor(noisy_tally(&noise, 9), 0, 9, &noise, 8), 6.2, 0.2);
    ck_assert_double_eq_tol(gpuspk_noise_floor(noisy_tally(&noise, 0), 0, 9, &noise, 8), 8.5, 0.1);
    ck_assert_double_eq_tol(gpuspk_noise_floor(noisy_tally(&noise, 3.7), 0, 3.7, &noise, 8), 8.5,
                            0.1);
}
END_TEST

/* Distant neurons add ever more spikes towards the threshold, with a unit above them and without.
 */
START_TEST(a_mode_ends_where_the_counts_rise_again) {
    const gpuspk_score_noise noise = {1.5, 0, 5};
    seed(0);
    double *tally = noisy_tally(&noise, _i ? 10 : -10);
    for (int i = 0; i < 8000; i++)
        gpuspk_tally_amplitude(tally, 0,
                               (float)(5 - (_i ? 1 : 3) * log(random_between(&rng, 1e-9, 1))));
    ck_assert_double_eq_tol(gpuspk_foot_of_mode(tally, 0, 10, 5, &noise, 8), _i ? 7.4 : 8,
                            _i ? 0.5 : 1e-9);
}
END_TEST

/* A slow unit of 9 is only a shoulder of the distant neurons' spikes. */
START_TEST(a_mode_that_is_far_outnumbered_keeps_the_usual_threshold) {
    const gpuspk_score_noise noise = {1.5, 0, 5};
    double *tally = test_memory(GPUSPK_AMPLITUDE_BINS, sizeof *tally);
    seed(_i);
    for (int i = 0; i < 650; i++)
        gpuspk_tally_amplitude(
            tally, 0,
            (float)(i < 50 ? 9 + 1.5 * random_normal(&rng) : 5 + 1.6 * fabs(random_normal(&rng))));
    ck_assert_double_eq(gpuspk_foot_of_mode(tally, 0, 9, 5, &noise, 8), 8);
}
END_TEST

/* The unit's spikes shrink in bursts, so its mode reaches down to those of distant neurons. */
START_TEST(a_broad_range_ends_before_the_distant_neurons) {
    double *tally = test_memory(GPUSPK_AMPLITUDE_BINS, sizeof *tally), range[3];
    seed(_i);
    for (int i = 0; i < 3000; i++)
        gpuspk_tally_amplitude(tally, 0,
                               (float)(i % 2   ? 8 + 3 * fabs(random_normal(&rng))
                                       : i % 6 ? 26 + 3 * random_normal(&rng)
                                               : 18 + 3 * random_normal(&rng)));
    gpuspk_amplitude_ranges(1, tally, (double[]){0, 25, 0}, range);
    EXPECT(range[0] > 12 && range[0] < 18, "the range starts at %g", range[0]);
}
END_TEST

/* One spike in twelve is the unit's, and the first three happen to be. */
START_TEST(a_level_that_is_there_all_the_time_is_not_the_units) {
    gpuspk_course course = {.count = SPIKES};
    double range[] = {27, 30, 33};
    for (int i = 0; i < SPIKES; i++) {
        course.times[i] = (int64_t)(i < 3 ? i : i + 3) * APART;
        course.amplitudes[i] = i < 3 || i % 12 == 0 ? 30 : 18;
    }
    gpuspk_follow_levels(&course, (int64_t)(SPIKES + 3) * APART, range);
    ck_assert_double_eq(range[0], 27);
}
END_TEST

void add_amplitudes_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_range_follows_its_unit_and_no_other_neuron, 0, 4);
    tcase_add_test(tests, a_floor_weighs_false_spikes_against_true_ones);
    tcase_add_loop_test(tests, a_mode_ends_where_the_counts_rise_again, 0, 2);
    tcase_add_loop_test(tests, a_mode_that_is_far_outnumbered_keeps_the_usual_threshold, 0, 3);
    tcase_add_loop_test(tests, a_broad_range_ends_before_the_distant_neurons, 0, 3);
    tcase_add_test(tests, a_level_that_is_there_all_the_time_is_not_the_units);
}
