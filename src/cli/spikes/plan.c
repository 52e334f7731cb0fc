/* Fitting a recording to a sorter's templates: the rate, the channels and the whitening. */
#include "cli/formats/matrix.h"
#include "cli/spikes/job.h"

#include <stdlib.h>
#include <string.h>

enum { STRETCHES = 5, STRETCH_SAMPLES = 30000 };

static const double usual_rate = 30000, rate_tolerance = 0.01;

/* True if params.py describes the sorter's filtered copy, and not the recording that it sorted. */
static bool describes_a_copy(cli *c, const sorter *s) {
    const char *filtered = setting(c, &s->params, "hp_filtered");
    return filtered && strncasecmp(filtered, "True", 4) == 0;
}

/* GPUSPK_DTYPE_AUTO for one that cannot be streamed. The first match counts. */
static gpuspk_dtype flat_type(const char *spelling) {
    static const struct {
        const char *name;
        gpuspk_dtype dtype;
    } types[] = {{"uint", GPUSPK_DTYPE_AUTO}, {">i", GPUSPK_DTYPE_AUTO}, {">f", GPUSPK_DTYPE_AUTO},
                 {"int16", GPUSPK_I16},       {"i2", GPUSPK_I16},        {"int32", GPUSPK_I32},
                 {"i4", GPUSPK_I32},          {"float32", GPUSPK_F32},   {"f4", GPUSPK_F32},
                 {"float64", GPUSPK_F64},     {"f8", GPUSPK_F64}};
    for (int i = 0; i < GPUSPK_COUNT(types); i++)
        if (strcasestr(spelling, types[i].name))
            return types[i].dtype;
    return GPUSPK_DTYPE_AUTO;
}

/* The type and offset of an .npy file say nothing about a flat one. */
static recording flat_layout(cli *c, const match_job *job) {
    const settings *params = &job->sorter.params;
    if (job->request.channels > 0)
        return (recording){.channels = job->request.channels, .dtype = GPUSPK_I16};
    const char *type = setting(c, params, "dtype"), *sorted = setting(c, params, "dat_path");
    recording flat = {.channels = (int64_t)number_setting(c, params, "n_channels_dat", true, 0),
                      .dtype = GPUSPK_I16};
    if (sorted && (strcasestr(sorted, ".npy'") || strcasestr(sorted, ".npy\"") ||
                   strcasestr(sorted, ".npy.gz")))
        return flat;
    flat.offset = (int64_t)number_setting(c, params, "offset", true, 0);
    if (type && (flat.dtype = flat_type(type)) == GPUSPK_DTYPE_AUTO)
        flat.name = cli_text(c, "%s gives the dtype %.40s", params->path, type);
    return flat;
}

static void settle_rate(cli *c, match_job *job) {
    recording *r = &job->recording;
    const double given = job->request.rate,
                 sorted = number_setting(c, &job->sorter.params, "sample_rate", false, 0);
    if (given > 0 && r->rate > 0 && fabs(given / r->rate - 1) > rate_tolerance)
        cli_fail(c, "--rate is %g Hz, but the header of %s says %g Hz", given, r->path, r->rate);
    r->rate = given > 0 ? given : r->rate > 0 ? r->rate : sorted;
    if (sorted > 0 && fabs(r->rate / sorted - 1) > rate_tolerance)
        cli_fail(c, "the templates are for a sampling rate of %g Hz (%s), but %s has %g Hz", sorted,
                 job->sorter.params.path, r->path, r->rate);
    if (r->rate == 0 && !r->offset && !r->loaded)
        cli_misuse(c, "%s has no header, so it needs --rate", r->path);
    if (r->rate == 0)
        cli_warn(c, "with no --rate, %s is taken to be sampled at %g Hz", r->path,
                 r->rate = usual_rate);
}

