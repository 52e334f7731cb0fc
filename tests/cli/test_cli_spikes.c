#include "support/simulated.h"

#include <jansson.h>

#define CORTEX "$GPUSPK_TEST_DATA/spikes/cortex16"
#define SMALL "gpuspk match r.dat --channels 8 --rate 30000 --templates t.npy "

enum { UNITS = 5, LENGTH = 31, CHANNELS = 8, SAMPLES = 20000 };

static gpuspk_tensor *loaded(const char *path) {
    gpuspk_tensor *tensor;
    OK(gpuspk_tensor_load(ctx, path, NULL, &tensor));
    return own_tensor(tensor);
}

static spike_train train_of(const gpuspk_tensor *times, const gpuspk_tensor *templates) {
    const int64_t count = info_of(times).elements;
    const long double *t = values_of(times), *k = values_of(templates);
    const spike_train train = {count, test_memory(count, 8), test_memory(count, 4)};
    for (int64_t i = 0; i < count; i++) {
        train.times[i] = (int64_t)t[i];
        train.templates[i] = (int32_t)k[i];
    }
    return train;
}

static void expect_agreement(spike_train truth, int64_t offset, double recall, double precision) {
    const spike_train found =
        train_of(loaded("out/spike_times.npy"), loaded("out/spike_templates.npy"));
    const double agreed = (double)spikes_in_agreement(truth, found, offset);
    ck_assert_double_ge(agreed / (double)truth.count, recall);
    ck_assert_double_ge(agreed / (double)found.count, precision);
}

static void save_floats(const char *path, int ndim, const int64_t *shape, const float *values) {
    gpuspk_tensor *tensor = tensor_of(GPUSPK_F32, ndim, shape, NULL);
    OK(gpuspk_tensor_write(tensor, GPUSPK_HOST, values, 4 * info_of(tensor).elements));
    OK(gpuspk_tensor_save(tensor, path, NULL));
}

static void save_list(const char *path, int ndim, int64_t count, const double *values) {
    OK(gpuspk_tensor_save(tensor_of(GPUSPK_I32, ndim, (int64_t[]){count, 1}, values), path, NULL));
}

/* t.npy, and r.npy, which r.dat has at 20 counts to the noise, and s.bin with a sync channel. */
static spike_train write_small_case(void) {
    seed(0);
    const waveforms w = probe_waveforms(UNITS, LENGTH, CHANNELS, 6, 3);
    spike_train planted;
    float *data = planted_recording(&w, SAMPLES, 5e-4, &planted);
    int16_t(*flat)[CHANNELS] = test_memory(SAMPLES, sizeof *flat),
    (*synced)[CHANNELS + 1] = test_memory(SAMPLES, sizeof *synced);
    for (int i = 0; i < SAMPLES * CHANNELS; i++)
        synced[i / CHANNELS][i % CHANNELS] = flat[i / CHANNELS][i % CHANNELS] =
            (int16_t)lrintf(20 * data[i]);
    save_floats("t.npy", 3, (int64_t[]){UNITS, LENGTH, CHANNELS}, w.values);
    save_floats("r.npy", 2, (int64_t[]){SAMPLES, CHANNELS}, data);
    write_bytes("r.dat", flat, SAMPLES * sizeof *flat);
    write_bytes("s.bin", synced, SAMPLES * sizeof *synced);
    write_text("s.meta",
               "\xEF\xBB\xBFimSampRate=30000.1\r\n\r\nnSavedChans=9\r\nsnsApLfSy=8,0,1\r\n");
    return planted;
}

START_TEST(the_real_recording_gives_the_sorters_spikes) {
    NEED_DATA();
    EXPECT_RUN(0, "of 8 templates in 3.306 s",
               "gpuspk match " CORTEX "/continuous.dat --templates " CORTEX " -o out");
    expect_agreement(train_of(loaded(data_path("spikes/cortex16/spike_times.npy")),
                              loaded(data_path("spikes/cortex16/spike_templates.npy"))),
                     0, 0.65, 0.85);
    EXPECT_RUN(0, "",
               "gpuspk match " CORTEX
               "/continuous.dat --templates out -o again && diff -r out again");
    EXPECT_RUN(0, "",
               "gpuspk match " CORTEX
               "/continuous.dat --channels 16 --rate 40000 --rank 6 --templates " CORTEX
               "/detection_templates.npy --whitening " CORTEX "/whitening_mat.npy --force -o out");
    const gpuspk_tensor *all = loaded(data_path("spikes/cortex16/full_st.npy"));
    expect_agreement(train_of(sliced(all, 1, 0, 1, 1), sliced(all, 1, 1, 2, 1)), 0, 0.94, 0.94);
}
END_TEST

