/* What the kernels for compute capability 9.0 share: barriers in shared memory, bulk copies that
 * complete on them, and the products of tensor cores. The files of
 * this folder are compiled for that architecture alone. */
#ifndef GPUSPK_BACKEND_CUDA_NETWORK_TILES_SM90_INSTRUCTIONS_CUH
#define GPUSPK_BACKEND_CUDA_NETWORK_TILES_SM90_INSTRUCTIONS_CUH

#include "backend_cuda/network/tiles/tiles.cuh"

enum { WARPGROUP = 4 * WARP };

/* The next kernel on the stream may start early, if it was launched so. It must then wait for this
 * one before it touches anything that earlier kernels read or write. */
static __device__ inline void let_next_kernel_start(void) {
    asm volatile("griddepcontrol.launch_dependents;");
}

static __device__ inline void wait_for_earlier_kernels(void) {
    asm volatile("griddepcontrol.wait;" ::: "memory");
}

static __device__ inline void start_barrier(uint32_t barrier, int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1; fence.proxy.async.shared::cta;"
                 :
                 : "r"(barrier), "r"(arrivals)
                 : "memory");
}

static __device__ inline void arrive(uint32_t barrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

/* Arrives at the barrier that has this address in one of the cluster's blocks. */
static __device__ inline void arrive_in_block(uint32_t barrier, int rank) {
    asm volatile("{.reg .b32 theirs; mapa.shared::cluster.u32 theirs, %0, %1;"
                 "mbarrier.arrive.shared::cluster.b64 _, [theirs];}"
                 :
                 : "r"(barrier), "r"(rank)
                 : "memory");
}

/* Waits for the cluster's threads that have not ended, and for what they wrote. */
static __device__ inline void wait_for_cluster(void) {
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

static __device__ inline void wait_for_phase(uint32_t barrier, uint32_t parity) {
    uint32_t over;
    do // NOLINT(bugprone-infinite-loop): the instruction sets `over`
        asm volatile("{.reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
                     "selp.u32 %0, 1, 0, p;}"
                     : "=r"(over)
                     : "r"(barrier), "r"(parity)
                     : "memory");
    while (!over);
}

/* Starts a copy to shared memory, which counts as one arrival once it is complete. */
static __device__ inline void copy_and_arrive(uint32_t to, const void *from, uint32_t bytes,
                                              uint32_t barrier) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%3], %2;"
                 "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1], %2, [%3];"
                 :
                 : "r"(to), "l"(from), "r"(bytes), "r"(barrier)
                 : "memory");
}

/* The same for bytes that both blocks of a cluster want. Each copies one half to both. */
static __device__ inline void copy_half_to_both(uint32_t to, const void *from, uint32_t bytes,
                                                int rank, uint32_t barrier) {
    const uint32_t half = bytes / 2, skipped = rank * half;
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%3], %4;"
                 "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                 ".multicast::cluster [%0], [%1], %2, [%3], 3;"
                 :
                 : "r"(to + skipped), "l"((const char *)from + skipped), "r"(half), "r"(barrier),
                   "r"(bytes)
                 : "memory");
}

/* L2 gives up `passing` bytes before others. */
static __device__ inline uint64_t cache_policy(bool passing) {
    uint64_t first, normal;
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(first));
    asm("createpolicy.fractional.L2::evict_normal.b64 %0, 1.0;" : "=l"(normal));
    return passing ? first : normal;
}

/* As copy_and_arrive(), for passing bytes. */
static __device__ inline void stream_and_arrive(uint32_t to, const void *from, uint32_t bytes,
                                                uint32_t barrier) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%3], %2;"
                 "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
                 " [%0], [%1], %2, [%3], %4;"
                 :
                 : "r"(to), "l"(from), "r"(bytes), "r"(barrier), "l"(cache_policy(true))
                 : "memory");
}

/* Launches a kernel that has one parameter, and calls wait_for_earlier_kernels(). With 0 blocks in
 * a cluster, it is not launched as clusters. */
static inline gpuspk_status launch_early(const gpuspk_context *ctx, const void *kernel, dim3 blocks,
                                         int cluster_blocks, int threads, int64_t shared_bytes,
                                         void *parameter) {
    cudaLaunchAttribute attributes[2] = {};
    attributes[0].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[0].val.programmaticStreamSerializationAllowed = 1;
    attributes[1].id = cudaLaunchAttributeClusterDimension;
    attributes[1].val.clusterDim = {(unsigned)cluster_blocks, 1, 1};
    const cudaLaunchConfig_t config = {blocks,         (unsigned)threads, (size_t)shared_bytes,
                                       stream_of(ctx), attributes,        cluster_blocks ? 2U : 1U};
    if (shared_bytes > 0)
        CUDA_TRY(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                      (int)ctx->shared_memory));
    return gpuspk_cuda_status(cudaLaunchKernelExC(&config, kernel, &parameter), "a kernel launch");
}

/* Of two lanes that lie `apart`, the first trades its second word for the other's first. */
static __device__ inline void trade_words(uint32_t &first, uint32_t &second, int lane, int apart) {
    const uint32_t other = __shfl_xor_sync(ALL_LANES, lane & apart ? first : second, apart);
    first = lane & apart ? other : first;
    second = lane & apart ? second : other;
}

