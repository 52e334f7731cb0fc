/* A column of U consists of segments, one for each earlier supernode that updates it. A depth-first
 * search through L finds them. The segments before a panel are found and applied for all of its
 * columns at once, and those within it column by column. */
#include "frontend/solver/direct/elimination.h"
#include "runtime/parallel.h"

/* On circuit, structural and grid matrices this took up to a quarter less time than SuperLU's own
 * 20, on Zen 5. */
enum { PANEL = 8 };

enum { NONE = -1 };

#define OUT_OF_MEMORY FAIL(GPUSPK_ERROR_MEMORY, "out of host memory for the factors")

typedef struct {
    const gpuspk_elimination *job;
    slu_factors *factors;
    slu_matrix permuted;
    slu_opaque counts;
    int n;
    int *diagonal_rows, *pruned_ends;     /* for each place */
    int *segments;                        /* each by the last column of its supernode */
    int *marks, *parents, *resume_at;     /* of the searches, which keep three marks for a row */
    int *segment_starts, *unpivoted_rows; /* n for each column of the panel */
    double *columns, *spare;              /* the first holds the panel as a dense matrix */
} state;

static int *take(int **room, int64_t count) {
    *room += count;
    return *room - count;
}

static gpuspk_status make_lists(gpuspk_context *ctx, state *s) {
    const int64_t n = s->n, count = (8 + 2 * PANEL) * n;
    int *room;
    TRY(HOST_SCRATCH(ctx, count, room));
    memset(room, 0xFF, (size_t)count * sizeof *room);
    s->diagonal_rows = take(&room, n);
    s->pruned_ends = take(&room, n);
    s->segments = take(&room, n);
    s->marks = take(&room, 3 * n);
    s->parents = take(&room, n);
    s->resume_at = take(&room, n);
    s->segment_starts = take(&room, PANEL * n);
    s->unpivoted_rows = take(&room, PANEL * n);
    return GPUSPK_OK;
}

/* Finishes a column of the panel that begins at `first`, and has `shared` segments before it. */
static gpuspk_status eliminate_column(state *s, int first, int shared, int column) {
    const gpuspk_elimination *job = s->job;
    const slu_routines *slu = job->slu;
    const int64_t at = (int64_t)(column - first) * s->n;
    int *starts = s->segment_starts + at, count = shared, keeps_pivots = false, pivot_row;
    double *values = s->columns + at;
    if (slu->search_column(s->n, column, job->row_places, &count, s->unpivoted_rows + at,
                           s->segments, starts, s->pruned_ends, s->marks, s->parents, s->resume_at,
                           s->factors) ||
        slu->update_column(column, count - shared, values, s->spare, s->segments + shared, starts,
                           first, s->factors, &s->counts) ||
        slu->store_upper(column, count, s->segments, starts, job->row_places, values, s->factors))
        return OUT_OF_MEMORY;
    if (slu->pivot(column, job->on_diagonal ? 0.01 : 1, &keeps_pivots, job->row_places, NULL,
                   s->diagonal_rows, &pivot_row, s->factors, &s->counts))
        return FAIL(GPUSPK_ERROR_SINGULAR, "a pivot is exactly zero");
    slu->prune(column, job->row_places, pivot_row, count, s->segments, starts, s->pruned_ends,
               s->factors);
    for (int i = 0; i < count; i++)
        starts[s->segments[i]] = NONE;
    return GPUSPK_OK;
}

static gpuspk_status eliminate_panels(state *s) {
    const gpuspk_elimination *job = s->job;
    slu_factors *f = s->factors;
    for (int i = 0; i < s->n; i++) {
        s->diagonal_rows[job->column_places[i]] = i;
        job->row_places[i] = NONE;
    }
    f->supernodes[0] = NONE;
    f->first_columns[0] = f->lower_row_offsets[0] = f->lower_value_offsets[0] = 0;
    f->upper_offsets[0] = 0;
    for (int first = 0, width, shared; first < s->n; first += width) {
        /* A list of unpivoted rows ends with NONE. Before the first pivot it may hold all n rows,
         * and then the next column's list must be empty. */
        width = first == 0 ? 1 : (int)min64(PANEL, s->n - first);
        TRY(gpuspk_report_progress(job->progress, job->progress_user, first, s->n));
        job->slu->search_panel(s->n, width, first, &s->permuted, job->row_places, &shared,
                               s->columns, s->unpivoted_rows, s->segments, s->segment_starts,
                               s->pruned_ends, s->marks, s->parents, s->resume_at, f);
        job->slu->update_panel(s->n, width, first, shared, s->columns, s->spare, s->segments,
                               s->segment_starts, f, &s->counts);
        for (int column = first; column < first + width; column++)
            TRY(eliminate_column(s, first, shared, column));
    }
    job->slu->renumber_lower(s->n, job->row_places, f);
    return GPUSPK_OK;
}

/* The layout of SuperLU's integer work space differs between versions, so it stays unused. */
static gpuspk_status eliminate_in_new_factors(state *s) {
    const slu_routines *slu = s->job->slu;
    const slu_columns *store = s->job->matrix->store;
    int *integers = NULL;
    double *reals = NULL;
    gpuspk_status status;
    if (slu->allocate(SLU_NEW_FACTORS, NULL, 0, s->n, s->n, store->entries, PANEL,
                      slu->setting(SLU_FILL_RATIO), NULL, NULL, s->factors, &integers, &reals)) {
        status = OUT_OF_MEMORY;
    } else {
        slu->divide_reals(s->n, PANEL, reals, &s->columns, &s->spare);
        status = eliminate_panels(s);
    }
    slu->free_work(integers, reals, s->factors);
    return status;
}

/* Threads do not pay in SuperLU's small calls of the BLAS, and would change the bits. */
gpuspk_status gpuspk_eliminate(gpuspk_context *ctx, const gpuspk_elimination *job,
                               slu_factors *factors) {
    const slu_routines *slu = job->slu;
    state s = {job, factors, .n = job->matrix->cols};
    slu_options options;
    TRY(make_lists(ctx, &s));
    slu->default_options(&options);
    options.symmetric_mode = job->on_diagonal;
    int *tree = s.parents; /* which is not needed afterwards */
    slu->permute(&options, job->matrix, job->column_places, tree, &s.permuted);
    slu->start_counts(&s.counts);
    const int threads = gpuspk_exchange_threads(1);
    const gpuspk_status status = eliminate_in_new_factors(&s);
    gpuspk_exchange_threads(threads);
    slu->free_counts(&s.counts);
    slu->free_permuted(&s.permuted);
    return status;
}

void gpuspk_free_slu_factors(const slu_routines *slu, slu_factors *f) {
    void *arrays[] = {f->first_columns,     f->supernodes,   f->lower_rows,
                      f->lower_row_offsets, f->lower_values, f->lower_value_offsets,
                      f->upper_values,      f->upper_rows,   f->upper_offsets};
    for (int i = 0; i < GPUSPK_COUNT(arrays); i++)
        if (arrays[i])
            slu->free_array(arrays[i]);
}
