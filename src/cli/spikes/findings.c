#include "cli/spikes/findings.h"

enum { MOST_NAMED = 12 };

static void tell_choices(cli *c, const gpuspk_match_report *r, const gpuspk_match_paths *paths,
                         const gpuspk_match_options *options) {
    const bool median = r->preparing->reference == GPUSPK_REFERENCE_MEDIAN;
    cli_report(c, "{ss sf sb}", "reference", median ? "median" : "none", "highpass",
               r->preparing->high_pass, "inverted", r->inverted);
    if (options->preprocess != GPUSPK_PREPROCESS_NONE)
        cli_report(c, "{ss sb sf so so}", "whitening",
                   r->whitening_estimated ? "estimate"
                   : paths->whitening     ? "file"
                                          : "sorter",
                   "templates_whitened", r->templates_whitened != 0, "score_noise", r->score_noise,
                   "fit", finite_or_null(r->fit), "fitting", finite_or_null(r->fitting));
}

static void tell_artefacts(cli *c, const gpuspk_match_report *r) {
    if (r->artefact_count > 0)
        cli_warn(c,
                 "%" PRId64 " artefacts across the channels, %.3g s in all, were left out; "
                 "artefacts.npy lists them",
                 r->artefact_count, (double)r->artefact_samples / r->rate);
    cli_report(c, "{sI sI}", "artefacts", (json_int_t)r->artefact_count, "artefact_samples",
               (json_int_t)r->artefact_samples);
}

void tell_bad_channels(cli *c, const gpuspk_bad_channel *channels, int64_t count, double rate) {
    json_t *list = json_array();
    const char *named = "";
    for (int64_t i = 0; i < count; i++) {
        const gpuspk_bad_channel bad = channels[i];
        const char *state =
            bad.state == GPUSPK_CHANNEL_DEAD || bad.state == GPUSPK_CHANNEL_DEAD_AT_TIMES ? "dead"
                                                                                          : "noisy";
        if (i < MOST_NAMED)
            named = cli_text(c, "%s%s%d (%s%s)", named, i ? ", " : "", bad.channel, state,
                             bad.state >= GPUSPK_CHANNEL_NOISY_AT_TIMES
                                 ? cli_text(c, " for %.3g s", (double)bad.samples / rate)
                                 : "");
        json_array_append_new(list, json_pack("{si ss sI}", "channel", bad.channel, "state", state,
                                              "samples", (json_int_t)bad.samples));
    }
    if (*named)
        cli_warn(c, "bad channels were left out: %s%s", named,
                 count > MOST_NAMED ? ", and more that --json lists" : "");
    cli_report(c, "{so}", "bad_channels", list);
}

static void tell_faint(cli *c, const gpuspk_match_report *r) {
    json_t *list = json_array();
    const char *named = "";
    for (int64_t i = 0; i < r->faint_count; i++) {
        const int32_t unit = r->clusters[r->faint_templates[i]];
        named = i < MOST_NAMED ? cli_text(c, "%s%s%d", named, i ? ", " : "", unit) : named;
        json_array_append_new(list, json_integer(unit));
    }
    if (*named)
        cli_warn(c, "these units cannot be told from noise, and get few spikes or none: %s%s",
                 named, r->faint_count > MOST_NAMED ? ", and more that --json lists" : "");
    cli_report(c, "{so}", "faint_units", list);
}

void tell_motion(cli *c, const gpuspk_motion *m) {
    const char *kind = m->bins == 0 ? "none" : m->points == 1 ? "rigid" : "nonrigid";
    double lowest = 0, highest = 0;
    for (int64_t i = 0; i < m->bins * m->points; i++) {
        lowest = i == 0 || m->shifts[i] < lowest ? m->shifts[i] : lowest;
        highest = i == 0 || m->shifts[i] > highest ? m->shifts[i] : highest;
    }
    if (m->bins > 0)
        cli_say(c, "corrected a %s drift from %.1f to %.1f um", kind, lowest, highest);
    cli_report(c, "{ss s[ff]}", "drift", kind, "drift_um", lowest, highest);
}

static void tell_rounds(cli *c, const gpuspk_match_report *r, int64_t rounds) {
    json_t *levels = json_array();
    for (int64_t i = 0; i <= rounds; i++) {
        if (rounds > 0)
            cli_say(c, "after %" PRId64 " rounds: %" PRId64 " spikes, residual %.6g", i,
                    r->rounds[i].spikes, r->rounds[i].residual_rms);
        json_array_append_new(levels, finite_or_null(r->rounds[i].residual_rms));
    }
    cli_report(c, "{so sI}", "residual_rms", levels, "set_aside", (json_int_t)r->set_aside);
}

void tell_matches(cli *c, const gpuspk_matches *matches, const gpuspk_match_paths *paths,
                  const gpuspk_match_options *options, double reading, double seconds) {
    gpuspk_match_report r = GPUSPK_MATCH_REPORT_INIT;
    cli_check(c, gpuspk_matches_info(matches, &r));
    const double duration = (double)r.samples / r.rate;
    tell_choices(c, &r, paths, options);
    cli_report(c, "{sf sf}", "preparing_seconds", reading + r.preparing_seconds,
               "searching_seconds", r.searching_seconds);
    tell_motion(c, &r.motion);
    tell_artefacts(c, &r);
    tell_bad_channels(c, r.bad_channels, r.bad_channel_count, r.rate);
    tell_faint(c, &r);
    tell_rounds(c, &r, options->refine);
    cli_report(c, "{sI}", "peak_bytes", (json_int_t)cli_backend(c).memory_peak);
    if (r.spikes == 0)
        cli_warn(c, "no spikes were found, and Phy opens no folder without any");
    cli_say(c,
            "%s: %" PRId64 " spikes of %" PRId64 " templates in %.4g s of %" PRId64
            " channels; %.3g s, %.3g times real time",
            paths->output, r.spikes, r.templates.count, duration, r.templates.channels, seconds,
            duration / seconds);
    cli_report(c, "{sI sI sI sI sf sI sI sI so sf sf}", "spikes", (json_int_t)r.spikes, "templates",
               (json_int_t)r.templates.count, "channels", (json_int_t)r.templates.channels,
               "samples", (json_int_t)r.samples, "sample_rate", r.rate, "time_offset",
               (json_int_t)r.time_offset, "passes", (json_int_t)r.passes, "batches_cut_short",
               (json_int_t)r.cut_short, "noise", finite_or_null(r.noise), "seconds", seconds,
               "times_real_time", duration / seconds);
}
