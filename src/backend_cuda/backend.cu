/* Starting the CUDA backend, its device and its stream.
 *
 * Calls push the device's primary context and pop it again. Unlike cudaSetDevice(), that restores
 * the caller's state exactly and creates no context on a device that nobody uses. */
#include "backend_cuda/gpu.cuh"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A number for the capture that the stream is in, or 0. The default stream can be in none. */
static uint64_t capture_of(void *stream) {
    if (!stream || stream == cudaStreamLegacy)
        return 0;
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    unsigned long long id = 0;
    if (cudaStreamGetCaptureInfo((cudaStream_t)stream, &status, &id) != cudaSuccess)
        return 0; /* the work then fails too, and says why */
    return status == cudaStreamCaptureStatusNone ? 0 : id + 1;
}

static void enter(gpuspk_context *ctx) {
    (void)gpu_of(ctx)->cuCtxPushCurrent(gpu_of(ctx)->primary); /* a failure shows in the work */
    ctx->capture = capture_of(ctx->stream);
}

static void leave(gpuspk_context *ctx) {
    CUcontext popped;
    (void)gpu_of(ctx)->cuCtxPopCurrent(&popped);
}

/* A capture cannot wait for an event from outside, so the host waits for the earlier work. Any use
 * of the default stream but this query would end the capture of a blocking stream. */
static gpuspk_status enter_capture(gpuspk_context *ctx) {
    cudaStreamCaptureStatus status;
    if (cudaStreamIsCapturing(stream_of(ctx), &status) == cudaErrorStreamCaptureImplicit) {
        (void)cudaGetLastError();
        return FAIL(GPUSPK_ERROR_CAPTURE,
                    "a context cannot move from the default stream into the "
                    "capture of a blocking one; set its stream before the capture begins");
    }
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    CUDA_TRY(cudaThreadExchangeStreamCaptureMode(&mode));
    const cudaError_t error = cudaStreamSynchronize(stream_of(ctx));
    (void)cudaThreadExchangeStreamCaptureMode(&mode);
    return gpuspk_cuda_status(error, "moving into a capture");
}

static gpuspk_status order_after(gpuspk_context *ctx, void *stream) {
    const uint64_t ours = capture_of(ctx->stream), theirs = capture_of(stream);
    if (ours && theirs != ours)
        return FAIL(GPUSPK_ERROR_CAPTURE, "a context cannot move out of a capture before it ends");
    if (theirs != ours)
        return enter_capture(ctx);
    CUDA_TRY(cudaEventRecord(gpu_of(ctx)->handover, stream_of(ctx)));
    CUDA_TRY(cudaStreamWaitEvent((cudaStream_t)stream, gpu_of(ctx)->handover, 0));
    return GPUSPK_OK;
}

/* The primary context stays, as the CUDA runtime would leave it. */
static void close_backend(gpuspk_context *ctx) {
    gpuspk_gpu *gpu = gpu_of(ctx);
    if (gpu->primary) {
        enter(ctx);
        (void)cudaStreamSynchronize(stream_of(ctx));
        gpuspk_cuda_close_dense(gpu);
        gpuspk_cuda_close_network(gpu);
        gpuspk_cuda_close_sparse(gpu);
        for (cudaEvent_t event : gpu->staging.drained)
            if (event)
                (void)cudaEventDestroy(event);
        if (gpu->staging.memory)
            (void)cudaFreeHost(gpu->staging.memory);
        if (gpu->handover)
            (void)cudaEventDestroy(gpu->handover);
        if (gpu->memory_pool)
            (void)cudaMemPoolDestroy(gpu->memory_pool);
        leave(ctx);
    }
    free(gpu);
}

