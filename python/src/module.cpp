/* The module, and how errors, progress and options cross between Python and the library. */
#include "binding.h"

#include <cstring>

static nb::object errors() {
    return nb::module_::import_("gpuspk._errors");
}

nb::object text_of(const char *text) {
    PyObject *decoded =
        PyUnicode_DecodeUTF8(text, static_cast<Py_ssize_t>(std::strlen(text)), "backslashreplace");
    if (!decoded)
        throw nb::python_error();
    return nb::steal(decoded);
}

void check(gpuspk_status status) {
    if (status == GPUSPK_OK)
        return;
    const nb::object message = text_of(gpuspk_last_error());
    const nb::object error = errors().attr("error_for")(gpuspk_status_name(status), message);
    PyErr_SetObject(error.type().ptr(), error.ptr());
    throw nb::python_error();
}

void refuse(const std::string &message) {
    throw nb::value_error(message.c_str());
}

/* Taking the GIL from a busy thread costs 5 ms, so this keeps the loss to a few percent. */
static constexpr std::chrono::milliseconds PROGRESS_INTERVAL{100};

Watch::Watch(nb::object listener)
    : listener_(std::move(listener)), next_(std::chrono::steady_clock::now()) {
    if (listener_.is_none())
        next_ += PROGRESS_INTERVAL;
}

int Watch::progress(void *watch, int64_t done, int64_t total) {
    Watch &self = *static_cast<Watch *>(watch);
    const bool is_last = done == total && !self.listener_.is_none();
    if (!is_last && std::chrono::steady_clock::now() < self.next_)
        return self.error_ != nullptr;
    const bool goes_on = self.call_python([&] {
        if (PyErr_CheckSignals() != 0)
            throw nb::python_error();
        if (!self.listener_.is_none())
            self.listener_(done, total);
    });
    self.next_ = std::chrono::steady_clock::now() + PROGRESS_INTERVAL;
    return !goes_on;
}

void Watch::warning(void *watch, const char *text) {
    Watch &self = *static_cast<Watch *>(watch);
    self.call_python([&] { self.warnings_.emplace_back(text); });
}

void Watch::finish(gpuspk_status status) {
    if (error_)
        std::rethrow_exception(error_);
    check(status);
    for (const std::string &text : warnings_)
        errors().attr("warn")(text_of(text.c_str()));
}

template <typename T>
static void take_number(const char *name, nb::handle value, const char *kind, T least, T &field) {
    if (value.is_none())
        return;
    if (nb::isinstance<nb::str>(value) || !nb::try_cast(value, field))
        throw nb::type_error(nb::str("{} is {!r}, not {}").format(name, value, kind).c_str());
    if (!(field >= least))
        refuse(nb::str("{} is {!r}, not {} from {:g} up").format(name, value, kind, least).c_str());
}

void Options::take(const char *name, double &field, double least) const {
    take_number(name, (*this)[name], "a number", least, field);
}

void Options::take(const char *name, int64_t &field, int64_t least) const {
    take_number(name, (*this)[name], "a whole number", least, field);
}

void Options::take(const char *name, const char *&field) const {
    const nb::object value = (*this)[name];
    if (value.is_none())
        return;
    const auto text = nb::cast<nb::bytes>(value);
    if (std::strlen(text.c_str()) != text.size())
        refuse(std::string(name) + " holds a null character");
    field = text.c_str();
}

void Options::take(const char *name, const gpuspk_tensor *&field) const {
    if (const auto *tensor = nb::cast<const Tensor *>((*this)[name]))
        field = tensor->ptr;
}

void Options::take(const char *name, const gpuspk_sparse *&field) const {
    if (const auto *matrix = nb::cast<const Sparse *>((*this)[name]))
        field = matrix->ptr;
}

void Options::take(const char *name, gpuspk_dtype &field) const {
    int64_t code = field;
    take(name, code);
    field = static_cast<gpuspk_dtype>(code);
}

bool Options::flag(const char *name) const {
    const int truth = PyObject_IsTrue((*this)[name].ptr());
    if (truth < 0)
        throw nb::python_error();
    return truth != 0;
}

int Options::position(const char *name, const std::vector<const char *> &words) const {
    const nb::object value = (*this)[name];
    nb::list listed;
    for (size_t i = 0; i < words.size(); i++) {
        if (!words[i])
            continue;
        if (nb::isinstance<nb::str>(value) && value.equal(nb::str(words[i])))
            return static_cast<int>(i);
        listed.append(words[i]);
    }
    refuse(nb::str("{} is {!r}, not one of {}").format(name, value, listed).c_str());
}

NB_MODULE(_core, module) {        // NOLINT(performance-unnecessary-value-param)
    nb::set_leak_warnings(false); /* objects that live until the exit are no fault */
    module.attr("VERSION") = gpuspk_version();
    bind_context(module);
    bind_tensor(module);
    bind_sparse(module);
    bind_algebra(module);
    bind_solver(module);
    bind_network(module);
    bind_tomography(module);
    bind_spikes(module);
    bind_live(module);
}
