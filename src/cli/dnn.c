#include "cli/commands.h"
#include "cli/shell/matrices.h"

#include <stdlib.h>

/* Replaces each rank's activations, whose rows start at `begin`, by the team's for the leader. */
static void gather_activations(cli *c, int64_t begin, int64_t rows, gpuspk_sparse **final) {
    const gpuspk_sparse_report own = cli_sparse_info(c, *final);
    int32_t *row_index = cli_memory(c, own.entries, 4), *col_index = cli_memory(c, own.entries, 4);
    float *values = cli_memory(c, own.entries, 4);
    cli_check(c, gpuspk_sparse_read(*final, GPUSPK_COO, GPUSPK_I32, GPUSPK_HOST, row_index,
                                    col_index, values));
    for (int64_t i = 0; i < own.entries; i++)
        row_index[i] += (int32_t)begin;
    gpuspk_sparse_arrays all = GPUSPK_SPARSE_ARRAYS_INIT;
    all.rows = rows;
    all.cols = own.cols;
    all.entries = own.entries;
    all.row_index = cli_gather(c, row_index, &(int64_t){own.entries}, 4);
    all.col_index = cli_gather(c, col_index, &(int64_t){own.entries}, 4);
    all.values = cli_gather(c, values, &all.entries, 4);
    gpuspk_sparse_destroy(*final);
    cli_check(c, gpuspk_sparse_create(c->ctx, &all, final));
}

/* Each rank runs its share of the rows. The leader gets all the results, and the others none. */
static gpuspk_tensor *infer_as_team(cli *c, gpuspk_network *network, const gpuspk_sparse *inputs,
                                    const char *subject, gpuspk_sparse **final) {
    const int64_t rows = cli_sparse_info(c, inputs).rows, begin = cli_share(c, rows, c->team.rank),
                  end = cli_share(c, rows, c->team.rank + 1);
    gpuspk_tensor *live;
    cli_check_on(c, subject, gpuspk_network_infer_rows(network, inputs, begin, end, &live, final));
    cli_own_tensor(c, live);
    if (c->team.size == 1)
        return live;
    int64_t count = cli_tensor_info(c, live).elements;
    const int64_t *all = cli_gather(c, cli_elements(c, live), &count, sizeof *all);
    if (final)
        gather_activations(c, begin, rows, final);
    return cli_tensor(c, GPUSPK_I64, 1, &count, all);
}

gpuspk_tensor *run_challenge(cli *c, gpuspk_network *network, const gpuspk_sparse *inputs,
                             const char *subject, gpuspk_sparse **final) {
    gpuspk_network_report about = GPUSPK_NETWORK_REPORT_INIT;
    cli_check(c, gpuspk_network_info(network, &about));
    const double start = cli_seconds();
    gpuspk_tensor *live = infer_as_team(c, network, inputs, subject, final);
    cli_check(c, gpuspk_context_synchronize(c->ctx));
    const double seconds = cli_seconds() - start;
    const int64_t rows = cli_sparse_info(c, inputs).rows,
                  categories = cli_tensor_info(c, live).elements;
    const double rate = (double)rows * (double)about.weights / seconds;
    cli_say(c,
            "%" PRId64 " inputs through %" PRId64 " layers with %" PRId64 " weights: %" PRId64
            " categories",
            rows, about.layers, about.weights, categories);
    cli_say(c, "%.3g s on %s (%s): %.3g edges/s", seconds, cli_backend(c).backend_name,
            cli_backend(c).device_name, rate);
    cli_report(c, "{sI sI sI sI sf sf}", "inputs", (json_int_t)rows, "layers",
               (json_int_t)about.layers, "weights", (json_int_t)about.weights, "categories",
               (json_int_t)categories, "seconds", seconds, "edges_per_second", rate);
    return live;
}

static void compare(cli *c, const gpuspk_tensor *found, const gpuspk_tensor *truth,
                    const char *path) {
    gpuspk_categories_report about = GPUSPK_CATEGORIES_REPORT_INIT;
    cli_check(c, gpuspk_categories_compare(found, truth, &about));
    cli_report(c, "{sb}", "matches_truth", about.first_difference < 0);
    if (about.first_difference >= 0)
        cli_fail(c,
                 "the categories differ from %s: %" PRId64 " missing and %" PRId64
                 " extra, first at row %" PRId64,
                 path, about.missing, about.extra, about.first_difference + 1);
    cli_say(c, "The categories match %s.", path);
}

