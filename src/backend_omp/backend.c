/* Starting the OpenMP backend, and its memory. */
#include "backend_omp/cpu.h"
#include "gpuspk/host.h"
#include "runtime/pages.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>

enum { CACHE_LINE = 64 };

static gpuspk_status allocate(gpuspk_context *ctx, int64_t bytes, void **data) {
    (void)ctx;
    const bool huge = bytes >= GPUSPK_HUGE_PAGE;
    if (posix_memalign(data, huge ? GPUSPK_HUGE_PAGE : CACHE_LINE, (size_t)bytes) != 0)
        return FAIL(GPUSPK_ERROR_MEMORY, "out of host memory: %" PRId64 " bytes are needed", bytes);
    if (huge)
        (void)madvise(*data, (size_t)bytes, MADV_HUGEPAGE); /* only advice */
    return GPUSPK_OK;
}

static void release(gpuspk_context *ctx, void *data) {
    (void)ctx;
    free(data);
}

typedef struct {
    char *to;
    const char *from;
} copy_job;

static void copy_range(const void *job, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const copy_job *copy = job;
    memcpy(copy->to + begin, copy->from + begin, (size_t)(end - begin));
}

static gpuspk_status copy(gpuspk_context *ctx, gpuspk_space to_space, void *to,
                          gpuspk_space from_space, const void *from, int64_t bytes) {
    (void)to_space, (void)from_space;
    gpuspk_parallel_ranges(workers_for(ctx->threads, bytes, COPY_GRAIN), bytes, copy_range,
                           &(copy_job){to, from});
    return GPUSPK_OK;
}

static gpuspk_status check_pointer(gpuspk_context *ctx, gpuspk_space space, const void *data) {
    (void)ctx, (void)space, (void)data;
    return GPUSPK_OK;
}

static void close_backend(gpuspk_context *ctx) {
    free(ctx->state);
}

/* The CPU has no current device, and its work is done when a call returns. */

static void no_device(gpuspk_context *ctx) {
    (void)ctx;
}

static gpuspk_status synchronize(gpuspk_context *ctx) {
    (void)ctx;
    return GPUSPK_OK;
}

static gpuspk_status order_after(gpuspk_context *ctx, void *stream) {
    (void)ctx, (void)stream;
    return GPUSPK_OK;
}

static const gpuspk_memory_table memory = {allocate,    release, copy, check_pointer,
                                           synchronize, NULL,    NULL};

static const gpuspk_backend_table backend = {
    .id = GPUSPK_BACKEND_OMP,
    .space = GPUSPK_HOST,
    .name = "omp",
    .close = close_backend,
    .enter = no_device,
    .leave = no_device,
    .order_after = order_after,
    .primitives = &gpuspk_omp_primitives,
    .tensor = &gpuspk_omp_tensor,
    .dense = &gpuspk_omp_dense,
    .network = &gpuspk_omp_network,
    .sparse = &gpuspk_omp_sparse,
    .solver = &gpuspk_omp_solver,
    .tomography = &gpuspk_omp_tomography,
    .spikes = &gpuspk_omp_spikes,
    .live = &gpuspk_omp_live,
};

/* The best instruction set that the CPU has and GPUSPK_MAX_ISA allows. */
static gpuspk_status choose_kernels(const gpuspk_cpu_kernels **kernels) {
    static const char *const names[] = {"baseline", "avx2", "avx512"};
    const char *cap = getenv("GPUSPK_MAX_ISA");
    int level = GPUSPK_COUNT(names) - 1;
    while (cap && *cap && level >= 0 && strcasecmp(cap, names[level]) != 0)
        level--;
    if (level < 0)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "GPUSPK_MAX_ISA is \"%s\", not baseline, avx2 or avx512",
                    cap);
    *kernels = &gpuspk_cpu_kernels_baseline;
#ifdef GPUSPK_X86_KERNELS
    __builtin_cpu_init();
    if (level >= 1 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        *kernels = &gpuspk_cpu_kernels_avx2;
    if (level >= 2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"))
        *kernels = &gpuspk_cpu_kernels_avx512;
#endif
    return GPUSPK_OK;
}

gpuspk_status gpuspk_omp_open(gpuspk_context *ctx) {
    const gpuspk_cpu_kernels *kernels;
    gpuspk_cpu *cpu = NULL;
    TRY(choose_kernels(&kernels));
    TRY(gpuspk_host_resize(1, sizeof *cpu, &cpu));
    *cpu = (gpuspk_cpu){.kernels = kernels};
    ctx->backend = &backend;
    ctx->memory = &memory;
    ctx->state = cpu;
    ctx->device = -1;
    ctx->memory_total = gpuspk_host_memory();
    snprintf(ctx->device_name, sizeof ctx->device_name, "CPU");
    snprintf(ctx->instruction_set, sizeof ctx->instruction_set, "%s", kernels->name);
    return GPUSPK_OK;
}
