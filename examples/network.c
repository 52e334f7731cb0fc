/* A sparse network of two layers that computes exclusive or.
 *
 *     cc network.c $(pkg-config --cflags --libs gpuspk) */
#include <gpuspk/gpuspk.h>
#include <stdio.h>
#include <stdlib.h>

static void check(gpuspk_status status) {
    if (status != GPUSPK_OK) {
        fprintf(stderr, "%s\n", gpuspk_last_error());
        exit(1);
    }
}

static gpuspk_sparse *matrix(gpuspk_context *ctx, int64_t rows, int64_t cols, int64_t entries,
                             const int32_t *row, const int32_t *col, const float *values) {
    gpuspk_sparse_arrays arrays = GPUSPK_SPARSE_ARRAYS_INIT; /* COO, on the host, i32 and f32 */
    arrays.rows = rows;
    arrays.cols = cols;
    arrays.entries = entries;
    arrays.row_index = row;
    arrays.col_index = col;
    arrays.values = values;
    gpuspk_sparse *made;
    check(gpuspk_sparse_create(ctx, &arrays, &made));
    return made;
}

int main(void) {
    gpuspk_context *ctx;
    gpuspk_network *network;
    check(gpuspk_context_create(NULL, &ctx));
    check(gpuspk_network_create(ctx, NULL, &network));

    /* relu(a - b) and relu(b - a), then their sum. The default activation is relu. */
    gpuspk_sparse *layers[] = {
        matrix(ctx, 2, 2, 4, (int32_t[]){0, 0, 1, 1}, (int32_t[]){0, 1, 0, 1},
               (float[]){1, -1, -1, 1}),
        matrix(ctx, 2, 1, 2, (int32_t[]){0, 1}, (int32_t[]){0, 0}, (float[]){1, 1})};
    for (int i = 0; i < 2; i++) {
        check(gpuspk_network_add_layer(network, layers[i], NULL, NULL));
        gpuspk_sparse_destroy(layers[i]);
    }

    /* The rows are 00, 01, 10 and 11. */
    gpuspk_sparse *inputs = matrix(ctx, 4, 2, 4, (int32_t[]){1, 2, 3, 3}, (int32_t[]){1, 0, 0, 1},
                                   (float[]){1, 1, 1, 1});
    gpuspk_tensor *live;
    gpuspk_tensor_report about = GPUSPK_TENSOR_REPORT_INIT;
    int64_t rows[4];
    check(gpuspk_network_infer(network, inputs, &live, NULL));
    check(gpuspk_tensor_info(live, &about));
    check(gpuspk_tensor_read(live, GPUSPK_HOST, rows, about.elements * (int64_t)sizeof *rows));
    for (int64_t i = 0; i < about.elements; i++)
        printf("%d xor %d is true\n", (int)rows[i] / 2, (int)rows[i] % 2);

    gpuspk_tensor_destroy(live);
    gpuspk_sparse_destroy(inputs);
    gpuspk_network_destroy(network);
    gpuspk_context_destroy(ctx);
    return about.elements == 2 && rows[0] == 1 && rows[1] == 2 ? 0 : 1;
}
