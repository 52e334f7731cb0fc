/* Sorting one or more files into a folder that Phy and SpikeInterface open. */
#include "formats/spikes/phy_folder.h"
#include "formats/spikes/probe.h"
#include "formats/spikes/sorted_folder.h"

#include <math.h>

PUBLIC_STRUCT(gpuspk_sort_paths, GPUSPK_SORT_PATHS_INIT, force);

static void check_alike(scope *sc, const recording_file *first, const recording_file *other) {
    const gpuspk_recording *a = &first->samples, *b = &other->samples;
    const size_t electrodes = (size_t)a->neural_count;
    const char *difference =
        a->channels != b->channels || a->neural_count != b->neural_count ||
                (a->neural && memcmp(a->neural, b->neural, electrodes * sizeof *a->neural) != 0)
            ? "channels"
        : fabs(a->rate / b->rate - 1) > 1e-3                                               ? "rate"
        : first->gain > 0 && other->gain > 0 && fabs(first->gain / other->gain - 1) > 1e-3 ? "gain"
        : a->dtype != b->dtype || first->is_unsigned != other->is_unsigned ||
                first->offset != other->offset
            ? "format"
        : a->sites && b->sites && memcmp(a->sites, b->sites, 2 * electrodes * sizeof *a->sites) != 0
            ? "sites"
            : NULL;
    if (difference)
        scope_fail(sc, GPUSPK_ERROR_SHAPE, "%s and %s differ in their %s", a->name, b->name,
                   difference);
    if (a->tensor || b->tensor || a->by_channel || b->by_channel)
        scope_refuse(sc, "%s cannot be joined to other files; save it as a flat one",
                     a->tensor || a->by_channel ? a->name : b->name);
}

static gpuspk_status read_joined(void *user, int64_t first, int64_t count, void *samples) {
    char *bytes = samples;
    for (const recording_file *file = user; file && count > 0; file = file->next) {
        const gpuspk_recording *r = &file->samples;
        const int64_t own = max64(min64(count, r->samples - first), 0);
        const gpuspk_status status = own ? r->read(r->read_user, first, own, bytes) : GPUSPK_OK;
        if (status != GPUSPK_OK)
            return status;
        bytes += own * r->channels * gpuspk_dtype_size(r->dtype);
        count -= own;
        first = max64(first - r->samples, 0);
    }
    return GPUSPK_OK;
}

/* Returns the first file, and describes them all as one. */
static const recording_file *open_all(scope *sc, const gpuspk_sort_paths *paths,
                                      const gpuspk_recording_options *layout,
                                      gpuspk_recording *whole) {
    recording_file *first = NULL, *last = NULL;
    for (int64_t i = 0; i < paths->recording_count; i++) {
        SCOPE_REQUIRE(sc, paths->recordings[i]);
        recording_file *file = open_recording(sc, paths->recordings[i], layout, &(settings){0});
        gpuspk_recording *r = &file->samples;
        r->sites = r->sites || paths->probe ? r->sites : open_ephys_sites(sc, r);
        if (!last) {
            *whole = *r;
            first = last = file;
            continue;
        }
        check_alike(sc, first, file);
        for (const recording_file *earlier = first; earlier; earlier = earlier->next)
            if (is_same_file(earlier->samples.name, r->name))
                scope_fail(sc, GPUSPK_ERROR_ARGUMENT, "%s is named twice", r->name);
        last = (recording_file *)(last->next = file);
        whole->name = scope_text(sc, "%s to %s", first->samples.name, r->name);
        whole->read = read_joined;
        whole->read_user = first;
        whole->samples += r->samples;
        whole->loose_bytes += r->loose_bytes;
        whole->period = whole->period == whole->channels ? r->period : whole->period;
        whole->layout_source = whole->layout_source ? whole->layout_source : r->layout_source;
    }
    return first;
}

