#include "frontend/spikes/templates.h"
#include "frontend/dense/dense.h"
#include "frontend/tensor/assign.h"
#include "runtime/parallel.h"

enum { VALUES_AT_ONCE = 1 << 22 };

gpuspk_status gpuspk_check_waveforms(const gpuspk_waveforms *templates) {
    REQUIRE(templates);
    REQUIRE(templates->values);
    const int64_t shape[] = {templates->count, templates->length, templates->channels};
    if (min64(shape[0], min64(shape[1], shape[2])) < 1 ||
        max64(shape[0], max64(shape[1], shape[2])) > 1 << 24)
        return FAIL(GPUSPK_ERROR_SHAPE, "templates has shape %s, with an axis outside 1 to 2^24",
                    gpuspk_shape_as_text(3, shape).text);
    return gpuspk_check_shape(GPUSPK_F32, 3, shape);
}

double gpuspk_channel_energies(const gpuspk_waveforms *w, int64_t number,
                               float *restrict energies) {
    const float *restrict values = w->values + number * w->length * w->channels;
    memset(energies, 0, (size_t)w->channels * sizeof *energies);
    for (int64_t t = 0; t < w->length; t++, values += w->channels)
        for (int64_t c = 0; c < w->channels; c++)
            energies[c] += values[c] * values[c];
    double sum = 0;
    for (int64_t c = 0; c < w->channels; c++)
        sum += energies[c];
    return sum;
}

double gpuspk_template_norm(const gpuspk_waveforms *w, int64_t number) {
    const int64_t size = w->length * w->channels;
    const float *values = w->values + number * size;
    double sums[8] = {0};
    for (int64_t i = 0; i + 8 <= size; i += 8)
        for (int lane = 0; lane < 8; lane++)
            sums[lane] += (double)values[i + lane] * values[i + lane];
    for (int64_t i = size - size % 8; i < size; i++)
        sums[0] += (double)values[i] * values[i];
    return sqrt(sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7]);
}

/* Most samples have no larger value than an earlier one, which a loop that vectorises can tell. */
int64_t gpuspk_template_peak(const gpuspk_waveforms *w, int64_t number) {
    const float *values = w->values + number * w->length * w->channels;
    int64_t peak = 0;
    float largest = 0;
    for (int64_t first = 0; first < w->length * w->channels; first += w->channels) {
        int larger = 0;
        for (int64_t i = first; i < first + w->channels; i++)
            larger |= fabsf(values[i]) > largest;
        for (int64_t i = first; larger && i < first + w->channels; i++)
            if (__builtin_expect(fabsf(values[i]) > largest, 0))
                largest = fabsf(values[peak = i]);
    }
    return peak;
}

typedef struct {
    const gpuspk_waveforms *w;
    double *norms;
    int64_t *peaks;
} measuring;

static void measure_range(const void *job, int64_t begin, int64_t end, int worker) {
    const measuring *m = job;
    (void)worker;
    for (int64_t k = begin; k < end && m->norms; k++)
        m->norms[k] = gpuspk_template_norm(m->w, k);
    for (int64_t k = begin; k < end && m->peaks; k++)
        m->peaks[k] = gpuspk_template_peak(m->w, k);
}

gpuspk_status gpuspk_measure_templates(gpuspk_context *ctx, const gpuspk_waveforms *w,
                                       double **norms, int64_t **peaks) {
    if (norms)
        TRY(HOST_SCRATCH(ctx, w->count, *norms));
    if (peaks)
        TRY(HOST_SCRATCH(ctx, w->count, *peaks));
    gpuspk_parallel_ranges(workers_for(ctx->threads, w->count * w->length * w->channels, 1 << 20),
                           w->count, measure_range,
                           &(measuring){w, norms ? *norms : NULL, peaks ? *peaks : NULL});
    return GPUSPK_OK;
}

/* Beyond its end a waveform is taken to return to the level at which it began. */
static void filter_channel(const gpuspk_high_pass *filter, float *values, int64_t length,
                           int64_t stride, float *room) {
    const int64_t total = length + filter->settling;
    float level = 0, band = 0, low = 0;
    for (int64_t t = 0; t < total; t++)
        room[t] = high_pass_step(filter, t < length ? values[t * stride] - values[0] : 0, &level,
                                 &band, &low);
    level = band = low = 0;
    for (int64_t t = total - 1; t >= 0; t--)
        room[t] = high_pass_step(filter, room[t], &level, &band, &low);
    for (int64_t t = 0; t < length; t++)
        values[t * stride] = room[t];
}

static gpuspk_status filter_all(gpuspk_context *ctx, const gpuspk_waveforms *w, double high_pass,
                                double sample_rate) {
    gpuspk_high_pass filter = {0};
    float *room, *energies;
    TRY(gpuspk_design_high_pass(sample_rate, high_pass, &filter));
    filter.settling /= 3; /* a template is not known to f32's precision */
    TRY(HOST_SCRATCH(ctx, w->length + filter.settling, room));
    TRY(HOST_SCRATCH(ctx, w->channels, energies));
    for (int64_t k = 0; k < w->count; k++) {
        gpuspk_channel_energies(w, k, energies);
        for (int64_t c = 0; c < w->channels; c++)
            if (energies[c] > 0)
                filter_channel(&filter, w->values + k * w->length * w->channels + c, w->length,
                               w->channels, room);
    }
    return GPUSPK_OK;
}

