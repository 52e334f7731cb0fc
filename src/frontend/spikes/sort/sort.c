/* gpuspk_sort(): checking its arguments, and running its steps. */
#include "frontend/spikes/job/gain.h"
#include "frontend/spikes/sort/sorter.h"

#include <stdarg.h>
#include <stdio.h>

PUBLIC_STRUCT(gpuspk_sort_options, GPUSPK_SORT_OPTIONS_INIT, sum_user);
PUBLIC_STRUCT(gpuspk_sort_report, GPUSPK_SORT_REPORT_INIT, surge_samples);

enum { MOST_WITHOUT_SITES = 16 };

static const double shortest_seconds = 0.5;

/* Beyond this, the thresholds lose many spikes where the gain is low. */
static const float largest_gain = 1.45F;

void gpuspk_units_destroy(gpuspk_units *units) {
    gpuspk_destroy_handle(units);
}

static gpuspk_status take_options(gpuspk_sort_options *o, const gpuspk_sort_options *options) {
    *o = (gpuspk_sort_options)GPUSPK_SORT_OPTIONS_INIT;
    IMPORT(*o, options);
    const struct {
        const char *name;
        bool valid;
    } checks[] = {{"drift", (unsigned)o->drift <= GPUSPK_DRIFT_NONRIGID},
                  {"reference", o->reference >= -1 && o->reference <= GPUSPK_REFERENCE_NONE},
                  {"highpass", o->highpass == 0 || (o->highpass >= 10 && o->highpass <= 3000)},
                  {"process", o->process >= 0 && o->process < o->processes},
                  {"sum", o->sum || o->processes == 1}};
    for (int i = 0; i < GPUSPK_COUNT(checks); i++)
        if (!checks[i].valid)
            return FAIL(GPUSPK_ERROR_ARGUMENT, "options.%s is missing or out of range",
                        checks[i].name);
    return GPUSPK_OK;
}

static gpuspk_status check_layout(const gpuspk_recording *r) {
    if (r->layout_source && r->period != r->channels)
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "%s says %" PRId64 " channels, but the samples of %s repeat after %" PRId64
                    " values; %sgive options.channels %" PRId64 ", or options.unchecked",
                    r->layout_source, r->channels, r->name, r->period,
                    r->has_header ? "move that header away and " : "", r->period);
    if (r->loose_bytes && !r->has_header)
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "%s: its bytes are no whole number of samples with %" PRId64
                    " channels; see options.channels and options.sample_type, or options.unchecked",
                    r->name, r->channels);
    return GPUSPK_OK;
}

static gpuspk_status check_recording(const survey *s) {
    const gpuspk_recording *r = &s->recording;
    if (!is_sortable(r->rate))
        return FAIL(GPUSPK_ERROR_SHAPE, "%s has %g Hz, but spikes are sorted at 10 to 200 kHz",
                    r->name, r->rate);
    if (r->neural_count > MOST_ELECTRODES)
        return FAIL(GPUSPK_ERROR_LIMIT, "%s has %" PRId64 " electrodes, more than 8192", r->name,
                    r->neural_count);
    if (!r->sites && r->neural_count > MOST_WITHOUT_SITES)
        return FAIL(GPUSPK_ERROR_ARGUMENT,
                    "nothing tells where the %" PRId64 " electrodes of %s lie, so it needs "
                    "options.probe",
                    r->neural_count, r->name);
    return s->options.unchecked ? GPUSPK_OK : check_layout(r);
}

GPUSPK_PRINTF(2) static gpuspk_status give_reason(sort_job *job, const char *format, ...) {
    char *text;
    TRY(HOST_SCRATCH(job->s.ctx, GPUSPK_MESSAGE_BYTES, text));
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, GPUSPK_MESSAGE_BYTES, format, arguments);
    va_end(arguments);
    job->report.reason = text;
    return GPUSPK_OK;
}

