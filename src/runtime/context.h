/* The context as the frontend and the backends see it: reference counts and memory.
 *
 * Every handle and every block of memory is an object. A new object is a temporary, which is
 * dropped when the public call ends, whether it succeeded or not. Whoever needs it for longer calls
 * gpuspk_keep(). Functions therefore return early on failure and need no cleanup code. */
#ifndef GPUSPK_RUNTIME_CONTEXT_H
#define GPUSPK_RUNTIME_CONTEXT_H

#include "gpuspk/context.h"
#include "runtime/host_memory.h"

#include <pthread.h>

GPUSPK_BEGIN_C

typedef struct gpuspk_backend_table gpuspk_backend_table;

typedef struct gpuspk_object {
    gpuspk_context *ctx;
    int64_t references;
    void (*dispose)(void *object); /* lets go of what the object holds, and of the object */
    struct gpuspk_object *next;    /* among the temporaries, or among the pool's idle buffers */
    uint64_t capture;              /* the capture for whose graph it is held; else 0 */
    struct gpuspk_object *next_held;
} gpuspk_object;

/* Backend memory, from the pool or borrowed from the caller. */
typedef struct {
    gpuspk_object object;
    void *data;
    int64_t bytes;
    gpuspk_release_fn release;
    void *release_user;
} gpuspk_buffer;

typedef struct {
    gpuspk_object *idle; /* most recently used first */
    int64_t idle_count;
    int64_t limit, in_use, cached, peak, allocations;
} gpuspk_pool;

/* The part of a backend that the pool needs. */
typedef struct {
    gpuspk_status (*allocate)(gpuspk_context *ctx, int64_t bytes, void **data);
    void (*free)(gpuspk_context *ctx, void *data);
    /* Host memory may be reused, or holds the result, on return. */
    gpuspk_status (*copy)(gpuspk_context *ctx, gpuspk_space to_space, void *to,
                          gpuspk_space from_space, const void *from, int64_t bytes);
    /* Refuses a caller's pointer that is not in the space that it was said to be in. */
    gpuspk_status (*check_pointer)(gpuspk_context *ctx, gpuspk_space space, const void *data);
    gpuspk_status (*synchronize)(gpuspk_context *ctx);
    /* Pinned host memory, which copy() takes as GPUSPK_DEVICE and then reads on the stream, without
     * staging. Both are NULL if the backend's memory is the host's. */
    gpuspk_status (*allocate_pinned)(int64_t bytes, void **data);
    void (*free_pinned)(void *data);
} gpuspk_memory_table;

/* Which thread is using a context. It lets other threads destroy handles; see frontend/call.c. */
typedef struct {
    pthread_mutex_t lock; /* guards these fields, and is never held during a call's work */
    pthread_cond_t vacated;
    int depth;              /* the calls in progress, which nest */
    pthread_t thread;       /* that of the innermost call */
    pthread_t last_caller;  /* that of the last outermost call that was not a _destroy */
    bool destroying;        /* whether the outermost call is a _destroy */
    bool on_default_stream; /* whether that has set GPUSPK_STREAM_PER_THREAD aside */
    struct gpuspk_postponed *postponed; /* handles to drop when the outermost call ends */
} gpuspk_occupancy;

struct gpuspk_context {
    gpuspk_object handle; /* the creator's reference, which is dropped like any other handle */
    gpuspk_occupancy occupancy;
    const gpuspk_backend_table *backend;
    const gpuspk_memory_table *memory;
    void *state;        /* the backend's own */
    int64_t references; /* one for each object, each call in progress and the creator */
    gpuspk_object *temporaries;
    gpuspk_pool pool;
    int device, devices, threads;
    void *stream;
    uint64_t capture;    /* names the graph capture that the stream is in; else 0 */
    gpuspk_object *held; /* for graphs, the latest first */
    int64_t memory_total, shared_memory;
    int64_t expansion_bytes; /* of the expanded weights that networks keep */
    bool gpu_unused;
    const char *path; /* the kernel that the last operation chose; tests check it */
    char device_name[256], instruction_set[16];
    char fallback_reason[GPUSPK_MESSAGE_BYTES], fault[GPUSPK_MESSAGE_BYTES];
};

/* A zeroed temporary of `bytes` bytes that starts with a gpuspk_object. `dispose` ends in free().
 */
gpuspk_status gpuspk_object_new(gpuspk_context *ctx, size_t bytes, void (*dispose)(void *),
                                void *object_out);

/* Makes an object with no references a temporary. */
void gpuspk_object_adopt(gpuspk_context *ctx, gpuspk_object *object);

/* Turns the one reference to a handle, as a public call has just given it, into a temporary. */
void gpuspk_make_temporary(void *handle);

/* Adds a reference and returns the object. This and gpuspk_drop() take NULL. */
void *gpuspk_keep(const void *object);
void gpuspk_drop(void *object);

/* Drops the temporaries made since ctx->temporaries was `mark`. Loops use it to stay small. */
void gpuspk_drop_temporaries(gpuspk_context *ctx, const gpuspk_object *mark);

/* While the stream is being captured, work is only recorded, and a graph repeats it later. This
 * then adds a reference to the object, until gpuspk_release_held(). At other times it does nothing.
 */
void gpuspk_hold_for_graph(const void *object);
gpuspk_status gpuspk_release_held(gpuspk_context *ctx);

/* Fails while the stream is being captured. `reason` ends the sentence "... because". */
gpuspk_status gpuspk_refuse_capture(const gpuspk_context *ctx, const char *reason);

/* Zeroed host memory that is a temporary. `pointer_out` is the address of any pointer. */
gpuspk_status gpuspk_host_scratch(gpuspk_context *ctx, int64_t count, int64_t size,
                                  void *pointer_out);

/* Uninitialised backend memory for count * size bytes, aligned to at least 64. The single stream
 * makes it safe to drop a buffer, and reuse it, while work on it is still enqueued. */
gpuspk_status gpuspk_buffer_new(gpuspk_context *ctx, int64_t count, int64_t size,
                                gpuspk_buffer **buffer);

/* As gpuspk_buffer_new(), but not a temporary: the handle that holds `field` drops it. */
gpuspk_status gpuspk_buffer_keep(gpuspk_context *ctx, int64_t count, int64_t size,
                                 gpuspk_buffer **field);

/* As gpuspk_buffer_new(), for memory that nobody keeps. */
gpuspk_status gpuspk_scratch(gpuspk_context *ctx, int64_t count, int64_t size, void *pointer_out);

/* A buffer around the caller's memory. Set its release callback once nothing can fail any more. */
gpuspk_status gpuspk_buffer_borrow(gpuspk_context *ctx, const void *data, gpuspk_buffer **buffer);

/* Bytes that memory_limit still allows; INT64_MAX with no limit. */
int64_t gpuspk_pool_allowance(const gpuspk_context *ctx);

void gpuspk_pool_trim(gpuspk_context *ctx);

#define HOST_SCRATCH(ctx, count, pointer)                                                          \
    gpuspk_host_scratch(ctx, count, (int64_t)sizeof *(pointer), &(pointer))
#define SCRATCH(ctx, count, pointer)                                                               \
    gpuspk_scratch(ctx, count, (int64_t)sizeof *(pointer), &(pointer))

GPUSPK_END_C
#endif
