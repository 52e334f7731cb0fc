/* Correlating the data with low-rank templates. A block takes a bundle of templates and a tile of
 * time. Each thread first applies all the bundle's spatial factors to 4 samples at a time, into
 * shared memory, and then slides the temporal factors over 8 positions. The rate of multiply-adds
 * bounds both halves. */
#include "backend_cuda/spikes/pursuit.cuh"

#include <cuda_pipeline.h>

using namespace tuning::pursuit;

enum { THREADS = 128, RUN = 8, MOST_TAPS = 128, FILTERS = GPUSPK_FILTERS };

/* The channels whose weights are staged together, and how far their samples are loaded ahead. */
enum { CHANNELS = 56, AHEAD = 4 };

/* The halves of the runs lie apart, so that neighbouring threads use different banks. */
typedef float4 mixed_runs[2][THREADS + 4];

/* Shared memory. The bundle's taps follow it. */
struct staging {
    mixed_runs mixed[FILTERS];
    float4 weights[CHANNELS][FILTERS / 4];
    unsigned offsets[CHANNELS + AHEAD]; /* 4 times the channel, so bytes once times the pitch */
};

static __device__ inline void add_scaled(float4 &sum, float weight, float4 x) {
    sum = {sum.x + weight * x.x, sum.y + weight * x.y, sum.z + weight * x.z, sum.w + weight * x.w};
}

static __device__ inline void stage_channels(const gpuspk_bank &bank, int64_t first, int count,
                                             int piece, staging &stage) {
    const int i = (int)threadIdx.x;
    __syncthreads();
    if (i < count + AHEAD)
        stage.offsets[i] = 4 * bank.bundle_channels[first + min(i, count - 1)];
    if (i < count)
#pragma unroll
        for (int f = 0; f < FILTERS / 4; f++)
            stage.weights[i][f] = __ldg(
                (const float4 *)(bank.mixes + (first + i) * bank.pieces * FILTERS + piece) + f);
    __syncthreads();
}

/* The count is even. */
static __device__ inline void mix_channels(const staging &stage, int count, const char *data,
                                           unsigned pitch, float4 sums[FILTERS]) {
    float4 x[AHEAD];
#pragma unroll
    for (int j = 0; j < AHEAD; j++)
        x[j] = __ldg((const float4 *)(data + (uint64_t)stage.offsets[j] * pitch));
#pragma unroll 1
    for (int i = 0; i < count; i += AHEAD)
#pragma unroll
        for (int j = 0; j < AHEAD; j++) {
            if (j > 0 && j % 2 == 0 && i + j >= count)
                break;
#pragma unroll
            for (int f = 0; f < FILTERS; f += 4) {
                const float4 w = stage.weights[i + j][f / 4];
                add_scaled(sums[f], w.x, x[j]);
                add_scaled(sums[f + 1], w.y, x[j]);
                add_scaled(sums[f + 2], w.z, x[j]);
                add_scaled(sums[f + 3], w.w, x[j]);
            }
            x[j] = __ldg((const float4 *)(data + (uint64_t)stage.offsets[i + j + AHEAD] * pitch));
        }
}

/* Only the first `needed` samples are mixed. */
static __device__ inline void mix(const gpuspk_search &s, int bundle, int piece, const float *data,
                                  int needed, staging &stage) {
    const int64_t begin = s.bank.bundle_starts[bundle], end = s.bank.bundle_starts[bundle + 1];
#pragma unroll 1
    for (int round = 0; round * 4 * THREADS < needed; round++) {
        const int quad = round * THREADS + (int)threadIdx.x;
        const char *own = (const char *)((const float4 *)data + quad);
        asm("" : "+l"(own)); /* so that each load's address takes one multiply-add */
        float4 sums[FILTERS] = {};
        for (int64_t first = begin; first < end; first += CHANNELS) {
            const int count = (int)min64(end - first, CHANNELS);
            if (round == 0 || end - begin > CHANNELS)
                stage_channels(s.bank, first, count, piece, stage);
            mix_channels(stage, count, own, (unsigned)s.data_pitch, sums);
        }
#pragma unroll
        for (int f = 0; f < FILTERS; f++)
            stage.mixed[f][quad % 2][quad / 2] = sums[f];
    }
}

static __device__ inline void unpack(float4 quad, float *to) {
    to[0] = quad.x, to[1] = quad.y, to[2] = quad.z, to[3] = quad.w;
}

/* Applies TAPS taps, or leaves out the last three if they are only padding. The window holds the
 * run of samples under the first, and moves on. */
template <int TAPS>
static __device__ inline void slide_by(const mixed_runs &mixed, int tap, const float4 *taps,
                                       bool padded, float window[RUN], float sums[RUN]) {
    float x[RUN + TAPS], w[TAPS];
#pragma unroll
    for (int i = 0; i < RUN; i++)
        x[i] = window[i];
#pragma unroll
    for (int i = 0; i < TAPS; i += 4) {
        unpack(mixed[i / 4 % 2][threadIdx.x + (unsigned)tap / RUN + i / RUN + 1], x + RUN + i);
        unpack(taps[(unsigned)tap / 4 + i / 4], w + i);
    }
#pragma unroll
    for (int j = 0; j < TAPS; j++) {
        if (j == TAPS - 3 && padded)
            return;
#pragma unroll
        for (int i = 0; i < RUN; i++)
            sums[i] += w[j] * x[i + j];
    }
#pragma unroll
    for (int i = 0; i < RUN; i++)
        window[i] = x[TAPS + i];
}

