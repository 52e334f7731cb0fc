#include "base/dtype.h"
#include "cli/commands.h"
#include "cli/shell/matrices.h"

/* In the order of gpuspk_precision. */
static const char *const precisions[] = {"auto", "f32", "tf32", "f16", "bf16", NULL};

static void describe_reading(cli *c, const gpuspk_model_report *model) {
    json_t *norms = json_array();
    if (model->not_run)
        cli_say(c, "not run: %s", model->not_run);
    for (int64_t i = 0; i < model->batch_norms; i++) {
        cli_say(c, "%s: batch norm %s, eps %g", model->norm_names[i], model->norm_places[i],
                model->norm_eps[i]);
        json_array_append_new(norms,
                              json_pack("{so* ss sf}", "name", json_string(model->norm_names[i]),
                                        "place", model->norm_places[i], "eps", model->norm_eps[i]));
    }
    cli_report(c, "{so}", "batch_norms", norms);
    if (model->triplets)
        cli_say(c, "%s: triplets of row, column and value", c->operands[1]);
}

static void describe_layers(cli *c, gpuspk_network *network, const gpuspk_model_report *model,
                            int64_t rows, cli_matrix x) {
    const gpuspk_dtype dtype = x.dense ? cli_tensor_info(c, x.dense).dtype : GPUSPK_F32;
    gpuspk_method_report method = GPUSPK_METHOD_REPORT_INIT;
    json_t *layers = json_array();
    for (int64_t i = 0; i < model->layers; i++) {
        gpuspk_layer_report about = GPUSPK_LAYER_REPORT_INIT;
        cli_check(c, gpuspk_network_layer_info(network, i, &about));
        cli_check(c, gpuspk_network_layer_method(network, i, dtype, rows, &method));
        const char *kernel = i == 0 && x.sparse ? "sparse-rows" : method.kernel;
        const double density =
            (double)about.weights / (double)max64(about.inputs * about.outputs, 1);
        cli_say(c, "%s: %" PRId64 " to %" PRId64 ", %.1f%% pruned, %s, %s", model->layer_names[i],
                about.inputs, about.outputs, 100 * (1 - density), kernel, model->activations[i]);
        json_array_append_new(
            layers,
            json_pack("{so* sI sI sI sf ss ss ss}", "name", json_string(model->layer_names[i]),
                      "inputs", (json_int_t)about.inputs, "outputs", (json_int_t)about.outputs,
                      "weights", (json_int_t)about.weights, "density", density, "kernel", kernel,
                      "activation", model->activations[i], "dtype",
                      gpuspk_dtype_name(about.dtype)));
    }
    if (method.precision != GPUSPK_PRECISION_F32)
        cli_say(c, "precision: %s", precisions[method.precision]);
    cli_report(c, "{sI so ss}", "rows", (json_int_t)rows, "layers", layers, "precision",
               precisions[method.precision]);
}

static void forward(cli *c, gpuspk_network *network, const gpuspk_model_report *model, int64_t rows,
                    cli_matrix x, gpuspk_tensor *y) {
    describe_layers(c, network, model, rows, x);
    const double start = cli_seconds();
    cli_check(c, x.sparse ? gpuspk_network_forward_sparse(network, x.sparse, y)
                          : gpuspk_network_forward(network, x.dense, y));
    cli_check(c, gpuspk_context_synchronize(c->ctx));
    cli_report(c, "{sf}", "seconds", cli_seconds() - start);
}

static bool is_finite(cli *c, const gpuspk_tensor *y) {
    gpuspk_tensor *total = cli_tensor(c, GPUSPK_F64, 0, NULL, NULL);
    double norm;
    cli_check(c, gpuspk_reduce(GPUSPK_REDUCE_NORM1, y, GPUSPK_ALL_AXES, total));
    cli_check(c, gpuspk_tensor_read(total, GPUSPK_HOST, &norm, sizeof norm));
    return isfinite(norm);
}

/* A user who gave no precision has not accepted an overflow in that of the inputs' file. So where
 * the weights or the outputs are not finite in it, the model runs in f32. */
static void run_halves(cli *c, gpuspk_network *network, const gpuspk_model_report *model,
                       int64_t rows, cli_matrix x, gpuspk_tensor *y) {
    const gpuspk_tensor_report about = cli_tensor_info(c, x.dense);
    gpuspk_method_report method = GPUSPK_METHOD_REPORT_INIT;
    const bool fits =
        gpuspk_network_layer_method(network, 0, about.dtype, rows, &method) == GPUSPK_OK;
    if (fits) {
        forward(c, network, model, rows, x, y);
        if (is_finite(c, y))
            return;
    }
    cli_say(c, "%s, so the model runs in f32",
            fits ? "some outputs are not finite" : "the layers do not fit the inputs' type");
    const cli_matrix wide = {.dense =
                                 cli_tensor(c, GPUSPK_F32, (int)about.ndim, about.shape, NULL)};
    cli_check(c, gpuspk_assign(GPUSPK_SET, x.dense, wide.dense));
    forward(c, network, model, rows, wide, y);
}

