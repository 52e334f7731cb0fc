/* The whole job from C: gpuspk_match(), its result, and the calls on files around it. */
#include "runtime/context.h"
#include "support/tissue.h"

#include <dirent.h>
#include <gpuspk/formats.h>
#include <pthread.h>
#include <stdatomic.h>

enum { UNITS = 5, LENGTH = 31, CHANNELS = 8, SAMPLES = 20000 };

/* A reader of host samples, over and over, that fails from a sample on. */
typedef struct {
    const float *data;
    int64_t fails_from;
    bool by_channel;
    pthread_t caller;
    atomic_int calls_elsewhere;
} source;

typedef struct {
    gpuspk_sorting sorting;
    gpuspk_recording recording;
    gpuspk_match_options options;
    spike_train planted;
    source from;
} setup;

static gpuspk_status read_source(void *user, int64_t first, int64_t count, void *samples) {
    source *from = user;
    from->calls_elsewhere += !pthread_equal(from->caller, pthread_self());
    if (first + count > from->fails_from) {
        gpuspk_set_last_error("the disk is gone");
        return GPUSPK_ERROR_IO;
    }
    for (int64_t t = 0; t < count; t++)
        for (int64_t c = 0; c < CHANNELS; c++)
            ((float *)samples)[from->by_channel ? c * count + t : t * CHANNELS + c] =
                from->data[(first + t) % SAMPLES * CHANNELS + c];
    return GPUSPK_OK;
}

static setup *small_setup(void) {
    seed(0);
    setup *s = test_memory(1, sizeof *s);
    *s = (setup){GPUSPK_SORTING_INIT, GPUSPK_RECORDING_INIT, GPUSPK_MATCH_OPTIONS_INIT,
                 .from = {.fails_from = INT64_MAX, .caller = pthread_self()}};
    s->sorting.templates = probe_waveforms(UNITS, LENGTH, CHANNELS, 6, 3);
    s->from.data = planted_recording(&s->sorting.templates, SAMPLES, 5e-4, &s->planted);
    s->recording.rate = 30000;
    s->recording.read = read_source;
    s->recording.read_user = &s->from;
    s->recording.samples = SAMPLES;
    s->recording.channels = CHANNELS;
    s->recording.dtype = GPUSPK_F32;
    return s;
}

typedef struct {
    gpuspk_match_report report; /* its pointers are stale */
    spike_train train;
    int32_t *units;
    float *amplitudes;
} outcome;

static outcome outcome_of(gpuspk_matches *matches) {
    outcome o = {GPUSPK_MATCH_REPORT_INIT, .units = NULL};
    OK(gpuspk_matches_info(matches, &o.report));
    const int64_t count = o.report.spikes;
    o.train = (spike_train){count, test_memory(count, 8), test_memory(count, 4)};
    OK(gpuspk_matches_read(matches, 0, count, o.train.times, o.train.templates,
                           o.units = test_memory(count, 4), o.amplitudes = test_memory(count, 4)));
    gpuspk_matches_destroy(matches);
    return o;
}

static gpuspk_status try_setup(const setup *s, gpuspk_matches **matches) {
    return gpuspk_match(ctx, &s->recording, &s->sorting, &s->options, matches);
}

static outcome run_setup(const setup *s) {
    gpuspk_matches *matches;
    OK(try_setup(s, &matches));
    return outcome_of(matches);
}

static void expect_same(outcome a, outcome b) {
    ck_assert_int_eq(a.train.count, b.train.count);
    ck_assert_mem_eq(a.train.times, b.train.times, 8 * (size_t)a.train.count);
    ck_assert_mem_eq(a.units, b.units, 4 * (size_t)a.train.count);
    ck_assert_mem_eq(a.amplitudes, b.amplitudes, 4 * (size_t)a.train.count);
}

