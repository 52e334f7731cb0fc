/* Algebraic multigrid, and the systems that the rule gives to it. */
#include "backend/backend.h"
#include "frontend/solver/preconditioners/multigrid/galerkin.h"
#include "support/generate/matrices.h"
#include "support/systems.h"

/* Way 0 is the backend's own. Way 1 is a GPU's: roots by rounds, and general products. */
static void choose_way(int way) {
    static gpuspk_backend_table backend;
    static gpuspk_solver_table solver;
    if (way == 0)
        return;
    backend = *ctx->backend;
    solver = (gpuspk_solver_table){backend.solver->iterations_per_check,
                                   .run_pass = backend.solver->run_pass};
    backend.solver = &solver;
    ctx->backend = &backend;
}

START_TEST(multigrid_does_not_slow_down_on_finer_grids) {
    choose_way(_i);
    const gpuspk_system_options options =
        options_for(GPUSPK_SYSTEM_CG, GPUSPK_PRECONDITIONER_MULTIGRID);
    const host_csr coarse = diffusion(12, 0, 0), fine = diffusion(36, 0, 0);
    const int64_t few = iterations_for(sparse_of(&coarse, GPUSPK_F64), options, 1e-7);
    ck_assert_int_le(2 * iterations_for(sparse_of(&fine, GPUSPK_F64), options, 1e-7), 3 * few);
    ck_assert_int_le(few, 12);
}
END_TEST

/* It has enough rows for a GPU to relax in jagged diagonals. */
START_TEST(multigrid_takes_a_mesh_in_random_order) {
    host_csr host = own_csr(triangulation_matrix(260, &rng));
    make_laplacian(&host, 0x1p-10);
    ck_assert_int_le(iterations_for(sparse_of(&host, GPUSPK_F64),
                                    options_for(GPUSPK_SYSTEM_CG, GPUSPK_PRECONDITIONER_MULTIGRID),
                                    1e-6),
                     20);
}
END_TEST

/* The conductance between two cells: weak along one axis, or a million within a checkerboard. */
static float conductance(bool jumps, int64_t side, int64_t one, int64_t other) {
    const int64_t at = min64(one, other);
    if (!jumps)
        return llabs(one - other) == 1 ? 0x1p-10F : 1;
    return (at % side / 4 + at / side % side / 4 + at / side / side / 4) % 2 ? 0x1p20F : 1;
}

typedef enum { ANISOTROPY, JUMPS, NEUMANN, MEDIA } medium;

/* All but the last medium are held along one edge. */
static host_csr conduction(int64_t side, medium kind) {
    const host_csr host = diffusion(side, 0, 0);
    for (int64_t row = 0; row < host.rows; row++) {
        float sum = row < side && kind != NEUMANN ? 1 : 0, *diagonal = &sum;
        for (int64_t at = host.offsets[row]; at < host.offsets[row + 1]; at++)
            if (host.indices[at] == row)
                diagonal = &host.values[at];
            else
                sum -= host.values[at] = -conductance(kind == JUMPS, side, row, host.indices[at]);
        *diagonal = sum;
    }
    return host;
}

START_TEST(multigrid_takes_anisotropy_jumps_and_a_null_space) {
    choose_way(_i / MEDIA);
    const host_csr host = conduction(16, (medium)(_i % MEDIA));
    ck_assert_int_le(iterations_for(sparse_of(&host, GPUSPK_F64),
                                    options_for(GPUSPK_SYSTEM_CG, GPUSPK_PRECONDITIONER_MULTIGRID),
                                    _i % MEDIA == NEUMANN ? 0.1 : 1e-3),
                     40);
    ck_assert(last_report.relative_residual <= 1e-10);
}
END_TEST

enum { LENGTH = 160, HEIGHT = 5, JOINTS = LENGTH * HEIGHT, MOVES = 2 * JOINTS };

static void add_bar(double *stiffness, int from, int dx, int dy) {
    const int to = from + dx * HEIGHT + dy, moves[] = {2 * from, 2 * from + 1, 2 * to, 2 * to + 1};
    const int stretch[] = {-dx, -dy, dx, dy};
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++)
            stiffness[moves[i] * MOVES + moves[j]] += stretch[i] * stretch[j];
}

