#include "reference.h"

#include <math.h>

/* Integers have no negative zero. */
static long double saturate(long double x, long double lowest, long double highest) {
    return isnan(x) || truncl(x) == 0 ? 0 : fminl(fmaxl(truncl(x), lowest), highest);
}

/* Rounds to `digits` bits, of which the last is worth at least 2^least. */
static long double round_to_digits(long double x, int digits, int least, long double largest) {
    if (!isfinite(x) || x == 0)
        return x;
    const int last = (int)max64(ilogbl(x) - digits + 1, least);
    const long double rounded = ldexpl(rintl(ldexpl(x, -last)), last);
    return fabsl(rounded) > largest ? copysignl(INFINITY, x) : rounded;
}

long double reference_convert(gpuspk_dtype dtype, long double x) {
    switch (dtype) {
    case GPUSPK_F32: return (float)x;
    case GPUSPK_F64: return (double)x;
    case GPUSPK_F16: return round_to_digits(x, 11, -24, 65504);
    case GPUSPK_BF16: return round_to_digits(x, 8, -133, 0x1.fep127L);
    case GPUSPK_U8: return saturate(x, 0, UINT8_MAX);
    case GPUSPK_I16: return saturate(x, INT16_MIN, INT16_MAX);
    case GPUSPK_I32: return saturate(x, INT32_MIN, INT32_MAX);
    default: return saturate(x, INT64_MIN, INT64_MAX);
    }
}

/* long double holds every integer below 2^64, and a larger result saturates anyway. */
static long double on_i64(gpuspk_assign_op op, long double old, long double x) {
    const bool whole = x == reference_convert(GPUSPK_I64, x);
    if (op == GPUSPK_MINIMUM || op == GPUSPK_MAXIMUM)
        return isnan(x) ? NAN : op == GPUSPK_MINIMUM ? fminl(old, x) : fmaxl(old, x);
    if (!whole || op == GPUSPK_SET || (op == GPUSPK_DIVIDE && x == 0))
        return reference_assign(op, GPUSPK_F64, old, whole && x == 0 ? 0 : x);
    return op == GPUSPK_ADD        ? old + x
           : op == GPUSPK_SUBTRACT ? old - x
           : op == GPUSPK_MULTIPLY ? old * x
                                   : (old - fmodl(old, x)) / x;
}

long double reference_assign(gpuspk_assign_op op, gpuspk_dtype dtype, long double old,
                             long double x) {
    if (dtype == GPUSPK_I64)
        return on_i64(op, old, x);
    const double a = (double)reference_convert(dtype, old), b = (double)reference_convert(dtype, x);
    switch (op) {
    case GPUSPK_SET: return x;
    case GPUSPK_ADD: return reference_convert(dtype, a + b);
    case GPUSPK_SUBTRACT: return reference_convert(dtype, a - b);
    case GPUSPK_MULTIPLY: return reference_convert(dtype, a * b);
    case GPUSPK_DIVIDE: return reference_convert(dtype, a / b);
    case GPUSPK_MINIMUM: return isnan(a) || isnan(b) ? NAN : fmin(a, b);
    default: return isnan(a) || isnan(b) ? NAN : fmax(a, b);
    }
}
