/* Judging the type and the number of channels of a flat file from its bytes. */
#include "frontend/call.h"
#include "gpuspk/spikes/recording.h"

#include <stdlib.h>

enum { FEWEST_VALUES = 4096, PAIRS = 1 << 15, LEAST_LAGS = 1100, MOST_CHANNELS = 1 << 12 };

static const int widths[] = {2, 2, 4, 4, 8};

static double value_at(const char *bytes, gpuspk_sample_type type, int64_t i) {
    union {
        int16_t i16;
        uint16_t u16;
        int32_t i32;
        float f32;
        double f64;
    } value = {0};
    memcpy(&value, bytes + i * widths[type], (size_t)widths[type]);
    switch (type) {
    case GPUSPK_SAMPLE_INT16: return value.i16;
    case GPUSPK_SAMPLE_UINT16: return value.u16;
    case GPUSPK_SAMPLE_INT32: return value.i32;
    case GPUSPK_SAMPLE_FLOAT32: return value.f32;
    default: return value.f64;
    }
}

static gpuspk_status check_bytes(const void *bytes, int64_t size, gpuspk_sample_type type) {
    REQUIRE(bytes);
    if (size < 0)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "size is %" PRId64 ", below 0", size);
    if ((unsigned)type > GPUSPK_SAMPLE_FLOAT64)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "type %d is not a gpuspk_sample_type", type);
    return GPUSPK_OK;
}

/* Of every `step`-th value that is not 0, the share that has a size that volts or counts can have.
 * Small integers, read as floating-point numbers, are denormal or NaN. */
static double plausible_share(const char *bytes, gpuspk_sample_type type, int64_t count, int step) {
    int64_t used = 0, plausible = 0;
    for (int64_t i = 0; i < count; i += step) {
        const double size = fabs(value_at(bytes, type, i));
        used += size != 0;
        plausible += size > 1e-12 && size < 1e10;
    }
    return used ? (double)plausible / (double)used : 0;
}

/* The mean step between the 16-bit words that are `apart`, from `first` on. */
static double mean_step(const char *bytes, gpuspk_sample_type type, int64_t count, int first,
                        int apart) {
    double sum = 0;
    for (int64_t i = first; i + apart < count; i += apart)
        sum += fabs(value_at(bytes, type, i + apart) - value_at(bytes, type, i));
    return sum * apart / (double)count;
}

/* The steps from one end of the range to the other. One that is all ones may be a digital word. */
static int64_t count_wraps(const char *bytes, gpuspk_sample_type type, int64_t words) {
    int64_t count = 0;
    for (int64_t i = 1; i < words; i++) {
        const double from = value_at(bytes, type, i - 1), to = value_at(bytes, type, i);
        count += fabs(to - from) > 60000 && fmax(from, to) < UINT16_MAX;
    }
    return count;
}

/* Whether the even words cover most of their range. Those of a channel at its rail do not. */
static bool are_scattered(const char *bytes, int64_t words) {
    enum { BINS = 16 };
    int64_t counts[BINS] = {0}, used = 0;
    for (int64_t i = 0; i < words; i += 2)
        counts[(int)value_at(bytes, GPUSPK_SAMPLE_UINT16, i) * BINS >> 16]++;
    for (int bin = 0; bin < BINS; bin++)
        used += 200 * counts[bin] > words;
    return used > BINS / 2;
}

