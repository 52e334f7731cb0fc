/* Loading a matrix in whatever format its bytes show. */
#include "formats/matrix/matrix.h"
#include "formats/matrix/scipy.h"
#include "io/values.h"

#include <unistd.h>

PUBLIC_STRUCT(gpuspk_matrix_options, GPUSPK_MATRIX_OPTIONS_INIT, may_round);
PUBLIC_STRUCT(gpuspk_matrix_report, GPUSPK_MATRIX_REPORT_INIT, integers);

bool is_table_name(const char *path) {
    return gpuspk_has_extension(path, ".tsv") || gpuspk_has_extension(path, ".csv") ||
           gpuspk_has_extension(path, ".txt");
}

bool is_matrix_name(const char *path) {
    const char *colon = strrchr(path, ':');
    return gpuspk_has_extension(path, ".npy") || gpuspk_has_extension(path, ".mtx") ||
           gpuspk_has_extension(path, ".tsv") || gpuspk_has_extension(path, ".npz") ||
           (colon && access(path, F_OK) != 0 &&
            (strcasestr(path, ".npz:") || strcasestr(path, ":dense") ||
             strcasestr(path, ":triplets")));
}

static const char *member_names(scope *sc, npz_archive archive) {
    enum { MOST_LISTED = 30 };
    const char *list = "";
    for (int64_t i = 0; i < min64(archive.count, MOST_LISTED); i++)
        list = scope_text(sc, "%s%s%s", list, i ? ", " : "", archive.members[i].name);
    return archive.count > MOST_LISTED ? scope_text(sc, "%s and more", list) : list;
}

static void read_archive(scope *sc, stored_matrix *stored, int64_t size, const char *name,
                         bool keeps_integers) {
    npz_archive *archive = &stored->archive;
    *archive = list_npz(sc, stored->path, stored->bytes, size);
    stored->bytes = NULL;
    if (!name && is_scipy(*archive)) {
        unpack_npz(sc, archive, NULL);
        read_scipy(sc, stored, keeps_integers);
        close_npz(sc, *archive);
        *archive = (npz_archive){0};
        return;
    }
    if (archive->count == 0)
        scope_refuse(sc, "%s holds no arrays", stored->path);
    if (name && !find_member(*archive, name))
        scope_refuse(sc, "%s has no array named %s, only %s", stored->path, name,
                     member_names(sc, *archive));
    if (!name && archive->count > 1)
        scope_refuse(sc, "%s holds the arrays %s; name one, as in %s:%s", stored->path,
                     member_names(sc, *archive), stored->path, archive->members[0].name);
    name = name ? name : archive->members[0].name;
    unpack_npz(sc, archive, name);
    *stored->array = parse_member(sc, *archive, name);
    stored->array->entries.values = NULL; /* the archive frees them */
}

static bool is_zip(const char *bytes, int64_t size) {
    return size >= 4 && (memcmp(bytes, "PK\3\4", 4) == 0 || memcmp(bytes, "PK\5\6", 4) == 0);
}

/* Names a format in which people keep matrices, but which is not among ours. Else NULL. */
static const char *binary_format(const char *bytes, int64_t size) {
    if (size < 128 || !memchr(bytes, 0, 128))
        return NULL;
    return memcmp(bytes, "MATLAB ", 7) == 0   ? "a MATLAB file"
           : memcmp(bytes, "\x89HDF", 4) == 0 ? "an HDF5 file"
                                              : NULL;
}

static void read_text_matrix(scope *sc, stored_matrix *stored, int64_t size, const char *words,
                             table_context context) {
    const char *path = stored->path;
    const gpuspk_text text = open_table_text(sc, path, &stored->bytes, size);
    const int64_t length = text.rest.end - text.rest.begin;
    /* These names promise a header, and a file that has lost it is no table. */
    const bool market = gpuspk_is_mtx(text.rest.begin, length) ||
                        gpuspk_has_extension(path, ".mtx") || gpuspk_has_extension(path, ".npy");
    if (market && words)
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT,
                   "%s is no table and no archive, so :%s cannot follow it", path, words);
    if (market)
        scope_check_on(sc, path,
                       gpuspk_parse_mtx(text.rest.begin, length, (int)backend_info(sc).threads,
                                        stored->array));
    else
        stored->array = parse_table(sc, path, text, words, context);
    scope_free(sc, stored->bytes);
    stored->bytes = NULL;
}

stored_matrix read_matrix(scope *sc, const char *operand, matrix_request request) {
    stored_matrix stored = {file_of(sc, operand), request.dtype, .array = new_host_array(sc)};
    const char *path = stored.path, *words = path == operand ? NULL : operand + strlen(path) + 1;
    int64_t size;
    stored.bytes = read_bytes(sc, path, &size);
    if (gpuspk_is_npy(stored.bytes, size)) {
        if (words)
            scope_fail(sc, GPUSPK_ERROR_ARGUMENT, "%s holds one array, so :%s cannot follow it",
                       path, words);
        scope_check_on(sc, path, gpuspk_parse_npy(stored.bytes, size, stored.array));
    } else if (is_zip(stored.bytes, size) || gpuspk_has_extension(path, ".npz")) {
        read_archive(sc, &stored, size, words, request.keeps_integers);
    } else if (binary_format(stored.bytes, size)) {
        scope_refuse(sc,
                     "%s is %s, which is not read as a matrix; save it as .npy, .npz, .mtx or .csv",
                     path, binary_format(stored.bytes, size));
    } else {
        read_text_matrix(sc, &stored, size, words, request.table);
    }
    if (request.keeps_half && is_half(stored.array->dtype))
        stored.dtype = stored.array->dtype;
    return stored;
}

