/* Finding the ends of rays that are at one place. A sensor that is listed twice may have been
 * rounded or surveyed differently each time. */
#include "frontend/tomography/job.h"
#include "frontend/tomography/numbering.h"

/* Coordinates are counted in steps of this share of the survey's size. Ends that are within NEAR
 * steps of each other on each axis are one sensor, unless others are about as close. */
#define STEP 3e-5
enum { NEAR = 32, BITS = 20 };

#define CROWDED UINT64_MAX

typedef struct {
    int32_t low[3], high[3];
} box;

static int32_t coordinate_of(uint64_t place, int axis) {
    return (int32_t)(place >> BITS * axis & ((1U << BITS) - 1));
}

static uint64_t pack(const int32_t at[3]) {
    return (uint64_t)at[2] << 2 * BITS | (uint64_t)at[1] << BITS | (uint64_t)at[0];
}

/* The odd offset keeps round coordinates away from the edges between steps. */
static void count_steps(const gpuspk_job *job, uint64_t *places) {
    const gpuspk_bounds *b = &job->bounds;
    double size = 0;
    for (int axis = 0; axis < job->survey.ndim; axis++)
        size = fmax(size, b->high[axis] - b->low[axis]);
    for (int64_t i = 0; i < 2 * job->pick_count; i++) {
        const double *point = ray_end(&job->survey, job->picks[i / 2].ray, (int)(i % 2));
        for (int axis = 0; axis < job->survey.ndim; axis++)
            places[i] =
                places[i] << BITS | (uint64_t)((point[axis] - b->low[axis]) / size / STEP + 0.4142);
    }
}

/* Space is cut into blocks of NEAR steps, which count from 1 so that each has neighbours. */
static gpuspk_key block_of(uint64_t place) {
    int32_t at[3];
    for (int axis = 0; axis < 3; axis++)
        at[axis] = coordinate_of(place, axis) / NEAR + 1;
    return (gpuspk_key){pack(at), 0};
}

/* Gives whether the widened box is still small enough for one sensor. */
static bool widen(box *b, const box *other) {
    bool small = true;
    for (int axis = 0; axis < 3; axis++) {
        b->low[axis] = (int32_t)min64(b->low[axis], other->low[axis]);
        b->high[axis] = (int32_t)max64(b->high[axis], other->high[axis]);
        small &= b->high[axis] - b->low[axis] <= NEAR;
    }
    return small;
}

/* Gives a block the low corner of the ends in and around it. If those are several sensors, it and
 * its neighbours are marked as CROWDED. */
static void share_place(const gpuspk_numbering *blocks, const box *boxes, int64_t block,
                        uint64_t *shared) {
    enum { AROUND = 27 };
    int32_t near[AROUND], count = 0;
    box all = boxes[block];
    bool small = true;
    for (int k = 0; k < AROUND; k++) {
        int32_t at[] = {k % 3 - 1, k / 3 % 3 - 1, k / 9 - 1};
        for (int axis = 0; axis < 3; axis++)
            at[axis] += coordinate_of(blocks->keys[block].high, axis);
        near[count] = gpuspk_find_number(blocks, (gpuspk_key){pack(at), 0});
        if (near[count] >= 0)
            small = widen(&all, &boxes[near[count++]]);
    }
    for (int k = 0; k < count && !small; k++)
        shared[near[k]] = CROWDED;
    if (shared[block] != CROWDED)
        shared[block] = pack(all.low);
}

gpuspk_status gpuspk_find_places(gpuspk_job *job, uint64_t *places) {
    const gpuspk_object *mark = job->ctx->temporaries;
    const int64_t ends = 2 * job->pick_count;
    gpuspk_numbering blocks;
    int32_t *numbers;
    uint64_t *shared;
    box *boxes;
    count_steps(job, places);
    TRY(gpuspk_start_numbering(job->ctx, ends, &blocks));
    TRY(HOST_SCRATCH(job->ctx, ends, numbers));
    for (int64_t i = 0; i < ends; i++)
        numbers[i] = gpuspk_number_of(&blocks, block_of(places[i]));
    TRY(HOST_SCRATCH(job->ctx, blocks.count, boxes));
    TRY(HOST_SCRATCH(job->ctx, blocks.count, shared));
    for (int64_t block = 0; block < blocks.count; block++)
        boxes[block] = (box){{INT32_MAX, INT32_MAX, INT32_MAX}, {0, 0, 0}};
    for (int64_t i = 0; i < ends; i++) {
        box point;
        for (int axis = 0; axis < 3; axis++)
            point.low[axis] = point.high[axis] = coordinate_of(places[i], axis);
        widen(&boxes[numbers[i]], &point);
    }
    for (int64_t block = 0; block < blocks.count; block++)
        share_place(&blocks, boxes, block, shared);
    for (int64_t i = 0; i < ends; i++)
        places[i] = shared[numbers[i]] == CROWDED ? places[i] : shared[numbers[i]];
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}
