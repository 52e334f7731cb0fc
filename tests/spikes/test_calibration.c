/* The library's judgements of a recording, its guards, and ranges of amplitudes. */
#include "frontend/spikes/amplitudes.h"
#include "frontend/spikes/misfits.h"
#include "frontend/spikes/sites.h"
#include "support/tissue.h"

START_TEST(a_layout_is_kept_or_corrected) {
    const gpuspk_sample_type truth = (gpuspk_sample_type)_i;
    const tissue day = record_tissue(12, 3, 1);
    write_flat("r.dat", &day, truth, 12, NULL);
    const char *bytes = file_text("r.dat");
    for (int said = 0; said <= GPUSPK_SAMPLE_FLOAT64; said++) {
        gpuspk_sample_type type = (gpuspk_sample_type)said;
        OK(gpuspk_judge_sample_type(bytes, 1 << 19, &type));
        EXPECT(type == truth, "type %d, said to be %d, is judged %d", truth, said, type);
    }
    const int64_t said[] = {12, 11, 13, 6, 24, 1, 385};
    for (int i = 0; i < GPUSPK_COUNT(said); i++) {
        int64_t channels = said[i];
        OK(gpuspk_judge_channels(bytes, 1 << 19, truth, &channels));
        EXPECT(channels == 12, "%" PRId64 " channels are judged %" PRId64, said[i], channels);
    }
}
END_TEST

/* Its noise soon loses its correlation, and a third of the rate is in phase every third sample. */
START_TEST(a_tetrodes_channels_are_counted_under_a_tone_and_when_doubled) {
    enum { VALUES = 1 << 17 };
    float *x = test_memory(VALUES, sizeof *x), last[4] = {0};
    for (int i = 0; i < VALUES; i++) {
        const int sample = i / 4;
        const float noise = (float)random_normal(&rng);
        x[i] = noise + last[i % 4] + (_i ? 4 * sinf(2.0944F * (float)(sample % 3)) : 0);
        last[i % 4] = noise;
    }
    int64_t channels = _i ? 4 : 8;
    OK(gpuspk_judge_channels(x, VALUES * sizeof *x, GPUSPK_SAMPLE_FLOAT32, &channels));
    ck_assert_int_eq(channels, 4);
}
END_TEST

/* The channels have no offsets, and their noise has forgotten itself after two samples. */
START_TEST(one_channel_too_many_is_told_under_shared_noise) {
    enum { VALUES = 1 << 17, CHANNELS = 32 };
    float *x = test_memory(VALUES, sizeof *x), last[CHANNELS] = {0}, shared = 0;
    for (int i = 0; i < VALUES; i++) {
        const float noise = (float)random_normal(&rng);
        shared = i % CHANNELS ? shared : 1.2F * (float)random_normal(&rng);
        x[i] = noise + last[i % CHANNELS] + shared;
        last[i % CHANNELS] = noise;
    }
    int64_t channels = CHANNELS + _i;
    OK(gpuspk_judge_channels(x, VALUES * sizeof *x, GPUSPK_SAMPLE_FLOAT32, &channels));
    ck_assert_int_eq(channels, CHANNELS);
}
END_TEST

START_TEST(unsigned_samples_are_told_under_a_large_hum) {
    enum { VALUES = 1 << 16 };
    uint16_t *x = test_memory(VALUES, sizeof *x);
    for (int i = 0; i < VALUES; i++)
        x[i] = (uint16_t)(32768 + 40 * random_normal(&rng) +
                          5000 * sin(i / 1500.0) * (1 + 0.4 * sin(i % 16 * 2.5)));
    gpuspk_sample_type type = _i ? GPUSPK_SAMPLE_INT32 : GPUSPK_SAMPLE_INT16;
    OK(gpuspk_judge_sample_type(x, VALUES * sizeof *x, &type));
    ck_assert_int_eq(type, GPUSPK_SAMPLE_UINT16);
}
END_TEST

