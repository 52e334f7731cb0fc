#include "cli/commands.h"
#include "cli/spikes/findings.h"

#include <math.h>

/* The arguments, with -1, NaN or NULL for those that are not given. */
typedef struct {
    gpuspk_match_paths paths;
    gpuspk_recording_options layout;
    gpuspk_match_options options;
    const char *preprocess, *lockout, *sample_type, *reference, *whitening, *amplitudes, *splits,
        *drift;
    int64_t channels;
    double rate, highpass, threshold;
    bool invert, either_sign, unchecked, force;
} request;

static void check_request(cli *c, const request *r) {
    const gpuspk_match_options *o = &r->options;
    if (!r->paths.templates)
        cli_misuse(c, "it needs --templates FILE|DIR");
    if (c->dtype == GPUSPK_F64)
        cli_misuse(c, "matching runs in f32 only");
    if (!o->rank || !o->passes || !o->batch || !r->channels)
        cli_misuse(c, "--%s is 0, below 1",
                   !o->rank     ? "rank"
                   : !o->passes ? "passes"
                   : !o->batch  ? "batch"
                                : "channels");
    if (r->threshold < 0)
        cli_misuse(c, "--threshold is %g, below 0", r->threshold);
    if (!isnan(r->rate) && !(r->rate > 0 && r->rate < 1e12))
        cli_misuse(c, "--rate is %g, not a rate in Hz", r->rate);
    if (o->time_offset > INT32_MAX)
        cli_misuse(c, "--time-offset is %" PRId64 ", more than 2^31", o->time_offset);
    if (o->preprocess == GPUSPK_PREPROCESS_NONE &&
        (r->whitening || r->reference || !isnan(r->highpass)))
        cli_misuse(c, "--%s has no place beside --preprocess none",
                   r->whitening   ? "whitening"
                   : r->reference ? "reference"
                                  : "highpass");
    if (r->highpass < 0)
        cli_misuse(c, "--highpass is %g, below 0", r->highpass);
}

/* The place of an option's value among the choices, or `otherwise` if it is not given. */
#define CHOICE(option, value, otherwise, ...)                                                      \
    ((value) ? cli_choice(c, option, value, (const char *[]){__VA_ARGS__, NULL}) : (otherwise))

static void complete_request(cli *c, request *r) {
    gpuspk_match_options *o = &r->options;
    o->preprocess = (gpuspk_preprocess)CHOICE("--preprocess", r->preprocess, 0, "standard", "none");
    o->lockout = (gpuspk_lockout)CHOICE("--lockout", r->lockout, 0, "local", "probe");
    r->layout.sample_type = CHOICE("--sample-type", r->sample_type, -1, "int16", "uint16", "int32",
                                   "float32", "float64");
    o->reference = CHOICE("--reference", r->reference, -1, "median", "none");
    o->amplitudes = (gpuspk_amplitude_choice)CHOICE("--amplitudes", r->amplitudes, 0, "own", "any");
    o->splits = (gpuspk_split_choice)CHOICE("--splits", r->splits, 0, "keep", "join");
    o->drift =
        (gpuspk_drift_choice)CHOICE("--drift", r->drift, 0, "auto", "none", "rigid", "nonrigid");
    check_request(c, r);
    if (r->whitening && strcasecmp(r->whitening, "estimate") == 0)
        o->whitening = GPUSPK_WHITENING_ESTIMATED;
    else if (r->whitening && strcasecmp(r->whitening, "sorter") == 0)
        o->whitening = GPUSPK_WHITENING_GIVEN;
    else
        r->paths.whitening = r->whitening;
    o->polarity = r->either_sign ? GPUSPK_POLARITY_SIGNED : GPUSPK_POLARITY_POSITIVE;
    o->threshold = isnan(r->threshold) ? -1 : r->threshold;
    o->highpass = isnan(r->highpass) ? -1 : r->highpass;
    o->invert = r->invert;
    o->unchecked = r->unchecked;
    r->layout.channels = max64(r->channels, 0);
    r->layout.rate = isnan(r->rate) ? 0 : r->rate;
    r->paths.recording = c->operands[0];
    r->paths.force = r->force;
}

typedef struct {
    cli *c;
    double inputs_read; /* the time of the first progress, or 0 */
} watch;

/* Until the first call nothing has been created, so a signal may end the program at once. */
static int show_progress(void *user, int64_t done, int64_t total) {
    watch *w = user;
    w->inputs_read = w->inputs_read > 0 ? w->inputs_read : cli_seconds();
    cli_catch_signals();
    cli_progress(w->c, "searching", done, total);
    return cli_is_interrupted();
}

