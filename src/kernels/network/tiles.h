/* Weights in half precision, as compressed tiles, and the steps that pack them.
 *
 * A tile has the weights from 64 inputs to 64 outputs. Tiles follow each other along the inputs,
 * and those at the edges are filled out with zeros. A tile holds a bit for each weight, and then
 * the values of those that are not zero (Fan et al., "SpInfer", 2025). A kernel expands it and
 * multiplies it as if it were dense (Xia et al., "Flash-LLM", 2023). */
#ifndef GPUSPK_KERNELS_NETWORK_TILES_H
#define GPUSPK_KERNELS_NETWORK_TILES_H

#include "kernels/step.h"

enum {
    GPUSPK_TILE = 64,
    GPUSPK_TILE_WEIGHTS = GPUSPK_TILE * GPUSPK_TILE,
    GPUSPK_TILE_MASK_BYTES = GPUSPK_TILE_WEIGHTS / 8,
    GPUSPK_STRIP_BYTES = 2 * GPUSPK_TILE_WEIGHTS / 4,
    GPUSPK_TILE_UNIT = 16,     /* bytes, in which the places of tiles are counted */
    GPUSPK_TILE_OVERREAD = 128 /* bytes after the last tile that a kernel may load */
};

typedef enum {
    /* For vector instructions: a 64-bit mask for each output, and then the values by output. */
    GPUSPK_TILES_BY_OUTPUT,
    /* For tensor cores: a 32-bit mask for each strip and lane, with a byte for each fragment. Then
     * come the 16 places in bytes at which the fragments' values start, and the values by strip,
     * fragment, lane and bit. Each fragment starts on a word, and a spare word follows the last. */
    GPUSPK_TILES_FRAGMENTS,
    /* For tensor cores, if the weights are few. The first unit has each strip's first unit and the
     * one after its last. A word is a value, and above it its place in bytes within the expanded
     * strip, [fragment][lane][bit]. Words are sorted by their place's bank of shared memory. Those
     * that fill out a strip's last unit have places past its end. */
    GPUSPK_TILES_OFFSETS,
    /* For sparse tensor cores: two weights of each group, and their two places in it. A word has
     * the places of one fragment for four lanes, by side and lane. The words go by strip, set of
     * four lanes and fragment. The values go by strip, pair of fragments, lane, fragment and side.
     */
    GPUSPK_TILES_TWO_OF_FOUR,
    /* Not compressed: one matrix [output][input], with both filled out to whole tiles. */
    GPUSPK_TILES_DENSE
} gpuspk_tile_layout;

/* A strip is 16 outputs of a tile, which the 32 lanes of a warp hold as four fragments. In each, a
 * lane has a group of four consecutive inputs for two outputs, its sides. The orders are such that
 * a lane reads eight consecutive inputs, and ends up with four consecutive outputs of a row. */
GPUSPK_INLINE int fragment_output(int strip, int lane, int side) {
    return strip * 16 + lane / 8 * 4 + side * 2 + lane / 4 % 2;
}

GPUSPK_INLINE int fragment_input(int lane, int fragment) {
    return fragment / 2 * 32 + lane % 4 * 8 + fragment % 2 * 4;
}

typedef struct {
    gpuspk_tile_layout layout;
    gpuspk_dtype dtype;
    int32_t inputs, outputs;
    int32_t across, down; /* tiles along the inputs and along the outputs */
    int64_t weights;      /* that are not zero */
    int64_t largest_bytes;
    const int64_t *starts; /* of each tile, and one past the last, in units */
    const char *data;
    const float *biases;     /* filled out to whole tiles */
    const void *half_biases; /* the same in `dtype` */
} gpuspk_tiles;

GPUSPK_INLINE double tile_density(const gpuspk_tiles *tiles) {
    return (double)tiles->weights / ((double)tiles->inputs * tiles->outputs);
}

/* Whether the layout for sparse tensor cores has a place for a weight, which may still be zero. */
GPUSPK_INLINE bool two_of_four_keeps(const gpuspk_tiles *tiles, int output, int input) {
    const int64_t tile = (int64_t)(output / GPUSPK_TILE) * tiles->across + input / GPUSPK_TILE;
    const uint32_t *words =
        (const uint32_t *)(tiles->data + tiles->starts[tile] * GPUSPK_TILE_UNIT);
    const int four = output % GPUSPK_TILE / 4 * 2 + output % 2,
              fragment = input / 32 % 2 * 2 + input / 4 % 2;
    const int places =
        (int)(words[four * 4 + fragment] >> (output / 2 % 2 * 16 + input / 8 % 4 * 4) & 15);
    return places % 4 == input % 4 || places / 4 == input % 4;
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
    int64_t fewest_zeros; /* in a tile */
    int64_t first_fault;  /* output * inputs + input of a weight that is not finite */
    int64_t first_crowd;  /* a tile in which four aligned inputs have over two weights */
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
        min_atomically(&s->survey->fewest_zeros, GPUSPK_TILE_WEIGHTS - count);
        if (crowds)
            min_atomically(&s->survey->first_crowd, tile);
    }
}

