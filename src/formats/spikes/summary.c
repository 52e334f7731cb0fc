/* The picture of a search: a raster, the amplitudes, and a stretch of data with the fit over it. */
#include "formats/files.h"
#include "formats/pictures/canvas.h"

#include <math.h>
#include <stdlib.h>

enum { LEFT = 90, WIDTH = 1200, RASTER = 300, CLOUD = 180, TRACES = 420, GAP = 70, OCTAVES = 4 };
enum { SHOWN_CHANNELS = 12, SHOWN_LENGTHS = 10, SPIKES_AT_ONCE = 1 << 10 };

#define GREY ((colour){150, 150, 150})
#define RED ((colour){215, 40, 30})

/* It has the same size for any number of spikes. */
typedef struct {
    gpuspk_match_report report;
    int64_t raster[RASTER][WIDTH], cloud[CLOUD][WIDTH];
    double lowest;                    /* amplitude; each octave above it has the same height */
    int64_t shown_time, shown_number; /* the spike nearest to the middle of the recording */
} summary;

static void add_spike(summary *s, int64_t time, int64_t number, float amplitude, bool is_first) {
    const int64_t samples = s->report.samples, templates = s->report.templates.count,
                  x = time * WIDTH / samples, row = number * RASTER / templates;
    for (int64_t y = row; y < row + max64(RASTER * 4 / 5 / templates, 1); y++)
        s->raster[y][x]++;
    const float height = log2f(fabsf(amplitude) / (float)s->lowest) * CLOUD / OCTAVES;
    s->cloud[height > 0 ? height < CLOUD ? (int)height : CLOUD - 1 : 0][x]++;
    if (is_first || llabs(time - samples / 2) < llabs(s->shown_time - samples / 2)) {
        s->shown_time = time;
        s->shown_number = number;
    }
}

static const summary *summarise(scope *sc, const gpuspk_matches *matches) {
    summary *s = scope_memory(sc, 1, sizeof *s);
    int64_t times[SPIKES_AT_ONCE];
    int32_t numbers[SPIKES_AT_ONCE];
    float amplitudes[SPIKES_AT_ONCE];
    s->report.size = sizeof s->report;
    scope_check(sc, gpuspk_matches_info(matches, &s->report));
    s->lowest = fmax(s->report.threshold, 1);
    for (int64_t first = 0; first < s->report.spikes; first += SPIKES_AT_ONCE) {
        const int64_t count = min64(s->report.spikes - first, SPIKES_AT_ONCE);
        scope_check(sc,
                    gpuspk_matches_read(matches, first, count, times, numbers, NULL, amplitudes));
        for (int64_t i = 0; i < count; i++)
            add_spike(s, times[i] - s->report.time_offset, numbers[i], amplitudes[i],
                      first + i == 0);
    }
    return s;
}

/* Draws the axes, and marks five times from `first` to `last` in seconds. */
static void draw_frame(canvas *on, int top, int height, double first, double last) {
    fill_box(on, LEFT - 1, top, 1, height, BLACK);
    fill_box(on, LEFT - 1, top + height, WIDTH + 1, 1, BLACK);
    const int decimals = (int)fmin(fmax(2 - floor(log10(last - first)), 0), 6);
    for (int i = 0; i <= 4; i++) {
        fill_box(on, LEFT - 1 + i * WIDTH / 4, top + height, 1, 5, BLACK);
        draw_text(on, LEFT + i * WIDTH / 4, top + height + 9, i / 4.0, "%.*f s", decimals,
                  first + (last - first) * i / 4);
    }
}

static void draw_counts(canvas *on, int top, int height, const int64_t (*counts)[WIDTH]) {
    int64_t most = 1;
    for (int i = 0; i < height * WIDTH; i++)
        most = max64(most, counts[i / WIDTH][i % WIDTH]);
    for (int y = 0; y < height; y++)
        for (int x = 0; x < WIDTH; x++)
            if (counts[y][x])
                fill_box(on, LEFT + x, top + height - 1 - y, 1, 1,
                         colour_at(log((double)counts[y][x]) / log((double)most + 8)));
}

