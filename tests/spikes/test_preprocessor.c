#include "reference/spikes.h"
#include "support/support.h"

/* Pushes random lengths of up to `longest`, and flushes. */
static double *prepared(gpuspk_preprocessor *p, const gpuspk_tensor *data, int64_t longest) {
    gpuspk_preprocessor_report about = GPUSPK_PREPROCESSOR_REPORT_INIT;
    OK(gpuspk_preprocessor_info(p, &about));
    const int64_t samples = info_of(data).shape[0];
    double *all = test_memory(samples * about.outputs, sizeof *all);
    int64_t done = 0;
    for (int64_t at = 0, next; at <= samples; at = next + (at == samples)) {
        gpuspk_tensor *ready;
        next = (int64_t)fmin((double)(at + random_below(&rng, longest)), (double)samples);
        OK(at < samples ? gpuspk_preprocessor_push(p, sliced(data, 0, at, next, 1), &ready)
                        : gpuspk_preprocessor_flush(p, &ready));
        const long double *values = values_of(own_tensor(ready));
        for (int64_t i = 0, count = info_of(ready).elements; i < count; i++)
            all[done++] = (double)values[i];
        ck_assert_int_gt(done / about.outputs, next - about.latency);
    }
    ck_assert_int_eq(done, samples * about.outputs);
    return all;
}

/* Noise on a slow wave and an offset. Channel 0 is dead. */
static double *raw_samples(int64_t samples, int64_t channels) {
    double *raw = test_memory(samples * channels, sizeof *raw);
    for (int64_t t = 0; t < samples; t++)
        for (int64_t c = 1; c < channels; c++)
            raw[t * channels + c] = rint(20 * random_normal(&rng) +
                                         300 * sin((double)(t + 9 * c) / 200) + 50 * (double)c);
    return raw;
}

START_TEST(the_steps_agree_with_the_reference) {
    seed(_i);
    const int64_t outputs = (int64_t[]){1, 2, 33, 70, 4}[_i], inputs = outputs + 2,
                  samples = _i == 1 ? 7 : 5003;
    double *raw = raw_samples(samples, inputs), *picks = test_memory(outputs, sizeof *picks),
           *mix = test_memory(outputs * outputs, sizeof *mix),
           *expected = test_memory(samples * outputs, sizeof *expected);
    for (int64_t i = 0; i < outputs * outputs; i++)
        mix[i] = random_normal(&rng) / (double)outputs;
    for (int64_t i = 0; i < outputs; i++)
        picks[i] = (double)((inputs - 1 + i) % inputs);
    for (int64_t i = 0; i < samples * outputs; i++)
        expected[i] = raw[i / outputs * inputs + (int64_t)picks[i % outputs]];
    gpuspk_preprocessor_options options = GPUSPK_PREPROCESSOR_OPTIONS_INIT;
    options.reference = _i ? GPUSPK_REFERENCE_MEDIAN : GPUSPK_REFERENCE_NONE;
    options.high_pass = _i == 4 ? 0 : 300;
    options.channels = tensor_of(GPUSPK_I32, 1, &outputs, picks);
    options.whitening = matrix_of(GPUSPK_F64, outputs, outputs, mix);
    gpuspk_preprocessor *p;
    OK(gpuspk_preprocessor_create(ctx, inputs, &options, &p));
    const double *ours = prepared(p, matrix_of(GPUSPK_I16, samples, inputs, raw), 3000);
    reference_preprocess(samples, outputs, _i > 0, options.high_pass / options.sample_rate,
                         expected);
    for (int64_t i = 0; i < samples * outputs; i++) {
        double sum = 0;
        for (int64_t c = 0; c < outputs; c++)
            sum += mix[i % outputs * outputs + c] * expected[i - i % outputs + c];
        EXPECT(fabs(ours[i] - sum) < 1e-3, "value %" PRId64 " is %g, not %g", i, ours[i], sum);
    }
    gpuspk_preprocessor_destroy(p);
}
END_TEST