/* The sorter's recording may have had a sync channel that this one lacks, or the reverse. */
static void pick_channels(cli *c, match_job *job) {
    const sorter *s = &job->sorter;
    const recording *r = &job->recording;
    const int64_t wanted = s->templates.channels,
                  sorted = describes_a_copy(c, s)
                               ? 0
                               : (int64_t)number_setting(c, &s->params, "n_channels_dat", true, 0);
    int64_t needed = 0;
    for (int64_t i = 0; s->map && i < wanted; i++)
        needed = max64(needed, s->map[i] + 1);
    const bool alike = !sorted || llabs(sorted - r->channels) <= 1 || sorted == r->neural_count;
    job->picks = s->map && needed <= r->channels && alike ? s->map : r->neural;
    if (job->picks == r->neural && r->neural_count != wanted)
        cli_fail(c,
                 "the templates are for another probe: they have %" PRId64
                 " channels%s, but %s has %" PRId64 "%s",
                 wanted,
                 s->map && max64(sorted, needed) > wanted
                     ? cli_text(c, " of %" PRId64, max64(sorted, needed))
                     : "",
                 r->path, r->neural_count, r->neural_count < r->channels ? " neural ones" : "");
    if (!sorted && job->picks == s->map && 4 * needed <= 3 * r->neural_count)
        cli_warn(c,
                 "the templates may be for another probe: they lie within %" PRId64
                 " of the %" PRId64 " channels of %s",
                 needed, r->neural_count, r->path);
}

/* With neither the sorter's positions nor the header's, the channels stand in a line. Tools differ
 * on the origin and on left and right, so only heights are compared. */
static void place_channels(cli *c, match_job *job) {
    const recording *r = &job->recording;
    const double *sorted = job->sorter.positions;
    const int64_t count = job->sorter.templates.channels;
    double *own = cli_memory(c, 2 * count, sizeof *own), apart = 0;
    bool known = r->positions;
    for (int64_t i = 0; i < count; i++)
        known = known && job->picks[i] < r->neural_count;
    for (int64_t i = 0; i < count; i++) {
        own[2 * i] = known ? r->positions[2 * (int64_t)job->picks[i]] : 0;
        own[2 * i + 1] = known ? r->positions[2 * (int64_t)job->picks[i] + 1] : 20 * (double)i;
        if (known && sorted)
            apart = fmax(apart, fabs(own[2 * i + 1] - own[1] - (sorted[2 * i + 1] - sorted[1])));
    }
    if (apart > 5)
        cli_warn(c,
                 "the templates may be for another probe: its electrodes are up to %.0f um from "
                 "those of %s",
                 apart, r->path);
    job->positions = sorted ? job->sorter.positions : own;
}

gpuspk_tensor *prepare_stretch(cli *c, const match_job *job, int64_t first, int64_t count) {
    gpuspk_preprocessor_options options = job->preparing;
    gpuspk_preprocessor *preprocessor;
    gpuspk_tensor *raw = load_samples(c, &job->recording, first, count), *none, *ready;
    options.batch = count + 1;
    cli_check(c,
              gpuspk_preprocessor_create(c->ctx, job->recording.channels, &options, &preprocessor));
    cli_check_on(c, name_from(c, &job->recording, first),
                 gpuspk_preprocessor_push(preprocessor, raw, &none));
    cli_check(c, gpuspk_preprocessor_flush(preprocessor, &ready));
    gpuspk_preprocessor_destroy(preprocessor);
    gpuspk_tensor_destroy(none);
    gpuspk_tensor_destroy(raw);
    return ready;
}

