/* Reading the result of a job. */
#include "frontend/spikes/job/drift.h"

PUBLIC_STRUCT(gpuspk_match_report, GPUSPK_MATCH_REPORT_INIT, faint_templates);

/* The samples on each side of an excerpt in which the filter and the search settle. */
enum { SETTLING = 3000 };

void gpuspk_matches_destroy(gpuspk_matches *matches) {
    gpuspk_destroy_handle(matches);
}

static gpuspk_status describe(const gpuspk_matches *matches, gpuspk_match_report *report) {
    REQUIRE(matches);
    return gpuspk_export_struct(&matches->report, sizeof matches->report, report);
}

gpuspk_status gpuspk_matches_info(const gpuspk_matches *matches, gpuspk_match_report *report) {
    PUBLIC_CALL(NULL, describe(matches, report));
}

static gpuspk_status check_range(int64_t first, int64_t count, int64_t total, const char *things) {
    if (first >= 0 && count >= 0 && first <= total - count)
        return GPUSPK_OK;
    return FAIL(GPUSPK_ERROR_ARGUMENT,
                "first is %" PRId64 " and count %" PRId64 ", but there are %" PRId64 " %s", first,
                count, total, things);
}

static gpuspk_status read_spikes(const gpuspk_matches *matches, int64_t first, int64_t count,
                                 int64_t *times, int32_t *templates, int32_t *units,
                                 float *amplitudes) {
    REQUIRE(matches);
    TRY(check_range(first, count, matches->report.spikes, "spikes"));
    spooled some[SPOOL_BLOCK];
    for (int64_t i = 0; i < count; i++) {
        if (i % SPOOL_BLOCK == 0)
            TRY(gpuspk_spool_read(matches->spool, first + i, min64(count - i, SPOOL_BLOCK), some));
        const spooled spike = some[i % SPOOL_BLOCK];
        if (times)
            times[i] = spike.time + matches->report.time_offset;
        if (templates)
            templates[i] = spike.number;
        if (units)
            units[i] = matches->clusters[spike.number];
        if (amplitudes)
            amplitudes[i] = spike.amplitude;
    }
    return GPUSPK_OK;
}

gpuspk_status gpuspk_matches_read(const gpuspk_matches *matches, int64_t first, int64_t count,
                                  int64_t *times, int32_t *templates, int32_t *units,
                                  float *amplitudes) {
    PUBLIC_CALL(NULL, read_spikes(matches, first, count, times, templates, units, amplitudes));
}

static gpuspk_status excerpt(gpuspk_matches *matches, const gpuspk_recording *recording,
                             int64_t first, int64_t count, float *data, float *fit) {
    REQUIRE(matches);
    REQUIRE(data);
    REQUIRE(fit);
    gpuspk_context *ctx = matches->ctx;
    gpuspk_recording r;
    TRY(gpuspk_take_recording(ctx, recording, &r));
    if (r.channels != matches->recording.channels)
        return FAIL(GPUSPK_ERROR_SHAPE, "%s has %" PRId64 " channels, but the job's had %" PRId64,
                    r.name, r.channels, matches->recording.channels);
    TRY(check_range(first, count, r.samples, "samples"));
    const int64_t begin = max64(first - SETTLING, 0),
                  end = min64(first + count + SETTLING, r.samples);
    gpuspk_tensor *raw, *ready;
    gpuspk_spikes spikes = GPUSPK_SPIKES_INIT;
    TRY(gpuspk_blame(r.name, gpuspk_load_samples(ctx, &r, begin, end - begin, &raw)));
    TRY(gpuspk_blame_from(&r, begin,
                          gpuspk_preprocess_alone(matches->calibration.preparing, raw, &ready)));
    TRY(gpuspk_undo_drift(matches, begin, &ready));
    const gpuspk_view shown = gpuspk_view_sliced(ready->view, 0, first - begin, count);
    TRY(gpuspk_view_read(ctx, &shown, GPUSPK_HOST, data));
    TRY(gpuspk_matcher_run(matches->matcher, ready, ready, &spikes));
    gpuspk_spikes_release(&spikes);
    TRY(gpuspk_view_read(ctx, &shown, GPUSPK_HOST, fit));
    for (int64_t i = 0; i < count * matches->templates.channels; i++)
        fit[i] = data[i] - fit[i];
    return GPUSPK_OK;
}

gpuspk_status gpuspk_matches_excerpt(gpuspk_matches *matches, const gpuspk_recording *recording,
                                     int64_t first, int64_t count, float *data, float *fit) {
    PUBLIC_CALL(CONTEXT_OF(matches), excerpt(matches, recording, first, count, data, fit));
}
