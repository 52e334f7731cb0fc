/* A few rows in a warp's registers, a tile at a time, and their products with a strip.
 *
 * Both kinds of rows have the same members. read_next() starts to load a tile, take() makes that
 * the one that multiply() uses, and joined() turns a lane's final sum into that of its row. */
#ifndef GPUSPK_BACKEND_CUDA_NETWORK_TILES_SM90_ROW_FRAGMENTS_CUH
#define GPUSPK_BACKEND_CUDA_NETWORK_TILES_SM90_ROW_FRAGMENTS_CUH

#include "backend_cuda/network/tiles/sm90/unbounded.cuh"

/* Up to eight inputs at any address, and then zeros. */
static __device__ inline uint4 gather_inputs(const uint16_t *from, int count) {
    uint4 x = {};
#pragma unroll 1
    for (int i = min(count, 8) - 1; i >= 0; i--)
        x = {x.x << 16 | __ldca(from + i), __funnelshift_l(x.x, x.y, 16),
             __funnelshift_l(x.y, x.z, 16), __funnelshift_l(x.z, x.w, 16)};
    return x;
}

/* Rows of the weights' type, which a lane reads in chunks of eight inputs. The sparse tensor cores
 * want a pair from each of four lanes' chunks. */
template <bool TWO_OF_FOUR, bool BF16, int EIGHTS>
struct half_rows {
    static constexpr bool WIDE = false, SPARSE = TWO_OF_FOUR;
    static constexpr int COUNT = 8 * EIGHTS, CHUNKS = 2, APART = GPUSPK_TILE / CHUNKS;
    const uint16_t *from[EIGHTS];
    int left[EIGHTS]; /* the inputs from there on, or 0 if the row is missing */
    uint4 chunks[EIGHTS][CHUNKS], x[EIGHTS][CHUNKS];
    uint32_t signs = 0;

    __device__ half_rows(const tile_arguments &job, int first_row, int tile, int lane) {
        const int input = tile * GPUSPK_TILE + lane % 4 * 8;
#pragma unroll
        for (int i = 0; i < EIGHTS; i++) {
            const int row = first_row + i * 8 + lane / 4;
            from[i] = (const uint16_t *)job.in + row * job.in_pitch + input;
            left[i] = row < job.rows ? job.tiles.inputs - input : 0;
        }
    }

    __device__ __forceinline__ void read_next(bool aligned) {
        if (aligned) {
#pragma unroll
            for (int i = 0; i < EIGHTS * CHUNKS; i++) {
                const int eight = i / CHUNKS, at = i % CHUNKS * APART;
                chunks[eight][i % CHUNKS] =
                    at < left[eight] ? __ldca((const uint4 *)(from[eight] + at)) : uint4{};
            }
        } else {
#pragma unroll
            for (int i = 0; i < EIGHTS * CHUNKS; i++) {
                const int eight = i / CHUNKS, at = i % CHUNKS * APART;
                chunks[eight][i % CHUNKS] = gather_inputs(from[eight] + at, left[eight] - at);
            }
        }
#pragma unroll
        for (int i = 0; i < EIGHTS; i++)
            from[i] += GPUSPK_TILE, left[i] -= GPUSPK_TILE;
    }

    __device__ __forceinline__ void take(int lane) {
#pragma unroll
        for (int i = 0; i < EIGHTS * CHUNKS; i++) {
            const uint4 four = chunks[i / CHUNKS][i % CHUNKS];
            x[i / CHUNKS][i % CHUNKS] = SPARSE ? transposed_words(four, lane) : four;
            if (SPARSE)
                signs |= unbounded_signs(four, BF16);
        }
    }

    __device__ __forceinline__ void multiply(const strip_fragments &weights,
                                             float (&sums)[EIGHTS][4]) const {
#pragma unroll
        for (int i = 0; i < 4 * EIGHTS; i++) {
            const uint4 &four = x[i % EIGHTS][i / EIGHTS / 2];
            const bool odd = i / EIGHTS % 2;
            add_product<BF16>(sums[i % EIGHTS], weights.pairs[i / EIGHTS], odd ? four.z : four.x,
                              odd ? four.w : four.y);
        }
    }

    __device__ __forceinline__ void multiply(const strip_fragments &weights, uint32_t places,
                                             float (&sums)[EIGHTS][4]) const {
#pragma unroll
        for (int i = 0; i < EIGHTS; i++) {
            add_sparse_product<BF16, 0>(sums[i], weights.pairs[0], x[i][0], places);
            add_sparse_product<BF16, 1>(sums[i], weights.pairs[1], x[i][1], places);
        }
    }

