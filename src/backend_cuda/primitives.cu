/* Scan and sort through CUB, and the steps of backend/steps.h with one thread per item. */
#include "backend_cuda/gpu.cuh"

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#include <pthread.h>

namespace cub = CUB_NS_QUALIFIER;

using namespace tuning::steps;

/* CUB reports the thread's last CUDA error as its own, and clears it. So while the caller has left
 * one, CUB runs on a fresh thread, which has none. A per-thread stream cannot be reached from
 * there, and then the caller's error has to go. */
template <typename Call>
static gpuspk_status call_cub(const gpuspk_context *ctx, Call call) {
    struct errand {
        const gpuspk_gpu *gpu;
        Call *call;
        cudaError_t error;
        static void *run(void *argument) {
            errand *e = (errand *)argument;
            CUcontext popped;
            e->error = (cudaError_t)e->gpu->cuCtxPushCurrent(e->gpu->primary);
            if (e->error == cudaSuccess) {
                e->error = (*e->call)();
                (void)e->gpu->cuCtxPopCurrent(&popped);
            }
            return NULL;
        }
    } e = {gpu_of(ctx), &call, cudaSuccess};
    pthread_t thread;
    if (cudaPeekAtLastError() != cudaSuccess && stream_of(ctx) != cudaStreamPerThread &&
        pthread_create(&thread, NULL, errand::run, &e) == 0) {
        pthread_join(thread, NULL);
    } else {
        (void)cudaGetLastError();
        e.error = call();
    }
    return gpuspk_cuda_status(e.error, "CUB");
}

/* Calls algorithm(workspace, bytes) to learn the size of its workspace, and then to run it. */
template <typename Algorithm>
static gpuspk_status run_cub(gpuspk_context *ctx, Algorithm algorithm) {
    void *workspace = NULL;
    size_t bytes = 0;
    const auto call = [&] { return algorithm(workspace, bytes); };
    TRY(call_cub(ctx, call));
    TRY(gpuspk_scratch(ctx, (int64_t)bytes, 1, &workspace));
    return call_cub(ctx, call);
}

static gpuspk_status scan(gpuspk_context *ctx, int64_t *counts, int64_t count) {
    CUDA_TRY(cudaMemsetAsync(counts + count, 0, sizeof *counts, stream_of(ctx)));
    return run_cub(ctx, [&](void *workspace, size_t &bytes) {
        return cub::DeviceScan::ExclusiveSum(workspace, bytes, counts, counts, count + 1,
                                             stream_of(ctx));
    });
}

template <typename Payload>
static gpuspk_status sort_pairs(gpuspk_context *ctx, uint64_t *keys, Payload *payload,
                                int64_t count, int first_bit, int end_bit) {
    cub::DoubleBuffer<uint64_t> key_buffers(keys, NULL);
    cub::DoubleBuffer<Payload> payload_buffers(payload, NULL);
    TRY(SCRATCH(ctx, count, key_buffers.d_buffers[1]));
    TRY(SCRATCH(ctx, count, payload_buffers.d_buffers[1]));
    TRY(run_cub(ctx, [&](void *workspace, size_t &bytes) {
        return cub::DeviceRadixSort::SortPairs(workspace, bytes, key_buffers, payload_buffers,
                                               count, first_bit, end_bit, stream_of(ctx));
    }));
    if (key_buffers.Current() != keys)
        CUDA_TRY(cudaMemcpyAsync(keys, key_buffers.Current(), (size_t)count * sizeof *keys,
                                 cudaMemcpyDeviceToDevice, stream_of(ctx)));
    if (payload_buffers.Current() != payload)
        CUDA_TRY(cudaMemcpyAsync(payload, payload_buffers.Current(),
                                 (size_t)count * sizeof *payload, cudaMemcpyDeviceToDevice,
                                 stream_of(ctx)));
    return GPUSPK_OK;
}

static gpuspk_status sort(gpuspk_context *ctx, uint64_t *keys, gpuspk_indices payload,
                          int64_t count, int first_bit, int end_bit) {
    if (payload.dtype == GPUSPK_I32)
        return sort_pairs(ctx, keys, (int32_t *)payload.data, count, first_bit, end_bit);
    return sort_pairs(ctx, keys, (int64_t *)payload.data, count, first_bit, end_bit);
}

/* The matrix of which each thread of a step walks a row, if that bounds the step. */
static const gpuspk_csr *walked_matrix(const void *) {
    return NULL;
}

static const gpuspk_csr *walked_matrix(const gpuspk_smoothing *step) {
    return &step->a;
}

static const gpuspk_csr *walked_matrix(const step_condense_blocks *step) {
    return &step->a;
}

/* A thread on a long row needs its cache lines to stay, so fewer such threads run at once. */
static unsigned step_blocks(const gpuspk_context *ctx, int64_t count, const gpuspk_csr *walked) {
    const unsigned blocks = blocks_for(count, STEP_THREADS);
    return walked && walked->entries >= LONG_ROW * walked->rows
               ? (unsigned)min64(blocks, (int64_t)WALKING_BLOCKS * gpu_of(ctx)->multiprocessors)
               : blocks;
}

#define DEFINE_STEP(name)                                                                          \
    static __global__ void name##_kernel(int64_t count, step_##name step) {                        \
        for (int64_t i = thread_number(); i < count; i += thread_count())                          \
            name(&step, i, i + 1);                                                                 \
    }                                                                                              \
    static gpuspk_status run_##name(gpuspk_context *ctx, int64_t count, const step_##name *step) { \
        return launch(ctx, name##_kernel, step_blocks(ctx, count, walked_matrix(step)),            \
                      STEP_THREADS, 0, count, *step);                                              \
    }
GPUSPK_EACH_STEP(DEFINE_STEP)

#define STEP_SLOT(name) run_##name,
const gpuspk_primitive_table gpuspk_cuda_primitives = {scan, sort, GPUSPK_EACH_STEP(STEP_SLOT)};
