/* Live matching, beside the offline job from which it is made. */
#include "support/tissue.h"

#include <gpuspk/formats.h>

enum { SAMPLES = 9001 };

typedef struct {
    int64_t count;
    gpuspk_live_spike *spikes;
} spike_list;

typedef struct {
    gpuspk_sorting sorting;
    gpuspk_match_options options;
    int64_t channels;
    float *data;
    spike_train planted;
} setup;

static setup planted_setup(int64_t units, int64_t length, int64_t channels) {
    setup s = {GPUSPK_SORTING_INIT, GPUSPK_MATCH_OPTIONS_INIT, channels, .data = NULL};
    s.sorting.templates = probe_waveforms(units, length, channels, 6, 3);
    s.data = planted_recording(&s.sorting.templates, SAMPLES, 4e-4, &s.planted);
    s.options.highpass = 300;
    s.options.reference = GPUSPK_REFERENCE_NONE;
    s.options.unchecked = 1;
    return s;
}

static gpuspk_matches *matches_of(const setup *s) {
    gpuspk_recording recording = GPUSPK_RECORDING_INIT;
    gpuspk_tensor *tensor = matrix_of(GPUSPK_F32, SAMPLES, s->channels, NULL);
    gpuspk_matches *matches;
    OK(gpuspk_tensor_write(tensor, GPUSPK_HOST, s->data, 4 * s->channels * SAMPLES));
    recording.tensor = tensor;
    recording.rate = 30000;
    OK(gpuspk_match(ctx, &recording, &s->sorting, &s->options, &matches));
    return matches;
}

/* Gives the offline spikes, and destroys the matches. */
static gpuspk_live *live_from(gpuspk_matches *matches, const gpuspk_live_options *options,
                              spike_list *offline) {
    gpuspk_match_report about = GPUSPK_MATCH_REPORT_INIT;
    gpuspk_live *live;
    OK(gpuspk_matches_info(matches, &about));
    *offline = (spike_list){about.spikes, test_memory(about.spikes, sizeof *offline->spikes)};
    for (int64_t i = 0; i < about.spikes; i++) {
        gpuspk_live_spike *spike = offline->spikes + i;
        float amplitude;
        OK(gpuspk_matches_read(matches, i, 1, &spike->time, &spike->template_index, &spike->unit,
                               &amplitude));
        spike->amplitude = amplitude;
    }
    OK(gpuspk_live_create(matches, options, &live));
    gpuspk_matches_destroy(matches);
    return live;
}

static gpuspk_live_report about_live(const gpuspk_live *live) {
    gpuspk_live_report about = GPUSPK_LIVE_REPORT_INIT;
    OK(gpuspk_live_info(live, &about));
    return about;
}

/* Pushes random lengths below `longest`, and flushes. No spike may be later than the latency. */
static spike_list streamed(gpuspk_live *live, gpuspk_dtype dtype, const void *data, int64_t samples,
                           int64_t longest) {
    const gpuspk_live_report about = about_live(live);
    spike_list all = {0, test_memory(samples, sizeof *all.spikes)};
    for (int64_t at = 0, next; at <= samples; at = next + (at == samples)) {
        const char *packet = (const char *)data + at * about.channels * gpuspk_dtype_size(dtype);
        const gpuspk_live_spike *spikes;
        int64_t count;
        next = min64(at + random_below(&rng, longest), samples);
        OK(at < samples ? gpuspk_live_push(live, dtype, packet, next - at, &spikes, &count)
                        : gpuspk_live_flush(live, &spikes, &count));
        for (int64_t i = 0; i < count; i++) {
            EXPECT(spikes[i].time + about.latency > at, "%" PRId64 " is late", spikes[i].time);
            EXPECT(all.count == 0 || all.spikes[all.count - 1].time <= spikes[i].time, "disorder");
            all.spikes[all.count++] = spikes[i];
        }
    }
    return all;
}

/* The spikes that both have, with amplitudes within a share of each other. */
static int64_t in_common(spike_list a, spike_list b, double tolerance) {
    int64_t count = 0;
    for (const gpuspk_live_spike *x = a.spikes; x < a.spikes + a.count; x++)
        for (const gpuspk_live_spike *y = b.spikes; y < b.spikes + b.count; y++)
            count += x->time == y->time && x->unit == y->unit &&
                     x->template_index == y->template_index &&
                     fabs(x->amplitude / y->amplitude - 1) <= tolerance;
    return count;
}

typedef struct {
    int64_t units, length, channels, rank, batch, wait;
} live_case;

/* Where two spikes overlap and are in different batches, the later one's amplitude may differ. The
 * last round has no filter, and so no tail to wait for. */