/* From stretches that are spread over the recording. */
static gpuspk_tensor *estimate_whitening(cli *c, const match_job *job) {
    const int64_t samples = job->recording.samples,
                  stretches = samples > (int64_t)STRETCHES * STRETCH_SAMPLES ? STRETCHES : 1,
                  length = stretches > 1 ? STRETCH_SAMPLES : samples;
    gpuspk_tensor *all = new_tensor(c, GPUSPK_F32, 2,
                                    (int64_t[]){stretches * length, job->sorter.templates.channels},
                                    NULL),
                  *whitening;
    for (int64_t i = 0; i < stretches; i++) {
        gpuspk_tensor *stretch =
                          prepare_stretch(c, job, (samples - length) / (STRETCHES - 1) * i, length),
                      *place;
        cli_check(c, gpuspk_tensor_slice(all, 0, i * length, (i + 1) * length, 1, &place));
        cli_check(c, gpuspk_assign(GPUSPK_SET, stretch, place));
        gpuspk_tensor_destroy(place);
        gpuspk_tensor_destroy(stretch);
    }
    cli_check_on(c, job->recording.path, gpuspk_estimate_whitening(all, &whitening));
    gpuspk_tensor_destroy(all);
    return cli_own_tensor(c, whitening);
}

/* Kilosort 2.5 and 3 store a multiple of the identity, which suits only their filtered copy. */
static bool is_placeholder(cli *c, const gpuspk_tensor *whitening) {
    const int64_t side = tensor_info(c, whitening).shape[0];
    const double *values = cli_own(c, elements_of(c, whitening));
    bool same = side > 1 && fabs(200 * values[0] - 1) < 1e-6;
    for (int64_t i = 0; i < side * side; i++)
        same &= values[i] == (i % (side + 1) ? 0 : values[0]);
    return same;
}

static void choose_whitening(cli *c, match_job *job, bool filtered) {
    const char *asked = job->request.whitening, *source = "sorter";
    const gpuspk_tensor *whitening = NULL;
    if (asked && strcasecmp(asked, "sorter") == 0) {
        if (!(whitening = sorter_whitening(c, &job->sorter)))
            cli_fail(c, "%s has no whitening matrix", job->request.templates);
    } else if (asked && strcasecmp(asked, "estimate") != 0) {
        whitening = read_whitening(c, &job->sorter, asked);
        source = "file";
    } else if (!asked && !filtered && (whitening = sorter_whitening(c, &job->sorter)) &&
               is_placeholder(c, whitening)) {
        cli_warn(c, "%s has only a placeholder for its whitening, so it is estimated",
                 job->request.templates);
        whitening = NULL;
    }
    cli_report(c, "{ss}", "whitening", whitening ? source : "estimate");
    job->preparing.whitening = whitening ? whitening : estimate_whitening(c, job);
}

match_job plan_match(cli *c, const match_request *request) {
    match_job job = {*request, read_sorter(c, request->templates),
                     .preparing = GPUSPK_PREPROCESSOR_OPTIONS_INIT};
    const int64_t channels = job.sorter.templates.channels;
    job.recording = open_recording(c, request->recording, request->stream, flat_layout(c, &job));
    if (request->channels > 0 && request->channels != job.recording.channels)
        cli_fail(c, "--channels is %" PRId64 ", but the header of %s says %" PRId64,
                 request->channels, job.recording.path, job.recording.channels);
    settle_rate(c, &job);
    pick_channels(c, &job);
    place_channels(c, &job);
    if (request->time_offset < 0)
        job.request.time_offset = peak_sample(c, &job.sorter.templates);
    const char *copy =
        describes_a_copy(c, &job.sorter) ? setting(c, &job.sorter.params, "dat_path") : NULL;
    const bool filtered = request->as_it_is || (copy && strstr(copy, basename(job.recording.path)));
    job.preparing.sample_rate = job.recording.rate;
    job.preparing.channels = cli_own_tensor(c, new_tensor(c, GPUSPK_I32, 1, &channels, job.picks));
    job.preparing.high_pass = filtered ? 0 : job.preparing.high_pass;
    job.preparing.reference =
        filtered || channels == 1 ? GPUSPK_REFERENCE_NONE : GPUSPK_REFERENCE_MEDIAN;
    if (!request->as_it_is)
        choose_whitening(c, &job, filtered);
    return job;
}
