#include "formats/spikes/probe.h"
#include "formats/spikes/sorter.h"
#include "formats/tensors.h"
#include "formats/tomography/matlab.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CONTACTS = 1 << 14 };

/* In micrometres: groups that come nearer than the first are set the second apart. */
static const double within_sight = 170, far_apart = 1000;

/* A group is a probe, or a shank that must share no unit with another. Other shanks may. */
typedef struct {
    double channel, x, y, group, shank;
} contact;

typedef struct {
    const char *path;
    int64_t count;
    contact *contacts;
} contact_list;

static void add_contact(scope *sc, contact_list *list, contact found) {
    if (list->count == MOST_CONTACTS)
        scope_fail(sc, GPUSPK_ERROR_LIMIT, "%s has more than %d contacts", list->path,
                   MOST_CONTACTS);
    list->contacts[list->count++] = found;
}

static void drop_json(void *json) {
    json_decref(json);
}

static double number_at(const json_t *array, size_t i) {
    const json_t *item = json_array_get(array, i);
    return json_is_number(item) ? json_number_value(item) : NAN;
}

/* Shanks have names, so each is known by its first contact. */
static double shank_at(const json_t *names, size_t i) {
    size_t first = 0;
    while (i < json_array_size(names) && first < i &&
           !json_equal(json_array_get(names, first), json_array_get(names, i)))
        first++;
    return (double)first;
}

static void read_one_probe(scope *sc, const json_t *probe, double group, contact_list *list) {
    const json_t *positions = json_object_get(probe, "contact_positions"),
                 *wiring = json_object_get(probe, "device_channel_indices");
    const char *unit = json_string_value(json_object_get(probe, "si_units"));
    const double scale = !unit || strcmp(unit, "um") == 0 ? 1
                         : strcmp(unit, "mm") == 0        ? 1e3
                         : strcmp(unit, "m") == 0         ? 1e6
                                                          : 0;
    if (scale == 0)
        scope_refuse(sc, "%s has si_units %.20s, not um, mm or m", list->path, unit);
    if (json_array_size(positions) == 0 || json_array_size(wiring) != json_array_size(positions))
        scope_refuse(sc, "%s: a probe lacks %s", list->path,
                     json_array_size(positions) ? "device_channel_indices for its contacts"
                                                : "contact_positions");
    for (size_t i = 0; i < json_array_size(positions); i++) {
        const json_t *site = json_array_get(positions, i);
        if (json_array_size(site) != 2)
            scope_refuse(sc, "%s: contact %zu does not have two coordinates", list->path, i);
        if (number_at(wiring, i) != -1)
            add_contact(sc, list,
                        (contact){number_at(wiring, i), scale * number_at(site, 0),
                                  scale * number_at(site, 1), group,
                                  shank_at(json_object_get(probe, "shank_ids"), i)});
    }
}

/* probeinterface's format, or the arrays that Kilosort 4 saves, which count channels from 0. */
static void read_json(scope *sc, const char *bytes, int64_t size, contact_list *list) {
    json_error_t error;
    json_t *all = scope_hold(sc, json_loadb(bytes, (size_t)size, 0, &error), drop_json);
    if (!all)
        scope_refuse(sc, "%s: line %d: %s", list->path, error.line, error.text);
    const json_t *probes = json_object_get(all, "probes"), *map = json_object_get(all, "chanMap"),
                 *shanks = json_object_get(all, "kcoords");
    if (json_array_size(probes) == 0 && json_array_size(map) == 0)
        scope_refuse(sc, "%s has neither probeinterface's probes nor Kilosort's chanMap",
                     list->path);
    for (size_t i = 0; i < json_array_size(probes); i++)
        read_one_probe(sc, json_array_get(probes, i), (double)i, list);
    for (size_t i = 0; i < json_array_size(map) && !probes; i++)
        add_contact(sc, list,
                    (contact){number_at(map, i), number_at(json_object_get(all, "xc"), i),
                              number_at(json_object_get(all, "yc"), i),
                              shanks ? number_at(shanks, i) : 0, 0});
    scope_free(sc, all);
}