static gpuspk_status count_devices(int *count) {
    const cudaError_t error = cudaGetDeviceCount(count);
    int driver = 0;
    if (error != cudaErrorInsufficientDriver || cudaDriverGetVersion(&driver) != cudaSuccess)
        return gpuspk_cuda_status(error, "cudaGetDeviceCount");
    return FAIL(GPUSPK_ERROR_UNAVAILABLE,
                "the NVIDIA driver supports CUDA %d.%d, but this build needs %d.0; update the "
                "driver, or rebuild with an older toolkit",
                driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
}

static gpuspk_status select_device(gpuspk_context *ctx) {
    gpuspk_gpu *gpu = gpu_of(ctx);
    const gpuspk_symbol symbols[] = {
        SYMBOL(gpu, cuDeviceGet),      SYMBOL(gpu, cuDevicePrimaryCtxRetain),
        SYMBOL(gpu, cuCtxPushCurrent), SYMBOL(gpu, cuCtxPopCurrent),
        SYMBOL(gpu, cuModuleLoadData), SYMBOL(gpu, cuModuleGetFunction),
        SYMBOL(gpu, cuModuleUnload),   SYMBOL(gpu, cuLaunchKernel)};
    TRY(gpuspk_library_open(NULL, "libcuda.so.1", "the NVIDIA driver", symbols,
                            GPUSPK_COUNT(symbols)));
    int count = 0;
    TRY(count_devices(&count));
    if (ctx->device < 0)
        CUDA_TRY(cudaGetDevice(&ctx->device));
    if (ctx->device >= count)
        return FAIL(GPUSPK_ERROR_UNAVAILABLE, "there is no device %d among the %d that CUDA sees",
                    ctx->device, count);
    ctx->devices = count;
    CUdevice device;
    CUcontext primary = NULL;
    CUresult result = gpu->cuDeviceGet(&device, ctx->device);
    if (result == CUDA_SUCCESS)
        result = gpu->cuDevicePrimaryCtxRetain(&primary, device);
    TRY(gpuspk_cuda_status((cudaError_t)result, "opening the device"));
    gpu->primary = primary;
    return GPUSPK_OK;
}

static __global__ void probe(void) {}

/* Loading any one kernel shows whether the build has code that this GPU and driver can run. */
static gpuspk_status check_code(const gpuspk_context *ctx) {
    cudaFuncAttributes attributes;
    const cudaError_t error = cudaFuncGetAttributes(&attributes, (const void *)probe);
    const gpuspk_status status = gpuspk_cuda_status(error, "loading a kernel");
    if (error == cudaErrorNoKernelImageForDevice || error == cudaErrorInvalidDeviceFunction ||
        error == cudaErrorUnsupportedPtxVersion)
        return FAIL(GPUSPK_ERROR_UNAVAILABLE,
                    "this build has no machine code for the %s (%s); rebuild it with "
                    "-DCMAKE_CUDA_ARCHITECTURES=%d",
                    ctx->device_name, ctx->instruction_set, gpu_of(ctx)->capability);
    return status;
}

/* Two variables let a large GPU take the paths of a small or a virtual one. */
static gpuspk_status apply_caps(size_t *shared_bytes, int *has_pools) {
    const char *shared = getenv("GPUSPK_MAX_SHARED_KB"), *pools = getenv("GPUSPK_MEMORY_POOLS");
    if (shared && *shared) {
        char *end;
        const long kilobytes = strtol(shared, &end, 10);
        if (*end || kilobytes < 64)
            return FAIL(GPUSPK_ERROR_ARGUMENT,
                        "GPUSPK_MAX_SHARED_KB is \"%s\", not a whole number from 64 up", shared);
        if ((size_t)kilobytes <= *shared_bytes >> 10)
            *shared_bytes = (size_t)kilobytes << 10;
    }
    if (pools && strcmp(pools, "off") == 0)
        *has_pools = 0;
    else if (pools && *pools && strcmp(pools, "on") != 0)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "GPUSPK_MEMORY_POOLS is \"%s\", not on or off", pools);
    return GPUSPK_OK;
}

static gpuspk_status prepare_device(gpuspk_context *ctx) {
    gpuspk_gpu *gpu = gpu_of(ctx);
    cudaDeviceProp properties;
    CUDA_TRY(cudaGetDeviceProperties(&properties, ctx->device));
    int has_pools = 0;
    CUDA_TRY(cudaDeviceGetAttribute(&has_pools, cudaDevAttrMemoryPoolsSupported, ctx->device));
    TRY(apply_caps(&properties.sharedMemPerBlockOptin, &has_pools));
    gpu->multiprocessors = properties.multiProcessorCount;
    gpu->capability = 10 * properties.major + properties.minor;
    int kilohertz = 0;
    CUDA_TRY(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrMemoryClockRate, ctx->device));
    gpu->memory_rate = 2e3 * kilohertz * properties.memoryBusWidth / 8;
    const char *tf32 = getenv("NVIDIA_TF32_OVERRIDE");
    gpu->tf32_forced = gpu->capability >= 80 && tf32 && strcmp(tf32, "0") != 0;
    ctx->memory_total = (int64_t)properties.totalGlobalMem;
    snprintf(ctx->device_name, sizeof ctx->device_name, "%s", properties.name);
    snprintf(ctx->instruction_set, sizeof ctx->instruction_set, "sm_%d", gpu->capability);
    TRY(check_code(ctx));

    if (has_pools) {
        cudaMemPoolProps pool = {};
        pool.allocType = cudaMemAllocationTypePinned;
        pool.location.type = cudaMemLocationTypeDevice;
        pool.location.id = ctx->device;
        CUDA_TRY(cudaMemPoolCreate(&gpu->memory_pool, &pool));
    }
    CUDA_TRY(cudaEventCreateWithFlags(&gpu->handover, cudaEventDisableTiming));
    ctx->shared_memory = (int64_t)properties.sharedMemPerBlockOptin;
    return GPUSPK_OK;
}

gpuspk_status gpuspk_cuda_open(gpuspk_context *ctx) {
    static const gpuspk_backend_table backend = {GPUSPK_BACKEND_CUDA,
                                                 GPUSPK_DEVICE,
                                                 "cuda",
                                                 close_backend,
                                                 enter,
                                                 leave,
                                                 order_after,
                                                 &gpuspk_cuda_primitives,
                                                 &gpuspk_cuda_tensor,
                                                 &gpuspk_cuda_dense,
                                                 &gpuspk_cuda_network,
                                                 &gpuspk_cuda_sparse,
                                                 &gpuspk_cuda_solver,
                                                 &gpuspk_cuda_tomography,
                                                 &gpuspk_cuda_spikes,
                                                 &gpuspk_cuda_live};
    gpuspk_gpu *gpu = NULL;
    TRY(make_state(&gpu));
    ctx->state = gpu;
    ctx->backend = &backend;
    ctx->memory = &gpuspk_cuda_memory;
    gpuspk_status status = select_device(ctx);
    if (status == GPUSPK_OK) {
        enter(ctx);
        status = prepare_device(ctx);
        leave(ctx);
    }
    if (status != GPUSPK_OK)
        close_backend(ctx);
    return status;
}
