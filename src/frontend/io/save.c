/* From tensors and sparse matrices to files. */
#include "frontend/sparse/sparse.h"
#include "frontend/tensor/assign.h"
#include "frontend/tensor/tensor.h"
#include "gpuspk/io.h"
#include "io/formats.h"

#include <string.h>

PUBLIC_STRUCT(gpuspk_save_options, GPUSPK_SAVE_OPTIONS_INIT, progress_user);

typedef struct {
    const char *path;
    gpuspk_save_options options;
} destination;

static gpuspk_status write_to(const destination *to, gpuspk_writer_fn writer, const void *content) {
    return gpuspk_write_file(to->path, writer, content, to->options.progress,
                             to->options.progress_user);
}

static gpuspk_status fetch(gpuspk_context *ctx, const gpuspk_view *view, gpuspk_dtype dtype,
                           const void **data) {
    gpuspk_view packed;
    TRY(gpuspk_view_packed(ctx, view, dtype, &packed));
    return gpuspk_on_host(ctx, packed.data, gpuspk_view_bytes(&packed), data);
}

static gpuspk_status save_view(gpuspk_context *ctx, gpuspk_view view, const destination *to) {
    if (gpuspk_has_extension(to->path, ".npy")) {
        gpuspk_host_array array = {.dtype = gpuspk_saved_type(view.dtype), .ndim = view.ndim};
        memcpy(array.shape, view.shape, sizeof array.shape);
        TRY(fetch(ctx, &view, array.dtype, &array.data));
        return write_to(to, gpuspk_write_npy, &array);
    }
    if (view.ndim > 2)
        return FAIL(GPUSPK_ERROR_SHAPE, "Matrix Market cannot hold shape %s; use .npy",
                    SHAPE_TEXT(&view));
    while (view.ndim < 2)
        view = gpuspk_view_with_axis(view, view.ndim);
    gpuspk_mtx_content content = {
        view.shape[0],
        view.shape[1],
        {.count = gpuspk_view_elements(&view),
         .value_type = is_integer(view.dtype) ? GPUSPK_I64 : computed_as(view.dtype),
         .threads = ctx->threads}};
    view = gpuspk_view_transposed(view, 0, 1);
    TRY(fetch(ctx, &view, content.list.value_type, &content.list.values));
    return write_to(to, gpuspk_write_mtx, &content);
}

static gpuspk_status save_sparse(const gpuspk_sparse *matrix, const destination *to) {
    gpuspk_context *ctx = matrix->object.ctx;
    if (gpuspk_has_extension(to->path, ".npy")) {
        gpuspk_view dense;
        TRY(gpuspk_view_scratch(ctx, matrix->dtype, 2, (int64_t[]){matrix->rows, matrix->cols},
                                &dense));
        TRY(gpuspk_sparse_to_view(matrix, &dense));
        return save_view(ctx, dense, to);
    }
    gpuspk_host_csr csr;
    int32_t *rows;
    TRY(gpuspk_sparse_on_host(matrix, &csr));
    TRY(HOST_SCRATCH(ctx, matrix->entries, rows));
    expand_offsets(&(step_expand_offsets){csr.offsets, matrix->rows, {rows, GPUSPK_I32}}, 0,
                   matrix->entries);
    const gpuspk_mtx_content content = {matrix->rows,
                                        matrix->cols,
                                        {matrix->entries,
                                         {{rows, GPUSPK_I32}, {(void *)csr.columns, GPUSPK_I32}},
                                         csr.values,
                                         matrix->dtype,
                                         ' ',
                                         .threads = ctx->threads}};
    return write_to(to, gpuspk_write_mtx, &content);
}

static gpuspk_status save(const gpuspk_tensor *tensor, const gpuspk_sparse *matrix,
                          const char *path, const gpuspk_save_options *options) {
    if (!tensor && !matrix)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "the handle to save is NULL");
    REQUIRE(path);
    destination to = {path, GPUSPK_SAVE_OPTIONS_INIT};
    IMPORT(to.options, options);
    if (!gpuspk_has_extension(path, ".npy") && !gpuspk_has_extension(path, ".mtx"))
        return FAIL(GPUSPK_ERROR_ARGUMENT,
                    "%s: the name must end in .npy or .mtx, or those and .gz", path);
    const gpuspk_status status =
        tensor ? save_view(tensor->object.ctx, tensor->view, &to) : save_sparse(matrix, &to);
    if (status != GPUSPK_OK)
        gpuspk_prefix_error("%s", path);
    return status;
}

gpuspk_status gpuspk_tensor_save(const gpuspk_tensor *tensor, const char *path,
                                 const gpuspk_save_options *options) {
    PUBLIC_CALL(CONTEXT_OF(tensor), save(tensor, NULL, path, options));
}

gpuspk_status gpuspk_sparse_save(const gpuspk_sparse *matrix, const char *path,
                                 const gpuspk_save_options *options) {
    PUBLIC_CALL(CONTEXT_OF(matrix), save(NULL, matrix, path, options));
}
