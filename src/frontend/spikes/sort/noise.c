/* Learning a recording's noise from stretches that are spread over it. */
#include "frontend/dense/dense.h"
#include "frontend/spikes/calibration.h"
#include "frontend/spikes/job/job.h"
#include "frontend/spikes/sort/interference.h"
#include "frontend/spikes/sort/survey.h"
#include "frontend/tensor/reduce.h"

enum { MOST_STRETCHES = 16, STRETCH = 4096, ROWS_SEEN = 4096, FEWEST_FOR_A_MEDIAN = 24 };
enum { FEWEST_LOUD = 3 }; /* stretches, from which the whitening allows for their noise */

/* In deviations. Larger values are mostly spikes, which the whitening must not learn to cancel. */
static const float clipped_at = 3.5F;

typedef struct {
    survey *s;
    int64_t count, length, margin;
    gpuspk_tensor *raw[MOST_STRETCHES];
    int64_t loud_count;
    gpuspk_tensor *loud[MOST_STRETCHES]; /* those that were left out as too loud */
    gpuspk_view filtered;                /* the stretches without their margins, end to end */
    float *levels;                       /* each channel's deviation */
} sample;

static gpuspk_status load_stretches(sample *m) {
    const gpuspk_recording *r = &m->s->recording;
    gpuspk_high_pass filter = {0};
    TRY(gpuspk_design_high_pass(r->rate, m->s->options.highpass, &filter));
    m->margin = min64(filter.settling, r->samples / 8);
    m->length = min64(STRETCH, r->samples - 2 * m->margin);
    const int64_t whole = m->length + 2 * m->margin;
    m->count = min64(r->samples / whole, MOST_STRETCHES);
    for (int64_t i = 0; i < m->count; i++) {
        const int64_t first = (r->samples / m->count - whole) / 2 + r->samples / m->count * i;
        TRY(gpuspk_blame(r->name, gpuspk_load_samples(m->s->ctx, r, first, whole, &m->raw[i])));
        const gpuspk_window place = {.channels = r->channels, .first = first};
        TRY(gpuspk_blame(r->name,
                         gpuspk_window_check_chunk(m->s->ctx, &place, &m->raw[i]->view, r->name)));
    }
    return GPUSPK_OK;
}

/* Each column's deviation in up to `most` rows, from its median magnitude. */
static gpuspk_status measure_columns(gpuspk_context *ctx, gpuspk_view rows, int64_t most,
                                     float *levels) {
    const gpuspk_object *mark = ctx->temporaries;
    const int64_t step = ceil_div(rows.shape[0], most);
    const float *values;
    float *room;
    rows.shape[0] /= step;
    rows.strides[0] *= step;
    rows = gpuspk_view_transposed(rows, 0, 1);
    TRY(gpuspk_view_on_host(ctx, &rows, GPUSPK_F32, &values));
    TRY(HOST_SCRATCH(ctx, rows.shape[1], room));
    for (int64_t c = 0; c < rows.shape[0]; c++)
        levels[c] = gpuspk_channel_deviation(values + c * rows.shape[1], rows.shape[1], 1, room);
    gpuspk_drop_temporaries(ctx, mark);
    return GPUSPK_OK;
}

static gpuspk_status measure_stretch(const sample *m, int64_t number, float *levels) {
    return measure_columns(
        m->s->ctx, gpuspk_view_sliced(m->filtered, 0, number * m->length, m->length), 64, levels);
}

