/* The CUDA backend's tuning constants: the numbers that trade one kind of speed for another. Those
 * that a kernel's logic or accuracy fixes stand beside that kernel.
 *
 * Measurements were made with CUDA 13.0 on an H100 80GB HBM3, unless they name an H200.
 * "Timed" means that the kernel was timed with these values on the named case of gpuspk-bench,
 * but that no comparison with other values is on record. "Compared" means that one is.
 *
 * NVRTC reads this file too, so it includes nothing. */
#ifndef GPUSPK_BACKEND_CUDA_TUNING_H
#define GPUSPK_BACKEND_CUDA_TUNING_H

/* Uploads pass through a ring of pinned buffers. Not measured. */
namespace tuning::staging {
enum { STAGING_SLOTS = 4, SLOT_BYTES = 4 << 20 };
}

/* The steps of conversions and plans. A step whose threads walk rows of LONG_ROW entries or more
 * keeps WALKING_BLOCKS on a multiprocessor. That was compared with 1, 4 and no limit in multigrid's
 * set-up for elasticity, on an H200. The other two are not measured. */
namespace tuning::steps {
enum { STEP_THREADS = 256, LONG_ROW = 24, WALKING_BLOCKS = 2 };
}

/* Assignment and expressions, timed with `assign` on matrices of 16384 and 10001 squared. */
namespace tuning::walk {
/* A thread has WALK_DEPTH elements, or WALK_PACKS vectors of them, in flight. */
enum { WALK_THREADS = 256, WALK_DEPTH = 4, WALK_PACKS = 2 };

/* Blocks of a transposing assignment on a multiprocessor. Few blocks leave a thread the registers
 * for all its loads. Compared with no bound on A += B' at 10001. */
enum { TRANSPOSING_BLOCKS = 3 };

/* A tile's side. An expression takes the large one if its transposed operands, and all its inputs,
 * have at most so many bytes per element. Compared with the medium one on A += 2*exp(-B'*B')*C. */
enum { LARGE_SIDE = 64, MEDIUM_SIDE = 32, SMALL_SIDE = 16 };
enum { LARGE_SIDE_TRANSPOSED_BYTES = 8, LARGE_SIDE_INPUT_BYTES = 12 };
} // namespace tuning::walk

/* The elements that a warp reduces along memory, the partial results that it merges, and the
 * elements that a thread reduces across memory. Timed with `assign` on the sums of all elements and
 * of columns. */
namespace tuning::reduce {
enum { THREADS = 256, ALONG_PIECE = 4096, PARTIAL_PIECE = 256, ACROSS_PIECE = 128 };
}

/* The elements of an f32 matrix that are widened at a time for a residual. Not measured. */
namespace tuning::dense {
enum { PANEL_ELEMENTS = 1 << 22 };
}

/* Sparse times dense, timed with `sparse` on stencils, R-MAT 22, a mesh and five real patterns. */
namespace tuning::merge_path {
enum { PARTITION_WARPS = 4, SLICE_THREADS = 256 };

/* Blocks on a multiprocessor: for a vector, for several columns, and for a matrix of diagonals. */
enum { VECTOR_BLOCKS_F32 = 12, VECTOR_BLOCKS_F64 = 8, COLUMN_BLOCKS = 8 };
enum { SLICE_BLOCKS_F32 = 8, SLICE_BLOCKS_F64 = 5 };

/* The most used elements of x take up to MOST_HOT_BYTES of shared memory, and leave CACHE_BYTES of
 * it to the L1 cache. Compared with keeping none on R-MAT 22. */
enum { HOT_WARPS = 32, MOST_HOT_BYTES = 128 << 10, CACHE_BYTES = 32 << 10 };
} // namespace tuning::merge_path

/* Teams of lanes to the rows of CSR. A lane gets about PER_LANE entries, unless there are under
 * FEW_ENTRIES for each multiprocessor. PER_LANE was compared with 4 in multigrid's cycle on an
 * H200. SMALL_MATRIX is an estimate of where a second launch stops mattering. */
namespace tuning::rows {
enum { THREADS = 256, BLOCKS = 6, AT_ONCE = 4, PER_LANE = 8, LONG_ROW_PER_LANE = 24 };
enum { FEW_ENTRIES = 4096, SMALL_MATRIX = 1 << 20 };
} // namespace tuning::rows

/* Jagged diagonals, compared with 6 and 8 at once on two real patterns and uniform rows, on an
 * H200. FEWEST_ROWS is an estimate of what fills the device with a lane to each row. */
