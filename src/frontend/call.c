#include "frontend/call.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void begin(gpuspk_context *ctx, gpuspk_call *call) {
    *call = (gpuspk_call){ctx, ctx ? ctx->temporaries : NULL};
    if (ctx) {
        ctx->references++;
        ctx->backend->enter(ctx);
    }
}

gpuspk_status gpuspk_enter(gpuspk_context *ctx, gpuspk_call *call) {
    begin(ctx, call);
    if (ctx && ctx->fault[0])
        return FAIL(GPUSPK_ERROR_DEVICE, "the device failed earlier: %s", ctx->fault);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_leave(const gpuspk_call *call, const char *name, gpuspk_status status) {
    gpuspk_context *ctx = call->ctx;
    if (status != GPUSPK_OK)
        gpuspk_prefix_error("%s", name);
    if (!ctx)
        return status;
    if (status == GPUSPK_ERROR_DEVICE && !ctx->fault[0])
        snprintf(ctx->fault, sizeof ctx->fault, "%s", gpuspk_last_error());
    gpuspk_drop_temporaries(ctx, call->mark);
    const bool last = --ctx->references == 0;
    if (last)
        gpuspk_pool_trim(ctx);
    ctx->backend->leave(ctx);
    if (last) {
        ctx->backend->close(ctx);
        free(ctx);
    }
    return status;
}

void gpuspk_destroy_handle(void *handle) {
    if (!handle)
        return;
    gpuspk_call call;
    begin(((gpuspk_object *)handle)->ctx, &call);
    gpuspk_drop(handle);
    (void)gpuspk_leave(&call, "", GPUSPK_OK);
}

void gpuspk_context_destroy(gpuspk_context *ctx) {
    if (!ctx)
        return;
    gpuspk_call call;
    begin(ctx, &call);
    ctx->references--;
    (void)gpuspk_leave(&call, "", GPUSPK_OK);
}

gpuspk_status gpuspk_check_handle(const gpuspk_context *ctx, const void *handle, const char *name) {
    if (!handle)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "%s is NULL", name);
    if (((const gpuspk_object *)handle)->ctx != ctx)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "%s belongs to another context", name);
    return GPUSPK_OK;
}

static gpuspk_status read_size(const void *theirs, const char *name, size_t *size) {
    if (!theirs)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "%s is NULL", name);
    memcpy(size, theirs, sizeof *size);
    if (*size < sizeof *size || *size % sizeof(int32_t) != 0)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "%s->size is %zu; start from the struct's _INIT macro",
                    name, *size);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_import_struct(void *ours, size_t size, const void *theirs, const char *name) {
    if (!theirs)
        return GPUSPK_OK;
    size_t their_size;
    TRY(read_size(theirs, name, &their_size));
    if (their_size > size)
        return FAIL(GPUSPK_ERROR_ARGUMENT,
                    "%s->size is %zu, but this version knows only %zu bytes; start from the "
                    "struct's _INIT macro, with the headers of this library",
                    name, their_size, size);
    memcpy(ours, theirs, their_size);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_export_struct(const void *ours, size_t size, void *theirs) {
    size_t their_size;
    TRY(read_size(theirs, "report", &their_size));
    memcpy((char *)theirs + sizeof size, (const char *)ours + sizeof size,
           (their_size < size ? their_size : size) - sizeof size);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_report_progress(gpuspk_progress_fn progress, void *user, int64_t done,
                                     int64_t total) {
    if (progress && progress(user, done, total))
        return FAIL(GPUSPK_ERROR_CANCELLED, "cancelled after %" PRId64 " of %" PRId64, done, total);
    return GPUSPK_OK;
}