static gpuspk_status filter_stretches(sample *m) {
    survey *s = m->s;
    gpuspk_tensor *picks, *ready;
    TRY(gpuspk_tensor_of_host(s->ctx, GPUSPK_I32, 1, &s->probe.channels, s->probe.map, &picks));
    s->preparing.channels = picks;
    m->filtered = gpuspk_view_of(m->filtered.data, GPUSPK_F32, 2,
                                 (int64_t[]){m->count * m->length, s->probe.channels});
    const gpuspk_object *mark = s->ctx->temporaries;
    for (int64_t i = 0; i < m->count; i++, gpuspk_drop_temporaries(s->ctx, mark)) {
        TRY(gpuspk_preprocess_alone(s->preparing, m->raw[i], &ready));
        const gpuspk_view from = gpuspk_view_sliced(ready->view, 0, m->margin, m->length),
                          to = gpuspk_view_sliced(m->filtered, 0, i * m->length, m->length);
        TRY(gpuspk_view_assign(s->ctx, GPUSPK_SET, &from, &to));
    }
    return measure_columns(s->ctx, m->filtered, ROWS_SEEN, m->levels);
}

/* Counts in each stretch the channels that are dead there, and alive in over a third of them. One
 * that keeps the amplifier's noise is told by the others, which are as loud as ever. */
static void count_dead(const float *levels, const float *loudness, int64_t count, int64_t channels,
                       int64_t *dead) {
    for (int64_t c = 0; c < channels; c++) {
        float own[MOST_STRETCHES];
        for (int64_t i = 0; i < count; i++)
            own[i] = levels[i * channels + c];
        const float usual = gpuspk_select(own, count, 0.65);
        for (int64_t i = 0; i < count; i++)
            dead[i] +=
                levels[i * channels + c] < fmaxf(0.2F * usual, 0.45F * fminf(usual, loudness[i]));
    }
}

/* The usual loudness of the stretches that are no gaps, which lies under their median since faults
 * mostly add noise. It reorders them. */
static float usual_loudness(float *loudness, int64_t count) {
    const float silence = fmaxf(1e-2F * gpuspk_select(loudness, count, 0.75),
                                1e-4F * gpuspk_select(loudness, count, 1));
    int64_t sounding = 0;
    for (int64_t i = 0; i < count; i++)
        sounding += (loudness[sounding] = loudness[i]) > silence;
    return gpuspk_select(loudness, sounding, 0.35);
}

/* Leaves out the stretches that are silent or loud beside the others, such as gaps filled with
 * zeros. So it does where many channels are dead together, since those must serve at other times.
 */
static gpuspk_status drop_unusual(sample *m) {
    const int64_t channels = m->s->probe.channels, count = m->count;
    float loudness[MOST_STRETCHES], room[MOST_STRETCHES], *levels, *copy;
    int64_t dead[MOST_STRETCHES] = {0}, fewest = channels;
    bool is_usual[MOST_STRETCHES];
    TRY(HOST_SCRATCH(m->s->ctx, count * channels, levels));
    TRY(HOST_SCRATCH(m->s->ctx, channels, copy));
    for (int64_t i = 0; i < count; i++)
        TRY(measure_stretch(m, i, levels + i * channels));
    for (int64_t i = 0; i < count; i++) {
        memcpy(copy, levels + i * channels, (size_t)channels * sizeof *copy);
        room[i] = loudness[i] = gpuspk_select(copy, channels, 0.8);
    }
    count_dead(levels, loudness, count, channels, dead);
    const float usual = usual_loudness(room, count);
    for (int64_t i = 0; i < count; i++) {
        is_usual[i] = loudness[i] > 0.1F * usual && loudness[i] <= 2 * usual;
        fewest = is_usual[i] ? min64(fewest, dead[i]) : fewest;
    }
    m->count = 0;
    for (int64_t i = 0; i < count; i++)
        if (loudness[i] > 2 * usual)
            m->loud[m->loud_count++] = m->raw[i];
        else if (is_usual[i] && dead[i] <= fewest + max64(channels / 8, 1))
            m->raw[m->count++] = m->raw[i];
    return m->count > 0 && m->count < count ? filter_stretches(m) : GPUSPK_OK;
}

static gpuspk_channel_state state_at(float level, float usual, float present) {
    return level < 0.2F * usual                ? GPUSPK_CHANNEL_DEAD
           : level > 4 * fmaxf(usual, present) ? GPUSPK_CHANNEL_NOISY
                                               : GPUSPK_CHANNEL_GOOD;
}