START_TEST(a_causal_one_agrees_with_the_reference_and_pushes_change_no_bit) {
    enum { SAMPLES = 3001, CHANNELS = 70, RATE = 2000 };
    seed(0);
    double *raw = raw_samples(SAMPLES, CHANNELS);
    const gpuspk_tensor *data = matrix_of(GPUSPK_I16, SAMPLES, CHANNELS, raw);
    const gpuspk_preprocessor_options options = {sizeof options, .sample_rate = RATE, 20,
                                                 .batch = _i ? 1100 : 13, .causal = 1};
    gpuspk_preprocessor_report about = GPUSPK_PREPROCESSOR_REPORT_INIT;
    gpuspk_preprocessor *p;
    OK(gpuspk_preprocessor_create(ctx, CHANNELS, &options, &p));
    OK(gpuspk_preprocessor_info(p, &about));
    ck_assert_int_eq(about.latency, options.batch);
    const double *once = prepared(p, data, 100000), *again = prepared(p, data, 40);
    reference_preprocess_causally(SAMPLES, CHANNELS, RATE, 0.01, raw);
    for (int i = 0; i < SAMPLES * CHANNELS; i++)
        EXPECT(once[i] == again[i] && fabs(once[i] - raw[i]) < 1e-3,
               "value %d is %g and %g, not %g", i, once[i], again[i], raw[i]);
    gpuspk_preprocessor_destroy(p);
}
END_TEST

/* Channel 1 is noisy from sample 1000 to 3000, and a batch has an artefact near its end. */
START_TEST(causal_guards_act_only_after_a_fault) {
    enum { SAMPLES = 6000, CHANNELS = 4, ARTEFACT = 5005 };
    seed(0);
    double *raw = test_memory((int64_t)SAMPLES * CHANNELS, sizeof *raw);
    for (int i = 0, t = 0; i < SAMPLES * CHANNELS; t = ++i / CHANNELS)
        raw[i] = t == ARTEFACT ? 50
                               : random_between(&rng, 0.5, 1) * (random_below(&rng, 2) ? 1 : -1) *
                                     (i % CHANNELS == 1 && t >= 1000 && t < 3000 ? 9 : 1);
    gpuspk_preprocessor_options options = GPUSPK_PREPROCESSOR_OPTIONS_INIT;
    gpuspk_preprocessor *p;
    options.reference = GPUSPK_REFERENCE_NONE;
    options.high_pass = 0;
    options.batch = 30;
    options.noise = tensor_of(GPUSPK_F32, 1, (int64_t[]){CHANNELS}, (double[]){1, 1, 1, 1});
    options.artefact_level = 10;
    options.causal = 1;
    OK(gpuspk_preprocessor_create(ctx, CHANNELS, &options, &p));
    const gpuspk_tensor *data = matrix_of(GPUSPK_F32, SAMPLES, CHANNELS, raw);
    prepared(p, sliced(data, 0, 1000, 3000, 1), 100); /* these must leave no trace */
    prepared(p, sliced(data, 0, ARTEFACT - 29, ARTEFACT + 1, 1), 100);
    const double *ours = prepared(p, data, 100);
    for (int i = 0, t = 0; i < SAMPLES * CHANNELS; t = ++i / CHANNELS) {
        const bool zero =
            (t >= ARTEFACT && t <= ARTEFACT + 60) || (i % CHANNELS == 1 && t >= 1530 && t < 3810);
        EXPECT(ours[i] == (zero ? 0 : (float)raw[i]), "sample %d has %g", t, ours[i]);
    }
    gpuspk_preprocessor_destroy(p);
}
END_TEST

/* The CPU plans a sorting network for each number of channels up to 128. */
START_TEST(the_median_is_right_for_any_number_of_channels) {
    enum { SAMPLES = 50 };
    seed(0);
    for (int64_t channels = 2; channels <= 130; channels++) {
        double *raw = raw_samples(SAMPLES, channels);
        gpuspk_preprocessor_options options = GPUSPK_PREPROCESSOR_OPTIONS_INIT;
        gpuspk_preprocessor *p;
        options.high_pass = 0;
        options.batch = SAMPLES;
        OK(gpuspk_preprocessor_create(ctx, channels, &options, &p));
        const double *ours = prepared(p, matrix_of(GPUSPK_F32, SAMPLES, channels, raw), SAMPLES);
        reference_preprocess(SAMPLES, channels, true, 0, raw);
        for (int64_t i = 0; i < SAMPLES * channels; i++)
            EXPECT(fabs(ours[i] - raw[i]) < 1e-3, "with %" PRId64 " channels, %g is not %g",
                   channels, ours[i], raw[i]);
        gpuspk_preprocessor_destroy(p);
    }
}
END_TEST

