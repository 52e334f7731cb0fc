/* SuperLU reads our rows as its columns, so it factorises A'.
 *
 * It prints or exits when an allocation fails, and it reads outside its arrays when a column has no
 * entry left to pivot on. Neither may happen here. So the address space that it can need at most is
 * tried before each call, and a pattern that is singular never reaches it. Its own triangular
 * solves allocate too, so ours read the factors instead. */
#include "frontend/solver/direct/superlu.h"
#include "frontend/solver/direct/elimination.h"
#include "frontend/solver/direct/pattern.h"
#include "gpuspk/host.h"
#include "runtime/library.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct gpuspk_factors {
    gpuspk_object object;
    slu_routines slu;
    int n, *row_places, *column_places; /* of A */
    slu_factors lu;
    double *work, *weights; /* the factors are those of A with its columns weighted so */
};

#define DENSE_WEIGHT 0x1p-16
#define MEBIBYTE 1048576.0

/* An array of the factors grows by half at a time, and its length is an int. */
#define MOST_FACTOR_ENTRIES (INT32_MAX / 1.5)

static gpuspk_status need_room(double bytes) {
    void *room = mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room == MAP_FAILED)
        return FAIL(GPUSPK_ERROR_LIMIT,
                    "the direct solver may need %.0f MiB more of address space; raise the limit "
                    "(ulimit -v)",
                    bytes / MEBIBYTE);
    munmap(room, (size_t)bytes);
    return GPUSPK_OK;
}

/* SuperLU's BLAS may be OpenBLAS, which waits for ever for its buffers of 128 MiB. */
static double blas_bytes(double buffers) {
    return (64 + 136 * buffers) * MEBIBYTE;
}

static gpuspk_status open_superlu(const char *named, slu_routines *slu) {
    static const char *const files[] = {"libsuperlu.so.5", "libsuperlu.so.6", "libsuperlu.so.7"};
    const gpuspk_symbol symbols[] = {{"set_default_options", &slu->default_options},
                                     {"sp_ienv", &slu->setting},
                                     {"get_perm_c", &slu->order},
                                     {"sp_preorder", &slu->permute},
                                     {"Destroy_CompCol_Permuted", &slu->free_permuted},
                                     {"superlu_free", &slu->free_array},
                                     {"StatInit", &slu->start_counts},
                                     {"StatFree", &slu->free_counts},
                                     {"dLUMemInit", &slu->allocate},
                                     {"dSetRWork", &slu->divide_reals},
                                     {"dLUWorkFree", &slu->free_work},
                                     {"dpanel_dfs", &slu->search_panel},
                                     {"dpanel_bmod", &slu->update_panel},
                                     {"dcolumn_dfs", &slu->search_column},
                                     {"dcolumn_bmod", &slu->update_column},
                                     {"dcopy_to_ucol", &slu->store_upper},
                                     {"dpivotL", &slu->pivot},
                                     {"dpruneL", &slu->prune},
                                     {"fixupL", &slu->renumber_lower}};
    char earlier_error[GPUSPK_MESSAGE_BYTES]; /* which a call that succeeds must leave alone */
    snprintf(earlier_error, sizeof earlier_error, "%s", gpuspk_last_error());
    TRY(need_room(blas_bytes((double)sysconf(_SC_NPROCESSORS_CONF))));
    if (named)
        return gpuspk_library_open(NULL, named, "the SuperLU that GPUSPK_SUPERLU names", symbols,
                                   GPUSPK_COUNT(symbols));
    for (int i = 0; i < GPUSPK_COUNT(files); i++)
        if (gpuspk_library_open(NULL, files[i], "SuperLU", symbols, GPUSPK_COUNT(symbols)) ==
            GPUSPK_OK) {
            gpuspk_set_error("%s", earlier_error);
            return GPUSPK_OK;
        }
    return FAIL(GPUSPK_ERROR_UNAVAILABLE, "SuperLU 5, 6 or 7 was not found; install it (Debian's "
                                          "libsuperlu-dev), or name it in GPUSPK_SUPERLU");
}

/* Opening costs as much as a small factorisation, so the first thread to find the system's library
 * leaves its routines for later calls. */