START_TEST(it_finds_the_offline_spikes_however_the_stream_is_cut) {
    seed(_i);
    const live_case c = (const live_case[]){{70, 61, 96, 3, 0, 0},
                                            {8, 41, 16, 1, 7, 90},
                                            {8, 90, 16, 5, 100, 200},
                                            {8, 31, 16, 3, 32, 30}}[_i];
    setup s = planted_setup(c.units, c.length, c.channels);
    int32_t *clusters = test_memory(c.units, sizeof *clusters);
    for (int k = 0; k < c.units; k++)
        clusters[k] = 500 - k;
    s.sorting.template_clusters = clusters;
    s.options.rank = c.rank;
    s.options.amplitudes = GPUSPK_AMPLITUDES_ANY;
    if (_i == 3) {
        s.options.preprocess = GPUSPK_PREPROCESS_NONE;
        s.options.polarity = GPUSPK_POLARITY_SIGNED;
        s.options.invert = 1;
    }
    const gpuspk_live_options options = {sizeof options, c.batch, c.wait, 2};
    spike_list offline;
    gpuspk_live *live = live_from(matches_of(&s), &options, &offline);
    const spike_list ours = streamed(live, GPUSPK_F32, s.data, SAMPLES, 50),
                     again = streamed(live, GPUSPK_F32, s.data, SAMPLES, 2 * (int64_t)SAMPLES);
    ck_assert_int_gt(2 * offline.count, s.planted.count);
    ck_assert_int_ge(100 * in_common(ours, offline, 0.3), 97 * max64(ours.count, offline.count));
    ck_assert_int_ge(100 * in_common(ours, offline, _i == 3 ? 1e-5 : 0.01), 85 * offline.count);
    ck_assert_int_eq(again.count, ours.count);
    ck_assert_mem_eq(again.spikes, ours.spikes, (size_t)ours.count * sizeof *ours.spikes);
    const gpuspk_live_report about = about_live(live);
    ck_assert_int_eq(about.latency, _i ? c.batch + c.wait : 105);
    ck_assert(about.samples == 2 * (int64_t)SAMPLES && !about.cut_short && !about.set_aside);
    gpuspk_live_destroy(live);
}
END_TEST

static void add_template(const setup *s, float *data, int64_t start, float amplitude) {
    for (int64_t i = 0; i < s->sorting.templates.length * s->channels; i++)
        data[start * s->channels + i] += amplitude * s->sorting.templates.values[i];
}

START_TEST(spikes_at_the_ends_are_found_and_those_of_another_size_set_aside) {
    enum { LENGTH = 41, CHANNELS = 8, SHORT = 1000 };
    seed(0);
    setup s = planted_setup(1, LENGTH, CHANNELS);
    s.options.preprocess = GPUSPK_PREPROCESS_NONE;
    s.options.time_offset = 50;
    for (int64_t start = 100; start < SAMPLES - 100; start += 200)
        add_template(&s, s.data, start, 18);
    spike_list offline;
    gpuspk_live *live = live_from(matches_of(&s), NULL, &offline);
    float *data = test_memory((int64_t)SHORT * CHANNELS, sizeof *data);
    add_template(&s, data, 0, 17);
    add_template(&s, data, 500, 150);
    add_template(&s, data, SHORT - LENGTH, 19);
    const spike_list ours = streamed(live, GPUSPK_F32, data, SHORT, 60);
    gpuspk_live_spike expected[] = {{50, 0, 0, 17}, {SHORT - LENGTH + 50, 0, 0, 19}};
    ck_assert_int_eq(ours.count, 2);
    ck_assert_int_eq(in_common(ours, (spike_list){2, expected}, 1e-5), 2);
    ck_assert_int_eq(about_live(live).set_aside, 1);
    gpuspk_live_destroy(live);
}
END_TEST

/* After the baseline, the unit fades; or it steps down and back; or a smaller neuron comes between
 * its spikes; or it falls silent beside one that the baseline had too. */
