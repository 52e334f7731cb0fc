/* gpuspk_sort() on recordings with known spikes. */
#include "support/sorted_tissue.h"

/* On a probe, on a tetrode, and with the opposite sign. */
START_TEST(the_units_of_a_static_recording_are_found) {
    const tissue day = record_tissue(_i == 1 ? 4 : 16, _i == 1 ? 2 : 6, _i);
    for (int64_t i = 0; i < day.samples * day.channels && _i == 2; i++)
        day.counts[i] *= -1;
    gpuspk_sort_report r;
    gpuspk_units *units = sort_tissue(&day, NULL, &r);
    expect_truth(&day, &r, 0.95);
    ck_assert_int_eq(r.motion.bins, 0);
    for (int64_t unit = 0; unit < r.unit_count && _i != 1; unit++) {
        ck_assert(r.units[unit].good && r.units[unit].presence > 0.8 && r.units[unit].snr > 15);
        ck_assert_double_eq_tol(r.units[unit].y, ((double)unit + 0.5) * 25, 8);
    }
    gpuspk_units_destroy(units);
}
END_TEST

static double rising(double time, double height) {
    (void)height;
    return 30 * (time - 0.5);
}

static double shearing(double time, double height) {
    return 30 * (time - 0.5) * (2 * height - 0.5);
}

START_TEST(drift_is_estimated_and_the_units_stay_whole) {
    enum { SECONDS = 8 };
    const drift_fn drift = _i ? shearing : rising;
    const tissue day = record_drifting(_i ? 32 : 16, _i ? 8 : 4, 1, SECONDS * (int64_t)RATE, drift);
    gpuspk_sort_report r;
    gpuspk_units *units = sort_tissue(&day, NULL, &r);
    expect_truth(&day, &r, 0.95);
    ck_assert(r.motion.bins == SECONDS && r.motion.points == 1 + _i);
    for (int64_t point = 0; point <= _i; point++)
        for (int64_t bin = 0; bin < SECONDS; bin++)
            ck_assert_double_eq_tol(r.motion.shifts[bin * r.motion.points + point] -
                                        r.motion.shifts[SECONDS / 2 * r.motion.points + point],
                                    drift(0.5 + ((double)bin - 4) / SECONDS, (double)point), 5);
    gpuspk_units_destroy(units);
}
END_TEST

START_TEST(the_result_has_the_same_bits_with_any_threads) {
    gpuspk_sort_report r[2];
    void *copies[2];
    for (int run = 0; run < 2; run++) {
        restart_with(1 + 2 * run, 0);
        const tissue day = record_drifting(12, 3, 1, 4 * (int64_t)RATE, rising);
        gpuspk_units *units = sort_tissue(&day, NULL, &r[run]);
        const size_t bytes = (size_t)(r[run].spikes * r[run].components * r[run].columns) * 4;
        ck_assert(r[run].spikes == r[0].spikes && r[run].spikes > 100 && r[run].motion.bins > 0);
        copies[run] = memcpy(malloc(bytes), r[run].features, bytes);
        ck_assert_mem_eq(copies[run], copies[0], bytes);
        gpuspk_units_destroy(units);
        release_owned();
    }
    free(copies[0]);
    free(copies[1]);
}
END_TEST

/* Two channels of uniform noise, and a spike every 997 samples that alternates between them. The
 * second fifth is a gap of zeros. */
static gpuspk_status read_long(void *total, int64_t first, int64_t count, void *samples) {
    for (int64_t i = 2 * first; i < 2 * (first + count); i++) {
        const int64_t t = i / 2, noise = (int64_t)(random_bits(&(random_source){(uint64_t)i}) % 41);
        ((int16_t *)samples)[i - 2 * first] =
            (int16_t)(5 * t / *(int64_t *)total == 1
                          ? 0
                          : noise - 20 - (t % 997 == 500 && t / 997 % 2 == i % 2 ? 400 : 0));
    }
    return GPUSPK_OK;
}

