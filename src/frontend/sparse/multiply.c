/* The product of any two factors, dense or sparse, in a type that holds it. */
#include "frontend/sparse/sparse.h"
#include "frontend/tensor/reduce.h"
#include "frontend/tensor/tensor.h"
#include "gpuspk/dense.h"

#include <math.h>

typedef struct {
    gpuspk_tensor *dense;
    gpuspk_sparse *sparse;
} product;

/* A factor's type, and its shape after any transposition. */
static gpuspk_view outline_of(const gpuspk_factor *f) {
    if (f->dense)
        return f->dense->view;
    const int64_t shape[] = {f->sparse->rows, f->sparse->cols};
    return gpuspk_view_of(NULL, f->sparse->dtype, 2,
                          (int64_t[]){shape[f->transposed != 0], shape[!f->transposed]});
}

static gpuspk_status transpose_tensor(const gpuspk_tensor *tensor, gpuspk_tensor **transposed) {
    const gpuspk_view view =
        tensor->view.ndim == 2 ? gpuspk_view_transposed(tensor->view, 0, 1) : tensor->view;
    return gpuspk_tensor_around(tensor->buffer, &view, transposed);
}

/* Carries out a transposition, except that of a sparse matrix beside a dense factor. */
static gpuspk_status settle(gpuspk_factor *f, bool beside_dense) {
    if (!f->transposed || (!f->dense && beside_dense))
        return GPUSPK_OK;
    product made = {0};
    TRY(f->dense ? transpose_tensor(f->dense, &made.dense)
                 : gpuspk_sparse_transposed(f->sparse, &made.sparse));
    *f = (gpuspk_factor){made.dense, made.sparse, false};
    return GPUSPK_OK;
}

static gpuspk_status dense_product(gpuspk_context *ctx, const gpuspk_factor *a,
                                   const gpuspk_factor *b, gpuspk_dtype dtype, gpuspk_tensor **c) {
    const gpuspk_view left = outline_of(a), right = outline_of(b);
    if (left.ndim < 1 || left.ndim > 2 || right.ndim < 1 || right.ndim > 2 ||
        left.shape[left.ndim - 1] != right.shape[0])
        return FAIL(GPUSPK_ERROR_SHAPE, "a of shape %s cannot multiply b of shape %s",
                    SHAPE_TEXT(&left), SHAPE_TEXT(&right));
    int64_t shape[2];
    int ndim = 0;
    if (left.ndim == 2)
        shape[ndim++] = left.shape[0];
    if (right.ndim == 2)
        shape[ndim++] = right.shape[1];
    TRY(gpuspk_tensor_new(ctx, dtype, ndim, shape, c));
    if (a->dense && b->dense)
        return gpuspk_matmul(1, a->dense, b->dense, 0, *c);
    if (b->dense)
        return gpuspk_sparse_matmul(
            1, a->sparse, a->transposed ? GPUSPK_TRANSPOSE : GPUSPK_NO_TRANSPOSE, b->dense, 0, *c);
    gpuspk_tensor *x, *y; /* c' = b' a' */
    TRY(transpose_tensor(a->dense, &x));
    TRY(transpose_tensor(*c, &y));
    return gpuspk_sparse_matmul(1, b->sparse,
                                b->transposed ? GPUSPK_NO_TRANSPOSE : GPUSPK_TRANSPOSE, x, 0, y);
}

static gpuspk_status product_in(gpuspk_context *ctx, const gpuspk_factor f[2], gpuspk_dtype dtype,
                                const gpuspk_product_options *options, product *c) {
    if (f[0].dense || f[1].dense)
        return dense_product(ctx, &f[0], &f[1], dtype, &c->dense);
    gpuspk_sparse *wide = NULL;
    if (dtype != common_type(f[0].sparse->dtype, f[1].sparse->dtype))
        TRY(gpuspk_sparse_as(f[0].sparse, dtype, &wide));
    TRY(gpuspk_sparse_product(wide ? wide : f[0].sparse, f[1].sparse, options, &c->sparse));
    gpuspk_make_temporary(c->sparse);
    return GPUSPK_OK;
}

enum { HAS_NAN = 1, HAS_INFINITY = 2 };

