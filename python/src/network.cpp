/* Networks: from layers, from a model's modules, and from files. */
#include "binding.h"

using Network = Handle<gpuspk_network, gpuspk_network_destroy>;

static const std::vector<const char *> ACTIVATIONS = {"none", "relu", "challenge", "gelu",
                                                      "silu", "tanh", "sigmoid"};

static gpuspk_network_options network_options(const Options &given) {
    gpuspk_network_options chosen = GPUSPK_NETWORK_OPTIONS_INIT;
    given.choose("kernels", chosen.kernels, {"fastest", "sparse", "fixed"});
    given.choose("precision", chosen.precision, {"auto", "f32", "tf32", "f16", "bf16"});
    return chosen;
}

static Network create(Context &context, const nb::dict &options) {
    const gpuspk_network_options chosen = network_options(Options(options));
    Network network(context);
    context.run([&] { return gpuspk_network_create(context.ptr, &chosen, &network.ptr); });
    return network;
}

/* The weights are a tensor or a sparse matrix. */
static void add_layer(Network &network, nb::handle weights, const nb::dict &options) {
    const Options given(options);
    gpuspk_layer_options chosen = GPUSPK_LAYER_OPTIONS_INIT;
    const gpuspk_tensor *bias = nullptr;
    given.take("bias", bias);
    given.choose("activation", chosen.activation, ACTIVATIONS);
    given.take("cap", chosen.cap);
    const gpuspk_sparse *sparse =
        nb::isinstance<Sparse>(weights) ? nb::cast<const Sparse &>(weights).ptr : nullptr;
    const gpuspk_tensor *dense = sparse ? nullptr : nb::cast<const Tensor &>(weights).ptr;
    network.context.run([&] {
        return sparse ? gpuspk_network_add_layer(network.ptr, sparse, bias, &chosen)
                      : gpuspk_network_add_dense_layer(network.ptr, dense, bias, &chosen);
    });
}

static gpuspk_module module_of(const Options &given) {
    gpuspk_module module = GPUSPK_MODULE_INIT;
    given.take("name", module.name);
    given.choose("kind", module.kind, {"linear", "batch_norm", "activation"});
    given.choose("activation", module.activation, ACTIVATIONS);
    given.take("weight", module.weight);
    given.take("sparse_weight", module.sparse_weight);
    given.take("bias", module.bias);
    given.take("mean", module.mean);
    given.take("variance", module.variance);
    given.take("eps", module.eps);
    return module;
}

static Network from_modules(Context &context, const nb::list &steps, const nb::dict &options) {
    const gpuspk_network_options chosen = network_options(Options(options));
    std::vector<gpuspk_module> modules;
    for (const nb::handle step : steps)
        modules.push_back(module_of(Options(nb::cast<nb::dict>(step))));
    Network network(context);
    context.run([&] {
        return gpuspk_network_from_modules(context.ptr, modules.data(),
                                           static_cast<int64_t>(modules.size()), &chosen,
                                           &network.ptr);
    });
    return network;
}

static Network load(Context &context, const nb::dict &options) {
    const Options given(options);
    const gpuspk_network_options running = network_options(given);
    gpuspk_model_options chosen = GPUSPK_MODEL_OPTIONS_INIT;
    const char *path = nullptr;
    given.take("path", path);
    given.take("activation", chosen.activation);
    given.take("last_activation", chosen.last_activation);
    given.take("layers", chosen.layers);
    given.take("layout", chosen.layout);
    given.take("batch_norm", chosen.batch_norm);
    given.take("batch_norm_eps", chosen.batch_norm_eps);
    given.take("width", chosen.width, 1);
    Watch watch(given["progress"]);
    chosen.network = &running;
    chosen.progress = Watch::progress;
    chosen.progress_user = &watch;
    Network network(context);
    context.run(
        [&] { return gpuspk_model_load(context.ptr, path, &chosen, &network.ptr, nullptr); },
        &watch);
    return network;
}

static nb::dict info(const Network &network) {
    gpuspk_network_report about = GPUSPK_NETWORK_REPORT_INIT;
    check(gpuspk_network_info(network.ptr, &about));
    nb::dict fields;
    fields["layers"] = about.layers;
    fields["inputs"] = about.inputs;
    fields["outputs"] = about.outputs;
    fields["weights"] = about.weights;
    return fields;
}

static nb::tuple read_layer(const Network &network, int64_t layer) {
    gpuspk_layer_report about = GPUSPK_LAYER_REPORT_INIT;
    Sparse weights(network.context);
    Tensor bias(network.context);
    network.context.run([&] {
        const gpuspk_status status = gpuspk_network_layer_info(network.ptr, layer, &about);
        return status == GPUSPK_OK
                   ? gpuspk_network_read_layer(network.ptr, layer, &weights.ptr, &bias.ptr)
                   : status;
    });
    return nb::make_tuple(std::move(weights), std::move(bias), ACTIVATIONS.at(about.activation),
                          about.cap);
}

static int layer_dtype(const Network &network, int64_t layer) {
    gpuspk_layer_report about = GPUSPK_LAYER_REPORT_INIT;
    check(gpuspk_network_layer_info(network.ptr, layer, &about));
    return about.dtype;
}

static nb::tuple layer_method(Network &network, int64_t layer, int dtype, int64_t rows) {
    gpuspk_method_report about = GPUSPK_METHOD_REPORT_INIT;
    network.context.run([&] {
        return gpuspk_network_layer_method(network.ptr, layer, static_cast<gpuspk_dtype>(dtype),
                                           rows, &about);
    });
    return nb::make_tuple(about.kernel, about.faster_than_dense != 0);
}

/* x is a tensor or a sparse matrix. On a GPU, a call that is watched waits for each batch. */
static void forward(Network &network, nb::handle x, Tensor &y, bool watched, nb::object listener) {
    const gpuspk_sparse *sparse =
        nb::isinstance<Sparse>(x) ? nb::cast<const Sparse &>(x).ptr : nullptr;
    const gpuspk_tensor *dense = sparse ? nullptr : nb::cast<const Tensor &>(x).ptr;
    Watch watch(std::move(listener));
    network.context.run(
        [&] {
            const gpuspk_status status = gpuspk_network_set_progress(
                network.ptr, watched ? Watch::progress : nullptr, &watch);
            if (status != GPUSPK_OK)
                return status;
            return sparse ? gpuspk_network_forward_sparse(network.ptr, sparse, y.ptr)
                          : gpuspk_network_forward(network.ptr, dense, y.ptr);
        },
        &watch);
}

void bind_network(nb::module_ &module) {
    nb::class_<Network>(module, "Network")
        .def_static("create", create)
        .def_static("from_modules", from_modules)
        .def_static("load", load)
        .def("add_layer", add_layer)
        .def("info", info)
        .def("read_layer", read_layer)
        .def("layer_dtype", layer_dtype)
        .def("layer_method", layer_method)
        .def("forward", forward, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}
