/* Device memory and copies. Where the device has memory pools, allocation is ordered on the stream,
 * so it never stalls the device. */
#include "backend_cuda/gpu.cuh"

#include <stdlib.h>
#include <string.h>

using namespace tuning::staging;

/* A capture forbids allocations that are not on its stream, unless the thread declares that a
 * replay does not depend on their being repeated. */
template <typename Allocate>
static cudaError_t outside_capture(Allocate allocate) {
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    cudaError_t error = cudaThreadExchangeStreamCaptureMode(&mode);
    if (error == cudaSuccess) {
        error = allocate();
        (void)cudaThreadExchangeStreamCaptureMode(&mode);
    }
    return error;
}

/* An allocation on a capturing stream would belong to the graph, and not exist until it runs. */
static gpuspk_status allocate(gpuspk_context *ctx, int64_t bytes, void **data) {
    cudaMemPool_t pool = gpu_of(ctx)->memory_pool;
    const gpuspk_status status = gpuspk_cuda_status(
        pool && !ctx->capture ? cudaMallocFromPoolAsync(data, (size_t)bytes, pool, stream_of(ctx))
                              : outside_capture([&] { return cudaMalloc(data, (size_t)bytes); }),
        "an allocation");
    if (status == GPUSPK_ERROR_MEMORY)
        return FAIL(status,
                    "the %s has no room for %" PRId64 " bytes beside the %" PRId64 " in use",
                    ctx->device_name, bytes, ctx->pool.in_use);
    return status;
}

/* Work on the buffer may still be enqueued. cudaFreeAsync() also takes memory from cudaMalloc().
 * These calls fail only after a fault. */
static void release(gpuspk_context *ctx, void *data) {
    if (gpu_of(ctx)->memory_pool) {
        (void)cudaFreeAsync(data, stream_of(ctx));
    } else {
        (void)cudaStreamSynchronize(stream_of(ctx));
        (void)cudaFree(data);
    }
}

static gpuspk_status allocate_pinned(int64_t bytes, void **data) {
    return gpuspk_cuda_status(outside_capture([&] { return cudaMallocHost(data, (size_t)bytes); }),
                              "an allocation of pinned memory");
}

static void free_pinned(void *data) {
    if (data)
        (void)cudaFreeHost(data);
}

static gpuspk_status open_staging(gpuspk_staging *staging) {
    for (cudaEvent_t &event : staging->drained)
        if (!event)
            CUDA_TRY(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    CUDA_TRY(cudaMallocHost(&staging->memory, (size_t)STAGING_SLOTS * SLOT_BYTES));
    return GPUSPK_OK;
}

static gpuspk_status upload(gpuspk_context *ctx, char *to, const char *from, int64_t bytes) {
    gpuspk_staging *staging = &gpu_of(ctx)->staging;
    if (!staging->memory)
        TRY(open_staging(staging));
    for (int64_t done = 0; done < bytes;) {
        if (staging->used == SLOT_BYTES) {
            CUDA_TRY(cudaEventRecord(staging->drained[staging->slot], stream_of(ctx)));
            staging->slot = (staging->slot + 1) % STAGING_SLOTS;
            staging->used = 0;
            CUDA_TRY(cudaEventSynchronize(staging->drained[staging->slot]));
        }
        const int64_t piece = min64(bytes - done, SLOT_BYTES - staging->used);
        char *pinned = staging->memory + (int64_t)staging->slot * SLOT_BYTES + staging->used;
        memcpy(pinned, from + done, (size_t)piece);
        CUDA_TRY(cudaMemcpyAsync(to + done, pinned, (size_t)piece, cudaMemcpyHostToDevice,
                                 stream_of(ctx)));
        staging->used += round_up(piece, 64);
        done += piece;
    }
    return GPUSPK_OK;
}

typedef struct {
    gpuspk_object object;
    void *pinned;
} snapshot;

static void dispose_snapshot(void *object) {
    free_pinned(((snapshot *)object)->pinned);
    free(object);
}

/* A graph reads the source of a copy at every replay, so it gets a copy of its own. */
static gpuspk_status capture_upload(gpuspk_context *ctx, void *to, const void *from, size_t bytes) {
    snapshot *kept;
    TRY(gpuspk_object_new(ctx, sizeof *kept, dispose_snapshot, &kept));
    TRY(allocate_pinned((int64_t)bytes, &kept->pinned));
    const void *pinned = memcpy(kept->pinned, from, bytes);
    gpuspk_hold_for_graph(kept);
    CUDA_TRY(cudaMemcpyAsync(to, pinned, bytes, cudaMemcpyHostToDevice, stream_of(ctx)));
    return GPUSPK_OK;
}

static gpuspk_status copy(gpuspk_context *ctx, gpuspk_space to_space, void *to,
                          gpuspk_space from_space, const void *from, int64_t bytes) {
    if (from_space == GPUSPK_HOST)
        return ctx->capture ? capture_upload(ctx, to, from, (size_t)bytes)
                            : upload(ctx, (char *)to, (const char *)from, bytes);
    if (to_space == GPUSPK_HOST)
        TRY(gpuspk_refuse_capture(ctx, "it waits for a result on the host"));
    CUDA_TRY(cudaMemcpyAsync(to, from, (size_t)bytes, cudaMemcpyDefault, stream_of(ctx)));
    return to_space == GPUSPK_HOST ? ctx->memory->synchronize(ctx) : GPUSPK_OK;
}

static gpuspk_status check_pointer(gpuspk_context *ctx, gpuspk_space space, const void *data) {
    cudaPointerAttributes attributes;
    CUDA_TRY(cudaPointerGetAttributes(&attributes, data));
    const bool on_device = attributes.type == cudaMemoryTypeDevice;
    if (space == GPUSPK_HOST && on_device)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "%p is device memory, but its space is GPUSPK_HOST",
                    data);
    if (space == GPUSPK_DEVICE && attributes.type == cudaMemoryTypeUnregistered)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "%p is not CUDA memory, but its space is GPUSPK_DEVICE",
                    data);
    if (on_device && attributes.device != ctx->device)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "%p is on device %d, but the context is on device %d",
                    data, attributes.device, ctx->device);
    return GPUSPK_OK;
}

static gpuspk_status synchronize(gpuspk_context *ctx) {
    TRY(gpuspk_refuse_capture(ctx, "it waits for the stream"));
    CUDA_TRY(cudaStreamSynchronize(stream_of(ctx)));
    return GPUSPK_OK;
}

const gpuspk_memory_table gpuspk_cuda_memory = {
    allocate, release, copy, check_pointer, synchronize, allocate_pinned, free_pinned};