/* A channel is bad if it is so on the whole, or in a quarter of the stretches. A shorter fault is
 * left to the preprocessor's guard. `room` has a float for each channel. */
static gpuspk_status judge_channels(const sample *m, float usual, float *room,
                                    gpuspk_channel_state *states) {
    const int64_t channels = m->s->probe.channels;
    float *levels;
    int32_t *counts;
    TRY(HOST_SCRATCH(m->s->ctx, channels, levels));
    TRY(HOST_SCRATCH(m->s->ctx, channels, counts));
    for (int64_t c = 0; c < channels; c++)
        states[c] = state_at(m->levels[c], usual, 0);
    for (int64_t i = 0; i < m->count; i++) {
        TRY(measure_stretch(m, i, levels));
        const float present =
            gpuspk_select(memcpy(room, levels, 4 * (size_t)channels), channels, 0.5);
        for (int64_t c = 0; c < channels && present > 0.5F * usual; c++) {
            const gpuspk_channel_state state = state_at(levels[c], usual, present);
            if (state && ++counts[c] == max64(ceil_div(m->count, 4), 2) && !states[c])
                states[c] = state;
        }
    }
    return GPUSPK_OK;
}

static gpuspk_status drop_bad_channels(sample *m) {
    survey *s = m->s;
    probe *p = &s->probe;
    float *room;
    gpuspk_channel_state *states;
    int64_t live = 0, kept = 0;
    TRY(HOST_SCRATCH(s->ctx, p->channels, states));
    TRY(HOST_SCRATCH(s->ctx, p->channels, room));
    TRY(HOST_SCRATCH(s->ctx, p->channels, s->bad));
    memcpy(room, m->levels, (size_t)p->channels * sizeof *room);
    const float loud = gpuspk_select(room, p->channels, 0.8);
    for (int64_t c = 0; c < p->channels; c++)
        if (m->levels[c] > 1e-3F * loud)
            room[live++] = m->levels[c];
    const float usual = live ? gpuspk_select_at(room, live, (live - 1) / 2) : 0;
    m->count = usual > 0 ? m->count : 0;
    TRY(judge_channels(m, usual, room, states));
    for (int64_t c = 0; c < p->channels && usual > 0; c++) {
        if (states[c]) {
            s->bad[s->bad_count++] =
                (gpuspk_bad_channel){p->map[c], states[c], s->recording.samples};
            continue;
        }
        p->map[kept] = p->map[c];
        memmove(p->sites + 2 * kept++, p->sites + 2 * c, 2 * sizeof *p->sites);
    }
    if (s->bad_count == 0)
        return GPUSPK_OK;
    TRY(gpuspk_describe_probe(s->ctx, kept, p->map, p->sites, p));
    return filter_stretches(m);
}

/* Clips the filtered sample, and sums its products. */
static gpuspk_status sum_products(const sample *m, const gpuspk_view *sums) {
    gpuspk_context *ctx = m->s->ctx;
    const int64_t channels = m->s->probe.channels;
    gpuspk_tensor *limits;
    TRY(gpuspk_tensor_of_host(ctx, GPUSPK_F32, 1, &channels, m->levels, &limits));
    TRY(gpuspk_view_assign_scalar(ctx, GPUSPK_MULTIPLY, clipped_at, &limits->view));
    TRY(RUN_STEP(ctx, clip_samples, m->filtered.shape[0], m->filtered.data, limits->view.data,
                 channels));
    TRY(gpuspk_view_fill(ctx, sums, 0));
    return gpuspk_add_products(ctx, &m->filtered, sums);
}

