/* From files to tensors and sparse matrices. */
#include "frontend/sparse/sparse.h"
#include "frontend/tensor/assign.h"
#include "frontend/tensor/tensor.h"
#include "gpuspk/io.h"
#include "io/values.h"

#include <stdlib.h>

PUBLIC_STRUCT(gpuspk_load_options, GPUSPK_LOAD_OPTIONS_INIT, reserved);

typedef struct {
    gpuspk_tensor *dense;
    gpuspk_sparse *sparse;
} loaded_matrix;

static gpuspk_status upload_dense(gpuspk_context *ctx, const gpuspk_array *array,
                                  gpuspk_dtype dtype, gpuspk_tensor **tensor) {
    TRY(gpuspk_tensor_new(ctx, dtype, (int)array->ndim, array->shape, tensor));
    gpuspk_view target = (*tensor)->view;
    for (int axis = 0; array->fortran_order && axis < target.ndim / 2; axis++)
        target = gpuspk_view_transposed(target, axis, target.ndim - 1 - axis);
    if (dtype == array->dtype)
        return gpuspk_view_write(ctx, &target, GPUSPK_HOST, array->values);
    TRY(gpuspk_check_shape(array->dtype, target.ndim, target.shape));
    gpuspk_view stored = gpuspk_view_of(NULL, array->dtype, target.ndim, target.shape);
    TRY(gpuspk_on_backend(ctx, GPUSPK_HOST, array->values, gpuspk_view_bytes(&stored),
                          &stored.data));
    return gpuspk_view_assign(ctx, GPUSPK_SET, &stored, &target);
}

static gpuspk_status from_dense(gpuspk_context *ctx, const gpuspk_array *array, gpuspk_form form,
                                gpuspk_dtype dtype, loaded_matrix *out) {
    if (form == GPUSPK_AS_SPARSE && array->ndim > 2)
        return FAIL(GPUSPK_ERROR_SHAPE, "its shape %s is not a matrix's",
                    gpuspk_shape_as_text((int)array->ndim, array->shape).text);
    gpuspk_tensor *tensor;
    TRY(upload_dense(ctx, array, dtype, &tensor));
    if (form != GPUSPK_AS_SPARSE) {
        out->dense = tensor;
        return GPUSPK_OK;
    }
    gpuspk_view matrix = tensor->view;
    while (matrix.ndim < 2)
        matrix = gpuspk_view_with_axis(matrix, matrix.ndim);
    return gpuspk_sparse_from_view(ctx, &matrix, &out->sparse);
}

static gpuspk_status from_sparse(gpuspk_context *ctx, const gpuspk_array *array, gpuspk_form form,
                                 gpuspk_dtype dtype, loaded_matrix *out) {
    if (array->ndim != 2 || !is_real(array->dtype))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "a sparse array has two axes, and values of f32 or f64");
    gpuspk_sparse_arrays arrays = GPUSPK_SPARSE_ARRAYS_INIT;
    arrays.rows = array->shape[0];
    arrays.cols = array->shape[1];
    arrays.entries = array->entries;
    arrays.row_index = array->row_index;
    arrays.col_index = array->col_index;
    arrays.values = array->values;
    arrays.value_type = array->dtype;
    if (form == GPUSPK_AS_DENSE)
        TRY(gpuspk_tensor_new(ctx, dtype, 2, array->shape, &out->dense));
    gpuspk_sparse *matrix;
    TRY(gpuspk_sparse_create(ctx, &arrays, &matrix));
    gpuspk_make_temporary(matrix);
    gpuspk_sparse_forget_map(matrix);
    return form == GPUSPK_AS_DENSE
               ? gpuspk_sparse_to_view(matrix, &out->dense->view)
               : gpuspk_sparse_as(matrix, is_real(dtype) ? dtype : GPUSPK_F64, &out->sparse);
}

