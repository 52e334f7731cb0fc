#include "frontend/spikes/host.h"
#include "frontend/tensor/assign.h"
#include "gpuspk/dense.h"

gpuspk_status gpuspk_view_on_host(gpuspk_context *ctx, const gpuspk_view *view, gpuspk_dtype dtype,
                                  void *pointer_out) {
    gpuspk_view packed;
    TRY(gpuspk_view_packed(ctx, view, dtype, &packed));
    return gpuspk_on_host(ctx, packed.data, gpuspk_view_bytes(&packed), pointer_out);
}

gpuspk_status gpuspk_tensor_of_host(gpuspk_context *ctx, gpuspk_dtype dtype, int ndim,
                                    const int64_t *shape, const void *values,
                                    gpuspk_tensor **tensor) {
    TRY(gpuspk_tensor_new(ctx, dtype, ndim, shape, tensor));
    const gpuspk_view *view = &(*tensor)->view;
    return gpuspk_copy_in(ctx, view->data, GPUSPK_HOST, values, gpuspk_view_bytes(view));
}

gpuspk_status gpuspk_invert_square(const gpuspk_tensor *matrix, gpuspk_tensor **inverse) {
    gpuspk_context *ctx = matrix->object.ctx;
    gpuspk_tensor *square;
    gpuspk_lu *lu;
    TRY(gpuspk_tensor_new(ctx, GPUSPK_F64, 2, matrix->view.shape, &square));
    TRY(gpuspk_tensor_new(ctx, GPUSPK_F64, 2, matrix->view.shape, inverse));
    TRY(gpuspk_view_assign(ctx, GPUSPK_SET, &matrix->view, &square->view));
    gpuspk_status status = gpuspk_lu_create(square, &lu);
    if (status == GPUSPK_OK) {
        gpuspk_make_temporary(lu);
        status = gpuspk_lu_inverse(lu, *inverse);
    }
    *inverse = status == GPUSPK_OK ? *inverse : NULL;
    return status == GPUSPK_ERROR_SINGULAR ? GPUSPK_OK : status;
}

/* Moves the values below the pivot, or those not above it, to the front, and returns their number.
 * It has no branch that depends on the values, since noise would make half of those mispredict. */
static inline int64_t partition(float *values, int64_t count, float pivot, bool or_equal) {
    int64_t front = 0;
    for (int64_t i = 0; i < count; i++) {
        const float value = values[i];
        values[i] = values[front];
        values[front] = value;
        front += or_equal ? !(pivot < value) : value < pivot;
    }
    return front;
}

/* Quickselect. A pivot that nothing is below takes its equals with it, so every step gains. */
float gpuspk_select_at(float *values, int64_t count, int64_t place) {
    for (;;) {
        const float pivot = values[place];
        int64_t front = partition(values, count, pivot, false);
        if (place < front) {
            count = front;
            continue;
        }
        if (front == 0 && place < (front = partition(values, count, pivot, true)))
            return pivot;
        values += front;
        count -= front;
        place -= front;
    }
}

float gpuspk_select(float *values, int64_t count, double share) {
    const int64_t place = min64((int64_t)(share * (double)count), count - 1);
    return count ? gpuspk_select_at(values, count, place) : 0;
}

float gpuspk_channel_deviation(const float *values, int64_t count, int64_t stride, float *room) {
    const float usual = gpuspk_deviation(values, count, stride, room);
    return fmaxf(usual, 0.75F * gpuspk_select(room, count, 0.8) / 1.2816F);
}

float gpuspk_deviation(const float *values, int64_t count, int64_t stride, float *room) {
    for (int64_t i = 0; i < count; i++)
        room[i] = fabsf(values[i * stride]);
    return gpuspk_select(room, count, 0.5) / 0.6745F;
}