START_TEST(a_units_amplitude_is_followed_but_not_another_neurons) {
    enum { FADES, STEPS, JOINED, SILENT };
    enum { LENGTH = 41, CHANNELS = 8, APART = 100, SLOTS = 80, USUAL = 40 };
    seed(0);
    setup s = planted_setup(1, LENGTH, CHANNELS);
    s.options.preprocess = GPUSPK_PREPROCESS_NONE;
    for (int64_t i = 0; i < SAMPLES * CHANNELS; i++)
        s.data[i] = (float)random_normal(&rng);
    for (int64_t i = 0; i < SLOTS; i++)
        add_template(&s, s.data, APART * i, _i == SILENT && i % 4 == 0 ? USUAL / 2 : USUAL);
    spike_list offline;
    gpuspk_live *live = live_from(matches_of(&s), NULL, &offline);
    float *data = test_memory((int64_t)SAMPLES * CHANNELS, sizeof *data);
    for (int64_t i = 0; i < SLOTS; i++) {
        const double shares[] = {1 - 0.55 * (double)i / SLOTS, i >= 10 && i < 60 ? 0.5 : 1,
                                 i % 5 ? 0.5 : 1, i < 10 ? 1 : 0.5};
        add_template(&s, data, APART * i, (float)(USUAL * shares[_i]));
    }
    const int64_t expected[] = {SLOTS, SLOTS - 7, SLOTS / 5, 10};
    for (int stream = 0; stream < 2; stream++)
        ck_assert_int_eq(streamed(live, GPUSPK_F32, data, SAMPLES, 60).count, expected[_i]);
    gpuspk_live_destroy(live);
}
END_TEST

static double sunk(double time, double height) {
    (void)time, (void)height;
    return -26;
}

/* The samples have offsets and a slow wave, and the probe has moved since the sort. */
START_TEST(it_takes_over_the_baselines_drift_and_blanks_artefacts) {
    const tissue first = record_tissue(20, 4, 1);
    write_sorter(&first, (sorter_habits){0});
    const tissue baseline = record_drifting(20, 4, 2, TISSUE_SAMPLES, sunk),
                 later = record_drifting(20, 4, 3, 15000, sunk);
    write_flat("baseline.dat", &baseline, GPUSPK_SAMPLE_INT16, 20, NULL);
    const gpuspk_match_paths paths = {sizeof paths, "baseline.dat", "k", .output = NULL};
    gpuspk_matches *matches;
    spike_list offline;
    OK(gpuspk_match_files(ctx, &paths, NULL, NULL, &matches));
    gpuspk_live *live = live_from(matches, NULL, &offline);
    for (int64_t i = 0; i < 40 * later.channels; i++)
        later.counts[7000 * later.channels + i] += 3000 * random_normal(&rng);
    const spike_list ours = streamed(live, GPUSPK_F64, later.counts, later.samples, 60);
    const spike_train found = {ours.count, test_memory(ours.count, 8), test_memory(ours.count, 4)};
    for (int64_t i = 0; i < ours.count; i++) {
        found.times[i] = ours.spikes[i].time;
        found.templates[i] = ours.spikes[i].unit;
    }
    const int64_t hits = spikes_in_agreement(later.spikes, found, 0);
    ck_assert_int_ge(100 * hits, 94 * (later.spikes.count + found.count - hits));
    ck_assert_int_le(about_live(live).set_aside + about_live(live).cut_short, 2);
    gpuspk_live_destroy(live);
}
END_TEST

/* The other neuron has the unit's place and about its amplitude, but is broader. */
START_TEST(a_neuron_without_a_template_is_set_aside_by_its_shape) {
    const tissue day = record_tissue(16, 4, 1);
    write_sorter(&day, (sorter_habits){0});
    int64_t strangers = 0;
    for (int64_t i = 0; i + 1 < day.spikes.count; i++)
        if (day.spikes.times[i + 1] - day.spikes.times[i] > 250) {
            add_spike(&day, 1, day.spikes.times[i] + 120, 200, 2);
            strangers++;
        }
    write_flat("day.dat", &day, GPUSPK_SAMPLE_INT16, 16, NULL);
    const gpuspk_match_paths paths = {sizeof paths, "day.dat", "k", .output = NULL};
    gpuspk_matches *matches;
    spike_list offline;
    OK(gpuspk_match_files(ctx, &paths, NULL, NULL, &matches));
    gpuspk_live *live = live_from(matches, NULL, &offline);
    const spike_list ours = streamed(live, GPUSPK_F64, day.counts, day.samples, 60);
    ck_assert_int_ge(100 * in_common(ours, offline, 0.05),
                     97 * max64(ours.count, day.spikes.count));
    ck_assert_int_gt(strangers, 50);
    ck_assert_int_ge(about_live(live).set_aside, strangers - 3);
    gpuspk_live_destroy(live);
}
END_TEST

START_TEST(the_example_prints_the_spikes_of_its_input) {
    const tissue day = record_tissue(8, 2, 1);
    write_sorter(&day, (sorter_habits){0});
    write_flat("day.dat", &day, GPUSPK_SAMPLE_INT16, 8, NULL);
    char expected[64];
    snprintf(expected, sizeof expected, "unit 1 at sample %" PRId64 "\n", day.spikes.times[1]);
    EXPECT_RUN(0, expected, "head -c 40000 day.dat | %s/examples/example_live day.dat k",
               program_folder());
}
END_TEST

