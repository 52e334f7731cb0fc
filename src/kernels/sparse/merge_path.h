/* The merge-path partitioning of a CSR matrix, and the fix-up that follows a product with it
 * (Merrill and Garland, "Merge-based parallel sparse matrix-vector multiplication", 2016).
 *
 * The path lists each row's entries, and after them one more item for the row's end. It is cut into
 * partitions of 2^bits items, which are equal in work whatever the rows' lengths. A product stores
 * the rows that end in a partition. The entries after its last row end are summed into its
 * carry-out, which the fix-up adds to the row that they belong to, in a fixed order. Unlike in the
 * paper, the partitions are found once and kept in the matrix's plan. */
#ifndef GPUSPK_KERNELS_SPARSE_MERGE_PATH_H
#define GPUSPK_KERNELS_SPARSE_MERGE_PATH_H

#include "kernels/step.h"

typedef struct {
    int32_t row;  /* the row of its first item */
    int32_t base; /* its columns are base + short_columns, or -1 if they are not compressed */
} gpuspk_partition;

typedef struct {
    int bits;
    int64_t count, items;
    gpuspk_partition *partitions; /* count + 1; the last one's row is the number of rows */
    uint16_t *ends;               /* per row: how many entries of its partition precede its end */
    uint16_t *short_columns;      /* 16-bit columns; partition p's start at p << bits */
} gpuspk_merge_path;

typedef struct {
    int64_t first_entry;
    int32_t first_row, base;
    int rows, entries;
} partition_extent;

/* Where a partition begins, how many rows end in it, and how many entries it has. */
GPUSPK_INLINE partition_extent extent_of(const gpuspk_merge_path *path, int64_t number) {
    const gpuspk_partition partition = path->partitions[number];
    const int64_t first = number << path->bits;
    const int rows = path->partitions[number + 1].row - partition.row;
    const partition_extent extent = {first - partition.row, partition.row, partition.base, rows,
                                     (int)min64((int64_t)1 << path->bits, path->items - first) -
                                         rows};
    return extent;
}

/* Per partition, and once more for the end: finds its first row by the merge-path search. */
typedef struct {
    gpuspk_csr matrix;
    gpuspk_merge_path path;
} step_find_partitions;

GPUSPK_INLINE void find_partitions(const step_find_partitions *s, int64_t begin, int64_t end) {
    for (int64_t partition = begin; partition < end; partition++) {
        int64_t low = 0, high = s->matrix.rows;
        while (low < high) {
            const int64_t middle = low + (high - low) / 2;
            if (s->matrix.offsets[middle + 1] + middle < partition << s->path.bits)
                low = middle + 1;
            else
                high = middle;
        }
        s->path.partitions[partition].row = (int32_t)low;
        s->path.partitions[partition].base = -1;
    }
}

/* Per row: writes its element of `ends`, and keeps minus the length of the longest row that is not
 * short. */
enum { GPUSPK_SHORT_ROW = 512 };

typedef struct {
    gpuspk_csr matrix;
    gpuspk_merge_path path;
    int64_t *longest;
} step_mark_row_ends;

GPUSPK_INLINE void mark_row_ends(const step_mark_row_ends *s, int64_t begin, int64_t end) {
    int64_t longest = 0;
    for (int64_t row = begin; row < end; row++) {
        const int64_t entry = s->matrix.offsets[row + 1], partition = (entry + row) >> s->path.bits;
        s->path.ends[row] =
            (uint16_t)(entry + s->path.partitions[partition].row - (partition << s->path.bits));
        longest = max64(longest, entry - s->matrix.offsets[row]);
    }
    if (longest > GPUSPK_SHORT_ROW)
        min_atomically(s->longest, -longest);
}

/* A very long row has many carry-outs. They are summed as a tree with this many branches at each
 * level, so that no thread has to add them all. */
enum { GPUSPK_FIXUP_GROUP = 32 };

/* Whether `span` partitions from `first` on are an aligned group whose carry-outs all go to one
 * row. */
GPUSPK_INLINE bool is_fixup_group(const gpuspk_merge_path *path, int64_t first, int64_t span) {
    return (first & (span - 1)) == 0 && first + span <= path->count &&
           path->partitions[first + 1].row == path->partitions[first + span].row;
}

/* Per partition: keeps in found[0] minus the span of the longest fix-up group so far. With
 * `compress`, it also sets the base of a partition whose columns span fewer than 2^16, and counts
 * those partitions in found[1]. */
typedef struct {
    gpuspk_csr matrix;
    gpuspk_merge_path path;
    bool compress;
    int64_t *found;
} step_examine_partitions;

