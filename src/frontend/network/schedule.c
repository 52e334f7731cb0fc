/* Ordering each lane's inputs to avoid bank conflicts in the GPU's shared memory.
 *
 * The schedule is greedy. At every step each lane takes an input from the bank that is least used
 * in that step and, among those, from the one with most inputs waiting. A lane with steps to spare
 * takes padding rather than cause a conflict. */
#include "frontend/network/packing.h"

#include <string.h>

enum { MOST_BANKS = 32 };

/* A lane's waiting inputs, as one linked list per bank. */
typedef struct {
    int32_t first[MOST_BANKS], *next;
    uint32_t banks_waiting;
    int64_t waiting;
    int32_t *order;
} lane_queue;

static void fill_queue(const gpuspk_slice_schedule *slice, int lane, int banks, lane_queue *queue,
                       int64_t *bank_load) {
    *queue = (lane_queue){.next = slice->links + lane * slice->steps,
                          .waiting = slice->lengths[lane],
                          .order = slice->order + lane * slice->steps};
    memset(queue->first, -1, sizeof queue->first);
    for (int32_t i = (int32_t)queue->waiting - 1; i >= 0; i--) {
        const int bank = slice->sources[lane][i] & (banks - 1);
        queue->next[i] = queue->first[bank];
        queue->first[bank] = i;
        queue->banks_waiting |= 1U << bank;
        bank_load[bank]++;
    }
}

/* used[k] has the banks that more than k lanes read in this step. */
static int32_t take_input(lane_queue *queue, int64_t steps_left, uint32_t *used,
                          int64_t *bank_load) {
    int level = 0;
    while (queue->waiting > 0 && !(queue->banks_waiting & ~used[level]))
        level++;
    if (queue->waiting == 0 || (level > 0 && queue->waiting < steps_left))
        return -1;
    uint32_t open = queue->banks_waiting & ~used[level];
    int best = __builtin_ctz(open);
    while ((open &= open - 1) != 0)
        if (bank_load[__builtin_ctz(open)] > bank_load[best])
            best = __builtin_ctz(open);
    const int32_t taken = queue->first[best];
    queue->first[best] = queue->next[taken];
    if (queue->first[best] < 0)
        queue->banks_waiting &= ~(1U << best);
    queue->waiting--;
    bank_load[best]--;
    used[level] |= 1U << best;
    return taken;
}

static void schedule_set(const gpuspk_layer_format *format, gpuspk_slice_schedule *slice,
                         int first_lane) {
    const int banks = format->banks;
    lane_queue queues[MOST_BANKS];
    int64_t bank_load[MOST_BANKS] = {0};
    for (int i = 0; i < banks; i++)
        fill_queue(slice, first_lane + i * format->bank_stride, banks, &queues[i], bank_load);
    for (int64_t step = 0; step < slice->steps; step++) {
        uint32_t used[MOST_BANKS + 1] = {0};
        for (int i = 0; i < banks; i++) {
            /* lanes take turns to go first */
            lane_queue *queue = &queues[(i + step) & (banks - 1)];
            queue->order[step] = take_input(queue, slice->steps - step, used, bank_load);
        }
    }
}

/* The inputs that the lane's partner has too, then the others, then padding. */
static void common_inputs_first(gpuspk_slice_schedule *slice, int lane) {
    int32_t *order = slice->order + lane * slice->steps, *others = slice->links;
    const int32_t *partner = slice->partner_sources[lane],
                  *end = partner + slice->partner_lengths[lane];
    int64_t common = 0, rest = 0;
    for (int32_t i = 0; i < slice->lengths[lane]; i++) {
        while (partner < end && *partner < slice->sources[lane][i])
            partner++;
        if (partner < end && *partner == slice->sources[lane][i])
            order[common++] = i;
        else
            others[rest++] = i;
    }
    for (int64_t step = common; step < slice->steps; step++)
        order[step] = step - common < rest ? others[step - common] : -1;
}

static void in_order_of_slots(gpuspk_slice_schedule *slice, int lane) {
    int32_t *order = slice->order + lane * slice->steps;
    const int32_t *sources = slice->sources[lane];
    for (int32_t i = 0; i < slice->steps; i++) {
        const bool real = i < slice->lengths[lane];
        int32_t at = i;
        for (; real && at > 0 && slice->slots[sources[order[at - 1]]] > slice->slots[sources[i]];
             at--)
            order[at] = order[at - 1];
        order[at] = real ? i : -1;
    }
}

void gpuspk_schedule_slice(const gpuspk_layer_format *format, gpuspk_slice_schedule *slice) {
    for (int lane = 0; lane < format->lanes; lane++) {
        if (slice->slots)
            in_order_of_slots(slice, lane);
        else if (format->banks <= 1)
            common_inputs_first(slice, lane);
        else if (lane % (format->banks * format->bank_stride) < format->bank_stride)
            schedule_set(format, slice, lane);
    }
}
