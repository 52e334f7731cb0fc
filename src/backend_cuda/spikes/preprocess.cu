/* The median reference, a warp to a sample, and the high-pass, a thread to a channel and a chunk of
 * time. Both are small beside the transfer that brings the samples. */
#include "backend_cuda/spikes/spikes.cuh"

using namespace tuning::preprocess;

/* A radix selection, which finds the median one bit at a time. */
static __device__ inline float median_of(const float *row, int count, int lane) {
    int split = INT32_MIN, below = 0, under = INT32_MIN, over = INT32_MAX;
    for (int bit = 31; bit >= 0 && below < count / 2; bit--) {
        const int raised = raised_split(split, bit);
        int found = 0;
        for (int i = lane; i < count; i += WARP)
            found += ordered_bits(row[i]) < raised;
        for (int distance = 1; distance < WARP; distance *= 2)
            found += __shfl_xor_sync(ALL_LANES, found, distance);
        split = found <= count / 2 ? raised : split;
        below = found <= count / 2 ? found : below;
    }
    for (int i = lane; i < count; i += WARP) {
        const int key = ordered_bits(row[i]);
        under = key < split ? max(under, key) : under;
        over = key < split ? over : min(over, key);
    }
    for (int distance = 1; distance < WARP; distance *= 2) {
        under = max(under, __shfl_xor_sync(ALL_LANES, under, distance));
        over = min(over, __shfl_xor_sync(ALL_LANES, over, distance));
    }
    return median_at_split(count, below, under, over);
}

/* A lane reads back only what it has stored itself. */
static __global__ void __launch_bounds__(THREADS) reference_rows(gpuspk_reference_job j) {
    const int lane = (int)threadIdx.x % WARP, count = (int)j.outputs;
    for (int64_t row = thread_number() / WARP; row < j.rows; row += thread_count() / WARP) {
        float *out = j.out + row * count;
        for (int i = lane; i < count; i += WARP)
            out[i] = __ldg(j.in + row * j.inputs + __ldg(j.picks + i)) -
                     __ldg(j.means + __ldg(j.picks + i));
        const float median = j.median ? median_of(out, count, lane) : 0;
        for (int i = lane; i < count && j.median; i += WARP)
            out[i] -= median;
    }
}

gpuspk_status gpuspk_cuda_reference(gpuspk_context *ctx, const gpuspk_reference_job *job) {
    return launch(ctx, reference_rows, blocks_for(job->rows, THREADS / WARP), THREADS, 0, *job);
}

/* The filter is recursive, so each chunk first runs over the samples before it until the filter has
 * settled. A chunk is as long as that takes, unless the job carries a state. */
static __global__ void __launch_bounds__(THREADS)
    filter_chunks(gpuspk_filter_job j, int64_t chunk, int64_t items) {
    for (int64_t item = thread_number(); item < items; item += thread_count()) {
        const int64_t begin = j.begin + item / j.channels * chunk,
                      end = min64(begin + chunk, j.rows),
                      first = max64(begin - j.filter.settling, 0);
        const float *in = j.in + item % j.channels;
        float level = j.state ? j.state[item] : in[first * j.stride],
              band = j.state ? j.state[j.channels + item] : 0,
              low = j.state ? j.state[2 * j.channels + item] : 0, x[AT_ONCE];
        for (int64_t row = first; row < end; row += AT_ONCE) {
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++)
                x[i] = in[min64(row + i, end - 1) * j.stride];
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++) {
                if (row + i >= end)
                    break;
                const float y = high_pass_step(&j.filter, x[i], &level, &band, &low);
                if (row + i >= begin)
                    j.out[(row + i - j.begin) * j.stride + item % j.channels] = y;
            }
        }
        if (j.state) {
            j.state[item] = level;
            j.state[j.channels + item] = band;
            j.state[2 * j.channels + item] = low;
        }
    }
}

gpuspk_status gpuspk_cuda_filter(gpuspk_context *ctx, const gpuspk_filter_job *job) {
    const int64_t chunk = job->state ? job->rows : job->filter.settling,
                  items = ceil_div(job->rows - job->begin, chunk) * job->channels;
    return launch(ctx, filter_chunks, blocks_for(items, THREADS), THREADS, 0, *job, chunk, items);
}
