/* Element-wise assignment between tensors of any layout and type.
 *
 * The source is broadcast to the destination's shape by NumPy's rules. If the two overlap, the
 * result is as if the source had been read before anything was written. A destination that overlaps
 * itself is refused.
 *
 * Conversion to an integer type truncates and saturates, and NaN gives 0. Arithmetic on an integer
 * destination is exact, over all of i64, wherever the source is a whole number. Other arithmetic is
 * in f32 if f32 holds all values of both types, as it does f16, bf16, u8 and i16; else in f64. */
#ifndef GPUSPK_ASSIGN_H
#define GPUSPK_ASSIGN_H

#include "../tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum gpuspk_assign_op {
    GPUSPK_SET = 0,
    GPUSPK_ADD = 1,
    GPUSPK_SUBTRACT = 2,
    GPUSPK_MULTIPLY = 3,
    GPUSPK_DIVIDE = 4,
    GPUSPK_MINIMUM = 5, /* NaN if either is NaN */
    GPUSPK_MAXIMUM = 6
} gpuspk_assign_op;

/* Computes dst op= src for every element, where GPUSPK_SET is a plain copy with conversion. */
gpuspk_status gpuspk_assign(gpuspk_assign_op op, const gpuspk_tensor *src, gpuspk_tensor *dst);

/* Computes dst op= value for every element. For a destination of f32, f16 or bf16 the value is
 * first rounded to f32, unless op is GPUSPK_SET. */
gpuspk_status gpuspk_assign_scalar(gpuspk_assign_op op, double value, gpuspk_tensor *dst);

#ifdef __cplusplus
}
#endif
#endif
