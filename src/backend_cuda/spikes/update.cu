/* The second kernel of a pass of matching pursuit. A warp takes 32 templates in one cell of time,
 * so no two warps write one score. With a lane for each template, it takes the new winners'
 * ceilings from the headrooms. Then teams of 8 lanes settle the templates that have none left: they
 * subtract all the correlations that are owed, and find the peak. The latency of dependent loads
 * bounds it. */
#include "backend_cuda/spikes/pursuit.cuh"

using namespace tuning::pursuit;

enum { TEAM = 8, TEAMS = WARP / TEAM, RUNS = (1 << MAXIMUM_BITS) / TEAM };

/* Where a warp works. */
struct site {
    int cell, group, lane;
};

/* A winner of any pass so far. Each lane holds one, or one that meets no template. */
struct source {
    unsigned met; /* the group's templates that it overlaps within the cell */
    int64_t pair; /* with the first of those */
    int lag;      /* at the cell's first position, counted from the first of a correlation */
    float amplitude;
    int pass;
    bool again;
};

static __device__ inline source source_of(const gpuspk_search &s, const ledger &l, site here,
                                          int cell, int place, bool again, int pass) {
    const int64_t at = cell * s.peak_pitch + place,
                  word = (int64_t)place * s.bank.groups + here.group;
    const gpuspk_win win = again ? s.wins[at] : l.first_wins[at];
    const unsigned met = __ldg(s.bank.overlaps + word);
    const int lag = (here.cell << s.cell_bits) - win.position + s.bank.length - 1;
    const bool near = lag > -(1 << s.cell_bits) && lag < 2 * s.bank.length - 1;
    return {near ? met : 0, __ldg(s.bank.first_pair + word),   lag,
            win.amplitude,  again ? pass : l.first_passes[at], again};
}

/* Numbers the winners around a site in a fixed order, gives the lanes those from `skip` on, and
 * returns how many there are. */
static __device__ inline int gather(const gpuspk_search &s, const ledger &l, site here, int pass,
                                    int skip, source &mine) {
    __shared__ int2 lists[PASS_WARPS][WARP];
    int2 *list = lists[threadIdx.x / WARP];
    const int2 reach = __ldg((const int2 *)s.bank.reach + here.group);
    const int begin = here.cell << s.cell_bits,
              first = within(&s, begin, s.bank.length - 1, 0) >> s.cell_bits,
              last = within(&s, begin, (1 << s.cell_bits) + s.bank.length - 2, 1) >> s.cell_bits;
    int count = 0;
    for (int cells = first; cells <= last; cells += TILE_CELLS)
        for (int groups = reach.x; groups < reach.y; groups += TILE_GROUPS) {
            const int cell = cells + here.lane / TILE_GROUPS,
                      group = groups + here.lane % TILE_GROUPS;
            winners left = cell <= last && group < reach.y
                               ? l.won[(int64_t)cell * s.bank.groups + group]
                               : winners{0, 0};
            for (unsigned lanes; (lanes = __ballot_sync(ALL_LANES, left.ever != 0));
                 count += __popc((int)lanes)) {
                const unsigned slot = count + __popc((int)(lanes & ((1U << here.lane) - 1))) - skip,
                               bit = left.ever & -left.ever;
                if (bit && slot < WARP)
                    list[slot] = {left.again & bit ? ~cell : cell, group * GROUP + lowest_bit(bit)};
                left = {left.ever ^ (bit & ~left.again), left.again & ~bit};
            }
        }
    __syncwarp();
    const int2 entry = list[here.lane];
    __syncwarp();
    mine = skip + here.lane < count
               ? source_of(s, l, here, max(entry.x, ~entry.x), entry.y, entry.x < 0, pass)
               : source{};
    return count;
}

/* Takes the ceilings of this pass's sources from the lanes' headrooms, and returns the templates
 * that they meet. */