/* A slender truss, held at one end. It bends at little cost, which constants cannot express. */
START_TEST(near_null_vectors_serve_elasticity) {
    choose_way(_i);
    double *stiffness = test_memory((int64_t)MOVES * MOVES, sizeof *stiffness), rigid[JOINTS][6];
    for (int joint = 0; joint < JOINTS; joint++) {
        const int x = joint / HEIGHT, y = joint % HEIGHT;
        for (int dy = -1; dy <= 1; dy++)
            if (x + 1 < LENGTH && y + dy >= 0 && y + dy < HEIGHT)
                add_bar(stiffness, joint, 1, dy);
        if (y + 1 < HEIGHT)
            add_bar(stiffness, joint, 0, 1);
        memcpy(rigid[joint], (double[]){1, 0, -y, 0, 1, x}, sizeof *rigid);
    }
    for (int i = 0; i < 2 * HEIGHT; i++)
        stiffness[i * MOVES + i] += 1;
    gpuspk_sparse *a;
    OK(gpuspk_sparse_from_dense(matrix_of(GPUSPK_F64, MOVES, MOVES, stiffness), &a));
    gpuspk_system_options options = options_for(GPUSPK_SYSTEM_CG, GPUSPK_PRECONDITIONER_MULTIGRID);
    options.block_size = 2;
    const int64_t with_constants = iterations_for(own_sparse(a), options, 1e-3);
    options.block_size = 1;
    const int64_t unblocked = iterations_for(a, options, 1e-3);
    options.block_size = 0; /* the matrix shows it */
    ck_assert_int_lt(2 * iterations_for(a, options, 1e-3), with_constants + unblocked);
    ck_assert_int_lt(5 * with_constants, 4 * unblocked);
    options.block_size = 2;
    options.near_null = matrix_of(GPUSPK_F64, MOVES, 3, *rigid);
    ck_assert_int_lt(2 * iterations_for(a, options, 1e-3), with_constants);
}
END_TEST

/* Bilinear elements that conduct along one axis only. Every third line moves freely, as a direction
 * of elasticity does, but taking three lines for a node would cost many iterations. */
START_TEST(anisotropy_is_not_taken_for_nodes) {
    enum { SIDE = 36, CELLS = SIDE * SIDE };
    double *values = test_memory((int64_t)CELLS * CELLS, sizeof *values);
    for (int i = 0; i < CELLS; i++)
        for (int j = 0; j < CELLS; j++) {
            const int across = abs(i % SIDE - j % SIDE), along = abs(i / SIDE - j / SIDE);
            if (across < 2 && along < 2)
                values[i * CELLS + j] = (across ? 1 : 4) * (along ? -1 : 2);
        }
    gpuspk_sparse *a;
    OK(gpuspk_sparse_from_dense(matrix_of(GPUSPK_F64, CELLS, CELLS, values), &a));
    gpuspk_system_options options = options_for(GPUSPK_SYSTEM_CG, GPUSPK_PRECONDITIONER_MULTIGRID);
    const int64_t found = iterations_for(own_sparse(a), options, 1e-6);
    options.block_size = 3;
    ck_assert_int_lt(2 * found, iterations_for(a, options, 1e-6));
}
END_TEST

START_TEST(multigrid_gives_the_same_bits_on_any_threads) {
    static long double first[27000];
    const gpuspk_system_options options =
        options_for(GPUSPK_SYSTEM_CG, GPUSPK_PRECONDITIONER_MULTIGRID);
    for (int threads = 1; threads <= 3; threads += 2) {
        const long double *truth;
        gpuspk_tensor *x;
        restart_with(threads, 0);
        const host_csr host = diffusion(30, 0, 0);
        const gpuspk_sparse *a = sparse_of(&host, GPUSPK_F64);
        OK(gpuspk_solve(NULL, a, sides_for(a, &truth), &options, &x, NULL));
        if (threads == 1)
            memcpy(first, values_of(x), sizeof first);
        expect_near(x, first, 0);
    }
}
END_TEST

/* A mean of 1e-10 is above the tolerance, but may be rounding. One of 1e-5 is not. */
START_TEST(a_neumann_problem_needs_sources_that_sum_to_zero) {
    const host_csr host = conduction(18, NEUMANN);
    const gpuspk_sparse *a = sparse_of(&host, GPUSPK_F64);
    const long double *truth;
    gpuspk_tensor *x, *b = sides_for(a, &truth);
    long double *centred = test_memory(host.rows, sizeof *centred), mean = 0;
    for (int64_t i = 0; i < host.rows; i++)
        mean += truth[i] / (long double)host.rows;
    for (int64_t i = 0; i < host.rows; i++)
        centred[i] = truth[i] - mean;
    OK(gpuspk_assign_scalar(GPUSPK_ADD, 1e-10, b));
    OK(gpuspk_solve(NULL, a, b, NULL, &x, &last_report));
    ck_assert(last_report.method == GPUSPK_SYSTEM_CG && last_report.relative_residual > 1e-11);
    expect_near(x, centred, 1e-5);
    OK(gpuspk_assign_scalar(GPUSPK_ADD, 1e-5, b));
    REFUSED(gpuspk_solve(NULL, a, b, NULL, &x, NULL), GPUSPK_ERROR_SINGULAR, "its mean is 1e-05");
}
END_TEST

