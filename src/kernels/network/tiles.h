/* Weights in half precision, as compressed tiles, and the steps that pack them.
 *
 * A tile has the weights from 64 inputs to 64 outputs, and those at the edges are filled out with
 * zeros. A tile holds a bit for each weight, and then the values of those that are not zero (Fan et
 * al., "SpInfer", 2025). A kernel expands it and multiplies it as if it were dense (Xia et al.,
 * "Flash-LLM", 2023). */
#ifndef GPUSPK_KERNELS_NETWORK_TILES_H
#define GPUSPK_KERNELS_NETWORK_TILES_H

#include "kernels/step.h"

enum {
    GPUSPK_TILE = 64,
    GPUSPK_TILE_WEIGHTS = GPUSPK_TILE * GPUSPK_TILE,
    GPUSPK_TILE_MASK_BYTES = GPUSPK_TILE_WEIGHTS / 8,
    GPUSPK_TILE_UNIT = 16,     /* bytes, in which the places of tiles are counted */
    GPUSPK_TILE_OVERREAD = 128 /* bytes after the last tile that a kernel may load */
};

/* In the first two layouts, tiles follow each other along the inputs. The others are for tensor
 * cores, and cut each tile into the strips of strips.h. */
typedef enum {
    /* For vector instructions: a 64-bit mask for each output, and then the values by output. */
    GPUSPK_TILES_BY_OUTPUT,
    /* Not compressed: one matrix [output][input], with both filled out to whole tiles. */
    GPUSPK_TILES_DENSE,
    GPUSPK_TILES_SINGLES,
    GPUSPK_TILES_PAIRS,
    GPUSPK_TILES_TWO_OF_FOUR
} gpuspk_tile_layout;

typedef struct {
    gpuspk_tile_layout layout;
    gpuspk_dtype dtype;
    int32_t inputs, outputs;
    int32_t across, down;  /* tiles along the inputs and along the outputs */
    int64_t weights;       /* that are not zero */
    int64_t largest_strip; /* in bytes */
    const int64_t *starts; /* of each tile or strip, and one past the last, in units */
    const char *data;
    const float *biases;     /* filled out to whole tiles */
    const void *half_biases; /* the same in `dtype` */
} gpuspk_tiles;

GPUSPK_INLINE double tile_density(const gpuspk_tiles *tiles) {
    return (double)tiles->weights / ((double)tiles->inputs * tiles->outputs);
}

/* A dense matrix of weights in half precision. */
typedef struct {
    const uint16_t *bits;
    int64_t inputs, outputs, input_stride, output_stride;
} gpuspk_half_weights;

/* The part of the matrix that a tile covers. */
GPUSPK_INLINE gpuspk_half_weights weights_of_tile(gpuspk_half_weights all, int64_t tile) {
    const int64_t across = ceil_div(all.inputs, GPUSPK_TILE), input = tile % across * GPUSPK_TILE,
                  output = tile / across * GPUSPK_TILE;
    all.bits += input * all.input_stride + output * all.output_stride;
    all.inputs = min64(all.inputs - input, GPUSPK_TILE);
    all.outputs = min64(all.outputs - output, GPUSPK_TILE);
    return all;
}

/* Gives 0 for both zeros, and past the edges. */
GPUSPK_INLINE uint16_t weight_bits(const gpuspk_half_weights *w, int output, int input) {
    if (output >= w->outputs || input >= w->inputs)
        return 0;
    const uint16_t bits = w->bits[input * w->input_stride + output * w->output_stride];
    return (bits & 0x7fff) ? bits : 0;
}

/* An output's weights within the tile, with zeros past the edges. */
GPUSPK_INLINE void copy_output(const gpuspk_half_weights *w, int output, uint16_t *bits) {
    const uint16_t *from = w->bits + (output < w->outputs ? output * w->output_stride : 0);
    if (output < w->outputs && w->inputs == GPUSPK_TILE && w->input_stride == 1)
        for (int input = 0; input < GPUSPK_TILE; input++)
            bits[input] = from[input];
    else
        for (int input = 0; input < GPUSPK_TILE; input++)
            bits[input] = weight_bits(w, output, input);
}

/* Each field is found by an atomic sum or minimum. */
typedef struct {
    int64_t weights;
    int64_t first_fault; /* output * inputs + input of a weight that is not finite */
    int64_t first_crowd; /* a tile in which four aligned inputs have over two weights */
} gpuspk_tile_survey;

/* Per tile: counts its weights. */
typedef struct {
    gpuspk_half_weights weights;
    uint16_t infinity;
    int64_t *counts;
    gpuspk_tile_survey *survey;
} step_survey_tiles;

