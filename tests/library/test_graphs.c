/* Capturing calls in CUDA graphs. The first test checks the bookkeeping, and needs no GPU. */
#include "runtime/context.h"
#include "support/support.h"

static void count_release(void *count) {
    ++*(int *)count;
}

/* The OpenMP backend leaves ctx->capture alone, so the test can play the part of the stream. */
START_TEST(a_capture_keeps_its_memory_until_it_is_released) {
    if (on_gpu())
        SKIP("the CUDA backend sees real captures");
    gpuspk_tensor *a = matrix_of(GPUSPK_F32, 64, 64, NULL), *turned = transposed(a), *wrapped;
    gpuspk_sparse *sparse;
    int released = 0;
    OK(gpuspk_tensor_wrap(ctx, GPUSPK_F32, 0, NULL, NULL, GPUSPK_HOST, &(float){0}, count_release,
                          &released, &wrapped));
    const int64_t before = context_info().memory_in_use;
    int64_t scratch = 0;
    for (uint64_t capture = 1; capture <= 2; capture++) {
        ctx->capture = capture;
        OK(gpuspk_assign(GPUSPK_ADD, turned, a)); /* the overlap needs a copy */
        scratch = scratch ? scratch : context_info().memory_in_use - before;
        OK(gpuspk_assign(GPUSPK_ADD, turned, a));
        ck_assert_int_gt(scratch, 0);
        ck_assert_int_eq(context_info().memory_in_use, before + (int64_t)capture * scratch);
    }
    REFUSED(gpuspk_sparse_from_dense(a, &sparse), GPUSPK_ERROR_CAPTURE, "cannot be captured");
    gpuspk_tensor_destroy(wrapped);
    ctx->capture = 0;
    OK(gpuspk_context_trim(ctx));
    ck_assert_int_eq(context_info().memory_in_use, before + 2 * scratch);
    ck_assert_int_eq(released, 0);
    OK(gpuspk_context_release_graphs(ctx));
    ck_assert_int_eq(context_info().memory_in_use, before);
    ck_assert_int_eq(released, 1);
}
END_TEST

#ifdef HAVE_CUDA
#include <cuda_runtime_api.h>

enum { SIDE = 256 };

static cudaStream_t stream;

static void open_stream(void) {
    ck_assert(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
    OK(gpuspk_context_set_stream(ctx, stream));
}

static void begin_capture(void) {
    ck_assert(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal) == cudaSuccess);
}

static cudaGraphExec_t end_capture(void) {
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    ck_assert_int_eq(cudaStreamEndCapture(stream, &graph), cudaSuccess);
    ck_assert(cudaGraphInstantiateWithFlags(&executable, graph, 0) == cudaSuccess);
    ck_assert(cudaGraphDestroy(graph) == cudaSuccess);
    return executable;
}

static void replay(cudaGraphExec_t graph) {
    ck_assert_int_eq(cudaGraphLaunch(graph, stream), cudaSuccess);
}

static void close_stream(cudaGraphExec_t graph) {
    OK(gpuspk_context_release_graphs(ctx));
    OK(gpuspk_context_set_stream(ctx, NULL));
    ck_assert(cudaGraphExecDestroy(graph) == cudaSuccess);
    ck_assert(cudaStreamDestroy(stream) == cudaSuccess);
}

static gpuspk_tensor *vector_of(double value) {
    gpuspk_tensor *vector = tensor_of(GPUSPK_F32, 1, &(int64_t){SIDE}, NULL);
    OK(gpuspk_assign_scalar(GPUSPK_SET, value, vector));
    return vector;
}

static void expect_all(const gpuspk_tensor *vector, double value) {
    const long double *values = values_of(vector);
    for (int i = 0; i < SIDE; i++)
        EXPECT(close_to(values[i], value, 1e-5 * value), "%Lg, not %g", values[i], value);
}

/* The identity, in every form that a call can take. */
typedef struct {
    gpuspk_tensor *dense, *x, *y;
    gpuspk_sparse *sparse;
    gpuspk_network *network;
    gpuspk_operator *op;
    gpuspk_solver *solver;
    gpuspk_expr *expr;
} identities;

