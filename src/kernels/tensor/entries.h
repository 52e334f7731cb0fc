/* Steps that let an expression run on the entries of sparse matrices, and check its result. */
#ifndef GPUSPK_KERNELS_TENSOR_ENTRIES_H
#define GPUSPK_KERNELS_TENSOR_ENTRIES_H

#include "kernels/step.h"

/* A list of places in a matrix, as coordinates. */
typedef struct {
    const int32_t *rows, *columns;
} gpuspk_places;

/* Per place: writes the matrix's value there, or 0. */
typedef struct {
    gpuspk_places places;
    gpuspk_csr matrix;
    void *values;
} step_look_up_entries;

GPUSPK_INLINE void look_up_entries(const step_look_up_entries *s, int64_t begin, int64_t end) {
    const gpuspk_csr m = s->matrix;
    for (int64_t i = begin; i < end; i++) {
        const int64_t row = s->places.rows[i], column = s->places.columns[i];
        const int64_t at = find_column(m.columns, m.offsets[row], m.offsets[row + 1], column);
        const bool stored = at < m.offsets[row + 1] && m.columns[at] == column;
        store_real(s->values, m.dtype, i, stored ? load_real(m.values, m.dtype, at) : 0);
    }
}

/* Per place: copies its element of a dense matrix to `values`, or with `scatter` from there. */
typedef struct {
    gpuspk_places places;
    void *dense, *values;
    gpuspk_dtype dtype;
    int64_t row_stride, col_stride;
    bool scatter;
} step_move_elements;

GPUSPK_INLINE void move_elements(const step_move_elements *s, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i++) {
        const int64_t at = s->places.rows[i] * s->row_stride + s->places.columns[i] * s->col_stride;
        switch (s->dtype) {
#define GPUSPK_MOVE_CASE(tag, name, type)                                                          \
    case tag:                                                                                      \
        if (s->scatter)                                                                            \
            ((type *)s->dense)[at] = ((const type *)s->values)[i];                                 \
        else                                                                                       \
            ((type *)s->values)[i] = ((const type *)s->dense)[at];                                 \
        break;
            GPUSPK_EACH_DTYPE(GPUSPK_MOVE_CASE)
#undef GPUSPK_MOVE_CASE
        default: break;
        }
    }
}

/* Per element of some whole rows or columns, called lines here: writes its two coordinates. */
typedef struct {
    const int32_t *lines;
    int64_t length;
    int32_t *line_index, *place_index;
} step_list_lines;

GPUSPK_INLINE void list_lines(const step_list_lines *s, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i++) {
        s->line_index[i] = s->lines[i / s->length];
        s->place_index[i] = (int32_t)(i % s->length);
    }
}

/* Per element: finds an i64 that f64 would round, or a finite real that `narrow` would make
 * infinite. */
typedef struct {
    const void *values;
    gpuspk_dtype dtype, narrow;
    int64_t *first;
} step_find_changed;

GPUSPK_INLINE void find_changed(const step_find_changed *s, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i++) {
        bool changed;
        if (s->dtype == GPUSPK_I64) {
            const int64_t x = ((const int64_t *)s->values)[i];
            changed = (double)x == 0x1p63 || (int64_t)(double)x != x;
        } else {
            changed = overflows(s->narrow, load_real(s->values, s->dtype, i));
        }
        if (changed) {
            min_atomically(s->first, i);
            return;
        }
    }
}

#endif
