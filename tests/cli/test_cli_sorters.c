/* What `match` keeps of a sorter's curation, and of its own earlier results. */
#include "support/two_days.h"

/* Each spike's trough and rebound on every channel stand for principal components. */
static void write_features(const tissue *day) {
    double *features = test_memory(day->spikes.count * 2 * CHANNELS, 8), columns[UNITS * CHANNELS];
    for (int64_t i = 0; i < day->spikes.count * 2 * CHANNELS; i++) {
        const double *at =
            day->counts + day->spikes.times[i / CHANNELS / 2] * CHANNELS + i % CHANNELS;
        features[i] = at[i / CHANNELS % 2 * 7 * CHANNELS] - at[-(int64_t)12 * CHANNELS];
    }
    for (int i = 0; i < UNITS * CHANNELS; i++)
        columns[i] = i % CHANNELS;
    save_values("k/pc_features.npy", GPUSPK_F32, 3, (int64_t[]){day->spikes.count, 2, CHANNELS},
                features);
    save_values("k/pc_feature_ind.npy", GPUSPK_I32, 2, (int64_t[]){UNITS - 1, CHANNELS}, columns);
}

START_TEST(both_halves_of_a_split_cluster_get_their_spikes) {
    const tissue first = record_tissue(CHANNELS, UNITS, 1), day = record_tissue(CHANNELS, UNITS, 2);
    write_sorter(&first, (sorter_habits){_i > 0, _i > 0, .numbers = (int32_t[]){0, 1, 2, 2, 3, 4}});
    write_text("k/cluster_Amplitude.tsv", "cluster_id\tAmplitude\n3\t7\n");
    save_day(&day);
    EXPECT_RUN(1, "template 2 was split into clusters", MATCH);
    if (_i < 2)
        write_flat("day1.dat", &first, GPUSPK_SAMPLE_INT16, CHANNELS, NULL);
    else
        write_features(&first);
    expect_match(&day, "&& cmp k/cluster_Amplitude.tsv out/cluster_Amplitude.tsv",
                 "\"templates\": 6");
    EXPECT_RUN(0, "\"templates\": 5", MATCH "--splits join");
}
END_TEST

START_TEST(a_cluster_that_was_split_off_with_five_spikes_gets_its_own) {
    tissue first = record_tissue(CHANNELS, UNITS, 1);
    const tissue day = record_tissue(CHANNELS, UNITS, 2);
    int64_t kept = 0;
    for (int64_t i = 0, rare = 0; i < first.spikes.count; i++)
        if (first.spikes.templates[i] != 3 || rare++ < 5) {
            first.spikes.times[kept] = first.spikes.times[i];
            first.spikes.templates[kept++] = first.spikes.templates[i];
        }
    first.spikes.count = kept;
    write_sorter(&first, (sorter_habits){.numbers = (int32_t[]){0, 1, 2, 2, 3, 4}});
    write_flat("day1.dat", &first, GPUSPK_SAMPLE_INT16, CHANNELS, NULL);
    save_day(&day);
    expect_match(&day, "", "\"templates\": 6");
}
END_TEST

START_TEST(a_cluster_that_was_split_by_amplitude_stays_so) {
    const tissue first = record_tissue(CHANNELS, UNITS, 1),
                 day = record_tissue(CHANNELS, UNITS + 1, 2);
    write_sorter(&first, (sorter_habits){.no_median = true, .no_whitening = true});
    double *clusters = test_memory(first.spikes.count, 8),
           *amplitudes = test_memory(first.spikes.count, 8);
    for (int64_t i = 0; i < first.spikes.count; i++) {
        clusters[i] = i % (2 * (int64_t)UNITS) == 0 ? UNITS : first.spikes.templates[i];
        amplitudes[i] = (clusters[i] == UNITS ? 12
                         : clusters[i] == 0   ? 24
                                              : 18) *
                        random_between(&rng, 0.9, 1.1);
    }
    save_values("k/spike_clusters.npy", GPUSPK_I32, 1, &first.spikes.count, clusters);
    save_values("k/amplitudes.npy", GPUSPK_F32, 1, &first.spikes.count, amplitudes);
    const long double *templates = values_of(loaded_tensor("k/templates.npy"));
    for (int64_t i = 0; i < day.samples * CHANNELS; i++)
        day.counts[i] = 12 * random_normal(&rng);
    for (int64_t i = 0; i < day.spikes.count; i++) {
        const int64_t unit = day.spikes.templates[i], size = (int64_t)TISSUE_LENGTH * CHANNELS;
        for (int64_t j = 0; j < size; j++)
            day.counts[(day.spikes.times[i] - TISSUE_PEAK) * CHANNELS + j] +=
                (unit == UNITS ? 0.67
                 : unit == 0   ? 1.33
                               : 1) *
                (double)templates[unit % UNITS * size + j];
    }
    save_day(&day);
    expect_match(&day, "", "\"templates\": 7");
}
END_TEST