/* Its templates are learnt from runs, which are read once and then held. */
START_TEST(a_long_recording_loses_no_spike_between_its_batches) {
    int64_t total = 1700000, planted = 0;
    const gpuspk_recording recording = {
        sizeof recording, .rate = 10000, .read = read_long, &total, total, 2, .dtype = GPUSPK_I16};
    gpuspk_sort_report r = GPUSPK_SORT_REPORT_INIT;
    gpuspk_units *units;
    OK(gpuspk_sort(ctx, &recording, NULL, &units));
    OK(gpuspk_units_info(units, &r));
    for (int64_t t = 500; t < total; t += 997)
        if (5 * t / total != 1) {
            EXPECT(planted < r.spikes && r.spike_times[planted] == t, "%" PRId64 " is missed", t);
            EXPECT(r.units[r.spike_units[planted++]].channel == t / 997 % 2, "wrong unit");
        }
    ck_assert(r.spikes == planted && r.unit_count == 2);
    gpuspk_units_destroy(units);
}
END_TEST

START_TEST(bad_channels_are_left_out) {
    const tissue day = record_tissue(16, 4, 3);
    for (int64_t t = 0; t < day.samples; t++) {
        day.counts[t * 16 + 3] = 7;
        day.counts[t * 16 + 9] += 200 * random_normal(&rng);
    }
    gpuspk_sort_report r;
    gpuspk_units *units = sort_tissue(&day, NULL, &r);
    expect_truth(&day, &r, 0.95);
    ck_assert(r.bad_channel_count == 2 && r.templates.channels == 14 && r.channel_map[3] == 4);
    ck_assert(r.bad_channels[0].channel == 3 && r.bad_channels[0].state == GPUSPK_CHANNEL_DEAD);
    ck_assert(r.bad_channels[1].channel == 9 && r.bad_channels[1].state == GPUSPK_CHANNEL_NOISY);
    gpuspk_units_destroy(units);
}
END_TEST

/* Half of unit 0's spikes get a twin a millisecond later. */
START_TEST(a_unit_without_a_refractory_period_is_not_good) {
    const tissue day = record_tissue(8, 2, 4);
    for (int64_t i = 0; i < day.spikes.count; i += 4)
        add_spike(&day, 0, day.spikes.times[i] + 22 + i % 7, 200, 1);
    gpuspk_sort_report r;
    gpuspk_units *units = sort_tissue(&day, NULL, &r);
    const gpuspk_unit *last = r.units + r.unit_count - 1;
    ck_assert(!r.units[0].good && r.units[0].contamination > 1);
    ck_assert(last->good && last->contamination == 0);
    gpuspk_units_destroy(units);
}
END_TEST

/* Adds a spike to the counts, and to the truth in the order of time. */
static void plant(tissue *t, int32_t unit, int64_t time, double size) {
    int64_t at = t->spikes.count++;
    for (; at > 0 && t->spikes.times[at - 1] > time; at--) {
        t->spikes.times[at] = t->spikes.times[at - 1];
        t->spikes.templates[at] = t->spikes.templates[at - 1];
    }
    t->spikes.times[at] = time;
    t->spikes.templates[at] = unit;
    add_spike(t, unit, time, size, 1);
}

/* Noise alone, with the places of so many units. */
static tissue quiet_tissue(int64_t channels, int64_t units, int64_t samples) {
    tissue t = record_drifting(channels, units, 7, samples, NULL);
    t.spikes.count = 0;
    for (int64_t i = 0; i < samples * channels; i++)
        t.counts[i] = 12 * random_normal(&rng);
    return t;
}

/* Unit 1 follows a third of unit 0's spikes by 1.5 ms, or both answer a stimulus within 14 ms. */
START_TEST(neurons_that_fire_together_keep_their_spikes) {
    tissue day = quiet_tissue(10, 2, (_i ? 40 : 10) * (int64_t)RATE);
    for (int64_t turn = 0, time = 300; time < day.samples - 1500;
         turn++, time += _i ? 4000 : 1200) {
        plant(&day, 0, time + (_i ? random_below(&rng, 210) : 0), 300);
        plant(&day, 1, time + (_i ? random_below(&rng, 210) : turn % 3 ? 600 : 22), 150);
    }
    gpuspk_sort_report r;
    gpuspk_units *units = sort_tissue(&day, NULL, &r);
    expect_truth(&day, &r, 0.97);
    gpuspk_units_destroy(units);
}
END_TEST

