/* The common median reference and the high-pass filter. In both the lanes take channels. */
#include "backend_omp/simd/simd.h"

#ifdef __SSE2__
#include <pmmintrin.h>
#endif

ALWAYS_INLINE float median_of(const float *row, int32_t count) {
    int32_t split = INT32_MIN, below = 0, under = INT32_MIN, over = INT32_MAX;
    for (int bit = 31; bit >= 0 && below < count / 2; bit--) {
        const int32_t raised = raised_split(split, bit);
        int32_t found = 0;
#pragma omp simd reduction(+ : found)
        for (int32_t i = 0; i < count; i++)
            found += ordered_bits(row[i]) < raised;
        split = found <= count / 2 ? raised : split;
        below = found <= count / 2 ? found : below;
    }
#pragma omp simd reduction(max : under) reduction(min : over)
    for (int32_t i = 0; i < count; i++) {
        const int32_t key = ordered_bits(row[i]), low = key < split ? key : INT32_MIN,
                      high = key < split ? INT32_MAX : key;
        under = low > under ? low : under;
        over = high < over ? high : over;
    }
    return median_at_split(count, below, under, over);
}

/* Up to this many channels, the lanes take rows, whose keys go through a sorting network. */
enum { NETWORK_CHANNELS = 128, NETWORK_ROWS = 16 };

typedef struct {
    int count;
    uint8_t pairs[1471][2]; /* as many as 128 channels need */
} network;

/* Batcher's merge exchange (Knuth, Algorithm 5.2.2M), less the comparators on which the middle two
 * do not depend. They are listed from the last to the first. */
static void plan_network(int n, network *net) {
    bool needed[NETWORK_CHANNELS] = {false};
    const int top = 1 << (bits_for(n) - 1);
    needed[n / 2] = needed[(n - 1) / 2] = true;
    net->count = 0;
    for (int p = 1; p <= top; p *= 2)
        for (int q = p; q <= top; q *= 2) {
            const int apart = q == top ? p : 2 * q - p, phase = q == top ? 0 : p;
            for (int i = 0; i + apart < n; i++)
                if ((i & p) == phase && (needed[i] || needed[i + apart])) {
                    needed[i] = needed[i + apart] = true;
                    net->pairs[net->count][0] = (uint8_t)i;
                    net->pairs[net->count++][1] = (uint8_t)(i + apart);
                }
        }
}

ALWAYS_INLINE void subtract_from_row(float *row, int64_t count, float median) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        row[i] -= median;
}

static void reference_rows(const gpuspk_reference_job *job, const network *net, int64_t first) {
    const gpuspk_reference_job j = *job;
    _Alignas(64) int32_t keys[NETWORK_CHANNELS][NETWORK_ROWS];
    float *out = j.out + first * j.outputs;
    for (int64_t i = 0; i < j.outputs; i++) {
        const float *in = j.in + first * j.inputs + j.picks[i], mean = j.means[j.picks[i]];
        _Alignas(64) float column[NETWORK_ROWS];
        for (int row = 0; row < NETWORK_ROWS; row++)
            out[row * j.outputs + i] = column[row] = in[row * j.inputs] - mean;
#pragma omp simd
        for (int row = 0; row < NETWORK_ROWS; row++)
            keys[i][row] = ordered_bits(column[row]);
    }
    for (int i = net->count - 1; i >= 0; i--) {
        int32_t *low = keys[net->pairs[i][0]], *high = keys[net->pairs[i][1]];
#pragma omp simd
        for (int row = 0; row < NETWORK_ROWS; row++) {
            const int32_t a = low[row], b = high[row];
            low[row] = a < b ? a : b;
            high[row] = a < b ? b : a;
        }
    }
    const int32_t count = (int32_t)j.outputs;
    for (int row = 0; row < NETWORK_ROWS; row++)
        subtract_from_row(
            out + row * j.outputs, count,
            median_at_split(count, count / 2, keys[(count - 1) / 2][row], keys[count / 2][row]));
}

void ISA_NAME(reference)(const gpuspk_reference_job *job, int64_t begin, int64_t end) {
    const gpuspk_reference_job j = *job;
    if (j.median && j.outputs > 1 && j.outputs <= NETWORK_CHANNELS) {
        network net;
        plan_network((int)j.outputs, &net);
        for (; begin + NETWORK_ROWS <= end; begin += NETWORK_ROWS)
            reference_rows(job, &net, begin);
    }
    for (int64_t row = begin; row < end; row++) {
        float *out = j.out + row * j.outputs;
        for (int64_t i = 0; i < j.outputs; i++)
            out[i] = j.in[row * j.inputs + j.picks[i]] - j.means[j.picks[i]];
        subtract_from_row(out, j.outputs, j.median ? median_of(out, (int32_t)j.outputs) : 0);
    }
}

void ISA_NAME(filter)(const gpuspk_filter_job *job, int64_t channel, int64_t begin, int64_t end) {
#ifdef __SSE2__ /* In silence the states decay to subnormal numbers, which are slow. */
    const unsigned modes = _mm_getcsr();
    _mm_setcsr(modes | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
#endif
    const gpuspk_filter_job j = *job;
    const int64_t first = max64(begin - j.filter.settling, 0),
                  width = min64(j.channels - channel, GPUSPK_FILTER_STRIP);
    float state[3][GPUSPK_FILTER_STRIP] = {{0}}, unused[GPUSPK_FILTER_STRIP];
    memcpy(state[0], j.in + first * j.stride + channel, (size_t)width * sizeof(float));
    for (int64_t i = 0; i < 3 && j.state; i++)
        memcpy(state[i], j.state + i * j.channels + channel, (size_t)width * sizeof(float));
    for (int64_t row = first; row < end; row++) {
        const float *in = j.in + row * j.stride + channel;
        float *out = row < begin ? unused : j.out + (row - j.begin) * j.stride + channel;
        for (int64_t i = 0; i < width; i += LINE) {
            prefetch(in, 8 * j.stride + i);
            prefetch(out, 8 * j.stride + i);
        }
#pragma omp simd
        for (int64_t i = 0; i < width; i++)
            out[i] = high_pass_step(&j.filter, in[i], &state[0][i], &state[1][i], &state[2][i]);
    }
    for (int64_t i = 0; i < 3 && j.state; i++)
        memcpy(j.state + i * j.channels + channel, state[i], (size_t)width * sizeof(float));
#ifdef __SSE2__
    _mm_setcsr(modes);
#endif
}