START_TEST(batches_leave_no_seams_and_pushes_change_no_bit) {
    seed(0);
    const int64_t samples = 6000;
    double *raw = raw_samples(samples, 3);
    const gpuspk_tensor *data = matrix_of(GPUSPK_F32, samples, 3, raw);
    gpuspk_preprocessor_options options = GPUSPK_PREPROCESSOR_OPTIONS_INIT;
    options.reference = GPUSPK_REFERENCE_NONE;
    options.batch = 450;
    gpuspk_preprocessor *p;
    OK(gpuspk_preprocessor_create(ctx, 3, &options, &p));
    const double *once = prepared(p, data, 100000), *again = prepared(p, data, 300);
    reference_preprocess(samples, 3, false, 0.01, raw);
    for (int64_t i = 0; i < 3 * samples; i++)
        EXPECT(once[i] == again[i] && fabs(once[i] - raw[i]) < 1e-3,
               "value %" PRId64 " is %g and %g, not %g", i, once[i], again[i], raw[i]);
    gpuspk_preprocessor_destroy(p);
}
END_TEST

START_TEST(an_estimate_whitens_and_bears_a_dead_channel) {
    seed(0);
    const int64_t samples = 9000, n = 5;
    double *raw = raw_samples(samples, n), covariance[25] = {0};
    gpuspk_preprocessor_options options = GPUSPK_PREPROCESSOR_OPTIONS_INIT;
    gpuspk_tensor *data = matrix_of(GPUSPK_F32, samples, n, raw), *whitening;
    OK(gpuspk_estimate_whitening(data, &whitening));
    options = (gpuspk_preprocessor_options){sizeof options, GPUSPK_REFERENCE_NONE, .batch = 4000,
                                            .whitening = own_tensor(whitening)};
    gpuspk_preprocessor *p;
    OK(gpuspk_preprocessor_create(ctx, n, &options, &p));
    const double *white = prepared(p, data, samples);
    for (int64_t i = 0; i < n * n; i++) {
        for (int64_t t = 0; t < samples; t++)
            covariance[i] += white[t * n + i / n] * white[t * n + i % n] / (double)samples;
        EXPECT(fabs(covariance[i] - (i > 0 && i / n == i % n)) < 1e-3, "it is %g", covariance[i]);
    }
    gpuspk_preprocessor_destroy(p);
    OK(gpuspk_estimate_whitening(matrix_of(GPUSPK_F32, 9, 2, NULL), &whitening));
    ck_assert(values_of(own_tensor(whitening))[3] == 1);
}
END_TEST

START_TEST(bad_options_and_samples_are_refused) {
    gpuspk_preprocessor_options options = GPUSPK_PREPROCESSOR_OPTIONS_INIT;
    gpuspk_preprocessor *p;
    gpuspk_tensor *ready;
    options.whitening = matrix_of(GPUSPK_F32, 3, 3, NULL);
    REFUSED(gpuspk_preprocessor_create(ctx, 2, &options, &p), GPUSPK_ERROR_SHAPE, "2 channels");
    options.channels = tensor_of(GPUSPK_I64, 1, (int64_t[]){3}, (double[]){0, 1, 2});
    REFUSED(gpuspk_preprocessor_create(ctx, 2, &options, &p), GPUSPK_ERROR_ARGUMENT,
            "channels[2] is 2");
    options.sample_rate = 500;
    REFUSED(gpuspk_preprocessor_create(ctx, 3, &options, &p), GPUSPK_ERROR_ARGUMENT, "of 500 Hz");
    OK(gpuspk_preprocessor_create(ctx, 2, NULL, &p));
    REFUSED(gpuspk_preprocessor_push(p, matrix_of(GPUSPK_F64, 1, 2, (double[]){0, 1e300}), &ready),
            GPUSPK_ERROR_ARGUMENT, "sample 0 of channel 1 (from 0) is infinite");
    gpuspk_preprocessor_destroy(p);
}
END_TEST

void add_preprocessor_tests(TCase *tests) {
    tcase_add_loop_test(tests, the_steps_agree_with_the_reference, 0, 5);
    tcase_add_loop_test(tests, a_causal_one_agrees_with_the_reference_and_pushes_change_no_bit, 0,
                        2);
    tcase_add_test(tests, causal_guards_act_only_after_a_fault);
    tcase_add_test(tests, the_median_is_right_for_any_number_of_channels);
    tcase_add_test(tests, batches_leave_no_seams_and_pushes_change_no_bit);
    tcase_add_test(tests, an_estimate_whitens_and_bears_a_dead_channel);
    tcase_add_test(tests, bad_options_and_samples_are_refused);
}
