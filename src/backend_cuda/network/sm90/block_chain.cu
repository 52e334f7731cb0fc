/* Many layers that are made of blocks, in one kernel. A cluster of up to 16 thread blocks takes a
 * tile of 16 rows through the layers, from one half of its shared memory to the other. A warp
 * multiplies a group at a time, and sends each output to its slot in the next layer, in whichever
 * thread block that is. Issuing instructions and passing weights through L1 bound it, and in a
 * cluster also the stores to other multiprocessors. */
#include "backend_cuda/network/sm90/block_products.cuh"

using namespace tuning::block_chain;

typedef struct {
    const group_record *records;
    int groups;
    float sum_scale;
    int most;      /* the bits of the largest output */
    float nan_sum; /* takes the place of a sum that is NaN */
    bool takes_halves, gives_halves;
} block_layer;

typedef struct {
    block_layer layers[BLOCK_CHAIN_LAYERS];
    int count, inputs, outputs;
    /* The first layer's, or NULL and 0 if the pass before has applied them. */
    const int32_t *slots;
    float input_scale;
    int last; /* the layer that no layer of blocks follows, or -1 */
} block_chain;

/* The clusters go through the layers at about the same pace, so each fetches only its part. */
static __device__ inline void prefetch_records(const block_layer &layer, int busy_blocks) {
    enum { LINE = 128 };
    const int own =
        (int)(blockIdx.x + threadIdx.x / WARP * busy_blocks) * WARP + (int)threadIdx.x % WARP;
#pragma unroll 1
    for (int line = own; line < layer.groups * (RECORD_BYTES / LINE); line += THREADS * busy_blocks)
        prefetch_line((const char *)layer.records + (int64_t)line * LINE);
}

/* Floats that are not negative are in the order of their bits, so one instruction clips at both
 * ends. A ReLU's limit has the bits of the GPU's NaN, and lets that through. */
static __device__ inline float activated(const block_layer &layer, float sum, unsigned bias) {
    return __int_as_float(__vimin_s32_relu(
        __float_as_int(fmaf(sum, layer.sum_scale, __uint_as_float(bias))), layer.most));
}

/* The two halves, and the barrier that counts arriving bytes, in the cluster's first thread block.
 */
typedef struct {
    unsigned in, out, barrier;
} tile_addresses;

template <bool SPREAD>
static __device__ inline void send(const block_layer &layer, bool halves,
                                   const tile_addresses &tile, const float4 &sums, unsigned bias,
                                   unsigned place) {
    float4 y = {activated(layer, sums.x, bias), activated(layer, sums.y, bias),
                activated(layer, sums.z, bias), activated(layer, sums.w, bias)};
    if (halves)
        y = halves_of(y);
    const unsigned at = tile.out + (place ^ square_row() * 4);
    if constexpr (SPREAD)
        asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], "
                     "{%1, %2, %3, %4}, [%5];" ::"r"(at),
                     "f"(y.x), "f"(y.y), "f"(y.z), "f"(y.w),
                     "r"(tile.barrier | place / RANK_BYTES * RANK_BYTES));
    else
        write_four<false>(at, y);
}

/* Waits until all of a layer's outputs have arrived, everywhere in the cluster. Shared memory has
 * no cache, so counting bytes saves the fence of share_tile(). */
template <bool SPREAD>
static __device__ inline void await_outputs(const block_layer &layer, unsigned barrier,
                                            unsigned &phase) {
    if constexpr (SPREAD) {
        const int own = max(min(layer.groups * GPUSPK_GROUP - own_rank<true>() * SPAN, SPAN), 0);
        if (threadIdx.x == 0)
            asm volatile("{.reg .pred done; mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                         "again: mbarrier.try_wait.parity.shared.b64 done, [%0], %2;"
                         "@!done bra again;}" ::"r"(barrier),
                         "r"(own * SLOT_BYTES), "r"(phase)
                         : "memory");
        phase ^= 1;
        __syncwarp();
        asm volatile("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;" ::
                         : "memory");
    } else {
        __syncthreads();
    }
}

/* A warp past the last group repeats it, and sends nothing. */
static __device__ inline const group_record *record_at(const block_layer &layer, int group) {
    return layer.records + (unsigned)min(group, layer.groups - 1);
}

/* Runs this warp's two groups. `share` is of the first on entry, and of the next layer's first on
 * return. HALVES promises that the layer both takes and gives halves. */
