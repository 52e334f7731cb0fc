/* Loading a model, alone or with its inputs: read the tensors, group them into layers, put those in
 * order, and make the network. */
#include "formats/matrix/matrix.h"
#include "formats/network/loading.h"
#include "formats/network/model_folder.h"
#include "formats/network/perceptron.h"

PUBLIC_STRUCT(gpuspk_model_options, GPUSPK_MODEL_OPTIONS_INIT, progress_user);
PUBLIC_STRUCT(gpuspk_model_report, GPUSPK_MODEL_REPORT_INIT, triplets);

/* A vector is one row, and images are flattened. */
static int64_t row_width(gpuspk_tensor_report about) {
    int64_t width = 1;
    for (int axis = about.ndim > 1; axis < about.ndim; axis++)
        width *= about.shape[axis];
    return width;
}

static bool any_layer_takes(layer_list list, int64_t width) {
    for (int64_t i = 0; i < list.count; i++)
        if (list.layers[i].inputs == width)
            return true;
    return false;
}

/* Three columns can be dense inputs only if a layer takes three. *width becomes that of the rows.
 */
static matrix load_inputs(scope *sc, const char *path, layer_list layers, int64_t *width) {
    stored_matrix stored =
        read_matrix(sc, path,
                    (matrix_request){GPUSPK_F32, .table.challenge = !any_layer_takes(layers, 3),
                                     .keeps_half = true});
    const matrix x = upload_matrix(sc, &stored, GPUSPK_AS_STORED);
    const gpuspk_tensor_report about = matrix_info(sc, x);
    *width = about.ndim == 1 && any_layer_takes(layers, 1) ? 1 : row_width(about);
    return x;
}

/* Replaces the inputs by rows of the model's width, and returns their number. Triplets do not state
 * their width, and for a model with one input a vector is a column. */
static int64_t fit_inputs(scope *sc, const char *path, int64_t width, gpuspk_model_report *report,
                          matrix *x) {
    const gpuspk_tensor_report about = matrix_info(sc, *x);
    const bool is_column = about.ndim == 1 && width == 1 && about.elements != 1;
    report->triplets = x->sparse && is_table_name(file_of(sc, path));
    if (report->triplets && about.shape[1] < width) {
        scope_free(sc, x->sparse);
        x->sparse = load_sparse(sc, path, GPUSPK_F32, width);
    }
    if (row_width(matrix_info(sc, *x)) != width && !is_column)
        scope_fail(sc, GPUSPK_ERROR_SHAPE, "%s is %s, but %s takes rows of %" PRId64, path,
                   shape_in_words(about).text, report->layer_names[0], width);
    const int ndim = about.ndim > 1 || is_column ? 2 : 1;
    if (x->dense)
        reshape_tensor(sc, ndim, (int64_t[]){about.shape[0], width} + 2 - ndim, &x->dense);
    return ndim == 2 ? matrix_info(sc, *x).shape[0] : 1;
}

/* Only its shape tells an earlier output in the model's folder from a layer. */
static void check_replaced(scope *sc, const char *path, int64_t rows, int64_t cols) {
    if (!path)
        return;
    const matrix old = load_matrix(sc, path, GPUSPK_DTYPE_AUTO);
    const gpuspk_tensor_report about = matrix_info(sc, old);
    free_matrix(sc, old);
    if (about.ndim == 2 && (about.shape[0] != rows || about.shape[1] != cols))
        scope_fail(
            sc, GPUSPK_ERROR_IO,
            "the output would replace %s, which is %s and may be a layer; remove it, or save "
            "outside the model's folder",
            path, shape_in_words(about).text);
}

/* Refuses wrong options before any file is read, and returns their layout. */
static weight_layout check_options(scope *sc, const gpuspk_model_options *options) {
    static const char *const layouts[] = {"in-out", "out-in", NULL};
    const double eps = options->batch_norm_eps;
    check_model_words(sc, options);
    if (eps < 0 || isinf(eps))
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT,
                   "options.batch_norm_eps is %g, not a number from 0 up", eps);
    if (options->width < 0)
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT, "options.width is %" PRId64 ", below 0",
                   options->width);
    gpuspk_network *trial;
    scope_check(sc, gpuspk_network_create(sc->ctx, options->network, &trial));
    gpuspk_network_destroy(trial);
    if (!options->layout)
        return AS_NAMED;
    return scope_choice(sc, "options.layout", options->layout, layouts) ? OUT_IN : IN_OUT;
}

