/* Writing a layer in the format of backend/network.h, and reading it back. */
#include "frontend/network/packing.h"
#include "frontend/sparse/sparse.h"

#include <string.h>

enum { ARRAY_ALIGNMENT = 256 };

typedef struct {
    const gpuspk_host_layer *layer;
    gpuspk_layer_format format;
    gpuspk_units units;
    int64_t slices;
    gpuspk_blocks blocks;
} packing;

/* The arrays of a packed layer, within one block of memory. */
typedef struct {
    int64_t *first_step;
    void *indices;
    float *weights, *biases;
    int32_t *targets, *slots;
} packed_arrays;

static int32_t member(const packing *p, int64_t slice, int lane, int place) {
    const int64_t unit = slice * p->format.lanes + lane;
    return unit < p->units.count ? p->units.members[unit * p->units.size + place] : -1;
}

/* Units are sorted by falling length, so the first lane is the slice's longest. */
static int64_t slice_steps(const packing *p, int64_t slice) {
    return round_up(fan_in(p->layer, member(p, slice, 0, 0)), p->format.quantum);
}

enum { FIRST_STEP, TARGETS, BIASES, INDICES, WEIGHTS, SLOTS, RECORDS, END };

static void place_arrays(const packing *p, int64_t starts[END + 1]) {
    int64_t steps = 0;
    for (int64_t slice = 0; slice < p->slices; slice++)
        steps += slice_steps(p, slice);
    const int64_t per_step = (int64_t)p->format.lanes * p->format.unit;
    const int64_t bytes[END] = {
        [FIRST_STEP] = (p->slices + 1) * (int64_t)sizeof(int64_t),
        [TARGETS] = p->slices * per_step * (int64_t)sizeof(int32_t),
        [BIASES] = p->slices * per_step * (int64_t)sizeof(float),
        [INDICES] = steps * p->format.lanes * p->format.index_bytes,
        [WEIGHTS] = steps * per_step * (int64_t)sizeof(float),
        [SLOTS] = p->blocks.slots ? p->layer->inputs * (int64_t)sizeof(int32_t) : 0,
        [RECORDS] = p->slices * p->format.lanes * p->format.record_bytes,
    };
    starts[0] = 0;
    for (int i = 0; i < END; i++)
        starts[i + 1] = starts[i] + round_up(bytes[i], ARRAY_ALIGNMENT);
}

static packed_arrays arrays_in(char *block, const int64_t *starts) {
    return (packed_arrays){.first_step = (int64_t *)(block + starts[FIRST_STEP]),
                           .indices = block + starts[INDICES],
                           .weights = (float *)(block + starts[WEIGHTS]),
                           .biases = (float *)(block + starts[BIASES]),
                           .targets = (int32_t *)(block + starts[TARGETS]),
                           .slots = (int32_t *)(block + starts[SLOTS])};
}

static void write_lane(const packing *p, int64_t slice, int lane,
                       const gpuspk_slice_schedule *schedule, const packed_arrays *out) {
    const gpuspk_host_layer *layer = p->layer;
    const gpuspk_layer_format *format = &p->format;
    const float *own_weights[GPUSPK_GROUP];
    for (int place = 0; place < format->unit; place++) {
        const int32_t output = member(p, slice, lane, place);
        const int64_t at = (slice * format->lanes + lane) * format->unit + place;
        out->targets[at] = output;
        out->biases[at] = output < 0 ? 0 : layer->biases[output];
        own_weights[place] = output < 0 ? NULL : layer->weights + layer->offsets[output];
    }
    for (int64_t i = 0; i < schedule->steps; i++) {
        const int64_t step = out->first_step[slice] + i;
        const int32_t taken = schedule->order[lane * schedule->steps + i];
        const int32_t input = taken < 0 ? layer->inputs : schedule->sources[lane][taken];
        const int64_t at = packed_position(step, lane, format->lanes, format->index_run);
        if (format->index_bytes == 2)
            ((uint16_t *)out->indices)[at] = (uint16_t)input;
        else
            ((int32_t *)out->indices)[at] = input;
        float *weights =
            out->weights +
            packed_position(step, lane, format->lanes, format->weight_run) * format->unit;
        for (int place = 0; place < format->unit && taken >= 0 && own_weights[place]; place++)
            weights[place] = own_weights[place][taken];
    }
}

