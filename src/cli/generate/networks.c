#include "cli/generate/networks.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *zeroed(int64_t count, size_t size) {
    void *memory = calloc((size_t)max64(count, 1), size);
    if (!memory) {
        fputs("out of memory for generated data\n", stderr);
        exit(1);
    }
    return memory;
}

host_csr allocate_csr(int64_t rows, int64_t cols, bool by_columns, int64_t entries) {
    return (host_csr){rows,
                      cols,
                      by_columns,
                      zeroed((by_columns ? cols : rows) + 1, sizeof(int64_t)),
                      zeroed(entries, sizeof(int32_t)),
                      zeroed(entries, sizeof(float))};
}

int64_t csr_entries(const host_csr *matrix) {
    return matrix->offsets[matrix->by_columns ? matrix->cols : matrix->rows];
}

gpuspk_status upload_csr(gpuspk_context *ctx, const host_csr *matrix, gpuspk_sparse **sparse) {
    gpuspk_sparse_arrays arrays = GPUSPK_SPARSE_ARRAYS_INIT;
    arrays.format = matrix->by_columns ? GPUSPK_CSC : GPUSPK_CSR;
    arrays.rows = matrix->rows;
    arrays.cols = matrix->cols;
    arrays.entries = csr_entries(matrix);
    arrays.row_index = matrix->by_columns ? (void *)matrix->indices : matrix->offsets;
    arrays.col_index = matrix->by_columns ? (void *)matrix->offsets : matrix->indices;
    *(matrix->by_columns ? &arrays.col_type : &arrays.row_type) = GPUSPK_I64;
    arrays.values = matrix->values;
    return gpuspk_sparse_create(ctx, &arrays, sparse);
}

void free_csr(host_csr *matrix) {
    free(matrix->offsets);
    free(matrix->indices);
    free(matrix->values);
}

static int ascending(const void *left, const void *right) {
    return *(const int32_t *)left - *(const int32_t *)right;
}

/* Moves a random choice of `count` of the items to the front. */
static void shuffle_front(int32_t *items, int64_t length, int64_t count, random_source *source) {
    for (int64_t i = 0; i < count; i++) {
        const int64_t other = i + random_below(source, length - i);
        const int32_t held = items[i];
        items[i] = items[other];
        items[other] = held;
    }
}

static int32_t *identity(int64_t length) {
    int32_t *items = zeroed(length, sizeof *items);
    for (int32_t i = 0; i < length; i++)
        items[i] = i;
    return items;
}

/* With M = neurons / 16, output j takes the inputs whose place is j or j + 2^step modulo M. The
 * step goes round every log2(M) layers, and after the first round the places are shuffled anew. */
host_csr radix_layer(int64_t neurons, int64_t layer, uint64_t seed) {
    enum { GROUP = 16, FAN_IN = 2 * GROUP };
    const int64_t classes = neurons / GROUP, round = max64(bits_for(classes), 1);
    int32_t *input_at = identity(neurons);
    if (layer >= round)
        shuffle_front(input_at, neurons, neurons,
                      &(random_source){seed << 32 | (uint64_t)(layer / round)});
    host_csr weights = allocate_csr(neurons, neurons, true, neurons * FAN_IN);
    for (int64_t output = 0; output < neurons; output++) {
        int32_t *inputs = weights.indices + output * FAN_IN;
        weights.offsets[output + 1] = (output + 1) * FAN_IN;
        for (int i = 0; i < FAN_IN; i++)
            weights.values[output * FAN_IN + i] = 1.0F / GROUP;
        if (output >= classes) {
            memcpy(inputs, inputs - classes * FAN_IN, sizeof(int32_t[FAN_IN]));
            continue;
        }
        for (int i = 0; i < FAN_IN; i++)
            inputs[i] = input_at[(output + ((int64_t)(i % 2) << layer % round)) % classes +
                                 i / 2 * classes];
        qsort(inputs, FAN_IN, sizeof *inputs, ascending);
    }
    free(input_at);
    return weights;
}

double radix_bias(int64_t neurons) {
    return -0.3 - 0.025 * (bits_for(neurons) - 10);
}

host_csr random_layer(int64_t inputs, int64_t outputs, int64_t fan_in, double low, double high,
                      random_source *source) {
    host_csr weights = allocate_csr(inputs, outputs, true, outputs * fan_in);
    int32_t *pool = identity(inputs);
    for (int64_t output = 0; output < outputs; output++) {
        shuffle_front(pool, inputs, fan_in, source);
        memcpy(weights.indices + output * fan_in, pool, (size_t)fan_in * sizeof *pool);
        qsort(weights.indices + output * fan_in, (size_t)fan_in, sizeof *pool, ascending);
        for (int64_t i = 0; i < fan_in; i++)
            weights.values[output * fan_in + i] = (float)random_between(source, low, high);
        weights.offsets[output + 1] = (output + 1) * fan_in;
    }
    free(pool);
    return weights;
}

/* A pen of random thickness wanders through the middle of the picture. */
static void draw(bool *ink, int side, random_source *source) {
    const double radius = side * random_between(source, 0.03, 0.075), margin = 0.2 * side;
    double x = 0.5 * side, y = 0.5 * side, heading = random_between(source, 0, 2 * M_PI);
    for (int64_t steps = side + random_below(source, side); steps > 0; steps--) {
        heading += random_between(source, -0.4, 0.6);
        x = fmin(fmax(x + cos(heading), margin), side - margin);
        y = fmin(fmax(y + sin(heading), margin), side - margin);
        for (int col = (int)(x - radius); col <= (int)(x + radius); col++)
            for (int row = (int)(y - radius); row <= (int)(y + radius); row++)
                ink[col * side + row] |=
                    (col - x) * (col - x) + (row - y) * (row - y) < radius * radius;
    }
}

host_csr pen_drawings(int64_t count, int side, uint64_t seed) {
    const int pixels = side * side;
    host_csr pictures = allocate_csr(count, pixels, false, count * pixels);
    bool *ink = zeroed(pixels, sizeof *ink);
    random_source source = {seed};
    int64_t entries = 0;
    for (int64_t row = 0; row < count; row++) {
        memset(ink, 0, (size_t)pixels * sizeof *ink);
        draw(ink, side, &source);
        for (int32_t pixel = 0; pixel < pixels; pixel++)
            if (ink[pixel]) {
                pictures.indices[entries] = pixel;
                pictures.values[entries++] = 1;
            }
        pictures.offsets[row + 1] = entries;
    }
    free(ink);
    return pictures;
}
