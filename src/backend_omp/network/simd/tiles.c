/* Products with a row of compressed tiles, which covers 64 outputs. */
#include "backend_omp/simd/simd.h"

enum { VECTORS = GPUSPK_TILE / LANES, PREFETCH_BYTES = 2048 };

ALWAYS_INLINE float widen(uint16_t bits, bool bf16) {
#if VECTOR_BYTES > 16
    return bf16 ? bf16_to_f32((gpuspk_bf16){bits}) : _cvtsh_ss(bits);
#else
    return bf16 ? bf16_to_f32((gpuspk_bf16){bits}) : f16_to_f32((gpuspk_f16){bits});
#endif
}

#if VECTOR_BYTES == 32
/* For each mask of eight weights, the bytes that each takes from the packed values. */
#define SOURCE(mask, lane)                                                                         \
    ((mask) >> (lane)&1 ? 0x100 + 0x202 * __builtin_popcount((mask) % (1 << (lane))) : 0x8080)
#define SOURCES(m)                                                                                 \
    {                                                                                              \
        SOURCE(m, 0), SOURCE(m, 1), SOURCE(m, 2), SOURCE(m, 3), SOURCE(m, 4), SOURCE(m, 5),        \
            SOURCE(m, 6), SOURCE(m, 7)                                                             \
    }
#define SOURCES_4(m) SOURCES(m), SOURCES((m) + 1), SOURCES((m) + 2), SOURCES((m) + 3)
#define SOURCES_16(m) SOURCES_4(m), SOURCES_4((m) + 4), SOURCES_4((m) + 8), SOURCES_4((m) + 12)
#define SOURCES_64(m)                                                                              \
    SOURCES_16(m), SOURCES_16((m) + 16), SOURCES_16((m) + 32), SOURCES_16((m) + 48)
static _Alignas(16) const uint16_t sources[256][8] = {SOURCES_64(0), SOURCES_64(64),
                                                      SOURCES_64(128), SOURCES_64(192)};
#endif

/* Expands one output's 64 weights, and returns where the next one's values start. */
ALWAYS_INLINE const uint16_t *expand_output(const uint64_t *mask, const uint16_t *values, bool bf16,
                                            vec weights[VECTORS]) {
#if VECTOR_BYTES == 64
    UNROLL for (int i = 0; i < VECTORS; i++) {
        const uint16_t *first = values + __builtin_popcountll(*mask & ((1ULL << 16 * i) - 1));
        const __m256i packed = _mm256_loadu_si256((const __m256i *)first);
        uint16_t kept;
        memcpy(&kept, (const char *)mask + sizeof kept * (size_t)i, sizeof kept);
        weights[i] = _mm512_maskz_expand_ps(
            kept, bf16 ? (vec)_mm512_slli_epi32(_mm512_cvtepu16_epi32(packed), 16)
                       : (vec)_mm512_cvtph_ps(packed));
    }
    return values + __builtin_popcountll(*mask);
#elif VECTOR_BYTES == 32
    UNROLL for (int i = 0; i < VECTORS; i++) {
        const unsigned kept = ((const uint8_t *)mask)[i];
        const __m128i spread = _mm_shuffle_epi8(_mm_loadu_si128((const __m128i *)values),
                                                _mm_load_si128((const __m128i *)sources[kept]));
        weights[i] = bf16 ? (vec)_mm256_slli_epi32(_mm256_cvtepu16_epi32(spread), 16)
                          : (vec)_mm256_cvtph_ps(spread);
        values += __builtin_popcount(kept);
    }
    return values;
#else
    float spread[GPUSPK_TILE] = {0};
    for (uint64_t left = *mask; left; left &= left - 1)
        spread[__builtin_ctzll(left)] = widen(*values++, bf16);
    memcpy(weights, spread, sizeof spread);
    return values;
#endif
}

ALWAYS_INLINE const uint64_t *masks_of(const gpuspk_tiles *tiles, int64_t down, int64_t across) {
    return (const uint64_t *)(tiles->data +
                              tiles->starts[down * tiles->across + across] * GPUSPK_TILE_UNIT);
}

/* Each sum is a vector in the L1 cache, whose lanes are added up at the end. On one row, reading
 * the tiles from memory bounds it. */
