/* Networks on the GPU: what the driver and the families of kernels share.
 *
 * A row is live until all its activations are zero. Live rows sit at consecutive positions of an
 * activation buffer. A pass reads each of them from its old position in one buffer, and writes it
 * to its new position in the other. The number of live rows is known only on the device, so every
 * kernel strides over as much work as it finds. */
#ifndef GPUSPK_BACKEND_CUDA_NETWORK_CUH
#define GPUSPK_BACKEND_CUDA_NETWORK_CUH

#include "backend_cuda/gpu.cuh"

#include <type_traits>

enum {
    CHAIN_GROUPS, /* *_chain.cu: many layers on a tile of rows that stays in shared memory */
    CHAIN_SCATTERED,
    CHAIN_BLOCKS, /* sm90/block_chain.cu: the same on tensor cores, and across a cluster */
    PANEL_GROUPS, /* panel.cu: one layer, with its inputs in global memory */
    PANEL_SCATTERED,
    TILE_SCATTERED /* tile.cu: one layer on a few rows in shared memory; add the number of rows */
};

using namespace tuning::network;

enum { PANEL_ROWS = 128 };

/* Left for a kernel's static shared memory. */
enum { RESERVED_SHARED_BYTES = 3072 };

/* The most outputs of a scattered chain, whose threads have registers for four each. */
enum { SCATTERED_CHAIN_OUTPUTS = 2048 };

/* Steps that a thread loads together, and groups in a slice. */
enum { STEP_RUN = 8, SCATTERED_CHAIN_RUN = 4, SLICE_GROUPS = 8 };

/* Activations: [position][neuron] with any strides if panel_stride is 0, and otherwise
 * [panel][neuron][PANEL_ROWS] with a neuron of zeros after the last. */
typedef struct {
    float *data;
    int64_t row_stride, neuron_stride, panel_stride;
} activations;

static __device__ inline float *row_at(const activations &a, int position) {
    if (a.panel_stride == 0)
        return a.data + position * a.row_stride;
    return a.data + position / PANEL_ROWS * a.panel_stride + position % PANEL_ROWS;
}

typedef struct {
    int rows;           /* the most that can be live */
    const int *count;   /* of live rows; NULL: all */
    const int *sources; /* each one's old position; NULL: the same */
    activations in;     /* if in.data is NULL, the batch's sparse rows: */
    const int64_t *offsets;
    const int32_t *columns;
    const float *values;
    activations out; /* data is NULL if only the flags are wanted */
    /* NULL, or zero on entry and set at each new position whose row is not all zero. The other
     * rows will then be dropped, and need not be stored. */
    uint8_t *flags;
    bool backwards; /* start with the last panels, which the pass before left in L2 */
} pass;

static __device__ inline int live_count(const pass &p) {
    return p.count ? *p.count : p.rows;
}

static __device__ inline const float *source_row(const pass &p, int position) {
    return row_at(p.in, p.sources ? p.sources[position] : position);
}

/* Finds a slice's range of steps, which is empty past the last slice. A step takes over 128 bytes
 * of memory, so the low word of its number is all of it. Nothing is computed from the loads here,
 * so that they can stay in flight. */
static __device__ inline void find_steps(const gpuspk_packed_layer &layer, int slice, int &step,
                                         int &end) {
    step = end = 0;
    if (slice < layer.slices) {
        step = __ldg((const int *)(layer.first_step + slice));
        end = __ldg((const int *)(layer.first_step + slice + 1));
    }
}

/* Index `i` of eight 16-bit ones. */
static __device__ inline unsigned index_in(const uint4 &eight, int i) {
    const unsigned pair = i < 2 ? eight.x : i < 4 ? eight.y : i < 6 ? eight.z : eight.w;
    return i % 2 ? pair >> 16 : pair & 0xffffU;
}

static __device__ inline float element_in(const float4 &four, int i) {
    return i == 0 ? four.x : i == 1 ? four.y : i == 2 ? four.z : four.w;
}