static gpuspk_sample_type integer_type(const char *bytes, int64_t words, gpuspk_sample_type said) {
    const double low = mean_step(bytes, GPUSPK_SAMPLE_INT16, words, 0, 2),
                 high = mean_step(bytes, GPUSPK_SAMPLE_INT16, words, 1, 2),
                 as_signed = mean_step(bytes, GPUSPK_SAMPLE_INT16, words, 0, 1),
                 as_unsigned = mean_step(bytes, GPUSPK_SAMPLE_UINT16, words, 0, 1);
    int64_t negative = 0, extended = 0;
    for (int64_t i = 0; i + 1 < words; i += 2) {
        const bool below = value_at(bytes, GPUSPK_SAMPLE_INT16, i) < 0;
        negative += below;
        extended += below && value_at(bytes, GPUSPK_SAMPLE_INT16, i + 1) == -1;
    }
    /* The upper half of an int32 is the lower one's sign, or steady beside a random lower one. */
    const bool wide = (100 * negative > words && extended == negative) ||
                      (low > 1e4 && high < 1e3 && are_scattered(bytes, words));
    if (wide || (said == GPUSPK_SAMPLE_INT32 &&
                 (high < 0.05 * low || (low > 1e4 && are_scattered(bytes, words)))))
        return GPUSPK_SAMPLE_INT32;
    /* With the wrong sign, values wrap around. Under a large hum they seldom do. */
    const int64_t signed_wraps = count_wraps(bytes, GPUSPK_SAMPLE_INT16, words),
                  unsigned_wraps = count_wraps(bytes, GPUSPK_SAMPLE_UINT16, words);
    if (said == GPUSPK_SAMPLE_UINT16)
        return 4 * as_signed < as_unsigned || 20 * signed_wraps + 8 < unsigned_wraps
                   ? GPUSPK_SAMPLE_INT16
                   : said;
    return 4 * as_unsigned < as_signed || 20 * unsigned_wraps + 8 < signed_wraps
               ? GPUSPK_SAMPLE_UINT16
               : GPUSPK_SAMPLE_INT16;
}

static gpuspk_status judge_type(const char *bytes, int64_t size, gpuspk_sample_type *type) {
    REQUIRE(type);
    TRY(check_bytes(bytes, size, *type));
    size = min64(size, 1 << 17);
    int64_t used = 0;
    for (int64_t i = 0; i < size; i++)
        used += bytes[i] != 0;
    if (used < FEWEST_VALUES / 4)
        return GPUSPK_OK;
    /* The lower half of an f64 is no plausible f32, so every other word tells them apart. */
    const double single = fmin(plausible_share(bytes, GPUSPK_SAMPLE_FLOAT32, size / 4, 1),
                               plausible_share(bytes, GPUSPK_SAMPLE_FLOAT32, size / 4, 2)),
                 twice = plausible_share(bytes, GPUSPK_SAMPLE_FLOAT64, size / 8, 1);
    if (*type == GPUSPK_SAMPLE_FLOAT32 && single > 0.6)
        return GPUSPK_OK;
    /* Unsigned counts around 2^14 would pass for f32, but the halves of one are not alike. */
    const bool smooth = mean_step(bytes, GPUSPK_SAMPLE_UINT16, size / 2, 0, 1) < 2000;
    if (single > 0.95 && !smooth)
        *type = GPUSPK_SAMPLE_FLOAT32;
    else if (twice > (*type == GPUSPK_SAMPLE_FLOAT64 ? 0.6 : 0.95) && !smooth)
        *type = GPUSPK_SAMPLE_FLOAT64;
    else
        *type = integer_type(bytes, size / 2, *type);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_judge_sample_type(const void *bytes, int64_t size, gpuspk_sample_type *type) {
    PUBLIC_CALL(NULL, judge_type(bytes, size, type));
}

typedef struct {
    const float *values;
    int64_t pairs, lags; /* the first is a multiple of 8 */
} series;

static double distance_at(const series *s, int64_t lag) {
    float sums[8] = {0};
    for (int64_t i = 0; i < s->pairs; i += 8)
        for (int lane = 0; lane < 8; lane++)
            sums[lane] += fabsf(s->values[i + lane + lag] - s->values[i + lane]);
    return (double)sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7];
}

/* Spikes weigh more in squares, and they tell a channel from its neighbour. */
static double squares_at(const series *s, int64_t lag) {
    double sum = 0;
    for (int64_t i = 0; i < s->pairs; i++)
        sum += pow((double)s->values[i + lag] - s->values[i], 2);
    return sum;
}

/* The same as distance_at(), without what is common to a frame. The frames begin at `phase`. */
static double distance_within(const series *s, int64_t lag, int64_t frame, int64_t phase) {
    double sum = 0;
    for (int64_t first = 0; first + 2 * frame <= s->pairs; first += frame) {
        const float *x = s->values + first + phase;
        double common = 0;
        for (int64_t i = 0; i < frame; i++)
            common += x[i + lag] - x[i];
        for (int64_t i = 0; i < frame; i++)
            sum += fabs(x[i + lag] - x[i] - common / (double)frame);
    }
    return sum;
}

