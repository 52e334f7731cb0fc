/* The OpenMP backend's tuning constants, each with the processors on which it was measured. Those
 * marked "estimate" were chosen by reasoning, and no other value has been timed against them.
 * Numbers that follow from the count of vector registers stay beside their kernels. */
#ifndef GPUSPK_BACKEND_OMP_TUNING_H
#define GPUSPK_BACKEND_OMP_TUNING_H

/* A grain is the work that a thread must get before it is worth waking. All are estimates. */
enum {
    COPY_GRAIN = 1 << 20,        /* bytes */
    ELEMENT_GRAIN = 1 << 15,     /* elements of an assignment, expression or reduction */
    STEP_GRAIN = 1 << 13,        /* items of an element-wise step */
    SCAN_GRAIN = 1 << 16,        /* counts */
    SORT_GRAIN = 1 << 14,        /* keys */
    RESIDUAL_GRAIN = 1 << 18,    /* elements of a dense matrix */
    SPARSE_GRAIN = 1 << 14,      /* multiply-adds of a sparse product */
    PANEL_GRAIN = 1 << 15,       /* a network's weights times its panels of rows */
    SPLIT_LAYER_GRAIN = 1 << 13, /* weights of a layer whose outputs the threads share */
    DENSE_LAYER_GRAIN = 1 << 17, /* multiply-adds */
    SPARSE_ROW_GRAIN = 32,       /* sparse input rows of a network */
    RAY_GRAIN = 1 << 9,          /* rays to trace */
    BENT_RAY_GRAIN = 1 << 5,     /* bent rays to trace or to sum along */
    RAY_VALUE_GRAIN = 1 << 13,   /* rays' values to scale */
    VOLUME_GRAIN = 1 << 16,      /* cells of a volume to copy or sum */
    BUNDLE_GRAIN = 16,           /* tiles of template scores */
    LIVE_GRAIN = 256,            /* templates whose live scores are extended */
    PEAK_GRAIN = 16,             /* cells of scores in which to pick peaks */
    SAMPLE_GRAIN = 1 << 8,       /* samples of all channels to reference */
};

/* Batches of dense products, in multiply-adds. All are estimates. */
enum {
    DENSE_BATCH_GRAIN = 1 << 19,
    BLAS_CALL_COST = 1 << 11,
    SMALL_GEMM =
        1 << 18, /* the largest products that our threads share out, rather than the BLAS's */
    SMALL_GEMV = 1 << 13,
};

/* The solvers' passes. Both are estimates. */
enum {
    PASS_CHUNK = 1 << 12, /* elements that are summed apart; another value changes results' bits */
    PASS_GRAIN = 4,       /* chunks */
};

/* Multigrid's set-up. Both are estimates. */
enum {
    PARTIAL_COLUMNS = 1 << 11, /* of a row of R A that are summed at a time; it affects bits */
    GALERKIN_PARTS_PER_WORKER = 64,
};

/* Transposed assignment. Measured on Zen 4, Zen 5, Sapphire Rapids and Emerald Rapids, in f32 at
 * orders from 8,192 to 16,384. */
enum {
    /* A tile that is filled and then written out. A quarter and a half of this are slower on the
     * Zen 5, and twice this is no faster. Expressions use it too. */
    STAGING_BYTES = 1 << 20,
    /* The tile for operators other than a copy, in rows and in bytes of a row. */
    COMBINE_TILE_ROWS = 512,
    COMBINE_TILE_ROW_BYTES = 1024,
    /* A copy's tile. The tall one wins on the Xeons, whose second-level cache has LARGE_L2_BYTES,
     * and the short one on the Zen 5, whose cache has half of that. */
    TALL_TILE_ROWS = 1024,
    SHORT_TILE_ROWS = 256,
    COPY_TILE_ROW_BYTES = 512,
    LARGE_L2_BYTES = 2 << 20,
    /* The block over which such a tile moves. Lines read past a tile's edge serve the next tile. */
    SWEPT_BYTES = 1 << 24,
    /* How many cache lines ahead a transposition prefetches. */
    LINES_AHEAD = 128,
};