static __device__ inline unsigned charge(const gpuspk_search &s, const source &mine, int pass,
                                         int lane, float &headroom) {
    const int segment = (mine.lag + (1 << s.cell_bits) - 1) >> segment_bits(s.cell_bits);
    const int64_t row = segment * s.bank.pairs + mine.pair;
    const float scale = mine.again ? INFINITY : fabsf(mine.amplitude);
    unsigned all = 0;
    for (unsigned lanes = __ballot_sync(ALL_LANES, mine.met && mine.pass == pass); lanes;
         lanes &= lanes - 1) {
        const unsigned met = __shfl_sync(ALL_LANES, mine.met, lowest_bit(lanes));
        const float *ceilings = s.bank.ceilings + __shfl_sync(ALL_LANES, row, lowest_bit(lanes)),
                    amplitude = __shfl_sync(ALL_LANES, scale, lowest_bit(lanes));
        if (met >> lane & 1)
            headroom -= amplitude * __ldg(ceilings + __popc((int)(met & ((1U << lane) - 1))));
        all |= met;
    }
    return all;
}

/* The correlations of the source in lane `from` with the group's template `member`, which it meets.
 */
static __device__ inline const float *correlations_of(const gpuspk_search &s, const source &mine,
                                                      int from, unsigned met, int member) {
    return s.bank.correlations +
           (__shfl_sync(ALL_LANES, mine.pair, from) + __popc((int)(met & ((1U << member) - 1)))) *
               (2 * s.bank.length - 1);
}

/* The lanes whose sources have not been subtracted from this lane's template. It fetches their
 * correlations all at once, since the teams would wait for one after another. */
static __device__ inline unsigned owed_to(const gpuspk_search &s, const source &mine, unsigned due,
                                          int settled, int lane) {
    unsigned owed = 0;
    for (unsigned lanes = __ballot_sync(ALL_LANES, (mine.met & due) != 0); lanes;
         lanes &= lanes - 1) {
        const int from = lowest_bit(lanes), pass = __shfl_sync(ALL_LANES, mine.pass, from);
        const unsigned met = __shfl_sync(ALL_LANES, mine.met, from);
        const int lag = __shfl_sync(ALL_LANES, mine.lag, from);
        const float *row = correlations_of(s, mine, from, met, lane);
        if ((met & due) >> lane & 1 && pass >= settled) {
            owed |= lanes & -lanes;
            prefetch_line(row + max(lag, 0));
            prefetch_line(row + min(lag + (1 << s.cell_bits) - 1, 2 * s.bank.length - 2));
        }
    }
    return owed;
}

/* Subtracts the sources of the lanes `owed` from a team's scores of the group's template `member`.
 * No load has a condition, or it would wait for the one before it. */
static __device__ inline void subtract(const gpuspk_search &s, const source &mine, unsigned owed,
                                       int member, int offset, float scores[RUNS]) {
    const unsigned last = 2 * (unsigned)s.bank.length - 2;
    for (; __any_sync(ALL_LANES, owed != 0); owed &= owed - 1) {
        const int from = lowest_bit(owed), first = __shfl_sync(ALL_LANES, mine.lag, from);
        const float *theirs = correlations_of(s, mine, from, __shfl_sync(ALL_LANES, mine.met, from),
                                              member),
                    *row = owed ? theirs : s.bank.correlations,
                    amplitude = __shfl_sync(ALL_LANES, mine.amplitude, from);
        unsigned lag = owed ? first + offset : last + 1;
#pragma unroll
        for (int i = 0; i < RUNS; i++, lag += TEAM)
            scores[i] -= (lag <= last ? amplitude : 0) * __ldg(row + min(lag, last));
    }
}

/* The earliest of a team's strongest scores. The lane's own are the first `count` of its runs. */
static __device__ inline gpuspk_win strongest(const gpuspk_search &s, const float scores[RUNS],
                                              int position, int count) {
    gpuspk_win best = {-INFINITY, INT32_MAX};
#pragma unroll
    for (int i = 0; i < RUNS; i++)
        if (i < count && strength_of(&s, scores[i]) > best.amplitude)
            best = {strength_of(&s, scores[i]), position + i * TEAM};
    float top = best.amplitude;
#pragma unroll
    for (int distance = 1; distance < TEAM; distance *= 2)
        top = fmaxf(top, __shfl_xor_sync(ALL_LANES, top, distance));
    int earliest = best.amplitude == top ? best.position : INT32_MAX;
#pragma unroll
    for (int distance = 1; distance < TEAM; distance *= 2)
        earliest = min(earliest, __shfl_xor_sync(ALL_LANES, earliest, distance));
    return {top, earliest};
}