/* Adds to *found what a matrix holds apart from finite numbers. */
static gpuspk_status find_special_values(gpuspk_context *ctx, const gpuspk_factor *f, int *found) {
    const gpuspk_view values = f->dense ? f->dense->view
                                        : gpuspk_view_of(f->sparse->values->data, f->sparse->dtype,
                                                         1, &f->sparse->entries);
    double norm;
    TRY(gpuspk_view_reduce_to_host(ctx, GPUSPK_REDUCE_NORM2, &values, &norm));
    if (isfinite(norm))
        return GPUSPK_OK;
    char *host;
    TRY(HOST_SCRATCH(ctx, gpuspk_view_bytes(&values), host));
    TRY(gpuspk_view_read(ctx, &values, GPUSPK_HOST, host));
    for (int64_t i = 0, count = gpuspk_view_elements(&values); i < count; i++) {
        const double value = load_number(host, values.dtype, i);
        *found |= isnan(value) ? HAS_NAN : isinf(value) ? HAS_INFINITY : 0;
    }
    return GPUSPK_OK;
}

/* An infinite factor explains both an infinity and a NaN, and a NaN only itself. */
static gpuspk_status has_overflowed(gpuspk_context *ctx, const gpuspk_factor f[2], product c,
                                    bool *overflowed) {
    int found = 0, given = 0;
    TRY(find_special_values(ctx, &(gpuspk_factor){c.dense, c.sparse, false}, &found));
    for (int i = 0; found && i < 2; i++)
        TRY(find_special_values(ctx, &f[i], &given));
    *overflowed = !(given & HAS_INFINITY) && (found & ~given);
    return GPUSPK_OK;
}

/* As in NumPy, integers that f32 may not hold make the product f64. */
static gpuspk_dtype arithmetic_type(const gpuspk_factor *f) {
    const gpuspk_dtype dtype = outline_of(f).dtype;
    return dtype == GPUSPK_I32 || dtype == GPUSPK_I64 ? GPUSPK_F64 : dtype;
}

static gpuspk_status check_factor(const gpuspk_context *ctx, const gpuspk_factor *f,
                                  gpuspk_dtype dtype, const char *name) {
    TRY(gpuspk_check_handle(ctx, f->dense ? (const void *)f->dense : f->sparse, name));
    if (dtype == GPUSPK_F32 && outline_of(f).dtype == GPUSPK_F64)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "dtype is f32, but %s is f64", name);
    return GPUSPK_OK;
}

static gpuspk_status multiply(gpuspk_context *ctx, const gpuspk_factor *a, const gpuspk_factor *b,
                              gpuspk_dtype dtype, const gpuspk_product_options *options,
                              gpuspk_tensor **dense, gpuspk_sparse **sparse) {
    REQUIRE(a);
    REQUIRE(b);
    TRY(check_factor(ctx, a, dtype, "a"));
    TRY(check_factor(ctx, b, dtype, "b"));
    REQUIRE(ctx);
    REQUIRE(dense);
    REQUIRE(sparse);
    if (dtype != GPUSPK_DTYPE_AUTO && !is_real(dtype))
        return FAIL(GPUSPK_ERROR_ARGUMENT, "dtype is %s, not auto, f32 or f64",
                    gpuspk_dtype_name(dtype));
    gpuspk_factor f[2] = {*a, *b};
    for (int i = 0; i < 2; i++)
        TRY(settle(&f[i], a->dense || b->dense));
    const gpuspk_object *mark = ctx->temporaries;
    gpuspk_dtype tried =
        is_real(dtype) ? dtype : common_type(arithmetic_type(a), arithmetic_type(b));
    for (;; tried = GPUSPK_F64) {
        product c = {0};
        bool overflowed;
        TRY(product_in(ctx, f, tried, options, &c));
        TRY(has_overflowed(ctx, f, c, &overflowed));
        if (!overflowed) {
            *dense = gpuspk_keep(c.dense);
            *sparse = gpuspk_keep(c.sparse);
            return GPUSPK_OK;
        }
        if (tried == GPUSPK_F64 || is_real(dtype))
            return FAIL(GPUSPK_ERROR_LIMIT, "the product is beyond the range of %s",
                        gpuspk_dtype_name(tried));
        gpuspk_drop_temporaries(ctx, mark);
    }
}

gpuspk_status gpuspk_multiply(const gpuspk_factor *a, const gpuspk_factor *b, gpuspk_dtype dtype,
                              const gpuspk_product_options *options, gpuspk_tensor **dense,
                              gpuspk_sparse **sparse) {
    gpuspk_context *ctx = !a ? NULL : a->dense ? CONTEXT_OF(a->dense) : CONTEXT_OF(a->sparse);
    PUBLIC_CALL(ctx, multiply(ctx, a, b, dtype, options, dense, sparse));
}
