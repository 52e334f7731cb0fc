/* Layers in f16 beside the same weights run dense in cuBLASLt, both inside CUDA graphs.
 *
 * Each side takes turns through enough copies of its weights to push them out of the cache. The
 * weights are drawn on the backend. A shape without a precision runs rows in f32, and its peer is
 * our own layer with the weights in f32. Both then keep to one copy, which stays in the cache. */
#include "network/layer.h"
#include "peers/half_layer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_LAYERS = 3, MOST_COPIES = 48, COLD_BYTES = 200 << 20, MOST_COLD_ROWS = 256 };

/* More rows than this lower the GPU's clock for a while, so they are timed last. */
enum { MOST_LIGHT_ROWS = 64 };

/* A density that stands for two weights in every four. */
#define TWO_OF_FOUR (-1.0)

static const struct shape {
    const char *name;
    int layers;
    gpuspk_precision precision;
    int64_t widths[MOST_LAYERS + 1];
    double densities[5];
    int64_t rows[9];
} shapes[] = {{"layer-4096",
               1,
               GPUSPK_PRECISION_F16,
               {4096, 4096},
               {0.5, 0.3, 0.1, TWO_OF_FOUR},
               {1, 16, 64, 256, 4096}},
              {"layer-14336",
               1,
               GPUSPK_PRECISION_F16,
               {4096, 14336},
               {0.5, 0.3, 0.1, TWO_OF_FOUR},
               {1, 16, 64, 128, 256, 1024, 4096}},
              {"layer-28672",
               1,
               GPUSPK_PRECISION_F16,
               {8192, 28672},
               {0.5, 0.3, 0.1, TWO_OF_FOUR},
               {1, 16, 64, 128, 256, 1024, 4096}},
              {"layer-f32-rows",
               1,
               GPUSPK_PRECISION_AUTO,
               {4096, 4096},
               {0.5, 0.1},
               {1, 4, 16, 64, 128, 256, 4096}},
              {"perceptron-f16",
               3,
               GPUSPK_PRECISION_F16,
               {784, 4096, 4096, 10},
               {0.1},
               {1, 16, 64, 256, 1024, 10000}},
              {"perceptron-tf32",
               3,
               GPUSPK_PRECISION_TF32,
               {784, 4096, 4096, 10},
               {0.1},
               {1, 16, 64, 256, 1024, 10000}}};

int count_layer_cases(const cli *c) {
    int count = 0;
    for (int i = 0; i < GPUSPK_COUNT(shapes); i++)
        count += case_selected(c, shapes[i].name, false);
    return count;
}

#ifdef HAVE_CUDA
typedef struct {
    cli *c;
    const struct shape *shape;
    gpuspk_dtype dtype;
    int copies, peer_copies, turns;
    double density, planning, share; /* the seconds of packing, and the share of the dense bytes */
    gpuspk_network *networks[MOST_COPIES];
    gpuspk_tensor *weights[MOST_COPIES][MOST_LAYERS], *biases[MOST_LAYERS];
    gpuspk_tensor *activations[MOST_LAYERS + 1], *y;
    void *peers[MOST_COPIES][MOST_LAYERS];
} trial;

static void *address_of(cli *c, const gpuspk_tensor *tensor) {
    gpuspk_tensor_report about = GPUSPK_TENSOR_REPORT_INIT;
    cli_check(c, gpuspk_tensor_info(tensor, &about));
    return about.data;
}

static gpuspk_tensor *drawn(const trial *t, int64_t rows, int64_t cols, double density,
                            double size) {
    gpuspk_tensor *matrix;
    cli_check(t->c, gpuspk_tensor_create(t->c->ctx, t->dtype, 2, (int64_t[]){rows, cols}, &matrix));
    gpu_draw(address_of(t->c, matrix), t->dtype == GPUSPK_F16, rows * cols, density, size);
    return matrix;
}

static gpuspk_network *make_network(const trial *t) {
    const gpuspk_network_options chosen = {sizeof chosen, .precision = t->shape->precision};
    gpuspk_network *network;
    cli_check(t->c, gpuspk_network_create(t->c->ctx, &chosen, &network));
    for (int i = 0; i < t->shape->layers; i++) {
        gpuspk_layer_options options = GPUSPK_LAYER_OPTIONS_INIT;
        gpuspk_tensor *by_input;
        options.activation =
            i + 1 < t->shape->layers ? GPUSPK_ACTIVATION_RELU : GPUSPK_ACTIVATION_NONE;
        cli_check(t->c, gpuspk_tensor_transpose(t->weights[0][i], 0, 1, &by_input));
        cli_check(t->c, gpuspk_network_add_dense_layer(network, by_input, t->biases[i], &options));
        gpuspk_tensor_destroy(by_input);
    }
    return network;
}

