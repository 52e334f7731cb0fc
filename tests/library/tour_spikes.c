/* The tour's sections for the spikes family. */
#include "library/tour_sections.h"

enum { RECORDED = 1024 };

static gpuspk_status take_spikes(tour *t) {
    TRY(look_at(t, t->spikes.times));
    TRY(look_at(t, t->spikes.amplitudes));
    gpuspk_spikes_release(&t->spikes);
    return GPUSPK_OK;
}

gpuspk_status tour_matchers(tour *t) {
    gpuspk_matcher_options options = GPUSPK_MATCHER_OPTIONS_INIT;
    gpuspk_matcher_report about = GPUSPK_MATCHER_REPORT_INIT;
    options.batch = N(4);
    options.gradients = 1;
    TRY(gpuspk_tensor_reshape(t->tensors[A], 3, (int64_t[]){3, 2, SIDE}, &t->tensors[3]));
    TRY(gpuspk_matcher_create(LONE(3), &options, P(&t->matchers[0])));
    TRY(gpuspk_matcher_factors(P(t->matchers[0]), NEW(4), NEW(5)));
    TRY(gpuspk_matcher_from_factors(T(4), T(5), &options, P(&t->matchers[1])));
    TRY(gpuspk_matcher_info(P(t->matchers[1]), P(&about)));
    TRY(gpuspk_matcher_push(H(matchers[1]), T(A), &t->tensors[6], P(&t->spikes)));
    TRY(take_spikes(t));
    TRY(gpuspk_matcher_flush(P(t->matchers[1]), &t->tensors[7], P(&t->spikes)));
    TRY(take_spikes(t));
    TRY(gpuspk_matcher_run(H(matchers[0]), T(A), t->tensors[A], P(&t->spikes)));
    TRY(take_spikes(t));
    TRY(gpuspk_matcher_gradients(P(t->matchers[0]), NEW(8), NEW(9)));
    TRY(gpuspk_matcher_reset_gradients(P(t->matchers[0])));
    return look_at(t, t->tensors[8]);
}

gpuspk_status tour_preprocessors(tour *t) {
    gpuspk_preprocessor_options options = GPUSPK_PREPROCESSOR_OPTIONS_INIT;
    gpuspk_preprocessor_report about = GPUSPK_PREPROCESSOR_REPORT_INIT;
    TRY(gpuspk_estimate_whitening(LONE(A), NEW(3)));
    options.batch = N(4);
    options.whitening = spoils(t, SPOIL_FOREIGN)  ? t->other->tensors[3]
                        : spoils(t, SPOIL_TENSOR) ? t->misfit
                                                  : t->tensors[3];
    TRY(gpuspk_preprocessor_create(P(t->ctx), N(SIDE), &options, P(&t->preprocessor)));
    TRY(gpuspk_preprocessor_info(P(t->preprocessor), P(&about)));
    TRY(gpuspk_preprocessor_push(H(preprocessor), T(A), NEW(4)));
    TRY(gpuspk_preprocessor_flush(P(t->preprocessor), NEW(5)));
    return look_at(t, t->tensors[5]);
}

static gpuspk_status read_samples(void *data, int64_t first, int64_t count, void *samples) {
    memcpy(samples, (float *)data + 2 * first, 2 * (size_t)count * sizeof(float));
    return GPUSPK_OK;
}

static gpuspk_status read_matches(tour *t, gpuspk_matches *matches,
                                  const gpuspk_recording *recording) {
    gpuspk_match_report about = GPUSPK_MATCH_REPORT_INIT;
    float values[3][8] = {{0}};
    TRY(gpuspk_matches_info(P(matches), P(&about)));
    TRY(gpuspk_matches_read(P(matches), N(0), N(4), NULL, NULL, NULL, values[0]));
    TRY(gpuspk_matches_excerpt(P(matches), P(recording), N(9), N(4), P(values[1]), P(values[2])));
    absorb(t, values, sizeof values);
    TRY(gpuspk_preprocessor_create(t->ctx, 2, about.preparing, &t->preprocessor));
    return gpuspk_preprocessor_faults(P(t->preprocessor), NEW(3));
}

static gpuspk_status push_packet(tour *t, gpuspk_live *live, const float *samples) {
    gpuspk_live_report about = GPUSPK_LIVE_REPORT_INIT;
    const gpuspk_live_spike *spikes = NULL;
    int64_t count = 0;
    TRY(gpuspk_live_info(P(live), P(&about)));
    TRY(gpuspk_live_push(P(live), GPUSPK_F32, P(samples), N(100), P(&spikes), P(&count)));
    absorb(t, spikes, count * (int64_t)sizeof *spikes);
    return gpuspk_live_flush(P(live), P(&spikes), P(&count));
}

static gpuspk_status go_live(tour *t, gpuspk_matches *matches, const float *samples) {
    const gpuspk_live_options options = {sizeof options, N(64), N(2), 1};
    gpuspk_live *live = NULL;
    TRY(gpuspk_live_create(P(matches), &options, P(&live)));
    const gpuspk_status status = push_packet(t, live, samples);
    gpuspk_live_destroy(live);
    return status;
}