/* A tone on all channels comes back to its phase after some samples, so values are nearest at that
 * multiple of the frame. Where a frame begins is not known. */
static bool is_tone(const series *s, int64_t frame, int64_t lag) {
    double least = INFINITY;
    int64_t best = 0;
    for (int64_t phase = 0; phase < frame; phase++) {
        const double distance = distance_within(s, frame, frame, phase);
        best = distance < least ? phase : best;
        least = fmin(distance, least);
    }
    return frame > 1 && distance_within(s, lag, frame, best) > 1.03 * least;
}

/* The shortest period of which a lag is a multiple. If d is one, values are no further apart at d
 * and at lag - d than at the lag, and the distance between the multiples of the lag has no hump. */
static int64_t shortest_period(const series *s, int64_t lag) {
    const double own = distance_at(s, lag), slack = 1.03;
    /* Noise may lose its correlation too soon for the test below, but then half the lag stands out.
     */
    if (lag % 2 == 0 && lag >= 6 &&
        distance_at(s, lag / 2) <
            0.8 * fmin(own, fmin(distance_at(s, lag / 2 - 1), distance_at(s, lag / 2 + 1))))
        return lag / 2;
    if (lag < 2 || own >= 0.9 * fmin(distance_at(s, lag - 1), distance_at(s, lag + 1)))
        return lag;
    const double between = 0.5 * (own + distance_at(s, 2 * lag));
    for (int64_t d = 2; d <= lag / 2; d++)
        if (lag % d == 0 && distance_at(s, d) <= slack * own &&
            distance_at(s, lag - d) <= slack * own && distance_at(s, lag + d) <= slack * between &&
            squares_at(s, d) <= slack * squares_at(s, lag))
            return d;
    return lag;
}

/* A lag of over half the number of channels at which values are nearer than at that number and than
 * at the lags beside it, or else that number. */
static int64_t dip_below(const series *s, int64_t said) {
    double after = distance_at(s, said), here = distance_at(s, said - 1);
    const double own = after;
    for (int64_t lag = said - 1; 2 * lag > said; lag--) {
        const double before = distance_at(s, lag - 1);
        if (here < 0.95 * fmin(own, fmin(before, after)))
            return lag;
        after = here;
        here = before;
    }
    return said;
}

/* Lags below the number of channels pair neighbours within one sample, which may be much alike, so
 * they contradict it only by a dip. */
static int64_t best_period(const series *s, int64_t said) {
    double least = 0.9 * distance_at(s, said);
    int64_t best = said;
    for (int64_t lag = said + 1; lag <= s->lags; lag++) {
        const double distance = distance_at(s, lag);
        if (distance < least) {
            least = 0.97 * distance;
            best = lag;
        }
    }
    if (best > said && best % said == 0 && is_tone(s, said, best))
        best = said;
    best = shortest_period(s, best);
    return best == said ? dip_below(s, said) : best;
}

static gpuspk_status judge_channels(const char *bytes, int64_t size, gpuspk_sample_type type,
                                    int64_t *channels) {
    REQUIRE(channels);
    TRY(check_bytes(bytes, size, type));
    if (*channels < 1)
        return FAIL(GPUSPK_ERROR_ARGUMENT, "*channels is %" PRId64 ", below 1", *channels);
    if (*channels > MOST_CHANNELS)
        return GPUSPK_OK;
    series s = {.lags = max64(2 * *channels + 2, LEAST_LAGS)};
    s.pairs = min64(size / widths[type] - 2 * s.lags, PAIRS) / 8 * 8;
    if (s.pairs < max64(FEWEST_VALUES, 4 * s.lags))
        return GPUSPK_OK;
    float *values = NULL;
    TRY(gpuspk_host_resize(s.pairs + 2 * s.lags, sizeof *values, &values));
    for (int64_t i = 0; i < s.pairs + 2 * s.lags; i++) {
        const double value = value_at(bytes, type, i);
        values[i] = fabs(value) < 1e30 ? (float)value : 0;
    }
    s.values = values;
    *channels = best_period(&s, *channels);
    free(values);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_judge_channels(const void *bytes, int64_t size, gpuspk_sample_type type,
                                    int64_t *channels) {
    PUBLIC_CALL(NULL, judge_channels(bytes, size, type, channels));
}
