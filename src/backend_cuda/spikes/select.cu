/* The first kernel of a pass of matching pursuit (Mallat and Zhang, "Matching pursuits with
 * time-frequency dictionaries", 1993). A warp takes 32 templates in one cell of time, and accepts
 * the peaks that beat all their rivals. The latency of its dependent loads bounds it. */
#include "backend_cuda/spikes/pursuit.cuh"

using namespace tuning::pursuit;

/* Each lane checks one template of the group. */
static __device__ inline bool loses_in(const gpuspk_search &s, uint64_t key, int place, int cell,
                                       int group, int lane) {
    const int rival = group * GROUP + lane;
    const uint64_t other = s.peaks[cell * s.peak_pitch + rival];
    return __any_sync(ALL_LANES, rivals_in(&s, place, group) >> lane & 1 &&
                                     is_beaten(&s, key, place, rival, other));
}

/* Whether no peak of an overlapping template nearby beats `key`. Only a group whose top is at least
 * as large needs a closer look. */
static __device__ inline bool wins(const gpuspk_search &s, const ledger &l, uint64_t key, int place,
                                   int lane) {
    const int first = within(&s, position_of(key), s.bank.length - 1, 0) >> s.cell_bits,
              last = within(&s, position_of(key), s.bank.length - 1, 1) >> s.cell_bits,
              begin = rival_groups(&s, place, 0), end = rival_groups(&s, place, 1);
    for (int cells = first; cells <= last; cells += TILE_CELLS)
        for (int groups = begin; groups < end; groups += TILE_GROUPS) {
            const int cell = cells + lane / TILE_GROUPS, group = groups + lane % TILE_GROUPS;
            const bool threatens =
                cell <= last && group < end && l.tops[(int64_t)cell * s.bank.groups + group] >= key;
            for (unsigned lanes = __ballot_sync(ALL_LANES, threatens); lanes; lanes &= lanes - 1)
                if (loses_in(s, key, place, cells + lowest_bit(lanes) / TILE_GROUPS,
                             groups + lowest_bit(lanes) % TILE_GROUPS, lane))
                    return false;
        }
    return true;
}

/* The strongest is tried first. Win or lose, it rules out its weaker rivals in the cell. */
static __device__ inline bool is_winner(const gpuspk_search &s, const ledger &l, uint64_t peak,
                                        int group, int lane) {
    const int own = group * GROUP + lane;
    bool won = false;
    for (uint64_t open = peak; __any_sync(ALL_LANES, open != 0);) {
        const uint64_t key = largest_key(open);
        const int place = group * GROUP + lowest_bit(__ballot_sync(ALL_LANES, open == key));
        won |= wins(s, l, key, place, lane) && own == place;
        if (own == place || (open < key && rivals_in(&s, place, group) >> lane & 1))
            open = 0;
    }
    return won;
}

static __global__ void __launch_bounds__(PASS_WARPS *WARP)
    select_winners(const __grid_constant__ gpuspk_search s, const __grid_constant__ ledger l,
                   int pass) {
    const int lane = (int)threadIdx.x % WARP, cell = (int)blockIdx.x;
    if (!__any_sync(ALL_LANES, is_dirty(&s, cell << s.cell_bits, pass)))
        return;
    for (int group = first_group(); group < s.bank.groups; group += (int)gridDim.y * PASS_WARPS) {
        const int64_t word = (int64_t)cell * s.bank.groups + group,
                      at = cell * s.peak_pitch + (int64_t)group * GROUP + lane;
        const winners before = l.won[word];
        if (l.tops[word] == 0 && before.again == 0)
            continue;
        const uint64_t peak = s.peaks[at];
        const bool won = is_winner(s, l, peak, group, lane) &&
                         accept_spike(&s, pass, group * GROUP + lane, peak);
        if (won && !(before.ever >> lane & 1)) {
            l.first_wins[at] = s.wins[at];
            l.first_passes[at] = pass;
        }
        const unsigned now = __ballot_sync(ALL_LANES, won);
        if (lane == 0)
            l.won[word] = {before.ever | now, before.ever & now};
    }
}

gpuspk_status gpuspk_cuda_select(gpuspk_context *ctx, const gpuspk_search *s, int32_t pass) {
    return launch(ctx, select_winners, blocks_of_a_pass(s, SELECT_GRID), PASS_WARPS * WARP, 0, *s,
                  ledger_of(s), pass);
}