namespace tuning::jagged {
enum { THREADS = 128, AT_ONCE_F32 = 4, AT_ONCE_F64 = 4, BLOCKS_F32 = 16, BLOCKS_F64 = 12 };
enum { FEWEST_ROWS = 1 << 16 };
} // namespace tuning::jagged

/* Sparse times sparse, timed with `sparse` on A A for two stencils and R-MAT 16 and 18. */
namespace tuning::product {
/* One thread merges a row with up to so many entries of a, and so many terms. A warp's rows
 * leave through shared memory if they have at most
 * STAGED_ENTRIES. Compared with direct stores and with hashing on the 7-point stencil. */
enum { MERGE_THREADS = 128, MERGED_ENTRIES = 8, MERGED_TERMS = 128, STAGED_ENTRIES = 832 };

/* A team's table has so many slots for each of its lanes, and the team takes a row of a with up to
 * so many entries for each. */
enum { FEWEST_SLOTS_PER_LANE = 8, MOST_SLOTS_PER_LANE = 16, HASHED_ENTRIES_PER_LANE = 32 };
enum { HASH_THREADS = 128, CLASS_THREADS = 256 };

/* The most terms, and the threads, of each size of the sorting kernel. */
enum { SORT_FEW = 256, SORT_SOME = 1024, SORT_MANY = 4096 };
enum { FEW_THREADS = 32, SOME_THREADS = 128, MANY_THREADS = 256 };

/* A bitmap beats sorting up to so many columns per term. Rows of HEAVIEST_TERMS start first. */
enum { BITMAP_COLUMNS_PER_TERM = 128, HEAVIEST_TERMS = 1 << 17 };
} // namespace tuning::product

/* The bitmap's words and the sums' bytes. With its static arrays the kernel just fits in 64 KB. */
namespace tuning::bitmap {
enum { THREADS = 256, AT_ONCE = 4, MOST_WORDS = 4096, SUM_BYTES = 24 << 10 };
}

/* The solvers' passes. In f64 a thread needs more registers, so fewer blocks run at once. The host
 * enqueues ITERATIONS_PER_SYNC iterations between its tests for convergence. Not measured with the
 * present kernels; the values are from timing CG with `sparse` on the 7-point stencil. */
namespace tuning::solver {
enum { THREADS = 512, BLOCKS_PER_MULTIPROCESSOR = 4, F64_BLOCKS = 2, ITERATIONS_PER_SYNC = 8 };
/* CG with Jacobi beats multigrid on Poisson's problem at 1.8 M entries, and loses at 6.9 M. */
enum { FEW_ENTRIES = 3000000 };
/* A product within CG's pass wins at 0.22 M entries of the same, and ties at 0.76 M, on an H200. */
enum { LAUNCH_BOUND_ENTRIES = 500000 };
} // namespace tuning::solver

/* ILU's triangular solves. Enough threads run for LEVELS_AHEAD levels of the mean size. Compared
 * with 3 and 24 on grids of a million unknowns in 2-D and 3-D, on an H200. */
namespace tuning::substitution {
enum { THREADS = 64, BLOCKS = 16, AT_ONCE = 4, LEVELS_AHEAD = 8 };
}

/* Networks, timed with `network` on 60,000 inputs and 1024 to 65536 neurons. */
namespace tuning::network {
/* A chain has up to CHAIN_LAYERS layers, and prefetches weights LAYERS_AHEAD before their use. */
enum { CHAIN_LAYERS = 32, LAYERS_AHEAD = 3 };

/* Compared with 16 rows on 1024 x 120 with a random pattern. */
enum { MOST_CHAIN_ROWS = 32 };

/* Layers up to this width run in a chain on every GPU, on fewer rows where they must. Timed within
 * 64 KB of shared memory on an H200. The chains for 99 KB are not measured. */
enum { ALWAYS_CHAINED_WIDTH = 1024 };

/* Single layers drop dead rows after each of the first few, when most die, and then less often. */
enum { EAGER_LAYERS = 16, LAYERS_PER_DROP = 8 };

/* The few rows that live long must still fill the device, so a batch is as large as these allow. */
enum { MOST_BATCH_ROWS = 1 << 18, BATCHES_IN_MEMORY = 8 };
} // namespace tuning::network