/* `inputs` may be NULL. On return the scope holds no handles but the network and *x. */
static gpuspk_network *read_model(scope *sc, const char *path, const char *inputs,
                                  const gpuspk_model_options *options, matrix *x,
                                  gpuspk_model_report *report) {
    const weight_layout layout = check_options(sc, options);
    const model_neighbours others = {file_of(sc, inputs), {options->output, options->labels}};
    const char *replaced[2] = {NULL, NULL};
    const state_dict dict = is_folder(path) ? read_model_folder(sc, path, &others, replaced)
                                            : read_state_dict(sc, path);
    const layer_list found = find_layers(sc, path, dict, layout);
    int64_t width = options->width ? options->width : UNKNOWN_WIDTH;
    if (inputs)
        *x = load_inputs(sc, inputs, found, &width);
    const layer_list chain =
        order_layers(sc, path, found, width, options->layers, &report->not_run);
    gpuspk_network *network = make_perceptron(sc, path, chain, options, report);
    for (int64_t i = dict.count - 1; i >= 0; i--)
        free_matrix(sc, dict.entries[i].value);
    if (!inputs && options->width && options->width != chain.layers->inputs)
        scope_fail(sc, GPUSPK_ERROR_SHAPE,
                   "options.width is %" PRId64 ", but %s takes rows of %" PRId64, width,
                   report->layer_names[0], chain.layers->inputs);
    const int64_t rows = inputs ? fit_inputs(sc, inputs, chain.layers->inputs, report, x) : -1;
    check_replaced(sc, replaced[0], rows, chain.layers[chain.count - 1].outputs);
    check_replaced(sc, replaced[1], rows, 1);
    return network;
}

/* The scope stays behind the report, and then holds only host memory. */
static void load(scope *sc, const char *path, const char *inputs,
                 const gpuspk_model_options *options, gpuspk_network **network, matrix *x,
                 gpuspk_model_report *report) {
    SCOPE_REQUIRE(sc, sc->ctx);
    SCOPE_REQUIRE(sc, path);
    SCOPE_REQUIRE(sc, network);
    gpuspk_model_options chosen = GPUSPK_MODEL_OPTIONS_INIT;
    SCOPE_IMPORT(sc, chosen, options);
    if (report && report->size < offsetof(gpuspk_model_report, layers))
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT, "report was not set to GPUSPK_MODEL_REPORT_INIT");
    sc->progress = chosen.progress;
    sc->progress_user = chosen.progress_user;
    const void *locale = use_c_locale(sc);
    gpuspk_model_report ours = GPUSPK_MODEL_REPORT_INIT;
    gpuspk_network *made = read_model(sc, path, inputs, &chosen, x, &ours);
    scope_free(sc, locale);
    ours.storage = report ? scope_keep(sc) : NULL;
    SCOPE_EXPORT(sc, ours, report);
    *network = scope_give(sc, made);
}

gpuspk_status gpuspk_model_load(gpuspk_context *ctx, const char *path,
                                const gpuspk_model_options *options, gpuspk_network **network,
                                gpuspk_model_report *report) {
    FORMATS_CALL(ctx, load(sc, path, NULL, options, network, NULL, report));
}

static void load_both(scope *sc, const char *path, const char *inputs,
                      const gpuspk_model_options *options, gpuspk_network **network,
                      gpuspk_tensor **dense, gpuspk_sparse **sparse, gpuspk_model_report *report) {
    SCOPE_REQUIRE(sc, inputs);
    SCOPE_REQUIRE(sc, dense);
    SCOPE_REQUIRE(sc, sparse);
    matrix x = {0};
    load(sc, path, inputs, options, network, &x, report);
    *dense = scope_give(sc, x.dense);
    *sparse = scope_give(sc, x.sparse);
}

gpuspk_status gpuspk_model_load_with_inputs(gpuspk_context *ctx, const char *path,
                                            const char *inputs, const gpuspk_model_options *options,
                                            gpuspk_network **network, gpuspk_tensor **dense,
                                            gpuspk_sparse **sparse, gpuspk_model_report *report) {
    FORMATS_CALL(ctx, load_both(sc, path, inputs, options, network, dense, sparse, report));
}

void gpuspk_model_report_release(gpuspk_model_report *report) {
    if (!report || report->size < offsetof(gpuspk_model_report, layers))
        return;
    scope_release(report->storage);
    gpuspk_model_report_init(report, report->size);
}
