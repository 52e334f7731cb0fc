/* The plan of a transposed product with rays.
 *
 * The grid is cut into bricks that fit fast memory. Each has the list of the rays' passages through
 * it, sorted by length. A slab of a ray belongs to the brick in which the ray enters the slab, and
 * under the exact model a halo of one cell takes what leaves that brick. The lists are cut into
 * shares of equal work, and a share into a part for each of its bricks. Parts are summed apart, and
 * a cell then adds those that hold it. */
#ifndef GPUSPK_COMMON_BRICKS_H
#define GPUSPK_COMMON_BRICKS_H

#include "common/portable.h"

typedef struct __attribute__((aligned(8))) {
    int32_t ray;           /* among the sorted ones */
    uint16_t first, count; /* slabs */
} gpuspk_passage;

typedef struct {
    int64_t begin, end; /* passages */
    int32_t corner[3];  /* the cell that is its first word */
} gpuspk_part;

/* Axes are in x, y, z order. */
typedef struct {
    int32_t sides[3], across[3]; /* a brick's cells, and the grid's bricks */
    int32_t halo[3], pitches[3], words;
    int32_t shares, part_count;
    gpuspk_passage *passages;
    gpuspk_part *parts;
    int32_t *share_parts, *brick_parts; /* the first of each, and then their number */
} gpuspk_bricks;

/* The bricks of one axis that hold a cell, halo included: from *low to *high. */
GPUSPK_INLINE void bricks_around(const gpuspk_bricks *b, int axis, int32_t cell, int32_t *low,
                                 int32_t *high) {
    const int32_t own = (int32_t)((uint32_t)cell / (uint32_t)b->sides[axis]),
                  within = cell - own * b->sides[axis];
    *low = own - (own > 0 && within < b->halo[axis]);
    *high = own + (own + 1 < b->across[axis] && within + b->halo[axis] >= b->sides[axis]);
}

/* A cell's offset among the words of a brick, on one axis. */
GPUSPK_INLINE int32_t offset_in_brick(const gpuspk_bricks *b, int axis, int32_t brick,
                                      int32_t cell) {
    return (cell - brick * b->sides[axis] + b->halo[axis]) * b->pitches[axis];
}

#endif