template <bool SPREAD, bool HALVES>
static __device__ inline void run_layer(const block_chain &c, int number, int first_group,
                                        const tile_addresses &tile, lane_share &share) {
    static_assert(2 * WARPS * GPUSPK_GROUP == SPAN, "a warp has two groups");
    const block_layer layer = c.layers[number];
    const int following = min(number + 1, c.count - 1);
    lane_address<SPREAD> in = tile.in;
    if constexpr (SPREAD)
        asm("cvta.shared::cluster.u64 %0, %0;" : "+l"(in));
#pragma unroll 1
    for (int turn = 0; turn < 2; turn++) {
        const int group = first_group + turn * WARPS, later = turn ? following : number;
        float4 sums[2] = {};
        lane_inputs x;
        read_blocks(in + lane_place(), share.blocks, x);
        if (HALVES || layer.takes_halves) {
            multiply_halves(share, x, sums);
        } else {
            multiply_floats(share, x, sums);
            settle_sums(record_at(layer, group), in, layer.nan_sum, sums);
        }
        /* This is 0, since no sum has all bits set. It holds the loads back until the products have
         * freed their registers, or else the compiler would wait for them in order to copy them. */
        const int after = (__float_as_uint(sums[0].x) & __float_as_uint(sums[0].y)) == ~0U;
        const group_record *next = record_at(c.layers[later], (group ^ WARPS) + after);
        load_blocks(next, share);
        __syncwarp();
        if (group < layer.groups) {
            const bool halves = HALVES || layer.gives_halves;
            send<SPREAD>(layer, halves, tile, sums[0], share.pair.x, share.pair.z);
            send<SPREAD>(layer, halves, tile, sums[1], share.pair.y, share.pair.w);
        }
        share.pair = load_pair(next, later == c.last);
    }
}

template <bool SPREAD>
static __device__ inline void load_rows(const pass &p, const block_chain &c, int first, int later,
                                        int count, unsigned tile) {
    const auto encode = [&](const float4 &x) {
        return c.input_scale != 0 ? halves_of(x, c.input_scale) : x;
    };
    if (p.in.data)
        load_dense_rows<SPREAD>(p, first, later, count, c.inputs, c.slots, tile, encode);
    else
        load_sparse_rows<SPREAD>(p, first, later, count, c.slots, tile);
}

template <bool SPREAD>
static __global__ void __launch_bounds__(THREADS, 1)
    run_chain(const __grid_constant__ pass p, const __grid_constant__ block_chain c) {
    extern __shared__ __align__(128) char two_halves[];
    __shared__ uint64_t arrived;
    __shared__ live_bits<SPREAD> found;
    const unsigned base = shared_address(two_halves) % RANK_BYTES,
                   barrier = shared_address(&arrived);
    /* The shuffle keeps the compiler from working the address out again at each use. */
    tile_addresses tile = {base, base + SPAN_BYTES,
                           __shfl_sync(ALL_LANES, barrier % RANK_BYTES, 0)};
    const int count = live_count(p), size = cluster_blocks<SPREAD>(),
              start = (int)blockIdx.x / size * TILE_ROWS,
              stride = (int)gridDim.x / size * TILE_ROWS;
    const int busy_blocks = min((count + TILE_ROWS - 1) / TILE_ROWS * size, (int)gridDim.x);
    const int first_group = own_rank<SPREAD>() * (SPAN / GPUSPK_GROUP) + (int)threadIdx.x / WARP;
    unsigned phase = 0;
    if (start >= count)
        return;
    for (int i = 0; i < min(c.count, LAYERS_AHEAD); i++)
        prefetch_records(c.layers[i], busy_blocks);
    if (SPREAD && threadIdx.x == 0)
        asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(barrier));
    share_tile<SPREAD>();
    load_rows<SPREAD>(p, c, start, start + stride, count, tile.in);
    share_tile<SPREAD>();
    for (int first = start; first < count; first += stride) {
        lane_share share;
        load_blocks(record_at(c.layers[0], first_group), share);
        share.pair = load_pair(record_at(c.layers[0], first_group), c.last == 0);
        for (int i = 0; i < c.count; i++) {
            if (c.layers[i].takes_halves && c.layers[i].gives_halves)
                run_layer<SPREAD, true>(c, i, first_group, tile, share);
            else
                run_layer<SPREAD, false>(c, i, first_group, tile, share);
            if (i + LAYERS_AHEAD < c.count &&
                (SPREAD || first == start)) /* narrow ones stay in L2 */
                prefetch_records(c.layers[i + LAYERS_AHEAD], busy_blocks);
            await_outputs<SPREAD>(c.layers[i], barrier, phase);
            tile = {tile.out, tile.in, tile.barrier};
        }
        const square results = take_results<SPREAD>(tile.in, c.outputs, found);
        tile = {tile.out, tile.in, tile.barrier};
        if (first + stride < count)
            load_rows<SPREAD>(p, c, first + stride, first + 2 * stride, count, tile.in);
        share_tile<SPREAD>();
        store_results<SPREAD>(p, first, min(count - first, TILE_ROWS), c.outputs, results, found);
    }
}