static gpuspk_tensor *label_rows(cli *c, const gpuspk_tensor *y, gpuspk_activation last,
                                 int64_t rows) {
    gpuspk_label_report about = GPUSPK_LABEL_REPORT_INIT;
    gpuspk_tensor *labels;
    cli_check(c, gpuspk_label_rows(y, last, &labels, &about));
    if (!isnan(about.threshold))
        cli_say(c, "there is one output, so a label is 1 where that is above %g", about.threshold);
    if (about.unlabelled)
        cli_warn(c,
                 "the outputs of %" PRId64 " of %" PRId64
                 " rows hold NaN, and get -1 for no label; "
                 "the first is row %" PRId64 " (from 0)",
                 about.unlabelled, rows, about.first_unlabelled);
    cli_report(c, "{sI}", "unlabelled_rows", (json_int_t)about.unlabelled);
    return cli_own_tensor(c, labels);
}

static void run_model(cli *c, const gpuspk_model_options *given) {
    gpuspk_model_report model = GPUSPK_MODEL_REPORT_INIT;
    gpuspk_network_report about = GPUSPK_NETWORK_REPORT_INIT;
    gpuspk_network *network;
    cli_matrix x;
    cli_check_usage(c, gpuspk_model_load_with_inputs(c->ctx, c->operands[0], c->operands[1], given,
                                                     &network, &x.dense, &x.sparse, &model));
    cli_check(c, gpuspk_network_info(network, &about));
    describe_reading(c, &model);
    gpuspk_tensor_report result =
        x.dense ? cli_tensor_info(c, x.dense)
                : (gpuspk_tensor_report){
                      .dtype = GPUSPK_F32, .ndim = 2, .shape = {cli_sparse_info(c, x.sparse).rows}};
    const int64_t rows = result.ndim > 1 ? result.shape[0] : 1;
    const bool may_overflow =
        is_half(result.dtype) && given->network->precision == GPUSPK_PRECISION_AUTO;
    result.dtype = GPUSPK_F32;
    result.shape[result.ndim - 1] = about.outputs;
    cli_check_holds(c, given->output, result, false);
    gpuspk_tensor *y = cli_tensor(c, GPUSPK_F32, (int)result.ndim, result.shape, NULL);
    if (may_overflow)
        run_halves(c, network, &model, rows, x, y);
    else
        forward(c, network, &model, rows, x, y);
    gpuspk_network_destroy(network);
    cli_destroy(x);
    gpuspk_tensor *labels = given->labels ? label_rows(c, y, model.last_activation, rows) : NULL;
    gpuspk_model_report_release(&model);
    const gpuspk_matrix_report saved = cli_save(c, (cli_matrix){.dense = y}, given->output);
    if (labels)
        cli_save(c, (cli_matrix){.dense = labels}, given->labels);
    cli_tell_saved(c, saved, given->output);
}

static void parse(cli *c, gpuspk_model_options *given, const char **kernels,
                  const char **precision) {
    const cli_option options[] = {
        {"activation", "NAMES",
         "after the hidden layers, one for all or a list: " GPUSPK_ACTIVATION_NAMES,
         .text = &given->activation},
        {"last-activation", "NAME", "after the last layer (default: none)",
         .text = &given->last_activation},
        {"layers", "A,B,...", "their order, where shapes and numbers do not tell it, or one head's",
         .text = &given->layers},
        {"layout", "ORDER", "of the weights, where nothing tells it: out-in (PyTorch's) or in-out",
         .text = &given->layout},
        {"batch-norm", "SIDES", "before or after the activation, one for all or a list",
         .text = &given->batch_norm},
        {"batch-norm-eps", "EPS", "(default: PyTorch's 1e-5, or 1e-3 with Keras's names)",
         .number = &given->batch_norm_eps},
        {"kernels", "WHICH", "fastest (default), sparse, or fixed for any number of rows",
         .text = kernels},
        {"precision", "TYPE", "of the products: f32, tf32, f16 or bf16 (default: the inputs' type)",
         .text = precision},
        {"labels", "FILE", "save each row's largest output's number, from 0; -1 if one is NaN",
         .text = &given->labels},
        {"output", "FILE", "the outputs, a row for each input", .text = &given->output},
        {0}};
    cli_parse(c, &(cli_syntax){"MODEL INPUTS", 2, 2,
                               "Runs a chain of linear layers. MODEL is a state dict from PyTorch "
                               "or Keras as\n.safetensors or .npz, or a folder of matrices.",
                               "gpuspk mlp pruned.safetensors images.npy --activation relu "
                               "--labels labels.txt -o outputs.npy",
                               options, true});
    if (c->dtype == GPUSPK_F64)
        cli_misuse(c, "networks do not run in f64; see --precision");
}

void command_mlp(cli *c) {
    gpuspk_model_options given = GPUSPK_MODEL_OPTIONS_INIT;
    const char *kernels = "fastest", *precision = NULL;
    parse(c, &given, &kernels, &precision);
    if (!precision)
        precision = c->dtype == GPUSPK_F32 ? "f32" : "auto";
    const gpuspk_network_options network = {
        sizeof network, .progress = cli_shows_progress(c) ? cli_progress_callback : NULL,
        .progress_user = c,
        .kernels = (gpuspk_kernel_choice)cli_choice(
            c, "--kernels", kernels, (const char *[]){"fastest", "sparse", "fixed", NULL}),
        .precision = (gpuspk_precision)cli_choice(c, "--precision", precision, precisions)};
    given.network = &network;
    cli_check_output(c, given.output);
    if (given.labels)
        cli_check_output(c, given.labels);
    cli_check_files(c, (const char *[]){given.output, given.labels, c->operands[0], c->operands[1]},
                    2, 4);
    cli_start(c);
    run_model(c, &given);
}
