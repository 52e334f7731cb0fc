/* A bounded sample of a recording, and what it tells without any template: whether it is filtered,
 * which stretches are usable, and which channels are noisy or dead. */
#include "frontend/spikes/calibration.h"
#include "frontend/spikes/recording.h"
#include "frontend/spikes/window.h"
#include "frontend/tensor/reduce.h"

enum { PARTS = GPUSPK_SAMPLE_PARTS, BLOCK = GPUSPK_SAMPLE_BLOCK, ROWS_OF_A_PART = 128 };
enum { BAD_PARTS = 3 }; /* in fewer, a channel is left to the preprocessor's guard */

static gpuspk_status read_stretch(const gpuspk_calibrating *job, const gpuspk_tensor *raw,
                                  int64_t at, int64_t first, int64_t count) {
    const gpuspk_view view = gpuspk_view_sliced(raw->view, 0, at, count);
    TRY(gpuspk_report_progress(job->matching.progress, job->matching.progress_user, 0, 1));
    TRY(gpuspk_copy_samples(job->ctx, job->options.recording, first, &view));
    const gpuspk_window place = {.channels = job->options.recording->channels, .first = first};
    return gpuspk_window_check_chunk(job->ctx, &place, &view, "samples");
}

gpuspk_status gpuspk_take_sample(const gpuspk_calibrating *job, int64_t rows, double phase,
                                 gpuspk_sample *s) {
    const int64_t samples = job->options.recording->samples;
    s->margin = (int64_t)fmin(ceil(job->options.recording->rate / 160 / BLOCK), 16);
    s->stretch = ceil_div(rows, (int64_t)PARTS * BLOCK) + 2 * s->margin;
    const int64_t stretches = samples > PARTS * s->stretch * BLOCK ? PARTS : 1;
    if (stretches == 1)
        *s = (gpuspk_sample){.stretch = samples / BLOCK};
    const int64_t length = s->stretch * BLOCK, share = samples / stretches;
    TRY(gpuspk_tensor_new(job->ctx, GPUSPK_F32, 2,
                          (int64_t[]){stretches * length, job->options.recording->channels},
                          &s->raw));
    for (int64_t i = 0; i < stretches && length > 0; i++)
        TRY(read_stretch(job, s->raw, i * length,
                         i * share + (int64_t)(phase * (double)(share - length)), length));
    return GPUSPK_OK;
}

/* The power at one frequency, in cycles per sample, under a Hann window (Goertzel). */
static double power_at(const double *windowed, int64_t count, double frequency) {
    const double turn = 2 * cos(2 * M_PI * frequency);
    double now = 0, before = 0;
    for (int64_t t = 0; t < count; t++) {
        const double next = windowed[t] + turn * now - before;
        before = now;
        now = next;
    }
    return now * now + before * before - turn * now * before;
}

/* Sets *low to the power near 60 Hz over that in the spikes' band, and *offset to the square of the
 * mean over the variance. Returns false for a silent stretch. */
static bool measure_band(const float *x, int64_t count, double rate, const double *window,
                         double *room, float *low, float *offset) {
    double mean = 0, squares = 0;
    for (int64_t t = 0; t < count; t++)
        mean += (double)x[t] / (double)count;
    for (int64_t t = 0; t < count; t++) {
        squares += (x[t] - mean) * (x[t] - mean) / (double)count;
        room[t] = (x[t] - mean) * window[t];
    }
    const double slow = power_at(room, count, 45 / rate) + power_at(room, count, 80 / rate),
                 fast = power_at(room, count, 700 / rate) + power_at(room, count, 1100 / rate);
    if (!(fast > 0 && squares > 1e-12 * mean * mean))
        return false;
    *low = (float)(slow / fast);
    *offset = (float)(mean * mean / squares);
    return true;
}

