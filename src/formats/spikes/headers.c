#include "formats/spikes/headers.h"
#include "formats/spikes/settings.h"

#include <ctype.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEEPEST = 3 };

/* Reads up to `most` numbers with one character between them, and returns their count. */
static int read_numbers(locale_t locale, const char *text, double *numbers, int most) {
    int count = 0;
    for (char *end; text && count < most; text = *end ? end + 1 : NULL) {
        numbers[count] = strtod_l(text, &end, locale);
        if (end == text || !isfinite(numbers[count]))
            break;
        count++;
    }
    return count;
}

/* The map is (part,shanks,pitch,width), and then (shank:x:z:used) for each electrode. */
static double *read_positions(scope *sc, const char *map, int64_t count) {
    const locale_t locale = c_locale_of(sc);
    double probe[2], site[3];
    const char *at = map ? strchr(map, ',') : NULL;
    if (!at || read_numbers(locale, at + 1, probe, 2) < 2)
        return NULL;
    double *positions = scope_memory(sc, 2 * count, sizeof *positions);
    for (int64_t i = 0; i < count; i++) {
        if (!(at = strchr(at + 1, '(')) || read_numbers(locale, at + 1, site, 3) < 3)
            return NULL;
        positions[2 * i] = site[0] * probe[1] + site[1];
        positions[2 * i + 1] = site[2];
    }
    return positions;
}

/* An older header has (shanks,columns,rows), and then (shank:column:row:used). The pitches are
 * those of Neuropixels 1.0, which is staggered, and 2.0. NULL for another probe. */
static double *nominal_sites(scope *sc, const settings *meta, int64_t count) {
    const double type = number_setting(sc, meta, "imDatPrb_type", true, 0);
    const bool second = type == 21 || type == 24 || (type >= 2000 && type < 2100);
    const locale_t locale = c_locale_of(sc);
    const char *at = setting(sc, meta, "snsShankMap");
    double site[3], *sites = scope_memory(sc, 2 * count, sizeof *sites);
    for (int64_t i = 0; i < count; i++) {
        if ((type != 0 && !second) || !at || !(at = strchr(at + 1, '(')) ||
            read_numbers(locale, at + 1, site, 3) < 3)
            return NULL;
        sites[2 * i] = 250 * site[0] + 32 * site[1] + (second || fmod(site[2], 2) == 0 ? 27 : 11);
        sites[2 * i + 1] = site[2] * (second ? 15 : 20);
    }
    return sites;
}

/* That of a probe's first channel. An older header of Neuropixels 1.0 has it only in its table:
 * (type,channels), and then (channel bank reference gain ...) for each channel. */
static double probe_gain(scope *sc, const settings *meta) {
    const char *table = setting(sc, meta, "imroTbl"), *at = table ? strstr(table, ")(") : NULL;
    double entry[4];
    const bool listed = at && number_setting(sc, meta, "imDatPrb_type", true, 0) == 0 &&
                        read_numbers(c_locale_of(sc), at + 2, entry, 4) == 4;
    return number_setting(sc, meta, "imChan0apGain", false, listed ? entry[3] : 0);
}

