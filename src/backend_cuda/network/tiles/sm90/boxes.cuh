/* Bulk copies of boxes of a matrix in half precision. A box is some rows of 64
 * columns, which lie in shared memory as describe_rows() says. A copy reads zeros past the matrix's
 * edges, and writes nothing there. */
#ifndef GPUSPK_BACKEND_CUDA_NETWORK_TILES_SM90_BOXES_CUH
#define GPUSPK_BACKEND_CUDA_NETWORK_TILES_SM90_BOXES_CUH

#include "backend_cuda/network/tiles/sm90/instructions.cuh"

/* The rows must start on multiples of 16 bytes. */
static inline gpuspk_status map_boxes(const gpuspk_context *ctx, const void *data, int64_t rows,
                                      int64_t columns, int64_t pitch, int box_rows,
                                      CUtensorMap *map) {
    void **encode = &gpu_of(ctx)->encode_tensor_map;
    if (!*encode)
        CUDA_TRY(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", encode, 12000,
                                                  cudaEnableDefault));
    if (!*encode)
        return FAIL(GPUSPK_ERROR_UNAVAILABLE, "the NVIDIA driver has no cuTensorMapEncodeTiled");
    const cuuint64_t sizes[] = {(cuuint64_t)columns, (cuuint64_t)rows},
                     stride = 2 * (cuuint64_t)pitch;
    const cuuint32_t box[] = {GPUSPK_TILE, (cuuint32_t)box_rows}, steps[] = {1, 1};
    const CUresult result = ((decltype(&cuTensorMapEncodeTiled))*encode)(
        map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 2, (void *)data, sizes, &stride, box, steps,
        CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
        CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    return gpuspk_cuda_status((cudaError_t)result, "describing a matrix for bulk copies");
}

static __device__ inline void prefetch_map(const CUtensorMap &map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

/* Copies a box to the same address in each of a cluster's blocks. It counts as one arrival here,
 * once the boxes of all the blocks have come, which have `all_bytes`. */
static __device__ inline void copy_box_to_all(uint32_t to, const CUtensorMap &map, int row,
                                              int column, int blocks, uint32_t all_bytes,
                                              uint32_t barrier) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%4], %5;"
                 "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %6;"
                 :
                 : "r"(to), "l"(&map), "r"(column), "r"(row), "r"(barrier), "r"(all_bytes),
                   "h"((uint16_t)((1 << blocks) - 1))
                 : "memory");
}

/* Each thread that has written to a box calls this before the barrier that precedes store_box(). */
static __device__ inline void show_writes_to_copies(void) {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

static __device__ inline void store_box(const CUtensorMap &map, int row, int column, uint32_t from,
                                        bool passing) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group.L2::cache_hint"
                 " [%0, {%1, %2}], [%3], %4; cp.async.bulk.commit_group;"
                 :
                 : "l"(&map), "r"(column), "r"(row), "r"(from), "l"(cache_policy(passing))
                 : "memory");
}

/* Waits until the boxes that this thread has stored have left shared memory. */
static __device__ inline void wait_for_boxes(void) {
    asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

#endif