START_TEST(a_tensor_and_every_kind_of_reader_give_the_same_spikes) {
    setup *s = small_setup();
    s->sorting.template_clusters = (int32_t[]){70, 71, 72, 73, 74};
    const outcome first = run_setup(s);
    const double agreed =
        (double)spikes_in_agreement(s->planted, first.train, first.report.time_offset);
    ck_assert(agreed > 0.7 * (double)s->planted.count && agreed > 0.9 * (double)first.train.count);
    for (int64_t i = 0; i < first.train.count; i++)
        ck_assert_int_eq(first.units[i], 70 + first.train.templates[i]);
    ck_assert_int_eq(s->from.calls_elsewhere, 0);
    s->recording.concurrent = s->recording.by_channel = s->from.by_channel = true;
    s->options.scratch = ".";
    expect_same(run_setup(s), first);
    ck_assert_int_gt(s->from.calls_elsewhere, 0);
    gpuspk_tensor *tensor = matrix_of(GPUSPK_F32, SAMPLES, CHANNELS, NULL);
    OK(gpuspk_tensor_write(tensor, GPUSPK_HOST, s->from.data, 4 * (int64_t)SAMPLES * CHANNELS));
    s->recording = (gpuspk_recording){sizeof s->recording, tensor, .rate = 30000};
    expect_same(run_setup(s), first);
}
END_TEST

static gpuspk_status store_rows(void *user, int64_t first, int64_t count, float *rows) {
    memcpy((float *)user + first * CHANNELS, rows, 4 * (size_t)count * CHANNELS);
    return GPUSPK_OK;
}

static gpuspk_status fetch_rows(void *user, int64_t first, int64_t count, float *rows) {
    memcpy(rows, (float *)user + first * CHANNELS, 4 * (size_t)count * CHANNELS);
    return GPUSPK_OK;
}

/* Two spikes of ten times the usual size are set aside, and stay in the residual. */
START_TEST(the_residual_is_the_data_less_the_reported_spikes) {
    setup *s = small_setup();
    const int64_t size = (int64_t)LENGTH * CHANNELS;
    float *data = (float *)s->from.data, *left = test_memory(SAMPLES, sizeof(float[CHANNELS]));
    ck_assert(s->sorting.templates.values);
    for (int64_t i = 0; i < 2 * size; i++)
        data[(i < size ? 3000 : 9000) * (int64_t)CHANNELS + i % size] +=
            180 * s->sorting.templates.values[i % size];
    s->options.preprocess = GPUSPK_PREPROCESS_NONE;
    s->options.time_offset = 0;
    s->options.write_residual = store_rows;
    s->options.read_residual = fetch_rows;
    s->options.residual_user = left;
    const outcome o = run_setup(s);
    ck_assert_int_ge(o.report.set_aside, 2);
    for (int64_t i = 0; i < o.train.count * size; i++)
        left[o.train.times[i / size] * CHANNELS + i % size] +=
            o.amplitudes[i / size] *
            s->sorting.templates.values[o.train.templates[i / size] * size + i % size];
    for (int i = 0; i < SAMPLES * CHANNELS; i++)
        EXPECT(fabsf(left[i] - data[i]) < 1e-3, "value %d is %g, not %g", i, left[i], data[i]);
}
END_TEST

/* In the calibration, and in the third chunk of a search that does and does not read ahead. */
START_TEST(a_reader_that_fails_ends_the_job_with_its_reason) {
    setup *s = small_setup();
    gpuspk_matches *matches = NULL;
    s->recording.name = "day2";
    s->recording.concurrent = _i == 2;
    s->recording.samples = 3000000;
    s->from.fails_from = 1100000;
    s->options.preprocess = _i ? GPUSPK_PREPROCESS_NONE : GPUSPK_PREPROCESS_STANDARD;
    REFUSED(try_setup(s, &matches), GPUSPK_ERROR_IO, "day2: cannot read: the disk is gone");
    ck_assert(!matches && ctx->references == 1);
}
END_TEST

typedef struct {
    int calls_left;
    int64_t done;
} countdown;

static int count_down(void *user, int64_t done, int64_t total) {
    countdown *c = user;
    ck_assert(total == 1000 && done >= c->done && done <= total && c->calls_left > 0);
    c->done = done;
    return --c->calls_left == 0;
}

static int entries_in(const char *folder) {
    DIR *listing = opendir(folder);
    int count = -2;
    while (readdir(listing))
        count++;
    closedir(listing);
    return count;
}

