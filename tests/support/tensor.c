/* Making, filling and reading tensors for tests. */
#include "support/support.h"

enum { MOST_OWNED = 1 << 14, FENCE = 77 };

static struct {
    void *memory;
    gpuspk_tensor *tensor;
    gpuspk_sparse *sparse;
} owned[MOST_OWNED];
static int owned_count;

static int next_owned(void) {
    EXPECT(owned_count < MOST_OWNED, "the test owns too much; call release_owned()");
    memset(&owned[owned_count], 0, sizeof *owned);
    return owned_count++;
}

host_csr own_csr(host_csr matrix) {
    owned[next_owned()].memory = matrix.offsets;
    owned[next_owned()].memory = matrix.indices;
    owned[next_owned()].memory = matrix.values;
    return matrix;
}

void *test_memory(int64_t count, size_t size) {
    return owned[next_owned()].memory = zeroed(count, size);
}

gpuspk_tensor *own_tensor(gpuspk_tensor *tensor) {
    return owned[next_owned()].tensor = tensor;
}

gpuspk_sparse *own_sparse(gpuspk_sparse *sparse) {
    return owned[next_owned()].sparse = sparse;
}

void release_owned(void) {
    while (owned_count > 0) {
        owned_count--;
        gpuspk_tensor_destroy(owned[owned_count].tensor);
        gpuspk_sparse_destroy(owned[owned_count].sparse);
        free(owned[owned_count].memory);
    }
}

gpuspk_tensor_report info_of(const gpuspk_tensor *tensor) {
    gpuspk_tensor_report about = GPUSPK_TENSOR_REPORT_INIT;
    OK(gpuspk_tensor_info(tensor, &about));
    return about;
}

gpuspk_sparse_report sparse_info_of(const gpuspk_sparse *sparse) {
    gpuspk_sparse_report about = GPUSPK_SPARSE_REPORT_INIT;
    OK(gpuspk_sparse_info(sparse, &about));
    return about;
}

static void store_element(gpuspk_dtype dtype, void *raw, int64_t i, long double value) {
    if (dtype == GPUSPK_I64)
        ((int64_t *)raw)[i] = (int64_t)reference_convert(dtype, value);
    else
        store_real(raw, dtype, i, (double)reference_convert(dtype, value));
}

static long double element_at(gpuspk_dtype dtype, const void *raw, int64_t i) {
    return dtype == GPUSPK_I64 ? (long double)((const int64_t *)raw)[i]
                               : load_number(raw, dtype, i);
}

void set_values(gpuspk_tensor *tensor, const long double *values) {
    const gpuspk_tensor_report about = info_of(tensor);
    void *raw = zeroed(about.elements, 8);
    for (int64_t i = 0; i < about.elements; i++)
        store_element(about.dtype, raw, i, values[i]);
    OK(gpuspk_tensor_write(tensor, GPUSPK_HOST, raw,
                           about.elements * gpuspk_dtype_size(about.dtype)));
    free(raw);
}

long double *values_of(const gpuspk_tensor *tensor) {
    const gpuspk_tensor_report about = info_of(tensor);
    long double *values = test_memory(about.elements, sizeof *values);
    void *raw = zeroed(about.elements, 8);
    OK(gpuspk_tensor_read(tensor, GPUSPK_HOST, raw,
                          about.elements * gpuspk_dtype_size(about.dtype)));
    for (int64_t i = 0; i < about.elements; i++)
        values[i] = element_at(about.dtype, raw, i);
    free(raw);
    return values;
}

long double *dense_values_of(const gpuspk_sparse *sparse) {
    const gpuspk_sparse_report about = sparse_info_of(sparse);
    gpuspk_tensor *dense = matrix_of(about.dtype, about.rows, about.cols, NULL);
    OK(gpuspk_sparse_to_dense(sparse, dense));
    return values_of(dense);
}

gpuspk_tensor *tensor_of(gpuspk_dtype dtype, int ndim, const int64_t *shape, const double *values) {
    gpuspk_tensor *tensor;
    OK(gpuspk_tensor_create(ctx, dtype, ndim, shape, &tensor));
    if (values) {
        const int64_t count = info_of(tensor).elements;
        long double *wide = test_memory(count, sizeof *wide);
        for (int64_t i = 0; i < count; i++)
            wide[i] = values[i];
        set_values(tensor, wide);
    }
    return own_tensor(tensor);
}

gpuspk_tensor *matrix_of(gpuspk_dtype dtype, int64_t rows, int64_t cols, const double *values) {
    return tensor_of(dtype, 2, (int64_t[]){rows, cols}, values);
}

gpuspk_tensor *transposed(const gpuspk_tensor *matrix) {
    gpuspk_tensor *view;
    OK(gpuspk_tensor_transpose(matrix, 0, 1, &view));
    return own_tensor(view);
}

gpuspk_tensor *sliced(const gpuspk_tensor *tensor, int axis, int64_t start, int64_t stop,
                      int64_t step) {
    gpuspk_tensor *view;
    OK(gpuspk_tensor_slice(tensor, axis, start, stop, step, &view));
    return own_tensor(view);
}

static void fill_with(gpuspk_tensor *tensor, long double value) {
    const int64_t count = info_of(tensor).elements;
    long double *values = zeroed(count, sizeof *values);
    for (int64_t i = 0; i < count; i++)
        values[i] = value;
    set_values(tensor, values);
    free(values);
}

