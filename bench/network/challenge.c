/* The network command, and its cases of the Sparse DNN Graph Challenge. Those are timed from sparse
 * inputs in backend memory to the list of live rows, which the challenge calls categories. */
#include "support/generate/challenge.h"
#include "network/layer.h"
#include "network/mlp.h"
#include "peers/peers.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef enum { REAL, RADIX, RADIX_RANDOM_WEIGHTS, RANDOM_PATTERN } network_kind;

static const struct network_case {
    const char *name;
    network_kind kind;
    int zoom, layers;
    bool usual_on_cpu;
} cases[] = {{"1024x120", REAL, 1, 120, true},
             {"1024x120-random-weights", RADIX_RANDOM_WEIGHTS, 1, 120, true},
             {"1024x1920", RADIX, 1, 1920, false},
             {"4096x120", RADIX, 2, 120, false},
             {"16384x120", RADIX, 4, 120, false},
             {"16384x120-random-weights", RADIX_RANDOM_WEIGHTS, 4, 120, false},
             {"65536x120", RADIX, 8, 120, false},
             {"1024x120-random-pattern", RANDOM_PATTERN, 1, 120, false},
             {"1024x24-random-pattern", RANDOM_PATTERN, 1, 24, true},
             {"4096x24-random-pattern", RANDOM_PATTERN, 2, 24, false},
             {"16384x24-random-pattern", RANDOM_PATTERN, 4, 24, false}};

typedef struct {
    cli *c;
    char folder[1024];
    int64_t rows, batch_rows;
    bool no_peer;
    double peak;

    const struct network_case *which;
    reference_layer *layers;
    host_csr inputs;
    gpuspk_network *network;
    gpuspk_sparse *uploaded;
    gpuspk_tensor *live;

    const network_peer *peer;
    void *peer_state;
    int method;
    int64_t *peer_rows, peer_live;
} trial;

static void generate(trial *t) {
    const struct network_case *which = t->which;
    const int64_t neurons = (int64_t)1024 * which->zoom * which->zoom;
    host_csr real[CHALLENGE_LAYERS];
    const bool real_pattern =
        which->kind != RANDOM_PATTERN && neurons == 1024 && which->layers == CHALLENGE_LAYERS;
    if (real_pattern)
        cli_check(t->c, challenge_layers(t->c->ctx, t->folder, real));
    cli_check(t->c, challenge_inputs(t->c->ctx, t->folder, t->rows, which->zoom, &t->inputs));
    double bias = 0.1;
    if (which->kind != RANDOM_PATTERN)
        cli_check(t->c, gpuspk_challenge_bias(neurons, &bias));
    t->layers = zeroed(which->layers, sizeof *t->layers);
#pragma omp parallel for
    for (int i = 0; i < which->layers; i++) {
        reference_layer *layer = &t->layers[i];
        random_source source = {(uint64_t)i};
        layer->options = (gpuspk_layer_options)GPUSPK_LAYER_OPTIONS_INIT;
        layer->options.activation = GPUSPK_ACTIVATION_CHALLENGE;
        layer->options.bias = bias;
        if (which->kind == RANDOM_PATTERN)
            layer->weights = random_layer(neurons, neurons, 32, -0.25, 0.25, &source);
        else
            layer->weights = real_pattern ? real[i] : radix_layer(neurons, i, 1);
        for (int64_t k = 0; which->kind == RADIX_RANDOM_WEIGHTS && k < neurons * 32; k++)
            layer->weights.values[k] = (float)random_between(&source, 1.0 / 32, 3.0 / 32);
    }
}

/* Returns the seconds spent packing. */
static double build(trial *t) {
    cli *c = t->c;
    gpuspk_network_options options = GPUSPK_NETWORK_OPTIONS_INIT;
    options.batch_rows = t->batch_rows;
    cli_check(c, gpuspk_network_create(c->ctx, &options, &t->network));
    double seconds = 0;
    for (int i = 0; i < t->which->layers; i++) {
        gpuspk_sparse *weights;
        cli_check(c, upload_csr(c->ctx, &t->layers[i].weights, &weights));
        seconds -= cli_seconds();
        cli_check(c, gpuspk_network_add_layer(t->network, weights, NULL, &t->layers[i].options));
        seconds += cli_seconds();
        gpuspk_sparse_destroy(weights);
    }
    return seconds;
}

