#include "io/text.h"
#include "support/support.h"

#include <sys/stat.h>
#include <unistd.h>

/* Returns the number of stored entries, and the values. */
static int64_t stored_values(gpuspk_tensor *dense, gpuspk_sparse *sparse, long double **values) {
    if (dense) {
        *values = values_of(own_tensor(dense));
        return info_of(dense).elements;
    }
    const int64_t count = sparse_info_of(own_sparse(sparse)).entries;
    gpuspk_tensor *list = tensor_of(GPUSPK_F64, 1, &count, NULL);
    OK(gpuspk_sparse_read(sparse, GPUSPK_COO, GPUSPK_I32, info_of(list).space, NULL, NULL,
                          info_of(list).data));
    *values = values_of(list);
    return count;
}

/* The fields are file, verdict, rows, cols, entries, sum, norm and note. */
static void check_published_file(char **fields) {
    char name[256];
    snprintf(name, sizeof name, "matrices/%s", fields[0]);
    gpuspk_tensor *dense;
    gpuspk_sparse *sparse;
    gpuspk_load_options options = GPUSPK_LOAD_OPTIONS_INIT;
    if (strstr(fields[7], "rounded to double") || strstr(fields[7], "beyond int64 but"))
        options.dtype = GPUSPK_F64;
    const gpuspk_status status = gpuspk_load(ctx, data_path(name), &options, &dense, &sparse);
    if (strcmp(fields[1], "refuse") == 0 ||
        (strcmp(fields[1], "either") == 0 && status != GPUSPK_OK)) {
        REFUSED(status, GPUSPK_ERROR_FORMAT, fields[0]);
        return;
    }
    OK(status);
    const int64_t rows = dense ? info_of(dense).shape[0] : sparse_info_of(sparse).rows;
    const int64_t cols = dense ? info_of(dense).shape[1] : sparse_info_of(sparse).cols;
    long double *values, sum = 0, squares = 0;
    const int64_t count = stored_values(dense, sparse, &values);
    for (int64_t i = 0; i < count; i++) {
        sum += values[i];
        squares += values[i] * values[i];
    }
    const double norm = strtod(fields[6], NULL), tolerance = 1e-13 * (isfinite(norm) ? norm : 0);
    EXPECT(*fields[2] == '-' ||
               (rows == strtol(fields[2], NULL, 10) && cols == strtol(fields[3], NULL, 10)),
           "%s: wrong size", name);
    EXPECT(count == strtol(fields[4], NULL, 10) &&
               close_to(sum, strtod(fields[5], NULL), tolerance) &&
               close_to(sqrtl(squares), norm, tolerance),
           "%s: wrong entries", name);
    char *first_row = strstr(fields[7], "first row");
    if (first_row) {
        first_row += strcspn(first_row, "0123456789");
        for (int64_t col = 0; col < cols; col++)
            EXPECT(values[col] == strtod(first_row, &first_row), "%s: wrong order", name);
    }
}

START_TEST(published_files_give_their_figures) {
    NEED_DATA();
    char *table = file_text(data_path("matrices/expected.tsv"));
    int files = 0;
    strsep(&table, "\n");
    for (char *line; (line = strsep(&table, "\n")) && *line; files++) {
        char *fields[8];
        for (int i = 0; i < 8; i++)
            fields[i] = strsep(&line, "\t");
        check_published_file(fields);
    }
    ck_assert_int_gt(files, 100);
}
END_TEST

static const char *const names[] = {"a.npy", "a.NPY.gz", "a.mtx", "a.mtx.gz"};

START_TEST(tensors_read_back_exactly) {
    restart_with(3, 0);
    for (gpuspk_dtype dtype = GPUSPK_F32; (int)dtype < GPUSPK_DTYPE_END; dtype++, release_owned()) {
        const bool text = _i >= 2;
        int64_t shape[GPUSPK_MAX_AXES] = {dtype == GPUSPK_F64 ? 401 : 7, 131};
        const int ndim = text ? 2 : random_shape(3000, shape);
        gpuspk_tensor *tensor = fenced(dtype, ndim, shape, false).view, *loaded;
        const long double *saved = randomize(tensor, true);
        OK(gpuspk_tensor_save(tensor, names[_i], NULL));
        OK(gpuspk_tensor_load(ctx, names[_i], NULL, &loaded));
        const gpuspk_tensor_report about = info_of(own_tensor(loaded));
        ck_assert(about.ndim == ndim);
        ck_assert(about.dtype == (text && dtype != GPUSPK_I64 ? GPUSPK_F64
                                  : dtype == GPUSPK_BF16      ? GPUSPK_F32
                                                              : dtype));
        ck_assert_mem_eq(about.shape, info_of(tensor).shape, sizeof about.shape);
        const long double *values = values_of(loaded);
        for (int64_t i = 0; i < about.elements; i++)
            EXPECT(close_to(values[i], saved[i], 0), "%Lg came back as %Lg", saved[i], values[i]);
    }
}
END_TEST