static gpuspk_challenge_options parse(cli *c) {
    gpuspk_challenge_options given = GPUSPK_CHALLENGE_OPTIONS_INIT;
    const char *bias = NULL;
    given.depth = -1;
    const cli_option options[] = {
        {"depth", "L", "use only the first L layers", .count = &given.depth},
        {"bias", "NUMBER|DIR", "one bias, or a folder with a vector per layer", .text = &bias},
        {"cap", "C", "the largest activation (default: 32)", .number = &given.cap},
        {"truth", "FILE", "fail unless the categories are these", .text = &given.truth},
        {"activations", "FILE", "save the last layer's activations", .text = &given.activations},
        {"output", "FILE", "save the categories, as row numbers from 1", .text = &given.output},
        {0}};
    cli_parse(c,
              &(cli_syntax){
                  "LAYER_DIR INPUTS", 2, 2,
                  "Runs the rows of INPUTS through a network with the Graph Challenge's\n"
                  "activation, and finds the categories: the rows that do not end as all zeros.\n"
                  "Layers are inputs x outputs, ordered by the last number in their names.\n"
                  "Files are " GPUSPK_MATRIX_FORMATS ", gzipped or not.",
                  "gpuspk dnn neuron1024 sparse-images-1024.tsv --depth 120 -o categories.tsv",
                  options, false});
    if (c->dtype == GPUSPK_F64)
        cli_misuse(c, "the Graph Challenge runs in f32 only");
    if (given.depth == 0 || !(given.cap > 0))
        cli_misuse(c, "%s must be positive", given.depth == 0 ? "--depth" : "--cap");
    given.depth = max64(given.depth, 0);
    given.inputs = c->operands[1];
    char *end = NULL;
    given.bias = bias ? strtod(bias, &end) : NAN;
    given.bias_folder = bias && (*end || end == bias || isnan(given.bias)) ? bias : NULL;
    if (given.activations)
        cli_check_output(c, given.activations);
    if (given.output)
        cli_check_output(c, given.output);
    cli_check_files(c, (const char *[]){given.output, given.activations, given.inputs, given.truth},
                    2, 4);
    return given;
}

static int reading_progress(void *c, int64_t done, int64_t total) {
    cli_progress(c, "reading layers", done, total);
    return 0;
}

static gpuspk_network *load_network(cli *c, gpuspk_challenge_options given) {
    const gpuspk_network_options options = {
        sizeof options, .progress = cli_shows_progress(c) ? cli_progress_callback : NULL,
        .progress_user = c, .kernels = GPUSPK_KERNELS_FIXED};
    given.network = &options;
    given.progress = reading_progress;
    given.progress_user = c;
    gpuspk_network *network;
    cli_check_usage(c, gpuspk_challenge_load(c->ctx, c->operands[0], &given, &network));
    return network;
}

void command_dnn(cli *c) {
    const gpuspk_challenge_options given = parse(c);
    cli_start(c);
    gpuspk_tensor *truth = NULL;
    if (given.truth)
        cli_check_usage(c, gpuspk_categories_load(c->ctx, given.truth, &truth));
    gpuspk_network *network = load_network(c, given);
    gpuspk_network_report about = GPUSPK_NETWORK_REPORT_INIT;
    cli_check(c, gpuspk_network_info(network, &about));
    const gpuspk_matrix_options as_rows = {
        .dtype = GPUSPK_F32, GPUSPK_AS_SPARSE, about.inputs, .expects_triplets = true};
    gpuspk_sparse *inputs = cli_load(c, given.inputs, as_rows).sparse, *final = NULL;
    const gpuspk_tensor_report result = {
        .dtype = GPUSPK_F32, .ndim = 2, .shape = {cli_sparse_info(c, inputs).rows, about.outputs}};
    if (given.activations)
        cli_check_holds(c, given.activations, result, true);
    const gpuspk_tensor *live =
        run_challenge(c, network, inputs, given.inputs, given.activations ? &final : NULL);
    if (given.output && cli_leads(c))
        cli_check_saved(c, gpuspk_categories_save(c->ctx, live, given.output, cli_saving(c)));
    if (final && cli_leads(c))
        cli_save(c, (cli_matrix){.sparse = final}, given.activations);
    if (truth && cli_leads(c))
        compare(c, live, truth, given.truth);
    gpuspk_tensor_destroy(truth);
    gpuspk_sparse_destroy(final);
    gpuspk_sparse_destroy(inputs);
    gpuspk_network_destroy(network);
}