static gpuspk_status find_routines(slu_routines *slu) {
    static slu_routines usual;
    static atomic_flag claimed = ATOMIC_FLAG_INIT;
    static atomic_bool known;
    const char *named = secure_getenv("GPUSPK_SUPERLU");
    if (named && *named)
        return open_superlu(named, slu);
    if (atomic_load(&known)) {
        *slu = usual;
        return GPUSPK_OK;
    }
    TRY(open_superlu(NULL, slu));
    if (!atomic_flag_test_and_set(&claimed)) {
        usual = *slu;
        atomic_store(&known, true);
    }
    return GPUSPK_OK;
}

static void dispose(void *object) {
    gpuspk_factors *f = object;
    gpuspk_free_slu_factors(&f->slu, &f->lu);
    free(f->row_places);
    free(f->work);
    free(f);
}

/* The factors are in the host's memory, which only on the CPU is the context's. */
static gpuspk_status check_cost(const gpuspk_context *ctx, gpuspk_fill fill,
                                double most_operations) {
    const bool own = ctx->backend->space == GPUSPK_HOST;
    const double bytes = 24 * fill.entries,
                 room = (double)(own ? min64(ctx->memory_total, gpuspk_pool_allowance(ctx))
                                     : gpuspk_host_memory());
    if (bytes > room)
        return FAIL(GPUSPK_ERROR_LIMIT,
                    "there are %.0f bytes for the factors, but at least %.0f are needed", room,
                    bytes + (own ? (double)ctx->pool.in_use : 0));
    if (fill.entries > MOST_FACTOR_ENTRIES || 2 * fill.operations > most_operations)
        return FAIL(GPUSPK_ERROR_LIMIT,
                    "the factors would have %.2g entries, and take %.2g operations",
                    2 * fill.entries, 2 * fill.operations);
    return GPUSPK_OK;
}

/* SuperLU reserves 630 bytes for each entry of A at first, and 400 a row to work in. While its
 * arrays grow, they take at most 80 bytes for each entry in the bound on one factor. */
static gpuspk_status need_factor_room(const gpuspk_host_matrix *a, int *places) {
    const double fixed = 640.0 * entries_of(a) + 500.0 * a->rows + blas_bytes(1);
    gpuspk_fill most = {0.5 * a->rows * (a->rows + 1.0), 0};
    if (need_room(fixed + 80 * fmin(most.entries, INT32_MAX)) == GPUSPK_OK)
        return GPUSPK_OK;
    TRY(gpuspk_count_fill(a, PATTERN_PRODUCT, false, places, &most));
    return need_room(fixed + 80 * fmin(most.entries, INT32_MAX));
}

static slu_matrix transpose_of(const gpuspk_host_matrix *a, slu_columns *store) {
    *store = (slu_columns){entries_of(a), a->values, a->columns, a->offsets};
    return (slu_matrix){SLU_COLUMNS, SLU_DOUBLE, SLU_GENERAL, a->cols, a->rows, store};
}

/* Orders the rows of the core, and puts the dense ones after them. */
static gpuspk_status order_rows(gpuspk_factors *f, const gpuspk_host_matrix *core,
                                const bool *dense, bool on_diagonal) {
    slu_columns store;
    slu_matrix transpose = transpose_of(core, &store);
    int *by_place, place = 0;
    TRY(HOST_SCRATCH(f->object.ctx, f->n, by_place));
    TRY(need_room(32.0 * entries_of(core) + 128.0 * f->n + 4 * MEBIBYTE));
    if (entries_of(core) > 0)
        f->slu.order(on_diagonal ? SLU_MINIMUM_DEGREE : SLU_COLAMD, &transpose, f->row_places);
    for (int row = 0; row < f->n; row++)
        by_place[entries_of(core) > 0 ? f->row_places[row] : row] = row;
    for (int late = 0; late < 2; late++)
        for (int i = 0; i < f->n; i++)
            if (dense[by_place[i]] == late)
                f->row_places[by_place[i]] = place++;
    return GPUSPK_OK;
}

/* A pivot in a dense column would fill all the rows that it meets, so those columns are made to
 * look small. Refinement wins back the digits that this may cost. */
static gpuspk_status weigh_columns(gpuspk_factors *f, const gpuspk_host_matrix *a,
                                   const bool *dense, double **values) {
    TRY(HOST_SCRATCH(f->object.ctx, entries_of(a), *values));
    for (int column = 0; column < f->n; column++)
        f->weights[column] = dense[column] ? DENSE_WEIGHT : 1;
    for (int at = 0; at < entries_of(a); at++)
        (*values)[at] = a->values[at] * f->weights[a->columns[at]];
    return GPUSPK_OK;
}

