/* Telling a change of gain from one of the noise alone: it scales the spikes too. */
#include "frontend/spikes/sort/gain.h"
#include "frontend/spikes/job/job.h"

enum { PIECE = 4096, PIECES = 16, EDGE = 256, NOISE_STRIDE = 8 };

/* From this factor on, the thresholds lose many spikes where the gain is low. */
static const float largest_gain = 1.45F;

/* In deviations. A channel whose largest value is under this holds no clear spike. */
static const float clear_from = 7;

typedef struct {
    float *noise, *peaks; /* of each channel; the peaks are in deviations */
} levels;

static gpuspk_status measure_piece(const survey *s, int64_t first, float *noise, float *peaks) {
    const int64_t channels = s->probe.channels, rows = PIECE - 2 * EDGE;
    gpuspk_tensor *raw, *ready;
    const float *values;
    float room[PIECE / NOISE_STRIDE];
    TRY(gpuspk_blame(s->recording.name,
                     gpuspk_load_samples(s->ctx, &s->recording, first, PIECE, &raw)));
    TRY(gpuspk_blame_from(&s->recording, first,
                          gpuspk_preprocess_alone(s->preparing, raw, &ready)));
    const gpuspk_view inner = gpuspk_view_sliced(ready->view, 0, EDGE, rows);
    TRY(gpuspk_view_on_host(s->ctx, &inner, GPUSPK_F32, &values));
    for (int64_t c = 0; c < channels; c++)
        noise[c * PIECES] = gpuspk_channel_deviation(values + c, rows / NOISE_STRIDE,
                                                     NOISE_STRIDE * channels, room);
    for (int64_t t = 0; t < rows; t++)
        for (int64_t c = 0; c < channels; c++)
            peaks[c * PIECES] = fmaxf(peaks[c * PIECES], fabsf(values[t * channels + c]));
    return GPUSPK_OK;
}

/* A peak is the third largest of the pieces', so that a pop or a step does not set it. */
static gpuspk_status measure_around(const survey *s, int64_t time, levels *l) {
    const int64_t channels = s->probe.channels, length = (int64_t)PIECES * PIECE,
                  first = min64(max64(time - length / 2, 0), s->recording.samples - length);
    TRY(HOST_SCRATCH(s->ctx, channels * PIECES, l->noise));
    TRY(HOST_SCRATCH(s->ctx, channels * PIECES, l->peaks));
    const gpuspk_object *mark = s->ctx->temporaries;
    for (int64_t i = 0; i < PIECES; i++, gpuspk_drop_temporaries(s->ctx, mark))
        TRY(measure_piece(s, first + i * PIECE, l->noise + i, l->peaks + i));
    for (int64_t c = 0; c < channels; c++) {
        l->noise[c] = gpuspk_select(l->noise + c * PIECES, PIECES, 0.5);
        l->peaks[c] = gpuspk_select_at(l->peaks + c * PIECES, PIECES, PIECES - 3) / l->noise[c];
    }
    return GPUSPK_OK;
}

gpuspk_status gpuspk_check_gain(const survey *s, const float *loudness, const int64_t *times,
                                int64_t count) {
    int64_t quiet = 0, loud = 0, live = 0, clear = 0;
    levels low, high;
    for (int64_t i = 0; i < count; i++) {
        quiet =
            loudness[i] > 0 && !(loudness[quiet] > 0 && loudness[quiet] <= loudness[i]) ? i : quiet;
        loud = loudness[i] > loudness[loud] ? i : loud;
    }
    if (!(loudness[loud] > largest_gain * loudness[quiet]) ||
        s->recording.samples < 2 * (int64_t)PIECES * PIECE)
        return GPUSPK_OK;
    TRY(measure_around(s, times[quiet], &low));
    TRY(measure_around(s, times[loud], &high));
    for (int64_t c = 0; c < s->probe.channels; c++) {
        if (!(low.noise[c] > 0 && high.noise[c] > 0))
            continue;
        if (fmaxf(low.peaks[c], high.peaks[c]) > clear_from)
            high.peaks[clear++] = logf(high.peaks[c] / low.peaks[c]);
        high.noise[live++] = high.noise[c] / low.noise[c];
    }
    const float gain = gpuspk_select(high.noise, live, 0.5);
    const bool is_even =
        gpuspk_select(high.noise, live, 0.8) < 1.15F * gpuspk_select(high.noise, live, 0.2);
    if (gain > largest_gain && is_even && clear > 0 &&
        fabsf(gpuspk_select(high.peaks, clear, 0.5)) < fminf(0.3F * logf(gain), 0.25F))
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "the gain of %s changes: its spikes and its noise are %.2g times as large at "
                    "%.0f s as at %.0f s; scale its parts alike, or give options.unchecked",
                    s->recording.name, gain, (double)times[loud] / s->recording.rate,
                    (double)times[quiet] / s->recording.rate);
    return GPUSPK_OK;
}
