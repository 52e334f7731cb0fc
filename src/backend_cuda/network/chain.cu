/* Many narrow layers in one kernel. A block keeps 16 rows in shared memory, as [neuron][row], and
 * takes them through the layers from one half of it to the other; only weights come from outside.
 *
 * In a grouped layer four threads share a group, each with 4 outputs x 16 rows in registers, which
 * makes it bound by multiply-adds. Scattered layers are in scattered.cuh. */
#include "backend_cuda/network/scattered.cuh"

enum { THREADS = 256, WARPS = THREADS / WARP, CHUNKS = CHAIN_ROWS / 4 };

typedef struct {
    gpuspk_packed_layer layers[CHAIN_LAYERS];
    int count;
    int half; /* neurons in each half of shared memory */
} chain;

/* The weights of one thread's four outputs for STEP_RUN steps. */
typedef struct {
    uint4 inputs;
    float4 weights[STEP_RUN];
} group_run;

static __device__ inline group_run load_group_run(const gpuspk_packed_layer &layer, int64_t run) {
    const unsigned lane = threadIdx.x % WARP;
    group_run loaded;
    loaded.inputs = __ldg((const uint4 *)layer.indices + run * SLICE_GROUPS + lane / 4);
#pragma unroll
    for (int i = 0; i < STEP_RUN; i++)
        loaded.weights[i] = __ldg((const float4 *)layer.weights + (run * STEP_RUN + i) * WARP + lane);
    return loaded;
}

/* A warp's slice of a grouped layer, with its first weights loaded ahead of time. */
typedef struct {
    int64_t run, end;
    group_run next;
} group_slice;

static __device__ inline void open_slice(const gpuspk_packed_layer &layer, int slice,
                                         group_slice &opened) {
    if (layer.kernel != CHAIN_GROUPS || slice >= layer.slices)
        return;
    opened.run = __ldg(layer.first_step + slice) / STEP_RUN;
    opened.end = __ldg(layer.first_step + slice + 1) / STEP_RUN;
    if (opened.run < opened.end)
        opened.next = load_group_run(layer, opened.run);
}

static __device__ inline void swap_if(bool condition, float4 &a, float4 &b) {
    const float4 held = a;
    a = condition ? b : a;
    b = condition ? held : b;
}

/* sums[j] holds chunk j ^ turn. The four threads of a group first exchange their own chunks so that
 * they store to different banks. */
template <gpuspk_activation ACTIVATION>
static __device__ inline void store_output(float4 *out, unsigned turn, float4 (&sums)[CHUNKS],
                                           float bias, float cap) {
    const unsigned member = threadIdx.x % 4;
    swap_if(member & 1, sums[0], sums[1]);
    swap_if(member & 1, sums[2], sums[3]);
    swap_if(member & 2, sums[0], sums[2]);
    swap_if(member & 2, sums[1], sums[3]);
#pragma unroll
    for (unsigned j = 0; j < CHUNKS; j++)
        out[j ^ turn ^ member] = activate_four(ACTIVATION, sums[j], bias, cap);
}

template <gpuspk_activation ACTIVATION>
static __device__ inline void store_outputs(float4 *out, unsigned turn, float4 (&sums)[4][CHUNKS],
                                            int4 targets, float4 biases, float cap) {
    const int target[4] = {targets.x, targets.y, targets.z, targets.w};
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (target[i] >= 0)
            store_output<ACTIVATION>(out + target[i] * CHUNKS, turn, sums[i], element_in(biases, i), cap);
}

/* `slice_state` is this warp's first slice on entry, and its first of `following` on return. */
static __device__ inline void run_groups(const gpuspk_packed_layer &layer,
                                         const gpuspk_packed_layer &following, const float4 *in,
                                         float4 *out, group_slice &state) {
    const int warp = (int)threadIdx.x / WARP;
    const unsigned turn = threadIdx.x / 4 % CHUNKS; /* neighbouring groups read different banks */
    if (warp >= layer.slices)
        open_slice(following, warp, state);
    for (int slice = warp; slice < layer.slices; slice += WARPS) {
        const int64_t place = (int64_t)slice * WARP + threadIdx.x % WARP;
        const int4 targets = __ldg((const int4 *)layer.targets + place);
        const float4 biases = __ldg((const float4 *)layer.biases + place);
        const bool last = slice + WARPS >= layer.slices;
        float4 sums[4][CHUNKS] = {};
        for (int64_t run = state.run; run < state.end; run++) {
            const group_run now = state.next;
            if (run + 1 < state.end)
                state.next = load_group_run(layer, run + 1);
#pragma unroll
            for (int i = 0; i < STEP_RUN; i++)
#pragma unroll
                for (unsigned j = 0; j < CHUNKS; j++) {
                    const float4 x = (in + (j ^ turn))[index_in(now.inputs, i) * CHUNKS];
#pragma unroll
                    for (int output = 0; output < 4; output++)
                        add_product(sums[output][j], element_in(now.weights[i], output), x);
                }
        }
        open_slice(last ? following : layer, last ? warp : slice + WARPS, state);
        if (layer.activation == GPUSPK_ACTIVATION_CHALLENGE)
            store_outputs<GPUSPK_ACTIVATION_CHALLENGE>(out, turn, sums, targets, biases, layer.cap);
        else if (layer.activation == GPUSPK_ACTIVATION_RELU)
            store_outputs<GPUSPK_ACTIVATION_RELU>(out, turn, sums, targets, biases, layer.cap);
        else
            store_outputs<GPUSPK_ACTIVATION_NONE>(out, turn, sums, targets, biases, layer.cap);
    }
}