/* Settles the templates `due` with the lanes' sources, and gives each one's lane its strongest
 * score. */
template <bool FIRST>
static __device__ inline gpuspk_win settle(const gpuspk_search &s, site here, const source &mine,
                                           unsigned due, int settled) {
    if (due >> here.lane & 1)
        prefetch_line(s.scores + (here.group * GROUP + here.lane) * s.pitch +
                      (here.cell << s.cell_bits));
    const unsigned owed = FIRST ? 0 : owed_to(s, mine, due, settled, here.lane);
    const int offset = here.lane % TEAM, position = (here.cell << s.cell_bits) + offset,
              end = min((here.cell + 1) << s.cell_bits, s.positions),
              turn = __popc((int)(due & ((1U << here.lane) - 1)));
    gpuspk_win own = {};
    for (int done = 0; due; done += TEAMS) {
        unsigned left = due;
#pragma unroll
        for (int team = 0; team < TEAMS; team++, due &= due - 1)
            left = team == here.lane / TEAM ? due : left;
        const int member = max(lowest_bit(left), 0),
                  count = left ? (end - position + TEAM - 1) / TEAM : 0;
        const unsigned theirs = __shfl_sync(ALL_LANES, owed, member);
        float *row = s.scores + (here.group * GROUP + member) * s.pitch + position, scores[RUNS];
#pragma unroll
        for (int i = 0; i < RUNS; i++)
            scores[i] = row[(int64_t)i * TEAM];
        if (!FIRST)
            subtract(s, mine, left ? theirs : 0, member, offset, scores);
#pragma unroll
        for (int i = 0; i < RUNS; i++)
            if (!FIRST && i < count)
                row[(int64_t)i * TEAM] = scores[i];
        const gpuspk_win best = strongest(s, scores, position, count);
        const gpuspk_win told = {__shfl_sync(ALL_LANES, best.amplitude, (turn - done) * TEAM),
                                 __shfl_sync(ALL_LANES, best.position, (turn - done) * TEAM)};
        own = turn >= done ? told : own;
    }
    return own;
}

static __device__ inline float threshold_of(const gpuspk_search &s, int place) {
    return s.bank.ranges ? fmaxf(s.threshold, s.bank.ranges[place].threshold) : s.threshold;
}

/* Stores the lanes' peaks, and their largest. */
static __device__ inline void post(const gpuspk_search &s, const ledger &l, site here,
                                   uint64_t peak) {
    s.peaks[here.cell * s.peak_pitch + (int64_t)here.group * GROUP + here.lane] = peak;
    peak = largest_key(peak);
    if (here.lane == 0)
        l.tops[(int64_t)here.cell * s.bank.groups + here.group] = peak;
}

/* Fills the ledger from the maxima of fresh scores. The last of those also covers whatever lies
 * past the batch, which must not sway the order of the subtractions. */
static __device__ inline void open_accounts(const gpuspk_search &s, const ledger &l, site here) {
    const int place = here.group * GROUP + here.lane;
    const int64_t run = here.cell >> (MAXIMUM_BITS - s.cell_bits);
    const bool exists = place < s.bank.count;
    const float threshold = exists ? threshold_of(s, place) : 0,
                maximum = exists ? l.maxima[run * s.peak_pitch + place] : 0;
    const bool is_due = exists && (maximum > threshold || run == s.positions >> MAXIMUM_BITS);
    const gpuspk_win best = settle<true>(s, here, {}, __ballot_sync(ALL_LANES, is_due), 0);
    post(s, l, here, is_due ? peak_key(&s, place, best.amplitude, best.position) : 0);
    l.accounts[here.cell * s.peak_pitch + place] = {threshold - (is_due ? best.amplitude : maximum),
                                                    0};
    if (here.lane == 0)
        l.won[(int64_t)here.cell * s.bank.groups + here.group] = {0, 0};
}