static gpuspk_status upload(gpuspk_context *ctx, const gpuspk_array *array, gpuspk_form form,
                            gpuspk_dtype dtype, loaded_matrix *out) {
    if (is_half(dtype) && form != GPUSPK_AS_DENSE &&
        (form == GPUSPK_AS_SPARSE || array->entries >= 0))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "a sparse matrix holds f32 or f64, but dtype is %s",
                    gpuspk_dtype_name(dtype));
    dtype = dtype == GPUSPK_DTYPE_AUTO ? array->dtype : dtype;
    TRY(array->entries >= 0 ? from_sparse(ctx, array, form, dtype, out)
                            : from_dense(ctx, array, form, dtype, out));
    return ctx->memory->synchronize(ctx);
}

static gpuspk_status upload_array(gpuspk_context *ctx, const gpuspk_array *array, gpuspk_form form,
                                  gpuspk_dtype dtype, gpuspk_tensor **dense,
                                  gpuspk_sparse **sparse) {
    REQUIRE(ctx);
    REQUIRE(array);
    REQUIRE(dense);
    REQUIRE(sparse);
    if ((unsigned)form > GPUSPK_AS_SPARSE)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "form %d is not a gpuspk_form", form);
    if (dtype != GPUSPK_DTYPE_AUTO)
        TRY(gpuspk_check_shape(dtype, 0, NULL));
    if (array->entries < 0) {
        const int ndim = (int)max64(min64(array->ndim, INT32_MAX), -1);
        TRY(gpuspk_check_shape(array->dtype, ndim, array->shape));
        const gpuspk_view stored = gpuspk_view_of(NULL, array->dtype, ndim, array->shape);
        if (gpuspk_view_bytes(&stored) > 0)
            REQUIRE(array->values);
    }
    loaded_matrix out = {0};
    TRY(upload(ctx, array, form, dtype, &out));
    *dense = gpuspk_keep(out.dense);
    *sparse = gpuspk_keep(out.sparse);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_upload(gpuspk_context *ctx, const gpuspk_array *array, gpuspk_form form,
                            gpuspk_dtype dtype, gpuspk_tensor **dense, gpuspk_sparse **sparse) {
    PUBLIC_CALL(ctx, upload_array(ctx, array, form, dtype, dense, sparse));
}

static gpuspk_status decode(gpuspk_context *ctx, char *bytes, int64_t size, gpuspk_form form,
                            gpuspk_dtype dtype, gpuspk_host_array *array, loaded_matrix *out) {
    const bool text = !gpuspk_is_npy(bytes, size);
    TRY(text ? gpuspk_parse_mtx(bytes, size, ctx->threads, array)
             : gpuspk_parse_npy(bytes, size, array));
    gpuspk_array ready;
    TRY(gpuspk_prepare_upload(array, form, text, &dtype, &ready));
    return upload(ctx, &ready, form, dtype, out);
}

static gpuspk_status load(gpuspk_context *ctx, const char *path, const gpuspk_load_options *options,
                          gpuspk_form form, gpuspk_tensor **dense, gpuspk_sparse **sparse) {
    REQUIRE(ctx);
    REQUIRE(path);
    if ((form != GPUSPK_AS_SPARSE && !dense) || (form != GPUSPK_AS_DENSE && !sparse))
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
    PUBLIC_CALL(ctx, load(ctx, path, options, GPUSPK_AS_STORED, dense, sparse));
}

gpuspk_status gpuspk_tensor_load(gpuspk_context *ctx, const char *path,
                                 const gpuspk_load_options *options, gpuspk_tensor **tensor) {
    PUBLIC_CALL(ctx, load(ctx, path, options, GPUSPK_AS_DENSE, tensor, NULL));
}

gpuspk_status gpuspk_sparse_load(gpuspk_context *ctx, const char *path,
                                 const gpuspk_load_options *options, gpuspk_sparse **matrix) {
    PUBLIC_CALL(ctx, load(ctx, path, options, GPUSPK_AS_SPARSE, NULL, matrix));
}