GPUSPK_INLINE void examine_partitions(const step_examine_partitions *s, int64_t begin,
                                      int64_t end) {
    int64_t compressed = 0;
    for (int64_t partition = begin; partition < end; partition++) {
        for (int64_t span = GPUSPK_FIXUP_GROUP; is_fixup_group(&s->path, partition, span);
             span *= GPUSPK_FIXUP_GROUP)
            min_atomically(&s->found[0], -span);
        if (!s->compress)
            continue;
        const partition_extent extent = extent_of(&s->path, partition);
        int64_t lowest = s->matrix.cols, highest = 0;
        for (int row = 0, from = 0; from < extent.entries && highest - lowest <= UINT16_MAX;
             row++) {
            const int to =
                row < extent.rows ? s->path.ends[extent.first_row + row] : extent.entries;
            if (from < to) {
                lowest = min64(lowest, s->matrix.columns[extent.first_entry + from]);
                highest = max64(highest, s->matrix.columns[extent.first_entry + to - 1]);
            }
            from = to;
        }
        if (extent.entries > 0 && highest - lowest <= UINT16_MAX) {
            s->path.partitions[partition].base = (int32_t)lowest;
            compressed++;
        }
    }
    if (compressed > 0)
        add_atomically(&s->found[1], compressed);
}

/* Per item of the path: writes the 16-bit column at that position, if its partition has a base. */
typedef step_find_partitions step_compress_columns;

GPUSPK_INLINE void compress_columns(const step_compress_columns *s, int64_t begin, int64_t end) {
    for (int64_t partition = begin >> s->path.bits; partition << s->path.bits < end; partition++) {
        const partition_extent extent = extent_of(&s->path, partition);
        const int64_t first = partition << s->path.bits;
        const int64_t stop = extent.base < 0 ? 0 : min64(end, first + extent.entries);
        for (int64_t i = max64(begin, first); i < stop; i++)
            s->path.short_columns[i] =
                (uint16_t)(s->matrix.columns[i - extent.first_row] - extent.base);
    }
}

/* y = alpha matrix x + beta y, where the rows of x and y have `width` consecutive elements, and
 * strides from 0 to below 2^32. */
typedef struct {
    gpuspk_csr matrix; /* its offsets are NULL, since the plan replaces them */
    int64_t width;
    double alpha, beta;
    const void *x;
    void *y;
    int64_t x_stride, y_stride;
    void *carry_outs; /* [partition][width] */
    void *hot_x;      /* NULL, or the elements of x at the columns of hot_columns.h, by rank */
    /* With a vector b, y is the residual r = b - matrix x. With `scales` too, it is the step of
     * Jacobi's method, x + alpha scales r. */
    const void *b, *scales;
} gpuspk_sparse_job;

GPUSPK_INLINE bool is_on_vectors(const gpuspk_sparse_job *job) {
    return job->width == 1 && job->x_stride == 1 && job->y_stride == 1;
}

/* Per `span` partitions and column: one level of the tree. If the partitions are a group, it sums
 * the carry-outs of its subgroups into the first. */
typedef struct {
    gpuspk_merge_path path;
    gpuspk_sparse_job job;
    int64_t span;
} step_sum_carry_outs;

GPUSPK_INLINE void sum_carry_outs(const step_sum_carry_outs *s, int64_t begin, int64_t end) {
    const int64_t width = s->job.width, stride = s->span / GPUSPK_FIXUP_GROUP * width;
    for (int64_t i = begin; i < end; i++) {
        const int64_t partition = i / width * s->span, first = partition * width + i % width;
        if (!is_fixup_group(&s->path, partition, s->span))
            continue;
        double sum = 0;
        for (int part = 0; part < GPUSPK_FIXUP_GROUP; part++)
            sum += load_real(s->job.carry_outs, s->job.matrix.dtype, first + part * stride);
        store_real(s->job.carry_outs, s->job.matrix.dtype, first, sum);
    }
}

/* Per partition and column: the fix-up. Of the partitions that carry out into one row, the first
 * adds all their carry-outs to y, taking one sum for each whole group. */
typedef struct {
    gpuspk_merge_path path;
    gpuspk_sparse_job job;
} step_fix_up_rows;

GPUSPK_INLINE void fix_up_rows(const step_fix_up_rows *s, int64_t begin, int64_t end) {
    const gpuspk_partition *partitions = s->path.partitions;
    const gpuspk_dtype dtype = s->job.matrix.dtype;
    for (int64_t i = begin; i < end; i++) {
        const int64_t first = i / s->job.width, column = i - first * s->job.width;
        const int32_t row = partitions[first + 1].row;
        if (row == s->job.matrix.rows || (first > 0 && partitions[first].row == row))
            continue;
        double sum = 0;
        for (int64_t partition = first, span; partitions[partition + 1].row == row;
             partition += span) {
            sum += load_real(s->job.carry_outs, dtype, partition * s->job.width + column);
            for (span = 1; is_fixup_group(&s->path, partition, span * GPUSPK_FIXUP_GROUP);)
                span *= GPUSPK_FIXUP_GROUP;
        }
        const int64_t at = row * s->job.y_stride + column;
        store_real(s->job.y, dtype, at, load_real(s->job.y, dtype, at) + s->job.alpha * sum);
    }
}

#endif