START_TEST(sparse_matrices_read_back_exactly) {
    restart_with(3, 0);
    host_csr generated = random_layer(300, 401, 90, -1, 1, &rng);
    gpuspk_sparse *matrix, *loaded;
    OK(upload_csr(ctx, &generated, &matrix));
    free_csr(&generated);
    OK(gpuspk_sparse_save(own_sparse(matrix), names[_i], NULL));
    OK(gpuspk_sparse_load(ctx, names[_i], NULL, &loaded));
    ck_assert_int_eq(sparse_info_of(own_sparse(loaded)).entries, 36090);
    const long double *saved = dense_values_of(matrix), *values = dense_values_of(loaded);
    for (int i = 0; i < 300 * 401; i++)
        EXPECT(values[i] == saved[i], "element %d differs", i);
}
END_TEST

START_TEST(an_error_deep_in_a_large_file_names_its_line) {
    restart_with(4, 0);
    FILE *file = fopen("large.mtx", "w");
    fputs("%%MatrixMarket matrix coordinate real general\r\n% note\r\n9 9 200000\r\n", file);
    for (int line = 4; line < 200004; line++)
        fputs(line == 150001 ? "1 10 1\r\n" : line == 190000 ? "x\r\n" : "1 2 0.5\r\n", file);
    fclose(file);
    gpuspk_sparse *matrix;
    REFUSED(gpuspk_sparse_load(ctx, "large.mtx", NULL, &matrix), GPUSPK_ERROR_FORMAT,
            "large.mtx: line 150001: the column index \"10\" is not in the range 1 to 9");
}
END_TEST

static void write_npy(const char *header, const void *data, size_t size) {
    char bytes[256] = "\x93NUMPY\x01";
    const size_t length = strlen(header);
    bytes[8] = (char)length;
    memcpy(mempcpy(bytes + 10, header, length), data, size);
    write_bytes("made.npy", bytes, 10 + length + size);
}

START_TEST(foreign_types_are_widened) {
    static const struct {
        const char *type, *bytes;
        gpuspk_dtype dtype;
        long double value;
    } cases[] = {{"|i1", "\xFE", GPUSPK_I16, -2},
                 {">u2", "\xFF\xFE", GPUSPK_I32, 65534},
                 {"<u4", "\xFE\xFF\xFF\xFF", GPUSPK_I64, 4294967294},
                 {">u8", "\x7F\xFF\xFF\xFF\xFF\xFF\xFF\xFF", GPUSPK_I64, INT64_MAX},
                 {">u8", "\xFF\xFF\xFF\xFF\xFF\xFF\xF8", GPUSPK_F64, 0x1p64L - 2048},
                 {">f2", "\x80\x01", GPUSPK_F16, -0x1p-24L}};
    for (int i = 0; i < GPUSPK_COUNT(cases); i++) {
        char header[100];
        gpuspk_tensor *tensor;
        snprintf(header, sizeof header, "{'descr': '%s', 'fortran_order': False, 'shape': (1,)}\n",
                 cases[i].type);
        write_npy(header, cases[i].bytes, (size_t)(cases[i].type[2] - '0'));
        OK(gpuspk_tensor_load(ctx, "made.npy", NULL, &tensor));
        ck_assert_int_eq(info_of(own_tensor(tensor)).dtype, cases[i].dtype);
        ck_assert_ldouble_eq(values_of(tensor)[0], cases[i].value);
    }
}
END_TEST

#define MARKET "%%MatrixMarket matrix "

static long double *loaded_values(const char *text, gpuspk_dtype expected) {
    gpuspk_tensor *tensor;
    write_text("a.mtx", text);
    OK(gpuspk_tensor_load(ctx, "a.mtx", NULL, &tensor));
    ck_assert_int_eq(info_of(own_tensor(tensor)).dtype, expected);
    return values_of(tensor);
}

