/* `gpuspk sort`: its probes, its files and its folder; and the drift that `match` corrects. */
#include "support/tissue.h"

#include <gpuspk/formats.h>

#define SORT "gpuspk sort day.dat --channels 8 --rate 30000 --json -o out "

static tissue small_day(int number) {
    const tissue day = record_tissue(8, 3, number);
    write_flat("day.dat", &day, GPUSPK_SAMPLE_INT16, 8, NULL);
    save_values("probe.npy", GPUSPK_F64, 2, (int64_t[]){8, 2}, sites_of(&day));
    return day;
}

START_TEST(the_folder_holds_the_units_and_serves_match) {
    const tissue first = small_day(1);
    EXPECT_RUN(0, "\"units\": 3", SORT "--probe probe.npy");
    expect_units(&first, 0.9);
    ck_assert_str_eq(file_text("out/cluster_group.tsv"),
                     "cluster_id\tgroup\n0\tgood\n1\tgood\n2\tgood\n");
    const gpuspk_tensor_report features = info_of(loaded_tensor("out/pc_features.npy"));
    ck_assert(features.shape[0] == info_of(loaded_tensor("out/amplitudes.npy")).elements &&
              features.shape[1] == 3 && features.shape[2] == 8);
    /* A spike's first template feature is on its own template, and so is the largest. */
    const long double *projections = values_of(loaded_tensor("out/template_features.npy"));
    ck_assert(projections[0] > 10 && projections[0] > fmaxl(projections[1], projections[2]));
    const tissue second = small_day(2);
    EXPECT_RUN(0, "", "mv out k && gpuspk match day.dat --templates k -o out");
    expect_units(&second, 0.9);
}
END_TEST

/* Every other channel shares it, so that the middle of the file seems to have two. */
START_TEST(passing_noise_feigns_no_other_layout) {
    const tissue day = record_drifting(8, 3, 1, 150000, NULL);
    double shared = 0;
    for (int64_t i = day.samples * 8 / 3; i < day.samples * 8 / 2; i++) {
        shared = 0.999 * shared + (i % 8 ? 0 : 30 * random_normal(&rng));
        day.counts[i] += i % 2 ? shared : 0;
    }
    for (int64_t i = 0; i < day.samples * 8; i++)
        day.counts[i] -= 40 * (double)(i % 8);
    write_flat("day.dat", &day, GPUSPK_SAMPLE_INT16, 8, NULL);
    EXPECT_RUN(0, "\"good\": 3", SORT);
}
END_TEST

START_TEST(force_replaces_only_an_uncurated_sort) {
    write_bytes("day.dat", test_memory(160, 1), 160);
    EXPECT_RUN(0, "there are no units, since day.dat lasts", SORT);
    EXPECT_RUN(1, "--force replaces", SORT);
    EXPECT_RUN(0, "\"units\": 0", SORT "--force");
    write_text("out/cluster_info.tsv", "cluster_id\n");
    EXPECT_RUN(1, "cluster_info.tsv is curation", SORT "--force");
    EXPECT_RUN(1, "not from an earlier sort",
               "rm out/cluster_info.tsv out/units.png; " SORT "--force");
}
END_TEST

START_TEST(several_files_are_one_recording) {
    const tissue day = small_day(1);
    EXPECT_RUN(0, "",
               SORT "&& mv out whole && head -c 320000 day.dat >a.dat && "
                    "tail -c +320001 day.dat >b.dat && "
                    "gpuspk sort a.dat b.dat --channels 8 --rate 30000 -o out && "
                    "cmp out/spike_times.npy whole/spike_times.npy && "
                    "cmp out/amplitudes.npy whole/amplitudes.npy");
    ck_assert_int_gt(10 * info_of(loaded_tensor("out/spike_times.npy")).elements,
                     9 * day.spikes.count);
    ck_assert_ptr_nonnull(strstr(file_text("out/params.py"), "a.dat', '"));
    EXPECT_RUN(2, "named twice", "gpuspk sort a.dat a.dat --channels 8 --rate 30000 -o twice");
}
END_TEST

