/* Channels that are dead for a part of a recording. */
#include "support/simulated.h"

enum { CHANNELS = 8, UNITS = 4, LENGTH = 41, PEAK = 14, APART = 150 };
enum { SAMPLES = 132000, DEATH = 120000 };

/* Without channels 3 and 6, what is left of unit 0 looks like unit 1, and unit 2 like unit 3. */
static const float profiles[UNITS][CHANNELS] = {{0, 0, 18, 24, 18, 0, 0, 0},
                                                {0, 0, 0, -9, 0, 0, 0, 0},
                                                {0, 0, 0, 0, 0, 0, 24, 15},
                                                {0, 0, 0, 0, 0, 6, 0, 17}};

static gpuspk_waveforms four_templates(void) {
    const gpuspk_waveforms w = {UNITS, LENGTH, CHANNELS,
                                test_memory((int64_t)UNITS * LENGTH * CHANNELS, sizeof(float))};
    for (int i = 0; i < UNITS * LENGTH * CHANNELS; i++) {
        const int sample = i / CHANNELS % LENGTH;
        const float lag = (float)(sample - PEAK) / 2;
        w.values[i] = profiles[i / (LENGTH * CHANNELS)][i % CHANNELS] * (2 * lag * lag - 1) *
                      expf(-lag * lag);
    }
    return w;
}

/* The units fire in turn. The two channels stand at `level` from DEATH on, where a batch ends. */
static float *record(const gpuspk_waveforms *w, float level) {
    float *data = test_memory((int64_t)SAMPLES * CHANNELS, sizeof *data);
    for (int64_t i = 0; i < (int64_t)SAMPLES * CHANNELS; i++)
        data[i] = (float)random_normal(&rng);
    for (int64_t turn = 1; (turn + 1) * APART < SAMPLES; turn++)
        for (int64_t i = 0; i < (int64_t)LENGTH * CHANNELS; i++)
            data[(turn * APART - PEAK) * CHANNELS + i] +=
                w->values[turn % UNITS * LENGTH * CHANNELS + i];
    for (int64_t t = DEATH; t < SAMPLES; t++)
        data[t * CHANNELS + 3] = data[t * CHANNELS + 6] = level;
    return data;
}

static gpuspk_matches *matches_of(const gpuspk_waveforms *w, const float *data, int64_t samples) {
    gpuspk_recording recording = GPUSPK_RECORDING_INIT;
    gpuspk_sorting sorting = GPUSPK_SORTING_INIT;
    gpuspk_match_options options = GPUSPK_MATCH_OPTIONS_INIT;
    gpuspk_tensor *tensor = matrix_of(GPUSPK_F32, samples, CHANNELS, NULL);
    gpuspk_matches *matches;
    OK(gpuspk_tensor_write(tensor, GPUSPK_HOST, data, 4 * samples * CHANNELS));
    recording.tensor = tensor;
    recording.rate = 30000;
    sorting.templates = *w;
    options.highpass = 300;
    options.reference = GPUSPK_REFERENCE_NONE;
    OK(gpuspk_match(ctx, &recording, &sorting, &options, &matches));
    return matches;
}

/* Refuses a false spike after `from`, and counts the true ones. */
static void check_spike(int64_t time, int32_t unit, int64_t from, int64_t *counts) {
    if (time < from)
        return;
    const int64_t turn = (time + APART / 2) / APART;
    EXPECT(llabs(time - turn * APART) <= 1 && turn % UNITS == unit,
           "unit %d has a false spike at %" PRId64, unit, time);
    counts[unit]++;
}

/* The filter rings before a death too, so the end of the earlier batch must be left out as well. */
START_TEST(they_are_reported_and_add_no_spikes) {
    seed(_i);
    const gpuspk_waveforms w = four_templates();
    gpuspk_matches *matches = matches_of(&w, record(&w, _i ? 1000 : 0), SAMPLES);
    gpuspk_match_report r = GPUSPK_MATCH_REPORT_INIT;
    int64_t counts[UNITS] = {0};
    OK(gpuspk_matches_info(matches, &r));
    ck_assert_int_eq(r.bad_channel_count, 2);
    for (int i = 0; i < 2; i++) {
        const gpuspk_bad_channel bad = r.bad_channels[i];
        ck_assert(bad.channel == 3 + 3 * i && bad.state == GPUSPK_CHANNEL_DEAD_AT_TIMES);
        ck_assert(bad.samples > SAMPLES - DEATH && bad.samples <= SAMPLES - DEATH + 2048);
    }
    for (int64_t i = 0; i < r.spikes; i++) {
        int64_t time;
        int32_t unit;
        OK(gpuspk_matches_read(matches, i, 1, &time, NULL, &unit, NULL));
        check_spike(time, unit, DEATH - 6000, counts);
    }
    ck_assert(counts[0] >= 5 && counts[1] >= 5 && counts[2] >= 5 && counts[3] >= 28);
    gpuspk_matches_destroy(matches);
}
END_TEST

/* A live search needs about 1200 samples to notice. */
START_TEST(they_add_no_spikes_to_a_live_search) {
    enum { FIRST = DEATH - 3000 };
    seed(_i);
    const gpuspk_waveforms w = four_templates();
    const float *data = record(&w, _i ? 1000 : 0);
    gpuspk_matches *matches = matches_of(&w, data, FIRST);
    gpuspk_live *live;
    const gpuspk_live_spike *spikes;
    int64_t count, counts[UNITS] = {0};
    OK(gpuspk_live_create(matches, NULL, &live));
    gpuspk_matches_destroy(matches);
    OK(gpuspk_live_push(live, GPUSPK_F32, data + (int64_t)FIRST * CHANNELS, SAMPLES - FIRST,
                        &spikes, &count));
    for (int64_t i = 0; i < count; i++)
        check_spike(FIRST + spikes[i].time, spikes[i].unit, DEATH + 1500, counts);
    ck_assert_int_ge(counts[3], 16);
    gpuspk_live_destroy(live);
}
END_TEST

void add_outages_tests(TCase *tests) {
    tcase_add_loop_test(tests, they_are_reported_and_add_no_spikes, 0, 2);
    tcase_add_loop_test(tests, they_add_no_spikes_to_a_live_search, 0, 2);
}
