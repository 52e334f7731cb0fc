/* Steps that store a matrix as slices of jagged diagonals (Saad, "Krylov subspace methods on
 * supercomputers", 1989), with the rows sorted by length within windows, as in SELL-C-sigma
 * (Kreutzer et al., 2014).
 *
 * A slice is GPUSPK_SLICE rows that follow each other in that order, one for each lane of a warp.
 * It holds the first entry of each of its rows, then the second of those that have two, and so on,
 * with no padding. Long rows stay in the CSR arrays, and are sorted as if they were empty. */
#ifndef GPUSPK_KERNELS_SPARSE_JAGGED_H
#define GPUSPK_KERNELS_SPARSE_JAGGED_H

#include "kernels/sparse/diagonals.h"

/* A byte numbers a window's rows. */
enum { GPUSPK_WINDOW = 256, GPUSPK_LONGEST_JAGGED = 128, GPUSPK_LONG_ROW = 255 };

typedef struct {
    uint8_t length; /* or GPUSPK_LONG_ROW */
    uint8_t row;    /* within its window */
} __attribute__((aligned(2))) gpuspk_jagged_row;

typedef struct {
    int64_t slices; /* of whole windows, whose rows past the matrix's last are empty */
    gpuspk_jagged_row *rows;
    int64_t *first_value, *first_column; /* per slice, and one more */
    int32_t *bases; /* per slice: what its 16-bit columns count from, or -1 if they have 32 bits */
    uint16_t *columns;
    void *values; /* both have room for a slice's lanes to read past the end */
} gpuspk_jagged;

/* The long rows' entries, minus the longest's length, and the sum of the slices' widths. */
typedef struct {
    int64_t long_entries, longest, steps;
} gpuspk_jagged_census;

typedef struct {
    gpuspk_csr matrix;
    gpuspk_jagged out;
    gpuspk_jagged_census *census;
} step_order_jagged, step_measure_jagged, step_pack_jagged;

GPUSPK_INLINE int jagged_length(gpuspk_jagged_row row) {
    return row.length == GPUSPK_LONG_ROW ? 0 : row.length;
}

GPUSPK_INLINE int64_t length_of_row(const gpuspk_csr *matrix, int64_t row) {
    return row < matrix->rows ? matrix->offsets[row + 1] - matrix->offsets[row] : 0;
}

/* Per row of every window: puts it after the longer ones, and after the earlier equal ones. */
GPUSPK_INLINE void order_jagged(const step_order_jagged *s, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row++) {
        const int64_t window = row - row % GPUSPK_WINDOW, length = length_of_row(&s->matrix, row);
        const bool is_long = length > GPUSPK_LONGEST_JAGGED;
        const gpuspk_jagged_row own = {(uint8_t)(is_long ? (int64_t)GPUSPK_LONG_ROW : length),
                                       (uint8_t)(row - window)};
        int place = 0;
        int64_t from = s->matrix.offsets[window];
        for (int i = 0; i < GPUSPK_WINDOW; i++) {
            const int64_t to = s->matrix.offsets[min64(window + i + 1, s->matrix.rows)];
            const int other = (int)(to - from);
            place +=
                (other > GPUSPK_LONGEST_JAGGED ? 0 : other) + (i < own.row) > jagged_length(own);
            from = to;
        }
        s->out.rows[window + place] = own;
        if (is_long) {
            add_atomically(&s->census->long_entries, length);
            min_atomically(&s->census->longest, -length);
        }
    }
}

/* The matrix's first entry of the row at a place in the order. */
GPUSPK_INLINE int64_t jagged_source(const step_pack_jagged *s, int64_t place) {
    return s->matrix.offsets[place - place % GPUSPK_WINDOW + s->out.rows[place].row];
}

/* Per slice: finds its base, and counts its values and the 16-bit words of its columns. */
GPUSPK_INLINE void measure_jagged(const step_measure_jagged *s, int64_t begin, int64_t end) {
    for (int64_t slice = begin; slice < end; slice++) {
        const gpuspk_jagged_row *rows = s->out.rows + slice * GPUSPK_SLICE;
        int64_t entries = 0, lowest = s->matrix.cols, highest = 0;
        for (int lane = 0; lane < GPUSPK_SLICE && jagged_length(rows[lane]) > 0; lane++) {
            const int32_t *columns =
                s->matrix.columns + jagged_source(s, slice * GPUSPK_SLICE + lane);
            lowest = min64(lowest, columns[0]);
            highest = max64(highest, columns[rows[lane].length - 1]);
            entries += rows[lane].length;
        }
        const bool narrow = highest - lowest <= UINT16_MAX;
        s->out.bases[slice] = narrow ? (int32_t)lowest : -1;
        s->out.first_value[slice] = entries;
        s->out.first_column[slice] = narrow ? round_up(entries, 2) : 2 * entries;
        add_across_warp(&s->census->steps, jagged_length(rows[0]));
    }
}

/* Per lane of every slice: copies its row's values, and its columns unless out.columns is NULL. */
GPUSPK_INLINE void pack_jagged(const step_pack_jagged *s, int64_t begin, int64_t end) {
    const gpuspk_jagged *out = &s->out;
    for (int64_t place = begin; place < end; place++) {
        const int64_t slice = place / GPUSPK_SLICE;
        const gpuspk_jagged_row *rows = out->rows + slice * GPUSPK_SLICE;
        const int length = jagged_length(out->rows[place]);
        const int64_t source = length > 0 ? jagged_source(s, place) : 0;
        const int64_t values = out->first_value[slice], words = out->first_column[slice];
        const int32_t base = out->bases[slice];
        for (int i = 0, at = (int)(place % GPUSPK_SLICE), lanes = GPUSPK_SLICE; i < length;
             i++, at += lanes) {
            while (jagged_length(rows[lanes - 1]) <= i)
                lanes--;
            store_float(out->values, s->matrix.dtype, values + at,
                        load_float(s->matrix.values, s->matrix.dtype, source + i));
            if (out->columns && base >= 0)
                out->columns[words + at] = (uint16_t)(s->matrix.columns[source + i] - base);
            else if (out->columns)
                ((int32_t *)(out->columns + words))[at] = s->matrix.columns[source + i];
        }
    }
}

#endif
