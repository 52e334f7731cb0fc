/* Telling a change of gain from one of the noise alone: it scales the spikes too. More active
 * neurons can raise both, but not the highest frequencies. */
#include "frontend/spikes/job/gain.h"
#include "frontend/spikes/job/job.h"
#include "frontend/tensor/assign.h"

enum { PIECES = 16, SHORT_PIECE = 1024, LONG_PIECE = 4096, EDGE = 256, NOISE_ROWS = 128 };
enum { MOST_CHANNELS = 64 };

/* In deviations. A channel whose peak is under this holds no clear spike. */
static const float clear_from = 7;

typedef struct {
    gpuspk_context *ctx;
    const gpuspk_recording *recording;
    gpuspk_preprocessor_options preparing;
    int64_t channels;
} inspection;

typedef struct {
    float noise[MOST_CHANNELS][PIECES], peaks[MOST_CHANNELS][PIECES];
    float hiss[MOST_CHANNELS]
              [PIECES]; /* the noise of second differences, which is the amplifier's */
} levels;

static void measure_piece(const float *x, int64_t rows, int64_t channels, int64_t piece,
                          levels *l) {
    float room[NOISE_ROWS];
    for (int64_t c = 0; c < channels; c++) {
        l->noise[c][piece] =
            gpuspk_channel_deviation(x + c, NOISE_ROWS, rows / NOISE_ROWS * channels, room);
        for (int64_t i = 0; i < NOISE_ROWS; i++) {
            const float *at = x + rows / NOISE_ROWS * i * channels + c;
            room[i] = at[0] - 2 * at[channels] + at[2 * channels];
        }
        l->hiss[c][piece] = gpuspk_deviation(room, NOISE_ROWS, 1, room);
        l->peaks[c][piece] = 0;
    }
    for (int64_t t = 0; t < rows; t++)
        for (int64_t c = 0; c < channels; c++)
            l->peaks[c][piece] = fmaxf(l->peaks[c][piece], fabsf(x[t * channels + c]));
}

/* The pieces are filtered end to end, so their edges are left out. */
static gpuspk_status measure(const inspection *in, int64_t first, int64_t apart, int64_t rows,
                             levels *l) {
    const gpuspk_recording *r = in->recording;
    const gpuspk_object *mark = in->ctx->temporaries;
    gpuspk_tensor *raw, *ready;
    const float *values;
    TRY(gpuspk_tensor_new(in->ctx, GPUSPK_F32, 2, (int64_t[]){PIECES * rows, in->channels}, &raw));
    const gpuspk_object *loaded = in->ctx->temporaries;
    for (int64_t i = 0; i < PIECES; i++, gpuspk_drop_temporaries(in->ctx, loaded)) {
        gpuspk_tensor *stored;
        TRY(gpuspk_load_samples(in->ctx, r, first + i * apart, rows, &stored));
        TRY(gpuspk_window_check_chunk(
            in->ctx, &(gpuspk_window){.channels = r->channels, .first = first + i * apart},
            &stored->view, "samples"));
        gpuspk_view some = gpuspk_view_sliced(stored->view, 1, 0, in->channels);
        some.strides[1] *= r->channels / in->channels;
        const gpuspk_view place = gpuspk_view_sliced(raw->view, 0, i * rows, rows);
        TRY(gpuspk_view_assign(in->ctx, GPUSPK_SET, &some, &place));
    }
    TRY(gpuspk_preprocess_alone(in->preparing, raw, &ready));
    TRY(gpuspk_view_on_host(in->ctx, &ready->view, GPUSPK_F32, &values));
    for (int64_t i = 0; i < PIECES; i++)
        measure_piece(values + (i * rows + EDGE) * in->channels, rows - 2 * (int64_t)EDGE,
                      in->channels, i, l);
    gpuspk_drop_temporaries(in->ctx, mark);
    return GPUSPK_OK;
}

static void find_loudness(const levels *l, int64_t channels, float loudness[PIECES]) {
    float room[MOST_CHANNELS];
    for (int64_t i = 0; i < PIECES; i++) {
        for (int64_t c = 0; c < channels; c++)
            room[c] = l->noise[c][i];
        loudness[i] = gpuspk_select(room, channels, 0.5);
    }
}

/* A stretch may reach over the step, and the pieces beyond it must not give its peaks. */
static void forget_unusual(levels *l, int64_t channels) {
    float loudness[PIECES], room[PIECES];
    find_loudness(l, channels, loudness);
    const float usual = gpuspk_select(memcpy(room, loudness, sizeof room), PIECES, 0.5);
    for (int64_t i = 0; i < PIECES; i++)
        for (int64_t c = 0; c < channels && fabsf(logf(loudness[i] / usual)) > 0.25F; c++)
            l->peaks[c][i] = 0;
}

