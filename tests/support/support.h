/* What the suites share. Each test runs in a scratch folder, with a fresh context on the backend
 * that GPUSPK_BACKEND names, and must leave none of that context's memory in use. */
#ifndef GPUSPK_TESTS_SUPPORT_SUPPORT_H
#define GPUSPK_TESTS_SUPPORT_SUPPORT_H

#include "base/dtype.h"
#include "reference/reference.h"
#include "suites.h"

#include <check.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DECLARE_SUITE(name) void add_##name##_tests(TCase *tests);
EACH_SUITE(DECLARE_SUITE)

extern gpuspk_context *ctx;
extern random_source rng;

void set_up(void);
void tear_down(void);

/* Seeds `rng` for one round of a loop test. */
void seed(int round);

/* Replaces `ctx`. */
void restart_with(int64_t threads, int64_t memory_limit);

gpuspk_context_report context_info(void);
bool on_gpu(void);

/* The kernel that the last operation chose. */
const char *last_path(void);

#define OK(call) expect_ok(call, __FILE__, __LINE__)
#define REFUSED(call, status, text) expect_refusal(call, status, text, __FILE__, __LINE__)
void expect_ok(gpuspk_status status, const char *file, int line);
void expect_refusal(gpuspk_status status, gpuspk_status expected, const char *text,
                    const char *file, int line);

/* ck_assert_msg() without its record of every success, for use in long loops. */
#define EXPECT(condition, ...) ((condition) ? (void)0 : (void)ck_abort_msg(__VA_ARGS__))

#define SKIP(reason) return (void)note_skip(__func__, reason)
int note_skip(const char *test, const char *reason);
extern int *skipped_tests; /* shared with the runner */

/* A path under GPUSPK_TEST_DATA, valid until the next call but three. NULL if that is not set. */
const char *data_path(const char *name);
#define NEED_DATA()                                                                                \
    if (!data_path(""))                                                                            \
    SKIP("GPUSPK_TEST_DATA is not set")

/* Where the test program is, with gpuspk and a copy of tests/fixtures beside it. */
const char *program_folder(void);

void write_text(const char *path, const char *text);
void write_bytes(const char *path, const void *bytes, size_t size);

/* Memory and handles that are let go when the test ends. */
void *test_memory(int64_t count, size_t size);
gpuspk_tensor *own_tensor(gpuspk_tensor *tensor);
gpuspk_sparse *own_sparse(gpuspk_sparse *sparse);
void release_owned(void);

gpuspk_tensor_report info_of(const gpuspk_tensor *tensor);
gpuspk_sparse_report sparse_info_of(const gpuspk_sparse *sparse);

/* These tensors are owned by the test. Values are in C order; NULL leaves zeros. */
gpuspk_tensor *tensor_of(gpuspk_dtype dtype, int ndim, const int64_t *shape, const double *values);
gpuspk_tensor *matrix_of(gpuspk_dtype dtype, int64_t rows, int64_t cols, const double *values);
gpuspk_tensor *transposed(const gpuspk_tensor *matrix);
gpuspk_tensor *sliced(const gpuspk_tensor *tensor, int axis, int64_t start, int64_t stop,
                      int64_t step);

/* The elements in C order, read without conversion on the backend. */
long double *values_of(const gpuspk_tensor *tensor);
long double *dense_values_of(const gpuspk_sparse *sparse);
void set_values(gpuspk_tensor *tensor, const long double *values);

/* A view into a larger tensor whose other elements are a fence. Unless `plain`, its axes are in a
 * random order in memory, and some are reversed or skip elements. It starts full of NaN, or of the
 * fence's value in an integer type. */
typedef struct {
    gpuspk_tensor *view, *whole;
} fenced_tensor;
fenced_tensor fenced(gpuspk_dtype dtype, int ndim, const int64_t *shape, bool plain);
void check_fence(fenced_tensor tensor);

/* Fills a tensor at random and returns the values. `special` mixes in NaN, infinities and extremes.
 */
long double *randomize(gpuspk_tensor *tensor, bool special);

/* A length that kernels find awkward, up to `most`. */
int64_t awkward_length(int64_t most);

/* Fills `shape` with such lengths, and returns their number. */
int random_shape(int64_t most_elements, int64_t *shape);

/* A tensor in a random layout that broadcasts to the shape, and which of its elements goes to `i`.
 */
gpuspk_tensor *broadcastable(gpuspk_dtype dtype, int ndim, const int64_t *shape);
int64_t broadcast_index(const gpuspk_tensor_report *from, const gpuspk_tensor_report *to,
                        int64_t i);

/* Sparse matrices on the host, which the test owns. Rows are sorted. */
host_csr own_csr(host_csr matrix);
host_csr csr_of(const gpuspk_sparse *sparse);
gpuspk_sparse *sparse_of(const host_csr *matrix, gpuspk_dtype dtype);

/* Up to `longest` random columns in each row, with a third of the rows empty. Values are multiples
 * of 1/2 from -2 to 2, so that sums of their products are exact. */
host_csr random_csr(int64_t rows, int64_t cols, int64_t longest);

/* The names of the files in matrices/real, for data_path(). The last is NULL. */
extern const char *const real_matrices[];

/* NaN equals NaN. */
bool close_to(long double ours, long double expected, long double tolerance);

/* Runs the gpuspk program through the shell. The output holds stdout and stderr. */
typedef struct {
    int status;
    char *output;
} program_run;
program_run run_program(const char *format, ...) GPUSPK_PRINTF(1);
#define EXPECT_RUN(expected, text, ...)                                                            \
    expect_run(run_program(__VA_ARGS__), expected, text, __FILE__, __LINE__)
void expect_run(program_run run, int status, const char *text, const char *file, int line);

/* Follows a command that starts with RUNNING. Presses Ctrl-C once its hidden, unfinished output has
 * appeared, and gives its status. */
#define RUNNING "env --default-signal=INT "
#define INTERRUPTED                                                                                \
    " & until ls -A | grep -q gpuspk- || ! kill -0 $!; do sleep 0.01; done; kill -INT $!; wait $!"

/* The whole of a file, or NULL if there is none. */
char *file_text(const char *path);

#endif
