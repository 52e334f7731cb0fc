/* Saving a matrix in the format that the output's name gives. */
#include "formats/matrix/matrix.h"
#include "formats/matrix/scipy.h"
#include "io/values.h"

#include <sys/statvfs.h>

static bool has_binary_or_market_name(const char *path) {
    return gpuspk_has_extension(path, ".npy") || gpuspk_has_extension(path, ".npz") ||
           gpuspk_has_extension(path, ".mtx");
}

bool is_table_output(const char *path) {
    return is_table_name(path) || (!has_binary_or_market_name(path) && is_stream(path));
}

bool keeps_sparse(const char *path) {
    return !gpuspk_has_extension(path, ".npy") && !gpuspk_has_extension(path, ".csv") &&
           !gpuspk_has_extension(path, ".txt");
}

void check_matrix_output(scope *sc, const char *path) {
    check_output(sc, path);
    if (!has_binary_or_market_name(path) && !is_table_output(path))
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT,
                   "the name %s gives no format; the formats are " GPUSPK_MATRIX_FORMATS, path);
    if (gpuspk_has_extension(path, ".npz") && gpuspk_has_extension(path, ".gz"))
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT,
                   "%s: an .npz file is an archive, and is not gzipped again", path);
    if (gpuspk_has_extension(path, ".npz") && is_stream(path))
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT,
                   "%s: an .npz file cannot be written to a device or a pipe", path);
}

/* Of the nearest folder that exists. */
static double free_disk_bytes(scope *sc, const char *path) {
    struct statvfs about;
    const char *folder = nearest_folder(sc, folder_of(sc, path));
    return statvfs(folder, &about) == 0 && about.f_blocks > 0
               ? (double)about.f_bavail * (double)about.f_frsize
               : 0x1p63;
}

void check_output_holds(scope *sc, const char *path, gpuspk_tensor_report result, bool sparse) {
    const bool binary = gpuspk_has_extension(path, ".npy") || gpuspk_has_extension(path, ".npz");
    if (result.ndim > 2 && !binary)
        scope_fail(sc, GPUSPK_ERROR_LIMIT,
                   "%s: %s cannot hold the %" PRId64 " axes of %s; use .npy or .npz", path,
                   is_table_output(path) ? "a table" : "Matrix Market", result.ndim,
                   shape_in_words(result).text);
    if (sparse && keeps_sparse(path))
        return;
    double elements = 1;
    for (int axis = 0; axis < result.ndim; axis++)
        elements *= (double)result.shape[axis];
    const double bytes = elements * (double)gpuspk_dtype_size(gpuspk_saved_type(result.dtype));
    const double installed = (double)gpuspk_host_memory();
    const double limit = (double)backend_info(sc).memory_limit;
    const double memory = sparse && limit > 0 && limit < installed ? limit : installed;
    const char *advice = sparse ? "; .mtx, .npz and .tsv keep it sparse" : "";
    if (bytes > memory)
        scope_fail(sc, GPUSPK_ERROR_LIMIT,
                   "%s: a dense %s matrix needs %.3g GB of memory, and there are %.3g%s", path,
                   shape_in_words(result).text, bytes / 1e9, memory / 1e9, advice);
    if (is_stream(path) || gpuspk_has_extension(path, ".gz"))
        return;
    const double least = binary ? bytes : 2 * elements, room = free_disk_bytes(sc, path);
    if (least > room)
        scope_fail(sc, GPUSPK_ERROR_LIMIT,
                   "%s: a dense %s matrix needs %.3g GB of disk or more, and %.3g are free%s", path,
                   shape_in_words(result).text, least / 1e9, room / 1e9, advice);
}

/* Under the name that numpy.savez gives to an array without one. */
static void save_in_archive(scope *sc, const gpuspk_tensor *tensor, const char *path) {
    gpuspk_tensor_report about = tensor_info(sc, tensor);
    gpuspk_tensor *wider = NULL;
    if (about.dtype != gpuspk_saved_type(about.dtype)) {
        about.dtype = gpuspk_saved_type(about.dtype);
        wider = new_tensor(sc, about.dtype, (int)about.ndim, about.shape, NULL);
        scope_check(sc, gpuspk_assign(GPUSPK_SET, tensor, wider));
    }
    void *elements = elements_of(sc, wider ? wider : tensor);
    scope_free(sc, wider);
    npz_output array = {"arr_0", gpuspk_npy_descr(about.dtype), (int)about.ndim, .data = elements,
                        .bytes = about.elements * gpuspk_dtype_size(about.dtype)};
    memcpy(array.shape, about.shape, sizeof array.shape);
    save_npz(sc, &array, 1, path);
    scope_free(sc, elements);
}