START_TEST(headers_give_the_expected_streams) {
    NEED_DATA();
    char *rest = NULL, *table = file_text(data_path("spikes/expected.tsv"));
    int rows = 0;
    strtok_r(table, "\n", &rest);
    for (char *line; (line = strtok_r(NULL, "\n", &rest)); rows++) {
        const char *fields[10];
        for (int i = 0; i < 10; i++)
            fields[i] = strsep(&line, "\t");
        json_t *all = json_loads(
                   run_program("gpuspk info --json $GPUSPK_TEST_DATA/spikes/%s", fields[0]).output,
                   0, NULL),
               *ours = NULL;
        for (size_t i = 0; (ours = json_array_get(json_object_get(all, "streams"), i)); i++)
            if (*fields[1] == '-' || strncmp(json_string_value(json_object_get(ours, "name")),
                                             fields[1], strlen(fields[1]) - 1) == 0)
                break;
        double got[8] = {0};
        ck_assert_int_eq(json_unpack(ours, "{sF sF sF sF s?[[FF][FF]]}", "channels", got,
                                     "neural_channels", got + 1, "sync_channels", got + 2,
                                     "sample_rate", got + 3, "positions", got + 4, got + 5, got + 6,
                                     got + 7),
                         0);
        for (int i = 0; i < 8; i++)
            EXPECT(got[i] == strtod(fields[2 + i], NULL), "%s: column %d is %g", fields[0], i,
                   got[i]);
        json_decref(all);
    }
    ck_assert_int_eq(rows, 23);
}
END_TEST

START_TEST(every_kind_of_recording_gives_the_same_spikes) {
    const spike_train planted = write_small_case();
    EXPECT_RUN(
        0, "",
        "gpuspk match r.npy --templates t.npy --rate 3e4 --preprocess none --time-offset 0 --batch "
        "3000 --residual out/left.npy -o out");
    expect_agreement(planted, 0, 0.9, 0.9);
    ck_assert_int_eq(info_of(loaded("out/left.npy")).shape[0], SAMPLES);
    EXPECT_RUN(0, "",
               "gzip -c r.npy >r.npy.gz && gpuspk match r.npy.gz --templates t.npy --rate 3e4 "
               "--preprocess "
               "none --time-offset 0 -o zipped && cmp out/spike_times.npy zipped/spike_times.npy");
    EXPECT_RUN(0, "\"whitening\": \"estimate\"", SMALL "--json --force -o out");
    expect_agreement(planted, 10, 0.7, 0.9);
    EXPECT_RUN(
        0, "",
        "mkdir -p \"it's/n/continuous/a\" && cp s.bin \"it's/n/continuous/a/continuous.dat\"");
#define CH(n) "{\"channel_name\": \"CH" #n "\"},"
    write_text("it's/n/structure.oebin",
               "{\"continuous\": [{\"folder_name\": \"a/\", \"sample_rate\": 30000, "
               "\"num_channels\": 9, \"channels\": [" CH(1) CH(2) CH(3) CH(4) CH(5) CH(6) CH(7)
                   CH(8) "{\"channel_name\": \"CH_SYNC\"}]}]}");
    const char *const names[] = {"s.bin", "it\\'s/n/continuous/a/continuous.dat", "it\\'s"};
    for (int i = 0; i < 3; i++)
        EXPECT_RUN(0, "",
                   "gpuspk match %s --templates t.npy --force -o other && cmp out/spike_times.npy "
                   "other/spike_times.npy",
                   names[i]);
    ck_assert(strstr(file_text("other/params.py"),
                     "/it\\x27s/n/continuous/a/continuous.dat'\nn_channels_dat = 9\n"));
}
END_TEST

START_TEST(a_folder_gives_a_flat_file_only_a_layout_that_suits_it) {
    write_small_case();
    EXPECT_RUN(0, "", "gpuspk match r.npy --templates t.npy --rate 30000 -o k");
#define FLAT "gpuspk match r.dat --templates k --whitening estimate "
    EXPECT_RUN(0, "",
               SMALL "--amplitudes any -o a && " FLAT
                     "--amplitudes any -o b && cmp a/spike_times.npy b/spike_times.npy");
    EXPECT_RUN(1, "in the sorter's folder", FLAT "--residual k/whitening_mat.npy -o c");
    write_text("k/params.py", "n_channels_dat = 8\ndtype = '>i2'\nsample_rate = 30000\n");
    EXPECT_RUN(1, "gives the dtype '>i2'", FLAT "-o c");
    EXPECT_RUN(1, "for another probe", "rm k/params.py && " FLAT "--channels 16 --rate 30000 -o c");
}
END_TEST

