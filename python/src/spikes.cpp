/* Sorting, and matching templates in, a recording that is a tensor, a Python function or a file. */
#include "binding.h"

#include <cstring>

template <typename T, typename... Shape>
using HostArray = nb::ndarray<const T, nb::c_contig, nb::device::cpu, Shape...>;

static gpuspk_match_options match_options(const Options &given, Watch &watch) {
    gpuspk_match_options chosen = GPUSPK_MATCH_OPTIONS_INIT;
    given.choose("preprocess", chosen.preprocess, {"standard", "none"});
    given.choose("whitening", chosen.whitening, {nullptr, "sorter", "estimate"});
    given.choose("reference", chosen.reference, {"median", "none"});
    given.choose("lockout", chosen.lockout, {"local", "probe"});
    given.choose("polarity", chosen.polarity, {"positive", "signed"});
    given.choose("amplitudes", chosen.amplitudes, {"own", "any"});
    given.choose("splits", chosen.splits, {"keep", "join"});
    given.choose("drift", chosen.drift, {"auto", "none", "rigid", "nonrigid"});
    given.take("highpass", chosen.highpass);
    given.take("channel_map", chosen.channel_map);
    given.take("rank", chosen.rank, 1);
    given.take("batch", chosen.batch, 1);
    given.take("threshold", chosen.threshold);
    given.take("passes", chosen.passes, 1);
    given.take("refine", chosen.refine);
    given.take("time_offset", chosen.time_offset);
    chosen.invert = given.flag("invert");
    chosen.unchecked = given.flag("unchecked");
    chosen.progress = Watch::progress;
    chosen.warning = Watch::warning;
    chosen.progress_user = chosen.warning_user = &watch;
    return chosen;
}

static gpuspk_recording_options layout_of(const Options &given, Watch &watch) {
    gpuspk_recording_options layout = GPUSPK_RECORDING_OPTIONS_INIT;
    given.take("stream", layout.stream);
    given.take("channels", layout.channels, 1);
    given.take("rate", layout.rate);
    given.choose("sample_type", layout.sample_type,
                 {"int16", "uint16", "int32", "float32", "float64"});
    layout.unchecked = given.flag("unchecked");
    layout.warning = Watch::warning;
    layout.warning_user = &watch;
    return layout;
}

static nb::object copy_of(gpuspk_dtype dtype, const std::vector<int64_t> &shape,
                          const void *values) {
    nb::object array = new_array(dtype, static_cast<int64_t>(shape.size()), shape.data());
    if (const size_t bytes = nb::cast<Array>(array).nbytes())
        std::memcpy(data_of(array), values, bytes);
    return array;
}

static void read_spikes(const Matches &matches, int64_t count, nb::dict &fields) {
    const auto column = [&](const char *name, gpuspk_dtype dtype) {
        const nb::object array = new_array(dtype, 1, &count);
        fields[name] = array;
        return data_of(array);
    };
    auto *times = static_cast<int64_t *>(column("times", GPUSPK_I64));
    auto *templates = static_cast<int32_t *>(column("template_indices", GPUSPK_I32));
    auto *units = static_cast<int32_t *>(column("units", GPUSPK_I32));
    auto *amplitudes = static_cast<float *>(column("amplitudes", GPUSPK_F32));
    matches.context.run([&] {
        return gpuspk_matches_read(matches.ptr, 0, count, times, templates, units, amplitudes);
    });
}

static nb::dict fields_of(Matches &&matches) {
    gpuspk_match_report about = GPUSPK_MATCH_REPORT_INIT;
    matches.context.run([&] { return gpuspk_matches_info(matches.ptr, &about); });
    const gpuspk_waveforms &used = about.templates;
    nb::list bad_channels;
    for (int64_t i = 0; i < about.bad_channel_count; i++)
        bad_channels.append(about.bad_channels[i].channel);
    nb::dict fields;
    read_spikes(matches, about.spikes, fields);
    fields["rate"] = about.rate;
    fields["samples"] = about.samples;
    fields["time_offset"] = about.time_offset;
    fields["templates"] =
        copy_of(GPUSPK_F32, {used.count, used.length, used.channels}, used.values);
    fields["template_units"] = copy_of(GPUSPK_I32, {used.count}, about.clusters);
    fields["artefacts"] = copy_of(GPUSPK_I64, {about.artefact_count, 2}, about.artefacts);
    fields["bad_channels"] = nb::tuple(bad_channels);
    fields["drift"] =
        copy_of(GPUSPK_F64, {about.motion.bins, about.motion.points}, about.motion.shifts);
    fields["faint_templates"] = copy_of(GPUSPK_I32, {about.faint_count}, about.faint_templates);
    fields["set_aside"] = about.set_aside;
    fields["cut_short"] = about.cut_short;
    fields["matches"] = nb::cast(std::move(matches));
    return fields;
}

