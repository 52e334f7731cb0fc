/* Arrays in and out through DLPack, and expressions. */
#include "binding.h"

#include <array>

namespace {

struct ElementType {
    const char *name; /* NumPy's */
    gpuspk_dtype dtype;
    nb::dlpack::dtype dlpack;
};

constexpr nb::dlpack::dtype half_of(nb::dlpack::dtype_code code) {
    return {static_cast<uint8_t>(code), 16, 1};
}

constexpr ElementType ELEMENT_TYPES[] = {
    {"float32", GPUSPK_F32, nb::dtype<float>()},
    {"float64", GPUSPK_F64, nb::dtype<double>()},
    {"uint8", GPUSPK_U8, nb::dtype<uint8_t>()},
    {"int16", GPUSPK_I16, nb::dtype<int16_t>()},
    {"int32", GPUSPK_I32, nb::dtype<int32_t>()},
    {"int64", GPUSPK_I64, nb::dtype<int64_t>()},
    {"float16", GPUSPK_F16, half_of(nb::dlpack::dtype_code::Float)},
    {"bfloat16", GPUSPK_BF16, half_of(nb::dlpack::dtype_code::Bfloat)}};

size_t place_of(gpuspk_dtype dtype) {
    for (size_t i = 0; i < std::size(ELEMENT_TYPES); i++)
        if (ELEMENT_TYPES[i].dtype == dtype)
            return i;
    refuse(std::string("Python has no arrays of ") + gpuspk_dtype_name(dtype));
}

/* These are looked up once, and never released. */
nb::handle numpy_empty;
std::array<nb::handle, std::size(ELEMENT_TYPES)> numpy_dtypes;

/* NumPy has no bfloat16, so a record with one field of that name stands for it. Such arrays cannot
 * pass through DLPack, and cross as their bits. */
nb::object numpy_dtype_of(const nb::module_ &numpy, const ElementType &type) {
    if (type.dtype != GPUSPK_BF16)
        return numpy.attr("dtype")(type.name);
    nb::list fields;
    fields.append(nb::make_tuple(type.name, "uint16"));
    return numpy.attr("dtype")(fields);
}

nb::tuple tuple_of(int64_t count, const int64_t *values) {
    nb::list items;
    for (int64_t i = 0; i < count; i++)
        items.append(values[i]);
    return nb::tuple(items);
}

} // namespace

gpuspk_tensor_report describe(const gpuspk_tensor *tensor) {
    gpuspk_tensor_report about = GPUSPK_TENSOR_REPORT_INIT;
    check(gpuspk_tensor_info(tensor, &about));
    return about;
}

gpuspk_dtype dtype_of(const Array &array) {
    for (const ElementType &type : ELEMENT_TYPES)
        if (type.dlpack == array.dtype())
            return type.dtype;
    return GPUSPK_DTYPE_AUTO;
}

static gpuspk_status wrap_as(const Context &context, const Array &array, gpuspk_dtype dtype,
                             gpuspk_tensor **tensor) {
    /* CuPy divides its strides as unsigned numbers. Wrapping around restores a negative one. */
    const auto size = static_cast<int64_t>(array.itemsize());
    int64_t strides[GPUSPK_MAX_AXES] = {};
    for (size_t axis = 0; axis < std::min<size_t>(array.ndim(), GPUSPK_MAX_AXES); axis++)
        strides[axis] =
            static_cast<int64_t>(static_cast<uint64_t>(array.stride(axis)) * array.itemsize()) /
            size;
    const gpuspk_space space =
        array.device_type() == nb::device::cpu::value ? GPUSPK_HOST : GPUSPK_DEVICE;
    return gpuspk_tensor_wrap(context.ptr, dtype, static_cast<int>(array.ndim()), array.shape_ptr(),
                              strides, space, const_cast<void *>(array.data()), nullptr, nullptr,
                              tensor);
}

gpuspk_status wrap_array(const Context &context, const Array &array, gpuspk_tensor **tensor) {
    return wrap_as(context, array, dtype_of(array), tensor);
}

nb::object new_array(gpuspk_dtype dtype, int64_t ndim, const int64_t *shape) {
    const nb::handle type = numpy_dtypes[place_of(dtype)];
    return ndim == 1 ? numpy_empty(shape[0], type) : numpy_empty(tuple_of(ndim, shape), type);
}