static identities make_identities(double tolerance) {
    identities s = {.dense = matrix_of(GPUSPK_F32, SIDE, SIDE, NULL), vector_of(0), vector_of(0)};
    gpuspk_solver_options options = GPUSPK_SOLVER_OPTIONS_INIT;
    options.tolerance = tolerance;
    options.iterations = 3;
    OK(gpuspk_identity(s.dense));
    OK(gpuspk_sparse_from_dense(s.dense, &s.sparse));
    OK(gpuspk_network_create(ctx, NULL, &s.network));
    OK(gpuspk_network_add_layer(s.network, own_sparse(s.sparse), NULL, NULL));
    OK(gpuspk_operator_from_sparse(s.sparse, &s.op));
    OK(gpuspk_solver_create(s.op, &options, &s.solver));
    OK(gpuspk_expr_create(ctx, "x = 2 * y", &s.expr));
    return s;
}

static void free_identities(const identities *s) {
    gpuspk_expr_destroy(s->expr);
    gpuspk_solver_destroy(s->solver);
    gpuspk_operator_destroy(s->op);
    gpuspk_network_destroy(s->network);
}

static gpuspk_status run_expression(const identities *s) {
    return gpuspk_expr_run(s->expr, (gpuspk_binding[]){{"x", s->x, 0}, {"y", s->y, 0}}, 2);
}

/* Takes x to 2 (x + 1). The ones come from a host array that does not outlive the call. */
static void enqueue_round(const identities *s) {
    float ones[SIDE];
    gpuspk_tensor *sums;
    for (int i = 0; i < SIDE; i++)
        ones[i] = 1;
    OK(gpuspk_tensor_write(s->y, GPUSPK_HOST, ones, sizeof ones));
    OK(gpuspk_assign(GPUSPK_ADD, s->x, s->y));
    OK(gpuspk_matmul(1, s->dense, s->y, 0, s->x));
    OK(gpuspk_sparse_matmul(1, s->sparse, GPUSPK_TRANSPOSE, s->x, 0, s->x));
    OK(gpuspk_network_forward(s->network, s->x, s->x));
    OK(gpuspk_tensor_create(ctx, GPUSPK_F32, 1, &(int64_t){SIDE}, &sums));
    OK(gpuspk_reduce(GPUSPK_REDUCE_SUM, s->dense, 0, sums));
    OK(gpuspk_assign(GPUSPK_MULTIPLY, sums, s->x));
    gpuspk_tensor_destroy(sums);
    OK(gpuspk_assign_scalar(GPUSPK_SET, 0, s->y));
    OK(gpuspk_solver_run(s->solver, s->x, s->y));
    OK(run_expression(s));
}

/* Goes once round the staging buffer, and takes whatever the pool has of the scratch's size. */
static void disturb(gpuspk_tensor **bystanders, int count) {
    enum { BYTES = 17 << 20 };
    OK(gpuspk_tensor_write(tensor_of(GPUSPK_U8, 1, &(int64_t){BYTES}, NULL), GPUSPK_HOST,
                           test_memory(BYTES, 1), BYTES));
    for (int i = 0; i < count; i++)
        bystanders[i] = vector_of(7);
    OK(gpuspk_context_trim(ctx));
}

/* The networks swap neighbouring elements, and so leave x as it was. */
START_TEST(networks_in_half_precision_share_a_graph_and_its_scratch) {
    if (!on_gpu())
        SKIP("graphs need the CUDA backend");
    enum { NETWORKS = 4, WIDTH = 128 };
    const int64_t rows = _i % 2 ? 40 : 1;
    const gpuspk_network_options options = {sizeof options, .precision = GPUSPK_PRECISION_F16,
                                            .kernels = _i < 2 ? GPUSPK_KERNELS_SPARSE
                                                              : GPUSPK_KERNELS_FASTEST};
    double *swaps = test_memory((int64_t)WIDTH * WIDTH, sizeof *swaps);
    for (int i = 0; i < WIDTH; i++)
        swaps[i * WIDTH + (i ^ 1)] = 1;
    open_stream();
    gpuspk_network *networks[NETWORKS];
    gpuspk_tensor *x[] = {matrix_of(GPUSPK_F16, rows, WIDTH, NULL),
                          matrix_of(GPUSPK_F16, rows, WIDTH, NULL)};
    for (int i = 0; i < NETWORKS; i++) {
        OK(gpuspk_network_create(ctx, &options, &networks[i]));
        OK(gpuspk_network_add_dense_layer(networks[i], matrix_of(GPUSPK_F16, WIDTH, WIDTH, swaps),
                                          NULL, NULL));
    }
    OK(gpuspk_network_forward(networks[0], x[0], x[1]));
    int64_t in_use = 0;
    begin_capture();
    for (int i = 0; i < NETWORKS; i++) {
        OK(gpuspk_network_forward(networks[i], x[i % 2], x[1 - i % 2]));
        in_use = i < 2 ? context_info().memory_in_use : in_use;
    }
    ck_assert_int_eq(context_info().memory_in_use, in_use);
    cudaGraphExec_t graph = end_capture();
    long double *values = test_memory(rows * WIDTH, sizeof *values);
    for (int64_t i = 0; i < rows * WIDTH; i++)
        values[i] = i % 1001;
    set_values(x[0], values);
    replay(graph);
    const long double *swapped = values_of(x[1]), *restored = values_of(x[0]);
    for (int64_t i = 0; i < rows * WIDTH; i++)
        EXPECT(swapped[i] == values[i ^ 1] && restored[i] == values[i], "element %" PRId64, i);
    close_stream(graph);
    for (int i = 0; i < NETWORKS; i++)
        gpuspk_network_destroy(networks[i]);
}
END_TEST

