/* A tile of 16 rows that is spread over the shared memory of a cluster, and its way to and from
 * main memory. Each thread block holds a span of slots, and a slot holds one neuron of every row.
 * SPREAD says whether there is more than one thread block. */
#ifndef GPUSPK_BACKEND_CUDA_NETWORK_SM90_CLUSTER_TILE_CUH
#define GPUSPK_BACKEND_CUDA_NETWORK_SM90_CLUSTER_TILE_CUH

#include "backend_cuda/network/chain.cuh"

enum { MOST_CLUSTER_BLOCKS = 16, LINE_FLOATS = 32 };
enum {
    TILE_ROWS = 16,
    SPAN = GPUSPK_BLOCK_SPAN,
    SLOT_BYTES = TILE_ROWS * 4,
    SPAN_BYTES = SPAN * SLOT_BYTES
};

/* A thread then has one square of the tile, and a warp two groups of a span. */
enum { THREADS = 1024, WARPS = THREADS / WARP, ROW_THREADS = THREADS / TILE_ROWS };

template <bool SPREAD>
static __device__ inline int own_rank(void) {
    int rank = 0;
    if constexpr (SPREAD)
        asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
    return rank;
}

template <bool SPREAD>
static __device__ inline int cluster_blocks(void) {
    int blocks = 1;
    if constexpr (SPREAD)
        asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(blocks));
    return blocks;
}

/* The bits that any lane has set. */
static __device__ inline unsigned bits_of_warp(unsigned bits) {
    asm volatile("redux.sync.or.b32 %0, %0, 0xffffffff;" : "+r"(bits));
    return bits;
}

/* After this barrier, all threads see what any has stored in the tile. */
template <bool SPREAD>
static __device__ inline void share_tile(void) {
    if constexpr (SPREAD)
        asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory");
    else
        __syncthreads();
}

/* In the window onto a cluster's shared memory, the thread blocks are this far apart. */
enum { RANK_BYTES = 1 << 24 };

/* How far a slot is from the first of the tile. A row's place is that XOR four times its number,
 * which puts the same eight rows of four consecutive slots in different banks. */
static __device__ inline unsigned place_of(unsigned slot, unsigned row = 0) {
    return slot / SPAN * RANK_BYTES + slot % SPAN * SLOT_BYTES + ((slot & 2) * 16 ^ row * 4);
}

template <bool SPREAD>
static __device__ inline void write_one(unsigned address, unsigned bits) {
    if constexpr (SPREAD)
        asm volatile("st.shared::cluster.u32 [%0], %1;" ::"r"(address), "r"(bits));
    else
        asm volatile("st.shared.u32 [%0], %1;" ::"r"(address), "r"(bits));
}

template <bool SPREAD>
static __device__ inline void write_four(unsigned address, const float4 &x) {
    if constexpr (SPREAD)
        asm volatile("st.shared::cluster.v4.f32 [%0], {%1, %2, %3, %4};" ::"r"(address), "f"(x.x),
                     "f"(x.y), "f"(x.z), "f"(x.w));
    else
        asm volatile("st.shared.v4.f32 [%0], {%1, %2, %3, %4};" ::"r"(address), "f"(x.x), "f"(x.y),
                     "f"(x.z), "f"(x.w));
}

static __device__ inline bool has_aligned_rows(const activations &a) {
    return a.neuron_stride == 1 && a.row_stride % 4 == 0 && (uintptr_t)a.data % 16 == 0;
}

static __device__ inline float4 column_of(const float4 (&rows)[4], int i) {
    return {element_in(rows[0], i), element_in(rows[1], i), element_in(rows[2], i),
            element_in(rows[3], i)};
}

/* A team of the cluster's threads scatters each row of the tile at `first`, and asks L2 for the
 * same row of the tile at `later`. */
template <bool SPREAD>
static __device__ inline void load_sparse_rows(const pass &p, int first, int later, int count,
                                               const int32_t *slots, unsigned tile) {
    constexpr int AT_ONCE = 4;
    const int row = (int)threadIdx.x / ROW_THREADS, team = ROW_THREADS * cluster_blocks<SPREAD>(),
              member = own_rank<SPREAD>() * ROW_THREADS + (int)threadIdx.x % ROW_THREADS;
    const int64_t begin = __ldg(p.offsets + min(first + row, count)),
                  end = __ldg(p.offsets + min(first + row + 1, count)),
                  later_begin = __ldg(p.offsets + min(later + row, count)),
                  later_end = __ldg(p.offsets + min(later + row + 1, count));
    prefetch_line(p.offsets + min(2 * later - first + row + 1, count));
#pragma unroll
    for (int i = 0; i < SPAN_BYTES; i += THREADS * 16)
        write_four<false>(tile + own_rank<SPREAD>() * RANK_BYTES + i + threadIdx.x * 16, {});
    const int entries = (int)(end - begin);
    int columns[AT_ONCE];
    float values[AT_ONCE];
    const auto fetch = [&](int entry) {
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++, entry += team) {
            columns[i] = entry < entries ? __ldg(p.columns + begin + entry) : -1;
            values[i] = entry < entries ? __ldg(p.values + begin + entry) : 0;
        }
    };
    fetch(member);
    share_tile<SPREAD>();
    for (int entry = member; entry < entries; fetch(entry += AT_ONCE * team)) {
        int places[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            places[i] = __ldg(slots + max(columns[i], 0));
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            if (columns[i] >= 0)
                write_one<SPREAD>(tile + place_of(places[i], row), __float_as_uint(values[i]));
    }
#pragma unroll 1
    for (int64_t at = later_begin + member * LINE_FLOATS; at < later_end;
         at += team * LINE_FLOATS) {
        prefetch_line(p.columns + at);
        prefetch_line(p.values + at);
    }
}

