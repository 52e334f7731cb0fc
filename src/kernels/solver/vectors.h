/* Fused vector updates and inner products, for Krylov methods. x' y is an inner product. */
#ifndef GPUSPK_KERNELS_SOLVER_VECTORS_H
#define GPUSPK_KERNELS_SOLVER_VECTORS_H

#include "kernels/solver/elements.h"

FOR_EACH_REAL gpuspk_sums gram_terms(real x, real y) {
    return sums_of(square(x), (double)x * y, square(y));
}

/* Sums x' y. */
ELEMENT_FUNCTION(dot) {
    return sums_of((double)AT(x, i) * AT(y, i), 0, 0);
}

/* y = A x, where u holds A's values. Sums x' y. */
ELEMENT_FUNCTION(product_and_dot) {
    real y = 0;
    for (int64_t at = job->offsets[i]; at < job->offsets[i + 1]; at++)
        y += AT(u, at) * AT(x, job->columns[at]);
    AT(y, i) = y;
    return sums_of((double)AT(x, i) * y, 0, 0);
}

/* Sums x' x. */
ELEMENT_FUNCTION(squared_norm) {
    return sums_of(square(AT(x, i)), 0, 0);
}

/* Sums x' x, x' y and y' y, which are the Gram matrix of x and y. */
ELEMENT_FUNCTION(gram) {
    return gram_terms(AT(x, i), AT(y, i));
}

/* y = a x + b y. Sums the Gram matrix of the new y and z, which may be x or y. */
ELEMENT_FUNCTION(axpby) {
    const real y = (real)k.a * AT(x, i) + (real)k.b * AT(y, i);
    AT(y, i) = y;
    return gram_terms(y, AT(z, i));
}

/* z = a x + b y + c z. Sums z' z. */
ELEMENT_FUNCTION(axpbypcz) {
    const real z = (real)k.a * AT(x, i) + (real)k.b * AT(y, i) + (real)k.c * AT(z, i);
    AT(z, i) = z;
    return sums_of(square(z), 0, 0);
}

/* a x + b y. A compiler may fuse either product with the sum, so the GPU is told which. */
FOR_EACH_REAL real combination(const gpuspk_coefficients k, real x, real y) {
#ifdef __CUDACC__
    return fma((real)k.b, y, (real)k.a * x);
#else
    return (real)k.b * y + (real)k.a * x;
#endif
}

/* y = a W x + b y, and then, if there are weights, x = W y. Sums y' y. */
ELEMENT_FUNCTION(weighted_axpby) {
    const real weight = job->weights ? AT(weights, i) : 1;
    const real y = combination(k, weight * AT(x, i), AT(y, i));
    AT(y, i) = y;
    if (job->weights)
        AT(x, i) = weight * y;
    return sums_of(square(y), 0, 0);
}

/* x = W W x. It needs weights. */
ELEMENT_FUNCTION(weigh_twice) {
    AT(x, i) = AT(weights, i) * (AT(weights, i) * AT(x, i));
    return sums_of(0, 0, 0);
}

/* y = a (u - x) and z = S y, with the difference scaled in f64. Sums the Gram matrix of y and z.
 * If b is 0, it also clears v. */
ELEMENT_FUNCTION(form_residual) {
    const real y = (real)((AT(u, i) - AT(x, i)) * k.a);
    const real z = job->diagonal ? AT(diagonal, i) * y : y;
    if (k.b == 0)
        AT(v, i) = 0;
    AT(y, i) = y;
    AT(z, i) = z;
    return gram_terms(y, z);
}

/* y = y - a x. Sums the Gram matrix of y and S y. */
ELEMENT_FUNCTION(update_residual) {
    const real y = AT(y, i) - (real)k.a * AT(x, i);
    const real scaled = job->diagonal ? AT(diagonal, i) * y : y;
    AT(y, i) = y;
    return gram_terms(y, scaled);
}

/* y = a x + b y. Sums the Gram matrix of y and S y. It needs a diagonal. */
ELEMENT_FUNCTION(blend_residual) {
    const real y = (real)k.a * AT(x, i) + (real)k.b * AT(y, i);
    const real scaled = AT(diagonal, i) * y;
    AT(y, i) = y;
    return gram_terms(y, scaled);
}

/* y = a S x. Sums the Gram matrix of the new y and z, which may be x or y. */
ELEMENT_FUNCTION(scale_rows) {
    const real y = (real)k.a * (job->diagonal ? AT(diagonal, i) * AT(x, i) : AT(x, i));
    AT(y, i) = y;
    return gram_terms(y, AT(z, i));
}

/* y = a x / S, where a scale of 0 counts as 1. It needs a diagonal. */
ELEMENT_FUNCTION(unscale_rows) {
    const real scale = AT(diagonal, i);
    AT(y, i) = AT(x, i) * ((real)k.a / (scale + (real)(scale == 0)));
    return sums_of(0, 0, 0);
}

/* y = y + a S (u - x). It needs a diagonal. */
ELEMENT_FUNCTION(add_scaled_residual) {
    AT(y, i) += (real)k.a * (AT(diagonal, i) * (AT(u, i) - AT(x, i)));
    return sums_of(0, 0, 0);
}

/* x = x + a y, and then y = S z + b y. */
ELEMENT_FUNCTION(update_direction) {
    const real y = AT(y, i), x = AT(x, i);
    const real z = job->diagonal ? AT(diagonal, i) * AT(z, i) : AT(z, i);
    AT(x, i) = x + (real)k.a * y;
    AT(y, i) = z + (real)k.b * y;
    return sums_of(0, 0, 0);
}

/* x = x + a y, z = c z, and then y = z + b y. If d is 0, x is cleared instead. */
ELEMENT_FUNCTION(normalise_and_update) {
    const real z = AT(z, i) * (real)k.c, y = AT(y, i);
    AT(x, i) = k.d == 0 ? 0 : AT(x, i) + (real)k.a * y;
    AT(z, i) = z;
    AT(y, i) = z + (real)k.b * y;
    return sums_of(0, 0, 0);
}

#endif
