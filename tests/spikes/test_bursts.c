/* Bursts, of one neuron or of all, are neither strangers, noisy channels nor artefacts. */
#include "frontend/spikes/bursts.h"
#include "frontend/spikes/misfits.h"
#include "support/simulated.h"

enum { CHANNELS = 16, LENGTH = 61, PEAK = 15, SAMPLES = 120000, PERIOD = 30000, BURST = 4000 };
enum { LARGE = 10, UNITS = 12, MOST_SPIKES = 4000 };

/* A sharp trough and a slow rebound, in deviations of the noise. The last two units are small. */
static gpuspk_waveforms templates(void) {
    const gpuspk_waveforms w = {UNITS, LENGTH, CHANNELS,
                                test_memory((int64_t)UNITS * LENGTH * CHANNELS, sizeof(float))};
    for (int i = 0; i < UNITS * LENGTH * CHANNELS; i++) {
        const int unit = i / (LENGTH * CHANNELS), sample = i / CHANNELS % LENGTH;
        const double lag = (sample - PEAK) / (2.5 + 0.5 * (unit % 3)),
                     place = unit < LARGE ? 1.6 * unit : 4 + 7 * (unit - LARGE),
                     distance = (i % CHANNELS - place) / 2;
        w.values[i] = (float)((unit < LARGE ? 25 + 2 * unit : 2.6) / (1 + distance * distance) *
                              (0.3 * exp(-pow((lag - 4) / 3.3, 2)) - exp(-lag * lag)));
    }
    return w;
}

/* The units fire at 5 Hz, and at 150 Hz at the end of each period. */
static gpuspk_tensor *record(const gpuspk_waveforms *w, spike_train *spikes) {
    double *data = test_memory((int64_t)SAMPLES * CHANNELS, sizeof *data);
    int64_t ready[UNITS] = {0};
    *spikes = (spike_train){0, test_memory(MOST_SPIKES, 8), test_memory(MOST_SPIKES, 4)};
    for (int64_t i = 0; i < (int64_t)SAMPLES * CHANNELS; i++)
        data[i] = random_normal(&rng);
    for (int64_t time = 300; time < SAMPLES - 300; time++)
        for (int32_t unit = 0; unit < UNITS; unit++) {
            if (time < ready[unit] ||
                random_below(&rng, time % PERIOD < PERIOD - BURST ? 6000 : 110))
                continue;
            ready[unit] = time + 90;
            spikes->times[spikes->count] = time;
            spikes->templates[spikes->count++] = unit;
            for (int64_t i = 0; i < (int64_t)LENGTH * CHANNELS; i++)
                data[(time - PEAK) * CHANNELS + i] +=
                    w->values[(int64_t)unit * LENGTH * CHANNELS + i];
        }
    return matrix_of(GPUSPK_F32, SAMPLES, CHANNELS, data);
}

START_TEST(match_finds_the_large_units_in_them) {
    spike_train planted;
    gpuspk_matches *matches;
    gpuspk_match_options options = GPUSPK_MATCH_OPTIONS_INIT;
    gpuspk_match_report r = GPUSPK_MATCH_REPORT_INIT;
    seed(_i);
    const gpuspk_sorting sorting = {sizeof sorting, .templates = templates()};
    const gpuspk_recording recording = {sizeof recording, record(&sorting.templates, &planted),
                                        .rate = 30000};
    options.highpass = 300;
    OK(gpuspk_match(ctx, &recording, &sorting, &options, &matches));
    OK(gpuspk_matches_info(matches, &r));
    const spike_train found = {r.spikes, test_memory(r.spikes, 8), test_memory(r.spikes, 4)};
    OK(gpuspk_matches_read(matches, 0, r.spikes, found.times, NULL, found.templates, NULL));
    const int64_t hits = spikes_in_agreement(planted, found, 1);
    int64_t large = 0;
    for (int64_t i = 0; i < planted.count; i++)
        large += planted.templates[i] < LARGE;
    ck_assert_int_eq(r.bad_channel_count, 0);
    ck_assert_int_lt(r.artefact_samples, BURST / 10); /* where three large spikes coincide */
    ck_assert_int_ge(10 * hits, 9 * large);
    ck_assert_int_le(50 * (found.count - hits), hits);
    gpuspk_matches_destroy(matches);
}
END_TEST

/* Channel 0 has a large spike every 2.5 ms, which channel 1 sees too. Channel 2 is noisy beside one
 * every 20 ms, or every 100 ms if the guard cannot look ahead. Channel 3 crackles to one side. */