START_TEST(a_staggered_probes_sites_are_found_and_numbered) {
    enum { SITES = 96 };
    double sites[SITES][2], kept[SITES][2];
    int32_t truth[SITES], ours[SITES];
    int64_t count = 0;
    for (int i = 0, row = 0; i < SITES; row = ++i / 2) {
        sites[i][0] = (double[]){27, 59, 11, 43}[i % 4];
        sites[i][1] = 20 * row;
        kept[count][0] = 70 - sites[i][0];
        kept[count][1] = sites[i][1] + 20;
        truth[count] = i;
        count += i != 3 && i != 47 && i != 48 && i != 70;
    }
    gpuspk_number_sites(count, *kept, ours);
    ck_assert_mem_eq(ours, truth, 4 * (size_t)count);
    gpuspk_find_sites(count, *kept, SITES, *sites, ours);
    ck_assert_mem_eq(ours, truth, 4 * (size_t)count);
    for (int i = 0; i < SITES; i++)
        sites[i][0] += 250;
    gpuspk_find_sites(count, *kept, SITES, *sites, ours);
    ck_assert(ours[0] == -1 && ours[count - 1] == -1);
}
END_TEST

static void add_mode(double *tally, int32_t number, int count, double low, double high) {
    for (int i = 0; i < count; i++)
        gpuspk_tally_amplitude(tally, number, (float)random_between(&rng, low, high));
}

/* With smaller and larger strangers; bursting; silent beside a stranger; and shrunk. The gain is 2.
 */
START_TEST(a_range_holds_a_units_own_mode) {
    seed(_i);
    double *tally = test_memory(5, GPUSPK_AMPLITUDE_BINS * sizeof *tally), ranges[5][3];
    const double expected[5][3] = {{0, 20}, {0, 15}, {0, 25}, {0, 30}, {0, 20}};
    add_mode(tally, 0, 200, 36, 44);
    add_mode(tally, 0, 300, 26, 30);
    add_mode(tally, 1, 200, 27, 33);
    add_mode(tally, 1, 60, 42, 48);
    add_mode(tally, 2, 400, 25, 60);
    add_mode(tally, 3, 100, 18, 22);
    add_mode(tally, 4, 200, 34, 40);
    ck_assert_double_eq_tol(gpuspk_amplitude_ranges(5, tally, *expected, *ranges), 2, 0.1);
    ck_assert(ranges[0][0] > 30 && ranges[0][0] < 36 && ranges[0][2] > 44);
    ck_assert(ranges[1][0] < 27 && ranges[1][2] > 33 && ranges[1][2] < 42);
    ck_assert(ranges[2][0] < 25 && ranges[2][2] > 60 && ranges[3][0] > 22);
    ck_assert_double_eq_tol(ranges[4][1], 37, 1);
    /* Sizes in other units than the data's, such as microvolts beside volts, change nothing. */
    for (int power = -24; power <= 24; power += 48) {
        double scaled[5][3] = {{0}}, again[5][3];
        for (int k = 0; k < 5; k++)
            scaled[k][1] = ldexp(expected[k][1], power);
        ck_assert_double_eq_tol(ldexp(gpuspk_amplitude_ranges(5, tally, *scaled, *again), power), 2,
                                0.1);
        for (int k = 0; k < 5; k++)
            ck_assert_double_eq_tol(log2(again[k][1] / ranges[k][1]), 0, 1.0 / 32); /* a bin */
    }
}
END_TEST

/* Two templates of one shape, and spikes of 6, 10, 20 and 60. */
START_TEST(amplitudes_and_thresholds_decide_a_spikes_template) {
    double shapes[2][4] = {{0.5, -0.5, 0.5, 0.5}, {0.5, -0.5, 0.5, 0.5}}, data[400] = {0};
    for (int i = 0; i < 16; i++)
        data[50 + i / 4 * 80 + i % 4] = (double[]){6, 10, 20, 60}[i / 4] * shapes[0][i % 4];
    gpuspk_matcher_options options = GPUSPK_MATCHER_OPTIONS_INIT;
    options.amplitudes = matrix_of(GPUSPK_F64, 2, 3, (double[]){15, 20, 30, 4, 9, 14});
    options.thresholds = tensor_of(GPUSPK_F32, 1, (int64_t[]){2}, (double[]){12, _i ? 5 : 7});
    const gpuspk_tensor *templates = tensor_of(GPUSPK_F32, 3, (int64_t[]){2, 4, 1}, *shapes);
    gpuspk_tensor *samples = matrix_of(GPUSPK_F32, 400, 1, data);
    gpuspk_matcher *matcher;
    gpuspk_spikes spikes = GPUSPK_SPIKES_INIT;
    OK(gpuspk_matcher_create(templates, &options, &matcher));
    OK(gpuspk_matcher_run(matcher, samples, samples, &spikes));
    ck_assert_int_eq(spikes.count, 2 + _i);
    const long double *numbers = values_of(spikes.templates), *left = values_of(samples);
    ck_assert(numbers[0] == 1 && numbers[_i] == 1 && numbers[_i + 1] == 0);
    ck_assert(fabsl(left[210]) < 1e-4 && left[290] == 30);
    gpuspk_spikes_release(&spikes);
    gpuspk_matcher_destroy(matcher);
    options.amplitudes = matrix_of(GPUSPK_F64, 2, 3, (double[]){15, 20, 30, 14, 9, 4});
    REFUSED(gpuspk_matcher_create(templates, &options, &matcher), GPUSPK_ERROR_ARGUMENT,
            "no range");
}
END_TEST

