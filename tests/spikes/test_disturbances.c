/* gpuspk_sort() on recordings whose size, reference or noise is not as it should be. */
#include "support/sorted_tissue.h"

static void expect_sort(const tissue *t, double least) {
    gpuspk_sort_report r;
    gpuspk_units *units = sort_tissue(t, NULL, &r);
    expect_truth(t, &r, least);
    ck_assert_int_eq(r.motion.bins, 0);
    gpuspk_units_destroy(units);
}

/* Halfway, all spikes grow by a little or by much. The noise stays. */
START_TEST(a_step_in_all_sizes_splits_no_unit_and_feigns_no_drift) {
    tissue day = record_drifting(16, 6, 3, 10 * (int64_t)RATE, NULL);
    for (int64_t i = 0; i < day.spikes.count; i++)
        if (2 * day.spikes.times[i] > day.samples)
            add_spike(&day, day.spikes.templates[i], day.spikes.times[i], _i ? 280 : 110, 1);
    expect_sort(&day, 0.95);
}
END_TEST

START_TEST(a_step_in_the_gain_is_refused) {
    const tissue day = record_drifting(8, 3, 3, 10 * (int64_t)RATE, NULL);
    for (int64_t i = day.samples * day.channels / 2; i < day.samples * day.channels; i++)
        day.counts[i] *= _i ? 0.1 : 2;
    const gpuspk_recording r = recording_of(&day);
    gpuspk_sort_options options = GPUSPK_SORT_OPTIONS_INIT;
    gpuspk_units *units;
    REFUSED(gpuspk_sort(ctx, &r, &options, &units), GPUSPK_ERROR_NO_SOLUTION, "the gain of");
    options.unchecked = 1;
    OK(gpuspk_sort(ctx, &r, &options, &units));
    gpuspk_units_destroy(units);
}
END_TEST

START_TEST(a_step_in_the_noise_alone_is_sorted_and_reported) {
    const tissue day = record_drifting(8, 3, 3, 10 * (int64_t)RATE, NULL);
    for (int64_t i = day.samples * day.channels / 2; i < day.samples * day.channels; i++)
        day.counts[i] += 25 * random_normal(&rng);
    gpuspk_sort_report r;
    gpuspk_units *units = sort_tissue(&day, NULL, &r);
    expect_truth(&day, &r, 0.9);
    ck_assert_int_le(llabs(2 * r.surge_samples - day.samples), day.samples / 10);
    gpuspk_units_destroy(units);
}
END_TEST

/* It doubles the samples' deviation, but raises the scores by much more. */
START_TEST(noise_in_the_band_of_the_spikes_makes_no_unit) {
    const tissue day = record_drifting(16, 6, 3, 20 * (int64_t)RATE, NULL);
    for (int64_t c = 0; c < day.channels; c++) {
        double once = 0, twice = 0;
        for (int64_t t = day.samples * 2 / 5; t < day.samples * 11 / 20; t++) {
            once = 0.6 * once + random_normal(&rng);
            twice = 0.6 * twice + once;
            day.counts[t * day.channels + c] += 11 * twice;
        }
    }
    expect_sort(&day, 0.85);
}
END_TEST

/* For the last two fifths of the time, the smaller unit is under the noise. */
START_TEST(a_unit_that_noise_hides_for_long_is_not_good) {
    tissue day = record_drifting(8, 2, 3, 10 * (int64_t)RATE, NULL);
    for (int64_t i = 0; i < day.spikes.count; i++)
        add_spike(&day, day.spikes.templates[i], day.spikes.times[i],
                  day.spikes.templates[i] ? -130 : 400, 1);
    for (int64_t i = day.samples * day.channels * 3 / 5; i < day.samples * day.channels; i++)
        day.counts[i] += 60 * random_normal(&rng);
    gpuspk_sort_report r;
    gpuspk_units *units = sort_tissue(&day, NULL, &r);
    ck_assert_int_eq(r.unit_count, 2);
    ck_assert(r.units[0].good && !r.units[1].good);
    ck_assert_double_eq_tol(r.units[1].missed,
                            1 - 2.0 * (double)r.units[1].spikes / (double)day.spikes.count, 0.08);
    gpuspk_units_destroy(units);
}
END_TEST