static void prune(trial *t, double density) {
    t->density = density;
    const int64_t *widths = t->shape->widths;
    int64_t bytes = 0;
    for (int i = 0; i < t->shape->layers; i++)
        bytes += widths[i] * widths[i + 1] * gpuspk_dtype_size(t->dtype);
    t->peer_copies = (int)ceil_div(COLD_BYTES, max64(bytes, 1));
    for (int i = 0; i < t->shape->layers; i++) {
        t->biases[i] = drawn(t, 1, widths[i + 1], 1, 0.1);
        for (int copy = 0; copy < t->peer_copies; copy++)
            t->weights[copy][i] = drawn(t, widths[i + 1], widths[i], density,
                                        sqrt(3 / (fabs(density) * (double)widths[i])));
    }
    cli_check(t->c, gpuspk_context_synchronize(t->c->ctx));
    const double start = cli_seconds();
    t->networks[0] = make_network(t);
    t->planning = cli_seconds() - start;
    gpuspk_network_report about = GPUSPK_NETWORK_REPORT_INIT;
    cli_check(t->c, gpuspk_network_info(t->networks[0], &about));
    t->share = (double)about.packed_bytes / (double)bytes;
    /* A sparse kernel in f32 reads 6 bytes for each weight, and not the dense copy. */
    const int64_t read = t->dtype == GPUSPK_F32 ? 6 * about.weights : about.packed_bytes;
    t->copies =
        (int)min64(max64(ceil_div(COLD_BYTES, max64(read, 1)), t->peer_copies), MOST_COPIES);
    for (int copy = 1; copy < t->copies; copy++)
        t->networks[copy] = make_network(t);
}

static void free_weights(trial *t) {
    for (int copy = 0; copy < t->copies; copy++)
        gpuspk_network_destroy(t->networks[copy]);
    for (int i = 0; i < t->shape->layers; i++) {
        gpuspk_tensor_destroy(t->biases[i]);
        for (int copy = 0; copy < t->peer_copies; copy++)
            gpuspk_tensor_destroy(t->weights[copy][i]);
    }
}

static const layer_peer *peer_of(const trial *t) {
    return t->dtype == GPUSPK_F16 ? &cublas_half_layer : &cublas_tf32_layer;
}

static void run_ours(void *argument) {
    const trial *t = argument;
    for (int turn = 0; turn < t->turns; turn++)
        cli_check(t->c, gpuspk_network_forward(t->networks[turn], t->activations[0], t->y));
}

static void run_peer(void *argument) {
    const trial *t = argument;
    for (int turn = 0; turn < t->turns; turn++)
        for (int i = 0; i < t->shape->layers; i++)
            peer_of(t)->run(t->peers[turn % t->peer_copies][i]);
}

/* The largest difference from the peer, over the first and the last row. */
static double difference(const trial *t, int64_t rows) {
    cli *c = t->c;
    const int64_t width = t->shape->widths[t->shape->layers];
    float *values = zeroed(4 * width, sizeof *values);
    double largest = 0;
    for (int i = 0; i < 4; i++) {
        gpuspk_tensor *row, *wide;
        const int64_t first = i % 2 * (rows - 1);
        cli_check(c, gpuspk_tensor_slice(i < 2 ? t->y : t->activations[t->shape->layers], 0, first,
                                         first + 1, 1, &row));
        cli_check(c, gpuspk_tensor_create(c->ctx, GPUSPK_F32, 2, (int64_t[]){1, width}, &wide));
        cli_check(c, gpuspk_assign(GPUSPK_SET, row, wide));
        cli_check(c, gpuspk_tensor_read(wide, GPUSPK_HOST, values + i * width, 4 * width));
        gpuspk_tensor_destroy(row);
        gpuspk_tensor_destroy(wide);
    }
    for (int64_t i = 0; i < 2 * width; i++)
        largest =
            isnan(values[i]) ? INFINITY : fmax(largest, fabsf(values[i] - values[2 * width + i]));
    free(values);
    return largest;
}

static void time_and_report(trial *t, graph_call peer, const char *peer_name, int64_t rows,
                            const char *kernel) {
    cli *c = t->c;
    graph_call calls[] = {{run_ours, t, 0}, peer};
    gpu_seconds_in_graphs(calls, rows > MOST_COLD_ROWS ? 2 : (int)ceil_div(12, t->turns));
    cli_check(c, gpuspk_context_release_graphs(c->ctx));
    const double apart = difference(t, rows);
    if (apart > 0.01)
        cli_fail(c, "an output differs from the peer's by %g", apart);
    const char *sparsity = t->density < 0 ? "2:4" : cli_text(c, "%g%%", 100 - 100 * t->density);
    report_result(
        c, &(result){cli_text(c, "%s %s x %" PRId64, t->shape->name, sparsity, rows), peer_name,
                     calls[0].seconds / t->turns, calls[1].seconds / t->turns, 0, t->planning,
                     json_pack("{ss sf}", "kernel", kernel, "share_of_dense_bytes", t->share)});
    for (int i = 0; i <= t->shape->layers; i++)
        gpuspk_tensor_destroy(t->activations[i]);
    gpuspk_tensor_destroy(t->y);
}