GPUSPK_INLINE void survey_tiles(const step_survey_tiles *s, int64_t begin, int64_t end) {
    const int64_t across = ceil_div(s->weights.inputs, GPUSPK_TILE);
    for (int64_t tile = begin; tile < end; tile++) {
        const gpuspk_half_weights w = weights_of_tile(s->weights, tile);
        int count = 0, crowds = 0;
        for (int output = 0; output < GPUSPK_TILE; output++) {
            uint16_t bits[GPUSPK_TILE];
            int faults = 0;
            copy_output(&w, output, bits);
            for (int input = 0; input < GPUSPK_TILE; input++) {
                count += (bits[input] & 0x7fff) != 0;
                faults += (bits[input] & 0x7fff) >= s->infinity;
            }
            for (int input = 0; !crowds && input < GPUSPK_TILE; input += 4)
                crowds = ((bits[input] & 0x7fff) != 0) + ((bits[input + 1] & 0x7fff) != 0) +
                             ((bits[input + 2] & 0x7fff) != 0) + ((bits[input + 3] & 0x7fff) != 0) >
                         2;
            for (int input = 0; faults && input < GPUSPK_TILE; input++)
                if ((weight_bits(&w, output, input) & 0x7fff) >= s->infinity)
                    min_atomically(&s->survey->first_fault,
                                   (tile / across * GPUSPK_TILE + output) * s->weights.inputs +
                                       tile % across * GPUSPK_TILE + input);
        }
        s->counts[tile] = count;
        add_atomically(&s->survey->weights, count);
        if (crowds)
            min_atomically(&s->survey->first_crowd, tile);
    }
}

/* The layout by output has room for one value too many, which the packer may write. */
GPUSPK_INLINE int64_t tile_units(gpuspk_tile_layout layout, int64_t weights) {
    return layout == GPUSPK_TILES_DENSE
               ? 2 * GPUSPK_TILE_WEIGHTS / GPUSPK_TILE_UNIT
               : ceil_div(GPUSPK_TILE_MASK_BYTES + 2 * (weights + 1), GPUSPK_TILE_UNIT);
}

/* Per tile: turns its count of weights into its size. */
typedef struct {
    gpuspk_tile_layout layout;
    int64_t *counts;
} step_size_tiles;

GPUSPK_INLINE void size_tiles(const step_size_tiles *s, int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; tile++)
        s->counts[tile] = tile_units(s->layout, s->counts[tile]);
}

GPUSPK_INLINE void write_by_output(const gpuspk_half_weights *w, char *tile) {
    uint16_t *values = (uint16_t *)(tile + GPUSPK_TILE_MASK_BYTES);
    for (int output = 0; output < GPUSPK_TILE; output++) {
        uint16_t bits[GPUSPK_TILE];
        uint64_t mask = 0;
        copy_output(w, output, bits);
        uint8_t kept[GPUSPK_TILE];
        for (int input = 0; input < GPUSPK_TILE; input++)
            kept[input] = (bits[input] & 0x7fff) != 0;
        for (int first = 0; first < GPUSPK_TILE; first += 8) {
            unsigned eight = 0;
            for (int i = 0; i < 8; i++) {
                *values = bits[first + i];
                values += kept[first + i];
                eight |= (unsigned)kept[first + i] << i;
            }
            mask |= (uint64_t)eight << first;
        }
        ((uint64_t *)tile)[output] = mask;
    }
}

GPUSPK_INLINE void write_dense(const gpuspk_half_weights *w, uint16_t *corner, int64_t pitch) {
    for (int output = 0; output < GPUSPK_TILE; output++)
        for (int input = 0; input < GPUSPK_TILE; input++)
            corner[output * pitch + input] = weight_bits(w, output, input);
}

/* Per tile: writes it into zeroed memory. */
typedef struct {
    gpuspk_half_weights weights;
    gpuspk_tile_layout layout;
    const int64_t *starts;
    char *data;
} step_write_tiles;

GPUSPK_INLINE void write_tiles(const step_write_tiles *s, int64_t begin, int64_t end) {
    const int64_t across = ceil_div(s->weights.inputs, GPUSPK_TILE);
    for (int64_t tile = begin; tile < end; tile++) {
        const gpuspk_half_weights w = weights_of_tile(s->weights, tile);
        char *start = s->data + s->starts[tile] * GPUSPK_TILE_UNIT;
        if (s->layout == GPUSPK_TILES_BY_OUTPUT)
            write_by_output(&w, start);
        else
            write_dense(&w, (uint16_t *)start - tile % across * (GPUSPK_TILE_WEIGHTS - GPUSPK_TILE),
                        across * GPUSPK_TILE);
    }
}

#endif
