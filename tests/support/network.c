#include "support/network.h"
#include "support/generate/challenge.h"

host_csr pen_drawings(int64_t count, int side, uint32_t seed) {
    gpuspk_sparse *drawn;
    OK(gpuspk_challenge_inputs(ctx, count, side, seed, &drawn));
    const host_csr pictures =
        allocate_csr(count, (int64_t)side * side, false, sparse_info_of(drawn).entries);
    OK(gpuspk_sparse_read(drawn, GPUSPK_CSR, GPUSPK_I64, GPUSPK_HOST, pictures.offsets, NULL,
                          NULL));
    OK(gpuspk_sparse_read(drawn, GPUSPK_CSR, GPUSPK_I32, GPUSPK_HOST, NULL, pictures.indices,
                          pictures.values));
    gpuspk_sparse_destroy(drawn);
    return pictures;
}

host_csr uneven_layer(int64_t inputs, int64_t outputs, int64_t sharing, int64_t longest) {
    const int64_t sets = max64(outputs / sharing, 1), length = min64(longest, inputs);
    host_csr patterns = random_layer(inputs, sets, length, 0, 0, &rng);
    host_csr weights = allocate_csr(inputs, outputs, true, outputs * length);
    int64_t entries = 0;
    for (int64_t output = 0; output < outputs; weights.offsets[++output] = entries) {
        const int64_t set = sharing > 1 ? random_below(&rng, sets) : output;
        const int64_t used = set % 11 == 10 ? 0 : length - set % 3 * length / 3;
        for (int64_t k = 0; k < used; k++, entries++) {
            weights.indices[entries] = patterns.indices[set * length + k];
            weights.values[entries] = (float)(random_between(&rng, -2, 2) / sqrt((double)used));
        }
    }
    free_csr(&patterns);
    return weights;
}

reference_layer *append_layer(model *m, host_csr weights, gpuspk_activation activation,
                              double bias) {
    reference_layer *layer = &m->layers[m->count++];
    *layer = (reference_layer){weights, GPUSPK_LAYER_OPTIONS_INIT, NULL};
    layer->options.activation = activation;
    layer->options.bias = bias;
    return layer;
}

/* The challenge's activation jumps at 0 if a bias is positive, which rounding could tip; its
 * positive biases are tested on exact sums instead. */
void append_random(model *m, int64_t inputs, int64_t outputs, int64_t sharing, int64_t longest) {
    const gpuspk_activation activation = (gpuspk_activation)random_below(&rng, 3);
    reference_layer *layer =
        append_layer(m, uneven_layer(inputs, outputs, sharing, longest), activation,
                     activation == GPUSPK_ACTIVATION_CHALLENGE ? -0.1 : 0);
    layer->options.cap = 1.5;
    if (random_below(&rng, 2)) {
        layer->biases = zeroed(outputs, sizeof *layer->biases);
        for (int64_t i = 0; i < outputs; i++)
            layer->biases[i] = (float)random_between(&rng, -0.1, 0.1);
    }
}

void smoothen(model *m) {
    const int64_t first = random_below(&rng, 4);
    for (int i = 0; i < m->count; i++)
        if (i % 5 != 4)
            m->layers[i].options.activation =
                (gpuspk_activation)(GPUSPK_ACTIVATION_GELU + (first + i) % 4);
}

host_csr random_inputs(int64_t rows, int64_t cols) {
    host_csr inputs = allocate_csr(rows, cols, false, rows * cols);
    int64_t entries = 0;
    for (int64_t row = 0; row < rows; inputs.offsets[++row] = entries)
        for (int32_t col = 0; col < cols && row % 5 != 3; col++)
            if (random_below(&rng, 3) == 0) {
                inputs.indices[entries] = col;
                inputs.values[entries++] =
                    (float)(random_between(&rng, -1, 2) / (double)(1 + row % 7 * 4));
            }
    return inputs;
}

gpuspk_network *network_of(const model *m, const gpuspk_network_options *options) {
    gpuspk_network *network;
    const gpuspk_network_options fixed = {sizeof fixed, .kernels = GPUSPK_KERNELS_FIXED};
    OK(gpuspk_network_create(ctx, options ? options : &fixed, &network));
    for (const reference_layer *layer = m->layers; layer < m->layers + m->count; layer++) {
        gpuspk_sparse *weights;
        gpuspk_tensor *bias = NULL;
        OK(upload_csr(ctx, &layer->weights, &weights));
        if (layer->biases) {
            bias = tensor_of(GPUSPK_F32, 1, &layer->weights.cols, NULL);
            OK(gpuspk_tensor_write(bias, GPUSPK_HOST, layer->biases, 4 * layer->weights.cols));
        }
        OK(gpuspk_network_add_layer(network, weights, bias, &layer->options));
        gpuspk_sparse_destroy(weights);
    }
    return network;
}

