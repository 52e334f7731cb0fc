/* The tables of the CPU's SIMD kernels, which are compiled once for each instruction set and real
 * type. A kernel works on one block, on the calling thread; the files that call it divide the
 * work. */
#ifndef GPUSPK_BACKEND_OMP_SIMD_KERNELS_H
#define GPUSPK_BACKEND_OMP_SIMD_KERNELS_H

#include "backend/backend.h"
#include "backend_omp/tuning.h"

/* A rectangle of elements. Its size and type are passed beside it. */
typedef struct {
    void *data;
    int64_t row_stride, col_stride;
} gpuspk_patch;

/* A tile to transpose in. Each of its rows is a cache line of margin and then `cols` elements,
 * which fill whole lines. */
typedef struct {
    void *data;
    int64_t rows, cols;
    bool fetch_next; /* a copy prefetches each tile's source while it writes the tile before */
} gpuspk_staging;

/* Many gpuspk_partial as a structure of arrays, so that loops over them vectorise. */
enum { GPUSPK_PARTIALS = 1024 };
typedef struct {
    double value[GPUSPK_PARTIALS], second[GPUSPK_PARTIALS], third[GPUSPK_PARTIALS];
} gpuspk_partials;

static inline gpuspk_partial partial_at(const gpuspk_partials *all, int i) {
    return (gpuspk_partial){all->value[i], all->second[i], all->third[i]};
}

enum { GPUSPK_MOST_MARK_LEVELS = 5 };

/* A thread's workspace for sparse times sparse: a word for each column and, in the numeric phase,
 * the levels of marks that sparse/simd/product.c describes. All offsets are in bytes. */
typedef struct {
    int levels;
    int64_t marks[GPUSPK_MOST_MARK_LEVELS], bytes;
} product_workspace;

static inline product_workspace lay_out_workspace(const gpuspk_sparse_product_job *job) {
    product_workspace layout = {
        .bytes = round_up(job->b.cols * (job->columns ? gpuspk_dtype_size(job->b.dtype) : 4), 64)};
    for (int64_t marks = job->b.cols; job->columns && (layout.levels < 3 || marks > 8);
         marks = ceil_div(marks, 64)) {
        layout.marks[layout.levels++] = layout.bytes;
        layout.bytes += round_up(marks, 64);
    }
    return layout;
}

/* Rows of R A P that were computed to be counted, and wait to be copied to their places. */
typedef struct {
    int64_t used, capacity; /* in entries */
    int64_t *starts;        /* of each aggregate's rows, or -1 if there was no room for them */
    int32_t *columns;
    void *values;
} gpuspk_kept_rows;

/* A thread's workspace for R A P, as solver/simd/galerkin.c describes it. A line holds an element
 * for each row of an aggregate. All offsets are in bytes. */
typedef struct {
    int64_t line, partial, marks, touched, bytes;
} galerkin_workspace;

static inline galerkin_workspace lay_out_galerkin(const gpuspk_galerkin_job *job) {
    const int64_t size = gpuspk_dtype_size(job->a.dtype), aggregates = job->r.rows / job->width;
    galerkin_workspace layout = {.line = job->width == 1 ? size : round_up(job->width * size, 64)};
    layout.partial = round_up(job->r.rows * layout.line, 64);
    layout.marks = layout.partial + PARTIAL_COLUMNS * layout.line;
    layout.touched = layout.marks + round_up(aggregates, 64);
    layout.bytes = layout.touched + round_up(4 * aggregates + 64, 64);
    return layout;
}

typedef struct {
    const gpuspk_ray_set *set;
    const void *in;
    void *out;
    int64_t pitches[3]; /* of a volume to project */
} gpuspk_ray_job;

typedef struct {
    /* to op= from */
    void (*combine)(gpuspk_assign_op op, int64_t rows, int64_t cols, gpuspk_patch to,
                    gpuspk_patch from);
    /* Copies rows of unit stride with non-temporal stores, which do not read the destination. */
    void (*stream)(int64_t rows, int64_t cols, gpuspk_patch to, gpuspk_patch from);
    /* The same from columns of unit stride, to rows that are whole cache lines apart. NULL if a
     * vector is shorter than a cache line, because a tile is then faster. */
    void (*stream_transposed)(int64_t rows, int64_t cols, gpuspk_patch to, gpuspk_patch from);
    /* Rows of unit stride op= columns of unit stride. A plain copy uses non-temporal stores. */
    void (*assign_transposed)(gpuspk_assign_op op, int64_t rows, int64_t cols, gpuspk_patch to,
                              gpuspk_patch from, gpuspk_staging tile);
    /* Copies a patch to rows that are `pitch` apart; fast also when it is stored by columns. */
    void (*gather)(int64_t rows, int64_t cols, void *to, int64_t pitch, gpuspk_patch from);
    /* Computes a term from the `values` of earlier ones. It rounds `count` up to whole vectors. */
    void (*apply)(const gpuspk_term *term, int64_t count, void *const *values, void *result);
    /* Reduces each column into its partial result. For a search, an element's index is index[0] +
     * row * index[1] + col * index[2]. */
    void (*accumulate)(int op, int64_t rows, int64_t cols, gpuspk_patch from,
                       const int64_t index[3], gpuspk_partials *all);
    /* Sparse products, on a range of slices or partitions. */
    void (*multiply_slices)(const gpuspk_diagonals *plan, const gpuspk_sparse_job *job,
                            int64_t begin, int64_t end);
    void (*multiply_vector)(const gpuspk_merge_path *path, const gpuspk_sparse_job *job,
                            int64_t begin, int64_t end);
    void (*multiply_columns)(const gpuspk_merge_path *path, const gpuspk_sparse_job *job,
                             int64_t begin, int64_t end);
    /* Sparse times sparse on a range of rows. The workspace must start each job as zeros. */
    void (*multiply_rows)(const gpuspk_sparse_product_job *job, void *workspace, int64_t begin,
                          int64_t end);
    /* A range of the aggregates of R A P. The workspace must start each job as zeros. */
    void (*galerkin_rows)(const gpuspk_galerkin_job *job, void *workspace, int64_t begin,
                          int64_t end);
    /* A solver's pass over a range of elements, and its program on the sums of all ranges. */
    gpuspk_sums (*pass)(gpuspk_pass pass, const gpuspk_pass_job *job, int64_t begin, int64_t end);
    void (*finish_pass)(const gpuspk_pass_job *job, gpuspk_scalar_program program,
                        const gpuspk_sums *parts, int64_t count);
    /* Projection of a range of sorted rays, backprojection of one part, and the sum of the parts
     * for a range of the volume's rows. */
    void (*project)(const gpuspk_ray_job *job, int64_t begin, int64_t end);
    void (*backproject)(const gpuspk_ray_job *job, int32_t part);
    void (*merge_parts)(const gpuspk_ray_job *job, int64_t begin, int64_t end);
} gpuspk_real_kernels;

