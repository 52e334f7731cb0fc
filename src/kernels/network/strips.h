/* The layouts of compressed tiles for tensor cores, and the steps that pack them.
 *
 * A strip is 16 outputs of a tile. Strips follow each other along the outputs, so that a block can
 * take any number of them in one copy. The 32 lanes of a warp hold a strip as four fragments. In
 * each, a lane has eight weights: four consecutive inputs for two outputs, which are its sides.
 *
 * GPUSPK_TILES_SINGLES has a 32-bit mask for each lane, and then the weights that are not zero.
 * GPUSPK_TILES_PAIRS has a 16-bit mask, and then the pairs of weights that are not both zero. A
 * quad is four bits of a mask, and the items that they keep. Items go by quad, lane and bit, so the
 * items that a warp loads together lie in different banks of shared memory. Those of even quads run
 * up from the masks, and those of odd quads run down from the strip's end.
 *
 * GPUSPK_TILES_TWO_OF_FOUR has two weights of each group of four, and their two places in it. The
 * tensor cores can read its weights where they lie. A side is eight consecutive outputs, and a
 * fragment 16 consecutive inputs. Each side has half of the words of places, and then its weights
 * by fragment and lane. A word has the places of one fragment for four lanes, by side and lane. The
 * words go by set of four lanes and fragment. */
#ifndef GPUSPK_KERNELS_NETWORK_STRIPS_H
#define GPUSPK_KERNELS_NETWORK_STRIPS_H

#include "kernels/network/tiles.h"

enum {
    GPUSPK_STRIP = 16,
    GPUSPK_TILE_STRIPS = GPUSPK_TILE / GPUSPK_STRIP,
    GPUSPK_STRIP_WEIGHTS = GPUSPK_STRIP * GPUSPK_TILE,
    GPUSPK_STRIP_LANES = 32
};

GPUSPK_INLINE bool has_strips(gpuspk_tile_layout layout) {
    return layout >= GPUSPK_TILES_SINGLES;
}

GPUSPK_INLINE int64_t strip_number(const gpuspk_tiles *tiles, int across, int64_t strip) {
    return (int64_t)across * tiles->down * GPUSPK_TILE_STRIPS + strip;
}

/* A lane reads eight consecutive inputs, and ends up with four consecutive outputs of a row. */
GPUSPK_INLINE int fragment_output(int lane, int side) {
    return lane / 8 * 4 + side * 2 + lane / 4 % 2;
}

GPUSPK_INLINE int fragment_input(int lane, int fragment) {
    return fragment / 2 * 32 + lane % 4 * 8 + fragment % 2 * 4;
}

/* The same two for 2:4. */
GPUSPK_INLINE int two_of_four_output(int lane, int side) {
    return side * 8 + lane / 4;
}

GPUSPK_INLINE int two_of_four_input(int lane, int fragment) {
    return fragment * 16 + lane % 4 * 4;
}

/* The bytes of a strip's masks or places, and those of an item. */
GPUSPK_INLINE int mask_bytes(gpuspk_tile_layout layout) {
    return GPUSPK_STRIP_WEIGHTS / (layout == GPUSPK_TILES_PAIRS ? 16 : 8);
}

GPUSPK_INLINE int item_bytes(gpuspk_tile_layout layout) {
    return layout == GPUSPK_TILES_PAIRS ? 4 : 2;
}

/* A quad belongs to fragment quad % 4. This is the place of one of its bits in a lane's mask. Those
 * of singles lie in different bytes, so that one product of bytes weighs them all. */
GPUSPK_INLINE int quad_bit(gpuspk_tile_layout layout, int quad, int bit) {
    return layout == GPUSPK_TILES_PAIRS ? quad % 2 * 8 + quad / 2 * 4 + bit : bit * 8 + quad;
}

/* The bytes in 2:4 of a side's places, of one of its fragments, and of all that it has. */
enum {
    GPUSPK_SIDE_PLACES = 64,
    GPUSPK_SIDE_FRAGMENT = 4 * GPUSPK_STRIP_LANES,
    GPUSPK_SIDE = GPUSPK_SIDE_PLACES + 4 * GPUSPK_SIDE_FRAGMENT
};

/* These give a byte of a strip in 2:4: that of one of its 32 words of places, that of the word for
 * the group that has a weight, and that of the group's two weights. */
GPUSPK_INLINE int word_of_places(int number) {
    return number / 16 * GPUSPK_SIDE + number % 16 * 4;
}

GPUSPK_INLINE int word_of_group(int output, int input) {
    return word_of_places(output % 8 * 4 + input / 16);
}

GPUSPK_INLINE int pair_of_group(int output, int input) {
    return output / 8 * GPUSPK_SIDE + GPUSPK_SIDE_PLACES + input / 16 * GPUSPK_SIDE_FRAGMENT +
           output % 8 * 16 + input / 4 % 4 * 4;
}

/* The first of a group's four bits in its word. */
GPUSPK_INLINE int bit_of_group(int output, int input) {
    return output / 8 * 16 + input / 4 % 4 * 4;
}

GPUSPK_INLINE uint32_t places_of_group(const char *strip, int output, int input) {
    const uint32_t word = *(const uint32_t *)(strip + word_of_group(output, input));
    return word >> bit_of_group(output, input) & 15;
}

/* Whether the layout for sparse tensor cores has a place for a weight, which may still be zero. */
GPUSPK_INLINE bool two_of_four_keeps(const gpuspk_tiles *tiles, int output, int input) {
    const int64_t strip = strip_number(tiles, input / GPUSPK_TILE, output / GPUSPK_STRIP);
    const int places = (int)places_of_group(tiles->data + tiles->starts[strip] * GPUSPK_TILE_UNIT,
                                            output % GPUSPK_STRIP, input % GPUSPK_TILE);
    return places % 4 == input % 4 || places / 4 == input % 4;
}

