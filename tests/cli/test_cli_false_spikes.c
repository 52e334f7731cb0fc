/* Bad channels, artefacts and neurons without templates add no spikes to those of `match`. */
#include "support/two_days.h"

/* Noisy or dead, and from the start or only for a moment. */
START_TEST(a_bad_channel_adds_no_spikes) {
    const tissue day = usual_days();
    for (int64_t t = _i >= 2 ? 21000 : 0; t < (_i >= 2 ? 23500 : day.samples); t++)
        day.counts[t * CHANNELS + 8] =
            _i % 2 ? 5 : day.counts[t * CHANNELS + 8] + 150 * random_normal(&rng);
    save_day(&day);
    expect_match(&day, "",
                 (const char *[]){"8 (noisy)", "8 (dead)", "8 (noisy for", "8 (dead for"}[_i]);
}
END_TEST

START_TEST(half_of_the_channels_are_left_out_only_while_they_are_dead) {
    const tissue day = usual_days();
    for (int64_t t = day.samples / 2; t < day.samples * 3 / 4; t++)
        for (int64_t c = 0; c < CHANNELS / 2; c++)
            day.counts[t * CHANNELS + c] = 0;
    save_day(&day);
    EXPECT_RUN(0, "0 (dead for", MATCH);
    expect_units(&day, 0.6);
}
END_TEST

/* A median before the filter would copy the spikes of a few channels to all the others. */
START_TEST(field_potentials_that_vary_with_depth_add_no_spikes) {
    const tissue day = usual_days();
    for (int64_t t = 0; t < day.samples; t++)
        for (int64_t c = 0; c < CHANNELS; c++)
            day.counts[t * CHANNELS + c] += 2000 * sin((double)t / 300 + (double)c / 8);
    save_day(&day);
    EXPECT_RUN(0, "", MATCH "--reference median");
    expect_units(&day, 0.97);
}
END_TEST

static void add_pulses(const tissue *day) {
    for (int64_t c = 0; c < CHANNELS; c++) {
        const double gain = random_between(&rng, 100, 900);
        for (int64_t t = 0; t < day->samples; t++)
            day->counts[t * CHANNELS + c] += t % 15000 >= 7000 && t % 15000 < 7040 ? gain : 0;
    }
}

START_TEST(artefacts_add_no_spikes_and_are_listed) {
    const tissue day = usual_days();
    add_pulses(&day);
    save_day(&day);
    expect_match(&day, "", "\"artefacts\": 3");
    const long double *listed = values_of(loaded_tensor("out/artefacts.npy"));
    ck_assert(listed[2] > 21800 && listed[2] < 22000 && listed[3] > 22040 && listed[3] < 22240);
}
END_TEST

/* Pulses that are too weak to be blanked: alike on a third of the channels, or each with its own
 * gains. */
START_TEST(weak_and_uneven_artefacts_add_no_spikes) {
    const tissue day = usual_days();
    double gains[CHANNELS];
    for (int64_t start = 700; start < day.samples - 200; start += 1100) {
        for (int c = 0; c < CHANNELS && (_i || start == 700); c++)
            gains[c] = _i                 ? 90 * random_normal(&rng)
                       : c < CHANNELS / 3 ? random_between(&rng, 100, 400)
                                          : 0;
        for (int64_t i = 0; i < 150 * (int64_t)CHANNELS; i++)
            day.counts[start * CHANNELS + i] += gains[i % CHANNELS];
    }
    save_day(&day);
    EXPECT_RUN(0, "", MATCH);
    ck_assert_int_le(false_spikes(&day), 3);
    /* A true spike may be lost only where it touches a pulse. */
    spike_train clear = day.spikes;
    clear.count = 0;
    for (int64_t i = 0; i < day.spikes.count; i++)
        if ((day.spikes.times[i] + 400 + TISSUE_LENGTH) % 1100 > 150 + 2 * TISSUE_LENGTH) {
            clear.times[clear.count] = day.spikes.times[i];
            clear.templates[clear.count++] = day.spikes.templates[i];
        }
    ck_assert_int_ge(100 * found_among(&day, clear), 99 * clear.count);
}
END_TEST

/* The edges of each pulse fall off with distance as a spike does, and templates explain them well.
 */
