/* One projection and one transposed product on a real ultrasound aperture, in f32. The peer
 * multiplies by the stored matrix and its stored transpose: cuSPARSE on the GPU, and our own
 * kernels on the CPU. */
#include "sparse.h"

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
    r->ours += one.ours;
    r->peer += one.peer;
    r->peer_name = one.peer_name;
    json_object_set_new(r->details, t->direction ? "transposed_seconds" : "forward_seconds",
                        json_real(one.ours));
}

static void run_case(cli *c, const gpuspk_rays *rays, int64_t side, gpuspk_ray_model model,
                     const char *name, bool no_peer) {
    const double reach = 0.12938521, cells = (double)side; /* the aperture's bounding box */
    const gpuspk_grid grid = {sizeof grid,
                              3,
                              {-reach, -reach, 0.015 - 1e-8},
                              {2 * reach / cells, 2 * reach / cells, (0.16 + 2e-8) / cells},
                              {side, side, side}};
    gpuspk_geometry *geometry;
    gpuspk_geometry_report about = GPUSPK_GEOMETRY_REPORT_INIT;
    gpuspk_sparse *matrix = NULL;
    trial t = {.c = c};
    const double start = cli_seconds();
    cli_check(c, gpuspk_geometry_create(c->ctx, &grid, rays,
                                        &(gpuspk_geometry_options){sizeof(gpuspk_geometry_options),
                                                                   model, GPUSPK_F32, 0},
                                        &geometry));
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
        float *values = random_floats(length[0]);
        cli_check(c, gpuspk_tensor_create(c->ctx, GPUSPK_F32, 1, length, &t.in[t.direction]));
        cli_check(c, gpuspk_tensor_create(c->ctx, GPUSPK_F32, 1, length + 1, &t.out[t.direction]));
        cli_check(c, gpuspk_tensor_write(t.in[t.direction], GPUSPK_HOST, values, 4 * length[0]));
        if (no_peer)
            r.ours += median_seconds(c, run_ours, &t);
        else
            race(&t, matrix, &r);
        gpuspk_tensor_destroy(t.in[t.direction]);
        gpuspk_tensor_destroy(t.out[t.direction]);
        free(values);
    }
    report_result(c, &r);
    gpuspk_operator_destroy(t.op);
    gpuspk_operator_destroy(t.stored);
    gpuspk_sparse_destroy(matrix);
    gpuspk_geometry_destroy(geometry);
    cli_check(c, gpuspk_context_trim(c->ctx));
}

void bench_rays(cli *c) {
    const char *data = getenv("GPUSPK_TEST_DATA");
    bool no_peer = false;
    const cli_option options[] = {
        {"data", "DIR", "the folder that holds rays/ (default: GPUSPK_TEST_DATA)", .text = &data},
        {"no-peer", NULL, "time only our own code", .flag = &no_peer},
        {0}};
    cli_parse(c, &(cli_syntax){"[CASE...]", 0, 4,
                               "Times a projection plus its transpose against stored matrices.",
                               "gpuspk-bench rays exact-128", options, false});
    if (!data)
        cli_misuse(c, "it needs --data or GPUSPK_TEST_DATA");
    cli_start(c);
    gpuspk_tensor *sensors[2];
    char text[4096];
    for (int i = 0; i < 2; i++) {
        snprintf(text, sizeof text, "%s/rays/usct2_%s.npy", data, i ? "receivers" : "emitters");
        cli_check(c, gpuspk_tensor_load(c->ctx, text, NULL, &sensors[i]));
    }
    const gpuspk_rays rays = {sizeof rays, NULL, sensors[0], sensors[1], NULL};
    for (int i = 0; i < 4; i++) {
        snprintf(text, sizeof text, "%s-%d", i % 2 ? "exact" : "bresenham", 128 << i / 2);
        if (case_selected(c, text, on_gpu(c) || i < 2))
            run_case(c, &rays, 128 << i / 2, i % 2 ? GPUSPK_RAY_EXACT : GPUSPK_RAY_BRESENHAM, text,
                     no_peer);
    }
    gpuspk_tensor_destroy(sensors[0]);
    gpuspk_tensor_destroy(sensors[1]);
}
