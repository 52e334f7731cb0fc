/* Sparse matrices and their products. */
#include "binding.h"

static gpuspk_sparse_report describe(const Sparse &matrix) {
    gpuspk_sparse_report about = GPUSPK_SPARSE_REPORT_INIT;
    check(gpuspk_sparse_info(matrix.ptr, &about));
    return about;
}

/* The library trusts the lengths of plain arrays, so they are checked here. */
static gpuspk_tensor_report vector_of(const Tensor &tensor, int64_t length, const char *name) {
    const gpuspk_tensor_report about = describe(tensor.ptr);
    if (about.ndim != 1 || about.elements != length || (length > 1 && about.strides[0] != 1))
        refuse(std::string("the matrix needs a vector of ") + std::to_string(length) + " " + name);
    return about;
}

static Sparse from_arrays(Context &context, const nb::dict &options, const Tensor &row_index,
                          const Tensor &col_index, const Tensor &values) {
    const Options given(options);
    gpuspk_sparse_arrays a = GPUSPK_SPARSE_ARRAYS_INIT;
    given.choose("format", a.format, {"coo", "csr", "csc"});
    given.take("rows", a.rows);
    given.take("columns", a.cols);
    a.entries = describe(values.ptr).elements;
    const gpuspk_tensor_report rows = vector_of(row_index,
                                                a.format == GPUSPK_CSR ? a.rows + 1 : a.entries,
                                                "row indices"),
                               cols = vector_of(col_index,
                                                a.format == GPUSPK_CSC ? a.cols + 1 : a.entries,
                                                "column indices"),
                               numbers = vector_of(values, a.entries, "values");
    a.space = context.space;
    a.row_index = rows.data;
    a.col_index = cols.data;
    a.values = numbers.data;
    a.row_type = rows.dtype;
    a.col_type = cols.dtype;
    a.value_type = numbers.dtype;
    Sparse matrix(context);
    const bool copies = given.flag("copy");
    if (!copies)
        matrix.borrowed =
            nb::make_tuple(nb::find(row_index), nb::find(col_index), nb::find(values));
    context.run([&] {
        return copies ? gpuspk_sparse_create(context.ptr, &a, &matrix.ptr)
                      : gpuspk_sparse_wrap(context.ptr, &a, nullptr, nullptr, &matrix.ptr);
    });
    return matrix;
}

static Sparse from_dense(const Tensor &dense) {
    Sparse matrix(dense.context);
    dense.context.run([&] { return gpuspk_sparse_from_dense(dense.ptr, &matrix.ptr); });
    return matrix;
}

static Sparse load(Context &context, const nb::dict &options) {
    const char *path = nullptr;
    Options(options).take("path", path);
    gpuspk_matrix_options chosen = GPUSPK_MATRIX_OPTIONS_INIT;
    chosen.form = GPUSPK_AS_SPARSE;
    Sparse matrix(context);
    context.run([&] {
        return gpuspk_matrix_load(context.ptr, path, &chosen, nullptr, &matrix.ptr, nullptr);
    });
    return matrix;
}

static void save(const Sparse &matrix, const nb::dict &options) {
    const Options given(options);
    const char *path = nullptr;
    given.take("path", path);
    Watch watch(given["progress"]);
    const gpuspk_save_options chosen = {sizeof chosen, Watch::progress, &watch};
    Context &context = matrix.context;
    context.run(
        [&] {
            return gpuspk_matrix_save(context.ptr, nullptr, matrix.ptr, path, &chosen, nullptr);
        },
        &watch);
}

static nb::dict info(const Sparse &matrix) {
    const gpuspk_sparse_report about = describe(matrix);
    nb::dict fields;
    fields["shape"] = nb::make_tuple(about.rows, about.cols);
    fields["dtype"] = static_cast<int>(about.dtype);
    fields["entries"] = about.entries;
    fields["given_entries"] = about.given_entries;
    return fields;
}

/* Writes the CSR arrays of the matrix or of its transpose. */
static void read_csr(const Sparse &matrix, bool transposed, Tensor &offsets, Tensor &indices,
                     Tensor &values) {
    const gpuspk_sparse_report about = describe(matrix);
    const gpuspk_tensor_report starts = vector_of(
                                   offsets, (transposed ? about.cols : about.rows) + 1, "offsets"),
                               places = vector_of(indices, about.entries, "indices"),
                               numbers = vector_of(values, about.entries, "values");
    if (starts.dtype != places.dtype || numbers.dtype != about.dtype)
        refuse("the arrays have the wrong types");
    matrix.context.run([&] {
        return gpuspk_sparse_read(matrix.ptr, transposed ? GPUSPK_CSC : GPUSPK_CSR, starts.dtype,
                                  about.space, transposed ? places.data : starts.data,
                                  transposed ? starts.data : places.data, numbers.data);
    });
}