START_TEST(pulses_of_light_add_no_spikes) {
    const tissue day = usual_days();
    for (int64_t t = 0; t < day.samples; t++)
        for (int64_t c = 0; c < CHANNELS && t % 1500 >= 500 && t % 1500 < 650; c++)
            day.counts[t * CHANNELS + c] -= 400 * exp((double)-c / 12);
    save_day(&day);
    EXPECT_RUN(0, "artefacts across", MATCH);
    ck_assert_int_le(false_spikes(&day), 10);
    ck_assert_int_ge(100 * found_among(&day, day.spikes), 80 * day.spikes.count);
}
END_TEST

/* The gaps last from 0.3 to 50 ms. */
START_TEST(gaps_of_zeros_add_no_spikes_and_cost_only_their_own) {
    const tissue day = usual_days();
    for (int64_t i = 0; i < day.samples * CHANNELS; i++)
        day.counts[i] += 3000 * sin((double)(i % CHANNELS));
    for (int64_t first = 2000, length = 10; length < 2000; first += 4000, length *= 2)
        memset(day.counts + first * CHANNELS, 0, (size_t)length * CHANNELS * sizeof *day.counts);
    save_day(&day);
    EXPECT_RUN(0, "\"artefacts\": 0", MATCH "--json");
    ck_assert_int_le(false_spikes(&day), 2);
    ck_assert_int_ge(100 * found_among(&day, day.spikes), 91 * day.spikes.count);
}
END_TEST

/* Each of unit 2's spikes is followed after 5 ms by one that is broader. */
START_TEST(the_later_spikes_of_a_burst_are_kept) {
    const tissue day = usual_days();
    spike_train later = {0, test_memory(day.spikes.count, 8), test_memory(day.spikes.count, 4)};
    for (int64_t i = 0; i < day.spikes.count; i++)
        if (day.spikes.templates[i] == 2) {
            add_spike(&day, 2, day.spikes.times[i] + 150, 200, 1.5);
            later.times[later.count] = day.spikes.times[i] + 150;
            later.templates[later.count++] = 2;
        }
    save_day(&day);
    EXPECT_RUN(0, "", MATCH);
    ck_assert_int_ge(100 * found_among(&day, later), 90 * later.count);
}
END_TEST

START_TEST(a_neuron_with_a_known_units_amplitude_is_told_by_its_shape) {
    const int32_t numbers[] = {0, -1, 1, -1, 2, -1, 3, -1, 4, -1, 5, -1};
    const tissue day =
        two_days(_i ? 16 : 4, _i ? 12 : 3, (sorter_habits){.no_median = true, .numbers = numbers});
    save_day(&day);
    EXPECT_RUN(0, "", MATCH);
    for (int32_t unit = 0; unit < day.units; unit += 2)
        ck_assert_double_ge(accuracy_of(&day, unit), 0.9);
}
END_TEST

/* It lies a little deeper than unit 2, has its amplitude, and fires more often. */
START_TEST(refining_does_not_move_a_template_to_such_a_neuron) {
    tissue day = two_days(CHANNELS, UNITS, (sorter_habits){.no_median = true});
    day.shift = 10;
    for (int64_t i = 0; i < day.spikes.count; i++)
        for (int64_t later = 150; day.spikes.templates[i] == 2 && later < 300; later += 100)
            add_spike(&day, 2, day.spikes.times[i] - later, 240, 1.8);
    save_day(&day);
    expect_match(&day, "", "");
    expect_match(&day, "--refine 2", "");
}
END_TEST

/* Every unit has 0.7 of its size in the last third. */
START_TEST(a_step_in_the_amplitudes_loses_no_spikes) {
    const tissue day = usual_days();
    for (int64_t i = 0; i < day.spikes.count; i++)
        if (3 * day.spikes.times[i] > 2 * day.samples)
            add_spike(&day, day.spikes.templates[i], day.spikes.times[i], -0.3 * 220, 1);
    save_day(&day);
    expect_match(&day, "", "");
}
END_TEST

/* Units 1 and 4 have about 3 and 6 deviations of the noise, which is smooth in time or not. */
static tissue with_small_units(int day, double memory) {
    const tissue t = record_tissue(CHANNELS, UNITS, day);
    const double sizes[UNITS] = {90, 12, 90, 90, 26, 90};
    for (int64_t i = 0; i < t.samples * CHANNELS; i++)
        t.counts[i] = (i < CHANNELS ? 0 : memory * t.counts[i - CHANNELS]) +
                      12 * (1 - memory * 0.85) * random_normal(&rng);
    for (int64_t i = 0; i < t.spikes.count; i++)
        add_spike(&t, t.spikes.templates[i], t.spikes.times[i], sizes[t.spikes.templates[i]], 1);
    return t;
}

