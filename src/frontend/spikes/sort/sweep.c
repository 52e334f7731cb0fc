#include "frontend/spikes/sort/sweep.h"
#include "frontend/spikes/job/read_ahead.h"
#include "frontend/spikes/sort/motion.h"
#include "frontend/tensor/assign.h"

#include <stdlib.h>

enum { MARGIN_IN_SPIKES = 6 };

typedef struct {
    int64_t begin, end;
} batch_range;

typedef struct {
    gpuspk_object object;
    const survey *s;
    batch_fn visit;
    void *user;
    gpuspk_preprocessor *preprocessor;
    gpuspk_window window;
    fault_list outages;
    correction correction;
    int64_t first, prepared; /* the run's first batch, and the next that the preprocessor gives */
    batch_range visited;     /* of the run's batches */
    int64_t turns[2], turn;  /* the range of this process's turns, and the present one */
    held_samples *held;      /* NULL unless they are this sweep's */
    int64_t taken;           /* samples, over all runs */
} sweeping;

static void dispose(void *object) {
    sweeping *w = object;
    gpuspk_drop(w->window.buffer);
    free(w->outages.faults);
    free(w);
}

static void forget_outages(fault_list *list, int64_t before) {
    int64_t kept = 0;
    for (int64_t i = 0; i < list->count; i++)
        if (list->faults[i].end > before)
            list->faults[kept++] = list->faults[i];
    list->count = kept;
}

static gpuspk_status hand_over(void *user, const gpuspk_window *window, int64_t begin,
                               int64_t end) {
    sweeping *w = user;
    const survey *s = w->s;
    const int64_t origin = w->first * s->batch + window->first;
    forget_outages(&w->outages, origin);
    const batch b = {*window,
                     w->first + begin / s->batch,
                     w->turn,
                     origin,
                     begin - window->first,
                     end - window->first,
                     w->outages.faults,
                     w->outages.count};
    if (b.number < w->visited.begin || b.number >= w->visited.end)
        return GPUSPK_OK;
    TRY(w->visit(w->user, &b));
    return tell_progress(s, ++w->turn - w->turns[0], w->turns[1] - w->turns[0]);
}

static gpuspk_status note_outages(sweeping *w) {
    const int64_t first = w->first * w->s->batch;
    const fault *faults;
    int64_t count;
    TRY(gpuspk_last_faults(w->s->ctx, w->preprocessor, &faults, &count));
    for (int64_t i = 0; i < count; i++) {
        const fault own = {first + faults[i].begin, first + faults[i].end, faults[i].channel,
                           faults[i].dead};
        if (own.channel >= 0)
            TRY(gpuspk_note_fault(&w->outages, own));
    }
    return GPUSPK_OK;
}

static gpuspk_status take_prepared(sweeping *w, const gpuspk_view *ready) {
    const survey *s = w->s;
    if (ready->shape[0] > 0)
        TRY(note_outages(w));
    for (int64_t at = 0; at < ready->shape[0]; at += s->batch, w->prepared++) {
        const gpuspk_object *mark = s->ctx->temporaries;
        const gpuspk_view rows =
            gpuspk_view_sliced(*ready, 0, at, min64(s->batch, ready->shape[0] - at));
        gpuspk_view moved = rows;
        if (s->motion.bins > 0) {
            TRY(gpuspk_view_scratch(s->ctx, GPUSPK_F32, 2, rows.shape, &moved));
            TRY(gpuspk_correct_samples(&w->correction, w->prepared, &rows, &moved));
        }
        TRY(gpuspk_window_feed(s->ctx, &w->window, &moved, false, hand_over, w));
        gpuspk_drop_temporaries(s->ctx, mark);
    }
    return GPUSPK_OK;
}

/* A temporary view of the held samples from `row` on, or NULL if the count is 0. */
static gpuspk_status held_rows(const held_samples *held, int64_t row, int64_t count,
                               gpuspk_tensor **rows) {
    const gpuspk_view view = gpuspk_view_sliced(held->samples->view, 0, row, count);
    *rows = NULL;
    return count > 0 ? gpuspk_tensor_around(held->samples->buffer, &view, rows) : GPUSPK_OK;
}

/* Gives the next chunk of a run that has `left` samples to go, or NULL after the last. */
static gpuspk_status next_chunk(sweeping *w, gpuspk_read_ahead *reader, int64_t left,
                                gpuspk_tensor **chunk) {
    const survey *s = w->s;
    gpuspk_tensor *room;
    const bool is_held = w->held && w->held->filled;
    TRY(is_held ? held_rows(w->held, w->taken, min64(left, s->batch), chunk)
                : gpuspk_blame(s->recording.name, gpuspk_next_chunk(reader, chunk)));
    if (!*chunk)
        return GPUSPK_OK;
    const int64_t row = w->taken;
    w->taken += (*chunk)->view.shape[0];
    if (is_held || !w->held)
        return GPUSPK_OK;
    TRY(held_rows(w->held, row, w->taken - row, &room));
    return room ? gpuspk_view_assign(s->ctx, GPUSPK_SET, &(*chunk)->view, &room->view) : GPUSPK_OK;
}