/* The bank is large enough for two threads, and the whitening for several strips. */
START_TEST(threads_change_no_bit) {
    restart_with(2, 0);
    seed(0);
    setup s = planted_setup(520, 9, 150);
    s.options.amplitudes = GPUSPK_AMPLITUDES_ANY;
    gpuspk_matches *matches = matches_of(&s);
    const gpuspk_live_options options = {sizeof options, .threads = 2};
    gpuspk_live *lives[2];
    spike_list offline;
    OK(gpuspk_live_create(matches, &options, &lives[0]));
    lives[1] = live_from(matches, NULL, &offline);
    const spike_list two = streamed(lives[0], GPUSPK_F32, s.data, 2000, 60),
                     one = streamed(lives[1], GPUSPK_F32, s.data, 2000, 60);
    ck_assert_int_eq(context_info().threads, 2);
    ck_assert_int_gt(one.count, 100);
    ck_assert_int_ge(100 * in_common(one, offline, 0.3), 90 * one.count);
    ck_assert_int_eq(two.count, one.count);
    ck_assert_mem_eq(two.spikes, one.spikes, (size_t)one.count * sizeof *one.spikes);
    gpuspk_live_destroy(lives[0]);
    gpuspk_live_destroy(lives[1]);
}
END_TEST

START_TEST(a_batch_that_is_all_spikes_is_cut_short) {
    seed(0);
    setup s = planted_setup(40, 31, 64);
    s.options.preprocess = GPUSPK_PREPROCESS_NONE;
    spike_list offline;
    gpuspk_live *live = live_from(matches_of(&s), NULL, &offline);
    for (int64_t i = 0; i < 200 * s.channels; i++)
        s.data[i] *= 1e4F;
    streamed(live, GPUSPK_F32, s.data, 200, 60);
    ck_assert_int_gt(about_live(live).cut_short, 3);
    gpuspk_live_destroy(live);
}
END_TEST

START_TEST(bad_options_and_packets_are_refused) {
    seed(0);
    const setup s = planted_setup(3, 41, 8);
    gpuspk_matches *matches = matches_of(&s);
    gpuspk_live_options options = {sizeof options, .batch = 2000, .threads = 1};
    gpuspk_live *live;
    REFUSED(gpuspk_live_create(matches, &options, &live), GPUSPK_ERROR_ARGUMENT, "batch is 2000");
    options = (gpuspk_live_options){sizeof options, .wait = 3};
    REFUSED(gpuspk_live_create(matches, &options, &live), GPUSPK_ERROR_ARGUMENT, "wait is 3");
    options = (gpuspk_live_options){sizeof options, .threads = 0};
    REFUSED(gpuspk_live_create(matches, &options, &live), GPUSPK_ERROR_ARGUMENT, "threads is 0");
    spike_list offline;
    live = live_from(matches, NULL, &offline);
    const spike_list whole = streamed(live, GPUSPK_F32, s.data, SAMPLES, 500);
    const gpuspk_live_spike *spikes;
    int64_t count, early;
    OK(gpuspk_live_push(live, GPUSPK_F32, s.data, 100, &spikes, &early));
    float *last = s.data + SAMPLES * s.channels - 1, kept = *last;
    *last = NAN;
    const float *rest = s.data + 100 * s.channels;
    REFUSED(gpuspk_live_push(live, GPUSPK_F32, rest, SAMPLES - 100, &spikes, &count),
            GPUSPK_ERROR_ARGUMENT, "sample 9000 of channel 7 (from 0) is NaN");
    *last = kept;
    OK(gpuspk_live_push(live, GPUSPK_F32, rest, SAMPLES - 100, &spikes, &count));
    ck_assert_int_gt(count, 3);
    ck_assert_mem_eq(spikes, whole.spikes + early, (size_t)count * sizeof *spikes);
    gpuspk_live_destroy(live);
}
END_TEST

void add_live_tests(TCase *tests) {
    tcase_add_loop_test(tests, it_finds_the_offline_spikes_however_the_stream_is_cut, 0, 4);
    tcase_add_test(tests, spikes_at_the_ends_are_found_and_those_of_another_size_set_aside);
    tcase_add_loop_test(tests, a_units_amplitude_is_followed_but_not_another_neurons, 0, 4);
    tcase_add_test(tests, it_takes_over_the_baselines_drift_and_blanks_artefacts);
    tcase_add_test(tests, a_neuron_without_a_template_is_set_aside_by_its_shape);
    tcase_add_test(tests, the_example_prints_the_spikes_of_its_input);
    tcase_add_test(tests, threads_change_no_bit);
    tcase_add_test(tests, a_batch_that_is_all_spikes_is_cut_short);
    tcase_add_test(tests, bad_options_and_packets_are_refused);
}