/* An estimated matrix leaks a little onto every channel. Scattered supports would make every
 * template every other's rival, and the search several times slower. */
static void trim_support(const gpuspk_waveforms *w, int64_t number, const float *before,
                         float *after) {
    float *values = w->values + number * w->length * w->channels;
    const float least = (float)(0.005 * gpuspk_channel_energies(w, number, after));
    for (int64_t t = 0; t < w->length; t++, values += w->channels)
        for (int64_t c = 0; c < w->channels; c++)
            values[c] = before[c] != 0 || after[c] >= least ? values[c] : 0;
}

static gpuspk_status mix_some(gpuspk_context *ctx, const gpuspk_waveforms *w,
                              const gpuspk_view *transposed) {
    const int64_t shape[] = {w->count * w->length, w->channels};
    float *energies, *room;
    gpuspk_tensor *before;
    gpuspk_view after;
    TRY(HOST_SCRATCH(ctx, w->count * w->channels, energies));
    TRY(HOST_SCRATCH(ctx, w->channels, room));
    for (int64_t k = 0; k < w->count; k++)
        gpuspk_channel_energies(w, k, energies + k * w->channels);
    TRY(gpuspk_tensor_of_host(ctx, GPUSPK_F32, 2, shape, w->values, &before));
    TRY(gpuspk_view_scratch(ctx, GPUSPK_F32, 2, shape, &after));
    TRY(gpuspk_view_matmul(ctx, 1, &before->view, transposed, 0, &after));
    TRY(gpuspk_copy_out(ctx, GPUSPK_HOST, w->values, after.data, gpuspk_view_bytes(&after)));
    for (int64_t k = 0; k < w->count; k++)
        trim_support(w, k, energies + k * w->channels, room);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_transform_templates(gpuspk_context *ctx, const gpuspk_waveforms *w,
                                         double high_pass, double sample_rate,
                                         const gpuspk_tensor *matrix) {
    if (high_pass != 0)
        TRY(filter_all(ctx, w, high_pass, sample_rate));
    if (!matrix)
        return GPUSPK_OK;
    gpuspk_view transposed = gpuspk_view_transposed(matrix->view, 0, 1);
    TRY(gpuspk_view_as(ctx, &transposed, GPUSPK_F32, &transposed));
    const int64_t size = w->length * w->channels, step = ceil_div(VALUES_AT_ONCE, size);
    const gpuspk_object *mark = ctx->temporaries;
    for (int64_t k = 0; k < w->count; k += step, gpuspk_drop_temporaries(ctx, mark))
        TRY(mix_some(ctx,
                     &(gpuspk_waveforms){min64(step, w->count - k), w->length, w->channels,
                                         w->values + k * size},
                     &transposed));
    return GPUSPK_OK;
}

/* The noise's energy is that of the quieter samples, but no more than their roughness bears out.
 * Second differences have six times the variance of white noise, and twice that of a probe's. */
gpuspk_status gpuspk_fade_noise(gpuspk_context *ctx, const gpuspk_waveforms *w, int64_t number) {
    const int64_t length = w->length, channels = w->channels, reach = length / 20 + 1;
    float *x = w->values + number * length * channels, *energies, *smooth, *rough;
    TRY(HOST_SCRATCH(ctx, length, energies));
    TRY(HOST_SCRATCH(ctx, length, smooth));
    TRY(HOST_SCRATCH(ctx, length, rough));
    for (int64_t i = 0; i < length * channels; i++)
        energies[i / channels] += x[i] * x[i];
    for (int64_t i = 0; i < (length - 2) * channels; i++)
        rough[i / channels] += powf(x[i] - 2 * x[i + channels] + x[i + 2 * channels], 2) / 2;
    for (int64_t t = 0; t < length; t++) {
        const int64_t first = max64(t - reach, 0), end = min64(t + reach + 1, length);
        for (int64_t near = first; near < end; near++)
            smooth[t] += energies[near] / (float)(end - first);
    }
    memcpy(energies, smooth, (size_t)length * sizeof *smooth);
    const float noise =
        fminf(gpuspk_select(energies, length, 0.3), gpuspk_select(rough, length, 0.3));
    if (!(2 * noise < gpuspk_select(energies, length, 0.97)))
        return GPUSPK_OK; /* no part of it stands out */
    float signal = 0, left = 0;
    for (int64_t i = 0; i < length * channels && noise > 0; i++) {
        signal += x[i] * x[i] - noise / (float)channels;
        x[i] *= smooth[i / channels] > noise ? sqrtf(1 - noise / smooth[i / channels]) : 0;
        left += x[i] * x[i];
    }
    for (int64_t i = 0; i < length * channels && signal > 0 && signal < left; i++)
        x[i] *= sqrtf(signal / left);
    return GPUSPK_OK;
}
