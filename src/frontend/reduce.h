#ifndef GPUSPK_FRONTEND_REDUCE_H
#define GPUSPK_FRONTEND_REDUCE_H

#include "frontend/view.h"

/* Reduces into a temporary of f64 in C order, without the reduced axes. */
gpuspk_status gpuspk_view_reduce(gpuspk_context *ctx, gpuspk_reduce_op op, const gpuspk_view *src,
                                 int axis, gpuspk_view *results);

#endif
