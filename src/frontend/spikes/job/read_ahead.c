/* Each thread has a context, and so a stream, of its own. They take the chunks in turn. It takes
 * several of them to copy samples from the page cache as fast as a GPU searches them. */
#include "frontend/spikes/job/read_ahead.h"
#include "base/words.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { FEWEST_THREADS = 2, MOST_THREADS = 8, CHUNK_BYTES = 1 << 24 };

/* A thread takes about as long to start as it does to read this many. */
enum { CHUNKS_FOR_A_THREAD = 4 };

/* A chunk. The range is one past the last when there are no more. */
typedef struct {
    int64_t range, first;
} cursor;

typedef struct {
    const gpuspk_read_ahead *reader;
    cursor at;
    pthread_t thread;
    sem_t filled, emptied;
    gpuspk_context *ctx;
    gpuspk_tensor *room;
    void *pinned; /* NULL if the room is on the host */
    gpuspk_status status;
    char failure[GPUSPK_MESSAGE_BYTES];
} slot;

struct gpuspk_read_ahead {
    gpuspk_object object;
    const gpuspk_recording *recording;
    gpuspk_context_options options;
    int64_t range_count, step, taken;
    cursor next;
    bool at_end; /* of a range, which the caller has yet to learn */
    int threads, started;
    atomic_bool stopping;
    slot slots[MOST_THREADS];
    sample_range ranges[];
};

static void wait_for(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0) {
    }
}

static int64_t samples_at(const gpuspk_read_ahead *reader, cursor at) {
    return min64(reader->step, reader->ranges[at.range].end - at.first);
}

static cursor advanced(const gpuspk_read_ahead *reader, cursor at, int chunks) {
    for (int i = 0; i < chunks && at.range < reader->range_count; i++)
        if ((at.first += reader->step) >= reader->ranges[at.range].end &&
            ++at.range < reader->range_count)
            at.first = reader->ranges[at.range].begin;
    return at;
}

static gpuspk_status fill(slot *s) {
    const gpuspk_read_ahead *reader = s->reader;
    const gpuspk_recording *r = reader->recording;
    const int64_t size = reader->step * r->channels * gpuspk_dtype_size(r->dtype);
    if (!s->ctx) {
        TRY(gpuspk_context_create(&reader->options, &s->ctx));
        TRY(gpuspk_tensor_create(s->ctx, GPUSPK_U8, 1, &size, &s->room));
        if (s->ctx->memory->allocate_pinned)
            TRY(s->ctx->memory->allocate_pinned(size, &s->pinned));
    }
    TRY(gpuspk_call_reader(r, s->at.first, samples_at(reader, s->at),
                           s->pinned ? s->pinned : s->room->view.data));
    if (!s->pinned)
        return GPUSPK_OK;
    TRY(gpuspk_tensor_write(s->room, GPUSPK_DEVICE, s->pinned, size));
    return gpuspk_context_synchronize(s->ctx);
}

static void *keep_filling(void *user) {
    slot *s = user;
    const gpuspk_read_ahead *reader = s->reader;
    for (; s->at.range < reader->range_count && !reader->stopping && !s->status;
         s->at = advanced(reader, s->at, reader->threads)) {
        if ((s->status = fill(s)) != GPUSPK_OK)
            snprintf(s->failure, sizeof s->failure, "%s", cause_of(gpuspk_last_error()));
        sem_post(&s->filled);
        wait_for(&s->emptied);
    }
    if (s->pinned)
        s->ctx->memory->free_pinned(s->pinned);
    gpuspk_tensor_destroy(s->room);
    gpuspk_context_destroy(s->ctx);
    return NULL;
}

