/* The list of element types, and the conversions and dispatch that follow from it. */
#ifndef GPUSPK_BASE_DTYPE_H
#define GPUSPK_BASE_DTYPE_H

#include "base/half.h"
#include "gpuspk/base.h"

/* X(dtype, name, C type) for the types that C has, and then for all. */
#define GPUSPK_EACH_C_DTYPE(X)                                                                     \
    X(GPUSPK_F32, f32, float)                                                                      \
    X(GPUSPK_F64, f64, double)                                                                     \
    X(GPUSPK_U8, u8, uint8_t)                                                                      \
    X(GPUSPK_I16, i16, int16_t)                                                                    \
    X(GPUSPK_I32, i32, int32_t)                                                                    \
    X(GPUSPK_I64, i64, int64_t)
#define GPUSPK_EACH_DTYPE(X)                                                                       \
    GPUSPK_EACH_C_DTYPE(X)                                                                         \
    X(GPUSPK_F16, f16, gpuspk_f16)                                                                 \
    X(GPUSPK_BF16, bf16, gpuspk_bf16)

/* One more than the last type's number. */
enum { GPUSPK_DTYPE_END = GPUSPK_BF16 + 1 };

/* Each type is of one kind. Arithmetic is done in the real types. The half types only store
 * values, and are computed in f32. GPUSPK_DTYPE_AUTO is of no kind. */

GPUSPK_INLINE bool is_real(gpuspk_dtype dtype) {
    return dtype == GPUSPK_F32 || dtype == GPUSPK_F64;
}

GPUSPK_INLINE bool is_half(gpuspk_dtype dtype) {
    return dtype == GPUSPK_F16 || dtype == GPUSPK_BF16;
}

GPUSPK_INLINE bool is_integer(gpuspk_dtype dtype) {
    return dtype >= GPUSPK_U8 && dtype <= GPUSPK_I64;
}

GPUSPK_INLINE bool is_floating(gpuspk_dtype dtype) {
    return is_real(dtype) || is_half(dtype);
}

/* f32 for a half type, and any other type itself. */
GPUSPK_INLINE gpuspk_dtype computed_as(gpuspk_dtype dtype) {
    return is_half(dtype) ? GPUSPK_F32 : dtype;
}

/* Whether f32 holds every value of the type. */
GPUSPK_INLINE bool fits_in_f32(gpuspk_dtype dtype) {
    return computed_as(dtype) == GPUSPK_F32 || dtype == GPUSPK_U8 || dtype == GPUSPK_I16;
}

/* The wider real type in which the two are computed, or f64 if neither is floating. */
GPUSPK_INLINE gpuspk_dtype common_type(gpuspk_dtype a, gpuspk_dtype b) {
    const bool singles = computed_as(a) == GPUSPK_F32 || computed_as(b) == GPUSPK_F32;
    return singles && a != GPUSPK_F64 && b != GPUSPK_F64 ? GPUSPK_F32 : GPUSPK_F64;
}

/* NAME_from_real() and NAME_from_integer() convert from f64 and i64, and NAME_to_real() to f64. */
#define GPUSPK_DEFINE_TO_INTEGER(name, type, lowest, highest)                                      \
    GPUSPK_INLINE type name##_from_real(double x) {                                                \
        return (type)(x >= (double)(highest)  ? (highest)                                          \
                      : x <= (double)(lowest) ? (lowest)                                           \
                      : x == x                ? (type)x                                            \
                                              : 0);                                                               \
    }                                                                                              \
    GPUSPK_INLINE type name##_from_integer(int64_t x) {                                            \
        return (type)min64(max64(x, lowest), highest);                                             \
    }
GPUSPK_DEFINE_TO_INTEGER(u8, uint8_t, 0, UINT8_MAX)
GPUSPK_DEFINE_TO_INTEGER(i16, int16_t, INT16_MIN, INT16_MAX)
GPUSPK_DEFINE_TO_INTEGER(i32, int32_t, INT32_MIN, INT32_MAX)
GPUSPK_DEFINE_TO_INTEGER(i64, int64_t, INT64_MIN, INT64_MAX)

#define GPUSPK_DEFINE_REAL(name, type)                                                             \
    GPUSPK_INLINE type name##_from_real(double x) {                                                \
        return (type)x;                                                                            \
    }                                                                                              \
    GPUSPK_INLINE type name##_from_integer(int64_t x) {                                            \
        return (type)x;                                                                            \
    }
GPUSPK_DEFINE_REAL(f32, float)
GPUSPK_DEFINE_REAL(f64, double)

#define GPUSPK_DEFINE_TO_REAL(tag, name, type)                                                     \
    GPUSPK_INLINE double name##_to_real(type x) {                                                  \
        return (double)x;                                                                          \
    }
GPUSPK_EACH_C_DTYPE(GPUSPK_DEFINE_TO_REAL)

/* Access by a type that is known only at run time, for code that is not bound by it. */

GPUSPK_INLINE double load_real(const void *data, gpuspk_dtype dtype, int64_t at) {
    return dtype == GPUSPK_F32 ? (double)((const float *)data)[at] : ((const double *)data)[at];
}

/* As load_real(), for any type. */
GPUSPK_INLINE double load_number(const void *data, gpuspk_dtype dtype, int64_t at) {
    switch (dtype) {
#define GPUSPK_LOAD_CASE(tag, name, type)                                                          \
    case tag: return name##_to_real(((const type *)data)[at]);
        GPUSPK_EACH_DTYPE(GPUSPK_LOAD_CASE)
#undef GPUSPK_LOAD_CASE
    default: return 0;
    }
}

GPUSPK_INLINE void store_real(void *data, gpuspk_dtype dtype, int64_t at, double x) {
    switch (dtype) {
#define GPUSPK_STORE_CASE(tag, name, type)                                                         \
    case tag: ((type *)data)[at] = name##_from_real(x); break;
        GPUSPK_EACH_DTYPE(GPUSPK_STORE_CASE)
#undef GPUSPK_STORE_CASE
    default: break;
    }
}

/* The least magnitude that rounds to infinity in f32 or a half type, and else the largest f64. */
GPUSPK_INLINE double overflow_threshold(gpuspk_dtype dtype) {
    return dtype == GPUSPK_F16    ? 65520
           : dtype == GPUSPK_BF16 ? 0x1.ffp127
           : dtype == GPUSPK_F32  ? 0x1.ffffffp127
                                  : 0x1.fffffffffffffp1023;
}

/* Whether x is finite, and would become infinite in f32 or a half type. */
GPUSPK_INLINE bool overflows(gpuspk_dtype dtype, double x) {
    return (x < 0 ? -x : x) >= overflow_threshold(dtype) && x - x == 0;
}

/* An array of indices of either width. */
typedef struct {
    void *data;
    gpuspk_dtype dtype; /* GPUSPK_I32 or GPUSPK_I64 */
} gpuspk_indices;

GPUSPK_INLINE int64_t load_index(gpuspk_indices indices, int64_t at) {
    return indices.dtype == GPUSPK_I32 ? ((const int32_t *)indices.data)[at]
                                       : ((const int64_t *)indices.data)[at];
}

GPUSPK_INLINE void store_index(gpuspk_indices indices, int64_t at, int64_t value) {
    if (indices.dtype == GPUSPK_I32)
        ((int32_t *)indices.data)[at] = (int32_t)value;
    else
        ((int64_t *)indices.data)[at] = value;
}

#endif