START_TEST(a_wire_at_its_rail_is_not_half_of_an_int32) {
    enum { VALUES = 1 << 15 };
    int16_t *values = test_memory(VALUES, sizeof *values);
    for (int i = 0; i < VALUES; i++)
        values[i] = (int16_t)(i % 4 == 2 ? INT16_MAX : lrint(25 * random_normal(&rng)));
    gpuspk_sample_type type = GPUSPK_SAMPLE_INT16;
    OK(gpuspk_judge_sample_type(values, 2 * (int64_t)VALUES, &type));
    ck_assert_int_eq(type, GPUSPK_SAMPLE_INT16);
}
END_TEST

/* Channel 2 is noisy or dead in block 3 of the second batch, and an artefact strikes sample 2000.
 */
START_TEST(the_guards_replace_only_what_is_bad) {
    seed(0);
    const int64_t samples = 14000, n = _i % 2 ? 100 : 6, faulty = 8192 + 3 * 1024;
    const bool dead = _i >= 2;
    double *raw = test_memory(samples * n, sizeof *raw), *ones = test_memory(n, sizeof *ones);
    for (int64_t i = 0; i < samples * n; i++) {
        const bool bad = i % n == 2 && i / n >= faulty && i / n < faulty + 1024;
        raw[i] = i / n == 2000 ? 50 : (float)((!bad ? 1 : dead ? 0.1 : 20) * random_normal(&rng));
        ones[i % n] = 1;
    }
    const gpuspk_preprocessor_options options = {sizeof options,
                                                 GPUSPK_REFERENCE_NONE,
                                                 .sample_rate = 10000,
                                                 .batch = 8192,
                                                 .noise = tensor_of(GPUSPK_F32, 1, &n, ones),
                                                 .artefact_level = 4};
    const long double expected[2][12] = {
        {1990, 2011, -1, 0}, {10240, 11264, 2, dead, 11264, 12288, 2, dead, 12288, 13312, 2, dead}};
    gpuspk_preprocessor *p;
    OK(gpuspk_preprocessor_create(ctx, n, &options, &p));
    for (int64_t part = 0; part < 2; part++) {
        gpuspk_tensor *ready, *faults;
        OK(part ? gpuspk_preprocessor_flush(p, &ready)
                : gpuspk_preprocessor_push(p, matrix_of(GPUSPK_F32, samples, n, raw), &ready));
        OK(gpuspk_preprocessor_faults(p, &faults));
        const long double *listed = values_of(own_tensor(faults)),
                          *ours = values_of(own_tensor(ready));
        ck_assert_int_eq(info_of(faults).elements, part ? 12 : 4);
        for (int i = 0; i < (part ? 12 : 4); i++)
            ck_assert(listed[i] == expected[part][i]);
        for (int64_t i = 0, count = info_of(ready).elements; i < count; i++) {
            const int64_t t = 8192 * part + i / n;
            const bool bad = (t >= 1990 && t < 2011) || (i % n == 2 && t >= 10240 && t < 13312);
            EXPECT(ours[i] == (bad ? 0 : raw[t * n + i % n]), "sample %" PRId64 " is %Lg", t,
                   ours[i]);
        }
    }
    gpuspk_preprocessor_destroy(p);
}
END_TEST

