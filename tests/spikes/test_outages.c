/* Channels that are dead for a part of a recording, or that jump, and noise that rises. */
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

static void check_spikes(const gpuspk_matches *matches, int64_t spikes, int64_t from,
                         int64_t *counts) {
    for (int64_t i = 0; i < spikes; i++) {
        int64_t time;
        int32_t unit;
        OK(gpuspk_matches_read(matches, i, 1, &time, NULL, &unit, NULL));
        check_spike(time, unit, from, counts);
    }
}

static void search_live(gpuspk_matches *baseline, const float *data, int64_t begin, int64_t end,
                        int64_t from, int64_t *counts) {
    gpuspk_live *live;
    const gpuspk_live_spike *spikes;
    int64_t count;
    OK(gpuspk_live_create(baseline, NULL, &live));
    OK(gpuspk_live_push(live, GPUSPK_F32, data + begin * CHANNELS, end - begin, &spikes, &count));
    for (int64_t i = 0; i < count; i++)
        check_spike(begin + spikes[i].time, spikes[i].unit, from, counts);
    gpuspk_live_destroy(live);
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
    check_spikes(matches, r.spikes, DEATH - 6000, counts);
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
    int64_t counts[UNITS] = {0};
    search_live(matches, data, FIRST, SAMPLES, DEATH + 1500, counts);
    ck_assert_int_ge(counts[3], 16);
    gpuspk_matches_destroy(matches);
}
END_TEST

/* Channel 3 is at its rail for 3 ms, between two spikes. */
START_TEST(a_jump_adds_no_spikes) {
    enum { JUMP = 100 * APART + 30, BASELINE = 12000 };
    seed(0);
    const gpuspk_waveforms w = four_templates();
    float *data = record(&w, 0);
    for (int64_t t = JUMP; t < JUMP + 90; t++)
        data[t * CHANNELS + 3] = 1000;
    gpuspk_matches *matches = matches_of(&w, data, _i ? BASELINE : 2 * BASELINE);
    gpuspk_match_report r = GPUSPK_MATCH_REPORT_INIT;
    int64_t counts[UNITS] = {0};
    OK(gpuspk_matches_info(matches, &r));
    if (_i) {
        search_live(matches, data, 0, 2 * (int64_t)BASELINE, 0, counts);
    } else {
        ck_assert(r.bad_channel_count == 1 && r.bad_channels->channel == 3);
        check_spikes(matches, r.spikes, 0, counts);
    }
    ck_assert(counts[0] >= 33 && counts[1] >= 33 && counts[2] >= 38 && counts[3] >= 38);
    gpuspk_matches_destroy(matches);
}
END_TEST

/* For a second, channel 3 has more noise, in which unit 1 drowns. That is too little
 * for the channel to be replaced. The first spikes of a surge come before it is known. */
START_TEST(a_surge_adds_no_spikes) {
    enum { BEGIN = 30000, END = 60000, KNOWN = BEGIN + 3000 };
    seed(0);
    const gpuspk_waveforms w = four_templates();
    float *data = record(&w, 0);
    for (int64_t t = BEGIN; t < END; t++)
        data[t * CHANNELS + 3] += 2.5F * (float)random_normal(&rng);
    gpuspk_matches *matches = matches_of(&w, data, _i ? BEGIN : DEATH);
    gpuspk_match_report r = GPUSPK_MATCH_REPORT_INIT;
    int64_t counts[UNITS] = {0};
    OK(gpuspk_matches_info(matches, &r));
    if (_i) {
        search_live(matches, data, 0, DEATH, KNOWN, counts);
    } else {
        check_spikes(matches, r.spikes, KNOWN, counts);
        ck_assert_int_eq(r.artefact_count, 0);
    }
    ck_assert(counts[0] >= 140 && counts[1] >= 90 && counts[2] >= 140);
    gpuspk_matches_destroy(matches);
}
END_TEST

/* A reference in the file has copied unit 2's spikes to the channels that its template lacks. */
START_TEST(a_spike_on_all_channels_is_no_artefact) {
    seed(0);
    const gpuspk_waveforms w = four_templates(), recorded = four_templates();
    float *own = recorded.values + (int64_t)2 * LENGTH * CHANNELS;
    for (int i = 0; i < LENGTH * CHANNELS; i++)
        own[i] = i % CHANNELS < 6 ? -0.3F * own[i - i % CHANNELS + 6] : own[i];
    gpuspk_matches *matches = matches_of(&w, record(&recorded, 0), DEATH);
    gpuspk_match_report r = GPUSPK_MATCH_REPORT_INIT;
    OK(gpuspk_matches_info(matches, &r));
    ck_assert_int_le(r.artefact_count, 2);
    ck_assert_int_ge(r.spikes, DEATH / APART - 4);
    gpuspk_matches_destroy(matches);
}
END_TEST

/* The units' peaks reach 300 deviations. */
START_TEST(a_huge_spike_is_no_jump) {
    seed(0);
    const gpuspk_waveforms w = four_templates();
    for (int i = 0; i < UNITS * LENGTH * CHANNELS; i++)
        w.values[i] *= 12.5F;
    gpuspk_matches *matches = matches_of(&w, record(&w, 0), DEATH);
    gpuspk_match_report r = GPUSPK_MATCH_REPORT_INIT;
    OK(gpuspk_matches_info(matches, &r));
    ck_assert(r.bad_channel_count == 0 && r.spikes >= DEATH / APART - 2);
    gpuspk_matches_destroy(matches);
}
END_TEST

void add_outages_tests(TCase *tests) {
    tcase_add_loop_test(tests, they_are_reported_and_add_no_spikes, 0, 2);
    tcase_add_loop_test(tests, they_add_no_spikes_to_a_live_search, 0, 2);
    tcase_add_loop_test(tests, a_jump_adds_no_spikes, 0, 2);
    tcase_add_loop_test(tests, a_surge_adds_no_spikes, 0, 2);
    tcase_add_test(tests, a_spike_on_all_channels_is_no_artefact);
    tcase_add_test(tests, a_huge_spike_is_no_jump);
}
