/* Heat spreads along a rod whose conductivity changes with every frame. The program owns its stream
 * and its buffers. Each frame it edits the matrix in place, and solves from the last solution.
 *
 *     cc frames.c $(pkg-config --cflags --libs gpuspk)
 *     cc -DWITH_CUDA -I/usr/local/cuda/include frames.c $(pkg-config --cflags --libs gpuspk)
 *
 * The first runs on the CPU, and the second on whichever backend starts. */
#include <gpuspk/gpuspk.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef WITH_CUDA
#include <cuda_runtime_api.h>
#endif

enum { CELLS = 2000, ENTRIES = 3 * CELLS - 2, FRAMES = 5 };

/* Everything that the program keeps where the backend computes. */
typedef struct {
    int32_t offsets[CELLS + 1], columns[ENTRIES];
    float values[ENTRIES], heat[CELLS], old_heat[CELLS];
} buffers;

static gpuspk_space space;
static void *stream;

static void require(int condition, const char *message) {
    if (!condition) {
        fprintf(stderr, "%s\n", message);
        exit(1);
    }
}

static void check(gpuspk_status status) {
    require(status == GPUSPK_OK, gpuspk_last_error());
}

/* Starts a context on the program's own stream, and allocates memory that suits its backend. */
static buffers *start(gpuspk_context **ctx) {
    gpuspk_context_options options = GPUSPK_CONTEXT_OPTIONS_INIT;
    gpuspk_context_report about = GPUSPK_CONTEXT_REPORT_INIT;
    void *memory = NULL;
#ifndef WITH_CUDA
    options.backend = GPUSPK_BACKEND_OMP;
#endif
    check(gpuspk_context_create(&options, ctx));
    check(gpuspk_context_info(*ctx, &about));
    space = about.space;
#ifdef WITH_CUDA
    if (space == GPUSPK_DEVICE)
        require(!cudaStreamCreateWithFlags((cudaStream_t *)&stream, cudaStreamNonBlocking) &&
                    !cudaMalloc(&memory, sizeof(buffers)),
                "CUDA failed");
#endif
    check(gpuspk_context_set_stream(*ctx, stream));
    memory = memory ? memory : malloc(sizeof(buffers));
    require(memory != NULL, "out of memory");
    return memory;
}

/* Stands for the program's own work on its stream, such as a kernel. */
static void copy(void *to, const void *from, size_t bytes) {
#ifdef WITH_CUDA
    if (space == GPUSPK_DEVICE)
        require(!cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "CUDA failed");
#endif
    if (space == GPUSPK_HOST)
        memcpy(to, from, bytes);
}

static void stop(gpuspk_context *ctx, buffers *memory) {
    gpuspk_context_destroy(ctx);
#ifdef WITH_CUDA
    if (space == GPUSPK_DEVICE)
        require(!cudaFree(memory) && !cudaStreamDestroy(stream), "CUDA failed");
#endif
    if (space == GPUSPK_HOST)
        free(memory);
}

/* One implicit step: the identity plus the conductivity times the Laplacian. */
static void assemble(buffers *host, float conductivity) {
    for (int32_t row = 0, at = 0; row < CELLS; host->offsets[++row] = at)
        for (int32_t column = row > 0 ? row - 1 : 0; column <= row + 1 && column < CELLS;
             column++, at++) {
            host->columns[at] = column;
            host->values[at] = column != row
                                   ? -conductivity
                                   : 1 + conductivity * (float)((row > 0) + (row + 1 < CELLS));
        }
}

int main(void) {
    static buffers host;
    gpuspk_context *ctx;
    buffers *own = start(&ctx);
    assemble(&host, 0);
    host.heat[CELLS / 2] = 1000;
    copy(own, &host, sizeof host);

    gpuspk_sparse_arrays arrays = GPUSPK_SPARSE_ARRAYS_INIT;
    arrays.format = GPUSPK_CSR;
    arrays.space = space;
    arrays.rows = arrays.cols = CELLS;
    arrays.entries = ENTRIES;
    arrays.row_index = own->offsets;
    arrays.col_index = own->columns;
    arrays.values = own->values;
    gpuspk_sparse *matrix;
    gpuspk_tensor *b, *x;
    gpuspk_operator *op;
    gpuspk_solver *solver;
    check(gpuspk_sparse_wrap(ctx, &arrays, NULL, NULL, &matrix));
    check(gpuspk_tensor_wrap(ctx, GPUSPK_F32, 1, &arrays.rows, NULL, space, own->old_heat, NULL,
                             NULL, &b));
    check(gpuspk_tensor_wrap(ctx, GPUSPK_F32, 1, &arrays.rows, NULL, space, own->heat, NULL, NULL,
                             &x));
    check(gpuspk_operator_from_sparse(matrix, &op));
    check(gpuspk_solver_create(op, NULL, &solver)); /* CG, to a tolerance of 1e-6 */

    for (int frame = 1; frame <= FRAMES; frame++) {
        gpuspk_solve_report report = GPUSPK_SOLVE_REPORT_INIT;
        assemble(&host, (float)frame);
        copy(own->values, host.values, sizeof host.values);
        copy(own->old_heat, own->heat, sizeof own->heat);
        check(gpuspk_sparse_values_changed(matrix));
        check(gpuspk_solver_run(solver, b, x));
        check(gpuspk_solver_report(solver, &report));
        check(gpuspk_tensor_read(x, GPUSPK_HOST, host.heat, sizeof host.heat));
        printf("frame %d: %s after %d iterations, peak %.1f\n", frame,
               gpuspk_stop_name(report.stop), (int)report.iterations, host.heat[CELLS / 2]);
        require(report.stop == GPUSPK_STOP_CONVERGED && report.iterations > 0, "no solution");
    }

    gpuspk_solver_destroy(solver);
    gpuspk_operator_destroy(op);
    gpuspk_tensor_destroy(x);
    gpuspk_tensor_destroy(b);
    gpuspk_sparse_destroy(matrix);
    stop(ctx, own);
    return 0;
}