/* The median would also take a part of each spike, so it is worth it only against common noise. */
static gpuspk_status wants_median(const survey *s, const gpuspk_view *sums, bool *wanted) {
    const int64_t n = s->probe.channels;
    const double *products;
    double total = 0, pairs = 0;
    TRY(gpuspk_view_on_host(s->ctx, sums, GPUSPK_F64, &products));
    for (int64_t a = 0; a < n; a++)
        for (int64_t b = 0; b < a; b++)
            if (distance_between(&s->probe, a, b) > 150) {
                total += products[a * n + b] / sqrt(products[a * n + a] * products[b * n + b]);
                pairs++;
            }
    *wanted = n >= FEWEST_FOR_A_MEDIAN && total > 0.1 * pairs;
    return GPUSPK_OK;
}

/* The sum of independent channels has the sum of their variances. */
static gpuspk_status judge_average(survey *s, const gpuspk_view *sums) {
    const gpuspk_view diagonal = gpuspk_view_diagonal(sums);
    double whole, trace;
    TRY(gpuspk_view_reduce_to_host(s->ctx, GPUSPK_REDUCE_SUM, sums, &whole));
    TRY(gpuspk_view_reduce_to_host(s->ctx, GPUSPK_REDUCE_SUM, &diagonal, &trace));
    s->is_averaged = whole < 0.5 * trace;
    return GPUSPK_OK;
}

/* Filtering first costs a pass, which only channels that differ in their slow waves need. */
static gpuspk_status take_median(sample *m) {
    survey *s = m->s;
    const float filtered = gpuspk_select(m->levels, s->probe.channels, 0.5);
    s->preparing.reference = GPUSPK_REFERENCE_MEDIAN;
    if (s->options.highpass > 0) {
        s->preparing.high_pass = 0;
        TRY(filter_stretches(m));
        s->preparing.filter_first =
            gpuspk_select(m->levels, s->probe.channels, 0.5) > 1.5F * filtered;
        s->preparing.high_pass = s->options.highpass;
    }
    return filter_stretches(m);
}

/* From windows that hold no large spike, on up to 32 channels. */
static gpuspk_status correlate_noise(survey *s, gpuspk_view white) {
    const int64_t length = s->basis.length, step = ceil_div(white.shape[1], 32);
    const float *values;
    double *sums = s->basis.correlations, windows = 0;
    white.shape[1] /= step;
    white.strides[1] *= step;
    white = gpuspk_view_transposed(white, 0, 1);
    TRY(gpuspk_view_on_host(s->ctx, &white, GPUSPK_F32, &values));
    const int64_t total = gpuspk_view_elements(&white), apart = max64(2 * length, total / 4096);
    for (int64_t first = 0; first + 2 * length <= total; first += apart) {
        const float *x = values + first;
        bool quiet = true;
        for (int64_t t = 0; t < 2 * length; t++)
            quiet &= fabsf(x[t]) < 4;
        float products[512] = {0};
        for (int64_t t = 0; t < length && quiet; t++)
            for (int64_t lag = 0; lag < length; lag++)
                products[lag] += x[t] * x[t + lag];
        for (int64_t lag = 0; lag < length; lag++)
            sums[lag] += products[lag];
        windows += quiet;
    }
    for (int64_t lag = 0; lag < length; lag++)
        sums[lag] = windows > 0 ? sums[lag] / windows / (double)length : lag == 0;
    return GPUSPK_OK;
}