START_TEST(a_calibration_finds_the_map_the_sign_and_a_dead_channel) {
    enum { N = 16 };
    const tissue first = record_tissue(N, 4, 1), day = record_tissue(N, 4, 2);
    write_sorter(&first, (sorter_habits){0});
    for (int64_t i = 0; i < day.samples * N; i++)
        day.counts[i] = i % N == 5 ? 0 : _i ? day.counts[i] : -day.counts[i];
    /* It is inverted, or has two other channels first, so that the templates' must be guessed. */
    const int extra = 2 * _i;
    gpuspk_tensor *wide = matrix_of(GPUSPK_F32, day.samples, N + extra, NULL);
    const gpuspk_tensor *own = matrix_of(GPUSPK_F32, day.samples, N, day.counts);
    OK(gpuspk_assign(GPUSPK_SET, own, sliced(wide, 1, extra, N + extra, 1)));
    OK(gpuspk_assign(GPUSPK_SET, sliced(sliced(own, 0, day.samples - 1, -1, -1), 1, 0, extra, 1),
                     sliced(wide, 1, 0, extra, 1)));
    const gpuspk_recording recording = {sizeof recording, wide, .rate = 30000};
    const gpuspk_sorting sorting = {
        sizeof sorting,
        {4, TISSUE_LENGTH, N, test_memory((int64_t)4 * TISSUE_LENGTH * N, 4)},
        .whitening = loaded_tensor("k/whitening_mat.npy")};
    OK(gpuspk_tensor_read(loaded_tensor("k/templates.npy"), GPUSPK_HOST, sorting.templates.values,
                          (int64_t)16 * TISSUE_LENGTH * N));
    gpuspk_matches *matches;
    gpuspk_match_report found = GPUSPK_MATCH_REPORT_INIT;
    OK(gpuspk_match(ctx, &recording, &sorting, NULL, &matches));
    OK(gpuspk_matches_info(matches, &found));
    ck_assert(found.inverted == !_i && found.preparing->high_pass == 300);
    ck_assert(found.fit > 0.95 && found.fitting == 1 && found.bad_channel_count == 1);
    ck_assert(found.bad_channels->channel == 5 + extra &&
              found.bad_channels->state == GPUSPK_CHANNEL_DEAD);
    const long double *whitening = values_of(found.preparing->whitening);
    for (int i = 0; i < N; i++)
        ck_assert(found.channel_map[i] == i + extra && fabsl(whitening[i * N + 5]) < 1e-12);
    gpuspk_matches_destroy(matches);
}
END_TEST

/* Of three loud stretches, one is on a single channel and one lies under a far larger spike. */
START_TEST(a_misfit_is_broad_and_spoils_only_units_that_crowd_into_it) {
    enum { ROWS = 4000, LENGTH = 40 };
    float(*left)[4] = test_memory(ROWS, sizeof *left);
    for (int t = 0; t < ROWS; t++)
        for (int c = 0; c < 4; c++)
            left[t][c] = t >= 1000 && t % 1000 < 20 && (t < 3000 || c == 0) ? 5 : 1;
    const gpuspk_searched searched = {
        500, ROWS, 4, LENGTH, *left, 1, (int64_t[]){2490}, (float[]){200}, NULL};
    int64_t stretches[2 * ROWS / LENGTH + 1][2];
    ck_assert_int_eq(gpuspk_find_misfits(&searched, stretches), 1);
    ck_assert(stretches[0][0] == 1480 && stretches[0][1] == 1540);
    ck_assert(!is_spoilt((double[]){900, 110}, 0.1) && is_spoilt((double[]){900, 500}, 0.1) &&
              !is_spoilt((double[]){0, 0}, 0.1));
}
END_TEST

void add_calibration_tests(TCase *tests) {
    tcase_add_test(tests, a_misfit_is_broad_and_spoils_only_units_that_crowd_into_it);
    tcase_add_loop_test(tests, a_layout_is_kept_or_corrected, 0, 5);
    tcase_add_loop_test(tests, a_tetrodes_channels_are_counted_under_a_tone_and_when_doubled, 0, 2);
    tcase_add_loop_test(tests, one_channel_too_many_is_told_under_shared_noise, 0, 2);
    tcase_add_loop_test(tests, unsigned_samples_are_told_under_a_large_hum, 0, 2);
    tcase_add_test(tests, a_staggered_probes_sites_are_found_and_numbered);
    tcase_add_loop_test(tests, a_range_holds_a_units_own_mode, 0, 4);
    tcase_add_loop_test(tests, amplitudes_and_thresholds_decide_a_spikes_template, 0, 2);
    tcase_add_test(tests, a_wire_at_its_rail_is_not_half_of_an_int32);
    tcase_add_loop_test(tests, the_guards_replace_only_what_is_bad, 0, 4);
    tcase_add_loop_test(tests, a_calibration_finds_the_map_the_sign_and_a_dead_channel, 0, 2);
}