void *data_of(nb::handle array) {
    return const_cast<void *>(nb::cast<Array>(array).data());
}

nb::object either(Tensor &&dense, Sparse &&sparse) {
    return dense.ptr ? nb::cast(std::move(dense)) : nb::cast(std::move(sparse));
}

static Tensor wrap(Context &context, const Array &array) {
    Tensor tensor(context);
    tensor.array = array;
    context.run([&] { return wrap_array(context, array, &tensor.ptr); });
    return tensor;
}

static Tensor wrap_bfloat16(Context &context, const Array &bits) {
    if (bits.dtype() != nb::dtype<uint16_t>())
        refuse("the bits of bfloat16 must come as uint16");
    Tensor tensor(context);
    tensor.array = bits;
    context.run([&] { return wrap_as(context, bits, GPUSPK_BF16, &tensor.ptr); });
    return tensor;
}

static Tensor zeros(Context &context, const nb::tuple &shape, int dtype) {
    std::vector<int64_t> lengths;
    for (const nb::handle length : shape)
        lengths.push_back(nb::cast<int64_t>(length));
    Tensor tensor(context);
    context.run([&] {
        return gpuspk_tensor_create(context.ptr, static_cast<gpuspk_dtype>(dtype),
                                    static_cast<int>(lengths.size()), lengths.data(), &tensor.ptr);
    });
    return tensor;
}

static Tensor copy(const Tensor &tensor) {
    const gpuspk_tensor_report about = describe(tensor.ptr);
    Tensor fresh = zeros(tensor.context, tuple_of(about.ndim, about.shape), about.dtype);
    tensor.context.run([&] { return gpuspk_assign(GPUSPK_SET, tensor.ptr, fresh.ptr); });
    return fresh;
}

static void write_elements(Tensor &tensor,
                           const nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu> &array) {
    tensor.context.run([&] {
        return gpuspk_tensor_write(tensor.ptr, GPUSPK_HOST, array.data(),
                                   static_cast<int64_t>(array.nbytes()));
    });
}

static void read_elements(const Tensor &tensor,
                          const nb::ndarray<nb::c_contig, nb::device::cpu> &array) {
    tensor.context.run([&] {
        return gpuspk_tensor_read(tensor.ptr, GPUSPK_HOST, array.data(),
                                  static_cast<int64_t>(array.nbytes()));
    });
}

/* An array that shares the tensor's memory, and keeps it alive. */
template <typename Framework>
static nb::object share(const Tensor &tensor, nb::dlpack::dtype dtype) {
    const gpuspk_tensor_report about = describe(tensor.ptr);
    const std::vector<size_t> shape(about.shape, about.shape + about.ndim);
    const bool on_host = about.space == GPUSPK_HOST;
    return nb::cast(nb::ndarray<Framework>(
        about.data, shape.size(), shape.data(), nb::find(tensor), about.strides, dtype,
        on_host ? nb::device::cpu::value : nb::device::cuda::value,
        on_host ? 0 : tensor.context.device));
}

/* Shares host memory, and copies that of a device. */
static nb::object to_numpy(const Tensor &tensor) {
    const gpuspk_tensor_report about = describe(tensor.ptr);
    const size_t place = place_of(about.dtype);
    const bool as_bits = about.dtype == GPUSPK_BF16;
    if (about.space == GPUSPK_HOST && as_bits)
        return share<nb::numpy>(tensor, nb::dtype<uint16_t>()).attr("view")(numpy_dtypes[place]);
    if (about.space == GPUSPK_HOST)
        return share<nb::numpy>(tensor, ELEMENT_TYPES[place].dlpack);
    nb::object array = new_array(about.dtype, about.ndim, about.shape);
    void *data = data_of(as_bits ? array.attr("view")("uint16") : array);
    tensor.context.run([&] {
        return gpuspk_tensor_read(tensor.ptr, GPUSPK_HOST, data,
                                  about.elements * gpuspk_dtype_size(about.dtype));
    });
    return array;
}

static nb::object to_dlpack(const Tensor &tensor) {
    return share<nb::array_api>(tensor, ELEMENT_TYPES[place_of(describe(tensor.ptr).dtype)].dlpack);
}

using Expression = Handle<gpuspk_expr, gpuspk_expr_destroy>;

static Expression parse(Context &context, const char *text) {
    Expression expression(context);
    context.run([&] { return gpuspk_expr_create(context.ptr, text, &expression.ptr); });
    return expression;
}