static void draw_trace(canvas *on, int middle, double scale, const float *values, int64_t count,
                       int64_t stride, colour with) {
    for (int x = 0, before = 0; x < WIDTH && count > 1; x++) {
        const double at = (double)x * (double)(count - 1) / WIDTH, share = at - floor(at),
                     value = (1 - share) * values[(int64_t)at * stride] +
                             share * values[((int64_t)at + 1) * stride];
        const int y = middle - (int)fmin(fmax(scale * value, -GAP), GAP);
        if (x > 0)
            fill_box(on, LEFT + x, (int)min64(y, before), 1, abs(y - before) + 1, with);
        before = y;
    }
}

static void draw_fit(scope *sc, canvas *on, int top, const summary *s, gpuspk_matches *matches,
                     const gpuspk_recording *recording) {
    const gpuspk_match_report *r = &s->report;
    const gpuspk_waveforms *w = &r->templates;
    const int64_t begin = max64(s->shown_time - SHOWN_LENGTHS * w->length / 2, 0),
                  count = min64(SHOWN_LENGTHS * w->length, r->samples - begin),
                  shown = min64(SHOWN_CHANNELS, w->channels),
                  lowest = min64(max64(r->peak_channels[s->shown_number] - shown / 2, 0),
                                 w->channels - shown);
    float *data = scope_memory(sc, count * w->channels, sizeof *data),
          *fit = scope_memory(sc, count * w->channels, sizeof *fit), largest = 4;
    scope_check(sc, gpuspk_matches_excerpt(matches, recording, begin, count, data, fit));
    for (int64_t i = 0; i < count * shown; i++)
        largest = fmaxf(largest, fabsf(data[i / shown * w->channels + lowest + i % shown]));
    for (int64_t i = 0; i < shown; i++) {
        const int middle = top + TRACES - (int)((i + 1) * TRACES / (shown + 1));
        const double scale = fmin(TRACES / (double)(shown + 1), GAP) / largest;
        draw_trace(on, middle, scale, data + lowest + i, count, w->channels, GREY);
        draw_trace(on, middle, scale, fit + lowest + i, count, w->channels, RED);
        draw_text(on, LEFT - 8, middle - LETTER_HEIGHT / 2, 1, "%d", r->channel_map[lowest + i]);
    }
    draw_text(on, LEFT, top - 24, 0, "whitened channels in grey and the fit in red");
    draw_frame(on, top, TRACES, (double)begin / r->rate, (double)(begin + count) / r->rate);
}

static void draw(scope *sc, gpuspk_matches *matches, const gpuspk_recording *recording,
                 const char *path, const gpuspk_save_options *options) {
    take_save_options(sc, options);
    check_output(sc, path);
    const summary *s = summarise(sc, matches);
    const int tops[] = {40, 40 + RASTER + GAP, 40 + RASTER + CLOUD + 2 * GAP};
    const int64_t templates = s->report.templates.count;
    const double seconds = (double)s->report.samples / s->report.rate;
    canvas picture = white_canvas(sc, LEFT + WIDTH + 30, tops[2] + TRACES + 40);
    draw_text(&picture, LEFT, tops[0] - 24, 0, "%" PRId64 " spikes by template", s->report.spikes);
    draw_counts(&picture, tops[0], RASTER, s->raster);
    draw_frame(&picture, tops[0], RASTER, 0, seconds);
    for (int64_t k = 0; k < templates; k += ceil_div(templates, 10))
        draw_text(&picture, LEFT - 8,
                  tops[0] + RASTER - (int)((5 * k + 2) * RASTER / 5 / templates) -
                      LETTER_HEIGHT / 2,
                  1, "%" PRId64, k);
    draw_text(&picture, LEFT, tops[1] - 24, 0, "amplitudes in noise deviations");
    draw_counts(&picture, tops[1], CLOUD, s->cloud);
    draw_frame(&picture, tops[1], CLOUD, 0, seconds);
    for (int i = 0; i <= OCTAVES; i++)
        draw_text(&picture, LEFT - 8, tops[1] + CLOUD - i * CLOUD / OCTAVES - LETTER_HEIGHT / 2, 1,
                  "%.3g", ldexp(s->lowest, i));
    draw_fit(sc, &picture, tops[2], s, matches, recording);
    save_canvas(sc, picture, path);
}

gpuspk_status gpuspk_matches_draw(gpuspk_matches *matches, const gpuspk_recording *recording,
                                  const char *path, const gpuspk_save_options *options) {
    FORMATS_CALL(NULL, draw(sc, matches, recording, path, options));
}