/* Four chunks, so that each of two threads reads twice. */
START_TEST(a_long_file_is_read_in_order) {
    enum { COPIES = 160 };
    write_small_case();
    EXPECT_RUN(0, "", SMALL "--preprocess none --threshold 160 --amplitudes any -o once");
    EXPECT_RUN(0, "",
               "for i in $(seq %d); do cat r.dat; done >long && mv long r.dat && " SMALL
               "--preprocess none --threshold 160 --amplitudes any --threads 2 -o out",
               COPIES);
    const gpuspk_tensor *once = loaded("once/spike_times.npy"),
                        *all = loaded("out/spike_times.npy");
    const int64_t count = info_of(once).elements;
    const long double *expected = values_of(once), *times = values_of(all);
    ck_assert(count > 0 && info_of(all).elements == COPIES * count);
    for (int64_t i = 0, first = 0; i < COPIES * count; i++, first = i / count * SAMPLES)
        EXPECT(times[i] == first + expected[i % count], "spike %" PRId64 " is at %Lg", i, times[i]);
}
END_TEST

START_TEST(a_matlab_folder_supplies_its_whitening_and_curation) {
    write_small_case();
    double inverse[CHANNELS * CHANNELS] = {0}, rows[UNITS * CHANNELS];
    for (int i = 0; i < CHANNELS * CHANNELS; i += CHANNELS + 1)
        inverse[i] = 20;
    inverse[1] = 5;
    for (int i = 0; i < UNITS * CHANNELS; i++)
        rows[i] = i % CHANNELS;
    EXPECT_RUN(0, "", "mkdir k && cp t.npy k/templates.npy");
    OK(gpuspk_tensor_save(matrix_of(GPUSPK_F64, CHANNELS, CHANNELS, inverse),
                          "k/whitening_mat_inv.npy", NULL));
    OK(gpuspk_tensor_save(matrix_of(GPUSPK_F64, UNITS, CHANNELS, rows), "k/templates_ind.npy",
                          NULL));
    save_list("k/channel_map.npy", 2, CHANNELS, rows);
    save_list("k/spike_templates.npy", 2, 7, (double[]){0, 0, 0, 1, 2, 2, 3});
    save_list("k/spike_clusters.npy", 1, 7, (double[]){4, 9, 9, 9, 4, 4, 3});
    write_text("k/params.py", "dat_path = 'x.dat'\r\nN_channels_dat = 8\r\ndtype = "
                              "'int16'\r\nsample_rate = 30000. # Hz\r\n");
    write_text("k/cluster_group.tsv", "cluster_id\tgroup\n9\tgood\n");
    EXPECT_RUN(0, "",
               "gpuspk match r.dat --templates k -o out && cmp k/cluster_group.tsv "
               "out/cluster_group.tsv && cp out/whitening_mat.npy first.npy");
    const long double *used = values_of(loaded("out/whitening_mat.npy")),
                      clusters[] = {9, 9, 4, 3, 10};
    ck_assert(used[1] == 0 && fabsl(used[CHANNELS] + 1.0 / 80) < 1e-15);
    const spike_train found =
        train_of(loaded("out/spike_clusters.npy"), loaded("out/spike_templates.npy"));
    ck_assert_int_gt(found.count, 30);
    for (int64_t i = 0; i < found.count; i++)
        ck_assert(found.times[i] == clusters[found.templates[i]]);
    for (int i = 0; i < CHANNELS * CHANNELS; i++)
        inverse[i] = i % (CHANNELS + 1) ? 0 : 0.005;
    OK(gpuspk_tensor_save(matrix_of(GPUSPK_F64, CHANNELS, CHANNELS, inverse), "k/whitening_mat.npy",
                          NULL));
    EXPECT_RUN(0, "\"whitening\": \"estimate\"",
               "gpuspk match r.dat --templates k --json --force -o out");
    EXPECT_RUN(0, "", "gpuspk match r.dat --templates k --whitening sorter --force -o out");
    ck_assert_ldouble_eq_tol(values_of(loaded("out/whitening_mat.npy"))[0], 0.05, 0.01);
    EXPECT_RUN(0, "\"whitening\": \"sorter\"",
               "cp first.npy k/whitening_mat_dat.npy && gpuspk match r.dat "
               "--templates k --passes 1 --json --force -o out");
    EXPECT_RUN(1, "for a sampling rate of 30000 Hz",
               "gpuspk match r.dat --templates k --rate 20000 -o x");
    EXPECT_RUN(1, "for another probe", "gpuspk match r.dat --templates k --channels 16 -o x");
    EXPECT_RUN(1, "holds the input", "gpuspk match r.dat --templates k --force -o k");
}
END_TEST