static nb::dict match_files(Context &context, const nb::dict &options) {
    const Options given(options);
    Watch watch(given["progress"]);
    const gpuspk_match_options chosen = match_options(given, watch);
    const gpuspk_recording_options layout = layout_of(given, watch);
    gpuspk_match_paths paths = GPUSPK_MATCH_PATHS_INIT;
    given.take("recording_path", paths.recording);
    given.take("templates_path", paths.templates);
    given.take("output", paths.output);
    paths.force = given.flag("force");
    Matches matches(context);
    context.run(
        [&] { return gpuspk_match_files(context.ptr, &paths, &layout, &chosen, &matches.ptr); },
        &watch);
    return fields_of(std::move(matches));
}

/* The x and y of `count` channels, or NULL. The options keep the array alive. */
static const double *positions_of(const nb::object &given, int64_t count) {
    if (given.is_none())
        return nullptr;
    const auto positions = nb::cast<HostArray<double, nb::shape<-1, 2>>>(given, false);
    if (positions.shape_ptr()[0] != count)
        refuse("there must be a position for each channel");
    return positions.data();
}

namespace {

/* A recording whose samples a Python function gives, as read(first, count). */
struct Reader {
    Watch &watch;
    nb::object read;
    int64_t row_bytes = 0;

    static gpuspk_status call(void *reader, int64_t first, int64_t count, void *samples) {
        Reader &self = *static_cast<Reader *>(reader);
        const bool succeeded = self.watch.call_python([&] {
            const auto rows = nb::cast<nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>>(
                self.read(first, count));
            if (static_cast<int64_t>(rows.nbytes()) != count * self.row_bytes)
                refuse("the recording gave another number of samples than it was asked for");
            std::memcpy(samples, rows.data(), rows.nbytes());
        });
        return succeeded ? GPUSPK_OK : GPUSPK_ERROR_CANCELLED;
    }
};

} // namespace

static gpuspk_recording recording_of(const Options &given, Reader &reader) {
    gpuspk_recording recording = GPUSPK_RECORDING_INIT;
    given.take("tensor", recording.tensor);
    given.take("rate", recording.rate);
    given.take("channels", recording.channels);
    recording.sites = positions_of(given["sites"], recording.channels);
    if (reader.read.is_none())
        return recording;
    given.take("samples", recording.samples);
    given.take("dtype", recording.dtype);
    recording.read = Reader::call;
    recording.read_user = &reader;
    reader.row_bytes = recording.channels * gpuspk_dtype_size(recording.dtype);
    return recording;
}

static gpuspk_sorting sorting_of(const Options &given) {
    gpuspk_sorting sorting = GPUSPK_SORTING_INIT;
    const auto templates = nb::cast<HostArray<float, nb::ndim<3>>>(given["templates"], false);
    const int64_t *shape = templates.shape_ptr();
    sorting.templates = {shape[0], shape[1], shape[2], const_cast<float *>(templates.data())};
    sorting.positions = positions_of(given["positions"], shape[2]);
    given.take("templates_rate", sorting.rate);
    sorting.rate_source = "the templates' sampling_frequency";
    return sorting;
}

/* At most one of the recording and the templates is a path. */
static nb::dict match(Context &context, const nb::dict &options) {
    const Options given(options);
    Watch watch(given["progress"]);
    Reader reader = {watch, given["read"]};
    const gpuspk_match_options chosen = match_options(given, watch);
    const gpuspk_recording_options layout = layout_of(given, watch);
    const char *recording_path = nullptr, *templates_path = nullptr;
    given.take("recording_path", recording_path);
    given.take("templates_path", templates_path);

    Handle<const gpuspk_sorting, gpuspk_sorting_close> folder(context);
    if (templates_path)
        context.run(
            [&] { return gpuspk_sorting_open(context.ptr, templates_path, nullptr, &folder.ptr); });
    gpuspk_sorting sorting = folder.ptr ? *folder.ptr : sorting_of(given);
    given.take("whitening_matrix", sorting.whitening);
    gpuspk_recording in_memory = recording_of(given, reader);
    if (in_memory.rate == 0)
        in_memory.rate = sorting.rate;
    if (in_memory.rate == 0 && !recording_path)
        refuse("the recording's sampling rate is not known; give it as in rate=30000");

    Matches matches(context);
    context.run(
        [&] {
            const gpuspk_recording *file = nullptr;
            gpuspk_status status = GPUSPK_OK;
            if (recording_path)
                status = gpuspk_recording_open(context.ptr, recording_path, &layout, &file);
            if (status == GPUSPK_OK)
                status = gpuspk_match(context.ptr, file ? file : &in_memory, &sorting, &chosen,
                                      &matches.ptr);
            gpuspk_recording_close(file);
            return status;
        },
        &watch);
    return fields_of(std::move(matches));
}