void save_columns(scope *sc, const gpuspk_tensor *tensor, const char *const *names,
                  const char *path) {
    check_output_holds(sc, path, tensor_info(sc, tensor), false);
    if (is_table_output(path)) {
        save_dense_table(sc, tensor, names, path);
    } else if (gpuspk_has_extension(path, ".npz")) {
        save_in_archive(sc, tensor, path);
    } else {
        begin_output(sc, path);
        const gpuspk_save_options options = {sizeof options, sc->progress, sc->progress_user};
        scope_check(sc, gpuspk_tensor_save(tensor, path, &options));
    }
}

/* The entries are sorted by row, and the format keeps them sparse. */
static void save_entries(scope *sc, gpuspk_mtx_content entries, const char *path) {
    if (is_table_output(path)) {
        save_triplets(sc, &entries, path);
    } else if (gpuspk_has_extension(path, ".npz")) {
        save_scipy_entries(sc, &entries, path);
    } else {
        entries.list.separator = ' ';
        entries.list.threads = (int)backend_info(sc).threads;
        save_file(sc, path, gpuspk_write_mtx, &entries);
    }
}

static void save_sparse_table(scope *sc, const gpuspk_sparse *sparse, const char *path) {
    const gpuspk_sparse_report about = sparse_info(sc, sparse);
    int32_t *rows = scope_memory(sc, about.entries, sizeof *rows);
    int32_t *cols = scope_memory(sc, about.entries, sizeof *cols);
    void *values = scope_memory(sc, about.entries, (size_t)gpuspk_dtype_size(about.dtype));
    scope_check(
        sc, gpuspk_sparse_read(sparse, GPUSPK_COO, GPUSPK_I32, GPUSPK_HOST, rows, cols, values));
    const gpuspk_entry_list list = {
        about.entries, {{rows, GPUSPK_I32}, {cols, GPUSPK_I32}}, values, .value_type = about.dtype};
    save_triplets(sc, &(gpuspk_mtx_content){about.rows, about.cols, list}, path);
    scope_free(sc, rows);
    scope_free(sc, cols);
    scope_free(sc, values);
}

void save_matrix(scope *sc, matrix m, const char *path) {
    if (m.dense || !keeps_sparse(path)) {
        if (m.sparse)
            check_output_holds(sc, path, matrix_info(sc, m), true);
        gpuspk_tensor *made = m.dense ? NULL : as_dense(sc, m);
        save_columns(sc, made ? made : m.dense, NULL, path);
        scope_free(sc, made);
    } else if (is_table_output(path)) {
        save_sparse_table(sc, m.sparse, path);
    } else if (gpuspk_has_extension(path, ".npz")) {
        save_scipy(sc, m.sparse, path);
    } else {
        begin_output(sc, path);
        const gpuspk_save_options options = {sizeof options, sc->progress, sc->progress_user};
        scope_check(sc, gpuspk_sparse_save(m.sparse, path, &options));
    }
}

static gpuspk_matrix_report describe_saved(scope *sc, matrix m) {
    gpuspk_matrix_report report = describe_matrix(sc, m);
    report.dtype = gpuspk_saved_type(report.dtype);
    return report;
}

/* A sparse matrix on the backend holds reals, so integers go straight to the file. */
static gpuspk_matrix_report save_sparse_integers(scope *sc, stored_matrix *stored,
                                                 const char *path) {
    scope_check_on(sc, stored->path, gpuspk_sum_duplicates(stored->array));
    const gpuspk_entries *entries = &stored->array->entries;
    const int64_t rows = stored->array->shape[0], cols = stored->array->shape[1];
    const gpuspk_entry_list list = {
        entries->count,
        {{entries->indices[0], GPUSPK_I32}, {entries->indices[1], GPUSPK_I32}},
        entries->values,
        .value_type = GPUSPK_I64};
    save_entries(sc, (gpuspk_mtx_content){rows, cols, list}, path);
    free_stored(sc, stored);
    return (gpuspk_matrix_report){
        sizeof(gpuspk_matrix_report), GPUSPK_I64, true, 2, {rows, cols}, list.count, true};
}