enum { GPUSPK_CPU_GROUPS, GPUSPK_CPU_SCATTERED, GPUSPK_CPU_SCATTERED_WIDE };
enum { GPUSPK_CPU_LANES = 4, GPUSPK_MOST_PANEL_ROWS = 32 };

/* The rows that share one expansion of a tile in registers, and the vectors of a panel's rows. */
enum { GPUSPK_TILE_ROWS = 4, GPUSPK_TILE_PANEL_VECTORS = 4 };

/* The distance between the spatially filtered signals in a thread's workspace. */
static inline int64_t mixed_pitch(const gpuspk_bank *bank) {
    return (ceil_div(GPUSPK_SCORE_TILE + bank->taps, 64) * 4 + 1) * 16;
}

typedef struct {
    const char *name;
    const gpuspk_real_kernels *f32, *f64;
    void (*convert)(int64_t rows, int64_t cols, gpuspk_dtype to_type, gpuspk_patch to,
                    gpuspk_dtype from_type, gpuspk_patch from);
    /* r -= matrix x, for an f32 matrix with unit stride on one axis. */
    void (*subtract_product)(int64_t rows, int64_t cols, gpuspk_patch matrix, const double *x,
                             double *r);

    /* A panel is [neuron][panel_rows], followed by one neuron of zeros. */
    int panel_rows;
    /* Runs a layer on a panel. Returns a bit for each row whose outputs are not all zero. */
    uint32_t (*layer)(const gpuspk_packed_layer *layer, const float *in, float *out);
    /* Some slices of a layer, on a panel or on one row. It does not set the neuron of zeros. */
    void (*slices)(const gpuspk_packed_layer *part, bool one_row, const float *in, float *out);
    /* Adds the biases to some of a row's sums, and applies the layer's activation. */
    void (*activate)(const gpuspk_packed_layer *layer, int64_t count, const float *biases,
                     float *sums);
    /* Adds the products of a sparse row's entries to its sums. */
    void (*add_entries)(const gpuspk_layer_by_input *layer, int64_t count, const int32_t *columns,
                        const float *values, float *sums);
    /* to[n][lane] = from[n][sources[lane]] for the lanes from `kept` on. */
    void (*move_lanes)(int64_t neurons, const float *from, const int32_t *sources, int kept,
                       float *to);
    /* These take the 64 outputs of the tiles in row `down`. Their inputs are filled out to whole
     * tiles. The first multiplies rows. The second multiplies a panel, [input][row], into sums of
     * [output][row]. The third writes the weights as [output][input]. */
    void (*tile_rows)(const gpuspk_tiles *tiles, int64_t down, int64_t rows, const float *in,
                      float *sums, int64_t pitch);
    void (*tile_panel)(const gpuspk_tiles *tiles, int64_t down, const float *in, float *sums);
    void (*expand_tiles)(const gpuspk_tiles *tiles, int64_t down, float *to);
    int lanes; /* of a vector of f32 */

    /* Scores a bundle on the tile of positions from `begin` on, and finds the peaks if wanted. */
    void (*score)(const gpuspk_search *search, int32_t bundle, int32_t begin, float *workspace);
    void (*select)(const gpuspk_search *search, int32_t pass, int32_t cell);
    void (*update)(const gpuspk_search *search, int32_t group, int32_t first_cell);
    void (*reference)(const gpuspk_reference_job *job, int64_t begin, int64_t end);
    /* Filters a range of rows, in the strip of channels from `channel` on. */
    void (*filter)(const gpuspk_filter_job *job, int64_t channel, int64_t begin, int64_t end);
    /* The two halves of a live batch. The first takes one template. */
    void (*extend)(const gpuspk_live_search *live, int32_t place);
    void (*pursue)(const gpuspk_live_search *live);
} gpuspk_cpu_kernels;

static inline const gpuspk_real_kernels *real_kernels(const gpuspk_cpu_kernels *kernels,
                                                      gpuspk_dtype dtype) {
    return dtype == GPUSPK_F32 ? kernels->f32 : kernels->f64;
}

extern const gpuspk_cpu_kernels gpuspk_cpu_kernels_baseline, gpuspk_cpu_kernels_avx2,
    gpuspk_cpu_kernels_avx512;

#endif