/* The tie holds the first unknown at 1000, but hardly shows in the residual. */
START_TEST(a_weak_tie_does_not_leave_the_constant_to_chance) {
    const host_csr host = conduction(18, NEUMANN);
    double *sides = test_memory(host.rows, sizeof *sides);
    host.values[0] += 0x1p-18F;
    sides[0] = 1000 * 0x1p-18 + 1000;
    sides[1] = -1000;
    gpuspk_system_options options = options_for(GPUSPK_SYSTEM_CG, GPUSPK_PRECONDITIONER_AUTO);
    gpuspk_tensor *x, *b = tensor_of(GPUSPK_F32, 1, &host.rows, sides);
    const gpuspk_sparse *a = sparse_of(&host, GPUSPK_F32);
    options.tolerance = -1;
    OK(gpuspk_solve(NULL, a, b, &options, &x, NULL));
    const long double first = values_of(own_tensor(x))[0],
                      exact = (values_of(b)[0] + values_of(b)[1]) * 0x1p18;
    ck_assert_msg(fabsl(first / exact - 1) < 1e-4, "x[0] is %Lg, not %Lg", first, exact);
    options.history = tensor_of(GPUSPK_F64, 1, &(int64_t){10}, NULL); /* keeps the run in f32 */
    REFUSED(gpuspk_solve(NULL, a, b, &options, &x, NULL), GPUSPK_ERROR_SINGULAR,
            "off by a constant");
}
END_TEST

static gpuspk_sparse *transposed_sparse(const gpuspk_sparse *m) {
    gpuspk_sparse *out;
    OK(gpuspk_sparse_transpose(m, &out));
    return own_sparse(out);
}

static gpuspk_sparse *sum_of(double alpha, const gpuspk_sparse *a, const gpuspk_sparse *b) {
    gpuspk_sparse *out;
    OK(gpuspk_sparse_add(alpha, a, 1, b, &out));
    return own_sparse(out);
}

typedef struct {
    int64_t count;
    int32_t rows[1 << 18], cols[1 << 18];
    double values[1 << 18];
} triplets;

static void put(triplets *t, int64_t row, int64_t col, double value) {
    t->rows[t->count] = (int32_t)row;
    t->cols[t->count] = (int32_t)col;
    t->values[t->count++] = value;
}

static gpuspk_sparse *assembled(triplets *t, int64_t rows, int64_t cols) {
    const gpuspk_sparse_arrays arrays = {
        sizeof arrays, GPUSPK_COO, GPUSPK_HOST, rows,       cols,       t->count, t->rows,
        t->cols,       t->values,  GPUSPK_I32,  GPUSPK_I32, GPUSPK_F64, 0};
    gpuspk_sparse *m;
    OK(gpuspk_sparse_create(ctx, &arrays, &m));
    t->count = 0;
    return own_sparse(m);
}

/* Four interleaved chains: two that float, one that is held at its start, and one of empty rows. */
enum { CHAINS = 4, LINKS = 2000, LINKED = CHAINS * LINKS };

static gpuspk_sparse *chains(void) {
    triplets *t = test_memory(1, sizeof *t);
    put(t, 2, 2, 1);
    put(t, 0, 2, 0);
    for (int row = CHAINS; row < LINKED; row++)
        for (int i = 0; i < 4 && row % CHAINS < 3; i++)
            put(t, row - i / 2 * CHAINS, row - i % 2 * CHAINS, i / 2 == i % 2 ? 1 : -1);
    return assembled(t, LINKED, LINKED);
}