/* Each fires at about 110 Hz, so nearly half of the spikes overlap one of the other's. */
START_TEST(overlaps_of_fast_neurons_make_no_template) {
    tissue day = quiet_tissue(8, 2, 12 * (int64_t)RATE);
    for (int32_t unit = 0; unit < 2; unit++)
        for (int64_t time = 300; time < day.samples - 300; time += 70 + random_below(&rng, 130))
            plant(&day, unit, time, 400);
    gpuspk_sort_report r;
    gpuspk_units *units = sort_tissue(&day, NULL, &r);
    expect_truth(&day, &r, 0.97);
    gpuspk_units_destroy(units);
}
END_TEST

/* All fire for an eighth of each second, and so overlap eight times as often as their rates say.
 * Whether a fragment of a few dozen overlaps survives depends on the last bits. */
START_TEST(overlaps_in_common_bursts_leave_few_fragments) {
    tissue day = quiet_tissue(8, 4, 40 * (int64_t)RATE);
    for (int64_t burst = 300; burst < day.samples - RATE / 4; burst += RATE)
        for (int32_t unit = 0; unit < 4; unit++)
            for (int64_t time = random_below(&rng, 130); time < RATE / 8;
                 time += 50 + random_below(&rng, 130))
                plant(&day, unit, burst + time, unit % 2 ? 200 : 500);
    gpuspk_sort_report r;
    gpuspk_units *units = sort_tissue(&day, NULL, &r);
    ck_assert_int_le(r.unit_count, day.units + 2);
    int32_t numbers[6], neurons = 0, *found = test_memory(r.spikes, sizeof *found);
    for (int64_t k = 0; k < r.unit_count; k++)
        numbers[k] = r.units[k].spikes > 100 ? neurons++ : (int32_t)day.units;
    for (int64_t i = 0; i < r.spikes; i++)
        found[i] = numbers[r.spike_units[i]];
    const int64_t hits = spikes_in_agreement(
        day.spikes, (spike_train){r.spikes, (int64_t *)r.spike_times, found}, 0);
    ck_assert_int_eq(neurons, day.units);
    ck_assert_double_ge((double)hits / (double)(day.spikes.count + r.spikes - hits), 0.8);
    gpuspk_units_destroy(units);
}
END_TEST

/* They have one shape, as cells of two places may, but not one size. */
START_TEST(a_neuron_that_starts_as_another_stops_is_not_that_one) {
    tissue day = quiet_tissue(4, 1, TISSUE_SAMPLES);
    for (int64_t time = 300; time < day.samples - 300; time += 200 + random_below(&rng, 400))
        plant(&day, 0, time, 2 * time < day.samples ? 400 : 200);
    gpuspk_sort_report r;
    gpuspk_units *units = sort_tissue(&day, NULL, &r);
    ck_assert(r.unit_count == 2 && r.spikes == day.spikes.count);
    ck_assert(r.units[0].presence < 0.6 && r.units[1].presence < 0.6);
    gpuspk_units_destroy(units);
}
END_TEST

/* A tetrode is too short for the drift to be corrected, so the neuron needs several templates. */
START_TEST(a_neuron_that_drifts_along_a_tetrode_is_one_unit) {
    tissue day = quiet_tissue(4, 1, 20 * (int64_t)RATE);
    for (int64_t time = 300; time < day.samples - 300; time += 100 + random_below(&rng, 400)) {
        day.shift = (_i ? 30 : 20) * sin((_i ? 25 : 6) * (double)time / (double)day.samples);
        plant(&day, 0, time, _i ? 800 : 400);
    }
    gpuspk_sort_report r;
    gpuspk_units *units = sort_tissue(&day, NULL, &r);
    expect_truth(&day, &r, 0.97);
    ck_assert(r.templates.count > 1 && r.units[0].good);
    gpuspk_units_destroy(units);
}
END_TEST