static gpuspk_status write_slices(gpuspk_context *ctx, const packing *p, const packed_arrays *out) {
    gpuspk_slice_schedule schedule = {.slots = p->blocks.slots};
    const int64_t most_steps = p->slices ? slice_steps(p, 0) : 0;
    TRY(HOST_SCRATCH(ctx, most_steps * p->format.lanes, schedule.order));
    TRY(HOST_SCRATCH(ctx, most_steps * p->format.lanes, schedule.links));
    for (int64_t slice = 0; slice < p->slices; slice++) {
        schedule.steps = slice_steps(p, slice);
        out->first_step[slice + 1] = out->first_step[slice] + schedule.steps;
        for (int lane = 0; lane < p->format.lanes; lane++) {
            const int32_t output = member(p, slice, lane, 0);
            schedule.lengths[lane] = output < 0 ? 0 : fan_in(p->layer, output);
            schedule.sources[lane] =
                p->layer->sources + (output < 0 ? 0 : p->layer->offsets[output]);
            const int32_t partner = p->format.partners ? member(p, slice ^ 1, lane, 0) : -1;
            schedule.partner_lengths[lane] = partner < 0 ? 0 : fan_in(p->layer, partner);
            schedule.partner_sources[lane] =
                p->layer->sources + (partner < 0 ? 0 : p->layer->offsets[partner]);
        }
        gpuspk_schedule_slice(&p->format, &schedule);
        for (int lane = 0; lane < p->format.lanes; lane++)
            write_lane(p, slice, lane, &schedule, out);
    }
    return GPUSPK_OK;
}

/* Chooses the format, and the units in their order. */
static gpuspk_status arrange(gpuspk_context *ctx, const gpuspk_packed_layer *before,
                             gpuspk_rule rule, packing *p) {
    const gpuspk_network_table *table = ctx->backend->network;
    const gpuspk_host_layer *layer = p->layer;
    bool grouped;
    TRY(gpuspk_find_groups(ctx, layer, &p->units, &grouped));
    p->format = table->format(ctx, layer->inputs, layer->outputs, grouped);
    if (p->format.unit == 1)
        TRY(gpuspk_single_units(ctx, layer, &p->units));
    const gpuspk_units unsorted = p->units;
    TRY(gpuspk_order_units(ctx, layer, &p->format, &p->units));
    const gpuspk_layer_format *blocks =
        p->format.unit > 1 && table->block_formats
            ? table->block_formats(ctx, layer->inputs, layer->outputs, rule)
            : NULL;
    if (blocks)
        TRY(gpuspk_find_blocks(ctx, layer, before, &unsorted, &p->units, &p->blocks));
    if (blocks && p->blocks.slots)
        p->format = blocks[p->blocks.input_scale != 0];
    return GPUSPK_OK;
}

gpuspk_status gpuspk_pack_layer(gpuspk_context *ctx, const gpuspk_host_layer *layer,
                                const gpuspk_packed_layer *before, gpuspk_packed_layer *packed,
                                gpuspk_buffer **buffer, gpuspk_layer_format *format) {
    packing p = {.layer = layer};
    TRY(arrange(ctx, before, packed->rule, &p));
    p.slices = ceil_div(p.units.count, p.format.lanes);

    int64_t starts[END + 1];
    char *block;
    place_arrays(&p, starts);
    TRY(gpuspk_buffer_new(ctx, starts[END], 1, buffer));
    TRY(HOST_SCRATCH(ctx, starts[RECORDS], block));
    const packed_arrays on_host = arrays_in(block, starts);
    TRY(write_slices(ctx, &p, &on_host));
    if (p.blocks.slots)
        memcpy(on_host.slots, p.blocks.slots, (size_t)layer->inputs * sizeof *p.blocks.slots);
    TRY(gpuspk_copy_in(ctx, (*buffer)->data, GPUSPK_HOST, block, starts[RECORDS]));

    const packed_arrays placed = arrays_in((*buffer)->data, starts);
    *packed = (gpuspk_packed_layer){.first_step = placed.first_step,
                                    .indices = placed.indices,
                                    .weights = placed.weights,
                                    .targets = placed.targets,
                                    .biases = placed.biases,
                                    .slots = p.blocks.slots ? placed.slots : NULL,
                                    .bytes = starts[END],
                                    .inputs = layer->inputs,
                                    .outputs = layer->outputs,
                                    .slices = (int32_t)p.slices,
                                    .rule = packed->rule,
                                    .cap = packed->cap,
                                    .input_scale = p.blocks.input_scale,
                                    .weight_scale = p.blocks.weight_scale,
                                    .kernel = (int16_t)p.format.kernel,
                                    .prescaled = layer->prescaled};
    *format = p.format;
    return GPUSPK_OK;
}

