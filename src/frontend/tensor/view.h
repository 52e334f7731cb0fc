/* A view is a tensor without the ownership: an address, a type, a shape and strides. */
#ifndef GPUSPK_FRONTEND_TENSOR_VIEW_H
#define GPUSPK_FRONTEND_TENSOR_VIEW_H

#include "frontend/call.h"

typedef struct {
    void *data;
    gpuspk_dtype dtype;
    int ndim;
    int64_t shape[GPUSPK_MAX_AXES], strides[GPUSPK_MAX_AXES];
} gpuspk_view;

typedef struct {
    char text[96];
} gpuspk_shape_text;

/* A shape for a message, such as "[3, 4]". Valid until the end of the statement. */
gpuspk_shape_text gpuspk_shape_as_text(int ndim, const int64_t *shape);
#define SHAPE_TEXT(view) (gpuspk_shape_as_text((view)->ndim, (view)->shape).text)

/* Refuses an unknown type, a bad number of axes, a negative length or a size that overflows. */
gpuspk_status gpuspk_check_shape(gpuspk_dtype dtype, int ndim, const int64_t *shape);

/* A view in C order. */
gpuspk_view gpuspk_view_of(const void *data, gpuspk_dtype dtype, int ndim, const int64_t *shape);
gpuspk_view gpuspk_vector_view(const void *data, gpuspk_dtype dtype, int64_t length);

/* A view in C order of uninitialised scratch. */
gpuspk_status gpuspk_view_scratch(gpuspk_context *ctx, gpuspk_dtype dtype, int ndim,
                                  const int64_t *shape, gpuspk_view *view);

int64_t gpuspk_view_elements(const gpuspk_view *view);
int64_t gpuspk_view_bytes(const gpuspk_view *view);
bool gpuspk_view_is_contiguous(const gpuspk_view *view);

bool gpuspk_same_shape(const gpuspk_view *a, const gpuspk_view *b);

/* The widest real type in which the views are computed, or f64 if none is floating. */
gpuspk_dtype gpuspk_arithmetic_type(const gpuspk_view *views, int count);

gpuspk_view gpuspk_view_transposed(gpuspk_view view, int axis0, int axis1);
gpuspk_view gpuspk_view_sliced(gpuspk_view view, int axis, int64_t start, int64_t count);

/* The view with a new axis of length 1 before `axis`. It must have room for one. */
gpuspk_view gpuspk_view_with_axis(gpuspk_view view, int axis);

/* Broadcasts a view to the shape of `target` by NumPy's rules. Returns false if it does not fit. */
bool gpuspk_view_broadcast(const gpuspk_view *view, const gpuspk_view *target, gpuspk_view *out);

/* Whether the address ranges of two views intersect, and whether they are the same elements. */
bool gpuspk_views_meet(const gpuspk_view *a, const gpuspk_view *b);
bool gpuspk_views_coincide(const gpuspk_view *a, const gpuspk_view *b);

/* Refuses a destination in which two elements share an address. */
gpuspk_status gpuspk_check_writable(const gpuspk_view *view, const char *name);

#endif