/* Layers of blocks, timed with `network` on 1024 to 16384 neurons on an H200. */
namespace tuning::block_chain {
/* Dead rows are dropped first after this many layers, and from the second number on each time the
 * depth has doubled. A row's way through main memory costs as much as two layers. */
enum { FIRST_BLOCK_CHECKPOINT = 3, DOUBLING_FROM = 8 };

/* As many as fit in a kernel's parameters. */
enum { BLOCK_CHAIN_LAYERS = 112 };
} // namespace tuning::block_chain

/* When a layer's dense copy is faster. Each rate is a kernel's multiply-adds per second as a share
 * of cuBLAS's, and a tile's grows with its rows. Set from `mlp` on 784-4096-4096-10 at 1 to 10,000
 * rows; FEW_ROWS_RATE was compared at sparsities of 50% and 60%. */
namespace tuning::dense_layers {
constexpr double GROUPED_RATE = 0.6, SCATTERED_CHAIN_RATE = 0.27, SCATTERED_PANEL_RATE = 0.05;
constexpr double TILE_RATE_PER_ROW = 0.035, BEST_TILE_RATE = 0.21, FEW_ROWS_RATE = 0.42;
constexpr double TF32_GAIN = 8;
enum { FEWEST_WEIGHTS = 1 << 14, FEWEST_MULTIPLY_ADDS = 1 << 24, FEWEST_THIN_INPUTS = 1024 };
} // namespace tuning::dense_layers

/* Layers of compressed tiles. These were set on an H200, from f16 layers of 4096 x 4096 to
 * 28672 x 8192 at 1 to 4096 rows. Those of the plain kernel and the sizes in bytes are estimates.
 */
namespace tuning::tiles {
enum { PLAIN_WARPS = 8, PLAIN_ROWS = 4, MOST_PLAIN_ROWS = 8 };
enum { FEW_WARPS = 16, WARP_STAGES = 2 };
enum { ROW_THREADS = 128, STAGED_AT_ONCE = 4 };
enum { MOST_STAGES = 8, FEWEST_STEPS = 4, BRIEF_STEPS = 64 };
constexpr double BUSY_ENOUGH = 0.95, BUSY_ENOUGH_IF_BRIEF = 0.8;
enum { WORKSPACE_BYTES = 32 << 20, MOST_EXPANDED_BYTES = 512 << 20 };

/* The shares of nonzero weights at which the layouts change. */
constexpr double LEAST_DENSITY = 1.0 / 256, PAIRS_UP_TO = 0.14, TWO_OF_FOUR_FROM = 0.4;
constexpr double DENSE_LAYOUT_ABOVE = 0.8, SPARSE_COPY_UP_TO = 0.21;

/* Rows in f32 take up to so many passes of eight on the tensor cores. Beyond that a sparse copy is
 * faster where there may be one, or else the dense product in TF32 or in f32. */
enum { WIDE_PASSES_BEFORE_COPY = 2, WIDE_PASSES_BEFORE_TF32 = 6, WIDE_PASSES = 12 };

/* A layer that is small enough to be kept expanded runs dense unless it would have LEAST_GAIN. A
 * larger one runs dense only on so many rows that they outweigh its expansion. */
enum { MOST_KEPT_WEIGHTS = 1 << 24 };
constexpr double LEAST_GAIN = 0.95;

/* The model of times: the shares of the memory's rate that reading and expanding reach, the times
 * to start and end, and a multiprocessor's time for one row of a dense strip. */
constexpr double STREAMING_SHARE = 0.89, EXPANDING_SHARE = 0.8;
constexpr double DENSE_START_SECONDS = 4.3e-6, MANY_START_SECONDS = 8.5e-6;
constexpr double FEW_START_SECONDS = 3.6e-6, FEW_ROW_SECONDS = 0.07e-6;
constexpr double DENSE_ROW_SECONDS = 0.345e-9, DENSE_LAUNCH_SECONDS = 3e-6;
enum { SPLIT_DENSE_TILES = 32 };

/* Its time for a strip of singles, of pairs and in 2:4, on 8, 16, 64, 128 and 256 rows. */
constexpr double STRIP_SECONDS[3][5] = {{29e-9, 36e-9, 50e-9, 72e-9, 119e-9},
                                        {18e-9, 24e-9, 41e-9, 63e-9, 96e-9},
                                        {10e-9, 15e-9, 28e-9, 50e-9, 80e-9}};

/* What a narrow layer in 2:4 takes more if blocks share its sums, on up to 64 rows and on more. */
constexpr double JOINING_SECONDS[2] = {8e-6, 18e-6};

/* The shapes of whole patches in 2:4, each with a block's time for a step. Storing a patch takes as
 * long as STORING_STEPS. The rows of a band stay in L2 while all the weights pass. */
constexpr struct {
    int tiles, rows;
    double step_seconds;
} PATCH_SHAPES[] = {{2, 64, 190e-9},  {2, 128, 270e-9}, {2, 192, 355e-9},
                    {2, 224, 402e-9}, {2, 256, 450e-9}, {4, 64, 290e-9},
                    {4, 128, 475e-9}, {4, 160, 575e-9}, {4, 192, 670e-9}};
constexpr double WHOLE_START_SECONDS = 2e-6;
enum { STORING_STEPS = 4, FEWEST_BAND_PATCHES = 4 };
enum { BAND_BYTES = 16 << 20, MOST_CACHED_OUTPUT_BYTES = 32 << 20 };
} // namespace tuning::tiles