/* NULL if it is `optional` and missing. The first one sets the count. */
static const double *read_variable(scope *sc, const char *path, const char *name, bool optional,
                                   int64_t *count) {
    if (optional && !has_matlab_variable(sc, path, name))
        return NULL;
    gpuspk_tensor *tensor = load_matlab(sc, scope_text(sc, "%s:%s", path, name));
    convert_tensor(sc, GPUSPK_F64, &tensor);
    const int64_t elements = tensor_info(sc, tensor).elements;
    if (*count && elements != *count)
        scope_refuse(sc, "%s: %s has %" PRId64 " elements, but chanMap has %" PRId64, path, name,
                     elements, *count);
    *count = elements;
    return elements_of(sc, tensor);
}

static void read_matlab(scope *sc, contact_list *list) {
    int64_t count = 0;
    const double *map = read_variable(sc, list->path, "chanMap", false, &count),
                 *x = read_variable(sc, list->path, "xcoords", false, &count),
                 *y = read_variable(sc, list->path, "ycoords", false, &count),
                 *connected = read_variable(sc, list->path, "connected", true, &count),
                 *shanks = read_variable(sc, list->path, "kcoords", true, &count);
    for (int64_t i = 0; i < count; i++)
        if (!connected || connected[i] != 0)
            add_contact(sc, list, (contact){map[i] - 1, x[i], y[i], shanks ? shanks[i] : 0, 0});
}

/* A sync channel is digital, so it keeps its value at most of the samples where electrodes change.
 */
static bool ends_with_sync(scope *sc, const gpuspk_recording *r) {
    enum { STRETCHES = 16, LENGTH = 256 };
    const int64_t count = min64(r->samples, LENGTH), size = gpuspk_dtype_size(r->dtype),
                  step = size * (r->by_channel ? 1 : r->channels),
                  apart = size * (r->by_channel ? count : 1);
    char *samples = scope_memory(sc, count * r->channels, (size_t)size);
    int64_t changes = 0, own_changes = 0;
    for (int64_t i = 0; i < STRETCHES && count > 1; i++) {
        scope_check(sc,
                    r->read(r->read_user, (r->samples - count) / STRETCHES * i, count, samples));
        for (const char *at = samples; at < samples + (count - 1) * step; at += step) {
            int64_t c = r->channels - 1;
            while (c >= 0 && memcmp(at + c * apart, at + c * apart + step, (size_t)size) == 0)
                c--;
            changes += c >= 0;
            own_changes += c == r->channels - 1;
        }
    }
    scope_free(sc, samples);
    return 10 * own_changes <= changes;
}

/* A flat file of a Neuropixels probe has one more channel, for the sync. */
static void read_positions(scope *sc, const gpuspk_recording *r, contact_list *list) {
    gpuspk_tensor_report about;
    const double *sites = read_elements(sc, list->path, GPUSPK_F64, &about);
    const int64_t electrodes = r->neural ? r->neural_count : r->channels, rows = about.shape[0];
    if (about.ndim != 2 || about.shape[1] != 2 ||
        (rows != electrodes && (r->neural || rows != electrodes - 1)))
        scope_fail(sc, GPUSPK_ERROR_SHAPE,
                   "%s is %s, not an x and a y for each of the %" PRId64 " electrodes of %s",
                   list->path, shape_in_words(about).text, electrodes, r->name);
    if (rows < electrodes && !ends_with_sync(sc, r))
        scope_fail(sc, GPUSPK_ERROR_SHAPE,
                   "%s has %" PRId64 " sites for the %" PRId64 " channels of %s, whose last is no "
                   "sync channel; add the missing site, or give a probe that names its channels",
                   list->path, rows, electrodes, r->name);
    if (rows < electrodes)
        scope_warn(sc, "%s has no site for the last channel of %s, which is left out", list->path,
                   r->name);
    for (int64_t i = 0; i < rows; i++)
        add_contact(
            sc, list,
            (contact){r->neural ? r->neural[i] : (double)i, sites[2 * i], sites[2 * i + 1], 0, 0});
}

static int by_channel(const void *left, const void *right) {
    const contact *a = left, *b = right;
    return (a->channel > b->channel) - (a->channel < b->channel);
}