/* With no chunk it flushes the preprocessor. */
static gpuspk_status prepare(sweeping *w, const gpuspk_tensor *chunk) {
    gpuspk_tensor *ready;
    TRY(gpuspk_blame_from(&w->s->recording, w->first * w->s->batch,
                          chunk ? gpuspk_preprocessor_push(w->preprocessor, chunk, &ready)
                                : gpuspk_preprocessor_flush(w->preprocessor, &ready)));
    gpuspk_make_temporary(ready);
    return take_prepared(w, &ready->view);
}

static gpuspk_status sweep_run(sweeping *w, gpuspk_read_ahead *reader, sample_range read) {
    const survey *s = w->s;
    const int64_t last = w->taken + read.end - read.begin;
    gpuspk_tensor *chunk;
    w->first = w->prepared = read.begin / s->batch;
    const gpuspk_object *mark = s->ctx->temporaries;
    do {
        TRY(next_chunk(w, reader, last - w->taken, &chunk));
        TRY(prepare(w, chunk));
        gpuspk_drop_temporaries(s->ctx, mark);
    } while (chunk);
    return gpuspk_window_feed(s->ctx, &w->window, NULL, true, hand_over, w);
}

static int64_t runs_for(const survey *s, int64_t wanted) {
    return 4 * wanted < 3 * s->batches ? RUNS : 1;
}

int64_t gpuspk_batches_visited(const survey *s, int64_t wanted) {
    return runs_for(s, wanted) > 1 ? wanted / RUNS * RUNS : s->batches;
}

/* Reading and uploading take a GPU longer than the search does. On the CPU they are cheap, and the
 * memory is better left to the page cache. */
gpuspk_status gpuspk_hold_samples(survey *s, int64_t wanted) {
    gpuspk_context *ctx = s->ctx;
    const gpuspk_recording *r = &s->recording;
    const int64_t batches = gpuspk_batches_visited(s, wanted),
                  shape[] = {min64(batches * s->batch, r->samples), r->channels},
                  most = min64(ctx->backend->space == GPUSPK_HOST ? 1 << 24 : (int64_t)1 << 32,
                               min64(ctx->memory_total, gpuspk_pool_allowance(ctx)) / 4);
    if (r->tensor || s->options.processes > 1 ||
        shape[0] * shape[1] > most / gpuspk_dtype_size(r->dtype))
        return GPUSPK_OK;
    TRY(HOST_SCRATCH(ctx, 1, s->held));
    s->held->batches = batches;
    return gpuspk_tensor_new(ctx, r->dtype, 2, shape, &s->held->samples);
}

/* Lists this process's shares of the runs. Where it takes over within a run, a batch on each side
 * lets the filter and the search settle. */
static int64_t list_shares(const sweeping *w, int64_t runs, int64_t each, batch_range *visited,
                           sample_range *read) {
    const survey *s = w->s;
    int64_t count = 0;
    for (int64_t run = 0; run < runs; run++) {
        const int64_t first = (s->batches - each) * run / max64(runs - 1, 1),
                      next = first + max64(w->turns[0] - run * each, 0),
                      end = first + min64(w->turns[1] - run * each, each);
        visited[count] = (batch_range){next, end};
        read[count] =
            (sample_range){max64(next - 1, first) * s->batch,
                           min64(min64(end + 1, first + each) * s->batch, s->recording.samples)};
        count += next < end;
    }
    return count;
}

gpuspk_status gpuspk_sweep(const survey *s, int64_t wanted, batch_fn visit, void *user) {
    gpuspk_context *ctx = s->ctx;
    const gpuspk_object *mark = ctx->temporaries;
    const int64_t runs = runs_for(s, wanted), each = gpuspk_batches_visited(s, wanted) / runs,
                  margin = MARGIN_IN_SPIKES * s->basis.length;
    sweeping *w;
    TRY(gpuspk_object_new(ctx, sizeof *w, dispose, &w));
    *w = (sweeping){w->object, s, visit, user,
                    .turns = {share_of(s, runs * each, s->options.process),
                              share_of(s, runs * each, s->options.process + 1)}};
    w->turn = w->turns[0];
    w->held = s->held && s->held->batches == runs * each ? s->held : NULL;
    w->window = (gpuspk_window){s->batch, margin, margin + s->basis.length, s->probe.channels,
                                .slack = GPUSPK_SPIKE_SLACK};
    if (s->motion.bins > 0) {
        TRY(gpuspk_start_correction(s, &w->correction));
        TRY(gpuspk_whiten_correction(&w->correction, s->preparing.whitening, s->whole_whitening));
    }
    gpuspk_preprocessor_options preparing = s->preparing;
    preparing.batch = s->batch;
    TRY(gpuspk_preprocessor_create(ctx, s->recording.channels, &preparing, &w->preprocessor));
    gpuspk_make_temporary(w->preprocessor);
    TRY(tell_progress(s, 0, 1));
    batch_range visited[RUNS];
    sample_range read[RUNS];
    gpuspk_read_ahead *reader = NULL;
    const int64_t shares = list_shares(w, runs, each, visited, read);
    if (!w->held || !w->held->filled)
        TRY(gpuspk_start_reading(ctx, &s->recording, read, shares, &reader));
    const gpuspk_object *started = ctx->temporaries;
    for (int64_t i = 0; i < shares; i++, gpuspk_drop_temporaries(ctx, started)) {
        w->visited = visited[i];
        TRY(sweep_run(w, reader, read[i]));
    }
    if (w->held)
        w->held->filled = true;
    gpuspk_drop_temporaries(ctx, mark);
    return GPUSPK_OK;
}
