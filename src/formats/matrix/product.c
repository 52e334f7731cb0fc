/* The product of the matrices in two files. */
#include "formats/matrix/integer_product.h"
#include "formats/matrix/matrix.h"

PUBLIC_STRUCT(gpuspk_file_product_options, GPUSPK_FILE_PRODUCT_OPTIONS_INIT, progress_user);

typedef struct {
    gpuspk_file_product_options options;
    stored_matrix factors[2];
    const char *subject, *output;
} product_job;

/* Factors that do not fit each other have no product, which the multiplication will say. */
static void check_output_for(scope *sc, const product_job *job, gpuspk_dtype dtype) {
    const gpuspk_host_array *a = job->factors[0].array, *b = job->factors[1].array;
    const bool turn_a = a->ndim == 2 && job->options.transpose_a;
    const bool turn_b = b->ndim == 2 && job->options.transpose_b;
    gpuspk_tensor_report result = {.dtype = dtype};
    if (a->ndim == 2)
        result.shape[result.ndim++] = a->shape[turn_a];
    if (b->ndim == 2)
        result.shape[result.ndim++] = b->shape[!turn_b];
    if (a->shape[a->ndim == 2 && !turn_a] == b->shape[turn_b])
        check_output_holds(sc, job->output, result, a->sparse && b->sparse);
}

static gpuspk_matrix_report save_real_product(scope *sc, product_job *job) {
    const gpuspk_file_product_options *o = &job->options;
    gpuspk_dtype types[2];
    for (int i = 0; i < 2; i++) {
        stored_matrix *stored = &job->factors[i];
        if (stored->dtype == GPUSPK_DTYPE_AUTO && stored->array->sparse &&
            !stored->array->entries.rounded)
            stored->dtype = GPUSPK_F64;
        types[i] = stored->dtype == GPUSPK_DTYPE_AUTO ? stored->array->dtype : stored->dtype;
    }
    check_output_for(sc, job, common_type(types[0], types[1]));
    const matrix a = upload_matrix(sc, &job->factors[0], GPUSPK_AS_STORED);
    const matrix b = upload_matrix(sc, &job->factors[1], GPUSPK_AS_STORED);
    const gpuspk_product_options how = {sizeof how, o->drop, o->progress, o->progress_user};
    matrix product;
    scope_check_on(sc, job->subject,
                   gpuspk_multiply(&(gpuspk_factor){a.dense, a.sparse, o->transpose_a},
                                   &(gpuspk_factor){b.dense, b.sparse, o->transpose_b}, o->dtype,
                                   &how, &product.dense, &product.sparse));
    const gpuspk_matrix_report report = describe_matrix(sc, hold_matrix(sc, product));
    free_matrix(sc, a);
    free_matrix(sc, b);
    save_matrix(sc, product, job->output);
    return report;
}

static gpuspk_matrix_report save_product(scope *sc, product_job *job) {
    const gpuspk_file_product_options *o = &job->options;
    const gpuspk_integer_factor a = {job->factors[0].array, o->transpose_a},
                                b = {job->factors[1].array, o->transpose_b};
    bool may_round = false;
    if (!is_real(o->dtype) && is_integer(a.array->dtype) && is_integer(b.array->dtype))
        scope_check_on(sc, job->subject, gpuspk_product_may_round(a, b, &may_round));
    if (!may_round)
        return save_real_product(sc, job);
    check_output_for(sc, job, GPUSPK_I64);
    stored_matrix product = {job->subject, GPUSPK_DTYPE_AUTO, .array = new_host_array(sc)};
    scope_check_on(sc, job->subject, gpuspk_integer_product(a, b, o->drop, product.array));
    free_stored(sc, &job->factors[0]);
    free_stored(sc, &job->factors[1]);
    return save_stored(sc, &product, GPUSPK_AS_STORED, job->output);
}

static void multiply(scope *sc, const char *const paths[2], const char *to,
                     const gpuspk_file_product_options *options, const gpuspk_save_options *saving,
                     gpuspk_matrix_report *report) {
    product_job job = {GPUSPK_FILE_PRODUCT_OPTIONS_INIT, .output = to};
    SCOPE_IMPORT(sc, job.options, options);
    if (job.options.reserved != 0)
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT, "reserved is %d, not 0", job.options.reserved);
    if (is_half(job.options.dtype))
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT, "options.dtype is %s, not auto, f32 or f64",
                   gpuspk_dtype_name(job.options.dtype));
    take_save_options(sc, saving);
    check_matrix_output(sc, to);
    for (int i = 0; i < 2; i++) {
        job.factors[i] =
            read_as_asked(sc, paths[i], &(gpuspk_matrix_options){.dtype = job.options.dtype}, true);
        if (job.options.drop >= 0 && !job.factors[i].array->sparse)
            scope_refuse(sc, "options.drop needs two sparse matrices, but %s is dense", paths[i]);
    }
    job.subject = scope_text(sc, "%s times %s", paths[0], paths[1]);
    const gpuspk_matrix_report about = save_product(sc, &job);
    SCOPE_EXPORT(sc, about, report);
}

gpuspk_status gpuspk_matrix_multiply(gpuspk_context *ctx, const char *a, const char *b,
                                     const char *to, const gpuspk_file_product_options *options,
                                     const gpuspk_save_options *saving,
                                     gpuspk_matrix_report *report) {
    const char *const paths[] = {a, b};
    FORMATS_CALL(ctx, multiply(sc, paths, to, options, saving, report));
}