static __device__ inline void add_product(float4 &sum, float weight, const float4 &x) {
    sum.x = fmaf(weight, x.x, sum.x);
    sum.y = fmaf(weight, x.y, sum.y);
    sum.z = fmaf(weight, x.z, sum.z);
    sum.w = fmaf(weight, x.w, sum.w);
}

static __device__ inline float4 activate_four(gpuspk_rule rule, const float4 &sum, float bias,
                                              float cap) {
    return make_float4(
        activate_linear(rule, sum.x, bias, cap), activate_linear(rule, sum.y, bias, cap),
        activate_linear(rule, sum.z, bias, cap), activate_linear(rule, sum.w, bias, cap));
}

/* A rule that may be smooth, and is known only at run time. */
typedef struct {
    gpuspk_rule rule;
} any_rule;

/* This is not inlined: a thread may have 64 sums, and a copy for each would overflow the
 * instruction cache. */
[[maybe_unused]] static __device__ __attribute__((noinline)) float4
activate_four(any_rule any, float4 sum, float bias, float cap) {
    return make_float4(activate(any.rule, sum.x, bias, cap), activate(any.rule, sum.y, bias, cap),
                       activate(any.rule, sum.z, bias, cap), activate(any.rule, sum.w, bias, cap));
}

/* Calls body(rule) in one branch per piecewise linear rule, so that rule.value is a constant inside
 * it. A kernel has a second version, SMOOTH, for the layers that need an any_rule. */
template <bool SMOOTH, typename Body>
static __device__ __forceinline__ void with_rule(gpuspk_rule rule, Body body) {
    if constexpr (SMOOTH) {
        struct {
            any_rule value;
        } any = {{rule}};
        body(any);
    } else {
#define RULE_CASE(RULE)                                                                            \
    case RULE: body(std::integral_constant<gpuspk_rule, RULE>()); break;
        switch (rule) {
            GPUSPK_EACH_LINEAR_RULE(RULE_CASE)
        default: break;
        }
#undef RULE_CASE
    }
}

/* Scatters the sparse rows from `first` on into a zeroed tile, a team of threads to a row. */
static __device__ inline void scatter_rows(const pass &p, int first, int rows, int team,
                                           float *tile, int row_stride, int neuron_stride) {
    enum { AT_ONCE = 8 };
    const int row = (int)threadIdx.x / team;
    if (row >= rows)
        return;
    const int64_t begin = p.offsets[first + row];
    const int count = (int)(p.offsets[first + row + 1] - begin);
    for (int entry = (int)threadIdx.x % team; entry < count; entry += AT_ONCE * team) {
        int columns[AT_ONCE];
        float values[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            const int64_t at = begin + min(entry + i * team, count - 1);
            columns[i] = __ldg(p.columns + at);
            values[i] = __ldg(p.values + at);
        }
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            if (entry + i * team < count)
                tile[row * row_stride + columns[i] * neuron_stride] = values[i];
    }
}

static __device__ inline unsigned shared_address(const void *pointer) {
    return (unsigned)__cvta_generic_to_shared(pointer);
}

static __device__ inline float4 *shared_chunk(unsigned address) {
    return (float4 *)__cvta_shared_to_generic(address);
}

static inline bool is_chain(const gpuspk_packed_layer *layer) {
    return layer->kernel == CHAIN_GROUPS || layer->kernel == CHAIN_SCATTERED ||
           layer->kernel == CHAIN_BLOCKS;
}

static inline bool is_grouped(const gpuspk_packed_layer *layer) {
    return layer->kernel == CHAIN_GROUPS || layer->kernel == PANEL_GROUPS ||
           layer->kernel == CHAIN_BLOCKS;
}

static inline int64_t chain_shared_bytes(int64_t widest, int rows) {
    return round_up(widest + 1, 2) * rows * (int64_t)sizeof(float);
}