START_TEST(the_shrinking_spikes_of_bursts_are_one_unit) {
    tissue day = quiet_tissue(4, 1, 4 * (int64_t)RATE);
    for (int64_t time = 300; time < day.samples - 600; time += 900 + random_below(&rng, 300))
        for (int64_t i = 0; i < 2; i++)
            plant(&day, 0, time + i * (50 + random_below(&rng, 20)), i ? 240 : 400);
    gpuspk_sort_report r;
    gpuspk_units *units = sort_tissue(&day, NULL, &r);
    expect_truth(&day, &r, 0.97);
    ck_assert_int_eq(r.templates.count, 2);
    gpuspk_units_destroy(units);
}
END_TEST

/* The slow wave of record_tissue() is the same everywhere. This one turns over along the probe. */
START_TEST(the_median_copies_no_spike_under_field_potentials) {
    const tissue day = record_tissue(24, 5, 8);
    for (int64_t i = 0; i < day.samples * 24; i++) {
        const int64_t t = i / 24;
        day.counts[i] += 2000 * sin((double)t / 300 + (double)(i % 24) / 8);
    }
    gpuspk_sort_options options = GPUSPK_SORT_OPTIONS_INIT;
    options.reference = GPUSPK_REFERENCE_MEDIAN;
    gpuspk_sort_report r;
    gpuspk_units *units = sort_tissue(&day, &options, &r);
    expect_truth(&day, &r, 0.97);
    gpuspk_units_destroy(units);
}
END_TEST

/* It is noisy or dead for a sixth of the time, or dead for a third and so left out altogether. */
START_TEST(a_channel_that_is_bad_for_a_while_makes_no_unit) {
    const gpuspk_channel_state states[] = {GPUSPK_CHANNEL_NOISY_AT_TIMES,
                                           GPUSPK_CHANNEL_DEAD_AT_TIMES, GPUSPK_CHANNEL_DEAD};
    tissue day = quiet_tissue(16, 1, 9 * (int64_t)RATE);
    for (int64_t time = 300; time < day.samples - 300; time += 150 + random_below(&rng, 300))
        plant(&day, 0, time, 600);
    for (int64_t t = RATE; t < RATE + day.samples / (_i == 2 ? 3 : 6); t++)
        day.counts[t * 16 + 7] = _i ? 0 : day.counts[t * 16 + 7] + 300 * random_normal(&rng);
    gpuspk_sort_report r;
    gpuspk_units *units = sort_tissue(&day, NULL, &r);
    expect_truth(&day, &r, 0.95);
    ck_assert(r.bad_channel_count == 1 && r.bad_channels->channel == 7);
    ck_assert_int_eq(r.bad_channels->state, states[_i]);
    gpuspk_units_destroy(units);
}
END_TEST

/* For the middle third of the time, half of the probe is dead, or all of it is very loud. */
START_TEST(a_long_fault_of_many_channels_costs_no_spikes_at_other_times) {
    const tissue day = record_drifting(16, 4, 5, 9 * (int64_t)RATE, NULL);
    const int64_t begin = day.samples / 3, end = 2 * begin;
    for (int64_t i = begin * 16; i < end * 16; i++)
        day.counts[i] = _i           ? day.counts[i] + 400 * random_normal(&rng)
                        : i % 16 < 8 ? 0
                                     : day.counts[i];
    gpuspk_sort_report r;
    gpuspk_units *units = sort_tissue(&day, NULL, &r);
    const spike_train found = {r.spikes, (int64_t *)r.spike_times, (int32_t *)r.spike_units};
    const int64_t hits = spikes_in_agreement(day.spikes, found, 0);
    ck_assert_int_eq(r.unit_count, 4);
    ck_assert(100 * hits >= 62 * day.spikes.count && 100 * hits >= 98 * r.spikes);
    gpuspk_units_destroy(units);
}
END_TEST

START_TEST(a_surge_of_noise_on_all_channels_makes_no_unit) {
    const tissue day = record_drifting(16, 3, 9, 9 * (int64_t)RATE, NULL);
    for (int64_t i = 16 * (int64_t)RATE; i < 40 * (int64_t)RATE; i++)
        day.counts[i] += 30 * random_normal(&rng);
    gpuspk_sort_report r;
    gpuspk_units *units = sort_tissue(&day, NULL, &r);
    expect_truth(&day, &r, 0.9);
    gpuspk_units_destroy(units);
}
END_TEST