static gpuspk_status whiten(const sample *m, const gpuspk_view *sums) {
    survey *s = m->s;
    gpuspk_context *ctx = s->ctx;
    gpuspk_tensor *whitening, *inverse;
    gpuspk_view white, turned;
    TRY(gpuspk_tensor_new(ctx, GPUSPK_F64, 2, sums->shape, &whitening));
    TRY(gpuspk_whitening_from_products(ctx, sums, m->filtered.shape[0], 2e-3, &whitening->view));
    TRY(gpuspk_view_as(ctx, &whitening->view, GPUSPK_F32, &turned));
    turned = gpuspk_view_transposed(turned, 0, 1);
    TRY(gpuspk_view_scratch(ctx, GPUSPK_F32, 2, m->filtered.shape, &white));
    TRY(gpuspk_view_matmul(ctx, 1, &m->filtered, &turned, 0, &white));
    TRY(measure_columns(ctx, white, ROWS_SEEN, m->levels));
    const float usual = gpuspk_select(m->levels, s->probe.channels, 0.5);
    if (!(usual > 0))
        return GPUSPK_OK;
    TRY(gpuspk_view_assign_scalar(ctx, GPUSPK_DIVIDE, usual, &whitening->view));
    TRY(gpuspk_view_assign_scalar(ctx, GPUSPK_DIVIDE, usual, &white));
    TRY(correlate_noise(s, white));
    TRY(gpuspk_invert_square(whitening, &inverse));
    if (!inverse)
        return FAIL(GPUSPK_ERROR_FORMAT, "%s: its noise cannot be whitened", s->recording.name);
    s->preparing.whitening = s->whole_whitening = whitening;
    TRY(gpuspk_view_on_host(ctx, &whitening->view, GPUSPK_F64, &s->whitening));
    return gpuspk_view_on_host(ctx, &inverse->view, GPUSPK_F32, &s->unwhitening);
}

/* An artefact is loud on most channels, which tells it from a spike only on a probe so large that
 * no spike reaches most of them. */
static double artefact_level(const probe *p) {
    for (int64_t c = 0; c < p->channels; c++) {
        int64_t close = 0;
        for (int64_t other = 0; other < p->channels; other++)
            close += distance_between(p, c, other) < 100;
        if (5 * close > 2 * p->channels)
            return 0;
    }
    return 6;
}

/* The guard acts from about three times the level that it is given. A burst of large spikes can
 * come near that, so it is given more than the noise. */
static gpuspk_status watch_channels(const sample *m) {
    survey *s = m->s;
    gpuspk_tensor *levels;
    TRY(gpuspk_tensor_of_host(s->ctx, GPUSPK_F32, 1, &s->probe.channels, m->levels, &levels));
    s->preparing.noise = levels;
    return gpuspk_view_assign_scalar(s->ctx, GPUSPK_MULTIPLY, 1.5, &levels->view);
}

gpuspk_status gpuspk_study_noise(survey *s) {
    gpuspk_context *ctx = s->ctx;
    sample m = {.s = s};
    gpuspk_view sums;
    bool median = s->options.reference == GPUSPK_REFERENCE_MEDIAN;
    s->preparing = (gpuspk_preprocessor_options)GPUSPK_PREPROCESSOR_OPTIONS_INIT;
    s->preparing.reference = GPUSPK_REFERENCE_NONE;
    s->preparing.sample_rate = s->recording.rate;
    s->preparing.high_pass = s->options.highpass;
    TRY(HOST_SCRATCH(ctx, s->basis.length, s->basis.correlations));
    TRY(HOST_SCRATCH(ctx, s->probe.channels, m.levels));
    TRY(load_stretches(&m));
    TRY(gpuspk_scratch(ctx, m.count * m.length * s->probe.channels, 4, &m.filtered.data));
    TRY(filter_stretches(&m));
    TRY(drop_unusual(&m));
    if (m.count > 0)
        TRY(drop_bad_channels(&m));
    if (m.count == 0)
        return GPUSPK_OK;
    const int64_t shape[] = {s->probe.channels, s->probe.channels};
    TRY(gpuspk_view_scratch(ctx, GPUSPK_F64, 2, shape, &sums));
    TRY(sum_products(&m, &sums));
    if (s->options.reference < 0)
        TRY(wants_median(s, &sums, &median));
    if (median) {
        TRY(take_median(&m));
        TRY(sum_products(&m, &sums));
    }
    TRY(judge_average(s, &sums));
    TRY(gpuspk_add_hum(s, &m.filtered, &sums));
    if (m.loud_count >= FEWEST_LOUD)
        TRY(gpuspk_add_interference(s, m.loud, m.loud_count, m.margin, m.filtered.shape[0], &sums));
    s->preparing.artefact_level = artefact_level(&s->probe);
    TRY(watch_channels(&m));
    return whiten(&m, &sums);
}