START_TEST(each_floating_part_is_a_neumann_problem) {
    const gpuspk_sparse *a = chains();
    last_report = (gpuspk_system_report)GPUSPK_SYSTEM_REPORT_INIT;
    double *sides = test_memory(LINKED, sizeof *sides);
    gpuspk_tensor *x;
    sides[0] = sides[2] = 1;
    sides[LINKED - CHAINS] = -1 + 1e-9;
    sides[1] = sides[3] = 1e-17;
    const gpuspk_tensor *b = tensor_of(GPUSPK_F64, 1, &(int64_t){LINKED}, sides);
    OK(gpuspk_solve(NULL, a, b, NULL, &x, &last_report));
    ck_assert(last_report.method == GPUSPK_SYSTEM_MINRES && last_report.relative_residual > 1e-10);
    const long double *ours = values_of(own_tensor(x));
    for (int i = 0; i < LINKED; i++) {
        const int link = i / CHAINS;
        const double expected[CHAINS] = {0.5 * (LINKS - 1) - link, 0, 1, 0};
        EXPECT(fabsl(ours[i] - expected[i % CHAINS]) < 1e-5, "element %d is %Lg", i, ours[i]);
    }
    sides[1] = 1e-3;
    b = tensor_of(GPUSPK_F64, 1, &(int64_t){LINKED}, sides);
    REFUSED(gpuspk_solve(NULL, a, b, NULL, &x, NULL), GPUSPK_ERROR_SINGULAR,
            "the 2000 rows that are connected to row 1 sum to 0");
}
END_TEST

/* Stokes's flow and Darcy's on a staggered grid, with either sign. Each cell has two velocities and
 * a pressure, in that order. */
START_TEST(a_saddle_point_takes_few_iterations) {
    enum { SIDE = 64, N = 3 * SIDE * SIDE };
    triplets *t = test_memory(1, sizeof *t);
    for (int64_t at = 0; at < N; at++)
        for (int64_t axis = 0, stride = 3; axis < 2 && at % 3 < 2; axis++, stride *= SIDE) {
            const bool inner = at / stride % SIDE > 0;
            put(t, at, at, 1);
            if (inner && _i % 2 == 0)
                put(t, at, at - stride, -1);
            if (axis == at % 3)
                put(t, at, at - axis + 2, 1);
            if (axis == at % 3 && inner)
                put(t, at, at - axis + 2 - stride, -1);
        }
    for (int64_t i = 0; i < t->count; i++)
        t->values[i] *= _i / 2 ? -1 : 1;
    const gpuspk_sparse *half = assembled(t, N, N);
    ck_assert_int_le(iterations_for(sum_of(1, half, transposed_sparse(half)),
                                    options_for(GPUSPK_SYSTEM_MINRES, GPUSPK_PRECONDITIONER_AUTO),
                                    1e-4),
                     80);
    ck_assert_int_eq(last_report.preconditioner, GPUSPK_PRECONDITIONER_MULTIGRID);
}
END_TEST

/* A smoothed prolongator would make the coarse matrix of a random graph nearly dense. */
START_TEST(the_set_up_stays_within_three_times_the_matrix) {
    enum { NODES = 20000 };
    choose_way(_i / 2);
    triplets *t = test_memory(1, sizeof *t);
    for (int64_t edge = 0; edge < 3 * (int64_t)NODES; edge++) {
        const int64_t one = edge % NODES, other = random_below(&rng, NODES);
        put(t, one, one, 1 + 1e-4);
        put(t, other, other, 1);
        put(t, one, other, -1);
        put(t, other, one, -1);
    }
    const host_csr host = diffusion(40, 0, 0);
    const gpuspk_sparse *a = _i % 2 ? assembled(t, NODES, NODES) : sparse_of(&host, GPUSPK_F64);
    const gpuspk_system_options options =
        options_for(GPUSPK_SYSTEM_CG, GPUSPK_PRECONDITIONER_MULTIGRID);
    const int64_t bytes = ctx->pool.peak = ctx->pool.in_use;
    gpuspk_system *system;
    OK(gpuspk_system_create(NULL, a, &options, &system));
    gpuspk_system_destroy(system);
    ck_assert_int_le(ctx->pool.peak - bytes, 3 * bytes);
    ck_assert_int_le(iterations_for(a, options, 1e-5), 25);
}
END_TEST

static gpuspk_status coarse_matrix(const gpuspk_sparse *a, gpuspk_sparse *p, int32_t width,
                                   gpuspk_sparse **coarse) {
    gpuspk_level level = {(gpuspk_sparse *)a, .prolongator = p};
    TRY(gpuspk_restriction_of(p, &level.restriction));
    TRY(gpuspk_galerkin_product(&level, width, coarse));
    gpuspk_keep(*coarse);
    return GPUSPK_OK;
}

static gpuspk_status call_coarse_matrix(const gpuspk_sparse *a, gpuspk_sparse *p, int32_t width,
                                        gpuspk_sparse **coarse) {
    PUBLIC_CALL(ctx, coarse_matrix(a, p, width, coarse));
}