/* On channel 0 the converter's step is 1.8 times the noise, so most samples are 0. */
START_TEST(coarse_samples_make_no_channel_bad) {
    tissue day = quiet_tissue(4, 1, TISSUE_SAMPLES);
    for (int64_t time = 300; time < day.samples - 300; time += 200 + random_below(&rng, 400))
        plant(&day, 0, time, 400);
    for (int64_t i = 0; i < day.samples * day.channels; i++)
        day.counts[i] = round(day.counts[i] / (i % 4 ? 12 : 22)) * (i % 4 ? 12 : 22);
    gpuspk_sort_options options = GPUSPK_SORT_OPTIONS_INIT;
    options.highpass = 100;
    gpuspk_sort_report r;
    gpuspk_units *units = sort_tissue(&day, &options, &r);
    expect_truth(&day, &r, 0.97);
    ck_assert_int_eq(r.bad_channel_count, 0);
    gpuspk_units_destroy(units);
}
END_TEST

typedef enum { PULSES, POPS, CLOCKED_PULSES, SATURATION, ARTEFACT_KINDS } artefact_kind;

static void add_artefact(const tissue *t, artefact_kind kind, int64_t time) {
    for (int64_t i = 0; i < 120; i++)
        for (int64_t c = 0; c < t->channels; c++) {
            double *count = t->counts + (time + i) * t->channels + c;
            if (kind == SATURATION)
                *count = c % 2 ? 1500 : -1500;
            else if (kind == POPS)
                *count += c == 8 ? 500 * exp((double)-i / 20) : 0;
            else
                *count -= i < 3 ? 300 + 10 * (double)(c % 3) : 0;
        }
}

/* The first two kinds are on a probe, and the others on a tetrode. */
START_TEST(artefacts_are_no_good_units) {
    const tissue day = record_tissue(_i < CLOCKED_PULSES ? 16 : 4, 2, 10);
    for (int64_t time = 500; time < day.samples - 600; time += 1100)
        add_artefact(&day, (artefact_kind)_i,
                     time + (_i == CLOCKED_PULSES ? 0 : random_below(&rng, 400)));
    gpuspk_sort_report r;
    gpuspk_units *units = sort_tissue(&day, NULL, &r);
    int64_t good = 0, artefacts = 0;
    for (const gpuspk_unit *u = r.units; u < r.units + r.unit_count; u++) {
        EXPECT(!u->artefact == (u->spikes > 40), "a unit of %" PRId64 " spikes", u->spikes);
        good += u->good != 0;
        artefacts += u->artefact != 0;
    }
    ck_assert(good == 2 && artefacts > 0);
    gpuspk_units_destroy(units);
}
END_TEST

/* The mean is taken off each sample, or each neuron is on one channel although the sites are near.
 */
START_TEST(neurons_are_not_taken_for_artefacts) {
    const tissue day = _i ? quiet_tissue(20, 4, TISSUE_SAMPLES) : record_tissue(20, 4, 11);
    for (int64_t t = 0; t < day.samples; t++) {
        double *row = day.counts + 20 * t, mean = 0;
        for (int c = 0; c < 20; c++)
            mean += row[c] / 20;
        for (int c = 0; c < 20; c++)
            row[c] -= !_i ? mean : c % 5 == 2 && (t + 90 * (int64_t)c) % 701 < 2 ? 300 : 0;
    }
    gpuspk_sort_report r;
    gpuspk_units *units = sort_tissue(&day, NULL, &r);
    ck_assert_int_eq(r.unit_count, 4);
    for (int unit = 0; unit < 4; unit++)
        ck_assert(r.units[unit].good);
    gpuspk_units_destroy(units);
}
END_TEST