static stream_list read_spikeglx(scope *sc, const char *path, const char *samples) {
    const settings meta = {path, read_text(sc, path)};
    const char *probe = setting(sc, &meta, "snsApLfSy"), *card = setting(sc, &meta, "snsMnMaXaDw");
    const double saved = number_setting(sc, &meta, "nSavedChans", true, 0),
                 rate = number_setting(sc, &meta, probe ? "imSampRate" : "niSampRate", false, 0);
    double kinds[4] = {0};
    if (saved < 1 || rate == 0 ||
        read_numbers(c_locale_of(sc), probe ? probe : card, kinds, 4) != (probe ? 3 : 4))
        scope_refuse(sc, "%s lacks SpikeGLX's %s", path,
                     saved < 1       ? "nSavedChans"
                     : probe || card ? "sample rate or counts of channels"
                                     : "snsApLfSy");
    if (saved > MOST_CHANNELS || kinds[0] + kinds[1] + kinds[2] + kinds[3] != saved ||
        fmin(fmin(kinds[0], kinds[1]), fmin(kinds[2], kinds[3])) < 0)
        scope_refuse(sc, "%s: nSavedChans is %.0f, which does not fit the counts %.40s", path,
                     saved, probe ? probe : card);
    stream *r = scope_memory(sc, 1, sizeof *r);
    *r = (stream){.name = basename(samples),
                  .header = path,
                  .path = samples,
                  .channels = (int64_t)saved,
                  .neural_count = (int64_t)(kinds[0] + (probe ? kinds[1] : 0)),
                  .sync_count = (int64_t)kinds[probe ? 2 : 3],
                  .rate = rate,
                  .gain = probe ? probe_gain(sc, &meta)
                                : number_setting(sc, &meta, "niMNGain", false, 0),
                  .stated_bytes = (int64_t)number_setting(sc, &meta, "fileSizeBytes", true, 0)};
    r->neural = scope_memory(sc, r->neural_count, sizeof *r->neural);
    for (int32_t i = 0; i < r->neural_count; i++)
        r->neural[i] = i;
    r->positions = read_positions(sc, setting(sc, &meta, "snsGeomMap"), r->neural_count);
    r->sites = r->positions || !probe ? r->positions : nominal_sites(sc, &meta, r->neural_count);
    return (stream_list){1, r};
}

/* An electrode has a name such as CH1, A1_CH1, ProbeA-AP 7 or A-007, but not A1_AUX1, ADC1 or
 * AP_SYNC. */
static bool is_electrode(const char *name) {
    static const char *const others[] = {"SYNC", "AUX", "ADC"}, *const kinds[] = {"CH", "AP", "LFP",
                                                                                  "Channel"};
    for (int i = 0; i < GPUSPK_COUNT(others); i++)
        if (strcasestr(name, others[i]))
            return false;
    if (isalpha((unsigned char)name[0]) && name[1] == '-' && isdigit((unsigned char)name[2]))
        return true;
    for (const char *at = name; *at; at++)
        for (int i = 0; i < GPUSPK_COUNT(kinds); i++) {
            const size_t letters = strlen(kinds[i]);
            if ((at == name || !isalpha((unsigned char)at[-1])) &&
                strncasecmp(at, kinds[i], letters) == 0 &&
                isdigit((unsigned char)at[letters + strspn(at + letters, " _-")]))
                return true;
        }
    return false;
}

static stream read_stream(scope *sc, const char *path, json_t *entry) {
    stream r = {.header = path};
    json_int_t count;
    json_t *channels;
    json_error_t error;
    if (json_unpack_ex(entry, &error, 0, "{ss sF sI so}", "folder_name", &r.name, "sample_rate",
                       &r.rate, "num_channels", &count, "channels", &channels) != 0)
        scope_refuse(sc, "%s: a continuous stream: %s", path, error.text);
    if (count < 1 || (size_t)count != json_array_size(channels) || !(r.rate > 0))
        scope_refuse(sc, "%s: %s has a rate of %g Hz and num_channels %lld, and lists %zu channels",
                     path, r.name, r.rate, count, json_array_size(channels));
    const size_t length = strlen(r.name);
    r.name = scope_text(sc, "%.*s", (int)(length - (length && r.name[length - 1] == '/')), r.name);
    r.path = scope_text(sc, "%s/continuous/%s/continuous.dat", folder_of(sc, path), r.name);
    r.neural = scope_memory(sc, r.channels = count, sizeof *r.neural);
    for (int32_t i = 0; i < count; i++) {
        const json_t *channel = json_array_get(channels, (size_t)i);
        const char *name = json_string_value(json_object_get(channel, "channel_name"));
        const double step = json_number_value(json_object_get(channel, "bit_volts"));
        if (name && is_electrode(name))
            r.neural[r.neural_count++] = i;
        r.gain = r.gain == 0 && r.neural_count > 0 && step > 0 ? 1 / step : r.gain;
        r.sync_count += name && strcasestr(name, "SYNC");
    }
    return r;
}

static void drop_json(void *json) {
    json_decref(json);
}

