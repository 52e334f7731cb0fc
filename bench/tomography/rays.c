/* The tomography command, and its cases of one projection and one backprojection on a real
 * ultrasound aperture, in f32. The peer multiplies by the stored matrix and its stored transpose:
 * cuSPARSE on the GPU, and our own sparse kernels on the CPU. */
#include "sparse/sparse.h"
#include "tomography/aperture.h"
#include "tomography/bent.h"
#include "tomography/variation.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    cli *c;
    gpuspk_operator *op, *stored;
    gpuspk_tensor *in[2], *out[2]; /* for the projection and the transpose */
    int direction;
} trial;

static void apply(const trial *t, const gpuspk_operator *op) {
    cli_check(t->c, gpuspk_operator_apply(1, op, (gpuspk_orientation)t->direction,
                                          t->in[t->direction], 0, t->out[t->direction]));
}

static void run_ours(void *argument) {
    apply(argument, ((const trial *)argument)->op);
}

static void run_stored(void *argument) {
    apply(argument, ((const trial *)argument)->stored);
}

static float *read_floats(cli *c, const gpuspk_tensor *tensor, gpuspk_tensor_report *about) {
    *about = (gpuspk_tensor_report)GPUSPK_TENSOR_REPORT_INIT;
    cli_check(c, gpuspk_tensor_info(tensor, about));
    float *values = zeroed(about->elements, sizeof *values);
    cli_check(c, gpuspk_tensor_read(tensor, GPUSPK_HOST, values, 4 * about->elements));
    return values;
}

static void compare_with_stored(void *argument, const sparse_outcome *outcome) {
    trial *t = argument;
    gpuspk_tensor_report about;
    float *theirs = read_floats(t->c, t->out[t->direction], &about), largest = 0, error = 0;
    run_ours(t);
    float *ours = read_floats(t->c, t->out[t->direction], &about);
    for (int64_t i = 0; i < about.elements; i++) {
        largest = fmaxf(largest, fabsf(theirs[i]));
        error = isnan(ours[i]) ? INFINITY : fmaxf(error, fabsf(ours[i] - theirs[i]));
    }
    if (!(error <= 1e-5F * largest))
        cli_fail(t->c, "our product differs from %s by %g of %g", outcome->name, error, largest);
    free(theirs);
    free(ours);
}

static void add_time(const trial *t, double seconds, result *r) {
    r->ours += seconds;
    json_object_set_new(r->details, t->direction ? "transposed_seconds" : "forward_seconds",
                        json_real(seconds));
}

/* Adds the times of one direction to the result. */
static void race(trial *t, const gpuspk_sparse *matrix, result *r) {
    cli *c = t->c;
    result one = {0};
    if (on_gpu(c)) {
        gpuspk_sparse_report about = GPUSPK_SPARSE_REPORT_INIT;
        gpuspk_tensor_report in = GPUSPK_TENSOR_REPORT_INIT, out = in;
        cli_check(c, gpuspk_sparse_info(matrix, &about));
        cli_check(c, gpuspk_tensor_info(t->in[t->direction], &in));
        cli_check(c, gpuspk_tensor_info(t->out[t->direction], &out));
        const sparse_case s = {c, .for_peers = {GPUSPK_F32, (int32_t)out.elements,
                                                (int32_t)about.entries, zeroed(out.elements + 1, 4),
                                                zeroed(about.entries, 4), zeroed(about.entries, 4),
                                                (int32_t)in.elements}};
        const peer_matrix *m = &s.for_peers;
        cli_check(c, gpuspk_sparse_read(matrix, t->direction ? GPUSPK_CSC : GPUSPK_CSR, GPUSPK_I32,
                                        GPUSPK_HOST, t->direction ? m->columns : m->offsets,
                                        t->direction ? m->offsets : m->columns, m->values));
        run_contest(&s,
                    &(contest){{run_ours, t, 0},
                               {.operation = TIMES_DENSE, .width = 1, .x = in.data, .y = out.data},
                               .check = compare_with_stored},
                    &one);
        free(m->offsets);
        free(m->columns);
        free(m->values);
    } else {
        timed calls[] = {{run_ours, t, 0}, {run_stored, t, 0}};
        median_seconds_in_turn(c, calls, 2);
        one = (result){NULL, "our stored matrices", .ours = calls[0].seconds,
                       .peer = calls[1].seconds};
        compare_with_stored(t, &(sparse_outcome){.name = one.peer_name});
    }
    add_time(t, one.ours, r);
    r->peer += one.peer;
    r->peer_name = one.peer_name;
}

/* Uniform from -1 to 1, or with sizes that spread evenly over some orders of magnitude. */
static float *operand_of(int64_t count, double orders) {
    float *values = random_floats(count);
    for (int64_t i = 0; orders > 0 && i < count; i++)
        values[i] = copysignf(powf(10, (float)-orders * fabsf(values[i])), values[i]);
    return values;
}

/* Without a peer, the check is that <A x, y> = <x, A' y>. */
static double inner_product(const trial *t, double orders) {
    gpuspk_tensor_report about;
    float *product = read_floats(t->c, t->out[t->direction], &about),
          *other = operand_of(about.elements, orders);
    double sum = 0;
    for (int64_t i = 0; i < about.elements; i++)
        sum += (double)product[i] * other[i];
    free(product);
    free(other);
    return sum;
}