static double distance(const char *path, const float *truth) {
    const long double *ours = values_of(loaded(path));
    double squares = 0;
    for (int i = 0; i < UNITS * LENGTH * CHANNELS; i++)
        squares += pow((double)ours[i] - truth[i], 2);
    return sqrt(squares / UNITS);
}

START_TEST(refining_lowers_the_residual_and_nears_the_truth) {
    seed(3);
    const waveforms w = probe_waveforms(UNITS, LENGTH, CHANNELS, CHANNELS, 3),
                    other = probe_waveforms(UNITS, LENGTH, CHANNELS, CHANNELS, 3);
    spike_train planted;
    float *data = planted_recording(&w, 150000, 1e-3, &planted);
    save_floats("r.npy", 2, (int64_t[]){150000, CHANNELS}, data);
    for (int i = 0; i < UNITS * LENGTH * CHANNELS; i++)
        other.values[i] =
            w.values[i] + (float)(0.2 * random_normal(&rng) / sqrt(LENGTH * CHANNELS));
    save_floats("t.npy", 3, (int64_t[]){UNITS, LENGTH, CHANNELS}, other.values);
    json_t *report =
        json_loads(run_program("gpuspk match r.npy --templates t.npy --preprocess "
                               "none --rate 3e4 --refine 3 --amplitudes any --json -o out")
                       .output,
                   0, NULL);
    double levels[4];
    ck_assert_int_eq(json_unpack(report, "{s[FFFF]}", "residual_rms", levels, levels + 1,
                                 levels + 2, levels + 3),
                     0);
    ck_assert_double_lt(levels[1], levels[0]);
    ck_assert_double_le(levels[3], levels[1]);
    ck_assert_double_lt(distance("out/templates.npy", w.values), 0.4 * distance("t.npy", w.values));
    json_decref(report);
}
END_TEST

START_TEST(silence_and_short_recordings_give_no_spikes) {
    write_small_case();
    const int bytes[] = {0, 160, 160000};
    for (int i = 0; i < 3; i++) {
        EXPECT_RUN(0, "out: 0 spikes",
                   "head -c %d /dev/zero >r.dat; " SMALL "--residual e.npy --force -o out",
                   bytes[i]);
        ck_assert_int_eq(info_of(loaded("e.npy")).elements, bytes[i] / 2);
        ck_assert(bytes[i] == 0 || values_of(loaded("e.npy"))[9] == 0);
    }
}
END_TEST

START_TEST(bad_input_is_named_and_leaves_no_output) {
    write_small_case();
    EXPECT_RUN(0, "limit of 1 passes", SMALL "--passes 1 --threshold 2 -o out && cp -r out kept");
    EXPECT_RUN(1, "out exists; --force", SMALL "-o out");
    EXPECT_RUN(1, "cannot write", "ulimit -f 200; " SMALL "--residual e.npy --force -o out");
    EXPECT_RUN(130, "",
               RUNNING SMALL "--refine 1000000 --residual e.npy --force -o out" INTERRUPTED);
    EXPECT_RUN(1, "/proc/x: cannot create the folder", SMALL "-o /proc/x");
    EXPECT_RUN(1, "no whole number of samples with 9 channels", SMALL "--channels 9 -o x");
    EXPECT_RUN(1, "they have 8 channels, but r.dat has 4", SMALL "--channels 4 -o x");
    EXPECT_RUN(1, "the header of s.bin says 9",
               "gpuspk match s.bin --channels 8 --templates t.npy -o x");
    EXPECT_RUN(2, "needs --channels and --rate", "gpuspk match r.dat --templates t.npy -o x");
    EXPECT_RUN(2, "so it needs --rate", "gpuspk match r.npy --templates t.npy -o x");
    EXPECT_RUN(2, "would replace the input r.npy",
               "gpuspk match r.npy --templates t.npy --rate 3e4 --residual r.npy -o x");
    gpuspk_tensor *data = loaded("r.npy");
    OK(gpuspk_assign_scalar(GPUSPK_SET, NAN, sliced(sliced(data, 0, 777, 778, 1), 1, 2, 3, 1)));
    OK(gpuspk_tensor_save(data, "r.npy", NULL));
    EXPECT_RUN(1, "r.npy: sample 777 of channel 2 (from 0) is NaN",
               "gpuspk match r.npy --templates t.npy --rate 3e4 --preprocess none --force -o out");
    EXPECT_RUN(0, "", "diff -r out kept && ! ls -A | grep -e gpuspk -e '^x' -e '^e.npy'");
}
END_TEST