START_TEST(integers_are_exact_or_refused) {
    gpuspk_tensor *tensor;
    gpuspk_sparse *matrix;
    const long double *values = loaded_values(
        MARKET "array integer skew-symmetric\n2 2\n9223372036854775807\n", GPUSPK_I64);
    ck_assert(values[0] == 0 && values[1] == -INT64_MAX && values[2] == INT64_MAX);
    ck_assert(loaded_values(MARKET "array integer general\n1 1\n7\n", GPUSPK_F64)[0] == 7);
    values = loaded_values(
        MARKET "coordinate integer general\n1 2 3\n1 2 9007199254740992\n1 1 -5\n1 2 1\n",
        GPUSPK_I64);
    ck_assert(values[0] == -5 && values[1] == 0x1p53L + 1);
    REFUSED(gpuspk_sparse_load(ctx, "a.mtx", NULL, &matrix), GPUSPK_ERROR_LIMIT,
            "9007199254740993");
    OK(gpuspk_load(ctx, "a.mtx", NULL, &tensor, &matrix));
    ck_assert(!matrix && values_of(own_tensor(tensor))[1] == 0x1p53L + 1);
    write_text("a.mtx",
               MARKET "coordinate integer general\n1 1 2\n1 1 9223372036854775807\n1 1 1\n");
    REFUSED(gpuspk_tensor_load(ctx, "a.mtx", NULL, &tensor), GPUSPK_ERROR_LIMIT, "more than i64");
    write_text("a.mtx", MARKET "array integer general\n1 1\n9223372036854775809\n");
    REFUSED(gpuspk_tensor_load(ctx, "a.mtx", NULL, &tensor), GPUSPK_ERROR_LIMIT, "would round");
    write_npy("{'descr': '<u8', 'fortran_order': False, 'shape': (1,)}\n", &(uint64_t){UINT64_MAX},
              8);
    REFUSED(gpuspk_tensor_load(ctx, "made.npy", NULL, &tensor), GPUSPK_ERROR_LIMIT, "would round");
}
END_TEST

START_TEST(no_finite_value_becomes_infinite) {
    const gpuspk_load_options singles = {sizeof singles, GPUSPK_F32, 0};
    gpuspk_tensor *tensor;
    gpuspk_sparse *matrix;
    const double edge = 0x1.ffffffp127;
    OK(gpuspk_tensor_save(matrix_of(GPUSPK_F64, 1, 2, (double[]){INFINITY, nextafter(edge, 0)}),
                          names[_i], NULL));
    OK(gpuspk_tensor_load(ctx, names[_i], &singles, &tensor));
    ck_assert(isinf(values_of(own_tensor(tensor))[0]) && values_of(tensor)[1] == 0x1.fffffep127);
    OK(gpuspk_tensor_save(matrix_of(GPUSPK_F64, 1, 2, (double[]){1, -edge}), names[_i], NULL));
    REFUSED(gpuspk_tensor_load(ctx, names[_i], &singles, &tensor), GPUSPK_ERROR_LIMIT, "f32");
    REFUSED(gpuspk_sparse_load(ctx, names[_i], &singles, &matrix), GPUSPK_ERROR_LIMIT, "f32");
    write_text("a.mtx", MARKET "coordinate real general\n2 1 3\n2 1 3e38\n1 1 1\n2 1 3e38\n");
    REFUSED(gpuspk_sparse_load(ctx, "a.mtx", &singles, &matrix), GPUSPK_ERROR_LIMIT, "6e+38");
}
END_TEST

START_TEST(fortran_exponents_and_patterns_with_values) {
    const long double *values =
        loaded_values(MARKET "array real general\n4 1\n0.25-100\n1D3\n-1.5+101\n.5d-1", GPUSPK_F64);
    ck_assert(values[0] == 0.25e-100 && values[1] == 1000 && values[2] == -1.5e101 &&
              values[3] == 0.05);
    values = loaded_values(MARKET "coordinate pattern general\n1 2 1\n1 2 1.0\n", GPUSPK_F64);
    ck_assert(values[0] == 0 && values[1] == 1);
    gpuspk_tensor *tensor;
    write_text("a.mtx", MARKET "coordinate pattern general\n1 2 1\n1 2 7\n");
    REFUSED(gpuspk_tensor_load(ctx, "a.mtx", NULL, &tensor), GPUSPK_ERROR_FORMAT, "contradicts");
    write_text("a.mtx", MARKET "array real general\n1 1\n2024-123\n");
    REFUSED(gpuspk_tensor_load(ctx, "a.mtx", NULL, &tensor), GPUSPK_ERROR_FORMAT, "not a number");
}
END_TEST

static void expect_as_strtod(const char *text, locale_t c_locale) {
    double ours;
    EXPECT(gpuspk_parse_number((gpuspk_span){text, text + strlen(text)}, c_locale, false, &ours) &&
               ours == strtod(text, NULL),
           "%s is misread", text);
}

