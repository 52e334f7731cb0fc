/* Contexts, and what keeps them safe from callbacks and from fork(). */
#include "binding.h"

#include <pthread.h>
#include <stdexcept>

static int64_t forks = 0;

Context::Context(const nb::dict &options) : created_in_(forks) {
    const Options given(options);
    gpuspk_context_options chosen = GPUSPK_CONTEXT_OPTIONS_INIT;
    gpuspk_context_report about = GPUSPK_CONTEXT_REPORT_INIT;
    int64_t number = chosen.device;
    given.choose("backend", chosen.backend, {nullptr, nullptr, "cuda", "cpu"});
    given.take("device", number);
    given.take("threads", chosen.threads, 1);
    given.take("memory_limit", chosen.memory_limit, 1);
    chosen.device = static_cast<int32_t>(std::min<int64_t>(number, INT32_MAX));
    run([&] {
        const gpuspk_status status = gpuspk_context_create(&chosen, &ptr);
        return status == GPUSPK_OK ? gpuspk_context_info(ptr, &about) : status;
    });
    space = about.space;
    device = static_cast<int>(about.device);
}

Context::~Context() {
    if (!is_lost())
        gpuspk_context_destroy(ptr);
}

bool Context::is_lost() const {
    return (space == GPUSPK_DEVICE && created_in_ != forks) ||
           (busy_in_ != IDLE && busy_in_ != forks);
}

void Context::check_usable() const {
    if (is_lost())
        throw std::runtime_error(
            space == GPUSPK_DEVICE
                ? "a forked process cannot use its parent's GPU; use the start method 'spawn'"
                : "another thread was using this object when the process was forked; use the "
                  "start method 'spawn'");
    if (busy_in_ != IDLE)
        throw std::runtime_error("gpuspk cannot be called from within one of its own calls, such "
                                 "as from a progress function or a signal handler");
}

PyThreadState *Context::begin() {
    check_usable();
    busy_in_ = forks;
    return PyEval_SaveThread();
}

void Context::end(PyThreadState *thread, gpuspk_status status, Watch *watch) {
    outlasting_shutdown([&] { PyEval_RestoreThread(thread); });
    busy_in_ = IDLE;
    if (watch)
        watch->finish(status);
    else
        check(status);
}

static nb::dict info(Context &context) {
    gpuspk_context_report about = GPUSPK_CONTEXT_REPORT_INIT;
    context.run([&] { return gpuspk_context_info(context.ptr, &about); });
    nb::dict fields;
    fields["backend"] = about.backend_name;
    fields["device_name"] = text_of(about.device_name);
    fields["instruction_set"] = about.instruction_set;
    fields["fallback_reason"] = text_of(about.fallback_reason);
    fields["gpu_unused"] = about.gpu_unused != 0;
    fields["threads"] = about.threads;
    fields["memory_total"] = about.memory_total;
    fields["memory_in_use"] = about.memory_in_use;
    fields["memory_cached"] = about.memory_cached;
    fields["memory_peak"] = about.memory_peak;
    return fields;
}

static void set_stream(Context &context, uintptr_t address, nb::handle owner) {
    void *stream = reinterpret_cast<void *>(address); // NOLINT(performance-no-int-to-ptr)
    context.run([&] { return gpuspk_context_set_stream(context.ptr, stream); });
    context.stream = nb::borrow(owner);
}

void bind_context(nb::module_ &module) {
    pthread_atfork(nullptr, nullptr, [] { forks++; });
    nb::class_<Context>(module, "Context")
        .def(nb::init<const nb::dict &>())
        .def_ro("device", &Context::device)
        .def("is_lost", &Context::is_lost)
        .def("info", info)
        .def("set_stream", set_stream, nb::arg(), nb::arg().none())
        .def("synchronize",
             [](Context &self) { self.run([&] { return gpuspk_context_synchronize(self.ptr); }); })
        .def("release_graphs",
             [](Context &self) {
                 self.run([&] { return gpuspk_context_release_graphs(self.ptr); });
             })
        .def("trim",
             [](Context &self) { self.run([&] { return gpuspk_context_trim(self.ptr); }); });
}
