/* Telling the user what an inversion found. */
#include "cli/tomography/survey.h"

#include <math.h>

enum { MOST_PICKS = 10, MOST_DELAYS = 5 };

static double number_of(const json_t *value) {
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static const char *point_in(cli *c, const json_t *object, const char *key) {
    const json_t *point = json_object_get(object, key);
    const char *words = "";
    for (size_t axis = 0; axis < json_array_size(point); axis++)
        words = cli_text(c, "%s%s%.9g", words, axis ? ", " : "",
                         number_of(json_array_get(point, axis)));
    return words;
}

static const char *time_in_words(cli *c, const gpuspk_survey_report *s, double time) {
    return cli_text(c, "%.4g%s%s", time, *s->time_unit ? " " : "", s->time_unit);
}

/* The report lists only the first picks, and none that was left empty. */
static void tell_picks(cli *c, const gpuspk_survey_report *s, gpuspk_pick_use use, int64_t total,
                       const char *words) {
    if (total == 0)
        return;
    const double *times = cli_elements(c, s->times);
    const uint8_t *uses = cli_elements(c, s->image->uses);
    const json_t *list = json_object_get(c->report, "set_aside");
    int64_t told = 0;
    cli_say(c, "%" PRId64 " of %" PRId64 " picks %s", total, cli_tensor_info(c, s->times).elements,
            words);
    for (size_t i = 0; i < json_array_size(list) && told < MOST_PICKS; i++) {
        const json_t *pick = json_array_get(list, i);
        const int64_t ray = json_integer_value(json_object_get(pick, "pick")) - 1;
        const double fitted = times[ray] - number_of(json_object_get(pick, "residual"));
        if (uses[ray] != use)
            continue;
        cli_say(c, "  pick %" PRId64 ", from (%s) to (%s), is %s%s%s", ray + 1,
                point_in(c, pick, "shot"), point_in(c, pick, "receiver"),
                time_in_words(c, s, times[ray]), isnan(fitted) ? "" : " where the image gives ",
                isnan(fitted) ? "" : time_in_words(c, s, fitted));
        told++;
    }
    if (told > 0 && total > told)
        cli_say(c, "  and %" PRId64 " more; --residuals FILE.csv marks them all", total - told);
}

static double delay_at(const json_t *list, size_t place) {
    return number_of(json_object_get(json_array_get(list, place), "delay"));
}

static void tell_delays(cli *c, const gpuspk_survey_report *s, const char *role, int64_t stations) {
    const json_t *list = json_object_get(c->report, cli_text(c, "%s_delays", role));
    if (stations > 1 && delay_at(list, 0) == delay_at(list, json_array_size(list) - 1)) {
        cli_say(c, "%" PRId64 " %ss share a delay of %s, which is taken from their times", stations,
                role, time_in_words(c, s, delay_at(list, 0)));
    } else if (stations > 0) {
        cli_say(c, "%" PRId64 " %ss have a delay, which is taken from their times%s", stations,
                role, stations > MOST_DELAYS ? "; the largest are" : "");
        for (size_t i = 0; i < json_array_size(list) && i < MOST_DELAYS; i++)
            cli_say(c, "  %s at (%s)", time_in_words(c, s, delay_at(list, i)),
                    point_in(c, json_array_get(list, i), "position"));
    }
}

static void tell_model(cli *c, const gpuspk_inversion_report *report) {
    if (report->on_surface)
        cli_say(c,
                "the sensors lie on a surface, so the rays are bent; the last coordinate is taken "
                "as %s",
                json_string_value(json_object_get(c->report, "last_axis")));
    else if (report->bending > 1)
        cli_say(c, "bending changes the times by %.3g times the picks' errors, %s", report->bending,
                report->model == GPUSPK_RAY_BENT ? "so the rays are bent"
                                                 : "but straight rays fit better, and are kept");
    else if (report->model == GPUSPK_RAY_BENT && report->bending > 0)
        cli_say(c, "straight rays would need delays or anisotropy, so the rays are bent");
}

void tell_findings(cli *c, const gpuspk_survey_report *s, const gpuspk_inversion_report *report) {
    tell_model(c, report);
    tell_picks(c, s, GPUSPK_PICK_MISSING, report->missing, "are missing, and are left out");
    tell_picks(c, s, GPUSPK_PICK_OUTSIDE, report->outside,
               "have a ray with no length in the grid, and are left out");
    tell_picks(c, s, GPUSPK_PICK_WRONG, report->wrong,
               "are outliers that contradict the others, and are set aside");
    if (report->repeats > 0)
        cli_say(c, "%" PRId64 " picks repeat another or its reciprocal, and are merged with it",
                report->repeats);
    tell_delays(c, s, "shot", report->delayed_shots);
    tell_delays(c, s, "receiver", report->delayed_receivers);
    if (report->anisotropy > 0)
        cli_say(c, "an anisotropy of %.2g%% over the rays' directions is taken from their times",
                100 * report->anisotropy);
    cli_say(c, "%s with lambda %.4g (%s): %s after %" PRId64 " iterations",
            json_string_value(json_object_get(c->report, "method")), report->lambda,
            json_string_value(json_object_get(c->report, "lambda_from")),
            gpuspk_stop_name(report->stop), report->iterations);
    const bool plain = json_object_get(c->report, "quantity") != NULL;
    cli_say(c, "rms misfit of %" PRId64 " picks: %s at a constant %s of %.5g%s%s, and now %s",
            report->picks, time_in_words(c, s, report->rms_before),
            plain ? "attenuation" : "velocity",
            plain ? report->constant_slowness : 1 / report->constant_slowness,
            *s->velocity_unit ? " " : "", s->velocity_unit, time_in_words(c, s, report->rms));
    if (s->errors)
        cli_say(c, "chi-square %.3g", report->chi_square);
}