START_TEST(files_with_different_gains_are_not_joined) {
    EXPECT_RUN(1, "differ in their gain",
               "for gain in 500 250; do head -c 400 /dev/zero >$gain.bin; printf "
               "'nSavedChans=2\\nimSampRate=30000\\nsnsApLfSy=2,0,0\\n%s\\n' \"%s\" >$gain.meta; "
               "done; gpuspk sort 500.bin 250.bin -o out",
               "%s",
               _i ? "imChan0apGain=$gain" : "~imroTbl=(0,2)(0 0 0 $gain 250 1)(1 0 0 $gain 250 1)");
}
END_TEST

static void expect_sites(int64_t count, const double *channels, const double *sites) {
    const gpuspk_tensor *map = loaded_tensor("out/channel_map.npy");
    const long double *positions = values_of(loaded_tensor("out/channel_positions.npy"));
    ck_assert_int_eq(info_of(map).elements, count);
    for (int64_t i = 0; i < 2 * count; i++)
        EXPECT(values_of(map)[i / 2] == channels[i / 2] && positions[i] == sites[i],
               "coordinate %" PRId64 " is %Lg", i, positions[i]);
}

/* The recording is too short to be sorted, but its folder shows the sites. */
START_TEST(probes_give_the_channels_and_their_sites) {
    write_bytes("day.dat", test_memory(160, 1), 160);
    write_text("a.json", "{\"probes\": [{\"si_units\": \"mm\", \"contact_positions\": [[0, 0.5], "
                         "[0.25, 0], [1, 1]], \"device_channel_indices\": [6, 2, -1]}]}");
    EXPECT_RUN(0, "", SORT "--probe a.json");
    expect_sites(2, (double[]){2, 6}, (double[]){250, 0, 0, 500});
    write_text("b.json", "{\"chanMap\": [0, 1, 4], \"xc\": [0, 10, 0], \"yc\": [5, 5, 5], "
                         "\"kcoords\": [1, 1, 2]}");
    EXPECT_RUN(0, "", SORT "--force --probe b.json");
    expect_sites(3, (double[]){0, 1, 4}, (double[]){0, 5, 10, 5, 1010, 5});
    write_text("c.csv", "x,y\n0,0\n0,20\n0,40\n0,60\n0,80\n0,100\n9,120\n");
    EXPECT_RUN(0, "last channel", SORT "--force --probe c.csv");
    ck_assert(values_of(loaded_tensor("out/channel_positions.npy"))[12] == 9);
    EXPECT_RUN(0, "", SORT "--force --probe %s/fixtures/matlab/probe.mat", program_folder());
    expect_sites(2, (double[]){0, 7}, (double[]){11, 40, 43, 20});
}
END_TEST

static void expect_shanks(int64_t count, const int *shanks) {
    const gpuspk_tensor *saved = loaded_tensor("out/channel_shanks.npy");
    ck_assert_int_eq(info_of(saved).elements, count);
    for (int64_t i = 0; i < count; i++)
        ck_assert_int_eq((int)values_of(saved)[i], shanks[i]);
}

/* They are those that the file names, or else those that the gaps show. */
START_TEST(the_folder_has_the_shanks) {
    write_bytes("day.dat", test_memory(160, 1), 160);
    write_text("a.json", "{\"probes\": [{\"contact_positions\": [[0, 0], [0, 20], [60, 0]], "
                         "\"device_channel_indices\": [5, 2, 1], "
                         "\"shank_ids\": [\"a\", \"a\", \"b\"]}]}");
    EXPECT_RUN(0, "", SORT "--probe a.json");
    expect_sites(3, (double[]){1, 2, 5}, (double[]){60, 0, 0, 20, 0, 0});
    expect_shanks(3, (int[]){1, 0, 0});
    EXPECT_RUN(0, "", "sed -i s/60,/0,/ a.json; " SORT "--force --probe a.json");
    expect_sites(3, (double[]){1, 2, 5}, (double[]){1000, 0, 0, 20, 0, 0});
    write_text("b.json", "{\"chanMap\": [0, 1, 2], \"xc\": [0, 0, 0], \"yc\": [0, 200, 400], "
                         "\"kcoords\": [7, 3, 7]}");
    EXPECT_RUN(0, "", SORT "--force --probe b.json");
    expect_shanks(3, (int[]){1, 0, 1});
    write_text("c.txt", "500 0\n532 0\n0 0\n32 0\n250 0\n282 0\n0 15\n32 15\n");
    EXPECT_RUN(0, "", SORT "--force --probe c.txt");
    expect_shanks(8, (int[]){2, 2, 0, 0, 1, 1, 0, 0});
}
END_TEST

