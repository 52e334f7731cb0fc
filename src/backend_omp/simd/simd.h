/* Portable vectors for the instruction set (GPUSPK_ISA) and the real type (GPUSPK_REAL_BITS) that a
 * kernel's file is being compiled for, and the kernels' prototypes. ISA_NAME() and KERNEL_NAME()
 * give each compilation its own symbols. */
#ifndef GPUSPK_BACKEND_OMP_SIMD_SIMD_H
#define GPUSPK_BACKEND_OMP_SIMD_SIMD_H

#include "backend_omp/simd/kernels.h"

#include <string.h>

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif
#if VECTOR_BYTES > 16
#include <immintrin.h>
#endif

#if GPUSPK_REAL_BITS == 64
typedef double real;
typedef int64_t real_bits;
#define REAL_NAME f64
#define REAL_DTYPE GPUSPK_F64
#define LANES (VECTOR_BYTES / 8)
#else
typedef float real;
typedef int32_t real_bits;
#define REAL_NAME f32
#define REAL_DTYPE GPUSPK_F32
#define LANES (VECTOR_BYTES / 4)
#endif

#define JOIN_NOW(a, b) a##_##b
#define JOIN(a, b) JOIN_NOW(a, b)
#define ISA_NAME(name) JOIN(gpuspk_cpu_##name, GPUSPK_ISA)
#define KERNEL_NAME(name) JOIN(ISA_NAME(name), REAL_NAME)

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#ifdef __clang__ /* which would unroll before it inlines, when the counts are not yet known */
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif

typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef real_bits vec_mask __attribute__((vector_size(VECTOR_BYTES)));
typedef real short_vec __attribute__((vector_size(16)));
typedef real_bits short_mask __attribute__((vector_size(16)));

ALWAYS_INLINE vec load(const real *from) {
    vec v;
    memcpy(&v, from, sizeof v);
    return v;
}

ALWAYS_INLINE void store(real *to, vec v) {
    memcpy(to, &v, sizeof v);
}

/* LINE is the elements in a cache line, and to_next_line() counts those before the next line. */
enum { LINE = 64 / sizeof(real) };

ALWAYS_INLINE int64_t to_next_line(const real *at) {
    return (int64_t)(-(uintptr_t)at % 64 / sizeof(real));
}

/* A fence that orders non-temporal stores before later ones. */
ALWAYS_INLINE void finish_streaming(void) {
#if VECTOR_BYTES > 16
    _mm_sfence();
#endif
}

/* Prefetches into the L2 cache. The address need not be valid. */
ALWAYS_INLINE void prefetch(const real *base, int64_t offset) {
    const uintptr_t address = (uintptr_t)base + (uintptr_t)offset * sizeof(real);
    __builtin_prefetch((const void *)address, 0, 2); // NOLINT(performance-no-int-to-ptr)
}

ALWAYS_INLINE vec splat(real x) {
    return x - (vec){0};
}

/* {0, 1, 2, ...}. It comes from a table because gcc would run a loop that fills it at run time. */
ALWAYS_INLINE vec_mask lane_numbers(void) {
    static const real_bits numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    vec_mask v;
    memcpy(&v, numbers, sizeof v);
    return v;
}

ALWAYS_INLINE vec choose(vec_mask mask, vec yes, vec no) {
    return (vec)((mask & (vec_mask)yes) | (~mask & (vec_mask)no));
}

ALWAYS_INLINE vec magnitude(vec v) {
    return (vec)((vec_mask)v & ~(vec_mask)splat((real)-0.0));
}

ALWAYS_INLINE real sum_of_short(short_vec v) {
#if GPUSPK_REAL_BITS == 32
    v += __builtin_shufflevector(v, v, 2, 3, 2, 3);
#endif
    return v[0] + v[1];
}

ALWAYS_INLINE real sum_of_lanes(vec v) {
    const union {
        vec whole;
        short_vec parts[VECTOR_BYTES / 16];
    } split = {v};
    short_vec sums = split.parts[0];
    UNROLL for (int i = 1; i < VECTOR_BYTES / 16; i++) sums += split.parts[i];
    return sum_of_short(sums);
}

#if VECTOR_BYTES == 64
#define INTRINSIC_PREFIX(name) _mm512_##name
#else
#define INTRINSIC_PREFIX(name) _mm256_##name
#endif
#if GPUSPK_REAL_BITS == 64
#define INTRINSIC(name) INTRINSIC_PREFIX(name##_pd)
#else
#define INTRINSIC(name) INTRINSIC_PREFIX(name##_ps)
#endif

/* A non-temporal store, which bypasses the cache. The address must be aligned. */
ALWAYS_INLINE void stream(real *to, vec v) {
#if VECTOR_BYTES > 16
    INTRINSIC(stream)(to, v);
#else
    store(to, v);
#endif
}

/* a > b ? a : b and a < b ? a : b, so both give b if either is NaN. */
ALWAYS_INLINE vec larger(vec a, vec b) {
#if VECTOR_BYTES > 16
    return INTRINSIC(max)(a, b);
#else
    return choose(a > b, a, b);
#endif
}

