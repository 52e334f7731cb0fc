/* Many narrow layers in one kernel. A block keeps 16 rows in shared memory, as [neuron][row], and
 * takes them through the layers from one half of it to the other; only weights come from outside.
 */
#include "backend_cuda/network/groups.cuh"
#include "backend_cuda/network/scattered.cuh"

/* Groups need many registers, and scattered outputs many warps. */
enum { GROUP_THREADS = 256, SCATTERED_THREADS = 1024 };

typedef struct {
    gpuspk_packed_layer layers[CHAIN_LAYERS];
    int count;
    int half; /* neurons in each half of shared memory */
} chain;

/* The blocks move through the layers at about the same pace, and share the fetching into L2. */
static __device__ inline void prefetch_layer(const gpuspk_packed_layer &layer, int busy_blocks) {
    enum { LINE = 128 };
    for (int64_t line = blockIdx.x + (int64_t)threadIdx.x * busy_blocks; line * LINE < layer.bytes;
         line += (int64_t)blockDim.x * busy_blocks)
        asm volatile(
            "prefetch.global.L2 [%0];" ::"l"((const char *)layer.first_step + line * LINE));
}

template <int THREADS>
static __device__ inline void load_tile(const pass &p, int first, int rows, int neurons,
                                        float4 *tile) {
    const int chunk = (int)threadIdx.x % CHUNKS;
    if (!p.in.data) {
        for (int i = (int)threadIdx.x; i < neurons * CHUNKS; i += THREADS)
            tile[i] = {};
        __syncthreads();
        scatter_rows(p, first, rows, THREADS / CHAIN_ROWS, (float *)tile, 1, CHAIN_ROWS);
        return;
    }
    const float *row[4]; /* missing rows repeat the last one, and are never stored */
#pragma unroll
    for (int i = 0; i < 4; i++)
        row[i] = source_row(p, first + min(4 * chunk + i, rows - 1));
    constexpr int AT_ONCE = 4096 / THREADS;
#pragma unroll AT_ONCE
    for (int neuron = (int)threadIdx.x / CHUNKS; neuron < neurons; neuron += THREADS / CHUNKS) {
        const int64_t at = neuron * p.in.neuron_stride;
        tile[neuron * CHUNKS + chunk] = {__ldg(row[0] + at), __ldg(row[1] + at), __ldg(row[2] + at),
                                         __ldg(row[3] + at)};
    }
}

/* The tile's rows that are not all zero, as bits. */
template <int THREADS>
static __device__ inline unsigned find_live(const float4 *tile, int neurons) {
    __shared__ unsigned found[THREADS / WARP];
    unsigned live = 0;
#pragma unroll 4
    for (int i = (int)threadIdx.x; i < neurons * CHUNKS; i += THREADS) {
        const float4 x = tile[i];
        live |=
            (x.x != 0 ? 1U : 0) | (x.y != 0 ? 2U : 0) | (x.z != 0 ? 4U : 0) | (x.w != 0 ? 8U : 0);
    }
    live <<= 4 * (threadIdx.x % CHUNKS);
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        live |= __shfl_xor_sync(ALL_LANES, live, distance);
    if (threadIdx.x % WARP == 0)
        found[threadIdx.x / WARP] = live;
    __syncthreads();
    for (const unsigned bits : found)
        live |= bits;
    return live;
}

template <int THREADS>
static __device__ inline void store_tile(const pass &p, int first, int rows, int neurons,
                                         const float4 *tile) {
    unsigned stored = (1U << rows) - 1;
    if (p.flags) {
        stored &= find_live<THREADS>(tile, neurons);
        if (threadIdx.x < CHAIN_ROWS && stored >> threadIdx.x & 1)
            p.flags[first + threadIdx.x] = 1;
    }
    const int chunk = (int)threadIdx.x % CHUNKS;
    stored = p.out.data ? stored >> 4 * chunk & 15 : 0;
    if (!stored)
        return;
    float *row[4];
#pragma unroll
    for (int i = 0; i < 4; i++)
        row[i] = row_at(p.out, first + 4 * chunk + i);
    const int end = neurons + (p.out.panel_stride != 0); /* panels take the zeros too */
    const int64_t step = THREADS / CHUNKS * p.out.neuron_stride;
    int64_t at = threadIdx.x / CHUNKS * p.out.neuron_stride;
#pragma unroll 4
    for (int place = (int)threadIdx.x; place < end * CHUNKS; place += THREADS, at += step) {
        const float4 x = tile[place];
#pragma unroll
        for (int i = 0; i < 4; i++)
            if (stored >> i & 1)
                __stwb(row[i] + at, element_in(x, i));
    }
}

