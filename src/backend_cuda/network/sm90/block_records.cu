/* Writing the records of a layer that is made of blocks. A warp writes one group's. */
#include "backend_cuda/network/sm90/records.cuh"

/* The two outputs of this lane's pair. The pairs g and g + 1 store at the same time, so they get
 * slots in different banks as far as that is possible. */
static __device__ inline int2 choose_outputs(const int32_t *targets, const int32_t *next_slots) {
    const int lane = (int)threadIdx.x % WARP, target = targets[lane % GPUSPK_GROUP],
              pair = lane / 4;
    const unsigned odd =
        __ballot_sync(ALL_LANES, (next_slots ? next_slots[target] : target) % 2) & 0xffff;
    /* A lane's number is its bit here, and all the even slots come first. */
    const unsigned sorted = odd << GPUSPK_GROUP | (odd ^ 0xffff);
    const int rank = pair % 2 * PAIRS + pair / 2;
    return {(int)__fns(sorted, 0, rank + 1) % GPUSPK_GROUP,
            (int)__fns(sorted, 0, rank + PAIRS / 2 + 1) % GPUSPK_GROUP};
}

static __device__ inline void split_weights(float4 &first, float4 &second, float scale) {
    const float4 a = halves_of(first, scale), b = halves_of(second, scale);
    const auto parts = [&](bool heads) {
        return float4{parts_of(a.x, a.z, heads), parts_of(a.y, a.w, heads),
                      parts_of(b.x, b.z, heads), parts_of(b.y, b.w, heads)};
    };
    first = parts(true);
    second = parts(false);
}

/* The records past the last group repeat it. */
static __global__ void write_records(const __grid_constant__ gpuspk_packed_layer layer,
                                     const int32_t *next_slots, float next_scale) {
    const int lane = (int)threadIdx.x % WARP, number = (int)(thread_number() / WARP),
              group = min(number, layer.outputs / GPUSPK_GROUP - 1);
    const int32_t *targets = layer.targets + (int64_t)group * GPUSPK_GROUP;
    const float *biases = layer.biases + (int64_t)group * GPUSPK_GROUP;
    const int2 own = choose_outputs(targets, next_slots);
    float4 weights[GROUP_BLOCKS];
    unsigned places[GROUP_BLOCKS];
#pragma unroll
    for (int i = 0; i < GROUP_BLOCKS; i++) {
        const int64_t at =
            packed_position(layer.first_step[group / SLICE_GROUPS] + (int64_t)i * GPUSPK_BLOCK,
                            group % SLICE_GROUPS, SLICE_GROUPS, STEP_RUN);
        const float *low = layer.weights + (at + lane % 4) * GPUSPK_GROUP,
                    *high = layer.weights + (at + lane % 4 + 4) * GPUSPK_GROUP;
        weights[i] = {low[own.x], low[own.y], high[own.x], high[own.y]};
        places[i] = place_of(layer.slots[((const uint16_t *)layer.indices)[at]]);
    }
    if (layer.weight_scale != 0) {
        split_weights(weights[0], weights[1], layer.weight_scale);
        split_weights(weights[2], weights[3], layer.weight_scale);
    }
    group_record &record = records_of(layer)[number];
#pragma unroll
    for (int i = 0; i < GROUP_BLOCKS; i++)
        record.weights[i][lane] = weights[i];
    if (lane == 0)
        record.blocks = {places[0], places[1], places[2], places[3]};
    if (lane % 4 == 0)
        record.last[lane / 4] = {{biases[own.x], biases[own.y]},
                                 {place_of(targets[own.x]), place_of(targets[own.y])}};
    if (lane % 4 == 0 && next_slots)
        record.onward[lane / 4] = {
            {biases[own.x] * next_scale, biases[own.y] * next_scale},
            {place_of(next_slots[targets[own.x]]), place_of(next_slots[targets[own.y]])}};
}

gpuspk_status gpuspk_cuda_write_records(gpuspk_context *ctx, const gpuspk_packed_layer *layer,
                                        const gpuspk_packed_layer *next) {
    return launch(ctx, write_records, (unsigned)layer->slices, SLICE_GROUPS * WARP, 0, *layer,
                  next ? next->slots : NULL,
                  next && next->input_scale != 0 ? next->input_scale : 1);
}
