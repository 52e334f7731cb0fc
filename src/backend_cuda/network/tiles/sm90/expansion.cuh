/* Expanding strips from shared memory into a warp's registers. */
#ifndef GPUSPK_BACKEND_CUDA_NETWORK_TILES_SM90_EXPANSION_CUH
#define GPUSPK_BACKEND_CUDA_NETWORK_TILES_SM90_EXPANSION_CUH

#include "backend_cuda/network/tiles/quads.cuh"
#include "backend_cuda/network/tiles/sm90/instructions.cuh"

/* Gives the value back in a way that the assembler cannot see through, and so keeps in a register.
 */
static __device__ inline int held(int value, int lane) {
    return __shfl_sync(ALL_LANES, value, lane);
}

/* The product of 16 x 16 and 16 x 8 signed bytes, plus `sums`. */
static __device__ inline four_words byte_product(uint32_t upper, uint32_t lower, uint32_t right,
                                                 four_words sums) {
    asm("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
        "{%0,%1,%2,%3};"
        : "+r"(sums.of[0]), "+r"(sums.of[1]), "+r"(sums.of[2]), "+r"(sums.of[3])
        : "r"(upper), "r"(lower), "r"(right));
    return sums;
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
    uint32_t to_totals[2], earlier_teams[2], earlier_lanes, to_mask;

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
        to_mask =
            held(LAYOUT == GPUSPK_TILES_TWO_OF_FOUR ? word_of_places(lane) : lane * (PAIRS ? 2 : 4),
                 lane);
    }

    /* The load is volatile, or else the compiler would put it off until its first use. */
    __device__ uint32_t mask_at(uint32_t strip) const {
        return PAIRS ? shared_at<volatile uint16_t>(strip + to_mask)
                     : shared_at<volatile uint32_t>(strip + to_mask);
    }

    /* The addresses of four quads. It moves `bases` past them. The totals of the odd quads are
     * negative, since those run down. */
    __device__ __forceinline__ four_words scan(uint32_t counts, four_words &bases) const {
        if constexpr (ROWS > 64)
            return scan_by_shuffles<BYTES>(counts, bases);
        const four_words teams = byte_product(to_totals[0], to_totals[1], counts, {});
        const uint32_t totals = __byte_perm(__byte_perm(teams.of[0], teams.of[1], 0x40),
                                            __byte_perm(teams.of[2], teams.of[3], 0x40), 0x5410);
        const four_words within = byte_product(counts, counts >> 16, earlier_lanes, bases);
        bases = byte_product(BYTES * 0x01010101, BYTES * 0x01010101, totals, bases);
        return byte_product(earlier_teams[0], earlier_teams[1], totals, within);
    }

    __device__ __forceinline__ strip_fragments expand(uint32_t mask, uint32_t start,
                                                      uint32_t end) const {
        const uint32_t items = start + mask_bytes(LAYOUT);
        four_words bases = {{items, end, items, end}};
        strip_places places = {mask, {}};
#pragma unroll
        for (int i = 0; i < 4 / BYTES; i++)
            places.quads[i] = scan(quad_counts(LAYOUT, mask, 4 * i), bases);
        return take_items<LAYOUT>(places);
    }
};

/* A lane's weights of a strip in 2:4, as two sparse fragments that each cover 32 inputs. In place
 * of a mask, two lanes of every four have the places of the first, and the others of the second. */
static __device__ inline strip_fragments sparse_strip_at(uint32_t strip, int lane) {
    const uint32_t from = strip + pair_of_group(lane % 16, lane / 16 * 16);
    strip_fragments kept = {};
#pragma unroll
    for (int i = 0; i < 2; i++)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(kept.pairs[i][0]), "=r"(kept.pairs[i][1]), "=r"(kept.pairs[i][2]),
                       "=r"(kept.pairs[i][3])
                     : "r"(from + 2 * i * GPUSPK_SIDE_FRAGMENT)
                     : "memory");
    return kept;
}

/* The same as four fragments, with their zeros. */
static __device__ __forceinline__ strip_fragments filled_strip_at(uint32_t strip, int lane) {
    const strip_fragments kept = sparse_strip_at(strip, lane);
    const uint4 four = shared_at<uint4>(strip + word_of_places(lane / 4 * 4));
    const uint32_t places[] = {four.x, four.y, four.z, four.w};
    strip_fragments all;
#pragma unroll
    for (int i = 0; i < 8; i++)
        set_group(all.pairs[i / 2], i % 2, kept.pairs[i / 4][i % 4],
                  places[i / 2] >> bit_of_group(i % 2 * 8, lane % 4 * 4));
    return all;
}

#endif