/* One template on two channels, whose twenty spikes were split by amplitude, and are refined. */
gpuspk_status tour_matching_jobs(tour *t) {
    enum { SORTED = 20 };
    float values[6], data[RECORDED][2], amplitudes[SORTED];
    int32_t numbers[SORTED] = {0}, clusters[SORTED];
    for (int i = 0; i < SORTED; i++)
        amplitudes[i] = 15 + 5 * (float)(clusters[i] = i % 2);
    uint64_t seed = 1;
    gpuspk_spike_train planted;
    const gpuspk_sorting sorting = {sizeof sorting,
                                    {N(1), 3, 2, values},
                                    .spikes = SORTED,
                                    .spike_templates = numbers,
                                    .spike_clusters = clusters,
                                    .spike_amplitudes = amplitudes};
    TRY(gpuspk_simulate_templates(P(&sorting.templates), N(2), N(1), P(&seed)));
    TRY(gpuspk_simulate_recording(P(&sorting.templates), N(RECORDED), 0.02, P(&seed), P(*data),
                                  P(&planted)));
    int64_t agreed;
    gpuspk_status status = gpuspk_count_agreement(P(&planted), P(&planted), 0, P(&agreed));
    gpuspk_spike_train_release(&planted);
    TRY(status);
    const gpuspk_recording recording = {
        sizeof recording, .rate = 30000, .read = P(read_samples), data,
        N(RECORDED),      N(2),          .dtype = GPUSPK_F32};
    gpuspk_match_options options = GPUSPK_MATCH_OPTIONS_INIT;
    gpuspk_matches *matches;
    options.highpass = 0;
    options.refine = N(1);
    options.unchecked = 1;
    TRY(gpuspk_match(P(t->ctx), P(&recording), P(&sorting), &options, P(&matches)));
    status = read_matches(t, matches, &recording);
    status = status == GPUSPK_OK ? go_live(t, matches, *data) : status;
    gpuspk_matches_destroy(matches);
    return status;
}

/* One unit on two channels, at the shortest length and the lowest rate that are sorted. */
gpuspk_status tour_sorting_jobs(tour *t) {
    enum { SAMPLES = 5000 };
    float data[SAMPLES][2];
    random_source noise = {1};
    for (int i = 0; i < 2 * SAMPLES; i++)
        data[i / 2][i % 2] = (float)random_between(&noise, -1, 1) - (i % 600 == 300 ? 20.0F : 0);
    const gpuspk_recording recording = {
        sizeof recording, .rate = 10000, .read = P(read_samples), data,
        N(SAMPLES),       N(2),          .dtype = GPUSPK_F32};
    gpuspk_sort_options options = GPUSPK_SORT_OPTIONS_INIT;
    gpuspk_sort_report about = GPUSPK_SORT_REPORT_INIT;
    gpuspk_units *units;
    char picture[32];
    snprintf(picture, sizeof picture, "%s-units.png", t->name);
    options.highpass = 0;
    TRY(gpuspk_sort(P(t->ctx), P(&recording), &options, P(&units)));
    gpuspk_status status = gpuspk_units_info(P(units), P(&about));
    status = status == GPUSPK_OK ? gpuspk_units_draw(P(units), P(picture), NULL) : status;
    absorb(t, about.spike_amplitudes, 4 * about.spikes);
    gpuspk_units_destroy(units);
    TRY(status);
    return about.unit_count == 1 ? GPUSPK_OK : FAIL(GPUSPK_ERROR_FORMAT, "no unit");
}

/* From two .npy files to a Phy folder and a residual. */
gpuspk_status tour_spike_files(tour *t) {
    char names[4][32];
    for (int i = 0; i < 4; i++)
        snprintf(names[i], sizeof *names, "%s-%s", t->name,
                 (const char *[]){"samples.npy", "templates.npy", "phy", "left.npy"}[i]);
    TRY(gpuspk_tensor_reshape(t->tensors[A], 3, (int64_t[]){3, 2, SIDE}, &t->tensors[3]));
    TRY(gpuspk_tensor_save(t->tensors[A], names[0], NULL));
    TRY(gpuspk_tensor_save(t->tensors[3], names[1], NULL));
    const gpuspk_recording_options layout = {sizeof layout, .channels = N(SIDE), 30000,
                                             .sample_type = -1};
    const gpuspk_recording *recording;
    const gpuspk_sorting *sorting;
    TRY(gpuspk_recording_open(P(t->ctx), P(names[0]), &layout, P(&recording)));
    gpuspk_recording_close(recording);
    TRY(gpuspk_sorting_open(P(t->ctx), P(names[1]), NULL, P(&sorting)));
    gpuspk_sorting_close(sorting);
    const gpuspk_match_paths paths = {sizeof paths, P(names[0]), P(names[1]),
                                      P(names[2]),  names[3],    .force = 1};
    gpuspk_match_options options = GPUSPK_MATCH_OPTIONS_INIT;
    options.preprocess = GPUSPK_PREPROCESS_NONE;
    options.batch = SIDE;
    options.invert = 1;
    TRY(gpuspk_match_files(P(t->ctx), P(&paths), &layout, &options, NULL));
    TRY(gpuspk_tensor_load(t->ctx, names[3], NULL, &t->tensors[4]));
    return look_at(t, t->tensors[4]);
}

/* A recording that is too short for units still gives a whole folder. */
gpuspk_status tour_sort_files(tour *t) {
    char samples[32], folder[32], map[64];
    snprintf(samples, sizeof samples, "%s-short.npy", t->name);
    snprintf(folder, sizeof folder, "%s-sorted", t->name);
    snprintf(map, sizeof map, "%s/channel_map.npy", folder);
    TRY(gpuspk_tensor_save(P(t->tensors[A]), P(samples), NULL));
    const gpuspk_recording_options layout = {sizeof layout, .channels = N(SIDE), 30000,
                                             .sample_type = -1};
    const char *const names[] = {P(samples)};
    const gpuspk_sort_paths paths = {sizeof paths, P(names), N(1), .output = folder, .force = 1};
    TRY(gpuspk_sort_files(P(t->ctx), P(&paths), &layout, NULL, NULL));
    TRY(gpuspk_tensor_load(P(t->ctx), P(map), NULL, NEW(3)));
    return look_at(t, t->tensors[3]);
}