static gpuspk_match_paths write_files(const setup *s) {
    write_bytes("r.dat", s->from.data, sizeof(float[SAMPLES / 2][CHANNELS]));
    gpuspk_tensor *templates;
    OK(gpuspk_tensor_create(ctx, GPUSPK_F32, 3, (int64_t[]){UNITS, LENGTH, CHANNELS}, &templates));
    OK(gpuspk_tensor_write(templates, GPUSPK_HOST, s->sorting.templates.values,
                           sizeof(float[UNITS][LENGTH][CHANNELS])));
    OK(gpuspk_tensor_save(templates, "t.npy", NULL));
    gpuspk_tensor_destroy(templates);
    return (gpuspk_match_paths){sizeof(gpuspk_match_paths), "r.dat", "t.npy", "new/out",
                                .residual = "other/e.npy"};
}

static const gpuspk_recording_options flat_floats = {sizeof flat_floats, NULL, CHANNELS, 30000,
                                                     .sample_type = GPUSPK_SAMPLE_FLOAT32};

START_TEST(a_job_that_is_cancelled_at_any_point_leaves_nothing) {
    setup *s = small_setup();
    const gpuspk_match_paths paths = write_files(s);
    const int files = entries_in("."), descriptors = entries_in("/proc/self/fd");
    countdown c;
    int calls = 0;
    s->options.progress = count_down;
    s->options.progress_user = &c;
    s->options.refine = 1;
    s->options.highpass = 0;
    s->options.reference = GPUSPK_REFERENCE_NONE;
    for (;;) {
        c = (countdown){++calls, 0};
        const gpuspk_status status =
            gpuspk_match_files(ctx, &paths, &flat_floats, &s->options, NULL);
        ck_assert_int_eq(ctx->references, 1);
        if (status == GPUSPK_OK)
            break;
        REFUSED(status, GPUSPK_ERROR_CANCELLED, "cancelled");
        ck_assert_int_eq(entries_in("."), files);
    }
    ck_assert(calls > 20 && c.calls_left == 1 && c.done == 1000);
    ck_assert(entries_in("new/out") == 16 && entries_in("new") == 1 && entries_in("other") == 1);
    ck_assert_int_le(entries_in("/proc/self/fd"), descriptors + (on_gpu() ? 16 : 0));
}
END_TEST