START_TEST(a_channel_that_spikes_fill_is_not_noisy) {
    enum { WIDE = 10, ROWS = 9000 };
    const int64_t apart = _i ? 3000 : 600;
    const gpuspk_waveforms w = templates();
    double *data = test_memory((int64_t)ROWS * WIDE, sizeof *data), crackle = 0;
    seed(0);
    for (int64_t row = 0; row < ROWS; row++) {
        double *x = data + row * WIDE;
        const double fast = row % 75 < LENGTH ? w.values[row % 75 * CHANNELS] : 0,
                     slow = row % apart < LENGTH ? w.values[row % apart * CHANNELS] : 0;
        for (int c = 0; c < WIDE; c++)
            x[c] = (c == 2 ? 5 : 1) * random_normal(&rng);
        crackle = 0.9 * crackle - (random_below(&rng, 40) ? 0 : random_between(&rng, 10, 60));
        x[0] += 2.4 * fast, x[1] += fast, x[2] += 1.6 * slow, x[3] += crackle, x[4] += slow;
    }
    const gpuspk_preprocessor_options options = {
        sizeof options,
        GPUSPK_REFERENCE_NONE,
        .sample_rate = 30000,
        .high_pass = 300,
        .batch = _i ? 1000 : ROWS,
        .noise =
            tensor_of(GPUSPK_F32, 1, (int64_t[]){WIDE}, (double[]){1, 1, 1, 1, 1, 1, 1, 1, 1, 1}),
        .causal = _i};
    gpuspk_preprocessor *p;
    gpuspk_tensor *ready, *faults;
    OK(gpuspk_preprocessor_create(ctx, WIDE, &options, &p));
    OK(gpuspk_preprocessor_push(p, matrix_of(GPUSPK_F32, ROWS, WIDE, data), &ready));
    own_tensor(ready);
    if (!_i) {
        OK(gpuspk_preprocessor_flush(p, &ready));
        own_tensor(ready);
    }
    OK(gpuspk_preprocessor_faults(p, &faults));
    const long double *rows = values_of(own_tensor(faults));
    int blocks[WIDE] = {0};
    for (int64_t i = 0; i < info_of(faults).shape[0]; i++)
        blocks[(int)rows[4 * i + 2]]++;
    for (int c = 0; c < WIDE; c++)
        EXPECT(c == 2 || c == 3 ? blocks[c] >= (_i ? 6 : 9) : blocks[c] == 0,
               "channel %d is left out of %d blocks", c, blocks[c]);
    gpuspk_preprocessor_destroy(p);
}
END_TEST

/* For 3000 samples a spike comes every 20. A third fit badly in the burst, and all in the first
 * artefact. The second is like the burst, but each template has three spikes in a row. */
START_TEST(a_crowd_among_many_spikes_that_fit_is_no_artefact) {
    enum { COUNT = 150 };
    int64_t times[COUNT], stretches[COUNT][2];
    float amplitudes[COUNT];
    int32_t numbers[COUNT];
    gpuspk_shape shapes[COUNT];
    for (int i = 0; i < COUNT; i++) {
        times[i] = 20000 + 20 * i;
        amplitudes[i] = 12;
        shapes[i] = (gpuspk_shape){.misfit = _i == 1 || i % 3 == 0 ? GPUSPK_LOUD : 1};
        numbers[i] = (_i == 2 ? i / 3 : i) % UNITS;
    }
    const gpuspk_searched batch = {0,     60000, CHANNELS,   LENGTH, NULL,
                                   COUNT, times, amplitudes, numbers};
    ck_assert_int_eq(gpuspk_find_crowds(&batch, shapes, 8, stretches), _i > 0);
}
END_TEST

/* Every 0.1 s a spike of 40 comes with one of 27 and one of 19. Those follow it as in a burst, or
 * are other neurons' that come in any order. */
START_TEST(a_range_takes_in_the_units_own_bursts) {
    const double sizes[] = {40, 27, 19}, usual = sizes[_i % 2];
    double range[] = {0.85 * usual, usual, 1.2 * usual};
    gpuspk_burst_tally tally = {0};
    seed(0);
    for (int event = 1; event < 200; event++) {
        const int64_t start = _i < 2 ? 0 : random_below(&rng, 3),
                      step = _i < 2 ? 1 : 1 + random_below(&rng, 2);
        for (int i = 0; i < 3; i++)
            gpuspk_tally_bursts(&tally, range, 0.1 * event + 0.005 * i,
                                sizes[(start + step * i) % 3] + 0.5 * random_normal(&rng),
                                &(gpuspk_shape){.misfit = 0});
    }
    gpuspk_widen_for_bursts(&tally, range);
    EXPECT(_i < 2 ? range[0] < 18 && range[0] > 15 && range[2] > 41 && range[2] < 50
                  : range[0] == 0.85 * usual && range[2] == 1.2 * usual,
           "the range is %g to %g", range[0], range[2]);
}
END_TEST

/* A smaller neuron follows the unit's spikes. It is under half as large, or fires on its own too,
 * or has another shape. */
START_TEST(a_range_leaves_out_a_neuron_that_the_unit_drives) {
    const gpuspk_shape own = {.misfit = 0}, theirs = {.features = {_i == 2 ? 40 : 0}};
    const double size = _i == 0 ? 18 : 28;
    double range[] = {34, 40, 48};
    gpuspk_burst_tally tally = {0};
    for (int event = 1; event < 200; event++) {
        if (_i != 1 || event % 4 > 0)
            gpuspk_tally_bursts(&tally, range, 0.1 * event, 40, &own);
        gpuspk_tally_bursts(&tally, range, 0.1 * event + 0.004, size, &theirs);
    }
    gpuspk_widen_for_bursts(&tally, range);
    ck_assert_double_eq(range[0], 34);
}
END_TEST

void add_bursts_tests(TCase *tests) {
    tcase_add_loop_test(tests, match_finds_the_large_units_in_them, 0, 2);
    tcase_add_loop_test(tests, a_channel_that_spikes_fill_is_not_noisy, 0, 2);
    tcase_add_loop_test(tests, a_crowd_among_many_spikes_that_fit_is_no_artefact, 0, 3);
    tcase_add_loop_test(tests, a_range_takes_in_the_units_own_bursts, 0, 4);
    tcase_add_loop_test(tests, a_range_leaves_out_a_neuron_that_the_unit_drives, 0, 3);
}
