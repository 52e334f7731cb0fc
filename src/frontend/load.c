/* From files to tensors and sparse matrices. */
#include "frontend/assign.h"
#include "frontend/sparse/sparse.h"
#include "frontend/tensor.h"
#include "gpuspk/io.h"
#include "io/formats.h"

#include <stdlib.h>

ASSERT_NO_TAIL_PADDING(gpuspk_load_options, reserved);

typedef enum { AS_STORED, AS_DENSE, AS_SPARSE } wanted_form;

typedef struct {
    gpuspk_tensor *dense;
    gpuspk_sparse *sparse;
} loaded_matrix;

static gpuspk_status upload_dense(gpuspk_context *ctx, const gpuspk_host_array *array,
                                  gpuspk_dtype dtype, gpuspk_tensor **tensor) {
    TRY(gpuspk_tensor_new(ctx, dtype, array->ndim, array->shape, tensor));
    gpuspk_view target = (*tensor)->view;
    for (int axis = 0; array->fortran_order && axis < target.ndim / 2; axis++)
        target = gpuspk_view_transposed(target, axis, target.ndim - 1 - axis);
    if (dtype == array->dtype)
        return gpuspk_view_write(ctx, &target, GPUSPK_HOST, array->data);
    TRY(gpuspk_check_shape(array->dtype, target.ndim, target.shape));
    gpuspk_view stored = gpuspk_view_of(NULL, array->dtype, target.ndim, target.shape);
    TRY(gpuspk_on_backend(ctx, GPUSPK_HOST, array->data, gpuspk_view_bytes(&stored), &stored.data));
    return gpuspk_view_assign(ctx, GPUSPK_SET, &stored, &target);
}

static gpuspk_status from_dense_file(gpuspk_context *ctx, const gpuspk_host_array *array,
                                     wanted_form form, gpuspk_dtype dtype, loaded_matrix *out) {
    if (form == AS_SPARSE && array->ndim > 2)
        return FAIL(GPUSPK_ERROR_SHAPE, "its shape %s is not a matrix's", SHAPE_TEXT(array));
    gpuspk_tensor *tensor;
    TRY(upload_dense(ctx, array, dtype, &tensor));
    if (form != AS_SPARSE) {
        out->dense = tensor;
        return GPUSPK_OK;
    }
    gpuspk_view matrix = tensor->view;
    while (matrix.ndim < 2)
        matrix = gpuspk_view_with_axis(matrix, matrix.ndim);
    return gpuspk_sparse_from_view(ctx, &matrix, &out->sparse);
}

static gpuspk_status from_sparse_file(gpuspk_context *ctx, const gpuspk_host_array *array,
                                      wanted_form form, gpuspk_dtype dtype, loaded_matrix *out) {
    gpuspk_sparse_arrays arrays = GPUSPK_SPARSE_ARRAYS_INIT;
    arrays.rows = array->shape[0];
    arrays.cols = array->shape[1];
    arrays.entries = array->entries.count;
    arrays.row_index = array->entries.indices[0];
    arrays.col_index = array->entries.indices[1];
    arrays.values = array->entries.values;
    arrays.value_type = GPUSPK_F64;
    if (form == AS_DENSE)
        TRY(gpuspk_tensor_new(ctx, dtype, 2, array->shape, &out->dense));
    gpuspk_sparse *matrix;
    TRY(gpuspk_sparse_build(ctx, &arrays, &matrix));
    gpuspk_sparse_forget_map(matrix);
    return form == AS_DENSE ? gpuspk_sparse_to_view(matrix, &out->dense->view)
                            : gpuspk_sparse_as(matrix, dtype, &out->sparse);
}

static gpuspk_status decode(gpuspk_context *ctx, char *bytes, int64_t size, wanted_form form,
                            gpuspk_dtype dtype, gpuspk_host_array *array, loaded_matrix *out) {
    TRY(gpuspk_is_npy(bytes, size) ? gpuspk_parse_npy(bytes, size, array)
                                   : gpuspk_parse_mtx(bytes, size, ctx->threads, array));
    const bool sparse = form == AS_SPARSE || (form == AS_STORED && array->sparse);
    if (sparse && dtype != GPUSPK_DTYPE_AUTO && !is_real(dtype))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "a sparse matrix holds f32 or f64, but dtype is %s",
                    gpuspk_dtype_name(dtype));
    if (dtype == GPUSPK_DTYPE_AUTO)
        dtype = array->dtype;
    TRY(array->sparse ? from_sparse_file(ctx, array, form, dtype, out)
                      : from_dense_file(ctx, array, form, dtype, out));
    return ctx->backend->synchronize(ctx);
}

static gpuspk_status load(gpuspk_context *ctx, const char *path, const gpuspk_load_options *options,
                          wanted_form form, gpuspk_tensor **dense, gpuspk_sparse **sparse) {
    REQUIRE(ctx);
    REQUIRE(path);
    if ((form != AS_SPARSE && !dense) || (form != AS_DENSE && !sparse))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "the pointer for the result is NULL");
    gpuspk_load_options chosen = GPUSPK_LOAD_OPTIONS_INIT;
    IMPORT(chosen, options);
    if (chosen.reserved != 0)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "reserved is %d, not 0", chosen.reserved);
    if (chosen.dtype != GPUSPK_DTYPE_AUTO)
        TRY(gpuspk_check_shape(chosen.dtype, 0, NULL));
    char *bytes;
    int64_t size;
    gpuspk_host_array array = {0};
    loaded_matrix out = {0};
    gpuspk_status status = gpuspk_read_file(path, &bytes, &size);
    if (status == GPUSPK_OK)
        status = decode(ctx, bytes, size, form, chosen.dtype, &array, &out);
    gpuspk_free_entries(&array.entries);
    free(bytes);
    if (status != GPUSPK_OK) {
        gpuspk_prefix_error("%s", path);
        return status;
    }
    if (dense)
        *dense = gpuspk_keep(out.dense);
    if (sparse)
        *sparse = gpuspk_keep(out.sparse);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_load(gpuspk_context *ctx, const char *path, const gpuspk_load_options *options,
                          gpuspk_tensor **dense, gpuspk_sparse **sparse) {
    PUBLIC_CALL(ctx, load(ctx, path, options, AS_STORED, dense, sparse));
}

gpuspk_status gpuspk_tensor_load(gpuspk_context *ctx, const char *path,
                                 const gpuspk_load_options *options, gpuspk_tensor **tensor) {
    PUBLIC_CALL(ctx, load(ctx, path, options, AS_DENSE, tensor, NULL));
}

gpuspk_status gpuspk_sparse_load(gpuspk_context *ctx, const char *path,
                                 const gpuspk_load_options *options, gpuspk_sparse **matrix) {
    PUBLIC_CALL(ctx, load(ctx, path, options, AS_SPARSE, NULL, matrix));
}