/* The part of the matrix that a strip covers, which may have no outputs. */
GPUSPK_INLINE gpuspk_half_weights weights_of_strip(gpuspk_half_weights all, int64_t number) {
    const int64_t strips = ceil_div(all.outputs, GPUSPK_TILE) * GPUSPK_TILE_STRIPS,
                  input = number / strips * GPUSPK_TILE,
                  output = min64(number % strips * GPUSPK_STRIP, all.outputs);
    all.bits += input * all.input_stride + (output < all.outputs ? output * all.output_stride : 0);
    all.inputs = min64(all.inputs - input, GPUSPK_TILE);
    all.outputs = min64(all.outputs - output, GPUSPK_STRIP);
    return all;
}

/* The item that a lane has at bit `bit` of a quad. */
GPUSPK_INLINE uint32_t item_bits(const gpuspk_half_weights *w, gpuspk_tile_layout layout, int quad,
                                 int lane, int bit) {
    const int weight = layout == GPUSPK_TILES_PAIRS ? 2 * bit : quad / 4 * 4 + bit,
              output = fragment_output(lane, weight / 2 % 2),
              input = fragment_input(lane, quad % 4) + weight / 4 * 2 + weight % 2;
    return weight_bits(w, output, input) |
           (layout == GPUSPK_TILES_PAIRS ? (uint32_t)weight_bits(w, output, input + 1) << 16 : 0);
}

/* Per strip: finds its size in units. */
typedef struct {
    gpuspk_half_weights weights;
    gpuspk_tile_layout layout;
    int64_t *sizes;
    int64_t *least_negated; /* of the sizes, which starts at 0 */
} step_size_strips;

GPUSPK_INLINE void size_strips(const step_size_strips *s, int64_t begin, int64_t end) {
    const int bytes = item_bytes(s->layout), more = s->layout == GPUSPK_TILES_PAIRS;
    for (int64_t strip = begin; strip < end; strip++) {
        const gpuspk_half_weights w = weights_of_strip(s->weights, strip);
        int items = 0;
        if (s->layout == GPUSPK_TILES_TWO_OF_FOUR)
            items = GPUSPK_STRIP_WEIGHTS / 2;
        else
            for (int output = 0; output < w.outputs; output++)
                for (int input = 0; input < w.inputs; input += 1 + more)
                    items +=
                        weight_bits(&w, output, input) || weight_bits(&w, output, input + more);
        s->sizes[strip] = ceil_div(mask_bytes(s->layout) + items * bytes, GPUSPK_TILE_UNIT);
        min_atomically(s->least_negated, -s->sizes[strip]);
    }
}

GPUSPK_INLINE void write_items(const gpuspk_half_weights *w, gpuspk_tile_layout layout, char *start,
                               char *end) {
    const int bytes = item_bytes(layout), quads = 16 / bytes;
    char *up = start + mask_bytes(layout), *down = end;
    for (int at = 0; at < quads * GPUSPK_STRIP_LANES; at++) {
        const int quad = at / GPUSPK_STRIP_LANES, lane = at % GPUSPK_STRIP_LANES;
        for (int bit = 0; bit < 4; bit++) {
            const uint32_t item = item_bits(w, layout, quad, lane, bit);
            if (!item)
                continue;
            const int place = lane * 4 * quads + quad_bit(layout, quad, bit);
            ((uint8_t *)start)[place / 8] |= (uint8_t)(1 << place % 8);
            down -= quad % 2 ? bytes : 0;
            if (layout == GPUSPK_TILES_PAIRS)
                *(uint32_t *)(quad % 2 ? down : up) = item;
            else
                *(uint16_t *)(quad % 2 ? down : up) = (uint16_t)item;
            up += quad % 2 ? 0 : bytes;
        }
    }
}

/* A group with fewer than two weights keeps zeros too, because its places must differ and rise. */
GPUSPK_INLINE void write_two_of_four(const gpuspk_half_weights *w, char *start) {
    for (int at = 0; at < GPUSPK_STRIP_WEIGHTS; at += 4) {
        const int output = at / GPUSPK_TILE, input = at % GPUSPK_TILE;
        int first = 0, second = 3;
        while (first < 2 && !weight_bits(w, output, input + first))
            first++;
        while (second > first + 1 && !weight_bits(w, output, input + second))
            second--;
        *(uint32_t *)(start + pair_of_group(output, input)) =
            weight_bits(w, output, input + first) | (uint32_t)weight_bits(w, output, input + second)
                                                        << 16;
        *(uint32_t *)(start + word_of_group(output, input)) |= (uint32_t)(first + 4 * second)
                                                               << bit_of_group(output, input);
    }
}

/* Per strip: writes it into zeroed memory. */
typedef struct {
    gpuspk_half_weights weights;
    gpuspk_tile_layout layout;
    const int64_t *starts;
    char *data;
} step_write_strips;

GPUSPK_INLINE void write_strips(const step_write_strips *s, int64_t begin, int64_t end) {
    for (int64_t strip = begin; strip < end; strip++) {
        const gpuspk_half_weights w = weights_of_strip(s->weights, strip);
        char *start = s->data + s->starts[strip] * GPUSPK_TILE_UNIT;
        if (s->layout == GPUSPK_TILES_TWO_OF_FOUR)
            write_two_of_four(&w, start);
        else
            write_items(&w, s->layout, start, s->data + s->starts[strip + 1] * GPUSPK_TILE_UNIT);
    }
}

#endif
