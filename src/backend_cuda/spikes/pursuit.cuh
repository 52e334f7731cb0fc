/* What the kernels of matching pursuit share.
 *
 * A spike overlaps many templates, but lifts few of their scores anywhere near the threshold. So a
 * subtraction from a cell is deferred for as long as the ceilings of all that are owed to it show
 * that it has no peak. The scores of a cell that has a peak are always up to date. */
#ifndef GPUSPK_BACKEND_CUDA_SPIKES_PURSUIT_CUH
#define GPUSPK_BACKEND_CUDA_SPIKES_PURSUIT_CUH

#include "backend_cuda/spikes/spikes.cuh"

enum { GROUP = GPUSPK_TEMPLATE_GROUP, MAXIMUM_BITS = 5 };

/* Of one template in one cell. */
struct __align__(8) account {
    float headroom;  /* at most the distance from its strongest score up to its threshold */
    int32_t settled; /* the passes whose winners have been subtracted */
};

/* Bits for the templates of a group in one cell. The ledger has room for each one's first win, so a
 * later one cannot be deferred. */
struct __align__(8) winners {
    uint32_t ever, again; /* in any pass; and in the last one, not for the first time */
};

struct ledger {
    account *accounts;      /* [cell][peak_pitch] */
    gpuspk_win *first_wins; /* the same */
    int32_t *first_passes;  /* the same */
    float *maxima;          /* [position >> MAXIMUM_BITS][peak_pitch], of the first scores */
    uint64_t *tops;         /* [cell][group]: the largest peak */
    winners *won;           /* the same */
};

/* The last two arrays take less than a byte for each template. */
enum { LEDGER_BYTES = sizeof(account) + sizeof(gpuspk_win) + 4 + 4 + 1 };

static inline ledger ledger_of(const gpuspk_search *s) {
    const int64_t cells = s->pitch >> s->cell_bits, entries = cells * s->peak_pitch;
    ledger l = {};
    if (s->peaks) {
        l.accounts = (account *)s->ledger;
        l.first_wins = (gpuspk_win *)(l.accounts + entries);
        l.first_passes = (int32_t *)(l.first_wins + entries);
        l.maxima = (float *)(l.first_passes + entries);
        l.tops = (uint64_t *)(l.maxima + entries);
        l.won = (winners *)(l.tops + cells * s->bank.groups);
    }
    return l;
}

/* A warp takes one group in one cell at a time. Each cell gets enough blocks to reach the number
 * that is wanted. */
static inline dim3 blocks_of_a_pass(const gpuspk_search *s, int wanted) {
    return {(unsigned)cells_of(s),
            (unsigned)min64(ceil_div(wanted, cells_of(s)),
                            ceil_div(s->bank.groups, tuning::pursuit::PASS_WARPS))};
}

/* The shuffle tells the compiler that all lanes have the same number. */
static __device__ inline int first_group(void) {
    return __shfl_sync(ALL_LANES, (int)((blockIdx.y * blockDim.x + threadIdx.x) / WARP), 0);
}

static __device__ inline int lowest_bit(unsigned bits) {
    return __ffs((int)bits) - 1;
}

static __device__ inline uint64_t largest_key(uint64_t key) {
#if __CUDA_ARCH__ >= 800
    const unsigned high = __reduce_max_sync(ALL_LANES, (unsigned)(key >> 32));
    return (uint64_t)high << 32 |
           __reduce_max_sync(ALL_LANES, (unsigned)(key >> 32) == high ? (unsigned)key : 0);
#else
    for (int distance = 1; distance < WARP; distance *= 2) {
        const uint64_t other = __shfl_xor_sync(ALL_LANES, key, distance);
        key = other > key ? other : key;
    }
    return key;
#endif
}

/* A warp goes through a range of cells and groups in tiles, with one pair for each lane. */
enum { TILE_GROUPS = 8, TILE_CELLS = WARP / TILE_GROUPS };

extern "C" {
gpuspk_status gpuspk_cuda_score(gpuspk_context *ctx, const gpuspk_search *search);
gpuspk_status gpuspk_cuda_select(gpuspk_context *ctx, const gpuspk_search *search, int32_t pass);
}

#endif
