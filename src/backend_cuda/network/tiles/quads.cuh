/* Finding a lane's items in a strip of singles or of pairs. It lies in shared memory. */
#ifndef GPUSPK_BACKEND_CUDA_NETWORK_TILES_QUADS_CUH
#define GPUSPK_BACKEND_CUDA_NETWORK_TILES_QUADS_CUH

#include "backend_cuda/network/tiles/tiles.cuh"

enum : uint32_t { EACH_BYTE = 0x01010101 };

typedef struct {
    uint32_t of[4];
} four_words;

/* A lane's mask, and the addresses of its quads. Pairs have only four. */
typedef struct {
    uint32_t mask;
    four_words quads[2];
} strip_places;

template <typename T>
static __device__ inline T &shared_at(uint32_t address) {
    return *(T *)__cvta_shared_to_generic(address);
}

/* Adds the products of four unsigned bytes with four signed ones to a sum. */
static __device__ inline uint32_t weighed(uint32_t sum, uint32_t bytes, uint32_t weights) {
    asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(bytes), "r"(weights));
    return sum;
}

/* Adds `step` times byte number `byte` of `counts` to an address. */
static __device__ __forceinline__ uint32_t stepped(uint32_t at, int step, uint32_t counts,
                                                   int byte) {
    return weighed(at, counts, (uint32_t)(uint8_t)step << 8 * byte);
}

/* The bits of a quad of singles, as a byte each. Those of an odd quad count 2, to spare a shift. */
static __device__ __forceinline__ uint32_t bits_of_singles(uint32_t mask, int quad) {
    return mask >> quad / 2 * 2 & EACH_BYTE << quad % 2;
}

/* For each quad of pairs, a byte that counts the items before one of its bits. */
static __device__ __forceinline__ uint32_t pairs_before(uint32_t mask, int bit) {
    const auto kept = [&](int i) { return i < bit ? (mask | mask << 12) >> i & EACH_BYTE : 0; };
    return kept(0) + kept(1) + kept(2) + kept(3);
}

/* The items of a lane's quads from `first` to `first` + 3, as a byte for each. */
static __device__ __forceinline__ uint32_t quad_counts(gpuspk_tile_layout layout, uint32_t mask,
                                                       int first) {
    if (layout == GPUSPK_TILES_PAIRS)
        return pairs_before(mask, 4);
    const auto two = [&](int quad) {
        return __dp4a(bits_of_singles(mask, quad + 1), 128 * EACH_BYTE,
                      __dp4a(bits_of_singles(mask, quad), (uint32_t)EACH_BYTE, 0U));
    };
    return two(first) + (two(first + 2) << 16);
}

/* Adds the values of the lanes up to this one. */
static __device__ inline uint32_t running_sum(uint32_t value) {
#pragma unroll
    for (int distance = 1; distance < WARP; distance *= 2)
        asm volatile("{.reg .pred p; .reg .b32 t; shfl.sync.up.b32 t|p, %0, %1, 0, -1;"
                     "@p add.u32 %0, %0, t;}"
                     : "+r"(value)
                     : "r"(distance));
    return value;
}

/* The addresses of four quads whose items have BYTES each. The even ones run up from the first of
 * `bases`, and the odd ones down from the second. It moves those past them. */
template <int BYTES>
static __device__ __forceinline__ four_words scan_by_shuffles(uint32_t counts, four_words &bases) {
    const uint32_t through = running_sum(counts), all = __shfl_sync(ALL_LANES, through, WARP - 1);
    four_words at;
#pragma unroll
    for (int quad = 0; quad < 4; quad++) {
        const int step = quad % 2 ? -BYTES : BYTES;
        at.of[quad] = stepped(bases.of[quad % 2], step, through - counts, quad);
        bases.of[quad % 2] = stepped(bases.of[quad % 2], step, all, quad);
    }
    return at;
}

/* Gives register `i` of a fragment of singles. It loads the next two items whatever the mask says,
 * and so needs no predicates. A permutation of bytes then keeps what it should. The selectors for
 * neither weight, the first, the second and both are 0x2222, 0x6610, 0x1022 and 0x5410, which are
 * linear in the two bits. */
static __device__ __forceinline__ uint32_t take_singles(const strip_places &places, int fragment,
                                                        int i) {
    const int scale = 1 + fragment % 2, step = fragment % 2 ? -2 : 2;
    const uint32_t bits = bits_of_singles(places.mask, i / 2 * 4 + fragment),
                   quad = places.quads[i / 2].of[fragment],
                   at = i % 2 ? weighed(quad, bits, (uint8_t)(step / scale) * 0x101U) : quad,
                   slopes = 0xee0043eeU / scale,
                   selector =
                       i % 2 ? __dp2a_hi(slopes, bits, 0x2222U) : __dp2a_lo(slopes, bits, 0x2222U);
    const uint32_t first = shared_at<uint16_t>(at + min(step, 0)),
                   second = shared_at<uint16_t>(at + min(step, 0) + step);
    uint32_t pair;
    asm("prmt.b32 %0, %1, %2, %3;" : "=r"(pair) : "r"(first), "r"(second), "r"(selector));
    return pair;
}

/* The same for pairs, which it loads only where the mask has them. */
static __device__ __forceinline__ uint32_t take_pair(const strip_places &places, int fragment,
                                                     int i) {
    const int step = fragment % 2 ? -4 : 4;
    const uint32_t quad = places.quads[0].of[fragment],
                   at = i ? stepped(quad, step, pairs_before(places.mask, i), fragment) : quad;
    uint32_t pair = 0;
    asm volatile("{.reg .pred p; setp.ne.u32 p, %2, 0; @p ld.shared.u32 %0, [%1];}"
                 : "+r"(pair)
                 : "r"(at + min(step, 0)),
                   "r"(places.mask & 1U << quad_bit(GPUSPK_TILES_PAIRS, fragment, i)));
    return pair;
}

template <gpuspk_tile_layout LAYOUT>
static __device__ __forceinline__ strip_fragments take_items(const strip_places &places) {
    strip_fragments strip;
#pragma unroll
    for (int i = 0; i < 16; i++)
        strip.pairs[i / 4][i % 4] = LAYOUT == GPUSPK_TILES_PAIRS
                                        ? take_pair(places, i / 4, i % 4)
                                        : take_singles(places, i / 4, i % 4);
    return strip;
}

#endif
