#include "reference/spikes.h"
#include "support/simulated.h"

static gpuspk_tensor *floats_as_tensor(int ndim, const int64_t *shape, const float *values) {
    gpuspk_tensor *tensor = tensor_of(GPUSPK_F32, ndim, shape, NULL);
    OK(gpuspk_tensor_write(tensor, GPUSPK_HOST, values, 4 * info_of(tensor).elements));
    return tensor;
}

static gpuspk_matcher *matcher_of(const waveforms *w, const gpuspk_matcher_options *options) {
    gpuspk_matcher *matcher;
    OK(gpuspk_matcher_create(
        floats_as_tensor(3, (int64_t[]){w->count, w->length, w->channels}, w->values), options,
        &matcher));
    return matcher;
}

static reference_factors factors_of(const gpuspk_matcher *matcher) {
    gpuspk_tensor *w, *u;
    OK(gpuspk_matcher_factors(matcher, &w, &u));
    const gpuspk_tensor_report about = info_of(own_tensor(w));
    return (reference_factors){about.shape[0], about.shape[1],
                               about.shape[2], info_of(own_tensor(u)).shape[2],
                               values_of(w),   values_of(u)};
}

/* With a strong spike at the first and at the last position too. */
static gpuspk_tensor *recording_of(const waveforms *w, int64_t samples, double rate, double sign) {
    spike_train planted;
    float *data = planted_recording(w, samples, rate, &planted);
    const int64_t size = w->length * w->channels;
    for (int64_t i = 0; i < size; i++) {
        data[i] += 150 * w->values[i];
        data[samples * w->channels - size + i] +=
            (float)(150 * sign) * w->values[(w->count - 1) * size + i];
    }
    gpuspk_tensor *tensor = floats_as_tensor(2, (int64_t[]){samples, w->channels}, data);
    return tensor;
}

typedef struct {
    gpuspk_spikes report;
    long double *times, *templates, *amplitudes;
} findings;

static findings findings_of(gpuspk_spikes spikes) {
    const findings found = {spikes, values_of(spikes.times), values_of(spikes.templates),
                            values_of(spikes.amplitudes)};
    gpuspk_spikes_release(&spikes);
    return found;
}

static findings run(gpuspk_matcher *matcher, const gpuspk_tensor *data, gpuspk_tensor *residual) {
    gpuspk_spikes spikes = GPUSPK_SPIKES_INIT;
    OK(gpuspk_matcher_run(matcher, data, residual, &spikes));
    return findings_of(spikes);
}

static void expect_near(const gpuspk_tensor *tensor, const double *expected, double tolerance,
                        const char *what) {
    const long double *ours = values_of(tensor);
    for (int64_t i = info_of(tensor).elements - 1; i >= 0; i--)
        EXPECT(fabsl(ours[i] - expected[i]) <= tolerance, "%s[%" PRId64 "] is %Lg, not %g", what, i,
               ours[i], expected[i]);
}

static void expect_gradients(gpuspk_matcher *matcher, const reference_factors *f,
                             const reference_result *found, const double *residual) {
    double *temporal = test_memory(f->count * f->rank * f->length, sizeof *temporal),
           *spatial = test_memory(f->count * f->rank * f->channels, sizeof *spatial);
    gpuspk_tensor *dw, *du;
    reference_gradients(f, found, residual, temporal, spatial);
    OK(gpuspk_matcher_gradients(matcher, &dw, &du));
    expect_near(own_tensor(dw), temporal, 0.05, "dW"); /* of terms up to 150 x 150 */
    expect_near(own_tensor(du), spatial, 0.05, "dU");
    OK(gpuspk_matcher_reset_gradients(matcher));
    OK(gpuspk_matcher_gradients(matcher, &dw, &du));
    expect_near(own_tensor(dw), test_memory(info_of(dw).elements, sizeof(double)), 0, "reset dW");
    expect_near(own_tensor(du), test_memory(info_of(du).elements, sizeof(double)), 0, "reset dU");
}