START_TEST(a_small_unit_is_found_and_a_faint_one_is_named) {
    const tissue first = with_small_units(1, 0.3 * _i), day = with_small_units(2, 0.3 * _i);
    write_sorter(&first, (sorter_habits){.no_median = true});
    save_day(&day);
    EXPECT_RUN(0, "cannot be told from noise, and get few spikes or none: 1\n", MATCH);
    ck_assert_double_ge(accuracy_of(&day, 4), 0.8);
    ck_assert_int_le(false_spikes(&day), 3);
}
END_TEST

/* Twice, all channels get smooth noise that swells and fades within 0.1 s. */
static tissue with_chewing(tissue day, double size) {
    for (int64_t i = 0; i < 2 * (int64_t)CHANNELS; i++) {
        double noise = 0;
        for (int64_t t = 0; t < 3000; t++) {
            noise = 0.8 * noise + 0.6 * random_normal(&rng);
            day.counts[(9000 + i % 2 * 20000 + t) * CHANNELS + i / 2] +=
                size * noise * sin(M_PI * (double)t / 3000);
        }
    }
    return day;
}

START_TEST(chewing_adds_no_spikes) {
    const tissue first = with_small_units(1, 0), day = with_chewing(with_small_units(2, 0), 45);
    write_sorter(&first, (sorter_habits){.no_median = true});
    save_day(&day);
    EXPECT_RUN(0, "artefacts across the channels", MATCH);
    ck_assert_int_le(false_spikes(&day), 5);
    ck_assert_double_ge(accuracy_of(&day, 2), 0.8);
}
END_TEST

START_TEST(a_unit_that_fires_during_chewing_keeps_the_spikes_that_fit) {
    enum { EXTRA = 48 };
    const tissue day =
        with_chewing(two_days(CHANNELS, UNITS, (sorter_habits){.no_median = true}), 25);
    const spike_train extra = {EXTRA, test_memory(EXTRA, 8), test_memory(EXTRA, 4)};
    for (int64_t i = 0; i < EXTRA; i++) {
        extra.times[i] = (i < EXTRA / 2 ? 9050 : 29050) + i % (EXTRA / 2) * 120;
        add_spike(&day, extra.templates[i] = 2, extra.times[i], 230, 1);
    }
    save_day(&day);
    EXPECT_RUN(0, "artefacts across the channels", MATCH);
    ck_assert_int_ge(found_among(&day, extra), 21); /* the others lie under too much noise */
    ;
}
END_TEST

/* Neither the reference nor the templates' form is the presumed one. */
START_TEST(shared_noise_does_not_impose_the_median_on_plain_templates) {
    const tissue day =
        two_days(16, UNITS, (sorter_habits){.no_median = true, .no_whitening = true});
    for (int64_t t = 0; t < day.samples; t++) {
        const double shared = 40 * random_normal(&rng);
        for (int64_t c = 0; c < day.channels; c++)
            day.counts[t * day.channels + c] += shared;
    }
    save_day(&day);
    expect_match(&day, "", "\"reference\": \"none\"");
}
END_TEST

/* A multiplexed converter gives each channel the tone at a slightly later time. */
START_TEST(a_tone_on_all_channels_is_no_other_layout) {
    const tissue day = usual_days();
    for (int64_t i = 0; i < day.samples * CHANNELS; i++)
        day.counts[i] += 60 * sin(2 * M_PI * (double)i / 151) - 40 * (double)(i % CHANNELS);
    save_day(&day);
    expect_match(&day, "", "");
}
END_TEST

/* Pulses of a spike's size, which no level tells from one. */
START_TEST(artefacts_add_no_spikes_on_a_tetrode) {
    const tissue day = two_days(4, 2, (sorter_habits){.no_median = true});
    for (int64_t t = 0; t < day.samples; t++)
        for (int64_t c = 0; c < 4 && t % 3000 >= 1000 && t % 3000 < 1150; c++)
            day.counts[t * 4 + c] += 300 + 30 * (double)c;
    save_day(&day);
    EXPECT_RUN(0, "artefacts across the channels", MATCH "--batch 7000");
    expect_units(&day, 0.85);
    ck_assert_int_ge(info_of(loaded_tensor("out/artefacts.npy")).shape[0], 10);
    EXPECT_RUN(0, "", MATCH "--refine 2");
    expect_units(&day, 0.85);
}
END_TEST

