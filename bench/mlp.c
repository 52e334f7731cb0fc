/* A perceptron of 784-4096-4096-10 that is pruned at random, beside the same weights run dense. */
#include "bench.h"
#include "peers/peers.h"

#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { LAYERS = 3, BATCHES = 3 };
static const int64_t widths[LAYERS + 1] = {784, 4096, 4096, 10};

typedef struct {
    cli *c;
    const layer_peer *peer;
    gpuspk_network *network;
    gpuspk_tensor *weights[LAYERS], *biases[LAYERS];
} model;

/* The peer's activations, from the inputs on, and our outputs. */
typedef struct {
    const model *m;
    int64_t rows;
    gpuspk_tensor *activations[LAYERS + 1], *y;
    void *layers[LAYERS];
} trial;

static float *address_of(cli *c, const gpuspk_tensor *tensor) {
    gpuspk_tensor_report about = GPUSPK_TENSOR_REPORT_INIT;
    cli_check(c, gpuspk_tensor_info(tensor, &about));
    return about.data;
}

static gpuspk_tensor *matrix_for(cli *c, int64_t rows, int64_t cols) {
    gpuspk_tensor *matrix;
    cli_check(c, gpuspk_tensor_create(c->ctx, GPUSPK_F32, 2, (int64_t[]){rows, cols}, &matrix));
    return cli_own_tensor(c, matrix);
}

static void randomize(cli *c, gpuspk_tensor *matrix, int64_t count, double density, double size) {
    random_source source = {(uint64_t)count};
    float *values = zeroed(count, sizeof *values);
    for (int64_t i = 0; i < count; i++)
        values[i] = random_between(&source, 0, 1) < density
                        ? (float)random_between(&source, -size, size)
                        : 0;
    cli_check(c, gpuspk_tensor_write(matrix, GPUSPK_HOST, values, 4 * count));
    free(values);
}

/* Returns the seconds of planning. */
static double prune(model *m, double sparsity, gpuspk_kernel_choice kernels) {
    cli *c = m->c;
    double planning = 0;
    gpuspk_network_destroy(m->network);
    cli_check(c, gpuspk_network_create(
                     c->ctx,
                     &(gpuspk_network_options){sizeof(gpuspk_network_options), .kernels = kernels},
                     &m->network));
    for (int i = 0; i < LAYERS; i++) {
        gpuspk_layer_options options = GPUSPK_LAYER_OPTIONS_INIT;
        gpuspk_tensor *by_input;
        gpuspk_sparse *weights;
        options.activation = i + 1 < LAYERS ? GPUSPK_ACTIVATION_RELU : GPUSPK_ACTIVATION_NONE;
        randomize(c, m->weights[i], widths[i] * widths[i + 1], 1 - sparsity,
                  sqrt(6 / ((1 - sparsity) * (double)widths[i])));
        planning -= cli_seconds();
        cli_check(c, gpuspk_tensor_transpose(m->weights[i], 0, 1, &by_input));
        cli_check(c, gpuspk_sparse_from_dense(by_input, &weights));
        cli_check(c, gpuspk_network_add_layer(m->network, weights, m->biases[i], &options));
        planning += cli_seconds();
        gpuspk_sparse_destroy(weights);
        gpuspk_tensor_destroy(by_input);
    }
    return planning;
}

static void *fastest_method(const model *m, const dense_layer *layer) {
    void *best = NULL;
    double least = INFINITY;
    for (int method = 0; method < m->peer->methods; method++) {
        void *tried = m->peer->open(layer, method), *loser = tried;
        const double seconds = !tried                 ? INFINITY
                               : m->peer->methods > 1 ? median_seconds(m->c, m->peer->run, tried)
                                                      : 0;
        if (seconds < least) {
            loser = best;
            best = tried;
            least = seconds;
        }
        if (loser)
            m->peer->close(loser);
    }
    if (!best)
        cli_fail(m->c, "%s has no method for a layer", m->peer->name);
    return best;
}

static trial prepare(const model *m, int64_t rows) {
    cli *c = m->c;
    trial t = {m, rows, .y = matrix_for(c, rows, widths[LAYERS])};
    for (int i = 0; i <= LAYERS; i++)
        t.activations[i] = matrix_for(c, rows, widths[i]);
    randomize(c, t.activations[0], rows * widths[0], 1, 1);
    for (int i = 0; i < LAYERS; i++)
        t.layers[i] = fastest_method(
            m, &(dense_layer){(int)rows, (int)widths[i], (int)widths[i + 1], i + 1 < LAYERS,
                              address_of(c, t.activations[i]), address_of(c, m->weights[i]),
                              address_of(c, m->biases[i]), address_of(c, t.activations[i + 1])});
    return t;
}