/* Destroys the matcher. */
static findings expect_reference(gpuspk_matcher *matcher, const gpuspk_matcher_options *options,
                                 const gpuspk_tensor *data) {
    const gpuspk_tensor_report about = info_of(data);
    const reference_factors f = factors_of(matcher);
    const fenced_tensor residual = fenced(GPUSPK_F32, 2, about.shape, false);
    const findings ours = run(matcher, data, residual.view);
    const long double *given = values_of(data), *left = values_of(residual.view);
    double *samples = test_memory(about.elements, sizeof *samples);
    long double lost = 0, taken = 0;
    for (int64_t i = 0; i < about.elements; i++) {
        samples[i] = (double)given[i];
        lost += given[i] * given[i] - left[i] * left[i];
    }
    const reference_result theirs = reference_match(&f, options, about.shape[0], samples);
    ck_assert_int_eq(ours.report.count, theirs.count);
    for (int64_t i = 0; i < theirs.count; i++) {
        const reference_spike spike = theirs.spikes[i];
        EXPECT(ours.times[i] == spike.time && ours.templates[i] == spike.number &&
                   fabsl(ours.amplitudes[i] - spike.amplitude) < 3e-4,
               "spike %" PRId64 " is (%Lg, %Lg, %Lg), not (%" PRId64 ", %" PRId64 ", %g)", i,
               ours.times[i], ours.templates[i], ours.amplitudes[i], spike.time, spike.number,
               spike.amplitude);
        taken += ours.amplitudes[i] * ours.amplitudes[i];
    }
    ck_assert_int_eq(ours.report.passes, theirs.passes);
    ck_assert_int_eq(ours.report.cut_short, theirs.cut_short);
    ck_assert_msg(fabsl(lost - taken) <= 1e-5 * taken, "the energy fell by %Lg, not %Lg", lost,
                  taken);
    expect_near(residual.view, samples, 2e-4, "residual");
    check_fence(residual);
    if (options->gradients)
        expect_gradients(matcher, &f, &theirs, samples);
    free(theirs.spikes);
    gpuspk_matcher_destroy(matcher);
    return ours;
}

static const struct {
    int64_t channels, support, length, count, rank, samples;
} cases[] = {{1, 1, 31, 3, 3, 2500},   {4, 4, 61, 5, 3, 2300},   {33, 8, 82, 37, 3, 1100},
             {384, 9, 61, 70, 2, 500}, {33, 5, 31, 13, 1, 1200}, {4, 2, 82, 2, 6, 1106},
             {15, 14, 17, 3, 14, 300}, {6, 3, 139, 4, 3, 1300},  {40, 2, 5, 67, 5, 400},
             {9, 9, 1, 4, 1, 200},     {7, 6, 40, 9, 6, 1063}};

START_TEST(spikes_residual_and_gradients_equal_the_reference) {
    seed(_i);
    gpuspk_matcher_options options = GPUSPK_MATCHER_OPTIONS_INIT;
    options.lockout = _i % 3 == 2 ? GPUSPK_LOCKOUT_PROBE : GPUSPK_LOCKOUT_LOCAL;
    options.polarity = _i % 2 ? GPUSPK_POLARITY_SIGNED : GPUSPK_POLARITY_POSITIVE;
    options.rank = cases[_i].rank;
    options.gradients = 1;
    const int64_t length = cases[_i].length, samples = cases[_i].samples;
    const waveforms w = probe_waveforms(cases[_i].count, length, cases[_i].channels,
                                        cases[_i].support, options.rank + 1);
    const double rate = 0.4 * (double)w.channels / (double)(cases[_i].support * length * w.count);
    const findings found = expect_reference(matcher_of(&w, &options), &options,
                                            recording_of(&w, samples, rate, _i % 2 ? -1 : 1));
    ck_assert(found.report.count > 4 && found.times[0] == 0);
    ck_assert(found.times[found.report.count - 1] == samples - length);
}
END_TEST

/* The noise itself is taken apart, so winners lie close together, some templates win twice within a
 * few samples, and scores cross the threshold after several small subtractions. */
START_TEST(a_crowded_search_equals_the_reference) {
    seed(_i);
    gpuspk_matcher_options options = GPUSPK_MATCHER_OPTIONS_INIT;
    options.polarity = _i ? GPUSPK_POLARITY_SIGNED : GPUSPK_POLARITY_POSITIVE;
    options.rank = 1;
    options.threshold = 2;
    const waveforms w = probe_waveforms(_i ? 290 : 100, 33, _i ? 6 : 40, 3, 2);
    const findings found = expect_reference(matcher_of(&w, &options), &options,
                                            recording_of(&w, 170, 2e-3, _i ? -1 : 1));
    ck_assert_int_gt(found.report.passes, 20);
}
END_TEST