ALWAYS_INLINE void multiply_rows(const gpuspk_tiles *tiles, int64_t down, int rows, bool bf16,
                                 const float *restrict in, float *sums, int64_t pitch) {
    const int64_t width = (int64_t)tiles->across * GPUSPK_TILE;
    vec partial[GPUSPK_TILE * GPUSPK_TILE_ROWS], weights[VECTORS];
    memset(partial, 0, sizeof(vec) * GPUSPK_TILE * (size_t)rows);
    for (int64_t across = 0; across < tiles->across; across++) {
        const uint64_t *masks = masks_of(tiles, down, across);
        const uint16_t *values = (const uint16_t *)(masks + GPUSPK_TILE);
        vec x[GPUSPK_TILE_ROWS][VECTORS];
        UNROLL for (int row = 0; row < rows; row++) {
            UNROLL for (int i = 0; i < VECTORS; i++) x[row][i] =
                load(in + row * width + across * GPUSPK_TILE + (int64_t)i * LANES);
        }
        const char *ahead = (const char *)masks_of(tiles, down, across + 1);
        const int64_t step = (ahead - (const char *)masks) / GPUSPK_TILE;
        for (int output = 0; output < GPUSPK_TILE; output++, ahead += step) {
            prefetch((const float *)ahead, PREFETCH_BYTES / sizeof(float));
            values = expand_output(masks + output, values, bf16, weights);
            UNROLL for (int row = 0; row < rows; row++) {
                vec sum = partial[output * rows + row];
                UNROLL for (int i = 0; i < VECTORS; i++) sum += weights[i] * x[row][i];
                partial[output * rows + row] = sum;
            }
        }
    }
    for (int i = 0; i < GPUSPK_TILE * rows; i++)
        sums[i % rows * pitch + i / rows] = sum_of_lanes(partial[i]);
}

ALWAYS_INLINE void multiply_typed_rows(const gpuspk_tiles *tiles, int64_t down, int64_t rows,
                                       bool bf16, const float *in, float *sums, int64_t pitch) {
    const int64_t width = (int64_t)tiles->across * GPUSPK_TILE;
    int64_t row = 0;
    for (; row + GPUSPK_TILE_ROWS <= rows; row += GPUSPK_TILE_ROWS)
        multiply_rows(tiles, down, GPUSPK_TILE_ROWS, bf16, in + row * width, sums + row * pitch,
                      pitch);
    for (; row + 2 <= rows; row += 2)
        multiply_rows(tiles, down, 2, bf16, in + row * width, sums + row * pitch, pitch);
    if (row < rows)
        multiply_rows(tiles, down, 1, bf16, in + row * width, sums + row * pitch, pitch);
}

void ISA_NAME(tile_rows)(const gpuspk_tiles *tiles, int64_t down, int64_t rows, const float *in,
                         float *sums, int64_t pitch) {
    if (tiles->dtype == GPUSPK_BF16)
        multiply_typed_rows(tiles, down, rows, true, in, sums, pitch);
    else
        multiply_typed_rows(tiles, down, rows, false, in, sums, pitch);
}

/* It visits only the kept weights. A tile's inputs and sums are both in the L1 cache, whose loads
 * bound it. */
ALWAYS_INLINE void multiply_panel(const gpuspk_tiles *tiles, int64_t down, bool bf16,
                                  const float *restrict in, float *restrict sums) {
    enum { ROWS = GPUSPK_TILE_PANEL_VECTORS * LANES };
    memset(sums, 0, sizeof *sums * GPUSPK_TILE * ROWS);
    for (int64_t across = 0; across < tiles->across; across++, in += (int64_t)GPUSPK_TILE * ROWS) {
        const uint64_t *masks = masks_of(tiles, down, across);
        const uint16_t *values = (const uint16_t *)(masks + GPUSPK_TILE);
        for (int64_t output = 0; output < GPUSPK_TILE; output++) {
            vec sum[GPUSPK_TILE_PANEL_VECTORS] = {0};
            for (uint64_t left = masks[output]; left; left &= left - 1) {
                const float weight = widen(*values++, bf16),
                            *x = in + (int64_t)__builtin_ctzll(left) * ROWS;
                UNROLL for (int64_t i = 0; i < GPUSPK_TILE_PANEL_VECTORS; i++) sum[i] +=
                    weight * load(x + i * LANES);
            }
            float *to = sums + output * ROWS;
            UNROLL for (int64_t i = 0; i < GPUSPK_TILE_PANEL_VECTORS; i++)
                store(to + i * LANES, load(to + i * LANES) + sum[i]);
        }
    }
}

void ISA_NAME(tile_panel)(const gpuspk_tiles *tiles, int64_t down, const float *in, float *sums) {
    if (tiles->dtype == GPUSPK_BF16)
        multiply_panel(tiles, down, true, in, sums);
    else
        multiply_panel(tiles, down, false, in, sums);
}

void ISA_NAME(expand_tiles)(const gpuspk_tiles *tiles, int64_t down, float *to) {
    const int64_t width = (int64_t)tiles->across * GPUSPK_TILE;
    for (int64_t across = 0; across < tiles->across; across++) {
        const uint64_t *masks = masks_of(tiles, down, across);
        const uint16_t *values = (const uint16_t *)(masks + GPUSPK_TILE);
        for (int output = 0; output < GPUSPK_TILE; output++) {
            vec weights[VECTORS];
            values = expand_output(masks + output, values, tiles->dtype == GPUSPK_BF16, weights);
            memcpy(to + output * width + across * GPUSPK_TILE, weights, sizeof weights);
        }
    }
}