/* Random patterns give rows of R A that overflow the CPU's table, and a product that outgrows the
 * room for its kept rows. Whole numbers make every order of the sums exact. */
START_TEST(the_coarse_matrix_is_the_product_of_three) {
    enum { N = 4000 };
    const int32_t width = (int32_t[]){1, 1, 3, 9}[_i], aggregates = _i == 0 ? 400 : 12;
    triplets *t = test_memory(1, sizeof *t);
    gpuspk_sparse *half, *expected, *coarse;
    for (int64_t i = 0; i < 12 * (int64_t)N; i++)
        put(t, i % N, random_below(&rng, N), (double)random_below(&rng, 9) - 4);
    const gpuspk_sparse *a = assembled(t, N, N);
    for (int64_t i = 0; i < 2 * (int64_t)N; i++)
        for (int64_t k = 0, row = random_below(&rng, N),
                     first = width * random_below(&rng, aggregates);
             k < width; k++)
            put(t, row, first + k, (double)random_below(&rng, 9) - 4);
    gpuspk_sparse *p = assembled(t, N, (int64_t)aggregates * width);
    OK(gpuspk_sparse_product(a, p, NULL, &half));
    OK(gpuspk_sparse_product(transposed_sparse(p), own_sparse(half), NULL, &expected));
    OK(call_coarse_matrix(a, p, width, &coarse));
    const gpuspk_sparse *difference = sum_of(-1, own_sparse(expected), own_sparse(coarse));
    gpuspk_tensor *dense = matrix_of(GPUSPK_F64, coarse->rows, coarse->cols, NULL);
    OK(gpuspk_sparse_to_dense(difference, dense));
    ck_assert(coarse->entries == expected->entries && difference->entries == expected->entries);
    const long double *values = values_of(dense);
    for (int64_t i = 0; i < coarse->rows * coarse->cols; i++)
        EXPECT(values[i] == 0, "element %" PRId64 " is off by %Lg", i, values[i]);
}
END_TEST

/* The factors of this f32 matrix are in doubt, and the regularised ones give another x. */
START_TEST(jumps_beyond_the_type_give_no_wrong_answer) {
    const host_csr host = conduction(12, JUMPS);
    host.values[0] += 0.5F; /* whole numbers would count as exact */
    const gpuspk_sparse *a = sparse_of(&host, GPUSPK_F32);
    gpuspk_system_options options = options_for(GPUSPK_SYSTEM_DIRECT, GPUSPK_PRECONDITIONER_AUTO);
    gpuspk_tensor *x, *b = tensor_of(GPUSPK_F32, 1, &host.rows, NULL);
    OK(gpuspk_assign_scalar(GPUSPK_SET, 1, b));
    REFUSED(gpuspk_solve(NULL, a, b, &options, &x, NULL), GPUSPK_ERROR_SINGULAR,
            "options.dtype f64");
    options.dtype = GPUSPK_F64;
    last_report = (gpuspk_system_report)GPUSPK_SYSTEM_REPORT_INIT;
    OK(gpuspk_solve(NULL, a, b, &options, &x, &last_report));
    ck_assert(own_tensor(x) && last_report.relative_residual < 1e-5);
}
END_TEST

void add_multigrid_tests(TCase *tests) {
    tcase_add_loop_test(tests, multigrid_does_not_slow_down_on_finer_grids, 0, 2);
    tcase_add_test(tests, multigrid_takes_a_mesh_in_random_order);
    tcase_add_loop_test(tests, multigrid_takes_anisotropy_jumps_and_a_null_space, 0, 2 * MEDIA);
    tcase_add_test(tests, anisotropy_is_not_taken_for_nodes);
    tcase_add_loop_test(tests, near_null_vectors_serve_elasticity, 0, 2);
    tcase_add_test(tests, multigrid_gives_the_same_bits_on_any_threads);
    tcase_add_test(tests, a_weak_tie_does_not_leave_the_constant_to_chance);
    tcase_add_test(tests, a_neumann_problem_needs_sources_that_sum_to_zero);
    tcase_add_test(tests, each_floating_part_is_a_neumann_problem);
    tcase_add_loop_test(tests, a_saddle_point_takes_few_iterations, 0, 4);
    tcase_add_loop_test(tests, the_set_up_stays_within_three_times_the_matrix, 0, 4);
    tcase_add_loop_test(tests, the_coarse_matrix_is_the_product_of_three, 0, 4);
    tcase_add_test(tests, jumps_beyond_the_type_give_no_wrong_answer);
}
