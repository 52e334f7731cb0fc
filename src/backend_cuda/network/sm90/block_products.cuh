/* A warp's product of one group's blocks with 16 rows, on the tensor cores and as accurate as in
 * f32. Each factor is split into a head and a tail, in TF32 or in f16, and only the product of the
 * two tails is left out. The tensor cores truncate their sums, so the small products come first. */
#ifndef GPUSPK_BACKEND_CUDA_NETWORK_SM90_BLOCK_PRODUCTS_CUH
#define GPUSPK_BACKEND_CUDA_NETWORK_SM90_BLOCK_PRODUCTS_CUH

#include "backend_cuda/network/sm90/records.cuh"

/* What a lane needs of a record. Lane 4 g + t gets the sums of pair g in the rows from 4 t on. */
typedef struct {
    float4 weights[GROUP_BLOCKS];
    uint4 blocks, pair;
} lane_share;

static __device__ inline uint4 load_pair(const group_record *record, bool last) {
    uint4 pair;
    asm("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
        : "=r"(pair.x), "=r"(pair.y), "=r"(pair.z), "=r"(pair.w)
        : "l"((last ? record->last : record->onward) + threadIdx.x % WARP / 4));
    return pair;
}

/* Loads all but the pair. */
static __device__ inline void load_blocks(const group_record *record, lane_share &share) {
    share.blocks = __ldca(&record->blocks);
#pragma unroll
    for (int i = 0; i < GROUP_BLOCKS; i++) {
        float4 &w = share.weights[i];
        asm volatile("ld.global.L1::no_allocate.v4.f32 {%0, %1, %2, %3}, [%4];"
                     : "=f"(w.x), "=f"(w.y), "=f"(w.z), "=f"(w.w)
                     : "l"(&record->weights[i][threadIdx.x % WARP]));
    }
}

#define TENSOR_PRODUCT(shape, type)                                                                \
    asm("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 "                            \
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                          \
        : "+f"(a), "+f"(b), "+f"(c), "+f"(d)                                                       \
        : "r"(__float_as_uint(w.x)), "r"(__float_as_uint(w.y)), "r"(__float_as_uint(w.z)),         \
          "r"(__float_as_uint(w.w)), "r"(__float_as_uint(low)), "r"(__float_as_uint(high)))

template <bool HALVES>
static __device__ inline void add_eight_rows(float &a, float &b, float &c, float &d,
                                             const float4 &w, float low, float high) {
    if constexpr (HALVES)
        TENSOR_PRODUCT("m16n8k16", "f16");
    else
        TENSOR_PRODUCT("m16n8k8", "tf32");
}

/* One instruction takes the even rows, and one the odd rows. */
template <bool HALVES>
static __device__ inline void add_rows(float4 (&sums)[2], const float4 &w, const float2 (&x)[2]) {
    add_eight_rows<HALVES>(sums[0].x, sums[0].z, sums[1].x, sums[1].z, w, x[0].x, x[1].x);
    add_eight_rows<HALVES>(sums[0].y, sums[0].w, sums[1].y, sums[1].w, w, x[0].y, x[1].y);
}

/* Two rows of the inputs t and t + 4 of each block. */
typedef float2 lane_inputs[GROUP_BLOCKS][2];

/* Where a lane's inputs begin in a tile: a generic address in a cluster, and else a shared one. */
template <bool SPREAD>
using lane_address = std::conditional_t<SPREAD, uint64_t, unsigned>;

static __device__ inline float2 read_two(uint64_t address) {
    float2 x;
    asm volatile("ld.v2.f32 {%0, %1}, [%2];" : "=f"(x.x), "=f"(x.y) : "l"(address));
    return x;
}

static __device__ inline float2 read_two(unsigned address) {
    float2 x;
    asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];" : "=f"(x.x), "=f"(x.y) : "r"(address));
    return x;
}

static __device__ inline unsigned lane_place(void) {
    return place_of(threadIdx.x % 4, threadIdx.x % WARP / 4 * 2);
}

