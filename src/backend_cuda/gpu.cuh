/* The CUDA backend's state, and what all its files share. */
#ifndef GPUSPK_BACKEND_CUDA_GPU_CUH
#define GPUSPK_BACKEND_CUDA_GPU_CUH

#include "backend/backend.h"
#include "backend_cuda/tuning.h"
#include "runtime/library.h"

#include <cuda.h>
#include <cuda_runtime.h>

enum { WARP = 32 };
#define ALL_LANES 0xffffffffU

/* Pinned host memory through which uploads pass, so that they need not wait for the stream. */
typedef struct {
    char *memory;
    cudaEvent_t drained[tuning::staging::STAGING_SLOTS];
    int slot;
    int64_t used; /* of the present slot */
} gpuspk_staging;

/* A member that points to a library's function of the same name, and its line in a table of
 * symbols. */
#define FUNCTION(name) decltype(&::name) name
#define SYMBOL(owner, name)                                                                        \
    { NUMBER_TEXT(name), &(owner)->name }

typedef struct {
    CUcontext primary;
    FUNCTION(cuDeviceGet);
    FUNCTION(cuDevicePrimaryCtxRetain);
    FUNCTION(cuCtxPushCurrent);
    FUNCTION(cuCtxPopCurrent);
    FUNCTION(cuModuleLoadData);
    FUNCTION(cuModuleGetFunction);
    FUNCTION(cuModuleUnload);
    FUNCTION(cuLaunchKernel);
    struct gpuspk_cublas *blas; /* these four are made at first use */
    struct gpuspk_cublas_lt *blas_lt;
    struct gpuspk_cusolver *solver;
    struct gpuspk_cusparse *sparse;
    cudaMemPool_t memory_pool; /* NULL on a device without pools */
    cudaEvent_t handover;
    gpuspk_staging staging;
    void *encode_tensor_map; /* these two are found at first use, by tiles/sm90/whole_patches.cu */
    int clusters_of_four;
    int multiprocessors, capability;
    bool tf32_forced;   /* by NVIDIA_TF32_OVERRIDE; see dense/dense.cu */
    double memory_rate; /* the peak, in bytes per second */
} gpuspk_gpu;

static inline gpuspk_gpu *gpu_of(const gpuspk_context *ctx) {
    return (gpuspk_gpu *)ctx->state;
}

static inline cudaStream_t stream_of(const gpuspk_context *ctx) {
    return (cudaStream_t)ctx->stream;
}

extern "C" {
/* Turns an error of the CUDA runtime or driver, which number theirs alike, into a status. */
gpuspk_status gpuspk_cuda_status(cudaError_t error, const char *what);

extern const gpuspk_memory_table gpuspk_cuda_memory;
extern const gpuspk_primitive_table gpuspk_cuda_primitives;
extern const gpuspk_tensor_table gpuspk_cuda_tensor;
extern const gpuspk_dense_table gpuspk_cuda_dense;
extern const gpuspk_network_table gpuspk_cuda_network;
extern const gpuspk_sparse_table gpuspk_cuda_sparse;
extern const gpuspk_solver_table gpuspk_cuda_solver;
extern const gpuspk_tomography_table gpuspk_cuda_tomography;
extern const gpuspk_bending_table gpuspk_cuda_bending;
extern const gpuspk_spikes_table gpuspk_cuda_spikes;
extern const gpuspk_live_table gpuspk_cuda_live;

gpuspk_status gpuspk_cuda_evaluate(gpuspk_context *ctx, gpuspk_expr_plan *plan,
                                   const gpuspk_expr_job *job);
gpuspk_status gpuspk_cuda_reduce(gpuspk_context *ctx, const gpuspk_reduce_job *job);
gpuspk_status gpuspk_cuda_sparse_product(gpuspk_context *ctx, const gpuspk_sparse_product_job *job);
gpuspk_status gpuspk_cuda_analyse_triangle(gpuspk_context *ctx, const gpuspk_triangle_job *job,
                                           void **analysis);
gpuspk_status gpuspk_cuda_solve_triangle(gpuspk_context *ctx, const gpuspk_triangle_job *job);
gpuspk_status gpuspk_cuda_substitute(gpuspk_context *ctx, const step_substitute_rows *step,
                                     int64_t levels);
void gpuspk_cuda_close_dense(gpuspk_gpu *gpu);
void gpuspk_cuda_close_network(gpuspk_gpu *gpu);
void gpuspk_cuda_close_sparse(gpuspk_gpu *gpu);
}