/* Rows of the inputs, as a matrix of their own. */
static gpuspk_sparse *upload_rows(trial *t, int64_t first, int64_t count) {
    const int64_t skipped = t->inputs.offsets[first];
    const host_csr part = {count,
                           t->inputs.cols,
                           false,
                           zeroed(count + 1, sizeof(int64_t)),
                           t->inputs.indices + skipped,
                           t->inputs.values + skipped};
    for (int64_t i = 0; i <= count; i++)
        part.offsets[i] = t->inputs.offsets[first + i] - skipped;
    gpuspk_sparse *sparse;
    cli_check(t->c, upload_csr(t->c->ctx, &part, &sparse));
    free(part.offsets);
    return sparse;
}

static void run_ours(void *argument) {
    trial *t = argument;
    gpuspk_tensor_destroy(t->live);
    cli_check(t->c, gpuspk_network_infer(t->network, t->uploaded, &t->live, NULL));
}

static void run_peer(void *argument) {
    trial *t = argument;
    t->peer_live = t->peer->run(t->peer_state, t->method, t->peer_rows, NULL);
}

/* Under a memory limit the inputs are fed in parts, and the parts' times add up. */
static double time_ours(trial *t, int64_t *live_rows, int64_t *live) {
    const int64_t limit = cli_backend(t->c).memory_limit;
    const int64_t part = ceil_div(t->rows, limit ? 1 + 64 * csr_entries(&t->inputs) / limit : 1);
    double seconds = 0;
    *live = 0;
    for (int64_t first = 0; first < t->rows; first += part) {
        t->uploaded = upload_rows(t, first, min64(part, t->rows - first));
        seconds += median_seconds(t->c, run_ours, t);
        gpuspk_tensor_report about = GPUSPK_TENSOR_REPORT_INIT;
        cli_check(t->c, gpuspk_tensor_info(t->live, &about));
        cli_check(t->c,
                  gpuspk_tensor_read(t->live, GPUSPK_HOST, live_rows + *live, 8 * about.elements));
        for (int64_t i = 0; i < about.elements; i++)
            live_rows[(*live)++] += first;
        gpuspk_sparse_destroy(t->uploaded);
    }
    return seconds;
}

static void check_row(trial *t, int64_t row) {
    const int64_t neurons = t->inputs.cols;
    gpuspk_sparse *one = upload_rows(t, row, 1), *final;
    gpuspk_tensor *live, *dense;
    double *ours = zeroed(neurons, sizeof *ours);
    double *expected = reference_network(t->layers, t->which->layers, &t->inputs, row);
    cli_check(t->c, gpuspk_network_infer(t->network, one, &live, &final));
    cli_check(t->c,
              gpuspk_tensor_create(t->c->ctx, GPUSPK_F64, 2, (int64_t[]){1, neurons}, &dense));
    cli_check(t->c, gpuspk_sparse_to_dense(final, dense));
    cli_check(t->c, gpuspk_tensor_read(dense, GPUSPK_HOST, ours, 8 * neurons));
    for (int64_t i = 0; i < neurons; i++)
        if (!(fabs(ours[i] - expected[i]) <= 1e-4 * (1 + fabs(expected[i]))))
            cli_fail(t->c, "%s: row %" PRId64 " has %g at %" PRId64 ", not %g", t->which->name, row,
                     ours[i], i, expected[i]);
    gpuspk_tensor_destroy(live);
    gpuspk_tensor_destroy(dense);
    gpuspk_sparse_destroy(final);
    gpuspk_sparse_destroy(one);
    free(ours);
    free(expected);
}

static void time_peer(trial *t, const int64_t *live_rows, int64_t live, result *r, char name[64]) {
    t->peer_state =
        t->peer->open(t->layers, t->which->layers, &t->inputs, (int)cli_backend(t->c).threads);
    t->peer_rows = zeroed(t->rows, sizeof *t->peer_rows);
    int64_t row_layers = 0;
    t->peer->run(t->peer_state, 0, t->peer_rows, &row_layers);
    int best = 0;
    double shortest = INFINITY;
    for (t->method = 0; t->peer->method_name(t->peer_state, t->method); t->method++) {
        if (on_gpu(t->c))
            run_peer(t); /* loads this method's kernels */
        double seconds = -cli_seconds();
        run_peer(t);
        seconds += cli_seconds();
        if (seconds < shortest) {
            shortest = seconds;
            best = t->method;
        }
    }
    t->method = best;
    r->peer = median_seconds(t->c, run_peer, t);
    snprintf(name, 64, "%s", t->peer->method_name(t->peer_state, best));
    r->peer_name = name;
    if (t->peer_live != live ||
        memcmp(t->peer_rows, live_rows, (size_t)live * sizeof *live_rows) != 0)
        cli_fail(t->c, "%s: our %" PRId64 " categories differ from the peer's %" PRId64,
                 t->which->name, live, t->peer_live);
    const double multiply_adds = (double)row_layers * (double)csr_entries(&t->layers[0].weights);
    r->floor = multiply_adds / t->peak;
    json_object_set_new(r->details, "live_multiply_adds_per_second",
                        json_real(multiply_adds / r->ours));
    t->peer->close(t->peer_state);
    free(t->peer_rows);
}