/* After a failure, work on a chunk may still be enqueued when its thread is about to free it. */
static void dispose(void *object) {
    gpuspk_read_ahead *reader = object;
    gpuspk_context *ctx = reader->object.ctx;
    if (reader->started > 0)
        (void)ctx->memory->synchronize(ctx);
    reader->stopping = true;
    for (int i = 0; i < reader->started; i++)
        sem_post(&reader->slots[i].emptied);
    for (int i = 0; i < reader->started; i++)
        pthread_join(reader->slots[i].thread, NULL);
    free(reader);
}

gpuspk_status gpuspk_start_reading(gpuspk_context *ctx, const gpuspk_recording *r,
                                   const sample_range *ranges, int64_t count,
                                   gpuspk_read_ahead **out) {
    gpuspk_context_report about = GPUSPK_CONTEXT_REPORT_INIT;
    TRY(gpuspk_context_info(ctx, &about));
    TRY(gpuspk_object_new(ctx, sizeof **out + (size_t)count * sizeof *ranges, dispose, out));
    gpuspk_read_ahead *reader = *out;
    const int64_t bytes =
                      min64(about.memory_limit ? about.memory_limit / 32 : INT64_MAX, CHUNK_BYTES),
                  wanted = max64(min64(about.threads / 2, MOST_THREADS), FEWEST_THREADS);
    int64_t longest = 1, chunks = 0;
    for (int64_t i = 0; i < count; i++) {
        reader->ranges[i] = ranges[i];
        longest = max64(longest, ranges[i].end - ranges[i].begin);
    }
    reader->recording = r;
    reader->options = (gpuspk_context_options){sizeof reader->options, about.backend,
                                               (int32_t)about.device,  1,
                                               about.memory_limit,     GPUSPK_STREAM_PER_THREAD};
    reader->range_count = count;
    reader->next.first = count ? ranges->begin : 0;
    reader->step = max64(min64(bytes / gpuspk_dtype_size(r->dtype) / r->channels, longest), 1);
    for (int64_t i = 0; i < count; i++)
        chunks += ceil_div(ranges[i].end - ranges[i].begin, reader->step);
    if (!r->tensor && r->concurrent)
        reader->threads = (int)min64(wanted, ceil_div(chunks, CHUNKS_FOR_A_THREAD));
    for (; reader->started < reader->threads; reader->started++) {
        slot *s = &reader->slots[reader->started];
        s->reader = reader;
        s->at = advanced(reader, reader->next, reader->started);
        sem_init(&s->filled, 0, 0);
        sem_init(&s->emptied, 0, 0);
        const int error = pthread_create(&s->thread, NULL, keep_filling, s);
        if (error)
            return FAIL(GPUSPK_ERROR_MEMORY, "cannot start a thread: %s", strerror(error));
    }
    return GPUSPK_OK;
}

gpuspk_status gpuspk_next_chunk(gpuspk_read_ahead *reader, gpuspk_tensor **chunk) {
    gpuspk_context *ctx = reader->object.ctx;
    const cursor at = reader->next;
    *chunk = NULL;
    if (reader->at_end || at.range == reader->range_count) {
        reader->at_end = false;
        return GPUSPK_OK;
    }
    const int64_t count = samples_at(reader, at);
    reader->next = advanced(reader, at, 1);
    reader->at_end = reader->next.range > at.range;
    if (reader->threads == 0)
        return gpuspk_load_samples(ctx, reader->recording, at.first, count, chunk);
    if (reader->taken > 0) {
        TRY(ctx->memory->synchronize(ctx));
        sem_post(&reader->slots[(reader->taken - 1) % reader->threads].emptied);
    }
    slot *s = &reader->slots[reader->taken++ % reader->threads];
    wait_for(&s->filled);
    if (s->status != GPUSPK_OK)
        return FAIL(s->status, "%s", s->failure);
    const gpuspk_view view = gpuspk_view_as_read(reader->recording, count, s->room->view.data);
    gpuspk_buffer *borrowed;
    TRY(gpuspk_buffer_borrow(ctx, view.data, &borrowed));
    return gpuspk_tensor_around(borrowed, &view, chunk);
}