/* Every number here is exact in f32, and so are the ties. Template 2 is on another channel. */
START_TEST(ties_go_to_the_earlier_sample_and_then_the_lower_template) {
    const double w[] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1}, u[] = {0, 1, 0, 1, 1, 0};
    double samples[2 * 80] = {0};
    for (int64_t i = 0; i < 14; i++)
        samples[2 * (29 + 3 * (int64_t)(_i / 2)) + i] = 16;
    gpuspk_matcher_options options = GPUSPK_MATCHER_OPTIONS_INIT;
    options.lockout = _i % 2 ? GPUSPK_LOCKOUT_PROBE : GPUSPK_LOCKOUT_LOCAL;
    options.passes = 1;
    gpuspk_matcher *matcher;
    OK(gpuspk_matcher_from_factors(tensor_of(GPUSPK_F64, 3, (int64_t[]){3, 1, 4}, w),
                                   tensor_of(GPUSPK_I16, 3, (int64_t[]){3, 1, 2}, u), &options,
                                   &matcher));
    const findings found =
        expect_reference(matcher, &options, matrix_of(GPUSPK_I16, 80, 2, samples));
    ck_assert_int_eq(found.report.count, _i % 2 ? 1 : 2);
    ck_assert(found.times[0] == 29 + 3 * (int64_t)(_i / 2) && found.templates[0] == 0);
    ck_assert(found.amplitudes[0] == 32 && found.report.cut_short == 1);
}
END_TEST

START_TEST(limits_are_reported_and_the_list_of_spikes_has_none) {
    seed(0);
    gpuspk_matcher_options options = GPUSPK_MATCHER_OPTIONS_INIT;
    const waveforms w = probe_waveforms(12, 2, 12, 1, 1);
    for (int64_t i = 0; i < w.count * w.length * w.channels; i++) /* a channel each, or some tie */
        w.values[i] = i % 12 == i / 24 ? (i / 12 % 2 ? 0.6F : -0.8F) : 0;
    const gpuspk_tensor *data = recording_of(&w, 3000, 0.5, 1);
    ck_assert_int_gt(expect_reference(matcher_of(&w, &options), &options, data).report.count, 5000);
    options.spikes = 10;
    const findings few = expect_reference(matcher_of(&w, &options), &options, data);
    ck_assert(few.report.passes == 1 && few.report.cut_short == 1);
}
END_TEST

START_TEST(waveforms_are_cut_to_their_best_factors) {
    seed(_i);
    gpuspk_matcher_options options = GPUSPK_MATCHER_OPTIONS_INIT;
    const waveforms w = probe_waveforms(3, _i ? 9 : 31, 20, 12, 5);
    gpuspk_matcher *matcher = matcher_of(&w, &options);
    const reference_factors f = factors_of(matcher);
    for (int64_t k = 0; k < f.count; k++) {
        /* Singular vectors: the waveform times U[r] is W[r], up to one scale for all r. */
        long double scale = 0, norm = 0, last = 0,
                    *images = test_memory(3 * f.length, sizeof *images);
        for (int64_t i = 0; i < 3 * f.length; i++) {
            for (int64_t c = 0; c < 20; c++)
                images[i] += w.values[(k * f.length + i % f.length) * 20 + c] *
                             f.spatial[(3 * k + i / f.length) * 20 + c];
            scale += images[i] * f.temporal[3 * k * f.length + i];
            norm += powl(f.temporal[3 * k * f.length + i], 2);
            last += i >= 2 * f.length ? images[i] * images[i] : 0;
        }
        for (int64_t i = 0; i < 3 * f.length; i++)
            EXPECT(fabsl(images[i] - scale * f.temporal[3 * k * f.length + i]) < 1e-6,
                   "not singular");
        /* Neither of the two components that were dropped is above the last that was kept. */
        ck_assert(fabsl(norm - 1) < 1e-6 && scale < 1 && 1 - scale * scale <= 2 * last);
    }
    gpuspk_matcher_destroy(matcher);
}
END_TEST

static void expect_same(findings part, findings whole, int64_t first, double tolerance) {
    ck_assert_int_le(first + part.report.count, whole.report.count);
    for (int64_t i = 0; i < part.report.count; i++)
        EXPECT(part.times[i] == whole.times[first + i] &&
                   part.templates[i] == whole.templates[first + i] &&
                   fabsl(part.amplitudes[i] - whole.amplitudes[first + i]) <= tolerance,
               "spike %" PRId64 " differs", first + i);
}

