/* Matching pursuit and preprocessing. Threads take tiles of positions and templates, or chunks of
 * samples. Their sizes do not depend on the number of threads, so neither do the results. */
#include "backend_omp/cpu.h"

typedef struct {
    const gpuspk_cpu_kernels *kernels;
    const gpuspk_search *search;
    float *workspaces;
    int32_t pass;
} searching;

/* Neighbouring bundles read much the same channels, so they are consecutive items. */
static void score_tiles(const void *job, int64_t begin, int64_t end, int worker) {
    const searching *j = job;
    const gpuspk_search *s = j->search;
    const int64_t bundles = s->end_bundle - s->first_bundle;
    for (int64_t i = begin; i < end; i++)
        j->kernels->score(s, s->first_bundle + (int32_t)(i % bundles),
                          (int32_t)(i / bundles * GPUSPK_SCORE_TILE),
                          j->workspaces + mixed_pitch(&s->bank) * GPUSPK_FILTERS * worker);
}

static gpuspk_status score(gpuspk_context *ctx, const gpuspk_search *s) {
    const int64_t items =
        ceil_div(s->positions, GPUSPK_SCORE_TILE) * (s->end_bundle - s->first_bundle);
    const int workers = workers_for(ctx->threads, items, BUNDLE_GRAIN);
    searching job = {kernels_of(ctx), s, NULL, 0};
    TRY(SCRATCH(ctx, mixed_pitch(&s->bank) * GPUSPK_FILTERS * workers, job.workspaces));
    gpuspk_parallel_queue(workers, items, BUNDLE_GRAIN, score_tiles, &job);
    return GPUSPK_OK;
}

static void select_cells(const void *job, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const searching *j = job;
    for (int32_t cell = (int32_t)begin; cell < end; cell++)
        if (is_dirty(j->search, cell << j->search->cell_bits, j->pass))
            j->kernels->select(j->search, j->pass, cell);
}

/* The tiles of a group read the same cross-correlations, so they are consecutive items. */
static void update_tiles(const void *job, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const searching *j = job;
    const int64_t tiles = ceil_div(cells_of(j->search), GPUSPK_UPDATE_CELLS);
    for (int64_t i = begin; i < end; i++)
        j->kernels->update(j->search, (int32_t)(i / tiles),
                           (int32_t)(i % tiles * GPUSPK_UPDATE_CELLS));
}

static gpuspk_status pass(gpuspk_context *ctx, const gpuspk_search *s, int32_t number) {
    const searching job = {kernels_of(ctx), s, NULL, number};
    const int64_t tiles = ceil_div(cells_of(s), GPUSPK_UPDATE_CELLS) * s->bank.groups;
    gpuspk_parallel_queue(workers_for(ctx->threads, cells_of(s), PEAK_GRAIN), cells_of(s),
                          PEAK_GRAIN, select_cells, &job);
    close_pass(s->state, number);
    if (!is_settled(s->state, number + 1))
        gpuspk_parallel_queue(workers_for(ctx->threads, tiles, 2), tiles, 2, update_tiles, &job);
    return GPUSPK_OK;
}

typedef struct {
    const gpuspk_cpu_kernels *kernels;
    const gpuspk_reference_job *reference;
    const gpuspk_filter_job *filter;
} preparing;

static void reference_rows(const void *job, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const preparing *j = job;
    j->kernels->reference(j->reference, begin, end);
}

static gpuspk_status reference(gpuspk_context *ctx, const gpuspk_reference_job *job) {
    gpuspk_parallel_ranges(workers_for(ctx->threads, job->rows, SAMPLE_GRAIN), job->rows,
                           reference_rows, &(preparing){kernels_of(ctx), job, NULL});
    return GPUSPK_OK;
}

static int64_t chunk_of(const gpuspk_filter_job *f) {
    return f->state ? f->rows : SETTLINGS_IN_A_CHUNK * f->filter.settling;
}

/* The filter is recursive, so each chunk starts early enough for its state to settle. */
static void filter_chunks(const void *job, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const preparing *j = job;
    const gpuspk_filter_job *f = j->filter;
    const int64_t strips = ceil_div(f->channels, GPUSPK_FILTER_STRIP), chunk = chunk_of(f);
    for (int64_t i = begin; i < end; i++) {
        const int64_t first = f->begin + i / strips * chunk;
        j->kernels->filter(f, i % strips * GPUSPK_FILTER_STRIP, first,
                           min64(first + chunk, f->rows));
    }
}

static gpuspk_status filter(gpuspk_context *ctx, const gpuspk_filter_job *job) {
    const int64_t items = ceil_div(job->channels, GPUSPK_FILTER_STRIP) *
                          ceil_div(job->rows - job->begin, chunk_of(job));
    gpuspk_parallel_ranges(workers_for(ctx->threads, job->rows < SAMPLE_GRAIN ? 1 : items, 1),
                           items, filter_chunks, &(preparing){kernels_of(ctx), NULL, job});
    return GPUSPK_OK;
}

const gpuspk_spikes_table gpuspk_omp_spikes = {1, 0, NULL, score, pass, reference, filter};
