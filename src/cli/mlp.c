#include "cli/commands.h"
#include "cli/formats/folder.h"
#include "cli/formats/perceptron.h"
#include "io/file.h"
#include "io/text.h"

#include <stdlib.h>

/* A vector is one row, and images are flattened. */
static gpuspk_tensor *read_inputs(cli *c, const char *path, const perceptron *model,
                                  int64_t width) {
    gpuspk_tensor *given = cli_own_tensor(c, load_dense(c, path, GPUSPK_F32)), *rows;
    const gpuspk_tensor_report about = tensor_info(c, given);
    const int64_t count = about.ndim > 1 ? about.shape[0] : 1;
    if ((about.ndim > 1 ? about.shape[1] * about.shape[2] * about.shape[3] : about.shape[0]) !=
        width)
        cli_fail(c, "%s is %s, but %s takes rows of %" PRId64, path, shape_in_words(about).text,
                 model->names[0], width);
    cli_check(c, gpuspk_tensor_reshape(given, about.ndim > 1 ? 2 : 1,
                                       about.ndim > 1 ? (int64_t[]){count, width} : &width, &rows));
    return cli_own_tensor(c, rows);
}

static void describe_layers(cli *c, const perceptron *model, int64_t rows) {
    json_t *layers = json_array();
    for (int64_t i = 0; i < model->count; i++) {
        gpuspk_layer_report about = GPUSPK_LAYER_REPORT_INIT;
        const char *kernel;
        cli_check(c, gpuspk_network_layer_info(model->network, i, &about));
        cli_check(c, gpuspk_network_layer_kernel(model->network, i, rows, &kernel));
        const double density =
            (double)about.weights / (double)max64(about.inputs * about.outputs, 1);
        cli_say(c, "%s: %" PRId64 " to %" PRId64 ", %.1f%% pruned, %s", model->names[i],
                about.inputs, about.outputs, 100 * (1 - density), kernel);
        json_array_append_new(
            layers,
            json_pack("{so* sI sI sI sf ss}", "name", json_string(model->names[i]), "inputs",
                      (json_int_t)about.inputs, "outputs", (json_int_t)about.outputs, "weights",
                      (json_int_t)about.weights, "density", density, "kernel", kernel));
    }
    cli_report(c, "{sI so}", "rows", (json_int_t)rows, "layers", layers);
}

static void save_labels(cli *c, const gpuspk_tensor *outputs, int64_t rows, const char *path) {
    gpuspk_tensor *best = cli_own_tensor(c, new_tensor(c, GPUSPK_I32, 1, &rows, NULL));
    cli_check(c, gpuspk_reduce(GPUSPK_REDUCE_ARGMAX, outputs, (int)tensor_info(c, outputs).ndim - 1,
                               best));
    if (gpuspk_has_extension(path, ".npy")) {
        save_matrix(c, (matrix){.dense = best}, path);
        return;
    }
    const int32_t *labels = cli_own(c, elements_of(c, best));
    char *text = cli_memory(c, rows, 12), *end = text;
    for (int64_t i = 0; i < rows; i++) {
        end = gpuspk_format_integer(end, labels[i]);
        *end++ = '\n';
    }
    save_bytes(c, text, end - text, path);
}

void command_mlp(cli *c) {
    const char *layout = NULL, *labels = NULL, *output = NULL, *kernels = "fastest";
    const cli_option options[] = {
        {"layout", "ORDER", "of the weights: out-in (PyTorch's) or in-out; a folder needs it",
         .text = &layout},
        {"kernels", "WHICH", "fastest (default), sparse, or fixed for any number of rows",
         .text = &kernels},
        {"labels", "FILE", "save each row's largest output's number, from 0", .text = &labels},
        {"output", "FILE", "the outputs, a row for each input", .text = &output},
        {0}};
    cli_parse(c, &(cli_syntax){
                     "MODEL INPUTS", 2, 2,
                     "Runs linear layers with ReLU between them. MODEL is a PyTorch state dict "
                     "as\n.safetensors or .npz, or a folder of matrices.",
                     "gpuspk mlp pruned.safetensors images.npy --labels labels.txt -o outputs.npy",
                     options, true});
    const char *path = c->operands[0], *const others[] = {c->operands[1], output, labels};
    if (!layout && is_folder(path))
        cli_misuse(c, "a folder needs --layout out-in or in-out");
    if (c->dtype == GPUSPK_F64)
        cli_misuse(c, "networks run in f32 only");
    const bool out_in =
        !layout || cli_choice(c, "--layout", layout, (const char *[]){"in-out", "out-in", NULL});
    const gpuspk_network_options chosen = {
        sizeof chosen, .progress = cli_shows_progress(c) ? cli_progress_callback : NULL,
        .progress_user = c,
        .kernels = (gpuspk_kernel_choice)cli_choice(
            c, "--kernels", kernels, (const char *[]){"fastest", "sparse", "fixed", NULL})};
    check_matrix_output(c, output);
    if (labels)
        check_output_folder(c, labels);
    check_outputs_apart(c, (const char *[]){output, labels, path, c->operands[1]}, 2, 4);
    cli_start(c);
    const perceptron model = make_perceptron(
        c, path, read_state_dict(c, path, others, GPUSPK_COUNT(others)), out_in, &chosen);
    gpuspk_network_report about = GPUSPK_NETWORK_REPORT_INIT;
    cli_check(c, gpuspk_network_info(model.network, &about));
    const gpuspk_tensor *x = read_inputs(c, c->operands[1], &model, about.inputs);
    const int ndim = (int)tensor_info(c, x).ndim;
    const int64_t shape[] = {ndim > 1 ? tensor_info(c, x).shape[0] : 1, about.outputs};
    gpuspk_tensor *y = cli_own_tensor(c, new_tensor(c, GPUSPK_F32, ndim, shape + 2 - ndim, NULL));
    describe_layers(c, &model, shape[0]);
    const double start = cli_seconds();
    cli_check(c, gpuspk_network_forward(model.network, x, y));
    cli_check(c, gpuspk_context_synchronize(c->ctx));
    cli_report(c, "{sf}", "seconds", cli_seconds() - start);
    gpuspk_network_destroy(model.network);
    save_matrix(c, (matrix){.dense = y}, output);
    if (labels)
        save_labels(c, y, shape[0], labels);
    report_matrix(c, (matrix){.dense = y}, output);
}
