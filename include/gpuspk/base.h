/* Statuses, element types and the rules that every call follows.
 *
 * - A call that can fail returns a gpuspk_status. A refused call changes nothing, and leaves its
 *   output arguments as they were.
 * - Handles are reference-counted, so they can be destroyed in any order, and from any thread.
 *   Destroying NULL does nothing. All handles in one call must come from the same context.
 * - Option and report structs start with their size. Initialise them with their _INIT macro, or
 *   with their _init function, as in gpuspk_load_options_init(&options, sizeof options). That
 *   writes exactly `size` bytes, so it is safe with a newer library whose struct has grown.
 * - NULL options mean the defaults.
 * - Calls enqueue work on the context's stream and return. The ones that wait for it say so.
 */
#ifndef GPUSPK_BASE_H
#define GPUSPK_BASE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GPUSPK_VERSION_MAJOR 0
#define GPUSPK_VERSION_MINOR 1
#define GPUSPK_VERSION_PATCH 0

/* The numbers never change. Later versions may add more. */
typedef enum gpuspk_status {
    GPUSPK_OK = 0,
    GPUSPK_ERROR_ARGUMENT = 1,    /* a NULL, or a value or type that the call does not take */
    GPUSPK_ERROR_SHAPE = 2,       /* sizes that do not fit each other */
    GPUSPK_ERROR_MEMORY = 3,      /* out of memory, or past the context's memory_limit */
    GPUSPK_ERROR_UNAVAILABLE = 4, /* a backend or a vendor library cannot start */
    GPUSPK_ERROR_DEVICE = 5,      /* a device fault; every later call on the context repeats it */
    GPUSPK_ERROR_IO = 6,          /* a file cannot be opened, read or written */
    GPUSPK_ERROR_FORMAT = 7,      /* a file's content is damaged or of an unsupported kind */
    GPUSPK_ERROR_LIMIT = 8,       /* input past a documented limit */
    GPUSPK_ERROR_CANCELLED = 9,   /* a progress callback asked to stop */
    GPUSPK_ERROR_SYNTAX = 10,     /* a mistake in an expression */
    GPUSPK_ERROR_SINGULAR = 11, /* a matrix that is singular, exactly or to its type's precision */
    GPUSPK_ERROR_NO_SOLUTION = 12, /* a solve ended without an answer */
    GPUSPK_ERROR_CAPTURE = 13      /* a call that cannot be recorded in a CUDA graph */
} gpuspk_status;

typedef enum gpuspk_dtype {
    GPUSPK_DTYPE_AUTO = 0, /* only in options: let the input decide */
    GPUSPK_F32 = 1,
    GPUSPK_F64 = 2,
    GPUSPK_U8 = 3,
    GPUSPK_I16 = 4,
    GPUSPK_I32 = 5,
    GPUSPK_I64 = 6,
    GPUSPK_F16 = 7, /* IEEE 754 half precision */
    GPUSPK_BF16 = 8 /* bfloat16: the upper 16 bits of an f32 */
} gpuspk_dtype;

/* Where a pointer points. The OpenMP backend knows only GPUSPK_HOST. */
typedef enum gpuspk_space { GPUSPK_HOST = 0, GPUSPK_DEVICE = 1 } gpuspk_space;

/* Called on the caller's thread between the parts of a long call. Return nonzero to cancel. */
typedef int (*gpuspk_progress_fn)(void *user, int64_t done, int64_t total);

/* Called with a sentence about a right result that the user may want to know more about. */
typedef void (*gpuspk_warning_fn)(void *user, const char *text);

/* Called once, when the last handle on wrapped memory is gone and the work on it is finished. */
typedef void (*gpuspk_release_fn)(void *user);

/* The library's version, such as "0.1.0". */
const char *gpuspk_version(void);

/* Why this thread's last failed call failed: "call: cause". Valid until the next failure. */
const char *gpuspk_last_error(void);

/* Sets this thread's message, of which the first 1023 bytes are kept. A callback that is about to
 * return an error can say why, and a library on top of this one can report in the same way. */
void gpuspk_set_last_error(const char *message);

/* A status as text, such as "GPUSPK_ERROR_SHAPE". */
const char *gpuspk_status_name(gpuspk_status status);

/* A type's short name, such as "f32". */
const char *gpuspk_dtype_name(gpuspk_dtype dtype);

/* The bytes of one element, or 0 if dtype is not an element type. */
int64_t gpuspk_dtype_size(gpuspk_dtype dtype);

#ifdef __cplusplus
}
#endif
#endif