/* The shanks that a probe's file names go before those that its gaps show. */
static void name_shanks(scope *sc, const int32_t *named, gpuspk_sort_report *report) {
    int32_t *shanks = scope_memory(sc, report->templates.channels, sizeof *shanks);
    for (int64_t c = 0; c < report->templates.channels; c++)
        shanks[c] = named[report->channel_map[c]];
    report->shanks = shanks;
}

static staged stage_output(scope *sc, const gpuspk_sort_paths *paths, const recording_file *file) {
    const char **inputs = scope_memory(sc, paths->recording_count + 1, sizeof *inputs);
    int count = 0;
    for (inputs[count++] = file_of(sc, paths->probe); file; file = file->next)
        inputs[count++] = file->samples.name;
    const staged folder = stage_folder(sc, paths->output, paths->force, inputs, count);
    check_sorted_folder(sc, paths->output);
    return folder;
}

static void allow_cancelling(scope *sc, const gpuspk_sort_options *o, const char *stage,
                             int64_t done) {
    if (o->progress && o->progress(o->progress_user, stage, done, 1))
        scope_fail(sc, GPUSPK_ERROR_CANCELLED, "cancelled, and nothing was saved");
}

static void destroy_units(void *units) {
    gpuspk_units_destroy(units);
}

static void sort_files(scope *sc, const gpuspk_sort_paths *given,
                       const gpuspk_recording_options *said, const gpuspk_sort_options *options,
                       gpuspk_units **result) {
    gpuspk_sort_paths paths = GPUSPK_SORT_PATHS_INIT;
    gpuspk_sort_options o = GPUSPK_SORT_OPTIONS_INIT;
    gpuspk_sort_report report = GPUSPK_SORT_REPORT_INIT;
    gpuspk_recording whole;
    gpuspk_units *units;
    SCOPE_REQUIRE(sc, sc->ctx);
    SCOPE_REQUIRE(sc, given);
    SCOPE_IMPORT(sc, paths, given);
    SCOPE_IMPORT(sc, o, options);
    if (!paths.recordings || paths.recording_count < 1 || paths.recording_count > 1 << 12)
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT, "the paths must have 1 to 4096 recordings");
    gpuspk_recording_options layout = take_recording_options(sc, said);
    sc->warning = layout.warning = o.warning ? o.warning : layout.warning;
    sc->warning_user = layout.warning_user = o.warning ? o.warning_user : layout.warning_user;
    layout.unchecked |= o.unchecked != 0;
    const recording_file *files = open_all(sc, &paths, &layout, &whole);
    const int32_t *shanks = paths.probe ? apply_probe(sc, paths.probe, &whole) : NULL;
    allow_cancelling(sc, &o, "opening", 1);
    const bool saves = paths.output && o.process == 0;
    const staged folder = saves ? stage_output(sc, &paths, files) : (staged){0};
    scope_check(sc, gpuspk_sort(sc->ctx, &whole, &o, &units));
    scope_hold(sc, units, destroy_units);
    if (saves) {
        allow_cancelling(sc, &o, "saving", 0);
        scope_check(sc, gpuspk_units_info(units, &report));
        if (shanks)
            name_shanks(sc, shanks, &report);
        save_sort(sc, &report, &folder);
        save_params(sc, files, report.highpass == 0, &folder);
        scope_check(sc, gpuspk_units_draw(units, staged_name(sc, &folder, "units.png").path, NULL));
        allow_cancelling(sc, &o, "saving", 1);
        remove_phy_caches(sc, paths.output);
        publish(sc, &folder, &(staged){0});
    }
    if (result)
        *result = scope_give(sc, units);
}

gpuspk_status gpuspk_sort_files(gpuspk_context *ctx, const gpuspk_sort_paths *paths,
                                const gpuspk_recording_options *layout,
                                const gpuspk_sort_options *options, gpuspk_units **units) {
    FORMATS_CALL(ctx, sort_files(sc, paths, layout, options, units));
}