START_TEST(a_neuron_without_a_template_is_set_aside_and_refining_does_no_harm) {
    const tissue day = two_days(
        CHANNELS, 10, (sorter_habits){.numbers = (int32_t[]){0, -1, 1, -1, 2, -1, 3, -1, 4, -1}});
    save_day(&day);
    EXPECT_RUN(0, "\"set_aside\": 0", MATCH "--amplitudes any --threshold 5 --residual any.npy");
    ck_assert_double_lt(accuracy_of(&day, 2), 0.8);
    for (int rounds = 3; rounds >= 0; rounds -= 3) {
        EXPECT_RUN(0, "", MATCH "--threshold 5 --refine %d --residual own.npy", rounds);
        for (int32_t unit = 0; unit < day.units; unit += 2)
            ck_assert_double_ge(accuracy_of(&day, unit), 0.95);
    }
    /* What is set aside stays in the residual. */
    EXPECT_RUN(0, "", MATCH "--threshold 1000 --residual all.npy");
    const long double *own = values_of(loaded_tensor("own.npy")),
                      *all = values_of(loaded_tensor("all.npy")),
                      *any = values_of(loaded_tensor("any.npy"));
    int restored = 0;
    for (int64_t i = 0; i < day.spikes.count; i++) {
        const int64_t at = day.spikes.times[i] * CHANNELS + 6;
        restored += fabsl(own[at] - all[at]) < 1e-4 && fabsl(any[at] - all[at]) > 0.01;
    }
    ck_assert_int_gt(restored, 20);
}
END_TEST

/* Three batches of the preprocessor, with an artefact and a noisy stretch across the ranks' border.
 */
START_TEST(several_ranks_give_the_files_of_one_process) {
    if (run_program("command -v gpuspk-mpi && mpirun --version | grep Open").status != 0)
        SKIP("there is no gpuspk-mpi, or no Open MPI to start it");
    const tissue day =
        two_days(CHANNELS, UNITS, (sorter_habits){.numbers = (int32_t[]){0, -1, 1, -1, 2, -1}});
    add_pulses(&day);
    for (int64_t t = 20000; t < 23500; t++)
        day.counts[t * CHANNELS + 8] += 150 * random_normal(&rng);
    save_day(&day);
#define WORDS(name)                                                                                \
    "match long.dat --templates k --batch 33510 --threshold 5 --residual " name "/e.npy -o " name
    EXPECT_RUN(0, "",
               "cat day2.dat day2.dat day2.dat >long.dat && OMP_NUM_THREADS=1 gpuspk " WORDS("a"));
    EXPECT_RUN(0, "9 artefacts",
               "OMP_NUM_THREADS=1 mpirun --allow-run-as-root --oversubscribe --mca btl self,vader "
               "--mca pml ob1 -n 3 gpuspk-mpi " WORDS("b") " && diff -r a b");
}
END_TEST

void add_cli_false_spikes_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_bad_channel_adds_no_spikes, 0, 4);
    tcase_add_test(tests, half_of_the_channels_are_left_out_only_while_they_are_dead);
    tcase_add_test(tests, field_potentials_that_vary_with_depth_add_no_spikes);
    tcase_add_test(tests, artefacts_add_no_spikes_and_are_listed);
    tcase_add_loop_test(tests, weak_and_uneven_artefacts_add_no_spikes, 0, 2);
    tcase_add_test(tests, pulses_of_light_add_no_spikes);
    tcase_add_test(tests, gaps_of_zeros_add_no_spikes_and_cost_only_their_own);
    tcase_add_test(tests, the_later_spikes_of_a_burst_are_kept);
    tcase_add_loop_test(tests, a_neuron_with_a_known_units_amplitude_is_told_by_its_shape, 0, 2);
    tcase_add_test(tests, refining_does_not_move_a_template_to_such_a_neuron);
    tcase_add_test(tests, a_step_in_the_amplitudes_loses_no_spikes);
    tcase_add_loop_test(tests, a_small_unit_is_found_and_a_faint_one_is_named, 0, 2);
    tcase_add_test(tests, chewing_adds_no_spikes);
    tcase_add_test(tests, a_unit_that_fires_during_chewing_keeps_the_spikes_that_fit);
    tcase_add_test(tests, shared_noise_does_not_impose_the_median_on_plain_templates);
    tcase_add_test(tests, a_tone_on_all_channels_is_no_other_layout);
    tcase_add_test(tests, artefacts_add_no_spikes_on_a_tetrode);
    tcase_add_test(tests, a_neuron_without_a_template_is_set_aside_and_refining_does_no_harm);
    tcase_add_test(tests, several_ranks_give_the_files_of_one_process);
}
