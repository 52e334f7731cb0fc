#include "reference.h"

#include <math.h>

/* Integers have no negative zero. */
static long double saturate(long double x, long double lowest, long double highest) {
    return isnan(x) || truncl(x) == 0 ? 0 : fminl(fmaxl(truncl(x), lowest), highest);
}

long double reference_convert(gpuspk_dtype dtype, long double x) {
    switch (dtype) {
    case GPUSPK_F32: return (float)x;
    case GPUSPK_F64: return (double)x;
    case GPUSPK_U8: return saturate(x, 0, UINT8_MAX);
    case GPUSPK_I16: return saturate(x, INT16_MIN, INT16_MAX);
    case GPUSPK_I32: return saturate(x, INT32_MIN, INT32_MAX);
    default: return saturate(x, INT64_MIN, INT64_MAX);
    }
}

long double reference_assign(gpuspk_assign_op op, gpuspk_dtype dtype, long double old,
                             long double x) {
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