/* The factor by which the louder stretch is the quieter one, or 0 if it is no mere multiple. A peak
 * is the third largest of the pieces', so that a pop or a step does not set it. */
static float gain_between(levels both[2], int64_t channels) {
    float ratios[MOST_CHANNELS], hisses[MOST_CHANNELS], misfits[MOST_CHANNELS];
    int64_t live = 0, clear = 0;
    forget_unusual(both, channels);
    forget_unusual(both + 1, channels);
    for (int64_t c = 0; c < channels; c++) {
        float noise[2], hiss[2], peaks[2];
        for (int side = 0; side < 2; side++) {
            noise[side] = gpuspk_select(both[side].noise[c], PIECES, 0.5);
            hiss[side] = gpuspk_select(both[side].hiss[c], PIECES, 0.5) / noise[side];
            peaks[side] = gpuspk_select_at(both[side].peaks[c], PIECES, PIECES - 3) / noise[side];
        }
        if (!(noise[0] > 0 && noise[1] > 0 && hiss[0] > 0 && hiss[1] > 0 && peaks[0] > 0 &&
              peaks[1] > 0))
            continue;
        hisses[live] = logf(hiss[1] / hiss[0]);
        ratios[live++] = noise[1] / noise[0];
        if (fmaxf(peaks[0], peaks[1]) > clear_from)
            misfits[clear++] = logf(peaks[1] / peaks[0]);
    }
    const float gain = gpuspk_select(ratios, live, 0.5);
    return clear > 0 && fabsf(gpuspk_select(hisses, live, 0.5)) < 0.25F * logf(gain) &&
                   gpuspk_select(ratios, live, 0.8) < 1.2F * gpuspk_select(ratios, live, 0.2) &&
                   fabsf(gpuspk_select(misfits, clear, 0.5)) < fminf(0.3F * logf(gain), 0.25F)
               ? gain
               : 0;
}

/* Finds the quietest and the loudest piece, and returns their ratio. Its neighbours count too, so
 * that a piece is not beside the step. Gaps are left out. */
static float find_extremes(const levels *l, int64_t channels, int64_t extremes[2]) {
    float loudness[PIECES] = {0}, most = 0, ends[2] = {INFINITY, -1};
    find_loudness(l, channels, loudness);
    for (int64_t i = 0; i < PIECES; i++)
        most = fmaxf(most, loudness[i]);
    for (int64_t i = 0; i < PIECES; i++) {
        const float around =
            loudness[max64(i - 1, 0)] + 2 * loudness[i] + loudness[min64(i + 1, PIECES - 1)];
        for (int side = 0; side < 2 && loudness[i] > 1e-2F * most; side++)
            if (side ? around > ends[side] : around < ends[side]) {
                ends[side] = around;
                extremes[side] = i;
            }
    }
    return loudness[extremes[1]] / loudness[extremes[0]];
}

gpuspk_status gpuspk_check_gain(gpuspk_context *ctx, const gpuspk_recording *r, float largest) {
    inspection in = {ctx, r, GPUSPK_PREPROCESSOR_OPTIONS_INIT, min64(r->channels, MOST_CHANNELS)};
    const int64_t apart = r->samples / PIECES, length = (int64_t)PIECES * LONG_PIECE;
    int64_t extremes[2] = {0}, times[2];
    levels both[2] = {0};
    in.preparing.reference = GPUSPK_REFERENCE_NONE;
    in.preparing.sample_rate = 30000; /* the edges suit the filter at that rate */
    if (r->samples < 2 * length ||
        4 * (int64_t)LONG_PIECE * (r->channels + 4 * PIECES * in.channels) >
            gpuspk_pool_allowance(ctx) / 2)
        return GPUSPK_OK;
    TRY(gpuspk_blame(r->name, measure(&in, apart / 2, apart, SHORT_PIECE, both)));
    if (!(find_extremes(both, in.channels, extremes) > largest))
        return GPUSPK_OK;
    for (int side = 0; side < 2; side++) {
        times[side] = apart / 2 + extremes[side] * apart;
        TRY(gpuspk_blame(
            r->name, measure(&in, min64(max64(times[side] - length / 2, 0), r->samples - length),
                             LONG_PIECE, LONG_PIECE, both + side)));
    }
    const float gain = gain_between(both, in.channels);
    if (gain > largest)
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "the gain of %s changes: its spikes and its noise are %.2g times as large at "
                    "%.0f s as at %.0f s; scale its parts alike, or give options.unchecked",
                    r->name, gain, (double)times[1] / r->rate, (double)times[0] / r->rate);
    return GPUSPK_OK;
}