/* Any row may be the one that is missing, unless the last channel is no electrode. */
START_TEST(only_a_sync_channel_may_lack_a_site) {
    const tissue day = small_day(1);
    save_values("probe.npy", GPUSPK_F64, 2, (int64_t[]){7, 2}, sites_of(&day));
    EXPECT_RUN(1, "last is no sync channel", SORT "--probe probe.npy");
    for (int64_t t = 0; t < day.samples; t++)
        day.counts[t * 8 + 7] = t % 30000 < 15000 ? 64 : 0;
    write_flat("day.dat", &day, GPUSPK_SAMPLE_INT16, 8, NULL);
    EXPECT_RUN(0, "last channel", SORT "--probe probe.npy");
    expect_units(&day, 0.9);
}
END_TEST

START_TEST(a_probe_in_the_wrong_order_is_refused) {
    const tissue day = record_tissue(32, 6, 1);
    int32_t places[32];
    for (int c = 0; c < 32; c++)
        places[c] = _i ? 11 * c % 32 : c;
    write_flat("day.dat", &day, GPUSPK_SAMPLE_INT16, 32, places);
    save_values("probe.npy", GPUSPK_F64, 2, (int64_t[]){32, 2}, sites_of(&day));
    const char *sort = "gpuspk sort day.dat --channels 32 --rate 30000 --probe probe.npy -o out";
    EXPECT_RUN(_i, _i ? "order of channels" : "units", "%s", sort);
    EXPECT_RUN(_i, "", "test -e out");
    EXPECT_RUN(0, "units", "%s --unchecked --force", sort);
}
END_TEST

START_TEST(a_wrong_probe_is_refused) {
    static const char *const cases[][2] = {
        {"{\"probes\": [{\"contact_positions\": [[0, 0]]}]}", "lacks device_channel_indices"},
        {"{\"chanMap\": [8], \"xc\": [0], \"yc\": [0]}", "names channel 8"},
        {"{\"chanMap\": [1, 1], \"xc\": [0, 0], \"yc\": [0, 9]}", "channel 1 twice"},
        {"{\"chanMap\": [1, 2], \"xc\": [0], \"yc\": [0, 9]}", "no finite site for channel 2"},
        {"0 0\n0 20\n", "each of the 8 electrodes"}};
    write_bytes("day.dat", test_memory(160, 1), 160);
    write_text("probe.txt", cases[_i][0]);
    EXPECT_RUN(1, cases[_i][1], SORT "--probe probe.txt");
}
END_TEST

START_TEST(open_ephys_gives_the_sites_of_the_right_probe) {
    EXPECT_RUN(0, "",
               "d=node/experiment2/recording1/continuous/N-1.ProbeB-AP; mkdir -p $d && "
               "head -c 40 /dev/zero >$d/continuous.dat");
    write_text("node/experiment2/recording1/structure.oebin",
               "{\"continuous\": [{\"folder_name\": \"N-1.ProbeB-AP/\", \"sample_rate\": 30000, "
               "\"num_channels\": 2, \"channels\": [{\"channel_name\": \"AP1\"}, "
               "{\"channel_name\": \"AP2\"}]}]}");
    write_text("node/settings_2.xml",
               "<NP_PROBE port=\"1\"><ELECTRODE_XPOS CH0=\"1\" CH1=\"2\"/>"
               "<ELECTRODE_YPOS CH0=\"3\" CH1=\"4\"/></NP_PROBE>\n"
               "<NP_PROBE port=\"2\"><ELECTRODE_XPOS CH1=\"59\"\n CH0=\"27\"/>"
               "<ELECTRODE_YPOS CH0=\"0\" CH1=\"20\"/></NP_PROBE>\n");
    EXPECT_RUN(0, "", "gpuspk sort node -o out");
    expect_sites(2, (double[]){0, 1}, (double[]){27, 0, 59, 20});
}
END_TEST