static void run_ours(void *argument) {
    const trial *t = argument;
    cli_check(t->m->c, gpuspk_network_forward(t->m->network, t->activations[0], t->y));
}

static void run_peer(void *argument) {
    const trial *t = argument;
    for (int i = 0; i < LAYERS; i++)
        t->m->peer->run(t->layers[i]);
}

static void check(const trial *t) {
    const int64_t count = t->rows * widths[LAYERS];
    float *ours = zeroed(2 * count, sizeof *ours), *theirs = ours + count;
    cli_check(t->m->c, gpuspk_tensor_read(t->y, GPUSPK_HOST, ours, 4 * count));
    cli_check(t->m->c, gpuspk_tensor_read(t->activations[LAYERS], GPUSPK_HOST, theirs, 4 * count));
    for (int64_t i = 0; i < count; i++)
        if (!(fabsf(ours[i] - theirs[i]) < 1e-4))
            cli_fail(t->m->c, "output %" PRId64 " is %g, and the peer's %g", i, ours[i], theirs[i]);
    free(ours);
}

static void compare(trial *t, double sparsity, double planning, double peak) {
    cli *c = t->m->c;
    const char *kernels[LAYERS];
    gpuspk_network_report about = GPUSPK_NETWORK_REPORT_INIT;
    timed calls[] = {{run_ours, t, 0}, {run_peer, t, 0}};
    median_seconds_in_turn(c, calls, 2);
    check(t);
    cli_check(c, gpuspk_network_info(t->m->network, &about));
    for (int i = 0; i < LAYERS; i++)
        cli_check(c, gpuspk_network_layer_kernel(t->m->network, i, t->rows, &kernels[i]));
    report_result(c,
                  &(result){cli_text(c, "%g%% x %" PRId64, 100 * sparsity, t->rows),
                            t->m->peer->name, calls[0].seconds, calls[1].seconds,
                            (double)(about.weights * t->rows) / peak, planning,
                            json_pack("{s[sss]}", "kernels", kernels[0], kernels[1], kernels[2])});
}

void bench_mlp(cli *c) {
    bool sparse_only = false;
    int64_t rows = 0;
    const cli_option options[] = {
        {"sparse-only", NULL, "never use the dense product, to find the break-even",
         .flag = &sparse_only},
        {"rows", "N", "one batch size (default: 1, 64 and 10000)", .count = &rows},
        {0}};
    cli_parse(c, &(cli_syntax){"[PERCENT...]", 0, 99,
                               "Times a perceptron at some sparsities (default: 80, 90 and 98).",
                               "gpuspk-bench mlp 50 70 --sparse-only", options, false});
    cli_start(c);
    model m = {.c = c};
#ifdef HAVE_CUDA
    if (on_gpu(c))
        m.peer = &cublas_layer;
#endif
#ifdef HAVE_OPENBLAS
    if (!on_gpu(c))
        m.peer = &openblas_layer;
    omp_set_num_threads((int)cli_backend(c).threads);
#endif
    if (!m.peer)
        cli_fail(c, "it was built without OpenBLAS");
    for (int i = 0; i < LAYERS; i++) {
        m.weights[i] = matrix_for(c, widths[i + 1], widths[i]);
        randomize(c, m.biases[i] = matrix_for(c, 1, widths[i + 1]), widths[i + 1], 1, 0.1);
    }
    const int batches = rows ? 1 : BATCHES;
    const double peak = peak_multiply_adds(c);
    trial trials[BATCHES];
    for (int i = 0; i < batches; i++)
        trials[i] = prepare(&m, rows ? rows : (int64_t[]){1, 64, 10000}[i]);
    for (int k = 0; k < (c->operand_count ? c->operand_count : 3); k++) {
        const double sparsity = (c->operand_count ? strtod(c->operands[k], NULL)
                                                  : (double[]){80, 90, 98}[k]) /
                                100,
                     planning = prune(&m, sparsity,
                                      sparse_only ? GPUSPK_KERNELS_SPARSE : GPUSPK_KERNELS_FASTEST);
        for (int i = 0; i < batches; i++)
            compare(&trials[i], sparsity, planning, peak);
    }
    for (int i = 0; i < batches * LAYERS; i++)
        m.peer->close(trials[i / LAYERS].layers[i % LAYERS]);
    gpuspk_network_destroy(m.network);
}