static int64_t scratch_bytes(trial *t) {
    cli_check(t->c, gpuspk_context_trim(t->c->ctx));
    run_ours(t);
    return cli_backend(t->c).memory_cached;
}

static void run_case(cli *c, const char *data, aperture_case which, const char *name, bool no_peer,
                     double orders) {
    gpuspk_geometry_report about = GPUSPK_GEOMETRY_REPORT_INIT;
    gpuspk_sparse *matrix = NULL;
    trial t = {.c = c};
    double inner[2] = {0};
    int64_t scratch = 0;
    const double start = cli_seconds();
    gpuspk_geometry *geometry = aperture_geometry(c, data, which);
    result r = {name, .planning = cli_seconds() - start};
    cli_check(c, gpuspk_geometry_info(geometry, &about));
    cli_check(c, gpuspk_operator_from_geometry(geometry, &t.op));
    r.details = json_pack("{sf}", "bytes", (double)about.bytes);
    if (!no_peer) {
        gpuspk_sparse_report stored = GPUSPK_SPARSE_REPORT_INIT;
        cli_check(c, gpuspk_geometry_to_sparse(geometry, &matrix));
        cli_check(c, gpuspk_sparse_info(matrix, &stored));
        cli_check(c, gpuspk_operator_from_sparse(matrix, &t.stored));
        json_object_set_new(r.details, "stored_bytes", json_real(16 * (double)stored.entries));
    }
    for (t.direction = 0; t.direction < 2; t.direction++) {
        const int64_t lengths[] = {about.cells, about.rays, about.cells},
                      *length = lengths + t.direction;
        float *values = operand_of(length[0], orders);
        cli_check(c, gpuspk_tensor_create(c->ctx, GPUSPK_F32, 1, length, &t.in[t.direction]));
        cli_check(c, gpuspk_tensor_create(c->ctx, GPUSPK_F32, 1, length + 1, &t.out[t.direction]));
        cli_check(c, gpuspk_tensor_write(t.in[t.direction], GPUSPK_HOST, values, 4 * length[0]));
        if (no_peer)
            add_time(&t, median_seconds(c, run_ours, &t), &r);
        else
            race(&t, matrix, &r);
        inner[t.direction] = inner_product(&t, orders);
        scratch = max64(scratch, scratch_bytes(&t));
        gpuspk_tensor_destroy(t.in[t.direction]);
        gpuspk_tensor_destroy(t.out[t.direction]);
        free(values);
    }
    if (!(fabs(inner[0] - inner[1]) <= 1e-3 * fabs(inner[0])))
        cli_fail(c, "%s: <A x, y> is %g, but <x, A' y> is %g", name, inner[0], inner[1]);
    json_object_set_new(r.details, "scratch_bytes", json_real((double)scratch));
    report_result(c, &r);
    gpuspk_operator_destroy(t.op);
    gpuspk_operator_destroy(t.stored);
    gpuspk_sparse_destroy(matrix);
    gpuspk_geometry_destroy(geometry);
    cli_check(c, gpuspk_context_trim(c->ctx));
}

static const char description[] =
    "Times a projection plus a backprojection against stored matrices. Those cases are exact-N\n"
    "and bresenham-N, for N of 128, 256 and 512. The cases variation-exact-128,\n"
    "variation-bresenham-128 and variation-exact-64 time total variation until it is within 0.1%\n"
    "of its optimum, and variation stands for those that suit the backend. These run only when\n"
    "they are named. So do those of bent rays: arrivals, bent-128, bent-256, and the whole\n"
    "reconstructions scan-bent and scan-exact.";

void bench_tomography(cli *c) {
    const char *data = getenv("GPUSPK_TEST_DATA");
    bool no_peer = false;
    double orders = 0;
    const cli_option options[] = {
        {"data", "DIR", "the folder that holds rays/ (default: GPUSPK_TEST_DATA)", .text = &data},
        {"no-peer", NULL, "time only our own code", .flag = &no_peer},
        {"orders", "N", "let the values span so many orders of magnitude", .number = &orders},
        {0}};
    cli_parse(c, &(cli_syntax){"[CASE...]", 0, 10, description, "gpuspk-bench tomography exact-128",
                               options, false});
    if (!data)
        cli_misuse(c, "it needs --data or GPUSPK_TEST_DATA");
    cli_start(c);
    for (int i = 0; i < 6; i++) {
        const bool huge = i >= 4;
        const aperture_case which = {128 << i / 2, huge ? 10 : 1, 1,
                                     i % 2 ? GPUSPK_RAY_EXACT : GPUSPK_RAY_BRESENHAM};
        char name[32];
        snprintf(name, sizeof name, "%s-%d", i % 2 ? "exact" : "bresenham", 128 << i / 2);
        if (case_selected(c, name, on_gpu(c) || i < 2))
            run_case(c, data, which, name, no_peer || huge, orders);
    }
    run_variation_cases(c, data);
    run_bent_cases(c, data);
}