START_TEST(wrong_input_is_refused_with_its_cause) {
    const setup *good = small_setup();
    setup *s = test_memory(1, sizeof *s);
    gpuspk_matches *matches;
#define EXPECT_REFUSAL(change, status, text)                                                       \
    memcpy(s, good, sizeof *s), (change);                                                          \
    REFUSED(try_setup(s, &matches), GPUSPK_ERROR_##status, text)
    EXPECT_REFUSAL(s->recording.rate = 0, ARGUMENT, "not a rate");
    EXPECT_REFUSAL(s->recording.read = NULL, ARGUMENT, "neither a tensor nor a reader");
    EXPECT_REFUSAL(s->recording.channels = 4, SHAPE, "for another probe");
    EXPECT_REFUSAL(s->sorting.rate = 20000, SHAPE, "sampling rate of 20000 Hz");
    EXPECT_REFUSAL(s->sorting.spikes = 1, ARGUMENT, "no spike_templates");
    EXPECT_REFUSAL(s->sorting.whitening = matrix_of(GPUSPK_F64, 3, 3, NULL), SHAPE, "8 channels");
    EXPECT_REFUSAL(s->options.whitening = GPUSPK_WHITENING_GIVEN, FORMAT, "no whitening matrix");
    EXPECT_REFUSAL(s->options.passes = 0, ARGUMENT, "options.passes");
    EXPECT_REFUSAL(s->options.processes = 2, ARGUMENT, "options.sum");
    EXPECT_REFUSAL(s->options.write_residual = store_rows, ARGUMENT, "options.read_residual");
    EXPECT_REFUSAL(s->options.scratch = "missing", IO, "missing: cannot write");
    EXPECT_REFUSAL(s->options.channel_map = matrix_of(GPUSPK_I32, CHANNELS, 1, NULL), SHAPE,
                   "names channel 0 twice");
    OK(try_setup(good, &matches));
    REFUSED(gpuspk_matches_read(matches, 1000, 1, NULL, NULL, NULL, NULL), GPUSPK_ERROR_ARGUMENT,
            "but there are");
    gpuspk_matches_destroy(matches);
    EXPECT_REFUSAL(((float *)s->from.data)[7 * CHANNELS + 2] = NAN, FORMAT,
                   "sample 7 of channel 2");
}
END_TEST

/* The handles outlive the context on which they were opened, and a split opens the sorted file. */
START_TEST(opened_files_serve_a_job_of_the_callers_own) {
    enum { WIDE = 24 };
    const tissue first = record_tissue(WIDE, 6, 1), day = record_tissue(WIDE, 6, 2);
    write_sorter(&first, (sorter_habits){.numbers = (int32_t[]){0, 1, 2, 2, 3, 4}});
    write_flat("day2.dat", &day, GPUSPK_SAMPLE_INT16, WIDE, NULL);
    write_flat("sorted.dat", &first, GPUSPK_SAMPLE_INT16, WIDE, NULL);
    const gpuspk_recording_options layout = {sizeof layout, NULL, WIDE, 30000, .sample_type = -1};
    const gpuspk_recording *recording;
    const gpuspk_sorting *sorting;
    gpuspk_context *own;
    gpuspk_matches *matches[2];
    OK(gpuspk_context_create(NULL, &own));
    REFUSED(gpuspk_recording_open(own, "day2.dat", NULL, &recording), GPUSPK_ERROR_ARGUMENT,
            "needs options.channels");
    REFUSED(gpuspk_sorting_open(own, ".", NULL, &sorting), GPUSPK_ERROR_IO, "has no templates.npy");
    OK(gpuspk_recording_open(own, "day2.dat", &layout, &recording));
    OK(gpuspk_sorting_open(own, "k", "sorted.dat", &sorting));
    for (int i = 0; i < 2; i++)
        OK(gpuspk_match(own, recording, sorting, NULL, &matches[i]));
    gpuspk_context_destroy(own);
    gpuspk_sorting_close(sorting);
    OK(gpuspk_matches_draw(matches[0], recording, "pictures/a.png", NULL));
    gpuspk_recording_close(recording);
    const outcome once = outcome_of(matches[0]);
    expect_same(outcome_of(matches[1]), once);
    const gpuspk_match_paths paths = {sizeof paths, "day2.dat", "k", "out", .sorted = "sorted.dat"};
    OK(gpuspk_match_files(ctx, &paths, NULL, NULL, matches));
    expect_same(outcome_of(matches[0]), once);
    expect_units(&day, 0.9);
    EXPECT_RUN(0, "", "cmp pictures/a.png out/summary.png");
}
END_TEST

START_TEST(the_example_makes_the_programs_folder) {
    const tissue first = record_tissue(16, 4, 1), day = record_tissue(16, 4, 2);
    write_sorter(&first, (sorter_habits){0});
    write_flat("day2.dat", &day, GPUSPK_SAMPLE_INT16, 16, NULL);
    EXPECT_RUN(0, "spikes of 4 templates", "%s/examples/example_phy day2.dat k out",
               program_folder());
    expect_units(&day, 0.9);
    EXPECT_RUN(0, "", "gpuspk match day2.dat --templates k -o same && diff -r out same");
}
END_TEST

void add_matching_tests(TCase *tests) {
    tcase_add_test(tests, a_tensor_and_every_kind_of_reader_give_the_same_spikes);
    tcase_add_test(tests, the_residual_is_the_data_less_the_reported_spikes);
    tcase_add_loop_test(tests, a_reader_that_fails_ends_the_job_with_its_reason, 0, 3);
    tcase_add_test(tests, a_job_that_is_cancelled_at_any_point_leaves_nothing);
    tcase_add_test(tests, wrong_input_is_refused_with_its_cause);
    tcase_add_test(tests, opened_files_serve_a_job_of_the_callers_own);
    tcase_add_test(tests, the_example_makes_the_programs_folder);
}