static stream_list read_open_ephys(scope *sc, const char *path) {
    const gpuspk_span text = read_text(sc, path).rest;
    json_error_t error;
    json_t *all = scope_hold(sc, json_loadb(text.begin, (size_t)(text.end - text.begin), 0, &error),
                             drop_json),
           *continuous = json_object_get(all, "continuous");
    if (!all)
        scope_refuse(sc, "%s: line %d: %s", path, error.line, error.text);
    stream_list list = {(int64_t)json_array_size(continuous), NULL};
    if (list.count == 0)
        scope_refuse(sc, "%s lists no continuous stream", path);
    list.streams = scope_memory(sc, list.count, sizeof *list.streams);
    for (int64_t i = 0; i < list.count; i++)
        list.streams[i] = read_stream(sc, path, json_array_get(continuous, (size_t)i));
    scope_free(sc, all);
    return list;
}

/* A session's folder has nodes, which have experiments, which have recordings. */
static const char *find_structure(scope *sc, const char *folder,
                                  int depth) { // NOLINT(misc-no-recursion)
    const char *found = file_in(sc, folder, "structure.oebin");
    for (const char *const *name = found || depth == 0 ? NULL : list_folder(sc, folder);
         name && *name; name++) {
        const char *other =
            **name == '.' ? NULL
                          : find_structure(sc, scope_text(sc, "%s/%s", folder, *name), depth - 1);
        if (found && other)
            scope_refuse(sc, "there is more than one recording, such as %s and %s; name one",
                         folder_of(sc, found), folder_of(sc, other));
        found = other ? other : found;
    }
    return found;
}

stream_list find_streams(scope *sc, const char *path) {
    if (is_folder(path) && !file_in(sc, path, "continuous.dat")) {
        const char *structure = find_structure(sc, path, DEEPEST);
        if (!structure)
            scope_refuse(sc, "%s is a folder, but has no structure.oebin of Open Ephys", path);
        return read_open_ephys(sc, structure);
    }
    path = is_folder(path) ? file_in(sc, path, "continuous.dat") : path;
    if (gpuspk_has_extension(path, ".oebin"))
        return read_open_ephys(sc, path);
    if (gpuspk_has_extension(path, ".meta") || gpuspk_has_extension(path, ".bin") ||
        gpuspk_has_extension(path, ".cbin")) {
        const int stem = (int)(strrchr(path, '.') - path);
        const char *meta =
            gpuspk_has_extension(path, ".meta")
                ? path
                : scope_text(sc, "%.*s.%s", stem, path, path[stem + 1] == 'B' ? "META" : "meta");
        if (meta == path || access(meta, F_OK) == 0)
            return read_spikeglx(sc, meta,
                                 meta == path ? scope_text(sc, "%.*s.bin", stem, path) : path);
    }
    const char *structure = file_in(sc, folder_of(sc, path), "../../structure.oebin");
    const stream_list all = structure && strcmp(basename(path), "continuous.dat") == 0
                                ? read_open_ephys(sc, structure)
                                : (stream_list){0};
    for (int64_t i = 0; i < all.count; i++)
        if (is_same_file(all.streams[i].path, path)) {
            all.streams[i].path = path;
            return (stream_list){1, all.streams + i};
        }
    return (stream_list){0};
}

static void list_streams(scope *sc, const char *path, gpuspk_stream_fn visit, void *user) {
    SCOPE_REQUIRE(sc, path);
    SCOPE_REQUIRE(sc, visit);
    const stream_list list = find_streams(sc, path);
    if (list.count == 0)
        scope_refuse(sc, "%s has no header of SpikeGLX or Open Ephys", path);
    for (const stream *s = list.streams; s < list.streams + list.count; s++)
        visit(user, &(gpuspk_stream_report){sizeof(gpuspk_stream_report), s->name, s->channels,
                                            s->neural_count, s->sync_count, s->rate, s->positions});
}

gpuspk_status gpuspk_list_streams(const char *path, gpuspk_stream_fn visit, void *user) {
    FORMATS_CALL(NULL, list_streams(sc, path, visit, user));
}