/* Texts near the middle between two doubles are where rounding twice would show. */
START_TEST(numbers_agree_with_the_c_library) {
    locale_t c_locale;
    OK(gpuspk_c_locale(&c_locale));
    for (int i = 0; i < 40000; i++) {
        const double value = random_between(&rng, -1, 1) * pow(10, i % 37 - 18) / 3;
        char text[64];
        snprintf(text, sizeof text, "%.*e", i % 20, value);
        expect_as_strtod(text, c_locale);
        const double shorter = strtod(text, NULL);
        snprintf(text, sizeof text, "%.19Lg", ((long double)value + nextafter(value, 0)) / 2);
        expect_as_strtod(text, c_locale);
        *gpuspk_format_number(text, shorter) = 0;
        EXPECT(strtod(text, NULL) == shorter, "%.17g is written as %s", shorter, text);
    }
    freelocale(c_locale);
}
END_TEST

START_TEST(a_gzip_is_not_unpacked_past_its_header) {
    gpuspk_tensor *tensor = matrix_of(GPUSPK_F64, 2, 2, NULL);
    OK(gpuspk_tensor_save(tensor, _i ? "a.mtx.gz" : "a.npy.gz", NULL));
    /* The damage at the end would be the complaint, if it were reached. */
    EXPECT_RUN(0, "",
               "(cat a.*.gz; yes '%s' | head -c 20000000 | gzip -1 | head -c -4) >long.gz; true",
               _i == 2 ? "" : "1");
    REFUSED(gpuspk_tensor_load(ctx, "long.gz", NULL, &tensor), GPUSPK_ERROR_FORMAT,
            "unpacks to more");
}
END_TEST

START_TEST(damaged_files_are_refused_by_name) {
    gpuspk_tensor *tensor = matrix_of(GPUSPK_F64, 50, 50, NULL), *loaded;
    randomize(tensor, false);
    for (int i = 0; i < GPUSPK_COUNT(names); i++) {
        OK(gpuspk_tensor_save(tensor, names[i], NULL));
        ck_assert(truncate(names[i], 5000) == 0);
        REFUSED(gpuspk_tensor_load(ctx, names[i], NULL, &loaded), GPUSPK_ERROR_FORMAT, "truncated");
    }
    write_npy("{'descr': '<f8', 'fortran_order': False, 'shape': (1000000, 1000000)}\n", "", 0);
    REFUSED(gpuspk_tensor_load(ctx, "made.npy", NULL, &loaded), GPUSPK_ERROR_FORMAT,
            "promises 8000000000000");
    REFUSED(gpuspk_tensor_load(ctx, "none.npy", NULL, &loaded), GPUSPK_ERROR_IO,
            "none.npy: cannot open");
    REFUSED(gpuspk_tensor_load(ctx, ".", NULL, &loaded), GPUSPK_ERROR_IO, "directory");
}
END_TEST

static int cancel(void *user, int64_t done, int64_t total) {
    (void)user;
    return done == total;
}

START_TEST(a_failed_save_leaves_the_earlier_file) {
    gpuspk_tensor *tensor = matrix_of(GPUSPK_F32, 4, 4, NULL);
    gpuspk_save_options options = GPUSPK_SAVE_OPTIONS_INIT;
    options.progress = cancel;
    write_text(names[_i], "earlier");
    REFUSED(gpuspk_tensor_save(tensor, names[_i], &options), GPUSPK_ERROR_CANCELLED, names[_i]);
    REFUSED(gpuspk_tensor_save(tensor, "a.txt", NULL), GPUSPK_ERROR_ARGUMENT, ".npy or .mtx");
    REFUSED(gpuspk_tensor_save(tensor, "none/a.npy", NULL), GPUSPK_ERROR_IO, "cannot create");
    ck_assert_str_eq(file_text(names[_i]), "earlier");
    EXPECT_RUN(0, "", "test $(ls -A | wc -l) = 2"); /* that file and this command's output */
}
END_TEST

void add_io_tests(TCase *tests) {
    tcase_add_test(tests, published_files_give_their_figures);
    tcase_add_loop_test(tests, tensors_read_back_exactly, 0, GPUSPK_COUNT(names));
    tcase_add_loop_test(tests, sparse_matrices_read_back_exactly, 0, GPUSPK_COUNT(names));
    tcase_add_test(tests, an_error_deep_in_a_large_file_names_its_line);
    tcase_add_test(tests, foreign_types_are_widened);
    tcase_add_test(tests, integers_are_exact_or_refused);
    tcase_add_loop_test(tests, no_finite_value_becomes_infinite, 0, GPUSPK_COUNT(names));
    tcase_add_test(tests, fortran_exponents_and_patterns_with_values);
    tcase_add_test(tests, numbers_agree_with_the_c_library);
    tcase_add_loop_test(tests, a_gzip_is_not_unpacked_past_its_header, 0, 3);
    tcase_add_test(tests, damaged_files_are_refused_by_name);
    tcase_add_loop_test(tests, a_failed_save_leaves_the_earlier_file, 0, GPUSPK_COUNT(names));
}