gpuspk_status gpuspk_judge_band(const gpuspk_calibrating *job, gpuspk_band *band) {
    enum { CHANNELS = 8 };
    const gpuspk_view *raw = &job->sample.raw->view;
    const int64_t apart = raw->shape[0] / PARTS, channels = min64(job->channels, CHANNELS),
                  count = min64(apart, (int64_t)fmin(job->options.recording->rate / 24, 1 << 14));
    float lows[PARTS * CHANNELS], offsets[PARTS * CHANNELS];
    double *window;
    int64_t measured = 0;
    TRY(HOST_SCRATCH(job->ctx, 2 * count, window));
    for (int64_t t = 0; t < count; t++)
        window[t] = pow(sin(M_PI * ((double)t + 0.5) / (double)count), 2);
    for (int64_t i = 0; i < channels && count >= BLOCK; i++) {
        const gpuspk_view column =
            gpuspk_view_sliced(*raw, 1, job->options.maps[i * job->channels / channels], 1);
        const float *x;
        TRY(gpuspk_view_on_host(job->ctx, &column, GPUSPK_F32, &x));
        for (int64_t part = 0; part < PARTS; part++)
            measured += measure_band(x + part * apart, count, job->options.recording->rate, window,
                                     window + count, lows + measured, offsets + measured);
    }
    const float low = gpuspk_select(lows, measured, 0.5);
    *band = measured == 0 || low > 3 || gpuspk_select(offsets, measured, 0.8) > 0.1
                ? GPUSPK_BAND_WIDE
            : low > 0.01 ? GPUSPK_BAND_FLAT
                         : GPUSPK_BAND_HIGH;
    return GPUSPK_OK;
}

/* The jump of one channel to its rail can outweigh all its noise in the sample, and so spoil the
 * whitening. The largest spikes give a block about 20 times its usual norm. */
static void exclude_jumps(const float *norms, int64_t channels, float usual, float *room,
                          const gpuspk_filtered *f) {
    for (int64_t c = 0; c < channels; c++) {
        for (int64_t b = 0; b < f->blocks; b++)
            room[b] = norms[b * channels + c];
        const float most = 30 * fmaxf(gpuspk_select(room, f->blocks, 0.75), usual);
        for (int64_t b = 0; b < f->blocks; b++)
            if (norms[b * channels + c] > most)
                f->usable[max64(b - 1, 0)] = f->usable[b] = f->usable[min64(b + 1, f->blocks - 1)] =
                    false;
    }
}

/* A block's level is the median norm of its channels, which spikes hardly move on a probe. On a
 * tetrode they do, so there only far more is an artefact. */
static gpuspk_status find_usable(const gpuspk_calibrating *job, const gpuspk_sample *s,
                                 gpuspk_filtered *f) {
    gpuspk_context *ctx = job->ctx;
    const gpuspk_view blocks =
        gpuspk_view_of(f->rows.data, GPUSPK_F32, 3, (int64_t[]){f->blocks, BLOCK, job->channels});
    gpuspk_view reduced;
    const float *norms;
    float *levels, *room;
    TRY(gpuspk_view_reduce(ctx, GPUSPK_REDUCE_NORM2, &blocks, 1, &reduced));
    TRY(gpuspk_view_on_host(ctx, &reduced, GPUSPK_F32, &norms));
    TRY(HOST_SCRATCH(ctx, f->blocks, levels));
    TRY(HOST_SCRATCH(ctx, f->blocks, f->floors));
    f->levels = levels;
    TRY(HOST_SCRATCH(ctx, max64(f->blocks, job->channels), room));
    for (int64_t b = 0; b < f->blocks; b++) {
        int64_t live = 0;
        for (int64_t c = 0; c < job->channels; c++)
            live += (room[live] = norms[b * job->channels + c]) > 0;
        if (b % s->stretch >= s->margin && b % s->stretch < s->stretch - s->margin) {
            levels[b] = gpuspk_select(room, live, 0.45);
            f->floors[b] = gpuspk_select(room, live, 0.1);
        }
    }
    memcpy(room, levels, (size_t)f->blocks * sizeof *room);
    const float silence = 1e-4F * gpuspk_select(room, f->blocks, 0.95);
    int64_t sounding = 0;
    for (int64_t b = 0; b < f->blocks; b++)
        sounding += (room[sounding] = levels[b]) > silence;
    const float usual = gpuspk_select(room, sounding, 0.75),
                most = usual * (job->channels >= 16 ? 1.6F : 4);
    for (int64_t b = 0; b < f->blocks; b++)
        f->usable[b] = levels[b] > 0.1F * usual && levels[b] <= most;
    f->level = usual;
    exclude_jumps(norms, job->channels, usual, room, f);
    for (int64_t b = 0; b < f->blocks; b++)
        f->usable_count += f->usable[b];
    return GPUSPK_OK;
}