START_TEST(a_compressed_recording_is_read) {
    const gpuspk_recording *r;
    int16_t samples[3 * 30];
    EXPECT_RUN(0, "", "for e in cbin ch; do cp '%s'/fixtures/cbin/%s.$e a.$e; done",
               program_folder(), _i ? "other" : "usual");
    OK(gpuspk_recording_open(ctx, "a.cbin", NULL, &r));
    ck_assert(r->samples == 50 && r->channels == 3 && r->rate == 16);
    OK(r->read(r->read_user, 19, 30, samples));
    for (int i = 57; i < 147; i++)
        ck_assert_int_eq((uint16_t)samples[i - 57], i * i * 37 % 65536);
    EXPECT_RUN(0, "", "printf xx | dd of=a.cbin bs=1 seek=20 conv=notrunc");
    ck_assert_int_eq(r->read(r->read_user, 0, 1, samples), GPUSPK_ERROR_FORMAT);
    gpuspk_recording_close(r);
    EXPECT_RUN(1, "bytes, but a.ch says", "echo >>a.cbin; gpuspk sort a.cbin -o out");
    EXPECT_RUN(1, "needs mtscomp's a.ch", "rm a.ch; gpuspk sort a.cbin -o out");
}
END_TEST

static double rising(double time, double height) {
    (void)height;
    return 30 * time;
}

static double sunk(double time, double height) {
    (void)time, (void)height;
    return -26;
}

/* The probe drifts away from where the templates are, or has moved since their day. */
START_TEST(match_corrects_drift) {
    const tissue first = record_tissue(20, 4, 1);
    write_sorter(&first, (sorter_habits){0});
    const tissue day = record_drifting(20, 4, 2, _i ? 45000 : 180000, _i ? sunk : rising);
    write_flat("day.dat", &day, GPUSPK_SAMPLE_INT16, 20, NULL);
    EXPECT_RUN(0, "\"drift\": \"rigid\"", "gpuspk match day.dat --templates k --json -o out");
    expect_units(&day, 0.9);
    const int64_t found = found_among(&day, day.spikes);
    const gpuspk_tensor *drift = loaded_tensor("out/drift.npy");
    ck_assert_int_eq(info_of(drift).elements, _i ? 1 : 6);
    for (int bin = 0; bin < info_of(drift).elements; bin++)
        ck_assert_double_eq_tol((double)values_of(drift)[bin], _i ? -26 : 5 * (bin + 0.5), 4);
    EXPECT_RUN(0, "\"drift\": \"none\"",
               "gpuspk match day.dat --templates k --json -o out --force --drift none --unchecked");
    ck_assert_int_lt(found_among(&day, day.spikes), found);
}
END_TEST

START_TEST(several_ranks_find_the_units_and_the_drift) {
    if (run_program("command -v gpuspk-mpi && mpirun --version | grep Open").status != 0)
        SKIP("there is no gpuspk-mpi, or no Open MPI to start it");
    const tissue day = record_drifting(12, 3, 1, 75000, rising);
    write_flat("day.dat", &day, GPUSPK_SAMPLE_INT16, 12, NULL);
    save_values("probe.npy", GPUSPK_F64, 2, (int64_t[]){12, 2}, sites_of(&day));
    EXPECT_RUN(0, "corrected a rigid drift",
               "OMP_NUM_THREADS=1 mpirun --allow-run-as-root --oversubscribe --mca btl self,vader "
               "--mca pml ob1 -n 3 gpuspk-mpi sort day.dat --channels 12 --rate 15000 "
               "--probe probe.npy -o out");
    expect_units(&day, 0.95);
}
END_TEST

void add_cli_sort_tests(TCase *tests) {
    tcase_add_test(tests, the_folder_holds_the_units_and_serves_match);
    tcase_add_loop_test(tests, match_corrects_drift, 0, 2);
    tcase_add_loop_test(tests, a_compressed_recording_is_read, 0, 2);
    tcase_add_test(tests, several_ranks_find_the_units_and_the_drift);
    tcase_add_test(tests, passing_noise_feigns_no_other_layout);
    tcase_add_test(tests, force_replaces_only_an_uncurated_sort);
    tcase_add_test(tests, several_files_are_one_recording);
    tcase_add_loop_test(tests, files_with_different_gains_are_not_joined, 0, 2);
    tcase_add_test(tests, probes_give_the_channels_and_their_sites);
    tcase_add_test(tests, the_folder_has_the_shanks);
    tcase_add_loop_test(tests, a_probe_in_the_wrong_order_is_refused, 0, 2);
    tcase_add_test(tests, only_a_sync_channel_may_lack_a_site);
    tcase_add_loop_test(tests, a_wrong_probe_is_refused, 0, 5);
    tcase_add_test(tests, open_ephys_gives_the_sites_of_the_right_probe);
}
