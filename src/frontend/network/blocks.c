/* Finding the order of inputs in which a layer consists of dense blocks. */
#include "frontend/network/packing.h"

#include <math.h>

/* A kernel for blocks splits each factor in two. Between these bounds the smaller part of a weight
 * is no subnormal number, and what a subnormal input loses changes a sum by less than 2^-94. */
#define LEAST_WEIGHT 0x1p-100F
#define LARGEST_WEIGHT 0x1p32F

static bool has_full_groups(const gpuspk_host_layer *layer, const gpuspk_units *groups) {
    bool full = groups->count * GPUSPK_GROUP == layer->outputs && layer->inputs % GPUSPK_BLOCK == 0;
    for (int32_t output = 0; full && output < layer->outputs; output++)
        full = fan_in(layer, output) == GPUSPK_BLOCK_FAN_IN;
    return full;
}

/* The largest magnitude of a weight, or NaN if a weight or a bias is out of bounds. */
static float largest_weight(const gpuspk_host_layer *layer) {
    float largest = 0;
    bool moderate = true;
    for (int64_t i = 0; i < layer->offsets[layer->outputs]; i++) {
        const float size = fabsf(layer->weights[i]);
        moderate &= size == 0 || size >= LEAST_WEIGHT;
        largest = size > largest ? size : largest;
    }
    for (int32_t output = 0; output < layer->outputs; output++)
        moderate &= fabsf(layer->biases[output]) <= LARGEST_WEIGHT;
    return moderate && largest <= LARGEST_WEIGHT ? largest : NAN;
}

/* Takes a bound to between 2^14 and 2^15. */
static float scale_for(float bound) {
    return ldexpf(1, 14 - ilogbf(bound));
}

static bool is_ordinary(float size) {
    return size >= 0x1p-30F && size <= 0x1p15F;
}

/* Inputs that the layer before has capped fit the range of f16. Its underflow then changes a sum by
 * at most 2^-32 of the cap times the largest weight. That must be less than the rounding of each
 * bias. */
static void choose_scales(const gpuspk_host_layer *layer, const gpuspk_packed_layer *before,
                          float largest, gpuspk_blocks *blocks) {
    bool fits = before &&
                (before->rule == GPUSPK_RULE_CLIP || before->rule == GPUSPK_RULE_CHALLENGE) &&
                is_ordinary(before->cap) && is_ordinary(largest);
    for (int32_t output = 0; fits && output < layer->outputs; output++)
        fits = 0x1p-32F * before->cap * largest <= 0x1p-24F * fabsf(layer->biases[output]);
    blocks->input_scale = fits ? scale_for(before->cap) : 0;
    blocks->weight_scale = fits ? scale_for(largest) : 0;
}

/* Inputs that the same groups use. Class 0 has those that none uses. */
typedef struct {
    int64_t split_by; /* the last group to use some of them, counted from 1 */
    int32_t part;     /* the class that those went to */
    int32_t size, placed, first_slot;
} input_class;

static const int32_t *inputs_of(const gpuspk_host_layer *layer, const gpuspk_units *groups,
                                int64_t group) {
    return layer->sources + layer->offsets[groups->members[group * GPUSPK_GROUP]];
}

/* Partition refinement: each group splits every class into the inputs that it uses and the rest. */
static void classify(const gpuspk_host_layer *layer, const gpuspk_units *groups,
                     input_class *classes, int32_t *class_of) {
    int32_t count = 1;
    classes[0].size = layer->inputs;
    for (int64_t group = 0; group < groups->count; group++)
        for (int i = 0; i < GPUSPK_BLOCK_FAN_IN; i++) {
            const int32_t input = inputs_of(layer, groups, group)[i];
            input_class *old = &classes[class_of[input]];
            if (old->split_by != group + 1) {
                old->split_by = group + 1;
                old->part = count++;
            }
            old->size--;
            classes[class_of[input] = old->part].size++;
        }
}

