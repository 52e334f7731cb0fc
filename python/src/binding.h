/* What the files of the extension share. The extension turns Python's values into those of the C
 * API and back. The package above it chooses the context, holds that context's lock around every
 * call, and converts arrays to the types that the library has. */
#ifndef GPUSPK_PYTHON_BINDING_H
#define GPUSPK_PYTHON_BINDING_H

#include <gpuspk/formats.h>
#include <gpuspk/gpuspk.h>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <chrono>
#include <exception>
#include <limits>
#include <string>
#include <unistd.h>
#include <utility>
#include <vector>

namespace nb = nanobind;

using Array = nb::ndarray<nb::ro>;

/* Raises the exception that belongs to a status, with the library's sentence. */
void check(gpuspk_status status);

[[noreturn]] void refuse(const std::string &message); /* raises ValueError */

/* The library's text as a str. It may hold file names that are not UTF-8. */
nb::object text_of(const char *text);

/* Before 3.14, Python ends a daemon thread that wants the GIL during shutdown by unwinding its
 * stack, which aborts the process in nanobind's frames. Such a thread sleeps here instead. */
template <typename Work>
void outlasting_shutdown(Work &&work) {
    struct Guard {
        bool unwinding = true;
        ~Guard() {
            while (unwinding)
                pause();
        }
    } guard;
    work();
    guard.unwinding = false;
}

/* The callbacks of one long call. It keeps what they raise, and the library's warnings, until the
 * call has returned. */
class Watch {
  public:
    explicit Watch(nb::object listener);

    /* Lets signal handlers run and tells the listener, a few times a second. */
    static int progress(void *watch, int64_t done, int64_t total);
    static void warning(void *watch, const char *text);

    /* Runs Python code from within a callback, and returns false if any has raised. */
    template <typename Work>
    bool call_python(Work &&work) {
        outlasting_shutdown([&] {
            const PyGILState_STATE state = PyGILState_Ensure();
            try {
                if (!error_)
                    work();
            } catch (const std::exception &) {
                error_ = std::current_exception();
            }
            PyGILState_Release(state);
        });
        return !error_;
    }

    void finish(gpuspk_status status);

  private:
    nb::object listener_;
    std::chrono::steady_clock::time_point next_;
    std::exception_ptr error_;
    std::vector<std::string> warnings_;
};

class Context {
  public:
    explicit Context(const nb::dict &options);
    Context(const Context &) = delete;
    Context &operator=(const Context &) = delete;
    ~Context();

    /* Whether this process is a child of fork() that inherited it on a GPU, or in mid-call. */
    bool is_lost() const;

    /* Refuses a context that is lost, or from one of whose callbacks this is called. */
    void check_usable() const;

    /* Runs library calls without the GIL. `work` returns their status. */
    template <typename Work>
    void run(Work &&work, Watch *watch = nullptr) {
        PyThreadState *thread = begin();
        end(thread, work(), watch);
    }

    gpuspk_context *ptr = nullptr;
    gpuspk_space space = GPUSPK_HOST;
    int device = -1;
    nb::object stream; /* the owner of the stream in use, which must outlive that use */

  private:
    PyThreadState *begin();
    void end(PyThreadState *thread, gpuspk_status status, Watch *watch);

    static constexpr int64_t IDLE = -1;
    int64_t created_in_, busy_in_ = IDLE; /* as numbers of forks that led to the process */
};

/* A reference to one of the library's handles, and to its context. */
template <typename T, void (*destroy)(T *)>
struct Handle {
    explicit Handle(Context &in) : context(in), context_owner(nb::find(in)) {}
    Handle(Handle &&other) noexcept
        : context(other.context), context_owner(std::move(other.context_owner)),
          ptr(std::exchange(other.ptr, nullptr)), borrowed(std::move(other.borrowed)) {}
    ~Handle() {
        if (ptr && !context.is_lost())
            destroy(ptr);
    }

    Context &context;
    nb::object context_owner;
    T *ptr = nullptr;
    nb::object borrowed; /* what keeps alive the caller's memory that the handle refers to */
};

struct Tensor : Handle<gpuspk_tensor, gpuspk_tensor_destroy> {
    using Handle::Handle;
    Array array; /* that it wraps, if any */
};

using Sparse = Handle<gpuspk_sparse, gpuspk_sparse_destroy>;
using Matches = Handle<gpuspk_matches, gpuspk_matches_destroy>;

gpuspk_tensor_report describe(const gpuspk_tensor *tensor);

/* An array's element type, or GPUSPK_DTYPE_AUTO if the library lacks it. */
gpuspk_dtype dtype_of(const Array &array);

/* Makes a tensor around an array's memory. It needs no GIL. */
gpuspk_status wrap_array(const Context &context, const Array &array, gpuspk_tensor **tensor);

/* An uninitialised NumPy array. */
nb::object new_array(gpuspk_dtype dtype, int64_t ndim, const int64_t *shape);

/* The elements of a NumPy array that new_array() gave. */
void *data_of(nb::handle array);

/* Whichever of the two a call has made. */
nb::object either(Tensor &&dense, Sparse &&sparse);

/* Fills the fields of an option struct from a dict. A missing name or None leaves the default. */
class Options {
  public:
    explicit Options(nb::dict given) : given_(std::move(given)) {}

    nb::object operator[](const char *name) const {
        return given_.contains(name) ? nb::object(given_[name]) : nb::none();
    }

    /* The library takes many a negative number for "not given", so those are refused here. */
    void take(const char *name, double &field, double least = 0) const;
    void take(const char *name, int64_t &field, int64_t least = 0) const;
    void take(const char *name, const char *&field) const; /* from bytes */
    void take(const char *name, const gpuspk_tensor *&field) const;
    void take(const char *name, const gpuspk_sparse *&field) const;
    void take(const char *name, gpuspk_dtype &field) const;
    bool flag(const char *name) const;

    /* Takes one of the words, which are listed in the order of their numbers from 0. NULL
     * stands for a number that is not on offer. */
    template <typename Enum>
    void choose(const char *name, Enum &field, const std::vector<const char *> &words) const {
        if (!(*this)[name].is_none())
            field = static_cast<Enum>(position(name, words));
    }

    static constexpr double ANY = -std::numeric_limits<double>::infinity();

  private:
    int position(const char *name, const std::vector<const char *> &words) const;
    nb::dict given_;
};

void bind_context(nb::module_ &module);
void bind_tensor(nb::module_ &module);
void bind_sparse(nb::module_ &module);
void bind_algebra(nb::module_ &module);
void bind_solver(nb::module_ &module);
void bind_network(nb::module_ &module);
void bind_tomography(nb::module_ &module);
void bind_spikes(nb::module_ &module);
void bind_live(nb::module_ &module);

#endif