/* Between main memory and a tile, a thread transposes a square of four rows and four neurons. */
typedef struct {
    float4 neurons[4];
} square;

static __device__ inline int square_row(void) {
    return (int)threadIdx.x % 4 * 4;
}

template <bool SPREAD>
static __device__ inline int square_neuron(void) {
    return own_rank<SPREAD>() * SPAN + (int)threadIdx.x / 4 * 4;
}

/* The same for dense rows, which pass through encode(). If `slots` is NULL, they are in the order
 * of the slots already. Missing rows repeat the last one. */
template <bool SPREAD, typename Encode>
static __device__ inline void load_dense_rows(const pass &p, int first, int later, int count,
                                              int neurons, const int32_t *slots, unsigned tile,
                                              Encode encode) {
    const int64_t stride = p.in.neuron_stride;
    const bool aligned = has_aligned_rows(p.in);
    const int neuron = min(square_neuron<SPREAD>(), neurons - 4),
              later_row = later + (int)threadIdx.x / ROW_THREADS,
              line = (int)threadIdx.x % ROW_THREADS * LINE_FLOATS,
              later_neuron = own_rank<SPREAD>() * SPAN + line;
    const float *from[4], *later_from = source_row(p, min(later_row, count - 1));
#pragma unroll
    for (int i = 0; i < 4; i++)
        from[i] = source_row(p, min(first + square_row() + i, count - 1)) + neuron * stride;
    const int4 four = slots ? __ldg((const int4 *)(slots + neuron))
                            : int4{neuron, neuron + 1, neuron + 2, neuron + 3};
    const int own_slots[4] = {four.x, four.y, four.z, four.w};
    float4 rows[4];
#pragma unroll
    for (int i = 0; i < 4; i++)
        rows[i] = aligned ? __ldg((const float4 *)from[i])
                          : float4{__ldg(from[i]), __ldg(from[i] + stride),
                                   __ldg(from[i] + 2 * stride), __ldg(from[i] + 3 * stride)};
    if (stride == 1 && later_row < count && line < SPAN && later_neuron < neurons)
        prefetch_line(later_from + later_neuron);
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (square_neuron<SPREAD>() < neurons)
            write_four<SPREAD>(tile + place_of(own_slots[i], square_row()),
                               encode(column_of(rows, i)));
}

/* For each warp of the cluster, the rows in which it has found a result that is not zero. */
template <bool SPREAD>
using live_bits = unsigned[(SPREAD ? MOST_CLUSTER_BLOCKS : 1) * WARPS];

/* Takes the tile into registers, and tells all thread blocks which rows are alive. */
template <bool SPREAD>
static __device__ inline square take_results(unsigned tile, int neurons, live_bits<SPREAD> &found) {
    square own;
    unsigned live = 0;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        own.neurons[i] = *shared_chunk(tile + place_of(square_neuron<SPREAD>() + i, square_row()));
        live |= nonzero_bits(own.neurons[i]);
    }
    live = bits_of_warp(square_neuron<SPREAD>() < neurons ? live << square_row() : 0);
    const unsigned lane = threadIdx.x % WARP,
                   word = shared_address(found + own_rank<SPREAD>() * WARPS + threadIdx.x / WARP) %
                          RANK_BYTES;
    if ((int)lane < cluster_blocks<SPREAD>())
        write_one<SPREAD>(word + lane * RANK_BYTES, live);
    return own;
}

/* Stores them in the order of their slots, once the tile has been shared again. */
template <bool SPREAD>
static __device__ inline void store_results(const pass &p, int first, int rows, int neurons,
                                            const square &own, const live_bits<SPREAD> &found) {
    unsigned stored = (1U << rows) - 1, live = 0;
    const bool leads = own_rank<SPREAD>() == 0 && (int)threadIdx.x < rows;
    if (p.flags) {
#pragma unroll 4
        for (int rank = 0; rank < cluster_blocks<SPREAD>(); rank++)
            live |= found[rank * WARPS + (int)threadIdx.x % WARP];
        stored &= bits_of_warp(live);
        if (leads && stored >> threadIdx.x & 1)
            p.flags[first + threadIdx.x] = 1;
    }
    const int64_t stride = p.out.neuron_stride;
    if (p.out.data && leads && p.out.panel_stride)
        row_at(p.out, first + (int)threadIdx.x)[neurons * stride] = 0;
    if (!p.out.data || square_neuron<SPREAD>() >= neurons)
        return;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        if (!(stored >> (square_row() + i) & 1))
            continue;
        float *to = row_at(p.out, first + square_row() + i) + square_neuron<SPREAD>() * stride;
        const float4 x = column_of(own.neurons, i);
        if (has_aligned_rows(p.out))
            __stwb((float4 *)to, x);
        else
            for (int j = 0; j < 4; j++)
                to[j * stride] = element_in(x, j);
    }
}

#endif
