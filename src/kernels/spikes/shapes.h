/* Describing in a few bytes how each spike differs from its template. The residual is computed only
 * on the template's core: its strongest channels, around its peak. On the GPU a warp takes a spike,
 * and each lane one sample of the core. On the CPU a thread takes all the samples. */
#ifndef GPUSPK_KERNELS_SPIKES_SHAPES_H
#define GPUSPK_KERNELS_SPIKES_SHAPES_H

#include "kernels/spikes/results.h"

enum { GPUSPK_CORE_CHANNELS = 10, GPUSPK_CORE_SAMPLES = 32, GPUSPK_CORE_WAVES = 4 };
enum { GPUSPK_FEATURES = GPUSPK_CORE_CHANNELS + GPUSPK_CORE_WAVES };

/* The steps of a feature and of a misfit to the unit. */
enum { GPUSPK_FEATURE_STEPS = 127, GPUSPK_MISFIT_STEPS = 20 };

/* A spike is loud if its misfit is over 2.5, which on a real recording one in 300 is. Its core is
 * then also measured at some other times. */
enum { GPUSPK_LOUD = 5 * GPUSPK_MISFIT_STEPS / 2, GPUSPK_CONTROLS = 4 };

/* The template is also scored at so many places, within so many samples around the spike. */
enum { GPUSPK_PROBES = 16, GPUSPK_SURROUNDINGS = 1024 };

/* A background of n stands for a deviation of 2^(n / GPUSPK_BACKGROUND_STEPS - 1). */
enum { GPUSPK_BACKGROUND_STEPS = 6 };

typedef struct {
    /* The residual along the template's wave on each channel of the core, and along the other waves
     * with the template's profile, over the amplitude. */
    int8_t features[GPUSPK_FEATURES];
    uint8_t misfit;          /* the residual's energy above the noise, over the squared amplitude */
    unsigned controls : 3;   /* for a loud spike, at how many other times the core is as loud */
    unsigned background : 5; /* the deviation of the template's score around the spike */
} gpuspk_shape;

typedef struct {
    int32_t first, samples, width; /* within the template; the arrays are zeros past these */
    int32_t channels[GPUSPK_CORE_CHANNELS];
    /* Both have unit norm, and are orthogonal. The second is the direction in which the reference
     * moves the channels, or zeros. A median moves them differently from one spike to the next. */
    float profile[GPUSPK_CORE_CHANNELS], common[GPUSPK_CORE_CHANNELS];
    float waves[1 + GPUSPK_CORE_WAVES][GPUSPK_CORE_SAMPLES]; /* orthonormal; the template's first */
    float waveform[GPUSPK_CORE_CHANNELS][GPUSPK_CORE_SAMPLES];
} gpuspk_core;

typedef struct {
    gpuspk_bank bank;
    const gpuspk_core *cores; /* per template's number */
    gpuspk_spike_list list;   /* all of a batch, with its margins' */
    const float *data;        /* [channel][pitch] */
    int64_t pitch, positions;
    int64_t first_spike;  /* of the batch's own */
    gpuspk_shape *shapes; /* of those */
    /* The samples that give the background: the same, or the latest in any rotation. */
    const float *around;
    int64_t around_pitch, around_positions;
} step_describe_shapes;

/* The samples of a core that a thread holds. */
#ifdef __CUDA_ARCH__
#define GPUSPK_OWN_SAMPLES 1
#define GPUSPK_FIRST_OWN ((int)threadIdx.x % GPUSPK_CORE_SAMPLES)
#else
#define GPUSPK_OWN_SAMPLES GPUSPK_CORE_SAMPLES
#define GPUSPK_FIRST_OWN 0
#endif
typedef float gpuspk_own_samples[GPUSPK_OWN_SAMPLES];

/* Subtracts spike i from a core whose first sample is at `start`. */
GPUSPK_INLINE void subtract_from_core(const step_describe_shapes *s, const gpuspk_core *core,
                                      int64_t i, int64_t start, gpuspk_own_samples *left) {
    const gpuspk_bank *b = &s->bank;
    const int64_t place = b->places[number_at_spike(&s->list, i)],
                  lag = start + GPUSPK_FIRST_OWN - position_at_spike(&s->list, i),
                  from = max64(-lag, 0),
                  to = min64(b->length - lag,
                             min64(core->samples - GPUSPK_FIRST_OWN, GPUSPK_OWN_SAMPLES));
    for (int c = 0; c < core->width; c++) {
        const float *weights = b->spatial + place * b->rank * b->channels + core->channels[c];
        for (int64_t r = 0; r < b->rank && weights[0] != 0; r++) {
            const float weight = s->list.amplitudes[i] * weights[r * b->channels],
                        *wave = b->temporal + (place * b->rank + r) * b->taps;
            for (int64_t t = from; t < to; t++)
                left[c][t] -= weight * wave[t + lag];
        }
    }
}

