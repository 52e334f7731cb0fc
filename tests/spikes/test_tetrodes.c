/* gpuspk_match() on several tetrodes, whose spikes are each on a good share of the channels. */
#include "support/simulated.h"

enum { WIRES = 4, LENGTH = 61, PEAK = 20, APART = 300, SAMPLES = 150000, SMALL = 1 };

/* Each tetrode has a large unit and then a small one. They fire in turn, in white noise of 1. */
typedef struct {
    gpuspk_waveforms templates;
    float *data;
} bundle;

static void add_unit(const bundle *b, int64_t unit, int64_t time) {
    const int64_t values = LENGTH * b->templates.channels;
    for (int64_t i = 0; i < values; i++)
        b->data[(time - PEAK) * b->templates.channels + i] +=
            b->templates.values[unit * values + i];
}

/* The small units' troughs last for about `breadth` samples, and the large ones' for 5. */
static bundle record(int64_t tetrodes, float breadth) {
    const float profiles[2][WIRES] = {{24, 20, 16, 12}, {1.5F, 2, 3, 3.5F}};
    const int64_t channels = WIRES * tetrodes, units = 2 * tetrodes;
    const bundle b = {
        {units, LENGTH, channels, test_memory(units * LENGTH * channels, sizeof(float))},
        test_memory(SAMPLES * channels, sizeof(float))};
    seed(0);
    for (int64_t unit = 0; unit < units; unit++)
        for (int64_t s = 0; s < LENGTH; s++) {
            const float width = unit % 2 == SMALL ? breadth : 5, lag = (float)(s - PEAK) / width,
                        wave = sqrtf(5 / width) * (2 * lag * lag - 1) * expf(-lag * lag);
            for (int64_t wire = 0; wire < WIRES; wire++)
                b.templates.values[(unit * LENGTH + s) * channels + unit / 2 * WIRES + wire] =
                    profiles[unit % 2][wire] * wave;
        }
    for (int64_t i = 0; i < SAMPLES * channels; i++)
        b.data[i] = (float)random_normal(&rng);
    for (int64_t turn = 1; (turn + 1) * APART < SAMPLES; turn++)
        add_unit(&b, turn % units, turn * APART);
    return b;
}

typedef struct {
    gpuspk_reference reference;
    int64_t artefacts, in_turn, large_in_turn,
        out_of_turn[2]; /* the last of the large units and of the small */
} outcome;

static void count_spike(const bundle *b, int64_t time, int32_t unit, outcome *o) {
    const int64_t turn = (time + APART / 2) / APART;
    const bool in_turn = llabs(time - turn * APART) <= 2 && turn % b->templates.count == unit;
    o->in_turn += in_turn;
    o->large_in_turn += in_turn && unit % 2 != SMALL;
    o->out_of_turn[unit % 2] += !in_turn;
}

/* The sorter's whitening is about the identity, which itself would stand for none. */
static gpuspk_matches *matches_of(const bundle *b) {
    const int64_t channels = b->templates.channels;
    double *whitening = test_memory(channels * channels, sizeof *whitening);
    gpuspk_tensor *tensor = matrix_of(GPUSPK_F32, SAMPLES, channels, NULL);
    gpuspk_match_options options = GPUSPK_MATCH_OPTIONS_INIT;
    gpuspk_matches *matches;
    for (int64_t c = 0; c < channels; c++)
        whitening[c * channels + c] = c % 2 ? 1.02 : 0.98;
    OK(gpuspk_tensor_write(tensor, GPUSPK_HOST, b->data, 4 * channels * SAMPLES));
    const gpuspk_recording recording = {sizeof recording, tensor, .rate = 30000};
    const gpuspk_sorting sorting = {sizeof sorting, b->templates,
                                    .whitening =
                                        matrix_of(GPUSPK_F64, channels, channels, whitening)};
    options.highpass = 300;
    OK(gpuspk_match(ctx, &recording, &sorting, &options, &matches));
    return matches;
}

static outcome match(const bundle *b) {
    gpuspk_matches *matches = matches_of(b);
    gpuspk_match_report r = GPUSPK_MATCH_REPORT_INIT;
    OK(gpuspk_matches_info(matches, &r));
    outcome o = {(gpuspk_reference)r.preparing->reference, .artefacts = r.artefact_count};
    for (int64_t i = 0; i < r.spikes; i++) {
        int64_t time;
        int32_t unit;
        OK(gpuspk_matches_read(matches, i, 1, &time, NULL, &unit, NULL));
        count_spike(b, time, unit, &o);
    }
    gpuspk_matches_destroy(matches);
    return o;
}