/* The capture has the context's first such call. Half of the outputs skip the infinite input. */
START_TEST(a_layer_in_two_of_four_replays_on_new_inputs) {
    if (!on_gpu())
        SKIP("graphs need the CUDA backend");
    enum { ROWS = 200 };
    const gpuspk_network_options options = {sizeof options, .precision = GPUSPK_PRECISION_F16,
                                            .kernels = GPUSPK_KERNELS_SPARSE};
    double *weights = test_memory((int64_t)SIDE * SIDE, sizeof *weights);
    for (int i = 0; i < SIDE * SIDE; i++)
        weights[i] = (i / SIDE + i) % 4 < 2;
    open_stream();
    gpuspk_network *network;
    gpuspk_tensor *x = matrix_of(GPUSPK_F16, ROWS, SIDE, NULL),
                  *y = matrix_of(GPUSPK_F16, ROWS, SIDE, NULL);
    OK(gpuspk_network_create(ctx, &options, &network));
    OK(gpuspk_network_add_dense_layer(network, matrix_of(GPUSPK_F16, SIDE, SIDE, weights), NULL,
                                      NULL));
    begin_capture();
    OK(gpuspk_network_forward(network, x, y));
    cudaGraphExec_t graph = end_capture();
    long double *values = test_memory((int64_t)ROWS * SIDE, sizeof *values);
    for (int infinite = 0; infinite < ROWS; infinite += 150) {
        for (int i = 0; i < ROWS * SIDE; i++)
            values[i] = i == infinite * SIDE ? INFINITY : (float)(i / SIDE % 9);
        set_values(x, values);
        replay(graph);
        const long double *ours = values_of(y);
        for (int i = 0; i < ROWS * SIDE; i++)
            EXPECT(i / SIDE != infinite ? ours[i] == values[i] * SIDE / 2
                   : i % 4 < 2          ? ours[i] == INFINITY
                                        : isnan(ours[i]),
                   "element %d is %Lg", i, ours[i]);
    }
    close_stream(graph);
    gpuspk_network_destroy(network);
}
END_TEST

/* In the second round the pool is empty, so the capture has to allocate. */
START_TEST(a_graph_replays_with_scratch_of_its_own) {
    if (!on_gpu())
        SKIP("graphs need the CUDA backend");
    open_stream();
    const identities s = make_identities(0);
    enqueue_round(&s);
    if (_i)
        OK(gpuspk_context_trim(ctx));
    begin_capture();
    enqueue_round(&s);
    cudaGraphExec_t graph = end_capture();
    expect_all(s.x, 2);
    gpuspk_tensor *bystanders[16];
    disturb(bystanders, GPUSPK_COUNT(bystanders));
    replay(graph);
    replay(graph);
    expect_all(s.x, 14);
    for (int i = 0; i < GPUSPK_COUNT(bystanders); i++)
        expect_all(bystanders[i], 7);
    close_stream(graph);
    free_identities(&s);
}
END_TEST

#define NOT_CAPTURED(call, text) REFUSED(call, GPUSPK_ERROR_CAPTURE, text)