gpuspk_matrix_report save_stored(scope *sc, stored_matrix *stored, gpuspk_form form,
                                 const char *path) {
    const gpuspk_host_array *array = stored->array;
    gpuspk_tensor_report about = {.dtype = stored->dtype == GPUSPK_DTYPE_AUTO ? array->dtype
                                                                              : stored->dtype,
                                  .ndim = array->ndim};
    memcpy(about.shape, array->shape, sizeof about.shape);
    bool sparse = form == GPUSPK_AS_SPARSE || (form == GPUSPK_AS_STORED && array->sparse);
    check_output_holds(sc, path, about, sparse);
    sparse &= keeps_sparse(path);
    if (sparse && array->sparse && about.dtype == GPUSPK_I64)
        return save_sparse_integers(sc, stored, path);
    const matrix m = upload_matrix(sc, stored, sparse ? GPUSPK_AS_SPARSE : GPUSPK_AS_DENSE);
    const gpuspk_matrix_report report = describe_saved(sc, m);
    save_matrix(sc, m, path);
    free_matrix(sc, m);
    return report;
}

static void check_result(scope *sc, const char *path, const gpuspk_matrix_report *result) {
    check_matrix_output(sc, path);
    if (!result)
        return;
    gpuspk_matrix_report given = GPUSPK_MATRIX_REPORT_INIT;
    SCOPE_IMPORT(sc, given, result);
    if (given.ndim < 0 || given.ndim > GPUSPK_MAX_AXES)
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT, "result->ndim is %" PRId64 ", outside 0 to %d",
                   given.ndim, GPUSPK_MAX_AXES);
    gpuspk_tensor_report about = {.dtype = given.dtype, .ndim = given.ndim};
    memcpy(about.shape, given.shape, sizeof about.shape);
    check_output_holds(sc, path, about, given.sparse);
}

gpuspk_status gpuspk_matrix_check_output(gpuspk_context *ctx, const char *path,
                                         const gpuspk_matrix_report *result) {
    FORMATS_CALL(ctx, check_result(sc, path, result));
}

static void save_given(scope *sc, matrix m, const char *path, const gpuspk_save_options *options,
                       gpuspk_matrix_report *report) {
    SCOPE_REQUIRE(sc, sc->ctx);
    take_save_options(sc, options);
    const gpuspk_matrix_report about = describe_saved(sc, m);
    check_matrix_output(sc, path);
    SCOPE_EXPORT(sc, about, report);
    save_matrix(sc, m, path);
}

gpuspk_status gpuspk_matrix_save(gpuspk_context *ctx, const gpuspk_tensor *dense,
                                 const gpuspk_sparse *sparse, const char *path,
                                 const gpuspk_save_options *options, gpuspk_matrix_report *report) {
    const matrix m = {(gpuspk_tensor *)dense, dense ? NULL : (gpuspk_sparse *)sparse};
    FORMATS_CALL(ctx, save_given(sc, m, path, options, report));
}

static void convert(scope *sc, const char *from, const char *to,
                    const gpuspk_matrix_options *options, const gpuspk_save_options *saving,
                    gpuspk_matrix_report *report) {
    gpuspk_matrix_options chosen = GPUSPK_MATRIX_OPTIONS_INIT;
    SCOPE_IMPORT(sc, chosen, options);
    take_save_options(sc, saving);
    check_matrix_output(sc, to);
    if (chosen.form == GPUSPK_AS_SPARSE && !keeps_sparse(to))
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT, "a sparse matrix needs .mtx, .npz or .tsv, unlike %s",
                   to);
    stored_matrix stored = read_as_asked(sc, from, &chosen, true);
    const gpuspk_matrix_report about = save_stored(sc, &stored, chosen.form, to);
    SCOPE_EXPORT(sc, about, report);
}

gpuspk_status gpuspk_matrix_convert(gpuspk_context *ctx, const char *from, const char *to,
                                    const gpuspk_matrix_options *options,
                                    const gpuspk_save_options *saving,
                                    gpuspk_matrix_report *report) {
    FORMATS_CALL(ctx, convert(sc, from, to, options, saving, report));
}
