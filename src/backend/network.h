/* The format of packed layers, and the table of kernels that run a batch of rows through them. */
#ifndef GPUSPK_BACKEND_NETWORK_H
#define GPUSPK_BACKEND_NETWORK_H

#include "kernels/network/activation.h"
#include "kernels/network/tiles.h"

/* A group is this many outputs that have the same inputs, so that one load serves them all. */
enum { GPUSPK_GROUP = 16 };

enum { GPUSPK_MOST_BATCH_ROWS = 1 << 24 };

#define GPUSPK_WEIGHT_PRESCALE 0x1p64F

/* How a backend wants a layer packed. The format is sliced ELLPACK with rows sorted by length
 * (Kreutzer et al., "A unified sparse matrix data format for efficient general sparse matrix-vector
 * multiplication on modern processors with wide SIMD units", 2014).
 *
 * A unit is one output, or a group of outputs. A slice is `lanes` units that advance together, each
 * by one input per step. Steps are numbered through the whole layer. For the unit in lane l at step
 * s, packed_position(s, l, ...) with index_run locates its input, and with weight_run its weight
 * (times GPUSPK_GROUP, for the weights of a group). A unit that is shorter than its slice is padded
 * with weights of 0 on input number `inputs`, which the backend keeps at 0. */
typedef struct {
    const char *kernel_name;
    int kernel;                /* the backend's own number for it */
    int unit;                  /* 1 or GPUSPK_GROUP */
    int lanes;                 /* at most 32 */
    int quantum;               /* each slice's steps are a multiple of this, and so of both runs */
    int index_run, weight_run; /* consecutive steps of a lane that are stored together */
    int index_bytes;           /* 2 or 4 */
    /* If `banks` is above 1, that many lanes l, l + bank_stride, ... read shared memory together.
     * The packer avoids bank conflicts by making their inputs differ modulo `banks` at each
     * step. */
    int banks, bank_stride;
    /* If set, a lane of an even slice and the same lane of the next are partners, which run fastest
     * at steps where both read the same input. The packer pairs units with many common inputs, and
     * puts those inputs first. */
    bool partners;
    int record_bytes; /* for a layer of blocks, the room that the backend wants for each group */
} gpuspk_layer_format;

GPUSPK_INLINE int64_t packed_position(int64_t step, int lane, int lanes, int run) {
    return (step / run * lanes + lane) * run + step % run;
}

/* A layer is made of blocks if its inputs can be given slots such that each group is full and reads
 * four whole blocks of eight consecutive slots. RadiX-Nets are. A group's steps then follow the
 * order of the slots. */
enum { GPUSPK_BLOCK = 8, GPUSPK_BLOCK_FAN_IN = 32 };

/* A span is this many slots, which lie in one fast memory, and the groups with as many outputs. */
enum { GPUSPK_BLOCK_SPAN = 1024 };

typedef struct {
    const int64_t *first_step; /* per slice, and one past the last */
    const void *indices;
    const float *weights;
    const int32_t *targets; /* per output of each unit: its number, or -1 for padding */
    const float *biases;    /* in the order of targets */
    /* NULL unless the layer is made of blocks. It then has the slot of each input, and the
     * backend's records of the groups come after it. */
    const int32_t *slots;
    int64_t bytes; /* of all these arrays, which lie together from first_step on */
    int32_t inputs, outputs, slices;
    gpuspk_rule rule;
    float cap;
    /* 0, or powers of two by which a layer of blocks may scale its inputs and its weights, and then
     * hold each as the sum of two f16 numbers. */
    float input_scale, weight_scale;
    int16_t kernel;
    bool prescaled; /* the weights are GPUSPK_WEIGHT_PRESCALE times too large */
} gpuspk_packed_layer;

typedef struct {
    const gpuspk_packed_layer *layers; /* on the host */
    int64_t count;
    int64_t widest, weights;
    /* All layers from this one on turn a row of zeros into a row of zeros. */
    int64_t zero_stays_from;
    bool keeps_subnormals; /* a weight is so large that subnormal inputs may matter */
} gpuspk_packed_network;

/* A layer's weights as CSR, with a row for each input. */
typedef struct {
    gpuspk_packed_layer packed; /* for its sizes and its activation */
    const int64_t *offsets;
    const int32_t *targets;
    const float *weights;
    const float *biases; /* per output */
} gpuspk_layer_by_input;

typedef struct {
    float *data;
    int64_t row_stride, col_stride;
} gpuspk_dense_rows;

typedef struct {
    int64_t rows;
    gpuspk_dense_rows in; /* if in.data is NULL, the rows are sparse, with sorted columns: */
    const int64_t *offsets;
    const int32_t *columns;
    const float *values;
    gpuspk_dense_rows out; /* data may be NULL */
    float *live;           /* may be NULL; per row, 1 if its result is not all zero and else 0 */
} gpuspk_network_batch;

/* The stored weights, padding included, as a fraction of those that a dense product multiplies when
 * it rounds the outputs up to a multiple of `lanes`. */
GPUSPK_INLINE double packed_density(const gpuspk_packed_layer *layer, int weight_bytes, int lanes) {
    const int64_t bytes =
        layer->slots ? (const char *)layer->slots - (const char *)layer->first_step : layer->bytes;
    return (double)bytes / weight_bytes /
           (double)max64(layer->inputs * round_up(layer->outputs, lanes), 1);
}

enum { GPUSPK_THIN_ROWS = 8 };