/* More sources than lanes are gathered twice: to charge them, and then to subtract them. */
static __device__ inline void update(const gpuspk_search &s, const ledger &l, site here, int pass) {
    const int place = here.group * GROUP + here.lane;
    const int64_t at = here.cell * s.peak_pitch + place;
    account own = l.accounts[at];
    source mine;
    unsigned met = 0;
    int count = 1;
    for (int skip = 0; skip < count; skip += WARP) {
        count = gather(s, l, here, pass, skip, mine);
        met |= charge(s, mine, pass, here.lane, own.headroom);
    }
    const bool is_due = met >> here.lane & 1 && !(own.headroom >= 0);
    if (const unsigned due = __ballot_sync(ALL_LANES, is_due)) {
        uint64_t peak = s.peaks[at];
        gpuspk_win best = {};
        for (int skip = 0; skip < count; skip += WARP) {
            if (count > WARP)
                gather(s, l, here, pass, skip, mine);
            best = settle<false>(s, here, mine, due, own.settled);
        }
        if (is_due) {
            own = {threshold_of(s, place) - best.amplitude, pass + 1};
            peak = peak_key(&s, place, best.amplitude, best.position);
        }
        post(s, l, here, peak);
    }
    if (met >> here.lane & 1)
        l.accounts[at] = own;
}

/* With FIRST it opens the ledger for fresh scores. */
template <bool FIRST>
static __global__ void __launch_bounds__(PASS_WARPS *WARP,
                                         resident_blocks(PASS_WARPS *WARP, UPDATE_BLOCKS))
    update_cells(const __grid_constant__ gpuspk_search s, const __grid_constant__ ledger l,
                 int pass) {
    site here = {(int)blockIdx.x, first_group(), (int)threadIdx.x % WARP};
    if (!FIRST && thread_number() == 0 && blockIdx.y == 0)
        close_pass(s.state, pass);
    if (!FIRST && !__any_sync(ALL_LANES, is_dirty(&s, here.cell << s.cell_bits, pass + 1)))
        return;
    for (; here.group < s.bank.groups; here.group += (int)gridDim.y * PASS_WARPS)
        if (FIRST)
            open_accounts(s, l, here);
        else
            update(s, l, here, pass);
}

/* A thread takes one segment of one pair. */
static __global__ void find_ceilings(const __grid_constant__ gpuspk_search s, int64_t segments) {
    const int64_t pair = thread_number() / segments, segment = thread_number() % segments,
                  span = 2 * (int64_t)s.bank.length - 1,
                  end = min64((segment + 1) << segment_bits(s.cell_bits), span),
                  begin = (segment << segment_bits(s.cell_bits)) - (1 << s.cell_bits) + 1;
    if (pair >= s.bank.pairs)
        return;
    float ceiling = 0;
    for (int64_t lag = max64(begin, 0); lag < end; lag++)
        ceiling = fmaxf(ceiling, strength_of(&s, -s.bank.correlations[pair * span + lag]));
    s.bank.ceilings[segment * s.bank.pairs + pair] = ceiling;
}

static gpuspk_status ceilings(gpuspk_context *ctx, const gpuspk_search *s) {
    const int64_t segments = segments_of(s);
    return launch(ctx, find_ceilings, blocks_for(s->bank.pairs * segments, 256), 256, 0, *s,
                  segments);
}

static gpuspk_status score(gpuspk_context *ctx, const gpuspk_search *s) {
    TRY(gpuspk_cuda_score(ctx, s));
    return s->peaks ? launch(ctx, update_cells<true>, blocks_of_a_pass(s, 2 * UPDATE_GRID),
                             PASS_WARPS * WARP, 0, *s, ledger_of(s), 0)
                    : GPUSPK_OK;
}

static gpuspk_status pass(gpuspk_context *ctx, const gpuspk_search *s, int32_t number) {
    TRY(gpuspk_cuda_select(ctx, s, number));
    return launch(ctx, update_cells<false>, blocks_of_a_pass(s, UPDATE_GRID), PASS_WARPS * WARP, 0,
                  *s, ledger_of(s), number);
}

const gpuspk_spikes_table gpuspk_cuda_spikes = {
    PASSES_PER_SYNC,       LEDGER_BYTES,      ceilings, score, pass,
    gpuspk_cuda_reference, gpuspk_cuda_filter};
