/* Expanding strips from shared memory into a warp's registers. */
#ifndef GPUSPK_BACKEND_CUDA_NETWORK_TILES_SM90_EXPANSION_CUH
#define GPUSPK_BACKEND_CUDA_NETWORK_TILES_SM90_EXPANSION_CUH

#include "backend_cuda/network/tiles/sm90/instructions.cuh"

template <typename T>
static __device__ inline T &shared_at(uint32_t address) {
    return *(T *)__cvta_shared_to_generic(address);
}

typedef struct {
    uint32_t of[4];
} four_words;

/* The product of 16 x 16 and 16 x 8 signed bytes, plus `sums`. */
static __device__ inline four_words byte_product(uint32_t upper, uint32_t lower, uint32_t right,
                                                 four_words sums) {
    asm("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
        "{%0,%1,%2,%3};"
        : "+r"(sums.of[0]), "+r"(sums.of[1]), "+r"(sums.of[2]), "+r"(sums.of[3])
        : "r"(upper), "r"(lower), "r"(right));
    return sums;
}

/* Gives an item if its bit is not 0, and steps past it. Otherwise it gives 0. */
template <int STEP>
static __device__ __forceinline__ uint32_t take_item(uint32_t &at, uint32_t bit) {
    uint32_t item = 0;
#define TAKE_ITEM(type)                                                                            \
    asm volatile("{.reg .pred p; setp.ne.u32 p, %2, 0; @p ld.shared." type " %0, [%1+%3];"         \
                 "@p add.u32 %1, %1, %4;}"                                                         \
                 : "+r"(item), "+r"(at)                                                            \
                 : "r"(bit), "n"(STEP < 0 ? STEP : 0), "n"(STEP))
    if constexpr (STEP % 4 == 0)
        TAKE_ITEM("u32");
    else
        TAKE_ITEM("u16");
    return item;
}

/* The same for two singles. It takes fewer instructions, since the second load is made in any case,
 * but it holds a predicate until that load ends. */
template <int STEP>
static __device__ __forceinline__ uint32_t take_singles(uint32_t &at, uint32_t low_bit,
                                                        uint32_t high_bit) {
    uint32_t pair = 0;
    asm volatile("{.reg .pred p, q; .reg .b32 high; setp.ne.u32 p, %2, 0; setp.ne.u32 q, %3, 0;"
                 "@p ld.shared.u16 %0, [%1+%4]; @p add.u32 %1, %1, %5;"
                 "ld.shared.u16 high, [%1+%4]; @q add.u32 %1, %1, %5;"
                 "@q mad.lo.u32 %0, high, 65536, %0;}"
                 : "+r"(pair), "+r"(at)
                 : "r"(low_bit), "r"(high_bit), "n"(STEP < 0 ? STEP : 0), "n"(STEP));
    return pair;
}

/* Adds STEP times byte number `byte` of `counts` to an address. */
template <int STEP>
static __device__ __forceinline__ uint32_t stepped(uint32_t at, uint32_t counts, int byte) {
    asm("dp4a.u32.s32 %0, %1, %2, %0;"
        : "+r"(at)
        : "r"(counts), "r"((uint32_t)(256 + STEP) % 256 << 8 * byte));
    return at;
}

/* Expands strips of singles or of pairs, with one load from shared memory for each item.
 *
 * A quad's address is a prefix sum of counts across the warp. Shuffles would compete with the loads
 * for that, so the tensor cores take it as products with constant matrices (Dakkak et al.,
 * "Accelerating reduction and scan using tensor core units", 2019). A team is four lanes, which
 * share a row or a column of such a matrix.
 *
 * ROWS rows multiply each strip. Above 64 the tensor cores are so busy that shuffles are faster. */
template <gpuspk_tile_layout LAYOUT, int ROWS>
struct expander {
    static constexpr bool PAIRS = LAYOUT == GPUSPK_TILES_PAIRS;
    static constexpr int BYTES = PAIRS ? 4 : 2;
    uint32_t to_totals[2], earlier_teams[2], earlier_lanes;

    __device__ explicit expander(int lane) {
        const int team = lane / 4, member = lane % 4;
        const uint32_t earlier =
            (2 * member < team ? BYTES : 0) | (2 * member + 1 < team ? BYTES << 8 : 0);
        to_totals[0] = team % 2 ? 0xff00 : 1;
        to_totals[1] = to_totals[0] << 16;
        earlier_teams[0] = earlier;
        earlier_teams[1] = earlier << 16 | BYTES * 0x101;
        earlier_lanes = member >= team / 2 ? 0 : team % 2 ? (256 - BYTES) << 8 : BYTES;
        /* Otherwise the compiler works them out again for each strip. */
        pin(to_totals), pin(earlier_teams);
        asm volatile("" : "+r"(earlier_lanes));
    }