ALWAYS_INLINE vec smaller(vec a, vec b) {
#if VECTOR_BYTES > 16
    return INTRINSIC(min)(a, b);
#else
    return choose(a < b, a, b);
#endif
}

/* These kernels are compiled once for each real type. */
extern const gpuspk_real_kernels JOIN(ISA_NAME(kernels), f32), JOIN(ISA_NAME(kernels), f64);
void KERNEL_NAME(combine)(gpuspk_assign_op op, int64_t rows, int64_t cols, gpuspk_patch to,
                          gpuspk_patch from);
void KERNEL_NAME(stream)(int64_t rows, int64_t cols, gpuspk_patch to, gpuspk_patch from);
void KERNEL_NAME(assign_transposed)(gpuspk_assign_op op, int64_t rows, int64_t cols,
                                    gpuspk_patch to, gpuspk_patch from, gpuspk_staging tile);
void KERNEL_NAME(stream_transposed)(int64_t rows, int64_t cols, gpuspk_patch to, gpuspk_patch from);
void KERNEL_NAME(gather)(int64_t rows, int64_t cols, void *to, int64_t pitch, gpuspk_patch from);
void KERNEL_NAME(apply)(const gpuspk_term *term, int64_t count, void *const *values, void *result);
void KERNEL_NAME(accumulate)(int op, int64_t rows, int64_t cols, gpuspk_patch from,
                             const int64_t index[3], gpuspk_partials *all);
void KERNEL_NAME(multiply_slices)(const gpuspk_diagonals *plan, const gpuspk_sparse_job *job,
                                  int64_t begin, int64_t end);
void KERNEL_NAME(multiply_vector)(const gpuspk_merge_path *path, const gpuspk_sparse_job *job,
                                  int64_t begin, int64_t end);
void KERNEL_NAME(multiply_columns)(const gpuspk_merge_path *path, const gpuspk_sparse_job *job,
                                   int64_t begin, int64_t end);
void KERNEL_NAME(multiply_rows)(const gpuspk_sparse_product_job *job, void *workspace,
                                int64_t begin, int64_t end);
void KERNEL_NAME(galerkin_rows)(const gpuspk_galerkin_job *job, void *workspace, int64_t begin,
                                int64_t end);
gpuspk_sums KERNEL_NAME(pass)(gpuspk_pass pass, const gpuspk_pass_job *job, int64_t begin,
                              int64_t end);
void KERNEL_NAME(finish_pass)(const gpuspk_pass_job *job, gpuspk_scalar_program program,
                              const gpuspk_sums *parts, int64_t count);
void KERNEL_NAME(project)(const gpuspk_ray_job *job, int64_t begin, int64_t end);
void KERNEL_NAME(backproject)(const gpuspk_ray_job *job, int32_t part);
void KERNEL_NAME(merge_parts)(const gpuspk_ray_job *job, int64_t begin, int64_t end);

/* These are compiled only once, with f32 as the real type. */
#define PANEL_ROWS (2 * VECTOR_BYTES / 4)
void ISA_NAME(convert)(int64_t rows, int64_t cols, gpuspk_dtype to_type, gpuspk_patch to,
                       gpuspk_dtype from_type, gpuspk_patch from);
void ISA_NAME(subtract_product)(int64_t rows, int64_t cols, gpuspk_patch matrix, const double *x,
                                double *r);
uint32_t ISA_NAME(layer)(const gpuspk_packed_layer *layer, const float *in, float *out);
void ISA_NAME(slices)(const gpuspk_packed_layer *part, bool one_row, const float *in, float *out);
void ISA_NAME(activate)(const gpuspk_packed_layer *layer, int64_t count, const float *biases,
                        float *sums);
void ISA_NAME(add_entries)(const gpuspk_layer_by_input *layer, int64_t count,
                           const int32_t *columns, const float *values, float *sums);
void ISA_NAME(move_lanes)(int64_t neurons, const float *from, const int32_t *sources, int kept,
                          float *to);
void ISA_NAME(tile_rows)(const gpuspk_tiles *tiles, int64_t down, int64_t rows, const float *in,
                         float *sums, int64_t pitch);
void ISA_NAME(tile_panel)(const gpuspk_tiles *tiles, int64_t down, const float *in, float *sums);
void ISA_NAME(expand_tiles)(const gpuspk_tiles *tiles, int64_t down, float *to);
void ISA_NAME(score)(const gpuspk_search *search, int32_t bundle, int32_t begin, float *workspace);
void ISA_NAME(find_peaks)(const gpuspk_search *search, int32_t place, int32_t first_cell,
                          uint64_t cells);
void ISA_NAME(select)(const gpuspk_search *search, int32_t pass, int32_t cell);
void ISA_NAME(update)(const gpuspk_search *search, int32_t group, int32_t first_cell);
void ISA_NAME(reference)(const gpuspk_reference_job *job, int64_t begin, int64_t end);
void ISA_NAME(filter)(const gpuspk_filter_job *job, int64_t channel, int64_t begin, int64_t end);
void ISA_NAME(extend)(const gpuspk_live_search *live, int32_t place);
void ISA_NAME(pursue)(const gpuspk_live_search *live);

#endif