/* 32, 16 or else 8. A chain that keeps inputs and outputs apart has tiles of half as many. */
static inline int chain_rows_that_fit(const gpuspk_context *ctx, int64_t widest) {
    int rows = MOST_CHAIN_ROWS;
    while (rows > 8 &&
           chain_shared_bytes(widest, rows) > ctx->shared_memory - RESERVED_SHARED_BYTES)
        rows /= 2;
    return rows;
}

static inline int64_t tile_shared_bytes(int64_t inputs, int rows) {
    return round_up(inputs + 1, WARP) * rows * (int64_t)sizeof(float);
}

/* See sm90/records.cuh. */
enum { RECORD_BYTES = 2432 };
static constexpr gpuspk_layer_format block_format(const char *name) {
    return {name, CHAIN_BLOCKS, GPUSPK_GROUP, SLICE_GROUPS, STEP_RUN, STEP_RUN, STEP_RUN, 2, 1,
            1,    false,        RECORD_BYTES};
}

extern "C" {
gpuspk_status gpuspk_cuda_write_records(gpuspk_context *ctx, const gpuspk_packed_layer *layer,
                                        const gpuspk_packed_layer *next);
const gpuspk_layer_format *gpuspk_cuda_block_formats(const gpuspk_context *ctx, int64_t inputs,
                                                     int64_t outputs, gpuspk_rule rule);
gpuspk_layer_format gpuspk_cuda_layer_format(const gpuspk_context *ctx, int64_t inputs,
                                             int64_t outputs, bool grouped);
const char *gpuspk_cuda_splitter(const gpuspk_context *ctx, const gpuspk_packed_network *network,
                                 const gpuspk_packed_layer *layer, int64_t rows);
gpuspk_status gpuspk_cuda_run_split(gpuspk_context *ctx, const gpuspk_packed_network *network,
                                    const gpuspk_network_batch *batch);
gpuspk_status gpuspk_cuda_run_thin(gpuspk_context *ctx, const gpuspk_packed_layer *layer,
                                   const float *dense, const gpuspk_network_batch *batch);
gpuspk_status gpuspk_cuda_run_entries(gpuspk_context *ctx, const gpuspk_packed_network *network,
                                      const gpuspk_layer_by_input *layer,
                                      const gpuspk_network_batch *batch);

gpuspk_status gpuspk_cuda_group_chain_pass(gpuspk_context *ctx, const pass *p,
                                           const gpuspk_packed_layer *layers, int count);
gpuspk_status gpuspk_cuda_scattered_chain_pass(gpuspk_context *ctx, const pass *p,
                                               const gpuspk_packed_layer *layers, int count);
/* Two such passes in a row hand each other activations in a form of their own. */
gpuspk_status gpuspk_cuda_block_chain_pass(gpuspk_context *ctx, const pass *p,
                                           const gpuspk_packed_network *network, int64_t first,
                                           int64_t end);
gpuspk_status gpuspk_cuda_tile_pass(gpuspk_context *ctx, const pass *p,
                                    const gpuspk_packed_layer *layer);
/* Reads and writes panels only. */
gpuspk_status gpuspk_cuda_panel_pass(gpuspk_context *ctx, const pass *p,
                                     const gpuspk_packed_layer *layer);

/* Copies the batch's rows, dense or sparse, into panels. */
gpuspk_status gpuspk_cuda_fill_panels(gpuspk_context *ctx, const pass *p, int neurons);
/* Copies the live rows to the rows of p->out that `row_numbers` names (NULL: their positions). */
gpuspk_status gpuspk_cuda_emit_rows(gpuspk_context *ctx, const pass *p, const int *row_numbers,
                                    int neurons);

typedef struct {
    int *count, *sources;
    int *row_numbers; /* of each position, within the batch */
} live_list;

/* Lists the flagged positions of a finished pass and clears its flags. Their row numbers come from
 * `old_numbers` (NULL: their positions). If `live` is not NULL, it gets a 1 for each of those. */
gpuspk_status gpuspk_cuda_list_live(gpuspk_context *ctx, const pass *p, const int *old_numbers,
                                    live_list list, float *live);
}

#endif