static void expect_every_turn(outcome o) {
    ck_assert_int_ge(o.in_turn, SAMPLES / APART - 6);
    ck_assert_int_le(o.out_of_turn[SMALL], 2);
}

START_TEST(a_median_that_the_sorter_did_not_take_is_left_out) {
    const bundle b = record(3 + _i, 5);
    const outcome o = match(&b);
    ck_assert_int_eq(o.reference, GPUSPK_REFERENCE_NONE);
    expect_every_turn(o);
}
END_TEST

/* For a twentieth of the time. */
static void add_shared_noise(const bundle *b) {
    for (int64_t t = 0; t < SAMPLES; t++) {
        const float shared = t % 20000 >= 19000 ? 5 * (float)random_normal(&rng) : 0;
        for (int64_t c = 0; c < b->templates.channels; c++)
            b->data[t * b->templates.channels + c] += shared;
    }
}

START_TEST(the_median_stays_where_it_removes_passing_noise) {
    const bundle b = record(4, 5);
    add_shared_noise(&b);
    const outcome o = match(&b);
    ck_assert_int_eq(o.reference, GPUSPK_REFERENCE_MEDIAN);
    expect_every_turn(o);
}
END_TEST

/* Two large units fire at once, so the median copies some of that to the other tetrodes. The last
 * template is made faint, broad and positive, as those copies are. */
START_TEST(the_medians_copies_of_large_spikes_are_no_small_units) {
    enum { PAIRS = 80 };
    const bundle b = record(6, 5);
    const int64_t channels = b.templates.channels, faint = b.templates.count - 1;
    for (int64_t turn = faint; (turn + 1) * APART < SAMPLES; turn += b.templates.count)
        for (int64_t i = 0; i < LENGTH * channels; i++)
            b.data[(turn * APART - PEAK) * channels + i] -=
                b.templates.values[faint * LENGTH * channels + i];
    for (int64_t i = 0; i < LENGTH * channels; i++)
        b.templates.values[faint * LENGTH * channels + i] =
            i % channels < 3 * WIRES ? 0 : -0.05F * b.templates.values[i / channels * channels];
    for (int64_t turn = faint; (turn + 1) * APART < SAMPLES; turn += b.templates.count)
        add_unit(&b, faint, turn * APART);
    for (int64_t pair = 1; pair <= PAIRS; pair++) {
        add_unit(&b, 0, pair * 5 * APART + APART / 2);
        add_unit(&b, 2, pair * 5 * APART + APART / 2);
    }
    add_shared_noise(&b);
    const outcome o = match(&b);
    ck_assert_int_eq(o.reference, GPUSPK_REFERENCE_MEDIAN);
    ck_assert_int_ge(o.in_turn, SAMPLES / APART - 15);
    ck_assert_int_le(o.out_of_turn[SMALL], PAIRS / 4);
}
END_TEST

START_TEST(spikes_on_two_tetrodes_at_once_are_no_artefact) {
    enum { PAIRS = 40 };
    const bundle b = record(2 + _i, 5);
    for (int64_t pair = 1; pair <= PAIRS; pair++) {
        add_unit(&b, 0, pair * 11 * APART + APART / 2);
        add_unit(&b, 2, pair * 11 * APART + APART / 2);
    }
    const outcome o = match(&b);
    ck_assert_int_eq(o.artefacts, 0);
    ck_assert_int_eq(o.out_of_turn[!SMALL], (int64_t)2 * PAIRS);
    expect_every_turn(o);
}
END_TEST

/* It adds only a third to each channel's noise. Half of a small unit's energy goes with it. */
START_TEST(shared_noise_that_the_sorter_did_not_see_is_whitened_away) {
    const bundle b = record(2, 5);
    float shared = 0;
    for (int64_t i = 0; i < SAMPLES * b.templates.channels; i++) {
        if (i % b.templates.channels == 0)
            shared = 0.8F * shared + 0.6F * (float)random_normal(&rng);
        b.data[i] += shared;
    }
    const outcome o = match(&b);
    ck_assert_int_ge(o.in_turn, SAMPLES / APART * 93 / 100);
    ck_assert_int_le(o.out_of_turn[SMALL], 5);
}
END_TEST

enum { PULSES = 40 };