/* These three are timed with `network` on 1024 x 120, and on random patterns of 1024 to 16384. */
namespace tuning::group_chain {
enum { THREADS = 256 };
}

namespace tuning::scattered_chain {
enum { THREADS = 512 };
}

namespace tuning::tile {
enum { THREADS = 1024 };
}

/* Timed with `network` on RadiX-Nets of 4096 to 65536 neurons. A grid has enough blocks to fill the
 * device a few times over; more would only find that their rows have died. */
namespace tuning::panel {
enum { PANEL_BLOCKS = 2, GRID_BLOCKS_PER_MULTIPROCESSOR = 16, MOST_SCATTERED_PANELS = 64 };
}

/* Timed with `mlp` on 1 and 64 rows. Up to MOST_SINGLE_ROWS rows get blocks of their own. A network
 * of more than SHALLOW narrow layers takes a chain instead, which needs far fewer launches. */
namespace tuning::split {
enum { THREADS = 1024, MOST_SINGLE_ROWS = 2, SHALLOW = 16 };
}

/* Compared with cuBLAS and a separate bias with `mlp` on one row. */
namespace tuning::thin {
enum { FEWEST_THREADS = 128, MOST_THREADS = 512, OUTPUTS = 4, AT_ONCE = 4 };
}

/* A first layer on very sparse rows. Not measured. */
namespace tuning::entries {
enum { THREADS = 256 };
}

/* Timed with `rays` on 887,000 rays through 128^3 to 512^3 cells. A lane waits up to LONGEST_WAIT
 * slabs for its warp. Past LARGE_VOLUME cells a ray along x reads a whole sector at a time. */
namespace tuning::projection {
enum { THREADS = 128, LONGEST_WAIT = 16, LARGE_VOLUME = 1 << 23 };
}

/* Timed on the same rays. The costs of a chord and of a brick's word, in slabs of one ray, even out
 * the blocks' work. Compared with 6 and 3 at 128^3. */
namespace tuning::backprojection {
enum { THREADS = 1024, PLAIN_THREADS = 256, RAYS_AT_ONCE = 4, CHORD_COST = 10, WORD_COST = 4 };
}

/* Adding the bricks' sums to the volume, timed on the same rays. */
namespace tuning::merge_bricks {
enum { THREADS = 256, ROWS = 8, BLOCKS = 6 };
}

/* Bent rays. A block solves for a source alone if a diagonal plane has at most LARGEST_BLOCK_PLANE
 * nodes. A batch takes up to one in MEMORY_PARTS of the device's memory. Not tuned. */
namespace tuning::bending {
enum { THREADS = 256, SOURCE_THREADS = 512, RAY_THREADS = 128, LARGEST_BLOCK_PLANE = 1024 };
enum { SWEEP_THREADS = 128, SWEEP_SPAN = 8, MEMORY_PARTS = 6, MOST_SOURCES = 4096 };
} // namespace tuning::bending

/* Timed with `spikes` on 384 channels and 1000 templates. A pass wants grids of so many blocks.
 * The host enqueues PASSES_PER_SYNC more passes than it expects before it asks whether the search
 * has ended. */
namespace tuning::pursuit {
enum { SCORE_BLOCKS = 4, PASS_WARPS = 4, UPDATE_BLOCKS = 10 };
enum { SELECT_GRID = 3000, UPDATE_GRID = 7000, PASSES_PER_SYNC = 3 };
} // namespace tuning::pursuit

/* Live matching, which the latency of launches and loads bounds. Not tuned. */
namespace tuning::live {
enum { EXTEND_WARPS = 4 };
}

/* The median reference and the high-pass filter. Not measured apart from the whole of `match`. */
namespace tuning::preprocess {
enum { THREADS = 128, AT_ONCE = 8 };
}

#endif