static int32_t take_slot(input_class *class, int32_t *taken) {
    if (class->placed == 0) {
        class->first_slot = *taken;
        *taken += class->size;
    }
    return class->first_slot + class->placed++;
}

/* Gives the classes their slots in the order in which the groups first use them. */
static void give_slots(const gpuspk_host_layer *layer, const gpuspk_units *groups,
                       input_class *classes, const int32_t *class_of, int32_t *slots) {
    int32_t taken = 0;
    for (int32_t input = 0; input < layer->inputs; input++)
        classes[class_of[input]].placed = 0;
    for (int64_t group = 0; group < groups->count; group++)
        for (int i = 0; i < GPUSPK_BLOCK_FAN_IN; i++) {
            const int32_t input = inputs_of(layer, groups, group)[i];
            input_class *class = &classes[class_of[input]];
            if (class->placed < class->size)
                slots[input] = take_slot(class, &taken);
        }
    for (int32_t input = 0; input < layer->inputs; input++)
        if (class_of[input] == 0)
            slots[input] = take_slot(classes, &taken);
}

/* The activations that are written to another span or read from one. `arriving` has the inputs in
 * the order in which they are computed, or is NULL. */
static int64_t count_crossings(const gpuspk_host_layer *layer, const gpuspk_units *groups,
                               const int32_t *slots, const int32_t *arriving) {
    int64_t crossings = 0;
    for (int32_t i = 0; i < layer->inputs; i++)
        crossings += slots[arriving ? arriving[i] : i] / GPUSPK_BLOCK_SPAN != i / GPUSPK_BLOCK_SPAN;
    for (int64_t group = 0; group < groups->count; group++)
        for (int i = 0; i < GPUSPK_BLOCK_FAN_IN; i++)
            crossings += slots[inputs_of(layer, groups, group)[i]] / GPUSPK_BLOCK_SPAN !=
                         group * GPUSPK_GROUP / GPUSPK_BLOCK_SPAN;
    return crossings;
}

gpuspk_status gpuspk_find_blocks(gpuspk_context *ctx, const gpuspk_host_layer *layer,
                                 const gpuspk_packed_layer *before, const gpuspk_units *unsorted,
                                 gpuspk_units *groups, gpuspk_blocks *blocks) {
    *blocks = (gpuspk_blocks){0};
    const float largest = has_full_groups(layer, groups) ? largest_weight(layer) : NAN;
    if (isnan(largest))
        return GPUSPK_OK;
    input_class *classes;
    int32_t *class_of, *other_slots, *arriving = NULL;
    TRY(HOST_SCRATCH(ctx, groups->count * GPUSPK_BLOCK_FAN_IN + 1, classes));
    TRY(HOST_SCRATCH(ctx, layer->inputs, class_of));
    classify(layer, groups, classes, class_of);
    for (int32_t input = 0; input < layer->inputs; input++)
        if (classes[class_of[input]].size % GPUSPK_BLOCK != 0)
            return GPUSPK_OK;
    choose_scales(layer, before, largest, blocks);
    TRY(HOST_SCRATCH(ctx, layer->inputs, blocks->slots));
    give_slots(layer, groups, classes, class_of, blocks->slots);
    if (max64(layer->inputs, layer->outputs) <= GPUSPK_BLOCK_SPAN)
        return GPUSPK_OK;
    TRY(HOST_SCRATCH(ctx, layer->inputs, other_slots));
    if (before && before->slots)
        TRY(gpuspk_on_host(ctx, before->targets, layer->inputs * (int64_t)sizeof *arriving,
                           &arriving));
    give_slots(layer, unsorted, classes, class_of, other_slots);
    if (count_crossings(layer, unsorted, other_slots, arriving) <
        count_crossings(layer, groups, blocks->slots, arriving)) {
        *groups = *unsorted;
        blocks->slots = other_slots;
    }
    return GPUSPK_OK;
}