START_TEST(a_refusal_leaves_the_capture_and_the_context_intact) {
    if (!on_gpu())
        SKIP("graphs need the CUDA backend");
    open_stream();
    const identities s = make_identities(1e-6);
    gpuspk_lu *lu;
    float host[SIDE];
    begin_capture();
    OK(gpuspk_assign_scalar(GPUSPK_ADD, 1, s.y));
    NOT_CAPTURED(gpuspk_context_synchronize(ctx), "cannot be captured");
    NOT_CAPTURED(gpuspk_context_trim(ctx), "cannot be captured");
    NOT_CAPTURED(gpuspk_context_release_graphs(ctx), "cannot be captured");
    NOT_CAPTURED(gpuspk_context_set_stream(ctx, NULL), "out of a capture");
    NOT_CAPTURED(gpuspk_lu_create(s.dense, &lu), "cannot be captured");
    NOT_CAPTURED(gpuspk_tensor_read(s.y, GPUSPK_HOST, host, sizeof host), "on the host");
    NOT_CAPTURED(gpuspk_matmul(1, s.dense, s.y, 0, s.x), "cuBLAS");
    NOT_CAPTURED(gpuspk_sparse_matmul(1, s.sparse, GPUSPK_TRANSPOSE, s.y, 0, s.x), "plans");
    NOT_CAPTURED(gpuspk_solver_run(s.solver, s.y, s.x), "tolerance");
    NOT_CAPTURED(run_expression(&s), "compiles");
    cudaGraphExec_t graph = end_capture();
    replay(graph);
    expect_all(s.y, 1);
    expect_all(s.x, 0);
    OK(gpuspk_sparse_matmul(3, s.sparse, GPUSPK_TRANSPOSE, s.y, 0, s.x));
    expect_all(s.x, 3);
    close_stream(graph);
    free_identities(&s);
}
END_TEST

/* PyTorch warms up on one stream, and captures on another. */
START_TEST(a_context_moves_into_a_capture) {
    if (!on_gpu())
        SKIP("graphs need the CUDA backend");
    gpuspk_tensor *x = vector_of(2);
    ck_assert(cudaStreamCreate(&stream) == cudaSuccess);
    begin_capture();
    NOT_CAPTURED(gpuspk_context_set_stream(ctx, stream), "blocking");
    ck_assert(cudaGraphExecDestroy(end_capture()) == cudaSuccess);
    ck_assert(cudaStreamDestroy(stream) == cudaSuccess);
    ck_assert(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
    begin_capture();
    OK(gpuspk_context_set_stream(ctx, stream));
    OK(gpuspk_assign_scalar(GPUSPK_MULTIPLY, 3, x));
    cudaGraphExec_t graph = end_capture();
    replay(graph);
    replay(graph);
    expect_all(x, 18);
    close_stream(graph);
}
END_TEST

static void set_diagonal(const identities *s) {
    OK(gpuspk_sparse_set_values(s->sparse, GPUSPK_DEVICE, info_of(s->y).data, sizeof(float[SIDE])));
}

static void multiply(const identities *s) {
    OK(gpuspk_sparse_matmul(1, s->sparse, GPUSPK_TRANSPOSE, s->x, 0, s->x));
}

/* One of the two calls is in the graph, and the other outside. */
START_TEST(new_values_reach_a_plan_across_a_graph) {
    if (!on_gpu())
        SKIP("graphs need the CUDA backend");
    open_stream();
    const identities s = make_identities(0);
    multiply(&s);
    OK(gpuspk_assign_scalar(GPUSPK_SET, 1, s.x));
    begin_capture();
    (_i ? set_diagonal : multiply)(&s);
    cudaGraphExec_t graph = end_capture();
    for (int value = 2; value <= 3; value++) {
        OK(gpuspk_assign_scalar(GPUSPK_SET, value, s.y));
        _i ? replay(graph) : set_diagonal(&s);
        _i ? multiply(&s) : replay(graph);
    }
    expect_all(s.x, 6);
    gpuspk_tensor *wide = tensor_of(GPUSPK_F64, 1, &(int64_t){SIDE}, NULL);
    if (_i)
        NOT_CAPTURED(gpuspk_sparse_matmul(1, s.sparse, GPUSPK_TRANSPOSE, s.x, 0, wide), "plan");
    close_stream(graph);
    OK(gpuspk_sparse_matmul(1, s.sparse, GPUSPK_TRANSPOSE, s.x, 0, wide));
    expect_all(wide, 18);
    free_identities(&s);
}
END_TEST
#endif

void add_graphs_tests(TCase *tests) {
    tcase_add_test(tests, a_capture_keeps_its_memory_until_it_is_released);
#ifdef HAVE_CUDA
    tcase_add_loop_test(tests, networks_in_half_precision_share_a_graph_and_its_scratch, 0, 4);
    tcase_add_test(tests, a_layer_in_two_of_four_replays_on_new_inputs);
    tcase_add_loop_test(tests, a_graph_replays_with_scratch_of_its_own, 0, 2);
    tcase_add_test(tests, a_refusal_leaves_the_capture_and_the_context_intact);
    tcase_add_test(tests, a_context_moves_into_a_capture);
    tcase_add_loop_test(tests, new_values_reach_a_plan_across_a_graph, 0, 2);
#endif
}