#define CUDA_TRY(call) TRY(gpuspk_cuda_status(call, #call))

/* For NVIDIA's libraries. A failure may come from a device fault, which the context's next wait
 * reports. The runtime's last error says nothing about it, since these libraries have runtimes of
 * their own. */
static inline gpuspk_status gpuspk_vendor_status(int status, int out_of_memory,
                                                 const char *library) {
    if (status == 0)
        return GPUSPK_OK;
    if (status == out_of_memory)
        return FAIL(GPUSPK_ERROR_MEMORY, "%s ran out of device memory", library);
    return FAIL(GPUSPK_ERROR_UNAVAILABLE, "%s failed with status %d", library, status);
}

static inline gpuspk_status convert_elements(gpuspk_context *ctx, void *to, gpuspk_dtype to_type,
                                             const void *from, gpuspk_dtype from_type,
                                             int64_t count) {
    gpuspk_assign_job job = {{1, 1, 1, count}, GPUSPK_SET, {}, {}, 0};
    job.dst = {to, {0, 0, 0, 1}, to_type, false};
    job.src = {(void *)from, {0, 0, 0, 1}, from_type, false};
    return gpuspk_cuda_tensor.assign(ctx, &job);
}

/* Points to a zeroed struct from malloc(), unless it points to one already. */
template <typename State>
static gpuspk_status make_state(State **state) {
    if (!*state) {
        TRY(gpuspk_host_resize(1, sizeof **state, state));
        **state = {};
    }
    return GPUSPK_OK;
}

template <typename T>
struct exactly {
    typedef T type;
};

/* Launches on the context's stream. Unlike <<< >>>, it reports this launch's error alone, and not
 * one that the caller's own CUDA code has left behind. */
template <typename... Parameters>
static gpuspk_status launch(const gpuspk_context *ctx, void (*kernel)(Parameters...), dim3 blocks,
                            dim3 threads, int64_t shared_bytes,
                            typename exactly<Parameters>::type... arguments) {
    void *addresses[] = {(void *)&arguments...};
    if (shared_bytes > 32 << 10) {
        cudaFuncAttributes attributes;
        CUDA_TRY(cudaFuncGetAttributes(&attributes, (const void *)kernel));
        /* Always the most, because contexts on other threads share the attribute. */
        const int most = (int)(ctx->shared_memory - (int64_t)attributes.sharedSizeBytes);
        if (shared_bytes > most)
            return FAIL(GPUSPK_ERROR_LIMIT,
                        "a kernel needs %" PRId64
                        " bytes of shared memory, but the %s has %d for it",
                        shared_bytes, ctx->device_name, most);
        if (attributes.maxDynamicSharedSizeBytes < most)
            CUDA_TRY(cudaFuncSetAttribute((const void *)kernel,
                                          cudaFuncAttributeMaxDynamicSharedMemorySize, most));
    }
    return gpuspk_cuda_status(cudaLaunchKernel((const void *)kernel, blocks, threads, addresses,
                                               (size_t)shared_bytes, stream_of(ctx)),
                              "a kernel launch");
}

/* The second argument of __launch_bounds__: `wanted` blocks on a multiprocessor, or as many as the
 * architecture that is being compiled has threads for. */
static constexpr __host__ __device__ int resident_blocks(int threads, int wanted) {
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 ||                     \
    __CUDA_ARCH__ == 1000 || __CUDA_ARCH__ == 1030
    constexpr int most = 2048;
#elif __CUDA_ARCH__ == 750
    constexpr int most = 1024;
#else
    constexpr int most = 1536;
#endif
    return threads * wanted <= most ? wanted : most / threads;
}

/* Blocks for a kernel that strides over its items. */
static inline unsigned blocks_for(int64_t items, int64_t per_block) {
    return (unsigned)min64(max64(ceil_div(items, per_block), 1), 1 << 30);
}

static __device__ inline void prefetch_line(const void *address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

static __device__ inline int64_t thread_number(void) {
    return (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
}

static __device__ inline int64_t thread_count(void) {
    return (int64_t)gridDim.x * blockDim.x;
}

#endif
