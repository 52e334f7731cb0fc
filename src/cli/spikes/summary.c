#include "cli/spikes/summary.h"
#include "cli/formats/matrix.h"
#include "cli/pictures/canvas.h"

#include <stdlib.h>

enum { LEFT = 90, WIDTH = 1200, RASTER = 300, CLOUD = 180, TRACES = 420, GAP = 70, OCTAVES = 4 };
enum { SHOWN_CHANNELS = 12, SHOWN_LENGTHS = 10, SETTLING = 3000 };

#define GREY ((colour){150, 150, 150})
#define RED ((colour){215, 40, 30})

struct summary {
    const match_job *job;
    int64_t count, raster[RASTER][WIDTH], cloud[CLOUD][WIDTH];
    double lowest;                    /* amplitude; each octave above it has the same height */
    int64_t shown_time, shown_number; /* the spike nearest to the middle of the recording */
};

summary *start_summary(cli *c, const match_job *job) {
    summary *s = cli_memory(c, 1, sizeof *s);
    s->job = job;
    s->lowest = fmax(job->request.matching.threshold, 1);
    return s;
}

void add_to_summary(summary *s, const found_spikes *found) {
    const int64_t samples = s->job->recording.samples, templates = s->job->sorter.templates.count;
    for (int64_t i = 0; i < found->train.count; i++) {
        const int64_t time = found->train.times[i], number = found->train.templates[i],
                      x = time * WIDTH / samples, row = number * RASTER / templates;
        for (int64_t y = row; y < row + max64(RASTER * 4 / 5 / templates, 1); y++)
            s->raster[y][x]++;
        s->cloud[(int)fmin(
            fmax(log2(fabs((double)found->amplitudes[i]) / s->lowest) * CLOUD / OCTAVES, 0),
            CLOUD - 1)][x]++;
        if (s->count++ == 0 || llabs(time - samples / 2) < llabs(s->shown_time - samples / 2)) {
            s->shown_time = time;
            s->shown_number = number;
        }
    }
}

/* With the times at its ends and between them, in seconds. */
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

/* The stretch is searched again by itself. */
static void draw_fit(cli *c, canvas *on, int top, const summary *s, gpuspk_matcher *matcher) {
    const recording *r = &s->job->recording;
    const waveforms *w = &s->job->sorter.templates;
    const int64_t begin = max64(s->shown_time - SHOWN_LENGTHS * w->length / 2, 0),
                  count = min64(SHOWN_LENGTHS * w->length, r->samples - begin),
                  first = max64(begin - SETTLING, 0), shown = min64(SHOWN_CHANNELS, w->channels),
                  lowest = min64(max64(peak_of(w, s->shown_number) % w->channels - shown / 2, 0),
                                 w->channels - shown);
    gpuspk_tensor *samples = cli_own_tensor(
        c, prepare_stretch(c, s->job, first, min64(begin + count + SETTLING, r->samples) - first));
    gpuspk_spikes spikes = GPUSPK_SPIKES_INIT;
    const float *data =
        (float *)cli_own(c, elements_of(c, samples)) + (begin - first) * w->channels;
    cli_check(c, gpuspk_matcher_run(matcher, samples, samples, &spikes));
    gpuspk_spikes_release(&spikes);
    float *fit = (float *)cli_own(c, elements_of(c, samples)) + (begin - first) * w->channels,
          largest = 4;
    for (int64_t i = 0; i < count * w->channels; i++) {
        fit[i] = data[i] - fit[i];
        largest = i % w->channels >= lowest && i % w->channels < lowest + shown
                      ? fmaxf(largest, fabsf(data[i]))
                      : largest;
    }
    for (int64_t i = 0; i < shown; i++) {
        const int middle = top + TRACES - (int)((i + 1) * TRACES / (shown + 1));
        const double scale = fmin(TRACES / (double)(shown + 1), GAP) / largest;
        draw_trace(on, middle, scale, data + lowest + i, count, w->channels, GREY);
        draw_trace(on, middle, scale, fit + lowest + i, count, w->channels, RED);
        draw_text(on, LEFT - 8, middle - LETTER_HEIGHT / 2, 1, "%d", s->job->picks[lowest + i]);
    }
    draw_text(on, LEFT, top - 24, 0, "whitened channels in grey and the fit in red");
    draw_frame(on, top, TRACES, (double)begin / r->rate, (double)(begin + count) / r->rate);
}

void save_summary(cli *c, const summary *s, gpuspk_matcher *matcher, const char *path) {
    const int tops[] = {40, 40 + RASTER + GAP, 40 + RASTER + CLOUD + 2 * GAP};
    const int64_t templates = s->job->sorter.templates.count;
    const double seconds = (double)s->job->recording.samples / s->job->recording.rate;
    canvas picture = white_canvas(c, LEFT + WIDTH + 30, tops[2] + TRACES + 40);
    draw_text(&picture, LEFT, tops[0] - 24, 0, "%" PRId64 " spikes by template", s->count);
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
    draw_fit(c, &picture, tops[2], s, matcher);
    save_canvas(c, picture, path);
}