/* A copy of the weights that a method would have beside the tiles. */
typedef enum {
    GPUSPK_NO_COPY,
    GPUSPK_EXPANDED_COPY, /* it gains much if there is room to keep one */
    GPUSPK_SPARSE_COPY    /* the layer runs in the sparse format instead */
} gpuspk_tile_wish;

typedef struct {
    const char *name;
    int number; /* the backend's own */
    bool beats_dense;
    gpuspk_tile_wish wish;
} gpuspk_tile_method;

/* A layer on at least one row. The rows have unit stride, and their type is f32 or the tiles'. */
typedef struct {
    const gpuspk_packed_layer *layer; /* for its activation */
    const gpuspk_tiles *tiles;
    int method;
    const void *expansion; /* NULL, or what `expand` gives in the tiles' type */
    gpuspk_dtype dtype;
    bool tf32;
    int64_t rows;
    const void *in;
    void *out;
    int64_t in_pitch, out_pitch;
} gpuspk_tile_job;

/* The kernels for weights in half precision. They treat infinities and NaN as a dense product. */
typedef struct {
    double least_density; /* a sparser layer is better off in the sparse format */
    /* `tiles` has only its sizes and its number of weights. */
    gpuspk_tile_layout (*layout)(const gpuspk_context *ctx, const gpuspk_tiles *tiles,
                                 const gpuspk_tile_survey *survey, bool may_run_dense);
    gpuspk_tile_method (*method)(const gpuspk_context *ctx, const gpuspk_tiles *tiles,
                                 gpuspk_dtype dtype, bool tf32, int64_t rows, bool may_run_dense);
    gpuspk_status (*run)(gpuspk_context *ctx, const gpuspk_tile_job *job);
    /* Writes the weights as [output][input], with both filled out to whole tiles. */
    gpuspk_status (*expand)(gpuspk_context *ctx, const gpuspk_tiles *tiles, gpuspk_dtype dtype,
                            void *to);
} gpuspk_tile_table;

typedef struct {
    /* `grouped` says whether nearly all outputs fall into groups. */
    gpuspk_layer_format (*format)(const gpuspk_context *ctx, int64_t inputs, int64_t outputs,
                                  bool grouped);
    /* The batch size that suits the backend, and the scratch that `run` takes for a batch. */
    int64_t (*best_rows)(const gpuspk_context *ctx, const gpuspk_packed_network *network);
    int64_t (*scratch_bytes)(const gpuspk_context *ctx, const gpuspk_packed_network *network,
                             int64_t rows);
    gpuspk_status (*run)(gpuspk_context *ctx, const gpuspk_packed_network *network,
                         const gpuspk_network_batch *batch);
    /* Whether a dense product is faster. If so for any `rows`, then also for the largest batch. */
    bool (*runs_dense)(const gpuspk_context *ctx, const gpuspk_packed_layer *layer, int64_t rows,
                       bool tf32);
    /* Names the kernel that splits a layer's outputs among threads, for a batch with too few rows
     * to fill the hardware. Returns NULL if the layer's usual kernel is better. */
    const char *(*splitter)(const gpuspk_context *ctx, const gpuspk_packed_network *network,
                            const gpuspk_packed_layer *layer, int64_t rows);
    /* Runs layers for which `splitter` named a kernel, on up to that many dense rows. */
    gpuspk_status (*run_split)(gpuspk_context *ctx, const gpuspk_packed_network *network,
                               const gpuspk_network_batch *batch);
    /* Runs a layer's dense copy on up to GPUSPK_THIN_ROWS rows. NULL if BLAS does as well. */
    gpuspk_status (*run_thin)(gpuspk_context *ctx, const gpuspk_packed_layer *layer,
                              const float *dense, const gpuspk_network_batch *batch);
    /* Runs the dense copy of a network's one layer. The inputs are stored by rows or by columns,
     * and the outputs by rows. NULL leaves it to a product and a step. */
    gpuspk_status (*run_dense)(gpuspk_context *ctx, const gpuspk_packed_network *network,
                               const float *dense, const gpuspk_network_batch *batch);
    /* The same in TF32, with inputs and outputs by rows. NULL if the backend has no such type. */
    gpuspk_status (*run_tf32)(gpuspk_context *ctx, const gpuspk_packed_layer *layer,
                              const float *dense, const gpuspk_network_batch *batch);
    /* Runs a network's one layer on sparse rows, entry by entry. The outputs are stored by rows. */
    gpuspk_status (*run_entries)(gpuspk_context *ctx, const gpuspk_packed_network *network,
                                 const gpuspk_layer_by_input *layer,
                                 const gpuspk_network_batch *batch);
    /* Whether the kernels flush subnormal numbers to 0. Only then are any layers prescaled. */
    bool flushes_subnormals;
    const gpuspk_tile_table *tiles; /* if NULL, all layers are held in the sparse format */
    /* The formats for such a layer if it is made of blocks, without scales and with them, or NULL
     * if the backend has none. The function may be NULL too. */
    const gpuspk_layer_format *(*block_formats)(const gpuspk_context *ctx, int64_t inputs,
                                                int64_t outputs, gpuspk_rule rule);
    /* Writes the records of a layer of blocks. `next` is the layer after it if that is made of
     * blocks too, and otherwise NULL. */
    gpuspk_status (*write_records)(gpuspk_context *ctx, const gpuspk_packed_layer *layer,
                                   const gpuspk_packed_layer *next);
} gpuspk_network_table;

#endif