static void expect_pushes(gpuspk_matcher *matcher, const gpuspk_tensor *data, findings whole,
                          const gpuspk_tensor *residual) {
    gpuspk_matcher_report about = GPUSPK_MATCHER_REPORT_INIT;
    OK(gpuspk_matcher_info(matcher, &about));
    const int64_t samples = info_of(data).shape[0];
    const long double *expected = values_of(residual);
    int64_t count = 0, done = 0;
    for (int64_t at = 0, next; done < samples; at = next) {
        gpuspk_spikes spikes = GPUSPK_SPIKES_INIT;
        gpuspk_tensor *left;
        next = (int64_t)fmin((double)(at + awkward_length(2500)), (double)samples);
        OK(at < samples ? gpuspk_matcher_push(matcher, sliced(data, 0, at, next, 1), &left, &spikes)
                        : gpuspk_matcher_flush(matcher, &left, &spikes));
        ck_assert(spikes.begin == done && spikes.end > next - about.latency);
        expect_same(findings_of(spikes), whole, count, 0);
        const long double *ours = values_of(own_tensor(left));
        for (int64_t i = 0; i < (spikes.end - done) * about.channels; i++)
            EXPECT(ours[i] == expected[done * about.channels + i], "the residual differs");
        count += spikes.count;
        done = spikes.end;
    }
    ck_assert_int_eq(count, whole.report.count);
}

START_TEST(pushes_batches_and_threads_change_nothing) {
    seed(1);
    gpuspk_matcher_options options = GPUSPK_MATCHER_OPTIONS_INIT;
    const waveforms w = probe_waveforms(40, 31, 24, 6, 3);
    findings first = {0};
    for (int round = 0; round < 3; round++) {
        restart_with(round == 1 ? 5 : 1, 0);
        seed(2);
        options.batch = round == 2 ? 777 : 60000;
        gpuspk_matcher *matcher = matcher_of(&w, &options);
        gpuspk_tensor *data = recording_of(&w, 5000, 5e-4, 1),
                      *residual = matrix_of(GPUSPK_F32, 5000, 24, NULL);
        const findings found = run(matcher, data, residual);
        first = round ? first : found;
        ck_assert(found.report.count == first.report.count && found.report.count > 80);
        expect_same(found, first, 0, round == 2 ? 1e-4 : 0);
        for (int again = 0; again < round; again++)
            expect_pushes(matcher, data, found, residual);
        expect_same(run(matcher, data, data), found, 0, 0);
        const long double *in_place = values_of(data), *apart = values_of(residual);
        for (int i = 0; i < 5000 * 24; i++)
            EXPECT(in_place[i] == apart[i], "the residual in place differs at %d", i);
        gpuspk_matcher_destroy(matcher);
    }
}
END_TEST

START_TEST(real_templates_planted_in_noise_are_found) {
    NEED_DATA();
    seed(0);
    gpuspk_tensor *all;
    OK(gpuspk_tensor_load(ctx, data_path("spikes/neuropixels/templates.npy"), NULL, &all));
    const gpuspk_tensor *used = sliced(own_tensor(all), 2, 0, 64, 1); /* the rest are zeros */
    const waveforms w = {25, 82, 64, test_memory(info_of(used).elements, sizeof(float))};
    OK(gpuspk_tensor_read(used, GPUSPK_HOST, w.values, 4 * info_of(used).elements));
    spike_train planted;
    float *data = planted_recording(&w, 150000, 5 / 30000.0, &planted);
    gpuspk_matcher *matcher = matcher_of(&w, NULL);
    const findings ours = run(matcher, floats_as_tensor(2, (int64_t[]){150000, 64}, data), NULL);
    const int64_t count = ours.report.count;
    const spike_train found = {count, test_memory(count, 8), test_memory(count, 4)};
    for (int64_t i = 0; i < count; i++) {
        found.times[i] = (int64_t)ours.times[i];
        found.templates[i] = (int32_t)ours.templates[i];
    }
    const double agreed = (double)spikes_in_agreement(planted, found, 0);
    ck_assert_double_ge(agreed / (double)planted.count, 0.97);
    ck_assert_double_ge(agreed / (double)count, 0.97);
    gpuspk_matcher_destroy(matcher);
}
END_TEST