/* The weights of a packed layer, in the order in which they are found. */
typedef struct {
    int32_t *inputs, *outputs;
    float *values;
    int64_t count;
} weight_list;

static void read_output(const packed_arrays *in, const gpuspk_layer_format *format, int32_t inputs,
                        int64_t at, weight_list *list) {
    const int64_t slice = at / format->unit / format->lanes, place = at % format->unit;
    const int lane = (int)(at / format->unit % format->lanes);
    for (int64_t step = in->first_step[slice]; step < in->first_step[slice + 1]; step++) {
        const int64_t index = packed_position(step, lane, format->lanes, format->index_run),
                      weight = packed_position(step, lane, format->lanes, format->weight_run);
        const int32_t input = format->index_bytes == 2 ? ((const uint16_t *)in->indices)[index]
                                                       : ((const int32_t *)in->indices)[index];
        if (input == inputs)
            continue;
        list->inputs[list->count] = input;
        list->outputs[list->count] = in->targets[at];
        list->values[list->count++] = in->weights[weight * format->unit + place];
    }
}

static gpuspk_status fetch_arrays(gpuspk_context *ctx, const gpuspk_packed_layer *packed,
                                  packed_arrays *arrays) {
    const char *base = (const char *)packed->first_step;
    const int64_t starts[END] = {[TARGETS] = (const char *)packed->targets - base,
                                 [BIASES] = (const char *)packed->biases - base,
                                 [INDICES] = (const char *)packed->indices - base,
                                 [WEIGHTS] = (const char *)packed->weights - base};
    char *block;
    TRY(gpuspk_on_host(ctx, base, packed->bytes, &block));
    *arrays = arrays_in(block, starts);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_unpack_layer(gpuspk_context *ctx, const gpuspk_packed_layer *packed,
                                  const gpuspk_layer_format *format, int64_t count,
                                  gpuspk_sparse **weights, gpuspk_buffer **biases) {
    packed_arrays in;
    weight_list list = {0};
    float *by_output;
    TRY(fetch_arrays(ctx, packed, &in));
    TRY(HOST_SCRATCH(ctx, count, list.inputs));
    TRY(HOST_SCRATCH(ctx, count, list.outputs));
    TRY(HOST_SCRATCH(ctx, count, list.values));
    TRY(HOST_SCRATCH(ctx, packed->outputs, by_output));
    for (int64_t at = 0; at < (int64_t)packed->slices * format->lanes * format->unit; at++)
        if (in.targets[at] >= 0) {
            by_output[in.targets[at]] = in.biases[at];
            read_output(&in, format, packed->inputs, at, &list);
        }
    gpuspk_sparse_arrays arrays = GPUSPK_SPARSE_ARRAYS_INIT;
    arrays.rows = packed->inputs;
    arrays.cols = packed->outputs;
    arrays.entries = count;
    arrays.row_index = list.inputs;
    arrays.col_index = list.outputs;
    arrays.values = list.values;
    TRY(gpuspk_sparse_build(ctx, &arrays, weights));
    gpuspk_sparse_forget_map(*weights);
    TRY(gpuspk_buffer_new(ctx, packed->outputs, sizeof *by_output, biases));
    return gpuspk_copy_in(ctx, (*biases)->data, GPUSPK_HOST, by_output,
                          packed->outputs * (int64_t)sizeof *by_output);
}