static __device__ inline void slide(const mixed_runs &mixed, const float4 *taps, int count,
                                    int length, float sums[RUN]) {
    float window[RUN];
    unpack(mixed[0][threadIdx.x], window);
    unpack(mixed[1][threadIdx.x], window + 4);
    int tap = 0;
    if (count >= MOST_TAPS / 2) {
        slide_by<MOST_TAPS / 2>(mixed, 0, taps, length <= MOST_TAPS / 2 - 3, window, sums);
        tap = MOST_TAPS / 2;
    }
#pragma unroll 2
    for (; tap < count; tap += RUN)
        slide_by<RUN>(mixed, tap, taps, false, window, sums);
}

/* Neighbouring threads share a maximum. */
static __device__ inline void note_maximum(const gpuspk_search &s, const float sums[RUN],
                                           float *maximum) {
    constexpr unsigned sharers = (1 << MAXIMUM_BITS) / RUN;
    const unsigned lanes = ((1U << sharers) - 1) << (threadIdx.x % WARP / sharers * sharers);
    float top = -INFINITY;
#pragma unroll
    for (int i = 0; i < RUN; i++)
        top = fmaxf(top, strength_of(&s, sums[i]));
#pragma unroll
    for (int distance = 1; distance < (int)sharers; distance *= 2)
        top = fmaxf(top, __shfl_xor_sync(lanes, top, distance));
    if (threadIdx.x % sharers == 0)
        *maximum = top;
}

/* Starts to copy `quads` of each of `rows` temporal factors. */
static __device__ inline void stage_taps(const gpuspk_bank &bank, const float *from, int rows,
                                         int quads, float4 *to) {
    const int lane = (int)threadIdx.x % WARP;
    for (int row = (int)threadIdx.x / WARP; row < rows && lane < quads; row += THREADS / WARP)
        __pipeline_memcpy_async(&to[row * quads + lane],
                                (const float4 *)(from + (int64_t)row * bank.taps) + lane,
                                sizeof *to);
    __pipeline_commit();
}

static __global__ void __launch_bounds__(THREADS, SCORE_BLOCKS)
    score_tiles(const __grid_constant__ gpuspk_search s, float *maxima, int tile) {
    extern __shared__ staging stages[];
    float4 *taps = (float4 *)(stages + 1);
    const gpuspk_bank &bank = s.bank;
    const unsigned bundles = (unsigned)(s.end_bundle - s.first_bundle);
    const int bundle = s.first_bundle + (int)(blockIdx.x % bundles), first = bundle * bank.members,
              members = min(bank.members, bank.count - first),
              begin = (int)(blockIdx.x / bundles) * tile, position = begin + (int)threadIdx.x * RUN,
              end = min(begin + tile, (int)round_up(s.positions, 1 << MAXIMUM_BITS));
    for (int piece = 0; piece < bank.rank; piece += FILTERS)
        for (int tap = 0; tap < bank.taps; tap += MOST_TAPS) {
            const int count = min(bank.taps - tap, MOST_TAPS),
                      ranks = min(bank.rank - piece, FILTERS);
            __syncthreads();
            stage_taps(bank, bank.temporal + ((int64_t)first * bank.rank + piece) * bank.taps + tap,
                       members * ranks, count / 4, taps);
            mix(s, bundle, piece, s.data + begin + tap, end - begin + count, *stages);
            __pipeline_wait_prior(0);
            __syncthreads();
            for (int m = 0; m < members && position < end; m++) {
                float4 *scores = (float4 *)(s.scores + (first + m) * s.pitch + position);
                float sums[RUN] = {};
                if (piece || tap)
                    unpack(scores[0], sums), unpack(scores[1], sums + 4);
#pragma unroll 1
                for (int row = m * ranks; row < (m + 1) * ranks; row++)
                    slide(stages->mixed[row], &taps[row * count / 4], count, bank.length - tap,
                          sums);
                scores[0] = {sums[0], sums[1], sums[2], sums[3]};
                scores[1] = {sums[4], sums[5], sums[6], sums[7]};
                if (maxima)
                    note_maximum(s, sums,
                                 &maxima[(position >> MAXIMUM_BITS) * s.peak_pitch + first + m]);
            }
        }
}

gpuspk_status gpuspk_cuda_score(gpuspk_context *ctx, const gpuspk_search *s) {
    const int64_t taps = min64(s->bank.taps, MOST_TAPS);
    const int tile = THREADS * RUN - (int)round_up(taps, 1 << MAXIMUM_BITS);
    const int64_t blocks = ceil_div(s->positions, tile) * (s->end_bundle - s->first_bundle);
    return launch(ctx, score_tiles, (unsigned)blocks, THREADS,
                  (int64_t)sizeof(staging) + 4 * taps * FILTERS, *s, ledger_of(s).maxima, tile);
}
