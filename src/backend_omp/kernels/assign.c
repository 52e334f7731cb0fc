/* The arithmetic assignment operators, and copying past the cache. */
#include "backend_omp/kernels/simd.h"

ALWAYS_INLINE void combine_row(gpuspk_assign_op op, int64_t count, real *to, int64_t to_stride,
                               const real *from, int64_t from_stride) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        to[i * to_stride] = JOIN(REAL_NAME, combine)(op, to[i * to_stride], from[i * from_stride]);
}

/* One core reaches more of the memory's bandwidth on several streams than on one. */
ALWAYS_INLINE void combine_flat(gpuspk_assign_op op, int64_t count, real *to, const real *from) {
    enum { STREAMS = 3 };
    const int64_t part = count / STREAMS / LINE * LINE, rest = STREAMS * part;
    for (int64_t i = 0; i < part; i += LINE)
        UNROLL for (int s = 0; s < STREAMS; s++)
            combine_row(op, LINE, to + s * part + i, 1, from + s * part + i, 1);
    combine_row(op, count - rest, to + rest, 1, from + rest, 1);
}

/* The hardware does not foresee a jump to the next row, so each line asks for one `ahead` of it. */
ALWAYS_INLINE void combine_lines(gpuspk_assign_op op, int64_t count, real *to, int64_t to_ahead,
                                 const real *from, int64_t from_ahead) {
    int64_t i = 0;
    for (; i + LINE <= count; i += LINE) {
        prefetch(to, i + to_ahead);
        prefetch(from, i + from_ahead);
        combine_row(op, LINE, to + i, 1, from + i, 1);
    }
    prefetch(to, count - 1 + to_ahead);
    combine_row(op, count - i, to + i, 1, from + i, 1);
}

ALWAYS_INLINE void combine_rows(gpuspk_assign_op op, int64_t rows, int64_t cols, gpuspk_patch to,
                                gpuspk_patch from) {
    for (int64_t row = 0; row < rows; row++) {
        real *out = (real *)to.data + row * to.row_stride;
        const real *in = (const real *)from.data + row * from.row_stride;
        if (to.col_stride == 1 && from.col_stride == 1 && rows == 1)
            combine_flat(op, cols, out, in);
        else if (to.col_stride == 1 && from.col_stride == 1)
            combine_lines(op, cols, out, to.row_stride, in, from.row_stride);
        else if (to.col_stride == 1 && from.col_stride == 0)
            combine_row(op, cols, out, 1, &(real){*in}, 0);
        else
            combine_row(op, cols, out, to.col_stride, in, from.col_stride);
    }
}

void KERNEL_NAME(combine)(gpuspk_assign_op op, int64_t rows, int64_t cols, gpuspk_patch to,
                          gpuspk_patch from) {
    switch (op) {
    case GPUSPK_ADD: combine_rows(GPUSPK_ADD, rows, cols, to, from); break;
    case GPUSPK_SUBTRACT: combine_rows(GPUSPK_SUBTRACT, rows, cols, to, from); break;
    case GPUSPK_MULTIPLY: combine_rows(GPUSPK_MULTIPLY, rows, cols, to, from); break;
    case GPUSPK_DIVIDE: combine_rows(GPUSPK_DIVIDE, rows, cols, to, from); break;
    case GPUSPK_MINIMUM: combine_rows(GPUSPK_MINIMUM, rows, cols, to, from); break;
    default: combine_rows(GPUSPK_MAXIMUM, rows, cols, to, from);
    }
}

void KERNEL_NAME(stream)(int64_t rows, int64_t cols, gpuspk_patch to, gpuspk_patch from) {
    for (int64_t row = 0; row < rows; row++) {
        real *out = (real *)to.data + row * to.row_stride;
        const real *in = (const real *)from.data + row * from.row_stride;
        int64_t i = min64(cols, to_next_line(out));
        if (i > 0) { /* the lines at both ends are shared, and have to be read */
            prefetch(out, 4 * to.row_stride);
            prefetch(out, 4 * to.row_stride + cols - 1);
            memcpy(out, in, (size_t)i * sizeof(real));
        }
        for (const int64_t end = cols - (cols - i) % LINE; i < end; i += LANES)
            stream(out + i, load(in + i));
        memcpy(out + i, in + i, (size_t)(cols - i) * sizeof(real));
    }
    finish_streaming();
}
