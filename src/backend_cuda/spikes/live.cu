/* The two kernels of a live batch. In the first, a block takes a template: each warp mixes a run of
 * samples for one factor, and then the threads take positions. The second is one block that runs
 * the whole pursuit, in which warp w has template w of every group. A batch is so small that the
 * latency of loads bounds both. */
#include "backend_cuda/gpu.cuh"
#include "kernels/spikes/live.h"

using namespace tuning::live;

enum { GROUP = GPUSPK_TEMPLATE_GROUP, RUN = GPUSPK_LIVE_RUN, LOADS = 4 };
static_assert((int)GROUP == WARP && (int)RUN == WARP, "a lane takes one of each");

static __device__ inline uint64_t larger_key(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

static __device__ inline uint64_t largest_in_warp(uint64_t key) {
    for (int distance = 1; distance < WARP; distance *= 2)
        key = larger_key(key, __shfl_xor_sync(ALL_LANES, key, distance));
    return key;
}

/* Ranks a template's own scores by their strength, and the earlier above the later. */
static __device__ inline uint64_t own_key(const gpuspk_search &s, float score, int position) {
    const float strength = strength_of(&s, score);
    return strength > s.threshold ? (uint64_t)__float_as_uint(strength) << 32 | ~(uint32_t)position
                                  : 0;
}

static __device__ inline void store_peak(const gpuspk_search &s, int place, uint64_t key,
                                         int lane) {
    if (__any_sync(ALL_LANES, key != 0)) {
        key = largest_in_warp(key);
        key = peak_key(&s, place, __uint_as_float((unsigned)(key >> 32)), position_of(key));
    }
    if (lane == 0)
        s.peaks[place] = key;
}

static __device__ inline float mix(const gpuspk_live_search &l, int place, int factor, int sample) {
    const gpuspk_bank &bank = l.trial.bank;
    const int64_t end = bank.support_starts[place + 1];
    float sum = 0;
#pragma unroll 8
    for (int64_t i = bank.support_starts[place]; i < end; i++) {
        const int64_t channel = __ldg(bank.supports + i);
        sum += __ldg(l.weights + i * bank.rank + factor) *
               __ldg(l.samples + channel * l.padded_batch + sample);
    }
    return sum;
}

static __global__ void __launch_bounds__(EXTEND_WARPS *WARP)
    extend_scores(const __grid_constant__ gpuspk_live_search l) {
    __shared__ float mixed[EXTEND_WARPS][RUN];
    const gpuspk_search &s = l.trial;
    const int place = (int)blockIdx.x, lane = (int)threadIdx.x % WARP,
              warp = (int)threadIdx.x / WARP, rank = s.bank.rank;
    float *scores = l.scores + (int64_t)place * l.pitch;
    for (int first = 0, shift = l.batch; first < l.batch; first += RUN)
        for (int factor = 0; factor < rank; factor += EXTEND_WARPS, shift = 0) {
            const float *filters =
                l.filters + ((int64_t)place * rank + factor) * l.pitch + l.padded_batch - 1 - first;
            if (factor + warp < rank)
                mixed[warp][lane] = mix(l, place, factor + warp, first + lane);
            __syncthreads();
            for (int tile = 0; tile < l.span; tile += EXTEND_WARPS * WARP) {
                const int at = tile + (int)threadIdx.x;
                float sum = at < l.span ? scores[at + shift] : 0;
                for (int f = 0; f < min(rank - factor, EXTEND_WARPS) && at < l.span; f++)
#pragma unroll
                    for (int i = 0; i < RUN; i++)
                        sum += mixed[f][i] * __ldg(filters + ((int64_t)f * l.pitch + at - i));
                __syncthreads();
                if (at < l.span)
                    scores[at] = sum;
            }
        }
    __syncthreads();
    if (warp > 0)
        return;
    uint64_t key = 0;
    for (int at = lane; at < s.positions; at += WARP)
        key = larger_key(key, own_key(s, s.scores[place * s.pitch + at] = scores[at], at));
    store_peak(s, place, key, lane);
}

/* A warp subtracts a spike from one template's scores. It issues several loads before it stores. */
static __device__ inline void subtract(const gpuspk_live_search &l, const gpuspk_live_win &win,
                                       int other, const float *correlations, int lane) {
    const gpuspk_search &s = l.trial;
    const bool is_final = win.position < l.batch;
    const int lag = s.bank.length - 1 - win.position,
              end = max(s.positions, is_final ? win.end : 0);
    float *trial = s.scores + other * s.pitch, *kept = l.scores + (int64_t)other * l.pitch;
    uint64_t key = 0;
    for (int first = lane; first < end; first += LOADS * WARP) {
        float terms[LOADS], trials[LOADS], finals[LOADS];
#pragma unroll
        for (int i = 0, at = first; i < LOADS; i++, at += WARP) {
            terms[i] = at >= win.begin && at < win.end ? __ldg(correlations + (at + lag)) : 0;
            trials[i] = at < s.positions ? trial[at] : 0;
            finals[i] = is_final && at < win.end ? kept[at] : 0;
        }
#pragma unroll
        for (int i = 0, at = first; i < LOADS; i++, at += WARP) {
            if (at < s.positions)
                key = larger_key(key,
                                 own_key(s, trial[at] = trials[i] - win.amplitude * terms[i], at));
            if (is_final && at < win.end)
                kept[at] = finals[i] - win.amplitude * terms[i];
        }
    }
    store_peak(s, other, key, lane);
}

/* The lanes look up the warp's templates in 32 groups at once. */
static __device__ inline void subtract_from_all(const gpuspk_live_search &l,
                                                const gpuspk_live_win &win, int warp, int lane) {
    const gpuspk_bank &bank = l.trial.bank;
    const int *reach = bank.reach + (int64_t)(win.place / GROUP) * 2;
    for (int first = reach[0]; first < reach[1]; first += WARP) {
        const int64_t word = (int64_t)win.place * bank.groups + first + lane;
        const unsigned met = first + lane < reach[1] ? bank.overlaps[word] : 0;
        const int64_t pair = first + lane < reach[1]
                                 ? bank.first_pair[word] + __popc((int)(met & ((1U << warp) - 1)))
                                 : 0;
        for (unsigned groups = __ballot_sync(ALL_LANES, (met >> warp & 1) != 0); groups;
             groups &= groups - 1) {
            const int from = __ffs((int)groups) - 1;
            subtract(l, win, (first + from) * GROUP + warp,
                     bank.correlations +
                         __shfl_sync(ALL_LANES, pair, from) * (2 * (int64_t)bank.length - 1),
                     lane);
        }
    }
}

/* The largest key in a warp, and the lowest place that has it. */
static __device__ inline void keep_best(uint64_t &key, int &place) {
    const uint64_t best = largest_in_warp(key);
    place = key == best ? place : INT32_MAX;
    for (int distance = 1; distance < WARP; distance *= 2)
        place = min(place, __shfl_xor_sync(ALL_LANES, place, distance));
    key = best;
}

static __global__ void __launch_bounds__(GROUP *WARP)
    pursue_spikes(const __grid_constant__ gpuspk_live_search l) {
    __shared__ uint64_t keys[GROUP];
    __shared__ int places[GROUP];
    const gpuspk_search &s = l.trial;
    const int lane = (int)threadIdx.x % WARP, warp = (int)threadIdx.x / WARP;
    for (int found = 0;; found++) {
        uint64_t key = 0;
        int place = 0;
        __syncwarp();
        for (int own = lane * GROUP + warp; own < s.bank.count; own += WARP * GROUP) {
            place = s.peaks[own] > key ? own : place;
            key = larger_key(key, s.peaks[own]);
        }
        keep_best(key, place);
        if (lane == 0) {
            keys[warp] = key;
            places[warp] = place;
        }
        __syncthreads();
        keep_best(key = keys[lane], place = places[lane]);
        if (key == 0 || found == l.most_spikes) {
            if (threadIdx.x == 0)
                *l.outcome = {found, key != 0};
            return;
        }
        const gpuspk_live_win win = win_of(&s, place, key);
        __syncthreads();
        if (threadIdx.x == 0)
            l.spikes[found] = found_spike_of(&s, win);
        subtract_from_all(l, win, warp, lane);
    }
}

static gpuspk_status extend(gpuspk_context *ctx, const gpuspk_live_search *live) {
    return launch(ctx, extend_scores, (unsigned)live->trial.bank.count, EXTEND_WARPS * WARP, 0,
                  *live);
}

static gpuspk_status pursue(gpuspk_context *ctx, const gpuspk_live_search *live) {
    return launch(ctx, pursue_spikes, 1, GROUP * WARP, 0, *live);
}

const gpuspk_live_table gpuspk_cuda_live = {extend, pursue};
