/* The arithmetic assignment operators, and transposition in registers. */
#include "backend_omp/kernels/simd.h"

ALWAYS_INLINE void combine_row(gpuspk_assign_op op, int64_t count, real *to, int64_t to_stride,
                               const real *from, int64_t from_stride) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        to[i * to_stride] = JOIN(REAL_NAME, combine)(op, to[i * to_stride], from[i * from_stride]);
}

enum { LINE = 64 / sizeof(real), FLAT_AHEAD = 64 * LINE };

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
        if (to.col_stride == 1 && from.col_stride == 1)
            combine_lines(op, cols, out, rows > 1 ? to.row_stride : FLAT_AHEAD, in,
                          rows > 1 ? from.row_stride : FLAT_AHEAD);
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
        int64_t i = 0;
#if VECTOR_BYTES > 16
        i = min64(cols, (int64_t)(-(uintptr_t)out % 64 / sizeof(real)));
        if (i > 0) { /* the lines at both ends are shared, and have to be read */
            prefetch(out, 4 * to.row_stride);
            prefetch(out, 4 * to.row_stride + cols - 1);
            memcpy(out, in, (size_t)i * sizeof(real));
        }
        for (const int64_t end = cols - (cols - i) % LINE; i < end; i += LANES)
            INTRINSIC(stream)(out + i, load(in + i));
#endif
        memcpy(out + i, in + i, (size_t)(cols - i) * sizeof(real));
    }
#if VECTOR_BYTES > 16
    _mm_sfence();
#endif
}

/* Transposition works on squares of SIDE x SIDE, with at most 32 bytes to a side. */
#define SIDE ((VECTOR_BYTES > 16 ? 256 : 128) / GPUSPK_REAL_BITS)
typedef real side __attribute__((vector_size(SIDE * sizeof(real))));

#if SIDE == 8
#define LOW_PAIRS(a, b) __builtin_shufflevector(a, b, 0, 8, 1, 9, 4, 12, 5, 13)
#define HIGH_PAIRS(a, b) __builtin_shufflevector(a, b, 2, 10, 3, 11, 6, 14, 7, 15)
#define LOW_HALVES(a, b) __builtin_shufflevector(a, b, 0, 1, 2, 3, 8, 9, 10, 11)
#define HIGH_HALVES(a, b) __builtin_shufflevector(a, b, 4, 5, 6, 7, 12, 13, 14, 15)
#elif SIDE == 4 && GPUSPK_REAL_BITS == 64
#define LOW_PAIRS(a, b) __builtin_shufflevector(a, b, 0, 4, 2, 6)
#define HIGH_PAIRS(a, b) __builtin_shufflevector(a, b, 1, 5, 3, 7)
#define LOW_HALVES(a, b) __builtin_shufflevector(a, b, 0, 1, 4, 5)
#define HIGH_HALVES(a, b) __builtin_shufflevector(a, b, 2, 3, 6, 7)
#elif SIDE == 4
#define LOW_PAIRS(a, b) __builtin_shufflevector(a, b, 0, 4, 1, 5)
#define HIGH_PAIRS(a, b) __builtin_shufflevector(a, b, 2, 6, 3, 7)
#else
#define LOW_PAIRS(a, b) __builtin_shufflevector(a, b, 0, 2)
#define HIGH_PAIRS(a, b) __builtin_shufflevector(a, b, 1, 3)
#endif

/* Interleaving transposes the squares within each 16 bytes; then their halves change places. */
ALWAYS_INLINE void transpose_square(real *to, int64_t pitch, const real *from, int64_t stride) {
    enum { SMALL = 128 / GPUSPK_REAL_BITS };
    side v[SIDE], mixed[SIDE];
    UNROLL for (int i = 0; i < SIDE; i++) memcpy(&v[i], from + i * stride, sizeof(side));
    UNROLL for (int round = 1; round < SMALL; round *= 2) {
        UNROLL for (int i = 0; i < SIDE; i += 2) {
            const int first = i / SMALL * SMALL + i % SMALL / 2;
            mixed[i] = LOW_PAIRS(v[first], v[first + SMALL / 2]);
            mixed[i + 1] = HIGH_PAIRS(v[first], v[first + SMALL / 2]);
        }
        UNROLL for (int i = 0; i < SIDE; i++) v[i] = mixed[i];
    }
#ifdef LOW_HALVES
    UNROLL for (int i = 0; i < SMALL; i++) {
        v[i] = LOW_HALVES(mixed[i], mixed[i + SMALL]);
        v[i + SMALL] = HIGH_HALVES(mixed[i], mixed[i + SMALL]);
    }
#endif
    UNROLL for (int i = 0; i < SIDE; i++) memcpy(to + i * pitch, &v[i], sizeof(side));
}

void KERNEL_NAME(gather)(int64_t rows, int64_t cols, void *to, int64_t pitch, gpuspk_patch from) {
    real *out = to;
    const real *in = from.data;
    if (from.row_stride != 1 || from.col_stride == 1 || rows < SIDE || cols < SIDE) {
        ISA_NAME(convert)(rows, cols, REAL_DTYPE, (gpuspk_patch){to, pitch, 1}, REAL_DTYPE, from);
        return;
    }
    /* A few long streams suit the hardware's prefetcher. The last square on each axis steps back.
     */
    for (int64_t next_col = 0; next_col < cols; next_col += SIDE) {
        const int64_t col = min64(next_col, cols - SIDE);
        for (int64_t next_row = 0; next_row < rows; next_row += SIDE) {
            const int64_t row = min64(next_row, rows - SIDE);
            transpose_square(out + row * pitch + col, pitch, in + col * from.col_stride + row,
                             from.col_stride);
        }
    }
}