/* The layout by output has room for one value too many, which the packer may write. */
GPUSPK_INLINE int64_t tile_units(gpuspk_tile_layout layout, int64_t weights) {
    switch (layout) {
    case GPUSPK_TILES_DENSE: return 2 * GPUSPK_TILE_WEIGHTS / GPUSPK_TILE_UNIT;
    case GPUSPK_TILES_TWO_OF_FOUR:
        return (GPUSPK_TILE_MASK_BYTES + GPUSPK_TILE_WEIGHTS) / GPUSPK_TILE_UNIT;
    case GPUSPK_TILES_OFFSETS: return 1 + min64(weights, (weights + 12) / 4);
    case GPUSPK_TILES_FRAGMENTS:
        return ceil_div(GPUSPK_TILE_MASK_BYTES + 2 * (16 + weights + 18), GPUSPK_TILE_UNIT);
    default: return ceil_div(GPUSPK_TILE_MASK_BYTES + 2 * (weights + 1), GPUSPK_TILE_UNIT);
    }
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

GPUSPK_INLINE uint16_t fragment_weight(const gpuspk_half_weights *w, int strip, int fragment,
                                       int lane, int bit) {
    return weight_bits(w, fragment_output(strip, lane, bit / 2 % 2),
                       fragment_input(lane, fragment) + bit / 4 * 2 + bit % 2);
}

GPUSPK_INLINE void write_offsets(const gpuspk_half_weights *w, char *tile) {
    uint32_t *words = (uint32_t *)tile;
    uint32_t count = 4;
    for (int strip = 0; strip < 4; strip++) {
        const uint32_t first = count / 4;
        for (int at = 0; at < GPUSPK_STRIP_BYTES / 2; at++) {
            const int place = at % 32 / 2 * 64 + at / 32 * 2 + at % 2;
            const uint16_t bits = fragment_weight(w, strip, place / 256, place / 8 % 32, place % 8);
            if (bits)
                words[count++] = (uint32_t)(2 * place) << 16 | bits;
        }
        for (; count % 4; count++)
            words[count] = (GPUSPK_STRIP_BYTES + 4 * (count % 4)) << 16;
        words[strip] = count / 4 << 16 | first;
    }
}

GPUSPK_INLINE void write_fragments(const gpuspk_half_weights *w, char *tile) {
    uint16_t *starts = (uint16_t *)(tile + GPUSPK_TILE_MASK_BYTES), *values = starts + 16;
    for (int at = 0; at < GPUSPK_TILE_MASK_BYTES; at++) {
        const int strip = at / 128, fragment = at / 32 % 4, lane = at % 32;
        unsigned mask = 0;
        if (lane == 0) {
            values += (values - starts) % 2;
            starts[at / 32] = (uint16_t)((char *)values - tile);
        }
        for (int bit = 0; bit < 8; bit++) {
            const uint16_t bits = fragment_weight(w, strip, fragment, lane, bit);
            if (bits)
                *values++ = bits;
            mask |= (unsigned)(bits != 0) << bit;
        }
        ((uint8_t *)tile)[(strip * 32 + lane) * 4 + fragment] = (uint8_t)mask;
    }
}

/* A group with fewer than two weights keeps zeros too, because its places must differ and rise. */
GPUSPK_INLINE void write_two_of_four(const gpuspk_half_weights *w, char *tile) {
    uint32_t *words = (uint32_t *)tile, *pairs = (uint32_t *)(tile + GPUSPK_TILE_MASK_BYTES);
    for (int at = 0; at < GPUSPK_TILE_WEIGHTS / 4; at++) {
        const int strip = at / 256, lane = at / 4 % 32, fragment = at / 128 % 2 * 2 + at / 2 % 2,
                  side = at % 2, output = fragment_output(strip, lane, side),
                  input = fragment_input(lane, fragment);
        int first = 0, second = 3;
        while (first < 2 && !weight_bits(w, output, input + first))
            first++;
        while (second > first + 1 && !weight_bits(w, output, input + second))
            second--;
        pairs[at] = weight_bits(w, output, input + first) |
                    (uint32_t)weight_bits(w, output, input + second) << 16;
        words[strip * 32 + lane / 4 * 4 + fragment] |= (uint32_t)(first + 4 * second)
                                                       << (side * 16 + lane % 4 * 4);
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
        else if (s->layout == GPUSPK_TILES_FRAGMENTS)
            write_fragments(&w, start);
        else if (s->layout == GPUSPK_TILES_OFFSETS)
            write_offsets(&w, start);
        else if (s->layout == GPUSPK_TILES_TWO_OF_FOUR)
            write_two_of_four(&w, start);
        else
            write_dense(&w, (uint16_t *)start - tile % across * (GPUSPK_TILE_WEIGHTS - GPUSPK_TILE),
                        across * GPUSPK_TILE);
    }
}

#endif