/* The same layer, with its weights in f32. */
static trial widened(const trial *t) {
    trial wide = {t->c, t->shape, GPUSPK_F32, .copies = 1, .peer_copies = 1, .turns = 1};
    wide.weights[0][0] = drawn(&wide, t->shape->widths[1], t->shape->widths[0], 1, 1);
    wide.biases[0] = drawn(&wide, 1, t->shape->widths[1], 1, 1);
    cli_check(t->c, gpuspk_assign(GPUSPK_SET, t->weights[0][0], wide.weights[0][0]));
    cli_check(t->c, gpuspk_assign(GPUSPK_SET, t->biases[0], wide.biases[0]));
    wide.networks[0] = make_network(&wide);
    return wide;
}

static void compare_widened(trial *t, trial *wide, int64_t rows) {
    gpuspk_method_report method = GPUSPK_METHOD_REPORT_INIT;
    cli_check(t->c, gpuspk_network_layer_method(t->networks[0], 0, GPUSPK_F32, rows, &method));
    t->activations[0] = wide->activations[0] = drawn(wide, rows, t->shape->widths[0], 1, 1);
    t->activations[1] = wide->y = drawn(wide, rows, t->shape->widths[1], 1, 1);
    t->y = drawn(wide, rows, t->shape->widths[1], 1, 1);
    t->turns = 1;
    time_and_report(t, (graph_call){run_ours, wide, 0}, "f32 weights", rows, method.kernel);
}

/* The peer takes the first method that its heuristic proposes, as PyTorch does. */
static void compare(trial *t, int64_t rows) {
    cli *c = t->c;
    const int layers = t->shape->layers;
    const int64_t *widths = t->shape->widths;
    for (int i = 0; i <= layers; i++)
        t->activations[i] = drawn(t, rows, widths[i], 1, 1);
    t->y = drawn(t, rows, widths[layers], 1, 1);
    for (int copy = 0; copy < t->peer_copies; copy++)
        for (int i = 0; i < layers; i++) {
            const dense_layer layer = {(int)rows,
                                       (int)widths[i],
                                       (int)widths[i + 1],
                                       i + 1 < layers,
                                       address_of(c, t->activations[i]),
                                       address_of(c, t->weights[copy][i]),
                                       address_of(c, t->biases[i]),
                                       address_of(c, t->activations[i + 1])};
            if (!(t->peers[copy][i] = peer_of(t)->open(&layer, 0)))
                cli_fail(c, "%s has no method for a layer", peer_of(t)->name);
        }
    const char *kernel;
    cli_check(c, gpuspk_network_layer_kernel(t->networks[0], layers / 2, rows, &kernel));
    t->turns = rows > MOST_COLD_ROWS ? 1 : strstr(kernel, "dense") ? t->peer_copies : t->copies;
    time_and_report(t, (graph_call){run_peer, t, 0}, peer_of(t)->name, rows, kernel);
    for (int i = 0; i < layers * t->peer_copies; i++)
        peer_of(t)->close(t->peers[i / layers][i % layers]);
}

static void run_shape(cli *c, const struct shape *shape, int64_t rows, bool heavy) {
    const bool wide_rows = shape->precision == GPUSPK_PRECISION_AUTO;
    trial t = {c, shape,
               .dtype = shape->precision == GPUSPK_PRECISION_TF32 ? GPUSPK_F32 : GPUSPK_F16};
    for (const double *density = shape->densities; *density != 0; density++) {
        prune(&t, *density);
        trial wide = wide_rows ? widened(&t) : (trial){0};
        for (const int64_t *count = rows ? (int64_t[]){rows, 0} : shape->rows; *count; count++) {
            if ((*count > MOST_LIGHT_ROWS) != heavy)
                continue;
            if (wide_rows)
                compare_widened(&t, &wide, *count);
            else
                compare(&t, *count);
        }
        if (wide_rows)
            free_weights(&wide);
        free_weights(&t);
    }
}
#endif

void run_layer_cases(cli *c, int64_t rows) {
    if (!on_gpu(c))
        cli_fail(c, "the cases layer-* and perceptron-* need the CUDA backend");
#ifdef HAVE_CUDA
    cli_check(c, gpuspk_context_set_stream(c->ctx, gpu_layer_stream()));
    for (int heavy = rows > MOST_LIGHT_ROWS; heavy <= (!rows || rows > MOST_LIGHT_ROWS); heavy++)
        for (int i = 0; i < GPUSPK_COUNT(shapes); i++)
            if (case_selected(c, shapes[i].name, false))
                run_shape(c, &shapes[i], rows, heavy);
#else
    (void)rows;
#endif
}