START_TEST(a_tetrode_is_sorted_after_a_common_average) {
    const tissue day = record_tissue(4, 2, 1);
    for (double *x = day.counts; x < day.counts + 4 * day.samples; x += 4) {
        const double average = (x[0] + x[1] + x[2] + x[3]) / 4;
        for (int c = 0; c < 4; c++)
            x[c] -= average;
    }
    /* The average moves the units' centres of mass, by which they are numbered. */
    for (int64_t i = 0; i < day.spikes.count; i++)
        day.spikes.templates[i] ^= 1;
    expect_sort(&day, 0.9);
}
END_TEST

START_TEST(a_reference_that_is_loose_for_a_while_costs_no_spikes) {
    const tissue day = record_drifting(16, 4, 5, 9 * (int64_t)RATE, NULL);
    for (int64_t t = day.samples / 3; t < 2 * day.samples / 3; t++) {
        const double common = 100 * random_normal(&rng);
        for (int64_t c = 0; c < day.channels; c++)
            day.counts[t * day.channels + c] += common * (1 + 0.1 * sin((double)c));
    }
    expect_sort(&day, 0.95);
}
END_TEST

START_TEST(the_harmonics_of_the_mains_split_no_unit) {
    const tissue day = record_drifting(4, 2, 5, 20 * (int64_t)RATE, NULL);
    for (int64_t t = 0; t < day.samples; t++) {
        double hum = 0;
        for (int k = 1; k < 14; k += 2)
            hum += 2000 * sin(2 * M_PI * (_i ? 60.03 : 50.02) * k * (double)t / RATE + k) / (k * k);
        for (int c = 0; c < 4; c++)
            day.counts[4 * t + c] += hum * (0.7 + 0.2 * c);
    }
    expect_sort(&day, 0.9);
}
END_TEST

/* Half of the channels keep a third of the noise, as an amplifier's own. */
START_TEST(channels_that_keep_some_noise_are_dead_too) {
    const tissue day = record_drifting(16, 4, 5, 9 * (int64_t)RATE, NULL);
    for (int64_t i = 8 * day.samples; i < 16 * day.samples; i++)
        day.counts[i] = i % 16 < 8 ? 3.5 * random_normal(&rng) : day.counts[i];
    gpuspk_sort_report r;
    gpuspk_units *units = sort_tissue(&day, NULL, &r);
    ck_assert_int_eq(r.bad_channel_count, 8);
    for (int i = 0; i < 8; i++)
        ck_assert_int_le(llabs(2 * r.bad_channels[i].samples - day.samples), day.samples / 10);
    gpuspk_units_destroy(units);
}
END_TEST

/* The pulses come at uneven intervals, and fall off with distance as a spike does. */
START_TEST(the_edges_of_light_pulses_are_no_good_units) {
    const tissue day = record_drifting(32, 4, 5, 6 * (int64_t)RATE, NULL);
    for (int64_t first = 300; first < day.samples - 400; first += 600 + random_below(&rng, 600))
        for (int64_t i = 0; i < 150 * day.channels; i++)
            day.counts[first * day.channels + i] -= 400 * exp((double)-(i % day.channels) / 6);
    gpuspk_sort_report r;
    gpuspk_units *units = sort_tissue(&day, NULL, &r);
    int64_t good = 0, artefacts = 0;
    for (int64_t unit = 0; unit < r.unit_count; unit++) {
        good += r.units[unit].good;
        artefacts += r.units[unit].artefact;
    }
    ck_assert(good == 4 && artefacts >= 2);
    gpuspk_units_destroy(units);
}
END_TEST

void add_disturbances_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_step_in_all_sizes_splits_no_unit_and_feigns_no_drift, 0, 2);
    tcase_add_loop_test(tests, a_step_in_the_gain_is_refused, 0, 2);
    tcase_add_test(tests, a_step_in_the_noise_alone_is_sorted_and_reported);
    tcase_add_test(tests, noise_in_the_band_of_the_spikes_makes_no_unit);
    tcase_add_test(tests, a_unit_that_noise_hides_for_long_is_not_good);
    tcase_add_test(tests, a_tetrode_is_sorted_after_a_common_average);
    tcase_add_test(tests, a_reference_that_is_loose_for_a_while_costs_no_spikes);
    tcase_add_loop_test(tests, the_harmonics_of_the_mains_split_no_unit, 0, 2);
    tcase_add_test(tests, channels_that_keep_some_noise_are_dead_too);
    tcase_add_test(tests, the_edges_of_light_pulses_are_no_good_units);
}
