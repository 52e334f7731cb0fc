/* A sparse matrix times several dense columns, by tiles. A row's sums for a block of columns stay
 * in registers. Reading the rows of x bounds it. */
#include "backend_omp/kernels/simd.h"

enum { MOST_VECTORS = 8, ENTRIES_AHEAD = 8 };

typedef struct {
    const int32_t *columns;
    const real *values, *x;
    int64_t x_stride;
    int entries; /* of the tile */
} tile_view;

/* out = alpha * (the entries [from, to) times x) + beta * out, for COUNT vectors of BYTES. */
#define DEFINE_BLOCK(name, BYTES)                                                                  \
    ALWAYS_INLINE void name(const int COUNT, const tile_view *t, int from, int to, int64_t col,    \
                            real alpha, real beta, real *out) {                                    \
        typedef real part __attribute__((vector_size(BYTES), aligned(sizeof(real)), may_alias));   \
        part sums[MOST_VECTORS] = {0}, *results = (part *)(out + col);                             \
        for (int i = from; i < to; i++) {                                                          \
            const part *in = (const part *)(t->x + t->columns[i] * t->x_stride + col);             \
            const int64_t later =                                                                  \
                t->columns[i + ENTRIES_AHEAD < t->entries ? i + ENTRIES_AHEAD : i];                \
            UNROLL for (int byte = 0; byte < COUNT * (int)(BYTES); byte += 64)                     \
                prefetch(t->x, later * t->x_stride + col + byte / (int)sizeof(real));              \
            UNROLL for (int v = 0; v < COUNT; v++) sums[v] += t->values[i] * in[v];                \
        }                                                                                          \
        UNROLL for (int v = 0; v < COUNT; v++) results[v] =                                        \
            beta == 0 ? alpha * sums[v] : alpha * sums[v] + beta * results[v];                     \
    }
DEFINE_BLOCK(whole_vectors, VECTOR_BYTES)
DEFINE_BLOCK(of_32_bytes, 32)
DEFINE_BLOCK(of_16_bytes, 16)
DEFINE_BLOCK(single_columns, sizeof(real))

/* Takes the next block of columns through all rows of the tile, if that many are left. */
#define TRY_BLOCK(name, count, columns)                                                            \
    while (job->width - col >= (columns)) {                                                        \
        int from = 0;                                                                              \
        for (int row = 0; row < extent.rows; from = ends[row++])                                   \
            name(count, &t, from, ends[row], col, alpha, beta, y + row * y_stride);                \
        name(count, &t, from, extent.entries, col, 1, 0, carry);                                   \
        col += (columns);                                                                          \
    }

static void multiply_tile(const gpuspk_tiling *tiling, const gpuspk_sparse_job *job, int64_t tile) {
    const tile_extent extent = extent_of(tiling, tile);
    const tile_view t = {job->matrix.columns + extent.first_entry,
                         (const real *)job->matrix.values + extent.first_entry, job->x,
                         job->x_stride, extent.entries};
    const uint16_t *ends = tiling->ends + extent.first_row;
    const real alpha = (real)job->alpha, beta = (real)job->beta;
    const int64_t y_stride = job->y_stride;
    real *y = (real *)job->y + extent.first_row * y_stride,
         *carry = (real *)job->carries + tile * job->width;
    int64_t col = 0;
    TRY_BLOCK(whole_vectors, MOST_VECTORS, MOST_VECTORS * LANES)
    TRY_BLOCK(whole_vectors, 4, 4 * LANES)
    TRY_BLOCK(whole_vectors, 2, 2 * LANES)
    TRY_BLOCK(whole_vectors, 1, LANES)
#if VECTOR_BYTES > 32
    TRY_BLOCK(of_32_bytes, 1, 256 / GPUSPK_REAL_BITS)
#endif
    TRY_BLOCK(of_16_bytes, 1, 128 / GPUSPK_REAL_BITS)
    TRY_BLOCK(single_columns, 3, 3)
    TRY_BLOCK(single_columns, 2, 2)
    TRY_BLOCK(single_columns, 1, 1)
}

void KERNEL_NAME(multiply_columns)(const gpuspk_tiling *tiling, const gpuspk_sparse_job *job,
                                   int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; tile++)
        multiply_tile(tiling, job, tile);
}