/* Biphasic, between the spikes, and growing from one height to the other. */
static void add_pulses(const bundle *b, float first, float last) {
    const int64_t channels = b->templates.channels, phase = 6 * channels;
    for (int64_t pulse = 1; pulse <= PULSES; pulse++)
        for (int64_t i = 0; i < 2 * phase; i++)
            b->data[(pulse * 11 * APART + APART / 2) * channels + i] +=
                (i < phase ? 1 : -0.7F) * (first + (last - first) * (float)pulse / PULSES);
}

START_TEST(the_ringing_of_an_artefact_adds_no_spikes) {
    const bundle b = record(2, 14);
    add_pulses(&b, -50, -200);
    const outcome o = match(&b);
    ck_assert_int_ge(o.artefacts, PULSES);
    expect_every_turn(o);
}
END_TEST

/* It destroys the baseline. */
static outcome search_live(gpuspk_matches *baseline, const bundle *b) {
    gpuspk_live *live;
    const gpuspk_live_spike *spikes;
    int64_t count;
    outcome o = {.in_turn = 0};
    OK(gpuspk_live_create(baseline, NULL, &live));
    gpuspk_matches_destroy(baseline);
    OK(gpuspk_live_push(live, GPUSPK_F32, b->data, SAMPLES, &spikes, &count));
    for (int64_t i = 0; i < count; i++)
        count_spike(b, spikes[i].time, spikes[i].unit, &o);
    gpuspk_live_destroy(live);
    return o;
}

START_TEST(pulses_of_a_spikes_size_add_no_spikes_to_a_live_search) {
    const bundle b = record(2, 5);
    gpuspk_matches *baseline = matches_of(&b);
    add_pulses(&b, -8, -14);
    expect_every_turn(search_live(baseline, &b));
}
END_TEST

/* The small units' templates then find strays all the time. Half of the spikes are large, and the
 * noise takes some of those to the level at which samples are blanked. */
START_TEST(raised_noise_costs_a_live_search_few_large_spikes) {
    enum { PAIRS = 80 };
    const bundle b = record(6, 5);
    gpuspk_matches *baseline = matches_of(&b);
    for (int64_t i = 0; i < SAMPLES * b.templates.channels; i++)
        b.data[i] += 2 * (float)random_normal(&rng);
    const outcome o = search_live(baseline, &b);
    ck_assert_int_ge(o.large_in_turn, SAMPLES / APART / 2 * 94 / 100);
    ck_assert_int_eq(o.out_of_turn[!SMALL], 0);
}
END_TEST

/* Each lasts for 12 samples, and is blanked for 2 ms after it or after its ringing. */
START_TEST(a_live_search_counts_the_samples_that_it_blanks) {
    const bundle b = record(2, 5);
    gpuspk_matches *baseline = matches_of(&b);
    gpuspk_live *live;
    gpuspk_live_report r = GPUSPK_LIVE_REPORT_INIT;
    const gpuspk_live_spike *spikes;
    const int64_t packet = _i ? SAMPLES : 25;
    int64_t count;
    add_pulses(&b, 40, 50);
    OK(gpuspk_live_create(baseline, NULL, &live));
    for (int64_t at = 0; at < SAMPLES / 5; at += packet)
        OK(gpuspk_live_push(live, GPUSPK_F32, b.data + at * b.templates.channels,
                            min64(packet, SAMPLES / 5 - at), &spikes, &count));
    OK(gpuspk_live_flush(live, &spikes, &count));
    OK(gpuspk_live_info(live, &r));
    const int64_t pulses = SAMPLES / 5 / (11 * APART);
    ck_assert_int_ge(r.blanked, pulses * 72);
    ck_assert_int_le(r.blanked, pulses * 110);
    gpuspk_live_destroy(live);
    gpuspk_matches_destroy(baseline);
}
END_TEST

void add_tetrodes_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_median_that_the_sorter_did_not_take_is_left_out, 0, 2);
    tcase_add_test(tests, the_median_stays_where_it_removes_passing_noise);
    tcase_add_test(tests, the_medians_copies_of_large_spikes_are_no_small_units);
    tcase_add_loop_test(tests, spikes_on_two_tetrodes_at_once_are_no_artefact, 0, 2);
    tcase_add_test(tests, shared_noise_that_the_sorter_did_not_see_is_whitened_away);
    tcase_add_test(tests, the_ringing_of_an_artefact_adds_no_spikes);
    tcase_add_test(tests, pulses_of_a_spikes_size_add_no_spikes_to_a_live_search);
    tcase_add_test(tests, raised_noise_costs_a_live_search_few_large_spikes);
    tcase_add_loop_test(tests, a_live_search_counts_the_samples_that_it_blanks, 0, 2);
}