static void run_case(trial *t) {
    char peer_name[64];
    int64_t *live_rows = zeroed(t->rows, sizeof *live_rows), live;
    generate(t);
    result r = {.name = t->which->name, .planning = build(t)};
    r.ours = time_ours(t, live_rows, &live);
    gpuspk_network_report about = GPUSPK_NETWORK_REPORT_INIT;
    cli_check(t->c, gpuspk_network_info(t->network, &about));
    r.details = json_pack("{sI sf sI sI}", "live_rows", (json_int_t)live, "edges_per_second",
                          (double)t->rows * (double)about.weights / r.ours, "packed_bytes",
                          (json_int_t)about.packed_bytes, "peak_bytes",
                          (json_int_t)cli_backend(t->c).memory_peak);
    check_row(t, live_rows[0]);
    gpuspk_tensor_destroy(t->live);
    t->live = NULL;
    gpuspk_network_destroy(t->network);
    cli_check(t->c, gpuspk_context_trim(t->c->ctx));
    if (t->peer && !t->no_peer)
        time_peer(t, live_rows, live, &r, peer_name);
    report_result(t->c, &r);
    for (int i = 0; i < t->which->layers; i++)
        free_csr(&t->layers[i].weights);
    free(t->layers);
    free_csr(&t->inputs);
    free(live_rows);
}

static const char description[] =
    "Times the Graph Challenge's networks against cuSPARSE or GraphBLAS. Those cases are named as\n"
    "they are printed. The case mlp-PERCENT times a perceptron of that sparsity against dense\n"
    "products, and mlp stands for 80, 90 and 98 percent. The cases layer-4096, layer-14336,\n"
    "layer-28672, perceptron-f16 and perceptron-tf32 compare with tensor cores, and\n"
    "layer-f32-rows compares half weights with weights in f32. These run only when\n"
    "they are named.";

void bench_network(cli *c) {
    trial t = {.c = c, .rows = CHALLENGE_INPUTS};
    const char *data = getenv("GPUSPK_TEST_DATA");
    mlp_options mlp = {0};
    const cli_option options[] = {
        {"data", "DIR", "the folder that holds dnn/ (default: GPUSPK_TEST_DATA)", .text = &data},
        {"inputs", "N", "use only the first N of the 60000 inputs", .count = &t.rows},
        {"batch-rows", "N", "our batch size (default: the library's choice)",
         .count = &t.batch_rows},
        {"no-peer", NULL, "time only our own code", .flag = &t.no_peer},
        {"rows", "N", "pruned cases: one batch size (default: several)", .count = &mlp.rows},
        {"sparse-only", NULL, "mlp: never use the dense product, to find the break-even",
         .flag = &mlp.sparse_only},
        {"cached", NULL, "mlp: run one copy of the weights, which may stay in the cache",
         .flag = &mlp.cached},
        {0}};
    cli_parse(c, &(cli_syntax){"[CASE...]", 0, 99, description,
                               "gpuspk-bench network 1024x120 mlp-70", options, false});
    const int mlp_cases = count_mlp_cases(c), layer_cases = count_layer_cases(c);
    if (!data && (c->operand_count == 0 || mlp_cases + layer_cases < c->operand_count))
        cli_misuse(c, "it needs --data or GPUSPK_TEST_DATA");
    if (t.rows < 1 || t.rows > CHALLENGE_INPUTS)
        cli_misuse(c, "--inputs is outside 1 to 60000");
    snprintf(t.folder, sizeof t.folder, "%s/dnn", data ? data : "");
    cli_start(c);
#ifdef HAVE_CUDA
    if (on_gpu(c))
        t.peer = &cusparse_network;
#endif
#ifdef HAVE_GRAPHBLAS
    if (!on_gpu(c))
        t.peer = &graphblas_network;
#endif
    t.peak = peak_multiply_adds(c);
    for (t.which = cases; t.which < cases + GPUSPK_COUNT(cases); t.which++)
        if (case_selected(c, t.which->name, on_gpu(c) || t.which->usual_on_cpu))
            run_case(&t);
    if (mlp_cases > 0)
        run_mlp_cases(c, mlp, t.peak);
    if (layer_cases > 0)
        run_layer_cases(c, mlp.rows);
}