static void to_dense(const Sparse &matrix, Tensor &dense) {
    matrix.context.run([&] { return gpuspk_sparse_to_dense(matrix.ptr, dense.ptr); });
}

static Sparse transpose(const Sparse &matrix) {
    Sparse transposed(matrix.context);
    matrix.context.run([&] { return gpuspk_sparse_transpose(matrix.ptr, &transposed.ptr); });
    return transposed;
}

static void set_values(Sparse &matrix, const Tensor &values) {
    const gpuspk_tensor_report given = vector_of(values, describe(matrix).given_entries, "values");
    matrix.context.run([&] {
        return gpuspk_sparse_set_values(matrix.ptr, given.space, given.data,
                                        given.elements * gpuspk_dtype_size(given.dtype));
    });
}

static void values_changed(Sparse &matrix) {
    matrix.context.run([&] { return gpuspk_sparse_values_changed(matrix.ptr); });
}

static gpuspk_status matmul(const Sparse &matrix, bool transposed, const gpuspk_tensor *x,
                            gpuspk_tensor *y) {
    return gpuspk_sparse_matmul(1, matrix.ptr, transposed ? GPUSPK_TRANSPOSE : GPUSPK_NO_TRANSPOSE,
                                x, 0, y);
}

static void apply(const Sparse &matrix, bool transposed, const Tensor &x, Tensor &y) {
    matrix.context.run([&] { return matmul(matrix, transposed, x.ptr, y.ptr); });
}

static void apply_to_arrays(const Sparse &matrix, bool transposed, const Array &x, const Array &y) {
    Context &context = matrix.context;
    context.run([&] {
        gpuspk_tensor *in = nullptr, *out = nullptr;
        gpuspk_status status = wrap_array(context, x, &in);
        if (status == GPUSPK_OK)
            status = wrap_array(context, y, &out);
        if (status == GPUSPK_OK)
            status = matmul(matrix, transposed, in, out);
        gpuspk_tensor_destroy(in);
        gpuspk_tensor_destroy(out);
        return status;
    });
}

/* A whole product in one step, since on a small matrix each Python object costs as much as the
 * kernel. It gives None unless x is an aligned NumPy array that fits the matrix as it is. */
static nb::object apply_to_numpy(const Sparse &matrix, bool transposed, nb::handle operand) {
    const gpuspk_sparse_report about = describe(matrix);
    Array x;
    if (about.space != GPUSPK_HOST || !nb::try_cast(operand, x, false) ||
        dtype_of(x) != about.dtype || x.ndim() < 1 || x.ndim() > 2 ||
        x.shape_ptr()[0] != (transposed ? about.rows : about.cols) ||
        reinterpret_cast<uintptr_t>(x.data()) % x.itemsize() != 0)
        return nb::none();
    const int64_t shape[] = {transposed ? about.cols : about.rows, x.shape_ptr()[x.ndim() - 1]};
    nb::object result = new_array(about.dtype, static_cast<int64_t>(x.ndim()), shape);
    apply_to_arrays(matrix, transposed, x, nb::cast<Array>(result));
    return result;
}

static Sparse multiply(const Sparse &a, bool a_transposed, const Sparse &b, bool b_transposed,
                       const nb::dict &options) {
    const Options given(options);
    Watch watch(given["progress"]);
    gpuspk_product_options chosen = {sizeof chosen, -1, Watch::progress, &watch};
    given.take("drop", chosen.drop);
    const gpuspk_factor left = {nullptr, a.ptr, a_transposed},
                        right = {nullptr, b.ptr, b_transposed};
    gpuspk_tensor *none = nullptr;
    Sparse product(a.context);
    a.context.run(
        [&] {
            return gpuspk_multiply(&left, &right, GPUSPK_DTYPE_AUTO, &chosen, &none, &product.ptr);
        },
        &watch);
    return product;
}

void bind_sparse(nb::module_ &module) {
    nb::class_<Sparse>(module, "Sparse")
        .def_static("from_arrays", from_arrays)
        .def_static("from_dense", from_dense)
        .def_static("load", load)
        .def("save", save)
        .def("info", info)
        .def("read_csr", read_csr)
        .def("to_dense", to_dense)
        .def("transpose", transpose)
        .def("set_values", set_values)
        .def("values_changed", values_changed)
        .def("apply", apply)
        .def("apply_to_arrays", apply_to_arrays)
        .def("apply_to_numpy", apply_to_numpy)
        .def("multiply", multiply);
}
