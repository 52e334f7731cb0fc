/* The tour's sections for the network family. */
#include "library/tour_sections.h"

gpuspk_status tour_networks(tour *t) {
    gpuspk_network_report about = GPUSPK_NETWORK_REPORT_INIT;
    gpuspk_layer_report layer = GPUSPK_LAYER_REPORT_INIT;
    const char *kernel;
    TRY(gpuspk_sparse_from_dense(t->tensors[A], &t->matrices[0]));
    TRY(gpuspk_network_create(P(t->ctx), NULL, P(&t->network)));
    for (int i = 0; i < 2; i++)
        TRY(gpuspk_network_add_layer(H(network), H(matrices[0]),
                                     spoils(t, SPOIL_TENSOR) ? t->misfit : t->tensors[X], NULL));
    gpuspk_method_report method = GPUSPK_METHOD_REPORT_INIT;
    TRY(gpuspk_network_add_dense_layer(H(network), T(A), t->tensors[X], NULL));
    TRY(gpuspk_network_layer_method(P(t->network), N(1), GPUSPK_BF16, 1, P(&method)));
    TRY(gpuspk_network_info(P(t->network), P(&about)));
    TRY(gpuspk_network_layer_info(P(t->network), N(1), P(&layer)));
    TRY(gpuspk_network_layer_kernel(P(t->network), N(1), 1, P(&kernel)));
    TRY(gpuspk_network_read_layer(P(t->network), N(1), P(&t->matrices[3]), NEW(4)));
    TRY(gpuspk_network_set_progress(P(t->network), NULL, NULL));
    TRY(gpuspk_network_forward(H(network), T(X), T(Y)));
    gpuspk_sparse_arrays none = GPUSPK_SPARSE_ARRAYS_INIT;
    none.rows = none.cols = SIDE;
    TRY(gpuspk_sparse_create(t->ctx, &none, &t->matrices[2]));
    TRY(gpuspk_network_forward_sparse(H(network), H(matrices[0]), T(A)));
    TRY(gpuspk_network_forward_sparse(t->network, t->matrices[2], t->tensors[A]));
    TRY(gpuspk_network_infer(H(network), H(matrices[0]), NEW(3), &t->matrices[1]));
    TRY(gpuspk_sparse_to_dense(t->matrices[1], t->tensors[A]));
    return look_at(t, t->tensors[A]);
}

gpuspk_status tour_modules_and_categories(tour *t) {
    gpuspk_categories_report differences = GPUSPK_CATEGORIES_REPORT_INIT;
    double bias;
    TRY(gpuspk_sparse_from_dense(t->tensors[A], &t->matrices[0]));
    const size_t size = sizeof(gpuspk_module);
    const gpuspk_module modules[] = {
        {size, .weight = T(A), .sparse_weight_mask = t->matrices[0], .bias = t->tensors[X],
         .bias_mask = t->tensors[X]},
        {size, .sparse_weight = H(matrices[0])},
        {size, .kind = GPUSPK_MODULE_ACTIVATION, GPUSPK_ACTIVATION_RELU},
        {size, .kind = GPUSPK_MODULE_BATCH_NORM, .mean = T(X), .variance = T(X)}};
    TRY(gpuspk_network_from_modules(P(t->ctx), P(modules), N(4), NULL, P(&t->network)));
    TRY(gpuspk_network_forward(t->network, t->tensors[X], t->tensors[Y]));
    TRY(gpuspk_label_rows(LONE(A), GPUSPK_ACTIVATION_NONE, NEW(3), NULL));
    TRY(gpuspk_network_infer_rows(H(network), H(matrices[0]), N(1), N(4), NEW(4), &t->matrices[1]));
    TRY(gpuspk_categories_compare(T(4), T(4), P(&differences)));
    TRY(gpuspk_challenge_bias(N(1024), P(&bias)));
    TRY(gpuspk_challenge_layer(P(t->ctx), N(32), 1, 1, P(&t->matrices[2])));
    TRY(gpuspk_challenge_inputs(P(t->ctx), N(2), N(16), 1, P(&t->matrices[3])));
    TRY(look_at(t, t->tensors[3]));
    return look_at(t, t->tensors[4]);
}

static gpuspk_status load_model(tour *t, const char *path, const char *inputs) {
    gpuspk_model_options options = GPUSPK_MODEL_OPTIONS_INIT;
    gpuspk_model_report report = GPUSPK_MODEL_REPORT_INIT;
    options.layout = "out-in";
    options.activation = "relu";
    gpuspk_network_destroy(t->network);
    t->network = NULL;
    TRY(inputs ? gpuspk_model_load_with_inputs(P(t->ctx), P(path), P(inputs), &options,
                                               P(&t->network), NEW(3), P(&t->matrices[0]), &report)
               : gpuspk_model_load(P(t->ctx), P(path), &options, P(&t->network), &report));
    absorb(t, report.layer_names[0], (int64_t)strlen(report.layer_names[0]));
    gpuspk_model_report_release(&report);
    return GPUSPK_OK;
}

gpuspk_status tour_model_files(tour *t) {
    static const char header[] = "\x40\0\0\0\0\0\0\0{\"weight\":{\"dtype\":\"U8\",\"shape\":[1,1],"
                                 "\"data_offsets\":[0,1]}}     ";
    char paths[5][64];
    const char *const names[] = {"-m", "-m/w1.tsv", ".npz", ".safetensors", "-rows.txt"};
    for (int i = 0; i < 5; i++)
        snprintf(paths[i], sizeof *paths, "%s%s", t->name, names[i]);
    for (int i = 1; i < 3; i++)
        TRY(gpuspk_matrix_save(t->ctx, t->tensors[A], NULL, paths[i], NULL, NULL));
    FILE *file = fopen(paths[3], "wb");
    if (!file || fwrite(header, sizeof header, 1, file) + (size_t)fclose(file) != 1)
        return GPUSPK_ERROR_IO;
    gpuspk_challenge_options options = GPUSPK_CHALLENGE_OPTIONS_INIT;
    options.bias = 0;
    TRY(gpuspk_challenge_load(P(t->ctx), P(paths[0]), &options, P(&t->network)));
    TRY(load_model(t, paths[3], NULL));
    TRY(load_model(t, paths[2], NULL));
    TRY(load_model(t, paths[0], paths[2]));
    TRY(gpuspk_network_forward(t->network, t->tensors[X], t->tensors[Y]));
    TRY(gpuspk_tensor_create(t->ctx, GPUSPK_I64, 1, &(int64_t){1}, &t->tensors[4]));
    TRY(gpuspk_categories_save(P(t->ctx), LONE(4), P(paths[4]), NULL));
    TRY(gpuspk_categories_load(P(t->ctx), P(paths[4]), NEW(5)));
    return look_at(t, t->tensors[5]);
}