static gpuspk_status factorise(gpuspk_factors *f, const gpuspk_host_matrix *a,
                               const gpuspk_factor_limits *limits) {
    const gpuspk_host_matrix *core;
    slu_columns store;
    slu_matrix transpose = transpose_of(a, &store);
    gpuspk_fill fill;
    bool *dense;
    TRY(find_routines(&f->slu));
    TRY(gpuspk_host_matrix_core(a, &dense, &core));
    const bool on_diagonal = gpuspk_suits_diagonal_pivots(core);
    TRY(order_rows(f, core, dense, on_diagonal));
    TRY(gpuspk_count_fill(on_diagonal ? a : core, on_diagonal ? PATTERN_SUM : PATTERN_PRODUCT,
                          on_diagonal, f->row_places, &fill));
    TRY(check_cost(f->object.ctx, fill, limits->most_operations));
    TRY(weigh_columns(f, a, dense + f->n, &store.values));
    TRY(need_factor_room(a, f->row_places));
    const gpuspk_elimination job = {
        &f->slu,          &transpose,       on_diagonal,          f->row_places,
        f->column_places, limits->progress, limits->progress_user};
    return gpuspk_eliminate(f->object.ctx, &job, &f->lu);
}

gpuspk_status gpuspk_factorise(const gpuspk_host_matrix *a, const gpuspk_factor_limits *limits,
                               gpuspk_factors **factors) {
    gpuspk_context *ctx = a->object.ctx;
    TRY(gpuspk_object_new(ctx, sizeof **factors, dispose, factors));
    const gpuspk_object *mark = ctx->temporaries;
    gpuspk_factors *f = *factors;
    bool regular;
    f->n = a->rows;
    TRY(gpuspk_host_zeros(2 * (int64_t)f->n, sizeof *f->row_places, &f->row_places));
    TRY(gpuspk_host_zeros(2 * (int64_t)f->n, sizeof *f->work, &f->work));
    f->column_places = f->row_places + f->n;
    f->weights = f->work + f->n;
    TRY(gpuspk_has_full_matching(a, &regular));
    gpuspk_drop_temporaries(ctx, mark);
    if (!regular)
        return FAIL(GPUSPK_ERROR_SINGULAR, "its pattern of entries makes it singular");
    if (f->n > 0)
        TRY(factorise(f, a, limits));
    gpuspk_drop_temporaries(ctx, mark);
    return GPUSPK_OK;
}

static inline double gathered_dot(const double *values, const int *rows, int count,
                                  const double *x) {
    double sums[4] = {0};
    int i = 0;
    for (; i + 4 <= count; i += 4)
        for (int lane = 0; lane < 4; lane++)
            sums[lane] += values[i + lane] * x[rows[i + lane]];
    for (; i < count; i++)
        sums[0] += values[i] * x[rows[i]];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/* A is U' L' in the order of the places. A supernode's columns share one list of rows, which begins
 * with those columns themselves. */
void gpuspk_substitute(const gpuspk_factors *f, double *b) {
    const slu_factors *lu = &f->lu;
    double *x = f->work;
    for (int i = 0; i < f->n; i++)
        x[f->row_places[i]] = b[i];
    for (int j = 0; j < f->n; j++) {
        const int first = lu->first_columns[lu->supernodes[j]], above = lu->upper_offsets[j];
        const double *column = lu->lower_values + lu->lower_value_offsets[j];
        x[j] -= gathered_dot(lu->upper_values + above, lu->upper_rows + above,
                             lu->upper_offsets[j + 1] - above, x) +
                gathered_dot(column, lu->lower_rows + lu->lower_row_offsets[first], j - first, x);
        x[j] /= column[j - first];
    }
    for (int j = f->n - 1; j >= 0; j--) {
        const int first = lu->first_columns[lu->supernodes[j]], skipped = j - first + 1;
        const int below = lu->lower_row_offsets[first] + skipped;
        x[j] -= gathered_dot(lu->lower_values + lu->lower_value_offsets[j] + skipped,
                             lu->lower_rows + below, lu->lower_row_offsets[first + 1] - below, x);
    }
    for (int i = 0; i < f->n; i++)
        b[i] = x[f->column_places[i]] * f->weights[i];
}