static gpuspk_expr_report describe_expression(const Expression &expression) {
    gpuspk_expr_report about = GPUSPK_EXPR_REPORT_INIT;
    check(gpuspk_expr_info(expression.ptr, &about));
    return about;
}

static nb::list names_of(const Expression &expression) {
    const gpuspk_expr_report about = describe_expression(expression);
    nb::list names;
    for (int64_t i = 0; i < about.name_count; i++)
        names.append(about.names[i]);
    return names;
}

static std::vector<gpuspk_value> values_of(const nb::dict &operands) {
    std::vector<gpuspk_value> values;
    for (const auto [name, operand] : operands) {
        gpuspk_value value = {nb::cast<const char *>(name), nullptr, nullptr, 0, 0, 0};
        if (nb::isinstance<Tensor>(operand))
            value.tensor = nb::cast<const Tensor &>(operand).ptr;
        else if (nb::isinstance<Sparse>(operand))
            value.sparse = nb::cast<const Sparse &>(operand).ptr;
        else
            value.real = nb::cast<double>(operand);
        value.is_integer = nb::try_cast(operand, value.integer, false);
        values.push_back(value);
    }
    return values;
}

static std::vector<gpuspk_binding> bindings_of(const nb::dict &operands) {
    std::vector<gpuspk_binding> bindings;
    for (const gpuspk_value &value : values_of(operands))
        bindings.push_back({value.name, const_cast<gpuspk_tensor *>(value.tensor), value.real});
    return bindings;
}

static void run(Expression &expression, const nb::dict &operands) {
    const std::vector<gpuspk_binding> bindings = bindings_of(operands);
    expression.context.run([&] {
        return gpuspk_expr_run(expression.ptr, bindings.data(),
                               static_cast<int64_t>(bindings.size()));
    });
}

static Tensor create_target(const Expression &expression, const nb::dict &operands) {
    const std::vector<gpuspk_binding> bindings = bindings_of(operands);
    Tensor target(expression.context);
    expression.context.run([&] {
        return gpuspk_expr_create_target(expression.ptr, bindings.data(),
                                         static_cast<int64_t>(bindings.size()), &target.ptr);
    });
    return target;
}

static nb::object evaluate(Expression &expression, const nb::dict &operands) {
    const std::vector<gpuspk_value> values = values_of(operands);
    Tensor dense(expression.context);
    Sparse sparse(expression.context);
    expression.context.run([&] {
        return gpuspk_expr_evaluate(expression.ptr, values.data(),
                                    static_cast<int64_t>(values.size()), GPUSPK_DTYPE_AUTO,
                                    &dense.ptr, &sparse.ptr);
    });
    return either(std::move(dense), std::move(sparse));
}

void bind_tensor(nb::module_ &module) {
    const nb::module_ numpy = nb::module_::import_("numpy");
    numpy_empty = nb::object(numpy.attr("empty")).release();
    nb::dict codes;
    for (size_t i = 0; i < std::size(ELEMENT_TYPES); i++) {
        numpy_dtypes[i] = numpy_dtype_of(numpy, ELEMENT_TYPES[i]).release();
        codes[numpy_dtypes[i]] = static_cast<int>(ELEMENT_TYPES[i].dtype);
    }
    module.attr("DTYPE_CODES") = codes;

    nb::class_<Tensor>(module, "Tensor")
        .def_static("wrap", wrap)
        .def_static("wrap_bfloat16", wrap_bfloat16)
        .def_static("zeros", zeros)
        .def("copy", copy)
        .def("write", write_elements)
        .def("read", read_elements, nb::arg().noconvert())
        .def("to_numpy", to_numpy)
        .def("to_dlpack", to_dlpack)
        .def_prop_ro(
            "dtype",
            [](const Tensor &self) { return numpy_dtypes[place_of(describe(self.ptr).dtype)]; })
        .def_prop_ro("shape", [](const Tensor &self) {
            const gpuspk_tensor_report about = describe(self.ptr);
            return tuple_of(about.ndim, about.shape);
        });

    nb::class_<Expression>(module, "Expression")
        .def_static("parse", parse)
        .def("names", names_of)
        .def("compilations",
             [](const Expression &self) { return describe_expression(self).compilations; })
        .def("run", run)
        .def("create_target", create_target)
        .def("evaluate", evaluate);
}