/* Other element-wise work. All are estimates. */
enum {
    ASSIGN_BLOCK_ELEMENTS = 1 << 16,
    /* A destination with this many bytes, in rows of this many elements, is written past the
     * cache, in which it would not stay anyway. */
    STREAMED_COPY_BYTES = 1 << 24,
    STREAMED_ROW_ELEMENTS = 256,
    ROWS_AHEAD = 4,      /* how early a short row of the destination is prefetched */
    COMBINE_STREAMS = 3, /* parts of an array that one core reads side by side */
    EXPR_BLOCK_ELEMENTS = 1 << 14,
    /* The elements that the interpreter takes at once, few enough for the first-level cache. */
    EXPR_CHUNK = 512,
    EXPR_WIDE_CHUNK = 256,
    /* A reduction's pieces along and across the contiguous axis, and the partial results within
     * one. They fix the order of the sums, so another value gives other last bits. */
    ALONG_PIECE = 1 << 15,
    ACROSS_PIECE = 1 << 9,
    REDUCTION_FOLD = 32,
    MOST_DIGIT_BITS = 11, /* of a pass of the radix sort */
};

/* Dense algebra. */
enum {
    /* The largest LU that one thread prepares when the BLAS has threads of its own. Measured on 16
     * Sapphire Rapids cores with OpenBLAS: one thread wins at order 2,048 and loses at 4,096. */
    LARGEST_SERIAL_LU = 3072,
    /* The rest are estimates. */
    MOST_UNBLOCKED_COLUMNS = 4,         /* to which Householder reflectors are applied singly */
    CONVERTED_PANEL_ELEMENTS = 1 << 16, /* that are widened to f64 at a time, within the cache */
    RESIDUAL_ROWS_TOGETHER = 4,         /* or columns, that a residual reads side by side */
};

/* Sparse products. All are estimates. */
enum {
    GPUSPK_CPU_PARTITION_BITS = 11,   /* log2 of a merge path partition's length */
    SPARSE_QUEUE_WORK = 1 << 19,      /* multiply-adds that a thread takes from the queue at once */
    PRODUCT_PARTS_PER_WORKER = 512,   /* of the rows of sparse times sparse */
    CACHED_PRODUCT_COLUMNS = 1 << 16, /* up to which its accumulator stays in the cache */
    STREAMED_PRODUCT_BYTES = 1 << 25, /* a dense result that is written past the cache */
    ENTRIES_AHEAD = 12,               /* how early a row of the dense operand is prefetched */
    DIAGONALS_AHEAD = 16,             /* how early a slice's values are prefetched */
};

/* Networks. All are estimates. */
enum {
    MOST_SINGLE_ROWS = 2, /* that run one by one, rather than as a panel */
    SLICES_AT_ONCE = 8,   /* of a split layer, that a thread takes at a time */
    /* Smaller layers and batches never run dense. */
    LEAST_DENSE_WEIGHTS = 1 << 14,
    LEAST_DENSE_TERMS = 1 << 18,
};

/* The share of nonzero weights from which a layer runs dense: on many rows, grouped or scattered,
 * and on one row. Checked on the Zen 5 with scattered weights, where they lie somewhat below the
 * break-even. The value for grouped weights is an estimate. */
#define DENSE_FROM_GROUPED 0.65
#define DENSE_FROM_SCATTERED 0.3
#define DENSE_FROM_ONE_ROW 0.45

/* Layers of compressed tiles. A task has up to so many rows, and with BLAS so many tiles along the
 * outputs. All are estimates. */
enum { TILE_TASK_ROWS = 16, TILE_BLAS_ROWS = 1024, TILE_BLAS_DOWN = 8 };

/* Below this share of nonzero weights, the sparse format takes less memory than tiles. */
#define LEAST_TILE_DENSITY (1.0 / 32)

/* The time of a row by each method, where the kernel for rows takes 1. The expansion is paid once
 * for all rows. Fitted on the Zen 5 with AVX-512. */
#define TILE_PANEL_COST 0.12
#define TILE_PANEL_COST_PER_WEIGHT 0.95
#define TILE_BLAS_COST 0.55
#define TILE_EXPANSION_COST 12.0
#define TILE_ROWS_WIN_UP_TO 0.65

/* Rays and spikes. All are estimates. */
enum {
    TRACED_SLABS = 32,        /* of a ray, that are traced before their cells are visited */
    CHORDS_AHEAD = 12,        /* how early backprojection prefetches a ray */
    GPUSPK_SCORE_TILE = 1024, /* positions that are scored together */
    GPUSPK_UPDATE_CELLS = 64, /* cells of scores that are brought up to date together */
    GPUSPK_FILTER_STRIP = 64, /* channels that are filtered together */
    SETTLINGS_IN_A_CHUNK = 8, /* a filtered chunk's length, in settling times; it affects bits */
};

/* Bent rays: the nodes for which each thread solves before the rays are traced, and the most
 * integers in the threads' copies of a backprojection. Both only limit memory. */
enum { FRONT_NODES = 1 << 22, MOST_SUMS = 1 << 27 };

#endif