START_TEST(a_folder_of_version_1_serves_as_templates) {
    EXPECT_RUN(0, "", "cp -r %s/fixtures/match_v1 k", program_folder());
    const gpuspk_tensor *stored = loaded_tensor("k/templates.npy");
    const int64_t *shape = (int64_t[]){3, 31, 12}, size = shape[1] * shape[2];
    const long double *templates = values_of(stored);
    ck_assert_int_eq(info_of(stored).elements, shape[0] * size);
    seed(0);
    tissue day = {shape[2],
                  1,
                  30000,
                  test_memory(30000 * shape[2], 8),
                  {0, test_memory(99, 8), test_memory(99, 4)},
                  0};
    for (int64_t i = 0; i < day.samples * day.channels; i++)
        day.counts[i] = 20 * random_normal(&rng);
    for (int64_t i = 0; i < 90; day.spikes.count = ++i) {
        day.spikes.times[i] = 210 + 300 * i;
        day.spikes.templates[i] = i % 3 ? 7 : 0;
        for (int64_t j = 0; j < size; j++)
            day.counts[(200 + 300 * i) * day.channels + j] +=
                20 * (double)templates[i % 3 * size + j];
    }
    save_day(&day);
    EXPECT_RUN(0, "\"whitening\": \"sorter\"",
               MATCH "&& cmp k/cluster_group.tsv out/cluster_group.tsv");
    ck_assert(accuracy_of(&day, 0) == 1 && accuracy_of(&day, 7) == 1);
    const long double *ours = values_of(loaded_tensor("out/similar_templates.npy")),
                      *theirs = values_of(loaded_tensor("k/similar_templates.npy"));
    for (int i = 0; i < 9; i++)
        ck_assert_ldouble_eq_tol(ours[i], theirs[i], 1e-5);
    EXPECT_RUN(0, "", "mv out new && cp -r k out && " MATCH "&& diff -r out new");
}
END_TEST

START_TEST(force_replaces_only_earlier_results) {
    const tissue day = two_days(4, 3, (sorter_habits){.no_median = true});
    save_day(&day);
    EXPECT_RUN(0, "",
               MATCH "&& mkdir out/.phy && echo a | tee out/notes.txt >out/day1.nwb && " MATCH
                     "&& cmp out/notes.txt out/day1.nwb && test ! -e out/.phy");
    EXPECT_RUN(1, "is curation of the earlier results", "touch out/cluster_group.tsv && " MATCH);
    EXPECT_RUN(1, "out/templates.npy",
               "rm -r out && mkdir out && cp k/templates.npy out && " MATCH);
    EXPECT_RUN(1, "", "ln -sf ../out/templates.npy k/templates.npy && " MATCH);
    EXPECT_RUN(0, "", "test \"$(ls -A out)\" = templates.npy");
}
END_TEST

void add_cli_sorters_tests(TCase *tests) {
    tcase_add_loop_test(tests, both_halves_of_a_split_cluster_get_their_spikes, 0, 3);
    tcase_add_test(tests, a_cluster_that_was_split_off_with_five_spikes_gets_its_own);
    tcase_add_test(tests, a_cluster_that_was_split_by_amplitude_stays_so);
    tcase_add_test(tests, a_folder_of_version_1_serves_as_templates);
    tcase_add_test(tests, force_replaces_only_earlier_results);
}
