/* The two 16-bit floating types: IEEE 754's binary16, and bfloat16, which is the upper half of an
 * f32. Every conversion to them rounds once, to the nearest value and a tie to the even one.
 *
 * This header is compiled for the host and the device, and its text also goes to NVRTC, after that
 * of kernels/tensor/arithmetic.h. */
#ifndef GPUSPK_BASE_HALF_H
#define GPUSPK_BASE_HALF_H

#ifdef __CUDACC_RTC__
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
#else
#include "base/portable.h"
#endif

/* They are structs, so that their bits are never taken for a number by mistake. */
typedef struct {
    uint16_t bits;
} gpuspk_f16;

typedef struct {
    uint16_t bits;
} gpuspk_bf16;

GPUSPK_INLINE uint32_t f32_to_bits(float x) {
#ifdef __CUDA_ARCH__
    return __float_as_uint(x);
#else
    uint32_t bits;
    __builtin_memcpy(&bits, &x, sizeof bits);
    return bits;
#endif
}

GPUSPK_INLINE float f32_from_bits(uint32_t bits) {
#ifdef __CUDA_ARCH__
    return __uint_as_float(bits);
#else
    float x;
    __builtin_memcpy(&x, &bits, sizeof x);
    return x;
#endif
}

GPUSPK_INLINE float f16_to_f32(gpuspk_f16 x) {
#ifdef __CUDA_ARCH__
    float y;
    asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x.bits));
    return y;
#else
    const int32_t size = x.bits & 0x7fff;
    const uint32_t subnormal = f32_to_bits((float)size * 0x1p-24F);
    const uint32_t rebiased = ((uint32_t)size << 13) + ((size < 0x7c00 ? 112U : 224U) << 23);
    return f32_from_bits((uint32_t)(x.bits & 0x8000) << 16 | (size < 0x400 ? subnormal : rebiased));
#endif
}

GPUSPK_INLINE gpuspk_f16 f16_from_f32(float x) {
    gpuspk_f16 y;
#ifdef __CUDA_ARCH__
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y.bits) : "f"(x));
#else
    const uint32_t bits = f32_to_bits(x), size = bits & 0x7fffffff;
    /* The last place of 0.5 is 2^-24, so the addition rounds to a subnormal f16. */
    const uint32_t subnormal = f32_to_bits(f32_from_bits(size) + 0.5F) - f32_to_bits(0.5F);
    const uint32_t normal = (size - (112U << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    const uint32_t finite = size < f32_to_bits(0x1p-14F) ? subnormal : normal;
    const uint32_t special = size > 0x7f800000 ? 0x7e00 : 0x7c00;
    y.bits = (uint16_t)((bits >> 16 & 0x8000) | (size < f32_to_bits(0x1p16F) ? finite : special));
#endif
    return y;
}

GPUSPK_INLINE float bf16_to_f32(gpuspk_bf16 x) {
    return f32_from_bits((uint32_t)x.bits << 16);
}

GPUSPK_INLINE gpuspk_bf16 bf16_from_f32(float x) {
    const uint32_t bits = f32_to_bits(x);
    gpuspk_bf16 y;
    y.bits = (uint16_t)((x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
    return y;
}

/* Rounding to odd keeps a trace of the lost digits in the last bit, so that a second rounding to a
 * much narrower type gives what a single one would (Boldo and Melquiond, 2008). */
GPUSPK_INLINE float f32_rounded_to_odd(double x) {
    const float nearest = (float)x;
    const uint32_t above = nearest > x, below = nearest < x;
    return f32_from_bits((f32_to_bits(nearest) - (x < 0 ? below : above)) | above | below);
}

GPUSPK_INLINE double f64_rounded_to_odd(int64_t x) {
    const int64_t exact = (int64_t)1 << 53, lost = x > exact || x < -exact ? x & 0x7ff : 0;
    return (double)(lost ? (x - lost) | 0x800 : x);
}

#define GPUSPK_DEFINE_HALF(name)                                                                   \
    GPUSPK_INLINE gpuspk_##name name##_from_real(double x) {                                       \
        return name##_from_f32(f32_rounded_to_odd(x));                                             \
    }                                                                                              \
    GPUSPK_INLINE gpuspk_##name name##_from_integer(int64_t x) {                                   \
        return name##_from_real(f64_rounded_to_odd(x));                                            \
    }                                                                                              \
    GPUSPK_INLINE double name##_to_real(gpuspk_##name x) {                                         \
        return name##_to_f32(x);                                                                   \
    }
GPUSPK_DEFINE_HALF(f16)
GPUSPK_DEFINE_HALF(bf16)

#endif
