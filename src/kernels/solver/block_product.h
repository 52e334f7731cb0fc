/* Steps for multigrid's R A P where an aggregate has several columns of P. Entries then come in
 * runs of `width` columns. Given the pattern of the result's blocks, a thread sums one block in
 * registers, in the order of the left factor's entries. The cache's throughput bounds it. */
#ifndef GPUSPK_KERNELS_SOLVER_BLOCK_PRODUCT_H
#define GPUSPK_KERNELS_SOLVER_BLOCK_PRODUCT_H

#include "kernels/step.h"

/* Per offset and per run, whichever are more: writes the pattern that has an entry for each run. */
typedef struct {
    gpuspk_csr p;
    int32_t width;
    int64_t *offsets;
    int32_t *columns;
} step_list_runs;

GPUSPK_INLINE void list_runs(const step_list_runs *s, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i++) {
        if (i <= s->p.rows)
            s->offsets[i] = s->p.offsets[i] / s->width;
        if (i * s->width < s->p.entries)
            s->columns[i] = s->p.columns[i * s->width] / s->width;
    }
}

/* Per row: counts its entries, from the offsets of a pattern of square blocks. */
typedef struct {
    const int64_t *blocks;
    int32_t width;
    int64_t *counts;
} step_count_block_rows;

GPUSPK_INLINE void count_block_rows(const step_count_block_rows *s, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row++)
        s->counts[row] = (s->blocks[row / s->width + 1] - s->blocks[row / s->width]) * s->width;
}

/* `right` has an entry for each run, and `width` values to an entry. `blocks` is the pattern of the
 * result, whose values and columns are written as those of a plain matrix. */
typedef struct {
    gpuspk_csr left, right, blocks;
    int32_t width;
    int32_t *columns; /* may be NULL */
    void *values;
} gpuspk_block_product;

/* The side of the part of a block that is summed at once. It holds the rigid motions in 3-D. */
enum { GPUSPK_TILE_SIDE = 6 };

/* Adds up `rows` rows of a block from `top` on, and `count` columns from `first` on. `most_rows` is
 * a constant, so that the sums stay in registers. */
GPUSPK_INLINE void sum_tile(const gpuspk_block_product *s, gpuspk_dtype dtype, int most_rows,
                            int32_t column, int64_t top, int rows, int first, int count,
                            double (*sums)[GPUSPK_TILE_SIDE]) {
    const int64_t begin = s->left.offsets[top], end = s->left.offsets[top + 1];
    for (int64_t at = begin; at < end; at++) {
        const int64_t *own = s->right.offsets + s->left.columns[at], stop = own[1],
                      run = find_column(s->right.columns, own[0], stop, column);
        if (run == stop || s->right.columns[run] != column)
            continue;
        double terms[GPUSPK_TILE_SIDE];
        for (int k = 0; k < GPUSPK_TILE_SIDE; k++)
            terms[k] =
                k < count ? load_float(s->right.values, dtype, run * s->width + first + k) : 0;
        for (int i = 0; i < most_rows; i++) {
            const double factor =
                i < rows ? load_float(s->left.values, dtype, at + i * (end - begin)) : 0;
            for (int k = 0; k < GPUSPK_TILE_SIDE; k++)
                sums[i][k] += factor * terms[k];
        }
    }
}

/* A block has `height` rows, which share their pattern in the left factor. */
GPUSPK_INLINE void sum_result_block(const gpuspk_block_product *s, gpuspk_dtype dtype,
                                    int most_rows, int height, int64_t block) {
    const int64_t row = row_of_entry(s->blocks.offsets, s->blocks.rows, block),
                  before = s->blocks.offsets[row], length = s->blocks.offsets[row + 1] - before;
    const int32_t column = s->blocks.columns[block];
    for (int top = 0; top < height; top += most_rows)
        for (int first = 0; first < s->width; first += GPUSPK_TILE_SIDE) {
            double sums[GPUSPK_TILE_SIDE][GPUSPK_TILE_SIDE] = {{0}};
            sum_tile(s, dtype, most_rows, column, row * height + top, height - top, first,
                     s->width - first, sums);
            for (int i = 0; i < most_rows; i++)
                for (int k = 0; k < GPUSPK_TILE_SIDE; k++) {
                    const int64_t out =
                        (before * height + (top + i) * length + block - before) * s->width + first +
                        k;
                    if (top + i >= height || first + k >= s->width)
                        continue;
                    store_float(s->values, dtype, out, sums[i][k]);
                    if (s->columns)
                        s->columns[out] = column * s->width + first + k;
                }
        }
}

/* Per run of A P. */
typedef gpuspk_block_product step_multiply_row_runs;

GPUSPK_INLINE void multiply_row_runs(const step_multiply_row_runs *s, int64_t begin, int64_t end) {
    for (int64_t run = begin; run < end; run++)
        sum_result_block(s, s->left.dtype, 1, 1, run);
}

/* Per square block of R times that. */
typedef gpuspk_block_product step_multiply_blocks;

GPUSPK_INLINE void multiply_blocks(const step_multiply_blocks *s, int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; block++)
        sum_result_block(s, s->left.dtype, GPUSPK_TILE_SIDE, s->width, block);
}

#endif
