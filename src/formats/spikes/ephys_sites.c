/* Open Ephys keeps a Neuropixels probe's sites in the Record Node's settings.xml, as in
 * <NP_PROBE custom_probe_name="..."> <ELECTRODE_XPOS CH0="27" .../> <ELECTRODE_YPOS CH0="0" .../>.
 */
#include "formats/spikes/probe.h"

#include <math.h>
#include <stdlib.h>

static bool tag_has(const char *tag, const char *attribute) {
    const char *found = strstr(tag, attribute);
    return found && found < tag + strcspn(tag, ">");
}

/* A stream is named after its probe, or by a letter that counts the probes. */
static const char *find_probe(scope *sc, const char *text, const char *stream) {
    const char *name = strrchr(stream, '.') ? strrchr(stream, '.') + 1 : stream, *lettered = NULL,
               *last = NULL;
    const size_t length = strlen(name),
                 stem = length - (length > 3 && !strcmp(name + length - 3, "-AP") ? 3 : 0);
    const char *custom = scope_text(sc, " custom_probe_name=\"%.*s\"", (int)stem, name);
    const int letter = stem == 6 && strncmp(name, "Probe", 5) == 0 ? name[5] - 'A' : -1;
    int count = 0;
    bool all_enabled = true;
    for (const char *tag = text; (tag = strstr(tag, "<NP_PROBE ")); last = tag++) {
        if (tag_has(tag, custom))
            return tag;
        all_enabled &= !tag_has(tag, " isEnabled=\"0\"");
        lettered = count++ == letter ? tag : lettered;
    }
    return count == 1 ? last : all_enabled ? lettered : NULL;
}

/* Reads CH0 to CH`count - 1` into every other value. False unless it has exactly those. */
static bool read_axis(scope *sc, const char *probe, const char *element, int64_t count,
                      double *values) {
    const char *at = strstr(probe, element), *closing = strstr(probe, "</NP_PROBE>");
    if (!at || !closing || at > closing)
        return false;
    const locale_t locale = c_locale_of(sc);
    const char *end = at + strcspn(at, ">");
    int64_t seen = 0;
    for (int64_t i = 0; i < count; i++)
        values[2 * i] = NAN;
    for (char *after; (at = strstr(at, "CH")) && at < end; at = after) {
        const long long channel = strtoll(at + 2, &after, 10);
        if (strncmp(after, "=\"", 2) != 0 || channel < 0 || channel >= count ||
            !isnan(values[2 * channel]))
            return false;
        values[2 * channel] = strtod_l(after + 2, &after, locale);
        seen += *after == '"' && isfinite(values[2 * channel]);
    }
    return seen == count;
}

/* The samples are in NODE/experimentN/recordingM/continuous/STREAM. */
const double *open_ephys_sites(scope *sc, const gpuspk_recording *r) {
    const char *folder = scope_hold(sc, realpath(folder_of(sc, r->name), NULL), free);
    if (!folder || !r->neural || strcmp(basename(r->name), "continuous.dat") != 0)
        return NULL;
    const char *experiment = folder_of(sc, folder_of(sc, folder_of(sc, folder))),
               *name = basename(experiment);
    if (strncmp(name, "experiment", 10) != 0)
        return NULL;
    const char *path =
        file_in(sc, folder_of(sc, experiment),
                strcmp(name + 10, "1") == 0 ? "settings.xml"
                                            : scope_text(sc, "settings_%s.xml", name + 10));
    const char *probe =
        path ? find_probe(sc, read_text(sc, path).rest.begin, basename(folder)) : NULL;
    double *sites = scope_memory(sc, 2 * r->neural_count, sizeof *sites);
    return probe && read_axis(sc, probe, "<ELECTRODE_XPOS", r->neural_count, sites) &&
                   read_axis(sc, probe, "<ELECTRODE_YPOS", r->neural_count, sites + 1)
               ? sites
               : NULL;
}