/* A ramp draws the pursuit along: each pass takes only the highest spike that is left. */
START_TEST(a_search_is_complete_or_refused_unless_passes_are_given) {
    enum { RAMP = 4000 };
    float *ramp = test_memory(RAMP, sizeof *ramp);
    for (int i = 0; i < RAMP; i++)
        ramp[i] = 100 + (float)i;
    save_floats("t.npy", 3, (int64_t[]){1, 2, 1}, (float[]){1, 1});
#define RAMP_MATCH                                                                                 \
    "gpuspk match r.npy --templates t.npy --rate 3e4 --preprocess none --threshold 8 --json "
    save_floats("r.npy", 2, (int64_t[]){600, 1}, ramp);
    EXPECT_RUN(0, "\"batches_cut_short\": 0", RAMP_MATCH "-o whole");
    EXPECT_RUN(0, "limit of 100 passes", RAMP_MATCH "--passes 100 -o part");
    save_floats("r.npy", 2, (int64_t[]){RAMP, 1}, ramp);
    EXPECT_RUN(1, "after 1000 passes, spikes are still being found", RAMP_MATCH "-o x");
    EXPECT_RUN(1, "", "ls -A | grep -e ^x -e gpuspk");
}
END_TEST

/* Phy cannot open a folder with a singular whitening unless it has an inverse. */
START_TEST(a_singular_whitening_gets_its_pseudo_inverse) {
    write_small_case();
    double whitening[CHANNELS * CHANNELS] = {0};
    for (int i = CHANNELS + 1; i < CHANNELS * CHANNELS; i += CHANNELS + 1)
        whitening[i] = 0.05;
    OK(gpuspk_tensor_save(matrix_of(GPUSPK_F64, CHANNELS, CHANNELS, whitening), "w.npy", NULL));
    EXPECT_RUN(0, "", SMALL "--whitening w.npy --unchecked -o out");
    const long double *used = values_of(loaded("out/whitening_mat.npy")),
                      *inverse = values_of(loaded("out/whitening_mat_inv.npy"));
    for (int i = 0; i < CHANNELS * CHANNELS; i++)
        ck_assert_ldouble_eq_tol(inverse[i], whitening[i] != 0 ? 1 / used[i] : 0, 1e-9);
}
END_TEST

START_TEST(the_demo_finds_its_spikes) {
    json_t *report = json_loads(run_program("gpuspk demo spikes --json -o d").output, 0, NULL);
    double recall = 0, precision = 0, overlapping = 0;
    json_unpack(report, "{sF sF sF}", "recall", &recall, "precision", &precision, "overlapping",
                &overlapping);
    ck_assert(recall > 0.97 && precision > 0.97 && overlapping > 100);
    ck_assert(strncmp(file_text("d/summary.png"), "\x89PNG", 4) == 0);
    json_decref(report);
}
END_TEST

void add_cli_spikes_tests(TCase *tests) {
    tcase_add_test(tests, the_real_recording_gives_the_sorters_spikes);
    tcase_add_test(tests, headers_give_the_expected_streams);
    tcase_add_test(tests, every_kind_of_recording_gives_the_same_spikes);
    tcase_add_test(tests, a_folder_gives_a_flat_file_only_a_layout_that_suits_it);
    tcase_add_test(tests, a_long_file_is_read_in_order);
    tcase_add_test(tests, a_matlab_folder_supplies_its_whitening_and_curation);
    tcase_add_test(tests, refining_lowers_the_residual_and_nears_the_truth);
    tcase_add_test(tests, silence_and_short_recordings_give_no_spikes);
    tcase_add_test(tests, bad_input_is_named_and_leaves_no_output);
    tcase_add_test(tests, a_search_is_complete_or_refused_unless_passes_are_given);
    tcase_add_test(tests, a_singular_whitening_gets_its_pseudo_inverse);
    tcase_add_test(tests, the_demo_finds_its_spikes);
}