static gpuspk_status blank_the_rest(gpuspk_context *ctx, const gpuspk_filtered *f) {
    for (int64_t b = 0, end = 0; b < f->blocks; b = ++end) {
        while (end < f->blocks && !f->usable[end])
            end++;
        const gpuspk_view run = gpuspk_view_sliced(f->rows, 0, b * BLOCK, (end - b) * BLOCK);
        if (end > b)
            TRY(gpuspk_view_fill(ctx, &run, 0));
    }
    return GPUSPK_OK;
}

/* Copies evenly spaced rows of the usable blocks to the host, from row `first` of each on. */
static gpuspk_status fetch_some(gpuspk_context *ctx, const gpuspk_filtered *f, gpuspk_view rows,
                                int64_t first, float **some, int64_t *count) {
    int64_t step = 2;
    while (step < BLOCK && f->usable_count * BLOCK / (2 * step) >= (int64_t)PARTS * ROWS_OF_A_PART)
        step *= 2;
    rows = gpuspk_view_sliced(rows, 0, first, rows.shape[0] / step);
    rows.strides[0] *= step;
    const int64_t each = BLOCK / step, size = each * rows.shape[1];
    const float *all;
    TRY(gpuspk_view_on_host(ctx, &rows, GPUSPK_F32, &all));
    TRY(HOST_SCRATCH(ctx, f->usable_count * size, *some));
    *count = f->usable_count * each;
    for (int64_t b = 0, kept = 0; b < f->blocks; kept += f->usable[b++])
        if (f->usable[b])
            memcpy(*some + kept * size, all + b * size, (size_t)size * sizeof *all);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_filter_sample(const gpuspk_calibrating *job, const gpuspk_sample *sample,
                                   const gpuspk_choices *choices, gpuspk_filtered *f) {
    gpuspk_context *ctx = job->ctx;
    gpuspk_tensor *picks, *ready;
    *f = (gpuspk_filtered){.blocks = sample->raw->view.shape[0] / BLOCK};
    TRY(gpuspk_tensor_of_host(ctx, GPUSPK_I32, 1, &job->channels,
                              job->options.maps + choices->map * job->channels, &picks));
    const gpuspk_preprocessor_options options = {sizeof options,
                                                 choices->reference,
                                                 .sample_rate = job->options.recording->rate,
                                                 .high_pass = choices->high_pass,
                                                 .channels = picks,
                                                 .filter_first = job->filter_first};
    TRY(gpuspk_preprocess_alone(options, sample->raw, &ready));
    f->rows = ready->view;
    if (f->blocks == 0)
        return GPUSPK_OK;
    TRY(HOST_SCRATCH(ctx, f->blocks, f->usable));
    TRY(find_usable(job, sample, f));
    TRY(blank_the_rest(ctx, f));
    return fetch_some(ctx, f, f->rows, 0, &f->some, &f->some_count);
}

/* Adds 1 to the count of each channel whose level, over what the sort leads one to expect, is
 * beyond `limit` times the median channel's: above it if that is over 1, and else below. */
static void count_outliers(const gpuspk_calibrating *job, const float *levels, const double *sorted,
                           float limit, float *room, int32_t *counts) {
    for (int64_t c = 0; c < job->channels; c++)
        room[c] = sorted ? (float)(levels[c] / sorted[c]) : levels[c];
    const float bound = limit * gpuspk_select(room, job->channels, limit > 1 ? 0.5 : 0.7);
    for (int64_t c = 0; c < job->channels && bound > 0; c++) {
        const double level = sorted ? levels[c] / sorted[c] : levels[c];
        counts[c] += limit > 1 ? level > bound : level < bound;
    }
}

/* The reference hides that a channel is flat, so this looks at the steps between raw samples. */
static gpuspk_status count_flat(const gpuspk_calibrating *job, const gpuspk_preparation *p,
                                float *room, int32_t *counts) {
    const int32_t *picks = job->options.maps + p->choices.map * job->channels;
    const int64_t inputs = job->options.recording->channels;
    float *now, *next, *steps;
    int64_t rows;
    TRY(fetch_some(job->ctx, &p->filtered, job->sample.raw->view, 0, &now, &rows));
    TRY(fetch_some(job->ctx, &p->filtered, job->sample.raw->view, 1, &next, &rows));
    TRY(HOST_SCRATCH(job->ctx, PARTS * job->channels, steps));
    for (int64_t part = 0; part < PARTS; part++, steps += job->channels) {
        for (int64_t row = part * (rows / PARTS); row < (part + 1) * (rows / PARTS); row++)
            for (int64_t c = 0; c < job->channels; c++)
                steps[c] += fabsf(next[row * inputs + picks[c]] - now[row * inputs + picks[c]]);
        count_outliers(job, steps, NULL, 0.2F, room, counts);
    }
    return GPUSPK_OK;
}

/* Where many channels die together, as with a headstage, no neighbours are left to find their units
 * by. Those channels must serve for the rest of the time. */
static int32_t parts_that_condemn(const int32_t *flat, int64_t channels) {
    int64_t at_times = 0;
    for (int64_t c = 0; c < channels; c++)
        at_times += flat[c] >= BAD_PARTS && flat[c] < PARTS / 2;
    return at_times > max64(channels / 8, 1) ? PARTS / 2 : BAD_PARTS;
}

gpuspk_status gpuspk_judge_states(const gpuspk_calibrating *job, gpuspk_preparation *p) {
    gpuspk_context *ctx = job->ctx;
    const int64_t channels = job->channels, rows = p->filtered.some_count / PARTS;
    float *levels, *room;
    int32_t *loud, *flat;
    TRY(HOST_SCRATCH(ctx, channels, p->states));
    TRY(HOST_SCRATCH(ctx, channels, p->noise));
    if (rows < ROWS_OF_A_PART / 2)
        return GPUSPK_OK;
    TRY(HOST_SCRATCH(ctx, PARTS * channels, levels));
    TRY(HOST_SCRATCH(ctx, max64(rows, channels), room));
    TRY(HOST_SCRATCH(ctx, channels, loud));
    TRY(HOST_SCRATCH(ctx, channels, flat));
    for (int64_t part = 0; part < PARTS; part++) {
        const float *some = p->filtered.some + part * rows * channels;
        for (int64_t c = 0; c < channels; c++)
            levels[part * channels + c] = gpuspk_channel_deviation(some + c, rows, channels, room);
        count_outliers(job, levels + part * channels, job->sorted_noise,
                       job->sorted_noise ? 2.2F : 3, room, loud);
    }
    TRY(count_flat(job, p, room, flat));
    const int32_t parts = parts_that_condemn(flat, channels);
    for (int64_t c = 0; c < channels; c++) {
        p->states[c] = flat[c] >= parts   ? GPUSPK_CHANNEL_DEAD
                       : loud[c] >= parts ? GPUSPK_CHANNEL_NOISY
                                          : GPUSPK_CHANNEL_GOOD;
        if (p->states[c] == GPUSPK_CHANNEL_GOOD)
            p->noise[c] = 0.6745F * gpuspk_deviation(levels + c, PARTS, channels, room);
    }
    return GPUSPK_OK;
}
