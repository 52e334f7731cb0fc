/* Runs a pruned layer on one row at a time, as a server would, and shows the kernels that the
 * library picks for other batch sizes.
 *
 *     cc pruned.c $(pkg-config --cflags --libs gpuspk) */
#include <gpuspk/gpuspk.h>
#include <stdio.h>
#include <stdlib.h>

enum { INPUTS = 200, OUTPUTS = 100, KEPT_ONE_IN = 10 };

static void check(gpuspk_status status) {
    if (status != GPUSPK_OK) {
        fprintf(stderr, "%s\n", gpuspk_last_error());
        exit(1);
    }
}

/* PyTorch stores a layer as [outputs][inputs], with zeros where it is pruned. */
static void add_pytorch_layer(gpuspk_context *ctx, gpuspk_network *network, const float *values) {
    gpuspk_tensor *stored, *by_input;
    gpuspk_sparse *weights;
    check(gpuspk_tensor_create(ctx, GPUSPK_F32, 2, (int64_t[]){OUTPUTS, INPUTS}, &stored));
    check(gpuspk_tensor_write(stored, GPUSPK_HOST, values, sizeof(float[OUTPUTS][INPUTS])));
    check(gpuspk_tensor_transpose(stored, 0, 1, &by_input));
    check(gpuspk_sparse_from_dense(by_input, &weights));
    check(gpuspk_network_add_layer(network, weights, NULL, NULL));
    gpuspk_sparse_destroy(weights);
    gpuspk_tensor_destroy(by_input);
    gpuspk_tensor_destroy(stored);
}

int main(void) {
    static float weights[OUTPUTS][INPUTS];
    for (int output = 0; output < OUTPUTS; output++)
        for (int i = 0; i < INPUTS / KEPT_ONE_IN; i++)
            weights[output][(7 * output + 3 * i) % INPUTS] = 0.5F;

    gpuspk_context *ctx;
    gpuspk_network *network;
    gpuspk_tensor *x, *y;
    check(gpuspk_context_create(NULL, &ctx));
    check(gpuspk_network_create(ctx, NULL, &network));
    add_pytorch_layer(ctx, network, weights[0]);
    for (int64_t rows = 1; rows <= 10000; rows *= 100) {
        const char *kernel;
        check(gpuspk_network_layer_kernel(network, 0, rows, &kernel));
        printf("%ld rows run in %s\n", (long)rows, kernel);
    }

    float result[OUTPUTS];
    check(gpuspk_tensor_create(ctx, GPUSPK_F32, 1, (int64_t[]){INPUTS}, &x));
    check(gpuspk_tensor_create(ctx, GPUSPK_F32, 1, (int64_t[]){OUTPUTS}, &y));
    for (int request = 1; request <= 3; request++) {
        check(gpuspk_assign_scalar(GPUSPK_SET, request, x));
        check(gpuspk_network_forward(network, x, y)); /* allocates nothing after the first */
        check(gpuspk_tensor_read(y, GPUSPK_HOST, result, sizeof result));
        printf("request %d gives %g\n", request, result[0]);
    }

    gpuspk_tensor_destroy(y);
    gpuspk_tensor_destroy(x);
    gpuspk_network_destroy(network);
    gpuspk_context_destroy(ctx);
    return result[0] == 30 ? 0 : 1;
}