typedef struct {
    const void *kernel;
    cudaLaunchAttribute cluster;
    cudaLaunchConfig_t config; /* for one cluster */
    int clusters;              /* that run at once */
} chain_launch;

static cudaError_t plan_launch(const gpuspk_context *ctx, int64_t widest, chain_launch *plan) {
    const unsigned size = blocks_for(widest, SPAN);
    const bool spread = size > 1;
    plan->kernel = spread ? (const void *)run_chain<true> : (const void *)run_chain<false>;
    plan->cluster.id = cudaLaunchAttributeClusterDimension;
    plan->cluster.val.clusterDim = {size, 1, 1};
    plan->config = {size, THREADS, 2 * (size_t)SPAN_BYTES, stream_of(ctx), &plan->cluster, spread};
    plan->clusters = gpu_of(ctx)->multiprocessors;
    cudaError_t error = cudaFuncSetAttribute(
        plan->kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, 2 * SPAN_BYTES);
    if (error == cudaSuccess && spread)
        error =
            cudaFuncSetAttribute(plan->kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
    if (error == cudaSuccess && spread)
        error = cudaOccupancyMaxActiveClusters(&plan->clusters, plan->kernel, &plan->config);
    return error;
}

/* A part of a GPU may have no room for a large cluster. */
const gpuspk_layer_format *gpuspk_cuda_block_formats(const gpuspk_context *ctx, int64_t inputs,
                                                     int64_t outputs, gpuspk_rule rule) {
    static const gpuspk_layer_format formats[] = {block_format("blocks-tf32"),
                                                  block_format("blocks-f16")};
    const int64_t widest = max64(inputs, outputs);
    chain_launch plan;
    const bool runs = (rule == GPUSPK_RULE_RELU || rule == GPUSPK_RULE_CLIP) &&
                      gpu_of(ctx)->capability == 90 && ctx->shared_memory >= 227 << 10 &&
                      widest <= (int64_t)MOST_CLUSTER_BLOCKS * SPAN &&
                      plan_launch(ctx, widest, &plan) == cudaSuccess && plan.clusters > 0;
    return runs ? formats : NULL;
}

/* `next` is NULL if no layer of blocks follows. */
static block_layer describe(const gpuspk_packed_layer *layer, const gpuspk_packed_layer *next) {
    const bool capped = layer->rule == GPUSPK_RULE_CLIP, takes = layer->input_scale != 0,
               gives = next && next->input_scale != 0;
    const float scale = gives ? next->input_scale : 1, cap = layer->cap * scale;
    int most = INT32_MAX;
    if (capped)
        memcpy(&most, &cap, sizeof most);
    return {records_of(*layer),
            layer->outputs / GPUSPK_GROUP,
            takes ? scale / layer->input_scale / layer->weight_scale : scale,
            most,
            capped ? -INFINITY : NAN,
            takes,
            gives};
}

gpuspk_status gpuspk_cuda_block_chain_pass(gpuspk_context *ctx, const pass *p,
                                           const gpuspk_packed_network *network, int64_t first,
                                           int64_t end) {
    const gpuspk_packed_layer *layers = network->layers + first;
    const bool resumes = first > 0 && layers[-1].slots,
               pauses = end < network->count && network->layers[end].slots;
    const int count = (int)(end - first);
    block_chain c = {{},
                     count,
                     layers[0].inputs,
                     layers[count - 1].outputs,
                     resumes ? NULL : layers[0].slots,
                     resumes ? 0 : layers[0].input_scale,
                     pauses ? -1 : count - 1};
    int64_t widest = c.inputs;
    for (int i = 0; i < count; i++) {
        c.layers[i] = describe(&layers[i], i == c.last ? NULL : &layers[i + 1]);
        widest = max64(widest, layers[i].outputs);
    }
    chain_launch plan;
    CUDA_TRY(plan_launch(ctx, widest, &plan));
    plan.config.gridDim.x *= (unsigned)min64(ceil_div(p->rows, TILE_ROWS), plan.clusters);
    void *arguments[] = {(void *)p, &c};
    return gpuspk_cuda_status(cudaLaunchKernelExC(&plan.config, plan.kernel, arguments),
                              "a kernel launch");
}
