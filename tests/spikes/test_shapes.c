/* What tells spikes apart by more than their scores: their shapes, and the parts of a template that
 * its rank or its support leaves out. */
#include "frontend/spikes/fill.h"
#include "frontend/spikes/strangers.h"
#include "support/simulated.h"

enum { SHAPES = 200 };

/* Noise of 6 steps, around a point on the first axis. */
static gpuspk_shape shape_at(double place) {
    gpuspk_shape shape = {.misfit = 0};
    for (int f = 0; f < GPUSPK_FEATURES; f++)
        shape.features[f] = (int8_t)lrint(6 * random_normal(&rng) + (f ? 0 : place));
    return shape;
}

/* How many spikes of even number are set aside, and of odd. */
static void count_foreign(const gpuspk_shape_sample *sample, int counts[2]) {
    gpuspk_shape_sample room = *sample;
    gpuspk_shape_rule rule;
    gpuspk_learn_shapes(&room, &rule);
    counts[0] = counts[1] = 0;
    for (int i = 0; i < SHAPES; i++)
        counts[i % 2] += !gpuspk_has_own_shape(&rule, sample->shapes + i);
}

START_TEST(only_a_second_neuron_is_set_aside) {
    enum { STRANGER, ALONE, MOVED, JUMPED, MIXED_AT_THE_SORT, REPLAYED, CASES };
    gpuspk_shape_sample sample = {.count = SHAPES};
    int counts[2];
    seed(_i);
    for (int kind = 0; kind < CASES; kind++) {
        for (int i = 0; i < SHAPES; i++)
            sample.shapes[i] = kind == REPLAYED && i >= 10
                                   ? sample.shapes[i - 10]
                                   : shape_at(kind == STRANGER            ? 45 * (i % 2)
                                              : kind == MOVED             ? 40
                                              : kind == JUMPED            ? 60 * (i > SHAPES / 2)
                                              : kind == MIXED_AT_THE_SORT ? (i % 4 ? -15 : 45)
                                                                          : 0);
        count_foreign(&sample, counts);
        EXPECT(counts[0] == 0 && counts[1] == (kind == STRANGER ? SHAPES / 2 : 0),
               "case %d loses %d and %d", kind, counts[0], counts[1]);
    }
}
END_TEST

/* Every other spike is off: slightly; as far as a stranger, but in bursts; or further than those.
 */
START_TEST(a_units_own_changes_of_shape_are_kept) {
    gpuspk_shape_sample sample = {.count = SHAPES};
    int counts[2];
    seed(0);
    for (int i = 0; i < SHAPES; i++) {
        sample.shapes[i] = shape_at((double[]){33, 60, 90}[_i] * (i % 2));
        sample.in_burst[i] = _i > 0 && i % 2;
    }
    count_foreign(&sample, counts);
    ck_assert_int_eq(counts[0], 0);
    ck_assert_int_eq(counts[1], _i == 2 ? SHAPES / 2 : 0);
}
END_TEST

/* A tenth are loud: with quiet controls, with controls as loud, and after the unit has drifted. */
START_TEST(loud_spikes_go_only_if_chance_does_not_explain_them) {
    gpuspk_shape_sample sample = {.count = SHAPES};
    int counts[2];
    seed(0);
    for (int i = 0; i < SHAPES; i++) {
        sample.shapes[i] = shape_at(0);
        if (_i == 2 ? i >= SHAPES - SHAPES / 10 : i % 10 == 1) {
            sample.shapes[i].misfit = 2 * GPUSPK_LOUD;
            sample.shapes[i].controls = _i == 1 && i % 20 == 1;
        }
    }
    count_foreign(&sample, counts);
    ck_assert_int_eq(counts[0] + counts[1], _i ? 0 : SHAPES / 10);
}
END_TEST

/* A large unit has four components, each on its own channel, and the last is a small unit's. */
START_TEST(what_the_rank_cuts_off_is_not_found_as_another_unit) {
    enum { LENGTH = 8, CHANNELS = 4, SAMPLES = 6000, SPIKES = 30 };
    float templates[2][LENGTH][CHANNELS] = {{{0}}};
    double *data = test_memory((int64_t)SAMPLES * CHANNELS, sizeof *data);
    seed(0);
    for (int c = 0; c < CHANNELS; c++)
        templates[0][c + 2][c] = (float[]){60, 50, 40, 14}[c];
    templates[1][5][3] = 14;
    for (int i = 0; i < SAMPLES * CHANNELS; i++) {
        const int lag = i / CHANNELS % (SAMPLES / SPIKES) - 50;
        data[i] =
            random_normal(&rng) + (lag >= 0 && lag < LENGTH ? templates[0][lag][i % CHANNELS] : 0);
    }
    const gpuspk_recording recording = {
        sizeof recording, matrix_of(GPUSPK_F32, SAMPLES, CHANNELS, data), .rate = 30000};
    const gpuspk_sorting sorting = {sizeof sorting,
                                    .templates = {2, LENGTH, CHANNELS, (float *)templates}};
    gpuspk_match_options options = GPUSPK_MATCH_OPTIONS_INIT;
    gpuspk_match_report report = GPUSPK_MATCH_REPORT_INIT;
    gpuspk_matches *matches;
    options.preprocess = GPUSPK_PREPROCESS_NONE;
    options.amplitudes = _i ? GPUSPK_AMPLITUDES_ANY : GPUSPK_AMPLITUDES_OWN;
    OK(gpuspk_match(ctx, &recording, &sorting, &options, &matches));
    OK(gpuspk_matches_info(matches, &report));
    ck_assert_int_eq(report.spikes, _i ? 2 * SPIKES : SPIKES);
    ck_assert_double_eq_tol(report.rounds->residual_rms, 1, 0.03);
    gpuspk_matches_destroy(matches);
}
END_TEST

/* Channel 2 is 0.8 of channel 0 plus noise, and channel 3 is on its own. */
START_TEST(only_a_large_template_gets_the_channels_that_it_predicts) {
    float values[2][2][4] = {{{10, 3, 0, 0}, {-5, 1, 0, 0}}, {{0.5F, 0.2F, 0, 0}}};
    const gpuspk_tensor *whitening =
        matrix_of(GPUSPK_F64, 4, 4, (double[]){1, 0, 0, 0, 0, 1, 0, 0, -0.8, 0, 1, 0, 0, 0, 0, 1});
    const gpuspk_object *mark = ctx->temporaries;
    OK(gpuspk_fill_templates(ctx, &(gpuspk_waveforms){2, 2, 4, (float *)values}, whitening, 1,
                             (double[]){1, 1}));
    gpuspk_drop_temporaries(ctx, mark);
    ck_assert_float_eq_tol(values[0][0][2], 8, 1e-5F);
    ck_assert_float_eq_tol(values[0][1][2], -4, 1e-5F);
    ck_assert(values[0][0][0] == 10 && values[0][0][3] == 0 && values[1][0][2] == 0);
}
END_TEST

void add_shapes_tests(TCase *tests) {
    tcase_add_loop_test(tests, only_a_second_neuron_is_set_aside, 0, 5);
    tcase_add_loop_test(tests, a_units_own_changes_of_shape_are_kept, 0, 3);
    tcase_add_loop_test(tests, loud_spikes_go_only_if_chance_does_not_explain_them, 0, 3);
    tcase_add_loop_test(tests, what_the_rank_cuts_off_is_not_found_as_another_unit, 0, 2);
    tcase_add_test(tests, only_a_large_template_gets_the_channels_that_it_predicts);
}