/* Over all samples, from the thread's own. The CPU sums in eight lanes, so that a compiler can
 * vectorise it without reordering the sum. */
GPUSPK_INLINE float core_product(const float *a, const float *b) {
#ifdef __CUDA_ARCH__
    float sum = __fmul_rn(*a, *b); /* not fused, so that all lanes get the same bits */
    for (int apart = 1; apart < GPUSPK_CORE_SAMPLES; apart *= 2)
        sum += __shfl_xor_sync(0xFFFFFFFFU, sum, apart);
    return sum;
#else
    float sums[8];
    for (int t = 0; t < 8; t++)
        sums[t] =
            (a[t] * b[t] + a[t + 8] * b[t + 8]) + (a[t + 16] * b[t + 16] + a[t + 24] * b[t + 24]);
    return ((sums[0] + sums[4]) + (sums[2] + sums[6])) +
           ((sums[1] + sums[5]) + (sums[3] + sums[7]));
#endif
}

GPUSPK_INLINE void pool_channels(const gpuspk_core *core, const float *weights,
                                 gpuspk_own_samples *left, float *pooled) {
    for (int t = 0; t < GPUSPK_OWN_SAMPLES; t++)
        pooled[t] = 0;
    for (int c = 0; c < core->width; c++)
        for (int t = 0; t < GPUSPK_OWN_SAMPLES; t++)
            pooled[t] += weights[c] * left[c][t];
}

/* Fills `left` with the residual on the core of spike `own`, as if that were at a position. Much
 * weaker spikes stay in it, since they may be no more than this one's misfit. */
GPUSPK_INLINE void residual_on_core(const step_describe_shapes *s, int64_t own, int64_t position,
                                    gpuspk_own_samples *left) {
    const int32_t number = number_at_spike(&s->list, own);
    const gpuspk_core *core = s->cores + number;
    const uint32_t *overlaps = s->bank.overlaps + (int64_t)s->bank.places[number] * s->bank.groups;
    const int64_t start = position + core->first;
    const float weakest = 0.55F * fabsf(s->list.amplitudes[own]),
                amplitude =
                    position == position_at_spike(&s->list, own) ? s->list.amplitudes[own] : 0;
    for (int c = 0; c < core->width; c++) {
        const float *x = s->data + core->channels[c] * s->pitch + start + GPUSPK_FIRST_OWN;
        for (int t = 0; t < GPUSPK_OWN_SAMPLES; t++)
            left[c][t] = x[t] - amplitude * core->waveform[c][GPUSPK_FIRST_OWN + t];
        for (int64_t t = max64(core->samples - GPUSPK_FIRST_OWN, 0); t < GPUSPK_OWN_SAMPLES; t++)
            left[c][t] = 0;
    }
    for (int64_t i = first_spike_from(&s->list, start - s->bank.length + 1);
         i < s->list.count && position_at_spike(&s->list, i) < start + core->samples; i++) {
        const int32_t other = s->bank.places[number_at_spike(&s->list, i)];
        if ((i != own || amplitude == 0) && fabsf(s->list.amplitudes[i]) > weakest &&
            overlaps[other / GPUSPK_TEMPLATE_GROUP] >> other % GPUSPK_TEMPLATE_GROUP & 1)
            subtract_from_core(s, core, i, start, left);
    }
}

/* The energy above the noise, whose variance is about 1. */
GPUSPK_INLINE float excess_on_core(const gpuspk_core *core, gpuspk_own_samples *left) {
    float common[GPUSPK_OWN_SAMPLES], energy = 0;
    pool_channels(core, core->common, left, common);
    for (int c = 0; c < core->width; c++)
        energy += core_product(left[c], left[c]);
    return energy - core_product(common, common) - 1.1F * (float)(core->width * core->samples);
}

GPUSPK_INLINE int32_t rounded_within(float value, float lowest, float highest) {
    const float held = value > lowest ? value < highest ? value : highest : lowest;
    return (int32_t)(held + (held < 0 ? -0.5F : 0.5F));
}

GPUSPK_INLINE void find_features(const gpuspk_core *core, gpuspk_own_samples *left, float scale,
                                 int8_t *features) {
    float along[GPUSPK_CORE_CHANNELS], pooled[GPUSPK_OWN_SAMPLES], size = 0, common = 0;
    for (int c = 0; c < core->width; c++) {
        along[c] = core_product(left[c], core->waves[0] + GPUSPK_FIRST_OWN);
        size += along[c] * core->profile[c];
        common += along[c] * core->common[c];
    }
    for (int c = 0; c < core->width; c++)
        features[c] = (int8_t)rounded_within(
            scale * (along[c] - size * core->profile[c] - common * core->common[c]), -127, 127);
    pool_channels(core, core->profile, left, pooled);
    for (int w = 0; w < GPUSPK_CORE_WAVES; w++)
        features[GPUSPK_CORE_CHANNELS + w] = (int8_t)rounded_within(
            scale * core_product(pooled, core->waves[1 + w] + GPUSPK_FIRST_OWN), -127, 127);
}