void free_stored(scope *sc, stored_matrix *stored) {
    scope_free(sc, stored->array);
    scope_free(sc, stored->built);
    scope_free(sc, stored->bytes);
    close_npz(sc, stored->archive);
    *stored = (stored_matrix){0};
}

matrix upload_matrix(scope *sc, stored_matrix *stored, gpuspk_form form) {
    matrix m = {0};
    if (!stored->built) {
        gpuspk_array ready;
        scope_check_on(sc, stored->path,
                       gpuspk_prepare_upload(stored->array, form, false, &stored->dtype, &ready));
        scope_check_on(sc, stored->path,
                       gpuspk_upload(sc->ctx, &ready, form, stored->dtype, &m.dense, &m.sparse));
        hold_matrix(sc, m);
    } else if (form == GPUSPK_AS_DENSE) {
        m.dense = as_dense(sc, (matrix){.sparse = stored->built});
        if (stored->dtype != GPUSPK_DTYPE_AUTO)
            convert_tensor(sc, stored->dtype, &m.dense);
    } else {
        m.sparse = stored->built;
        stored->built = NULL;
    }
    free_stored(sc, stored);
    return m;
}

static matrix load(scope *sc, const char *path, matrix_request request, gpuspk_form form) {
    stored_matrix stored = read_matrix(sc, path, request);
    return upload_matrix(sc, &stored, form);
}

matrix load_matrix(scope *sc, const char *path, gpuspk_dtype dtype) {
    return load(sc, path, (matrix_request){.dtype = dtype}, GPUSPK_AS_STORED);
}

gpuspk_tensor *load_dense(scope *sc, const char *path, gpuspk_dtype dtype) {
    return load(sc, path, (matrix_request){dtype, .keeps_integers = !is_floating(dtype)},
                GPUSPK_AS_DENSE)
        .dense;
}

gpuspk_sparse *load_sparse(scope *sc, const char *path, gpuspk_dtype dtype, int64_t cols) {
    return load(sc, path, (matrix_request){dtype, .table = {.challenge = true, .cols = cols}},
                GPUSPK_AS_SPARSE)
        .sparse;
}

gpuspk_matrix_report describe_matrix(scope *sc, matrix m) {
    const gpuspk_tensor_report about = matrix_info(sc, m);
    gpuspk_matrix_report report = {sizeof report,
                                   about.dtype,
                                   m.sparse != NULL,
                                   about.ndim,
                                   .entries = about.elements,
                                   is_integer(about.dtype)};
    memcpy(report.shape, about.shape, sizeof report.shape);
    return report;
}

stored_matrix read_as_asked(scope *sc, const char *path, const gpuspk_matrix_options *options,
                            bool keeps_integers) {
    SCOPE_REQUIRE(sc, sc->ctx);
    SCOPE_REQUIRE(sc, path);
    if ((unsigned)options->form > GPUSPK_AS_SPARSE || options->cols < 0 ||
        options->cols > INT32_MAX ||
        (options->dtype != GPUSPK_DTYPE_AUTO && gpuspk_dtype_size(options->dtype) == 0))
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT, "the options' dtype, form or cols is out of range");
    stored_matrix stored = read_matrix(
        sc, path,
        (matrix_request){options->dtype,
                         .keeps_integers = keeps_integers && !is_floating(options->dtype),
                         {options->expects_triplets, options->cols, false}});
    if (options->may_round && stored.dtype == GPUSPK_DTYPE_AUTO && gpuspk_must_round(stored.array))
        stored.dtype = GPUSPK_F64;
    return stored;
}

static void load_file(scope *sc, const char *path, const gpuspk_matrix_options *options,
                      gpuspk_tensor **dense, gpuspk_sparse **sparse, gpuspk_matrix_report *report) {
    gpuspk_matrix_options chosen = GPUSPK_MATRIX_OPTIONS_INIT;
    SCOPE_IMPORT(sc, chosen, options);
    if ((chosen.form != GPUSPK_AS_SPARSE && !dense) || (chosen.form != GPUSPK_AS_DENSE && !sparse))
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT, "the pointer for the result is NULL");
    stored_matrix stored = read_as_asked(sc, path, &chosen, chosen.form == GPUSPK_AS_DENSE);
    const bool integers = stored.built_of_integers || is_integer(stored.array->dtype);
    const matrix m = upload_matrix(sc, &stored, chosen.form);
    gpuspk_matrix_report about = describe_matrix(sc, m);
    about.integers = integers;
    SCOPE_EXPORT(sc, about, report);
    if (dense)
        *dense = scope_give(sc, m.dense);
    if (sparse)
        *sparse = scope_give(sc, m.sparse);
}

gpuspk_status gpuspk_matrix_load(gpuspk_context *ctx, const char *path,
                                 const gpuspk_matrix_options *options, gpuspk_tensor **dense,
                                 gpuspk_sparse **sparse, gpuspk_matrix_report *report) {
    FORMATS_CALL(ctx, load_file(sc, path, options, dense, sparse, report));
}