template <typename Address>
static __device__ inline void read_blocks(Address own, const uint4 &blocks, lane_inputs &x) {
    const unsigned places[] = {blocks.x, blocks.y, blocks.z, blocks.w};
#pragma unroll
    for (int i = 0; i < GROUP_BLOCKS; i++) {
        x[i][0] = read_two(own + places[i]);
        x[i][1] = read_two(own + places[i] + 4 * SLOT_BYTES);
    }
}

static __device__ inline void multiply_floats(const lane_share &share, const lane_inputs &x,
                                              float4 (&sums)[2]) {
    lane_inputs heads;
    float4 weights[GROUP_BLOCKS];
#pragma unroll
    for (int i = 0; i < GROUP_BLOCKS; i++) {
        const float4 w = share.weights[i],
                     head = {head_of(w.x), head_of(w.y), head_of(w.z), head_of(w.w)};
        float2 tails[2];
#pragma unroll
        for (int j = 0; j < 2; j++) {
            heads[i][j] = {head_of(x[i][j].x), head_of(x[i][j].y)};
            tails[j] = {x[i][j].x - heads[i][j].x, x[i][j].y - heads[i][j].y};
        }
        add_rows<false>(sums, {w.x - head.x, w.y - head.y, w.z - head.z, w.w - head.w}, heads[i]);
        add_rows<false>(sums, weights[i] = head, tails);
    }
#pragma unroll
    for (int i = 0; i < GROUP_BLOCKS; i++)
        add_rows<false>(sums, weights[i], heads[i]);
}

/* An instruction takes two blocks. Their weights come as the heads and then the tails. */
static __device__ inline void multiply_halves(const lane_share &share, const lane_inputs &x,
                                              float4 (&sums)[2]) {
    float2 heads[2][2];
#pragma unroll
    for (int i = 0; i < 2; i++) {
        float2 tails[2];
#pragma unroll
        for (int j = 0; j < 2; j++) {
            const float2 low = x[2 * i + j][0], high = x[2 * i + j][1];
            heads[i][j] = {parts_of(low.x, high.x, true), parts_of(low.y, high.y, true)};
            tails[j] = {parts_of(low.x, high.x, false), parts_of(low.y, high.y, false)};
        }
        add_rows<true>(sums, share.weights[2 * i + 1], heads[i]);
        add_rows<true>(sums, share.weights[2 * i], tails);
    }
#pragma unroll
    for (int i = 0; i < 2; i++)
        add_rows<true>(sums, share.weights[2 * i], heads[i]);
}

static __device__ inline float settled(float sum, float plain, float nan_sum) {
    return isfinite(sum) ? sum : isnan(plain) ? nan_sum : plain;
}

static __device__ inline float total_of(const float4 &x) {
    return (x.x + x.y) + (x.z + x.w);
}

/* The tail of an infinite input is NaN, so sums that are not finite are made again in plain f32.
 * Those that are still NaN become `nan_sum`. */
template <typename Address>
static __device__ inline void settle_sums(const group_record *record, Address tile, float nan_sum,
                                          float4 (&sums)[2]) {
    if (!__any_sync(ALL_LANES, !isfinite(total_of(sums[0]) + total_of(sums[1]))))
        return;
    const unsigned lane = threadIdx.x % WARP;
    float4 plain[2] = {};
#pragma unroll 1
    for (unsigned step = 0; step < GPUSPK_BLOCK_FAN_IN; step++) {
        const unsigned block = step / GPUSPK_BLOCK, within = step % GPUSPK_BLOCK;
        const Address at =
            tile + ((const unsigned *)&record->blocks)[block] + place_of(within, lane % 4 * 4);
        const float2 w = ((const float2 *)&record
                              ->weights[block][lane / 4 * 4 + within % 4])[within / 4],
                     low = read_two(at), high = read_two(at + 8);
        add_product(plain[0], w.x, {low.x, low.y, high.x, high.y});
        add_product(plain[1], w.y, {low.x, low.y, high.x, high.y});
    }
#pragma unroll
    for (int i = 0; i < 2; i++)
        sums[i] = {settled(sums[i].x, plain[i].x, nan_sum), settled(sums[i].y, plain[i].y, nan_sum),
                   settled(sums[i].z, plain[i].z, nan_sum),
                   settled(sums[i].w, plain[i].w, nan_sum)};
}

#endif
