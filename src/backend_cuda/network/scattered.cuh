/* A slice of 32 scattered outputs on a tile of rows in shared memory, one output to a lane.
 *
 * Every multiply-add needs its own four bytes of the tile, so shared memory's bandwidth bounds this
 * at a quarter of the arithmetic peak. A tile of 4, 8 or 16 rows is [neuron][row], read in chunks of
 * four rows; neighbouring lanes start at different chunks, and the packer's order takes care of the
 * remaining bank conflicts. A tile of 2 rows is [neuron][row] too, and one of 3 is [row][neuron]. */
#ifndef GPUSPK_BACKEND_CUDA_NETWORK_SCATTERED_CUH
#define GPUSPK_BACKEND_CUDA_NETWORK_SCATTERED_CUH

#include "backend_cuda/network/network.cuh"

template <int ROWS> struct row_sums {
    static constexpr int CHUNKS = (ROWS + 3) / 4;
    float4 chunk[CHUNKS]; /* chunk[j] holds the rows from 4 * (j ^ first_chunk<ROWS>()) on */
};

template <int ROWS> static __device__ inline unsigned first_chunk(void) {
    return threadIdx.x % row_sums<ROWS>::CHUNKS;
}

template <int ROWS>
static __device__ inline void add_input(row_sums<ROWS> &sums, const float *tile, int plane,
                                        unsigned input, float weight) {
    constexpr int CHUNKS = row_sums<ROWS>::CHUNKS;
    if constexpr (ROWS == 2) {
        const float2 x = ((const float2 *)tile)[input];
        add_product(sums.chunk[0], weight, make_float4(x.x, x.y, 0, 0));
    } else if constexpr (ROWS == 3) {
        add_product(sums.chunk[0], weight,
                    make_float4(tile[input], tile[plane + input], tile[2 * plane + input], 0));
    } else {
#pragma unroll
        for (int j = 0; j < CHUNKS; j++)
            add_product(sums.chunk[j], weight,
                        ((const float4 *)tile + (j ^ first_chunk<ROWS>()))[input * CHUNKS]);
    }
}

/* The weights of one lane for STEP_RUN steps. */
typedef struct {
    uint4 inputs;
    float4 weights[2];
} scattered_run;

static __device__ inline scattered_run load_scattered_run(const gpuspk_packed_layer &layer,
                                                          int64_t run) {
    const unsigned lane = threadIdx.x % WARP;
    const float4 *weights = (const float4 *)layer.weights + run * 2 * WARP + lane;
    return {__ldg((const uint4 *)layer.indices + run * WARP + lane),
            {__ldg(weights), __ldg(weights + WARP)}};
}

/* Calls finish(target, activated sums) for each output of this warp's share of the slices.
 * The next run of weights is always on its way. */
template <int ROWS, typename Finish>
static __device__ inline void run_scattered(const gpuspk_packed_layer &layer, const float *tile,
                                            int plane, int first_slice, int slice_step,
                                            Finish finish) {
    if (first_slice >= layer.slices)
        return;
    int64_t run = layer.first_step[first_slice] / STEP_RUN;
    int64_t end = layer.first_step[first_slice + 1] / STEP_RUN;
    scattered_run next = {};
    if (run < end)
        next = load_scattered_run(layer, run);
    for (int slice = first_slice; slice < layer.slices; slice += slice_step) {
        const int64_t place = (int64_t)slice * WARP + threadIdx.x % WARP;
        const int target = __ldg(layer.targets + place);
        const float bias = __ldg(layer.biases + place);
        const bool more = slice + slice_step < layer.slices;
        const int64_t later_run = more ? __ldg(layer.first_step + slice + slice_step) / STEP_RUN : 0;
        const int64_t later_end = more ? __ldg(layer.first_step + slice + slice_step + 1) / STEP_RUN : 0;
        row_sums<ROWS> sums = {};
        for (; run < end; run++) {
            const scattered_run now = next;
            if (run + 1 < end || later_run < later_end) /* slices never get longer */
                next = load_scattered_run(layer, run + 1 < end ? run + 1 : later_run);
#pragma unroll
            for (int i = 0; i < STEP_RUN; i++)
                add_input(sums, tile, plane, index_in(now.inputs, i),
                          element_in(now.weights[i / 4], i % 4));
        }
#pragma unroll
        for (float4 &chunk : sums.chunk)
            chunk = activate_four(layer.activation, chunk, bias, layer.cap);
        if (target >= 0)
            finish(target, sums);
        run = later_run;
        end = later_end;
    }
}

#endif
