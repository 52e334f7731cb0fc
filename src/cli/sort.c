#include "cli/commands.h"
#include "cli/spikes/findings.h"

#include <math.h>

/* The arguments, with -1, NaN or NULL for those that are not given. */
typedef struct {
    gpuspk_sort_paths paths;
    gpuspk_recording_options layout;
    gpuspk_sort_options options;
    const char *sample_type, *reference, *drift;
    int64_t channels;
    double rate;
    bool unchecked, force;
} request;

static int choice_of(cli *c, const char *option, const char *value, int otherwise,
                     const char *const *choices) {
    return value ? cli_choice(c, option, value, choices) : otherwise;
}

static void complete_request(cli *c, request *r) {
    r->layout.sample_type =
        choice_of(c, "--sample-type", r->sample_type, -1,
                  (const char *[]){"int16", "uint16", "int32", "float32", "float64", NULL});
    r->options.reference =
        choice_of(c, "--reference", r->reference, -1, (const char *[]){"median", "none", NULL});
    r->options.drift = (gpuspk_drift_choice)choice_of(
        c, "--drift", r->drift, 0, (const char *[]){"auto", "none", "rigid", "nonrigid", NULL});
    if (c->dtype == GPUSPK_F64)
        cli_misuse(c, "sorting runs in f32 only");
    if (r->channels == 0)
        cli_misuse(c, "--channels is 0, below 1");
    if (!isnan(r->rate) && !(r->rate > 0 && r->rate < 1e12))
        cli_misuse(c, "--rate is %g, not a rate in Hz", r->rate);
    r->options.unchecked = r->unchecked;
    r->layout.channels = max64(r->channels, 0);
    r->layout.rate = isnan(r->rate) ? 0 : r->rate;
    r->paths.recordings = (const char *const *)c->operands;
    r->paths.recording_count = c->operand_count;
    r->paths.force = r->force;
}

/* The seconds of each stage so far. */
typedef struct {
    cli *c;
    json_t *seconds;
    const char *stage;
    double since;
} watch;

/* Until the first call nothing has been created, so a signal may end the program at once. */
static int show_progress(void *user, const char *stage, int64_t done, int64_t total) {
    watch *w = user;
    const double now = cli_seconds(),
                 earlier = json_real_value(json_object_get(w->seconds, w->stage));
    json_object_set_new(w->seconds, w->stage, json_real(earlier + now - w->since));
    w->stage = stage;
    w->since = now;
    cli_catch_signals();
    cli_progress(w->c, stage, done, total);
    return cli_is_interrupted();
}

static void tell_units(cli *c, const gpuspk_units *units, const char *output, double seconds) {
    gpuspk_sort_report r = GPUSPK_SORT_REPORT_INIT;
    cli_check(c, gpuspk_units_info(units, &r));
    const double duration = (double)r.samples / r.rate;
    int64_t good = 0;
    for (int64_t i = 0; i < r.unit_count; i++)
        good += r.units[i].good != 0;
    tell_bad_channels(c, r.bad_channels, r.bad_channel_count, r.rate);
    tell_motion(c, &r.motion);
    if (100 * r.surge_samples > r.samples)
        cli_warn(
            c, "the noise of all channels is raised for %.3g s, in which smaller spikes are missed",
            (double)r.surge_samples / r.rate);
    cli_report(c, "{sI}", "surge_samples", (json_int_t)r.surge_samples);
    if (r.reason)
        cli_warn(c, "there are no units, since %s", r.reason);
    cli_say(c,
            "%s: %" PRId64 " units, %" PRId64 " of them good, with %" PRId64
            " spikes in %.4g s of %" PRId64 " channels; %.3g s, %.3g times real time",
            output, r.unit_count, good, r.spikes, duration, r.templates.channels, seconds,
            duration / seconds);
    cli_report(c, "{sI sI sI sI sI sf ss sf sI sf sf}", "units", (json_int_t)r.unit_count, "good",
               (json_int_t)good, "spikes", (json_int_t)r.spikes, "channels",
               (json_int_t)r.templates.channels, "samples", (json_int_t)r.samples, "sample_rate",
               r.rate, "reference", r.reference == GPUSPK_REFERENCE_MEDIAN ? "median" : "none",
               "highpass", r.highpass, "peak_bytes", (json_int_t)cli_backend(c).memory_peak,
               "seconds", seconds, "times_real_time", duration / seconds);
}

static void run(cli *c, request *r) {
    const double start = cli_seconds();
    watch w = {c, json_object(), "opening", start};
    gpuspk_units *units;
    cli_report(c, "{so}", "stage_seconds", w.seconds);
    r->options.progress = show_progress;
    r->options.progress_user = &w;
    r->options.warning = cli_warning_callback;
    r->options.warning_user = r->options.sum_user = c;
    r->options.process = c->team.rank;
    r->options.processes = c->team.size;
    r->options.sum = cli_sum_callback;
    cli_check_saved(c, gpuspk_sort_files(c->ctx, &r->paths, &r->layout, &r->options, &units));
    tell_units(c, units, r->paths.output, cli_seconds() - start);
    gpuspk_units_destroy(units);
}

void command_sort(cli *c) {
    request r = {GPUSPK_SORT_PATHS_INIT, GPUSPK_RECORDING_OPTIONS_INIT, GPUSPK_SORT_OPTIONS_INIT,
                 .channels = -1, .rate = NAN};
    const cli_option options[] = {
        {"probe", "FILE", "probeinterface's JSON, Kilosort's .mat, or a matrix of x and y in um",
         .text = &r.paths.probe},
        {"channels", "N", "channels of a flat file", .count = &r.channels},
        {"sample-type", "TYPE", "of a flat file: int16, uint16, int32, float32 or float64",
         .text = &r.sample_type},
        {"rate", "HZ", "the sampling rate (default: the header's)", .number = &r.rate},
        {"stream", "NAME", "which stream of an Open Ephys recording", .text = &r.layout.stream},
        {"drift", "KIND", "auto (default), none, rigid or nonrigid", .text = &r.drift},
        {"reference", "KIND", "median or none (default: median if distant channels share noise)",
         .text = &r.reference},
        {"highpass", "HZ", "0 for none (default 300)", .number = &r.options.highpass},
        {"unchecked", NULL, "sort even if the samples contradict the layout", .flag = &r.unchecked},
        {"force", NULL, "replace earlier results in the folder", .flag = &r.force},
        {"output", "DIR", "the Phy folder to make", .text = &r.paths.output},
        {0}};
    cli_parse(c, &(cli_syntax){"RECORDING...", 1, 1 << 12,
                               "Finds the units in a recording: .npy, a flat file, a SpikeGLX .bin "
                               "or an Open Ephys folder.\nSeveral are taken end to end as one.",
                               "gpuspk sort run_g0_t0.imec0.ap.bin -o sorted", options, true});
    complete_request(c, &r);
    /* With a stream for each thread, uploads run beside the search. */
    c->context_options.stream = GPUSPK_STREAM_PER_THREAD;
    cli_start(c);
    run(c, &r);
}