    static __device__ uint32_t mask_at(uint32_t strip, int lane) {
        return PAIRS ? shared_at<uint16_t>(strip + 2 * lane)
                     : shared_at<uint32_t>(strip + 4 * lane);
    }

    /* The addresses of four quads. It moves `bases` past them. The totals of the odd quads are
     * negative, since those run down. */
    __device__ __forceinline__ four_words scan(uint32_t counts, four_words &bases) const {
        if constexpr (ROWS > 64) {
            const uint32_t through = running_sum(counts), before = through - counts,
                           all = __shfl_sync(ALL_LANES, through, WARP - 1);
            const uint32_t up = bases.of[0], down = bases.of[1],
                           further_up = stepped<BYTES>(up, all, 0),
                           further_down = stepped<-BYTES>(down, all, 1);
            bases = {{stepped<BYTES>(further_up, all, 2), stepped<-BYTES>(further_down, all, 3)}};
            return {{stepped<BYTES>(up, before, 0), stepped<-BYTES>(down, before, 1),
                     stepped<BYTES>(further_up, before, 2),
                     stepped<-BYTES>(further_down, before, 3)}};
        }
        const four_words teams = byte_product(to_totals[0], to_totals[1], counts, {});
        const uint32_t totals = __byte_perm(__byte_perm(teams.of[0], teams.of[1], 0x40),
                                            __byte_perm(teams.of[2], teams.of[3], 0x40), 0x5410);
        const four_words within = byte_product(counts, counts >> 16, earlier_lanes, bases);
        bases = byte_product(BYTES * 0x01010101, BYTES * 0x01010101, totals, bases);
        return byte_product(earlier_teams[0], earlier_teams[1], totals, within);
    }

    /* Gives register `i` of a fragment, whose quad is at `at`. */
    template <int FRAGMENT>
    static __device__ __forceinline__ uint32_t take(uint32_t mask, uint32_t &at, int i) {
        constexpr int STEP = FRAGMENT % 2 ? -BYTES : BYTES;
        const uint32_t first = 1U << quad_bit(LAYOUT, FRAGMENT);
        if constexpr (PAIRS) {
            return take_item<STEP>(at, mask & first << i);
        } else if constexpr (ROWS <= 16) {
            return take_singles<STEP>(at, mask & first << 2 * i, mask & first << (2 * i + 1));
        } else {
            const uint32_t low = take_item<STEP>(at, mask & first << 2 * i);
            return __byte_perm(low, take_item<STEP>(at, mask & first << (2 * i + 1)), 0x5410);
        }
    }

    template <int FRAGMENT>
    static __device__ __forceinline__ void fill(uint32_t mask, four_words (&at)[2],
                                                strip_fragments &strip) {
#pragma unroll
        for (int i = 0; i < 4; i++)
            strip.pairs[FRAGMENT][i] = take<FRAGMENT>(mask, at[PAIRS ? 0 : i / 2].of[FRAGMENT], i);
    }

    __device__ __forceinline__ strip_fragments expand(uint32_t mask, uint32_t start,
                                                      uint32_t end) const {
        const uint32_t items = start + mask_bytes(LAYOUT);
        four_words bases = {{items, end, items, end}}, at[2];
#pragma unroll
        for (int i = 0; i < 4 / BYTES; i++)
            at[i] = scan(quad_counts(LAYOUT, mask, 4 * i), bases);
        strip_fragments strip;
        fill<0>(mask, at, strip), fill<1>(mask, at, strip);
        fill<2>(mask, at, strip), fill<3>(mask, at, strip);
        return strip;
    }
};

/* A lane's weights of a strip in 2:4, as two sparse fragments that each cover 32 inputs. In place
 * of a mask, two lanes of every four have the places of the first, and the others of the second. */
static __device__ inline strip_fragments sparse_strip_at(uint32_t strip, int lane) {
    const uint32_t values = strip + mask_bytes(GPUSPK_TILES_TWO_OF_FOUR) + lane * 16;
    const uint4 a = shared_at<uint4>(values), b = shared_at<uint4>(values + WARP * 16);
    return {{{a.x, a.y, a.z, a.w}, {b.x, b.y, b.z, b.w}, {}, {}}};
}

#endif