static void check_contacts(scope *sc, const contact_list *list, const gpuspk_recording *r) {
    if (list->count == 0)
        scope_refuse(sc, "%s has no contact that is connected", list->path);
    for (const contact *c = list->contacts; c < list->contacts + list->count; c++) {
        if (!(c->channel >= 0 && c->channel < (double)r->channels) ||
            c->channel != floor(c->channel))
            scope_fail(sc, GPUSPK_ERROR_SHAPE,
                       "%s names channel %g, counted from 0, but %s has %" PRId64 " channels",
                       list->path, c->channel, r->name, r->channels);
        if (!isfinite(c->x + c->y + c->group))
            scope_refuse(sc, "%s has no finite site for channel %g", list->path, c->channel);
    }
    qsort(list->contacts, (size_t)list->count, sizeof *list->contacts, by_channel);
    for (const contact *c = list->contacts + 1; c < list->contacts + list->count; c++)
        if (c->channel == c[-1].channel)
            scope_refuse(sc, "%s names channel %g twice", list->path, c->channel);
}

static int by_shank(const void *left, const void *right) {
    const contact *a = left, *b = right;
    return a->group != b->group ? (a->group > b->group) - (a->group < b->group)
                                : (a->shank > b->shank) - (a->shank < b->shank);
}

/* Counts groups and shanks from 0, in their order. Returns the number of shanks. */
static int64_t renumber(const contact_list *list) {
    qsort(list->contacts, (size_t)list->count, sizeof *list->contacts, by_shank);
    contact last = list->contacts[0];
    int64_t group = 0, shank = 0;
    for (contact *c = list->contacts; c < list->contacts + list->count; c++) {
        group += c->group != last.group;
        shank += by_shank(c, &last) != 0;
        last = *c;
        c->group = (double)group;
        c->shank = (double)shank;
    }
    qsort(list->contacts, (size_t)list->count, sizeof *list->contacts, by_channel);
    return shank + 1;
}

/* Maps of tetrodes often give them all the same coordinates, as groups or as shanks. */
static void part_groups(const contact_list *list) {
    contact *const first = list->contacts, *const end = first + list->count;
    double left = INFINITY, right = -left;
    bool groups_meet = false, shanks_coincide = false;
    for (const contact *a = first; a < end; a++) {
        left = fmin(left, a->x);
        right = fmax(right, a->x);
        for (const contact *b = first; b < a; b++) {
            const double apart = a->shank != b->shank ? hypot(a->x - b->x, a->y - b->y) : INFINITY;
            groups_meet |= a->group != b->group && apart < within_sight;
            shanks_coincide |= a->group == b->group && apart < 1;
        }
    }
    for (contact *a = first; a < end && (groups_meet || shanks_coincide); a++)
        a->x += (shanks_coincide ? a->shank : a->group) * (right - left + far_apart);
}

const int32_t *apply_probe(scope *sc, const char *path, gpuspk_recording *r) {
    contact_list list = {path, 0, scope_memory(sc, MOST_CONTACTS, sizeof(contact))};
    const char *matlab = matlab_file_of(sc, path);
    int64_t size = 0;
    const char *bytes = matlab ? "" : read_bytes(sc, file_of(sc, path), &size);
    if (matlab)
        read_matlab(sc, &list);
    else if (bytes[strspn(bytes, " \t\r\n")] == '{')
        read_json(sc, bytes, size, &list);
    else
        read_positions(sc, r, &list);
    check_contacts(sc, &list, r);
    const bool has_shanks = renumber(&list) > 1;
    part_groups(&list);
    int32_t *shanks = scope_memory(sc, r->channels, sizeof *shanks);
    int32_t *neural = scope_memory(sc, list.count, sizeof *neural);
    double *sites = scope_memory(sc, 2 * list.count, sizeof *sites);
    for (int64_t i = 0; i < list.count; i++) {
        neural[i] = (int32_t)list.contacts[i].channel;
        shanks[neural[i]] = (int32_t)list.contacts[i].shank;
        sites[2 * i] = list.contacts[i].x;
        sites[2 * i + 1] = list.contacts[i].y;
    }
    r->neural = neural;
    r->neural_count = list.count;
    r->sites = sites;
    return has_shanks ? shanks : NULL;
}