START_TEST(a_recording_without_units_says_why) {
    tissue day = record_tissue(8, 2, 5);
    day.samples = _i == 0 ? RATE / 4 : day.samples;
    for (int64_t i = 0; i < day.samples * day.channels && _i > 0; i++)
        day.counts[i] = _i == 1 ? 40 * (double)(i % 8) : 10 * random_normal(&rng);
    gpuspk_sort_report r;
    gpuspk_units *units = sort_tissue(&day, NULL, &r);
    ck_assert(r.unit_count == 0 && r.spikes == 0 && r.templates.count == 0);
    ck_assert_ptr_nonnull(
        strstr(r.reason, (const char *[]){"lasts 0.25 s", "silent", "noise"}[_i]));
    gpuspk_units_destroy(units);
}
END_TEST

static int cancel_matching(void *user, const char *stage, int64_t done, int64_t total) {
    (void)user, (void)total;
    return strcmp(stage, "matching") == 0 && done == 1;
}

START_TEST(what_cannot_be_sorted_is_refused) {
    const tissue day = record_tissue(4, 2, 6);
    gpuspk_recording r = recording_of(&day);
    gpuspk_sort_options options = GPUSPK_SORT_OPTIONS_INIT;
    gpuspk_units *units;
    options.progress = cancel_matching;
    REFUSED(gpuspk_sort(ctx, &r, &options, &units), GPUSPK_ERROR_CANCELLED, "cancelled");
    options.drift = GPUSPK_DRIFT_RIGID;
    REFUSED(gpuspk_sort(ctx, &r, &options, &units), GPUSPK_ERROR_ARGUMENT, "span 100 um");
    r.rate = 2500;
    REFUSED(gpuspk_sort(ctx, &r, NULL, &units), GPUSPK_ERROR_SHAPE, "10 to 200 kHz");
    day.counts[4 * 30001 + 2] = NAN;
    r = recording_of(&day);
    REFUSED(gpuspk_sort(ctx, &r, NULL, &units), GPUSPK_ERROR_FORMAT, "sample 30001 of channel 2");
    r.tensor = matrix_of(GPUSPK_F32, 10, 17, NULL);
    r.sites = NULL;
    REFUSED(gpuspk_sort(ctx, &r, NULL, &units), GPUSPK_ERROR_ARGUMENT, "options.probe");
}
END_TEST

void add_sorter_tests(TCase *tests) {
    tcase_add_loop_test(tests, the_units_of_a_static_recording_are_found, 0, 3);
    tcase_add_loop_test(tests, drift_is_estimated_and_the_units_stay_whole, 0, 2);
    tcase_add_test(tests, the_result_has_the_same_bits_with_any_threads);
    tcase_add_test(tests, a_long_recording_loses_no_spike_between_its_batches);
    tcase_add_test(tests, bad_channels_are_left_out);
    tcase_add_test(tests, a_unit_without_a_refractory_period_is_not_good);
    tcase_add_loop_test(tests, neurons_that_fire_together_keep_their_spikes, 0, 2);
    tcase_add_test(tests, overlaps_of_fast_neurons_make_no_template);
    tcase_add_test(tests, overlaps_in_common_bursts_leave_few_fragments);
    tcase_add_test(tests, a_neuron_that_starts_as_another_stops_is_not_that_one);
    tcase_add_loop_test(tests, a_neuron_that_drifts_along_a_tetrode_is_one_unit, 0, 2);
    tcase_add_loop_test(tests, neurons_are_not_taken_for_artefacts, 0, 2);
    tcase_add_test(tests, the_shrinking_spikes_of_bursts_are_one_unit);
    tcase_add_test(tests, the_median_copies_no_spike_under_field_potentials);
    tcase_add_loop_test(tests, a_channel_that_is_bad_for_a_while_makes_no_unit, 0, 3);
    tcase_add_loop_test(tests, a_long_fault_of_many_channels_costs_no_spikes_at_other_times, 0, 2);
    tcase_add_test(tests, a_surge_of_noise_on_all_channels_makes_no_unit);
    tcase_add_test(tests, coarse_samples_make_no_channel_bad);
    tcase_add_loop_test(tests, artefacts_are_no_good_units, 0, ARTEFACT_KINDS);
    tcase_add_loop_test(tests, a_recording_without_units_says_why, 0, 3);
    tcase_add_test(tests, what_cannot_be_sorted_is_refused);
}