START_TEST(nothing_to_find_gives_no_spikes) {
    seed(0);
    const waveforms w = probe_waveforms(_i ? 3 : 0, 31, 4, 2, 2);
    memset(w.values, 0, _i ? sizeof(float) * 31 * 4 : 0);
    gpuspk_matcher *matcher = matcher_of(&w, NULL);
    const int64_t lengths[] = {0, 30, 31, 3000};
    for (int i = 0; i < 4; i++) {
        const fenced_tensor residual = fenced(GPUSPK_F64, 2, (int64_t[]){lengths[i], 4}, true);
        ck_assert_int_eq(
            run(matcher, matrix_of(GPUSPK_F32, lengths[i], 4, NULL), residual.view).report.count,
            0);
        expect_near(residual.view, test_memory(4 * lengths[i], sizeof(double)), 0, "residual");
    }
    gpuspk_matcher_destroy(matcher);
}
END_TEST

START_TEST(bad_templates_options_and_data_are_refused) {
    gpuspk_matcher *matcher;
    gpuspk_matcher_options options = GPUSPK_MATCHER_OPTIONS_INIT;
    gpuspk_spikes spikes = GPUSPK_SPIKES_INIT;
    const int64_t shape[] = {1, 2, 2};
    gpuspk_tensor *good = tensor_of(GPUSPK_F32, 3, shape, (double[]){1, 2, 3, 4}), *unused;
    REFUSED(gpuspk_matcher_create(tensor_of(GPUSPK_F32, 3, shape, (double[]){1, 2, NAN, 4}), NULL,
                                  &matcher),
            GPUSPK_ERROR_ARGUMENT, "templates[0][1][0] is NaN");
    REFUSED(gpuspk_matcher_create(matrix_of(GPUSPK_F32, 2, 2, NULL), NULL, &matcher),
            GPUSPK_ERROR_SHAPE, "not [templates, samples, channels]");
    REFUSED(gpuspk_matcher_from_factors(good, sliced(good, 1, 0, 1, 1), NULL, &matcher),
            GPUSPK_ERROR_SHAPE, "differ in templates or rank");
    options.margin = -1;
    REFUSED(gpuspk_matcher_create(good, &options, &matcher), GPUSPK_ERROR_ARGUMENT, "margin is -1");
    OK(gpuspk_matcher_create(good, NULL, &matcher));
    REFUSED(gpuspk_matcher_gradients(matcher, &unused, &unused), GPUSPK_ERROR_ARGUMENT,
            "did not ask");
    REFUSED(gpuspk_matcher_run(matcher, matrix_of(GPUSPK_F32, 9, 3, NULL), NULL, &spikes),
            GPUSPK_ERROR_SHAPE, "[9, 3], not [samples, 2]");
    OK(gpuspk_matcher_push(matcher, matrix_of(GPUSPK_F32, 1, 2, (double[]){10, 20}), NULL,
                           &spikes));
    gpuspk_spikes_release(&spikes);
    REFUSED(gpuspk_matcher_push(matcher, matrix_of(GPUSPK_F32, 2, 2, (double[]){1e30, 0, 0, NAN}),
                                NULL, &spikes),
            GPUSPK_ERROR_ARGUMENT, "sample 2 of channel 1 (from 0) is NaN");
    OK(gpuspk_matcher_push(matcher, matrix_of(GPUSPK_F32, 1, 2, (double[]){30, 40}), NULL,
                           &spikes));
    gpuspk_spikes_release(&spikes);
    OK(gpuspk_matcher_flush(matcher, NULL, &spikes));
    ck_assert(spikes.count == 1 && close_to(findings_of(spikes).amplitudes[0], sqrt(3000), 1e-4));
    gpuspk_matcher_destroy(matcher);
}
END_TEST

void add_matcher_tests(TCase *tests) {
    tcase_add_loop_test(tests, spikes_residual_and_gradients_equal_the_reference, 0,
                        sizeof cases / sizeof *cases);
    tcase_add_loop_test(tests, a_crowded_search_equals_the_reference, 0, 2);
    tcase_add_loop_test(tests, ties_go_to_the_earlier_sample_and_then_the_lower_template, 0, 4);
    tcase_add_test(tests, limits_are_reported_and_the_list_of_spikes_has_none);
    tcase_add_loop_test(tests, waveforms_are_cut_to_their_best_factors, 0, 2);
    tcase_add_test(tests, pushes_batches_and_threads_change_nothing);
    tcase_add_test(tests, real_templates_planted_in_noise_are_found);
    tcase_add_loop_test(tests, nothing_to_find_gives_no_spikes, 0, 2);
    tcase_add_test(tests, bad_templates_options_and_data_are_refused);
}