/* Transposes the words of each four lanes. */
static __device__ inline uint4 transposed_words(uint4 four, int lane) {
    trade_words(four.x, four.y, lane, 1);
    trade_words(four.z, four.w, lane, 1);
    trade_words(four.x, four.z, lane, 2);
    trade_words(four.y, four.w, lane, 2);
    return four;
}

template <bool SPARSE>
static __device__ inline int output_of_side(int lane, int side) {
    return SPARSE ? two_of_four_output(lane, side) : fragment_output(lane, side);
}

/* The bits in f32 of the first or the second number of a pair. */
template <bool BF16>
static __device__ __forceinline__ uint32_t widened_half(uint32_t pair, int which) {
    if (BF16)
        return which ? pair & 0xffff0000 : pair << 16;
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"((uint16_t)(pair >> 16 * which)));
    return __float_as_uint(wide);
}

#define WARP_PRODUCT(head, type, tail, ...)                                                        \
    asm(head ".row.col.f32." type "." type ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, " tail              \
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                               \
        : "r"(weights[0]), "r"(weights[1]), "r"(weights[2]), "r"(weights[3]), __VA_ARGS__)

/* These three add a warp's products of a fragment with eight rows to the sums. */
template <bool BF16>
static __device__ __forceinline__ void add_product(float (&sums)[4], const uint32_t (&weights)[4],
                                                   uint32_t low, uint32_t high) {
#define DENSE_PRODUCT(type)                                                                        \
    WARP_PRODUCT("mma.sync.aligned.m16n8k16", type, "{%8,%9}, {%0,%1,%2,%3};", "r"(low), "r"(high))
    if constexpr (BF16)
        DENSE_PRODUCT("bf16");
    else
        DENSE_PRODUCT("f16");
}

static __device__ __forceinline__ void
add_tf32_product(float (&sums)[4], const uint32_t (&weights)[4], uint32_t low, uint32_t high) {
    WARP_PRODUCT("mma.sync.aligned.m16n8k8", "tf32", "{%8,%9}, {%0,%1,%2,%3};", "r"(low),
                 "r"(high));
}

template <bool BF16, int HALF>
static __device__ __forceinline__ void add_sparse_product(float (&sums)[4],
                                                          const uint32_t (&weights)[4],
                                                          const uint4 &x, uint32_t places) {
#define SPARSE_PRODUCT(type)                                                                       \
    WARP_PRODUCT("mma.sp::ordered_metadata.sync.aligned.m16n8k32", type,                           \
                 "{%8,%9,%10,%11}, {%0,%1,%2,%3}, %12, %13;", "r"(x.x), "r"(x.y), "r"(x.z),        \
                 "r"(x.w), "r"(places), "n"(HALF))
    if constexpr (BF16)
        SPARSE_PRODUCT("bf16");
    else
        SPARSE_PRODUCT("f16");
}

enum { ROW_BYTES = 2 * GPUSPK_TILE, STAGE_ALIGNMENT = 1024 };

/* Describes rows of 128 bytes in shared memory, in which chunk c of 16 bytes of row r lies at place
 * c ^ r % 8. Adding 1 to it moves on by a chunk. */
static __device__ inline uint64_t describe_rows(uint32_t address) {
    return (address >> 4 & 0x3fff) | 1ULL << 16 | 64ULL << 32 | 1ULL << 62;
}

/* The same for the weights of a tile in 2:4. */
static __device__ inline uint64_t describe_tile(uint32_t address) {
    return ((address + GPUSPK_SIDE_PLACES) >> 4 & 0x3fff) |
           (uint64_t)(GPUSPK_SIDE_FRAGMENT / 16) << 16 | (uint64_t)(GPUSPK_SIDE / 16) << 32;
}

/* Products run in the background, so the compiler must not move the uses of their registers. */
template <int COUNT>
static __device__ __forceinline__ void pin(float (&values)[COUNT]) {
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        asm volatile("" : "+f"(values[i])::"memory");
}

template <int COUNT>
static __device__ __forceinline__ void pin(uint32_t (&values)[COUNT]) {
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        asm volatile("" : "+r"(values[i])::"memory");
}

static __device__ inline void begin_products(void) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

static __device__ inline void commit_products(void) {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/* Waits for all but the last LEFT of the committed sets of products. */
template <int LEFT = 0>
static __device__ inline void wait_for_products(void) {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(LEFT) : "memory");
}

#define SUMS_8(i)                                                                                  \
    "+f"(sums[i]), "+f"(sums[(i) + 1]), "+f"(sums[(i) + 2]), "+f"(sums[(i) + 3]),                  \
        "+f"(sums[(i) + 4]), "+f"(sums[(i) + 5]), "+f"(sums[(i) + 6]), "+f"(sums[(i) + 7])
#define SUMS_32(i) SUMS_8(i), SUMS_8((i) + 8), SUMS_8((i) + 16), SUMS_8((i) + 24)
#define SUMS_64(i) SUMS_32(i), SUMS_32((i) + 32)
#define SUMS_80(i) SUMS_64(i), SUMS_8((i) + 64), SUMS_8((i) + 72)
#define SUMS_96(i) SUMS_64(i), SUMS_32((i) + 64)
#define SUMS_112(i) SUMS_80(i), SUMS_32((i) + 80)
#define SUMS_128(i) SUMS_64(i), SUMS_64((i) + 64)

#define TEN(n)                                                                                     \
    ",%" #n "0,%" #n "1,%" #n "2,%" #n "3,%" #n "4,%" #n "5,%" #n "6,%" #n "7,%" #n "8,%" #n "9"
#define NAMES_30 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9" TEN(1) TEN(2)
#define NAMES_60 NAMES_30 TEN(3) TEN(4) TEN(5)
#define NAMES_32 NAMES_30 ",%30,%31"
#define NAMES_64 NAMES_60 ",%60,%61,%62,%63"
#define NAMES_80 NAMES_60 TEN(6) TEN(7)
#define NAMES_96 NAMES_80 TEN(8) ",%90,%91,%92,%93,%94,%95"
#define NAMES_110 NAMES_80 TEN(8) TEN(9) TEN(10)
#define NAMES_112 NAMES_110 ",%110,%111"
#define NAMES_128 NAMES_110 TEN(11) ",%120,%121,%122,%123,%124,%125,%126,%127"

#define PRODUCT(head, count, operands)                                                             \
    asm volatile("wgmma.mma_async" head " {" NAMES_##count "}, " operands ", 1, 1, 1, 0;"          \
                 : SUMS_##count(0)                                                                 \
                 : "r"(weights[0]), "r"(weights[1]), "r"(weights[2]), "r"(weights[3]), "l"(rows),  \
                   "r"(places), "n"(HALF))

/* Adds a warpgroup's products of its fragments with rows in shared memory to the sums. A SPARSE
 * fragment covers 32 inputs, and two lanes of each four, which HALF picks, give its `places`. */
#define DEFINE_PRODUCT(n, count, dense, sparse)                                                    \
    template <bool BF16, bool SPARSE, int HALF>                                                    \
    static __device__ __forceinline__ void add_products(                                           \
        float(&sums)[count], const uint32_t(&weights)[4], uint64_t rows, uint32_t places) {        \
        if constexpr (SPARSE && BF16)                                                              \
            PRODUCT(".sp.sync.aligned.m64n" #n "k32.f32.bf16.bf16", count, dense sparse);          \
        else if constexpr (SPARSE)                                                                 \
            PRODUCT(".sp.sync.aligned.m64n" #n "k32.f32.f16.f16", count, dense sparse);            \
        else if constexpr (BF16)                                                                   \
            PRODUCT(".sync.aligned.m64n" #n "k16.f32.bf16.bf16", count, dense);                    \
        else                                                                                       \
            PRODUCT(".sync.aligned.m64n" #n "k16.f32.f16.f16", count, dense);                      \
    }
DEFINE_PRODUCT(64, 32, "{%32,%33,%34,%35}, %36", ", %37, %38")
DEFINE_PRODUCT(128, 64, "{%64,%65,%66,%67}, %68", ", %69, %70")
DEFINE_PRODUCT(192, 96, "{%96,%97,%98,%99}, %100", ", %101, %102")
DEFINE_PRODUCT(256, 128, "{%128,%129,%130,%131}, %132", ", %133, %134")

#define TILE_PRODUCT(n, type, count, operands)                                                     \
    asm volatile("wgmma.mma_async.sp.sync.aligned.m64n" #n "k32.f32." type "." type                \
                 " {" NAMES_##count "}, " operands ", 1, 1, 1, 0, 0;"                              \
                 : SUMS_##count(0)                                                                 \
                 : "l"(tile + HALF * (2 * GPUSPK_SIDE_FRAGMENT / 16)), "l"(rows + HALF * 4),       \
                   "r"(places), "n"(HALF))

/* The same for one HALF of the inputs of a tile in 2:4 that lies in shared memory too. */
#define DEFINE_TILE_PRODUCT(n, count, operands)                                                    \
    template <bool BF16, int HALF>                                                                 \
    static __device__ __forceinline__ void add_tile_products(float(&sums)[count], uint64_t tile,   \
                                                             uint64_t rows, uint32_t places) {     \
        if constexpr (BF16)                                                                        \
            TILE_PRODUCT(n, "bf16", count, operands);                                              \
        else                                                                                       \
            TILE_PRODUCT(n, "f16", count, operands);                                               \
    }
DEFINE_TILE_PRODUCT(64, 32, "%32, %33, %34, %35")
DEFINE_TILE_PRODUCT(128, 64, "%64, %65, %66, %67")
DEFINE_TILE_PRODUCT(160, 80, "%80, %81, %82, %83")
DEFINE_TILE_PRODUCT(192, 96, "%96, %97, %98, %99")
DEFINE_TILE_PRODUCT(224, 112, "%112, %113, %114, %115")
DEFINE_TILE_PRODUCT(256, 128, "%128, %129, %130, %131")

#endif
