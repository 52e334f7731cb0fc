/* Making views, and arithmetic on their shapes and strides. */
#include "frontend/tensor/view.h"

#include <stdio.h>

gpuspk_shape_text gpuspk_shape_as_text(int ndim, const int64_t *shape) {
    gpuspk_shape_text out = {"["};
    size_t length = 1;
    for (int axis = 0; axis < ndim; axis++)
        length += (size_t)snprintf(out.text + length, sizeof out.text - length, "%s%" PRId64,
                                   axis ? ", " : "", shape[axis]);
    out.text[length] = ']';
    return out;
}

gpuspk_status gpuspk_check_shape(gpuspk_dtype dtype, int ndim, const int64_t *shape) {
    int64_t bytes = gpuspk_dtype_size(dtype);
    if (bytes == 0)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "dtype %d is not an element type", dtype);
    if (ndim < 0 || ndim > GPUSPK_MAX_AXES)
        return FAIL(GPUSPK_ERROR_LIMIT, "a tensor has 0 to %d axes, not %d", GPUSPK_MAX_AXES, ndim);
    if (ndim > 0)
        REQUIRE(shape);
    for (int axis = 0; axis < ndim; axis++) {
        if (shape[axis] < 0)
            return FAIL(GPUSPK_ERROR_SHAPE, "shape %s has a negative length",
                        gpuspk_shape_as_text(ndim, shape).text);
        if (__builtin_mul_overflow(bytes, max64(shape[axis], 1), &bytes) || bytes >> 60)
            return FAIL(GPUSPK_ERROR_LIMIT, "shape %s takes 2^60 bytes or more",
                        gpuspk_shape_as_text(ndim, shape).text);
    }
    return GPUSPK_OK;
}

gpuspk_view gpuspk_view_of(const void *data, gpuspk_dtype dtype, int ndim, const int64_t *shape) {
    gpuspk_view view = {(void *)data, dtype, ndim, {1, 1, 1, 1}, {0}};
    int64_t stride = 1;
    for (int axis = ndim - 1; axis >= 0; axis--) {
        view.shape[axis] = shape[axis];
        view.strides[axis] = stride;
        stride *= max64(shape[axis], 1);
    }
    return view;
}

gpuspk_view gpuspk_vector_view(const void *data, gpuspk_dtype dtype, int64_t length) {
    return gpuspk_view_of(data, dtype, 1, &length);
}

gpuspk_status gpuspk_view_scratch(gpuspk_context *ctx, gpuspk_dtype dtype, int ndim,
                                  const int64_t *shape, gpuspk_view *view) {
    TRY(gpuspk_check_shape(dtype, ndim, shape));
    gpuspk_view fresh = gpuspk_view_of(NULL, dtype, ndim, shape);
    TRY(gpuspk_scratch(ctx, gpuspk_view_bytes(&fresh), 1, &fresh.data));
    *view = fresh;
    return GPUSPK_OK;
}

int64_t gpuspk_view_elements(const gpuspk_view *view) {
    int64_t elements = 1;
    for (int axis = 0; axis < view->ndim; axis++)
        elements *= view->shape[axis];
    return elements;
}

int64_t gpuspk_view_bytes(const gpuspk_view *view) {
    return gpuspk_view_elements(view) * gpuspk_dtype_size(view->dtype);
}

bool gpuspk_view_is_contiguous(const gpuspk_view *view) {
    int64_t stride = 1;
    for (int axis = view->ndim - 1; axis >= 0; axis--) {
        if (view->shape[axis] != 1 && view->strides[axis] != stride)
            return false;
        stride *= view->shape[axis];
    }
    return true;
}

bool gpuspk_same_shape(const gpuspk_view *a, const gpuspk_view *b) {
    bool same = a->ndim == b->ndim;
    for (int axis = 0; same && axis < a->ndim; axis++)
        same = a->shape[axis] == b->shape[axis];
    return same;
}

gpuspk_dtype gpuspk_arithmetic_type(const gpuspk_view *views, int count) {
    bool singles = false, doubles = false;
    for (int i = 0; i < count; i++) {
        singles |= computed_as(views[i].dtype) == GPUSPK_F32;
        doubles |= views[i].dtype == GPUSPK_F64;
    }
    return singles && !doubles ? GPUSPK_F32 : GPUSPK_F64;
}

gpuspk_view gpuspk_view_transposed(gpuspk_view view, int axis0, int axis1) {
    gpuspk_view out = view;
    out.shape[axis0] = view.shape[axis1];
    out.shape[axis1] = view.shape[axis0];
    out.strides[axis0] = view.strides[axis1];
    out.strides[axis1] = view.strides[axis0];
    return out;
}

gpuspk_view gpuspk_view_sliced(gpuspk_view view, int axis, int64_t start, int64_t count) {
    view.shape[axis] = count;
    if (gpuspk_view_elements(&view) > 0)
        view.data = (char *)view.data + start * view.strides[axis] * gpuspk_dtype_size(view.dtype);
    return view;
}

gpuspk_view gpuspk_view_with_axis(gpuspk_view view, int axis) {
    for (int later = view.ndim++; later > axis; later--) {
        view.shape[later] = view.shape[later - 1];
        view.strides[later] = view.strides[later - 1];
    }
    view.shape[axis] = 1;
    view.strides[axis] = 0;
    return view;
}

bool gpuspk_view_broadcast(const gpuspk_view *view, const gpuspk_view *target, gpuspk_view *out) {
    gpuspk_view wide = *target;
    wide.data = view->data;
    wide.dtype = view->dtype;
    const int extra = view->ndim - target->ndim;
    for (int axis = 0; axis < extra; axis++)
        if (view->shape[axis] != 1)
            return false;
    for (int axis = 0; axis < target->ndim; axis++) {
        const int own = axis + extra;
        if (own < 0 || view->shape[own] == 1)
            wide.strides[axis] = 0;
        else if (view->shape[own] == target->shape[axis])
            wide.strides[axis] = view->strides[own];
        else
            return false;
    }
    *out = wide;
    return true;
}