/* From the median magnitude of the scores, which a few other spikes hardly move. Blanked places are
 * left out. Each position has other places, even if the samples around are the same. */
GPUSPK_INLINE float background_of(const step_describe_shapes *s, const gpuspk_core *core,
                                  int64_t position) {
    const int64_t width = min64(s->around_positions, GPUSPK_SURROUNDINGS),
                  first = min64(max64(position - width / 2, 0), s->around_positions - width);
    float scores[GPUSPK_PROBES], squares = 0, middle = 0;
    gpuspk_own_samples ones;
    for (int t = 0; t < GPUSPK_OWN_SAMPLES; t++)
        ones[t] = 1;
    for (int c = 0; c < core->width; c++)
        squares += core_product(core->waveform[c] + GPUSPK_FIRST_OWN,
                                core->waveform[c] + GPUSPK_FIRST_OWN);
    for (int n = 0; n < GPUSPK_PROBES; n++) {
        const float *x = s->around + first + (n * width + position * 613 % width) / GPUSPK_PROBES +
                         core->first + GPUSPK_FIRST_OWN;
        gpuspk_own_samples products = {0};
        for (int c = 0; c < core->width; c++)
            for (int t = 0; t < GPUSPK_OWN_SAMPLES; t++)
                products[t] += x[core->channels[c] * s->around_pitch + t] *
                               core->waveform[c][GPUSPK_FIRST_OWN + t];
        scores[n] = fabsf(core_product(products, ones));
    }
    for (int n = 0; n < GPUSPK_PROBES; n++) {
        int lead = 0; /* of the smaller scores over the larger ones */
        for (int other = 0; other < GPUSPK_PROBES; other++)
            lead += scores[other] > scores[n] ? -1 : scores[other] < scores[n] && scores[other] > 0;
        middle += scores[n] == 0 ? 0 : lead == 0 ? scores[n] : lead * lead == 1 ? scores[n] / 2 : 0;
    }
    return middle / (0.6745F * sqrtf(squares + 1e-12F));
}

/* The other times are scattered, so that they do not keep step with a periodic stimulus. */
GPUSPK_INLINE gpuspk_shape shape_of_spike(const step_describe_shapes *s, int64_t i) {
    const gpuspk_core *core = s->cores + number_at_spike(&s->list, i);
    const int64_t position = position_at_spike(&s->list, i);
    const float amplitude = s->list.amplitudes[i],
                to_misfit = (float)GPUSPK_MISFIT_STEPS / (amplitude * amplitude);
    gpuspk_own_samples left[GPUSPK_CORE_CHANNELS] = {{0}};
    gpuspk_shape shape = {{0}, 0, 0, 0};
    residual_on_core(s, i, position, left);
    find_features(core, left, (float)GPUSPK_FEATURE_STEPS / amplitude, shape.features);
    shape.misfit = (uint8_t)rounded_within(to_misfit * excess_on_core(core, left), 0, 255);
    for (uint32_t n = 0; n < GPUSPK_CONTROLS && shape.misfit > GPUSPK_LOUD; n++) {
        const uint32_t share = ((uint32_t)position * GPUSPK_CONTROLS + n) * 2654435761U;
        residual_on_core(s, i, share * s->positions >> 32, left);
        if (to_misfit * excess_on_core(core, left) > (float)GPUSPK_LOUD)
            shape.controls++;
    }
    const float octaves = log2f(background_of(s, core, position) + 1e-6F) + 1;
    shape.background =
        (unsigned)rounded_within((float)GPUSPK_BACKGROUND_STEPS * octaves, 0, 31) & 31;
    return shape;
}

/* Per sample of the core of each of the batch's own spikes. The thread that has a spike's first
 * sample stores its shape. */
GPUSPK_INLINE void describe_shapes(const step_describe_shapes *s, int64_t begin, int64_t end) {
    for (int64_t i = (begin + GPUSPK_OWN_SAMPLES - 1) / GPUSPK_CORE_SAMPLES;
         i * GPUSPK_CORE_SAMPLES < end; i++) {
        const gpuspk_shape shape = shape_of_spike(s, s->first_spike + i);
        if (GPUSPK_FIRST_OWN == 0)
            s->shapes[i] = shape;
    }
}

#endif
