/* What the attempts share. */
#include "frontend/solver/system/attempt.h"
#include "base/words.h"
#include "frontend/tensor/assign.h"

#include <stdarg.h>

void gpuspk_forget_polisher(gpuspk_system *s) {
    gpuspk_drop(s->polisher);
    gpuspk_drop(s->wide);
    s->polisher = NULL;
    s->wide = NULL;
    s->sensitivity = 0;
}

void gpuspk_system_warn(const gpuspk_system *s, const char *format, ...) {
    char text[GPUSPK_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (s->options.warning)
        s->options.warning(s->options.warning_user, text);
}

gpuspk_status gpuspk_name_cause(const char *name, gpuspk_status status) {
    return status == GPUSPK_OK ? status
                               : FAIL(status, "%s: %s", name, cause_of(gpuspk_last_error()));
}

gpuspk_status gpuspk_tensor_as(const gpuspk_tensor *tensor, gpuspk_dtype dtype,
                               gpuspk_tensor **out) {
    const gpuspk_view *view = &tensor->view;
    *out = (gpuspk_tensor *)tensor;
    if (view->dtype == dtype)
        return GPUSPK_OK;
    TRY(gpuspk_tensor_new(tensor->object.ctx, dtype, view->ndim, view->shape, out));
    return gpuspk_view_assign(tensor->object.ctx, GPUSPK_SET, view, &(*out)->view);
}

gpuspk_status gpuspk_operator_of(gpuspk_stored_matrix a, gpuspk_operator **op) {
    TRY(a.dense ? gpuspk_operator_from_dense(a.dense, op)
                : gpuspk_operator_from_sparse(a.sparse, op));
    gpuspk_make_temporary(*op);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_column_of(gpuspk_tensor *tensor, int64_t column, gpuspk_tensor **out) {
    *out = tensor;
    if (tensor->view.ndim == 1)
        return GPUSPK_OK;
    const gpuspk_view view = gpuspk_view_sliced(tensor->view, 1, column, 1);
    return gpuspk_tensor_around(tensor->buffer, &view, out);
}
