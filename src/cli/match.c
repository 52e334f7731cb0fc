#include "cli/commands.h"
#include "cli/spikes/job.h"
#include "io/file.h"

#include <string.h>

static void check_request(cli *c, const match_request *r) {
    const gpuspk_matcher_options *m = &r->matching;
    if (!r->templates)
        cli_misuse(c, "it needs --templates FILE|DIR");
    if (c->dtype == GPUSPK_F64)
        cli_misuse(c, "matching runs in f32 only");
    if (!m->rank || !m->passes || !m->batch || !r->channels)
        cli_misuse(c, "--%s is 0, below 1",
                   !m->rank     ? "rank"
                   : !m->passes ? "passes"
                   : !m->batch  ? "batch"
                                : "channels");
    if (m->threshold < 0)
        cli_misuse(c, "--threshold is %g, below 0", m->threshold);
    if (!isnan(r->rate) && !(r->rate > 0 && r->rate < 1e12))
        cli_misuse(c, "--rate is %g, not a rate in Hz", r->rate);
    if (r->time_offset > INT32_MAX)
        cli_misuse(c, "--time-offset is %" PRId64 ", more than 2^31", r->time_offset);
    if (r->as_it_is && r->whitening)
        cli_misuse(c, "--whitening has no place beside --preprocess none");
    if (r->residual && !(gpuspk_has_extension(r->residual, ".npy") &&
                         gpuspk_has_extension(strrchr(r->residual, '.'), ".npy")))
        cli_misuse(c, "--residual is %s, not a name that ends in .npy", r->residual);
}

void command_match(cli *c) {
    match_request r = {
        .channels = -1, .time_offset = -1, .rate = NAN, .matching = GPUSPK_MATCHER_OPTIONS_INIT};
    const char *preprocess = "standard", *lockout = "local";
    bool either_sign = false;
    const cli_option options[] = {
        {"templates", "FILE|DIR",
         ".npy [templates][samples][channels], or a Kilosort or Phy folder", .text = &r.templates},
        {"channels", "N", "channels of a flat int16 file (default: the folder's)",
         .count = &r.channels},
        {"rate", "HZ", "the sampling rate (default: the header's, or the folder's)",
         .number = &r.rate},
        {"stream", "NAME", "which stream of an Open Ephys recording", .text = &r.stream},
        {"preprocess", "KIND", "standard (default), or none for data that is whitened already",
         .text = &preprocess},
        {"whitening", "SOURCE", "sorter (default where it has one), estimate, or a matrix file",
         .text = &r.whitening},
        {"threshold", "T", "the least score, in noise deviations (default 8)",
         .number = &r.matching.threshold},
        {"rank", "R", "to which templates are cut (default 3)", .count = &r.matching.rank},
        {"passes", "N", "the most passes over a batch (default 100)", .count = &r.matching.passes},
        {"signed", NULL, "accept negative amplitudes too", .flag = &either_sign},
        {"lockout", "KIND", "a template's rivals: local (default) or probe", .text = &lockout},
        {"batch", "SAMPLES", "searched at once (default 60000)", .count = &r.matching.batch},
        {"time-offset", "S", "added to each time (default: where the templates peak)",
         .count = &r.time_offset},
        {"residual", "FILE", "save the whitened data less the spikes, as .npy",
         .text = &r.residual},
        {"refine", "N", "improve the templates over N rounds first", .count = &r.rounds},
        {"force", NULL, "replace the folder if it exists", .flag = &r.force},
        {"output", "DIR", "the Phy folder to make", .text = &r.output},
        {0}};
    cli_parse(c, &(cli_syntax){
                     "RECORDING", 1, 1,
                     "Finds the spikes of a sorter's templates in a recording: .npy, flat int16, a "
                     "SpikeGLX .bin\nor an Open Ephys folder. It does not correct drift.",
                     "gpuspk match day2_g0_t0.imec0.ap.bin --templates day1/kilosort4 -o day2_phy",
                     options, true});
    r.recording = c->operands[0];
    r.as_it_is =
        cli_choice(c, "--preprocess", preprocess, (const char *[]){"standard", "none", NULL});
    r.matching.lockout = (gpuspk_lockout)cli_choice(c, "--lockout", lockout,
                                                    (const char *[]){"local", "probe", NULL});
    r.matching.polarity = either_sign ? GPUSPK_POLARITY_SIGNED : GPUSPK_POLARITY_POSITIVE;
    check_request(c, &r);
    r.rate = isnan(r.rate) ? 0 : r.rate;
    c->context_options.stream =
        GPUSPK_STREAM_PER_THREAD; /* so that uploads run beside the search */
    cli_start(c);
    match_recording(c, &r);
}