fenced_tensor fenced(gpuspk_dtype dtype, int ndim, const int64_t *shape, bool plain) {
    enum { MARGIN = 64 };
    int64_t stored[4] = {0}, steps[4] = {0}, margins[4] = {0}, elements = 1;
    int partners[4] = {0};
    for (int axis = 0; axis < ndim; axis++) {
        steps[axis] = plain ? 1 : (int64_t[]){1, 1, 1, 1, 1, -1, 2, -2}[random_below(&rng, 8)];
        margins[axis] = plain ? 0 : random_below(&rng, 2);
        stored[axis] = shape[axis] * abs64(steps[axis]) + margins[axis];
        elements *= stored[axis];
    }
    for (int axis = 0; axis < ndim; axis++) {
        partners[axis] = plain ? axis : (int)random_below(&rng, ndim);
        const int64_t held = stored[axis];
        stored[axis] = stored[partners[axis]];
        stored[partners[axis]] = held;
    }
    fenced_tensor made = {.whole =
                              tensor_of(dtype, 1, &(int64_t){elements + MARGIN + MARGIN}, NULL)};
    fill_with(made.whole, FENCE);
    OK(gpuspk_tensor_reshape(sliced(made.whole, 0, MARGIN, MARGIN + elements, 1), ndim, stored,
                             &made.view));
    own_tensor(made.view);
    for (int axis = ndim - 1; axis >= 0; axis--) {
        OK(gpuspk_tensor_transpose(made.view, axis, partners[axis], &made.view));
        own_tensor(made.view);
    }
    for (int axis = 0; axis < ndim; axis++) {
        const int64_t span = shape[axis] * abs64(steps[axis]);
        made.view = steps[axis] > 0
                        ? sliced(made.view, axis, margins[axis], margins[axis] + span, steps[axis])
                        : sliced(made.view, axis, span - 1, -1, steps[axis]);
    }
    if (is_floating(dtype))
        fill_with(made.view, NAN);
    return made;
}

/* Where element `i` of a view, in C order, lies among those of the whole. */
static int64_t place_in_whole(const gpuspk_tensor_report *view, const gpuspk_tensor_report *whole,
                              int64_t i) {
    int64_t place = ((char *)view->data - (char *)whole->data) / gpuspk_dtype_size(view->dtype);
    for (int64_t axis = view->ndim - 1; axis >= 0; i /= view->shape[axis--])
        place += i % view->shape[axis] * view->strides[axis];
    return place;
}

/* Also checks that reading the view gives what its strides say. */
void check_fence(fenced_tensor tensor) {
    const gpuspk_tensor_report view = info_of(tensor.view), whole = info_of(tensor.whole);
    long double *all = values_of(tensor.whole), *inside = values_of(tensor.view);
    for (int64_t i = 0; i < view.elements; i++) {
        const int64_t place = place_in_whole(&view, &whole, i);
        EXPECT(close_to(all[place], inside[i], 0), "element %" PRId64 " is read from elsewhere", i);
        all[place] = FENCE;
    }
    for (int64_t i = 0; i < whole.elements; i++)
        EXPECT(all[i] == FENCE, "the fence is broken at %" PRId64, i);
}

long double *randomize(gpuspk_tensor *tensor, bool special) {
    static const long double specials[] = {NAN,     INFINITY, -INFINITY,   0,
                                           255.9L,  -32769,   0x1p31L,     1e30L,
                                           -1e300L, 0x1p63L,  0x1p53L + 1, 0x1p24L + 1};
    const gpuspk_tensor_report about = info_of(tensor);
    const double reach = is_floating(about.dtype) ? 2 : 300;
    long double *values = test_memory(about.elements, sizeof *values);
    for (int64_t i = 0; i < about.elements; i++) {
        values[i] = random_between(&rng, -reach, reach);
        if (special && random_below(&rng, 8) == 0)
            values[i] = specials[random_below(&rng, GPUSPK_COUNT(specials))];
        values[i] = reference_convert(about.dtype, values[i]);
    }
    set_values(tensor, values);
    return values;
}

int64_t awkward_length(int64_t most) {
    static const int64_t lengths[] = {1,  1,  2,  3,  4,  7,   8,   9,   16,
                                      17, 31, 33, 64, 65, 127, 129, 257, 1025};
    if (random_below(&rng, 40) == 0)
        return 0;
    int fitting = GPUSPK_COUNT(lengths);
    while (fitting > 1 && lengths[fitting - 1] > most)
        fitting--;
    return lengths[random_below(&rng, fitting)];
}

bool close_to(long double ours, long double expected, long double tolerance) {
    return ours == expected || (isnan(ours) && isnan(expected)) ||
           (isfinite(expected) && fabsl(ours - expected) <= tolerance);
}

int random_shape(int64_t most_elements, int64_t *shape) {
    const int ndim = (int)random_below(&rng, GPUSPK_MAX_AXES + 1);
    for (int axis = 0; axis < ndim; axis++) {
        const int other = (int)random_below(&rng, axis + 1);
        const int64_t length = awkward_length(most_elements);
        shape[axis] = other < axis ? shape[other] : length;
        shape[other] = length;
        most_elements /= max64(length, 1);
    }
    return ndim;
}

gpuspk_tensor *broadcastable(gpuspk_dtype dtype, int ndim, const int64_t *shape) {
    const int dropped = random_below(&rng, 4) ? 0 : (int)random_below(&rng, ndim + 1);
    int64_t own[GPUSPK_MAX_AXES];
    for (int axis = dropped; axis < ndim; axis++)
        own[axis - dropped] = random_below(&rng, 6) ? shape[axis] : 1;
    return fenced(dtype, ndim - dropped, own, random_below(&rng, 3) == 0).view;
}

int64_t broadcast_index(const gpuspk_tensor_report *from, const gpuspk_tensor_report *to,
                        int64_t i) {
    int64_t index = 0, stride = 1;
    for (int64_t back = 1; back <= from->ndim; i /= to->shape[to->ndim - back++]) {
        const int64_t length = from->shape[from->ndim - back];
        index += i % length * stride;
        stride *= length;
    }
    return index;
}
