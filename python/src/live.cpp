/* Live matching, from the result of a job on a baseline recording. */
#include "binding.h"

#include <cstring>

using Live = Handle<gpuspk_live, gpuspk_live_destroy>;

static Live create(const Matches &matches, const nb::dict &options) {
    const Options given(options);
    gpuspk_live_options chosen = GPUSPK_LIVE_OPTIONS_INIT;
    given.take("batch", chosen.batch, 1);
    given.take("wait", chosen.wait, 1);
    given.take("threads", chosen.threads, 1);
    Live live(matches.context);
    live.context.run([&] { return gpuspk_live_create(matches.ptr, &chosen, &live.ptr); });
    return live;
}

static nb::dict info(const Live &live) {
    gpuspk_live_report about = GPUSPK_LIVE_REPORT_INIT;
    live.context.run([&] { return gpuspk_live_info(live.ptr, &about); });
    nb::dict fields;
    fields["channels"] = about.channels;
    fields["latency"] = about.latency;
    fields["samples"] = about.samples;
    fields["set_aside"] = about.set_aside;
    fields["cut_short"] = about.cut_short;
    fields["blanked"] = about.blanked;
    return fields;
}

/* The bytes of the spikes that `work` gives. */
template <typename Work>
static nb::object spikes_of(const Live &live, Work &&work) {
    const gpuspk_live_spike *spikes = nullptr;
    int64_t count = 0;
    live.context.run([&] { return work(&spikes, &count); });
    const int64_t bytes = count * static_cast<int64_t>(sizeof *spikes);
    nb::object array = new_array(GPUSPK_U8, 1, &bytes);
    if (bytes > 0)
        std::memcpy(data_of(array), spikes, static_cast<size_t>(bytes));
    return array;
}

/* The packet is on the host, in C order, and has the stream's channels. */
static nb::object push(const Live &live, const Array &packet) {
    const gpuspk_dtype dtype = dtype_of(packet);
    return spikes_of(live, [&](const gpuspk_live_spike **spikes, int64_t *count) {
        return gpuspk_live_push(live.ptr, dtype, packet.data(), packet.shape_ptr()[0], spikes,
                                count);
    });
}

static nb::object flush(const Live &live) {
    return spikes_of(live, [&](const gpuspk_live_spike **spikes, int64_t *count) {
        return gpuspk_live_flush(live.ptr, spikes, count);
    });
}

void bind_live(nb::module_ &module) {
    nb::class_<Matches>(module, "Matches").def("live", create);
    nb::class_<Live>(module, "Live").def("info", info).def("push", push).def("flush", flush);
}