/* The blocks move through the layers at about the same pace, and share the fetching into L2. */
static __device__ inline void prefetch_layer(const gpuspk_packed_layer &layer, int busy_blocks) {
    enum { LINE = 128 };
    for (int64_t line = blockIdx.x + (int64_t)threadIdx.x * busy_blocks; line * LINE < layer.bytes;
         line += (int64_t)THREADS * busy_blocks)
        asm volatile("prefetch.global.L2 [%0];" ::"l"((const char *)layer.first_step + line * LINE));
}

static __device__ inline void load_tile(const pass &p, int first, int rows, int neurons,
                                        float4 *tile) {
    const int chunk = (int)threadIdx.x % CHUNKS;
    if (!p.in.data) {
        for (int i = (int)threadIdx.x; i < neurons * CHUNKS; i += THREADS)
            tile[i] = {};
        __syncthreads();
        scatter_rows(p, first, rows, (float *)tile, 1, CHAIN_ROWS);
        return;
    }
    const float *row[4]; /* missing rows repeat the last one, and are never stored */
#pragma unroll
    for (int i = 0; i < 4; i++)
        row[i] = source_row(p, first + min(4 * chunk + i, rows - 1));
#pragma unroll 8
    for (int neuron = (int)threadIdx.x / CHUNKS; neuron < neurons; neuron += THREADS / CHUNKS) {
        const int64_t at = neuron * p.in.neuron_stride;
        tile[neuron * CHUNKS + chunk] = {__ldg(row[0] + at), __ldg(row[1] + at), __ldg(row[2] + at),
                                         __ldg(row[3] + at)};
    }
}

/* The tile's rows that are not all zero, as bits. */
static __device__ inline unsigned find_live(const float4 *tile, int neurons) {
    __shared__ unsigned found[WARPS];
    unsigned live = 0;
    for (int i = (int)threadIdx.x; i < neurons * CHUNKS; i += THREADS) {
        const float4 x = tile[i];
        live |= (x.x != 0 ? 1U : 0) | (x.y != 0 ? 2U : 0) | (x.z != 0 ? 4U : 0) | (x.w != 0 ? 8U : 0);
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

static __device__ inline void store_tile(const pass &p, int first, int rows, int neurons,
                                         const float4 *tile) {
    unsigned stored = (1U << rows) - 1;
    if (p.flags) {
        stored &= find_live(tile, neurons);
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
    for (int neuron = (int)threadIdx.x / CHUNKS; neuron < end; neuron += THREADS / CHUNKS) {
        const float4 x = tile[neuron * CHUNKS + chunk];
#pragma unroll
        for (int i = 0; i < 4; i++)
            if (stored >> i & 1)
                row[i][neuron * p.out.neuron_stride] = element_in(x, i);
    }
}

static __device__ inline void clear_neuron(float4 *tile, int neuron) {
    if (threadIdx.x < CHUNKS)
        tile[neuron * CHUNKS + threadIdx.x] = {};
}

static __global__ void __launch_bounds__(THREADS, 1)
    run_chain(const __grid_constant__ pass p, const __grid_constant__ chain c) {
    extern __shared__ __align__(128) float4 halves[];
    const int count = live_count(p), warp = (int)threadIdx.x / WARP;
    const int busy_blocks = min((count + CHAIN_ROWS - 1) / CHAIN_ROWS, (int)gridDim.x);
    group_slice state = {};
    open_slice(c.layers[0], warp, state);
    for (int tile = (int)blockIdx.x; tile * CHAIN_ROWS < count; tile += (int)gridDim.x) {
        const int first = tile * CHAIN_ROWS, rows = min(count - first, CHAIN_ROWS);
        int from = 0, to = c.half * CHUNKS;
        for (int i = 1; i < min(c.count, 3) && tile == (int)blockIdx.x; i++)
            prefetch_layer(c.layers[i], busy_blocks);
        load_tile(p, first, rows, c.layers[0].inputs, halves);
        clear_neuron(halves, c.layers[0].inputs);
        __syncthreads();
        for (int i = 0; i < c.count; i++) {
            const gpuspk_packed_layer &layer = c.layers[i];
            const gpuspk_packed_layer &following = c.layers[i + 1 < c.count ? i + 1 : 0];
            float4 *out = halves + to;
            if (i + 3 < c.count && tile == (int)blockIdx.x)
                prefetch_layer(c.layers[i + 3], busy_blocks);
            if (layer.kernel == CHAIN_GROUPS) {
                run_groups(layer, following, halves + from, out, state);
            } else {
                run_scattered<CHAIN_ROWS>(layer, (const float *)(halves + from), 0, warp, WARPS,
                                          [out](int target, const row_sums<CHAIN_ROWS> &sums) {
#pragma unroll
                                              for (unsigned j = 0; j < CHUNKS; j++)
                                                  out[target * CHUNKS + (j ^ first_chunk<CHAIN_ROWS>())] = sums.chunk[j];
                                          });
                state = {};
                open_slice(following, warp, state);
            }
            clear_neuron(out, layer.outputs);
            __syncthreads();
            to = from;
            from = (int)(out - halves);
        }
        store_tile(p, first, rows, c.layers[c.count - 1].outputs, halves + from);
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
    return launch(ctx, run_chain, (unsigned)blocks, THREADS, shared_bytes, *p, c);
}