    /* Whether the sparse tensor cores may have skipped an input that is not finite. */
    __device__ bool skips_unbounded() const {
        return signs != 0;
    }

    static __device__ float joined(float sum) {
        return sum;
    }
};

/* Rows in f32. A weight is exact in TF32, and an input is the exact sum of three such numbers, so
 * no product is rounded. Tensor cores round their sums towards zero, and therefore add up only one
 * tile at a time (Ootomo and Yokota, "Recovering single precision accuracy from Tensor Cores",
 * 2022). With two rows, the three pieces fit side by side in the eight columns of one product. */
template <bool TWO_OF_FOUR, int ROWS>
struct wide_rows {
    static constexpr bool WIDE = true, SPARSE = TWO_OF_FOUR, SIDE_BY_SIDE = ROWS == 2;
    static constexpr int COUNT = ROWS, PIECES = SIDE_BY_SIDE ? 1 : 3;
    const float *from;
    int left;
    bool bf16;
    __align__(16) float next[16];
    uint32_t pieces[PIECES][16];

    static __device__ int input_of(int lane, int fragment) {
        return SPARSE ? two_of_four_input(lane, fragment) : fragment_input(lane, fragment);
    }

    __device__ wide_rows(const tile_arguments &job, int first_row, int tile, int lane)
        : bf16(job.tiles.dtype == GPUSPK_BF16) {
        const int input = tile * GPUSPK_TILE + input_of(lane, 0), row = first_row + lane / 4 % ROWS;
        from = (const float *)job.in + row * job.in_pitch + input;
        left = row < job.rows ? job.tiles.inputs - input : 0;
    }

    __device__ __forceinline__ void read_next(bool aligned) {
        if (aligned) {
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const int at = input_of(0, i);
                ((float4 *)next)[i] = at < left ? __ldca((const float4 *)(from + at)) : float4{};
            }
        } else {
#pragma unroll
            for (int i = 0; i < 16; i++) {
                const int at = input_of(0, i / 4) + i % 4;
                next[i] = at < left ? __ldca(from + at) : 0;
            }
        }
        from += GPUSPK_TILE, left -= GPUSPK_TILE;
    }

    static __device__ float leading_bits(float x) {
        return __uint_as_float(__float_as_uint(x) & 0xffffe000);
    }

    __device__ __forceinline__ void take(int lane) {
#pragma unroll
        for (int i = 0; i < 16; i++) {
            /* The comparison keeps an infinity from turning into NaN. */
            const float high = leading_bits(next[i]), rest = next[i] == high ? 0 : next[i] - high,
                        middle = leading_bits(rest), low = rest - middle;
            const float all[] = {high, middle, low}, own = lane < 8    ? high
                                                           : lane < 16 ? middle
                                                                       : low;
#pragma unroll
            for (int piece = 0; piece < PIECES; piece++)
                pieces[piece][i] = __float_as_uint(SIDE_BY_SIDE ? own : all[piece]);
        }
    }

    template <bool BF16>
    __device__ __forceinline__ void multiply_as(const strip_fragments &weights,
                                                float (&sums)[4]) const {
        float parts[PIECES][4] = {};
#pragma unroll
        for (int i = 0; i < 8; i++) {
            const uint32_t *sides = &weights.pairs[i / 2][i % 2 * 2];
            uint32_t wide[4];
#pragma unroll
            for (int k = 0; k < 4; k++)
                wide[k] = widened_half<BF16>(sides[k % 2], k / 2);
#pragma unroll
            for (int piece = 0; piece < PIECES; piece++)
                add_tf32_product(parts[piece], wide, pieces[piece][2 * i],
                                 pieces[piece][2 * i + 1]);
        }
#pragma unroll
        for (int i = 0; i < 4; i++)
            if constexpr (SIDE_BY_SIDE)
                sums[i] += parts[0][i];
            else
                sums[i] += parts[0][i] + (parts[1][i] + parts[2][i]);
    }

    __device__ __forceinline__ void multiply(const strip_fragments &weights,
                                             float (&sums)[1][4]) const {
        if (bf16)
            multiply_as<true>(weights, sums[0]);
        else
            multiply_as<false>(weights, sums[0]);
    }

    __device__ bool skips_unbounded() const {
        return false;
    }

    /* Side by side, the first three lanes of a team have the sums of the pieces. */
    static __device__ float joined(float sum) {
        return !SIDE_BY_SIDE ? sum
                             : sum + (__shfl_down_sync(ALL_LANES, sum, 1) +
                                      __shfl_down_sync(ALL_LANES, sum, 2));
    }
};

#endif