static __device__ inline void clear_neuron(float4 *tile, int neuron) {
    if (threadIdx.x < CHUNKS)
        tile[neuron * CHUNKS + threadIdx.x] = {};
}

static __device__ inline void open_layer(const gpuspk_packed_layer &layer, group_cursor &cursor) {
    open_groups(layer, (int)threadIdx.x / WARP, cursor);
}

static __device__ inline void open_layer(const gpuspk_packed_layer &layer,
                                         scattered_cursor &cursor) {
    cursor = open_scattered(layer, (int)threadIdx.x / WARP);
}

static __device__ inline void run_layer(const gpuspk_packed_layer &layer,
                                        const gpuspk_packed_layer &following, const float4 *in,
                                        float4 *out, group_cursor &cursor) {
    run_groups(layer, following, GROUP_THREADS / WARP, in, out, cursor);
}

static __device__ inline void run_layer(const gpuspk_packed_layer &layer,
                                        const gpuspk_packed_layer &following, const float4 *in,
                                        float4 *out, scattered_cursor &cursor) {
    const auto store = [out](int target, const row_sums<CHAIN_ROWS> &sums) {
#pragma unroll
        for (unsigned j = 0; j < CHUNKS; j++)
            out[target * CHUNKS + (j ^ first_chunk<CHAIN_ROWS>())] = sums.chunk[j];
    };
    run_scattered<CHAIN_ROWS>(layer, (const float *)in, 0, (int)threadIdx.x / WARP,
                              SCATTERED_THREADS / WARP, cursor, store);
    open_layer(following, cursor);
}

template <int THREADS, typename Cursor>
static __global__ void __launch_bounds__(THREADS, 1)
    run_chain(const __grid_constant__ pass p, const __grid_constant__ chain c) {
    enum { LAYERS_AHEAD = 3 };
    extern __shared__ __align__(128) float4 halves[];
    const int count = live_count(p);
    const int busy_blocks = min((count + CHAIN_ROWS - 1) / CHAIN_ROWS, (int)gridDim.x);
    Cursor cursor = {};
    open_layer(c.layers[0], cursor);
    for (int tile = (int)blockIdx.x; tile * CHAIN_ROWS < count; tile += (int)gridDim.x) {
        const int first = tile * CHAIN_ROWS, rows = min(count - first, CHAIN_ROWS);
        const int fetched = tile == (int)blockIdx.x ? c.count : 0; /* later tiles find them in L2 */
        for (int i = 0; i < min(fetched, LAYERS_AHEAD); i++)
            prefetch_layer(c.layers[i], busy_blocks);
        load_tile<THREADS>(p, first, rows, c.layers[0].inputs, halves);
        clear_neuron(halves, c.layers[0].inputs);
        __syncthreads();
        int from = 0;
        for (int i = 0; i < c.count; i++) {
            const int to = c.half * CHUNKS - from;
            if (i + LAYERS_AHEAD < fetched)
                prefetch_layer(c.layers[i + LAYERS_AHEAD], busy_blocks);
            run_layer(c.layers[i], c.layers[i + 1 < c.count ? i + 1 : 0], halves + from,
                      halves + to, cursor);
            clear_neuron(halves + to, c.layers[i].outputs);
            __syncthreads();
            from = to;
        }
        store_tile<THREADS>(p, first, rows, c.layers[c.count - 1].outputs, halves + from);
        __syncthreads();
    }
}

gpuspk_status gpuspk_cuda_chain_pass(gpuspk_context *ctx, const pass *p,
                                     const gpuspk_packed_layer *layers, int count) {
    chain c = {};
    int64_t widest = layers[0].inputs;
    for (c.count = 0; c.count < count; c.count++) {
        c.layers[c.count] = layers[c.count];
        widest = max64(widest, layers[c.count].outputs);
    }
    const int64_t shared_bytes = chain_shared_bytes(widest);
    c.half = (int)(shared_bytes / 2 / (int64_t)sizeof(float[CHAIN_ROWS]));
    const int64_t blocks = min64(ceil_div(p->rows, CHAIN_ROWS), gpu_of(ctx)->multiprocessors);
    if (layers[0].kernel == CHAIN_GROUPS)
        return launch(ctx, run_chain<GROUP_THREADS, group_cursor>, (unsigned)blocks, GROUP_THREADS,
                      shared_bytes, *p, c);
    return launch(ctx, run_chain<SCATTERED_THREADS, scattered_cursor>, (unsigned)blocks,
                  SCATTERED_THREADS, shared_bytes, *p, c);
}
