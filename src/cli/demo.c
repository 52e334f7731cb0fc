#include "cli/commands.h"
#include "cli/formats/folder.h"
#include "cli/formats/matrix.h"
#include "cli/formats/tsv.h"
#include "cli/generate/networks.h"

#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 32, NEURONS = SIDE * SIDE, LAYERS = 120, INPUTS = 20000 };

static void save_in(cli *c, const char *folder, const char *name, gpuspk_sparse *sparse) {
    if (!folder)
        return;
    char *path = join_path(c, folder, name);
    save_matrix(c, (matrix){.sparse = sparse}, path);
    free(path);
}

static gpuspk_network *generate_network(cli *c, const char *folder) {
    gpuspk_layer_options options = GPUSPK_LAYER_OPTIONS_INIT;
    options.activation = GPUSPK_ACTIVATION_CHALLENGE;
    options.bias = radix_bias(NEURONS);
    gpuspk_network *network;
    cli_check(c, gpuspk_network_create(c->ctx, NULL, &network));
    for (int layer = 0; layer < LAYERS; layer++) {
        host_csr generated = radix_layer(NEURONS, layer, 1);
        gpuspk_sparse *weights;
        cli_check(c, upload_csr(c->ctx, &generated, &weights));
        cli_check(c, gpuspk_network_add_layer(network, weights, NULL, &options));
        char name[32];
        snprintf(name, sizeof name, "layers/layer-%d.tsv.gz", layer + 1);
        save_in(c, folder, name, weights);
        gpuspk_sparse_destroy(weights);
        free_csr(&generated);
    }
    return network;
}

static void demo_dnn(cli *c, const char *folder) {
    cli_say(c,
            "dnn: %d pen drawings of %d x %d pixels through a RadiX-Net, as in the Graph Challenge",
            INPUTS, SIDE, SIDE);
    if (folder) {
        char *layers = join_path(c, folder, "layers");
        make_folder(c, folder);
        make_folder(c, layers);
        free(layers);
    }
    gpuspk_network *network = generate_network(c, folder);
    host_csr drawings = pen_drawings(INPUTS, SIDE, 1);
    gpuspk_sparse *inputs;
    cli_check(c, upload_csr(c->ctx, &drawings, &inputs));
    gpuspk_tensor *live = run_challenge(c, network, inputs, NULL, NULL);
    if (folder) {
        const row_list found = row_list_of(c, live);
        char *path = join_path(c, folder, "categories.tsv");
        save_in(c, folder, "inputs.mtx.gz", inputs);
        save_row_list(c, found, path);
        cli_say(c,
                "Run it again from its files:\n  gpuspk dnn %s/layers %s/inputs.mtx.gz --truth %s",
                folder, folder, path);
        free(path);
        free(found.rows);
    }
    gpuspk_tensor_destroy(live);
    gpuspk_sparse_destroy(inputs);
    gpuspk_network_destroy(network);
    free_csr(&drawings);
}

void command_demo(cli *c) {
    const char *folder = NULL;
    const cli_option options[] = {
        {"output", "DIR", "save the generated files and the results here", .text = &folder}, {0}};
    cli_parse(c,
              &(cli_syntax){"[dnn|spikes|tomography]", 0, 1, "Runs an example on generated data.",
                            "gpuspk demo dnn -o demo-output", options, false});
    void (*const demos[])(cli *, const char *) = {demo_dnn, demo_spikes, demo_tomography};
    const int chosen = cli_choice(c, "the demo", c->operand_count ? c->operands[0] : "dnn",
                                  (const char *[]){"dnn", "spikes", "tomography", NULL});
    if (demos[chosen] != demo_tomography && c->dtype == GPUSPK_F64)
        cli_misuse(c, "this demo runs in f32 only");
    cli_start(c);
    demos[chosen](c, folder);
}