static void run(cli *c, request *r) {
    const double start = cli_seconds();
    gpuspk_match_options *o = &r->options;
    gpuspk_matches *matches;
    watch w = {c, 0};
    o->progress = show_progress;
    o->progress_user = &w;
    o->warning = cli_warning_callback;
    o->warning_user = o->sum_user = c;
    o->process = c->team.rank;
    o->processes = c->team.size;
    o->sum = cli_sum_callback;
    cli_check_saved(c, gpuspk_match_files(c->ctx, &r->paths, &r->layout, o, &matches));
    tell_matches(c, matches, &r->paths, o, w.inputs_read - start, cli_seconds() - start);
    gpuspk_matches_destroy(matches);
}

void command_match(cli *c) {
    request r = {GPUSPK_MATCH_PATHS_INIT,
                 GPUSPK_RECORDING_OPTIONS_INIT,
                 GPUSPK_MATCH_OPTIONS_INIT,
                 .channels = -1,
                 .rate = NAN,
                 .highpass = NAN,
                 .threshold = NAN};
    const cli_option options[] = {
        {"templates", "FILE|DIR",
         ".npy [templates][samples][channels], or a Kilosort or Phy folder",
         .text = &r.paths.templates},
        {"channels", "N", "channels of a flat file (default: the folder's)", .count = &r.channels},
        {"sample-type", "TYPE", "of a flat file: int16, uint16, int32, float32 or float64",
         .text = &r.sample_type},
        {"rate", "HZ", "the sampling rate (default: the header's, or the folder's)",
         .number = &r.rate},
        {"stream", "NAME", "which stream of an Open Ephys recording", .text = &r.layout.stream},
        {"channel-map", "FILE", "the recording's channel, from 0, for each of the templates'",
         .text = &r.paths.channel_map},
        {"preprocess", "KIND", "standard (default), or none for data that is whitened already",
         .text = &r.preprocess},
        {"reference", "KIND", "median or none (default: whichever fits the templates)",
         .text = &r.reference},
        {"highpass", "HZ", "0 for none (default: 300, unless the samples call for another)",
         .number = &r.highpass},
        {"invert", NULL, "change the recording's sign (default: if the templates then fit)",
         .flag = &r.invert},
        {"whitening", "SOURCE",
         "sorter (default where it suits the data), estimate, or a matrix file",
         .text = &r.whitening},
        {"drift", "KIND", "auto (default), none, rigid or nonrigid", .text = &r.drift},
        {"threshold", "T", "the least score, in noise deviations (default 8; less for small units)",
         .number = &r.threshold},
        {"amplitudes", "KIND", "own (default): within each unit's range; or any",
         .text = &r.amplitudes},
        {"rank", "R", "to which templates are cut (default 3)", .count = &r.options.rank},
        {"passes", "N", "the most passes over a batch (default: until no spike is left)",
         .count = &r.options.passes},
        {"signed", NULL, "accept negative amplitudes too", .flag = &r.either_sign},
        {"lockout", "KIND", "a template's rivals: local (default) or probe", .text = &r.lockout},
        {"batch", "SAMPLES", "searched at once (default 60000)", .count = &r.options.batch},
        {"time-offset", "S", "added to each time (default: where the templates peak)",
         .count = &r.options.time_offset},
        {"residual", "FILE", "save the whitened data less the spikes, as .npy",
         .text = &r.paths.residual},
        {"refine", "N", "improve the templates over N rounds first", .count = &r.options.refine},
        {"splits", "KIND", "clusters that were split: keep (default) or join", .text = &r.splits},
        {"sorted", "RECORDING", "the one that was sorted, for split clusters (default: dat_path)",
         .text = &r.paths.sorted},
        {"unchecked", NULL, "search even if the layout or the templates seem not to fit",
         .flag = &r.unchecked},
        {"force", NULL, "replace earlier results in the folder", .flag = &r.force},
        {"output", "DIR", "the Phy folder to make", .text = &r.paths.output},
        {0}};
    cli_parse(c,
              &(cli_syntax){
                  "RECORDING", 1, 1,
                  "Finds the spikes of a sorter's templates in a recording: .npy, a flat file, a "
                  "SpikeGLX .bin\nor an Open Ephys folder.",
                  "gpuspk match day2_g0_t0.imec0.ap.bin --templates day1/kilosort4 -o day2_phy",
                  options, true});
    complete_request(c, &r);
    /* With a stream for each thread, uploads run beside the search. */
    c->context_options.stream = GPUSPK_STREAM_PER_THREAD;
    cli_start(c);
    run(c, &r);
}