void free_model(model *m) {
    for (int i = 0; i < m->count; i++) {
        free_csr(&m->layers[i].weights);
        free(m->layers[i].biases);
    }
    free_csr(&m->inputs);
    m->count = 0;
}

gpuspk_sparse *uploaded_inputs(const model *m) {
    gpuspk_sparse *inputs;
    OK(upload_csr(ctx, &m->inputs, &inputs));
    return own_sparse(inputs);
}

void dying_network(model *m, int side, int64_t rows, int layers) {
    m->inputs = pen_drawings(rows, side, 7);
    for (int i = 0; i < layers; i++) {
        host_csr weights = radix_layer((int64_t)side * side, i, 3);
        for (int64_t k = 0; k < csr_entries(&weights); k++)
            weights.values[k] *= (float)random_between(&rng, 0.5, 1.5);
        append_layer(m, weights, GPUSPK_ACTIVATION_CHALLENGE, -0.3);
    }
}

long double *final_values(gpuspk_network *network, const model *m, gpuspk_tensor **live) {
    gpuspk_sparse *final;
    OK(gpuspk_network_infer(network, uploaded_inputs(m), live, &final));
    own_tensor(*live);
    return dense_values_of(own_sparse(final));
}

static void check_live_rows(const gpuspk_tensor *live, const long double *final, int64_t rows,
                            int64_t outputs) {
    const long double *listed = values_of(live);
    const int64_t count = info_of(live).elements;
    int64_t found = 0;
    for (int64_t row = 0; row < rows; row++)
        for (int64_t i = 0; i < outputs; i++)
            if (final[row * outputs + i] != 0) {
                EXPECT(found < count && listed[found++] == row, "row %" PRId64 " is not listed",
                       row);
                break;
            }
    ck_assert_int_eq(found, count);
}

void check_network(gpuspk_network *network, const model *m, double tolerance) {
    const int64_t rows = m->inputs.rows, outputs = m->layers[m->count - 1].weights.cols;
    gpuspk_tensor *live;
    const long double *ours = final_values(network, m, &live);
    for (int64_t row = 0; row < rows; row++) {
        double *expected = reference_network(m->layers, m->count, &m->inputs, row);
        for (int64_t i = 0; i < outputs; i++)
            EXPECT(
                close_to(ours[row * outputs + i], expected[i], tolerance * (1 + fabs(expected[i]))),
                "row %" PRId64 ", output %" PRId64 " is %Lg, not %g", row, i,
                ours[row * outputs + i], expected[i]);
        free(expected);
    }
    check_live_rows(live, ours, rows, outputs);
    OK(gpuspk_network_infer(network, uploaded_inputs(m), &live, NULL));
    check_live_rows(own_tensor(live), ours, rows, outputs);

    const bool plain = rows * max64(outputs, m->inputs.cols) > 100000 || random_below(&rng, 2);
    gpuspk_tensor *x = fenced(random_below(&rng, 4) ? GPUSPK_F32 : GPUSPK_F64, 2,
                              (int64_t[]){rows, m->inputs.cols}, plain)
                           .view;
    const fenced_tensor y = fenced(random_below(&rng, 4) ? GPUSPK_F32 : GPUSPK_F64, 2,
                                   (int64_t[]){rows, outputs}, plain);
    OK(gpuspk_sparse_to_dense(uploaded_inputs(m), x));
    OK(gpuspk_network_forward(network, x, y.view));
    const long double *dense = values_of(y.view);
    for (int64_t i = 0; i < rows * outputs; i++)
        EXPECT(close_to(dense[i], ours[i], 0), "forward gives %Lg at %" PRId64 ", infer %Lg",
               dense[i], i, ours[i]);
    OK(gpuspk_assign_scalar(GPUSPK_SET, NAN, y.view));
    OK(gpuspk_network_forward_sparse(network, uploaded_inputs(m), y.view));
    dense = values_of(y.view);
    for (int64_t i = 0; i < rows * outputs; i++)
        EXPECT(close_to(dense[i], ours[i], 0), "sparse rows give %Lg at %" PRId64 ", infer %Lg",
               dense[i], i, ours[i]);
    check_fence(y);
}

bool has_sm90_kernels(void) {
    return strcmp(context_info().instruction_set, "sm_90") == 0 &&
           context_info().shared_memory >= 227 << 10;
}