static void report_choices(sort_job *job) {
    const survey *s = &job->s;
    gpuspk_sort_report *r = &job->report;
    r->templates = (gpuspk_waveforms){0, s->basis.length, s->probe.channels, NULL};
    r->components = SHOWN_COMPONENTS;
    r->columns = min64(s->probe.channels, SHOWN_CHANNELS);
    r->channel_map = s->probe.map;
    r->positions = s->probe.sites;
    r->shanks = s->probe.shanks;
    r->whitening = s->whitening;
    r->bad_channel_count = s->bad_count;
    r->bad_channels = s->bad;
    r->samples = s->recording.samples;
    r->rate = s->recording.rate;
    r->highpass = s->options.highpass;
    r->reference = s->preparing.reference;
}

static gpuspk_status find_units(sort_job *job) {
    survey *s = &job->s;
    TRY(gpuspk_make_basis(s));
    TRY(gpuspk_make_detector(s));
    TRY(gpuspk_find_spikes(job));
    job->report.motion = s->motion;
    job->report.bad_channel_count = s->bad_count;
    if (s->options.process > 0)
        return give_reason(job, "only the first process of a team gets them");
    if (job->templates.count > 0) {
        TRY(gpuspk_remove_echoes(job));
        TRY(gpuspk_report_units(job));
    }
    if (job->report.unit_count > 0)
        return GPUSPK_OK;
    return give_reason(
        job, "%s seems to hold only noise: no %d of its peaks are alike and clearly above it",
        s->recording.name, FEWEST_IN_A_CLUSTER);
}

static gpuspk_status run(sort_job *job) {
    survey *s = &job->s;
    const gpuspk_recording *r = &s->recording;
    const double seconds = (double)r->samples / r->rate;
    TRY(gpuspk_describe_probe(s->ctx, r->neural_count, r->neural, r->sites, &s->probe));
    if (s->options.drift > GPUSPK_DRIFT_NONE && !(r->sites && can_follow_drift(&s->probe)))
        return FAIL(GPUSPK_ERROR_ARGUMENT,
                    "options.drift needs sites that span 100 um of y, at most 55 um apart");
    set_batch(s, 1);
    s->stage = "measuring noise";
    s->preparing.reference = GPUSPK_REFERENCE_NONE;
    gpuspk_size_basis(s);
    TRY(tell_progress(s, 0, 1));
    if (!s->options.unchecked)
        TRY(gpuspk_check_gain(s->ctx, r, largest_gain));
    if (seconds >= shortest_seconds)
        TRY(gpuspk_study_noise(s));
    report_choices(job);
    if (seconds < shortest_seconds)
        return give_reason(job, "%s lasts %.3g s, and a sort needs at least %g s", r->name, seconds,
                           shortest_seconds);
    return s->whitening ? find_units(job)
                        : give_reason(job, "%s is silent: its channels do not vary", r->name);
}

static gpuspk_status sort(gpuspk_context *ctx, const gpuspk_recording *recording,
                          const gpuspk_sort_options *options, gpuspk_units **units) {
    REQUIRE(ctx);
    REQUIRE(units);
    sort_job *job;
    TRY(gpuspk_new_sort_job(ctx, &job));
    survey *s = &job->s;
    TRY(take_options(&s->options, options));
    TRY(gpuspk_take_recording(ctx, recording, &s->recording));
    TRY(check_recording(s));
    if (s->recording.loose_bytes && s->options.warning)
        s->options.warning(s->options.warning_user,
                           "the recording was cut off inside a sample, which is left out");
    TRY(run(job));
    /* The handle takes over the temporaries that came after it, since the report points into them.
     */
    job->owned = ctx->temporaries;
    ctx->temporaries = &job->object;
    *units = gpuspk_keep(job);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_sort(gpuspk_context *ctx, const gpuspk_recording *recording,
                          const gpuspk_sort_options *options, gpuspk_units **units) {
    PUBLIC_CALL(ctx, sort(ctx, recording, options, units));
}

static gpuspk_status describe(const gpuspk_units *units, gpuspk_sort_report *report) {
    REQUIRE(units);
    return gpuspk_export_struct(&units->report, sizeof units->report, report);
}

gpuspk_status gpuspk_units_info(const gpuspk_units *units, gpuspk_sort_report *report) {
    PUBLIC_CALL(NULL, describe(units, report));
}