template <typename T>
static nb::object unit_column(const gpuspk_sort_report &about, gpuspk_dtype dtype,
                              T gpuspk_unit::*field) {
    nb::object array = new_array(dtype, 1, &about.unit_count);
    for (int64_t i = 0; i < about.unit_count; i++)
        static_cast<T *>(data_of(array))[i] = about.units[i].*field;
    return array;
}

static nb::dict fields_of(const gpuspk_sort_report &about) {
    const gpuspk_waveforms &found = about.templates;
    const gpuspk_motion &motion = about.motion;
    nb::dict fields, quality;
    quality["snr"] = unit_column(about, GPUSPK_F64, &gpuspk_unit::snr);
    quality["contamination"] = unit_column(about, GPUSPK_F64, &gpuspk_unit::contamination);
    quality["missed"] = unit_column(about, GPUSPK_F64, &gpuspk_unit::missed);
    quality["presence"] = unit_column(about, GPUSPK_F64, &gpuspk_unit::presence);
    quality["x"] = unit_column(about, GPUSPK_F64, &gpuspk_unit::x);
    quality["y"] = unit_column(about, GPUSPK_F64, &gpuspk_unit::y);
    fields["quality"] = quality;
    fields["good"] = unit_column(about, GPUSPK_I32, &gpuspk_unit::good);
    fields["artefact"] = unit_column(about, GPUSPK_I32, &gpuspk_unit::artefact);
    fields["times"] = copy_of(GPUSPK_I64, {about.spikes}, about.spike_times);
    fields["units"] = copy_of(GPUSPK_I32, {about.spikes}, about.spike_units);
    fields["amplitudes"] = copy_of(GPUSPK_F32, {about.spikes}, about.spike_amplitudes);
    fields["template_indices"] = copy_of(GPUSPK_I32, {about.spikes}, about.spike_templates);
    fields["rate"] = about.rate;
    fields["samples"] = about.samples;
    fields["templates"] =
        copy_of(GPUSPK_F32, {found.count, found.length, found.channels}, found.values);
    fields["template_units"] = copy_of(GPUSPK_I32, {found.count}, about.template_units);
    fields["channel_map"] = copy_of(GPUSPK_I32, {found.channels}, about.channel_map);
    fields["drift"] = copy_of(GPUSPK_F64, {motion.bins, motion.points}, motion.shifts);
    fields["drift_heights"] = copy_of(GPUSPK_F64, {motion.points}, motion.heights);
    const char *reason = about.reason ? about.reason : "";
    fields["reason"] = nb::bytes(reason).attr("decode")("utf-8", "replace");
    return fields;
}

static int tell_stage(void *watch, const char * /*stage*/, int64_t done, int64_t total) {
    return Watch::progress(watch, done, total);
}

static nb::dict sort(Context &context, const nb::dict &options) {
    const Options given(options);
    Watch watch(given["progress"]);
    Reader reader = {watch, given["read"]};
    gpuspk_sort_options chosen = GPUSPK_SORT_OPTIONS_INIT;
    given.choose("drift", chosen.drift, {"auto", "none", "rigid", "nonrigid"});
    given.choose("reference", chosen.reference, {"median", "none"});
    given.take("highpass", chosen.highpass);
    chosen.unchecked = given.flag("unchecked");
    chosen.progress = tell_stage;
    chosen.warning = Watch::warning;
    chosen.progress_user = chosen.warning_user = &watch;

    std::vector<const char *> names; /* the options keep them alive */
    if (!given["paths"].is_none())
        for (const nb::handle path : given["paths"])
            names.push_back(nb::cast<nb::bytes>(path).c_str());
    gpuspk_sort_paths paths = GPUSPK_SORT_PATHS_INIT;
    paths.recordings = names.data();
    paths.recording_count = static_cast<int64_t>(names.size());
    given.take("probe", paths.probe);
    given.take("output", paths.output);
    paths.force = given.flag("force");
    const gpuspk_recording_options layout = layout_of(given, watch);
    const gpuspk_recording in_memory = recording_of(given, reader);

    Handle<gpuspk_units, gpuspk_units_destroy> units(context);
    gpuspk_sort_report about = GPUSPK_SORT_REPORT_INIT;
    context.run(
        [&] {
            return names.empty()
                       ? gpuspk_sort(context.ptr, &in_memory, &chosen, &units.ptr)
                       : gpuspk_sort_files(context.ptr, &paths, &layout, &chosen, &units.ptr);
        },
        &watch);
    context.run([&] { return gpuspk_units_info(units.ptr, &about); });
    return fields_of(about);
}

void bind_spikes(nb::module_ &module) {
    module.def("sort", sort);
    module.def("match", match);
    module.def("match_files", match_files);
}
